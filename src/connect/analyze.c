/* AnalyzePlan. Nothing here runs a query, but for a pivot that must find its values. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/names.h"
#include "base/version.h"
#include "catalog/snapshot.h"
#include "connect/convert.h"
#include "plan/catalog_ast.h"
#include "plan/serialize.h"
#include "profile/profile.h"

typedef struct Analysis {
    Request *request;
    const Pb__AnalyzeRequest *message;
    Pb__AnalyzeResponse *response;
} Analysis;

static const Relation *root_of(Request *request, const Pb__Plan *plan) {
    if (!plan || plan->kind_case != PB__PLAN__KIND_ROOT) message_reject("Only a relation can be analyzed.");
    Converter converter = converter_start(request);
    return convert_rel(&converter, plan->root);
}

static const Type *schema_of(Request *request, const Pb__Plan *plan) {
    const Plan *analyzed = execution_analyze(request->execution, root_of(request, plan));
    return type_struct(request->arena, columns_fields(request->arena, analyzed->output));
}

static Pb__Text *text_answer(Request *request, const char *value) {
    Pb__Text *text = NEW(request, Text, text);
    text->value = (char *)value;
    return text;
}

static Pb__OneType *type_answer(Request *request, const Type *type) {
    Pb__OneType *answer = NEW(request, OneType, one_type);
    answer->type = type_message(request->arena, type);
    return answer;
}

static void print_fields(Buffer *out, const Type *type, const char *indent, int64_t levels) {
    static const char *const parts[][2][2] = {
        [TYPE_ARRAY] = {{"element", "containsNull"}}, [TYPE_MAP] = {{"key"}, {"value", "valueContainsNull"}}};
    static const char *const names[TYPE_STRUCT + 1] = {
        [TYPE_BYTE] = "byte",   [TYPE_SHORT] = "short", [TYPE_INT] = "integer",  [TYPE_LONG] = "long",
        [TYPE_ARRAY] = "array", [TYPE_MAP] = "map",     [TYPE_STRUCT] = "struct"};
    for (uint32_t i = 0; i < type->fields.count && levels > 0; i++) {
        const Field *field = &type->fields.items[i];
        const char *const *part =
            type->id == TYPE_STRUCT ? (const char *const[]){field->name, "nullable"} : parts[type->id][i];
        buffer_printf(out, "%s-- %s: %s", indent, part[0],
                      names[field->type->id] ? names[field->type->id] : type_name(out->arena, field->type));
        if (part[1]) buffer_printf(out, " (%s = %s)", part[1], field->nullable ? "true" : "false");
        buffer_putc(out, '\n');
        print_fields(out, field->type, arena_printf(out->arena, "%s    |", indent), levels - 1);
    }
}

static const char *tree_text(Request *request, const Pb__AnalyzeRequest__Tree *tree) {
    Buffer out = {request->arena};
    buffer_puts(&out, "root\n");
    print_fields(&out, schema_of(request, tree->plan), " |", tree->levels > 0 ? tree->levels : INT32_MAX);
    return buffer_text(&out);
}

static const char *ddl_text(Arena *arena, const char *json) {
    Buffer out = {arena};
    FieldList fields = convert_schema_text(arena, json);
    list_each (field, fields)
        buffer_printf(&out, "%s%s %s%s", field == fields.items ? "" : ",", sql_name(arena, field->name),
                      type_sql(arena, field->type), field->nullable ? "" : " NOT NULL");
    return buffer_text(&out);
}

static const char *explain_text(Request *request, const Pb__AnalyzeRequest__Explain *explain) {
    ExplainMode mode = explain->mode == PB__ANALYZE_REQUEST__EXPLAIN__MODE__EXTENDED    ? EXPLAIN_EXTENDED
                       : explain->mode == PB__ANALYZE_REQUEST__EXPLAIN__MODE__COST      ? EXPLAIN_COST
                       : explain->mode == PB__ANALYZE_REQUEST__EXPLAIN__MODE__FORMATTED ? EXPLAIN_FORMATTED
                                                                                        : EXPLAIN_SIMPLE;
    const char *text = execution_explain(request->execution, root_of(request, explain->plan), mode);
    if (explain->mode == PB__ANALYZE_REQUEST__EXPLAIN__MODE__CODEGEN) return "Found 0 WholeStageCodegen subtrees.\n";
    const Pb__Rel *root = explain->plan->root;
    const Definition *ran =
        root->common ? views_find(&request->client->final_plans, request->arena, cache_name(request->arena, root))
                     : NULL;
    if (!ran || mode == EXPLAIN_FORMATTED) return text;
    static const char heading[] = "== Physical Plan ==\n";
    return arena_printf(request->arena, "%.*s%s%s", (int)(strstr(text, heading) - text), text, heading,
                        (const char *)ran->payload);
}

static void persist(Request *request, const Pb__AnalyzeRequest__Persist *message) {
    const char *name = cache_name(request->arena, message->rel);
    Pb__StorageLevel usual = {PROTOBUF_C_MESSAGE_INIT(&pb__storage_level__descriptor), true, true, false, true, 1};
    Definition *level = definition_create(request->arena);
    Pb__StorageLevel *copy = arena_copy(level->arena, message->level ? message->level : &usual, sizeof usual);
    copy->base = usual.base;
    level->payload = copy;
    views_put(&request->client->levels, name, level, true);
    views_put(session_caches(request->client->session), name, definition_create(request->arena), false);
}

static Pb__AnalyzeResponse__Level *storage_level(Request *request, const char *name) {
    const Definition *level = views_find(&request->client->levels, request->arena, name);
    Pb__AnalyzeResponse__Level *answer = NEW(request, AnalyzeResponse__Level, analyze_response__level);
    answer->level = NEW(request, StorageLevel, storage_level);
    answer->level->replication = 1;
    if (level && views_find(session_caches(request->client->session), request->arena, name))
        answer->level = (Pb__StorageLevel *)level->payload;
    return answer;
}

static bool is_local(Request *request, const Pb__Plan *plan) {
    const Plan *analyzed = execution_analyze(request->execution, root_of(request, plan));
    return analyzed->kind == PLAN_VALUES;
}

typedef struct FileSearch {
    Query *query;
    NameList paths;
} FileSearch;

static const Plan *add_files(void *context, const Plan *plan) {
    FileSearch *search = context;
    Arena *arena = search->query->arena;
    if (plan->kind != PLAN_SCAN) return plan;
    TableFileList files = snapshot_select(search->query, plan->table, (PartitionFilter){0}).files;
    list_each (file, files) list_push(arena, &search->paths, arena_printf(arena, "file://%s", (*file)->source->path));
    return plan;
}

static Pb__AnalyzeResponse__Files *input_files(Request *request, const Pb__Plan *plan) {
    FileSearch search = {&request->execution->query};
    plan_transform_deep(request->arena, execution_analyze(request->execution, root_of(request, plan)), add_files,
                        &search);
    Pb__AnalyzeResponse__Files *files = NEW(request, AnalyzeResponse__Files, analyze_response__files);
    files->paths = (char **)search.paths.items;
    names_sort(search.paths);
    list_each (path, search.paths)
        if (!files->n_paths || strcmp(*path, files->paths[files->n_paths - 1]) != 0)
            files->paths[files->n_paths++] = (char *)*path;
    return files;
}

static Buffer meaning_of(Request *request, const Pb__Plan *plan) {
    Buffer out = {request->arena};
    plan_write_meaning(&out, execution_analyze(request->execution, root_of(request, plan)));
    return out;
}

static bool mean_the_same(Request *request, const Pb__AnalyzeRequest__TwoPlans *plans) {
    Buffer a = meaning_of(request, plans->first), b = meaning_of(request, plans->second);
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

static Pb__AnalyzeResponse__Hash *semantic_hash(Request *request, const Pb__Plan *plan) {
    Buffer meaning = meaning_of(request, plan);
    Pb__AnalyzeResponse__Hash *hash = NEW(request, AnalyzeResponse__Hash, analyze_response__hash);
    hash->value = (int32_t)hash_bytes(meaning.data, meaning.length);
    return hash;
}

static void answer(Execution *execution, const void *argument) {
    const Analysis *analysis = argument;
    Request *request = analysis->request;
    const Pb__AnalyzeRequest *message = analysis->message;
    Pb__AnalyzeResponse *response = analysis->response;
    Arena *arena = request->arena;
    execution->only_plans = true;
    switch (message->kind_case) {
    case PB__ANALYZE_REQUEST__KIND_SCHEMA:
        response->schema = type_answer(request, schema_of(request, message->schema->plan));
        break;
    case PB__ANALYZE_REQUEST__KIND_EXPLAIN:
        response->explain = text_answer(request, explain_text(request, message->explain));
        break;
    case PB__ANALYZE_REQUEST__KIND_TREE:
        response->tree = text_answer(request, tree_text(request, message->tree));
        break;
    case PB__ANALYZE_REQUEST__KIND_IS_LOCAL:
        response->is_local = NEW(request, Flag, flag);
        response->is_local->value = is_local(request, message->is_local->plan);
        break;
    case PB__ANALYZE_REQUEST__KIND_INPUT_FILES:
        response->input_files = input_files(request, message->input_files->plan);
        break;
    case PB__ANALYZE_REQUEST__KIND_SAME_SEMANTICS:
        response->same_semantics = NEW(request, Flag, flag);
        response->same_semantics->value = mean_the_same(request, message->same_semantics);
        break;
    case PB__ANALYZE_REQUEST__KIND_SEMANTIC_HASH:
        response->semantic_hash = semantic_hash(request, message->semantic_hash->plan);
        break;
    case PB__ANALYZE_REQUEST__KIND_IS_STREAMING: response->is_streaming = NEW(request, Flag, flag); break;
    case PB__ANALYZE_REQUEST__KIND_VERSION: response->version = text_answer(request, SPARK_VERSION); break;
    case PB__ANALYZE_REQUEST__KIND_PARSE_DDL:
        response->parse_ddl = type_answer(request, parse_type_or_schema(arena, message->parse_ddl->value));
        break;
    case PB__ANALYZE_REQUEST__KIND_JSON_TO_DDL:
        response->json_to_ddl = text_answer(request, ddl_text(arena, message->json_to_ddl->value));
        break;
    case PB__ANALYZE_REQUEST__KIND_PERSIST:
        persist(request, message->persist);
        response->persist = NEW(request, Ignored, ignored);
        break;
    case PB__ANALYZE_REQUEST__KIND_UNPERSIST:
        views_drop(&request->client->levels, cache_name(arena, message->unpersist->rel));
        views_drop(session_caches(execution->session), cache_name(arena, message->unpersist->rel));
        response->unpersist = NEW(request, Ignored, ignored);
        break;
    case PB__ANALYZE_REQUEST__KIND_STORAGE_LEVEL:
        response->storage_level = storage_level(request, cache_name(arena, message->storage_level->rel));
        break;
    default: message_refuse(message, message->kind_case);
    }
}

void handle_analyze(Request *request, const Pb__AnalyzeRequest *message) {
    Analysis analysis = {request, message, NEW(request, AnalyzeResponse, analyze_response)};
    analysis.response->session_id = message->session_id;
    execution_profile(request->execution);
    profile_set_label(request->execution->query.profile, "Analyzing a DataFrame");
    execution_attempt(request->execution, answer, &analysis);
    profile_end(&request->execution->query, NULL, true);
    rpc_send(request->rpc, analysis.response);
}
