/* The fields of dates, timestamps and intervals. */
#include "base/cpu.h"
#include "func/time_kernel.h"

typedef enum DateField {
    FIELD_YEAR,
    FIELD_QUARTER,
    FIELD_MONTH,
    FIELD_DAY,
    FIELD_DAY_OF_YEAR,
    FIELD_DAY_OF_WEEK,
    FIELD_WEEKDAY,
    FIELD_ISO_WEEKDAY,
    FIELD_WEEK,
    FIELD_WEEK_YEAR,
} DateField;

static ALWAYS_INLINE int32_t day_of_year(int32_t days) {
    return (int32_t)(days - date_from_civil((CivilDate){date_to_civil(days).year, 1, 1})) + 1;
}

/* An ISO week belongs to the year of its Thursday. */
static ALWAYS_INLINE int32_t thursday_of_week(int32_t days) {
    return (int32_t)((uint32_t)days + 3 - (uint32_t)date_weekday(days));
}

static ALWAYS_INLINE int32_t date_field(int32_t days, const DateField field) {
    switch (field) {
    case FIELD_YEAR: return date_to_civil(days).year;
    case FIELD_QUARTER: return (date_to_civil(days).month + 2) / 3;
    case FIELD_MONTH: return date_to_civil(days).month;
    case FIELD_DAY: return date_to_civil(days).day;
    case FIELD_DAY_OF_YEAR: return day_of_year(days);
    case FIELD_DAY_OF_WEEK: return (date_weekday(days) + 1) % 7 + 1;
    case FIELD_WEEKDAY: return date_weekday(days);
    case FIELD_ISO_WEEKDAY: return date_weekday(days) + 1;
    case FIELD_WEEK: return (day_of_year(thursday_of_week(days)) + 6) / 7;
    default: return date_to_civil(thursday_of_week(days)).year;
    }
}

static ALWAYS_INLINE void each_date(int32_t *restrict out, const int32_t *days, uint32_t count, const DateField field) {
    for (size_t i = 0; i < count; i++) out[i] = date_field(days[i], field);
}

static ALWAYS_INLINE void date_fields_loop(int32_t *out, const int32_t *days, uint32_t count, DateField field) {
    switch (field) {
    case FIELD_YEAR: each_date(out, days, count, FIELD_YEAR); break;
    case FIELD_QUARTER: each_date(out, days, count, FIELD_QUARTER); break;
    case FIELD_MONTH: each_date(out, days, count, FIELD_MONTH); break;
    case FIELD_DAY: each_date(out, days, count, FIELD_DAY); break;
    case FIELD_DAY_OF_WEEK: each_date(out, days, count, FIELD_DAY_OF_WEEK); break;
    default: each_date(out, days, count, field);
    }
}
SIMD_KERNEL(void, date_fields, (int32_t * out, const int32_t *days, uint32_t count, DateField field),
            (out, days, count, field))

static const Vector *date_field_kernel(const Call *call) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    date_fields(result->values, call->args[0]->values, call->count, (DateField)call_variant(call));
    return result;
}

/* The variant is an IntervalUnit. Seconds keep their fraction if the result is a decimal. */
static bool clock_field_row(const Call *call, uint32_t row, void *out) {
    uint64_t micros = (uint64_t)floor_remainder(arg_local(call, 0, row), MICROS_PER_DAY);
    if (call->expr->type->id == TYPE_DECIMAL) {
        *(int64_t *)out = (int64_t)(micros % MICROS_PER_MINUTE);
        return true;
    }
    int32_t seconds = (int32_t)(micros / MICROS_PER_SECOND), unit = call_variant(call);
    *(int32_t *)out = unit == UNIT_HOUR ? seconds / 3600 : unit == UNIT_MINUTE ? seconds / 60 % 60 : seconds % 60;
    return true;
}
ROW_KERNEL(clock_field)

/* The second argument is an IntervalUnit. */
static bool interval_field_row(const Call *call, uint32_t row, void *out) {
    IntervalUnit unit = (IntervalUnit)arg_int(call, 1, row);
    int64_t value;
    if (arg_type(call, 0) == TYPE_INTERVAL) {
        CalendarInterval parts = ((const CalendarInterval *)call->args[0]->values)[row];
        value = unit <= UNIT_MONTH ? parts.months : parts.micros;
        if (unit == UNIT_DAY) return store_time(call, parts.days + value / MICROS_PER_DAY, out);
    } else {
        value = vector_int_at(call->args[0], row);
    }
    if (unit != UNIT_YEAR && unit != UNIT_DAY) value %= interval_unit_size(unit - 1);
    store_int(out, 0, type_width(call->expr->type), unit == UNIT_SECOND ? value : value / interval_unit_size(unit));
    return true;
}
ROW_KERNEL(interval_field)

enum { NOT_A_UNIT = -1 };

static const struct {
    const char *names; /* Each between spaces. */
    const char *function;
    int unit;
} extract_fields[] = {
    {" year y years yr yrs ", "year", UNIT_YEAR},
    {" month mon mons months ", "month", UNIT_MONTH},
    {" day d days ", "day", UNIT_DAY},
    {" hour h hours hr hrs ", "hour", UNIT_HOUR},
    {" minute m min mins minutes ", "minute", UNIT_MINUTE},
    {" second s sec seconds secs ", "second_with_fraction", UNIT_SECOND},
    {" yearofweek ", "year_of_week", NOT_A_UNIT},
    {" quarter qtr ", "quarter", NOT_A_UNIT},
    {" week w weeks ", "weekofyear", NOT_A_UNIT},
    {" dayofweek dow ", "dayofweek", NOT_A_UNIT},
    {" dayofweek_iso dow_iso ", "iso_weekday", NOT_A_UNIT},
    {" doy ", "dayofyear", NOT_A_UNIT},
};

static const Expr *extract_from_interval(Query *query, const Expr *source, int unit) {
    const Type *type = source->type;
    if (unit == NOT_A_UNIT) return NULL;
    if (type->id != TYPE_INTERVAL && (unit < (int)type->first_unit || unit > (int)type->last_unit)) return NULL;
    Arena *arena = query->arena;
    const Type *result = unit == UNIT_SECOND ? type_decimal(arena, 8, 6)
                                             : type_of(unit == UNIT_YEAR || unit == UNIT_DAY ? TYPE_INT : TYPE_BYTE);
    return func_node(query, func_find("interval_field"), result,
                     EXPRS(arena, source, expr_integer(arena, type_of(TYPE_INT), unit)));
}

static const Expr *resolve_extract(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 2);
    const char *field = constant_text(query, function, args, 0);
    if (!field) return expr_null(query->arena, type_of(TYPE_DOUBLE));
    const Expr *source = args.items[1], *result = NULL;
    const char *word = arena_printf(query->arena, " %s ", field);
    for (size_t i = 0; i < ARRAY_COUNT(extract_fields) && !strchr(field, ' '); i++) {
        if (!strcasestr(extract_fields[i].names, word)) continue;
        if (source->type->id >= TYPE_YEAR_MONTH && source->type->id <= TYPE_INTERVAL)
            result = extract_from_interval(query, source, extract_fields[i].unit);
        else
            result = func_apply_signature(query, func_find(extract_fields[i].function), EXPRS(query->arena, source));
    }
    if (result) return result;
    error_raise("INVALID_EXTRACT_FIELD", "Cannot extract `%s` from a value of the type \"%s\".", field,
                type_sql(query->arena, source->type));
}

/* The variant is the letter of the pattern. */
static const Expr *resolve_name(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    const Expr *date = func_argument_as(query, function, args, 0, type_of(TYPE_DATE));
    const Expr *pattern = expr_string(query->arena, type_of(TYPE_STRING), function->variant == 'E' ? "EEE" : "MMM", 3);
    return func_call(query, "date_format", EXPRS(query->arena, date, pattern));
}

#define DATE_FIELD(field)                                                                                              \
    .signature = "(date DATE) -> INT", .flags = FUNC_SAFE, .variant = (field), .kernel = date_field_kernel
#define CLOCK_FIELD(unit)                                                                                              \
    .signature = "(time TIMESTAMP) -> INT | (time TIMESTAMP_NTZ) -> INT", .flags = FUNC_SAFE, .variant = (unit),       \
    .kernel = clock_field_kernel

static const Function functions[] = {
    {.name = "extract",
     .aliases = "date_part datepart",
     .signature = "(field STRING, source ANY) -> NUMERIC",
     .resolve = resolve_extract,
     .doc = "A field of a date, timestamp or interval: YEAR, YEAROFWEEK, QUARTER, MONTH, WEEK, DAY, DOW, DOW_ISO, DOY, "
            "HOUR, MINUTE or SECOND.",
     .examples = {{"extract(YEAR FROM DATE'1998-12-01')", "1998"},
                  {"date_part('second', TIMESTAMP'2020-01-01 00:00:07.25')", "7.250000"}}},
    {.name = "year", DATE_FIELD(FIELD_YEAR), .doc = "The year.", .examples = {{"year('2021-11-09')", "2021"}}},
    {.name = "quarter",
     DATE_FIELD(FIELD_QUARTER),
     .doc = "The quarter of the year, from 1 to 4.",
     .examples = {{"quarter('2021-11-09')", "4"}}},
    {.name = "month",
     DATE_FIELD(FIELD_MONTH),
     .doc = "The month, from 1 to 12.",
     .examples = {{"month('2021-11-09')", "11"}}},
    {.name = "day",
     .aliases = "dayofmonth",
     DATE_FIELD(FIELD_DAY),
     .doc = "The day of the month.",
     .examples = {{"day('2021-11-09')", "9"}}},
    {.name = "dayofyear",
     DATE_FIELD(FIELD_DAY_OF_YEAR),
     .doc = "The day of the year, from 1.",
     .examples = {{"dayofyear('2020-12-31')", "366"}}},
    {.name = "dayofweek",
     DATE_FIELD(FIELD_DAY_OF_WEEK),
     .doc = "The day of the week, from 1 for Sunday to 7 for Saturday.",
     .examples = {{"dayofweek('2021-11-09')", "3"}}},
    {.name = "weekday",
     DATE_FIELD(FIELD_WEEKDAY),
     .doc = "The day of the week, from 0 for Monday to 6 for Sunday.",
     .examples = {{"weekday('2021-11-09')", "1"}}},
    {.name = "weekofyear",
     DATE_FIELD(FIELD_WEEK),
     .doc = "The ISO week: weeks start on Monday, and week 1 holds January 4.",
     .examples = {{"weekofyear('2022-01-01')", "52"}}},
    {.name = "hour",
     CLOCK_FIELD(UNIT_HOUR),
     .doc = "The hour, from 0 to 23.",
     .examples = {{"hour('2021-11-09 17:45:03')", "17"}}},
    {.name = "minute",
     CLOCK_FIELD(UNIT_MINUTE),
     .doc = "The minute of the hour.",
     .examples = {{"minute('2021-11-09 17:45:03')", "45"}}},
    {.name = "second",
     CLOCK_FIELD(UNIT_SECOND),
     .doc = "The whole second of the minute.",
     .examples = {{"second('2021-11-09 17:45:03.9')", "3"}}},
    {.name = "dayname",
     .signature = "(date DATE) -> STRING",
     .variant = 'E',
     .resolve = resolve_name,
     .doc = "The day of the week in three letters.",
     .examples = {{"dayname('2021-11-09')", "Tue"}}},
    {.name = "monthname",
     .signature = "(date DATE) -> STRING",
     .variant = 'M',
     .resolve = resolve_name,
     .doc = "The month in three letters.",
     .examples = {{"monthname('2021-11-09')", "Nov"}}},
    {.name = "year_of_week",
     .signature = "(date DATE) -> INT",
     .flags = FUNC_SAFE | FUNC_INTERNAL,
     .variant = FIELD_WEEK_YEAR,
     .kernel = date_field_kernel},
    {.name = "iso_weekday",
     .signature = "(date DATE) -> INT",
     .flags = FUNC_SAFE | FUNC_INTERNAL,
     .variant = FIELD_ISO_WEEKDAY,
     .kernel = date_field_kernel},
    {.name = "second_with_fraction",
     .signature = "(time TIMESTAMP) -> DECIMAL(8,6) | (time TIMESTAMP_NTZ) -> DECIMAL(8,6)",
     .flags = FUNC_SAFE | FUNC_INTERNAL,
     .kernel = clock_field_kernel},
    {.name = "interval_field", .flags = FUNC_NULL_PROPAGATES | FUNC_INTERNAL, .kernel = interval_field_kernel},
};
FUNCTION_FAMILY(time_field, "Dates and times", functions);
