#include "exec/key_filter.h"

#include "base/cpu.h"
#include "base/masks.h"
#include "exec/zeros.h"
#include "vector/compare.h"
#include "vector/gather.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    DENSE_BITS_PER_KEY = 256,
    ALWAYS_DENSE_BITS = 1 << 22, /* Half a megabyte stays in the cache. */
    BLOOM_BITS_PER_KEY = 12,
    MOST_LISTED_KEYS = 1024,
    OVERLAP_WORDS_CHECKED = 1 << 16,
};

static const KeyRange EMPTY_RANGE = {INT64_MAX, INT64_MIN, true};

typedef struct RangeWork {
    const Vector *keys;
    KeyRange *spans;
} RangeWork;

static ALWAYS_INLINE KeyRange measure_ints(const void *values, const uint32_t width, size_t first, size_t end) {
    int64_t min = load_int(values, first, width), max = min, descents = 0;
    for (size_t i = MAX(first, (size_t)1); i < end; i++) {
        int64_t value = load_int(values, i, width);
        min = MIN(min, value);
        max = MAX(max, value);
        descents += value < load_int(values, i - 1, width);
    }
    return (KeyRange){min, max, descents == 0};
}

static ALWAYS_INLINE KeyRange measure_loop(const Vector *keys, uint32_t first, uint32_t end) {
    if (!keys->nulls && keys->width == 8) return measure_ints(keys->values, 8, first, end);
    if (!keys->nulls && keys->width == 4) return measure_ints(keys->values, 4, first, end);
    KeyRange range = {INT64_MAX, INT64_MIN, false};
    for (uint32_t i = first; i < end; i++) {
        if (vector_is_null(keys, i)) continue;
        int64_t value = load_int(keys->values, i, keys->width);
        range.min = MIN(range.min, value);
        range.max = MAX(range.max, value);
    }
    return range;
}
SIMD_KERNEL(KeyRange, measure, (const Vector *keys, uint32_t first, uint32_t end), (keys, first, end))

static void measure_span(void *argument, Worker *worker, uint32_t first, uint32_t count) {
    const RangeWork *work = argument;
    work->spans[first / SPAN_ROWS] = measure(work->keys, first, first + count);
}

KeyRange key_range_measure(Crew crew, Arena *arena, const Vector *keys) {
    uint32_t span_count = DIVIDE_UP(keys->count, SPAN_ROWS);
    RangeWork work = {keys, arena_array(arena, KeyRange, span_count)};
    crew_run_spans(crew, keys->count, measure_span, &work);
    KeyRange range = EMPTY_RANGE;
    for (const KeyRange *span = work.spans; span < work.spans + span_count; span++)
        range = (KeyRange){MIN(range.min, span->min), MAX(range.max, span->max), range.ascending && span->ascending};
    return range;
}

static uint64_t span_of(int64_t min, int64_t max) {
    return (uint64_t)max - (uint64_t)min;
}

bool key_range_is_dense(KeyRange range, uint64_t key_count) {
    uint64_t most = MAX(key_count * DENSE_BITS_PER_KEY, MIN(key_count << 14, (uint64_t)ALWAYS_DENSE_BITS));
    return range.min <= range.max && span_of(range.min, range.max) < MIN(most, (uint64_t)UINT32_MAX - 64);
}

typedef struct FillWork {
    const KeyFilter *filter;
    const Vector *keys;
    bool shared; /* Other threads set bits too. */
} FillWork;

static ALWAYS_INLINE void set_bits(uint64_t *word, uint64_t bits, bool shared) {
    if (!shared)
        *word |= bits;
    else if ((__atomic_load_n(word, __ATOMIC_RELAXED) & bits) != bits)
        __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
}

static void fill_exact_span(void *argument, Worker *worker, uint32_t first, uint32_t count) {
    const FillWork work = *(const FillWork *)argument;
    const Vector keys = *work.keys;
    uint64_t *words = work.filter->bits, word = 0, bits = 0; /* Neighbouring keys often share a word. */
    for (uint32_t i = first; i < first + count; i++) {
        if (vector_is_null(&keys, i)) continue;
        uint64_t offset = span_of(work.filter->min, load_int(keys.values, i, keys.width));
        if (offset / 64 != word) {
            if (bits) set_bits(words + word, bits, work.shared);
            word = offset / 64;
            bits = 0;
        }
        bits |= UINT64_C(1) << offset % 64;
    }
    if (bits) set_bits(words + word, bits, work.shared);
}

static ALWAYS_INLINE uint64_t bloom_bits(uint64_t hash) {
    return UINT64_C(1) << hash % 64 | UINT64_C(1) << (hash >> 6) % 64 | UINT64_C(1) << (hash >> 12) % 64 |
           UINT64_C(1) << (hash >> 18) % 64;
}

static void fill_bloom_span(void *argument, Worker *worker, uint32_t first, uint32_t count) {

    const FillWork *work = argument;
    const Vector *keys = vector_slice(worker->scratch, work->keys, first, count);
    const uint64_t *hashes = vector_hash(worker->scratch, &keys, 1, count);
    uint64_t *words = work->filter->bits;
    uint32_t shift = work->filter->shift;
    for (uint32_t i = 0; i < count; i++) {
        if (i + PREFETCH_ROWS < count) __builtin_prefetch(words + (hashes[i + PREFETCH_ROWS] >> shift), 1);
        set_bits(words + (hashes[i] >> shift), bloom_bits(hashes[i]), work->shared);
    }
}

static void fill(Crew crew, const KeyFilter *filter, const Vector *keys, SpanBody body) {
    bool shared = !crew.alone && crew.exec->worker_count > 1 && keys->count > SPAN_ROWS;
    crew_run_spans(crew, keys->count, body, &(FillWork){filter, keys, shared});
}

static KeyFilter *filter_new(Arena *arena, const Vector *keys, bool has_range, KeyRange range) {
    KeyFilter *filter = arena_new(arena, KeyFilter);
    *filter = (KeyFilter){has_range, range.min, range.max, keys->count,
                          keys->count <= MOST_LISTED_KEYS ? vector_flat(arena, keys) : NULL};
    return filter;
}

size_t key_filter_bytes(const KeyFilter *filter) {
    return sizeof(uint64_t) *
           (filter->exact ? (span_of(filter->min, filter->max) + 1) / 64 + 1 : (size_t)1 << (64 - filter->shift));
}

KeyFilter *key_filter_exact(Crew crew, Arena *arena, const Vector *keys, KeyRange range) {
    KeyFilter *filter = filter_new(arena, keys, true, range);
    filter->exact = true;
    filter->bits = crew_calloc(crew, arena, key_filter_bytes(filter));
    fill(crew, filter, keys, fill_exact_span);
    return filter;
}

const KeyFilter *key_filter_create(Crew crew, Arena *arena, const Vector *keys, size_t max_bytes) {
    bool has_range = type_storage(keys->type) == STORAGE_INT;
    KeyRange range = has_range ? key_range_measure(crew, arena, keys) : EMPTY_RANGE;
    if (key_range_is_dense(range, keys->count) && span_of(range.min, range.max) / 8 <= max_bytes)
        return key_filter_exact(crew, arena, keys, range);
    KeyFilter *filter = filter_new(arena, keys, has_range, range);
    /* A small filter is cheap to make precise. */
    uint64_t bits = MAX((uint64_t)keys->count * BLOOM_BITS_PER_KEY, MIN((uint64_t)keys->count * 64, UINT64_C(1) << 20));
    uint32_t word_bits = bit_length(bits / 64 | 1);
    if (sizeof(uint64_t) << word_bits > max_bytes) return filter;
    filter->shift = 64 - word_bits;
    filter->bits = crew_calloc(crew, arena, key_filter_bytes(filter));
    fill(crew, filter, keys, fill_bloom_span);
    return filter;
}

static ALWAYS_INLINE uint32_t select_ints(const KeyFilter *filter, const void *values, const uint32_t width,
                                          const bool exact, uint32_t count, uint32_t *restrict rows) {
    const uint64_t *bits = filter->bits;
    int64_t min = filter->min;
    uint64_t span = span_of(min, filter->max);
    size_t kept = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = span_of(min, load_int(values, i, width));
        rows[kept] = (uint32_t)i;
        if (exact) offset = MIN(offset, span + 1);
        kept += exact ? bits[offset / 64] >> offset % 64 & 1 : offset <= span;
    }
    return (uint32_t)kept;
}

static ALWAYS_INLINE uint32_t select_in_range_loop(const KeyFilter *filter, const Vector *keys, uint32_t *rows) {
    if (!filter->exact) return select_ints(filter, keys->values, keys->width, false, keys->count, rows);
    if (keys->width == 8) return select_ints(filter, keys->values, 8, true, keys->count, rows);
    if (keys->width == 4) return select_ints(filter, keys->values, 4, true, keys->count, rows);
    return select_ints(filter, keys->values, keys->width, true, keys->count, rows);
}
SIMD_KERNEL(uint32_t, select_in_range, (const KeyFilter *filter, const Vector *keys, uint32_t *rows),
            (filter, keys, rows))

#if defined(__x86_64__)
static TARGET_AVX512 ALWAYS_INLINE __m512i load_longs(const void *values, const uint32_t width, size_t first) {
    const char *start = (const char *)values + first * width;
    return width == 8 ? _mm512_loadu_si512(start) : _mm512_cvtepi32_epi64(_mm256_loadu_si256((const __m256i *)start));
}

/* count is a multiple of 16. */
static TARGET_AVX512 ALWAYS_INLINE uint32_t select_by_bits(const KeyFilter *filter, const void *values,
                                                           const uint32_t width, uint32_t count, uint32_t *rows) {
    __m512i min = _mm512_set1_epi64(filter->min),
            outside = _mm512_set1_epi64((int64_t)span_of(filter->min, filter->max) + 1);
    __m512i numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m512i low_halves = _mm512_add_epi32(numbers, numbers);
    uint32_t kept = 0;
    for (size_t i = 0; i < count; i += 16) {
        __m512i first = _mm512_min_epu64(_mm512_sub_epi64(load_longs(values, width, i), min), outside);
        __m512i second = _mm512_min_epu64(_mm512_sub_epi64(load_longs(values, width, i + 8), min), outside);
        __m512i offsets = _mm512_permutex2var_epi32(first, low_halves, second);
        __m512i words = _mm512_i32gather_epi32(_mm512_srli_epi32(offsets, 5), filter->bits, 4);
        __mmask16 passes = _mm512_test_epi32_mask(_mm512_rorv_epi32(words, offsets), _mm512_set1_epi32(1));
        _mm512_storeu_si512(rows + kept, _mm512_maskz_compress_epi32(passes, numbers));
        kept += mask_count(passes);
        numbers = _mm512_add_epi32(numbers, _mm512_set1_epi32(16));
    }
    return kept;
}

static TARGET_AVX512 uint32_t select_exact_avx512(const KeyFilter *filter, const Vector *keys, uint32_t *rows) {
    uint32_t whole = keys->count / 16 * 16;
    uint32_t kept = keys->width == 8 ? select_by_bits(filter, keys->values, 8, whole, rows)
                                     : select_by_bits(filter, keys->values, 4, whole, rows);
    const void *rest = (const char *)keys->values + (size_t)whole * keys->width;
    uint32_t end = kept + select_ints(filter, rest, keys->width, true, keys->count - whole, rows + kept);
    for (; kept < end; kept++) rows[kept] += whole;
    return kept;
}
#endif

static ALWAYS_INLINE void locate_loop(const uint64_t *restrict hashes, uint32_t shift, uint32_t count,
                                      uint32_t *restrict places) {
    for (size_t i = 0; i < count; i++) places[i] = (uint32_t)(hashes[i] >> shift);
}
SIMD_KERNEL(void, locate, (const uint64_t *hashes, uint32_t shift, uint32_t count, uint32_t *places),
            (hashes, shift, count, places))

/* Shifts the word down by each bit's place: compilers vectorize that, and not shifting a constant up. */
static ALWAYS_INLINE uint8_t bloom_has(uint64_t word, uint64_t hash) {
    return word >> hash % 64 & word >> (hash >> 6) % 64 & word >> (hash >> 12) % 64 & word >> (hash >> 18) % 64 & 1;
}

static ALWAYS_INLINE void test_bloom_loop(const uint64_t *restrict hashes, const uint64_t *restrict words,
                                          uint32_t count, uint8_t *restrict passes) {
    for (size_t i = 0; i < count; i++) passes[i] = bloom_has(words[i], hashes[i]);
}
SIMD_KERNEL(void, test_bloom, (const uint64_t *hashes, const uint64_t *words, uint32_t count, uint8_t *passes),
            (hashes, words, count, passes))

static ALWAYS_INLINE void test_ints_of(const KeyFilter *filter, const void *values, const uint32_t width, size_t count,
                                       uint8_t *restrict passes) {
    const uint64_t *bits = filter->bits, shift = filter->shift;
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = hash_u64((uint64_t)load_int(values, i, width));
        passes[i] = bloom_has(bits[hash >> shift], hash);
    }
}

/* One pass does, where the filter is in the cache. */
static ALWAYS_INLINE void test_ints_loop(const KeyFilter *filter, const Vector *flat, uint8_t *passes) {
    if (flat->width == 8)
        test_ints_of(filter, flat->values, 8, flat->count, passes);
    else
        test_ints_of(filter, flat->values, 4, flat->count, passes);
}
SIMD_KERNEL(void, test_ints, (const KeyFilter *filter, const Vector *flat, uint8_t *passes), (filter, flat, passes))

static uint32_t select_by_bloom(const KeyFilter *filter, Arena *scratch, const Vector *keys, uint32_t *rows) {
    uint32_t count = keys->count;
    uint8_t *passes = arena_alloc(scratch, count);
    if (filter->has_range && type_width(keys->type) >= 4 && key_filter_bytes(filter) <= CACHED_BYTES) {
        test_ints(filter, vector_flat(scratch, keys), passes);
    } else {
        const uint64_t *hashes = vector_hash(scratch, &keys, 1, count);
        uint64_t *words = arena_array(scratch, uint64_t, count);
        locate(hashes, filter->shift, count, rows);
        values_gather(words, filter->bits, sizeof *words, rows, count);
        test_bloom(hashes, words, count, passes);
    }
    return rows_where(passes, count, rows);
}

static uint32_t select_by_value(const KeyFilter *filter, Arena *scratch, const Vector *keys, uint32_t *rows) {
    uint32_t count = keys->count;
    if (filter->bits && !filter->exact) return select_by_bloom(filter, scratch, keys, rows);
#if defined(__x86_64__)
    if (filter->exact && cpu_level == CPU_AVX512 && type_width(keys->type) >= 4)
        return select_exact_avx512(filter, vector_flat(scratch, keys), rows);
#endif
    if (filter->has_range) return select_in_range(filter, vector_flat(scratch, keys), rows);
    for (uint32_t i = 0; i < count; i++) rows[i] = i;
    return count;
}

uint32_t key_filter_select(const KeyFilter *filter, Arena *scratch, const Vector *keys, uint32_t *rows) {
    if (filter->key_count == 0 || (filter->has_range && filter->min > filter->max)) return 0;
    ArenaMark mark = arena_mark(scratch);
    uint32_t count = select_by_value(filter, scratch, keys, rows);
    arena_rewind(scratch, mark);
    if (!keys->nulls) return count;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        rows[kept] = rows[i];
        kept += !keys->nulls[rows[i]];
    }
    return kept;
}

static bool has_bit_between(const uint64_t *bits, uint64_t first, uint64_t last) {
    if (last / 64 - first / 64 > OVERLAP_WORDS_CHECKED) return true;
    for (uint64_t word = first / 64; word <= last / 64; word++) {
        uint64_t found = bits[word];
        if (word == first / 64) found &= UINT64_MAX << first % 64;
        if (word == last / 64) found &= UINT64_MAX >> (63 - last % 64);
        if (found) return true;
    }
    return false;
}

bool key_filter_overlaps(const KeyFilter *filter, int64_t min, int64_t max) {
    if (!filter->has_range) return filter->key_count > 0;
    min = MAX(min, filter->min);
    max = MIN(max, filter->max);
    if (min > max) return false;
    if (filter->exact) return has_bit_between(filter->bits, span_of(filter->min, min), span_of(filter->min, max));
    if (!filter->keys) return true;
    for (uint32_t i = 0; i < filter->keys->count; i++) {
        int64_t key = vector_int_at(filter->keys, i);
        if (key >= min && key <= max) return true;
    }
    return false;
}
