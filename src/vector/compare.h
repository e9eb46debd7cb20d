/* The one equality, order and hash of values, as keys use them: NULL equals NULL and sorts first, NaN equals NaN and
 * sorts last, and -0.0 equals 0.0. Any form and type. */
#pragma once

#include "vector/vector.h"

/* Negative, zero or positive. The two vectors have one type. */
int vector_compare_rows(const Vector *a, uint32_t a_row, const Vector *b, uint32_t b_row);

/* Clears equal[i] where row i of a differs from row i of b. */
void vector_match(Arena *scratch, const Vector *a, const Vector *b, uint8_t *equal);

/* One hash per row over all the key columns. It is a hash of the logical value, so INT and BIGINT agree. */
uint64_t *vector_hash(Arena *arena, const Vector *const *keys, uint32_t key_count, uint32_t row_count);

/* An integer with the order and equality above. */
static ALWAYS_INLINE int64_t double_key(double value) {
    if (value != value) return INT64_MAX;
    value += 0.0; /* Turns -0.0 into 0.0. */
    int64_t bits = (int64_t)load_u64(&value);
    return bits ^ (int64_t)((uint64_t)(bits >> 63) >> 1);
}
