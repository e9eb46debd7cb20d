/* Parallel grouping.
 * Each worker groups into a table of its own, and judges it whenever it has doubled:
 *   - if keys come in order, it is set aside early and often (exec/group_chunks.h);
 *   - if the groups are on course to fit and to be met again, it grows on;
 *   - otherwise its partial rows go to the exchange and it starts afresh. If it had hardly shrunk the rows, those that
 *     follow bypass it for a while.
 * At the end, tables that never went to the exchange are merged in pairs. Otherwise each bucket is grouped by one task,
 * in cache. A bucket too large for that, because of a hot key or the memory limit, is the input of another grouper,
 * which uses the next bits of the hash.
 * Memory: a table has a share of the limit, and the exchange spills. */
#include "exec/grouper.h"

#include "base/memory.h"
#include "exec/exchange.h"
#include "exec/group_chunks.h"
#include "vector/compare.h"

enum {
    BUCKET_BITS = 8,
    MAX_DEPTH = 3,                 /* Deeper buckets would use the hash bits that tables use. */
    FIRST_JUDGED_GROUPS = 1 << 17, /* Up to here a table is cheaper than the exchange even if it shrinks nothing. */
    EARLY_JUDGED_GROUPS = 1 << 15, /* When the input is expected to take a table well past that. */
    BUCKET_ROWS = 1 << 15,         /* Fewer buckets keep the rows that wait for the exchange in the cache. */
    LEAST_BUCKETS = 32,
    ROOMY_LIMIT = 1 << 30,
    BUCKETS_PER_WORKER = 8,
    MAX_TABLE_BYTES = 64 << 20,       /* Past this, cache misses cost more than partitioning. */
    MAX_BUSY_TABLE_BYTES = 256 << 20, /* For dense keys, met so often that the exchange would be larger. */
    BUSY_ROWS_PER_GROUP = 8,
    MOST_MERGED_GROUPS = 1 << 20,   /* One thread merges two tables. */
    LEAST_FLUSHED_BYTES = 1 << 20,  /* Flushing a smaller table would free too little. */
    TABLE_SHARE = 8,                /* Of the memory limit, for all workers' tables. */
    BUCKET_SHARE = 8,               /* Likewise for the pages of the buckets that are being grouped. */
    BYPASS_ROWS_PER_TRIAL_ROW = 30, /* So trying the table again costs a few percent. */
    FEW_TABLES = 4,                 /* Merging in pairs leaves cores idle, but for this many it still beats hashing. */
    SMALL_TABLE_GROUPS = 1 << 13,
    COLLECTED_EARLY_ROWS = 1 << 15,
    HOT_BUCKET_ROWS = 1 << 19,
    MORSEL_GROUPS = 1 << 14,
};

typedef struct Local {
    Arena *arena;
    GroupTable *table;
    uint64_t sequence;   /* The morsel of the last rows. */
    uint64_t table_rows; /* Added since the table was last empty. */
    uint32_t judged_at;  /* The group count at which to judge it next. */
    uint64_t bypass_left;
    bool is_busy;

    uint64_t rows, bypassed_rows, flushed_groups;
    size_t peak_bytes;
    KeyMode mode; /* The slowest that it used. */
    char padding[64];
} Local;

struct Grouper {
    Exec *exec;
    const GroupLayout *layout;
    double expected_rows;
    const char *subject;
    Metrics *metrics;
    uint32_t depth, bucket_count;
    uint64_t parent_bytes; /* Of the bucket that it groups. */
    Local *locals;
    Exchange **exchanges; /* Per input. */
    GroupChunks *chunks;
    Sink *next;
    uint32_t split_count; /* The buckets that need splitting. */
};

/* Passes batches to one input of a grouper or of a table. */
typedef struct Feed {
    Sink sink;
    void *target;
    uint32_t input;
} Feed;

static bool feed_grouper(Sink *sink, Worker *worker, const Batch *batch) {
    const Feed *feed = (const Feed *)sink;
    grouper_add(feed->target, worker, feed->input, batch);
    return true;
}

static bool feed_table(Sink *sink, Worker *worker, const Batch *batch) {
    const Feed *feed = (const Feed *)sink;
    group_table_add(feed->target, worker->scratch, feed->input, batch);
    return true;
}

static Grouper *create_with_buckets(Exec *exec, const GroupLayout *layout, double expected_rows, const char *subject,
                                    Metrics *metrics, uint32_t bucket_count) {
    Grouper *grouper = arena_new(exec->arena, Grouper);
    *grouper = (Grouper){exec, layout, expected_rows, subject, metrics, .bucket_count = bucket_count};
    grouper->locals = arena_zeros(exec->arena, Local, exec->worker_count);
    grouper->exchanges = arena_array(exec->arena, Exchange *, layout->stream_count + 1);
    for (uint32_t input = 0; input <= partial_input(layout); input++) {
        TypeList types = layout->input_types[input];
        grouper->exchanges[input] = exchange_create(exec, types.items, types.count, bucket_count, metrics);
        page_store_compact(grouper->exchanges[input]->store);
    }
    grouper->chunks = group_chunks_create(exec, layout, metrics);
    if (layout->key_count == 0) group_chunks_close(grouper->chunks);
    return grouper;
}

Grouper *grouper_create(Exec *exec, const GroupLayout *layout, double expected_rows, const char *subject,
                        Metrics *metrics) {
    double wanted =
        MAX(expected_rows / BUCKET_ROWS, (double)MAX(BUCKETS_PER_WORKER * exec->worker_count, LEAST_BUCKETS));
    /* An estimate that is far too low must not leave buckets that have to be split again. */
    if (memory_limit() < ROOMY_LIMIT) wanted = 1 << BUCKET_BITS;
    return create_with_buckets(exec, layout, expected_rows, subject, metrics, (uint32_t)MIN(wanted, 1 << BUCKET_BITS));
}

static uint32_t first_judged_groups(const Grouper *grouper) {
    return grouper->expected_rows / grouper->exec->worker_count > FIRST_JUDGED_GROUPS ? EARLY_JUDGED_GROUPS
                                                                                      : FIRST_JUDGED_GROUPS;
}

static GroupTable *table_of(const Grouper *grouper, Local *local) {
    if (!local->table) {
        local->arena = arena_create(grouper->exec->arena);
        local->table = group_table_create(local->arena, grouper->layout);
        local->judged_at = first_judged_groups(grouper);
    }
    return local->table;
}

static void drop_table(Local *local) {
    arena_destroy(local->arena);
    local->arena = NULL;
    local->table = NULL;
}

/* Taking rows. */

/* Keys are read twice, for their hashes and for the exchange, and so are gathered first. */
static const Batch *with_flat_integers(Arena *scratch, const Batch *batch, uint32_t key_count) {
    Batch *flat = batch_new(scratch, batch->column_count, batch->row_count);
    for (uint32_t i = 0; i < batch->column_count; i++) {
        bool gathers = i < key_count && type_storage(batch->columns[i]->type) == STORAGE_INT;
        flat->columns[i] = gathers ? vector_flat(scratch, batch->columns[i]) : batch->columns[i];
    }
    return flat;
}

static void send(Grouper *grouper, Worker *worker, uint32_t input, const Batch *batch) {
    ArenaMark mark = arena_mark(worker->scratch);
    batch = with_flat_integers(worker->scratch, batch, grouper->layout->key_count);
    uint64_t *hashes = vector_hash(worker->scratch, batch->columns, grouper->layout->key_count, batch->row_count);
    for (uint32_t i = 0; grouper->depth && i < batch->row_count; i++) hashes[i] <<= grouper->depth * BUCKET_BITS;
    exchange_add(grouper->exchanges[input], worker, batch, hashes);
    arena_rewind(worker->scratch, mark);
}

static bool feed_exchange(Sink *sink, Worker *worker, const Batch *batch) {
    const Feed *feed = (const Feed *)sink;
    send(feed->target, worker, feed->input, batch);
    return true;
}

static void move_groups(const Grouper *grouper, Worker *worker, GroupTable *table, Feed feed) {
    ArenaMark mark = arena_mark(worker->scratch);
    sink_push_all(grouper->exec, &feed.sink, worker, group_table_read(table, worker->scratch));
    arena_rewind(worker->scratch, mark);
}

static void flush(Grouper *grouper, Worker *worker, Local *local) {
    group_chunks_close(grouper->chunks);
    local->flushed_groups += group_table_count(local->table);
    move_groups(grouper, worker, local->table, (Feed){{feed_exchange}, grouper, partial_input(grouper->layout)});
    group_table_clear(local->table);
    local->table_rows = 0;
}

static bool set_aside(Grouper *grouper, Worker *worker, Local *local) {
    if (!group_table_count(local->table) || !group_chunks_take(grouper->chunks, worker, local->table)) return false;
    local->table_rows = 0;
    return true;
}

static size_t table_budget(const Grouper *grouper, const Local *local) {
    return MIN((size_t)(local->is_busy ? MAX_BUSY_TABLE_BYTES : MAX_TABLE_BYTES),
               memory_limit() / TABLE_SHARE / grouper->exec->worker_count);
}

/* If keys are drawn evenly from G groups, a table that has d of them finds the share d / G of its next rows. */
static bool growing_pays(const Grouper *grouper, Local *local, double found_share, size_t bytes) {
    double groups = group_table_count(local->table), final_groups = groups / MAX(found_share, 1e-9);
    double rows = MAX(grouper->expected_rows / grouper->exec->worker_count, 2.0 * (double)local->rows);
    local->is_busy =
        rows >= BUSY_ROWS_PER_GROUP * final_groups && group_index_would_be_dense(local->table->index, final_groups);
    if (group_index_mode(local->table->index) == KEYS_DIRECT) return true;
    return (double)bytes / groups * final_groups <= (double)table_budget(grouper, local) && rows >= 3 * final_groups;
}

static bool collects(const GroupLayout *layout) {
    for (uint32_t i = 0; i < layout->stream_count; i++)
        if (layout->streams[i]->collects) return true;
    return false;
}

static void judge_table(Grouper *grouper, Worker *worker, Local *local, double found_share) {
    uint32_t groups = group_table_count(local->table);
    size_t bytes = group_table_bytes(local->table);
    local->peak_bytes = MAX(local->peak_bytes, bytes);
    local->mode = MAX(local->mode, group_index_mode(local->table->index));
    bool testing = grouper->exec->settings->test_spill;
    bool is_large = testing || bytes >= LEAST_FLUSHED_BYTES;
    bool is_full = is_large && (bytes > table_budget(grouper, local) || exec_should_spill(grouper->exec, bytes));
    if (group_chunks_are_open(grouper->chunks) && (is_full || groups >= grouper->exec->batch_rows / 2) &&
        set_aside(grouper, worker, local))
        return;
    if (collects(grouper->layout) && (is_full || local->table_rows >= COLLECTED_EARLY_ROWS)) {
        local->bypass_left = UINT64_MAX; /* Grouping cannot shrink these rows, and buckets are finished in parallel. */
        flush(grouper, worker, local);
        return;
    }
    if (!is_full && groups < local->judged_at) return;
    if (!is_full && growing_pays(grouper, local, found_share, bytes)) {
        local->judged_at *= 2;
        return;
    }
    if (local->table_rows < groups + groups / 2)
        local->bypass_left = local->table_rows * (testing ? 1 : BYPASS_ROWS_PER_TRIAL_ROW);
    local->judged_at = first_judged_groups(grouper);
    flush(grouper, worker, local);
}

void grouper_add(Grouper *grouper, Worker *worker, uint32_t input, const Batch *batch) {
    Local *local = &grouper->locals[worker->index];
    local->rows += batch->row_count;
    if (local->bypass_left) {
        local->bypass_left -= MIN(local->bypass_left, batch->row_count);
        local->bypassed_rows += batch->row_count;
        send(grouper, worker, input, batch);
        return;
    }
    GroupTable *table = table_of(grouper, local);
    if (local->sequence != worker->sequence && group_chunks_are_open(grouper->chunks))
        set_aside(grouper, worker, local);
    local->sequence = worker->sequence;
    uint32_t before = group_table_count(table);
    group_table_add(table, worker->scratch, input, batch);
    local->table_rows += batch->row_count;
    if (grouper->layout->key_count)
        judge_table(grouper, worker, local, 1 - (double)(group_table_count(table) - before) / batch->row_count);
}

/* Finishing without the exchange. */

typedef struct Merge {
    Grouper *grouper;
    LIST(Local *) locals; /* Those that have groups. */
    const Batch *partial; /* The last table's. */
} Merge;

static bool merge_pair(void *argument, Worker *worker, uint32_t pair) {
    const Merge *merge = argument;
    Local **kept = &merge->locals.items[pair], *other = merge->locals.items[merge->locals.count - 1 - pair];
    if (group_table_count(other->table) > group_table_count((*kept)->table)) {
        Local *smaller = *kept;
        *kept = other;
        other = smaller;
    }
    Feed feed = {{feed_table}, (*kept)->table, partial_input(merge->grouper->layout)};
    move_groups(merge->grouper, worker, other->table, feed);
    drop_table(other);
    return true;
}

static bool emit_slice(void *argument, Worker *worker, uint32_t morsel) {
    const Merge *merge = argument;
    const Grouper *grouper = merge->grouper;
    uint32_t first = morsel * MORSEL_GROUPS, count = MIN((uint32_t)MORSEL_GROUPS, merge->partial->row_count - first);
    Batch *slice = batch_slice(worker->scratch, merge->partial, first, count);
    slice->partition = morsel;
    slice->position = 0;
    return group_layout_emit(grouper->layout, grouper->exec, worker, slice, grouper->next);
}

static bool emit_merged(Grouper *grouper) {
    Exec *exec = grouper->exec;
    Merge merge = {grouper};
    for (Local *local = grouper->locals; local < grouper->locals + exec->worker_count; local++)
        if (group_table_count(local->table)) list_push(exec->arena, &merge.locals, local);
    for (; merge.locals.count > 1; merge.locals.count -= merge.locals.count / 2)
        exec_morsels(exec, merge.locals.count / 2, merge_pair, &merge);
    Local *last = merge.locals.count ? merge.locals.items[0] : &grouper->locals[0];
    GroupTable *table = table_of(grouper, last);
    merge.partial = group_table_read(table, last->arena);
    return crew_run((Crew){exec}, DIVIDE_UP(merge.partial->row_count, MORSEL_GROUPS), emit_slice, &merge);
}

static bool can_merge_tables(const Grouper *grouper) {
    uint32_t table_count = 0, most_groups = 0;
    size_t bytes = 0;
    for (const Local *local = grouper->locals; local < grouper->locals + grouper->exec->worker_count; local++) {
        if (local->flushed_groups) return false;
        if (!group_table_count(local->table)) continue;
        table_count++;
        most_groups = MAX(most_groups, group_table_count(local->table));
        bytes += group_table_bytes(local->table);
    }
    if (table_count <= 1 || !grouper->layout->key_count) return true;
    return most_groups <= (table_count <= FEW_TABLES ? MOST_MERGED_GROUPS : SMALL_TABLE_GROUPS) &&
           !memory_is_tight(bytes);
}

/* Finishing by buckets. */

static Bucket bucket_size(const Grouper *grouper, uint32_t bucket) {
    Bucket size = {0};
    for (uint32_t input = 0; input <= partial_input(grouper->layout); input++) {
        size.row_count += grouper->exchanges[input]->buckets[bucket].row_count;
        size.bytes += grouper->exchanges[input]->buckets[bucket].bytes;
    }
    return size;
}

static size_t bucket_budget(const Exec *exec) {
    return MAX(memory_limit() / BUCKET_SHARE / exec->worker_count, (size_t)LEAST_FLUSHED_BYTES);
}

static bool needs_splitting(const Grouper *grouper, uint32_t bucket) {
    uint64_t all_rows = 0, worker_count = grouper->exec->worker_count;
    for (uint32_t input = 0; input <= partial_input(grouper->layout); input++)
        all_rows += grouper->exchanges[input]->row_count;
    Bucket size = bucket_size(grouper, bucket);
    /* What the last split did not shrink is one group that collects its values. */
    if (grouper->depth == MAX_DEPTH || (grouper->depth && size.bytes > grouper->parent_bytes / 2)) return false;
    bool is_hot = !collects(grouper->layout) && size.row_count > HOT_BUCKET_ROWS &&
                  size.row_count > all_rows / MIN(worker_count, 32U);
    return is_hot || size.bytes > bucket_budget(grouper->exec);
}

static bool group_bucket(void *argument, Worker *worker, uint32_t bucket) {
    Grouper *grouper = argument;
    if (bucket_size(grouper, bucket).row_count == 0 || needs_splitting(grouper, bucket)) return true;
    GroupTable *table = table_of(grouper, &grouper->locals[worker->index]);
    for (uint32_t input = 0; input <= partial_input(grouper->layout); input++) {
        exchange_read(grouper->exchanges[input], worker, bucket, &(Feed){{feed_table}, table, input}.sink);
        if (grouper->split_count) continue; /* Then the store may yet be spilled. */
        list_each (page, grouper->exchanges[input]->buckets[bucket].pages) page_release(*page);
    }
    return group_table_emit(table, grouper->exec, worker, grouper->next);
}

static bool split_bucket(const Grouper *grouper, uint32_t bucket) {
    Exec *exec = grouper->exec;
    Bucket size = bucket_size(grouper, bucket);
    /* Enough for all threads and for each to fit well. More would only make the pages small. */
    uint64_t bucket_count = MIN(MAX(8 * size.bytes / bucket_budget(exec), 8 * exec->worker_count), 1 << BUCKET_BITS);
    Grouper *inner = create_with_buckets(exec, grouper->layout, (double)size.row_count, NULL, grouper->metrics,
                                         (uint32_t)bucket_count);
    inner->depth = grouper->depth + 1;
    inner->parent_bytes = size.bytes;
    group_chunks_close(inner->chunks);
    for (uint32_t input = 0; input <= partial_input(grouper->layout); input++) {
        const Exchange *exchange = grouper->exchanges[input];
        pages_emit((Crew){exec}, exchange->store, exchange->buckets[bucket].pages,
                   &(Feed){{feed_grouper}, inner, input}.sink);
    }
    return grouper_emit(inner, grouper->next);
}

static bool flush_local(void *argument, Worker *worker, uint32_t index) {
    Grouper *grouper = argument;
    Local *local = &grouper->locals[index];
    if (group_table_count(local->table)) flush(grouper, worker, local);
    drop_table(local);
    return true;
}

/* Tables and inner groupers need room, and these pages are no longer being added to, so nothing else frees it. */
static void make_room(const Grouper *grouper) {
    for (uint32_t input = 0; memory_is_tight(memory_limit() / 2) && input <= partial_input(grouper->layout); input++)
        page_store_spill(grouper->exchanges[input]->store);
}

static bool emit_buckets(Grouper *grouper) {
    Exec *exec = grouper->exec;
    exec_morsels(exec, exec->worker_count, flush_local, grouper);
    for (uint32_t input = 0; input <= partial_input(grouper->layout); input++)
        exchange_finish(grouper->exchanges[input]);
    for (uint32_t bucket = 0; bucket < grouper->bucket_count; bucket++)
        grouper->split_count += needs_splitting(grouper, bucket);
    make_room(grouper);
    bool wanted = crew_run((Crew){exec}, grouper->bucket_count, group_bucket, grouper);
    for (uint32_t i = 0; i < exec->worker_count; i++) drop_table(&grouper->locals[i]);
    for (uint32_t bucket = 0; wanted && bucket < grouper->bucket_count; bucket++) {
        if (!needs_splitting(grouper, bucket)) continue;
        make_room(grouper);
        wanted = split_bucket(grouper, bucket);
    }
    if (grouper->split_count && grouper->subject)
        metrics_note(exec, grouper->metrics,
                     "%u of the %u partitions were too large for one task and were split again.", grouper->split_count,
                     grouper->bucket_count);
    return wanted;
}

static void note_decisions(const Grouper *grouper, bool partitioned) {
    static const char *const ways[KEY_MODE_COUNT] = {"by following the key's order", "in an array indexed by the keys",
                                                     "by keys packed into one word", "by hashing"};
    Local all = {0};
    for (const Local *local = grouper->locals; local < grouper->locals + grouper->exec->worker_count; local++) {
        all.rows += local->rows;
        all.bypassed_rows += local->bypassed_rows;
        all.flushed_groups += local->flushed_groups + group_table_count(local->table);
        all.peak_bytes += local->peak_bytes;
        all.mode = MAX(all.mode, local->mode);
    }
    if (!grouper->subject || !grouper->layout->key_count || !all.rows) return;
    Exec *exec = grouper->exec;
    if (grouper->metrics) grouper->metrics->memory_bytes += all.peak_bytes;
    metrics_note(exec, grouper->metrics, "%s were found %s.", grouper->subject, ways[all.mode]);
    if (partitioned)
        metrics_note(exec, grouper->metrics,
                     "%s outgrew the threads' tables, so %llu partial groups went to %u partitions.", grouper->subject,
                     (unsigned long long)all.flushed_groups, grouper->bucket_count);
    if (all.bypassed_rows)
        metrics_note(exec, grouper->metrics, "Early grouping hardly shrank the rows, so %llu of %llu skipped it.",
                     (unsigned long long)all.bypassed_rows, (unsigned long long)all.rows);
}

static bool set_local_aside(void *argument, Worker *worker, uint32_t index) {
    Grouper *grouper = argument;
    set_aside(grouper, worker, &grouper->locals[index]);
    return true;
}

bool grouper_emit(Grouper *grouper, Sink *next) {
    Exec *exec = grouper->exec;
    grouper->next = next;
    if (group_chunks_are_open(grouper->chunks) && !group_chunks_are_empty(grouper->chunks))
        exec_morsels(exec, exec->worker_count, set_local_aside, grouper);
    Feed merge = {{feed_grouper}, grouper, partial_input(grouper->layout)};
    note_decisions(grouper, !can_merge_tables(grouper));
    bool wanted = group_chunks_emit(grouper->chunks, next, &merge.sink, grouper->subject);
    group_chunks_destroy(grouper->chunks);
    if (wanted) wanted = can_merge_tables(grouper) ? emit_merged(grouper) : emit_buckets(grouper);
    for (uint32_t i = 0; i < exec->worker_count; i++) drop_table(&grouper->locals[i]);
    for (uint32_t input = 0; input <= partial_input(grouper->layout); input++)
        exchange_destroy(grouper->exchanges[input]);
    return wanted;
}
