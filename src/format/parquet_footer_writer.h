/* Lays out the schema of a file to be written, and writes its page indexes and footer. */
#pragma once

#include "format/parquet_chunk_writer.h"

typedef struct LeafPath {
    const ParquetNode *node;
    NameList names;   /* Of the nodes below the root. */
    IndexList fields; /* The column, then the field taken at each nested type. */
} LeafPath;

/* What the footer needs of a chunk whose pages are gone. The indexes' offsets are within FooterWriter's buffers. */
typedef struct ChunkRecord {
    ParquetChunk chunk;
    uint64_t data_offset, decoded_bytes;
    uint32_t encodings;
} ChunkRecord;

typedef struct FooterWriter {
    Arena *arena;
    FieldList fields;
    LIST(ParquetNode *) elements; /* The schema tree in preorder. */
    LIST(LeafPath) leaves;
    LIST(uint64_t) row_counts; /* Per row group. */
    LIST(ChunkRecord) chunks;  /* Row group by row group. */
    Buffer column_indexes, offset_indexes;
} FooterWriter;

/* Raises for a type that Parquet cannot hold. */
FooterWriter footer_writer(Arena *arena, FieldList fields);
/* Records the next chunk, which starts at this offset of the file. */
void footer_add_chunk(FooterWriter *footer, Arena *scratch, const WrittenChunk *written, Codec codec, uint64_t offset);
/* Appends all that follows the last row group, which ended at this offset. */
void footer_write(const FooterWriter *footer, Buffer *out, uint64_t offset, ParquetPropertyList properties);
