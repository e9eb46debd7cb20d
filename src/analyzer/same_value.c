/* Whether an expression is one of a select's keys or aggregates. As in Spark, that is looser than expr_equal: the
 * operands of +, *, =, AND and OR may come in any order, and the names of a lambda's variables do not count. */
#include "analyzer/resolve.h"

static bool same_node(const Expr *a, const Expr *b) {
    Expr a_node = *a, b_node = *b;
    a_node.args.count = b_node.args.count = 0;
    return expr_equal(&a_node, &b_node);
}

static bool is_junction(const Expr *expr) {
    return expr->kind == EXPR_AND || expr->kind == EXPR_OR;
}

static bool is_associative(const Expr *expr) {
    return is_junction(expr) || (expr->kind == EXPR_CALL && NAME_IS(expr->function->name, "+", "*"));
}

/* The operands of a whole chain such as a + b + c. */
static void add_operands(Arena *arena, const Expr *expr, ExprList *operands) {
    error_check_stack();
    list_each (arg, expr->args) {
        if (is_associative(expr) && same_node(expr, *arg))
            add_operands(arena, *arg, operands);
        else
            list_push(arena, operands, *arg);
    }
}

static ExprList operands_of(Arena *arena, const Expr *expr) {
    ExprList operands = {0};
    add_operands(arena, expr, &operands);
    return operands;
}

/* Takes each of the parts out of *operands. False if one is not there. */
static bool remove_operands(Arena *arena, ExprList *operands, ExprList parts) {
    list_each (part, parts) {
        int place = find_value(arena, *operands, *part);
        if (place < 0) return false;
        operands->count--;
        memmove((void *)(operands->items + place), (const void *)(operands->items + place + 1),
                (operands->count - place) * sizeof(const Expr *));
    }
    return true;
}

static bool same_value(Arena *arena, const Expr *a, const Expr *b);

static bool same_lambda(Arena *arena, const Expr *a, const Expr *b) {
    uint32_t count = a->args.count - 1;
    ColumnList variables = {0};
    for (uint32_t i = 0; i < count; i++) list_push(arena, &variables, expr_as_column(b->args.items[i]));
    return same_value(arena, a->args.items[count],
                      expr_replace_columns(arena, b->args.items[count], variables, a->args));
}

static bool same_operands(Arena *arena, const Expr *a, const Expr *b) {
    ArenaMark mark = arena_mark(arena);
    ExprList first = operands_of(arena, a), second = operands_of(arena, b);
    bool same = first.count == second.count && remove_operands(arena, &first, second);
    arena_rewind(arena, mark);
    return same;
}

static bool same_value(Arena *arena, const Expr *a, const Expr *b) {
    if (a == b) return true;
    if (!same_node(a, b)) return false;
    error_check_stack();
    if (is_associative(a) || (a->kind == EXPR_COMPARE && (a->op == CMP_EQ || a->op == CMP_NE)))
        return same_operands(arena, a, b);
    if (a->args.count != b->args.count) return false;
    if (a->kind == EXPR_LAMBDA) return same_lambda(arena, a, b);
    for (uint32_t i = 0; i < a->args.count; i++)
        if (!same_value(arena, a->args.items[i], b->args.items[i])) return false;
    return true;
}

int find_value(Arena *arena, ExprList exprs, const Expr *expr) {
    for (uint32_t i = 0; i < exprs.count; i++)
        if (same_value(arena, exprs.items[i], expr)) return (int)i;
    return -1;
}

const Expr *expose_keys(Arena *arena, ExprList keys, const Expr *expr) {
    if (expr->kind == EXPR_IS_NOT_NULL) {
        const Expr *is_null = expr_is_null(arena, expr->args.items[0]);
        return find_value(arena, keys, is_null) < 0 ? expr : expr_not(arena, is_null);
    }
    if (!is_junction(expr)) return expr;
    list_each (key, keys) {
        if ((*key)->kind != expr->kind) continue;
        ExprList others = operands_of(arena, expr);
        if (!remove_operands(arena, &others, operands_of(arena, *key)) || !others.count) continue;
        const Expr *rest = expr->kind == EXPR_AND ? expr_and(arena, others) : expr_or(arena, others);
        return expr_new(arena, expr->kind, expr->type, expr->nullable, EXPRS(arena, *key, rest));
    }
    return expr;
}
