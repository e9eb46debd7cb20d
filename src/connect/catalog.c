/* spark.catalog. The client reads each answer's columns by position. */
#include "session/catalog.h"

#include "connect/convert.h"
#include "func/func.h"
#include "session/commands.h"

#define CELLS(...)                                                                                                     \
    (NameList) {                                                                                                       \
        (const char *[]){__VA_ARGS__}, ARRAY_COUNT(((const char *[]){__VA_ARGS__}))                                    \
    }

typedef struct Inquiry {
    Execution *execution;
    Query *query;
    Arena *arena;
    NameList cells;
} Inquiry;

static void add_row(Inquiry *inquiry, NameList row) {
    list_extend(inquiry->arena, &inquiry->cells, row);
}

/* IDENTIFIER(?) and ? in the statement stand for the texts. */
static void run_statement(Inquiry *inquiry, const char *sql, NameList texts) {
    SqlText text = sql_text(sql);
    list_each (value, texts) list_push(inquiry->arena, &text.parameters, ast_of_text(inquiry->arena, *value));
    command_run(inquiry->execution, parse_statement(inquiry->arena, inquiry->query->settings, text));
}

/* One column of the last statement's result. */
static NameList result_texts(const Inquiry *inquiry, uint32_t column) {
    const Batch *batch = inquiry->execution->batch;
    NameList texts = {0};
    for (uint32_t row = 0; row < batch->row_count; row++) {
        const String *text = vector_string_at(batch->columns[column], row);
        list_push(inquiry->arena, &texts, arena_strndup(inquiry->arena, string_bytes(text), text->length));
    }
    return texts;
}

static void answer(Inquiry *inquiry, const char *header) {
    command_set_result(inquiry->execution, header, inquiry->cells);
}

static void answer_flag(Inquiry *inquiry, bool value) {
    command_set_result(inquiry->execution, "is", CELLS(value ? "true" : "false"));
}

/* As answer, but the third column is a database's name, which the client wants in an array. */
static void answer_with_namespace(Inquiry *inquiry, const char *header) {
    answer(inquiry, header);
    Execution *execution = inquiry->execution;
    const Vector *names = execution->batch->columns[2];
    Vector *lists = vector_new(inquiry->arena, type_array(inquiry->arena, names->type, true), names->count);
    lists->children = arena_copy(inquiry->arena, &names, sizeof(const Vector *));
    for (uint32_t row = 0; row < names->count; row++)
        ((ListRef *)lists->values)[row] = (ListRef){row, !vector_is_null(names, row)};
    execution->batch->columns[2] = lists;
    execution->columns.items[2].type = lists->type;
}

static NameList parse_name(const Inquiry *inquiry, const char *database, const char *name) {
    NameList parts = *database ? parse_qualified_name(inquiry->arena, sql_text(database)) : (NameList){0};
    list_extend(inquiry->arena, &parts, parse_qualified_name(inquiry->arena, sql_text(name)));
    return parts;
}

static const CatalogObject *find_database(Inquiry *inquiry, const char *name, bool required) {
    const char *plain = database_name(inquiry->query, parse_name(inquiry, "", name));
    return (required ? database_require : database_find)(inquiry->query, catalog_read(inquiry->query, inquiry->arena),
                                                         plain);
}

static const CatalogObject *find_table(Inquiry *inquiry, NameList name, bool required) {
    if (temporary_view_find(inquiry->execution, name)) return NULL;
    return (required ? object_require : object_find)(inquiry->query, catalog_read(inquiry->query, inquiry->arena),
                                                     object_name(inquiry->query, name));
}

static void list_databases(Inquiry *inquiry, NameList names) {
    list_each (name, names) {
        const CatalogObject *database = find_database(inquiry, sql_name(inquiry->arena, *name), true);
        const char *comment = database->definition.comment;
        add_row(inquiry, CELLS(*name, CATALOG_NAME, comment ? comment : "",
                               arena_printf(inquiry->arena, "file:%s", database->folder)));
    }
    answer(inquiry, "name catalog description locationUri");
}

static void add_table(Inquiry *inquiry, NameList name) {
    const CatalogObject *table = find_table(inquiry, name, true);
    if (table)
        add_row(inquiry, CELLS(table->name.name, CATALOG_NAME, table->name.database, table->definition.comment,
                               table->is_view               ? "VIEW"
                               : table->definition.location ? "EXTERNAL"
                                                            : "MANAGED",
                               "false"));
    else
        add_row(inquiry, CELLS(name.items[name.count - 1], NULL, name.count > 1 ? name.items[0] : NULL, NULL,
                               "TEMPORARY", "true"));
}

static const char table_header[] = "name catalog namespace description tableType isTemporary";

static void list_tables(Inquiry *inquiry, const char *database, const char *pattern) {
    if (*database)
        run_statement(inquiry, "SHOW TABLES IN IDENTIFIER(?) LIKE ?", CELLS(database, pattern));
    else
        run_statement(inquiry, "SHOW TABLES LIKE ?", CELLS(pattern));
    NameList databases = result_texts(inquiry, 0), names = result_texts(inquiry, 1);
    for (uint32_t i = 0; i < names.count; i++)
        add_table(inquiry, *databases.items[i] ? CELLS(databases.items[i], names.items[i]) : CELLS(names.items[i]));
    answer_with_namespace(inquiry, table_header);
}

static void list_columns(Inquiry *inquiry, NameList name) {
    const CatalogObject *stored = find_table(inquiry, name, true);
    ObjectDefinition definition = stored ? stored->definition : (ObjectDefinition){0};
    Relation *table = relation_new(inquiry->arena, REL_TABLE, NOWHERE, NULL);
    table->parts = name;
    inquiry->execution->only_plans = true;
    ColumnList columns = execution_analyze(inquiry->execution, table)->output;
    for (uint32_t i = 0; i < columns.count; i++) {
        Column column = columns.items[i];
        bool is_bucket = false;
        list_each (key, definition.bucket_columns) is_bucket |= names_equal(inquiry->query, *key, column.name);
        add_row(inquiry, CELLS(column.name, i < definition.columns.count ? definition.columns.items[i].comment : NULL,
                               type_name(inquiry->arena, column.type), column.nullable ? "true" : "false",
                               i + definition.partition_columns.count >= columns.count ? "true" : "false",
                               is_bucket ? "true" : "false", "false"));
    }
    answer(inquiry, "name description dataType isNullable isPartition isBucket isCluster");
}

static const Function *find_function(const Inquiry *inquiry, const char *name) {
    const Definition *own = views_find(session_functions(inquiry->execution->session), inquiry->arena, name);
    const Function *function = own ? own->payload : func_find(name);
    return function && function->flags & FUNC_INTERNAL ? NULL : function;
}

static void list_functions(Inquiry *inquiry, NameList names) {
    list_each (name, names) {
        const Function *function = find_function(inquiry, *name);
        if (!function) error_raise("UNRESOLVED_ROUTINE", "Cannot resolve routine `%s`.", *name);
        add_row(inquiry, CELLS(*name, NULL, NULL, function->doc, NULL, "true"));
    }
    answer_with_namespace(inquiry, "name catalog namespace description className isTemporary");
}

/* The calls that are one statement without a result. */
static const struct {
    Pb__Catalog__KindCase kind;
    const char *sql;
} statements[] = {
    {PB__CATALOG__KIND_SET_CURRENT_DATABASE, "USE IDENTIFIER(?)"},
    {PB__CATALOG__KIND_RECOVER_PARTITIONS, "MSCK REPAIR TABLE IDENTIFIER(?)"},
    {PB__CATALOG__KIND_CACHE_TABLE, "CACHE LAZY TABLE IDENTIFIER(?)"},
    {PB__CATALOG__KIND_UNCACHE_TABLE, "UNCACHE TABLE IDENTIFIER(?)"},
    {PB__CATALOG__KIND_CLEAR_CACHE, "CLEAR CACHE"},
    {PB__CATALOG__KIND_REFRESH_TABLE, "REFRESH TABLE IDENTIFIER(?)"},
    {PB__CATALOG__KIND_REFRESH_BY_PATH, "REFRESH ?"},
};

static void run_listing(Inquiry *inquiry, const Pb__Catalog *call, const char *first, const char *second) {
    switch (call->kind_case) {
    case PB__CATALOG__KIND_LIST_CATALOGS:
        if (command_pattern_matches(inquiry->arena, *first ? first : NULL, CATALOG_NAME))
            add_row(inquiry, CELLS(CATALOG_NAME, NULL));
        answer(inquiry, "name description");
        break;
    case PB__CATALOG__KIND_LIST_DATABASES:
        run_statement(inquiry, "SHOW DATABASES LIKE ?", CELLS(*first ? first : "*"));
        list_databases(inquiry, result_texts(inquiry, 0));
        break;
    case PB__CATALOG__KIND_GET_DATABASE:
        list_databases(inquiry, CELLS(find_database(inquiry, first, true)->name.database));
        break;
    case PB__CATALOG__KIND_LIST_TABLES: list_tables(inquiry, first, *second ? second : "*"); break;
    case PB__CATALOG__KIND_GET_TABLE:
        add_table(inquiry, parse_name(inquiry, second, first));
        answer_with_namespace(inquiry, table_header);
        break;
    case PB__CATALOG__KIND_LIST_COLUMNS: list_columns(inquiry, parse_name(inquiry, second, first)); break;
    case PB__CATALOG__KIND_LIST_FUNCTIONS:
        run_statement(inquiry, "SHOW FUNCTIONS LIKE ?", CELLS(*second ? second : "*"));
        list_functions(inquiry, result_texts(inquiry, 0));
        break;
    case PB__CATALOG__KIND_GET_FUNCTION: list_functions(inquiry, CELLS(first)); break;
    default: message_refuse(call, call->kind_case);
    }
}

static void create_table(Inquiry *inquiry, const Pb__Catalog__CreateTable *message) {
    Arena *arena = inquiry->arena;
    CatalogStatement catalog = {CATALOG_CREATE_TABLE,
                                {.format = *message->format ? message->format : NULL,
                                 .location = *message->path ? message->path : NULL,
                                 .comment = *message->comment ? message->comment : NULL,
                                 .options = convert_options(arena, message->options, message->n_options)}};
    FieldList fields = message->schema ? convert_type(arena, message->schema)->fields : (FieldList){0};
    list_each (field, fields)
        list_push(arena, &catalog.definition.columns, (ColumnDefinition){field->name, field->type});
    command_run(inquiry->execution,
                &(Statement){STATEMENT_CATALOG, .name = parse_name(inquiry, "", message->name), .catalog = &catalog});
}

const char *created_table(Request *request, const Pb__Rel *rel) {
    bool creates = rel->catalog->kind_case == PB__CATALOG__KIND_CREATE_TABLE && rel->common;
    return creates && views_find(&request->client->frames, request->arena, cache_name(request->arena, rel))
               ? rel->catalog->create_table->name
               : NULL;
}

void run_catalog_call(Request *request, const Pb__Rel *rel) {
    const Pb__Catalog *call = rel->catalog;
    Execution *execution = request->execution;
    Inquiry inquiry = {execution, &execution->query, execution->query.arena};
    if (call->kind_case == PB__CATALOG__KIND_CREATE_TABLE) {
        create_table(&inquiry, call->create_table);
        if (rel->common)
            views_put(&request->client->frames, cache_name(request->arena, rel), definition_create(request->arena),
                      true);
        return;
    }
    if (!call->kind_case || call->list_tables->base.descriptor != &pb__catalog__names__descriptor)
        message_refuse(call, call->kind_case);
    const char *first = call->list_tables->first, *second = call->list_tables->second;
    for (size_t i = 0; i < ARRAY_COUNT(statements); i++) {
        if (statements[i].kind != call->kind_case) continue;
        run_statement(&inquiry, statements[i].sql, CELLS(first));
        return;
    }
    switch (call->kind_case) {
    case PB__CATALOG__KIND_CURRENT_DATABASE:
        run_statement(&inquiry, "SHOW CURRENT NAMESPACE", (NameList){0});
        command_set_result(execution, "value", result_texts(&inquiry, 1));
        break;
    case PB__CATALOG__KIND_CURRENT_CATALOG: command_set_result(execution, "value", CELLS(CATALOG_NAME)); break;
    case PB__CATALOG__KIND_SET_CURRENT_CATALOG:
        if (strcmp(first, CATALOG_NAME) != 0) error_raise("CATALOG_NOT_FOUND", "The only catalog is %s.", CATALOG_NAME);
        break;
    case PB__CATALOG__KIND_DATABASE_EXISTS: answer_flag(&inquiry, find_database(&inquiry, first, false)); break;
    case PB__CATALOG__KIND_TABLE_EXISTS: {
        NameList name = parse_name(&inquiry, second, first);
        answer_flag(&inquiry, temporary_view_find(execution, name) || find_table(&inquiry, name, false));
        break;
    }
    case PB__CATALOG__KIND_FUNCTION_EXISTS: answer_flag(&inquiry, find_function(&inquiry, first)); break;
    case PB__CATALOG__KIND_IS_CACHED:
        find_table(&inquiry, parse_name(&inquiry, "", first), true);
        answer_flag(&inquiry, cache_holds(execution, parse_name(&inquiry, "", first)));
        break;
    case PB__CATALOG__KIND_DROP_TEMP_VIEW:
    case PB__CATALOG__KIND_DROP_GLOBAL_TEMP_VIEW: {
        bool global = call->kind_case == PB__CATALOG__KIND_DROP_GLOBAL_TEMP_VIEW;
        NameList name = global ? CELLS(GLOBAL_VIEW_DATABASE, first) : CELLS(first);
        if (temporary_view_find(execution, name)) cache_forget(execution, name);
        answer_flag(&inquiry, views_drop(session_views(execution->session, global), first));
        break;
    }
    default: run_listing(&inquiry, call, first, second);
    }
}
