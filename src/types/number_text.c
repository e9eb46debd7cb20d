#include "types/number_text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "types/decimal.h"

enum {
    LONG_DIGITS = 19,         /* Any 19 digits fit a uint64_t. */
    ROUNDING_DIGITS = 800,    /* Later digits matter to a double only in whether they are all zero. */
    EXPONENT_LIMIT = 1 << 30, /* Keeps a written exponent from overflowing. */
    LONG_POWER_OF_FIVE = 27,  /* The largest that fits 63 bits. */
};

typedef struct Text {
    const char *next, *end;
} Text;

/* A number as written: its digits, with the point left out, times 10^exponent. */
typedef struct Numeral {
    bool negative;
    Text digits;         /* From the first digit that is not 0. May hold the point. */
    int64_t digit_count; /* 0 for zero. */
    int64_t exponent;
    uint64_t value; /* Of the digits, if there are at most LONG_DIGITS. */
} Numeral;

static ALWAYS_INLINE bool is_blank(char byte) {
    return (unsigned char)byte <= ' ' || byte == 0x7f;
}

static ALWAYS_INLINE bool is_digit(char byte) {
    return (unsigned char)(byte - '0') < 10;
}

static ALWAYS_INLINE Text trimmed(const char *bytes, size_t length) {
    Text text = {bytes, bytes + length};
    while (text.next < text.end && is_blank(*text.next)) text.next++;
    while (text.next < text.end && is_blank(text.end[-1])) text.end--;
    return text;
}

/* Whether it was a minus. */
static ALWAYS_INLINE bool skip_sign(Text *text) {
    if (text->next == text->end || (*text->next != '-' && *text->next != '+')) return false;
    return *text->next++ == '-';
}

static bool is_word(Text text, const char *word) {
    size_t length = strlen(word);
    return (size_t)(text.end - text.next) == length && strncasecmp(text.next, word, length) == 0;
}

bool boolean_parse(const char *text, size_t length, bool *value) {
    static const char *const words[] = {"false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"};
    Text word = trimmed(text, length);
    for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
        if (!is_word(word, words[i])) continue;
        *value = i % 2;
        return true;
    }
    return false;
}

bool integer_parse(const char *text, size_t length, int64_t *value) {
    Text rest = trimmed(text, length);
    bool negative = skip_sign(&rest);
    while (rest.end - rest.next > LONG_DIGITS && *rest.next == '0') rest.next++;
    if (rest.next == rest.end || rest.end - rest.next > LONG_DIGITS) return false;
    uint64_t magnitude = 0;
    for (; rest.next < rest.end; rest.next++) {
        if (!is_digit(*rest.next)) return false;
        magnitude = magnitude * 10 + (uint64_t)(*rest.next - '0');
    }
    *value = (int64_t)(negative ? -magnitude : magnitude);
    return magnitude <= (uint64_t)INT64_MAX + negative;
}

static bool scan_exponent(Text text, int64_t *exponent) {
    if ((*text.next++ | 0x20) != 'e') return false;
    bool negative = skip_sign(&text);
    if (text.next == text.end) return false;
    int64_t written = 0;
    for (; text.next < text.end; text.next++) {
        if (!is_digit(*text.next)) return false;
        written = MIN(written * 10 + (*text.next - '0'), EXPONENT_LIMIT);
    }
    *exponent += negative ? -written : written;
    return true;
}

static ALWAYS_INLINE bool scan_numeral(Text text, Numeral *numeral) {
    bool negative = skip_sign(&text);
    const char *start = text.next, *point = NULL;
    for (; text.next < text.end && (*text.next == '0' || (*text.next == '.' && !point)); text.next++)
        if (*text.next == '.') point = text.next;
    const char *first = text.next;
    uint64_t value = 0;
    for (; text.next < text.end; text.next++) {
        if (is_digit(*text.next))
            value = value * 10 + (uint64_t)(*text.next - '0');
        else if (*text.next == '.' && !point)
            point = text.next;
        else
            break;
    }
    *numeral = (Numeral){.negative = negative,
                         .digits = {first, text.next},
                         .digit_count = text.next - first - (point && point >= first),
                         .exponent = point ? point + 1 - text.next : 0,
                         .value = value};
    if (text.next - start == (point != NULL)) return false;
    return text.next == text.end || scan_exponent(text, &numeral->exponent);
}

bool decimal_is_numeral(const char *text, size_t length) {
    Numeral numeral;
    return scan_numeral(trimmed(text, length), &numeral);
}

bool decimal_parse(const char *text, size_t length, const Type *type, int128_t *value) {
    Numeral numeral;
    if (!scan_numeral(trimmed(text, length), &numeral)) return false;
    int64_t shift = numeral.exponent + type->scale, kept = numeral.digit_count + shift;
    int128_t magnitude = 0;
    if (numeral.digit_count && kept >= 0) {
        if (kept > type->precision) return false;
        if (shift >= 0 && numeral.digit_count <= LONG_DIGITS) {
            magnitude = numeral.value;
        } else {
            int64_t taken = 0;
            for (const char *digit = numeral.digits.next; digit < numeral.digits.end && taken <= kept; digit++)
                if (*digit != '.')
                    magnitude = taken++ < kept ? magnitude * 10 + (*digit - '0') : magnitude + (*digit >= '5');
        }
        if (shift > 0) magnitude *= decimal_powers[shift];
    }
    *value = numeral.negative ? -magnitude : magnitude;
    return magnitude < decimal_powers[type->precision];
}

static ALWAYS_INLINE uint128_t power_of_five(uint32_t exponent) {
    return (uint128_t)decimal_powers[exponent] >> exponent;
}

/* The text given to the C library has no point, so the locale does not matter. */
static double round_with_library(const Numeral *numeral, bool single) {
    char text[ROUNDING_DIGITS + VALUE_TEXT_BYTES] = "0";
    int64_t length = 1, dropped = 0;
    for (const char *digit = numeral->digits.next; digit < numeral->digits.end; digit++) {
        if (*digit == '.') continue;
        if (length < ROUNDING_DIGITS) {
            text[length++] = *digit;
            continue;
        }
        dropped++;
        if (*digit != '0') text[length - 1] |= 1;
    }
    text[length++] = 'e';
    text[length + (int64_t)integer_write(text + length, numeral->exponent + dropped)] = 0;
    return single ? strtof(text, NULL) : strtod(text, NULL);
}

static ALWAYS_INLINE double round_numeral(const Numeral *numeral, bool single) {
    if (numeral->digit_count == 0) return 0;
    if (numeral->digit_count > LONG_DIGITS || numeral->exponent > 0 || numeral->exponent < -LONG_POWER_OF_FIVE)
        return round_with_library(numeral, single);
    uint32_t places = (uint32_t)-numeral->exponent;
    if (!single && numeral->value <= 1ULL << 53 && places <= DECIMAL_LONG_PRECISION)
        return (double)(int64_t)numeral->value / (double)(int64_t)decimal_powers[places];
    /* A quotient of 63 or 64 bits, made odd if it is inexact, rounds as the true one does. */
    uint64_t divisor = (uint64_t)power_of_five(places);
    uint32_t shift = 63 + bit_length(divisor) - bit_length(numeral->value);
    uint128_t dividend = (uint128_t)numeral->value << shift;
    uint64_t quotient = (uint64_t)(dividend / divisor);
    quotient |= (uint128_t)quotient * divisor != dividend;
    return ldexp(single ? (double)(float)quotient : (double)quotient, -(int)(shift + places));
}

/* Java's 0x1.8p3, whose exponent is required. */
static bool parse_hexadecimal(Text text, bool single, double *value) {
    char copy[VALUE_TEXT_BYTES], *end = NULL;
    size_t length = (size_t)(text.end - text.next);
    if (length >= sizeof copy) return false;
    memcpy(copy, text.next, length);
    copy[length] = 0;
    if (!strpbrk(copy, "xX") || !strpbrk(copy, "pP") || strchr(copy, '(')) return false;
    *value = single ? strtof(copy, &end) : strtod(copy, &end);
    return end == copy + length;
}

static bool parse_special(Text text, double *value) {
    Text word = text;
    bool negative = skip_sign(&word);
    if (is_word(word, "inf") || is_word(word, "infinity")) {
        *value = negative ? -INFINITY : INFINITY;
        return true;
    }
    *value = NAN;
    return is_word(word, "nan") && (word.next == text.next || memcmp(word.next, "NaN", 3) == 0);
}

static ALWAYS_INLINE bool parse_floating(const char *bytes, size_t length, bool single, double *value) {
    Text text = trimmed(bytes, length);
    if (length == 0 || text.next == text.end) return false;
    if (!is_digit(text.end[-1])) {
        if (parse_special(text, value)) return true;
        if ((text.end[-1] | 0x20) == 'd' || (text.end[-1] | 0x20) == 'f') text.end--; /* Java's suffixes. */
    }
    Numeral numeral;
    if (!scan_numeral(text, &numeral)) return parse_hexadecimal(text, single, value);
    double magnitude = round_numeral(&numeral, single);
    *value = numeral.negative ? -magnitude : magnitude;
    return true;
}

bool double_parse(const char *text, size_t length, double *value) {
    return parse_floating(text, length, false, value);
}

bool float_parse(const char *text, size_t length, float *value) {
    double wide = 0;
    bool valid = parse_floating(text, length, true, &wide);
    *value = (float)wide;
    return valid;
}

static ALWAYS_INLINE uint32_t count_digits(uint64_t value) {
    uint32_t guess = bit_length(value | 1) * 1233 >> 12; /* 1233 / 4096 is log10(2). */
    return guess + ((value | 1) >= (uint64_t)decimal_powers[guess]);
}

/* Exactly `count` digits. */
static ALWAYS_INLINE void write_digits(char *out, uint64_t value, uint32_t count) {
    for (; count >= 2; count -= 2, value /= 100) {
        uint32_t pair = (uint32_t)(value % 100);
        out[count - 2] = (char)('0' + pair / 10);
        out[count - 1] = (char)('0' + pair % 10);
    }
    if (count) out[0] = (char)('0' + value);
}

size_t integer_write(char *out, int64_t value) {
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    uint32_t count = count_digits(magnitude);
    *out = '-';
    write_digits(out + (value < 0), magnitude, count);
    return count + (value < 0);
}

size_t decimal_write(char *out, int128_t value, uint32_t scale) {
    uint128_t magnitude = decimal_magnitude(value);
    char *next = out;
    if (value < 0) *next++ = '-';
    uint32_t count = 0;
    if (magnitude >> 64) {
        uint64_t power = (uint64_t)decimal_powers[LONG_DIGITS], high = (uint64_t)(magnitude / power);
        count = MAX(count_digits(high) + LONG_DIGITS, scale + 1);
        write_digits(next, high, count - LONG_DIGITS);
        write_digits(next + count - LONG_DIGITS, (uint64_t)magnitude - high * power, LONG_DIGITS);
    } else {
        count = MAX(count_digits((uint64_t)magnitude), scale + 1);
        write_digits(next, (uint64_t)magnitude, count);
    }
    next += count;
    if (scale) {
        memmove(next - scale + 1, next - scale, scale);
        *(next - scale) = '.';
        next++;
    }
    return (size_t)(next - out);
}

static ShortestDigits without_zeros(uint64_t digits, int32_t exponent) {
    for (; digits % 10000 == 0; digits /= 10000) exponent += 4;
    for (; digits % 10 == 0; digits /= 10) exponent++;
    return (ShortestDigits){digits, exponent};
}

/* For very large and very small values: more digits until they read back. Like Java, it starts from two. */
static ShortestDigits shortest_by_trial(double value, bool single) {
    for (int count = single || !isnormal(value) ? 2 : 15;; count++) {
        char text[VALUE_TEXT_BYTES];
        snprintf(text, sizeof text, "%.*e", count - 1, value);
        if ((single ? strtof(text, NULL) : strtod(text, NULL)) != value) continue;
        uint64_t digits = 0;
        const char *next = text;
        for (; *next != 'e'; next++)
            if (is_digit(*next)) digits = digits * 10 + (uint64_t)(*next - '0');
        return without_zeros(digits, (int32_t)strtol(next + 1, NULL, 10) - (count - 1));
    }
}

/* value * 2^twos / 10^tens, made odd if it is inexact. */
static uint64_t scale_to_odd(uint64_t value, int32_t twos, int32_t tens) {
    int32_t shift = twos - tens;
    if (tens > 0) {
        uint128_t dividend = (uint128_t)value << shift, divisor = power_of_five((uint32_t)tens);
        uint64_t quotient = (uint64_t)(dividend / divisor);
        return quotient | (quotient * divisor != dividend);
    }
    uint128_t product = value * power_of_five((uint32_t)-tens);
    if (shift >= 0) return (uint64_t)(product << shift);
    return (uint64_t)(product >> -shift) | (product << (128 + shift) != 0);
}

/* Java 17 writes a whole number below 2^63 in full, but for the digits below a quarter of its spacing. */
static ShortestDigits whole_digits(uint64_t whole, int32_t twos) {
    uint32_t dropped = twos > 2 ? count_digits(1ULL << (twos - 2)) - 1 : 0;
    uint64_t power = (uint64_t)decimal_powers[dropped];
    return without_zeros((whole + power / 2) / power, (int32_t)dropped);
}

/* Giulietti's Schubfach method for significand * 2^twos, in exact 128-bit arithmetic where that is enough. It scales
 * the rounding interval until it holds one or two integers and at most one multiple of ten, in quarter units. */
static ShortestDigits shortest_digits(double value, uint64_t significand, int32_t twos, bool single) {
    if (value == 0) return (ShortestDigits){0, 0};
    if (twos >= 0 && value < 0x1p63) return whole_digits((uint64_t)value, twos);
    bool lopsided = (significand & (significand - 1)) == 0;
    int32_t tens = (int32_t)((twos * INT64_C(661971961083) - (lopsided ? INT64_C(274743187321) : 0)) >> 41);
    if (abs(tens) > LONG_POWER_OF_FIVE) return shortest_by_trial(value, single);
    uint64_t open = significand & 1, middle = scale_to_odd(4 * significand, twos, tens);
    uint64_t lower = scale_to_odd(4 * significand - 2 + lopsided, twos, tens) + open;
    uint64_t upper = scale_to_odd(4 * significand + 2, twos, tens) - open;
    uint64_t below = middle / 4, round = below / 10 * 10;
    if (lower <= 4 * round) return without_zeros(round, tens);
    if (4 * (round + 10) <= upper) return without_zeros(round + 10, tens);
    bool below_fits = lower <= 4 * below, above_fits = 4 * (below + 1) <= upper;
    bool nearer_above = middle % 4 == 3 || (middle % 4 == 2 && below % 2);
    return without_zeros(below + (below_fits == above_fits ? nearer_above : above_fits), tens);
}

ShortestDigits double_shortest(double value) {
    uint64_t bits = load_u64(&value), hidden = 1ULL << 52;
    return shortest_digits(value, bits % hidden | hidden, (int32_t)(bits >> 52) - 1075, false);
}

ShortestDigits float_shortest(float value) {
    uint32_t bits = load_u32(&value), hidden = 1U << 23;
    return shortest_digits(value, bits % hidden | hidden, (int32_t)(bits >> 23) - 150, true);
}

static size_t write_word(char *out, const char *word) {
    return (size_t)((char *)mempcpy(out, word, strlen(word)) - out);
}

/* Java's notation: plain from 0.001 up to 10^7, else 1.5E10; always with a digit after the point. */
static size_t write_floating(char *out, double value, bool single) {
    if (isnan(value)) return write_word(out, "NaN");
    char *next = out;
    if (signbit(value)) *next++ = '-';
    if (isinf(value)) return (size_t)(next - out) + write_word(next, "Infinity");
    ShortestDigits shortest = single ? float_shortest(fabsf((float)value)) : double_shortest(fabs(value));
    int32_t magnitude = (int32_t)count_digits(shortest.digits) - 1 + shortest.exponent;
    bool plain = magnitude >= -3 && magnitude < 7;
    int32_t places = (plain ? 0 : magnitude) - shortest.exponent;
    if (places < 1) shortest.digits *= (uint64_t)decimal_powers[1 - places];
    next += decimal_write(next, shortest.digits, (uint32_t)MAX(places, 1));
    if (!plain) {
        *next++ = 'E';
        next += integer_write(next, magnitude);
    }
    return (size_t)(next - out);
}

size_t float_write(char *out, float value) {
    return write_floating(out, value, true);
}

size_t double_write(char *out, double value) {
    return write_floating(out, value, false);
}
