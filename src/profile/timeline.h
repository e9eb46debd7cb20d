/* When each thread worked for which operator. The size is bounded: a longer run is kept at a coarser grain. */
#pragma once

#include "base/buffer.h"

typedef struct Span {
    uint32_t thread, id;
    int64_t start_nanos, end_nanos;
} Span;

/* All zeros is the empty one. Its memory is malloc's. */
typedef struct Timeline {
    Span *spans;
    uint32_t count, capacity;
    uint32_t coarseness; /* How often the grain has doubled. */
} Timeline;

/* Each thread adds its spans in order. Never raises. */
void timeline_add(Timeline *timeline, Span span);
/* [[thread, id, start, end], ...], in milliseconds since the origin. */
void timeline_write(Buffer *out, const Timeline *timeline, int64_t origin_nanos);
