/* Deals a task's rows into the buckets of an exchange, by hash or by range. */
#include "adaptive/cluster/task.h"
#include "base/hash.h"
#include "vector/compare.h"

typedef struct Dealer {
    Sink sink;
    struct Scatter *scatter;
    Exchange *exchange;
} Dealer;

struct Scatter {
    Exec *exec;
    const TaskSpec *spec;
    const JoinSide *side;
    Projection *keys;
    atomic_bool has_strays;
    /* An exchange keeps the order of what one worker adds. So to keep it all, rows are held first, and each of several
     * dealers then takes one run of them. */
    RowSet *held;
    LIST(Dealer) dealers;
};

int keys_compare(SortKeyList order, const Batch *a, uint32_t a_row, const Batch *b, uint32_t b_row) {
    for (uint32_t i = 0; i < order.count; i++) {
        int sign = vector_compare_rows(a->columns[i], a_row, b->columns[i], b_row);
        if (sign == 0) continue;
        bool has_null = vector_is_null(a->columns[i], a_row) || vector_is_null(b->columns[i], b_row);
        return (has_null ? !order.items[i].nulls_first : order.items[i].descending) == (sign < 0) ? 1 : -1;
    }
    return 0;
}

Batch *keys_pick(Arena *arena, SortKeyList order, ColumnList columns, const Batch *batch) {
    Batch *keys = batch_new(arena, order.count, batch->row_count);
    for (uint32_t i = 0; i < order.count; i++)
        keys->columns[i] = batch->columns[columns_find(columns, order.items[i].expr->column)];
    return keys;
}

/* A bucket is a range of hashes. This lies in its middle. */
static uint64_t hash_in_bucket(uint32_t bucket, uint32_t bucket_count) {
    return UINT64_MAX / bucket_count * bucket + UINT64_MAX / bucket_count / 2;
}

static const uint64_t *place_by_range(const Scatter *scatter, Arena *scratch, const Batch *batch) {
    const Ending *ending = &scatter->spec->ending;
    const Batch *keys = keys_pick(scratch, ending->order, scatter->spec->plan->output, batch);
    uint64_t *hashes = arena_array(scratch, uint64_t, batch->row_count);
    for (uint32_t row = 0; row < batch->row_count; row++) {
        uint32_t low = 0, high = ending->bounds->row_count;
        while (low < high) {
            uint32_t middle = (low + high) / 2;
            if (keys_compare(ending->order, keys, row, ending->bounds, middle) < 0)
                high = middle;
            else
                low = middle + 1;
        }
        hashes[row] = hash_in_bucket(low, ending->part_count);
    }
    return hashes;
}

/* Mixed once more, or the rows of one task would crowd into a few of its own buckets and slots. */
static uint64_t *place_by_hash(Arena *scratch, const Vector *const *keys, uint32_t key_count, uint32_t row_count) {
    uint64_t *hashes = vector_hash(scratch, keys, key_count, row_count);
    for (uint32_t row = 0; row < row_count; row++) hashes[row] = hash_u64(hashes[row]);
    return hashes;
}

/* Rows that cannot match, such as those with NULL keys, are dropped, or else spread by task: never into one bucket. */
static void deal_join_side(Scatter *scatter, Exchange *exchange, Worker *worker, const Batch *batch) {
    Arena *scratch = worker->scratch;
    const JoinSide *side = scatter->side;
    const Batch *rows = join_prepare(side, worker, batch);
    const uint8_t *hopeless = join_find_hopeless(side, scratch, rows);
    if (hopeless && !side->emits_unmatched) {
        uint32_t *kept = arena_array(scratch, uint32_t, rows->row_count);
        rows = batch_select(scratch, rows, kept, rows_where_not(hopeless, rows->row_count, kept));
        hopeless = NULL;
    }
    uint64_t *hashes = place_by_hash(scratch, join_keys(side, scratch, rows), side->keys.count, rows->row_count);
    if (hopeless) {
        uint64_t own = hash_u64(scatter->spec->index + 1);
        for (uint32_t row = 0; row < rows->row_count; row++) hashes[row] = hopeless[row] ? own : hashes[row];
        scatter->has_strays = true;
    }
    exchange_add(exchange, worker, rows, hashes);
}

static bool deal(Sink *sink, Worker *worker, const Batch *batch) {
    const Dealer *dealer = (Dealer *)sink;
    Scatter *scatter = dealer->scatter;
    Arena *scratch = worker->scratch;
    ArenaMark mark = arena_mark(scratch);
    if (scatter->side) {
        deal_join_side(scatter, dealer->exchange, worker, batch);
    } else if (scatter->keys) {
        const Batch *keys = projection_run(scatter->keys, worker, batch);
        exchange_add(dealer->exchange, worker, batch,
                     place_by_hash(scratch, keys->columns, keys->column_count, batch->row_count));
    } else {
        exchange_add(dealer->exchange, worker, batch, place_by_range(scatter, scratch, batch));
    }
    arena_rewind(scratch, mark);
    return true;
}

Scatter *scatter_create(Exec *exec, const TaskSpec *spec) {
    Arena *arena = exec->arena;
    const Ending *ending = &spec->ending;
    ColumnList columns = spec->plan->output;
    Scatter *scatter = arena_new(arena, Scatter);
    *scatter = (Scatter){exec, spec};
    if (ending->join)
        scatter->side =
            &join_create(exec, ending->join, join_terms(arena, ending->join, false), NULL, NULL)->sides[ending->side];
    if (ending->keys.count) scatter->keys = projection_create(exec, ending->keys, columns);
    if (ending->keeps_order && exec->worker_count > 1) scatter->held = row_set_create(exec, columns, NULL);
    for (uint32_t i = 0; i < (scatter->held ? exec->worker_count : 1); i++) {
        Exchange *exchange =
            exchange_create(exec, columns_types(arena, columns), columns.count, ending->part_count, NULL);
        page_store_compact(exchange->store);
        list_push(arena, &scatter->dealers, {{deal}, scatter, exchange});
    }
    return scatter;
}

Sink *scatter_sink(Scatter *scatter) {
    return scatter->held ? &scatter->held->sink : &scatter->dealers.items[0].sink;
}

static bool deal_run(void *argument, Worker *worker, uint32_t run) {
    Scatter *scatter = argument;
    PageList pages = scatter->held->pages;
    uint64_t first = (uint64_t)pages.count * run / scatter->dealers.count;
    uint64_t end = (uint64_t)pages.count * (run + 1) / scatter->dealers.count;
    return first == end || pages_push(scatter->exec, scatter->held->store, worker, pages.items + first,
                                      (uint32_t)(end - first), run, &scatter->dealers.items[run].sink);
}

bool scatter_finish(Scatter *scatter, PageList *parts) {
    if (scatter->held) {
        row_set_finish(scatter->held);
        exec_morsels(scatter->exec, scatter->dealers.count, deal_run, scatter);
        page_store_destroy(scatter->held->store);
    }
    list_each (dealer, scatter->dealers) {
        exchange_finish(dealer->exchange);
        for (uint32_t i = 0; i < dealer->exchange->bucket_count; i++)
            list_extend(scatter->exec->arena, &parts[i], dealer->exchange->buckets[i].pages);
    }
    return scatter->has_strays;
}
