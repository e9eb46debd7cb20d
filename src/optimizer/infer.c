#include "optimizer/infer.h"

#include "optimizer/simplify.h"

const Expr *infer_for_columns(Arena *arena, const Expr *expr, ColumnList columns) {
    if (expr->kind != EXPR_AND && expr->kind != EXPR_OR)
        return expr_reads_only(expr, columns) && expr_reads_any(expr, columns) && !expr_can_raise(expr) ? expr : NULL;
    error_check_stack();
    ExprList parts = {0};
    list_each (arg, expr->args) {
        const Expr *part = infer_for_columns(arena, *arg, columns);
        if (part)
            list_push(arena, &parts, part);
        else if (expr->kind == EXPR_OR)
            return NULL;
    }
    return expr->kind == EXPR_OR ? expr_or(arena, parts) : expr_and(arena, parts);
}

/* The input from which a node passes a column on unchanged, or padded with NULLs; NULL if the node makes it. */
static const Plan *source_of(const Plan *plan, ColumnId column) {
    if (plan->kind == PLAN_UNION || plan->kind == PLAN_EXPAND) return NULL;
    list_each (input, plan->inputs)
        if (columns_find((*input)->output, column) >= 0) return *input;
    return NULL;
}

static bool is_padded(const Plan *plan, ColumnId column) {
    for (const Plan *source = source_of(plan, column); source; plan = source, source = source_of(plan, column)) {
        JoinType padding = source == plan_input(plan, 0) ? JOIN_RIGHT : JOIN_LEFT;
        if (plan->kind == PLAN_JOIN && (plan->join_type == JOIN_FULL || plan->join_type == padding)) return true;
    }
    return false;
}

void infer_for_side(Optimizer *optimizer, const Expr *conjunct, const Plan *side, ExprList *inferred) {
    Arena *arena = optimizer->arena;
    if (conjunct->kind == EXPR_OR)
        list_extend(arena, inferred, simplify_condition(optimizer, infer_for_columns(arena, conjunct, side->output)));
    /* IS NOT NULL is worth testing only where it narrows an outer join. */
    ColumnList read = {0};
    expr_collect_columns(arena, conjunct, &read);
    list_each (column, read)
        if (column->nullable && is_padded(side, column->id) &&
            simplify_rejects_nulls(optimizer, conjunct, (ColumnList){column, 1}))
            list_push(arena, inferred, expr_is_not_null(arena, expr_column(arena, *column)));
}

static bool is_constant(const Expr *expr) {
    return expr->kind == EXPR_LITERAL || expr->kind == EXPR_SCALAR_SUBQUERY;
}

/* Whether it only compares the column with constants. Such a test gives equal keys equal answers, -0.0 and 0.0 too. */
static bool bounds_column(const Expr *expr, ColumnId column) {
    bool compares = expr->kind == EXPR_COMPARE || expr->kind == EXPR_IN;
    if (!compares && expr->kind != EXPR_AND && expr->kind != EXPR_OR) return false;
    error_check_stack();
    for (uint32_t i = 0; i < expr->args.count; i++) {
        const Expr *arg = expr->args.items[i];
        bool fits = !compares ? bounds_column(arg, column)
                    : i == 0  ? arg->kind == EXPR_COLUMN && arg->column == column
                              : is_constant(arg);
        if (!fits) return false;
    }
    return true;
}

static void add_bounds(Arena *arena, ExprList conjuncts, ColumnId column, ExprList *bounds) {
    list_each (conjunct, conjuncts)
        if (bounds_column(*conjunct, column)) list_push(arena, bounds, *conjunct);
}

/* Tests that hold for every value of the column but NULL, which matches no key. */
static ExprList known_bounds(Arena *arena, const Plan *plan, ExprList pending, ColumnId column) {
    ExprList bounds = {0};
    add_bounds(arena, pending, column, &bounds);
    for (; plan; plan = source_of(plan, column))
        if (plan->kind == PLAN_FILTER || plan->kind == PLAN_SCAN)
            add_bounds(arena, expr_conjuncts(arena, plan->condition), column, &bounds);
    return bounds;
}

void infer_across_keys(Optimizer *optimizer, ExprList condition, const Plan *source, ExprList pending,
                       ColumnList target, ExprList *inferred) {
    Arena *arena = optimizer->arena;
    list_each (conjunct, condition) {
        const Expr *sides[2];
        if (!expr_is_join_key(*conjunct, source->output, target, sides) || (*conjunct)->op != CMP_EQ) continue;
        if (sides[0]->kind != EXPR_COLUMN || expr_can_raise(sides[1]) || !expr_is_movable(sides[1])) continue;
        Column key = expr_as_column(sides[0]);
        const Expr *bounds = expr_and(arena, known_bounds(arena, source, pending, key.id));
        bounds = rewrite_substitute(optimizer, bounds, (ColumnList){&key, 1}, (ExprList){&sides[1], 1});
        list_extend(arena, inferred, simplify_condition(optimizer, bounds));
    }
}
