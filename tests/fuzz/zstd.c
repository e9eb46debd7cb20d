/* Zstandard frames against the reference library, at every instruction set. The library lets some damage pass, so miter
 * may refuse more, but what it accepts must give the same bytes. */
#include <zstd.h>
#include <zstd_errors.h>

#include "base/cpu.h"
#include "format/zstandard.h"
#include "fuzz.h"

enum { MOST_DECODED_BYTES = 1 << 19, GUESSED_BYTES = 4000 };

void fuzz_zstd(FuzzInput *input) {
    static uint8_t expected[MOST_DECODED_BYTES];
    Arena *arena = input->arena;
    uint8_t *frames = memcpy(arena_alloc(arena, input->length + ZSTD_SLACK), input->bytes, input->length);
    size_t found = ZSTD_decompress(expected, sizeof expected, frames, input->length);
    if (ZSTD_getErrorCode(found) == ZSTD_error_frameParameter_windowTooLarge) return; /* miter needs no window. */
    unsigned long long declared = ZSTD_getFrameContentSize(frames, input->length);
    size_t length = !ZSTD_isError(found) ? found : declared <= MOST_DECODED_BYTES ? declared : GUESSED_BYTES;
    int accepted = 0, best = (int)cpu_level;
    for (int level = CPU_PORTABLE; level <= best; level++) {
        cpu_level = (CpuLevel)level;
        uint8_t *out = arena_alloc(arena, length + ZSTD_SLACK);
        if (!zstd_decode(frames, input->length, out, length)) continue;
        accepted++;
        if (found != length) fuzz_fail("miter accepts frames of which the library says: %s", ZSTD_getErrorName(found));
        if (memcmp(out, expected, length) != 0) fuzz_fail("At level %d the bytes differ.", level);
    }
    if (accepted && accepted <= best) fuzz_fail("Only some instruction sets accept the frames.");
}
