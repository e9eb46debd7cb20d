#include "vector/vector.h"

#include <stdatomic.h>

#include "base/cpu.h"
#include "vector/gather.h"
#include "vector/string_places.h"

static Vector *vector_clone(Arena *arena, const Vector *vector) {
    return arena_copy(arena, vector, sizeof *vector);
}

Vector *vector_wrap(Arena *arena, const Type *type, uint32_t count, const void *values, const uint8_t *nulls) {
    Vector *vector = arena_alloc(arena, sizeof *vector);
    *vector = (Vector){type, VECTOR_FLAT, count, (uint8_t *)nulls, type_width(type), (void *)values};
    if (type->fields.count) vector->children = arena_zeros(arena, const Vector *, type->fields.count);
    return vector;
}

Vector *vector_new(Arena *arena, const Type *type, uint32_t count) {
    return vector_wrap(arena, type, count, arena_alloc(arena, (size_t)count * type_width(type)), NULL);
}

static uint8_t *all_null(Arena *arena, uint32_t count) {
    return memset(arena_alloc(arena, count), 1, count);
}

const Vector *vector_nulls(Arena *arena, const Type *type, uint32_t count) {
    void *zeros = arena_calloc(arena, (size_t)count * type_width(type));
    Vector *vector = vector_wrap(arena, type, count, zeros, all_null(arena, count));
    for (uint32_t i = 0; i < type->fields.count; i++)
        vector->children[i] = vector_nulls(arena, type->fields.items[i].type, type->id == TYPE_STRUCT ? count : 0);
    return vector;
}

static Vector *vector_over(Arena *arena, const Vector *entries, const uint32_t *indices, uint32_t count) {
    Vector *vector = arena_alloc(arena, sizeof *vector);
    *vector = (Vector){entries->type,
                       indices ? VECTOR_DICTIONARY : VECTOR_CONSTANT,
                       count,
                       .width = entries->width,
                       .entries = entries,
                       .indices = indices};
    return vector;
}

const Vector *vector_constant(Arena *arena, const Vector *source, uint32_t row, uint32_t count) {
    bool is_null = vector_is_null(source, row);
    const Vector *flat = vector_locate(source, &row);
    Vector *constant = vector_over(arena, vector_slice(arena, flat, row, 1), NULL, count);
    constant->type = source->type;
    if (is_null) constant->nulls = all_null(arena, count);
    return constant;
}

uint64_t vector_next_dictionary_id(void) {
    static atomic_uint_fast64_t last_id;
    return ++last_id;
}

static const Vector *widen(Arena *arena, const Vector *flat) {
    if (flat->type->id != TYPE_DECIMAL || flat->width == type_width(flat->type)) return flat;
    Vector *wide = vector_new(arena, flat->type, flat->count);
    wide->nulls = flat->nulls;
    values_widen(wide->values, flat->values, flat->count);
    return wide;
}

/* The bytes of strings from a large table miss the cache, and whoever reads them would wait for each in turn. */
static void prefetch_strings(const String *strings, uint32_t count) {
    for (const String *string = strings; string < strings + count; string++) {
        const char *bytes = string_bytes(string);
        __builtin_prefetch(bytes, 0, 2);
        __builtin_prefetch(bytes + MIN(string->length, 64U) - 1, 0, 2);
    }
}

const Vector *vector_flat_narrow(Arena *arena, const Vector *vector) {
    if (vector->form == VECTOR_FLAT)
        return vector_has_string_places(vector) ? string_places_read(arena, vector) : vector;
    const Vector *entries = vector->entries;
    uint32_t count = vector->count;
    Vector *flat =
        vector_wrap(arena, vector->type, count, arena_alloc(arena, (size_t)count * entries->width), vector->nulls);
    flat->width = entries->width;
    if (vector->form == VECTOR_CONSTANT)
        values_fill(flat->values, entries->values, entries->width, count);
    else
        values_look_up(flat->values, entries->values, entries->count, entries->width, vector->indices, count);
    if (vector_has_string_places(flat)) return string_places_read(arena, flat);
    bool is_from_afar = vector->form == VECTOR_DICTIONARY && count <= BATCH_MAX_ROWS &&
                        entries->count * sizeof(String) > CACHED_BYTES / 2;
    if (is_from_afar && type_storage(vector->type) == STORAGE_STRING) prefetch_strings(flat->values, count);
    for (uint32_t i = 0; i < vector->type->fields.count; i++) {
        const Vector *child = entries->children[i];
        if (vector->type->id != TYPE_STRUCT)
            flat->children[i] = child;
        else if (vector->form == VECTOR_DICTIONARY)
            flat->children[i] = vector_gather(arena, child, vector->indices, count);
        else
            flat->children[i] = vector_flat(arena, vector_constant(arena, child, 0, count));
    }
    return flat;
}

const Vector *vector_flat(Arena *arena, const Vector *vector) {
    return widen(arena, vector_flat_narrow(arena, vector));
}

static const uint32_t *compose(Arena *arena, const uint32_t *indices, const uint32_t *rows, uint32_t count) {
    uint32_t *composed = arena_array(arena, uint32_t, count);
    values_gather(composed, indices, sizeof *indices, rows, count);
    return composed;
}

/* `indices` are the rows' places in the vector's flat values. */
static const Vector *select_located(Arena *arena, const Vector *vector, const uint32_t *rows, const uint32_t *indices,
                                    uint32_t count) {
    if (count == 0) return vector_nulls(arena, vector->type, 0);
    Vector *selected = vector_over(arena, vector->form == VECTOR_FLAT ? vector : vector->entries,
                                   vector->form == VECTOR_CONSTANT ? NULL : indices, count);
    selected->type = vector->type;
    /* A join's key, for one, has flags but no NULL left, and looking for one costs far less than gathering them. */
    enum { FLAGS_SEARCHED_PER_ROW = 8 };
    if (vector->nulls && (vector->count / FLAGS_SEARCHED_PER_ROW > count || memchr(vector->nulls, 1, vector->count))) {
        selected->nulls = arena_alloc(arena, count);
        values_gather(selected->nulls, vector->nulls, 1, rows, count);
    }
    return selected;
}

const Vector *vector_select(Arena *arena, const Vector *vector, const uint32_t *rows, uint32_t count) {
    const uint32_t *indices = vector->form == VECTOR_DICTIONARY ? compose(arena, vector->indices, rows, count) : rows;
    return select_located(arena, vector, rows, indices, count);
}

const Vector *vector_gather(Arena *arena, const Vector *vector, const uint32_t *rows, uint32_t count) {
    return vector_flat(arena, vector_select(arena, vector, rows, count));
}

const Vector *vector_slice(Arena *arena, const Vector *vector, uint32_t first, uint32_t count) {
    if (first == 0 && count == vector->count) return vector;
    Vector *slice = vector_clone(arena, vector);
    slice->count = count;
    slice->dictionary_id = 0;
    if (slice->nulls) slice->nulls += first;
    if (vector->form == VECTOR_DICTIONARY) slice->indices += first;
    if (vector->form != VECTOR_FLAT) return slice;
    if (vector->type->id != TYPE_STRUCT) {
        slice->values = (char *)vector->values + (size_t)first * vector->width;
        return slice;
    }
    slice->children = arena_array(arena, const Vector *, vector->type->fields.count);
    for (uint32_t i = 0; i < vector->type->fields.count; i++)
        slice->children[i] = vector_slice(arena, vector->children[i], first, count);
    return slice;
}

const uint8_t *nulls_union(Arena *arena, const uint8_t *a, const uint8_t *b, uint32_t count) {
    if (!a || !b || a == b) return a ? a : b;
    uint8_t *either = arena_alloc(arena, count);
    for (uint32_t i = 0; i < count; i++) either[i] = a[i] | b[i];
    return either;
}

const Vector *vector_add_nulls(Arena *arena, const Vector *vector, const uint8_t *nulls) {
    if (!nulls || nulls == vector->nulls) return vector;
    /* A constant's rows are all alike, and kernels count on it. */
    Vector *result = vector_clone(arena, vector->form == VECTOR_CONSTANT ? vector_flat_narrow(arena, vector) : vector);
    result->nulls = (uint8_t *)nulls_union(arena, vector->nulls, nulls, vector->count);
    result->dictionary_id = 0;
    return result;
}

Batch *batch_new(Arena *arena, uint32_t column_count, uint32_t row_count) {
    Batch *batch = arena_alloc(arena, sizeof *batch);
    *batch = (Batch){row_count, column_count, arena_zeros(arena, const Vector *, column_count)};
    return batch;
}

Batch *batch_select(Arena *arena, const Batch *batch, const uint32_t *rows, uint32_t count) {
    Batch *selected = batch_new(arena, batch->column_count, count);
    selected->partition = batch->partition;
    selected->position = batch->position;
    /* Neighbouring columns from one side of a join share their indices, which are then composed once. */
    const uint32_t *last_indices = NULL, *composed = NULL;
    for (uint32_t i = 0; i < batch->column_count; i++) {
        const Vector *column = batch->columns[i];
        if (!column) continue;
        bool is_dictionary = column->form == VECTOR_DICTIONARY;
        if (is_dictionary && column->indices != last_indices) {
            last_indices = column->indices;
            composed = compose(arena, last_indices, rows, count);
        }
        selected->columns[i] = select_located(arena, column, rows, is_dictionary ? composed : rows, count);
    }
    return selected;
}

Batch *batch_slice(Arena *arena, const Batch *batch, uint32_t first, uint32_t count) {
    Batch *slice = batch_new(arena, batch->column_count, count);
    slice->partition = batch->partition;
    slice->position = batch->position + first;
    for (uint32_t i = 0; i < batch->column_count; i++)
        if (batch->columns[i]) slice->columns[i] = vector_slice(arena, batch->columns[i], first, count);
    return slice;
}
