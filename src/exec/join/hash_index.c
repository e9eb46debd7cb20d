/* The index for any words: a hash table of the distinct ones, each with its range of rows.
 *
 * A line of the table is one cache line with four words, so a probe is one load and one SIMD comparison; a full line
 * spills into the next. Lines are half full on average. The table is cut into parts that fit the cache, and rows are
 * first sorted by part, so threads fill parts without atomics or cache misses. The hash is one-to-one and stands in for
 * the word. */
#include "base/cpu.h"
#include "exec/join/index.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    LINE_SLOTS = 4,
    PART_ROWS = 16 * 1024,
    MOST_PART_BITS = 11,
    CHUNK_ROWS = 4 * SPAN_ROWS,

};

typedef uint64_t Lanes __attribute__((vector_size(LINE_SLOTS * sizeof(uint64_t))));

/* Slots fill from the left; an empty one is all zeros. */
typedef union Line {
    struct {
        uint64_t hashes[LINE_SLOTS];
        RowRange ranges[LINE_SLOTS];
    };
    Lanes lanes[2];
} Line;

typedef struct Part {
    uint32_t first_line, line_count;
} Part;

struct HashIndex {
    Line *lines;
    Part *parts;
    uint32_t part_mask;
};

typedef struct __attribute__((packed)) Entry {
    uint64_t hash; /* Once inserted: twice the slot's number, plus 1 for the first row with its word. */
    uint32_t row;
} Entry;

typedef struct Work {
    IndexBuild *build;
    HashIndex *index;
    uint32_t part_count;
    uint32_t *cursors; /* Per chunk and part. */
    uint32_t *part_starts;
    Entry *entries;
    atomic_uint group_count;
} Work;

/* The top bits are alike within an exchange bucket, and the low ones choose the line. */
static ALWAYS_INLINE uint32_t part_of(uint64_t hash, uint32_t mask) {
    return (uint32_t)(hash >> 32) & mask;
}

static ALWAYS_INLINE uint32_t home_line(Part part, uint64_t hash) {
    return part.first_line + (uint32_t)((uint64_t)(uint32_t)hash * part.line_count >> 32);
}

static ALWAYS_INLINE uint32_t next_line(Part part, uint32_t line) {
    return line + 1 == part.first_line + part.line_count ? part.first_line : line + 1;
}

/* Counts a chunk's rows per part or, once there are entries to fill, places them. */
static bool scatter_chunk(void *argument, Worker *worker, uint32_t chunk) {
    const Work *work = argument;
    const int64_t *words = work->build->words;
    uint32_t *cursors = work->cursors + (size_t)chunk * work->part_count, mask = work->index->part_mask;
    uint32_t first = chunk * CHUNK_ROWS, end = first + MIN((uint32_t)CHUNK_ROWS, work->build->row_count - first);
    Entry *entries = work->entries;
    for (uint32_t row = first; !entries && row < end; row++) cursors[part_of(hash_u64((uint64_t)words[row]), mask)]++;
    for (uint32_t row = first; entries && row < end; row++) {
        uint64_t hash = hash_u64((uint64_t)words[row]);
        entries[cursors[part_of(hash, mask)]++] = (Entry){hash, row};
    }
    return true;
}

/* Returns the number of lines. */
static uint32_t sort_by_part(Work *work) {
    IndexBuild *build = work->build;
    uint32_t chunk_count = DIVIDE_UP(build->row_count, CHUNK_ROWS), row = 0, line = 0;
    work->cursors = arena_zeros(build->scratch, uint32_t, (size_t)chunk_count * work->part_count);
    work->part_starts = arena_array(build->scratch, uint32_t, work->part_count + 1);
    crew_run(build->crew, chunk_count, scatter_chunk, work);
    for (uint32_t part = 0; part < work->part_count; part++) {
        work->part_starts[part] = row;
        for (size_t chunk = 0; chunk < chunk_count; chunk++) {
            uint32_t *cursor = &work->cursors[chunk * work->part_count + part], count = *cursor;
            *cursor = row;
            row += count;
        }
        work->index->parts[part] = (Part){line, (row - work->part_starts[part]) / (LINE_SLOTS / 2) + 1};
        line += work->index->parts[part].line_count;
    }
    work->part_starts[work->part_count] = row;
    work->entries = arena_array(build->scratch, Entry, row);
    crew_run(build->crew, chunk_count, scatter_chunk, work);
    return line;
}

/* The slot that holds the hash, else the first empty one; LINE_SLOTS if there is none. `used` counts the line's slots.
 */
static ALWAYS_INLINE uint32_t find_slot(const Line *line, uint32_t used, uint64_t hash) {
    for (uint32_t i = 0; i < LINE_SLOTS; i++)
        if (line->hashes[i] == hash) return MIN(i, used);
    return used;
}

static bool fill_part(void *argument, Worker *worker, uint32_t number) {
    Work *work = argument;
    Part part = work->index->parts[number];
    Line *lines = work->index->lines;
    memset(lines + part.first_line, 0, part.line_count * sizeof *lines);
    uint8_t *used = arena_calloc(worker->scratch, part.line_count);
    uint32_t group_count = 0;
    Entry *end = work->entries + work->part_starts[number + 1];
    for (Entry *entry = work->entries + work->part_starts[number]; entry < end; entry++) {
        uint64_t hash = entry->hash;
        uint32_t line = home_line(part, hash), slot;
        while ((slot = find_slot(lines + line, used[line - part.first_line], hash)) == LINE_SLOTS)
            line = next_line(part, line);
        RowRange *range = &lines[line].ranges[slot];
        bool is_first = range->count == 0;
        used[line - part.first_line] += is_first;
        lines[line].hashes[slot] = hash;
        *range = (RowRange){entry->row, work->build->any_row_will_do ? 1 : range->count + 1};
        entry->hash = 2 * ((uint64_t)line * LINE_SLOTS + slot) + is_first;
        group_count += is_first;
    }
    work->group_count += group_count;
    return true;
}

static RowRange *range_of(const Work *work, const Entry *entry) {
    return &work->index->lines[entry->hash / 2 / LINE_SLOTS].ranges[entry->hash / 2 % LINE_SLOTS];
}

static bool group_part(void *argument, Worker *worker, uint32_t number) {
    const Work *work = argument;
    uint32_t first = work->part_starts[number], end = work->part_starts[number + 1], next = first;
    for (const Entry *entry = work->entries + first; entry < work->entries + end; entry++) {
        if (entry->hash % 2 == 0) continue;
        work->build->group_starts[next] = 1;
        next += range_of(work, entry)->count;
        range_of(work, entry)->first = next;
    }
    while (end > first) {
        const Entry *entry = &work->entries[--end];
        work->build->order[--range_of(work, entry)->first] = entry->row;
    }
    return true;
}

HashIndex *hash_index_build(IndexBuild *build) {
    HashIndex *index = arena_new(build->arena, HashIndex);
    uint32_t part_count = 1U << MIN(bit_length(build->row_count / PART_ROWS), (uint32_t)MOST_PART_BITS);
    *index = (HashIndex){.parts = arena_array(build->arena, Part, part_count), .part_mask = part_count - 1};
    Work work = {build, index, part_count};
    char *memory = arena_alloc(build->arena, ((size_t)sort_by_part(&work) + 1) * sizeof(Line));
    index->lines = (Line *)(memory + -(uintptr_t)memory % sizeof(Line));
    crew_run(build->crew, part_count, fill_part, &work);
    build->group_count = work.group_count;
    if (build->group_count == build->row_count || build->any_row_will_do) return index;
    build->order = arena_array(build->scratch, uint32_t, build->row_count);
    build->group_starts = arena_calloc(build->scratch, build->row_count);
    crew_run(build->crew, part_count, group_part, &work);
    return index;
}

/* The hash's range as one word; 0 if the line lacks it. */
typedef uint64_t (*LineSearch)(const Line *line, uint64_t hash);

static ALWAYS_INLINE uint64_t search_line(const Line *line, uint64_t hash) {
    Lanes found = (Lanes)(line->lanes[0] == hash) & line->lanes[1];
    return found[0] | found[1] | found[2] | found[3];
}

typedef struct Probing {
    const HashIndex *index;
    const int64_t *words;
    uint32_t count;
    uint64_t *hashes;
    uint32_t *homes, *pending;
    RowRange *ranges;
} Probing;

/* Returns whether the hash may be in a later line. */
static ALWAYS_INLINE bool look_up(const Line *line, uint64_t hash, RowRange *range, LineSearch search) {
    uint64_t found = search(line, hash);
    memcpy(range, &found, sizeof found);
    return (found == 0) & (line->ranges[LINE_SLOTS - 1].count != 0);
}

/* Probes that must look at another line are put aside for the next round, so that no branch waits for memory. */
static ALWAYS_INLINE void probe_with(const Probing *work, LineSearch search) {
    const Line *lines = work->index->lines;
    const Part *parts = work->index->parts;
    const int64_t *words = work->words;
    uint64_t *restrict hashes = work->hashes;
    uint32_t *restrict homes = work->homes, *restrict pending = work->pending;
    RowRange *restrict ranges = work->ranges;
    uint32_t mask = work->index->part_mask;
    size_t count = work->count, pending_count = 0;
    for (size_t i = 0; i < count; i++) hashes[i] = hash_u64((uint64_t)words[i]);
    for (size_t i = 0; i < count; i++) homes[i] = home_line(parts[part_of(hashes[i], mask)], hashes[i]);
    memset(homes + count, 0, PREFETCH_ROWS * sizeof *homes);
    for (size_t i = 0; i < PREFETCH_ROWS; i++) __builtin_prefetch(lines + homes[i]);
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(lines + homes[i + PREFETCH_ROWS]);
        pending[pending_count] = (uint32_t)i;
        pending_count += look_up(lines + homes[i], hashes[i], ranges + i, search);
    }
    while (pending_count) {
        count = pending_count;
        for (size_t i = 0; i < count; i++) {
            uint32_t row = pending[i];
            homes[row] = next_line(parts[part_of(hashes[row], mask)], homes[row]);
            __builtin_prefetch(lines + homes[row]);
        }
        pending_count = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t row = pending[pending_count] = pending[i];
            pending_count += look_up(lines + homes[row], hashes[row], ranges + row, search);
        }
    }
}

#if defined(__x86_64__)
static TARGET_AVX512 ALWAYS_INLINE uint64_t search_line_avx512(const Line *line, uint64_t hash) {
    __mmask8 equal = _mm256_cmpeq_epi64_mask((__m256i)line->lanes[0], _mm256_set1_epi64x((long long)hash));
    return (uint64_t)_mm256_maskz_compress_epi64(equal, (__m256i)line->lanes[1])[0];
}

static TARGET_AVX512 void probe_avx512(const Probing *work) {
    probe_with(work, search_line_avx512);
}

static TARGET_AVX2 void probe_avx2(const Probing *work) {
    probe_with(work, search_line);
}
#endif

void hash_index_find(const HashIndex *index, Arena *scratch, const int64_t *words, uint32_t count, RowRange *ranges) {
    Probing work = {index,
                    words,
                    count,
                    arena_array(scratch, uint64_t, count),
                    arena_array(scratch, uint32_t, count + PREFETCH_ROWS),
                    arena_array(scratch, uint32_t, count),
                    ranges};
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512) return probe_avx512(&work);
    if (cpu_level == CPU_AVX2) return probe_avx2(&work);
#endif
    probe_with(&work, search_line);
}
