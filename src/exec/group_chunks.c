#include "exec/group_chunks.h"

#include <stdlib.h>

#include "exec/pages.h"

enum { NO_KEY = -1, CHUNKS_PER_MORSEL = 4 };

typedef struct Chunk {
    int64_t min, max;
    Page *page;
    bool overlaps;
} Chunk;
typedef LIST(Chunk) ChunkList;

typedef struct ChunkWriter {
    _Alignas(16) ChunkList chunks;
    ChunkList stretches; /* The ranges of its unbroken series of chunks. */
} ChunkWriter;

struct GroupChunks {
    Exec *exec;
    const GroupLayout *layout;
    Metrics *metrics;
    PageStore *store;
    ChunkWriter *writers;
    atomic_int key;
    atomic_bool closed;

    ChunkList all; /* While emitting. */
    Sink *next, *merge;
};

GroupChunks *group_chunks_create(Exec *exec, const GroupLayout *layout, Metrics *metrics) {
    TypeList types = layout->input_types[partial_input(layout)];
    GroupChunks *chunks = arena_new(exec->arena, GroupChunks);
    *chunks = (GroupChunks){exec,
                            layout,
                            metrics,
                            page_store_create(exec, types.items, types.count, metrics),
                            arena_zeros(exec->arena, ChunkWriter, exec->worker_count),
                            NO_KEY};
    return chunks;
}

bool group_chunks_are_open(const GroupChunks *chunks) {
    return !atomic_load_explicit(&chunks->closed, memory_order_relaxed);
}

void group_chunks_close(GroupChunks *chunks) {
    if (group_chunks_are_open(chunks)) chunks->closed = true;
}

bool group_chunks_are_empty(const GroupChunks *chunks) {
    for (uint32_t i = 0; i < chunks->exec->worker_count; i++)
        if (chunks->writers[i].chunks.count) return false;
    return true;
}

static ALWAYS_INLINE bool never_falls(const void *values, size_t count, const uint32_t width) {
    uint32_t falls = 0;
    for (size_t i = 1; i < count; i++) falls |= load_int(values, i, width) < load_int(values, i - 1, width);
    return !falls;
}

static bool is_ascending(const GroupTable *table, int key) {
    const Vector *flat = group_index_keys(table->index)[key];
    if (group_index_mode(table->index) == KEYS_ASCENDING) return true;
    if (type_storage(flat->type) != STORAGE_INT || flat->width < 4) return false;
    if (flat->nulls && memchr(flat->nulls, 1, flat->count)) return false;
    return flat->width == 4 ? never_falls(flat->values, flat->count, 4) : never_falls(flat->values, flat->count, 8);
}

/* The key that all chunks go by: the first that rises in the first table, or failing that one that stays level. */
static int ordered_key(GroupChunks *chunks, const GroupTable *table) {
    int chosen = chunks->key, found = NO_KEY;
    for (int key = 0; chosen == NO_KEY && key < (int)chunks->layout->key_count; key++) {
        if (!is_ascending(table, key)) continue;
        const Vector *flat = group_index_keys(table->index)[key];
        bool rises = vector_int_at(flat, 0) < vector_int_at(flat, flat->count - 1);
        if (found == NO_KEY || rises) found = key;
        if (rises) break;
    }
    if (found != NO_KEY && atomic_compare_exchange_strong(&chunks->key, &chosen, found)) return found;
    return chosen != NO_KEY && is_ascending(table, chosen) ? chosen : NO_KEY;
}

/* Notes the range, unless this worker has been there before: then the order is only local, as that of id % 1000. */
static bool is_new_range(ChunkWriter *writer, Arena *arena, Chunk chunk) {
    ChunkList *stretches = &writer->stretches;
    Chunk *last = stretches->count ? &stretches->items[stretches->count - 1] : NULL;
    if (last && chunk.min == chunk.max && last->max == chunk.max) return false;
    if (last && chunk.min >= last->max) {
        last->max = chunk.max;
        return true;
    }
    /* A stretch spans other workers' ranges too, so only its own chunks can tell. */
    list_each (stretch, *stretches) {
        if (chunk.min >= stretch->max || chunk.max <= stretch->min) continue;
        list_each (earlier, writer->chunks)
            if (chunk.min < earlier->max && chunk.max > earlier->min) return false;
        break;
    }
    list_push(arena, stretches, chunk);
    return true;
}

bool group_chunks_take(GroupChunks *chunks, Worker *worker, GroupTable *table) {
    ChunkWriter *writer = &chunks->writers[worker->index];
    int key = group_chunks_are_open(chunks) ? ordered_key(chunks, table) : NO_KEY;
    const Vector *flat = key == NO_KEY ? NULL : group_index_keys(table->index)[key];
    Chunk chunk = {flat ? vector_int_at(flat, 0) : 0, flat ? vector_int_at(flat, flat->count - 1) : 0};
    if (!flat || !is_new_range(writer, worker->arena, chunk)) {
        group_chunks_close(chunks);
        return false;
    }
    ArenaMark mark = arena_mark(worker->scratch);
    chunk.page = page_store_add(chunks->store, worker, group_table_read(table, worker->scratch));
    arena_rewind(worker->scratch, mark);
    list_push(worker->arena, &writer->chunks, chunk);
    group_table_clear(table);
    return true;
}

static int compare_chunks(const void *first, const void *second) {
    const Chunk *a = first, *b = second;
    return a->min != b->min ? COMPARE(a->min, b->min) : COMPARE(a->max, b->max);
}

/* Returns the groups in chunks that overlap no other. */
static uint64_t mark_overlaps(ChunkList all, bool closed) {
    qsort(all.items, all.count, sizeof *all.items, compare_chunks);
    uint64_t apart = 0;
    int64_t reached = INT64_MIN;
    for (uint32_t i = 0; i < all.count; i++) {
        Chunk *chunk = &all.items[i];
        chunk->overlaps = closed || chunk->min < reached || (i + 1 < all.count && chunk[1].min < chunk->max);
        reached = MAX(reached, chunk->max);
        if (!chunk->overlaps) apart += chunk->page->row_count;
    }
    return apart;
}

static bool emit_chunk(const GroupChunks *chunks, Worker *worker, const Chunk *chunk, uint32_t number) {
    Arena *scratch = worker->scratch;
    const Batch *batch = page_store_read(chunks->store, scratch, chunk->page);
    const Vector *key = batch->columns[chunks->key];
    uint32_t first = 0, end = batch->row_count;
    while (first < end && (chunk->overlaps || vector_int_at(key, first) == chunk->min)) first++;
    while (first < end && vector_int_at(key, end - 1) == chunk->max) end--;
    sink_push_all(chunks->exec, chunks->merge, worker, batch_slice(scratch, batch, 0, first));
    sink_push_all(chunks->exec, chunks->merge, worker, batch_slice(scratch, batch, end, batch->row_count - end));
    Batch *complete = batch_slice(scratch, batch, first, end - first);
    complete->partition = number;
    complete->position = 0;
    return group_layout_emit(chunks->layout, chunks->exec, worker, complete, chunks->next);
}

static bool emit_morsel(void *argument, Worker *worker, uint32_t morsel) {
    const GroupChunks *chunks = argument;
    bool wanted = true;
    uint32_t first = morsel * CHUNKS_PER_MORSEL, end = MIN(first + CHUNKS_PER_MORSEL, chunks->all.count);
    for (uint32_t i = first; wanted && i < end; i++) {
        ArenaMark mark = arena_mark(worker->scratch);
        wanted = emit_chunk(chunks, worker, &chunks->all.items[i], i);
        arena_rewind(worker->scratch, mark);
    }
    return wanted;
}

bool group_chunks_emit(GroupChunks *chunks, Sink *next, Sink *merge, const char *subject) {
    Exec *exec = chunks->exec;
    for (uint32_t i = 0; i < exec->worker_count; i++) list_extend(exec->arena, &chunks->all, chunks->writers[i].chunks);
    if (chunks->all.count == 0) return true;
    uint64_t apart = mark_overlaps(chunks->all, !group_chunks_are_open(chunks));
    if (apart && chunks->all.count > 1)
        metrics_note(exec, chunks->metrics, "%s came in key order, so %llu in %u ranges needed no merging.", subject,
                     (unsigned long long)apart, chunks->all.count);
    group_chunks_close(chunks);
    chunks->next = next;
    chunks->merge = merge;
    return crew_run((Crew){exec}, DIVIDE_UP(chunks->all.count, CHUNKS_PER_MORSEL), emit_morsel, chunks);
}

void group_chunks_destroy(GroupChunks *chunks) {
    page_store_destroy(chunks->store);
}
