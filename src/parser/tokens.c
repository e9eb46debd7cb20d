/* Moving through the tokens, names, and errors that show their place. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/excerpt.h"
#include "parser/grammar.h"

Parser parser_start(Arena *arena, const Settings *settings, SqlText sql) {
    Position start = sql.start.line ? sql.start : (Position){1};
    SqlSource source = {arena_strndup(arena, sql.text, sql.length), sql.length, start.line, start.column};
    sql.start = (Position){start.line, start.column, arena_copy(arena, &source, sizeof source)};
    uint32_t count = 0;
    const Token *tokens = lex(arena, sql, &count);
    return (Parser){
        .arena = arena, .settings = settings, .sql = sql, .token = tokens, .first = tokens, .end = tokens + count - 1};
}

void parser_finish(Parser *parser) {
    while (take(parser, ";")) continue;
    if (parser->token != parser->end) parser_fail(parser, "the end of the statement");
    list_each (use, parser->window_uses)
        parser_raise(parser, use->token, "MISSING_WINDOW_SPECIFICATION", "No WINDOW clause defines `%s`.", use->name);
}

void parser_raise(const Parser *parser, const Token *token, const char *class_name, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    Error error = {0};
    snprintf(error.class_name, sizeof error.class_name, "%s", class_name);
    snprintf(error.message, sizeof error.message, "%s (line %u, pos %u)", message, token->position.line,
             token->position.column);
    error_add_excerpt(&error, token->position);
    error_rethrow(&error);
}

void parser_fail(const Parser *parser, const char *expected) {
    const Token *token = parser->token;
    if (token->kind == TOKEN_END)
        parser_raise(parser, token, "PARSE_SYNTAX_ERROR", "Syntax error at or near end of input: expected %s.",
                     expected);
    if (token->kind == TOKEN_UNCLOSED && *token->text == '/')
        parser_raise(parser, token, "UNCLOSED_BRACKETED_COMMENT", "This comment is not closed with */.");
    if (token->kind == TOKEN_UNCLOSED) expected = "a closing quote";
    if (source_has_secret(token->position.source))
        parser_raise(parser, token, "PARSE_SYNTAX_ERROR", "Syntax error: expected %s.", expected);
    int length = (int)(excerpt_end(token->text, token->text + token->length) - token->text);
    parser_raise(parser, token, "PARSE_SYNTAX_ERROR", "Syntax error at or near '%.*s': expected %s.", length,
                 token->text, expected);
}

void parser_refuse(const Parser *parser, const char *feature) {
    parser_raise(parser, parser->token, "UNSUPPORTED_FEATURE", "miter does not support %s.", feature);
}

void parser_enter(Parser *parser) {
    if (++parser->depth > PARSER_MAX_DEPTH)
        parser_raise(parser, parser->token, "FAILED_TO_PARSE_TOO_COMPLEX",
                     "The statement is nested more than %d levels deep.", PARSER_MAX_DEPTH);
    error_check_stack();
}

void parser_leave(Parser *parser) {
    parser->depth--;
}

/* Whether the token is one of the choices at the start of the phrase. Moves the phrase past them. */
static bool match_choices(const Token *token, const char **phrase) {
    const char *next = *phrase;
    bool matched = false;
    for (;; next++) {
        const char *choice = next++; /* A choice that starts with | is a symbol. */
        while (*next && *next != ' ' && (*next != '|' || *choice == '|')) next++;
        uint32_t same = 0;
        if (next - choice == token->length)
            while (same < token->length && toupper((unsigned char)token->text[same]) == choice[same]) same++;
        matched |= same == token->length;
        if (*next != '|') break;
    }
    *phrase = next + (*next == ' ');
    return matched;
}

uint32_t token_match(const Token *token, const char *phrase) {
    uint32_t count = 0;
    for (; *phrase; count++) {
        if (token[count].kind != TOKEN_WORD && token[count].kind != TOKEN_SYMBOL) return 0;
        if (!match_choices(&token[count], &phrase)) return 0;
    }
    return count;
}

bool token_is_name(const Token *token) {
    return token->kind == TOKEN_WORD || token->kind == TOKEN_QUOTED_NAME;
}

const Token *token_ahead(const Parser *parser, uint32_t distance) {
    return parser->end - parser->token > distance ? parser->token + distance : parser->end;
}

bool next_is(const Parser *parser, const char *phrase) {
    return token_match(parser->token, phrase) != 0;
}

bool take(Parser *parser, const char *phrase) {
    uint32_t count = token_match(parser->token, phrase);
    parser->token += count;
    return count != 0;
}

void expect(Parser *parser, const char *phrase) {
    if (!take(parser, phrase)) parser_fail(parser, arena_printf(parser->arena, "'%s'", phrase));
}

const char *parser_text_since(const Parser *parser, const Token *first) {
    const Token *last = parser->token - 1;
    return arena_strndup(parser->arena, first->text, (size_t)(last->text + last->length - first->text));
}

static bool next_is_identifier_clause(const Parser *parser) {
    const Token *inside = token_ahead(parser, 2);
    return next_is(parser, "IDENTIFIER (") && (inside->kind == TOKEN_STRING || token_match(inside, ":|?"));
}

static NameList read_identifier_clause(Parser *parser) {
    expect(parser, "IDENTIFIER (");
    Buffer text = {parser->arena};
    do buffer_puts(&text, read_string(parser));
    while (take(parser, "||"));
    expect(parser, ")");
    error_check_stack();
    return parse_qualified_name(parser->arena, sql_text(buffer_text(&text)));
}

const char *read_name(Parser *parser) {
    const Token *token = parser->token;
    if (next_is_identifier_clause(parser)) {
        NameList parts = read_identifier_clause(parser);
        if (parts.count > 1)
            parser_raise(parser, token, "IDENTIFIER_TOO_MANY_NAME_PARTS", "A name of one part is needed.");
        return parts.items[0];
    }
    if (!token_is_name(token)) parser_fail(parser, "a name");
    if (memchr(token->text, 0, token->length)) parser_fail(parser, "a name without a zero byte");
    parser->token++;
    if (token->kind == TOKEN_WORD) return arena_strndup(parser->arena, token->text, token->length);
    char *name = arena_calloc(parser->arena, token->length), *out = name;
    for (uint32_t i = 1; i + 1 < token->length; i += token->text[i] == '`' ? 2 : 1) *out++ = token->text[i];
    return name;
}

NameList read_qualified_name(Parser *parser) {
    NameList parts = {0};
    for (;; parser->token++) {
        if (next_is_identifier_clause(parser))
            list_extend(parser->arena, &parts, read_identifier_clause(parser));
        else
            list_push(parser->arena, &parts, read_name(parser));
        if (!next_is(parser, ".") || !token_is_name(token_ahead(parser, 1))) return parts;
    }
}

NameList read_names(Parser *parser) {
    NameList names = {0};
    expect(parser, "(");
    do list_push(parser->arena, &names, read_name(parser));
    while (take(parser, ","));
    expect(parser, ")");
    return names;
}

NameList parse_qualified_name(Arena *arena, SqlText sql) {
    Parser parser = parser_start(arena, NULL, sql);
    NameList parts = read_qualified_name(&parser);
    parser_finish(&parser);
    return parts;
}
