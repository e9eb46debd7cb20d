/* Vectors in Arrow's memory layout, for the C data interface and for IPC. */
#pragma once

#include "vector/vector.h"

enum { ARROW_MAX_BUFFERS = 3 };

typedef struct ArrowBuffer {
    const void *data; /* NULL for the validity of a column without NULLs. */
    size_t bytes;
} ArrowBuffer;

/* A map has one child, the struct of its entries. */
typedef struct ArrowColumn {
    uint32_t length, null_count;
    uint32_t buffer_count, child_count;
    ArrowBuffer buffers[ARROW_MAX_BUFFERS];
    struct ArrowColumn *children;
} ArrowColumn;

/* A copy that needs only the arena. Raises if a column has more text than 32-bit offsets can reach. */
ArrowColumn arrow_column(Arena *arena, const Vector *vector);
/* The batch as a struct column. */
ArrowColumn arrow_batch(Arena *arena, const Batch *batch);

/* The fields of a nested type as Arrow names and nests them. */
FieldList arrow_child_fields(Arena *arena, const Type *type);
