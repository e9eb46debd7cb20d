/* Builds the index for any words. Rows are first sorted by part, so that each part is filled within the cache. */
#include "exec/join/hash_lines.h"
#include "exec/zeros.h"

enum {
    FILL_PERCENT = 72,
    PART_ROWS = 24 * 1024,
    MOST_PART_BITS = 11,
    DRAFTS_PER_TASK = 16,
    CHUNK_ROWS = 2 * SPAN_ROWS,
};

typedef struct __attribute__((packed)) Entry {
    uint64_t hash; /* Once inserted: the place of its slot among the part's words. */
    uint32_t row;
} Entry;

/* The rows that one chunk gives one part. */
typedef struct Piece {
    Entry *entries;
    uint32_t count;
} Piece;

/* A part's rows. Each part has memory of its own, so that its lines can take the place of another's entries. */
typedef struct Draft {
    Arena *arena; /* NULL once they are inserted, unless some word repeats. */
    Entry *room;  /* For its share of the rows. Pieces that do not fit there lie elsewhere. */
    atomic_uint row_count;
    Piece *pieces; /* Per chunk. */
    uint32_t first_row, first_group, group_count;
} Draft;

typedef struct Work {
    IndexBuild *build;
    HashIndex *index;
    uint32_t part_count;
    size_t least_lines; /* In any part. */
    uint32_t chunk_count, room_rows;
    Draft *drafts;
    uint32_t *starts;
} Work;

#define each_entry(entry, work, draft)                                                                                 \
    for (const Piece *piece = (draft)->pieces; piece < (draft)->pieces + (work)->chunk_count; piece++)                 \
        for (Entry *entry = piece->entries, *end = entry + piece->count; entry < end; entry++)

static ALWAYS_INLINE void hash_words_loop(const int64_t *restrict words, uint32_t count, uint64_t *restrict hashes) {
    for (size_t i = 0; i < count; i++) hashes[i] = word_hash(words[i]);
}
SIMD_KERNEL(void, hash_words, (const int64_t *words, uint32_t count, uint64_t *hashes), (words, count, hashes))

/* Also counts the rows of each part. */
static const uint64_t *hash_chunk(const Work *work, Arena *scratch, uint32_t first, uint32_t count, uint32_t *counts) {
    enum { STEP_ROWS = 1024 };
    uint64_t *hashes = arena_array(scratch, uint64_t, count);
    uint32_t part_bits = work->index->part_bits;
    for (uint32_t done = 0; done < count; done += STEP_ROWS) {
        uint32_t step = MIN(count - done, (uint32_t)STEP_ROWS);
        ArenaMark mark = arena_mark(scratch);
        hash_words(words_of_rows(work->build->code, scratch, work->build->keys, first + done, step), step,
                   hashes + done);
        arena_rewind(scratch, mark);
        for (size_t i = done; part_bits && i < done + step; i++) counts[part_of(hashes[i], part_bits)]++;
    }
    if (!part_bits) counts[0] = count;
    return hashes;
}

static bool scatter_chunk(void *argument, Worker *worker, uint32_t chunk) {
    const Work *work = argument;
    uint32_t first = chunk * CHUNK_ROWS, count = MIN((uint32_t)CHUNK_ROWS, work->build->row_count - first);
    uint32_t part_bits = work->index->part_bits, *counts = arena_zeros(worker->scratch, uint32_t, work->part_count);
    const uint64_t *hashes = hash_chunk(work, worker->scratch, first, count, counts);
    Entry **cursors = arena_array(worker->scratch, Entry *, work->part_count);
    for (uint32_t part = 0; part < work->part_count; part++) {
        Draft *draft = &work->drafts[part];
        uint32_t before = atomic_fetch_add(&draft->row_count, counts[part]);
        cursors[part] = before + counts[part] <= work->room_rows
                            ? draft->room + before
                            : arena_array(arena_create(draft->arena), Entry, counts[part]);
        draft->pieces[chunk] = (Piece){cursors[part], counts[part]};
        __builtin_prefetch(cursors[part], 1, 2);
        __builtin_prefetch((char *)cursors[part] + sizeof(Line), 1, 2);
    }
    for (uint32_t i = 0; i < count; i++) {
        Entry *entry = cursors[part_of(hashes[i], part_bits)]++;
        __builtin_prefetch((char *)entry + 2 * sizeof(Line), 1, 2);
        *entry = (Entry){hashes[i], first + i};
    }
    return true;
}

/* Threads share this, as it touches each huge page of the drafts for the first time. */
static bool open_drafts(void *argument, Worker *worker, uint32_t task) {
    const Work *work = argument;
    for (uint32_t part = task * DRAFTS_PER_TASK; part < MIN((task + 1) * DRAFTS_PER_TASK, work->part_count); part++) {
        Arena *arena = arena_create(work->build->scratch);
        work->drafts[part] = (Draft){arena, arena_array(arena, Entry, work->room_rows),
                                     .pieces = arena_array(arena, Piece, work->chunk_count)};
    }
    return true;
}

static void sort_by_part(Work *work) {
    IndexBuild *build = work->build;
    uint32_t share = build->row_count / work->part_count;
    work->room_rows = MIN(share + share / 32, build->row_count);
    work->chunk_count = DIVIDE_UP(build->row_count, CHUNK_ROWS);
    work->drafts = arena_array(build->scratch, Draft, work->part_count);
    crew_run(build->crew, DIVIDE_UP(work->part_count, DRAFTS_PER_TASK), open_drafts, work);
    crew_run(build->crew, work->chunk_count, scatter_chunk, work);
}

static size_t lines_for(size_t row_count) {
    return row_count * 100 / FILL_PERCENT / LINE_SLOTS + 1;
}

typedef struct Filling {
    const Work *work;
    Draft *draft;
    Part part;
    uint8_t *used;    /* Slots per line. */
    uint32_t *places; /* Per entry. */
} Filling;

/* False if a hash would lie out of reach. */
static ALWAYS_INLINE bool insert_entries_loop(const Filling *filling, LineSearch search) {
    const HashIndex index = *filling->work->index;
    Part part = filling->part;
    uint8_t *restrict used = filling->used;
    uint32_t *restrict places = filling->places, group_count = filling->draft->row_count;
    uint64_t mask = high_mask(index.high_bits);
    each_entry (entry, filling->work, filling->draft) {
        uint64_t hash = entry->hash, rest = hash << index.high_bits;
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
                set_slot(line, slot, rest, mask, entry->row + 1);
                break;
            }
            if (distance == part_reach(&index, part)) return false;
            line->spills |= (uint8_t)(1U << spill_bit(hash));
        }
        *places++ = (uint32_t)(line - part.lines) * LINE_WORDS + slot;
    }
    filling->draft->group_count = group_count;
    return true;
}
LINE_KERNEL(bool, insert_entries, const Filling *)

static bool fill_part(void *argument, Worker *worker, uint32_t number) {
    const Work *work = argument;
    Draft *draft = &work->drafts[number];
    Filling filling = {work, draft, .places = arena_array(worker->scratch, uint32_t, draft->row_count)};
    Arena *arena = arena_create(work->build->arena);
    /* A part with far more rows than the others has repeated words, more likely than not. */
    size_t line_count = MIN(MAX(lines_for((uint32_t)draft->row_count), work->least_lines), 2 * work->least_lines);
    for (;; line_count += line_count / 2 + 1, arena_reset(arena)) {
        char *memory = arena_calloc(arena, (line_count + 1) * sizeof(Line));
        filling.part = (Part){(Line *)(memory + -(uintptr_t)memory % sizeof(Line)), line_count};
        filling.used = arena_calloc(worker->scratch, line_count);
        if (insert_entries(&filling)) break;
    }
    work->index->parts[number] = filling.part;
    if (draft->group_count == draft->row_count || work->build->any_row_will_do) {
        arena_destroy(draft->arena);
        draft->arena = NULL;
        return true;
    }
    each_entry (entry, work, draft) entry->hash = *filling.places++;
    return true;
}

/* Orders a part's rows by slot, and renumbers the slots by group. */
static bool group_part(void *argument, Worker *worker, uint32_t number) {
    const Work *work = argument;
    const Draft *draft = &work->drafts[number];
    bool repeats = draft->arena;
    Part part = work->index->parts[number];
    uint64_t mask = high_mask(work->index->high_bits);
    uint32_t *cursors = arena_zeros(worker->scratch, uint32_t, part.line_count * LINE_WORDS);
    uint32_t *order = work->build->order, next = draft->first_row, group = draft->first_group;
    if (repeats)
        each_entry (entry, work, draft) cursors[entry->hash]++;
    for (Line *line = part.lines; line < part.lines + part.line_count; line++) {
        uint32_t *cursor = cursors + (line - part.lines) * LINE_WORDS;
        for (uint32_t slot = 0; slot < LINE_SLOTS && slot_number(line, slot, mask); slot++) {
            uint32_t count = repeats ? cursor[slot] : 1;
            order[next] = slot_number(line, slot, mask) - 1;
            work->build->group_starts[next] = 1;
            work->starts[group] = cursor[slot] = next;
            set_slot(line, slot, line->slots[slot], mask, ++group);
            next += count;
        }
    }
    if (repeats)
        each_entry (entry, work, draft) order[cursors[entry->hash]++] = entry->row;
    return true;
}

HashIndex *hash_index_build(IndexBuild *build) {
    uint32_t part_bits = MIN(bit_length(build->row_count / PART_ROWS), (uint32_t)MOST_PART_BITS);
    uint32_t high_bits = MAX(bit_length(build->row_count), (uint32_t)LOW_BITS) - LOW_BITS;
    HashIndex *index = arena_new(build->arena, HashIndex);
    Work work = {build, index, 1U << part_bits, lines_for(build->row_count >> part_bits)};
    *index = (HashIndex){arena_array(build->arena, Part, work.part_count), part_bits, high_bits};
    sort_by_part(&work);

    crew_run(build->crew, work.part_count, fill_part, &work);
    build->group_count = 0;
    for (uint32_t part = 0, row = 0; part < work.part_count; row += work.drafts[part++].row_count) {
        Draft *draft = &work.drafts[part];
        draft->first_row = row;
        draft->first_group = build->group_count;
        build->group_count += draft->group_count;
    }
    if (build->group_count == build->row_count || build->any_row_will_do) return index;
    build->order = arena_array(build->scratch, uint32_t, build->row_count);
    build->group_starts = crew_calloc(build->crew, build->scratch, build->row_count);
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
