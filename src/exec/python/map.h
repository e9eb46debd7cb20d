/* mapInPandas, applyInPandas, cogroup and their Arrow forms. The input is computed first, into pages that can spill,
 * and cut into tasks, each of which streams its rows through a worker. The tasks' results keep their order.
 *
 * For groups the input is sorted by its keys, a task never ends inside a group, and the worker gets these columns:
 *     whether the row starts a group; the keys; the input's columns
 * A cogroup's input is the union of its sides, so there they go on with: the right side's columns; whether the row is
 * the right side's. */
#pragma once

#include "exec/pages.h"
#include "exec/python/worker.h"

typedef struct PythonMap {
    const PythonFunction *function;
    bool grouped;
    uint32_t key_count, left_count;
    ColumnList input, output;
} PythonMap;

/* Returns the finished result, and frees the input. */
RowSet *python_map_run(Exec *exec, const PythonMap *map, const RowSet *input);
