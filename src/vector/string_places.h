/* Long strings in 8 bytes each: the address and length, without a view's prefix. For the keys of a large join table,
 * whose bytes are read in any case. A vector of them has a string type and a width of 8. It may be sliced,
 * selected from, hashed, matched and made flat, and nothing else reads it. */
#pragma once

#include "vector/vector.h"

static inline bool vector_has_string_places(const Vector *vector) {
    return vector->width == sizeof(uint64_t) && type_storage(vector->type) == STORAGE_STRING;
}

/* Copies the bytes of a flat vector's strings to the arena. */
void string_places_write(Arena *arena, const Vector *strings, uint64_t *places);
/* The same strings as views. */
const Vector *string_places_read(Arena *arena, const Vector *flat);
/* For vector_hash and vector_match, which see to NULLs. Neither makes views, so each string is visited once. */
void string_places_hash(const Vector *flat, uint64_t *hashes);
void string_places_match(Arena *scratch, const Vector *flat_strings, const Vector *places, uint8_t *same);
