#include "base/block.h"

#include "base/memory.h"

static void block_release(void *block) {
    block_free(block);
}

void block_init(Block *block, Arena *arena) {
    *block = (Block){0};
    arena_on_release(arena, block_release, block);
}

void *block_reserve(Block *block, size_t bytes, size_t kept_bytes) {
    if (block->data && bytes <= block->bytes) return block->data;
    if (kept_bytes == 0) block_free(block);
    size_t size = memory_block_size(MAX(bytes, block->bytes * 2) + ARENA_READ_SLACK);
    void *data = memory_acquire(size);
    if (block->data) memcpy(data, block->data, kept_bytes);
    block_free(block);
    *block = (Block){data, size - ARENA_READ_SLACK};
    return data;
}

void block_free(Block *block) {
    if (block->data) memory_release(block->data, block->bytes + ARENA_READ_SLACK);
    *block = (Block){0};
}
