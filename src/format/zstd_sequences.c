/* Sequences go through three steps, a round at a time.
 *     1. Follow the states. Each waits for a table look-up and some shifts, so this step does nothing else: it notes
 *        the sum of the three states' meanings, and the extra bits.
 *     2. Work out lengths and offsets from those notes, with vectors, and check the round's total lengths.
 *     3. Copy.
 * The waits of step 1 are filled with the next block's step 1, whose notes are kept, or else with the last round's
 * copies. */
#include "base/cpu.h"
#include "format/zstd_decoder.h"

/* A meaning has these fields. Those of the three parts do not overlap, but for the first, which sums up. A number is
 * its extra bits with a one above them, plus its bias, less 1. */
enum {
    TOTAL_BITS_AT = 0, /* All that the state takes from the stream. */
    LITERALS_BITS_AT = 8,
    MATCH_BITS_AT = 13,
    OFFSET_BITS_AT = 18,
    LITERALS_BIAS_AT = 24,
    MATCH_BIAS_AT = 32,
};

/* An offset of a round is positive, or one of these. */
enum { SAME_OFFSET = 0, SECOND_OFFSET = -1, THIRD_OFFSET = -2, ONE_LESS_OFFSET = -3 };

enum {
    WORD_BITS = 56,
    SHORT_LITERALS = 16,
    SHORT_MATCH = 32,
    RECENT_OFFSETS = 3,
    ROUND_SEQUENCES = 256,
    AHEAD_SEQUENCES = 16 << 10,            /* A block of 8-byte numbers. */
    FIRST_KEPT_NOTE = 2 * ROUND_SEQUENCES, /* Before it lie those of this round, in both blocks. */
    NOTE_COUNT = FIRST_KEPT_NOTE + AHEAD_SEQUENCES + 64,
};

typedef enum SequencePart { PART_LITERALS, PART_OFFSET, PART_MATCH, PART_COUNT } SequencePart;

/* The loops reach all this through one register. */
struct Sequences {
    _Alignas(64) FseState states[2 * PART_COUNT * FSE_MAX_STATES]; /* Each part has two tables, used in turn. */
    uint32_t literal_lengths[ROUND_SEQUENCES], match_lengths[ROUND_SEQUENCES];
    int32_t offsets[ROUND_SEQUENCES];
    int32_t plain_offsets[ROUND_SEQUENCES]; /* The least with which two short copies make the sequence. */
    uint64_t codes[NOTE_COUNT], extras[NOTE_COUNT];
    int32_t history[RECENT_OFFSETS + ROUND_SEQUENCES]; /* The last three are the recent offsets, the newest last. */

    bool has_table[PART_COUNT];
    uint32_t first_states[PART_COUNT], accuracies[PART_COUNT];
    uint64_t stream_start; /* Of the earlier open stream. No place below it is read. */
    const uint8_t *frame_start;
};

const size_t ZSTD_SEQUENCES_BYTES = sizeof(Sequences);

typedef enum TableMode { TABLE_PREDEFINED, TABLE_ONE_SYMBOL, TABLE_DESCRIBED, TABLE_AS_BEFORE } TableMode;

typedef struct PartFormat {
    uint32_t max_accuracy, code_count, bits_at, bias_at, least;
    uint8_t extra_bits[FSE_MAX_SYMBOLS];
    FseCounts predefined;
} PartFormat;

// clang-format off
static const PartFormat formats[PART_COUNT] = {
    [PART_LITERALS] = {9, 36, LITERALS_BITS_AT, LITERALS_BIAS_AT, 0,
        {[16] = 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
        {6, 36, {4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1,
                 -1, -1, -1, -1}}},
    /* No page is as long as the offsets of the last code. */
    [PART_OFFSET] = {8, 31, OFFSET_BITS_AT, 0, 0,
        {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29,
         30},
        {5, 29, {1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1}}},
    [PART_MATCH] = {9, 53, MATCH_BITS_AT, MATCH_BIAS_AT, 3,
        {[32] = 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
        {6, 53, {1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1}}},
};
// clang-format on

static bool read_table(Sequences *s, ByteReader *in, SequencePart part, TableMode mode) {
    if (mode == TABLE_AS_BEFORE) return s->has_table[part];
    const PartFormat *format = &formats[part];
    FseCounts counts = format->predefined;
    if (mode == TABLE_DESCRIBED && !fse_read_counts(in, format->max_accuracy, format->code_count, &counts))
        return false;
    if (mode == TABLE_ONE_SYMBOL) {
        counts = (FseCounts){0, reader_byte(in) + 1U};
        if (counts.symbol_count > format->code_count) return false;
        counts.counts[counts.symbol_count - 1] = 1;
    }
    uint64_t meanings[FSE_MAX_SYMBOLS], base = format->least;
    for (uint32_t code = 0; code < counts.symbol_count; code++) {
        uint64_t bits = format->extra_bits[code];
        uint64_t bias = format->bias_at ? base + 1 - (UINT64_C(1) << bits) : 0;
        meanings[code] = bits << TOTAL_BITS_AT | bits << format->bits_at | bias << format->bias_at;
        base += UINT64_C(1) << bits;
    }
    uint32_t first = s->first_states[part] ^= FSE_MAX_STATES;
    fse_build(&counts, meanings, 1 << TOTAL_BITS_AT, s->states + first, first);
    s->accuracies[part] = counts.accuracy;
    return s->has_table[part] = true;
}

void zstd_start_frame(Sequences *s) {
    for (uint32_t part = 0; part < PART_COUNT; part++) {
        s->has_table[part] = false;
        s->first_states[part] = 2 * part * FSE_MAX_STATES;
    }
    memcpy(s->history, (int32_t[]){8, 4, 1}, RECENT_OFFSETS * sizeof *s->history);
}

static size_t read_count(ByteReader *in) {
    size_t first = reader_byte(in);
    if (first < 128) return first;
    size_t second = reader_byte(in);
    return first < 255 ? (first - 128) << 8 | second : second + ((size_t)reader_byte(in) << 8) + 0x7f00;
}

bool zstd_open_sequences(Sequences *s, ByteReader *in, SequenceStream *stream) {
    size_t count = read_count(in);
    if (count == 0) return !in->failed && in->at == in->end;
    uint32_t modes = reader_byte(in);
    for (SequencePart part = 0; part < PART_COUNT; part++)
        if (!read_table(s, in, part, (TableMode)(modes >> (6 - 2 * part) & 3))) return false;
    BackwardBits bits;
    if (modes & 3 || !backward_open(&bits, (Bytes){in->at, (size_t)(in->end - in->at)})) return false;
    uint64_t states[PART_COUNT];
    for (size_t part = 0; part < PART_COUNT; part++)
        states[part] = s->first_states[part] + backward_read(&bits, s->accuracies[part]);
    *stream = (SequenceStream){
        {states[PART_LITERALS], states[PART_OFFSET], states[PART_MATCH], bits.place}, bits.start, count};
    return true;
}

static ALWAYS_INLINE uint64_t low_bits(uint64_t word, uint64_t count) {
    return word & ((UINT64_C(1) << count) - 1);
}

static ALWAYS_INLINE uint64_t extra_bit_count(uint64_t code) {
    return (code >> LITERALS_BITS_AT & 31) + (code >> MATCH_BITS_AT & 31) + (code >> OFFSET_BITS_AT & 31);
}

static ALWAYS_INLINE void move_states(const Sequences *s, States *at, uint64_t code, uint64_t word) {
    const FseState *literals = &s->states[at->literals], *offset = &s->states[at->offset],
                   *match = &s->states[at->match];
    at->place -= (uint8_t)code;
    at->offset = offset->base + low_bits(word, offset->bit_count);
    word >>= offset->bit_count;
    at->match = match->base + low_bits(word, match->bit_count);
    at->literals = literals->base + low_bits(word >> match->bit_count, literals->bit_count);
}

static ALWAYS_INLINE uint64_t next_code(const Sequences *s, const States *at) {
    return load_u64(&s->states[at->literals]) + load_u64(&s->states[at->offset]) + load_u64(&s->states[at->match]);
}

/* Step 1. From the top, the stream has the extra bits of the offset, match and literals, and then the bits of the next
 * states of the literals, match and offset. False, with nothing done, unless they all lie in one word of the stream. */
static ALWAYS_INLINE bool follow_quickly(Sequences *s, size_t note, States *at) {
    uint64_t code = next_code(s, at);
    if (UNLIKELY(at->place < s->stream_start || (uint8_t)code > WORD_BITS)) return false;
    s->codes[note] = code;
    s->extras[note] = backward_word(at->place) >> ((at->place | WORD_BITS) - code) % 64;
    move_states(s, at, code, s->extras[note]);
    return true;
}

/* For any sequence. One that is longer than a word has only its extra bits noted. */
static bool follow_slowly(Sequences *s, size_t note, States *at) {
    if (follow_quickly(s, note, at)) return true;
    uint64_t code = s->codes[note] = next_code(s, at);
    uint32_t count = (uint32_t)extra_bit_count(code), half = count / 2;
    BackwardBits bits = {s->stream_start, at->place};
    s->extras[note] = backward_read(&bits, count - half) << half;
    s->extras[note] |= backward_read(&bits, half);
    if (bits.place < bits.start) return false;
    move_states(s, at, code, backward_read(&bits, (uint8_t)code - count));
    return true;
}

/* Field by field, which keeps the compiler from holding them in a vector. */
static ALWAYS_INLINE void copy_states(States *to, States from) {
    SETTLE(from.literals);
    SETTLE(from.offset);
    SETTLE(from.match);
    SETTLE(from.place);
    *to = from;
}

static ALWAYS_INLINE uint32_t with_top_bit(uint32_t extra, uint32_t bit_count) {
    return (1U << bit_count) + (extra & ~(~0U << bit_count));
}

typedef struct Totals {
    uint32_t literals, matches, same_offsets;
} Totals;

/* Step 2. The values 1 to 3 stand for recent offsets, counted from the second if the sequence has no literals. */
static ALWAYS_INLINE Totals work_out_numbers(Sequences *s, size_t first, size_t count) {
    Totals totals = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t code = s->codes[first + i], extras = s->extras[first + i];
        uint32_t widths = (uint32_t)code, total_bits = widths & 0xff, literals_bits = widths >> LITERALS_BITS_AT & 31;
        uint32_t match_bits = widths >> MATCH_BITS_AT & 31, offset_bits = widths >> OFFSET_BITS_AT & 31;
        uint32_t state_bits = total_bits > WORD_BITS ? 0 : total_bits - literals_bits - match_bits - offset_bits;
        uint32_t lengths = (uint32_t)(extras >> state_bits);
        uint32_t offset = (uint32_t)(extras >> (state_bits + literals_bits + match_bits));
        uint32_t literals = with_top_bit(lengths, literals_bits) + (widths >> LITERALS_BIAS_AT) - 1;
        uint32_t match =
            with_top_bit(lengths >> literals_bits, match_bits) + ((uint32_t)(code >> MATCH_BIAS_AT) & 0xff) - 1;
        int32_t value = (int32_t)with_top_bit(offset, offset_bits);
        s->offsets[i] = value > 3 ? value - 3 : (literals != 0) - value;
        totals.same_offsets += s->offsets[i] == SAME_OFFSET;
        s->plain_offsets[i] = ((literals > SHORT_LITERALS) | (match > SHORT_MATCH)) ? INT32_MAX : (int32_t)match;
        totals.literals += s->literal_lengths[i] = literals;
        totals.matches += s->match_lengths[i] = match;
    }
    return totals;
}

typedef struct Copier {
    uint8_t *out;
    const uint8_t *literals;
    int64_t offset;
    int32_t *recent; /* Where the history has it. */
} Copier;

/* For a kind other than SAME_OFFSET, which has just been put in the history in place of an offset. */
static ALWAYS_INLINE void use_recent_offset(Copier *c) {
    int32_t kind = (int32_t)c->offset, first = c->recent[-1], second = c->recent[-2], third = c->recent[-3];
    c->offset = c->recent[0] = kind == SECOND_OFFSET ? second : kind == THIRD_OFFSET ? third : first - 1;
    c->recent[-2] = kind == SECOND_OFFSET ? third : second;
}

static ALWAYS_INLINE void copy_bytes(uint8_t *to, const uint8_t *from, const size_t length) {
    uint8_t __attribute__((vector_size(SHORT_MATCH))) bytes;
    memcpy(&bytes, from, length);
    memcpy(to, &bytes, length);
}

static ALWAYS_INLINE void copy_match(uint8_t *out, size_t offset, size_t length) {
    if (offset <= 8) {
        /* Repeated numbers and runs of zeros, which most patterns are. A word holds the pattern as often as it can. */
        static const uint64_t repeats[] = {0,
                                           0x0101010101010101,
                                           0x0001000100010001,
                                           0x0001000001000001,
                                           0x0000000100000001,
                                           0x0000010000000001,
                                           0x0001000000000001,
                                           0x0100000000000001,
                                           1};
        static const uint8_t steps[] = {0, 8, 8, 6, 8, 5, 6, 7, 8};
        uint64_t word = (load_u64(out - offset) & UINT64_MAX >> (64 - 8 * offset)) * repeats[offset];
        for (size_t done = 0, step = steps[offset]; done < length;)
            for (size_t i = 0; i < 8; i++, done += step) memcpy(out + done, &word, sizeof word);
        return;
    }
    /* Each copy of a short pattern doubles it. */
    size_t done = 0;
    for (; offset < SHORT_MATCH && done < length; done += offset, offset *= 2)
        copy_bytes(out + done, out + done - offset, SHORT_MATCH);
    for (; done < length; done += SHORT_MATCH) copy_bytes(out + done, out + done - offset, SHORT_MATCH);
}

/* Step 3. */
static ALWAYS_INLINE bool copy_sequence(const Sequences *s, size_t i, Copier *c) {
    int64_t given = s->offsets[i];
    c->recent += given != SAME_OFFSET;
    SETTLE(given);
    *c->recent = (int32_t)(c->offset = given != SAME_OFFSET ? given : c->offset);
    size_t literals = s->literal_lengths[i];
    uint8_t *match = c->out + literals;
    copy_bytes(c->out, c->literals, SHORT_LITERALS);
    if (LIKELY((int32_t)c->offset >= s->plain_offsets[i] && (intptr_t)match - c->offset >= (intptr_t)s->frame_start)) {
        copy_bytes(match, match - c->offset, SHORT_MATCH);
    } else {
        if (c->offset < 0) use_recent_offset(c);
        if (c->offset == 0 || c->offset > match - s->frame_start) return false;
        for (size_t done = SHORT_LITERALS; done < literals; done += SHORT_MATCH)
            copy_bytes(c->out + done, c->literals + done, SHORT_MATCH);
        copy_match(match, (size_t)c->offset, s->match_lengths[i]);
    }
    c->literals += literals;
    c->out = match + s->match_lengths[i];
    return true;
}

/* In sorted numbers, each sequence changes a few bytes of the last number and repeats it. Loading what was just stored
 * would wait for it, so the number stays in a register. Gives the first sequence that is not of this kind. */
static ALWAYS_INLINE size_t repeat_numbers(const Sequences *s, size_t i, size_t end, Copier *c) {
    typedef uint64_t Words __attribute__((vector_size(32)));
    const uint64_t width = (uint64_t)c->offset, both_halves = width == 4 ? 0x100000001 : 1;
    uint64_t word = (width == 4 ? load_u32(c->out - 4) : load_u64(c->out - 8)) * both_halves;
    for (; i < end && s->offsets[i] == SAME_OFFSET && s->literal_lengths[i] < width; i++) {
        size_t literals = s->literal_lengths[i], length = literals + s->match_lengths[i], turn = 8 * length % 64;
        uint64_t changed = low_bits(UINT64_MAX, 8 * literals);
        word = (word & ~(changed * both_halves)) | (load_u64(c->literals) & changed) * both_halves;
        Words words = {word, word, word, word};
        for (size_t done = 0; done < length; done += 2 * sizeof words) {
            memcpy(c->out + done, &words, sizeof words);
            memcpy(c->out + done + sizeof words, &words, sizeof words);
        }
        word = word >> turn | word << -turn % 64;
        c->literals += literals;
        c->out += length;
    }
    return i;
}

/* A block on its way. */
typedef struct Run {
    SequenceStream *stream, *next;
    Copier copier;
    size_t waiting; /* Sequences that are worked out but not yet copied. */
    size_t literals_left, match_room;
    uint64_t last_code;
    bool keeps_offset; /* In nearly all the waiting sequences. */
} Run;

/* Step 1 for `count` sequences, with all the waiting copies. */
static ALWAYS_INLINE bool follow_and_copy_loop(Sequences *s, Run *run, size_t count) {
    States at;
    copy_states(&at, run->stream->at);
    Copier copier = run->copier;
    size_t followed = 0;
    bool repeats = run->keeps_offset && (copier.offset == 4 || copier.offset == 8);
    for (size_t both = repeats ? 0 : MIN(count, run->waiting); followed < both && follow_quickly(s, followed, &at);
         followed++)
        if (!copy_sequence(s, followed, &copier)) return false;
    copy_states(&run->stream->at, at);
    for (size_t i = followed, end = run->waiting; !repeats && i < end; i++)
        if (!copy_sequence(s, i, &copier)) return false;
    for (size_t i = 0, end = run->waiting; repeats && i < end;) {
        if (!copy_sequence(s, i++, &copier)) return false;
        if (copier.offset == 4 || copier.offset == 8) i = repeat_numbers(s, i, end, &copier);
    }
    memmove(s->history, copier.recent + 1 - RECENT_OFFSETS, RECENT_OFFSETS * sizeof *s->history);
    copier.recent = s->history + RECENT_OFFSETS - 1;
    run->copier = copier;
    for (; followed < count; followed++) {
        copy_states(&at, run->stream->at);
        while (followed + 1 < count && follow_quickly(s, followed, &at)) followed++;
        copy_states(&run->stream->at, at);
        if (!follow_slowly(s, followed, &run->stream->at)) return false;
    }
    return true;
}
SIMD_KERNEL(bool, follow_and_copy, (Sequences * s, Run *run, size_t count), (s, run, count))

/* Step 1 in both blocks, for as long as it is quick. Gives the steps taken, which alternate between the two. */
static ALWAYS_INLINE size_t follow_both_quickly_loop(Sequences *s, const Run *run, size_t note, size_t end) {
    States at, ahead;
    copy_states(&at, run->stream->at);
    copy_states(&ahead, run->next->at);
    size_t steps = 0;
    for (; note < end && follow_quickly(s, note, &at); note++) {
        if (follow_quickly(s, ROUND_SEQUENCES + note, &ahead)) continue;
        steps = 1;
        break;
    }
    copy_states(&run->stream->at, at);
    copy_states(&run->next->at, ahead);
    return 2 * note + steps;
}
SIMD_KERNEL(size_t, follow_both_quickly, (Sequences * s, const Run *run, size_t note, size_t end), (s, run, note, end))

static bool follow_both(Sequences *s, const Run *run, size_t count) {
    for (size_t note = 0; note < count; note++) {
        size_t steps = follow_both_quickly(s, run, note, count);
        if ((note = steps / 2) == count) break;
        if (steps % 2 == 0 && !follow_slowly(s, note, &run->stream->at)) return false;
        if (!follow_slowly(s, ROUND_SEQUENCES + note, &run->next->at)) return false;
    }
    size_t kept_at = FIRST_KEPT_NOTE + run->next->noted;
    memcpy(s->codes + kept_at, s->codes + ROUND_SEQUENCES, count * sizeof *s->codes);
    memcpy(s->extras + kept_at, s->extras + ROUND_SEQUENCES, count * sizeof *s->extras);
    return true;
}

static ALWAYS_INLINE bool work_out_loop(Sequences *s, Run *run, size_t first, size_t count) {
    Totals totals = work_out_numbers(s, first, count);
    if (totals.literals > run->literals_left || totals.matches > run->match_room) return false;
    run->keeps_offset = totals.same_offsets > count - count / 8;
    run->literals_left -= totals.literals;
    run->match_room -= totals.matches;
    run->last_code = s->codes[first + count - 1];
    run->waiting = count;
    return true;
}
SIMD_KERNEL(bool, work_out, (Sequences * s, Run *run, size_t first, size_t count), (s, run, first, count))

static bool run_rounds(Sequences *s, Run *run) {
    SequenceStream *stream = run->stream, *next = run->next;
    for (size_t done = 0; done < stream->noted; done += run->waiting)
        if (!follow_and_copy(s, run, 0) ||
            !work_out(s, run, FIRST_KEPT_NOTE + done, MIN(stream->noted - done, (size_t)ROUND_SEQUENCES)))
            return false;
    while (stream->left > 0) {
        size_t count = MIN(stream->left, (size_t)ROUND_SEQUENCES);
        size_t paired = MIN(count, MIN(next->left, AHEAD_SEQUENCES - next->noted));
        if (!follow_and_copy(s, run, paired ? 0 : count) || (paired && !follow_both(s, run, paired))) return false;
        next->left -= paired;
        next->noted += paired;
        if (!work_out(s, run, 0, paired ? paired : count)) return false;
        stream->left -= run->waiting;
    }
    /* No states follow the last sequence. */
    uint64_t state_bits = (uint8_t)run->last_code - extra_bit_count(run->last_code);
    return follow_and_copy(s, run, 0) && stream->at.place + state_bits == stream->start;
}

bool zstd_run_sequences(Sequences *s, SequenceStream *stream, SequenceStream *next, Bytes literals, Output *out) {
    int32_t *recent = s->history + RECENT_OFFSETS - 1;
    Run run = {stream,
               next,
               {out->at, literals.data, *recent, recent},
               0,
               literals.length,
               (size_t)(out->end - out->at) - literals.length};
    s->stream_start = stream->start;
    s->frame_start = out->frame_start;
    if (!run_rounds(s, &run)) return false;
    out->at = (uint8_t *)memmove(run.copier.out, run.copier.literals, run.literals_left) + run.literals_left;
    return true;
}
