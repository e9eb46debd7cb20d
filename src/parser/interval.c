/* INTERVAL 1 DAY 2 HOURS, INTERVAL '1 day 2 hours' and INTERVAL '1 02' DAY TO HOUR. The units give the type. */
#include "base/buffer.h"
#include "parser/grammar.h"
#include "types/time_text.h"

static const struct {
    const char *words;
    IntervalUnit unit;
} units[] = {
    {"YEAR|YEARS", UNIT_YEAR},
    {"MONTH|MONTHS", UNIT_MONTH},
    {"DAY|DAYS|WEEK|WEEKS", UNIT_DAY},
    {"HOUR|HOURS", UNIT_HOUR},
    {"MINUTE|MINUTES", UNIT_MINUTE},
    {"SECOND|SECONDS|MILLISECOND|MILLISECONDS|MICROSECOND|MICROSECONDS", UNIT_SECOND},
};

/* -1 if the token is no unit. */
static int unit_at(const Token *token) {
    for (size_t i = 0; i < ARRAY_COUNT(units); i++)
        if (token_match(token, units[i].words)) return (int)units[i].unit;
    return -1;
}

/* Whether a perhaps signed amount and a unit start at the token. */
static bool amount_at(const Token *token) {
    token += token_match(token, "+|-");
    return (token->kind == TOKEN_NUMBER || token->kind == TOKEN_STRING) && unit_at(token + 1) >= 0;
}

bool next_is_interval(const Parser *parser) {
    return next_is(parser, "INTERVAL") && (parser->token[1].kind == TOKEN_STRING || amount_at(parser->token + 1));
}

const Type *read_interval_type(Parser *parser) {
    const Token *start = parser->token;
    expect(parser, "YEAR|MONTH|DAY|HOUR|MINUTE|SECOND");
    int first = unit_at(start), last = first;
    if (take(parser, "TO")) {
        expect(parser, "YEAR|MONTH|DAY|HOUR|MINUTE|SECOND");
        last = unit_at(parser->token - 1);
        if (last <= first || (first <= UNIT_MONTH) != (last <= UNIT_MONTH))
            parser_raise(parser, start, "INVALID_INTERVAL_FORMAT.UNSUPPORTED_FROM_TO_EXPRESSION",
                         "There are no intervals of %s.", parser_text_since(parser, start));
    }
    return type_interval(parser->arena, (IntervalUnit)first, (IntervalUnit)last);
}

static const Expr *read_unit_to_unit(Parser *parser, const Token *start) {
    bool negative = next_is(parser, "-");
    take(parser, "+|-");
    const char *text = read_string(parser);
    const Type *type = read_interval_type(parser);
    int64_t value = 0;
    if (!interval_parse(text, strlen(text), type, &value) ||
        (negative && value == (type->id == TYPE_YEAR_MONTH ? INT32_MIN : INT64_MIN)))
        parser_raise(parser, start, "INVALID_INTERVAL_FORMAT", "'%s' is not a value of %s.", text,
                     type_sql(parser->arena, type));
    return expr_integer(parser->arena, type, negative ? -value : value);
}

/* The amounts and units as one text, such as "1 day -2 hours". */
static const char *read_amounts(Parser *parser) {
    Buffer text = {parser->arena};
    while (amount_at(parser->token)) {
        bool negative = next_is(parser, "-");
        take(parser, "+|-");
        const Token *token = parser->token;
        if (token->kind == TOKEN_NUMBER) parser->token++;
        const char *amount = token->kind == TOKEN_STRING ? read_string(parser) : parser_text_since(parser, token);
        if (amount[strspn(amount, "0123456789+-. \t")])
            parser_raise(parser, token, "INVALID_INTERVAL_FORMAT", "The amount '%s' is not a number.", amount);
        if (negative && *amount == '-') negative = false, amount++;
        buffer_printf(&text, "%s%s %.*s ", negative ? "-" : "", amount, (int)parser->token->length,
                      parser->token->text);
        parser->token++;
    }
    return buffer_text(&text);
}

const Expr *read_interval(Parser *parser) {
    const Token *start = parser->token++;
    bool has_units = amount_at(parser->token);
    if (has_units && token_match(token_ahead(parser, 2 + next_is(parser, "+|-")), "TO"))
        return read_unit_to_unit(parser, start);

    const char *text = has_units ? read_amounts(parser) : read_string(parser);
    int first = UNIT_SECOND, last = -1;
    Parser words = parser_start(parser->arena, NULL, sql_text(text));
    for (const Token *word = words.token; word < words.end; word++) {
        int unit = unit_at(word);
        if (unit >= 0) first = MIN(first, unit), last = MAX(last, unit);
    }
    CalendarInterval parts = {0};
    int64_t micros = 0;
    if (last < 0 || !calendar_interval_parse(text, strlen(text), &parts) ||
        __builtin_add_overflow((int128_t)parts.days * MICROS_PER_DAY, parts.micros, &micros))
        parser_raise(parser, start, has_units ? "INVALID_INTERVAL_FORMAT" : "INVALID_TYPED_LITERAL",
                     "'%s' is not an interval, or is too large for one.", text);
    if (first <= UNIT_MONTH && last > UNIT_MONTH)
        parser_raise(parser, start, "INVALID_INTERVAL_FORMAT", "Cannot mix year-month and day-time fields: %s.",
                     parser_text_since(parser, start));
    const Type *type = type_interval(parser->arena, (IntervalUnit)first, (IntervalUnit)last);
    return expr_integer(parser->arena, type, last <= UNIT_MONTH ? parts.months : micros);
}
