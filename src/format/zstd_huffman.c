/* Decodes Huffman streams. Each symbol waits for the length of the one before it, and a block's four streams leave
 * half of a core idle. So each stream is also started in its middle, at a guess. A decoder that starts inside a code
 * gives some junk and then falls into step; where it did so is found afterwards, from the end of the first half. */
#include "base/cpu.h"
#include "format/zstd_decoder.h"

enum {
    STREAM_COUNT = HUFFMAN_LANES / 2,
    ROUND_SYMBOLS = 5, /* These fit in the 56 bits of a read. */
    ROUND_BITS = ROUND_SYMBOLS * HUFFMAN_BITS,
    LEAST_SPLIT_BITS = 4096,
    /* Codes of one length never fall into step, so the guess is right for those that divide this. */
    GUESS_STEP_BITS = 840,
};

/* Part of a stream, whose symbols go to a buffer of its own. */
typedef struct Lane {
    uint64_t first, place, last; /* It may go from `first` down to `last`. */
    size_t count;
} Lane;

static ALWAYS_INLINE HuffmanEntry next_entry(const HuffmanTable *table, uint64_t place) {
    return table->entries[backward_peek(place) >> (64 - HUFFMAN_BITS)];
}

/* The eight bytes that start here, less the `used` bits at their top. A one below the rest counts further shifts. */
static ALWAYS_INLINE uint64_t marked_word(uintptr_t address, uint64_t used) {
    return (load_u64((const uint8_t *)address) | 1) << used; // NOLINT(performance-no-int-to-ptr)
}

/* Four instructions a symbol: whole entries are stored, and a shift looks only at its count's low bits. */
static ALWAYS_INLINE void decode_rounds_loop(const HuffmanEntry *entries, uint64_t *places, HuffmanEntry *out,
                                             size_t round_count) {
    uint64_t words[HUFFMAN_LANES], index_shift = 64 - HUFFMAN_BITS;
    volatile uintptr_t addresses[HUFFMAN_LANES]; /* There are no registers left for them. */
    SETTLE(index_shift);
#pragma GCC unroll 8
    for (size_t i = 0; i < HUFFMAN_LANES; i++)
        words[i] = marked_word(addresses[i] = DIVIDE_UP(places[i], 8) - 8, -places[i] % 8);
    for (const HuffmanEntry *end = out + round_count * ROUND_SYMBOLS; out < end; out += ROUND_SYMBOLS) {
#pragma GCC unroll 5
        for (size_t symbol = 0; symbol < ROUND_SYMBOLS; symbol++) {
#pragma GCC unroll 8
            for (size_t i = 0; i < HUFFMAN_LANES; i++) {
                uint64_t entry = entries[words[i] >> index_shift];
                SETTLE(entry);
                out[i * HUFFMAN_LANE_SYMBOLS + symbol] = (HuffmanEntry)entry;
                words[i] <<= entry % 64;
            }
        }
#pragma GCC unroll 8
        for (size_t i = 0; i < HUFFMAN_LANES; i++) {
            uint64_t used = (uint64_t)__builtin_ctzll(words[i]);
            SETTLE(used);
            words[i] = marked_word(addresses[i] -= used / 8, used % 8);
        }
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < HUFFMAN_LANES; i++) {
        SETTLE(words[i]);
        places[i] = 8 * (addresses[i] + 8) - (uint64_t)__builtin_ctzll(words[i]);
    }
}
SIMD_KERNEL(void, decode_rounds, (const HuffmanEntry *entries, uint64_t *places, HuffmanEntry *out, size_t round_count),
            (entries, places, out, round_count))

static ALWAYS_INLINE void copy_symbols_loop(uint8_t *restrict out, const HuffmanEntry *restrict entries, size_t count) {
    for (size_t i = 0; i < count; i++) out[i] = (uint8_t)(entries[i] >> 8);
}
SIMD_KERNEL(void, copy_symbols, (uint8_t * out, const HuffmanEntry *entries, size_t count), (out, entries, count))

/* Runs each lane to within a round of its end, or until its buffer is full. One that has ended reads the table's own
 * bytes meanwhile, and writes past its count. */
static void run_lanes(HuffmanTable *table, Lane *lanes) {
    enum { IDLE_ROUNDS = 8 * (sizeof table->entries - sizeof(uint64_t)) / ROUND_BITS };
    const uint64_t idle_place = 8 * (uint64_t)(uintptr_t)(table->entries + ARRAY_COUNT(table->entries));
    for (size_t done = 0;;) {
        uint64_t places[HUFFMAN_LANES];
        size_t rounds = MIN((size_t)IDLE_ROUNDS, (HUFFMAN_LANE_SYMBOLS - done) / ROUND_SYMBOLS), busy_count = 0;
        for (size_t i = 0; i < HUFFMAN_LANES; i++) {
            size_t own = (lanes[i].place - lanes[i].last) / ROUND_BITS;
            places[i] = own ? lanes[i].place : idle_place;
            rounds = own ? MIN(rounds, own) : rounds;
            busy_count += own > 0;
        }
        if (busy_count == 0 || rounds == 0) return;
        decode_rounds(table->entries, places, table->lanes[0] + done, rounds);
        done += rounds * ROUND_SYMBOLS;
        for (size_t i = 0; i < HUFFMAN_LANES; i++) {
            if (lanes[i].place - lanes[i].last < ROUND_BITS) continue;
            lanes[i].place = places[i];
            lanes[i].count = done;
        }
    }
}

/* A stream as it is put together, a symbol or a lane at a time. */
typedef struct Joining {
    BackwardBits bits;
    uint8_t *out, *end;
} Joining;

static ALWAYS_INLINE bool has_more(const Joining *stream) {
    return stream->out < stream->end && stream->bits.place >= stream->bits.start;
}

static ALWAYS_INLINE void take_symbol(const HuffmanTable *table, Joining *stream) {
    HuffmanEntry entry = next_entry(table, stream->bits.place);
    *stream->out++ = (uint8_t)(entry >> 8);
    stream->bits.place -= (uint8_t)entry;
}

/* Goes on until the stream is at a place where the lane has been, and takes the lane's symbols from there. */
static ALWAYS_INLINE bool take_lane(const HuffmanTable *table, Joining *stream, Lane lane,
                                    const HuffmanEntry *entries) {
    size_t skipped = 0;
    for (uint64_t place = lane.first; place != stream->bits.place;) {
        if (skipped == lane.count || !has_more(stream)) return true;
        if (place < stream->bits.place) {
            take_symbol(table, stream);
        } else {
            place -= (uint8_t)next_entry(table, place);
            skipped++;
        }
    }
    size_t count = lane.count - skipped;
    if (count > (size_t)(stream->end - stream->out)) return false;
    copy_symbols(stream->out, entries + skipped, count);
    stream->out += count;
    stream->bits.place = lane.place;
    return true;
}

static bool finish_stream(const HuffmanTable *table, Joining stream) {
    while (has_more(&stream)) take_symbol(table, &stream);
    return stream.bits.place == stream.bits.start;
}

static bool decode_four_streams(HuffmanTable *table, ByteReader in, uint8_t *out, size_t count) {
    Bytes sizes = reader_take(&in, sizeof(uint16_t) * (STREAM_COUNT - 1));
    size_t stride = DIVIDE_UP(count, STREAM_COUNT);
    if (in.failed || count < (STREAM_COUNT - 1) * stride) return false;
    Lane lanes[HUFFMAN_LANES];
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        size_t size = i + 1 < STREAM_COUNT ? (uint16_t)load_u32(sizes.data + 2 * i) : (size_t)(in.end - in.at);
        BackwardBits bits;
        if (!backward_open(&bits, reader_take(&in, size))) return false;
        uint64_t length = bits.place - bits.start;
        uint64_t middle =
            bits.place - (length < LEAST_SPLIT_BITS ? length : length / 2 / GUESS_STEP_BITS * GUESS_STEP_BITS);
        lanes[2 * i] = (Lane){bits.place, bits.place, middle};
        lanes[2 * i + 1] = (Lane){middle, middle, bits.start};
    }
    run_lanes(table, lanes);
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        Joining stream = {
            {lanes[2 * i + 1].last, lanes[2 * i].first}, out + i * stride, out + MIN((i + 1) * stride, count)};
        for (size_t lane = 2 * i; lane < 2 * i + 2; lane++)
            if (!take_lane(table, &stream, lanes[lane], table->lanes[lane])) return false;
        if (!finish_stream(table, stream)) return false;
    }
    return true;
}

bool huffman_decode(HuffmanTable *table, Bytes stored, bool is_one_stream, uint8_t *out, size_t count) {
    if (!is_one_stream)
        return decode_four_streams(table, (ByteReader){stored.data, stored.data + stored.length}, out, count);
    Joining stream = {.out = out, .end = out + count};
    return backward_open(&stream.bits, stored) && finish_stream(table, stream);
}
