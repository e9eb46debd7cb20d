#include "format/parquet_encodings.h"

#include "base/cpu.h"
#include "format/parquet_runs.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

/* A wider value may span nine bytes. */
enum { MAX_ONE_LOAD_BITS = 56 };

static ALWAYS_INLINE uint64_t load_wide_bits(const uint8_t *bytes, uint64_t bit, uint32_t bits) {
    return load_bits(bytes, bit, 32) | load_bits(bytes, bit + 32, bits - 32) << 32;
}

/* One miniblock. Sums wrap, as the format says they must. */
static ALWAYS_INLINE uint64_t add_deltas_of(const uint8_t *packed, uint32_t bits, uint64_t base, uint64_t value,
                                            void *out, const uint32_t width, uint64_t count) {
    for (uint64_t i = 0; i < count; i++) {
        value += base + (bits <= MAX_ONE_LOAD_BITS ? load_bits(packed, i * bits, bits)
                                                   : load_wide_bits(packed, i * bits, bits));
        store_int(out, i, width, (int64_t)value);
    }
    return value;
}

#if defined(__x86_64__)
/* Works in whole groups of eight, so the result is right only if count is a multiple: all but a page's last are. */
static TARGET_AVX512 uint64_t add_deltas_avx512(const uint8_t *packed, uint32_t bits, uint64_t base, uint64_t value,
                                                uint8_t *out, size_t width, uint64_t count) {
    const __m512i zero = _mm512_setzero_si512(), bases = _mm512_set1_epi64((int64_t)base);
    const __m512i starts = _mm512_mul_epu32(_mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7), _mm512_set1_epi64(bits));
    const __m512i first_bytes = _mm512_multishift_epi64_epi8(_mm512_set1_epi8(3), starts);
    const __m512i bytes = _mm512_add_epi8(first_bytes, _mm512_set1_epi64(0x0706050403020100));
    const __m512i shifts = _mm512_and_si512(starts, _mm512_set1_epi64(7));
    const __m512i mask = _mm512_set1_epi64((INT64_C(1) << bits) - 1);
    __m512i carried = _mm512_set1_epi64((int64_t)value);
    for (uint64_t i = 0; i < count; i += 8, packed += bits, out += 8 * width) {
        __m512i sums = _mm512_srlv_epi64(_mm512_permutexvar_epi8(bytes, _mm512_loadu_si512(packed)), shifts);
        sums = _mm512_add_epi64(_mm512_and_si512(sums, mask), bases);
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64(sums, zero, 7));
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64(sums, zero, 6));
        sums = _mm512_add_epi64(sums, _mm512_alignr_epi64(sums, zero, 4));
        if (width == 8)
            _mm512_storeu_si512(out, _mm512_add_epi64(sums, carried));
        else
            _mm256_storeu_si256((__m256i_u *)out, _mm512_cvtepi64_epi32(_mm512_add_epi64(sums, carried)));
        carried = _mm512_add_epi64(carried, _mm512_permutexvar_epi64(_mm512_set1_epi64(7), sums));
    }
    return (uint64_t)_mm_cvtsi128_si64(_mm512_castsi512_si128(carried));
}
#endif

static uint64_t add_deltas(const uint8_t *packed, uint32_t bits, uint64_t base, uint64_t value, uint8_t *out,
                           uint32_t width, uint64_t count) {
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512 && bits <= MAX_ONE_LOAD_BITS)
        return add_deltas_avx512(packed, bits, base, value, out, width, count);
#endif
    return width == 4 ? add_deltas_of(packed, bits, base, value, out, 4, count)
                      : add_deltas_of(packed, bits, base, value, out, 8, count);
}

/* A header, then blocks: the least delta, a bit width per miniblock, and the miniblocks' deltas above the least. */
static Bytes read_deltas(Arena *arena, ByteReader *in, uint32_t width, uint32_t limit) {
    uint64_t block_values = reader_varint(in), miniblocks = reader_varint(in), count = reader_varint(in);
    uint64_t value = (uint64_t)reader_zigzag(in);
    if (in->failed || count > limit || block_values > INT32_MAX || miniblocks == 0) return (Bytes){0};
    uint64_t miniblock_values = block_values / miniblocks;
    if (miniblock_values == 0 || miniblock_values % 8 != 0) return (Bytes){0};

    /* The first value stands alone, and the vectors after it should be aligned. */
    uint8_t *out = (uint8_t *)arena_alloc(arena, 64 + count * width + PAGE_SLACK) + 64 - width;
    store_int(out, 0, width, (int64_t)value);
    for (uint64_t done = 1; done < count;) {
        uint64_t base = (uint64_t)reader_zigzag(in);
        Bytes widths = reader_take(in, miniblocks);
        if (in->failed) return (Bytes){0};
        for (size_t i = 0; i < widths.length && done < count; i++) {
            uint32_t bits = widths.data[i];
            uint64_t taken = MIN(miniblock_values, count - done), available = (uint64_t)(in->end - in->at);
            if (bits > 64 || DIVIDE_UP(taken * bits, 8) > available) return (Bytes){0};
            value = add_deltas(in->at, bits, base, value, out + done * width, width, taken);
            in->at += MIN(miniblock_values / 8 * bits, available);
            done += taken;
        }
    }
    return (Bytes){out, count * width};
}

Bytes decode_deltas(Arena *arena, Bytes page, uint32_t width, uint32_t limit) {
    return read_deltas(arena, &(ByteReader){page.data, page.data + page.length}, width, limit);
}

Bytes decode_delta_lengths(Arena *arena, Bytes page, uint32_t limit) {
    ByteReader in = {page.data, page.data + page.length};
    Bytes lengths = read_deltas(arena, &in, 4, limit);
    if (!lengths.data) return lengths;
    size_t count = lengths.length / 4;
    String *out = arena_alloc(arena, count * sizeof *out + PAGE_SLACK);
    for (size_t i = 0; i < count; i++) {
        Bytes value = reader_take(&in, load_u32(lengths.data + 4 * i));
        out[i] = string_view((const char *)value.data, (uint32_t)value.length);
    }
    return in.failed ? (Bytes){0} : (Bytes){(const uint8_t *)out, count * sizeof *out};
}

/* Each value is a prefix of the one before it, and then a suffix of its own. */
Bytes decode_delta_prefixes(Arena *arena, Bytes page, uint32_t fixed_length, uint32_t limit) {
    ByteReader in = {page.data, page.data + page.length};
    Bytes prefix_bytes = read_deltas(arena, &in, 4, limit), suffix_bytes = read_deltas(arena, &in, 4, limit);
    if (!prefix_bytes.data || !suffix_bytes.data || prefix_bytes.length != suffix_bytes.length) return (Bytes){0};
    const uint32_t *prefixes = (const uint32_t *)prefix_bytes.data, *suffixes = (const uint32_t *)suffix_bytes.data;
    size_t count = prefix_bytes.length / 4, total = 0, suffix_total = 0, length = 0;
    for (size_t i = 0; i < count; i++) {
        if (prefixes[i] > length) return (Bytes){0};
        length = (size_t)prefixes[i] + suffixes[i];
        total += length;
        suffix_total += suffixes[i];
        if (suffix_total > (size_t)(in.end - in.at) || (fixed_length && length != fixed_length)) return (Bytes){0};
    }

    char *bytes = arena_alloc(arena, total + PAGE_SLACK), *previous = bytes, *next = bytes;
    String *out = arena_alloc(arena, count * sizeof *out + PAGE_SLACK);
    for (size_t i = 0; i < count; i++) {
        memcpy(next, previous, prefixes[i]);
        memcpy(next + prefixes[i], in.at, suffixes[i]);
        in.at += suffixes[i];
        previous = next;
        next += prefixes[i] + suffixes[i];
        out[i] = string_view(previous, prefixes[i] + suffixes[i]);
    }
    return fixed_length ? (Bytes){(const uint8_t *)bytes, total} : (Bytes){(const uint8_t *)out, count * sizeof *out};
}

static ALWAYS_INLINE void join_streams_of(const uint8_t *restrict in, size_t count, const size_t width,
                                          uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++)
        for (size_t byte = 0; byte < width; byte++) out[i * width + byte] = in[byte * count + i];
}

static ALWAYS_INLINE void join_streams_loop(const uint8_t *in, size_t count, size_t width, uint8_t *out) {
    switch (width) {
    case 4: join_streams_of(in, count, 4, out); break;
    case 8: join_streams_of(in, count, 8, out); break;
    default: join_streams_of(in, count, width, out);
    }
}
SIMD_KERNEL(void, join_streams, (const uint8_t *in, size_t count, size_t width, uint8_t *out), (in, count, width, out))

Bytes decode_byte_streams(Arena *arena, Bytes page, uint32_t width) {
    if (page.length % width != 0) return (Bytes){0};
    uint8_t *out = arena_alloc(arena, page.length + PAGE_SLACK);
    join_streams(page.data, page.length / width, width, out);
    return (Bytes){out, page.length};
}

static ALWAYS_INLINE bool walk_strings(ByteReader *in, String *views, uint32_t *offsets, uint32_t count) {
    const uint8_t *start = in->at;
    size_t at = 0, size = (size_t)(in->end - start);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t length = load_u32(start + at);
        size_t next = at + 4 + length;
        if (UNLIKELY(next > size)) return false;
        if (views) views[i] = string_view((const char *)start + at + 4, length);
        if (offsets) offsets[i] = (uint32_t)at;
        at = next;
    }
    in->at += at;
    return true;
}

bool plain_strings_read(ByteReader *in, String *out, uint32_t count) {
    return out && walk_strings(in, out, NULL, count);
}

bool plain_strings_locate(ByteReader *in, uint32_t *offsets, uint32_t count) {
    return offsets ? walk_strings(in, NULL, offsets, count) : walk_strings(in, NULL, NULL, count);
}
