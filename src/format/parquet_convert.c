#include "format/parquet_convert.h"

#include <math.h>

#include "base/cpu.h"
#include "types/calendar.h"
#include "types/decimal.h"

enum { JULIAN_DAY_OF_1970 = 2440588, FIRST_GREGORIAN_DAY = -141427, FIRST_DAY_OF_1900 = -25567 };
enum { UUID_BYTES = 16, UUID_TEXT_BYTES = 36 };

static bool is_integer(const ParquetNode *leaf) {
    return leaf->physical == PHYSICAL_INT32 || leaf->physical == PHYSICAL_INT64;
}

static bool has_length(const ParquetNode *leaf, uint32_t length) {
    return leaf->physical == PHYSICAL_FIXED && leaf->fixed_length == length;
}

static bool annotation_fits(const ParquetNode *leaf) {
    switch (leaf->logical) {
    case LOGICAL_NONE:
    case LOGICAL_NULL: return true;
    case LOGICAL_STRING:
    case LOGICAL_ENUM:
    case LOGICAL_JSON:
    case LOGICAL_BSON: return leaf->physical >= PHYSICAL_BYTES;
    case LOGICAL_DECIMAL:
        return (is_integer(leaf) || leaf->physical >= PHYSICAL_BYTES) && leaf->precision > 0 &&
               leaf->scale <= leaf->precision;
    case LOGICAL_DATE: return leaf->physical == PHYSICAL_INT32;
    case LOGICAL_TIMESTAMP:
        return leaf->physical == PHYSICAL_INT64 && leaf->unit >= TIME_MILLIS && leaf->unit <= TIME_NANOS;
    case LOGICAL_INTEGER: return is_integer(leaf);
    case LOGICAL_UUID: return has_length(leaf, UUID_BYTES);
    case LOGICAL_FLOAT16: return has_length(leaf, 2);
    default: return false;
    }
}

const char *parquet_unreadable(const ParquetNode *leaf) {
    if (leaf->logical == LOGICAL_TIME) return "a TIME, which miter does not support";
    if (leaf->logical == LOGICAL_INTERVAL) return "an INTERVAL, which miter does not support";
    if (leaf->logical == LOGICAL_DECIMAL && leaf->precision > DECIMAL_MAX_PRECISION)
        return "a DECIMAL of more than 38 digits";
    return annotation_fits(leaf) ? NULL : "annotated with a type that its values cannot have";
}

static bool is_timestamp(const Type *type) {
    return type->id == TYPE_TIMESTAMP || type->id == TYPE_TIMESTAMP_NTZ;
}

static uint32_t whole_digits(const Type *type) {
    static const uint32_t digits[] = {[TYPE_BYTE] = 3, [TYPE_SHORT] = 5, [TYPE_INT] = 10, [TYPE_LONG] = 19};
    return type->id == TYPE_DECIMAL ? (uint32_t)(type->precision - type->scale) : digits[type->id];
}

static uint32_t scale_of(const Type *type) {
    return type->id == TYPE_DECIMAL ? type->scale : 0;
}

bool parquet_can_convert(const ParquetShape *shape, const Type *type) {
    const Type *stored = shape->type;
    bool integral = type_is_integral(stored), small = integral && stored->id != TYPE_LONG;
    switch (type->id) {
    case TYPE_BYTE: /* Hive stores these as bare INT32, so each value is checked instead. */
    case TYPE_SHORT:
    case TYPE_INT: return small;
    case TYPE_LONG: return integral;
    case TYPE_DOUBLE: return small || (type_is_floating(stored) && shape->node->logical != LOGICAL_FLOAT16);
    case TYPE_DECIMAL:
        return (integral || stored->id == TYPE_DECIMAL) && type->scale >= scale_of(stored) &&
               whole_digits(type) >= whole_digits(stored);
    case TYPE_STRING:
    case TYPE_BINARY: return type_storage(stored) == STORAGE_STRING;
    case TYPE_TIMESTAMP: return is_timestamp(stored);
    case TYPE_TIMESTAMP_NTZ: return is_timestamp(stored) || stored->id == TYPE_DATE;
    case TYPE_YEAR_MONTH: return stored->id == type->id || stored->id == TYPE_INT;
    case TYPE_DAY_TIME: return stored->id == type->id || stored->id == TYPE_LONG;
    default: return stored->id == type->id;
    }
}

static int128_t conversion_factor(const ParquetShape *shape, const Type *type) {
    if (type->id == TYPE_DECIMAL) return decimal_powers[type->scale - scale_of(shape->type)];
    if (shape->type->id == TYPE_DATE && type->id != TYPE_DATE) return MICROS_PER_DAY;
    return shape->node->logical == LOGICAL_TIMESTAMP && shape->node->unit == TIME_MILLIS ? 1000 : 1;
}

static ConversionKind conversion_kind(const Conversion *conversion, const Type *type) {
    const ParquetNode *leaf = conversion->leaf;
    if (leaf->logical == LOGICAL_FLOAT16) return CONVERT_FLOAT16;
    if (leaf->logical == LOGICAL_UUID && type->id == TYPE_STRING) return CONVERT_UUID;
    if (leaf->logical == LOGICAL_TIMESTAMP && leaf->unit == TIME_NANOS) return CONVERT_NANOS;
    if (leaf->physical == PHYSICAL_INT96) return CONVERT_INT96;
    if (type->id == TYPE_DOUBLE) return leaf->physical == PHYSICAL_DOUBLE ? CONVERT_NOTHING : CONVERT_TO_DOUBLE;
    if (type_storage(type) == STORAGE_STRING)
        return leaf->physical == PHYSICAL_FIXED ? CONVERT_FIXED_BYTES : CONVERT_NOTHING;
    if (leaf->physical >= PHYSICAL_BYTES) return CONVERT_INTEGER;
    return conversion->in_width == conversion->out_width && conversion->factor == 1 ? CONVERT_NOTHING : CONVERT_INTEGER;
}

Conversion conversion_plan(const ParquetShape *shape, const Type *type) {
    const ParquetNode *leaf = shape->node;
    Conversion conversion = {.leaf = leaf,
                             .in_width = physical_width(leaf),
                             .out_width = type_width(type),
                             .factor = conversion_factor(shape, type),
                             .calendar = leaf->calendar};
    bool fits_long = conversion.in_width < 8 || (conversion.in_width == 8 && !leaf->is_unsigned);
    if (type->id == TYPE_DECIMAL && fits_long && conversion.factor == 1) conversion.out_width = 8;
    conversion.kind = conversion_kind(&conversion, type);
    return conversion;
}

/* Big-endian two's complement of any length. False if it needs more than 128 bits. */
static ALWAYS_INLINE bool load_big_endian(const uint8_t *bytes, size_t length, int128_t *value) {
    for (; length > 16; bytes++, length--)
        if (bytes[0] != (uint8_t)((int8_t)bytes[1] >> 7)) return false;
    uint128_t whole = (uint128_t)__builtin_bswap64(load_u64(bytes)) << 64 | __builtin_bswap64(load_u64(bytes + 8));
    *value = length ? (int128_t)whole >> (128 - 8 * length) : 0;
    return true;
}

static ALWAYS_INLINE bool load_integer(const ParquetNode *leaf, const uint8_t *in, int128_t *value) {
    String string;
    switch (leaf->physical) {
    case PHYSICAL_INT32: *value = leaf->is_unsigned ? (int64_t)load_u32(in) : (int32_t)load_u32(in); return true;
    case PHYSICAL_INT64: *value = leaf->is_unsigned ? (int128_t)load_u64(in) : (int64_t)load_u64(in); return true;
    case PHYSICAL_FIXED: return load_big_endian(in, leaf->fixed_length, value);
    default:
        memcpy(&string, in, sizeof string);
        in = string.length <= STRING_INLINE_BYTES ? in + sizeof string.length : (const uint8_t *)string.pointer;
        return load_big_endian(in, string.length, value);
    }
}

static bool convert_any_integers(const Conversion *conversion, const uint8_t *in, uint32_t count, void *out) {
    uint32_t width = conversion->out_width;
    for (uint32_t i = 0; i < count; i++, in += conversion->in_width) {
        int128_t value;
        if (!load_integer(conversion->leaf, in, &value)) return false;
        if (conversion->factor != 1 && __builtin_mul_overflow(value, conversion->factor, &value)) return false;
        if (width == 16) {
            ((int128_t *)out)[i] = value;
        } else {
            store_int(out, i, width, (int64_t)value);
            if (load_int(out, i, width) != value) return false;
        }
    }
    return true;
}

static ALWAYS_INLINE bool resize_int32_to(const uint8_t *in, uint32_t count, void *out, const uint32_t width) {
    int32_t lost = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t value = (int32_t)load_u32(in + 4 * i);
        store_int(out, i, width, value);
        lost |= value ^ (width == 1 ? (int8_t)value : width == 2 ? (int16_t)value : value);
    }
    return lost == 0;
}

static ALWAYS_INLINE bool resize_int32_loop(const uint8_t *restrict in, uint32_t count, void *restrict out,
                                            uint32_t width) {
    if (width == 1) return resize_int32_to(in, count, out, 1);
    return width == 2 ? resize_int32_to(in, count, out, 2) : resize_int32_to(in, count, out, 8);
}
SIMD_KERNEL(bool, resize_int32, (const uint8_t *in, uint32_t count, void *out, uint32_t width), (in, count, out, width))

static void convert_short_decimals(const uint8_t *in, uint32_t count, uint32_t length, int64_t *out) {
    for (size_t i = 0; i < count; i++)
        out[i] = (int64_t)__builtin_bswap64(load_u64(in + i * length)) >> (64 - 8 * length);
}

static void convert_long_decimals(const uint8_t *in, uint32_t count, uint32_t length, int128_t *out) {
    for (size_t i = 0; i < count; i++) load_big_endian(in + i * length, MIN(length, 16U), &out[i]);
}

static bool scale_longs(const uint8_t *in, uint32_t count, int64_t factor, int64_t *out) {
    bool overflow = false;
    for (size_t i = 0; i < count; i++)
        overflow |= __builtin_mul_overflow((int64_t)load_u64(in + 8 * i), factor, &out[i]);
    return !overflow;
}

static bool convert_integers(const Conversion *conversion, const uint8_t *in, uint32_t count, void *out) {
    const ParquetNode *leaf = conversion->leaf;
    if (conversion->factor == 1 && leaf->physical == PHYSICAL_INT32 && !leaf->is_unsigned)
        return resize_int32(in, count, out, conversion->out_width);
    if (conversion->factor == 1 && leaf->physical == PHYSICAL_FIXED && leaf->fixed_length <= 8) {
        convert_short_decimals(in, count, leaf->fixed_length, out);
        return true;
    }
    if (conversion->factor == 1 && leaf->physical == PHYSICAL_FIXED && leaf->fixed_length <= 16 &&
        conversion->out_width == 16) {
        convert_long_decimals(in, count, leaf->fixed_length, out);
        return true;
    }
    if (leaf->logical == LOGICAL_TIMESTAMP) return scale_longs(in, count, (int64_t)conversion->factor, out);
    return convert_any_integers(conversion, in, count, out);
}

/* Nanoseconds of the day, then the Julian day. The sum wraps as Spark's does, which its largest timestamps rely on. */
static void convert_int96(const uint8_t *in, uint32_t count, int64_t *out) {
    for (uint32_t i = 0; i < count; i++, in += 12) {
        int64_t days = (int64_t)(int32_t)load_u32(in + 8) - JULIAN_DAY_OF_1970;
        out[i] = (int64_t)((uint64_t)days * MICROS_PER_DAY + (uint64_t)((int64_t)load_u64(in) / 1000));
    }
}

static void convert_to_double(const ParquetNode *leaf, const uint8_t *in, uint32_t count, double *out) {
    for (uint32_t i = 0; i < count; i++, in += 4) {
        float value;
        memcpy(&value, in, sizeof value);
        out[i] = leaf->physical == PHYSICAL_FLOAT ? (double)value : (double)(int32_t)load_u32(in);
    }
}

static float load_float16(const uint8_t *in) {
    int exponent = in[1] >> 2 & 31, fraction = (in[1] & 3) << 8 | in[0];
    float magnitude = ldexpf((float)(exponent ? fraction + 1024 : fraction), MAX(exponent, 1) - 25);
    if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
    return in[1] & 0x80 ? -magnitude : magnitude;
}

static void convert_uuids(Arena *arena, const uint8_t *in, uint32_t count, String *out) {
    char *text = arena_alloc(arena, (size_t)count * UUID_TEXT_BYTES);
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t byte = 0; byte < UUID_BYTES; byte++, in++) {
            if (byte >= 4 && byte <= 10 && byte % 2 == 0) *text++ = '-';
            *text++ = "0123456789abcdef"[*in >> 4];
            *text++ = "0123456789abcdef"[*in & 15];
        }
        out[i] = string_view(text - UUID_TEXT_BYTES, UUID_TEXT_BYTES);
    }
}

/* The Gregorian day that has the year, month and day which this one has in the Julian calendar. */
static int64_t rebase_day(int64_t day) {
    if (day >= FIRST_GREGORIAN_DAY) return day;
    /* Both calendars are counted in years that start on 1 March, so a leap day comes last. */
    const int64_t julian_year_zero = -719470, gregorian_year_zero = -719468;
    int64_t since_zero = day - julian_year_zero, year = floor_divide(4 * since_zero + 3, 1461);
    return since_zero + gregorian_year_zero - floor_divide(year, 100) + floor_divide(year, 400);
}

static ConversionResult rebase(const Conversion *conversion, uint32_t count, void *values) {
    uint32_t width = conversion->out_width;
    int64_t per_day = width == 4 ? 1 : MICROS_PER_DAY;
    for (uint32_t i = 0; i < count; i++) {
        int64_t value = load_int(values, i, width);
        if (value >= FIRST_DAY_OF_1900 * per_day) continue;
        if (conversion->calendar == CALENDAR_HYBRID_LOCAL) return CONVERSION_ANCIENT;
        int64_t day = floor_divide(value, per_day);
        store_int(values, i, width, value + (rebase_day(day) - day) * per_day);
    }
    return CONVERSION_DONE;
}

ConversionResult conversion_run(const Conversion *conversion, Arena *arena, const uint8_t *in, uint32_t count,
                                void *out) {
    size_t width = conversion->in_width;
    switch (conversion->kind) {
    case CONVERT_NOTHING: memcpy(out, in, count * width); break;
    case CONVERT_INTEGER:
        if (!convert_integers(conversion, in, count, out)) return CONVERSION_OVERFLOW;
        break;
    case CONVERT_INT96: convert_int96(in, count, out); break;
    case CONVERT_NANOS:
        for (size_t i = 0; i < count; i++) ((int64_t *)out)[i] = floor_divide((int64_t)load_u64(in + 8 * i), 1000);
        break;
    case CONVERT_TO_DOUBLE: convert_to_double(conversion->leaf, in, count, out); break;
    case CONVERT_FLOAT16:
        for (size_t i = 0; i < count; i++) ((float *)out)[i] = load_float16(in + 2 * i);
        break;
    case CONVERT_FIXED_BYTES:
        for (size_t i = 0; i < count; i++)
            ((String *)out)[i] = string_view((const char *)in + i * width, (uint32_t)width);
        break;
    case CONVERT_UUID: convert_uuids(arena, in, count, out); break;
    }
    return conversion->calendar == CALENDAR_GREGORIAN ? CONVERSION_DONE : rebase(conversion, count, out);
}
