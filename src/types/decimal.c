#include "types/decimal.h"

#include <math.h>

#include "types/number_text.h"

#define E19 ((int128_t)10000000000000000000ULL)

/* clang-format off */
const int128_t decimal_powers[DECIMAL_MAX_PRECISION + 1] = {
    1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000, 10000000000, 100000000000,
    1000000000000, 10000000000000, 100000000000000, 1000000000000000, 10000000000000000, 100000000000000000,
    1000000000000000000, E19, E19 * 10, E19 * 100, E19 * 1000, E19 * 10000, E19 * 100000, E19 * 1000000,
    E19 * 10000000, E19 * 100000000, E19 * 1000000000, E19 * 10000000000, E19 * 100000000000, E19 * 1000000000000,
    E19 * 10000000000000, E19 * 100000000000000, E19 * 1000000000000000, E19 * 10000000000000000,
    E19 * 100000000000000000, E19 * 1000000000000000000, E19 * E19};
/* clang-format on */

/* The least scale that Spark keeps when a result needs more than 38 digits. */
enum { MINIMUM_ADJUSTED_SCALE = 6 };

typedef struct Unsigned256 {
    uint128_t low, high;
} Unsigned256;

static Unsigned256 negate(Unsigned256 value) {
    return (Unsigned256){-value.low, ~value.high + (value.low == 0)};
}

static Unsigned256 multiply(uint128_t a, uint128_t b) {
    uint128_t a0 = (uint64_t)a, a1 = a >> 64, b0 = (uint64_t)b, b1 = b >> 64;
    uint128_t low = a0 * b0, first = a1 * b0 + (low >> 64), second = a0 * b1 + (uint64_t)first;
    return (Unsigned256){second << 64 | (uint64_t)low, a1 * b1 + (first >> 64) + (second >> 64)};
}

/* False on overflow. */
static bool multiply_by(Unsigned256 *value, uint128_t factor) {
    Unsigned256 product = multiply(value->low, factor);
    if (value->high) {
        Unsigned256 upper = multiply(value->high, factor);
        if (upper.high || __builtin_add_overflow(product.high, upper.low, &product.high)) return false;
    }
    *value = product;
    return true;
}

/* One step of long division in base 2^64 (Knuth's algorithm D). The divisor's top bit is set and *rest is below it. */
static uint64_t divide_step(uint128_t *rest, uint64_t next, uint128_t divisor) {
    uint64_t top = (uint64_t)(divisor >> 64);
    uint64_t digit = (uint64_t)(*rest >> 64) == top ? UINT64_MAX : (uint64_t)(*rest / top);
    uint128_t spare = *rest - (uint128_t)digit * top;
    while (spare >> 64 == 0 && (uint128_t)digit * (uint64_t)divisor > (spare << 64 | next)) {
        digit--;
        spare += top;
    }
    *rest = (*rest << 64 | next) - digit * divisor;
    return digit;
}

/* Returns the remainder. */
static uint128_t divide_by(Unsigned256 *value, uint128_t divisor) {
    if (!value->high) {
        uint128_t quotient = value->low / divisor, remainder = value->low - quotient * divisor;
        value->low = quotient;
        return remainder;
    }
    uint128_t rest = value->high % divisor, low = value->low;
    value->high /= divisor;
    uint32_t shift = divisor >> 64 ? 64 - bit_length((uint64_t)(divisor >> 64)) : 128 - bit_length((uint64_t)divisor);
    if (shift) {
        rest = rest << shift | low >> (128 - shift);
        low <<= shift;
    }
    uint128_t upper = divide_step(&rest, (uint64_t)(low >> 64), divisor << shift);
    value->low = upper << 64 | divide_step(&rest, (uint64_t)low, divisor << shift);
    return rest >> shift;
}

Int256 int256_multiply(int128_t a, int128_t b) {
    Unsigned256 product = multiply(decimal_magnitude(a), decimal_magnitude(b));
    if ((a < 0) != (b < 0)) product = negate(product);
    return (Int256){product.low, (int128_t)product.high};
}

uint32_t decimal_digits(int128_t value) {
    uint32_t digits = 1;
    while (digits <= DECIMAL_MAX_PRECISION && !decimal_fits(value, digits)) digits++;
    return digits;
}

bool decimal_divide(Int256 dividend, int32_t shift, int128_t divisor, uint32_t precision, int128_t *result) {
    Unsigned256 value = {dividend.low, (uint128_t)dividend.high};
    if (dividend.high < 0) value = negate(value);
    uint128_t by = decimal_magnitude(divisor);
    /* Past 256 bits, no divisor brings the quotient back to 38 digits. */
    for (; shift > 0 && (value.low || value.high); shift -= MIN(shift, DECIMAL_MAX_PRECISION))
        if (!multiply_by(&value, (uint128_t)decimal_powers[MIN(shift, DECIMAL_MAX_PRECISION)])) return false;
    /* Truncating early cannot move a value across a half, as long as the last divisor is even. */
    while (shift < 0 && (value.low || value.high)) {
        if (by != 1) divide_by(&value, by);
        int32_t step = MAX(shift, -DECIMAL_MAX_PRECISION);
        by = (uint128_t)decimal_powers[-step];
        shift -= step;
    }
    uint128_t remainder = by == 1 ? 0 : divide_by(&value, by);
    uint128_t limit = (uint128_t)decimal_powers[precision], rounded = value.low + (remainder >= by - remainder);
    if (value.high || value.low >= limit || rounded >= limit) return false;
    *result = (dividend.high < 0) != (divisor < 0) ? -(int128_t)rounded : (int128_t)rounded;
    return true;
}

bool decimal_rescale(int128_t value, int32_t shift, uint32_t precision, int128_t *result) {
    if (shift >= 0 && (uint32_t)shift <= precision) {
        if (!decimal_fits(value, precision - (uint32_t)shift)) return false;
        *result = value * decimal_powers[shift];
        return true;
    }
    if (shift < 0 && shift >= -DECIMAL_LONG_PRECISION && decimal_fits(value, DECIMAL_LONG_PRECISION)) {
        int64_t small = (int64_t)value, power = (int64_t)decimal_powers[-shift];
        *result = (small + (small < 0 ? -power : power) / 2) / power;
        return decimal_fits(*result, precision);
    }
    return decimal_divide(int256_from(value), shift, 1, precision, result);
}

bool decimal_divide_whole(int128_t dividend, uint32_t shift, int128_t divisor, int128_t *quotient,
                          int128_t *remainder) {
    Unsigned256 value = multiply(decimal_magnitude(dividend), (uint128_t)decimal_powers[shift]);
    uint128_t rest = divide_by(&value, decimal_magnitude(divisor));
    *remainder = (int128_t)(dividend < 0 ? -rest : rest);
    *quotient = (int128_t)((dividend < 0) != (divisor < 0) ? -value.low : value.low);
    return !value.high && value.low < (uint128_t)decimal_powers[DECIMAL_MAX_PRECISION];
}

const Type *decimal_adjusted_type(Arena *arena, uint32_t precision, uint32_t scale) {
    if (precision <= DECIMAL_MAX_PRECISION) return type_decimal(arena, precision, scale);
    int32_t room = DECIMAL_MAX_PRECISION - (int32_t)(precision - scale);
    int32_t least = MIN((int32_t)scale, MINIMUM_ADJUSTED_SCALE);
    return type_decimal(arena, DECIMAL_MAX_PRECISION, (uint32_t)MAX(room, least));
}

const Type *decimal_bounded_type(Arena *arena, uint32_t precision, uint32_t scale) {
    return type_decimal(arena, MIN(precision, DECIMAL_MAX_PRECISION), MIN(scale, DECIMAL_MAX_PRECISION));
}

const Type *decimal_type_for(Arena *arena, const Type *numeric) {
    switch (numeric->id) {
    case TYPE_BYTE: return type_decimal(arena, 3, 0);
    case TYPE_SHORT: return type_decimal(arena, 5, 0);
    case TYPE_INT: return type_decimal(arena, 10, 0);
    case TYPE_LONG: return type_decimal(arena, 20, 0);
    case TYPE_FLOAT: return type_decimal(arena, 14, 7);
    case TYPE_DOUBLE: return type_decimal(arena, 30, 15);
    case TYPE_DECIMAL: return numeric;
    default: return type_decimal(arena, DECIMAL_MAX_PRECISION, 18);
    }
}

double decimal_to_double(int128_t value, uint32_t scale) {
    /* Both are exact doubles, so their quotient is rounded once. */
    if (decimal_magnitude(value) <= 1ULL << 53 && scale <= DECIMAL_LONG_PRECISION)
        return (double)(int64_t)value / (double)(int64_t)decimal_powers[scale];
    char text[VALUE_TEXT_BYTES];
    double result = 0;
    double_parse(text, decimal_write(text, value, scale), &result);
    return result;
}

float decimal_to_float(int128_t value, uint32_t scale) {
    if (decimal_magnitude(value) <= 1 << 24 && scale <= 10)
        return (float)(int32_t)value / (float)(int64_t)decimal_powers[scale];
    char text[VALUE_TEXT_BYTES];
    float result = 0;
    float_parse(text, decimal_write(text, value, scale), &result);
    return result;
}

bool decimal_from_double(double value, uint32_t precision, int32_t scale, int128_t *result) {
    if (!isfinite(value)) return false;
    if (scale >= 0 && scale <= DECIMAL_LONG_PRECISION) {
        /* Far enough from a half, the binary value rounds as its printed digits do. */
        double scaled = value * (double)(int64_t)decimal_powers[scale];
        if (fabs(scaled) < 0x1p42) {
            int64_t nearest = (int64_t)(scaled + copysign(0.5, scaled));
            *result = nearest;
            if (fabs(scaled - (double)nearest) < 0.49) return decimal_fits(nearest, precision);
        }
    }
    ShortestDigits shortest = double_shortest(fabs(value));
    int128_t digits = value < 0 ? -(int128_t)shortest.digits : (int128_t)shortest.digits;
    return decimal_rescale(digits, shortest.exponent + scale, precision, result);
}
