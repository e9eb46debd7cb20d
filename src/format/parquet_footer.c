/* Parses the footer: FileMetaData of parquet.thrift, whose field numbers the cases below are. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "format/parquet_metadata.h"

/* The footer's length and the closing magic. */
enum { TRAILER_BYTES = 8 };
/* Most footers come with the first read. */
enum { FIRST_READ_BYTES = 8 << 10 };

typedef struct Footer {
    Arena *arena;
    ParquetFile *file;
    ByteReader in;
    ParquetNode *elements; /* The schema tree in preorder. */
    uint32_t element_count, next_element;
    LIST(ParquetNode *) leaves;
    Bytes created_by;
    bool has_row_groups;
} Footer;

void parquet_fail(const char *path, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_raise("FAILED_READ_FILE.NO_HINT", "Encountered error while reading file %s. %s", path, cause);
}

static _Noreturn void footer_fail(const ParquetFile *file, const char *cause) {
    error_raise("FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER",
                "Encountered error while reading file %s. Could not read footer: %s", file->path, cause);
}

static void footer_require(const Footer *footer, bool condition, const char *cause) {
    if (footer->in.failed) footer_fail(footer->file, "its metadata is damaged.");
    if (!condition) footer_fail(footer->file, cause);
}

/* Checks that a struct comes next, and gives the state from which to read its fields. */
static ThriftField enter(ByteReader *in, ThriftType type) {
    if (type != THRIFT_STRUCT) reader_fail(in);
    return (ThriftField){0};
}

static uint32_t enter_list(ByteReader *in, ThriftType type) {
    ThriftType element_type;
    uint32_t count = thrift_list(in, type, &element_type);
    return count == 0 || element_type == THRIFT_STRUCT ? count : (uint32_t)reader_fail(in);
}

static const char *read_text(Footer *footer, ThriftType type) {
    Bytes text = thrift_binary(&footer->in, type);
    return arena_strndup(footer->arena, (const char *)text.data, text.length);
}

/* Which member of a union is set. */
static int32_t read_choice(ByteReader *in, ThriftType type) {
    int32_t choice = 0;
    for (ThriftField field = enter(in, type); thrift_next(in, &field); thrift_skip(in, field.type)) choice = field.id;
    return choice;
}

static void read_logical_parameter(ByteReader *in, ThriftField field, ParquetNode *node) {
    if (node->logical == LOGICAL_DECIMAL && field.id <= 2)
        *(field.id == 1 ? &node->scale : &node->precision) = thrift_size(in, field.type);
    else if (node->logical == LOGICAL_TIMESTAMP && field.id == 1)
        node->is_instant = field.type == THRIFT_TRUE;
    else if (node->logical == LOGICAL_TIMESTAMP && field.id == 2)
        node->unit = (TimeUnit)read_choice(in, field.type);
    else if (node->logical == LOGICAL_INTEGER && field.id == 1)
        node->integer_bits = thrift_size(in, field.type);
    else if (node->logical == LOGICAL_INTEGER && field.id == 2)
        node->is_unsigned = field.type == THRIFT_FALSE;
    else
        thrift_skip(in, field.type);
}

static void read_logical_type(ByteReader *in, ThriftType type, ParquetNode *node) {
    for (ThriftField member = enter(in, type); thrift_next(in, &member);) {
        node->logical = member.id > 0 && member.id <= LOGICAL_FLOAT16 ? (Logical)member.id : LOGICAL_NONE;
        for (ThriftField field = enter(in, member.type); thrift_next(in, &field);)
            read_logical_parameter(in, field, node);
    }
}

static void apply_converted_type(ParquetNode *node, Converted converted) {
    static const Logical logicals[CONVERTED_NONE] = {
        [CONVERTED_UTF8] = LOGICAL_STRING,
        [CONVERTED_MAP] = LOGICAL_MAP,
        [CONVERTED_MAP_KEY_VALUE] = LOGICAL_MAP,
        [CONVERTED_LIST] = LOGICAL_LIST,
        [CONVERTED_ENUM] = LOGICAL_ENUM,
        [CONVERTED_DECIMAL] = LOGICAL_DECIMAL,
        [CONVERTED_DATE] = LOGICAL_DATE,
        [CONVERTED_TIME_MILLIS] = LOGICAL_TIME,
        [CONVERTED_TIME_MICROS] = LOGICAL_TIME,
        [CONVERTED_TIMESTAMP_MILLIS] = LOGICAL_TIMESTAMP,
        [CONVERTED_TIMESTAMP_MICROS] = LOGICAL_TIMESTAMP,
        [CONVERTED_JSON] = LOGICAL_JSON,
        [CONVERTED_BSON] = LOGICAL_BSON,
        [CONVERTED_INTERVAL] = LOGICAL_INTERVAL,
    };
    node->logical = logicals[converted];
    node->is_instant = true;
    node->unit = converted == CONVERTED_TIMESTAMP_MILLIS ? TIME_MILLIS : TIME_MICROS;
    if (converted >= CONVERTED_UINT_8 && converted < CONVERTED_JSON) {
        node->logical = LOGICAL_INTEGER;
        node->is_unsigned = converted < CONVERTED_INT_8;
        node->integer_bits = 8U << (converted - CONVERTED_UINT_8) % 4;
    }
}

static ParquetNode read_schema_element(Footer *footer) {
    ByteReader *in = &footer->in;
    ParquetNode node = {.name = "", .physical = PHYSICAL_GROUP};
    Converted converted = CONVERTED_NONE;
    for (ThriftField field = {0}; thrift_next(in, &field);) {
        switch (field.id) {
        case 1: node.physical = (Physical)thrift_size(in, field.type); break;
        case 2: node.fixed_length = (uint32_t)thrift_int(in, field.type); break;
        case 3: node.repetition = (Repetition)thrift_size(in, field.type); break;
        case 4: node.name = read_text(footer, field.type); break;
        case 5: node.child_count = thrift_size(in, field.type); break;
        case 6: converted = (Converted)(uint32_t)thrift_int(in, field.type); break;
        case 7: node.scale = (uint32_t)thrift_int(in, field.type); break;
        case 8: node.precision = (uint32_t)thrift_int(in, field.type); break;
        case 10: read_logical_type(in, field.type, &node); break;
        default: thrift_skip(in, field.type);
        }
    }
    if (node.logical == LOGICAL_NONE && converted < CONVERTED_NONE) apply_converted_type(&node, converted);
    if (node.child_count > 0) node.physical = PHYSICAL_GROUP;
    bool sized = node.physical != PHYSICAL_FIXED || (node.fixed_length > 0 && node.fixed_length <= INT32_MAX);
    footer_require(footer, node.physical <= PHYSICAL_GROUP && node.repetition <= REPETITION_REPEATED && sized,
                   "a column has an invalid type.");
    return node;
}

/* Takes the node's children from the elements that follow it. */
static void link_children(Footer *footer, ParquetNode *node, uint32_t depth) {
    if (depth > PARQUET_MAX_DEPTH) footer_fail(footer->file, "its schema nests deeper than the limit of 200 groups.");
    footer_require(footer, node->child_count <= footer->element_count - footer->next_element, "its schema is cut off.");
    node->first_leaf = footer->leaves.count;
    if (depth > 0 && node->physical != PHYSICAL_GROUP) list_push(footer->arena, &footer->leaves, node);
    node->children = arena_array(footer->arena, ParquetNode, node->child_count);
    for (ParquetNode *child = node->children; child < node->children + node->child_count; child++) {
        footer_require(footer, footer->next_element < footer->element_count, "its schema is cut off.");
        *child = footer->elements[footer->next_element++];
        child->definition_level = node->definition_level + (child->repetition != REPETITION_REQUIRED);
        child->repetition_level = node->repetition_level + (child->repetition == REPETITION_REPEATED);
        link_children(footer, child, depth + 1);
    }
    node->leaf_count = footer->leaves.count - node->first_leaf;
    footer_require(footer, depth == 0 || node->leaf_count > 0, "its schema has a group without columns.");
}

static void read_schema(Footer *footer, ThriftType type) {
    LIST(ParquetNode) elements = {0};
    for (uint32_t left = enter_list(&footer->in, type); left > 0; left--)
        list_push(footer->arena, &elements, read_schema_element(footer));
    footer_require(footer, elements.count > 0 && !footer->elements, "its schema is damaged.");
    footer->elements = elements.items;
    footer->element_count = elements.count;
    footer->next_element = 1;
    link_children(footer, &footer->elements[0], 0);
    footer->file->leaf_count = footer->leaves.count;
}

static void read_statistics(Footer *footer, ThriftType type, const ParquetNode *leaf, ParquetChunk *chunk) {
    ByteReader *in = &footer->in;
    Bytes old_min = {0}, old_max = {0};
    for (ThriftField field = enter(in, type); thrift_next(in, &field);) {
        switch (field.id) {
        case 1: old_max = thrift_binary(in, field.type); break;
        case 2: old_min = thrift_binary(in, field.type); break;
        case 3: chunk->null_count = thrift_int(in, field.type); break;
        case 4: chunk->distinct_count = thrift_int(in, field.type); break;
        case 5: chunk->max = thrift_binary(in, field.type); break;
        case 6: chunk->min = thrift_binary(in, field.type); break;
        default: thrift_skip(in, field.type);
        }
    }
    /* The deprecated pair was found by signed comparison, whatever the type. */
    if (!chunk->min.data && !chunk->max.data && leaf->physical < PHYSICAL_BYTES && !leaf->is_unsigned) {
        chunk->min = old_min;
        chunk->max = old_max;
    }
}

static void read_column_metadata(Footer *footer, ThriftType type, const ParquetNode *leaf, ParquetChunk *chunk) {
    ByteReader *in = &footer->in;
    uint64_t data_offset = 0, dictionary_offset = 0;
    Physical physical = PHYSICAL_GROUP;
    for (ThriftField field = enter(in, type); thrift_next(in, &field);) {
        switch (field.id) {
        case 1: physical = (Physical)thrift_size(in, field.type); break;
        case 4: chunk->codec = (Codec)thrift_size(in, field.type); break;
        case 5: chunk->value_count = (uint64_t)thrift_int(in, field.type); break;
        case 7: chunk->pages.length = (uint64_t)thrift_int(in, field.type); break;
        case 9: data_offset = (uint64_t)thrift_int(in, field.type); break;
        case 11: dictionary_offset = (uint64_t)thrift_int(in, field.type); break;
        case 12: read_statistics(footer, field.type, leaf, chunk); break;
        default: thrift_skip(in, field.type);
        }
    }
    footer_require(footer, physical == leaf->physical, "a column chunk's type is not the schema's.");
    /* Some writers store zero for a page that they did not write. */
    bool dictionary_first = dictionary_offset > 0 && (dictionary_offset < data_offset || data_offset == 0);
    chunk->pages.offset = dictionary_first ? dictionary_offset : data_offset;
}

static ParquetChunk read_column_chunk(Footer *footer, const ParquetNode *leaf) {
    ByteReader *in = &footer->in;
    ParquetChunk chunk = {.null_count = -1};
    for (ThriftField field = {0}; thrift_next(in, &field);) {
        switch (field.id) {
        case 3: read_column_metadata(footer, field.type, leaf, &chunk); break;
        case 4: chunk.offset_index.offset = (uint64_t)thrift_int(in, field.type); break;
        case 5: chunk.offset_index.length = thrift_size(in, field.type); break;
        case 6: chunk.column_index.offset = (uint64_t)thrift_int(in, field.type); break;
        case 7: chunk.column_index.length = thrift_size(in, field.type); break;
        case 8: footer_fail(footer->file, "it has encrypted columns, which miter does not support.");
        default: thrift_skip(in, field.type);
        }
    }
    uint64_t size = footer->file->size_bytes;
    footer_require(footer, chunk.pages.offset <= size && chunk.pages.length <= size - chunk.pages.offset,
                   "a column chunk lies outside the file, which may have been cut short.");
    return chunk;
}

static void read_column_chunks(Footer *footer, ThriftType type, ParquetRowGroup *group) {
    uint32_t count = enter_list(&footer->in, type);
    footer_require(footer, count == footer->leaves.count, "a row group's columns are not the schema's.");
    group->chunks = arena_array(footer->arena, ParquetChunk, count);
    for (uint32_t i = 0; i < count; i++) {
        group->chunks[i] = read_column_chunk(footer, footer->leaves.items[i]);
        group->compressed_bytes += group->chunks[i].pages.length;
    }
}

static ParquetRowGroup read_row_group(Footer *footer) {
    /* Far above any real row group, and low enough that sums and products of counts cannot overflow. */
    const uint64_t max_rows = UINT64_C(1) << 40;
    ByteReader *in = &footer->in;
    ParquetRowGroup group = {0};
    for (ThriftField field = {0}; thrift_next(in, &field);) {
        if (field.id == 1)
            read_column_chunks(footer, field.type, &group);
        else if (field.id == 3)
            group.row_count = (uint64_t)thrift_int(in, field.type);
        else
            thrift_skip(in, field.type);
    }
    footer_require(footer, group.chunks && group.row_count <= max_rows, "a row group is damaged.");
    for (uint32_t i = 0; i < footer->leaves.count; i++) {
        uint64_t values = group.chunks[i].value_count;
        bool repeated = footer->leaves.items[i]->repetition_level > 0;
        footer_require(footer, repeated ? values >= group.row_count : values == group.row_count,
                       "a row group's row count differs from a column's.");
    }
    return group;
}

static void read_row_groups(Footer *footer, ThriftType type) {
    footer_require(footer, footer->elements && !footer->has_row_groups, "its row groups are out of place.");
    footer->has_row_groups = true;
    ParquetFile *file = footer->file;
    LIST(ParquetRowGroup) groups = {0};
    for (uint32_t left = enter_list(&footer->in, type); left > 0; left--) {
        list_push(footer->arena, &groups, read_row_group(footer));
        file->row_count += groups.items[groups.count - 1].row_count;
    }
    file->row_groups = groups.items;
    file->row_group_count = groups.count;
}

static void read_properties(Footer *footer, ThriftType type) {
    ByteReader *in = &footer->in;
    for (uint32_t left = enter_list(in, type); left > 0 && !in->failed; left--) {
        ParquetProperty property = {"", ""};
        for (ThriftField field = {0}; thrift_next(in, &field);) {
            if (field.id == 1 || field.id == 2)
                *(field.id == 1 ? &property.key : &property.value) = read_text(footer, field.type);
            else
                thrift_skip(in, field.type);
        }
        list_push(footer->arena, &footer->file->properties, property);
    }
}

const char *parquet_property(const ParquetFile *file, const char *key) {
    list_each (property, file->properties)
        if (strcmp(property->key, key) == 0) return property->value;
    return NULL;
}

/* Spark wrote the hybrid calendar until 3.0 (INT96: 3.1), and since then marks the files in which it still does. */
static Calendar leaf_calendar(const ParquetFile *file, const ParquetNode *leaf) {
    bool int96 = leaf->physical == PHYSICAL_INT96;
    if (!int96 && leaf->logical != LOGICAL_DATE && !(leaf->logical == LOGICAL_TIMESTAMP && leaf->is_instant))
        return CALENDAR_GREGORIAN;
    const char *version = parquet_property(file, "org.apache.spark.version");
    if (!version) return CALENDAR_GREGORIAN;
    bool old = strverscmp(version, int96 ? "3.1.0" : "3.0.0") < 0;
    if (!old && !parquet_property(file, int96 ? "org.apache.spark.legacyINT96" : "org.apache.spark.legacyDateTime"))
        return CALENDAR_GREGORIAN;
    const char *zone = parquet_property(file, "org.apache.spark.timeZone");
    bool utc = zone && (strcmp(zone, "UTC") == 0 || strcmp(zone, "Etc/UTC") == 0 || strcmp(zone, "GMT") == 0);
    return utc || leaf->logical == LOGICAL_DATE ? CALENDAR_HYBRID : CALENDAR_HYBRID_LOCAL;
}

static bool written_by(const Footer *footer, const char *writer) {
    size_t length = strlen(writer);
    return footer->created_by.length >= length && memcmp(footer->created_by.data, writer, length) == 0;
}

/* Until Arrow 4, the C++ writer compared every byte of a decimal as signed. */
static bool leaf_has_wrong_bounds(const Footer *footer, const ParquetNode *leaf) {
    return leaf->logical == LOGICAL_DECIMAL && leaf->physical >= PHYSICAL_BYTES && written_by(footer, "parquet-cpp ");
}

static void read_file_metadata(Footer *footer) {
    ByteReader *in = &footer->in;
    for (ThriftField field = {0}; thrift_next(in, &field);) {
        switch (field.id) {
        case 2: read_schema(footer, field.type); break;
        case 4: read_row_groups(footer, field.type); break;
        case 5: read_properties(footer, field.type); break;
        case 6: footer->created_by = thrift_binary(in, field.type); break;
        default: thrift_skip(in, field.type);
        }
    }
    footer_require(footer, footer->has_row_groups, "it lacks a schema or row groups.");
    list_each (leaf, footer->leaves) {
        (*leaf)->calendar = leaf_calendar(footer->file, *leaf);
        (*leaf)->wrong_bounds = leaf_has_wrong_bounds(footer, *leaf);
    }
}

static ByteReader fetch_footer(Arena *arena, const ParquetFile *file, const ByteSource *source) {
    const size_t magic_bytes = strlen(PARQUET_MAGIC);
    if (source->size < magic_bytes + TRAILER_BYTES) footer_fail(file, "it is too short to be a Parquet file.");
    uint8_t tail[FIRST_READ_BYTES];
    size_t tail_length = MIN(source->size, sizeof tail);
    byte_source_read(source, source->size - tail_length, tail_length, tail);
    const uint8_t *trailer = tail + tail_length - TRAILER_BYTES;
    if (memcmp(trailer + 4, "PARE", magic_bytes) == 0)
        footer_fail(file, "it is encrypted, which miter does not support.");
    if (memcmp(trailer + 4, PARQUET_MAGIC, magic_bytes) != 0)
        footer_fail(file, "it does not end with PAR1, so it is not a Parquet file or was cut short.");
    size_t length = load_u32(trailer);
    if (length > source->size - magic_bytes - TRAILER_BYTES) footer_fail(file, "its length exceeds the file's.");
    uint8_t *bytes = arena_alloc(arena, length);
    if (length + TRAILER_BYTES <= tail_length)
        memcpy(bytes, trailer - length, length);
    else
        byte_source_read(source, source->size - TRAILER_BYTES - length, length, bytes);
    return (ByteReader){bytes, bytes + length};
}

const ParquetFile *parquet_open(Arena *arena, const ByteSource *source) {
    ParquetFile *file = arena_new(arena, ParquetFile);
    file->path = arena_strdup(arena, source->path);
    file->size_bytes = source->size;
    Footer footer = {.arena = arena, .file = file, .in = fetch_footer(arena, file, source)};
    read_file_metadata(&footer);
    parquet_map_schema(arena, file, &footer.elements[0], footer.leaves.items);
    return file;
}

uint64_t parquet_field_bytes(const ParquetFile *file, uint32_t row_group, int field) {
    if (field == PARQUET_NO_FIELD) return 0;
    const ParquetNode *node = file->shapes[field].node;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < node->leaf_count; i++)
        bytes += file->row_groups[row_group].chunks[node->first_leaf + i].pages.length;
    return bytes;
}
