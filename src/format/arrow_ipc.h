/* Arrow's IPC stream format: a schema message, then record batches. */
#pragma once

#include "base/buffer.h"
#include "vector/vector.h"

/* Appends a whole stream with one record batch. The buffer's length must be a multiple of 8. */
void arrow_ipc_write(Buffer *out, Arena *scratch, FieldList fields, const Batch *batch);

/* All the rows of a stream as one flat batch, whose strings point into `bytes`. That must be arena memory.
 * The bytes are not trusted. Unsigned integers are widened, and other units of time become microseconds. */
const Batch *arrow_ipc_read(Arena *arena, const void *bytes, size_t length, FieldList *fields);

/* The vector with the type, whose names and nullability may differ from its own; NULL if more than that differs. */
const Vector *vector_as_field(Arena *arena, const Vector *vector, const Field *field);
