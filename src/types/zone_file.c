#include "types/zone_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "types/calendar.h"
#include "types/cursor.h"

/* The largest file in tzdata has under 4 KB. */
enum { ZONE_FILE_MAX_BYTES = 32768, HEADER_BYTES = 44, TYPE_BYTES = 6 };

static uint32_t load_big_u32(const char *bytes) {
    return __builtin_bswap32(load_u32(bytes));
}

/* Ends the last period at that time and starts another. */
static void add_change(Arena *arena, ZoneHistory *history, int64_t seconds, ZonePeriod next) {
    uint32_t count = history->periods.count;
    if (count > 1 && seconds <= history->periods.items[count - 2].end_seconds) return;
    if (count) history->periods.items[count - 1].end_seconds = seconds;
    next.end_seconds = INT64_MAX;
    list_push(arena, &history->periods, next);
}

/* The footer is a POSIX rule such as CET-1CEST,M3.5.0,M10.5.0/3. */

static bool take_duration(TextCursor *text, int32_t *seconds) {
    int sign = cursor_take_sign(text);
    int64_t hours, minutes = 0, rest = 0;
    if (!cursor_take_digits(text, 1, 3, &hours)) return false;
    if (cursor_take(text, ':')) cursor_take_digits(text, 1, 2, &minutes);
    if (cursor_take(text, ':')) cursor_take_digits(text, 1, 2, &rest);
    *seconds = sign * (int32_t)(hours * 3600 + minutes * 60 + rest);
    return true;
}

/* Leaves the offset as it is if the text gives none. */
static bool take_period(TextCursor *text, ZonePeriod *period) {
    bool quoted = cursor_take(text, '<');
    const char *name = text->at;
    while (!cursor_done(text) && (quoted ? *text->at != '>' : byte_is_letter(*text->at))) text->at++;
    int length = (int)(text->at - name);
    snprintf(period->abbreviation, sizeof period->abbreviation, "%.*s", length, name);
    cursor_take(text, '>');
    int32_t west;
    if (take_duration(text, &west)) period->offset_seconds = -west;
    return length > 0;
}

/* The nth Sunday (or other weekday) of a month, where week 5 is the last. tzdata uses no other form. */
typedef struct YearlyChange {
    int64_t month, week, weekday;
    int32_t local_seconds;
} YearlyChange;

static bool take_change(TextCursor *text, YearlyChange *change) {
    change->local_seconds = 2 * 3600;
    return cursor_take_word(text, ",M") && cursor_take_digits(text, 1, 2, &change->month) && change->month >= 1 &&
           change->month <= 12 && cursor_take(text, '.') && cursor_take_digits(text, 1, 1, &change->week) &&
           cursor_take(text, '.') && cursor_take_digits(text, 1, 1, &change->weekday) &&
           (!cursor_take(text, '/') || take_duration(text, &change->local_seconds));
}

static int64_t change_local_seconds(YearlyChange change, int32_t year) {
    int32_t month = (int32_t)change.month, first = (int32_t)date_from_civil((CivilDate){year, month, 1});
    int64_t day = floor_remainder(change.weekday - 1 - date_weekday(first), 7) + 7 * (change.week - 1);
    if (day >= days_in_month(year, month)) day -= 7;
    return (first + day) * SECONDS_PER_DAY + change.local_seconds;
}

static bool apply_footer(Arena *arena, TextCursor text, ZoneHistory *history) {
    ZonePeriod standard = {0}, summer = {0};
    if (!cursor_take(&text, '\n') || !take_period(&text, &standard)) return true;
    summer.offset_seconds = standard.offset_seconds + 3600;
    if (!take_period(&text, &summer)) return true;
    YearlyChange start, end;
    if (!take_change(&text, &start) || !take_change(&text, &end)) return false;

    uint32_t count = history->periods.count;
    int64_t last_change = count > 1 ? history->periods.items[count - 2].end_seconds : 0;
    int32_t first_year = date_to_civil((int32_t)(last_change / SECONDS_PER_DAY)).year;
    for (int32_t year = first_year; year < first_year + 404; year++) {
        int64_t begins = change_local_seconds(start, year) - standard.offset_seconds;
        int64_t ends = change_local_seconds(end, year) - summer.offset_seconds;
        add_change(arena, history, MIN(begins, ends), begins < ends ? summer : standard);
        add_change(arena, history, MAX(begins, ends), begins < ends ? standard : summer);
    }
    history->cycle_start_seconds = date_from_civil((CivilDate){first_year + 2, 1, 1}) * SECONDS_PER_DAY;
    return true;
}

typedef struct DataBlock {
    const char *times, *type_indexes, *types, *names;
    uint64_t change_count, type_count, name_bytes;
} DataBlock;

static bool take_block(TextCursor *file, uint64_t time_bytes, DataBlock *block) {
    const char *header = file->at;
    if (cursor_left(file) < HEADER_BYTES || memcmp(header, "TZif", 4) != 0) return false;
    uint64_t flag_count = (uint64_t)load_big_u32(header + 20) + load_big_u32(header + 24);
    if (load_big_u32(header + 28) != 0) return false; /* Spark's clock has no leap seconds. */
    block->change_count = load_big_u32(header + 32);
    block->type_count = load_big_u32(header + 36);
    block->name_bytes = load_big_u32(header + 40);
    uint64_t bytes = HEADER_BYTES + block->change_count * (time_bytes + 1) + block->type_count * TYPE_BYTES +
                     block->name_bytes + flag_count;
    if (bytes > cursor_left(file)) return false;
    block->times = header + HEADER_BYTES;
    block->type_indexes = block->times + block->change_count * time_bytes;
    block->types = block->type_indexes + block->change_count;
    block->names = block->types + block->type_count * TYPE_BYTES;
    file->at += bytes;
    return true;
}

static bool add_typed_change(Arena *arena, const DataBlock *block, int64_t seconds, size_t type, ZoneHistory *history) {
    if (type >= block->type_count) return false;
    const char *entry = block->types + type * TYPE_BYTES;
    uint8_t name = (uint8_t)entry[5];
    if (name >= block->name_bytes) return false;
    ZonePeriod period = {.offset_seconds = (int32_t)load_big_u32(entry)};
    snprintf(period.abbreviation, sizeof period.abbreviation, "%.*s", (int)(block->name_bytes - name),
             block->names + name);
    add_change(arena, history, seconds, period);
    return true;
}

bool zone_file_read(Arena *arena, const char *path, ZoneHistory *history) {
    char bytes[ZONE_FILE_MAX_BYTES];
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? -1 : read(descriptor, bytes, sizeof bytes);
    int reason = length < 0 ? errno : 0;
    if (descriptor >= 0) close(descriptor);
    /* To call the zone unknown would turn times into NULL, or make UTC the default. */
    if (reason && reason != ENOENT && reason != ENOTDIR && reason != EISDIR && reason != EACCES)
        error_raise("FAILED_FILE_OPERATION", "Cannot read the time zone %s: %s.", path, strerror(reason));
    if (length <= 0) return false;

    /* A block with 32-bit times comes first, for old readers. */
    TextCursor file = {bytes, bytes + length};
    DataBlock block;
    if (!take_block(&file, 4, &block) || !take_block(&file, 8, &block)) return false;
    *history = (ZoneHistory){.cycle_start_seconds = INT64_MAX};
    if (!add_typed_change(arena, &block, INT64_MIN, 0, history)) return false;
    for (uint64_t i = 0; i < block.change_count; i++) {
        int64_t seconds = (int64_t)__builtin_bswap64(load_u64(block.times + i * 8));
        if (!add_typed_change(arena, &block, seconds, (uint8_t)block.type_indexes[i], history)) return false;
    }
    return apply_footer(arena, file, history);
}
