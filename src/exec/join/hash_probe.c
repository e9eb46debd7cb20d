/* Probes that must look at another line are put aside for the next round, so that no branch waits for memory. */
#include "exec/join/hash_lines.h"

typedef struct Probing {
    const HashIndex *index;
    Arena *scratch;
    const int64_t *words;
    uint32_t count;
    RowRange *ranges;
} Probing;

/* What a search of a line found: the slot in the lowest byte, and above it the slot's number. In place of a slot that
 * is not there, the number ends with the line's spills. */
static ALWAYS_INLINE uint64_t look_up(const Line *line, uint64_t rest, uint64_t mask, LineSearch search) {
    uint32_t slot = search(line, rest, mask);
    return (uint64_t)slot_number(line, slot, mask) << 8 | slot;
}

static ALWAYS_INLINE bool goes_on(uint64_t found, uint64_t hash) {
    return ((uint8_t)found == LINE_SLOTS) & (found >> 8 >> spill_bit(hash) & 1);
}

static ALWAYS_INLINE uint64_t range_of(uint64_t found) {
    uint64_t number = (uint8_t)found == LINE_SLOTS ? 0 : found >> 8;
    return number ? (number - 1) | UINT64_C(1) << 32 : 0;
}

static ALWAYS_INLINE void probe_loop(const Probing *work, LineSearch search) {
    const HashIndex index = *work->index;
    const int64_t *words = work->words;
    size_t count = work->count;
    uint64_t *restrict hashes = arena_array(work->scratch, uint64_t, count + PREFETCH_ROWS);
    Line **restrict homes = arena_array(work->scratch, Line *, count + PREFETCH_ROWS);
    uint64_t *restrict found = (uint64_t *)work->ranges, mask = high_mask(index.high_bits);
    for (size_t i = 0; i < count; i++) hashes[i] = word_hash(words[i]);
    memset(hashes + count, 0, PREFETCH_ROWS * sizeof *hashes);
    for (size_t i = 0; i < count + PREFETCH_ROWS; i++) {
        homes[i] = home_line(index.parts[part_of(hashes[i], index.part_bits)], hashes[i], index.part_bits);
        __builtin_prefetch(homes[i]);
        if (i < PREFETCH_ROWS) continue;
        size_t row = i - PREFETCH_ROWS;
        found[row] = look_up(homes[row], hashes[row] << index.high_bits, mask, search);
    }
    uint8_t *restrict flags = arena_alloc(work->scratch, count);
    uint32_t *restrict pending = arena_array(work->scratch, uint32_t, count);
    for (size_t i = 0; i < count; i++) flags[i] = goes_on(found[i], hashes[i]);
    size_t pending_count = rows_where(flags, (uint32_t)count, pending);
    for (uint32_t distance = 0; pending_count && distance < index.reach; distance++) {
        size_t round_count = pending_count;
        for (size_t i = 0; i < round_count; i++) {
            uint32_t row = pending[i];
            homes[row] = next_line(index.parts[part_of(hashes[row], index.part_bits)], homes[row]);
            __builtin_prefetch(homes[row]);
        }
        pending_count = 0;
        for (size_t i = 0; i < round_count; i++) {
            uint32_t row = pending[pending_count] = pending[i];
            found[row] = look_up(homes[row], hashes[row] << index.high_bits, mask, search);
            pending_count += goes_on(found[row], hashes[row]);
        }
    }
    for (size_t i = 0; i < count; i++) found[i] = range_of(found[i]);
}
LINE_KERNEL(void, probe, const Probing *)

void hash_index_find(const HashIndex *index, Arena *scratch, const int64_t *words, uint32_t count, RowRange *ranges) {
    probe(&(Probing){index, scratch, words, count, ranges});
    if (index->starts) ranges_of_groups(index->starts, index->part_bits > 2, ranges, count);
}
