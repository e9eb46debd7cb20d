/* Snappy's raw block format. Most Parquet files use it, and decoding it is most of their scans. */
#pragma once

#include "base/base.h"

/* Both directions may read this far past their input, and write this far past their output. */
enum { SNAPPY_SLACK = 2048 };

/* False if the input is damaged or does not give exactly out_length bytes. Safe on any input. */
bool snappy_decode(const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length);

/* If a block of out_length bytes starts with a literal that holds them all, the bytes before them; else 0.
 * `in` may be only the start of the block. */
size_t snappy_literal_prefix(const uint8_t *in, size_t in_length, size_t out_length);

size_t snappy_max_encoded(size_t length);
/* Gives the encoded length. What would shrink only a little is stored as one literal, which reads far faster. */
size_t snappy_encode(const uint8_t *in, size_t length, uint8_t *out);
