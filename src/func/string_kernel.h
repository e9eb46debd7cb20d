/* What the families of string functions share. With is_binary, bytes count in place of characters. */
#pragma once

#include "func/row_kernel.h"

static ALWAYS_INLINE size_t text_count(Text text, bool is_binary) {
    return is_binary ? text.length : utf8_count(text);
}

static ALWAYS_INLINE size_t text_skip(Text text, bool is_binary, size_t count) {
    return is_binary ? MIN(count, text.length) : utf8_skip(text, count);
}

/* As SQL's substring. */
Text text_substring(Text text, bool is_binary, int64_t position, int64_t length);
/* Takes what precedes the next delimiter, and the delimiter. If there is none, takes all and returns false. */
bool text_take_part(Text *rest, Text delimiter, Text *part);
/* Appends the text in capitals, by Unicode's full mapping. */
void text_write_upper(Buffer *out, Text text);
