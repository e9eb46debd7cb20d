/* Keys packed into one word, their code.
 * An integer key takes as many bits as the range seen so far needs. Any other key, and an integer whose range is too
 * wide, is first numbered by an index of its own, its interner.
 *     (l_returnflag, l_linestatus)  =>  3 and 2 distinct strings  =>  a code of 3 bits  =>  an array of 8 groups
 * A value outside its field makes a new layout, in which the stored keys are encoded again. That field at least
 * doubles each time, so it happens rarely. Short codes index an array, and long ones a hash table. */
#include "base/cpu.h"
#include "base/memory.h"
#include "vector/gather.h"
#include "vector/group_keys.h"

enum {
    FREE_DIRECT_BITS = 16,        /* An array this small costs nothing to set up. */
    REUSED_DIRECT_BITS = 22,      /* One this large pays once there have been as many rows. */
    MAX_DIRECT_BITS = 26,         /* Up to here it pays if the groups are dense enough. */
    DIRECT_PLACES_PER_GROUP = 32, /* What dense enough means. */
    MAX_INTERNED = 1 << 17,       /* Past this, interning costs more cache misses than hashing whole keys. */
    INTERNED_BITS = 17,
    PREFETCH_GROUPS = 1 << 16,
};

static uint64_t *group_codes(const GroupIndex *index) {
    return (uint64_t *)index->codes.data + 1;
}

static void reserve_codes(GroupIndex *index, uint32_t added) {
    size_t used = (index->group_count + 1) * sizeof(uint64_t);
    *(uint64_t *)block_reserve(&index->codes, used + added * sizeof(uint64_t), used) = 0;
}

static uint64_t field_mask(uint32_t bits) {
    return bits ? UINT64_MAX >> (64 - bits) : 0;
}

/* Encoding. */

/* Keys as integers: flat, or constant. */
static const Vector **as_integers(GroupIndex *index, Arena *scratch, const Vector *const *keys) {
    const Vector **columns = arena_array(scratch, const Vector *, index->key_count);
    for (uint32_t k = 0; k < index->key_count; k++) {
        KeyField *field = &index->fields[k];
        const Vector *key = keys[k];
        bool constant = key->form == VECTOR_CONSTANT;
        if (!field->interner && type_storage(key->type) != STORAGE_INT)
            field->interner = group_index_create(arena_create(index->arena), &index->types[k], 1);
        if (!field->interner) {
            columns[k] = constant ? key : vector_flat(scratch, key);
            continue;
        }
        if (constant) key = vector_slice(scratch, key, 0, 1);
        const uint32_t *numbers = group_index_add(field->interner, scratch, &key, key->count);
        columns[k] = vector_wrap(scratch, type_of(TYPE_INT), key->count, numbers, NULL);
        if (constant) columns[k] = vector_constant(scratch, columns[k], 0, keys[k]->count);
    }
    return columns;
}

/* Adds one key's field to codes of code_width bytes, which start as `initial` if that is given. Returns the OR of the
 * offsets. */
static ALWAYS_INLINE uint64_t encode_field(void *restrict codes, const uint64_t *initial, KeyField field,
                                           const Vector *flat, const uint32_t width, const uint32_t code_width,
                                           const bool has_nulls) {
    const void *restrict values = flat->values;
    const uint8_t *restrict nulls = flat->nulls;
    uint64_t all = 0, null_code = has_nulls ? 1ULL << (field.bits + field.shift) : 0;
    size_t count = flat->count;
    if (initial)
        for (size_t i = 0, start = *initial; i < count; i++) store_int(codes, i, code_width, (int64_t)start);
    if (width <= 4 && code_width == 4 && !has_nulls && field.base + (1ULL << 30) < 1ULL << 31) {
        uint32_t narrow_all = 0; /* With so small a base, 32-bit distances cannot wrap around into the field. */
        for (size_t i = 0; i < count; i++) {
            uint32_t offset = (uint32_t)load_int(values, i, width) - (uint32_t)field.base;
            narrow_all |= offset;
            ((uint32_t *)codes)[i] |= offset << field.shift;
        }
        return narrow_all;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t null = has_nulls ? -(uint64_t)nulls[i] : 0;
        uint64_t offset = ((uint64_t)load_int(values, i, width) - field.base) & ~null;
        all |= offset;
        store_int(codes, i, code_width,
                  load_int(codes, i, code_width) | (int64_t)(offset << field.shift | (null & null_code)));
    }
    return all;
}

static ALWAYS_INLINE uint64_t encode_widths(void *codes, const uint64_t *initial, KeyField field, const Vector *flat,
                                            const uint32_t code_width, const bool has_nulls) {
    switch (flat->width) {
    case 1: return encode_field(codes, initial, field, flat, 1, code_width, has_nulls);
    case 2: return encode_field(codes, initial, field, flat, 2, code_width, has_nulls);
    case 4: return encode_field(codes, initial, field, flat, 4, code_width, has_nulls);
    default: return encode_field(codes, initial, field, flat, 8, code_width, has_nulls);
    }
}

static ALWAYS_INLINE uint64_t encode_column_loop(void *codes, uint32_t code_width, const uint64_t *initial,
                                                 const KeyField *field, const Vector *flat) {
    bool has_nulls = field->has_nulls && flat->nulls;
    if (code_width == 4)
        return has_nulls ? encode_widths(codes, initial, *field, flat, 4, true)
                         : encode_widths(codes, initial, *field, flat, 4, false);
    return has_nulls ? encode_widths(codes, initial, *field, flat, 8, true)
                     : encode_widths(codes, initial, *field, flat, 8, false);
}
SIMD_KERNEL(uint64_t, encode_column,
            (void *codes, uint32_t code_width, const uint64_t *initial, const KeyField *field, const Vector *flat),
            (codes, code_width, initial, field, flat))

static bool has_null(const Vector *column) {
    return column->nulls && memchr(column->nulls, 1, column->count);
}

/* False if some value lies outside its field. */
static bool encode(const GroupIndex *index, const Vector *const *columns, void *codes, uint32_t code_width) {
    uint64_t shared = 0;
    for (uint32_t k = 0; k < index->key_count; k++) {
        const KeyField *field = &index->fields[k];
        if (!field->has_nulls && has_null(columns[k])) return false;
        if (columns[k]->form != VECTOR_CONSTANT) continue;
        bool null = vector_is_null(columns[k], 0);
        uint64_t offset = (uint64_t)vector_int_at(columns[k], 0) - field->base;
        if (!null && offset > field_mask(field->bits)) return false;
        shared |= (null ? 1ULL << field->bits : offset) << field->shift;
    }
    const uint64_t *initial = &shared;
    for (uint32_t k = 0; k < index->key_count; k++) {
        if (columns[k]->form == VECTOR_CONSTANT) continue;
        if (encode_column(codes, code_width, initial, &index->fields[k], columns[k]) >
            field_mask(index->fields[k].bits))
            return false;
        initial = NULL;
    }
    for (uint32_t i = 0; initial && i < columns[0]->count; i++) store_int(codes, i, code_width, (int64_t)shared);
    return true;
}

/* The look-up structures. */

static bool direct_pays(const GroupIndex *index, size_t group_count) {
    if (index->code_bits > MAX_DIRECT_BITS) return false;
    size_t places = (size_t)1 << index->code_bits;
    if (index->code_bits <= FREE_DIRECT_BITS || places <= index->direct_count) return true;
    if (places * sizeof(uint32_t) > memory_available() / 16) return false;
    return places <= group_count * DIRECT_PLACES_PER_GROUP ||
           (index->code_bits <= REUSED_DIRECT_BITS && places <= index->row_count);
}

static void direct_clear(GroupIndex *index) {
    if (index->mode != KEYS_DIRECT || !index->has_layout) return;
    uint32_t *direct = index->direct.data;
    const uint64_t *codes = group_codes(index);
    for (uint32_t group = 0, count = index->group_count; group < count; group++) direct[codes[group]] = NO_GROUP;
}

static ALWAYS_INLINE size_t packed_slot(uint64_t code, uint32_t shift) {
    code *= 0x9e3779b97f4a7c15ULL;
    return ((code ^ (code >> 32)) * 0xff51afd7ed558ccdULL) >> shift;
}

static void packed_start(GroupIndex *index, uint32_t slot_bits) {
    size_t bytes = sizeof(uint32_t) << slot_bits;
    memset(block_reserve(&index->slots, bytes, 0), 0xff, bytes);
    index->slot_bits = slot_bits;
}

/* Chooses the mode for this many groups, and enters those that exist. The array must hold none. */
static void rebuild(GroupIndex *index, size_t expected_groups) {
    const uint64_t *codes = group_codes(index);
    uint32_t count = index->group_count;
    index->mode = direct_pays(index, expected_groups) ? KEYS_DIRECT : KEYS_PACKED;
    if (index->mode == KEYS_PACKED) {
        packed_start(index, group_slot_bits(MAX(expected_groups, index->last_group_count)));
        uint32_t *slots = index->slots.data, shift = 64 - index->slot_bits, mask = (1U << index->slot_bits) - 1;
        for (uint32_t group = 0; group < count; group++) {
            if (group + PREFETCH_ROWS < count)
                __builtin_prefetch(&slots[packed_slot(codes[group + PREFETCH_ROWS], shift)]);
            size_t slot = packed_slot(codes[group], shift);
            while (slots[slot] != NO_GROUP) slot = (slot + 1) & mask;
            slots[slot] = group;
        }
        return;
    }
    index->slot_bits = 0;
    if (index->direct_count >> index->code_bits == 0) {
        index->direct_count = (size_t)1 << index->code_bits;
        size_t bytes = index->direct_count * sizeof(uint32_t);
        memset(block_reserve(&index->direct, bytes, 0), 0xff, bytes);
    }
    for (uint32_t group = 0; group < count; group++) ((uint32_t *)index->direct.data)[codes[group]] = group;
}

/* These two leave the rows that start new groups in `rows`, and return how many they are. */

/* Of the rows that share a new code, the first is found by letting all write their row there, the last first. No step
 * then reads what its last round wrote, which would stall it. */
static uint32_t direct_add(GroupIndex *index, Arena *scratch, const uint32_t *codes, uint32_t count, uint32_t *ids,
                           uint32_t *rows) {
    uint32_t *direct = index->direct.data, *missed = arena_array(scratch, uint32_t, count);
    size_t missed_count = group_lookup(direct, (size_t)1 << index->code_bits, codes, count, ids, missed), new_count = 0;
    reserve_codes(index, (uint32_t)missed_count);
    for (size_t i = missed_count; i-- > 0;) direct[codes[missed[i]]] = missed[i];
    for (size_t i = 0; i < missed_count; i++) {
        uint32_t row = rows[new_count] = missed[i];
        new_count += direct[codes[row]] == row;
    }
    uint64_t *known = group_codes(index);
    for (uint32_t i = 0, id = index->group_count; i < new_count; i++, id++) {
        uint32_t code = codes[rows[i]];
        known[id] = code;
        direct[code] = id;
    }
    for (size_t i = 0; i < missed_count; i++) ids[missed[i]] = direct[codes[missed[i]]];
    return (uint32_t)new_count;
}

static ALWAYS_INLINE void packed_slots_loop(uint32_t *restrict places, const uint64_t *restrict codes, uint32_t count,
                                            uint32_t shift) {
    for (size_t i = 0; i < count; i++) places[i] = (uint32_t)packed_slot(codes[i], shift);
}
SIMD_KERNEL(void, packed_slots, (uint32_t * places, const uint64_t *codes, uint32_t count, uint32_t shift),
            (places, codes, count, shift))

/* Takes each row to the slot that is empty or has its group. All rows take one step before any takes the next: without
 * branches, their cache misses overlap. */
static void packed_find(const GroupIndex *index, const uint64_t *codes, uint32_t count, uint32_t *places, uint32_t *ids,
                        uint32_t *rows) {
    const uint64_t *known = group_codes(index);
    const uint32_t *slots = index->slots.data;
    uint32_t mask = (1U << index->slot_bits) - 1, left = 0;
    packed_slots(places, codes, count, 64 - index->slot_bits);
    values_look_up(ids, slots, mask + 1, sizeof *ids, places, count);
    bool prefetch = index->group_count >= PREFETCH_GROUPS;
    for (uint32_t i = 0; i < count; i++) {
        if (prefetch && i + PREFETCH_ROWS < count) __builtin_prefetch(&known[(int32_t)ids[i + PREFETCH_ROWS]]);
        rows[left] = i;
        left += (ids[i] != NO_GROUP) & (known[(int32_t)ids[i]] != codes[i]);
    }
    while (left) {
        uint32_t stepping = left;
        left = 0;
        for (uint32_t i = 0; i < stepping; i++) {
            uint32_t row = rows[i];
            ids[row] = slots[places[row] = (places[row] + 1) & mask];
            __builtin_prefetch(&known[(int32_t)ids[row]]);
        }
        for (uint32_t i = 0; i < stepping; i++) {
            uint32_t row = rows[left] = rows[i];
            left += (ids[row] != NO_GROUP) & (known[(int32_t)ids[row]] != codes[row]);
        }
    }
}

static uint32_t packed_add(GroupIndex *index, Arena *scratch, const uint64_t *codes, uint32_t count, uint32_t *ids,
                           uint32_t *rows) {
    reserve_codes(index, count);
    uint64_t *known = group_codes(index);
    uint32_t *slots = index->slots.data, *places = arena_array(scratch, uint32_t, count);
    uint32_t mask = (1U << index->slot_bits) - 1, next = index->group_count, new_count = 0;
    packed_find(index, codes, count, places, ids, rows);
    for (uint32_t i = 0, missed_count = group_list_missed(ids, count, rows); i < missed_count; i++) {
        uint32_t row = rows[i], slot = places[row], fresh = next + new_count, id = 0;
        known[fresh] = codes[row]; /* So an empty slot, read as the next group, ends the search too. */
        while (known[id = MIN(slots[slot], fresh)] != codes[row]) slot = (slot + 1) & mask;
        slots[slot] = ids[row] = id;
        rows[new_count] = row;
        new_count += id == fresh;
    }
    return new_count;
}

/* Layouts. */

typedef struct Range {
    int64_t min, max; /* min is above max without values. */
    bool has_nulls;
} Range;

static ALWAYS_INLINE Range widen_by(Range range, const Vector *flat, const uint32_t width) {
    for (size_t i = 0; i < flat->count; i++) {
        int64_t value = load_int(flat->values, i, width);
        range.min = MIN(range.min, value);
        range.max = MAX(range.max, value);
    }
    return range;
}

static ALWAYS_INLINE Range widen_loop(Range range, const Vector *column) {
    if (column->form == VECTOR_FLAT && !column->nulls && column->width >= 4)
        return column->width == 4 ? widen_by(range, column, 4) : widen_by(range, column, 8);
    for (uint32_t i = 0; i < (column->form == VECTOR_CONSTANT ? 1 : column->count); i++) {
        if (vector_is_null(column, i)) {
            range.has_nulls = true;
            continue;
        }
        range.min = MIN(range.min, vector_int_at(column, i));
        range.max = MAX(range.max, vector_int_at(column, i));
    }
    return range;
}
SIMD_KERNEL(Range, widen, (Range range, const Vector *column), (range, column))

/* Makes the field cover the range, with its spare room on the side towards which the values moved. */
static void fit_field(KeyField *field, Range range, bool has_groups) {
    field->has_nulls |= range.has_nulls;
    if (range.min > range.max) return;
    uint64_t min = (uint64_t)range.min, max = (uint64_t)range.max, mask = field_mask(field->bits);
    bool min_inside = min - field->base <= mask, max_inside = max - field->base <= mask;
    if (field->has_range && min_inside && max_inside && max - min <= mask && min - field->base <= max - field->base)
        return;
    uint32_t least = field->has_range ? MIN(field->bits + has_groups, 64U) : 0;
    field->bits = MAX(bit_length(max - min), least);
    uint64_t spare = field_mask(field->bits) - (max - min);
    bool fell = field->has_range && range.min < (int64_t)field->base;
    if (min <= spare && range.min >= 0)
        field->base = 0;
    else
        field->base = min - (!field->has_range ? spare / 2 : fell ? spare - spare / 8 : spare / 8);
    field->has_range = true;
}

static uint32_t place_fields(GroupIndex *index) {
    uint32_t bits = 0;
    for (uint32_t k = index->key_count; k-- > 0;) {
        KeyField *field = &index->fields[k];
        field->shift = field->bits || field->has_nulls ? bits : 0;
        bits += field->bits + field->has_nulls;
    }
    return bits;
}

/* Makes room by interning the widest integer key. False if that would not help. */
static bool intern_widest(GroupIndex *index) {
    KeyField *widest = NULL;
    for (KeyField *field = index->fields; field < index->fields + index->key_count; field++)
        if (!field->interner && field->bits > (widest ? widest->bits : INTERNED_BITS)) widest = field;
    if (!widest || index->key_count == 1 || index->group_count > MAX_INTERNED) return false;
    const Type *const *type = &index->types[widest - index->fields];
    *widest = (KeyField){group_index_create(arena_create(index->arena), type, 1)};
    return true;
}

/* Finds a layout for the stored keys and these. Returns these as integers, or NULL if there is none. */
static const Vector **lay_out(GroupIndex *index, Arena *scratch, const Vector *const *keys, const Vector **columns) {
    direct_clear(index);
    index->has_layout = false;
    bool has_groups = index->group_count > 0;
    const Vector **stored = NULL;
    for (;; columns = as_integers(index, scratch, keys)) {
        if (has_groups) stored = as_integers(index, scratch, index->keys);
        for (uint32_t k = 0; k < index->key_count; k++) {
            Range range = widen((Range){INT64_MAX, INT64_MIN}, columns[k]);
            fit_field(&index->fields[k], has_groups ? widen(range, stored[k]) : range, has_groups);
        }
        index->code_bits = place_fields(index);
        if (index->code_bits <= 64) break;
        if (!intern_widest(index)) return NULL;
    }
    reserve_codes(index, 0);
    if (has_groups) encode(index, stored, group_codes(index), sizeof(uint64_t));
    rebuild(index, (size_t)index->group_count + keys[0]->count);
    index->has_layout = true;
    return columns;
}

static bool interned_too_many(const GroupIndex *index, uint32_t limit) {
    for (uint32_t k = 0; k < index->key_count; k++)
        if (index->fields[k].interner && index->fields[k].interner->group_count > limit) return true;
    return false;
}

bool group_codes_add(GroupIndex *index, Arena *scratch, const Vector *const *keys, uint32_t count, uint32_t *ids) {
    if (interned_too_many(index, MAX_INTERNED)) return false;
    size_t most_groups = (size_t)index->group_count + count;
    if (index->has_layout && index->mode == KEYS_PACKED &&
        (group_slot_bits(most_groups) > index->slot_bits || direct_pays(index, most_groups)))
        rebuild(index, most_groups + most_groups / 2);
    const Vector **columns = as_integers(index, scratch, keys);
    void *codes = arena_array(scratch, uint64_t, count);
    if (!index->has_layout || !encode(index, columns, codes, index->mode == KEYS_DIRECT ? 4 : 8)) {
        columns = lay_out(index, scratch, keys, columns);
        if (!columns) return false;
        encode(index, columns, codes, index->mode == KEYS_DIRECT ? 4 : 8);
    }
    uint32_t *rows = arena_array(scratch, uint32_t, count);
    uint32_t new_count = index->mode == KEYS_DIRECT ? direct_add(index, scratch, codes, count, ids, rows)
                                                    : packed_add(index, scratch, codes, count, ids, rows);
    group_keys_append(index, scratch, keys, rows, new_count);
    return true;
}

/* A layout that needed a hash table is dropped, since the next keys may be closer together. */
void group_codes_clear(GroupIndex *index) {
    direct_clear(index);
    if (index->mode == KEYS_PACKED) {
        index->has_layout = false;
        index->last_group_count = index->group_count;
    }
    for (KeyField *field = index->fields; field < index->fields + index->key_count; field++) {
        bool stale = field->interner && field->interner->group_count > MAX_INTERNED / 2;
        if (stale) group_index_clear(field->interner);
        if (!index->has_layout) *field = (KeyField){field->interner};
    }
}

void group_codes_free(GroupIndex *index) {
    for (KeyField *field = index->fields; field < index->fields + index->key_count; field++) {
        if (field->interner) arena_destroy(field->interner->arena);
        *field = (KeyField){0};
    }
    block_free(&index->codes);
    block_free(&index->direct);
}
