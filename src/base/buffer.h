/* A growing run of bytes or text on an arena. Start one with `Buffer out = {arena};`. */
#pragma once

#include "base/arena.h"

typedef struct Buffer {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Buffer;

/* The slow half of buffer_reserve. */
void buffer_grow(Buffer *buffer, size_t bytes);

/* Room for `bytes` more. Write there, then add what you wrote to length. */
static inline char *buffer_reserve(Buffer *buffer, size_t bytes) {
    if (UNLIKELY(!buffer->data || bytes > buffer->capacity - buffer->length)) buffer_grow(buffer, bytes);
    return buffer->data + buffer->length;
}

static inline void buffer_append(Buffer *buffer, const void *bytes, size_t length) {
    char *end = buffer_reserve(buffer, length);
    if (length) memcpy(end, bytes, length);
    buffer->length += length;
}

static inline void buffer_puts(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

static inline void buffer_putc(Buffer *buffer, char byte) {
    *buffer_reserve(buffer, 1) = byte;
    buffer->length++;
}

void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* The content so far, ended by a zero byte. */
const char *buffer_text(Buffer *buffer);
