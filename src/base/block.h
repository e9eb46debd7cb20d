/* One run of pooled memory that can grow or be given back early. An arena would keep every outgrown copy. */
#pragma once

#include "base/arena.h"

typedef struct Block {
    void *data; /* Aligned to 64 bytes. ARENA_READ_SLACK bytes past `bytes` are readable. */
    size_t bytes;
} Block;

/* An empty block that the arena frees. *block must last as long as the arena. */
void block_init(Block *block, Arena *arena);
/* Makes room for `bytes`, keeping the first kept_bytes. The rest is arbitrary. */
void *block_reserve(Block *block, size_t bytes, size_t kept_bytes);
void block_free(Block *block);
