#include "format/thrift.h"

#include "base/error.h"

/* Parquet's own structs nest less than half as deep. */
enum { MAX_SKIP_DEPTH = 32 };

uint32_t thrift_list(ByteReader *in, ThriftType type, ThriftType *element_type) {
    if (type != THRIFT_LIST && type != THRIFT_SET) reader_fail(in);
    uint8_t header = reader_byte(in);
    *element_type = (ThriftType)(header & 15);
    uint64_t count = header >> 4 == 15 ? reader_varint(in) : header >> 4;
    return (uint32_t)(count <= (uint64_t)(in->end - in->at) ? count : reader_fail(in));
}

static void skip_value(ByteReader *in, ThriftType type, uint32_t depth);

static void skip_element(ByteReader *in, ThriftType type, uint32_t depth) {
    skip_value(in, type == THRIFT_TRUE || type == THRIFT_FALSE ? THRIFT_BYTE : type, depth + 1);
}

static void skip_map(ByteReader *in, uint32_t depth) {
    uint64_t count = reader_varint(in);
    uint8_t types = count ? reader_byte(in) : 0;
    for (uint64_t i = 0; i < count && !in->failed; i++) {
        skip_element(in, (ThriftType)(types >> 4), depth);
        skip_element(in, (ThriftType)(types & 15), depth);
    }
}

static void skip_value(ByteReader *in, ThriftType type, uint32_t depth) {
    ThriftType element_type;
    switch (depth > MAX_SKIP_DEPTH ? THRIFT_STOP : type) {
    case THRIFT_TRUE:
    case THRIFT_FALSE: break;
    case THRIFT_BYTE: reader_byte(in); break;
    case THRIFT_I16:
    case THRIFT_I32:
    case THRIFT_I64: reader_varint(in); break;
    case THRIFT_DOUBLE: reader_take(in, 8); break;
    case THRIFT_UUID: reader_take(in, 16); break;
    case THRIFT_BINARY: thrift_binary(in, type); break;
    case THRIFT_LIST:
    case THRIFT_SET:
        for (uint32_t left = thrift_list(in, type, &element_type); left > 0 && !in->failed; left--)
            skip_element(in, element_type, depth);
        break;
    case THRIFT_MAP: skip_map(in, depth); break;
    case THRIFT_STRUCT:
        for (ThriftField field = {0}; thrift_next(in, &field);) skip_value(in, field.type, depth + 1);
        break;
    default: reader_fail(in);
    }
}

void thrift_skip(ByteReader *in, ThriftType type) {
    skip_value(in, type, 0);
}

void buffer_put_varint(Buffer *out, uint64_t value) {
    char *bytes = buffer_reserve(out, 10);
    size_t length = 0;
    for (; value >= 0x80; value >>= 7) bytes[length++] = (char)(value | 0x80);
    bytes[length++] = (char)value;
    out->length += length;
}

static void put_header(ThriftWriter *writer, int32_t id, ThriftType type) {
    if (id == THRIFT_ELEMENT) return;
    int32_t step = id - writer->last_ids[writer->depth];
    ASSERT(step > 0 && step <= 15);
    writer->last_ids[writer->depth] = id;
    buffer_putc(writer->out, (char)(step << 4 | (int)type));
}

void thrift_put_int(ThriftWriter *writer, int32_t id, ThriftType type, int64_t value) {
    put_header(writer, id, type);
    if (type == THRIFT_BYTE)
        buffer_putc(writer->out, (char)value);
    else
        buffer_put_varint(writer->out, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

void thrift_put_bool(ThriftWriter *writer, int32_t id, bool value) {
    ThriftType type = value ? THRIFT_TRUE : THRIFT_FALSE;
    if (id == THRIFT_ELEMENT) buffer_putc(writer->out, (char)type);
    put_header(writer, id, type);
}

void thrift_put_binary(ThriftWriter *writer, int32_t id, const void *bytes, size_t length) {
    put_header(writer, id, THRIFT_BINARY);
    buffer_put_varint(writer->out, length);
    if (length > 0) buffer_append(writer->out, bytes, length);
}

void thrift_put_text(ThriftWriter *writer, int32_t id, const char *text) {
    thrift_put_binary(writer, id, text, strlen(text));
}

void thrift_put_list(ThriftWriter *writer, int32_t id, ThriftType element_type, uint32_t count) {
    put_header(writer, id, THRIFT_LIST);
    buffer_putc(writer->out, (char)(MIN(count, 15U) << 4 | element_type));
    if (count >= 15) buffer_put_varint(writer->out, count);
}

void thrift_begin(ThriftWriter *writer, int32_t id) {
    put_header(writer, id, THRIFT_STRUCT);
    ASSERT(writer->depth + 1 < THRIFT_WRITER_DEPTH);
    writer->last_ids[++writer->depth] = 0;
}

void thrift_end(ThriftWriter *writer) {
    buffer_putc(writer->out, THRIFT_STOP);
    writer->depth--;
}
