/* Rows that a breaker holds: pages in memory while the budget allows, and in spill files past it. */
#pragma once

#include "exec/exec.h"

typedef struct Page {
    void *data;            /* NULL once spilled. */
    struct PageSlab *slab; /* NULL for bytes that are not the store's, as when they came from another machine. */
    int file;
    uint64_t file_offset;
    size_t bytes, unpacked_bytes;
    uint32_t row_count;
    uint64_t sequence; /* That of the worker that added it. */
} Page;
typedef LIST(Page *) PageList;

/* Holds pages of one schema. Workers add and read at the same time; the caller keeps the lists. */
typedef struct PageStore PageStore;

PageStore *page_store_create(Exec *exec, const Type *const *types, uint32_t column_count, Metrics *metrics);
/* Makes later pages compact, as vector/page.h describes. For pages that are read once. A store that has spilled does so
 * anyway. */
void page_store_compact(PageStore *store);
/* Copies the batch. When memory is tight, this worker's pages go to disk, so while a worker adds to a store nobody
 * may read that worker's pages in it. */
Page *page_store_add(PageStore *store, Worker *worker, const Batch *batch);
/* The page's rows as flat vectors. They last until the arena is rewound or the store is destroyed. */
Batch *page_store_read(const PageStore *store, Arena *arena, const Page *page);
/* Likewise, but strings that the page holds as a dictionary stay one. */
Batch *page_store_read_coded(const PageStore *store, Arena *arena, const Page *page);
/* A copy of the pages' rows as one batch. */
Batch *pages_concatenate(const PageStore *store, Arena *arena, PageList pages);
/* Gives back a page's memory, from any thread. Only once the store is no longer added to or spilled. */
void page_release(const Page *page);
/* Moves every page to disk. Only on the driving thread. */
void page_store_spill(PageStore *store);
/* Frees the memory before the query ends. */
void page_store_destroy(PageStore *store);

/* Where runs of at least rows_per_run rows start, and last the number of pages. */
IndexList pages_cut(Arena *arena, PageList pages, uint64_t rows_per_run);
/* Pushes the pages' rows on this worker, as one partition. */
bool pages_push(const Exec *exec, const PageStore *store, Worker *worker, Page *const *pages, uint32_t count,
                uint32_t partition, Sink *sink);
/* Pushes the pages' rows in order, as morsels of a few pages each. */
bool pages_emit(Crew crew, const PageStore *store, PageList pages, Sink *sink);

/* A sink that keeps its rows in source order. */
typedef struct RowSet {
    Sink sink;
    Exec *exec;
    PageStore *store;
    PageList *added; /* Per worker. */
    /* Set by row_set_finish. */
    PageList pages;
    uint64_t row_count, bytes;
    const struct Dataset *spread; /* In place of `pages`, for rows that a cluster holds. */
} RowSet;

RowSet *row_set_create(Exec *exec, ColumnList columns, Metrics *metrics);
void row_set_finish(RowSet *rows);
/* Pushes the rows, in parallel and in order. May be called many times. */
void row_set_emit(const RowSet *rows, Sink *sink);
