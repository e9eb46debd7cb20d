#include "types/calendar.h"

const char *const month_names[12] = {"January", "February", "March",     "April",   "May",      "June",
                                     "July",    "August",   "September", "October", "November", "December"};
const char *const day_names[7] = {"Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"};

int64_t date_from_civil(CivilDate date) {
    int64_t year = (int64_t)date.year - (date.month <= 2), eras = floor_divide(year, 400);
    uint32_t in_era = (uint32_t)(year - eras * 400);
    int32_t in_year = (153 * (date.month + (date.month > 2 ? -3 : 9)) + 2) / 5 + date.day - 1;
    return eras * DAYS_PER_ERA + (in_era * 365 + in_era / 4 - in_era / 100) + in_year -
           DAYS_FROM_MARCH_OF_YEAR_0_TO_1970;
}

int32_t days_in_month(int32_t year, int32_t month) {
    static const int8_t lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return lengths[month - 1] + (month == 2 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

bool date_make(CivilDate date, int32_t *days) {
    if (date.month < 1 || date.month > 12 || date.day < 1) return false;
    if (date.day > 28 && date.day > days_in_month(date.year, date.month)) return false;
    int64_t wide = date_from_civil(date);
    *days = (int32_t)wide;
    return *days == wide;
}

int64_t date_add_months(int32_t days, int32_t months) {
    CivilDate date = date_to_civil(days);
    int64_t total = (int64_t)date.year * 12 + date.month - 1 + months;
    date.year = (int32_t)floor_divide(total, 12);
    date.month = (int32_t)floor_remainder(total, 12) + 1;
    date.day = MIN(date.day, days_in_month(date.year, date.month));
    return date_from_civil(date);
}

bool timestamp_move(const TimeZone *zone, int64_t days, int64_t micros_of_day, int64_t *utc_micros) {
    int32_t offset = time_zone_offset(zone, *utc_micros);
    int128_t same_offset = (int128_t)days * MICROS_PER_DAY + micros_of_day - offset * MICROS_PER_SECOND;
    if (micros_narrow(same_offset, utc_micros) && time_zone_offset(zone, *utc_micros) == offset) return true;
    return timestamp_make(zone, days, micros_of_day, utc_micros);
}

static bool add_on_wall_clock(const TimeZone *zone, int32_t months, int64_t days, int64_t *utc_micros) {
    int64_t local = time_zone_to_local(zone, *utc_micros);
    int32_t start = micros_to_days(local);
    return timestamp_move(zone, (months ? date_add_months(start, months) : start) + days,
                          floor_remainder(local, MICROS_PER_DAY), utc_micros);
}

bool timestamp_add(const TimeZone *zone, int32_t months, int64_t days, int64_t micros, int64_t *utc_micros) {
    /* Two steps, as in Spark: the first may land in a gap and move the hour. */
    if (months && !add_on_wall_clock(zone, months, 0, utc_micros)) return false;
    if (days && !add_on_wall_clock(zone, 0, days, utc_micros)) return false;
    return !__builtin_add_overflow(*utc_micros, micros, utc_micros);
}
