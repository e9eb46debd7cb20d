/* Dates and timestamps to and from text by a pattern. */
#include "func/time_kernel.h"
#include "types/time_pattern.h"

static const void *compile_for_writing(Arena *arena, const Call *call, Text text) {
    return time_pattern_compile(arena, text.bytes, text.length, false);
}

static const void *compile_for_parsing(Arena *arena, const Call *call, Text text) {
    return time_pattern_compile(arena, text.bytes, text.length, true);
}

/* Takes a timestamp, or seconds since 1970. */
static bool format_row(const Call *call, uint32_t row, Buffer *out) {
    int64_t micros = arg_long(call, 0, row);
    if (arg_type(call, 0) == TYPE_LONG && __builtin_mul_overflow(micros, MICROS_PER_SECOND, &micros))
        error_raise("DATETIME_OVERFLOW", "%ld seconds are outside the range of TIMESTAMP.", arg_long(call, 0, row));
    const TimeZone *zone = call->query->settings->time_zone;
    if (arg_type(call, 0) == TYPE_TIMESTAMP_NTZ) {
        /* It takes the session's offset, as in Spark, unless that would move it out of a gap. */
        int64_t utc = time_zone_to_utc(zone, micros);
        if (time_zone_to_local(zone, utc) == micros)
            micros = utc;
        else
            zone = NULL;
    }
    time_pattern_write(out, arg_compiled(call, 1, row, compile_for_writing), micros, zone);
    return true;
}
TEXT_KERNEL(format)

/* Gives a TIMESTAMP, a TIMESTAMP_NTZ, a DATE or seconds since 1970. */
static bool parse_row(const Call *call, uint32_t row, void *out) {
    TypeId result = call->expr->type->id;
    const TimeZone *zone = result == TYPE_TIMESTAMP_NTZ ? NULL : call->query->settings->time_zone;
    Text text = arg_text(call, 0, row);
    int64_t micros;
    if (!time_pattern_parse(arg_compiled(call, 1, row, compile_for_parsing), text.bytes, text.length, zone, &micros))
        return call->expr->mode == MODE_ANSI &&
               call_reject(call, "CANNOT_PARSE_TIMESTAMP",
                           "The text '%s' is not a valid time of the pattern '%s'. Use `try_to_timestamp` to get NULL.",
                           text_excerpt(call->arena, text), text_excerpt(call->arena, arg_text(call, 1, row)));
    if (result == TYPE_DATE) return store_time(call, micros_to_days(time_zone_to_local(zone, micros)), out);
    return store_time(call, result == TYPE_LONG ? floor_divide(micros, MICROS_PER_SECOND) : micros, out);
}
ROW_KERNEL(parse)

static bool is_time(const Expr *expr) {
    return expr->type->id >= TYPE_DATE && expr->type->id <= TYPE_TIMESTAMP_NTZ;
}

/* The variant is the TypeId of the result, negated for a try_ function. Without a pattern this is a cast. */
static const Expr *resolve_to_time(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    bool tries = function->variant < 0;
    const Type *type = type_of((TypeId)(tries ? -function->variant : function->variant));
    const Expr *value = args.items[0];
    if (args.count == 2 && !is_time(value))
        return tries ? resolve_try(query, function, args) : func_apply_signature(query, function, args);
    if (!is_time(value) && !(type->id == TYPE_TIMESTAMP && type_is_numeric(value->type)))
        value = func_argument_as(query, function, args, 0, type_of(TYPE_STRING));
    return func_cast(query, value, type, tries ? MODE_TRY : func_mode(query));
}

static const Expr *resolve_unix_timestamp(Query *query, const Function *function, ExprList args) {
    if (args.count == 0) args = EXPRS(query->arena, func_call(query, "current_timestamp", args));
    if (args.count > 2 || !is_time(args.items[0])) return func_apply_signature(query, function, args);
    const Expr *time = args.items[0];
    if (time->type->id == TYPE_DATE) time = func_cast(query, time, type_of(TYPE_TIMESTAMP), func_mode(query));
    return func_node(query, func_find("unix_seconds"), type_of(TYPE_LONG), EXPRS(query->arena, time));
}

#define PARSER(result, id)                                                                                             \
    .signature = "(text STRING, pattern STRING?) -> " result, .flags = FUNC_PARTIAL, .variant = (id),                  \
    .resolve = resolve_to_time, .prepare = compiled_prepare, .kernel = parse_kernel

static const Function functions[] = {
    {.name = "date_format",
     .signature = "(time TIMESTAMP, pattern STRING) -> STRING | (time TIMESTAMP_NTZ, pattern STRING) -> STRING",
     .flags = FUNC_NULL_PROPAGATES,
     .prepare = compiled_prepare,
     .kernel = format_kernel,
     .doc = "Writes a date or timestamp by a datetime pattern.",
     .examples = {{"date_format('2023-07-04 15:09:00', 'EEE d MMM yyyy, h:mm a')", "Tue 4 Jul 2023, 3:09 PM"}}},
    {.name = "from_unixtime",
     .signature = "(seconds BIGINT, pattern STRING = 'yyyy-MM-dd HH:mm:ss') -> STRING",
     .flags = FUNC_PARTIAL,
     .prepare = compiled_prepare,
     .kernel = format_kernel,
     .doc = "Writes the time that many seconds after 1970, in the session's zone.",
     .examples = {{"from_unixtime(1700000000, 'yyyy/MM')", "2023/11"}}},
    {.name = "to_date",
     PARSER("DATE", TYPE_DATE),
     .doc = "Reads a date by a datetime pattern, or without one as CAST does.",
     .examples = {{"to_date('04.07.2023', 'dd.MM.yyyy')", "2023-07-04"}}},
    {.name = "try_to_date",
     PARSER("DATE", -TYPE_DATE),
     .doc = "As to_date, but NULL for text that does not fit.",
     .examples = {{"try_to_date('2023-02-30')", "NULL"}}},
    {.name = "to_timestamp",
     .aliases = "to_timestamp_ltz",
     PARSER("TIMESTAMP", TYPE_TIMESTAMP),
     .doc = "Reads a timestamp by a datetime pattern, or without one as CAST does.",
     .examples = {{"to_timestamp('20230704 1509', 'yyyyMMdd HHmm')", "2023-07-04 15:09:00"}}},
    {.name = "try_to_timestamp",
     PARSER("TIMESTAMP", -TYPE_TIMESTAMP),
     .doc = "As to_timestamp, but NULL for text that does not fit.",
     .examples = {{"try_to_timestamp('noon', 'HH')", "NULL"}}},
    {.name = "to_timestamp_ntz",
     PARSER("TIMESTAMP_NTZ", TYPE_TIMESTAMP_NTZ),
     .doc = "As to_timestamp, for a time without a zone.",
     .examples = {{"to_timestamp_ntz('7/4/23', 'M/d/yy')", "2023-07-04 00:00:00"}}},
    {.name = "unix_timestamp",
     .aliases = "to_unix_timestamp",
     .signature = "(time STRING, pattern STRING = 'yyyy-MM-dd HH:mm:ss') -> BIGINT",
     .flags = FUNC_PARTIAL,
     .resolve = resolve_unix_timestamp,
     .prepare = compiled_prepare,
     .kernel = parse_kernel,
     .doc = "The seconds from 1970 to a text, date or timestamp, or without arguments to now.",
     .examples = {{"unix_timestamp('1970-01-02 Z', 'yyyy-MM-dd X')", "86400"}}},
};
FUNCTION_FAMILY(time_format, "Dates and times", functions);
