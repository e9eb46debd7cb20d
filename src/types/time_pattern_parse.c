/* Parses text by a datetime pattern: strictly, but in any letter case. */
#include <ctype.h>

#include "base/error.h"
#include "types/cursor.h"
#include "types/time_pattern_items.h"
#include "types/time_text.h"

typedef enum Part {
    PART_ERA,
    PART_YEAR,
    PART_MONTH,
    PART_DAY,
    PART_DAY_OF_YEAR,
    PART_AFTERNOON,
    PART_HOUR,
    PART_HALF_DAY_HOUR,
    PART_MINUTE,
    PART_SECOND,
    PART_MICROS,
    PART_OFFSET,
    PART_COUNT,
} Part;

typedef struct Parsed {
    TextCursor text;
    uint32_t seen; /* A bit per part. */
    int32_t parts[PART_COUNT];
    const TimeZone *zone;
} Parsed;

static bool has_part(const Parsed *parsed, Part part) {
    return parsed->seen >> part & 1;
}

/* A part that is given twice must agree with itself. */
static bool set_part(Parsed *parsed, Part part, int64_t value) {
    if (has_part(parsed, part) && parsed->parts[part] != value) return false;
    parsed->seen |= 1U << part;
    parsed->parts[part] = (int32_t)value;
    return true;
}

/* How many digits an item of varying width may take. */
static int digits_available(const Parsed *parsed, PatternItem item, int most) {
    const char *at = parsed->text.at, *end = at + MIN(cursor_left(&parsed->text), (size_t)most + item.reserved_digits);
    while (at < end && byte_is_digit(*at)) at++;
    return MAX((int)(at - parsed->text.at) - (int)item.reserved_digits, (int)item.count);
}

static bool take_number(Parsed *parsed, PatternItem item, int64_t least, int64_t most, int64_t *value) {
    bool is_fixed = item.count > 1 && item.letter != 'D';
    int digits = is_fixed ? (int)item.count : digits_available(parsed, item, item.count == 1 ? 18 : 3);
    return cursor_take_digits(&parsed->text, (int)item.count, digits, value) && *value >= least && *value <= most;
}

static bool take_part(Parsed *parsed, PatternItem item, Part part, int64_t least, int64_t most) {
    int64_t value;
    return take_number(parsed, item, least, most, &value) && set_part(parsed, part, value);
}

/* An hour that runs from 1 to `last`, where `last` stands for 0. */
static bool take_clock_hour(Parsed *parsed, PatternItem item, Part part, int64_t last) {
    int64_t value;
    return take_number(parsed, item, 1, last, &value) && set_part(parsed, part, value % last);
}

/* From four letters on, a year has more digits than letters exactly when it has a sign. */
static bool take_year(Parsed *parsed, PatternItem item) {
    int64_t year;
    if (item.count == 2) return take_number(parsed, item, 0, 99, &year) && set_part(parsed, PART_YEAR, 2000 + year);
    bool plus = item.count >= 4 && cursor_take(&parsed->text, '+'), minus = !plus && cursor_take(&parsed->text, '-');
    int digits = digits_available(parsed, item, 9);
    if (!cursor_take_digits(&parsed->text, (int)item.count, digits, &year) || (minus && year == 0)) return false;
    if (item.count >= 4 && !minus && plus != (digits > (int)item.count)) return false;
    return set_part(parsed, PART_YEAR, minus ? -year : year);
}

static bool take_name(Parsed *parsed, Part part, const char *const *names, int count, size_t most_letters, int first) {
    for (int i = 0; i < count; i++) {
        size_t length = strnlen(names[i], most_letters);
        if (cursor_left(&parsed->text) < length || strncasecmp(parsed->text.at, names[i], length) != 0) continue;
        parsed->text.at += length;
        return set_part(parsed, part, first + i);
    }
    return false;
}

static bool take_two_digits(TextCursor *text, bool after_colon, int64_t *value) {
    TextCursor rest = *text;
    int64_t number;
    if ((after_colon && !cursor_take(&rest, ':')) || !cursor_take_digits(&rest, 2, 2, &number) || number > 59)
        return false;
    *text = rest;
    *value = number;
    return true;
}

/* As the letter x repeated `count` times, or with one or two digits of hours and then colons if count is 0. */
static bool take_offset(Parsed *parsed, uint32_t count) {
    TextCursor *text = &parsed->text;
    if (cursor_peek(text) != '+' && cursor_peek(text) != '-') return false;
    int sign = cursor_take_sign(text);
    bool colons = count == 0 || count == 3 || count == 5;
    int64_t hours, minutes = 0, seconds = 0;
    if (!cursor_take_digits(text, count ? 2 : 1, 2, &hours)) return false;
    if (!take_two_digits(text, colons, &minutes) && count > 1) return false;
    if (count == 0 || count > 3) take_two_digits(text, colons, &seconds);
    int64_t total = hours * 3600 + minutes * 60 + seconds;
    return total <= 18 * 3600 && set_part(parsed, PART_OFFSET, sign * total);
}

static bool take_gmt_offset(Parsed *parsed, bool full) {
    if (!cursor_take_word(&parsed->text, "GMT")) return false;
    char next = cursor_peek(&parsed->text);
    return next == '+' || next == '-' ? take_offset(parsed, full ? 5 : 0) : set_part(parsed, PART_OFFSET, 0);
}

/* Short names that are not also names of zones, or that mean a region here. */
static const TimeZone *find_short_name(const char *name, size_t length) {
    static const char *const names[][2] = {
        {"EST", "America/New_York"},  {"EDT", "America/New_York"},  {"CDT", "America/Chicago"},
        {"MST", "America/Denver"},    {"MDT", "America/Denver"},    {"PDT", "America/Los_Angeles"},
        {"CEST", "Europe/Paris"},     {"EEST", "Europe/Bucharest"}, {"BST", "Europe/London"},
        {"AEST", "Australia/Sydney"}, {"AEDT", "Australia/Sydney"}, {"AST", "America/Halifax"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (strlen(names[i][0]) == length && !memcmp(names[i][0], name, length))
            return time_zone_find(names[i][1], strlen(names[i][1]));
    return NULL;
}

static bool take_zone(Parsed *parsed, bool short_names) {
    TextCursor *text = &parsed->text;
    const char *name = text->at;
    while (isalnum((uint8_t)cursor_peek(text)) || (cursor_peek(text) && strchr("/_+-:", *text->at))) text->at++;
    size_t length = (size_t)(text->at - name);
    parsed->zone = short_names ? find_short_name(name, length) : NULL;
    if (!parsed->zone) parsed->zone = time_zone_find(name, length);
    return parsed->zone;
}

static bool take_zulu(Parsed *parsed) {
    return cursor_take_word(&parsed->text, "Z") && set_part(parsed, PART_OFFSET, 0);
}

static bool take_item(Parsed *parsed, PatternItem item) {
    static const char *const halves[] = {"AM", "PM"};
    TextCursor *text = &parsed->text;
    uint32_t count = item.count;
    switch (item.letter) {
    case 0:
        return cursor_take(text, item.literal) ||
               (byte_is_letter(item.literal) && cursor_take(text, (char)(item.literal ^ 0x20)));
    case 'G': return take_name(parsed, PART_ERA, era_names[count == 4], 2, 16, 0);
    case 'y': return take_year(parsed, item);
    case 'D': return take_part(parsed, item, PART_DAY_OF_YEAR, 1, 366);
    case 'M':
    case 'L':
        return count > 2 ? take_name(parsed, PART_MONTH, month_names, 12, count == 3 ? 3 : 16, 1)
                         : take_part(parsed, item, PART_MONTH, 1, 12);
    case 'd': return take_part(parsed, item, PART_DAY, 1, 31);
    case 'a': return take_name(parsed, PART_AFTERNOON, halves, 2, 2, 0);
    case 'h': return take_clock_hour(parsed, item, PART_HALF_DAY_HOUR, 12);
    case 'K': return take_part(parsed, item, PART_HALF_DAY_HOUR, 0, 11);
    case 'k': return take_clock_hour(parsed, item, PART_HOUR, 24);
    case 'H': return take_part(parsed, item, PART_HOUR, 0, 23);
    case 'm': return take_part(parsed, item, PART_MINUTE, 0, 59);
    case 's': return take_part(parsed, item, PART_SECOND, 0, 59);
    case 'S':
        return byte_is_digit(cursor_peek(text)) && set_part(parsed, PART_MICROS, cursor_take_fraction(text, count));
    case 'X': return take_zulu(parsed) || take_offset(parsed, count);
    case 'x': return take_offset(parsed, count);
    case 'O': return take_gmt_offset(parsed, count == 4);
    case 'Z':
        if (count == 4) return take_gmt_offset(parsed, true);
        return count == 5 ? take_zulu(parsed) || take_offset(parsed, 5) : take_offset(parsed, 2);
    default: return take_zone(parsed, item.letter == 'z');
    }
}

/* Takes the items from *index to the ] that closes their section, and leaves *index there even if they do not fit. */
static bool take_section(Parsed *parsed, const TimePattern *pattern, uint32_t *index) {
    bool fits = true;
    for (; *index < pattern->items.count && pattern->items.items[*index].letter != ']'; ++*index) {
        PatternItem item = pattern->items.items[*index];
        if (item.letter != '[') {
            fits = fits && take_item(parsed, item);
            continue;
        }
        error_check_stack();
        Parsed attempt = *parsed;
        ++*index;
        if (take_section(&attempt, pattern, index)) *parsed = attempt;
    }
    return fits;
}

static bool resolve_date(Parsed *parsed, int32_t *days) {
    const int32_t *parts = parsed->parts;
    int32_t year = has_part(parsed, PART_ERA) && !parts[PART_ERA] ? 1 - parts[PART_YEAR] : parts[PART_YEAR];
    if (has_part(parsed, PART_DAY_OF_YEAR)) {
        if (!date_make((CivilDate){year, 1, 1}, days) ||
            __builtin_add_overflow(*days, parts[PART_DAY_OF_YEAR] - 1, days))
            return false;
        CivilDate date = date_to_civil(*days);
        return date.year == year && set_part(parsed, PART_MONTH, date.month) && set_part(parsed, PART_DAY, date.day);
    }
    return date_make((CivilDate){year, parts[PART_MONTH], parts[PART_DAY]}, days);
}

static bool parse(const TimePattern *pattern, const char *text, size_t length, Parsed *parsed, int32_t *days) {
    *parsed = (Parsed){{text, text + length}, .parts = {[PART_YEAR] = 1970, [PART_MONTH] = 1, [PART_DAY] = 1}};
    uint32_t index = 0;
    if (!take_section(parsed, pattern, &index) || !cursor_done(&parsed->text) || !resolve_date(parsed, days))
        return false;
    int32_t hour = parsed->parts[PART_HOUR];
    if (has_part(parsed, PART_HOUR))
        return set_part(parsed, PART_AFTERNOON, hour / 12) && set_part(parsed, PART_HALF_DAY_HOUR, hour % 12);
    return set_part(parsed, PART_HOUR, parsed->parts[PART_AFTERNOON] * 12 + parsed->parts[PART_HALF_DAY_HOUR]);
}

/* False also for some text that the whole parser takes, such as letters in another case. */
static bool parse_fixed(const FixedLayout *layout, const char *text, size_t length, int32_t *days, int64_t *micros) {
    if (length == 0 || length != layout->length) return false;
    bool fits = true;
    for (size_t i = 0; i < length; i++) fits &= (uint8_t)(text[i] ^ layout->text[i]) <= layout->slack[i];
    int32_t values[FIXED_COUNT];
    for (int field = 0; field < FIXED_COUNT; field++) {
        const char *digits = (layout->places[field] < FIXED_BYTES ? text : layout->text) + layout->places[field];
        values[field] = (digits[0] & 15) * 10 + (digits[1] & 15);
    }
    *micros = (values[FIXED_HOUR] * 3600 + values[FIXED_MINUTE] * 60 + values[FIXED_SECOND]) * MICROS_PER_SECOND;
    return fits && values[FIXED_HOUR] < 24 && values[FIXED_MINUTE] < 60 && values[FIXED_SECOND] < 60 &&
           date_make(
               (CivilDate){values[FIXED_CENTURY] * 100 + values[FIXED_YEAR], values[FIXED_MONTH], values[FIXED_DAY]},
               days);
}

/* Drops any time of day and zone. */
static bool time_pattern_parse_date(const TimePattern *pattern, const char *text, size_t length, int32_t *days) {
    Parsed parsed;
    int64_t micros;
    return parse_fixed(&pattern->fixed, text, length, days, &micros) || parse(pattern, text, length, &parsed, days);
}

bool time_pattern_parse(const TimePattern *pattern, const char *text, size_t length, const TimeZone *zone,
                        int64_t *micros) {
    Parsed parsed;
    int32_t days;
    if (parse_fixed(&pattern->fixed, text, length, &days, micros)) return timestamp_make(zone, days, *micros, micros);
    if (!parse(pattern, text, length, &parsed, &days)) return false;
    bool has_offset = has_part(&parsed, PART_OFFSET);
    if (!zone && (has_offset || parsed.zone)) return false;
    const int32_t *parts = parsed.parts;
    int64_t seconds = parts[PART_HOUR] * 3600 + parts[PART_MINUTE] * 60 + parts[PART_SECOND] - parts[PART_OFFSET];
    if (parsed.zone) zone = parsed.zone;
    return timestamp_make(has_offset ? NULL : zone, days, seconds * MICROS_PER_SECOND + parts[PART_MICROS], micros);
}

bool time_parse_as(TypeId type, const TimePattern *pattern, const char *text, size_t length, const TimeZone *zone,
                   int64_t *value) {
    if (type != TYPE_TIMESTAMP) zone = NULL;
    if (type != TYPE_DATE)
        return pattern ? time_pattern_parse(pattern, text, length, zone, value)
                       : timestamp_parse(text, length, zone, value);
    int32_t days = 0;
    bool fits = pattern ? time_pattern_parse_date(pattern, text, length, &days) : date_parse(text, length, &days);
    *value = days;
    return fits;
}
