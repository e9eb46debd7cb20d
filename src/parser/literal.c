/* Strings, numbers, typed literals and parameter markers. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/buffer.h"
#include "parser/grammar.h"
#include "types/time_text.h"

/* The value of exactly `count` digits, or -1. */
static int64_t digits_value(const char *text, const char *end, int count, int base) {
    if (end - text < count) return -1;
    int64_t value = 0;
    for (int i = 0; i < count; i++) {
        int byte = (unsigned char)text[i];
        int digit = isdigit(byte) ? byte - '0' : isxdigit(byte) ? tolower(byte) - 'a' + 10 : base;
        if (digit >= base) return -1;
        value = value * base + digit;
    }
    return value;
}

/* The character that digits after a backslash stand for, or -1. Moves *text past them. */
static int64_t read_numeric_escape(const char **text, const char *end) {
    const char *at = *text;
    bool octal = *at == '0' || *at == '1';
    int count = octal ? 3 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    int64_t code = count ? digits_value(at + !octal, end, count, octal ? 8 : 16) : -1;
    if (code < 0) return -1;
    at += count + !octal;
    int64_t low = end - at > 2 && at[0] == '\\' && at[1] == 'u' ? digits_value(at + 2, end, 4, 16) : -1;
    if (code >= 0xd800 && code < 0xdc00 && low >= 0xdc00 && low < 0xe000) {
        code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
        at += 6;
    }
    *text = at;
    return code <= 0x10ffff && utf8proc_codepoint_valid((int32_t)code) ? code : '?';
}

/* `text` is just after the backslash. Returns where the string goes on. */
static const char *append_escape(Buffer *out, const char *text, const char *end) {
    int64_t code = read_numeric_escape(&text, end);
    if (code >= 0) {
        out->length += (size_t)utf8proc_encode_char((int32_t)code, (uint8_t *)buffer_reserve(out, 4));
        return text;
    }
    static const char letters[] = "0bnrtZ", meanings[] = "\0\b\n\r\t\x1a";
    const char *letter = memchr(letters, *text, sizeof letters - 1);
    if (*text == '%' || *text == '_') buffer_putc(out, '\\'); /* They stay escaped, for LIKE. */
    buffer_append(out, letter ? &meanings[letter - letters] : text, 1);
    return text + 1;
}

/* Neighbouring strings are one. */
static Buffer read_string_tokens(Parser *parser) {
    Buffer out = {parser->arena};
    for (; parser->token->kind == TOKEN_STRING; parser->token++) {
        const char *text = parser->token->text, *end = text + parser->token->length - 1;
        bool raw = *text != *end;
        for (text += 1 + raw; text < end;) {
            if (*text == '\\' && !raw) {
                text = append_escape(&out, text + 1, end);
            } else {
                buffer_putc(&out, *text);
                text += *text == *end ? 2 : 1;
            }
        }
    }
    buffer_text(&out);
    return out;
}

static const Ast *read_parameter(Parser *parser) {
    Ast *marker = ast_new(parser->arena, AST_PARAMETER, parser->token->position, (AstList){0});
    AstList values = parser->sql.parameters;
    if (take(parser, "?")) {
        marker->index = parser->parameter_count++;
        bool bound = marker->index < values.count && values.items[marker->index]->kind != AST_NAMED_ARGUMENT;
        return bound ? values.items[marker->index] : marker;
    }
    expect(parser, ":");
    marker->name = read_name(parser);
    list_each (value, values)
        if ((*value)->kind == AST_NAMED_ARGUMENT && strcmp((*value)->name, marker->name) == 0)
            return (*value)->args.items[0];
    return marker;
}

const char *read_string(Parser *parser) {
    const Token *first = parser->token;
    if (first->kind == TOKEN_STRING) return read_string_tokens(parser).data;
    if (!next_is(parser, ":|?")) parser_fail(parser, "a string");
    const Ast *value = read_parameter(parser);
    if (value->kind != AST_LITERAL || value->literal->type->id != TYPE_STRING ||
        vector_is_null(value->literal->value, 0))
        parser_raise(parser, first, "UNBOUND_SQL_PARAMETER", "This parameter needs a string as its value.");
    const String *string = vector_string_at(value->literal->value, 0);
    return arena_strndup(parser->arena, string_bytes(string), string->length);
}

const Ast *string_literal(Parser *parser, Position position, const char *text) {
    return ast_literal(parser->arena, position, expr_text(parser->arena, text));
}

int64_t read_integer(Parser *parser) {
    bool negative = take(parser, "-");
    int64_t value = 0;
    if (parser->token->kind != TOKEN_NUMBER || !integer_parse(parser->token->text, parser->token->length, &value))
        parser_fail(parser, "a whole number");
    parser->token++;
    return negative ? -value : value;
}

static const Expr *decimal_literal(Parser *parser, const char *text) {
    int64_t precision = 0, scale = 0;
    bool in_fraction = false;
    const char *next = text + (*text == '-');
    for (; *next && tolower((unsigned char)*next) != 'e'; next++) {
        scale += in_fraction;
        in_fraction |= *next == '.';
        precision += *next != '.' && (precision > 0 || *next != '0');
    }
    long long exponent = *next ? strtoll(next + 1, NULL, 10) : 0;
    scale -= MAX(MIN(exponent, INT32_MAX), INT32_MIN);
    precision = scale < 0 ? MAX(precision, 1) - scale : MAX(MAX(precision, scale), 1);
    if (precision > DECIMAL_MAX_PRECISION)
        parser_raise(parser, parser->token - 1, "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
                     "Decimal precision %lld exceeds max precision %d.", (long long)precision, DECIMAL_MAX_PRECISION);
    const Type *type = type_decimal(parser->arena, (uint32_t)precision, (uint32_t)MAX(scale, 0));
    int128_t value = 0;
    bool parsed = decimal_parse(text, strlen(text), type, &value);
    ASSERT(parsed);
    return expr_integer(parser->arena, type, value);
}

/* NULL if the value is out of the type's range. */
static const Expr *number_of_type(Arena *arena, const char *text, const Type *type) {
    if (type_is_floating(type)) {
        double value = type->id == TYPE_FLOAT ? strtof(text, NULL) : strtod(text, NULL);
        return isinf(value) ? NULL : expr_double(arena, type, value);
    }
    int64_t value = 0, largest = INT64_MAX >> (64 - 8 * type_width(type));
    if (!integer_parse(text, strlen(text), &value) || value > largest || value < -largest - 1) return NULL;
    return expr_integer(arena, type, value);
}

static const Expr *read_number(Parser *parser) {
    const char *sign = take(parser, "-") ? "-" : "";
    const Token *token = parser->token++;
    uint32_t length = token->length;
    while (isalpha((unsigned char)token->text[length - 1])) length--;
    const char *text = arena_printf(parser->arena, "%s%.*s", sign, (int)length, token->text);

    TypeId id = strpbrk(text, "eE") ? TYPE_DOUBLE : strchr(text, '.') ? TYPE_DECIMAL : TYPE_INT;
    switch (length < token->length ? toupper((unsigned char)token->text[length]) : 0) {
    case 'Y': id = TYPE_BYTE; break;
    case 'S': id = TYPE_SHORT; break;
    case 'L': id = TYPE_LONG; break;
    case 'F': id = TYPE_FLOAT; break;
    case 'D': id = TYPE_DOUBLE; break;
    case 'B': id = TYPE_DECIMAL; break;
    default: break;
    }
    if (id == TYPE_DECIMAL) return decimal_literal(parser, text);
    const Expr *number = number_of_type(parser->arena, text, type_of(id));
    if (number) return number;
    if (id != TYPE_INT)
        parser_raise(parser, token, "INVALID_NUMERIC_LITERAL_RANGE", "Numeric literal %s is outside the range of %s.",
                     text, type_sql(parser->arena, type_of(id)));
    number = number_of_type(parser->arena, text, type_of(TYPE_LONG));
    return number ? number : decimal_literal(parser, text);
}

static const Expr *binary_literal(Arena *arena, Buffer hex) {
    Buffer bytes = {arena};
    for (size_t i = 0; i < hex.length;) {
        int count = i == 0 && hex.length % 2 ? 1 : 2;
        int64_t byte = digits_value(hex.data + i, hex.data + hex.length, count, 16);
        if (byte < 0) return NULL;
        buffer_putc(&bytes, (char)byte);
        i += (size_t)count;
    }
    const char *data = buffer_text(&bytes);
    return expr_string(arena, type_of(TYPE_BINARY), data, bytes.length);
}

/* Literals, unlike casts, take epoch, now, today, yesterday and tomorrow. Gives the time on the session's wall clock.
 */
static bool special_time(Parser *parser, const char *text, const TimeZone *zone, int64_t *micros) {
    Parser words = parser_start(parser->arena, NULL, sql_text(text));
    if (words.end != words.token + 1 || !next_is(&words, "EPOCH|NOW|TODAY|YESTERDAY|TOMORROW")) return false;
    const TimeZone *session_zone = parser->settings->time_zone;
    int64_t local = time_zone_to_local(session_zone, wall_clock_micros());
    if (!next_is(&words, "NOW")) {
        int64_t days = floor_divide(local, MICROS_PER_DAY) + next_is(&words, "TOMORROW") - next_is(&words, "YESTERDAY");
        local = days * MICROS_PER_DAY;
    }
    *micros = next_is(&words, "EPOCH") ? 0 : zone ? time_zone_to_utc(zone, local) : local;
    return true;
}

static const Expr *time_literal(Parser *parser, TypeId id, Buffer text) {
    const TimeZone *zone = id == TYPE_TIMESTAMP ? parser->settings->time_zone : NULL;
    int64_t value = 0;
    int32_t days = 0;
    if (id == TYPE_DATE && date_parse(text.data, text.length, &days)) {
        value = days;
    } else if (id == TYPE_DATE || !timestamp_parse(text.data, text.length, zone, &value)) {
        if (!special_time(parser, text.data, zone, &value)) return NULL;
        if (id == TYPE_DATE) value = floor_divide(value, MICROS_PER_DAY);
    }
    return expr_integer(parser->arena, type_of(id), value);
}

static const Expr *read_typed_literal(Parser *parser) {
    const Token *type = parser->token++;
    Buffer text = read_string_tokens(parser);
    TypeId id = token_match(type, "DATE")            ? TYPE_DATE
                : token_match(type, "TIMESTAMP_NTZ") ? TYPE_TIMESTAMP_NTZ
                                                     : TYPE_TIMESTAMP;
    const Expr *value = token_match(type, "X") ? binary_literal(parser->arena, text) : time_literal(parser, id, text);
    if (!value)
        parser_raise(parser, type, "INVALID_TYPED_LITERAL", "The value of the typed literal \"%.*s\" is invalid: '%s'.",
                     (int)type->length, type->text, text.data);
    return value;
}

static const Expr *read_constant(Parser *parser) {
    Arena *arena = parser->arena;
    const Token *first = parser->token, *second = token_ahead(parser, 1);
    if (first->kind == TOKEN_NUMBER || (second->kind == TOKEN_NUMBER && next_is(parser, "-")))
        return read_number(parser);
    if (first->kind == TOKEN_STRING) {
        Buffer text = read_string_tokens(parser);
        return expr_string(arena, type_of(TYPE_STRING), text.data, text.length);
    }
    if (first->kind != TOKEN_WORD || token_match(second, ".")) return NULL;
    if (take(parser, "NULL")) return expr_null(arena, type_of(TYPE_NULL));
    if (take(parser, "TRUE|FALSE")) return expr_boolean(arena, token_match(first, "TRUE"));
    if (next_is_interval(parser)) return read_interval(parser);
    if (second->kind != TOKEN_STRING) return NULL;
    if (next_is(parser, "DATE|TIMESTAMP|TIMESTAMP_LTZ|TIMESTAMP_NTZ|X")) return read_typed_literal(parser);
    parser_raise(parser, first, "UNSUPPORTED_TYPED_LITERAL",
                 "Literals of the type \"%.*s\" are not supported. Supported types are \"DATE\", \"TIMESTAMP_NTZ\", "
                 "\"TIMESTAMP_LTZ\", \"TIMESTAMP\", \"INTERVAL\", \"X\".",
                 (int)first->length, first->text);
}

const Ast *read_literal(Parser *parser) {
    if (next_is(parser, ":|?")) return read_parameter(parser);
    Position position = parser->token->position;
    const Expr *value = read_constant(parser);
    return value ? ast_literal(parser->arena, position, value) : NULL;
}
