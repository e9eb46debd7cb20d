#include "format/metadata.h"

static Text whole(const char *text) {
    return (Text){text, (uint32_t)strlen(text)};
}

/* NULL unless the text is one JSON object. Python writes NaN and Infinity bare. */
static const JsonToken *scan_object(Arena *arena, const char *text) {
    JsonTokens tokens = {0};
    Text rest = whole(arena_strdup(arena, text));
    bool is_json = json_scan(arena, &rest, JSON_NAMED_NUMBERS, &tokens) && rest.length == 0;
    return is_json && tokens.items->kind == JSON_OBJECT ? tokens.items : NULL;
}

static const JsonToken *member_of_kind(const JsonToken *object, const char *name, JsonKind kind) {
    const JsonToken *value = object ? json_member(object, whole(name)) : NULL;
    return value && value->kind == kind ? value : NULL;
}

static const char *object_text(Arena *arena, const JsonToken *object) {
    if (!object || object->length == 0) return NULL;
    Buffer out = {arena};
    json_write_tokens(&out, object);
    return buffer_text(&out);
}

const char *metadata_parse(Arena *arena, const char *text) {
    const JsonToken *object = *text ? scan_object(arena, text) : NULL;
    if (*text && !object) error_raise("INVALID_JSON_DATA_TYPE", "A column's metadata is not a JSON object.");
    return object_text(arena, object);
}

const char *metadata_of_field(Arena *arena, const JsonToken *field) {
    return object_text(arena, member_of_kind(field, "metadata", JSON_OBJECT));
}

const char *metadata_merge(Arena *arena, const char *under, const char *over) {
    if (!under || !over) return over ? over : under;
    const JsonToken *old = scan_object(arena, under), *fresh = scan_object(arena, over);
    Buffer out = {arena};
    buffer_putc(&out, '{');
    for (const JsonToken *name = old + 1; name < json_after(old); name = json_after(name + 1)) {
        if (json_member(fresh, json_text(name))) continue;
        json_write_tokens(&out, name);
        buffer_putc(&out, ':');
        json_write_tokens(&out, name + 1);
        buffer_putc(&out, ',');
    }
    buffer_puts(&out, over + 1);
    return buffer_text(&out);
}

bool metadata_occurs_in(const Type *type) {
    list_each (field, type->fields)
        if (field->metadata || metadata_occurs_in(field->type)) return true;
    return false;
}

const char *metadata_of_comment(Arena *arena, const char *comment) {
    if (!comment) return NULL;
    Buffer out = {arena};
    buffer_puts(&out, "{\"comment\":");
    json_write_string(&out, whole(comment));
    buffer_putc(&out, '}');
    return buffer_text(&out);
}

const char *metadata_comment(Arena *arena, const char *metadata) {
    const JsonToken *comment = metadata ? member_of_kind(scan_object(arena, metadata), "comment", JSON_STRING) : NULL;
    return comment ? arena_strndup(arena, comment->bytes, comment->length) : NULL;
}

static const Type *adopt_in_type(Arena *arena, const Type *type, const JsonToken *described);

/* The schema lists the fields in the file's order. */
static FieldList adopt_in_struct(Arena *arena, FieldList fields, const JsonToken *described) {
    const JsonToken *list = member_of_kind(described, "fields", JSON_ARRAY);
    if (!list) return fields;
    fields = (FieldList){arena_copy(arena, fields.items, fields.count * sizeof(Field)), fields.count};
    const JsonToken *entry = list + 1;
    for (uint32_t i = 0; i < fields.count && entry < json_after(list); i++, entry = json_after(entry)) {
        Field *field = &fields.items[i];
        const JsonToken *name = entry->kind == JSON_OBJECT ? member_of_kind(entry, "name", JSON_STRING) : NULL;
        if (!name || name->length != strlen(field->name) || memcmp(name->bytes, field->name, name->length) != 0) break;
        field->metadata = metadata_of_field(arena, entry);
        field->type = adopt_in_type(arena, field->type, member_of_kind(entry, "type", JSON_OBJECT));
    }
    return fields;
}

static const Type *adopt_in_type(Arena *arena, const Type *type, const JsonToken *described) {
    if (!described || !type_is_nested(type)) return type;
    error_check_stack();
    Type *copy = arena_copy(arena, type, sizeof *type);
    if (type->id == TYPE_STRUCT) {
        copy->fields = adopt_in_struct(arena, type->fields, described);
        return copy;
    }
    copy->fields = (FieldList){0};
    list_extend(arena, &copy->fields, type->fields);
    list_each (part, copy->fields) {
        const char *name = type->id == TYPE_ARRAY       ? "elementType"
                           : part == copy->fields.items ? "keyType"
                                                        : "valueType";
        part->type = adopt_in_type(arena, part->type, member_of_kind(described, name, JSON_OBJECT));
    }
    return copy;
}

FieldList metadata_adopt(Arena *arena, FieldList fields, const char *spark_schema) {
    if (!spark_schema || !strstr(spark_schema, "\"metadata\":{\"")) return fields;
    return adopt_in_struct(arena, fields, scan_object(arena, spark_schema));
}
