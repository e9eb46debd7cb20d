/* Whether some row with a key is below, above or different from a value follows from that key's least and greatest:
 *     EXISTS (r.k = l.k AND r.v <> l.v)   =>   EXISTS (r.k = l.k AND (min(r.v) <> l.v OR max(r.v) <> l.v))
 * So a join that would compare each left row with many right rows compares it with one. */
#include "func/func.h"
#include "optimizer/estimate.h"
#include "optimizer/passes.h"

/* Below this many right rows for a key, comparing them all is cheaper than grouping them. */
#define LEAST_ROWS_PER_KEY 6.0

typedef struct Summary {
    ExprList keys, calls;
    ColumnList output;
    ExprList conjuncts; /* The join's new condition. */
} Summary;

static const Expr *compare_with(Optimizer *optimizer, Summary *summary, const Expr *compare, int side,
                                const Expr *value) {
    Arena *arena = optimizer->arena;
    list_push(arena, value->kind == EXPR_AGGREGATE ? &summary->calls : &summary->keys, value);
    list_push(arena, &summary->output,
              rewrite_column_for(optimizer, value, value->function ? value->function->name : "key"));
    Expr *result = expr_clone(arena, compare);
    result->args.items[side] = expr_column(arena, summary->output.items[summary->output.count - 1]);
    result->nullable |= value->nullable;
    return result;
}

/* Which argument of a comparison reads the right side alone, while the other doesn't read it; else -1. */
static int right_argument(const Expr *conjunct, ColumnList right) {
    for (int side = 0; conjunct->kind == EXPR_COMPARE && side < 2; side++) {
        const Expr *own = conjunct->args.items[side];
        if (expr_reads_only(own, right) && !expr_can_raise(own) && !expr_reads_any(conjunct->args.items[!side], right))
            return side;
    }
    return -1;
}

static void summarize_inequality(Optimizer *optimizer, Summary *summary, const Expr *compare, int side) {
    Arena *arena = optimizer->arena;
    bool right_is_less = (compare->op == CMP_LT || compare->op == CMP_LE) == (side == 0);
    ExprList tests = {0};
    for (int least = 0; least < 2; least++) {
        if (compare->op != CMP_NE && least != right_is_less) continue;
        const Expr *extreme =
            func_call(optimizer->query, least ? "min" : "max", EXPRS(arena, compare->args.items[side]));
        list_push(arena, &tests, compare_with(optimizer, summary, compare, side, extreme));
    }
    list_push(arena, &summary->conjuncts, expr_or(arena, tests));
}

/* False unless the condition has keys and exactly one other comparison with the right side. */
static bool summarize(Optimizer *optimizer, const Plan *join, Summary *summary) {
    ColumnList right = plan_input(join, 1)->output;
    ExprList conjuncts = expr_conjuncts(optimizer->arena, join->condition);
    const Expr *inequality = NULL;
    list_each (item, conjuncts) {
        const Expr *conjunct = *item;
        int side = right_argument(conjunct, right);
        if (!expr_reads_any(conjunct, right)) {
            list_push(optimizer->arena, &summary->conjuncts, conjunct);
        } else if (side >= 0 && (conjunct->op == CMP_EQ || conjunct->op == CMP_NULL_SAFE_EQ)) {
            list_push(optimizer->arena, &summary->conjuncts,
                      compare_with(optimizer, summary, conjunct, side, conjunct->args.items[side]));
        } else {
            if (side < 0 || inequality) return false;
            inequality = conjunct;
        }
    }
    if (inequality) summarize_inequality(optimizer, summary, inequality, right_argument(inequality, right));
    return inequality != NULL;
}

const Plan *test_extremes(Optimizer *optimizer, const Plan *plan) {
    plan = rewrite_inputs(optimizer, plan, test_extremes);
    Summary summary = {0};
    if (plan->kind != PLAN_JOIN || plan->join_type < JOIN_SEMI || !plan_node_is_deterministic(plan) ||
        !summarize(optimizer, plan, &summary))
        return plan;
    const Plan *right = plan_input(plan, 1);
    const Estimate *rows = estimate_plan(optimizer, right);
    if (rows->rows < LEAST_ROWS_PER_KEY * estimate_groups(optimizer, rows, summary.keys)) return plan;
    right = plan_aggregate(optimizer->arena, right, summary.keys, summary.calls, summary.output);
    return rewrite_join(optimizer, plan, plan->join_type, plan_input(plan, 0), right,
                        expr_and(optimizer->arena, summary.conjuncts));
}
