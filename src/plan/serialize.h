/* Optimized plans as bytes, so that a stage can run in another process. The format carries a version. */
#pragma once

#include "base/buffer.h"
#include "plan/function.h"
#include "plan/plan.h"

/* What the reader needs from the layers above. */
typedef struct PlanBindings {
    const Function *(*find_function)(const char *name); /* func_find */
    /* Gives a table whose description has been read its snapshot. `handle` is what the writer's table had. */
    struct Snapshot *(*find_snapshot)(void *context, const Table *table, uint64_t handle);
    struct Stage *(*find_stage)(void *context, uint64_t handle);
    void *context;
} PlanBindings;

/* A stage, a snapshot or a FUNC_USER function is written as its address, which serves as a handle. */
void plan_serialize(Buffer *out, const Plan *plan);
/* Bytes that are equal for plans that differ only in the names and ids of their columns. They cannot be read back. */
void plan_write_meaning(Buffer *out, const Plan *plan);
/* Within one process, find_snapshot and find_stage may be NULL: a handle is then taken as the address that it was.
 * Column ids stay as they were. The plan is on the query's arena and does not point into the bytes. */
const Plan *plan_deserialize(Query *query, const PlanBindings *bindings, const void *bytes, size_t length);
