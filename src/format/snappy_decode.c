/* The portable decoder. It copies fixed sizes, and lets later elements overwrite the excess. */
#include "base/cpu.h"
#include "format/snappy_decoder.h"
#include "format/thrift.h"

enum { SHORT_BYTES = 16, LONGEST_COPY_BYTES = 64, LONGEST_TAG_LITERAL = 60 };

static ALWAYS_INLINE void copy_short(uint8_t *to, const uint8_t *from) {
    uint8_t bytes[SHORT_BYTES];
    memcpy(bytes, from, sizeof bytes);
    memcpy(to, bytes, sizeof bytes);
}

static ALWAYS_INLINE void copy_back(uint8_t *out, size_t distance, size_t length) {
    if (distance >= MIN(length, (size_t)SHORT_BYTES)) {
        for (size_t done = 0; done < length; done += SHORT_BYTES) copy_short(out + done, out + done - distance);
    } else if (distance == 8 || distance == 4) {
        /* Repeated numbers, which most patterns are. */
        uint64_t word = distance == 8 ? load_u64(out - 8) : load_u32(out - 4) * UINT64_C(0x100000001);
        for (size_t done = 0; done < LONGEST_COPY_BYTES; done += sizeof word) memcpy(out + done, &word, sizeof word);
    } else {
        for (size_t i = 0; i < length; i++) out[i] = out[i - distance];
    }
}

static ALWAYS_INLINE bool decode_element(SnappyDecoder *d) {
    uint32_t tag = *d->in, trailer = load_u32(d->in + 1), kind = tag & 3;
    size_t length = (tag >> 2) + 1, room = (size_t)(d->out_end - d->out);
    if (kind == 0) {
        uint32_t length_bytes = length > LONGEST_TAG_LITERAL ? (uint32_t)length - LONGEST_TAG_LITERAL : 0;
        if (length_bytes) length = (size_t)(trailer & (~0U >> (32 - 8 * length_bytes))) + 1;
        if (length > room || 1 + length_bytes + length > (size_t)(d->in_end - d->in)) return false;
        memcpy(d->out, d->in + 1 + length_bytes, length);
        d->in += 1 + length_bytes + length;
    } else {
        size_t distance = kind == 1 ? (tag >> 5) << 8 | (trailer & 0xff) : kind == 2 ? trailer & 0xffff : trailer;
        if (kind == 1) length = 4 + ((tag >> 2) & 7);
        if (length > room || distance - 1 >= (size_t)(d->out - d->out_start)) return false;
        copy_back(d->out, distance, length);
        d->in += kind == 3 ? 5 : kind + 1;
    }
    d->out += length;
    return true;
}

bool snappy_decode_element(SnappyDecoder *decoder) {
    return decode_element(decoder);
}

/* For each tag: the length in the low byte, and above it the part of the distance that the tag holds. A literal is
 * given a distance that passes the checks on copies, and an element that is not short one that fails them. */
static uint16_t tag_meanings[256];

__attribute__((constructor)) static void fill_tag_meanings(void) {
    for (uint32_t tag = 0; tag < 256; tag++) {
        uint32_t kind = tag & 3, length = kind == 1 ? 4 + ((tag >> 2) & 7) : (tag >> 2) + 1;
        uint32_t distance = kind == 0 ? 256 : kind == 1 ? tag >> 5 << 8 : 0;
        tag_meanings[tag] = (uint16_t)(kind == 3 || length > SHORT_BYTES ? 0xff : distance | length);
    }
}

/* Decodes short elements that repeat no pattern, with no branch on their kind, which would often mispredict. */
static ALWAYS_INLINE void decode_short_elements(SnappyDecoder *d) {
    const uint8_t *in = d->in;
    uint8_t *out = d->out;
    while (in < d->in_end && out < d->out_end) {
        size_t tag = *in, kind = tag & 3, meaning = tag_meanings[tag], length = meaning & 0xff;
        size_t distance = (meaning & 0x700) | (load_u32(in + 1) & (UINT64_C(0xffff00ff0000) >> 16 * kind & 0xffff));
        if (UNLIKELY(length > SHORT_BYTES || distance < length || distance > (size_t)(out - d->out_start))) break;
        size_t literal = -(size_t)(kind == 0);
        uintptr_t earlier = (uintptr_t)out - distance, from = earlier ^ ((earlier ^ (uintptr_t)(in + 1)) & literal);
        copy_short(out, (const uint8_t *)from); // NOLINT(performance-no-int-to-ptr)
        out += length;
        in += 1 + kind + (((tag >> 2) + 1) & literal);
    }
    d->in = in;
    d->out = out;
}

bool snappy_decode_rest(const uint8_t *in, size_t in_length, uint8_t *out, size_t done, size_t out_length) {
    SnappyDecoder state = {in, in + in_length, out, out + done, out + out_length};
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512 && !snappy_decode_avx512(&state)) return false;
    if (cpu_level == CPU_AVX2 && !snappy_decode_avx2(&state)) return false;
#endif
    /* A short element may run into the slack at either end, which ends the loop and fails the last test. */
    SnappyDecoder d = state;
    for (decode_short_elements(&d); d.in < d.in_end && d.out < d.out_end; decode_short_elements(&d))
        if (!decode_element(&d)) return false;
    return d.in == d.in_end && d.out == d.out_end;
}

size_t snappy_preamble(const uint8_t *in, size_t in_length, size_t out_length) {
    ByteReader preamble = {in, in + in_length};
    return reader_varint(&preamble) == out_length && !preamble.failed ? (size_t)(preamble.at - in) : 0;
}

bool snappy_decode(const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length) {
    size_t preamble = snappy_preamble(in, in_length, out_length);
    return preamble > 0 && snappy_decode_rest(in + preamble, in_length - preamble, out, 0, out_length);
}

SnappyLiteral snappy_peek_literal(const uint8_t *in, size_t in_length) {
    ByteReader reader = {in, in + in_length};
    uint32_t tag = reader_byte(&reader), length = (tag >> 2) + 1;
    uint32_t length_bytes = length > LONGEST_TAG_LITERAL ? length - LONGEST_TAG_LITERAL : 0;
    size_t last = length_bytes ? 0 : length - 1;
    for (uint32_t i = 0; i < length_bytes; i++) last |= (size_t)reader_byte(&reader) << 8 * i;
    return reader.failed || (tag & 3) ? (SnappyLiteral){0} : (SnappyLiteral){1 + length_bytes, last + 1};
}
