#include "format/text_type.h"

#include <ctype.h>
#include <strings.h>

#include "types/time_text.h"

enum { LONG_DIGITS = 20 };

static bool has_date_form(const char *text) {
    bool digits = true;
    for (int i = 0; i < PLAIN_DATE_BYTES; i++)
        digits &= i == 4 || i == 7 ? text[i] == '-' : (uint8_t)(text[i] - '0') <= 9;
    return digits;
}

static bool is_word(const char *text, size_t length, const char *word) {
    return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

static TextKind integer_kind(int64_t value) {
    return value == (int32_t)value ? TEXT_INT : TEXT_LONG;
}

static TextKind number_kind(TextKinds *seen, const char *text, size_t length) {
    size_t sign = *text == '-' || *text == '+', digits = 0;
    while (sign + digits < length && isdigit((unsigned char)text[sign + digits])) digits++;
    int64_t integer;
    if (digits > 0 && sign + digits == length) {
        if (integer_parse(text, length, &integer)) return integer_kind(integer);
        /* A DOUBLE would drop some of the digits. */
        if (digits > DECIMAL_MAX_PRECISION) return TEXT_STRING;
        seen->decimal_digits = MAX(seen->decimal_digits, (uint32_t)digits);
        return TEXT_DECIMAL;
    }
    const char *word = text + sign;
    if (length - sign == 3 && (memcmp(word, "NaN", 3) == 0 || memcmp(word, "Inf", 3) == 0)) return TEXT_DOUBLE;
    if (length - sign == 8 && memcmp(word, "Infinity", 8) == 0) return TEXT_DOUBLE;
    /* Java would also take 1D and 0x1p3, which are more likely to be codes. */
    for (size_t i = 0; i < length; i++)
        if (!isdigit((unsigned char)text[i]) && !memchr("+-.eE", text[i], 5)) return TEXT_STRING;
    double value;
    return double_parse(text, length, &value) && value - value == 0 ? TEXT_DOUBLE : TEXT_STRING;
}

static TextKind text_kind(TextKinds *seen, const char *text, size_t length) {
    uint32_t plain = plain_text_kind(text, length);
    if (plain) return (TextKind)plain;
    while (length > 0 && *text == ' ') text++, length--;
    while (length > 0 && text[length - 1] == ' ') length--;
    if (length == 0) return TEXT_STRING;
    if (length >= PLAIN_DATE_BYTES && has_date_form(text)) {
        int64_t micros;
        if (!timestamp_parse(text, length, time_zone_find("UTC", 3), &micros)) return TEXT_STRING;
        return length == PLAIN_DATE_BYTES ? TEXT_DATE : TEXT_TIMESTAMP;
    }
    if (is_word(text, length, "true") || is_word(text, length, "false")) return TEXT_BOOLEAN;
    return number_kind(seen, text, length);
}

void text_kinds_add(TextKinds *seen, const char *text, size_t length) {
    seen->kinds |= text_kind(seen, text, length);
}

const Type *text_kinds_type(Arena *arena, TextKinds seen) {
    if (text_kinds_are_string(seen)) return type_of(TYPE_STRING);
    if (seen.kinds & TEXT_DOUBLE) return type_of(TYPE_DOUBLE);
    if (seen.kinds & TEXT_DECIMAL)
        return type_decimal(arena, MAX(seen.decimal_digits, seen.kinds & TEXT_LONG ? LONG_DIGITS : 0U), 0);
    if (seen.kinds & TEXT_LONG) return type_of(TYPE_LONG);
    if (seen.kinds & TEXT_INT) return type_of(TYPE_INT);
    if (seen.kinds & TEXT_TIMESTAMP) return type_of(TYPE_TIMESTAMP);
    if (seen.kinds & TEXT_DATE) return type_of(TYPE_DATE);
    return type_of(seen.kinds ? TYPE_BOOLEAN : TYPE_NULL);
}
