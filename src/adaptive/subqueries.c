/* Scalar subqueries run before the rest, and their values take their place, so that scans can prune by them. */
#include "adaptive/driver.h"
#include "optimizer/optimizer.h"

typedef struct Answer {
    const Plan *subquery;
    const Expr *value;
} Answer;

typedef struct Substitution {
    Driver *driver;
    LIST(Answer) answers;
    LIST(Step *) steps;
} Substitution;

static const Expr *run_subquery(Substitution *work, const Expr *expr) {
    Driver *driver = work->driver;
    Arena *arena = driver->query->arena;
    Step *step = driver_start(driver, expr->subquery);
    list_push(arena, &work->steps, step);
    RowSet *rows = row_set_create(driver->exec, step->plan->output, NULL);
    driver_run_root(driver, step, NULL, &rows->sink);
    row_set_finish(rows);
    if (rows->row_count > 1)
        error_raise("SCALAR_SUBQUERY_TOO_MANY_ROWS", "More than one row returned by a subquery used as an expression.");
    if (rows->row_count == 0) return expr_null(arena, expr->type);
    return expr_literal(arena, page_store_read(rows->store, driver->exec->arena, rows->pages.items[0])->columns[0], 0);
}

static const Expr *substitute_expr(void *context, const Expr *expr) {
    Substitution *work = context;
    if (expr->kind != EXPR_SCALAR_SUBQUERY) return expr;
    list_each (answer, work->answers)
        if (answer->subquery == expr->subquery) return answer->value;
    const Expr *value = run_subquery(work, expr);
    list_push(work->driver->query->arena, &work->answers, (Answer){expr->subquery, value});
    return value;
}

static const Plan *substitute_node(void *context, const Plan *plan) {
    const Substitution *work = context;
    const Plan *result = plan_transform_exprs(work->driver->query->arena, plan, substitute_expr, context);
    return result == plan ? plan : optimize_expressions(work->driver->query, result);
}

Step *driver_start(Driver *driver, const Plan *plan) {
    Substitution work = {driver};
    Step *root = step_create(driver->query, plan_transform(driver->query->arena, plan, substitute_node, &work));
    list_extend(driver->query->arena, &root->subqueries, work.steps);
    driver->root = root;
    return root;
}
