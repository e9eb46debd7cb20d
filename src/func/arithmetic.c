/* The arithmetic operators. Integer loops wrap and note how many bits their operands use; only a batch that may have
 * overflowed is checked row by row. */
#include "func/arithmetic.h"

#include <libdivide.h>
#include <math.h>

#include "base/cpu.h"
#include "func/coercion.h"
#include "func/family.h"
#include "func/time_arithmetic.h"
#include "types/decimal.h"
#include "vector/text.h"

#define BYPASS "If necessary set \"spark.sql.ansi.enabled\" to \"false\" to bypass this error."

typedef struct Operands {
    const void *left, *right;
    uint32_t count, width;
    Operator op;
} Operands;

const char *arithmetic_text(const Call *call, uint32_t row) {
    const TimeZone *zone = call->query->settings->time_zone;
    return arena_printf(call->arena, "%s %s %s", vector_value_sql(call->arena, call->args[0], row, zone),
                        call->expr->function->name, vector_value_sql(call->arena, call->args[1], row, zone));
}

static bool takes_remainder(Operator op) {
    return op == OP_REMAINDER || op == OP_MODULUS;
}

static bool divides(Operator op) {
    return op == OP_DIVIDE || op == OP_QUOTIENT || takes_remainder(op);
}

void arithmetic_divided_by_zero(const Call *call, Vector *result, uint32_t row) {
    if (call_skips(call, row)) return;
    if (call->expr->mode == MODE_ANSI) {
        if (takes_remainder(call->expr->function->variant))
            error_raise(
                "REMAINDER_BY_ZERO",
                "Remainder by zero. Use `try_mod` to tolerate divisor being 0 and return NULL instead. " BYPASS);
        error_raise("DIVIDE_BY_ZERO",
                    "Division by zero. Use `try_divide` to tolerate divisor being 0 and return NULL instead. " BYPASS);
    }
    vector_set_null(call->arena, result, row);
}

static void report_overflow(const Call *call, Vector *result, uint32_t row) {
    if (call_skips(call, row) || call->expr->mode == MODE_LEGACY) return;
    if (call->expr->mode == MODE_ANSI)
        error_raise(result->width < sizeof(int32_t) ? "BINARY_ARITHMETIC_OVERFLOW" : "ARITHMETIC_OVERFLOW",
                    "%s causes an overflow of \"%s\". " BYPASS, arithmetic_text(call, row),
                    type_sql(call->arena, result->type));
    vector_set_null(call->arena, result, row);
}

/* Returns the bits that the results may need. */
static ALWAYS_INLINE uint32_t combine_ints_as(void *restrict out, const Operands x, const uint32_t width,
                                              const Operator op) {
    uint64_t left = 0, right = 0;
    uint32_t left_int = 0, right_int = 0; /* Narrower lanes for the narrower types. */
    for (size_t i = 0; i < x.count; i++) {
        int64_t a = load_int(x.left, i, width), b = load_int(x.right, i, width);
        if (width == 8) {
            left |= (uint64_t)(a ^ a >> 63);
            right |= (uint64_t)(b ^ b >> 63);
        } else {
            left_int |= (uint32_t)((int32_t)a ^ (int32_t)a >> 31);
            right_int |= (uint32_t)((int32_t)b ^ (int32_t)b >> 31);
        }
        uint64_t p = (uint64_t)a, q = (uint64_t)b;
        store_int(out, i, width, (int64_t)(op == OP_ADD ? p + q : op == OP_SUBTRACT ? p - q : p * q));
    }
    uint32_t left_bits = bit_length(left | left_int), right_bits = bit_length(right | right_int);
    return (op == OP_MULTIPLY ? left_bits + right_bits : MAX(left_bits, right_bits)) + 1;
}

static ALWAYS_INLINE uint32_t combine_ints_by_width(void *restrict out, const Operands x, const Operator op) {
    if (x.width == 8) return combine_ints_as(out, x, 8, op);
    return x.width == 4 ? combine_ints_as(out, x, 4, op) : combine_ints_as(out, x, x.width, op);
}

static ALWAYS_INLINE uint32_t combine_ints_loop(void *restrict out, const Operands x) {
    if (x.op == OP_ADD) return combine_ints_by_width(out, x, OP_ADD);
    return x.op == OP_SUBTRACT ? combine_ints_by_width(out, x, OP_SUBTRACT)
                               : combine_ints_by_width(out, x, OP_MULTIPLY);
}
SIMD_KERNEL(uint32_t, combine_ints, (void *restrict out, const Operands x), (out, x))

static void check_overflow(const Call *call, const Operands x, Vector *result) {
    for (uint32_t i = 0; i < x.count; i++) {
        int128_t a = load_int(x.left, i, x.width), b = load_int(x.right, i, x.width);
        if (!int_fits(x.op == OP_ADD ? a + b : x.op == OP_SUBTRACT ? a - b : a * b, x.width))
            report_overflow(call, result, i);
    }
}

static ALWAYS_INLINE int64_t finish_division(const Operator op, int64_t a, int64_t b, int64_t quotient) {
    int64_t remainder = a - quotient * b;
    return op == OP_QUOTIENT ? quotient : op == OP_MODULUS ? remainder + (MAX(b, 0) & remainder >> 63) : remainder;
}

static void divide_by_constant(void *restrict out, const Operands x, int64_t divisor) {
    const struct libdivide_s64_branchfree_t inverse = libdivide_s64_branchfree_gen(divisor);
    for (uint32_t i = 0; i < x.count; i++) {
        int64_t a = load_int(x.left, i, x.width);
        store_int(out, i, x.width, finish_division(x.op, a, divisor, libdivide_s64_branchfree_do(a, &inverse)));
    }
}

static void divide_large(const Call *call, const Operands x, Vector *result) {
    int64_t first = load_int(x.right, 0, x.width);
    if (call->expr->args.items[1]->kind == EXPR_LITERAL && first > 1) {
        divide_by_constant(result->values, x, first);
        return;
    }
    for (uint32_t i = 0; i < x.count; i++) {
        int64_t a = load_int(x.left, i, x.width), b = load_int(x.right, i, x.width), value = 0;
        if (UNLIKELY(b == 0)) {
            arithmetic_divided_by_zero(call, result, i);
        } else if (UNLIKELY(b == -1)) { /* The processor traps on the smallest value. */
            if (x.op == OP_QUOTIENT) value = (int64_t)(0 - (uint64_t)a);
            if (x.op == OP_QUOTIENT && a == INT64_MIN) report_overflow(call, result, i);
        } else {
            value = finish_division(x.op, a, b, a / b);
        }
        store_int(result->values, i, x.width, value);
    }
}

/* Below 2^52 a floating-point quotient truncates to the exact one, and unlike an integer one it vectorizes. */
static ALWAYS_INLINE bool divide_small_as(void *restrict out, const Operands x, const uint32_t width,
                                          const Operator op) {
    uint64_t zeros = 0;
    for (size_t i = 0; i < x.count; i++) zeros += load_int(x.right, i, width) == 0;
    if (zeros) return false;
    for (size_t i = 0; i < x.count; i++) {
        int64_t a = load_int(x.left, i, width), b = load_int(x.right, i, width);
        double exact = width == 4 ? (double)(int32_t)a / (int32_t)b : (double)a / (double)b;
        store_int(out, i, width, finish_division(op, a, b, width == 4 ? (int32_t)exact : (int64_t)exact));
    }
    return true;
}

/* Returns false if a divisor is zero. */
static ALWAYS_INLINE bool divide_small_loop(void *restrict out, const Operands x) {
    if (x.op == OP_QUOTIENT) return divide_small_as(out, x, 8, OP_QUOTIENT);
    if (x.op == OP_MODULUS)
        return x.width == 8 ? divide_small_as(out, x, 8, OP_MODULUS) : divide_small_as(out, x, 4, OP_MODULUS);
    return x.width == 8 ? divide_small_as(out, x, 8, OP_REMAINDER) : divide_small_as(out, x, 4, OP_REMAINDER);
}
SIMD_KERNEL(bool, divide_small, (void *restrict out, const Operands x), (out, x))

static void divide_ints(const Call *call, const Operands x, Vector *result) {
    bool small = x.width >= 4 && vector_magnitude_bits(call->args[0]) <= (x.width == 8 ? 52 : 30);
    if (!small || !divide_small(result->values, x)) divide_large(call, x, result);
}

/* A FLOAT computed as a DOUBLE and rounded again is the same as one computed as a FLOAT. */
static ALWAYS_INLINE bool combine_reals_as(void *restrict out, const Operands x, const uint32_t width,
                                           const Operator op) {
    uint64_t zeros = 0;
    for (size_t i = 0; i < x.count; i++) {
        double a = width == 8 ? ((const double *)x.left)[i] : ((const float *)x.left)[i];
        double b = width == 8 ? ((const double *)x.right)[i] : ((const float *)x.right)[i];
        double value = op == OP_ADD ? a + b : op == OP_SUBTRACT ? a - b : op == OP_MULTIPLY ? a * b : a / b;
        if (op == OP_DIVIDE) zeros += b == 0;
        if (width == 8)
            ((double *)out)[i] = value;
        else
            ((float *)out)[i] = (float)value;
    }
    return zeros;
}

/* Returns whether a divisor was zero. */
static ALWAYS_INLINE bool combine_reals_loop(void *restrict out, const Operands x) {
    switch (x.op) {
    case OP_ADD: return x.width == 8 ? combine_reals_as(out, x, 8, OP_ADD) : combine_reals_as(out, x, 4, OP_ADD);
    case OP_SUBTRACT:
        return x.width == 8 ? combine_reals_as(out, x, 8, OP_SUBTRACT) : combine_reals_as(out, x, 4, OP_SUBTRACT);
    case OP_MULTIPLY:
        return x.width == 8 ? combine_reals_as(out, x, 8, OP_MULTIPLY) : combine_reals_as(out, x, 4, OP_MULTIPLY);
    default: return combine_reals_as(out, x, 8, OP_DIVIDE);
    }
}
SIMD_KERNEL(bool, combine_reals, (void *restrict out, const Operands x), (out, x))

static void compute_reals(const Call *call, const Operands x, Vector *result) {
    if (!takes_remainder(x.op) && !combine_reals(result->values, x)) return;
    for (uint32_t i = 0; i < x.count; i++) {
        double b = vector_double_at(call->args[1], i);
        if (b == 0) arithmetic_divided_by_zero(call, result, i);
        if (!takes_remainder(x.op)) continue;
        double remainder = fmod(vector_double_at(call->args[0], i), b);
        if (x.op == OP_MODULUS && remainder < 0)
            remainder = fmod(x.width == 4 ? (float)(remainder + b) : remainder + b, b);
        vector_set_double(result, i, remainder);
    }
}

static const Vector *binary_kernel(const Call *call) {
    const Vector *left = call->args[0];
    if (left->type->id == TYPE_DECIMAL) return decimal_arithmetic(call);
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    Operands x = {left->values, call->args[1]->values, call->count, left->width, call->expr->function->variant};
    if (type_is_floating(result->type))
        compute_reals(call, x, result);
    else if (divides(x.op))
        divide_ints(call, x, result);
    else if (combine_ints(result->values, x) >= 8 * x.width && call->expr->mode != MODE_LEGACY)
        check_overflow(call, x, result);
    return result;
}

static bool binary_is_safe(const Expr *call) {
    const Expr *divisor = call->args.items[1];
    const Type *type = call->type;
    if (call->mode != MODE_ANSI) return true;
    if (divides(call->function->variant)) {
        if (divisor->kind != EXPR_LITERAL || vector_is_null(divisor->value, 0)) return false;
        if (type_is_floating(type)) return vector_double_at(divisor->value, 0) != 0;
        if (vector_decimal_at(divisor->value, 0) <= 0) return false;
        if (divisor->type->id != TYPE_DECIMAL) return true;
    }
    bool holds_all_digits = type->id == TYPE_DECIMAL && type->precision < DECIMAL_MAX_PRECISION;
    return type_is_floating(type) || (holds_all_digits && call->function->variant != OP_MODULUS);
}

static bool is_temporal(const Expr *expr) {
    return expr->type->id >= TYPE_DATE && expr->type->id <= TYPE_INTERVAL;
}

static _Noreturn void refuse_operands(Query *query, const Function *function, ExprList args, bool same_type) {
    error_raise(same_type ? "DATATYPE_MISMATCH.BINARY_OP_WRONG_TYPE" : "DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES",
                "Cannot resolve %s due to data type mismatch: the operator does not take \"%s\" and \"%s\".",
                func_call_text(query, function->name, args), type_sql(query->arena, args.items[0]->type),
                type_sql(query->arena, args.items[1]->type));
}

/* The one type to which both operands are cast, unless they are decimals. */
static const Type *operand_type(Query *query, const Function *function, ExprList args) {
    const Type *a = args.items[0]->type, *b = args.items[1]->type, *real = type_of(TYPE_DOUBLE);
    Operator op = function->variant;
    if (!query->settings->ansi) {
        if (a->id == TYPE_STRING) a = real;
        if (b->id == TYPE_STRING) b = real;
    }
    const Type *type = func_common_type(query, a, b);
    if (!type) refuse_operands(query, function, args, false);
    if (type->id == TYPE_NULL) return op == OP_QUOTIENT ? type_of(TYPE_LONG) : real;
    if (!type_is_numeric(type)) refuse_operands(query, function, args, true);
    if (op == OP_QUOTIENT && type_is_floating(type)) refuse_operands(query, function, args, type_equal(a, b));
    if (type->id == TYPE_DECIMAL && !(op == OP_DIVIDE && a->id == TYPE_NULL)) return type;
    return op == OP_DIVIDE ? real : op == OP_QUOTIENT ? type_of(TYPE_LONG) : type;
}

static const Expr *decimal_operand(Query *query, const Expr *operand, const Type *common) {
    return func_coerce(query, operand,
                       operand->type->id == TYPE_NULL ? common : func_decimal_operand_type(query, operand));
}

/* An interval is divided by another as the months or microseconds that it holds. */
static ExprList interval_amounts(Query *query, ExprList args) {
    const Type *common = func_common_type(query, args.items[0]->type, args.items[1]->type);
    if (!common || (common->id != TYPE_YEAR_MONTH && common->id != TYPE_DAY_TIME)) return args;
    const Type *amount =
        common->id == TYPE_YEAR_MONTH ? type_of(TYPE_LONG) : type_decimal(query->arena, DECIMAL_LONG_PRECISION + 1, 6);
    return func_coerce_all(query, func_coerce_all(query, args, type_of(common->id)), amount);
}

static const Expr *resolve_binary(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 2);
    Operator op = function->variant;
    if (op == OP_QUOTIENT) args = interval_amounts(query, args);
    if ((!divides(op) || op == OP_DIVIDE) && (is_temporal(args.items[0]) || is_temporal(args.items[1])))
        return func_time_arithmetic(query, (char)op, args);
    const Type *type = operand_type(query, function, args);
    if (type->id == TYPE_DECIMAL) {
        args = EXPRS(query->arena, decimal_operand(query, args.items[0], type),
                     decimal_operand(query, args.items[1], type));
        type = decimal_result_type(query->arena, op, args.items[0]->type, args.items[1]->type);
    } else {
        args = func_coerce_all(query, args, type);
    }
    Expr *call = func_node(query, function, type, args);
    call->nullable |= divides(op) || (type->id == TYPE_DECIMAL && call->mode != MODE_ANSI);
    return call;
}

static const Expr *resolve_try(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 2);
    const Expr *plain = func_call(query, (const char[]){(char)function->variant, 0}, args);
    Expr *call = expr_clone(query->arena, plain);
    call->mode = MODE_TRY;
    call->nullable = true;
    call->args = (ExprList){0};
    /* Text that is no number gives NULL too, but errors in the arguments themselves stay errors. */
    list_each (arg, plain->args) {
        const Expr *source = (*arg)->kind == EXPR_CAST ? (*arg)->args.items[0] : NULL;
        bool implicit =
            source && source->type->id == TYPE_STRING && (source == args.items[0] || source == args.items[1]);
        list_push(query->arena, &call->args, implicit ? func_cast(query, source, (*arg)->type, MODE_TRY) : *arg);
    }
    return call;
}

static ALWAYS_INLINE void flip_signs_as(void *restrict out, const Vector in, const uint32_t width, bool all) {
    for (size_t i = 0; i < in.count; i++) {
        int64_t value = load_int(in.values, i, width);
        store_int(out, i, width, (all | (value < 0)) ? (int64_t)(0 - (uint64_t)value) : value);
    }
}

static ALWAYS_INLINE void flip_signs_loop(void *restrict out, const Vector in, bool all) {
    if (in.width == 8)
        flip_signs_as(out, in, 8, all);
    else if (in.width == 4)
        flip_signs_as(out, in, 4, all);
    else
        flip_signs_as(out, in, in.width, all);
}
SIMD_KERNEL(void, flip_signs, (void *restrict out, const Vector in, bool all), (out, in, all))

static void check_no_smallest(const Call *call, const Vector *operand) {
    if (vector_magnitude_bits(operand) < 8 * operand->width - 1) return;
    for (uint32_t i = 0; i < operand->count; i++)
        if (vector_int_at(operand, i) < -largest_int(operand->width) && !call_skips(call, i))
            error_raise("ARITHMETIC_OVERFLOW", "%s(%lld) causes an overflow of \"%s\". " BYPASS,
                        call->expr->function->name, (long long)vector_int_at(operand, i),
                        type_sql(call->arena, operand->type));
}

static const Vector *sign_kernel(const Call *call) {
    const Vector *operand = call->args[0];
    bool all = call->expr->function->variant == 'n';
    if (operand->type->id == TYPE_DECIMAL && operand->width == 8 && vector_magnitude_bits(operand) == 63)
        operand = vector_flat(call->arena, operand);
    Vector *result = vector_wrap(call->arena, call->expr->type, call->count, NULL, NULL);
    result->width = operand->width;
    result->values = arena_alloc(call->arena, ROUND_UP((size_t)call->count * result->width, 8));
    if (type_is_floating(operand->type)) {
        uint64_t signs = operand->width == 8 ? 1ULL << 63 : 1ULL << 63 | 1ULL << 31, kept = all ? UINT64_MAX : ~signs,
                 flipped = all ? signs : 0;
        for (size_t i = 0, words = DIVIDE_UP((size_t)call->count * operand->width, 8); i < words; i++)
            ((uint64_t *)result->values)[i] = (load_u64((const char *)operand->values + 8 * i) & kept) ^ flipped;
    } else if (result->width == sizeof(int128_t)) {
        const int128_t *values = operand->values;
        for (uint32_t i = 0; i < call->count; i++)
            vector_set_decimal(result, i, all || values[i] < 0 ? (int128_t) - (uint128_t)values[i] : values[i]);
    } else {
        if (call->expr->mode == MODE_ANSI) check_no_smallest(call, operand);
        flip_signs(result->values, *operand, all);
    }
    return result;
}

static bool sign_is_safe(const Expr *call) {
    return call->mode != MODE_ANSI || !type_is_integral(call->type);
}

static const Expr *resolve_sign(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    TypeId id = args.items[0]->type->id;
    if (id >= TYPE_YEAR_MONTH && id <= TYPE_INTERVAL)
        return function->variant ? func_time_arithmetic(query, (char)function->variant, args) : args.items[0];
    const Expr *call = func_apply_signature(query, function, args);
    return function->variant ? call : call->args.items[0];
}

#define BINARY(op) .variant = (op), .resolve = resolve_binary, .kernel = binary_kernel, .is_safe = binary_is_safe
#define SIGN(op) .variant = (op), .resolve = resolve_sign, .kernel = sign_kernel, .is_safe = sign_is_safe
#define TWO_NUMBERS "(a NUMERIC, b NUMERIC) -> NUMERIC"

enum { NUMERIC_FLAGS = FUNC_NULL_PROPAGATES | FUNC_NARROW, OPERATOR_FLAGS = NUMERIC_FLAGS | FUNC_OPERATOR };

static const Function functions[] = {
    {"+", NULL, TWO_NUMBERS, OPERATOR_FLAGS, BINARY(OP_ADD), .doc = "Adds numbers, or an interval to a date or time.",
     .examples = {{"1 + 2", "3"}, {"1.25 + 2", "3.25"}}},
    {"-", NULL, TWO_NUMBERS, OPERATOR_FLAGS, BINARY(OP_SUBTRACT),
     .doc = "Subtracts numbers, dates, times or intervals.", .examples = {{"1 - 3", "-2"}}},
    {"*", NULL, TWO_NUMBERS, OPERATOR_FLAGS, BINARY(OP_MULTIPLY),
     .doc = "Multiplies numbers, or an interval by a number.", .examples = {{"1.5 * 1.5", "2.25"}}},
    {"/", NULL, TWO_NUMBERS, OPERATOR_FLAGS, BINARY(OP_DIVIDE),
     .doc = "Divides. The result is a DOUBLE unless an operand is a DECIMAL.",
     .examples = {{"7 / 2", "3.5"}, {"2.0 / 3", "0.666667"}}},
    {"%", "mod", TWO_NUMBERS, OPERATOR_FLAGS, BINARY(OP_REMAINDER),
     .doc = "The remainder of a / b, with the sign of a.", .examples = {{"-7 % 3", "-1"}}},
    {"div", NULL, "(a NUMERIC, b NUMERIC) -> BIGINT", OPERATOR_FLAGS, BINARY(OP_QUOTIENT),
     .doc = "Divides integers, decimals or intervals and drops the fraction.", .examples = {{"-7 div 2", "-3"}}},
    {"pmod", NULL, TWO_NUMBERS, NUMERIC_FLAGS, BINARY(OP_MODULUS),
     .doc = "The remainder of a / b, which is not negative when b is positive.", .examples = {{"pmod(-7, 3)", "2"}}},
    {"negative", NULL, "(x NUMERIC) -> $1", NUMERIC_FLAGS, SIGN('n'), .doc = "Negates a number or an interval.",
     .examples = {{"negative(1.5)", "-1.5"}}},
    {"positive", NULL, "(x NUMERIC) -> $1", NUMERIC_FLAGS, .resolve = resolve_sign,
     .doc = "A number or an interval as it is.", .examples = {{"positive(-2)", "-2"}}},
    {"abs", NULL, "(x NUMERIC) -> $1", NUMERIC_FLAGS, SIGN('a'), .doc = "The magnitude of a number or an interval.",
     .examples = {{"abs(-2)", "2"}}},
    {"try_add", NULL, TWO_NUMBERS, .variant = OP_ADD, .resolve = resolve_try, .doc = "a + b, or NULL on overflow.",
     .examples = {{"try_add(2147483647, 1)", "NULL"}}},
    {"try_subtract", NULL, TWO_NUMBERS, .variant = OP_SUBTRACT, .resolve = resolve_try,
     .doc = "a - b, or NULL on overflow.", .examples = {{"try_subtract(-2147483647, 2)", "NULL"}}},
    {"try_multiply", NULL, TWO_NUMBERS, .variant = OP_MULTIPLY, .resolve = resolve_try,
     .doc = "a * b, or NULL on overflow.", .examples = {{"try_multiply(65536, 65536)", "NULL"}}},
    {"try_divide", NULL, TWO_NUMBERS, .variant = OP_DIVIDE, .resolve = resolve_try,
     .doc = "a / b, or NULL on overflow or when b is 0.", .examples = {{"try_divide(1, 0)", "NULL"}}},
    {"try_mod", NULL, TWO_NUMBERS, .variant = OP_REMAINDER, .resolve = resolve_try,
     .doc = "a % b, or NULL when b is 0.", .examples = {{"try_mod(1, 0)", "NULL"}}},
};

FUNCTION_FAMILY(arithmetic, "Arithmetic", functions);
