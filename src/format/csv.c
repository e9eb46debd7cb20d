/* Reads the records of a split into batches, or into the types that their values allow. */
#include "base/cpu.h"
#include "format/csv_state.h"
#include "format/text_type.h"

enum {
    QUOTED_VALUE_BYTES = 80,
    /* Fewer records at a time for a very wide file, whose spans would leave the cache. */
    MAX_SPANS = 1 << 17,
    INFERRED_AT_ONCE = 128, /* Records whose text stays in the first-level cache. */
};

#define LENIENT_HINT "To go on, set the option `mode` to PERMISSIVE or DROPMALFORMED."

typedef struct SplitReader {
    const CsvFile *file;
    Arena *scratch;
    CsvCursor cursor;
    CsvRecords records;
} SplitReader;

static SplitReader reader_start(CsvFile *file, uint32_t split, const bool *wanted, uint32_t rows, Arena *scratch) {
    CsvCursor cursor = csv_cursor(file, scratch, csv_load_split(file, scratch, split));
    rows = MIN(rows, MAX_SPANS / (file->column_count + 1) + 1);
    return (SplitReader){file, scratch, cursor, csv_records_new(scratch, file->column_count, wanted, rows)};
}

static uint64_t record_offset(const SplitReader *reader, uint32_t row) {
    return reader->cursor.text.file_offset + reader->records.starts[row];
}

/* A flag for each record with too few or too many fields. */
static uint8_t *check_field_counts(const SplitReader *reader) {
    const CsvRecords *records = &reader->records;
    uint8_t *bad = arena_array(reader->scratch, uint8_t, records->count);
    for (uint32_t row = 0; row < records->count; row++) bad[row] = records->field_counts[row] != records->column_count;
    const uint8_t *first = reader->file->mode == CSV_STRICT ? memchr(bad, 1, records->count) : NULL;
    if (!first) return bad;
    uint32_t row = (uint32_t)(first - bad), found = records->field_counts[row];
    bool has_title = found > 1 && records->column_count == 1;
    csv_raise(reader->file, "MALFORMED_CSV_RECORD", record_offset(reader, row),
              "the record has %u field%s, not %u. %s" LENIENT_HINT, found, found == 1 ? "" : "s", records->column_count,
              has_title ? "Is the first line a title? The option `skipRows` skips lines. "
                        : "Check the options `sep`, `quote` and `escape`. ");
}

static _Noreturn void raise_bad_value(const SplitReader *reader, const Field *field, CsvSpan span, uint32_t row) {
    const char *text = reader->cursor.text.bytes + span.start;
    uint32_t length = MIN((uint32_t)span.length, (uint32_t)QUOTED_VALUE_BYTES);
    while (length > 0 && (text[length] & 0xc0) == 0x80) length--;
    const char *hint = field->type->id == TYPE_DATE        ? "The option `dateFormat` gives another spelling. "
                       : field->type->id == TYPE_TIMESTAMP ? "The option `timestampFormat` gives another spelling. "
                                                           : "";
    if (!reader->file->options->header && record_offset(reader, row) == reader->file->data_start)
        hint = "If this line is a header, set the option `header` to true. ";
    csv_raise(reader->file, "MALFORMED_CSV_RECORD", record_offset(reader, row),
              "'%.*s' in the column `%s` is not a valid %s. %s" LENIENT_HINT, (int)length, text, field->name,
              type_sql(reader->scratch, field->type), hint);
}

static const Vector *convert_field(const SplitReader *reader, uint32_t index, uint8_t *bad) {
    const CsvFile *file = reader->file;
    const Field *field = &file->fields.items[index];
    uint32_t count = reader->records.count;
    if (file->column_of_field[index] < 0) return vector_nulls(reader->scratch, field->type, count);
    const CsvSpan *spans = reader->records.columns[file->column_of_field[index]];
    const Vector *values =
        csv_convert(file, reader->scratch, reader->cursor.text.bytes, spans, count, field->type, bad);
    const uint8_t *first = values->nulls && file->mode == CSV_STRICT ? memchr(bad, 1, count) : NULL;
    if (first) raise_bad_value(reader, field, spans[first - bad], (uint32_t)(first - bad));
    return values;
}

static const Vector *corrupt_records(const SplitReader *reader, const uint8_t *bad) {
    const CsvRecords *records = &reader->records;
    Vector *texts = vector_new(reader->scratch, type_of(TYPE_STRING), records->count);
    texts->nulls = arena_array(reader->scratch, uint8_t, records->count);
    for (uint32_t row = 0; row < records->count; row++) {
        uint32_t start = records->starts[row];
        ((String *)texts->values)[row] = string_view(reader->cursor.text.bytes + start, records->ends[row] - start);
        texts->nulls[row] = !bad[row];
    }
    return texts;
}

static Batch *make_batch(const SplitReader *reader, IndexList wanted, const bool *converted) {
    const CsvFile *file = reader->file;
    Arena *scratch = reader->scratch;
    uint32_t count = reader->records.count;
    uint8_t *bad = check_field_counts(reader);
    const Vector **fields = arena_zeros(scratch, const Vector *, file->fields.count);
    for (uint32_t i = 0; i < file->fields.count; i++)
        if (converted[i]) fields[i] = convert_field(reader, i, bad);
    if (file->corrupt_field >= 0) fields[file->corrupt_field] = corrupt_records(reader, bad);

    uint32_t *rows = file->mode == CSV_DROP_MALFORMED ? arena_array(scratch, uint32_t, count) : NULL;
    Batch *batch = batch_new(scratch, wanted.count, rows ? rows_where_not(bad, count, rows) : count);
    for (uint32_t i = 0; i < wanted.count && batch->row_count; i++) {
        const Vector *values = fields[wanted.items[i]];
        batch->columns[i] = batch->row_count < count ? vector_gather(scratch, values, rows, batch->row_count) : values;
    }
    return batch;
}

bool csv_read_split(CsvFile *file, uint32_t split, IndexList wanted, uint32_t batch_rows, Arena *scratch,
                    CsvConsumer consume, void *context) {
    ArenaMark start = arena_mark(scratch);
    /* Which records are malformed must not depend on the columns that a query reads. */
    bool converts_all = file->mode == CSV_DROP_MALFORMED || file->corrupt_field >= 0;
    bool *converted = arena_array(scratch, bool, file->fields.count);
    bool *columns = arena_zeros(scratch, bool, file->column_count);
    memset(converted, converts_all, file->fields.count);
    list_each (field, wanted) converted[*field] = true;
    for (uint32_t i = 0; i < file->fields.count; i++)
        if (converted[i] && file->column_of_field[i] >= 0) columns[file->column_of_field[i]] = true;

    SplitReader reader = reader_start(file, split, columns, batch_rows, scratch);
    bool more = true;
    while (more && csv_next_records(&reader.cursor, &reader.records)) {
        ArenaMark mark = arena_mark(scratch);
        Batch *batch = make_batch(&reader, wanted, converted);
        more = batch->row_count == 0 || consume(context, batch);
        arena_rewind(scratch, mark);
    }
    arena_rewind(scratch, start);
    return more;
}

typedef struct InferenceTask {
    CsvFile *file;
    uint32_t split;
} InferenceTask;

typedef struct Inference {
    Query *query;
    LIST(InferenceTask) tasks;
    Arena **scratch;  /* Per worker. */
    TextKinds **seen; /* Per worker and field. */
} Inference;

/* For a value that is no number, when the options give other spellings. */
static TextKind kind_by_options(const CsvOptions *options, TextKind kind, const char *bytes, uint32_t length) {
    int64_t value;
    if (csv_is_text(bytes, length, options->nan_value) || csv_is_text(bytes, length, options->positive_infinity) ||
        csv_is_text(bytes, length, options->negative_infinity))
        return TEXT_DOUBLE;
    if (options->date_pattern && csv_parse_time(options, TYPE_DATE, bytes, length, &value)) return TEXT_DATE;
    if (options->timestamp_pattern && csv_parse_time(options, TYPE_TIMESTAMP, bytes, length, &value))
        return TEXT_TIMESTAMP;
    if ((kind == TEXT_DATE && options->date_pattern) || (kind == TEXT_TIMESTAMP && options->timestamp_pattern))
        return TEXT_STRING;
    return kind;
}

static NOINLINE void observe_value(const SplitReader *reader, CsvSpan span, TextKinds *seen) {
    const CsvOptions *options = reader->file->options;
    const char *bytes;
    uint32_t length;
    if (!csv_span_value(reader->file, reader->scratch, reader->cursor.text.bytes, span, &bytes, &length)) return;
    TextKinds one = {0};
    text_kinds_add(&one, bytes, length);
    if (!(one.kinds & TEXT_ANY_NUMBER)) one.kinds = kind_by_options(options, one.kinds, bytes, length);
    text_kinds_merge(seen, one);
}

/* The values of one column, as far as a check without branches needs them. */
typedef struct Glimpses {
    uint64_t lengths[INFERRED_AT_ONCE], first[INFERRED_AT_ONCE], third[INFERRED_AT_ONCE];
} Glimpses;

/* Sets a flag for each value that may be of a kind not yet seen. */
static ALWAYS_INLINE void find_doubts_loop(const Glimpses *values, size_t count, uint32_t kinds,
                                           uint8_t *restrict doubts) {
    if (kinds == TEXT_DATE) {
        for (size_t i = 0; i < count; i++)
            doubts[i] = (plain_date_read(values->first[i], values->third[i]).faults |
                         (values->lengths[i] ^ PLAIN_DATE_BYTES)) != 0;
        return;
    }
    uint64_t refused_points = kinds & TEXT_DOUBLE ? 0 : UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        uint64_t length = values->lengths[i], digits = align_digits(values->first[i], length);
        doubts[i] =
            (number_faults(digits, length) | (bytes_past_nine(digits) & refused_points) | (length - 1) >> 3) != 0;
    }
}
SIMD_KERNEL(void, find_doubts, (const Glimpses *values, size_t count, uint32_t kinds, uint8_t *doubts),
            (values, count, kinds, doubts))

static uint32_t doubtful_rows(const SplitReader *reader, const CsvSpan *spans, uint32_t kinds, uint32_t *rows) {
    uint32_t count = reader->records.count;
    uint8_t doubts[INFERRED_AT_ONCE + ARENA_READ_SLACK];
    memset(doubts, 1, sizeof doubts);
    if (kinds == TEXT_DATE || (kinds & TEXT_ANY_NUMBER)) {
        Glimpses values;
        for (uint32_t row = 0; row < count; row++) {
            const char *bytes = reader->cursor.text.bytes + spans[row].start;
            values.lengths[row] = spans[row].length;
            values.first[row] = load_u64(bytes);
            values.third[row] = load_u64(bytes + 2);
        }
        find_doubts(&values, count, kinds, doubts);
    }
    return rows_where(doubts, count, rows);
}

/* Most values plainly add no kind to those seen, and get no closer look. */
static void observe_column(const SplitReader *reader, const CsvSpan *spans, const uint8_t *bad, TextKinds *seen) {
    uint32_t plain_kinds = reader->file->options->date_pattern ? TEXT_ANY_NUMBER : TEXT_ANY_NUMBER | TEXT_DATE;
    uint32_t rows[INFERRED_AT_ONCE], count = doubtful_rows(reader, spans, seen->kinds & plain_kinds, rows);
    for (uint32_t i = 0; i < count; i++) {
        CsvSpan span = spans[rows[i]];
        if (plain_text_kind(reader->cursor.text.bytes + span.start, span.length) & seen->kinds & plain_kinds) continue;
        if (bad[rows[i]] && reader->file->mode == CSV_DROP_MALFORMED) continue;
        observe_value(reader, span, seen);
        if (text_kinds_are_string(*seen)) return;
    }
}

static void infer_split(void *argument, uint32_t task, uint32_t worker) {
    const Inference *inference = argument;
    query_check(inference->query);
    CsvFile *file = inference->tasks.items[task].file;
    Arena *scratch = inference->scratch[worker];
    ArenaMark mark = arena_mark(scratch);
    TextKinds *seen = inference->seen[worker];
    bool *undecided = arena_zeros(scratch, bool, file->column_count);
    for (uint32_t i = 0; i < file->fields.count; i++)
        if (file->column_of_field[i] >= 0) undecided[file->column_of_field[i]] = !text_kinds_are_string(seen[i]);
    SplitReader reader = reader_start(file, inference->tasks.items[task].split, undecided, INFERRED_AT_ONCE, scratch);
    while (csv_next_records(&reader.cursor, &reader.records)) {
        const uint8_t *bad = check_field_counts(&reader);
        for (uint32_t i = 0; i < file->fields.count; i++) {
            int column = file->column_of_field[i];
            if (column >= 0 && undecided[column])
                observe_column(&reader, reader.records.columns[column], bad, &seen[i]);
        }
    }
    arena_rewind(scratch, mark);
}

static const Type *inferred_type(Arena *arena, const CsvOptions *options, TextKinds seen) {
    const Type *type = text_kinds_type(arena, seen);
    bool has_patterns = options->date_pattern || options->timestamp_pattern;
    if (type->id == TYPE_NULL || (has_patterns && seen.kinds == (TEXT_DATE | TEXT_TIMESTAMP)))
        return type_of(TYPE_STRING);
    if (type->id == TYPE_DATE && !options_boolean(options->given, "preferDate", true))
        return type_of(has_patterns ? TYPE_STRING : TYPE_TIMESTAMP);
    return type;
}

FieldList csv_infer_types(Query *query, CsvFile *const *files, uint32_t file_count) {
    Arena *arena = arena_create(query->arena);
    uint32_t worker_count = (uint32_t)query->settings->thread_count;
    Inference inference = {.query = query,
                           .scratch = arena_array(arena, Arena *, worker_count),
                           .seen = arena_array(arena, TextKinds *, worker_count)};
    FieldList fields = {0};
    list_extend(query->arena, &fields, files[0]->fields);
    for (uint32_t worker = 0; worker < worker_count; worker++) {
        inference.scratch[worker] = arena_create(arena);
        inference.seen[worker] = arena_zeros(inference.scratch[worker], TextKinds, fields.count);
    }
    for (uint32_t i = 0; i < file_count; i++)
        for (uint32_t split = 0; split < files[i]->split_count; split++)
            list_push(arena, &inference.tasks, {files[i], split});
    tasks_run(query, inference.tasks.count, infer_split, &inference);

    for (uint32_t i = 0; i < fields.count; i++) {
        TextKinds seen = {0};
        for (uint32_t worker = 0; worker < worker_count; worker++) text_kinds_merge(&seen, inference.seen[worker][i]);
        fields.items[i].type = inferred_type(query->arena, files[0]->options, seen);
    }
    arena_destroy(arena);
    return fields;
}
