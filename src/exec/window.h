/* What the window operator's files share.
 * Rows are sorted by the partition keys and then the order, and are known by their position in that order. They lie
 * in segments: one when they are a bucket in memory, else one per page of a sort that may have spilled. Any segment can
 * be computed on any worker, from its own rows, a few of its neighbours', and a summary of each of the others. */
#pragma once

#include "exec/pages.h"
#include "func/aggregate.h"
#include "func/window.h"

typedef enum BoundKind { BOUND_PARTITION, BOUND_ROWS, BOUND_PEERS, BOUND_VALUE } BoundKind;

typedef struct Bound {
    BoundKind kind;
    int64_t rows;                       /* BOUND_ROWS: from the current row. */
    uint32_t key_column, target_column; /* BOUND_VALUE: the order key, and each row's limit for it. One type. */
} Bound;

typedef struct WindowCall {
    const Expr *expr;
    WindowFunction function;
    Bound lower, upper;
    int64_t number;                        /* The literal of ntile, lag, lead and nth_value. */
    uint32_t value_column, default_column; /* For those that take a value from another row. */
    bool has_default;

    /* WINDOW_AGGREGATE */
    const Aggregates *aggregates;
    IndexList argument_columns;
    LIST(bool) is_ordinal; /* Per argument: whether it stands for the row's position. */
} WindowCall;

typedef struct WindowPlan {
    ColumnList columns; /* The input's, then what was computed from them. */
    uint32_t input_count;
    SortKeyList keys; /* The partition keys, then the order. */
    IndexList key_columns;
    uint32_t partition_key_count;
    IndexList searched_columns; /* The key columns of BOUND_VALUE. */
    LIST(WindowCall) calls;
} WindowPlan;

/* Rows that agree in the partition keys, or also in the order keys. */
typedef enum Level { LEVEL_PARTITION, LEVEL_PEERS, LEVEL_COUNT } Level;

typedef struct Segment {
    int64_t first, end;
    const Batch *rows; /* Or else */
    const Page *page;
    const Vector **edges;        /* Its first and last rows, for key and searched columns. */
    int64_t starts[LEVEL_COUNT]; /* Where the run of its first row starts. */
    int64_t ends[LEVEL_COUNT];   /* Where the run of its last row ends. */
    int64_t dense_rank;          /* Of its first row. */
} Segment;

enum { SEGMENTS_PER_BLOCK = 64 };

/* What a call needs to know of whole segments. */
typedef struct CallSummary {
    int64_t *values_before;                        /* IGNORE NULLS: per segment, and last for all. */
    const Vector **segment_totals, **block_totals; /* Aggregates: partial columns with a row for each. */
} CallSummary;

typedef struct SortedRows {
    const Query *query;
    const WindowPlan *plan;
    const PageStore *store;
    Segment *segments;
    uint32_t segment_count;
    CallSummary *summaries; /* Per call. NULL for one segment. */
} SortedRows;

/* The result of the one frame that all rows of a segment had, kept for the next segment. */
typedef struct LastFrame {
    Arena *arena;
    int64_t start, end;
    const Vector *result;
} LastFrame;

/* The computation of one segment. */
typedef struct Pass {
    const SortedRows *sorted;
    const Segment *segment;
    Arena *arena;
    const Batch *rows;
    uint32_t count;
    LastFrame *last_frames; /* The worker's, per call. NULL for one segment. */

    const uint8_t *continues[LEVEL_COUNT]; /* Made on first use, like the next two. */
    const int64_t *starts[LEVEL_COUNT], *ends[LEVEL_COUNT];
    const Segment *other; /* The one other segment that is loaded. */
    Arena *other_arena;
    const Batch *other_rows;
} Pass;

/* window.c */

/* The columns of plan->keys. */
const Vector **window_key_vectors(Arena *arena, const WindowPlan *plan, const Batch *batch);

/* window_segments.c */

SortedRows sorted_rows_in_memory(Arena *arena, const Query *query, const WindowPlan *plan, const Batch *rows);
/* Summarises the pages in parallel. */
SortedRows sorted_rows_in_pages(Exec *exec, Arena *arena, const WindowPlan *plan, const RowSet *rows);
/* The segment that holds a position; the last one for the position after all rows. */
const Segment *segment_at(const SortedRows *sorted, int64_t position);

/* A pass makes children of its arena, so the arena must be reset afterwards and not merely rewound. */
Pass pass_start(const SortedRows *sorted, const Segment *segment, Arena *arena);
/* Any segment's rows. Another's last until the next call. */
const Batch *pass_load(Pass *pass, const Segment *segment);
/* Per row: 1 if it is in one run with the row before it. Row 0 has 0. */
const uint8_t *pass_continues(Pass *pass, Level level);
/* Per row: the position at which its run starts, or ends. */
const int64_t *pass_starts(Pass *pass, Level level);
const int64_t *pass_ends(Pass *pass, Level level);

/* window_frames.c */

/* Per row: positions that never decrease, with no end before its start. */
typedef struct Frames {
    const int64_t *starts, *ends;
} Frames;

Frames window_frames(Pass *pass, const WindowCall *call);

/* window_aggregate.c */

const Vector *window_aggregate(Pass *pass, uint32_t call_index);
/* One row of partial columns for all of the pass's own rows. */
const Vector **window_segment_total(const Pass *pass, const WindowCall *call);
/* Fills in block_totals. */
void window_block_totals(Arena *arena, const WindowCall *call, CallSummary *summary, uint32_t segment_count);

/* window_functions.c */

/* Whether the call counts only the rows in which its value is not NULL. */
static inline bool window_skips_nulls(const WindowCall *call) {
    return call->expr->ignore_nulls && call->function >= WINDOW_LAG && call->function <= WINDOW_LAST;
}

const Vector *window_compute(Pass *pass, uint32_t call_index);
