#include "eval/lists.h"

#include "base/error.h"

/* Spark's limit for one array. Here it bounds a batch's elements together. */
#define MAX_ELEMENTS (INT32_MAX - 15)

static _Thread_local uint32_t peak_count;

uint32_t elements_swap_peak(uint32_t count) {
    uint32_t before = peak_count;
    peak_count = count;
    return before;
}

uint32_t elements_checked_count(uint64_t count) {
    if (count > MAX_ELEMENTS)
        error_raise("COLLECTION_SIZE_LIMIT_EXCEEDED.FUNCTION",
                    "Cannot make %llu array elements for one batch of rows: the limit is %d.",
                    (unsigned long long)count, MAX_ELEMENTS);
    peak_count = MAX(peak_count, (uint32_t)count);
    return (uint32_t)count;
}

Elements elements_of(Arena *arena, const Vector *flat, const uint8_t *skipped) {
    ListRef *lists = arena_array(arena, ListRef, flat->count);
    uint64_t total = 0;
    for (uint32_t row = 0; row < flat->count; row++) {
        lists[row] = (ListRef){(uint32_t)total, skipped && skipped[row] ? 0 : list_at(flat, row).length};
        total += lists[row].length;
    }
    uint32_t count = elements_checked_count(total);
    uint32_t *rows = arena_array(arena, uint32_t, count), *owners = arena_array(arena, uint32_t, count);
    for (uint32_t row = 0; row < flat->count; row++) {
        ListRef to = lists[row];
        for (uint32_t i = 0, first = list_at(flat, row).offset; i < to.length; i++) {
            rows[to.offset + i] = first + i;
            owners[to.offset + i] = row;
        }
    }
    return (Elements){count, lists, rows, owners};
}

const Vector *elements_values(Arena *arena, const Vector *flat, uint32_t child, Elements elements) {
    const Vector *values = flat->children[child];
    if (!elements.count) return vector_nulls(arena, values->type, 0);
    uint32_t first = elements.rows[0], strays = 0;
    for (uint32_t i = 0; i < elements.count; i++) strays |= elements.rows[i] ^ (first + i);
    return strays ? vector_select(arena, values, elements.rows, elements.count)
                  : vector_slice(arena, values, first, elements.count);
}

const Vector *elements_positions(Arena *arena, Elements elements) {
    uint32_t *positions = arena_array(arena, uint32_t, elements.count);
    for (uint32_t i = 0; i < elements.count; i++) positions[i] = i - elements.lists[elements.owners[i]].offset;
    return vector_wrap(arena, type_of(TYPE_INT), elements.count, positions, NULL);
}

Vector *lists_new(Arena *arena, const Type *type, uint32_t count, const ListRef *lists, const Vector *first,
                  const Vector *second) {
    Vector *result = vector_wrap(arena, type, count, lists, NULL);
    result->children = arena_array(arena, const Vector *, 2);
    result->children[0] = vector_flat(arena, first);
    result->children[1] = second ? vector_flat(arena, second) : NULL;
    return result;
}

Vector *structs_new(Arena *arena, const Type *type, uint32_t count, const Vector *const *fields) {
    Vector *result = vector_wrap(arena, type, count, NULL, NULL);
    result->children = arena_array(arena, const Vector *, type->fields.count);
    for (uint32_t i = 0; i < type->fields.count; i++) result->children[i] = vector_flat(arena, fields[i]);
    return result;
}
