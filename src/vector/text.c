#include "vector/text.h"

#include <math.h>

#include "base/error.h"
#include "types/time_text.h"

/* Leaves room in an Error for the rest of the message. */
enum { QUOTED_VALUE_BYTES = 512 };

static void write_member(Buffer *out, const Vector *vector, uint32_t row, const TimeZone *zone) {
    if (vector_is_null(vector, row))
        buffer_puts(out, "null");
    else
        vector_write_text(out, vector, row, zone);
}

static void write_list(Buffer *out, const Vector *vector, uint32_t row, const TimeZone *zone) {
    bool is_map = vector->type->id == TYPE_MAP;
    ListRef list = ((const ListRef *)vector->values)[row];
    buffer_putc(out, is_map ? '{' : '[');
    for (uint32_t i = 0; i < list.length; i++) {
        if (i) buffer_puts(out, ", ");
        write_member(out, vector->children[0], list.offset + i, zone);
        if (!is_map) continue;
        buffer_puts(out, " -> ");
        write_member(out, vector->children[1], list.offset + i, zone);
    }
    buffer_putc(out, is_map ? '}' : ']');
}

static void write_struct(Buffer *out, const Vector *vector, uint32_t row, const TimeZone *zone) {
    buffer_putc(out, '{');
    for (uint32_t i = 0; i < vector->type->fields.count; i++) {
        if (i) buffer_puts(out, ", ");
        write_member(out, vector->children[i], row, zone);
    }
    buffer_putc(out, '}');
}

static size_t write_scalar(char *out, const Type *type, const Vector *vector, uint32_t row, const TimeZone *zone) {
    switch (type->id) {
    case TYPE_FLOAT: return float_write(out, ((const float *)vector->values)[row]);
    case TYPE_DOUBLE: return double_write(out, ((const double *)vector->values)[row]);
    case TYPE_DECIMAL: return decimal_write(out, vector_decimal_at(vector, row), type->scale);
    case TYPE_DATE: return date_write(out, (int32_t)vector_int_at(vector, row));
    case TYPE_TIMESTAMP: return timestamp_write(out, vector_int_at(vector, row), zone);
    case TYPE_TIMESTAMP_NTZ: return timestamp_write(out, vector_int_at(vector, row), NULL);
    case TYPE_YEAR_MONTH:
    case TYPE_DAY_TIME: return interval_write(out, vector_int_at(vector, row), type);
    case TYPE_INTERVAL: return calendar_interval_write(out, ((const CalendarInterval *)vector->values)[row]);
    default: return integer_write(out, vector_int_at(vector, row));
    }
}

void vector_write_text(Buffer *out, const Vector *vector, uint32_t row, const TimeZone *zone) {
    const Type *type = vector->type;
    vector = vector_locate(vector, &row);
    if (type_is_nested(type)) error_check_stack();
    switch (type->id) {
    case TYPE_BOOLEAN: buffer_puts(out, vector_int_at(vector, row) ? "true" : "false"); break;
    case TYPE_STRING:
    case TYPE_BINARY: {
        const String *string = vector_string_at(vector, row);
        buffer_append(out, string_bytes(string), string->length);
        break;
    }
    case TYPE_ARRAY:
    case TYPE_MAP: write_list(out, vector, row, zone); break;
    case TYPE_STRUCT: write_struct(out, vector, row, zone); break;
    default: {
        char *room = buffer_reserve(out, VALUE_TEXT_BYTES);
        out->length += write_scalar(room, type, vector, row, zone);
    }
    }
}

const char *vector_value_sql(Arena *arena, const Vector *vector, uint32_t row, const TimeZone *zone) {
    static const struct {
        const char *before, *after;
    } marks[TYPE_STRUCT + 1] = {
        [TYPE_BYTE] = {"", "Y"},
        [TYPE_SHORT] = {"", "S"},
        [TYPE_LONG] = {"", "L"},
        [TYPE_DOUBLE] = {"", "D"},
        [TYPE_DECIMAL] = {"", "BD"},
        [TYPE_STRING] = {"'", "'"},
        [TYPE_DATE] = {"DATE '", "'"},
        [TYPE_TIMESTAMP] = {"TIMESTAMP '", "'"},
        [TYPE_TIMESTAMP_NTZ] = {"TIMESTAMP_NTZ '", "'"},
    };
    if (vector_is_null(vector, row)) return "NULL";
    Buffer out = {arena};
    vector_write_text(&out, vector, row, zone);
    if (out.length > QUOTED_VALUE_BYTES) {
        out.length = QUOTED_VALUE_BYTES;
        while (out.length && (out.data[out.length] & 0xc0) == 0x80) out.length--;
        buffer_puts(&out, "...");
    }
    TypeId id = vector->type->id;
    if (!marks[id].before || (id == TYPE_DOUBLE && !isfinite(vector_double_at(vector, row)))) return buffer_text(&out);
    return arena_printf(arena, "%s%s%s", marks[id].before, buffer_text(&out), marks[id].after);
}
