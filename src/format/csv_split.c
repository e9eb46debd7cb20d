/* Finds the records of a split without reading the file from its start, although quoted fields may hold line breaks.
 *
 * A split's lines are those that start in its range of bytes. Before its first line a quoted field is either open or
 * not, and skimming from quote to quote tells the state after its last line for either case. Each task publishes that
 * for its own split at once, then follows the states from the nearest split where one is known. It never waits: what
 * a neighbour has not yet published, it works out itself. A record belongs to the split in which it starts. */
#include <stdarg.h>
#include <stdio.h>

#include "base/buffer.h"
#include "format/csv_state.h"

enum { READ_AHEAD_BYTES = 4096 };

void csv_raise(const CsvFile *file, const char *class_name, uint64_t offset, const char *format, ...) {
    uint64_t line = 1;
    char block[16 << 10], previous = 0;
    for (uint64_t at = 0; at < offset; at += sizeof block) {
        size_t length = (size_t)MIN(offset - at, sizeof block);
        byte_source_read(file->source, at, length, block);
        for (size_t i = 0; i < length; previous = block[i++]) line += csv_ends_line(&file->dialect, previous, block[i]);
    }
    char detail[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    error_raise(class_name, "%s, line %lu: %s", file->source->path, (unsigned long)line, detail);
}

/* Bytes of the file that grow at the end. */
typedef struct Window {
    const CsvFile *file;
    uint64_t offset;
    Buffer bytes;
    bool at_end; /* Then a line break has been added after the file's last byte. */
    size_t first_line, end_of_lines;
} Window;

static void window_extend(Window *window, size_t bytes) {
    const ByteSource *source = window->file->source;
    uint64_t from = window->offset + window->bytes.length;
    if (window->bytes.length > CSV_MAX_RECORD_BYTES)
        csv_raise(window->file, "MALFORMED_CSV_RECORD", window->offset + window->first_line,
                  "a record from here on is longer than the limit of %d MB. Is a quote left open?",
                  CSV_MAX_RECORD_BYTES >> 20);
    bytes = (size_t)MIN(bytes, source->size - from);
    byte_source_read(source, from, bytes, buffer_reserve(&window->bytes, bytes + 1));
    window->bytes.length += bytes;
    window->at_end = from + bytes == source->size;
    if (window->at_end) buffer_putc(&window->bytes, (char)window->file->dialect.line_ends[0]);
}

/* The place after the first line break at or past `from`, and before `limit`; else the limit or the file's end. */
static size_t next_line(Window *window, size_t from, size_t limit) {
    for (; from < limit; from++) {
        if (from >= window->bytes.length && window->at_end) return window->bytes.length;
        if (from >= window->bytes.length) window_extend(window, window->bytes.length);
        if (csv_is_line_end(&window->file->dialect, window->bytes.data[from])) return from + 1;
    }
    return SIZE_MAX;
}

/* The lines that start in a range. Unless a line is known to start there, the byte before it is read too. */
static Window window_open(const CsvFile *file, Arena *arena, uint64_t offset, size_t bytes, bool at_line_start) {
    Window window = {.file = file, .offset = offset - !at_line_start, .bytes = {arena}};
    size_t last = bytes - at_line_start;
    window_extend(&window, bytes + READ_AHEAD_BYTES);
    window.first_line = at_line_start ? 0 : next_line(&window, 0, last);
    if (window.first_line == SIZE_MAX)
        window.first_line = 0;
    else
        window.end_of_lines = next_line(&window, MIN(last, window.bytes.length - 1), SIZE_MAX);
    return window;
}

static Window open_split(const CsvFile *file, Arena *arena, uint32_t split) {
    return window_open(file, arena, file->data_start + (uint64_t)split * CSV_SPLIT_BYTES, CSV_SPLIT_BYTES, split == 0);
}

const char *csv_find_closing_quote(const CsvDialect *dialect, const char *at, const char *end, bool *has_escapes) {
    for (const char *quote; (quote = memchr(at, dialect->quote, (size_t)(end - at)));) {
        const char *run = quote;
        while (run > at && (uint8_t)run[-1] == dialect->escape) run--;
        if ((quote - run) % 2)
            at = quote + 1;
        else if ((uint8_t)quote[1] == dialect->quote)
            at = quote + 2;
        else
            return quote;
        *has_escapes = true;
    }
    return end;
}

/* Whether a quote starts a field. `at` is where the text outside quotes began: at a line, or after a closing quote. */
static bool opens_field(const CsvDialect *dialect, const char *at, bool at_line_start, const char *quote) {
    if (dialect->comment != CSV_NO_CHARACTER) {
        const char *line = quote;
        while (line > at && !csv_is_line_end(dialect, line[-1])) line--;
        if ((line > at || at_line_start) && (uint8_t)*line == dialect->comment) return false;
    }
    size_t length = dialect->separator_length;
    for (const char *start = quote;; start--) {
        if (start == at) return at_line_start;
        if (csv_is_line_end(dialect, start[-1])) return true;
        if (length == 1 && start[-1] == dialect->separator[0]) return true;
        if (length > 1 && (size_t)(start - at) >= length && memcmp(start - length, dialect->separator, length) == 0)
            return true;
        if (!dialect->trim_leading || !csv_is_blank(dialect, start[-1])) return false;
    }
}

/* The state after some whole lines. */
static QuoteState skim(const Window *window, size_t from, size_t to, QuoteState state) {
    const CsvDialect *dialect = &window->file->dialect;
    if (dialect->quote == CSV_NO_CHARACTER) return QUOTES_CLOSED;
    const char *at = window->bytes.data + from, *end = window->bytes.data + to;
    QuoteState regular = csv_skim_regular(dialect, (Text){at, to - from}, state);
    if (regular != QUOTES_UNKNOWN) return regular;
    for (bool at_line_start = true, has_escapes;; at_line_start = false, state = QUOTES_OPEN) {
        if (state == QUOTES_OPEN) {
            at = csv_find_closing_quote(dialect, at, end, &has_escapes);
            if (at++ == end) return QUOTES_OPEN;
            at_line_start = false;
        }
        const char *quote = memchr(at, dialect->quote, (size_t)(end - at));
        while (quote && !opens_field(dialect, at, at_line_start, quote))
            quote = memchr(quote + 1, dialect->quote, (size_t)(end - quote - 1));
        if (!quote) return QUOTES_CLOSED;
        at = quote + 1;
    }
}

static QuoteState skim_split(CsvFile *file, uint32_t split, const Window *window, QuoteState at_start) {
    QuoteState at_end = atomic_load(&file->splits[split].at_end[at_start]);
    if (at_end == QUOTES_UNKNOWN) at_end = skim(window, window->first_line, window->end_of_lines, at_start);
    atomic_store(&file->splits[split].at_end[at_start], at_end);
    return at_end;
}

static QuoteState state_before(CsvFile *file, Arena *arena, uint32_t split) {
    uint32_t known = split;
    while (known > 0 && atomic_load(&file->splits[known].at_start) == QUOTES_UNKNOWN) known--;
    QuoteState state = known ? atomic_load(&file->splits[known].at_start) : QUOTES_CLOSED;
    for (; known < split; known++) {
        QuoteState next = atomic_load(&file->splits[known].at_end[state]);
        if (next == QUOTES_UNKNOWN) {
            ArenaMark mark = arena_mark(arena);
            Window window = open_split(file, arena, known);
            next = skim_split(file, known, &window, state);
            arena_rewind(arena, mark);
        }
        state = next;
        atomic_store(&file->splits[known + 1].at_start, state);
    }
    return state;
}

/* From the start of a line, the start of the next record; at most the first line at or past `limit`. */
static size_t next_record(Window *window, size_t from, size_t limit, QuoteState state) {
    while (state == QUOTES_OPEN && from < limit && !(window->at_end && from == window->bytes.length)) {
        size_t end = next_line(window, from, SIZE_MAX);
        state = skim(window, from, end, state);
        from = end;
    }
    return from;
}

static CsvText window_records(Window *window, QuoteState at_start, QuoteState at_end) {
    size_t start = next_record(window, window->first_line, window->end_of_lines, at_start);
    size_t end = start < window->end_of_lines ? next_record(window, window->end_of_lines, SIZE_MAX, at_end) : start;
    return (CsvText){window->bytes.data + start, (uint32_t)(end - start), window->offset + start};
}

CsvText csv_load_split(CsvFile *file, Arena *arena, uint32_t split) {
    Window window = open_split(file, arena, split);
    skim_split(file, split, &window, QUOTES_CLOSED);
    QuoteState at_start = state_before(file, arena, split);
    return window_records(&window, at_start, skim_split(file, split, &window, at_start));
}

CsvText csv_load_head(const CsvFile *file, Arena *arena, uint64_t offset, uint32_t bytes) {
    Window window = window_open(file, arena, offset, bytes, true);
    return window_records(&window, QUOTES_CLOSED, skim(&window, 0, window.end_of_lines, QUOTES_CLOSED));
}
