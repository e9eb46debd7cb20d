/* A chunk starts out dictionary-coded. If its first page shows that a dictionary does not pay, or the dictionary
 * fills, the values of the open page are looked up again and the rest of the chunk goes without. Integers are then
 * written as deltas unless a sample of them compresses better plain. */
#include "format/parquet_chunk_writer.h"

#include "base/error.h"
#include "vector/gather.h"

enum {
    PAGE_BYTES = 512 << 10,
    DICTIONARY_BYTES = 1 << 20,
    SAMPLE_VALUES = 2048,
    /* Values that are this nearly all distinct, first in a batch and then in a page, will not repeat enough. */
    EARLY_DISTINCT_PERCENT = 93,
    PAGE_DISTINCT_PERCENT = 75,
    /* Filters run faster on a dictionary, so deltas must be this much smaller. */
    DELTA_SIZE_PERCENT = 70,
};

struct ChunkWriter {
    Arena *arena;
    const ParquetNode *leaf;
    Codec codec;
    uint32_t width; /* Of a value as it is given to the dictionary and the bounds. */
    WrittenChunk chunk;
    uint64_t row_count;
    Encoding encoding; /* Of the next page. */
    bool encoding_chosen;

    Dictionary dictionary;
    uint32_t entries_in_use; /* By finished pages. */
    uint64_t source_id;      /* A dictionary of the input, whose codes here are remembered. */
    uint32_t *source_codes;  /* Plus one; 0 if not yet known. */
    uint32_t source_capacity;

    /* The open page. */
    uint32_t page_rows, page_entries, page_values;
    Buffer definitions; /* Empty until an entry lacks a value. */
    Buffer repetitions, codes, plain;
    Bounds bounds; /* Of plain. */
};

ChunkWriter *chunk_writer_create(Arena *arena, const ParquetNode *leaf, Codec codec) {
    ChunkWriter *writer = arena_new(arena, ChunkWriter);
    bool boolean = leaf->physical == PHYSICAL_BOOLEAN;
    uint32_t width = boolean ? 4 : leaf->physical == PHYSICAL_FIXED ? 16 : physical_width(leaf);
    *writer = (ChunkWriter){.arena = arena,
                            .leaf = leaf,
                            .codec = codec,
                            .width = width,
                            .encoding = boolean ? ENCODING_PLAIN : ENCODING_DICTIONARY,
                            .dictionary = {arena, width, leaf->physical == PHYSICAL_BYTES}};
    writer->definitions = writer->repetitions = writer->codes = writer->plain = (Buffer){arena};
    return writer;
}

static bool holds_integers(const ChunkWriter *writer) {
    return writer->leaf->physical == PHYSICAL_INT32 || writer->leaf->physical == PHYSICAL_INT64;
}

static const void *physical_values(const ChunkWriter *writer, Arena *scratch, const Vector *vector) {
    vector = vector_flat(scratch, vector);
    if (vector->width == writer->width) return vector->values;
    int32_t *values = arena_array(scratch, int32_t, vector->count);
    for (uint32_t i = 0; i < vector->count; i++) values[i] = (int32_t)load_int(vector->values, i, vector->width);
    return values;
}

static void put_plain(const ChunkWriter *writer, Buffer *out, const void *values, uint32_t count) {
    if (writer->leaf->physical == PHYSICAL_BYTES)
        encode_strings(out, values, count);
    else if (writer->leaf->physical == PHYSICAL_FIXED)
        encode_wide_decimals(out, values, count, writer->leaf->fixed_length);
    else
        buffer_append(out, values, (size_t)count * writer->width);
}

static void append_plain(ChunkWriter *writer, const void *values, uint32_t count) {
    if (count == 0) return;
    put_plain(writer, &writer->plain, values, count);
    bounds_add(&writer->bounds, writer->arena, writer->leaf->physical, values, count);
}

static uint32_t code_count(const ChunkWriter *writer) {
    return (uint32_t)(writer->codes.length / sizeof(Code));
}

/* The values of the open page's first codes. */
static const void *look_up_codes(const ChunkWriter *writer, Arena *scratch, uint32_t count) {
    uint32_t *rows = arena_array(scratch, uint32_t, count);
    for (uint32_t i = 0; i < count; i++) rows[i] = ((const Code *)writer->codes.data)[i];
    void *values = arena_alloc(scratch, (size_t)count * writer->width);
    values_gather(values, writer->dictionary.entries, writer->width, rows, count);
    return values;
}

static void abandon_dictionary(ChunkWriter *writer, Arena *scratch) {
    append_plain(writer, look_up_codes(writer, scratch, code_count(writer)), code_count(writer));
    writer->codes.length = 0;
    writer->encoding = ENCODING_PLAIN;
}

/* Looks up each entry of the input's dictionary once, when a row first uses it. */
static void translate_codes(ChunkWriter *writer, Arena *scratch, const Vector *vector, Code *codes) {
    const Vector *entries = vector->entries;
    if (writer->source_id != entries->dictionary_id) {
        if (entries->count > writer->source_capacity) {
            writer->source_capacity = 2 * entries->count;
            writer->source_codes = arena_array(writer->arena, uint32_t, writer->source_capacity);
        }
        memset(writer->source_codes, 0, entries->count * sizeof *writer->source_codes);
        writer->source_id = entries->dictionary_id;
    }
    uint32_t *known = writer->source_codes, *unknown = arena_array(scratch, uint32_t, vector->count);
    uint32_t count = vector->count, unknown_count = 0;
    const uint32_t *indices = vector->indices;
    for (uint32_t i = 0; i < count; i++) {
        codes[i] = (Code)(known[indices[i]] - 1);
        if (LIKELY(known[indices[i]])) continue;
        known[indices[i]] = UINT32_MAX;
        unknown[unknown_count++] = indices[i];
    }
    if (unknown_count == 0) return;
    const void *values = physical_values(writer, scratch, vector_gather(scratch, entries, unknown, unknown_count));
    dictionary_encode(&writer->dictionary, values, unknown_count, codes);
    for (uint32_t i = 0; i < unknown_count; i++) known[unknown[i]] = codes[i] + 1U;
    for (uint32_t i = 0; i < count; i++) codes[i] = (Code)(known[indices[i]] - 1);
}

static bool dictionary_is_hopeless(const ChunkWriter *writer, uint32_t more_values) {
    const Dictionary *dictionary = &writer->dictionary;
    if (dictionary->count + more_values > DICTIONARY_MAX_ENTRIES || dictionary->string_bytes > DICTIONARY_BYTES)
        return true;
    uint64_t new_entries = dictionary->count - writer->entries_in_use, codes = code_count(writer);
    return codes >= BATCH_MAX_ROWS && new_entries * 100 > codes * EARLY_DISTINCT_PERCENT;
}

static void append_values(ChunkWriter *writer, Arena *scratch, const Vector *vector) {
    uint32_t count = vector->count;
    if (writer->encoding == ENCODING_DICTIONARY && dictionary_is_hopeless(writer, count))
        abandon_dictionary(writer, scratch);
    if (writer->encoding != ENCODING_DICTIONARY) {
        append_plain(writer, physical_values(writer, scratch, vector), count);
        return;
    }
    Code *codes = (Code *)buffer_reserve(&writer->codes, count * sizeof *codes);
    bool shared = vector->form == VECTOR_DICTIONARY && vector->entries->dictionary_id;
    if (shared && (vector->entries->dictionary_id == writer->source_id || vector->entries->count <= 8 * count))
        translate_codes(writer, scratch, vector, codes);
    else
        dictionary_encode(&writer->dictionary, physical_values(writer, scratch, vector), count, codes);
    writer->codes.length += count * sizeof *codes;
}

/* Compresses a body and puts its header before it. */
static Bytes finish_page(ChunkWriter *writer, Arena *scratch, Buffer *body, PageType type, uint32_t value_count) {
    if (body->length > INT32_MAX - INT32_MAX / 4)
        error_raise("TASK_WRITE_FAILED", "A row of column `%s` is too large for a Parquet page.", writer->leaf->name);
    buffer_reserve(body, CODEC_SLACK);
    size_t stored_length;
    const uint8_t *stored = codec_encode(scratch, writer->codec, (uint8_t *)body->data, body->length, &stored_length);
    Encoding encoding = type == PAGE_DICTIONARY || writer->page_values == 0 ? ENCODING_PLAIN : writer->encoding;
    Buffer header = {scratch};
    ThriftWriter thrift = {&header};
    thrift_begin(&thrift, THRIFT_ELEMENT);
    thrift_put_int(&thrift, 1, THRIFT_I32, type);
    thrift_put_int(&thrift, 2, THRIFT_I32, (int64_t)body->length);
    thrift_put_int(&thrift, 3, THRIFT_I32, (int64_t)stored_length);
    thrift_begin(&thrift, type == PAGE_DICTIONARY ? 7 : 5);
    thrift_put_int(&thrift, 1, THRIFT_I32, value_count);
    thrift_put_int(&thrift, 2, THRIFT_I32, encoding);
    for (int32_t id = 3; type == PAGE_DATA_V1 && id <= 4; id++) thrift_put_int(&thrift, id, THRIFT_I32, ENCODING_RLE);
    thrift_end(&thrift);
    thrift_end(&thrift);

    uint8_t *page = arena_alloc(writer->arena, header.length + stored_length);
    memcpy(mempcpy(page, header.data, header.length), stored, stored_length);
    writer->chunk.decoded_bytes += header.length + body->length;
    writer->chunk.encodings |= 1U << encoding | 1U << ENCODING_RLE;
    return (Bytes){page, header.length + stored_length};
}

static size_t compressed_size(const ChunkWriter *writer, Arena *scratch, Buffer *bytes) {
    size_t length;
    buffer_reserve(bytes, CODEC_SLACK);
    codec_encode(scratch, writer->codec, (const uint8_t *)bytes->data, bytes->length, &length);
    return length;
}

static size_t delta_size(const ChunkWriter *writer, Arena *scratch, const void *values, uint32_t count) {
    Buffer deltas = {scratch};
    encode_deltas(&deltas, values, writer->width, count);
    return compressed_size(writer, scratch, &deltas);
}

static uint32_t index_width(const ChunkWriter *writer) {
    return MAX(bit_length(writer->dictionary.count - 1), 1U);
}

/* Judged on the first page that has values. */
static bool dictionary_pays(const ChunkWriter *writer, Arena *scratch) {
    uint64_t count = code_count(writer), entries = writer->dictionary.count;
    if (entries * 100 > count * PAGE_DISTINCT_PERCENT) return false;
    if (!holds_integers(writer)) return true;
    uint32_t sample = (uint32_t)MIN(count, SAMPLE_VALUES);
    Buffer indexes = {scratch};
    encode_runs(&indexes, (const Code *)writer->codes.data, sample, index_width(writer));
    /* An entry compresses to about half, and serves later pages too. */
    size_t entry_share = entries * writer->width / 8 * sample / count;
    size_t deltas = delta_size(writer, scratch, look_up_codes(writer, scratch, sample), sample);
    return deltas * 100 > (compressed_size(writer, scratch, &indexes) + entry_share) * DELTA_SIZE_PERCENT;
}

static bool deltas_pay(const ChunkWriter *writer, Arena *scratch) {
    uint32_t sample = MIN(writer->page_values, (uint32_t)SAMPLE_VALUES);
    Buffer plain = {scratch};
    buffer_append(&plain, writer->plain.data, (size_t)sample * writer->width);
    return delta_size(writer, scratch, plain.data, sample) < compressed_size(writer, scratch, &plain);
}

static void choose_encoding(ChunkWriter *writer, Arena *scratch) {
    if (writer->encoding == ENCODING_DICTIONARY && writer->entries_in_use == 0 && !dictionary_pays(writer, scratch))
        abandon_dictionary(writer, scratch);
    if (writer->encoding == ENCODING_DICTIONARY || writer->encoding_chosen) return;
    writer->encoding_chosen = true;
    if (holds_integers(writer) && deltas_pay(writer, scratch)) writer->encoding = ENCODING_DELTA;
}

static void add_bounds_of_codes(ChunkWriter *writer, Arena *scratch) {
    uint32_t entries = writer->dictionary.count, *rows = arena_array(scratch, uint32_t, entries);
    uint8_t *used = arena_calloc(scratch, entries);
    const Code *codes = (const Code *)writer->codes.data;
    for (uint32_t i = 0, count = code_count(writer); i < count; i++) used[codes[i]] = 1;
    uint32_t count = rows_where(used, entries, rows);
    void *values = arena_alloc(scratch, (size_t)count * writer->width);
    values_gather(values, writer->dictionary.entries, writer->width, rows, count);
    bounds_add(&writer->bounds, writer->arena, writer->leaf->physical, values, count);
}

static void put_values(ChunkWriter *writer, Arena *scratch, Buffer *body) {
    if (writer->encoding == ENCODING_DICTIONARY) {
        buffer_putc(body, (char)index_width(writer));
        encode_runs(body, (const Code *)writer->codes.data, writer->page_values, index_width(writer));
        add_bounds_of_codes(writer, scratch);
        writer->entries_in_use = writer->dictionary.count;
    } else if (writer->encoding == ENCODING_DELTA) {
        encode_deltas(body, writer->plain.data, writer->width, writer->page_values);
    } else if (writer->leaf->physical == PHYSICAL_BOOLEAN) {
        encode_booleans(body, (const int32_t *)writer->plain.data, writer->page_values);
    } else {
        buffer_append(body, writer->plain.data, writer->plain.length);
    }
}

/* After their length. No levels stand for the highest throughout. */
static void put_levels(Buffer *body, const Buffer *levels, uint32_t count, uint8_t highest) {
    if (highest == 0) return;
    size_t start = body->length;
    buffer_append(body, &count, sizeof count);
    if (levels->length > 0)
        encode_runs(body, (const Code *)levels->data, count, bit_length(highest));
    else
        encode_repeat(body, highest, count, bit_length(highest));
    uint32_t length = (uint32_t)(body->length - start - sizeof length);
    memcpy(body->data + start, &length, sizeof length);
}

static void close_page(ChunkWriter *writer, Arena *scratch) {
    Buffer body = {scratch};
    buffer_reserve(&body, writer->plain.length + writer->codes.length + PAGE_ROWS / 8);
    put_levels(&body, &writer->repetitions, writer->page_entries, writer->leaf->repetition_level);
    put_levels(&body, &writer->definitions, writer->page_entries, writer->leaf->definition_level);
    if (writer->page_values > 0) {
        choose_encoding(writer, scratch);
        put_values(writer, scratch, &body);
    }
    WrittenChunk *chunk = &writer->chunk;
    list_push(writer->arena, &chunk->pages,
              (WrittenPage){finish_page(writer, scratch, &body, PAGE_DATA_V1, writer->page_entries), writer->row_count,
                            writer->page_entries - writer->page_values, writer->bounds});
    chunk->entry_count += writer->page_entries;
    chunk->null_count += writer->page_entries - writer->page_values;
    bounds_merge(&chunk->bounds, writer->arena, writer->leaf->physical, &writer->bounds);
    writer->row_count += writer->page_rows;
    writer->page_rows = writer->page_entries = writer->page_values = 0;
    writer->definitions.length = writer->repetitions.length = writer->codes.length = writer->plain.length = 0;
    writer->bounds = (Bounds){0};
}

static void append_full_levels(ChunkWriter *writer, size_t count) {
    Code *levels = (Code *)buffer_reserve(&writer->definitions, count * sizeof *levels);
    for (size_t i = 0; i < count; i++) levels[i] = writer->leaf->definition_level;
    writer->definitions.length += count * sizeof *levels;
}

void chunk_writer_append(ChunkWriter *writer, Arena *scratch, LeafRows rows) {
    size_t level_bytes = rows.entry_count * sizeof(Code);
    if (rows.repetitions) buffer_append(&writer->repetitions, rows.repetitions, level_bytes);
    if (rows.definitions) {
        if (writer->definitions.length == 0) append_full_levels(writer, writer->page_entries);
        buffer_append(&writer->definitions, rows.definitions, level_bytes);
    } else if (writer->definitions.length > 0) {
        append_full_levels(writer, rows.entry_count);
    }
    if (rows.values->count > 0) append_values(writer, scratch, rows.values);
    writer->page_rows += rows.row_count;
    writer->page_entries += rows.entry_count;
    writer->page_values += rows.values->count;
    size_t bytes = writer->plain.length + writer->codes.length + writer->repetitions.length;
    if ((writer->row_count + writer->page_rows) % PAGE_ROWS == 0 || bytes >= PAGE_BYTES) close_page(writer, scratch);
}

const WrittenChunk *chunk_writer_finish(ChunkWriter *writer, Arena *scratch) {
    if (writer->page_rows > 0) close_page(writer, scratch);
    if (writer->entries_in_use > 0) {
        Buffer body = {scratch};
        put_plain(writer, &body, writer->dictionary.entries, writer->entries_in_use);
        writer->chunk.dictionary_page = finish_page(writer, scratch, &body, PAGE_DICTIONARY, writer->entries_in_use);
        if (writer->encoding == ENCODING_DICTIONARY) writer->chunk.distinct_count = writer->entries_in_use;
    }
    return &writer->chunk;
}
