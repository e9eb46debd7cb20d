#include "format/arrow.h"

#include "base/error.h"

static ArrowBuffer pack_bits(Arena *arena, const uint8_t *flags, uint32_t count, bool inverted) {
    size_t bytes = DIVIDE_UP((size_t)count, 8);
    uint8_t *bits = arena_alloc(arena, bytes);
    for (size_t i = 0; i < bytes; i++) {
        /* The multiplication gathers the low bit of eight bytes into the top one. */
        uint64_t eight = load_u64(flags + 8 * i) & 0x0101010101010101ULL;
        bits[i] = (uint8_t)((eight * 0x0102040810204080ULL) >> 56) ^ (inverted ? 0xff : 0);
    }
    if (count % 8) bits[bytes - 1] &= (1U << count % 8) - 1;
    return (ArrowBuffer){bits, bytes};
}

/* Strings and lists both start their offsets from a length per row. Returns the total. */
static uint32_t add_offsets(Arena *arena, ArrowColumn *column, const Vector *vector) {
    int32_t *offsets = arena_array(arena, int32_t, vector->count + 1);
    bool is_list = type_is_nested(vector->type);
    uint64_t total = 0;
    offsets[0] = 0;
    for (uint32_t row = 0; row < vector->count; row++) {
        if (!vector_is_null(vector, row))
            total +=
                is_list ? ((const ListRef *)vector->values)[row].length : ((const String *)vector->values)[row].length;
        offsets[row + 1] = (int32_t)total;
    }
    if (total > INT32_MAX)
        error_raise("UNSUPPORTED_FEATURE",
                    "A column of one batch is over 2 GB. Set miter.batchRows to a lower number.");
    column->buffers[column->buffer_count++] = (ArrowBuffer){offsets, sizeof *offsets * (vector->count + 1)};
    return (uint32_t)total;
}

static void add_strings(Arena *arena, ArrowColumn *column, const Vector *vector) {
    uint32_t total = add_offsets(arena, column, vector);
    char *bytes = arena_alloc(arena, (size_t)total + STRING_INLINE_BYTES), *out = bytes;
    for (uint32_t row = 0; row < vector->count; row++) {
        const String *string = (const String *)vector->values + row;
        if (vector_is_null(vector, row)) continue;
        if (string->length <= STRING_INLINE_BYTES)
            memcpy(out, string->inline_bytes, STRING_INLINE_BYTES);
        else
            memcpy(out, string->pointer, string->length);
        out += string->length;
    }
    column->buffers[column->buffer_count++] = (ArrowBuffer){bytes, total};
}

static void add_children(Arena *arena, ArrowColumn *column, const Vector *const *children, uint32_t count) {
    column->child_count = count;
    column->children = arena_array(arena, ArrowColumn, count);
    for (uint32_t i = 0; i < count; i++) column->children[i] = arrow_column(arena, children[i]);
}

/* Arrow's lists lie end to end, while ours may overlap and leave gaps. */
static void add_lists(Arena *arena, ArrowColumn *column, const Vector *vector) {
    uint32_t total = add_offsets(arena, column, vector);
    uint32_t *rows = arena_array(arena, uint32_t, total), *out = rows;
    for (uint32_t row = 0; row < vector->count; row++) {
        ListRef list = vector_is_null(vector, row) ? (ListRef){0} : ((const ListRef *)vector->values)[row];
        for (uint32_t i = 0; i < list.length; i++) *out++ = list.offset + i;
    }
    const Vector *children[2];
    uint32_t count = vector->type->fields.count;
    for (uint32_t i = 0; i < count; i++) children[i] = vector_gather(arena, vector->children[i], rows, total);
    if (vector->type->id == TYPE_MAP) {
        column->child_count = 1;
        column->children = arena_new(arena, ArrowColumn);
        column = column->children;
        *column = (ArrowColumn){.length = total, .buffer_count = 1};
    }
    add_children(arena, column, children, count);
}

static ArrowBuffer fixed_values(Arena *arena, const Vector *vector) {
    size_t count = vector->count;
    if (vector->type->id == TYPE_BOOLEAN) return pack_bits(arena, vector->values, vector->count, false);
    if (vector->type->id == TYPE_DECIMAL) {
        int128_t *values = arena_array(arena, int128_t, count);
        for (uint32_t row = 0; row < count; row++) values[row] = vector_decimal_at(vector, row);
        return (ArrowBuffer){values, count * sizeof *values};
    }
    void *values = arena_copy(arena, vector->values, count * vector->width);
    for (uint32_t row = 0; vector->type->id == TYPE_INTERVAL && row < count; row++) {
        int64_t *time = &((CalendarInterval *)values)[row].micros;
        if (__builtin_mul_overflow(*time, 1000, time) && !vector_is_null(vector, row))
            error_raise("ARITHMETIC_OVERFLOW", "An interval is too long for Arrow's nanoseconds.");
    }
    return (ArrowBuffer){values, count * vector->width};
}

ArrowColumn arrow_column(Arena *arena, const Vector *vector) {
    ArrowColumn column = {.length = vector->count};
    if (vector->type->id == TYPE_NULL) {
        column.null_count = vector->count;
        return column;
    }
    vector = vector_flat(arena, vector);
    for (uint32_t row = 0; vector->nulls && row < vector->count; row++) column.null_count += vector->nulls[row];
    column.buffer_count = 1;
    if (column.null_count) column.buffers[0] = pack_bits(arena, vector->nulls, vector->count, true);
    switch (type_storage(vector->type)) {
    case STORAGE_STRING: add_strings(arena, &column, vector); break;
    case STORAGE_LIST: add_lists(arena, &column, vector); break;
    case STORAGE_STRUCT: add_children(arena, &column, vector->children, vector->type->fields.count); break;
    default: column.buffers[column.buffer_count++] = fixed_values(arena, vector);
    }
    return column;
}

ArrowColumn arrow_batch(Arena *arena, const Batch *batch) {
    ArrowColumn column = {.length = batch->row_count, .buffer_count = 1};
    add_children(arena, &column, batch->columns, batch->column_count);
    return column;
}

FieldList arrow_child_fields(Arena *arena, const Type *type) {
    FieldList fields = {0}, entries = {0};
    if (type->id != TYPE_ARRAY && type->id != TYPE_MAP) return type->fields;
    const Field *parts = type->fields.items;
    if (type->id == TYPE_ARRAY) {
        list_push(arena, &fields, (Field){"element", parts[0].type, parts[0].nullable});
        return fields;
    }
    list_push(arena, &entries, (Field){"key", parts[0].type, false});
    list_push(arena, &entries, (Field){"value", parts[1].type, parts[1].nullable});
    list_push(arena, &fields, (Field){"entries", type_struct(arena, entries), false});
    return fields;
}
