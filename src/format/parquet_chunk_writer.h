/* Encodes one leaf column of one row group into finished pages. */
#pragma once

#include "format/parquet_bounds.h"
#include "format/parquet_encode.h"

/* Small enough to skip by the page index and to decode within the cache; a multiple of the batch. */
enum { PAGE_ROWS = 16384 };

/* Some whole rows of a leaf. */
typedef struct LeafRows {
    uint32_t row_count, entry_count;
    const Code *definitions; /* NULL if every entry has a value. */
    const Code *repetitions; /* NULL if the leaf is in no list. */
    const Vector *values;    /* Only those that are not NULL, in any form. */
} LeafRows;

typedef struct WrittenPage {
    Bytes bytes; /* With its header. */
    uint64_t first_row, null_count;
    Bounds bounds;
} WrittenPage;

typedef struct WrittenChunk {
    Bytes dictionary_page;
    LIST(WrittenPage) pages;
    uint64_t entry_count, null_count, decoded_bytes;
    uint32_t distinct_count; /* 0 if unknown. */
    uint32_t encodings;      /* A bit for each. */
    Bounds bounds;
} WrittenChunk;

typedef struct ChunkWriter ChunkWriter;

ChunkWriter *chunk_writer_create(Arena *arena, const ParquetNode *leaf, Codec codec);
void chunk_writer_append(ChunkWriter *writer, Arena *scratch, LeafRows rows);
const WrittenChunk *chunk_writer_finish(ChunkWriter *writer, Arena *scratch);
