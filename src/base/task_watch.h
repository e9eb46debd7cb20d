/* Lets the thread that drives a query see how far its tasks have come. */
#pragma once

#include <stdint.h>

typedef struct TaskProgress {
    uint32_t stage; /* Counts the thread's outermost calls of tasks_run, from 0. */
    uint32_t count, finished, running;
} TaskProgress;

typedef void (*TaskWatcher)(void *argument, TaskProgress progress);

/* The watcher is called on this thread, after each task that the thread runs itself. It may raise. NULL stops that. */
void tasks_watch(TaskWatcher watcher, void *argument);
