#include "optimizer/optimizer.h"

#include "optimizer/passes.h"

typedef struct PassRun {
    Optimizer *optimizer;
    Pass pass;
} PassRun;

static const Plan *run_on_root(void *context, const Plan *plan) {
    const PassRun *run = context;
    return run->pass(run->optimizer, plan);
}

/* Runs a pass on the query and on each of its subqueries. */
static const Plan *run_pass(Optimizer *optimizer, const Plan *plan, Pass pass) {
    return rewrite_roots(optimizer, plan, run_on_root, &(PassRun){optimizer, pass});
}

/* Empty inputs and merged projections that tidying finds give the filters a second chance. */
static const Plan *apply_rules(Optimizer *optimizer, const Plan *plan) {
    plan = simplify_plan(optimizer, plan);
    for (int round = 0; round < 2; round++) plan = tidy_plan(optimizer, push_filters(optimizer, plan));
    return plan;
}

static bool is_join(const Plan *node) {
    return node->kind == PLAN_JOIN;
}

static const Plan *plan_joins(Optimizer *optimizer, const Plan *plan) {
    const Settings *settings = optimizer->query->settings;
    if (settings->cbo_enabled) plan = reduce_repeated_scans(optimizer, test_extremes(optimizer, plan));
    if (settings->cbo_enabled || settings->rules_enabled) plan = order_joins(optimizer, plan);
    return plan;
}

/* The caller gets its own columns back, with their names and whether they are nullable. */
static const Plan *finish(Optimizer *optimizer, const Plan *plan, ColumnList output) {
    Plan *root = plan_clone(optimizer->arena, run_pass(optimizer, plan, annotate_rows));
    root->output = output;
    return root;
}

const Plan *optimize(Query *query, const Plan *plan) {
    Optimizer optimizer = {query, query->arena, .first_own_id = query->last_column_id + 1};
    bool rules = query->settings->rules_enabled;
    ColumnList output = plan->output;
    plan = rewrite_select(&optimizer, lower_plan(&optimizer, plan), output);
    plan = inline_shared(&optimizer, plan, rules);
    bool has_joins = optimizer.reads_samples = rewrite_any(plan, is_join);
    if (rules) {
        plan = filter_shared(&optimizer, run_pass(&optimizer, remove_renames(&optimizer, plan), apply_rules));
        plan = prune_columns(&optimizer, share_common_subplans(&optimizer, plan), false);
        if (query->settings->cbo_enabled) plan = fuse_aggregates(&optimizer, plan);
    }
    if (has_joins) plan = run_pass(&optimizer, plan, plan_joins);
    if (rules && query->settings->cbo_enabled) plan = run_pass(&optimizer, plan, join_totals);
    if (rules && query->settings->cbo_enabled) plan = run_pass(&optimizer, plan, code_group_keys);
    if (rules) plan = run_pass(&optimizer, plan, cascade_grouping_sets);
    if (has_joins && query->settings->cbo_enabled) plan = run_pass(&optimizer, plan, aggregate_early);
    if (rules) plan = prune_fields(&optimizer, prune_columns(&optimizer, plan, false));
    return finish(&optimizer, plan, output);
}

const Plan *optimize_again(Query *query, const Plan *plan) {
    Optimizer optimizer = {query, query->arena, .reads_samples = true};
    const Plan *ordered = query->settings->cbo_enabled ? run_pass(&optimizer, plan, order_joins) : plan;
    /* The driver may hold a shared plan's rows already, so its columns must stay. */
    if (query->settings->rules_enabled) ordered = prune_columns(&optimizer, ordered, true);
    return finish(&optimizer, ordered, plan->output);
}

const Plan *optimize_expressions(Query *query, const Plan *node) {
    if (!query->settings->rules_enabled) return node;
    return simplify_exprs(&(Optimizer){query, query->arena}, node);
}
