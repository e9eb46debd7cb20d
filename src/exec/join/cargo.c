#include "exec/join/cargo.h"

#include "base/cpu.h"
#include "exec/key_filter.h"

/* Some bits of the cargo: a value's distance from `min`, or all ones for NULL if there are NULLs. */
typedef struct Compartment {
    Vector column;
    const Vector *integers; /* The column itself, or its codes. */
    int64_t min;
    uint32_t shift, mask;
} Compartment;

struct Cargo {
    LIST(Compartment) compartments;
};

const Cargo *cargo_create(Crew crew, Arena *arena, const Batch *rows, IndexList columns, uint64_t room) {
    Cargo *cargo = arena_new(arena, Cargo);
    uint32_t shift = 0;
    list_each (index, columns) {
        const Vector *column = rows->columns[*index], *integers = column;
        KeyRange range;
        if (column->form == VECTOR_DICTIONARY) {
            integers = vector_wrap(arena, type_of(TYPE_INT), column->count, column->indices, column->nulls);
            range = (KeyRange){0, column->entries->count - 1};
        } else if (type_storage(column->type) == STORAGE_INT) {
            range = key_range_measure(crew, arena, column);
        } else {
            return NULL;
        }
        uint64_t span = (uint64_t)range.max - (uint64_t)range.min;
        if (range.min > range.max || span >= room) return NULL;
        uint32_t bits = bit_length(span + (column->nulls != NULL));
        if (shift + bits >= 32 || UINT64_C(1) << (shift + bits) > room) return NULL;
        list_push(arena, &cargo->compartments, (Compartment){*column, integers, range.min, shift, (1U << bits) - 1});
        shift += bits;
    }
    return cargo;
}

static ALWAYS_INLINE void stow_ints(Compartment into, const Vector *flat, const uint32_t width,
                                    uint32_t *restrict packed) {
    const void *values = flat->values;
    const uint8_t *nulls = flat->nulls;
    size_t count = flat->count;
    for (size_t i = 0; i < count; i++)
        packed[i] |= ((uint32_t)((uint64_t)load_int(values, i, width) - (uint64_t)into.min) & into.mask) << into.shift;
    for (size_t i = 0; nulls && i < count; i++) packed[i] |= (-(uint32_t)nulls[i] & into.mask) << into.shift;
}

static ALWAYS_INLINE void stow_loop(const Compartment *into, const Vector *flat, uint32_t *packed) {
    if (flat->width == 4)
        stow_ints(*into, flat, 4, packed);
    else
        stow_ints(*into, flat, flat->width, packed);
}
SIMD_KERNEL(void, stow, (const Compartment *into, const Vector *flat, uint32_t *packed), (into, flat, packed))

void cargo_pack(const Cargo *cargo, Arena *scratch, uint32_t *rows, uint32_t count) {
    uint32_t *packed = arena_zeros(scratch, uint32_t, count);
    list_each (into, cargo->compartments) stow(into, vector_gather(scratch, into->integers, rows, count), packed);
    memcpy(rows, packed, count * sizeof *rows);
}

static ALWAYS_INLINE void take_ints(Compartment from, const uint32_t *restrict packed, uint32_t count,
                                    void *restrict values, const uint32_t width, uint8_t *restrict nulls) {
    for (size_t i = 0; i < count; i++) {
        uint32_t distance = packed[i] >> from.shift & from.mask;
        if (nulls) nulls[i] = distance == from.mask;
        if (nulls) distance = distance == from.mask ? 0 : distance;
        store_int(values, i, width, (int64_t)((uint64_t)from.min + distance));
    }
}

static ALWAYS_INLINE void take_loop(const Compartment *from, const uint32_t *packed, Vector *out) {
    switch (out->width) {
    case 4: take_ints(*from, packed, out->count, out->values, 4, out->nulls); break;
    case 8: take_ints(*from, packed, out->count, out->values, 8, out->nulls); break;
    default: take_ints(*from, packed, out->count, out->values, out->width, out->nulls);
    }
}
SIMD_KERNEL(void, take, (const Compartment *from, const uint32_t *packed, Vector *out), (from, packed, out))

const Vector *cargo_unpack(const Cargo *cargo, uint32_t place, Arena *scratch, const uint32_t *packed, uint32_t count) {
    const Compartment *from = &cargo->compartments.items[place];
    bool is_coded = from->column.form == VECTOR_DICTIONARY;
    Vector *integers = vector_new(scratch, is_coded ? type_of(TYPE_INT) : from->column.type, count);
    if (from->column.nulls) integers->nulls = arena_alloc(scratch, count);
    take(from, packed, integers);
    if (!is_coded) return integers;
    Vector *coded = arena_copy(scratch, &from->column, sizeof *coded);
    coded->count = count;
    coded->indices = integers->values;
    coded->nulls = integers->nulls;
    return coded;
}
