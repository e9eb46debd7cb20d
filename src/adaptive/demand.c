/* Runtime filters travel down the plan as far as dropping rows early cannot change the result: never below a limit,
 * into rows that are shared, or past a random function. They reach the padded side of an outer join only as filters on
 * the other side's keys. Rows that then lose their matches fail those filters, and are dropped right after the join. */
#include "adaptive/driver.h"

#include "catalog/files.h"
#include "func/key_book.h"

ColumnId demand_column(const Expr *expr) {
    if (expr->kind == EXPR_CAST && type_is_integral(expr->type)) {
        const Expr *operand = expr->args.items[0];
        if (type_is_integral(operand->type) && operand->type->id <= expr->type->id) return demand_column(operand);
    }
    return expr->kind == EXPR_COLUMN ? expr->column : 0;
}

static bool shows_partition(const Expr *expr) {
    return expr->kind == EXPR_CALL && strcmp(expr->function->name, "spark_partition_id") == 0;
}

static bool hides_partition(void *context, const Expr *expr) {
    return !expr_any(expr, shows_partition);
}

static ColumnId own_column(const Plan *input, ColumnId column) {
    return columns_find(input->output, column) >= 0 ? column : 0;
}

/* Whether the join keeps the other side's rows that lack a match on this one. */
static bool thins_matches(const Step *step, uint32_t side) {
    return step->plan->join_type != JOIN_FULL && join_keeps_unmatched(step->plan->join_type, !side);
}

/* A key that equals the column in every row of the join serves as well as the column. */
static ColumnId join_column(const Step *step, uint32_t side, ColumnId column) {
    JoinType type = step->plan->join_type;
    if (own_column(plan_input(step->plan, side), column)) {
        bool is_padded = type == JOIN_FULL || type == (side ? JOIN_LEFT : JOIN_RIGHT);
        return is_padded ? 0 : column;
    }
    if (type != JOIN_INNER && type != JOIN_SEMI && !thins_matches(step, side)) return 0;
    list_each (key, step->join.terms.keys)
        if (demand_column(key->sides[!side]) == column) return demand_column(key->sides[side]);
    return 0;
}

/* The input's column that gives an output column its values; 0 if there is none that may be filtered. */
static ColumnId source_column(const Step *step, uint32_t input, ColumnId column) {
    const Plan *plan = step->plan;
    int place = columns_find(plan->output, column);
    if (place < 0) return 0;
    switch (plan->kind) {
    case PLAN_FILTER:
    case PLAN_GENERATE:
    case PLAN_REPARTITION: return own_column(plan_input(plan, 0), column);
    case PLAN_SORT: return step->sort_limit == NO_LIMIT ? column : 0;
    case PLAN_PROJECT: return demand_column(plan->exprs.items[place]);
    case PLAN_AGGREGATE: return (uint32_t)place < plan->keys.count ? demand_column(plan->keys.items[place]) : 0;
    case PLAN_WINDOW: /* Whole partitions may go. */
        list_each (key, plan->keys)
            if ((*key)->kind == EXPR_COLUMN && (*key)->column == column) return column;
        return 0;
    case PLAN_SHARED:
    case PLAN_UNION: return plan_input(plan, input)->output.items[place].id;
    case PLAN_JOIN: return join_column(step, input, column);
    default: return 0;
    }
}

/* What a projection computes for a column; NULL for any other node. */
static const Expr *projected(const Plan *plan, ColumnId column) {
    int place = plan->kind == PLAN_PROJECT ? columns_find(plan->output, column) : -1;
    return place >= 0 ? plan->exprs.items[place] : NULL;
}

/* A filter on a decoded key follows its code down to where that is made. */
static void pass_coded_filters(Arena *arena, const Step *step, uint32_t input, Demand demand, Demand *below) {
    list_each (filter, demand.filters) {
        const Expr *expr = projected(step->plan, filter->column);
        int key = expr ? expr_decoded_key(expr) : -1;
        if (key >= 0)
            list_push(arena, &below->coded_filters,
                      (CodedFilter){demand_column(expr->args.items[0]), (uint32_t)key, filter->filter});
    }
    list_each (filter, demand.coded_filters) {
        const Expr *expr = projected(step->plan, filter->code);
        bool is_made_here = expr && expr_is_key_code(expr);
        ColumnId column =
            is_made_here ? demand_column(expr->args.items[filter->key]) : source_column(step, input, filter->code);
        if (column && is_made_here) list_push(arena, &below->filters, (ColumnFilter){column, filter->filter});
        bool changes_sides = step->plan->kind == PLAN_JOIN && column != filter->code;
        if (column && !is_made_here && !changes_sides)
            list_push(arena, &below->coded_filters, (CodedFilter){column, filter->key, filter->filter});
    }
}

Demand demand_for_input(Driver *driver, const Step *step, Demand demand, uint32_t input) {
    Arena *arena = driver->exec->arena;
    const Plan *plan = step->plan;
    bool streams = plan->kind == PLAN_FILTER || plan->kind == PLAN_PROJECT;
    Demand below = {.observes_partitions =
                        (streams && demand.observes_partitions) || !plan_visit_exprs(plan, hides_partition, NULL)};
    if (!plan_node_is_deterministic(plan)) return below;
    const Settings *settings = driver->exec->settings;
    /* A cluster's joins do not drop the rows that lost their matches. */
    if (plan->kind == PLAN_JOIN && thins_matches(step, input) && (settings->cluster || settings->test_cluster))
        return below;
    list_each (filter, demand.filters) {
        ColumnId column = source_column(step, input, filter->column);
        if (column) list_push(arena, &below.filters, (ColumnFilter){column, filter->filter});
    }
    pass_coded_filters(arena, step, input, demand, &below);
    if (!streams && plan->kind != PLAN_REPARTITION) return below;
    below.offer = demand.offer;
    list_each (key, demand.cluster_columns) {
        ColumnId column = source_column(step, input, key->id);
        if (column) list_push(arena, &below.cluster_columns, (Column){column});
    }
    return below;
}

/* Few keys may yet be most of those that a column has. */
static bool thins_scan(Query *query, const Plan *scan, Demand demand) {
    enum { LEAST_VALUES_PER_KEY = 3 };
    list_each (filter, demand.filters) {
        int place = columns_find(scan->read, filter->column);
        if (place < 0) continue;
        double values = table_field_statistics(query, scan->table, scan->fields.items[place]).distinct_count;
        if (values == 0 || values > (double)filter->filter->key_count * LEAST_VALUES_PER_KEY) return true;
    }
    return demand.coded_filters.count > 0;
}

/* The estimated work of the scans that the demand's filters reach. */
static double work_reached(Driver *driver, Step *step, Demand demand) {
    if (!demand.filters.count && !demand.coded_filters.count) return 0;
    if (step->plan->kind == PLAN_SCAN)
        return thins_scan(driver->query, step->plan, demand) ? step->plan->estimated_work : 0;
    error_check_stack();
    double work = 0;
    for (uint32_t i = 0; step->plan->kind != PLAN_SHARED && i < step->plan->inputs.count; i++)
        work += work_reached(driver, step_input(driver->query, step, i), demand_for_input(driver, step, demand, i));
    return work;
}

bool demand_beats_sharing(Driver *driver, Step *shared, Demand demand) {
    /* A scan still reads the whole of a filtered column, so each use costs a part of the full run. */
    enum { MOST_USES = 3, LEAST_ROWS_PER_KEY = 32, LEAST_REACHED_SHARE = 16 };
    const Plan *plan = shared->plan;
    if (!plan->optional_uses || plan->optional_uses > MOST_USES) return false;
    Demand strong = {0};
    list_each (filter, demand.filters)
        if ((double)filter->filter->key_count * LEAST_ROWS_PER_KEY < plan->estimated_rows)
            list_push(driver->exec->arena, &strong.filters, *filter);
    double reached =
        work_reached(driver, step_input(driver->query, shared, 0), demand_for_input(driver, shared, strong, 0));
    return reached * LEAST_REACHED_SHARE > plan->estimated_work;
}

typedef struct Enforcer {
    Sink sink;
    Sink *next;
    uint32_t column;
    const KeyFilter *filter;
} Enforcer;

static bool enforcer_push(Sink *sink, Worker *worker, const Batch *batch) {
    const Enforcer *enforcer = (const Enforcer *)sink;
    uint32_t *rows = arena_array(worker->scratch, uint32_t, batch->row_count);
    uint32_t count = key_filter_select(enforcer->filter, worker->scratch, batch->columns[enforcer->column], rows);
    if (count == 0) return true;
    return sink_push(enforcer->next, worker,
                     count == batch->row_count ? batch : batch_select(worker->scratch, batch, rows, count));
}

Sink *demand_after_join(Driver *driver, const Step *step, Demand demand, Sink *sink) {
    list_each (filter, demand.filters) {
        for (uint32_t side = 0; side < 2; side++) {
            if (!thins_matches(step, side) || !source_column(step, side, filter->column)) continue;
            Enforcer enforcer = {
                {enforcer_push}, sink, (uint32_t)columns_find(step->plan->output, filter->column), filter->filter};
            sink = arena_copy(driver->exec->arena, &enforcer, sizeof enforcer);
        }
    }
    return sink;
}
