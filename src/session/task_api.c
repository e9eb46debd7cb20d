/* What a cluster's worker calls, from python/miter/ray_task.py. It is no part of the public API, and the bytes that it
 * takes are trusted. No error may jump out of these functions. */
#include <stdlib.h>

#include "adaptive/cluster/task.h"
#include "miter.h"
#include "session/session.h"

typedef struct MiterTask {
    Query query;
    Config config;
    Bytes spec;
    const void *const *inputs;
    TaskResult result;
    uint32_t index;
    Arena *output_arena;
    Bytes output;
} MiterTask;

static int attempt(void (*body)(void *task), MiterTask *task, MiterError *out) {
    Error error;
    if (error_catch(body, task, &error)) return 0;
    error_show_position(&error);
    memcpy(out, &error, sizeof *out);
    return 1;
}

MITER_API MiterTask *miter_task_open(void) {
    return calloc(1, sizeof(MiterTask));
}

static void run(void *argument) {
    MiterTask *task = argument;
    Arena *arena = task->query.arena = arena_create(NULL);
    task->config = config_make(arena, task_settings_read(arena, task->spec));
    task->query.settings = &task->config.settings;
    task->query.parse_type = parse_type_or_schema;
    task->result = task_run(&task->query, task->spec, task->inputs);
    task->output_arena = arena_create(arena);
}

/* The inputs must last until the task is closed. */
MITER_API int miter_task_run(MiterTask *task, const void *spec, size_t spec_bytes, const void *const *inputs,
                             MiterError *error) {
    task->spec = (Bytes){spec, spec_bytes};
    task->inputs = inputs;
    return attempt(run, task, error);
}

static void pack_output(void *argument) {
    MiterTask *task = argument;
    const TaskResult *result = &task->result;
    arena_reset(task->output_arena);
    bool has_pages = task->index < result->part_count && result->parts[task->index].count;
    task->output = has_pages ? part_pack(task->output_arena, result->parts[task->index], result->stamp) : (Bytes){0};
}

/* The bytes last until the next call. They are NULL for a part that is empty or in the report. */
MITER_API int miter_task_part(MiterTask *task, uint32_t index, Bytes *part, MiterError *error) {
    task->index = index;
    int status = attempt(pack_output, task, error);
    *part = task->output;
    return status;
}

MITER_API Bytes miter_task_report(const MiterTask *task) {
    return task->result.report;
}

/* From another thread. */
MITER_API void miter_task_cancel(MiterTask *task) {
    task->query.cancelled = true;
}

MITER_API void miter_task_close(MiterTask *task) {
    arena_destroy(task->query.arena);
    free(task);
}
