/* Snappy against the reference library, at every instruction set: the input as a block, then as data to encode. */
#include "format/snappy.h"

#include <snappy-c.h>

#include "base/cpu.h"
#include "fuzz.h"

enum { MOST_DECODED_BYTES = 1 << 20 };

static uint8_t *with_slack(Arena *arena, size_t length) {
    return arena_alloc(arena, length + SNAPPY_SLACK);
}

/* What the block decodes to, or NULL if all refuse it. */
static const char *decode_with_all(Arena *arena, const uint8_t *bytes, size_t length, size_t decoded_length) {
    uint8_t *block = memcpy(with_slack(arena, length), bytes, length);
    char *expected = arena_alloc(arena, decoded_length);
    size_t found_length = decoded_length;
    bool valid = snappy_uncompress((const char *)block, length, expected, &found_length) == SNAPPY_OK &&
                 found_length == decoded_length;
    for (int level = CPU_PORTABLE, best = (int)cpu_level; level <= best; level++) {
        cpu_level = (CpuLevel)level;
        uint8_t *out = with_slack(arena, decoded_length);
        if (snappy_decode(block, length, out, decoded_length) != valid)
            fuzz_fail("At level %d miter %s a block, and the library does not.", level, valid ? "refuses" : "accepts");
        if (valid && memcmp(out, expected, decoded_length) != 0) fuzz_fail("At level %d the bytes differ.", level);
    }
    return valid ? expected : NULL;
}

static void check_round_trip(Arena *arena, const void *bytes, size_t length) {
    uint8_t *block = with_slack(arena, snappy_max_encoded(length));
    size_t block_length = snappy_encode(memcpy(with_slack(arena, length), bytes, length), length, block);
    const char *decoded = decode_with_all(arena, block, block_length, length);
    if (block_length > snappy_max_encoded(length) || !decoded || memcmp(decoded, bytes, length) != 0)
        fuzz_fail("What miter encoded does not decode to the same bytes.");
}

/* Hardly any changed block would still have the length that it declares, so this finds the length of its elements. */
static size_t length_of_elements(const uint8_t *at, const uint8_t *end) {
    static const uint8_t copy_bytes[] = {0, 2, 3, 5};
    size_t total = 0;
    while (at < end) {
        size_t kind = *at & 3, run = kind == 1 ? 4 + (*at >> 2 & 7) : (*at >> 2) + 1, step = copy_bytes[kind];
        if (kind == 0) {
            size_t length_bytes = run > 60 ? MIN(run - 60, (size_t)(end - at - 1)) : 0, last = 0;
            memcpy(&last, at + 1, length_bytes);
            if (length_bytes) run = last + 1;
            step = 1 + length_bytes + run;
        }
        total += run;
        at += MIN(step, (size_t)(end - at));
    }
    return total;
}

void fuzz_snappy(FuzzInput *input) {
    enum { AS_BLOCK, AS_ELEMENTS, AS_DATA } use = fuzz_choice(input) % 3;
    Buffer block = {input->arena};
    size_t length = 0;
    if (use == AS_DATA) {
        check_round_trip(input->arena, input->bytes, input->length);
        return;
    }
    if (use == AS_ELEMENTS) {
        for (length = length_of_elements(input->bytes, input->bytes + input->length); length >= 0x80; length >>= 7)
            buffer_putc(&block, (char)(length | 0x80));
        buffer_putc(&block, (char)length);
    }
    buffer_append(&block, input->bytes, input->length);
    if (snappy_uncompressed_length(block.data, block.length, &length) != SNAPPY_OK) length = 0;
    decode_with_all(input->arena, (const uint8_t *)block.data, block.length, MIN(length, (size_t)MOST_DECODED_BYTES));
}
