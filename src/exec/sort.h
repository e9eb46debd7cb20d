/* What the full sort and top-N share. Both work on rows that hold the operator's columns, then any computed keys. */
#pragma once

#include "exec/breaker.h"

typedef struct SortLayout {
    const Type **types;
    uint32_t column_count;
    uint32_t output_count; /* The first so many columns are passed on. */
    const SortKey *order;
    const uint32_t *key_columns;
    uint32_t key_count;
} SortLayout;

Breaker *full_sort_create(Exec *exec, SortLayout layout, int64_t limit, Metrics *metrics);
/* limit is at least 1. */
Breaker *top_rows_create(Exec *exec, SortLayout layout, uint32_t limit, Metrics *metrics);
