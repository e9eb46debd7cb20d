/* Functions of real numbers, and of integers written in other bases. */
#include <math.h>

#include "eval/kernel.h"
#include "func/row_kernel.h"

/* The C library's DOUBLE version is often a digit off. */
static double cube_root(double x) {
    return (double)cbrtl(x);
}

static double cot(double x) {
    return 1 / tan(x);
}

static double sec(double x) {
    return 1 / cos(x);
}

static double csc(double x) {
    return 1 / sin(x);
}

static double degrees(double x) {
    return x * (180 / M_PI);
}

static double radians(double x) {
    return x * (M_PI / 180);
}

static double signum(double x) {
    return x == 0 || isnan(x) ? x : copysign(1, x);
}

/* As Spark defines them, which can differ from the C library's in the last digit. */
static double log_two(double x) {
    return log(x) / M_LN2;
}

static double area_sine(double x) {
    return isinf(x) || fabs(x) > 0x1p500 ? asinh(x) : copysign(log(fabs(x) + sqrt(x * x + 1)), x);
}

static double area_cosine(double x) {
    return x > 0x1p500 || x < 1 ? acosh(x) : log(x + sqrt(x * x - 1));
}

static double area_tangent(double x) {
    return 0.5 * (log1p(x) - log1p(-x));
}

/* Java has NaN for 1 to an infinite or NaN power. */
static double power(double base, double exponent) {
    return fabs(base) == 1 && !isfinite(exponent) ? NAN : exponent == 2 ? base * base : pow(base, exponent);
}

static double angle(double y, double x) {
    return atan2(y + 0.0, x + 0.0);
}

static double logarithm(double base, double x) {
    return log(x) / log(base);
}

static ALWAYS_INLINE Vector *map_doubles(const Call *call, double (*apply)(double)) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    const double *values = call->args[0]->values;
    double *restrict out = result->values;
    for (size_t i = 0, count = call->count; i < count; i++) out[i] = apply(values[i]);
    return result;
}

static ALWAYS_INLINE Vector *map_pairs(const Call *call, double (*apply)(double, double)) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    const double *first = call->args[0]->values, *second = call->args[1]->values;
    for (uint32_t i = 0; i < call->count; i++) ((double *)result->values)[i] = apply(first[i], second[i]);
    return result;
}

/* A logarithm is NULL where an argument is at or below the variant. */
static const Vector *within_domain(const Call *call, Vector *result) {
    double bound = call_variant(call);
    for (uint32_t arg = 0; arg < call->arg_count; arg++)
        for (uint32_t i = 0; i < call->count; i++)
            if (((const double *)call->args[arg]->values)[i] <= bound) vector_set_null(call->arena, result, i);
    return result;
}

#define MATH_KERNEL(name, result)                                                                                      \
    static const Vector *name##_kernel(const Call *call) {                                                             \
        return result;                                                                                                 \
    }
#define REAL_KERNEL(name) MATH_KERNEL(name, map_doubles(call, name))
#define LOG_KERNEL(name) MATH_KERNEL(name, within_domain(call, map_doubles(call, name)))

REAL_KERNEL(sqrt)
REAL_KERNEL(cube_root)
REAL_KERNEL(exp)
REAL_KERNEL(expm1)
REAL_KERNEL(sin)
REAL_KERNEL(cos)
REAL_KERNEL(tan)
REAL_KERNEL(cot)
REAL_KERNEL(sec)
REAL_KERNEL(csc)
REAL_KERNEL(asin)
REAL_KERNEL(acos)
REAL_KERNEL(atan)
REAL_KERNEL(sinh)
REAL_KERNEL(cosh)
REAL_KERNEL(tanh)
REAL_KERNEL(area_sine)
REAL_KERNEL(area_cosine)
REAL_KERNEL(area_tangent)
REAL_KERNEL(degrees)
REAL_KERNEL(radians)
REAL_KERNEL(rint)
REAL_KERNEL(signum)
LOG_KERNEL(log)
LOG_KERNEL(log10)
LOG_KERNEL(log_two)
LOG_KERNEL(log1p)
MATH_KERNEL(power, map_pairs(call, power))
MATH_KERNEL(angle, map_pairs(call, angle))
MATH_KERNEL(hypot, map_pairs(call, hypot))
MATH_KERNEL(logarithm, within_domain(call, call->arg_count == 1 ? map_doubles(call, log) : map_pairs(call, logarithm)))

static const Expr *resolve_constant(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 0, 0);
    return expr_double(query->arena, type_of(TYPE_DOUBLE), function->variant ? M_PI : M_E);
}

static const Expr *resolve_signum(Query *query, const Function *function, ExprList args) {
    TypeId id = args.count == 1 ? args.items[0]->type->id : TYPE_NULL;
    if (id == TYPE_YEAR_MONTH || id == TYPE_DAY_TIME) {
        const Type *amount = type_decimal(query->arena, DECIMAL_LONG_PRECISION + 1, 6);
        args = EXPRS(query->arena, func_cast(query, args.items[0], amount, MODE_ANSI));
    }
    return func_apply_signature(query, function, args);
}

static bool factorial_row(const Call *call, uint32_t row, void *out) {
    enum { LARGEST_THAT_FITS = 20 };
    int32_t n = arg_int(call, 0, row);
    if (n < 0 || n > LARGEST_THAT_FITS) return false;
    int64_t product = 1;
    for (; n > 1; n--) product *= n;
    *(int64_t *)out = product;
    return true;
}
ROW_KERNEL(factorial)

static double arg_amount(const Call *call, uint32_t arg, uint32_t row) {
    const Vector *vector = call->args[arg];
    return type_is_floating(vector->type) ? vector_double_at(vector, row) : (double)vector_int_at(vector, row);
}

static bool width_bucket_row(const Call *call, uint32_t row, void *out) {
    double value = arg_amount(call, 0, row), from = arg_amount(call, 1, row), to = arg_amount(call, 2, row);
    int64_t buckets = arg_long(call, 3, row), *bucket = out;
    if (buckets <= 0 || buckets == INT64_MAX || isnan(value) || from == to || !isfinite(from) || !isfinite(to))
        return false;
    if (from < to ? value < from : value > from)
        *bucket = 0;
    else if (from < to ? value >= to : value <= to)
        *bucket = buckets + 1;
    else
        *bucket = MIN(saturate_double((double)buckets * fabs(value - from) / fabs(to - from), 8), buckets) + 1;
    return true;
}
ROW_KERNEL(width_bucket)

static void write_in_base(Buffer *out, uint64_t value, uint32_t base) {
    char digits[64], *first = digits + sizeof digits;
    do *--first = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[value % base];
    while (value /= base);
    buffer_append(out, first, (size_t)(digits + sizeof digits - first));
}

static bool bin_row(const Call *call, uint32_t row, Buffer *out) {
    write_in_base(out, (uint64_t)arg_long(call, 0, row), 2);
    return true;
}
TEXT_KERNEL(bin)

static uint32_t digit_value(char byte) {
    if (byte >= '0' && byte <= '9') return (uint32_t)(byte - '0');
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z' ? (uint32_t)((byte | 0x20) - 'a' + 10) : UINT32_MAX;
}

static bool conv_row(const Call *call, uint32_t row, Buffer *out) {
    enum { LARGEST_BASE = 36 };
    const String *text = arg_string(call, 0, row);
    const char *next = string_bytes(text), *end = next + text->length;
    int64_t from = arg_int(call, 1, row), to = arg_int(call, 2, row), base = to < 0 ? -to : to;
    while (next < end && *next == ' ') next++;
    if (next == end || from < 2 || from > LARGEST_BASE || base < 2 || base > LARGEST_BASE) return false;
    bool negative = *next == '-', overflow = false;
    uint64_t value = 0;
    for (next += negative; next < end && digit_value(*next) < from && !overflow; next++)
        overflow =
            __builtin_mul_overflow(value, from, &value) || __builtin_add_overflow(value, digit_value(*next), &value);
    if (overflow) {
        call_reject(call, "ARITHMETIC_OVERFLOW", "The number given to `conv` does not fit 64 bits.");
        value = UINT64_MAX;
    }
    if (negative && to > 0) value = (int64_t)value < 0 ? UINT64_MAX : -value;
    if (to < 0 && (negative || (int64_t)value < 0)) buffer_putc(out, '-');
    write_in_base(out, to < 0 && (int64_t)value < 0 ? -value : value, (uint32_t)base);
    return true;
}
TEXT_KERNEL(conv)

#define REAL(name, body) name, NULL, "(x DOUBLE) -> DOUBLE", FUNC_SAFE | FUNC_NULLABLE, .kernel = body##_kernel

static const Function functions[] = {
    {REAL("sqrt", sqrt), .doc = "The square root.", .examples = {{"sqrt(9)", "3.0"}, {"sqrt(-1)", "NaN"}}},
    {REAL("cbrt", cube_root), .doc = "The cube root.", .examples = {{"cbrt(-8)", "-2.0"}}},
    {REAL("exp", exp), .doc = "e to the power of x.", .examples = {{"exp(0)", "1.0"}}},
    {REAL("expm1", expm1), .doc = "exp(x) - 1, exact near 0.", .examples = {{"expm1(0)", "0.0"}}},
    {REAL("ln", log), .doc = "The natural logarithm. NULL unless x is positive.",
     .examples = {{"ln(1)", "0.0"}, {"ln(0)", "NULL"}}},
    {REAL("log10", log10), .doc = "The logarithm to base 10. NULL unless x is positive.",
     .examples = {{"log10(1000)", "3.0"}}},
    {REAL("log2", log_two), .doc = "The logarithm to base 2. NULL unless x is positive.",
     .examples = {{"log2(4)", "2.0"}}},
    {REAL("log1p", log1p), .variant = -1, .doc = "ln(1 + x), exact near 0.", .examples = {{"log1p(-1)", "NULL"}}},
    {"log", NULL, "(x DOUBLE) -> DOUBLE | (base DOUBLE, x DOUBLE) -> DOUBLE", FUNC_SAFE | FUNC_NULLABLE,
     .kernel = logarithm_kernel, .doc = "The logarithm, to base e unless one is given. NULL unless both are positive.",
     .examples = {{"log(10, 100)", "2.0"}}},
    {"power", "pow", "(base DOUBLE, exponent DOUBLE) -> DOUBLE", FUNC_SAFE, .kernel = power_kernel,
     .doc = "The base raised to the exponent.", .examples = {{"power(2, 10)", "1024.0"}}},
    {REAL("sin", sin), .doc = "The sine of an angle in radians.", .examples = {{"sin(0)", "0.0"}}},
    {REAL("cos", cos), .doc = "The cosine of an angle in radians.", .examples = {{"cos(0)", "1.0"}}},
    {REAL("tan", tan), .doc = "The tangent of an angle in radians.", .examples = {{"tan(0)", "0.0"}}},
    {REAL("cot", cot), .doc = "1 / tan(x).", .examples = {{"cot(0)", "Infinity"}}},
    {REAL("sec", sec), .doc = "1 / cos(x).", .examples = {{"sec(0)", "1.0"}}},
    {REAL("csc", csc), .doc = "1 / sin(x).", .examples = {{"csc(pi() / 2)", "1.0"}}},
    {REAL("asin", asin), .doc = "The inverse sine, in radians.", .examples = {{"asin(2)", "NaN"}}},
    {REAL("acos", acos), .doc = "The inverse cosine, in radians.", .examples = {{"acos(1)", "0.0"}}},
    {REAL("atan", atan), .doc = "The inverse tangent, in radians.", .examples = {{"atan(0)", "0.0"}}},
    {"atan2", NULL, "(y DOUBLE, x DOUBLE) -> DOUBLE", FUNC_SAFE, .kernel = angle_kernel,
     .doc = "The angle of the point (x, y), in radians.", .examples = {{"atan2(0, -1)", "3.141592653589793"}}},
    {REAL("sinh", sinh), .doc = "The hyperbolic sine.", .examples = {{"sinh(0)", "0.0"}}},
    {REAL("cosh", cosh), .doc = "The hyperbolic cosine.", .examples = {{"cosh(0)", "1.0"}}},
    {REAL("tanh", tanh), .doc = "The hyperbolic tangent.", .examples = {{"tanh(100)", "1.0"}}},
    {REAL("asinh", area_sine), .doc = "The inverse hyperbolic sine.", .examples = {{"asinh(0)", "0.0"}}},
    {REAL("acosh", area_cosine), .doc = "The inverse hyperbolic cosine.", .examples = {{"acosh(1)", "0.0"}}},
    {REAL("atanh", area_tangent), .doc = "The inverse hyperbolic tangent.", .examples = {{"atanh(1)", "Infinity"}}},
    {"hypot", NULL, "(a DOUBLE, b DOUBLE) -> DOUBLE", FUNC_SAFE, .kernel = hypot_kernel,
     .doc = "sqrt(a * a + b * b), without overflow on the way.", .examples = {{"hypot(3, 4)", "5.0"}}},
    {REAL("degrees", degrees), .doc = "Radians as degrees.", .examples = {{"degrees(pi())", "180.0"}}},
    {REAL("radians", radians), .doc = "Degrees as radians.", .examples = {{"radians(180)", "3.141592653589793"}}},
    {REAL("rint", rint), .doc = "The nearest whole number; a half goes to the even one.",
     .examples = {{"rint(2.5)", "2.0"}}},
    {"signum", "sign", "(x DOUBLE) -> DOUBLE", FUNC_SAFE | FUNC_NULLABLE, .resolve = resolve_signum,
     .kernel = signum_kernel, .doc = "-1.0, 0.0 or 1.0, by the sign of a number or an interval.",
     .examples = {{"signum(-40)", "-1.0"}}},
    {"e", NULL, "() -> DOUBLE", .resolve = resolve_constant, .doc = "Euler's number.",
     .examples = {{"e()", "2.718281828459045"}}},
    {"pi", NULL, "() -> DOUBLE", .variant = 1, .resolve = resolve_constant,
     .doc = "The ratio of a circle to its diameter.", .examples = {{"pi()", "3.141592653589793"}}},
    {"factorial", NULL, "(n INT) -> BIGINT", FUNC_SAFE | FUNC_NULLABLE, .kernel = factorial_kernel,
     .doc = "The product of 1 to n. NULL unless n is from 0 to 20.", .examples = {{"factorial(5)", "120"}}},
    {"width_bucket", NULL,
     "(x DOUBLE, from DOUBLE, to DOUBLE, buckets BIGINT) -> BIGINT | "
     "(x INTERVAL YEAR TO MONTH, from INTERVAL YEAR TO MONTH, to INTERVAL YEAR TO MONTH, buckets BIGINT) -> BIGINT | "
     "(x INTERVAL DAY TO SECOND, from INTERVAL DAY TO SECOND, to INTERVAL DAY TO SECOND, buckets BIGINT) -> BIGINT",
     FUNC_SAFE | FUNC_NULLABLE, .kernel = width_bucket_kernel,
     .doc = "Which of so many equal buckets holds x, from 1. 0 before the first, and one more after the last.",
     .examples = {{"width_bucket(5.5, 0, 10, 5)", "3"}}},
    {"bin", NULL, "(n BIGINT) -> STRING", FUNC_SAFE, .kernel = bin_kernel,
     .doc = "The number in binary, as two's complement.", .examples = {{"bin(13)", "1101"}}},
    {"conv", NULL, "(digits STRING, from INT, to INT) -> STRING", FUNC_PARTIAL, .kernel = conv_kernel,
     .doc = "Rewrites a number from one base in another, as unsigned 64 bits unless the new base is negative.",
     .examples = {{"conv('ff', 16, 2)", "11111111"}, {"conv('-10', 16, -10)", "-16"}}},
};

FUNCTION_FAMILY(math, "Mathematics", functions);
