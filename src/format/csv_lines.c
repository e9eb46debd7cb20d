#include "format/csv_lines.h"

#include "format/csv_state.h"
#include "format/text_type.h"
#include "types/utf8.h"

/* Takes the field at *at of a record that ends at `end`, where a line break stands. Leaves *at past `end` after the
 * last field. A field with text after its closing quote is taken as it is written. */
static CsvSpan take_field(const CsvDialect *dialect, const char *text, uint32_t *at, uint32_t end) {
    uint32_t start = *at, search = start;
    while (dialect->trim_leading && start < end && csv_is_blank(dialect, text[start])) start++;
    bool has_escapes = false, is_quoted = start < end && (uint8_t)text[start] == dialect->quote;
    if (is_quoted)
        search = (uint32_t)(csv_find_closing_quote(dialect, text + start + 1, text + end, &has_escapes) - text);
    size_t found =
        text_find((Text){text + search, end - search}, (Text){dialect->separator, dialect->separator_length});
    uint32_t stop = found == TEXT_NOT_FOUND ? end : search + (uint32_t)found, last = stop;
    *at = stop + dialect->separator_length;
    while ((dialect->trim_trailing || is_quoted) && last > start && csv_is_blank(dialect, text[last - 1])) last--;
    if (is_quoted && last <= search + 1) return (CsvSpan){start + 1, search - start - 1, true, has_escapes};
    return (CsvSpan){start, (dialect->trim_trailing ? last : stop) - start};
}

/* Returns where the record ends. */
static uint32_t append_line(Buffer *text, const String *line) {
    if (line->length > CSV_MAX_RECORD_BYTES || text->length + line->length > STRING_MAX_BYTES)
        error_raise("EXCEED_LIMIT_LENGTH", "A CSV record of %u bytes is too long.", line->length);
    buffer_put_text(text, text_of(line));
    buffer_putc(text, '\n');
    return (uint32_t)text->length - 1;
}

const Vector **csv_parse_lines(Arena *arena, const CsvOptions *options, const Vector *lines, FieldList fields,
                               uint8_t *malformed) {
    size_t count = lines->count;
    CsvSpan *spans = arena_zeros(arena, CsvSpan, count * fields.count);
    Buffer text = {arena};
    for (uint32_t row = 0; row < count; row++) {
        if (vector_is_null(lines, row) || vector_string_at(lines, row)->length == 0) continue;
        uint32_t at = (uint32_t)text.length, end = append_line(&text, vector_string_at(lines, row)), field = 0;
        for (; field < fields.count && at <= end; field++)
            spans[field * count + row] = take_field(&options->dialect, text.data, &at, end);
        malformed[row] = field < fields.count || at <= end;
    }
    const Vector **columns = arena_array(arena, const Vector *, fields.count);
    const CsvFile file = {options, options->dialect};
    for (uint32_t i = 0; i < fields.count; i++)
        columns[i] = csv_convert(&file, arena, buffer_text(&text), spans + i * count, lines->count,
                                 fields.items[i].type, malformed);
    return columns;
}

FieldList csv_infer_line(Arena *arena, const CsvOptions *options, const String *line) {
    const CsvFile file = {options, options->dialect};
    Buffer text = {arena};
    FieldList fields = {0};
    for (uint32_t at = 0, end = append_line(&text, line); at <= end;) {
        TextKinds seen = {0};
        const char *bytes;
        uint32_t length;
        if (csv_span_value(&file, arena, text.data, take_field(&options->dialect, text.data, &at, end), &bytes,
                           &length))
            text_kinds_add(&seen, bytes, length);
        const Type *type = seen.kinds ? text_kinds_type(arena, seen) : type_of(TYPE_STRING);
        list_push(arena, &fields, (Field){arena_printf(arena, "_c%u", fields.count), type, true});
    }
    return fields;
}
