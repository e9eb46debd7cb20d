/* A table's files as the driver of a cluster hands them to a task, which reads those very versions and lists nothing.
 */
#pragma once

#include "catalog/snapshot.h"
#include "storage/listing.h"

KnownFile table_file_known(Arena *arena, const TableFile *file);
/* The one file that gave the schema, or NULL. */
const char *table_schema_path(const Table *table);

/* Gives a table that has only its description a snapshot of these files. */
void table_take_files(Query *query, Table *table, KnownFileList files, const char *schema_path);
