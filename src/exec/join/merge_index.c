/* The index of a sort-merge join: the distinct words in order, each with its run of rows. Probe words are sorted too,
 * and the two lists are walked together.
 *     build 1 4 4 7, probe 4 4 9  =>  the run [1, 3) twice, then none.
 * Each step of a merge waits for the one before, so a batch is merged as several stretches at once. */
#include "base/cpu.h"
#include "exec/join/index.h"
#include "exec/sort_rows.h"
#include "vector/gather.h"

enum { STRETCHES = 4, GALLOP_RATIO = 32 };

struct MergeIndex {
    int64_t *words;   /* Ends with INT64_MAX, which no walk passes. */
    uint32_t *starts; /* The run of that last word is empty. */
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

MergeIndex *merge_index_build(IndexBuild *build, bool ascending) {
    uint32_t count = build->row_count, groups = 0;
    const int64_t *words = build->words;
    if (!ascending) build->order = sort_words(build->scratch, &words, count);
    MergeIndex *index = arena_new(build->arena, MergeIndex);
    int64_t *restrict distinct = arena_array(build->arena, int64_t, count + 1);
    uint32_t *restrict starts = arena_array(build->arena, uint32_t, count + 2);
    uint8_t *restrict flags = arena_alloc(build->scratch, count);
    for (size_t i = 0; i < count; i++) flags[i] = i == 0 || words[i] != words[i - 1];
    groups = rows_where(flags, count, starts);
    values_gather(distinct, words, sizeof *words, starts, groups);
    distinct[groups] = INT64_MAX;
    starts[groups] = starts[groups + 1] = count;
    *index = (MergeIndex){distinct, starts, groups};
    build->group_count = groups;
    build->group_starts = groups < count ? flags : NULL;
    return index;
}

static size_t first_at_least(const MergeIndex *index, int64_t word) {
    const int64_t *low = index->words;
    for (size_t size = index->group_count + 1; size > 1; size -= size / 2)
        low += low[size / 2 - 1] < word ? size / 2 : 0;
    return (size_t)(low - index->words);
}

typedef struct Stretch {
    size_t row, end, group;
} Stretch;

static ALWAYS_INLINE void step(Stretch *stretch, const int64_t *probe, const int64_t *build, uint32_t *groups) {
    bool behind = build[stretch->group] < probe[stretch->row];
    groups[stretch->row] = (uint32_t)stretch->group;
    stretch->group += behind;
    stretch->row += !behind;
}

/* For each probe word, the first group whose word is not below it. */
static void merge(const MergeIndex *index, const int64_t *probe, uint32_t count, uint32_t *restrict groups) {
    const int64_t *build = index->words;
    if (first_at_least(index, probe[count - 1]) - first_at_least(index, probe[0]) > (size_t)count * GALLOP_RATIO) {
        for (uint32_t i = 0; i < count; i++) groups[i] = (uint32_t)first_at_least(index, probe[i]);
        return;
    }
    Stretch stretches[STRETCHES];
    for (size_t i = 0; i < STRETCHES; i++) {
        size_t first = count * i / STRETCHES;
        stretches[i] = (Stretch){first, count * (i + 1) / STRETCHES, first_at_least(index, probe[first])};
    }
    for (size_t safe_steps = count / STRETCHES; safe_steps > 0;) {
        for (; safe_steps > 0; safe_steps--) {
#pragma GCC unroll 4
            for (size_t i = 0; i < STRETCHES; i++) step(&stretches[i], probe, build, groups);
        }
        safe_steps = count;
        for (size_t i = 0; i < STRETCHES; i++) safe_steps = MIN(safe_steps, stretches[i].end - stretches[i].row);
    }
    for (size_t i = 0; i < STRETCHES; i++)
        while (stretches[i].row < stretches[i].end) step(&stretches[i], probe, build, groups);
}

void merge_index_find(const MergeIndex *index, Arena *scratch, const int64_t *words, uint32_t count, RowRange *ranges) {
    const uint32_t *order = words_ascend(words, count) ? NULL : sort_words(scratch, &words, count);
    uint32_t *groups = arena_array(scratch, uint32_t, count);
    merge(index, words, count, groups);
    const MergeIndex local = *index;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t *start = local.starts + groups[i];
        uint32_t equal = local.words[groups[i]] == words[i];
        ranges[order ? order[i] : i] = (RowRange){start[0], (start[1] - start[0]) & -equal};
    }
}
