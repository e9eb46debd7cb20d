/* CREATE and DROP. A change holds the catalog's lock first and a folder's second, and never runs a query under
 * either. */
#include <ctype.h>
#include <strings.h>

#include "base/names.h"
#include "format/metadata.h"
#include "format/records.h"
#include "session/catalog.h"
#include "session/replacement.h"
#include "storage/file_system.h"

/* Lies in a managed table's folder while the catalog and the folder may disagree. If a crash leaves it there without
 * the table, the files are debris. */
#define UNCLAIMED_NAME "_miter_unclaimed"

enum { MAX_NAME_BYTES = 128 };

static void check_name(const char *name) {
    bool valid = name[0] && strlen(name) <= MAX_NAME_BYTES;
    for (const char *at = name; *at; at++)
        valid &= (unsigned char)*at < 0x80 && (isalnum((unsigned char)*at) || *at == '_');
    if (!valid)
        error_raise("INVALID_SCHEMA_OR_RELATION_NAME",
                    "`%s` is not a valid name: it may have up to %d letters, digits and _.", name, MAX_NAME_BYTES);
}

static void put_object(Query *query, Store *store, CatalogAction action, StoreEntry entry,
                       const ObjectDefinition *definition, const char *view_text) {
    const char *name = entry.name[0] ? arena_printf(query->arena, "`%s`.`%s`", entry.database, entry.name)
                                     : arena_printf(query->arena, "`%s`", entry.database);
    entry.definition = definition_sql(query->arena, action, name, definition, view_text);
    /* What cannot be read back must never be stored. */
    parse_statement(query->arena, query->settings, sql_text(entry.definition));
    store_put(store, &entry);
}

static void put_table(Query *query, Store *store, ObjectName name, const ObjectDefinition *definition) {
    char revision[UUID_TEXT_BYTES];
    random_uuid(revision);
    StoreEntry entry = {name.database, name.name, "table", .revision = arena_strdup(query->arena, revision)};
    put_object(query, store, CATALOG_CREATE_TABLE, entry, definition, NULL);
}

/* Moves the option `path` there, and makes it absolute. */
static void settle_location(Arena *arena, ObjectDefinition *definition) {
    const char *path = options_find(definition->options, "path");
    if (path && definition->location) error_raise("INVALID_OPTIONS", "Give LOCATION or the option `path`, not both.");
    if (path) definition->location = path;
    if (definition->location) definition->location = path_absolute(arena, path_normal(arena, definition->location));
    OptionList others = {0};
    list_each (option, definition->options)
        if (strcasecmp(option->key, "path") != 0) list_push(arena, &others, *option);
    definition->options = others;
}

void run_create_database(const CatalogRun *run) {
    Query *query = run->query;
    const char *name = database_name(query, run->statement->name);
    check_name(name);
    ObjectDefinition definition = run->catalog->definition;
    settle_location(query->arena, &definition);
    Store *store = catalog_change(query, run->scope);
    bool exists = database_find(query, store, name);
    if (exists && run->statement->if_not_exists) return;
    if (exists || strcmp(name, GLOBAL_VIEW_DATABASE) == 0)
        error_raise("SCHEMA_ALREADY_EXISTS", "Cannot create schema `%s` because it already exists.", name);
    put_object(query, store, CATALOG_CREATE_DATABASE, (StoreEntry){name, "", "database"}, &definition, NULL);
    Traces *traces = traces_create(query, run->scope);
    traces_make_folders(traces, (NameList){&database_find(query, store, name)->folder, 1});
    store_commit(store);
    traces_keep(traces);
}

static bool is_unclaimed(const CatalogRun *run, const char *folder) {
    return fs_exists(run->query, run->scope, path_join(run->scope, folder, UNCLAIMED_NAME));
}

static bool owns_folder(const CatalogRun *run, const CatalogObject *object) {
    return !object->is_view && !object->definition.location && fs_exists(run->query, run->scope, object->folder);
}

/* For fs_insist, once the statement has taken effect and must no longer fail. */
static void remove_file(void *path, const Query *query, Arena *arena) {
    fs_remove_file(query, arena, path);
}

static void remove_folder(void *path, const Query *query, Arena *arena) {
    fs_remove_folder(query, arena, path);
}

/* Before the catalog's commit. */
static void forget_object(const CatalogRun *run, Store *store, Traces *traces, const CatalogObject *object) {
    store_remove(store, object->name.database, object->name.name);
    if (owns_folder(run, object)) traces_make_mark(traces, path_join(run->scope, object->folder, UNCLAIMED_NAME));
    cache_forget(run->execution, object_full_name(run->scope, object->name));
}

typedef struct Deletion {
    const CatalogObject *object;
    bool is_emptied; /* So the mark may have gone too. */
} Deletion;

/* The files go in one commit, so that a query that has just found the table sees all or none. */
static void delete_unclaimed(void *argument, const Query *query, Arena *arena) {
    Deletion *deletion = argument;
    const char *folder = deletion->object->folder;
    CatalogRun run = {.query = (Query *)query, .scope = arena};
    if (!owns_folder(&run, deletion->object)) return;
    StagedWrite write = write_nothing(&run, folder, &deletion->object->definition);
    commit_lock(write.commit);
    if (!is_unclaimed(&run, folder) && (!deletion->is_emptied || folder_has_data(run.query, folder))) return;
    write_remove_matching(&write, (NameList){0});
    deletion->is_emptied = true;
    write_publish(&write);
    fs_remove_tree(query, arena, folder);
}

/* After the catalog's commit, so it cannot be cancelled. */
static void delete_files(const CatalogRun *run, const CatalogObject *object) {
    Error error;
    if (object->is_view ||
        fs_insist(run->query->settings, false, object->folder, delete_unclaimed, &(Deletion){object}, &error))
        return;
    error_raise(ERROR_WRITE_NOT_FINISHED, "The table has gone from the catalog, but its files in %s remain. %s",
                object->folder, error.message);
}

void run_drop_database(const CatalogRun *run) {
    Query *query = run->query;
    const char *name = database_name(query, run->statement->name);
    if (strcmp(name, DEFAULT_DATABASE) == 0)
        error_raise("UNSUPPORTED_FEATURE.DROP_DATABASE", "The default database cannot be dropped.");
    if (run->statement->if_exists && !database_find(query, catalog_read(query, run->scope), name)) return;
    Store *store = catalog_change(query, run->scope);
    if (run->statement->if_exists && !database_find(query, store, name)) return;
    const CatalogObject *database = database_require(query, store, name);
    StoreEntryList entries = store_list(store, name);
    if (entries.count && !run->catalog->cascade)
        error_raise("SCHEMA_NOT_EMPTY",
                    "Cannot drop the schema `%s` because it contains objects. Add CASCADE to drop them too.", name);
    LIST(const CatalogObject *) objects = {0};
    list_each (entry, entries)
        list_push(query->arena, &objects, object_find_stored(query, store, (ObjectName){name, entry->name}));
    Traces *traces = traces_create(query, run->scope);
    list_each (object, objects) forget_object(run, store, traces, *object);
    store_remove(store, name, "");
    store_commit(store);
    traces_keep(traces);
    list_each (object, objects) delete_files(run, *object);
    /* It stays if it holds anything that was not a managed table's. */
    fs_insist(query->settings, true, database->folder, remove_folder, (void *)database->folder, NULL);
}

/* False if there is no such table or view. */
static bool drop_object(const CatalogRun *run, bool is_view) {
    Query *query = run->query;
    ObjectName name = object_name(query, run->statement->name);
    if (!object_find_stored(query, catalog_read(query, run->scope), name)) return false;
    Store *store = catalog_change(query, run->scope);
    const CatalogObject *object = object_find_stored(query, store, name);
    if (!object) return false;
    if (object->is_view != is_view)
        error_raise("WRONG_COMMAND_FOR_OBJECT_TYPE", "%s is a %s. Use DROP %s instead.", object_label(query, name),
                    object->entry->kind, is_view ? "TABLE" : "VIEW");
    Traces *traces = traces_create(query, run->scope);
    forget_object(run, store, traces, object);
    store_commit(store);
    traces_keep(traces);
    delete_files(run, object);
    return true;
}

void run_drop_table(const CatalogRun *run) {
    NameList name = run->statement->name;
    if (temporary_view_find(run->execution, name)) {
        cache_forget(run->execution, name);
        views_drop(session_views(run->execution->session, name.count == 2), name.items[name.count - 1]);
    } else if (!drop_object(run, false) && !run->statement->if_exists) {
        error_raise("TABLE_OR_VIEW_NOT_FOUND", "The table or view %s cannot be found.%s",
                    object_label(run->query, object_name(run->query, name)),
                    names_hint(run->query->arena, object_neighbours(run->execution, name), name.items[name.count - 1]));
    }
}

bool catalog_drop_view(Execution *execution, const Statement *statement) {
    CatalogRun run = {execution, &execution->query, arena_create(execution->query.arena), statement};
    bool dropped = drop_object(&run, true);
    arena_destroy(run.scope);
    return dropped;
}

static void check_unique_names(Query *query, const ObjectDefinition *definition) {
    FieldList fields = object_fields(query->arena, definition);
    for (uint32_t i = 0; i < fields.count; i++)
        if (fields_find(query, (FieldList){fields.items, i}, fields.items[i].name) >= 0)
            error_raise("COLUMN_ALREADY_EXISTS", "The column `%s` already exists. Choose another name.",
                        fields.items[i].name);
}

static uint32_t require_column(Query *query, FieldList fields, const char *name, const char *role) {
    int place = fields_find(query, fields, name);
    if (place < 0)
        error_raise("COLUMN_NOT_DEFINED_IN_TABLE", "The %s column `%s` is not among the table's columns of data.", role,
                    name);
    return (uint32_t)place;
}

static void check_properties(const ObjectDefinition *definition) {
    list_each (property, definition->properties)
        if (strncasecmp(property->key, "miter.", 6) == 0 && strcasecmp(property->key, RETENTION_PROPERTY) != 0 &&
            strncmp(property->key, DROPPED_PROPERTY, strlen(DROPPED_PROPERTY)) != 0 &&
            strncmp(property->key, METADATA_PROPERTY, strlen(METADATA_PROPERTY)) != 0)
            error_raise("INVALID_OPTIONS", "The table property `%s` is unknown.", property->key);
    if (options_count(definition->properties, RETENTION_PROPERTY, 1) == 0 ||
        (options_find(definition->properties, RETENTION_PROPERTY) && definition->partition_columns.count == 0))
        error_raise("INVALID_OPTIONS", "`" RETENTION_PROPERTY "` needs a partitioned table and a count of at least 1.");
}

static void check_table(Query *query, const ObjectDefinition *definition) {
    check_unique_names(query, definition);
    check_properties(definition);
    FieldList data = object_fields(query->arena, definition),
              partitions = object_partition_fields(query->arena, definition);
    data.count -= partitions.count;
    if (data.count == 0)
        error_raise("ALL_PARTITION_COLUMNS_NOT_ALLOWED", "Cannot use all columns for partition columns.");
    list_each (field, partitions)
        if (type_is_nested(field->type) || field->type->id == TYPE_BINARY || field->type->id == TYPE_INTERVAL ||
            field->type->id == TYPE_NULL)
            error_raise("INVALID_PARTITION_COLUMN_DATA_TYPE", "Cannot use %s for the partition column `%s`.",
                        type_sql(query->arena, field->type), field->name);
    list_each (name, definition->bucket_columns) require_column(query, data, *name, "bucket");
    list_each (name, definition->sort_columns) require_column(query, data, *name, "sort");
    FileFormat format = file_format_find(definition->format);
    file_options_check(format, definition->options);
    if (format == FORMAT_PARQUET) return;
    record_check_fields(query->arena,
                        record_format(query->arena, query->settings, file_format_name(format), definition->options),
                        data);
}

/* Puts the partition columns last, and checks the whole. */
static ObjectDefinition complete_table(Query *query, ObjectDefinition given) {
    Arena *arena = query->arena;
    check_unique_names(query, &given);
    ObjectDefinition table = given;
    table.format = file_format_name(file_format_find(given.format ? given.format : "parquet"));
    table.columns = table.partition_columns = (ColumnDefinitionList){0};
    FieldList fields = object_fields(arena, &given);
    bool *is_partition = arena_zeros(arena, bool, fields.count);
    list_each (column, given.partition_columns) {
        uint32_t place = column->type ? 0 : require_column(query, fields, column->name, "partition");
        if (!column->type) is_partition[place] = true;
        list_push(arena, &table.partition_columns, column->type ? *column : given.columns.items[place]);
    }
    for (uint32_t i = 0; i < fields.count; i++)
        if (!is_partition[i]) list_push(arena, &table.columns, given.columns.items[i]);
    list_extend(arena, &table.columns, table.partition_columns);
    /* Spark overwrites a Hive table's partitions dynamically, whatever the session's mode. */
    if (given.is_hive && table.partition_columns.count) {
        table.options = (OptionList){0};
        list_push(arena, &table.options, {"partitionOverwriteMode", "dynamic"});
        list_extend(arena, &table.options, given.options);
    }
    check_table(query, &table);
    return table;
}

static void add_column(Arena *arena, ObjectDefinition *definition, const Column *column) {
    const char *comment = metadata_comment(arena, column->metadata);
    list_push(arena, &definition->columns, {column->name, column->type, .comment = comment});
    bool is_plain =
        !column->metadata || (comment && strcmp(column->metadata, metadata_of_comment(arena, comment)) == 0);
    if (is_plain && !metadata_occurs_in(column->type)) return;
    const Type *schema = type_struct(arena, columns_fields(arena, (ColumnList){(Column *)column, 1}));
    definition->properties.capacity = definition->properties.count; /* The statement's own list stays as it is. */
    list_push(arena, &definition->properties,
              {arena_printf(arena, METADATA_PROPERTY "%s", column->name), type_json(arena, schema)});
}

ObjectDefinition definition_for_plan(Query *query, ObjectDefinition given, const Plan *plan, ExprList *values) {
    bool has_types = given.columns.count > 0;
    list_each (column, given.partition_columns) has_types |= column->type != NULL;
    if (has_types)
        error_raise("PARSE_SYNTAX_ERROR", "A table that is created from a query takes its columns and types from it.");
    settle_location(query->arena, &given);
    list_each (column, plan->output) add_column(query->arena, &given, column);
    ObjectDefinition definition = complete_table(query, given);
    FieldList fields = object_fields(query->arena, &given);
    list_each (column, definition.columns)
        list_push(query->arena, values,
                  expr_column(query->arena, plan->output.items[fields_find(query, fields, column->name)]));
    return definition;
}

/* Takes from the files what the statement leaves out: the columns, or the partition columns. */
static ObjectDefinition adopt_files(Query *query, ObjectDefinition given) {
    Arena *arena = query->arena;
    FieldList schema = object_fields(arena, &given);
    NameList paths = {arena_copy(arena, &given.location, sizeof given.location), 1};
    const Table *files =
        table_open(query, given.format ? given.format : "parquet", paths, given.options, schema.count ? &schema : NULL);
    ColumnDefinitionList declared = given.partition_columns;
    FieldList declared_fields = object_fields(arena, &(ObjectDefinition){.columns = declared});
    ObjectDefinition table = given;
    table.columns = table.partition_columns = (ColumnDefinitionList){0};
    for (uint32_t i = 0; i < files->fields.count; i++) {
        const Field *field = &files->fields.items[i];
        int place = fields_find(query, schema, field->name),
            as_partition = fields_find(query, declared_fields, field->name);
        if (as_partition >= 0 && declared.items[as_partition].type) continue;
        list_push(arena, &table.columns,
                  place >= 0 ? given.columns.items[place] : (ColumnDefinition){field->name, field->type});
        if (i >= files->fields.count - files->partition_field_count)
            list_push(arena, &table.partition_columns, {field->name});
    }
    if (declared.count) table.partition_columns = declared;
    return table;
}

static ObjectDefinition copy_shape(const CatalogRun *run, ObjectDefinition given) {
    Query *query = run->query;
    ObjectDefinition model = {0};
    const CatalogObject *table =
        temporary_view_find(run->execution, run->catalog->like)
            ? NULL
            : object_require(query, catalog_read(query, run->scope), object_name(query, run->catalog->like));
    if (table && !table->is_view) {
        model = table->definition;
    } else {
        Relation *view = relation_new(query->arena, REL_TABLE, run->statement->position, NULL);
        view->parts = run->catalog->like;
        ColumnList columns = execution_analyze(run->execution, view)->output;
        list_each (column, columns) list_push(query->arena, &model.columns, {column->name, column->type});
    }
    if (given.format) model.format = given.format;
    if (given.format || given.options.count) model.options = given.options;
    model.location = given.location;
    model.comment = given.comment;
    model.properties = given.properties;
    return model;
}

static ObjectDefinition definition_without_query(const CatalogRun *run) {
    Query *query = run->query;
    ObjectDefinition given = run->catalog->definition;
    settle_location(query->arena, &given);
    if (run->catalog->like.count) given = copy_shape(run, given);
    bool may_adopt = given.location && given.partition_columns.count == 0 && folder_has_data(query, given.location);
    if (given.columns.count == 0 && !given.location)
        error_raise("UNABLE_TO_INFER_SCHEMA", "The table needs columns, a LOCATION or a query.");
    return complete_table(query, given.columns.count == 0 || may_adopt ? adopt_files(query, given) : given);
}

/* What the name stands for now, if the statement may replace or keep it; else raises. */
static const CatalogObject *check_name_free(const CatalogRun *run, Store *store, ObjectName name, bool is_view) {
    const CatalogObject *old = object_find_stored(run->query, store, name);
    if (old && !run->statement->if_not_exists && !(run->statement->replace && old->is_view == is_view))
        error_raise("TABLE_OR_VIEW_ALREADY_EXISTS", "Cannot create table or view %s because it already exists.",
                    object_label(run->query, name));
    return old;
}

static void check_folder_free(const CatalogRun *run, const char *folder, const CatalogObject *old) {
    if ((old && strcmp(old->folder, folder) == 0) || is_unclaimed(run, folder) || !folder_has_data(run->query, folder))
        return;
    error_raise(
        "LOCATION_ALREADY_EXISTS",
        "The folder %s already holds data. To make that a table, write CREATE TABLE ... LOCATION without a query.",
        folder);
}

static void publish(void *write) {
    write_publish(write);
}

/* The files come first, so that a new table never shows without them. Once they are committed, the catalog must follow.
 */
static void commit_files_and_catalog(StagedWrite *write, Store *store, Traces *traces, bool is_marked) {
    Error of_files, of_catalog;
    bool is_finished = error_catch(publish, write, &of_files);
    if (!is_finished && strcmp(of_files.class_name, ERROR_WRITE_NOT_FINISHED) != 0) error_rethrow(&of_files);
    traces_keep(traces);
    if (store_insist_on_commit(store, &of_catalog)) {
        if (!is_finished) error_rethrow(&of_files);
        return;
    }
    if (is_marked) error_rethrow(&of_catalog);
    error_raise(ERROR_HALF_DONE, "The new files are in %s, but the catalog does not have their table's definition. %s",
                write->folder, of_catalog.message);
}

/* The statement takes effect with the commit of the files, even if the catalog then cannot be written. */
static void replace_in_place(StagedWrite *write, Store *store, Traces *traces, const CatalogObject *old) {
    write_remove_matching(write, (NameList){0});
    replacement_add(write, traces, old->entry, store_find(store, old->name.database, old->name.name)->definition);
    Error error;
    bool is_finished = error_catch(publish, write, &error);
    if (is_finished || strcmp(error.class_name, ERROR_WRITE_NOT_FINISHED) == 0) traces_keep(traces);
    if (!is_finished) error_rethrow(&error);
    if (store_insist_on_commit(store, &error)) replacement_forget(write->query, write->folder);
}

void run_create_table(const CatalogRun *run) {
    Query *query = run->query;
    ObjectName name = object_name(query, run->statement->name);
    check_name(name.name);
    Store *store = catalog_read(query, run->scope);
    const char *parent = database_require(query, store, name.database)->folder;
    const CatalogObject *old = check_name_free(run, store, name, false);
    if (old && run->statement->if_not_exists) return;

    const Plan *plan = run->statement->query ? execution_analyze(run->execution, run->statement->query) : NULL;
    ExprList values = {0};
    ObjectDefinition definition =
        plan ? definition_for_plan(query, run->catalog->definition, plan, &values) : definition_without_query(run);
    if (run->catalog->external && !definition.location)
        error_raise("PARSE_SYNTAX_ERROR", "An EXTERNAL table needs a LOCATION.");
    const char *folder = object_folder(query, &definition, parent, name.name);
    bool is_managed = !definition.location, writes = plan || is_managed;
    if (old && !is_managed && !old->definition.location && strcmp(old->folder, folder) == 0) definition.location = NULL;
    StagedWrite write = {0};
    if (writes) {
        check_folder_free(run, folder, old);
        write = plan ? write_stage(run, folder, &definition, plan, values) : write_nothing(run, folder, &definition);
    }

    store = catalog_change(query, run->scope);
    database_require(query, store, name.database);
    old = check_name_free(run, store, name, false);
    if (old && run->statement->if_not_exists) return;
    bool old_has_moved = old && strcmp(old->folder, folder) != 0;
    if (writes) commit_lock(write.commit);
    Traces *traces = traces_create(query, run->scope);
    if (old_has_moved) forget_object(run, store, traces, old);
    put_table(query, store, name, &definition);
    if (writes && old && !old_has_moved) {
        replace_in_place(&write, store, traces, old);
        return;
    }
    if (writes) {
        const char *mark = path_join(query->arena, folder, UNCLAIMED_NAME);
        check_folder_free(run, folder, old);
        write_remove_matching(&write, (NameList){0});
        if (is_managed && !old) traces_make_mark(traces, mark);
        commit_files_and_catalog(&write, store, traces, is_managed && !old);
        fs_insist(query->settings, true, mark, remove_file, (void *)mark, NULL);
    } else {
        store_commit(store);
        traces_keep(traces);
    }
    if (old_has_moved) delete_files(run, old);
}

/* NULL, so that columns go by position, if a name occurs twice or may be one that miter made up, such as sum(x). */
static const char *output_names(Query *query, ColumnList output) {
    Buffer text = {query->arena};
    list_each (column, output) {
        for (const Column *earlier = output.items; earlier < column; earlier++)
            if (strcasecmp(earlier->name, column->name) == 0) return NULL;
        if (sql_name(query->arena, column->name)[0] == '`') return NULL;
        buffer_printf(&text, "%s`%s`", text.length ? "." : "", column->name);
    }
    return buffer_text(&text);
}

static void check_view_query(const CatalogRun *run, ObjectName name) {
    const char *label = object_label(run->query, name);
    list_each (binding, run->execution->used)
        if (binding->name)
            error_raise("INVALID_TEMP_OBJ_REFERENCE", "The stored view %s cannot read the temporary view `%s`.", label,
                        binding->name[0]);
    list_each (used, run->execution->stored_used)
        if (strcmp(*used, label) == 0)
            error_raise("RECURSIVE_VIEW", "Recursive view %s detected: it would read itself.", label);
}

void run_create_stored_view(const CatalogRun *run) {
    Query *query = run->query;
    ObjectName name = object_name(query, run->statement->name);
    check_name(name.name);
    run->execution->ignores_caches = true;
    ColumnList output = execution_analyze(run->execution, run->statement->query)->output;
    check_view_query(run, name);
    ObjectDefinition definition = run->catalog->definition;
    uint32_t named = definition.columns.count;
    if (named && named != output.count)
        error_raise(named < output.count ? "CREATE_VIEW_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS"
                                         : "CREATE_VIEW_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS",
                    "The view `%s` names %u columns, but its query has %u.", name.name, named, output.count);
    if (!named)
        list_each (column, output) list_push(query->arena, &definition.columns, {column->name});
    check_unique_names(query, &definition);

    Store *store = catalog_change(query, run->scope);
    database_require(query, store, name.database);
    if (check_name_free(run, store, name, true) && run->statement->if_not_exists) return;
    StoreEntry entry = {
        name.database, name.name, "view", NULL, database_name(query, (NameList){0}), {output_names(query, output)}};
    put_object(query, store, CATALOG_CREATE_VIEW, entry, &definition, run->statement->query_text);
    store_commit(store);
}

void table_redefine(Query *query, Store *store, ObjectName name, ObjectDefinition definition) {
    definition = complete_table(query, definition);
    put_table(query, store, name, &definition);
}
