#include "adaptive/driver.h"

#include "adaptive/cluster/cluster.h"
#include "exec/breaker.h"
#include "exec/observer.h"
#include "exec/partitions.h"
#include "exec/scan.h"
#include "exec/slicer.h"
#include "exec/streaming.h"
#include "func/func.h"
#include "plan/serialize.h"

typedef struct Meter {
    Sink sink;
    Step *from;
    Metrics *to;
    Sink *next;
    const Exec *exec;
} Meter;

static bool meter_push(Sink *sink, Worker *worker, const Batch *batch) {
    const Meter *meter = (Meter *)sink;
    meter->from->row_count += batch->row_count;
    Metrics *before = worker_switch(worker, meter->to);
    bool wanted = meter->next->push(meter->next, worker, batch);
    worker_switch(worker, before);
    exec_offer_look(meter->exec, worker);
    return wanted;
}

Sink *driver_meter_into(Driver *driver, Step *from, Metrics *to, Sink *sink) {
    from->ran = true;
    if (!driver->measures) return sink;
    return arena_copy(driver->exec->arena, &(Meter){{meter_push}, from, to, sink, driver->exec}, sizeof(Meter));
}

Sink *driver_meter(Driver *driver, Step *from, Step *to, Sink *sink) {
    return driver_meter_into(driver, from, to ? &to->metrics : NULL, sink);
}

void driver_enter(Driver *driver, Step *step) {
    if (driver->measures) exec_enter(driver->exec, &step->metrics);
}

static bool streams_from_repartition(const Plan *plan) {
    while (plan->kind == PLAN_FILTER || plan->kind == PLAN_PROJECT ||
           (plan->kind == PLAN_SORT && plan->within_partitions))
        plan = plan_input(plan, 0);
    return plan->kind == PLAN_REPARTITION;
}

void driver_run_input(Driver *driver, Step *step, uint32_t index, Demand demand, Sink *sink, bool ends_stage) {
    Step *input = step_input(driver->query, step, index);
    sink = slicer_create(driver->exec, step->plan, sink);
    bool is_numbered = demand.observes_partitions && streams_from_repartition(input->plan);
    if (!is_numbered && !plan_node_is_deterministic(step->plan)) sink = numbering_create(driver->exec, sink);
    sink = driver_meter(driver, input, step, sink);
    if (ends_stage)
        driver_run_stage(driver, input, demand, sink);
    else
        driver_run(driver, input, demand, sink);
    driver_enter(driver, step);
}

static void run_breaker(Driver *driver, Step *step, Demand demand, Breaker *breaker, Sink *sink) {
    driver_run_input(driver, step, 0, demand_for_input(driver, step, demand, 0), &breaker->sink, true);
    breaker->emit(breaker, sink);
}

typedef struct ScanRun {
    Scan *scan;
    Sink *sink;
} ScanRun;

static bool scan_morsel(void *argument, Worker *worker, uint32_t morsel) {
    const ScanRun *run = argument;
    return scan_read(run->scan, worker, morsel, run->sink);
}

static void run_scan(Driver *driver, Step *step, Demand demand, Sink *sink) {
    Scan *scan = scan_open(driver->exec, step->plan, demand.filters, &step->metrics);
    exec_morsel_runs(driver->exec, scan_morsel_runs(scan), scan_morsel, &(ScanRun){scan, sink});
    scan_close(scan);
}

static bool offer_push(Sink *sink, Worker *worker, const Batch *batch) {
    return sink_push(((ClusterOffer *)sink)->target, worker, batch);
}

static void run_aggregate(Driver *driver, Step *step, Demand demand, Sink *sink) {
    Breaker *aggregate = aggregate_create(driver->exec, step->plan, &step->metrics);
    ClusterOffer offer = {{offer_push}, &aggregate->sink, step, sink};
    Demand below = demand_for_input(driver, step, demand, 0);
    below.offer = &offer;
    list_each (key, step->plan->keys)
        if (demand_column(*key)) list_push(driver->exec->arena, &below.cluster_columns, (Column){demand_column(*key)});
    driver_run_input(driver, step, 0, below, &offer.sink, true);
    if (!offer.accepted) aggregate->emit(aggregate, sink);
}

RowSet *driver_find_shared(Driver *driver, Step *step) {
    list_each (shared, driver->shared) {
        if (shared->id != step->plan->shared_id) continue;
        metrics_note(driver->exec, &step->metrics, "Reused the %lu rows computed for another part of the query.",
                     shared->rows->row_count);
        return shared->rows;
    }
    return NULL;
}

static void emit_rows(Driver *driver, const RowSet *rows, Sink *sink) {
    if (rows->spread)
        cluster_emit(driver->exec, rows, sink);
    else
        pages_emit((Crew){driver->exec}, rows->store, rows->pages, sink);
}

static void run_sealed(Driver *driver, Step *step, Sink *sink) {
    Step *root = driver_start(driver, step->plan->anchor);
    list_push(driver->query->arena, &step->subqueries, root);
    driver_run_stage(driver, root, (Demand){0}, driver_meter(driver, root, step, sink));
    driver_enter(driver, step);
}

static void run_shared(Driver *driver, Step *step, Demand demand, Sink *sink) {
    RowSet *rows = driver_find_shared(driver, step);
    if (!rows && demand_beats_sharing(driver, step, demand)) {
        metrics_note(driver->exec, &step->metrics, "Did not share the rows, as a runtime filter wants few of them.");
        driver_run_input(driver, step, 0, demand_for_input(driver, step, demand, 0), sink, false);
        return;
    }
    if (!rows) {
        rows = row_set_create(driver->exec, step->plan->output, &step->metrics);
        if (step->plan->anchor)
            run_sealed(driver, step, &rows->sink);
        else
            driver_run_input(driver, step, 0, (Demand){0}, &rows->sink, true);
        row_set_finish(rows);
        list_push(driver->exec->arena, &driver->shared, (SharedRows){step->plan->shared_id, rows});
    }
    emit_rows(driver, rows, sink);
}

static void run_sort(Driver *driver, Step *step, Demand demand, Sink *sink) {
    const Plan *plan = step->plan;
    if (sort_keeps_partitions(plan, demand)) {
        Step *input = step_input(driver->query, step, 0);
        driver_run_repartition(driver, input, plan->order, driver_meter(driver, input, step, sink));
        return;
    }
    run_breaker(driver, step, demand,
                sort_create(driver->exec, plan->output, plan->order, step->sort_limit, &step->metrics), sink);
}

static void run_stage_rows(Driver *driver, const Stage *stage, Sink *sink) {
    emit_rows(driver, stage->rows, sink);
    if (stage->private) page_store_destroy(stage->rows->store);
}

void driver_run(Driver *driver, Step *step, Demand demand, Sink *sink) {
    Exec *exec = driver->exec;
    const Plan *plan = step->plan;
    error_check_stack();
    query_check(driver->query);
    driver_enter(driver, step);
    switch (plan->kind) {
    case PLAN_SCAN: run_scan(driver, step, demand, sink); break;
    case PLAN_VALUES: values_emit(exec, plan, sink); break;
    case PLAN_RANGE: range_emit(exec, plan, sink); break;
    case PLAN_STAGE: run_stage_rows(driver, plan->stage, sink); break;
    case PLAN_RECURSION:
        if (plan->next_level)
            driver_run_recursion(driver, step, sink);
        else
            run_shared(driver, step, demand, sink);
        break;
    case PLAN_FILTER:
    case PLAN_PROJECT:
    case PLAN_EXPAND:
    case PLAN_GENERATE:
        driver_run_input(driver, step, 0, demand_for_input(driver, step, demand, 0), streaming_create(exec, plan, sink),
                         false);
        break;
    case PLAN_JOIN: driver_run_join(driver, step, demand, demand_after_join(driver, step, demand, sink)); break;
    case PLAN_AGGREGATE: run_aggregate(driver, step, demand, sink); break;
    case PLAN_WINDOW: run_breaker(driver, step, demand, window_create(exec, plan, &step->metrics), sink); break;
    case PLAN_SORT: run_sort(driver, step, demand, sink); break;
    case PLAN_LIMIT:
        if (plan->limit != 0) run_breaker(driver, step, demand, limit_create(exec, plan, &step->metrics), sink);
        break;
    case PLAN_UNION:
        for (uint32_t i = 0; i < plan->inputs.count; i++)
            driver_run_input(driver, step, i, demand_for_input(driver, step, demand, i), sink, false);
        break;
    case PLAN_REPARTITION:
        if (demand.observes_partitions)
            driver_run_repartition(driver, step, (SortKeyList){0}, sink);
        else
            driver_run_input(driver, step, 0, demand_for_input(driver, step, demand, 0), sink, false);
        break;
    case PLAN_SHARED: run_shared(driver, step, demand, sink); break;
    default: ASSERT(!"the optimizer removes this node");
    }
    step->finished = true;
}

void driver_run_stage(Driver *driver, Step *step, Demand demand, Sink *sink) {
    if (driver->exec->settings->test_serialize) {
        Buffer bytes = {driver->exec->arena};
        plan_serialize(&bytes, step->plan);
        step->plan = plan_deserialize(driver->query, func_find, bytes.data, bytes.length);
        if (step->plan->kind == PLAN_JOIN) step->join = join_choose(driver->query, step->plan);
    }
    driver_run(driver, step, demand, sink);
}

void driver_run_root(Driver *driver, Step *root, Metrics *into, Sink *sink) {
    if (cluster_is_used(driver->exec->settings))
        cluster_run(driver, root, sink);
    else
        driver_run_stage(driver, root, (Demand){0}, driver_meter_into(driver, root, into, sink));
}
