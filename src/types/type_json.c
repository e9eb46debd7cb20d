#include "base/buffer.h"
#include "types/type.h"

static void put_quoted(Buffer *out, const char *text) {
    buffer_putc(out, '"');
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') buffer_putc(out, '\\');
        if ((uint8_t)*text < ' ')
            buffer_printf(out, "\\u%04x", *text);
        else
            buffer_putc(out, *text);
    }
    buffer_putc(out, '"');
}

static void put_json(Buffer *out, const Type *type);

static void put_member(Buffer *out, const char *type_key, const char *nullable_key, const Field *field) {
    buffer_printf(out, ",\"%s\":", type_key);
    put_json(out, field->type);
    if (nullable_key) buffer_printf(out, ",\"%s\":%s", nullable_key, field->nullable ? "true" : "false");
}

static void put_json(Buffer *out, const Type *type) {
    static const char *const integers[] = {"byte", "short", "integer", "long"};
    if (!type_is_nested(type)) {
        put_quoted(out, type_is_integral(type) ? integers[type->id - TYPE_BYTE] : type_name(out->arena, type));
    } else if (type->id == TYPE_ARRAY) {
        buffer_puts(out, "{\"type\":\"array\"");
        put_member(out, "elementType", "containsNull", &type->fields.items[0]);
        buffer_putc(out, '}');
    } else if (type->id == TYPE_MAP) {
        buffer_puts(out, "{\"type\":\"map\"");
        put_member(out, "keyType", NULL, &type->fields.items[0]);
        put_member(out, "valueType", "valueContainsNull", &type->fields.items[1]);
        buffer_putc(out, '}');
    } else {
        buffer_puts(out, "{\"type\":\"struct\",\"fields\":[");
        list_each (field, type->fields) {
            buffer_puts(out, field == type->fields.items ? "{\"name\":" : ",{\"name\":");
            put_quoted(out, field->name);
            put_member(out, "type", "nullable", field);
            buffer_printf(out, ",\"metadata\":%s}", field->metadata ? field->metadata : "{}");
        }
        buffer_puts(out, "]}");
    }
}

const char *type_json(Arena *arena, const Type *type) {
    Buffer out = {arena};
    put_json(&out, type);
    return buffer_text(&out);
}
