/* Opens a CSV file: finds its columns from the first record, and which field each one fills. */
#include <strings.h>

#include "format/csv_state.h"
#include "format/text_codec.h"

enum {
    HEAD_BYTES = 16 << 10,
    /* Spark's own limit is 20,480. */
    MAX_COLUMNS = 100000,
    LINES_FOR_ESTIMATE = 200,
};

/* The first records of a file. */
typedef struct Head {
    CsvCursor cursor; /* Before the first record. */
    uint32_t column_count;
    NameList values; /* Of the first record. */
    uint64_t first_start, first_end;
} Head;

/* Passes over a byte order mark, and the line `sep=;` that spreadsheets write. */
static void read_preamble(CsvFile *file, Arena *arena) {
    char start[16] = "";
    size_t length = (size_t)MIN(file->source->size, sizeof start - 1);
    byte_source_read(file->source, 0, length, start);
    if (strncmp(start, "PAR1\x15", 5) == 0)
        csv_raise(file, "MALFORMED_CSV_RECORD", 0, "this is a Parquet file, not CSV.");
    if (length >= 4 && !start[1] != !start[0] && !start[3] == !start[1] && !start[2] == !start[0])
        csv_raise(file, "MALFORMED_CHARACTER_CODING", 0,
                  "every second byte is zero. Set the option `encoding` to 'UTF-16LE' or 'UTF-16BE'.");
    const char *text = start + (strncmp(start, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    if (strncmp(text, "sep=", 4) == 0 && text[4] && strchr(",;|\t", text[4]) &&
        csv_is_line_end(&file->dialect, text[5])) {
        file->dialect.separator = arena_strndup(arena, text + 4, 1);
        file->dialect.separator_length = 1;
        text += 6;
    }
    file->data_start = (uint64_t)(text - start);
}

static void skip_lines(CsvFile *file, Arena *scratch, int64_t count) {
    char *block = count ? arena_alloc(scratch, HEAD_BYTES) : NULL, previous = 0;
    while (count > 0 && file->data_start < file->source->size) {
        size_t length = (size_t)MIN(file->source->size - file->data_start, (uint64_t)HEAD_BYTES), i = 0;
        byte_source_read(file->source, file->data_start, length, block);
        for (; count > 0 && i < length; previous = block[i++])
            count -= csv_ends_line(&file->dialect, previous, block[i]);
        file->data_start += i;
    }
}

static bool find_first_record(CsvFile *file, Arena *scratch, Head *head) {
    CsvRecords first = csv_records_new(scratch, 0, NULL, 1);
    for (uint64_t offset = file->data_start; offset < file->source->size; offset += head->cursor.text.length) {
        head->cursor = csv_cursor(file, scratch, csv_load_head(file, scratch, offset, HEAD_BYTES));
        CsvCursor cursor = head->cursor;
        if (!csv_next_records(&cursor, &first)) continue;
        head->first_start = offset + first.starts[0];
        head->first_end = MIN(offset + first.ends[0] + 1, file->source->size);
        /* There are no more fields than marks. */
        head->column_count = (uint32_t)(cursor.marks - head->cursor.marks);
        return true;
    }
    return false;
}

static bool read_head(CsvFile *file, Arena *scratch, Head *head) {
    *head = (Head){0};
    if (!find_first_record(file, scratch, head)) return false;
    CsvRecords first = csv_records_new(scratch, MIN(head->column_count, MAX_COLUMNS + 1U), NULL, 1);
    CsvCursor cursor = head->cursor;
    csv_next_records(&cursor, &first);
    head->column_count = first.field_counts[0];
    if (head->column_count > MAX_COLUMNS)
        csv_raise(file, "MALFORMED_CSV_RECORD", head->first_start, "there are more than %d columns.", MAX_COLUMNS);
    for (uint32_t i = 0; i < head->column_count; i++) {
        const char *bytes;
        uint32_t length;
        bool present = csv_span_value(file, scratch, cursor.text.bytes, first.columns[i][0], &bytes, &length);
        list_push(scratch, &head->values, arena_strndup(scratch, bytes, present ? length : 0));
    }
    CsvRecords next = csv_records_new(scratch, 0, NULL, LINES_FOR_ESTIMATE);
    file->record_bytes = csv_next_records(&cursor, &next) ? (double)(cursor.position - next.starts[0]) / next.count
                                                          : first.ends[0] - first.starts[0] + 1;
    return true;
}

/* Whether each of the first lines holds the byte outside quotes. */
static bool is_in_every_line(const CsvFile *file, const Head *head, char byte) {
    const CsvText *text = &head->cursor.text;
    const char *first = text->bytes + (head->first_start - text->file_offset), *end = text->bytes + text->length;
    bool found = false, quoted = false, any_line = false;
    for (const char *at = first; at < end; at++) {
        quoted ^= (uint8_t)*at == file->dialect.quote;
        found |= *at == byte && !quoted;
        if (quoted || !csv_is_line_end(&file->dialect, *at) || csv_is_line_end(&file->dialect, at[-1])) continue;
        if (!found) return false;
        found = false;
        any_line = true;
    }
    return any_line;
}

/* Read with the wrong separator, a file would pass for one column of text. A header or a schema of several columns
 * shows that it is not meant as one; then this changes the separator and returns true. */
static bool correct_separator(CsvFile *file, const Head *head) {
    static const char *const candidates[] = {";", "\t", "|"};
    OptionList given = file->options->given;
    if (head->column_count > 1 || file->fields.count == 1 || options_find(given, "sep") ||
        options_find(given, "delimiter"))
        return false;
    const char *found = NULL;
    uint32_t count = 0;
    for (size_t i = ARRAY_COUNT(candidates); i-- > 0;) {
        if (!is_in_every_line(file, head, candidates[i][0])) continue;
        found = candidates[i];
        count++;
    }
    if (!found) return false;
    if (count > 1 || !(file->options->header || file->fields.count))
        csv_raise(file, "MALFORMED_CSV_RECORD", head->first_start,
                  "the fields seem to be separated by '%s', not by commas. Set the option `sep`.",
                  *found == '\t' ? "\\t" : found);
    file->dialect.separator = found;
    return true;
}

/* A spreadsheet pads a title with separators, so that it would pass for a header without most of its names. */
static void refuse_title(const CsvFile *file, Arena *scratch, const Head *head) {
    if (!file->options->header || options_find(file->options->given, "skipRows")) return;
    enum { RECORDS_CHECKED = 8 };
    CsvRecords records = csv_records_new(scratch, head->column_count, NULL, RECORDS_CHECKED);
    CsvCursor cursor = head->cursor;
    csv_next_records(&cursor, &records);
    uint32_t named = 0, unnamed = 0;
    for (uint32_t column = 0; column < head->column_count; column++) {
        bool has_values = false;
        for (uint32_t row = 1; row < records.count; row++) has_values |= records.columns[column][row].length > 0;
        named += head->values.items[column][0] != 0;
        unnamed += has_values && !head->values.items[column][0];
    }
    if (unnamed > named)
        csv_raise(
            file, "MALFORMED_CSV_RECORD", head->first_start,
            "the header names only %u of %u columns. Is it a title? Set the option `skipRows` to the number of lines "
            "above the header, or to 0.",
            named, named + unnamed);
}

static bool same_name(const CsvFile *file, const char *a, const char *b) {
    return (file->options->case_sensitive ? strcmp(a, b) : strcasecmp(a, b)) == 0;
}

/* As in Spark, an empty name becomes _c3, and one that occurs twice gets its column's number. */
static NameList column_names(const CsvFile *file, Arena *arena, NameList values) {
    NameList names = {0};
    for (uint32_t i = 0; i < values.count; i++) {
        const char *name = file->options->header ? values.items[i] : "";
        bool repeated = false;
        for (uint32_t other = 0; name[0] && other < values.count && !repeated; other++)
            repeated = other != i && same_name(file, values.items[other], name);
        list_push(arena, &names,
                  !name[0] || repeated ? arena_printf(arena, "%s%u", name[0] ? name : "_c", i)
                                       : arena_strdup(arena, name));
    }
    return names;
}

static int find_column(const CsvFile *file, NameList names, const char *name, uint32_t likely) {
    for (uint32_t i = 0; i < names.count; i++) {
        uint32_t column = (likely + i) % names.count;
        if (same_name(file, names.items[column], name)) return (int)column;
    }
    return -1;
}

static void match_by_position(CsvFile *file) {
    file->column_count = 0;
    for (uint32_t i = 0; i < file->fields.count; i++)
        file->column_of_field[i] = (int)i == file->corrupt_field ? -1 : (int)file->column_count++;
}

static void refuse_extra_column(const CsvFile *file, const Head *head, NameList names) {
    for (uint32_t column = 0; column < names.count; column++) {
        bool known = !head->values.items[column][0];
        for (uint32_t i = 0; i < file->fields.count && !known; i++) known = file->column_of_field[i] == (int)column;
        if (!known)
            csv_raise(file, "FAILED_READ_FILE.SCHEMA_MISMATCH", head->first_start,
                      "the header has a column `%s` that the file which gave the schema lacks. Give a schema.",
                      names.items[column]);
    }
}

/* A given schema may rename the columns, as in Spark, but not where the header has one of its names elsewhere. */
static void match_header(CsvFile *file, const Head *head, NameList names, bool fields_given) {
    const char *missing = NULL, *moved = NULL;
    uint32_t position = 0, found = 0;
    for (uint32_t i = 0; i < file->fields.count; i++) {
        const char *name = file->fields.items[i].name;
        file->column_of_field[i] = -1;
        if ((int)i == file->corrupt_field) continue;
        int column = file->column_of_field[i] = find_column(file, names, name, position);
        if (column < 0 && !missing) missing = name;
        if (column >= 0 && column != (int)position && !moved) moved = name;
        found += column >= 0;
        position++;
    }
    file->column_count = names.count;
    if (!fields_given && found < names.count) refuse_extra_column(file, head, names);
    if (!fields_given || !missing || found == names.count) return;
    if (moved || names.count != position || !options_boolean(file->options->given, "enforceSchema", true))
        csv_raise(file, "FAILED_READ_FILE.SCHEMA_MISMATCH", head->first_start,
                  "the header has no column `%s`, and its columns do not line up with the schema's. To read them by "
                  "position, set the option `enforceSchema` to true.",
                  missing);
    match_by_position(file);
}

static void find_corrupt_field(CsvFile *file) {
    for (uint32_t i = 0; i < file->fields.count; i++) {
        if (strcmp(file->fields.items[i].name, file->options->corrupt_column) != 0) continue;
        if (file->fields.items[i].type->id != TYPE_STRING)
            error_raise("INVALID_CORRUPT_RECORD_TYPE", "The column `%s` for corrupt records must be a STRING.",
                        file->options->corrupt_column);
        file->corrupt_field = (int)i;
        if (!options_find(file->options->given, "mode")) file->mode = CSV_PERMISSIVE;
    }
}

CsvFile *csv_open(Arena *arena, const CsvOptions *options, const ByteSource *source, FieldList fields,
                  bool fields_given) {
    CsvFile *file = arena_new(arena, CsvFile);
    *file = (CsvFile){.options = options,
                      .dialect = options->dialect,
                      .source = text_decode(arena, options->encoding, source),
                      .fields = fields,
                      .corrupt_field = -1,
                      .mode = options->mode};
    if (fields_given) find_corrupt_field(file);
    if (file->source->size == 0) return file;
    read_preamble(file, arena);
    Arena *scratch = arena_create(arena);
    Head head = {0};
    skip_lines(file, scratch, options_count(options->given, "skipRows", 0));
    if (read_head(file, scratch, &head) && (!correct_separator(file, &head) || read_head(file, scratch, &head))) {
        bool adopts = fields.count == 0 && !fields_given;
        if (adopts) refuse_title(file, scratch, &head);
        NameList names = column_names(file, adopts ? arena : scratch, head.values);
        if (adopts)
            list_each (name, names) list_push(arena, &file->fields, {*name, type_of(TYPE_STRING), true});
        file->column_of_field = arena_array(arena, int, file->fields.count);
        if (options->header && !(fields_given && options_boolean(options->given, "enforceSchema", false)))
            match_header(file, &head, names, fields_given);
        else
            match_by_position(file);
        file->data_start = options->header ? head.first_end : head.first_start;
        file->split_count = (uint32_t)DIVIDE_UP(file->source->size - file->data_start, CSV_SPLIT_BYTES);
        file->splits = arena_zeros(arena, SplitState, file->split_count);
    }
    arena_destroy(scratch);
    return file;
}

FieldList csv_fields(const CsvFile *file) {
    return file->fields;
}

uint32_t csv_split_count(const CsvFile *file) {
    return file->split_count;
}

double csv_estimate_rows(const CsvFile *file) {
    return file->split_count ? (double)(file->source->size - file->data_start) / file->record_bytes : 0;
}
