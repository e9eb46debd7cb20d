/* Cuts text into fields. A SIMD pass lists the places of all separators, line breaks and quotes, 64 bytes at a time;
 * the parser then steps from mark to mark and never looks at the bytes between. In a record without quotes it goes
 * straight to the wanted fields. */
#include "format/byte_masks.h"
#include "format/csv_state.h"
#include "types/utf8.h"

enum { BREAK_KINDS = 3, BREAKS_AT_ONCE = 2 };

typedef struct MarkBytes {
    uint8_t separator, breaks[BREAK_KINDS];
} MarkBytes;

/* Where the next places are written. Each list needs room for a block's worth more than it gets. */
typedef struct MarkLists {
    uint32_t *marks, *breaks;
    bool is_ascii;
} MarkLists;

static ALWAYS_INLINE MarkLists find_marks_loop(CsvText text, MarkBytes kinds, MarkLists out,
                                               const ByteMasks *const masks) {
    uint64_t not_ascii = 0;
    for (uint32_t at = 0; at < text.length; at += BLOCK_BYTES) {
        const char *block = text.bytes + at;
        uint64_t inside = text.length - at >= BLOCK_BYTES ? ~UINT64_C(0) : (UINT64_C(1) << (text.length - at)) - 1;
        uint64_t separators = masks->equal(block, kinds.separator), breaks = 0;
        for (int i = 0; i < BREAK_KINDS; i++) breaks |= masks->equal(block, kinds.breaks[i]);
        not_ascii |= masks->within(block, 0x80, 0xff) & inside;
        out.marks = masks->list(out.marks, at, (separators | breaks) & inside);
        out.breaks = list_in_steps(out.breaks, at, breaks & inside, BREAKS_AT_ONCE);
    }
    out.is_ascii = not_ascii == 0;
    return out;
}
BYTE_MASKS_KERNEL(MarkLists, find_marks, (CsvText text, MarkBytes kinds, MarkLists out), text, kinds, out)

static void check_utf8(const CsvFile *file, CsvText text) {
    Text all = {text.bytes, text.length};
    if (utf8_is_valid(all)) return;
    size_t at = 0;
    for (size_t next = 0; utf8_decode(all, &next) >= 0;) at = next;
    csv_raise(file, "MALFORMED_CHARACTER_CODING", text.file_offset + at,
              "the byte 0x%02X is not UTF-8. Name the file's encoding in the option `encoding`, such as "
              "'windows-1252' or 'UTF-16'.",
              (uint8_t)text.bytes[at]);
}

CsvCursor csv_cursor(const CsvFile *file, Arena *arena, CsvText text) {
    const CsvDialect *dialect = &file->dialect;
    uint8_t quote = dialect->quote == CSV_NO_CHARACTER ? dialect->line_ends[0] : (uint8_t)dialect->quote;
    MarkBytes kinds = {(uint8_t)dialect->separator[0], {dialect->line_ends[0], dialect->line_ends[1], quote}};
    size_t room = (size_t)text.length + BLOCK_BYTES;
    MarkLists lists = {arena_array(arena, uint32_t, room), arena_array(arena, uint32_t, room)};
    MarkLists ends = find_marks(text, kinds, lists);
    if (!ends.is_ascii) check_utf8(file, text);
    return (CsvCursor){file, text, lists.marks, lists.breaks, ends.marks};
}

CsvRecords csv_records_new(Arena *arena, uint32_t column_count, const bool *wanted, uint32_t capacity) {
    CsvRecords records = {.capacity = capacity,
                          .column_count = column_count,
                          .columns = arena_array(arena, CsvSpan *, column_count),
                          .starts = arena_array(arena, uint32_t, capacity),
                          .ends = arena_array(arena, uint32_t, capacity),
                          .field_counts = arena_array(arena, uint32_t, capacity)};
    CsvSpan *unwanted = arena_array(arena, CsvSpan, capacity);
    for (uint32_t i = 0; i < column_count; i++) {
        records.columns[i] = unwanted;
        if (wanted && !wanted[i]) continue;
        /* A little longer than needed, so that the columns do not compete for the same sets of the cache. */
        records.columns[i] = arena_array(arena, CsvSpan, capacity + BLOCK_BYTES / sizeof(CsvSpan));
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
        else if (span.length)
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

/* A record whose first mark besides separators is its line break, after just enough of them. False for any other. */
static ALWAYS_INLINE bool read_regular_record(CsvCursor *cursor, CsvRecords *records) {
    const uint32_t *marks = cursor->marks, row = records->count, count = records->column_count,
                   start = cursor->position;
    while (*cursor->breaks < start) cursor->breaks++;
    const uint32_t end = *cursor->breaks;
    if (count == 0 || cursor->marks_end - marks < count || marks[count - 1] != end ||
        (uint8_t)cursor->text.bytes[end] == cursor->file->dialect.quote)
        return false;
    const IndexList wanted = records->wanted;
    CsvSpan *const *columns = records->columns;
    list_each (column, wanted) {
        uint32_t first = *column ? marks[*column - 1] + 1 : start;
        columns[*column][row] = (CsvSpan){first, marks[*column] - first};
    }
    records->field_counts[row] = count;
    records->starts[row] = start;
    records->ends[row] = end;
    records->count++;
    cursor->position = end + 1;
    cursor->marks += count;
    cursor->breaks++;
    return true;
}

bool csv_next_records(CsvCursor *cursor, CsvRecords *records) {
    const CsvDialect *dialect = &cursor->file->dialect;
    bool plain = dialect->separator_length == 1 && !dialect->trim_leading && !dialect->trim_trailing;
    records->count = 0;
    while (records->count < records->capacity && skip_empty_lines(cursor)) {
        if (!plain)
            read_record(cursor, records, false);
        else if (!read_regular_record(cursor, records))
            read_record(cursor, records, true);
    }
    return records->count > 0;
}
