#include "format/parquet_encode.h"

#include "base/cpu.h"

enum { GROUP_VALUES = 8, MINIBLOCK_VALUES = 64, MINIBLOCKS = 4, BLOCK_VALUES = MINIBLOCK_VALUES * MINIBLOCKS };

/* Four codes of 16 bits, moved together. */
static ALWAYS_INLINE uint64_t squeeze(uint64_t codes, uint32_t width) {
    const uint64_t even = 0x0000ffff0000ffff;
    codes = (codes & even) | (codes & ~even) >> (16 - width);
    return (codes & UINT32_MAX) | codes >> 32 << 2 * width;
}

static ALWAYS_INLINE void pack_group(char *out, const Code *codes, uint32_t width) {
    uint128_t packed = squeeze(load_u64(codes), width) | (uint128_t)squeeze(load_u64(codes + 4), width) << 4 * width;
    memcpy(out, &packed, sizeof packed);
}

static void put_packed(Buffer *out, const Code *codes, uint32_t count, uint32_t width) {
    if (count == 0) return;
    size_t groups = DIVIDE_UP(count, GROUP_VALUES), whole = count / GROUP_VALUES;
    buffer_put_varint(out, groups << 1 | 1);
    char *packed = buffer_reserve(out, groups * width + 2 * sizeof(uint128_t));
    for (size_t i = 0; i < whole; i++) pack_group(packed + i * width, codes + i * GROUP_VALUES, width);
    Code last[GROUP_VALUES] = {0};
    memcpy(last, codes + whole * GROUP_VALUES, count % GROUP_VALUES * sizeof *codes);
    pack_group(packed + whole * width, last, width);
    out->length += groups * width;
}

void encode_repeat(Buffer *out, Code code, uint32_t count, uint32_t width) {
    buffer_put_varint(out, (uint64_t)count << 1);
    buffer_append(out, &code, DIVIDE_UP(width, 8));
}

void encode_runs(Buffer *out, const Code *codes, uint32_t count, uint32_t width) {
    /* A repeat saves few bytes unless it replaces this many bits, and every run costs the reader a branch. */
    const uint32_t worthwhile_bits = 64;
    uint32_t unwritten = 0;
    for (uint32_t at = 0; at + GROUP_VALUES <= count;) {
        uint64_t repeated = codes[at] * UINT64_C(0x0001000100010001);
        uint32_t end = at;
        while (end + GROUP_VALUES <= count &&
               ((load_u64(codes + end) ^ repeated) | (load_u64(codes + end + 4) ^ repeated)) == 0)
            end += GROUP_VALUES;
        if ((uint64_t)(end - at) * width < worthwhile_bits) {
            at = MAX(end, at + GROUP_VALUES);
            continue;
        }
        while (end < count && codes[end] == codes[at]) end++;
        put_packed(out, codes + unwritten, at - unwritten, width);
        encode_repeat(out, codes[at], end - at, width);
        unwritten = at = end;
    }
    put_packed(out, codes + unwritten, count - unwritten, width);
}

static ALWAYS_INLINE char *pack_miniblock(char *out, const uint64_t *values, uint32_t bits) {
    uint64_t word = 0;
    for (uint32_t i = 0, used = 0; i < MINIBLOCK_VALUES; i++) {
        word |= values[i] << used;
        used += bits;
        if (used < 64) continue;
        out = mempcpy(out, &word, sizeof word);
        used -= 64;
        word = values[i] >> 1 >> (bits - used - 1);
    }
    return out;
}

/* The deltas of values 1 to count from their predecessors, wrapping in the values' own width. */
static ALWAYS_INLINE void put_block_of(Buffer *out, const void *values, const uint32_t width, uint32_t count) {
    uint64_t deltas[BLOCK_VALUES];
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        uint64_t delta = (uint64_t)load_int(values, i + 1, width) - (uint64_t)load_int(values, i, width);
        deltas[i] = width == 4 ? (uint64_t)(int32_t)delta : delta;
        least = MIN(least, (int64_t)deltas[i]);
    }
    for (size_t i = count; i < BLOCK_VALUES; i++) deltas[i] = (uint64_t)least;
    buffer_put_varint(out, (uint64_t)least << 1 ^ (uint64_t)(least >> 63));
    char *widths = buffer_reserve(out, MINIBLOCKS + sizeof deltas), *packed = widths + MINIBLOCKS;
    for (size_t miniblock = 0; miniblock < MINIBLOCKS; miniblock++) {
        uint64_t *part = deltas + miniblock * MINIBLOCK_VALUES, any = 0;
        for (size_t i = 0; i < MINIBLOCK_VALUES; i++) any |= part[i] -= (uint64_t)least;
        widths[miniblock] = (char)bit_length(any);
        packed = pack_miniblock(packed, part, bit_length(any));
    }
    out->length += (size_t)(packed - widths);
}

static ALWAYS_INLINE void put_block_loop(Buffer *out, const void *values, uint32_t width, uint32_t count) {
    if (width == 4)
        put_block_of(out, values, 4, count);
    else
        put_block_of(out, values, 8, count);
}
SIMD_KERNEL(void, put_block, (Buffer * out, const void *values, uint32_t width, uint32_t count),
            (out, values, width, count))

void encode_deltas(Buffer *out, const void *values, uint32_t width, uint32_t count) {
    int64_t first = count ? load_int(values, 0, width) : 0;
    buffer_put_varint(out, BLOCK_VALUES);
    buffer_put_varint(out, MINIBLOCKS);
    buffer_put_varint(out, count);
    buffer_put_varint(out, (uint64_t)first << 1 ^ (uint64_t)(first >> 63));
    for (uint32_t done = 1; done < count; done += BLOCK_VALUES)
        put_block(out, (const char *)values + (size_t)(done - 1) * width, width, MIN(count - done, BLOCK_VALUES));
}

void encode_booleans(Buffer *out, const int32_t *values, uint32_t count) {
    char *bytes = buffer_reserve(out, count / 8 + 1);
    for (uint32_t first = 0; first < count; first += 8) {
        int32_t byte = 0;
        for (uint32_t bit = 0; bit < MIN(count - first, 8U); bit++) byte |= values[first + bit] << bit;
        bytes[first / 8] = (char)byte;
    }
    out->length += DIVIDE_UP(count, 8);
}

void encode_strings(Buffer *out, const String *values, uint32_t count) {
    size_t bytes = 0;
    for (uint32_t i = 0; i < count; i++) bytes += 4 + (size_t)values[i].length;
    char *at = buffer_reserve(out, bytes + ARENA_READ_SLACK);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t length = values[i].length;
        memcpy(at, &length, 4);
        if (LIKELY(length <= ARENA_READ_SLACK))
            memcpy(at + 4, string_bytes(&values[i]), ARENA_READ_SLACK);
        else
            memcpy(at + 4, values[i].pointer, length);
        at += 4 + (size_t)length;
    }
    out->length += bytes;
}

void encode_wide_decimals(Buffer *out, const int128_t *values, uint32_t count, uint32_t length) {
    char *at = buffer_reserve(out, (size_t)count * length + sizeof *values);
    for (uint32_t i = 0; i < count; i++, at += length) {
        uint128_t top = (uint128_t)values[i] << (128 - 8 * length);
        uint64_t words[2] = {__builtin_bswap64((uint64_t)(top >> 64)), __builtin_bswap64((uint64_t)top)};
        memcpy(at, words, sizeof words);
    }
    out->length += (size_t)count * length;
}

/* Floating-point values are told apart by their bits, so that each is written back as it came. */
static ALWAYS_INLINE uint32_t first_slot(const Dictionary *dictionary, const char *value, const size_t width,
                                         const bool of_strings) {
    uint64_t key = width == 4 ? load_u32(value) : load_u64(value);
    if (width == 16) key = of_strings ? string_hash((const String *)value) : hash_combine(key, load_u64(value + 8));
    return (uint32_t)((key ^ key >> 32) * 0x9e3779b97f4a7c15ULL >> (64 - dictionary->slot_bits));
}

static ALWAYS_INLINE Code *find_slot(const Dictionary *dictionary, const char *value, const size_t width,
                                     const bool of_strings) {
    uint32_t mask = (1U << dictionary->slot_bits) - 1, slot = first_slot(dictionary, value, width, of_strings);
    for (;; slot = (slot + 1) & mask) {
        Code found = dictionary->slots[slot];
        if (UNLIKELY(found == 0)) break;
        const char *entry = (const char *)dictionary->entries + (found - 1) * width;
        if (of_strings ? string_equal((const String *)entry, (const String *)value) : !memcmp(entry, value, width))
            break;
    }
    return &dictionary->slots[slot];
}

/* A sparse table makes most searches end at their first slot. */
enum { SLOTS_PER_ENTRY = 4, FIRST_SLOT_BITS = 8, SLOT_BITS_STEP = 2 };
enum { PREFETCHED_FROM_ENTRIES = 2048 };

static NOINLINE void dictionary_grow(Dictionary *dictionary) {
    size_t width = dictionary->width;
    dictionary->slot_bits = dictionary->slots ? dictionary->slot_bits + SLOT_BITS_STEP : FIRST_SLOT_BITS;
    size_t slot_count = (size_t)1 << dictionary->slot_bits;
    char *entries = arena_alloc(dictionary->arena, slot_count / SLOTS_PER_ENTRY * width);
    if (dictionary->count) memcpy(entries, dictionary->entries, dictionary->count * width);
    dictionary->entries = entries;
    dictionary->slots = arena_zeros(dictionary->arena, Code, slot_count);
    for (uint32_t i = 0; i < dictionary->count; i++)
        *find_slot(dictionary, entries + i * width, width, dictionary->of_strings) = (Code)(i + 1);
}

/* With many columns or files open, a dictionary has left the cache since its last batch. */
static ALWAYS_INLINE void prefetch_entries(const Dictionary *dictionary, const char *values, size_t count,
                                           const size_t width) {
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&dictionary->slots[first_slot(dictionary, values + i * width, width, false)]);
    for (size_t i = 0; i < count; i++) {
        size_t found = dictionary->slots[first_slot(dictionary, values + i * width, width, false)];
        __builtin_prefetch((const char *)dictionary->entries + (found - (found > 0)) * width);
    }
}

static ALWAYS_INLINE void encode_width(Dictionary *dictionary, const char *values, uint32_t count, Code *codes,
                                       const size_t width, const bool of_strings) {
    if (!of_strings && dictionary->count > PREFETCHED_FROM_ENTRIES) prefetch_entries(dictionary, values, count, width);
    for (uint32_t i = 0; i < count; i++, values += width) {
        Code *slot = find_slot(dictionary, values, width, of_strings);
        if (LIKELY(*slot)) {
            codes[i] = *slot - 1;
            continue;
        }
        void *entry = memcpy((char *)dictionary->entries + dictionary->count * width, values, width);
        if (of_strings) {
            String *string = entry;
            if (string->length > STRING_INLINE_BYTES)
                string->pointer = arena_copy(dictionary->arena, string->pointer, string->length);
            dictionary->string_bytes += string->length;
        }
        codes[i] = (Code)dictionary->count++;
        *slot = (Code)dictionary->count;
        if (dictionary->count * SLOTS_PER_ENTRY == 1U << dictionary->slot_bits) dictionary_grow(dictionary);
    }
}

void dictionary_encode(Dictionary *dictionary, const void *values, uint32_t count, Code *codes) {
    if (!dictionary->slots) dictionary_grow(dictionary);
    if (dictionary->of_strings)
        encode_width(dictionary, values, count, codes, sizeof(String), true);
    else if (dictionary->width == 16)
        encode_width(dictionary, values, count, codes, 16, false);
    else if (dictionary->width == 8)
        encode_width(dictionary, values, count, codes, 8, false);
    else
        encode_width(dictionary, values, count, codes, 4, false);
}
