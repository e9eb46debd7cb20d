/* A Snappy block is its length as a varint, then elements. The low two bits of an element's tag byte give its kind:
 *     0  literal: length - 1 in the tag's upper six bits, or from 60 up in the next 1 to 4 bytes; then the bytes
 *     1  copy of 4 to 11 bytes from an 11-bit distance back
 *     2  copy of 1 to 64 bytes from a 16-bit distance back
 *     3  copy of 1 to 64 bytes from a 32-bit distance back */
#include "format/snappy.h"
#include "format/thrift.h"

typedef struct Decoder {
    const uint8_t *in, *in_end;
    uint8_t *out_start, *out, *out_end;
} Decoder;

/* A copy that overlaps its own output repeats a pattern. */
static void copy_pattern(uint8_t *out, size_t distance, size_t length) {
    for (size_t i = 0; i < length; i++) out[i] = out[i - distance];
}

/* Any one element, with every check. */
static ALWAYS_INLINE bool decode_element(Decoder *d) {
    uint32_t tag = *d->in, trailer = load_u32(d->in + 1), kind = tag & 3;
    size_t length = (tag >> 2) + 1, room = (size_t)(d->out_end - d->out);
    if (kind == 0) {
        uint32_t length_bytes = length > 60 ? (uint32_t)length - 60 : 0;
        if (length_bytes) length = (size_t)(trailer & (~0U >> (32 - 8 * length_bytes))) + 1;
        if (length > room || 1 + length_bytes + length > (size_t)(d->in_end - d->in)) return false;
        d->in += 1 + length_bytes;
        if (length <= 16)
            memcpy(d->out, d->in, 16);
        else
            memcpy(d->out, d->in, length);
        d->in += length;
    } else {
        size_t distance = kind == 1 ? (tag >> 5) << 8 | (trailer & 0xff) : kind == 2 ? trailer & 0xffff : trailer;
        if (kind == 1) length = 4 + ((tag >> 2) & 7);
        if (length > room || distance - 1 >= (size_t)(d->out - d->out_start)) return false;
        d->in += kind == 3 ? 5 : kind + 1;
        if (distance < length)
            copy_pattern(d->out, distance, length);
        else if (length <= 16)
            memmove(d->out, d->out - distance, 16);
        else
            memmove(d->out, d->out - distance, 64);
    }
    d->out += length;
    return true;
}

bool snappy_decode(const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length) {
    ByteReader preamble = {in, in + in_length};
    if (reader_varint(&preamble) != out_length || preamble.failed) return false;
    Decoder d = {preamble.at, preamble.end, out, out, out + out_length};
    while (d.in < d.in_end)
        if (!decode_element(&d)) return false;
    return d.in == d.in_end && d.out == d.out_end;
}

size_t snappy_literal_prefix(const uint8_t *in, size_t in_length, size_t out_length) {
    if (in_length == 0) return 0;
    ByteReader reader = {in, in + in_length};
    uint64_t declared = reader_varint(&reader);
    uint32_t tag = reader_byte(&reader), length_bytes = tag >> 2 >= 60 ? (tag >> 2) - 59 : 0;
    uint64_t last = length_bytes ? 0 : tag >> 2;
    for (uint32_t i = 0; i < length_bytes; i++) last |= (uint64_t)reader_byte(&reader) << 8 * i;
    bool whole = !reader.failed && declared == out_length && (tag & 3) == 0 && last + 1 == out_length;
    return whole ? (size_t)(reader.at - in) : 0;
}
