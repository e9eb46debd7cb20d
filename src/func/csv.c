/* CSV records to and from structs. */
#include "format/csv_lines.h"
#include "format/csv_writer.h"
#include "func/coercion.h"
#include "func/record_text.h"

typedef struct CsvCall {
    const CsvOptions *options;
    RecordMode mode;
    FieldList fields; /* Of a record: all but the one for corrupt records. */
} CsvCall;

static bool is_record_option(const char *key) {
    return csv_is_option(key) && !text_is_word((Text){key, strlen(key)}, "lineSep");
}

static void *csv_prepare(Arena *arena, const Query *query, const Expr *call) {
    OptionList given = record_options(arena, call);
    CsvCall state = {csv_options(arena, query->settings, given), record_mode(call, given)};
    for (uint32_t i = 0; i < call->type->fields.count; i++)
        if ((int)i != state.mode.corrupt_field) list_push(arena, &state.fields, call->type->fields.items[i]);
    return arena_copy(arena, &state, sizeof state);
}

static const Vector *from_csv_kernel(const Call *call) {
    const CsvCall *state = call->state;
    uint8_t *malformed = arena_calloc(call->arena, call->count);
    const Vector **columns = csv_parse_lines(call->arena, state->options, call->args[0], state->fields, malformed);
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    for (uint32_t i = 0; i < result->type->fields.count; i++)
        if ((int)i != state->mode.corrupt_field) result->children[i] = *columns++;
    record_apply_mode(call, state->mode, result, malformed);
    return result;
}

static const Expr *resolve_from_csv(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 3);
    const Type *type = record_schema(query, function, args, 1);
    if (type->id != TYPE_STRUCT)
        error_raise("INVALID_SCHEMA.NON_STRUCT_TYPE", "`from_csv` reads a struct, not \"%s\".",
                    type_sql(query->arena, type));
    csv_check_types(type->fields);
    return record_call(query, function, type, func_argument_as(query, function, args, 0, type_of(TYPE_STRING)), args, 2,
                       is_record_option);
}

static bool to_csv_row(const Call *call, uint32_t row, Buffer *out) {
    const Vector *records = call->args[0];
    Batch fields = {call->count, records->type->fields.count, records->children};
    size_t start = out->length;
    csv_write_rows(out, call->arena, ((const CsvCall *)call->state)->options,
                   batch_slice(call->arena, &fields, row, 1));
    out->length--; /* The line break. */
    /* A lone NULL gives an empty record, which a file spells "" and Spark's function gives as NULL. */
    bool is_empty = fields.column_count == 1 && vector_is_null(fields.columns[0], row) &&
                    text_equal((Text){out->data + start, out->length - start}, (Text){"\"\"", 2});
    if (is_empty) out->length = start;
    return !is_empty;
}
TEXT_KERNEL(to_csv)

static const Expr *resolve_to_csv(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    if (args.items[0]->type->id != TYPE_STRUCT) func_wrong_type(query, function->name, args, 0, "STRUCT");
    return record_call(query, function, type_of(TYPE_STRING), args.items[0], args, 1, is_record_option);
}

static bool schema_of_csv_row(const Call *call, uint32_t row, Buffer *out) {
    FieldList fields = csv_infer_line(call->arena, ((const CsvCall *)call->state)->options, arg_string(call, 0, row));
    buffer_puts(out, type_sql(call->arena, type_struct(call->arena, fields)));
    return true;
}
TEXT_KERNEL(schema_of_csv)

static const Expr *resolve_schema_of_csv(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    const Type *string = type_of(TYPE_STRING);
    return record_call(query, function, string, func_constant_argument(query, function, args, 0, string), args, 1,
                       is_record_option);
}

static const Function functions[] = {
    {.name = "from_csv",
     .signature = "(csv STRING, schema STRING, options MAP<STRING, STRING>?) -> STRUCT",
     .flags = FUNC_PARTIAL,
     .resolve = resolve_from_csv,
     .prepare = csv_prepare,
     .kernel = from_csv_kernel,
     .doc = "Reads one CSV record as a struct. What does not fit is NULL, unless the mode is FAILFAST.",
     .examples = {{"from_csv('\"oak, red\",40', 'wood STRING, mm INT').mm", "40"}}},
    {.name = "to_csv",
     .signature = "(record STRUCT, options MAP<STRING, STRING>?) -> STRING",
     .flags = FUNC_PARTIAL,
     .resolve = resolve_to_csv,
     .prepare = csv_prepare,
     .kernel = to_csv_kernel,
     .doc = "Writes a struct as one CSV record.",
     .examples = {{"to_csv(struct('oak, red', 40))", "\"oak, red\",40"}}},
    {.name = "schema_of_csv",
     .signature = "(csv STRING, options MAP<STRING, STRING>?) -> STRING",
     .flags = FUNC_NULL_PROPAGATES,
     .resolve = resolve_schema_of_csv,
     .prepare = csv_prepare,
     .kernel = schema_of_csv_kernel,
     .doc = "The type of a constant CSV record, as from_csv takes it.",
     .examples = {{"schema_of_csv('oak,40')", "STRUCT<_c0: STRING, _c1: INT>"}}},
};
FUNCTION_FAMILY(csv, "JSON and CSV", functions);
