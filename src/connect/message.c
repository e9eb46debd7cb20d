#include "connect/message.h"

#include "base/error.h"

void message_reject(const char *reason) {
    error_raise("INVALID_PLAN_INPUT", "%s", reason);
}

static uint64_t read_varint(const uint8_t **next, const uint8_t *end) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && *next < end; shift += 7) {
        uint8_t byte = *(*next)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    message_reject("A message is malformed.");
}

/* protobuf-c recurses without a limit of its own. */
static void check_depth(const ProtobufCMessageDescriptor *descriptor, const uint8_t *next, const uint8_t *end,
                        int depth) {
    if (depth > MESSAGE_MAX_DEPTH) message_reject("A message is nested more than 10,000 levels deep.");
    while (next < end) {
        uint64_t tag = read_varint(&next, end), length = 0;
        switch (tag & 7) {
        case PROTOBUF_C_WIRE_TYPE_VARINT: read_varint(&next, end); break;
        case PROTOBUF_C_WIRE_TYPE_64BIT: length = 8; break;
        case PROTOBUF_C_WIRE_TYPE_32BIT: length = 4; break;
        case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: length = read_varint(&next, end); break;
        default: length = UINT64_MAX;
        }
        if (length > (uint64_t)(end - next)) message_reject("A message is malformed.");
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(descriptor, (unsigned)(tag >> 3));
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE)
            check_depth(field->descriptor, next, next + length, depth + 1);
        next += length;
    }
}

typedef struct Allocation {
    Arena *arena;
    size_t bytes;
    void *result;
} Allocation;

static void try_allocate(void *argument) {
    Allocation *allocation = argument;
    allocation->result = arena_alloc(allocation->arena, allocation->bytes);
}

static void *allocate(void *arena, size_t bytes) {
    Allocation allocation = {arena, bytes};
    Error error;
    return error_catch(try_allocate, &allocation, &error) ? allocation.result : NULL;
}

static void keep(void *arena, void *memory) {}

void *message_unpack(Arena *arena, const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes, size_t length) {
    check_depth(descriptor, bytes, bytes + length, 0);
    void *message = protobuf_c_message_unpack(descriptor, &(ProtobufCAllocator){allocate, keep, arena}, length, bytes);
    if (!message) message_reject("A message is malformed.");
    return message;
}

ProtobufCBinaryData message_pack(Arena *arena, const void *message) {
    uint8_t *bytes = arena_alloc(arena, protobuf_c_message_get_packed_size(message));
    return (ProtobufCBinaryData){protobuf_c_message_pack(message, bytes), bytes};
}

void *message_new(Arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    void *message = arena_alloc(arena, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

void message_refuse(const void *message, int number) {
    const ProtobufCMessageDescriptor *descriptor = ((const ProtobufCMessage *)message)->descriptor;
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(descriptor, (unsigned)number);
    error_raise("UNSUPPORTED_FEATURE", "miter does not support Spark Connect's %s `%s`.", descriptor->short_name,
                field ? field->name : "of an unknown kind");
}
