/* From keys to group numbers.
 * The groups' keys are always stored as plain columns, and states are indexed by group number, so a change of mode
 * only rebuilds the look-up structure. The modes, each falling to the next when the keys outgrow it:
 *     ascending   one integer key that never decreases: a change of value is a new group, and there is no table
 *     direct      the keys pack into a few bits, which index an array          (group_codes.c)
 *     packed      the keys pack into a word, which is hashed                   (group_codes.c)
 *     hashed      any keys: find a group by 32 bits of hash, then check the keys a column at a time
 * A single key that comes as a dictionary is looked up once per entry. */
#include "base/cpu.h"
#include "base/error.h"
#include "base/masks.h"
#include "vector/compare.h"
#include "vector/gather.h"
#include "vector/group_keys.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    MIN_SLOT_BITS = 8,
    SPARSE_GROUPS = 1 << 16, /* Tables for fewer groups stay in cache even at a quarter full, and collide less. */
    PREFETCH_SLOT_BITS = 16,
};

static void start_keys(GroupIndex *index, uint32_t expected_groups) {
    for (uint32_t k = 0; k < index->key_count; k++) {
        index->builders[k] = builder_create(index->key_arena, index->types[k], expected_groups);
        index->keys[k] = builder_finish(index->builders[k]);
    }
}

GroupIndex *group_index_create(Arena *arena, const Type *const *types, uint32_t key_count) {
    GroupIndex *index = arena_new(arena, GroupIndex);
    *index = (GroupIndex){arena, types, key_count, .mode = KEYS_DIRECT};
    if (key_count == 1) index->mode = type_storage(types[0]) == STORAGE_INT ? KEYS_ASCENDING : KEYS_HASHED;
    index->key_arena = arena_create(arena);
    index->builders = arena_array(arena, VectorBuilder *, key_count);
    index->keys = arena_array(arena, const Vector *, key_count);
    index->fields = arena_zeros(arena, KeyField, key_count);
    block_init(&index->codes, arena);
    block_init(&index->direct, arena);
    block_init(&index->slots, arena);
    block_init(&index->dictionary.groups, arena);
    start_keys(index, 0);
    return index;
}

GroupIndex *group_index_create_hashed(Arena *arena, const Type *const *types, uint32_t key_count) {
    GroupIndex *index = group_index_create(arena, types, key_count);
    index->mode = KEYS_HASHED;
    return index;
}

uint32_t group_index_count(const GroupIndex *index) {
    return index->group_count;
}

const Vector *const *group_index_keys(const GroupIndex *index) {
    return index->keys;
}

KeyMode group_index_mode(const GroupIndex *index) {
    return index->mode;
}

bool group_index_would_be_dense(const GroupIndex *index, double group_count) {
    enum { PLACES_PER_GROUP = 4 };
    return (index->mode == KEYS_DIRECT || index->mode == KEYS_PACKED) && index->code_bits < 32 &&
           (double)(1U << index->code_bits) <= PLACES_PER_GROUP * group_count;
}

size_t group_index_bytes(const GroupIndex *index) {
    size_t bytes = arena_size(index->key_arena);
    if (index->mode == KEYS_DIRECT) bytes += sizeof(uint32_t) << index->code_bits;
    if (index->mode == KEYS_DIRECT || index->mode == KEYS_PACKED) bytes += index->group_count * sizeof(uint64_t);
    if (index->slot_bits)
        bytes += (index->mode == KEYS_HASHED ? sizeof(uint64_t) : sizeof(uint32_t)) << index->slot_bits;
    for (uint32_t k = 0; k < index->key_count; k++)
        if (index->fields[k].interner) bytes += group_index_bytes(index->fields[k].interner);
    return bytes;
}

/* As in Spark, the group of -0.0 has the key 0.0. */
static const Vector *without_negative_zeros(Arena *scratch, const Vector *flat) {
    Vector *out = vector_new(scratch, flat->type, flat->count);
    out->nulls = flat->nulls;
    for (uint32_t i = 0; i < flat->count; i++) {
        if (flat->width == 4)
            ((float *)out->values)[i] = ((const float *)flat->values)[i] + 0.0F;
        else
            ((double *)out->values)[i] = ((const double *)flat->values)[i] + 0.0;
    }
    return out;
}

void group_keys_append(GroupIndex *index, Arena *scratch, const Vector *const *keys, const uint32_t *rows,
                       uint32_t count) {
    if (count == 0) return;
    for (uint32_t k = 0; k < index->key_count; k++) {
        if (type_is_floating(keys[k]->type))
            builder_append(index->builders[k],
                           without_negative_zeros(scratch, vector_gather(scratch, keys[k], rows, count)), 0, count);
        else
            builder_append_rows(index->builders[k], keys[k], rows, count);
        index->keys[k] = builder_finish(index->builders[k]);
    }
    index->group_count += count;
}

uint32_t group_slot_bits(size_t group_count) {
    uint32_t bits = bit_length(group_count * (group_count < SPARSE_GROUPS ? 4 : 2));
    return MAX(bits, (uint32_t)MIN_SLOT_BITS);
}

#if defined(__x86_64__)
/* Handles whole steps of 16 rows, and returns how many rows that was. */
static TARGET_AVX512 uint32_t list_missed_avx512(const uint32_t *ids, uint32_t count, uint32_t *missed,
                                                 uint32_t *missed_count) {
    __m512i rows = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    uint32_t i = 0, found = 0;
    for (; i + 16 <= count; i += 16) {
        __mmask16 mask = _mm512_cmpeq_epi32_mask(_mm512_loadu_si512(ids + i), _mm512_set1_epi32(-1));
        _mm512_storeu_si512(missed + found, _mm512_maskz_compress_epi32(mask, rows));
        found += mask_count(mask);
        rows = _mm512_add_epi32(rows, _mm512_set1_epi32(16));
    }
    *missed_count = found;
    return i;
}
#endif

uint32_t group_list_missed(const uint32_t *ids, uint32_t count, uint32_t *missed) {
    uint32_t done = 0, missed_count = 0, all = 0;
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512) done = list_missed_avx512(ids, count, missed, &missed_count);
#endif
    for (size_t i = done; i < count; i++) all |= ids[i];
    for (uint32_t i = done; i < count && all == NO_GROUP; i++) {
        missed[missed_count] = i;
        missed_count += ids[i] == NO_GROUP;
    }
    return missed_count;
}

uint32_t group_lookup(const uint32_t *table, size_t table_count, const uint32_t *places, uint32_t count, uint32_t *ids,
                      uint32_t *missed) {
    values_look_up(ids, table, (uint32_t)table_count, sizeof *ids, places, count);
    return group_list_missed(ids, count, missed);
}

/* Ascending. */

static ALWAYS_INLINE bool mark_rises_of(uint8_t *restrict rises, const void *restrict values, uint32_t count,
                                        const uint32_t width) {
    uint8_t falls = 0;
    for (size_t i = 1; i < count; i++) {
        rises[i] = load_int(values, i, width) > load_int(values, i - 1, width);
        falls |= load_int(values, i, width) < load_int(values, i - 1, width);
    }
    return !falls;
}

/* Flags the rows, but for the first, that are above the one before. False if one is below. */
static ALWAYS_INLINE bool mark_rises_loop(uint8_t *rises, const Vector *flat) {
    if (flat->width == 8) return mark_rises_of(rises, flat->values, flat->count, 8);
    return flat->width == 4 && mark_rises_of(rises, flat->values, flat->count, 4);
}
SIMD_KERNEL(bool, mark_rises, (uint8_t * rises, const Vector *flat), (rises, flat))

/* ids[i] is `id` plus the flags up to i. One multiplication adds up eight of them. */
static ALWAYS_INLINE void number_runs_loop(uint32_t *restrict ids, const uint8_t *rises, uint32_t count, uint32_t id) {
    typedef uint32_t Eight __attribute__((vector_size(32)));
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        uint64_t sums = load_u64(rises + i) * 0x0101010101010101ULL;
        uint32_t low = (uint32_t)sums, high = (uint32_t)(sums >> 32);
        Eight steps = (Eight){low, low, low, low, high, high, high, high} >> (Eight){0, 8, 16, 24, 0, 8, 16, 24};
        steps = (steps & 0xff) + id;
        memcpy(ids + i, &steps, sizeof steps);
        id += high >> 24;
    }
    for (; i < count; i++) ids[i] = id += rises[i];
}
SIMD_KERNEL(void, number_runs, (uint32_t * ids, const uint8_t *rises, uint32_t count, uint32_t id),
            (ids, rises, count, id))

static bool ascending_add(GroupIndex *index, Arena *scratch, const Vector *key, uint32_t *ids) {
    if (key->nulls && memchr(key->nulls, 1, key->count)) return false;
    const Vector *flat = vector_flat(scratch, key);
    uint32_t *starts = arena_array(scratch, uint32_t, key->count), last = index->group_count - 1;
    uint8_t *rises = arena_alloc(scratch, key->count);
    int order = index->group_count ? COMPARE(vector_int_at(flat, 0), vector_int_at(index->keys[0], last)) : 1;
    if (order < 0 || !mark_rises(rises, flat)) return false;
    rises[0] = order > 0;
    number_runs(ids, rises, key->count, last);
    group_keys_append(index, scratch, &flat, starts, rows_where(rises, key->count, starts));
    return true;
}

/* Hashed. A slot's place comes from the hash bits that it holds, so growing needs no keys. */

#define EMPTY_SLOT UINT64_MAX

static void hashed_start(GroupIndex *index, uint32_t slot_bits) {
    size_t bytes = sizeof(uint64_t) << slot_bits;
    memset(block_reserve(&index->slots, bytes, 0), 0xff, bytes);
    index->slot_bits = slot_bits;
}

static ALWAYS_INLINE void hashed_place(GroupIndex *index, uint64_t entry) {
    uint64_t *slots = index->slots.data, mask = (1ULL << index->slot_bits) - 1, slot = entry >> (64 - index->slot_bits);
    while (slots[slot] != EMPTY_SLOT) slot = (slot + 1) & mask;
    slots[slot] = entry;
}

static void hashed_reserve(GroupIndex *index, Arena *scratch, size_t group_count) {
    uint32_t bits = group_slot_bits(group_count), kept = 0;
    if (bits <= index->slot_bits) return;
    ArenaMark mark = arena_mark(scratch);
    uint64_t *entries = arena_array(scratch, uint64_t, index->group_count + 1);
    const uint64_t *slots = index->slots.data;
    for (size_t slot = 0; index->slot_bits && slot < 1ULL << index->slot_bits; slot++) {
        entries[kept] = slots[slot];
        kept += slots[slot] != EMPTY_SLOT;
    }
    hashed_start(index, bits);
    for (uint32_t i = 0; i < kept; i++) hashed_place(index, entries[i]);
    arena_rewind(scratch, mark);
}

static void hashed_take_over(GroupIndex *index, Arena *scratch) {
    group_codes_free(index);
    index->mode = KEYS_HASHED;
    hashed_start(index, group_slot_bits(index->group_count));
    if (index->group_count == 0) return;
    const uint64_t *hashes = vector_hash(scratch, index->keys, index->key_count, index->group_count);
    for (uint32_t group = 0; group < index->group_count; group++) hashed_place(index, hashes[group] << 32 | group);
}

/* Takes each row to the first slot that is empty or has its hash bits. All rows take one step before any takes the
 * next: without branches, their cache misses overlap. */
static void hashed_find(const GroupIndex *index, const uint64_t *hashes, uint32_t count, uint32_t *places,
                        uint32_t *ids, uint32_t *rows) {
    const uint64_t *slots = index->slots.data;
    uint32_t shift = 32 - index->slot_bits, mask = (1U << index->slot_bits) - 1, left = 0;
    for (size_t i = 0; i < count; i++) places[i] = (uint32_t)hashes[i] >> shift;
    bool prefetch = index->slot_bits >= PREFETCH_SLOT_BITS;
    for (uint32_t i = 0; i < count; i++) {
        if (prefetch && i + PREFETCH_ROWS < count) __builtin_prefetch(&slots[places[i + PREFETCH_ROWS]]);
        uint64_t entry = slots[places[i]];
        ids[i] = (uint32_t)entry;
        rows[left] = i;
        left += (entry != EMPTY_SLOT) & (entry >> 32 != (uint32_t)hashes[i]);
    }
    while (left) {
        uint32_t stepping = left;
        left = 0;
        for (uint32_t i = 0; i < stepping; i++) {
            uint32_t row = rows[i];
            uint64_t entry = slots[places[row] = (places[row] + 1) & mask];
            ids[row] = (uint32_t)entry;
            rows[left] = row;
            left += (entry != EMPTY_SLOT) & (entry >> 32 != (uint32_t)hashes[row]);
        }
    }
}

/* Gives each row the first group with the same hash bits, or a new one. Returns how many rows, in `rows`, made one. */
static uint32_t hashed_probe(GroupIndex *index, Arena *scratch, const uint64_t *hashes, uint32_t count, uint32_t *ids,
                             uint32_t *rows) {
    uint64_t *slots = index->slots.data;
    uint32_t *places = arena_array(scratch, uint32_t, count);
    uint32_t mask = (1U << index->slot_bits) - 1, new_count = 0, next = index->group_count;
    hashed_find(index, hashes, count, places, ids, rows);
    for (uint32_t i = 0, missed_count = group_list_missed(ids, count, rows); i < missed_count; i++) {
        uint32_t row = rows[i], slot = places[row];
        uint64_t tag = hashes[row] << 32;
        while (slots[slot] != EMPTY_SLOT && (slots[slot] ^ tag) >> 32) slot = (slot + 1) & mask;
        uint32_t id = ids[row] = MIN((uint32_t)slots[slot], next + new_count);
        slots[slot] = tag | id;
        rows[new_count] = row;
        new_count += id == next + new_count;
    }
    return new_count;
}

/* For the rare row whose hash bits are also another key's. */
static uint32_t hashed_add_row(GroupIndex *index, Arena *scratch, const Vector *const *keys, uint32_t row,
                               uint64_t hash) {
    uint64_t *slots = index->slots.data, mask = (1ULL << index->slot_bits) - 1, tag = hash << 32;
    uint64_t slot = tag >> (64 - index->slot_bits);
    for (; slots[slot] != EMPTY_SLOT; slot = (slot + 1) & mask) {
        bool equal = (slots[slot] ^ tag) >> 32 == 0;
        for (uint32_t k = 0; equal && k < index->key_count; k++)
            equal = vector_compare_rows(keys[k], row, index->keys[k], (uint32_t)slots[slot]) == 0;
        if (equal) return (uint32_t)slots[slot];
    }
    slots[slot] = tag | index->group_count;
    group_keys_append(index, scratch, keys, &row, 1);
    return index->group_count - 1;
}

static void hashed_add(GroupIndex *index, Arena *scratch, const Vector *const *keys, uint32_t count, uint32_t *ids) {
    hashed_reserve(index, scratch, (size_t)index->group_count + count);
    const uint64_t *hashes = vector_hash(scratch, keys, index->key_count, count);
    uint32_t *rows = arena_array(scratch, uint32_t, count);
    uint32_t new_count = hashed_probe(index, scratch, hashes, count, ids, rows);
    group_keys_append(index, scratch, keys, rows, new_count);
    if (new_count == count) return;

    uint8_t *equal = memset(arena_alloc(scratch, count), 1, count);
    for (uint32_t k = 0; k < index->key_count; k++)
        vector_match(scratch, keys[k], vector_select(scratch, index->keys[k], ids, count), equal);
    uint32_t wrong_count = memchr(equal, 0, count) ? rows_where_not(equal, count, rows) : 0;
    for (uint32_t i = 0; i < wrong_count; i++)
        ids[rows[i]] = hashed_add_row(index, scratch, keys, rows[i], hashes[rows[i]]);
}

/* All modes. */

static void add_rows(GroupIndex *index, Arena *scratch, const Vector *const *keys, uint32_t count, uint32_t *ids) {
    if (index->mode == KEYS_ASCENDING) {
        if (ascending_add(index, scratch, keys[0], ids)) return;
        index->mode = KEYS_DIRECT;
    }
    if (index->mode != KEYS_HASHED) {
        if (group_codes_add(index, scratch, keys, count, ids)) return;
        hashed_take_over(index, scratch);
    }
    hashed_add(index, scratch, keys, count, ids);
}

/* The groups of the key's dictionary entries, or NULL while too few rows have used it to repay setting them up. */
static uint32_t *dictionary_groups(GroupIndex *index, const Vector *key) {
    DictionaryGroups *known = &index->dictionary;
    uint64_t id = key->entries->dictionary_id;
    if (id == 0 || id != known->dictionary_id) {
        known->dictionary_id = id;
        known->row_count = 0;
        known->started = false;
    }
    known->row_count += key->count;
    if (known->started) return known->groups.data;
    if (id ? known->row_count * 4 < key->entries->count : key->count < 2 * (uint64_t)key->entries->count) return NULL;
    known->started = true;
    size_t bytes = (key->entries->count + 1) * sizeof(uint32_t);
    return memset(block_reserve(&known->groups, bytes, 0), 0xff, bytes);
}

static bool dictionary_add(GroupIndex *index, Arena *scratch, const Vector *key, uint32_t *ids) {
    uint32_t *groups = dictionary_groups(index, key), count = key->count, null_place = key->entries->count;
    if (!groups) return false;
    const uint32_t *places = key->indices;
    if (key->nulls) {
        uint32_t *with_nulls = arena_array(scratch, uint32_t, count);
        for (uint32_t i = 0; i < count; i++) with_nulls[i] = key->nulls[i] ? null_place : places[i];
        places = with_nulls;
    }
    uint32_t *missed = arena_array(scratch, uint32_t, count);
    uint32_t missed_count = group_lookup(groups, null_place + 1, places, count, ids, missed);
    if (missed_count == 0) return true;
    uint32_t *firsts = arena_array(scratch, uint32_t, missed_count), first_count = 0;
    for (uint32_t i = 0; i < missed_count; i++) {
        uint32_t row = firsts[first_count] = missed[i];
        first_count += groups[places[row]] == NO_GROUP;
        groups[places[row]] = 0;
    }
    const Vector *unknown = vector_select(scratch, key, firsts, first_count);
    uint32_t *found = arena_array(scratch, uint32_t, first_count);
    add_rows(index, scratch, &unknown, first_count, found);
    for (uint32_t i = 0; i < first_count; i++) groups[places[firsts[i]]] = found[i];
    for (uint32_t i = 0; i < missed_count; i++) ids[missed[i]] = groups[places[missed[i]]];
    return true;
}

static bool all_constant(const Vector *const *keys, uint32_t key_count) {
    for (uint32_t k = 0; k < key_count; k++)
        if (keys[k]->form != VECTOR_CONSTANT) return false;
    return true;
}

static void constant_add(GroupIndex *index, Arena *scratch, const Vector *const *keys, uint32_t count, uint32_t *ids) {
    const Vector **first = arena_array(scratch, const Vector *, index->key_count);
    for (uint32_t k = 0; k < index->key_count; k++) first[k] = vector_slice(scratch, keys[k], 0, 1);
    uint32_t id = 0;
    if (index->key_count)
        add_rows(index, scratch, first, 1, &id);
    else
        index->group_count = 1;
    for (uint32_t i = 0; i < count; i++) ids[i] = id;
}

/* Strings that once came from a dictionary repeat their very views, so each distinct view is looked up once. False if
 * there are too many. */
static bool repeated_views_add(GroupIndex *index, Arena *scratch, const Vector *key, uint32_t *ids) {
    enum { SLOT_BITS = 10, MOST_VIEWS = 128 };
    if (key->form != VECTOR_FLAT || type_storage(key->type) != STORAGE_STRING || key->count < 8 * MOST_VIEWS ||
        index->group_count > MOST_VIEWS / 4 || (key->nulls && memchr(key->nulls, 1, key->count)))
        return false;
    const String *views = key->values;
    String seen[MOST_VIEWS + 1] = {{.length = UINT32_MAX}};
    uint8_t slots[1 << SLOT_BITS] = {0};
    uint32_t groups[MOST_VIEWS + 1], seen_count = 0;
    for (uint32_t row = 0; row < key->count; row++) {
        String view = views[row];
        uint8_t *slot = &slots[hash_combine(view.words[0] + view.words[1], 0) >> (64 - SLOT_BITS)];
        if (UNLIKELY(seen[*slot].words[0] != view.words[0] || seen[*slot].words[1] != view.words[1])) {
            if (seen_count == MOST_VIEWS) return false;
            *slot = (uint8_t)++seen_count;
            seen[seen_count] = view;
        }
        ids[row] = *slot;
    }
    const Vector *distinct =
        vector_wrap(scratch, key->type, seen_count, arena_copy(scratch, seen + 1, seen_count * sizeof *seen), NULL);
    add_rows(index, scratch, &distinct, seen_count, groups + 1);
    for (uint32_t row = 0; row < key->count; row++) ids[row] = groups[ids[row]];
    return true;
}

const uint32_t *group_index_add(GroupIndex *index, Arena *scratch, const Vector *const *keys, uint32_t row_count) {
    static const uint32_t zeros[BATCH_MAX_ROWS];
    if (row_count == 0) return zeros;
    if (index->key_count == 0 && row_count <= BATCH_MAX_ROWS) {
        index->group_count = 1;
        return zeros;
    }
    uint32_t *ids = arena_array(scratch, uint32_t, row_count);
    ArenaMark mark = arena_mark(scratch);
    index->row_count += row_count;
    bool by_entry = index->key_count == 1 && keys[0]->form == VECTOR_DICTIONARY && index->mode >= KEYS_PACKED;
    if (all_constant(keys, index->key_count))
        constant_add(index, scratch, keys, row_count, ids);
    else if (!(by_entry && dictionary_add(index, scratch, keys[0], ids)) &&
             !(index->key_count == 1 && index->mode >= KEYS_PACKED && repeated_views_add(index, scratch, keys[0], ids)))
        add_rows(index, scratch, keys, row_count, ids);
    arena_rewind(scratch, mark);
    return ids;
}

void group_index_clear(GroupIndex *index) {
    if (index->group_count == 0) return;
    if (index->mode == KEYS_HASHED)
        hashed_start(index, MIN(index->slot_bits, group_slot_bits(index->group_count) + 1));
    else if (index->mode != KEYS_ASCENDING)
        group_codes_clear(index);
    arena_reset(index->key_arena);
    start_keys(index, MIN(index->group_count + index->group_count / 4, 4U * BATCH_MAX_ROWS));
    index->group_count = 0;
    index->dictionary.dictionary_id = 0;
}
