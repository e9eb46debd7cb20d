#include "types/string.h"

#include "base/error.h"

String string_copy(Arena *arena, const char *bytes, size_t length) {
    if (length > STRING_MAX_BYTES)
        error_raise("EXCEED_LIMIT_LENGTH", "A value of %zu bytes exceeds the limit of %zu.", length, STRING_MAX_BYTES);
    if (length > STRING_INLINE_BYTES) return string_view(arena_copy(arena, bytes, length), (uint32_t)length);
    String string = {.words = {length, 0}};
    if (length) memcpy(string.inline_bytes, bytes, length);
    return string;
}
