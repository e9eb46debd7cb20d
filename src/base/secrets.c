#include "base/secrets.h"

#include <ctype.h>
#include <strings.h>

#include "base/buffer.h"

#define SPACES " \t\r\n"
#define QUOTES "'\"`"

static bool names_secret(const char *name, size_t length) {
    static const char *const words[] = {"secret",    "password",    "token",          "access.key",
                                        "accesskey", "account.key", "encryption.key", "access_key"};
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        for (size_t at = 0, word = strlen(words[i]); at + word <= length; at++)
            if ((name[at] | ' ') == words[i][0] && strncasecmp(name + at, words[i], word) == 0) return true;
    return false;
}

bool secret_is_key(const char *key) {
    return names_secret(key, strlen(key));
}

static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("._-", text[length]))) length++;
    return length;
}

/* A quoted value ends at its quote, and a bare one with its line or statement. */
static const char *value_end(const char *value) {
    if (!*value || !strchr(QUOTES, *value)) return value + strcspn(value, ";\n");
    const char *at = value + 1;
    while (*at && *at != *value) at += at[0] == '\\' && at[1] ? 2 : 1;
    return at + (*at != 0);
}

/* Where the value of the name that ends here starts, or NULL if it has none. A bare value counts only for a setting,
 * so that `a.token = b.token` stays. */
static const char *value_start(const char *name_end, bool is_setting) {
    const char *at = name_end + (*name_end && strchr(QUOTES, *name_end));
    at += strspn(at, SPACES);
    bool has_sign = *at == '=';
    at += has_sign;
    at += strspn(at, SPACES);
    return *at && (strchr("'\"", *at) || (is_setting && *at != ';' && (has_sign || *at != ')'))) ? at : NULL;
}

/* The length of `user:password` after a URL's scheme. AWS's secret keys hold slashes. */
static size_t login_length(const char *authority) {
    size_t user = strcspn(authority, ":/@" SPACES QUOTES), length = strcspn(authority, "@" SPACES QUOTES);
    return authority[user] == ':' && authority[length] == '@' ? length : 0;
}

const char *secrets_redact(Arena *arena, const char *text) {
    Buffer out = {arena};
    for (bool after_set = false; *text;) {
        size_t length = name_length(text);
        if (length == 0) {
            buffer_putc(&out, *text++);
            continue;
        }
        const char *end = text + length, *secret = NULL, *rest = end;
        if (strncmp(end, "://", 3) == 0 && login_length(end + 3)) {
            secret = end + 3;
            rest = secret + login_length(secret);
        } else if (names_secret(text, length)) {
            secret = value_start(end, after_set || strncmp(text, "spark.", 6) == 0 || strncmp(text, "fs.", 3) == 0);
            if (secret) rest = value_end(secret);
        }
        buffer_append(&out, text, (size_t)((secret ? secret : end) - text));
        if (secret) buffer_puts(&out, REDACTED);
        after_set = length == 3 && strncasecmp(text, "set", 3) == 0;
        text = rest;
    }
    return buffer_text(&out);
}
