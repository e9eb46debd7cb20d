/* For a many-to-many join under a GROUP BY that has a probe column among its keys. The probe side is ordered by that
 * column, so only one value's groups are live at a time: they stay in the cache and are finished early. */
#pragma once

#include "exec/exchange.h"
#include "exec/join/table.h"

typedef struct Clustering {
    Sink sink; /* For the probe side's rows. */
    const Join *join;
    uint32_t column; /* Its place in the probe side's input. */
    Exchange *exchange;
} Clustering;

Clustering *clustering_create(const Join *join, uint32_t column, double expected_rows);
/* After the last row. False if a few values hold most rows, which would leave threads idle. */
bool clustering_finish(Clustering *clustering);
/* Joins the rows, and flushes `aggregate` (see aggregate_clustered_create) between values. */
void clustering_run(const Clustering *clustering, const JoinTable *table, Sink *aggregate);
/* Pushes the rows in any order instead. */
void clustering_emit(const Clustering *clustering, Sink *sink);
