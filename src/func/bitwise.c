/* Operators and functions on the bits of integers. */
#include "func/coercion.h"
#include "func/row_kernel.h"

/* The variant is the operator's first character. Bytes are bytes, whatever the type. */
static const Vector *logic_kernel(const Call *call) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    const uint8_t *a = call->args[0]->values, *b = call->args[call->arg_count - 1]->values;
    uint8_t *restrict out = result->values;
    int op = call_variant(call);
    uint8_t both = op == '&' || op == '|' ? 0xff : 0, either = op == '|' || op == '^' ? 0xff : 0,
            neither = op == '~' ? 0xff : 0;
    for (size_t i = 0, bytes = (size_t)call->count * result->width; i < bytes; i++)
        out[i] = (a[i] & b[i] & both) | ((a[i] ^ b[i]) & either) | (~a[i] & neither);
    return result;
}

static const Expr *resolve_logic(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 2);
    const Type *a = args.items[0]->type, *b = args.items[1]->type, *type = func_common_type(query, a, b);
    if (type && type->id == TYPE_NULL) type = type_of(TYPE_INT);
    if (!type || !type_is_integral(type))
        error_raise(type_equal(a, b) ? "DATATYPE_MISMATCH.BINARY_OP_WRONG_TYPE"
                                     : "DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES",
                    "Cannot resolve %s due to data type mismatch: the operator takes integers, not \"%s\" and \"%s\".",
                    func_call_text(query, function->name, args), type_sql(query->arena, a), type_sql(query->arena, b));
    return func_node(query, function, type, func_coerce_all(query, args, type));
}

static ALWAYS_INLINE void shift_all(const Call *call, void *restrict out, const uint32_t width) {
    const void *values = call->args[0]->values;
    const uint32_t *distances = call->args[1]->values;
    int direction = call_variant(call);
    for (uint32_t i = 0, count = call->count; i < count; i++) {
        int64_t value = load_int(values, i, width);
        uint64_t bits = width == 4 ? (uint32_t)value : (uint64_t)value;
        uint32_t distance = distances[i] % (8 * width);
        store_int(out, i, width,
                  direction == '>' ? value >> distance
                                   : (int64_t)(direction == '<' ? bits << distance : bits >> distance));
    }
}

static const Vector *shift_kernel(const Call *call) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    if (result->width == 4)
        shift_all(call, result->values, 4);
    else
        shift_all(call, result->values, 8);
    return result;
}

static bool bit_count_row(const Call *call, uint32_t row, void *out) {
    *(int32_t *)out = __builtin_popcountll((uint64_t)vector_int_at(call->args[0], row));
    return true;
}
ROW_KERNEL(bit_count)

static bool bit_get_row(const Call *call, uint32_t row, void *out) {
    int32_t position = arg_int(call, 1, row), bits = 8 * (int32_t)call->args[0]->width;
    if (position < 0 || position >= bits)
        error_raise("INVALID_PARAMETER_VALUE.BIT_POSITION_RANGE",
                    "The position in `bit_get` must be from 0 to %d, not %d.", bits - 1, position);
    *(int8_t *)out = (int8_t)(vector_int_at(call->args[0], row) >> position & 1);
    return true;
}
ROW_KERNEL(bit_get)

/* Spark's bitmaps hold this many numbers each. */
enum { BITMAP_BITS = 32768 };

static bool bucket_number_row(const Call *call, uint32_t row, void *out) {
    int64_t value = arg_long(call, 0, row);
    *(int64_t *)out = value > 0 ? 1 + (value - 1) / BITMAP_BITS : value / BITMAP_BITS;
    return true;
}
ROW_KERNEL(bucket_number)

static bool bit_position_row(const Call *call, uint32_t row, void *out) {
    int64_t value = arg_long(call, 0, row);
    *(int64_t *)out = value > 0 ? (value - 1) % BITMAP_BITS : -(value % BITMAP_BITS);
    return true;
}
ROW_KERNEL(bit_position)

static bool bitmap_count_row(const Call *call, uint32_t row, void *out) {
    Text bitmap = arg_text(call, 0, row);
    int64_t count = 0;
    for (size_t i = 0; i < bitmap.length; i++) count += __builtin_popcount((uint8_t)bitmap.bytes[i]);
    *(int64_t *)out = count;
    return true;
}
ROW_KERNEL(bitmap_count)

#define LOGIC(op)                                                                                                      \
    "(a INTEGRAL, b INTEGRAL) -> INTEGRAL", FUNC_SAFE | FUNC_OPERATOR, op, resolve_logic, .kernel = logic_kernel
#define SHIFT(direction)                                                                                               \
    "(x INT, n INT) -> INT | (x BIGINT, n INT) -> BIGINT", FUNC_SAFE, direction, .resolve = resolve_shift,             \
                                                                                 .kernel = shift_kernel

/* A BIGINT stays one even when the distance needs a cast. */
static const Expr *resolve_shift(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 2);
    const Expr *distance = func_argument_as(query, function, args, 1, type_of(TYPE_INT));
    return func_apply_signature(query, function, EXPRS(query->arena, args.items[0], distance));
}

static const Function functions[] = {
    {"&", NULL, LOGIC('&'), .doc = "The bits set in both.", .examples = {{"6 & 3", "2"}}},
    {"|", NULL, LOGIC('|'), .doc = "The bits set in either.", .examples = {{"6 | 3", "7"}}},
    {"^", NULL, LOGIC('^'), .doc = "The bits set in just one.", .examples = {{"6 ^ 3", "5"}}},
    {"~", NULL, "(x INTEGRAL) -> $1", FUNC_SAFE, '~', .kernel = logic_kernel, .doc = "Every bit inverted.",
     .examples = {{"~0", "-1"}}},
    {"shiftleft", "<<", SHIFT('<'), .doc = "Shifts left by n bits, modulo the type's width.",
     .examples = {{"shiftleft(3, 2)", "12"}}},
    {"shiftright", ">>", SHIFT('>'), .doc = "Shifts right by n bits and keeps the sign.",
     .examples = {{"shiftright(-8, 1)", "-4"}}},
    {"shiftrightunsigned", ">>>", SHIFT('u'), .doc = "Shifts right by n bits and fills with zeros.",
     .examples = {{"shiftrightunsigned(-1, 28)", "15"}}},
    {"bit_count", NULL, "(x INTEGRAL) -> INT | (x BOOLEAN) -> INT", FUNC_SAFE, .kernel = bit_count_kernel,
     .doc = "How many bits are set in x as a BIGINT.", .examples = {{"bit_count(7)", "3"}}},
    {"bit_get", "getbit", "(x INTEGRAL, position INT) -> TINYINT", FUNC_NULL_PROPAGATES, .kernel = bit_get_kernel,
     .doc = "One bit of x. Position 0 is the lowest.", .examples = {{"bit_get(4, 2)", "1"}}},
    {"bitmap_bucket_number", NULL, "(n BIGINT) -> BIGINT", FUNC_SAFE, .kernel = bucket_number_kernel,
     .doc = "Which bitmap of 32,768 bits holds n.", .examples = {{"bitmap_bucket_number(123)", "1"}}},
    {"bitmap_bit_position", NULL, "(n BIGINT) -> BIGINT", FUNC_SAFE, .kernel = bit_position_kernel,
     .doc = "The place of n in its bitmap.", .examples = {{"bitmap_bit_position(123)", "122"}}},
    {"bitmap_count", NULL, "(bitmap BINARY) -> BIGINT", FUNC_SAFE, .kernel = bitmap_count_kernel,
     .doc = "How many bits are set.", .examples = {{"bitmap_count(X'FF01')", "9"}}},
};

FUNCTION_FAMILY(bitwise, "Bits", functions);
