/* Dates, timestamps and intervals made from numbers, from the clock, and from times in other zones. */
#include <math.h>

#include "func/time_kernel.h"
#include "types/decimal.h"

static const void *find_zone(Arena *arena, const Call *call, Text name) {
    return time_zone_find(name.bytes, name.length);
}

static const TimeZone *arg_zone(const Call *call, uint32_t arg, uint32_t row) {
    Text name = arg_text(call, arg, row);
    const TimeZone *zone =
        arg < COMPILED_MAX_ARGS ? arg_compiled(call, arg, row, find_zone) : find_zone(NULL, call, name);
    if (zone) return zone;
    error_raise("INVALID_TIMEZONE",
                "'%s' is not a time zone. Give a region such as Europe/Paris, or an offset such as +01:00.",
                text_excerpt(call->arena, name));
}

static bool current_time_row(const Call *call, uint32_t row, void *out) {
    int64_t now = call->query->start_micros, local = time_zone_to_local(call->query->settings->time_zone, now);
    TypeId id = call->expr->type->id;
    return store_time(call, id == TYPE_TIMESTAMP ? now : id == TYPE_DATE ? micros_to_days(local) : local, out);
}
ROW_KERNEL(current_time)

static bool current_timezone_row(const Call *call, uint32_t row, Buffer *out) {
    buffer_puts(out, time_zone_name(call->query->settings->time_zone));
    return true;
}
TEXT_KERNEL(current_timezone)

static bool arg_civil_date(const Call *call, uint32_t row, int32_t *days) {
    CivilDate date = {arg_int(call, 0, row), arg_int(call, 1, row), arg_int(call, 2, row)};
    return date_make(date, days) ||
           call_reject(call, "DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION",
                       "There is no day %d in month %d of the year %d.", date.day, date.month, date.year);
}

static bool make_date_row(const Call *call, uint32_t row, void *out) {
    return arg_civil_date(call, row, out);
}
ROW_KERNEL(make_date)

/* Second 60 is the start of the next minute. */
static bool make_timestamp_row(const Call *call, uint32_t row, void *out) {
    int32_t days, hour = arg_int(call, 3, row), minute = arg_int(call, 4, row);
    int64_t micros = arg_long(call, 5, row);
    if (!arg_civil_date(call, row, &days)) return false;
    if (micros > MICROS_PER_MINUTE && micros < MICROS_PER_MINUTE + MICROS_PER_SECOND)
        return call_reject(call, "INVALID_FRACTION_OF_SECOND", "Second 60 cannot have a fraction.");
    if (hour < 0 || hour > 23 || minute < 0 || minute > 59 || micros < 0 || micros > MICROS_PER_MINUTE)
        return call_reject(call, "DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION", "%d:%02d:%09.6f is not a time of day.",
                           hour, minute, (double)micros / 1e6);
    const TimeZone *zone = call->arg_count > 6 ? arg_zone(call, 6, row) : call_zone(call, call->expr->type);

    return check_time_range(
        call, timestamp_make(zone, days, hour * MICROS_PER_HOUR + minute * MICROS_PER_MINUTE + micros, out));
}
ROW_KERNEL(make_timestamp)

/* Hours, minutes and seconds from `first` on. */
static int128_t arg_clock_micros(const Call *call, uint32_t first, uint32_t row) {
    return (int128_t)arg_int(call, first, row) * MICROS_PER_HOUR + arg_int(call, first + 1, row) * MICROS_PER_MINUTE +
           arg_long(call, first + 2, row);
}

static bool make_interval_row(const Call *call, uint32_t row, void *out) {
    CalendarInterval *value = out;
    if (!__builtin_add_overflow(arg_int(call, 0, row) * INT64_C(12), arg_int(call, 1, row), &value->months) &&
        !__builtin_add_overflow(arg_int(call, 2, row) * INT64_C(7), arg_int(call, 3, row), &value->days) &&
        micros_narrow(arg_clock_micros(call, 4, row), &value->micros))
        return true;
    return call_reject(call, "ARITHMETIC_OVERFLOW", "The interval is too long. Use `try_make_interval` to get NULL.");
}
ROW_KERNEL(make_interval)

static bool make_dt_interval_row(const Call *call, uint32_t row, void *out) {
    return store_time(call, (int128_t)arg_int(call, 0, row) * MICROS_PER_DAY + arg_clock_micros(call, 1, row), out);
}
ROW_KERNEL(make_dt_interval)

static bool make_ym_interval_row(const Call *call, uint32_t row, void *out) {
    return store_time(call, arg_int(call, 0, row) * INT64_C(12) + arg_int(call, 1, row), out);
}
ROW_KERNEL(make_ym_interval)

/* The same bits under another type. */
static const Vector *retype_kernel(const Call *call) {
    return vector_wrap(call->arena, call->expr->type, call->count, call->args[0]->values, NULL);
}

static bool unix_seconds_row(const Call *call, uint32_t row, void *out) {
    *(int64_t *)out = floor_divide(arg_long(call, 0, row), MICROS_PER_SECOND);
    return true;
}
ROW_KERNEL(unix_seconds)

static bool unix_millis_row(const Call *call, uint32_t row, void *out) {
    *(int64_t *)out = floor_divide(arg_long(call, 0, row), 1000);
    return true;
}
ROW_KERNEL(unix_millis)

/* The variant is the microseconds in one unit. */
static bool from_count_row(const Call *call, uint32_t row, void *out) {
    const Vector *count = call->args[0];
    if (type_is_integral(count->type))
        return store_time(call, (int128_t)vector_int_at(count, row) * call_variant(call), out);
    if (type_is_floating(count->type)) {
        double micros = vector_double_at(count, row) * MICROS_PER_SECOND;
        return isfinite(vector_double_at(count, row)) && check_time_range(call, fabs(micros) < 0x1p63) &&
               store_time(call, (int64_t)micros, out);
    }
    int128_t unscaled = vector_decimal_at(count, row), micros;
    int32_t scale = count->type->scale;
    if (scale > 6 && unscaled % decimal_powers[scale - 6] != 0)
        error_raise("DATETIME_OVERFLOW", "A TIMESTAMP cannot hold a fraction of a microsecond.");
    return check_time_range(call, decimal_rescale(unscaled, 6 - scale, DECIMAL_MAX_PRECISION, &micros)) &&
           store_time(call, micros, out);
}
ROW_KERNEL(from_count)

static bool from_utc_row(const Call *call, uint32_t row, void *out) {
    *(int64_t *)out = time_zone_to_local(arg_zone(call, 1, row), arg_long(call, 0, row));
    return true;
}
ROW_KERNEL(from_utc)

static bool to_utc_row(const Call *call, uint32_t row, void *out) {
    *(int64_t *)out = time_zone_to_utc(arg_zone(call, 1, row), arg_long(call, 0, row));
    return true;
}
ROW_KERNEL(to_utc)

static bool convert_timezone_row(const Call *call, uint32_t row, void *out) {
    uint32_t last = call->arg_count - 1;
    const TimeZone *source = last == 2 ? arg_zone(call, 0, row) : call->query->settings->time_zone;
    *(int64_t *)out =
        time_zone_to_local(arg_zone(call, last - 1, row), time_zone_to_utc(source, arg_long(call, last, row)));
    return true;
}
ROW_KERNEL(convert_timezone)

/* A lone DATE stands for its midnight. */
static const Expr *resolve_make_timestamp(Query *query, const Function *function, ExprList args) {
    if (args.count != 1) return func_apply_signature(query, function, args);
    const Expr *date = func_argument_as(query, function, args, 0, type_of(TYPE_DATE));
    return func_cast(query, date, type_of(TYPE_TIMESTAMP), func_mode(query));
}

#define CIVIL_FIELDS "(year INT, month INT, day INT, hour INT, minute INT, second DECIMAL(16,6)"
#define INTERVAL_FIELDS                                                                                                \
    "(years INT = 0, months INT = 0, weeks INT = 0, days INT = 0, hours INT = 0, mins INT = 0, secs DECIMAL(18,6) = "  \
    "0)"

static const Function functions[] = {
    {.name = "current_timestamp",
     .aliases = "now",
     .signature = "() -> TIMESTAMP",
     .flags = FUNC_SAFE,
     .kernel = current_time_kernel,
     .doc = "The time at which the query started.",
     .examples = {{"now() = current_timestamp()", "true"}}},
    {.name = "localtimestamp",
     .signature = "() -> TIMESTAMP_NTZ",
     .flags = FUNC_SAFE,
     .kernel = current_time_kernel,
     .doc = "The session zone's wall clock when the query started.",
     .examples = {{"hour(localtimestamp()) = hour(now())", "true"}}},
    {.name = "current_date",
     .aliases = "curdate",
     .signature = "() -> DATE",
     .flags = FUNC_SAFE,
     .kernel = current_time_kernel,
     .doc = "The date, in the session's zone, on which the query started.",
     .examples = {{"current_date() = to_date(now())", "true"}}},
    {.name = "current_timezone",
     .signature = "() -> STRING",
     .flags = FUNC_SAFE,
     .kernel = current_timezone_kernel,
     .doc = "The name of the session's zone.",
     .examples = {{"length(current_timezone()) > 0", "true"}}},
    {.name = "make_date",
     .signature = "(year INT, month INT, day INT) -> DATE",
     .flags = FUNC_PARTIAL,
     .kernel = make_date_kernel,
     .doc = "The date with these fields.",
     .examples = {{"make_date(2024, 2, 29)", "2024-02-29"}}},
    {.name = "make_timestamp",
     .aliases = "make_timestamp_ltz",
     .signature = CIVIL_FIELDS ", zone STRING?) -> TIMESTAMP",
     .flags = FUNC_PARTIAL,
     .resolve = resolve_make_timestamp,
     .kernel = make_timestamp_kernel,
     .doc = "The timestamp with these fields in the zone, by default the session's.",
     .examples = {{"make_timestamp(2024, 2, 29, 8, 5, 1.5)", "2024-02-29 08:05:01.5"}}},
    {.name = "try_make_timestamp",
     .aliases = "try_make_timestamp_ltz",
     .signature = CIVIL_FIELDS ", zone STRING?) -> TIMESTAMP",
     .flags = FUNC_PARTIAL,
     .resolve = resolve_try,
     .kernel = make_timestamp_kernel,
     .doc = "As make_timestamp, but NULL for fields out of range.",
     .examples = {{"try_make_timestamp(2023, 2, 29, 0, 0, 0)", "NULL"}}},
    {.name = "make_timestamp_ntz",
     .signature = CIVIL_FIELDS ") -> TIMESTAMP_NTZ",
     .flags = FUNC_PARTIAL,
     .kernel = make_timestamp_kernel,
     .doc = "The time without a zone that has these fields.",
     .examples = {{"make_timestamp_ntz(2023, 12, 31, 23, 59, 60)", "2024-01-01 00:00:00"}}},
    {.name = "try_make_timestamp_ntz",
     .signature = CIVIL_FIELDS ") -> TIMESTAMP_NTZ",
     .flags = FUNC_PARTIAL,
     .resolve = resolve_try,
     .kernel = make_timestamp_kernel,
     .doc = "As make_timestamp_ntz, but NULL for fields out of range.",
     .examples = {{"try_make_timestamp_ntz(2023, 1, 1, 24, 0, 0)", "NULL"}}},
    {.name = "make_interval",
     .signature = INTERVAL_FIELDS " -> INTERVAL",
     .flags = FUNC_PARTIAL,
     .kernel = make_interval_kernel,
     .doc = "A calendar interval, which may mix months with days.",
     .examples = {{"make_interval(0, 14, 1)", "1 years 2 months 7 days"}}},
    {.name = "try_make_interval",
     .signature = INTERVAL_FIELDS " -> INTERVAL",
     .flags = FUNC_PARTIAL,
     .resolve = resolve_try,
     .kernel = make_interval_kernel,
     .doc = "As make_interval, but NULL on overflow.",
     .examples = {{"try_make_interval(2000000000)", "NULL"}}},
    {.name = "make_dt_interval",
     .signature = "(days INT = 0, hours INT = 0, mins INT = 0, secs DECIMAL(18,6) = 0) -> INTERVAL DAY TO SECOND",
     .flags = FUNC_NULL_PROPAGATES,
     .kernel = make_dt_interval_kernel,
     .doc = "An interval of days and time.",
     .examples = {{"make_dt_interval(1, 26)", "INTERVAL '2 02:00:00' DAY TO SECOND"}}},
    {.name = "make_ym_interval",
     .signature = "(years INT = 0, months INT = 0) -> INTERVAL YEAR TO MONTH",
     .flags = FUNC_NULL_PROPAGATES,
     .kernel = make_ym_interval_kernel,
     .doc = "An interval of years and months.",
     .examples = {{"make_ym_interval(2, -1)", "INTERVAL '1-11' YEAR TO MONTH"}}},
    {.name = "unix_date",
     .signature = "(date DATE) -> INT",
     .flags = FUNC_SAFE,
     .kernel = retype_kernel,
     .doc = "The days since 1970.",
     .examples = {{"unix_date(DATE'1970-02-01')", "31"}}},
    {.name = "date_from_unix_date",
     .signature = "(days INT) -> DATE",
     .flags = FUNC_SAFE,
     .kernel = retype_kernel,
     .doc = "The date that many days after the start of 1970.",
     .examples = {{"date_from_unix_date(-1)", "1969-12-31"}}},
    {.name = "unix_seconds",
     .signature = "(time TIMESTAMP) -> BIGINT",
     .flags = FUNC_SAFE,
     .kernel = unix_seconds_kernel,
     .doc = "The seconds since 1970 UTC, rounded down.",
     .examples = {{"unix_seconds(TIMESTAMP'1969-12-31 23:59:59.5Z')", "-1"}}},
    {.name = "unix_millis",
     .signature = "(time TIMESTAMP) -> BIGINT",
     .flags = FUNC_SAFE,
     .kernel = unix_millis_kernel,
     .doc = "The milliseconds since 1970 UTC, rounded down.",
     .examples = {{"unix_millis(TIMESTAMP'1970-01-01 00:01:00Z')", "60000"}}},
    {.name = "unix_micros",
     .signature = "(time TIMESTAMP) -> BIGINT",
     .flags = FUNC_SAFE,
     .kernel = retype_kernel,
     .doc = "The microseconds since 1970 UTC.",
     .examples = {{"unix_micros(TIMESTAMP'1970-01-01 00:00:00.25Z')", "250000"}}},
    {.name = "timestamp_seconds",
     .signature = "(seconds NUMERIC) -> TIMESTAMP",
     .flags = FUNC_PARTIAL,
     .variant = 1000000,
     .kernel = from_count_kernel,
     .doc = "The time that many seconds after the start of 1970 UTC.",
     .examples = {{"unix_millis(timestamp_seconds(1.5))", "1500"}}},
    {.name = "timestamp_millis",
     .signature = "(millis INTEGRAL) -> TIMESTAMP",
     .flags = FUNC_NULL_PROPAGATES,
     .variant = 1000,
     .kernel = from_count_kernel,
     .doc = "The time that many milliseconds after the start of 1970 UTC.",
     .examples = {{"unix_micros(timestamp_millis(7))", "7000"}}},
    {.name = "timestamp_micros",
     .signature = "(micros INTEGRAL) -> TIMESTAMP",
     .flags = FUNC_SAFE,
     .variant = 1,
     .kernel = from_count_kernel,
     .doc = "The time that many microseconds after the start of 1970 UTC.",
     .examples = {{"unix_seconds(timestamp_micros(3000000))", "3"}}},
    {.name = "from_utc_timestamp",
     .signature = "(time TIMESTAMP, zone STRING) -> TIMESTAMP",
     .flags = FUNC_NULL_PROPAGATES,
     .prepare = compiled_prepare,
     .kernel = from_utc_kernel,
     .doc = "Shifts a time in UTC to the zone's wall clock.",
     .examples = {{"from_utc_timestamp('2024-01-10 12:00:00', 'Asia/Kolkata')", "2024-01-10 17:30:00"}}},
    {.name = "to_utc_timestamp",
     .signature = "(time TIMESTAMP, zone STRING) -> TIMESTAMP",
     .flags = FUNC_NULL_PROPAGATES,
     .prepare = compiled_prepare,
     .kernel = to_utc_kernel,
     .doc = "Shifts a time on the zone's wall clock to UTC.",
     .examples = {{"to_utc_timestamp('2024-01-10 12:00:00', '-03:00')", "2024-01-10 15:00:00"}}},
    {.name = "convert_timezone",
     .signature = "(source STRING, target STRING, time TIMESTAMP_NTZ) -> TIMESTAMP_NTZ | (target STRING, time "
                  "TIMESTAMP_NTZ) -> TIMESTAMP_NTZ",
     .flags = FUNC_NULL_PROPAGATES,
     .prepare = compiled_prepare,
     .kernel = convert_timezone_kernel,
     .doc = "Shifts a wall-clock time from one zone, by default the session's, to another.",
     .examples = {{"convert_timezone('Europe/Paris', 'Asia/Tokyo', TIMESTAMP_NTZ'2024-07-01 09:00:00')",
                   "2024-07-01 16:00:00"}}},
};
FUNCTION_FAMILY(time_make, "Dates and times", functions);
