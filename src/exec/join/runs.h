/* Pairs from ranges of many rows, written straight as flat columns. */
#pragma once

#include "exec/join/table.h"

/* Whether join_emit_runs can stand in for pairing row by row, and is faster. */
bool join_runs_pay(const Join *join, const JoinTable *table, const Batch *probe, const RowRange *ranges);
/* Pushes the pairs. Sets no match flags. */
bool join_emit_runs(const Join *join, Worker *worker, const JoinTable *table, const Batch *probe,
                    const RowRange *ranges);
