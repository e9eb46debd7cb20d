/* Decodes Zstandard (RFC 8878), without dictionaries. Pages of columns are made of many short matches, on which the
 * library spends most of a scan. */
#pragma once

#include "base/base.h"

/* It may read this far past its input, and write this far past its output. */
enum { ZSTD_SLACK = 256 };

/* False if the frames are damaged or do not give exactly out_length bytes. Safe on any input. */
bool zstd_decode(const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length);
