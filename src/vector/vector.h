/* A column of values, and a batch of columns.
 *
 * Vectors are immutable once handed on, and share memory freely: a result may point into its inputs.
 * Batches are dense. A filter or join does not copy: it wraps columns in dictionary vectors, and whoever needs the
 * values calls vector_flat. So kernels are plain loops over rows 0 to count - 1.
 *
 * The slot of a NULL row holds an arbitrary but safe value: a readable string, a list or an index within bounds.
 * A kernel may compute on it, but must not raise for it. */
#pragma once

#include "types/string.h"
#include "types/type.h"

/* No batch that flows between operators has more rows. Vectors as such may. */
enum { BATCH_MAX_ROWS = 4096 };

typedef enum VectorForm {
    VECTOR_FLAT,       /* Row i is values[i]. */
    VECTOR_CONSTANT,   /* Every row is row 0 of entries. */
    VECTOR_DICTIONARY, /* Row i is row indices[i] of entries. */
} VectorForm;

/* An array or map: rows offset to offset + length - 1 of the children. Lists may overlap and leave gaps. */
typedef struct ListRef {
    uint32_t offset, length;
} ListRef;

typedef struct Vector {
    const Type *type;
    VectorForm form;
    uint32_t count;
    uint8_t *nulls; /* In every form one byte per row, 1 for NULL and else 0; or no array if no row is NULL. */

    /* Flat. */
    uint32_t width; /* type_width, except that a wide decimal whose values all fit may be `narrow`: 8, not 16. */
    void *values;
    const struct Vector **children; /* One per field, flat and not narrow; in entries, a struct's have any form. */
    uint64_t dictionary_id; /* Nonzero if it serves as entries for many batches, so work on it is worth caching. */

    /* Constant and dictionary. */
    const struct Vector *entries; /* Flat, with at least one row. */
    const uint32_t *indices;
} Vector;

typedef struct Batch {
    uint32_t row_count, column_count; /* A batch may have rows and no columns. */
    const Vector **columns;
    /* Seeded and positional functions depend on these, never on threads. */
    uint32_t partition; /* The morsel of the source that the rows came from. */
    uint64_t position;  /* The rows of that morsel before this batch. */
} Batch;

/* Flat, without NULLs, values not cleared. The caller sets the children of a nested type. */
Vector *vector_new(Arena *arena, const Type *type, uint32_t count);
/* A flat vector over existing arrays. nulls may be NULL. */
Vector *vector_wrap(Arena *arena, const Type *type, uint32_t count, const void *values, const uint8_t *nulls);
/* Flat, and every row NULL. */
const Vector *vector_nulls(Arena *arena, const Type *type, uint32_t count);
/* One row of any vector, repeated. */
const Vector *vector_constant(Arena *arena, const Vector *source, uint32_t row, uint32_t count);
/* A number never given before, for Vector.dictionary_id. */
uint64_t vector_next_dictionary_id(void);

/* The flat form with type_width values: the vector itself if it has it. */
const Vector *vector_flat(Arena *arena, const Vector *vector);
/* As vector_flat, but a narrow decimal stays narrow. */
const Vector *vector_flat_narrow(Arena *arena, const Vector *vector);

/* The given rows, in that order, without copying values. Keeps a pointer to rows. */
const Vector *vector_select(Arena *arena, const Vector *vector, const uint32_t *rows, uint32_t count);
/* As vector_select and then vector_flat. */
const Vector *vector_gather(Arena *arena, const Vector *vector, const uint32_t *rows, uint32_t count);
const Vector *vector_slice(Arena *arena, const Vector *vector, uint32_t first, uint32_t count);
/* The same values, and NULL also where nulls says so. nulls may be NULL. */
const Vector *vector_add_nulls(Arena *arena, const Vector *vector, const uint8_t *nulls);
/* The union of two arrays of NULL flags, either of which may be NULL. */
const uint8_t *nulls_union(Arena *arena, const uint8_t *a, const uint8_t *b, uint32_t count);

/* Writes the indexes of the flags that are 1, and returns how many. rows needs room for count. */
uint32_t rows_where(const uint8_t *flags, uint32_t count, uint32_t *rows);
/* Likewise for the flags that are 0. */
uint32_t rows_where_not(const uint8_t *flags, uint32_t count, uint32_t *rows);
/* 0, 1, 2 and so on, BATCH_MAX_ROWS of them. */
const uint32_t *rows_identity(void);

/* Columns are left for the caller to set. */
Batch *batch_new(Arena *arena, uint32_t column_count, uint32_t row_count);
Batch *batch_select(Arena *arena, const Batch *batch, const uint32_t *rows, uint32_t count);
Batch *batch_slice(Arena *arena, const Batch *batch, uint32_t first, uint32_t count);

/* One value at a time, from any form: for literals and cold paths. */

static inline bool vector_is_null(const Vector *vector, uint32_t row) {
    return vector->nulls && vector->nulls[row];
}

/* The flat vector that holds *row, with *row changed to its place there. */
static inline const Vector *vector_locate(const Vector *vector, uint32_t *row) {
    if (vector->form == VECTOR_FLAT) return vector;
    *row = vector->form == VECTOR_DICTIONARY ? vector->indices[*row] : 0;
    return vector->entries;
}

static inline int64_t vector_int_at(const Vector *vector, uint32_t row) {
    vector = vector_locate(vector, &row);
    return load_int(vector->values, row, vector->width);
}

static inline int128_t vector_decimal_at(const Vector *vector, uint32_t row) {
    vector = vector_locate(vector, &row);
    return vector->width == 16 ? ((const int128_t *)vector->values)[row] : load_int(vector->values, row, vector->width);
}

/* FLOAT or DOUBLE. */
static inline double vector_double_at(const Vector *vector, uint32_t row) {
    vector = vector_locate(vector, &row);
    return vector->width == 4 ? ((const float *)vector->values)[row] : ((const double *)vector->values)[row];
}

static inline const String *vector_string_at(const Vector *vector, uint32_t row) {
    vector = vector_locate(vector, &row);
    return (const String *)vector->values + row;
}
