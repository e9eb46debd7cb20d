/* Small tools that casts and function kernels share. */
#pragma once

#include "plan/function.h"

/* For a result that the kernel made itself. */
static inline void vector_set_null(Arena *arena, Vector *result, uint32_t row) {
    if (!result->nulls) result->nulls = arena_calloc(arena, result->count);
    result->nulls[row] = 1;
}

/* Whether an argument of a FUNC_NULL_PROPAGATES call is NULL in this row. */
static inline bool call_skips(const Call *call, uint32_t row) {
    return call->nulls && call->nulls[row];
}

/* A flat vector of a decimal type over 64-bit values. */
static inline Vector *vector_wrap_narrow(Arena *arena, const Type *type, uint32_t count, const int64_t *values) {
    Vector *vector = vector_wrap(arena, type, count, values, NULL);
    vector->width = sizeof(int64_t);
    return vector;
}

static inline void vector_set_decimal(Vector *result, uint32_t row, int128_t value) {
    if (result->width == sizeof(int128_t))
        ((int128_t *)result->values)[row] = value;
    else
        store_int(result->values, row, result->width, (int64_t)value);
}

/* FLOAT or DOUBLE. */
static inline void vector_set_double(Vector *result, uint32_t row, double value) {
    if (result->width == sizeof(float))
        ((float *)result->values)[row] = (float)value;
    else
        ((double *)result->values)[row] = value;
}

static ALWAYS_INLINE int64_t largest_int(uint32_t width) {
    return INT64_MAX >> (64 - 8 * width);
}

static ALWAYS_INLINE bool int_fits(int128_t value, uint32_t width) {
    return value >= -largest_int(width) - 1 && value <= largest_int(width);
}

/* Java's conversion: toward zero, NaN to 0, and the nearest bound for what does not fit. */
static inline int64_t saturate_double(double value, uint32_t width) {
    int64_t largest = largest_int(width);
    if (value != value) return 0;
    return value >= (double)largest ? largest : value <= (double)(-largest - 1) ? -largest - 1 : (int64_t)value;
}

/* The least n such that every value of a flat integer or narrow vector lies in -2^n to 2^n - 1. NULL rows count. */
uint32_t vector_magnitude_bits(const Vector *vector);
/* The values of a flat integer or narrow vector in another width. Wraps when they do not fit. */
const void *ints_resized(Arena *arena, const Vector *vector, uint32_t width);
/* values * 10^shift, rounded half up. The values lie within 2^62, also after the shift, which is at most 18 digits. */
const int64_t *longs_rescaled(Arena *arena, const int64_t *values, uint32_t count, int32_t shift);

/* A flat DOUBLE vector as integers: toward zero, or down or up for a direction of -1 or 1. NULL unless every value
 * lies strictly within the bound, which is at most 2^62. */
const int64_t *doubles_to_longs(Arena *arena, const Vector *vector, double bound, int direction);

/* The bits of 10^exponent, which is what multiplying by it can add to a magnitude. */
static inline uint32_t power_of_ten_bits(uint32_t exponent) {
    return (exponent * 3402 + 1023) >> 10; /* 3402 / 1024 is just above log2(10). */
}

/* NUMERIC_VALUE_OUT_OF_RANGE. `value` is the number or the operation, as text. */
_Noreturn void raise_decimal_overflow(const char *value, const Type *type);
