/* Layout, each part padded to 8 bytes: the row count, then each column. A column is its count and whether it has
 * NULLs; the NULL flags if so; the values; then, for strings, the size and bytes of the long ones, whose views hold
 * offsets into those bytes, and for nested types the children.
 * A narrowed column has, in place of its values, a base and each integer's distance from it. For strings those integers
 * are the lengths, and the size and bytes of all the strings follow.
 * Strings that came as a small dictionary have, in place of their values, a narrow code each and then the entries as a
 * column. */
#include "vector/page.h"

#include "base/cpu.h"
#include "vector/builder.h"

typedef struct ColumnHeader {
    uint32_t count;
    uint16_t has_nulls;
    uint8_t narrow_width, code_width; /* 0 unless the column is narrowed, or coded. */
} ColumnHeader;

typedef struct Narrowing {
    uint32_t width; /* 0 to leave the column as it is. */
    int64_t base;
    const Vector *integers; /* The column itself, or its strings' lengths. */
    size_t string_bytes;
} Narrowing;

static size_t padded(size_t bytes) {
    return ROUND_UP(bytes, 8);
}

static size_t long_bytes(const String *string) {
    return string->length > STRING_INLINE_BYTES ? string->length : 0;
}

static size_t long_string_bytes(const Vector *flat) {
    size_t bytes = 0;
    for (uint32_t i = 0; i < flat->count; i++) bytes += long_bytes((const String *)flat->values + i);
    return bytes;
}

/* 0 for a column that is not worth coding. */
static uint8_t code_width(const Vector *column) {
    enum { LEAST_ROWS_PER_ENTRY = 4 };
    if (column->form == VECTOR_FLAT || type_storage(column->type) != STORAGE_STRING) return 0;
    size_t entry_count = column->entries->count;
    return entry_count * LEAST_ROWS_PER_ENTRY > column->count || entry_count >> 16 ? 0 : entry_count >> 8 ? 2 : 1;
}

static size_t column_bytes(const Vector *column) {
    size_t bytes = sizeof(ColumnHeader) + (column->nulls ? padded(column->count) : 0);
    if (code_width(column))
        return bytes + padded((size_t)column->count * code_width(column)) + column_bytes(column->entries);
    bytes += padded((size_t)column->count * column->width);
    if (type_storage(column->type) == STORAGE_STRING) bytes += sizeof(uint64_t) + padded(long_string_bytes(column));
    for (uint32_t i = 0; i < column->type->fields.count; i++) bytes += column_bytes(column->children[i]);
    return bytes;
}

/* What a coded column takes once each row has a string of its own. */
static size_t decoded_bytes(const Vector *coded) {
    const String *entries = coded->entries->values;
    size_t bytes = coded->count * sizeof(String);
    if (long_string_bytes(coded->entries) == 0) return bytes;
    for (uint32_t i = 0; i < coded->count; i++) bytes += long_bytes(entries + (coded->indices ? coded->indices[i] : 0));
    return bytes;
}

PagePlan page_plan(Arena *scratch, const Batch *batch) {
    Batch *ready = batch_new(scratch, batch->column_count, batch->row_count);
    PagePlan plan = {ready, sizeof(uint64_t), sizeof(uint64_t)};
    for (uint32_t i = 0; i < batch->column_count; i++) {
        const Vector *column = batch->columns[i];
        bool is_coded = code_width(column);
        /* Copying drops the elements that no row refers to. */
        ready->columns[i] = is_coded                       ? column
                            : type_is_nested(column->type) ? vector_copy(scratch, column)
                                                           : vector_flat(scratch, column);
        size_t bytes = column_bytes(ready->columns[i]);
        plan.bytes += bytes;
        plan.unpacked_bytes += is_coded ? MAX(decoded_bytes(column), bytes) : bytes;
    }
    return plan;
}

static ALWAYS_INLINE Narrowing narrowing_for(const Vector *integers, const uint32_t width) {
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (size_t i = 0, count = integers->count; i < count; i++) {
        least = MIN(least, load_int(integers->values, i, width));
        most = MAX(most, load_int(integers->values, i, width));
    }
    uint64_t span = (uint64_t)most - (uint64_t)least;
    return (Narrowing){span >> 8 == 0 ? 1 : span >> 16 == 0 ? 2 : span >> 32 == 0 ? 4 : 8, least, integers};
}

static ALWAYS_INLINE Narrowing measure_loop(const Vector *integers) {
    return integers->width == 4 ? narrowing_for(integers, 4) : narrowing_for(integers, 8);
}
SIMD_KERNEL(Narrowing, measure, (const Vector *integers), (integers))

static Narrowing narrow_strings(Arena *scratch, const Vector *flat) {
    const String *strings = flat->values;
    uint32_t *lengths = arena_array(scratch, uint32_t, flat->count);
    size_t bytes = 0;
    for (size_t i = 0, count = flat->count; i < count; i++) bytes += lengths[i] = strings[i].length;
    Narrowing narrowing = measure(vector_wrap(scratch, type_of(TYPE_INT), flat->count, lengths, NULL));
    narrowing.string_bytes = bytes;
    return narrowing;
}

/* Strings are copied in steps of this many bytes, so as many may be written past the last. */
enum { COPY_STEP_BYTES = 16 };

void page_compact(Arena *scratch, PagePlan *plan) {
    Narrowing *narrowings = arena_zeros(scratch, Narrowing, plan->batch->column_count);
    for (uint32_t i = 0; i < plan->batch->column_count && plan->batch->row_count; i++) {
        const Vector *flat = plan->batch->columns[i];
        Storage storage = type_storage(flat->type);
        if (code_width(flat) || (storage != STORAGE_STRING && (storage != STORAGE_INT || flat->width < 4))) continue;
        Narrowing narrowing = storage == STORAGE_STRING ? narrow_strings(scratch, flat) : measure(flat);
        if (narrowing.width == flat->width) continue;
        narrowings[i] = narrowing;
        plan->bytes += sizeof(ColumnHeader) + (flat->nulls ? padded(flat->count) : 0) + sizeof narrowing.base +
                       padded((size_t)flat->count * narrowing.width);
        if (storage == STORAGE_STRING)
            plan->bytes += sizeof(uint64_t) + padded(narrowing.string_bytes) + COPY_STEP_BYTES;
        plan->bytes -= column_bytes(flat);
    }
    plan->narrowings = narrowings;
}

static ALWAYS_INLINE void shift_each(void *restrict out, const uint32_t out_width, const void *values,
                                     const uint32_t width, uint32_t count, uint64_t amount) {
    uint64_t mask = UINT64_MAX >> (64 - 8 * width);
    for (size_t i = 0; i < count; i++)
        store_int(out, i, out_width, (int64_t)(((uint64_t)load_int(values, i, width) & mask) + amount));
}

static ALWAYS_INLINE void shift_from(void *out, uint32_t out_width, const void *values, const uint32_t width,
                                     uint32_t count, uint64_t amount) {
    switch (out_width) {
    case 1: shift_each(out, 1, values, width, count, amount); break;
    case 2: shift_each(out, 2, values, width, count, amount); break;
    case 4: shift_each(out, 4, values, width, count, amount); break;
    default: shift_each(out, 8, values, width, count, amount);
    }
}

/* Adds an amount to unsigned integers, wrapping around, and stores them in another width. */
static ALWAYS_INLINE void shift_integers_loop(void *out, uint32_t out_width, const void *values, uint32_t width,
                                              uint32_t count, uint64_t amount) {
    switch (width) {
    case 1: shift_from(out, out_width, values, 1, count, amount); break;
    case 2: shift_from(out, out_width, values, 2, count, amount); break;
    case 4: shift_from(out, out_width, values, 4, count, amount); break;
    default: shift_from(out, out_width, values, 8, count, amount);
    }
}
SIMD_KERNEL(void, shift_integers,
            (void *out, uint32_t out_width, const void *values, uint32_t width, uint32_t count, uint64_t amount),
            (out, out_width, values, width, count, amount))

static char *put(char *out, const void *bytes, size_t length) {
    if (length) memcpy(out, bytes, length);
    memset(out + length, 0, padded(length) - length);
    return out + padded(length);
}

static char *pack_strings(char *out, const Vector *flat) {
    const String *strings = flat->values;
    String *views = (String *)out;
    uint64_t *heap_bytes = (uint64_t *)(views + flat->count);
    char *heap = (char *)(heap_bytes + 1);
    size_t offset = 0;
    for (uint32_t i = 0; i < flat->count; i++) {
        views[i] = strings[i];
        if (strings[i].length <= STRING_INLINE_BYTES) continue;
        memcpy(heap + offset, strings[i].pointer, strings[i].length);
        views[i].words[1] = offset;
        offset += strings[i].length;
    }
    memset(heap + offset, 0, padded(offset) - offset);
    *heap_bytes = offset;
    return heap + padded(offset);
}

static char *pack_narrowed(char *out, const Vector *flat, Narrowing narrowing) {
    out = put(out, &narrowing.base, sizeof narrowing.base);
    size_t bytes = padded((size_t)flat->count * narrowing.width);
    memset(out + bytes - sizeof(uint64_t), 0, sizeof(uint64_t));
    shift_integers(out, narrowing.width, narrowing.integers->values, narrowing.integers->width, flat->count,
                   -(uint64_t)narrowing.base);
    if (narrowing.integers == flat) return out + bytes;

    out = put(out + bytes, &(uint64_t){narrowing.string_bytes}, sizeof(uint64_t));
    char *end = out + padded(narrowing.string_bytes) + COPY_STEP_BYTES;
    for (const String *string = flat->values, *last = string + flat->count; string < last; out += string++->length) {
        const char *text = string_bytes(string);
        memcpy(out, text, COPY_STEP_BYTES);
        for (size_t i = COPY_STEP_BYTES; i < string->length; i += COPY_STEP_BYTES)
            memcpy(out + i, text + i, COPY_STEP_BYTES);
    }
    memset(out, 0, (size_t)(end - out));
    return end;
}

static char *pack_codes(char *out, const Vector *coded) {
    size_t bytes = padded((size_t)coded->count * code_width(coded));
    memset(out, 0, bytes);
    if (coded->indices) shift_integers(out, code_width(coded), coded->indices, sizeof(uint32_t), coded->count, 0);
    return out + bytes;
}

static char *pack_column(char *out, const Vector *flat, Narrowing narrowing) {
    ColumnHeader header = {flat->count, flat->nulls != NULL, (uint8_t)narrowing.width, code_width(flat)};
    out = put(out, &header, sizeof header);
    if (flat->nulls) out = put(out, flat->nulls, flat->count);
    if (header.code_width) return pack_column(pack_codes(out, flat), flat->entries, (Narrowing){0});
    if (narrowing.width) return pack_narrowed(out, flat, narrowing);
    if (type_storage(flat->type) == STORAGE_STRING) return pack_strings(out, flat);
    out = put(out, flat->values, (size_t)flat->count * flat->width);
    for (uint32_t i = 0; i < flat->type->fields.count; i++) out = pack_column(out, flat->children[i], (Narrowing){0});
    return out;
}

void page_pack(PagePlan plan, void *out) {
    char *next = put(out, &(uint64_t){plan.batch->row_count}, sizeof(uint64_t));
    for (uint32_t i = 0; i < plan.batch->column_count; i++)
        next = pack_column(next, plan.batch->columns[i], plan.narrowings ? plan.narrowings[i] : (Narrowing){0});
}

static const char *take(const char **cursor, size_t bytes) {
    const char *start = *cursor;
    *cursor += padded(bytes);
    return start;
}

static String *unpack_strings(Arena *arena, const char **cursor, const String *views, uint32_t count) {
    size_t heap_bytes = load_u64(take(cursor, sizeof(uint64_t)));
    uintptr_t heap = (uintptr_t)take(cursor, heap_bytes);
    if (heap_bytes == 0) return (String *)views;
    String *strings = arena_array(arena, String, count);
    for (uint32_t i = 0; i < count; i++) {
        strings[i].words[0] = views[i].words[0];
        strings[i].words[1] = views[i].words[1] + (views[i].length > STRING_INLINE_BYTES ? heap : 0);
    }
    return strings;
}

static void *unpack_narrowed(Arena *arena, const char **cursor, const Type *type, ColumnHeader header) {
    bool is_string = type_storage(type) == STORAGE_STRING;
    uint32_t width = is_string ? sizeof(uint32_t) : type_width(type);
    uint64_t base = load_u64(take(cursor, sizeof base));
    void *integers = arena_alloc(arena, (size_t)header.count * width);
    shift_integers(integers, width, take(cursor, (size_t)header.count * header.narrow_width), header.narrow_width,
                   header.count, base);
    if (!is_string) return integers;

    size_t bytes = load_u64(take(cursor, sizeof(uint64_t)));
    const char *text = take(cursor, bytes + COPY_STEP_BYTES);
    const uint32_t *lengths = integers;
    String *strings = arena_array(arena, String, header.count);
    for (size_t i = 0; i < header.count; text += lengths[i++]) strings[i] = string_view(text, lengths[i]);
    return strings;
}

static const Vector *unpack_column(Arena *arena, const char **cursor, const Type *type) {
    ColumnHeader header = *(const ColumnHeader *)take(cursor, sizeof header);
    const uint8_t *nulls = header.has_nulls ? (const uint8_t *)take(cursor, header.count) : NULL;
    if (header.code_width) {
        uint32_t *codes = arena_array(arena, uint32_t, header.count);
        shift_integers(codes, sizeof *codes, take(cursor, (size_t)header.count * header.code_width), header.code_width,
                       header.count, 0);
        return vector_add_nulls(arena, vector_select(arena, unpack_column(arena, cursor, type), codes, header.count),
                                nulls);
    }
    if (header.narrow_width)
        return vector_wrap(arena, type, header.count, unpack_narrowed(arena, cursor, type, header), nulls);
    Vector *vector =
        vector_wrap(arena, type, header.count, take(cursor, (size_t)header.count * type_width(type)), nulls);
    if (type_storage(type) == STORAGE_STRING)
        vector->values = unpack_strings(arena, cursor, vector->values, header.count);
    for (uint32_t i = 0; i < type->fields.count; i++)
        vector->children[i] = unpack_column(arena, cursor, type->fields.items[i].type);
    return vector;
}

Batch *page_unpack_coded(Arena *arena, const void *page, const Type *const *types, uint32_t column_count) {
    const char *cursor = page;
    Batch *batch = batch_new(arena, column_count, (uint32_t)load_u64(take(&cursor, sizeof(uint64_t))));
    for (uint32_t i = 0; i < column_count; i++) batch->columns[i] = unpack_column(arena, &cursor, types[i]);
    return batch;
}

Batch *page_unpack(Arena *arena, const void *page, const Type *const *types, uint32_t column_count) {
    Batch *batch = page_unpack_coded(arena, page, types, column_count);
    for (uint32_t i = 0; i < column_count; i++) batch->columns[i] = vector_flat(arena, batch->columns[i]);
    return batch;
}
