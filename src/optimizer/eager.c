/* Eager aggregation (Yan and Larson, "Eager Aggregation and Lazy Aggregation"). Where the terms of an aggregate come
 * from one input of the joins below it, that input is summed up first, by the columns that the rest reads of it:
 *     sum(f.v) BY d.name FROM f JOIN d ON f.k = d.k   =>   sum(p.v) BY d.name FROM (sum(v) BY k FROM f) p JOIN d
 * Each partial row joins as often as each of its rows would have, so nothing needs to be known about keys. The partial
 * aggregate sees rows that the joins would drop, so nothing in it may raise. */
#include <math.h>

#include "optimizer/estimate.h"
#include "optimizer/passes.h"
#include "optimizer/split.h"

/* Estimates of groups are rough, so the plan changes only for a clear gain. */
#define MOST_WORK_SHARE 0.75

enum { MOST_JOINS_PASSED = 16 };

/* The nodes between the aggregate and an input, top first. */
typedef struct Path {
    const Plan *nodes[MOST_JOINS_PASSED];
    uint32_t sides[MOST_JOINS_PASSED];
    uint32_t length;
    bool padded;
} Path;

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
        for (uint32_t i = 0; i < path.length; i++) split_keep_columns(&split, path.nodes[i]->condition);
        if (!split_aggregate(&split, choice->aggregate)) return; /* Nor are the terms further down. */
        double share = split_keys_are_usable(&split) ? work_share(&split, choice->aggregate, &path) : INFINITY;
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

/* The aggregate's input, with the partial aggregate in it. */
static const Plan *apply_choice(const Choice *choice) {
    Optimizer *optimizer = choice->optimizer;
    const Plan *plan = aggregate_early(optimizer, split_partial_plan(&choice->split));
    for (uint32_t i = choice->path.length; i-- > 0;) {
        const Plan *node = choice->path.nodes[i], *inputs[2];
        for (uint32_t side = 0; side < node->inputs.count; side++)
            inputs[side] = side == choice->path.sides[i] ? plan : aggregate_early(optimizer, plan_input(node, side));
        plan = rewrite_with_inputs(optimizer, node, inputs);
    }
    return plan;
}

/* The costs here are those of a shared table, and a user who chooses how a join runs means it for the join's own rows.
 */
static bool settings_steer_joins(const Settings *settings) {
    return settings->prefer_sort_merge || settings->broadcast_threshold_bytes != SETTING_UNSET;
}

/* A join that only asks whether its right side has a match treats that side as if it were DISTINCT. */
static const Plan *thin_right_side(Optimizer *optimizer, const Plan *join) {
    const Plan *right = plan_input(join, 1);
    ColumnList read = {0}, own = {0};
    if (join->condition) expr_collect_columns(optimizer->arena, join->condition, &read);
    list_each (column, read)
        if (columns_find(right->output, column->id) >= 0) list_push(optimizer->arena, &own, *column);
    Choice choice = {optimizer, .work_share = MOST_WORK_SHARE};
    if (own.count && right->kind == PLAN_JOIN && plan_node_is_deterministic(join)) {
        choice.aggregate = rewrite_distinct(optimizer, right, own);
        consider(&choice, (Path){0}, right);
    }
    if (!choice.path.length) return rewrite_inputs(optimizer, join, aggregate_early);
    const Plan *inputs[] = {aggregate_early(optimizer, plan_input(join, 0)), apply_choice(&choice)};
    return rewrite_with_inputs(optimizer, join, inputs);
}

const Plan *aggregate_early(Optimizer *optimizer, const Plan *plan) {
    if (settings_steer_joins(optimizer->query->settings)) return plan;
    if (plan->kind == PLAN_JOIN && plan->join_type >= JOIN_SEMI) return thin_right_side(optimizer, plan);
    if (plan->kind != PLAN_AGGREGATE) return rewrite_inputs(optimizer, plan, aggregate_early);
    Choice choice = {optimizer, plan, .work_share = MOST_WORK_SHARE};
    const Plan *input = plan_input(plan, 0);
    if (input->kind == PLAN_PROJECT && plan_node_is_deterministic(input))
        choice.aggregate = rewrite_with_input(
            optimizer, rewrite_substitute_node(optimizer, plan, input->output, input->exprs), plan_input(input, 0));
    if (plan_node_is_deterministic(plan)) consider(&choice, (Path){0}, plan_input(choice.aggregate, 0));
    if (!choice.path.length) return rewrite_inputs(optimizer, plan, aggregate_early);
    return split_final_plan(&choice.split, choice.aggregate, apply_choice(&choice));
}
