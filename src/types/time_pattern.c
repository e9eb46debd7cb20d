/* Compiles datetime patterns, and writes by them. The rules are those of Java's DateTimeFormatter as Spark limits it.
 */
#include <stdlib.h>

#include "base/error.h"
#include "types/cursor.h"
#include "types/time_pattern_items.h"
#include "types/time_text.h"

const char *const era_names[2][2] = {{"BC", "AD"}, {"Before Christ", "Anno Domini"}};

enum { MAX_PATTERN_BYTES = 4096, FIELD_BYTES = 16, ZONE_BYTES = 80 };

/* For each letter, the counts that it allows. */
static const char *const letter_counts[128] = {
    ['G'] = "1234", ['y'] = "123456", ['D'] = "123",  ['M'] = "1234",  ['L'] = "1234",  ['d'] = "12",
    ['Q'] = "1234", ['q'] = "1234",   ['E'] = "1234", ['F'] = "1",     ['a'] = "1",     ['h'] = "12",
    ['K'] = "12",   ['k'] = "12",     ['H'] = "12",   ['m'] = "12",    ['s'] = "12",    ['S'] = "123456789",
    ['V'] = "2",    ['z'] = "123",    ['O'] = "14",   ['X'] = "12345", ['x'] = "12345", ['Z'] = "12345",
};

static void check_letter(const char *source, PatternItem item, bool for_parsing) {
    const char *counts = letter_counts[(int)item.letter];
    if (strchr("YWwuec", item.letter))
        error_raise("INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_WEEK_BASED_PATTERN",
                    "The pattern '%s' has the week-based letter %c. Use y for the year, or EXTRACT for weeks.", source,
                    item.letter);
    if (!counts || (for_parsing && strchr("EFQq", item.letter)))
        error_raise("INVALID_DATETIME_PATTERN.ILLEGAL_CHARACTER", "The pattern '%s' cannot %s the letter %c.%s", source,
                    counts ? "be parsed with" : "have", item.letter, counts ? "" : " Put plain text in single quotes.");
    if (item.letter == 'z' && item.count == 4)
        error_raise("UNSUPPORTED_FEATURE", "miter does not have the long names of time zones that '%s' asks for.",
                    source);
    if (item.count > 9 || !strchr(counts, '0' + (int)item.count))
        error_raise("INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_PATTERN_RECOGNITION",
                    "The pattern '%s' cannot have the letter %c %u times in a row.", source, item.letter, item.count);
}

static _Noreturn void refuse_pattern(const char *source, const char *fault) {
    error_raise("INVALID_DATETIME_PATTERN.WITH_SUGGESTION", "The pattern '%.200s' %s.", source, fault);
}

/* What follows an opening quote. Two quotes stand for one, inside quoted text and outside it. */
static void take_quoted(Arena *arena, TimePattern *pattern, TextCursor *text, const char *source) {
    if (cursor_peek(text) == '\'' && (cursor_left(text) == 1 || text->at[1] != '\'')) {
        list_push(arena, &pattern->items, (PatternItem){.literal = *text->at++});
        return;
    }
    while (!cursor_take(text, '\'') || cursor_peek(text) == '\'') {
        if (cursor_done(text)) refuse_pattern(source, "has a quote that is not closed");
        list_push(arena, &pattern->items, (PatternItem){.literal = *text->at++});
    }
}

/* Lets a number of any width, such as the year in yyyyMMdd, leave room for those after it. */
static void reserve_digits(TimePattern *pattern) {
    uint32_t reserved = 0;
    for (uint32_t i = pattern->items.count; i-- > 0;) {
        PatternItem *item = &pattern->items.items[i];
        item->reserved_digits = reserved;
        bool is_fixed = item->letter && ((item->count == 2 && strchr("yMLdhKkHms", item->letter)) ||
                                         item->letter == 'S' || (item->count >= 3 && strchr("Dy", item->letter)));
        reserved = is_fixed ? reserved + item->count : 0;
    }
}

static FixedLayout fixed_layout(const TimePattern *pattern) {
    static const char letters[] = "yyMdHms", defaults[] = "19700101000000";
    FixedLayout layout = {0};
    memcpy(layout.text + FIXED_BYTES, defaults, sizeof defaults - 1);
    for (int field = 0; field < FIXED_COUNT; field++) layout.places[field] = (uint8_t)(FIXED_BYTES + 2 * field);
    list_each (item, pattern->items) {
        if (layout.length + 4 > FIXED_BYTES) return (FixedLayout){0};
        if (!item->letter) {
            layout.text[layout.length++] = item->literal;
            continue;
        }
        const char *letter = strchr(letters, item->letter);
        if (!letter || item->count != (letter == letters ? 4 : 2) || layout.places[letter - letters] < FIXED_BYTES)
            return (FixedLayout){0};
        for (; *letter == item->letter; letter++, layout.length += 2) {
            layout.places[letter - letters] = (uint8_t)layout.length;
            memset(layout.text + layout.length, '0', 2);
            memset(layout.slack + layout.length, 9, 2);
        }
    }
    return layout;
}

const TimePattern *time_pattern_compile(Arena *arena, const char *bytes, size_t length, bool for_parsing) {
    const char *source = arena_strndup(arena, bytes, length);
    if (length > MAX_PATTERN_BYTES) refuse_pattern(source, "is longer than 4096 bytes");
    TimePattern *pattern = arena_new(arena, TimePattern);
    pattern->most_bytes = length;
    int depth = 0;
    for (TextCursor text = {bytes, bytes + length}; !cursor_done(&text);) {
        PatternItem item = {*text.at++, .count = 1};
        if (item.letter == '\'') {
            take_quoted(arena, pattern, &text, source);
            continue;
        }
        if (byte_is_letter(item.letter)) {
            while (cursor_take(&text, item.letter)) item.count++;
            check_letter(source, item, for_parsing);
            pattern->has_era |= item.letter == 'G';
            pattern->most_bytes += strchr("Vz", item.letter) ? ZONE_BYTES : FIELD_BYTES;
        } else if (item.letter == '[' || item.letter == ']') {
            depth += item.letter == '[' ? 1 : -1;
            if (depth < 0) refuse_pattern(source, "has a ] without a [");
        } else {
            if (item.letter && strchr("{}#", item.letter)) refuse_pattern(source, "has {, } or # outside quotes");
            item = (PatternItem){.literal = item.letter};
        }
        list_push(arena, &pattern->items, item);
    }
    reserve_digits(pattern);
    pattern->fixed = fixed_layout(pattern);
    pattern->most_bytes += sizeof pattern->fixed.text;
    return pattern;
}

/* Writing. */

typedef struct Moment {
    int64_t utc_micros;
    const TimeZone *zone;
    int32_t offset_seconds, days;
    uint32_t seconds_of_day;
    CivilDate date;
} Moment;

static char *write_number(char *out, int64_t value, uint32_t width) {
    if (width != 2 || value > 99) return out + digits_write(out, (uint64_t)value, width);
    out[0] = (char)('0' + (uint32_t)value / 10);
    out[1] = (char)('0' + (uint32_t)value % 10);
    return out + 2;
}

static char *write_name(char *out, const char *name, uint32_t count) {
    return count == 4 ? stpcpy(out, name) : mempcpy(out, name, 3);
}

static char *write_year(char *out, int32_t year, uint32_t count) {
    static const int32_t too_wide[] = {[4] = 10000, [5] = 100000, [6] = 1000000};
    if (count == 2) return write_number(out, abs(year) % 100, 2);
    if (year < 0 || (count >= 4 && year >= too_wide[count])) *out++ = year < 0 ? '-' : '+';
    return write_number(out, abs(year), count);
}

static char *write_quarter(char *out, int32_t quarter, uint32_t count) {
    static const char *const ordinals[] = {"1st", "2nd", "3rd", "4th"};
    if (count == 4) return stpcpy(stpcpy(out, ordinals[quarter - 1]), " quarter");
    return count == 3 ? write_number(stpcpy(out, "Q"), quarter, 1) : write_number(out, quarter, count);
}

static char *write_fraction(char *out, int64_t micros, uint32_t count) {
    digits_write(out, (uint64_t)micros * 1000, 9);
    return out + count;
}

/* As the letter x repeated `count` times does. */
static char *write_offset(char *out, int32_t offset, uint32_t count, uint32_t hour_digits) {
    const char *separator = count == 3 || count == 5 ? ":" : "";
    int32_t seconds = abs(offset);
    *out++ = offset < 0 ? '-' : '+';
    out = write_number(out, seconds / 3600, hour_digits);
    if (count > 1 || seconds / 60 % 60) out = write_number(stpcpy(out, separator), seconds / 60 % 60, 2);
    return count > 3 && seconds % 60 ? write_number(stpcpy(out, separator), seconds % 60, 2) : out;
}

static char *write_gmt_offset(char *out, int32_t offset, bool full) {
    out = stpcpy(out, "GMT");
    return offset ? write_offset(out, offset, full || offset % 3600 ? 5 : 1, full ? 2 : 1) : out;
}

static char *write_zone(char *out, PatternItem item, const Moment *moment) {
    int32_t offset = moment->offset_seconds;
    if (item.letter == 'O' || (item.letter == 'Z' && item.count == 4))
        return write_gmt_offset(out, offset, item.count == 4);
    if (offset == 0 && (item.letter == 'X' || (item.letter == 'Z' && item.count == 5))) return stpcpy(out, "Z");
    if (strchr("XxZ", item.letter))
        return write_offset(out, offset, item.letter == 'Z' && item.count < 4 ? 2 : item.count, 2);
    const char *name = moment->zone ? time_zone_name(moment->zone) : "UTC";
    const char *letters = time_zone_abbreviation(moment->zone, moment->utc_micros);
    if (item.letter == 'V' || (!letters && time_zone_is_fixed(moment->zone))) return stpcpy(out, name);
    if (!letters)
        error_raise("UNSUPPORTED_FEATURE", "miter has no short name for the zone %s. Use XXX or VV, not z.", name);
    return stpcpy(out, letters);
}

static char *write_item(char *out, const TimePattern *pattern, PatternItem item, const Moment *moment) {
    CivilDate date = moment->date;
    uint32_t count = item.count, hour = moment->seconds_of_day / 3600;
    switch (item.letter) {
    case '[':
    case ']': return out;
    case 'G': return stpcpy(out, era_names[count == 4][date.year > 0]);
    case 'y': return write_year(out, pattern->has_era && date.year <= 0 ? 1 - date.year : date.year, count);
    case 'D': return write_number(out, moment->days - date_from_civil((CivilDate){date.year, 1, 1}) + 1, count);
    case 'M':
    case 'L':
        return count > 2 ? write_name(out, month_names[date.month - 1], count) : write_number(out, date.month, count);
    case 'd': return write_number(out, date.day, count);
    case 'Q':
    case 'q': return write_quarter(out, (date.month + 2) / 3, count);
    case 'E': return write_name(out, day_names[date_weekday(moment->days)], count);
    case 'F': return write_number(out, (date.day - 1) % 7 + 1, 1);
    case 'a': return stpcpy(out, hour < 12 ? "AM" : "PM");
    case 'h': return write_number(out, (hour + 11) % 12 + 1, count);
    case 'K': return write_number(out, hour % 12, count);
    case 'k': return write_number(out, hour ? hour : 24, count);
    case 'H': return write_number(out, hour, count);
    case 'm': return write_number(out, moment->seconds_of_day / 60 % 60, count);
    case 's': return write_number(out, moment->seconds_of_day % 60, count);
    case 'S': return write_fraction(out, floor_remainder(moment->utc_micros, MICROS_PER_SECOND), count);
    default: return write_zone(out, item, moment);
    }
}

static void write_fixed(char *out, const FixedLayout *layout, CivilDate date, uint32_t seconds) {
    const uint32_t values[FIXED_COUNT] = {(uint32_t)date.year / 100,
                                          (uint32_t)date.year % 100,
                                          (uint32_t)date.month,
                                          (uint32_t)date.day,
                                          seconds / 3600,
                                          seconds / 60 % 60,
                                          seconds % 60};
    memcpy(out, layout->text, FIXED_BYTES);
    for (int field = 0; field < FIXED_COUNT; field++) {
        uint32_t tens = values[field] * 103 >> 10; /* Exact below 100. */
        char *digits = out + layout->places[field];
        digits[0] = (char)('0' + tens);
        digits[1] = (char)('0' + values[field] - 10 * tens);
    }
}

void time_pattern_write(Buffer *out, const TimePattern *pattern, int64_t micros, const TimeZone *zone) {
    Moment moment = {micros, zone, time_zone_offset(zone, micros)};
    int64_t local_seconds = floor_divide(micros, MICROS_PER_SECOND) + moment.offset_seconds;
    moment.days = (int32_t)floor_divide(local_seconds, SECONDS_PER_DAY);
    moment.seconds_of_day = (uint32_t)floor_remainder(local_seconds, SECONDS_PER_DAY);
    moment.date = date_to_civil(moment.days);
    char *at = buffer_reserve(out, pattern->most_bytes);
    if (pattern->fixed.length && moment.date.year >= 0 && moment.date.year <= 9999) {
        write_fixed(at, &pattern->fixed, moment.date, moment.seconds_of_day);
        out->length += pattern->fixed.length;
        return;
    }
    list_each (item, pattern->items) {
        if (item->letter)
            at = write_item(at, pattern, *item, &moment);
        else
            *at++ = item->literal;
    }
    out->length = (size_t)(at - out->data);
}

void time_write_as(Buffer *out, TypeId type, const TimePattern *pattern, int64_t value, const TimeZone *zone) {
    if (type == TYPE_DATE && __builtin_mul_overflow(value, MICROS_PER_DAY, &value))
        error_raise("DATETIME_OVERFLOW", "A date outside the range of TIMESTAMP cannot be written by a pattern.");
    time_pattern_write(out, pattern, value, type == TYPE_TIMESTAMP ? zone : NULL);
}
