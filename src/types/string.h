/* The 16-byte view that holds a STRING or BINARY value. Up to 12 bytes lie inside it, padded with zeros; a longer
 * value keeps its first 4 there and points to the whole. ARENA_READ_SLACK bytes past a long value are readable. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"

enum { STRING_INLINE_BYTES = 12 };
#define STRING_MAX_BYTES ((size_t)INT32_MAX)

typedef union String {
    struct {
        uint32_t length;
        char prefix[4];
        const char *pointer;
    };
    struct {
        uint32_t inline_length;
        char inline_bytes[STRING_INLINE_BYTES];
    };
    uint64_t words[2];
} String;

/* For a short value the result points into *string, so it lasts only as long as that does. */
static ALWAYS_INLINE const char *string_bytes(const String *string) {
    return string->length <= STRING_INLINE_BYTES ? string->inline_bytes : string->pointer;
}

/* A view of bytes after which at least 12 more are readable, as they are in arena memory. */
static ALWAYS_INLINE String string_view(const char *bytes, uint32_t length) {
    static const uint64_t masks[STRING_INLINE_BYTES + 1][2] = {
        {0, 0},        {0xff, 0},       {0xffff, 0},       {0xffffff, 0},      {~0U, 0},           {~0U, 0xff},
        {~0U, 0xffff}, {~0U, 0xffffff}, {~0U, 0xffffffff}, {~0U, ~0ULL >> 24}, {~0U, ~0ULL >> 16}, {~0U, ~0ULL >> 8},
        {~0U, ~0ULL}};
    const uint64_t *mask = masks[MIN(length, (uint32_t)STRING_INLINE_BYTES)];
    uint64_t tail = load_u64(bytes + 4) & mask[1];
    return (String){.words = {length | (load_u32(bytes) & mask[0]) << 32,
                              length <= STRING_INLINE_BYTES ? tail : (uint64_t)(uintptr_t)bytes}};
}

/* A value that needs only the arena. Any bytes will do. Raises past STRING_MAX_BYTES. */
String string_copy(Arena *arena, const char *bytes, size_t length);

static ALWAYS_INLINE bool string_equal(const String *a, const String *b) {
    if (a->words[0] != b->words[0]) return false;
    if (a->words[1] == b->words[1]) return true;
    return a->length > STRING_INLINE_BYTES && memcmp(a->pointer, b->pointer, a->length) == 0;
}

static ALWAYS_INLINE uint64_t difference_of_16(const char *a, const char *b) {
    return (load_u64(a) ^ load_u64(b)) | (load_u64(a + 8) ^ load_u64(b + 8));
}

/* From 16 to 48 bytes, three overlapping steps do, without a branch that waits for the bytes. */
static ALWAYS_INLINE bool same_bytes(const char *a, const char *b, size_t length) {
    if (length < 16 || length > 48) return memcmp(a, b, length) == 0;
    size_t last = length - 16;
    return (difference_of_16(a, b) | difference_of_16(a + last / 2, b + last / 2) |
            difference_of_16(a + last, b + last)) == 0;
}

/* By unsigned bytes, which is Spark's default collation. */
static ALWAYS_INLINE int string_compare(const String *a, const String *b) {
    uint32_t first = __builtin_bswap32(load_u32(a->prefix)), second = __builtin_bswap32(load_u32(b->prefix));
    if (first != second) return first < second ? -1 : 1;
    int order = memcmp(string_bytes(a), string_bytes(b), MIN(a->length, b->length));
    return order ? order : COMPARE(a->length, b->length);
}

static ALWAYS_INLINE uint64_t string_hash(const String *string) {
    if (string->length > STRING_INLINE_BYTES) return hash_bytes(string->pointer, string->length);
    return hash_u64(string->words[0] + hash_u64(string->words[1]));
}

/* As string_hash, for many. */
void strings_hash(const String *strings, uint32_t count, uint64_t *hashes);
