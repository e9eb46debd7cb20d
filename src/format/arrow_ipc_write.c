/* The metadata is FlatBuffers, written front to back: a table first, with 8 bytes for each field whatever its width,
 * then what it points to, which is linked in afterwards. Places are offsets in the buffer, as that may move. */
#include "format/arrow.h"
#include "format/arrow_ipc.h"
#include "format/arrow_ipc_ids.h"

typedef struct Span {
    int64_t first, second; /* A node's length and NULL count, or a buffer's offset and length. */
} Span;

typedef struct Body {
    Arena *arena;
    LIST(Span) nodes, spans;
    LIST(ArrowBuffer) buffers;
    int64_t bytes;
} Body;

static void put_u32(Buffer *out, uint32_t value) {
    buffer_append(out, &value, sizeof value);
}

static void pad_to(Buffer *out, size_t remainder) {
    while (out->length % 8 != remainder) buffer_putc(out, 0);
}

/* Makes the offset at `place` point to what is written next. */
static void link_here(Buffer *out, size_t place) {
    uint32_t distance = (uint32_t)(out->length - place);
    memcpy(out->data + place, &distance, sizeof distance);
}

static size_t slot_at(size_t table, int slot) {
    return table + 8 + 8 * (size_t)slot;
}

#define ABSENT INT64_MIN

static size_t put_table(Buffer *out, size_t from, const int64_t *slots, uint16_t count) {
    pad_to(out, 0);
    size_t directory = out->length;
    buffer_append(out, (uint16_t[]){(uint16_t)(4 + 2 * count), (uint16_t)slot_at(0, count)}, 4);
    for (int i = 0; i < count; i++)
        buffer_append(out, &(uint16_t){slots[i] == ABSENT ? 0 : (uint16_t)slot_at(0, i)}, 2);
    pad_to(out, 0);
    size_t table = out->length;
    link_here(out, from);
    put_u32(out, (uint32_t)(table - directory));
    pad_to(out, 0);
    buffer_append(out, slots, count * sizeof *slots);
    return table;
}

/* Returns the place of the first item. */
static size_t start_vector(Buffer *out, size_t from, size_t count) {
    pad_to(out, 4);
    link_here(out, from);
    put_u32(out, (uint32_t)count);
    return out->length;
}

static void put_string(Buffer *out, size_t from, const char *text) {
    start_vector(out, from, strlen(text));
    buffer_append(out, text, strlen(text) + 1);
}

/* Fills the slots of the type's table. */
static IpcType describe_type(const Type *type, int64_t slots[3]) {
    slots[0] = slots[1] = slots[2] = ABSENT;
    switch (type->id) {
    case TYPE_NULL: return IPC_NULL;
    case TYPE_BOOLEAN: return IPC_BOOL;
    case TYPE_FLOAT: slots[0] = PRECISION_SINGLE; return IPC_FLOAT;
    case TYPE_DOUBLE: slots[0] = PRECISION_DOUBLE; return IPC_FLOAT;
    case TYPE_DECIMAL: slots[0] = type->precision, slots[1] = type->scale; return IPC_DECIMAL;
    case TYPE_STRING: return IPC_UTF8;
    case TYPE_BINARY: return IPC_BINARY;
    case TYPE_DATE: slots[0] = DATE_DAY; return IPC_DATE;
    case TYPE_TIMESTAMP: slots[0] = TIME_MICROSECOND, slots[1] = 0; return IPC_TIMESTAMP;
    case TYPE_TIMESTAMP_NTZ: slots[0] = TIME_MICROSECOND; return IPC_TIMESTAMP;
    case TYPE_YEAR_MONTH: slots[0] = INTERVAL_YEAR_MONTH; return IPC_INTERVAL;
    case TYPE_DAY_TIME: slots[0] = TIME_MICROSECOND; return IPC_DURATION;
    case TYPE_INTERVAL: slots[0] = INTERVAL_MONTH_DAY_NANO; return IPC_INTERVAL;
    case TYPE_ARRAY: return IPC_LIST;
    case TYPE_MAP: return IPC_MAP;
    case TYPE_STRUCT: return IPC_STRUCT;
    default: slots[0] = 8 * (int64_t)type_width(type), slots[1] = true; return IPC_INT;
    }
}

/* PySpark expects a struct's repeated names to be numbered: a_0, a_1. */
static const char *unique_name(Arena *arena, FieldList fields, uint32_t index) {
    uint32_t before = 0, all = 0;
    for (uint32_t i = 0; i < fields.count; i++)
        if (strcmp(fields.items[i].name, fields.items[index].name) == 0) all++, before += i < index;
    return all > 1 ? arena_printf(arena, "%s_%u", fields.items[index].name, before) : fields.items[index].name;
}

static void put_fields(Buffer *out, Arena *scratch, size_t from, FieldList fields, bool nested) {
    size_t items = start_vector(out, from, fields.count);
    for (uint32_t i = 0; i < fields.count; i++) put_u32(out, 0);
    for (uint32_t i = 0; i < fields.count; i++) {
        const Field *field = &fields.items[i];
        int64_t type_slots[3];
        int64_t slots[FIELD_SLOTS] = {[FIELD_NULLABLE] = field->nullable || field->type->id == TYPE_NULL,
                                      [FIELD_TYPE_KIND] = describe_type(field->type, type_slots),
                                      [FIELD_DICTIONARY] = ABSENT};
        size_t table = put_table(out, items + 4 * (size_t)i, slots, FIELD_SLOTS);
        put_string(out, slot_at(table, FIELD_NAME), nested ? unique_name(scratch, fields, i) : field->name);
        size_t type = put_table(out, slot_at(table, FIELD_TYPE), type_slots, 3);
        if (field->type->id == TYPE_TIMESTAMP) put_string(out, slot_at(type, 1), "UTC");
        put_fields(out, scratch, slot_at(table, FIELD_CHILDREN), arrow_child_fields(scratch, field->type), true);
    }
}

/* Returns the header's table. */
static size_t start_message(Buffer *out, int header_type, int64_t body_bytes, const int64_t *header, uint16_t count) {
    buffer_append(out, (uint32_t[]){IPC_CONTINUATION, 0, 0}, 3 * sizeof(uint32_t));
    size_t message =
        put_table(out, out->length - 4, (int64_t[]){IPC_VERSION_5, header_type, 0, body_bytes}, MESSAGE_SLOTS);
    return put_table(out, slot_at(message, MESSAGE_HEADER), header, count);
}

static void finish_message(Buffer *out, size_t start) {
    pad_to(out, 0);
    memcpy(out->data + start + 4, &(uint32_t){(uint32_t)(out->length - start - 8)}, sizeof(uint32_t));
}

static void add_children(Body *body, const ArrowColumn *parent) {
    for (const ArrowColumn *column = parent->children; column && column < parent->children + parent->child_count;
         column++) {
        list_push(body->arena, &body->nodes, (Span){column->length, column->null_count});
        for (uint32_t i = 0; i < column->buffer_count; i++) {
            list_push(body->arena, &body->buffers, column->buffers[i]);
            list_push(body->arena, &body->spans, (Span){body->bytes, (int64_t)column->buffers[i].bytes});
            body->bytes += (int64_t)ROUND_UP(column->buffers[i].bytes, 8);
        }
        add_children(body, column);
    }
}

void arrow_ipc_write(Buffer *out, Arena *scratch, FieldList fields, const Batch *batch) {
    size_t start = out->length;
    size_t schema = start_message(out, HEADER_SCHEMA, 0, (int64_t[SCHEMA_SLOTS]){0}, SCHEMA_SLOTS);
    put_fields(out, scratch, slot_at(schema, SCHEMA_FIELDS), fields, false);
    finish_message(out, start);

    ArrowColumn columns = arrow_batch(scratch, batch);
    Body body = {scratch};
    add_children(&body, &columns);
    start = out->length;
    size_t record =
        start_message(out, HEADER_RECORD_BATCH, body.bytes, (int64_t[]){batch->row_count, 0, 0, ABSENT}, RECORD_SLOTS);
    start_vector(out, slot_at(record, RECORD_NODES), body.nodes.count);
    buffer_append(out, body.nodes.items, body.nodes.count * sizeof(Span));
    start_vector(out, slot_at(record, RECORD_BUFFERS), body.spans.count);
    buffer_append(out, body.spans.items, body.spans.count * sizeof(Span));
    finish_message(out, start);

    buffer_reserve(out, (size_t)body.bytes + 8);
    list_each (buffer, body.buffers) {
        buffer_append(out, buffer->data, buffer->bytes);
        pad_to(out, 0);
    }
    buffer_append(out, (uint32_t[]){IPC_CONTINUATION, 0}, 2 * sizeof(uint32_t));
}
