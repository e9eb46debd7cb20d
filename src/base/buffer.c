#include "base/buffer.h"

#include <stdio.h>

void buffer_grow(Buffer *buffer, size_t bytes) {
    size_t capacity = MAX(MAX(2 * buffer->capacity, (size_t)64), buffer->length + bytes);
    char *grown = arena_alloc(buffer->arena, capacity);
    if (buffer->data) memcpy(grown, buffer->data, buffer->length);
    buffer->data = grown;
    buffer->capacity = capacity;
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *end = buffer_reserve(buffer, length + 1);
    va_start(arguments, format);
    vsnprintf(end, length + 1, format, arguments);
    va_end(arguments);
    buffer->length += length;
}

const char *buffer_text(Buffer *buffer) {
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}
