/* Operators that take all their input before they give a row. Push the input to `sink`, then call emit once. */
#pragma once

#include "exec/exec.h"

typedef struct Breaker {
    Sink sink;
    /* On the driving thread. Pushes the output in parallel through exec_morsels, then frees the operator's memory. */
    void (*emit)(struct Breaker *breaker, Sink *next);
} Breaker;

Breaker *aggregate_create(Exec *exec, const Plan *plan, Metrics *metrics);
/* Morsels come out in key order. With a limit, only that many first rows need to. */
Breaker *sort_create(Exec *exec, ColumnList columns, SortKeyList order, int64_t limit, Metrics *metrics);
Breaker *window_create(Exec *exec, const Plan *plan, Metrics *metrics);
Breaker *limit_create(Exec *exec, const Plan *plan, Metrics *metrics);
