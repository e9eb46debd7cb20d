/* Operators on decimals. The operands keep their own types. A batch is computed in 64 bits while noting how many bits
 * its operands use; if those prove that nothing wrapped, the result is a narrow vector. Otherwise the batch is done
 * again in 128 bits, and single rows in 256. */
#include "base/cpu.h"
#include "func/arithmetic.h"
#include "types/decimal.h"

/* Leaves a bit for a carry or for rounding. */
enum { SAFE_BITS = 62, MINIMUM_QUOTIENT_SCALE = 6 };

typedef struct Operation {
    Operator op;
    uint32_t left_shift, right_shift; /* Digits that the operands gain first. */
    uint32_t drop;                    /* Digits that the exact result then loses. */
    uint32_t precision;
} Operation;

typedef struct Magnitudes {
    uint64_t left, right;
} Magnitudes;

const Type *decimal_result_type(Arena *arena, Operator op, const Type *a, const Type *b) {
    uint32_t a_whole = a->precision - a->scale, b_whole = b->precision - b->scale, scale = MAX(a->scale, b->scale);
    switch (op) {
    case OP_ADD:
    case OP_SUBTRACT: return decimal_adjusted_type(arena, MAX(a_whole, b_whole) + scale + 1, scale);
    case OP_MULTIPLY: return decimal_adjusted_type(arena, a->precision + b->precision + 1U, a->scale + b->scale);
    case OP_DIVIDE:
        scale = MAX(MINIMUM_QUOTIENT_SCALE, a->scale + b->precision + 1U);
        return decimal_adjusted_type(arena, a_whole + b->scale + scale, scale);
    case OP_QUOTIENT: return type_of(TYPE_LONG);
    default: return decimal_adjusted_type(arena, MIN(a_whole, b_whole) + scale, scale);
    }
}

static Operation plan_operation(const Expr *call) {
    const Type *a = call->args.items[0]->type, *b = call->args.items[1]->type, *result = call->type;
    Operator op = call->function->variant;
    uint32_t scale = MAX(a->scale, b->scale);
    if (op == OP_MULTIPLY) return (Operation){op, 0, 0, a->scale + b->scale - result->scale, result->precision};
    if (op == OP_DIVIDE) return (Operation){op, result->scale + b->scale - a->scale, 0, 0, result->precision};
    return (Operation){op, scale - a->scale, scale - b->scale, op == OP_QUOTIENT ? 0 : scale - result->scale,
                       result->precision};
}

static ALWAYS_INLINE Magnitudes combine_as(uint64_t *restrict out, const int64_t *a, const int64_t *b, uint32_t count,
                                           uint64_t a_factor, uint64_t b_factor, const bool multiplies) {
    uint64_t left = 0, right = 0;
    for (size_t i = 0; i < count; i++) {
        left |= (uint64_t)(a[i] ^ a[i] >> 63);
        right |= (uint64_t)(b[i] ^ b[i] >> 63);
        out[i] = multiplies ? (uint64_t)a[i] * (uint64_t)b[i] : (uint64_t)a[i] * a_factor + (uint64_t)b[i] * b_factor;
    }
    return (Magnitudes){left, right};
}

static ALWAYS_INLINE Magnitudes combine_loop(uint64_t *restrict out, const int64_t *a, const int64_t *b, uint32_t count,
                                             const Operation *operation) {
    if (operation->op == OP_MULTIPLY) return combine_as(out, a, b, count, 1, 1, true);
    uint64_t a_factor = (uint64_t)decimal_powers[operation->left_shift];
    uint64_t b_factor = (uint64_t)decimal_powers[operation->right_shift];
    return combine_as(out, a, b, count, a_factor, operation->op == OP_ADD ? b_factor : -b_factor, false);
}
SIMD_KERNEL(Magnitudes, combine,
            (uint64_t *restrict out, const int64_t *a, const int64_t *b, uint32_t count, const Operation *operation),
            (out, a, b, count, operation))

/* A result type has either every digit that its operands can give, or 38, so what fits 64 bits fits the type. */
static const Vector *combine_narrow(const Call *call, const Operation *operation) {
    if (operation->drop > DECIMAL_LONG_PRECISION) return NULL;
    uint64_t *out = arena_array(call->arena, uint64_t, call->count);
    Magnitudes used = combine(out, call->args[0]->values, call->args[1]->values, call->count, operation);
    uint32_t left = bit_length(used.left) + power_of_ten_bits(operation->left_shift);
    uint32_t right = bit_length(used.right) + power_of_ten_bits(operation->right_shift);
    if ((operation->op == OP_MULTIPLY ? left + right : MAX(left, right) + 1) > SAFE_BITS) return NULL;
    const int64_t *values = longs_rescaled(call->arena, (const int64_t *)out, call->count, -(int32_t)operation->drop);
    return vector_wrap_narrow(call->arena, call->expr->type, call->count, values);
}

static const Vector *divide_narrow(const Call *call, const Operation *operation) {
    if (vector_magnitude_bits(call->args[0]) + power_of_ten_bits(operation->left_shift) > SAFE_BITS) return NULL;
    const int64_t *a = call->args[0]->values, *b = call->args[1]->values;
    int64_t *out = arena_array(call->arena, int64_t, call->count),
            factor = (int64_t)decimal_powers[operation->left_shift];
    Vector *result = vector_wrap_narrow(call->arena, call->expr->type, call->count, out);
    for (uint32_t i = 0; i < call->count; i++) {
        if (UNLIKELY(b[i] == 0)) arithmetic_divided_by_zero(call, result, i);
        int64_t divisor = b[i] ? b[i] : 1;
        out[i] = (a[i] * factor + ((a[i] < 0) == (divisor < 0) ? divisor / 2 : -(divisor / 2))) / divisor;
    }
    return result;
}

static bool divide_whole(const Operation *operation, int128_t a, int128_t b, int128_t *result) {
    int128_t quotient = 0, remainder = a, divisor = 0;
    /* A divisor that outgrows 38 digits is larger than the dividend. */
    bool divides = decimal_rescale(b, (int32_t)operation->right_shift, DECIMAL_MAX_PRECISION, &divisor);
    bool fits = !divides || decimal_divide_whole(a, operation->left_shift, divisor, &quotient, &remainder);
    if (operation->op == OP_QUOTIENT) {
        *result = quotient;
        return fits && int_fits(quotient, sizeof(int64_t));
    }
    Int256 exact = int256_from(remainder);
    if (operation->op == OP_MODULUS && remainder < 0 && b > 0)
        exact = int256_add(exact, int256_multiply(b, decimal_powers[operation->right_shift]));
    return decimal_divide(exact, -(int32_t)operation->drop, 1, operation->precision, result);
}

static bool compute_exactly(const Operation *operation, int128_t a, int128_t b, int128_t *result) {
    Int256 exact;
    switch (operation->op) {
    case OP_ADD:
    case OP_SUBTRACT:
        exact = int256_add(int256_multiply(a, decimal_powers[operation->left_shift]),
                           int256_multiply(operation->op == OP_ADD ? b : -b, decimal_powers[operation->right_shift]));
        break;
    case OP_MULTIPLY: exact = int256_multiply(a, b); break;
    case OP_DIVIDE:
        return decimal_divide(int256_from(a), (int32_t)operation->left_shift, b, operation->precision, result);
    default: return divide_whole(operation, a, b, result);
    }
    return decimal_divide(exact, -(int32_t)operation->drop, 1, operation->precision, result);
}

static ALWAYS_INLINE int128_t rounded_quotient(int128_t dividend, int128_t divisor) {
    uint128_t by = decimal_magnitude(divisor), quotient = (decimal_magnitude(dividend) + by / 2) / by;
    return (int128_t)((dividend < 0) != (divisor < 0) ? -quotient : quotient);
}

static ALWAYS_INLINE bool multiply_quickly(int128_t a, int128_t b, int128_t *product) {
    if (a != (int64_t)a || b != (int64_t)b) return !__builtin_mul_overflow(a, b, product);
    *product = (int128_t)(int64_t)a * (int64_t)b;
    return true;
}

static ALWAYS_INLINE bool shift_quickly(int128_t *value, uint32_t shift) {
    return !shift || (shift <= DECIMAL_MAX_PRECISION && multiply_quickly(*value, decimal_powers[shift], value));
}

/* False if 128 bits are not enough. */
static ALWAYS_INLINE bool compute_quickly(const Operation *operation, int128_t a, int128_t b, int128_t *result) {
    if (!shift_quickly(&a, operation->left_shift) || !shift_quickly(&b, operation->right_shift)) return false;
    bool fits = false;
    switch (operation->op) {
    case OP_ADD: fits = !__builtin_add_overflow(a, b, result); break;
    case OP_SUBTRACT: fits = !__builtin_sub_overflow(a, b, result); break;
    case OP_MULTIPLY: fits = multiply_quickly(a, b, result); break;
    case OP_DIVIDE: *result = rounded_quotient(a, b); return true;
    default: return false;
    }
    if (!fits || operation->drop > DECIMAL_MAX_PRECISION) return false;
    if (operation->drop) *result = rounded_quotient(*result, decimal_powers[operation->drop]);
    return true;
}

static void report_overflow(const Call *call, Vector *result, uint32_t row) {
    if (call->expr->mode != MODE_ANSI)
        vector_set_null(call->arena, result, row);
    else if (result->type->id == TYPE_DECIMAL)
        raise_decimal_overflow(arithmetic_text(call, row), result->type);
    else
        error_raise("ARITHMETIC_OVERFLOW", "Overflow in integral divide: %s.", arithmetic_text(call, row));
}

static const Vector *compute_wide(const Call *call, const Operation operation) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    const Vector left = *call->args[0], right = *call->args[1];
    bool divides = operation.op != OP_ADD && operation.op != OP_SUBTRACT && operation.op != OP_MULTIPLY;
    for (uint32_t i = 0; i < call->count; i++) {
        int128_t value = 0;
        if (!call_skips(call, i)) {
            int128_t a = vector_decimal_at(&left, i), b = vector_decimal_at(&right, i);
            if (divides && b == 0)
                arithmetic_divided_by_zero(call, result, i);
            else if (compute_quickly(&operation, a, b, &value) ? !decimal_fits(value, operation.precision)
                                                               : !compute_exactly(&operation, a, b, &value))
                report_overflow(call, result, i);
        }
        vector_set_decimal(result, i, value);
    }
    return result;
}

const Vector *decimal_arithmetic(const Call *call) {
    Operation operation = plan_operation(call->expr);
    const Vector *result = NULL;
    if (call->args[0]->width == sizeof(int64_t) && call->args[1]->width == sizeof(int64_t)) {
        if (operation.op == OP_DIVIDE)
            result = divide_narrow(call, &operation);
        else if (operation.op == OP_ADD || operation.op == OP_SUBTRACT || operation.op == OP_MULTIPLY)
            result = combine_narrow(call, &operation);
    }
    return result ? result : compute_wide(call, operation);
}
