#include "exec/join/input.h"

#include "base/memory.h"
#include "exec/join/output.h"
#include "vector/compare.h"

enum { LEAST_ROWS_TO_COMPACT = 1 << 18 };

static void count_kept(JoinInput *input, uint64_t bytes, uint64_t rows) {
    bytes += atomic_fetch_add(&input->kept_bytes, bytes);
    rows += atomic_fetch_add(&input->kept_rows, rows);
    if (bytes > input->most_kept_bytes || rows > TABLE_MAX_ROWS ||
        bytes + join_table_cost(bytes, rows) > input->most_table_cost)
        input->overflowed = true;
}

/* Rows that cannot match, such as those with NULL keys, are settled here and so never pile up in one bucket. */
static bool exchange_rows(const JoinInput *input, Worker *worker, const Batch *batch) {
    Arena *scratch = worker->scratch;
    const JoinSide *side = &input->join->sides[input->side];
    const Batch *prepared = join_prepare(side, worker, batch);
    const uint8_t *hopeless = join_find_hopeless(side, scratch, prepared);
    if (hopeless) {
        uint32_t count = batch->row_count, *rows = arena_array(scratch, uint32_t, 2 * count);
        const Batch *settled = batch_select(scratch, prepared, rows, rows_where(hopeless, count, rows));
        join_emit_flagged(input->join, worker, input->side, settled, NULL);
        prepared = batch_select(scratch, prepared, rows + count, rows_where_not(hopeless, count, rows + count));
    }
    exchange_add(input->exchange, worker, prepared,
                 vector_hash(scratch, join_keys(side, scratch, prepared), side->keys.count, prepared->row_count));
    /* Even if no more rows are wanted: stopping would leave this side's other rows out, and the other side's would pass
     * as unmatched. */
    return true;
}

static bool input_push(Sink *sink, Worker *worker, const Batch *batch) {
    JoinInput *input = (JoinInput *)sink;
    if (input->overflowed) return exchange_rows(input, worker, batch);
    sink_push(&input->kept->sink, worker, batch);
    const PageList *added = &input->kept->added[worker->index];
    count_kept(input, added->items[added->count - 1]->unpacked_bytes, batch->row_count);
    return true;
}

JoinInput *join_input_create(const Join *join, uint32_t side, int64_t most_kept_bytes, uint32_t bucket_count,
                             Metrics *metrics) {
    /* What is nearly free is allowed whatever others hold, so that a small side is never partitioned for nothing. */
    enum { ALWAYS_AFFORDABLE_SHARE = 32, AVAILABLE_PERCENT = 90 };
    Exec *exec = join->exec;
    ColumnList columns = join->sides[side].input;
    JoinInput *input = arena_new(exec->arena, JoinInput);
    *input = (JoinInput){
        {input_push},
        join,
        side,
        (uint64_t)most_kept_bytes,
        MAX(memory_available() / 100 * AVAILABLE_PERCENT, memory_limit() / ALWAYS_AFFORDABLE_SHARE),
        .overflowed = most_kept_bytes < 0 || exec->settings->test_spill,
        .kept = row_set_create(exec, columns, metrics),
        .exchange = exchange_create(exec, columns_types(exec->arena, columns), columns.count,
                                    join->terms.keys.count ? bucket_count : 1, metrics),
    };
    /* Fresh memory costs more than making the views again. */
    bool is_large = plan_input(join->plan, side)->estimated_rows >= LEAST_ROWS_TO_COMPACT;
    list_each (column, columns)
        if (is_large && type_storage(column->type) == STORAGE_STRING) {
            page_store_compact(input->kept->store);
            page_store_compact(input->exchange->store);
        }
    return input;
}

static void settle(JoinInput *input) {
    if (!input->overflowed) return;
    row_set_emit(input->kept, &input->sink);
    page_store_destroy(input->kept->store);
    input->kept = NULL;
    exchange_finish(input->exchange);
}

void join_input_finish(JoinInput *input) {
    row_set_finish(input->kept);
    settle(input);
}

void join_input_adopt(JoinInput *input, RowSet *rows) {
    page_store_destroy(input->kept->store);
    input->kept = rows;
    count_kept(input, rows->bytes, rows->row_count);
    settle(input);
}

uint32_t join_input_least_keys(const JoinInput *input) {
    enum { MARK_COUNT = 4096 };
    Worker *idle = &input->join->exec->workers[0];
    const JoinSide *side = &input->join->sides[input->side];
    ArenaMark mark = arena_mark(idle->scratch);
    const Batch *rows =
        join_prepare(side, idle, page_store_read(input->kept->store, idle->scratch, input->kept->pages.items[0]));
    const uint64_t *hashes =
        vector_hash(idle->scratch, join_keys(side, idle->scratch, rows), side->keys.count, rows->row_count);
    uint8_t *seen = arena_calloc(idle->scratch, MARK_COUNT);
    uint32_t count = 0;
    for (uint32_t i = 0; i < rows->row_count; i++) {
        count += !seen[hashes[i] % MARK_COUNT];
        seen[hashes[i] % MARK_COUNT] = 1;
    }
    arena_rewind(idle->scratch, mark);
    return count;
}

void join_input_partition(JoinInput *input) {
    input->overflowed = true;
    settle(input);
}

uint64_t join_input_rows(const JoinInput *input) {
    return input->kept ? input->kept->row_count : input->exchange->row_count;
}

uint64_t join_input_bytes(const JoinInput *input) {
    return input->kept ? input->kept->bytes : input->exchange->bytes;
}

PageStore *join_input_store(const JoinInput *input) {
    return input->kept ? input->kept->store : input->exchange->store;
}

PageList join_input_pages(const JoinInput *input) {
    return input->kept ? input->kept->pages : exchange_pages(input->exchange);
}

void join_input_destroy(JoinInput *input) {
    if (input->kept) page_store_destroy(input->kept->store);
    exchange_destroy(input->exchange);
}
