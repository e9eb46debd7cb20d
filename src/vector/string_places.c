#include "vector/string_places.h"

#include "base/cpu.h"
#include "base/error.h"
#include "base/hash_inline.h"
#include "vector/builder.h"
#include "vector/gather.h"

/* A string this long or longer has its length before its bytes. */
enum { ADDRESS_BITS = 48, ESCAPED_LENGTH = UINT16_MAX };
enum { AHEAD_ROWS = 64 };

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

static ALWAYS_INLINE uint32_t length_of(uint64_t place) {
    uint32_t length = (uint32_t)(place >> ADDRESS_BITS);
    return UNLIKELY(length == ESCAPED_LENGTH) ? (uint32_t)load_u32(address_of(place) - sizeof length) : length;
}

static ALWAYS_INLINE String view_of(uint64_t place) {
    return string_view(address_of(place), length_of(place));
}

static ALWAYS_INLINE void prefetch_string(uint64_t place) {
    __builtin_prefetch(address_of(place));
    __builtin_prefetch(address_of(place) + MIN(place >> ADDRESS_BITS, (uint64_t)64) - 1);
}

/* Runs its body for each row, with the strings of later rows on their way. */
#define each_place(i, places, count)                                                                                   \
    for (size_t i = 0; i < MIN((size_t)(count), (size_t)AHEAD_ROWS); i++) prefetch_string((places)[i]);                \
    for (size_t i = 0; i < (count) && (prefetch_string((places)[MIN(i + AHEAD_ROWS, (size_t)(count)-1)]), true); i++)

const Vector *string_places_read(Arena *arena, const Vector *flat) {
    Vector *strings = vector_new(arena, flat->type, flat->count);
    strings->nulls = flat->nulls;
    const uint64_t *places = flat->values;
    String *out = strings->values;
    size_t count = flat->count;
    each_place(i, places, count) out[i] = view_of(places[i]);
    return strings;
}

static ALWAYS_INLINE void hash_places_loop(const uint64_t *places, size_t count, uint64_t *restrict hashes) {
    each_place(i, places, count) {
        uint32_t length = length_of(places[i]);
        if (length > STRING_INLINE_BYTES) {
            hashes[i] = hash_bytes_inline(address_of(places[i]), length);
        } else {
            String string = view_of(places[i]);
            hashes[i] = string_hash(&string);
        }
    }
}
SIMD_KERNEL(void, hash_places, (const uint64_t *places, size_t count, uint64_t *hashes), (places, count, hashes))

void string_places_hash(const Vector *flat, uint64_t *hashes) {
    hash_places(flat->values, flat->count, hashes);
}

static ALWAYS_INLINE void match_places_loop(const String *strings, const uint64_t *places, size_t count,
                                            uint8_t *restrict same) {
    each_place(i, places, count) {
        uint32_t length = length_of(places[i]);
        same[i] = length == strings[i].length && same_bytes(address_of(places[i]), string_bytes(strings + i), length);
    }
}
SIMD_KERNEL(void, match_places, (const String *strings, const uint64_t *places, size_t count, uint8_t *same),
            (strings, places, count, same))

void string_places_match(Arena *scratch, const Vector *flat_strings, const Vector *places, uint8_t *same) {
    ASSERT(places->form != VECTOR_CONSTANT);
    uint64_t *flat = places->values;
    if (places->form == VECTOR_DICTIONARY) {
        flat = arena_array(scratch, uint64_t, places->count);
        values_gather(flat, places->entries->values, sizeof *flat, places->indices, places->count);
    }
    match_places(flat_strings->values, flat, places->count, same);
}
