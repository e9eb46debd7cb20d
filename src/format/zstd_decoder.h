/* What the parts of the Zstandard decoder share.
 *
 * A compressed block is its literals, mostly Huffman-coded, and then sequences: so many literals, then a match of some
 * length at some offset. Three state machines (FSE) give a code for each of those numbers, and extra bits the rest. */
#pragma once

#include "format/thrift.h"
#include "format/zstandard.h"

enum {
    HUFFMAN_BITS = 11,
    HUFFMAN_FILL_ENTRIES = 16,
    HUFFMAN_LANES = 8,
    HUFFMAN_LANE_SYMBOLS = (24 << 10) + 160, /* Most of a stream, and no two lanes share their sets of the cache. */
    FSE_MAX_STATES = 512,
    FSE_MAX_SYMBOLS = 53,
};

/* Keeps the compiler from regrouping or vectorizing the steps around a value, which lengthens the chains of waits. */
#define SETTLE(value) __asm__("" : "+r"(value))

/* Streams are read from their last bit to their first. A place is the address of a bit. The eight bytes before any
 * stream are readable, since they hold headers. */
typedef struct BackwardBits {
    uint64_t start, place;
} BackwardBits;

/* The highest set bit marks the end. */
static inline bool backward_open(BackwardBits *bits, Bytes stream) {
    if (stream.length == 0 || stream.data[stream.length - 1] == 0) return false;
    bits->start = 8 * (uint64_t)(uintptr_t)stream.data;
    bits->place = bits->start + 8 * (stream.length - 1) + bit_length(stream.data[stream.length - 1]) - 1;
    return true;
}

/* The eight bytes that end with the one which holds the place. */
static ALWAYS_INLINE uint64_t backward_word(uint64_t place) {
    return load_u64((const uint8_t *)(uintptr_t)(place / 8) - 7); // NOLINT(performance-no-int-to-ptr)
}

/* At least the next 56 bits, from the top of the result. */
static ALWAYS_INLINE uint64_t backward_peek(uint64_t place) {
    return backward_word(place) << (8 - place % 8);
}

/* Up to 56 bits. Reading past the start gives junk, and leaves the place below the start. */
static inline uint64_t backward_read(BackwardBits *bits, uint32_t count) {
    if (bits->place < bits->start) return 0;
    uint64_t value = backward_peek(bits->place) >> 1 >> (63 - count);
    bits->place -= count;
    return value;
}

/* How many of the 2^accuracy states each symbol has. -1 is one state, for a symbol that is rarer still. */
typedef struct FseCounts {
    uint32_t accuracy, symbol_count;
    int16_t counts[FSE_MAX_SYMBOLS];
} FseCounts;

/* After a state comes its base plus so many bits of the stream. */
typedef struct FseState {
    uint8_t meaning[5]; /* The low bytes of what its symbol stands for. */
    uint8_t bit_count;
    uint16_t base;
} FseState;

bool fse_read_counts(ByteReader *in, uint32_t max_accuracy, uint32_t max_symbols, FseCounts *counts);
/* first_state is added to every base, so that several tables can share an array. Each meaning gets its state's
 * bit_count times bit_weight added. */
void fse_build(const FseCounts *counts, const uint64_t *meanings, uint64_t bit_weight, FseState *states,
               uint32_t first_state);

/* A symbol, above the length of its code. */
typedef uint16_t HuffmanEntry;

typedef struct HuffmanTable {
    HuffmanEntry entries[(1 << HUFFMAN_BITS) + HUFFMAN_FILL_ENTRIES]; /* By the next HUFFMAN_BITS of a stream. */
    bool is_set;
    HuffmanEntry lanes[HUFFMAN_LANES][HUFFMAN_LANE_SYMBOLS]; /* Scratch. */
} HuffmanTable;

/* False unless the streams hold just so many symbols. */
bool huffman_decode(HuffmanTable *table, Bytes stored, bool is_one_stream, uint8_t *out, size_t count);

typedef enum LiteralsKind { LITERALS_RAW, LITERALS_REPEATED, LITERALS_CODED, LITERALS_CODED_AS_BEFORE } LiteralsKind;

typedef struct Literals {
    LiteralsKind kind;
    bool is_one_stream;
    size_t count;
    Bytes stored;
} Literals;

Literals zstd_take_literals(ByteReader *in);
/* Gives the literals, which are put at `spare` if they need decoding, or NULL. */
const uint8_t *zstd_decode_literals(Literals literals, HuffmanTable *table, uint8_t *spare);

/* Where the three state machines are, in the tables and in the stream. */
typedef struct States {
    uint64_t literals, offset, match, place;
} States;

/* The sequences of one block. */
typedef struct SequenceStream {
    States at;
    uint64_t start;
    size_t left;  /* Still in the stream. */
    size_t noted; /* Read ahead of time, along with the block before. */
} SequenceStream;

typedef struct Output {
    uint8_t *frame_start, *at, *end;
} Output;

/* The tables and offsets that last from one block to the next, and some buffers. */
typedef struct Sequences Sequences;
extern const size_t ZSTD_SEQUENCES_BYTES;

void zstd_start_frame(Sequences *sequences);
/* Takes the rest of a block. At most two streams are open at a time. */
bool zstd_open_sequences(Sequences *sequences, ByteReader *in, SequenceStream *stream);
/* Writes a block, whose literals fit the output. It reads some of the next block's sequences on the way. */
bool zstd_run_sequences(Sequences *sequences, SequenceStream *stream, SequenceStream *next, Bytes literals,
                        Output *out);
