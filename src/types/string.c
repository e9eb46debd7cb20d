#include "types/string.h"

#include "base/cpu.h"
#include "base/error.h"
#include "base/hash_inline.h"

String string_copy(Arena *arena, const char *bytes, size_t length) {
    if (length > STRING_MAX_BYTES)
        error_raise("EXCEED_LIMIT_LENGTH", "A value of %zu bytes exceeds the limit of %zu.", length, STRING_MAX_BYTES);
    if (length > STRING_INLINE_BYTES) return string_view(arena_copy(arena, bytes, length), (uint32_t)length);
    String string = {.words = {length, 0}};
    if (length) memcpy(string.inline_bytes, bytes, length);
    return string;
}

static ALWAYS_INLINE void hash_each_loop(const String *strings, size_t count, uint64_t *restrict hashes) {
    for (size_t i = 0; i < count; i++)
        hashes[i] = strings[i].length > STRING_INLINE_BYTES ? hash_bytes_inline(strings[i].pointer, strings[i].length)
                                                            : string_hash(strings + i);
}
SIMD_KERNEL(void, hash_each, (const String *strings, size_t count, uint64_t *hashes), (strings, count, hashes))

void strings_hash(const String *strings, uint32_t count, uint64_t *hashes) {
    hash_each(strings, count, hashes);
}
