#include "adaptive/cluster/fragment.h"

/* Rows that the driver has are cut into parts of at least this size. */
enum { HELD_PART_BYTES = 1 << 20 };

Dataset *dataset_create(Cluster *cluster, uint32_t part_count) {
    Dataset *dataset = arena_new(cluster->exec->arena, Dataset);
    *dataset = (Dataset){arena_create(cluster->arena), .part_count = part_count};
    return dataset;
}

Dataset *dataset_of_rows(Cluster *cluster, const RowSet *rows) {
    Dataset *dataset = dataset_create(cluster, 1);
    dataset->row_count = rows->row_count;
    dataset->bytes = rows->bytes;
    for (uint32_t first = 0, end = 0; first < rows->pages.count; first = end) {
        for (size_t bytes = 0; end < rows->pages.count && bytes < HELD_PART_BYTES; end++)
            bytes += rows->pages.items[end]->bytes;
        PageList pages = {rows->pages.items + first, end - first};
        Part part = part_measure(pages);
        part.bytes = part_pack(dataset->lease, pages, 0);
        TaskReport report = {0};
        list_push(dataset->lease, &report.parts, part);
        list_push(dataset->lease, &dataset->reports, report);
    }
    return dataset;
}

RowSet *dataset_as_rows(Exec *exec, Dataset *dataset, ColumnList columns) {
    RowSet *rows = row_set_create(exec, columns, NULL);
    rows->row_count = dataset->row_count;
    rows->bytes = dataset->bytes;
    rows->spread = dataset;
    return rows;
}

PartList dataset_parts(Arena *arena, const Dataset *dataset) {
    PartList parts = {0};
    list_each (report, dataset->reports)
        list_each (part, report->parts)
            if (part->row_count) list_push(arena, &parts, part);
    return parts;
}

void dataset_add_bucket(Arena *arena, const Dataset *dataset, uint32_t bucket, PartList *parts) {
    list_each (report, dataset->reports)
        if (report->parts.items[bucket].row_count) list_push(arena, parts, &report->parts.items[bucket]);
}

Bucket *dataset_buckets(Arena *arena, const Dataset *dataset) {
    Bucket *buckets = arena_zeros(arena, Bucket, dataset->part_count);
    list_each (report, dataset->reports) {
        for (uint32_t i = 0; i < dataset->part_count; i++) {
            buckets[i].row_count += report->parts.items[i].row_count;
            buckets[i].bytes += report->parts.items[i].unpacked_bytes;
        }
    }
    return buckets;
}

const void *part_data(Query *query, Arena *arena, const Part *part) {
    return part->bytes.data ? part->bytes.data : ray_fetch(query, arena, part);
}

/* A part at a time. Each is read once, so any attempt's rows will do. */
void cluster_emit(Exec *exec, const RowSet *rows, Sink *sink) {
    PartList parts = dataset_parts(exec->arena, rows->spread);
    bool wanted = true;
    for (uint32_t i = 0; wanted && i < parts.count; i++) {
        Arena *arena = arena_create(exec->arena);
        RowSet some = {.exec = exec};
        part_add_pages(&some, part_data(exec->query, arena, parts.items[i]), 0);
        wanted = pages_emit((Crew){exec}, rows->store, some.pages, sink);
        arena_destroy(arena);
    }
}

void cluster_free_rows(const RowSet *rows) {
    if (rows->spread) arena_destroy(rows->spread->lease);
    page_store_destroy(rows->store);
}
