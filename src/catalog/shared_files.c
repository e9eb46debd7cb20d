#include "catalog/shared_files.h"

#include "catalog/table_state.h"

KnownFile table_file_known(Arena *arena, const TableFile *file) {
    return (KnownFile){path_absolute(arena, file->source->path), table_file_names(file),
                       .version = file_version(arena, file->source), .size = file->source->size};
}

const char *table_schema_path(const Table *table) {
    return table->snapshot->schema_path;
}

void table_take_files(Query *query, Table *table, KnownFileList files, const char *schema_path) {
    Snapshot *snapshot = table->snapshot = arena_new(query->arena, Snapshot);
    *snapshot = (Snapshot){.query = query,
                           .table = table,
                           .listing = listing_of_files(query, table->name, files),
                           .schema_path = schema_path};
    if (table->format != FORMAT_PARQUET)
        snapshot->records =
            record_format(query->arena, query->settings, file_format_name(table->format), table->options);
}
