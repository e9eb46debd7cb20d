/* Runs an optimized plan stage by stage, choosing each step from what the finished ones measured. */
#pragma once

#include "base/buffer.h"
#include "exec/pages.h"

/* Pushes all the plan's rows to a sink of the caller's. */
void adaptive_run(Exec *exec, const Plan *plan, Sink *sink);

/* Where a plan's rows go, if that is work that the profile should show. */
typedef struct PlanOutput {
    Sink *sink;
    const char *line; /* As an operator's in a plan. */
    Metrics metrics;
    void (*finish)(void *context); /* Optional: runs after the last row. */
    void *context;

    /* For a cluster. Its tasks do the write that the sink stands for; or, without a sink, it keeps the rows. */
    struct FileWrite *write;
    const struct PythonMap *map;
    RowSet *kept;
} PlanOutput;

void adaptive_run_into(Exec *exec, const Plan *plan, PlanOutput *output);

/* The plan's rows in order, finished. They last as long as the query's arena. */
RowSet *adaptive_collect(Query *query, const Plan *plan);
/* Also prints the final and initial plans, without measurements, unless `out` is NULL. */
RowSet *adaptive_collect_explained(Query *query, const Plan *plan, Buffer *out);

/* Rows for adaptive_stage_plan alone, as a cluster keeps them where they were made. `map`, unless NULL, runs over them.
 */
RowSet *adaptive_keep(Query *query, const Plan *plan, const struct PythonMap *map);

/* A PLAN_STAGE over finished rows, perhaps of an earlier query that is still alive. Running it does not free them. */
const Plan *adaptive_stage_plan(Query *query, const RowSet *rows, ColumnList output);

/* The physical plan as estimates would have it, from `AdaptiveSparkPlan isFinalPlan=false` on. */
void adaptive_explain(Query *query, const Plan *plan, bool formatted, Buffer *out);
/* Runs the plan, drops its rows, and prints the final and initial plans with what was measured and decided. */
void adaptive_explain_analyze(Query *query, const Plan *plan, Buffer *out);
