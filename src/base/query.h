/* What every phase of one statement shares, and how it runs work on the process's one thread pool. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/settings.h"

typedef struct Query {
    Arena *arena; /* Lives as long as the statement's result. Tasks use children of it, never the arena itself. */
    const Settings *settings;
    int64_t start_micros; /* What current_timestamp() gives. */
    uint32_t last_column_id;
    /* The parser, for functions that take a type or a list of fields as text. */
    const struct Type *(*parse_type)(Arena *arena, const char *text);
    uint32_t attempt;           /* How often the statement was run before and found that its files had changed. */
    struct Snapshot *snapshots; /* The tables opened so far; the catalog's own. */
    atomic_bool cancelled;      /* Set from any thread, or from a signal handler. */
    atomic_bool failed;         /* A task raised, so the others in its tasks_run stop. */
    const struct Query *outer;  /* A query that waits for this one, and whose cancelling ends it too. */
    struct Profile *profile;    /* Where the statement is recorded, or NULL. */
} Query;

/* Raises if the query was cancelled or another of its tasks failed. Every long loop calls it. */
void query_check(const Query *query);

/* `worker` is below settings->thread_count, and no two tasks of one tasks_run have the same one at once. */
typedef void (*TaskBody)(void *argument, uint32_t task, uint32_t worker);

/* Runs tasks 0 to count - 1, started in that order, on the pool and the calling thread. Waits for them all, then
 * raises the first error. Called from inside a task, it runs them on that task's thread and worker. */
void tasks_run(Query *query, uint32_t count, TaskBody body, void *argument);

/* A monotonic clock. */
int64_t clock_nanos(void);
/* Since 1970 UTC. */
int64_t wall_clock_micros(void);
