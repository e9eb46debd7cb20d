/* Protocol Buffers messages on arenas. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/list.h"

/* Each step of a DataFrame is two levels, and the PySpark client gives up at about 1,000 steps. */
enum { MESSAGE_MAX_DEPTH = 10000 };

_Noreturn void message_reject(const char *reason);
void *message_unpack(Arena *arena, const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes, size_t length);
ProtobufCBinaryData message_pack(Arena *arena, const void *message);
void *message_new(Arena *arena, const ProtobufCMessageDescriptor *descriptor);
/* Raises, naming the member of the message that has this number. */
_Noreturn void message_refuse(const void *message, int number);

static inline NameList message_names(char **items, size_t count) {
    return (NameList){(const char **)items, (uint32_t)count};
}
