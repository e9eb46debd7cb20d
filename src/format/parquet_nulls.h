/* Which entries of a piece of a page are NULL, one bit each. A page stores no value for those. */
#pragma once

#include "format/parquet_runs.h"
#include "vector/vector.h"

typedef struct NullBits {
    uint32_t count, null_count;
    uint64_t words[BATCH_MAX_ROWS / 64 + 2]; /* Clear from `count` on. */
} NullBits;

/* From the definition levels of a column whose only levels are 0 and 1. False if they are invalid or end early. */
bool nulls_read(NullBits *bits, RunDecoder *levels, uint32_t count);
void nulls_from_levels(NullBits *bits, const uint8_t *levels, uint8_t full_level, uint32_t count);

/* These may write RUNS_SLACK bytes past their output. */

/* A byte per entry, as in Vector.nulls. */
void nulls_to_flags(const NullBits *bits, uint8_t *flags);
/* Puts each of the stored values in its entry's place, and zeros in those of NULLs. */
void nulls_spread(const NullBits *bits, const void *values, uint32_t width, void *out);
/* For some entries, their flags and their places among the values, of which there is at least one. A NULL gets the
 * place of a neighbour. Returns whether any is NULL. */
bool nulls_place(const NullBits *bits, const uint32_t *entries, uint32_t count, uint32_t *places, uint8_t *flags);
