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
