/* text_find for each instruction set, for loops that inline it. The needle is not empty.
 * A block of places is tested at once for the needle's first, middle and last bytes; few pass without a match. */
#pragma once

#include "base/cpu.h"
#include "types/utf8.h"

static inline size_t text_find_portable(Text text, Text needle) {
    const char *found = memmem(text.bytes, text.length, needle.bytes, needle.length);
    return found ? (size_t)(found - text.bytes) : TEXT_NOT_FOUND;
}

#if defined(__x86_64__)
#include <immintrin.h>

/* Past this, repetitive text could make the checks quadratic, which memmem avoids. */
enum { SHORT_NEEDLE_BYTES = 64 };

static inline TARGET_AVX2 __m256i equal_bytes_avx2(const char *at, Text needle, size_t place) {
    return _mm256_cmpeq_epi8(_mm256_loadu_si256((const __m256i *)(at + place)), _mm256_set1_epi8(needle.bytes[place]));
}

static inline TARGET_AVX2 size_t text_find_avx2(Text text, Text needle) {
    if (needle.length > SHORT_NEEDLE_BYTES) return text_find_portable(text, needle);
    size_t last = needle.length - 1;
    for (size_t block = 0; block + last < text.length; block += 32) {
        const char *at = text.bytes + block;
        __m256i equal = equal_bytes_avx2(at, needle, 0) & equal_bytes_avx2(at, needle, last / 2) &
                        equal_bytes_avx2(at, needle, last);
        uint32_t places = (uint32_t)MIN(text.length - last - block, (size_t)32);
        for (uint32_t hits = _bzhi_u32((uint32_t)_mm256_movemask_epi8(equal), places); hits; hits &= hits - 1)
            if (memcmp(at + _tzcnt_u32(hits), needle.bytes, needle.length) == 0) return block + _tzcnt_u32(hits);
    }
    return TEXT_NOT_FOUND;
}

static inline TARGET_AVX512 uint64_t equal_bytes_avx512(uint64_t places, const char *at, Text needle, size_t place) {
    return _mm512_mask_cmpeq_epi8_mask(places, _mm512_loadu_si512(at + place), _mm512_set1_epi8(needle.bytes[place]));
}

static inline TARGET_AVX512 size_t text_find_avx512(Text text, Text needle) {
    if (needle.length > SHORT_NEEDLE_BYTES) return text_find_portable(text, needle);
    size_t last = needle.length - 1;
    for (size_t block = 0; block + last < text.length; block += 64) {
        const char *at = text.bytes + block;
        uint64_t hits = _bzhi_u64(UINT64_MAX, (uint32_t)MIN(text.length - last - block, (size_t)64));
        hits = equal_bytes_avx512(hits, at, needle, 0);
        hits = equal_bytes_avx512(hits, at, needle, last / 2);
        for (hits = equal_bytes_avx512(hits, at, needle, last); hits; hits &= hits - 1) {
            uint64_t whole = _bzhi_u64(UINT64_MAX, (uint32_t)needle.length);
            if (!_mm512_mask_cmpneq_epi8_mask(whole, _mm512_loadu_si512(at + _tzcnt_u64(hits)),
                                              _mm512_loadu_si512(needle.bytes)))
                return block + _tzcnt_u64(hits);
        }
    }
    return TEXT_NOT_FOUND;
}
#else
#define text_find_avx2 text_find_portable
#define text_find_avx512 text_find_portable
#endif
