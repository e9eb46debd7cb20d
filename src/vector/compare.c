#include "vector/compare.h"

#include "base/cpu.h"
#include "vector/string_places.h"

#define NULL_HASH UINT64_C(0x2545f4914f6cdd1d)

static int compare_lists(const Vector *a, uint32_t a_row, const Vector *b, uint32_t b_row) {
    ListRef first = ((const ListRef *)a->values)[a_row], second = ((const ListRef *)b->values)[b_row];
    for (uint32_t i = 0; i < MIN(first.length, second.length); i++) {
        for (uint32_t child = 0; child < a->type->fields.count; child++) {
            int order =
                vector_compare_rows(a->children[child], first.offset + i, b->children[child], second.offset + i);
            if (order) return order;
        }
    }
    return COMPARE(first.length, second.length);
}

static int compare_structs(const Vector *a, uint32_t a_row, const Vector *b, uint32_t b_row) {
    int order = 0;
    for (uint32_t child = 0; !order && child < a->type->fields.count; child++)
        order = vector_compare_rows(a->children[child], a_row, b->children[child], b_row);
    return order;
}

int vector_compare_rows(const Vector *a, uint32_t a_row, const Vector *b, uint32_t b_row) {
    bool a_is_null = vector_is_null(a, a_row), b_is_null = vector_is_null(b, b_row);
    if (a_is_null || b_is_null) return b_is_null - a_is_null;
    a = vector_locate(a, &a_row);
    b = vector_locate(b, &b_row);
    switch (type_storage(a->type)) {
    case STORAGE_INT:
    case STORAGE_INT128: return COMPARE(vector_decimal_at(a, a_row), vector_decimal_at(b, b_row));
    case STORAGE_FLOAT:
    case STORAGE_DOUBLE: return COMPARE(double_key(vector_double_at(a, a_row)), double_key(vector_double_at(b, b_row)));
    case STORAGE_STRING: return string_compare(vector_string_at(a, a_row), vector_string_at(b, b_row));
    case STORAGE_LIST: return compare_lists(a, a_row, b, b_row);
    default: return compare_structs(a, a_row, b, b_row);
    }
}

static ALWAYS_INLINE void same_ints(const void *a, const void *b, const uint32_t width, uint32_t count,
                                    uint8_t *restrict same) {
    for (size_t i = 0; i < count; i++) same[i] = load_int(a, i, width) == load_int(b, i, width);
}

static ALWAYS_INLINE bool same_string(const String *a, const String *b) {
    if (a->words[0] != b->words[0] || a->length <= STRING_INLINE_BYTES) return string_equal(a, b);
    return same_bytes(a->pointer, b->pointer, a->length);
}

static ALWAYS_INLINE void same_values_loop(const Vector *a, const Vector *b, uint8_t *restrict same) {
    uint32_t count = a->count;
    Storage storage = type_storage(a->type);
    if (storage == STORAGE_INT && a->width == 8) {
        same_ints(a->values, b->values, 8, count, same);
    } else if (storage == STORAGE_INT && a->width == 4) {
        same_ints(a->values, b->values, 4, count, same);
    } else if (storage == STORAGE_STRING) {
        const String *first = a->values, *second = b->values;
        for (uint32_t i = 0; i < count; i++) same[i] = same_string(first + i, second + i);
    } else {
        for (uint32_t i = 0; i < count; i++) same[i] = vector_compare_rows(a, i, b, i) == 0;
    }
}
SIMD_KERNEL(void, same_values, (const Vector *a, const Vector *b, uint8_t *same), (a, b, same))

void vector_match(Arena *scratch, const Vector *a, const Vector *b, uint8_t *equal) {
    uint32_t count = a->count;
    uint8_t *restrict same = arena_alloc(scratch, count);
    if (vector_has_string_places(b))
        string_places_match(scratch, vector_flat(scratch, a), b, same);
    else
        same_values(vector_flat(scratch, a), vector_flat(scratch, b), same);
    for (uint32_t i = 0; (a->nulls || b->nulls) && i < count; i++) {
        bool a_is_null = vector_is_null(a, i), b_is_null = vector_is_null(b, i);
        same[i] = (a_is_null & b_is_null) | (same[i] & !(a_is_null | b_is_null));
    }
    for (uint32_t i = 0; i < count; i++) equal[i] &= same[i];
}

/* A wide decimal that fits 64 bits hashes as a narrow one does. */
static uint64_t hash_int128(int128_t value) {
    int64_t low = (int64_t)value;
    return value == low ? hash_u64((uint64_t)low) : hash_u64((uint64_t)low + hash_u64((uint64_t)(value >> 64)));
}

static uint64_t hash_row(const Vector *flat, uint32_t row);

static uint64_t hash_children(const Vector *flat, ListRef rows) {
    uint64_t hash = rows.length;
    for (uint32_t i = 0; i < rows.length; i++)
        for (uint32_t child = 0; child < flat->type->fields.count; child++)
            hash = hash_combine(hash, hash_row(flat->children[child], rows.offset + i));
    return hash_u64(hash);
}

static uint64_t hash_row(const Vector *flat, uint32_t row) {
    if (vector_is_null(flat, row)) return NULL_HASH;
    switch (type_storage(flat->type)) {
    case STORAGE_INT:
    case STORAGE_INT128: return hash_int128(vector_decimal_at(flat, row));
    case STORAGE_FLOAT:
    case STORAGE_DOUBLE: return hash_u64((uint64_t)double_key(vector_double_at(flat, row)));
    case STORAGE_STRING: return string_hash(vector_string_at(flat, row));
    case STORAGE_LIST: return hash_children(flat, ((const ListRef *)flat->values)[row]);
    default: return hash_children(flat, (ListRef){row, 1});
    }
}

static ALWAYS_INLINE void hash_ints(const void *values, const uint32_t width, uint32_t count, uint64_t *restrict out) {
    for (size_t i = 0; i < count; i++) out[i] = hash_u64((uint64_t)load_int(values, i, width));
}

static ALWAYS_INLINE void hash_flat_loop(const Vector *flat, uint32_t count, uint64_t *restrict out) {
    Storage storage = type_storage(flat->type);
    bool is_integer = storage == STORAGE_INT || storage == STORAGE_INT128;
    if (is_integer && flat->width == 8) {
        hash_ints(flat->values, 8, count, out);
    } else if (is_integer && flat->width == 4) {
        hash_ints(flat->values, 4, count, out);
    } else if (vector_has_string_places(flat)) {
        string_places_hash(flat, out);
    } else if (storage == STORAGE_STRING) {
        strings_hash(flat->values, count, out);
    } else {
        for (uint32_t i = 0; i < count; i++) out[i] = hash_row(flat, i);
    }
    const uint8_t *nulls = flat->nulls;
    for (size_t i = 0; nulls && i < count; i++) out[i] = nulls[i] ? NULL_HASH : out[i];
}
SIMD_KERNEL(void, hash_flat, (const Vector *flat, uint32_t count, uint64_t *out), (flat, count, out))

static ALWAYS_INLINE void combine_loop(uint64_t *restrict hashes, const uint64_t *restrict next, uint32_t count) {
    for (size_t i = 0; i < count; i++) hashes[i] = hash_combine(hashes[i], next[i]);
}
SIMD_KERNEL(void, combine, (uint64_t * hashes, const uint64_t *next, uint32_t count), (hashes, next, count))

uint64_t *vector_hash(Arena *arena, const Vector *const *keys, uint32_t key_count, uint32_t row_count) {
    if (key_count == 0) return arena_zeros(arena, uint64_t, row_count);
    uint64_t *hashes = arena_array(arena, uint64_t, row_count);
    ArenaMark mark = arena_mark(arena);
    uint64_t *next = key_count > 1 ? arena_array(arena, uint64_t, row_count) : NULL;
    for (uint32_t i = 0; i < key_count; i++) {
        hash_flat(keys[i]->form == VECTOR_FLAT ? keys[i] : vector_flat_narrow(arena, keys[i]), row_count,
                  i ? next : hashes);
        if (i) combine(hashes, next, row_count);
    }
    arena_rewind(arena, mark);
    return hashes;
}
