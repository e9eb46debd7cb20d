#include "format/parquet_nulls.h"

#include "base/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define ONES UINT64_C(0x0101010101010101)

static ALWAYS_INLINE uint32_t count_bits_loop(const uint64_t *words, uint32_t bit_count) {
    uint32_t total = 0;
    for (uint32_t i = 0; i < DIVIDE_UP(bit_count, 64); i++) total += (uint32_t)__builtin_popcountll(words[i]);
    return total;
}
SIMD_KERNEL(uint32_t, count_bits, (const uint64_t *words, uint32_t bit_count), (words, bit_count))

bool nulls_read(NullBits *bits, RunDecoder *levels, uint32_t count) {
    *bits = (NullBits){count};
    if (!runs_mark_zeros(levels, (uint8_t *)bits->words, count)) return false;
    bits->null_count = count_bits(bits->words, count);
    return true;
}

static ALWAYS_INLINE void mark_levels_loop(const uint8_t *restrict levels, uint8_t full_level, uint32_t count,
                                           uint8_t *restrict bits) {
    const uint64_t low_bits = 0x7f * ONES, gather_top_bits = 0x0002040810204081;
    for (size_t i = 0; i < DIVIDE_UP(count, 8); i++) {
        uint64_t differences = load_u64(levels + 8 * i) ^ full_level * ONES;
        uint64_t nonzero = (((differences & low_bits) + low_bits) | differences) & ~low_bits;
        bits[i] = (uint8_t)(nonzero * gather_top_bits >> 56);
    }
}
SIMD_KERNEL(void, mark_levels, (const uint8_t *levels, uint8_t full_level, uint32_t count, uint8_t *bits),
            (levels, full_level, count, bits))

void nulls_from_levels(NullBits *bits, const uint8_t *levels, uint8_t full_level, uint32_t count) {
    *bits = (NullBits){count};
    mark_levels(levels, full_level, count, (uint8_t *)bits->words);
    bits->words[count / 64] &= ~(UINT64_MAX << count % 64);
    bits->null_count = count_bits(bits->words, count);
}

/* Eight bits as eight bytes that are 0 or 1. */
static ALWAYS_INLINE uint64_t bytes_of_bits(uint8_t bits) {
    return ((bits * ONES & 0x8040201008040201) + 0x7f * ONES) >> 7 & ONES;
}

static ALWAYS_INLINE void widen_bits_loop(const uint8_t *restrict bits, uint32_t count, uint8_t *restrict flags) {
    for (size_t i = 0; i < DIVIDE_UP(count, 8); i++) memcpy(flags + 8 * i, &(uint64_t){bytes_of_bits(bits[i])}, 8);
}
SIMD_KERNEL(void, widen_bits, (const uint8_t *bits, uint32_t count, uint8_t *flags), (bits, count, flags))

void nulls_to_flags(const NullBits *bits, uint8_t *flags) {
    widen_bits((const uint8_t *)bits->words, bits->count, flags);
}

/* Spreads values over eight entries. */
typedef void (*SpreadEight)(uint8_t *out, const uint8_t *values, size_t width, uint8_t present);

static ALWAYS_INLINE void spread_eight(uint8_t *out, const uint8_t *values, const size_t width, uint8_t present) {
    static const uint8_t zeros[sizeof(String)];
    for (size_t i = 0; i < 8; i++, present >>= 1) {
        memcpy(out + i * width, present & 1 ? values : zeros, width);
        values += (present & 1) * width;
    }
}

static ALWAYS_INLINE void spread_width(const NullBits *bits, const uint8_t *values, const size_t width, uint8_t *out,
                                       const SpreadEight spread) {
    const uint8_t *nulls = (const uint8_t *)bits->words;
    for (const uint8_t *end = nulls + bits->count / 8; nulls < end; nulls++, out += 8 * width) {
        uint8_t present = ~*nulls;
        spread(out, values, width, present);
        values += (size_t)__builtin_popcount(present) * width;
    }
    spread(out, values, width, (uint8_t)(~*nulls & ~(0xffU << bits->count % 8)));
}

#if defined(__x86_64__)
static ALWAYS_INLINE TARGET_AVX512 void spread_eight_avx512(uint8_t *out, const uint8_t *values, const size_t width,
                                                            uint8_t present) {
    if (width == 8)
        _mm512_storeu_si512(out, _mm512_maskz_expand_epi64(present, _mm512_loadu_si512(values)));
    else
        _mm256_storeu_si256((__m256i_u *)out,
                            _mm256_maskz_expand_epi32(present, _mm256_loadu_si256((const __m256i_u *)values)));
}

static TARGET_AVX512 void spread_avx512(const NullBits *bits, const void *values, uint32_t width, void *out) {
    if (width == 8)
        spread_width(bits, values, 8, out, spread_eight_avx512);
    else
        spread_width(bits, values, 4, out, spread_eight_avx512);
}

/* For a width of 4. The product sums the flags up to each entry. */
static ALWAYS_INLINE TARGET_AVX2 void spread_eight_avx2(uint8_t *out, const uint8_t *values, const size_t width,
                                                        uint8_t present) {
    uint64_t flags = bytes_of_bits(present);
    __m256i places = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)(flags * ONES << 8)));
    __m256i spread = _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i_u *)values), places);
    _mm256_storeu_si256((__m256i_u *)out,
                        _mm256_sign_epi32(spread, _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)flags))));
}

static TARGET_AVX2 void spread_avx2(const NullBits *bits, const void *values, void *out) {
    spread_width(bits, values, 4, out, spread_eight_avx2);
}
#endif

void nulls_spread(const NullBits *bits, const void *values, uint32_t width, void *out) {
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512 && (width == 4 || width == 8)) return spread_avx512(bits, values, width, out);
    if (cpu_level == CPU_AVX2 && width == 4) return spread_avx2(bits, values, out);
#endif
    switch (width) {
    case 1: spread_width(bits, values, 1, out, spread_eight); break;
    case 2: spread_width(bits, values, 2, out, spread_eight); break;
    case 4: spread_width(bits, values, 4, out, spread_eight); break;
    case 8: spread_width(bits, values, 8, out, spread_eight); break;
    default: spread_width(bits, values, sizeof(String), out, spread_eight);
    }
}

static ALWAYS_INLINE bool place_entries_loop(const NullBits *restrict bits, const uint32_t *restrict entries,
                                             uint32_t count, uint32_t *restrict places, uint8_t *restrict flags) {
    uint32_t nulls_through[ARRAY_COUNT(bits->words)], total = 0, last = bits->count - bits->null_count - 1, any = 0;
    for (uint32_t i = 0; i < DIVIDE_UP(bits->count, 64); i++)
        nulls_through[i] = total += (uint32_t)__builtin_popcountll(bits->words[i]);
    for (size_t i = 0; i < count; i++) {
        uint32_t entry = entries[i];
        uint64_t onward = bits->words[entry / 64] >> entry % 64;
        uint32_t place = entry - nulls_through[entry / 64] + (uint32_t)__builtin_popcountll(onward);
        places[i] = MIN(place, last);
        any |= flags[i] = onward & 1;
    }
    return any;
}
SIMD_KERNEL(bool, place_entries,
            (const NullBits *bits, const uint32_t *entries, uint32_t count, uint32_t *places, uint8_t *flags),
            (bits, entries, count, places, flags))

bool nulls_place(const NullBits *bits, const uint32_t *entries, uint32_t count, uint32_t *places, uint8_t *flags) {
    return place_entries(bits, entries, count, places, flags);
}
