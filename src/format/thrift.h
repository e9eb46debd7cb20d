/* Thrift's compact protocol, in which Parquet keeps its metadata.
 *
 * Reading never raises: bad or short input sets `failed`, after which every call gives zero. A struct is read as
 *     for (ThriftField field = {0}; thrift_next(in, &field);)
 *         if (field.id == 1) size = thrift_int(in, field.type); else thrift_skip(in, field.type); */
#pragma once

#include "base/buffer.h"

typedef enum ThriftType {
    THRIFT_STOP,
    THRIFT_TRUE,
    THRIFT_FALSE,
    THRIFT_BYTE,
    THRIFT_I16,
    THRIFT_I32,
    THRIFT_I64,
    THRIFT_DOUBLE,
    THRIFT_BINARY,
    THRIFT_LIST,
    THRIFT_SET,
    THRIFT_MAP,
    THRIFT_STRUCT,
    THRIFT_UUID,
} ThriftType;

typedef struct ByteReader {
    const uint8_t *at, *end;
    bool failed;
} ByteReader;

typedef struct Bytes {
    const uint8_t *data; /* NULL for a value that is absent. */
    size_t length;
} Bytes;

static inline uint64_t reader_fail(ByteReader *in) {
    in->failed = true;
    in->at = in->end;
    return 0;
}

static inline uint8_t reader_byte(ByteReader *in) {
    return in->at < in->end ? *in->at++ : (uint8_t)reader_fail(in);
}

static inline uint64_t reader_varint(ByteReader *in) {
    uint64_t value = 0;
    for (uint32_t shift = 0; shift < 64; shift += 7) {
        uint8_t byte = reader_byte(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    return reader_fail(in);
}

static inline int64_t reader_zigzag(ByteReader *in) {
    uint64_t value = reader_varint(in);
    return (int64_t)((value >> 1) ^ -(value & 1));
}

/* The next `length` bytes; none if there are fewer. */
static inline Bytes reader_take(ByteReader *in, uint64_t length) {
    if (length > (uint64_t)(in->end - in->at)) length = reader_fail(in);
    in->at += length;
    return (Bytes){in->at - length, length};
}

typedef struct ThriftField {
    int32_t id;
    ThriftType type;
} ThriftField;

/* Moves to a struct's next field. False at its end. */
static inline bool thrift_next(ByteReader *in, ThriftField *field) {
    uint8_t header = reader_byte(in);
    field->type = (ThriftType)(header & 15);
    if (field->type == THRIFT_STOP) return false;
    field->id = (int16_t)(header >> 4 ? field->id + (header >> 4) : reader_zigzag(in));
    return !in->failed;
}

/* Any integer type. */
static inline int64_t thrift_int(ByteReader *in, ThriftType type) {
    if (type == THRIFT_BYTE) return (int8_t)reader_byte(in);
    return type >= THRIFT_I16 && type <= THRIFT_I64 ? reader_zigzag(in) : (int64_t)reader_fail(in);
}

/* A count, size or enumeration: from 0 to INT32_MAX. */
static inline uint32_t thrift_size(ByteReader *in, ThriftType type) {
    uint64_t value = (uint64_t)thrift_int(in, type);
    return (uint32_t)(value <= INT32_MAX ? value : reader_fail(in));
}

static inline Bytes thrift_binary(ByteReader *in, ThriftType type) {
    return reader_take(in, type == THRIFT_BINARY ? reader_varint(in) : reader_fail(in));
}

/* Gives the length of a list, which is at most the bytes left. In a list, a boolean is one byte: THRIFT_TRUE or not. */
uint32_t thrift_list(ByteReader *in, ThriftType type, ThriftType *element_type);
void thrift_skip(ByteReader *in, ThriftType type);

/* Writing. The fields of a struct go in ascending order, with at most 15 between ids. */

enum { THRIFT_WRITER_DEPTH = 8 };

typedef struct ThriftWriter {
    Buffer *out;
    uint32_t depth;
    int32_t last_ids[THRIFT_WRITER_DEPTH];
} ThriftWriter;

/* As an id: the value is an element of a list, or the outermost struct. */
enum { THRIFT_ELEMENT = 0 };

void buffer_put_varint(Buffer *out, uint64_t value);
void thrift_put_int(ThriftWriter *writer, int32_t id, ThriftType type, int64_t value);
void thrift_put_bool(ThriftWriter *writer, int32_t id, bool value);
void thrift_put_binary(ThriftWriter *writer, int32_t id, const void *bytes, size_t length);
void thrift_put_text(ThriftWriter *writer, int32_t id, const char *text);
void thrift_put_list(ThriftWriter *writer, int32_t id, ThriftType element_type, uint32_t count);
void thrift_begin(ThriftWriter *writer, int32_t id);
void thrift_end(ThriftWriter *writer);
