/* Parquet's hybrid of bit packing and run lengths, which holds levels, booleans and dictionary indexes. */
#pragma once

#include "format/thrift.h"

/* Bytes that these functions may read past their input, and write past their output. */
enum { RUNS_SLACK = 256 };

typedef struct RunDecoder {
    ByteReader in; /* The runs after the current one. */
    uint32_t width;
    uint64_t left;         /* Values in the current run. */
    uint32_t value;        /* Of a repeated run. */
    const uint8_t *packed; /* Of a bit-packed run; else NULL. */
    uint64_t position;     /* Values taken from packed. */
} RunDecoder;

/* width is at most 32. */
RunDecoder runs_start(Bytes runs, uint32_t width);
/* Bit-packed values that have no header. */
RunDecoder runs_start_packed(Bytes packed, uint32_t width);

/* These give false if the runs end early. */
bool runs_read(RunDecoder *decoder, uint32_t *out, uint32_t count);
/* For a width of 1: sets the bit of each value that is 0. The bits start clear, and 8 bytes past them may be written.
 */
bool runs_mark_zeros(RunDecoder *decoder, uint8_t *bits, uint32_t count);
/* Moves past `count` values and gives those at the picks, which never decrease. For few picks. */
bool runs_pick(RunDecoder *decoder, uint32_t count, const uint32_t *picks, uint32_t pick_count, uint32_t *out);
bool runs_skip(RunDecoder *decoder, uint64_t count);
/* Whether the next `count` values are known, without unpacking, to all be this one. Consumes nothing. */
bool runs_all_equal(RunDecoder decoder, uint32_t value, uint64_t count);

uint32_t values_max(const uint32_t *values, uint32_t count);
/* out[i] = values[picks[i]]. Any width. Values need not be aligned, and need only an arena's slack. With a width that
 * is no power of two, 16 bytes past the output may be written. */
void values_pick_any(void *out, const void *values, uint32_t width, const uint32_t *picks, uint32_t count);
/* The same for picks that never decrease. count is at least 1. */
void values_pick(void *out, const void *values, uint32_t width, const uint32_t *picks, uint32_t count);

/* The value of up to 57 bits that starts at this bit. */
static ALWAYS_INLINE uint64_t load_bits(const uint8_t *bytes, uint64_t bit, uint32_t width) {
    return load_u64(bytes + bit / 8) >> bit % 8 & ~(~UINT64_C(0) << width);
}
