/* A table of files as one query sees it. catalog/files.h opens one and answers questions about it. */
#pragma once

#include "base/options.h"
#include "vector/vector.h"

typedef enum FileFormat { FORMAT_PARQUET, FORMAT_CSV } FileFormat;

typedef struct Table {
    const char *name; /* For plans and messages. */
    FileFormat format;
    NameList paths; /* Files, folders and globs as the user gave them. */
    OptionList options;
    FieldList fields; /* The files' columns, then the partition columns. */
    uint32_t partition_field_count;
    bool schema_given;         /* By the user or the catalog, not read from a file. */
    struct Snapshot *snapshot; /* The listing and footers read so far; the catalog's own. */
} Table;
