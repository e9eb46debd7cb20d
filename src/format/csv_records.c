/* Cuts text into fields. The parser steps from mark to mark and never looks at the bytes between. Most records are
 * regular: their marks are just enough separators and a line break. Their wanted fields are taken a column at a time.
 */
#include "format/csv_state.h"

enum { CACHE_LINE_SPANS = 8 };

CsvRecords csv_records_new(Arena *arena, uint32_t column_count, const bool *wanted, uint32_t capacity) {
    CsvRecords records = {.capacity = capacity,
                          .column_count = column_count,
                          .columns = arena_array(arena, CsvSpan *, column_count),
                          .starts = arena_array(arena, uint32_t, capacity),
                          .ends = arena_array(arena, uint32_t, capacity),
                          .marks = arena_array(arena, const uint32_t *, capacity),
                          .field_counts = arena_array(arena, uint32_t, capacity)};
    CsvSpan *unwanted = arena_array(arena, CsvSpan, capacity);
    for (uint32_t i = 0; i < column_count; i++) {
        records.columns[i] = unwanted;
        if (wanted && !wanted[i]) continue;
        /* A little longer than needed, so that the columns do not compete for the same sets of the cache. */
        records.columns[i] = arena_array(arena, CsvSpan, capacity + CACHE_LINE_SPANS);
        list_push(arena, &records.wanted, i);
    }
    return records;
}

/* Where a field ends, and the marks after that. */
typedef struct FieldEnd {
    CsvSpan span;
    uint32_t end;
    const uint32_t *marks;
} FieldEnd;

/* The next separator or line break at or after `from`. */
static ALWAYS_INLINE FieldEnd find_field_end(const CsvCursor *cursor, const uint32_t *marks, uint32_t from) {
    const CsvDialect *dialect = &cursor->file->dialect;
    for (;;) {
        uint32_t end = *marks++;
        const char *at = cursor->text.bytes + end;
        if (end < from || (uint8_t)*at == dialect->quote) continue;
        if (dialect->separator_length == 1 || csv_is_line_end(dialect, *at) ||
            strncmp(at, dialect->separator, dialect->separator_length) == 0)
            return (FieldEnd){.end = end, .marks = marks};
    }
}

static CsvSpan trim_span(const CsvCursor *cursor, uint32_t start, uint32_t end) {
    const CsvDialect *dialect = &cursor->file->dialect;
    while (dialect->trim_trailing && end > start && csv_is_blank(dialect, cursor->text.bytes[end - 1])) end--;
    return (CsvSpan){start, end - start};
}

/* Any field at all. Text after a closing quote makes the quotes ordinary characters, as it does in Spark. */
static NOINLINE FieldEnd read_field(const CsvCursor *cursor, const uint32_t *marks, uint32_t start) {
    const CsvDialect *dialect = &cursor->file->dialect;
    const char *text = cursor->text.bytes, *text_end = text + cursor->text.length;
    while (dialect->trim_leading && csv_is_blank(dialect, text[start])) start++;
    if ((uint8_t)text[start] != dialect->quote) {
        FieldEnd field = find_field_end(cursor, marks, start);
        field.span = trim_span(cursor, start, field.end);
        return field;
    }
    bool has_escapes = false;
    const char *content = text + start + 1, *closing = csv_find_closing_quote(dialect, content, text_end, &has_escapes);
    if (closing == text_end)
        csv_raise(cursor->file, "MALFORMED_CSV_RECORD", cursor->text.file_offset + start,
                  "a quote is never closed. If a backslash is an ordinary character here, set the option `escape` to "
                  "the quote; if quotes are, set `quote` to ''.");
    uint32_t after = (uint32_t)(closing + 1 - text), length = (uint32_t)(closing - content);
    FieldEnd field = find_field_end(cursor, marks, after);
    while (after < field.end && csv_is_blank(dialect, text[after])) after++;
    has_escapes = has_escapes || (dialect->escape != CSV_NO_CHARACTER && memchr(content, dialect->escape, length));
    field.span =
        after == field.end ? (CsvSpan){start + 1, length, true, has_escapes} : trim_span(cursor, start, field.end);
    return field;
}

/* Moves to the start of the next record. False at the end of the text. */
static ALWAYS_INLINE bool skip_empty_lines(CsvCursor *cursor) {
    const CsvDialect *dialect = &cursor->file->dialect;
    const char *text = cursor->text.bytes;
    while (cursor->position < cursor->text.length) {
        uint32_t at = cursor->position;
        bool is_comment = (uint8_t)text[at] == dialect->comment;
        while (is_comment ? !csv_is_line_end(dialect, text[at]) : csv_is_blank(dialect, text[at])) at++;
        if (!csv_is_line_end(dialect, text[at])) return true;
        while (*cursor->marks++ < at) continue;
        cursor->position = at + 1;
    }
    return false;
}

static ALWAYS_INLINE void read_record(CsvCursor *cursor, CsvRecords *records, const bool plain) {
    const CsvDialect *dialect = &cursor->file->dialect;
    const char *text = cursor->text.bytes, separator = dialect->separator[0];
    const int quote = dialect->quote;
    CsvSpan *const *columns = records->columns;
    const uint32_t row = records->count, column_count = records->column_count, *marks = cursor->marks;
    uint32_t start = cursor->position, column = 0, filled = 0, end;
    for (;; start = end + (plain ? 1 : dialect->separator_length)) {
        end = *marks++;
        CsvSpan span = {start, end - start};
        if (!plain || UNLIKELY((uint8_t)text[end] == quote)) {
            FieldEnd field = read_field(cursor, marks - 1, start);
            span = field.span;
            end = field.end;
            marks = field.marks;
        }
        if (LIKELY(column < column_count))
            columns[column][row] = span;
        else if (span.length > (cursor->hides_quotes && (uint8_t)text[start] == quote ? 2 : 0))
            filled = column + 1;
        column++;
        if (text[end] != separator) break;
    }
    records->field_counts[row] = MAX(filled, MIN(column, column_count));
    for (; column < column_count; column++) columns[column][row] = (CsvSpan){0};
    records->starts[row] = cursor->position;
    records->ends[row] = end;
    records->count++;
    cursor->position = end + 1;
    cursor->marks = marks;
}

/* Takes records for as long as they are regular. */
static void read_regular_records(CsvCursor *state, CsvRecords *records) {
    CsvCursor cursor = *state;
    const uint32_t first = records->count, count = records->column_count, capacity = records->capacity;
    const int quote = cursor.file->dialect.quote;
    uint32_t row = first;
    for (; count > 0 && row < capacity && skip_empty_lines(&cursor); row++) {
        while (*cursor.breaks < cursor.position) cursor.breaks++;
        uint32_t end = *cursor.breaks;
        if (cursor.marks_end - cursor.marks < count || cursor.marks[count - 1] != end ||
            (uint8_t)cursor.text.bytes[end] == quote)
            break;
        records->field_counts[row] = count;
        records->starts[row] = cursor.position;
        records->ends[row] = end;
        records->marks[row] = cursor.marks;
        cursor.position = end + 1;
        cursor.marks += count;
        cursor.breaks++;
    }
    *state = cursor;
    records->count = row;
    const uint32_t *const *marks = records->marks, *starts = records->starts;
    for (size_t i = 0; row > first && i < records->wanted.count; i++) {
        size_t column = records->wanted.items[i];
        CsvSpan *spans = records->columns[column];
        for (size_t at = first; at < row; at++) {
            uint32_t start = column ? marks[at][column - 1] + 1 : starts[at];
            spans[at] = (CsvSpan){start, marks[at][column] - start};
        }
    }
}

/* For a cursor that hides quotes. */
static void drop_quotes(const CsvCursor *cursor, CsvSpan *spans, uint32_t count) {
    const char *text = cursor->text.bytes;
    const int quote = cursor->file->dialect.quote, escape = cursor->file->dialect.escape;
    for (CsvSpan *span = spans; span < spans + count; span++)
        if ((uint8_t)text[span->start] == quote && span->length)
            *span = (CsvSpan){span->start + 1, span->length - 2U, true};
    for (CsvSpan *span = spans; cursor->has_escapes && span < spans + count; span++)
        span->has_escapes =
            span->quoted && (memchr(text + span->start, quote, span->length) ||
                             (escape != CSV_NO_CHARACTER && memchr(text + span->start, escape, span->length)));
}

bool csv_next_records(CsvCursor *cursor, CsvRecords *records) {
    bool plain = csv_is_plain(&cursor->file->dialect);
    for (records->count = 0;;) {
        if (plain) read_regular_records(cursor, records);
        if (records->count == records->capacity || !skip_empty_lines(cursor)) break;
        if (plain)
            read_record(cursor, records, true);
        else
            read_record(cursor, records, false);
    }
    if (cursor->hides_quotes)
        list_each (column, records->wanted) drop_quotes(cursor, records->columns[*column], records->count);
    return records->count > 0;
}
