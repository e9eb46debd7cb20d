#include "vector/builder.h"

#include "base/error.h"
#include "vector/gather.h"

struct VectorBuilder {
    Arena *arena;
    const Type *type;
    uint32_t width, count, capacity;
    char *values;
    uint8_t *nulls; /* Made at the first NULL. */
    VectorBuilder **children;
};

VectorBuilder *builder_create(Arena *arena, const Type *type, uint32_t expected_rows) {
    VectorBuilder *builder = arena_alloc(arena, sizeof *builder);
    *builder = (VectorBuilder){arena, type, type_width(type), .capacity = expected_rows};
    builder->values = arena_alloc(arena, (size_t)expected_rows * builder->width);
    if (type->fields.count) builder->children = arena_array(arena, VectorBuilder *, type->fields.count);
    for (uint32_t i = 0; i < type->fields.count; i++)
        builder->children[i] = builder_create(arena, type->fields.items[i].type, expected_rows);
    return builder;
}

uint32_t builder_count(const VectorBuilder *builder) {
    return builder->count;
}

/* Returns where the next value goes. */
static void *reserve(VectorBuilder *builder, uint32_t count) {
    size_t needed = (size_t)builder->count + count;
    if (needed > builder->capacity) {
        if (needed > INT32_MAX)
            error_raise("COLLECTION_SIZE_LIMIT_EXCEEDED", "%zu values exceed the limit of %d.", needed, INT32_MAX);
        builder->capacity = (uint32_t)MAX(needed, MIN(2 * (size_t)builder->capacity, (size_t)INT32_MAX));
        builder->values = memcpy(arena_alloc(builder->arena, (size_t)builder->capacity * builder->width),
                                 builder->values, (size_t)builder->count * builder->width);
        if (builder->nulls)
            builder->nulls = memcpy(arena_calloc(builder->arena, builder->capacity), builder->nulls, builder->count);
    }
    return builder->values + (size_t)builder->count * builder->width;
}

static uint8_t *next_nulls(VectorBuilder *builder) {
    if (!builder->nulls) builder->nulls = arena_calloc(builder->arena, builder->capacity);
    return builder->nulls + builder->count;
}

void strings_own(Arena *arena, String *strings, const uint8_t *nulls, uint32_t count) {
    size_t bytes = 0;
    for (uint32_t i = 0; nulls && i < count; i++)
        if (nulls[i]) strings[i] = (String){0};
    for (uint32_t i = 0; i < count; i++) bytes += strings[i].length > STRING_INLINE_BYTES ? strings[i].length : 0;
    if (!bytes) return;
    char *heap = arena_alloc(arena, bytes), *end = heap + bytes;
    for (uint32_t i = 0; i < count; i++) {
        if (strings[i].length <= STRING_INLINE_BYTES) continue;
        strings[i].pointer = string_bytes_copy(heap, end, strings[i].pointer, strings[i].length);
        heap += strings[i].length;
    }
}

static void own_lists(VectorBuilder *builder, const Vector *flat, ListRef *lists, const uint8_t *nulls,
                      uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        ListRef list = nulls && nulls[i] ? (ListRef){0} : lists[i];
        lists[i] = (ListRef){builder->children[0]->count, list.length};
        for (uint32_t child = 0; child < builder->type->fields.count; child++)
            builder_append(builder->children[child], flat->children[child], list.offset, list.length);
    }
}

/* Completes `count` rows whose values were copied as they are from `flat`, and whose NULL flags are in place. */
static void own_values(VectorBuilder *builder, const Vector *flat, uint32_t count) {
    void *values = builder->values + (size_t)builder->count * builder->width;
    const uint8_t *nulls = builder->nulls ? builder->nulls + builder->count : NULL;
    Storage storage = type_storage(builder->type);
    if (storage == STORAGE_STRING) strings_own(builder->arena, values, nulls, count);
    if (storage == STORAGE_LIST) own_lists(builder, flat, values, nulls, count);
    builder->count += count;
}

/* Appends the values of a flat vector at `places`, whose NULL flags are in place. */
static void append_places(VectorBuilder *builder, const Vector *flat, const uint32_t *places, uint32_t count) {
    void *out = builder->values + (size_t)builder->count * builder->width;
    if (flat->width == builder->width) {
        values_gather(out, flat->values, builder->width, places, count);
    } else {
        for (uint32_t i = 0; i < count; i++) ((int128_t *)out)[i] = ((const int64_t *)flat->values)[places[i]];
    }
    if (builder->type->id == TYPE_STRUCT)
        for (uint32_t i = 0; i < builder->type->fields.count; i++)
            builder_append_rows(builder->children[i], flat->children[i], places, count);
    own_values(builder, flat, count);
}

static void append_flat(VectorBuilder *builder, const Vector *flat, uint32_t first, uint32_t count) {
    void *out = builder->values + (size_t)builder->count * builder->width;
    if (builder->type->id == TYPE_STRUCT) {
        for (uint32_t i = 0; i < builder->type->fields.count; i++)
            builder_append(builder->children[i], flat->children[i], first, count);
    } else if (flat->width == builder->width) {
        memcpy(out, (const char *)flat->values + (size_t)first * flat->width, (size_t)count * flat->width);
    } else {
        values_widen(out, (const int64_t *)flat->values + first, count);
    }
    own_values(builder, flat, count);
}

enum { STEP_ROWS = 512 };

static void append_constant(VectorBuilder *builder, const Vector *entries, uint32_t count) {
    static const uint32_t zeros[STEP_ROWS];
    for (uint32_t done = 0; done < count; done += STEP_ROWS)
        append_places(builder, entries, zeros, MIN(count - done, (uint32_t)STEP_ROWS));
}

void builder_append(VectorBuilder *builder, const Vector *source, uint32_t first, uint32_t count) {
    if (count == 0) return;
    reserve(builder, count);
    if (source->nulls && memchr(source->nulls + first, 1, count))
        memcpy(next_nulls(builder), source->nulls + first, count);
    if (source->form == VECTOR_FLAT)
        append_flat(builder, source, first, count);
    else if (source->form == VECTOR_DICTIONARY)
        append_places(builder, source->entries, source->indices + first, count);
    else
        append_constant(builder, source->entries, count);
}

void builder_append_rows(VectorBuilder *builder, const Vector *source, const uint32_t *rows, uint32_t count) {
    if (count == 0) return;
    reserve(builder, count);
    if (source->nulls) values_gather(next_nulls(builder), source->nulls, 1, rows, count);
    if (source->form == VECTOR_FLAT) append_places(builder, source, rows, count);
    if (source->form == VECTOR_CONSTANT) append_constant(builder, source->entries, count);
    for (uint32_t done = 0; source->form == VECTOR_DICTIONARY && done < count; done += STEP_ROWS) {
        uint32_t places[STEP_ROWS], step = MIN(count - done, (uint32_t)STEP_ROWS);
        values_gather(places, source->indices, sizeof *places, rows + done, step);
        append_places(builder, source->entries, places, step);
    }
}

void builder_append_nulls(VectorBuilder *builder, uint32_t count) {
    if (count == 0) return;
    memset(reserve(builder, count), 0, (size_t)count * builder->width);
    memset(next_nulls(builder), 1, count);
    if (builder->type->id == TYPE_STRUCT)
        for (uint32_t i = 0; i < builder->type->fields.count; i++) builder_append_nulls(builder->children[i], count);
    builder->count += count;
}

const Vector *builder_finish(VectorBuilder *builder) {
    Vector *vector = vector_wrap(builder->arena, builder->type, builder->count, builder->values, builder->nulls);
    for (uint32_t i = 0; i < builder->type->fields.count; i++)
        vector->children[i] = builder_finish(builder->children[i]);
    return vector;
}

const Vector *vector_copy(Arena *arena, const Vector *vector) {
    VectorBuilder *builder = builder_create(arena, vector->type, vector->count);
    builder_append(builder, vector, 0, vector->count);
    return builder_finish(builder);
}

Batch *batch_copy(Arena *arena, const Batch *batch) {
    Batch *copy = batch_new(arena, batch->column_count, batch->row_count);
    copy->partition = batch->partition;
    copy->position = batch->position;
    for (uint32_t i = 0; i < batch->column_count; i++) copy->columns[i] = vector_copy(arena, batch->columns[i]);
    return copy;
}
