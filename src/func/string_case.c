/* Letter case, by Unicode's full mappings without regard to language. */
#include <utf8proc.h>

#include "func/string_kernel.h"

enum {
    SHARP_S = 0xdf,
    CAPITAL_I_WITH_DOT = 0x130,
    COMBINING_DOT = 0x307,
    CAPITAL_SIGMA = 0x3a3,
    FINAL_SIGMA = 0x3c2,
    CAPITAL_SHARP_S = 0x1e9e,
    MAX_EXPANSION = 4,
};

static bool is_cased(int32_t code_point) {
    utf8proc_category_t category = utf8proc_category(code_point);
    return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL || category == UTF8PROC_CATEGORY_LT;
}

static bool is_case_ignorable(int32_t code_point) {
    switch (utf8proc_category(code_point)) {
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_ME:
    case UTF8PROC_CATEGORY_CF:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_SK: return true;
    default:
        return code_point == '\'' || code_point == '.' || code_point == ':' || code_point == 0xb7 ||
               code_point == 0x2019;
    }
}

static bool cased_letter_follows(Text text, size_t offset) {
    while (offset < text.length) {
        int32_t code_point = utf8_decode(text, &offset);
        if (!is_case_ignorable(code_point)) return is_cased(code_point);
    }
    return false;
}

static int32_t decode_repairing(Text text, size_t *offset) {
    int32_t code_point = utf8_decode(text, offset);
    return code_point < 0 ? REPLACEMENT_CHARACTER : code_point;
}

/* Letters whose capital is several letters, such as ß, are those that case folding expands. */
static uint32_t expand_letter(int32_t code_point, int32_t letters[MAX_EXPANSION]) {
    letters[0] = code_point;
    if (code_point < SHARP_S || code_point == CAPITAL_I_WITH_DOT || code_point == CAPITAL_SHARP_S) return 1;
    utf8proc_ssize_t count = utf8proc_decompose_char(code_point, letters, MAX_EXPANSION, UTF8PROC_CASEFOLD, NULL);
    if (count > 1) return (uint32_t)count;
    letters[0] = code_point;
    return 1;
}

void text_write_upper(Buffer *out, Text text) {
    for (size_t offset = 0; offset < text.length;) {
        int32_t letters[MAX_EXPANSION];
        uint32_t count = expand_letter(decode_repairing(text, &offset), letters);
        for (uint32_t i = 0; i < count; i++) utf8_append(out, utf8proc_toupper(letters[i]));
    }
}

static void write_title(Buffer *out, int32_t code_point) {
    int32_t letters[MAX_EXPANSION];
    uint32_t count = expand_letter(code_point, letters);
    for (uint32_t i = 0; i < count; i++) utf8_append(out, i ? letters[i] : utf8proc_totitle(letters[i]));
}

/* With `titles`, each character at the start or after a space gets title case. */
static void write_lower(Buffer *out, Text text, bool titles) {
    bool after_letter = false;
    for (size_t offset = 0; offset < text.length;) {
        bool starts_word = titles && (offset == 0 || text.bytes[offset - 1] == ' ');
        int32_t code_point = decode_repairing(text, &offset);
        if (starts_word)
            write_title(out, code_point);
        else if (code_point == CAPITAL_SIGMA && after_letter && !cased_letter_follows(text, offset))
            utf8_append(out, FINAL_SIGMA);
        else
            utf8_append(out, utf8proc_tolower(code_point));
        if (code_point == CAPITAL_I_WITH_DOT && !starts_word) utf8_append(out, COMBINING_DOT);
        if (!is_case_ignorable(code_point)) after_letter = is_cased(code_point);
    }
}

/* Flips the case of the 26 letters from `first` on, in a word of ASCII bytes. */
static ALWAYS_INLINE uint64_t flip_letters(uint64_t word, uint8_t first) {
    const uint64_t each = 0x0101010101010101ULL;
    return word ^ ((word + each * (0x80U - first)) & ~(word + each * (0x80U - first - 26)) & HIGH_BITS) >> 2;
}

/* Writes up to 7 bytes too many. False if the text is not ASCII. */
static ALWAYS_INLINE bool flip_ascii(char *out, Text text, uint8_t first) {
    uint64_t seen = 0;
    for (size_t i = 0; i < text.length; i += 8) {
        uint64_t word = text_word(text, i), flipped = flip_letters(word, first);
        seen |= word;
        memcpy(out + i, &flipped, sizeof flipped);
    }
    return !(seen & HIGH_BITS);
}

static String change_unicode_case(Arena *arena, Text text, uint8_t first) {
    Buffer out = {arena};
    buffer_reserve(&out, text.length + MAX_EXPANSION);
    if (first == 'a')
        text_write_upper(&out, text);
    else
        write_lower(&out, text, false);
    text_check_length(out.length);
    return string_view(out.data, (uint32_t)out.length);
}

/* The variant is the first of the letters that change. */
static const Vector *case_kernel(const Call *call) {
    const String *strings = call->args[0]->values;
    size_t total = 0, count = call->count;
    for (size_t row = 0; row < count; row++) total += strings[row].length;
    char *heap = arena_alloc(call->arena, total + sizeof(uint64_t));
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    String *out = result->values;
    uint8_t first = (uint8_t)call_variant(call);
    for (size_t row = 0; row < count; row++) {
        String string = strings[row];
        uint64_t prefix = string.words[0] >> 32;
        bool is_ascii;
        if (string.length <= STRING_INLINE_BYTES) {
            is_ascii = !((prefix | string.words[1]) & HIGH_BITS);
            string.words[1] = flip_letters(string.words[1], first);
        } else {
            is_ascii = flip_ascii(heap, (Text){string.pointer, string.length}, first);
            string.pointer = heap;
            heap += string.length;
        }
        string.words[0] = flip_letters(prefix, first) << 32 | string.length;
        out[row] = LIKELY(is_ascii) ? string : change_unicode_case(call->arena, text_of(&strings[row]), first);
    }
    return result;
}

static bool initcap_row(const Call *call, uint32_t row, Buffer *out) {
    Text text = arg_text(call, 0, row);
    char *at = buffer_reserve(out, text.length + sizeof(uint64_t));
    if (!flip_ascii(at, text, 'A')) {
        write_lower(out, text, true);
        return true;
    }
    for (size_t i = 0; i < text.length; i++)
        at[i] = (char)(at[i] - 32 * ((i == 0 || text.bytes[i - 1] == ' ') & ((uint8_t)(at[i] - 'a') < 26)));
    out->length = text.length;
    return true;
}
TEXT_KERNEL(initcap)

/* Arguments 1 to 4 replace capitals, small letters, digits and the rest. */
static bool mask_row(const Call *call, uint32_t row, Buffer *out) {
    if (vector_is_null(call->args[0], row)) return false;
    Text text = arg_text(call, 0, row);
    for (size_t offset = 0; offset < text.length;) {
        int32_t code_point = decode_repairing(text, &offset);
        utf8proc_category_t category = utf8proc_category(code_point);
        uint32_t arg = category == UTF8PROC_CATEGORY_LU   ? 1
                       : category == UTF8PROC_CATEGORY_LL ? 2
                       : category == UTF8PROC_CATEGORY_ND ? 3
                                                          : 4;
        if (vector_is_null(call->args[arg], row))
            utf8_append(out, code_point);
        else
            buffer_put_text(out, arg_text(call, arg, row));
    }
    return true;
}
TEXT_KERNEL(mask)

static const Expr *resolve_mask(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    for (uint32_t i = 1; i < args.count; i++) {
        const char *mask = constant_text(query, function, args, i);
        if (mask && utf8_count((Text){mask, strlen(mask)}) != 1)
            error_raise("DATATYPE_MISMATCH.INPUT_SIZE_NOT_ONE", "Argument %u of `mask` must be one character.", i + 1);
    }
    return call;
}

static const Function functions[] = {
    {.name = "upper",
     .aliases = "ucase",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_SAFE,
     .variant = 'a',
     .kernel = case_kernel,
     .doc = "The text in capitals.",
     .examples = {{"upper('Maß 3')", "MASS 3"}}},
    {.name = "lower",
     .aliases = "lcase",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_SAFE,
     .variant = 'A',
     .kernel = case_kernel,
     .doc = "The text in small letters.",
     .examples = {{"lower('SÄGE')", "säge"}}},
    {.name = "initcap",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_SAFE,
     .kernel = initcap_kernel,
     .doc = "A capital at the start and after each space, and small letters elsewhere.",
     .examples = {{"initcap('rED oak-tree')", "Red Oak-tree"}}},
    {.name = "mask",
     .signature =
         "(str STRING, upper STRING = 'X', lower STRING = 'x', digit STRING = 'n', other STRING = NULL) -> STRING",
     .flags = FUNC_NEVER_RAISES,
     .resolve = resolve_mask,
     .kernel = mask_kernel,
     .doc = "Replaces each character with the one for its kind. NULL keeps that kind as it is.",
     .examples = {{"mask('Bay-12')", "Xxx-nn"}}},
};
FUNCTION_FAMILY(string_case, "Strings", functions);
