#include "profile/timeline.h"

#include <stdlib.h>

enum {
    MAX_THREADS = 256, /* Further ones are left out. */
    MAX_SPANS = 4096,
    FINEST_GRAIN_NANOS = 20 * 1000,
};

/* A span joins its thread's last one if it goes on with the same work, or if both fit in one grain. */
static void append(Timeline *timeline, Span span) {
    int64_t grain = (int64_t)FINEST_GRAIN_NANOS << timeline->coarseness;
    Span *last = NULL;
    for (uint32_t i = timeline->count; !last && i-- > 0;)
        if (timeline->spans[i].thread == span.thread) last = &timeline->spans[i];
    if (last && last->id == span.id && span.start_nanos - last->end_nanos <= grain) {
        last->end_nanos = span.end_nanos;
    } else if (last && span.end_nanos - last->start_nanos <= grain) {
        if (span.end_nanos - span.start_nanos > last->end_nanos - last->start_nanos) last->id = span.id;
        last->end_nanos = span.end_nanos;
    } else {
        timeline->spans[timeline->count++] = span;
    }
}

static void coarsen(Timeline *timeline) {
    uint32_t count = timeline->count;
    timeline->coarseness++;
    timeline->count = 0;
    for (uint32_t i = 0; i < count; i++) append(timeline, timeline->spans[i]);
}

void timeline_add(Timeline *timeline, Span span) {
    if (span.thread >= MAX_THREADS) return;
    while (timeline->count == MAX_SPANS) coarsen(timeline);
    if (timeline->count == timeline->capacity) {
        uint32_t capacity = MAX(2 * timeline->capacity, 16U);
        Span *grown = realloc(timeline->spans, capacity * sizeof *grown);
        if (!grown) return;
        timeline->spans = grown;
        timeline->capacity = capacity;
    }
    append(timeline, span);
}

void timeline_write(Buffer *out, const Timeline *timeline, int64_t origin_nanos) {
    buffer_putc(out, '[');
    for (uint32_t i = 0; i < timeline->count; i++) {
        const Span *span = &timeline->spans[i];
        buffer_printf(out, "%s[%u,%u,%.3f,%.3f]", i ? "," : "", span->thread, span->id,
                      (double)(span->start_nanos - origin_nanos) / 1e6, (double)(span->end_nanos - origin_nanos) / 1e6);
    }
    buffer_putc(out, ']');
}
