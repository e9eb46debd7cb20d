/* A table of files as one query sees it. catalog/files.h opens one and answers questions about it. */
#pragma once

#include "base/options.h"
#include "vector/vector.h"

typedef enum FileFormat { FORMAT_PARQUET, FORMAT_CSV, FORMAT_JSON, FORMAT_TEXT } FileFormat;

static inline const char *file_format_name(FileFormat format) {
    return (const char *[]){"parquet", "csv", "json", "text"}[format];
}

typedef struct Table {
    const char *name; /* For plans and messages. */
    FileFormat format;
    NameList paths; /* Files, folders and globs as the user gave them. */
    OptionList options;
    FieldList fields; /* The files' columns, then the partition columns. */
    uint32_t partition_field_count;
    const uint32_t *shown_order;   /* The fields as `*` lists them; NULL if that is as they are. */
    bool schema_given;             /* By the user or the catalog, not read from a file. */
    struct Snapshot *snapshot;     /* The listing and footers read so far; the catalog's own. */
    const struct ScanShare *share; /* In a cluster's task, the part of the files that its scan reads; else NULL. */
} Table;
