/* A block's literals: as they are, one byte repeated, or Huffman-coded in one stream or four. */
#include "format/zstd_decoder.h"

enum {
    WEIGHT_ACCURACY = 6,
    MAX_WEIGHTS = 255, /* The last symbol's is implied. */
};

/* Two states take turns until the stream runs out. Gives the number of weights, or 0. */
static uint32_t decode_weights(Bytes stored, uint8_t *weights) {
    ByteReader in = {stored.data, stored.data + stored.length};
    FseCounts counts;
    BackwardBits bits;
    if (!fse_read_counts(&in, WEIGHT_ACCURACY, HUFFMAN_BITS + 2, &counts) ||
        !backward_open(&bits, (Bytes){in.at, (size_t)(in.end - in.at)}))
        return 0;
    static const uint64_t meanings[HUFFMAN_BITS + 2] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    FseState states[1 << WEIGHT_ACCURACY];
    fse_build(&counts, meanings, 0, states, 0);
    uint64_t state = backward_read(&bits, counts.accuracy), other = backward_read(&bits, counts.accuracy);
    if (bits.place < bits.start) return 0;
    uint32_t count = 0;
    while (bits.place >= bits.start) {
        if (count + 2 > MAX_WEIGHTS) return 0;
        weights[count++] = states[state].meaning[0];
        uint64_t next = states[state].base + backward_read(&bits, states[state].bit_count);
        state = other;
        other = next;
    }
    weights[count] = states[state].meaning[0];
    return count + 1;
}

static uint32_t read_weights(ByteReader *in, uint8_t *weights) {
    uint32_t header = reader_byte(in), count = header - 127;
    Bytes stored = reader_take(in, header < 128 ? header : DIVIDE_UP(count, 2));
    if (in->failed) return 0;
    if (header < 128) return decode_weights(stored, weights);
    for (uint32_t i = 0; i < count; i++) weights[i] = stored.data[i / 2] >> (i % 2 ? 0 : 4) & 15;
    return count;
}

/* It may write some more. */
static void fill_entries(HuffmanEntry *entries, HuffmanEntry entry, size_t count) {
    for (size_t done = 0; done < count; done += HUFFMAN_FILL_ENTRIES)
        for (size_t i = 0; i < HUFFMAN_FILL_ENTRIES; i++) entries[done + i] = entry;
}

/* A symbol's share of the table doubles with its weight. The lightest come first. */
static bool read_table(ByteReader *in, HuffmanTable *table) {
    uint8_t weights[MAX_WEIGHTS + 1];
    uint32_t count = read_weights(in, weights), total = 0;
    for (uint32_t i = 0; i < count; i++) total += 1U << weights[i] >> 1;
    uint32_t longest = bit_length(total), rest = (1U << longest) - total;
    if (total == 0 || longest > HUFFMAN_BITS || (rest & (rest - 1))) return false;
    weights[count++] = (uint8_t)bit_length(rest);

    uint8_t by_weight[HUFFMAN_BITS + 1][MAX_WEIGHTS + 1];
    uint32_t counts[HUFFMAN_BITS + 1] = {0}, filled = 0;
    for (uint32_t i = 0; i < count; i++) by_weight[weights[i]][counts[weights[i]]++] = (uint8_t)i;
    for (uint32_t weight = 1; weight <= longest; weight++) {
        uint32_t length = longest + 1 - weight, share = 1U << (HUFFMAN_BITS - length);
        for (uint32_t i = 0; i < counts[weight]; i++, filled += share)
            fill_entries(table->entries + filled, (HuffmanEntry)(by_weight[weight][i] << 8 | length), share);
    }
    table->is_set = true;
    return counts[1] > 0;
}

Literals zstd_take_literals(ByteReader *in) {
    uint64_t header = load_u64(in->at);
    uint32_t format = header >> 2 & 3, size_bits = format < 2 ? 10 : 4 * format + 6;
    Literals literals = {(LiteralsKind)(header & 3), format == 0};
    if (literals.kind >= LITERALS_CODED) {
        reader_take(in, (4 + 2 * size_bits) / 8);
        literals.count = header >> 4 & ((1U << size_bits) - 1);
        literals.stored = reader_take(in, header >> (4 + size_bits) & ((1U << size_bits) - 1));
        return literals;
    }
    size_t header_bytes = format == 3 ? 3 : format == 1 ? 2 : 1;
    reader_take(in, header_bytes);
    literals.count = (header & ((1U << 8 * header_bytes) - 1)) >> (header_bytes == 1 ? 3 : 4);
    literals.stored = reader_take(in, literals.kind == LITERALS_RAW ? literals.count : 1);
    return literals;
}

const uint8_t *zstd_decode_literals(Literals literals, HuffmanTable *table, uint8_t *spare) {
    if (literals.kind == LITERALS_RAW) return literals.stored.data;
    if (literals.kind == LITERALS_REPEATED) return memset(spare, *literals.stored.data, literals.count);
    ByteReader in = {literals.stored.data, literals.stored.data + literals.stored.length};
    if (!(literals.kind == LITERALS_CODED ? read_table(&in, table) : table->is_set)) return NULL;
    Bytes streams = {in.at, (size_t)(in.end - in.at)};
    return huffman_decode(table, streams, literals.is_one_stream, spare, literals.count) ? spare : NULL;
}
