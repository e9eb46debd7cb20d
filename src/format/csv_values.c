/* Turns the text of one column into values. The usual spellings take a short path, and all others Spark's CAST rules.
 */
#include <math.h>

#include "format/csv_state.h"
#include "format/text_type.h"
#include "types/decimal.h"
#include "types/time_text.h"

static uint32_t unescape(const CsvDialect *dialect, const char *bytes, uint32_t length, char *out) {
    uint32_t written = 0;
    for (uint32_t i = 0; i < length; i++) {
        int byte = (uint8_t)bytes[i], next = i + 1 < length ? (uint8_t)bytes[i + 1] : INT32_MAX;
        i += byte == dialect->escape ? next == dialect->quote || next == byte : byte == dialect->quote && next == byte;
        out[written++] = bytes[i];
    }
    return written;
}

bool csv_span_value(const CsvFile *file, Arena *arena, const char *text, CsvSpan span, const char **bytes,
                    uint32_t *length) {
    *bytes = text + span.start;
    *length = span.length;
    if (span.has_escapes) {
        char *plain = arena_alloc(arena, span.length);
        *length = unescape(&file->dialect, *bytes, span.length, plain);
        *bytes = plain;
    } else if (span.length == 0) {
        if (!span.quoted) return false;
        *bytes = file->options->empty_value;
        *length = (uint32_t)strlen(*bytes);
    }
    return !csv_is_text(*bytes, *length, file->options->null_value);
}

bool csv_parse_time(const CsvOptions *options, TypeId type, const char *bytes, size_t length, int64_t *value) {
    return time_parse_as(type, csv_pattern_for(options, type), bytes, length, options->time_zone, value);
}

static ALWAYS_INLINE bool parse_integer(const char *bytes, uint32_t length, uint32_t width, int64_t *value) {
    PlainNumber number;
    if (LIKELY(plain_number_parse(bytes, length, &number) && !number.has_point))
        *value = number.unscaled;
    else if (!integer_parse(bytes, length, value))
        return false;
    int64_t sign = *value >> (8 * width - 1);
    return sign == 0 || sign == -1;
}

static bool parse_named_double(const CsvOptions *options, const char *bytes, uint32_t length, double *value) {
    *value = csv_is_text(bytes, length, options->positive_infinity)   ? INFINITY
             : csv_is_text(bytes, length, options->negative_infinity) ? -INFINITY
                                                                      : NAN;
    return isinf(*value) || csv_is_text(bytes, length, options->nan_value);
}

static ALWAYS_INLINE bool parse_double(const CsvOptions *options, const char *bytes, uint32_t length, double *value) {
    if (LIKELY(plain_double_parse(bytes, length, value))) return true;
    return parse_named_double(options, bytes, length, value) || double_parse(bytes, length, value);
}

static bool parse_float(const CsvOptions *options, const char *bytes, uint32_t length, float *value) {
    double named;
    if (!parse_named_double(options, bytes, length, &named)) return float_parse(bytes, length, value);
    *value = (float)named;
    return true;
}

static ALWAYS_INLINE bool parse_decimal(const char *bytes, uint32_t length, const Type *type, int128_t *value) {
    PlainNumber number;
    if (!plain_number_parse(bytes, length, &number) || number.scale > type->scale ||
        type->scale > DECIMAL_LONG_PRECISION)
        return decimal_parse(bytes, length, type, value);
    *value = (int128_t)number.unscaled * (int64_t)decimal_powers[type->scale - number.scale];
    return decimal_fits(*value, type->precision);
}

/* With a constant id, only one case is left. */
static ALWAYS_INLINE bool parse_value(const CsvOptions *options, const char *bytes, uint32_t length, Vector *out,
                                      uint32_t row, const TypeId id) {
    int64_t integer = 0;
    int128_t decimal = 0;
    bool parsed = false, truth = false;
    switch (id) {
    case TYPE_STRING:
    case TYPE_BINARY: ((String *)out->values)[row] = string_view(bytes, length); return true;
    case TYPE_DOUBLE: return parse_double(options, bytes, length, (double *)out->values + row);
    case TYPE_FLOAT: return parse_float(options, bytes, length, (float *)out->values + row);
    case TYPE_DECIMAL:
        parsed = parse_decimal(bytes, length, out->type, &decimal);
        integer = (int64_t)decimal;
        if (out->width < sizeof decimal) break;
        ((int128_t *)out->values)[row] = decimal;
        return parsed;
    case TYPE_BOOLEAN:
        parsed = boolean_parse(bytes, length, &truth);
        integer = truth;
        break;
    case TYPE_DATE:
        if (length == PLAIN_DATE_BYTES && !options->date_pattern &&
            plain_date_parse(bytes, (int32_t *)out->values + row))
            return true;
        parsed = csv_parse_time(options, id, bytes, length, &integer);
        break;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMP_NTZ: parsed = csv_parse_time(options, id, bytes, length, &integer); break;
    case TYPE_YEAR_MONTH:
    case TYPE_DAY_TIME: parsed = interval_parse(bytes, length, out->type, &integer); break;
    default: parsed = parse_integer(bytes, length, out->width, &integer);
    }
    store_int(out->values, row, id == TYPE_INT ? 4 : id == TYPE_LONG ? 8 : out->width, integer);
    return parsed;
}

static ALWAYS_INLINE void convert_rows(const CsvFile *file, Arena *arena, const char *text, const CsvSpan *spans,
                                       Vector *out, uint8_t *bad, const TypeId id) {
    const size_t null_length = strlen(file->options->null_value);
    uint8_t *nulls = arena_zeros(arena, uint8_t, out->count);
    for (uint32_t row = 0; row < out->count; row++) {
        CsvSpan span = spans[row];
        const char *bytes = text + span.start;
        uint32_t length = span.length;
        bool is_ordinary = length > 0 && length != null_length && !span.has_escapes;
        if (LIKELY(is_ordinary) || csv_span_value(file, arena, text, span, &bytes, &length)) {
            if (LIKELY(parse_value(file->options, bytes, length, out, row, id))) continue;
            bad[row] = 1;
        }
        memset((char *)out->values + (size_t)row * out->width, 0, out->width);
        nulls[row] = 1;
        out->nulls = nulls;
    }
}

Vector *csv_convert(const CsvFile *file, Arena *arena, const char *text, const CsvSpan *spans, uint32_t count,
                    const Type *type, uint8_t *bad) {
    Vector *out = vector_new(arena, type, count);
    switch (type->id) {
    case TYPE_STRING: convert_rows(file, arena, text, spans, out, bad, TYPE_STRING); break;
    case TYPE_INT: convert_rows(file, arena, text, spans, out, bad, TYPE_INT); break;
    case TYPE_LONG: convert_rows(file, arena, text, spans, out, bad, TYPE_LONG); break;
    case TYPE_DOUBLE: convert_rows(file, arena, text, spans, out, bad, TYPE_DOUBLE); break;
    case TYPE_DECIMAL: convert_rows(file, arena, text, spans, out, bad, TYPE_DECIMAL); break;
    case TYPE_DATE: convert_rows(file, arena, text, spans, out, bad, TYPE_DATE); break;
    default: convert_rows(file, arena, text, spans, out, bad, type->id);
    }
    return out;
}
