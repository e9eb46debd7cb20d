/* The index for words from a narrow range: one bit per value, and per 64 bits the number of bits set before them.
 * A word's rank among those present is then one popcount away. Nothing is hashed or compared, the bitmap doubles as the
 * runtime filter, and for rows that came in key order the rank is the row.
 *     words 3 5 5 8  =>  bits 101001, starts 0 1 3 4. */
#include "base/cpu.h"
#include "exec/join/index.h"
#include "exec/zeros.h"

enum { MOST_SLICES = 8, PICK_ROWS = 1024 };

struct DenseIndex {
    int64_t min;
    uint64_t size; /* Values in the range. The bit at this offset is clear. */
    const uint64_t *bits;
    const uint32_t *ranks;  /* NULL if every value is present. */
    const uint32_t *rows;   /* By rank, for unique words out of order. */
    const uint32_t *starts; /* By rank, for repeated words. */
    bool is_large;          /* Those two do not fit the cache. */
};

static ALWAYS_INLINE void rank_words_loop(const DenseIndex *index, const int64_t *restrict words, uint32_t count,
                                          RowRange *restrict ranges) {
    const DenseIndex local = *index;
    if (!local.ranks) {
        for (size_t i = 0; i < count; i++) {
            uint64_t offset = (uint64_t)words[i] - (uint64_t)local.min;
            uint64_t range = offset < local.size ? offset | UINT64_C(1) << 32 : 0;
            memcpy(ranges + i, &range, sizeof range);
        }
        return;
    }
    for (size_t i = 0; local.size / 8 > CACHED_BYTES && i < count; i++) {
        uint64_t word = MIN((uint64_t)words[i] - (uint64_t)local.min, local.size) / 64;
        __builtin_prefetch(local.bits + word, 0, 2);
        __builtin_prefetch(local.ranks + word, 0, 2);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = MIN((uint64_t)words[i] - (uint64_t)local.min, local.size);
        uint64_t bits = local.bits[offset / 64], below = bits & ((UINT64_C(1) << offset % 64) - 1);
        uint32_t present = bits >> offset % 64 & 1;
        ranges[i] = (RowRange){(local.ranks[offset / 64] + (uint32_t)__builtin_popcountll(below)) & -present, present};
    }
}
SIMD_KERNEL(void, rank_words, (const DenseIndex *index, const int64_t *words, uint32_t count, RowRange *ranges),
            (index, words, count, ranges))

void dense_index_find(const DenseIndex *index, const int64_t *words, uint32_t count, RowRange *ranges) {
    rank_words(index, words, count, ranges);
    if (index->starts) ranges_of_groups(index->starts, index->is_large, ranges, count);
    const uint32_t *rows = index->rows;
    for (size_t i = 0; rows && i < count; i++) {
        if (index->is_large && i + PREFETCH_ROWS < count) __builtin_prefetch(rows + ranges[i + PREFETCH_ROWS].first);
        ranges[i].first = rows[ranges[i].first];
    }
}

static ALWAYS_INLINE uint32_t count_bits_loop(const uint64_t *bits, size_t word_count, uint32_t *ranks) {
    uint32_t total = 0;
    for (size_t i = 0; i < word_count; i++) {
        ranks[i] = total;
        total += (uint32_t)__builtin_popcountll(bits[i]);
    }
    return total;
}
SIMD_KERNEL(uint32_t, count_bits, (const uint64_t *bits, size_t word_count, uint32_t *ranks), (bits, word_count, ranks))

typedef struct Work {
    IndexBuild *build;
    const DenseIndex *index;
    uint32_t *row_ranks, *by_rank;
    uint32_t slice_count;
} Work;

static void rank_span(void *argument, Worker *worker, uint32_t first, uint32_t count) {
    const Work *work = argument;
    RowRange *ranks = arena_array(worker->scratch, RowRange, count);
    rank_words(work->index, work->build->words + first, count, ranks);
    if (work->row_ranks) {
        for (uint32_t i = 0; i < count; i++) work->row_ranks[first + i] = ranks[i].first;
        return;
    }
    const int64_t *words = work->build->words + first;
    for (uint32_t i = 0; i < count; i++) {
        bool starts_group = first + i == 0 || words[i] != words[(int64_t)i - 1];
        if (starts_group) work->by_rank[ranks[i].first] = first + i;
    }
}

/* A counting sort without atomics: each thread reads all the ranks and handles a slice of them. Before there is an
 * order to fill it counts; after, it places rows, last first, so that equal words keep their order. */
static bool sort_slice(void *argument, Worker *worker, uint32_t slice) {
    const Work *work = argument;
    uint64_t groups = work->build->group_count;
    uint32_t low = (uint32_t)(groups * slice / work->slice_count);
    uint32_t size = (uint32_t)(groups * (slice + 1) / work->slice_count) - low;
    const uint32_t *ranks = work->row_ranks;
    uint32_t *ends = work->by_rank, *order = work->build->order, picked[PICK_ROWS];
    for (uint32_t row = work->build->row_count; row > 0;) {
        uint32_t count = 0;
        for (uint32_t stop = row - MIN(row, (uint32_t)PICK_ROWS); row > stop;) {
            picked[count] = --row;
            count += ranks[row] - low < size;
        }
        for (uint32_t i = 0; !order && i < count; i++) ends[ranks[picked[i]]]++;
        for (uint32_t i = 0; order && i < count; i++) order[--ends[ranks[picked[i]]]] = picked[i];
    }
    return true;
}

static void group_unordered(Work *work) {
    IndexBuild *build = work->build;
    work->row_ranks = arena_array(build->scratch, uint32_t, build->row_count);
    crew_run_spans(build->crew, build->row_count, rank_span, work);
    bool alone = build->crew.alone || build->row_count <= SPAN_ROWS;
    work->slice_count = alone ? 1 : MIN(build->crew.exec->worker_count, (uint32_t)MOST_SLICES);

    crew_run(build->crew, work->slice_count, sort_slice, work);
    for (uint32_t rank = 1; rank < build->group_count; rank++) work->by_rank[rank] += work->by_rank[rank - 1];
    build->order = arena_array(build->scratch, uint32_t, build->row_count);
    crew_run(build->crew, work->slice_count, sort_slice, work);
}

static void flag_starts(void *argument, Worker *worker, uint32_t first, uint32_t count) {
    const Work *work = argument;
    const uint32_t *starts = work->by_rank;
    uint8_t *flags = work->build->group_starts;
    for (size_t rank = first; rank < first + count; rank++) flags[starts[rank]] = 1;
}

DenseIndex *dense_index_build(IndexBuild *build, const KeyFilter *present, bool ascending) {
    DenseIndex *index = arena_new(build->arena, DenseIndex);
    *index = (DenseIndex){present->min, (uint64_t)present->max - (uint64_t)present->min + 1, present->bits};
    size_t word_count = index->size / 64 + 1;
    uint32_t *ranks = arena_array(build->arena, uint32_t, word_count);
    build->group_count = count_bits(index->bits, word_count, ranks);
    index->ranks = build->group_count == index->size ? NULL : ranks;
    index->is_large = build->group_count * sizeof(uint32_t) > CACHED_BYTES;
    bool unique = build->group_count == build->row_count;
    if (build->any_row_will_do || (unique && ascending)) return index;

    Work work = {build, index,
                 .by_rank = crew_calloc(build->crew, build->arena, (build->group_count + 1) * sizeof(uint32_t))};
    if (unique || ascending)
        crew_run_spans(build->crew, build->row_count, rank_span, &work);
    else
        group_unordered(&work);
    if (unique) {
        index->rows = work.by_rank;
        return index;
    }
    work.by_rank[build->group_count] = build->row_count;
    index->starts = work.by_rank;
    build->group_starts = crew_calloc(build->crew, build->scratch, build->row_count);
    crew_run_spans(build->crew, build->group_count, flag_starts, &work);
    return index;
}

typedef struct Carrying {
    uint32_t *rows;
    const Cargo *cargo;
} Carrying;

static void carry_span(void *argument, Worker *worker, uint32_t first, uint32_t count) {
    const Carrying *work = argument;
    cargo_pack(work->cargo, worker->scratch, work->rows + first, count);
}

bool dense_index_carry(Crew crew, const DenseIndex *index, uint32_t group_count, const Cargo *cargo) {
    if (index->rows) crew_run_spans(crew, group_count, carry_span, &(Carrying){(uint32_t *)index->rows, cargo});
    return index->rows != NULL;
}
