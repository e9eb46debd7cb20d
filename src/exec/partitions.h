/* The partition and position of batches, for the functions that show them. */
#pragma once

#include "exec/pages.h"

/* Makes each morsel a partition and counts its rows from 0, so that no two rows have the same numbers. */
Sink *numbering_create(Exec *exec, Sink *next);

/* Pushes rows that are sorted by their last column, an INT, as the partitions that it names, without that column. */
void partitions_emit(const RowSet *rows, Sink *next);
