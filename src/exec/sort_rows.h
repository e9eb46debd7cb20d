/* The one sort, for rows that are in memory, on the calling thread. */
#pragma once

#include "plan/plan.h"

/* The row numbers in sorted order; ties keep their order. keys[i] goes the way that order[i] says (its expr is not
 * read), or ascending with NULLs first if order is NULL. */
uint32_t *sort_rows(Arena *arena, const Vector *const *keys, const SortKey *order, uint32_t key_count,
                    uint32_t row_count);
