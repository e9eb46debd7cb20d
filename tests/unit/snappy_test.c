/* Our Snappy against the reference library, at every instruction set that the processor has. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/cpu.h"
#include "codec_inputs.h"
#include "format/snappy.h"

#include <cmocka.h>
#include <snappy-c.h>

enum { LONGEST = 200000 };

/* Exactly the promised slack, so that the sanitizer sees any step past it. */
static uint8_t *with_slack(size_t length) {
    return calloc(length + SNAPPY_SLACK, 1);
}

static uint8_t *reference_encode(const uint8_t *data, size_t length, size_t *encoded_length) {
    *encoded_length = snappy_max_compressed_length(length);
    char *roomy = malloc(*encoded_length);
    assert_int_equal(snappy_compress((const char *)data, length, roomy, encoded_length), SNAPPY_OK);
    uint8_t *encoded = memcpy(with_slack(*encoded_length), roomy, *encoded_length);
    free(roomy);
    return encoded;
}

/* Both decoders accept the block and give the same bytes, or both refuse it. Returns which. */
static bool check_agreement(const uint8_t *block, size_t block_length, size_t length) {
    uint8_t *expected = with_slack(length);
    size_t reference_length = length;
    bool valid =
        snappy_uncompress((const char *)block, block_length, (char *)expected, &reference_length) == SNAPPY_OK &&
        reference_length == length;
    CpuLevel best = cpu_level;
    for (int level = CPU_PORTABLE; level <= (int)best; level++) {
        cpu_level = (CpuLevel)level;
        uint8_t *out = with_slack(length);
        assert_int_equal(snappy_decode(block, block_length, out, length), valid);
        if (valid) assert_int_equal(memcmp(out, expected, length), 0);
        free(out);
    }
    free(expected);
    return valid;
}

static void decodes_what_the_library_encodes(void **state) {
    for (uint32_t trial = 0; trial < 600; trial++) {
        size_t length = trial < 300 ? trial : below(LONGEST), block_length;
        uint8_t *data = generate(trial % SHAPE_COUNT, length), *block = reference_encode(data, length, &block_length);
        assert_true(check_agreement(block, block_length, length));
        free(block);
        free(data);
    }
}

static void the_library_decodes_what_we_encode(void **state) {
    for (uint32_t trial = 0; trial < 600; trial++) {
        size_t length = trial < 300 ? trial : below(LONGEST), decoded_length = length;
        uint8_t *data = generate(trial % SHAPE_COUNT, length), *decoded = with_slack(length);
        uint8_t *block = with_slack(snappy_max_encoded(length));
        size_t block_length = snappy_encode(data, length, block);
        assert_in_range(block_length, 1, snappy_max_encoded(length));
        assert_int_equal(snappy_uncompress((char *)block, block_length, (char *)decoded, &decoded_length), SNAPPY_OK);
        assert_int_equal(decoded_length, length);
        assert_int_equal(memcmp(decoded, data, length), 0);
        assert_true(check_agreement(block, block_length, length));
        free(block);
        free(decoded);
        free(data);
    }
}

/* Elements that encoders avoid: copies of one byte, 32-bit distances, and lengths spelt with too many bytes. */
static size_t put_unusual_element(uint8_t *block, size_t *length) {
    uint32_t run = 1 + below(below(4) ? 4 : 64), choice = *length ? below(40) : 0;
    size_t farthest = below(8) ? 66 : 65535;
    uint32_t distance = 1 + below((uint32_t)MIN(*length + !*length, farthest));
    *length += run;
    if (choice > 10) {
        block[0] = (uint8_t)((run - 1) << 2 | (choice == 11 ? 3 : 2));
        memcpy(block + 1, &distance, sizeof distance);
        return choice == 11 ? 5 : 3;
    }
    uint32_t last = run - 1, length_bytes = choice == 1 || last >= 60 ? 1 + below(4) : 0;
    block[0] = (uint8_t)((length_bytes ? 59 + length_bytes : last) << 2);
    memcpy(block + 1, &last, sizeof last);
    for (uint32_t i = 0; i < run; i++) block[1 + length_bytes + i] = (uint8_t)below(256);
    return 1 + length_bytes + run;
}

static void decodes_unusual_elements(void **state) {
    for (uint32_t trial = 0; trial < 300; trial++) {
        uint8_t *block = with_slack(LONGEST);
        size_t block_length = 3, length = 0;
        while (length < 1 << 14 || below(500)) block_length += put_unusual_element(block + block_length, &length);
        memcpy(block, (uint8_t[]){(uint8_t)(length | 0x80), (uint8_t)(length >> 7 | 0x80), (uint8_t)(length >> 14)}, 3);
        assert_true(check_agreement(block, block_length, length));
        free(block);
    }
}

static void agrees_on_damaged_blocks(void **state) {
    uint32_t refused = 0;
    for (uint32_t trial = 0; trial < 4000; trial++) {
        size_t length = 1 + below(8000), block_length;
        uint8_t *data = generate(trial % SHAPE_COUNT, length), *block = reference_encode(data, length, &block_length);
        for (uint32_t left = 1 + below(2); left > 0; left--) block[below((uint32_t)block_length)] = (uint8_t)below(256);
        if (below(10) == 0) block_length = below((uint32_t)block_length);
        refused += !check_agreement(block, block_length, length);
        free(block);
        free(data);
    }
    assert_in_range(refused, 500, 3500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decodes_what_the_library_encodes),
        cmocka_unit_test(the_library_decodes_what_we_encode),
        cmocka_unit_test(decodes_unusual_elements),
        cmocka_unit_test(agrees_on_damaged_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
