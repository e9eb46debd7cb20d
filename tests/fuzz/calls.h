/* The input of the Connect target is one message of Protocol Buffers. Each field is a call: its number is the method,
 * and its value the request. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "fuzz.h"

typedef struct WireField {
    uint64_t tag;
    const uint8_t *start, *value, *end;
} WireField;

/* Takes a field off the front. False at the end, or at one that is malformed. */
bool wire_next(const uint8_t **at, const uint8_t *end, WireField *field);

/* NULL if no method has the number. */
const ProtobufCMessageDescriptor *call_descriptor(uint64_t number);
