/* Our Zstandard decoder against the reference library, at every instruction set that the processor has. */
#include <setjmp.h>
#include <stdarg.h>

#include "base/cpu.h"
#include "codec_inputs.h"
#include "format/zstandard.h"

#include <cmocka.h>
#include <zstd.h>

/* Exactly the promised slack, so that the sanitizer sees any step past it. */
static uint8_t *with_slack(size_t length) {
    return calloc(length + ZSTD_SLACK, 1);
}

/* With random settings, and blocks that end at random places. */
static size_t reference_encode(const uint8_t *data, size_t length, uint8_t *out, size_t capacity) {
    static const int levels[] = {-5, 1, 1, 3, 3, 5, 9, 16};
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, levels[below(length < 100000 ? 8 : 6)]);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, below(4) == 0);
    if (below(3)) ZSTD_CCtx_setPledgedSrcSize(context, length);
    ZSTD_outBuffer output = {out, capacity};
    ZSTD_inBuffer input = {data, 0};
    for (uint32_t flushes = below(2) * below(8); flushes > 0; flushes--) {
        input.size += below((uint32_t)(length - input.size) / 2 + 1);
        assert_int_equal(ZSTD_compressStream2(context, &output, &input, ZSTD_e_flush), 0);
    }
    input.size = length;
    assert_int_equal(ZSTD_compressStream2(context, &output, &input, ZSTD_e_end), 0);
    ZSTD_freeCCtx(context);
    return output.pos;
}

/* Whatever we accept, the library accepts too, with the same bytes. It lets some damage pass that we refuse. */
static bool check_agreement(const uint8_t *roomy, size_t frames_length, size_t length) {
    uint8_t *frames = memcpy(with_slack(frames_length), roomy, frames_length), *expected = with_slack(length);
    bool is_valid = ZSTD_decompress(expected, length, frames, frames_length) == length;
    uint32_t accepted = 0, best = cpu_level;
    for (uint32_t level = CPU_PORTABLE; level <= best; level++) {
        cpu_level = (CpuLevel)level;
        uint8_t *out = with_slack(length);
        if (zstd_decode(frames, frames_length, out, length)) {
            accepted++;
            assert_true(is_valid);
            assert_int_equal(memcmp(out, expected, length), 0);
        }
        free(out);
    }
    assert_true(accepted == 0 || accepted == best + 1);
    free(expected);
    free(frames);
    return accepted;
}

static void check_round_trip(uint8_t *data, size_t length) {
    size_t capacity = 2 * length + 1000;
    uint8_t *frame = malloc(capacity);
    assert_true(check_agreement(frame, reference_encode(data, length, frame, capacity), length));
    free(frame);
    free(data);
}

static void decodes_what_the_library_encodes(void **state) {
    for (uint32_t trial = 0; trial < 400; trial++) {
        size_t length = trial < 150 ? trial : below(trial < 340 ? 20000 : 600000);
        check_round_trip(generate(trial % SHAPE_COUNT, length), length);
    }
}

/* Few distinct bytes give short codes and weights that are stored as they are; one gives repeated blocks. */
static void decodes_small_alphabets(void **state) {
    for (uint32_t trial = 0; trial < 60; trial++) {
        size_t length = below(trial % 2 ? 3000 : 300000);
        uint8_t *data = with_slack(length);
        for (size_t i = 0; i < length; i++) data[i] = (uint8_t)below(1 + below(1 + trial / 2));
        check_round_trip(data, length);
    }
}

/* Streams are decoded from their middles too. Here the halves hold very different numbers of symbols, and codes whose
 * lengths are all equal or nearly so, which are slow to fall into step. */
static void decodes_changing_alphabets(void **state) {
    static const uint32_t sizes[] = {2, 4, 16, 63, 64, 65, 128, 129, 200};
    for (uint32_t trial = 0; trial < 60; trial++) {
        size_t length = 20000 + below(250000);
        uint8_t *data = with_slack(length);
        for (size_t at = 0; at < length;) {
            uint32_t size = sizes[below(ARRAY_COUNT(sizes))], left = trial % 3 ? below(40000) : UINT32_MAX;
            for (; left > 0 && at < length; left--) data[at++] = (uint8_t)below(size);
        }
        check_round_trip(data, length);
    }
}

/* Among short sequences, some with long literals, long matches and far offsets take more bits than a word has. */
static void decodes_long_sequences(void **state) {
    for (uint32_t trial = 0; trial < 4; trial++) {
        size_t length = 2 << 20;
        uint8_t *data = generate(7, length);
        for (size_t at = 1 << 19; at + 60000 < length; at += 60000 + below(20000)) {
            for (uint32_t left = 5000 + below(20000); left > 0; left--) data[at++] = (uint8_t)below(256);
            memcpy(data + at, data + at - 300000 - below(100000), 5000 + below(30000));
        }
        check_round_trip(data, length);
    }
}

static void joins_frames_and_skips_skippable_ones(void **state) {
    static const uint8_t skippable[] = {0x53, 0x2a, 0x4d, 0x18, 3, 0, 0, 0, 1, 2, 3};
    uint8_t *data = generate(1, 3000), frames[10000];
    size_t length = reference_encode(data, 1000, frames, sizeof frames);
    memcpy(frames + length, skippable, sizeof skippable);
    length += sizeof skippable;
    length += reference_encode(data + 1000, 2000, frames + length, sizeof frames - length);
    assert_true(check_agreement(frames, length, 3000));
    assert_false(check_agreement(frames, length, 2999));
    assert_false(check_agreement(frames, length, 3001));
    free(data);
}

static void agrees_on_damaged_frames(void **state) {
    uint32_t refused = 0;
    for (uint32_t trial = 0; trial < 200; trial++) {
        size_t length = 1 + below(8000);
        uint8_t *data = generate(trial % SHAPE_COUNT, length), frame[20000], damaged[sizeof frame];
        size_t frame_length = reference_encode(data, length, frame, sizeof frame);
        for (uint32_t damage = 0; damage < 40; damage++) {
            memcpy(damaged, frame, frame_length);
            /* Past the frame's header, whose window size only the library limits. */
            damaged[6 + below((uint32_t)frame_length - 6)] ^= (uint8_t)(1 + below(255));
            refused += !check_agreement(damaged, below(10) ? frame_length : below((uint32_t)frame_length), length);
        }
        free(data);
    }
    assert_in_range(refused, 2000, 7500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decodes_what_the_library_encodes), cmocka_unit_test(decodes_small_alphabets),
        cmocka_unit_test(decodes_long_sequences),           cmocka_unit_test(joins_frames_and_skips_skippable_ones),
        cmocka_unit_test(decodes_changing_alphabets),       cmocka_unit_test(agrees_on_damaged_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
