/* Small rewrites of one node and its inputs, from the leaves up. */
#include "optimizer/passes.h"

static const Plan *tidy_node(Optimizer *optimizer, const Plan *plan);

typedef struct Uses {
    ColumnList columns;
    uint32_t *counts;
} Uses;

static bool count_use(void *context, const Expr *column) {
    const Uses *uses = context;
    int place = columns_find(uses->columns, column->column);
    if (place >= 0) uses->counts[place]++;
    return true;
}

static bool count_uses(void *context, const Expr *expr) {
    return expr_visit_columns(expr, count_use, context);
}

static bool is_lambda(const Expr *node) {
    return node->kind == EXPR_LAMBDA;
}

static bool has_no_lambda(void *context, const Expr *expr) {
    return !expr_any(expr, is_lambda);
}

/* Computes a projection's expressions in the node above it, unless one would then be computed more than once. */
static const Plan *absorb_project(Optimizer *optimizer, const Plan *plan) {
    const Plan *project = plan_input(plan, 0);
    if (project->kind != PLAN_PROJECT || !plan_node_is_deterministic(project) ||
        !plan_visit_exprs(plan, has_no_lambda, NULL))
        return plan;
    Uses uses = {project->output, arena_zeros(optimizer->arena, uint32_t, project->output.count)};
    plan_visit_exprs(plan, count_uses, &uses);
    for (uint32_t i = 0; i < project->exprs.count; i++)
        if (uses.counts[i] > 1 && project->exprs.items[i]->args.count) return plan;
    plan = rewrite_substitute_node(optimizer, plan, project->output, project->exprs);
    return rewrite_with_input(optimizer, plan, plan_input(project, 0));
}

/* For an input whose order and partitions nothing can observe. */
static const Plan *drop_arrangement(Optimizer *optimizer, const Plan *plan) {
    error_check_stack();
    if (plan->kind == PLAN_SORT || plan->kind == PLAN_REPARTITION)
        return drop_arrangement(optimizer, plan_input(plan, 0));
    bool by_row = plan->kind == PLAN_PROJECT || plan->kind == PLAN_FILTER || plan->kind == PLAN_UNION ||
                  plan->kind == PLAN_EXPAND;
    return by_row && plan_node_is_deterministic(plan) ? rewrite_inputs(optimizer, plan, drop_arrangement) : plan;
}

static bool ignores_order(const Plan *aggregate) {
    list_each (call, aggregate->exprs)
        if (!expr_calls(*call, "count") && !expr_calls(*call, "sum") && !expr_calls(*call, "avg") &&
            !expr_calls(*call, "min") && !expr_calls(*call, "max"))
            return false;
    return plan_node_is_deterministic(aggregate);
}

/* A key that is constant, repeated or computed from keys that are columns splits no group, so it is computed after. */
static const Plan *drop_dependent_keys(Optimizer *optimizer, const Plan *plan) {
    Arena *arena = optimizer->arena;
    ColumnList plain = {0}, output = {0}, later_columns = {0};
    ExprList keys = {0}, later = {0};
    for (uint32_t i = 0; i < plan->keys.count; i++) {
        const Expr *key = plan->keys.items[i];
        if (key->kind == EXPR_COLUMN && key->column == plan->output.items[i].id && !type_is_floating(key->type) &&
            !type_is_nested(key->type))
            list_push(arena, &plain, plan->output.items[i]);
    }
    for (uint32_t i = 0; i < plan->keys.count; i++) {
        const Expr *key = plan->keys.items[i];
        bool dependent = key->kind == EXPR_COLUMN ? columns_find(output, plan->output.items[i].id) >= 0
                                                  : expr_reads_only(key, plain) && expr_is_movable(key);
        list_push(arena, dependent ? &later : &keys, key);
        list_push(arena, dependent ? &later_columns : &output, plan->output.items[i]);
    }
    if (!later.count || !keys.count) return plan; /* Without any key it would have a row for no input. */
    for (uint32_t i = plan->keys.count; i < plan->output.count; i++) list_push(arena, &output, plan->output.items[i]);
    return rewrite_extend(optimizer, plan_aggregate(arena, plan_input(plan, 0), keys, plan->exprs, output), later,
                          later_columns);
}

static const Plan *tidy_aggregate(Optimizer *optimizer, const Plan *plan) {
    if (ignores_order(plan)) plan = rewrite_inputs(optimizer, plan, drop_arrangement);
    plan = absorb_project(optimizer, plan);
    if (plan->exprs.count || !plan->keys.count) return drop_dependent_keys(optimizer, plan);
    ColumnList keys = {0};
    list_each (key, plan->keys)
        if ((*key)->kind == EXPR_COLUMN) list_push(optimizer->arena, &keys, expr_as_column(*key));
    if (!plan_is_unique_on(optimizer->arena, plan_input(plan, 0), keys)) return drop_dependent_keys(optimizer, plan);
    return plan_project(optimizer->arena, plan_input(plan, 0), plan->keys, plan->output);
}

static const Plan *tidy_join(Optimizer *optimizer, const Plan *plan) {
    const Plan *left = plan_input(plan, 0), *right = plan_input(plan, 1);
    JoinType type = plan->join_type;
    if (plan_has_no_rows(left))
        return type == JOIN_RIGHT || type == JOIN_FULL ? rewrite_pad(optimizer, right, plan->output)
                                                       : rewrite_no_rows(optimizer, plan->output);
    if (plan_has_no_rows(right) && type != JOIN_EXISTENCE)
        return type == JOIN_LEFT || type == JOIN_FULL || type == JOIN_ANTI ? rewrite_pad(optimizer, left, plan->output)
                                                                           : rewrite_no_rows(optimizer, plan->output);
    return plan_node_is_deterministic(plan) ? rewrite_inputs(optimizer, plan, drop_arrangement) : plan;
}

static const Plan *tidy_union(Optimizer *optimizer, const Plan *plan) {
    Arena *arena = optimizer->arena;
    Plan *flat = plan_clone(arena, plan);
    flat->inputs = (PlanList){0};
    list_each (input, plan->inputs) {
        if ((*input)->kind == PLAN_UNION)
            list_extend(arena, &flat->inputs, (*input)->inputs);
        else if (!plan_has_no_rows(*input))
            list_push(arena, &flat->inputs, *input);
    }
    if (flat->inputs.count > 1) return flat;
    if (!flat->inputs.count) return rewrite_no_rows(optimizer, plan->output);
    const Plan *only = plan_input(flat, 0);
    return tidy_node(optimizer, plan_project(arena, only, rewrite_column_exprs(optimizer, only->output), plan->output));
}

/* The rows that a limit reads, or NO_LIMIT. */
static int64_t rows_read(const Plan *limit) {
    int64_t rows;
    return limit->limit == NO_LIMIT || __builtin_add_overflow(limit->limit, limit->offset, &rows) ? NO_LIMIT : rows;
}

static bool has_at_most(const Plan *plan, int64_t rows) {
    while (plan->kind == PLAN_PROJECT || plan->kind == PLAN_SORT) plan = plan_input(plan, 0);
    return plan->kind == PLAN_LIMIT && plan->limit != NO_LIMIT && plan->limit <= rows;
}

/* Cuts one input of a node short, after sorting it as `sort` does, if there is one. */
static const Plan *limit_input(Optimizer *optimizer, const Plan *plan, uint32_t index, const Plan *sort, int64_t rows) {
    const Plan *input = plan_input(plan, index);
    if (has_at_most(input, rows)) return plan;
    if (sort) input = rewrite_with_input(optimizer, sort, input);
    PlanList inputs = plan_clone(optimizer->arena, plan)->inputs;
    inputs.items[index] = tidy_node(optimizer, plan_limit(optimizer->arena, input, rows, 0));
    return rewrite_with_inputs(optimizer, plan, inputs.items);
}

static bool reads_only(void *columns, const Expr *expr) {
    return expr_reads_only(expr, *(const ColumnList *)columns) && expr_is_deterministic(expr);
}

/* Each row of an outer join's kept side gives a row, so its first n rows are enough for the join's first n. */
static const Plan *limit_kept_side(Optimizer *optimizer, const Plan *plan, const Plan *sort, int64_t rows) {
    if (plan->kind == PLAN_PROJECT && plan_node_is_deterministic(plan))
        return rewrite_with_input(optimizer, plan, limit_kept_side(optimizer, plan_input(plan, 0), sort, rows));
    if (plan->kind != PLAN_JOIN || (plan->join_type != JOIN_LEFT && plan->join_type != JOIN_RIGHT)) return plan;
    uint32_t side = plan->join_type == JOIN_RIGHT;
    ColumnList kept = plan_input(plan, side)->output;
    return sort && !plan_visit_exprs(sort, reads_only, &kept) ? plan : limit_input(optimizer, plan, side, sort, rows);
}

static const Plan *merge_limits(Optimizer *optimizer, const Plan *outer, const Plan *inner) {
    int64_t offset, limit = inner->limit == NO_LIMIT ? NO_LIMIT : MAX(inner->limit - outer->offset, 0);
    if (__builtin_add_overflow(outer->offset, inner->offset, &offset)) return outer;
    if (limit == NO_LIMIT || (outer->limit != NO_LIMIT && outer->limit < limit)) limit = outer->limit;
    return tidy_node(optimizer, plan_limit(optimizer->arena, plan_input(inner, 0), limit, offset));
}

static const Plan *tidy_limit(Optimizer *optimizer, const Plan *plan) {
    const Plan *input = plan_input(plan, 0);
    if (plan->limit == 0) return rewrite_no_rows(optimizer, plan->output);
    if (input->kind == PLAN_LIMIT) return merge_limits(optimizer, plan, input);
    if (input->kind == PLAN_PROJECT && plan_node_is_deterministic(input))
        return rewrite_with_input(optimizer, input,
                                  tidy_node(optimizer, rewrite_with_input(optimizer, plan, plan_input(input, 0))));
    int64_t rows = rows_read(plan);
    if (rows == NO_LIMIT) return plan;
    if (input->kind == PLAN_UNION)
        for (uint32_t i = 0; i < input->inputs.count; i++) input = limit_input(optimizer, input, i, NULL, rows);
    else if (input->kind == PLAN_SORT && !input->within_partitions)
        input = rewrite_with_input(optimizer, input, limit_kept_side(optimizer, plan_input(input, 0), input, rows));
    else
        input = limit_kept_side(optimizer, input, NULL, rows);
    return rewrite_with_input(optimizer, plan, input);
}

/* The greatest value of the column that a conjunct lets pass, or 0 if it does not say. */
static int64_t upper_bound(const Expr *conjunct, ColumnId column) {
    if (conjunct->kind != EXPR_COMPARE || (conjunct->op != CMP_LE && conjunct->op != CMP_LT && conjunct->op != CMP_EQ))
        return 0;
    const Expr *value = conjunct->args.items[0], *bound = conjunct->args.items[1];
    if (value->kind != EXPR_COLUMN || value->column != column || bound->kind != EXPR_LITERAL ||
        expr_is_null_literal(bound))
        return 0;
    return vector_int_at(bound->value, 0) - (conjunct->op == CMP_LT);
}

/* Tells a window of ranks how many of them the filter above it wants. Later rows change no earlier row's rank. */
static const Plan *limit_ranks(Optimizer *optimizer, const Plan *filter) {
    const Plan *window = plan_input(filter, 0);
    if (window->kind != PLAN_WINDOW || !plan_node_is_movable(filter)) return filter;
    list_each (call, window->exprs)
        if (!expr_calls(*call, "row_number") && !expr_calls(*call, "rank") && !expr_calls(*call, "dense_rank"))
            return filter;
    ExprList conjuncts = expr_conjuncts(optimizer->arena, filter->condition);
    const Column *ranks = window->output.items + plan_input(window, 0)->output.count;
    for (uint32_t i = 0; i < window->exprs.count; i++) {
        list_each (conjunct, conjuncts) {
            int64_t bound = expr_calls(window->exprs.items[i], "dense_rank") ? 0 : upper_bound(*conjunct, ranks[i].id);
            if (bound <= 0) continue;
            Plan *limited = plan_clone(optimizer->arena, window);
            limited->limit = bound;
            return rewrite_with_input(optimizer, filter, limited);
        }
    }
    return filter;
}

static const Plan *tidy_node(Optimizer *optimizer, const Plan *plan) {
    error_check_stack();
    bool is_total = plan->kind == PLAN_AGGREGATE && !plan->keys.count;
    if (plan->inputs.count == 1 && !is_total && plan_has_no_rows(plan_input(plan, 0)))
        return rewrite_no_rows(optimizer, plan->output);
    switch (plan->kind) {
    case PLAN_PROJECT: return absorb_project(optimizer, plan);
    case PLAN_AGGREGATE: return tidy_aggregate(optimizer, plan);
    case PLAN_FILTER: return limit_ranks(optimizer, plan);
    case PLAN_JOIN: return tidy_join(optimizer, plan);
    case PLAN_UNION: return tidy_union(optimizer, plan);
    case PLAN_LIMIT: return tidy_limit(optimizer, plan);
    case PLAN_SORT:
        return plan->within_partitions || !plan_node_is_deterministic(plan)
                   ? plan
                   : rewrite_inputs(optimizer, plan, drop_arrangement);
    default: return plan;
    }
}

const Plan *tidy_plan(Optimizer *optimizer, const Plan *plan) {
    return tidy_node(optimizer, rewrite_inputs(optimizer, plan, tidy_plan));
}
