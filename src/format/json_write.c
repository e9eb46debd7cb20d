/* Writes tokens and values as JSON. */
#include <math.h>

#include "format/json.h"
#include "types/base64.h"
#include "types/number_text.h"
#include "vector/text.h"

static void write_escape(Buffer *out, char byte) {
    static const char meanings[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    const char *meaning = memchr(meanings, byte, sizeof meanings - 1);
    if (meaning)
        buffer_append(out, (char[]){'\\', letters[meaning - meanings]}, 2);
    else
        buffer_printf(out, "\\u%04X", byte);
}

/* Whether a word has a quote, a backslash, a control character or a byte outside ASCII. */
static ALWAYS_INLINE bool has_special(uint64_t word) {
    const uint64_t each = 0x0101010101010101ULL;
    return (word | (word - each * ' ') | ((word ^ each * '"') - each) | ((word ^ each * '\\') - each)) & HIGH_BITS;
}

/* Reads only the text itself, since names have no slack after them. */
static ALWAYS_INLINE bool needs_no_escapes(Text text) {
    bool is_special = false;
    if (text.length < 8) {
        for (size_t i = 0; i < text.length; i++)
            is_special |= (int8_t)text.bytes[i] < ' ' || text.bytes[i] == '"' || text.bytes[i] == '\\';
        return !is_special;
    }
    for (size_t i = 0; i + 8 < text.length; i += 8) is_special |= has_special(load_u64(text.bytes + i));
    return !is_special && !has_special(load_u64(text.bytes + text.length - 8));
}

static NOINLINE void write_escaped_string(Buffer *out, Text text) {
    buffer_putc(out, '"');
    size_t done = 0;
    for (size_t i = 0; i < text.length;) {
        int8_t byte = (int8_t)text.bytes[i];
        size_t next = i + 1;
        bool is_plain = byte >= ' ' && byte != '"' && byte != '\\';
        if (UNLIKELY(byte < 0)) {
            next = i;
            is_plain = utf8_decode(text, &next) >= 0;
        }
        if (UNLIKELY(!is_plain)) {
            buffer_append(out, text.bytes + done, i - done);
            if (byte < 0)
                utf8_append(out, REPLACEMENT_CHARACTER);
            else
                write_escape(out, byte);
            done = next;
        }
        i = next;
    }
    buffer_put_text(out, text_from(text, done));
    buffer_putc(out, '"');
}

void json_write_string(Buffer *out, Text text) {
    if (!needs_no_escapes(text)) {
        write_escaped_string(out, text);
        return;
    }
    char *at = buffer_reserve(out, text.length + 2);
    at[0] = at[text.length + 1] = '"';
    if (text.length) memcpy(at + 1, text.bytes, text.length);
    out->length += text.length + 2;
}

static void write_double(Buffer *out, double value) {
    char text[VALUE_TEXT_BYTES];
    Text written = {text, double_write(text, value)};
    if (isfinite(value))
        buffer_put_text(out, written);
    else
        json_write_string(out, written);
}

/* As in Spark, a number is read and written anew, so 1.50 becomes 1.5. */
static void write_leaf_token(Buffer *out, const JsonToken *token) {
    double real;
    int64_t whole;
    if (token->kind == JSON_STRING)
        json_write_string(out, json_text(token));
    else if (token->kind == JSON_INTEGER && token->bytes[token->bytes[0] == '-'] == '0' &&
             integer_parse(token->bytes, token->length, &whole))
        buffer_printf(out, "%ld", whole);
    else if (token->kind == JSON_REAL && double_parse(token->bytes, token->length, &real))
        write_double(out, real);
    else
        buffer_put_text(out, json_text(token));
}

void json_write_tokens(Buffer *out, const JsonToken *value) {
    if (value->kind < JSON_ARRAY) {
        write_leaf_token(out, value);
        return;
    }
    error_check_stack();
    bool is_object = value->kind == JSON_OBJECT;
    buffer_putc(out, is_object ? '{' : '[');
    for (const JsonToken *item = value + 1; item < json_after(value); item = json_after(item)) {
        if (item > value + 1) buffer_putc(out, ',');
        if (is_object) {
            json_write_string(out, json_text(item++));
            buffer_putc(out, ':');
        }
        json_write_tokens(out, item);
    }
    buffer_putc(out, is_object ? '}' : ']');
}

Text json_as_string(Arena *arena, const JsonToken *value) {
    if (value->kind == JSON_STRING) return json_text(value);
    Buffer out = {arena};
    json_write_tokens(&out, value);
    return (Text){out.data, out.length};
}

/* Values. */

typedef struct Writer {
    Buffer *out;
    const JsonOptions *options;
    uint32_t depth; /* Of objects. */
} Writer;

static void write_value(Writer *writer, const Vector *vector, uint32_t row);

/* Turns what was written from `start` on into a string. */
static void quote_from(Buffer *out, size_t start) {
    size_t length = out->length - start;
    char *text = buffer_reserve(out, 2) - length;
    if (!needs_no_escapes((Text){text, length})) {
        out->length = start;
        json_write_string(out, (Text){arena_copy(out->arena, text, length), length});
        return;
    }
    memmove(text + 1, text, length);
    text[0] = text[length + 1] = '"';
    out->length += 2;
}

static void write_time(Buffer *out, const JsonOptions *options, TypeId id, int64_t value) {
    const TimePattern *fine = options->fine_patterns[id - TYPE_DATE];
    time_write_as(out, id, fine && value % 1000 ? fine : options->patterns[id - TYPE_DATE], value, options->time_zone);
}

static void write_leaf(const Writer *writer, const Vector *vector, uint32_t row) {
    const JsonOptions *options = writer->options;
    Buffer *out = writer->out;
    TypeId id = vector->type->id;
    size_t start = out->length;
    if (id == TYPE_STRING) {
        json_write_string(out, text_of(vector_string_at(vector, row)));
        return;
    }
    if (id == TYPE_BINARY)
        base64_write(out, text_of(vector_string_at(vector, row)));
    else if (id >= TYPE_DATE && id <= TYPE_TIMESTAMP_NTZ)
        write_time(out, options, id, vector_int_at(vector, row));
    else
        vector_write_text(out, vector, row, options->time_zone);
    if (id > TYPE_DECIMAL || (type_is_floating(vector->type) && !isfinite(vector_double_at(vector, row))))
        quote_from(out, start);
}

static void break_line(const Writer *writer) {
    if (writer->options->is_pretty) buffer_printf(writer->out, "\n%*s", 2 * (int)writer->depth, "");
}

/* A map's key or a struct's field, and the colon. */
static void write_name(const Writer *writer, const Vector *flat, uint32_t index) {
    Buffer *out = writer->out;
    if (flat->type->id == TYPE_MAP) {
        size_t start = out->length;
        vector_write_text(out, flat->children[0], index, writer->options->time_zone);
        quote_from(out, start);
    } else {
        const char *name = flat->type->fields.items[index].name;
        json_write_string(out, (Text){name, strlen(name)});
    }
    if (writer->options->is_pretty)
        buffer_puts(out, " : ");
    else
        buffer_putc(out, ':');
}

static void write_object(Writer *writer, const Vector *flat, uint32_t row) {
    Buffer *out = writer->out;
    bool is_map = flat->type->id == TYPE_MAP, is_pretty = writer->options->is_pretty, is_empty = true;
    ListRef members = is_map ? ((const ListRef *)flat->values)[row] : (ListRef){0, flat->type->fields.count};
    buffer_putc(out, '{');
    writer->depth++;
    for (uint32_t i = members.offset; i < members.offset + members.length; i++) {
        if (!is_map && writer->options->omits_nulls && vector_is_null(flat->children[i], row)) continue;
        if (!is_empty) buffer_putc(out, ',');
        is_empty = false;
        break_line(writer);
        write_name(writer, flat, i);
        write_value(writer, flat->children[is_map ? 1 : i], is_map ? i : row);
    }
    writer->depth--;
    if (!is_empty) break_line(writer);
    if (is_empty && is_pretty) buffer_putc(out, ' ');
    buffer_putc(out, '}');
}

static void write_array(Writer *writer, const Vector *flat, uint32_t row) {
    ListRef items = ((const ListRef *)flat->values)[row];
    bool is_pretty = writer->options->is_pretty;
    buffer_putc(writer->out, '[');
    for (uint32_t i = 0; i < items.length; i++) {
        if (i) buffer_putc(writer->out, ',');
        if (is_pretty) buffer_putc(writer->out, ' ');
        write_value(writer, flat->children[0], items.offset + i);
    }
    buffer_puts(writer->out, is_pretty ? " ]" : "]");
}

static void write_value(Writer *writer, const Vector *vector, uint32_t row) {
    if (vector_is_null(vector, row)) {
        buffer_puts(writer->out, "null");
    } else if (!type_is_nested(vector->type)) {
        write_leaf(writer, vector, row);
    } else {
        error_check_stack();
        vector = vector_locate(vector, &row);
        (vector->type->id == TYPE_ARRAY ? write_array : write_object)(writer, vector, row);
    }
}

void json_write_value(Buffer *out, const JsonOptions *options, const Vector *vector, uint32_t row) {
    write_value(&(Writer){out, options}, vector, row);
}
