/* Statistics of row groups and pages, converted as the values themselves are. A bound that is missing, of the wrong
 * size or out of order is simply unknown. */
#include "format/parquet_convert.h"

/* Longer bounds of a numeric type are not worth reading. */
enum { MAX_BOUND_BYTES = 32 };

typedef union Bound {
    int128_t wide;
    float single;
    double real;
} Bound;

static bool convert_bound(const Conversion *conversion, Bytes stored, Bound *bound) {
    _Alignas(16) uint8_t padded[2 * MAX_BOUND_BYTES] = {0};
    if (conversion->leaf->physical == PHYSICAL_BYTES) {
        String view = string_view((const char *)stored.data, (uint32_t)stored.length);
        memcpy(padded, &view, sizeof view);
    } else {
        if (stored.length != conversion->in_width || stored.length > MAX_BOUND_BYTES) return false;
        memcpy(padded, stored.data, stored.length);
    }
    return conversion_run(conversion, NULL, padded, 1, bound) == CONVERSION_DONE;
}

static void set_range(ParquetStatistics *statistics, const Conversion *conversion, const Type *type, Bytes min,
                      Bytes max) {
    /* The format gives INT96 no order. */
    if (!min.data || !max.data || conversion->leaf->wrong_bounds || conversion->kind == CONVERT_INT96 ||
        conversion->kind == CONVERT_UUID)
        return;
    if (type_storage(type) == STORAGE_STRING) {
        statistics->min_string = string_view((const char *)min.data, (uint32_t)min.length);
        statistics->max_string = string_view((const char *)max.data, (uint32_t)max.length);
        statistics->has_range = string_compare(&statistics->min_string, &statistics->max_string) <= 0;
        return;
    }
    Bound low, high;
    if (!convert_bound(conversion, min, &low) || !convert_bound(conversion, max, &high)) return;
    uint32_t width = conversion->out_width;
    if (type_is_floating(type)) {
        statistics->min_double = width == 4 ? low.single : low.real;
        statistics->max_double = width == 4 ? high.single : high.real;
        statistics->has_range = statistics->min_double <= statistics->max_double;
    } else {
        statistics->min_int = width == 16 ? low.wide : load_int(&low, 0, width);
        statistics->max_int = width == 16 ? high.wide : load_int(&high, 0, width);
        statistics->has_range = statistics->min_int <= statistics->max_int;
    }
}

static int64_t checked_null_count(const ParquetNode *leaf, int64_t claimed, uint64_t row_count) {
    if (leaf->definition_level == 0) return 0;
    return claimed >= 0 && (uint64_t)claimed <= row_count ? claimed : -1;
}

ParquetStatistics parquet_statistics(const ParquetFile *file, uint32_t row_group, int field, const Type *type) {
    const ParquetRowGroup *group = &file->row_groups[row_group];
    ParquetStatistics statistics = {.row_count = group->row_count, .null_count = -1};
    if (field == PARQUET_NO_FIELD || file->shapes[field].type->id == TYPE_NULL) {
        statistics.null_count = (int64_t)group->row_count;
        return statistics;
    }
    const ParquetShape *shape = &file->shapes[field];
    if (type_is_nested(type) || parquet_unreadable(shape->node)) return statistics;
    const ParquetChunk *chunk = &group->chunks[shape->node->first_leaf];
    statistics.null_count = checked_null_count(shape->node, chunk->null_count, group->row_count);
    statistics.distinct_count = MAX(chunk->distinct_count, 0);
    Conversion conversion = conversion_plan(shape, type);
    set_range(&statistics, &conversion, type, chunk->min, chunk->max);
    return statistics;
}

static ByteReader fetch_index(Arena *arena, const ByteSource *source, FileRange range) {
    if (range.offset > source->size || range.length > source->size - range.offset)
        parquet_fail(source->path, "A page index lies outside the file.");
    uint8_t *bytes = arena_alloc(arena, range.length);
    byte_source_read(source, range.offset, range.length, bytes);
    return (ByteReader){bytes, bytes + range.length};
}

/* OffsetIndex, of which only each page's first row matters: pages are found by their headers. */
static ParquetPageList read_page_rows(Arena *arena, ByteReader *in, uint64_t row_count) {
    ParquetPageList pages = {0};
    ThriftField list = {0};
    ThriftType element_type;
    if (!thrift_next(in, &list) || list.id != 1) reader_fail(in);
    for (uint32_t left = thrift_list(in, list.type, &element_type); left > 0 && !in->failed; left--) {
        ParquetPage page = {.statistics.null_count = -1};
        for (ThriftField field = {0}; thrift_next(in, &field);) {
            if (field.id == 3)
                page.first_row = (uint64_t)thrift_int(in, field.type);
            else
                thrift_skip(in, field.type);
        }
        uint64_t previous = pages.count ? pages.items[pages.count - 1].first_row : 0;
        if (page.first_row < previous || page.first_row > (pages.count ? row_count : 0)) reader_fail(in);
        list_push(arena, &pages, page);
    }
    for (uint32_t i = 0; i < pages.count; i++) {
        uint64_t end = i + 1 < pages.count ? pages.items[i + 1].first_row : row_count;
        pages.items[i].statistics.row_count = end - pages.items[i].first_row;
    }
    return pages;
}

/* A page's entries in the lists of a ColumnIndex. */
typedef struct PageClaims {
    bool all_null;
    Bytes min, max;
    int64_t null_count;
} PageClaims;

static PageClaims *read_page_claims(Arena *arena, ByteReader *in, uint32_t page_count) {
    PageClaims *claims = arena_array(arena, PageClaims, page_count);
    for (uint32_t i = 0; i < page_count; i++) claims[i] = (PageClaims){.null_count = -1};
    for (ThriftField field = {0}; thrift_next(in, &field);) {
        if (field.id == 4 || field.id > 5) {
            thrift_skip(in, field.type);
            continue;
        }
        ThriftType type;
        if (thrift_list(in, field.type, &type) != page_count) reader_fail(in);
        for (uint32_t i = 0; i < page_count; i++) {
            switch (field.id) {
            case 1: claims[i].all_null = reader_byte(in) == THRIFT_TRUE; break;
            case 2: claims[i].min = thrift_binary(in, type); break;
            case 3: claims[i].max = thrift_binary(in, type); break;
            default: claims[i].null_count = thrift_int(in, type);
            }
        }
    }
    return claims;
}

ParquetPageList parquet_page_statistics(Arena *arena, const ParquetFile *file, const ByteSource *source,
                                        uint32_t row_group, int field, const Type *type) {
    if (field == PARQUET_NO_FIELD || type_is_nested(type)) return (ParquetPageList){0};
    const ParquetShape *shape = &file->shapes[field];
    const ParquetRowGroup *group = &file->row_groups[row_group];
    const ParquetChunk *chunk = &group->chunks[shape->node->first_leaf];
    if (!chunk->offset_index.length || !chunk->column_index.length) return (ParquetPageList){0};

    ByteReader offsets = fetch_index(arena, source, chunk->offset_index);
    ParquetPageList pages = read_page_rows(arena, &offsets, group->row_count);
    ByteReader columns = fetch_index(arena, source, chunk->column_index);
    const PageClaims *claims = read_page_claims(arena, &columns, pages.count);
    if (offsets.failed || columns.failed)
        parquet_fail(file->path, "The page index of column `%s` is damaged.", shape->node->name);

    Conversion conversion = conversion_plan(shape, type);
    for (uint32_t i = 0; i < pages.count; i++) {
        ParquetStatistics *statistics = &pages.items[i].statistics;
        /* Only the count shows a page to be all NULL: some writers set the flag for any page without bounds. */
        statistics->null_count = checked_null_count(shape->node, claims[i].null_count, statistics->row_count);
        if (!claims[i].all_null) set_range(statistics, &conversion, type, claims[i].min, claims[i].max);
    }
    return pages;
}
