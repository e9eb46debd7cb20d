/* The one sort, for rows that are in memory, on the calling thread. */
#pragma once

#include "plan/plan.h"

/* The row numbers in sorted order; ties keep their order. keys[i] goes the way that order[i] says (its expr is not
 * read), or ascending with NULLs first if order is NULL. */
uint32_t *sort_rows(Arena *arena, const Vector *const *keys, const SortKey *order, uint32_t key_count,
                    uint32_t row_count);

/* A cheaper, partial sort. Rows outside first to first + count - 1 are pivots, and get the places that sort_rows would
 * give them. The others lie between the right pivots in any order that keeps ties as they were. */
uint32_t *sort_rows_around(Arena *arena, const Vector *const *keys, const SortKey *order, uint32_t key_count,
                           uint32_t row_count, uint32_t first, uint32_t count);

/* Writes the rows that sort strictly before row 0 of `bound`, ascending, and returns how many. */
uint32_t sort_rows_before(Arena *scratch, const Vector *const *keys, const SortKey *order, uint32_t key_count,
                          uint32_t row_count, const Vector *const *bound, uint32_t *rows);

/* One number per row, which is less only for a row that sorts before. The type is not nested. */
const uint64_t *sort_leading_codes(Arena *arena, const Vector *key, SortKey order);
