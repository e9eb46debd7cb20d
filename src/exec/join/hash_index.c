/* The index for any words: a hash table of the distinct ones, each with its range of rows.
 *
 * A line of the table is one cache line with four words, so a probe is one load and one SIMD comparison; a full line
 * spills into the next. Lines are a little over half full. The table is cut into parts that fit the cache, and rows are
 * first sorted by part, so threads fill parts without atomics or cache misses. The hash is one-to-one and stands in for
 * the word. */
#include "base/cpu.h"
#include "exec/join/index.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    LINE_SLOTS = 4,
    FILL_PERCENT = 58,
    PART_ROWS = 24 * 1024,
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
    Line *lines;
    size_t line_count;
} Part;

struct HashIndex {
    Part *parts;
    uint32_t part_mask;
};

typedef struct __attribute__((packed)) Entry {
    uint64_t hash; /* Once inserted: twice the slot's number, plus 1 for the first row with its word. */
    uint32_t row;
} Entry;

/* A part's rows. Each part has memory of its own, so that its lines can take the place of another's entries. */
typedef struct Draft {
    Arena *arena;
    Entry *entries; /* NULL once they are inserted, unless some word repeats. */
    uint32_t first_row, row_count;
} Draft;

typedef struct Work {
    IndexBuild *build;
    HashIndex *index;
    uint32_t part_count;
    uint32_t *counts; /* Per chunk and part. */
    Entry **cursors;  /* Likewise. */
    Draft *drafts;
    atomic_uint group_count;
} Work;

/* The top bits are alike within an exchange bucket, and the low ones choose the line. */
static ALWAYS_INLINE uint32_t part_of(uint64_t hash, uint32_t mask) {
    return (uint32_t)(hash >> 32) & mask;
}

static ALWAYS_INLINE Line *home_line(Part part, uint64_t hash) {
    return part.lines + ((uint32_t)hash * part.line_count >> 32);
}

static ALWAYS_INLINE Line *next_line(Part part, Line *line) {
    return line + 1 == part.lines + part.line_count ? part.lines : line + 1;
}

/* Counts a chunk's rows per part or, once there are cursors, places them. */
static bool scatter_chunk(void *argument, Worker *worker, uint32_t chunk) {
    const Work *work = argument;
    const int64_t *words = work->build->words;
    uint32_t first = chunk * CHUNK_ROWS, end = first + MIN((uint32_t)CHUNK_ROWS, work->build->row_count - first);
    uint32_t mask = work->index->part_mask;
    if (!work->cursors) {
        uint32_t *counts = work->counts + (size_t)chunk * work->part_count;
        for (uint32_t row = first; row < end; row++) counts[part_of(hash_u64((uint64_t)words[row]), mask)]++;
        return true;
    }
    Entry **cursors = work->cursors + (size_t)chunk * work->part_count;
    for (uint32_t row = first; row < end; row++) {
        uint64_t hash = hash_u64((uint64_t)words[row]);
        Entry *entry = cursors[part_of(hash, mask)]++;
        __builtin_prefetch((char *)entry + 2 * sizeof(Line), 1, 2);
        *entry = (Entry){hash, row};
    }
    return true;
}

static void sort_by_part(Work *work) {
    IndexBuild *build = work->build;
    uint32_t chunk_count = DIVIDE_UP(build->row_count, CHUNK_ROWS), first_row = 0;
    size_t cell_count = (size_t)chunk_count * work->part_count;
    work->counts = arena_zeros(build->scratch, uint32_t, cell_count);
    work->drafts = arena_array(build->scratch, Draft, work->part_count);
    crew_run(build->crew, chunk_count, scatter_chunk, work);
    work->cursors = arena_array(build->scratch, Entry *, cell_count);
    for (uint32_t part = 0; part < work->part_count; part++) {
        Draft *draft = &work->drafts[part];
        *draft = (Draft){arena_create(build->scratch), .first_row = first_row};
        for (size_t cell = part; cell < cell_count; cell += work->part_count) draft->row_count += work->counts[cell];
        Entry *next = draft->entries = arena_array(draft->arena, Entry, draft->row_count);
        for (size_t cell = part; cell < cell_count; cell += work->part_count) {
            work->cursors[cell] = next;
            next += work->counts[cell];
        }
        first_row += draft->row_count;
    }
    crew_run(build->crew, chunk_count, scatter_chunk, work);
}

/* The slot that holds the hash, else the first empty one; LINE_SLOTS if there is none. `used` counts the line's slots.
 */
static ALWAYS_INLINE uint32_t find_slot(const Line *line, uint32_t used, uint64_t hash) {
    for (uint32_t i = 0; i < LINE_SLOTS; i++)
        if (line->hashes[i] == hash) return MIN(i, used);
    return used;
}

static Part make_part(Arena *parent, uint32_t row_count) {
    size_t line_count = (size_t)row_count * 100 / FILL_PERCENT / LINE_SLOTS + 1;
    char *memory = arena_calloc(arena_create(parent), (line_count + 1) * sizeof(Line));
    return (Part){(Line *)(memory + -(uintptr_t)memory % sizeof(Line)), line_count};
}

static bool fill_part(void *argument, Worker *worker, uint32_t number) {
    Work *work = argument;
    Draft *draft = &work->drafts[number];
    Part part = work->index->parts[number] = make_part(work->build->arena, draft->row_count);
    uint8_t *used = arena_calloc(worker->scratch, part.line_count);
    uint32_t group_count = 0, counts = !work->build->any_row_will_do;
    for (Entry *entry = draft->entries, *end = entry + draft->row_count; entry < end; entry++) {
        uint64_t hash = entry->hash;
        Line *line = home_line(part, hash);
        uint32_t slot;
        while ((slot = find_slot(line, used[line - part.lines], hash)) == LINE_SLOTS) line = next_line(part, line);
        bool is_first = slot == used[line - part.lines];
        used[line - part.lines] += is_first;
        line->hashes[slot] = hash;
        line->ranges[slot] = (RowRange){entry->row, line->ranges[slot].count * counts + 1};
        entry->hash = 2 * ((uint64_t)(line - part.lines) * LINE_SLOTS + slot) + is_first;
        group_count += is_first;
    }
    work->group_count += group_count;
    if (group_count == draft->row_count || !counts) {
        arena_destroy(draft->arena);
        draft->entries = NULL;
    }
    return true;
}

static RowRange *range_of(Part part, const Entry *entry) {
    return &part.lines[entry->hash / 2 / LINE_SLOTS].ranges[entry->hash / 2 % LINE_SLOTS];
}

static void group_unique(const IndexBuild *build, Part part, const Draft *draft) {
    uint32_t next = draft->first_row;
    memset(build->group_starts + next, 1, draft->row_count);
    for (Line *line = part.lines; line < part.lines + part.line_count; line++) {
        for (RowRange *range = line->ranges; range < line->ranges + LINE_SLOTS && range->count; range++) {
            build->order[next] = range->first;
            range->first = next++;
        }
    }
}

static bool group_part(void *argument, Worker *worker, uint32_t number) {
    const Work *work = argument;
    const Draft *draft = &work->drafts[number];
    Part part = work->index->parts[number];
    if (!draft->entries) {
        group_unique(work->build, part, draft);
        return true;
    }
    uint32_t next = draft->first_row;
    for (const Entry *entry = draft->entries; entry < draft->entries + draft->row_count; entry++) {
        if (entry->hash % 2 == 0) continue;
        work->build->group_starts[next] = 1;
        next += range_of(part, entry)->count;
        range_of(part, entry)->first = next;
    }
    for (uint32_t i = draft->row_count; i-- > 0;)
        work->build->order[--range_of(part, &draft->entries[i])->first] = draft->entries[i].row;
    return true;
}

HashIndex *hash_index_build(IndexBuild *build) {
    HashIndex *index = arena_new(build->arena, HashIndex);
    uint32_t part_count = 1U << MIN(bit_length(build->row_count / PART_ROWS), (uint32_t)MOST_PART_BITS);
    *index = (HashIndex){arena_array(build->arena, Part, part_count), part_count - 1};
    Work work = {build, index, part_count};
    sort_by_part(&work);
    arena_destroy(build->words_arena);
    crew_run(build->crew, part_count, fill_part, &work);
    build->group_count = work.group_count;
    if (build->group_count == build->row_count || build->any_row_will_do) return index;
    build->order = arena_array(build->scratch, uint32_t, build->row_count);
    build->group_starts = arena_calloc(build->scratch, build->row_count);
    crew_run(build->crew, part_count, group_part, &work);
    return index;
}

typedef struct Carrying {
    const HashIndex *index;
    const uint32_t *values;
} Carrying;

static bool carry_part(void *argument, Worker *worker, uint32_t number) {
    const Carrying *work = argument;
    Part part = work->index->parts[number];
    for (size_t line = 0; line < part.line_count; line++) {
        const Line *ahead = &part.lines[MIN(line + PREFETCH_ROWS / 2, part.line_count - 1)];
        for (uint32_t slot = 0; slot < LINE_SLOTS; slot++) {
            __builtin_prefetch(work->values + ahead->ranges[slot].first);
            RowRange *range = &part.lines[line].ranges[slot];
            range->first = work->values[range->first] & -range->count;
        }
    }
    return true;
}

void hash_index_carry(Crew crew, const HashIndex *index, const uint32_t *values) {
    crew_run(crew, index->part_mask + 1, carry_part, &(Carrying){index, values});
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
    Line **homes;
    uint32_t *pending;
    uint8_t *goes_on;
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

    const Part *parts = work->index->parts;
    const int64_t *words = work->words;
    uint64_t *restrict hashes = work->hashes;
    Line **restrict homes = work->homes;
    uint32_t *restrict pending = work->pending;
    RowRange *restrict ranges = work->ranges;
    uint32_t mask = work->index->part_mask;
    uint8_t *restrict goes_on = work->goes_on;
    size_t count = work->count;
    for (size_t i = 0; i < count; i++) hashes[i] = hash_u64((uint64_t)words[i]);
    for (size_t i = 0; i < count; i++) homes[i] = home_line(parts[part_of(hashes[i], mask)], hashes[i]);
    for (size_t i = 0; i < PREFETCH_ROWS; i++) homes[count + i] = parts[0].lines;
    for (size_t i = 0; i < PREFETCH_ROWS; i++) __builtin_prefetch(homes[i]);
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(homes[i + PREFETCH_ROWS]);
        goes_on[i] = look_up(homes[i], hashes[i], ranges + i, search);
    }
    size_t pending_count = rows_where(goes_on, (uint32_t)count, pending);
    while (pending_count) {
        count = pending_count;
        for (size_t i = 0; i < count; i++) {
            uint32_t row = pending[i];
            homes[row] = next_line(parts[part_of(hashes[row], mask)], homes[row]);
            __builtin_prefetch(homes[row]);
        }
        pending_count = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t row = pending[pending_count] = pending[i];
            pending_count += look_up(homes[row], hashes[row], ranges + row, search);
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
                    arena_array(scratch, Line *, count + PREFETCH_ROWS),
                    arena_array(scratch, uint32_t, count),
                    arena_alloc(scratch, count),
                    ranges};
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512) return probe_avx512(&work);
    if (cpu_level == CPU_AVX2) return probe_avx2(&work);
#endif
    probe_with(&work, search_line);
}
