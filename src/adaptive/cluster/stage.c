/* Runs a fragment's tasks, and adds up what they report. */
#include "adaptive/cluster/fragment.h"
#include "exec/observer.h"

enum {
    /* Small outputs come with the reports, which saves the next stage a transfer, or a trip to the cluster. */
    MOST_REPORTED_BYTES = 90 << 10,
    MOST_REPORTED_BYTES_OF_STAGE = 4 << 20,
};

static bool is_python(const Expr *expr) {
    return expr->function && expr->function->kernel == python_kernel;
}

static bool lacks_python(void *context, const Expr *expr) {
    return !expr_any(expr, is_python);
}

static bool calls_python(const Fragment *node, const void *context) {
    return !plan_visit_exprs(node->plan, lacks_python, NULL);
}

static bool varies(const Fragment *node, const void *context) {
    return node->varies;
}

static bool reads_much(const Fragment *node, const void *context) {
    if (node->scan || node->plan->kind == PLAN_RANGE) return true;
    for (uint32_t i = 0; node->dataset && i < node->parts[0].count; i++)
        if (!node->parts[0].items[i]->bytes.data) return true;
    return false;
}

/* A node's notes are those of the task in which it gave most rows. */
static void add_figures(Cluster *cluster, const Fragment *node, const TaskPlan *plans, uint32_t *places,
                        const TaskReport *reports, uint32_t count) {
    const NodeFigures *busiest = NULL;
    uint32_t busiest_task = 0;
    Step *step = node->step;
    for (uint32_t task = 0; task < count; task++) {
        if (places[task] == plans[task].nodes.count || plans[task].nodes.items[places[task]] != node) continue;
        const NodeFigures *figures = &reports[task].nodes.items[places[task]++];
        if (!step) continue;
        if (!node->is_partial) step->row_count += figures->row_count;
        step->metrics.nanos += figures->nanos;
        step->metrics.spilled_bytes += figures->spilled_bytes;
        step->metrics.memory_bytes = MAX(step->metrics.memory_bytes, figures->memory_bytes);
        step->join.presorted |= step->join.ranged && figures->presorted;
        if (busiest && busiest->row_count >= figures->row_count) continue;
        busiest = figures;
        busiest_task = task;
    }
    for (uint32_t i = 0; busiest && i < busiest->notes.count; i++)
        metrics_note(cluster->exec, &step->metrics, "Task %u of %u: %s", busiest_task + 1, count,
                     busiest->notes.items[i]);
    list_each (input, node->inputs) add_figures(cluster, *input, plans, places, reports, count);
}

static void add_report(Dataset *dataset, const Launch *launch, uint32_t task) {
    const Errand *errand = &launch->errands.items[task];
    TaskReport report = task_report_read(dataset->lease, errand->report);
    for (uint32_t i = 0; i < report.parts.count; i++) {
        Part *part = &report.parts.items[i];
        part->stage = launch->stage;
        part->task = task;
        part->bucket = i;
        if (!dataset->varies) part->stamp = 0;
        if (errand->parts && errand->parts[i].data) part->bytes = errand->parts[i];
        dataset->row_count += part->row_count;
        dataset->bytes += part->unpacked_bytes;
    }
    list_push(dataset->lease, &dataset->reports, report);
}

static Step *nearest_step(const Fragment *fragment) {
    while (!fragment->step && fragment->inputs.count) fragment = fragment->inputs.items[0];
    return fragment->dataset ? fragment->dataset->step : fragment->step;
}

static void note_stage(Cluster *cluster, const Dataset *dataset, uint32_t count, EndingKind kind) {
    uint64_t bytes = 0, file_count = 0;
    for (uint32_t i = dataset->reports.count - count; i < dataset->reports.count; i++) {
        list_each (part, dataset->reports.items[i].parts) bytes += part->row_count ? part->bytes.size : 0;
        file_count += dataset->reports.items[i].files.count;
    }
    Arena *arena = cluster->arena;
    const char *left = kind == END_IN_FILES ? arena_printf(arena, "%lu files", file_count) : bytes_text(arena, bytes);
    const char *form = kind == END_IN_FILTER     ? " as a runtime filter"
                       : dataset->part_count > 1 ? arena_printf(arena, " in %u partitions", dataset->part_count)
                                                 : "";
    metrics_note(cluster->exec, &dataset->step->metrics, "Ran a stage of %u task%s on the cluster, which left %s%s.",
                 count, count == 1 ? "" : "s", left, form);
}

void stage_run_tasks(Cluster *cluster, Fragment *fragment, Ending ending, uint32_t first, uint32_t end,
                     Dataset *dataset) {
    filters_prepare(cluster, fragment);
    Query *query = cluster->query;
    Arena *arena = arena_create(cluster->arena);
    uint32_t count = end - first;
    Launch launch = {query, dataset->lease, cluster->capacity, .part_count = ending.part_count,
                     .calls_python = ending.map || fragment_any(fragment, calls_python, NULL)};
    TaskSpec spec = {cluster->settings,
                     query->start_micros,
                     query->last_column_id,
                     cluster->driver->measures,
                     .count = fragment_task_count(fragment),
                     .most_reported_bytes = MIN((uint32_t)MOST_REPORTED_BYTES, MOST_REPORTED_BYTES_OF_STAGE / count),
                     .ending = ending};
    TaskPlan *plans = arena_array(arena, TaskPlan, count);
    for (uint32_t i = 0; i < count; i++) {
        query_check(query);
        plans[i] = fragment_plan(cluster, arena, fragment, first + i);
        spec.index = first + i;
        spec.plan = plans[i].plan;
        spec.first_partition = plans[i].first_partition;
        Errand errand = {0};
        errand.spec = task_spec_write(arena, spec, &errand.inputs);
        list_push(arena, &launch.errands, errand);
    }
    bool is_small = spec.count == 1 && !launch.calls_python && !fragment_any(fragment, reads_much, NULL);
    (is_small || query->settings->test_cluster ? launch_here : launch_on_ray)(&launch);

    dataset->varies = fragment_any(fragment, varies, NULL);
    dataset->step = nearest_step(fragment);
    for (uint32_t i = 0; i < count; i++) add_report(dataset, &launch, i);
    add_figures(cluster, fragment, plans, arena_zeros(arena, uint32_t, count),
                dataset->reports.items + dataset->reports.count - count, count);
    if (dataset->step && !is_small) note_stage(cluster, dataset, count, ending.kind);
    arena_destroy(arena);
}

void stage_finish(Fragment *fragment) {
    list_each (input, fragment->inputs) stage_finish(*input);
    if (fragment->scan) scan_close_shared(fragment->scan);
    if (fragment->step) fragment->step->finished = !fragment->is_partial;
    if (!fragment->dataset || fragment->dataset->lasts) return;
    arena_destroy(fragment->dataset->lease);
    fragment->dataset->lease = NULL;
}

Dataset *stage_run_all(Cluster *cluster, Fragment *fragment, Ending ending) {
    Dataset *dataset = dataset_create(cluster, ending.part_count);
    stage_run_tasks(cluster, fragment, ending, 0, fragment_task_count(fragment), dataset);
    stage_finish(fragment);
    Observer *observer = cluster->exec->observer;
    if (observer) observer->look(observer);
    return dataset;
}

Dataset *stage_run_lasting(Cluster *cluster, Fragment *fragment, const PythonMap *map, bool checked) {
    Dataset *dataset = arena_new(cluster->exec->arena, Dataset);
    *dataset = (Dataset){arena_create(cluster->exec->arena), .lasts = true, .part_count = 1};
    stage_run_tasks(cluster, fragment, (Ending){END_IN_ROWS, 1, .map = map}, 0, fragment_task_count(fragment), dataset);
    stage_finish(fragment);
    for (uint32_t i = 0; !checked && i < dataset->reports.count; i++)
        dataset->reports.items[i].parts.items[0].stamp = 0;
    return dataset;
}

Dataset *stage_rows(Cluster *cluster, Fragment *fragment) {
    return fragment->is_whole ? fragment->dataset : stage_run_all(cluster, fragment, (Ending){END_IN_ROWS, 1});
}

Fragment *stage_gather(Cluster *cluster, Fragment *fragment) {
    if (fragment_task_count(fragment) == 1) return fragment;
    return leaf_of_rows(cluster, stage_rows(cluster, fragment), fragment->plan, 1);
}
