/* The partition and position of batches, for the functions that show them. */
#pragma once

#include "exec/pages.h"

/* Makes each morsel a partition and counts its rows from 0, so that no two rows have the same numbers. */
Sink *numbering_create(Exec *exec, Sink *next);

/* Pushes rows that are sorted by their last column, an INT, as the partitions that it names, without that column. */
void partitions_emit(const RowSet *rows, Sink *next);

/* Cuts rows that are sorted by their last key_count columns into ranges, where Spark would if its sample were all of
 * them. Pushes them with the number of their range, an INT, in place of the keys. */
void ranges_emit(const RowSet *rows, uint32_t key_count, uint32_t range_count, Sink *next);
