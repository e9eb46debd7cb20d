/* What the catalog keeps of one table for one query. Private to catalog/. */
#pragma once

#include "catalog/files.h"
#include "catalog/snapshot.h"
#include "format/parquet.h"
#include "format/records.h"
#include "storage/listing.h"

typedef struct Snapshot {
    struct Snapshot *next;
    Query *query;
    const Table *table;
    const char *table_key, *listing_key; /* Uses of one table share it all, and tables of one path the listing. */
    Listing *listing;
    const RecordFormat *records; /* NULL for Parquet. */
    const char *schema_path;     /* The one file that gave the schema; NULL if it was given or merged. */
    struct Estimates *estimates;
    bool is_delta;
    void (*confirm)(Query *query, const void *context); /* From the TableSpec; NULL once it has been called. */
    const void *context;
} Snapshot;

static inline FieldList table_data_fields(const Table *table) {
    return (FieldList){table->fields.items, table->fields.count - table->partition_field_count};
}

static inline FieldList table_partition_fields(const Table *table) {
    return (FieldList){table->fields.items + table_data_fields(table).count, table->partition_field_count};
}

PartitionNameList table_file_names(const TableFile *file);

/* The footer, read once for the query. Thread-safe. */
const ParquetFile *listed_file_footer(Query *query, ListedFile *file);
/* Reads the footers of remote files all at once, so that the calls that follow do not wait in turn. */
void listed_files_fetch_footers(Query *query, ListedFileList files);

/* catalog/partitions.c. All are for use inside a walk, and put their results on scratch. */

/* The folders one level below those that have `level` partition names, and the others as they are. */
FolderList partitions_descend(Snapshot *snapshot, Arena *scratch, FolderList folders, FieldList fields, uint32_t level);
/* The value of partition field `level` in each folder. */
const Vector *partitions_values(Query *query, Arena *arena, FolderList folders, const Field *field, uint32_t level);
/* The rows of one vector per level, sorted; ties keep their order. */
uint32_t *partitions_order(Arena *arena, const Vector **values, uint32_t level_count, uint32_t count);
/* Adds the files of a folder that has all its partition names, opened, but for empty ones. */
void partition_files(Snapshot *snapshot, Arena *scratch, Folder *folder, uint32_t most, ListedFileList *files);
/* The last folder that holds a file, with that file; NULL if there is none. */
Folder *partitions_find_last(Snapshot *snapshot, Arena *scratch, FolderList folders, ListedFile **file);
/* The type of one partition field, from its values in these folders. With was_string, it changes no value's text. */
const Type *partitions_infer_type(Query *query, Arena *arena, FolderList folders, uint32_t level, bool was_string);
