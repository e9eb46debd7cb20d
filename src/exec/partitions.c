#include "exec/partitions.h"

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
    const RowSet *rows;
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

static bool split_all(void *argument, Worker *worker, uint32_t morsel) {
    Splitting *splitting = argument;
    const RowSet *rows = splitting->rows;
    return pages_push(rows->exec, rows->store, worker, rows->pages.items, rows->pages.count, 0, &splitting->sink);
}

void partitions_emit(const RowSet *rows, Sink *next) {
    exec_morsels(rows->exec, 1, split_all, &(Splitting){{split_push}, rows, next});
}
