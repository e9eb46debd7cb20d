#include "exec/pages.h"

#include <stdlib.h>
#include <unistd.h>

#include "exec/spill_file.h"
#include "vector/builder.h"
#include "vector/page.h"

enum {
    LEAST_SPILL_BYTES = 256 * 1024, /* Smaller writes cost more in system calls than they free. */
    MORSEL_ROWS = 16 * 1024,
    SLAB_BYTES = 1 << 20,
};

/* Memory for a run of pages, freed when the last of them is released. */
typedef struct PageSlab {
    Arena *arena;
    atomic_uint page_count;
    char *next;
    size_t room;
} PageSlab;

/* One worker's part of a store. Each has a file of its own, since writes to one file take turns. */
typedef struct Shelf {
    Arena *records; /* The Page structs. */
    Arena *data;    /* The parent of the slabs' arenas. */
    PageSlab *slab;
    PageList resident;
    size_t resident_bytes, peak_bytes;
    int file;
    uint64_t file_bytes;
    char padding[64];
} Shelf;

struct PageStore {
    Arena *arena;
    const Settings *settings;
    const Exec *exec;
    const Type *const *types;
    uint32_t column_count;
    Metrics *metrics;
    Shelf *shelves;
    bool is_compact;
};

static void close_shelf(void *resource) {
    Shelf *shelf = resource;
    if (shelf->file >= 0) close(shelf->file);
    shelf->file = -1;
}

PageStore *page_store_create(Exec *exec, const Type *const *types, uint32_t column_count, Metrics *metrics) {
    Arena *arena = arena_create(exec->arena);
    PageStore *store = arena_new(arena, PageStore);
    *store = (PageStore){arena,
                         exec->settings,
                         exec,
                         arena_copy(arena, types, column_count * sizeof *types),
                         column_count,
                         metrics,
                         arena_array(arena, Shelf, exec->worker_count)};
    for (uint32_t i = 0; i < exec->worker_count; i++) {
        store->shelves[i] = (Shelf){.file = -1};
        arena_on_release(arena, close_shelf, &store->shelves[i]);
    }
    return store;
}

void page_store_compact(PageStore *store) {
    store->is_compact = true;
}

static void spill_shelf(const PageStore *store, Shelf *shelf) {
    if (shelf->resident.count == 0) return;
    const char *directory = store->settings->local_directory;
    if (shelf->file < 0) shelf->file = spill_file_open(directory);
    struct iovec *pieces = arena_array(shelf->data, struct iovec, shelf->resident.count);
    for (uint32_t i = 0; i < shelf->resident.count; i++)
        pieces[i] = (struct iovec){shelf->resident.items[i]->data, shelf->resident.items[i]->bytes};
    spill_file_write(shelf->file, directory, pieces, shelf->resident.count, shelf->file_bytes);
    list_each (page, shelf->resident) {
        (*page)->data = NULL;
        (*page)->file = shelf->file;
        (*page)->file_offset = shelf->file_bytes;
        shelf->file_bytes += (*page)->bytes;
    }
    if (store->metrics) store->metrics->spilled_bytes += shelf->resident_bytes;
    shelf->resident.count = 0;
    shelf->resident_bytes = 0;
    shelf->slab = NULL;
    arena_reset(shelf->data);
}

/* Slabs grow with the shelf. A large page gets one to itself. */
static void place_page(Shelf *shelf, Page *page) {
    PageSlab *slab = shelf->slab;
    if (!slab || slab->room < page->bytes) {
        bool is_large = page->bytes > SLAB_BYTES / 16;
        size_t room = is_large ? page->bytes : MAX(page->bytes, MIN(shelf->resident_bytes / 2, (size_t)SLAB_BYTES));
        Arena *arena = arena_create(shelf->data);
        slab = arena_new(arena, PageSlab);
        *slab = (PageSlab){arena, 0, arena_alloc(arena, room), room};
        if (!is_large) shelf->slab = slab;
    }
    page->slab = slab;
    page->data = slab->next;
    slab->page_count++;
    slab->next += page->bytes;
    slab->room -= page->bytes;
}

void page_release(const Page *page) {
    if (page->data && page->slab && --page->slab->page_count == 0) arena_destroy(page->slab->arena);
}

Page *page_store_add(PageStore *store, Worker *worker, const Batch *batch) {
    Shelf *shelf = &store->shelves[worker->index];
    if (!shelf->data) {
        shelf->records = arena_create(store->arena);
        shelf->data = arena_create(store->arena);
    }
    ArenaMark mark = arena_mark(worker->scratch);
    PagePlan plan = page_plan(worker->scratch, batch);
    if (store->is_compact || shelf->file >= 0) page_compact(worker->scratch, &plan);
    Page *page = arena_alloc(shelf->records, sizeof *page);
    *page = (Page){.bytes = plan.bytes,
                   .unpacked_bytes = plan.unpacked_bytes,
                   .row_count = batch->row_count,
                   .sequence = worker->sequence};
    place_page(shelf, page);
    page_pack(plan, page->data);
    arena_rewind(worker->scratch, mark);
    list_push(shelf->records, &shelf->resident, page);
    shelf->resident_bytes += plan.bytes;
    if (store->metrics && shelf->resident_bytes > shelf->peak_bytes) {
        store->metrics->memory_bytes += shelf->resident_bytes - shelf->peak_bytes;
        shelf->peak_bytes = shelf->resident_bytes;
    }
    bool worth_writing = shelf->resident_bytes >= LEAST_SPILL_BYTES || store->settings->test_spill;
    if (worth_writing && exec_should_spill(store->exec, 0)) spill_shelf(store, shelf);
    return page;
}

static const void *page_bytes(const PageStore *store, Arena *arena, const Page *page) {
    void *data = page->data;
    if (!data) {
        data = arena_alloc(arena, page->bytes);
        spill_file_read(page->file, data, page->bytes, page->file_offset);
    } else if (store->settings->test_serialize) {
        data = arena_copy(arena, data, page->bytes);
    }
    return data;
}

Batch *page_store_read(const PageStore *store, Arena *arena, const Page *page) {
    return page_unpack(arena, page_bytes(store, arena, page), store->types, store->column_count);
}

Batch *page_store_read_coded(const PageStore *store, Arena *arena, const Page *page) {
    return page_unpack_coded(arena, page_bytes(store, arena, page), store->types, store->column_count);
}

static void spill_task(void *argument, uint32_t task, uint32_t worker) {
    PageStore *store = argument;
    spill_shelf(store, &store->shelves[task]);
}

void page_store_spill(PageStore *store) {
    tasks_run(store->exec->query, store->exec->worker_count, spill_task, store);
}

static void close_task(void *argument, uint32_t task, uint32_t worker) {
    close_shelf(&((PageStore *)argument)->shelves[task]);
}

void page_store_destroy(PageStore *store) {
    if (!store) return;
    uint32_t file_count = 0, worker_count = store->exec->worker_count;
    for (uint32_t i = 0; i < worker_count; i++) file_count += store->shelves[i].file >= 0;
    /* Closing a file frees its pages, which takes a third as long as writing them did. */
    if (file_count > 1) tasks_run(store->exec->query, worker_count, close_task, store);
    arena_destroy(store->arena);
}

bool pages_push(const Exec *exec, const PageStore *store, Worker *worker, Page *const *pages, uint32_t count,
                uint32_t partition, Sink *sink) {
    bool wanted = true;
    uint64_t position = 0;
    for (uint32_t i = 0; wanted && i < count; i++) {
        query_check(exec->query);
        ArenaMark mark = arena_mark(worker->scratch);
        Batch *batch = page_store_read_coded(store, worker->scratch, pages[i]);
        batch->partition = partition;
        batch->position = position;
        position += batch->row_count;
        wanted = sink_push_all(exec, sink, worker, batch);
        arena_rewind(worker->scratch, mark);
    }
    return wanted;
}

Batch *pages_concatenate(const PageStore *store, Arena *arena, PageList pages) {
    Batch *all = batch_new(arena, store->column_count, 0);
    list_each (page, pages) all->row_count += (*page)->row_count;
    VectorBuilder **builders = arena_array(arena, VectorBuilder *, all->column_count);
    for (uint32_t i = 0; i < all->column_count; i++)
        builders[i] = builder_create(arena, store->types[i], all->row_count);
    Arena *scratch = arena_create(arena);
    list_each (page, pages) {
        const Batch *rows = page_store_read(store, scratch, *page);
        for (uint32_t i = 0; i < all->column_count; i++)
            builder_append(builders[i], rows->columns[i], 0, rows->row_count);
        arena_reset(scratch);
    }
    arena_destroy(scratch);
    for (uint32_t i = 0; i < all->column_count; i++) all->columns[i] = builder_finish(builders[i]);
    return all;
}

IndexList pages_cut(Arena *arena, PageList pages, uint64_t rows_per_run) {
    IndexList starts = {0};
    uint64_t rows = rows_per_run;
    for (uint32_t i = 0; i < pages.count; i++) {
        if (rows >= rows_per_run) {
            list_push(arena, &starts, i);
            rows = 0;
        }
        rows += pages.items[i]->row_count;
    }
    list_push(arena, &starts, pages.count);
    return starts;
}

typedef struct Emission {
    const Exec *exec;
    const PageStore *store;
    PageList pages;
    IndexList starts;
    Sink *sink;
} Emission;

static bool emit_morsel(void *argument, Worker *worker, uint32_t morsel) {
    const Emission *emission = argument;
    const uint32_t *start = emission->starts.items + morsel;
    return pages_push(emission->exec, emission->store, worker, emission->pages.items + start[0], start[1] - start[0],
                      morsel, emission->sink);
}

bool pages_emit(Crew crew, const PageStore *store, PageList pages, Sink *sink) {
    Arena *arena = crew.alone ? crew.alone->scratch : crew.exec->arena;
    Emission emission = {crew.exec, store, pages, pages_cut(arena, pages, MORSEL_ROWS), sink};
    return crew_run(crew, emission.starts.count - 1, emit_morsel, &emission);
}

static bool row_set_push(Sink *sink, Worker *worker, const Batch *batch) {
    RowSet *rows = (RowSet *)sink;
    Page *page = page_store_add(rows->store, worker, batch);
    list_push(rows->store->shelves[worker->index].records, &rows->added[worker->index], page);
    return true;
}

RowSet *row_set_create(Exec *exec, ColumnList columns, Metrics *metrics) {
    RowSet *rows = arena_new(exec->arena, RowSet);
    *rows = (RowSet){{row_set_push},
                     exec,
                     page_store_create(exec, columns_types(exec->arena, columns), columns.count, metrics),
                     arena_zeros(exec->arena, PageList, exec->worker_count)};
    return rows;
}

/* Each worker's pages are in order already, and one morsel's pages are all one worker's. */
void row_set_finish(RowSet *rows) {
    for (;;) {
        PageList *next = NULL;
        for (PageList *list = rows->added; list < rows->added + rows->exec->worker_count; list++)
            if (list->count && (!next || list->items[0]->sequence < next->items[0]->sequence)) next = list;
        if (!next) return;
        uint64_t sequence = next->items[0]->sequence;
        for (; next->count && next->items[0]->sequence == sequence; next->items++, next->count--) {
            list_push(rows->exec->arena, &rows->pages, next->items[0]);
            rows->row_count += next->items[0]->row_count;
            rows->bytes += next->items[0]->unpacked_bytes;
        }
    }
}

void row_set_emit(const RowSet *rows, Sink *sink) {
    pages_emit((Crew){rows->exec}, rows->store, rows->pages, sink);
}
