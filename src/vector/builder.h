/* Builds one flat vector of any type from rows of others. Strings and nested values are copied, so the result needs
 * only the builder's arena. */
#pragma once

#include "vector/vector.h"

typedef struct VectorBuilder VectorBuilder;

/* expected_rows is a guess: the builder grows past it. */
VectorBuilder *builder_create(Arena *arena, const Type *type, uint32_t expected_rows);
uint32_t builder_count(const VectorBuilder *builder);
void builder_append(VectorBuilder *builder, const Vector *source, uint32_t first, uint32_t count);
void builder_append_rows(VectorBuilder *builder, const Vector *source, const uint32_t *rows, uint32_t count);
void builder_append_nulls(VectorBuilder *builder, uint32_t count);
/* The rows so far. Appending may go on, and leaves earlier results as they were. */
const Vector *builder_finish(VectorBuilder *builder);

/* Deep, flat copies. */
const Vector *vector_copy(Arena *arena, const Vector *vector);
Batch *batch_copy(Arena *arena, const Batch *batch);
/* Copies the bytes of long strings and points the views at the copies. Empties those that nulls, if given, flags. */
void strings_own(Arena *arena, String *strings, const uint8_t *nulls, uint32_t count);

enum { STRING_COPY_STEP = 48 };

/* Copies a string's bytes to room that lasts until `end`. Most are short enough for one fixed copy, which overshoots.
 */
static ALWAYS_INLINE char *string_bytes_copy(char *out, const char *end, const char *bytes, uint32_t length) {
    return length <= STRING_COPY_STEP && end - out >= STRING_COPY_STEP ? memcpy(out, bytes, STRING_COPY_STEP)
                                                                       : memcpy(out, bytes, length);
}
