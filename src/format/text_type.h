/* The type that Spark infers for values that are written as text: CSV fields and partition names. */
#pragma once

#include "types/type.h"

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

/* False for any other form, and past 18 digits. */
static ALWAYS_INLINE bool plain_number_parse(const char *text, size_t length, PlainNumber *number) {
    const char *end = text + length, *point = NULL;
    bool negative = length > 0 && *text == '-';
    text += negative;
    if (end - text > DECIMAL_LONG_PRECISION) return false;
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
    *number = (PlainNumber){negative ? -value : value, point ? (uint32_t)(end - point - 1) : 0, point != NULL};
    return end - text > (point != NULL);
}

/* False unless the text is a date of the form 2024-01-31. */
bool plain_date_parse(const char *text, size_t length, int32_t *days);
