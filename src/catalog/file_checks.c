#include "catalog/file_checks.h"

#include "vector/compare.h"

static bool statistics_prove(ParquetStatistics statistics, const Vector *value) {
    if (vector_is_null(value, 0)) return statistics.null_count == (int64_t)statistics.row_count;
    if (statistics.null_count != 0 || !statistics.has_range) return false;
    switch (type_storage(value->type)) {
    case STORAGE_INT: return statistics.min_int == statistics.max_int && statistics.min_int == vector_int_at(value, 0);
    case STORAGE_STRING:
        return string_equal(&statistics.min_string, vector_string_at(value, 0)) &&
               string_equal(&statistics.max_string, vector_string_at(value, 0));
    default: return false;
    }
}

/* Spark writes the empty string to the partition of NULLs. */
static bool stands_for(const Vector *values, uint32_t row, const Vector *value) {
    if (vector_compare_rows(values, row, value, 0) == 0) return true;
    return vector_is_null(value, 0) && value->type->id == TYPE_STRING && vector_string_at(values, row)->length == 0;
}

static bool column_holds_only(Arena *arena, const ByteSource *source, const ParquetFile *footer, int field,
                              const Vector *value) {
    ParquetReader *reader = parquet_reader_create(arena_create(arena), value->type, false);
    for (uint32_t group = 0; group < footer->row_group_count; group++) {
        if (statistics_prove(parquet_statistics(footer, group, field, value->type), value)) continue;
        parquet_reader_start(reader, footer, source, group, field);
        uint64_t row_count = footer->row_groups[group].row_count;
        for (uint64_t first = 0; first < row_count; first += BATCH_MAX_ROWS) {
            uint32_t count = (uint32_t)MIN(row_count - first, (uint64_t)BATCH_MAX_ROWS);
            ArenaMark mark = arena_mark(arena);
            const Vector *values = parquet_read(reader, arena, (ParquetRows){first, count, NULL, count});
            for (uint32_t row = 0; row < count; row++)
                if (!stands_for(values, row, value)) return false;
            arena_rewind(arena, mark);
        }
    }
    return true;
}

static void check_partition_column(const Snapshot *snapshot, const Folder *folder, const ByteSource *source,
                                   const ParquetFile *footer, uint32_t field, uint32_t level) {
    Query *query = snapshot->query;
    Arena *arena = arena_create(query->arena);
    const Field *stored = &footer->fields.items[field];
    FolderList folders = {(Folder **)&folder, 1};
    if (type_is_nested(stored->type) ||
        !column_holds_only(arena, source, footer, (int)field, partitions_values(query, arena, folders, stored, level)))
        error_raise("FAILED_READ_FILE.PARTITION_VALUE_MISMATCH",
                    "The column `%s` of the file %s holds other values than the name of its folder gives.",
                    stored->name, source->path);
    arena_destroy(arena);
}

void check_parquet_file(const Snapshot *snapshot, const Folder *folder, const ByteSource *source,
                        const ParquetFile *footer) {
    const Query *query = snapshot->query;
    FieldList data_fields = table_data_fields(snapshot->table);
    for (uint32_t i = 0; i < footer->fields.count; i++) {
        const char *name = footer->fields.items[i].name;
        if (i < data_fields.count && strcmp(data_fields.items[i].name, name) == 0) continue;
        int level = fields_find(query, table_partition_fields(snapshot->table), name);
        if (level >= 0)
            check_partition_column(snapshot, folder, source, footer, i, (uint32_t)level);
        else if (snapshot->schema_path && fields_find(query, data_fields, name) < 0)
            error_raise("FAILED_READ_FILE.SCHEMA_MISMATCH",
                        "The file %s has a column `%s` that %s, which gave the schema, lacks. Set the option "
                        "mergeSchema to true, or give a schema.",
                        source->path, name, snapshot->schema_path);
    }
}
