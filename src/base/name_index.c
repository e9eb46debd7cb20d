#include "base/name_index.h"

#include <utf8proc.h>

#include "base/hash.h"

enum { LEAST_INDEXED_NAMES = 64 };

struct NameIndex {
    uint32_t mask;
    uint32_t *heads, *next;
};

static uint64_t hash_folded(const char *name) {
    uint64_t hash = 0;
    while (*name) {
        int32_t point;
        utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)name, -1, &point);
        if (length > 0) hash = hash_u64(hash + (uint64_t)utf8proc_tolower(point));
        name += MAX(length, 1);
    }
    return hash;
}

const NameIndex *name_index_create(Arena *arena, const char *const *first, size_t stride, uint32_t count) {
    if (count < LEAST_INDEXED_NAMES) return NULL;
    size_t slots = (size_t)1 << bit_length(count);
    NameIndex *index = arena_new(arena, NameIndex);
    *index = (NameIndex){slots - 1, arena_array(arena, uint32_t, slots), arena_array(arena, uint32_t, count)};
    memset(index->heads, 0xff, slots * sizeof *index->heads);
    for (uint32_t place = count; place-- > 0;) {
        const char *name = *(const char *const *)((const char *)first + place * stride);
        uint32_t *head = &index->heads[hash_folded(name) & index->mask];
        index->next[place] = *head;
        *head = place;
    }
    return index;
}

uint32_t name_index_first(const NameIndex *index, const char *name) {
    return index ? index->heads[hash_folded(name) & index->mask] : 0;
}

uint32_t name_index_next(const NameIndex *index, uint32_t place) {
    return index ? index->next[place] : place + 1;
}
