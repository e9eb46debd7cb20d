#include "func/record_text.h"

#include <strings.h>

#include "format/json.h"
#include "func/coercion.h"

static const Type *all_nullable(Arena *arena, const Type *type) {
    error_check_stack();
    if (!type_is_nested(type)) return type;
    FieldList fields = {0};
    list_each (field, type->fields)
        list_push(arena, &fields, (Field){field->name, all_nullable(arena, field->type), true, field->metadata});
    if (type->id == TYPE_STRUCT) return type_struct(arena, fields);
    return type->id == TYPE_ARRAY ? type_array(arena, fields.items[0].type, true)
                                  : type_map(arena, fields.items[0].type, fields.items[1].type, true);
}

const Type *record_schema(Query *query, const Function *function, ExprList args, uint32_t index) {
    const Expr *arg = args.items[index];
    const char *text =
        arg->type->id == TYPE_STRING && func_is_constant(arg) ? constant_text(query, function, args, index) : NULL;
    if (!text)
        error_raise("INVALID_SCHEMA.NON_STRING_LITERAL", "The schema of `%s` must be a constant STRING.",
                    function->name);
    bool is_json = text[strspn(text, " \t\r\n")] == '{';
    return all_nullable(query->arena, is_json ? json_to_type(query, (Text){text, strlen(text)})
                                              : query->parse_type(query->arena, text));
}

static const char *string_at(Arena *arena, const Vector *strings, uint32_t row) {
    Text text = text_of(vector_string_at(strings, row));
    return arena_strndup(arena, text.bytes, text.length);
}

OptionList record_options(Arena *arena, const Expr *call) {
    OptionList options = {0};
    const Vector *map = call->args.count > 1 ? call->args.items[1]->value : NULL;
    if (!map || vector_is_null(map, 0)) return options;
    ListRef entries = *(const ListRef *)map->values;
    for (uint32_t i = entries.offset; i < entries.offset + entries.length; i++)
        if (!vector_is_null(map->children[1], i))
            list_push(arena, &options,
                      (Option){string_at(arena, map->children[0], i), string_at(arena, map->children[1], i)});
    return options;
}

Expr *record_call(Query *query, const Function *function, const Type *type, const Expr *subject, ExprList args,
                  uint32_t options_index, bool (*is_option)(const char *key)) {
    Arena *arena = query->arena;
    ExprList resolved = EXPRS(arena, subject);
    if (args.count > options_index) {
        if (args.items[options_index]->type->id != TYPE_MAP)
            error_raise("INVALID_OPTIONS.NON_MAP_FUNCTION", "The options of `%s` must be a map of strings.",
                        function->name);
        const Type *map = type_map(arena, type_of(TYPE_STRING), type_of(TYPE_STRING), true);
        list_push(arena, &resolved, func_constant_argument(query, function, args, options_index, map));
    }
    Expr *call = func_node(query, function, type, resolved);
    OptionList options = record_options(arena, call);
    list_each (option, options)
        if (!is_option(option->key))
            error_raise("INVALID_OPTIONS", "`%s` has no option '%s'.", function->name, option->key);
    function->prepare(arena, query, call);
    return call;
}

RecordMode record_mode(const Expr *call, OptionList options) {
    const char *name = options_find(options, "mode"), *corrupt = options_find(options, "columnNameOfCorruptRecord");
    RecordMode mode = {name && !strcasecmp(name, "FAILFAST"), -1};
    if (name && !mode.fails_fast && strcasecmp(name, "PERMISSIVE") != 0)
        error_raise("PARSE_MODE_UNSUPPORTED", "The mode of `%s` must be PERMISSIVE or FAILFAST, not %s.",
                    call->function->name, name);
    for (uint32_t i = 0; call->type->id == TYPE_STRUCT && i < call->type->fields.count; i++) {
        const Field *field = &call->type->fields.items[i];
        if (strcmp(field->name, corrupt ? corrupt : "_corrupt_record") != 0) continue;
        if (field->type->id != TYPE_STRING)
            error_raise("INVALID_CORRUPT_RECORD_TYPE", "The field %s for corrupt records must be a STRING.",
                        field->name);
        mode.corrupt_field = (int)i;
    }
    return mode;
}

void record_apply_mode(const Call *call, RecordMode mode, Vector *result, const uint8_t *malformed) {
    uint8_t *is_sound = arena_alloc(call->arena, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        is_sound[row] = !malformed[row] || vector_is_null(call->args[0], row);
        if (!is_sound[row] && mode.fails_fast)
            error_raise("MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION",
                        "The record '%s' is malformed, or does not fit \"%s\". The mode PERMISSIVE gives NULL for it.",
                        text_excerpt(call->arena, arg_text(call, 0, row)), type_sql(call->arena, result->type));
    }
    if (mode.corrupt_field >= 0)
        result->children[mode.corrupt_field] =
            vector_wrap(call->arena, type_of(TYPE_STRING), call->count, call->args[0]->values, is_sound);
}
