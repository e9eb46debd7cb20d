/* ALTER TABLE, TRUNCATE and REPAIR. A table's partitions are its folders, so these mostly change those. */
#include "session/catalog.h"
#include "session/traces.h"
#include "session/write.h"
#include "storage/file_system.h"

#define NOT_PARTITIONED "INVALID_PARTITION_OPERATION.PARTITION_SCHEMA_IS_EMPTY"

static OptionList change_properties(Arena *arena, OptionList old, OptionList changes) {
    OptionList properties = {0};
    list_each (property, old) {
        bool changed = false;
        list_each (change, changes) changed |= strcmp(change->key, property->key) == 0;
        if (!changed) list_push(arena, &properties, *property);
    }
    list_each (change, changes)
        if (change->value) list_push(arena, &properties, *change);
    return properties;
}

void run_alter_table(const CatalogRun *run) {
    Query *query = run->query;
    Store *store = catalog_change(query, run->scope);
    const CatalogObject *table = table_require(run, store);
    ObjectDefinition definition = table->definition;
    if (run->catalog->definition.columns.count && file_format_find(definition.format) == FORMAT_CSV &&
        !options_boolean(definition.options, "header", false))
        error_raise("UNSUPPORTED_FEATURE.TABLE_OPERATION", "Columns cannot be added to CSV files that have no header.");
    definition.columns = (ColumnDefinitionList){0};
    list_extend(query->arena, &definition.columns, table->definition.columns);
    list_extend(query->arena, &definition.columns, run->catalog->definition.columns);
    definition.properties = change_properties(query->arena, definition.properties, run->catalog->definition.properties);
    table_redefine(query, store, table->name, definition);
    store_commit(store);
}

static const char *join_names(Arena *arena, NameList names) {
    Buffer path = {arena};
    list_each (name, names)
        if (*name) buffer_printf(&path, "%s%s", path.length ? "/" : "", *name);
    return buffer_text(&path);
}

/* Sets or, without a value, removes marks of dropped partitions. Marks that no longer hold go too. */
static void change_marks(const CatalogRun *run, OptionList changes) {
    Query *query = run->query;
    Store *store = catalog_change(query, run->scope);
    const CatalogObject *table = table_require(run, store);
    ObjectDefinition definition = table->definition;
    definition.properties = (OptionList){0};
    list_each (property, table->definition.properties)
        if (strncmp(property->key, DROPPED_PROPERTY, strlen(DROPPED_PROPERTY)) != 0 ||
            property_drops_partition(query, table, *property))
            list_push(query->arena, &definition.properties, *property);
    definition.properties = change_properties(query->arena, definition.properties, changes);
    table_redefine(query, store, table->name, definition);
    store_commit(store);
}

void run_repair(const CatalogRun *run) {
    const CatalogObject *table = table_require(run, catalog_read(run->query, run->scope));
    require_partitions(run->query, table, "NOT_A_PARTITIONED_TABLE");
    OptionList unmarked = {0};
    list_each (property, table->definition.properties)
        if (property_drops_partition(run->query, table, *property)) list_push(run->scope, &unmarked, {property->key});
    if (unmarked.count) change_marks(run, unmarked);
}

void run_add_partitions(const CatalogRun *run) {
    Query *query = run->query;
    const CatalogObject *table = table_require(run, catalog_read(query, run->scope));
    FieldList fields = require_partitions(query, table, NOT_PARTITIONED);
    PartitionFolderList on_disk = partition_folders(query, table->folder, fields, (NameList){0});
    NameList new_folders = {0};
    OptionList unmarked = {0};
    list_each (spec, run->catalog->partitions) {
        NameList names = partition_spec_names(run, fields, *spec, NULL);
        const char *path = join_names(query->arena, names);
        if (!partition_names_are_complete(names))
            error_raise("INVALID_PARTITION_OPERATION", "The partition %s needs a value for each partition column.",
                        path);
        if (object_partitions(query, table, names).count) {
            if (run->statement->if_not_exists) continue;
            error_raise("PARTITIONS_ALREADY_EXIST", "The partition %s already exists.", path);
        }
        uint32_t before = unmarked.count;
        list_each (folder, on_disk)
            if (partition_folder_matches(folder, names))
                list_push(query->arena, &unmarked, {dropped_property(query, table, folder->path).key});
        if (unmarked.count == before)
            list_push(query->arena, &new_folders, path_join(query->arena, table->folder, path));
    }
    Traces *traces = traces_create(query, run->scope);
    traces_make_folders(traces, new_folders);
    if (unmarked.count) change_marks(run, unmarked);
    traces_keep(traces);
}

/* The partitions that the statement names. */
static NameList named_folders(const CatalogRun *run, const CatalogObject *table) {
    Query *query = run->query;
    NameList paths = {0};
    list_each (spec, run->catalog->partitions) {
        NameList names = partition_spec_names(run, require_partitions(query, table, NOT_PARTITIONED), *spec, NULL);
        PartitionFolderList folders = object_partitions(query, table, names);
        if (folders.count == 0 && !run->statement->if_exists)
            error_raise("PARTITIONS_NOT_FOUND", "The partition %s cannot be found in %s.",
                        join_names(query->arena, names), object_label(query, table->name));
        list_each (folder, folders) list_push(query->arena, &paths, folder->path);
    }
    return paths;
}

/* As in Spark, an external table's files stay. */
static void mark_dropped(const CatalogRun *run, const CatalogObject *table) {
    NameList paths = named_folders(run, table);
    OptionList marks = {0};
    list_each (path, paths) list_push(run->scope, &marks, dropped_property(run->query, table, *path));
    change_marks(run, marks);
}

void run_remove_partitions(const CatalogRun *run) {
    const CatalogObject *table = table_require(run, catalog_read(run->query, run->scope));
    bool truncates = run->catalog->action == CATALOG_TRUNCATE;
    if (table->definition.location && truncates)
        error_raise("UNSUPPORTED_FEATURE.TABLE_OPERATION", "TRUNCATE is not allowed on the external table %s.",
                    object_label(run->query, table->name));
    if (table->definition.location) {
        mark_dropped(run, table);
        return;
    }
    StagedWrite write = write_nothing(run, table->folder, &table->definition);
    commit_lock(write.commit);
    NameList paths = named_folders(run, table);
    list_each (path, paths) commit_remove(write.commit, *path, truncates);
    if (run->catalog->partitions.count == 0) commit_remove(write.commit, "", true);
    write_publish(&write);
}
