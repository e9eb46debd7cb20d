/* URLs, by the rules of Java's URI, URLEncoder and URLDecoder. */
#include "func/string_kernel.h"
#include "types/cursor.h"

static bool is_plain(char byte, const char *punctuation) {
    return byte_is_letter(byte) || byte_is_digit(byte) || (byte && strchr(punctuation, byte));
}

/* The byte that %XX at the offset stands for, or -1. */
static int escaped_byte(Text text, size_t offset) {
    if (offset + 2 >= text.length) return -1;
    int high = hex_digit(text.bytes[offset + 1]), low = hex_digit(text.bytes[offset + 2]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

static bool url_encode_row(const Call *call, uint32_t row, Buffer *out) {
    Text text = arg_text(call, 0, row);
    for (size_t i = 0; i < text.length; i++) {
        bool is_kept = is_plain(text.bytes[i], "-_.*");
        buffer_putc(out, is_kept ? text.bytes[i] : text.bytes[i] == ' ' ? '+' : '%');
        if (!is_kept && text.bytes[i] != ' ') hex_write(out, (Text){text.bytes + i, 1}, HEX_CAPITALS);
    }
    return true;
}
TEXT_KERNEL(url_encode)

static bool url_decode_row(const Call *call, uint32_t row, void *out) {
    Text text = arg_text(call, 0, row);
    char *bytes = arena_alloc(call->arena, text.length);
    size_t length = 0;
    for (size_t i = 0; i < text.length; i += text.bytes[i] == '%' ? 3 : 1) {
        int byte = text.bytes[i] == '%' ? escaped_byte(text, i) : text.bytes[i] == '+' ? ' ' : (uint8_t)text.bytes[i];
        if (byte < 0 && call->expr->mode == MODE_TRY) return false;
        if (byte < 0)
            error_raise("CANNOT_DECODE_URL", "In '%s', a %% is not followed by two hexadecimal digits.",
                        text_excerpt(call->arena, text));
        bytes[length++] = (char)byte;
    }
    *(String *)out = text_view(utf8_repair(call->arena, (Text){bytes, length}));
    return true;
}
ROW_KERNEL(url_decode)

/* A part that the URL lacks has no bytes. */
typedef struct Url {
    Text protocol, authority, user_info, host, path, query, ref, file;
} Url;

/* Cuts what follows the first separator off the text. */
static Text cut_after(Text *text, char separator) {
    const char *found = memchr(text->bytes, separator, text->length);
    if (!found) return (Text){0};
    Text after = text_from(*text, (size_t)(found + 1 - text->bytes));
    text->length -= after.length + 1;
    return after;
}

static bool has_only(Text text, const char *punctuation) {
    for (size_t i = 0; i < text.length; i++)
        if (!is_plain(text.bytes[i], punctuation)) return false;
    return true;
}

static bool is_well_escaped(Text text, bool allows_brackets) {
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.bytes[i];
        if (byte == '%' ? escaped_byte(text, i) < 0
                        : !(byte & 0x80) && !is_plain(byte, "/.?=&:-_!~*'();@+$,") &&
                              !(allows_brackets && (byte == '[' || byte == ']')))
            return false;
    }
    return true;
}

/* Four numbers, or labels of which the last of several starts with a letter. */
static bool is_host_name(Text host) {
    uint32_t labels = 0, small_numbers = 0;
    Text label = {0};
    for (Text rest = host; rest.length; labels++) {
        label = rest;
        rest = cut_after(&label, '.');
        if (!label.length || !has_only(label, "-") || label.bytes[0] == '-' || label.bytes[label.length - 1] == '-')
            return false;
        TextCursor digits = {label.bytes, label.bytes + label.length};
        int64_t number;
        small_numbers += cursor_take_digits(&digits, 1, 9, &number) && cursor_done(&digits) && number < 256;
    }
    return labels == 1 || (labels == 4 && small_numbers == 4) || (labels > 1 && byte_is_letter(label.bytes[0]));
}

/* An authority that is not user@host:port has no host. Only around a host may it have brackets. */
static bool split_authority(Url *url) {
    Text user_info = url->authority, host = cut_after(&user_info, '@');
    if (!host.bytes) {
        host = url->authority;
        user_info = (Text){0};
    }
    const char *bracket = host.length && host.bytes[0] == '[' ? memchr(host.bytes, ']', host.length) : NULL;
    Text tail = bracket ? text_from(host, (size_t)(bracket + 1 - host.bytes)) : host, port = cut_after(&tail, ':');
    host.length -= port.bytes ? port.length + 1 : 0;
    bool is_server = bracket
                         ? !tail.length && host.length > 2 && has_only((Text){host.bytes + 1, host.length - 2}, ":.%")
                         : is_host_name(host);
    for (size_t i = 0; i < port.length; i++) is_server &= byte_is_digit(port.bytes[i]);
    if (is_server) {
        url->host = host;
        url->user_info = user_info;
    }
    return is_well_escaped(is_server ? user_info : url->authority, false);
}

static bool url_parse(Text text, Url *url) {
    *url = (Url){.ref = cut_after(&text, '#')};
    if (!is_well_escaped(url->ref, true)) return false;
    size_t end = 0;
    while (end < text.length && text.bytes[end] != ':' && text.bytes[end] != '/' && text.bytes[end] != '?') end++;
    if (end < text.length && text.bytes[end] == ':') {
        url->protocol = text_until(text, end);
        if (!byte_is_letter(text.bytes[0]) || !has_only(url->protocol, "+-.")) return false;
        text = text_from(text, end + 1);
        if (!text.length || text.bytes[0] != '/') return text.length && is_well_escaped(text, true);
    }
    if (text.length >= 2 && !memcmp(text.bytes, "//", 2)) {
        for (end = 2; end < text.length && text.bytes[end] != '/' && text.bytes[end] != '?';) end++;
        if (end > 2) url->authority = text_from(text_until(text, end), 2);
        if (end > 2 ? !split_authority(url) : end == text.length && !url->ref.bytes) return false;
        text = text_from(text, end);
    }
    url->path = url->file = text;
    url->query = cut_after(&url->path, '?');
    return is_well_escaped(url->path, false) && is_well_escaped(url->query, true);
}

static Text url_part(const Url *url, Text name) {
    const struct {
        const char *name;
        Text value;
    } parts[] = {
        {"HOST", url->host},         {"PATH", url->path}, {"QUERY", url->query},         {"REF", url->ref},
        {"PROTOCOL", url->protocol}, {"FILE", url->file}, {"AUTHORITY", url->authority}, {"USERINFO", url->user_info}};
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        if (text_equal(name, (Text){parts[i].name, strlen(parts[i].name)})) return parts[i].value;
    return (Text){0};
}

static Text query_value(Text query, Text key) {
    while (query.bytes) {
        Text name = query;
        query = cut_after(&name, '&');
        Text value = cut_after(&name, '=');
        if (value.bytes && text_equal(name, key)) return value;
    }
    return (Text){0};
}

static bool parse_url_row(const Call *call, uint32_t row, void *out) {
    Text text = arg_text(call, 0, row), name = arg_text(call, 1, row);
    if (call->arg_count > 2 && !text_equal(name, (Text){"QUERY", 5})) return false;
    Url url;
    if (!url_parse(text, &url))
        return call_reject(call, "INVALID_URL", "'%s' is not a valid URL. Use `try_parse_url` to get NULL.",
                           text_excerpt(call->arena, text));
    Text part = call->arg_count > 2 ? query_value(url.query, arg_text(call, 2, row)) : url_part(&url, name);
    if (part.bytes) *(String *)out = text_view(part);
    return part.bytes;
}
ROW_KERNEL(parse_url)

#define PARSE_URL                                                                                                      \
    .signature = "(url STRING, part STRING, key STRING?) -> STRING", .flags = FUNC_PARTIAL, .kernel = parse_url_kernel

static const Function functions[] = {
    {.name = "parse_url",
     PARSE_URL,
     .doc = "The PROTOCOL, AUTHORITY, USERINFO, HOST, PATH, QUERY, FILE or REF of a URL, or with a key that value of "
            "its QUERY.",
     .examples = {{"parse_url('https://example.org:8/a?w=40&h=90', 'HOST')", "example.org"},
                  {"parse_url('/a?w=40&h=90', 'QUERY', 'h')", "90"}}},
    {.name = "try_parse_url",
     PARSE_URL,
     .resolve = resolve_try,
     .doc = "As parse_url, but NULL for an invalid URL.",
     .examples = {{"try_parse_url('a b', 'PATH')", "NULL"}}},
    {.name = "url_encode",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_SAFE,
     .kernel = url_encode_kernel,
     .doc = "The text as a web form encodes it.",
     .examples = {{"url_encode('1/2 inch')", "1%2F2+inch"}}},
    {.name = "url_decode",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_PARTIAL,
     .kernel = url_decode_kernel,
     .doc = "The inverse of url_encode.",
     .examples = {{"url_decode('1%2F2+inch')", "1/2 inch"}}},
    {.name = "try_url_decode",
     .signature = "(str STRING) -> STRING",
     .flags = FUNC_PARTIAL,
     .resolve = resolve_try,
     .kernel = url_decode_kernel,
     .doc = "As url_decode, but NULL for a malformed escape.",
     .examples = {{"try_url_decode('50%')", "NULL"}}},
};
FUNCTION_FAMILY(url, "URLs", functions);
