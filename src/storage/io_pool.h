/* Threads that wait for the network, so that the query's threads need not. They are started on first use. */
#pragma once

#include "base/query.h"

typedef enum IoState { IO_QUEUED, IO_RUNNING, IO_DONE } IoState;

/* Set body and argument, and leave the rest to the pool. */
typedef struct IoJob {
    void (*body)(void *argument);
    void *argument;
    _Atomic IoState state;
    bool failed;
    Error error;
    struct IoJob *previous, *next;
} IoJob;

/* Jobs start in this order. A job must last until io_wait or io_withdraw has returned. */
void io_submit(IoJob *job);
/* Runs the job here unless it has started. Any number of threads may wait. False if it raised job->error. */
bool io_wait(IoJob *job);
/* Drops the job unless it has started, and else waits for it. */
void io_withdraw(IoJob *job);

/* Runs tasks 0 to count - 1, many at once, here and on the pool. Waits for them all, then raises the first error. */
void io_run(const Query *query, uint32_t count, TaskBody body, void *argument);
