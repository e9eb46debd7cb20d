/* Dates, timestamps and intervals to and from text, by the rules of Spark's CAST. The conventions are those of
 * number_text.h. A NULL zone stands for TIMESTAMP_NTZ. */
#pragma once

#include "types/calendar.h"
#include "types/number_text.h"

bool date_parse(const char *text, size_t length, int32_t *days);
bool timestamp_parse(const char *text, size_t length, const TimeZone *zone, int64_t *micros);
/* For TYPE_YEAR_MONTH and TYPE_DAY_TIME: both '1-2' and INTERVAL '1-2' YEAR TO MONTH. */
bool interval_parse(const char *text, size_t length, const Type *type, int64_t *value);
/* A list of amounts and units, such as '1 year -2 days'. */
bool calendar_interval_parse(const char *text, size_t length, CalendarInterval *value);

size_t date_write(char *out, int32_t days);
size_t timestamp_write(char *out, int64_t micros, const TimeZone *zone);
size_t interval_write(char *out, int64_t value, const Type *type);
size_t calendar_interval_write(char *out, CalendarInterval value);

/* With leading zeros up to `width` digits. */
size_t digits_write(char *out, uint64_t value, size_t width);
/* A point and the digits of a fraction of a second, without trailing zeros. Nothing for 0. */
size_t fraction_write(char *out, int64_t micros);

/* Months in a year or month; microseconds in the other units. */
int64_t interval_unit_size(IntervalUnit unit);
