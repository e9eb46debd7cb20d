#include "exec/window_totals.h"

#include "base/memory.h"
#include "exec/pages.h"
#include "vector/group_index.h"

enum {
    LEAST_SAMPLE_ROWS = 1024,
    MOST_PARTITIONS = 1 << 18, /* Each worker builds its own index of them. */
    RESULTS_SHARE = 32,        /* Of the memory limit, for all those indexes. */
};

typedef enum Route { ROUTE_OPEN, ROUTE_TOTALS, ROUTE_GENERAL } Route;

typedef struct Totals {
    Breaker breaker;
    Exec *exec;
    const Plan *plan;
    Metrics *metrics;
    Breaker *general, *aggregate;
    ColumnList grouped; /* The aggregate's output. */
    const Type **key_types;
    Projection *keys;
    RowSet *rows;
    atomic_int route;
} Totals;

/* By the first batch: among many partitions, hardly any of its keys would repeat. */
static Route choose_route(Totals *totals, Worker *worker, const Batch *batch) {
    if (batch->row_count < LEAST_SAMPLE_ROWS) return ROUTE_GENERAL;
    Arena *arena = arena_create(worker->arena);
    GroupIndex *index = group_index_create(arena, totals->key_types, totals->plan->keys.count);
    group_index_add(index, arena, projection_run(totals->keys, worker, batch)->columns, batch->row_count);
    bool repeats = group_index_count(index) < batch->row_count - batch->row_count / 16;
    arena_destroy(arena);
    return repeats ? ROUTE_TOTALS : ROUTE_GENERAL;
}

static bool totals_push(Sink *sink, Worker *worker, const Batch *batch) {
    Totals *totals = (Totals *)sink;
    int open = ROUTE_OPEN;
    if (totals->route == ROUTE_OPEN)
        atomic_compare_exchange_strong(&totals->route, &open, choose_route(totals, worker, batch));
    if (totals->route == ROUTE_GENERAL) return sink_push(&totals->general->sink, worker, batch);
    return sink_push(&totals->rows->sink, worker, batch) && sink_push(&totals->aggregate->sink, worker, batch);
}

typedef struct LookUp {
    Sink sink;
    const Totals *totals;
    Arena *arena;
    const Batch *groups;
    GroupIndex **indexes; /* Per worker. */
    Sink *next;
} LookUp;

static bool look_up_push(Sink *sink, Worker *worker, const Batch *batch) {
    const LookUp *look_up = (const LookUp *)sink;
    const Batch *groups = look_up->groups;
    Arena *scratch = worker->scratch;
    ArenaMark mark = arena_mark(scratch);
    uint32_t key_count = look_up->totals->plan->keys.count, call_count = groups->column_count - key_count;
    GroupIndex **index = &look_up->indexes[worker->index];
    if (!*index) {
        *index = group_index_create(arena_create(look_up->arena), look_up->totals->key_types, key_count);
        group_index_add(*index, scratch, groups->columns, groups->row_count);
    }
    const Batch *keys = projection_run(look_up->totals->keys, worker, batch);
    const uint32_t *ids = group_index_add(*index, scratch, keys->columns, batch->row_count);
    ASSERT(group_index_count(*index) == groups->row_count);
    Batch *out = batch_new(scratch, batch->column_count + call_count, batch->row_count);
    out->partition = batch->partition;
    out->position = batch->position;
    for (uint32_t i = 0; i < batch->column_count; i++) out->columns[i] = batch->columns[i];
    for (uint32_t i = 0; i < call_count; i++)
        out->columns[batch->column_count + i] =
            vector_select(scratch, groups->columns[key_count + i], ids, batch->row_count);
    bool wanted = sink_push(look_up->next, worker, out);
    arena_rewind(scratch, mark);
    return wanted;
}

static void emit_looked_up(const Totals *totals, const RowSet *groups, Sink *next) {
    Exec *exec = totals->exec;
    metrics_note(exec, totals->metrics, "The rows looked up the results of their %llu partitions, without a sort.",
                 (unsigned long long)groups->row_count);
    Arena *arena = arena_create(exec->arena);
    const Batch *loaded = pages_concatenate(groups->store, arena, groups->pages);
    LookUp look_up = {
        {look_up_push}, totals, arena, loaded, arena_zeros(arena, GroupIndex *, exec->worker_count), next};
    row_set_emit(totals->rows, &look_up.sink);
    arena_destroy(arena);
}

static void totals_emit(Breaker *breaker, Sink *next) {
    Totals *totals = (Totals *)breaker;
    Exec *exec = totals->exec;
    if (totals->route == ROUTE_TOTALS) {
        RowSet *groups = row_set_create(exec, totals->grouped, totals->metrics);
        totals->aggregate->emit(totals->aggregate, &groups->sink);
        row_set_finish(groups);
        row_set_finish(totals->rows);
        if (groups->row_count <= MOST_PARTITIONS &&
            groups->bytes <= memory_limit() / RESULTS_SHARE / exec->worker_count)
            emit_looked_up(totals, groups, next);
        else
            row_set_emit(totals->rows, &totals->general->sink);
        page_store_destroy(groups->store);
        page_store_destroy(totals->rows->store);
    }
    totals->general->emit(totals->general, next);
}

Breaker *window_totals_create(Exec *exec, const Plan *plan, Breaker *general, Metrics *metrics) {
    Arena *arena = exec->arena;
    const Plan *input = plan_input(plan, 0);
    Totals *totals = arena_new(arena, Totals);
    *totals = (Totals){{{totals_push}, totals_emit}, exec, plan, metrics, general};
    list_each (key, plan->keys) list_push(arena, &totals->grouped, column_new(exec->query, "key", (*key)->type, true));
    list_each (call, plan->exprs)
        list_push(arena, &totals->grouped, column_new(exec->query, "total", (*call)->type, true));
    totals->key_types = columns_types(arena, totals->grouped);
    totals->keys = projection_create(exec, plan->keys, input->output);
    totals->rows = row_set_create(exec, input->output, metrics);
    totals->aggregate =
        aggregate_create(exec, plan_aggregate(arena, input, plan->keys, plan->exprs, totals->grouped), NULL);
    return &totals->breaker;
}
