/* The range join: each key's build rows are sorted by the bounded expression, so a probe row's range shrinks to its
 * band by two searches.
 *     build seen 2 5 6 9, probe [opened 4, closed 9)  =>  rows [1, 3).
 * For overlapping intervals, rows are sorted by their start, and the greatest end so far bounds the search from below.
 */
#pragma once

#include "exec/join/index.h"

typedef struct BandIndex {
    const int64_t *sorted;
    const int64_t *reach;
} BandIndex;

/* Sorts build->order, which it makes if need be, within each group. `rows` are the prepared rows as they were. */
BandIndex *band_index_build(const Join *join, IndexBuild *build, const Batch *rows);
void band_index_narrow(const BandIndex *index, const Join *join, Arena *scratch, const Batch *probe, RowRange *ranges);
