/* Snappy's raw block format. Most Parquet files use it, and decoding it is most of their scans. */
#pragma once

#include "base/base.h"

/* Both directions may read this far past their input, and write this far past their output. */
enum { SNAPPY_SLACK = 2560 };

/* False if the input is damaged or does not give exactly out_length bytes. Safe on any input. */
bool snappy_decode(const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length);

/* The same in steps, for a caller that can put a block's leading literals in place by itself. */

typedef struct SnappyLiteral {
    size_t header_bytes, length;
} SnappyLiteral;

/* The bytes before the first element; 0 if they are cut off or do not declare out_length. */
size_t snappy_preamble(const uint8_t *in, size_t in_length, size_t out_length);
/* All zeros unless `in` starts with the whole header of a literal. */
SnappyLiteral snappy_peek_literal(const uint8_t *in, size_t in_length);
/* Decodes the elements that follow the first `done` bytes of output. */
bool snappy_decode_rest(const uint8_t *in, size_t in_length, uint8_t *out, size_t done, size_t out_length);

size_t snappy_max_encoded(size_t length);
/* Gives the encoded length. What would shrink only a little is stored as one literal, which reads far faster. */
size_t snappy_encode(const uint8_t *in, size_t length, uint8_t *out);
