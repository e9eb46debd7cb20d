/* Which subplans run once for several uses.
 *
 * Every PLAN_SHARED that can be is first inlined, so that each use gets its own filters and columns. Subplans that are
 * still equal after pushdown are then shared if that pays, whether they came from a CTE, a view or repeated text. */
#include "optimizer/estimate.h"
#include "optimizer/infer.h"
#include "optimizer/passes.h"

/* Shared rows are stored, and out of the reach of runtime filters, so making a row must cost far more than that. */
#define LEAST_WORK_PER_ROW 64.0

typedef struct SharedUse {
    uint32_t id, count;
    bool repeatable;
} SharedUse;

typedef struct Inlining {
    Optimizer *optimizer;
    LIST(SharedUse) uses;
    bool eagerly;
} Inlining;

static SharedUse *find_use(const Inlining *inlining, uint32_t id) {
    list_each (use, inlining->uses)
        if (use->id == id) return use;
    return NULL;
}

bool plan_node_may_vary(const Plan *node) {
    if (node->kind == PLAN_LIMIT || node->kind == PLAN_WINDOW) return true;
    if (node->kind != PLAN_AGGREGATE) return !plan_node_is_deterministic(node);
    list_each (call, node->exprs) {
        bool exact = expr_calls(*call, "count") || expr_calls(*call, "min") || expr_calls(*call, "max") ||
                     ((expr_calls(*call, "sum") || expr_calls(*call, "avg")) && !type_is_floating((*call)->type));
        if (!exact) return true;
    }
    return !plan_node_is_deterministic(node);
}

/* Only the first use of a shared plan runs, so uses inside the others don't count. */
static bool count_uses(void *context, const Plan *node) {
    Inlining *inlining = context;
    if (node->kind != PLAN_SHARED) return true;
    SharedUse *use = find_use(inlining, node->shared_id);
    if (use)
        use->count++;
    else
        list_push(inlining->optimizer->arena, &inlining->uses,
                  (SharedUse){node->shared_id, 1, inlining->eagerly && !rewrite_any(node, plan_node_may_vary)});
    return !use || use->repeatable;
}

static const Plan *inline_node(void *context, const Plan *plan) {
    const SharedUse *use = plan->kind == PLAN_SHARED ? find_use(context, plan->shared_id) : NULL;
    return plan->kind == PLAN_SHARED && (!use || use->count == 1 || use->repeatable) ? plan_input(plan, 0) : plan;
}

static const Plan *inline_root(void *context, const Plan *plan) {
    return plan_transform(((Inlining *)context)->optimizer->arena, plan, inline_node, context);
}

const Plan *inline_shared(Optimizer *optimizer, const Plan *plan, bool eagerly) {
    Inlining inlining = {optimizer, .eagerly = eagerly};
    rewrite_visit(plan, count_uses, &inlining);
    return inlining.uses.count ? rewrite_roots(optimizer, plan, inline_root, &inlining) : plan;
}

/* What the uses of one shared plan want of it. */
typedef struct SharedFilter {
    uint32_t id;
    ColumnList columns; /* The first use's. */
    ExprList conditions;
    uint32_t use_count;
} SharedFilter;

typedef struct Narrowing {
    Optimizer *optimizer;
    LIST(SharedFilter) filters;
} Narrowing;

static SharedFilter *filter_for(Narrowing *narrowing, const Plan *shared) {
    list_each (filter, narrowing->filters)
        if (filter->id == shared->shared_id) return filter;
    list_push(narrowing->optimizer->arena, &narrowing->filters, (SharedFilter){shared->shared_id, shared->output});
    return &narrowing->filters.items[narrowing->filters.count - 1];
}

static bool collect_filters(void *context, const Plan *node) {
    Optimizer *optimizer = ((Narrowing *)context)->optimizer;
    if (node->kind == PLAN_SHARED) filter_for(context, node)->use_count++;
    if (node->kind != PLAN_FILTER || plan_input(node, 0)->kind != PLAN_SHARED || !expr_is_movable(node->condition))
        return true;
    SharedFilter *filter = filter_for(context, plan_input(node, 0));
    const Expr *safe = infer_for_columns(optimizer->arena, node->condition, node->output);
    if (safe)
        list_push(optimizer->arena, &filter->conditions,
                  rewrite_substitute(optimizer, safe, node->output, rewrite_column_exprs(optimizer, filter->columns)));
    return true;
}

static const Plan *narrow_node(void *context, const Plan *plan) {
    Optimizer *optimizer = ((Narrowing *)context)->optimizer;
    const SharedFilter *filter = plan->kind == PLAN_SHARED ? filter_for(context, plan) : NULL;
    if (!filter || filter->conditions.count != filter->use_count) return plan;
    const Plan *input = plan_input(plan, 0);
    const Expr *wanted = rewrite_substitute(optimizer, expr_or(optimizer->arena, filter->conditions), filter->columns,
                                            rewrite_column_exprs(optimizer, input->output));
    return rewrite_with_input(optimizer, plan, push_filters(optimizer, plan_filter(optimizer->arena, input, wanted)));
}

static const Plan *narrow_root(void *context, const Plan *plan) {
    return plan_transform(((Narrowing *)context)->optimizer->arena, plan, narrow_node, context);
}

const Plan *filter_shared(Optimizer *optimizer, const Plan *plan) {
    Narrowing narrowing = {optimizer};
    rewrite_visit(plan, collect_filters, &narrowing);
    return narrowing.filters.count ? rewrite_roots(optimizer, plan, narrow_root, &narrowing) : plan;
}

/* The comparison of two plans that may differ in their columns' ids. */
typedef struct Comparison {
    Optimizer *optimizer;
    ColumnList from; /* The second plan's columns so far, and the first's that correspond. */
    ExprList to;
} Comparison;

/* All but inputs and expressions. */
static bool same_settings(const Plan *a, const Plan *b) {
    if (a->kind != b->kind || a->inputs.count != b->inputs.count || a->output.count != b->output.count ||
        a->read.count != b->read.count || a->keys.count != b->keys.count || a->exprs.count != b->exprs.count ||
        a->order.count != b->order.count || a->rows != b->rows || a->stage != b->stage || a->anchor != b->anchor ||
        a->start != b->start || a->end != b->end || a->step != b->step || a->join_type != b->join_type ||
        a->outer != b->outer || a->within_partitions != b->within_partitions || a->limit != b->limit ||
        a->offset != b->offset || a->partition_count != b->partition_count || a->shared_id != b->shared_id)
        return false;
    for (uint32_t i = 0; i < a->fields.count; i++)
        if (a->fields.items[i] != b->fields.items[i]) return false;
    return a->kind != PLAN_SCAN || table_same(a->table, b->table);
}

static bool same_lists(ExprList a, ExprList b) {
    for (uint32_t i = 0; i < a.count; i++)
        if (!expr_equal(a.items[i], b.items[i])) return false;
    return true;
}

static bool same_exprs(const Plan *a, const Plan *b) {
    for (uint32_t i = 0; i < a->order.count; i++) {
        SortKey first = a->order.items[i], second = b->order.items[i];
        if (first.descending != second.descending || first.nulls_first != second.nulls_first ||
            !expr_equal(first.expr, second.expr))
            return false;
    }
    for (uint32_t i = 0; i < a->frames.count; i++) {
        WindowFrame first = a->frames.items[i], second = b->frames.items[i];
        if (first.by_rows != second.by_rows || !expr_equal(first.lower, second.lower) ||
            !expr_equal(first.upper, second.upper))
            return false;
    }
    return expr_equal(a->condition, b->condition) && same_lists(a->keys, b->keys) && same_lists(a->exprs, b->exprs);
}

/* False if a column was already paired with another. */
static bool pair_columns(Comparison *comparison, ColumnList a, ColumnList b) {
    Arena *arena = comparison->optimizer->arena;
    for (uint32_t i = 0; i < a.count; i++) {
        int place = columns_find(comparison->from, b.items[i].id);
        if (place >= 0 && comparison->to.items[place]->column != a.items[i].id) return false;
        if (place >= 0) continue;
        list_push(arena, &comparison->from, b.items[i]);
        list_push(arena, &comparison->to, expr_column(arena, a.items[i]));
    }
    return true;
}

static bool same_shape(const Plan *a, const Plan *b) {
    error_check_stack();
    if (!same_settings(a, b)) return false;
    for (uint32_t i = 0; i < a->inputs.count; i++)
        if (!same_shape(plan_input(a, i), plan_input(b, i))) return false;
    return true;
}

static bool same_meaning(Comparison *comparison, const Plan *a, const Plan *b) {
    error_check_stack();
    for (uint32_t i = 0; i < a->inputs.count; i++)
        if (!same_meaning(comparison, plan_input(a, i), plan_input(b, i))) return false;
    return pair_columns(comparison, a->read, b->read) &&
           same_exprs(a, rewrite_substitute_node(comparison->optimizer, b, comparison->from, comparison->to)) &&
           pair_columns(comparison, a->output, b->output);
}

typedef struct Candidate {
    const Plan *plan;
    uint32_t shared_id;
} Candidate;

typedef struct Sharing {
    Optimizer *optimizer;
    LIST(Candidate) candidates;
    PlanList inner_joins; /* Joins right below joins: sharing one would fix a part of the join order. */
    bool found;
} Sharing;

static bool sharing_pays(Optimizer *optimizer, const Plan *plan) {
    const Estimate *estimate = estimate_plan(optimizer, plan);
    return estimate->work > LEAST_WORK_PER_ROW * estimate->rows && plan_is_deterministic(plan);
}

static bool note_inner_joins(Sharing *sharing, const Plan *node) {
    for (uint32_t i = 0; node->kind == PLAN_JOIN && i < node->inputs.count; i++) {
        const Plan *input = plan_input(node, i);
        while (input->kind == PLAN_PROJECT || input->kind == PLAN_FILTER) input = plan_input(input, 0);
        if (input->kind == PLAN_JOIN) list_push(sharing->optimizer->arena, &sharing->inner_joins, input);
    }
    return true;
}

/* Parents come first, so the largest equal subplans are found. */
static bool find_repeats(void *context, const Plan *node) {
    Sharing *sharing = context;
    Optimizer *optimizer = sharing->optimizer;
    if (node->kind == PLAN_SHARED) return false;
    if (node->kind != PLAN_AGGREGATE && node->kind != PLAN_JOIN && node->kind != PLAN_WINDOW) return true;
    list_each (inner, sharing->inner_joins)
        if (*inner == node) return note_inner_joins(sharing, node);
    list_each (earlier, sharing->candidates) {
        if (earlier->plan == node) return false;
        if (!same_shape(earlier->plan, node) || !same_meaning(&(Comparison){optimizer}, earlier->plan, node)) continue;
        if (!earlier->shared_id && !sharing_pays(optimizer, node)) break;
        if (!earlier->shared_id) earlier->shared_id = ++optimizer->query->last_column_id;
        sharing->found = true;
        list_push(optimizer->arena, &sharing->candidates, (Candidate){node, earlier->shared_id});
        return false;
    }
    list_push(optimizer->arena, &sharing->candidates, (Candidate){node});
    return note_inner_joins(sharing, node);
}

static const Plan *share_repeats(void *context, const Plan *plan) {
    const Sharing *sharing = context;
    Arena *arena = sharing->optimizer->arena;
    const Plan *result = plan_map_inputs(arena, plan, share_repeats, context);
    list_each (candidate, sharing->candidates) {
        if (candidate->plan != plan || !candidate->shared_id) continue;
        Plan *shared = plan_new(arena, PLAN_SHARED, result);
        shared->shared_id = candidate->shared_id;
        list_each (use, sharing->candidates) shared->optional_uses += use->shared_id == candidate->shared_id;
        return shared;
    }
    return result;
}

const Plan *share_common_subplans(Optimizer *optimizer, const Plan *plan) {
    Sharing sharing = {optimizer};
    rewrite_visit(plan, find_repeats, &sharing);
    return sharing.found ? rewrite_roots(optimizer, plan, share_repeats, &sharing) : plan;
}
