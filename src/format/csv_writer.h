/* Writes CSV that Spark, and format/csv.h, read back with the same options. */
#pragma once

#include "base/buffer.h"
#include "format/csv.h"

/* Appends the header line, if the options ask for one. */
void csv_write_header(Buffer *out, const CsvOptions *options, FieldList fields);
/* Appends one line per row. The columns may have any form. */
void csv_write_rows(Buffer *out, Arena *scratch, const CsvOptions *options, const Batch *batch);

/* Turns the text of one file, piece by piece, into the options' encoding and compression. */
typedef struct CsvEncoder CsvEncoder;

CsvEncoder *csv_encoder_create(Arena *arena, const CsvOptions *options);
/* The result is on scratch, or is the text itself. */
Buffer csv_encode(CsvEncoder *encoder, Arena *scratch, Buffer text);
/* .csv, .csv.gz or .csv.zst. Raises for any other compression. */
const char *csv_file_extension(const CsvOptions *options);
