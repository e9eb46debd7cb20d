/* Where a column's bytes lie, for those who fetch them ahead of a reader. */
#include <strings.h>

#include "format/parquet_metadata.h"

static void add_range(Arena *arena, FileRange range, ByteRangeList *ranges) {
    if (range.length) list_push(arena, ranges, {range.offset, range.length});
}

typedef struct Wanted {
    Arena *arena;
    const ParquetRowGroup *group;
    bool with_index;
    ByteRangeList *ranges;
} Wanted;

static void add_shape(const Wanted *wanted, const ParquetShape *shape, const Type *type) {
    if (!type_is_nested(shape->type)) {
        if (shape->node->leaf_count == 0) return;
        const ParquetChunk *chunk = &wanted->group->chunks[shape->node->first_leaf];
        add_range(wanted->arena, chunk->pages, wanted->ranges);
        if (wanted->with_index) add_range(wanted->arena, chunk->offset_index, wanted->ranges);
        if (wanted->with_index) add_range(wanted->arena, chunk->column_index, wanted->ranges);
        return;
    }
    FieldList stored = shape->type->fields;
    for (uint32_t i = 0; i < stored.count; i++)
        for (uint32_t k = 0; k < type->fields.count; k++)
            if (type->id == TYPE_STRUCT ? strcasecmp(stored.items[i].name, type->fields.items[k].name) == 0 : i == k)
                add_shape(wanted, &shape->children[i], type->fields.items[k].type);
}

void parquet_field_ranges(Arena *arena, const ParquetFile *file, uint32_t row_group, int field, const Type *type,
                          bool with_index, ByteRangeList *ranges) {
    if (field != PARQUET_NO_FIELD)
        add_shape(&(Wanted){arena, &file->row_groups[row_group], with_index, ranges}, &file->shapes[field], type);
}
