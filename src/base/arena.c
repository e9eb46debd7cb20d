#include "base/arena.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/list.h"
#include "base/memory.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define ASAN_DESCRIBE(address) __asan_describe_address(address)
enum { IS_WATCHED = true };
#else
enum { IS_WATCHED = false };
#define ASAN_DESCRIBE(address) ((void)0)
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

enum {
    FIRST_BLOCK_BYTES = 4096,
    MAX_BLOCK_BYTES = 512 * 1024,
    OWN_BLOCK_BYTES = 128 * 1024, /* A larger allocation gets a block to itself. */
    MAX_SPARE_BYTES = 2 << 20,
    HEADER_BYTES = 64,
    CACHE_LINE_FROM_BYTES = 512, /* Arrays this large start on a cache line, for SIMD loads. */
    GAP_BYTES = 16,
    SLACK_FILLER = 0xa5,
};

typedef struct ArenaBlock {
    struct ArenaBlock *older;
    size_t bytes;
    bool is_single;
    const char *slack; /* Of a watched allocation. */
} ArenaBlock;

typedef struct ArenaCleanup {
    struct ArenaCleanup *older;
    void (*run)(void *resource);
    void *resource;
} ArenaCleanup;

/* An arena lies at the start of its own first block, which `top.block` does not list. */
struct Arena {
    _Alignas(64) ArenaMark top;
    ArenaBlock *spare; /* Rewound blocks: scratch arenas reuse them for each batch, hot and without a lock. */
    size_t spare_bytes, bytes;
    Arena *parent, *newest_child, *older, *newer;
};

static pthread_mutex_t tree_lock = PTHREAD_MUTEX_INITIALIZER;

static ArenaMark empty_mark(Arena *arena) {
    return (ArenaMark){.next = (char *)(arena + 1), .end = (char *)arena + FIRST_BLOCK_BYTES - ARENA_READ_SLACK};
}

Arena *arena_create(Arena *parent) {
    Arena *arena = memory_acquire(FIRST_BLOCK_BYTES);
    *arena = (Arena){.top = empty_mark(arena), .bytes = FIRST_BLOCK_BYTES, .parent = parent};
    ASAN_POISON_MEMORY_REGION(arena + 1, FIRST_BLOCK_BYTES - sizeof *arena);
    if (!parent) return arena;
    pthread_mutex_lock(&tree_lock);
    arena->older = parent->newest_child;
    if (arena->older) arena->older->newer = arena;
    parent->newest_child = arena;
    pthread_mutex_unlock(&tree_lock);
    return arena;
}

static void release_block(Arena *arena, ArenaBlock *block) {
    arena->bytes -= block->bytes;
    memory_release(block, block->bytes);
}

static void release_watched(Arena *arena, ArenaBlock *block) {
    if (*block->slack != (char)SLACK_FILLER || memcmp(block->slack, block->slack + 1, ARENA_READ_SLACK - 1) != 0) {
        fprintf(stderr, "Something wrote past the end of the allocation at %p.\n", (char *)block + HEADER_BYTES);
        ASAN_DESCRIBE(block);
        abort();
    }
    if (block->bytes) release_block(arena, block);
}

static ArenaBlock *pop_spare(Arena *arena) {
    ArenaBlock *block = arena->spare;
    arena->spare = block->older;
    arena->spare_bytes -= block->bytes;
    return block;
}

ArenaMark arena_mark(const Arena *arena) {
    return arena->top;
}

void arena_rewind(Arena *arena, ArenaMark mark) {
    while (arena->top.cleanups != mark.cleanups) {
        ArenaCleanup *cleanup = arena->top.cleanups;
        arena->top.cleanups = cleanup->older;
        cleanup->run(cleanup->resource);
    }
    while (arena->top.block != mark.block) {
        ArenaBlock *block = arena->top.block;
        arena->top.block = block->older;
        if (IS_WATCHED) {
            release_watched(arena, block);
        } else if (block->is_single || arena->spare_bytes >= MAX_SPARE_BYTES) {
            release_block(arena, block);
        } else {
            block->older = arena->spare;
            arena->spare = block;
            arena->spare_bytes += block->bytes;
        }
    }
    ASAN_POISON_MEMORY_REGION(mark.next, (size_t)(mark.end - mark.next));
    arena->top = mark;
}

void arena_reset(Arena *arena) {
    while (arena->newest_child) arena_destroy(arena->newest_child);
    arena_rewind(arena, empty_mark(arena));
}

void arena_destroy(Arena *arena) {
    if (!arena) return;
    arena_reset(arena);
    while (arena->spare) release_block(arena, pop_spare(arena));
    if (arena->parent) {
        pthread_mutex_lock(&tree_lock);
        if (arena->older) arena->older->newer = arena->newer;
        if (arena->newer)
            arena->newer->older = arena->older;
        else
            arena->parent->newest_child = arena->older;
        pthread_mutex_unlock(&tree_lock);
    }
    memory_release(arena, FIRST_BLOCK_BYTES);
}

static ArenaBlock *acquire_block(Arena *arena, size_t bytes, bool is_single) {
    ArenaBlock *block = memory_acquire(bytes);
    *block = (ArenaBlock){.bytes = memory_block_size(bytes), .is_single = is_single};
    arena->bytes += block->bytes;
    return block;
}

static void check_size(size_t bytes) {
    if (bytes > SIZE_MAX / 2) error_raise("UNABLE_TO_ACQUIRE_MEMORY", "Unable to acquire %zu bytes of memory.", bytes);
}

/* Under the address sanitizer each allocation is a block, with poisoned gaps around it and a filler in its slack that
 * shows writes. The first few still lie in the arena's first block, because callers count on those not to raise. */
static void *allocate_watched(Arena *arena, size_t bytes) {
    check_size(bytes);
    size_t needed = HEADER_BYTES + ROUND_UP(bytes + ARENA_READ_SLACK + GAP_BYTES, HEADER_BYTES);
    bool fits = needed <= (size_t)(arena->top.end - arena->top.next);
    ArenaBlock *block = fits ? (ArenaBlock *)arena->top.next : acquire_block(arena, needed, true);
    if (fits) arena->top.next += needed;
    char *start = (char *)block + HEADER_BYTES;
    ASAN_POISON_MEMORY_REGION(block, needed);
    ASAN_UNPOISON_MEMORY_REGION(block, sizeof *block);
    ASAN_UNPOISON_MEMORY_REGION(start, bytes + ARENA_READ_SLACK);
    *block = (ArenaBlock){arena->top.block, fits ? 0 : block->bytes, true,
                          memset(start + bytes, SLACK_FILLER, ARENA_READ_SLACK)};
    arena->top.block = block;
    return start;
}

static NOINLINE void *allocate_in_new_block(Arena *arena, size_t bytes) {
    check_size(bytes);
    size_t needed = HEADER_BYTES + bytes + ARENA_READ_SLACK;
    bool is_single = bytes > OWN_BLOCK_BYTES;
    while (!is_single && arena->spare && arena->spare->bytes < needed) release_block(arena, pop_spare(arena));
    ArenaBlock *block;
    if (is_single)
        block = acquire_block(arena, needed, true);
    else if (arena->spare)
        block = pop_spare(arena);
    else
        block = acquire_block(arena, MAX(needed, MIN(2 * arena->bytes, (size_t)MAX_BLOCK_BYTES)), false);
    block->older = arena->top.block;
    arena->top.block = block;
    char *start = (char *)block + HEADER_BYTES;
    if (!is_single) {
        arena->top.next = start + bytes;
        arena->top.end = (char *)block + block->bytes - ARENA_READ_SLACK;
    }
    return start;
}

void *arena_alloc(Arena *arena, size_t bytes) {
    if (IS_WATCHED) return allocate_watched(arena, bytes);
    /* Blocks end on a cache line, so aligning never passes the end. */
    char *start = arena->top.next + (-(uintptr_t)arena->top.next & (bytes >= CACHE_LINE_FROM_BYTES ? 63 : 15));
    if (LIKELY(bytes <= (size_t)(arena->top.end - start)))
        arena->top.next = start + bytes;
    else
        start = allocate_in_new_block(arena, bytes);
    return start;
}

void *arena_calloc(Arena *arena, size_t bytes) {
    return memset(arena_alloc(arena, bytes), 0, bytes);
}

void *arena_copy(Arena *arena, const void *source, size_t bytes) {
    void *copy = arena_alloc(arena, bytes);
    return bytes ? memcpy(copy, source, bytes) : copy;
}

char *arena_strndup(Arena *arena, const char *text, size_t length) {
    char *copy = arena_alloc(arena, length + 1);
    if (length) memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *arena_strdup(Arena *arena, const char *text) {
    return arena_strndup(arena, text, strlen(text));
}

char *arena_vprintf(Arena *arena, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = arena_alloc(arena, bytes);
    vsnprintf(text, bytes, format, arguments);
    return text;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void arena_on_release(Arena *arena, void (*cleanup)(void *resource), void *resource) {
    ArenaCleanup *entry = arena_alloc(arena, sizeof *entry);
    *entry = (ArenaCleanup){arena->top.cleanups, cleanup, resource};
    arena->top.cleanups = entry;
}

size_t arena_size(const Arena *arena) {
    return arena->bytes - arena->spare_bytes;
}

void *list_grow(Arena *arena, const void *items, uint32_t count, uint32_t *capacity, size_t item_bytes) {
    ASSERT(count < UINT32_MAX / 2);
    *capacity = MAX(4, 2 * count);
    void *grown = arena_alloc(arena, *capacity * item_bytes);
    return count ? memcpy(grown, items, count * item_bytes) : grown;
}
