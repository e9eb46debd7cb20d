/* Files are read with plain reads, never mapped, so one that shrinks gives an error and not a signal. A large page
 * costs one read, which also brings the next header; small pages share a read. */
#include "format/parquet_pages.h"

#include <libdeflate.h>

#include "base/memory.h"

enum {
    HEADER_GUESS_BYTES = 256, /* Enough for a header, unless its statistics hold long strings. */
    HEADER_READ_BYTES = 2 << 10,
    SMALL_PAGE_BYTES = 8 << 10,
    SMALL_PAGES_READ_BYTES = 32 << 10,
};

static void page_buffer_release(void *resource) {
    PageBuffer *buffer = resource;
    memory_release(buffer->data, buffer->capacity);
    *buffer = (PageBuffer){0};
}

void page_buffer_init(PageBuffer *buffer, Arena *arena) {
    arena_on_release(arena, page_buffer_release, buffer);
}

uint8_t *page_buffer_reserve(PageBuffer *buffer, size_t bytes) {
    if (bytes + PAGE_SLACK > buffer->capacity) {
        page_buffer_release(buffer);
        size_t capacity = memory_block_size(bytes + bytes / 16 + PAGE_SLACK);
        buffer->data = memory_acquire(capacity);
        buffer->capacity = capacity;
    }
    return buffer->data;
}

void pages_init(PageStream *pages, Arena *arena) {
    page_buffer_init(&pages->window, arena);
    pages->codecs = codecs_create(arena);
}

void pages_start(PageStream *pages, const ByteSource *source, const char *column, const ParquetChunk *chunk) {
    pages->source = source;
    pages->column = column;
    pages->codec = chunk->codec;
    pages->next = chunk->pages.offset;
    pages->end = chunk->pages.offset + chunk->pages.length;
    pages->windowed = (FileRange){0};
}

void pages_fail(const PageStream *pages, const char *cause) {
    parquet_fail(pages->source->path, "Column `%s` is damaged: %s.", pages->column, cause);
}

/* The bytes from this offset on that have been read already. */
static Bytes window_from(const PageStream *pages, uint64_t offset) {
    uint64_t skipped = offset - pages->windowed.offset;
    if (skipped >= pages->windowed.length) return (Bytes){0};
    return (Bytes){pages->window.data + skipped, pages->windowed.length - skipped};
}

static Bytes window_fill(PageStream *pages, uint64_t offset, size_t length) {
    length = MIN(length, pages->end - offset);
    pages->windowed.length = 0;
    byte_source_read(pages->source, offset, length, page_buffer_reserve(&pages->window, length));
    pages->windowed = (FileRange){offset, length};
    return (Bytes){pages->window.data, length};
}

/* Copies bytes of the chunk to `out`, which has PAGE_SLACK. */
static void read_range(PageStream *pages, uint64_t offset, size_t length, uint8_t *out) {
    Bytes known = window_from(pages, offset);
    size_t done = MIN(known.length, length), rest = length - done;
    if (done > 0) memcpy(out, known.data, done);
    if (rest == 0) return;
    if (rest < SMALL_PAGE_BYTES) {
        memcpy(out + done, window_fill(pages, offset + done, SMALL_PAGES_READ_BYTES).data, rest);
        return;
    }
    size_t ahead = MIN((uint64_t)HEADER_GUESS_BYTES, pages->end - offset - length);
    byte_source_read(pages->source, offset + done, rest + ahead, out + done);
    memcpy(page_buffer_reserve(&pages->window, ahead), out + length, ahead);
    pages->windowed = (FileRange){offset + length, ahead};
}

/* DataPageHeader and DictionaryPageHeader begin alike. */
static void parse_details_v1(ByteReader *in, PageHeader *header, bool is_dictionary) {
    for (ThriftField field = {0}; thrift_next(in, &field);) {
        switch (is_dictionary && field.id > 2 ? 0 : field.id) {
        case 1: header->value_count = thrift_size(in, field.type); break;
        case 2: header->encoding = (Encoding)thrift_size(in, field.type); break;
        case 3: header->definition_encoding = (Encoding)thrift_size(in, field.type); break;
        case 4: header->repetition_encoding = (Encoding)thrift_size(in, field.type); break;
        default: thrift_skip(in, field.type);
        }
    }
}

static void parse_details_v2(ByteReader *in, PageHeader *header) {
    for (ThriftField field = {0}; thrift_next(in, &field);) {
        switch (field.id) {
        case 1: header->value_count = thrift_size(in, field.type); break;
        case 4: header->encoding = (Encoding)thrift_size(in, field.type); break;
        case 5: header->definition_bytes = thrift_size(in, field.type); break;
        case 6: header->repetition_bytes = thrift_size(in, field.type); break;
        case 7: header->is_compressed = field.type == THRIFT_TRUE; break;
        default: thrift_skip(in, field.type);
        }
    }
}

static PageHeader parse_header(ByteReader *in) {
    PageHeader header = {.is_compressed = true};
    for (ThriftField field = {0}; thrift_next(in, &field);) {
        if (field.id >= 5 && field.id <= 8 && field.type != THRIFT_STRUCT) reader_fail(in);
        switch (field.id) {
        case 1: header.type = (PageType)thrift_size(in, field.type); break;
        case 2: header.decoded_bytes = thrift_size(in, field.type); break;
        case 3: header.stored_bytes = thrift_size(in, field.type); break;
        case 4:
            header.has_checksum = true;
            header.checksum = (uint32_t)thrift_int(in, field.type);
            break;
        case 5:
        case 7: parse_details_v1(in, &header, field.id == 7); break;
        case 8: parse_details_v2(in, &header); break;
        default: thrift_skip(in, field.type);
        }
    }
    return header;
}

PageHeader pages_next(PageStream *pages) {
    if (pages->next >= pages->end) pages_fail(pages, "it has fewer values than the footer says");
    Bytes bytes = window_from(pages, pages->next);
    if (bytes.length == 0) bytes = window_fill(pages, pages->next, HEADER_READ_BYTES);
    for (;;) {
        ByteReader in = {bytes.data, bytes.data + bytes.length};
        PageHeader header = parse_header(&in);
        if (!in.failed) {
            header.body_offset = pages->next + (uint64_t)(in.at - bytes.data);
            pages->next = header.body_offset + header.stored_bytes;
            if (pages->next > pages->end) pages_fail(pages, "a page runs past the column's end");
            return header;
        }
        if (bytes.length == pages->end - pages->next) pages_fail(pages, "a page header is invalid");
        bytes = window_fill(pages, pages->next, MAX(4 * bytes.length, (size_t)HEADER_READ_BYTES));
    }
}

static void verify_checksum(const PageStream *pages, const PageHeader *header, const uint8_t *stored) {
    if (header->has_checksum && libdeflate_crc32(0, stored, header->stored_bytes) != header->checksum)
        pages_fail(pages, "a page does not match its checksum");
}

/* Snappy leaves what it cannot shrink, such as most dictionary indexes, as one literal that can be read in place. */
static bool is_one_literal(const PageStream *pages, const PageHeader *header) {
    if (pages->codec != CODEC_SNAPPY || header->has_checksum) return false;
    Bytes start = window_from(pages, header->body_offset);
    size_t prefix = snappy_literal_prefix(start.data, start.length, header->decoded_bytes);
    return prefix > 0 && prefix + header->decoded_bytes == header->stored_bytes;
}

uint8_t *pages_load(PageStream *pages, Arena *scratch, const PageHeader *header, PageBuffer *buffer, uint32_t skew) {
    size_t stored = header->stored_bytes, decoded = header->decoded_bytes;
    size_t levels = (size_t)header->definition_bytes + header->repetition_bytes;
    Codec codec = header->is_compressed && stored > levels ? pages->codec : CODEC_NONE;
    if (!codec_is_supported(codec))
        parquet_fail(pages->source->path, "Column `%s` is compressed with %s, which miter does not support.",
                     pages->column, codec == CODEC_LZO ? "LZO" : "an unknown codec");
    if (levels > MIN(stored, decoded) || decoded > codec_max_decoded(codec, stored) ||
        (codec == CODEC_NONE && decoded != stored))
        pages_fail(pages, "a page's sizes disagree");

    uint8_t *out = page_buffer_reserve(buffer, skew + decoded) + skew;
    if (codec == CODEC_NONE || (levels == 0 && is_one_literal(pages, header))) {
        read_range(pages, header->body_offset + stored - decoded, decoded, out);
        verify_checksum(pages, header, out);
        return out;
    }
    /* Every column of a scan stages its compressed bytes in the same, still cached, scratch memory. */
    ArenaMark mark = arena_mark(scratch);
    uint8_t *staged = arena_alloc(scratch, stored + PAGE_SLACK);
    read_range(pages, header->body_offset, stored, staged);
    verify_checksum(pages, header, staged);
    memcpy(out, staged, levels);
    if (decoded > levels &&
        !codec_decode(pages->codecs, codec, staged + levels, stored - levels, out + levels, decoded - levels))
        pages_fail(pages, "a page cannot be decompressed");
    arena_rewind(scratch, mark);
    return out;
}
