#include "exec/zeros.h"

enum { PIECE_BYTES = 2 << 20 }; /* A huge page. */

typedef struct Clearing {
    char *start, *end;
} Clearing;

static char *first_page(const Clearing *clearing) {
    return clearing->start - (uintptr_t)clearing->start % PIECE_BYTES;
}

static bool clear_piece(void *argument, Worker *worker, uint32_t piece) {
    const Clearing *clearing = argument;
    char *page = first_page(clearing) + (size_t)piece * PIECE_BYTES, *from = MAX(page, clearing->start);
    memset(from, 0, (size_t)(MIN(page + PIECE_BYTES, clearing->end) - from));
    return true;
}

void *crew_calloc(Crew crew, Arena *arena, size_t bytes) {
    if (crew.alone || bytes < PIECE_BYTES) return arena_calloc(arena, bytes);
    char *start = arena_alloc(arena, bytes);
    Clearing clearing = {start, start + bytes};
    crew_run(crew, (uint32_t)DIVIDE_UP((size_t)(clearing.end - first_page(&clearing)), PIECE_BYTES), clear_piece,
             &clearing);
    return start;
}
