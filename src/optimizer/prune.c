/* Column pruning. A column has one maker, so one flag per id says whether something above reads it.
 *
 * All uses of a PLAN_SHARED must keep the same columns, those that any of them needs. So the query is pruned again
 * until no use asks for more. */
#include "optimizer/passes.h"

typedef struct SharedColumns {
    uint32_t id;
    bool *kept; /* By position. */
} SharedColumns;

typedef struct Pruning {
    Optimizer *optimizer;
    Arena *arena;
    bool *needed; /* By column id. */
    LIST(SharedColumns) shared;
    bool keep_shared, shared_grew;
} Pruning;

static const Plan *prune(Pruning *pruning, const Plan *plan);

static bool need_column(void *context, const Expr *column) {
    ((Pruning *)context)->needed[column->column] = true;
    return true;
}

static bool need_expr(void *context, const Expr *expr) {
    return expr_visit_columns(expr, need_column, context);
}

static ColumnList needed_of(const Pruning *pruning, ColumnList columns) {
    ColumnList needed = {0};
    list_each (column, columns)
        if (pruning->needed[column->id] && columns_find(needed, column->id) < 0)
            list_push(pruning->arena, &needed, *column);
    return needed;
}

/* Exactly these columns. */
static const Plan *prune_to(Pruning *pruning, const Plan *plan, ColumnList columns) {
    list_each (column, columns) pruning->needed[column->id] = true;
    return rewrite_select(pruning->optimizer, prune(pruning, plan), columns);
}

/* For a node that stores or hands on its input's columns, and so should get no others. */
static const Plan *prune_inputs(Pruning *pruning, const Plan *plan) {
    plan_visit_exprs(plan, need_expr, pruning);
    const Plan *inputs[2];
    for (uint32_t i = 0; i < plan->inputs.count; i++)
        inputs[i] = prune_to(pruning, plan_input(plan, i), needed_of(pruning, plan_input(plan, i)->output));
    return rewrite_with_inputs(pruning->optimizer, plan, inputs);
}

/* For a node that picks the columns that it reads. */
static const Plan *prune_input(Pruning *pruning, const Plan *plan) {
    plan = prune_inputs(pruning, plan);
    const Plan *input = plan_input(plan, 0);
    return plan_only_selects(input) ? rewrite_with_input(pruning->optimizer, plan, plan_input(input, 0)) : plan;
}

/* Keeps the needed ones of the columns from `first` on, with their expressions in each projection. */
static Plan *keep_needed_exprs(const Pruning *pruning, const Plan *plan, uint32_t first) {
    Plan *copy = plan_clone(pruning->arena, plan);
    copy->output = (ColumnList){plan->output.items, first, first};
    copy->exprs = (ExprList){0};
    copy->frames = (WindowFrameList){0};
    uint32_t width = plan->output.count - first;
    for (uint32_t i = 0; i < plan->exprs.count; i++) {
        Column column = plan->output.items[first + i % width];
        if (!pruning->needed[column.id]) continue;
        if (i < width) list_push(pruning->arena, &copy->output, column);
        list_push(pruning->arena, &copy->exprs, plan->exprs.items[i]);
        if (plan->frames.count) list_push(pruning->arena, &copy->frames, plan->frames.items[i]);
    }
    return copy;
}

static ColumnList keep_places(Arena *arena, ColumnList columns, const bool *kept) {
    ColumnList result = {0};
    for (uint32_t i = 0; i < columns.count; i++)
        if (kept[i]) list_push(arena, &result, columns.items[i]);
    return result;
}

static const Plan *prune_by_position(Pruning *pruning, const Plan *plan, const bool *kept) {
    Plan *copy = plan_clone(pruning->arena, plan);
    copy->output = keep_places(pruning->arena, plan->output, kept);
    list_each (input, copy->inputs)
        *input = prune_to(pruning, *input, keep_places(pruning->arena, (*input)->output, kept));
    return copy;
}

static const Plan *prune_union(Pruning *pruning, const Plan *plan) {
    bool *kept = arena_array(pruning->arena, bool, plan->output.count);
    for (uint32_t i = 0; i < plan->output.count; i++) kept[i] = pruning->needed[plan->output.items[i].id];
    return prune_by_position(pruning, plan, kept);
}

static const Plan *prune_shared(Pruning *pruning, const Plan *plan) {
    bool *kept = NULL;
    list_each (shared, pruning->shared)
        if (shared->id == plan->shared_id) kept = shared->kept;
    bool is_new = !kept;
    if (is_new) {
        kept = arena_zeros(pruning->arena, bool, plan->output.count);
        list_push(pruning->arena, &pruning->shared, (SharedColumns){plan->shared_id, kept});
    }
    for (uint32_t i = 0; i < plan->output.count; i++) {
        if (kept[i] || !(pruning->keep_shared || pruning->needed[plan->output.items[i].id])) continue;
        kept[i] = true;
        pruning->shared_grew |= !is_new;
    }
    return prune_by_position(pruning, plan, kept);
}

static const Plan *prune_values(Pruning *pruning, const Plan *plan) {
    ColumnList output = needed_of(pruning, plan->output);
    if (output.count == plan->output.count) return plan;
    Batch *rows = batch_new(pruning->arena, output.count, plan->rows->row_count);
    for (uint32_t i = 0; i < output.count; i++)
        rows->columns[i] = plan->rows->columns[columns_find(plan->output, output.items[i].id)];
    return plan_values(pruning->arena, output, rows);
}

/* Whether the join gives each left row exactly once, and nothing else of it is read. */
static bool is_idle_join(const Pruning *pruning, const Plan *join) {
    if (join->join_type != JOIN_LEFT && join->join_type != JOIN_EXISTENCE) return false;
    const Plan *left = plan_input(join, 0), *right = plan_input(join, 1);
    list_each (column, join->output)
        if (pruning->needed[column->id] && columns_find(left->output, column->id) < 0) return false;
    ColumnList keys = {0};
    ExprList conjuncts = expr_conjuncts(pruning->arena, join->condition);
    list_each (conjunct, conjuncts) {
        const Expr *sides[2];
        if (expr_is_join_key(*conjunct, left->output, right->output, sides) && sides[1]->kind == EXPR_COLUMN)
            list_push(pruning->arena, &keys, expr_as_column(sides[1]));
    }
    return join->join_type == JOIN_EXISTENCE || plan_is_unique_on(pruning->arena, right, keys);
}

/* The result has at least the needed columns. */
static const Plan *prune(Pruning *pruning, const Plan *plan) {
    error_check_stack();
    switch (plan->kind) {
    case PLAN_VALUES: return prune_values(pruning, plan);
    case PLAN_UNION: return prune_union(pruning, plan);
    case PLAN_SHARED: return prune_shared(pruning, plan);
    case PLAN_JOIN:
        return is_idle_join(pruning, plan) ? prune(pruning, plan_input(plan, 0)) : prune_inputs(pruning, plan);
    case PLAN_PROJECT:
        plan = keep_needed_exprs(pruning, plan, 0);
        return plan_only_selects(plan) ? prune(pruning, plan_input(plan, 0)) : prune_input(pruning, plan);
    case PLAN_EXPAND:
        /* The number of projections follows from the number of columns, so one stays. */
        if (!needed_of(pruning, plan->output).count) pruning->needed[plan_last_column(plan).id] = true;
        return prune_input(pruning, keep_needed_exprs(pruning, plan, 0));
    case PLAN_AGGREGATE:
        plan = keep_needed_exprs(pruning, plan, plan->keys.count);
        return plan->output.count ? prune_input(pruning, plan) : rewrite_one_row(pruning->optimizer);
    case PLAN_WINDOW:
        plan = keep_needed_exprs(pruning, plan, plan_input(plan, 0)->output.count);
        return plan->exprs.count ? prune_inputs(pruning, plan) : prune(pruning, plan_input(plan, 0));
    default: return plan->inputs.count ? prune_inputs(pruning, plan) : plan;
    }
}

static const Plan *prune_root(void *context, const Plan *plan) {
    return prune_to(context, plan, plan->output);
}

const Plan *prune_columns(Optimizer *optimizer, const Plan *plan, bool keep_shared) {
    Pruning pruning = {optimizer, optimizer->arena, .keep_shared = keep_shared};
    for (;;) {
        pruning.needed = arena_zeros(optimizer->arena, bool, optimizer->query->last_column_id + 1);
        pruning.shared_grew = false;
        const Plan *result = rewrite_roots(optimizer, plan, prune_root, &pruning);
        if (!pruning.shared_grew) return result;
    }
}
