/* Builds the index for any words. Rows are first sorted by part, so that each part is filled within the cache. */
#include "exec/join/hash_lines.h"

enum {
    FILL_PERCENT = 72,
    PART_ROWS = 24 * 1024,
    MOST_PART_BITS = 11,
    CHUNK_ROWS = 4 * SPAN_ROWS,
};

typedef struct __attribute__((packed)) Entry {
    uint64_t hash; /* Once inserted: the place of its slot among the part's words. */
    uint32_t row;
} Entry;

/* A part's rows. Each part has memory of its own, so that its lines can take the place of another's entries. */
typedef struct Draft {
    Arena *arena;
    Entry *entries; /* NULL once they are inserted, unless some word repeats. */
    uint32_t first_row, row_count, first_group, group_count;
} Draft;

typedef struct Work {
    IndexBuild *build;
    HashIndex *index;
    uint32_t part_count;
    size_t least_lines; /* In any part. */
    uint32_t *counts;   /* Per chunk and part. */
    Entry **cursors;    /* Likewise. */
    Draft *drafts;
    uint32_t *starts;
} Work;

static ALWAYS_INLINE void hash_words_loop(const int64_t *restrict words, uint32_t count, uint64_t *restrict hashes) {
    for (size_t i = 0; i < count; i++) hashes[i] = word_hash(words[i]);
}
SIMD_KERNEL(void, hash_words, (const int64_t *words, uint32_t count, uint64_t *hashes), (words, count, hashes))

static void place_entries(const uint64_t *hashes, uint32_t first, uint32_t count, uint32_t part_bits, Entry **cursors) {
    for (uint32_t i = 0; i < count; i++) {
        Entry *entry = cursors[part_of(hashes[i], part_bits)]++;
        __builtin_prefetch((char *)entry + 2 * sizeof(Line), 1, 2);
        *entry = (Entry){hashes[i], first + i};
    }
}

/* Counts a chunk's rows per part or, once there are cursors, places them. */
static bool scatter_chunk(void *argument, Worker *worker, uint32_t chunk) {
    enum { STEP_ROWS = 512 };
    const Work *work = argument;
    uint32_t first = chunk * CHUNK_ROWS, end = first + MIN((uint32_t)CHUNK_ROWS, work->build->row_count - first);
    uint32_t part_bits = work->index->part_bits, *counts = work->counts + (size_t)chunk * work->part_count;
    uint64_t hashes[STEP_ROWS];
    for (uint32_t row = first; row < end; row += STEP_ROWS) {
        uint32_t count = MIN(end - row, (uint32_t)STEP_ROWS);
        hash_words(work->build->words + row, count, hashes);
        if (work->cursors)
            place_entries(hashes, row, count, part_bits, work->cursors + (size_t)chunk * work->part_count);
        else
            for (uint32_t i = 0; i < count; i++) counts[part_of(hashes[i], part_bits)]++;
    }
    return true;
}

static void sort_by_part(Work *work) {
    IndexBuild *build = work->build;
    uint32_t chunk_count = DIVIDE_UP(build->row_count, CHUNK_ROWS), first_row = 0;
    size_t cell_count = (size_t)chunk_count * work->part_count;
    work->counts = arena_zeros(build->scratch, uint32_t, cell_count);
    work->drafts = arena_array(build->scratch, Draft, work->part_count);
    if (cell_count == 1)
        work->counts[0] = build->row_count;
    else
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

static size_t lines_for(size_t row_count) {
    return row_count * 100 / FILL_PERCENT / LINE_SLOTS + 1;
}

typedef struct Filling {
    const HashIndex *index;
    Draft *draft;
    Part part;
    uint8_t *used;    /* Slots per line. */
    uint32_t *places; /* Per entry. */
} Filling;

/* False if a hash would lie out of reach. */
static ALWAYS_INLINE bool insert_entries_loop(const Filling *filling, LineSearch search) {
    const HashIndex index = *filling->index;
    const Entry *entries = filling->draft->entries;
    Part part = filling->part;
    uint8_t *restrict used = filling->used;
    uint32_t *restrict places = filling->places, group_count = filling->draft->row_count;
    uint64_t mask = high_mask(index.high_bits);
    for (size_t i = 0, count = filling->draft->row_count; i < count; i++) {
        uint64_t hash = entries[i].hash, rest = hash << index.high_bits;
        Line *line = home_line(part, fraction_of(hash, index.part_bits));
        uint32_t slot;
        for (uint32_t distance = 0;; distance++, line = next_line(part, line)) {
            uint8_t *taken = used + (line - part.lines);
            /* Branches, so that where a new word goes does not wait for the search. */
            if (UNLIKELY((slot = search(line, rest, mask)) < *taken)) {
                group_count--;
                break;
            }
            if (LIKELY(*taken < LINE_SLOTS)) {
                slot = (*taken)++;
                set_slot(line, slot, rest, mask, entries[i].row + 1);
                break;
            }
            if (distance == part_reach(&index, part)) return false;
            line->spills |= (uint8_t)(1U << spill_bit(hash));
        }
        places[i] = (uint32_t)(line - part.lines) * LINE_WORDS + slot;
    }
    filling->draft->group_count = group_count;
    return true;
}
LINE_KERNEL(bool, insert_entries, const Filling *)

static bool fill_part(void *argument, Worker *worker, uint32_t number) {
    const Work *work = argument;
    Draft *draft = &work->drafts[number];
    Filling filling = {work->index, draft, .places = arena_array(worker->scratch, uint32_t, draft->row_count)};
    Arena *arena = arena_create(work->build->arena);
    /* A part with far more rows than the others has repeated words, more likely than not. */
    size_t line_count = MIN(MAX(lines_for(draft->row_count), work->least_lines), 2 * work->least_lines);
    for (;; line_count += line_count / 2 + 1, arena_reset(arena)) {
        char *memory = arena_calloc(arena, (line_count + 1) * sizeof(Line));
        filling.part = (Part){(Line *)(memory + -(uintptr_t)memory % sizeof(Line)), line_count};
        filling.used = arena_calloc(worker->scratch, line_count);
        if (insert_entries(&filling)) break;
    }
    work->index->parts[number] = filling.part;
    if (draft->group_count == draft->row_count || work->build->any_row_will_do) {
        arena_destroy(draft->arena);
        draft->entries = NULL;
    }
    for (uint32_t i = 0; draft->entries && i < draft->row_count; i++) draft->entries[i].hash = filling.places[i];
    return true;
}

/* Orders a part's rows by slot, and renumbers the slots by group. */
static bool group_part(void *argument, Worker *worker, uint32_t number) {
    const Work *work = argument;
    const Draft *draft = &work->drafts[number];
    const Entry *entries = draft->entries;
    Part part = work->index->parts[number];
    uint64_t mask = high_mask(work->index->high_bits);
    uint32_t *cursors = arena_zeros(worker->scratch, uint32_t, part.line_count * LINE_WORDS);
    uint32_t *order = work->build->order, next = draft->first_row, group = draft->first_group;
    for (uint32_t i = 0; entries && i < draft->row_count; i++) cursors[entries[i].hash]++;
    for (Line *line = part.lines; line < part.lines + part.line_count; line++) {
        uint32_t *cursor = cursors + (line - part.lines) * LINE_WORDS;
        for (uint32_t slot = 0; slot < LINE_SLOTS && slot_number(line, slot, mask); slot++) {
            uint32_t count = entries ? cursor[slot] : 1;
            order[next] = slot_number(line, slot, mask) - 1;
            work->build->group_starts[next] = 1;
            work->starts[group] = cursor[slot] = next;
            set_slot(line, slot, line->slots[slot], mask, ++group);
            next += count;
        }
    }
    for (uint32_t i = 0; entries && i < draft->row_count; i++) order[cursors[entries[i].hash]++] = entries[i].row;
    return true;
}

HashIndex *hash_index_build(IndexBuild *build) {
    uint32_t part_bits = MIN(bit_length(build->row_count / PART_ROWS), (uint32_t)MOST_PART_BITS);
    uint32_t high_bits = MAX(bit_length(build->row_count), (uint32_t)LOW_BITS) - LOW_BITS;
    HashIndex *index = arena_new(build->arena, HashIndex);
    Work work = {build, index, 1U << part_bits, lines_for(build->row_count >> part_bits)};
    *index = (HashIndex){arena_array(build->arena, Part, work.part_count), part_bits, high_bits};
    sort_by_part(&work);
    arena_destroy(build->words_arena);
    crew_run(build->crew, work.part_count, fill_part, &work);
    build->group_count = 0;
    for (Draft *draft = work.drafts; draft < work.drafts + work.part_count; draft++) {
        draft->first_group = build->group_count;
        build->group_count += draft->group_count;
    }
    if (build->group_count == build->row_count || build->any_row_will_do) return index;
    build->order = arena_array(build->scratch, uint32_t, build->row_count);
    build->group_starts = arena_calloc(build->scratch, build->row_count);
    index->starts = work.starts = arena_array(build->arena, uint32_t, build->group_count + 1);
    work.starts[build->group_count] = build->row_count;
    crew_run(build->crew, work.part_count, group_part, &work);
    return index;
}

uint64_t hash_index_room(const HashIndex *index) {
    return high_mask(index->high_bits + LOW_BITS);
}

typedef struct Carrying {
    const HashIndex *index;
    const Cargo *cargo;
} Carrying;

static bool carry_part(void *argument, Worker *worker, uint32_t number) {
    const Carrying *work = argument;
    Part part = work->index->parts[number];
    uint64_t mask = high_mask(work->index->high_bits);
    uint32_t *rows = arena_array(worker->scratch, uint32_t, part.line_count * LINE_SLOTS), count = 0;
    uint32_t *places = arena_array(worker->scratch, uint32_t, part.line_count * LINE_SLOTS);
    for (uint32_t line = 0; line < part.line_count; line++) {
#pragma GCC unroll 7
        for (uint32_t slot = 0; slot < LINE_SLOTS; slot++) {
            uint32_t found = slot_number(part.lines + line, slot, mask);
            rows[count] = found - 1;
            places[count] = line * LINE_WORDS + slot;
            count += found != 0;
        }
    }
    cargo_pack(work->cargo, worker->scratch, rows, count);
    for (uint32_t i = 0; i < count; i++) {
        Line *line = part.lines + places[i] / LINE_WORDS;
        uint32_t slot = places[i] % LINE_WORDS;
        set_slot(line, slot, line->words[slot], mask, rows[i] + 1);
    }
    return true;
}

void hash_index_carry(Crew crew, const HashIndex *index, const Cargo *cargo) {
    crew_run(crew, 1U << index->part_bits, carry_part, &(Carrying){index, cargo});
}
