/* The proleptic Gregorian calendar and time zones. */
#pragma once

#include "base/base.h"

#define MICROS_PER_SECOND INT64_C(1000000)
#define MICROS_PER_MINUTE (60 * MICROS_PER_SECOND)
#define MICROS_PER_HOUR (60 * MICROS_PER_MINUTE)
#define MICROS_PER_DAY (24 * MICROS_PER_HOUR)

typedef struct CivilDate {
    int32_t year, month, day; /* Month and day count from 1. */
} CivilDate;

static ALWAYS_INLINE int64_t floor_divide(int64_t value, int64_t positive_divisor) {
    return value / positive_divisor - (value % positive_divisor < 0);
}

CivilDate date_to_civil(int32_t days);
int64_t date_from_civil(CivilDate date);

/* Zones are loaded once and kept for the life of the process. Thread-safe. */
typedef struct TimeZone TimeZone;

/* A region or an offset in any spelling that Spark takes; NULL if there is none such. */
const TimeZone *time_zone_find(const char *name, size_t length);
/* The machine's zone. */
const TimeZone *time_zone_default(void);
const char *time_zone_name(const TimeZone *zone);
int64_t time_zone_to_local(const TimeZone *zone, int64_t utc_micros);
/* A time in a gap moves forward; in an overlap the earlier instant wins. */
int64_t time_zone_to_utc(const TimeZone *zone, int64_t local_micros);
