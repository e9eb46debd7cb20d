/* The process's one memory budget, and the pool of blocks counted against it. Thread-safe.
 * The budget steers spilling: breakers ask memory_is_tight and write their pages out. */
#pragma once

#include "base/base.h"

/* 0 restores the default: most of the machine, or of its cgroup. */
void memory_set_limit(size_t limit_bytes);
size_t memory_limit(void);
size_t memory_used(void);
/* What breakers may still take before memory is tight. */
size_t memory_available(void);
/* Whether holding extra_bytes more would leave too little of the budget for work in flight. */
bool memory_is_tight(size_t extra_bytes);

/* The size of the block that a request for `bytes` gets. */
size_t memory_block_size(size_t bytes);
/* A block aligned to 64 bytes, on huge pages when large. Its content is arbitrary. Raises if the system refuses. */
void *memory_acquire(size_t bytes);
/* `bytes` is the size that was asked for, or the block's size. */
void memory_release(void *block, size_t bytes);
/* For a library whose own allocation failed. `purpose` ends "There is no memory for ...". */
_Noreturn void memory_raise_exhausted(const char *purpose);
/* Gives the pages of released blocks back to the system. */
void memory_trim(void);
