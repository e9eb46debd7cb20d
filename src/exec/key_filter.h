/* A runtime filter: the keys that the finished side of a join holds, for dropping rows of the other side early.
 * It may pass rows that have no match, so applying it is always optional. NULL never passes. */
#pragma once

#include "exec/exec.h"

typedef struct KeyFilter {
    bool has_range; /* For STORAGE_INT types. An empty side has min above max. */
    int64_t min, max;
    uint64_t key_count; /* At most this many distinct keys. */
    const Vector *keys; /* All of them, flat, if they are few; else NULL. */

    bool exact;     /* bits has one bit per value of the range. Otherwise it is a Bloom filter. */
    uint64_t *bits; /* NULL if only the range is known. */
    uint32_t shift; /* Bloom: a hash's word is hash >> shift. */
} KeyFilter;

/* Over a flat vector of keys. With no more than max_bytes to spend, it may hold only the range. */
const KeyFilter *key_filter_create(Crew crew, Arena *arena, const Vector *keys, size_t max_bytes);

/* The least and greatest of a flat vector of integers, not counting NULLs. */
typedef struct KeyRange {
    int64_t min, max;
    bool ascending; /* No value is below the one before it. */
} KeyRange;

KeyRange key_range_measure(Crew crew, Arena *arena, const Vector *keys);
/* Whether one bit per value of the range costs no more than a hash table of that many keys. */
bool key_range_is_dense(KeyRange range, uint64_t key_count);
/* An exact filter. Its bitmap ends with at least one clear bit past the range. */
KeyFilter *key_filter_exact(Crew crew, Arena *arena, const Vector *keys, KeyRange range);

/* The size of its bits. */
size_t key_filter_bytes(const KeyFilter *filter);

/* A filter on one of a plan's output columns. */
typedef struct ColumnFilter {
    ColumnId column;
    const KeyFilter *filter;
} ColumnFilter;
typedef LIST(ColumnFilter) ColumnFilterList;

/* Writes the rows that may match, ascending, and returns how many. keys has any form. rows needs room for them all. */
uint32_t key_filter_select(const KeyFilter *filter, Arena *scratch, const Vector *keys, uint32_t *rows);
/* Whether some key from min to max may pass: for skipping row groups and pages of a STORAGE_INT type. */
bool key_filter_overlaps(const KeyFilter *filter, int64_t min, int64_t max);
