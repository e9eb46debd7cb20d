/* Splits text into sentences and words, by rules that are the same in every language. */
#include <utf8proc.h>

#include "func/row_kernel.h"

static int32_t character_at(Text text, size_t offset) {
    return offset < text.length ? utf8_decode(text, &offset) : -1;
}

static bool is_digit(int32_t character) {
    return utf8proc_category(character) == UTF8PROC_CATEGORY_ND;
}

static bool is_letter(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ME;
}

static bool is_one_of(int32_t character, const char *set) {
    return character > 0 && character < 128 && strchr(set, character);
}

/* A word goes on over one mark between letters, as in "isn't", or between digits, as in "1,024.5". */
static size_t word_end(Text text, size_t offset) {
    for (int32_t before = -1; offset < text.length; offset = utf8_next(text, offset)) {
        int32_t here = character_at(text, offset), after = character_at(text, utf8_next(text, offset));
        bool joins = (is_letter(before) && is_letter(after) && is_one_of(here, "-_'\".")) ||
                     (is_digit(before) && is_digit(after) && is_one_of(here, ",'\"."));
        if (!is_letter(here) && !is_digit(here) && !joins) break;
        before = here;
    }
    return offset;
}

/* Whether the run between two words ends a sentence. A period needs a space after it, and then no small letter. */
static bool ends_sentence(Text gap, int32_t next) {
    bool has_period = false, is_spaced = false;
    for (size_t offset = 0; offset < gap.length;) {
        int32_t character = utf8_decode(gap, &offset);
        if (is_one_of(character, "!?") || character == 0x3002 || character == 0xff01 || character == 0xff1f)
            return true;
        has_period |= character == '.';
        is_spaced |= has_period && is_one_of(character, " \t\r\n");
    }
    return is_spaced && !is_digit(next) && utf8proc_category(next) != UTF8PROC_CATEGORY_LL;
}

typedef LIST(ListRef) Sentences;

static void split(Arena *arena, Text text, Sentences *sentences, StringList *words) {
    if (text.length) list_push(arena, sentences, (ListRef){words->count, 0});
    for (size_t offset = 0, gap = 0; offset < text.length;) {
        size_t end = word_end(text, offset);
        if (end == offset) {
            offset = utf8_next(text, offset);
            continue;
        }
        if (ends_sentence(text_from(text_until(text, offset), gap), character_at(text, offset)))
            list_push(arena, sentences, (ListRef){words->count, 0});
        list_push(arena, words, text_view(text_from(text_until(text, end), offset)));
        sentences->items[sentences->count - 1].length++;
        offset = gap = end;
    }
}

static const Vector *sentences_kernel(const Call *call) {
    Arena *arena = call->arena;
    Vector *result = vector_new(arena, call->expr->type, call->count);
    Sentences sentences = {arena_array(arena, ListRef, call->count), 0, call->count};
    StringList words = {arena_array(arena, String, call->count), 0, call->count};
    for (uint32_t row = 0; row < call->count; row++) {
        uint32_t first = sentences.count;
        if (!vector_is_null(call->args[0], row)) split(arena, arg_text(call, 0, row), &sentences, &words);
        ((ListRef *)result->values)[row] = (ListRef){first, sentences.count - first};
    }
    Vector *lists = vector_wrap(arena, result->type->fields.items[0].type, sentences.count, sentences.items, NULL);
    lists->children[0] = vector_wrap(arena, type_of(TYPE_STRING), words.count, words.items, NULL);
    result->children[0] = lists;
    return vector_add_nulls(arena, result, call->args[0]->nulls);
}

static const Function functions[] = {
    {"sentences", NULL, "(str STRING, language STRING = '', country STRING = '') -> ARRAY<ARRAY<STRING>>",
     FUNC_NULLABLE | FUNC_NEVER_RAISES, .kernel = sentences_kernel,
     .doc = "The words of each sentence. The rules are the same in every locale, and use no dictionary.",
     .examples = {{"sentences('It weighs 1.5 kg. Too well-fed? no')",
                   "[[It, weighs, 1.5, kg], [Too, well-fed], [no]]"}}},
};
FUNCTION_FAMILY(sentences, "Strings", functions);
