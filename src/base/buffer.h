/* A growing run of bytes or text on an arena. Start one with `Buffer out = {arena};`. */
#pragma once

#include "base/arena.h"

typedef struct Buffer {
    Arena *arena;
    char *data;
    size_t length, capacity;
} Buffer;

/* Room for `bytes` more. Write there, then add what you wrote to length. */
char *buffer_reserve(Buffer *buffer, size_t bytes);
void buffer_append(Buffer *buffer, const void *bytes, size_t length);
void buffer_puts(Buffer *buffer, const char *text);
void buffer_putc(Buffer *buffer, char byte);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* The content so far, ended by a zero byte. */
const char *buffer_text(Buffer *buffer);
