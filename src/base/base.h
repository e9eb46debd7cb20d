/* Compiler attributes and the few macros that every file uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(value, step) (((value) + (step)-1) / (step) * (step))
#define DIVIDE_UP(value, step) (((value) + (step)-1) / (step))
/* -1, 0 or 1. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Aligned to 8 so that the values can lie in any page or row. */
typedef __int128 int128_t __attribute__((aligned(8)));
typedef unsigned __int128 uint128_t __attribute__((aligned(8)));

/* The number of bits needed to write value: 0 for 0. */
static inline uint32_t bit_length(uint64_t value) {
    return value ? 64 - (uint32_t)__builtin_clzll(value) : 0;
}

static ALWAYS_INLINE uint32_t load_u32(const void *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static ALWAYS_INLINE uint64_t load_u64(const void *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* Element `index` of an array of signed integers. With a constant width this is one load. */
static ALWAYS_INLINE int64_t load_int(const void *values, size_t index, const uint32_t width) {
    switch (width) {
    case 1: return ((const int8_t *)values)[index];
    case 2: return ((const int16_t *)values)[index];
    case 4: return ((const int32_t *)values)[index];
    default: return ((const int64_t *)values)[index];
    }
}

static ALWAYS_INLINE void store_int(void *values, size_t index, const uint32_t width, int64_t value) {
    switch (width) {
    case 1: ((int8_t *)values)[index] = (int8_t)value; break;
    case 2: ((int16_t *)values)[index] = (int16_t)value; break;
    case 4: ((int32_t *)values)[index] = (int32_t)value; break;
    default: ((int64_t *)values)[index] = value;
    }
}
