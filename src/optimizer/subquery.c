/* Each subquery of a node becomes a join on top of the node's input, and an expression over that join's columns.
 *
 *     EXISTS, IN         a SEMI or ANTI join as a conjunct of WHERE, and else an EXISTENCE join
 *     NOT IN, IN's NULL  further tests for rows that might match if their NULLs were known
 *     scalar             a LEFT join to an aggregate, which also counts the rows if there can be several
 *
 * Scalar subqueries that are not correlated stay, and the driver runs them first. */
#include "optimizer/subquery.h"

#include "func/func.h"
#include "optimizer/growth.h"
#include "optimizer/unnest.h"

/* The rows for which subqueries are evaluated. */
typedef struct Outer {
    Optimizer *optimizer;
    Arena *arena;
    const Plan *base; /* Under a PLAN_SHARED, because domains are copies of it. */
    const Plan *plan; /* base, and the joins so far. */
} Outer;

/* A subquery of at most one row, as expressions over the outer plan. */
typedef struct Row {
    ExprList values;
    ExprList conditions; /* The row exists if all are true. */
} Row;

static Outer outer_start(Optimizer *optimizer, const Plan *input) {
    const Plan *base = rewrite_share(optimizer, growth_seal(optimizer, input));
    return (Outer){optimizer, optimizer->arena, base, base};
}

static bool needs_join(const Expr *node) {
    return node->subquery && (node->kind != EXPR_SCALAR_SUBQUERY || plan_is_correlated(node->subquery));
}

static bool needs_no_join(void *context, const Expr *expr) {
    return !expr_any(expr, needs_join);
}

static const Expr *both(Arena *arena, ExprList conjuncts, const Expr *last) {
    ExprList all = {0};
    list_extend(arena, &all, conjuncts);
    list_extend(arena, &all, expr_conjuncts(arena, last));
    return expr_and(arena, all);
}

static const Expr *scalar_subquery(Outer *outer, const Plan *plan) {
    Expr *expr = expr_new(outer->arena, EXPR_SCALAR_SUBQUERY, plan->output.items[0].type, true, (ExprList){0});
    expr->subquery = plan;
    return expr;
}

static const Plan *total_of(Outer *outer, const Plan *input, ExprList aggregates) {
    ColumnList output = {0};
    list_each (aggregate, aggregates)
        list_push(outer->arena, &output,
                  rewrite_column_for(outer->optimizer, *aggregate, (*aggregate)->function->name));
    return plan_aggregate(outer->arena, input, (ExprList){0}, aggregates, output);
}

static const Plan *project_one(Outer *outer, const Plan *input, const Expr *value) {
    ColumnList output = {0};
    list_push(outer->arena, &output, rewrite_column_for(outer->optimizer, value, "value"));
    return plan_project(outer->arena, input, EXPRS(outer->arena, value), output);
}

static bool keeps_first_row(const Plan *plan) {
    return plan->kind == PLAN_SORT || (plan->kind == PLAN_LIMIT && plan->limit != 0 && plan->offset == 0);
}

/* Whether join_row can take the plan. */
static bool is_one_row(const Plan *plan) {
    while (keeps_first_row(plan) || (plan->kind == PLAN_SHARED && plan_is_correlated(plan)) ||
           ((plan->kind == PLAN_PROJECT || plan->kind == PLAN_FILTER) && plan_node_is_deterministic(plan)))
        plan = plan_input(plan, 0);
    return (plan->kind == PLAN_AGGREGATE && !plan->keys.count) ||
           (plan->kind == PLAN_VALUES && plan->rows->row_count == 1);
}

/* What lies above the aggregate is evaluated after the join, so it also sees the values of an empty input. */
static Row join_row(Outer *outer, const Plan *plan) {
    Arena *arena = outer->arena;
    Row row = {0};
    error_check_stack();
    if (plan->kind == PLAN_VALUES) {
        for (uint32_t i = 0; i < plan->output.count; i++)
            list_push(arena, &row.values, expr_literal(arena, plan->rows->columns[i], 0));
        return row;
    }
    if (plan->kind == PLAN_AGGREGATE) {
        if (!plan->exprs.count) return row;
        Decorrelated total = unnest_total(outer->optimizer, outer->base, plan, &row.values);
        outer->plan = plan_join(arena, JOIN_LEFT, outer->plan, total.plan, expr_and(arena, total.predicates));
        return row;
    }
    row = join_row(outer, plan_input(plan, 0));
    plan = rewrite_substitute_node(outer->optimizer, plan, plan_input(plan, 0)->output, row.values);
    if (plan->kind == PLAN_PROJECT) row.values = plan->exprs;
    if (plan->kind == PLAN_FILTER) list_push(arena, &row.conditions, plan->condition);
    return row;
}

static const Expr *value_if(Outer *outer, const Expr *condition, const Expr *value) {
    return condition ? rewrite_if(outer->optimizer, condition, value, expr_null(outer->arena, value->type)) : value;
}

/* A plan of one row that has the subquery's value, or raises when that value is read. */
static const Plan *check_single_row(Outer *outer, const Plan *subquery) {
    Arena *arena = outer->arena;
    Query *query = outer->optimizer->query;
    const Expr *value = expr_column(arena, subquery->output.items[0]);
    const Plan *total = total_of(
        outer, subquery,
        EXPRS(arena, func_call(query, "count", (ExprList){0}), func_call(query, "first", EXPRS(arena, value))));
    ExprList totals = rewrite_column_exprs(outer->optimizer, total->output);
    const Expr *raise = rewrite_raise(outer->optimizer, value->type, "SCALAR_SUBQUERY_TOO_MANY_ROWS",
                                      "More than one row returned by a subquery used as an expression.");
    const Expr *too_many = expr_compare(arena, CMP_GT, totals.items[0], expr_integer(arena, totals.items[0]->type, 1));
    return project_one(outer, total, rewrite_if(outer->optimizer, too_many, raise, totals.items[1]));
}

static const Expr *join_scalar(Outer *outer, const Plan *subquery) {
    Row row = join_row(outer, is_one_row(subquery) ? subquery : check_single_row(outer, subquery));
    return value_if(outer, expr_and(outer->arena, row.conditions), row.values.items[0]);
}

/* What join_exists returns for a test that needed no join. */
static const Expr *test_result(Outer *outer, JoinType type, const Expr *exists) {
    if (!exists) exists = expr_boolean(outer->arena, true);
    if (exists->nullable) exists = rewrite_coalesce(outer->optimizer, exists, expr_boolean(outer->arena, false));
    return type == JOIN_ANTI ? expr_not(outer->arena, exists) : exists;
}

/* Tests whether the subquery has a row that meets the condition, which may be NULL. For EXISTENCE returns the answer.
 * For SEMI and ANTI returns what is left to filter by, or NULL. */
static const Expr *join_exists(Outer *outer, JoinType type, const Plan *subquery, const Expr *condition) {
    Arena *arena = outer->arena;
    while (!condition && (subquery->kind == PLAN_PROJECT || keeps_first_row(subquery)))
        subquery = plan_input(subquery, 0);
    if (!condition && !plan_is_correlated(subquery)) {
        const Plan *first = project_one(outer, plan_limit(arena, subquery, 1, 0), expr_boolean(arena, true));
        return test_result(outer, type, expr_is_not_null(arena, scalar_subquery(outer, first)));
    }
    if (is_one_row(subquery) && plan_is_correlated(subquery)) {
        Row row = join_row(outer, subquery);
        condition = rewrite_substitute(outer->optimizer, condition, subquery->output, row.values);
        return test_result(outer, type, both(arena, row.conditions, condition));
    }
    Decorrelated right = unnest_subquery(outer->optimizer, outer->base, subquery);
    Plan *join = plan_join(arena, type, outer->plan, right.plan, both(arena, right.predicates, condition));
    outer->plan = join;
    if (type != JOIN_EXISTENCE) return NULL;
    list_push(arena, &join->output, column_new(outer->optimizer->query, "exists", type_of(TYPE_BOOLEAN), false));
    return expr_column(arena, plan_last_column(join));
}

static ExprList null_tests(Arena *arena, ExprList values) {
    ExprList tests = {0};
    list_each (value, values)
        if ((*value)->nullable) list_push(arena, &tests, expr_is_null(arena, *value));
    return tests;
}

static const Expr *all_equal(Outer *outer, ExprList values, const Plan *subquery) {
    ExprList equalities = {0}, columns = rewrite_column_exprs(outer->optimizer, subquery->output);
    for (uint32_t i = 0; i < values.count; i++)
        list_push(outer->arena, &equalities, expr_compare(outer->arena, CMP_EQ, values.items[i], columns.items[i]));
    return expr_and(outer->arena, equalities);
}

/* Tests for a row that differs from the values in no column, where one side has a NULL. That side's NULL test reads
 * it alone, so without NULLs the join has nothing to compare. */
static const Expr *join_possible_match(Outer *outer, JoinType type, ExprList values, const Plan *subquery,
                                       bool null_in_subquery) {
    Arena *arena = outer->arena;
    subquery = rewrite_copy(outer->optimizer, subquery);
    ExprList columns = rewrite_column_exprs(outer->optimizer, subquery->output);
    ExprList conjuncts = EXPRS(arena, expr_or(arena, null_tests(arena, null_in_subquery ? columns : values)));
    for (uint32_t i = 0; values.count > 1 && i < values.count; i++) {
        const Expr *equal = expr_compare(arena, CMP_EQ, values.items[i], columns.items[i]);
        list_push(arena, &conjuncts, rewrite_coalesce(outer->optimizer, equal, expr_boolean(arena, true)));
    }
    return join_exists(outer, type, subquery, expr_and(arena, conjuncts));
}

/* The same for one column and no correlation, where one number sums up the subquery: 0 if it is empty, 2 if it has a
 * NULL, and else 1. */
static const Expr *test_possible_match(Outer *outer, JoinType type, const Expr *value, const Plan *subquery) {
    Optimizer *optimizer = outer->optimizer;
    Arena *arena = outer->arena;
    const Expr *numbers[3];
    for (int i = 0; i < 3; i++) numbers[i] = expr_integer(arena, type_of(TYPE_INT), i);
    subquery = rewrite_copy(optimizer, subquery);
    const Expr *is_null = expr_is_null(arena, expr_column(arena, subquery->output.items[0]));
    const Expr *most =
        func_call(optimizer->query, "max", EXPRS(arena, rewrite_if(optimizer, is_null, numbers[2], numbers[1])));
    const Expr *summary =
        rewrite_coalesce(optimizer, scalar_subquery(outer, total_of(outer, subquery, EXPRS(arena, most))), numbers[0]);
    ExprList cases =
        EXPRS(arena, expr_compare(arena, CMP_EQ, summary, numbers[2]),
              both(arena, EXPRS(arena, expr_compare(arena, CMP_EQ, summary, numbers[1])), expr_is_null(arena, value)));
    return test_result(outer, type, expr_or(arena, cases));
}

/* IN as a join of the given type; ANTI stands for NOT IN. Returns what join_exists does. */
static const Expr *join_in(Outer *outer, JoinType type, const Expr *in) {
    Arena *arena = outer->arena;
    ExprList values = expr_list(arena, in->args.items, in->args.count), tests = {0};
    list_each (value, values)
        if (!expr_is_deterministic(*value))
            *value = expr_column(arena, rewrite_as_column(outer->optimizer, &outer->plan, *value, "value"));
    bool correlated = plan_is_correlated(in->subquery);
    const Plan *subquery = type == JOIN_SEMI ? in->subquery : growth_seal(outer->optimizer, in->subquery);
    if (!correlated) subquery = rewrite_share(outer->optimizer, subquery);
    const Expr *match = join_exists(outer, type, subquery, all_equal(outer, values, subquery));
    bool nullable[2] = {null_tests(arena, values).count > 0,
                        null_tests(arena, rewrite_column_exprs(outer->optimizer, subquery->output)).count > 0};
    if (type == JOIN_SEMI || (!nullable[0] && !nullable[1])) return match;

    bool by_summary = !correlated && values.count == 1;
    if (by_summary) list_push(arena, &tests, test_possible_match(outer, type, values.items[0], subquery));
    for (int side = 0; side < 2 && !by_summary; side++) {
        const Expr *test = nullable[side] ? join_possible_match(outer, type, values, subquery, side) : NULL;
        if (test) list_push(arena, &tests, test);
    }
    if (type == JOIN_ANTI) return both(arena, tests, match);
    const Expr *unknown = both(arena, EXPRS(arena, expr_or(arena, tests)), expr_null(arena, type_of(TYPE_BOOLEAN)));
    return expr_or(arena, EXPRS(arena, match, unknown));
}

/* An expression may hold one subquery at several places, as BETWEEN does, and each join needs ids of its own. */
static const Expr *with_own_plan(Outer *outer, const Expr *expr) {
    Expr *copy = expr_clone(outer->arena, expr);
    uint32_t copied_nodes = outer->optimizer->copied_nodes;
    copy->subquery = rewrite_copy(outer->optimizer, expr->subquery);
    outer->optimizer->copied_nodes = copied_nodes; /* The original goes. */
    return copy;
}

static const Expr *join_test(Outer *outer, JoinType type, const Expr *test) {
    test = with_own_plan(outer, test);
    return test->kind == EXPR_EXISTS ? join_exists(outer, type, test->subquery, NULL) : join_in(outer, type, test);
}

static const Expr *join_for_value(void *context, const Expr *expr) {
    if (!needs_join(expr)) return expr;
    if (expr->kind == EXPR_SCALAR_SUBQUERY) return join_scalar(context, with_own_plan(context, expr)->subquery);
    return join_test(context, JOIN_EXISTENCE, expr);
}

/* Returns what is left to filter by, or NULL. */
static const Expr *join_for_conjunct(Outer *outer, const Expr *conjunct) {
    const Expr *test = conjunct->kind == EXPR_NOT ? conjunct->args.items[0] : conjunct;
    if (test->kind != EXPR_EXISTS && test->kind != EXPR_IN_SUBQUERY)
        return expr_transform(outer->arena, conjunct, join_for_value, outer);
    Expr *copy = expr_clone(outer->arena, test);
    list_each (arg, copy->args) *arg = expr_transform(outer->arena, *arg, join_for_value, outer);
    return join_test(outer, test == conjunct ? JOIN_SEMI : JOIN_ANTI, copy);
}

static void split_conjuncts(Arena *arena, const Expr *condition, ExprList *plain, ExprList *with_subquery) {
    ExprList conjuncts = expr_conjuncts(arena, condition);
    list_each (conjunct, conjuncts)
        list_push(arena, expr_any(*conjunct, needs_join) ? with_subquery : plain, *conjunct);
}

static const Plan *filter_by_subqueries(Optimizer *optimizer, const Plan *input, ExprList conjuncts) {
    Outer outer = outer_start(optimizer, input);
    list_each (conjunct, conjuncts) {
        const Expr *rest = join_for_conjunct(&outer, *conjunct);
        outer.plan = plan_filter(outer.arena, outer.plan, rest);
    }
    return outer.plan;
}

static const Expr *join_to_a_side(void *context, const Expr *expr) {
    Outer *sides = context;
    if (!needs_join(expr)) return expr;
    bool reads_right = expr_reads_any(expr, sides[1].plan->output);
    if (reads_right && expr_reads_any(expr, sides[0].plan->output))
        error_raise("UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.UNSUPPORTED_CORRELATED_EXPRESSION_IN_JOIN_CONDITION",
                    "A subquery in the condition of an outer, semi or anti join cannot read both sides of the join.");
    return join_for_value(&sides[reads_right], expr);
}

static const Plan *lower_join_condition(Optimizer *optimizer, const Plan *plan) {
    Arena *arena = optimizer->arena;
    const Plan *left = plan_input(plan, 0), *right = plan_input(plan, 1);
    if (plan->join_type == JOIN_INNER) {
        ExprList plain = {0}, with_subquery = {0};
        split_conjuncts(arena, plan->condition, &plain, &with_subquery);
        return filter_by_subqueries(
            optimizer, rewrite_join(optimizer, plan, JOIN_INNER, left, right, expr_and(arena, plain)), with_subquery);
    }
    Outer sides[2] = {outer_start(optimizer, left), outer_start(optimizer, right)};
    const Expr *condition = expr_transform(arena, plan->condition, join_to_a_side, sides);
    return rewrite_join(optimizer, plan, plan->join_type, sides[0].plan, sides[1].plan, condition);
}

static const Plan *join_lateral_row(Outer *outer, const Plan *join, const Plan *right, const Expr *condition) {
    Row row = join_row(outer, right);
    condition = rewrite_substitute(outer->optimizer, condition, right->output, row.values);
    const Expr *matches = both(outer->arena, row.conditions, condition);
    if (join->join_type == JOIN_INNER)
        return rewrite_extend(outer->optimizer, plan_filter(outer->arena, outer->plan, matches), row.values,
                              right->output);
    ExprList values = {0};
    ColumnList columns = {0};
    for (uint32_t i = 0; i < row.values.count; i++) {
        Column column = right->output.items[i];
        column.nullable = true;
        list_push(outer->arena, &values, value_if(outer, matches, row.values.items[i]));
        list_push(outer->arena, &columns, column);
    }
    return rewrite_extend(outer->optimizer, outer->plan, values, columns);
}

static const Plan *join_lateral(Outer *outer, const Plan *join, const Plan *right, const Expr *condition) {
    Optimizer *optimizer = outer->optimizer;
    error_check_stack();
    bool is_plain = !condition || !expr_any(condition, needs_join); /* Columns are not replaced inside subqueries. */
    if (join->join_type <= JOIN_LEFT && is_plain && is_one_row(right))
        return join_lateral_row(outer, join, right, condition);
    /* What works row by row can as well come after an inner join, where it sees the outer columns. */
    if (join->join_type == JOIN_INNER && (right->kind == PLAN_PROJECT || right->kind == PLAN_GENERATE)) {
        const Plan *below = join_lateral(outer, join, plan_input(right, 0), NULL);
        return plan_filter(outer->arena,
                           right->kind == PLAN_PROJECT ? rewrite_extend(optimizer, below, right->exprs, right->output)
                                                       : rewrite_with_input(optimizer, right, below),
                           condition);
    }
    Decorrelated side = unnest_subquery(optimizer, outer->base, right);
    return rewrite_join(optimizer, join, join->join_type, outer->plan, side.plan,
                        both(outer->arena, side.predicates, condition));
}

static const Plan *lower_lateral_join(Optimizer *optimizer, const Plan *plan) {
    Outer outer = outer_start(optimizer, plan_input(plan, 0));
    const Plan *result = join_lateral(&outer, plan, plan_input(plan, 1), plan->condition);
    /* The condition may hold subqueries too, and it is now part of a node near the top. */
    if (!plan->condition || !expr_any(plan->condition, needs_join)) return result;
    return subqueries_to_joins(optimizer, rewrite_inputs(optimizer, result, subqueries_to_joins));
}

const Plan *subqueries_to_joins(Optimizer *optimizer, const Plan *plan) {
    Arena *arena = optimizer->arena;
    if (plan->lateral) return lower_lateral_join(optimizer, plan);
    if (plan_visit_exprs(plan, needs_no_join, NULL)) return plan;
    if (plan->kind == PLAN_JOIN) return lower_join_condition(optimizer, plan);
    const Plan *input = plan_input(plan, 0);
    /* Joins lose the order of rows, so they go below a sort. */
    const Plan *sort = input->kind == PLAN_SORT ? input : NULL;
    if (sort) input = plan_input(sort, 0);
    if (plan->kind == PLAN_FILTER) {
        ExprList plain = {0}, with_subquery = {0};
        split_conjuncts(arena, plan->condition, &plain, &with_subquery);
        input = filter_by_subqueries(optimizer, rewrite_filter(optimizer, input, plain), with_subquery);
        return sort ? rewrite_with_input(optimizer, sort, input) : input;
    }
    Outer outer = outer_start(optimizer, input);
    plan = plan_transform_exprs(arena, plan, join_for_value, &outer);
    return rewrite_with_input(optimizer, plan, sort ? rewrite_with_input(optimizer, sort, outer.plan) : outer.plan);
}
