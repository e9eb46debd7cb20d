/* The index of a sort-merge join: the distinct words in order, each with its run of rows. Probe words are sorted too,
 * and the two lists are walked together.
 *     build 1 4 4 7, probe 4 4 9  =>  the run [1, 3) twice, then none.
 * Each step of a merge waits for the one before, so a batch is merged as several stretches at once. */
#include "base/cpu.h"
#include "base/masks.h"
#include "exec/join/index.h"
#include "exec/sort_rows.h"
#include "vector/gather.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum { STRETCHES = 4, GALLOP_RATIO = 32, BLOCK_ROWS = 8, WINDOW_GROUPS = 16 };

struct MergeIndex {
    const int64_t *words;
    const uint32_t *starts; /* NULL if each run is one row. */
    uint32_t group_count;
};

static ALWAYS_INLINE bool ascend_loop(const int64_t *words, uint32_t count) {
    int64_t descents = 0;
    for (size_t i = 1; i < count; i++) descents += words[i] < words[i - 1];
    return descents == 0;
}
SIMD_KERNEL(bool, ascend, (const int64_t *words, uint32_t count), (words, count))

bool words_ascend(const int64_t *words, uint32_t count) {
    return ascend(words, count);
}

static uint32_t *sort_words(Arena *arena, const int64_t **words, uint32_t count) {
    const Vector *key = vector_wrap(arena, type_of(TYPE_LONG), count, *words, NULL);
    uint32_t *order = sort_rows(arena, &key, NULL, 1, count);
    *words = vector_gather(arena, key, order, count)->values;
    return order;
}

static ALWAYS_INLINE void flag_starts_loop(const int64_t *restrict words, uint32_t count, uint8_t *restrict flags) {
    flags[0] = 1;
    for (size_t i = 1; i < count; i++) flags[i] = words[i] != words[i - 1];
}
SIMD_KERNEL(void, flag_starts, (const int64_t *words, uint32_t count, uint8_t *flags), (words, count, flags))

MergeIndex *merge_index_build(IndexBuild *build, bool ascending) {
    uint32_t count = build->group_count = build->row_count;
    const int64_t *words = build->words;
    if (!ascending) build->order = sort_words(build->scratch, &words, count);
    MergeIndex *index = arena_new(build->arena, MergeIndex);
    uint8_t *flags = arena_alloc(build->scratch, count);
    flag_starts(words, count, flags);
    if (!memchr(flags, 0, count)) {
        *index = (MergeIndex){ascending && build->words_last ? words
                                                             : arena_copy(build->arena, words, count * sizeof *words),
                              NULL, count};
        return index;
    }
    uint32_t *starts = arena_array(build->arena, uint32_t, count + 1);
    build->group_count = rows_where(flags, count, starts);
    build->group_starts = flags;
    starts[build->group_count] = count;
    int64_t *distinct = arena_array(build->arena, int64_t, build->group_count);
    values_gather(distinct, words, sizeof *words, starts, build->group_count);
    *index = (MergeIndex){distinct, starts, build->group_count};
    return index;
}

/* Among words in order, the first that is not below `word`; the last if there is none. */
static size_t search(const int64_t *words, size_t count, int64_t word) {
    const int64_t *low = words;
    for (; count > 1; count -= count / 2) low += low[count / 2 - 1] < word ? count / 2 : 0;
    return (size_t)(low - words);
}

static size_t first_at_least(const MergeIndex *index, int64_t word) {
    return search(index->words, index->group_count, word);
}

typedef struct Stretch {
    size_t row, end, group;
} Stretch;

static ALWAYS_INLINE void step(Stretch *stretch, const int64_t *probe, const int64_t *build, RowRange *groups) {
    int64_t own = build[stretch->group], wanted = probe[stretch->row];
    groups[stretch->row] = (RowRange){(uint32_t)stretch->group, own == wanted};
    stretch->group += own < wanted;
    stretch->row += own >= wanted;
}

#if defined(__x86_64__)
/* Searches a window of build words, held in registers, for a block of probe words. Those past it wait for the next. */
static TARGET_AVX512 ALWAYS_INLINE void step_block(Stretch *stretch, const int64_t *probe, const MergeIndex *index,
                                                   RowRange *groups) {
    size_t first = MIN(stretch->group, (size_t)index->group_count - WINDOW_GROUPS);
    __m512i low = _mm512_loadu_si512(index->words + first),
            high = _mm512_loadu_si512(index->words + first + WINDOW_GROUPS / 2);
    __m512i words = _mm512_loadu_si512(probe + stretch->row), places = _mm512_setzero_si512();
    for (int half = WINDOW_GROUPS / 2; half; half /= 2) {
        __m512i middle = _mm512_permutex2var_epi64(low, _mm512_add_epi64(places, _mm512_set1_epi64(half - 1)), high);
        places = _mm512_mask_add_epi64(places, _mm512_cmplt_epi64_mask(middle, words), places, _mm512_set1_epi64(half));
    }
    __mmask8 equal = _mm512_cmpeq_epi64_mask(_mm512_permutex2var_epi64(low, places, high), words);
    __m512i found = _mm512_add_epi64(places, _mm512_set1_epi64((int64_t)first));
    _mm512_storeu_si512(groups + stretch->row,
                        _mm512_mask_add_epi64(found, equal, found, _mm512_set1_epi64(INT64_C(1) << 32)));
    stretch->row +=
        mask_count(_mm512_cmple_epi64_mask(words, _mm512_set1_epi64(index->words[first + WINDOW_GROUPS - 1])));
    stretch->group = (size_t)found[BLOCK_ROWS - 1];
}

static TARGET_AVX512 void merge_blocks(Stretch *stretches, const int64_t *probe, const MergeIndex *index,
                                       RowRange *groups) {
    for (bool moved = true; moved;) {
        moved = false;
#pragma GCC unroll 4
        for (size_t i = 0; i < STRETCHES; i++) {
            if (stretches[i].end - stretches[i].row < BLOCK_ROWS) continue;
            step_block(&stretches[i], probe, index, groups);
            moved = true;
        }
    }
}
#endif

/* For each probe word, the first group whose word is not below it, with a count of 1 if they are equal. There must be
 * such a group. */
static void merge(const MergeIndex *index, const int64_t *probe, uint32_t count, RowRange *restrict groups) {
    const int64_t *build = index->words;
    if (first_at_least(index, probe[count - 1]) - first_at_least(index, probe[0]) > (size_t)count * GALLOP_RATIO) {
        for (size_t i = 0; i < count; i++)
            step(&(Stretch){i, count, first_at_least(index, probe[i])}, probe, build, groups);
        return;
    }
    Stretch stretches[STRETCHES];
    for (size_t i = 0; i < STRETCHES; i++) {
        size_t first = count * i / STRETCHES;
        stretches[i] = (Stretch){first, count * (i + 1) / STRETCHES, first_at_least(index, probe[first])};
    }
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512 && index->group_count >= WINDOW_GROUPS) merge_blocks(stretches, probe, index, groups);
#endif
    for (size_t safe_steps = 1; safe_steps > 0;) {
        safe_steps = count;
        for (size_t i = 0; i < STRETCHES; i++) safe_steps = MIN(safe_steps, stretches[i].end - stretches[i].row);
        for (size_t done = 0; done < safe_steps; done++) {
#pragma GCC unroll 4
            for (size_t i = 0; i < STRETCHES; i++) step(&stretches[i], probe, build, groups);
        }
    }
    for (size_t i = 0; i < STRETCHES; i++)
        while (stretches[i].row < stretches[i].end) step(&stretches[i], probe, build, groups);
}

void merge_index_find(const MergeIndex *index, Arena *scratch, const int64_t *words, uint32_t count, RowRange *ranges) {
    const uint32_t *order = words_ascend(words, count) ? NULL : sort_words(scratch, &words, count);
    const MergeIndex local = *index;
    int64_t last = local.words[local.group_count - 1];
    uint32_t within = words[count - 1] <= last ? count : (uint32_t)search(words, count, last + 1);
    RowRange *sorted = order ? arena_array(scratch, RowRange, count) : ranges;
    if (within) merge(index, words, within, sorted);
    if (local.starts) ranges_of_groups(local.starts, false, sorted, within);
    memset(sorted + within, 0, (count - within) * sizeof *sorted);
    for (size_t i = 0; order && i < count; i++) ranges[order[i]] = sorted[i];
}
