/* A parallel, stable, external sample sort.
 *
 * Algorithm: 1. Rows are stored in pages as they come, and a few keys are sampled.
 *            2. The sorted samples give pivots, which cut the key space into ranges of about one piece each.
 *            3. Each chunk (a piece's worth of pages, in source order) is cut at the pivots into a page per range.
 *            4. Each range is a morsel: its pages are read in chunk order, sorted in cache and pushed.
 * An input of one or two pieces skips steps 2 and 3. There is no merge, and so no serial phase.
 * Equal keys: a pivot remembers the chunk that it came from. Equal rows of earlier chunks go before it and the others
 * after it, so a key of any frequency is spread over ranges, still in source order.
 * Memory: a worker holds one piece. Everything else is in pages, which spill; steps 3 and 4 free what they read. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "exec/pages.h"
#include "exec/sort.h"
#include "exec/sort_rows.h"
#include "vector/builder.h"
#include "vector/gather.h"

enum {
    PIECE_BYTES = 1 << 20,      /* Sorts and gathers within the second-level cache. */
    PIECE_BATCHES = 16,         /* In rows, so that small batches make small pieces. */
    SAMPLES_PER_PIECE = 32,     /* For the least piece; larger ones get more. Ranges stay near their aim. */
    GOOD_PAGE_BYTES = 64 << 10, /* Pieces grow until a chunk's share of a range is this large... */
    LEAST_PAGE_BYTES = 2 << 10, /* ...or at least this large, whatever the budget: there are pieces^2 pages. */
    PIECE_SHARE_OF_BUDGET = 16, /* A piece is held about four times over, and pages need room too. */
};

typedef struct StoredPage {
    Page *page;
    uint32_t worker, arrival;
    uint32_t first_sample, sample_count; /* In that worker's samples. */
} StoredPage;

typedef struct Collector {
    Arena *arena;
    LIST(StoredPage) pages;
    VectorBuilder **samples; /* One per key. */
    uint32_t sample_count;
    double samples_due;
} Collector;

typedef struct FullSort {
    Breaker breaker;
    Exec *exec;
    SortLayout layout;
    int64_t limit;
    Metrics *metrics;
    Arena *arena;
    PageStore *input, *cut;
    Collector *collectors;

    /* Set by emit. */
    Sink *next;
    LIST(StoredPage) stored; /* In source order. */
    IndexList chunk_ends;    /* Places in stored. */
    const Vector **pivots;   /* One vector per key, in sorted order. */
    uint32_t *pivot_chunks;
    uint32_t range_count;
    PageList *chunk_pages;       /* Per chunk, in range order. */
    uint32_t **chunk_range_ends; /* Per chunk, where each range's pages end in chunk_pages. */
    uint64_t *range_starts;      /* The rows before each range. */
} FullSort;

/* Collecting. */

static void sample_keys(const FullSort *sort, Collector *collector, const Batch *batch, uint32_t count) {
    const SortLayout *layout = &sort->layout;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t row = (uint32_t)(hash_u64(++collector->sample_count) % batch->row_count);
        for (uint32_t key = 0; key < layout->key_count; key++)
            builder_append(collector->samples[key], batch->columns[layout->key_columns[key]], row, 1);
    }
}

static bool full_sort_push(Sink *sink, Worker *worker, const Batch *batch) {
    FullSort *sort = (FullSort *)sink;
    Collector *collector = &sort->collectors[worker->index];
    if (!collector->arena) {
        collector->arena = arena_create(sort->arena);
        collector->samples = arena_array(collector->arena, VectorBuilder *, sort->layout.key_count);
        for (uint32_t i = 0; i < sort->layout.key_count; i++)
            collector->samples[i] =
                builder_create(collector->arena, sort->layout.types[sort->layout.key_columns[i]], 0);
    }
    Page *page = page_store_add(sort->input, worker, batch);
    double pieces = MAX((double)page->unpacked_bytes / PIECE_BYTES,
                        (double)page->row_count / sort->exec->batch_rows / PIECE_BATCHES);
    collector->samples_due += pieces * SAMPLES_PER_PIECE;
    uint32_t count = (uint32_t)MIN(collector->samples_due, batch->row_count);
    collector->samples_due -= count;
    list_push(collector->arena, &collector->pages,
              (StoredPage){page, worker->index, collector->pages.count, collector->sample_count, count});
    sample_keys(sort, collector, batch, count);
    return true;
}

/* Planning. */

static int compare_source_order(const void *left, const void *right) {
    const StoredPage *a = left, *b = right;
    if (a->page->sequence != b->page->sequence) return COMPARE(a->page->sequence, b->page->sequence);
    return a->worker != b->worker ? COMPARE(a->worker, b->worker) : COMPARE(a->arrival, b->arrival);
}

static void cut_into_chunks(FullSort *sort) {
    const Exec *exec = sort->exec;
    double rows = 0, bytes = 0;
    list_each (stored, sort->stored) {
        rows += stored->page->row_count;
        bytes += (double)stored->page->unpacked_bytes;
    }
    double budget = (double)memory_limit() / PIECE_SHARE_OF_BUDGET / exec->worker_count;
    double piece_bytes =
        MAX(MIN(MAX(sqrt(bytes * GOOD_PAGE_BYTES), PIECE_BYTES), budget), sqrt(bytes * LEAST_PAGE_BYTES));
    double piece_rows = MAX(sqrt(rows * exec->batch_rows), (double)exec->batch_rows * PIECE_BATCHES);
    double filled = 0;
    for (uint32_t i = 0; i < sort->stored.count; i++) {
        const Page *page = sort->stored.items[i].page;
        filled += MAX((double)page->unpacked_bytes / piece_bytes, page->row_count / piece_rows);
        if (filled < 1 && i + 1 < sort->stored.count) continue;
        list_push(sort->arena, &sort->chunk_ends, i + 1);
        filled = 0;
    }
}

static uint32_t chunk_start(const FullSort *sort, uint32_t chunk) {
    return chunk ? sort->chunk_ends.items[chunk - 1] : 0;
}

/* One key of all the samples, in source order. */
static const Vector *gather_samples(const FullSort *sort, uint32_t key, uint32_t sample_count) {
    Arena *arena = sort->arena;
    const Vector **taken = arena_array(arena, const Vector *, sort->exec->worker_count);
    for (uint32_t i = 0; i < sort->exec->worker_count; i++)
        if (sort->collectors[i].arena) taken[i] = builder_finish(sort->collectors[i].samples[key]);
    VectorBuilder *all = builder_create(arena, sort->layout.types[sort->layout.key_columns[key]], sample_count);
    list_each (page, sort->stored) builder_append(all, taken[page->worker], page->first_sample, page->sample_count);
    return builder_finish(all);
}

static void choose_pivots(FullSort *sort) {
    Arena *arena = sort->arena;
    const SortLayout *layout = &sort->layout;
    IndexList sample_chunks = {0};
    for (uint32_t chunk = 0; chunk < sort->chunk_ends.count; chunk++)
        for (uint32_t page = chunk_start(sort, chunk); page < sort->chunk_ends.items[chunk]; page++)
            for (uint32_t i = 0; i < sort->stored.items[page].sample_count; i++)
                list_push(arena, &sample_chunks, chunk);
    sort->pivots = arena_array(arena, const Vector *, layout->key_count);
    for (uint32_t key = 0; key < layout->key_count; key++)
        sort->pivots[key] = gather_samples(sort, key, sample_chunks.count);

    const uint32_t *sorted = sort_rows(arena, sort->pivots, layout->order, layout->key_count, sample_chunks.count);
    uint32_t pivot_count = MIN(sort->chunk_ends.count - 1, sample_chunks.count);
    uint32_t *chosen = arena_array(arena, uint32_t, pivot_count);
    sort->pivot_chunks = arena_array(arena, uint32_t, pivot_count);
    for (uint32_t i = 0; i < pivot_count; i++) {
        chosen[i] = sorted[(uint64_t)(i + 1) * sample_chunks.count / (pivot_count + 1)];
        sort->pivot_chunks[i] = sample_chunks.items[chosen[i]];
    }
    for (uint32_t key = 0; key < layout->key_count; key++)
        sort->pivots[key] = vector_gather(arena, sort->pivots[key], chosen, pivot_count);
    sort->range_count = pivot_count + 1;
}

/* Reading pieces. */

typedef LIST(const Batch *) BatchList;

/* The strings stay where they are. */
static const Vector *concat_strings(Arena *arena, BatchList parts, uint32_t column, Vector *all) {
    uint32_t done = 0;
    list_each (part, parts) {
        const Vector *strings = vector_flat(arena, (*part)->columns[column]);
        memcpy((String *)all->values + done, strings->values, strings->count * sizeof(String));
        if (strings->nulls && !all->nulls) all->nulls = arena_calloc(arena, all->count);
        if (strings->nulls) memcpy(all->nulls + done, strings->nulls, strings->count);
        done += strings->count;
    }
    return all;
}

static const Vector *concat_column(Arena *arena, BatchList parts, uint32_t column, uint32_t row_count) {
    const Type *type = parts.items[0]->columns[column]->type;
    if (type_storage(type) == STORAGE_STRING)
        return concat_strings(arena, parts, column, vector_new(arena, type, row_count));
    VectorBuilder *all = builder_create(arena, type, row_count);
    list_each (part, parts) builder_append(all, (*part)->columns[column], 0, (*part)->row_count);
    return builder_finish(all);
}

static uint32_t count_rows(BatchList parts) {
    uint32_t count = 0;
    list_each (part, parts) count += (*part)->row_count;
    return count;
}

static const Vector **concat_keys(Arena *arena, const SortLayout *layout, BatchList parts) {
    const Vector **keys = arena_array(arena, const Vector *, layout->key_count);
    for (uint32_t i = 0; i < layout->key_count; i++)
        keys[i] = concat_column(arena, parts, layout->key_columns[i], count_rows(parts));
    return keys;
}

/* One column at a time, so that the random reads stay in cache however wide the rows are. */
static const Vector *reorder_column(Arena *arena, BatchList parts, uint32_t column, const uint32_t *rows,
                                    uint32_t count) {
    const Type *type = parts.items[0]->columns[column]->type;
    if (type_is_nested(type))
        return vector_select(arena, concat_column(arena, parts, column, count_rows(parts)), rows, count);
    Vector *result = vector_new(arena, type, count);
    uint8_t *nulls = arena_alloc(arena, count);
    ArenaMark mark = arena_mark(arena);
    const Vector *all = concat_column(arena, parts, column, count_rows(parts));
    values_gather(result->values, all->values, all->width, rows, count);
    if (all->nulls) {
        values_gather(nulls, all->nulls, 1, rows, count);
        result->nulls = nulls;
    }
    arena_rewind(arena, mark);
    return result;
}

static Batch *reorder(Arena *arena, BatchList parts, uint32_t column_count, const uint32_t *rows, uint32_t count) {
    Batch *batch = batch_new(arena, column_count, count);
    for (uint32_t i = 0; i < column_count; i++) batch->columns[i] = reorder_column(arena, parts, i, rows, count);
    return batch;
}

/* Cutting. */

/* The pivots that stand before, or else after, the equal rows of a chunk, as rows whose other columns are NULL. */
static const Batch *pivot_rows(const FullSort *sort, Arena *arena, uint32_t chunk, bool before) {
    const SortLayout *layout = &sort->layout;
    uint32_t *chosen = arena_array(arena, uint32_t, sort->range_count), count = 0;
    for (uint32_t i = 0; i + 1 < sort->range_count; i++)
        if ((sort->pivot_chunks[i] <= chunk) == before) chosen[count++] = i;
    Batch *batch = batch_new(arena, layout->column_count, count);
    for (uint32_t i = 0; i < layout->column_count; i++)
        batch->columns[i] = vector_nulls(arena, layout->types[i], count);
    for (uint32_t key = 0; count && key < layout->key_count; key++)
        batch->columns[layout->key_columns[key]] = vector_gather(arena, sort->pivots[key], chosen, count);
    return batch;
}

static void store_rows(const FullSort *sort, Worker *worker, const Batch *all, uint32_t first, uint32_t count,
                       PageList *pages) {
    for (uint32_t done = 0; done < count; done += BATCH_MAX_ROWS) {
        ArenaMark mark = arena_mark(worker->scratch);
        Batch *part = batch_slice(worker->scratch, all, first + done, MIN(count - done, (uint32_t)BATCH_MAX_ROWS));
        list_push(worker->arena, pages, page_store_add(sort->cut, worker, part));
        arena_rewind(worker->scratch, mark);
    }
}

static bool cut_chunk(void *argument, Worker *worker, uint32_t chunk) {
    const FullSort *sort = argument;
    const SortLayout *layout = &sort->layout;
    Arena *scratch = worker->scratch;
    BatchList parts = {0};
    list_push(scratch, &parts, pivot_rows(sort, scratch, chunk, true));
    for (uint32_t i = chunk_start(sort, chunk); i < sort->chunk_ends.items[chunk]; i++)
        list_push(scratch, &parts, page_store_read(sort->input, scratch, sort->stored.items[i].page));
    list_push(scratch, &parts, pivot_rows(sort, scratch, chunk, false));

    uint32_t total = count_rows(parts), first = parts.items[0]->row_count, count = total - (sort->range_count - 1);
    const uint32_t *rows = sort_rows_around(scratch, concat_keys(scratch, layout, parts), layout->order,
                                            layout->key_count, total, first, count);
    const Batch *all = reorder(scratch, parts, layout->column_count, rows, total);
    PageList *pages = &sort->chunk_pages[chunk];
    for (uint32_t range = 0, start = 0; range < sort->range_count; range++) {
        uint32_t end = start;
        while (end < total && rows[end] - first < count) end++;
        store_rows(sort, worker, all, start, end - start, pages);
        sort->chunk_range_ends[chunk][range] = pages->count;
        start = end + 1;
    }
    for (uint32_t i = chunk_start(sort, chunk); i < sort->chunk_ends.items[chunk]; i++)
        page_release(sort->stored.items[i].page);
    return true;
}

static PageList chunk_range_pages(const FullSort *sort, uint32_t chunk, uint32_t range) {
    const uint32_t *ends = sort->chunk_range_ends[chunk];
    uint32_t start = range ? ends[range - 1] : 0;
    return (PageList){sort->chunk_pages[chunk].items + start, ends[range] - start};
}

static void cut_into_ranges(FullSort *sort) {
    uint32_t chunk_count = sort->chunk_ends.count;
    choose_pivots(sort);
    sort->cut = page_store_create(sort->exec, sort->layout.types, sort->layout.column_count, sort->metrics);
    page_store_compact(sort->cut);
    sort->chunk_pages = arena_zeros(sort->arena, PageList, chunk_count);
    sort->chunk_range_ends = arena_array(sort->arena, uint32_t *, chunk_count);
    for (uint32_t i = 0; i < chunk_count; i++)
        sort->chunk_range_ends[i] = arena_array(sort->arena, uint32_t, sort->range_count);
    exec_morsels(sort->exec, chunk_count, cut_chunk, sort);

    sort->range_starts = arena_zeros(sort->arena, uint64_t, sort->range_count + 1);
    for (uint32_t range = 0; range < sort->range_count; range++) {
        sort->range_starts[range + 1] = sort->range_starts[range];
        for (uint32_t chunk = 0; chunk < chunk_count; chunk++) {
            PageList pages = chunk_range_pages(sort, chunk, range);
            list_each (page, pages) sort->range_starts[range + 1] += (*page)->row_count;
        }
    }
}

/* Emitting. */

static bool push_sorted(const FullSort *sort, Worker *worker, BatchList parts, uint32_t range, uint64_t start) {
    if (parts.count == 0) return true;
    const SortLayout *layout = &sort->layout;
    Arena *scratch = worker->scratch;
    uint32_t total = count_rows(parts), count = (uint32_t)MIN(total, (uint64_t)sort->limit - start);
    const uint32_t *rows =
        sort_rows(scratch, concat_keys(scratch, layout, parts), layout->order, layout->key_count, total);
    const Batch *all = reorder(scratch, parts, layout->output_count, rows, count);
    bool wanted = true;
    for (uint32_t done = 0; wanted && done < count; done += sort->exec->batch_rows) {
        ArenaMark mark = arena_mark(scratch);
        Batch *batch = batch_slice(scratch, all, done, MIN(count - done, sort->exec->batch_rows));
        batch->partition = range;
        batch->position = done;
        wanted = sink_push(sort->next, worker, batch);
        arena_rewind(scratch, mark);
    }
    return wanted;
}

static bool emit_range(void *argument, Worker *worker, uint32_t range) {
    const FullSort *sort = argument;
    if (sort->range_starts[range] >= (uint64_t)sort->limit) return false;
    PageList pages = {0};
    for (uint32_t chunk = 0; chunk < sort->chunk_ends.count; chunk++)
        list_extend(worker->scratch, &pages, chunk_range_pages(sort, chunk, range));
    BatchList parts = {0};
    list_each (page, pages) list_push(worker->scratch, &parts, page_store_read(sort->cut, worker->scratch, *page));
    bool wanted = push_sorted(sort, worker, parts, range, sort->range_starts[range]);
    list_each (page, pages) page_release(*page);
    return wanted;
}

static bool emit_whole(void *argument, Worker *worker, uint32_t morsel) {
    const FullSort *sort = argument;
    BatchList parts = {0};
    list_each (stored, sort->stored)
        list_push(worker->scratch, &parts, page_store_read(sort->input, worker->scratch, stored->page));
    return push_sorted(sort, worker, parts, 0, 0);
}

static void full_sort_emit(Breaker *breaker, Sink *next) {
    FullSort *sort = (FullSort *)breaker;
    sort->next = next;
    for (uint32_t i = 0; i < sort->exec->worker_count; i++)
        list_extend(sort->arena, &sort->stored, sort->collectors[i].pages);
    if (sort->stored.count) qsort(sort->stored.items, sort->stored.count, sizeof(StoredPage), compare_source_order);
    cut_into_chunks(sort);
    if (sort->chunk_ends.count <= 2) {
        exec_morsels(sort->exec, 1, emit_whole, sort);
        page_store_destroy(sort->input);
    } else {
        cut_into_ranges(sort);
        page_store_destroy(sort->input);
        exec_morsels(sort->exec, sort->range_count, emit_range, sort);
        page_store_destroy(sort->cut);
    }
    arena_destroy(sort->arena);
}

Breaker *full_sort_create(Exec *exec, SortLayout layout, int64_t limit, Metrics *metrics) {
    FullSort *sort = arena_new(exec->arena, FullSort);
    *sort =
        (FullSort){{{full_sort_push}, full_sort_emit}, exec, layout, limit == NO_LIMIT ? INT64_MAX : limit, metrics};
    sort->arena = arena_create(exec->arena);
    sort->input = page_store_create(exec, layout.types, layout.column_count, metrics);
    page_store_compact(sort->input);
    sort->collectors = arena_zeros(sort->arena, Collector, exec->worker_count);
    return &sort->breaker;
}
