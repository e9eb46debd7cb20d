/* What the Snappy decoders share.
 *
 * A block is its length as a varint, then elements. The low two bits of an element's tag byte give its kind:
 *     0  literal: length - 1 in the tag's upper six bits, or from 60 up in the next 1 to 4 bytes; then the bytes
 *     1  copy of 4 to 11 bytes from an 11-bit distance back
 *     2  copy of 1 to 64 bytes from a 16-bit distance back
 *     3  copy of 1 to 64 bytes from a 32-bit distance back
 * A copy that is longer than its distance repeats a pattern. */
#pragma once

#include "format/snappy.h"

typedef struct SnappyDecoder {
    const uint8_t *in, *in_end;
    uint8_t *out_start, *out, *out_end;
} SnappyDecoder;

/* These give false for damaged input. */

/* Any one element. */
bool snappy_decode_element(SnappyDecoder *decoder);
/* All but the last few elements. */
bool snappy_decode_avx2(SnappyDecoder *decoder);
bool snappy_decode_avx512(SnappyDecoder *decoder);
