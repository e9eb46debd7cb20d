/* Structs, and reading one member of a struct, array or map. */
#include <strings.h>

#include "base/names.h"
#include "eval/eval.h"
#include "func/collection.h"

/* How an index is counted, and what becomes of one past the end. */
typedef enum Indexing { BY_SUBSCRIPT, BY_GET, BY_ELEMENT_AT, BY_TRY_ELEMENT_AT } Indexing;

static const char *literal_text(Arena *arena, const Expr *literal) {
    const String *text = vector_string_at(literal->value, 0);
    return arena_strndup(arena, string_bytes(text), text->length);
}

static const Vector *named_struct_kernel(const Call *call) {
    const Vector **fields = arena_array(call->arena, const Vector *, call->arg_count / 2);
    for (uint32_t i = 1; i < call->arg_count; i += 2) fields[i / 2] = call->args[i];
    return structs_new(call->arena, call->expr->type, call->count, fields);
}

static const Expr *resolve_named_struct(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    if (args.count % 2)
        error_raise("WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                    "The `named_struct` requires 2n parameters but the actual number is %u.", args.count);
    FieldList fields = {0};
    ExprList parts = {0};
    for (uint32_t i = 0; i < args.count; i += 2) {
        const Expr *name = args.items[i], *value = args.items[i + 1];
        if (name->type->id != TYPE_STRING || !func_is_constant(name))
            error_raise("DATATYPE_MISMATCH.CREATE_NAMED_STRUCT_WITHOUT_FOLDABLE_STRING",
                        "Parameter %u of `named_struct` is a field's name, and must be a constant \"STRING\".", i + 1);
        name = eval_constant(query, name);
        if (vector_is_null(name->value, 0))
            error_raise("DATATYPE_MISMATCH.UNEXPECTED_NULL", "The name of a field in `named_struct` must not be NULL.");
        list_push(arena, &fields, (Field){literal_text(arena, name), value->type, value->nullable, value->metadata});
        list_extend(arena, &parts, EXPRS(arena, name, value));
    }
    return func_node(query, function, type_struct(arena, fields), parts);
}

const char *member_name(Arena *arena, const Expr *expr) {
    if (expr->kind == EXPR_COLUMN) return expr->name;
    bool is_field = expr->kind == EXPR_CALL && strcmp(expr->function->name, "get_field") == 0;
    return is_field ? literal_text(arena, expr->args.items[1]) : NULL;
}

static const Expr *resolve_struct(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    ExprList parts = {0};
    for (uint32_t i = 0; i < args.count; i++) {
        const char *name = member_name(arena, args.items[i]);
        list_extend(arena, &parts,
                    EXPRS(arena, expr_text(arena, name ? name : arena_printf(arena, "col%u", i + 1)), args.items[i]));
    }
    return func_call(query, "named_struct", parts);
}

static uint32_t field_index(const Query *query, Arena *arena, const Type *type, const char *name) {
    uint32_t found = 0, matches = 0;
    for (uint32_t i = 0; i < type->fields.count; i++) {
        if ((query->settings->case_sensitive ? strcmp : strcasecmp)(field_of(type, i)->name, name) != 0) continue;
        found = i;
        matches++;
    }
    if (matches == 1) return found;
    if (matches)
        error_raise("AMBIGUOUS_REFERENCE_TO_FIELDS",
                    "Ambiguous reference to the field `%s`. It appears %u times in the schema.", name, matches);
    Buffer names = {arena};
    list_each (field, type->fields) buffer_printf(&names, "%s`%s`", names.length ? ", " : "", field->name);
    NameList known = {0};
    list_each (field, type->fields) list_push(arena, &known, field->name);
    error_raise("FIELD_NOT_FOUND", "No such struct field `%s` in %.1500s.%s", name, buffer_text(&names),
                names_hint(arena, known, name));
}

static const Type *struct_within(const Type *type) {
    if (type->id == TYPE_ARRAY) type = field_of(type, 0)->type;
    return type->id == TYPE_STRUCT ? type : NULL;
}

static void *get_field_prepare(Arena *arena, const Query *query, const Expr *call) {
    uint32_t index =
        field_index(query, arena, struct_within(call->args.items[0]->type), literal_text(arena, call->args.items[1]));
    return arena_copy(arena, &index, sizeof index);
}

static const Vector *get_field_kernel(const Call *call) {
    Arena *arena = call->arena;
    uint32_t index = *(const uint32_t *)call->state;
    const Vector *base = call->args[0];
    if (base->type->id == TYPE_ARRAY) {
        base = vector_flat(arena, base);
        const Vector *structs = base->children[0],
                     *field = vector_add_nulls(arena, structs->children[index], structs->nulls);
        return lists_new(arena, call->expr->type, call->count, base->values, field, NULL);
    }
    if (base->form == VECTOR_FLAT) return base->children[index];
    const Vector *field = base->entries->children[index];
    if (base->indices == rows_identity()) return vector_slice(arena, field, 0, call->count);
    return base->form == VECTOR_CONSTANT ? vector_constant(arena, field, 0, call->count)
                                         : vector_select(arena, field, base->indices, call->count);
}

static _Noreturn void refuse_base(Query *query, const Expr *base) {
    error_raise("INVALID_EXTRACT_BASE_FIELD_TYPE",
                "Can't extract a value from %s. Need a complex type [STRUCT, ARRAY, MAP] but got \"%s\".",
                func_call_text(query, "", EXPRS(query->arena, base)), type_sql(query->arena, base->type));
}

static const Expr *resolve_get_field(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    func_check_count(function, args, 2, 2);
    const Expr *base = args.items[0], *name = args.items[1];
    const Type *parent = struct_within(base->type);
    if (!type_is_nested(base->type)) refuse_base(query, base);
    if (!parent) return func_call(query, "subscript", args);
    if (name->kind != EXPR_LITERAL || name->type->id != TYPE_STRING || vector_is_null(name->value, 0))
        error_raise("INVALID_EXTRACT_FIELD_TYPE", "A field's name must be a string literal that is not NULL.");
    const Field *field = field_of(parent, field_index(query, arena, parent, literal_text(arena, name)));
    if (parent != base->type)
        return func_node(query, function,
                         type_array(arena, field->type, field->nullable || field_of(base->type, 0)->nullable), args);
    Expr *call = func_node(query, function, field->type, args);
    call->nullable |= field->nullable;
    call->metadata = field->metadata;
    return call;
}

static uint32_t element_row(const Call *call, ListRef list, int64_t index) {
    Indexing indexing = call_variant(call);
    int64_t place = index;
    if (indexing >= BY_ELEMENT_AT) {
        if (index == 0)
            error_raise("INVALID_INDEX_OF_ZERO",
                        "The index 0 is invalid. The first element has index 1, and the last -1.");
        place = index > 0 ? index - 1 : list.length + index;
    }
    if (place >= 0 && place < list.length) return list.offset + (uint32_t)place;
    if (indexing == BY_SUBSCRIPT || indexing == BY_ELEMENT_AT)
        call_reject(call, indexing == BY_SUBSCRIPT ? "INVALID_ARRAY_INDEX" : "INVALID_ARRAY_INDEX_IN_ELEMENT_AT",
                    "The index %lld is out of bounds. The array has %u elements. Use `%s` to get NULL instead.",
                    (long long)index, list.length, indexing == BY_SUBSCRIPT ? "get" : "try_element_at");
    return NO_ROW;
}

static const Vector *element_kernel(const Call *call) {
    const Vector *lists = call->args[0];
    if (lists->type->id == TYPE_MAP)
        return select_or_null(call->arena, lists->children[1], lists_find(call, lists, call->args[1]), call->count);
    uint32_t *rows = arena_array(call->arena, uint32_t, call->count);
    for (uint32_t i = 0; i < call->count; i++)
        rows[i] = call_skips(call, i) ? NO_ROW : element_row(call, list_at(lists, i), vector_int_at(call->args[1], i));
    return select_or_null(call->arena, lists->children[0], rows, call->count);
}

static const Expr *resolve_map_lookup(Query *query, const Function *function, ExprList args) {
    const Expr *map = args.items[0], *key = args.items[1];
    const Type *type = field_of(map->type, 0)->type, *wider = func_common_type_strict(query, type, key->type);
    if (wider) map = list_with_elements(query, map, type = wider);
    key = func_argument_as(query, function, args, 1, type);
    return func_node(query, function, field_of(map->type, 1)->type, EXPRS(query->arena, map, key));
}

static const Expr *resolve_element(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 2);
    const Expr *base = args.items[0], *index = args.items[1];
    if (base->type->id == TYPE_MAP && function->variant != BY_GET) return resolve_map_lookup(query, function, args);
    if (function->variant == BY_SUBSCRIPT) {
        if (!type_is_nested(base->type)) refuse_base(query, base);
        bool is_name = index->kind == EXPR_LITERAL && index->type->id == TYPE_STRING;
        if (base->type->id == TYPE_STRUCT || (is_name && struct_within(base->type)))
            return func_call(query, "get_field", args);
    }
    base = list_argument(query, function, args, 0, TYPE_ARRAY);
    if (!type_is_integral(index->type)) {
        if (function->variant < BY_ELEMENT_AT && index->type->id != TYPE_NULL)
            func_wrong_type(query, function->name, args, 1, "INTEGRAL");
        index = func_argument_as(query, function, args, 1, type_of(TYPE_INT));
    }
    return func_node(query, function, field_of(base->type, 0)->type, EXPRS(query->arena, base, index));
}

static bool element_is_safe(const Expr *call) {
    return call->args.items[0]->type->id == TYPE_MAP || call->function->variant == BY_GET;
}

static const Vector *size_kernel(const Call *call) {
    const Vector *lists = call->args[0];
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    for (uint32_t i = 0; i < call->count; i++)
        ((int32_t *)result->values)[i] = vector_is_null(lists, i) ? -1 : (int32_t)list_at(lists, i).length;
    if (call->expr->nullable) result->nulls = lists->nulls;
    return result;
}

static const Expr *resolve_size(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    call->nullable &= call->mode == MODE_ANSI;
    return call;
}

#define ELEMENT(indexing) FUNC_PARTIAL, indexing, resolve_element, .kernel = element_kernel, .is_safe = element_is_safe
#define ELEMENT_SIGNATURE "(array ARRAY<T>, index INT) -> T | (map MAP<K, V>, key K) -> V"

static const Function functions[] = {
    {"struct", NULL, "(value ANY...) -> STRUCT", .resolve = resolve_struct,
     .doc = "A struct of the values. A field takes its column's name, or else col1, col2 and so on.",
     .examples = {{"struct(1, 'a').col2", "a"}}},
    {"named_struct", NULL, "(name STRING, value ANY, more ANY...) -> STRUCT",
     FUNC_NEVER_NULL | FUNC_NEVER_RAISES | FUNC_ANY_FORM, .resolve = resolve_named_struct,
     .kernel = named_struct_kernel, .doc = "A struct of names and values in turn.",
     .examples = {{"named_struct('a', 1, 'b', 'x')", "{1, x}"}}},
    {"get_field", NULL, "(value STRUCT, name STRING) -> ANY", FUNC_SAFE | FUNC_ANY_FORM | FUNC_INTERNAL, 0,
     resolve_get_field, get_field_prepare, get_field_kernel},
    {"subscript", NULL, ELEMENT_SIGNATURE, FUNC_INTERNAL | ELEMENT(BY_SUBSCRIPT)},
    {"get", NULL, "(array ARRAY<T>, index INT) -> T", ELEMENT(BY_GET),
     .doc = "The element at an index from 0, as array[index] gives it, but NULL outside the array.",
     .examples = {{"get(array(5, 6), 2)", "NULL"}}},
    {"element_at", NULL, ELEMENT_SIGNATURE, ELEMENT(BY_ELEMENT_AT),
     .doc = "The element at an index from 1, or from the end if negative; or the value for a key.",
     .examples = {{"element_at(array(5, 6), -1)", "6"}, {"element_at(map('a', 1), 'b')", "NULL"}}},
    {"try_element_at", NULL, ELEMENT_SIGNATURE, ELEMENT(BY_TRY_ELEMENT_AT),
     .doc = "As element_at, but NULL outside the array.", .examples = {{"try_element_at(array(5, 6), 3)", "NULL"}}},
    {"size", "cardinality", "(array ARRAY) -> INT | (map MAP) -> INT", FUNC_NEVER_RAISES, .resolve = resolve_size,
     .kernel = size_kernel, .doc = "The number of elements. For NULL it is NULL, or -1 when ANSI mode is off.",
     .examples = {{"size(array(1, NULL))", "2"}}},
    {"array_size", NULL, "(array ARRAY) -> INT", FUNC_SAFE, .kernel = size_kernel,
     .doc = "The number of elements. NULL for NULL.", .examples = {{"array_size(array())", "0"}}},
};

FUNCTION_FAMILY(nested_access, "Structs and elements", functions);
