/* Three ways from a 64-bit word, which stands for a row's keys, to the range of build rows that have it. */
#pragma once

#include "base/cpu.h"
#include "exec/join/cargo.h"
#include "exec/join/join.h"
#include "exec/join/words.h"

typedef struct IndexBuild {
    Crew crew;
    Arena *arena, *scratch; /* For the index, and for what is needed only until the table is made. */
    const WordCode *code;
    const Vector *const *keys;
    const int64_t *words; /* Not for the hash index, which makes a few at a time. */
    uint32_t row_count;
    bool words_last;      /* They are the key column itself, which stays for as long as the rows keep their order. */
    bool any_row_will_do; /* Only whether a word occurs matters, so ranges may have one row. */

    /* Results. Ranges refer to the rows as `order` lists them, or as they are if it is NULL. */
    uint32_t *order;
    uint32_t group_count;  /* Distinct words. */
    uint8_t *group_starts; /* Flags the first row of each range. NULL if each has one row. */
} IndexBuild;

/* Turns ranges of at most one group into ranges of rows. */
static inline void ranges_of_groups(const uint32_t *starts, bool is_large, RowRange *ranges, uint32_t count) {
    for (size_t i = 0; i < count; i++) {
        if (is_large && i + PREFETCH_ROWS < count) __builtin_prefetch(starts + ranges[i + PREFETCH_ROWS].first);
        const uint32_t *start = starts + ranges[i].first;
        ranges[i] = (RowRange){start[0], (start[1] - start[0]) & -ranges[i].count};
    }
}

typedef struct DenseIndex DenseIndex;
/* `present` is the exact filter of the words. */
DenseIndex *dense_index_build(IndexBuild *build, const KeyFilter *present, bool ascending);
void dense_index_find(const DenseIndex *index, const int64_t *words, uint32_t count, RowRange *ranges);

/* For unique words: from now on a range's `first` is the row's cargo. False if the index holds no row numbers. */
bool dense_index_carry(Crew crew, const DenseIndex *index, uint32_t group_count, const Cargo *cargo);

typedef struct HashIndex HashIndex;
HashIndex *hash_index_build(IndexBuild *build);
void hash_index_find(const HashIndex *index, Arena *scratch, const int64_t *words, uint32_t count, RowRange *ranges);

/* How many different cargoes the index has room for. */
uint64_t hash_index_room(const HashIndex *index);
/* As dense_index_carry. */
void hash_index_carry(Crew crew, const HashIndex *index, const Cargo *cargo);

typedef struct MergeIndex MergeIndex;
MergeIndex *merge_index_build(IndexBuild *build, bool ascending);
/* Sorts the words unless they are in order, so it wants many at a time. */
void merge_index_find(const MergeIndex *index, Arena *scratch, const int64_t *words, uint32_t count, RowRange *ranges);
bool words_ascend(const int64_t *words, uint32_t count);
