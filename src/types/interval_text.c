/* Intervals to and from text. */
#include "types/cursor.h"
#include "types/time_text.h"

static const struct {
    const char *name;
    int64_t size;
    char separator; /* Before it, when a larger unit comes first. */
} units[] = {
    [UNIT_YEAR] = {"YEAR", 12, 0},
    [UNIT_MONTH] = {"MONTH", 1, '-'},
    [UNIT_DAY] = {"DAY", MICROS_PER_DAY, 0},
    [UNIT_HOUR] = {"HOUR", MICROS_PER_HOUR, ' '},
    [UNIT_MINUTE] = {"MINUTE", MICROS_PER_MINUTE, ':'},
    [UNIT_SECOND] = {"SECOND", MICROS_PER_SECOND, ':'},
};

enum { MAX_FRACTION_DIGITS = 9 };

int64_t interval_unit_size(IntervalUnit unit) {
    return units[unit].size;
}

/* The signed fields, such as -1 02:03 for DAY TO MINUTE. */
static bool take_fields(TextCursor *text, const Type *type, int128_t *total) {
    int sign = cursor_take_sign(text);
    int64_t field;
    if (!cursor_take_digits(text, 1, 18, &field)) return false;
    *total = (int128_t)field * units[type->first_unit].size;
    for (uint32_t unit = type->first_unit + 1; unit <= type->last_unit; unit++) {
        if (!cursor_take(text, units[unit].separator) || !cursor_take_digits(text, 1, 2, &field)) return false;
        if (field * units[unit].size >= units[unit - 1].size) return false;
        *total += field * units[unit].size;
    }
    if (type->last_unit == UNIT_SECOND && cursor_take(text, '.')) {
        if (!byte_is_digit(cursor_peek(text))) return false;
        *total += cursor_take_fraction(text, MAX_FRACTION_DIGITS);
    }
    *total *= sign;
    return true;
}

static bool take_next_word(TextCursor *text, const char *word) {
    return cursor_skip_blanks(text) && cursor_take_word(text, word);
}

/* What follows the word INTERVAL in a literal. */
static bool take_literal(TextCursor *text, const Type *type, int128_t *total) {
    if (!cursor_skip_blanks(text)) return false;
    int sign = cursor_take_sign(text);
    if (!cursor_take(text, '\'') || !take_fields(text, type, total) || !cursor_take(text, '\'')) return false;
    *total *= sign;
    if (!take_next_word(text, units[type->first_unit].name)) return false;
    return type->first_unit == type->last_unit ||
           (take_next_word(text, "TO") && take_next_word(text, units[type->last_unit].name));
}

bool interval_parse(const char *text, size_t length, const Type *type, int64_t *value) {
    TextCursor rest = cursor_trimmed(text, length);
    int128_t total;
    bool ok =
        cursor_take_word(&rest, "INTERVAL") ? take_literal(&rest, type, &total) : take_fields(&rest, type, &total);
    return ok && cursor_done(&rest) && micros_narrow(total, value) &&
           (type->id == TYPE_DAY_TIME || *value == (int32_t)*value);
}

/* One amount and its unit, added to *sum. */
static bool take_amount(TextCursor *text, CalendarInterval *sum) {
    static const struct {
        const char *name;
        CalendarInterval one;
    } amounts[] = {
        {"year", {12, 0, 0}},
        {"month", {1, 0, 0}},
        {"week", {0, 7, 0}},
        {"day", {0, 1, 0}},
        {"hour", {0, 0, MICROS_PER_HOUR}},
        {"minute", {0, 0, MICROS_PER_MINUTE}},
        {"second", {0, 0, MICROS_PER_SECOND}},
        {"millisecond", {0, 0, 1000}},
        {"microsecond", {0, 0, 1}},
    };
    int sign = cursor_take_sign(text);
    cursor_skip_blanks(text);
    int64_t whole, fraction = 0;
    bool has_digits = cursor_take_digits(text, 1, 18, &whole), has_fraction = false;
    if (cursor_take(text, '.')) {
        has_fraction = byte_is_digit(cursor_peek(text));
        fraction = cursor_take_fraction(text, MAX_FRACTION_DIGITS);
    }
    if (!(has_digits || has_fraction) || !cursor_skip_blanks(text)) return false;

    for (size_t i = 0; i < ARRAY_COUNT(amounts); i++) {
        if (!cursor_take_word(text, amounts[i].name)) continue;
        cursor_take_word(text, "s");
        CalendarInterval one = amounts[i].one;
        if (has_fraction && one.micros != MICROS_PER_SECOND) return false;
        int128_t count = (int128_t)sign * whole;
        return !__builtin_add_overflow(sum->months, count * one.months, &sum->months) &&
               !__builtin_add_overflow(sum->days, count * one.days, &sum->days) &&
               !__builtin_add_overflow(sum->micros, count * one.micros + sign * fraction, &sum->micros);
    }
    return false;
}

bool calendar_interval_parse(const char *text, size_t length, CalendarInterval *value) {
    TextCursor rest = cursor_trimmed(text, length);
    if (cursor_take_word(&rest, "INTERVAL") && !cursor_skip_blanks(&rest)) return false;
    *value = (CalendarInterval){0};
    do {
        if (!take_amount(&rest, value)) return false;
    } while (cursor_skip_blanks(&rest));
    return cursor_done(&rest);
}

static uint64_t magnitude(int64_t value) {
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

size_t interval_write(char *out, int64_t value, const Type *type) {
    char *at = stpcpy(out, value < 0 ? "INTERVAL '-" : "INTERVAL '");
    uint64_t rest = magnitude(value);
    for (uint32_t unit = type->first_unit; unit <= type->last_unit; unit++) {
        if (unit > type->first_unit) *at++ = units[unit].separator;
        at += digits_write(at, rest / (uint64_t)units[unit].size, unit > UNIT_DAY ? 2 : 1);
        rest %= (uint64_t)units[unit].size;
    }
    if (type->last_unit == UNIT_SECOND) at += fraction_write(at, (int64_t)rest);
    at = stpcpy(stpcpy(at, "' "), units[type->first_unit].name);
    if (type->last_unit != type->first_unit) at = stpcpy(stpcpy(at, " TO "), units[type->last_unit].name);
    return (size_t)(at - out);
}

static char *write_amount(char *out, int64_t amount, const char *unit) {
    return amount ? stpcpy(out + integer_write(out, amount), unit) : out;
}

size_t calendar_interval_write(char *out, CalendarInterval value) {
    char *at = write_amount(out, value.months / 12, " years ");
    at = write_amount(at, value.months % 12, " months ");
    at = write_amount(at, value.days, " days ");
    at = write_amount(at, value.micros / MICROS_PER_HOUR, " hours ");
    at = write_amount(at, value.micros % MICROS_PER_HOUR / MICROS_PER_MINUTE, " minutes ");
    int64_t micros = value.micros % MICROS_PER_MINUTE;
    if (micros || at == out) {
        if (micros < 0) *at++ = '-';
        at += digits_write(at, magnitude(micros) / MICROS_PER_SECOND, 1);
        at += fraction_write(at, (int64_t)(magnitude(micros) % MICROS_PER_SECOND));
        at = stpcpy(at, " seconds ");
    }
    return (size_t)(at - out) - 1;
}
