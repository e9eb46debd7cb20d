#include "session/catalog.h"

#include "session/commands.h"

static void run_use(const CatalogRun *run) {
    const char *name = database_name(run->query, run->statement->name);
    if (strcmp(name, CATALOG_NAME) == 0) return;
    database_require(run->query, catalog_read(run->query, run->scope), name);
    session_set(run->execution->session, CURRENT_DATABASE_KEY, name);
}

static void run_show_current(const CatalogRun *run) {
    NameList cells = {0};
    PUSH_ROW(run->query->arena, &cells, CATALOG_NAME, database_name(run->query, (NameList){0}));
    command_set_result(run->execution, "catalog namespace", cells);
}

/* Each query reads footers and measures for itself, so there are only the names to check. */
static void run_analyze(const CatalogRun *run) {
    if (run->statement->name.count == 0) return;
    const CatalogObject *table = table_require(run, catalog_read(run->query, run->scope));
    FieldList fields = object_fields(run->query->arena, &table->definition);
    list_each (name, run->statement->columns)
        if (fields_find(run->query, fields, *name) < 0)
            error_raise("COLUMN_NOT_FOUND", "The column `%s` cannot be found.", *name);
}

static void (*const actions[])(const CatalogRun *run) = {
    [CATALOG_CREATE_DATABASE] = run_create_database,
    [CATALOG_DROP_DATABASE] = run_drop_database,
    [CATALOG_USE] = run_use,
    [CATALOG_SHOW_DATABASES] = run_show_databases,
    [CATALOG_SHOW_CURRENT] = run_show_current,
    [CATALOG_DESCRIBE_DATABASE] = run_describe_database,
    [CATALOG_CREATE_TABLE] = run_create_table,
    [CATALOG_CREATE_VIEW] = run_create_stored_view,
    [CATALOG_DROP_TABLE] = run_drop_table,
    [CATALOG_SHOW_CREATE] = run_show_create,
    [CATALOG_SHOW_PROPERTIES] = run_show_properties,
    [CATALOG_SHOW_PARTITIONS] = run_show_partitions,
    [CATALOG_SET_PROPERTIES] = run_alter_table,
    [CATALOG_ADD_COLUMNS] = run_alter_table,
    [CATALOG_ADD_PARTITIONS] = run_add_partitions,
    [CATALOG_DROP_PARTITIONS] = run_remove_partitions,
    [CATALOG_TRUNCATE] = run_remove_partitions,
    [CATALOG_REPAIR] = run_repair,
    [CATALOG_ANALYZE] = run_analyze,
    [CATALOG_INSERT] = run_insert,
    [CATALOG_WRITE_FOLDER] = run_write_folder,
    [CATALOG_CACHE] = run_cache,
    [CATALOG_UNCACHE] = run_uncache,
};

/* If it raises, execution_run destroys the query's arena at once, and with it the locks and staged files. */
void catalog_run(Execution *execution, const Statement *statement) {
    CatalogRun run = {execution, &execution->query, arena_create(execution->query.arena), statement,
                      statement->catalog};
    actions[statement->catalog->action](&run);
    arena_destroy(run.scope);
}
