/* Reads the system's TZif files (RFC 8536). */
#pragma once

#include "base/list.h"

/* A stretch of time with one offset. */
typedef struct ZonePeriod {
    int64_t end_seconds; /* In UTC. INT64_MAX for the last. */
    int32_t offset_seconds;
    char abbreviation[8];
} ZonePeriod;

typedef struct ZoneHistory {
    LIST(ZonePeriod) periods;
    /* The periods spell out one era of the yearly rule from here, and later eras repeat it. INT64_MAX without one. */
    int64_t cycle_start_seconds;
} ZoneHistory;

/* False if the file is missing or is not a zone. */
bool zone_file_read(Arena *arena, const char *path, ZoneHistory *history);
