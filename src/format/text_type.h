/* The type that Spark infers for values that are written as text: CSV fields and partition names. */
#pragma once

#include <stdlib.h>

#include "types/decimal.h"

typedef enum TextKind {
    TEXT_INT = 1 << 0,
    TEXT_LONG = 1 << 1,
    TEXT_DECIMAL = 1 << 2, /* A whole number too large for a BIGINT. */
    TEXT_DOUBLE = 1 << 3,
    TEXT_DATE = 1 << 4,
    TEXT_TIMESTAMP = 1 << 5,
    TEXT_BOOLEAN = 1 << 6,
    TEXT_STRING = 1 << 7,
    TEXT_ANY_NUMBER = TEXT_INT | TEXT_LONG | TEXT_DECIMAL | TEXT_DOUBLE,
    TEXT_ANY_TIME = TEXT_DATE | TEXT_TIMESTAMP,
} TextKind;

/* What was seen of one column. All zeros before the first value. */
typedef struct TextKinds {
    uint32_t kinds;
    uint32_t decimal_digits;
} TextKinds;

void text_kinds_add(TextKinds *seen, const char *text, size_t length);

static inline void text_kinds_merge(TextKinds *seen, TextKinds other) {
    seen->kinds |= other.kinds;
    seen->decimal_digits = MAX(seen->decimal_digits, other.decimal_digits);
}

/* Whether no further value can change the type. */
static inline bool text_kinds_are_string(TextKinds seen) {
    return (seen.kinds & ~TEXT_ANY_NUMBER) && (seen.kinds & ~TEXT_ANY_TIME) && seen.kinds != TEXT_BOOLEAN;
}

/* TYPE_NULL if nothing was seen. */
const Type *text_kinds_type(Arena *arena, TextKinds seen);

/* A number of the form -123.45, which most are. */
typedef struct PlainNumber {
    int64_t unscaled;
    uint32_t scale;
    bool has_point;
} PlainNumber;

/* What follows reads eight bytes at a time, so eight past the text must be readable, as they are in arena memory. */

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* For bytes from which '0' was taken by XOR: the top bit of each that is no digit. */
static ALWAYS_INLINE uint64_t bytes_past_nine(uint64_t bytes) {
    return (((bytes & EACH_BYTE(0x7f)) + EACH_BYTE(0x76)) | bytes) & EACH_BYTE(0x80);
}

/* The first 1 to 8 bytes of a word of text as the values of digits, with zeros before them. */
static ALWAYS_INLINE uint64_t align_digits(uint64_t word, uint64_t length) {
    return (word ^ EACH_BYTE('0')) << (8 * (8 - length) & 63);
}

/* Zero if they are digits with at most one point among them. It has no branch, so that loops over it vectorize. */
static ALWAYS_INLINE uint64_t number_faults(uint64_t digits, uint64_t length) {
    uint64_t others = bytes_past_nine(digits), their_bytes = (others << 1) - (others >> 7);
    return (others & (others - 1)) | ((digits ^ EACH_BYTE('.' ^ '0')) & their_bytes) |
           (others & -(uint64_t)(length == 1));
}

/* From 1 to 8 bytes without a sign, in one word and with no branch on their number. */
static ALWAYS_INLINE bool short_number_parse(const char *text, size_t length, PlainNumber *number) {
    uint64_t digits = align_digits(load_u64(text), length), others = bytes_past_nine(digits);
    *number = (PlainNumber){.has_point = others != 0};
    if (others) {
        uint32_t point = (uint32_t)__builtin_ctzll(others) - 7;
        if (number_faults(digits, length)) return false;
        uint64_t whole = (UINT64_C(1) << point) - 1;
        digits = (digits & whole) << 8 | (digits & ~whole << 8);
        number->scale = 7 - point / 8;
    }
    digits = (digits * 10 + (digits >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
    digits = (digits * 100 + (digits >> 16)) & UINT64_C(0x0000ffff0000ffff);
    number->unscaled = (uint32_t)(digits * 10000 + (digits >> 32));
    return true;
}

static ALWAYS_INLINE bool long_number_parse(const char *text, size_t length, PlainNumber *number) {
    const char *end = text + length, *point = NULL;
    int64_t value = 0;
    for (const char *at = text; at < end; at++) {
        uint32_t digit = (uint32_t)(unsigned char)*at - '0';
        if (LIKELY(digit <= 9))
            value = value * 10 + digit;
        else if (*at == '.' && !point)
            point = at;
        else
            return false;
    }
    *number = (PlainNumber){value, point ? (uint32_t)(end - point - 1) : 0, point != NULL};
    return true;
}

/* False for any other form, and past 18 digits. */
static ALWAYS_INLINE bool plain_number_parse(const char *text, size_t length, PlainNumber *number) {
    bool negative = length > 0 && *text == '-';
    length -= negative;
    if (length == 0 || length > DECIMAL_LONG_PRECISION) return false;
    if (!(length <= 8 ? short_number_parse(text + negative, length, number)
                      : long_number_parse(text + negative, length, number)))
        return false;
    number->unscaled = negative ? -number->unscaled : number->unscaled;
    return true;
}

/* False unless both numbers are exact as doubles, so that their quotient is rounded once, correctly. */
static ALWAYS_INLINE bool plain_double_parse(const char *text, size_t length, double *value) {
    PlainNumber number;
    if (!plain_number_parse(text, length, &number) || llabs(number.unscaled) >= INT64_C(1) << 53) return false;
    double magnitude = (double)llabs(number.unscaled) / (double)(int64_t)decimal_powers[number.scale];
    *value = text[0] == '-' ? -magnitude : magnitude;
    return true;
}

enum { PLAIN_DATE_BYTES = 10 };

typedef struct PlainDate {
    uint64_t year, month, day;
    uint64_t faults; /* Zero for a date of the form 2024-01-31. 29 February and the year 0 are left to date_parse. */
} PlainDate;

/* From the words at a text's first and third byte, without a branch. */
static ALWAYS_INLINE PlainDate plain_date_read(uint64_t first, uint64_t third) {
    const uint64_t form = UINT64_C(0x2d30302d30303030), dashes = UINT64_C(0xff0000ff00000000);
    uint64_t head = first ^ form, tail = (third ^ EACH_BYTE('0')) >> 48, pairs = head * 10 + (head >> 8);
    PlainDate date = {(pairs & 0xff) * 100 + (pairs >> 16 & 0xff), pairs >> 40 & 0xff,
                      (tail * 10 + (tail >> 8)) & 0xff};
    uint64_t last_day = date.month == 2 ? 28 : 30 + ((date.month ^ date.month >> 3) & 1);
    uint64_t signs = (date.year - 1) | (date.month - 1) | (12 - date.month) | (date.day - 1) | (last_day - date.day);
    date.faults = bytes_past_nine(head) | bytes_past_nine(tail) | (head & dashes) | signs >> 63;
    return date;
}

/* From the first ten bytes. */
static ALWAYS_INLINE bool plain_date_parse(const char *text, int32_t *days) {
    static const uint16_t month_starts[] = {0, 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
    enum { DAYS_FROM_YEAR_0_TO_1970 = 719528 };
    PlainDate date = plain_date_read(load_u64(text), load_u64(text + 2));
    if (date.faults) return false;
    uint32_t years = (uint32_t)date.year - (date.month <= 2), leap_days = years / 4 - years / 100 + years / 400;
    *days = (int32_t)(date.year * 365 + leap_days + month_starts[date.month] + date.day) - DAYS_FROM_YEAR_0_TO_1970;
    return true;
}

/* The kind of a value in one of the two forms above; else 0. */
static ALWAYS_INLINE uint32_t plain_text_kind(const char *text, size_t length) {
    PlainNumber number;
    int32_t days;
    if (length == PLAIN_DATE_BYTES && plain_date_parse(text, &days)) return TEXT_DATE;
    if (!plain_number_parse(text, length, &number)) return 0;
    return number.has_point                                             ? TEXT_DOUBLE
           : length <= 8 || number.unscaled == (int32_t)number.unscaled ? TEXT_INT
                                                                        : TEXT_LONG;
}
