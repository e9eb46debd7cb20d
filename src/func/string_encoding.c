/* Bytes as text and text as bytes: hexadecimal, base 64 and character sets. */
#include <iconv.h>

#include "func/row_kernel.h"
#include "types/base64.h"
#include "types/cursor.h"

static bool hex_row(const Call *call, uint32_t row, Buffer *out) {
    if (arg_type(call, 0) != TYPE_LONG) {
        hex_write(out, arg_text(call, 0, row), HEX_CAPITALS);
        return true;
    }
    uint64_t value = (uint64_t)arg_long(call, 0, row);
    for (uint32_t digit = DIVIDE_UP(bit_length(value | 1), 4); digit-- > 0;)
        buffer_putc(out, HEX_CAPITALS[value >> 4 * digit & 15]);
    return true;
}
TEXT_KERNEL(hex)

/* An odd number of digits gets a 0 in front. */
static bool hex_parse(Buffer *out, Text text) {
    char *at = text_extend(out, (text.length + 1) / 2);
    for (size_t i = 0, place = text.length % 2; i < text.length; i++, place++) {
        int digit = hex_digit(text.bytes[i]);
        if (digit < 0) return false;
        at[place / 2] = (char)(place % 2 ? (i ? at[place / 2] : 0) | digit : digit << 4);
    }
    return true;
}

static bool unhex_row(const Call *call, uint32_t row, Buffer *out) {
    return hex_parse(out, arg_text(call, 0, row));
}
TEXT_KERNEL(unhex)

/* In lines of 76 characters, as MIME has it. */
static bool base64_row(const Call *call, uint32_t row, Buffer *out) {
    enum { LINE_BYTES = 57 };
    Text bytes = arg_text(call, 0, row);
    for (; bytes.length > LINE_BYTES; bytes = text_from(bytes, LINE_BYTES)) {
        base64_write(out, text_until(bytes, LINE_BYTES));
        buffer_puts(out, "\r\n");
    }
    base64_write(out, bytes);
    return true;
}
TEXT_KERNEL(base64)

static bool refuse_text(const Call *call, Text text, const char *form) {
    if (call->expr->mode == MODE_TRY) return false;
    error_raise("CONVERSION_INVALID_INPUT", "The value '%s' is not valid %s. Use `try_to_binary` to get NULL.",
                text_excerpt(call->arena, text), form);
}

static bool unbase64_row(const Call *call, uint32_t row, Buffer *out) {
    return base64_parse(out, arg_text(call, 0, row), false) || refuse_text(call, arg_text(call, 0, row), "base 64");
}
TEXT_KERNEL(unbase64)

static bool to_binary_row(const Call *call, uint32_t row, Buffer *out) {
    Text text = arg_text(call, 0, row), form = arg_text(call, 1, row);
    if (text_is_word(form, "hex")) return hex_parse(out, text) || refuse_text(call, text, "hexadecimal");
    if (text_is_word(form, "base64")) return base64_parse(out, text, true) || refuse_text(call, text, "base 64");
    buffer_put_text(out, text);
    if (text_is_word(form, "utf-8") || text_is_word(form, "utf8")) return true;
    if (call->expr->mode == MODE_TRY) return false;
    error_raise("DATATYPE_MISMATCH.INVALID_ARG_VALUE", "The format of `to_binary` must be 'hex', 'base64' or 'utf-8'.");
}
TEXT_KERNEL(to_binary)

/* Character sets. The variant is 1 to decode. */

typedef struct Charset {
    const char *name;
    bool has_mark;         /* Whether a byte-order mark is written, and heeded. */
    iconv_t converters[2]; /* For the big-endian form, and where a mark can ask for it the little-endian one. */
} Charset;

static void charset_close(void *resource) {
    Charset *charset = resource;
    for (size_t i = 0; i < ARRAY_COUNT(charset->converters); i++)
        if (charset->converters[i]) iconv_close(charset->converters[i]);
}

static const void *open_charset(Arena *arena, const Call *call, Text name) {
    static const char *const charsets[][3] = {
        {"UTF-8", "UTF-8"},       {"US-ASCII", "ASCII"},    {"ISO-8859-1", "ISO-8859-1"},
        {"UTF-16BE", "UTF-16BE"}, {"UTF-16LE", "UTF-16LE"}, {"UTF-16", "UTF-16BE", "UTF-16LE"},
        {"UTF-32", "UTF-32BE"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(charsets); i++) {
        if (!text_is_word(name, charsets[i][0])) continue;
        Charset *charset = arena_new(arena, Charset);
        *charset = (Charset){charsets[i][0], charsets[i][2] != NULL};
        arena_on_release(arena, charset_close, charset);
        for (size_t order = 0; order <= charset->has_mark; order++) {
            const char *form = charsets[i][1 + order];
            iconv_t opened = call_variant(call) ? iconv_open("UTF-8", form) : iconv_open(form, "UTF-8");
            if ((intptr_t)opened == -1)
                error_raise("INVALID_PARAMETER_VALUE.CHARSET", "The system lacks %s, or the memory to load it.", form);
            charset->converters[order] = opened;
        }
        return charset;
    }
    error_raise("INVALID_PARAMETER_VALUE.CHARSET",
                "`%s` takes US-ASCII, ISO-8859-1, UTF-8, UTF-16, UTF-16BE, UTF-16LE or UTF-32, but not '%s'.",
                call->expr->function->name, text_excerpt(arena, name));
}

static bool recode_row(const Call *call, uint32_t row, Buffer *out) {
    const Charset *charset = arg_compiled(call, 1, row, open_charset);
    Text text = arg_text(call, 0, row);
    bool is_little_endian = false;
    if (!call_variant(call)) {
        if (charset->has_mark && text.length) buffer_puts(out, "\xfe\xff");
    } else if (charset->has_mark && text.length >= 2) {
        is_little_endian = !memcmp(text.bytes, "\xff\xfe", 2);
        if (is_little_endian || !memcmp(text.bytes, "\xfe\xff", 2)) text = text_from(text, 2);
    }
    size_t room = 4 * text.length;
    char *from = (char *)text.bytes, *to = buffer_reserve(out, room);
    if (iconv(charset->converters[is_little_endian], &from, &text.length, &to, &room) == (size_t)-1)
        error_raise("MALFORMED_CHARACTER_CODING", "`%s` met a value that is not valid in %s.",
                    call->expr->function->name, charset->name);
    out->length = (size_t)(to - out->data);
    return true;
}
TEXT_KERNEL(recode)

/* With more than two arguments, decode is a CASE in which NULL matches NULL. */
static const Expr *resolve_decode(Query *query, const Function *function, ExprList args) {
    if (args.count <= 2) return func_apply_signature(query, function, args);
    ExprList branches = {0};
    for (uint32_t i = 1; i < args.count; i++) {
        bool is_search = i % 2 == 1 && i + 1 < args.count;
        list_push(query->arena, &branches,
                  is_search ? func_compare(query, CMP_NULL_SAFE_EQ, args.items[0], args.items[i]) : args.items[i]);
    }
    if (args.count % 2 == 1) list_push(query->arena, &branches, expr_null(query->arena, type_of(TYPE_STRING)));
    return func_case(query, branches);
}

static bool is_valid_row(const Call *call, uint32_t row, void *out) {
    *(bool *)out = utf8_is_valid(arg_text(call, 0, row));
    return true;
}
ROW_KERNEL(is_valid)

static bool make_valid_row(const Call *call, uint32_t row, void *out) {
    Text text = utf8_repair(call->arena, arg_text(call, 0, row));
    text_check_length(text.length);
    *(String *)out = text_view(text);
    return true;
}
ROW_KERNEL(make_valid)

static bool validate_row(const Call *call, uint32_t row, void *out) {
    *(String *)out = *arg_string(call, 0, row);
    bool is_valid = utf8_is_valid(arg_text(call, 0, row));
    if (is_valid || call->expr->mode == MODE_TRY) return is_valid;
    error_raise("INVALID_UTF8_STRING", "The value '%s' is not valid UTF-8.",
                text_excerpt(call->arena, utf8_repair(call->arena, arg_text(call, 0, row))));
}
ROW_KERNEL(validate)

static const Expr *resolve_hex(Query *query, const Function *function, ExprList args) {
    if (args.count == 1 && !type_is_numeric(args.items[0]->type) && args.items[0]->type->id != TYPE_BINARY)
        args = EXPRS(query->arena, func_argument_as(query, function, args, 0, type_of(TYPE_STRING)));
    return func_apply_signature(query, function, args);
}

#define TO_BINARY                                                                                                      \
    .signature = "(str STRING, format STRING = 'hex') -> BINARY", .flags = FUNC_PARTIAL, .kernel = to_binary_kernel

static const Function functions[] = {
    {.name = "hex",
     .signature = "(number BIGINT) -> STRING | (bytes BINARY) -> STRING | (str STRING) -> STRING",
     .flags = FUNC_SAFE,
     .resolve = resolve_hex,
     .kernel = hex_kernel,
     .doc = "A number, or each byte, in hexadecimal.",
     .examples = {{"hex(2748)", "ABC"}, {"hex('oak')", "6F616B"}}},
    {.name = "unhex",
     .signature = "(str STRING) -> BINARY",
     .flags = FUNC_SAFE | FUNC_NULLABLE,
     .kernel = unhex_kernel,
     .doc = "The bytes that hexadecimal digits stand for. NULL for other text.",
     .examples = {{"unhex('6f616b')", "oak"}}},
    {.name = "base64",
     .signature = "(bytes BINARY) -> STRING",
     .flags = FUNC_SAFE,
     .kernel = base64_kernel,
     .doc = "The bytes in base 64, in lines of 76 characters.",
     .examples = {{"base64('pine')", "cGluZQ=="}}},
    {.name = "unbase64",
     .signature = "(str STRING) -> BINARY",
     .flags = FUNC_NULL_PROPAGATES,
     .kernel = unbase64_kernel,
     .doc = "The bytes that base 64 stands for. Other characters are skipped.",
     .examples = {{"unbase64('cGluZQ==')", "pine"}}},
    {.name = "to_binary",
     TO_BINARY,
     .doc = "Reads text in the format 'hex', 'base64' or 'utf-8'.",
     .examples = {{"to_binary('b2Fr', 'base64')", "oak"}}},
    {.name = "try_to_binary",
     TO_BINARY,
     .resolve = resolve_try,
     .doc = "As to_binary, but NULL for text that does not fit.",
     .examples = {{"try_to_binary('oak')", "NULL"}}},
    {.name = "encode",
     .signature = "(str STRING, charset STRING) -> BINARY",
     .flags = FUNC_NULL_PROPAGATES,
     .prepare = compiled_prepare,
     .kernel = recode_kernel,
     .doc = "The text in US-ASCII, ISO-8859-1, UTF-8, UTF-16, UTF-16BE, UTF-16LE or UTF-32.",
     .examples = {{"hex(encode('ä', 'ISO-8859-1'))", "E4"}}},
    {.name = "decode",
     .signature = "(bytes BINARY, charset STRING) -> STRING",
     .flags = FUNC_NULL_PROPAGATES,
     .variant = 1,
     .resolve = resolve_decode,
     .prepare = compiled_prepare,
     .kernel = recode_kernel,
     .doc = "The inverse of encode. With more arguments, decode(value, search, result, ..., default) gives the result "
            "after the first search that equals the value.",
     .examples = {{"decode(X'00E4', 'UTF-16')", "ä"}, {"decode(2, 1, 'ash', 2, 'elm')", "elm"}}},
    {.name = "is_valid_utf8",
     .signature = "(str STRING) -> BOOLEAN",
     .flags = FUNC_SAFE,
     .kernel = is_valid_kernel,
     .doc = "Whether the bytes are UTF-8.",
     .examples = {{"is_valid_utf8(X'E4')", "false"}}},
    {.name = "make_valid_utf8",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_SAFE,
     .kernel = make_valid_kernel,
     .doc = "Replaces what is not UTF-8 with U+FFFD.",
     .examples = {{"hex(make_valid_utf8(X'41E4'))", "41EFBFBD"}}},
    {.name = "validate_utf8",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_PARTIAL,
     .kernel = validate_kernel,
     .doc = "The text, or an error if it is not UTF-8.",
     .examples = {{"validate_utf8('ä')", "ä"}}},
    {.name = "try_validate_utf8",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_PARTIAL,
     .resolve = resolve_try,
     .kernel = validate_kernel,
     .doc = "The text, or NULL if it is not UTF-8.",
     .examples = {{"try_validate_utf8(X'E4')", "NULL"}}},
};
FUNCTION_FAMILY(string_encoding, "Encodings", functions);
