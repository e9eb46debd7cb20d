#include "exec/join/load.h"

#include "exec/join/string_codes.h"
#include "vector/builder.h"
#include "vector/gather.h"
#include "vector/string_places.h"

enum {
    LEAST_BATCHES_TO_CODE = 4,
    LEAST_BATCHES_FOR_PLACES = 16,
    OWN_HEAP_BYTES = 64 * 1024, /* A page this large gets memory that fits its strings exactly. */
};

typedef struct Loading {
    const JoinSide *side;
    LoadMode mode;
    const PageStore *store;
    PageList pages;
    IndexList starts;
    uint32_t *first_rows; /* Per page. */
    Arena *arena;
    Vector **columns;
    atomic_bool *has_nulls;
    Arena **null_arenas;       /* Per column, since most NULL flags turn out not to be needed. */
    const Vector **nested;     /* Copies of nested columns, per page and column, which one thread then joins up. */
    const StringCodes **codes; /* Per column. A coded column is loaded as integers. */
} Loading;

static void load_column(const Loading *loading, Worker *worker, Arena **heap, uint32_t page, uint32_t index,
                        const Vector *source) {
    Vector *column = loading->columns[index];
    size_t first = loading->first_rows[page];
    bool points_elsewhere = type_storage(column->type) >= STORAGE_STRING;
    if (points_elsewhere && !*heap) *heap = arena_create(loading->arena);
    if (type_is_nested(column->type)) {
        loading->nested[(size_t)page * loading->side->prepared.count + index] = vector_copy(*heap, source);
        return;
    }
    void *values = (char *)column->values + first * column->width;
    if (loading->codes[index]) {
        string_codes_find(loading->codes[index], worker->scratch, source, values);
    } else if (vector_has_string_places(column)) {
        string_places_write(*heap, vector_flat(worker->scratch, source), values);
    } else {
        memcpy(values, vector_flat(worker->scratch, source)->values, (size_t)source->count * column->width);
        if (points_elsewhere) strings_own(*heap, values, source->nulls, source->count);
    }
    if (source->nulls && memchr(source->nulls, 1, source->count)) {
        memcpy(column->nulls + first, source->nulls, source->count);
        loading->has_nulls[index] = true;
    } else {
        memset(column->nulls + first, 0, source->count);
    }
}

static bool load_pages(void *argument, Worker *worker, uint32_t run) {
    const Loading *loading = argument;
    Arena *heap = NULL;
    for (uint32_t page = loading->starts.items[run]; page < loading->starts.items[run + 1]; page++) {
        ArenaMark mark = arena_mark(worker->scratch);
        const Batch *batch = page_store_read_coded(loading->store, worker->scratch, loading->pages.items[page]);
        batch = join_prepare(loading->side, worker, batch);
        if (loading->pages.items[page]->bytes >= OWN_HEAP_BYTES) heap = NULL;
        for (uint32_t i = 0; i < batch->column_count; i++)
            if (loading->columns[i]) load_column(loading, worker, &heap, page, i, batch->columns[i]);
        arena_rewind(worker->scratch, mark);
        if (loading->mode == LOAD_AND_FREE) page_release(loading->pages.items[page]);
    }
    return true;
}

static const Vector *coded_column(Arena *arena, const Vector *entries, const Vector *codes) {
    Vector *coded = arena_new(arena, Vector);
    *coded = (Vector){entries->type,      VECTOR_DICTIONARY,       codes->count, codes->nulls, entries->width,
                      .entries = entries, .indices = codes->values};
    return coded;
}

static const Vector *finish_column(const Loading *loading, uint32_t index) {
    Vector *column = loading->columns[index];
    if (!loading->has_nulls[index]) {
        arena_destroy(loading->null_arenas[index]);
        column->nulls = NULL;
    }
    if (loading->codes[index]) return coded_column(loading->arena, string_codes_entries(loading->codes[index]), column);
    if (!type_is_nested(column->type)) return column;
    VectorBuilder *builder = builder_create(loading->arena, column->type, column->count);
    for (size_t page = 0; page < loading->pages.count; page++) {
        const Vector *piece = loading->nested[page * loading->side->prepared.count + index];
        builder_append(builder, piece, 0, piece->count);
    }
    return builder_finish(builder);
}

static bool is_among(IndexList places, uint32_t index) {
    list_each (place, places)
        if (*place == index) return true;
    return false;
}

static bool has_long_strings(const Loading *loading, uint32_t index) {
    Arena *arena = arena_create(loading->arena);
    const Vector *sample = page_store_read(loading->store, arena, loading->pages.items[0])->columns[index];
    uint32_t long_count = 0;
    for (uint32_t i = 0; i < sample->count; i++)
        long_count += vector_string_at(sample, i)->length > STRING_INLINE_BYTES;
    bool are_most = long_count > sample->count / 2;
    arena_destroy(arena);
    return are_most;
}

static Vector *new_column(Crew crew, Loading *loading, Arena *arrays, uint32_t index, uint32_t row_count) {
    const JoinSide *side = loading->side;
    const Type *type = side->prepared.items[index].type;
    uint32_t batch_count = row_count / crew.exec->batch_rows;
    if (crew.alone || type_storage(type) != STORAGE_STRING || index >= side->input.count ||
        is_among(side->bounds, index))
        return vector_new(arrays, type, row_count);
    if (!is_among(side->keys, index)) {
        if (batch_count >= LEAST_BATCHES_TO_CODE)
            loading->codes[index] = string_codes_create(crew, loading->arena, loading->store, loading->pages, index);
        return vector_new(arrays, loading->codes[index] ? type_of(TYPE_INT) : type, row_count);
    }
    bool has_places = batch_count >= LEAST_BATCHES_FOR_PLACES && has_long_strings(loading, index);
    Vector *column = vector_new(arrays, has_places ? type_of(TYPE_LONG) : type, row_count);
    column->type = type;
    return column;
}

LoadedRows rows_load(Crew crew, Arena *parent, const JoinSide *side, const PageStore *store, PageList pages,
                     LoadMode mode) {
    Arena *arena = arena_create(parent), *arrays = arena_create(arena);
    uint32_t column_count = side->prepared.count;
    Loading loading = {side,
                       mode,
                       store,
                       pages,
                       pages_cut(arrays, pages, SPAN_ROWS),
                       arena_zeros(arrays, uint32_t, pages.count + 1),
                       arena,
                       arena_zeros(arrays, Vector *, column_count),
                       arena_zeros(arrays, atomic_bool, column_count),
                       arena_array(arrays, Arena *, column_count),
                       arena_array(arrays, const Vector *, (size_t)pages.count *column_count),
                       arena_zeros(arrays, const StringCodes *, column_count)};
    for (uint32_t i = 0; i < pages.count; i++)
        loading.first_rows[i + 1] = loading.first_rows[i] + pages.items[i]->row_count;
    Batch *batch = batch_new(arena, column_count, loading.first_rows[pages.count]);
    for (uint32_t i = 0; i < column_count; i++) {
        if (mode == LOAD_KEYS && !is_among(side->keys, i)) continue;
        loading.columns[i] = new_column(crew, &loading, arrays, i, batch->row_count);
        loading.null_arenas[i] = arena_create(arrays);
        loading.columns[i]->nulls = arena_alloc(loading.null_arenas[i], batch->row_count);
    }
    crew_run(crew, loading.starts.count - 1, load_pages, &loading);
    for (uint32_t i = 0; i < column_count; i++)
        if (loading.columns[i]) batch->columns[i] = finish_column(&loading, i);
    return (LoadedRows){arena, arrays, batch};
}

typedef struct Reordering {
    const Batch *from, *to;
    const uint32_t *order;
} Reordering;

static void reorder_span(void *argument, Worker *worker, uint32_t first, uint32_t count) {
    const Reordering *work = argument;
    for (uint32_t i = 0; i < work->from->column_count; i++) {
        const Vector *from = work->from->columns[i], *to = work->to->columns[i];
        if (type_is_nested(from->type)) continue;
        values_gather((char *)to->values + (size_t)first * to->width, from->entries ? from->indices : from->values,
                      to->width, work->order + first, count);
        if (from->nulls) values_gather(to->nulls + first, from->nulls, 1, work->order + first, count);
    }
}

void rows_reorder(Crew crew, LoadedRows *rows, const uint32_t *order, uint32_t count) {
    Arena *arrays = arena_create(rows->arena);
    Batch *batch = batch_new(rows->arena, rows->batch->column_count, count);
    for (uint32_t i = 0; i < batch->column_count; i++) {
        const Vector *from = rows->batch->columns[i];
        if (type_is_nested(from->type)) {
            batch->columns[i] = vector_gather(rows->arena, from, order, count);
            continue;
        }
        uint32_t width = from->entries ? sizeof *from->indices : from->width;
        Vector *to = vector_wrap(arrays, from->type, count, arena_alloc(arrays, (size_t)count * width), NULL);
        to->width = width;
        if (from->nulls) to->nulls = arena_alloc(arrays, count);
        batch->columns[i] = to;
    }
    crew_run_spans(crew, count, reorder_span, &(Reordering){rows->batch, batch, order});
    for (uint32_t i = 0; i < batch->column_count; i++) {
        const Vector *entries = rows->batch->columns[i]->entries;
        if (entries) batch->columns[i] = coded_column(rows->arena, entries, batch->columns[i]);
    }
    arena_destroy(rows->arrays);
    *rows = (LoadedRows){rows->arena, arrays, batch};
}
