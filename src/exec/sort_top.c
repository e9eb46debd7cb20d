/* Top-N: the first `limit` rows of an order.
 *
 * Algorithm: each worker buffers candidates. When it has twice the limit, it sorts them and keeps the best; the last
 * of those is its threshold, and from then on only rows strictly before the threshold are candidates. In the end the
 * workers' rows go through the full sort.
 * Stability: a worker meets its rows in source order, and between workers the morsel's sequence is a last key.
 * Memory: when it is tight, a worker hands its buffer to the full sort, which spills, and keeps only the threshold. */
#include "exec/sort.h"
#include "exec/sort_rows.h"
#include "vector/builder.h"

/* With fewer rows between two sorts, their fixed cost shows. */
enum { LEAST_BUFFERED_ROWS = 64 };

typedef struct Candidates {
    Arena *arena; /* Of the builders. */
    VectorBuilder **columns;
    uint32_t row_count;
    Arena *threshold_arena;
    const Vector **threshold; /* One row of keys, or NULL. */
} Candidates;

typedef struct TopRows {
    Breaker breaker;
    Exec *exec;
    Arena *arena;
    SortLayout layout; /* With the sequence as its last column and key. */
    uint32_t limit;
    Candidates *candidates; /* Per worker. */
    Breaker *final;
} TopRows;

static const Vector **sort_layout_keys(Arena *arena, const SortLayout *layout, const Batch *batch) {
    const Vector **keys = arena_array(arena, const Vector *, layout->key_count);
    for (uint32_t i = 0; i < layout->key_count; i++) keys[i] = batch->columns[layout->key_columns[i]];
    return keys;
}

static void candidates_start(const TopRows *top, Candidates *candidates) {
    candidates->arena = arena_create(top->arena);
    candidates->row_count = 0;
    candidates->columns = arena_array(candidates->arena, VectorBuilder *, top->layout.column_count);
    for (uint32_t i = 0; i < top->layout.column_count; i++)
        candidates->columns[i] = builder_create(candidates->arena, top->layout.types[i], 0);
}

static void candidates_add(Candidates *candidates, const Batch *batch, const uint32_t *rows, uint32_t count) {
    for (uint32_t i = 0; i < batch->column_count; i++)
        builder_append_rows(candidates->columns[i], batch->columns[i], rows, count);
    candidates->row_count += count;
}

static Batch *candidates_rows(const TopRows *top, const Candidates *candidates, Arena *scratch) {
    Batch *batch = batch_new(scratch, top->layout.column_count, candidates->row_count);
    for (uint32_t i = 0; i < batch->column_count; i++) batch->columns[i] = builder_finish(candidates->columns[i]);
    return batch;
}

static const uint32_t *sort_batch(const TopRows *top, Arena *scratch, const Batch *batch) {
    return sort_rows(scratch, sort_layout_keys(scratch, &top->layout, batch), top->layout.order,
                     top->layout.key_count - 1, batch->row_count);
}

static void keep_best(const TopRows *top, Candidates *candidates, Arena *scratch) {
    if (candidates->row_count <= top->limit) return;
    Arena *old = candidates->arena;
    const Batch *batch = candidates_rows(top, candidates, scratch);
    const uint32_t *sorted = sort_batch(top, scratch, batch);
    candidates_start(top, candidates);
    candidates_add(candidates, batch, sorted, top->limit);

    arena_destroy(candidates->threshold_arena);
    Arena *arena = candidates->threshold_arena = arena_create(top->arena);
    candidates->threshold = sort_layout_keys(arena, &top->layout, batch);
    for (uint32_t i = 0; i < top->layout.key_count; i++)
        candidates->threshold[i] =
            vector_copy(arena, vector_slice(scratch, candidates->threshold[i], sorted[top->limit - 1], 1));
    arena_destroy(old);
}

static void hand_over(const TopRows *top, Candidates *candidates, Worker *worker) {
    keep_best(top, candidates, worker->scratch);
    sink_push_all(top->exec, &top->final->sink, worker, candidates_rows(top, candidates, worker->scratch));
    arena_destroy(candidates->arena);
    candidates->arena = NULL;
}

static const Batch *with_sequence(const TopRows *top, const Worker *worker, const Batch *batch) {
    Arena *scratch = worker->scratch;
    Batch *wider = batch_new(scratch, batch->column_count + 1, batch->row_count);
    memcpy(wider->columns, batch->columns, batch->column_count * sizeof(const Vector *));
    const Vector *sequence = vector_wrap(scratch, type_of(TYPE_LONG), 1, &worker->sequence, NULL);
    wider->columns[batch->column_count] = vector_constant(scratch, sequence, 0, batch->row_count);
    return wider;
}

static bool top_rows_push(Sink *sink, Worker *worker, const Batch *batch) {
    const TopRows *top = (const TopRows *)sink;
    Candidates *candidates = &top->candidates[worker->index];
    Arena *scratch = worker->scratch;
    batch = with_sequence(top, worker, batch);
    if (candidates->threshold) {
        uint32_t *rows = arena_array(scratch, uint32_t, batch->row_count);
        uint32_t count = sort_rows_before(scratch, sort_layout_keys(scratch, &top->layout, batch), top->layout.order,
                                          top->layout.key_count - 1, batch->row_count, candidates->threshold, rows);
        if (count == 0) return true;
        if (count < batch->row_count) batch = batch_select(scratch, batch, rows, count);
    }
    if (!candidates->arena) candidates_start(top, candidates);
    const uint32_t *best = batch->row_count > top->limit ? sort_batch(top, scratch, batch) : rows_identity();
    candidates_add(candidates, batch, best, MIN(batch->row_count, top->limit + 1));
    if (candidates->row_count >= 2 * top->limit + MIN(top->exec->batch_rows, (uint32_t)LEAST_BUFFERED_ROWS) ||
        !candidates->threshold)
        keep_best(top, candidates, scratch);
    if (exec_should_spill(top->exec, arena_size(candidates->arena))) hand_over(top, candidates, worker);
    return true;
}

static bool hand_over_last(void *argument, Worker *worker, uint32_t owner) {
    const TopRows *top = argument;
    if (top->candidates[owner].arena) hand_over(top, &top->candidates[owner], worker);
    return true;
}

static void top_rows_emit(Breaker *breaker, Sink *next) {
    TopRows *top = (TopRows *)breaker;
    exec_morsels(top->exec, top->exec->worker_count, hand_over_last, top);
    arena_destroy(top->arena);
    top->final->emit(top->final, next);
}

static SortLayout add_sequence_key(Arena *arena, SortLayout layout) {
    const Type **types = arena_array(arena, const Type *, layout.column_count + 1);
    SortKey *order = arena_zeros(arena, SortKey, layout.key_count + 1);
    uint32_t *key_columns = arena_array(arena, uint32_t, layout.key_count + 1);
    for (uint32_t i = 0; i < layout.column_count; i++) types[i] = layout.types[i];
    for (uint32_t i = 0; i < layout.key_count; i++) {
        order[i] = layout.order[i];
        key_columns[i] = layout.key_columns[i];
    }
    types[layout.column_count] = type_of(TYPE_LONG);
    key_columns[layout.key_count] = layout.column_count;
    return (SortLayout){types, layout.column_count + 1, layout.output_count, order, key_columns, layout.key_count + 1};
}

Breaker *top_rows_create(Exec *exec, SortLayout layout, uint32_t limit, Metrics *metrics) {
    TopRows *top = arena_new(exec->arena, TopRows);
    *top = (TopRows){{{top_rows_push}, top_rows_emit}, exec, arena_create(exec->arena)};
    top->layout = add_sequence_key(exec->arena, layout);
    top->limit = limit;
    top->candidates = arena_zeros(top->arena, Candidates, exec->worker_count);
    top->final = full_sort_create(exec, top->layout, limit, metrics);
    return &top->breaker;
}
