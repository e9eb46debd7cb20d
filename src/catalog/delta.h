/* Replays the log of a Delta Lake table. */
#pragma once

#include "base/options.h"
#include "format/parquet.h"
#include "storage/listing.h"
#include "types/type.h"

typedef struct DeltaVersion {
    FieldList fields; /* In the table's order, partition columns included. */
    NameList partition_columns;
    KnownFileList files;
} DeltaVersion;

/* The latest version, or the one that the option versionAsOf gives. Raises for features that miter lacks. */
DeltaVersion delta_read_log(Query *query, const char *folder, OptionList options);
/* What the statistics of a file say of each field. NULL if they say nothing. */
const ParquetStatistics *delta_statistics(Arena *arena, const char *statistics, FieldList fields);
