/* A decoder that works in rounds: it parses about a kilobyte of elements with vectors, checks them all, then copies.
 *
 * Parsing. Every byte of a 64-byte block is treated as if it were a tag, which gives the place of the tag after it.
 * Composing that table with itself five times finds the real tags, at most 32, without following them one by one.
 * Their lengths, distances and output places are then worked out in 16-bit lanes.
 *
 * Copying. Usually each element is one load and one store, done between the steps of parsing the next round, which
 * keep other parts of the processor busy. But in sorted numbers nearly every copy reads what the last one just wrote,
 * and each such load waits some twenty cycles for the stores. Parsing points a copy of a copy at the original. Where
 * that is not enough, only the literals are stored, each output byte is given its distance, and the chains are followed
 * within registers, again by composing. */
#include "base/cpu.h"
#include "format/snappy_decoder.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum {
    BLOCK_BYTES = 64,
    BLOCK_ELEMENTS = 32,
    ROUND_BLOCKS = 16,
    ROUND_ELEMENTS = ROUND_BLOCKS * BLOCK_ELEMENTS,
    ROUND_OUT_BYTES = ROUND_BLOCKS * 22 * BLOCK_BYTES, /* Three bytes can make 64. */
    SHORT_BYTES = 16,
    COPY_STEP = 12,        /* About half of a block's elements, since parsing a block has two steps. */
    FAR = BLOCK_BYTES + 1, /* Stands for every distance beyond the previous vector. */
    AWKWARD = 0x100,       /* Flags an element that a short load and store cannot do. */
    RARE = 0x80,           /* Flags the place of a tag that only snappy_decode_element takes. */
};

enum { STAGE_BYTES = (ROUND_BLOCKS + 1) * BLOCK_BYTES };
_Static_assert(2 * STAGE_BYTES + 3 * BLOCK_BYTES <= SNAPPY_SLACK, "two rounds' input is staged in the output's slack");

typedef struct Round {
    /* From the start of the output. Literals are staged after its end, so that one base serves every element. */
    _Alignas(64) int32_t sources[ROUND_ELEMENTS];
    uint16_t targets[ROUND_ELEMENTS + 1]; /* From the start of the round. */
    uint16_t reaches[ROUND_ELEMENTS];     /* The distance, at most FAR and 0 for a literal; and AWKWARD. */
    uint32_t count, awkward_count, near_count, far_count;
    uint8_t *stage; /* Its input, and one block more. */
    uint32_t out_bytes;
    bool damaged;
} Round;

/* For each reach, the permutation that repeats the first `reach` bytes of a vector. */
static _Alignas(64) uint8_t repeating[FAR + 1][BLOCK_BYTES];

__attribute__((constructor)) static void fill_repeating(void) {
    for (uint32_t reach = 0; reach <= FAR; reach++)
        for (uint32_t i = 0; i < BLOCK_BYTES; i++)
            repeating[reach][i] = reach == 0 || i < reach ? (uint8_t)i : repeating[reach][i - reach];
}

#define VECTOR_INLINE static ALWAYS_INLINE TARGET_AVX512
#define BYTES(value) _mm512_set1_epi8((char)(value))
#define WORDS(value) _mm512_set1_epi16((short)(value))
#define BYTE_LANES _mm512_load_si512(repeating[0])

typedef struct Tags {
    __m512i places; /* Of the real tags, each in both bytes of a 16-bit lane. */
    uint64_t valid; /* A bit per lane. */
} Tags;

/* All but the block's last tag are marked valid. In every byte, *boundary has the place of the block's first tag in
 * its low six bits. It is changed to 64 plus that of the next block's, or to RARE plus the place of the last tag. */
VECTOR_INLINE Tags find_tags(__m512i bytes, __m512i *boundary) {
    __m512i entry = *boundary;
    __m512i kinds = _mm512_and_si512(bytes, BYTES(3)), upper = _mm512_and_si512(_mm512_srli_epi16(bytes, 2), BYTES(63));
    __m512i trailing = _mm512_mask_add_epi8(kinds, _mm512_testn_epi8_mask(bytes, BYTES(3)), upper, BYTES(1));
    __mmask64 rare = _mm512_cmpeq_epi8_mask(kinds, BYTES(3)) | _mm512_cmpgt_epu8_mask(trailing, BYTES(60));
    __m512i next = _mm512_add_epi8(_mm512_add_epi8(BYTE_LANES, BYTES(1)), trailing);
    next = _mm512_mask_mov_epi8(next, rare, _mm512_or_si512(BYTE_LANES, BYTES(RARE)));

    /* The block's last tag jumps to itself. Lane k takes the jumps that the bits of k name. */
    static const uint64_t lanes_with_bit[] = {0xcccccccccccccccc, 0xf0f0f0f0f0f0f0f0, 0xff00ff00ff00ff00,
                                              0xffff0000ffff0000, 0xffffffff00000000};
    __m512i jump = _mm512_mask_mov_epi8(BYTE_LANES, _mm512_cmplt_epu8_mask(next, BYTES(BLOCK_BYTES)), next);
    Tags tags = {_mm512_and_si512(entry, BYTES(63))};
#pragma GCC unroll 5
    for (int bit = 0; bit < 5; bit++) {
        tags.places = _mm512_mask_permutexvar_epi8(tags.places, lanes_with_bit[bit], tags.places, jump);
        jump = _mm512_permutexvar_epi8(jump, jump);
    }
    *boundary = _mm512_permutexvar_epi8(entry, _mm512_permutexvar_epi8(jump, next));
    tags.valid = _mm512_cmpneq_epi16_mask(tags.places, _mm512_permutexvar_epi8(entry, jump));
    return tags;
}

typedef struct Elements {
    __m512i lengths, distances; /* 0 in lanes that are not valid; the distance also for a literal. */
    __mmask32 copies;
} Elements;

VECTOR_INLINE Elements read_elements(__m512i bytes, __m512i following, Tags tags) {
    __m512i tag = _mm512_maskz_permutexvar_epi8(0x5555555555555555, tags.places, bytes);
    __m512i trailer = _mm512_permutex2var_epi8(bytes, _mm512_add_epi8(tags.places, WORDS(0x0201)), following);
    __mmask32 copies = _mm512_mask_test_epi16_mask((__mmask32)tags.valid, tag, WORDS(3));
    __mmask32 kind_one = _mm512_test_epi16_mask(tag, WORDS(1));
    __m512i upper = _mm512_srli_epi16(tag, 2);
    upper = _mm512_mask_add_epi16(upper, kind_one, _mm512_and_si512(upper, WORDS(7)), WORDS(3));
    __m512i eleven_bits = _mm512_mask_mov_epi8(_mm512_slli_epi16(tag, 3), 0x5555555555555555, trailer);
    return (Elements){_mm512_maskz_add_epi16((__mmask32)tags.valid, upper, WORDS(1)),
                      _mm512_maskz_mov_epi16(copies, _mm512_mask_mov_epi16(trailer, kind_one, eleven_bits)), copies};
}

VECTOR_INLINE __m512i running_sums(__m512i words) {
    words = _mm512_add_epi16(words, _mm512_slli_epi64(words, 16));
    words = _mm512_add_epi16(words, _mm512_slli_epi64(words, 32));
    __m512i own = _mm512_shuffle_epi8(words, _mm512_set4_epi32(0x0f0e0f0e, 0x0f0e0f0e, 0x07060706, 0x07060706));
    __m512i zero = _mm512_setzero_si512(), totals = _mm512_add_epi16(own, _mm512_alignr_epi64(own, zero, 7));
    totals = _mm512_add_epi16(totals, _mm512_alignr_epi64(totals, zero, 6));
    totals = _mm512_add_epi16(totals, _mm512_alignr_epi64(totals, zero, 4));
    return _mm512_add_epi16(_mm512_sub_epi16(words, own), totals);
}

VECTOR_INLINE __m512i widen_half(__m512i words, const int half) {
    return _mm512_cvtepu16_epi32(half ? _mm512_extracti64x4_epi64(words, 1) : _mm512_castsi512_si256(words));
}

/* Gives the sources or-ed together, so that a sign shows a copy from before the output. */
VECTOR_INLINE __m512i store_sources(int32_t *sources, Tags tags, Elements elements, __m512i targets, size_t out_offset,
                                    size_t stage_offset) {
    __m512i places = _mm512_mask_mov_epi16(_mm512_srli_epi16(tags.places, 8), elements.copies, targets);
    __m512i all = _mm512_setzero_si512();
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++, sources += 16) {
        __m512i base = _mm512_mask_set1_epi32(_mm512_set1_epi32((int)stage_offset + 1),
                                              (__mmask16)(elements.copies >> 16 * half), (int)out_offset);
        __m512i source = _mm512_sub_epi32(widen_half(places, half), widen_half(elements.distances, half));
        source = _mm512_add_epi32(source, base);
        _mm512_storeu_si512(sources, source);
        all = _mm512_or_si512(all, source);
    }
    return all;
}

/* Each lane gets the value of the lane 2 * pairs before it. */
#define EARLIER(words, pairs) _mm512_alignr_epi32(words, _mm512_setzero_si512(), 16 - (pairs))

/* A near copy that reads only bytes of the near copy two elements before it can read what that one read. Lengthens
 * such distances, along whole chains, and returns the lanes that it changed. */
VECTOR_INLINE uint32_t shortcut_copies(Elements *elements, uint32_t near, __m512i starts, __m512i ends) {
    __m512i distances = elements->distances;
    __mmask32 linked =
        _mm512_mask_cmple_epu16_mask(near & near << 2, distances, _mm512_sub_epi16(starts, EARLIER(starts, 1)));
    linked = _mm512_mask_cmpge_epu16_mask(linked, distances, _mm512_sub_epi16(ends, EARLIER(ends, 1)));
    uint32_t two = linked & linked << 2, four = two & two << 4, eight = four & four << 8;
    distances = _mm512_mask_add_epi16(distances, linked, distances, EARLIER(distances, 1));
    distances = _mm512_mask_add_epi16(distances, two, distances, EARLIER(distances, 2));
    distances = _mm512_mask_add_epi16(distances, four, distances, EARLIER(distances, 4));
    elements->distances = _mm512_mask_add_epi16(distances, eight, distances, EARLIER(distances, 8));
    return linked;
}

VECTOR_INLINE void copy_short(uint8_t *to, const uint8_t *from) {
    _mm_storeu_si128((__m128i_u *)to, _mm_loadu_si128((const __m128i_u *)from));
}

VECTOR_INLINE void copy_any(uint8_t *to, const uint8_t *from, uint8_t reach) {
    _mm512_storeu_si512(to, _mm512_permutexvar_epi8(_mm512_load_si512(repeating[reach]), _mm512_loadu_si512(from)));
}

/* The elements of a round that are still to be copied, nearly all of them short. */
typedef struct Backlog {
    const Round *round;
    uint8_t *out;
    const uint8_t *base;
    size_t next, count;
    bool all_short;
} Backlog;

VECTOR_INLINE void copy_element(const Backlog *backlog, size_t i, const bool all_short) {
    const Round *round = backlog->round;
    if (!all_short && UNLIKELY(round->reaches[i] >= AWKWARD))
        copy_any(backlog->out + round->targets[i], backlog->base + round->sources[i], (uint8_t)round->reaches[i]);
    else
        copy_short(backlog->out + round->targets[i], backlog->base + round->sources[i]);
}

VECTOR_INLINE void copy_some(Backlog *backlog) {
    if (backlog->next + COPY_STEP > backlog->count) return;
    if (backlog->all_short) {
#pragma GCC unroll 12
        for (size_t i = 0; i < COPY_STEP; i++) copy_element(backlog, backlog->next + i, true);
    } else {
#pragma GCC unroll 12
        for (size_t i = 0; i < COPY_STEP; i++) copy_element(backlog, backlog->next + i, false);
    }
    backlog->next += COPY_STEP;
}

VECTOR_INLINE void copy_backlog(Backlog *state) {
    Backlog backlog = *state;
    while (backlog.next + COPY_STEP <= backlog.count) copy_some(&backlog);
    for (size_t i = backlog.next; i < backlog.count; i++) copy_element(&backlog, i, false);
    state->count = 0;
}

/* Takes whole blocks, each followed by another so that its literals lie within the input. Stages them, moves d->in
 * past their elements, and returns how many it took. Not inlined, so that each loop has the registers to itself. */
static NOINLINE TARGET_AVX512 size_t find_round_tags(SnappyDecoder *d, uint8_t *stage, Tags *found, Backlog *earlier) {
    Backlog backlog = *earlier;
    const uint8_t *in = d->in;
    size_t limit = MIN((size_t)(d->in_end - in) / BLOCK_BYTES - 1, (size_t)ROUND_BLOCKS), blocks = 0;
    __m512i boundary = _mm512_setzero_si512();
    uint32_t exit = 0;
    for (; blocks < limit && exit < RARE; blocks++, in += BLOCK_BYTES, stage += BLOCK_BYTES) {
        __m512i bytes = _mm512_loadu_si512(in);
        _mm512_store_si512(stage, bytes);
        Tags tags = find_tags(bytes, &boundary);
        exit = (uint8_t)_mm_cvtsi128_si32(_mm512_castsi512_si128(boundary));
        found[blocks] = (Tags){tags.places, 2 * tags.valid + 1};
        copy_some(&backlog);
    }
    _mm512_store_si512(stage, _mm512_loadu_si512(in));
    if (exit >= RARE) found[blocks - 1].valid /= 2;
    d->in = in - (exit >= RARE ? BLOCK_BYTES : 0) + exit % BLOCK_BYTES;
    earlier->next = backlog.next;
    return blocks;
}

VECTOR_INLINE uint32_t count_lanes(uint64_t mask) {
    return (uint32_t)__builtin_popcountll(mask);
}

/* Stores targets and reaches, and returns how many elements are awkward. */
VECTOR_INLINE uint32_t store_elements(Round *round, uint32_t first, Elements elements, __m512i targets) {
    __m512i reaches = _mm512_min_epu16(elements.distances, WORDS(FAR));
    __m512i longest = _mm512_mask_min_epu16(WORDS(SHORT_BYTES), elements.copies, reaches, WORDS(SHORT_BYTES));
    __mmask32 awkward = _mm512_cmpgt_epu16_mask(elements.lengths, longest);
    _mm512_storeu_si512(round->targets + first, targets);
    _mm512_storeu_si512(round->reaches + first, _mm512_mask_add_epi16(reaches, awkward, reaches, WORDS(AWKWARD)));
    return count_lanes(awkward);
}

VECTOR_INLINE void parse_round(SnappyDecoder *d, Round *round, Backlog *earlier, const bool shortcuts) {
    Tags found[ROUND_BLOCKS];
    const uint8_t *stage = round->stage;
    size_t blocks = find_round_tags(d, round->stage, found, earlier);
    size_t out_offset = (size_t)(d->out - d->out_start), stage_offset = (size_t)(stage - d->out_start);
    Backlog backlog = *earlier;
    __m512i written = _mm512_setzero_si512(), all_sources = written;
    uint32_t count = 0, awkward_count = 0, near_count = 0, far_count = 0, zero_distances = 0;
    for (const Tags *tags = found; tags < found + blocks; tags++, stage += BLOCK_BYTES, stage_offset += BLOCK_BYTES) {
        copy_some(&backlog);
        Elements elements = read_elements(_mm512_load_si512(stage), _mm512_load_si512(stage + BLOCK_BYTES), *tags);
        zero_distances |= _mm512_mask_testn_epi16_mask(elements.copies, elements.distances, elements.distances);
        __m512i ends = running_sums(elements.lengths), starts = _mm512_sub_epi16(ends, elements.lengths);
        uint32_t near = _mm512_mask_cmplt_epu16_mask(elements.copies, elements.distances, WORDS(FAR));
        far_count += count_lanes(elements.copies & ~near);
        if (shortcuts) near &= ~shortcut_copies(&elements, near, starts, ends);
        near_count += count_lanes(near);

        __m512i targets = _mm512_add_epi16(starts, written);
        written = _mm512_add_epi16(written, _mm512_permutexvar_epi16(WORDS(BLOCK_ELEMENTS - 1), ends));
        __m512i sources = store_sources(round->sources + count, *tags, elements, targets, out_offset, stage_offset);
        all_sources = _mm512_or_si512(all_sources, sources);
        awkward_count += store_elements(round, count, elements, targets);
        count += count_lanes(tags->valid);
    }
    earlier->next = backlog.next;
    round->count = count;
    round->awkward_count = awkward_count;
    round->near_count = near_count;
    round->far_count = far_count;
    round->out_bytes = round->targets[count] = (uint16_t)_mm_cvtsi128_si32(_mm512_castsi512_si128(written));
    round->damaged = zero_distances || _mm512_movepi32_mask(all_sources);
}

static NOINLINE TARGET_AVX512 void parse_plainly(SnappyDecoder *d, Round *round, Backlog *earlier) {
    parse_round(d, round, earlier, false);
}

static NOINLINE TARGET_AVX512 void parse_with_shortcuts(SnappyDecoder *d, Round *round, Backlog *earlier) {
    parse_round(d, round, earlier, true);
}

/* Fills in the bytes of near copies, given each byte's distance. The 64 bytes before `out` are final. */
VECTOR_INLINE void follow_distances(uint8_t *out, const uint8_t *distances, size_t length) {
    __m512i previous = _mm512_loadu_si512(out - BLOCK_BYTES);
    for (size_t done = 0; done < length; done += BLOCK_BYTES) {
        /* A literal's origin is itself. A negative origin lies in the previous vector. */
        __m512i origins = _mm512_sub_epi8(BYTE_LANES, _mm512_loadu_si512(distances + done));
#pragma GCC unroll 6
        for (int doubling = 0; doubling < 6; doubling++)
            origins =
                _mm512_mask_permutexvar_epi8(origins, _mm512_cmpge_epi8_mask(origins, BYTES(0)), origins, origins);
        previous = _mm512_permutex2var_epi8(_mm512_loadu_si512(out + done), origins, previous);
        _mm512_storeu_si512(out + done, previous);
    }
}

/* A far copy or a long literal starts a new stretch, after the one before it has been completed. */
VECTOR_INLINE void copy_chained(const Round *round, uint8_t *out, const uint8_t *base, const bool all_short) {
    uint8_t distances[ROUND_OUT_BYTES + 2 * BLOCK_BYTES];
    for (size_t i = 0, count = round->count; i < count;) {
        copy_any(out + round->targets[i], base + round->sources[i], (uint8_t)round->reaches[i]);
        size_t first = round->targets[++i];
        for (; i < count && (uint8_t)round->reaches[i] != FAR && (all_short || round->reaches[i] != AWKWARD); i++) {
            size_t target = round->targets[i];
            uint8_t reach = (uint8_t)round->reaches[i];
            copy_short(out + target, base + (round->sources[i] & -(reach == 0)));
            if (all_short)
                _mm_storeu_si128((__m128i_u *)(distances + target), _mm_set1_epi8((char)reach));
            else
                _mm512_storeu_si512(distances + target, BYTES(reach));
        }
        follow_distances(out + first, distances + first, round->targets[i] - first);
    }
}

/* A far copy costs a chained round about as much as five waits cost a plain one. */
static bool is_chained(const Round *round) {
    return round->near_count > 5 * round->far_count + round->count / 8;
}

/* Copies the round's elements, or returns them as a backlog. */
VECTOR_INLINE Backlog copy_round(const Round *round, uint8_t *out, const uint8_t *base) {
    /* A mispredicted branch costs about as much as making this many copies wide. */
    const uint32_t short_per_awkward = 20;
    size_t count = round->count;
    bool chained = is_chained(round) && out - base >= BLOCK_BYTES;
    if (chained && round->awkward_count == 0) {
        copy_chained(round, out, base, true);
    } else if (chained) {
        copy_chained(round, out, base, false);
    } else if (round->awkward_count <= count / short_per_awkward) {
        return (Backlog){round, out, base, 0, count, round->awkward_count == 0};
    } else {
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            copy_any(out + round->targets[i], base + round->sources[i], (uint8_t)round->reaches[i]);
    }
    return (Backlog){0};
}

/* Shortcuts are tried when a round is chained, and kept while they cure that. *rest counts rounds until the next try.
 */
static bool wants_shortcuts(const Round *round, bool used, uint32_t *rest) {
    const uint32_t rounds_between_tries = 16;
    if (!is_chained(round)) return used && round->far_count < round->count / 8;
    if (used) *rest = rounds_between_tries;
    return *rest == 0 || --*rest == 0;
}

static bool is_rare(uint8_t tag) {
    return (tag & 3) == 3 || ((tag & 3) == 0 && tag >> 2 >= 60);
}

TARGET_AVX512 bool snappy_decode_avx512(SnappyDecoder *decoder) {
    if (decoder->out_end - decoder->out_start > INT32_MAX - ROUND_OUT_BYTES) return true;
    Round rounds[2];
    rounds[0].stage = decoder->out_end + BLOCK_BYTES + -(uintptr_t)decoder->out_end % BLOCK_BYTES;
    rounds[1].stage = rounds[0].stage + STAGE_BYTES;
    Backlog backlog = {0};
    bool shortcuts = false;
    uint32_t rest = 0;
    for (size_t turn = 0; decoder->in_end - decoder->in >= 2 * BLOCK_BYTES; turn++) {
        if (is_rare(*decoder->in)) {
            copy_backlog(&backlog);
            if (!snappy_decode_element(decoder)) return false;
            continue;
        }
        Round *round = &rounds[turn % 2];
        (shortcuts ? parse_with_shortcuts : parse_plainly)(decoder, round, &backlog);
        shortcuts = wants_shortcuts(round, shortcuts, &rest);
        copy_backlog(&backlog);
        if (round->damaged || round->out_bytes > (size_t)(decoder->out_end - decoder->out)) return false;
        backlog = copy_round(round, decoder->out, decoder->out_start);
        decoder->out += round->out_bytes;
    }
    copy_backlog(&backlog);
    return true;
}
#endif
