/* Layout, each part padded to 8 bytes: the row count, then each column. A column is its count and whether it has
 * NULLs; the NULL flags if so; the values; then, for strings, the size and bytes of the long ones, whose views hold
 * offsets into those bytes, and for nested types the children. */
#include "vector/page.h"

#include "vector/builder.h"

typedef struct ColumnHeader {
    uint32_t count, has_nulls;
} ColumnHeader;

static size_t padded(size_t bytes) {
    return ROUND_UP(bytes, 8);
}

static size_t long_string_bytes(const Vector *flat) {
    const String *strings = flat->values;
    size_t bytes = 0;
    for (uint32_t i = 0; i < flat->count; i++) bytes += strings[i].length > STRING_INLINE_BYTES ? strings[i].length : 0;
    return bytes;
}

static size_t column_bytes(const Vector *flat) {
    size_t bytes = sizeof(ColumnHeader) + (flat->nulls ? padded(flat->count) : 0);
    bytes += padded((size_t)flat->count * flat->width);
    if (type_storage(flat->type) == STORAGE_STRING) bytes += sizeof(uint64_t) + padded(long_string_bytes(flat));
    for (uint32_t i = 0; i < flat->type->fields.count; i++) bytes += column_bytes(flat->children[i]);
    return bytes;
}

PagePlan page_plan(Arena *scratch, const Batch *batch) {
    Batch *flat = batch_new(scratch, batch->column_count, batch->row_count);
    size_t bytes = sizeof(uint64_t);
    for (uint32_t i = 0; i < batch->column_count; i++) {
        /* Copying drops the elements that no row refers to. */
        const Vector *column = batch->columns[i];
        flat->columns[i] = type_is_nested(column->type) ? vector_copy(scratch, column) : vector_flat(scratch, column);
        bytes += column_bytes(flat->columns[i]);
    }
    return (PagePlan){flat, bytes};
}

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

static char *pack_column(char *out, const Vector *flat) {
    out = put(out, &(ColumnHeader){flat->count, flat->nulls != NULL}, sizeof(ColumnHeader));
    if (flat->nulls) out = put(out, flat->nulls, flat->count);
    if (type_storage(flat->type) == STORAGE_STRING) return pack_strings(out, flat);
    out = put(out, flat->values, (size_t)flat->count * flat->width);
    for (uint32_t i = 0; i < flat->type->fields.count; i++) out = pack_column(out, flat->children[i]);
    return out;
}

void page_pack(PagePlan plan, void *out) {
    char *next = put(out, &(uint64_t){plan.batch->row_count}, sizeof(uint64_t));
    for (uint32_t i = 0; i < plan.batch->column_count; i++) next = pack_column(next, plan.batch->columns[i]);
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

static const Vector *unpack_column(Arena *arena, const char **cursor, const Type *type) {
    ColumnHeader header = *(const ColumnHeader *)take(cursor, sizeof header);
    const uint8_t *nulls = header.has_nulls ? (const uint8_t *)take(cursor, header.count) : NULL;
    Vector *vector =
        vector_wrap(arena, type, header.count, take(cursor, (size_t)header.count * type_width(type)), nulls);
    if (type_storage(type) == STORAGE_STRING)
        vector->values = unpack_strings(arena, cursor, vector->values, header.count);
    for (uint32_t i = 0; i < type->fields.count; i++)
        vector->children[i] = unpack_column(arena, cursor, type->fields.items[i].type);
    return vector;
}

Batch *page_unpack(Arena *arena, const void *page, const Type *const *types, uint32_t column_count) {
    const char *cursor = page;
    Batch *batch = batch_new(arena, column_count, (uint32_t)load_u64(take(&cursor, sizeof(uint64_t))));
    for (uint32_t i = 0; i < column_count; i++) batch->columns[i] = unpack_column(arena, &cursor, types[i]);
    return batch;
}
