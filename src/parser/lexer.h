/* Cuts SQL text into tokens. Keywords are not told from names here, because nearly every keyword may be a name. */
#pragma once

#include "parser/parser.h"

typedef enum TokenKind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_QUOTED_NAME, /* `name` */
    TOKEN_STRING,      /* With its quotes, and its r if it is raw. */
    TOKEN_NUMBER,      /* With its suffix, without a sign. */
    TOKEN_SYMBOL,      /* Each > is one token, since it may close a type. */
    TOKEN_UNCLOSED,    /* A quote or comment that runs to the end of the text. */
} TokenKind;

typedef struct Token {
    TokenKind kind;
    uint32_t length;
    const char *text;
    Position position;
    uint32_t span; /* For an opening bracket, how many tokens ahead its partner is; 0 if it has none. */
} Token;

/* The last token is TOKEN_END. */
const Token *lex(Arena *arena, SqlText sql, uint32_t *count);
