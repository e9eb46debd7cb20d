#include "adaptive/cluster/spread.h"

Fragment *spread_input(Cluster *cluster, Step *step, Demand demand, uint32_t input) {
    return spread(cluster, step_input(cluster->query, step, input),
                  demand_for_input(cluster->driver, step, demand, input));
}

static Fragment *read_rows(Cluster *cluster, Step *step, const RowSet *rows) {
    Dataset *dataset = rows->spread ? (Dataset *)rows->spread : dataset_of_rows(cluster, rows);
    step->row_count = rows->row_count;
    step->finished = true;
    /* Kept rows may have outlived the steps that made them. */
    if (dataset->lasts) dataset = arena_copy(cluster->arena, dataset, sizeof *dataset);
    dataset->step = step;
    return leaf_of_rows(cluster, dataset, step->plan, UINT32_MAX);
}

static Fragment *spread_shared(Cluster *cluster, Step *step) {
    RowSet *rows = driver_find_shared(cluster->driver, step);
    if (!rows) {
        Fragment *input = spread(cluster, step_input(cluster->query, step, 0), (Demand){0});
        rows = dataset_as_rows(cluster->exec, stage_run_lasting(cluster, input, NULL, true), step->plan->output);
        list_push(cluster->exec->arena, &cluster->driver->shared, {step->plan->shared_id, rows});
    }
    return read_rows(cluster, step, rows);
}

static bool recurses(const Plan *plan) {
    list_each (input, plan->inputs)
        if (recurses(*input)) return true;
    return plan->kind == PLAN_RECURSION;
}

/* The driver takes a recursion from level to level, each of which runs on the cluster. A limit above must be there too,
 * as it may be all that ends the recursion. */
static Fragment *run_on_driver(Cluster *cluster, Step *step) {
    RowSet *rows = row_set_create(cluster->exec, step->plan->output, NULL);
    driver_run(cluster->driver, step, (Demand){0}, &rows->sink);
    row_set_finish(rows);
    Fragment *leaf = read_rows(cluster, step, rows);
    page_store_destroy(rows->store);
    return leaf;
}

static Fragment *spread_union(Cluster *cluster, Step *step, Demand demand) {
    Fragment *all = fragment_new(cluster, step->plan, step, NULL);
    for (uint32_t i = 0; i < step->plan->inputs.count; i++)
        list_push(cluster->arena, &all->inputs, spread_input(cluster, step, demand, i));
    return all;
}

/* One that is observed runs as one task. Where it can, that task reads the source's own morsels, by which rows are
 * dealt. */
static Fragment *spread_repartition(Cluster *cluster, Step *step, Demand demand) {
    if (!demand.observes_partitions)
        return fragment_new(cluster, step->plan, step, spread_input(cluster, step, demand, 0));
    step->exchanges = true;
    Fragment *input = spread(cluster, step_input(cluster->query, step, 0), (Demand){0}), *leaf = input;
    while (leaf->inputs.count) leaf = leaf->inputs.items[0];
    if (fragment_streams(input) && !leaf->dataset) leaf_make_single(cluster, leaf);
    return fragment_new(cluster, step->plan, step, stage_gather(cluster, input));
}

Fragment *spread(Cluster *cluster, Step *step, Demand demand) {
    const Plan *plan = step->plan;
    error_check_stack();
    query_check(cluster->query);
    step->ran = true;
    switch (plan->kind) {
    case PLAN_SCAN:
    case PLAN_VALUES:
    case PLAN_RANGE: return leaf_of_source(cluster, step, demand.filters);
    case PLAN_STAGE: return read_rows(cluster, step, plan->stage->rows);
    case PLAN_RECURSION: return run_on_driver(cluster, step);
    case PLAN_JOIN: return spread_join(cluster, step, demand);
    case PLAN_AGGREGATE: return spread_aggregate(cluster, step, demand);
    case PLAN_WINDOW: return spread_window(cluster, step, demand);
    case PLAN_SORT: return spread_sort(cluster, step, demand);
    case PLAN_LIMIT: return recurses(plan) ? run_on_driver(cluster, step) : spread_limit(cluster, step, demand);
    case PLAN_UNION: return spread_union(cluster, step, demand);
    case PLAN_REPARTITION: return spread_repartition(cluster, step, demand);
    case PLAN_SHARED: return spread_shared(cluster, step);
    default: return fragment_new(cluster, plan, step, spread_input(cluster, step, demand, 0));
    }
}
