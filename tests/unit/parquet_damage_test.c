/* Seeded damage to Parquet files: every read gives values that are safe to use, or an error that names the file. */
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/error.h"
#include "format/parquet_writer.h"
#include "vector/builder.h"

#include <cmocka.h>

enum { ROWS = 400, MAX_SAMPLE_BYTES = 80 << 10, MAX_ROWS_READ = 3 * BATCH_MAX_ROWS };

static uint64_t seed;

static uint32_t below(size_t limit) {
    return (uint32_t)(hash_u64(++seed) % limit);
}

typedef struct Trial {
    ByteSource source;
    const char *bytes;
    Arena *arena;
} Trial;

static void read_bytes(const ByteSource *source, uint64_t offset, size_t length, void *out) {
    assert_true(offset <= source->size && length <= source->size - offset);
    memcpy(out, ((const Trial *)source)->bytes + offset, length);
}

static void read_column(Trial *trial, const ParquetFile *file, uint32_t group, const Field *wanted) {
    int field = parquet_find_field(file, wanted, true);
    parquet_statistics(file, group, field, wanted->type);
    parquet_page_statistics(trial->arena, file, &trial->source, group, field, wanted->type);
    ParquetReader *reader = parquet_reader_create(trial->arena, wanted->type, true);
    parquet_reader_start(reader, file, &trial->source, group, field);
    Arena *scratch = arena_create(trial->arena);
    uint64_t end = MIN(file->row_groups[group].row_count, (uint64_t)MAX_ROWS_READ);
    for (uint64_t first = 0; first < end; arena_reset(scratch)) {
        uint32_t span = 1 + below(MIN(end - first, (uint64_t)BATCH_MAX_ROWS)), step = 1 + below(3) * below(40);
        uint32_t *rows = arena_array(scratch, uint32_t, span), count = 0;
        for (uint32_t row = below(step); row < span; row += step) rows[count++] = row;
        if (count > 0) {
            const Vector *values =
                parquet_read(reader, scratch, (ParquetRows){first, span, step > 1 ? rows : NULL, count});
            assert_int_equal(vector_copy(scratch, values)->count, count);
        }
        first += span;
    }
}

static void read_file(void *argument) {
    Trial *trial = argument;
    const ParquetFile *file = parquet_open(trial->arena, &trial->source);
    for (uint32_t group = 0; group < file->row_group_count; group++)
        list_each (field, file->fields) read_column(trial, file, group, field);
}

static bool is_readable(const char *bytes, size_t length) {
    Trial trial = {{"damaged.parquet", length, read_bytes}, bytes, arena_create(NULL)};
    Error error;
    bool read = error_catch(read_file, &trial, &error);
    arena_destroy(trial.arena);
    if (!read && !strstr(error.message, trial.source.path)) fail_msg("[%s] %s", error.class_name, error.message);
    return read;
}

/* Returns how many of the damaged copies were refused. */
static uint32_t damage(const Buffer *intact, uint32_t trials) {
    static const uint8_t telling[] = {0, 1, 2, 0x7f, 0x80, 0xff};
    assert_true(is_readable(intact->data, intact->length));
    char *copy = arena_alloc(intact->arena, intact->length);
    uint32_t refused = 0;
    for (uint32_t trial = 0; trial < trials; trial++) {
        memcpy(copy, intact->data, intact->length);
        for (uint32_t left = 1 + below(4); left > 0; left--)
            copy[below(intact->length)] = (char)(below(2) ? below(256) : telling[below(sizeof telling)]);
        refused += !is_readable(copy, intact->length);
    }
    return refused;
}

static void append_output(void *context, const void *bytes, size_t length) {
    buffer_append(context, bytes, length);
}

static Vector *random_vector(Arena *arena, const Type *type, uint32_t distinct) {
    Vector *vector = vector_new(arena, type, ROWS);
    vector->nulls = arena_alloc(arena, ROWS);
    for (uint32_t row = 0; row < ROWS; row++) {
        vector->nulls[row] = below(5) == 0;
        const char *text = arena_printf(arena, "a value of %u", below(distinct));
        if (type->id == TYPE_STRING)
            ((String *)vector->values)[row] = string_view(text, (uint32_t)strlen(text));
        else if (type->id == TYPE_ARRAY)
            ((ListRef *)vector->values)[row] = (ListRef){row / 2, below(3)};
        else
            store_int(vector->values, row, vector->width, below(distinct));
    }
    if (type->id == TYPE_ARRAY) vector->children[0] = random_vector(arena, type->fields.items[0].type, distinct);
    return vector;
}

static void own_files(void **state) {
    Arena *arena = arena_create(NULL);
    const Type *text = type_of(TYPE_STRING), *grid = type_array(arena, type_array(arena, text, true), true);
    Field fields[] = {{"a", type_of(TYPE_LONG)}, {"b", text}, {"c", grid}, {"d", type_of(TYPE_SHORT)}};
    for (uint32_t variant = 0; variant < 4; variant++) {
        Batch *batch = batch_new(arena, ARRAY_COUNT(fields), ROWS);
        for (uint32_t i = 0; i < batch->column_count; i++)
            batch->columns[i] = random_vector(arena, fields[i].type, variant % 2 ? 7 : 30000);
        Buffer file = {arena};
        ParquetWriteOptions options = {variant < 2 ? CODEC_NONE : CODEC_SNAPPY, ROWS / 2};
        ParquetWriter *writer =
            parquet_writer_create(arena, (FieldList){fields, ARRAY_COUNT(fields)}, options, append_output, &file);
        Arena *scratch = arena_create(arena);
        parquet_writer_append(writer, scratch, batch);
        parquet_writer_finish(writer, scratch, (ParquetPropertyList){0});
        assert_in_range(damage(&file, 1500), 100, 1499);
    }
    arena_destroy(arena);
}

static void sample_files(void **state) {
    const char *shared = getenv("MITER_SHARED");
    char pattern[4096];
    snprintf(pattern, sizeof pattern, "%s/parquet-testing/*.parquet", shared ? shared : "../shared");
    glob_t paths;
    if (glob(pattern, 0, NULL, &paths) != 0) skip();
    Arena *arena = arena_create(NULL);
    for (size_t i = 0; i < paths.gl_pathc; i++, arena_reset(arena)) {
        Buffer file = {arena};
        FILE *stream = fopen(paths.gl_pathv[i], "rb");
        assert_non_null(stream);
        file.length = fread(buffer_reserve(&file, MAX_SAMPLE_BYTES), 1, MAX_SAMPLE_BYTES, stream);
        fclose(stream);
        if (file.length < MAX_SAMPLE_BYTES) damage(&file, 200);
    }
    arena_destroy(arena);
    globfree(&paths);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(own_files), cmocka_unit_test(sample_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
