#include "format/csv_writer.h"

#include "format/csv_state.h"
#include "types/time_text.h"
#include "vector/text.h"

typedef struct LineWriter {
    Buffer *out;
    const CsvOptions *options;
    const char *line_end;
    const char *empty_value; /* NULL for a pair of quotes. */
    bool quote_all;
    bool needs_quotes[256];
    Buffer text; /* For one value. */
} LineWriter;

static LineWriter line_writer(Buffer *out, Arena *scratch, const CsvOptions *options) {
    const char *line_end = options_find(options->given, "lineSep");
    LineWriter writer = {out,
                         options,
                         line_end ? line_end : "\n",
                         options_find(options->given, "emptyValue"),
                         options_boolean(options->given, "quoteAll", false),
                         .text = {scratch}};
    const CsvDialect *dialect = &options->dialect;
    int special[] = {(uint8_t)dialect->separator[0], dialect->quote,       dialect->comment, '\n', '\r',
                     dialect->line_ends[0],          dialect->line_ends[1]};
    for (size_t i = 0; i < ARRAY_COUNT(special); i++)
        if (special[i] != CSV_NO_CHARACTER) writer.needs_quotes[special[i]] = true;
    return writer;
}

static void write_quoted(const LineWriter *writer, const char *bytes, size_t length) {
    const CsvDialect *dialect = &writer->options->dialect;
    if (dialect->quote == CSV_NO_CHARACTER)
        error_raise("INVALID_OPTIONS", "The value '%.*s' needs quotes, but the option `quote` is empty.",
                    (int)MIN(length, (size_t)80), bytes);
    int escape = dialect->escape == CSV_NO_CHARACTER ? dialect->quote : dialect->escape;
    char *start = buffer_reserve(writer->out, 2 * length + 2), *at = start;
    *at++ = (char)dialect->quote;
    for (size_t i = 0; i < length; i++) {
        if ((uint8_t)bytes[i] == dialect->quote || (uint8_t)bytes[i] == escape) *at++ = (char)escape;
        *at++ = bytes[i];
    }
    *at++ = (char)dialect->quote;
    writer->out->length += (size_t)(at - start);
}

/* Unlike Spark, it keeps white space at the ends of a value unless the options say otherwise. */
static void write_text(const LineWriter *writer, const char *bytes, size_t length) {
    const CsvDialect *dialect = &writer->options->dialect;
    while (dialect->trim_leading && length > 0 && (uint8_t)*bytes <= ' ') bytes++, length--;
    while (dialect->trim_trailing && length > 0 && (uint8_t)bytes[length - 1] <= ' ') length--;
    if (length == 0 && writer->empty_value) {
        buffer_puts(writer->out, writer->empty_value);
        return;
    }
    /* A line of nothing but blanks would be skipped. */
    bool quoted = writer->quote_all || (dialect->quote != CSV_NO_CHARACTER && (length == 0 || (uint8_t)*bytes <= ' '));
    for (size_t i = 0; i < length; i++) quoted |= writer->needs_quotes[(uint8_t)bytes[i]];
    if (quoted)
        write_quoted(writer, bytes, length);
    else
        buffer_append(writer->out, bytes, length);
}

/* Spark's form, 2024-01-31T12:00:00.000Z, with six digits where three would lose some. */
static void write_timestamp(Buffer *out, int64_t micros, const TimeZone *zone) {
    int64_t local = zone ? time_zone_to_local(zone, micros) : micros;
    int64_t fraction = floor_remainder(local, MICROS_PER_SECOND);
    char text[VALUE_TEXT_BYTES];
    size_t length = timestamp_write(text, local, NULL);
    if (fraction) length = (size_t)((char *)memrchr(text, '.', length) - text);
    text[length - sizeof "12:00:00"] = 'T';
    buffer_append(out, text, length);
    if (fraction % 1000)
        buffer_printf(out, ".%06d", (int)fraction);
    else
        buffer_printf(out, ".%03d", (int)(fraction / 1000));
    int offset = (int)((local - micros) / MICROS_PER_SECOND), seconds = offset < 0 ? -offset : offset;
    if (zone && offset == 0) buffer_putc(out, 'Z');
    if (offset) buffer_printf(out, "%c%02d:%02d", offset < 0 ? '-' : '+', seconds / 3600, seconds / 60 % 60);
    if (seconds % 60) buffer_printf(out, ":%02d", seconds % 60);
}

static int64_t date_or_timestamp_micros(const Vector *values, uint32_t row) {
    int64_t value = vector_int_at(values, row);
    if (values->type->id == TYPE_DATE && __builtin_mul_overflow(value, MICROS_PER_DAY, &value))
        error_raise("DATETIME_OVERFLOW", "A date is too far from 1970 for the option `dateFormat`.");
    return value;
}

static void write_value(LineWriter *writer, const Vector *values, uint32_t row) {
    const CsvOptions *options = writer->options;
    TypeId id = values->type->id;
    if (id == TYPE_STRING || id == TYPE_BINARY) {
        const String *string = vector_string_at(values, row);
        write_text(writer, string_bytes(string), string->length);
        return;
    }
    writer->text.length = 0;
    const TimeZone *zone = id == TYPE_TIMESTAMP ? options->time_zone : NULL;
    const TimePattern *pattern = csv_pattern_for(options, id);
    if (pattern)
        time_pattern_write(&writer->text, pattern, date_or_timestamp_micros(values, row), zone);
    else if (id == TYPE_TIMESTAMP || id == TYPE_TIMESTAMP_NTZ)
        write_timestamp(&writer->text, vector_int_at(values, row), zone);
    else
        vector_write_text(&writer->text, values, row, zone);
    write_text(writer, writer->text.data, writer->text.length);
}

void csv_write_header(Buffer *out, const CsvOptions *options, FieldList fields) {
    if (!options->header) return;
    LineWriter writer = line_writer(out, out->arena, options);
    list_each (field, fields) {
        if (field > fields.items) buffer_puts(out, options->dialect.separator);
        write_text(&writer, field->name, strlen(field->name));
    }
    buffer_puts(out, writer.line_end);
}

void csv_write_rows(Buffer *out, Arena *scratch, const CsvOptions *options, const Batch *batch) {
    LineWriter writer = line_writer(out, scratch, options);
    for (uint32_t row = 0; row < batch->row_count; row++) {
        size_t start = out->length;
        for (uint32_t column = 0; column < batch->column_count; column++) {
            if (column) buffer_append(out, options->dialect.separator, options->dialect.separator_length);
            if (!vector_is_null(batch->columns[column], row))
                write_value(&writer, batch->columns[column], row);
            else if (options->null_value[0])
                write_text(&writer, options->null_value, strlen(options->null_value));
        }
        /* An empty line would be skipped. */
        if (out->length == start) write_quoted(&writer, "", 0);
        buffer_puts(out, writer.line_end);
    }
}
