/* Functions that pick values out of JSON text without a schema. */
#include "format/json.h"
#include "func/row_kernel.h"
#include "types/cursor.h"

enum { LENIENCY = JSON_SINGLE_QUOTES | JSON_CONTROL_CHARACTERS };

/* The first value of the row's text, or NULL if it is malformed. It lasts until the next scan with these tokens. */
static const JsonToken *scan_row(const Call *call, uint32_t row, JsonTokens *tokens) {
    Text text = arg_text(call, 0, row);
    tokens->count = 0;
    return !vector_is_null(call->args[0], row) && json_scan(call->arena, &text, LENIENCY, tokens) ? tokens->items
                                                                                                  : NULL;
}

typedef enum StepKind { STEP_NAME, STEP_INDEX, STEP_ALL, STEP_NOTHING, STEP_END } StepKind;

typedef struct Step {
    StepKind kind;
    Text name;
    int64_t index;
} Step;

static Text take_until(TextCursor *text, const char *stops) {
    const char *start = text->at;
    while (!cursor_done(text) && !(*text->at && strchr(stops, *text->at))) text->at++;
    return (Text){start, (size_t)(text->at - start)};
}

/* As in Spark, a * in place of a name matches nothing. */
static bool take_step(TextCursor *text, Step *step) {
    if (cursor_take_word(text, "[*]")) {
        *step = (Step){STEP_ALL};
    } else if (cursor_take_word(text, ".*") || cursor_take_word(text, "['*']")) {
        *step = (Step){STEP_NOTHING};
    } else if (cursor_take(text, '.')) {
        cursor_skip_blanks(text);
        *step = (Step){STEP_NAME, take_until(text, ".[")};
        return step->name.length;
    } else if (cursor_take_word(text, "['")) {
        *step = (Step){STEP_NAME, take_until(text, "'")};
        return step->name.length && cursor_take_word(text, "']");
    } else {
        *step = (Step){STEP_INDEX};
        return cursor_take(text, '[') && cursor_take_digits(text, 1, 18, &step->index) && cursor_take(text, ']');
    }
    return true;
}

/* NULL for a malformed path. */
static const void *compile_path(Arena *arena, const Call *call, Text path) {
    TextCursor text = {path.bytes, path.bytes + path.length};
    LIST(Step) steps = {0};
    if (!cursor_take(&text, '$')) return NULL;
    for (Step step; !cursor_done(&text);) {
        if (!take_step(&text, &step)) return NULL;
        list_push(arena, &steps, step);
    }
    list_push(arena, &steps, (Step){STEP_END});
    return steps.items;
}

/* How matches are written: a lone string is RAW, without quotes, and [*][*] FLATTENS arrays into the result. */
typedef enum Style { STYLE_RAW, STYLE_QUOTED, STYLE_FLATTEN } Style;

static const JsonToken *element_at(const JsonToken *array, int64_t index) {
    const JsonToken *item = array + 1;
    for (; index > 0 && item < json_after(array); index--) item = json_after(item);
    return item < json_after(array) ? item : NULL;
}

/* Before a value that is not the first in its array. */
static void separate(Buffer *out) {
    if (out->length && out->data[out->length - 1] != '[') buffer_putc(out, ',');
}

static bool write_matches(Buffer *out, const JsonToken *value, const Step *step, Style style);

static uint32_t write_each(Buffer *out, const JsonToken *array, const Step *step, Style style) {
    uint32_t matched = 0;
    for (const JsonToken *item = array + 1; item < json_after(array); item = json_after(item))
        matched += write_matches(out, item, step, style);
    return matched;
}

/* For [*]. At the outermost level a single match is not put in brackets. */
static bool write_all(Buffer *out, const JsonToken *array, const Step *step, Style style) {
    bool is_double = step[1].kind == STEP_ALL, unwraps = !is_double && style != STYLE_QUOTED;
    size_t before = out->length;
    separate(out);
    size_t bracket = out->length;
    buffer_putc(out, '[');
    uint32_t matched = write_each(out, array, step + 1 + is_double,
                                  is_double || style == STYLE_FLATTEN ? STYLE_FLATTEN : STYLE_QUOTED);
    if (unwraps && matched == 0)
        out->length = before;
    else if (unwraps && matched == 1)
        memmove(out->data + bracket, out->data + bracket + 1, --out->length - bracket);
    else
        buffer_putc(out, ']');
    return matched;
}

/* Returns whether anything matched. */
static bool write_matches(Buffer *out, const JsonToken *value, const Step *step, Style style) {
    error_check_stack();
    if (step->kind == STEP_END) {
        if (value->kind == JSON_ARRAY && style == STYLE_FLATTEN) return write_each(out, value, step, style);
        separate(out);
        if (value->kind == JSON_STRING && style == STYLE_RAW)
            buffer_put_text(out, json_text(value));
        else
            json_write_tokens(out, value);
        return true;
    }
    if (step->kind == STEP_NAME && value->kind == JSON_OBJECT) {
        for (const JsonToken *member = value + 1, *end = json_after(value); member < end;
             member = json_after(member + 1))
            if (text_equal(json_text(member), step->name) && member[1].kind != JSON_NULL &&
                write_matches(out, member + 1, step + 1, style))
                return true;
    }
    if (value->kind != JSON_ARRAY) return false;
    if (step->kind == STEP_ALL) return write_all(out, value, step, style);
    const JsonToken *item = step->kind == STEP_INDEX ? element_at(value, step->index) : NULL;
    return item && write_matches(out, item, step + 1, step[1].kind == STEP_ALL ? STYLE_QUOTED : style);
}

static const Vector *get_json_object_kernel(const Call *call) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    JsonTokens tokens = {0};
    Buffer out = {call->arena};
    for (uint32_t row = 0; row < call->count; row++) {
        const Step *path = call->nulls && call->nulls[row] ? NULL : arg_compiled(call, 1, row, compile_path);
        const JsonToken *value = path ? scan_row(call, row, &tokens) : NULL;
        out.length = 0;
        if (value && write_matches(&out, value, path, STYLE_RAW))
            ((String *)result->values)[row] = string_copy(call->arena, out.data, out.length);
        else
            result_set_null(call, result, row);
    }
    return result;
}

/* One struct of strings per row, each in an array of its own. */
static const Vector *json_tuple_kernel(const Call *call) {
    Arena *arena = call->arena;
    Vector *result = vector_new(arena, call->expr->type, call->count);
    Vector *tuples = vector_new(arena, result->type->fields.items[0].type, call->count);
    Vector **columns = arena_array(arena, Vector *, call->arg_count);
    for (uint32_t arg = 1; arg < call->arg_count; arg++)
        tuples->children[arg - 1] = columns[arg] = vector_new(arena, type_of(TYPE_STRING), call->count);
    result->children[0] = tuples;
    JsonTokens tokens = {0};
    for (uint32_t row = 0; row < call->count; row++) {
        ((ListRef *)result->values)[row] = (ListRef){row, 1};
        const JsonToken *object = scan_row(call, row, &tokens);
        for (uint32_t arg = 1; arg < call->arg_count; arg++) {
            const JsonToken *value =
                object && !vector_is_null(call->args[arg], row) ? json_member(object, arg_text(call, arg, row)) : NULL;
            if (value && value->kind != JSON_NULL)
                ((String *)columns[arg]->values)[row] = text_view(json_as_string(arena, value));
            else
                result_set_null(call, columns[arg], row);
        }
    }
    return result;
}

static const Expr *resolve_json_tuple(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    FieldList fields = {0};
    for (uint32_t i = 1; i < args.count; i++)
        list_push(query->arena, &fields, (Field){arena_printf(query->arena, "c%u", i - 1), type_of(TYPE_STRING), true});
    call->type = type_array(query->arena, type_struct(query->arena, fields), false);
    return call;
}

/* The state of these two is the tokens, which live for one batch. */

static bool array_length_row(const Call *call, uint32_t row, void *out) {
    const JsonToken *array = scan_row(call, row, call->state);
    if (!array || array->kind != JSON_ARRAY) return false;
    *(int32_t *)out = 0;
    for (const JsonToken *item = array + 1; item < json_after(array); item = json_after(item)) ++*(int32_t *)out;
    return true;
}

static bool object_keys_row(const Call *call, uint32_t row, StringList *out) {
    const JsonToken *object = scan_row(call, row, call->state);
    if (!object || object->kind != JSON_OBJECT) return false;
    for (const JsonToken *member = object + 1; member < json_after(object); member = json_after(member + 1))
        list_push(call->arena, out, text_view(json_text(member)));
    return true;
}

static const Vector *outline_kernel(const Call *call) {
    Call scanning = *call;
    scanning.state = &(JsonTokens){0};
    return call->expr->type->id == TYPE_INT ? call_each_row(&scanning, array_length_row)
                                            : call_each_strings(&scanning, object_keys_row);
}

static const Function functions[] = {
    {.name = "get_json_object",
     .signature = "(json STRING, path STRING) -> STRING",
     .flags = FUNC_SAFE | FUNC_NULLABLE,
     .prepare = compiled_prepare,
     .kernel = get_json_object_kernel,
     .doc = "The value at a path of $ and then .name, ['name'], [index] and [*], as text. NULL if there is none, or "
            "the JSON is malformed.",
     .examples = {{"get_json_object('{\"cuts\": [{\"mm\": 40}, {\"mm\": 90}]}', '$.cuts[*].mm')", "[40,90]"}}},
    {.name = "json_tuple",
     .signature = "(json STRING, name STRING, names STRING...) -> ARRAY<STRUCT<c0: STRING>>",
     .flags = FUNC_GENERATOR | FUNC_NEVER_NULL | FUNC_NEVER_RAISES,
     .resolve = resolve_json_tuple,
     .kernel = json_tuple_kernel,
     .doc = "One row with a column of text for each named member of an object.",
     .examples = {{"json_tuple('{\"wood\": \"oak\"}', 'wood')", "oak"}}},
    {.name = "json_array_length",
     .signature = "(json STRING) -> INT",
     .flags = FUNC_SAFE | FUNC_NULLABLE,
     .kernel = outline_kernel,
     .doc = "The number of elements of an array. NULL for other text.",
     .examples = {{"json_array_length('[1, [2, 3]]')", "2"}}},
    {.name = "json_object_keys",
     .signature = "(json STRING) -> ARRAY<STRING>",
     .flags = FUNC_SAFE | FUNC_NULLABLE,
     .kernel = outline_kernel,
     .doc = "The names of an object's members. NULL for other text.",
     .examples = {{"json_object_keys('{\"w\": 4, \"h\": {\"mm\": 9}}')", "[w, h]"}}},
};
FUNCTION_FAMILY(json_path, "JSON and CSV", functions);
