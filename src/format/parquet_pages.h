/* Walks the pages of a column chunk: reads headers, and the bodies that are asked for. */
#pragma once

#include "format/parquet_metadata.h"

/* Readable bytes after every page body and every buffer below. */
enum { PAGE_SLACK = CODEC_SLACK };

/* Memory that is reused from page to page, so that it stays in the cache. */
typedef struct PageBuffer {
    uint8_t *data;
    size_t capacity;
} PageBuffer;

/* Makes the arena free the buffer, which must be all zeros and lie on that arena. */
void page_buffer_init(PageBuffer *buffer, Arena *arena);
/* At least `bytes` and PAGE_SLACK, aligned to 64. The old content may be lost. */
uint8_t *page_buffer_reserve(PageBuffer *buffer, size_t bytes);

typedef struct PageHeader {
    PageType type;
    uint64_t body_offset;
    uint32_t stored_bytes, decoded_bytes;
    bool has_checksum;
    uint32_t checksum;
    uint32_t value_count; /* Counting NULLs. */
    Encoding encoding;
    Encoding definition_encoding, repetition_encoding; /* Version 1. */
    uint32_t definition_bytes, repetition_bytes;       /* Version 2, where they come first and are not compressed. */
    bool is_compressed;
} PageHeader;

typedef struct PageStream {
    const ByteSource *source;
    const char *column; /* For messages. */
    Codec codec;
    Codecs *codecs;
    uint64_t next, end; /* The next header's offset, and the chunk's end. */
    PageBuffer window;  /* Bytes read ahead. */
    FileRange windowed;
} PageStream;

void pages_init(PageStream *pages, Arena *arena);
void pages_start(PageStream *pages, const ByteSource *source, const char *column, const ParquetChunk *chunk);
_Noreturn void pages_fail(const PageStream *pages, const char *cause);

/* Raises at the end of the chunk, since callers ask only while values are missing. */
PageHeader pages_next(PageStream *pages);
/* The page's decoded_bytes, which start `skew` bytes into the buffer. */
uint8_t *pages_load(PageStream *pages, Arena *scratch, const PageHeader *header, PageBuffer *buffer, uint32_t skew);
