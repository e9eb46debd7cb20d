/* What the parts of the CSV reader and writer share. Private to format/.
 *
 * csv_split.c finds the whole records of a split, csv_marks.c and csv_records.c cut them into spans, and csv_values.c
 * turns a column of spans into a vector. */
#pragma once

#include "format/csv.h"
#include "types/time_pattern.h"
#include "types/utf8.h"

typedef enum CsvMode { CSV_STRICT, CSV_PERMISSIVE, CSV_DROP_MALFORMED } CsvMode;

/* In place of a character that is switched off: it equals no byte. */
enum { CSV_NO_CHARACTER = -1 };

typedef struct CsvDialect {
    const char *separator;
    uint32_t separator_length;
    int quote, escape, comment;
    uint8_t line_ends[2];
    bool trim_leading, trim_trailing;
} CsvDialect;

struct CsvOptions {
    OptionList given;
    CsvDialect dialect;
    bool header, case_sensitive;
    CsvMode mode;
    const char *encoding; /* NULL for UTF-8. */
    const char *null_value, *empty_value, *nan_value, *positive_infinity, *negative_infinity;
    const char *corrupt_column;
    const TimeZone *time_zone;
    const TimePattern *date_pattern, *timestamp_pattern, *timestamp_ntz_pattern; /* Optional. */
};

static inline const TimePattern *csv_pattern_for(const CsvOptions *options, TypeId type) {
    if (type == TYPE_DATE) return options->date_pattern;
    return type == TYPE_TIMESTAMP       ? options->timestamp_pattern
           : type == TYPE_TIMESTAMP_NTZ ? options->timestamp_ntz_pattern
                                        : NULL;
}

/* Whether a quoted field is open at some place in the file. */
typedef enum QuoteState { QUOTES_UNKNOWN, QUOTES_CLOSED, QUOTES_OPEN } QuoteState;

typedef struct SplitState {
    _Atomic(uint8_t) at_start;
    _Atomic(uint8_t) at_end[3]; /* For each state at the start. */
} SplitState;

struct CsvFile {
    const CsvOptions *options;
    CsvDialect dialect;
    const ByteSource *source; /* In UTF-8. */
    FieldList fields;
    int corrupt_field; /* The field for the text of malformed records, or -1. */
    CsvMode mode;
    uint32_t column_count; /* In each record. */
    int *column_of_field;  /* -1 where the file lacks it. */
    uint64_t data_start;   /* After the header. */
    uint32_t split_count;
    SplitState *splits;
    double record_bytes; /* An estimate. */
};

enum {
    /* The text and its marks stay in the second-level cache. */
    CSV_SPLIT_BYTES = 512 << 10,
    /* Far above any real record; it bounds what an unclosed quote can cost. */
    CSV_MAX_RECORD_BYTES = 256 << 20,
};

/* Whole records. The last one ends in a line break, even if the file does not. */
typedef struct CsvText {
    const char *bytes;
    uint32_t length;
    uint64_t file_offset;
} CsvText;

CsvText csv_load_split(CsvFile *file, Arena *arena, uint32_t split);
/* From `offset`, where a record starts, to the end of the record that is about `bytes` further on. */
CsvText csv_load_head(const CsvFile *file, Arena *arena, uint64_t offset, uint32_t bytes);

/* Names the file, and the line of the byte at offset. */
_Noreturn void csv_raise(const CsvFile *file, const char *class_name, uint64_t offset, const char *format, ...)
    PRINTF_LIKE(4);

static ALWAYS_INLINE bool csv_is_line_end(const CsvDialect *dialect, char byte) {
    return (uint8_t)byte == dialect->line_ends[0] || (uint8_t)byte == dialect->line_ends[1];
}

static inline bool csv_is_plain(const CsvDialect *dialect) {
    return dialect->separator_length == 1 && !dialect->trim_leading && !dialect->trim_trailing;
}

/* For counting lines: \r\n ends one. */
static inline bool csv_ends_line(const CsvDialect *dialect, char previous, char byte) {
    return csv_is_line_end(dialect, byte) && !(previous == '\r' && byte == '\n');
}

static ALWAYS_INLINE bool csv_is_blank(const CsvDialect *dialect, char byte) {
    return (byte == ' ' || byte == '\t') && byte != dialect->separator[0];
}

static inline bool csv_is_text(const char *bytes, uint32_t length, const char *text) {
    return strlen(text) == length && memcmp(bytes, text, length) == 0;
}

/* For the bytes after a field's opening quote: the closing quote, or `end` if there is none. */
const char *csv_find_closing_quote(const CsvDialect *dialect, const char *at, const char *end, bool *has_escapes);

/* The state after some whole lines, if their quotes are many and regular; else QUOTES_UNKNOWN. */
QuoteState csv_skim_regular(const CsvDialect *dialect, Text lines, QuoteState state);

/* One field's text, without its quotes. */
typedef struct CsvSpan {
    uint32_t start;
    uint32_t length : 30, quoted : 1, has_escapes : 1;
} CsvSpan;

typedef struct CsvCursor {
    const CsvFile *file;
    CsvText text;
    const uint32_t *marks;  /* The places of the separators, line breaks and quotes still to come. */
    const uint32_t *breaks; /* Those of the marks that are no separators. */
    const uint32_t *marks_end;
    bool hides_quotes; /* They are regular, so neither they nor the marks within them are listed. */
    bool has_escapes;  /* Some of those quoted fields may. */
    uint32_t position;
} CsvCursor;

typedef struct CsvRecords {
    uint32_t count, capacity;
    uint32_t column_count;
    CsvSpan **columns; /* Per column of the file; those that nobody wants share one array. */
    IndexList wanted;
    uint32_t *starts, *ends; /* Of each record. */
    const uint32_t **marks;  /* The first of each regular record. */
    uint32_t *field_counts;  /* Empty fields past the last column do not count. */
} CsvRecords;

/* Raises if the text is not UTF-8. */
CsvCursor csv_cursor(const CsvFile *file, Arena *arena, CsvText text);
/* wanted has a flag per column, or is NULL for all. */
CsvRecords csv_records_new(Arena *arena, uint32_t column_count, const bool *wanted, uint32_t capacity);
/* Fills in the next records, but for blank lines and comments. False if there are none. */
bool csv_next_records(CsvCursor *cursor, CsvRecords *records);

/* The span's value. Its bytes are followed by ARENA_READ_SLACK readable ones. False if it is NULL. */
bool csv_span_value(const CsvFile *file, Arena *arena, const char *text, CsvSpan span, const char **bytes,
                    uint32_t *length);
/* Makes a value NULL, and sets its flag in bad, if it is not of the type. */
Vector *csv_convert(const CsvFile *file, Arena *arena, const char *text, const CsvSpan *spans, uint32_t count,
                    const Type *type, uint8_t *bad);
/* A DATE, TIMESTAMP or TIMESTAMP_NTZ, by the options' pattern for it if there is one. */
bool csv_parse_time(const CsvOptions *options, TypeId type, const char *bytes, size_t length, int64_t *value);
