/* Writes Parquet files: dictionaries where they pay, statistics and page indexes. A writer belongs to one thread.
 * Rows are encoded and compressed as they come, so it holds little more than the finished pages of one row group. */
#pragma once

#include "format/compression.h"
#include "format/parquet.h"

typedef struct ParquetWriteOptions {
    Codec codec;
    /* A row group ends at whichever comes first. 0 gives the default. */
    uint64_t row_group_rows, row_group_bytes;
} ParquetWriteOptions;

/* Spark's `compression` option, in any letter case. Raises for a codec that miter does not write. */
Codec parquet_codec(const char *name);
/* What Spark puts before `.parquet` in a file's name: `.snappy`, or nothing without compression. */
const char *parquet_codec_suffix(Codec codec);

/* Takes the file's next bytes, or raises. */
typedef void (*ParquetOutput)(void *context, const void *bytes, size_t length);

typedef struct ParquetWriter ParquetWriter;

/* Raises for a type that Parquet cannot hold. Allocates little until rows come, and everything below the arena. */
ParquetWriter *parquet_writer_create(Arena *arena, FieldList fields, ParquetWriteOptions options, ParquetOutput output,
                                     void *context);
/* One column per field, in any form, and any number of rows. Nothing of the batch is kept. */
void parquet_writer_append(ParquetWriter *writer, Arena *scratch, const Batch *batch);
/* The memory that parquet_writer_flush would free. */
size_t parquet_writer_buffered_bytes(const ParquetWriter *writer);
/* Ends the current row group, if it has rows, and outputs it. */
void parquet_writer_flush(ParquetWriter *writer, Arena *scratch);
/* Flushes, then outputs the page indexes and the footer with these key-values. */
void parquet_writer_finish(ParquetWriter *writer, Arena *scratch, ParquetPropertyList properties);
