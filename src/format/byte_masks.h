/* Text as blocks of 64 bytes, with one bit per byte. The few steps that differ between instruction sets are here, so
 * that each reader's logic is written once. A loop takes the steps as a constant, which inlines them. */
#pragma once

#include "base/cpu.h"
#include "vector/gather.h"

enum { BLOCK_BYTES = 64 };

typedef struct ByteMasks {
    uint64_t (*equal)(const char *block, uint8_t byte);
    uint64_t (*within)(const char *block, uint8_t least, uint8_t greatest);
    /* These give the new end of the output, and may write a block's worth past it. */
    uint32_t *(*list)(uint32_t *out, uint32_t base, uint64_t bits); /* base plus the place of each bit. */
    /* The kept bytes, with `filler` for the replaced ones. Not in the portable set. */
    char *(*squeeze)(char *out, const char *block, uint64_t kept, uint64_t replaced, char filler);
} ByteMasks;

/* The bits of a block that starts this many bytes before the text's end. */
static ALWAYS_INLINE uint64_t bytes_present(size_t left) {
    return left >= BLOCK_BYTES ? UINT64_MAX : (UINT64_C(1) << left) - 1;
}

/* For each byte, the bit of the one `distance` before it. */
static ALWAYS_INLINE uint64_t behind(uint64_t bits, uint64_t earlier, int distance) {
    return bits << distance | earlier >> (64 - distance);
}

/* Those of a block's escape characters that no other one escapes. */
static inline uint64_t escape_starts(uint64_t candidates) {
    uint64_t starts = 0;
    for (; candidates; candidates &= ~(starts | starts << 1)) starts |= candidates & -candidates;
    return starts;
}

/* Writing past the end costs less than a branch on each bit. */
static ALWAYS_INLINE uint32_t *list_in_steps(uint32_t *out, uint32_t base, uint64_t bits, const int step) {
    uint32_t *end = out + __builtin_popcountll(bits);
    do {
        for (int i = 0; i < step; i++, bits &= bits - 1)
            out[i] = base + (uint32_t)__builtin_ctzll(bits | UINT64_C(1) << 63);
        out += step;
    } while (bits);
    return end;
}

static inline uint32_t *list_portable(uint32_t *out, uint32_t base, uint64_t bits) {
    return list_in_steps(out, base, bits, 8);
}

typedef uint8_t Bytes16 __attribute__((vector_size(16)));

/* From bytes that are all ones or all zeros. The product gathers one bit of each in its top byte. */
static ALWAYS_INLINE uint64_t bits_of_flags(Bytes16 flags) {
    const uint64_t diagonal = 0x8040201008040201, ones = 0x0101010101010101;
    uint64_t words[2];
    memcpy(words, &flags, sizeof words);
    return (words[0] & diagonal) * ones >> 56 | (words[1] & diagonal) * ones >> 56 << 8;
}

static inline uint64_t within_portable(const char *block, uint8_t least, uint8_t greatest) {
    uint64_t bits = 0;
    for (size_t at = 0; at < BLOCK_BYTES; at += sizeof(Bytes16)) {
        Bytes16 bytes;
        memcpy(&bytes, block + at, sizeof bytes);
        bits |= bits_of_flags((Bytes16)(bytes - least <= (uint8_t)(greatest - least))) << at;
    }
    return bits;
}

static inline uint64_t equal_portable(const char *block, uint8_t byte) {
    return within_portable(block, byte, byte);
}

static const ByteMasks byte_masks_portable = {equal_portable, within_portable, list_portable};

#if defined(__x86_64__)
#include <immintrin.h>

static inline TARGET_AVX2 __m256i half_block(const char *block, size_t half) {
    return _mm256_loadu_si256((const __m256i_u *)block + half);
}

static inline TARGET_AVX2 uint64_t bits_of_halves(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)(uint32_t)_mm256_movemask_epi8(high) << 32;
}

static inline TARGET_AVX2 uint64_t equal_avx2(const char *block, uint8_t byte) {
    __m256i wanted = _mm256_set1_epi8((char)byte);
    return bits_of_halves(_mm256_cmpeq_epi8(half_block(block, 0), wanted),
                          _mm256_cmpeq_epi8(half_block(block, 1), wanted));
}

/* Adding with saturation sets the top bit of what lies above the range, which has at most 128 values. */
static inline TARGET_AVX2 uint64_t within_avx2(const char *block, uint8_t least, uint8_t greatest) {
    __m256i start = _mm256_set1_epi8((char)least), room = _mm256_set1_epi8((char)(127 - (greatest - least)));
    return ~bits_of_halves(_mm256_adds_epu8(_mm256_sub_epi8(half_block(block, 0), start), room),
                           _mm256_adds_epu8(_mm256_sub_epi8(half_block(block, 1), start), room));
}

static inline TARGET_AVX2 char *squeeze_avx2(char *out, const char *block, uint64_t kept, uint64_t replaced,
                                             char filler) {
    const __m256i owners = _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
    const __m256i own_bits = _mm256_set1_epi64x((int64_t)0x8040201008040201);
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++, replaced >>= 32) {
        __m256i flags = _mm256_and_si256(_mm256_shuffle_epi8(_mm256_set1_epi32((int)replaced), owners), own_bits);
        _Alignas(32) char bytes[32];
        _mm256_store_si256((__m256i *)bytes, _mm256_blendv_epi8(half_block(block, half), _mm256_set1_epi8(filler),
                                                                _mm256_cmpeq_epi8(flags, own_bits)));
#pragma GCC unroll 4
        for (size_t at = 0; at < sizeof bytes; at += 8, kept >>= 8) {
            __m128i places = _mm_loadl_epi64((const __m128i_u *)&set_bit_places[(uint8_t)kept]);
            _mm_storel_epi64((__m128i_u *)out, _mm_shuffle_epi8(_mm_loadl_epi64((__m128i *)(bytes + at)), places));
            out += __builtin_popcount((uint8_t)kept);
        }
    }
    return out;
}

static inline TARGET_AVX512 uint64_t equal_avx512(const char *block, uint8_t byte) {
    return _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(block), _mm512_set1_epi8((char)byte));
}

static inline TARGET_AVX512 uint64_t within_avx512(const char *block, uint8_t least, uint8_t greatest) {
    return _mm512_cmple_epu8_mask(_mm512_sub_epi8(_mm512_loadu_si512(block), _mm512_set1_epi8((char)least)),
                                  _mm512_set1_epi8((char)(greatest - least)));
}

static inline TARGET_AVX512 uint32_t *list_avx512(uint32_t *out, uint32_t base, uint64_t bits) {
    const __m512i offsets =
        _mm512_set_epi64(0x3f3e3d3c3b3a3938, 0x3736353433323130, 0x2f2e2d2c2b2a2928, 0x2726252423222120,
                         0x1f1e1d1c1b1a1918, 0x1716151413121110, 0x0f0e0d0c0b0a0908, 0x0706050403020100);
    __m512i packed = _mm512_maskz_compress_epi8(bits, offsets);
    uint32_t *end = out + __builtin_popcountll(bits);
    do {
        __m512i places = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(packed));
        _mm512_storeu_si512(out, _mm512_add_epi32(places, _mm512_set1_epi32((int)base)));
        packed = _mm512_alignr_epi32(packed, packed, 4);
        out += 16;
    } while (out < end);
    return end;
}

static inline TARGET_AVX512 char *squeeze_avx512(char *out, const char *block, uint64_t kept, uint64_t replaced,
                                                 char filler) {
    __m512i bytes = _mm512_mask_blend_epi8(replaced, _mm512_loadu_si512(block), _mm512_set1_epi8(filler));
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(kept, bytes));
    return out + __builtin_popcountll(kept);
}

static const ByteMasks byte_masks_avx2 = {equal_avx2, within_avx2, list_portable, squeeze_avx2};
static const ByteMasks byte_masks_avx512 = {equal_avx512, within_avx512, list_avx512, squeeze_avx512};
#else
#define byte_masks_avx2 byte_masks_portable
#define byte_masks_avx512 byte_masks_portable
#endif

/* As SIMD_KERNEL, for a loop whose last parameter is the ByteMasks. */
#define BYTE_MASKS_KERNEL(Result, name, parameters, ...)                                                               \
    static TARGET_AVX512 __attribute__((flatten)) Result name##_avx512 parameters {                                    \
        return name##_loop(__VA_ARGS__, &byte_masks_avx512);                                                           \
    }                                                                                                                  \
    static TARGET_AVX2 __attribute__((flatten)) Result name##_avx2 parameters {                                        \
        return name##_loop(__VA_ARGS__, &byte_masks_avx2);                                                             \
    }                                                                                                                  \
    static Result name parameters {                                                                                    \
        if (cpu_level == CPU_AVX512) return name##_avx512(__VA_ARGS__);                                                \
        if (cpu_level == CPU_AVX2) return name##_avx2(__VA_ARGS__);                                                    \
        return name##_loop(__VA_ARGS__, &byte_masks_portable);                                                         \
    }
