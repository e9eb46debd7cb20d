/* round, bround, floor and ceil. A DOUBLE is rounded by the digits that it prints with, so 1.005 goes up to 1.01. */
#include <math.h>
#include <stdio.h>

#include "eval/kernel.h"
#include "func/coercion.h"
#include "func/row_kernel.h"
#include "types/decimal.h"
#include "types/number_text.h"

typedef enum Rounding { HALF_UP, HALF_EVEN, DOWN_TO_FLOOR, UP_TO_CEILING } Rounding;

/* Past the digits of any DOUBLE, so larger scales all mean the same. */
enum { SCALE_LIMIT = 400 };

static ALWAYS_INLINE int rounding_step(bool odd, int remainder_sign, int against_half, Rounding rounding) {
    if (rounding == DOWN_TO_FLOOR) return -(remainder_sign < 0);
    if (rounding == UP_TO_CEILING) return remainder_sign > 0;
    return against_half > 0 || (against_half == 0 && (rounding == HALF_UP || odd)) ? remainder_sign : 0;
}

/* value / 10^drop */
static ALWAYS_INLINE int128_t drop_digits(int128_t value, int32_t drop, Rounding rounding) {
    if (drop <= 0) return value;
    if (drop > DECIMAL_MAX_PRECISION) return rounding_step(false, COMPARE(value, 0), -1, rounding);
    int128_t power = decimal_powers[drop];
    bool small = drop <= DECIMAL_LONG_PRECISION && value == (int64_t)value;
    int128_t quotient = small ? (int64_t)value / (int64_t)power : value / power, remainder = value - quotient * power;
    int against_half = COMPARE(decimal_magnitude(remainder), (uint128_t)power / 2);
    return quotient + rounding_step(quotient & 1, COMPARE(remainder, 0), against_half, rounding);
}

static double round_double(double value, int32_t scale, Rounding rounding) {
    if (!isfinite(value)) return value;
    if (scale >= 0 && scale <= DECIMAL_LONG_PRECISION) {
        double power = (double)(int64_t)decimal_powers[scale], scaled = value * power;
        int64_t nearest = fabs(scaled) < 0x1p42 ? (int64_t)(scaled + copysign(0.5, scaled)) : 0;
        if (fabs(scaled - (double)nearest) < 0.49) return (double)nearest / power; /* Not near a half. */
    }
    ShortestDigits shortest = double_shortest(fabs(value));
    if (-shortest.exponent <= scale) return value + 0.0;
    int64_t digits = (int64_t)drop_digits(shortest.digits, -shortest.exponent - scale, rounding);
    if (value < 0) digits = -digits;
    if (scale >= 0 && scale <= DECIMAL_MAX_PRECISION) return decimal_to_double(digits, (uint32_t)scale);
    char text[VALUE_TEXT_BYTES];
    double_parse(text, (size_t)snprintf(text, sizeof text, "%llde%d", (long long)digits, -scale), &value);
    return value;
}

static const Vector *round_reals(const Call *call, int32_t scale, Rounding rounding) {
    const Vector values = *call->args[0];
    if (rounding > HALF_EVEN && values.type->id == TYPE_DOUBLE) {
        const int64_t *wholes = doubles_to_longs(call->arena, &values, 0x1p62, rounding == DOWN_TO_FLOOR ? -1 : 1);
        if (wholes) return vector_wrap(call->arena, call->expr->type, call->count, wholes, NULL);
    }
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    for (uint32_t i = 0; i < call->count; i++) {
        double value = vector_double_at(&values, i);
        if (rounding <= HALF_EVEN) {
            vector_set_double(result, i, round_double(value, scale, rounding));
            continue;
        }
        int64_t whole = saturate_double(value, sizeof whole);
        if (fabs(value) < 0x1p53) whole += rounding_step(false, COMPARE(value, (double)whole), 0, rounding);
        ((int64_t *)result->values)[i] = whole;
    }
    return result;
}

static void report_overflow(const Call *call, Vector *result, uint32_t row) {
    if (call_skips(call, row)) return;
    const char *name = call->expr->function->name;
    if (result->type->id == TYPE_DECIMAL)
        raise_decimal_overflow(arena_printf(call->arena, "The result of `%s`", name), result->type);
    call_reject(call, "ARITHMETIC_OVERFLOW", "The result of `%s` overflows \"%s\".", name,
                type_sql(call->arena, result->type));
}

static const Vector *round_exact(const Call *call, int32_t scale, Rounding rounding) {
    const Vector values = *call->args[0];
    const Type *type = call->expr->type;
    bool is_decimal = type->id == TYPE_DECIMAL;
    int32_t drop = (is_decimal ? values.type->scale : 0) - scale;
    if (is_decimal && values.width == sizeof(int64_t) && scale >= 0 && drop <= DECIMAL_LONG_PRECISION &&
        rounding == HALF_UP && vector_magnitude_bits(&values) < 63)
        return vector_wrap_narrow(call->arena, type, call->count,
                                  longs_rescaled(call->arena, values.values, call->count, -MAX(drop, 0)));
    Vector *result = vector_new(call->arena, type, call->count);
    for (uint32_t i = 0; i < call->count; i++) {
        int128_t value = drop_digits(vector_decimal_at(&values, i), drop, rounding);
        bool fits = scale >= 0 || decimal_rescale(value, -scale, DECIMAL_MAX_PRECISION, &value);
        if (!fits || !(is_decimal ? decimal_fits(value, type->precision) : int_fits(value, result->width)))
            report_overflow(call, result, i);
        vector_set_decimal(result, i, value);
    }
    return result;
}

static int32_t scale_of(ExprList args) {
    if (args.count < 2 || vector_is_null(args.items[1]->value, 0)) return 0;
    int64_t scale = vector_int_at(args.items[1]->value, 0);
    return (int32_t)MAX(-SCALE_LIMIT, MIN(scale, SCALE_LIMIT));
}

static const Vector *round_kernel(const Call *call) {
    int32_t scale = scale_of(call->expr->args);
    return (type_is_floating(call->args[0]->type) ? round_reals : round_exact)(call, scale, call_variant(call));
}

static bool round_is_safe(const Expr *call) {
    return scale_of(call->args) >= 0 || type_is_floating(call->type);
}

static const Type *rounded_type(Arena *arena, const Type *type, int32_t scale) {
    if (type->id != TYPE_DECIMAL) return type;
    int32_t whole = type->precision - type->scale + 1, kept = MAX(0, MIN(scale, type->scale));
    return decimal_bounded_type(arena, (uint32_t)MAX(whole + kept, 1 - scale), (uint32_t)kept);
}

static const Expr *resolve_round(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    func_check_count(function, args, 1, 2);
    const Expr *value = func_apply_signature(query, function, args)->args.items[0];
    bool directed = function->variant >= DOWN_TO_FLOOR;
    if (directed && args.count == 1) {
        if (type_is_integral(value->type)) return func_coerce(query, value, type_of(TYPE_LONG));
        if (value->type->id == TYPE_DECIMAL && value->type->scale == 0) return value;
        const Type *type = value->type->id == TYPE_DECIMAL ? rounded_type(arena, value->type, 0) : type_of(TYPE_LONG);
        Expr *call = func_node(query, function, type, EXPRS(arena, value));
        call->nullable = true;
        return call;
    }
    if (directed) value = func_coerce(query, value, decimal_type_for(arena, args.items[0]->type));
    const Type *integer = type_of(TYPE_INT);
    args = EXPRS(arena, value,
                 args.count > 1 ? func_constant_argument(query, function, args, 1, integer)
                                : expr_integer(arena, integer, 0));
    return func_node(query, function, rounded_type(arena, value->type, scale_of(args)), args);
}

#define ROUNDS(rounding)                                                                                               \
    "(x NUMERIC, scale INT?) -> NUMERIC", FUNC_PARTIAL | FUNC_NARROW, rounding, resolve_round,                         \
        .kernel = round_kernel, .is_safe = round_is_safe

static const Function functions[] = {
    {"round", NULL, ROUNDS(HALF_UP),
     .doc = "Rounds to scale digits after the point, or to none. A half goes away from zero.",
     .examples = {{"round(2.5)", "3"}, {"round(1.005D, 2)", "1.01"}, {"round(1250, -2)", "1300"}}},
    {"bround", NULL, ROUNDS(HALF_EVEN), .doc = "As round, but a half goes to the even neighbour.",
     .examples = {{"bround(2.5)", "2"}, {"bround(1250, -2)", "1200"}}},
    {"floor", NULL, ROUNDS(DOWN_TO_FLOOR), .doc = "Rounds down, to a whole number or to scale digits after the point.",
     .examples = {{"floor(-0.1)", "-1"}, {"floor(3.149, 2)", "3.14"}}},
    {"ceil", "ceiling", ROUNDS(UP_TO_CEILING),
     .doc = "Rounds up, to a whole number or to scale digits after the point.",
     .examples = {{"ceil(0.1D)", "1"}, {"ceil(3141, -2)", "3200"}}},
};

FUNCTION_FAMILY(rounding, "Mathematics", functions);
