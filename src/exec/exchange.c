/* Each worker gathers rows until its buckets would make pages of a useful size, sorts them by bucket with one count,
 * and cuts the pages. One way serves every type, and the random reads stay within the cache. */
#include "exec/exchange.h"

#include "base/memory.h"
#include "vector/builder.h"

enum {
    ROWS_PER_BUCKET = 512,
    LEAST_STAGED_ROWS = 32 * 1024,
    MOST_STAGED_ROWS = 512 * 1024,
    STAGING_SHARE = 4, /* Of the memory limit, for all workers. */
};

typedef struct ExchangeWriters {
    Arena *arena, *staging;
    VectorBuilder **columns;
    uint16_t *buckets;
    uint32_t row_count, capacity;
    size_t empty_bytes; /* The staging arena's size before its first row. */
    PageList *pages;    /* Per bucket. */
    char padding[64];
} Writer;

Exchange *exchange_create(Exec *exec, const Type *const *types, uint32_t column_count, uint32_t bucket_count,
                          Metrics *metrics) {
    ASSERT(bucket_count > 0 && bucket_count <= EXCHANGE_MAX_BUCKETS);
    Arena *arena = arena_create(exec->arena);
    Exchange *exchange = arena_new(exec->arena, Exchange);
    *exchange = (Exchange){.exec = exec,
                           .bucket_count = bucket_count,
                           .store = page_store_create(exec, types, column_count, metrics),
                           .writers = arena_zeros(arena, Writer, exec->worker_count),
                           .arena = arena,
                           .types = arena_copy(arena, types, column_count * sizeof *types),
                           .column_count = column_count};
    return exchange;
}

static size_t staging_limit(const Exchange *exchange) {
    return memory_limit() / STAGING_SHARE / exchange->exec->worker_count;
}

static void start_staging(const Exchange *exchange, Writer *writer) {
    if (!writer->arena) {
        writer->arena = arena_create(exchange->arena);
        writer->pages = arena_zeros(writer->arena, PageList, exchange->bucket_count);
    }
    size_t row_bytes = sizeof(uint16_t) + sizeof(uint32_t);
    for (uint32_t i = 0; i < exchange->column_count; i++) row_bytes += type_width(exchange->types[i]);
    size_t rows = MIN(MAX(exchange->bucket_count * ROWS_PER_BUCKET, LEAST_STAGED_ROWS), MOST_STAGED_ROWS);
    writer->capacity = (uint32_t)MAX(MIN(rows, staging_limit(exchange) / 2 / row_bytes), BATCH_MAX_ROWS);
    Arena *arena = writer->staging = arena_create(writer->arena);
    writer->buckets = arena_array(arena, uint16_t, writer->capacity);
    writer->columns = arena_array(arena, VectorBuilder *, exchange->column_count);
    for (uint32_t i = 0; i < exchange->column_count; i++)
        writer->columns[i] = builder_create(arena, exchange->types[i], writer->capacity);
    writer->empty_bytes = arena_size(arena);
}

/* The staged rows in the order of their buckets. ends[b] is where bucket b's end. */
static uint32_t *order_by_bucket(const Writer *writer, uint32_t bucket_count, uint32_t *restrict ends) {
    const uint16_t *buckets = writer->buckets;
    uint32_t row_count = writer->row_count;
    uint32_t *restrict order = arena_array(writer->staging, uint32_t, row_count);
    for (uint32_t i = 0; i < row_count; i++) ends[buckets[i]]++;
    for (uint32_t bucket = 0, start = 0; bucket < bucket_count; bucket++) {
        uint32_t count = ends[bucket];
        ends[bucket] = start;
        start += count;
    }
    for (uint32_t i = 0; i < row_count; i++) order[ends[buckets[i]]++] = i;
    return order;
}

static void flush(Exchange *exchange, Writer *writer, Worker *worker) {
    if (!writer->staging) return;
    Batch *staged = batch_new(writer->staging, exchange->column_count, writer->row_count);
    for (uint32_t i = 0; i < exchange->column_count; i++) staged->columns[i] = builder_finish(writer->columns[i]);
    uint32_t *ends = arena_zeros(writer->staging, uint32_t, exchange->bucket_count);
    const uint32_t *order = order_by_bucket(writer, exchange->bucket_count, ends);
    for (uint32_t bucket = 0, first = 0; bucket < exchange->bucket_count; bucket++) {
        while (first < ends[bucket]) {
            uint32_t count = MIN(ends[bucket] - first, (uint32_t)BATCH_MAX_ROWS);
            ArenaMark mark = arena_mark(worker->scratch);
            Page *page =
                page_store_add(exchange->store, worker, batch_select(worker->scratch, staged, order + first, count));
            arena_rewind(worker->scratch, mark);
            list_push(writer->arena, &writer->pages[bucket], page);
            first += count;
        }
    }
    arena_destroy(writer->staging);
    writer->staging = NULL;
    writer->row_count = 0;
}

void exchange_add(Exchange *exchange, Worker *worker, const Batch *batch, const uint64_t *hashes) {
    Writer *writer = &exchange->writers[worker->index];
    uint32_t bucket_count = exchange->bucket_count;
    for (uint32_t first = 0; first < batch->row_count;) {
        if (!writer->staging) start_staging(exchange, writer);
        uint32_t count = MIN(batch->row_count - first, writer->capacity - writer->row_count);
        uint16_t *buckets = writer->buckets + writer->row_count;
        for (size_t i = 0; i < count; i++) buckets[i] = (uint16_t)((hashes[first + i] >> 32) * bucket_count >> 32);
        for (uint32_t i = 0; i < exchange->column_count; i++)
            builder_append(writer->columns[i], batch->columns[i], first, count);
        writer->row_count += count;
        first += count;
        size_t grown_bytes = arena_size(writer->staging) - writer->empty_bytes;
        if (writer->row_count == writer->capacity || grown_bytes > staging_limit(exchange) / 2)
            flush(exchange, writer, worker);
    }
}

static bool flush_writer(void *argument, Worker *worker, uint32_t index) {
    Exchange *exchange = argument;
    flush(exchange, &exchange->writers[index], worker);
    return true;
}

void exchange_finish(Exchange *exchange) {
    uint32_t writer_count = exchange->exec->worker_count;
    exec_morsels(exchange->exec, writer_count, flush_writer, exchange);
    exchange->buckets = arena_zeros(exchange->arena, Bucket, exchange->bucket_count);
    for (uint32_t index = 0; index < exchange->bucket_count; index++) {
        Bucket *bucket = &exchange->buckets[index];
        for (const Writer *writer = exchange->writers; writer < exchange->writers + writer_count; writer++)
            if (writer->pages) list_extend(exchange->arena, &bucket->pages, writer->pages[index]);
        list_each (page, bucket->pages) {
            bucket->row_count += (*page)->row_count;
            bucket->bytes += (*page)->unpacked_bytes;
        }
        exchange->row_count += bucket->row_count;
        exchange->bytes += bucket->bytes;
    }
}

bool exchange_read(const Exchange *exchange, Worker *worker, uint32_t bucket, Sink *sink) {
    PageList pages = exchange->buckets[bucket].pages;
    return pages_push(exchange->exec, exchange->store, worker, pages.items, pages.count, bucket, sink);
}

PageList exchange_pages(const Exchange *exchange) {
    PageList pages = {0};
    for (uint32_t i = 0; i < exchange->bucket_count; i++)
        list_extend(exchange->arena, &pages, exchange->buckets[i].pages);
    return pages;
}

void exchange_destroy(Exchange *exchange) {
    if (!exchange || !exchange->arena) return;
    page_store_destroy(exchange->store);
    arena_destroy(exchange->arena);
    exchange->arena = NULL;
}
