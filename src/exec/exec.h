/* How operators fit together. Rows are pushed: a source cuts its work into morsels, and each thread takes a morsel
 * through a chain of sinks, batch by batch. A breaker is a sink that later acts as a source. */
#pragma once

#include "eval/eval.h"
#include "plan/plan.h"

/* One thread's place in a query. */
typedef struct Worker {
    _Alignas(64) uint32_t index;
    Arena *arena;      /* This worker's alone, for as long as the query runs. */
    Arena *scratch;    /* For batches in flight. Whoever makes a batch marks before and rewinds after pushing it. */
    uint64_t sequence; /* The current morsel's place in source order. It grows from one exec_morsels to the next. */
    /* In a measured run: the operator whose code the worker is in, the one whose morsel it has, and since when. */
    struct Metrics *timed, *phase;
    int64_t timed_since, phase_since;
} Worker;

typedef struct Exec {
    Query *query;
    Arena *arena; /* For the thread that drives the query. Freed when the query has run. */
    const Settings *settings;
    uint32_t batch_rows;
    uint32_t worker_count;
    Worker *workers;
    uint64_t first_sequence, next_sequence; /* Of the latest exec_morsels, and of the next. */
    struct Metrics *phase;                  /* In a measured run, the operator whose morsels run next. */
    struct Observer *observer;              /* Set in a measured run. */
    uint32_t first_partition; /* In a cluster's task, the number by which functions know its first morsel. */
} Exec;

/* Operators embed a Sink as their first member. */
typedef struct Sink {
    /* Called by many workers at once, each with the batches of its morsel in order. A batch has 1 to batch_rows rows
     * and lasts only for the call. Returns false when this morsel's further rows are not wanted. */
    bool (*push)(struct Sink *sink, Worker *worker, const Batch *batch);
} Sink;

static inline bool sink_push(Sink *sink, Worker *worker, const Batch *batch) {
    return batch->row_count == 0 || sink->push(sink, worker, batch);
}

/* Pushes a batch of any length, in slices. */
bool sink_push_all(const Exec *exec, Sink *sink, Worker *worker, const Batch *batch);

/* What an operator tells EXPLAIN ANALYZE and the profile page, besides the rows and time that the driver counts. */
typedef struct Metrics {
    atomic_uint_fast64_t memory_bytes, spilled_bytes;
    atomic_uint_fast64_t nanos;     /* Summed over threads. */
    NameList notes;                 /* One plain sentence per decision, with the numbers behind it. */
    uint32_t id;                    /* In the profile, from its first morsel on. */
    const struct ScanFigures *scan; /* These two are in exec/figures.h, and may be NULL. */
    struct PartitionFigures *partitions;
} Metrics;

/* Only on the driving thread. */
void metrics_note(Exec *exec, Metrics *metrics, const char *format, ...) PRINTF_LIKE(3);

/* A size for notes, such as 2.3 KiB. */
const char *bytes_text(Arena *arena, uint64_t bytes);

/* Charges the time since the last switch to the operator that the worker was in, and returns that operator. */
Metrics *worker_switch(Worker *worker, Metrics *next);

Exec *exec_create(Query *query);

/* Runs morsels 0 to count - 1 in parallel and waits for them. Sets worker->sequence, and rewinds the scratch arena
 * after each. A body that passes on a false from its sink ends the run: later morsels are not started. */
typedef bool (*MorselBody)(void *argument, Worker *worker, uint32_t morsel);
void exec_morsels(Exec *exec, uint32_t count, MorselBody body, void *argument);
/* Likewise, but one worker takes the morsels from each start to the next. The last start is their count. */
void exec_morsel_runs(Exec *exec, IndexList starts, MorselBody body, void *argument);

/* Who does a piece of work: all the workers, or one alone inside a morsel of its own. */
typedef struct Crew {
    Exec *exec;
    Worker *alone; /* NULL for all, which only the driving thread may ask for. */
} Crew;

/* As exec_morsels. Returns false if a body did. */
bool crew_run(Crew crew, uint32_t count, MorselBody body, void *argument);

/* Cuts rows 0 to row_count - 1 into spans of SPAN_ROWS, the last one shorter. */
enum { SPAN_ROWS = 1 << 16 };
typedef void (*SpanBody)(void *argument, Worker *worker, uint32_t first, uint32_t count);
void crew_run_spans(Crew crew, uint32_t row_count, SpanBody body, void *argument);

/* Whether a breaker that is about to hold extra_bytes more should spill. */
bool exec_should_spill(const Exec *exec, size_t extra_bytes);

/* Expressions with an evaluator per worker, made on first use. */
typedef struct Projection Projection;
Projection *projection_create(Exec *exec, ExprList exprs, ColumnList input);
/* The results are on the worker's scratch arena. */
Batch *projection_run(Projection *projection, Worker *worker, const Batch *batch);
/* As evaluator_select. */
uint32_t projection_select(Projection *projection, Worker *worker, const Batch *batch, uint32_t *rows);
