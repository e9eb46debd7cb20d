#include "format/json_file.h"

#include <inttypes.h>
#include <strings.h>

#include "format/json_shapes.h"

enum {
    ROWS_AT_ONCE = 1024, /* Their tokens stay in the cache. */
    MAX_INFERRED_FIELDS = 10000,
    QUOTED_BYTES = 60,
    GUESS_COUNT = 256,
};

#define NO_TOKEN UINT32_MAX
#define LENIENT_HINT "To go on, set the option `mode` to PERMISSIVE or DROPMALFORMED."

static JsonMode read_mode(OptionList options) {
    const char *mode = options_find(options, "mode");
    if (!mode) return JSON_MODE_UNSET;
    if (strcasecmp(mode, "FAILFAST") == 0) return JSON_FAILFAST;
    if (strcasecmp(mode, "PERMISSIVE") == 0) return JSON_PERMISSIVE;
    if (strcasecmp(mode, "DROPMALFORMED") == 0) return JSON_DROP_MALFORMED;
    error_raise("INVALID_OPTIONS", "The option `mode` must be FAILFAST, PERMISSIVE or DROPMALFORMED, not '%s'.", mode);
}

const JsonFileOptions *json_file_options(Arena *arena, const Settings *settings, OptionList given) {
    const char *corrupt_column = options_find(given, "columnNameOfCorruptRecord");
    JsonFileOptions *options = arena_new(arena, JsonFileOptions);
    *options = (JsonFileOptions){*json_options(arena, settings, given, false), read_mode(given),
                                 corrupt_column ? corrupt_column : "_corrupt_record"};
    options->values.empty_is_null = true;
    options->values.ignores_case = !settings->case_sensitive;
    return options;
}

static int find_corrupt_column(const JsonFileOptions *options, FieldList fields) {
    list_each (field, fields)
        if (strcmp(field->name, options->corrupt_column) == 0) return (int)(field - fields.items);
    return -1;
}

void json_file_check_fields(Arena *arena, const JsonFileOptions *options, FieldList fields) {
    json_check_type(arena, type_struct(arena, fields));
    int corrupt = find_corrupt_column(options, fields);
    if (corrupt >= 0 && fields.items[corrupt].type->id != TYPE_STRING)
        error_raise("INVALID_CORRUPT_RECORD_TYPE", "The column `%s` for corrupt records must be a STRING.",
                    options->corrupt_column);
}

typedef struct Row {
    uint32_t token; /* Its object, or NO_TOKEN for a malformed record. */
    Text record;
    JsonShape *shape; /* If it has one. */
} Row;

typedef struct RowReader {
    const JsonFileOptions *options;
    Arena *scratch;
    JsonMode mode;
    LineCursor cursor;
    bool is_valid_utf8; /* The current record. */
    JsonShapes *shapes;
    JsonTokens tokens;
    LIST(Row) rows;
} RowReader;

static RowReader reader_start(const LineFile *file, const JsonFileOptions *options, uint32_t split, Arena *scratch) {
    return (RowReader){options, scratch, options->mode, line_cursor(file, scratch, split)};
}

static _Noreturn void raise_malformed(const RowReader *reader, const char *at, const char *cause) {
    const LineCursor *cursor = &reader->cursor;
    uint64_t offset = cursor->file_offset + (uint64_t)(at - cursor->text.bytes);
    error_raise("MALFORMED_RECORD_IN_PARSING", "Line %" PRIu64 " of the file %s is malformed: %s " LENIENT_HINT,
                line_file_number(cursor->file, reader->scratch, offset), cursor->file->source->path, cause);
}

static const char *excerpt(Arena *arena, Text text) {
    size_t length = 0;
    while (length < MIN(text.length, (size_t)QUOTED_BYTES) && (uint8_t)text.bytes[length] >= ' ') length++;
    text = utf8_repair(arena, text_until(text, length));
    return arena_strndup(arena, text.bytes, text.length);
}

static Text skip_blanks(Text text) {
    while (text.length && (uint8_t)*text.bytes <= ' ' && *text.bytes) text = text_from(text, 1);
    return text;
}

/* Adds a row for the object at `first`, or for each in the array there. False for anything else. */
static bool add_objects(RowReader *reader, uint32_t first, Text record) {
    const JsonToken *tokens = reader->tokens.items, *value = tokens + first;
    for (const JsonToken *row = value + (value->kind == JSON_ARRAY); row < json_after(value); row = json_after(row)) {
        if (row->kind != JSON_OBJECT) return false;
        list_push(reader->scratch, &reader->rows, {(uint32_t)(row - tokens), record});
    }
    return true;
}

/* Returns NULL, or else what is wrong, with *rest at that place. */
static const char *scan_record(RowReader *reader, Text record, Text *rest) {
    if (!reader->is_valid_utf8) return "it is not UTF-8. Set the option `encoding`.";
    while (rest->length) {
        uint32_t first = reader->tokens.count;
        Text start = *rest;
        if (!json_scan(reader->scratch, rest, reader->options->values.leniency, &reader->tokens)) {
            if (rest->length) return "";
            return reader->cursor.file->options.is_whole
                       ? "the JSON is cut short."
                       : "the JSON is cut short. If records span lines, set the option `multiLine` to true.";
        }
        if (add_objects(reader, first, record)) continue;
        *rest = start;
        return "a record must be an object, or an array of objects.";
    }
    return NULL;
}

/* A document spread over lines would otherwise be read as a heap of corrupt records. */
static bool opens_document(const RowReader *reader, Text record, Text rest) {
    const LineCursor *cursor = &reader->cursor;
    return !rest.length && cursor->file_offset == cursor->file->start &&
           skip_blanks(cursor->text).bytes == skip_blanks(record).bytes;
}

static void add_record(RowReader *reader, Text record) {
    Text rest = skip_blanks(record);
    reader->is_valid_utf8 = reader->cursor.is_ascii || utf8_is_valid(record);
    JsonShape *shape = reader->is_valid_utf8 ? json_shapes_find(reader->shapes, rest) : NULL;
    if (shape) {
        if (*json_shape_flag(shape)) return; /* Inference has nothing more to learn from such lines. */
        list_push(reader->scratch, &reader->rows, {reader->tokens.count, record, shape});
        json_shapes_tokens(reader->shapes, shape, rest, reader->scratch, &reader->tokens);
        return;
    }
    uint32_t before = reader->rows.count;
    const char *cause = scan_record(reader, record, &rest);
    if (!cause) return;
    bool is_strict =
        reader->mode == JSON_FAILFAST || (reader->mode == JSON_MODE_UNSET && opens_document(reader, record, rest));
    if (is_strict && !*cause)
        cause = arena_printf(reader->scratch, "it is not JSON at '%s'.", excerpt(reader->scratch, rest));
    if (is_strict) raise_malformed(reader, rest.bytes, cause);
    reader->rows.count = before;
    if (reader->mode != JSON_DROP_MALFORMED) list_push(reader->scratch, &reader->rows, {NO_TOKEN, record});
}

/* Replaces the rows by those of the next lines. False at the end. */
static bool scan_rows(RowReader *reader, uint32_t wanted) {
    reader->rows.count = reader->tokens.count = 0;
    for (Text line; reader->rows.count < wanted && line_next(&reader->cursor, &line);) add_record(reader, line);
    return reader->rows.count > 0;
}

static _Noreturn void raise_misfit(const RowReader *reader, const JsonToken *object, FieldList fields) {
    Arena *arena = reader->scratch;
    list_each (field, fields) {
        const JsonToken *value = json_member(object, (Text){field->name, strlen(field->name)});
        uint8_t fit;
        json_convert(arena, &reader->options->values, &value, 1, field->type, &fit);
        if (fit == JSON_FITS) continue;
        Buffer text = {arena};
        json_write_tokens(&text, value);
        const char *hint = field->type->id == TYPE_DATE        ? " The option `dateFormat` gives another spelling."
                           : field->type->id == TYPE_TIMESTAMP ? " The option `timestampFormat` gives another spelling."
                                                               : "";
        raise_malformed(reader, object->bytes,
                        arena_printf(arena, "%s in the column `%s` is not a valid %s.%s",
                                     excerpt(arena, (Text){text.data, text.length}), field->name,
                                     type_sql(arena, field->type), hint));
    }
    raise_malformed(reader, object->bytes, "it does not fit the schema.");
}

/* Makes the text of each bad row's record the value of the column for corrupt records. */
static const Vector *corrupt_records(Arena *arena, const Row *rows, const uint8_t *bad, const Vector *stored) {
    Vector *texts = vector_new(arena, type_of(TYPE_STRING), stored->count);
    texts->nulls = arena_array(arena, uint8_t, stored->count);
    for (uint32_t i = 0; i < stored->count; i++) {
        ((String *)texts->values)[i] = bad[i] ? text_view(rows[i].record) : *vector_string_at(stored, i);
        texts->nulls[i] = !bad[i] && vector_is_null(stored, i);
    }
    return texts;
}

static Batch *make_batch(const RowReader *reader, const Row *rows, uint32_t count, FieldList fields, FieldList wanted) {
    Arena *arena = reader->scratch;
    const JsonOptions *options = &reader->options->values;
    const JsonToken **objects = arena_array(arena, const JsonToken *, count);
    for (uint32_t i = 0; i < count; i++)
        objects[i] = rows[i].token == NO_TOKEN ? NULL : &reader->tokens.items[rows[i].token];
    uint8_t *bad = arena_alloc(arena, count);
    const Vector *structs = json_convert(arena, options, objects, count, type_struct(arena, wanted), bad);
    int corrupt = find_corrupt_column(reader->options, wanted);
    /* Which records are malformed must not depend on the columns that a query reads. */
    if (corrupt >= 0 || reader->mode == JSON_DROP_MALFORMED)
        json_convert(arena, options, objects, count, type_struct(arena, fields), bad);
    for (uint32_t i = 0; i < count; i++) {
        if (bad[i] && reader->mode == JSON_FAILFAST) raise_misfit(reader, objects[i], wanted);
        bad[i] = bad[i] || !objects[i];
    }
    uint32_t *kept = reader->mode == JSON_DROP_MALFORMED ? arena_array(arena, uint32_t, count) : NULL;
    Batch *batch = batch_new(arena, wanted.count, kept ? rows_where_not(bad, count, kept) : count);
    for (uint32_t i = 0; i < wanted.count && batch->row_count; i++) {
        const Vector *values = structs->children[i];
        if ((int)i == corrupt) values = corrupt_records(arena, rows, bad, values);
        batch->columns[i] = batch->row_count < count ? vector_gather(arena, values, kept, batch->row_count) : values;
    }
    return batch;
}

bool json_read_split(const LineFile *file, const JsonFileOptions *options, uint32_t split, FieldList fields,
                     FieldList wanted, uint32_t batch_rows, Arena *scratch, CsvConsumer consume, void *context) {
    ArenaMark start = arena_mark(scratch);
    RowReader reader = reader_start(file, options, split, scratch);
    if (reader.mode == JSON_MODE_UNSET)
        reader.mode = find_corrupt_column(options, fields) >= 0 ? JSON_PERMISSIVE : JSON_FAILFAST;
    bool judges_all = find_corrupt_column(options, wanted) >= 0 || reader.mode == JSON_DROP_MALFORMED;
    reader.shapes = json_shapes_create(scratch, judges_all ? NULL : &wanted);
    batch_rows = MIN(batch_rows, (uint32_t)ROWS_AT_ONCE);
    bool more = true;
    while (more && scan_rows(&reader, batch_rows)) {
        for (uint32_t first = 0; more && first < reader.rows.count; first += batch_rows) {
            ArenaMark mark = arena_mark(scratch);
            uint32_t count = MIN(reader.rows.count - first, batch_rows);
            Batch *batch = make_batch(&reader, reader.rows.items + first, count, fields, wanted);
            more = batch->row_count == 0 || consume(context, batch);
            arena_rewind(scratch, mark);
        }
    }
    arena_rewind(scratch, start);
    return more;
}

/* Inference. */

/* What one worker has seen. */
typedef struct Observer {
    Arena *scratch;
    Arena *homes[2]; /* The first holds the type, and the second is for the next one. */
    const Type *type;
    bool saw_malformed;
    uint32_t guesses[GUESS_COUNT]; /* The field that last stood at a place among a row's tokens. */
} Observer;

static ALWAYS_INLINE bool has_name(const Field *field, const JsonToken *name) {
    return strlen(field->name) == name->length && memcmp(field->name, name->bytes, name->length) == 0;
}

static ALWAYS_INLINE const Type *member_type(const Type *type, const JsonToken *name, uint32_t *guess) {
    FieldList fields = type->fields;
    if (*guess < fields.count && has_name(&fields.items[*guess], name)) return fields.items[*guess].type;
    for (uint32_t low = 0, high = fields.count; low < high;) {
        *guess = (low + high) / 2;
        if (has_name(&fields.items[*guess], name)) return fields.items[*guess].type;
        if (strncmp(fields.items[*guess].name, name->bytes, name->length) < 0)
            low = *guess + 1;
        else
            high = *guess;
    }
    return NULL;
}

static ALWAYS_INLINE bool holds_leaf(const Type *type, const JsonToken *value) {
    enum { SAFE_LONG_DIGITS = 18 };
    switch (type->id) {
    case TYPE_STRING: return true;
    case TYPE_LONG:
        return value->kind == JSON_NULL || (value->kind == JSON_INTEGER && value->length <= SAFE_LONG_DIGITS);
    case TYPE_DOUBLE: return value->kind == JSON_NULL || value->kind == JSON_INTEGER || value->kind == JSON_REAL;
    case TYPE_BOOLEAN: return value->kind == JSON_NULL || value->kind == JSON_BOOLEAN;
    default: return value->kind == JSON_NULL;
    }
}

/* Whether the value plainly adds nothing to the type, as nearly all do. This allocates nothing. */
static bool type_holds(Observer *observer, const Type *type, const JsonToken *value, const JsonToken *row) {
    const JsonToken *end = json_after(value);
    bool is_object = value->kind == JSON_OBJECT;
    if (value->kind < JSON_ARRAY || type->id != (is_object ? TYPE_STRUCT : TYPE_ARRAY)) return holds_leaf(type, value);
    for (const JsonToken *item = value + 1; item < end; item = json_after(item)) {
        uint32_t *guess = &observer->guesses[(size_t)(item - row) % GUESS_COUNT];
        const Type *inner = is_object ? member_type(type, item++, guess) : type->fields.items[0].type;
        if (!inner || !(holds_leaf(inner, item) || type_holds(observer, inner, item, row))) return false;
    }
    return true;
}

static uint32_t count_fields(const Type *type) {
    uint32_t count = type->fields.count;
    list_each (field, type->fields) count += count_fields(field->type);
    return count;
}

static void observe_row(Observer *observer, const RowReader *reader, const JsonToken *row, JsonShape *shape) {
    if (type_holds(observer, observer->type, row, row)) {
        if (shape) *json_shape_flag(shape) = true;
        return;
    }
    Arena *scratch = observer->scratch, *home = observer->homes[1];
    ArenaMark mark = arena_mark(scratch);
    const Type *merged = json_merge_types(scratch, observer->type, json_infer(scratch, &reader->options->values, row));
    if (merged != observer->type) {
        if (count_fields(merged) > MAX_INFERRED_FIELDS)
            error_raise("UNABLE_TO_INFER_SCHEMA",
                        "The file %s has more than %d different keys. Give a schema, with a MAP where keys vary.",
                        reader->cursor.file->source->path, MAX_INFERRED_FIELDS);
        arena_reset(home);
        observer->type = type_copy(home, merged);
        observer->homes[1] = observer->homes[0];
        observer->homes[0] = home;
    }
    arena_rewind(scratch, mark);
}

typedef struct InferenceTask {
    const LineFile *file;
    uint32_t split;
} InferenceTask;

typedef struct Inference {
    Query *query;
    const JsonFileOptions *options;
    LIST(InferenceTask) tasks;
    Observer *observers;
} Inference;

static void infer_split(void *argument, uint32_t index, uint32_t worker) {
    enum { INFERRED_AT_ONCE = 32 };
    const Inference *inference = argument;
    query_check(inference->query);
    Observer *observer = &inference->observers[worker];
    InferenceTask task = inference->tasks.items[index];
    ArenaMark mark = arena_mark(observer->scratch);
    RowReader reader = reader_start(task.file, inference->options, task.split, observer->scratch);
    reader.shapes = json_shapes_create(observer->scratch, NULL);
    while (scan_rows(&reader, INFERRED_AT_ONCE)) {
        list_each (row, reader.rows) {
            if (row->token == NO_TOKEN)
                observer->saw_malformed = true;
            else
                observe_row(observer, &reader, &reader.tokens.items[row->token], row->shape);
        }
    }
    arena_rewind(observer->scratch, mark);
}

/* Without a mode, a file with no good record is an error that gives the cause, not a table of corrupt records. */
static void refuse_all_malformed(Inference inference) {
    JsonFileOptions strict = *inference.options;
    strict.mode = JSON_FAILFAST;
    inference.options = &strict;
    for (uint32_t task = 0; task < inference.tasks.count; task++) infer_split(&inference, task, 0);
}

FieldList json_infer_fields(Query *query, const JsonFileOptions *options, const LineFile *files, uint32_t file_count) {
    Arena *arena = arena_create(query->arena);
    uint32_t worker_count = (uint32_t)query->settings->thread_count;
    Inference inference = {query, options, .observers = arena_zeros(arena, Observer, worker_count)};
    const Type *type = type_struct(arena, (FieldList){0});
    for (uint32_t i = 0; i < worker_count; i++)
        inference.observers[i] = (Observer){arena_create(arena), {arena_create(arena), arena_create(arena)}, type};
    for (uint32_t i = 0; i < file_count; i++)
        for (uint32_t split = 0; split < files[i].split_count; split++)
            list_push(arena, &inference.tasks, {&files[i], split});
    tasks_run(query, inference.tasks.count, infer_split, &inference);

    bool saw_malformed = false;
    for (uint32_t i = 0; i < worker_count; i++) {
        type = json_merge_types(arena, type, inference.observers[i].type);
        saw_malformed |= inference.observers[i].saw_malformed;
    }
    if (saw_malformed && type->fields.count == 0 && options->mode == JSON_MODE_UNSET) refuse_all_malformed(inference);
    Field corrupt = {options->corrupt_column, type_of(TYPE_STRING), true};
    if (saw_malformed) type = json_merge_types(arena, type, type_struct(arena, (FieldList){&corrupt, 1}));
    type = json_finish_type(arena, &options->values, type);
    FieldList fields = type ? type_copy(query->arena, type)->fields : (FieldList){0};
    arena_destroy(arena);
    return fields;
}
