/* What the parts of the recursive-descent parser share.
 *
 * A phrase is keywords in capitals and symbols, separated by spaces, with | between the choices for one token:
 * "GROUP BY", "LEFT SEMI|ANTI JOIN", "( DISTINCT". Spark reserves no keyword, so a word is a keyword only where what
 * follows it fits; the parser looks ahead and never backtracks. */
#pragma once

#include "parser/lexer.h"

typedef struct NamedWindow {
    const Token *token;
    const char *name;
    WindowSpec *spec;
} NamedWindow;
typedef LIST(NamedWindow) NamedWindowList;

typedef struct Parser {
    Arena *arena;
    const Settings *settings;
    SqlText sql;
    const Token *token; /* The next one. */
    const Token *first, *end;
    uint32_t depth, parameter_count;
    NamedWindowList window_uses; /* Each OVER name of the current query, whose spec a WINDOW clause is yet to fill. */
    TableNameList table_names;
    const Statement *statement; /* Once it is read. */
} Parser;

/* spelling.c */
/* A line that names the keyword which a word near the parser's place should have been, or "". `read` is what failed. */
const char *spelling_hint(const Parser *failed, void (*read)(Parser *parser));

/* tokens.c */
Parser parser_start(Arena *arena, const Settings *settings, SqlText sql);
/* Raises unless only semicolons are left. */
void parser_finish(Parser *parser);
_Noreturn void parser_raise(const Parser *parser, const Token *token, const char *class_name, const char *format, ...)
    PRINTF_LIKE(4);
/* At the next token. */
_Noreturn void parser_fail(const Parser *parser, const char *expected);
_Noreturn void parser_refuse(const Parser *parser, const char *feature);
/* Every cycle of the grammar passes through this pair. */
void parser_enter(Parser *parser);
void parser_leave(Parser *parser);

/* How many tokens the phrase matches from `token` on: all of them, or 0. */
uint32_t token_match(const Token *token, const char *phrase);
bool token_is_name(const Token *token);
/* Never past the end. */
const Token *token_ahead(const Parser *parser, uint32_t distance);
bool next_is(const Parser *parser, const char *phrase);
bool take(Parser *parser, const char *phrase);
void expect(Parser *parser, const char *phrase);
/* The source from a token to the last one taken. */
const char *parser_text_since(const Parser *parser, const Token *first);

const char *read_name(Parser *parser);
/* a.b.c, or IDENTIFIER('a.b.c') */
NameList read_qualified_name(Parser *parser);
/* (a, b, c) */
NameList read_names(Parser *parser);

/* literal.c */
/* A string literal, or a parameter that is bound to one. */
const char *read_string(Parser *parser);
int64_t read_integer(Parser *parser);
/* NULL, having taken nothing, if no literal or parameter comes next. */
const Ast *read_literal(Parser *parser);
const Ast *string_literal(Parser *parser, Position position, const char *text);

/* interval.c */
bool next_is_interval(const Parser *parser);
const Expr *read_interval(Parser *parser);
/* DAY, or DAY TO SECOND. */
const Type *read_interval_type(Parser *parser);

/* type.c */
const Type *read_type(Parser *parser);
/* a INT, b STRING NOT NULL COMMENT 'text' */
FieldList read_fields(Parser *parser);

/* expression.c */
const Ast *read_expression(Parser *parser);
/* One without AND, OR, NOT or a predicate outside brackets. */
const Ast *read_value(Parser *parser);
AstList read_expressions(Parser *parser);
AstList read_select_items(Parser *parser);
AstList read_sort_keys(Parser *parser);

/* call.c */
/* From the bracket after a function's name on. */
const Ast *read_call(Parser *parser, const Token *first, NameList name);
/* (a, name => b) */
AstList read_arguments(Parser *parser);
void read_window_spec(Parser *parser, WindowSpec *spec);

/* query.c */
bool query_starts_at(const Token *token);
/* Whether the word here begins a clause, and so is no alias. */
bool clause_starts_at(const Token *token);
const Relation *read_query(Parser *parser);
/* From WITH on; the caller adds the input. */
Relation *read_with(Parser *parser);

/* from.c */
const Relation *read_from(Parser *parser);
const Relation *read_lateral_views(Parser *parser, const Relation *input);
/* From VALUES on, with its alias. */
const Relation *read_values(Parser *parser);
Relation *read_table_name(Parser *parser);
/* (key 'value', a.b = 1) */
OptionList read_options(Parser *parser);
const char *read_option_key(Parser *parser);

/* catalog.c */
/* False, having taken nothing, for any other statement. */
bool read_catalog_statement(Parser *parser, Statement *statement);
