/* Aggregates and windows: the rows of a group must meet in one task. */
#include "adaptive/cluster/spread.h"
#include "exec/breaker.h"
#include "exec/bucket_groups.h"
#include "func/aggregate.h"

enum {
    FEW_PARTIAL_ROWS = 1 << 16, /* So few go to one task without buckets. */
    MOST_GATHERED_TARGETS = 16, /* Unless they prove larger than so many tasks of the advisory size. */
    MANY_GROUPS = 1000,         /* Enough to keep all tasks busy. */
};

static Fragment *spread_by_hash(Cluster *cluster, Step *step, Fragment *input, ExprList keys, bool keeps_order) {
    if (keys.count == 0) return stage_gather(cluster, input);
    uint32_t count = cluster_bucket_count(cluster, input->is_whole ? (double)input->dataset->bytes
                                                                   : plan_estimated_bytes(input->plan));
    Dataset *dataset = stage_run_all(cluster, input, (Ending){END_IN_HASHES, count, keeps_order, keys});
    BucketSides measured = {NULL, {dataset_buckets(cluster->arena, dataset)}, count};
    BucketGroups groups =
        bucket_groups_plan(cluster->exec, &step->metrics, measured, cluster_task_bytes(cluster, dataset->bytes, count));
    Fragment *leaf = leaf_of_parts(cluster, dataset, input->plan, MAX(groups.tasks.count, 1U));
    for (uint32_t task = 0; task < groups.tasks.count; task++)
        list_each (bucket, groups.tasks.items[task])
            dataset_add_bucket(cluster->arena, dataset, *bucket, &leaf->parts[task]);
    leaf->hashed_by = keys;
    return leaf;
}

static bool needs_no_exchange(Cluster *cluster, Step *step, Fragment *input) {
    if (!fragment_separates(cluster, input, step->plan->keys)) return false;
    uint32_t count = fragment_task_count(input);
    if (count > 1)
        metrics_note(cluster->exec, &step->metrics, "Needed no exchange, as each of the %u tasks has whole groups.",
                     count);
    return true;
}

Fragment *spread_window(Cluster *cluster, Step *step, Demand demand) {
    Fragment *input = spread_input(cluster, step, demand, 0);
    if (!plan_node_is_deterministic(step->plan))
        input = stage_gather(cluster, input);
    else if (!needs_no_exchange(cluster, step, input))
        input = spread_by_hash(cluster, step, input, step->plan->keys, false);
    Fragment *window = fragment_new(cluster, step->plan, step, input);
    window->varies = true; /* Rows that tie may change places. */
    return window;
}

static ExprList column_exprs(Arena *arena, ColumnList columns, uint32_t count) {
    ExprList exprs = {0};
    for (uint32_t i = 0; i < count; i++) list_push(arena, &exprs, expr_column(arena, columns.items[i]));
    return exprs;
}

static Fragment *partial_node(Cluster *cluster, Step *step, Plan *plan, Fragment *input) {
    Fragment *node = fragment_new(cluster, plan, step, input);
    node->is_partial = true;
    return node;
}

static Fragment *in_two_phases(Cluster *cluster, Step *step, Fragment *input, AggregateShape shape) {
    Arena *arena = cluster->arena;
    Plan *partial = plan_clone(arena, step->plan), *final = plan_clone(arena, step->plan);
    uint32_t key_count = partial->keys.count;
    partial->phase = AGGREGATE_PARTIAL;
    partial->output = (ColumnList){0};
    list_each (type, shape.partial_types)
        list_push(arena, &partial->output, column_new(cluster->query, "partial", *type, true));
    partial->estimated_rows =
        MIN(partial->estimated_rows * fragment_task_count(input), plan_input(partial, 0)->estimated_rows);
    final->phase = AGGREGATE_FINAL;
    final->keys = column_exprs(arena, partial->output, key_count);

    Fragment *rows = partial_node(cluster, step, partial, input);
    if (partial->estimated_rows <= FEW_PARTIAL_ROWS) {
        Dataset *dataset = stage_rows(cluster, rows);
        bool is_small =
            dataset->bytes / MOST_GATHERED_TARGETS <= (uint64_t)cluster->exec->settings->advisory_partition_bytes;
        rows = leaf_of_rows(cluster, dataset, partial, is_small ? 1 : UINT32_MAX);
    }
    if (!rows->is_whole || rows->task_count > 1) rows = spread_by_hash(cluster, step, rows, final->keys, false);
    return fragment_new(cluster, final, step, rows);
}

/* If no call counts duplicates, each task drops them before the exchange. */
static Fragment *without_duplicates(Cluster *cluster, Step *step, Fragment *input) {
    list_each (call, step->plan->exprs)
        if (!(*call)->distinct && (*call)->function->aggregate->duplicates == DUPLICATES_COUNT) return input;
    ColumnList columns = input->plan->output;
    if (columns.count == 0) return input;
    Plan *distinct = plan_aggregate(cluster->arena, input->plan, column_exprs(cluster->arena, columns, columns.count),
                                    (ExprList){0}, columns);
    distinct->estimated_rows = input->plan->estimated_rows;
    return partial_node(cluster, step, distinct, input);
}

/* Distinct values of few groups are shared out by value, and each task then counts those that it has. */
static Fragment *spread_distinct(Cluster *cluster, Step *step, Fragment *input, AggregateShape shape) {
    const Plan *plan = step->plan;
    bool by_values = shape.distinct_values.count == 1 && !shape.reads_order && plan->estimated_rows < MANY_GROUPS;
    if (!by_values)
        return fragment_new(cluster, plan, step, spread_by_hash(cluster, step, input, plan->keys, shape.reads_order));
    ExprList keys = {0};
    list_extend(cluster->arena, &keys, plan->keys);
    list_extend(cluster->arena, &keys, shape.distinct_values.items[0]);
    if (!fragment_separates(cluster, input, keys)) input = spread_by_hash(cluster, step, input, keys, false);
    return in_two_phases(cluster, step, input, shape);
}

static Fragment *aggregate_over(Cluster *cluster, Step *step, Fragment *input, AggregateShape shape) {
    const Plan *plan = step->plan;
    if (!plan_node_is_deterministic(plan)) return fragment_new(cluster, plan, step, stage_gather(cluster, input));
    if (needs_no_exchange(cluster, step, input)) return fragment_new(cluster, plan, step, input);
    if (shape.distinct_values.count) {
        /* Many groups have few duplicates each. Grouping would also lose the order, and make 0.0 of -0.0. */
        bool may_group = !shape.reads_order && plan->estimated_rows < MANY_GROUPS;
        list_each (column, input->plan->output)
            may_group &= !type_is_floating(column->type) && !type_is_nested(column->type);
        return spread_distinct(cluster, step, may_group ? without_duplicates(cluster, step, input) : input, shape);
    }
    if (!shape.collects) return in_two_phases(cluster, step, input, shape);
    return fragment_new(cluster, plan, step, spread_by_hash(cluster, step, input, plan->keys, shape.reads_order));
}

Fragment *spread_aggregate(Cluster *cluster, Step *step, Demand demand) {
    AggregateShape shape = aggregate_shape(cluster->exec, step->plan);
    Fragment *aggregate = aggregate_over(cluster, step, spread_input(cluster, step, demand, 0), shape);
    /* The order of rows decides these, and the last bits of a floating-point sum. */
    aggregate->varies |= shape.reads_order || shape.collects;
    for (uint32_t i = step->plan->keys.count; i < shape.partial_types.count; i++)
        aggregate->varies |=
            !type_is_integral(shape.partial_types.items[i]) && shape.partial_types.items[i]->id != TYPE_DECIMAL;
    return aggregate;
}
