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

/* Every column of a scan stages its compressed bytes in the same, still cached, scratch memory. */
static const uint8_t *stage_range(PageStream *pages, Arena *scratch, uint64_t offset, size_t length) {
    _Static_assert((int)PAGE_SLACK <= (int)BYTE_VIEW_SLACK, "Decoders read past a page.");
    const uint8_t *in_place = pages->source->view ? pages->source->view(pages->source, scratch, offset, length) : NULL;
    if (in_place) return in_place;
    uint8_t *staged = arena_alloc(scratch, length + PAGE_SLACK);
    read_range(pages, offset, length, staged);
    return staged;
}

static bool decode_staged(PageStream *pages, Arena *scratch, const PageHeader *header, size_t levels, uint8_t *out) {
    const uint8_t *staged = stage_range(pages, scratch, header->body_offset, header->stored_bytes);
    verify_checksum(pages, header, staged);
    memcpy(out, staged, levels);
    return header->decoded_bytes == levels ||
           codec_decode(pages->codecs, pages->codec, staged + levels, header->stored_bytes - levels, out + levels,
                        header->decoded_bytes - levels);
}

/* The next few bytes of the chunk, or as many as it has. */
static Bytes peek(PageStream *pages, uint64_t offset) {
    const size_t longest_varint = 10;
    Bytes known = window_from(pages, offset);
    return known.length >= longest_varint ? known : window_fill(pages, offset, HEADER_READ_BYTES);
}

/* Snappy leaves what it cannot shrink, such as dictionary indexes and random keys, as long literals. Those are read
 * straight into place. */
static bool decode_snappy(PageStream *pages, Arena *scratch, const PageHeader *header, uint8_t *out) {
    uint64_t at = header->body_offset, end = at + header->stored_bytes;
    size_t done = 0, decoded = header->decoded_bytes;
    Bytes next = peek(pages, at);
    at += snappy_preamble(next.data, MIN(next.length, end - at), decoded);
    if (at == header->body_offset) return false;
    while (at < end) {
        next = peek(pages, at);
        SnappyLiteral literal = snappy_peek_literal(next.data, next.length);
        if (literal.length < SMALL_PAGE_BYTES) break;
        if (literal.length > decoded - done || literal.header_bytes + literal.length > end - at) return false;
        read_range(pages, at + literal.header_bytes, literal.length, out + done);
        at += literal.header_bytes + literal.length;
        done += literal.length;
    }
    return snappy_decode_rest(stage_range(pages, scratch, at, end - at), end - at, out, done, decoded);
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
    if (codec == CODEC_NONE) {
        read_range(pages, header->body_offset, stored, out);
        verify_checksum(pages, header, out);
        return out;
    }
    ArenaMark mark = arena_mark(scratch);
    bool in_place = codec == CODEC_SNAPPY && levels == 0 && !header->has_checksum;
    if (!(in_place ? decode_snappy(pages, scratch, header, out) : decode_staged(pages, scratch, header, levels, out)))
        pages_fail(pages, "a page cannot be decompressed");
    arena_rewind(scratch, mark);
    return out;
}
