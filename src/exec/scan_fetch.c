/* Fetches a remote scan's bytes ahead of its threads.
 *
 * Morsels are grouped into stretches: a row group, or some megabytes of text. A thread that starts a morsel starts the
 * fetch of its stretch and of those in a window after it. The window begins small, since a LIMIT may end the scan, and
 * grows while threads have to wait for their bytes. A stretch's bytes are freed when its last morsel is done.
 *
 * Memory: what does not fit a share of the budget is not fetched ahead, and is then read a page at a time. */
#include <pthread.h>

#include "base/memory.h"
#include "exec/scan_state.h"
#include "format/records.h"
#include "storage/remote_file.h"

enum {
    FIRST_WINDOW_BYTES = 64 << 20,
    /* More than a thread scans while a request is under way. */
    WINDOW_BYTES_PER_THREAD = 96 << 20,
    WINDOW_STRETCHES_PER_THREAD = 32,
    BUDGET_PER_READ = 4,
    BUDGET_PER_AHEAD = 8,
    TEXT_BLOCK_BYTES = 2 << 20,
};

typedef struct Stretch {
    const ByteSource *source;
    ByteRangeList ranges;
    bool is_text; /* It holds its neighbours' blocks too, since lines run across their borders. */
    uint64_t bytes;
    uint32_t morsel_count, reading_count, done_count;
    bool was_started;
    Arena *held; /* NULL unless its bytes are. */
} Stretch;

typedef struct ScanFetch {
    Arena *arena;
    LIST(Stretch) stretches;
    uint32_t *stretch_of_morsel;
    pthread_mutex_t lock;
    uint32_t end; /* Stretches from here on are not fetched ahead. */
    uint64_t window_bytes, held_bytes;
} ScanFetch;

static bool is_tested_alone(const Scan *scan, uint32_t column) {
    list_each (step, scan->steps)
        if ((*step)->columns.count == 1 && (*step)->columns.items[0] == column) return true;
    return false;
}

static Stretch row_group_stretch(const Scan *scan, const Morsel *morsel) {
    const ScanFile *file = morsel->file;
    Stretch stretch = {file->table_file->source};
    for (uint32_t i = 0; i < scan->plan->read.count; i++)
        parquet_field_ranges(scan->arena, file->parquet, morsel->part, file->fields[i], scan->columns[i].field.type,
                             is_tested_alone(scan, i), &stretch.ranges);
    list_each (range, stretch.ranges) stretch.bytes += MIN(range->length, stretch.source->size);
    return stretch;
}

static uint64_t text_block(const Morsel *morsel) {
    uint64_t split_bytes = DIVIDE_UP(morsel->file->table_file->source->size, record_split_count(morsel->file->records));
    return morsel->part * split_bytes / TEXT_BLOCK_BYTES;
}

static Stretch text_stretch(const Scan *scan, const Morsel *morsel) {
    Stretch stretch = {morsel->file->table_file->source, .is_text = true};
    if (!record_file_is_streamed(morsel->file->records, stretch.source)) return stretch;
    uint64_t block = text_block(morsel);
    for (uint64_t near = block - (block > 0); near <= block + 1; near++)
        list_push(scan->arena, &stretch.ranges, {near * TEXT_BLOCK_BYTES, TEXT_BLOCK_BYTES});
    stretch.bytes = MIN(stretch.source->size, (uint64_t)TEXT_BLOCK_BYTES);
    return stretch;
}

static bool share_stretch(const Morsel *a, const Morsel *b) {
    return a->file == b->file && (a->file->records ? text_block(a) == text_block(b) : a->part == b->part);
}

bool scan_is_remote(const Scan *scan) {
    return scan->selection.files.count && path_is_remote(scan->selection.files.items[0]->source->path);
}

void scan_plan_fetch(Scan *scan) {
    if (!scan_is_remote(scan)) return;
    ScanFetch *fetch = scan->fetch = arena_new(scan->arena, ScanFetch);
    *fetch = (ScanFetch){scan->arena, .stretch_of_morsel = arena_array(scan->arena, uint32_t, scan->morsels.count),
                         PTHREAD_MUTEX_INITIALIZER, .window_bytes = FIRST_WINDOW_BYTES};
    list_each (morsel, scan->morsels) {
        if (morsel == scan->morsels.items || !share_stretch(morsel - 1, morsel))
            list_push(scan->arena, &fetch->stretches,
                      morsel->file->records ? text_stretch(scan, morsel) : row_group_stretch(scan, morsel));
        fetch->stretches.items[fetch->stretches.count - 1].morsel_count++;
        fetch->stretch_of_morsel[morsel - scan->morsels.items] = fetch->stretches.count - 1;
    }
    fetch->end = fetch->stretches.count;
}

void scan_expect(Scan *scan, uint32_t first, uint32_t end) {
    ScanFetch *fetch = scan->fetch;
    if (!fetch || first >= end) return;
    pthread_mutex_lock(&fetch->lock);
    fetch->end = fetch->stretch_of_morsel[end - 1] + 1;
    pthread_mutex_unlock(&fetch->lock);
}

/* Under the lock. False if there is no room. */
static bool start(ScanFetch *fetch, Stretch *stretch, uint32_t budget_per_held) {
    if (stretch->held) return true;
    if (fetch->held_bytes + stretch->bytes > memory_limit() / budget_per_held || memory_is_tight(stretch->bytes))
        return false;
    stretch->held = arena_create(fetch->arena);
    stretch->was_started = true;
    fetch->held_bytes += stretch->bytes;
    uint32_t step = stretch->is_text ? 1 : stretch->ranges.count;
    for (uint32_t i = 0; i < stretch->ranges.count; i += step)
        file_prefetch(stretch->held, stretch->source, (ByteRangeList){stretch->ranges.items + i, step});
    return true;
}

typedef struct Entry {
    const Scan *scan;
    uint32_t stretch;
} Entry;

static void start_window(void *argument) {
    const Entry *entry = argument;
    ScanFetch *fetch = entry->scan->fetch;
    uint32_t threads = entry->scan->exec->worker_count;
    uint32_t end = MIN(fetch->end, entry->stretch + 1 + WINDOW_STRETCHES_PER_THREAD * threads);
    start(fetch, &fetch->stretches.items[entry->stretch], BUDGET_PER_READ);
    for (uint64_t next = entry->stretch + 1, ahead = 0; next < end && ahead < fetch->window_bytes; next++) {
        Stretch *stretch = &fetch->stretches.items[next];
        if (!stretch->was_started && !start(fetch, stretch, BUDGET_PER_AHEAD)) break;
        ahead += stretch->bytes;
    }
}

void scan_fetch_begin(const Scan *scan, uint32_t morsel) {
    ScanFetch *fetch = scan->fetch;
    Entry entry = {scan, fetch->stretch_of_morsel[morsel]};
    Error error;
    pthread_mutex_lock(&fetch->lock);
    fetch->stretches.items[entry.stretch].reading_count++;
    bool ok = error_catch(start_window, &entry, &error);
    pthread_mutex_unlock(&fetch->lock);
    if (!ok) error_rethrow(&error);
}

void scan_fetch_end(const Scan *scan, uint32_t morsel) {
    ScanFetch *fetch = scan->fetch;
    Stretch *stretch = &fetch->stretches.items[fetch->stretch_of_morsel[morsel]];
    Arena *spent = NULL;
    pthread_mutex_lock(&fetch->lock);
    if (file_kept_waiting(stretch->source))
        fetch->window_bytes = MIN(fetch->window_bytes + fetch->window_bytes / 4,
                                  (uint64_t)WINDOW_BYTES_PER_THREAD * scan->exec->worker_count);
    stretch->done_count++;
    if (--stretch->reading_count == 0 && stretch->done_count >= stretch->morsel_count) {
        spent = stretch->held;
        if (spent) fetch->held_bytes -= stretch->bytes;
        stretch->held = NULL;
    }
    pthread_mutex_unlock(&fetch->lock);
    arena_destroy(spent);
}
