/* SHOW and DESCRIBE for what the catalog holds, with Spark's columns. */
#include "base/names.h"
#include "session/catalog.h"
#include "session/commands.h"

void run_show_databases(const CatalogRun *run) {
    Arena *arena = run->query->arena;
    StoreEntryList entries = store_list(catalog_read(run->query, run->scope), NULL);
    list_push(arena, &entries, {DEFAULT_DATABASE});
    NameList cells = {0};
    list_each (entry, entries)
        if (command_pattern_matches(arena, run->statement->value, entry->database))
            PUSH_ROW(arena, &cells, entry->database);
    names_sort(cells);
    command_set_result(run->execution, "namespace", cells);
}

void catalog_list(Execution *execution, const Statement *statement, NameList *cells) {
    Query *query = &execution->query;
    Arena *scope = arena_create(query->arena);
    Store *store = catalog_read(query, scope);
    StoreEntryList entries =
        store_list(store, database_require(query, store, database_name(query, statement->name))->name.database);
    arena_destroy(scope);
    list_each (entry, entries) {
        bool wanted = statement->kind == STATEMENT_SHOW_TABLES || strcmp(entry->kind, "view") == 0;
        if (wanted && command_pattern_matches(query->arena, statement->value, entry->name))
            PUSH_ROW(query->arena, cells, entry->database, entry->name, "false");
    }
}

static const char *options_shown(Arena *arena, OptionList options, bool as_pairs) {
    Buffer text = {arena};
    list_each (option, options)
        buffer_printf(&text, as_pairs ? "%s(%s,%s)" : "%s%s=%s", text.length ? ", " : "", option->key, option->value);
    return options.count ? arena_printf(arena, as_pairs ? "(%s)" : "[%s]", buffer_text(&text)) : NULL;
}

void run_describe_database(const CatalogRun *run) {
    Query *query = run->query;
    Arena *arena = query->arena;
    const CatalogObject *database =
        database_require(query, catalog_read(query, run->scope), database_name(query, run->statement->name));
    const char *comment = database->definition.comment,
               *properties = options_shown(arena, database->definition.properties, true);
    NameList cells = {0};
    PUSH_ROW(arena, &cells, "Catalog Name", CATALOG_NAME);
    PUSH_ROW(arena, &cells, "Namespace Name", database->name.database);
    PUSH_ROW(arena, &cells, "Comment", comment ? comment : "");
    PUSH_ROW(arena, &cells, "Location", arena_printf(arena, "file:%s", database->folder));
    if (run->statement->all) PUSH_ROW(arena, &cells, "Properties", properties ? properties : "");
    command_set_result(run->execution, "info_name info_value", cells);
}

static const CatalogObject *named_object(const CatalogRun *run) {
    return object_require(run->query, catalog_read(run->query, run->scope),
                          object_name(run->query, run->statement->name));
}

void run_show_create(const CatalogRun *run) {
    Arena *arena = run->query->arena;
    const CatalogObject *object = named_object(run);
    const char *name = arena_printf(arena, "%s%s.%s", object->is_view ? "" : CATALOG_NAME ".",
                                    sql_name(arena, object->name.database), sql_name(arena, object->name.name));
    NameList cells = {0};
    PUSH_ROW(arena, &cells,
             definition_sql(arena, object->statement->catalog->action, name, &object->definition,
                            object->statement->query_text));
    command_set_result(run->execution, "createtab_stmt", cells);
}

void run_show_properties(const CatalogRun *run) {
    Arena *arena = run->query->arena;
    const CatalogObject *object = named_object(run);
    const char *key = run->statement->key, *value = key ? options_find(object->definition.properties, key) : NULL;
    NameList cells = {0};
    if (key && !value)
        value = arena_printf(arena, "Table " CATALOG_NAME ".%s.%s does not have property: %s", object->name.database,
                             object->name.name, key);
    if (key)
        PUSH_ROW(arena, &cells, key, value);
    else
        list_each (property, object->definition.properties) PUSH_ROW(arena, &cells, property->key, property->value);
    command_set_result(run->execution, "key value", cells);
}

FieldList require_partitions(Query *query, const CatalogObject *table, const char *class_name) {
    if (table->definition.partition_columns.count == 0)
        error_raise(class_name, "The table %s is not partitioned.", object_label(query, table->name));
    return object_partition_fields(query->arena, &table->definition);
}

void run_show_partitions(const CatalogRun *run) {
    Query *query = run->query;
    const CatalogObject *table = table_require(run, catalog_read(query, run->scope));
    FieldList fields = require_partitions(query, table, "INVALID_PARTITION_OPERATION.PARTITION_SCHEMA_IS_EMPTY");
    NameList names = {0}, cells = {0};
    if (run->catalog->partitions.count)
        names = partition_spec_names(run, fields, run->catalog->partitions.items[0], NULL);
    PartitionFolderList folders = object_partitions(query, table, names);
    list_each (folder, folders) PUSH_ROW(query->arena, &cells, folder->path);
    names_sort(cells);
    command_set_result(run->execution, "partition", cells);
}

static void describe_columns(Arena *arena, const ColumnDefinition *columns, uint32_t count, NameList *cells) {
    for (const ColumnDefinition *column = columns; column < columns + count; column++) {
        const char *type = column->max_length ? arena_printf(arena, "varchar(%u)", column->max_length)
                                              : type_name(arena, column->type);
        PUSH_ROW(arena, cells, column->name, type, column->comment);
    }
}

static const char *names_text(Arena *arena, NameList names) {
    Buffer text = {arena};
    list_each (name, names) buffer_printf(&text, "%s`%s`", text.length ? ", " : "", *name);
    return names.count ? arena_printf(arena, "[%s]", buffer_text(&text)) : NULL;
}

static void describe_details(Arena *arena, const CatalogObject *object, NameList *cells) {
    const ObjectDefinition *definition = &object->definition;
    const char *details[][2] = {
        {"", ""},
        {"# Detailed Table Information", ""},
        {"Catalog", CATALOG_NAME},
        {"Database", object->name.database},
        {"Table", object->name.name},
        {"Type", object->is_view        ? "VIEW"
                 : definition->location ? "EXTERNAL"
                                        : "MANAGED"},
        {"Provider", definition->format},
        {"Num Buckets", definition->bucket_count ? arena_printf(arena, "%u", definition->bucket_count) : NULL},
        {"Bucket Columns", names_text(arena, definition->bucket_columns)},
        {"Sort Columns", names_text(arena, definition->sort_columns)},
        {"Comment", definition->comment},
        {"View Text", object->statement->query_text},
        {"Table Properties", options_shown(arena, definition->properties, false)},
        {"Location", object->folder ? arena_printf(arena, "file:%s", object->folder) : NULL},
        {"Storage Properties", options_shown(arena, definition->options, false)},
    };
    for (size_t i = 0; i < ARRAY_COUNT(details); i++)
        if (details[i][1]) PUSH_ROW(arena, cells, details[i][0], details[i][1], "");
}

/* NULL unless the statement describes a stored table or view. */
static const CatalogObject *described_object(Execution *execution, const Statement *statement) {
    Query *query = &execution->query;
    if (statement->query->kind != REL_TABLE || temporary_view_find(execution, statement->query->parts)) return NULL;
    Arena *scope = arena_create(query->arena);
    const CatalogObject *object =
        object_find(query, catalog_read(query, scope), object_name(query, statement->query->parts));
    arena_destroy(scope);
    return object;
}

void catalog_describe_column(Execution *execution, const Statement *statement) {
    Arena *arena = execution->query.arena;
    ColumnList output = execution_analyze(execution, statement->query)->output;
    FieldList fields = {0};
    list_each (column, output) list_push(arena, &fields, {column->name, column->type});
    int place = fields_find(&execution->query, fields, statement->key);
    if (place < 0) error_raise("UNRESOLVED_COLUMN.WITH_SUGGESTION", "There is no column `%s`.", statement->key);
    const CatalogObject *object = described_object(execution, statement);
    const char *comment = object ? object->definition.columns.items[place].comment : NULL;
    NameList cells = {0};
    PUSH_ROW(arena, &cells, "col_name", fields.items[place].name);
    PUSH_ROW(arena, &cells, "data_type", type_name(arena, fields.items[place].type));
    PUSH_ROW(arena, &cells, "comment", comment ? comment : "NULL");
    command_set_result(execution, "info_name info_value", cells);
}

bool catalog_describe(Execution *execution, const Statement *statement) {
    Arena *arena = execution->query.arena;
    const CatalogObject *object = described_object(execution, statement);
    if (!object) return false;
    ColumnDefinitionList columns = object->definition.columns;
    if (object->is_view) {
        ColumnList output = execution_analyze(execution, statement->query)->output;
        for (uint32_t i = 0; i < columns.count; i++) columns.items[i].type = output.items[i].type;
    }
    NameList cells = {0};
    describe_columns(arena, columns.items, columns.count, &cells);
    uint32_t partition_count = object->definition.partition_columns.count;
    if (partition_count) {
        PUSH_ROW(arena, &cells, "# Partition Information", "", "");
        PUSH_ROW(arena, &cells, "# col_name", "data_type", "comment");
        describe_columns(arena, columns.items + columns.count - partition_count, partition_count, &cells);
    }
    if (statement->all) describe_details(arena, object, &cells);
    command_set_result(execution, "col_name data_type comment", cells);
    return true;
}
