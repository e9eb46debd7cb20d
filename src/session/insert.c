/* INSERT, and writes to a plain folder. */
#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#include "catalog/snapshot.h"
#include "func/func.h"
#include "session/catalog.h"
#include "session/write.h"
#include "storage/file_system.h"

static bool is_datetime(const Type *type) {
    return type->id == TYPE_DATE || type->id == TYPE_TIMESTAMP || type->id == TYPE_TIMESTAMP_NTZ;
}

/* Spark's ANSI policy for storing values. */
static bool can_store(const Type *from, const Type *to) {
    if (from->id == TYPE_NULL || (type_is_numeric(from) && type_is_numeric(to)) ||
        (is_datetime(from) && is_datetime(to)))
        return true;
    if (to->id == TYPE_STRING) return !type_is_nested(from);
    if (from->id != to->id || from->fields.count != to->fields.count) return false;
    for (uint32_t i = 0; i < from->fields.count; i++)
        if (!can_store(from->fields.items[i].type, to->fields.items[i].type)) return false;
    return true;
}

static const Expr *stored_value(Query *query, Column column, const Field *field) {
    if (!can_store(column.type, field->type))
        error_raise("INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST", "Cannot safely cast `%s` \"%s\" to \"%s\".",
                    field->name, type_sql(query->arena, column.type), type_sql(query->arena, field->type));
    return func_cast(query, expr_column(query->arena, column), field->type, MODE_ANSI);
}

/* The fields that the query's columns go to, in their order. `values` has those that the PARTITION clause fills. */
static IndexList receiving_fields(const CatalogRun *run, FieldList fields, const Expr **values, ColumnList output) {
    Query *query = run->query;
    NameList names = run->statement->columns;
    if (run->catalog->by_name)
        list_each (column, output) list_push(query->arena, &names, column->name);
    IndexList places = {0};
    for (uint32_t i = 0; names.count == 0 && i < fields.count; i++)
        if (!values[i]) list_push(query->arena, &places, i);
    list_each (name, names) {
        int place = fields_find(query, fields, *name);
        if (place < 0)
            error_raise(run->catalog->by_name ? "INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_COLUMNS"
                                              : "UNRESOLVED_COLUMN.WITH_SUGGESTION",
                        "The table has no column `%s`.", *name);
        if (values[place])
            error_raise("STATIC_PARTITION_COLUMN_IN_INSERT_COLUMN_LIST",
                        "The column `%s` has a value in the PARTITION clause.", *name);
        list_each (earlier, places)
            if (*earlier == (uint32_t)place)
                error_raise("COLUMN_ALREADY_EXISTS", "The column `%s` is named twice.", *name);
        list_push(query->arena, &places, (uint32_t)place);
    }
    if (places.count != output.count)
        error_raise(output.count < places.count ? "INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS"
                                                : "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS",
                    "The statement writes %u columns of the table, but its query has %u.", places.count, output.count);
    return places;
}

static ExprList match_columns(const CatalogRun *run, FieldList fields, ExprList partition_values, ColumnList output) {
    Query *query = run->query;
    ExprList values = {arena_zeros(query->arena, const Expr *, fields.count), fields.count};
    for (uint32_t i = 0; i < partition_values.count; i++)
        values.items[fields.count - partition_values.count + i] = partition_values.items[i];
    IndexList places = receiving_fields(run, fields, values.items, output);
    for (uint32_t i = 0; i < places.count; i++)
        values.items[places.items[i]] = stored_value(query, output.items[i], &fields.items[places.items[i]]);
    for (uint32_t i = 0; i < fields.count; i++)
        if (!values.items[i]) values.items[i] = expr_null(query->arena, fields.items[i].type);
    return values;
}

/* A temporary view with USING, or format.`path`. */
static const CatalogObject *files_as_table(const CatalogRun *run) {
    Query *query = run->query;
    Relation *relation = relation_new(query->arena, REL_TABLE, run->statement->position, NULL);
    relation->parts = run->statement->name;
    run->execution->ignores_caches = true;
    const Plan *plan = execution_analyze(run->execution, relation);
    run->execution->ignores_caches = false;
    while (plan->kind == PLAN_ALIAS) plan = plan_input(plan, 0);
    const Table *files = plan->table;
    if (plan->kind == PLAN_SCAN && table_is_delta(files))
        error_raise("UNSUPPORTED_INSERT.NOT_ALLOWED", "Delta tables can only be read.");
    FileStatus status;
    if (plan->kind != PLAN_SCAN || files->paths.count != 1 || options_find(files->options, "basePath") ||
        !fs_stat(query, query->arena, path_normal(query->arena, files->paths.items[0]), &status) || !status.is_folder)
        error_raise("UNSUPPORTED_INSERT.NOT_ALLOWED", "Only a table, or a view of one folder, can be written to.");
    CatalogObject *table = arena_new(query->arena, CatalogObject);
    table->folder = path_normal(query->arena, files->paths.items[0]);
    table->definition = (ObjectDefinition){.format = file_format_name(files->format), .options = files->options};
    for (uint32_t i = 0; i < files->fields.count; i++) {
        ColumnDefinition column = {files->fields.items[i].name, files->fields.items[i].type};
        list_push(query->arena, &table->definition.columns, column);
        if (i >= files->fields.count - files->partition_field_count)
            list_push(query->arena, &table->definition.partition_columns, column);
    }
    return table;
}

static const CatalogObject *insert_target(const CatalogRun *run) {
    NameList name = run->statement->name;
    const Definition *view = temporary_view_find(run->execution, name);
    if (view && view->relation->kind == REL_FILES) return files_as_table(run);
    Store *store = catalog_read(run->query, run->scope);
    bool names_format = false;
    for (FileFormat format = FORMAT_PARQUET; name.count == 2 && format <= FORMAT_TEXT; format++)
        names_format |= strcasecmp(name.items[0], file_format_name(format)) == 0;
    if (names_format && !object_find_stored(run->query, store, object_name(run->query, name)))
        return files_as_table(run);
    return table_require(run, store);
}

static bool overwrites_dynamically(const Query *query, const ObjectDefinition *definition) {
    const char *mode = options_find(definition->options, "partitionOverwriteMode");
    if (mode && strcasecmp(mode, "dynamic") != 0 && strcasecmp(mode, "static") != 0)
        error_raise("INVALID_OPTIONS", "The option `partitionOverwriteMode` must be static or dynamic, not '%s'.",
                    mode);
    return definition->partition_columns.count &&
           (mode ? strcasecmp(mode, "dynamic") == 0 : query->settings->overwrite_mode == OVERWRITE_DYNAMIC);
}

/* Without links, and on a store without the scheme, which has several spellings. NULL if it does not exist. */
static const char *comparable_path(Arena *arena, const char *path) {
    return path_is_remote(path) ? strchr(path, ':') : realpath(path, arena_alloc(arena, PATH_MAX));
}

/* Overwriting such a folder is never meant, and would delete far more than a table. */
static void refuse_vital_folder(Query *query, const char *folder) {
    const char *target = comparable_path(query->arena, folder);
    const char *root = path_is_remote(folder) && !*path_in_store(folder) ? folder : "/";
    const char *places[][2] = {
        {".", "the current folder"}, {warehouse_folder(query), "the warehouse"}, {root, "the root of its file system"}};
    for (size_t i = 0; target && i < ARRAY_COUNT(places); i++) {
        const char *vital = comparable_path(query->arena, places[i][0]);
        if (vital && path_below(target, vital) && folder_has_data(query, folder))
            error_raise("UNSUPPORTED_OVERWRITE.PATH", "Cannot overwrite %s: it is or holds %s.", folder, places[i][1]);
    }
}

typedef struct Staging {
    const CatalogRun *run;
    const Plan *plan;
    ExprList values;
    StagedWrite write;
} Staging;

static void stage_rows(void *argument) {
    Staging *staging = argument;
    staging->write =
        write_stage(staging->run, staging->write.folder, staging->write.definition, staging->plan, staging->values);
}

/* Spark has an error class of its own for a value that does not fit its column. */
static StagedWrite stage_insert(Staging staging) {
    Error error;
    if (error_catch(stage_rows, &staging, &error)) return staging.write;
    Arena *arena = staging.run->query->arena;
    list_each (value, staging.values) {
        if ((*value)->kind != EXPR_CAST || strcmp(error.class_name, "CAST_OVERFLOW") != 0) continue;
        const char *from = type_sql(arena, (*value)->args.items[0]->type), *to = type_sql(arena, (*value)->type);
        if (strstr(error.message, arena_printf(arena, "\"%s\" cannot be cast to \"%s\"", from, to)))
            error_raise("CAST_OVERFLOW_IN_TABLE_INSERT", "%s", error.message);
    }
    error_rethrow(&error);
}

void run_insert(const CatalogRun *run) {
    Query *query = run->query;
    const CatalogObject *table = insert_target(run);
    ObjectDefinition definition = table->definition;
    definition.options = (OptionList){0};
    list_extend(query->arena, &definition.options, table->definition.options);
    list_extend(query->arena, &definition.options, run->catalog->definition.options);
    FieldList partition_fields = object_partition_fields(query->arena, &definition);
    PartitionSpec spec = run->catalog->partitions.count ? run->catalog->partitions.items[0] : (PartitionSpec){0};
    ExprList partition_values;
    NameList names = partition_spec_names(run, partition_fields, spec, &partition_values);
    if (run->statement->if_not_exists && !partition_names_are_complete(names))
        error_raise("PARSE_SYNTAX_ERROR", "IF NOT EXISTS needs a value for each partition column.");
    bool overwrites = run->catalog->mode == WRITE_OVERWRITE;
    bool is_dynamic = overwrites_dynamically(query, &definition) && !partition_names_are_complete(names);
    if (overwrites && !is_dynamic && spec.count == 0) refuse_vital_folder(query, table->folder);

    const Plan *plan = execution_analyze(run->execution, run->statement->query);
    ExprList values = match_columns(run, object_fields(query->arena, &definition), partition_values, plan->output);
    StagedWrite write =
        stage_insert((Staging){run, plan, values, {.folder = table->folder, .definition = &definition}});
    commit_lock(write.commit);
    if (run->statement->if_not_exists && object_partitions(query, table, names).count) return;
    if (overwrites && is_dynamic)
        write_remove_rewritten(&write);
    else if (overwrites)
        write_remove_matching(&write, names);
    write_publish(&write);
}

/* Whether the mode lets a write go on. */
static bool may_write_over(WriteMode mode, const char *folder, bool exists) {
    if (exists && mode == WRITE_ERROR_IF_EXISTS)
        error_raise("PATH_ALREADY_EXISTS", "Path %s already exists. Set the mode to \"overwrite\" to replace it.",
                    folder);
    return !exists || mode != WRITE_IGNORE;
}

void run_write_folder(const CatalogRun *run) {
    Query *query = run->query;
    WriteMode mode = run->catalog->mode;
    const Plan *plan = execution_analyze(run->execution, run->statement->query);
    ExprList values = {0};
    ObjectDefinition definition = definition_for_plan(query, run->catalog->definition, plan, &values);
    const char *folder = definition.location;
    if (!folder) error_raise("INVALID_OPTIONS", "The folder to write to needs a path.");
    bool needs_free_path = mode == WRITE_ERROR_IF_EXISTS || mode == WRITE_IGNORE;
    if (needs_free_path && !may_write_over(mode, folder, fs_exists(query, query->arena, folder))) return;
    bool is_dynamic = overwrites_dynamically(query, &definition);
    if (mode == WRITE_OVERWRITE && !is_dynamic) refuse_vital_folder(query, folder);

    StagedWrite write = write_stage(run, folder, &definition, plan, values);
    commit_lock(write.commit);
    if (needs_free_path && !may_write_over(mode, folder, folder_has_data(query, folder))) return;
    if (mode == WRITE_OVERWRITE && is_dynamic)
        write_remove_rewritten(&write);
    else if (mode == WRITE_OVERWRITE)
        write_remove_matching(&write, (NameList){0});
    write_publish(&write);
}
