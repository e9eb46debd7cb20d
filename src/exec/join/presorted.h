/* The merge join of two scans whose files are already in key order: no exchange, no sort and little memory. */
#pragma once

#include "catalog/files.h"
#include "exec/join/join.h"
#include "exec/scan.h"

typedef struct OrderedScan {
    Scan *scan;
    ColumnId key; /* The scan's column for the join key that orders it. */
    /* The operators between the scan and the join. Returns the sink for the scan's rows. */
    Sink *(*connect)(void *context, Sink *join);
    void *context;
} OrderedScan;

/* Whether the footers' key ranges let each morsel of one scan meet only a few of the other's. Files that were
 * prepared for this join may be small, and overlap more. */
bool presorted_is_possible(Exec *exec, const OrderedScan *build, const OrderedScan *probe, FieldOrder order);
/* For a join whose build side is not flagged. `key` is the place of the ordering key among the join's. */
void join_presorted(const Join *join, uint32_t key, const OrderedScan *build, const OrderedScan *probe);
