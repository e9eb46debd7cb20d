/* A Parquet file, after choices of instruction set and of how to read it: through the reader alone, with gaps between
 * the rows, or by queries, which also act on what the footer claims about the values. */
#include "format/parquet.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz.h"

#define FILE_NAME "input.parquet"

enum { MOST_ROWS = 3 * BATCH_MAX_ROWS, MOST_CHUNKS = 200, FIRST_QUERY_CHOICE = 192 };

/* `c` is one of the file's columns. */
static const char *const queries[] = {
    "SELECT * FROM t",
    "SELECT min(c), max(c), count(c), count(*) FROM t",
    "SELECT c, count(*) FROM t GROUP BY c",
    "SELECT * FROM t WHERE c = (SELECT first(c, true) FROM t)",
    "SELECT * FROM t WHERE c IS NULL OR c > (SELECT min(c) FROM t)",
    "SELECT count(*) FROM t a JOIN t b USING (c)",
    "SELECT * FROM t ORDER BY c DESC LIMIT 3",
    "SELECT sum(c), avg(c + c) FROM t",
};

static void run_query(const FuzzInput *input, const Field *field, const char *query) {
    /* With an old date, or the reader would wait for the writer of a damaged file to finish it. */
    int file = open(FILE_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (write(file, input->bytes, input->length) != (ssize_t)input->length ||
        futimens(file, (struct timespec[]){{1}, {1}}) != 0 || close(file) != 0)
        fuzz_fail("Cannot write " FILE_NAME ".");
    const char *script = arena_printf(input->arena, "WITH t AS (SELECT *, `%s` AS c FROM parquet.`" FILE_NAME "`) %s",
                                      field->name, query);
    fuzz_run_script(fuzz_session(input->arena), sql_text(script));
}

static void read_chunk(ParquetReader *reader, Arena *scratch, uint64_t row_count, uint32_t span, uint32_t step) {
    uint32_t *rows = arena_array(scratch, uint32_t, span);
    for (uint32_t i = 0; i * step < span; i++) rows[i] = i * step;
    for (uint64_t first = 0; first<row_count; first += step> 2 ? 2 * span : span) {
        ArenaMark mark = arena_mark(scratch);
        uint32_t rest = (uint32_t)MIN(span, row_count - first);
        ParquetRows wanted = {first, rest, step > 1 ? rows : NULL, DIVIDE_UP(rest, step)};
        const Vector *values = parquet_read(reader, scratch, wanted);
        if (values->count != wanted.count) fuzz_fail("%u rows were read in place of %u.", values->count, wanted.count);
        fuzz_use_vector(scratch, values);
        arena_rewind(scratch, mark);
    }
}

void fuzz_parquet(FuzzInput *input) {
    static const uint32_t spans[] = {BATCH_MAX_ROWS, 100, 33}, steps[] = {1, 2, 7, 40};
    fuzz_choose_cpu(input);
    uint8_t way = fuzz_choice(input), detail = fuzz_choice(input);
    Arena *arena = input->arena, *scratch = arena_create(arena);
    const ByteSource *source = fuzz_source(input, FILE_NAME);
    const ParquetFile *file = parquet_open(arena, source);
    if (way >= FIRST_QUERY_CHOICE && file->fields.count) {
        run_query(input, &file->fields.items[detail % file->fields.count], queries[way % ARRAY_COUNT(queries)]);
        return;
    }
    uint32_t chunk_count = 0;
    list_each (field, file->fields) {
        int place = parquet_find_field(file, field, true);
        ParquetReader *reader = parquet_reader_create(arena, field->type, true);
        for (uint32_t group = 0; group < file->row_group_count && chunk_count++ < MOST_CHUNKS; group++) {
            parquet_statistics(file, group, place, field->type);
            parquet_page_statistics(scratch, file, source, group, place, field->type);
            parquet_reader_start(reader, file, source, group, place);
            read_chunk(reader, scratch, MIN(file->row_groups[group].row_count, (uint64_t)MOST_ROWS),
                       spans[way % ARRAY_COUNT(spans)], steps[detail % ARRAY_COUNT(steps)]);
            arena_reset(scratch);
        }
    }
}
