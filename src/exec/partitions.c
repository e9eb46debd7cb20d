#include "exec/partitions.h"
#include "vector/compare.h"

typedef struct Counter {
    uint64_t key, row_count;
    char padding[48];
} Counter;

typedef struct Numbering {
    Sink sink;
    const Exec *exec;
    Sink *next;
    atomic_uint_fast64_t first_sequence; /* Of the first run of morsels that brings rows. */
    Counter *counters;
} Numbering;

static bool push_as(Sink *next, Worker *worker, Batch batch, Counter *counter, uint64_t partition) {
    if (counter->key != partition) *counter = (Counter){partition};
    batch.partition = (uint32_t)partition;
    batch.position = counter->row_count;
    counter->row_count += batch.row_count;
    return sink_push(next, worker, &batch);
}

static bool number_push(Sink *sink, Worker *worker, const Batch *batch) {
    Numbering *numbering = (Numbering *)sink;
    if (numbering->first_sequence == UINT64_MAX) numbering->first_sequence = numbering->exec->first_sequence;
    return push_as(numbering->next, worker, *batch, &numbering->counters[worker->index],
                   numbering->exec->first_partition + worker->sequence - numbering->first_sequence);
}

Sink *numbering_create(Exec *exec, Sink *next) {
    Numbering *numbering = arena_new(exec->arena, Numbering);
    *numbering =
        (Numbering){{number_push}, exec, next, UINT64_MAX, arena_zeros(exec->arena, Counter, exec->worker_count)};
    return &numbering->sink;
}

typedef struct Splitting {
    Sink sink;
    Sink *next;
    Counter counter;
} Splitting;

static bool split_push(Sink *sink, Worker *worker, const Batch *batch) {
    Splitting *splitting = (Splitting *)sink;
    const int32_t *ids = batch->columns[batch->column_count - 1]->values;
    for (uint32_t first = 0, end = 0; first < batch->row_count; first = end) {
        while (end < batch->row_count && ids[end] == ids[first]) end++;
        Batch *slice = batch_slice(worker->scratch, batch, first, end - first);
        slice->column_count--;
        if (!push_as(splitting->next, worker, *slice, &splitting->counter, (uint64_t)ids[first])) return false;
    }
    return true;
}

typedef struct Emission {
    const RowSet *rows;
    Sink *sink;
} Emission;

static bool push_all(void *argument, Worker *worker, uint32_t morsel) {
    const Emission *emission = argument;
    const RowSet *rows = emission->rows;
    return pages_push(rows->exec, rows->store, worker, rows->pages.items, rows->pages.count, 0, emission->sink);
}

static void emit_in_one_morsel(const RowSet *rows, Sink *sink) {
    exec_morsels(rows->exec, 1, push_all, &(Emission){rows, sink});
}

void partitions_emit(const RowSet *rows, Sink *next) {
    Splitting splitting = {{split_push}, next};
    emit_in_one_morsel(rows, &splitting.sink);
}

/* A range takes its share of the rows, and then those whose keys equal its last row's. */
typedef struct Ranging {
    Sink sink;
    const RowSet *rows;
    Sink *next;
    uint32_t key_count, range_count, range;
    uint64_t row_count;
    Arena *arena;
    const Expr **bound; /* Once the range has its share, the keys of that row, as literals. */
} Ranging;

static uint32_t range_of_row(Ranging *ranging, const Vector *const *keys, uint32_t row) {
    for (uint32_t i = 0; ranging->bound && i < ranging->key_count; i++) {
        if (vector_compare_rows(keys[i], row, ranging->bound[i]->value, 0) == 0) continue;
        ranging->range++;
        ranging->bound = NULL;
    }
    bool has_share = (uint128_t)++ranging->row_count * ranging->range_count >=
                     (uint128_t)ranging->rows->row_count * (ranging->range + 1);
    if (!ranging->bound && has_share && ranging->range + 1 < ranging->range_count) {
        arena_reset(ranging->arena);
        ranging->bound = arena_array(ranging->arena, const Expr *, ranging->key_count);
        for (uint32_t i = 0; i < ranging->key_count; i++)
            ranging->bound[i] = expr_literal(ranging->arena, keys[i], row);
    }
    return ranging->range;
}

static bool range_push(Sink *sink, Worker *worker, const Batch *batch) {
    Ranging *ranging = (Ranging *)sink;
    uint32_t kept = batch->column_count - ranging->key_count;
    Vector *ids = vector_new(worker->scratch, type_of(TYPE_INT), batch->row_count);
    for (uint32_t row = 0; row < batch->row_count; row++)
        ((uint32_t *)ids->values)[row] = range_of_row(ranging, batch->columns + kept, row);
    Batch *numbered = batch_new(worker->scratch, kept + 1, batch->row_count);
    for (uint32_t i = 0; i <= kept; i++) numbered->columns[i] = i < kept ? batch->columns[i] : ids;
    return sink_push(ranging->next, worker, numbered);
}

void ranges_emit(const RowSet *rows, uint32_t key_count, uint32_t range_count, Sink *next) {
    Ranging ranging = {{range_push}, rows, next, key_count, range_count, .arena = arena_create(rows->exec->arena)};
    emit_in_one_morsel(rows, &ranging.sink);
    arena_destroy(ranging.arena);
}
