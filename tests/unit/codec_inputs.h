/* Seeded inputs for testing codecs. */
#pragma once

#include <stdlib.h>

#include "base/hash.h"

enum { SHAPE_COUNT = 9 };

static uint64_t seed;

static inline uint32_t below(uint32_t limit) {
    return (uint32_t)(hash_u64(++seed) % limit);
}

static inline uint64_t next_number(uint32_t shape, uint64_t last) {
    switch (shape) {
    case 0: return hash_u64(++seed);
    case 1: return below(200000);
    case 2: return last + 1;
    case 3: return last + (below(4) == 0);
    case 4: return last + below(100000);
    default: return below(50) ? last : hash_u64(++seed);
    }
}

/* Numbers of several kinds, then text made of literals and copies of every length and distance. */
static inline uint8_t *generate(uint32_t shape, size_t length) {
    uint8_t *data = calloc(length + 4096, 1); /* With room for any slack. */
    uint64_t number = below(1000);
    for (size_t at = 0, width = below(2) ? 8 : 4; shape < 6 && at < length; at += width) {
        number = next_number(shape, number);
        memcpy(data + at, &number, width);
    }
    for (size_t at = 0; shape >= 6 && at < length;) {
        size_t distance = 1 + below(shape == 6 ? 70 : 70000), run = 1 + below(shape == 8 ? 150 : 14);
        bool copy = distance <= at && below(3);
        for (; run > 0; run--, at++) data[at] = copy ? data[at - distance] : (uint8_t)below(256);
    }
    return data;
}
