/* Lengths, places and parts of strings. The parts are views into the argument, so nothing is copied.
 * A STRING counts in characters and a BINARY in bytes, both from 1. */
#include "func/string_kernel.h"

Text text_substring(Text text, bool is_binary, int64_t position, int64_t length) {
    int64_t start = position > 0 ? position - 1 : 0;
    if (position < 0) start = (int64_t)text_count(text, is_binary) + position;
    length += MIN(start, 0);
    if (length <= 0) return text_until(text, 0);
    text = text_from(text, text_skip(text, is_binary, (size_t)MAX(start, 0)));
    return text_until(text, text_skip(text, is_binary, (size_t)length));
}

static ALWAYS_INLINE bool first_is_binary(const Call *call) {
    return arg_type(call, 0) == TYPE_BINARY;
}

static bool store_text(Text text, void *out) {
    *(String *)out = text_view(text);
    return true;
}

static const Vector *substring_kernel(const Call *call) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    const String *strings = call->args[0]->values;
    const int32_t *positions = call->args[1]->values, *lengths = call->args[2]->values;
    String *out = result->values;
    bool is_binary = first_is_binary(call);
    for (size_t row = 0, count = call->count; row < count; row++) {
        Text text = text_of(&strings[row]);
        size_t start = MIN((size_t)positions[row] - 1, text.length),
               end = MIN(start + (uint32_t)lengths[row], text.length);
        if (positions[row] > 0 && lengths[row] >= 0 && text_is_ascii(text_until(text, end + (end < text.length))))
            out[row] = string_view(text.bytes + start, (uint32_t)(end - start));
        else
            out[row] = text_view(text_substring(text, is_binary, positions[row], lengths[row]));
    }
    return result;
}

static bool left_row(const Call *call, uint32_t row, void *out) {
    return store_text(text_substring(arg_text(call, 0, row), first_is_binary(call), 1, arg_int(call, 1, row)), out);
}
ROW_KERNEL(left)

static bool right_row(const Call *call, uint32_t row, void *out) {
    Text text = arg_text(call, 0, row);
    size_t start = text.length;
    for (int32_t left = arg_int(call, 1, row); left > 0 && start > 0; left--) start = utf8_previous(text, start);
    return store_text(text_from(text, start), out);
}
ROW_KERNEL(right)

static bool length_row(const Call *call, uint32_t row, void *out) {
    *(int32_t *)out = (int32_t)text_count(arg_text(call, 0, row), first_is_binary(call));
    return true;
}
ROW_KERNEL(length)

/* The variant is the units in a byte. */
static bool octet_length_row(const Call *call, uint32_t row, void *out) {
    if (!__builtin_mul_overflow(arg_string(call, 0, row)->length, call_variant(call), (int32_t *)out)) return true;
    error_raise("ARITHMETIC_OVERFLOW", "The string has more bits than an INT can count.");
}
ROW_KERNEL(octet_length)

enum { TRIM_LEFT = 1, TRIM_RIGHT = 2, TRIM_BOTH = 3, TRIM_CHARACTERS_FIRST = 4 };

static Text trim_spaces(Text text, int sides) {
    while (sides & TRIM_LEFT && text.length && text.bytes[0] == ' ') text = text_from(text, 1);
    while (sides & TRIM_RIGHT && text.length && text.bytes[text.length - 1] == ' ') text.length--;
    return text;
}

static Text trim_characters(Text text, Text characters, int sides) {
    while (sides & TRIM_LEFT && text.length) {
        size_t next = utf8_next(text, 0);
        if (text_find(characters, text_until(text, next)) == TEXT_NOT_FOUND) break;
        text = text_from(text, next);
    }
    while (sides & TRIM_RIGHT && text.length) {
        size_t previous = utf8_previous(text, text.length);
        if (text_find(characters, text_from(text, previous)) == TEXT_NOT_FOUND) break;
        text.length = previous;
    }
    return text;
}

static bool trim_row(const Call *call, uint32_t row, void *out) {
    int variant = call_variant(call);
    if (call->arg_count == 1) return store_text(trim_spaces(arg_text(call, 0, row), variant), out);
    uint32_t subject = variant & TRIM_CHARACTERS_FIRST ? 1 : 0;
    return store_text(trim_characters(arg_text(call, subject, row), arg_text(call, 1 - subject, row), variant), out);
}
ROW_KERNEL(trim)

static int32_t find_position(Text text, Text part, int32_t start) {
    if (start < 1) return 0;
    if (part.length == 0) return 1;
    size_t skipped = utf8_skip(text, (size_t)start - 1), found = text_find(text_from(text, skipped), part);
    return found == TEXT_NOT_FOUND ? 0 : (int32_t)utf8_count(text_until(text, skipped + found)) + 1;
}

static bool instr_row(const Call *call, uint32_t row, void *out) {
    *(int32_t *)out = find_position(arg_text(call, 0, row), arg_text(call, 1, row), 1);
    return true;
}
ROW_KERNEL(instr)

/* A NULL start gives 0, whatever the rest is. */
static bool locate_row(const Call *call, uint32_t row, void *out) {
    *(int32_t *)out = 0;
    if (vector_is_null(call->args[2], row)) return true;
    if (vector_is_null(call->args[0], row) || vector_is_null(call->args[1], row)) return false;
    *(int32_t *)out = find_position(arg_text(call, 1, row), arg_text(call, 0, row), arg_int(call, 2, row));
    return true;
}
ROW_KERNEL(locate)

bool text_take_part(Text *rest, Text delimiter, Text *part) {
    size_t found = delimiter.length ? text_find(*rest, delimiter) : TEXT_NOT_FOUND;
    *part = found == TEXT_NOT_FOUND ? *rest : text_until(*rest, found);
    if (found != TEXT_NOT_FOUND) *rest = text_from(*rest, found + delimiter.length);
    return found != TEXT_NOT_FOUND;
}

static bool find_in_set_row(const Call *call, uint32_t row, void *out) {
    Text wanted = arg_text(call, 0, row), rest = arg_text(call, 1, row), item;
    const Text comma = {(const char[ARENA_READ_SLACK + 1]){","}, 1};
    *(int32_t *)out = 0;
    for (int32_t place = 1, more = true; more && !*(int32_t *)out; place++) {
        more = text_take_part(&rest, comma, &item);
        if (text_equal(item, wanted)) *(int32_t *)out = place;
    }
    return true;
}
ROW_KERNEL(find_in_set)

static bool split_part_row(const Call *call, uint32_t row, void *out) {
    Text text = arg_text(call, 0, row), delimiter = arg_text(call, 1, row), part = text_until(text, 0);
    int64_t index = arg_int(call, 2, row);
    if (index == 0) error_raise("INVALID_INDEX_OF_ZERO", "`split_part` counts parts from 1, or from -1 at the end.");
    if (index < 0) {
        index += 2;
        for (Text rest = text; text_take_part(&rest, delimiter, &part);) index++;
    }
    while (index > 1 && text_take_part(&text, delimiter, &part)) index--;
    text_take_part(&text, delimiter, &part);
    return store_text(index == 1 ? part : text_until(text, 0), out);
}
ROW_KERNEL(split_part)

/* As in Spark, occurrences may overlap. */
static Text before_occurrence(Text text, Text delimiter, int64_t count) {
    for (size_t offset = 0; offset < text.length; offset++) {
        size_t found = text_find(text_from(text, offset), delimiter);
        if (found == TEXT_NOT_FOUND) break;
        offset += found;
        if (--count == 0) return text_until(text, offset);
    }
    return text;
}

static Text after_occurrence_from_end(Text text, Text delimiter, int64_t count) {
    for (size_t end = text.length; end >= delimiter.length; end--)
        if (text.bytes[end - 1] == delimiter.bytes[delimiter.length - 1] &&
            memcmp(text.bytes + end - delimiter.length, delimiter.bytes, delimiter.length) == 0 && --count == 0)
            return text_from(text, end);
    return text;
}

static bool substring_index_row(const Call *call, uint32_t row, void *out) {
    Text text = arg_text(call, 0, row), delimiter = arg_text(call, 1, row);
    int64_t count = arg_int(call, 2, row);
    if (count == 0 || delimiter.length == 0) return store_text(text_until(text, 0), out);
    return store_text(count > 0 ? before_occurrence(text, delimiter, count)
                                : after_occurrence_from_end(text, delimiter, -count),
                      out);
}
ROW_KERNEL(substring_index)

static bool elt_row(const Call *call, uint32_t row, void *out) {
    if (vector_is_null(call->args[0], row)) return false;
    int32_t index = arg_int(call, 0, row);
    if (index < 1 || (uint32_t)index >= call->arg_count)
        return call_reject(call, "INVALID_ARRAY_INDEX", "The index %d is out of bounds: `elt` has %u values.", index,
                           call->arg_count - 1);
    *(String *)out = *arg_string(call, (uint32_t)index, row);
    return !vector_is_null(call->args[index], row);
}
ROW_KERNEL(elt)

static bool ascii_row(const Call *call, uint32_t row, void *out) {
    Text text = arg_text(call, 0, row);
    size_t offset = 0;
    int32_t code_point = text.length ? utf8_decode(text, &offset) : 0;
    *(int32_t *)out = code_point < 0 ? REPLACEMENT_CHARACTER : code_point;
    return true;
}
ROW_KERNEL(ascii)

#define MEASURE "(str STRING) -> INT | (bytes BINARY) -> INT"
#define TRIM(sides)                                                                                                    \
    .signature = "(str STRING) -> STRING | (characters STRING, str STRING) -> STRING", .flags = FUNC_SAFE,             \
    .variant = (sides) | TRIM_CHARACTERS_FIRST, .kernel = trim_kernel

static const Function functions[] = {
    {.name = "substring",
     .aliases = "substr",
     .signature = "(str STRING, pos INT, len INT = 2147483647) -> STRING | (bytes BINARY, pos INT, len INT = "
                  "2147483647) -> BINARY",
     .flags = FUNC_SAFE,
     .kernel = substring_kernel,
     .doc = "Up to len characters from pos on. A negative pos counts from the end.",
     .examples = {{"substring('dovetail', 5, 3)", "tai"}, {"substring('dovetail', -4)", "tail"}}},
    {.name = "left",
     .signature = "(str STRING, len INT) -> STRING | (bytes BINARY, len INT) -> BINARY",
     .flags = FUNC_SAFE,
     .kernel = left_kernel,
     .doc = "The first len characters.",
     .examples = {{"left('dovetail', 4)", "dove"}}},
    {.name = "right",
     .signature = "(str STRING, len INT) -> STRING",
     .flags = FUNC_SAFE,
     .kernel = right_kernel,
     .doc = "The last len characters.",
     .examples = {{"right('dovetail', 3)", "ail"}}},
    {.name = "length",
     .aliases = "len char_length character_length",
     .signature = MEASURE,
     .flags = FUNC_SAFE,
     .kernel = length_kernel,
     .doc = "The number of characters, or of bytes in a BINARY.",
     .examples = {{"length('Säge')", "4"}}},
    {.name = "octet_length",
     .signature = MEASURE,
     .flags = FUNC_SAFE,
     .variant = 1,
     .kernel = octet_length_kernel,
     .doc = "The number of bytes.",
     .examples = {{"octet_length('Säge')", "5"}}},
    {.name = "bit_length",
     .signature = MEASURE,
     .flags = FUNC_NULL_PROPAGATES,
     .variant = 8,
     .kernel = octet_length_kernel,
     .doc = "The number of bits.",
     .examples = {{"bit_length('Säge')", "40"}}},
    {.name = "trim",
     TRIM(TRIM_BOTH),
     .doc = "Removes spaces, or the given characters, from both ends.",
     .examples = {{"trim('  oak ')", "oak"}, {"trim(BOTH '-*' FROM '*-oak-')", "oak"}}},
    {.name = "ltrim",
     TRIM(TRIM_LEFT),
     .doc = "Removes spaces, or the given characters, from the start.",
     .examples = {{"ltrim('0', '00700')", "700"}}},
    {.name = "rtrim",
     TRIM(TRIM_RIGHT),
     .doc = "Removes spaces, or the given characters, from the end.",
     .examples = {{"rtrim('0', '00700')", "007"}}},
    {.name = "btrim",
     .signature = "(str STRING, characters STRING?) -> STRING",
     .flags = FUNC_SAFE,
     .variant = TRIM_BOTH,
     .kernel = trim_kernel,
     .doc = "As trim, with the characters last.",
     .examples = {{"btrim('00700', '0')", "7"}}},
    {.name = "instr",
     .signature = "(str STRING, part STRING) -> INT",
     .flags = FUNC_SAFE,
     .kernel = instr_kernel,
     .doc = "The position at which part first occurs, or 0.",
     .examples = {{"instr('mortise', 'ti')", "4"}}},
    {.name = "locate",
     .aliases = "position",
     .signature = "(part STRING, str STRING, start INT = 1) -> INT",
     .flags = FUNC_NEVER_RAISES,
     .kernel = locate_kernel,
     .doc = "The position at which part first occurs from start on, or 0.",
     .examples = {{"locate('n', 'tenon', 4)", "5"}}},
    {.name = "find_in_set",
     .signature = "(item STRING, list STRING) -> INT",
     .flags = FUNC_SAFE,
     .kernel = find_in_set_kernel,
     .doc = "The item's place in a list separated by commas, or 0.",
     .examples = {{"find_in_set('elm', 'ash,elm,oak')", "2"}}},
    {.name = "split_part",
     .signature = "(str STRING, delimiter STRING, index INT) -> STRING",
     .flags = FUNC_NULL_PROPAGATES,
     .kernel = split_part_kernel,
     .doc = "One of the parts between delimiters, or the empty string. A negative index counts from the end.",
     .examples = {{"split_part('ash/elm/oak', '/', -2)", "elm"}}},
    {.name = "substring_index",
     .signature = "(str STRING, delimiter STRING, count INT) -> STRING",
     .flags = FUNC_SAFE,
     .kernel = substring_index_kernel,
     .doc =
         "What precedes that occurrence of the delimiter, or for a negative count what follows that one from the end.",
     .examples = {{"substring_index('ash/elm/oak', '/', 2)", "ash/elm"}}},
    {.name = "elt",
     .signature =
         "(index INT, first STRING, rest STRING...) -> STRING | (index INT, first BINARY, rest BINARY...) -> BINARY",
     .flags = FUNC_NULLABLE,
     .kernel = elt_kernel,
     .doc = "The value at that place among the rest, from 1.",
     .examples = {{"elt(2, 'ash', 'elm')", "elm"}}},
    {.name = "ascii",
     .signature = "(str STRING) -> INT",
     .flags = FUNC_SAFE,
     .kernel = ascii_kernel,
     .doc = "The code point of the first character, or 0.",
     .examples = {{"ascii('Ash')", "65"}}},
};
FUNCTION_FAMILY(string_slice, "Strings", functions);
