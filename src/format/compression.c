#include "format/compression.h"

#include <brotli/decode.h>
#include <errno.h>
#include <libdeflate.h>
#include <lz4.h>
#include <pthread.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/error.h"
#include "base/memory.h"
#include "format/zstandard.h"

_Static_assert((int)ZSTD_SLACK <= CODEC_SLACK, "one slack serves every codec");

struct Codecs {
    struct libdeflate_decompressor *gzip_decoder;
};

static void codecs_release(void *resource) {
    Codecs *codecs = resource;
    if (codecs->gzip_decoder) libdeflate_free_decompressor(codecs->gzip_decoder);
}

Codecs *codecs_create(Arena *arena) {
    Codecs *codecs = arena_new(arena, Codecs);
    arena_on_release(arena, codecs_release, codecs);
    return codecs;
}

static void *allocated(void *context) {
    if (!context) memory_raise_exhausted("a compression context");
    return context;
}

bool codec_is_supported(Codec codec) {
    return codec <= CODEC_LZ4_RAW && codec != CODEC_LZO;
}

uint64_t codec_max_decoded(Codec codec, size_t in_length) {
    switch (codec) {
    case CODEC_NONE: return in_length;
    case CODEC_SNAPPY: return (uint64_t)in_length * 22;
    case CODEC_LZ4_HADOOP:
    case CODEC_LZ4_RAW: return (uint64_t)in_length * 256;
    case CODEC_GZIP: return (uint64_t)in_length * 1032;
    case CODEC_ZSTD: return (uint64_t)in_length * 32768;
    default: return UINT64_MAX;
    }
}

/* A gzip stream may be several members, one after another. */
static bool decode_gzip(Codecs *codecs, const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length) {
    if (!codecs->gzip_decoder) codecs->gzip_decoder = allocated(libdeflate_alloc_decompressor());
    size_t read = 0, written = 0;
    while (written < out_length) {
        size_t member_in, member_out;
        if (libdeflate_gzip_decompress_ex(codecs->gzip_decoder, in + read, in_length - read, out + written,
                                          out_length - written, &member_in, &member_out) != LIBDEFLATE_SUCCESS)
            return false;
        read += member_in;
        written += member_out;
    }
    return true;
}

static bool decode_lz4(const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length) {
    return LZ4_decompress_safe((const char *)in, (char *)out, (int)in_length, (int)out_length) == (int)out_length;
}

/* Hadoop writes blocks: a big-endian decoded size, then pieces that each follow their own big-endian size. */
static bool decode_hadoop_lz4(const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length) {
    size_t read = 0, written = 0;
    while (in_length - read >= 4) {
        size_t block_end = written + __builtin_bswap32(load_u32(in + read));
        read += 4;
        if (block_end > out_length) return false;
        while (written < block_end) {
            size_t piece = __builtin_bswap32(load_u32(in + read));
            if (piece + 4 > in_length - read) return false;
            int decoded = LZ4_decompress_safe((const char *)in + read + 4, (char *)out + written, (int)piece,
                                              (int)(block_end - written));
            if (decoded <= 0) return false;
            read += 4 + piece;
            written += (size_t)decoded;
        }
    }
    return written == out_length;
}

static bool decode_brotli(const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length) {
    size_t written = out_length;
    errno = 0;
    if (BrotliDecoderDecompress(in_length, in, &written, out) == BROTLI_DECODER_RESULT_SUCCESS)
        return written == out_length;
    if (errno == ENOMEM) memory_raise_exhausted("a compression context");
    return false;
}

bool codec_decode(Codecs *codecs, Codec codec, const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length) {
    switch (codec) {
    case CODEC_SNAPPY: return snappy_decode(in, in_length, out, out_length);
    case CODEC_GZIP: return decode_gzip(codecs, in, in_length, out, out_length);
    case CODEC_BROTLI: return decode_brotli(in, in_length, out, out_length);
    case CODEC_LZ4_HADOOP: /* Early C++ writers gave bare blocks the same number. */
        return decode_hadoop_lz4(in, in_length, out, out_length) || decode_lz4(in, in_length, out, out_length);
    case CODEC_ZSTD: return zstd_decode(in, in_length, out, out_length);
    case CODEC_LZ4_RAW: return decode_lz4(in, in_length, out, out_length);
    default: return false;
    }
}

/* A thread may write thousands of files at once, so the large encoding contexts belong to it and not to them. */
typedef struct Encoders {
    struct libdeflate_compressor *gzip;
    ZSTD_CCtx *zstd;
} Encoders;

static _Thread_local Encoders encoders;
static pthread_key_t encoders_key;

static void encoders_release(void *resource) {
    const Encoders *ending = resource;
    if (ending->gzip) libdeflate_free_compressor(ending->gzip);
    ZSTD_freeCCtx(ending->zstd);
}

static void create_encoders_key(void) {
    pthread_key_create(&encoders_key, encoders_release);
}

static void *kept_for_thread(void *context) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_encoders_key);
    pthread_setspecific(encoders_key, &encoders);
    return allocated(context);
}

const uint8_t *codec_encode(Arena *arena, Codec codec, const uint8_t *in, size_t in_length, size_t *out_length) {
    enum { GZIP_LEVEL = 5, ZSTD_LEVEL = 3 };
    *out_length = in_length;
    if (codec == CODEC_NONE) return in;
    /* Snappy's worst case is the largest of them all. */
    size_t capacity = snappy_max_encoded(in_length) + CODEC_SLACK;
    uint8_t *out = arena_alloc(arena, capacity);
    if (codec == CODEC_SNAPPY) {
        *out_length = snappy_encode(in, in_length, out);
    } else if (codec == CODEC_GZIP) {
        if (!encoders.gzip) encoders.gzip = kept_for_thread(libdeflate_alloc_compressor(GZIP_LEVEL));
        *out_length = libdeflate_gzip_compress(encoders.gzip, in, in_length, out, capacity);
    } else if (codec == CODEC_ZSTD) {
        if (!encoders.zstd) encoders.zstd = kept_for_thread(ZSTD_createCCtx());
        *out_length = ZSTD_compressCCtx(encoders.zstd, out, capacity, in, in_length, ZSTD_LEVEL);
        if (ZSTD_getErrorCode(*out_length) == ZSTD_error_memory_allocation)
            memory_raise_exhausted("a compression context");
    } else {
        ASSERT(codec == CODEC_LZ4_RAW);
        *out_length = (size_t)LZ4_compress_default((const char *)in, (char *)out, (int)in_length,
                                                   (int)MIN(capacity, (size_t)INT32_MAX));
    }
    if (*out_length == 0 || *out_length > capacity) error_raise("TASK_WRITE_FAILED", "A page could not be compressed.");
    return out;
}
