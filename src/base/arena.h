/* Arenas own all memory and, through cleanups, all other resources. They form a tree that is freed by lifetime.
 * One thread uses an arena at a time, except that any thread may create or destroy a child. */
#pragma once

#include <stdarg.h>

#include "base/base.h"

typedef struct Arena Arena;

/* Kernels may read, but not write, this many bytes past the end of any allocation. */
enum { ARENA_READ_SLACK = 64 };

/* parent may be NULL. */
Arena *arena_create(Arena *parent);
/* Destroys the children, runs the cleanups newest first, and returns the memory to the pool. Accepts NULL. */
void arena_destroy(Arena *arena);
/* As arena_destroy, but the arena stays, empty. */
void arena_reset(Arena *arena);

/* Aligned to 16 bytes, not cleared, never NULL. */
void *arena_alloc(Arena *arena, size_t bytes);
void *arena_calloc(Arena *arena, size_t bytes);
void *arena_copy(Arena *arena, const void *source, size_t bytes);
char *arena_strdup(Arena *arena, const char *text);
char *arena_strndup(Arena *arena, const char *text, size_t length);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2);
char *arena_vprintf(Arena *arena, const char *format, va_list arguments);

#define arena_new(arena, T) ((T *)arena_calloc(arena, sizeof(T)))
#define arena_array(arena, T, count) ((T *)arena_alloc(arena, sizeof(T) * (size_t)(count)))
#define arena_zeros(arena, T, count) ((T *)arena_calloc(arena, sizeof(T) * (size_t)(count)))

/* Register first, then acquire. A cleanup never raises. */
void arena_on_release(Arena *arena, void (*cleanup)(void *resource), void *resource);

/* Bytes taken from the pool, without the children's. */
size_t arena_size(const Arena *arena);

/* Rewinding frees what was allocated, and runs the cleanups registered, since the mark. Marks nest. */
typedef struct ArenaMark {
    struct ArenaBlock *block;
    char *next, *end;
    struct ArenaCleanup *cleanups;
} ArenaMark;

ArenaMark arena_mark(const Arena *arena);
void arena_rewind(Arena *arena, ArenaMark mark);
