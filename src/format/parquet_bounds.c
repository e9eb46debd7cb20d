#include "format/parquet_bounds.h"

#include <math.h>

#include "base/cpu.h"
#include "format/parquet_encode.h"
#include "types/utf8.h"

enum { MAX_STRING_BOUND_BYTES = 64 };

/* Maps the bits of a floating-point value to an integer of the same order, with NaNs at both ends, and back. */
static ALWAYS_INLINE int64_t ordered_bits(int64_t bits, const uint32_t width) {
    return bits ^ (bits >> 63 & (width == 4 ? INT32_MAX : INT64_MAX));
}

static ALWAYS_INLINE void add_numbers_of(Bounds *bounds, const void *values, uint32_t count, const uint32_t width,
                                         const bool floating) {
    int64_t min = load_int(&bounds->min, 0, width), max = load_int(&bounds->max, 0, width);
    if (floating) min = ordered_bits(min, width), max = ordered_bits(max, width);
    for (uint32_t i = 0; i < count; i++) {
        int64_t value = floating ? ordered_bits(load_int(values, i, width), width) : load_int(values, i, width);
        min = MIN(min, value);
        max = MAX(max, value);
    }
    store_int(&bounds->min, 0, width, floating ? ordered_bits(min, width) : min);
    store_int(&bounds->max, 0, width, floating ? ordered_bits(max, width) : max);
}

static ALWAYS_INLINE void add_numbers_loop(Bounds *bounds, Physical physical, const void *values, uint32_t count) {
    switch (physical) {
    case PHYSICAL_INT64: add_numbers_of(bounds, values, count, 8, false); break;
    case PHYSICAL_FLOAT: add_numbers_of(bounds, values, count, 4, true); break;
    case PHYSICAL_DOUBLE: add_numbers_of(bounds, values, count, 8, true); break;
    default: add_numbers_of(bounds, values, count, 4, false);
    }
}
SIMD_KERNEL(void, add_numbers, (Bounds * bounds, Physical physical, const void *values, uint32_t count),
            (bounds, physical, values, count))

static void add_strings(Bounds *bounds, Arena *arena, const String *values, uint32_t count) {
    const String *min = bounds->has_values ? &bounds->min.string : values;
    const String *max = bounds->has_values ? &bounds->max.string : values;
    for (const String *value = values; value < values + count; value++) {
        if (UNLIKELY(string_compare(value, min) < 0)) min = value;
        if (UNLIKELY(string_compare(value, max) > 0)) max = value;
    }
    /* One byte more than is written shows that the string was longer. */
    if (min != &bounds->min.string)
        bounds->min.string = string_copy(arena, string_bytes(min), MIN(min->length, MAX_STRING_BOUND_BYTES + 1U));
    if (max != &bounds->max.string)
        bounds->max.string = string_copy(arena, string_bytes(max), MIN(max->length, MAX_STRING_BOUND_BYTES + 1U));
}

void bounds_add(Bounds *bounds, Arena *arena, Physical physical, const void *values, uint32_t count) {
    if (count == 0) return;
    if (!bounds->has_values)
        bounds->max = bounds->min = *(BoundValue *)memcpy(&bounds->min, values, sizeof bounds->min);
    if (physical == PHYSICAL_BYTES) {
        add_strings(bounds, arena, values, count);
    } else if (physical == PHYSICAL_FIXED) {
        for (const int128_t *value = values; count > 0; count--, value++) {
            bounds->min.wide = MIN(bounds->min.wide, *value);
            bounds->max.wide = MAX(bounds->max.wide, *value);
        }
    } else {
        add_numbers(bounds, physical, values, count);
    }
    bounds->has_values = true;
}

void bounds_merge(Bounds *bounds, Arena *arena, Physical physical, const Bounds *other) {
    bounds_add(bounds, arena, physical, &other->min, other->has_values);
    bounds_add(bounds, arena, physical, &other->max, other->has_values);
}

/* A long minimum is cut, and a long maximum is cut and raised. Valid UTF-8 stays valid. */
static Bytes shorten(Arena *arena, const String *string, bool upward) {
    size_t length = string->length;
    uint8_t *bytes = arena_copy(arena, string_bytes(string), length);
    if (length <= MAX_STRING_BOUND_BYTES) return (Bytes){bytes, length};
    for (length = MAX_STRING_BOUND_BYTES; length > 0; length--) {
        if (utf8_is_continuation(bytes[length])) continue;
        if (!upward) break;
        uint8_t *last = &bytes[length - 1];
        if (*last == 0x7f || *last == 0xbf || *last == 0xff) continue;
        ++*last;
        break;
    }
    return (Bytes){length > 0 || !upward ? bytes : NULL, length};
}

/* The format asks that a zero be written as -0.0 in a minimum and +0.0 in a maximum. */
static Bytes encode_bound(Arena *arena, const ParquetNode *leaf, BoundValue value, bool is_max) {
    Buffer out = {arena};
    switch (leaf->physical) {
    case PHYSICAL_BYTES: return shorten(arena, &value.string, is_max);
    case PHYSICAL_FIXED:
        encode_wide_decimals(&out, &value.wide, 1, leaf->fixed_length);
        return (Bytes){(const uint8_t *)out.data, out.length};
    case PHYSICAL_FLOAT:
        if (isnan(value.single)) return (Bytes){0};
        if (value.single == 0) value.single = is_max ? 0.0F : -0.0F;
        break;
    case PHYSICAL_DOUBLE:
        if (isnan(value.real)) return (Bytes){0};
        if (value.real == 0) value.real = is_max ? 0.0 : -0.0;
        break;
    default: break;
    }
    return (Bytes){arena_copy(arena, &value, physical_width(leaf)), physical_width(leaf)};
}

bool bounds_encode(const Bounds *bounds, Arena *arena, const ParquetNode *leaf, Bytes *min, Bytes *max) {
    *min = bounds->has_values ? encode_bound(arena, leaf, bounds->min, false) : (Bytes){0};
    *max = bounds->has_values ? encode_bound(arena, leaf, bounds->max, true) : (Bytes){0};
    if (!min->data || !max->data) *min = *max = (Bytes){0};
    return min->data != NULL;
}
