/* How sources and datasets are shared out among tasks. A source's tasks take runs of the morsels that one machine would
 * have, under the same numbers, so seeded functions give the same values. */
#include "adaptive/cluster/fragment.h"
#include "exec/streaming.h"

enum {
    LEAST_TASK_ROWS = 1 << 16,
    BYTES_PER_ROW_READ = 4, /* A row that is read and dropped counts as this much towards a task's size. */
};

static uint32_t source_task_count(const Cluster *cluster, const Plan *plan, uint32_t morsel_count, double rows) {
    uint32_t wanted = cluster_task_count(cluster, MAX(plan_estimated_bytes(plan), rows * BYTES_PER_ROW_READ));
    /* Whoever asks for a range in partitions has heavy work for its few rows. */
    if (!cluster->cuts_finely && !plan->partition_count) wanted = (uint32_t)MIN((double)wanted, rows / LEAST_TASK_ROWS);
    return MAX(MIN(wanted, morsel_count), 1U);
}

static double scan_rows(const Scan *scan) {
    double rows = 0;
    for (uint32_t i = 0; i < scan_morsel_count(scan); i++) rows += (double)scan_morsel_rows(scan, i);
    return rows;
}

static void deal_morsels(Arena *arena, Fragment *leaf) {
    leaf->morsels = arena_zeros(arena, IndexList, leaf->task_count);
    double all = scan_rows(leaf->scan), before = 0;
    for (uint32_t i = 0; i < scan_morsel_count(leaf->scan); i++) {
        double rows = (double)scan_morsel_rows(leaf->scan, i);
        list_push(arena, &leaf->morsels[(uint32_t)((before + rows / 2) / all * leaf->task_count)], i);
        before += rows;
    }
}

Fragment *leaf_of_source(Cluster *cluster, Step *step, ColumnFilterList filters) {
    const Plan *plan = step->plan;
    Fragment *leaf = fragment_new(cluster, plan, step, NULL);
    if (plan->kind == PLAN_SCAN) {
        leaf->filters = filters;
        leaf->scan = scan_open(cluster->exec, plan, filters_for_pruning(cluster, plan, filters), &step->metrics);
        leaf->task_count = source_task_count(cluster, plan, scan_morsel_count(leaf->scan), scan_rows(leaf->scan));
        deal_morsels(cluster->arena, leaf);
        return leaf;
    }
    uint32_t morsel_count = source_morsel_count(plan);
    if (cluster->cuts_finely && morsel_count == 1) {
        Plan *finer = plan_clone(cluster->arena, plan);
        finer->partition_count = morsel_count = (uint32_t)cluster->capacity.slot_count;
        leaf->plan = finer;
    }
    leaf->task_count = source_task_count(cluster, plan, morsel_count, plan->estimated_rows);
    return leaf;
}

void leaf_make_single(Cluster *cluster, Fragment *leaf) {
    leaf->task_count = 1;
    if (leaf->scan) deal_morsels(cluster->arena, leaf);
}

Fragment *leaf_of_nothing(Cluster *cluster, ColumnList columns) {
    return leaf_of_parts(cluster, dataset_create(cluster, 1), &(Plan){.output = columns}, 1);
}

Fragment *leaf_of_parts(Cluster *cluster, Dataset *dataset, const Plan *like, uint32_t task_count) {
    Plan *plan = plan_new(cluster->arena, PLAN_STAGE, NULL);
    plan->output = like->output;
    plan->estimated_rows = like->estimated_rows;
    plan->estimated_work = like->estimated_work;
    Fragment *leaf = fragment_new(cluster, plan, NULL, NULL);
    leaf->dataset = dataset;
    leaf->varies = dataset->varies && dataset->lasts;
    leaf->task_count = task_count;
    leaf->parts = arena_zeros(cluster->arena, PartList, MAX(task_count, 1U));
    return leaf;
}

Fragment *leaf_of_rows(Cluster *cluster, Dataset *dataset, const Plan *like, uint32_t most_tasks) {
    PartList parts = dataset_parts(cluster->arena, dataset);
    Fragment *leaf = leaf_of_parts(cluster, dataset, like, MAX(parts.count, 1U));
    uint64_t target = cluster_task_bytes(cluster, dataset->bytes, parts.count), bytes = 0;
    target = MAX(target, dataset->bytes / MAX(most_tasks, 1U));
    uint32_t task = 0;
    list_each (part, parts) {
        if (bytes && bytes + (*part)->unpacked_bytes > target && task + 1 < most_tasks) {
            task++;
            bytes = 0;
        }
        list_push(cluster->arena, &leaf->parts[task], *part);
        bytes += (*part)->unpacked_bytes;
    }
    leaf->task_count = most_tasks == BROADCAST ? BROADCAST : task + 1;
    leaf->is_whole = true;
    return leaf;
}

static void share_scan(Arena *arena, const Fragment *leaf, uint32_t task, Plan *plan) {
    ScanInput *input = arena_new(arena, ScanInput);
    input->share = scan_share_of(leaf->scan, arena, leaf->morsels[task]);
    list_each (filter, leaf->filters)
        list_push(arena, &input->filters, {filter->column, ((const LazyFilter *)filter->filter)->part});
    Table *table = arena_copy(arena, plan->table, sizeof *table);
    table->share = &input->share;
    plan->table = table;
    const Expr *in_range = leaf->ranged_by ? key_range_condition(arena, leaf, task) : NULL;
    ExprList conjuncts = expr_conjuncts(arena, plan->condition);
    list_extend(arena, &conjuncts, expr_conjuncts(arena, in_range));
    plan->condition = expr_and(arena, conjuncts);
}

/* A broadcast side keeps its estimate, so that each task builds on the side that the driver chose. */
static void share_parts(Arena *arena, const Fragment *leaf, uint32_t task, Plan *plan) {
    StageInput *input = arena_new(arena, StageInput);
    input->parts = leaf->parts[leaf->task_count == BROADCAST ? 0 : task];
    plan->stage = &input->stage;
    double rows = 0;
    list_each (part, input->parts) rows += (double)(*part)->row_count;
    if (leaf->task_count != BROADCAST) plan->estimated_rows = rows;
}

const Plan *leaf_plan(Arena *arena, const Fragment *leaf, uint32_t task, uint32_t *first_morsel) {
    Plan *plan = plan_clone(arena, leaf->plan);
    if (leaf->dataset) {
        share_parts(arena, leaf, task, plan);
    } else if (leaf->scan) {
        share_scan(arena, leaf, task, plan);
        if (!leaf->ranged_by && leaf->morsels[task].count) *first_morsel = leaf->morsels[task].items[0];
    } else if (leaf->task_count > 1) {
        uint64_t count = source_morsel_count(plan);
        *first_morsel = (uint32_t)(count * task / leaf->task_count);
        source_keep_morsels(arena, plan, *first_morsel, (uint32_t)(count * (task + 1) / leaf->task_count));
    } else {
        *first_morsel = 0;
    }
    return plan;
}
