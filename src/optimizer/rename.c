/* After `a AS b`, everything above reads a. The ids that the query's result has are restored at the top. */
#include "optimizer/passes.h"

typedef struct Renaming {
    Optimizer *optimizer;
    const Expr **sources; /* By column id: the column that it renames, or NULL. */
} Renaming;

static Column first_name(const Renaming *renaming, Column column) {
    const Expr *source = renaming->sources[column.id];
    return source ? (Column){source->column, source->name, column.type, column.nullable} : column;
}

static const Expr *rename_expr(void *context, const Expr *expr) {
    const Renaming *renaming = context;
    if (expr->kind != EXPR_COLUMN || !renaming->sources[expr->column]) return expr;
    return expr_column(renaming->optimizer->arena, first_name(renaming, expr_as_column(expr)));
}

static bool is_renamed(const Renaming *renaming, ColumnList columns) {
    list_each (column, columns)
        if (renaming->sources[column->id]) return true;
    return false;
}

static const Plan *rename_node(void *context, const Plan *plan) {
    const Renaming *renaming = context;
    Arena *arena = renaming->optimizer->arena;
    plan = plan_transform_exprs(arena, plan, rename_expr, context);
    ExprList sources = plan->kind == PLAN_PROJECT     ? plan->exprs
                       : plan->kind == PLAN_AGGREGATE ? plan->keys
                                                      : (ExprList){0};
    for (uint32_t i = 0; i < sources.count; i++) {
        const Expr *source = sources.items[i];
        Column column = plan->output.items[i];
        if (source->kind == EXPR_COLUMN && source->column != column.id) renaming->sources[column.id] = source;
    }
    if (!is_renamed(renaming, plan->output)) return plan;
    Plan *copy = plan_clone(arena, plan);
    copy->output = (ColumnList){0};
    list_each (column, plan->output) list_push(arena, &copy->output, first_name(renaming, *column));
    return copy;
}

static const Plan *rename_root(void *context, const Plan *plan) {
    const Renaming *renaming = context;
    Optimizer *optimizer = renaming->optimizer;
    const Plan *result = plan_transform(optimizer->arena, plan, rename_node, context);
    if (!is_renamed(renaming, plan->output)) return result;
    return plan_project(optimizer->arena, result, rewrite_column_exprs(optimizer, result->output), plan->output);
}

const Plan *remove_renames(Optimizer *optimizer, const Plan *plan) {
    Renaming renaming = {optimizer, arena_zeros(optimizer->arena, const Expr *, optimizer->query->last_column_id + 1)};
    return rewrite_roots(optimizer, plan, rename_root, &renaming);
}
