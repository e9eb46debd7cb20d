/* The operators on dates, timestamps and intervals, and the functions that add and subtract days and months. */
#include "func/time_arithmetic.h"

#include <math.h>

#include "base/cpu.h"
#include "func/coercion.h"
#include "func/time_kernel.h"
#include "types/decimal.h"

/* Any interval as its three parts. Whole days of a day-time interval count on the wall clock. */
static CalendarInterval arg_interval(const Call *call, uint32_t arg, uint32_t row) {
    if (arg_type(call, arg) == TYPE_YEAR_MONTH) return (CalendarInterval){arg_int(call, arg, row)};
    if (arg_type(call, arg) == TYPE_INTERVAL) return ((const CalendarInterval *)call->args[arg]->values)[row];
    int64_t micros = arg_long(call, arg, row);
    return (CalendarInterval){0, (int32_t)(micros / MICROS_PER_DAY), micros % MICROS_PER_DAY};
}

static bool store_interval(const Call *call, int128_t months, int128_t days, int128_t micros, void *out) {
    CalendarInterval value = {(int32_t)months, (int32_t)days, (int64_t)micros};
    *(CalendarInterval *)out = value;
    return check_time_range(call, value.months == months && value.days == days && value.micros == micros);
}

/* Kernels. For those that add or subtract, the variant is the sign of the second argument. */

static bool add_days_row(const Call *call, uint32_t row, void *out) {
    return store_time(call, arg_int(call, 0, row) + (int64_t)call_variant(call) * arg_int(call, 1, row), out);
}

static ALWAYS_INLINE bool add_days_loop(int32_t *restrict out, const int32_t *a, const int32_t *b, int64_t sign,
                                        uint32_t count) {
    int64_t lost = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t sum = a[i] + sign * b[i];
        out[i] = (int32_t)sum;
        lost |= sum ^ (int32_t)sum;
    }
    return !lost;
}
SIMD_KERNEL(bool, add_days, (int32_t * out, const int32_t *a, const int32_t *b, int64_t sign, uint32_t count),
            (out, a, b, sign, count))

static const Vector *add_days_kernel(const Call *call) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    if (add_days(result->values, call->args[0]->values, call->args[1]->values, call_variant(call), call->count))
        return result;
    return call_each_row(call, add_days_row);
}

static bool add_months_row(const Call *call, uint32_t row, void *out) {
    return store_time(call, date_add_months(arg_int(call, 0, row), arg_int(call, 1, row)), out);
}
ROW_KERNEL(add_months)

static bool add_to_date(const Call *call, int32_t date, CalendarInterval step, void *out) {
    if (step.micros == 0)
        return store_time(call, (step.months ? date_add_months(date, step.months) : date) + (int64_t)step.days, out);
    if (call->expr->mode != MODE_LEGACY)
        return call_reject(call, "INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION",
                           "An interval with hours, minutes or seconds cannot be added to a DATE.");
    const TimeZone *zone = call->query->settings->time_zone;
    int64_t micros;
    return check_time_range(call, timestamp_make(zone, date, 0, &micros) &&
                                      timestamp_add(zone, step.months, step.days, step.micros, &micros)) &&
           store_time(call, micros_to_days(time_zone_to_local(zone, micros)), out);
}

static bool time_add_row(const Call *call, uint32_t row, void *out) {
    CalendarInterval step = arg_interval(call, 1, row);
    int128_t sign = call_variant(call);
    if (sign < 0 && !store_interval(call, sign * step.months, sign * step.days, sign * step.micros, &step))
        return false;
    if (arg_type(call, 0) == TYPE_DATE) return add_to_date(call, arg_int(call, 0, row), step, out);
    const TimeZone *zone = call_zone(call, call->expr->type);
    *(int64_t *)out = arg_long(call, 0, row);
    return check_time_range(call, timestamp_add(zone, step.months, step.days, step.micros, out));
}

static bool shift_row(const Call *call, uint32_t row, void *out) {
    return store_time(call, arg_long(call, 0, row) + (int128_t)call_variant(call) * arg_long(call, 1, row), out);
}

static const Vector *time_add_kernel(const Call *call) {
    bool is_plain_sum = arg_type(call, 0) != TYPE_DATE && arg_type(call, 1) == TYPE_DAY_TIME &&
                        time_zone_is_fixed(call_zone(call, call->expr->type));
    return is_plain_sum ? call_each_row(call, shift_row) : call_each_row(call, time_add_row);
}

static bool time_difference_row(const Call *call, uint32_t row, void *out) {
    if (arg_type(call, 0) == TYPE_DATE)
        return store_time(call, ((int128_t)arg_int(call, 0, row) - arg_int(call, 1, row)) * MICROS_PER_DAY, out);
    return store_time(call, (int128_t)arg_local(call, 0, row) - arg_local(call, 1, row), out);
}
ROW_KERNEL(time_difference)

static bool interval_add_row(const Call *call, uint32_t row, void *out) {
    int128_t sign = call_variant(call);
    if (arg_type(call, 0) != TYPE_INTERVAL)
        return store_time(call, vector_int_at(call->args[0], row) + sign * vector_int_at(call->args[1], row), out);
    CalendarInterval a = arg_interval(call, 0, row), b = arg_interval(call, 1, row);
    return store_interval(call, a.months + sign * b.months, a.days + sign * b.days, a.micros + sign * b.micros, out);
}
ROW_KERNEL(interval_add)

/* The variant is 1 for abs. */
static bool interval_negate_row(const Call *call, uint32_t row, void *out) {
    if (arg_type(call, 0) == TYPE_INTERVAL) {
        CalendarInterval a = arg_interval(call, 0, row);
        return store_interval(call, -(int128_t)a.months, -(int128_t)a.days, -(int128_t)a.micros, out);
    }
    int128_t value = vector_int_at(call->args[0], row);
    return store_time(call, call_variant(call) && value > 0 ? value : -value, out);
}
ROW_KERNEL(interval_negate)

/* NaN and the like become a value that no interval holds. */
static int128_t whole_part(double value) {
    return fabs(value) < 1e30 ? (int128_t)value : (int128_t)1 << 100;
}

static bool scale_calendar_interval(const Call *call, CalendarInterval a, double by, bool divides, void *out) {
    double months = divides ? a.months / by : a.months * by, days = divides ? a.days / by : a.days * by;
    double micros = (divides ? (double)a.micros / by : (double)a.micros * by) + MICROS_PER_DAY * (days - trunc(days));
    return store_interval(call, whole_part(months), whole_part(days), whole_part(floor(micros + 0.5)), out);
}

/* The variant is 1 to divide. Results are rounded half up. */
static bool interval_scale_row(const Call *call, uint32_t row, void *out) {
    const Vector *number = call->args[1];
    bool divides = call_variant(call), is_double = number->type->id == TYPE_DOUBLE;
    double real = is_double ? vector_double_at(number, row) : 0;
    int128_t exact = is_double ? 0 : vector_decimal_at(number, row), result;
    if (divides && real == 0 && exact == 0) {
        if (call->expr->mode == MODE_TRY || (call->expr->mode == MODE_LEGACY && arg_type(call, 0) == TYPE_INTERVAL))
            return false;
        error_raise("INTERVAL_DIVIDED_BY_ZERO", "An interval was divided by zero. Use `try_divide` to get NULL.");
    }
    if (arg_type(call, 0) == TYPE_INTERVAL)
        return scale_calendar_interval(call, arg_interval(call, 0, row), real, divides, out);
    int64_t value = vector_int_at(call->args[0], row);
    if (is_double)
        return store_time(call, whole_part(round(divides ? (double)value / real : (double)value * real)), out);
    int32_t scale = number->type->id == TYPE_DECIMAL ? number->type->scale : 0;
    bool fits = divides ? decimal_divide(int256_from(value), scale, exact, DECIMAL_MAX_PRECISION, &result)
                        : decimal_divide(int256_multiply(value, exact), -scale, 1, DECIMAL_MAX_PRECISION, &result);
    return check_time_range(call, fits) && store_time(call, result, out);
}
ROW_KERNEL(interval_scale)

/* Resolving. Each rule returns NULL if it does not apply. */

static bool is_timestamp(const Expr *expr) {
    return expr->type->id == TYPE_TIMESTAMP || expr->type->id == TYPE_TIMESTAMP_NTZ;
}

static bool is_interval(const Expr *expr) {
    return expr->type->id >= TYPE_YEAR_MONTH && expr->type->id <= TYPE_INTERVAL;
}

/* A string or a bare NULL, which takes the type that its place asks for. */
static bool is_untyped(const Expr *expr) {
    return expr->type->id == TYPE_STRING || expr->type->id == TYPE_NULL;
}

static bool is_moment(const Expr *expr) {
    return expr->type->id == TYPE_DATE || is_timestamp(expr) || is_untyped(expr);
}

static const Expr *cast_to(Query *query, const Expr *expr, TypeId id) {
    return expr->type->id == id ? expr : func_cast(query, expr, type_of(id), func_mode(query));
}

static Expr *binary(Query *query, const char *name, const Type *type, const Expr *left, const Expr *right) {
    return func_node(query, func_find(name), type, EXPRS(query->arena, left, right));
}

static const Expr *add_intervals(Query *query, bool adds, const Expr *left, const Expr *right) {
    if (left->type->id == TYPE_NULL && right->type->id != TYPE_INTERVAL) left = expr_null(query->arena, right->type);
    if (right->type->id == TYPE_NULL && left->type->id != TYPE_INTERVAL) right = expr_null(query->arena, left->type);
    if (!is_interval(left) || left->type->id != right->type->id) return NULL;
    const Type *type = left->type;
    if (type->id != TYPE_INTERVAL)
        type = type_interval(query->arena, MIN(type->first_unit, right->type->first_unit),
                             MAX(type->last_unit, right->type->last_unit));
    return binary(query, adds ? "interval_add" : "interval_subtract", type, left, right);
}

static const Expr *add_interval(Query *query, bool adds, const Expr *moment, const Expr *step) {
    if (!is_moment(moment) || !is_interval(step) || (is_untyped(moment) && step->type->id == TYPE_YEAR_MONTH))
        return NULL;
    bool has_time = step->type->id == TYPE_DAY_TIME && step->type->last_unit != UNIT_DAY;
    bool widens = is_untyped(moment) || (moment->type->id == TYPE_DATE && has_time);
    const Expr *start = widens ? cast_to(query, moment, TYPE_TIMESTAMP) : moment;
    const Expr *sum = binary(query, adds ? "time_add" : "time_subtract", start->type, start, step);
    return moment->type->id == TYPE_STRING ? cast_to(query, sum, TYPE_STRING) : sum;
}

static const Expr *add_day_count(Query *query, bool adds, const Expr *date, const Expr *days) {
    TypeId id = days->type->id;
    if (date->type->id != TYPE_DATE || (id != TYPE_NULL && (id < TYPE_BYTE || id > TYPE_INT))) return NULL;
    return binary(query, adds ? "date_add" : "date_sub", date->type, date, cast_to(query, days, TYPE_INT));
}

static const Expr *subtract_moments(Query *query, const Expr *left, const Expr *right) {
    if (!is_moment(left) || !is_moment(right)) return NULL;
    TypeId id = TYPE_DATE;
    if (is_timestamp(left) || is_timestamp(right))
        id =
            left->type->id == TYPE_TIMESTAMP || right->type->id == TYPE_TIMESTAMP ? TYPE_TIMESTAMP : TYPE_TIMESTAMP_NTZ;
    const Type *type = type_interval(query->arena, UNIT_DAY, id == TYPE_DATE ? UNIT_DAY : UNIT_SECOND);
    return binary(query, "time_difference", type, cast_to(query, left, id), cast_to(query, right, id));
}

static const Expr *scale_interval(Query *query, bool divides, const Expr *interval, const Expr *number) {
    if (!is_interval(interval) || !(type_is_numeric(number->type) || is_untyped(number))) return NULL;
    if (interval->type->id == TYPE_INTERVAL || is_untyped(number) || number->type->id == TYPE_FLOAT)
        number = cast_to(query, number, TYPE_DOUBLE);
    return binary(query, divides ? "interval_divide" : "interval_multiply", type_of(interval->type->id), interval,
                  number);
}

static const Expr *resolve_operator(Query *query, char op, const Expr *left, const Expr *right) {
    if (op == '*' && !is_interval(left)) return scale_interval(query, false, right, left);
    if (op == '*' || op == '/') return scale_interval(query, op == '/', left, right);
    bool adds = op == '+';
    const Expr *result = is_interval(left) || is_interval(right) ? add_intervals(query, adds, left, right) : NULL;
    if (!result) result = add_interval(query, adds, left, right);
    if (!result && (adds || !is_untyped(right))) result = add_day_count(query, adds, left, right);
    if (!result && adds) result = add_interval(query, true, right, left);
    if (!result) result = adds ? add_day_count(query, true, right, left) : subtract_moments(query, left, right);
    return result;
}

const Expr *func_time_arithmetic(Query *query, char op, ExprList args) {
    const Expr *left = args.items[0];
    if (args.count == 1) {
        if (!is_interval(left) || (op == 'a' && left->type->id == TYPE_INTERVAL))
            func_wrong_type(query, op == 'a' ? "abs" : "negative", args, 0, "NUMERIC or INTERVAL");
        return func_node(query, func_find(op == 'a' ? "interval_abs" : "interval_negate"), left->type, args);
    }
    const Expr *right = args.items[1], *result = resolve_operator(query, op, left, right);
    if (result) return result;
    error_raise(type_equal(left->type, right->type) && left->type->id != TYPE_DATE && !is_interval(left)
                    ? "DATATYPE_MISMATCH.BINARY_OP_WRONG_TYPE"
                    : "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                "The operator %c does not take the types \"%s\" and \"%s\".", op, type_sql(query->arena, left->type),
                type_sql(query->arena, right->type));
}

/* With a unit first, dateadd and datediff are the functions on timestamps. */
static const Expr *resolve_days(Query *query, const Function *function, ExprList args) {
    if (args.count == 3) return func_call(query, function->variant > 0 ? "timestampadd" : "timestampdiff", args);
    return func_apply_signature(query, function, args);
}

enum { INTERNAL = FUNC_NULL_PROPAGATES | FUNC_INTERNAL };

static const Function functions[] = {
    {.name = "date_add",
     .aliases = "dateadd",
     .signature = "(start DATE, days INT) -> DATE",
     .variant = 1,
     .flags = FUNC_NULL_PROPAGATES,
     .resolve = resolve_days,
     .kernel = add_days_kernel,
     .doc = "The date that many days after start.",
     .examples = {{"date_add(DATE'2024-02-27', 3)", "2024-03-01"}}},
    {.name = "date_sub",
     .signature = "(start DATE, days INT) -> DATE",
     .variant = -1,
     .flags = FUNC_NULL_PROPAGATES,
     .kernel = add_days_kernel,
     .doc = "The date that many days before start.",
     .examples = {{"date_sub(DATE'2024-01-02', 2)", "2023-12-31"}}},
    {.name = "datediff",
     .aliases = "date_diff",
     .signature = "(end DATE, start DATE) -> INT",
     .variant = -1,
     .flags = FUNC_NULL_PROPAGATES,
     .resolve = resolve_days,
     .kernel = add_days_kernel,
     .doc = "The number of days from start to end.",
     .examples = {{"datediff('2024-03-01', '2024-02-01')", "29"}}},
    {.name = "add_months",
     .signature = "(start DATE, months INT) -> DATE",
     .flags = FUNC_NULL_PROPAGATES,
     .kernel = add_months_kernel,
     .doc = "The same day that many months later, or that month's last day if it is shorter.",
     .examples = {{"add_months('2023-01-31', 1)", "2023-02-28"}}},
    {.name = "time_add", .flags = INTERNAL, .variant = 1, .kernel = time_add_kernel},
    {.name = "time_subtract", .flags = INTERNAL, .variant = -1, .kernel = time_add_kernel},
    {.name = "time_difference", .flags = INTERNAL, .kernel = time_difference_kernel},
    {.name = "interval_add", .flags = INTERNAL, .variant = 1, .kernel = interval_add_kernel},
    {.name = "interval_subtract", .flags = INTERNAL, .variant = -1, .kernel = interval_add_kernel},
    {.name = "interval_negate", .flags = INTERNAL, .kernel = interval_negate_kernel},
    {.name = "interval_abs", .flags = INTERNAL, .variant = 1, .kernel = interval_negate_kernel},
    {.name = "interval_multiply", .flags = INTERNAL, .kernel = interval_scale_kernel},
    {.name = "interval_divide", .flags = INTERNAL | FUNC_NULLABLE, .variant = 1, .kernel = interval_scale_kernel},
};
FUNCTION_FAMILY(time_arithmetic, "Dates and times", functions);
