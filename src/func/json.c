/* JSON text to and from typed values. */
#include "format/json.h"

#include "func/coercion.h"
#include "func/record_text.h"

typedef struct JsonCall {
    const JsonOptions *options;
    RecordMode mode;
} JsonCall;

/* The variant is 1 for writing. */
static void *json_prepare(Arena *arena, const Query *query, const Expr *call) {
    OptionList given = record_options(arena, call);
    JsonCall state = {json_options(arena, query->settings, given, call->function->variant), record_mode(call, given)};
    return arena_copy(arena, &state, sizeof state);
}

enum { NO_VALUE = UINT32_MAX };

/* Appends the tokens of one row, and returns the place of its value. As in Spark, a malformed record is a struct of
 * NULLs, and a lone object will do for an array of structs. */
static uint32_t scan_record(const Call *call, uint32_t row, JsonTokens *tokens, uint8_t *malformed) {
    const Type *type = call->expr->type;
    Text text = arg_text(call, 0, row);
    while (text.length && (uint8_t)text.bytes[0] <= ' ') text = text_from(text, 1);
    if (vector_is_null(call->args[0], row) || text.length == 0) return NO_VALUE;
    uint32_t wrapper = tokens->count;
    list_push(call->arena, tokens, (JsonToken){.kind = JSON_OBJECT});
    bool is_read = json_scan(call->arena, &text, ((const JsonCall *)call->state)->options->leniency, tokens);
    JsonKind kind = is_read ? tokens->items[wrapper + 1].kind : JSON_NULL;
    if (kind == (type->id == TYPE_ARRAY ? JSON_ARRAY : JSON_OBJECT)) return wrapper + 1;
    if (kind == JSON_OBJECT && type->fields.items[0].type->id == TYPE_STRUCT) {
        tokens->items[wrapper] = (JsonToken){NULL, tokens->count - wrapper - 1, JSON_ARRAY};
        return wrapper;
    }
    *malformed = true;
    return type->id == TYPE_STRUCT ? wrapper : NO_VALUE;
}

static const Vector *from_json_kernel(const Call *call) {
    const JsonCall *state = call->state;
    Arena *arena = call->arena;
    uint32_t count = call->count, *places = arena_array(arena, uint32_t, count);
    uint8_t *malformed = arena_calloc(arena, count), *fits = arena_alloc(arena, count);
    JsonTokens tokens = {0};
    for (uint32_t row = 0; row < count; row++) places[row] = scan_record(call, row, &tokens, &malformed[row]);
    const JsonToken **values = arena_array(arena, const JsonToken *, count);
    for (uint32_t row = 0; row < count; row++)
        values[row] = places[row] == NO_VALUE ? NULL : &tokens.items[places[row]];
    Vector *result = json_convert(arena, state->options, values, count, call->expr->type, fits);
    for (uint32_t row = 0; row < count; row++) malformed[row] |= fits[row];
    record_apply_mode(call, state->mode, result, malformed);
    return result;
}

static const Expr *resolve_from_json(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 3);
    const Type *type = record_schema(query, function, args, 1);
    if (!type_is_nested(type))
        error_raise("DATATYPE_MISMATCH.INVALID_JSON_SCHEMA", "`from_json` reads a struct, array or map, not \"%s\".",
                    type_sql(query->arena, type));
    json_check_type(query->arena, type);
    return record_call(query, function, type, func_argument_as(query, function, args, 0, type_of(TYPE_STRING)), args, 2,
                       json_is_option);
}

static bool to_json_row(const Call *call, uint32_t row, Buffer *out) {
    json_write_value(out, ((const JsonCall *)call->state)->options, call->args[0], row);
    return true;
}
TEXT_KERNEL(to_json)

static const Expr *resolve_to_json(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    if (!type_is_nested(args.items[0]->type))
        error_raise("DATATYPE_MISMATCH.INVALID_JSON_SCHEMA", "`to_json` writes a struct, array or map, not \"%s\".",
                    type_sql(query->arena, args.items[0]->type));
    return record_call(query, function, type_of(TYPE_STRING), args.items[0], args, 1, json_is_option);
}

static bool schema_of_json_row(const Call *call, uint32_t row, Buffer *out) {
    const JsonOptions *options = ((const JsonCall *)call->state)->options;
    Arena *arena = call->arena;
    JsonTokens tokens = {0};
    Text text = arg_text(call, 0, row), rest = text;
    if (text.length && !json_scan(arena, &rest, options->leniency, &tokens))
        error_raise("MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION", "The JSON '%s' is malformed at byte %zu.",
                    text_excerpt(arena, text), text.length - rest.length);
    const Type *inferred = text.length ? json_infer(arena, options, tokens.items) : type_of(TYPE_STRING);
    const Type *type = json_finish_type(arena, options, inferred);
    buffer_puts(out, type                          ? type_sql(arena, type)
                     : inferred->id == TYPE_ARRAY  ? "ARRAY<STRUCT<>>"
                     : inferred->id == TYPE_STRUCT ? "STRUCT<>"
                                                   : "STRING");
    return true;
}
TEXT_KERNEL(schema_of_json)

static const Expr *resolve_schema_of_json(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    const Type *string = type_of(TYPE_STRING);
    return record_call(query, function, string, func_constant_argument(query, function, args, 0, string), args, 1,
                       json_is_option);
}

static const Function functions[] = {
    {.name = "from_json",
     .signature = "(json STRING, schema STRING, options MAP<STRING, STRING>?) -> ANY",
     .flags = FUNC_PARTIAL,
     .resolve = resolve_from_json,
     .prepare = json_prepare,
     .kernel = from_json_kernel,
     .doc = "Reads JSON as a struct, array or map. What does not fit is NULL, unless the mode is FAILFAST.",
     .examples = {{"from_json('{\"mm\": [40, 90], \"wood\": \"oak\"}', 'wood STRING, mm ARRAY<INT>')",
                   "{oak, [40, 90]}"}}},
    {.name = "to_json",
     .signature = "(value ANY, options MAP<STRING, STRING>?) -> STRING",
     .flags = FUNC_PARTIAL,
     .variant = 1,
     .resolve = resolve_to_json,
     .prepare = json_prepare,
     .kernel = to_json_kernel,
     .doc = "Writes a struct, array or map as JSON.",
     .examples = {{"to_json(named_struct('wood', 'oak', 'mm', array(40, 90)))", "{\"wood\":\"oak\",\"mm\":[40,90]}"}}},
    {.name = "schema_of_json",
     .signature = "(json STRING, options MAP<STRING, STRING>?) -> STRING",
     .flags = FUNC_NULL_PROPAGATES,
     .resolve = resolve_schema_of_json,
     .prepare = json_prepare,
     .kernel = schema_of_json_kernel,
     .doc = "The type of a constant JSON text, as from_json takes it.",
     .examples = {{"schema_of_json('{\"mm\": [40, 9.5]}')", "STRUCT<mm: ARRAY<DOUBLE>>"}}},
};
FUNCTION_FAMILY(json, "JSON and CSV", functions);
