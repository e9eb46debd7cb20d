/* The compression and character encoding of CSV, JSON and text files. An encoding of NULL is UTF-8. */
#pragma once

#include <iconv.h>

#include "base/buffer.h"
#include "base/byte_source.h"
#include "base/options.h"

/* From the option `encoding` or `charset`. */
const char *text_encoding(OptionList options);
/* Raises for an unknown encoding. */
iconv_t text_open_converter(const char *to, const char *from);

/* False for a file that text_decode has to decompress or convert as a whole. */
bool text_is_streamed(const char *encoding, const ByteSource *source);
/* The file's bytes in UTF-8: the source itself if it is streamed. */
const ByteSource *text_decode(Arena *arena, const char *encoding, const ByteSource *source);

/* Turns the text of one file, piece by piece, into the options' encoding and compression. */
typedef struct TextEncoder TextEncoder;

TextEncoder *text_encoder_create(Arena *arena, OptionList options);
/* The result is on scratch, or is the text itself. */
Buffer text_encode(TextEncoder *encoder, Arena *scratch, Buffer text);
/* Empty, .gz or .zst. Raises for any other compression. */
const char *text_compression_suffix(OptionList options);
