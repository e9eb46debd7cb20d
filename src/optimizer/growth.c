#include "optimizer/growth.h"

#include "optimizer/optimizer.h"

enum { FREELY_COPIED_NODES = 300, LEAST_SEALED_NODES = 60 };

static bool count_node(void *count, const Plan *node) {
    ++*(uint32_t *)count;
    return true;
}

uint32_t plan_count_nodes(const Plan *plan) {
    uint32_t count = 0;
    rewrite_visit(plan, count_node, &count);
    return count;
}

typedef struct ShareSearch {
    uint32_t first_own_id; /* Shared plans with lower ids may have uses outside the plan. */
    bool found;
} ShareSearch;

static bool find_varying_share(void *context, const Plan *node) {
    ShareSearch *search = context;
    if (node->kind == PLAN_SHARED && node->shared_id < search->first_own_id)
        search->found = search->found || rewrite_any(node, plan_node_may_vary);
    return !search->found;
}

/* A sealed plan is optimized alone, so it could not agree with the rest on the columns of a plan that both share. */
static bool can_seal(const Plan *plan, uint32_t first_own_id) {
    ShareSearch search = {first_own_id};
    rewrite_visit(plan, find_varying_share, &search);
    return !search.found && plan_is_deterministic(plan);
}

static const Plan *seal(Optimizer *optimizer, const Plan *plan, uint32_t first_own_id) {
    if (plan_count_nodes(plan) < LEAST_SEALED_NODES) return plan;
    if (plan_is_correlated(plan)) {
        Plan *copy = plan_clone(optimizer->arena, plan);
        list_each (input, copy->inputs) *input = seal(optimizer, *input, UINT32_MAX);
        return copy;
    }
    if (!can_seal(plan, first_own_id)) return plan;
    Plan *sealed = plan_new(optimizer->arena, PLAN_RECURSION, NULL);
    sealed->anchor = optimize(optimizer->query, plan);
    sealed->shared_id = ++optimizer->query->last_column_id;
    sealed->estimated_rows = sealed->anchor->estimated_rows;
    list_extend(optimizer->arena, &sealed->output, plan->output);
    return sealed;
}

const Plan *growth_seal(Optimizer *optimizer, const Plan *plan) {
    return optimizer->copied_nodes > FREELY_COPIED_NODES ? seal(optimizer, plan, optimizer->first_own_id) : plan;
}

static bool has_columns(const Plan *plan, ColumnList columns) {
    list_each (column, columns)
        if (columns_find(plan->output, column->id) < 0) return false;
    return true;
}

/* The input whose rows a node passes on with these columns, adding no NULLs; NULL if there is none. */
static const Plan *source_of(const Plan *plan, ColumnList columns) {
    if (plan->kind != PLAN_FILTER && plan->kind != PLAN_PROJECT && plan->kind != PLAN_SHARED && plan->kind != PLAN_JOIN)
        return NULL;
    for (uint32_t side = 0; side < plan->inputs.count; side++) {
        bool padded = plan->join_type == JOIN_FULL || plan->join_type == (side ? JOIN_LEFT : JOIN_RIGHT);
        if (!padded && has_columns(plan_input(plan, side), columns)) return plan_input(plan, side);
    }
    return NULL;
}

typedef struct RaiseSearch {
    ColumnList columns;
    bool found;
} RaiseSearch;

static bool is_safe_for_any_value(void *context, const Expr *expr) {
    return !expr_can_raise(expr) || !expr_reads_any(expr, ((const RaiseSearch *)context)->columns);
}

static bool find_raise(void *context, const Plan *node) {
    RaiseSearch *search = context;
    search->found =
        search->found || !plan_node_is_movable(node) || !plan_visit_exprs(node, is_safe_for_any_value, search);
    return !search->found;
}

/* Whether a filter reads an outer query's columns in anything but equalities. */
static bool needs_domain(Arena *arena, const Plan *node) {
    ExprList conjuncts = expr_conjuncts(arena, node->kind == PLAN_FILTER ? node->condition : NULL);
    list_each (conjunct, conjuncts)
        if (!expr_reads_only(*conjunct, plan_input(node, 0)->output) &&
            ((*conjunct)->kind != EXPR_COMPARE || (*conjunct)->op != CMP_EQ))
            return true;
    return false;
}

const Plan *growth_widen(Optimizer *optimizer, const Plan *outer, ColumnList columns, const Plan *subquery) {
    /* A domain within a domain multiplies the rows at each level, which nothing is worth. */
    bool pays = optimizer->copied_nodes > FREELY_COPIED_NODES;
    const Plan *wider = outer;
    for (; wider && plan_is_correlated(wider); wider = source_of(wider, columns))
        pays |= needs_domain(optimizer->arena, wider);
    if (!pays || !wider || wider == outer || rewrite_any(wider, plan_node_may_vary)) return outer;
    RaiseSearch search = {columns};
    rewrite_visit(subquery, find_raise, &search);
    return search.found ? outer : wider;
}
