#include "vector/string_places.h"

#include "base/cpu.h"
#include "base/error.h"
#include "vector/builder.h"

/* A string this long or longer has its length before its bytes. */
enum { ADDRESS_BITS = 48, ESCAPED_LENGTH = UINT16_MAX };

void string_places_write(Arena *arena, const Vector *strings, uint64_t *places) {
    const String *values = strings->values;
    size_t bytes = STRING_COPY_STEP;
    for (uint32_t i = 0; i < strings->count; i++)
        bytes += values[i].length + (values[i].length >= ESCAPED_LENGTH ? sizeof(uint32_t) : 0);
    char *out = arena_alloc(arena, bytes), *end = out + bytes;
    ASSERT((uintptr_t)end >> ADDRESS_BITS == 0);
    for (uint32_t i = 0; i < strings->count; i++) {
        uint32_t length = values[i].length;
        if (length >= ESCAPED_LENGTH) out = (char *)memcpy(out, &length, sizeof length) + sizeof length;
        places[i] =
            (uintptr_t)(length > STRING_INLINE_BYTES ? string_bytes_copy(out, end, values[i].pointer, length)
                                                     : memcpy(out, values[i].inline_bytes, STRING_INLINE_BYTES)) |
            (uint64_t)MIN(length, (uint32_t)ESCAPED_LENGTH) << ADDRESS_BITS;
        out += length;
    }
}

static const char *address_of(uint64_t place) {
    return (const char *)(uintptr_t)(place << (64 - ADDRESS_BITS) >> (64 - ADDRESS_BITS)); // NOLINT(*-int-to-ptr)
}

const Vector *string_places_read(Arena *arena, const Vector *flat) {
    Vector *strings = vector_new(arena, flat->type, flat->count);
    strings->nulls = flat->nulls;
    const uint64_t *places = flat->values;
    String *out = strings->values;
    for (size_t first = 0; first < flat->count; first += PREFETCH_ROWS) {
        size_t end = MIN(first + PREFETCH_ROWS, (size_t)flat->count);
        for (size_t i = first ? end : 0; i < MIN(end + PREFETCH_ROWS, (size_t)flat->count); i++) {
            __builtin_prefetch(address_of(places[i]));
            __builtin_prefetch(address_of(places[i]) + MIN(places[i] >> ADDRESS_BITS, (uint64_t)64));
        }
        for (size_t i = first; i < end; i++) {
            const char *bytes = address_of(places[i]);
            uint32_t length = (uint32_t)(places[i] >> ADDRESS_BITS);
            out[i] = string_view(bytes, length == ESCAPED_LENGTH ? (uint32_t)load_u32(bytes - sizeof length) : length);
        }
    }
    return strings;
}
