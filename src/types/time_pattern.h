/* Spark's datetime patterns, such as yyyy-MM-dd HH:mm:ss, with English names. A pattern is immutable, so threads may
 * share it. As in time_text.h, a NULL zone stands for TIMESTAMP_NTZ. */
#pragma once

#include "base/buffer.h"
#include "types/calendar.h"
#include "types/type.h"

typedef struct TimePattern TimePattern;

/* Raises for a malformed pattern, and if for_parsing for the letters that can only be written. */
const TimePattern *time_pattern_compile(Arena *arena, const char *text, size_t length, bool for_parsing);

/* The whole text must fit. Fields that the pattern lacks are those of 1970-01-01 00:00:00. */
bool time_pattern_parse(const TimePattern *pattern, const char *text, size_t length, const TimeZone *zone,
                        int64_t *micros);

/* For a DATE, pass its midnight and a NULL zone. */
void time_pattern_write(Buffer *out, const TimePattern *pattern, int64_t micros, const TimeZone *zone);

/* These take a DATE, TIMESTAMP or TIMESTAMP_NTZ as it is stored. Only a TIMESTAMP uses the zone. */

/* By the rules of CAST if pattern is NULL. */
bool time_parse_as(TypeId type, const TimePattern *pattern, const char *text, size_t length, const TimeZone *zone,
                   int64_t *value);
void time_write_as(Buffer *out, TypeId type, const TimePattern *pattern, int64_t value, const TimeZone *zone);
