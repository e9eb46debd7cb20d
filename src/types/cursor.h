/* A place in a run of text, for the small grammars of dates, zones and intervals. */
#pragma once

#include <strings.h>

#include "base/base.h"

typedef struct TextCursor {
    const char *at, *end;
} TextCursor;

/* White space and control characters, which CAST ignores around a value. */
static inline bool byte_is_blank(char byte) {
    return (uint8_t)byte <= ' ' || byte == 0x7f;
}

static inline bool byte_is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

static inline bool byte_is_letter(char byte) {
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

/* -1 for a byte that is not one. */
static inline int hex_digit(char byte) {
    if (byte_is_digit(byte)) return byte - '0';
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'f' ? (byte | 0x20) - 'a' + 10 : -1;
}

static inline size_t cursor_left(const TextCursor *cursor) {
    return (size_t)(cursor->end - cursor->at);
}

static inline bool cursor_done(const TextCursor *cursor) {
    return cursor->at == cursor->end;
}

/* A zero byte at the end. */
static inline char cursor_peek(const TextCursor *cursor) {
    return cursor_done(cursor) ? '\0' : *cursor->at;
}

static inline bool cursor_take(TextCursor *cursor, char byte) {
    if (cursor_done(cursor) || *cursor->at != byte) return false;
    cursor->at++;
    return true;
}

/* In any letter case. */
static inline bool cursor_take_word(TextCursor *cursor, const char *word) {
    size_t length = strlen(word);
    if (cursor_left(cursor) < length || strncasecmp(cursor->at, word, length) != 0) return false;
    cursor->at += length;
    return true;
}

/* Whether there were any. */
static inline bool cursor_skip_blanks(TextCursor *cursor) {
    const char *start = cursor->at;
    while (!cursor_done(cursor) && byte_is_blank(*cursor->at)) cursor->at++;
    return cursor->at > start;
}

static inline TextCursor cursor_trimmed(const char *text, size_t length) {
    TextCursor cursor = {text, text + length};
    cursor_skip_blanks(&cursor);
    while (!cursor_done(&cursor) && byte_is_blank(cursor.end[-1])) cursor.end--;
    return cursor;
}

/* -1 after a minus sign, else 1. */
static inline int cursor_take_sign(TextCursor *cursor) {
    if (cursor_take(cursor, '-')) return -1;
    cursor_take(cursor, '+');
    return 1;
}

/* Takes up to `most` digits, at most 18, and says whether there were at least `least`. */
static inline bool cursor_take_digits(TextCursor *cursor, int least, int most, int64_t *value) {
    int count = 0;
    int64_t number = 0;
    for (; count < most && byte_is_digit(cursor_peek(cursor)); count++) number = number * 10 + (*cursor->at++ - '0');
    *value = number;
    return count >= least;
}

/* Takes up to `most` digits after a decimal point, as microseconds. Digits past the sixth are dropped. */
static inline int64_t cursor_take_fraction(TextCursor *cursor, size_t most) {
    int64_t micros = 0;
    for (int64_t unit = 100000; most > 0 && byte_is_digit(cursor_peek(cursor)); most--, unit /= 10)
        micros += (*cursor->at++ - '0') * unit;
    return micros;
}
