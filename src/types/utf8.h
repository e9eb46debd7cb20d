/* Runs of UTF-8 text. Scans read whole words, so ARENA_READ_SLACK bytes past a run must be readable, as they are past a
 * String. A character is a byte and the continuation bytes after it, which makes any bytes safe to work on. */
#pragma once

#include "base/buffer.h"
#include "types/string.h"

typedef struct Text {
    const char *bytes;
    size_t length;
} Text;

#define TEXT_NOT_FOUND SIZE_MAX
#define HIGH_BITS UINT64_C(0x8080808080808080)
enum { REPLACEMENT_CHARACTER = 0xfffd };

static ALWAYS_INLINE Text text_of(const String *string) {
    return (Text){string_bytes(string), string->length};
}

static ALWAYS_INLINE String text_view(Text text) {
    return string_view(text.bytes, (uint32_t)text.length);
}

static ALWAYS_INLINE Text text_from(Text text, size_t offset) {
    return (Text){text.bytes + offset, text.length - offset};
}

static ALWAYS_INLINE Text text_until(Text text, size_t offset) {
    return (Text){text.bytes, offset};
}

static inline bool text_equal(Text a, Text b) {
    return a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

static inline void buffer_put_text(Buffer *out, Text text) {
    buffer_append(out, text.bytes, text.length);
}

/* Whether it is the ASCII word, in any letter case. */
bool text_is_word(Text text, const char *word);

/* The eight bytes at an offset within the text, with zeros past its end. */
static ALWAYS_INLINE uint64_t text_word(Text text, size_t offset) {
    size_t left = text.length - offset;
    return load_u64(text.bytes + offset) & (UINT64_MAX >> 8 * (8 - MIN(left, (size_t)8)));
}

static ALWAYS_INLINE bool text_is_ascii(Text text) {
    uint64_t seen = 0;
    size_t i = 0;
    for (; i + 8 < text.length; i += 8) seen |= load_u64(text.bytes + i);
    if (text.length) seen |= text_word(text, i);
    return !(seen & HIGH_BITS);
}

static ALWAYS_INLINE bool utf8_is_continuation(char byte) {
    return (byte & 0xc0) == 0x80;
}

/* The offset of the character after the one at `offset`. */
static ALWAYS_INLINE size_t utf8_next(Text text, size_t offset) {
    do offset++;
    while (offset < text.length && utf8_is_continuation(text.bytes[offset]));
    return offset;
}

/* The offset of the character that ends at `offset`, which is not 0. */
static ALWAYS_INLINE size_t utf8_previous(Text text, size_t offset) {
    do offset--;
    while (offset > 0 && utf8_is_continuation(text.bytes[offset]));
    return offset;
}

/* The bytes that the first `characters` take: all of them, if there are no more. */
static ALWAYS_INLINE size_t utf8_skip(Text text, size_t characters) {
    if (characters >= text.length) return text.length;
    if (text_is_ascii(text_until(text, characters + 1))) return characters;
    size_t offset = 0;
    for (; characters > 0 && offset < text.length; characters--) offset = utf8_next(text, offset);
    return offset;
}

size_t utf8_count(Text text);
/* The code point at *offset, which moves past it. -1 for bytes that are not UTF-8, taken as Java takes them. */
int32_t utf8_decode(Text text, size_t *offset);
void utf8_append(Buffer *out, int32_t code_point);
bool utf8_is_valid(Text text);
/* The text itself if it is valid, or else a copy with REPLACEMENT_CHARACTER for what is not. */
Text utf8_repair(Arena *arena, Text text);

#define HEX_CAPITALS "0123456789ABCDEF"
#define HEX_SMALL_LETTERS "0123456789abcdef"

/* Two of these digits for each byte. */
void hex_write(Buffer *out, Text bytes, const char *digits);

/* The offset of the needle's first occurrence, or TEXT_NOT_FOUND. */
size_t text_find(Text text, Text needle);
