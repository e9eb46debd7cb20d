#include "eval/kernel.h"

#include <libdivide.h>

#include "base/cpu.h"
#include "types/decimal.h"

static ALWAYS_INLINE uint64_t fold_magnitudes_loop(const void *values, uint32_t count, uint32_t width) {
    uint64_t longs = 0;
    uint32_t ints = 0;
    if (width == 8) {
        for (size_t i = 0; i < count; i++) longs |= (uint64_t)(load_int(values, i, 8) ^ load_int(values, i, 8) >> 63);
    } else if (width == 4) {
        for (size_t i = 0; i < count; i++)
            ints |= (uint32_t)(((const int32_t *)values)[i] ^ ((const int32_t *)values)[i] >> 31);
    } else {
        for (size_t i = 0; i < count; i++)
            longs |= (uint64_t)(load_int(values, i, width) ^ load_int(values, i, width) >> 63);
    }
    return longs | ints;
}
SIMD_KERNEL(uint64_t, fold_magnitudes, (const void *values, uint32_t count, uint32_t width), (values, count, width))

uint32_t vector_magnitude_bits(const Vector *vector) {
    return bit_length(fold_magnitudes(vector->values, vector->count, vector->width));
}

static ALWAYS_INLINE void resize_between(void *restrict out, const uint32_t to, const void *values, const uint32_t from,
                                         uint32_t count) {
    for (size_t i = 0; i < count; i++) store_int(out, i, to, load_int(values, i, from));
}

static ALWAYS_INLINE void resize_loop(void *restrict out, uint32_t to, const void *values, uint32_t from,
                                      uint32_t count) {
    if (from == 4 && to == 8)
        resize_between(out, 8, values, 4, count);
    else if (from == 8 && to == 4)
        resize_between(out, 4, values, 8, count);
    else if (from == 2 && to == 4)
        resize_between(out, 4, values, 2, count);
    else if (from == 1 && to == 4)
        resize_between(out, 4, values, 1, count);
    else
        resize_between(out, to, values, from, count);
}
SIMD_KERNEL(void, resize, (void *restrict out, uint32_t to, const void *values, uint32_t from, uint32_t count),
            (out, to, values, from, count))

const void *ints_resized(Arena *arena, const Vector *vector, uint32_t width) {
    if (vector->width == width) return vector->values;
    void *out = arena_alloc(arena, (size_t)vector->count * width);
    resize(out, width, vector->values, vector->width, vector->count);
    return out;
}

static ALWAYS_INLINE void scale_up_loop(int64_t *restrict out, const int64_t *values, uint32_t count, int64_t factor) {
    for (size_t i = 0; i < count; i++) out[i] = values[i] * factor;
}
SIMD_KERNEL(void, scale_up, (int64_t *restrict out, const int64_t *values, uint32_t count, int64_t factor),
            (out, values, count, factor))

const int64_t *longs_rescaled(Arena *arena, const int64_t *values, uint32_t count, int32_t shift) {
    if (shift == 0) return values;
    int64_t *out = arena_array(arena, int64_t, count), power = (int64_t)decimal_powers[shift < 0 ? -shift : shift];
    if (shift > 0) {
        scale_up(out, values, count, power);
        return out;
    }
    const struct libdivide_s64_branchfree_t divisor = libdivide_s64_branchfree_gen(power);
    for (uint32_t i = 0; i < count; i++) {
        int64_t sign = values[i] >> 63;
        out[i] = libdivide_s64_branchfree_do(values[i] + ((power / 2 ^ sign) - sign), &divisor);
    }
    return out;
}

static ALWAYS_INLINE bool truncate_all_loop(int64_t *restrict out, const double *values, uint32_t count, double bound,
                                            int direction) {
    uint64_t largest = 0; /* The bits of magnitudes are ordered as the magnitudes are, with NaN last. */
    for (size_t i = 0; i < count; i++) largest = MAX(largest, ((const uint64_t *)values)[i] & INT64_MAX);
    if (largest >= load_u64(&bound)) return false;
    if (direction < 0)
        for (size_t i = 0; i < count; i++) out[i] = (int64_t)values[i] - (values[i] < (double)(int64_t)values[i]);
    else if (direction > 0)
        for (size_t i = 0; i < count; i++) out[i] = (int64_t)values[i] + (values[i] > (double)(int64_t)values[i]);
    else
        for (size_t i = 0; i < count; i++) out[i] = (int64_t)values[i];
    return true;
}
SIMD_KERNEL(bool, truncate_all,
            (int64_t *restrict out, const double *values, uint32_t count, double bound, int direction),
            (out, values, count, bound, direction))

const int64_t *doubles_to_longs(Arena *arena, const Vector *vector, double bound, int direction) {
    int64_t *out = arena_array(arena, int64_t, vector->count);
    return truncate_all(out, vector->values, vector->count, bound, direction) ? out : NULL;
}

void raise_decimal_overflow(const char *value, const Type *type) {
    error_raise("NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION",
                "%s cannot be represented as Decimal(%u, %u). If necessary set \"spark.sql.ansi.enabled\" to \"false\" "
                "to bypass this error, and return NULL instead.",
                value, type->precision, type->scale);
}
