#include <libdeflate.h>
#include <strings.h>
#include <zstd.h>

#include "base/error.h"
#include "base/memory.h"
#include "format/text_codec.h"

enum { GZIP_LEVEL = 4, ZSTD_LEVEL = 3 };

const char *text_compression_suffix(OptionList options) {
    const char *name = options_find(options, "compression");
    if (!name || strcasecmp(name, "none") == 0 || strcasecmp(name, "uncompressed") == 0) return "";
    if (strcasecmp(name, "gzip") == 0) return ".gz";
    if (strcasecmp(name, "zstd") == 0) return ".zst";
    error_raise("CODEC_NOT_AVAILABLE", "CSV, JSON and text can be compressed with gzip or zstd, not with '%s'.", name);
}

struct TextEncoder {
    const char *encoding;
    iconv_t converter;
    struct libdeflate_compressor *deflater;
    bool uses_zstd;
};

static void encoder_close(void *resource) {
    TextEncoder *encoder = resource;
    if (encoder->converter) iconv_close(encoder->converter);
    libdeflate_free_compressor(encoder->deflater);
}

TextEncoder *text_encoder_create(Arena *arena, OptionList options) {
    TextEncoder *encoder = arena_new(arena, TextEncoder);
    arena_on_release(arena, encoder_close, encoder);
    const char *extension = text_compression_suffix(options);
    encoder->uses_zstd = strcmp(extension, ".zst") == 0;
    if (strcmp(extension, ".gz") == 0) {
        encoder->deflater = libdeflate_alloc_compressor(GZIP_LEVEL);
        if (!encoder->deflater) memory_raise_exhausted("a compression context");
    }
    encoder->encoding = text_encoding(options);
    if (encoder->encoding) encoder->converter = text_open_converter(encoder->encoding, "UTF-8");
    return encoder;
}

static Buffer convert(const TextEncoder *encoder, Arena *scratch, Buffer text) {
    Buffer out = {scratch};
    /* No encoding takes more than four bytes for a character, besides a byte order mark. */
    size_t room = 4 * (text.length + 1);
    char *end = buffer_reserve(&out, room);
    if (iconv(encoder->converter, &text.data, &text.length, &end, &room) == (size_t)-1)
        error_raise("MALFORMED_CHARACTER_CODING", "Some text cannot be written in the encoding %s.", encoder->encoding);
    out.length = (size_t)(end - out.data);
    return out;
}

/* Each piece is a gzip member or zstd frame of its own, and readers join them. */
Buffer text_encode(TextEncoder *encoder, Arena *scratch, Buffer text) {
    if (encoder->converter && text.length) text = convert(encoder, scratch, text);
    if (!encoder->deflater && !encoder->uses_zstd) return text;
    Buffer out = {scratch};
    const char *bytes = text.length ? text.data : "";
    if (encoder->deflater) {
        size_t room = libdeflate_gzip_compress_bound(encoder->deflater, text.length);
        out.length = libdeflate_gzip_compress(encoder->deflater, bytes, text.length, buffer_reserve(&out, room), room);
    } else {
        size_t room = ZSTD_compressBound(text.length);
        out.length = ZSTD_compress(buffer_reserve(&out, room), room, bytes, text.length, ZSTD_LEVEL);
        if (ZSTD_isError(out.length)) memory_raise_exhausted("a compression context"); /* It has room enough. */
    }
    ASSERT(out.length > 0);
    return out;
}
