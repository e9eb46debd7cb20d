/* Turns the measured buckets of an exchange, or of a join's two, into tasks: for one machine's threads or a cluster's
 * nodes. Neighbouring buckets are coalesced up to a size, and a bucket far above the median is set apart as skewed. */
#pragma once

#include "exec/exchange.h"

typedef struct BucketSides {
    const Plan *join;         /* NULL for one exchange, which has no skew to split. */
    const Bucket *buckets[2]; /* Left and right. Only their sizes are read. */
    uint32_t count;
} BucketSides;

typedef struct SkewedBucket {
    uint32_t index, side;
    uint64_t bytes, median_bytes; /* Of that side. */
} SkewedBucket;

typedef struct BucketGroups {
    LIST(IndexList) tasks; /* The buckets of each. Buckets that can give no row are left out. */
    LIST(SkewedBucket) skewed;
    bool coalesced;
} BucketGroups;

/* Coalesces only if the settings allow it, and notes that. */
BucketGroups bucket_groups_plan(Exec *exec, Metrics *metrics, BucketSides sides, uint64_t target_bytes);
/* `sharers` ends "Split ... among", as in "all threads". */
void bucket_note_split(Exec *exec, Metrics *metrics, SkewedBucket skewed, const char *sharers);
