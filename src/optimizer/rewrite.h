/* What the optimizer's passes share.
 *
 * A pass may return a plan with more columns than it was given, in any order, because consumers find columns by id.
 * rewrite_with_inputs restores the exact columns where position matters, and pruning drops the rest at the end. */
#pragma once

#include "plan/function.h"
#include "plan/plan.h"

typedef struct Optimizer {
    Query *query;
    Arena *arena;
    uint32_t first_own_id; /* Lower ids of columns and shared plans came with the query. */
    uint32_t copied_columns, copied_nodes;
    bool has_subqueries; /* Whether some expression holds a plan. */
    bool reads_samples;  /* Whether estimates matter enough to read pages for them. */
    struct EstimateCache *estimates;
} Optimizer;

typedef const Plan *(*Pass)(Optimizer *optimizer, const Plan *plan);

/* The node over other inputs, with the output that follows from them; the node itself if they are its own. */
const Plan *rewrite_with_inputs(Optimizer *optimizer, const Plan *plan, const Plan *const *inputs);
const Plan *rewrite_with_input(Optimizer *optimizer, const Plan *plan, const Plan *input);
/* The node with the pass applied to each input. */
const Plan *rewrite_inputs(Optimizer *optimizer, const Plan *plan, Pass pass);
/* Applies rewrite to a whole plan and to the plan of each subquery in it, keeping their exact columns. */
const Plan *rewrite_roots(Optimizer *optimizer, const Plan *plan, PlanRewrite rewrite, void *context);
/* Calls visit for each node, parents first and in subqueries too. Where it returns false the node is not entered. */
void rewrite_visit(const Plan *plan, bool (*visit)(void *context, const Plan *node), void *context);
/* Whether the test holds for some node, in subqueries too. */
bool rewrite_any(const Plan *plan, bool (*test)(const Plan *node));

/* Exactly these columns, in this order. */
const Plan *rewrite_select(Optimizer *optimizer, const Plan *plan, ColumnList columns);
/* The plan's columns, and those of `columns` that it lacks, computed by exprs. */
const Plan *rewrite_extend(Optimizer *optimizer, const Plan *plan, ExprList exprs, ColumnList columns);
/* Likewise with NULLs. */
const Plan *rewrite_pad(Optimizer *optimizer, const Plan *plan, ColumnList columns);
/* A column with the expression's value, which is added to *plan unless the expression is a column. */
Column rewrite_as_column(Optimizer *optimizer, const Plan **plan, const Expr *expr, const char *name);
const Plan *rewrite_filter(Optimizer *optimizer, const Plan *plan, ExprList conjuncts);
const Plan *rewrite_distinct(Optimizer *optimizer, const Plan *plan, ColumnList columns);
/* Adds row_number() as the last column. */
const Plan *rewrite_number_rows(Optimizer *optimizer, const Plan *plan, ColumnList keys, SortKeyList order);
/* A join with the hints and the EXISTENCE column of `model`, and its natural output. */
Plan *rewrite_join(Optimizer *optimizer, const Plan *model, JoinType type, const Plan *left, const Plan *right,
                   const Expr *condition);
/* A RIGHT join as the LEFT join with its sides exchanged. Any other node is returned as it is. */
const Plan *rewrite_right_as_left(Optimizer *optimizer, const Plan *plan);
/* A VALUES node without rows, or one row without columns. */
const Plan *rewrite_no_rows(Optimizer *optimizer, ColumnList columns);
const Plan *rewrite_one_row(Optimizer *optimizer);
/* The plan under a new PLAN_SHARED. */
const Plan *rewrite_share(Optimizer *optimizer, const Plan *plan);
/* plan_renumber, within a limit on the size to which copies may grow the query. */
const Plan *rewrite_copy(Optimizer *optimizer, const Plan *plan);

ExprList rewrite_column_exprs(Optimizer *optimizer, ColumnList columns);
/* The expression with each column of `from` replaced by the expression at its place in `to`. */
const Expr *rewrite_substitute(Optimizer *optimizer, const Expr *expr, ColumnList from, ExprList to);
/* Likewise for each of a node's own expressions. */
const Plan *rewrite_substitute_node(Optimizer *optimizer, const Plan *plan, ColumnList from, ExprList to);
/* CASE WHEN condition THEN value ELSE otherwise END. */
const Expr *rewrite_if(Optimizer *optimizer, const Expr *condition, const Expr *value, const Expr *otherwise);
const Expr *rewrite_coalesce(Optimizer *optimizer, const Expr *first, const Expr *second);
/* An expression of the type that raises when it is evaluated. */
const Expr *rewrite_raise(Optimizer *optimizer, const Type *type, const char *class_name, const char *message);
/* The value of an `avg` from its parts; NULL if dividing them could round differently. */
const Expr *rewrite_average(Optimizer *optimizer, const Expr *average, const Expr *sum, const Expr *count);
/* Pairwise comparisons of two lists of columns. */
ExprList rewrite_compare_columns(Optimizer *optimizer, CompareOp op, ColumnList left, ColumnList right);
/* A new column for the expression's value. */
Column rewrite_column_for(Optimizer *optimizer, const Expr *expr, const char *name);

bool expr_reads_nothing(const Expr *expr);
bool exprs_contain(ExprList exprs, const Expr *expr);
/* Whether it is a call, or an aggregate, of the function with this name. */
bool expr_calls(const Expr *expr, const char *name);
/* Whether a predicate may be evaluated at another place: it is not random, and its purpose is not to raise. */
bool expr_is_movable(const Expr *expr);
/* Whether a conjunct is `sides[0] = sides[1]`, where each side reads some of its own columns and no others. */
bool expr_is_join_key(const Expr *conjunct, ColumnList left, ColumnList right, const Expr *sides[2]);
bool plan_node_is_movable(const Plan *plan);
/* Whether two runs of the node may differ: it draws random numbers, or picks among rows in no fixed order. */
bool plan_node_may_vary(const Plan *node);

/* Whether the node is a projection that only drops or reorders columns. */
bool plan_only_selects(const Plan *plan);
/* Whether no two of the plan's rows agree on all these columns. */
bool plan_is_unique_on(Arena *arena, const Plan *plan, ColumnList columns);

/* Whether two tables are the same files, read in the same way. */
bool table_same(const Table *a, const Table *b);

static inline bool expr_is_null_literal(const Expr *expr) {
    return expr->kind == EXPR_LITERAL && vector_is_null(expr->value, 0);
}

static inline bool expr_is_boolean(const Expr *expr, bool value) {
    return expr->kind == EXPR_LITERAL && expr->type->id == TYPE_BOOLEAN && !vector_is_null(expr->value, 0) &&
           vector_int_at(expr->value, 0) == value;
}

static inline bool plan_has_no_rows(const Plan *plan) {
    return plan->kind == PLAN_VALUES && plan->rows->row_count == 0;
}

static inline Column plan_last_column(const Plan *plan) {
    return plan->output.items[plan->output.count - 1];
}
