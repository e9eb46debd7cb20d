/* A task streams a run of probe morsels, and holds as tables only the build morsels whose key range its current batch
 * touches. Ranges come from footers, and the scan checks its rows against them.
 *     build morsels [1, 40] [40, 90] [95, 130], probe batch [38, 60]  =>  the first two tables.
 * Strings stand as their ranks among the bounds of the build morsels.
 * Order within a morsel is only a hope: rows in order are merged, and others are hashed. So a wrong guess costs time,
 * never rows. */
#include "exec/join/presorted.h"

#include <stdlib.h>

#include "base/memory.h"
#include "exec/join/output.h"
#include "vector/builder.h"

enum {
    TASKS_PER_WORKER = 8,
    SLAB_ROWS = 32 * 1024,
    MOST_OVERLAPS_PER_MORSEL = 2, /* Two ordered files overlap about once per morsel of either. */
    WINDOW_SHARE = 2,             /* Of the available memory, for the tables of all threads. */
    GUESSED_ROW_BYTES = 128,
    MOST_PREPARED_RUNS = 4,
};

typedef struct Piece {
    uint32_t morsel, morsel_count; /* On the build side, the parts of a row group are one piece. */
    MorselRange range;
    int64_t reach; /* The greatest max of this piece and those before it. */
} Piece;

typedef struct Pieces {
    Piece *items; /* By min. */
    uint32_t count;
} Pieces;

/* The bounds of the build side's morsels, sorted; none unless the key is a string. */
typedef LIST(String) Bounds;

static int compare_strings(const void *a, const void *b) {
    return string_compare(a, b);
}

static Bounds list_bounds(Arena *arena, const OrderedScan *build) {
    Bounds bounds = {0};
    MorselRange range;
    for (uint32_t i = 0; i < scan_morsel_count(build->scan); i++) {
        if (!scan_morsel_range(build->scan, i, build->key, &range) || !range.min_string) continue;
        list_push(arena, &bounds, *range.min_string);
        list_push(arena, &bounds, *range.max_string);
    }
    if (bounds.count) qsort(bounds.items, bounds.count, sizeof(String), compare_strings);
    return bounds;
}

/* Odd for a bound, and even for what lies between two. */
static int64_t rank_among(Bounds bounds, const String *string) {
    uint32_t low = 0, high = bounds.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (string_compare(&bounds.items[middle], string) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return 2 * (int64_t)low + (low < bounds.count && string_equal(&bounds.items[low], string));
}

static KeyRange measure_strings(Bounds bounds, const Vector *keys) {
    const String *values = keys->values, *least = NULL, *greatest = NULL;
    for (const String *key = values; key < values + keys->count; key++) {
        if (vector_is_null(keys, (uint32_t)(key - values))) continue;
        if (!greatest || string_compare(key, greatest) >= 0)
            greatest = key;
        else if (string_compare(key, least) < 0)
            least = key;
        if (!least) least = key;
    }
    if (!least) return (KeyRange){.min = INT64_MAX, .max = INT64_MIN};
    return (KeyRange){.min = rank_among(bounds, least), .max = rank_among(bounds, greatest)};
}

static int compare_pieces(const void *a, const void *b) {
    const Piece *first = a, *second = b;
    return first->range.min != second->range.min ? COMPARE(first->range.min, second->range.min)
                                                 : COMPARE(first->morsel, second->morsel);
}

static bool same_range(const Piece *a, const Piece *b) {
    return a->range.min == b->range.min && a->range.max == b->range.max;
}

static void join_up(Pieces *pieces) {
    uint32_t count = 0;
    for (const Piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        Piece *last = count ? &pieces->items[count - 1] : NULL;
        if (last && same_range(last, piece) && last->morsel + last->morsel_count == piece->morsel) {
            last->morsel_count++;
            last->range.row_count += piece->range.row_count;
        } else {
            pieces->items[count++] = *piece;
        }
    }
    pieces->count = count;
}

static bool list_pieces(Arena *arena, const OrderedScan *scan, Bounds bounds, Pieces *pieces) {
    uint32_t count = scan_morsel_count(scan->scan);
    *pieces = (Pieces){arena_array(arena, Piece, count), count};
    for (uint32_t i = 0; i < count; i++) {
        pieces->items[i] = (Piece){i, 1};
        MorselRange *range = &pieces->items[i].range;
        if (!scan_morsel_range(scan->scan, i, scan->key, range)) return false;
        if (!range->min_string) continue;
        range->min = rank_among(bounds, range->min_string);
        range->max = rank_among(bounds, range->max_string);
    }
    qsort(pieces->items, count, sizeof(Piece), compare_pieces);
    for (uint32_t i = 0; i < count; i++)
        pieces->items[i].reach = MAX(pieces->items[i].range.max, i ? pieces->items[i - 1].reach : INT64_MIN);
    return true;
}

/* No piece before this one holds a key from `min` on. */
static uint32_t first_reaching(Pieces pieces, int64_t min) {
    uint32_t low = 0, high = pieces.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (pieces.items[middle].reach < min)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool presorted_is_possible(Exec *exec, const OrderedScan *build, const OrderedScan *probe, FieldOrder order) {
    bool is_prepared = order == ORDER_RECORDED;
    Pieces builds, probes;
    Bounds bounds = list_bounds(exec->arena, build);
    if (!list_pieces(exec->arena, build, bounds, &builds) || !list_pieces(exec->arena, probe, bounds, &probes))
        return false;
    join_up(&builds);
    join_up(&probes);
    if (MIN(builds.count, probes.count) < (is_prepared ? 1 : exec->worker_count)) return false;
    uint64_t overlaps = 0, most_overlaps = (uint64_t)MOST_OVERLAPS_PER_MORSEL * (builds.count + probes.count);
    uint64_t most_rows = memory_available() / WINDOW_SHARE / exec->worker_count / GUESSED_ROW_BYTES, build_rows = 0;
    for (uint32_t i = 0; i < builds.count; i++) build_rows += builds.items[i].range.row_count;
    /* Each write to a prepared table adds a run of ranges. */
    if (is_prepared) most_overlaps *= MOST_PREPARED_RUNS;
    /* Of few morsels, even unordered ones overlap little. */
    if (order == ORDER_UNKNOWN) most_rows = MIN(most_rows, build_rows * 3 / 4);
    for (uint32_t i = 0; i < probes.count; i++) {
        MorselRange range = probes.items[i].range;
        uint64_t rows = 0;
        for (uint32_t j = first_reaching(builds, range.min); j < builds.count && builds.items[j].range.min <= range.max;
             j++) {
            rows += builds.items[j].range.row_count;
            if (++overlaps > most_overlaps || rows > most_rows) return false;
        }
    }
    return true;
}

/* A table of some of a piece's rows. Rows in order are cut into slabs that fit the cache. */
typedef struct Slab {
    JoinTable *table;
    KeyRange range;
} Slab;

typedef struct LoadedPiece {
    Arena *arena; /* NULL until it is loaded. */
    LIST(Slab) slabs;
} LoadedPiece;

/* One worker's tables. */
typedef struct Window {
    LoadedPiece *pieces;
    uint32_t first, end; /* No loaded piece lies outside these. */
    bool out_of_order;
    /* The slab that is being filled. */
    uint32_t piece;
    Arena *slab_arena;
    VectorBuilder **columns;
    uint32_t row_count;
    KeyRange range;
    bool cuts;
    char padding[64];
} Window;

typedef struct Merge {
    Sink probe_sink, build_sink;
    const Join *join;
    uint32_t key;
    const OrderedScan *build, *probe;
    Sink *build_head, *probe_head;
    Pieces builds, probes;
    Bounds bounds;
    uint32_t task_count;
    Window *windows;
    atomic_uint loaded_count, hashed_count;
} Merge;

/* The ordering key is read several times, so it is made flat once. */
static const Batch *prepare(const Merge *merge, Worker *worker, const JoinSide *side, const Batch *batch) {
    Batch *rows = batch_slice(worker->scratch, join_prepare(side, worker, batch), 0, batch->row_count);
    const Vector **keys = &rows->columns[side->keys.items[merge->key]];
    *keys = vector_flat(worker->scratch, *keys);
    return rows;
}

static KeyRange measure_keys(const Merge *merge, Worker *worker, const JoinSide *side, const Batch *rows) {
    const Vector *keys = rows->columns[side->keys.items[merge->key]];
    if (type_storage(keys->type) == STORAGE_STRING) return measure_strings(merge->bounds, keys);
    if (keys->width == sizeof(int64_t) && !keys->nulls && words_ascend(keys->values, keys->count))
        return (KeyRange){vector_int_at(keys, 0), vector_int_at(keys, keys->count - 1), true};
    return key_range_measure((Crew){merge->join->exec, worker}, worker->scratch, keys);
}

static void open_slab(const Merge *merge, Window *window) {
    ColumnList columns = join_build(merge->join)->prepared;
    Arena *arena = window->slab_arena = arena_create(window->pieces[window->piece].arena);
    window->columns = arena_array(arena, VectorBuilder *, columns.count);
    window->row_count = 0;
    window->range = (KeyRange){INT64_MAX, INT64_MIN};
    for (uint32_t i = 0; i < columns.count; i++)
        window->columns[i] = builder_create(arena, columns.items[i].type, SLAB_ROWS);
}

static void close_slab(Merge *merge, Worker *worker, Window *window) {
    if (!window->slab_arena) return;
    const Join *join = merge->join;
    Batch *rows = batch_new(window->slab_arena, join_build(join)->prepared.count, window->row_count);
    for (uint32_t i = 0; i < rows->column_count; i++) rows->columns[i] = builder_finish(window->columns[i]);
    JoinTable *table = join_table_create((Crew){join->exec, worker}, join, (LoadedRows){window->slab_arena, NULL, rows},
                                         window->out_of_order ? BY_HASHING : BY_MERGING_IF_ORDERED);
    LoadedPiece *piece = &window->pieces[window->piece];
    list_push(piece->arena, &piece->slabs, (Slab){table, window->range});
    window->slab_arena = NULL;
}

static bool build_push(Sink *sink, Worker *worker, const Batch *batch) {
    Merge *merge = (Merge *)((char *)sink - offsetof(Merge, build_sink));
    Window *window = &merge->windows[worker->index];
    batch = prepare(merge, worker, join_build(merge->join), batch);
    KeyRange range = measure_keys(merge, worker, join_build(merge->join), batch);
    window->cuts &= range.ascending && (!window->slab_arena || range.min >= window->range.max);
    if (window->cuts && window->row_count + batch->row_count > SLAB_ROWS) close_slab(merge, worker, window);
    if (!window->slab_arena) open_slab(merge, window);
    for (uint32_t i = 0; i < batch->column_count; i++)
        builder_append(window->columns[i], batch->columns[i], 0, batch->row_count);
    window->row_count += batch->row_count;
    window->range = (KeyRange){MIN(window->range.min, range.min), MAX(window->range.max, range.max)};
    return true;
}

static void drop_tables(Window *window, uint32_t end) {
    for (; window->first < MIN(end, window->end); window->first++) {
        arena_destroy(window->pieces[window->first].arena);
        window->pieces[window->first] = (LoadedPiece){0};
    }
}

static const LoadedPiece *load_piece(Merge *merge, Worker *worker, uint32_t index) {
    Window *window = &merge->windows[worker->index];
    LoadedPiece *loaded = &window->pieces[index];
    if (loaded->arena) return loaded;
    loaded->arena = arena_create(worker->arena);
    window->piece = index;
    window->cuts = !window->out_of_order;
    window->first = MIN(window->first, index);
    window->end = MAX(window->end, index + 1);
    const Piece *piece = &merge->builds.items[index];
    for (uint32_t i = 0; i < piece->morsel_count; i++)
        scan_read(merge->build->scan, worker, piece->morsel + i, merge->build_head);
    close_slab(merge, worker, window);
    merge->loaded_count++;
    merge->hashed_count +=
        !merge->bounds.count && loaded->slabs.count && loaded->slabs.items[loaded->slabs.count - 1].table->hash;
    return loaded;
}

static bool probe_push(Sink *sink, Worker *worker, const Batch *batch) {
    Merge *merge = (Merge *)sink;
    const Join *join = merge->join;
    Arena *scratch = worker->scratch;
    Window *window = &merge->windows[worker->index];
    const Batch *rows = prepare(merge, worker, join_probe(join), batch);
    KeyRange range = measure_keys(merge, worker, join_probe(join), rows);
    if (!range.ascending && !rows->columns[join_probe(join)->keys.items[merge->key]]->nulls && !window->out_of_order) {
        window->out_of_order = true;
        drop_tables(window, UINT32_MAX);
    }
    uint8_t *matched = join_side_is_flagged(join_probe(join)) ? arena_calloc(scratch, rows->row_count) : NULL;
    Pieces builds = merge->builds;
    for (uint32_t i = first_reaching(builds, range.min); i < builds.count && builds.items[i].range.min <= range.max;
         i++) {
        if (builds.items[i].range.max < range.min) continue;
        const LoadedPiece *piece = load_piece(merge, worker, i);
        list_each (slab, piece->slabs) {
            if (slab->range.max < range.min || slab->range.min > range.max) continue;
            const RowRange *ranges = join_table_find(slab->table, join, scratch, rows);
            if (!join_emit_matches(join, worker, slab->table, rows, ranges, matched)) return false;
        }
    }
    return join_emit_flagged(join, worker, !join->build_side, rows, matched);
}

static bool run_task(void *argument, Worker *worker, uint32_t task) {
    Merge *merge = argument;
    Window *window = &merge->windows[worker->index];
    if (!window->pieces) window->pieces = arena_zeros(worker->arena, LoadedPiece, merge->builds.count);
    uint64_t count = merge->probes.count;
    bool wanted = true;
    for (uint64_t i = count * task / merge->task_count; wanted && i < count * (task + 1) / merge->task_count; i++) {
        const Piece *piece = &merge->probes.items[i];
        drop_tables(window, first_reaching(merge->builds, piece->range.min));
        wanted = scan_read(merge->probe->scan, worker, piece->morsel, merge->probe_head);
    }
    drop_tables(window, UINT32_MAX);
    return wanted;
}

void join_presorted(const Join *join, uint32_t key, const OrderedScan *build, const OrderedScan *probe) {
    Exec *exec = join->exec;
    Merge merge = {{probe_push},
                   {build_push},
                   join,
                   key,
                   build,
                   probe,
                   .windows = arena_zeros(exec->arena, Window, exec->worker_count)};
    merge.build_head = build->connect(build->context, &merge.build_sink);
    merge.probe_head = probe->connect(probe->context, &merge.probe_sink);
    merge.bounds = list_bounds(exec->arena, build);
    list_pieces(exec->arena, build, merge.bounds, &merge.builds);
    list_pieces(exec->arena, probe, merge.bounds, &merge.probes);
    join_up(&merge.builds);
    /* Each task reads again the build morsel at its start, so it should span several. */
    uint32_t rounds = MIN(merge.probes.count, merge.builds.count) / exec->worker_count / TASKS_PER_WORKER;
    merge.task_count = exec->worker_count * MIN(MAX(rounds, 1U), (uint32_t)TASKS_PER_WORKER);
    exec_morsels(exec, merge.task_count, run_task, &merge);
    metrics_note(
        exec, join->metrics,
        "Merged the files range by range, as their footers show them in key order: %u ranges against %u, of which "
        "%u were out of order and hashed.",
        merge.probes.count, merge.loaded_count, merge.hashed_count);
}
