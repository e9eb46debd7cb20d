/* The block codecs that Parquet uses. */
#pragma once

#include "base/arena.h"
#include "format/snappy.h"

/* With Parquet's numbers. */
typedef enum Codec {
    CODEC_NONE,
    CODEC_SNAPPY,
    CODEC_GZIP,
    CODEC_LZO,
    CODEC_BROTLI,
    CODEC_LZ4_HADOOP,
    CODEC_ZSTD,
    CODEC_LZ4_RAW,
} Codec;

/* Bytes that must be readable past every input, and writable past every output. */
enum { CODEC_SLACK = SNAPPY_SLACK };

/* The libraries' contexts, each made on first use and freed with the arena. For one thread. */
typedef struct Codecs Codecs;
Codecs *codecs_create(Arena *arena);

bool codec_is_supported(Codec codec);
/* No valid input of this length gives more bytes: a check to make before allocating. */
uint64_t codec_max_decoded(Codec codec, size_t in_length);
/* False if the input is damaged or does not give exactly out_length bytes. Lengths are at most INT32_MAX. */
bool codec_decode(Codecs *codecs, Codec codec, const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length);

/* For CODEC_NONE, CODEC_SNAPPY, CODEC_GZIP, CODEC_ZSTD and CODEC_LZ4_RAW. Gives the encoded bytes, on the arena. */
const uint8_t *codec_encode(Arena *arena, Codec codec, const uint8_t *in, size_t in_length, size_t *out_length);
