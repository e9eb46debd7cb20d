/* Decodes the entries of one data page, in order, a piece at a time. */
#pragma once

#include "format/parquet_convert.h"
#include "format/parquet_leaf.h"
#include "format/parquet_pages.h"
#include "format/parquet_runs.h"

typedef enum ValueLayout {
    LAYOUT_ARRAY,   /* Physical values side by side. */
    LAYOUT_STRINGS, /* Each after its length. */
    LAYOUT_BOOLEANS,
    LAYOUT_INDEXES,
} ValueLayout;

typedef struct PageDictionary {
    const void *physical;  /* NULL until a page first needs it. */
    const Vector *entries; /* NULL if values are converted as they are used. */
    uint32_t count;
} PageDictionary;

typedef struct PageDecoder {
    PageStream pages;
    const Type *type;
    Conversion conversion;
    bool all_null; /* The column's type says so, whatever its pages hold. */

    uint64_t chunk_values;
    PageHeader dictionary_header; /* Of type PAGE_DICTIONARY once it has been seen. */
    PageDictionary dictionary;
    PageBuffer dictionary_page;
    Arena *dictionary_arena;

    PageBuffer page;
    Arena *page_arena;
    uint32_t
        skew; /* Where to put a page so that its values are aligned, if its levels are as long as the last one's. */
    bool has_nulls;
    RunDecoder definitions, repetitions;
    ValueLayout layout;
    ByteReader values; /* LAYOUT_ARRAY and LAYOUT_STRINGS */
    RunDecoder runs;   /* LAYOUT_BOOLEANS and LAYOUT_INDEXES */
} PageDecoder;

/* The decoder is all zeros and lies on the arena. */
void page_decoder_init(PageDecoder *decoder, Arena *arena, const Type *type);
void page_open(PageDecoder *decoder, Arena *scratch, const PageHeader *header);
void page_skip(PageDecoder *decoder, Arena *scratch, uint64_t entry_count);
/* Moves past piece.span entries and gives the wanted ones, without repetitions; piece.first is not used.
 * The vector is flat or has the decoder's dictionary, and may point into the page. */
Entries page_read(PageDecoder *decoder, Arena *scratch, ParquetRows piece, bool with_definitions);
/* Raises for a level above the limit. */
void page_read_levels(PageDecoder *decoder, Arena *scratch, RunDecoder *levels, uint32_t limit, uint8_t *out,
                      uint32_t count);
