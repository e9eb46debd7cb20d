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

/* What a cluster must know to cut a PLAN_AGGREGATE in two. */
typedef struct AggregateShape {
    TypeList partial_types;         /* The keys', then the partial columns'. */
    LIST(ExprList) distinct_values; /* Partial rows merge only if no two tasks met equal values of these in a group. */
    bool collects;                  /* Partial rows are no smaller than the input. */
    bool reads_order;
} AggregateShape;

AggregateShape aggregate_shape(Exec *exec, const Plan *plan);

/* A PLAN_AGGREGATE with keys that is no breaker: the caller promises that all rows of a group reach one worker between
 * two of its flushes. Those groups must fit in memory, and are fastest when they fit in cache. */
Sink *aggregate_clustered_create(Exec *exec, const Plan *plan, Metrics *metrics, Sink *next);
/* Pushes this worker's groups to `next` and forgets them. False if `next` wanted no more. */
bool aggregate_clustered_flush(Sink *sink, Worker *worker);
