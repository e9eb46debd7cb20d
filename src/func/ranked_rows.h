/* Rows of a vector with an integer that stands for their order, for the functions that sort or select a group's values.
 */
#pragma once

#include "vector/compare.h"

typedef struct RankedRow {
    int64_t key;
    uint32_t row;
} RankedRow;

static inline bool type_has_rank_key(const Type *type) {
    return type_storage(type) == STORAGE_INT || type_is_floating(type);
}

/* Rows `first` on of a flat vector of numbers. Wide decimals are ranked as doubles, so close ones may tie. */
void rank_rows(RankedRow *out, const Vector *flat, uint32_t first, uint32_t count);
/* Stable, and fast on a few ordered runs. Returns `rows` or `spare`, whichever holds the result. */
RankedRow *ranked_rows_sort(RankedRow *rows, RankedRow *spare, uint32_t count);
/* Moves the row that sorting would put at `rank` there, with none greater before it and none less after it. */
void ranked_rows_select(RankedRow *rows, uint32_t count, uint32_t rank);
