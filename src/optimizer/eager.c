/* Eager aggregation (Yan and Larson, "Eager Aggregation and Lazy Aggregation"). Where the terms of an aggregate come
 * from one input of the joins below it, that input is summed up first, by the columns that the rest reads of it:
 *     sum(f.v) BY d.name FROM f JOIN d ON f.k = d.k   =>   sum(p.v) BY d.name FROM (sum(v) BY k FROM f) p JOIN d
 * Each partial row joins as often as each of its rows would have, so nothing needs to be known about keys. The partial
 * aggregate sees rows that the joins would drop, so nothing in it may raise. */
#include <math.h>

#include "func/func.h"
#include "optimizer/estimate.h"
#include "optimizer/passes.h"
#include "optimizer/simplify.h"

/* Estimates of groups are rough, so the plan changes only for a clear gain. */
#define MOST_WORK_SHARE 0.75

enum {
    SUM_DIGITS = 10, /* What a decimal sum adds to the precision. */

    MOST_JOINS_PASSED = 16,
};

/* The nodes between the aggregate and an input, top first. */
typedef struct Path {
    const Plan *nodes[MOST_JOINS_PASSED];
    uint32_t sides[MOST_JOINS_PASSED];
    uint32_t length;
    bool padded;
} Path;

/* An aggregate cut in two. */
typedef struct Split {
    Optimizer *optimizer;
    Arena *arena;
    const Plan *input; /* Of the partial aggregate. */
    bool padded;
    ExprList keys, partials;
    ColumnList key_columns, partial_columns;
    ExprList final_keys, finals, results; /* results has the aggregates' values, over final_columns. */
    ColumnList final_columns;
} Split;

static bool is_early(const Split *split, const Expr *expr) {
    return expr_reads_only(expr, split->input->output) && !expr_can_raise(expr);
}

static const Expr *add_column(Split *split, ExprList *exprs, ColumnList *columns, const Expr *expr, bool padded) {
    uint32_t place = 0;
    while (place < exprs->count && !expr_equal(exprs->items[place], expr)) place++;
    if (place == exprs->count) {
        list_push(split->arena, exprs, expr);
        list_push(split->arena, columns,
                  expr->kind == EXPR_COLUMN
                      ? expr_as_column(expr)
                      : rewrite_column_for(split->optimizer, expr, expr->function ? expr->function->name : "key"));
    }
    Column column = columns->items[place];
    column.nullable |= padded;
    return expr_column(split->arena, column);
}

/* Keeps the input's columns that something above reads, as keys. */
static void keep_columns(Split *split, const Expr *expr) {
    ColumnList read = {0};
    if (expr) expr_collect_columns(split->arena, expr, &read);
    list_each (column, read) {
        int place = columns_find(split->input->output, column->id);
        if (place >= 0)
            add_column(split, &split->keys, &split->key_columns,
                       expr_column(split->arena, split->input->output.items[place]), false);
    }
}

static Expr *call_aggregate(Split *split, const char *name, const Expr *arg, const Expr *filter) {
    Expr *call = expr_clone(split->arena,
                            func_call(split->optimizer->query, name, arg ? EXPRS(split->arena, arg) : (ExprList){0}));
    call->filter = filter;
    return call;
}

static const Expr *add_partial(Split *split, const char *name, const Expr *arg, const Expr *filter) {
    return add_column(split, &split->partials, &split->partial_columns, call_aggregate(split, name, arg, filter),
                      split->padded);
}

static const Expr *add_final(Split *split, const Expr *call) {
    return add_column(split, &split->finals, &split->final_columns, call, false);
}

/* What one partial row adds in place of its rows' terms; NULL if that can't be said. A CASE that reads other inputs
 * picks the same branch for all of those rows, so it is left until after the joins. */
static const Expr *partial_term(Split *split, const char *name, const Expr *term, const Expr *filter) {
    error_check_stack();
    if (is_early(split, term)) {
        bool skips_padding =
            expr_is_null_literal(term) ||
            simplify_rejects_nulls(split->optimizer, expr_is_not_null(split->arena, term), split->input->output);
        return !split->padded || skips_padding ? add_partial(split, name, term, filter) : NULL;
    }
    if (term->kind != EXPR_CASE) return NULL;
    Expr *choice = expr_clone(split->arena, term);
    choice->nullable = true;
    for (uint32_t i = 0; i < term->args.count; i++) {
        if (i % 2 == 0 && i + 1 < term->args.count) {
            keep_columns(split, term->args.items[i]);
            continue;
        }
        const Expr *branch = partial_term(split, name, term->args.items[i], filter);
        if (!branch) return NULL;
        choice->args.items[i] = branch;
        choice->type = branch->type;
    }
    return choice;
}

/* `partial` below the joins and `final` above them. term is NULL for count(*). */
static const Expr *in_two_steps(Split *split, const char *partial, const char *final, const Expr *term,
                                const Expr *filter) {
    bool filters_early = filter && !split->padded && is_early(split, filter) && !(term && expr_can_raise(term));
    const Expr *early = filters_early ? filter : NULL, *late = filters_early ? NULL : filter;
    keep_columns(split, late);
    const Expr *value = term ? partial_term(split, partial, term, early) : add_partial(split, partial, NULL, early);
    if (!value) return NULL;
    if (!term && split->padded)
        value = rewrite_coalesce(split->optimizer, value, expr_integer(split->arena, value->type, 1));
    return add_final(split, call_aggregate(split, final, value, late));
}

static const Expr *split_count(Split *split, const Expr *term, const Expr *filter) {
    const Expr *total = in_two_steps(split, "count", "sum", term, filter);
    return total ? rewrite_coalesce(split->optimizer, total, expr_integer(split->arena, total->type, 0)) : NULL;
}

/* The term with a cast on each value that a CASE can give. */
static const Expr *cast_branches(Split *split, const Expr *term, const Type *type) {
    if (term->kind != EXPR_CASE) return func_cast(split->optimizer->query, term, type, MODE_ANSI);
    error_check_stack();
    Expr *choice = expr_clone(split->arena, term);
    choice->type = type;
    for (uint32_t i = 0; i < term->args.count; i++)
        if (i % 2 || i + 1 == term->args.count) choice->args.items[i] = cast_branches(split, term->args.items[i], type);
    return choice;
}

/* The exact sum, in a type in which no partial sum overflows. */
static const Expr *split_total(Split *split, const Expr *call) {
    enum { LONG_DIGITS = 19 };
    const Expr *term = call->args.items[0];
    if (!type_is_numeric(term->type) || term->type->precision + SUM_DIGITS > DECIMAL_MAX_PRECISION) return NULL;
    if (term->kind == EXPR_CAST && term->type->id == TYPE_LONG && type_is_integral(term->args.items[0]->type))
        term = term->args.items[0];
    if (term->type->id == TYPE_LONG) term = cast_branches(split, term, type_decimal(split->arena, LONG_DIGITS, 0));
    return in_two_steps(split, "sum", "sum", term, call->filter);
}

static const Expr *split_sum(Split *split, const Expr *call) {
    Optimizer *optimizer = split->optimizer;
    bool wraps = call->mode == MODE_LEGACY && call->type->id == TYPE_LONG;
    const Expr *total =
        wraps ? in_two_steps(split, "sum", "sum", call->args.items[0], call->filter) : split_total(split, call);
    if (!total || type_equal(total->type, call->type)) return total;
    const Expr *narrow = func_cast(optimizer->query, total, call->type, MODE_TRY);
    if (call->mode != MODE_ANSI) return narrow;
    const Expr *raise =
        rewrite_raise(optimizer, call->type, "ARITHMETIC_OVERFLOW",
                      arena_printf(split->arena, "The result of `sum` overflows %s. Use `try_sum` to get NULL instead.",
                                   type_sql(split->arena, call->type)));
    return rewrite_coalesce(
        optimizer, narrow,
        rewrite_if(optimizer, expr_is_null(split->arena, total), expr_null(split->arena, call->type), raise));
}

static const Expr *split_average(Split *split, const Expr *call) {
    Query *query = split->optimizer->query;
    const Expr *total = split_total(split, call), *term = call->args.items[0];
    const Expr *count = total ? split_count(split, term, call->filter) : NULL;
    if (!count) return NULL;
    const Type *wide = call->type;
    if (wide->id == TYPE_DECIMAL)
        wide = type_decimal(split->arena, term->type->precision + SUM_DIGITS, term->type->scale);
    return rewrite_average(split->optimizer, call, func_cast(query, total, wide, call->mode), count);
}

/* The aggregate's value over the final aggregate's columns; NULL if it cannot be split. */
static const Expr *split_call(Split *split, const Expr *call) {
    const Expr *term = call->args.count ? call->args.items[0] : NULL;
    bool is_extreme = expr_calls(call, "min") || expr_calls(call, "max");
    if (call->args.count > 1) return NULL;
    if (is_extreme && expr_reads_any(term, split->input->output))
        return in_two_steps(split, call->function->name, call->function->name, term, call->filter);
    if (is_extreme || call->distinct) { /* How often a row comes does not matter. */
        keep_columns(split, call);
        return add_final(split, call);
    }
    if (expr_calls(call, "count")) {
        bool counts_rows = !term || (term->kind == EXPR_LITERAL && !expr_is_null_literal(term));
        return split_count(split, counts_rows ? NULL : term, call->filter);
    }
    if (expr_calls(call, "sum")) return split_sum(split, call);
    return expr_calls(call, "avg") ? split_average(split, call) : NULL;
}

static bool split_aggregate(Split *split, const Plan *aggregate, const Path *path) {
    for (uint32_t i = 0; i < path->length; i++) keep_columns(split, path->nodes[i]->condition);
    list_each (key, aggregate->keys) {
        bool early = (*key)->args.count && !split->padded && is_early(split, *key);
        if (!early) keep_columns(split, *key);
        list_push(split->arena, &split->final_keys,
                  early ? add_column(split, &split->keys, &split->key_columns, *key, false) : *key);
    }
    list_each (call, aggregate->exprs) {
        const Expr *result = split_call(split, *call);
        if (!result) return false;
        list_push(split->arena, &split->results, result);
    }
    return true;
}

/* Without keys it would have a row for no input, and floating-point keys would lose the sign of zero. */
static bool keys_are_usable(ExprList keys) {
    list_each (key, keys)
        if (type_is_floating((*key)->type) || type_is_nested((*key)->type)) return false;
    return keys.count > 0;
}

static double rows_of(Optimizer *optimizer, const Plan *plan) {
    return fmax(estimate_plan(optimizer, plan)->rows, 1);
}

/* The share of the input's rows that runtime filters leave, if it has this many. Only a smaller side sends one. */
static double share_reached(Optimizer *optimizer, const Path *path, double rows) {
    double share = 1;
    for (uint32_t i = 0; i < path->length; i++) {
        const Plan *join = path->nodes[i];
        if (join->kind != PLAN_JOIN || rows_of(optimizer, plan_input(join, !path->sides[i])) > rows * share) continue;
        share *= fmin(1, rows_of(optimizer, join) / rows_of(optimizer, plan_input(join, path->sides[i])));
    }
    return share;
}

/* For one row to pass the joins. */
static double probe_work(Optimizer *optimizer, const Path *path) {
    double work = 0;
    for (uint32_t i = 0; i < path->length; i++) {
        if (path->nodes[i]->kind != PLAN_JOIN) continue;
        double other_rows = rows_of(optimizer, plan_input(path->nodes[i], !path->sides[i]));
        work += cost_of_join(other_rows, 0, 1, 1, true) - cost_of_join(other_rows, 0, 0, 0, true);
    }
    return work;
}

/* A sample misses the long tail of a skewed key, so the keys that it could refer to are counted as well. */
static double keys_of_other_side(Optimizer *optimizer, const Path *path) {
    const Plan *join = path->nodes[path->length - 1];
    uint32_t side = path->sides[path->length - 1];
    const Plan *other = plan_input(join, !side);
    ExprList conjuncts = expr_conjuncts(optimizer->arena, join->condition), keys = {0};
    list_each (conjunct, conjuncts) {
        const Expr *sides[2];
        if (expr_is_join_key(*conjunct, plan_input(join, side)->output, other->output, sides))
            list_push(optimizer->arena, &keys, sides[1]);
    }
    return estimate_groups(optimizer, estimate_plan(optimizer, other), keys);
}

/* The work with the split, as a share of the work without. */
static double work_share(const Split *split, const Plan *aggregate, const Path *path) {
    Optimizer *optimizer = split->optimizer;
    double rows = rows_of(optimizer, split->input);
    double groups = estimate_groups(optimizer, estimate_plan(optimizer, split->input), split->keys);
    groups = fmax(groups, fmin(rows, keys_of_other_side(optimizer, path)));
    ColumnList keys = {aggregate->output.items, aggregate->keys.count};
    double before = rows * share_reached(optimizer, path, rows) * probe_work(optimizer, path) +
                    cost_of_aggregate(rows_of(optimizer, plan_input(aggregate, 0)), rows_of(optimizer, aggregate), keys,
                                      aggregate->exprs.count);
    double partial = cost_of_aggregate(rows, groups, split->key_columns, split->partials.count);
    return partial * share_reached(optimizer, path, groups) / before + groups / rows;
}

typedef struct Choice {
    Optimizer *optimizer;
    const Plan *aggregate;
    Split split;
    Path path;
    double work_share;
} Choice;

static void consider(Choice *choice, Path path, const Plan *plan) {
    Optimizer *optimizer = choice->optimizer;
    Split split = {optimizer, optimizer->arena, plan, path.padded};
    if (path.length && path.nodes[path.length - 1]->kind == PLAN_JOIN) {
        if (!split_aggregate(&split, choice->aggregate, &path)) return; /* Nor are the terms further down. */
        double share = keys_are_usable(split.keys) ? work_share(&split, choice->aggregate, &path) : INFINITY;
        if (share < choice->work_share) *choice = (Choice){optimizer, choice->aggregate, split, path, share};
    }
    while (plan_only_selects(plan)) plan = plan_input(plan, 0);
    if ((plan->kind != PLAN_JOIN && plan->kind != PLAN_FILTER) || path.length == MOST_JOINS_PASSED ||
        plan->join_type == JOIN_FULL || !plan_node_is_deterministic(plan))
        return;
    for (uint32_t side = 0; side < 2; side++)
        if (plan->hints[side].strategy > JOIN_BROADCAST || plan->hints[side].skewed) return;
    bool padded = path.padded;
    path.nodes[path.length++] = plan;
    for (uint32_t side = 0; side < (plan->kind == PLAN_JOIN && plan->join_type < JOIN_SEMI ? 2U : 1U); side++) {
        path.sides[path.length - 1] = side;
        path.padded = padded || plan->join_type == (side ? JOIN_LEFT : JOIN_RIGHT);
        consider(choice, path, plan_input(plan, side));
    }
}

static const Plan *aggregate_of(Arena *arena, const Plan *input, ExprList keys, ColumnList key_columns, ExprList calls,
                                ColumnList call_columns) {
    ColumnList output = {0};
    list_extend(arena, &output, key_columns);
    list_extend(arena, &output, call_columns);
    return plan_aggregate(arena, input, keys, calls, output);
}

static const Plan *apply_choice(const Choice *choice) {
    Optimizer *optimizer = choice->optimizer;
    const Split *split = &choice->split;
    const Plan *plan =
        aggregate_early(optimizer, aggregate_of(split->arena, split->input, split->keys, split->key_columns,
                                                split->partials, split->partial_columns));
    for (uint32_t i = choice->path.length; i-- > 0;) {
        const Plan *node = choice->path.nodes[i], *inputs[2];
        for (uint32_t side = 0; side < node->inputs.count; side++)
            inputs[side] = side == choice->path.sides[i] ? plan : aggregate_early(optimizer, plan_input(node, side));
        plan = rewrite_with_inputs(optimizer, node, inputs);
    }
    ColumnList output = choice->aggregate->output;
    uint32_t key_count = choice->aggregate->keys.count;
    plan = aggregate_of(split->arena, plan, split->final_keys, (ColumnList){output.items, key_count}, split->finals,
                        split->final_columns);
    return rewrite_extend(optimizer, plan, split->results,
                          (ColumnList){output.items + key_count, output.count - key_count});
}

/* The costs here are those of a shared table, and a user who chooses how a join runs means it for the join's own rows.
 */
static bool settings_steer_joins(const Settings *settings) {
    return settings->prefer_sort_merge || settings->broadcast_threshold_bytes != SETTING_UNSET;
}

const Plan *aggregate_early(Optimizer *optimizer, const Plan *plan) {
    if (settings_steer_joins(optimizer->query->settings)) return plan;
    if (plan->kind != PLAN_AGGREGATE) return rewrite_inputs(optimizer, plan, aggregate_early);
    Choice choice = {optimizer, plan, .work_share = MOST_WORK_SHARE};
    const Plan *input = plan_input(plan, 0);
    if (input->kind == PLAN_PROJECT && plan_node_is_deterministic(input))
        choice.aggregate = rewrite_with_input(
            optimizer, rewrite_substitute_node(optimizer, plan, input->output, input->exprs), plan_input(input, 0));
    if (plan_node_is_deterministic(plan)) consider(&choice, (Path){0}, plan_input(choice.aggregate, 0));
    return choice.path.length ? apply_choice(&choice) : rewrite_inputs(optimizer, plan, aggregate_early);
}
