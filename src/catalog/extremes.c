#include "catalog/extremes.h"

#include "catalog/table_state.h"
#include "plan/function.h"

/* The scan below projections that only pass on or rename columns; NULL if there is none. */
static const Plan *scan_below(const Plan *plan) {
    for (; plan->kind == PLAN_PROJECT; plan = plan_input(plan, 0))
        list_each (expr, plan->exprs)
            if ((*expr)->kind != EXPR_COLUMN) return NULL;
    return plan->kind == PLAN_SCAN && plan->table->partition_field_count ? plan : NULL;
}

/* The place among the scan's columns of the partition column that an expression over the plan is; else -1. */
static int partition_column(const Plan *plan, const Expr *expr) {
    if (expr->kind != EXPR_COLUMN) return -1;
    int place = columns_find(plan->kind == PLAN_SCAN ? plan->read : plan->output, expr->column);
    if (place < 0) return -1;
    if (plan->kind == PLAN_PROJECT) return partition_column(plan_input(plan, 0), plan->exprs.items[place]);
    return plan->fields.items[place] >= table_data_fields(plan->table).count ? place : -1;
}

static bool is_call_of(const Expr *aggregate, const char *name) {
    return strcmp(aggregate->function->name, name) == 0 && aggregate->args.count == 1 && !aggregate->filter;
}

static const Plan *add_condition(Arena *arena, const Plan *plan, const Expr *condition) {
    Plan *changed = plan_clone(arena, plan);
    if (plan->kind != PLAN_SCAN) {
        changed->inputs.items[0] = add_condition(arena, plan_input(plan, 0), condition);
        return changed;
    }
    ExprList conjuncts = {0};
    list_extend(arena, &conjuncts, expr_conjuncts(arena, plan->condition));
    list_push(arena, &conjuncts, condition);
    changed->condition = expr_and(arena, conjuncts);
    return changed;
}

static const Plan *narrow_aggregate(Query *query, const Plan *plan) {
    if (plan->kind != PLAN_AGGREGATE || plan->keys.count || plan->exprs.count == 0) return plan;
    const Plan *input = plan_input(plan, 0), *scan = scan_below(input);
    if (!scan) return plan;
    list_each (call, plan->exprs)
        if (!(is_call_of(*call, "min") || is_call_of(*call, "max")) ||
            partition_column(input, (*call)->args.items[0]) < 0)
            return plan;
    PartitionFilter filter = {scan->condition, scan->read, scan->fields};
    if (!snapshot_decides(query, scan->table, filter)) return plan;

    Arena *arena = query->arena;
    ExprList choices = {0};
    list_each (call, plan->exprs) {
        int place = partition_column(input, (*call)->args.items[0]);
        const Expr *value =
            snapshot_extreme(query, scan->table, filter, scan->fields.items[place], is_call_of(*call, "max"));
        list_push(arena, &choices, expr_compare(arena, CMP_EQ, expr_column(arena, scan->read.items[place]), value));
    }
    return add_condition(arena, plan, expr_or(arena, choices));
}

static const Expr *narrow_subquery(void *context, const Expr *expr) {
    Query *query = context;
    const Plan *narrowed = expr->subquery ? narrow_to_extremes(query, expr->subquery) : NULL;
    if (narrowed == expr->subquery) return expr;
    Expr *changed = expr_clone(query->arena, expr);
    changed->subquery = narrowed;
    return changed;
}

static const Plan *narrow_node(void *context, const Plan *plan) {
    Query *query = context;
    return narrow_aggregate(query, plan_transform_exprs(query->arena, plan, narrow_subquery, query));
}

const Plan *narrow_to_extremes(Query *query, const Plan *plan) {
    for (const Snapshot *snapshot = query->snapshots; snapshot; snapshot = snapshot->next)
        if (snapshot->table->partition_field_count) return plan_transform(query->arena, plan, narrow_node, query);
    return plan;
}
