/* Truncating, adding and counting in calendar units. */
#include <math.h>
#include <strings.h>

#include "base/cpu.h"
#include "func/time_kernel.h"

/* Exactly one member is not 0. */
typedef struct TimeUnit {
    int32_t months, days;
    int64_t micros;
} TimeUnit;

static const struct {
    const char *name;
    TimeUnit unit;
} time_units[] = {
    {"year", {12}},
    {"quarter", {3}},
    {"month", {1}},
    {"week", {0, 7}},
    {"day", {0, 1}},
    {"hour", {0, 0, MICROS_PER_HOUR}},
    {"minute", {0, 0, MICROS_PER_MINUTE}},
    {"second", {0, 0, MICROS_PER_SECOND}},
    {"millisecond", {0, 0, 1000}},
    {"microsecond", {0, 0, 1}},
    {"yyyy", {12}},
    {"yy", {12}},
    {"mon", {1}},
    {"mm", {1}},
    {"dd", {0, 1}},
};

static const void *find_unit(Arena *arena, const Call *call, Text name) {
    for (size_t i = 0; i < ARRAY_COUNT(time_units); i++)
        if (text_is_word(name, time_units[i].name)) return &time_units[i].unit;
    return NULL;
}

static const void *require_unit(Arena *arena, const Call *call, Text name) {
    const TimeUnit *unit = find_unit(arena, call, text_is_word(name, "dayofyear") ? (Text){"day", 3} : name);
    if (unit) return unit;
    error_raise("INVALID_PARAMETER_VALUE.DATETIME_UNIT", "`%s` takes a unit from YEAR to MICROSECOND, but not '%s'.",
                call->expr->function->name, text_excerpt(arena, name));
}

static ALWAYS_INLINE int64_t truncate_date(int32_t days, const TimeUnit *unit) {
    if (unit->days) return unit->days == 1 ? days : (int64_t)days - date_weekday(days);
    CivilDate date = date_to_civil(days);
    if (unit->months == 1) return (int64_t)days - date.day + 1;
    return date_from_civil((CivilDate){date.year, unit->months == 3 ? (date.month - 1) / 3 * 3 + 1 : 1, 1});
}

static bool trunc_row(const Call *call, uint32_t row, void *out) {
    const TimeUnit *unit = arg_compiled(call, 1, row, find_unit);
    return unit && (unit->months || unit->days > 1) &&
           store_time(call, truncate_date(arg_int(call, 0, row), unit), out);
}
ROW_KERNEL(trunc)

static bool date_trunc_row(const Call *call, uint32_t row, void *out) {
    const TimeUnit *unit = arg_compiled(call, 0, row, find_unit);
    if (!unit) return false;
    const TimeZone *zone = call->query->settings->time_zone;
    int64_t micros = arg_long(call, 1, row), local = time_zone_to_local(zone, micros);
    int32_t days = micros_to_days(local);
    if (unit->months || unit->days > 1)
        return check_time_range(call, timestamp_make(zone, truncate_date(days, unit), 0, out));
    int64_t of_day = floor_remainder(local, MICROS_PER_DAY);
    *(int64_t *)out = micros;
    return check_time_range(call, timestamp_move(zone, days, unit->days ? 0 : of_day - of_day % unit->micros, out));
}

/* Without daylight saving. False if a time is so extreme that it could overflow. */
static ALWAYS_INLINE bool truncate_fixed_loop(int64_t *restrict out, const int64_t *times, uint32_t count,
                                              TimeUnit unit, int64_t offset) {
    for (size_t i = 0; i < count; i++)
        if (times[i] < INT64_MIN / 2 || times[i] > INT64_MAX / 2) return false;
    if (unit.micros) {
        for (size_t i = 0; i < count; i++) out[i] = times[i] - floor_remainder(times[i] + offset, unit.micros);
        return true;
    }
    for (size_t i = 0; i < count; i++) out[i] = micros_to_days(times[i] + offset);
    for (size_t i = 0; i < count; i++) out[i] = truncate_date((int32_t)out[i], &unit) * MICROS_PER_DAY - offset;
    return true;
}
SIMD_KERNEL(bool, truncate_fixed, (int64_t * out, const int64_t *times, uint32_t count, TimeUnit unit, int64_t offset),
            (out, times, count, unit, offset))

static const Vector *date_trunc_kernel(const Call *call) {
    const TimeZone *zone = call->query->settings->time_zone;
    bool is_uniform = call->count && call->expr->args.items[0]->kind == EXPR_LITERAL && time_zone_is_fixed(zone);
    const TimeUnit *unit = is_uniform ? arg_compiled(call, 0, 0, find_unit) : NULL;
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    if (unit && truncate_fixed(result->values, call->args[1]->values, call->count, *unit, time_zone_to_local(zone, 0)))
        return result;
    return call_each_row(call, date_trunc_row);
}

static bool timestampadd_row(const Call *call, uint32_t row, void *out) {
    const TimeUnit *unit = arg_compiled(call, 0, row, require_unit);
    int64_t count = arg_long(call, 1, row), micros;
    int32_t months, days;
    *(int64_t *)out = arg_long(call, 2, row);
    return check_time_range(call, !__builtin_mul_overflow(count, unit->months, &months) &&
                                      !__builtin_mul_overflow(count, unit->days, &days) &&
                                      !__builtin_mul_overflow(count, unit->micros, &micros) &&
                                      timestamp_add(call_zone(call, call->expr->type), months, days, micros, out));
}
ROW_KERNEL(timestampadd)

/* Grows by 32 days in each month, so that dividing a difference gives whole months. */
static int128_t month_scale(int64_t local) {
    CivilDate date = date_to_civil(micros_to_days(local));
    return (((int128_t)date.year * 12 + date.month) * 32 + date.day) * MICROS_PER_DAY +
           floor_remainder(local, MICROS_PER_DAY);
}

static bool timestampdiff_row(const Call *call, uint32_t row, void *out) {
    const TimeUnit *unit = arg_compiled(call, 0, row, require_unit);
    int64_t start = arg_local(call, 1, row), end = arg_local(call, 2, row);
    if (!unit->months)
        return store_time(call, ((int128_t)end - start) / (unit->micros + unit->days * MICROS_PER_DAY), out);
    return store_time(call, (month_scale(end) - month_scale(start)) / (MICROS_PER_DAY * 32 * unit->months), out);
}
ROW_KERNEL(timestampdiff)

typedef struct MonthPlace {
    int64_t months, seconds;
    int32_t day;
    bool is_last_day;
} MonthPlace;

static MonthPlace month_place(const TimeZone *zone, int64_t micros) {
    int32_t days = micros_to_days(time_zone_to_local(zone, micros));
    CivilDate date = date_to_civil(days);
    int64_t midnight = micros;
    if (!timestamp_make(zone, days, 0, &midnight)) midnight = micros;
    return (MonthPlace){(int64_t)date.year * 12 + date.month,
                        (int64_t)date.day * SECONDS_PER_DAY + (micros - midnight) / MICROS_PER_SECOND, date.day,
                        date.day == days_in_month(date.year, date.month)};
}

static bool months_between_row(const Call *call, uint32_t row, void *out) {
    const TimeZone *zone = call->query->settings->time_zone;
    MonthPlace end = month_place(zone, arg_long(call, 0, row)), start = month_place(zone, arg_long(call, 1, row));
    double months = (double)(end.months - start.months);
    if (end.day != start.day && !(end.is_last_day && start.is_last_day))
        months += (double)(end.seconds - start.seconds) / (31.0 * SECONDS_PER_DAY);
    *(double *)out = vector_int_at(call->args[2], row) ? floor(months * 1e8 + 0.5) / 1e8 : months;
    return true;
}
ROW_KERNEL(months_between)

static bool last_day_row(const Call *call, uint32_t row, void *out) {
    int32_t days = arg_int(call, 0, row);
    CivilDate date = date_to_civil(days);
    return store_time(call, (int64_t)days - date.day + days_in_month(date.year, date.month), out);
}
ROW_KERNEL(last_day)

static bool next_day_row(const Call *call, uint32_t row, void *out) {
    Text name = arg_text(call, 1, row);
    int32_t days = arg_int(call, 0, row);
    for (int32_t day = 0; day < 7; day++) {
        if (name.length != 2 && name.length != 3 && name.length != strlen(day_names[day])) continue;
        if (strncasecmp(name.bytes, day_names[day], name.length) == 0)
            return store_time(call, (int64_t)days + (day + 6 - date_weekday(days)) % 7 + 1, out);
    }
    return call_reject(call, "ILLEGAL_DAY_OF_WEEK", "'%s' is not a day of the week.", text_excerpt(call->arena, name));
}
ROW_KERNEL(next_day)

/* A TIMESTAMP_NTZ stays one even when the count needs a cast. */
static const Expr *resolve_timestampadd(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 3, 3);
    const Expr *count = func_argument_as(query, function, args, 1, type_of(TYPE_LONG));
    return func_apply_signature(query, function, EXPRS(query->arena, args.items[0], count, args.items[2]));
}

static const Function functions[] = {
    {.name = "trunc",
     .signature = "(date DATE, unit STRING) -> DATE",
     .flags = FUNC_PARTIAL,
     .prepare = compiled_prepare,
     .kernel = trunc_kernel,
     .doc = "The first day of the date's YEAR, QUARTER, MONTH or WEEK. NULL for another unit.",
     .examples = {{"trunc('2023-08-17', 'quarter')", "2023-07-01"}}},
    {.name = "date_trunc",
     .signature = "(unit STRING, time TIMESTAMP) -> TIMESTAMP",
     .flags = FUNC_PARTIAL,
     .prepare = compiled_prepare,
     .kernel = date_trunc_kernel,
     .doc = "The start of the unit, from YEAR to MICROSECOND, that holds the time. NULL for another unit.",
     .examples = {{"date_trunc('hour', '2023-08-17 09:41:05')", "2023-08-17 09:00:00"}}},
    {.name = "timestampadd",
     .aliases = "timestamp_add",
     .signature = "(unit STRING, count BIGINT, time TIMESTAMP) -> TIMESTAMP | (unit STRING, count BIGINT, time "
                  "TIMESTAMP_NTZ) -> TIMESTAMP_NTZ",
     .flags = FUNC_NULL_PROPAGATES,
     .prepare = compiled_prepare,
     .resolve = resolve_timestampadd,
     .kernel = timestampadd_kernel,
     .doc = "Adds that many units, from YEAR to MICROSECOND.",
     .examples = {{"timestampadd(WEEK, -2, TIMESTAMP'2023-08-17 09:00:00')", "2023-08-03 09:00:00"}}},
    {.name = "timestampdiff",
     .aliases = "timestamp_diff timediff",
     .signature = "(unit STRING, start TIMESTAMP, end TIMESTAMP) -> BIGINT",
     .flags = FUNC_NULL_PROPAGATES,
     .prepare = compiled_prepare,
     .kernel = timestampdiff_kernel,
     .doc = "The whole units from start to end, on the wall clock.",
     .examples = {{"timestampdiff(MONTH, DATE'2023-01-20', DATE'2023-04-19')", "2"}}},
    {.name = "months_between",
     .signature = "(end TIMESTAMP, start TIMESTAMP, rounded BOOLEAN = true) -> DOUBLE",
     .flags = FUNC_SAFE,
     .kernel = months_between_kernel,
     .doc = "The months from start to end: whole if both are the same day or both the last day of a month, and "
            "otherwise with a fraction of 31 days, rounded to 8 digits.",
     .examples = {{"months_between('2023-04-30', '2023-02-28')", "2.0"}}},
    {.name = "last_day",
     .signature = "(date DATE) -> DATE",
     .flags = FUNC_NULL_PROPAGATES,
     .kernel = last_day_kernel,
     .doc = "The last day of the date's month.",
     .examples = {{"last_day('2024-02-10')", "2024-02-29"}}},
    {.name = "next_day",
     .signature = "(date DATE, weekday STRING) -> DATE",
     .flags = FUNC_PARTIAL,
     .kernel = next_day_kernel,
     .doc = "The first later date on that weekday, named in full or by two or three letters.",
     .examples = {{"next_day('2023-08-17', 'thu')", "2023-08-24"}}},
};
FUNCTION_FAMILY(time_unit, "Dates and times", functions);
