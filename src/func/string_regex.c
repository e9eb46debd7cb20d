/* Functions that take a regular expression. */
#include "func/coercion.h"
#include "func/regex.h"
#include "func/row_kernel.h"
#include "types/cursor.h"

static const void *compile(Arena *arena, const Call *call, Text pattern) {
    return regex_compile(arena, pattern, call->expr->function->name);
}

static ALWAYS_INLINE Matcher match_text(const Call *call, Text subject, uint32_t pattern_arg, uint32_t row) {
    if (!text_is_ascii(subject)) subject = utf8_repair(call->arena, subject);
    return (Matcher){arg_compiled(call, pattern_arg, row, compile), subject};
}

/* For a text and a pattern as the first two arguments. */
static ALWAYS_INLINE Matcher match_row(const Call *call, uint32_t row) {
    return match_text(call, arg_text(call, 0, row), 1, row);
}

static bool rlike_row(const Call *call, uint32_t row, void *out) {
    Matcher matcher = match_row(call, row);
    *(bool *)out = matcher_find(&matcher);
    return true;
}
ROW_KERNEL(rlike)

static String chosen_group(const Call *call, const Matcher *matcher, uint32_t row) {
    int32_t group = arg_int(call, 2, row);
    uint32_t count = regex_group_count(matcher->regex);
    if (group < 0 || (uint32_t)group > count)
        error_raise("INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX",
                    "`%s` was asked for group %d, but the pattern has groups 0 to %u.", call->expr->function->name,
                    group, count);
    return text_view(matcher_group(matcher, (uint32_t)group));
}

static bool extract_row(const Call *call, uint32_t row, void *out) {
    Matcher matcher = match_row(call, row);
    *(String *)out = matcher_find(&matcher) ? chosen_group(call, &matcher, row) : (String){0};
    return true;
}
ROW_KERNEL(extract)

static bool extract_all_row(const Call *call, uint32_t row, StringList *out) {
    for (Matcher matcher = match_row(call, row); matcher_find(&matcher);)
        list_push(call->arena, out, chosen_group(call, &matcher, row));
    return true;
}

static const Vector *extract_all_kernel(const Call *call) {
    return call_each_strings(call, extract_all_row);
}

static bool substr_row(const Call *call, uint32_t row, void *out) {
    Matcher matcher = match_row(call, row);
    if (!matcher_find(&matcher) || matcher.start == matcher.end) return false;
    *(String *)out = text_view(matcher_group(&matcher, 0));
    return true;
}
ROW_KERNEL(substr)

static bool count_row(const Call *call, uint32_t row, void *out) {
    *(int32_t *)out = 0;
    for (Matcher matcher = match_row(call, row); matcher_find(&matcher);) ++*(int32_t *)out;
    return true;
}
ROW_KERNEL(count)

static bool instr_row(const Call *call, uint32_t row, void *out) {
    Matcher matcher = match_row(call, row);
    *(int32_t *)out = matcher_find(&matcher) ? (int32_t)utf8_count(text_until(matcher.subject, matcher.start)) + 1 : 0;
    return true;
}
ROW_KERNEL(instr)

/* What follows a $: a name in braces, or as many digits as still name a group. -1 if that is no group. */
static int64_t take_group(Arena *arena, TextCursor *text, const Regex *regex) {
    if (cursor_take(text, '{')) {
        const char *name = text->at, *end = memchr(name, '}', cursor_left(text));
        if (!end) return -1;
        text->at = end + 1;
        return regex_group_number(regex, arena_strndup(arena, name, (size_t)(end - name)));
    }
    int64_t group, count = regex_group_count(regex);
    if (!cursor_take_digits(text, 1, 1, &group) || group > count) return -1;
    while (byte_is_digit(cursor_peek(text)) && group * 10 + (*text->at - '0') <= count)
        group = group * 10 + (*text->at++ - '0');
    return group;
}

static void write_replacement(const Call *call, const Matcher *matcher, Text replacement, Buffer *out) {
    for (TextCursor text = {replacement.bytes, replacement.bytes + replacement.length}; !cursor_done(&text);) {
        bool is_group = cursor_take(&text, '$');
        int64_t group = is_group ? take_group(call->arena, &text, matcher->regex) : 0;
        if (group < 0 || (!is_group && cursor_take(&text, '\\') && cursor_done(&text)))
            error_raise("INVALID_REGEXP_REPLACE",
                        "The replacement '%s' has a $ that names no group, or ends with a backslash.",
                        text_excerpt(call->arena, replacement));
        if (is_group)
            buffer_put_text(out, matcher_group(matcher, (uint32_t)group));
        else
            buffer_putc(out, *text.at++);
    }
}

static bool replace_row(const Call *call, uint32_t row, Buffer *out) {
    Matcher matcher = match_row(call, row);
    size_t kept = utf8_skip(matcher.subject, (size_t)arg_int(call, 3, row) - 1), done = 0;
    if (kept) buffer_append(out, matcher.subject.bytes, kept);
    if (arg_int(call, 3, row) > 1 && kept == matcher.subject.length) return true;
    matcher.subject = text_from(matcher.subject, kept);
    for (; matcher_find(&matcher); done = matcher.end) {
        memcpy(text_extend(out, matcher.start - done), matcher.subject.bytes + done, matcher.start - done);
        write_replacement(call, &matcher, arg_text(call, 2, row), out);
    }
    buffer_put_text(out, text_from(matcher.subject, done));
    return true;
}
TEXT_KERNEL(replace)

static const Expr *resolve_replace(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    const Vector *position = func_constant_argument(query, function, call->args, 3, type_of(TYPE_INT))->value;
    if (!vector_is_null(position, 0) && vector_int_at(position, 0) < 1)
        error_raise("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", "The position of `regexp_replace` must be at least 1.");
    return call;
}

/* Into at most `limit` parts, if that is positive. An empty match at the start does not count, nor at the end for the
 * empty pattern. */
static void split_text(const Call *call, Text text, uint32_t pattern_arg, uint32_t row, int64_t limit,
                       StringList *out) {
    Matcher matcher = match_text(call, text, pattern_arg, row);
    size_t done = 0;
    while (limit != 1 && matcher_find(&matcher)) {
        if (matcher.end == 0 ||
            (matcher.start == matcher.subject.length && !arg_string(call, pattern_arg, row)->length))
            continue;
        list_push(call->arena, out, text_view(text_from(text_until(matcher.subject, matcher.start), done)));
        done = matcher.end;
        limit--;
    }
    list_push(call->arena, out, text_view(text_from(matcher.subject, done)));
}

static bool split_row(const Call *call, uint32_t row, StringList *out) {
    split_text(call, arg_text(call, 0, row), 1, row, arg_int(call, 2, row), out);
    return true;
}

static const Vector *split_kernel(const Call *call) {
    return call_each_strings(call, split_row);
}

static const Expr *resolve_split(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    call->type = type_array(query->arena, type_of(TYPE_STRING), false);
    return call;
}

static bool pairs_row(const Call *call, uint32_t row, StringList *out) {
    split_text(call, arg_text(call, 0, row), 1, row, 0, out);
    return true;
}

/* The keys of str_to_map, or with the variant 1 its values. */
static const Vector *pair_halves_kernel(const Call *call) {
    const Vector *lists = call_each_strings(call, pairs_row), *pairs = lists->children[0];
    Vector *halves = vector_new(call->arena, pairs->type, pairs->count);
    StringList parts = {0};
    uint32_t half = (uint32_t)call_variant(call);
    for (uint32_t row = 0; row < call->count; row++) {
        ListRef list = ((const ListRef *)lists->values)[row];
        for (uint32_t i = list.offset; i < list.offset + list.length; i++) {
            parts.count = 0;
            split_text(call, text_of(vector_string_at(pairs, i)), 2, row, 2, &parts);
            if (half < parts.count)
                ((String *)halves->values)[i] = parts.items[half];
            else
                result_set_null(call, halves, i);
        }
    }
    lists->children[0] = halves;
    return lists;
}

static const Expr *resolve_str_to_map(Query *query, const Function *function, ExprList args) {
    args = func_apply_signature(query, function, args)->args;
    return func_call(
        query, "map_from_arrays",
        EXPRS(query->arena, func_call(query, "str_to_map_keys", args), func_call(query, "str_to_map_values", args)));
}

#define MATCHING(name) .flags = FUNC_NULL_PROPAGATES, .prepare = compiled_prepare, .kernel = name##_kernel
#define PAIR_HALVES                                                                                                    \
    .signature = "(text STRING, between STRING, within STRING) -> ARRAY<STRING>",                                      \
    .flags = FUNC_NULL_PROPAGATES | FUNC_INTERNAL, .prepare = compiled_prepare, .kernel = pair_halves_kernel

static const Function functions[] = {
    {.name = "rlike",
     .aliases = "regexp regexp_like",
     .signature = "(str STRING, pattern STRING) -> BOOLEAN",
     MATCHING(rlike),
     .doc = "Whether the pattern matches anywhere in str.",
     .examples = {{"'bolt M12' RLIKE 'M[0-9]+$'", "true"}}},
    {.name = "regexp_extract",
     .signature = "(str STRING, pattern STRING, group INT = 1) -> STRING",
     MATCHING(extract),
     .doc = "A group of the first match, where 0 is all of it. Empty if there is no match.",
     .examples = {{"regexp_extract('40x90', 'x([0-9]+)')", "90"}}},
    {.name = "regexp_extract_all",
     .signature = "(str STRING, pattern STRING, group INT = 1) -> ARRAY<STRING>",
     MATCHING(extract_all),
     .doc = "A group of every match.",
     .examples = {{"regexp_extract_all('40x90', '[0-9]+', 0)", "[40, 90]"}}},
    {.name = "regexp_substr",
     .signature = "(str STRING, pattern STRING) -> STRING",
     .flags = FUNC_PARTIAL,
     .prepare = compiled_prepare,
     .kernel = substr_kernel,
     .doc = "The first match. NULL if there is none, or it is empty.",
     .examples = {{"regexp_substr('40x90', '[0-9]+')", "40"}}},
    {.name = "regexp_count",
     .signature = "(str STRING, pattern STRING) -> INT",
     MATCHING(count),
     .doc = "The number of matches.",
     .examples = {{"regexp_count('40x90', '[0-9]')", "4"}}},
    {.name = "regexp_instr",
     .signature = "(str STRING, pattern STRING, group INT = 0) -> INT",
     MATCHING(instr),
     .doc = "The position of the first match, or 0. As in Spark, the group has no effect.",
     .examples = {{"regexp_instr('40x90', '[a-z]')", "3"}}},
    {.name = "regexp_replace",
     .signature = "(str STRING, pattern STRING, replacement STRING, position INT = 1) -> STRING",
     MATCHING(replace),
     .resolve = resolve_replace,
     .doc = "Replaces every match from the position on. In the replacement $1 or ${name} is a group, and a backslash "
            "makes the next character plain.",
     .examples = {{"regexp_replace('40x90', '(.+)x(.+)', '$2 by $1')", "90 by 40"}}},
    {.name = "split",
     .signature = "(str STRING, pattern STRING, limit INT = -1) -> ARRAY<STRING>",
     MATCHING(split),
     .resolve = resolve_split,
     .doc = "The parts between matches. With a positive limit, the last of that many parts holds the rest.",
     .examples = {{"split('ash, elm,oak', ', *')", "[ash, elm, oak]"}}},
    {.name = "str_to_map",
     .signature = "(text STRING, between STRING = ',', within STRING = ':') -> MAP<STRING, STRING>",
     .resolve = resolve_str_to_map,
     .doc = "Splits text into pairs at one pattern, and each pair into a key and a value at another.",
     .examples = {{"str_to_map('w=40;h=90', ';', '=')", "{w -> 40, h -> 90}"}}},
    {.name = "str_to_map_keys", PAIR_HALVES},
    {.name = "str_to_map_values", PAIR_HALVES, .variant = 1},
};
FUNCTION_FAMILY(string_regex, "Regular expressions", functions);
