/* to_char and to_number. A picture such as S$9,999.00 has, in this order and each but the digits optional: a sign, a
 * dollar, digits in groups, a point and more digits, and a sign. */
#include "func/coercion.h"
#include "func/numeral.h"
#include "func/row_kernel.h"
#include "types/cursor.h"
#include "types/decimal.h"

typedef enum SignStyle { SIGN_NONE, SIGN_ALWAYS, SIGN_MINUS, SIGN_BRACKETS } SignStyle;

typedef struct Picture {
    SignStyle leading_sign, trailing_sign; /* SIGN_BRACKETS is in both. */
    bool has_dollar, has_point;
    char *whole; /* For each place before the point: 0 if it needs a digit, 9 if it may lack one, or a comma. */
    int64_t whole_places, whole_digits, scale;
} Picture;

static SignStyle take_sign_style(TextCursor *text) {
    return cursor_take_word(text, "S") ? SIGN_ALWAYS : cursor_take_word(text, "MI") ? SIGN_MINUS : SIGN_NONE;
}

/* A group of digits is of the kind of its first. */
static bool take_whole_places(TextCursor *text, Picture *picture) {
    char previous = ',';
    for (; cursor_peek(text) && strchr("09,Gg", *text->at); text->at++) {
        char place = byte_is_digit(*text->at) ? previous == ',' ? *text->at : previous : ',';
        if (place == ',' && previous == ',') return false;
        picture->whole[picture->whole_places++] = previous = place;
        picture->whole_digits += place != ',';
    }
    return previous != ',' || picture->whole_places == 0;
}

static const void *compile_picture(Arena *arena, const Call *call, Text source) {
    Picture *picture = arena_new(arena, Picture);
    picture->whole = arena_alloc(arena, source.length);
    TextCursor text = {source.bytes, source.bytes + source.length};
    picture->leading_sign = take_sign_style(&text);
    picture->has_dollar = cursor_take(&text, '$');
    bool is_sound = take_whole_places(&text, picture);
    picture->has_point = cursor_take(&text, '.') || cursor_take_word(&text, "D");
    while (picture->has_point && (cursor_take(&text, '0') || cursor_take(&text, '9'))) picture->scale++;

    if (!picture->leading_sign) picture->trailing_sign = take_sign_style(&text);
    if (!picture->leading_sign && !picture->trailing_sign && cursor_take_word(&text, "PR"))
        picture->leading_sign = picture->trailing_sign = SIGN_BRACKETS;
    if (is_sound && cursor_done(&text) && picture->whole_digits + picture->scale > 0) return picture;
    error_raise("INVALID_FORMAT.UNEXPECTED_TOKEN",
                "The format '%s' does not have the form [MI|S] [$] [0|9|G|,]* [.|D] [0|9]* [PR|MI|S].",
                text_excerpt(arena, source));
}

/* Reading. */

static bool take_sign(TextCursor *text, SignStyle style, char bracket, int *minus_count) {
    bool is_minus = style != SIGN_NONE && cursor_take(text, style == SIGN_BRACKETS ? bracket : '-');
    *minus_count += is_minus;
    return is_minus || (style == SIGN_ALWAYS && cursor_take(text, '+'));
}

/* Compares groups from the right. White space is passed over. */
static bool fits_groups(const Picture *picture, Text written) {
    int64_t place = picture->whole_places;
    for (size_t i = written.length; i-- > 0;) {
        if (byte_is_blank(written.bytes[i])) continue;
        bool is_comma = written.bytes[i] == ',';
        while (is_comma && place > 0 && picture->whole[place - 1] == '9') place--;
        if (place == 0 || is_comma != (picture->whole[--place] == ',')) return false;
    }
    return !memchr(picture->whole, '0', (size_t)place);
}

static bool take_number(TextCursor *text, const Picture *picture, int128_t *value) {
    Text whole = {text->at};
    while (!cursor_done(text) && (byte_is_digit(*text->at) || *text->at == ',' || byte_is_blank(*text->at)))
        whole.length = (size_t)(++text->at - whole.bytes);
    if (!fits_groups(picture, whole)) return false;
    for (size_t i = 0; i < whole.length; i++)
        if (byte_is_digit(whole.bytes[i])) *value = *value * 10 + (whole.bytes[i] - '0');
    bool has_fraction = picture->has_point && cursor_take(text, '.');
    for (int64_t i = 0; i < picture->scale; i++)
        *value = *value * 10 + (has_fraction && byte_is_digit(cursor_peek(text)) ? *text->at++ - '0' : 0);
    if (has_fraction) cursor_skip_blanks(text);
    return true;
}

static bool read_by_picture(Text source, const Picture *picture, int128_t *value) {
    TextCursor text = {source.bytes, source.bytes + source.length};
    int minus_count = 0;
    *value = 0;
    take_sign(&text, picture->leading_sign, '<', &minus_count);
    if ((picture->has_dollar && !cursor_take(&text, '$')) || !take_number(&text, picture, value)) return false;

    take_sign(&text, picture->trailing_sign, '>', &minus_count);
    if (minus_count) *value = -*value;
    bool has_digits = false;
    for (size_t i = 0; i < source.length; i++) has_digits |= byte_is_digit(source.bytes[i]);
    return has_digits && cursor_done(&text) && !(picture->leading_sign == SIGN_BRACKETS && minus_count == 1);
}

static bool to_number_row(const Call *call, uint32_t row, void *out) {
    int128_t value;
    bool fits = read_by_picture(arg_text(call, 0, row), arg_compiled(call, 1, row, compile_picture), &value);
    memcpy(out, &value, type_width(call->expr->type));
    if (fits || call->expr->mode == MODE_TRY) return fits;
    error_raise("INVALID_FORMAT.MISMATCH_INPUT",
                "The text '%s' does not fit the format '%s'. Use `try_to_number` to get NULL.",
                text_excerpt(call->arena, arg_text(call, 0, row)), text_excerpt(call->arena, arg_text(call, 1, row)));
}
ROW_KERNEL(to_number)

/* The variant is 1 for try_to_number. */
static const Expr *resolve_to_number(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    const char *format = constant_text(query, function, args, 1);
    if (!format) return expr_null(query->arena, type_of(TYPE_DECIMAL));
    const Picture *picture = compile_picture(query->arena, NULL, (Text){format, strlen(format)});
    int64_t precision = picture->whole_digits + picture->scale;
    if (precision > DECIMAL_MAX_PRECISION)
        error_raise("DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", "The format '%s' has more than 38 digits.", format);
    call->type = type_decimal(query->arena, (uint32_t)precision, (uint32_t)picture->scale);
    if (function->variant) call->mode = MODE_TRY;
    return call;
}

/* Writing. A sign stands next to the digits, inside the spaces that pad them. */

static void write_whole(Buffer *out, const Picture *picture, const Numeral *numeral, bool overflows) {
    int64_t left = picture->whole_digits;
    for (int64_t i = 0; i < picture->whole_places; i++) {
        char place = picture->whole[i], shown;
        if (place == ',')
            shown = overflows || out->data[out->length - 1] == ' ' ? ' ' : ',';
        else
            shown = overflows                               ? '#'
                    : left > numeral->point && place == '9' ? ' '
                                                            : numeral_digit(numeral, numeral->point - left);
        left -= place != ',';
        buffer_putc(out, shown);
    }
}

static void write_sign(Buffer *out, SignStyle style, bool negative, const char *bracket, const char *no_bracket) {
    if (style == SIGN_BRACKETS)
        buffer_puts(out, negative ? bracket : no_bracket);
    else if (style != SIGN_NONE)
        buffer_putc(out, negative ? '-' : style == SIGN_ALWAYS ? '+' : ' ');
}

static bool to_char_row(const Call *call, uint32_t row, Buffer *out) {
    const Picture *picture = arg_compiled(call, 1, row, compile_picture);
    Numeral numeral = numeral_at(call->args[0], row);
    bool overflows = numeral.point > picture->whole_digits || numeral.count - numeral.point > picture->scale;
    write_sign(out, picture->leading_sign, numeral.negative, "<", "");
    bool has_sign = out->length;
    if (picture->has_dollar) buffer_putc(out, '$');
    write_whole(out, picture, &numeral, overflows);
    for (size_t i = 1; has_sign && i < out->length && out->data[i] == ' '; i++) {
        out->data[i] = out->data[i - 1];
        out->data[i - 1] = ' ';
    }
    if (picture->has_point && out->length && out->data[out->length - 1] == ' ') out->data[out->length - 1] = '0';
    numeral_write_fraction(out, &numeral, picture->scale);
    if (overflows) memset(out->data + out->length - picture->scale, '#', (size_t)picture->scale);
    if (picture->has_point && !picture->scale) buffer_putc(out, ' ');

    write_sign(out, picture->trailing_sign, numeral.negative, ">", "  ");
    return true;
}
TEXT_KERNEL(to_char)

static const Expr *resolve_to_char(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 2);
    const Expr *value = args.items[0];
    if (value->type->id >= TYPE_DATE && value->type->id <= TYPE_TIMESTAMP_NTZ)
        return func_call(query, "date_format", args);
    const char *format = constant_text(query, function, args, 1);
    if (value->type->id != TYPE_BINARY) return func_apply_signature(query, function, args);
    if (format && !strcasecmp(format, "utf-8")) return func_call(query, "decode", args);
    if (format && (!strcasecmp(format, "hex") || !strcasecmp(format, "base64")))
        return func_call(query, format, EXPRS(query->arena, value));
    error_raise("INVALID_PARAMETER_VALUE.BINARY_FORMAT",
                "For a BINARY, the format of `to_char` must be 'hex', 'base64' or 'utf-8'.");
}

#define TO_NUMBER                                                                                                      \
    .signature = "(str STRING, format STRING) -> DECIMAL", .flags = FUNC_PARTIAL, .resolve = resolve_to_number,        \
    .prepare = compiled_prepare, .kernel = to_number_kernel

static const Function functions[] = {
    {.name = "to_char",
     .aliases = "to_varchar",
     .signature = "(number DECIMAL, format STRING) -> STRING",
     .flags = FUNC_NULL_PROPAGATES,
     .resolve = resolve_to_char,
     .prepare = compiled_prepare,
     .kernel = to_char_kernel,
     .doc = "Writes a number by a format of 0 and 9 for digits, a comma or G, a point or D, $, and S, MI or PR for the "
            "sign. It also writes a time by a datetime pattern, and a BINARY as 'hex', 'base64' or 'utf-8'.",
     .examples = {{"to_char(-1250.5, '$9,999.00S')", "$1,250.50-"}}},
    {.name = "to_number",
     TO_NUMBER,
     .doc = "Reads a decimal by a format as to_char has it.",
     .examples = {{"to_number('<1,250.5>', '9,999.99PR')", "-1250.50"}}},
    {.name = "try_to_number",
     TO_NUMBER,
     .variant = 1,
     .doc = "As to_number, but NULL for text that does not fit.",
     .examples = {{"try_to_number('1250', '999')", "NULL"}}},
};
FUNCTION_FAMILY(number_picture, "Numbers as text", functions);
