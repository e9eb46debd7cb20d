/* Taking arrays and maps apart, and putting them together. Lists may overlap and leave gaps, and a NULL row's list is
 * arbitrary, so whatever can raise works on the elements that rows really have. */
#pragma once

#include "vector/vector.h"

/* The elements of some lists, end to end. */
typedef struct Elements {
    uint32_t count;
    ListRef *lists;   /* For each list, its place among these elements. */
    uint32_t *rows;   /* For each element, its row in the children. */
    uint32_t *owners; /* For each element, its list. */
} Elements;

static inline ListRef list_at(const Vector *flat, uint32_t row) {
    return ((const ListRef *)flat->values)[row];
}

/* Raises if one batch would have more elements than a ListRef can address. */
uint32_t elements_checked_count(uint64_t count);
/* Returns the greatest count that this thread has checked, and starts again from the one given. */
uint32_t elements_swap_peak(uint32_t count);
/* The rows that `skipped` marks count as empty. It may be NULL. */
Elements elements_of(Arena *arena, const Vector *flat, const uint8_t *skipped);
/* One child's values for the elements, in any form. */
const Vector *elements_values(Arena *arena, const Vector *flat, uint32_t child, Elements elements);
/* Each element's index in its list, from 0, as an INT. */
const Vector *elements_positions(Arena *arena, Elements elements);

/* An array or map without NULL rows. The children may have any form; `second` is a map's values, or NULL. */
Vector *lists_new(Arena *arena, const Type *type, uint32_t count, const ListRef *lists, const Vector *first,
                  const Vector *second);
/* A struct without NULL rows. The fields may have any form. */
Vector *structs_new(Arena *arena, const Type *type, uint32_t count, const Vector *const *fields);
