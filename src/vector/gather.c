#include "vector/gather.h"

#include "base/cpu.h"
#include "base/masks.h"
#include "vector/vector.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

static ALWAYS_INLINE void gather_width(char *restrict out, const char *restrict values, const size_t width,
                                       const uint32_t *restrict rows, uint32_t count, bool prefetches) {
    size_t i = 0;
    if (prefetches) {
        for (size_t ahead = 0; ahead < MIN(count, (uint32_t)PREFETCH_ROWS); ahead++)
            __builtin_prefetch(values + rows[ahead] * width);
        for (; i + PREFETCH_ROWS < count; i++) {
            __builtin_prefetch(values + rows[i + PREFETCH_ROWS] * width);
            memcpy(out + i * width, values + rows[i] * width, width);
        }
    }
#pragma GCC unroll 4
    for (; i < count; i++) memcpy(out + i * width, values + rows[i] * width, width);
}

/* A few samples tell whether the rows are scattered over more than the cache holds. */
static bool are_scattered(const uint32_t *rows, uint32_t count, uint32_t width) {
    enum { SAMPLES = 8 };
    if (count < 2 * SAMPLES) return false;
    uint32_t least = rows[0], greatest = rows[0];
    for (size_t i = 1; i <= SAMPLES; i++) {
        uint32_t row = rows[count * i / SAMPLES - 1];
        least = MIN(least, row);
        greatest = MAX(greatest, row);
    }
    return (size_t)(greatest - least) * width > CACHED_BYTES;
}

#if defined(__x86_64__)
/* Whether 16 rows lie from the first of them to the last, and those within `reach`. Sets their distances from it. */
static ALWAYS_INLINE TARGET_AVX512 bool are_near(const uint32_t *rows, uint32_t reach, __m512i *distances) {
    uint32_t span = rows[15] - rows[0];
    *distances = _mm512_sub_epi32(_mm512_loadu_si512(rows), _mm512_set1_epi32((int)rows[0]));
    return span < reach && !_mm512_cmpgt_epu32_mask(*distances, _mm512_set1_epi32((int)span));
}

/* A filter that keeps most rows leaves them so close together that one shuffle picks 16. Returns how many it did. */
static ALWAYS_INLINE TARGET_AVX512 size_t gather_near_of(char *out, const char *values, const size_t width,
                                                         const uint32_t *rows, uint32_t count) {
    size_t i = 0;
    for (size_t far_count = 0; i + 16 <= count && 64 * far_count <= i; i += 16) {
        __m512i distances;
        if (!are_near(rows + i, width == 1 ? 64 : 32, &distances)) {
            gather_width(out + i * width, values, width, rows + i, 16, false);
            far_count++;
            continue;
        }
        const char *first = values + rows[i] * width;
        uint64_t read = _bzhi_u64(UINT64_MAX, rows[i + 15] - rows[i] + 1);
        if (width == 1) {
            __m512i bytes = _mm512_permutexvar_epi8(distances, _mm512_maskz_loadu_epi8(read, first));
            _mm_storeu_si128((__m128i_u *)(out + i), _mm512_cvtepi32_epi8(bytes));
        } else {
            _mm512_storeu_si512(out + i * width,
                                _mm512_permutex2var_epi32(_mm512_maskz_loadu_epi32((__mmask16)read, first), distances,
                                                          _mm512_maskz_loadu_epi32(read >> 16, first + 64)));
        }
    }
    return i;
}

static TARGET_AVX512 size_t gather_near(void *out, const void *values, uint32_t width, const uint32_t *rows,
                                        uint32_t count) {
    return width == 1 ? gather_near_of(out, values, 1, rows, count) : gather_near_of(out, values, 4, rows, count);
}
#endif

void values_gather(void *out, const void *values, uint32_t width, const uint32_t *rows, uint32_t count) {
#if defined(__x86_64__)
    enum { LEAST_SHUFFLED_ROWS = 128 };
    if (cpu_level == CPU_AVX512 && (width == 1 || width == 4) && count >= LEAST_SHUFFLED_ROWS) {
        size_t done = gather_near(out, values, width, rows, count);
        out = (char *)out + done * width;
        rows += done;
        count -= (uint32_t)done;
    }
#endif
    bool prefetches = are_scattered(rows, count, width);
    switch (width) {
    case 1: gather_width(out, values, 1, rows, count, prefetches); break;
    case 2: gather_width(out, values, 2, rows, count, prefetches); break;
    case 4: gather_width(out, values, 4, rows, count, prefetches); break;
    case 8: gather_width(out, values, 8, rows, count, prefetches); break;
    case 16: gather_width(out, values, 16, rows, count, prefetches); break;
    default: break;
    }
}

#if defined(__x86_64__)
enum { REGISTER_VALUES = 64 };

static ALWAYS_INLINE TARGET_AVX512 __m512i look_up_words(const __m512i *table, __m512i rows) {
    return _mm512_mask_blend_epi32(_mm512_test_epi32_mask(rows, _mm512_set1_epi32(32)),
                                   _mm512_permutex2var_epi32(table[0], rows, table[1]),
                                   _mm512_permutex2var_epi32(table[2], rows, table[3]));
}

/* Values of 8 bytes are looked up as two words. Returns how many rows it did. */
static TARGET_AVX512 uint32_t look_up_avx512(uint32_t *out, const uint32_t *values, uint32_t value_count,
                                             uint32_t words, const uint32_t *rows, uint32_t count) {
    __m512i tables[2][REGISTER_VALUES / 16] = {0};
    for (size_t word = 0; word < words; word++)
        for (size_t i = 0; i < value_count; i++) memcpy((uint32_t *)tables[word] + i, values + i * words + word, 4);
    const __m512i first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i second = _mm512_add_epi32(first, _mm512_set1_epi32(8));
    size_t i = 0;
    for (; words == 1 && i + 16 <= count; i += 16)
        _mm512_storeu_si512(out + i, look_up_words(tables[0], _mm512_loadu_si512(rows + i)));
    for (; words == 2 && i + 16 <= count; i += 16) {
        __m512i wanted = _mm512_loadu_si512(rows + i);
        __m512i low = look_up_words(tables[0], wanted), high = look_up_words(tables[1], wanted);
        _mm512_storeu_si512(out + 2 * i, _mm512_permutex2var_epi32(low, first, high));
        _mm512_storeu_si512(out + 2 * i + 16, _mm512_permutex2var_epi32(low, second, high));
    }
    return (uint32_t)i;
}
#endif

void values_look_up(void *out, const void *values, uint32_t value_count, uint32_t width, const uint32_t *rows,
                    uint32_t count) {
    uint32_t done = 0;
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512 && (width == 4 || width == 8) && value_count <= REGISTER_VALUES &&
        count >= 4 * REGISTER_VALUES)
        done = look_up_avx512(out, values, value_count, width / 4, rows, count);
#endif
    values_gather((char *)out + (size_t)done * width, values, width, rows + done, count - done);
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
        kept += mask_count(mask);
        numbers = _mm512_add_epi32(numbers, _mm512_set1_epi32(16));
    }
    return kept + rows_equal_portable(flags, wanted, i, count, rows + kept);
}

static TARGET_AVX2 uint32_t rows_equal_avx2(const uint8_t *flags, uint8_t wanted, uint32_t count, uint32_t *rows) {
    __m256i first = _mm256_setzero_si256();
    uint32_t kept = 0, i = 0;
    for (; i + 32 <= count; i += 32) {
        __m256i equal =
            _mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i_u *)(flags + i)), _mm256_set1_epi8((char)wanted));
        uint32_t mask = (uint32_t)_mm256_movemask_epi8(equal);
        for (int part = 0; part < 4; part++, mask >>= 8) {
            __m256i places = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)&set_bit_places[(uint8_t)mask]));
            _mm256_storeu_si256((__m256i_u *)(rows + kept), _mm256_add_epi32(places, first));
            kept += (uint32_t)__builtin_popcount((uint8_t)mask);
            first = _mm256_add_epi32(first, _mm256_set1_epi32(8));
        }
    }
    return kept + rows_equal_portable(flags, wanted, i, count, rows + kept);
}
#endif

static uint32_t rows_equal(const uint8_t *flags, uint8_t wanted, uint32_t count, uint32_t *rows) {
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512) return rows_equal_avx512(flags, wanted, count, rows);
    if (cpu_level == CPU_AVX2) return rows_equal_avx2(flags, wanted, count, rows);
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

uint64_t set_bit_places[256];

__attribute__((constructor)) static void fill_tables(void) {
    for (uint32_t bits = 1; bits < 256; bits++)
        set_bit_places[bits] = set_bit_places[bits & (bits - 1)] << 8 | (uint64_t)__builtin_ctz(bits);
    for (uint32_t i = 0; i < BATCH_MAX_ROWS; i++) identity[i] = i;
}

const uint32_t *rows_identity(void) {
    return identity;
}
