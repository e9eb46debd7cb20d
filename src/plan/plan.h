/* Resolved logical plans: what the analyzer makes, the optimizer rewrites and the adaptive driver runs.
 * Trees are immutable. A node's batches have its output columns in order. A column id is made by one node alone, so
 * two uses of one view or table have different ids. */
#pragma once

#include "plan/expr.h"
#include "plan/table.h"

typedef struct Plan Plan;
typedef LIST(const Plan *) PlanList;

typedef enum PlanKind {
    PLAN_SCAN,
    PLAN_VALUES,
    PLAN_RANGE,
    PLAN_STAGE, /* Rows that the driver has already computed. estimated_rows is exact. */
    /* The rows of anchor, then of next_level again and again, for at most `limit` levels. Those two are plans of their
     * own, which the driver optimizes. In next_level a PLAN_VALUES with this shared_id stands for the level before. */
    PLAN_RECURSION,
    PLAN_FILTER,
    PLAN_PROJECT,   /* output[i] is exprs[i]. A column that passes through keeps its id. */
    PLAN_JOIN,      /* Output: left then right; SEMI and ANTI, left; EXISTENCE, left then a new BOOLEAN. */
    PLAN_AGGREGATE, /* Output: keys, then exprs, which are EXPR_AGGREGATE. A key that is a column may keep its id. */
    PLAN_EXPAND,    /* Each row gives one row per projection; exprs holds the projections end to end. */
    /* Output: the input's, then exprs, which are EXPR_AGGREGATE over keys, order and frames[i]. With a limit above 0,
     * it may leave out the rows whose rank is above that. */
    PLAN_WINDOW,
    PLAN_GENERATE, /* Output: the input's, then the fields of each element of exprs[0], an ARRAY<STRUCT>. */
    PLAN_SORT,
    PLAN_LIMIT,
    PLAN_UNION,       /* UNION ALL, by position, of inputs with equal types. The output has new ids. */
    PLAN_REPARTITION, /* By keys; by ranges of the order, which its input is sorted in; or else evenly. */
    PLAN_SHARED, /* The input is computed once for all nodes with this shared_id, whose inputs differ only in ids. */

    /* The optimizer removes these. */
    PLAN_ALIAS,     /* Names its input. */
    PLAN_INTERSECT, /* Two inputs with equal types. The output is the left's. */
    PLAN_EXCEPT,    /* Likewise. */
} PlanKind;

typedef enum JoinType {
    JOIN_INNER, /* Without a condition, a cross join. */
    JOIN_LEFT,
    JOIN_RIGHT,
    JOIN_FULL,
    JOIN_SEMI,
    JOIN_ANTI,
    JOIN_EXISTENCE, /* Each left row once, with whether it has a match. */
} JoinType;

/* What hints said about one side of a join. */
typedef struct JoinHint {
    JoinStrategy strategy;
    bool skewed;
} JoinHint;

typedef struct SortKey {
    const Expr *expr;
    bool descending, nulls_first;
} SortKey;
typedef LIST(SortKey) SortKeyList;

/* A bound is an expression for its distance from the current row, negative when it precedes; NULL is unbounded. */
typedef struct WindowFrame {
    bool by_rows; /* ROWS, not RANGE. */
    const Expr *lower, *upper;
} WindowFrame;
typedef LIST(WindowFrame) WindowFrameList;

/* A cluster cuts an aggregate in two. Between the halves, rows are the keys and then the calls' partial columns. */
typedef enum AggregatePhase { AGGREGATE_WHOLE, AGGREGATE_PARTIAL, AGGREGATE_FINAL } AggregatePhase;

enum { NO_LIMIT = -1 };

struct Plan {
    PlanKind kind;
    PlanList inputs;
    ColumnList output;
    double estimated_rows; /* Set on every node by the optimizer. */
    double estimated_work; /* Likewise: of the node and all below it, in units that only compare with each other. */

    const Expr *condition; /* FILTER; JOIN and SCAN, where it may be NULL. A scan applies it exactly. */
    ExprList exprs;
    ExprList keys;     /* AGGREGATE, WINDOW, REPARTITION */
    SortKeyList order; /* SORT, WINDOW, REPARTITION */

    const Table *table; /* SCAN */
    ColumnList read;    /* SCAN: the output columns, then those that only the condition needs. */
    IndexList fields;   /* SCAN: for each column read, its place in table->fields. */

    const Batch *rows;        /* VALUES: flat, of any length. */
    int64_t start, end, step; /* RANGE */
    struct Stage *stage;      /* STAGE */
    JoinType join_type;       /* JOIN */
    JoinHint hints[2];        /* JOIN: left and right. */
    bool lateral;             /* JOIN: the right side reads the left's columns. The optimizer removes it. */
    WindowFrameList frames;   /* WINDOW */
    AggregatePhase phase;     /* AGGREGATE */
    bool outer;               /* GENERATE: a row without elements is kept, with NULLs. */
    bool within_partitions;   /* SORT: SORT BY, not ORDER BY. */
    int64_t limit, offset;    /* LIMIT. For a RANGE, a limit above 0 picks so many morsels from the offset on. */
    int64_t partition_count;  /* REPARTITION, RANGE: 0 leaves it to miter. */
    uint32_t shared_id;       /* SHARED. Its output has the input's columns. */
    const char *name;         /* ALIAS */
    bool all;                 /* INTERSECT, EXCEPT */

    /* SHARED: how many uses there are, if each could as well run the input for itself; else 0. */
    uint32_t optional_uses;

    const Plan *anchor, *next_level; /* RECURSION. Without next_level, anchor is sealed: see optimizer/growth.h. */
};

/* A node with no input or one. It starts with the input's output. */
Plan *plan_new(Arena *arena, PlanKind kind, const Plan *input);
/* A shallow copy to change. Its inputs list is its own. */
Plan *plan_clone(Arena *arena, const Plan *plan);

static inline const Plan *plan_input(const Plan *plan, uint32_t index) {
    return plan->inputs.items[index];
}

Plan *plan_values(Arena *arena, ColumnList output, const Batch *rows);
/* Reads every field, into new columns. */
Plan *plan_scan(Query *query, const Table *table);
/* The input itself for a NULL condition. */
const Plan *plan_filter(Arena *arena, const Plan *input, const Expr *condition);
Plan *plan_project(Arena *arena, const Plan *input, ExprList exprs, ColumnList output);
/* Makes the columns of a side that can be padded nullable. The caller adds an EXISTENCE join's last column. */
Plan *plan_join(Arena *arena, JoinType type, const Plan *left, const Plan *right, const Expr *condition);
Plan *plan_aggregate(Arena *arena, const Plan *input, ExprList keys, ExprList aggregates, ColumnList output);
Plan *plan_limit(Arena *arena, const Plan *input, int64_t limit, int64_t offset);

/* Calls visit for each of the node's own expressions, until one returns false; returns whether none did. */
typedef bool (*ExprVisit)(void *context, const Expr *expr);
bool plan_visit_exprs(const Plan *plan, ExprVisit visit, void *context);
/* Likewise for the columns that the tree reads and does not make: those of an outer query. */
bool plan_visit_outer_columns(const Plan *plan, ColumnVisit visit, void *context);
void plan_collect_outer_columns(Arena *arena, const Plan *plan, ColumnList *columns);
/* Whether it reads columns of an outer query. */
bool plan_is_correlated(const Plan *plan);
bool plan_is_deterministic(const Plan *plan);
/* Of the node's own expressions, not its inputs'. */
bool plan_node_is_deterministic(const Plan *plan);
/* Whether a window has partitions, and only aggregates over the whole of each. */
bool plan_window_is_totals(const Plan *plan);

/* The node with expr_transform applied to each of its own expressions; the node itself if none changed. */
const Plan *plan_transform_exprs(Arena *arena, const Plan *plan, ExprRewrite rewrite, void *context);
/* Applies rewrite to each node, inputs first, sharing what does not change. Does not enter subqueries. */
typedef const Plan *(*PlanRewrite)(void *context, const Plan *plan);
const Plan *plan_transform(Arena *arena, const Plan *plan, PlanRewrite rewrite, void *context);
/* As plan_transform, but enters subqueries and recursions. */
const Plan *plan_transform_deep(Arena *arena, const Plan *plan, PlanRewrite rewrite, void *context);
/* The node with map applied to each input; the node itself if none changed. */
const Plan *plan_map_inputs(Arena *arena, const Plan *plan, PlanRewrite map, void *context);
/* A copy in which each column that the tree makes has a new id, inside subqueries too. */
const Plan *plan_renumber(Query *query, const Plan *plan);
