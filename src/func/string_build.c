/* Functions that put new strings together. */
#include "func/string_kernel.h"

/* Copies in 16-byte steps, so it may write up to 15 bytes too many. */
static ALWAYS_INLINE char *copy_loosely(char *to, Text text) {
    for (size_t i = 0; i < text.length; i += 16) memcpy(to + i, text.bytes + i, 16);
    return to + text.length;
}

/* Measures first, so that the batch takes one allocation. */
static const Vector *concat_kernel(const Call *call) {
    uint32_t count = call->count, arg_count = call->arg_count;
    const String **parts = arena_array(call->arena, const String *, arg_count);
    uint64_t *lengths = arena_zeros(call->arena, uint64_t, count), total = 0;
    for (uint32_t arg = 0; arg < arg_count; arg++) {
        const String *strings = parts[arg] = call->args[arg]->values;
        for (size_t row = 0; row < count; row++) lengths[row] += strings[row].length;
    }
    for (size_t row = 0; row < count; row++) {
        if (call->nulls && call->nulls[row]) lengths[row] = 0;
        if (lengths[row] > STRING_MAX_BYTES) text_check_length(lengths[row]);
        total += lengths[row];
    }
    Vector *result = vector_new(call->arena, call->expr->type, count);
    char *heap = arena_alloc(call->arena, total + 16), *at = heap;
    for (size_t row = 0; row < count; row++)
        for (uint32_t arg = 0; arg < arg_count && lengths[row]; arg++) at = copy_loosely(at, text_of(&parts[arg][row]));
    String *out = result->values;
    for (size_t row = 0; row < count; heap += lengths[row++]) out[row] = string_view(heap, (uint32_t)lengths[row]);
    return result;
}

static bool any_argument_is(ExprList args, TypeId id) {
    list_each (arg, args)
        if ((*arg)->type->id == id) return true;
    return false;
}

static const Expr *resolve_concat(Query *query, const Function *function, ExprList args) {
    if (any_argument_is(args, TYPE_ARRAY)) return func_call(query, "array_concat", args);
    return func_apply_signature(query, function, args);
}

static void join_value(Buffer *out, const Vector *strings, uint32_t row, Text separator, bool *is_first) {
    if (vector_is_null(strings, row)) return;
    if (!*is_first) buffer_put_text(out, separator);
    buffer_put_text(out, text_of((const String *)strings->values + row));
    *is_first = false;
}

static bool concat_ws_row(const Call *call, uint32_t row, Buffer *out) {
    if (vector_is_null(call->args[0], row)) return false;
    Text separator = arg_text(call, 0, row);
    bool is_first = true;
    for (uint32_t arg = 1; arg < call->arg_count; arg++) {
        const Vector *values = call->args[arg];
        if (values->type->id != TYPE_ARRAY) {
            join_value(out, values, row, separator, &is_first);
        } else if (!vector_is_null(values, row)) {
            ListRef list = ((const ListRef *)values->values)[row];
            for (uint32_t i = 0; i < list.length; i++)
                join_value(out, values->children[0], list.offset + i, separator, &is_first);
        }
    }
    return true;
}
TEXT_KERNEL(concat_ws)

static const Expr *resolve_concat_ws(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, UINT32_MAX);
    const Type *string = type_of(TYPE_STRING), *strings = type_array(query->arena, string, true);
    ExprList cast = {0};
    for (uint32_t i = 0; i < args.count; i++)
        list_push(
            query->arena, &cast,
            func_argument_as(query, function, args, i, i && args.items[i]->type->id == TYPE_ARRAY ? strings : string));
    Expr *call = func_node(query, function, string, cast);
    call->nullable = cast.items[0]->nullable;
    return call;
}

static void write_repeated(Buffer *out, Text text, size_t times) {
    char *at = text_extend(out, text.length * times);
    if (text.length == 1) memset(at, text.bytes[0], times);
    for (size_t i = 0; text.length > 1 && i < times; i++) at = mempcpy(at, text.bytes, text.length);
}

static bool repeat_row(const Call *call, uint32_t row, Buffer *out) {
    write_repeated(out, arg_text(call, 0, row), (size_t)MAX(arg_int(call, 1, row), 0));
    return true;
}
TEXT_KERNEL(repeat)

static bool space_row(const Call *call, uint32_t row, Buffer *out) {
    write_repeated(out, (Text){" ", 1}, (size_t)MAX(arg_int(call, 0, row), 0));
    return true;
}
TEXT_KERNEL(space)

/* The variant is 1 to pad on the left. A BINARY is padded with zeros by default. */
static bool pad_row(const Call *call, uint32_t row, Buffer *out) {
    bool is_binary = arg_type(call, 0) == TYPE_BINARY, on_left = call_variant(call);
    static const char zeros[ARENA_READ_SLACK];
    Text text = arg_text(call, 0, row), pad = call->arg_count > 2 ? arg_text(call, 2, row) : (Text){zeros, 1};
    size_t width = (size_t)MAX(arg_int(call, 1, row), 0);
    text.length = text_skip(text, is_binary, width);
    size_t missing = width - text_count(text, is_binary), pad_width = text_count(pad, is_binary);
    if (!on_left) buffer_put_text(out, text);
    if (pad_width) {
        write_repeated(out, pad, missing / pad_width);
        buffer_append(out, pad.bytes, text_skip(pad, is_binary, missing % pad_width));
    }
    if (on_left) buffer_put_text(out, text);
    return true;
}
TEXT_KERNEL(pad)

static bool reverse_row(const Call *call, uint32_t row, Buffer *out) {
    Text text = arg_text(call, 0, row);
    char *end = text_extend(out, text.length) + text.length;
    if (text_is_ascii(text)) {
        for (size_t i = 0; i < text.length; i++) *--end = text.bytes[i];
        return true;
    }
    for (size_t offset = 0, next; offset < text.length; offset = next) {
        next = utf8_next(text, offset);
        memcpy(end - next, text.bytes + offset, next - offset);
    }
    return true;
}
TEXT_KERNEL(reverse)

static const Expr *resolve_reverse(Query *query, const Function *function, ExprList args) {
    if (any_argument_is(args, TYPE_ARRAY)) return func_call(query, "array_reverse", args);
    return func_apply_signature(query, function, args);
}

static bool replace_row(const Call *call, uint32_t row, Buffer *out) {
    Text rest = arg_text(call, 0, row), search = arg_text(call, 1, row), replacement = arg_text(call, 2, row), part;
    while (text_take_part(&rest, search, &part)) {
        char *at = text_extend(out, part.length + replacement.length);
        memcpy(mempcpy(at, part.bytes, part.length), replacement.bytes, replacement.length);
    }
    buffer_put_text(out, part);
    return true;
}
TEXT_KERNEL(replace)

static bool overlay_row(const Call *call, uint32_t row, Buffer *out) {
    bool is_binary = arg_type(call, 0) == TYPE_BINARY;
    Text text = arg_text(call, 0, row), insert = arg_text(call, 1, row);
    int64_t position = arg_int(call, 2, row), length = arg_int(call, 3, row);
    if (length < 0) length = (int64_t)text_count(insert, is_binary);
    buffer_put_text(out, text_substring(text, is_binary, 1, position - 1));
    buffer_put_text(out, insert);
    buffer_put_text(out, text_substring(text, is_binary, position + length, INT32_MAX));
    return true;
}
TEXT_KERNEL(overlay)

/* What one character becomes. */
static Text translate_character(Text character, Text from, Text to) {
    size_t found = text_find(from, character);
    if (found == TEXT_NOT_FOUND) return character;
    return text_substring(to, false, (int64_t)utf8_count(text_until(from, found)) + 1, 1);
}

enum { ASCII_COUNT = 128, DROPPED = 0xff };

/* For each ASCII character its translation; NULL if one of them becomes a longer one. */
static const void *compile_translation(Arena *arena, const Call *call, Text from) {
    uint8_t *table = arena_alloc(arena, ASCII_COUNT);
    for (uint32_t i = 0; i < ASCII_COUNT; i++) {
        table[i] = (uint8_t)i;
        Text result = translate_character((Text){(const char *)table + i, 1}, from, arg_text(call, 2, 0));
        if (result.length > 1) return NULL;
        table[i] = result.length ? (uint8_t)result.bytes[0] : DROPPED;
    }
    return table;
}

static bool translate_row(const Call *call, uint32_t row, Buffer *out) {
    Text text = arg_text(call, 0, row);
    const Expr *const *args = call->expr->args.items;
    bool is_constant = args[1]->kind == EXPR_LITERAL && args[2]->kind == EXPR_LITERAL;
    const uint8_t *table = is_constant && text_is_ascii(text) ? arg_compiled(call, 1, row, compile_translation) : NULL;
    if (table) {
        uint8_t *at = (uint8_t *)buffer_reserve(out, text.length);
        size_t length = 0;
        for (size_t i = 0; i < text.length; i++) length += (at[length] = table[(uint8_t)text.bytes[i]]) != DROPPED;
        out->length = length;
        return true;
    }
    for (size_t next; text.length; text = text_from(text, next)) {
        next = utf8_next(text, 0);
        buffer_put_text(out,
                        translate_character(text_until(text, next), arg_text(call, 1, row), arg_text(call, 2, row)));
    }
    return true;
}
TEXT_KERNEL(translate)

static bool chr_row(const Call *call, uint32_t row, Buffer *out) {
    if (arg_long(call, 0, row) >= 0) utf8_append(out, (uint8_t)arg_long(call, 0, row));
    return true;
}
TEXT_KERNEL(chr)

static bool quote_row(const Call *call, uint32_t row, Buffer *out) {
    Text text = arg_text(call, 0, row);
    buffer_putc(out, '\'');
    for (size_t i = 0; i < text.length; i++) {
        if (text.bytes[i] == '\'') buffer_putc(out, '\\');
        buffer_putc(out, text.bytes[i]);
    }
    buffer_putc(out, '\'');
    return true;
}
TEXT_KERNEL(quote)

#define PAD_SIGNATURE                                                                                                  \
    "(str STRING, len INT, pad STRING = ' ') -> STRING | (bytes BINARY, len INT, pad BINARY?) -> BINARY"

static const Function functions[] = {
    {.name = "concat",
     .aliases = "||",
     .signature = "(parts STRING...) -> STRING | (parts BINARY...) -> BINARY",
     .flags = FUNC_SAFE,
     .resolve = resolve_concat,
     .kernel = concat_kernel,
     .doc = "Joins strings, or arrays, end to end. NULL if any is NULL.",
     .examples = {{"concat('saw', '-', 7)", "saw-7"}, {"'saw' || NULL", "NULL"}}},
    {.name = "concat_ws",
     .signature = "(separator STRING, parts STRING...) -> STRING",
     .flags = FUNC_NEVER_RAISES,
     .resolve = resolve_concat_ws,
     .kernel = concat_ws_kernel,
     .doc = "Joins strings and the elements of arrays with a separator, leaving out NULLs.",
     .examples = {{"concat_ws('/', 'ash', NULL, 'elm')", "ash/elm"}}},
    {.name = "repeat",
     .signature = "(str STRING, n INT) -> STRING",
     .flags = FUNC_NULL_PROPAGATES,
     .kernel = repeat_kernel,
     .doc = "Joins n copies of str.",
     .examples = {{"repeat('la', 3)", "lalala"}}},
    {.name = "space",
     .signature = "(n INT) -> STRING",
     .flags = FUNC_NULL_PROPAGATES,
     .kernel = space_kernel,
     .doc = "That many spaces.",
     .examples = {{"'a' || space(2) || 'b'", "a  b"}}},
    {.name = "lpad",
     .signature = PAD_SIGNATURE,
     .flags = FUNC_NULL_PROPAGATES,
     .variant = 1,
     .kernel = pad_kernel,
     .doc = "Pads on the left, or cuts on the right, to len characters.",
     .examples = {{"lpad('7', 3, '0')", "007"}}},
    {.name = "rpad",
     .signature = PAD_SIGNATURE,
     .flags = FUNC_NULL_PROPAGATES,
     .kernel = pad_kernel,
     .doc = "Pads or cuts on the right to len characters.",
     .examples = {{"rpad('go', 5, '.-')", "go.-."}}},
    {.name = "reverse",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_SAFE,
     .resolve = resolve_reverse,
     .kernel = reverse_kernel,
     .doc = "The characters of a string, or the elements of an array, in reverse order.",
     .examples = {{"reverse('Säge')", "egäS"}}},
    {.name = "replace",
     .signature = "(str STRING, search STRING, replacement STRING = '') -> STRING",
     .flags = FUNC_SAFE,
     .kernel = replace_kernel,
     .doc = "Replaces every occurrence of search.",
     .examples = {{"replace('1,200,000', ',')", "1200000"}}},
    {.name = "overlay",
     .signature = "(str STRING, insert STRING, pos INT, len INT = -1) -> STRING | (bytes BINARY, insert BINARY, pos "
                  "INT, len INT = -1) -> BINARY",
     .flags = FUNC_SAFE,
     .kernel = overlay_kernel,
     .doc = "Puts insert in place of len characters from pos on, by default as many as it has.",
     .examples = {{"overlay('handsaw' PLACING 'b' FROM 1)", "bandsaw"}}},
    {.name = "translate",
     .signature = "(str STRING, from STRING, to STRING) -> STRING",
     .flags = FUNC_SAFE,
     .prepare = compiled_prepare,
     .kernel = translate_kernel,
     .doc = "Replaces each character of `from` with the one at its place in `to`, or drops it if there is none.",
     .examples = {{"translate('1.200,50', ',.', '.')", "1200.50"}}},
    {.name = "chr",
     .aliases = "char",
     .signature = "(code BIGINT) -> STRING",
     .flags = FUNC_SAFE,
     .kernel = chr_kernel,
     .doc = "The character whose code is the remainder by 256. Empty for a negative code.",
     .examples = {{"chr(109)", "m"}}},
    {.name = "quote",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_SAFE,
     .kernel = quote_kernel,
     .doc = "The text in single quotes, with a backslash before each that it holds.",
     .examples = {{"quote('oak')", "'oak'"}}},
};
FUNCTION_FAMILY(string_build, "Strings", functions);
