#include "adaptive/adaptive.h"

#include "adaptive/cluster/cluster.h"
#include "adaptive/explain.h"
#include "adaptive/watch.h"
#include "profile/profile.h"

#define RESULT_LINE "Result"
#define MAP_LINE "MapInPython"

typedef struct PlanRun {
    Driver driver;
    const Plan *plan;
    PlanOutput *output;
} PlanRun;

static void drive(void *argument) {
    PlanRun *run = argument;
    Driver *driver = &run->driver;
    PlanOutput *output = run->output;
    Step *root = driver_start(driver, run->plan);
    if (output->write && cluster_is_used(driver->exec->settings))
        cluster_write(driver, root, output->write);
    else if (output->sink)
        driver_run_root(driver, root, &output->metrics, output->sink);
    else
        output->kept = cluster_keep(driver, root, output->map);
    list_each (shared, driver->shared) cluster_free_rows(shared->rows);
    if (driver->measures) exec_enter(driver->exec, &output->metrics);
    if (output->finish) output->finish(output->context);
}

static const TextTree *explain_initial(Query *query, const Plan *plan) {
    return explain_step(query, query->arena, step_create(query, plan), DETAIL_PLAIN);
}

/* `initial` may be NULL. A run inside a measured one, as of a recursion's level, is the work of the outer step. */
static Step *run_plan(Exec *exec, const Plan *plan, PlanOutput *output, bool measures, const TextTree *initial) {
    bool is_profiled = profile_of(exec->query) && !exec->observer;
    PlanRun run = {{exec, exec->query, measures || is_profiled}, plan, output};
    if (!run.driver.measures) {
        drive(&run);
        return run.driver.root;
    }
    bool is_kept = is_profiled && profiles_are_kept();
    Watch watch = watch_create(&run.driver, output,
                               !is_kept  ? NULL
                               : initial ? initial
                                         : explain_initial(exec->query, plan));
    Error error;
    exec->observer = &watch.observer;
    bool succeeded = error_catch(drive, &run, &error);
    exec_leave(exec);
    watch_finish(&watch, succeeded);
    if (!succeeded) error_rethrow(&error);
    return run.driver.root;
}

void adaptive_run_into(Exec *exec, const Plan *plan, PlanOutput *output) {
    run_plan(exec, plan, output, false, NULL);
}

void adaptive_run(Exec *exec, const Plan *plan, Sink *sink) {
    adaptive_run_into(exec, plan, &(PlanOutput){sink, RESULT_LINE});
}

static void map_kept_rows(void *context) {
    PlanOutput *output = context;
    row_set_finish(output->kept);
    output->kept = python_map_run(output->kept->exec, output->map, output->kept);
}

RowSet *adaptive_keep(Query *query, const Plan *plan, const PythonMap *map) {
    if (cluster_is_used(query->settings)) {
        PlanOutput output = {.line = map ? MAP_LINE : RESULT_LINE, .map = map};
        adaptive_run_into(exec_create(query), plan, &output);
        return output.kept;
    }
    if (!map) return adaptive_collect(query, plan);
    RowSet *input = row_set_create(exec_create(query), plan->output, NULL);
    PlanOutput output = {&input->sink,      MAP_LINE, .map = map, .kept = input, .finish = map_kept_rows,
                         .context = &output};
    adaptive_run_into(input->exec, plan, &output);
    return output.kept;
}

static void print_titled(Buffer *out, const char *title, const TextTree *tree) {
    Buffer lines = {out->arena};
    text_tree_print(&lines, tree);
    buffer_printf(out, "+- == %s Plan ==\n", title);
    for (const char *line = buffer_text(&lines), *end; (end = strchr(line, '\n')); line = end + 1) {
        buffer_puts(out, "   ");
        buffer_append(out, line, (size_t)(end + 1 - line));
    }
}

static void run_and_explain(Exec *exec, const Plan *plan, Sink *sink, bool measures, Buffer *out) {
    Query *query = exec->query;
    const TextTree *initial = explain_initial(query, plan);
    Step *root = run_plan(exec, plan, &(PlanOutput){sink, RESULT_LINE}, measures, initial);
    buffer_puts(out, "AdaptiveSparkPlan isFinalPlan=true\n");
    print_titled(out, "Final", explain_step(query, query->arena, root, measures ? DETAIL_MEASURED : DETAIL_PLAIN));
    print_titled(out, "Initial", initial);
}

RowSet *adaptive_collect_explained(Query *query, const Plan *plan, Buffer *out) {
    RowSet *rows = row_set_create(exec_create(query), plan->output, NULL);
    if (out)
        run_and_explain(rows->exec, plan, &rows->sink, false, out);
    else
        adaptive_run(rows->exec, plan, &rows->sink);
    row_set_finish(rows);
    return rows;
}

RowSet *adaptive_collect(Query *query, const Plan *plan) {
    return adaptive_collect_explained(query, plan, NULL);
}

const Plan *adaptive_stage_plan(Query *query, const RowSet *rows, ColumnList output) {
    Plan *plan = plan_new(query->arena, PLAN_STAGE, NULL);
    plan->output = output;
    plan->estimated_rows = (double)rows->row_count;
    plan->stage = arena_copy(query->arena, &(Stage){(RowSet *)rows}, sizeof(Stage));
    return plan;
}

void adaptive_explain(Query *query, const Plan *plan, bool formatted, Buffer *out) {
    TextTree *tree =
        explain_step(query, query->arena, step_create(query, plan), formatted ? DETAIL_FORMATTED : DETAIL_PLAIN);
    if (query->settings->adaptive_enabled)
        tree = text_tree_new(query->arena, "AdaptiveSparkPlan isFinalPlan=false", tree);
    if (formatted)
        explain_print_formatted(out, tree);
    else
        text_tree_print(out, tree);
}

static bool drop_rows(Sink *sink, Worker *worker, const Batch *batch) {
    return true;
}

void adaptive_explain_analyze(Query *query, const Plan *plan, Buffer *out) {
    run_and_explain(exec_create(query), plan, &(Sink){drop_rows}, true, out);
}
