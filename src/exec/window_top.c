/* Each worker keeps, for each partition, a heap of the k least codes of the first order key that it has seen. A row
 * with a greater code than all of them has k rows before it, whatever the other keys say. Of n rows in random order
 * about k ln(n / k) pass. A worker that meets too many partitions lets all further rows pass. */
#include "exec/window_top.h"

#include "base/block.h"
#include "base/memory.h"
#include "exec/sort_rows.h"
#include "vector/group_index.h"

enum {
    MOST_RANKS = 1 << 16,
    LEAST_ROWS_PER_PLACE = 8, /* In the heaps. With fewer, too many rows pass. */
    CHEAP_BYTES = 1 << 19,
    MEMORY_FOR_KEYS = 4,   /* Times that of the heaps. */
    MOST_BYTES = 16 << 20, /* Past this the heaps miss the cache, and cost as much as the rows that they spare. */
    MEMORY_SHARE = 64,     /* Of the memory limit, for all workers. */
};

typedef struct Local {
    Arena *arena;
    GroupIndex *partitions;
    Block heaps; /* rank_count codes per partition, the greatest first. Unused places hold the greatest code. */
    bool gave_up;
    uint64_t dropped;
    char padding[64];
} Local;

struct TopRanks {
    const Exec *exec;
    Arena *arena;
    const WindowPlan *plan;
    const Type **key_types;
    uint32_t rank_count;
    Local *locals;
    size_t most_bytes; /* For each worker. */
};

TopRanks *top_ranks_create(Exec *exec, Arena *arena, const WindowPlan *plan, int64_t rank_count, double expected_rows) {
    if (rank_count <= 0 || rank_count > MOST_RANKS || plan->keys.count == plan->partition_key_count ||
        type_is_nested(plan->keys.items[plan->partition_key_count].expr->type))
        return NULL;
    TopRanks *top = arena_new(arena, TopRanks);
    *top = (TopRanks){exec,
                      arena,
                      plan,
                      arena_array(arena, const Type *, plan->keys.count),
                      (uint32_t)rank_count,
                      arena_zeros(arena, Local, exec->worker_count)};
    double paying_bytes =
        MAX(expected_rows / exec->worker_count / LEAST_ROWS_PER_PLACE * sizeof(uint64_t), CHEAP_BYTES);
    top->most_bytes = MIN((size_t)MIN(paying_bytes, MOST_BYTES), memory_limit() / MEMORY_SHARE / exec->worker_count);
    for (uint32_t k = 0; k < plan->keys.count; k++) top->key_types[k] = plan->keys.items[k].expr->type;
    return top;
}

static void replace_greatest(uint64_t *heap, uint32_t count, uint64_t code) {
    uint32_t place = 0;
    for (uint32_t child = 1; child < count; place = child, child = 2 * child + 1) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= code) break;
        heap[place] = heap[child];
    }
    heap[place] = code;
}

/* Each row's partition, for which there is then a heap; NULL if the heaps no longer fit. */
static const uint32_t *find_partitions(const TopRanks *top, Local *local, Arena *scratch, const Vector *const *keys,
                                       uint32_t count) {
    if (!local->arena) {
        local->arena = arena_create(top->arena);
        local->partitions = group_index_create(local->arena, top->key_types, top->plan->partition_key_count);
        block_init(&local->heaps, local->arena);
    }
    size_t heap_bytes = top->rank_count * sizeof(uint64_t), used = group_index_count(local->partitions) * heap_bytes;
    const uint32_t *ids = group_index_add(local->partitions, scratch, keys, count);
    size_t needed = group_index_count(local->partitions) * heap_bytes;
    if (needed > top->most_bytes || group_index_bytes(local->partitions) > MEMORY_FOR_KEYS * top->most_bytes) {
        arena_destroy(local->arena);
        local->gave_up = true;
        return NULL;
    }
    memset((char *)block_reserve(&local->heaps, needed, used) + used, 0xff, needed - used);
    return ids;
}

const Batch *top_ranks_thin(TopRanks *top, Worker *worker, const Batch *batch) {
    Local *local = &top->locals[worker->index];
    if (local->gave_up) return batch;
    Arena *scratch = worker->scratch;
    const Vector **keys = window_key_vectors(scratch, top->plan, batch);
    uint32_t count = batch->row_count, first = top->plan->partition_key_count, kept = 0;
    const uint32_t *ids = find_partitions(top, local, scratch, keys, count);
    if (!ids) return batch;
    const uint64_t *codes = sort_leading_codes(scratch, keys[first], top->plan->keys.items[first]);
    uint64_t *heaps = local->heaps.data;
    size_t rank_count = top->rank_count;
    uint32_t *rows = arena_array(scratch, uint32_t, count), candidate_count = 0;
    /* A first pass without branches lets the cache misses overlap. */
    for (uint32_t row = 0; row < count; row++) {
        rows[candidate_count] = row;
        candidate_count += codes[row] <= heaps[ids[row] * rank_count];
    }
    for (uint32_t i = 0; i < candidate_count; i++) {
        uint32_t row = rows[kept] = rows[i];
        uint64_t *heap = heaps + ids[row] * rank_count;
        kept += codes[row] <= heap[0];
        if (codes[row] < heap[0]) replace_greatest(heap, top->rank_count, codes[row]);
    }
    local->dropped += count - kept;
    return kept == count ? batch : batch_select(scratch, batch, rows, kept);
}

uint64_t top_ranks_dropped(const TopRanks *top) {
    uint64_t dropped = 0;
    for (uint32_t i = 0; i < top->exec->worker_count; i++) dropped += top->locals[i].dropped;
    return dropped;
}
