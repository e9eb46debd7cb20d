/* What some operators measure for the profile page, beyond the Metrics of all. */
#pragma once

#include "base/list.h"

typedef struct Share {
    uint64_t read, present;
} Share;

/* Each share is of what the one before it left. */
typedef struct ScanFigures {
    Share partitions, files, row_groups;
    uint64_t row_count;  /* In the row groups that were read. */
    uint64_t file_bytes; /* Of the files that are present. */
} ScanFigures;

enum { PARTITION_SKIPPED = -1, PARTITION_SPLIT = -2 };

typedef struct PartitionSize {
    uint64_t bytes[2]; /* Left and right. */
    int32_t task;      /* That it was coalesced into, or one of the two above. */
} PartitionSize;

typedef struct HotKey {
    const char *value; /* As SQL. */
    uint32_t partition, side;
    uint64_t row_count; /* Estimated from a sample. */
    double share;       /* Of the side's rows. */
} HotKey;

/* An exchange's partitions. */
typedef struct PartitionFigures {
    LIST(PartitionSize) sizes;
    LIST(HotKey) hot_keys; /* The most frequent first. */
} PartitionFigures;
