#include "vector/gather.h"

#include "base/cpu.h"
#include "vector/vector.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

static ALWAYS_INLINE void gather_width(char *restrict out, const char *restrict values, const size_t width,
                                       const uint32_t *restrict rows, uint32_t count) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) memcpy(out + i * width, values + rows[i] * width, width);
}

void values_gather(void *out, const void *values, uint32_t width, const uint32_t *rows, uint32_t count) {
    switch (width) {
    case 1: gather_width(out, values, 1, rows, count); break;
    case 2: gather_width(out, values, 2, rows, count); break;
    case 4: gather_width(out, values, 4, rows, count); break;
    case 8: gather_width(out, values, 8, rows, count); break;
    case 16: gather_width(out, values, 16, rows, count); break;
    default: break;
    }
}

static ALWAYS_INLINE void fill_ints(void *restrict out, const void *value, const uint32_t width, uint32_t count) {
    int64_t repeated = load_int(value, 0, width);
    for (size_t i = 0; i < count; i++) store_int(out, i, width, repeated);
}

static ALWAYS_INLINE void fill_loop(void *restrict out, const void *restrict value, uint32_t width, uint32_t count) {
    switch (width) {
    case 1: fill_ints(out, value, 1, count); break;
    case 2: fill_ints(out, value, 2, count); break;
    case 4: fill_ints(out, value, 4, count); break;
    case 8: fill_ints(out, value, 8, count); break;
    case 16:
        for (size_t i = 0; i < count; i++) memcpy((char *)out + 16 * i, value, 16);
        break;
    default: break;
    }
}
SIMD_KERNEL(void, fill, (void *out, const void *value, uint32_t width, uint32_t count), (out, value, width, count))

void values_fill(void *out, const void *value, uint32_t width, uint32_t count) {
    fill(out, value, width, count);
}

void values_widen(int128_t *out, const int64_t *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) out[i] = values[i];
}

static uint32_t rows_equal_portable(const uint8_t *flags, uint8_t wanted, uint32_t first, uint32_t count,
                                    uint32_t *rows) {
    uint32_t kept = 0;
    for (uint32_t i = first; i < count; i++) {
        rows[kept] = i; /* Always store: a branch here would mispredict. */
        kept += flags[i] == wanted;
    }
    return kept;
}

#if defined(__x86_64__)
static TARGET_AVX512 uint32_t rows_equal_avx512(const uint8_t *flags, uint8_t wanted, uint32_t count, uint32_t *rows) {
    __m512i numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    uint32_t kept = 0, i = 0;
    for (; i + 16 <= count; i += 16) {
        __mmask16 mask =
            _mm_cmpeq_epi8_mask(_mm_loadu_si128((const __m128i *)(flags + i)), _mm_set1_epi8((char)wanted));
        _mm512_storeu_si512(rows + kept, _mm512_maskz_compress_epi32(mask, numbers));
        kept += (uint32_t)__builtin_popcount(mask);
        numbers = _mm512_add_epi32(numbers, _mm512_set1_epi32(16));
    }
    return kept + rows_equal_portable(flags, wanted, i, count, rows + kept);
}
#endif

static uint32_t rows_equal(const uint8_t *flags, uint8_t wanted, uint32_t count, uint32_t *rows) {
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512) return rows_equal_avx512(flags, wanted, count, rows);
#endif
    return rows_equal_portable(flags, wanted, 0, count, rows);
}

uint32_t rows_where(const uint8_t *flags, uint32_t count, uint32_t *rows) {
    return rows_equal(flags, 1, count, rows);
}

uint32_t rows_where_not(const uint8_t *flags, uint32_t count, uint32_t *rows) {
    return rows_equal(flags, 0, count, rows);
}

static _Alignas(64) uint32_t identity[BATCH_MAX_ROWS + ARENA_READ_SLACK / sizeof(uint32_t)];

__attribute__((constructor)) static void fill_identity(void) {
    for (uint32_t i = 0; i < BATCH_MAX_ROWS; i++) identity[i] = i;
}

const uint32_t *rows_identity(void) {
    return identity;
}
