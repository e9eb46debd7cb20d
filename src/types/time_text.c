/* Dates and timestamps to and from text. */
#include "types/time_text.h"

#include <time.h>

#include "types/cursor.h"

enum { DATE_YEAR_DIGITS = 7, TIMESTAMP_YEAR_DIGITS = 6 };

/* yyyy-mm-dd, which nearly all data has, without a branch per digit. */
static bool take_plain_date(TextCursor *text, CivilDate *date) {
    const char *at = text->at;
    if (cursor_left(text) < 10 || at[4] != '-' || at[7] != '-') return false;
    char packed[8] = {at[0], at[1], at[2], at[3], at[5], at[6], at[8], at[9]};
    uint64_t digits = load_u64(packed) ^ 0x3030303030303030ULL;
    if ((digits | (digits + 0x0606060606060606ULL)) & 0xf0f0f0f0f0f0f0f0ULL) return false;
    uint64_t pairs = digits * 10 + (digits >> 8);
    *date = (CivilDate){(uint8_t)pairs * 100 + (uint8_t)(pairs >> 16), (uint8_t)(pairs >> 32), (uint8_t)(pairs >> 48)};
    text->at += 10;
    return true;
}

/* [+-]yyyy[-m[-d]]. Only a whole date may have text after it. */
static bool take_date(TextCursor *text, int year_digits, int32_t *days) {
    CivilDate date;
    if (take_plain_date(text, &date)) return date_make(date, days);
    int sign = cursor_take_sign(text);
    int64_t year, month = 1, day = 1;
    if (!cursor_take_digits(text, 4, year_digits, &year)) return false;
    if (!cursor_done(text) && !(cursor_take(text, '-') && cursor_take_digits(text, 1, 2, &month))) return false;
    if (!cursor_done(text) && !(cursor_take(text, '-') && cursor_take_digits(text, 1, 2, &day))) return false;
    return date_make((CivilDate){sign * (int32_t)year, (int32_t)month, (int32_t)day}, days);
}

bool date_parse(const char *text, size_t length, int32_t *days) {
    TextCursor rest = cursor_trimmed(text, length);
    return take_date(&rest, DATE_YEAR_DIGITS, days) && (cursor_done(&rest) || *rest.at == ' ' || *rest.at == 'T');
}

/* h[:m[:s[.fraction]]]. Only a time with seconds may have text after it. */
static bool take_time(TextCursor *text, int64_t *micros) {
    int64_t hour, minute = 0, second = 0;
    if (!cursor_take_digits(text, 1, 2, &hour)) return false;
    if (!cursor_done(text) && !(cursor_take(text, ':') && cursor_take_digits(text, 1, 2, &minute))) return false;
    if (!cursor_done(text) && !(cursor_take(text, ':') && cursor_take_digits(text, 1, 2, &second))) return false;
    int64_t fraction = cursor_take(text, '.') ? cursor_take_fraction(text, SIZE_MAX) : 0;
    *micros = hour * MICROS_PER_HOUR + minute * MICROS_PER_MINUTE + second * MICROS_PER_SECOND + fraction;
    return hour < 24 && minute < 60 && second < 60;
}

static bool starts_with_time(TextCursor text) {
    int64_t hour;
    return cursor_take_digits(&text, 1, 2, &hour) && cursor_take(&text, ':');
}

bool timestamp_parse(const char *text, size_t length, const TimeZone *zone, int64_t *micros) {
    TextCursor rest = cursor_trimmed(text, length);
    bool only_time = (rest.at == text && cursor_take(&rest, 'T')) || starts_with_time(rest);
    int32_t days = 0;
    int64_t micros_of_day = 0;
    if (only_time) {
        if (!zone || !take_time(&rest, &micros_of_day)) return false;
    } else {
        if (!take_date(&rest, TIMESTAMP_YEAR_DIGITS, &days)) return false;
        bool has_time = cursor_take(&rest, ' ') || cursor_take(&rest, 'T');
        if (has_time ? !take_time(&rest, &micros_of_day) : !cursor_done(&rest)) return false;
    }
    if (!cursor_done(&rest)) {
        cursor_skip_blanks(&rest);
        const TimeZone *named = time_zone_find(rest.at, cursor_left(&rest));
        if (!named) return false;
        if (zone) zone = named; /* TIMESTAMP_NTZ drops it. */
    }
    if (only_time) days = micros_to_days(time_zone_to_local(zone, time(NULL) * MICROS_PER_SECOND));
    return timestamp_make(zone, days, micros_of_day, micros);
}

static char *write_pair(char *out, char before, uint32_t value) {
    out[0] = before;
    out[1] = (char)('0' + value / 10);
    out[2] = (char)('0' + value % 10);
    return out + 3;
}

size_t digits_write(char *out, uint64_t value, size_t width) {
    size_t length = 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10) length++;
    length = MAX(length, width);
    for (size_t i = length; i-- > 0; value /= 10) out[i] = (char)('0' + value % 10);
    return length;
}

size_t fraction_write(char *out, int64_t micros) {
    if (micros == 0) return 0;
    size_t digits = 6;
    for (; micros % 10 == 0; micros /= 10) digits--;
    *out = '.';
    return 1 + digits_write(out + 1, (uint64_t)micros, digits);
}

size_t date_write(char *out, int32_t days) {
    CivilDate date = date_to_civil(days);
    char *at = out;
    if (date.year < 0 || date.year > 9999) *at++ = date.year < 0 ? '-' : '+';
    at += digits_write(at, (uint64_t)(date.year < 0 ? -date.year : date.year), 4);
    at = write_pair(at, '-', (uint32_t)date.month);
    return (size_t)(write_pair(at, '-', (uint32_t)date.day) - out);
}

size_t timestamp_write(char *out, int64_t micros, const TimeZone *zone) {
    int64_t local_seconds = floor_divide(micros, MICROS_PER_SECOND) + time_zone_offset(zone, micros);
    uint32_t seconds = (uint32_t)floor_remainder(local_seconds, SECONDS_PER_DAY);
    char *at = out + date_write(out, (int32_t)floor_divide(local_seconds, SECONDS_PER_DAY));
    at = write_pair(at, ' ', seconds / 3600);
    at = write_pair(at, ':', seconds / 60 % 60);
    at = write_pair(at, ':', seconds % 60);
    return (size_t)(at - out) + fraction_write(at, floor_remainder(micros, MICROS_PER_SECOND));
}
