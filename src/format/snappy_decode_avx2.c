/* The portable decoder waits for each tag before it can find the next. This one first treats every byte of a stretch as
 * if it were a tag, and works out with vectors what that element and the one after it would be. It then takes two short
 * elements per look-up. */
#include "base/cpu.h"
#include "format/snappy_decoder.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum { STRETCH_BYTES = 1024, VECTOR_BYTES = 32, SHORT_BYTES = 15 };

/* By the place of a tag. */
typedef struct Stretch {
    _Alignas(VECTOR_BYTES) uint8_t steps[STRETCH_BYTES]; /* To the next tag; 0 unless a short load and store do it. */
    uint8_t double_steps[STRETCH_BYTES];                 /* To the one after that; 0 unless both are short. */
    uint8_t lengths[STRETCH_BYTES];
    uint16_t distances[STRETCH_BYTES]; /* 0 for a literal. */
} Stretch;

#define VECTOR_INLINE static ALWAYS_INLINE TARGET_AVX2
#define BYTES(value) _mm256_set1_epi8((char)(value))
#define LOAD(bytes) _mm256_loadu_si256((const __m256i_u *)(bytes))
#define STORE(bytes, value) _mm256_storeu_si256((__m256i_u *)(bytes), value)

VECTOR_INLINE void note_elements(Stretch *stretch, const uint8_t *in, size_t at) {
    __m256i tags = LOAD(in + at), kinds = tags & BYTES(3), upper = _mm256_srli_epi16(tags, 2) & BYTES(63);
    __m256i is_literal = _mm256_cmpeq_epi8(kinds, BYTES(0)), is_near = _mm256_cmpeq_epi8(kinds, BYTES(1));
    __m256i lengths =
        _mm256_blendv_epi8(_mm256_add_epi8(upper, BYTES(1)), _mm256_add_epi8(upper & BYTES(7), BYTES(4)), is_near);
    __m256i low = LOAD(in + at + 1) & ~is_literal;
    __m256i high = _mm256_blendv_epi8(LOAD(in + at + 2), _mm256_srli_epi16(tags, 5) & BYTES(7), is_near) & ~is_literal;
    __m256i is_apart = _mm256_cmpeq_epi8(_mm256_min_epu8(low, lengths), lengths) | is_literal;
    __m256i is_awkward = (_mm256_cmpeq_epi8(high, BYTES(0)) & ~is_apart) | _mm256_cmpeq_epi8(kinds, BYTES(3)) |
                         _mm256_cmpgt_epi8(lengths, BYTES(SHORT_BYTES));
    STORE(stretch->steps + at, _mm256_add_epi8(kinds | (lengths & is_literal), BYTES(1)) & ~is_awkward);
    STORE(stretch->lengths + at, lengths);
    __m256i first = _mm256_unpacklo_epi8(low, high), second = _mm256_unpackhi_epi8(low, high);
    STORE(stretch->distances + at, _mm256_permute2x128_si256(first, second, 0x20));
    STORE(stretch->distances + at + VECTOR_BYTES / 2, _mm256_permute2x128_si256(first, second, 0x31));
}

/* A shuffle reaches 16 bytes, and gives zero for an index whose top bit is set. The next tag lies in one of two. */
VECTOR_INLINE void note_pairs(Stretch *stretch, size_t at) {
    const __m256i lanes =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    __m256i steps = LOAD(stretch->steps + at), next = _mm256_add_epi8(lanes, steps);
    __m256i later = _mm256_permute2x128_si256(steps, LOAD(stretch->steps + at + VECTOR_BYTES), 0x21);
    __m256i seconds = _mm256_shuffle_epi8(steps, _mm256_add_epi8(next, BYTES(0x70))) |
                      _mm256_shuffle_epi8(later, _mm256_sub_epi8(next, BYTES(16)));
    STORE(stretch->double_steps + at, _mm256_sign_epi8(_mm256_add_epi8(steps, seconds), seconds));
}

/* False, with nothing done, for a copy from before the output. */
VECTOR_INLINE bool copy_element(const Stretch *stretch, const uint8_t *in, size_t at, const uint8_t *start,
                                uint8_t *out) {
    size_t distance = stretch->distances[at];
    intptr_t from = (intptr_t)out - (intptr_t)distance, literal = (intptr_t)(in + at + 1);
    if (UNLIKELY(from < (intptr_t)start)) return false;
    __asm__("test %1, %1\n\tcmovz %2, %0" : "+r"(from) : "r"(distance), "r"(literal) : "cc"); /* Never a branch. */
    _mm_storeu_si128((__m128i_u *)out, _mm_loadu_si128((const __m128i_u *)from)); // NOLINT(performance-no-int-to-ptr)
    return true;
}

static TARGET_AVX2 bool decode_stretch(SnappyDecoder *d, const Stretch *stretch, size_t length) {
    const uint8_t *in = d->in, *start = d->out_start, *out_end = d->out_end;
    uint8_t *out = d->out;
    size_t at = 0;
    while (at < length) {
        size_t double_step = stretch->double_steps[at], second = at + stretch->steps[at];
        if (UNLIKELY(out >= out_end)) return false;
        if (LIKELY(double_step)) {
            uint8_t *middle = out + stretch->lengths[at];
            if (!copy_element(stretch, in, at, start, out) || !copy_element(stretch, in, second, start, middle))
                return false;
            out = middle + stretch->lengths[second];
            at += double_step;
            continue;
        }
        if (second > at && !copy_element(stretch, in, at, start, out)) return false;
        d->out = out + (second > at ? stretch->lengths[at] : 0);
        d->in = in + second;
        if (d->out > out_end || !snappy_decode_element(d)) return false;
        out = d->out;
        at = (size_t)(d->in - in);
    }
    d->in = in + at;
    d->out = out;
    return out <= out_end;
}

TARGET_AVX2 bool snappy_decode_avx2(SnappyDecoder *decoder) {
    Stretch stretch;
    while (decoder->in_end - decoder->in >= 3 * VECTOR_BYTES) {
        size_t vectors = MIN((size_t)(decoder->in_end - decoder->in), (size_t)STRETCH_BYTES) / VECTOR_BYTES - 2;
        for (size_t i = 0; i <= vectors; i++) note_elements(&stretch, decoder->in, i * VECTOR_BYTES);
        for (size_t i = 0; i < vectors; i++) note_pairs(&stretch, i * VECTOR_BYTES);
        if (!decode_stretch(decoder, &stretch, vectors * VECTOR_BYTES)) return false;
    }
    return true;
}
#endif
