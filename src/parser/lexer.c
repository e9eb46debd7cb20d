#include "parser/lexer.h"

#include "types/cursor.h"
#include <strings.h>

typedef struct Lexer {
    const char *next, *end;
    Position position;
    bool in_hint;
} Lexer;

static Lexer lexer_start(SqlText sql) {
    return (Lexer){
        .next = sql.text, .end = sql.text + sql.length, .position = sql.start.line ? sql.start : (Position){1, 0}};
}

static unsigned char byte_at(const Lexer *lexer, size_t offset) {
    return offset < (size_t)(lexer->end - lexer->next) ? (unsigned char)lexer->next[offset] : 0;
}

static bool has_text_at(const Lexer *lexer, size_t offset, const char *text) {
    while (*text && byte_at(lexer, offset) == (unsigned char)*text) offset++, text++;
    return !*text;
}

static void advance(Lexer *lexer, size_t length) {
    for (const char *stop = lexer->next + length; lexer->next < stop; lexer->next++) {
        if (*lexer->next == '\n')
            lexer->position = (Position){lexer->position.line + 1, 0, lexer->position.source};
        else
            lexer->position.column += (*lexer->next & 0xc0) != 0x80;
    }
}

/* Includes the Unicode spaces that come with text pasted from a page, and the byte-order mark. */
static size_t space_length(const Lexer *lexer, size_t offset) {
    unsigned char byte = byte_at(lexer, offset);
    if (byte < 0x80) return byte == ' ' || (byte >= '\t' && byte <= '\r');
    if (has_text_at(lexer, offset, "\u00a0")) return 2;
    static const char *const wide[] = {"\u1680", "\u2028", "\u202f", "\u205f", "\u3000", "\ufeff"};
    for (size_t i = 0; i < ARRAY_COUNT(wide); i++)
        if (has_text_at(lexer, offset, wide[i])) return 3;
    unsigned char last = byte_at(lexer, offset + 2);
    return has_text_at(lexer, offset, "\xe2\x80") && last >= 0x80 && last <= 0x8a ? 3 : 0;
}

static size_t word_end(const Lexer *lexer, size_t offset) {
    for (;; offset++) {
        unsigned char byte = byte_at(lexer, offset);
        bool letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
        if (!letter && !byte_is_digit(byte) && byte != '_' && (byte < 0x80 || space_length(lexer, offset)))
            return offset;
    }
}

static size_t digits_end(const Lexer *lexer, size_t offset) {
    while (byte_is_digit(byte_at(lexer, offset))) offset++;
    return offset;
}

/* 0 if there is no number here. Names may start with digits, so 1a is none, and t.1a has none. */
static size_t number_length(const Lexer *lexer) {
    size_t whole = digits_end(lexer, 0), length = whole;
    if (byte_at(lexer, length) == '.') length = digits_end(lexer, length + 1);
    if (whole == 0 && length <= 1) return 0;
    if ((byte_at(lexer, length) | 0x20) == 'e') {
        size_t exponent = length + 1 + (byte_at(lexer, length + 1) == '+' || byte_at(lexer, length + 1) == '-');
        if (byte_is_digit(byte_at(lexer, exponent))) length = digits_end(lexer, exponent);
    }
    size_t end = word_end(lexer, length);
    const char *suffix = lexer->next + length;
    if (end == length || (end == length + 2 && strncasecmp(suffix, "bd", 2) == 0)) return end;
    if (end == length + 1 && strchr(length == whole ? "dDfFlLsSyY" : "dDfF", *suffix)) return end;
    return byte_at(lexer, whole) == '.' ? whole : 0;
}

/* Comments nest. 0 if this one is not closed. */
static size_t comment_length(const Lexer *lexer) {
    size_t depth = 1, available = (size_t)(lexer->end - lexer->next);
    for (size_t offset = 2; offset < available; offset++) {
        if (has_text_at(lexer, offset, "*/")) {
            if (--depth == 0) return offset + 2;
            offset++;
        } else if (has_text_at(lexer, offset, "/*")) {
            depth++, offset++;
        }
    }
    return 0;
}

static size_t line_comment_length(const Lexer *lexer) {
    size_t offset = 2, available = (size_t)(lexer->end - lexer->next);
    while (offset < available && lexer->next[offset] != '\n' && lexer->next[offset] != '\r')
        offset += has_text_at(lexer, offset, "\\\n") ? 2 : 1;
    return offset;
}

static void skip_blanks(Lexer *lexer) {
    for (;;) {
        size_t length = space_length(lexer, 0);
        if (has_text_at(lexer, 0, "--")) length = line_comment_length(lexer);
        if (has_text_at(lexer, 0, "/*") && byte_at(lexer, 2) != '+') length = comment_length(lexer);
        if (length == 0) return;
        advance(lexer, length);
    }
}

/* The end of the text whose opening quote is at `offset`; 0 if it is not closed. */
static size_t quoted_end(const Lexer *lexer, size_t offset, bool raw) {
    char quote = lexer->next[offset];
    for (offset++; offset < (size_t)(lexer->end - lexer->next); offset++) {
        if (lexer->next[offset] == quote) {
            if (raw || byte_at(lexer, offset + 1) != quote) return offset + 1;
            offset++;
        } else if (lexer->next[offset] == '\\' && !raw && quote != '`') {
            offset++;
        }
    }
    return 0;
}

static size_t symbol_length(Lexer *lexer) {
    static const char *const symbols[] = {"<=>", "<>", "!=", "==", "<=", ">=", "!>",
                                          "!<",  "||", "->", "=>", "::", "<<", "|>"};
    if (has_text_at(lexer, 0, lexer->in_hint ? "*/" : "/*+")) {
        lexer->in_hint = !lexer->in_hint;
        return lexer->in_hint ? 3 : 2;
    }
    if (has_text_at(lexer, 0, "/*")) return 0;
    for (size_t i = 0; i < ARRAY_COUNT(symbols); i++)
        if (has_text_at(lexer, 0, symbols[i])) return strlen(symbols[i]);
    return 1;
}

static Token next_token(Lexer *lexer) {
    skip_blanks(lexer);
    Token token = {.text = lexer->next, .position = lexer->position};
    if (lexer->next == lexer->end) return token;

    unsigned char first = byte_at(lexer, 0), second = byte_at(lexer, 1);
    bool raw = (first == 'r' || first == 'R') && (second == '\'' || second == '"');
    size_t length = number_length(lexer);
    if (length) {
        token.kind = TOKEN_NUMBER;
    } else if (raw || first == '\'' || first == '"' || first == '`') {
        token.kind = first == '`' ? TOKEN_QUOTED_NAME : TOKEN_STRING;
        length = quoted_end(lexer, raw, raw);
    } else {
        length = word_end(lexer, 0);
        token.kind = length ? TOKEN_WORD : TOKEN_SYMBOL;
        if (!length) length = symbol_length(lexer);
    }
    if (length == 0) {
        token.kind = TOKEN_UNCLOSED;
        length = (size_t)(lexer->end - lexer->next);
    }
    token.length = (uint32_t)length;
    advance(lexer, length);
    return token;
}

static bool is_symbol(const Token *token, char symbol) {
    return token->kind == TOKEN_SYMBOL && *token->text == symbol;
}

void statement_check_length(size_t bytes) {
    enum { MAX_STATEMENT_MEGABYTES = 128 }; /* As for a message to the server. */
    if (bytes > (size_t)MAX_STATEMENT_MEGABYTES << 20)
        error_raise("FAILED_TO_PARSE_TOO_COMPLEX", "The statement is longer than %d MB. Put its data in a file.",
                    MAX_STATEMENT_MEGABYTES);
}

/* Counts before anything is stored, as a token takes far more memory than its text. */
static void check_token_count(SqlText sql) {
    enum { MAX_TOKENS = 10 * 1000 * 1000 };
    if (sql.length <= MAX_TOKENS) return;
    Lexer lexer = lexer_start(sql);
    for (uint32_t count = 1; next_token(&lexer).kind != TOKEN_END; count++)
        if (count > MAX_TOKENS)
            error_raise("FAILED_TO_PARSE_TOO_COMPLEX",
                        "The statement has more than %d words, values and symbols. Put its data in a file.",
                        MAX_TOKENS);
}

const Token *lex(Arena *arena, SqlText sql, uint32_t *count) {
    statement_check_length(sql.length);
    check_token_count(sql);
    Lexer lexer = lexer_start(sql);
    LIST(Token) tokens = {0};
    IndexList open = {0};
    for (;;) {
        Token token = next_token(&lexer);
        if (is_symbol(&token, '(')) list_push(arena, &open, tokens.count);
        if (is_symbol(&token, ')') && open.count) {
            uint32_t partner = open.items[--open.count];
            tokens.items[partner].span = tokens.count - partner;
        }
        list_push(arena, &tokens, token);
        if (token.kind == TOKEN_END) break;
    }
    *count = tokens.count;
    return tokens.items;
}

ScriptStep script_next(SqlText *script, SqlText *statement) {
    Lexer lexer = lexer_start(*script);
    Token first = next_token(&lexer);
    while (is_symbol(&first, ';')) first = next_token(&lexer);
    Token last = first;
    while (last.kind != TOKEN_END && !is_symbol(&last, ';')) last = next_token(&lexer);

    *statement = (SqlText){.text = first.text, .length = (size_t)(last.text - first.text), .start = first.position};
    *script = (SqlText){.text = lexer.next, .length = (size_t)(lexer.end - lexer.next), .start = lexer.position};
    if (first.kind == TOKEN_END) return SCRIPT_END;
    return last.kind == TOKEN_END ? SCRIPT_TAIL : SCRIPT_STATEMENT;
}
