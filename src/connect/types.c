#include <strings.h>

#include "connect/convert.h"
#include "format/json.h"
#include "format/metadata.h"

static const Pb__Type__KindCase kinds[] = {
    [TYPE_NULL] = PB__TYPE__KIND_NULL,
    [TYPE_BOOLEAN] = PB__TYPE__KIND_BOOLEAN,
    [TYPE_BYTE] = PB__TYPE__KIND_BYTE,
    [TYPE_SHORT] = PB__TYPE__KIND_SHORT,
    [TYPE_INT] = PB__TYPE__KIND_INTEGER,
    [TYPE_LONG] = PB__TYPE__KIND_LONG,
    [TYPE_FLOAT] = PB__TYPE__KIND_FLOAT,
    [TYPE_DOUBLE] = PB__TYPE__KIND_DOUBLE,
    [TYPE_DECIMAL] = PB__TYPE__KIND_DECIMAL,
    [TYPE_STRING] = PB__TYPE__KIND_STRING,
    [TYPE_BINARY] = PB__TYPE__KIND_BINARY,
    [TYPE_DATE] = PB__TYPE__KIND_DATE,
    [TYPE_TIMESTAMP] = PB__TYPE__KIND_TIMESTAMP,
    [TYPE_TIMESTAMP_NTZ] = PB__TYPE__KIND_TIMESTAMP_NTZ,
    [TYPE_YEAR_MONTH] = PB__TYPE__KIND_YEAR_MONTH,
    [TYPE_DAY_TIME] = PB__TYPE__KIND_DAY_TIME,
    [TYPE_INTERVAL] = PB__TYPE__KIND_CALENDAR_INTERVAL,
    [TYPE_ARRAY] = PB__TYPE__KIND_ARRAY,
    [TYPE_MAP] = PB__TYPE__KIND_MAP,
    [TYPE_STRUCT] = PB__TYPE__KIND_STRUCT,
};

static const Type *convert_decimal(Arena *arena, const Pb__Type__Decimal *decimal) {
    int32_t precision = decimal->has_case ? decimal->precision : 10;
    if (precision < 1 || precision > DECIMAL_MAX_PRECISION || decimal->scale < 0 || decimal->scale > precision)
        error_raise("UNSUPPORTED_DATATYPE", "There is no type DECIMAL(%d,%d).", precision, decimal->scale);
    return type_decimal(arena, (uint32_t)precision, (uint32_t)decimal->scale);
}

/* The message counts an interval's units from `least`. */
static const Type *convert_interval(Arena *arena, const Pb__Type__Interval *interval, int64_t least, int64_t most) {
    int64_t first = least + (interval->has_start_case ? interval->start_field : 0);
    int64_t last = interval->has_end_case ? least + interval->end_field : interval->has_start_case ? first : most;
    if (first < least || first > last || last > most) message_reject("An interval type has units that do not exist.");
    return type_interval(arena, (IntervalUnit)first, (IntervalUnit)last);
}

static const Type *convert_struct(Arena *arena, const Pb__Type__Struct *message) {
    FieldList fields = {0};
    for (size_t i = 0; i < message->n_fields; i++) {
        const Pb__Type__Field *field = message->fields[i];
        list_push(arena, &fields,
                  (Field){field->name, convert_type(arena, field->type), field->nullable,
                          metadata_parse(arena, field->metadata)});
    }
    return type_struct(arena, fields);
}

const Type *convert_type(Arena *arena, const Pb__Type *type) {
    if (!type) message_reject("A type is missing.");
    switch (type->kind_case) {
    case PB__TYPE__KIND_DECIMAL: return convert_decimal(arena, type->decimal);
    case PB__TYPE__KIND_YEAR_MONTH: return convert_interval(arena, type->year_month, UNIT_YEAR, UNIT_MONTH);
    case PB__TYPE__KIND_DAY_TIME: return convert_interval(arena, type->day_time, UNIT_DAY, UNIT_SECOND);
    case PB__TYPE__KIND_ARRAY:
        return type_array(arena, convert_type(arena, type->array->element), type->array->contains_null);
    case PB__TYPE__KIND_MAP:
        return type_map(arena, convert_type(arena, type->map->key), convert_type(arena, type->map->value),
                        type->map->contains_null);
    case PB__TYPE__KIND_STRUCT: return convert_struct(arena, type->struct_);
    case PB__TYPE__KIND_UNPARSED: return parse_type_or_schema(arena, type->unparsed->value);
    case PB__TYPE__KIND_CHAR:
    case PB__TYPE__KIND_VARCHAR: return type_of(TYPE_STRING);
    case PB__TYPE__KIND_STRING:
        if (*type->string->collation && strcasecmp(type->string->collation, "UTF8_BINARY") != 0)
            error_raise("UNSUPPORTED_FEATURE", "miter does not support the collation %s.", type->string->collation);
        break;
    default: break;
    }
    for (size_t id = 0; id < ARRAY_COUNT(kinds); id++)
        if (kinds[id] == type->kind_case) return type_of((TypeId)id);
    message_refuse(type, type->kind_case);
}

FieldList convert_schema_text(Arena *arena, const char *text) {
    const Type *type = *text == '{' ? json_to_type(&(Query){.arena = arena, .parse_type = parse_type_or_schema},
                                                   (Text){text, strlen(text)})
                                    : parse_type_or_schema(arena, text);
    FieldList fields = {0};
    if (type->id == TYPE_STRUCT) return type->fields;
    list_push(arena, &fields, (Field){"value", type, true});
    return fields;
}

static void fill_struct(Arena *arena, Pb__Type__Struct *message, FieldList fields) {
    message->fields = arena_array(arena, Pb__Type__Field *, fields.count);
    list_each (field, fields) {
        Pb__Type__Field *item = message->fields[message->n_fields++] = message_new(arena, &pb__type__field__descriptor);
        item->name = (char *)field->name;
        item->type = type_message(arena, field->type);
        item->nullable = field->nullable;
        if (field->metadata) item->metadata = (char *)field->metadata;
    }
}

Pb__Type *type_message(Arena *arena, const Type *type) {
    Pb__Type *message = message_new(arena, &pb__type__descriptor);
    message->kind_case = kinds[type->id];
    /* The members share their place. */
    message->null = message_new(
        arena, protobuf_c_message_descriptor_get_field(&pb__type__descriptor, message->kind_case)->descriptor);
    const Field *parts = type->fields.items;
    if (type->id == TYPE_DECIMAL) {
        message->decimal->has_case = PB__TYPE__DECIMAL__HAS_PRECISION;
        message->decimal->precision = type->precision;
        message->decimal->scale = type->scale;
    } else if (type_is_ansi_interval(type)) {
        int least = type->id == TYPE_YEAR_MONTH ? UNIT_YEAR : UNIT_DAY;
        message->day_time->has_start_case = PB__TYPE__INTERVAL__HAS_START_START_FIELD;
        message->day_time->has_end_case = PB__TYPE__INTERVAL__HAS_END_END_FIELD;
        message->day_time->start_field = (int)type->first_unit - least;
        message->day_time->end_field = (int)type->last_unit - least;
    } else if (type->id == TYPE_ARRAY) {
        message->array->element = type_message(arena, parts[0].type);
        message->array->contains_null = parts[0].nullable;
    } else if (type->id == TYPE_MAP) {
        message->map->key = type_message(arena, parts[0].type);
        message->map->value = type_message(arena, parts[1].type);
        message->map->contains_null = parts[1].nullable;
    } else if (type->id == TYPE_STRUCT) {
        fill_struct(arena, message->struct_, type->fields);
    }
    return message;
}
