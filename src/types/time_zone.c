/* Time zones: their names, by the rules of Java's ZoneId, and the offset that each has at a given time. */
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "types/calendar.h"
#include "types/cursor.h"
#include "types/zone_file.h"

#define ZONE_FOLDER "/usr/share/zoneinfo/"
#define SECONDS_PER_ERA ((int64_t)DAYS_PER_ERA * SECONDS_PER_DAY)
/* The index cuts the time from 1833 on into steps of about half a year. */
#define INDEX_START_SECONDS (-(INT64_C(1) << 32))

enum { INDEX_STEP_BITS = 24, INDEX_STEPS = 1280, MAX_NAME_BYTES = 64, MAX_OFFSET_SECONDS = 18 * 3600 };

struct TimeZone {
    Arena *arena;         /* Keeps all of the zone's memory reachable. */
    const TimeZone *next; /* In its slot of known_zones. */
    const char *name;
    ZoneHistory history;
    uint16_t *first_period; /* For each step of the index, the period at its start. NULL for a fixed offset. */
};

/* Chains that only grow, so that reading needs no lock. */
static _Atomic(const TimeZone *) known_zones[256];

/* Java's ZoneId.SHORT_IDS, and the names of UTC, which must work without tzdata. */
static const struct {
    const char *alias, *name;
} aliases[] = {
    {"ACT", "Australia/Darwin"},
    {"AET", "Australia/Sydney"},
    {"AGT", "America/Argentina/Buenos_Aires"},
    {"ART", "Africa/Cairo"},
    {"AST", "America/Anchorage"},
    {"BET", "America/Sao_Paulo"},
    {"BST", "Asia/Dhaka"},
    {"CAT", "Africa/Harare"},
    {"CNT", "America/St_Johns"},
    {"CST", "America/Chicago"},
    {"CTT", "Asia/Shanghai"},
    {"EAT", "Africa/Addis_Ababa"},
    {"ECT", "Europe/Paris"},
    {"IET", "America/Indiana/Indianapolis"},
    {"IST", "Asia/Kolkata"},
    {"JST", "Asia/Tokyo"},
    {"MIT", "Pacific/Apia"},
    {"NET", "Asia/Yerevan"},
    {"NST", "Pacific/Auckland"},
    {"PLT", "Asia/Karachi"},
    {"PNT", "America/Phoenix"},
    {"PRT", "America/Puerto_Rico"},
    {"PST", "America/Los_Angeles"},
    {"SST", "Pacific/Guadalcanal"},
    {"VST", "Asia/Ho_Chi_Minh"},
    {"EST", "-05:00"},
    {"MST", "-07:00"},
    {"HST", "-10:00"},
    {"Etc/UTC", "UTC"},
};

/* Z, or +h, +hh, +hhmm, +hhmmss, +h:m or +h:mm:ss, each after an optional UTC, GMT or UT, which may stand alone. */
static bool parse_offset(const char *name, int32_t *offset_seconds) {
    size_t prefix = !strncmp(name, "UTC", 3) || !strncmp(name, "GMT", 3) ? 3 : !strncmp(name, "UT", 2) ? 2 : 0;
    TextCursor text = {name + prefix, name + strlen(name)};
    *offset_seconds = 0;
    if ((prefix && cursor_done(&text)) || !strcmp(name, "Z")) return true;
    if (cursor_peek(&text) != '+' && cursor_peek(&text) != '-') return false;
    int sign = cursor_take_sign(&text);
    int64_t hours, minutes = 0, seconds = 0;
    if (!cursor_take_digits(&text, 1, 2, &hours)) return false;
    bool colons = cursor_take(&text, ':');
    int least = colons && cursor_left(&text) == 1 ? 1 : 2;
    if ((colons || !cursor_done(&text)) && !cursor_take_digits(&text, least, 2, &minutes)) return false;
    if (!cursor_done(&text) && (colons != cursor_take(&text, ':') || !cursor_take_digits(&text, 2, 2, &seconds)))
        return false;
    int64_t total = hours * 3600 + minutes * 60 + seconds;
    *offset_seconds = sign * (int32_t)total;
    return cursor_done(&text) && minutes < 60 && seconds < 60 && total <= MAX_OFFSET_SECONDS;
}

/* Each part starts with a capital and has no dot, so a name cannot leave the folder or reach its other files. */
static bool is_region_name(const char *name) {
    bool starts_part = true;
    for (const char *at = name; *at; starts_part = *at++ == '/') {
        if (starts_part && (*at < 'A' || *at > 'Z')) return false;
        if (!byte_is_letter(*at) && !byte_is_digit(*at) && !strchr("/_+-", *at)) return false;
    }
    return !starts_part;
}

static TimeZone *zone_create(Arena *arena, const char *name, ZoneHistory history) {
    TimeZone *zone = arena_new(arena, TimeZone);
    zone->name = arena_strdup(arena, name);
    zone->history = history;
    if (history.periods.count == 1) return zone;
    zone->first_period = arena_array(arena, uint16_t, INDEX_STEPS);
    uint16_t period = 0;
    for (int64_t step = 0; step < INDEX_STEPS; step++) {
        while (history.periods.items[period].end_seconds <= INDEX_START_SECONDS + (step << INDEX_STEP_BITS)) period++;
        zone->first_period[step] = period;
    }
    return zone;
}

/* Data can name thousands of offsets, so such a zone moves out of its arena into one small block. */
static TimeZone *zone_shrink(Arena *arena, TimeZone *zone) {
    struct {
        TimeZone zone;
        ZonePeriod period;
        char name[MAX_NAME_BYTES + 1];
    } *small = zone->first_period ? NULL : malloc(sizeof *small);
    if (!small) return zone;
    small->period = zone->history.periods.items[0];
    small->zone = (TimeZone){.name = memcpy(small->name, zone->name, strlen(zone->name) + 1),
                             .history = {{&small->period, 1}, INT64_MAX}};
    arena_destroy(arena);
    return &small->zone;
}

static bool load_history(Arena *arena, const char *name, ZoneHistory *history) {
    for (size_t i = 0; i < ARRAY_COUNT(aliases); i++)
        if (!strcmp(name, aliases[i].alias)) name = aliases[i].name;
    ZonePeriod fixed = {.end_seconds = INT64_MAX};
    if (parse_offset(name, &fixed.offset_seconds)) {
        if (strlen(name) == 3 && byte_is_letter(*name)) memcpy(fixed.abbreviation, name, 3);
        *history = (ZoneHistory){.cycle_start_seconds = INT64_MAX};
        list_push(arena, &history->periods, fixed);
        return true;
    }
    return is_region_name(name) && zone_file_read(arena, arena_printf(arena, ZONE_FOLDER "%s", name), history);
}

typedef struct Loading {
    Arena *arena;
    const char *name, *path;
    TimeZone *zone;
} Loading;

static void load_zone(void *argument) {
    Loading *loading = argument;
    Arena *arena = loading->arena;
    ZoneHistory history;
    if (loading->path ? zone_file_read(arena, loading->path, &history) : load_history(arena, loading->name, &history))
        loading->zone = zone_create(arena, loading->name, history);
}

/* `path` is the zone's file if its name does not say. Two threads may both load a zone, which does no harm. */
static const TimeZone *zone_intern(const char *name, const char *path) {
    _Atomic(const TimeZone *) *slot = &known_zones[hash_bytes(name, strlen(name)) % ARRAY_COUNT(known_zones)];
    for (const TimeZone *zone = atomic_load(slot); zone; zone = zone->next)
        if (!strcmp(zone->name, name)) return zone;

    Loading loading = {arena_create(NULL), name, path};
    Error error;
    bool ok = error_catch(load_zone, &loading, &error);
    if (!loading.zone) arena_destroy(loading.arena);
    if (!ok) error_rethrow(&error);
    if (!loading.zone) return NULL;
    loading.zone->arena = loading.arena;
    TimeZone *zone = zone_shrink(loading.arena, loading.zone);
    zone->next = atomic_load(slot);
    while (!atomic_compare_exchange_weak(slot, &zone->next, zone)) continue;
    return zone;
}

const TimeZone *time_zone_find(const char *name, size_t length) {
    char copy[MAX_NAME_BYTES + 1];
    if (length > MAX_NAME_BYTES || memchr(name, 0, length)) return NULL;
    memcpy(copy, name, length);
    copy[length] = '\0';
    return zone_intern(copy, NULL);
}

/* The zone that a name, or a path into any zoneinfo folder, stands for. */
static const TimeZone *find_by_path(const char *path) {
    const char *folder = strstr(path, "zoneinfo/");
    const char *name = folder ? folder + strlen("zoneinfo/") : path;
    return time_zone_find(name, strlen(name));
}

const TimeZone *time_zone_default(void) {
    const char *variable = getenv("TZ");
    const TimeZone *zone = variable ? find_by_path(variable + (*variable == ':')) : NULL;
    char target[PATH_MAX] = {0};
    if (!zone && readlink("/etc/localtime", target, sizeof target - 1) > 0) zone = find_by_path(target);
    if (!zone) zone = zone_intern("localtime", "/etc/localtime");
    return zone ? zone : zone_intern("UTC", NULL);
}

const char *time_zone_name(const TimeZone *zone) {
    return zone->name;
}

bool time_zone_is_fixed(const TimeZone *zone) {
    return !zone || !zone->first_period;
}

/* The same moment of the calendar within the era that the periods spell out. */
static int64_t fold_into_cycle(const TimeZone *zone, int64_t seconds) {
    int64_t start = zone->history.cycle_start_seconds;
    return LIKELY(seconds < start) ? seconds : start + (seconds - start) % SECONDS_PER_ERA;
}

static const ZonePeriod *period_at(const TimeZone *zone, int64_t seconds) {
    const ZonePeriod *period = zone->history.periods.items;
    int64_t step = (seconds - INDEX_START_SECONDS) >> INDEX_STEP_BITS;
    if (step >= 0) period += zone->first_period[MIN(step, INDEX_STEPS - 1)];
    while (period->end_seconds <= seconds) period++;
    return period;
}

static const ZonePeriod *period_at_micros(const TimeZone *zone, int64_t utc_micros) {
    if (!zone->first_period) return zone->history.periods.items;
    return period_at(zone, fold_into_cycle(zone, floor_divide(utc_micros, MICROS_PER_SECOND)));
}

int32_t time_zone_offset(const TimeZone *zone, int64_t utc_micros) {
    return zone ? period_at_micros(zone, utc_micros)->offset_seconds : 0;
}

const char *time_zone_abbreviation(const TimeZone *zone, int64_t utc_micros) {
    if (!zone) return "UTC";
    const ZonePeriod *period = period_at_micros(zone, utc_micros);
    /* Java has no name for local mean time. */
    const char *letters = period[!strcmp(period->abbreviation, "LMT") && period->end_seconds != INT64_MAX].abbreviation;
    return byte_is_letter(*letters) ? letters : NULL;
}

/* Both a gap and an overlap take the offset from before the change. */
static ALWAYS_INLINE int32_t offset_for_local(const TimeZone *zone, int64_t local_seconds) {
    if (time_zone_is_fixed(zone)) return time_zone_offset(zone, 0);
    local_seconds = fold_into_cycle(zone, local_seconds);
    const ZonePeriod *period = period_at(zone, local_seconds - SECONDS_PER_DAY);
    while (period->end_seconds != INT64_MAX &&
           local_seconds - MAX(period[0].offset_seconds, period[1].offset_seconds) >= period->end_seconds)
        period++;
    return period->offset_seconds;
}

static int64_t shift_saturating(int64_t micros, int32_t seconds) {
    int64_t shifted;
    if (!__builtin_add_overflow(micros, seconds * MICROS_PER_SECOND, &shifted)) return shifted;
    return micros < 0 ? INT64_MIN : INT64_MAX;
}

int64_t time_zone_to_local(const TimeZone *zone, int64_t utc_micros) {
    return shift_saturating(utc_micros, time_zone_offset(zone, utc_micros));
}

int64_t time_zone_to_utc(const TimeZone *zone, int64_t local_micros) {
    return shift_saturating(local_micros, -offset_for_local(zone, floor_divide(local_micros, MICROS_PER_SECOND)));
}

bool timestamp_make(const TimeZone *zone, int64_t days, int64_t micros_of_day, int64_t *utc_micros) {
    if (days != (int32_t)days) return false;
    int32_t offset = offset_for_local(zone, days * SECONDS_PER_DAY + micros_of_day / MICROS_PER_SECOND);
    return micros_narrow((int128_t)days * MICROS_PER_DAY + micros_of_day - offset * MICROS_PER_SECOND, utc_micros);
}
