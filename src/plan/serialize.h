/* Optimized plans as bytes within one process, and the format's version. plan/codec.h is for crossing to another. */
#pragma once

#include "base/buffer.h"
#include "plan/function.h"
#include "plan/plan.h"

typedef const Function *(*FunctionFinder)(const char *name); /* func_find */

/* A stage, a snapshot or a FUNC_USER function is written as its address. */
void plan_serialize(Buffer *out, const Plan *plan);
/* Bytes that are equal for plans that differ only in the names and ids of their columns. They cannot be read back. */
void plan_write_meaning(Buffer *out, const Plan *plan);
/* Column ids stay as they were. The plan is on the query's arena and does not point into the bytes. */
const Plan *plan_deserialize(Query *query, FunctionFinder find_function, const void *bytes, size_t length);
