/* Arithmetic on the unscaled values of decimals. Rounding is half up, away from zero. A function that takes a
 * precision returns false when the result has more digits than that. */
#pragma once

#include "types/type.h"

extern const int128_t decimal_powers[DECIMAL_MAX_PRECISION + 1];

/* Two's complement. Holds any product of two decimals, and any sum of them. */
typedef struct Int256 {
    uint128_t low;
    int128_t high;
} Int256;

static ALWAYS_INLINE Int256 int256_from(int128_t value) {
    return (Int256){(uint128_t)value, value < 0 ? -1 : 0};
}

static ALWAYS_INLINE Int256 int256_add(Int256 a, Int256 b) {
    uint128_t low = a.low + b.low;
    return (Int256){low, (int128_t)((uint128_t)a.high + (uint128_t)b.high + (low < a.low))};
}

Int256 int256_multiply(int128_t a, int128_t b);

static ALWAYS_INLINE uint128_t decimal_magnitude(int128_t value) {
    return value < 0 ? -(uint128_t)value : (uint128_t)value;
}

static ALWAYS_INLINE bool decimal_fits(int128_t value, uint32_t precision) {
    return decimal_magnitude(value) < (uint128_t)decimal_powers[precision];
}

/* The number of digits: 1 for 0. */
uint32_t decimal_digits(int128_t value);

/* value * 10^shift, for any shift. */
bool decimal_rescale(int128_t value, int32_t shift, uint32_t precision, int128_t *result);
/* dividend * 10^shift / divisor, for a divisor that is not 0 and any shift. */
bool decimal_divide(Int256 dividend, int32_t shift, int128_t divisor, uint32_t precision, int128_t *result);
/* dividend * 10^shift / divisor toward zero: the low 128 bits of the quotient, and the remainder with the dividend's
 * sign. shift is at most DECIMAL_MAX_PRECISION. False if the quotient has more than DECIMAL_MAX_PRECISION digits. */
bool decimal_divide_whole(int128_t dividend, uint32_t shift, int128_t divisor, int128_t *quotient, int128_t *remainder);

/* Spark's type for a result that needs this many digits. Past 38 it gives up scale, but not below 6. */
const Type *decimal_adjusted_type(Arena *arena, uint32_t precision, uint32_t scale);
/* The same with both cut off at 38. */
const Type *decimal_bounded_type(Arena *arena, uint32_t precision, uint32_t scale);
/* The decimal type that holds a numeric type: DECIMAL(10,0) for INT. */
const Type *decimal_type_for(Arena *arena, const Type *numeric);

/* The nearest DOUBLE or FLOAT. */
double decimal_to_double(int128_t value, uint32_t scale);
float decimal_to_float(int128_t value, uint32_t scale);
/* Rounds the digits that the value prints with, not its binary fraction. False also for NaN and the infinities. */
bool decimal_from_double(double value, uint32_t precision, int32_t scale, int128_t *result);
