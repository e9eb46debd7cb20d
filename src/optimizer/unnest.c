/* Decorrelation, from the subquery's leaves upwards. A subtree is in one of two states.
 *
 * Free: its predicates on outer columns have been lifted out. They pass projections and inner joins as they are. If
 * they are equalities they pass aggregates, windows and limits too, whose keys gain the inner side:
 *     max(v) WHERE u.k = t.k   =>   max(v) GROUP BY u.k, with the predicate u.k = t.k.
 *
 * Bound: where that fails, the subtree is joined to the domain, the distinct values of the outer columns, and from
 * there on reads the domain's columns in their place (Neumann and Kemper, "Unnesting Arbitrary Queries"):
 *     max(v) WHERE u.k < t.k   =>   max(v) FROM domain d JOIN u ON u.k < d.k GROUP BY d.k, with t.k <=> d.k. */
#include "optimizer/unnest.h"

#include "func/func.h"
#include "optimizer/growth.h"

typedef struct Unnesting {
    Optimizer *optimizer;
    Arena *arena;
    const Plan *outer;
    ColumnList columns; /* Those of outer that the subquery reads. */
} Unnesting;

typedef struct Subtree {
    const Plan *plan;
    ExprList predicates; /* When free. */
    ColumnList domain;   /* When bound: the column that stands for each outer column. */
    SortKeyList order;   /* The order of its rows, for a LIMIT above. */
} Subtree;

static Subtree unnest(const Unnesting *unnesting, const Plan *plan);

static bool is_bound(Subtree subtree) {
    return subtree.domain.count > 0;
}

static bool is_local_column(void *context, const Expr *column) {
    const Unnesting *unnesting = context;
    return columns_find(unnesting->columns, column->column) < 0;
}

static bool is_local_expr(void *context, const Expr *expr) {
    return expr_visit_columns(expr, is_local_column, context);
}

static bool is_correlated(const Unnesting *unnesting, const Expr *expr) {
    return expr && expr_reads_any(expr, unnesting->columns);
}

static const Plan *new_domain(const Unnesting *unnesting) {
    Optimizer *optimizer = unnesting->optimizer;
    return rewrite_copy(optimizer, rewrite_distinct(optimizer, unnesting->outer, unnesting->columns));
}

static const Expr *on_domain(const Unnesting *unnesting, ExprList conjuncts, ColumnList domain) {
    return rewrite_substitute(unnesting->optimizer, expr_and(unnesting->arena, conjuncts), unnesting->columns,
                              rewrite_column_exprs(unnesting->optimizer, domain));
}

/* What ties the subtree's rows to an outer row, in either state. */
static ExprList predicates_of(const Unnesting *unnesting, Subtree subtree) {
    if (!is_bound(subtree)) return subtree.predicates;
    return rewrite_compare_columns(unnesting->optimizer, CMP_NULL_SAFE_EQ, unnesting->columns, subtree.domain);
}

static Subtree bind_domain(const Unnesting *unnesting, Subtree subtree) {
    if (is_bound(subtree) || !unnesting->columns.count) return subtree;
    const Plan *domain = new_domain(unnesting);
    const Expr *condition = on_domain(unnesting, subtree.predicates, domain->output);
    return (Subtree){.plan = plan_join(unnesting->arena, JOIN_INNER, domain, subtree.plan, condition),
                     .domain = domain->output,
                     .order = subtree.order};
}

/* Unnests a node's one input, and binds it if the node's own expressions read outer columns, which *plan then doesn't.
 */
static Subtree unnest_input(const Unnesting *unnesting, const Plan **plan) {
    Subtree input = unnest(unnesting, plan_input(*plan, 0));
    if (plan_visit_exprs(*plan, is_local_expr, (void *)unnesting)) return input;
    input = bind_domain(unnesting, input);
    *plan = rewrite_substitute_node(unnesting->optimizer, *plan, unnesting->columns,
                                    rewrite_column_exprs(unnesting->optimizer, input.domain));
    return input;
}

/* Which argument of an equality reads the subtree alone, while the other doesn't read it; -1 if there is none. */
static int inner_side(const Unnesting *unnesting, const Expr *predicate, ColumnList inner) {
    if (predicate->kind != EXPR_COMPARE || (predicate->op != CMP_EQ && predicate->op != CMP_NULL_SAFE_EQ)) return -1;
    for (int side = 0; side < 2; side++)
        if (!is_correlated(unnesting, predicate->args.items[side]) &&
            !expr_reads_any(predicate->args.items[!side], inner))
            return side;
    return -1;
}

/* Returns columns that divide the subtree's rows into groups, of which an outer row sees at most one. */
static ColumnList group_columns(const Unnesting *unnesting, Subtree *subtree) {
    ColumnList inner = subtree->plan->output;
    list_each (predicate, subtree->predicates) {
        if (!expr_reads_any(*predicate, inner) || inner_side(unnesting, *predicate, inner) >= 0) continue;
        *subtree = bind_domain(unnesting, *subtree);
        break;
    }
    if (is_bound(*subtree)) return subtree->domain;
    ColumnList keys = {0};
    ExprList predicates = {0};
    list_each (predicate, subtree->predicates) {
        Expr *keyed = expr_clone(unnesting->arena, *predicate);
        list_push(unnesting->arena, &predicates, keyed);
        if (!expr_reads_any(keyed, inner)) continue;
        const Expr **side = &keyed->args.items[inner_side(unnesting, keyed, inner)];
        Column key = rewrite_as_column(unnesting->optimizer, &subtree->plan, *side, "key");
        *side = expr_column(unnesting->arena, key);
        if (columns_find(keys, key.id) < 0) list_push(unnesting->arena, &keys, key);
    }
    subtree->predicates = predicates;
    return keys;
}

/* Applies conjuncts to a subtree, or lifts them out of it. */
static Subtree add_conjuncts(const Unnesting *unnesting, Subtree subtree, ExprList conjuncts) {
    list_each (conjunct, conjuncts)
        if (!expr_is_movable(*conjunct)) subtree = bind_domain(unnesting, subtree);
    if (is_bound(subtree)) {
        subtree.plan = plan_filter(unnesting->arena, subtree.plan, on_domain(unnesting, conjuncts, subtree.domain));
        return subtree;
    }
    ExprList local = {0}, lifted = {0};
    list_extend(unnesting->arena, &lifted, subtree.predicates);
    list_each (conjunct, conjuncts)
        list_push(unnesting->arena, is_correlated(unnesting, *conjunct) ? &lifted : &local, *conjunct);
    subtree.plan = rewrite_filter(unnesting->optimizer, subtree.plan, local);
    subtree.predicates = lifted;
    return subtree;
}

static Subtree unnest_project(const Unnesting *unnesting, const Plan *plan) {
    Subtree input = unnest_input(unnesting, &plan);
    /* A nested scalar subquery must raise only for rows that the outer query asks for. */
    if (!plan_node_is_movable(plan)) input = bind_domain(unnesting, input);
    input.plan = rewrite_extend(unnesting->optimizer, input.plan, plan->exprs, plan->output);
    return input;
}

static Subtree unnest_expand(const Unnesting *unnesting, const Plan *plan) {
    Arena *arena = unnesting->arena;
    Subtree input = unnest_input(unnesting, &plan);
    ColumnList keys = group_columns(unnesting, &input);
    Plan *expand = plan_clone(arena, rewrite_with_input(unnesting->optimizer, plan, input.plan));
    ExprList carried = {0};
    list_each (key, keys) {
        if (columns_find(plan->output, key->id) >= 0) continue;
        list_push(arena, &expand->output, *key);
        list_push(arena, &carried, expr_column(arena, *key));
    }
    expand->exprs = (ExprList){0};
    for (uint32_t i = 0; i < plan->exprs.count; i++) {
        list_push(arena, &expand->exprs, plan->exprs.items[i]);
        if ((i + 1) % plan->output.count == 0) list_extend(arena, &expand->exprs, carried);
    }
    return (Subtree){expand, input.predicates, input.domain};
}

static Subtree unnest_groups(const Unnesting *unnesting, const Plan *plan) {
    Arena *arena = unnesting->arena;
    Subtree input = unnest_input(unnesting, &plan);
    ColumnList added = group_columns(unnesting, &input), output = {0};
    list_each (key, added)
        if (columns_find(plan->output, key->id) < 0) list_push(arena, &output, *key);
    ExprList keys = rewrite_column_exprs(unnesting->optimizer, output);
    list_extend(arena, &keys, plan->keys);
    list_extend(arena, &output, plan->output);
    return (Subtree){plan_aggregate(arena, input.plan, keys, plan->exprs, output), input.predicates, input.domain};
}

/* What an aggregate that is never NULL gives for no rows. The executor knows, so a subquery asks it. */
static const Expr *value_of_nothing(Optimizer *optimizer, const Expr *aggregate) {
    Arena *arena = optimizer->arena;
    if (expr_calls(aggregate, "count")) return expr_integer(arena, aggregate->type, 0);
    ColumnList read = {0}, output = {0};
    expr_collect_columns(arena, aggregate, &read);
    list_push(arena, &output, rewrite_column_for(optimizer, aggregate, "empty"));
    const Plan *total =
        plan_aggregate(arena, rewrite_no_rows(optimizer, read), (ExprList){0}, EXPRS(arena, aggregate), output);
    Expr *subquery = expr_new(arena, EXPR_SCALAR_SUBQUERY, aggregate->type, false, (ExprList){0});
    subquery->subquery = rewrite_copy(optimizer, total);
    optimizer->has_subqueries = true;
    return subquery;
}

static Subtree unnest_total_groups(const Unnesting *unnesting, const Plan *plan, ExprList *values) {
    Arena *arena = unnesting->arena;
    Plan *total = plan_clone(arena, plan);
    total->output = (ColumnList){0};
    for (uint32_t i = 0; i < plan->exprs.count; i++) {
        const Expr *aggregate = plan->exprs.items[i];
        Column column = rewrite_column_for(unnesting->optimizer, aggregate, plan->output.items[i].name);
        list_push(arena, &total->output, column);
        column.nullable = true;
        const Expr *value = expr_column(arena, column);
        if (!aggregate->nullable)
            value = rewrite_coalesce(unnesting->optimizer, value, value_of_nothing(unnesting->optimizer, aggregate));
        list_push(arena, values, value);
    }
    return unnest_groups(unnesting, total);
}

/* Without keys an aggregate has a row for every outer row, even for those that see no input. */
static Subtree unnest_aggregate(const Unnesting *unnesting, const Plan *plan) {
    if (plan->keys.count) return unnest_groups(unnesting, plan);
    ExprList values = {0};
    Subtree groups = unnest_total_groups(unnesting, plan, &values);
    const Plan *domain = new_domain(unnesting);
    const Expr *condition = on_domain(unnesting, predicates_of(unnesting, groups), domain->output);
    const Plan *join = plan_join(unnesting->arena, JOIN_LEFT, domain, groups.plan, condition);
    return (Subtree){rewrite_extend(unnesting->optimizer, join, values, plan->output), .domain = domain->output};
}

static Subtree unnest_window(const Unnesting *unnesting, const Plan *plan) {
    Subtree input = unnest_input(unnesting, &plan);
    ExprList keys = rewrite_column_exprs(unnesting->optimizer, group_columns(unnesting, &input));
    list_extend(unnesting->arena, &keys, plan->keys);
    Plan *window = plan_clone(unnesting->arena, rewrite_with_input(unnesting->optimizer, plan, input.plan));
    window->keys = keys;
    return (Subtree){window, input.predicates, input.domain};
}

static const Expr *compare_row_number(const Unnesting *unnesting, const Plan *window, CompareOp op, int128_t bound) {
    Column number = plan_last_column(window);
    return expr_compare(unnesting->arena, op, expr_column(unnesting->arena, number),
                        expr_integer(unnesting->arena, number.type, MIN(bound, INT32_MAX)));
}

/* A limit holds for each outer row, so it becomes a bound on the row's number within its group. */
static Subtree unnest_limit(const Unnesting *unnesting, const Plan *plan) {
    Subtree input = unnest(unnesting, plan_input(plan, 0));
    if (input.plan->kind == PLAN_SORT) input.plan = plan_input(input.plan, 0);
    ColumnList keys = group_columns(unnesting, &input);
    const Plan *window = rewrite_number_rows(unnesting->optimizer, input.plan, keys, input.order);
    ExprList bounds = {0};
    if (plan->limit != NO_LIMIT)
        list_push(unnesting->arena, &bounds,
                  compare_row_number(unnesting, window, CMP_LE, (int128_t)plan->limit + plan->offset));
    if (plan->offset) list_push(unnesting->arena, &bounds, compare_row_number(unnesting, window, CMP_GT, plan->offset));
    input.plan = rewrite_filter(unnesting->optimizer, window, bounds);
    return input;
}

static Subtree unnest_union(const Unnesting *unnesting, const Plan *plan) {
    Arena *arena = unnesting->arena;
    Plan *result = plan_clone(arena, plan);
    for (uint32_t i = 0; i < plan->inputs.count; i++) {
        Subtree branch = bind_domain(unnesting, unnest(unnesting, plan_input(plan, i)));
        ColumnList columns = {0};
        list_extend(arena, &columns, plan_input(plan, i)->output);
        list_extend(arena, &columns, branch.domain);
        result->inputs.items[i] = rewrite_select(unnesting->optimizer, branch.plan, columns);
    }
    ColumnList domain = {0};
    list_each (column, unnesting->columns)
        list_push(arena, &domain, column_new(unnesting->optimizer->query, column->name, column->type, true));
    list_extend(arena, &result->output, domain);
    return (Subtree){result, .domain = domain};
}

/* A row of a full join has its outer values on whichever side is not padded. */
static Subtree merge_domains(const Unnesting *unnesting, const Plan *join, ColumnList left, ColumnList right) {
    Arena *arena = unnesting->arena;
    ExprList values = {0};
    ColumnList domain = {0};
    for (uint32_t i = 0; i < left.count; i++) {
        Column first = left.items[i], second = right.items[i];
        first.nullable = second.nullable = true;
        const Expr *value =
            rewrite_coalesce(unnesting->optimizer, expr_column(arena, first), expr_column(arena, second));
        list_push(arena, &values, value);
        list_push(arena, &domain, rewrite_column_for(unnesting->optimizer, value, first.name));
    }
    return (Subtree){rewrite_extend(unnesting->optimizer, join, values, domain), .domain = domain};
}

static Subtree unnest_inner_join(const Unnesting *unnesting, const Plan *plan, Subtree left, Subtree right) {
    Subtree kept = is_bound(right) ? right : left, other = is_bound(right) ? left : right;
    ExprList conjuncts = {0};
    list_extend(unnesting->arena, &conjuncts, predicates_of(unnesting, other));
    list_extend(unnesting->arena, &conjuncts, expr_conjuncts(unnesting->arena, plan->condition));
    Plan *join = rewrite_join(unnesting->optimizer, plan, JOIN_INNER, left.plan, right.plan, NULL);
    Subtree result = add_conjuncts(unnesting, (Subtree){join, kept.predicates, kept.domain}, conjuncts);
    if (result.plan->kind == PLAN_FILTER && plan_input(result.plan, 0) == join) {
        join->condition = result.plan->condition;
        result.plan = join;
    }
    return result;
}

static Subtree unnest_join(const Unnesting *unnesting, const Plan *plan) {
    Arena *arena = unnesting->arena;
    plan = rewrite_right_as_left(unnesting->optimizer, plan);
    Subtree left = unnest(unnesting, plan_input(plan, 0)), right = unnest(unnesting, plan_input(plan, 1));
    if (plan->join_type == JOIN_INNER) return unnest_inner_join(unnesting, plan, left, right);
    if (plan->join_type == JOIN_FULL) right = bind_domain(unnesting, right);
    ExprList conjuncts = {0};
    list_extend(arena, &conjuncts, predicates_of(unnesting, right));
    list_extend(arena, &conjuncts, expr_conjuncts(arena, plan->condition));
    const Expr *condition = expr_and(arena, conjuncts);
    if (is_correlated(unnesting, condition)) {
        left = bind_domain(unnesting, left);
        condition = on_domain(unnesting, conjuncts, left.domain);
    }
    const Plan *join = rewrite_join(unnesting->optimizer, plan, plan->join_type, left.plan, right.plan, condition);
    if (plan->join_type == JOIN_FULL) return merge_domains(unnesting, join, left.domain, right.domain);
    return (Subtree){join, left.predicates, left.domain};
}

static bool is_sorted(const Plan *plan) {
    while (plan->kind == PLAN_PROJECT || plan->kind == PLAN_FILTER) plan = plan_input(plan, 0);
    return plan->kind == PLAN_SORT;
}

static Subtree unnest(const Unnesting *unnesting, const Plan *plan) {
    error_check_stack();
    if (!is_sorted(plan) && plan_visit_outer_columns(plan, is_local_column, (void *)unnesting)) return (Subtree){plan};
    switch (plan->kind) {
    case PLAN_FILTER:
        return add_conjuncts(unnesting, unnest(unnesting, plan_input(plan, 0)),
                             expr_conjuncts(unnesting->arena, plan->condition));
    case PLAN_PROJECT: return unnest_project(unnesting, plan);
    case PLAN_JOIN: return unnest_join(unnesting, plan);
    case PLAN_AGGREGATE: return unnest_aggregate(unnesting, plan);
    case PLAN_EXPAND: return unnest_expand(unnesting, plan);
    case PLAN_WINDOW: return unnest_window(unnesting, plan);
    case PLAN_LIMIT: return unnest_limit(unnesting, plan);
    case PLAN_UNION: return unnest_union(unnesting, plan);
    case PLAN_SHARED:
    case PLAN_REPARTITION: return unnest(unnesting, plan_input(plan, 0));
    default: {
        ASSERT(plan->kind == PLAN_SORT || plan->kind == PLAN_GENERATE);
        Subtree input = unnest_input(unnesting, &plan);
        input.plan = rewrite_with_input(unnesting->optimizer, plan, input.plan);
        input.order = plan->order;
        return input;
    }
    }
}

static Unnesting start_unnesting(Optimizer *optimizer, const Plan *outer, const Plan *subquery) {
    Unnesting unnesting = {optimizer, optimizer->arena, outer};
    ColumnList read = {0};
    plan_collect_outer_columns(optimizer->arena, subquery, &read);
    list_each (column, read) {
        int place = columns_find(outer->output, column->id);
        if (place >= 0) list_push(optimizer->arena, &unnesting.columns, outer->output.items[place]);
    }
    if (unnesting.columns.count) unnesting.outer = growth_widen(optimizer, outer, unnesting.columns, subquery);
    return unnesting;
}

Decorrelated unnest_subquery(Optimizer *optimizer, const Plan *outer, const Plan *subquery) {
    Unnesting unnesting = start_unnesting(optimizer, outer, subquery);
    Subtree result = unnest(&unnesting, subquery);
    return (Decorrelated){result.plan, predicates_of(&unnesting, result)};
}

Decorrelated unnest_total(Optimizer *optimizer, const Plan *outer, const Plan *aggregate, ExprList *values) {
    Unnesting unnesting = start_unnesting(optimizer, outer, aggregate);
    Subtree result = unnest_total_groups(&unnesting, aggregate, values);
    return (Decorrelated){result.plan, predicates_of(&unnesting, result)};
}
