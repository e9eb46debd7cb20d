/* format_string and format_number, by the rules of Java's Formatter and DecimalFormat for American English. */
#include <math.h>

#include "func/numeral.h"
#include "func/string_kernel.h"
#include "types/cursor.h"
#include "vector/text.h"

/* %[argument$][flags][width][.precision]conversion */
typedef struct Specifier {
    Text flags;
    int64_t width, precision; /* The precision is -1 if it is not given. */
    char conversion;
    uint32_t arg;
} Specifier;

static bool has_flag(const Specifier *specifier, char flag) {
    return specifier->flags.length && memchr(specifier->flags.bytes, flag, specifier->flags.length);
}

static _Noreturn void refuse_format(const Call *call, uint32_t row, const char *fault) {
    error_raise("INVALID_PARAMETER_VALUE.PATTERN", "The format '%s' of `%s` %s.",
                text_excerpt(call->arena, arg_text(call, 0, row)), call->expr->function->name, fault);
}

/* What follows a %. `previous` is the argument that was used last, and *ordinary the last that had no number. */
static Specifier take_specifier(TextCursor *text, uint32_t previous, uint32_t *ordinary) {
    Specifier specifier = {.precision = -1};
    TextCursor numbered = *text;
    int64_t number;
    if (cursor_take_digits(&numbered, 1, 9, &number) && cursor_take(&numbered, '$')) {
        if (number == 0)
            error_raise("INVALID_PARAMETER_VALUE.ZERO_INDEX", "The arguments of a format count from 1$, not 0$.");
        specifier.arg = (uint32_t)number;
        *text = numbered;
    }
    specifier.flags.bytes = text->at;
    for (; cursor_peek(text) && strchr("-#+ 0,(<", *text->at); text->at++) specifier.flags.length++;
    cursor_take_digits(text, 0, 9, &specifier.width);
    if (cursor_take(text, '.')) cursor_take_digits(text, 0, 9, &specifier.precision);
    if (!cursor_done(text)) specifier.conversion = *text->at++;
    if (has_flag(&specifier, '<'))
        specifier.arg = previous;
    else if (!specifier.arg && specifier.conversion != '%' && specifier.conversion != 'n')
        specifier.arg = ++*ordinary;
    return specifier;
}

static void write_scientific(Buffer *out, Numeral numeral, int64_t precision) {
    numeral_round(&numeral, precision + 1, false);
    int64_t exponent = numeral.count ? numeral.point - 1 : 0;
    numeral.point = 1;
    numeral_write_whole(out, &numeral, 1, 0);
    numeral_write_fraction(out, &numeral, precision);
    buffer_printf(out, "e%+03d", (int)exponent);
}

static void write_magnitude(Buffer *out, const Specifier *specifier, char conversion, Numeral numeral) {
    int64_t precision = conversion == 'd' ? 0 : specifier->precision < 0 ? 6 : specifier->precision;
    if (conversion == 'g') {
        precision = MAX(precision, 1);
        numeral_round(&numeral, precision, false);
        int64_t point = numeral.count ? numeral.point : 1;
        conversion = point < -3 || point > precision ? 'e' : 'f';
        precision -= conversion == 'e' ? 1 : point;
    }
    if (conversion == 'e') {
        write_scientific(out, numeral, precision);
        return;
    }
    numeral_round(&numeral, numeral.point + precision, false);
    numeral_write_whole(out, &numeral, 1, has_flag(specifier, ',') ? 3 : 0);
    numeral_write_fraction(out, &numeral, precision);
    if (precision == 0 && has_flag(specifier, '#')) buffer_putc(out, '.');
}

/* These return the offset at which zeros may pad the value, or -1. */

static int64_t write_signed(Buffer *out, const Specifier *specifier, char conversion, const Vector *values,
                            uint32_t row) {
    double real = type_is_floating(values->type) ? vector_double_at(values, row) : 0;
    if (isnan(real)) {
        buffer_puts(out, "NaN");
        return -1;
    }
    Numeral numeral = isinf(real) ? (Numeral){real < 0} : numeral_at(values, row);
    bool in_brackets = numeral.negative && has_flag(specifier, '(');
    buffer_puts(out, in_brackets                ? "("
                     : numeral.negative         ? "-"
                     : has_flag(specifier, '+') ? "+"
                     : has_flag(specifier, ' ') ? " "
                                                : "");
    int64_t sign_length = (int64_t)out->length;
    if (isinf(real))
        buffer_puts(out, "Infinity");
    else
        write_magnitude(out, specifier, conversion, numeral);
    if (in_brackets) buffer_putc(out, ')');
    return isinf(real) ? -1 : sign_length;
}

static int64_t write_unsigned(Buffer *out, const Specifier *specifier, char conversion, const Vector *values,
                              uint32_t row) {
    if (has_flag(specifier, '#')) buffer_puts(out, conversion == 'x' ? "0x" : "0");
    int64_t prefix_length = (int64_t)out->length;
    uint64_t bits = (uint64_t)vector_int_at(values, row) & UINT64_MAX >> (64 - 8 * values->width);
    buffer_printf(out, conversion == 'x' ? "%lx" : "%lo", bits);
    return prefix_length;
}

static int64_t write_argument(const Call *call, uint32_t row, const Specifier *specifier, Buffer *out) {
    char conversion = (char)(specifier->conversion | 0x20);
    if (!strchr("sSbBcCdxXofeEgG", specifier->conversion))
        refuse_format(call, row, "has a conversion other than s, b, c, d, x, o, f, e, g, n and %");
    if (specifier->arg == 0 || specifier->arg >= call->arg_count) refuse_format(call, row, "needs more arguments");
    const Vector *values = call->args[specifier->arg];
    bool is_null = vector_is_null(values, row), is_integral = type_is_integral(values->type);
    if (conversion == 'b') {
        buffer_puts(out,
                    is_null || (values->type->id == TYPE_BOOLEAN && !vector_int_at(values, row)) ? "false" : "true");
    } else if (is_null) {
        buffer_puts(out, "null");
    } else if (conversion == 's') {
        vector_write_text(out, values, row, call->query->settings->time_zone);
    } else if (!type_is_numeric(values->type) || is_integral != (strchr("cdxo", conversion) != NULL)) {
        refuse_format(call, row,
                      arena_printf(call->arena, "has %%%c for a value of the type %s", conversion,
                                   type_sql(call->arena, values->type)));
    } else if (conversion == 'c') {
        utf8_append(out, (int32_t)MIN((uint64_t)vector_int_at(values, row), (uint64_t)INT32_MAX));
    } else {
        return (conversion == 'x' || conversion == 'o' ? write_unsigned : write_signed)(out, specifier, conversion,
                                                                                        values, row);
    }
    if (specifier->precision >= 0)
        out->length = utf8_skip((Text){out->data, out->length}, (size_t)specifier->precision);
    return -1;
}

static void write_padded(Buffer *out, const Specifier *specifier, Text value, int64_t zeros_offset) {
    size_t padding = specifier->width ? (size_t)MAX(specifier->width - (int64_t)utf8_count(value), 0) : 0;
    bool with_zeros = zeros_offset >= 0 && has_flag(specifier, '0') && !has_flag(specifier, '-');
    size_t before = with_zeros ? (size_t)zeros_offset : has_flag(specifier, '-') ? value.length : 0;
    void (*write)(Buffer *, Text) =
        specifier->conversion >= 'A' && specifier->conversion <= 'Z' ? text_write_upper : buffer_put_text;
    write(out, text_until(value, before));
    memset(text_extend(out, padding), with_zeros ? '0' : ' ', padding);
    write(out, text_from(value, before));
}

static bool format_string_row(const Call *call, uint32_t row, Buffer *out) {
    if (vector_is_null(call->args[0], row)) return false;
    Text format = arg_text(call, 0, row);
    Buffer value = {call->arena};
    uint32_t previous = 0, ordinary = 0;
    for (TextCursor text = {format.bytes, format.bytes + format.length}; !cursor_done(&text);) {
        if (!cursor_take(&text, '%')) {
            buffer_putc(out, *text.at++);
            continue;
        }
        Specifier specifier = take_specifier(&text, previous, &ordinary);
        if (!specifier.conversion) refuse_format(call, row, "ends inside a specifier");
        int64_t zeros_offset = -1;
        value.length = 0;
        if (specifier.conversion == '%' || specifier.conversion == 'n') {
            buffer_putc(&value, specifier.conversion == 'n' ? '\n' : '%');
        } else {
            zeros_offset = write_argument(call, row, &specifier, &value);
            previous = specifier.arg;
        }
        write_padded(out, &specifier, (Text){buffer_text(&value), value.length}, zeros_offset);
    }
    return true;
}
TEXT_KERNEL(format_string)

/* A pattern such as $#,##0.00. */
typedef struct NumberLayout {
    Text prefix, suffix;
    int64_t least_whole, group, least_fraction, most_fraction;
    int32_t shift; /* 2 for a percentage. */
} NumberLayout;

static const NumberLayout grouped_layout = {.least_whole = 1, .group = 3};

static Text take_affix(Arena *arena, TextCursor *text, NumberLayout *layout) {
    Buffer affix = {arena};
    for (bool quoted = false; cursor_peek(text) && (quoted || !strchr("#0,.;", *text->at));) {
        if (cursor_take(text, '\'') && cursor_peek(text) != '\'') {
            quoted = !quoted;
            continue;
        }
        if (!quoted && *text->at == '%') layout->shift = 2;
        buffer_putc(&affix, *text->at++);
    }
    return (Text){affix.data, affix.length};
}

static const void *compile_layout(Arena *arena, const Call *call, Text pattern) {
    if (pattern.length == 0) return &grouped_layout;
    NumberLayout *layout = arena_new(arena, NumberLayout);
    TextCursor text = {pattern.bytes, pattern.bytes + pattern.length};
    layout->prefix = take_affix(arena, &text, layout);
    const char *start = text.at, *comma = NULL;
    for (; cursor_peek(&text) && strchr("#0,", *text.at); text.at++) {
        layout->least_whole += *text.at == '0';
        if (*text.at == ',') comma = text.at;
    }
    layout->group = comma ? text.at - comma - 1 : 0;
    bool has_whole = text.at > start;
    if (cursor_take(&text, '.')) {
        while (cursor_take(&text, '0')) layout->most_fraction = ++layout->least_fraction;
        while (cursor_take(&text, '#')) layout->most_fraction++;
        /* Java's reading of a pattern without a 0. */
        if (!layout->least_whole && !layout->least_fraction)
            *(has_whole ? &layout->least_whole : &layout->least_fraction) = 1;
    }
    bool has_exponent = cursor_peek(&text) == 'E';
    layout->suffix = take_affix(arena, &text, layout);
    if (has_exponent || !cursor_done(&text))
        error_raise("INVALID_PARAMETER_VALUE.PATTERN",
                    "`format_number` takes text around one run of #, 0, commas and a point, without E or a semicolon, "
                    "but not '%s'.",
                    text_excerpt(arena, pattern));
    return layout;
}

static bool format_number_row(const Call *call, uint32_t row, Buffer *out) {
    NumberLayout layout = grouped_layout;
    if (arg_type(call, 1) == TYPE_STRING)
        layout = *(const NumberLayout *)arg_compiled(call, 1, row, compile_layout);
    else
        layout.least_fraction = layout.most_fraction = arg_int(call, 1, row);
    if (layout.most_fraction < 0) return false;
    double real = type_is_floating(call->args[0]->type) ? vector_double_at(call->args[0], row) : 0;
    if (isnan(real)) {
        buffer_puts(out, "NaN");
        return true;
    }
    if (real != 0 && layout.shift) real *= 100; /* In binary, as Java does it. */
    Numeral numeral = isinf(real) ? (Numeral){real < 0}
                      : real != 0 ? numeral_of_double(real)
                                  : numeral_at(call->args[0], row);
    if (real == 0 && numeral.count) numeral.point += layout.shift;
    numeral_round(&numeral, numeral.point + layout.most_fraction, true);
    if (numeral.negative) buffer_putc(out, '-');
    buffer_put_text(out, layout.prefix);
    int64_t fraction = MAX(layout.least_fraction, numeral.count - numeral.point);
    if (isinf(real)) {
        buffer_puts(out, "∞");
    } else {
        numeral_write_whole(out, &numeral, MAX(layout.least_whole, fraction == 0), layout.group);
        numeral_write_fraction(out, &numeral, fraction);
    }
    buffer_put_text(out, layout.suffix);
    return true;
}
TEXT_KERNEL(format_number)

static const Function functions[] = {
    {.name = "format_string",
     .aliases = "printf",
     .signature = "(format STRING, values ANY...) -> STRING",
     .kernel = format_string_kernel,
     .doc = "Fills in a format with Java's conversions s, b, c, d, x, o, f, e and g.",
     .examples = {{"format_string('%-5s|%03d|%.1f', 'oak', 7, 2.25D)", "oak  |007|2.3"}}},
    {.name = "format_number",
     .signature = "(number NUMERIC, decimals INT) -> STRING | (number NUMERIC, pattern STRING) -> STRING",
     .flags = FUNC_PARTIAL,
     .prepare = compiled_prepare,
     .kernel = format_number_kernel,
     .doc = "Writes a number in groups of three with that many decimals, or by a pattern such as '#,##0.0#'. A tie "
            "rounds to an even digit.",
     .examples = {{"format_number(1234567.125, 2)", "1,234,567.12"}, {"format_number(0.256, '0.0%')", "25.6%"}}},
};
FUNCTION_FAMILY(string_format, "Numbers as text", functions);
