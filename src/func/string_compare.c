/* How alike strings are, and check digits. */
#include "func/string_kernel.h"
#include "types/cursor.h"

static uint32_t decode_all(Text text, int32_t *code_points) {
    uint32_t count = 0;
    for (size_t offset = 0; offset < text.length;)
        code_points[count++] = text.bytes[offset] & 0x80 ? utf8_decode(text, &offset) : text.bytes[offset++];
    return count;
}

/* Myers' algorithm, which keeps a column of the table as the bits of its differences. `a` has 1 to 64 ASCII bytes. */
static int64_t short_edit_distance(Text a, Text b) {
    uint64_t places[128] = {0}, rises = UINT64_MAX, falls = 0, last = UINT64_C(1) << (a.length - 1);
    for (size_t i = 0; i < a.length; i++) places[(uint8_t)a.bytes[i]] |= UINT64_C(1) << i;
    int64_t distance = (int64_t)a.length;
    for (size_t i = 0; i < b.length; i++) {
        uint64_t equal = places[(uint8_t)b.bytes[i]] | falls, diagonal = (((equal & rises) + rises) ^ rises) | equal;
        uint64_t grows = falls | ~(diagonal | rises), shrinks = rises & diagonal;
        distance += ((grows & last) != 0) - ((shrinks & last) != 0);
        grows = grows << 1 | 1;
        falls = grows & diagonal;
        rises = shrinks << 1 | ~(grows | diagonal);
    }
    return distance;
}

static int64_t edit_distance(const Call *call, Text a, Text b) {
    if (a.length && a.length <= 64 && text_is_ascii(a) && text_is_ascii(b)) return short_edit_distance(a, b);
    ArenaMark mark = arena_mark(call->arena);
    int32_t *left = arena_array(call->arena, int32_t, a.length), *right = arena_array(call->arena, int32_t, b.length);
    uint32_t left_count = decode_all(a, left), right_count = decode_all(b, right),
             *costs = arena_array(call->arena, uint32_t, left_count + 1);
    for (uint32_t i = 0; i <= left_count; i++) costs[i] = i;
    for (uint32_t j = 0; j < right_count; j++) {
        query_check(call->query);
        uint32_t diagonal = costs[0]++;
        for (uint32_t i = 0; i < left_count; i++) {
            uint32_t replaced = diagonal + (left[i] != right[j]);
            diagonal = costs[i + 1];
            costs[i + 1] = MIN(replaced, MIN(costs[i], diagonal) + 1);
        }
    }
    uint32_t distance = costs[left_count];
    arena_rewind(call->arena, mark);
    return distance;
}

static bool levenshtein_row(const Call *call, uint32_t row, void *out) {
    Text a = arg_text(call, 0, row), b = arg_text(call, 1, row);
    int64_t distance = a.length < b.length ? edit_distance(call, a, b) : edit_distance(call, b, a);
    *(int32_t *)out = call->arg_count > 2 && distance > arg_int(call, 2, row) ? -1 : (int32_t)distance;
    return true;
}
ROW_KERNEL(levenshtein)

/* 0 separates equal sounds, and a dash (H and W) does not. */
static char sound_of(char byte) {
    return byte_is_letter(byte) ? "0123012-02245501262301-202"[(byte | 0x20) - 'a'] : '0';
}

static bool soundex_row(const Call *call, uint32_t row, Buffer *out) {
    Text text = arg_text(call, 0, row);
    if (!text.length || !byte_is_letter(text.bytes[0])) {
        buffer_put_text(out, text);
        return true;
    }
    char code[] = {(char)(text.bytes[0] & ~0x20), '0', '0', '0'}, last = sound_of(text.bytes[0]);
    for (size_t i = 1, length = 1; i < text.length && length < sizeof code; i++) {
        char sound = sound_of(text.bytes[i]);
        if (sound == '-') continue;
        if (sound != '0' && sound != last) code[length++] = sound;
        last = sound;
    }
    buffer_append(out, code, sizeof code);
    return true;
}
TEXT_KERNEL(soundex)

static bool luhn_row(const Call *call, uint32_t row, void *out) {
    Text text = arg_text(call, 0, row);
    uint64_t sum = 0;
    bool all_digits = text.length > 0;
    for (size_t i = 0; i < text.length; i++) {
        uint32_t digit = (uint32_t)(text.bytes[i] - '0') << (text.length - 1 - i) % 2;
        all_digits &= byte_is_digit(text.bytes[i]);
        sum += digit / 10 + digit % 10;
    }
    *(bool *)out = all_digits && sum % 10 == 0;
    return true;
}
ROW_KERNEL(luhn)

static const Function functions[] = {
    {.name = "levenshtein",
     .signature = "(a STRING, b STRING, threshold INT?) -> INT",
     .flags = FUNC_SAFE,
     .kernel = levenshtein_kernel,
     .doc = "The fewest insertions, deletions and replacements of characters that turn a into b. -1 if that exceeds "
            "the threshold.",
     .examples = {{"levenshtein('mitre', 'miter')", "2"}}},
    {.name = "soundex",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_SAFE,
     .kernel = soundex_kernel,
     .doc = "The Soundex code of an English name.",
     .examples = {{"soundex('Carpenter')", "C615"}}},
    {.name = "luhn_check",
     .signature = "(digits STRING) -> BOOLEAN",
     .flags = FUNC_SAFE,
     .kernel = luhn_kernel,
     .doc = "Whether the text is digits that end with a correct Luhn check digit.",
     .examples = {{"luhn_check('1230')", "true"}}},
};
FUNCTION_FAMILY(string_compare, "Strings", functions);
