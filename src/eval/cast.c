/* CAST. The common pairs of types convert a whole vector at once when a check of its magnitudes shows that no row can
 * fail. The others go row by row, where a failure is an error or a NULL as the mode has it. */
#include <math.h>

#include "base/cpu.h"
#include "eval/eval.h"
#include "eval/kernel.h"
#include "eval/lists.h"
#include "types/decimal.h"
#include "types/time_text.h"
#include "vector/text.h"

enum { MICROS_DIGITS = 6, PLAIN_DECIMAL_ZEROS = 6, DOUBLE_MANTISSA_BITS = 53, SAFE_LONG_BITS = 62 };

typedef enum Outcome { CAST_DONE, CAST_NULL, CAST_MALFORMED, CAST_OVERFLOW, CAST_BAD_INTERVAL } Outcome;

typedef struct Cast {
    const Query *query;
    Arena *arena;
    const Vector *in; /* Flat, and maybe narrow. */
    const Type *from, *to;
    EvalMode mode;
    const TimeZone *zone;
    Vector *out;
    Buffer text;
} Cast;

typedef Outcome (*RowCast)(Cast *cast, uint32_t row);

/* The months or microseconds in an interval type's last unit. */
static int64_t interval_step(const Type *type) {
    static const int64_t steps[] = {12, 1, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
    return steps[type->last_unit];
}

static Outcome put_int(Cast *cast, uint32_t row, int128_t value) {
    store_int(cast->out->values, row, cast->out->width, (int64_t)value);
    return int_fits(value, cast->out->width) ? CAST_DONE : CAST_OVERFLOW;
}

static Outcome put_wrapping(Cast *cast, uint32_t row, int128_t value) {
    Outcome outcome = put_int(cast, row, value);
    return cast->mode == MODE_LEGACY ? CAST_DONE : outcome;
}

static Outcome put_decimal(Cast *cast, uint32_t row, int128_t value, uint32_t scale) {
    if (!decimal_rescale(value, cast->to->scale - (int32_t)scale, cast->to->precision, &value)) return CAST_OVERFLOW;
    vector_set_decimal(cast->out, row, value);
    return CAST_DONE;
}

static Outcome put_truncated(Cast *cast, uint32_t row, double value) {
    uint32_t width = cast->out->width;
    double whole = trunc(value), largest = (double)largest_int(width);
    store_int(cast->out->values, row, width, saturate_double(value, MAX(width, sizeof(int32_t))));
    return cast->mode == MODE_LEGACY || (whole <= largest && whole >= -largest - 1) ? CAST_DONE : CAST_OVERFLOW;
}

static Outcome text_to_integer(Cast *cast, uint32_t row, const char *text, size_t length) {
    int64_t value = 0;
    const char *point = cast->mode == MODE_LEGACY ? memchr(text, '.', length) : NULL;
    if (point) { /* A fraction is checked and dropped. */
        const char *end = text + length, *next = point + 1;
        while (next < end && *next >= '0' && *next <= '9') next++;
        while (next < end && (unsigned char)*next <= ' ') next++;
        char whole[VALUE_TEXT_BYTES];
        length = (size_t)(point - text);
        if (next < end || length >= sizeof whole) return CAST_MALFORMED;
        memcpy(whole, text, length);
        whole[length] = '0';
        bool has_digits = length && point[-1] >= '0';
        if (!integer_parse(whole, length + !has_digits, &value)) return CAST_MALFORMED;
    } else if (!integer_parse(text, length, &value)) {
        return CAST_MALFORMED;
    }
    return put_int(cast, row, value) == CAST_DONE ? CAST_DONE : CAST_MALFORMED;
}

static Outcome from_text(Cast *cast, uint32_t row) {
    const String *string = vector_string_at(cast->in, row);
    const char *text = string_bytes(string);
    size_t length = string->length;
    void *slot = (char *)cast->out->values + (size_t)row * cast->out->width;
    int64_t amount = 0;
    int128_t decimal = 0;
    bool valid = false;
    switch (cast->to->id) {
    case TYPE_BOOLEAN: valid = boolean_parse(text, length, slot); break;
    case TYPE_FLOAT: valid = float_parse(text, length, slot); break;
    case TYPE_DOUBLE: valid = double_parse(text, length, slot); break;
    case TYPE_DATE: valid = date_parse(text, length, slot); break;
    case TYPE_TIMESTAMP: valid = timestamp_parse(text, length, cast->zone, slot); break;
    case TYPE_TIMESTAMP_NTZ: valid = timestamp_parse(text, length, NULL, slot); break;
    case TYPE_INTERVAL: return calendar_interval_parse(text, length, slot) ? CAST_DONE : CAST_NULL;
    case TYPE_YEAR_MONTH:
    case TYPE_DAY_TIME:
        return interval_parse(text, length, cast->to, &amount) ? put_int(cast, row, amount) : CAST_BAD_INTERVAL;
    case TYPE_DECIMAL:
        if (!decimal_parse(text, length, cast->to, &decimal))
            return decimal_is_numeral(text, length) ? CAST_OVERFLOW : CAST_MALFORMED;
        vector_set_decimal(cast->out, row, decimal);
        return CAST_DONE;
    default: return text_to_integer(cast, row, text, length);
    }
    return valid ? CAST_DONE : CAST_MALFORMED;
}

/* With ANSI mode off, Spark writes a decimal below 10^-6 as Java does: 1.50E-7. Returns false for any other. */
static bool write_small_decimal(Cast *cast, uint32_t row) {
    int128_t value = vector_decimal_at(cast->in, row);
    uint32_t places = decimal_digits(value) - 1;
    if (cast->from->scale <= places + PLAIN_DECIMAL_ZEROS) return false;
    cast->text.length = decimal_write(cast->text.data, value, places);
    buffer_printf(&cast->text, "E-%u", cast->from->scale - places);
    return true;
}

static Outcome to_text(Cast *cast, uint32_t row) {
    cast->text.length = 0;
    if (cast->mode != MODE_LEGACY || cast->from->id != TYPE_DECIMAL || !write_small_decimal(cast, row))
        vector_write_text(&cast->text, cast->in, row, cast->zone);
    bool is_short = cast->text.length <= STRING_INLINE_BYTES;
    ((String *)cast->out->values)[row] = is_short ? string_view(cast->text.data, (uint32_t)cast->text.length)
                                                  : string_copy(cast->arena, cast->text.data, cast->text.length);
    return CAST_DONE;
}

static Outcome put_floating(Cast *cast, uint32_t row, double value) {
    int128_t decimal = 0;
    switch (cast->to->id) {
    case TYPE_BOOLEAN: return put_int(cast, row, value != 0);
    case TYPE_FLOAT:
    case TYPE_DOUBLE: vector_set_double(cast->out, row, value); return CAST_DONE;
    case TYPE_DECIMAL:
        if (!isfinite(value)) return CAST_NULL;
        if (!decimal_from_double(value, cast->to->precision, cast->to->scale, &decimal)) return CAST_OVERFLOW;
        vector_set_decimal(cast->out, row, decimal);
        return CAST_DONE;
    case TYPE_TIMESTAMP: return isfinite(value) ? put_truncated(cast, row, value * MICROS_PER_SECOND) : CAST_MALFORMED;
    default: return put_truncated(cast, row, value);
    }
}

static Outcome from_floating(Cast *cast, uint32_t row) {
    return put_floating(cast, row, vector_double_at(cast->in, row));
}

static Outcome put_big_endian(Cast *cast, uint32_t row, int64_t value) {
    uint64_t swapped = __builtin_bswap64((uint64_t)value << (64 - 8 * cast->in->width));
    ((String *)cast->out->values)[row] = string_copy(cast->arena, (const char *)&swapped, cast->in->width);
    return CAST_DONE;
}

static Outcome put_seconds(Cast *cast, uint32_t row, int128_t value, uint32_t scale) {
    int128_t micros = 0, rest = 0;
    if (cast->from->id == TYPE_BOOLEAN) return put_int(cast, row, value);
    bool fits = decimal_divide_whole(value, MICROS_DIGITS, decimal_powers[scale], &micros, &rest);
    if (fits && int_fits(micros, sizeof(int64_t))) return put_int(cast, row, micros);
    return cast->mode == MODE_LEGACY ? put_int(cast, row, value < 0 ? INT64_MIN : INT64_MAX) : CAST_OVERFLOW;
}

/* From a boolean, an integer or a decimal. */
static Outcome from_exact(Cast *cast, uint32_t row) {
    int128_t value = vector_decimal_at(cast->in, row);
    uint32_t scale = cast->from->id == TYPE_DECIMAL ? cast->from->scale : 0;
    switch (cast->to->id) {
    case TYPE_BOOLEAN: return put_int(cast, row, value != 0);
    case TYPE_FLOAT: return put_floating(cast, row, scale ? decimal_to_float(value, scale) : (float)value);
    case TYPE_DOUBLE: return put_floating(cast, row, scale ? decimal_to_double(value, scale) : (double)value);
    case TYPE_DECIMAL: return put_decimal(cast, row, value, scale);
    case TYPE_BINARY: return put_big_endian(cast, row, (int64_t)value);
    case TYPE_TIMESTAMP: return put_seconds(cast, row, value, scale);
    case TYPE_YEAR_MONTH:
    case TYPE_DAY_TIME: {
        Int256 product = int256_multiply(value, interval_step(cast->to));
        if (!decimal_divide(product, -(int32_t)scale, 1, DECIMAL_MAX_PRECISION, &value)) return CAST_OVERFLOW;
        return put_int(cast, row, value);
    }
    default:
        if (scale <= DECIMAL_LONG_PRECISION && value == (int64_t)value)
            return put_wrapping(cast, row, (int64_t)value / (int64_t)decimal_powers[scale]);
        return put_wrapping(cast, row, value / decimal_powers[scale]);
    }
}

static Outcome from_interval(Cast *cast, uint32_t row) {
    int64_t value = vector_int_at(cast->in, row);
    if (type_is_ansi_interval(cast->to))
        return put_int(cast, row, cast->to->last_unit == UNIT_SECOND ? value : value - value % interval_step(cast->to));
    if (cast->to->id != TYPE_DECIMAL) return put_int(cast, row, value / interval_step(cast->from));
    if (cast->from->last_unit == UNIT_SECOND) return put_decimal(cast, row, value, MICROS_DIGITS);
    return put_decimal(cast, row, value / interval_step(cast->from), 0);
}

static Outcome from_datetime(Cast *cast, uint32_t row) {
    int64_t value = vector_int_at(cast->in, row), local = value;
    TypeId from = cast->from->id, to = cast->to->id;
    if (to < TYPE_DATE) {
        if (from == TYPE_DATE) return CAST_NULL;
        if (type_is_integral(cast->to)) return put_int(cast, row, floor_divide(value, MICROS_PER_SECOND));
        if (to == TYPE_DECIMAL) return put_decimal(cast, row, value, MICROS_DIGITS);
        return put_floating(cast, row, (double)value / MICROS_PER_SECOND);
    }
    if (from == TYPE_DATE && __builtin_mul_overflow(value, MICROS_PER_DAY, &local)) return CAST_OVERFLOW;
    if (from == TYPE_TIMESTAMP) local = time_zone_to_local(cast->zone, value);
    if (to == TYPE_DATE) return put_int(cast, row, floor_divide(local, MICROS_PER_DAY));
    return put_int(cast, row, to == TYPE_TIMESTAMP ? time_zone_to_utc(cast->zone, local) : local);
}

static _Noreturn void raise_failure(const Cast *cast, uint32_t row, Outcome outcome) {
    const char *value = vector_value_sql(cast->arena, cast->in, row, cast->zone);
    const char *from = type_sql(cast->arena, cast->from), *to = type_sql(cast->arena, cast->to);
    if (outcome == CAST_BAD_INTERVAL)
        error_raise("INVALID_INTERVAL_FORMAT.UNMATCHED_FORMAT_STRING",
                    "Error parsing %s to interval: it does not match the format of \"%s\".", value, to);
    if (outcome == CAST_MALFORMED)
        error_raise("CAST_INVALID_INPUT",
                    "The value %s of the type \"%s\" cannot be cast to \"%s\" because it is malformed. Correct the "
                    "value, or use `try_cast` to tolerate malformed input and return NULL instead.",
                    value, from, to);
    if (cast->from->id == TYPE_STRING && cast->to->id == TYPE_DECIMAL) {
        const String *text = vector_string_at(cast->in, row);
        if (!decimal_parse(string_bytes(text), text->length, &(Type){TYPE_DECIMAL, DECIMAL_MAX_PRECISION},
                           &(int128_t){0}))
            error_raise("NUMERIC_OUT_OF_SUPPORTED_RANGE",
                        "The value %s cannot be a decimal: it has more than 38 digits.", value);
    }
    if (cast->to->id == TYPE_DECIMAL) raise_decimal_overflow(value, cast->to);
    error_raise("CAST_OVERFLOW",
                "The value %s of the type \"%s\" cannot be cast to \"%s\" due to an overflow. Use `try_cast` to "
                "tolerate overflow and return NULL instead.",
                value, from, to);
}

static ALWAYS_INLINE const Vector *cast_rows_with(Cast *cast, const RowCast convert) {
    Vector *out = cast->out = vector_new(cast->arena, cast->to, cast->in->count);
    memset(out->values, 0, (size_t)out->count * out->width);
    if (cast->in->nulls) out->nulls = arena_copy(cast->arena, cast->in->nulls, out->count);
    /* Interval types came after legacy mode, and are strict in it too. */
    bool raises = cast->mode == MODE_ANSI ||
                  (cast->mode == MODE_LEGACY && (type_is_ansi_interval(cast->from) || type_is_ansi_interval(cast->to)));
    for (uint32_t row = 0; row < out->count; row++) {
        if (vector_is_null(out, row)) continue;
        Outcome outcome = convert(cast, row);
        if (LIKELY(outcome == CAST_DONE)) continue;
        if (outcome != CAST_NULL && raises) raise_failure(cast, row, outcome);
        vector_set_null(cast->arena, out, row);
    }
    return out;
}

static const Vector *cast_rows(Cast *cast) {
    if (cast->to->id == TYPE_STRING) {
        buffer_reserve(&cast->text, VALUE_TEXT_BYTES);
        return cast_rows_with(cast, to_text);
    }
    if (cast->from->id == TYPE_STRING) return cast_rows_with(cast, from_text);
    if (type_is_floating(cast->from)) return cast_rows_with(cast, from_floating);
    if (type_is_ansi_interval(cast->from)) return cast_rows_with(cast, from_interval);
    return cast_rows_with(cast, cast->from->id >= TYPE_DATE ? from_datetime : from_exact);
}

static ALWAYS_INLINE void to_doubles_loop(double *restrict out, const Vector in, double divisor) {
    const float *floats = in.values;
    if (in.type->id == TYPE_FLOAT)
        for (size_t i = 0; i < in.count; i++) out[i] = floats[i];
    else if (divisor != 1)
        for (size_t i = 0; i < in.count; i++) out[i] = (double)load_int(in.values, i, 8) / divisor;
    else if (in.width == 8)
        for (size_t i = 0; i < in.count; i++) out[i] = (double)load_int(in.values, i, 8);
    else if (in.width == 4)
        for (size_t i = 0; i < in.count; i++) out[i] = ((const int32_t *)in.values)[i];
    else
        for (size_t i = 0; i < in.count; i++) out[i] = (double)load_int(in.values, i, in.width);
}
SIMD_KERNEL(void, to_doubles, (double *restrict out, const Vector in, double divisor), (out, in, divisor))

static Vector *whole_to_double(const Cast *cast, uint32_t scale) {
    if (scale && (scale > DECIMAL_LONG_PRECISION || vector_magnitude_bits(cast->in) > DOUBLE_MANTISSA_BITS))
        return NULL;
    Vector *out = vector_new(cast->arena, type_of(TYPE_DOUBLE), cast->in->count);
    to_doubles(out->values, *cast->in, (double)decimal_powers[scale]);
    return out;
}

static Vector *whole_to_decimal(const Cast *cast, uint32_t scale) {
    const Vector *in = cast->in;
    int32_t shift = cast->to->scale - (int32_t)scale;
    int32_t precision = decimal_type_for(cast->arena, cast->from)->precision;
    bool always_fits = precision + shift + (shift < 0) <= cast->to->precision;
    if (shift < -DECIMAL_LONG_PRECISION) return NULL;
    if (shift != 0 || !always_fits) {
        uint32_t bits = vector_magnitude_bits(in);
        if (bits + power_of_ten_bits((uint32_t)MAX(shift, 0)) > SAFE_LONG_BITS) return NULL;
        int128_t largest = 0;
        if (!always_fits && !decimal_rescale((int128_t)1 << bits, shift, cast->to->precision, &largest)) return NULL;
    }
    const int64_t *values =
        longs_rescaled(cast->arena, ints_resized(cast->arena, in, sizeof(int64_t)), in->count, shift);
    return vector_wrap_narrow(cast->arena, cast->to, in->count, values);
}

static ALWAYS_INLINE void to_floats_loop(float *restrict out, const double *values, uint32_t count) {
    for (size_t i = 0; i < count; i++) out[i] = (float)values[i];
}
SIMD_KERNEL(void, to_floats, (float *restrict out, const double *values, uint32_t count), (out, values, count))

static Vector *whole_from_doubles(const Cast *cast, const Vector *in) {
    if (cast->to->id == TYPE_FLOAT) {
        Vector *out = vector_new(cast->arena, cast->to, in->count);
        to_floats(out->values, in->values, in->count);
        return out;
    }
    if (!type_is_integral(cast->to)) return NULL;
    uint32_t width = type_width(cast->to);
    const int64_t *wholes = doubles_to_longs(cast->arena, in, MIN((double)largest_int(width), 0x1p62), 0);
    if (!wholes) return NULL;
    const Vector *longs = vector_wrap(cast->arena, type_of(TYPE_LONG), in->count, wholes, NULL);
    return vector_wrap(cast->arena, cast->to, in->count, ints_resized(cast->arena, longs, width), NULL);
}

static Vector *whole_to_integer(const Cast *cast) {
    const Vector *in = cast->in;
    uint32_t width = type_width(cast->to);
    if (width < in->width && cast->mode != MODE_LEGACY && vector_magnitude_bits(in) >= 8 * width) return NULL;
    return vector_wrap(cast->arena, cast->to, in->count, ints_resized(cast->arena, in, width), NULL);
}

static Vector *integers_to_text(const Cast *cast) {
    enum { LONGEST_INTEGER = 20 };
    const Vector *in = cast->in;
    Vector *out = vector_new(cast->arena, cast->to, in->count);
    char *text = arena_alloc(cast->arena, (size_t)in->count * LONGEST_INTEGER), *next = text;
    String *strings = out->values;
    /* The views come in a second pass, because reading bytes just after writing them stalls. */
    for (uint32_t i = 0; i < in->count; i++)
        next += strings[i].length = (uint32_t)integer_write(next, load_int(in->values, i, in->width));
    for (uint32_t i = 0; i < in->count; text += strings[i++].length) strings[i] = string_view(text, strings[i].length);
    return out;
}

/* Without the input's NULLs. Returns NULL if the rows have to be cast one by one. */
static Vector *cast_whole(const Cast *cast) {
    const Vector *in = cast->in;
    const Type *from = cast->from, *to = cast->to;
    bool both_text = type_storage(from) == STORAGE_STRING && type_storage(to) == STORAGE_STRING;
    if (both_text || (from->id != TYPE_DECIMAL && type_equal(from, to)))
        return vector_wrap(cast->arena, to, in->count, in->values, NULL);
    if (from->id == TYPE_DOUBLE) return whole_from_doubles(cast, in);
    if (from->id == TYPE_FLOAT) return to->id == TYPE_DOUBLE ? whole_to_double(cast, 0) : NULL;
    bool from_decimal = from->id == TYPE_DECIMAL;
    if (from->id > TYPE_LONG && !(from_decimal && in->width == sizeof(int64_t))) return NULL;
    uint32_t scale = from_decimal ? from->scale : 0;
    switch (to->id) {
    case TYPE_DOUBLE: return whole_to_double(cast, scale);
    case TYPE_FLOAT:
        if (scale || vector_magnitude_bits(in) > DOUBLE_MANTISSA_BITS) return NULL;
        return whole_from_doubles(cast, whole_to_double(cast, 0));
    case TYPE_DECIMAL: return from->id == TYPE_BOOLEAN ? NULL : whole_to_decimal(cast, scale);
    case TYPE_STRING: return type_is_integral(from) ? integers_to_text(cast) : NULL;
    default: return type_is_integral(to) && !scale ? whole_to_integer(cast) : NULL;
    }
}

static Vector *cast_struct(const Cast *cast) {
    const Vector **fields = arena_array(cast->arena, const Vector *, cast->to->fields.count);
    for (uint32_t i = 0; i < cast->to->fields.count; i++) {
        const Vector *field = vector_add_nulls(cast->arena, cast->in->children[i], cast->in->nulls);
        fields[i] = eval_cast(cast->query, cast->arena, field, cast->to->fields.items[i].type, cast->mode);
    }
    return structs_new(cast->arena, cast->to, cast->in->count, fields);
}

static Vector *cast_list(const Cast *cast) {
    Elements elements = elements_of(cast->arena, cast->in, cast->in->nulls);
    const Vector *children[2] = {0};
    for (uint32_t i = 0; i < cast->to->fields.count; i++)
        children[i] = eval_cast(cast->query, cast->arena, elements_values(cast->arena, cast->in, i, elements),
                                cast->to->fields.items[i].type, cast->mode);
    if (cast->to->id == TYPE_MAP && children[0]->nulls && memchr(children[0]->nulls, 1, elements.count))
        error_raise("NULL_MAP_KEY", "Cannot cast to \"%s\": a key would be NULL.", type_sql(cast->arena, cast->to));
    return lists_new(cast->arena, cast->to, cast->in->count, elements.lists, children[0], children[1]);
}

const Vector *eval_cast(const Query *query, Arena *arena, const Vector *vector, const Type *type, EvalMode mode) {
    if (vector->type == type) return vector;
    if (vector->type->id == TYPE_NULL || !vector->count) return vector_nulls(arena, type, vector->count);
    error_check_stack();
    const Vector *in = vector_flat_narrow(arena, vector);
    Cast cast = {query, arena, in, vector->type, type, mode, query->settings->time_zone, .text = {arena}};
    Vector *out = type->id == TYPE_STRUCT ? cast_struct(&cast)
                  : type_is_nested(type)  ? cast_list(&cast)
                                          : cast_whole(&cast);
    if (!out) return cast_rows(&cast);
    out->nulls = in->nulls;
    return out;
}
