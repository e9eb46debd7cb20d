#include "session/objects.h"

#include <ctype.h>
#include <strings.h>

#include "analyzer/analyzer.h"

#include "base/names.h"
#include "eval/eval.h"
#include "format/metadata.h"
#include "func/func.h"
#include "session/replacement.h"
#include "storage/file_system.h"

static const char *lower_case(Arena *arena, const char *text) {
    char *lower = arena_strdup(arena, text);
    for (char *at = lower; *at; at++) *at = (char)tolower((unsigned char)*at);
    return lower;
}

static NameList without_catalog(NameList parts, uint32_t most) {
    if (parts.count == most + 1 && strcasecmp(parts.items[0], CATALOG_NAME) == 0)
        return (NameList){parts.items + 1, most};
    if (parts.count > most)
        error_raise("REQUIRES_SINGLE_PART_NAMESPACE", "There is no catalog `%s`; the only one is " CATALOG_NAME ".",
                    parts.items[0]);
    return parts;
}

ObjectName object_name(Query *query, NameList parts) {
    parts = without_catalog(parts, 2);
    const char *database = parts.count == 2 ? parts.items[0] : query->settings->current_database;
    return (ObjectName){lower_case(query->arena, database), lower_case(query->arena, parts.items[parts.count - 1])};
}

const char *database_name(Query *query, NameList parts) {
    return lower_case(query->arena,
                      parts.count ? without_catalog(parts, 1).items[0] : query->settings->current_database);
}

const char *object_label(Query *query, ObjectName name) {
    return arena_printf(query->arena, "`" CATALOG_NAME "`.`%s`.`%s`", name.database, name.name);
}

const char *warehouse_folder(Query *query) {
    return path_absolute(query->arena, path_normal(query->arena, query->settings->warehouse_directory));
}

Store *catalog_read(Query *query, Arena *scope) {
    return store_open(query, scope, warehouse_folder(query));
}

Store *catalog_change(Query *query, Arena *scope) {
    return store_begin(query, scope, warehouse_folder(query));
}

const char *object_folder(Query *query, const ObjectDefinition *definition, const char *parent, const char *name) {
    return definition->location ? path_normal(query->arena, definition->location)
                                : path_join(query->arena, parent, name);
}

static CatalogObject *object_parse(Query *query, const StoreEntry *entry) {
    const Statement *statement = parse_statement(query->arena, query->settings, sql_text(entry->definition));
    if (!statement->catalog) error_raise("CATALOG_FAILURE", "The catalog's entry for `%s` is damaged.", entry->name);
    CatalogObject *object = arena_new(query->arena, CatalogObject);
    *object = (CatalogObject){{entry->database, entry->name},
                              entry,
                              statement,
                              statement->catalog->definition,
                              .is_view = statement->catalog->action == CATALOG_CREATE_VIEW};
    return object;
}

CatalogObject *database_find(Query *query, Store *store, const char *name) {
    if (strcmp(name, DEFAULT_DATABASE) == 0) {
        CatalogObject *database = arena_new(query->arena, CatalogObject);
        *database = (CatalogObject){
            .name = {name, ""}, .definition.comment = "default database", .folder = warehouse_folder(query)};
        return database;
    }
    const StoreEntry *entry = store_find(store, name, "");
    if (!entry) return NULL;
    CatalogObject *database = object_parse(query, entry);
    database->folder =
        object_folder(query, &database->definition, warehouse_folder(query), arena_printf(query->arena, "%s.db", name));
    return database;
}

/* A database's tables and views, or for NULL the databases. */
static NameList stored_names(Query *query, Store *store, const char *database) {
    StoreEntryList entries = store_list(store, database);
    NameList names = {0};
    if (!database) list_push(query->arena, &names, DEFAULT_DATABASE);
    list_each (entry, entries) list_push(query->arena, &names, database ? entry->name : entry->database);
    return names;
}

CatalogObject *database_require(Query *query, Store *store, const char *name) {
    CatalogObject *database = database_find(query, store, name);
    if (!database)
        error_raise("SCHEMA_NOT_FOUND", "The schema `" CATALOG_NAME "`.`%s` cannot be found.%s", name,
                    names_hint(query->arena, stored_names(query, store, NULL), name));
    return database;
}

CatalogObject *object_find_stored(Query *query, Store *store, ObjectName name) {
    const StoreEntry *entry = name.name[0] ? store_find(store, name.database, name.name) : NULL;
    if (!entry) return NULL;
    CatalogObject *object = object_parse(query, entry);
    if (!object->is_view)
        object->folder =
            object_folder(query, &object->definition, database_require(query, store, name.database)->folder, name.name);
    return object;
}

CatalogObject *object_find(Query *query, Store *store, ObjectName name) {
    CatalogObject *stored = object_find_stored(query, store, name);
    const char *definition = stored && !stored->is_view ? replacement_find(query, stored->folder, stored->entry) : NULL;
    if (!definition) return stored;
    StoreEntry *entry = arena_copy(query->arena, stored->entry, sizeof *entry);
    entry->definition = definition;
    CatalogObject *table = object_parse(query, entry);
    table->folder = stored->folder;
    return table;
}

CatalogObject *object_require(Query *query, Store *store, ObjectName name) {
    CatalogObject *object = object_find(query, store, name);
    if (!object)
        error_raise("TABLE_OR_VIEW_NOT_FOUND", "The table or view %s cannot be found.%s", object_label(query, name),
                    names_hint(query->arena, stored_names(query, store, name.database), name.name));
    return object;
}

Definition *temporary_view_find(Execution *execution, NameList name) {
    bool global = name.count == 2 && strcasecmp(name.items[0], GLOBAL_VIEW_DATABASE) == 0;
    if (name.count != 1 && !global) return NULL;
    return views_find(session_views(execution->session, global), execution->query.arena, name.items[name.count - 1]);
}

NameList object_neighbours(Execution *execution, NameList name) {
    Query *query = &execution->query;
    if (name.count == 2 && strcasecmp(name.items[0], GLOBAL_VIEW_DATABASE) == 0)
        return views_names(session_views(execution->session, true), query->arena);
    Arena *scope = arena_create(query->arena);
    NameList names = stored_names(query, catalog_read(query, scope), object_name(query, name).database);
    arena_destroy(scope);
    if (name.count == 1)
        list_extend(query->arena, &names, views_names(session_views(execution->session, false), query->arena));
    return names;
}

CatalogObject *table_require(const CatalogRun *run, Store *store) {
    NameList parts = run->statement->name;
    CatalogObject *table = temporary_view_find(run->execution, parts)
                               ? NULL
                               : object_require(run->query, store, object_name(run->query, parts));
    if (!table || table->is_view)
        error_raise("EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE", "This statement expects a table, but `%s` is a view.",
                    parts.items[parts.count - 1]);
    return table;
}

FieldList object_fields(Arena *arena, const ObjectDefinition *definition) {
    FieldList fields = {0};
    list_each (column, definition->columns) {
        const char *stored =
            definition->properties.count
                ? options_find(definition->properties, arena_printf(arena, METADATA_PROPERTY "%s", column->name))
                : NULL;
        Field plain = {column->name, column->type, true};
        Field field = metadata_adopt(arena, (FieldList){&plain, 1}, stored).items[0];
        field.metadata = metadata_merge(arena, field.metadata, metadata_of_comment(arena, column->comment));
        list_push(arena, &fields, field);
    }
    return fields;
}

FieldList object_partition_fields(Arena *arena, const ObjectDefinition *definition) {
    FieldList fields = object_fields(arena, definition);
    uint32_t count = definition->partition_columns.count;
    return (FieldList){fields.items + fields.count - count, count};
}

/* The folder's time of modification, or on a store a digest of its files. NULL if it has gone. */
static const char *folder_state(Query *query, const char *folder) {
    Arena *arena = query->arena;
    FileStatus status;
    if (!path_is_remote(folder))
        return fs_stat(query, arena, folder, &status) ? arena_printf(arena, "%lld", (long long)status.modified_nanos)
                                                      : NULL;
    FolderContent content = fs_list(query, arena, folder);
    uint64_t digest = 0;
    list_each (entry, content.entries)
        digest += hash_u64(hash_bytes(entry->name, strlen(entry->name)) + entry->status->size);
    return content.exists ? arena_printf(arena, "%llu", (unsigned long long)digest) : NULL;
}

Option dropped_property(Query *query, const CatalogObject *table, const char *relative_folder) {
    return (Option){arena_printf(query->arena, DROPPED_PROPERTY "%s", relative_folder),
                    folder_state(query, path_join(query->arena, table->folder, relative_folder))};
}

bool property_drops_partition(Query *query, const CatalogObject *table, Option property) {
    if (strncmp(property.key, DROPPED_PROPERTY, strlen(DROPPED_PROPERTY)) != 0) return false;
    const char *now = dropped_property(query, table, property.key + strlen(DROPPED_PROPERTY)).value;
    return now && strcmp(now, property.value) == 0;
}

static NameList dropped_folders(Query *query, const CatalogObject *table) {
    Arena *arena = query->arena;
    NameList folders = {0};
    list_each (property, table->definition.properties)
        if (property_drops_partition(query, table, *property))
            list_push(arena, &folders, path_join(arena, table->folder, property->key + strlen(DROPPED_PROPERTY)));
    return folders;
}

PartitionFolderList object_partitions(Query *query, const CatalogObject *table, NameList names) {
    Arena *arena = query->arena;
    NameList dropped = dropped_folders(query, table);
    PartitionFolderList matching = {0};
    PartitionFolderList all =
        partition_folders(query, table->folder, object_partition_fields(arena, &table->definition), (NameList){0});
    list_each (folder, all) {
        bool wanted = partition_folder_matches(folder, names);
        list_each (path, dropped) wanted = wanted && strcmp(*path + strlen(table->folder) + 1, folder->path) != 0;
        if (wanted) list_push(arena, &matching, *folder);
    }
    return matching;
}

static void confirm_definition(Query *query, const void *context) {
    const CatalogObject *table = context;
    Arena *scope = arena_create(query->arena);
    const CatalogObject *now = object_find(query, catalog_read(query, scope), table->name);
    arena_destroy(scope);
    if (!now || strcmp(now->entry->definition, table->entry->definition) != 0)
        error_raise(ERROR_FILE_CHANGED, "The table %s was redefined while the query read it.",
                    object_label(query, table->name));
}

static const Table *object_open(Query *query, const CatalogObject *table) {
    Arena *arena = query->arena;
    FieldList fields = object_fields(arena, &table->definition);
    TableSpec spec = {.name = arena_printf(arena, CATALOG_NAME ".%s.%s", table->name.database, table->name.name),
                      .format = file_format_find(table->definition.format),
                      .options = table->definition.options,
                      .schema = &fields,
                      .in_catalog = true,
                      .confirm = confirm_definition,
                      .context = table,
                      .excluded = dropped_folders(query, table),
                      .partition_field_count = table->definition.partition_columns.count};
    list_push(arena, &spec.paths, table->folder);
    return table_open_spec(query, &spec);
}

/* Columns that the tables gained after the view was made are no part of it. */
static const Relation *select_recorded_output(Arena *arena, const Relation *query, const char *output) {
    Relation *select =
        relation_new(arena, REL_SELECT, (Position){0}, relation_new(arena, REL_ALIAS, (Position){0}, query));
    NameList names = parse_qualified_name(arena, sql_text(output));
    list_each (name, names) list_push(arena, &select->exprs, ast_column(arena, (Position){0}, *name));
    return select;
}

NameList object_full_name(Arena *arena, ObjectName name) {
    const char *parts[] = {CATALOG_NAME, name.database, name.name};
    return (NameList){arena_copy(arena, parts, sizeof parts), ARRAY_COUNT(parts)};
}

static const Relation *view_relation(Execution *execution, const CatalogObject *view) {
    Arena *arena = execution->query.arena;
    list_each (name, view->statement->table_names)
        list_push(arena, &execution->view_names, {*name, view->entry->view_database});
    const Relation *query = view->statement->query;
    if (view->entry->view_output) query = select_recorded_output(arena, query, view->entry->view_output);
    Relation *alias = relation_new(arena, REL_ALIAS, (Position){0}, query);
    alias->name = view->name.name;
    alias->parts = object_full_name(arena, view->name);
    list_each (column, view->definition.columns) list_push(arena, &alias->columns, column->name);
    return alias;
}

const Relation *object_relation(Execution *execution, ObjectName name) {
    Query *query = &execution->query;
    Arena *scope = arena_create(query->arena);
    const CatalogObject *object = object_find(query, catalog_read(query, scope), name);
    arena_destroy(scope);
    if (!object) return NULL;
    list_push(query->arena, &execution->stored_used, object_label(query, name));
    execution->stored_hash =
        hash_combine(execution->stored_hash, hash_bytes(object->entry->definition, strlen(object->entry->definition)));
    if (object->is_view) return view_relation(execution, object);
    Relation *table = relation_new(query->arena, REL_PLAN, (Position){0}, NULL);
    table->parts = object_full_name(query->arena, name);
    table->plan = plan_scan(query, object_open(query, object));
    return table;
}

NameList name_in_view(Execution *execution, NameList name) {
    list_each (known, execution->view_names) {
        if (name.count != 1 || known->name != name.items) continue;
        if (known->sees_temporary_views && temporary_view_find(execution, name)) break;
        const char *parts[] = {known->database, name.items[0]};
        return (NameList){arena_copy(execution->query.arena, parts, sizeof parts), 2};
    }
    return name;
}

void definition_bind_database(Execution *execution, const Statement *statement) {
    Definition *definition = execution->syntax;
    definition->table_names = statement->table_names;
    definition->database = arena_strdup(definition->arena, execution->query.settings->current_database);
}

static const Relation *find_nothing(void *context, Query *query, NameList name) {
    return NULL;
}

/* By way of text, as in Spark, so that `p = 5` suits a STRING and `d = '2024-01-31'` a DATE. */
static const Expr *partition_literal(Query *query, const Field *field, const Ast *ast) {
    const Expr *value = analyze_constant(query, &(RelationSource){find_nothing}, ast);
    if (!type_equal(value->type, field->type)) value = func_cast(query, value, type_of(TYPE_STRING), MODE_ANSI);
    return eval_constant(query, func_cast(query, value, field->type, MODE_ANSI));
}

NameList partition_spec_names(const CatalogRun *run, FieldList fields, PartitionSpec spec, ExprList *values) {
    Query *query = run->query;
    NameList names = {arena_zeros(query->arena, const char *, fields.count), fields.count};
    if (values) *values = (ExprList){arena_zeros(query->arena, const Expr *, fields.count), fields.count};
    list_each (item, spec) {
        int level = fields_find(query, fields, item->name);
        if (level < 0) error_raise("PARTITIONS_NOT_FOUND", "`%s` is not a partition column of the table.", item->name);
        if (names.items[level]) error_raise("DUPLICATE_KEY", "The partition column `%s` is given twice.", item->name);
        if (!item->value && !values)
            error_raise("INVALID_SQL_SYNTAX.EMPTY_PARTITION_VALUE", "The partition column `%s` needs a value.",
                        item->name);
        if (!item->value) continue;
        const Expr *literal = partition_literal(query, &fields.items[level], item->value);
        names.items[level] = partition_folder_name(query, query->arena, fields.items[level].name, literal->value, 0);
        if (values) values->items[level] = literal;
    }
    return names;
}

bool partition_names_are_complete(NameList names) {
    list_each (name, names)
        if (!*name) return false;
    return true;
}
