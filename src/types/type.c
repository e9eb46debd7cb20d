#include "types/type.h"

#include <ctype.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/error.h"

static const struct {
    Type type;
    const char *name;
    Storage storage;
    uint32_t width;
} TYPES[] = {
    {{TYPE_NULL}, "void", STORAGE_INT, 1},
    {{TYPE_BOOLEAN}, "boolean", STORAGE_INT, 1},
    {{TYPE_BYTE}, "tinyint", STORAGE_INT, 1},
    {{TYPE_SHORT}, "smallint", STORAGE_INT, 2},
    {{TYPE_INT}, "int", STORAGE_INT, 4},
    {{TYPE_LONG}, "bigint", STORAGE_INT, 8},
    {{TYPE_FLOAT}, "float", STORAGE_FLOAT, 4},
    {{TYPE_DOUBLE}, "double", STORAGE_DOUBLE, 8},
    {{TYPE_DECIMAL, .precision = 10}, "decimal", STORAGE_INT, 8},
    {{TYPE_STRING}, "string", STORAGE_STRING, 16},
    {{TYPE_BINARY}, "binary", STORAGE_STRING, 16},
    {{TYPE_DATE}, "date", STORAGE_INT, 4},
    {{TYPE_TIMESTAMP}, "timestamp", STORAGE_INT, 8},
    {{TYPE_TIMESTAMP_NTZ}, "timestamp_ntz", STORAGE_INT, 8},
    {{TYPE_YEAR_MONTH, .first_unit = UNIT_YEAR, .last_unit = UNIT_MONTH}, "interval", STORAGE_INT, 4},
    {{TYPE_DAY_TIME, .first_unit = UNIT_DAY, .last_unit = UNIT_SECOND}, "interval", STORAGE_INT, 8},
    {{TYPE_INTERVAL}, "interval", STORAGE_INT128, 16},
    {{TYPE_ARRAY}, "array", STORAGE_LIST, 8},
    {{TYPE_MAP}, "map", STORAGE_LIST, 8},
    {{TYPE_STRUCT}, "struct", STORAGE_STRUCT, 0},
};

const Type *type_of(TypeId id) {
    return &TYPES[id].type;
}

static const Type *type_new(Arena *arena, Type type) {
    return arena_copy(arena, &type, sizeof type);
}

const Type *type_decimal(Arena *arena, uint32_t precision, uint32_t scale) {
    return type_new(arena, (Type){TYPE_DECIMAL, (uint8_t)precision, (uint8_t)scale});
}

const Type *type_interval(Arena *arena, IntervalUnit first_unit, IntervalUnit last_unit) {
    TypeId id = first_unit <= UNIT_MONTH ? TYPE_YEAR_MONTH : TYPE_DAY_TIME;
    return type_new(arena, (Type){id, .first_unit = first_unit, .last_unit = last_unit});
}

const Type *type_array(Arena *arena, const Type *element, bool contains_null) {
    FieldList fields = {0};
    list_push(arena, &fields, (Field){"element", element, contains_null});
    return type_new(arena, (Type){TYPE_ARRAY, .fields = fields});
}

const Type *type_map(Arena *arena, const Type *key, const Type *value, bool value_contains_null) {
    FieldList fields = {0};
    list_push(arena, &fields, (Field){"key", key, false});
    list_push(arena, &fields, (Field){"value", value, value_contains_null});
    return type_new(arena, (Type){TYPE_MAP, .fields = fields});
}

const Type *type_struct(Arena *arena, FieldList fields) {
    return type_new(arena, (Type){TYPE_STRUCT, .fields = fields});
}

const Type *type_copy(Arena *arena, const Type *type) {
    Type copy = *type;
    copy.fields = (FieldList){0};
    list_each (field, type->fields)
        list_push(arena, &copy.fields,
                  (Field){arena_strdup(arena, field->name), type_copy(arena, field->type), field->nullable,
                          field->metadata ? arena_strdup(arena, field->metadata) : NULL});
    return type_new(arena, copy);
}

bool type_contains(const Type *type, TypeId id) {
    list_each (field, type->fields)
        if (type_contains(field->type, id)) return true;
    return type->id == id;
}

bool type_equal(const Type *a, const Type *b) {
    if (a == b) return true;
    if (a->id != b->id || a->precision != b->precision || a->scale != b->scale || a->first_unit != b->first_unit ||
        a->last_unit != b->last_unit || a->fields.count != b->fields.count)
        return false;
    for (uint32_t i = 0; i < a->fields.count; i++) {
        const Field *first = &a->fields.items[i], *second = &b->fields.items[i];
        if (strcasecmp(first->name, second->name) != 0 || !type_equal(first->type, second->type)) return false;
    }
    return true;
}

static bool is_wide_decimal(const Type *type) {
    return type->id == TYPE_DECIMAL && type->precision > DECIMAL_LONG_PRECISION;
}

Storage type_storage(const Type *type) {
    return is_wide_decimal(type) ? STORAGE_INT128 : TYPES[type->id].storage;
}

uint32_t type_width(const Type *type) {
    return is_wide_decimal(type) ? 16 : TYPES[type->id].width;
}

static void put_word(Buffer *out, const char *word, bool as_sql) {
    for (; *word; word++) buffer_putc(out, (char)(as_sql ? toupper(*word) : *word));
}

static void put_units(Buffer *out, const Type *type, bool as_sql) {
    static const char *const units[] = {" year", " month", " day", " hour", " minute", " second"};
    put_word(out, units[type->first_unit], as_sql);
    if (type->last_unit == type->first_unit) return;
    put_word(out, " to", as_sql);
    put_word(out, units[type->last_unit], as_sql);
}

/* In SQL, a name that is not a plain word stands in backquotes. */
static void put_field_name(Buffer *out, const char *name, bool as_sql) {
    bool is_plain = *name && !isdigit((unsigned char)*name);
    for (const char *at = name; *at; at++) is_plain &= isalnum((unsigned char)*at) || *at == '_';
    if (is_plain || !as_sql) {
        buffer_printf(out, as_sql ? "%s: " : "%s:", name);
        return;
    }
    buffer_putc(out, '`');
    for (const char *at = name; *at; at++) buffer_append(out, *at == '`' ? "``" : at, *at == '`' ? 2 : 1);
    buffer_puts(out, "`: ");
}

static void put_type(Buffer *out, const Type *type, bool as_sql) {
    error_check_stack();
    put_word(out, TYPES[type->id].name, as_sql);
    if (type->id == TYPE_DECIMAL) buffer_printf(out, "(%u,%u)", type->precision, type->scale);
    if (type_is_ansi_interval(type)) put_units(out, type, as_sql);
    if (!type_is_nested(type)) return;
    buffer_putc(out, '<');
    list_each (field, type->fields) {
        if (field != type->fields.items) buffer_puts(out, as_sql ? ", " : ",");
        if (type->id == TYPE_STRUCT) put_field_name(out, field->name, as_sql);
        put_type(out, field->type, as_sql);
        if (type->id == TYPE_STRUCT && as_sql && !field->nullable) buffer_puts(out, " NOT NULL");
    }
    buffer_putc(out, '>');
}

const char *type_name(Arena *arena, const Type *type) {
    Buffer out = {arena};
    put_type(&out, type, false);
    return buffer_text(&out);
}

const char *type_sql(Arena *arena, const Type *type) {
    Buffer out = {arena};
    put_type(&out, type, true);
    return buffer_text(&out);
}
