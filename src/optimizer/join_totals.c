/* Aggregates over whole partitions of a large table, which a window would have to hold, come from reading it twice:
 *     sum(v) OVER (PARTITION BY k) FROM t   =>   t JOIN (sum(v) BY k FROM t) ON k <=> k */
#include "optimizer/estimate.h"
#include "optimizer/passes.h"
#include "storage/path.h"

/* Fewer rows are cheap to hold, and the groups must be far fewer than the rows. */
#define LEAST_BATCHES 512.0
#define LEAST_ROWS_PER_GROUP 8.0

static bool is_cheap_to_repeat(const Plan *plan) {
    return plan->kind == PLAN_SCAN && !plan->condition && plan->table->format == FORMAT_PARQUET &&
           plan->table->paths.count > 0 && !path_is_remote(plan->table->paths.items[0]);
}

static bool joining_pays(Optimizer *optimizer, const Plan *window) {
    if (!plan_window_is_totals(window) || !plan_node_is_deterministic(window) ||
        !is_cheap_to_repeat(plan_input(window, 0)))
        return false;
    list_each (key, window->keys)
        if ((*key)->kind != EXPR_COLUMN || type_storage((*key)->type) != STORAGE_INT) return false;
    const Estimate *input = estimate_plan(optimizer, plan_input(window, 0));
    return input->rows >= LEAST_BATCHES * (double)optimizer->query->settings->batch_rows &&
           input->rows >= LEAST_ROWS_PER_GROUP * estimate_groups(optimizer, input, window->keys);
}

const Plan *join_totals(Optimizer *optimizer, const Plan *plan) {
    plan = rewrite_inputs(optimizer, plan, join_totals);
    if (plan->kind != PLAN_WINDOW || !joining_pays(optimizer, plan)) return plan;
    Arena *arena = optimizer->arena;
    const Plan *rows = plan_input(plan, 0), *again = rewrite_copy(optimizer, rows);
    const Plan *renamed =
        rewrite_substitute_node(optimizer, plan, rows->output, rewrite_column_exprs(optimizer, again->output));
    ColumnList grouped = {0};
    ExprList matches = {0};
    list_each (key, plan->keys) {
        Column column = rewrite_column_for(optimizer, *key, (*key)->name);
        list_push(arena, &grouped, column);
        list_push(arena, &matches, expr_compare(arena, CMP_NULL_SAFE_EQ, *key, expr_column(arena, column)));
    }
    for (uint32_t i = rows->output.count; i < plan->output.count; i++)
        list_push(arena, &grouped, plan->output.items[i]);
    const Plan *totals = plan_aggregate(arena, again, renamed->keys, renamed->exprs, grouped);
    return plan_join(arena, JOIN_INNER, rows, totals, expr_and(arena, matches));
}
