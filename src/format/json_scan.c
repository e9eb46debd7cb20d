/* Checks JSON text and cuts it into tokens, in one pass and without recursion. Each step takes the place where it
 * starts, and returns the place after what it took, or NULL with the fault noted. */
#include <strings.h>

#include "format/json.h"
#include "types/cursor.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

typedef struct Scanner {
    Arena *arena;
    const char *end, *fault;
    uint32_t leniency;
} Scanner;

static const char *fail(Scanner *scanner, const char *at) {
    scanner->fault = at;
    return NULL;
}

static const char *skip_comment(const char *at, const char *end) {
    if (end - at < 2 || (at[1] != '/' && at[1] != '*')) return at;
    const char *close =
        at[1] == '/' ? memchr(at, '\n', (size_t)(end - at)) : memmem(at + 2, (size_t)(end - at - 2), "*/", 2);
    if (at[1] == '/') return close ? close : end;
    return close ? close + 2 : at;
}

static NOINLINE const char *skip_space_and_comments(const Scanner *scanner, const char *at) {
    for (const char *start = NULL; at != start && at < scanner->end;) {
        start = at;
        while (at < scanner->end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) at++;
        if (scanner->leniency & JSON_COMMENTS && at < scanner->end && *at == '/') at = skip_comment(at, scanner->end);
    }
    return at;
}

static ALWAYS_INLINE const char *skip_space(const Scanner *scanner, const char *at) {
    if (LIKELY((uint8_t)*at > ' ' && *at != '/')) return at;
    if (*at == ' ' && at < scanner->end && (uint8_t)at[1] > ' ' && at[1] != '/') return at + 1;
    return skip_space_and_comments(scanner, at);
}

/* The first quote, backslash or control character; at or past the end if there is none. */
static ALWAYS_INLINE const char *find_special(const char *at, const char *end, char quote) {
#if defined(__SSE2__)
    for (; at < end; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        __m128i special = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(quote)) | _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')) |
                          _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1f)), bytes);
        uint32_t found = (uint32_t)_mm_movemask_epi8(special);
        if (found) return at + __builtin_ctz(found);
    }
#else
    while (at < end && *at != quote && *at != '\\' && (uint8_t)*at >= ' ') at++;
#endif
    return at;
}

/* \uXXXX, or -1. */
static int32_t read_code_unit(const char *at, const char *end) {
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u') return -1;
    int32_t code = 0;
    for (int i = 2; i < 6; i++) {
        if (hex_digit(at[i]) < 0) return -1;
        code = code * 16 + hex_digit(at[i]);
    }
    return code;
}

static const char *scan_escape(Scanner *scanner, const char *at, Buffer *out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (scanner->end - at < 2) return fail(scanner, at);
    if (at[1] == 'u') {
        int32_t code = read_code_unit(at, scanner->end);
        if (code < 0) return fail(scanner, at);
        int32_t low = read_code_unit(at + 6, scanner->end);
        bool is_pair = code >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10;
        if (is_pair) code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
        utf8_append(out, code >> 11 == 0xd800 >> 11 ? '?' : code);
        return at + (is_pair ? 12 : 6);
    }
    const char *letter = memchr(letters, at[1], sizeof letters - 1);
    if (!letter && !(scanner->leniency & JSON_ANY_ESCAPE) && !(at[1] == '\'' && scanner->leniency & JSON_SINGLE_QUOTES))
        return fail(scanner, at);
    buffer_putc(out, letter ? meanings[letter - letters] : at[1]);
    return at + 2;
}

static NOINLINE const char *scan_escaped_string(Scanner *scanner, const char *at, char quote, JsonToken *token) {
    Buffer out = {scanner->arena};
    while (at) {
        const char *special = find_special(at, scanner->end, quote);
        if (special >= scanner->end) return fail(scanner, scanner->end);
        buffer_append(&out, at, (size_t)(special - at));
        if (*special == quote) {
            *token = (JsonToken){out.data, (uint32_t)out.length, JSON_STRING};
            return special + 1;
        }
        if (*special != '\\') buffer_putc(&out, *special);
        if (*special != '\\' && !(scanner->leniency & JSON_CONTROL_CHARACTERS)) return fail(scanner, special);
        at = *special == '\\' ? scan_escape(scanner, special, &out) : special + 1;
    }
    return NULL;
}

static ALWAYS_INLINE const char *scan_string(Scanner *scanner, const char *at, const char quote, JsonToken *token) {
    const char *close = find_special(++at, scanner->end, quote);
    if (UNLIKELY(close >= scanner->end || *close != quote)) return scan_escaped_string(scanner, at, quote, token);
    *token = (JsonToken){at, (uint32_t)(close - at), JSON_STRING};
    return close + 1;
}

static ALWAYS_INLINE const char *skip_digits(const char *at, const char *end) {
    while (at < end && byte_is_digit(*at)) at++;
    return at;
}

static bool is_word_byte(char byte) {
    return byte_is_letter(byte) || byte_is_digit(byte) || byte & 0x80 || (byte && strchr("_$@#*+-", byte));
}

static const char *scan_word(const Scanner *scanner, const char *at, JsonToken *token) {
    *token = (JsonToken){at, 0, JSON_STRING};
    while (at < scanner->end && is_word_byte(*at)) at++;
    token->length = (uint32_t)(at - token->bytes);
    return at;
}

static NOINLINE const char *scan_keyword(Scanner *scanner, const char *at, JsonToken *token) {
    static const struct {
        Text word;
        JsonKind kind;
    } keywords[] = {
        {{"true", 4}, JSON_BOOLEAN},   {{"false", 5}, JSON_BOOLEAN}, {{"null", 4}, JSON_NULL},
        {{"NaN", 3}, JSON_REAL},       {{"Infinity", 8}, JSON_REAL}, {{"+Infinity", 9}, JSON_REAL},
        {{"-Infinity", 9}, JSON_REAL}, {{"+INF", 4}, JSON_REAL},     {{"-INF", 4}, JSON_REAL},
    };
    if (*at == '\'' && scanner->leniency & JSON_SINGLE_QUOTES) return scan_string(scanner, at, '\'', token);
    for (size_t i = 0; i < ARRAY_COUNT(keywords); i++) {
        Text word = keywords[i].word;
        if (*at != word.bytes[0] || (size_t)(scanner->end - at) < word.length ||
            memcmp(at, word.bytes, word.length) != 0)
            continue;
        const char *after = at + word.length;
        if (after < scanner->end && (byte_is_letter(*after) || byte_is_digit(*after))) break;
        if (keywords[i].kind == JSON_REAL && !(scanner->leniency & JSON_NAMED_NUMBERS)) break;
        *token = (JsonToken){at, (uint32_t)word.length, keywords[i].kind};
        return after;
    }
    return fail(scanner, at);
}

static ALWAYS_INLINE const char *scan_number(Scanner *scanner, const char *start, JsonToken *token) {
    const char *end = scanner->end, *digits = start + (*start == '-'), *at = skip_digits(digits, end);
    if (at == digits) return scan_keyword(scanner, start, token);
    if (*digits == '0' && at - digits > 1 && !(scanner->leniency & JSON_LEADING_ZEROS)) return fail(scanner, digits);
    const char *whole_end = at;
    if (at < end && *at == '.') {
        digits = at + 1;
        if ((at = skip_digits(digits, end)) == digits) return fail(scanner, at);
    }
    if (at < end && (*at | 0x20) == 'e') {
        digits = at + 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-'));
        if ((at = skip_digits(digits, end)) == digits) return fail(scanner, at);
    }
    *token = (JsonToken){start, (uint32_t)(at - start), at == whole_end ? JSON_INTEGER : JSON_REAL};
    return at;
}

/* A member's name, its colon and the space after that. */
static ALWAYS_INLINE const char *scan_name(Scanner *scanner, const char *at, JsonToken *token) {
    if (at >= scanner->end) return fail(scanner, at);
    if (LIKELY(*at == '"'))
        at = scan_string(scanner, at, '"', token);
    else if (*at == '\'')
        at = scan_keyword(scanner, at, token);
    else
        at = scanner->leniency & JSON_UNQUOTED_NAMES && is_word_byte(*at) ? scan_word(scanner, at, token)
                                                                          : fail(scanner, at);
    if (!at) return NULL;
    at = skip_space(scanner, at);
    return at < scanner->end && *at == ':' ? skip_space(scanner, at + 1) : fail(scanner, at);
}

/* While an array or object is open, its length holds the place of the one around it. */
typedef struct Nesting {
    uint32_t depth, innermost;
    char closer; /* 0 outside them all. */
} Nesting;

static ALWAYS_INLINE void close_innermost(Nesting *nesting, JsonTokens tokens) {
    JsonToken *closed = &tokens.items[nesting->innermost];
    uint32_t outer = closed->length;
    closed->length = tokens.count - nesting->innermost - 1;
    nesting->innermost = outer;
    nesting->closer = --nesting->depth == 0 ? 0 : tokens.items[outer].kind == JSON_OBJECT ? '}' : ']';
}

static const char *scan_value(Scanner *scanner, const char *at, JsonTokens *list) {
    const char *end = scanner->end;
    JsonTokens tokens = *list;
    Nesting nesting = {0};
    for (at = skip_space(scanner, at);;) {
        while (tokens.count + 2 > tokens.capacity) {
            list->items = tokens.items =
                list_grow(scanner->arena, tokens.items, tokens.capacity, &list->capacity, sizeof(JsonToken));
            tokens.capacity = list->capacity;
        }
        if (nesting.closer == '}' && !(at = scan_name(scanner, at, &tokens.items[tokens.count++]))) return NULL;
        if (at >= end) return fail(scanner, end);
        JsonToken *token = &tokens.items[tokens.count++];
        if (*at == '{' || *at == '[') {
            if (nesting.depth == JSON_MAX_DEPTH) return fail(scanner, at);
            *token = (JsonToken){at, nesting.innermost, *at == '{' ? JSON_OBJECT : JSON_ARRAY};
            nesting = (Nesting){nesting.depth + 1, tokens.count - 1, *at == '{' ? '}' : ']'};
            at = skip_space(scanner, at + 1);
            if (at >= end || *at != nesting.closer) continue;
        } else {
            at = *at == '"' ? scan_string(scanner, at, '"', token) : scan_number(scanner, at, token);
            if (!at) return NULL;
            at = skip_space(scanner, at);
        }
        for (; nesting.depth && at < end && *at == nesting.closer; at = skip_space(scanner, at + 1))
            close_innermost(&nesting, tokens);
        if (nesting.depth == 0) break;
        if (at >= end || *at != ',') return fail(scanner, at);
        at = skip_space(scanner, at + 1);
    }
    list->count = tokens.count;
    return at;
}

bool json_scan(Arena *arena, Text *text, uint32_t leniency, JsonTokens *tokens) {
    Scanner scanner = {arena, text->bytes + text->length, .leniency = leniency};
    const char *after = scan_value(&scanner, text->bytes, tokens);
    *text = text_from(*text, (size_t)((after ? after : scanner.fault) - text->bytes));
    return after;
}

void json_unescape(Arena *arena, JsonToken *token) {
    if (!memchr(token->bytes, '\\', token->length)) return;
    scan_escaped_string(&(Scanner){arena, token->bytes + token->length + 1}, token->bytes, '"', token);
}

bool json_name_resembles(const JsonToken *member, const char *name) {
    return strlen(name) == member->length && strncasecmp(name, member->bytes, member->length) == 0;
}

const JsonToken *json_member(const JsonToken *object, Text name) {
    const JsonToken *found = NULL;
    if (object->kind != JSON_OBJECT) return NULL;
    for (const JsonToken *member = object + 1, *end = json_after(object); member < end; member = json_after(member + 1))
        if (text_equal(json_text(member), name)) found = member + 1;
    return found;
}
