/* The types of JSON values, as Spark infers them, and types that are themselves written in JSON. */
#include <stdlib.h>

#include "format/json.h"
#include "format/metadata.h"
#include "types/cursor.h"
#include "types/decimal.h"
#include "types/time_text.h"

/* The smallest decimal that holds a number without an exponent; NULL if none does. */
static const Type *infer_decimal(Arena *arena, Text text) {
    uint32_t digits = 0, scale = 0;
    bool after_point = false;
    for (size_t i = text.length && text.bytes[0] == '-'; i < text.length; i++) {
        if (text.bytes[i] == '.' && !after_point) {
            after_point = true;
            continue;
        }
        if (!byte_is_digit(text.bytes[i])) return NULL;
        digits += digits || text.bytes[i] != '0';
        scale += after_point;
    }
    digits = MAX(MAX(digits, scale), 1);
    return digits <= DECIMAL_MAX_PRECISION && text.length && byte_is_digit(text.bytes[text.length - 1])
               ? type_decimal(arena, digits, scale)
               : NULL;
}

static const Type *infer_leaf(Arena *arena, const JsonOptions *options, const JsonToken *value) {
    if (value->kind == JSON_NULL || value->length == 0) return type_of(TYPE_NULL);
    if (options->primitives_as_string && value->kind != JSON_STRING) return type_of(TYPE_STRING);
    if (value->kind == JSON_BOOLEAN) return type_of(TYPE_BOOLEAN);
    int64_t number;
    if (value->kind == JSON_INTEGER && integer_parse(value->bytes, value->length, &number)) return type_of(TYPE_LONG);
    const Type *decimal =
        value->kind == JSON_INTEGER || options->prefers_decimal ? infer_decimal(arena, json_text(value)) : NULL;
    if (decimal) return decimal;
    if (value->kind != JSON_STRING) return type_of(TYPE_DOUBLE);
    bool is_time =
        options->infers_timestamps && time_parse_as(TYPE_TIMESTAMP, options->patterns[TYPE_TIMESTAMP - TYPE_DATE],
                                                    value->bytes, value->length, options->time_zone, &number);
    return type_of(is_time ? TYPE_TIMESTAMP : TYPE_STRING);
}

static int compare_fields(const void *a, const void *b) {
    return strcmp(((const Field *)a)->name, ((const Field *)b)->name);
}

/* Fields are sorted by name, and a repeated name is one field. */
static const Type *infer_object(Arena *arena, const JsonOptions *options, const JsonToken *object) {
    FieldList fields = {0};
    for (const JsonToken *member = object + 1; member < json_after(object); member = json_after(member + 1))
        list_push(
            arena, &fields,
            (Field){arena_strndup(arena, member->bytes, member->length), json_infer(arena, options, member + 1), true});
    if (fields.count) qsort(fields.items, fields.count, sizeof(Field), compare_fields);
    uint32_t distinct = 0;
    list_each (field, fields) {
        if (distinct && !compare_fields(field, &fields.items[distinct - 1]))
            fields.items[distinct - 1].type = json_merge_types(arena, fields.items[distinct - 1].type, field->type);
        else
            fields.items[distinct++] = *field;
    }
    fields.count = distinct;
    return type_struct(arena, fields);
}

const Type *json_infer(Arena *arena, const JsonOptions *options, const JsonToken *value) {
    error_check_stack();
    if (value->kind < JSON_ARRAY) return infer_leaf(arena, options, value);
    if (value->kind == JSON_OBJECT) return infer_object(arena, options, value);
    const Type *element = type_of(TYPE_NULL);
    for (const JsonToken *item = value + 1; item < json_after(value); item = json_after(item))
        element = json_merge_types(arena, element, json_infer(arena, options, item));
    return type_array(arena, element, true);
}

static const Type *merge_structs(Arena *arena, const Type *a, const Type *b) {
    FieldList left = a->fields, right = b->fields, merged = {0};
    bool is_same = true;
    for (uint32_t i = 0, j = 0; i < left.count || j < right.count;) {
        int order = i == left.count ? 1 : j == right.count ? -1 : compare_fields(&left.items[i], &right.items[j]);
        Field field = order > 0 ? right.items[j] : left.items[i];
        if (order == 0) field.type = json_merge_types(arena, field.type, right.items[j].type);
        is_same = is_same && order <= 0 && field.type == left.items[i].type;
        list_push(arena, &merged, field);
        i += order <= 0;
        j += order >= 0;
    }
    return is_same ? a : type_struct(arena, merged);
}

static const Type *merge_numbers(Arena *arena, const Type *a, const Type *b) {
    if (a->id == TYPE_DOUBLE || b->id == TYPE_DOUBLE) return type_of(TYPE_DOUBLE);
    const Type *left = decimal_type_for(arena, a), *right = decimal_type_for(arena, b);
    uint32_t scale = MAX(left->scale, right->scale),
             whole = (uint32_t)MAX(left->precision - left->scale, right->precision - right->scale);
    if (whole + scale > DECIMAL_MAX_PRECISION) return type_of(TYPE_DOUBLE);
    return a->precision == whole + scale && a->scale == scale ? a : type_decimal(arena, whole + scale, scale);
}

const Type *json_merge_types(Arena *arena, const Type *a, const Type *b) {
    error_check_stack();
    if (a == b || b->id == TYPE_NULL) return a;
    if (a->id == TYPE_NULL) return b;
    if (a->id == TYPE_STRUCT && b->id == TYPE_STRUCT) return merge_structs(arena, a, b);
    if (a->id == TYPE_ARRAY && b->id == TYPE_ARRAY) {
        const Type *element = json_merge_types(arena, a->fields.items[0].type, b->fields.items[0].type);
        return element == a->fields.items[0].type ? a : type_array(arena, element, true);
    }
    if (type_equal(a, b)) return a;
    return type_is_numeric(a) && type_is_numeric(b) ? merge_numbers(arena, a, b) : type_of(TYPE_STRING);
}

const Type *json_finish_type(Arena *arena, const JsonOptions *options, const Type *type) {
    error_check_stack();
    if (type->id == TYPE_NULL) return options->drops_null_fields ? NULL : type_of(TYPE_STRING);
    if (!type_is_nested(type)) return type;
    FieldList kept = {0};
    list_each (field, type->fields) {
        Field finished = {field->name, json_finish_type(arena, options, field->type), true};
        if (finished.type && (type->id == TYPE_ARRAY || *field->name)) list_push(arena, &kept, finished);
    }
    if (kept.count == 0) return NULL;
    return type->id == TYPE_ARRAY ? type_array(arena, kept.items[0].type, true) : type_struct(arena, kept);
}

/* Types in JSON. */

static const JsonToken *find_member(const JsonToken *object, const char *name) {
    return json_member(object, (Text){name, strlen(name)});
}

static const JsonToken *require_member(const JsonToken *object, const char *name, JsonKind kind) {
    const JsonToken *value = find_member(object, name);
    if (value && (value->kind == kind || (kind == JSON_OBJECT && value->kind == JSON_STRING))) return value;
    error_raise("INVALID_JSON_DATA_TYPE", "A type in JSON lacks its member \"%s\".", name);
}

static bool allows_nulls(const JsonToken *object, const char *name) {
    const JsonToken *value = find_member(object, name);
    return !value || value->bytes[0] != 'f';
}

static const Type *read_type(Query *query, const JsonToken *value);

static const Type *read_member_type(Query *query, const JsonToken *object, const char *name) {
    return read_type(query, require_member(object, name, JSON_OBJECT));
}

static const Type *read_type(Query *query, const JsonToken *value) {
    error_check_stack();
    Arena *arena = query->arena;
    if (value->kind == JSON_STRING) return query->parse_type(arena, arena_strndup(arena, value->bytes, value->length));
    Text kind = json_text(require_member(value, "type", JSON_STRING));
    if (text_is_word(kind, "array"))
        return type_array(arena, read_member_type(query, value, "elementType"), allows_nulls(value, "containsNull"));
    if (text_is_word(kind, "map"))
        return type_map(arena, read_member_type(query, value, "keyType"), read_member_type(query, value, "valueType"),
                        allows_nulls(value, "valueContainsNull"));
    if (!text_is_word(kind, "struct"))
        error_raise("UNSUPPORTED_DATATYPE", "miter has no types of the kind \"%.*s\".", (int)kind.length, kind.bytes);
    const JsonToken *list = require_member(value, "fields", JSON_ARRAY);
    FieldList fields = {0};
    for (const JsonToken *field = list + 1; field < json_after(list); field = json_after(field)) {
        const JsonToken *name = require_member(field, "name", JSON_STRING);
        list_push(arena, &fields,
                  (Field){arena_strndup(arena, name->bytes, name->length), read_member_type(query, field, "type"),
                          allows_nulls(field, "nullable"), metadata_of_field(arena, field)});
    }
    return type_struct(arena, fields);
}

const Type *json_to_type(Query *query, Text text) {
    JsonTokens tokens = {0};
    Text rest = {arena_copy(query->arena, text.bytes, text.length), text.length};
    if (!json_scan(query->arena, &rest, 0, &tokens) || rest.length)
        error_raise("INVALID_JSON_DATA_TYPE", "A type in JSON is malformed at byte %zu.", text.length - rest.length);
    return read_type(query, tokens.items);
}
