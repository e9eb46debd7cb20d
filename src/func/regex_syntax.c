/* Rewrites a Java pattern for PCRE2 where the two differ: line ends, nested and intersected classes, \u, the names of
 * properties, and the flags. What is malformed is passed on, for PCRE2 to refuse. */
#include "base/error.h"
#include "func/regex.h"
#include "types/cursor.h"

#define LINE_ENDS "\\n\\r\\x{85}\\x{2028}\\x{2029}"
#define NOT_INSIDE_CRLF "(?!(?<=\\r)\\n)"

/* A flag's bit is its place in this string. */
static const char flag_letters[] = "idmsuxU";
enum {
    CASELESS = 1,
    UNIX_LINES = 2,
    MULTILINE = 4,
    DOT_ALL = 8,
    UNICODE_CASE = 16,
    COMMENTS = 32,
    UNICODE_CLASSES = 64
};

typedef struct Translator {
    Arena *arena;
    TextCursor text;
    uint32_t flags;
    bool needs_unicode_classes;
} Translator;

static Text take_character(Translator *translator) {
    Text rest = {translator->text.at, cursor_left(&translator->text)};
    rest.length = rest.length ? utf8_next(rest, 0) : 0;
    translator->text.at += rest.length;
    return rest;
}

static bool take_exactly(TextCursor *text, const char *token) {
    size_t length = strlen(token);
    if (cursor_left(text) < length || memcmp(text->at, token, length) != 0) return false;
    text->at += length;
    return true;
}

/* Returns whether any text is left. */
static bool skip_comments(Translator *translator) {
    TextCursor *text = &translator->text;
    while (translator->flags & COMMENTS && (cursor_skip_blanks(text) || cursor_peek(text) == '#'))
        if (cursor_take(text, '#'))
            while (!cursor_done(text) && *text->at != '\n') text->at++;
    return !cursor_done(text);
}

/* -1 unless at least `least` digits follow. */
static int32_t take_code(TextCursor *text, int32_t base, int least, int most) {
    int32_t code = 0, count = 0;
    for (; count < most && hex_digit(cursor_peek(text)) >= 0 && hex_digit(*text->at) < base; count++)
        code = code * base + hex_digit(*text->at++);
    return count >= least ? code : -1;
}

static void write_code(Buffer *out, int32_t code) {
    buffer_printf(out, "\\x{%x}", code);
}

static void translate_unicode_escape(TextCursor *text, Buffer *out) {
    int32_t code = take_code(text, 16, 4, 4);
    if (code >> 10 == 0xd800 >> 10 && take_exactly(text, "\\u"))
        code = 0x10000 + ((code & 0x3ff) << 10 | (take_code(text, 16, 4, 4) & 0x3ff));
    write_code(out, code);
}

/* Java's POSIX names, with what they mean under the prefix Is, and its other names that PCRE2 spells differently. */
static const struct {
    const char *name, *posix, *unicode;
} properties[] = {
    {"Lower", "lower", "Lowercase"},
    {"Upper", "upper", "Uppercase"},
    {"ASCII", "ascii", "ASCII"},
    {"Alpha", "alpha", "Alphabetic"},
    {"Digit", "digit", "Nd"},
    {"Alnum", "alnum", "Xan"},
    {"Punct", "punct", "P"},
    {"Graph", "graph"},
    {"Print", "print"},
    {"Blank", "blank"},
    {"Cntrl", "cntrl", "Cc"},
    {"XDigit", "xdigit", "Hex_Digit"},
    {"Space", "space", "White_Space"},
    {"Letter", NULL, "L"},
    {"Punctuation", NULL, "P"},
    {"Control", NULL, "Cc"},
    {"Titlecase", NULL, "Lt"},
    {"javaLowerCase", NULL, "Lowercase"},
    {"javaUpperCase", NULL, "Uppercase"},
    {"javaLetter", NULL, "L"},
    {"javaDigit", NULL, "Nd"},
    {"javaAlphabetic", NULL, "Alphabetic"},
    {"InBasicLatin", "ascii"},
    {"InBasic_Latin", "ascii"},
};

static void translate_property(TextCursor *text, bool negated, bool in_class, Buffer *out) {
    bool is_unicode = take_exactly(text, "Is") || take_exactly(text, "gc=") || take_exactly(text, "general_category=");
    Text name = {text->at};
    while (!cursor_done(text) && !cursor_take(text, '}')) name.length = (size_t)(++text->at - name.bytes);
    for (size_t i = 0; i < ARRAY_COUNT(properties); i++) {
        if (!text_is_word(name, properties[i].name)) continue;
        if (properties[i].posix && !is_unicode) {
            buffer_printf(out, in_class ? "[:%s%s:]" : "[[:%s%s:]]", negated ? "^" : "", properties[i].posix);
            return;
        }
        if (properties[i].unicode) name = (Text){properties[i].unicode, strlen(properties[i].unicode)};
        break;
    }
    buffer_printf(out, "\\%c{%.*s}", negated ? 'P' : 'p', (int)name.length, name.bytes);
}

static const char *end_of_input(uint32_t flags) {
    return flags & UNIX_LINES ? "(?=\\n?\\z)" : "(?=(?:\\r\\n|[" LINE_ENDS "])?\\z)" NOT_INSIDE_CRLF;
}

/* What follows a backslash. */
static void translate_escape(Translator *translator, bool in_class, Buffer *out) {
    TextCursor *text = &translator->text;
    if (cursor_take(text, 'u')) {
        translate_unicode_escape(text, out);
    } else if (cursor_take(text, '0')) {
        write_code(out, take_code(text, 8, 1, cursor_peek(text) <= '3' ? 3 : 2));
    } else if (take_exactly(text, "p{") || take_exactly(text, "P{")) {
        translate_property(text, text->at[-2] == 'P', in_class, out);
    } else if (cursor_take(text, 'Q')) {
        buffer_puts(out, "\\Q");
        while (!cursor_done(text) && !take_exactly(text, "\\E")) buffer_putc(out, *text->at++);
        buffer_puts(out, "\\E");
    } else if (!in_class && cursor_take(text, 'Z')) {
        buffer_puts(out, end_of_input(translator->flags));
    } else {
        char letter = cursor_peek(text);
        buffer_putc(out, '\\');
        /* Escapes that only PCRE2 has become one that neither has. */
        if (letter && strchr("CKgo", letter)) buffer_putc(out, 'i');
        buffer_put_text(out, take_character(translator));
        if (letter == 'c') buffer_put_text(out, take_character(translator));
    }
}

static void translate_class(Translator *translator, Buffer *out);

/* Takes members of a class up to && or ]. Plain ones go to `members`, and each inner class to `others` after a |. */
static void take_members(Translator *translator, bool is_first, Buffer *members, Buffer *others) {
    TextCursor *text = &translator->text;
    bool after_set = false;
    for (; skip_comments(translator) && (is_first || *text->at != ']'); is_first = false) {
        if (cursor_left(text) > 1 && !memcmp(text->at, "&&", 2)) return;
        bool is_set = cursor_left(text) > 1 && *text->at == '\\' && strchr("dDhHsSvVwWpP", text->at[1]);
        if (cursor_take(text, '[')) {
            buffer_putc(others, '|');
            translate_class(translator, others);
        } else if (cursor_take(text, '\\')) {
            translate_escape(translator, true, members);
        } else {
            if (strchr("]^:.=", *text->at) || (*text->at == '-' && after_set)) buffer_putc(members, '\\');
            buffer_put_text(members, take_character(translator));
        }
        after_set = is_set;
    }
}

/* What follows a [. A class with inner classes or && becomes a group: [a-z&&[^m]] is (?:(?=[a-z])[^m]). */
static void translate_class(Translator *translator, Buffer *out) {
    error_check_stack();
    bool negated = cursor_take(&translator->text, '^'), has_more = true;
    for (bool is_first = true; has_more; is_first = false) {
        Buffer members = {translator->arena}, others = {translator->arena};
        take_members(translator, is_first, &members, &others);
        has_more = take_exactly(&translator->text, "&&");
        if (is_first && !has_more && !others.length) {
            buffer_puts(out, negated ? "[^" : "[");
            buffer_append(out, members.data, members.length);
            if (cursor_take(&translator->text, ']')) buffer_putc(out, ']');
            return;
        }
        if (is_first) buffer_puts(out, negated ? "(?:(?!" : "(?:");
        buffer_puts(out, has_more ? "(?=" : "(?:");
        if (members.length) buffer_printf(out, "[%s]", buffer_text(&members));
        if (others.length || !members.length)
            buffer_puts(out, others.length ? buffer_text(&others) + !members.length : "(?s:.)");
        buffer_putc(out, ')');
    }
    if (cursor_take(&translator->text, ']')) buffer_puts(out, negated ? ")(?s:.))" : ")");
}

static void translate_sequence(Translator *translator, Buffer *out);

/* Takes the ?i-s of (?i-s) or (?i-s:...), if that is what follows. Only case is left to PCRE2. */
static void translate_flags(Translator *translator, Buffer *out) {
    TextCursor text = translator->text;
    uint32_t flags = translator->flags;
    if (!cursor_take(&text, '?')) return;
    for (bool on = true; cursor_peek(&text) != ':' && cursor_peek(&text) != ')'; text.at++) {
        const char *letter = cursor_peek(&text) ? strchr(flag_letters, *text.at) : NULL;
        if (!letter && cursor_peek(&text) != '-') return;
        uint32_t bit = letter ? 1U << (letter - flag_letters) : 0;
        on = on && letter;
        flags = on ? flags | bit : flags & ~bit;
    }
    buffer_puts(out, flags & CASELESS ? "?i" : "?-i");
    translator->text = text;
    translator->flags = flags;
    translator->needs_unicode_classes |= flags & UNICODE_CLASSES;
}

/* What follows a (. */
static void translate_group(Translator *translator, Buffer *out) {
    uint32_t outer_flags = translator->flags;
    buffer_putc(out, '(');
    /* To PCRE2, (* starts a verb. */
    if (cursor_peek(&translator->text) == '*') buffer_putc(out, '|');
    translate_flags(translator, out);
    if (cursor_peek(&translator->text) != ')') {
        translate_sequence(translator, out);
        translator->flags = outer_flags;
    }
    if (cursor_take(&translator->text, ')')) buffer_putc(out, ')');
}

static const char *translate_symbol(char symbol, uint32_t flags) {
    bool unix_lines = flags & UNIX_LINES;
    if (symbol == '.') return flags & DOT_ALL ? "(?s:.)" : unix_lines ? "[^\\n]" : "[^" LINE_ENDS "]";
    if (!(flags & MULTILINE)) return symbol == '^' ? "\\A" : end_of_input(flags);
    if (symbol == '^') return unix_lines ? "(?<![^\\n])(?!\\z)" : "(?<![^" LINE_ENDS "])(?!\\z)" NOT_INSIDE_CRLF;
    return unix_lines ? "(?![^\\n])" : "(?![^" LINE_ENDS "])" NOT_INSIDE_CRLF;
}

/* Up to a ) or the end. */
static void translate_sequence(Translator *translator, Buffer *out) {
    error_check_stack();
    while (skip_comments(translator) && *translator->text.at != ')') {
        Text character = take_character(translator);
        char symbol = character.bytes[0];
        if (symbol == '\\')
            translate_escape(translator, false, out);
        else if (symbol == '[')
            translate_class(translator, out);
        else if (symbol == '(')
            translate_group(translator, out);
        else if (symbol == '.' || symbol == '^' || symbol == '$')
            buffer_puts(out, translate_symbol(symbol, translator->flags));
        else if (character.length > 1 && (translator->flags & (CASELESS | UNICODE_CASE | UNICODE_CLASSES)) == CASELESS)
            buffer_printf(out, "(?-i:%.*s)", (int)character.length, character.bytes);
        else
            buffer_put_text(out, character);
    }
}

Text regex_translate(Arena *arena, Text pattern) {
    static const char unicode_classes[] = "(*UCP)";
    Translator translator = {arena, {pattern.bytes, pattern.bytes + pattern.length}};
    Buffer out = {arena};
    buffer_puts(&out, unicode_classes);
    translate_sequence(&translator, &out);
    buffer_append(&out, translator.text.at, cursor_left(&translator.text));
    return text_from((Text){out.data, out.length}, translator.needs_unicode_classes ? 0 : strlen(unicode_classes));
}
