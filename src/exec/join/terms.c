#include "exec/join/terms.h"

#include "plan/function.h"

static bool reads_side(const Expr *expr, const Plan *join, uint32_t side) {
    return expr_reads_only(expr, plan_input(join, side)->output) && !expr_reads_only(expr, (ColumnList){0});
}

/* Sets sides[] to a comparison's operands if each reads one input. Returns the side of the first operand, or -1. */
static int split_comparison(const Expr *conjunct, const Plan *join, const Expr *sides[2]) {
    if (conjunct->kind != EXPR_COMPARE || !expr_is_deterministic(conjunct)) return -1;
    for (int side = 0; side < 2; side++) {
        if (!reads_side(conjunct->args.items[0], join, side) || !reads_side(conjunct->args.items[1], join, !side))
            continue;
        sides[side] = conjunct->args.items[0];
        sides[!side] = conjunct->args.items[1];
        return side;
    }
    return -1;
}

/* A bound is computed for every row, paired or not. So it may only be arithmetic that no ordinary value makes raise. */
static bool is_safe_bound(const Expr *expr) {
    if (!expr_can_raise(expr)) return true;
    if ((expr->kind != EXPR_CALL && expr->kind != EXPR_CAST) || expr->args.count == 0) return false;
    bool adds = expr->kind == EXPR_CALL && (!strcmp(expr->function->name, "+") || !strcmp(expr->function->name, "-"));
    for (uint32_t i = 0; i < expr->args.count; i++) {
        const Expr *arg = expr->args.items[i];
        if (arg->kind == EXPR_LITERAL) continue;
        if ((i > 0 && !adds) || type_storage(arg->type) >= STORAGE_STRING || !is_safe_bound(arg)) return false;
    }
    return true;
}

static bool is_searchable(const Expr *sides[2]) {
    const Type *type = sides[0]->type;
    return (type_storage(type) == STORAGE_INT || type_is_floating(type)) && is_safe_bound(sides[0]) &&
           is_safe_bound(sides[1]);
}

static int gate_side(const Expr *conjunct, const Plan *join) {
    if (expr_can_raise(conjunct) || !expr_is_deterministic(conjunct)) return -1;
    for (int side = 1; side >= 0; side--)
        if (expr_reads_only(conjunct, plan_input(join, side)->output)) return side;
    return -1;
}

JoinTerms join_terms(Arena *arena, const Plan *join, bool nested_loop) {
    JoinTerms terms = {0};
    ExprList conjuncts = expr_conjuncts(arena, join->condition);
    list_each (item, conjuncts) {
        const Expr *conjunct = *item, *sides[2];
        int first = nested_loop ? -1 : split_comparison(conjunct, join, sides), gate = gate_side(conjunct, join);
        CompareOp op = conjunct->op;
        if (gate >= 0) {
            list_push(arena, &terms.gates[gate], conjunct);
        } else if (first >= 0 && (op == CMP_EQ || op == CMP_NULL_SAFE_EQ)) {
            list_push(arena, &terms.keys, (JoinKey){{sides[0], sides[1]}, op == CMP_NULL_SAFE_EQ});
        } else {
            list_push(arena, &terms.rest, conjunct);
            if (first < 0 || op == CMP_NE || !is_searchable(sides)) continue;
            uint32_t low_side = op == CMP_LT || op == CMP_LE ? first : !first;
            list_push(arena, &terms.bounds,
                      (JoinBound){conjunct, {sides[0], sides[1]}, low_side, op == CMP_LT || op == CMP_GT});
        }
    }
    return terms;
}

Band join_band(const JoinTerms *terms, uint32_t sorted_side) {
    Band best = {0};
    list_each (upper, terms->bounds) {
        if (upper->low_side != sorted_side) continue;
        if (!best.upper) best.upper = upper;
        list_each (lower, terms->bounds) {
            if (lower->low_side == sorted_side) continue;
            if (expr_equal(lower->sides[sorted_side], upper->sides[sorted_side])) return (Band){lower, upper};
            if (!best.reach) best.reach = lower;
        }
    }
    return best.upper ? best : (Band){.lower = terms->bounds.items};
}

bool join_keeps_unmatched(JoinType type, uint32_t side) {
    if (type == JOIN_FULL) return true;
    return side == 0 ? type == JOIN_LEFT || type == JOIN_ANTI || type == JOIN_EXISTENCE : type == JOIN_RIGHT;
}
