/* LIKE and the other tests for a piece of text.
 *
 * A pattern is cut at its % signs into segments. The first must start the text and the last must end it; each of the
 * others is found at its leftmost place after the one before, which never needs backtracking.
 *     'a%special%requests%'  =>  starts with "a", then finds "special", then finds "requests". */
#include "func/row_kernel.h"
#include "types/text_find.h"

typedef struct Segment {
    Text text;
    const bool *any; /* For each byte, whether it is a _ that stands for any character. NULL if none is. */
} Segment;

typedef struct LikePattern {
    LIST(Segment) segments; /* One more than there are runs of %. */
    size_t least_length;
    uint32_t prefix, prefix_mask; /* What a match has in String.prefix. */
} LikePattern;

typedef enum Anchor { ANCHOR_NONE, ANCHOR_START, ANCHOR_END } Anchor;

static void add_segment(Arena *arena, LikePattern *pattern, Text text, const bool *any) {
    if (pattern->segments.count == 0)
        for (size_t i = 0; i < MIN(text.length, sizeof pattern->prefix) && !(any && any[i]); i++) {
            pattern->prefix |= (uint32_t)(uint8_t)text.bytes[i] << 8 * i;
            pattern->prefix_mask |= 0xffU << 8 * i;
        }
    pattern->least_length += text.length;
    list_push(arena, &pattern->segments, (Segment){text, any && memchr(any, true, text.length) ? any : NULL});
}

static bool starts_with(Text text, Text start) {
    return text.length >= start.length && memcmp(text.bytes, start.bytes, start.length) == 0;
}

/* What follows an escape character. */
static Text escaped_text(Arena *arena, Text source, Text rest, Text escape) {
    if (rest.length == 0)
        error_raise("INVALID_FORMAT.ESC_AT_THE_END", "The pattern '%s' ends with its escape character.",
                    text_excerpt(arena, source));
    if (starts_with(rest, escape)) return escape;
    if (rest.bytes[0] != '%' && rest.bytes[0] != '_')
        error_raise("INVALID_FORMAT.ESC_IN_THE_MIDDLE",
                    "In the pattern '%s', the escape character may only precede %%, _ or itself.",
                    text_excerpt(arena, source));
    return text_until(rest, 1);
}

static const void *compile_like(Arena *arena, const Call *call, Text source) {
    Text escape = call->arg_count > 2 ? arg_text(call, 2, 0) : (Text){"\\", 1};
    LikePattern *pattern = arena_new(arena, LikePattern);
    char *bytes = arena_alloc(arena, source.length);
    bool *any = arena_zeros(arena, bool, source.length);
    size_t start = 0, length = 0;
    for (size_t i = 0; i < source.length;) {
        if (starts_with(text_from(source, i), escape)) {
            Text literal = escaped_text(arena, source, text_from(source, i + escape.length), escape);
            memcpy(bytes + length, literal.bytes, literal.length);
            length += literal.length;
            i += escape.length + literal.length;
        } else if (source.bytes[i] == '%') {
            if (length > start || pattern->segments.count == 0)
                add_segment(arena, pattern, (Text){bytes + start, length - start}, any + start);
            start = length;
            i++;
        } else {
            any[length] = source.bytes[i] == '_';
            bytes[length++] = source.bytes[i++];
        }
    }
    add_segment(arena, pattern, (Text){bytes + start, length - start}, any + start);
    return pattern;
}

static const void *compile_literal(Arena *arena, const Call *call, Text text) {
    LikePattern *pattern = arena_new(arena, LikePattern);
    Anchor anchor = (Anchor)call_variant(call);
    if (anchor != ANCHOR_START) add_segment(arena, pattern, text_until(text, 0), NULL);
    if (text.length > 0 || anchor != ANCHOR_NONE) add_segment(arena, pattern, text, NULL);
    if (anchor != ANCHOR_END) add_segment(arena, pattern, text_until(text, 0), NULL);
    return pattern;
}

/* Matching. These return the bytes of the text that are used up, or TEXT_NOT_FOUND. */

static ALWAYS_INLINE bool bytes_equal(const char *bytes, Text other) {
    for (size_t i = 0; i < other.length; i += 8)
        if (text_word((Text){bytes, other.length}, i) != text_word(other, i)) return false;
    return true;
}

static size_t match_wild_start(const Segment *segment, Text text) {
    size_t offset = 0;
    for (size_t i = 0; i < segment->text.length; i++) {
        if (offset == text.length || !(segment->any[i] || segment->text.bytes[i] == text.bytes[offset]))
            return TEXT_NOT_FOUND;
        offset = segment->any[i] ? utf8_next(text, offset) : offset + 1;
    }
    return offset;
}

static size_t match_wild_end(const Segment *segment, Text text) {
    size_t offset = text.length;
    for (size_t i = segment->text.length; i-- > 0;) {
        if (offset == 0 || !(segment->any[i] || segment->text.bytes[i] == text.bytes[offset - 1]))
            return TEXT_NOT_FOUND;
        offset = segment->any[i] ? utf8_previous(text, offset) : offset - 1;
    }
    return text.length - offset;
}

static size_t match_wild_within(const Segment *segment, Text text) {
    size_t plain = (size_t)((const bool *)memchr(segment->any, true, segment->text.length) - segment->any);
    for (size_t offset = 0; offset < text.length; offset = utf8_next(text, offset)) {
        size_t skipped = text_find(text_from(text, offset), text_until(segment->text, plain));
        if (skipped == TEXT_NOT_FOUND) break;
        offset += skipped;
        size_t used = match_wild_start(segment, text_from(text, offset));
        if (used != TEXT_NOT_FOUND) return offset + used;
    }
    return TEXT_NOT_FOUND;
}

static ALWAYS_INLINE size_t match_edge(const Segment *segment, Text text, const Anchor anchor) {
    if (segment->any) return anchor == ANCHOR_START ? match_wild_start(segment, text) : match_wild_end(segment, text);
    size_t length = segment->text.length;
    if (length > text.length) return TEXT_NOT_FOUND;
    const char *place = anchor == ANCHOR_START ? text.bytes : text.bytes + text.length - length;
    return bytes_equal(place, segment->text) ? length : TEXT_NOT_FOUND;
}

typedef size_t (*Find)(Text text, Text needle);

static ALWAYS_INLINE bool like_matches(const LikePattern *pattern, const String *string, const Find find) {
    if ((load_u32(string->prefix) & pattern->prefix_mask) != pattern->prefix) return false;
    if (string->length < pattern->least_length) return false;
    const Segment *first = pattern->segments.items, *last = first + pattern->segments.count - 1;
    Text text = text_of(string);
    size_t used = match_edge(first, text, ANCHOR_START);
    if (used == TEXT_NOT_FOUND || first == last) return used == text.length;
    text = text_from(text, used);
    used = match_edge(last, text, ANCHOR_END);
    if (used == TEXT_NOT_FOUND) return false;
    text.length -= used;
    for (const Segment *segment = first + 1; segment < last; segment++) {
        used = segment->any ? match_wild_within(segment, text) : find(text, segment->text);
        if (used == TEXT_NOT_FOUND) return false;
        text = text_from(text, used + (segment->any ? 0 : segment->text.length));
    }
    return true;
}

/* Whether all are long and follow each other, as in a file's page, so closely that the gaps may be read too. */
static ALWAYS_INLINE bool lie_together(const String *strings, size_t count) {
    uint64_t apart = strings[count - 1].length <= STRING_INLINE_BYTES;
    for (size_t i = 0; i + 1 < count; i++) {
        uint64_t length = (uint32_t)strings[i].words[0], gap = strings[i + 1].words[1] - strings[i].words[1] - length;
        apart |= (length <= STRING_INLINE_BYTES) | (gap > ARENA_READ_SLACK);
    }
    return !apart;
}

/* Searches such strings as one text, and flags those that hold a find. */
static ALWAYS_INLINE void find_in_all(const String *strings, size_t count, Text needle, uint8_t *restrict out,
                                      const Find find) {
    memset(out, 0, count);
    const char *at = strings[0].pointer, *end = strings[count - 1].pointer + strings[count - 1].length;
    for (size_t row = 0, skipped; (skipped = find((Text){at, (size_t)(end - at)}, needle)) != TEXT_NOT_FOUND;) {
        at += skipped;
        while (strings[row].pointer + strings[row].length < at + needle.length) row++;
        out[row] = at >= strings[row].pointer;
        at = strings[row].pointer + (out[row] ? strings[row].length : 0);
    }
}

/* For patterns with a plain middle segment, which most rows lack: a tight search for it comes first. */
static ALWAYS_INLINE void match_all(const LikePattern *pattern, const String *strings, uint32_t count,
                                    uint8_t *restrict out, const Find find) {
    enum { STEP_ROWS = 256 };
    const Segment *second = pattern->segments.items + 1;
    if (pattern->segments.count < 3 || second->any || pattern->prefix_mask) {
        for (size_t i = 0; i < count; i++) out[i] = like_matches(pattern, &strings[i], find);
        return;
    }
    Text needle = second->text;
    for (size_t first = 0; first < count; first += STEP_ROWS) {
        size_t end = MIN(first + STEP_ROWS, (size_t)count);
        if (lie_together(strings + first, end - first))
            find_in_all(strings + first, end - first, needle, out + first, find);
        else
            for (size_t i = first; i < end; i++) out[i] = find(text_of(&strings[i]), needle) != TEXT_NOT_FOUND;
    }
    if (pattern->least_length == needle.length) return;
    for (uint8_t *found = out; (found = memchr(found, 1, (size_t)(out + count - found))); found++)
        *found = like_matches(pattern, &strings[found - out], text_find);
}

static TARGET_AVX512 void match_all_avx512(const LikePattern *pattern, const String *strings, uint32_t count,
                                           uint8_t *out) {
    match_all(pattern, strings, count, out, text_find_avx512);
}

static TARGET_AVX2 void match_all_avx2(const LikePattern *pattern, const String *strings, uint32_t count,
                                       uint8_t *out) {
    match_all(pattern, strings, count, out, text_find_avx2);
}

static const Vector *match_constant(const Call *call, Compile compile) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    const LikePattern *pattern = arg_compiled(call, 1, 0, compile);
    const String *strings = call->args[0]->values;
    if (cpu_level == CPU_AVX512)
        match_all_avx512(pattern, strings, call->count, result->values);
    else if (cpu_level == CPU_AVX2)
        match_all_avx2(pattern, strings, call->count, result->values);
    else
        match_all(pattern, strings, call->count, result->values, text_find_portable);
    return result;
}

static bool has_constant_pattern(const Call *call) {
    const Expr *pattern = call->expr->args.items[1];
    return call->count > 0 && pattern->kind == EXPR_LITERAL && pattern->type->id == TYPE_STRING &&
           !vector_is_null(pattern->value, 0);
}

static bool like_row(const Call *call, uint32_t row, void *out) {
    *(bool *)out = like_matches(arg_compiled(call, 1, row, compile_like), arg_string(call, 0, row), text_find);
    return true;
}

static const Vector *like_kernel(const Call *call) {
    return has_constant_pattern(call) ? match_constant(call, compile_like) : call_each_row(call, like_row);
}

static bool contains_row(const Call *call, uint32_t row, void *out) {
    Text text = arg_text(call, 0, row);
    Segment part = {arg_text(call, 1, row)};
    Anchor anchor = (Anchor)call_variant(call);
    *(bool *)out =
        (anchor == ANCHOR_NONE ? text_find(text, part.text) : match_edge(&part, text, anchor)) != TEXT_NOT_FOUND;
    return true;
}

static const Vector *contains_kernel(const Call *call) {
    return has_constant_pattern(call) ? match_constant(call, compile_literal) : call_each_row(call, contains_row);
}

/* A literal pattern without an escape character cannot be malformed, which frees the optimizer to move the call. */
static const Function plain_like = {
    .name = "like", .flags = FUNC_SAFE, .prepare = compiled_prepare, .kernel = like_kernel};

/* The variant is 1 for ILIKE. */
static const Expr *resolve_like(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    func_check_count(function, args, 2, 3);
    const Expr *text = func_argument_as(query, function, args, 0, type_of(TYPE_STRING));
    const Expr *pattern = func_argument_as(query, function, args, 1, type_of(TYPE_STRING));
    const char *escape = args.count > 2 ? constant_text(query, function, args, 2) : "\\";
    if (!escape || (args.count > 2 && utf8_count((Text){escape, strlen(escape)}) != 1))
        error_raise("INVALID_ESCAPE_CHAR", "The escape of `%s` must be one character.", function->name);
    if (function->variant) {
        text = func_call(query, "lower", EXPRS(arena, text));
        pattern = func_call(query, "lower", EXPRS(arena, pattern));
    }
    ExprList resolved = EXPRS(arena, text, pattern);
    if (args.count > 2) list_push(arena, &resolved, expr_text(arena, escape));
    bool is_plain = args.count == 2 && pattern->kind == EXPR_LITERAL && !vector_is_null(pattern->value, 0);
    if (is_plain) {
        Text source = text_of(vector_string_at(pattern->value, 0));
        is_plain = !memchr(source.bytes, '\\', source.length);
    }
    return func_node(query, is_plain ? &plain_like : func_find("like"), type_of(TYPE_BOOLEAN), resolved);
}

#define PART_TEST(anchor)                                                                                              \
    .signature = "(str STRING, part STRING) -> BOOLEAN | (bytes BINARY, part BINARY) -> BOOLEAN", .flags = FUNC_SAFE,  \
    .variant = (anchor), .prepare = compiled_prepare, .kernel = contains_kernel

static const Function functions[] = {
    {.name = "like",
     .signature = "(str STRING, pattern STRING, escape STRING?) -> BOOLEAN",
     .flags = FUNC_NULL_PROPAGATES,
     .resolve = resolve_like,
     .prepare = compiled_prepare,
     .kernel = like_kernel,
     .doc = "Whether all of str fits the pattern, in which % is any run of characters and _ is any one. The escape, a "
            "backslash by default, makes either stand for itself.",
     .examples = {{"'forest green' LIKE '%gr__n'", "true"}, {"'50%' LIKE '__!%' ESCAPE '!'", "true"}}},
    {.name = "ilike",
     .signature = "(str STRING, pattern STRING, escape STRING?) -> BOOLEAN",
     .variant = 1,
     .resolve = resolve_like,
     .doc = "LIKE in any letter case.",
     .examples = {{"'Ärger' ILIKE 'äR%'", "true"}}},
    {.name = "contains",
     PART_TEST(ANCHOR_NONE),
     .doc = "Whether part occurs in str.",
     .examples = {{"contains('timber', 'mb')", "true"}}},
    {.name = "startswith",
     PART_TEST(ANCHOR_START),
     .doc = "Whether str starts with part.",
     .examples = {{"startswith('timber', 'im')", "false"}}},
    {.name = "endswith",
     PART_TEST(ANCHOR_END),
     .doc = "Whether str ends with part.",
     .examples = {{"endswith('timber', 'er')", "true"}}},
};
FUNCTION_FAMILY(like, "Strings", functions);
