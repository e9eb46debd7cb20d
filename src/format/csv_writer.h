/* Writes CSV that Spark, and format/csv.h, read back with the same options. */
#pragma once

#include "base/buffer.h"
#include "format/csv.h"

/* Appends the header line, if the options ask for one. */
void csv_write_header(Buffer *out, const CsvOptions *options, FieldList fields);
/* Appends one line per row. The columns may have any form. */
void csv_write_rows(Buffer *out, Arena *scratch, const CsvOptions *options, const Batch *batch);
