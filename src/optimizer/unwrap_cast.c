/* Scans prune by comparisons of bare columns, so a cast that coercion put on the column moves to the literal. Only
 * casts between exact numbers that keep every value are undone: others merge values. */
#include "optimizer/simplify.h"
#include "types/decimal.h"

static int scale_of(const Type *type) {
    return type->id == TYPE_DECIMAL ? type->scale : 0;
}

static bool fits(const Type *type, int128_t unscaled) {
    int128_t limit =
        type->id == TYPE_DECIMAL ? decimal_powers[type->precision] : (int128_t)1 << (8 * type_width(type) - 1);
    return unscaled > -limit && unscaled < limit;
}

static bool keeps_every_value(const Expr *cast) {
    const Type *from = cast->args.items[0]->type;
    if (!type_is_exact_number(from) || !type_is_exact_number(cast->type) || scale_of(cast->type) < scale_of(from))
        return false;
    Expr strict = *cast;
    const Expr *operand = &(Expr){.kind = EXPR_COLUMN, .type = from};
    strict.mode = MODE_ANSI;
    strict.args = (ExprList){&operand, 1};
    return !expr_can_raise(&strict);
}

/* The greatest value of the type that is not above the literal; NULL if that is out of range. */
static const Expr *round_down(Arena *arena, const Expr *literal, const Type *type, bool *exact) {
    if (literal->kind != EXPR_LITERAL || expr_is_null_literal(literal)) return NULL;
    int128_t value = vector_decimal_at(literal->value, 0);
    int128_t unit = decimal_powers[scale_of(literal->type) - scale_of(type)];
    int128_t rounded = value / unit - (value % unit < 0);
    *exact = value % unit == 0;
    return fits(type, rounded) ? expr_integer(arena, type, rounded) : NULL;
}

const Expr *simplify_unwrap_cast(Arena *arena, const Expr *expr) {
    const Expr *cast = expr->args.items[0];
    if (cast->kind != EXPR_CAST || !keeps_every_value(cast)) return expr;
    Expr *result = expr_clone(arena, expr);
    result->args.items[0] = cast->args.items[0];
    for (uint32_t i = 1; i < expr->args.count; i++) {
        bool exact = false;
        result->args.items[i] = round_down(arena, expr->args.items[i], cast->args.items[0]->type, &exact);
        if (!result->args.items[i]) return expr;
        if (exact) continue;
        if (expr->kind != EXPR_COMPARE) return expr;
        if (expr->op == CMP_LT || expr->op == CMP_LE)
            result->op = CMP_LE;
        else if (expr->op == CMP_GT || expr->op == CMP_GE)
            result->op = CMP_GT;
        else
            return expr;
    }
    return result;
}
