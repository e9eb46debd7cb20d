/* Gives each row Spark's choice of partition, so that spark_partition_id() has its answers, and sorts by that. */
#include "adaptive/driver.h"
#include "exec/breaker.h"
#include "exec/partitions.h"
#include "exec/streaming.h"
#include "func/func.h"

enum { SPARK_SHUFFLE_PARTITIONS = 200 };

static uint32_t partition_count(const Query *query, const Plan *plan) {
    int64_t count = plan->partition_count ? plan->partition_count : query->settings->shuffle_partitions;
    return count == SETTING_UNSET ? SPARK_SHUFFLE_PARTITIONS : (uint32_t)MIN(count, INT32_MAX);
}

/* The node's rows, with more columns after their own. */
static const Plan *with_columns(Query *query, const Plan *plan, ExprList added) {
    Arena *arena = query->arena;
    Plan *project = plan_project(arena, plan, columns_as_exprs(arena, plan->output), (ColumnList){0});
    list_extend(arena, &project->exprs, added);
    list_extend(arena, &project->output, plan->output);
    list_each (expr, added)
        list_push(arena, &project->output, column_new(query, "partition", (*expr)->type, (*expr)->nullable));
    return project;
}

static void number_by_hash(Driver *driver, Step *step, Sink *sink) {
    Query *query = driver->query;
    Arena *arena = query->arena;
    const Plan *plan = step->plan;
    const Expr *number = plan->keys.count ? func_call(query, "hash", plan->keys)
                                          : func_call(query, "monotonically_increasing_id", (ExprList){0});
    const Expr *modulus = expr_integer(arena, type_of(TYPE_INT), partition_count(query, plan));
    const Expr *id =
        func_cast(query, func_call(query, "pmod", EXPRS(arena, number, modulus)), type_of(TYPE_INT), MODE_ANSI);
    sink = streaming_create(driver->exec, with_columns(query, plan, EXPRS(arena, id)), sink);
    driver_run_input(driver, step, 0, (Demand){0}, numbering_create(driver->exec, sink), true);
}

static void number_by_range(Driver *driver, Step *step, Sink *sink) {
    ExprList keys = {0};
    list_each (key, step->plan->order) list_push(driver->query->arena, &keys, key->expr);
    const Plan *keyed = with_columns(driver->query, step->plan, keys);
    RowSet *rows = row_set_create(driver->exec, keyed->output, &step->metrics);
    driver_run_input(driver, step, 0, (Demand){0}, streaming_create(driver->exec, keyed, &rows->sink), true);
    row_set_finish(rows);
    ranges_emit(rows, keys.count, partition_count(driver->query, step->plan), sink);
    page_store_destroy(rows->store);
}

void driver_run_repartition(Driver *driver, Step *step, SortKeyList order, Sink *sink) {
    Exec *exec = driver->exec;
    Arena *arena = exec->arena;
    Column id = column_new(driver->query, "partition", type_of(TYPE_INT), false);
    ColumnList columns = {0};
    list_extend(arena, &columns, step->plan->output);
    list_push(arena, &columns, id);
    SortKeyList keys = {0};
    list_push(arena, &keys, (SortKey){expr_column(arena, id)});
    list_extend(arena, &keys, order);
    Breaker *sort = sort_create(exec, columns, keys, NO_LIMIT, &step->metrics);
    step->exchanges = true;
    (step->plan->order.count ? number_by_range : number_by_hash)(driver, step, &sort->sink);
    RowSet *rows = row_set_create(exec, columns, &step->metrics);
    sort->emit(sort, &rows->sink);
    row_set_finish(rows);
    partitions_emit(rows, sink);
    page_store_destroy(rows->store);
}

/* Unless something shows the partitions, or they are ranges, the rows count as one, so SORT BY sorts them all. */
bool sort_keeps_partitions(const Plan *sort, Demand demand) {
    const Plan *below = plan_input(sort, 0);
    return sort->within_partitions && below->kind == PLAN_REPARTITION &&
           (demand.observes_partitions || below->order.count);
}
