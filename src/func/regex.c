#include "func/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/memory.h"
#include "func/row_kernel.h"
#include "types/cursor.h"

enum {
    FIRST_STACK_BYTES = 32 << 10,
    MAX_STACK_BYTES = 64 << 20,
    MAX_MATCH_STEPS = 1000000000, /* A few seconds: a search cannot be cancelled, so it must end. */
};

struct Regex {
    Text literal; /* What the pattern stands for if it is plain text, which needs no PCRE2. */
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    const PCRE2_SIZE *groups;
    uint32_t group_count;
    bool is_native;
    const char *excerpt;
};

static void regex_free(void *resource) {
    Regex *regex = resource;
    pcre2_code_free(regex->code);
    pcre2_match_data_free(regex->match);
    pcre2_match_context_free(regex->context);
    pcre2_jit_stack_free(regex->stack);
}

static Text plain_text(Arena *arena, Text pattern) {
    char *bytes = arena_alloc(arena, pattern.length);
    size_t length = 0;
    for (size_t i = 0; i < pattern.length; i++) {
        bool is_escaped = pattern.bytes[i] == '\\' && i + 1 < pattern.length;
        char byte = pattern.bytes[i += is_escaped];
        if (is_escaped ? byte_is_letter(byte) || byte_is_digit(byte) : strchr("\\.$^|()[{?*+", byte) != NULL)
            return (Text){0};
        bytes[length++] = byte;
    }
    return (Text){bytes, length};
}

Regex *regex_compile(Arena *arena, Text pattern, const char *function) {
    Regex *regex = arena_new(arena, Regex);
    regex->literal = plain_text(arena, pattern);
    if (regex->literal.length) return regex;
    regex->excerpt = text_excerpt(arena, pattern);
    Text translated = regex_translate(arena, pattern);
    arena_on_release(arena, regex_free, regex);
    int fault;
    PCRE2_SIZE place;
    regex->code = pcre2_compile((PCRE2_SPTR)translated.bytes, translated.length, PCRE2_UTF, &fault, &place, NULL);
    if (!regex->code && fault == PCRE2_ERROR_HEAP_FAILED) memory_raise_exhausted("a regular expression");
    if (!regex->code) {
        PCRE2_UCHAR reason[256];
        pcre2_get_error_message(fault, reason, sizeof reason);
        error_raise("INVALID_PARAMETER_VALUE.PATTERN", "The pattern '%s' of `%s` is invalid: %s.", regex->excerpt,
                    function, reason);
    }
    regex->is_native = pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE) == 0;
    regex->match = pcre2_match_data_create_from_pattern(regex->code, NULL);
    regex->context = pcre2_match_context_create(NULL);
    regex->stack = pcre2_jit_stack_create(FIRST_STACK_BYTES, MAX_STACK_BYTES, NULL);
    if (!regex->match || !regex->context || (regex->is_native && !regex->stack))
        memory_raise_exhausted("a regular expression");
    pcre2_jit_stack_assign(regex->context, NULL, regex->stack);
    pcre2_set_match_limit(regex->context, MAX_MATCH_STEPS);
    regex->groups = pcre2_get_ovector_pointer(regex->match);
    regex->group_count = pcre2_get_ovector_count(regex->match) - 1;
    return regex;
}

uint32_t regex_group_count(const Regex *regex) {
    return regex->group_count;
}

int32_t regex_group_number(const Regex *regex, const char *name) {
    int number = regex->code ? pcre2_substring_number_from_name(regex->code, (PCRE2_SPTR)name) : -1;
    return MAX(number, -1);
}

bool matcher_find(Matcher *matcher) {
    const Regex *regex = matcher->regex;
    Text subject = matcher->subject;
    if (matcher->next > subject.length) return false;
    if (!regex->code) {
        size_t found = text_find(text_from(subject, matcher->next), regex->literal);
        if (found == TEXT_NOT_FOUND) return false;
        matcher->start = matcher->next + found;
        matcher->next = matcher->end = matcher->start + regex->literal.length;
        return true;
    }
    int result = (regex->is_native ? pcre2_jit_match : pcre2_match)(regex->code, (PCRE2_SPTR)subject.bytes,
                                                                    subject.length, matcher->next, PCRE2_NO_UTF_CHECK,
                                                                    regex->match, regex->context);
    if (result == PCRE2_ERROR_NOMATCH) return false;
    if (result == PCRE2_ERROR_NOMEMORY) memory_raise_exhausted("a regular expression");
    if (result < 0)
        error_raise("INVALID_PARAMETER_VALUE.PATTERN", "The pattern '%s' backtracks too much on a text of %zu bytes.",
                    regex->excerpt, subject.length);
    matcher->start = regex->groups[0];
    matcher->end = regex->groups[1];
    matcher->next = matcher->end > matcher->start ? matcher->end : utf8_next(subject, matcher->end);
    return true;
}

Text matcher_group(const Matcher *matcher, uint32_t group) {
    const size_t whole[] = {matcher->start, matcher->end},
                 *span = group ? matcher->regex->groups + 2 * (size_t)group : whole;
    return span[0] == PCRE2_UNSET ? text_until(matcher->subject, 0)
                                  : (Text){matcher->subject.bytes + span[0], span[1] - span[0]};
}
