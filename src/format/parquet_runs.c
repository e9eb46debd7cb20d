/* Each run starts with a varint. If its low bit is set, the rest counts groups of eight bit-packed values; if not, it
 * counts repeats of the one value that follows. The loops write whole vectors and let later runs overwrite the excess.
 */
#include "format/parquet_runs.h"

#include "base/cpu.h"
#include "vector/gather.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

/* A wider value may span five bytes, which a 32-bit lane cannot hold. */
enum { MAX_VECTOR_WIDTH = 25 };
enum { SHORT_RUN = 32 };

RunDecoder runs_start(Bytes runs, uint32_t width) {
    return (RunDecoder){.in = {runs.data, runs.data + runs.length}, .width = width};
}

RunDecoder runs_start_packed(Bytes packed, uint32_t width) {
    return (RunDecoder){.width = width, .left = packed.length * 8 / width, .packed = packed.data};
}

static ALWAYS_INLINE bool next_run(RunDecoder *decoder) {
    ByteReader *in = &decoder->in;
    uint64_t header = (uint32_t)reader_varint(in), width = decoder->width;
    if (header & 1) {
        uint64_t bytes = (header >> 1) * width, available = (uint64_t)(in->end - in->at);
        /* Some writers leave out the padding of the last group. */
        decoder->left = LIKELY(bytes <= available) ? (header >> 1) * 8 : available * 8 / width;
        decoder->packed = in->at;
        decoder->position = 0;
        in->at += MIN(bytes, available);
    } else {
        Bytes value = reader_take(in, DIVIDE_UP(width, 8));
        if (in->failed) return false;
        decoder->left = header >> 1;
        decoder->packed = NULL;
        decoder->value = (uint32_t)load_bits(value.data, 0, (uint32_t)value.length * 8);
    }
    return true;
}

/* Unpacks values that start on a byte. `layout` is whatever the instruction set worked out for the width. */
typedef void (*Unpack)(const void *layout, const uint8_t *in, uint32_t width, uint32_t *out, uint32_t count);
typedef void (*Fill)(uint32_t value, uint32_t *out, uint32_t count);

/* Takes whole runs of at most SHORT_RUN values, which sorted or repetitive columns are made of. */
static ALWAYS_INLINE uint32_t read_short_runs(RunDecoder *decoder, uint32_t *out, uint32_t count, const void *layout,
                                              Unpack unpack, Fill fill) {
    const uint8_t *at = decoder->in.at;
    const size_t width = decoder->width, value_bytes = DIVIDE_UP(width, 8);
    const uint32_t value_mask = (uint32_t)((UINT64_C(1) << 8 * value_bytes) - 1);
    size_t done = 0;
    while (done + SHORT_RUN <= count && (size_t)(decoder->in.end - at) > SHORT_RUN * sizeof *out) {
        size_t header = *at, length = header >> 1;
        if (header & 1) {
            if (8 * length > SHORT_RUN) break;
            unpack(layout, at + 1, (uint32_t)width, out + done, SHORT_RUN);
            at += 1 + length * width;
            done += 8 * length;
        } else {
            if (length > SHORT_RUN) break;
            fill(load_u32(at + 1) & value_mask, out + done, SHORT_RUN);
            at += 1 + value_bytes;
            done += length;
        }
    }
    decoder->in.at = at;
    return (uint32_t)done;
}

static ALWAYS_INLINE bool read_runs(RunDecoder *state, uint32_t *out, uint32_t count, const void *layout, Unpack unpack,
                                    Fill fill) {
    RunDecoder decoder = *state;
    uint32_t width = decoder.width;
    for (; decoder.packed && decoder.position % 8 && decoder.left > 0 && count > 0; decoder.left--, count--)
        *out++ = (uint32_t)load_bits(decoder.packed, decoder.position++ * width, width);
    while (count > 0) {
        if (decoder.left == 0) {
            uint32_t done = layout ? read_short_runs(&decoder, out, count, layout, unpack, fill) : 0;
            out += done;
            if ((count -= done) == 0) break;
            if (!next_run(&decoder)) return false;
        }
        uint32_t taken = (uint32_t)MIN(decoder.left, count);
        if (decoder.packed)
            unpack(layout, decoder.packed + decoder.position / 8 * width, width, out, taken);
        else
            fill(decoder.value, out, taken);
        decoder.position += taken;
        decoder.left -= taken;
        out += taken;
        count -= taken;
    }
    *state = decoder;
    return true;
}

static ALWAYS_INLINE void unpack_portable(const void *layout, const uint8_t *in, uint32_t width, uint32_t *out,
                                          uint32_t count) {
    for (uint64_t i = 0; i < count; i++) out[i] = (uint32_t)load_bits(in, i * width, width);
}

static ALWAYS_INLINE void fill_portable(uint32_t value, uint32_t *out, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) out[i] = value;
}

#if defined(__x86_64__)
/* Each lane takes the four bytes in which its value starts, then shifts and masks them. */
typedef struct Layout256 {
    __m256i bytes, shifts, mask;
} Layout256;

typedef struct Layout512 {
    __m512i bytes, shifts, mask;
} Layout512;

static ALWAYS_INLINE TARGET_AVX2 void unpack_avx2(const void *opaque, const uint8_t *in, uint32_t width, uint32_t *out,
                                                  uint32_t count) {
    const Layout256 *layout = opaque;
    for (uint32_t i = 0; i < count; i += 8, in += width) {
        __m256i halves = _mm256_loadu2_m128i((const __m128i_u *)(in + width / 2), (const __m128i_u *)in);
        __m256i lanes = _mm256_srlv_epi32(_mm256_shuffle_epi8(halves, layout->bytes), layout->shifts);
        _mm256_storeu_si256((__m256i_u *)(out + i), _mm256_and_si256(lanes, layout->mask));
    }
}

static ALWAYS_INLINE TARGET_AVX2 void fill_avx2(uint32_t value, uint32_t *out, uint32_t count) {
    for (uint32_t i = 0; i < count; i += 8) _mm256_storeu_si256((__m256i_u *)(out + i), _mm256_set1_epi32((int)value));
}

static TARGET_AVX2 bool read_runs_avx2(RunDecoder *decoder, uint32_t *out, uint32_t count) {
    int width = (int)decoder->width, odd = width % 2 * 4;
    __m256i bits = _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3), _mm256_set1_epi32(width));
    bits = _mm256_add_epi32(bits, _mm256_setr_epi32(0, 0, 0, 0, odd, odd, odd, odd));
    __m256i first_bytes = _mm256_mullo_epi32(_mm256_srli_epi32(bits, 3), _mm256_set1_epi32(0x01010101));
    Layout256 layout = {_mm256_add_epi32(first_bytes, _mm256_set1_epi32(0x03020100)),
                        _mm256_and_si256(bits, _mm256_set1_epi32(7)), _mm256_set1_epi32((1 << width) - 1)};
    return read_runs(decoder, out, count, &layout, unpack_avx2, fill_avx2);
}

/* Two vectors a turn, so that most short runs take one turn and the loop's exit is predicted. */
static ALWAYS_INLINE TARGET_AVX512 void unpack_avx512(const void *opaque, const uint8_t *in, uint32_t width,
                                                      uint32_t *out, uint32_t count) {
    const Layout512 *layout = opaque;
    for (const uint32_t *end = out + count; out < end;) {
        for (int half = 0; half < 2; half++, in += 2 * (size_t)width, out += 16) {
            __m512i lanes = _mm512_permutexvar_epi8(layout->bytes, _mm512_loadu_si512(in));
            _mm512_storeu_si512(out, _mm512_and_si512(_mm512_srlv_epi32(lanes, layout->shifts), layout->mask));
        }
    }
}

static ALWAYS_INLINE TARGET_AVX512 void fill_avx512(uint32_t value, uint32_t *out, uint32_t count) {
    for (uint32_t i = 0; i < count; i += 32) {
        _mm512_storeu_si512(out + i, _mm512_set1_epi32((int)value));
        _mm512_storeu_si512(out + i + 16, _mm512_set1_epi32((int)value));
    }
}

static TARGET_AVX512 bool read_runs_avx512(RunDecoder *decoder, uint32_t *out, uint32_t count) {
    int width = (int)decoder->width;
    __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m512i bits = _mm512_mullo_epi32(lanes, _mm512_set1_epi32(width));
    __m512i first_bytes = _mm512_mullo_epi32(_mm512_srli_epi32(bits, 3), _mm512_set1_epi32(0x01010101));
    Layout512 layout = {_mm512_add_epi32(first_bytes, _mm512_set1_epi32(0x03020100)),
                        _mm512_and_si512(bits, _mm512_set1_epi32(7)), _mm512_set1_epi32((1 << width) - 1)};
    return read_runs(decoder, out, count, &layout, unpack_avx512, fill_avx512);
}
#endif

bool runs_read(RunDecoder *decoder, uint32_t *out, uint32_t count) {
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512 && decoder->width <= MAX_VECTOR_WIDTH) return read_runs_avx512(decoder, out, count);
    if (cpu_level == CPU_AVX2 && decoder->width <= MAX_VECTOR_WIDTH) return read_runs_avx2(decoder, out, count);
#endif
    return read_runs(decoder, out, count, NULL, unpack_portable, fill_portable);
}

/* Bits that are appended to a cleared array. `pending` holds those of the last, unfinished byte. */
typedef struct BitWriter {
    uint8_t *bytes;
    uint64_t count, pending;
} BitWriter;

enum { MAX_APPENDED_BITS = 56 };

static ALWAYS_INLINE void append_bits(BitWriter *out, uint64_t bits, uint64_t count) {
    out->pending |= (bits & ~(UINT64_MAX << count)) << out->count % 8;
    memcpy(out->bytes + out->count / 8, &out->pending, sizeof out->pending);
    out->pending >>= (out->count % 8 + count) & MAX_APPENDED_BITS;
    out->count += count;
}

static ALWAYS_INLINE void append_clear_bits(BitWriter *out, uint64_t count) {
    out->pending &= -(uint64_t)(out->count % 8 + count < 8);
    out->count += count;
}

/* Where NULLs are few, writers alternate between a few packed groups and a short run of ones. */
static ALWAYS_INLINE void mark_short_runs(ByteReader *in, BitWriter *out, uint32_t count) {
    const uint8_t *at = in->at;
    while (in->end - at >= 8) {
        uint64_t header = *at, length = header >> 1;
        if (header & 1) {
            if (8 * length > MAX_APPENDED_BITS || out->count + 8 * length > count) break;
            append_bits(out, ~load_u64(at + 1), 8 * length);
            at += 1 + length;
        } else {
            if (header >= 0x80 || at[1] != 1 || out->count + length > count) break;
            append_clear_bits(out, length);
            at += 2;
        }
    }
    in->at = at;
}

static ALWAYS_INLINE bool mark_zeros_loop(RunDecoder *state, uint8_t *bits, uint32_t count) {
    RunDecoder decoder = *state;
    decoder.width = 1;
    BitWriter out = {bits};
    while (out.count < count) {
        if (decoder.left == 0) {
            mark_short_runs(&decoder.in, &out, count);
            if (out.count == count) break;
            if (!next_run(&decoder) || (!decoder.packed && decoder.value > 1)) return false;
        }
        uint64_t taken = MIN(decoder.left, count - out.count);
        if (!decoder.packed && decoder.value == 1) {
            append_clear_bits(&out, taken);
        } else {
            taken = MIN(taken, (uint64_t)MAX_APPENDED_BITS);
            append_bits(&out,
                        decoder.packed ? ~load_bits(decoder.packed, decoder.position, MAX_APPENDED_BITS) : UINT64_MAX,
                        taken);
        }
        decoder.position += taken;
        decoder.left -= taken;
    }
    *state = decoder;
    return true;
}
SIMD_KERNEL(bool, mark_zeros, (RunDecoder * state, uint8_t *bits, uint32_t count), (state, bits, count))

bool runs_mark_zeros(RunDecoder *decoder, uint8_t *bits, uint32_t count) {
    return mark_zeros(decoder, bits, count);
}

/* Passes over whole runs while they are short and end within `count` values, without a branch on their kind. */
static ALWAYS_INLINE uint64_t skip_short_runs(RunDecoder *decoder, uint64_t count) {
    const uint8_t *at = decoder->in.at, *end = decoder->in.end;
    const uint64_t width = decoder->width, value_bytes = DIVIDE_UP(width, 8);
    uint64_t left = count;
    while (at < end) {
        uint64_t header = *at, is_packed = header & 1, length = header >> 1;
        uint64_t bytes = 1 + value_bytes + ((length * width - value_bytes) & -is_packed);
        length <<= 3 * is_packed;
        if (header >= 0x80 || length > left || bytes > (uint64_t)(end - at)) break;
        at += bytes;
        left -= length;
    }
    decoder->in.at = at;
    return count - left;
}

static ALWAYS_INLINE bool skip_values(RunDecoder *decoder, uint64_t count) {
    while (count > decoder->left) {
        count -= decoder->left;
        decoder->left = 0;
        count -= skip_short_runs(decoder, count - 1);
        if (!next_run(decoder)) return false;
    }
    decoder->position += count;
    decoder->left -= count;
    return true;
}

bool runs_skip(RunDecoder *decoder, uint64_t count) {
    return skip_values(decoder, count);
}

static ALWAYS_INLINE bool pick_from_runs_loop(RunDecoder *state, uint32_t count, const uint32_t *restrict picks,
                                              uint32_t pick_count, uint32_t *restrict out) {
    RunDecoder decoder = *state;
    uint64_t passed = 0;
    for (size_t i = 0; i < pick_count;) {
        /* Just past the pick, so that its run is the current one. */
        if (!skip_values(&decoder, picks[i] + 1 - passed)) return false;
        passed = picks[i] + 1;
        for (uint64_t end = passed + decoder.left; i < pick_count && picks[i] < end; i++)
            out[i] = decoder.packed
                         ? (uint32_t)load_bits(decoder.packed, (decoder.position + picks[i] - passed) * decoder.width,
                                               decoder.width)
                         : decoder.value;
    }
    *state = decoder;
    return runs_skip(state, count - passed);
}
SIMD_KERNEL(bool, pick_from_runs,
            (RunDecoder * state, uint32_t count, const uint32_t *picks, uint32_t pick_count, uint32_t *out),
            (state, count, picks, pick_count, out))

bool runs_pick(RunDecoder *decoder, uint32_t count, const uint32_t *picks, uint32_t pick_count, uint32_t *out) {
    return pick_from_runs(decoder, count, picks, pick_count, out);
}

bool runs_all_equal(RunDecoder decoder, uint32_t value, uint64_t count) {
    for (; count > 0; decoder.left = 0) {
        if (decoder.left == 0 && !next_run(&decoder)) return false;
        if (decoder.packed || decoder.value != value) return false;
        count -= MIN(decoder.left, count);
    }
    return true;
}

static ALWAYS_INLINE uint32_t find_max_loop(const uint32_t *values, uint32_t count) {
    /* Four parts, so that each vector's maximum does not wait for the last one's. */
    size_t part = count / 64 * 16;
    uint32_t a = 0, b = 0, c = 0, d = 0;
    for (size_t i = 0; i < part; i++) {
        a = MAX(a, values[i]);
        b = MAX(b, values[part + i]);
        c = MAX(c, values[2 * part + i]);
        d = MAX(d, values[3 * part + i]);
    }
    uint32_t max = MAX(MAX(a, b), MAX(c, d));
    for (size_t i = 4 * part; i < count; i++) max = MAX(max, values[i]);
    return max;
}
SIMD_KERNEL(uint32_t, find_max, (const uint32_t *values, uint32_t count), (values, count))

uint32_t values_max(const uint32_t *values, uint32_t count) {
    return find_max(values, count);
}

/* Copies `copied` bytes for each value, which may be more than its width. */
static ALWAYS_INLINE void pick_loosely(uint8_t *restrict out, const uint8_t *restrict values, size_t width,
                                       const size_t copied, const uint32_t *restrict picks, uint32_t count) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) memcpy(out + i * width, values + picks[i] * width, copied);
}

static ALWAYS_INLINE void pick_each(uint8_t *out, const uint8_t *values, const size_t width, const uint32_t *picks,
                                    uint32_t count) {
    pick_loosely(out, values, width, width, picks, count);
}

void values_pick_any(void *out, const void *values, uint32_t width, const uint32_t *picks, uint32_t count) {
    if (width <= 16 && (width & (width - 1)) == 0)
        values_gather(out, values, width, picks, count);
    else if (width < 8)
        pick_loosely(out, values, width, 8, picks, count);
    else if (width < 16)
        pick_loosely(out, values, width, 16, picks, count);
    else
        pick_each(out, values, width, picks, count);
}

#if defined(__x86_64__)
/* Where a vector's worth of picks lies within four vectors of values, permutes replace the single loads. */
static ALWAYS_INLINE TARGET_AVX512 void pick_dense(uint8_t *out, const uint8_t *values, const size_t width,
                                                   const uint32_t *picks, uint32_t count) {
    const uint32_t lanes = 64 / width;
    uint32_t i = 0, last = picks[count - 1];
    for (; i + lanes <= count && picks[i] + 3 * lanes <= last; i += lanes, out += 64) {
        uint32_t base = picks[i];
        if (UNLIKELY(picks[i + lanes - 1] - base >= 4 * lanes)) {
            pick_each(out, values, width, picks + i, lanes);
            continue;
        }
        const uint8_t *from = values + base * width;
        __m512i a = _mm512_loadu_si512(from), b = _mm512_loadu_si512(from + 64);
        __m512i c = _mm512_loadu_si512(from + 128), d = _mm512_loadu_si512(from + 192), result;
        if (width == 4) {
            __m512i index = _mm512_sub_epi32(_mm512_loadu_si512(picks + i), _mm512_set1_epi32((int)base));
            result =
                _mm512_mask_blend_epi32(_mm512_test_epi32_mask(index, _mm512_set1_epi32(32)),
                                        _mm512_permutex2var_epi32(a, index, b), _mm512_permutex2var_epi32(c, index, d));
        } else {
            __m512i index = _mm512_cvtepu32_epi64(_mm256_loadu_si256((const __m256i_u *)(picks + i)));
            index = _mm512_sub_epi64(index, _mm512_set1_epi64(base));
            result =
                _mm512_mask_blend_epi64(_mm512_test_epi64_mask(index, _mm512_set1_epi64(16)),
                                        _mm512_permutex2var_epi64(a, index, b), _mm512_permutex2var_epi64(c, index, d));
        }
        _mm512_storeu_si512(out, result);
    }
    pick_each(out, values, width, picks + i, count - i);
}

static TARGET_AVX512 void pick_dense_avx512(void *out, const void *values, uint32_t width, const uint32_t *picks,
                                            uint32_t count) {
    if (width == 4)
        pick_dense(out, values, 4, picks, count);
    else
        pick_dense(out, values, 8, picks, count);
}
#endif

void values_pick(void *out, const void *values, uint32_t width, const uint32_t *picks, uint32_t count) {
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512 && (width == 4 || width == 8) && picks[count - 1] - picks[0] < 3 * count) {
        pick_dense_avx512(out, values, width, picks, count);
        return;
    }
#endif
    switch (width) {
    case 1: pick_each(out, values, 1, picks, count); break;
    case 4: pick_each(out, values, 4, picks, count); break;
    case 8: pick_each(out, values, 8, picks, count); break;
    default: values_pick_any(out, values, width, picks, count);
    }
}
