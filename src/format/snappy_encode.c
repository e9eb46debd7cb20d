/* A greedy matcher over fragments of 64 KiB, so that positions and distances fit 16 bits. snappy_decode.c describes
 * the format. */
#include "format/snappy.h"

enum {
    FRAGMENT_BYTES = 1 << 16,
    MAX_TABLE_BITS = 14,
    /* No match starts this near a fragment's end, so the search loads whole words. */
    MARGIN_BYTES = 12,
    /* After this many misses in a row the search steps over bytes, more and more of them. */
    MISSES_PER_STEP = 32,
    /* A block must shrink by one part in this many. */
    WORTHWHILE_SAVING = 24,
};

size_t snappy_max_encoded(size_t length) {
    return 32 + length + length / 6;
}

static ALWAYS_INLINE uint8_t *put_literal(uint8_t *out, const uint8_t *bytes, size_t length) {
    uint32_t last = (uint32_t)length - 1;
    if (LIKELY(length <= 16)) {
        *out = (uint8_t)(last << 2);
        memcpy(out + 1, bytes, 16);
        return out + length + (length > 0);
    }
    uint32_t length_bytes = last < 60 ? 0 : DIVIDE_UP(bit_length(last), 8);
    *out++ = (uint8_t)((length_bytes ? 59 + length_bytes : last) << 2);
    memcpy(out, &last, sizeof last);
    return mempcpy(out + length_bytes, bytes, length);
}

/* From 4 to 64 bytes. */
static ALWAYS_INLINE uint8_t *put_short_copy(uint8_t *out, uint32_t distance, uint32_t length) {
    uint32_t near = 1 | (length - 4) << 2 | (distance >> 8) << 5 | (distance & 0xff) << 8;
    uint32_t far = 2 | (length - 1) << 2 | distance << 8;
    uint32_t is_near = (length < 12) & (distance < 2048), element = far ^ ((far ^ near) & -is_near);
    memcpy(out, &element, sizeof element);
    return out + 3 - is_near;
}

static ALWAYS_INLINE uint8_t *put_copy(uint8_t *out, uint32_t distance, uint32_t length) {
    while (UNLIKELY(length > 64)) {
        uint32_t part = length >= 68 ? 64 : 60;
        out = put_short_copy(out, distance, part);
        length -= part;
    }
    return put_short_copy(out, distance, length);
}

static ALWAYS_INLINE uint32_t match_length(const uint8_t *at, const uint8_t *earlier, const uint8_t *end) {
    size_t length = 4, most = (size_t)(end - at);
    uint64_t difference;
    while ((difference = load_u64(at + length) ^ load_u64(earlier + length)) == 0 && length + 8 < most) length += 8;
    length += difference ? (uint32_t)__builtin_ctzll(difference) / 8 : 8;
    return (uint32_t)MIN(length, most);
}

/* Five bytes find longer matches than four, which makes fewer elements to write and to read. */
static ALWAYS_INLINE uint32_t hash_at(const uint8_t *at, uint32_t shift) {
    return (uint32_t)((load_u64(at) << 24) * 0xcf1bbcdcb7a56463ULL >> shift);
}

static uint8_t *encode_fragment(const uint8_t *in, size_t length, uint8_t *out) {
    uint16_t table[1 << MAX_TABLE_BITS];
    uint32_t bits = MIN(bit_length(length), (uint32_t)MAX_TABLE_BITS), shift = 64 - bits;
    memset(table, 0, sizeof *table << bits);
    size_t at = 1, pending = 0, limit = length > MARGIN_BYTES ? length - MARGIN_BYTES : 0;
    for (uint32_t misses = MISSES_PER_STEP; at < limit;) {
        uint16_t *slot = &table[hash_at(in + at, shift)];
        size_t earlier = *slot;
        *slot = (uint16_t)at;
        if (load_u32(in + earlier) != load_u32(in + at)) {
            at += misses++ / MISSES_PER_STEP;
            continue;
        }
        uint32_t matched = match_length(in + at, in + earlier, in + length);
        out = put_copy(put_literal(out, in + pending, at - pending), (uint32_t)(at - earlier), matched);
        pending = at += matched;
        table[hash_at(in + at - 1, shift)] = (uint16_t)(at - 1);
        misses = MISSES_PER_STEP;
    }
    return put_literal(out, in + pending, length - pending);
}

size_t snappy_encode(const uint8_t *in, size_t length, uint8_t *out) {
    uint8_t *at = out;
    size_t rest = length;
    for (; rest >= 0x80; rest >>= 7) *at++ = (uint8_t)(rest | 0x80);
    *at++ = (uint8_t)rest;
    uint8_t *elements = at;
    for (size_t done = 0; done < length; done += FRAGMENT_BYTES)
        at = encode_fragment(in + done, MIN(length - done, (size_t)FRAGMENT_BYTES), at);
    if ((size_t)(at - elements) > length - length / WORTHWHILE_SAVING) at = put_literal(elements, in, length);
    return (size_t)(at - out);
}
