/* Rewrites what the driver cannot run, innermost first. It happens whatever the settings. */
#include "func/func.h"
#include "optimizer/passes.h"
#include "optimizer/subquery.h"

/* INTERSECT ALL keeps the first n copies of a row that the right side has n times, and EXCEPT ALL keeps the others. */
static const Plan *match_copies(Optimizer *optimizer, JoinType type, const Plan *left, const Plan *right,
                                ExprList equal) {
    Arena *arena = optimizer->arena;
    const Plan *numbered = rewrite_number_rows(optimizer, left, left->output, (SortKeyList){0});
    const Expr *count = func_call(optimizer->query, "count", (ExprList){0});
    const Plan *distinct = rewrite_distinct(optimizer, right, right->output);
    Plan *counted = plan_aggregate(arena, right, distinct->keys, EXPRS(arena, count), (ColumnList){0});
    for (uint32_t i = 0; i < distinct->keys.count; i++) list_push(arena, &counted->output, distinct->output.items[i]);
    list_push(arena, &counted->output, rewrite_column_for(optimizer, count, "count"));
    const Expr *number =
        func_cast(optimizer->query, expr_column(arena, plan_last_column(numbered)), count->type, MODE_ANSI);
    list_push(arena, &equal, expr_compare(arena, CMP_LE, number, expr_column(arena, plan_last_column(counted))));
    return plan_join(arena, type, numbered, counted, expr_and(arena, equal));
}

static const Plan *lower_set_operation(Optimizer *optimizer, const Plan *plan) {
    const Plan *left = plan_input(plan, 0), *right = plan_input(plan, 1);
    JoinType type = plan->kind == PLAN_INTERSECT ? JOIN_SEMI : JOIN_ANTI;
    ExprList equal = rewrite_compare_columns(optimizer, CMP_NULL_SAFE_EQ, left->output, right->output);
    if (plan->all) return match_copies(optimizer, type, left, right, equal);
    const Plan *join = plan_join(optimizer->arena, type, left, right, expr_and(optimizer->arena, equal));
    return rewrite_distinct(optimizer, join, left->output);
}

static const Expr *lower_subquery_plan(void *context, const Expr *expr) {
    Optimizer *optimizer = context;
    if (!expr->subquery) return expr;
    optimizer->has_subqueries = true;
    Expr *copy = expr_clone(optimizer->arena, expr);
    copy->subquery = rewrite_select(optimizer, lower_plan(optimizer, expr->subquery), expr->subquery->output);
    return copy;
}

const Plan *lower_plan(Optimizer *optimizer, const Plan *plan) {
    if (plan->kind == PLAN_ALIAS) return lower_plan(optimizer, plan_input(plan, 0));
    plan = rewrite_inputs(optimizer, plan, lower_plan);
    if (plan->kind == PLAN_INTERSECT || plan->kind == PLAN_EXCEPT) return lower_set_operation(optimizer, plan);
    return subqueries_to_joins(optimizer, plan_transform_exprs(optimizer->arena, plan, lower_subquery_plan, optimizer));
}
