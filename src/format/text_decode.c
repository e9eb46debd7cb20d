/* Turns a compressed file, or one in another encoding, into UTF-8 in memory. Neither can be read from the middle. */
#include <errno.h>
#include <libdeflate.h>
#include <strings.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/error.h"
#include "base/memory.h"
#include "format/text_codec.h"

typedef struct MemorySource {
    ByteSource source;
    const char *bytes;
} MemorySource;

static void read_memory(const ByteSource *source, uint64_t offset, size_t length, void *out) {
    memcpy(out, ((const MemorySource *)source)->bytes + offset, length);
}

static bool has_extension(const ByteSource *source, const char *extension) {
    const char *dot = strrchr(source->path, '.');
    return dot && strcmp(dot + 1, extension) == 0;
}

const char *text_encoding(OptionList options) {
    const char *name = options_find(options, "encoding");
    if (!name) name = options_find(options, "charset");
    return !name || strcasecmp(name, "UTF-8") == 0 || strcasecmp(name, "UTF8") == 0 ? NULL : name;
}

bool text_is_streamed(const char *encoding, const ByteSource *source) {
    return !encoding && !has_extension(source, "gz") && !has_extension(source, "zst");
}

static char *reserve(Buffer *out, size_t bytes, const char *path) {
    if (out->length + bytes > memory_limit())
        error_raise("FAILED_READ_FILE.TOO_LARGE",
                    "The file %s is larger than the memory limit once decoded. Store it as plain UTF-8.", path);
    return buffer_reserve(out, bytes);
}

static _Noreturn void raise_damaged(const char *path) {
    error_raise("FAILED_READ_FILE.NO_HINT", "The compressed file %s is damaged or cut short.", path);
}

static void free_inflater(void *resource) {
    libdeflate_free_decompressor(*(struct libdeflate_decompressor **)resource);
}

static Buffer inflate_all(Arena *arena, Buffer in, const char *path) {
    struct libdeflate_decompressor **inflater = arena_new(arena, struct libdeflate_decompressor *);
    arena_on_release(arena, free_inflater, inflater);
    *inflater = libdeflate_alloc_decompressor();
    if (!*inflater) memory_raise_exhausted("a compression context");
    Buffer out = {arena};
    /* The last four bytes hold the size of the last member, and deflate shrinks by at most 1032 to 1. */
    size_t room = 1 + (in.length >= 4 ? MIN(load_u32(in.data + in.length - 4), in.length * 1032) : 0);
    room = MIN(room, memory_limit() / 2);
    for (size_t at = 0; at < in.length;) {
        size_t used, made;
        enum libdeflate_result result = libdeflate_gzip_decompress_ex(*inflater, in.data + at, in.length - at,
                                                                      reserve(&out, room, path), room, &used, &made);
        if (result == LIBDEFLATE_INSUFFICIENT_SPACE) {
            room = MAX(room * 2, in.length);
            continue;
        }
        if (result != LIBDEFLATE_SUCCESS) raise_damaged(path);
        at += used;
        out.length += made;
    }
    return out;
}

static void free_zstd(void *resource) {
    ZSTD_freeDCtx(*(ZSTD_DCtx **)resource);
}

static Buffer unzstd_all(Arena *arena, Buffer in, const char *path) {
    ZSTD_DCtx **context = arena_new(arena, ZSTD_DCtx *);
    arena_on_release(arena, free_zstd, context);
    *context = ZSTD_createDCtx();
    if (!*context) memory_raise_exhausted("a compression context");
    Buffer out = {arena};
    ZSTD_inBuffer input = {in.data, in.length, 0};
    for (size_t pending = in.length; pending || input.pos < input.size;) {
        ZSTD_outBuffer output = {reserve(&out, ZSTD_DStreamOutSize(), path), ZSTD_DStreamOutSize(), 0};
        pending = ZSTD_decompressStream(*context, &output, &input);
        if (ZSTD_getErrorCode(pending) == ZSTD_error_memory_allocation) memory_raise_exhausted("a compression context");
        if (ZSTD_isError(pending) || (pending && input.pos == input.size && output.pos == 0)) raise_damaged(path);
        out.length += output.pos;
    }
    return out;
}

iconv_t text_open_converter(const char *to, const char *from) {
    iconv_t converter = iconv_open(to, from);
    if ((intptr_t)converter == -1 && errno == ENOMEM) memory_raise_exhausted("a converter of text");
    /* With a slash, iconv would take orders to drop or replace characters. */
    if ((intptr_t)converter != -1 && !strchr(to, '/') && !strchr(from, '/')) return converter;
    if ((intptr_t)converter != -1) iconv_close(converter);
    error_raise("INVALID_PARAMETER_VALUE.CHARSET", "The encoding '%s' is unknown.",
                strcmp(to, "UTF-8") == 0 ? from : to);
}

static void close_converter(void *resource) {
    iconv_t *converter = resource;
    if (*converter) iconv_close(*converter);
}

static Buffer convert_all(Arena *arena, Buffer in, const char *encoding, const char *path) {
    iconv_t *converter = arena_new(arena, iconv_t);
    arena_on_release(arena, close_converter, converter);
    *converter = text_open_converter("UTF-8", encoding);
    Buffer out = {arena};
    char *next = in.data;
    for (size_t left = in.length; left > 0;) {
        size_t room = left + left / 8 + 16;
        char *end = reserve(&out, room, path);
        if (iconv(*converter, &next, &left, &end, &room) == (size_t)-1 && errno != E2BIG)
            error_raise("MALFORMED_CHARACTER_CODING", "Byte %zu of the file %s is not valid in the encoding %s.",
                        in.length - left, path, encoding);
        out.length = (size_t)(end - out.data);
    }
    return out;
}

const ByteSource *text_decode(Arena *arena, const char *encoding, const ByteSource *source) {
    static const char *const refused[] = {"bz2", "snappy", "lz4", "deflate", "xz", "zip"};
    for (size_t i = 0; i < ARRAY_COUNT(refused); i++)
        if (has_extension(source, refused[i]))
            error_raise("UNSUPPORTED_FEATURE.COMPRESSION",
                        "The %s compression of %s is not supported; gzip and zstd are.", refused[i], source->path);
    if (text_is_streamed(encoding, source) || source->size == 0) return source;

    Arena *scratch = arena_create(arena);
    Buffer text = {scratch};
    byte_source_read(source, 0, source->size, reserve(&text, source->size, source->path));
    text.length = source->size;
    Arena *home = encoding ? scratch : arena;
    if (has_extension(source, "gz")) text = inflate_all(home, text, source->path);
    if (has_extension(source, "zst")) text = unzstd_all(home, text, source->path);
    if (encoding) text = convert_all(arena, text, encoding, source->path);
    arena_destroy(scratch);

    MemorySource *decoded = arena_new(arena, MemorySource);
    *decoded = (MemorySource){{source->path, text.length, read_memory}, text.data};
    return &decoded->source;
}
