/* A probe is cut into short loops. The fewer instructions lie between two prefetches, the more of them are under way at
 * once; and the loops that touch no line become SIMD. Probes that must look at another line are put aside for the next
 * round, so that no branch waits for memory. */
#include "exec/join/hash_lines.h"

enum { BLOCK_ROWS = 256 };

typedef struct Probing {
    const HashIndex *index;
    Arena *scratch;
    const int64_t *words;
    uint32_t count;
    RowRange *ranges;
} Probing;

/* The probes of a block, and what the search of a line found for each. */
typedef struct Block {
    uint64_t hashes[BLOCK_ROWS], words[BLOCK_ROWS];
    Line *lines[BLOCK_ROWS];
    uint8_t slots[BLOCK_ROWS], lows[BLOCK_ROWS];
    size_t count;
} Block;

static ALWAYS_INLINE void find_homes(const HashIndex *index, const int64_t *words, Block *restrict block) {
    uint32_t parts[BLOCK_ROWS], fractions[BLOCK_ROWS], part_bits = index->part_bits;
    size_t count = block->count;
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = block->hashes[i] = word_hash(words[i]);
        parts[i] = part_of(hash, part_bits);
        fractions[i] = fraction_of(hash, part_bits);
    }
    const Part *all = index->parts;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) __builtin_prefetch(block->lines[i] = home_line(all[parts[i]], fractions[i]));
}

/* Past the last slot, `lows` has the line's spills. */
static ALWAYS_INLINE void search_lines(const HashIndex *index, Block *restrict block, uint64_t *restrict ranges,
                                       uint8_t *restrict goes_on, LineSearch search) {
    uint64_t mask = high_mask(index->high_bits), rests[BLOCK_ROWS];
    size_t count = block->count;
    for (size_t i = 0; i < count; i++) rests[i] = block->hashes[i] << index->high_bits;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const Line *line = block->lines[i];
        size_t slot = search(line, rests[i], mask);
        block->slots[i] = (uint8_t)slot;
        block->words[i] = line->words[slot];
        block->lows[i] = line->bytes[offsetof(Line, lows) + slot];
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t low = block->lows[i], is_past = (block->slots[i] + UINT64_C(1)) / LINE_WORDS;
        uint64_t number = ((block->words[i] & mask) << LOW_BITS | low) & (is_past - 1);
        ranges[i] = number ? number - 1 + (UINT64_C(1) << 32) : 0;
        goes_on[i] = (uint8_t)(is_past & low >> spill_bit(block->hashes[i]));
    }
}

typedef struct Pending {
    uint32_t *rows;
    uint64_t *hashes;
    Line **lines;
    size_t count, distance; /* The distance of the lines just searched from home. */
} Pending;

static ALWAYS_INLINE void put_aside(Pending *pending, const HashIndex *index, const Block *block, uint32_t place,
                                    uint32_t row) {
    uint64_t hash = pending->hashes[pending->count] = block->hashes[place];
    Part part = index->parts[part_of(hash, index->part_bits)];
    if (UNLIKELY(pending->distance == part_reach(index, part))) return;
    Line *next = next_line(part, block->lines[place]);
    __builtin_prefetch(next);
    pending->lines[pending->count] = next;
    pending->rows[pending->count++] = row;
}

static ALWAYS_INLINE void search_again(const HashIndex *index, Pending *pending, Block *block, uint64_t *ranges,
                                       LineSearch search) {
    uint64_t found[BLOCK_ROWS];
    uint8_t goes_on[BLOCK_ROWS];
    size_t count = pending->count;
    pending->count = 0;
    pending->distance++;
    for (size_t first = 0; first < count; first += BLOCK_ROWS) {
        block->count = MIN(count - first, (size_t)BLOCK_ROWS);
        memcpy(block->hashes, pending->hashes + first, block->count * sizeof *block->hashes);
        memcpy(block->lines, pending->lines + first, block->count * sizeof(Line *));
        search_lines(index, block, found, goes_on, search);
        for (uint32_t i = 0; i < block->count; i++) {
            uint32_t row = pending->rows[first + i];
            ranges[row] = found[i];
            if (goes_on[i]) put_aside(pending, index, block, i, row);
        }
    }
}

static ALWAYS_INLINE void probe_loop(const Probing *work, LineSearch search) {
    const HashIndex index = *work->index;
    size_t count = work->count;
    uint64_t *ranges = (uint64_t *)work->ranges;
    Pending pending = {arena_array(work->scratch, uint32_t, count), arena_array(work->scratch, uint64_t, count),
                       arena_array(work->scratch, Line *, count)};
    Block blocks[2];
    uint8_t goes_on[BLOCK_ROWS];
    uint32_t places[BLOCK_ROWS];
    /* One block's lines arrive while the block before it is searched. */
    for (size_t first = 0, turn = 0; first < count + BLOCK_ROWS; first += BLOCK_ROWS, turn ^= 1) {
        Block *ahead = &blocks[turn], *block = &blocks[!turn];
        ahead->count = first < count ? MIN(count - first, (size_t)BLOCK_ROWS) : 0;
        if (ahead->count) find_homes(&index, work->words + first, ahead);
        if (first == 0) continue;
        search_lines(&index, block, ranges + first - BLOCK_ROWS, goes_on, search);
        for (uint32_t i = 0, end = rows_where(goes_on, (uint32_t)block->count, places); i < end; i++)
            put_aside(&pending, &index, block, places[i], (uint32_t)first - BLOCK_ROWS + places[i]);
    }
    while (pending.count) search_again(&index, &pending, blocks, ranges, search);
}
LINE_KERNEL(void, probe, const Probing *)

void hash_index_find(const HashIndex *index, Arena *scratch, const int64_t *words, uint32_t count, RowRange *ranges) {
    probe(&(Probing){index, scratch, words, count, ranges});
    if (index->starts) ranges_of_groups(index->starts, index->part_bits > 2, ranges, count);
}
