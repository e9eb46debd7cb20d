/* The numbers passed to thrift_put are the field numbers of parquet.thrift. */
#include "format/parquet_footer_writer.h"

#include "base/error.h"
#include "format/metadata.h"
#include "types/decimal.h"

enum { MAX_INT32_PRECISION = 9 };

static void describe_decimal(ParquetNode *node, const Type *type) {
    node->logical = LOGICAL_DECIMAL;
    node->precision = type->precision;
    node->scale = type->scale;
    node->physical = type->precision <= MAX_INT32_PRECISION ? PHYSICAL_INT32 : PHYSICAL_INT64;
    if (type->precision <= DECIMAL_LONG_PRECISION) return;
    node->physical = PHYSICAL_FIXED;
    node->fixed_length = (64 + bit_length((uint64_t)(decimal_powers[type->precision] >> 64))) / 8 + 1;
}

static void describe_leaf(ParquetNode *node, const Type *type) {
    node->physical = type_width(type) == 8 ? PHYSICAL_INT64 : PHYSICAL_INT32;
    switch (type->id) {
    case TYPE_NULL: node->logical = LOGICAL_NULL; break;
    case TYPE_BOOLEAN: node->physical = PHYSICAL_BOOLEAN; break;
    case TYPE_BYTE:
    case TYPE_SHORT:
        node->logical = LOGICAL_INTEGER;
        node->integer_bits = 8 * type_width(type);
        break;
    case TYPE_FLOAT: node->physical = PHYSICAL_FLOAT; break;
    case TYPE_DOUBLE: node->physical = PHYSICAL_DOUBLE; break;
    case TYPE_DECIMAL: describe_decimal(node, type); break;
    case TYPE_STRING:
    case TYPE_BINARY:
        node->physical = PHYSICAL_BYTES;
        node->logical = type->id == TYPE_STRING ? LOGICAL_STRING : LOGICAL_NONE;
        break;
    case TYPE_DATE: node->logical = LOGICAL_DATE; break;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMP_NTZ:
        node->logical = LOGICAL_TIMESTAMP;
        node->is_instant = type->id == TYPE_TIMESTAMP;
        break;
    default: break;
    }
}

static ParquetNode *add_node(FooterWriter *footer, LeafPath *path, const char *name, Repetition repetition) {
    ParquetNode *node = arena_new(footer->arena, ParquetNode);
    *node = (ParquetNode){.name = name,
                          .physical = PHYSICAL_GROUP,
                          .repetition = repetition,
                          .definition_level = path->node->definition_level + (repetition != REPETITION_REQUIRED),
                          .repetition_level = path->node->repetition_level + (repetition == REPETITION_REPEATED)};
    list_push(footer->arena, &footer->elements, node);
    path->node = node;
    NameList names = {0};
    list_extend(footer->arena, &names, path->names);
    list_push(footer->arena, &names, name);
    path->names = names;
    return node;
}

static void add_field(FooterWriter *footer, LeafPath path, uint32_t index, Field field, Repetition repetition) {
    IndexList fields = {0};
    list_extend(footer->arena, &fields, path.fields);
    list_push(footer->arena, &fields, index);
    path.fields = fields;
    const Type *type = field.type;
    if (type->id == TYPE_INTERVAL || (type->id == TYPE_STRUCT && type->fields.count == 0) ||
        path.names.count + 2 > PARQUET_MAX_DEPTH) {
        Field column = footer->fields.items[fields.items[0]];
        error_raise("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
                    "The Parquet datasource doesn't support the column `%s` of the type \"%s\".", column.name,
                    type_sql(footer->arena, column.type));
    }
    ParquetNode *node = add_node(footer, &path, field.name, repetition);
    if (!type_is_nested(type)) {
        describe_leaf(node, type);
        list_push(footer->arena, &footer->leaves, path);
        return;
    }
    if (type->id != TYPE_STRUCT) {
        node->logical = type->id == TYPE_MAP ? LOGICAL_MAP : LOGICAL_LIST;
        node->child_count = 1;
        node = add_node(footer, &path, type->id == TYPE_MAP ? "key_value" : "list", REPETITION_REPEATED);
    }
    node->child_count = type->fields.count;
    for (uint32_t i = 0; i < type->fields.count; i++) {
        Field child = type->fields.items[i];
        if (type->id != TYPE_STRUCT) child.name = type->id == TYPE_ARRAY ? "element" : i == 0 ? "key" : "value";
        add_field(footer, path, i, child, type->id == TYPE_MAP && i == 0 ? REPETITION_REQUIRED : REPETITION_OPTIONAL);
    }
}

FooterWriter footer_writer(Arena *arena, FieldList fields) {
    if (fields.count == 0)
        error_raise("EMPTY_SCHEMA_NOT_SUPPORTED_FOR_DATASOURCE", "The Parquet datasource needs at least one column.");
    FooterWriter footer = {.arena = arena, .fields = fields, .column_indexes = {arena}, .offset_indexes = {arena}};
    ParquetNode *root = arena_new(arena, ParquetNode);
    *root = (ParquetNode){.name = "spark_schema", .physical = PHYSICAL_GROUP, .child_count = fields.count};
    list_push(arena, &footer.elements, root);
    for (uint32_t i = 0; i < fields.count; i++)
        add_field(&footer, (LeafPath){root}, i, fields.items[i], REPETITION_OPTIONAL);
    return footer;
}

static FileRange put_offset_index(Buffer *out, const WrittenChunk *written, uint64_t offset) {
    size_t start = out->length;
    ThriftWriter thrift = {out};
    thrift_begin(&thrift, THRIFT_ELEMENT);
    thrift_put_list(&thrift, 1, THRIFT_STRUCT, written->pages.count);
    list_each (page, written->pages) {
        thrift_begin(&thrift, THRIFT_ELEMENT);
        thrift_put_int(&thrift, 1, THRIFT_I64, (int64_t)offset);
        thrift_put_int(&thrift, 2, THRIFT_I32, (int64_t)page->bytes.length);
        thrift_put_int(&thrift, 3, THRIFT_I64, (int64_t)page->first_row);
        thrift_end(&thrift);
        offset += page->bytes.length;
    }
    thrift_end(&thrift);
    return (FileRange){start, out->length - start};
}

/* None if some page has values but no bounds. */
static FileRange put_column_index(Buffer *out, Arena *scratch, const ParquetNode *leaf, const WrittenChunk *written) {
    uint32_t count = written->pages.count;
    Bytes *bounds = arena_array(scratch, Bytes, 2 * count);
    for (uint32_t i = 0; i < count; i++) {
        const Bounds *page = &written->pages.items[i].bounds;
        if (!bounds_encode(page, scratch, leaf, &bounds[i], &bounds[count + i]) && page->has_values)
            return (FileRange){0};
    }
    size_t start = out->length;
    ThriftWriter thrift = {out};
    thrift_begin(&thrift, THRIFT_ELEMENT);
    thrift_put_list(&thrift, 1, THRIFT_TRUE, count);
    list_each (page, written->pages) thrift_put_bool(&thrift, THRIFT_ELEMENT, !page->bounds.has_values);
    for (int32_t id = 2; id <= 3; id++) {
        thrift_put_list(&thrift, id, THRIFT_BINARY, count);
        for (uint32_t i = 0; i < count; i++, bounds++)
            thrift_put_binary(&thrift, THRIFT_ELEMENT, bounds->data, bounds->length);
    }
    thrift_put_int(&thrift, 4, THRIFT_I32, 0); /* The bounds are in no known order. */
    thrift_put_list(&thrift, 5, THRIFT_I64, count);
    list_each (page, written->pages) thrift_put_int(&thrift, THRIFT_ELEMENT, THRIFT_I64, (int64_t)page->null_count);
    thrift_end(&thrift);
    return (FileRange){start, out->length - start};
}

void footer_add_chunk(FooterWriter *footer, Arena *scratch, const WrittenChunk *written, Codec codec, uint64_t offset) {
    const ParquetNode *leaf = footer->leaves.items[footer->chunks.count % footer->leaves.count].node;
    ChunkRecord record = {.chunk = {.codec = codec,
                                    .value_count = written->entry_count,
                                    .pages = {offset, written->dictionary_page.length},
                                    .null_count = (int64_t)written->null_count,
                                    .distinct_count = written->distinct_count},
                          .data_offset = offset + written->dictionary_page.length,
                          .decoded_bytes = written->decoded_bytes,
                          .encodings = written->encodings};
    list_each (page, written->pages) record.chunk.pages.length += page->bytes.length;
    bounds_encode(&written->bounds, footer->arena, leaf, &record.chunk.min, &record.chunk.max);
    record.chunk.offset_index = put_offset_index(&footer->offset_indexes, written, record.data_offset);
    record.chunk.column_index = put_column_index(&footer->column_indexes, scratch, leaf, written);
    list_push(footer->arena, &footer->chunks, record);
}

static Converted converted_type(const ParquetNode *node) {
    switch (node->logical) {
    case LOGICAL_STRING: return CONVERTED_UTF8;
    case LOGICAL_MAP: return CONVERTED_MAP;
    case LOGICAL_LIST: return CONVERTED_LIST;
    case LOGICAL_DECIMAL: return CONVERTED_DECIMAL;
    case LOGICAL_DATE: return CONVERTED_DATE;
    case LOGICAL_TIMESTAMP: return CONVERTED_TIMESTAMP_MICROS;
    case LOGICAL_INTEGER: return node->integer_bits == 8 ? CONVERTED_INT_8 : CONVERTED_INT_16;
    default: return CONVERTED_NONE;
    }
}

static void put_empty_member(ThriftWriter *thrift, int32_t member) {
    thrift_begin(thrift, member);
    thrift_end(thrift);
}

static void put_logical_type(ThriftWriter *thrift, const ParquetNode *node) {
    thrift_begin(thrift, 10);
    thrift_begin(thrift, (int32_t)node->logical);
    if (node->logical == LOGICAL_DECIMAL) {
        thrift_put_int(thrift, 1, THRIFT_I32, node->scale);
        thrift_put_int(thrift, 2, THRIFT_I32, node->precision);
    } else if (node->logical == LOGICAL_INTEGER) {
        thrift_put_int(thrift, 1, THRIFT_BYTE, node->integer_bits);
        thrift_put_bool(thrift, 2, true);
    } else if (node->logical == LOGICAL_TIMESTAMP) {
        thrift_put_bool(thrift, 1, node->is_instant);
        thrift_begin(thrift, 2);
        put_empty_member(thrift, TIME_MICROS);
        thrift_end(thrift);
    }
    thrift_end(thrift);
    thrift_end(thrift);
}

static void put_schema_element(ThriftWriter *thrift, const ParquetNode *node, bool is_root) {
    thrift_begin(thrift, THRIFT_ELEMENT);
    if (node->physical != PHYSICAL_GROUP) thrift_put_int(thrift, 1, THRIFT_I32, node->physical);
    if (node->physical == PHYSICAL_FIXED) thrift_put_int(thrift, 2, THRIFT_I32, node->fixed_length);
    if (!is_root) thrift_put_int(thrift, 3, THRIFT_I32, node->repetition);
    thrift_put_text(thrift, 4, node->name);
    if (node->physical == PHYSICAL_GROUP) thrift_put_int(thrift, 5, THRIFT_I32, node->child_count);
    if (converted_type(node) != CONVERTED_NONE) thrift_put_int(thrift, 6, THRIFT_I32, converted_type(node));
    if (node->logical == LOGICAL_DECIMAL) {
        thrift_put_int(thrift, 7, THRIFT_I32, node->scale);
        thrift_put_int(thrift, 8, THRIFT_I32, node->precision);
    }
    if (node->logical != LOGICAL_NONE) put_logical_type(thrift, node);
    thrift_end(thrift);
}

static void put_statistics(ThriftWriter *thrift, const ParquetChunk *chunk) {
    thrift_begin(thrift, 12);
    thrift_put_int(thrift, 3, THRIFT_I64, chunk->null_count);
    if (chunk->distinct_count > 0) thrift_put_int(thrift, 4, THRIFT_I64, chunk->distinct_count);
    if (chunk->max.data) {
        thrift_put_binary(thrift, 5, chunk->max.data, chunk->max.length);
        thrift_put_binary(thrift, 6, chunk->min.data, chunk->min.length);
    }
    thrift_end(thrift);
}

static void put_column_metadata(ThriftWriter *thrift, const LeafPath *leaf, const ChunkRecord *record) {
    const ParquetChunk *chunk = &record->chunk;
    thrift_begin(thrift, 3);
    thrift_put_int(thrift, 1, THRIFT_I32, leaf->node->physical);
    thrift_put_list(thrift, 2, THRIFT_I32, (uint32_t)__builtin_popcount(record->encodings));
    for (uint32_t rest = record->encodings; rest; rest &= rest - 1)
        thrift_put_int(thrift, THRIFT_ELEMENT, THRIFT_I32, __builtin_ctz(rest));
    thrift_put_list(thrift, 3, THRIFT_BINARY, leaf->names.count);
    list_each (name, leaf->names) thrift_put_text(thrift, THRIFT_ELEMENT, *name);
    thrift_put_int(thrift, 4, THRIFT_I32, chunk->codec);
    thrift_put_int(thrift, 5, THRIFT_I64, (int64_t)chunk->value_count);
    thrift_put_int(thrift, 6, THRIFT_I64, (int64_t)record->decoded_bytes);
    thrift_put_int(thrift, 7, THRIFT_I64, (int64_t)chunk->pages.length);
    thrift_put_int(thrift, 9, THRIFT_I64, (int64_t)record->data_offset);
    if (record->data_offset > chunk->pages.offset) thrift_put_int(thrift, 11, THRIFT_I64, (int64_t)chunk->pages.offset);
    put_statistics(thrift, chunk);
    thrift_end(thrift);
}

static void put_index_range(ThriftWriter *thrift, int32_t id, FileRange range, uint64_t base) {
    if (range.length == 0) return;
    thrift_put_int(thrift, id, THRIFT_I64, (int64_t)(base + range.offset));
    thrift_put_int(thrift, id + 1, THRIFT_I32, (int64_t)range.length);
}

static void put_row_group(ThriftWriter *thrift, const FooterWriter *footer, uint32_t group, uint64_t indexes_offset) {
    const ChunkRecord *records = footer->chunks.items + (size_t)group * footer->leaves.count;
    uint64_t decoded_bytes = 0, stored_bytes = 0;
    thrift_begin(thrift, THRIFT_ELEMENT);
    thrift_put_list(thrift, 1, THRIFT_STRUCT, footer->leaves.count);
    for (uint32_t i = 0; i < footer->leaves.count; i++) {
        thrift_begin(thrift, THRIFT_ELEMENT);
        thrift_put_int(thrift, 2, THRIFT_I64, 0); /* Required, though deprecated. */
        put_column_metadata(thrift, &footer->leaves.items[i], &records[i]);
        put_index_range(thrift, 4, records[i].chunk.offset_index, indexes_offset + footer->column_indexes.length);
        put_index_range(thrift, 6, records[i].chunk.column_index, indexes_offset);
        thrift_end(thrift);
        decoded_bytes += records[i].decoded_bytes;
        stored_bytes += records[i].chunk.pages.length;
    }
    thrift_put_int(thrift, 2, THRIFT_I64, (int64_t)decoded_bytes);
    thrift_put_int(thrift, 3, THRIFT_I64, (int64_t)footer->row_counts.items[group]);
    thrift_put_int(thrift, 5, THRIFT_I64, (int64_t)records[0].chunk.pages.offset);
    thrift_put_int(thrift, 6, THRIFT_I64, (int64_t)stored_bytes);
    thrift_end(thrift);
}

static void put_properties(ThriftWriter *thrift, const FooterWriter *footer, ParquetPropertyList given) {
    Arena *arena = thrift->out->arena;
    ParquetPropertyList properties = {0};
    list_extend(arena, &properties, given);
    /* Parquet's own schema says all else that Spark's does. */
    const Type *schema = type_struct(arena, footer->fields);
    if (type_contains(schema, TYPE_YEAR_MONTH) || type_contains(schema, TYPE_DAY_TIME) || metadata_occurs_in(schema))
        list_push(arena, &properties, (ParquetProperty){PARQUET_SPARK_SCHEMA_KEY, type_json(arena, schema)});
    if (properties.count > 0) thrift_put_list(thrift, 5, THRIFT_STRUCT, properties.count);
    list_each (property, properties) {
        thrift_begin(thrift, THRIFT_ELEMENT);
        thrift_put_text(thrift, 1, property->key);
        thrift_put_text(thrift, 2, property->value);
        thrift_end(thrift);
    }
}

void footer_write(const FooterWriter *footer, Buffer *out, uint64_t offset, ParquetPropertyList properties) {
    if (footer->column_indexes.length) buffer_append(out, footer->column_indexes.data, footer->column_indexes.length);
    if (footer->offset_indexes.length) buffer_append(out, footer->offset_indexes.data, footer->offset_indexes.length);
    size_t start = out->length;
    uint64_t row_count = 0;
    list_each (rows, footer->row_counts) row_count += *rows;
    ThriftWriter thrift = {out};
    thrift_begin(&thrift, THRIFT_ELEMENT);
    thrift_put_int(&thrift, 1, THRIFT_I32, 1);
    thrift_put_list(&thrift, 2, THRIFT_STRUCT, footer->elements.count);
    list_each (element, footer->elements) put_schema_element(&thrift, *element, element == footer->elements.items);
    thrift_put_int(&thrift, 3, THRIFT_I64, (int64_t)row_count);
    thrift_put_list(&thrift, 4, THRIFT_STRUCT, footer->row_counts.count);
    for (uint32_t group = 0; group < footer->row_counts.count; group++) put_row_group(&thrift, footer, group, offset);
    put_properties(&thrift, footer, properties);
    thrift_put_text(&thrift, 6, "miter version " MITER_VERSION " (build release)");
    thrift_put_list(&thrift, 7, THRIFT_STRUCT, footer->leaves.count);
    for (uint32_t i = 0; i < footer->leaves.count; i++) {
        thrift_begin(&thrift, THRIFT_ELEMENT);
        put_empty_member(&thrift, 1); /* Bounds follow the order of the column's type. */
        thrift_end(&thrift);
    }
    thrift_end(&thrift);
    uint32_t length = (uint32_t)(out->length - start);
    buffer_append(out, &length, sizeof length);
    buffer_puts(out, PARQUET_MAGIC);
}
