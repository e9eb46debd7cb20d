#include "optimizer/simplify.h"

#include "eval/eval.h"
#include "optimizer/passes.h"
#include "types/calendar.h"

/* Finding equal parts of an AND or OR takes quadratic time, so longer lists are left as they are. */
enum { MAX_COMPARED_PARTS = 256 };

static const Expr *simplify_node(void *context, const Expr *expr);

typedef struct Folding {
    Query *query;
    const Expr *expr;
} Folding;

static void evaluate(void *argument) {
    Folding *folding = argument;
    folding->expr = eval_constant(folding->query, folding->expr);
}

static bool is_foldable(const Expr *expr) {
    if (expr->kind == EXPR_LITERAL || expr->kind == EXPR_COLUMN || expr->kind >= EXPR_LAMBDA) return false;
    list_each (arg, expr->args)
        if ((*arg)->kind != EXPR_LITERAL) return false;
    return expr_is_movable(expr) && !(expr->function && (expr->function->flags & FUNC_GENERATOR));
}

/* An expression that raises stays, because no row may ever reach it. */
static const Expr *fold(Optimizer *optimizer, const Expr *expr) {
    Folding folding = {optimizer->query, expr};
    Error error;
    return error_catch(evaluate, &folding, &error) ? folding.expr : expr;
}

static ExprList parts_of(Arena *arena, ExprKind kind, const Expr *expr) {
    return expr->kind == kind ? expr->args : EXPRS(arena, expr);
}

/* AND or OR of parts that are simple already. */
static const Expr *join_parts(Arena *arena, ExprKind kind, ExprList args) {
    bool decisive = kind == EXPR_OR;
    ExprList kept = {0};
    list_each (arg, args) {
        ExprList parts = parts_of(arena, kind, *arg);
        list_each (part, parts) {
            if (expr_is_boolean(*part, decisive)) return *part;
            bool repeated = kept.count < MAX_COMPARED_PARTS && exprs_contain(kept, *part) && expr_is_movable(*part);
            if (!repeated && !expr_is_boolean(*part, !decisive)) list_push(arena, &kept, *part);
        }
    }
    if (!kept.count) return expr_boolean(arena, !decisive);
    return decisive ? expr_or(arena, kept) : expr_and(arena, kept);
}

/* Whether the conjunct can be taken out of a branch and tested before it. */
static bool can_lead(Arena *arena, const Expr *branch, const Expr *conjunct) {
    ExprList parts = parts_of(arena, EXPR_AND, branch);
    return exprs_contain(parts, conjunct) && (expr_equal(parts.items[0], conjunct) || !expr_can_raise(conjunct));
}

/* (a AND b) OR (a AND c) => a AND (b OR c), which shows joins their keys. */
static const Expr *factor_branches(Arena *arena, const Expr *expr) {
    ExprList candidates = parts_of(arena, EXPR_AND, expr->args.items[0]), common = {0}, branches = {0};
    if (candidates.count > MAX_COMPARED_PARTS) return expr;
    list_each (candidate, candidates) {
        bool everywhere = expr_is_movable(*candidate);
        list_each (branch, expr->args) everywhere = everywhere && can_lead(arena, *branch, *candidate);
        if (everywhere) list_push(arena, &common, *candidate);
    }
    if (!common.count) return expr;
    list_each (branch, expr->args) {
        ExprList parts = parts_of(arena, EXPR_AND, *branch), rest = {0};
        list_each (part, parts)
            if (!exprs_contain(common, *part)) list_push(arena, &rest, *part);
        list_push(arena, &branches, join_parts(arena, EXPR_AND, rest));
    }
    list_push(arena, &common, join_parts(arena, EXPR_OR, branches));
    return join_parts(arena, EXPR_AND, common);
}

static const Expr *simplify_junction(Arena *arena, ExprKind kind, ExprList args) {
    const Expr *expr = join_parts(arena, kind, args);
    return kind == EXPR_OR && expr->kind == EXPR_OR ? factor_branches(arena, expr) : expr;
}

/* Values are totally ordered, NaN too, so every comparison has an opposite. */
static const Expr *simplify_not(Optimizer *optimizer, const Expr *expr) {
    static const CompareOp opposite[] = {CMP_NE, CMP_EQ, CMP_GE, CMP_GT, CMP_LE, CMP_LT};
    Arena *arena = optimizer->arena;
    const Expr *operand = expr->args.items[0];
    const Expr *const *args = operand->args.items;
    error_check_stack();
    switch (operand->kind) {
    case EXPR_NOT: return args[0];
    case EXPR_IS_NULL: return expr_is_not_null(arena, args[0]);
    case EXPR_IS_NOT_NULL: return expr_is_null(arena, args[0]);
    case EXPR_COMPARE:
        return operand->op == CMP_NULL_SAFE_EQ ? expr : expr_compare(arena, opposite[operand->op], args[0], args[1]);
    case EXPR_AND:
    case EXPR_OR: {
        ExprList negated = {0};
        list_each (arg, operand->args) list_push(arena, &negated, simplify_node(optimizer, expr_not(arena, *arg)));
        return simplify_junction(arena, operand->kind == EXPR_AND ? EXPR_OR : EXPR_AND, negated);
    }
    default: return expr;
    }
}

/* year(d) = 2020 => d >= '2020-01-01' AND d < '2021-01-01', by which a scan can skip row groups. */
static const Expr *year_as_dates(Arena *arena, const Expr *compare) {
    enum { LAST_YEAR = 9999 };
    const Expr *date = compare->args.items[0]->args.items[0], *starts[2];
    int64_t year = vector_int_at(compare->args.items[1]->value, 0);
    if (date->kind != EXPR_COLUMN || date->type->id != TYPE_DATE || year < 1 || year > LAST_YEAR) return compare;
    for (int i = 0; i < 2; i++)
        starts[i] = expr_integer(arena, date->type, date_from_civil((CivilDate){(int32_t)year + i, 1, 1}));
    switch (compare->op) {
    case CMP_EQ:
        return expr_and(arena, EXPRS(arena, expr_compare(arena, CMP_GE, date, starts[0]),
                                     expr_compare(arena, CMP_LT, date, starts[1])));
    case CMP_LT:
    case CMP_LE: return expr_compare(arena, CMP_LT, date, starts[compare->op == CMP_LE]);
    case CMP_GT:
    case CMP_GE: return expr_compare(arena, CMP_GE, date, starts[compare->op == CMP_GT]);
    default: return compare;
    }
}

static const Expr *simplify_compare(Optimizer *optimizer, const Expr *expr) {
    static const CompareOp mirrored[] = {CMP_EQ, CMP_NE, CMP_GT, CMP_GE, CMP_LT, CMP_LE, CMP_NULL_SAFE_EQ};
    Arena *arena = optimizer->arena;
    const Expr *left = expr->args.items[0], *right = expr->args.items[1];
    if (left->kind == EXPR_LITERAL && right->kind != EXPR_LITERAL)
        return simplify_compare(optimizer, expr_compare(arena, mirrored[expr->op], right, left));
    if (expr_is_null_literal(right))
        return expr->op == CMP_NULL_SAFE_EQ ? simplify_node(optimizer, expr_is_null(arena, left))
                                            : expr_null(arena, expr->type);
    if (expr->op == CMP_NULL_SAFE_EQ && !left->nullable && !right->nullable)
        expr = expr_compare(arena, CMP_EQ, left, right);
    if (expr->op == CMP_EQ && expr_is_boolean(right, true)) return left;
    if (right->kind != EXPR_LITERAL) return expr;
    return expr_calls(left, "year") ? year_as_dates(arena, expr) : simplify_unwrap_cast(arena, expr);
}

static const Expr *simplify_in(Optimizer *optimizer, const Expr *expr) {
    const Expr *const *args = expr->args.items;
    if (expr->args.count == 1) return expr;
    if (expr_is_null_literal(args[0])) return expr_null(optimizer->arena, expr->type);
    if (expr->args.count == 2)
        return simplify_node(optimizer, expr_compare(optimizer->arena, CMP_EQ, args[0], args[1]));
    return simplify_unwrap_cast(optimizer->arena, expr);
}

/* The expression with only some of its arguments, or the one that is left. */
static const Expr *with_args(Arena *arena, const Expr *expr, ExprList args) {
    if (args.count == expr->args.count) return expr;
    return args.count == 1 ? args.items[0] : expr_new(arena, expr->kind, expr->type, expr->nullable, args);
}

static const Expr *simplify_case(Arena *arena, const Expr *expr) {
    const Expr *const *args = expr->args.items;
    const Expr *otherwise = args[expr->args.count - 1];
    ExprList kept = {0};
    bool always_null = true;
    for (uint32_t i = 0; i + 1 < expr->args.count; i += 2) {
        if (expr_is_boolean(args[i], true)) {
            otherwise = args[i + 1];
            break;
        }
        if (args[i]->kind == EXPR_LITERAL) continue;
        list_push(arena, &kept, args[i]);
        list_push(arena, &kept, args[i + 1]);
        always_null &= expr_is_null_literal(args[i + 1]) && !expr_can_raise(args[i]);
    }
    if (always_null && expr_is_null_literal(otherwise)) return otherwise;
    list_push(arena, &kept, otherwise);
    return with_args(arena, expr, kept);
}

static const Expr *simplify_coalesce(Arena *arena, const Expr *expr) {
    ExprList kept = {0};
    list_each (arg, expr->args) {
        if (!expr_is_null_literal(*arg)) list_push(arena, &kept, *arg);
        if (!(*arg)->nullable) break;
    }
    return kept.count ? with_args(arena, expr, kept) : expr_null(arena, expr->type);
}

static const Expr *simplify_call(Arena *arena, const Expr *expr) {
    if ((expr->function->flags & (FUNC_NULL_PROPAGATES | FUNC_GENERATOR)) != FUNC_NULL_PROPAGATES) return expr;
    list_each (arg, expr->args)
        if (expr_is_null_literal(*arg)) return expr_null(arena, expr->type);
    return expr;
}

/* Takes a node whose arguments are simple already. */
static const Expr *simplify_node(void *context, const Expr *expr) {
    Optimizer *optimizer = context;
    Arena *arena = optimizer->arena;
    if (is_foldable(expr)) return fold(optimizer, expr);
    switch (expr->kind) {
    case EXPR_AND:
    case EXPR_OR: return simplify_junction(arena, expr->kind, expr->args);
    case EXPR_NOT: return simplify_not(optimizer, expr);
    case EXPR_COMPARE: return simplify_compare(optimizer, expr);
    case EXPR_IN: return simplify_in(optimizer, expr);
    case EXPR_CASE: return simplify_case(arena, expr);
    case EXPR_COALESCE: return simplify_coalesce(arena, expr);
    case EXPR_CALL: return simplify_call(arena, expr);
    case EXPR_IS_NULL:
    case EXPR_IS_NOT_NULL:
        if (expr->args.items[0]->nullable || expr_can_raise(expr)) return expr;
        return expr_boolean(arena, expr->kind == EXPR_IS_NOT_NULL);
    default: return expr;
    }
}

const Expr *simplify_expr(Optimizer *optimizer, const Expr *expr) {
    return expr_transform(optimizer->arena, expr, simplify_node, optimizer);
}

/* a = b OR (a IS NULL AND b IS NULL) => a <=> b, which a join can hash. */
static const Expr *find_null_safe_equality(Arena *arena, const Expr *expr) {
    for (uint32_t i = 0; expr->kind == EXPR_OR && expr->args.count == 2 && i < 2; i++) {
        const Expr *equal = expr->args.items[i], *nulls = expr->args.items[!i];
        if (equal->kind != EXPR_COMPARE || equal->op != CMP_EQ || nulls->kind != EXPR_AND || nulls->args.count != 2)
            continue;
        const Expr *left = equal->args.items[0], *right = equal->args.items[1];
        if (exprs_contain(nulls->args, expr_is_null(arena, left)) &&
            exprs_contain(nulls->args, expr_is_null(arena, right)) && !expr_equal(left, right) &&
            expr_is_movable(equal))
            return expr_compare(arena, CMP_NULL_SAFE_EQ, left, right);
    }
    return expr;
}

/* Uses that NULL is as good as FALSE. */
static const Expr *simplify_truth(Arena *arena, const Expr *expr) {
    const Expr *const *args = expr->args.items;
    error_check_stack();
    switch (expr->kind) {
    case EXPR_LITERAL: return expr_is_null_literal(expr) ? expr_boolean(arena, false) : expr;
    case EXPR_COALESCE:
        return expr->args.count == 2 && expr_is_boolean(args[1], false) ? simplify_truth(arena, args[0]) : expr;
    case EXPR_COMPARE:
        if (expr->op != CMP_NULL_SAFE_EQ || (args[0]->nullable && args[1]->nullable)) return expr;
        return expr_compare(arena, CMP_EQ, args[0], args[1]);
    case EXPR_AND:
    case EXPR_OR: {
        ExprList parts = {0};
        list_each (arg, expr->args) list_push(arena, &parts, simplify_truth(arena, *arg));
        return find_null_safe_equality(arena, join_parts(arena, expr->kind, parts));
    }
    default: return expr;
    }
}

ExprList simplify_condition(Optimizer *optimizer, const Expr *condition) {
    if (condition) condition = simplify_truth(optimizer->arena, simplify_expr(optimizer, condition));
    return expr_conjuncts(optimizer->arena, condition && !expr_is_boolean(condition, true) ? condition : NULL);
}

bool simplify_rejects_nulls(Optimizer *optimizer, const Expr *condition, ColumnList columns) {
    if (!condition || !expr_reads_any(condition, columns)) return false;
    ColumnList read = {0}, padded = {0};
    ExprList nulls = {0};
    expr_collect_columns(optimizer->arena, condition, &read);
    list_each (column, read) {
        if (columns_find(columns, column->id) < 0) continue;
        list_push(optimizer->arena, &padded, *column);
        list_push(optimizer->arena, &nulls, expr_null(optimizer->arena, column->type));
    }
    ExprList rest = simplify_condition(optimizer, rewrite_substitute(optimizer, condition, padded, nulls));
    return rest.count == 1 && expr_is_boolean(rest.items[0], false);
}

const Plan *simplify_exprs(Optimizer *optimizer, const Plan *plan) {
    return plan_transform_exprs(optimizer->arena, plan, simplify_node, optimizer);
}

const Plan *simplify_plan(Optimizer *optimizer, const Plan *plan) {
    return simplify_exprs(optimizer, rewrite_inputs(optimizer, plan, simplify_plan));
}
