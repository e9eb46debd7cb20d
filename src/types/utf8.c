#include "types/utf8.h"

#include <strings.h>
#include <utf8proc.h>

#include "types/text_find.h"

bool text_is_word(Text text, const char *word) {
    return text.length == strlen(word) && strncasecmp(text.bytes, word, text.length) == 0;
}

size_t utf8_count(Text text) {
    size_t count = text.length;
    if (text_is_ascii(text)) return count;
    for (size_t i = 0; i < text.length; i += 8) {
        uint64_t word = text_word(text, i), continuations = (word & ~(word << 1) & HIGH_BITS) >> 7;
        count -= continuations * 0x0101010101010101ULL >> 56;
    }
    return count + (text.length && utf8_is_continuation(text.bytes[0]));
}

/* The longest start of a valid sequence counts as one fault. */
static size_t invalid_length(Text text) {
    uint8_t lead = (uint8_t)text.bytes[0], second = text.length > 1 ? (uint8_t)text.bytes[1] : 0;
    uint8_t least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (lead < 0xe0 || lead > 0xf4 || second < least || second > most) return 1;
    return lead >= 0xf0 && text.length > 2 && utf8_is_continuation(text.bytes[2]) ? 3 : 2;
}

int32_t utf8_decode(Text text, size_t *offset) {
    Text rest = text_from(text, *offset);
    int32_t code_point;
    utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)rest.bytes, (utf8proc_ssize_t)rest.length, &code_point);
    *offset += length > 0 ? (size_t)length : invalid_length(rest);
    return length > 0 ? code_point : -1;
}

void utf8_append(Buffer *out, int32_t code_point) {
    uint8_t *at = (uint8_t *)buffer_reserve(out, 4);
    out->length += (size_t)utf8proc_encode_char(code_point < 0 ? REPLACEMENT_CHARACTER : code_point, at);
}

/* The length of the valid character of several bytes that starts the text, or 0. */
static ALWAYS_INLINE size_t wide_character_length(Text text) {
    uint32_t word = (uint32_t)text_word(text, 0);
    if ((word & 0xc0e0) == 0x80c0) return word & 0x1e ? 2 : 0;
    uint32_t top = (word & 0x0f) << 6 | (word >> 8 & 0x3f); /* The code's first bits. */
    if ((word & 0xc0c0f0) == 0x8080e0) return top >= 0x800 >> 6 && top >> 5 != 0xd800 >> 11 ? 3 : 0;
    return (word & 0xc0c0c0f8) == 0x808080f0 && top >= 0x10000 >> 12 && top <= 0x10ffff >> 12 ? 4 : 0;
}

bool utf8_is_valid(Text text) {
    size_t at = 0;
    while (at < text.length) {
        if (text.bytes[at] & 0x80) {
            size_t length = wide_character_length(text_from(text, at));
            if (length == 0) return false;
            at += length;
            continue;
        }
        while (at + 16 < text.length && !((load_u64(text.bytes + at) | load_u64(text.bytes + at + 8)) & HIGH_BITS))
            at += 16;
        uint64_t wide = text_word(text, at) & HIGH_BITS;
        at += wide ? (size_t)__builtin_ctzll(wide) / 8 : 8;
    }
    return true;
}

Text utf8_repair(Arena *arena, Text text) {
    if (utf8_is_valid(text)) return text;
    Buffer out = {arena};
    for (size_t offset = 0; offset < text.length;) utf8_append(&out, utf8_decode(text, &offset));
    return (Text){out.data, out.length};
}

void hex_write(Buffer *out, Text bytes, const char *digits) {
    char *at = buffer_reserve(out, 2 * bytes.length);
    for (size_t i = 0; i < bytes.length; i++) {
        uint8_t byte = (uint8_t)bytes.bytes[i];
        at[2 * i] = digits[byte >> 4];
        at[2 * i + 1] = digits[byte & 15];
    }
    out->length += 2 * bytes.length;
}

size_t text_find(Text text, Text needle) {
    if (needle.length == 0) return 0;
    if (cpu_level == CPU_AVX512) return text_find_avx512(text, needle);
    return cpu_level == CPU_AVX2 ? text_find_avx2(text, needle) : text_find_portable(text, needle);
}
