/* A recursive CTE, one level at a time. Each level is optimized and run as a query of its own over the rows of the
 * level before, whose exact size is known by then. */
#include "adaptive/adaptive.h"
#include "adaptive/driver.h"
#include "optimizer/optimizer.h"

typedef struct Level {
    Query *query;
    uint32_t recursion_id;
    RowSet *rows;
} Level;

static const Plan *read_level(void *context, const Plan *plan) {
    const Level *level = context;
    if (plan->kind != PLAN_VALUES || plan->shared_id != level->recursion_id) return plan;
    return adaptive_stage_plan(level->query, level->rows, plan->output);
}

void driver_run_recursion(Driver *driver, Step *step, Sink *sink) {
    Exec *exec = driver->exec;
    Query *query = driver->query;
    const Plan *recursion = step->plan, *plan = recursion->anchor;
    Level level = {query, recursion->shared_id};
    int64_t level_count = 0;
    for (bool wanted = true; wanted; level_count++) {
        RowSet *rows = row_set_create(exec, recursion->output, &step->metrics);
        adaptive_run(exec, optimize(query, plan), &rows->sink);
        row_set_finish(rows);
        if (level.rows) page_store_destroy(level.rows->store);
        level.rows = rows;
        if (!rows->row_count) break;
        if (level_count == recursion->limit)
            error_raise("RECURSION_LEVEL_LIMIT_EXCEEDED",
                        "Recursion level limit %ld reached but query has not exhausted, try increasing it like 'WITH "
                        "RECURSIVE t(col) MAX RECURSION LEVEL 200'.",
                        recursion->limit);
        wanted = pages_emit((Crew){exec}, rows->store, rows->pages, sink);
        plan = plan_transform_deep(query->arena, recursion->next_level, read_level, &level);
    }
    page_store_destroy(level.rows->store);
    metrics_note(exec, &step->metrics, "Ran %ld levels.", level_count);
}
