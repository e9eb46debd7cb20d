/* The encodings that are decoded a whole page at a time. Each gives an array of physical values, with PAGE_SLACK,
 * or no data if the page is damaged. `limit` is the most values that the page can hold. */
#pragma once

#include "format/parquet_pages.h"

/* Integers of 4 or 8 bytes. */
Bytes decode_deltas(Arena *arena, Bytes page, uint32_t width, uint32_t limit);
/* Strings that point into the page. */
Bytes decode_delta_lengths(Arena *arena, Bytes page, uint32_t limit);
/* Strings that point into one allocation; or, if fixed_length is not 0, the bytes of values that long. */
Bytes decode_delta_prefixes(Arena *arena, Bytes page, uint32_t fixed_length, uint32_t limit);
Bytes decode_byte_streams(Arena *arena, Bytes page, uint32_t width);

/* Plain strings, each after its length. These advance `in`, and give false if the strings run past its end. */
bool plain_strings_read(ByteReader *in, String *out, uint32_t count);
/* Writes each string's offset from where `in` was, unless offsets is NULL. */
bool plain_strings_locate(ByteReader *in, uint32_t *offsets, uint32_t count);
