/* Runtime filters across stages. One task makes a filter from the finished side, and the scans' tasks get it as an
 * input. */
#include "adaptive/cluster/fragment.h"
#include "adaptive/join_decisions.h"

/* One task reads the whole side, which may take this share of its memory. */
enum { SIDE_SHARE = 8 };

const Plan *join_without_inputs(Cluster *cluster, const Plan *join) {
    Plan *bare = plan_clone(cluster->arena, join);
    list_each (input, bare->inputs)
        *input = leaf_plan(cluster->arena, leaf_of_nothing(cluster, (*input)->output), 0, NULL);
    return bare;
}

void filters_offer(Cluster *cluster, Step *join, uint32_t side, Dataset *rows, Demand *other) {
    if (!join_can_filter(cluster->exec, join, side) || !join_filter_pays(join, side, rows->row_count)) return;
    if (rows->bytes > cluster->capacity.memory_bytes / SIDE_SHARE || rows->row_count > TABLE_MAX_ROWS) return;
    for (uint32_t i = 0; i < join->join.terms.keys.count; i++) {
        const JoinKey *key = &join->join.terms.keys.items[i];
        ColumnId column = demand_column(key->sides[!side]);
        if (!column || key->null_safe || type_is_nested(key->sides[side]->type)) continue;
        LazyFilter *lazy = arena_new(cluster->arena, LazyFilter);
        *lazy = (LazyFilter){.join = join, .side = side, .key = i, .rows = rows};
        list_push(cluster->arena, &other->filters, {column, &lazy->filter});
    }
}

static void make(Cluster *cluster, LazyFilter *lazy) {
    if (lazy->part) return;
    const Plan *join = lazy->join->plan;
    Ending ending = {END_IN_FILTER, 1, .join = join_without_inputs(cluster, join), .side = lazy->side,
                     .key = lazy->key};
    Dataset *made = dataset_create(cluster, 1);
    stage_run_tasks(cluster, leaf_of_rows(cluster, lazy->rows, plan_input(join, lazy->side), 1), ending, 0, 1, made);
    lazy->filter = made->reports.items[0].filter;
    lazy->part = made->reports.items[0].parts.items;
}

static bool is_held(Cluster *cluster, const Dataset *dataset) {
    PartList parts = dataset_parts(cluster->arena, dataset);
    list_each (part, parts)
        if (!(*part)->bytes.data) return false;
    return true;
}

/* With one on a partition column the driver need not even list the other partitions. A small one costs it nothing, and
 * lets it share out only the row groups that are left. */
ColumnFilterList filters_for_pruning(Cluster *cluster, const Plan *scan, ColumnFilterList filters) {
    ColumnFilterList pruning = {0};
    uint32_t first_partition_field = scan->table->fields.count - scan->table->partition_field_count;
    list_each (filter, filters) {
        LazyFilter *lazy = (LazyFilter *)filter->filter;
        bool is_on_partitions = scan->fields.items[columns_find(scan->read, filter->column)] >= first_partition_field;
        if (!is_on_partitions && !is_held(cluster, lazy->rows)) continue;
        make(cluster, lazy);
        if (!lazy->is_here)
            lazy->filter = *task_filter_read(cluster->exec, part_data(cluster->query, cluster->arena, lazy->part),
                                             lazy->part->stamp);
        lazy->is_here = true;
        list_push(cluster->arena, &pruning, *filter);
    }
    return pruning;
}

static bool is_step(const Fragment *node, const void *step) {
    return node->step == step;
}

static void prepare_node(Cluster *cluster, const Fragment *root, Fragment *node) {
    list_each (input, node->inputs) prepare_node(cluster, root, *input);
    ColumnFilterList sent = {0};
    list_each (filter, node->filters) {
        LazyFilter *lazy = (LazyFilter *)filter->filter;
        if (fragment_any(root, is_step, lazy->join)) continue;
        make(cluster, lazy);
        if (!lazy->is_noted) join_note_filter(cluster->exec, lazy->join, lazy->side, &lazy->filter);
        lazy->is_noted = true;
        list_push(cluster->arena, &sent, *filter);
    }
    node->filters = sent;
}

void filters_prepare(Cluster *cluster, Fragment *fragment) {
    prepare_node(cluster, fragment, fragment);
}
