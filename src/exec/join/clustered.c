#include "exec/join/clustered.h"

#include "base/memory.h"
#include "exec/breaker.h"
#include "exec/join/output.h"
#include "exec/sort_rows.h"
#include "vector/compare.h"

enum {
    ROWS_PER_BUCKET = 8192,
    LEAST_BUCKET_BITS = 7,
    PAIRS_PER_FLUSH = 2048, /* Values with fewer pairs are taken several at a time. */
    BUCKETS_SHARE = 8,      /* Of the memory limit, for the buckets that threads are sorting. */
};

static bool clustering_push(Sink *sink, Worker *worker, const Batch *batch) {
    const Clustering *clustering = (Clustering *)sink;
    exchange_add(clustering->exchange, worker, batch,
                 vector_hash(worker->scratch, &batch->columns[clustering->column], 1, batch->row_count));
    return true;
}

Clustering *clustering_create(const Join *join, uint32_t column, double expected_rows) {
    Exec *exec = join->exec;
    ColumnList columns = join_probe(join)->input;
    uint32_t bits = bit_length((uint64_t)MIN(expected_rows / ROWS_PER_BUCKET, 1e9));
    bits = MIN(MAX(bits, (uint32_t)LEAST_BUCKET_BITS), (uint32_t)EXCHANGE_MAX_BITS);
    Clustering *clustering = arena_new(exec->arena, Clustering);
    *clustering = (Clustering){
        {clustering_push},
        join,
        column,
        exchange_create(exec, columns_types(exec->arena, columns), columns.count, 1U << bits, join->metrics)};
    return clustering;
}

bool clustering_finish(Clustering *clustering) {
    const Exchange *exchange = clustering->exchange;
    uint32_t workers = exchange->exec->worker_count;
    exchange_finish(clustering->exchange);
    for (const Bucket *bucket = exchange->buckets; bucket < exchange->buckets + exchange->bucket_count; bucket++) {
        bool fits = join_table_cost(bucket->bytes, bucket->row_count) < memory_limit() / BUCKETS_SHARE / workers;
        if (!fits ||
            bucket->row_count > MIN(exchange->row_count / (2 * (uint64_t)workers) + 1, (uint64_t)TABLE_MAX_ROWS))
            return false;
    }
    return true;
}

typedef struct Run {
    const Clustering *clustering;
    const JoinTable *table;
    Sink *aggregate;
} Run;

static bool join_values(const Run *run, Worker *worker, const Batch *rows, const RowRange *ranges) {
    const Vector *column = rows->columns[run->clustering->column];
    uint8_t *same_as_next = memset(arena_alloc(worker->scratch, rows->row_count), 1, rows->row_count);
    uint32_t last = rows->row_count - 1;
    vector_match(worker->scratch, vector_slice(worker->scratch, column, 0, last),
                 vector_slice(worker->scratch, column, 1, last), same_as_next);
    uint64_t pair_count = 0;
    bool one_value = true;
    for (uint32_t first = 0, row = 0; row <= last; row++) {
        pair_count += ranges[row].count;
        if (row < last && (same_as_next[row] || pair_count < PAIRS_PER_FLUSH)) {
            one_value &= same_as_next[row];
            continue;
        }
        ArenaMark mark = arena_mark(worker->scratch);
        Batch *slice = batch_slice(worker->scratch, rows, first, row + 1 - first);
        if (one_value && !type_is_floating(column->type) && !type_is_nested(column->type)) /* -0.0 is not 0.0 to all. */
            slice->columns[run->clustering->column] = vector_constant(worker->scratch, column, first, slice->row_count);
        join_emit_matches(run->clustering->join, worker, run->table, slice, ranges + first, NULL);
        bool wanted = aggregate_clustered_flush(run->aggregate, worker);
        arena_rewind(worker->scratch, mark);
        if (!wanted) return false;
        first = row + 1;
        pair_count = 0;
        one_value = true;
    }
    return true;
}

static bool run_bucket(void *argument, Worker *worker, uint32_t bucket) {
    const Run *run = argument;
    const Join *join = run->clustering->join;
    const Exchange *exchange = run->clustering->exchange;
    if (exchange->buckets[bucket].row_count == 0) return true;
    Crew alone = {join->exec, worker};
    LoadedRows rows =
        rows_load(alone, worker->arena, join_probe(join), exchange->store, exchange->buckets[bucket].pages, LOAD_ALL);
    uint32_t count = rows.batch->row_count;
    rows_reorder(alone, &rows,
                 sort_rows(worker->scratch, &rows.batch->columns[run->clustering->column], NULL, 1, count), count);
    bool wanted = join_values(run, worker, rows.batch, join_table_find(run->table, join, worker->scratch, rows.batch));
    arena_destroy(rows.arena);
    return wanted;
}

void clustering_run(const Clustering *clustering, const JoinTable *table, Sink *aggregate) {
    exec_morsels(clustering->join->exec, clustering->exchange->bucket_count, run_bucket,
                 &(Run){clustering, table, aggregate});
    exchange_destroy(clustering->exchange);
}

void clustering_emit(const Clustering *clustering, Sink *sink) {
    Exchange *exchange = clustering->exchange;
    pages_emit((Crew){exchange->exec}, exchange->store, exchange_pages(exchange), sink);
    exchange_destroy(exchange);
}
