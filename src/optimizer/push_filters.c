/* Predicate pushdown. One descent carries conjuncts from the filters and joins above to the lowest node that can test
 * them, in the order in which the query would have tested them, so that a guard stays before what it guards. */
#include "optimizer/infer.h"
#include "optimizer/passes.h"
#include "optimizer/simplify.h"

/* Putting definitions in the place of columns can double a predicate at each projection. */
enum { MAX_ADDED_NODES = 500 };

static const Plan *push(Optimizer *optimizer, const Plan *plan, ExprList conjuncts);

static ExprList concatenate(Arena *arena, ExprList first, ExprList second) {
    ExprList all = {0};
    list_extend(arena, &all, first);
    list_extend(arena, &all, second);
    return all;
}

static bool never_holds(ExprList conjuncts) {
    list_each (conjunct, conjuncts)
        if (expr_is_boolean(*conjunct, false)) return true;
    return false;
}

/* Without repeats, which inference can make. */
static const Expr *condition_of(Optimizer *optimizer, ExprList conjuncts) {
    return expr_and(optimizer->arena, simplify_condition(optimizer, expr_and(optimizer->arena, conjuncts)));
}

static const Plan *apply_here(Optimizer *optimizer, const Plan *plan, ExprList conjuncts) {
    return plan_filter(optimizer->arena, plan, condition_of(optimizer, conjuncts));
}

static const Plan *push_into_scan(Optimizer *optimizer, const Plan *plan, ExprList conjuncts) {
    if (!conjuncts.count) return plan;
    Arena *arena = optimizer->arena;
    Plan *scan = plan_clone(arena, plan);
    scan->condition = condition_of(optimizer, concatenate(arena, expr_conjuncts(arena, plan->condition), conjuncts));
    return scan;
}

static const Plan *push_through_filter(Optimizer *optimizer, const Plan *plan, ExprList above) {
    Arena *arena = optimizer->arena;
    ExprList own = simplify_condition(optimizer, plan->condition), moving = {0}, staying = {0};
    list_each (conjunct, own) list_push(arena, expr_is_movable(*conjunct) ? &moving : &staying, *conjunct);
    /* Passing a random filter would change which rows it draws for. */
    list_extend(arena, expr_is_deterministic(plan->condition) ? &moving : &staying, above);
    return rewrite_filter(optimizer, push(optimizer, plan_input(plan, 0), moving), staying);
}

/* Counts no further than the limit. */
static int count_nodes(const Expr *expr, int limit) {
    int count = 1;
    for (uint32_t i = 0; i < expr->args.count && count < limit; i++)
        if (expr->args.items[i]->kind != EXPR_LITERAL) count += count_nodes(expr->args.items[i], limit - count);
    return count;
}

static bool holds_floats(const Type *type) {
    list_each (field, type->fields)
        if (holds_floats(field->type)) return true;
    return type_is_floating(type);
}

/* The output columns on which a predicate can be tested below the node, and what they are there. */
typedef struct Passage {
    ColumnList columns;
    ExprList sources;
} Passage;

static void passage_add(Arena *arena, Passage *passage, Column column, const Expr *source) {
    list_push(arena, &passage->columns, column);
    list_push(arena, &passage->sources, source);
}

static bool same_in_all_projections(const Plan *expand, uint32_t place) {
    for (uint32_t i = place; i < expand->exprs.count; i += expand->output.count)
        if (!expr_equal(expand->exprs.items[i], expand->exprs.items[place])) return false;
    return true;
}

/* False if no predicate at all may pass. Floating-point keys don't pass: a predicate could tell -0.0 from 0.0. */
static bool find_passage(Optimizer *optimizer, const Plan *plan, Passage *passage) {
    Arena *arena = optimizer->arena;
    const Plan *input = plan_input(plan, 0);
    switch (plan->kind) {
    case PLAN_PROJECT: *passage = (Passage){plan->output, plan->exprs}; break;
    case PLAN_AGGREGATE:
        for (uint32_t i = 0; i < plan->keys.count; i++)
            if (!holds_floats(plan->keys.items[i]->type))
                passage_add(arena, passage, plan->output.items[i], plan->keys.items[i]);
        if (!plan->keys.count) return false;
        break;
    case PLAN_WINDOW:
        list_each (key, plan->keys)
            if ((*key)->kind == EXPR_COLUMN && !holds_floats((*key)->type))
                passage_add(arena, passage, expr_as_column(*key), *key);
        break;
    case PLAN_EXPAND:
        for (uint32_t i = 0; i < plan->output.count; i++)
            if (same_in_all_projections(plan, i))
                passage_add(arena, passage, plan->output.items[i], plan->exprs.items[i]);
        break;
    case PLAN_GENERATE:
    case PLAN_SORT:
    case PLAN_REPARTITION: passage->columns = input->output; break;
    default: return false;
    }
    return plan_node_is_deterministic(plan);
}

static const Plan *push_through_unary(Optimizer *optimizer, const Plan *plan, ExprList conjuncts) {
    Passage passage = {0};
    ExprList moving = {0}, staying = {0};
    bool open = conjuncts.count && find_passage(optimizer, plan, &passage);
    list_each (conjunct, conjuncts) {
        const Expr *below = open && expr_reads_only(*conjunct, passage.columns)
                                ? rewrite_substitute(optimizer, *conjunct, passage.columns, passage.sources)
                                : NULL;
        bool small = below && (below == *conjunct || count_nodes(below, MAX_ADDED_NODES) < MAX_ADDED_NODES);
        /* What can raise stays behind a conjunct that may be its guard. */
        if (small && expr_is_movable(below) && !(staying.count && expr_can_raise(*conjunct))) {
            list_extend(optimizer->arena, &moving, simplify_condition(optimizer, below));
            continue;
        }
        list_push(optimizer->arena, &staying, *conjunct);
        const Expr *implied = open && !below ? infer_for_columns(optimizer->arena, *conjunct, passage.columns) : NULL;
        implied = rewrite_substitute(optimizer, implied, passage.columns, passage.sources);
        if (implied && !expr_can_raise(implied))
            list_extend(optimizer->arena, &moving, simplify_condition(optimizer, implied));
    }
    return apply_here(optimizer, rewrite_with_input(optimizer, plan, push(optimizer, plan_input(plan, 0), moving)),
                      staying);
}

static const Plan *push_through_union(Optimizer *optimizer, const Plan *plan, ExprList conjuncts) {
    const Expr *condition = expr_and(optimizer->arena, conjuncts);
    PlanList inputs = {0};
    list_each (input, plan->inputs) {
        ExprList sources = condition ? rewrite_column_exprs(optimizer, (*input)->output) : (ExprList){0};
        const Expr *below = rewrite_substitute(optimizer, condition, plan->output, sources);
        list_push(optimizer->arena, &inputs, push(optimizer, *input, simplify_condition(optimizer, below)));
    }
    return rewrite_with_inputs(optimizer, plan, inputs.items);
}

/* Whether the join pads a side with NULLs. */
static bool pads(JoinType type, int side) {
    return type == JOIN_FULL || type == (side ? JOIN_LEFT : JOIN_RIGHT);
}

/* Whether a side's rows that fail the join's condition have no effect on its output. */
static bool ignores_unmatched(JoinType type, int side) {
    return side ? type != JOIN_RIGHT && type != JOIN_FULL
                : type == JOIN_INNER || type == JOIN_SEMI || type == JOIN_RIGHT;
}

/* Padding is pointless if the conjuncts above reject the padded rows. */
static JoinType narrow_outer_join(Optimizer *optimizer, const Plan *join, ExprList above) {
    if (!pads(join->join_type, 0) && !pads(join->join_type, 1)) return join->join_type;
    bool padded[2];
    for (int side = 0; side < 2; side++) {
        padded[side] = pads(join->join_type, side);
        list_each (conjunct, above)
            if (padded[side] && simplify_rejects_nulls(optimizer, *conjunct, plan_input(join, side)->output))
                padded[side] = false;
    }
    return padded[0] ? (padded[1] ? JOIN_FULL : JOIN_RIGHT) : (padded[1] ? JOIN_LEFT : JOIN_INNER);
}

/* LEFT JOIN r ON l.k = r.k WHERE r.k IS NULL keeps only the padded rows: an anti join. NULL if it isn't that. */
static const Plan *as_anti_join(Optimizer *optimizer, const Plan *join, ExprList above) {
    ColumnList right = plan_input(join, 1)->output;
    list_each (conjunct, above) {
        const Expr *tested = (*conjunct)->kind == EXPR_IS_NULL ? (*conjunct)->args.items[0] : NULL;
        int place = tested && tested->kind == EXPR_COLUMN ? columns_find(right, tested->column) : -1;
        if (place < 0 || !simplify_rejects_nulls(optimizer, join->condition, (ColumnList){&right.items[place], 1}))
            continue;

        const Plan *anti =
            rewrite_join(optimizer, join, JOIN_ANTI, plan_input(join, 0), plan_input(join, 1), join->condition);
        return rewrite_pad(optimizer, anti, join->output);
    }
    return NULL;
}

/* Moves conjuncts to the open side that they read, and returns the others. Of those, each open side gets what they
 * imply for it alone. */
static ExprList distribute(Optimizer *optimizer, const Plan *join, ExprList conjuncts, const bool open[2],
                           ExprList sides[2]) {
    Arena *arena = optimizer->arena;
    ExprList rest = {0};
    list_each (conjunct, conjuncts) {
        bool movable = expr_is_movable(*conjunct);
        int side = !open[0] || !expr_reads_only(*conjunct, plan_input(join, 0)->output);
        if (movable && open[side] && expr_reads_only(*conjunct, plan_input(join, side)->output)) {
            list_push(arena, &sides[side], *conjunct);
            continue;
        }
        list_push(arena, &rest, *conjunct);
        for (side = 0; side < 2 && movable; side++)
            if (open[side]) infer_for_side(optimizer, *conjunct, plan_input(join, side), &sides[side]);
    }
    return rest;
}

static const Plan *push_through_join(Optimizer *optimizer, const Plan *plan, ExprList above) {
    Arena *arena = optimizer->arena;
    JoinType type = narrow_outer_join(optimizer, plan, above);
    const Plan *anti = plan->join_type == JOIN_LEFT && type == JOIN_LEFT ? as_anti_join(optimizer, plan, above) : NULL;
    if (anti) return push(optimizer, anti, above);

    ExprList own = simplify_condition(optimizer, plan->condition), sides[2] = {0};
    if (type == JOIN_INNER && plan_node_is_deterministic(plan)) {
        own = concatenate(arena, own, above);
        above = (ExprList){0};
    }
    bool for_own[2] = {ignores_unmatched(type, 0), ignores_unmatched(type, 1)};
    bool for_above[2] = {!pads(type, 0), type == JOIN_RIGHT};
    own = distribute(optimizer, plan, own, for_own, sides);
    above = distribute(optimizer, plan, above, for_above, sides);

    const Plan *left = plan_input(plan, 0), *right = plan_input(plan, 1);
    if (for_own[0]) infer_across_keys(optimizer, own, right, sides[1], left->output, &sides[0]);
    left = push(optimizer, left, sides[0]);
    if (for_own[1]) infer_across_keys(optimizer, own, left, (ExprList){0}, right->output, &sides[1]);
    right = push(optimizer, right, sides[1]);
    return apply_here(optimizer, rewrite_join(optimizer, plan, type, left, right, condition_of(optimizer, own)), above);
}

static const Plan *push(Optimizer *optimizer, const Plan *plan, ExprList conjuncts) {
    error_check_stack();
    if (never_holds(conjuncts) || plan_has_no_rows(plan)) return rewrite_no_rows(optimizer, plan->output);
    switch (plan->kind) {
    case PLAN_SCAN: return push_into_scan(optimizer, plan, conjuncts);
    case PLAN_FILTER: return push_through_filter(optimizer, plan, conjuncts);
    case PLAN_JOIN: return push_through_join(optimizer, plan, conjuncts);
    case PLAN_UNION: return push_through_union(optimizer, plan, conjuncts);
    default:
        return plan->inputs.count ? push_through_unary(optimizer, plan, conjuncts)
                                  : apply_here(optimizer, plan, conjuncts);
    }
}

const Plan *push_filters(Optimizer *optimizer, const Plan *plan) {
    return push(optimizer, plan, (ExprList){0});
}
