/* Takes a stage's tasks to where they run: Ray, or this process. */
#pragma once

#include "adaptive/cluster/part.h"

typedef struct Capacity {
    uint64_t slot_count;   /* The tasks that can run at once. */
    uint64_t thread_count; /* Of each. */
    uint64_t memory_bytes; /* Likewise. */
} Capacity;

typedef struct Errand {
    Bytes spec;
    PartList inputs;
    Bytes report; /* Set by the runner. */
    Bytes *parts; /* Likewise, where the runner does not keep them. */
} Errand;

typedef struct Launch {
    Query *query;
    Arena *lease; /* The reports and parts last as long as this. */
    Capacity capacity;
    LIST(Errand) errands;
    uint32_t part_count;
    bool calls_python;
    uint64_t stage; /* Set by a runner that keeps the parts. */
} Launch;

/* Each waits for all the tasks, and raises the first error. */
void launch_here(Launch *launch);
void launch_on_ray(Launch *launch);

/* Connects if need be. */
Capacity ray_capacity(Query *query);
/* The data of a part that Ray keeps. */
const void *ray_fetch(Query *query, Arena *arena, const Part *part);
