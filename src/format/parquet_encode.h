/* The encodings that the writer uses, and the dictionary that it builds. */
#pragma once

#include "format/parquet_metadata.h"

/* Levels and dictionary indexes. */
typedef uint16_t Code;

/* The hybrid of run lengths and bit packing. 16 bytes past the codes are readable. */
void encode_runs(Buffer *out, const Code *codes, uint32_t count, uint32_t width);
void encode_repeat(Buffer *out, Code code, uint32_t count, uint32_t width);
/* DELTA_BINARY_PACKED, for integers of 4 or 8 bytes. */
void encode_deltas(Buffer *out, const void *values, uint32_t width, uint32_t count);
/* PLAIN. A boolean is given as an int32_t. */
void encode_booleans(Buffer *out, const int32_t *values, uint32_t count);
void encode_strings(Buffer *out, const String *values, uint32_t count);
void encode_wide_decimals(Buffer *out, const int128_t *values, uint32_t count, uint32_t length);

/* Distinct values of 4, 8 or 16 bytes, in the order first seen. Start one with the first three members. */
typedef struct Dictionary {
    Arena *arena;
    uint32_t width;
    bool of_strings;
    void *entries;
    uint32_t count;
    size_t string_bytes;
    Code *slots; /* An entry's code plus one, or 0. */
    uint32_t slot_bits;
} Dictionary;

/* Every code, plus one, fits a Code. */
enum { DICTIONARY_MAX_ENTRIES = UINT16_MAX };

/* dictionary->count + count is at most DICTIONARY_MAX_ENTRIES. */
void dictionary_encode(Dictionary *dictionary, const void *values, uint32_t count, Code *codes);
