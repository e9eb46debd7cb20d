/* Filters, sorts, repartitioning and limits: relations that keep their input's names.
 *
 * The first three may read a column that a select below them dropped, or an aggregate that it did not compute, as in
 * SELECT k FROM t GROUP BY k ORDER BY max(v). Such a column is carried up through the plan without getting a name. */
#include <strings.h>

#include "analyzer/resolve.h"
#include "eval/eval.h"

typedef struct Clause {
    Scope scope;
    Grouping *grouping; /* The nearest below. */
    WindowCallList windows;
    ExprList exprs; /* All that were resolved. */
} Clause;

static void clause_start(Clause *clause, const Analyzer *analyzer, const Resolved *input, const char *name) {
    *clause = (Clause){{analyzer, input, name, NAMES_BELOW, .grouping = input->grouping}};
    for (const Resolved *level = input; level && !clause->grouping; level = level->below)
        clause->grouping = level->grouping;
}

static const Expr *clause_resolve(Clause *clause, const Ast *ast) {
    const Expr *expr = resolve_grouped(&clause->scope, clause->grouping, ast);
    list_push(clause->scope.analyzer->arena, &clause->exprs, expr);
    return expr;
}

/* The plan with the column in its output; NULL if no node down to the nearest join, leaf or aggregate has it. */
static const Plan *carry_up(const Clause *clause, const Plan *plan, Column column) {
    const Analyzer *analyzer = clause->scope.analyzer;
    Arena *arena = analyzer->arena;
    error_check_stack();
    if (columns_find(plan->output, column.id) >= 0) return plan;
    if (clause->grouping && plan == clause->grouping->plan)
        return columns_find(clause->grouping->aggregate_columns, column.id) < 0
                   ? NULL
                   : grouping_plan(analyzer, clause->grouping);
    if (plan->inputs.count != 1 || plan->kind == PLAN_AGGREGATE || plan->kind == PLAN_SHARED) return NULL;
    const Plan *old_input = plan_input(plan, 0), *input = carry_up(clause, old_input, column);
    if (!input) return NULL;
    Plan *copy = plan_clone(arena, plan);
    copy->inputs.items[0] = input;
    if (plan->kind == PLAN_PROJECT) {
        copy->exprs = expr_list(arena, plan->exprs.items, plan->exprs.count);
        list_push(arena, &copy->exprs, expr_column(arena, column));
        list_push(arena, &copy->output, column);
        return copy;
    }
    copy->output = (ColumnList){0};
    list_extend(arena, &copy->output, input->output);
    for (uint32_t i = old_input->output.count; i < plan->output.count; i++)
        list_push(arena, &copy->output, plan->output.items[i]);
    return copy;
}

/* The input's plan, with all the columns that the clause reads. */
static const Plan *clause_input(Clause *clause, Position position) {
    const Analyzer *analyzer = clause->scope.analyzer;
    Arena *arena = analyzer->arena;
    if (clause->grouping) windows_apply_grouping(analyzer, clause->windows, clause->grouping, position);
    list_each (call, clause->windows) list_extend(arena, &clause->exprs, window_call_exprs(arena, call));
    ColumnList columns = {0};
    list_each (expr, clause->exprs) expr_collect_columns(arena, *expr, &columns);
    const Plan *plan = clause->scope.input->plan;
    list_each (column, columns) {
        const Plan *wider = carry_up(clause, plan, *column);
        if (wider) plan = wider;
    }
    return windows_plan(arena, plan, clause->windows);
}

Resolved *resolve_filter(const Analyzer *analyzer, const Relation *filter) {
    const Resolved *input = resolve_input(analyzer, filter);
    Clause clause;
    clause_start(&clause, analyzer, input, "WHERE");
    const Expr *condition = clause_resolve(&clause, filter->condition);
    analyzer_at(analyzer, filter->condition->position);
    condition = func_condition(analyzer->query, condition, "WHERE");
    return resolved_over(analyzer, input,
                         plan_filter(analyzer->arena, clause_input(&clause, filter->position), condition));
}

static const Expr *column_at(const Analyzer *analyzer, ItemList columns, const Ast *ordinal) {
    int64_t position = vector_int_at(ordinal->literal->value, 0);
    if (position < 1 || position > columns.count)
        analyzer_fail(analyzer, ordinal->position, "ORDER_BY_POS_OUT_OF_RANGE",
                      "ORDER BY position %d is not in select list (valid range is [1, %u]).", (int)position,
                      columns.count);
    return columns.items[position - 1].expr;
}

static bool orders_by_all(const Scope *scope, AstList keys) {
    const Ast *key = keys.count == 1 ? keys.items[0]->args.items[0] : NULL;
    return key && key->kind == AST_COLUMN && key->parts.count == 1 && !strcasecmp(key->parts.items[0], "all") &&
           !scope_match(scope, key).expr;
}

Resolved *resolve_sort(const Analyzer *analyzer, const Relation *sort) {
    const Resolved *input = resolve_input(analyzer, sort);
    Clause clause;
    clause_start(&clause, analyzer, input, "ORDER BY");
    clause.scope.windows = &clause.windows;
    ItemList columns = resolved_items(analyzer, input);
    bool all = orders_by_all(&clause.scope, sort->exprs);
    SortKeyList order = {0};
    for (uint32_t i = 0; i < (all ? columns.count : sort->exprs.count); i++) {
        const Ast *key = sort->exprs.items[all ? 0 : i], *operand = key->args.items[0];
        const Expr *expr = all                             ? columns.items[i].expr
                           : ast_is_ordinal(sort, operand) ? column_at(analyzer, columns, operand)
                                                           : clause_resolve(&clause, operand);
        check_orderable(analyzer, expr, operand->position);
        list_push(analyzer->arena, &order, (SortKey){expr, key->descending, key->nulls_first});
    }
    Plan *plan = plan_new(analyzer->arena, PLAN_SORT, clause_input(&clause, sort->position));
    plan->order = order;
    plan->within_partitions = sort->within_partitions;
    return resolved_over(analyzer, input, plan);
}

Resolved *resolve_repartition(const Analyzer *analyzer, const Resolved *input, AstList keys, int64_t count) {
    Clause clause;
    clause_start(&clause, analyzer, input, "DISTRIBUTE BY");
    ExprList exprs = {0};
    SortKeyList order = {0};
    list_each (item, keys) {
        const Ast *key = *item;
        const Expr *expr = clause_resolve(&clause, key->kind == AST_SORT_KEY ? key->args.items[0] : key);
        if (key->kind != AST_SORT_KEY) {
            list_push(analyzer->arena, &exprs, expr);
            continue;
        }
        check_orderable(analyzer, expr, key->position);
        list_push(analyzer->arena, &order, (SortKey){expr, key->descending, key->nulls_first});
    }
    Plan *plan =
        plan_new(analyzer->arena, order.count ? PLAN_SORT : PLAN_REPARTITION, clause_input(&clause, (Position){0}));
    plan->order = order;
    if (order.count) plan = plan_new(analyzer->arena, PLAN_REPARTITION, plan);
    plan->order = order;
    plan->keys = exprs;
    plan->partition_count = count;
    return resolved_over(analyzer, input, plan);
}

int64_t resolve_count(const Analyzer *analyzer, const Ast *ast, const char *clause) {
    const Expr *count = resolve_alone(analyzer, ast, clause);
    if (!func_is_constant(count))
        error_raise("INVALID_LIMIT_LIKE_EXPRESSION.IS_UNFOLDABLE",
                    "The %s expression must evaluate to a constant value.", clause);
    if (count->type->id != TYPE_INT)
        error_raise("INVALID_LIMIT_LIKE_EXPRESSION.DATA_TYPE",
                    "The %s expression must be integer type, but got \"%s\".", clause,
                    type_sql(analyzer->arena, count->type));
    const Vector *value = eval_constant(analyzer->query, count)->value;
    if (vector_is_null(value, 0))
        error_raise("INVALID_LIMIT_LIKE_EXPRESSION.IS_NULL", "The evaluated %s expression must not be null.", clause);
    if (vector_int_at(value, 0) < 0)
        error_raise("INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE",
                    "The %s expression must be equal to or greater than 0, but got %d.", clause,
                    (int)vector_int_at(value, 0));
    return vector_int_at(value, 0);
}

Resolved *resolve_limit(const Analyzer *analyzer, const Relation *limit) {
    const Resolved *input = resolve_input(analyzer, limit);
    int64_t count = limit->limit ? resolve_count(analyzer, limit->limit, "limit") : NO_LIMIT;
    int64_t offset = limit->offset ? resolve_count(analyzer, limit->offset, "offset") : 0;
    return resolved_over(analyzer, input, plan_limit(analyzer->arena, input->plan, count, offset));
}
