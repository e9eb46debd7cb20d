#include "session/commands.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>

#include "base/names.h"
#include "base/secrets.h"
#include "func/func.h"
#include "session/catalog.h"

void command_push_cells(Arena *arena, NameList *cells, const char *const *row, size_t count) {
    for (size_t i = 0; i < count; i++) list_push(arena, cells, row[i]);
}

void command_set_result(Execution *execution, const char *header, NameList cells) {
    Arena *arena = execution->query.arena;
    ColumnList columns = {0};
    for (char *rest = arena_strdup(arena, header); rest;) {
        const char *name = strsep(&rest, " ");
        const Type *type = type_of(strncmp(name, "is", 2) == 0 ? TYPE_BOOLEAN : TYPE_STRING);
        list_push(arena, &columns, column_new(&execution->query, name, type, true));
    }
    Batch *batch = batch_new(arena, columns.count, cells.count / columns.count);
    for (uint32_t column = 0; column < columns.count; column++) {
        Vector *vector = vector_new(arena, columns.items[column].type, batch->row_count);
        vector->nulls = arena_zeros(arena, uint8_t, batch->row_count);
        for (uint32_t row = 0; row < batch->row_count; row++) {
            const char *cell = cells.items[row * columns.count + column];
            vector->nulls[row] = !cell;
            if (!cell) cell = "";
            if (vector->type->id == TYPE_BOOLEAN)
                ((int8_t *)vector->values)[row] = (int8_t)(*cell == 't');
            else
                ((String *)vector->values)[row] = string_copy(arena, cell, strlen(cell));
        }
        batch->columns[column] = vector;
    }
    execution->columns = columns;
    execution->batch = batch;
    execution->page_count = 1;
}

bool command_pattern_matches(Arena *arena, const char *pattern, const char *name) {
    if (!pattern) return true;
    for (char *rest = arena_strdup(arena, pattern); rest;)
        if (fnmatch(strsep(&rest, "|"), name, FNM_CASEFOLD) == 0) return true;
    return false;
}

static void run_explain(Execution *execution, const Statement *statement) {
    bool writes = statement->inner->kind == STATEMENT_CATALOG && statement->inner->query;
    if (statement->inner->kind != STATEMENT_QUERY && (!writes || statement->explain_mode == EXPLAIN_ANALYZE))
        error_raise("UNSUPPORTED_FEATURE", "miter explains queries and, without ANALYZE, the query of a write.");
    NameList cells = {0};
    PUSH_ROW(execution->query.arena, &cells,
             execution_explain(execution, statement->inner->query, statement->explain_mode));
    command_set_result(execution, "plan", cells);
    execution->is_plan = true;
}

static const char *shown(Arena *arena, const char *key, const char *value) {
    return secret_is_key(key) ? REDACTED : secrets_redact(arena, value);
}

static void list_all_settings(Execution *execution) {
    Arena *arena = execution->query.arena;
    const Config *config = &execution->config;
    NameList cells = {0}, listed = {0};
    SettingInfo info;
    for (uint32_t i = 0; setting_at(i, &info); i++) {
        const char *value = config_get(arena, config, info.key);
        PUSH_ROW(arena, &cells, info.key, value ? shown(arena, info.key, value) : NULL, info.doc, info.default_text);
        list_push(arena, &listed, info.key);
    }
    list_each (option, config->given) {
        bool known = false;
        list_each (key, listed) known |= strcmp(*key, option->key) == 0;
        if (!known)
            PUSH_ROW(arena, &cells, option->key, shown(arena, option->key, option->value), setting_doc(option->key),
                     NULL);
    }
    command_set_result(execution, "key value meaning default", cells);
}

static void run_set(Execution *execution, const Statement *statement) {
    Arena *arena = execution->query.arena;
    NameList cells = {0};
    if (statement->value) {
        session_set(execution->session, statement->key, statement->value);
    } else if (statement->all) {
        list_all_settings(execution);
    } else if (statement->key) {
        const char *value = config_get(arena, &execution->config, statement->key);
        PUSH_ROW(arena, &cells, statement->key, value ? shown(arena, statement->key, value) : "<undefined>");
        command_set_result(execution, "key value", cells);
    } else {
        list_each (option, execution->config.given)
            PUSH_ROW(arena, &cells, option->key, shown(arena, option->key, option->value));
        command_set_result(execution, "key value", cells);
    }
}

/* The current database is no setting in Spark, so it outlasts a RESET of them all. */
static void run_reset(Execution *execution, const Statement *statement) {
    const char *database = options_find(execution->config.given, CURRENT_DATABASE_KEY);
    session_set(execution->session, statement->key, NULL);
    if (!statement->key && database) session_set(execution->session, CURRENT_DATABASE_KEY, database);
}

void command_put_view(Execution *execution, const char *name, bool global, bool replace) {
    if (!views_put(session_views(execution->session, global), name, execution->syntax, replace))
        error_raise(
            "TEMP_TABLE_OR_VIEW_ALREADY_EXISTS",
            "Cannot create the temporary view `%s` because it already exists. Choose another name, or replace it.",
            name);
}

static void check_view_columns(const Statement *statement, ColumnList output) {
    const char *name = statement->name.items[0];
    uint32_t count = statement->columns.count;
    if (count && count != output.count)
        error_raise(count < output.count ? "CREATE_VIEW_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS"
                                         : "CREATE_VIEW_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS",
                    "The view `%s` names %u columns, but its query has %u.", name, count, output.count);
}

static void run_create_view(Execution *execution, const Statement *statement) {
    execution->ignores_caches = true;
    if (statement->name.count > 1)
        error_raise("TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS", "The name of a temporary view has one part.");
    if (statement->if_not_exists)
        error_raise("PARSE_SYNTAX_ERROR", "A temporary view cannot be defined with IF NOT EXISTS. Use OR REPLACE.");
    const char *name = statement->name.items[0];
    check_view_columns(statement, execution_analyze(execution, statement->query)->output);
    const Definition *old =
        views_find(session_views(execution->session, statement->global), execution->query.arena, name);
    list_each (binding, execution->used)
        if (binding->definition == old && statement->replace)
            error_raise("RECURSIVE_VIEW", "Recursive view `%s` detected: its definition would read the view itself.",
                        name);

    Definition *definition = execution->syntax;
    definition->relation = statement->query;
    definition_bind_database(execution, statement);
    if (statement->columns.count) {
        Relation *alias = relation_new(definition->arena, REL_ALIAS, statement->position, statement->query);
        alias->name = name;
        alias->columns = statement->columns;
        definition->relation = alias;
    }
    command_put_view(execution, name, statement->global, statement->replace);
}

static void run_drop_view(Execution *execution, const Statement *statement) {
    NameList name = statement->name;
    bool global = name.count == 2 && strcasecmp(name.items[0], GLOBAL_VIEW_DATABASE) == 0;
    const char *last = name.items[name.count - 1];
    if (temporary_view_find(execution, name)) cache_forget(execution, name);
    if ((name.count == 1 || global) && views_drop(session_views(execution->session, global), last)) return;
    if (!catalog_drop_view(execution, statement) && !statement->if_exists)
        error_raise("TABLE_OR_VIEW_NOT_FOUND", "The view `%s` cannot be found.%s", last,
                    names_hint(execution->query.arena, object_neighbours(execution, name), last));
}

static void run_describe(Execution *execution, const Statement *statement) {
    Arena *arena = execution->query.arena;
    bool names_only = statement->kind == STATEMENT_SHOW_COLUMNS;
    execution->ignores_caches = true;
    if (statement->key) {
        catalog_describe_column(execution, statement);
        return;
    }
    if (!names_only && catalog_describe(execution, statement)) return;
    NameList cells = {0};
    ColumnList columns = execution_analyze(execution, statement->query)->output;
    list_each (column, columns) {
        PUSH_ROW(arena, &cells, column->name);
        if (!names_only) PUSH_ROW(arena, &cells, type_name(arena, column->type), NULL);
    }
    command_set_result(execution, names_only ? "col_name" : "col_name data_type comment", cells);
}

static void run_describe_function(Execution *execution, const Statement *statement) {
    Arena *arena = execution->query.arena;
    const Function *function = func_find(statement->name.items[0]);
    if (!function || function->flags & FUNC_INTERNAL)
        error_raise("UNRESOLVED_ROUTINE", "Cannot resolve routine `%s`.%s", statement->name.items[0],
                    names_hint(arena, func_names(arena), statement->name.items[0]));
    NameList cells = {0};
    PUSH_ROW(arena, &cells, arena_printf(arena, "Function: %s", function->name));
    if (function->aliases) PUSH_ROW(arena, &cells, arena_printf(arena, "Aliases: %s", function->aliases));
    PUSH_ROW(arena, &cells,
             arena_printf(arena, "Usage: %s%s - %s", function->name, function->signature ? function->signature : "",
                          function->doc));
    for (size_t i = 0; statement->all && i < FUNCTION_MAX_EXAMPLES && function->examples[i].sql; i++)
        PUSH_ROW(arena, &cells,
                 arena_printf(arena, "Example: SELECT %s gives %s", function->examples[i].sql,
                              function->examples[i].result));
    command_set_result(execution, "function_desc", cells);
}

static void run_show_functions(Execution *execution, const Statement *statement) {
    Arena *arena = execution->query.arena;
    NameList cells = {0};
    const Function *function = NULL;
    for (uint32_t i = 0; (function = func_at(i)); i++) {
        if (function->flags & FUNC_INTERNAL) continue;
        for (char *rest = arena_printf(arena, "%s %s", function->name, function->aliases ? function->aliases : "");
             rest && *rest;) {
            const char *name = strsep(&rest, " ");
            if (command_pattern_matches(arena, statement->value, name)) PUSH_ROW(arena, &cells, name);
        }
    }
    names_sort(cells);
    command_set_result(execution, "function", cells);
}

static void list_views(Execution *execution, bool global, const char *pattern, NameList *cells) {
    Arena *arena = execution->query.arena;
    NameList names = views_names(session_views(execution->session, global), arena);
    list_each (name, names)
        if (command_pattern_matches(arena, pattern, *name))
            PUSH_ROW(arena, cells, global ? GLOBAL_VIEW_DATABASE : "", *name, "true");
}

static void run_show_tables(Execution *execution, const Statement *statement) {
    NameList cells = {0};
    if (strcmp(database_name(&execution->query, statement->name), GLOBAL_VIEW_DATABASE) == 0)
        list_views(execution, true, statement->value, &cells);
    else
        catalog_list(execution, statement, &cells);
    list_views(execution, false, statement->value, &cells);
    command_set_result(execution,
                       statement->kind == STATEMENT_SHOW_VIEWS ? "namespace viewName isTemporary"
                                                               : "namespace tableName isTemporary",
                       cells);
}

void command_run(Execution *execution, const Statement *statement) {
    switch (statement->kind) {
    case STATEMENT_EXPLAIN: run_explain(execution, statement); break;
    case STATEMENT_SET: run_set(execution, statement); break;
    case STATEMENT_RESET: run_reset(execution, statement); break;
    case STATEMENT_CREATE_VIEW: run_create_view(execution, statement); break;
    case STATEMENT_DROP_VIEW: run_drop_view(execution, statement); break;
    case STATEMENT_DESCRIBE:
    case STATEMENT_SHOW_COLUMNS: run_describe(execution, statement); break;
    case STATEMENT_DESCRIBE_FUNCTION: run_describe_function(execution, statement); break;
    case STATEMENT_SHOW_FUNCTIONS: run_show_functions(execution, statement); break;
    case STATEMENT_SHOW_TABLES:
    case STATEMENT_SHOW_VIEWS: run_show_tables(execution, statement); break;
    case STATEMENT_REFRESH: /* Nothing is cached, so there is only the name to check. */
        if (statement->query) execution_analyze(execution, statement->query);
        break;
    case STATEMENT_CATALOG: catalog_run(execution, statement); break;
    case STATEMENT_QUERY: ASSERT(statement->kind != STATEMENT_QUERY);
    }
}
