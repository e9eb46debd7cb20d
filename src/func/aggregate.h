/* How aggregate functions are computed.
 *
 * A function asks for accumulators, the few running states that all functions are made of, and turns what they hold
 * into its result. avg(x) asks for a sum and a count, so sum(x), avg(x) and count(x) together keep two states.
 *
 *     rows --update--> state --read--> partial columns --finish--> result
 *                        ^-----merge--------'
 *
 * Partial columns are ordinary vectors with one row per group, so they spill and travel like any rows. */
#pragma once

#include "func/accumulator.h"
#include "plan/function.h"
#include "plan/plan.h"

/* A list of calls, broken down. */
typedef struct Aggregates {
    const Query *query;
    ExprList calls;
    ExprList arguments; /* What to evaluate for each input row. FILTER clauses are folded in. */
    AccumulatorList accumulators;
    TypeList partial_types;
    IndexList *call_partials; /* Per call: the partial columns that it reads. */
    bool collects;            /* Whether some state grows with the rows. */
    bool reads_ordinal;       /* Whether an argument reads the ordinal column. */
} Aggregates;

/* `ordinal` is a BIGINT column that grows in source order. The caller takes care of DISTINCT. */
const Aggregates *aggregates_plan(Arena *arena, const Query *query, ExprList calls, Column ordinal);
/* Writes one result per call. */
void aggregates_finish(const Aggregates *aggregates, Arena *arena, const Vector *const *partials, uint32_t group_count,
                       const Vector **results);

/* As func_call, for a call that was written with WITHIN GROUP (ORDER BY order). */
const Expr *aggregate_within_group(Query *query, const Function *function, ExprList args, SortKeyList order);

/* Whether the call is a percentile that needs only its group's values at a few ranks. */
bool percentile_goes_by_rank(const Expr *call);
/* Of `count` ascending values, the least rank from `least` on that such a call needs; INT64_MAX if there is none. */
int64_t percentile_needed_rank(const Expr *call, int64_t count, int64_t least);
/* The call over values that each count `frequency` times. */
const Expr *percentile_with_frequency(Arena *arena, const Expr *call, const Expr *value, const Expr *frequency);

/* For the functions themselves. */

typedef struct AggregateRequest {
    Arena *arena;
    const Expr *call;
    const Expr *ordinal; /* An argument for functions that depend on the order of rows. */
    Aggregates *aggregates;
} AggregateRequest;

/* Asks for an accumulator over the rows in which the first `required` arguments are not NULL. */
void aggregate_request(const AggregateRequest *request, const AccumulatorOps *ops, ExprList args, uint32_t required);

typedef struct AggregateFinish {
    const Query *query;
    Arena *arena;
    const Expr *call;
    uint32_t count;
    /* The columns of each accumulator asked for, in turn: flat. An accumulator's first column is
     * NULL for a group in which it saw no row. */
    const Vector **partials;
} AggregateFinish;

typedef enum Duplicates {
    DUPLICATES_COUNT,
    DUPLICATES_HARMLESS, /* DISTINCT changes nothing. */
    DUPLICATES_DROPPED,  /* Likewise, and the state is smaller if they are removed first. */
} Duplicates;

typedef struct AggregateOps {
    void (*request)(const AggregateRequest *request);
    const Vector *(*finish)(const AggregateFinish *finish);
    Duplicates duplicates;
    /* Resolves a call with WITHIN GROUP. NULL if it takes none. */
    const Expr *(*resolve_ordered)(Query *query, const Function *function, ExprList args, SortKeyList order);
} AggregateOps;

/* The finish of a function whose accumulator holds its result. */
const Vector *aggregate_first_partial(const AggregateFinish *finish);
/* For resolve callbacks: an EXPR_AGGREGATE with the arguments as they are. */
Expr *aggregate_node(Query *query, const Function *function, const Type *type, ExprList args);
