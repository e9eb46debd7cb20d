#include "exec/join/hot_keys.h"

#include <stdlib.h>

#include "vector/compare.h"
#include "vector/text.h"

enum {
    MAX_HOT_KEYS = 8,
    SAMPLED_PAGES = 8,
    SAMPLED_ROWS_PER_PAGE = 128,
    LEAST_HOT_PERCENT = 15, /* Of the bucket's rows. */
    LEAST_HOT_ROWS = 1000,
    OUTSIZED_FACTOR = 3, /* Times the mean. */
};

typedef struct SampledKey {
    uint64_t hash;
    const Vector **keys;
    uint32_t row;
} SampledKey;
typedef LIST(SampledKey) Sample;

static int compare_hashes(const void *a, const void *b) {
    return COMPARE(((const SampledKey *)a)->hash, ((const SampledKey *)b)->hash);
}

/* Sorted by hash, on the worker's scratch arena. */
static Sample sample_bucket(const JoinSide *side, Worker *worker, const PageStore *store, PageList pages) {
    Arena *arena = worker->scratch;
    Sample sample = {0};
    for (uint32_t page = 0; page < pages.count; page += DIVIDE_UP(pages.count, SAMPLED_PAGES)) {
        const Batch *rows = page_store_read(store, arena, pages.items[page]);
        uint32_t picks[SAMPLED_ROWS_PER_PAGE], count = MIN(rows->row_count, (uint32_t)SAMPLED_ROWS_PER_PAGE);
        for (uint32_t i = 0; i < count; i++) picks[i] = (uint32_t)((uint64_t)i * rows->row_count / count);
        rows = batch_select(arena, rows, arena_copy(arena, picks, count * sizeof *picks), count);
        const Vector **keys = join_keys(side, arena, join_prepare(side, worker, rows));
        const uint64_t *hashes = vector_hash(arena, keys, side->keys.count, count);
        for (uint32_t i = 0; i < count; i++) list_push(arena, &sample, (SampledKey){hashes[i], keys, i});
    }
    if (sample.count) qsort(sample.items, sample.count, sizeof *sample.items, compare_hashes);
    return sample;
}

static void write_value(Buffer *out, const Vector *vector, uint32_t row, const TimeZone *zone) {
    if (vector_is_null(vector, row))
        buffer_puts(out, "NULL");
    else if (type_is_numeric(vector->type))
        vector_write_text(out, vector, row, zone);
    else
        buffer_puts(out, vector_value_sql(out->arena, vector, row, zone));
}

static const char *key_text(const Join *join, SampledKey key) {
    Buffer out = {join->exec->arena};
    for (uint32_t i = 0; i < join->terms.keys.count; i++) {
        if (i) buffer_puts(&out, ", ");
        write_value(&out, key.keys[i], key.row, join->exec->settings->time_zone);
    }
    return buffer_text(&out);
}

static void add_hot_keys(const Join *join, const Exchange *exchange, uint32_t side, uint32_t index,
                         PartitionFigures *figures) {
    const Bucket *bucket = &exchange->buckets[index];
    Worker *idle = &join->exec->workers[0];
    ArenaMark mark = arena_mark(idle->scratch);
    Sample sample = sample_bucket(&join->sides[side], idle, exchange->store, bucket->pages);
    for (uint32_t first = 0, end = 0; first < sample.count; first = end) {
        while (end < sample.count && sample.items[end].hash == sample.items[first].hash) end++;
        if ((end - first) * 100 < sample.count * LEAST_HOT_PERCENT) continue;
        uint64_t row_count = bucket->row_count * (end - first) / sample.count;
        list_push(join->exec->arena, &figures->hot_keys,
                  (HotKey){key_text(join, sample.items[first]), index, side, row_count,
                           (double)row_count / (double)exchange->row_count});
    }
    arena_rewind(idle->scratch, mark);
}

static int compare_counts(const void *a, const void *b) {
    return COMPARE(((const HotKey *)b)->row_count, ((const HotKey *)a)->row_count);
}

/* The largest bucket that is smaller than `below` in the order of size and then place; bucket_count if there is none.
 */
static uint32_t next_largest(const Exchange *exchange, uint64_t *below) {
    uint64_t best = 0;
    for (uint32_t i = 0; i < exchange->bucket_count; i++) {
        uint64_t rank = exchange->buckets[i].row_count * EXCHANGE_MAX_BUCKETS + i;
        if (rank < *below) best = MAX(best, rank);
    }
    *below = best;
    return best < EXCHANGE_MAX_BUCKETS ? exchange->bucket_count : (uint32_t)(best % EXCHANGE_MAX_BUCKETS);
}

static void find_hot_keys(const Join *join, const Exchange *exchange, uint32_t side, PartitionFigures *figures) {
    uint64_t below = UINT64_MAX, mean = exchange->row_count / exchange->bucket_count;
    for (uint32_t i = 0, index; i < MAX_HOT_KEYS && (index = next_largest(exchange, &below)) < exchange->bucket_count;
         i++) {
        uint64_t row_count = exchange->buckets[index].row_count;
        bool is_split = figures->sizes.items[index].task == PARTITION_SPLIT;
        if (row_count > OUTSIZED_FACTOR * mean ? is_split || row_count >= LEAST_HOT_ROWS : is_split && row_count > mean)
            add_hot_keys(join, exchange, side, index, figures);
    }
}

void join_find_hot_keys(const Join *join, Exchange *const sides[2]) {
    Exec *exec = join->exec;
    PartitionFigures *figures = join->metrics->partitions;
    for (uint32_t side = 0; side < 2; side++) find_hot_keys(join, sides[side], side, figures);
    if (figures->hot_keys.count == 0) return;
    qsort(figures->hot_keys.items, figures->hot_keys.count, sizeof(HotKey), compare_counts);
    figures->hot_keys.count = MIN(figures->hot_keys.count, (uint32_t)MAX_HOT_KEYS);
    const HotKey *hottest = figures->hot_keys.items;
    metrics_note(exec, join->metrics, "The hottest key is %s, with about %.0f%% of the %s side's rows.", hottest->value,
                 100 * hottest->share, hottest->side ? "right" : "left");
}
