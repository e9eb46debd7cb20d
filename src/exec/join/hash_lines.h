/* The layout of the hash index, shared by its builder and its probe.
 *
 * A line is one cache line with seven slots, so a probe is one load and one SIMD comparison; a full line spills into
 * the next. The hash is one-to-one and stands in for the word. Its top bits choose the line, so a slot need not hold
 * them, and holds a number in their place: that makes a table 13 bytes a row. Two hashes that differ only in those
 * bits have their homes more than the part's reach apart, and no hash lies or is sought further than that from home. */
#pragma once

#include "base/cpu.h"
#include "exec/join/index.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum { LINE_SLOTS = 7, LINE_WORDS = 8, LOW_BITS = 8 };

/* Slots fill from the left. A slot's number is 0 while it is empty. */
typedef union Line {
    struct {
        uint64_t slots[LINE_SLOTS]; /* The rest of the hash, above the high bits of the number. */
        uint8_t lows[LINE_SLOTS];   /* The low bits of the number. */
        uint8_t spills;             /* The spill_bit of each hash that went on to the next line. */
    };
    uint64_t words[LINE_WORDS];
    uint8_t bytes[LINE_WORDS * sizeof(uint64_t)];
} Line;

/* The table is cut into parts that fit the cache, which threads fill without atomics. */
typedef struct Part {
    Line *lines;
    size_t line_count;
} Part;

struct HashIndex {
    Part *parts;
    uint32_t part_bits, high_bits;
    /* A slot's number is 1 more than its row or, if words repeat, than its place here. */
    const uint32_t *starts;
};

/* Rotated, because the top bits of a hash are alike within an exchange bucket. */
static ALWAYS_INLINE uint64_t word_hash(int64_t word) {
    uint64_t hash = hash_u64((uint64_t)word);
    return hash << 32 | hash >> 32;
}

static ALWAYS_INLINE uint32_t part_of(uint64_t hash, uint32_t part_bits) {
    return (uint32_t)(hash >> 32 << part_bits >> 32);
}

/* How far into its part a hash belongs. */
static ALWAYS_INLINE uint32_t fraction_of(uint64_t hash, uint32_t part_bits) {
    return (uint32_t)(hash << part_bits >> 32);
}

static ALWAYS_INLINE Line *home_line(Part part, uint32_t fraction) {
    return part.lines + (fraction * part.line_count >> 32);
}

/* In lines. It is at least 24 unless the part has fewer. */
static ALWAYS_INLINE size_t part_reach(const HashIndex *index, Part part) {
    return (part.line_count >> (index->high_bits - index->part_bits)) - 1;
}

static ALWAYS_INLINE Line *next_line(Part part, Line *line) {
    return line + 1 == part.lines + part.line_count ? part.lines : line + 1;
}

static ALWAYS_INLINE uint64_t spill_bit(uint64_t hash) {
    return hash % 8;
}

static ALWAYS_INLINE uint64_t high_mask(uint32_t high_bits) {
    return (UINT64_C(1) << high_bits) - 1;
}

static ALWAYS_INLINE uint32_t slot_number(const Line *line, uint32_t slot, uint64_t mask) {
    return (uint32_t)(line->words[slot] & mask) << LOW_BITS | line->bytes[offsetof(Line, lows) + slot];
}

static ALWAYS_INLINE void set_slot(Line *line, uint32_t slot, uint64_t rest, uint64_t mask, uint32_t number) {
    line->slots[slot] = (rest & ~mask) | number >> LOW_BITS;
    line->lows[slot] = (uint8_t)number;
}

/* The first slot that equals `rest` above the mask, which may be an empty one; LINE_SLOTS if there is none. */
typedef uint32_t (*LineSearch)(const Line *line, uint64_t rest, uint64_t mask);

static ALWAYS_INLINE uint32_t first_slot(uint32_t matches) {
    return (uint32_t)__builtin_ctz(matches | 1U << LINE_SLOTS);
}

static ALWAYS_INLINE uint32_t search_line(const Line *line, uint64_t rest, uint64_t mask) {
    uint32_t matches = 0;
    for (uint32_t i = 0; i < LINE_SLOTS; i++) matches |= (uint32_t)((line->slots[i] ^ rest) <= mask) << i;
    return first_slot(matches);
}

#if defined(__x86_64__)
static TARGET_AVX2 ALWAYS_INLINE uint32_t search_line_avx2(const Line *line, uint64_t rest, uint64_t mask) {
    __m256i ignored = _mm256_set1_epi64x((long long)mask), wanted = _mm256_set1_epi64x((long long)(rest | mask));
    const __m256i *halves = (const __m256i *)line;
    int low = _mm256_movemask_pd((__m256d)_mm256_cmpeq_epi64(halves[0] | ignored, wanted));
    int high = _mm256_movemask_pd((__m256d)_mm256_cmpeq_epi64(halves[1] | ignored, wanted));
    return first_slot((uint32_t)(low | high << 4));
}

static TARGET_AVX512 ALWAYS_INLINE uint32_t search_line_avx512(const Line *line, uint64_t rest, uint64_t mask) {
    return first_slot(_mm512_testn_epi64_mask(_mm512_load_si512(line) ^ _mm512_set1_epi64((long long)rest),
                                              _mm512_set1_epi64((long long)~mask)));
}
#else
#define search_line_avx2 search_line
#define search_line_avx512 search_line
#endif

/* As SIMD_KERNEL, for a `name_loop` that takes one argument and a LineSearch. */
#define LINE_KERNEL(Result, name, Argument)                                                                            \
    static TARGET_AVX512 Result name##_avx512(Argument argument) {                                                     \
        return name##_loop(argument, search_line_avx512);                                                              \
    }                                                                                                                  \
    static TARGET_AVX2 Result name##_avx2(Argument argument) {                                                         \
        return name##_loop(argument, search_line_avx2);                                                                \
    }                                                                                                                  \
    static Result name(Argument argument) {                                                                            \
        if (cpu_level == CPU_AVX512) return name##_avx512(argument);                                                   \
        if (cpu_level == CPU_AVX2) return name##_avx2(argument);                                                       \
        return name##_loop(argument, search_line);                                                                     \
    }
