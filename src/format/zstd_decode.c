/* Frames and blocks, and the state tables that literals and sequences both use. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/memory.h"
#include "format/zstd_decoder.h"

#define FRAME_MAGIC UINT32_C(0xfd2fb528)
#define SKIPPABLE_MAGIC UINT32_C(0x184d2a50) /* With any low four bits. */

typedef enum BlockKind { BLOCK_RAW, BLOCK_REPEATED, BLOCK_COMPRESSED } BlockKind;

/* Each count takes as many bits as the states that are left need, or one fewer if it is small. */
bool fse_read_counts(ByteReader *in, uint32_t max_accuracy, uint32_t max_symbols, FseCounts *counts) {
    *counts = (FseCounts){5 + (*in->at & 15)};
    if (counts->accuracy > max_accuracy) return false;
    size_t bit = 4;
    for (uint32_t left = 1U << counts->accuracy; left > 0;) {
        if (counts->symbol_count >= max_symbols) return false;
        uint32_t width = bit_length(left + 1), half = 1U << (width - 1), short_values = 2 * half - 2 - left;
        uint32_t value = load_u32(in->at + bit / 8) >> bit % 8 & (2 * half - 1);
        bool is_short = (value & (half - 1)) < short_values;
        value = is_short ? value & (half - 1) : value >= half ? value - short_values : value;
        bit += width - is_short;
        counts->counts[counts->symbol_count++] = (int16_t)((int)value - 1);
        left -= value == 0 ? 1 : value - 1;
        for (uint32_t zeros = value == 1 ? 3 : 0; zeros == 3 && counts->symbol_count < max_symbols; bit += 2) {
            zeros = load_u32(in->at + bit / 8) >> bit % 8 & 3;
            counts->symbol_count += zeros;
        }
    }
    reader_take(in, DIVIDE_UP(bit, 8));
    return !in->failed;
}

void fse_build(const FseCounts *counts, const uint64_t *meanings, uint64_t bit_weight, FseState *states,
               uint32_t first_state) {
    const uint32_t accuracy = counts->accuracy, size = 1U << accuracy, step = size / 2 + size / 8 + 3;
    uint8_t in_order[FSE_MAX_STATES + sizeof(uint64_t)], symbols[FSE_MAX_STATES + 1];
    uint32_t next[FSE_MAX_SYMBOLS], listed = 0, common = size;
    for (uint32_t symbol = 0; symbol < counts->symbol_count; symbol++) {
        int count = counts->counts[symbol];
        next[symbol] = count < 0 ? 1 : (uint32_t)count;
        if (count < 0) symbols[--common] = (uint8_t)symbol;
        for (int done = 0; done < count; done += 8) memset(in_order + listed + done, (int)symbol, 8);
        listed += (uint32_t)MAX(count, 0);
    }
    /* The steps visit every state once, and pass over those of the rare symbols. */
    for (uint32_t state = 0, i = 0; i < listed; state = (state + step) & (size - 1)) {
        symbols[state < common ? state : FSE_MAX_STATES] = in_order[i];
        i += state < common;
    }
    for (uint32_t state = 0; state < size; state++) {
        uint64_t number = next[symbols[state]]++, bit_count = accuracy - (63 - (uint64_t)__builtin_clzll(number));
        uint64_t entry = meanings[symbols[state]] + bit_count * bit_weight +
                         (bit_count << 8 * offsetof(FseState, bit_count)) +
                         ((first_state + (number << bit_count) - size) << 8 * offsetof(FseState, base));
        memcpy(&states[state], &entry, sizeof entry);
    }
}

static uint64_t read_little_endian(ByteReader *in, size_t length) {
    uint64_t value = 0;
    for (size_t i = 0; i < length; i++) value |= (uint64_t)reader_byte(in) << 8 * i;
    return value;
}

/* A block that is stored as it is, or as one byte, has only literals. */
typedef struct Block {
    Literals literals;
    SequenceStream stream;
    bool is_last;
} Block;

static bool open_block(ByteReader *in, Sequences *sequences, Block *block) {
    uint64_t header = read_little_endian(in, 3), size = header >> 3;
    BlockKind kind = (BlockKind)(header >> 1 & 3);
    Bytes stored = reader_take(in, kind == BLOCK_REPEATED ? 1 : size);
    *block =
        (Block){{kind == BLOCK_RAW ? LITERALS_RAW : LITERALS_REPEATED, .count = size, stored}, .is_last = header & 1};
    if (in->failed || kind > BLOCK_COMPRESSED) return false;
    if (kind != BLOCK_COMPRESSED) return true;
    ByteReader content = {stored.data, stored.data + stored.length};
    block->literals = zstd_take_literals(&content);
    return zstd_open_sequences(sequences, &content, &block->stream);
}

static bool decode_blocks(ByteReader *in, Sequences *sequences, HuffmanTable *huffman, Output *out) {
    huffman->is_set = false;
    zstd_start_frame(sequences);
    Block block, next;
    if (!open_block(in, sequences, &next)) return false;
    do {
        block = next;
        next = (Block){0};
        size_t count = block.literals.count;
        if (count > (size_t)(out->end - out->at) || (!block.is_last && !open_block(in, sequences, &next))) return false;
        /* Literals wait at the output's far end, where copies that write too much do not reach those still unused. */
        uint8_t *spare = block.stream.left + block.stream.noted > 0 ? out->end + ZSTD_SLACK / 2 - count : out->at;
        Bytes literals = {zstd_decode_literals(block.literals, huffman, spare), count};
        if (!literals.data || !zstd_run_sequences(sequences, &block.stream, &next.stream, literals, out)) return false;
    } while (!block.is_last);
    return true;
}

static bool decode_frame(ByteReader *in, Sequences *sequences, HuffmanTable *huffman, Output *out) {
    uint32_t flags = reader_byte(in), size_kind = flags >> 6;
    bool is_one_segment = flags & 0x20, is_reserved = flags & 8, has_checksum = flags & 4;
    if (!is_one_segment) reader_byte(in); /* The window's size. Here the window is the whole output. */
    uint64_t dictionary = read_little_endian(in, (1U << (flags & 3)) / 2);
    size_t size_bytes = size_kind ? 1U << size_kind : is_one_segment;
    uint64_t declared = read_little_endian(in, size_bytes) + (size_bytes == 2 ? 256 : 0);
    out->frame_start = out->at;
    if (is_reserved || dictionary || !decode_blocks(in, sequences, huffman, out)) return false;
    size_t length = (size_t)(out->at - out->frame_start);
    if (has_checksum && read_little_endian(in, 4) != (uint32_t)XXH64(out->frame_start, length, 0)) return false;
    return size_bytes == 0 || declared == length;
}

bool zstd_decode(const uint8_t *in, size_t in_length, uint8_t *out, size_t out_length) {
    ByteReader frames = {in, in + in_length};
    Output output = {out, out, out + out_length};
    Sequences *sequences = memory_acquire(ZSTD_SEQUENCES_BYTES + sizeof(HuffmanTable)); /* Nothing below raises. */
    HuffmanTable *huffman = (HuffmanTable *)((char *)sequences + ZSTD_SEQUENCES_BYTES);
    while (frames.at < frames.end) {
        uint64_t magic = read_little_endian(&frames, 4);
        if (magic >> 4 == SKIPPABLE_MAGIC >> 4)
            reader_take(&frames, read_little_endian(&frames, 4));
        else if (magic != FRAME_MAGIC || !decode_frame(&frames, sequences, huffman, &output))
            reader_fail(&frames);
    }
    memory_release(sequences, ZSTD_SEQUENCES_BYTES + sizeof *huffman);
    return !frames.failed && output.at == output.end;
}
