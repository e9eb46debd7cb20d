/* Takes each column apart into its leaves, and outputs row groups. */
#include "format/parquet_writer.h"

#include <strings.h>

#include "base/error.h"
#include "format/parquet_footer_writer.h"

enum {
    /* Many morsels per file and fine pruning, yet enough rows to pay for a dictionary. */
    DEFAULT_ROW_GROUP_ROWS = 1 << 17,
    DEFAULT_ROW_GROUP_BYTES = 128 << 20,
    /* Rows with more string bytes are appended in parts, so that pages stay near their size. */
    MAX_APPEND_BYTES = 1 << 20,
    OUTPUT_BYTES = 256 << 10,
};

struct ParquetWriter {
    ParquetWriteOptions options;
    ParquetOutput output;
    void *context;
    uint64_t offset; /* Of the next byte. */
    FooterWriter footer;
    Arena *group_arena;
    ChunkWriter **chunks; /* Of the open row group, if any. */
    uint64_t group_rows;
};

static const struct {
    const char *name, *suffix;
    Codec codec;
} codec_names[] = {
    {"snappy", ".snappy", CODEC_SNAPPY},   {"zstd", ".zstd", CODEC_ZSTD},     {"gzip", ".gz", CODEC_GZIP},
    {"lz4_raw", ".lz4raw", CODEC_LZ4_RAW}, {"lz4", ".lz4raw", CODEC_LZ4_RAW}, {"none", "", CODEC_NONE},
    {"uncompressed", "", CODEC_NONE},
};

Codec parquet_codec(const char *name) {
    for (size_t i = 0; i < ARRAY_COUNT(codec_names); i++)
        if (strcasecmp(name, codec_names[i].name) == 0) return codec_names[i].codec;
    error_raise("CODEC_NOT_AVAILABLE.WITH_AVAILABLE_CODECS_SUGGESTION",
                "The codec %s is not available. Available codecs are snappy, zstd, gzip, lz4, lz4_raw, none, "
                "uncompressed.",
                name);
}

const char *parquet_codec_suffix(Codec codec) {
    for (size_t i = 0; i < ARRAY_COUNT(codec_names); i++)
        if (codec_names[i].codec == codec) return codec_names[i].suffix;
    return "";
}

ParquetWriter *parquet_writer_create(Arena *arena, FieldList fields, ParquetWriteOptions options, ParquetOutput output,
                                     void *context) {
    if (!options.row_group_rows) options.row_group_rows = DEFAULT_ROW_GROUP_ROWS;
    if (!options.row_group_bytes) options.row_group_bytes = DEFAULT_ROW_GROUP_BYTES;
    ParquetWriter *writer = arena_new(arena, ParquetWriter);
    *writer = (ParquetWriter){options, output, context, .footer = footer_writer(arena, fields),
                              .group_arena = arena_create(arena)};
    return writer;
}

/* The values of these rows, none of which is NULL. */
static const Vector *present_values(Arena *scratch, const Vector *vector, const uint32_t *rows, uint32_t count) {
    if (count == 0) return vector_new(scratch, vector->type, 0);
    Vector *values = arena_copy(scratch, vector_select(scratch, vector, rows, count), sizeof *values);
    values->nulls = NULL;
    return values;
}

static LeafRows shred_flat(Arena *scratch, const Vector *vector) {
    uint32_t count = vector->count;
    if (!vector->nulls) return (LeafRows){count, count, .values = vector};
    Code *definitions = arena_array(scratch, Code, count);
    for (uint32_t i = 0; i < count; i++) definitions[i] = !vector->nulls[i];
    uint32_t *rows = arena_array(scratch, uint32_t, count);
    uint32_t present = rows_where_not(vector->nulls, count, rows);
    return (LeafRows){count, count, definitions, .values = present_values(scratch, vector, rows, present)};
}

/* An entry on its way down to a leaf. */
typedef struct Descent {
    uint32_t row; /* In the vector reached so far, or ENDED at a NULL or an empty list. */
    Code definition, repetition;
} Descent;

#define ENDED UINT32_MAX

static void pass_nulls(Descent *entries, uint32_t count, const Vector *vector) {
    for (Descent *entry = entries; entry < entries + count; entry++) {
        if (entry->row != ENDED && vector_is_null(vector, entry->row)) entry->row = ENDED;
        entry->definition += entry->row != ENDED;
    }
}

/* Replaces each entry by one for every element of its list. */
static Descent *enter_lists(Arena *scratch, const Descent *entries, uint32_t *count, const ListRef *lists, Code depth) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < *count; i++) total += entries[i].row == ENDED ? 1 : MAX(lists[entries[i].row].length, 1U);
    if (total > INT32_MAX / 2) error_raise("TASK_WRITE_FAILED", "A batch has too many elements for a Parquet page.");
    Descent *elements = arena_array(scratch, Descent, total), *next = elements;
    for (const Descent *entry = entries; entry < entries + *count; entry++) {
        ListRef list = entry->row == ENDED ? (ListRef){0} : lists[entry->row];
        if (list.length == 0) *next++ = (Descent){ENDED, entry->definition, entry->repetition};
        for (uint32_t i = 0; i < list.length; i++)
            *next++ = (Descent){list.offset + i, entry->definition + 1, i ? depth : entry->repetition};
    }
    *count = (uint32_t)total;
    return elements;
}

static LeafRows shred_nested(Arena *scratch, const Vector *vector, const LeafPath *leaf) {
    uint32_t row_count = vector->count, count = row_count;
    Descent *entries = arena_array(scratch, Descent, count);
    for (uint32_t i = 0; i < count; i++) entries[i] = (Descent){i};
    vector = vector_flat(scratch, vector);
    pass_nulls(entries, count, vector);
    Code depth = 0;
    for (uint32_t step = 1; step < leaf->fields.count; step++) {
        if (vector->type->id != TYPE_STRUCT) entries = enter_lists(scratch, entries, &count, vector->values, ++depth);
        bool is_key = vector->type->id == TYPE_MAP && leaf->fields.items[step] == 0;
        vector = vector->children[leaf->fields.items[step]];
        if (!is_key) pass_nulls(entries, count, vector);
    }
    Code *definitions = arena_array(scratch, Code, count), *repetitions = arena_array(scratch, Code, count);
    uint32_t *rows = arena_array(scratch, uint32_t, count), present = 0;
    for (uint32_t i = 0; i < count; i++) {
        definitions[i] = entries[i].definition;
        repetitions[i] = entries[i].repetition;
        rows[present] = entries[i].row;
        present += entries[i].row != ENDED;
    }
    return (LeafRows){row_count, count, definitions, depth ? repetitions : NULL,
                      present_values(scratch, vector, rows, present)};
}

static bool is_too_large(const Vector *values) {
    if (type_storage(values->type) != STORAGE_STRING) return false;
    size_t bytes = 0, longest = 0;
    const Vector *entries = values->entries;
    if (values->form != VECTOR_FLAT && entries->count < values->count) {
        for (uint32_t i = 0; i < entries->count; i++) longest = MAX(longest, vector_string_at(entries, i)->length);
        if (longest * values->count <= MAX_APPEND_BYTES) return false;
    }
    for (uint32_t i = 0; i < values->count; i++) bytes += vector_string_at(values, i)->length;
    return bytes > MAX_APPEND_BYTES;
}

static void append_leaf(ParquetWriter *writer, Arena *scratch, uint32_t leaf, const Vector *column) {
    ArenaMark mark = arena_mark(scratch);
    const LeafPath *path = &writer->footer.leaves.items[leaf];
    LeafRows rows = path->fields.count == 1 ? shred_flat(scratch, column) : shred_nested(scratch, column, path);
    if (column->count > 1 && is_too_large(rows.values)) {
        uint32_t half = column->count / 2;
        append_leaf(writer, scratch, leaf, vector_slice(scratch, column, 0, half));
        append_leaf(writer, scratch, leaf, vector_slice(scratch, column, half, column->count - half));
    } else {
        chunk_writer_append(writer->chunks[leaf], scratch, rows);
    }
    arena_rewind(scratch, mark);
}

static void open_row_group(ParquetWriter *writer) {
    const FooterWriter *footer = &writer->footer;
    writer->chunks = arena_array(writer->group_arena, ChunkWriter *, footer->leaves.count);
    for (uint32_t i = 0; i < footer->leaves.count; i++)
        writer->chunks[i] =
            chunk_writer_create(writer->group_arena, footer->leaves.items[i].node, writer->options.codec);
}

void parquet_writer_append(ParquetWriter *writer, Arena *scratch, const Batch *batch) {
    for (uint32_t done = 0; done < batch->row_count;) {
        if (!writer->chunks) open_row_group(writer);
        uint64_t room =
            MIN(writer->options.row_group_rows - writer->group_rows, PAGE_ROWS - writer->group_rows % PAGE_ROWS);
        uint32_t count = (uint32_t)MIN(MIN(room, BATCH_MAX_ROWS), batch->row_count - done);
        ArenaMark mark = arena_mark(scratch);
        for (uint32_t leaf = 0; leaf < writer->footer.leaves.count; leaf++) {
            const Vector *column = batch->columns[writer->footer.leaves.items[leaf].fields.items[0]];
            append_leaf(writer, scratch, leaf, vector_slice(scratch, column, done, count));
        }
        arena_rewind(scratch, mark);
        done += count;
        writer->group_rows += count;
        if (writer->group_rows == writer->options.row_group_rows ||
            parquet_writer_buffered_bytes(writer) >= writer->options.row_group_bytes)
            parquet_writer_flush(writer, scratch);
    }
}

size_t parquet_writer_buffered_bytes(const ParquetWriter *writer) {
    return writer->chunks ? arena_size(writer->group_arena) : 0;
}

static void drain(const ParquetWriter *writer, Buffer *pending) {
    if (pending->length > 0) writer->output(writer->context, pending->data, pending->length);
    pending->length = 0;
}

/* Small pages are gathered, so that each output is large. */
static void put(ParquetWriter *writer, Buffer *pending, Bytes bytes) {
    if (pending->length + bytes.length > OUTPUT_BYTES) drain(writer, pending);
    if (bytes.length > OUTPUT_BYTES / 2 && pending->length == 0)
        writer->output(writer->context, bytes.data, bytes.length);
    else if (bytes.length > 0)
        buffer_append(pending, bytes.data, bytes.length);
    writer->offset += bytes.length;
}

static void put_row_group(ParquetWriter *writer, Arena *scratch, Buffer *pending) {
    if (writer->offset == 0) put(writer, pending, (Bytes){(const uint8_t *)PARQUET_MAGIC, strlen(PARQUET_MAGIC)});
    if (!writer->chunks) return;
    FooterWriter *footer = &writer->footer;
    for (uint32_t leaf = 0; leaf < footer->leaves.count; leaf++) {
        ArenaMark mark = arena_mark(scratch);
        const WrittenChunk *chunk = chunk_writer_finish(writer->chunks[leaf], scratch);
        footer_add_chunk(footer, scratch, chunk, writer->options.codec, writer->offset);
        arena_rewind(scratch, mark);
        put(writer, pending, chunk->dictionary_page);
        list_each (page, chunk->pages) put(writer, pending, page->bytes);
    }
    list_push(footer->arena, &footer->row_counts, writer->group_rows);
    writer->chunks = NULL;
    writer->group_rows = 0;
    arena_reset(writer->group_arena);
}

void parquet_writer_flush(ParquetWriter *writer, Arena *scratch) {
    ArenaMark mark = arena_mark(scratch);
    Buffer pending = {scratch};
    put_row_group(writer, scratch, &pending);
    drain(writer, &pending);
    arena_rewind(scratch, mark);
}

void parquet_writer_finish(ParquetWriter *writer, Arena *scratch, ParquetPropertyList properties) {
    ArenaMark mark = arena_mark(scratch);
    Buffer pending = {scratch};
    put_row_group(writer, scratch, &pending);
    footer_write(&writer->footer, &pending, writer->offset, properties);
    drain(writer, &pending);
    arena_rewind(scratch, mark);
}
