/* Every offset, length and count in the stream is checked before it is used. */
#include "base/error.h"
#include "format/arrow_ipc.h"
#include "format/arrow_ipc_ids.h"
#include "types/calendar.h"
#include "types/decimal.h"
#include "vector/builder.h"

/* A column of NULLs takes no bytes, so the stream's size does not bound its length. */
enum { MAX_ROWS = 1 << 28, MAX_TYPE_DEPTH = 100 };

typedef struct Bytes {
    const uint8_t *data;
    size_t length;
} Bytes;

/* A FlatBuffers table or vector: a place in a message's metadata. Place 0 is an absent one. */
typedef struct Flat {
    Bytes metadata;
    size_t place;
} Flat;

/* How a field's values are stored. */
typedef struct Layout {
    Field field;
    IpcType kind;
    uint32_t width; /* Of a value, or of an offset. */
    bool is_unsigned;
    int64_t multiplier, divisor; /* To miter's unit of time. */
    LIST(struct Layout) children;
} Layout;

typedef struct Reader {
    Arena *arena;
    size_t fields_left; /* Tables may be shared, so a small schema could otherwise stand for a huge one. */
    Flat nodes, buffers;
    size_t next_node, next_buffer;
    Bytes body;
} Reader;

static void require(bool condition, const char *fault) {
    if (!condition) error_raise("INVALID_ARROW_DATA", "The Arrow stream cannot be read: %s.", fault);
}

static Bytes bytes_part(Bytes whole, uint64_t offset, uint64_t length) {
    require(offset <= whole.length && length <= whole.length - offset, "it is cut short or damaged");
    return (Bytes){whole.data + offset, length};
}

static int64_t int_at(Bytes bytes, size_t offset, uint32_t width) {
    int64_t aligned = 0;
    memcpy(&aligned, bytes_part(bytes, offset, width).data, width);
    return load_int(&aligned, 0, width);
}

static size_t slot_place(Flat table, int slot) {
    if (!table.place) return 0;
    size_t directory = table.place - (size_t)int_at(table.metadata, table.place, 4), entry = 4 + 2 * (size_t)slot;
    if (entry >= (uint16_t)int_at(table.metadata, directory, 2)) return 0;
    size_t offset = (uint16_t)int_at(table.metadata, directory + entry, 2);
    return offset ? table.place + offset : 0;
}

static int64_t slot_int(Flat table, int slot, uint32_t width, int64_t fallback) {
    size_t place = slot_place(table, slot);
    return place ? int_at(table.metadata, place, width) : fallback;
}

static Flat follow(Bytes metadata, size_t place) {
    return (Flat){metadata, place + (uint32_t)int_at(metadata, place, 4)};
}

static Flat slot_child(Flat table, int slot) {
    size_t place = slot_place(table, slot);
    return place ? follow(table.metadata, place) : (Flat){table.metadata};
}

static uint32_t flat_count(Flat vector) {
    return vector.place ? (uint32_t)int_at(vector.metadata, vector.place, 4) : 0;
}

static const Type *integer_type(Layout *layout, Flat type) {
    int64_t bits = slot_int(type, 0, 4, 0);
    require(bits == 8 || bits == 16 || bits == 32 || bits == 64, "an integer has a strange width");
    layout->width = (uint32_t)bits / 8;
    layout->is_unsigned = !slot_int(type, 1, 1, false);
    return type_of(MIN(TYPE_BYTE + __builtin_ctz(layout->width) + layout->is_unsigned, TYPE_LONG));
}

static const Type *time_type(Layout *layout, TypeId id, int64_t unit) {
    layout->width = 8;
    layout->multiplier = unit == TIME_SECOND ? MICROS_PER_SECOND : unit == TIME_MILLISECOND ? 1000 : 1;
    layout->divisor = unit == TIME_NANOSECOND ? 1000 : 1;
    return type_of(id);
}

static const Type *decimal_type(Arena *arena, Layout *layout, Flat type) {
    int64_t precision = slot_int(type, 0, 4, 0), scale = slot_int(type, 1, 4, 0);
    require(slot_int(type, 2, 4, 128) == 128 && precision >= 1 && precision <= DECIMAL_MAX_PRECISION && scale >= 0 &&
                scale <= precision,
            "a decimal is not one of Spark's");
    layout->width = 16;
    return type_decimal(arena, (uint32_t)precision, (uint32_t)scale);
}

static FieldList child_fields(Arena *arena, const Layout *layout) {
    FieldList fields = {0};
    list_each (child, layout->children) list_push(arena, &fields, child->field);
    return fields;
}

static const Type *list_type(Arena *arena, Layout *layout) {
    require(layout->children.count == 1, "a list has no single child");
    layout->width = layout->kind == IPC_LARGE_LIST ? 8 : 4;
    Field element = layout->children.items[0].field;
    if (layout->kind != IPC_MAP) return type_array(arena, element.type, element.nullable);
    require(element.type->id == TYPE_STRUCT && element.type->fields.count == 2, "a map has no keys and values");
    const Field *parts = element.type->fields.items;
    return type_map(arena, parts[0].type, parts[1].type, parts[1].nullable);
}

static const Type *read_type(Arena *arena, Layout *layout, Flat type) {
    layout->multiplier = layout->divisor = 1;
    layout->width = 4;
    switch (layout->kind) {
    case IPC_NULL: return type_of(TYPE_NULL);
    case IPC_BOOL: return type_of(TYPE_BOOLEAN);
    case IPC_INT: return integer_type(layout, type);
    case IPC_DECIMAL: return decimal_type(arena, layout, type);
    case IPC_FLOAT:
        if (slot_int(type, 0, 2, PRECISION_HALF) == PRECISION_HALF) break;
        layout->width = slot_int(type, 0, 2, 0) == PRECISION_SINGLE ? 4 : 8;
        return type_of(layout->width == 4 ? TYPE_FLOAT : TYPE_DOUBLE);
    case IPC_LARGE_BINARY: layout->width = 8; return type_of(TYPE_BINARY);
    case IPC_LARGE_UTF8: layout->width = 8; return type_of(TYPE_STRING);
    case IPC_BINARY: return type_of(TYPE_BINARY);
    case IPC_UTF8: return type_of(TYPE_STRING);
    case IPC_DATE:
        if (slot_int(type, 0, 2, DATE_MILLISECOND) != DATE_DAY)
            layout->width = 8, layout->divisor = MICROS_PER_DAY / 1000;
        return type_of(TYPE_DATE);
    case IPC_TIMESTAMP:
        return time_type(layout, flat_count(slot_child(type, 1)) ? TYPE_TIMESTAMP : TYPE_TIMESTAMP_NTZ,
                         slot_int(type, 0, 2, TIME_SECOND));
    case IPC_DURATION: return time_type(layout, TYPE_DAY_TIME, slot_int(type, 0, 2, TIME_MILLISECOND));
    case IPC_INTERVAL:
        if (slot_int(type, 0, 2, INTERVAL_YEAR_MONTH) != INTERVAL_YEAR_MONTH) break;
        return type_of(TYPE_YEAR_MONTH);
    case IPC_LIST:
    case IPC_LARGE_LIST:
    case IPC_MAP: return list_type(arena, layout);
    case IPC_STRUCT: return type_struct(arena, child_fields(arena, layout));
    default: break;
    }
    error_raise("UNSUPPORTED_ARROWTYPE", "The Arrow type of the column `%s` has no counterpart in miter.",
                layout->field.name);
}

static void read_children(Reader *reader, Layout *parent, Flat fields, int depth) {
    require(depth <= MAX_TYPE_DEPTH, "a type is nested more than 100 deep");
    for (uint32_t i = 0; i < flat_count(fields); i++) {
        require(reader->fields_left-- > 0, "the schema is damaged");
        Flat field = follow(fields.metadata, fields.place + 4 + 4 * (size_t)i), name = slot_child(field, FIELD_NAME);
        Bytes text = bytes_part(name.metadata, name.place + 4, flat_count(name));
        Layout layout = {.field = {arena_strndup(reader->arena, (const char *)text.data, text.length), NULL,
                                   slot_int(field, FIELD_NULLABLE, 1, false)},
                         .kind = (IpcType)slot_int(field, FIELD_TYPE_KIND, 1, 0)};
        require(!slot_place(field, FIELD_DICTIONARY), "dictionary-coded columns are not supported");
        read_children(reader, &layout, slot_child(field, FIELD_CHILDREN), depth + 1);
        layout.field.type = read_type(reader->arena, &layout, slot_child(field, FIELD_TYPE));
        list_push(reader->arena, &parent->children, layout);
    }
}

/* Nodes and buffers are both pairs of 64-bit numbers. */
static uint64_t pair_member(Flat pairs, size_t index, int member) {
    require(index < flat_count(pairs), "a batch does not match the schema");
    return (uint64_t)int_at(pairs.metadata, pairs.place + 4 + 16 * index + 8 * (size_t)member, 8);
}

static Bytes next_buffer(Reader *reader) {
    size_t index = reader->next_buffer++;
    return bytes_part(reader->body, pair_member(reader->buffers, index, 0), pair_member(reader->buffers, index, 1));
}

static uint8_t *unpack_bits(Arena *arena, Bytes buffer, uint32_t count, uint8_t flip) {
    const uint8_t *bits = bytes_part(buffer, 0, DIVIDE_UP((uint64_t)count, 8)).data;
    uint8_t *flags = arena_alloc(arena, count);
    for (uint32_t i = 0; i < count; i++) flags[i] = ((bits[i / 8] >> (i % 8)) & 1) ^ flip;
    return flags;
}

static void read_decimals(Vector *vector, const uint8_t *source) {
    for (uint32_t row = 0; row < vector->count; row++) {
        int128_t value = 0, limit = decimal_powers[vector->type->precision];
        if (!vector_is_null(vector, row)) memcpy(&value, source + sizeof value * row, sizeof value);
        require(value > -limit && value < limit, "a decimal has more digits than its type");
        memcpy((char *)vector->values + (size_t)vector->width * row, &value, vector->width);
    }
}

static void read_values(Vector *vector, const Layout *layout, Bytes buffer) {
    buffer = bytes_part(buffer, 0, (uint64_t)vector->count * layout->width);
    if (layout->kind == IPC_DECIMAL) {
        read_decimals(vector, buffer.data);
    } else if (!layout->is_unsigned && layout->multiplier == layout->divisor) {
        memcpy(vector->values, buffer.data, buffer.length);
    } else {
        for (uint32_t row = 0; row < vector->count; row++) {
            int64_t value =
                vector_is_null(vector, row) ? 0 : int_at(buffer, (size_t)row * layout->width, layout->width);
            if (layout->is_unsigned) value = (int64_t)((uint64_t)value & (UINT64_MAX >> (64 - 8 * layout->width)));
            bool overflows =
                (layout->is_unsigned && value < 0) || __builtin_mul_overflow(value, layout->multiplier, &value);
            require(!overflows, "a value is too large for Spark's type");
            store_int(vector->values, row, vector->width, floor_divide(value, layout->divisor));
        }
    }
}

static ListRef read_range(const Layout *layout, Bytes offsets, uint32_t row, size_t limit) {
    int64_t start = int_at(offsets, (size_t)row * layout->width, layout->width);
    int64_t end = int_at(offsets, ((size_t)row + 1) * layout->width, layout->width);
    require(start >= 0 && start <= end && (size_t)end <= MIN(limit, STRING_MAX_BYTES), "an offset is out of bounds");
    return (ListRef){(uint32_t)start, (uint32_t)(end - start)};
}

static void read_strings(Reader *reader, Vector *vector, const Layout *layout) {
    Bytes offsets = next_buffer(reader), text = next_buffer(reader);
    for (uint32_t row = 0; row < vector->count; row++) {
        ListRef range = read_range(layout, offsets, row, text.length);
        ((String *)vector->values)[row] = string_view((const char *)text.data + range.offset, range.length);
    }
}

static const Vector *read_vector(Reader *reader, const Layout *layout);

static const Vector **read_columns(Reader *reader, const Layout *parent, uint32_t row_count) {
    const Vector **columns = arena_array(reader->arena, const Vector *, parent->children.count);
    for (uint32_t i = 0; i < parent->children.count; i++) {
        columns[i] = read_vector(reader, &parent->children.items[i]);
        require(columns[i]->count == row_count, "its columns differ in length");
    }
    return columns;
}

static void read_lists(Reader *reader, Vector *vector, const Layout *layout) {
    Bytes offsets = next_buffer(reader);
    const Vector *elements = read_vector(reader, layout->children.items);
    vector->children = layout->kind == IPC_MAP
                           ? elements->children
                           : (const Vector **)arena_copy(reader->arena, &elements, sizeof(const Vector *));
    for (uint32_t row = 0; row < vector->count; row++)
        ((ListRef *)vector->values)[row] = read_range(layout, offsets, row, elements->count);
}

static const Vector *read_vector(Reader *reader, const Layout *layout) {
    uint64_t count = pair_member(reader->nodes, reader->next_node, 0);
    bool has_nulls = pair_member(reader->nodes, reader->next_node++, 1) != 0;
    const Type *type = layout->field.type;
    bool takes_no_bytes = type->id == TYPE_NULL || type->id == TYPE_STRUCT;
    require(count <= MAX_ROWS && (takes_no_bytes || count / 8 <= reader->body.length), "a column is too long");
    if (type->id == TYPE_NULL) return vector_nulls(reader->arena, type, (uint32_t)count);

    Vector *vector = vector_new(reader->arena, type, (uint32_t)count);
    Bytes validity = next_buffer(reader);
    if (has_nulls) vector->nulls = unpack_bits(reader->arena, validity, vector->count, 1);
    if (type->id == TYPE_BOOLEAN)
        vector->values = unpack_bits(reader->arena, next_buffer(reader), vector->count, 0);
    else if (type->id == TYPE_STRUCT)
        vector->children = read_columns(reader, layout, vector->count);
    else if (type_is_nested(type))
        read_lists(reader, vector, layout);
    else if (type_storage(type) == STORAGE_STRING)
        read_strings(reader, vector, layout);
    else
        read_values(vector, layout, next_buffer(reader));
    return vector;
}

/* Takes a message off the stream and returns its header, which is absent at the end. */
static Flat next_message(Reader *reader, Bytes *stream, int header_type) {
    if (stream->length == 0) return (Flat){0};
    require((uint32_t)int_at(*stream, 0, 4) == IPC_CONTINUATION, "a message does not start as it should");
    Bytes metadata = bytes_part(*stream, 8, (uint32_t)int_at(*stream, 4, 4));
    if (metadata.length == 0) return (Flat){0};
    Flat message = follow(metadata, 0);
    require(slot_int(message, MESSAGE_HEADER_TYPE, 1, 0) == header_type && slot_place(message, MESSAGE_HEADER),
            "a message is out of place");
    reader->body = bytes_part(*stream, 8 + metadata.length, (uint64_t)slot_int(message, MESSAGE_BODY_LENGTH, 8, 0));
    size_t used = 8 + metadata.length + reader->body.length;
    *stream = (Bytes){stream->data + used, stream->length - used};
    return slot_child(message, MESSAGE_HEADER);
}

static const Batch *read_batch(Reader *reader, const Layout *schema, Flat record) {
    require(!slot_place(record, RECORD_COMPRESSION), "compressed batches are not supported");
    uint64_t row_count = (uint64_t)slot_int(record, RECORD_LENGTH, 8, 0);
    require(row_count <= MAX_ROWS, "a batch is too long");
    reader->nodes = slot_child(record, RECORD_NODES);
    reader->buffers = slot_child(record, RECORD_BUFFERS);
    reader->next_node = reader->next_buffer = 0;
    Batch *batch = batch_new(reader->arena, schema->children.count, (uint32_t)row_count);
    batch->columns = read_columns(reader, schema, batch->row_count);
    return batch;
}

const Batch *arrow_ipc_read(Arena *arena, const void *bytes, size_t length, FieldList *fields) {
    Reader reader = {arena, .fields_left = length / 4};
    Bytes stream = {bytes, length};
    Flat header = next_message(&reader, &stream, HEADER_SCHEMA);
    require(header.place && slot_int(header, SCHEMA_ENDIANNESS, 2, 0) == 0, "it has no little-endian schema");
    Layout schema = {0};
    read_children(&reader, &schema, slot_child(header, SCHEMA_FIELDS), 0);
    *fields = child_fields(arena, &schema);

    LIST(const Batch *) batches = {0};
    uint32_t row_count = 0;
    while ((header = next_message(&reader, &stream, HEADER_RECORD_BATCH)).place) {
        list_push(arena, &batches, read_batch(&reader, &schema, header));
        row_count += batches.items[batches.count - 1]->row_count;
        require(row_count <= MAX_ROWS, "it has too many rows");
    }
    if (batches.count == 1) return batches.items[0];
    Batch *all = batch_new(arena, fields->count, row_count);
    for (uint32_t i = 0; i < fields->count; i++) {
        VectorBuilder *builder = builder_create(arena, fields->items[i].type, row_count);
        list_each (batch, batches) builder_append(builder, (*batch)->columns[i], 0, (*batch)->row_count);
        all->columns[i] = builder_finish(builder);
    }
    return all;
}
