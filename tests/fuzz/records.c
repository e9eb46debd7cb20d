/* A CSV or JSON file, after six choices: the instruction set, the schema, the layout, and three bytes of options. */
#include "format/records.h"

#include "fuzz.h"

enum {
    OPTION_BYTES = 3,
    SPLIT_BYTES = 512 << 10, /* Both readers cut a file here. */
    FIRST_PADDED_LAYOUT = 248,
};

typedef struct Format {
    const char *name;
    Option options[8 * OPTION_BYTES]; /* One for each bit. */
    const char *schemas[4];           /* NULL has it inferred. */
} Format;

#define FLAT_SCHEMA                                                                                                    \
    "a INT, b STRING, c DOUBLE, d DECIMAL(30, 4), e DATE, f TIMESTAMP, g BOOLEAN, h TINYINT, i DECIMAL(9, 2), "        \
    "j BIGINT, k FLOAT, l TIMESTAMP_NTZ, m BINARY"

static const Format csv = {
    "csv",
    {{"header", "true"},
     {"inferSchema", "true"},
     {"mode", "PERMISSIVE"},
     {"mode", "DROPMALFORMED"},
     {"sep", ";"},
     {"sep", "||"},
     {"quote", "'"},
     {"quote", ""},
     {"escape", "\""},
     {"comment", "#"},
     {"lineSep", "~"},
     {"skipRows", "1"},
     {"ignoreLeadingWhiteSpace", "true"},
     {"ignoreTrailingWhiteSpace", "true"},
     {"nullValue", "NA"},
     {"emptyValue", "-"},
     {"dateFormat", "d MMM yy"},
     {"timestampFormat", "dd/MM/yyyy[ hh:mm:ss.SSS a XXX]"},
     {"enforceSchema", "false"},
     {"preferDate", "false"},
     {"encoding", "ISO-8859-1"},
     {"encoding", "UTF-16"}},
    {NULL, FLAT_SCHEMA, "a INT, b STRING, _corrupt_record STRING", "a STRING"},
};

static const Format json = {
    "json",
    {{"multiLine", "true"},
     {"inferTimestamp", "true"},
     {"mode", "PERMISSIVE"},
     {"mode", "DROPMALFORMED"},
     {"allowComments", "true"},
     {"allowUnquotedFieldNames", "true"},
     {"allowSingleQuotes", "false"},
     {"allowNumericLeadingZeros", "true"},
     {"allowBackslashEscapingAnyCharacter", "true"},
     {"allowUnquotedControlChars", "true"},
     {"allowNonNumericNumbers", "false"},
     {"primitivesAsString", "true"},
     {"prefersDecimal", "true"},
     {"dropFieldIfAllNull", "true"},
     {"lineSep", "~~"},
     {"lineSep", "<>"},
     {"dateFormat", "d MMM yy"},
     {"timestampFormat", "dd/MM/yyyy[ hh:mm:ss.SSS a XXX]"},
     {"timeZone", "Asia/Kathmandu"},
     {"encoding", "ISO-8859-1"},
     {"encoding", "UTF-16"}},
    {NULL, FLAT_SCHEMA, "a INT, b STRING, _corrupt_record STRING",
     "a ARRAY<ARRAY<INT>>, b STRUCT<a: STRING, b: ARRAY<STRUCT<a: DOUBLE>>>, c MAP<STRING, ARRAY<DATE>>, d STRING"},
};

static OptionList choose_options(FuzzInput *input, const Format *format) {
    OptionList options = {0};
    for (const Option *eight = format->options; eight < format->options + ARRAY_COUNT(format->options); eight += 8) {
        uint8_t bits = fuzz_choice(input);
        for (int bit = 0; bit < 8; bit++)
            if (bits >> bit & 1 && eight[bit].key) list_push(input->arena, &options, eight[bit]);
    }
    return options;
}

/* Puts a line of spaces after the first line, so long that the end of the first split falls inside the rest. */
static void pad_to_split(FuzzInput *input, uint32_t eighths) {
    const uint8_t *line_end = memchr(input->bytes, '\n', input->length);
    size_t head = line_end ? (size_t)(line_end + 1 - input->bytes) : 0, rest = input->length - head;
    size_t padding = SPLIT_BYTES - MIN(head + rest * eighths / 8, (size_t)SPLIT_BYTES - 1);
    uint8_t *padded = memset(arena_alloc(input->arena, input->length + padding), ' ', input->length + padding);
    memcpy(padded, input->bytes, head);
    padded[head + padding - 1] = '\n';
    memcpy(padded + head + padding, input->bytes + head, rest);
    *input = (FuzzInput){input->arena, padded, input->length + padding};
}

static bool use_batch(void *scratch, Batch *batch) {
    for (uint32_t i = 0; i < batch->column_count; i++) fuzz_use_vector(scratch, batch->columns[i]);
    return true;
}

static void end_execution(void *execution) {
    fuzz_watch(NULL);
    execution_end(execution);
}

static Query *begin_query(Arena *arena) {
    Error error;
    Execution *execution = execution_begin(fuzz_session(arena), &error);
    if (!execution) error_rethrow(&error);
    arena_on_release(arena, end_execution, execution);
    return &execution->query;
}

static void fuzz_records(FuzzInput *input, const Format *kind) {
    static const char *const paths[] = {"input", "input", "input.gz", "input.zst"};
    fuzz_choose_cpu(input);
    uint8_t shape = fuzz_choice(input), layout = fuzz_choice(input);
    const char *schema = kind->schemas[shape % ARRAY_COUNT(kind->schemas)];
    Query *query = begin_query(input->arena);
    Arena *arena = query->arena;
    const RecordFormat *format = record_format(arena, query->settings, kind->name, choose_options(input, kind));
    if (layout >= FIRST_PADDED_LAYOUT) pad_to_split(input, layout - FIRST_PADDED_LAYOUT);
    const ByteSource *source = fuzz_source(input, paths[layout < ARRAY_COUNT(paths) ? layout : 0]);

    FieldList fields = schema ? parse_type_or_schema(arena, schema)->fields
                              : record_infer_fields(query, format, source, &source, record_infers_from_all(format));
    record_check_fields(arena, format, fields);
    RecordFile *file = record_open(arena, format, source, fields, schema != NULL);
    Arena *scratch = arena_create(arena), *for_values = arena_create(arena);
    record_estimate_rows(file, scratch);
    RecordColumns wanted = {0};
    for (uint32_t i = 0; i < fields.count; i++) {
        if (shape >> (4 + i % 4) & 1) continue;
        list_push(arena, &wanted.places, i);
        list_push(arena, &wanted.fields, fields.items[i]);
    }
    for (uint32_t split = 0; split < record_split_count(file); split++)
        record_read_split(file, split, wanted, shape & 4 ? 3 : BATCH_MAX_ROWS, scratch, use_batch, for_values);
}

void fuzz_csv(FuzzInput *input) {
    fuzz_records(input, &csv);
}

void fuzz_json(FuzzInput *input) {
    fuzz_records(input, &json);
}
