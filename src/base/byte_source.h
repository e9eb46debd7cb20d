/* Bytes that can be read by range. storage/ makes them and format/ reads them. */
#pragma once

#include "base/list.h"

typedef struct ByteRange {
    uint64_t offset, length;
} ByteRange;
typedef LIST(ByteRange) ByteRangeList;

typedef struct ByteSource {
    const char *path; /* For messages. */
    uint64_t size;
    /* Thread-safe. Gives all `length` bytes, or raises and names the path. */
    void (*read)(const struct ByteSource *source, uint64_t offset, size_t length, void *out);
    /* Optional. The bytes in place, until the arena is rewound, with BYTE_VIEW_SLACK readable after them. NULL if they
     * are not in memory in one piece. */
    const void *(*view)(const struct ByteSource *source, Arena *arena, uint64_t offset, size_t length);
} ByteSource;

enum { BYTE_VIEW_SLACK = 4096 };

static inline void byte_source_read(const ByteSource *source, uint64_t offset, size_t length, void *out) {
    source->read(source, offset, length, out);
}
