#include "format/records.h"

#include <strings.h>

#include "format/csv_writer.h"
#include "format/json_file.h"
#include "format/text_codec.h"

/* Plain text has neither csv nor json. */
struct RecordFormat {
    OptionList given;
    const CsvOptions *csv;
    const JsonFileOptions *json;
    const JsonOptions *json_writing;
    LineOptions lines;
};

struct RecordFile {
    const RecordFormat *format;
    FieldList fields;
    CsvFile *csv;
    LineFile lines;
};

bool record_is_option(const char *name, const char *key) {
    if (strcmp(name, "csv") == 0) return csv_is_option(key);
    if (!strcasecmp(key, "lineSep") || !strcasecmp(key, "encoding") || !strcasecmp(key, "charset")) return true;
    if (strcmp(name, "text") == 0) return !strcasecmp(key, "wholetext");
    return json_is_option(key) || !strcasecmp(key, "multiLine") || !strcasecmp(key, "samplingRatio");
}

const RecordFormat *record_format(Arena *arena, const Settings *settings, const char *name, OptionList options) {
    RecordFormat *format = arena_new(arena, RecordFormat);
    format->given = options;
    if (strcmp(name, "csv") == 0) {
        format->csv = csv_options(arena, settings, options);
        return format;
    }
    if (strcmp(name, "json") == 0) {
        format->json = json_file_options(arena, settings, options);
        format->json_writing = json_options_for_files(arena, settings, options);
    }
    format->lines = line_options(options, format->json ? "multiLine" : "wholetext");
    return format;
}

void record_check_fields(Arena *arena, const RecordFormat *format, FieldList fields) {
    if (format->csv)
        csv_check_types(fields);
    else if (format->json)
        json_file_check_fields(arena, format->json, fields);
    else if (fields.count != 1 || fields.items[0].type->id != TYPE_STRING)
        error_raise("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", "A text file holds one column, of the type STRING, not %s.",
                    type_sql(arena, type_struct(arena, fields)));
}

bool record_infers_from_all(const RecordFormat *format) {
    return format->json || options_boolean(format->given, "inferSchema", false);
}

static FieldList infer_csv(Query *query, Arena *scratch, const CsvOptions *options, const ByteSource *model,
                           const ByteSource *const *sources, uint32_t count) {
    FieldList fields = csv_fields(csv_open(scratch, options, model, (FieldList){0}, false));
    CsvFile **files = arena_array(scratch, CsvFile *, count);
    for (uint32_t i = 0; i < count; i++) files[i] = csv_open(scratch, options, sources[i], fields, false);
    if (count) fields = csv_infer_types(query, files, count);
    return type_copy(query->arena, type_struct(scratch, fields))->fields;
}

FieldList record_infer_fields(Query *query, const RecordFormat *format, const ByteSource *model,
                              const ByteSource *const *sources, uint32_t source_count) {
    Arena *scratch = arena_create(query->arena);
    FieldList fields = {0};
    if (format->csv) {
        fields = infer_csv(query, scratch, format->csv, model, sources, source_count);
    } else if (format->json) {
        LineFile *files = arena_array(scratch, LineFile, source_count);
        for (uint32_t i = 0; i < source_count; i++) files[i] = line_file_open(scratch, format->lines, sources[i]);
        fields = json_infer_fields(query, format->json, files, source_count);
    } else {
        list_push(query->arena, &fields, {"value", type_of(TYPE_STRING), true});
    }
    arena_destroy(scratch);
    return fields;
}

bool record_is_streamed(const RecordFormat *format, const ByteSource *source) {
    return !format->lines.is_whole && text_is_streamed(text_encoding(format->given), source);
}

RecordFile *record_open(Arena *arena, const RecordFormat *format, const ByteSource *source, FieldList fields,
                        bool fields_given) {
    RecordFile *file = arena_new(arena, RecordFile);
    *file = (RecordFile){format, fields};
    if (format->csv)
        file->csv = csv_open(arena, format->csv, source, fields, fields_given);
    else
        file->lines = line_file_open(arena, format->lines, source);
    return file;
}

bool record_file_is_streamed(const RecordFile *file, const ByteSource *source) {
    return record_is_streamed(file->format, source);
}

uint32_t record_split_count(const RecordFile *file) {
    return file->csv ? csv_split_count(file->csv) : file->lines.split_count;
}

double record_estimate_rows(const RecordFile *file, Arena *scratch) {
    return file->csv ? csv_estimate_rows(file->csv) : line_file_estimate_count(&file->lines, scratch);
}

static bool read_text(const LineFile *file, uint32_t split, uint32_t column_count, uint32_t batch_rows, Arena *scratch,
                      CsvConsumer consume, void *context) {
    ArenaMark start = arena_mark(scratch);
    LineCursor cursor = line_cursor(file, scratch, split);
    bool more = true;
    while (more && !cursor.is_done) {
        ArenaMark mark = arena_mark(scratch);
        String *lines = arena_array(scratch, String, batch_rows);
        uint32_t count = 0;
        for (Text line; count < batch_rows && line_next(&cursor, &line);) lines[count++] = text_view(line);
        Batch *batch = batch_new(scratch, column_count, count);
        if (column_count) batch->columns[0] = vector_wrap(scratch, type_of(TYPE_STRING), count, lines, NULL);
        more = consume(context, batch);
        arena_rewind(scratch, mark);
    }
    arena_rewind(scratch, start);
    return more;
}

bool record_read_split(RecordFile *file, uint32_t split, RecordColumns wanted, uint32_t batch_rows, Arena *scratch,
                       CsvConsumer consume, void *context) {
    if (file->csv) return csv_read_split(file->csv, split, wanted.places, batch_rows, scratch, consume, context);
    if (!file->format->json)
        return read_text(&file->lines, split, wanted.places.count, batch_rows, scratch, consume, context);
    return json_read_split(&file->lines, file->format->json, split, file->fields, wanted.fields, batch_rows, scratch,
                           consume, context);
}

const char *record_file_extension(Arena *arena, const RecordFormat *format) {
    const char *extension = format->csv ? ".csv" : format->json ? ".json" : ".txt";
    return arena_printf(arena, "%s%s", extension, text_compression_suffix(format->given));
}

void record_write_header(Buffer *out, const RecordFormat *format, FieldList fields) {
    if (format->csv) csv_write_header(out, format->csv, fields);
}

void record_write_rows(Buffer *out, Arena *scratch, const RecordFormat *format, FieldList fields, const Batch *batch) {
    if (format->csv) {
        csv_write_rows(out, scratch, format->csv, batch);
        return;
    }
    Vector *rows = vector_new(scratch, type_struct(scratch, fields), batch->row_count);
    for (uint32_t i = 0; i < fields.count; i++) rows->children[i] = vector_flat(scratch, batch->columns[i]);
    Text line_end = format->lines.separator.length ? format->lines.separator : (Text){"\n", 1};
    for (uint32_t row = 0; row < batch->row_count; row++) {
        if (format->json)
            json_write_value(out, format->json_writing, rows, row);
        else if (!vector_is_null(rows->children[0], row))
            buffer_put_text(out, text_of(vector_string_at(rows->children[0], row)));
        buffer_put_text(out, line_end);
    }
}
