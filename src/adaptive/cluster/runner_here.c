/* Runs tasks in this process, one after another: those too small to send, and all under miter.test.cluster. */
#include "adaptive/cluster/runner.h"
#include "adaptive/cluster/task.h"

void launch_here(Launch *launch) {
    const Query *outer = launch->query;
    list_each (errand, launch->errands) {
        Arena *arena = arena_create(launch->lease);
        Query *query = arena_new(arena, Query);
        *query = (Query){arena, outer->settings, .parse_type = outer->parse_type, .outer = outer};
        const void **inputs = arena_array(arena, const void *, errand->inputs.count);
        for (uint32_t i = 0; i < errand->inputs.count; i++) inputs[i] = errand->inputs.items[i]->bytes.data;
        TaskResult result = task_run(query, errand->spec, inputs);
        errand->report = (Bytes){arena_copy(launch->lease, result.report.data, result.report.size), result.report.size};
        errand->parts = arena_zeros(launch->lease, Bytes, result.part_count);
        for (uint32_t i = 0; i < result.part_count; i++)
            if (result.parts[i].count) errand->parts[i] = part_pack(launch->lease, result.parts[i], result.stamp);
        arena_destroy(arena);
    }
}
