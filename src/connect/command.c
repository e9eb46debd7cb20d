/* The commands of ExecutePlan: spark.sql, views, writes, checkpoints and registered functions. */
#include "connect/convert.h"
#include "format/arrow_ipc.h"
#include "profile/profile.h"
#include "session/catalog.h"
#include "session/commands.h"

static Pb__Text *keep_frame(Request *request, Definition *frame) {
    static atomic_uint_fast64_t last_id;
    Pb__Text *id = NEW(request, Text, text);
    id->value = arena_printf(request->arena, "%llu", (unsigned long long)++last_id);
    views_put(&request->client->frames, id->value, frame, true);
    return id;
}

/* The client puts the relation that it gets into later plans, so a statement's result travels in it. */
static void embed_result(Request *request, Pb__Rel *rel) {
    const Execution *execution = request->execution;
    Buffer bytes = {request->arena};
    const Batch *rows = execution->batch ? execution->batch : batch_new(request->arena, 0, 0);
    arrow_ipc_write(&bytes, request->arena,
                    execution->batch ? columns_fields(request->arena, execution->columns) : (FieldList){0}, rows);
    rel->kind_case = PB__REL__KIND_LOCAL;
    rel->local = NEW(request, Rel__Local, rel__local);
    rel->local->data = (ProtobufCBinaryData){bytes.length, (uint8_t *)bytes.data};
}

/* Older clients send the text alone. */
static const Pb__Rel *sql_input(Request *request, const Pb__Command__Sql *command) {
    if (command->input) return command->input;
    Pb__Rel *rel = NEW(request, Rel, rel);
    rel->kind_case = PB__REL__KIND_SQL;
    rel->sql = NEW(request, Rel__Sql, rel__sql);
    rel->sql->text = command->text;
    return rel;
}

static void run_sql(const Converter *converter, const Pb__Command__Sql *command, Pb__ExecuteResponse *response) {
    Request *request = converter->request;
    Execution *execution = request->execution;
    const Pb__Rel *input = sql_input(request, command);
    if (input->kind_case == PB__REL__KIND_SQL)
        profile_set_text(execution->query.profile, (const char *)input->sql->text.data, input->sql->text.len);
    const Statement *statement = convert_statement(converter, input);
    Pb__Rel *result = NEW(request, Rel, rel);
    execution->only_plans = statement->kind == STATEMENT_QUERY || statement->kind == STATEMENT_CREATE_VIEW ||
                            statement->kind == STATEMENT_DESCRIBE;
    if (statement->kind != STATEMENT_QUERY) {
        command_run(execution, statement);
        if (statement->kind == STATEMENT_SET && statement->value)
            command_set_result(execution, "key value",
                               (NameList){(const char *[]){statement->key, statement->value}, 2});
        embed_result(request, result);
    } else {
        execution_analyze(execution, statement->query);
        *result = *input;
        if (server_is_private() && execution->used.count) {
            result->kind_case = PB__REL__KIND_REMOTE;
            result->remote = keep_frame(request, execution_define(execution, statement->query));
        }
    }
    response->sql_result = NEW(request, OneRel, one_rel);
    response->sql_result->rel = result;
}

static void run_create_view(const Converter *converter, const Pb__Command__CreateView *command) {
    Execution *execution = converter->request->execution;
    NameList name = parse_qualified_name(converter->arena, sql_text(command->name));
    if (name.count > 1) error_raise("TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS", "The name of a temporary view has one part.");
    const Relation *relation = convert_rel(converter, command->input);
    execution->only_plans = true;
    execution_analyze(execution, relation);
    execution_define(execution, relation);
    command_put_view(execution, name.items[0], command->global, command->replace);
}

static ObjectDefinition write_definition(Arena *arena, const Pb__Command__Write *write) {
    ObjectDefinition definition = {.format = *write->format ? write->format : NULL,
                                   .location = *write->path ? write->path : NULL,
                                   .options = convert_options(arena, write->options, write->n_options),
                                   .sort_columns = message_names(write->sort_names, write->n_sort_names)};
    for (size_t i = 0; i < write->n_partition_names; i++)
        list_push(arena, &definition.partition_columns, (ColumnDefinition){write->partition_names[i]});
    if (write->n_cluster_names) error_raise("UNSUPPORTED_FEATURE", "miter does not support clusterBy.");
    if (write->n_sort_names && !write->buckets)
        error_raise("SORT_BY_WITHOUT_BUCKETING", "sortBy must be used together with bucketBy.");
    if (!write->buckets) return definition;
    if (!write->table) error_raise("BUCKETING_NEEDS_TABLE", "'save' does not support bucketBy right now.");
    if (write->buckets->count < 1 || !write->buckets->n_names)
        message_reject("bucketBy needs columns and a positive number of buckets.");
    definition.bucket_columns = message_names(write->buckets->names, write->buckets->n_names);
    definition.bucket_count = (uint32_t)write->buckets->count;
    return definition;
}

static bool table_exists(Query *query, NameList name) {
    Arena *scope = arena_create(query->arena);
    bool exists = object_find(query, catalog_read(query, scope), object_name(query, name)) != NULL;
    arena_destroy(scope);
    return exists;
}

static void run_write(const Converter *converter, const Pb__Command__Write *write) {
    Execution *execution = converter->request->execution;
    CatalogStatement catalog = {CATALOG_WRITE_FOLDER, write_definition(converter->arena, write)};
    Statement statement = {STATEMENT_CATALOG, .query = convert_rel(converter, write->input), .catalog = &catalog};
    catalog.mode = write->mode == PB__COMMAND__WRITE__MODE__APPEND      ? WRITE_APPEND
                   : write->mode == PB__COMMAND__WRITE__MODE__OVERWRITE ? WRITE_OVERWRITE
                   : write->mode == PB__COMMAND__WRITE__MODE__IGNORE    ? WRITE_IGNORE
                                                                        : WRITE_ERROR_IF_EXISTS;
    if (strcmp(write->format, "noop") == 0) {
        execution_collect(execution, execution_analyze(execution, statement.query));
        return;
    }
    if (write->table) {
        statement.name = parse_qualified_name(converter->arena, sql_text(write->table->name));
        bool saves = write->table->method != PB__COMMAND__WRITE__TABLE__METHOD__INSERT;
        if (!saves && (write->n_partition_names || write->buckets))
            error_raise(
                "INSERT_INTO_WITH_LAYOUT",
                "insertInto() can't be used together with partitionBy() or bucketBy(). The table defines them.");
        bool inserts = !saves || (catalog.mode == WRITE_APPEND && table_exists(&execution->query, statement.name));
        catalog.action = inserts ? CATALOG_INSERT : CATALOG_CREATE_TABLE;
        catalog.by_name = saves;
        statement.replace = !inserts && catalog.mode == WRITE_OVERWRITE;
        statement.if_not_exists = !inserts && catalog.mode == WRITE_IGNORE;
    }
    command_run(execution, &statement);
}

void run_plan_command(Request *request, const Pb__Command *command, Pb__ExecuteResponse *response) {
    Execution *execution = request->execution;
    Converter converter = converter_start(request);
    switch (command->kind_case) {
    case PB__COMMAND__KIND_SQL: run_sql(&converter, command->sql, response); break;
    case PB__COMMAND__KIND_CREATE_VIEW: run_create_view(&converter, command->create_view); break;
    case PB__COMMAND__KIND_WRITE: run_write(&converter, command->write); break;
    case PB__COMMAND__KIND_REGISTER_FUNCTION:
        execution->syntax->payload = convert_udf(&converter, command->register_function);
        views_put(session_functions(execution->session), command->register_function->name, execution->syntax, true);
        break;
    case PB__COMMAND__KIND_CHECKPOINT:
        response->checkpoint = NEW(request, Command__Remote, command__remote);
        response->checkpoint->id =
            keep_frame(request, stage_checkpoint(execution, convert_rel(&converter, command->checkpoint->input)));
        break;
    case PB__COMMAND__KIND_REMOVE_REMOTE:
        if (command->remove_remote->id) views_drop(&request->client->frames, command->remove_remote->id->value);
        break;
    default: message_refuse(command, command->kind_case);
    }
}
