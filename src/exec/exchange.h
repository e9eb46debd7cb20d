/* The one exchange: rows go to buckets of spillable pages. Each bucket is a range of hashes, so 2^n of them go by the
 * top n bits. */
#pragma once

#include "exec/pages.h"

typedef struct Bucket {
    PageList pages; /* Each has at most BATCH_MAX_ROWS rows. */
    uint64_t row_count, bytes;
} Bucket;

typedef struct Exchange {
    Exec *exec;
    uint32_t bucket_count;
    PageStore *store;
    Bucket *buckets;           /* Set by exchange_finish. */
    uint64_t row_count, bytes; /* Likewise. */
    struct ExchangeWriters *writers;
    Arena *arena;
    const Type *const *types;
    uint32_t column_count;
} Exchange;

enum { EXCHANGE_MAX_BITS = 12, EXCHANGE_MAX_BUCKETS = 1 << EXCHANGE_MAX_BITS };

Exchange *exchange_create(Exec *exec, const Type *const *types, uint32_t column_count, uint32_t bucket_count,
                          Metrics *metrics);
/* Copies the rows.  Order is not kept. */
void exchange_add(Exchange *exchange, Worker *worker, const Batch *batch, const uint64_t *hashes);
/* On the driving thread, after the last add. */
void exchange_finish(Exchange *exchange);
/* Pushes one bucket's rows on this worker. */
bool exchange_read(const Exchange *exchange, Worker *worker, uint32_t bucket, Sink *sink);
/* Those of all buckets. Only on the driving thread. */
PageList exchange_pages(const Exchange *exchange);
void exchange_destroy(Exchange *exchange);
