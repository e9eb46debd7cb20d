/* The proleptic Gregorian calendar and time zones. */
#pragma once

#include "base/base.h"

#define MICROS_PER_SECOND INT64_C(1000000)
#define MICROS_PER_MINUTE (60 * MICROS_PER_SECOND)
#define MICROS_PER_HOUR (60 * MICROS_PER_MINUTE)
#define MICROS_PER_DAY (24 * MICROS_PER_HOUR)

/* The calendar, with its weekdays, repeats after an era of 400 years. */
enum { SECONDS_PER_DAY = 86400, DAYS_PER_ERA = 146097, DAYS_FROM_MARCH_OF_YEAR_0_TO_1970 = 719468 };

typedef struct CivilDate {
    int32_t year, month, day; /* Month and day count from 1. */
} CivilDate;

static ALWAYS_INLINE int64_t floor_divide(int64_t value, int64_t positive_divisor) {
    return value / positive_divisor - (value % positive_divisor < 0);
}

static ALWAYS_INLINE int64_t floor_remainder(int64_t value, int64_t positive_divisor) {
    int64_t rest = value % positive_divisor;
    return rest < 0 ? rest + positive_divisor : rest;
}

/* Counts in years that start in March, which puts the leap day last. Loops over it vectorize. */
static ALWAYS_INLINE CivilDate date_to_civil(int32_t days) {
    int32_t eras = days / DAYS_PER_ERA;
    uint32_t quarter_days = 4 * (uint32_t)(days - eras * DAYS_PER_ERA + DAYS_FROM_MARCH_OF_YEAR_0_TO_1970) + 3;
    uint32_t century = quarter_days / DAYS_PER_ERA, in_century = quarter_days % DAYS_PER_ERA | 3;
    uint32_t year = in_century / 1461, in_year = in_century % 1461 / 4;
    uint32_t month = (5 * in_year + 2) / 153, past_december = month >= 10;
    return (CivilDate){eras * 400 + (int32_t)(century * 100 + year + past_december),
                       (int32_t)(month + 3 - 12 * past_december), (int32_t)(in_year - (153 * month + 2) / 5 + 1)};
}

/* Three letters of each are its short form. Days start with Monday. */
extern const char *const month_names[12], *const day_names[7];

int64_t date_from_civil(CivilDate date);
int32_t days_in_month(int32_t year, int32_t month);
/* False if there is no such day, or if a DATE cannot hold it. */
bool date_make(CivilDate date, int32_t *days);
/* Keeps the day of the month, or takes the month's last. The result may be past what a DATE holds. */
int64_t date_add_months(int32_t days, int32_t months);

/* 0 for Monday. */
static ALWAYS_INLINE int32_t date_weekday(int32_t days) {
    return (days % 7 + 10) % 7;
}

static ALWAYS_INLINE int32_t micros_to_days(int64_t micros) {
    return (int32_t)floor_divide(micros, MICROS_PER_DAY);
}

/* False if the value does not fit 64 bits. */
static inline bool micros_narrow(int128_t wide, int64_t *micros) {
    *micros = (int64_t)wide;
    return *micros == wide;
}

/* Zones are loaded once and kept for the life of the process. Thread-safe. */
typedef struct TimeZone TimeZone;

/* A region or an offset in any spelling that Spark takes; NULL if there is none such. */
const TimeZone *time_zone_find(const char *name, size_t length);
/* The machine's zone. */
const TimeZone *time_zone_default(void);
const char *time_zone_name(const TimeZone *zone);

/* In the rest a NULL zone acts as UTC, which makes them serve TIMESTAMP_NTZ too. */

/* Whether the zone's offset never changes. */
bool time_zone_is_fixed(const TimeZone *zone);
/* Seconds ahead of UTC. */
int32_t time_zone_offset(const TimeZone *zone, int64_t utc_micros);
/* Such as PST; NULL if the zone has no letters for that time. */
const char *time_zone_abbreviation(const TimeZone *zone, int64_t utc_micros);
int64_t time_zone_to_local(const TimeZone *zone, int64_t utc_micros);
/* A time in a gap moves forward; in an overlap the earlier instant wins. */
int64_t time_zone_to_utc(const TimeZone *zone, int64_t local_micros);
/* As time_zone_to_utc, for a day and a time on it. False if a TIMESTAMP cannot hold the result. */
bool timestamp_make(const TimeZone *zone, int64_t days, int64_t micros_of_day, int64_t *utc_micros);
/* Moves *utc_micros to another day and time on the wall clock. In an overlap it keeps its offset if it can. */
bool timestamp_move(const TimeZone *zone, int64_t days, int64_t micros_of_day, int64_t *utc_micros);
/* Adds months and days on the wall clock, then elapsed microseconds. False on overflow. */
bool timestamp_add(const TimeZone *zone, int32_t months, int64_t days, int64_t micros, int64_t *utc_micros);
