/* Sorts and limits. Rows are in order if each task's are, and come before those of the next task. */
#include <stdlib.h>

#include "adaptive/cluster/spread.h"
#include "vector/builder.h"

enum {
    SAMPLES_PER_RANGE = 100,
    LEAST_SAMPLES_PER_TASK = 8,
    LEAST_RANGE_TARGETS = 4, /* In advisory sizes. A smaller range is not worth two more stages. */
    WAVE_GROWTH = 8,
};

/* A sampled key, and the rows that it stands for. */
typedef struct Sampled {
    const Batch *keys;
    uint32_t row;
    double weight;
} Sampled;

static int compare_sampled(const void *left, const void *right, void *order) {
    const Sampled *a = left, *b = right;
    return keys_compare(*(const SortKeyList *)order, a->keys, a->row, b->keys, b->row);
}

static const Batch *choose_bounds(Arena *arena, const Dataset *dataset, SortKeyList order, uint32_t range_count) {
    LIST(Sampled) samples = {0};
    list_each (report, dataset->reports)
        for (uint32_t row = 0; row < report->sample->row_count; row++)
            list_push(arena, &samples,
                      {report->sample, row, (double)report->parts.items[0].row_count / report->sample->row_count});
    if (samples.count) qsort_r(samples.items, samples.count, sizeof(Sampled), compare_sampled, &order);
    LIST(Sampled) chosen = {0};
    double before = 0;
    list_each (sample, samples) {
        bool is_due = before + sample->weight / 2 > (double)dataset->row_count * (chosen.count + 1) / range_count;
        if (is_due && sample != samples.items && compare_sampled(sample - 1, sample, &order) != 0)
            list_push(arena, &chosen, *sample);
        before += sample->weight;
    }
    Batch *bounds = batch_new(arena, order.count, chosen.count);
    for (uint32_t i = 0; i < order.count; i++) {
        VectorBuilder *builder = builder_create(arena, order.items[i].expr->type, chosen.count);
        list_each (bound, chosen) builder_append(builder, bound->keys->columns[i], bound->row, 1);
        bounds->columns[i] = builder_finish(builder);
    }
    return bounds;
}

Fragment *spread_by_ranges(Cluster *cluster, Fragment *input, SortKeyList order, uint32_t most_tasks, bool is_costly) {
    uint32_t task_count = fragment_task_count(input);
    if (task_count == 1 && !is_costly) return input;
    if (order.count == 0 || most_tasks == 1) return stage_gather(cluster, input);
    uint32_t expected = cluster_task_count(cluster, plan_estimated_bytes(input->plan));
    uint32_t sample_count = MAX(SAMPLES_PER_RANGE * MIN(expected, (uint32_t)EXCHANGE_MAX_BUCKETS) / task_count,
                                (uint32_t)LEAST_SAMPLES_PER_TASK);
    Dataset *rows =
        stage_run_all(cluster, input, (Ending){END_IN_ROWS, 1, .order = order, .sample_count = sample_count});
    uint64_t count =
        MIN(MIN(cluster_task_count(cluster, (double)rows->bytes), most_tasks), (uint32_t)EXCHANGE_MAX_BUCKETS);
    if (!is_costly)
        count = MIN(
            count, rows->bytes / LEAST_RANGE_TARGETS / (uint64_t)cluster->exec->settings->advisory_partition_bytes + 1);
    const Batch *bounds = choose_bounds(cluster->arena, rows, order, (uint32_t)count);
    if (bounds->row_count == 0) return leaf_of_rows(cluster, rows, input->plan, 1);

    Ending ending = {END_IN_RANGES, bounds->row_count + 1, true, .order = order, .bounds = bounds};
    Dataset *ranges = stage_run_all(cluster, leaf_of_rows(cluster, rows, input->plan, UINT32_MAX), ending);
    Fragment *leaf = leaf_of_parts(cluster, ranges, input->plan, ending.part_count);
    for (uint32_t i = 0; i < ending.part_count; i++) dataset_add_bucket(cluster->arena, ranges, i, &leaf->parts[i]);
    return leaf;
}

static Fragment *project(Cluster *cluster, Fragment *input, ExprList exprs, ColumnList output) {
    Plan *plan = plan_project(cluster->arena, input->plan, exprs, output);
    plan->estimated_rows = input->plan->estimated_rows;
    return fragment_new(cluster, plan, NULL, input);
}

static Fragment *limit_node(Cluster *cluster, Fragment *input, int64_t limit) {
    Plan *plan = plan_limit(cluster->arena, input->plan, limit, 0);
    plan->estimated_rows = MIN((double)limit, input->plan->estimated_rows);
    Fragment *node = fragment_new(cluster, plan, NULL, input);
    node->varies = true;
    return node;
}

/* The sort's keys are columns. */
static Fragment *sort_rows(Cluster *cluster, Step *step, const Plan *sort, Fragment *input) {
    if (step->sort_limit == NO_LIMIT) {
        bool keeps_groups = step == cluster->group_sort;
        SortKeyList cut = {sort->order.items, keeps_groups ? cluster->group_key_count : sort->order.count};
        return fragment_new(cluster, sort, step, spread_by_ranges(cluster, input, cut, UINT32_MAX, keeps_groups));
    }
    Fragment *own = fragment_new(cluster, sort, step, input);
    own->is_partial = true;
    Fragment *tops = stage_gather(cluster, limit_node(cluster, own, step->sort_limit));
    return fragment_new(cluster, sort, step, tops);
}

Fragment *spread_sort(Cluster *cluster, Step *step, Demand demand) {
    Arena *arena = cluster->arena;
    const Plan *plan = step->plan;
    bool sorts_partitions = sort_keeps_partitions(plan, demand);
    demand.observes_partitions |= sorts_partitions;
    Fragment *input = sorts_partitions ? spread(cluster, step_input(cluster->query, step, 0), demand)
                                       : spread_input(cluster, step, demand, 0);
    if (fragment_task_count(input) == 1 && step != cluster->group_sort) return fragment_new(cluster, plan, step, input);

    /* Keys are computed once, before the rows move. */
    Plan *sort = plan_clone(arena, plan);
    ExprList exprs = {0};
    sort->output = (ColumnList){0};
    sort->order = (SortKeyList){0};
    list_extend(arena, &sort->output, plan->output);
    list_extend(arena, &sort->order, plan->order);
    list_each (column, plan->output) list_push(arena, &exprs, expr_column(arena, *column));
    list_each (key, sort->order) {
        if (key->expr->kind == EXPR_COLUMN) continue;
        Column column = column_new(cluster->query, "key", key->expr->type, true);
        list_push(arena, &exprs, key->expr);
        list_push(arena, &sort->output, column);
        key->expr = expr_column(arena, column);
    }
    if (exprs.count == plan->output.count) return sort_rows(cluster, step, sort, input);
    Fragment *sorted = sort_rows(cluster, step, sort, project(cluster, input, exprs, sort->output));
    return project(cluster, sorted, (ExprList){exprs.items, plan->output.count}, plan->output);
}

/* The first task alone often has enough, so the tasks of a scan run in growing waves. */
static Fragment *first_rows(Cluster *cluster, Fragment *input, int64_t wanted) {
    uint32_t count = fragment_task_count(input), wave = fragment_streams(input) ? 1 : count;
    Fragment *limited = limit_node(cluster, input, wanted);
    Dataset *rows = dataset_create(cluster, 1);
    for (uint32_t first = 0; first < count && rows->row_count < (uint64_t)wanted; first += wave, wave *= WAVE_GROWTH)
        stage_run_tasks(cluster, limited, (Ending){END_IN_ROWS, 1}, first, MIN(first + wave, count), rows);
    stage_finish(limited);
    return leaf_of_rows(cluster, rows, input->plan, 1);
}

Fragment *spread_limit(Cluster *cluster, Step *step, Demand demand) {
    const Plan *plan = step->plan;
    if (plan->limit == 0) return leaf_of_nothing(cluster, plan->output);
    Fragment *input = spread_input(cluster, step, demand, 0);
    int64_t wanted = step_input(cluster->query, step, 0)->sort_limit;
    if (wanted != NO_LIMIT && fragment_task_count(input) > 1) input = first_rows(cluster, input, wanted);
    Fragment *limit = fragment_new(cluster, plan, step, stage_gather(cluster, input));
    limit->varies = true;
    return limit;
}
