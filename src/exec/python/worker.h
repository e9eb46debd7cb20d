/* The pool of Python processes that run users' functions. A worker serves one session, and one task at a time.
 *
 * The protocol, whose other end is python/miter/worker.py, is frames of a tag byte, a 64-bit length and a payload.
 * The engine sends TASK, with a JSON header. After that the worker leads, so neither side can block the other:
 *     FUNCTION   asks for the pickled function, if it has not kept it. The answer is FUNCTION, then BATCH with no rows
 *                and the result's schema.
 *     NEXT       asks for input. The answer is BATCH, or END.
 *     BATCH      is output.
 *     END        ends the task, and so does FAILURE with a traceback.
 * A batch is an Arrow IPC stream. */
#pragma once

#include "plan/function.h"

typedef struct PythonFunction {
    Function function;   /* For scalar and aggregate functions. */
    const void *command; /* Pickled. */
    uint64_t command_bytes;
    int32_t eval_type;   /* PySpark's PythonEvalType. */
    const char *version; /* Of the client's Python. */
    NameList keywords;   /* The names of its last arguments. */
    const Type *type;
    uint64_t id;    /* By which a worker keeps it. */
    uint64_t owner; /* The number of the client. */
} PythonFunction;

typedef struct PythonTask {
    const PythonFunction *function;
    FieldList input, output;
    uint32_t index;
    uint32_t key_count, left_count; /* For groups: see map.h. */

    /* Both may use the arena, which is emptied after each call. next gives NULL at the end. */
    const Batch *(*next)(struct PythonTask *task, Arena *arena);
    void (*emit)(struct PythonTask *task, Arena *arena, const Batch *batch);
} PythonTask;

/* Waits for the worker, and ends it if the query is cancelled meanwhile. */
void python_run(const Query *query, Arena *arena, PythonTask *task);

/* The kernel of a scalar function: each batch of its arguments is one task. */
const Vector *python_kernel(const Call *call);

/* Ends the idle workers of a client. */
void python_workers_dismiss(uint64_t owner);
