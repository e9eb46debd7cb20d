/* What miter's writer records in a Parquet footer, besides the rows. docs/formats.md gives the format. */
#pragma once

#include "format/parquet.h"

/* Whether the file was written with a partition column of this name and the type STRING. */
bool layout_has_string_partition(const ParquetFile *footer, const char *name);
/* The footer's property that says so. */
ParquetProperty layout_string_partition(Arena *arena, const char *name);

/* The column by which the file's write sorted its rows and shared them among files; NULL if it did not. */
const char *layout_range_column(const ParquetFile *footer);
ParquetProperty layout_ranges(const char *column);
