#include "exec/write_file.h"

#include "catalog/layout.h"
#include "catalog/partition_folders.h"
#include "format/parquet_writer.h"
#include "format/records.h"
#include "format/text_codec.h"

enum {
    TEXT_PIECE_BYTES = 512 << 10,
    /* A row group this long ends where its worker moves on to another morsel. The rows on either side of that gap lie
     * far apart in the source, and together they would widen the group's ranges. */
    ROWS_WORTH_A_GROUP = 64 << 10,
    /* A join holds a row group of sorted rows at a time, which should stay in the cache. */
    SORTED_GROUP_ROWS = 128 << 10,
};

struct FileMaker {
    Exec *exec;
    const WriteSpec *spec;
    Commit *commit;
    FieldList data_fields;
    const char *extension;
    uint64_t max_rows;
    const RecordFormat *records;
    ParquetWriteOptions parquet;
    ParquetPropertyList properties;
    WrittenFileList *written; /* Per worker. */
};

struct OutputFile {
    FileMaker *maker;
    Arena *arena, *file_arena;
    WrittenFile current;
    StagedFile *staged;
    uint64_t row_count;
    uint64_t last_sequence, rows_since_flush;
    ParquetWriter *parquet;
    TextEncoder *encoder;
    Buffer text;
};

static void prepare_parquet(FileMaker *maker) {
    const WriteSpec *spec = maker->spec;
    Arena *arena = maker->exec->arena;
    const char *codec = options_text(spec->options, "compression", maker->exec->settings->parquet_codec);
    maker->parquet.codec = parquet_codec(codec);
    maker->extension = arena_printf(arena, "%s.parquet", parquet_codec_suffix(maker->parquet.codec));
    int sorted = spec->order.count ? columns_find(spec->input, spec->order.items[0].expr->column) : -1;
    if (sorted >= 0 && (uint32_t)sorted < maker->data_fields.count) {
        list_push(arena, &maker->properties, layout_ranges(spec->fields.items[sorted].name));
        maker->parquet.row_group_rows = SORTED_GROUP_ROWS;
    }
    for (uint32_t i = maker->data_fields.count; i < spec->fields.count; i++) {
        const Field *field = &spec->fields.items[i];
        if (field->type->id == TYPE_STRING)
            list_push(arena, &maker->properties, layout_string_partition(arena, field->name));
    }
}

FileMaker *file_maker_create(Exec *exec, const WriteSpec *spec, Commit *commit) {
    FileMaker *maker = arena_new(exec->arena, FileMaker);
    int64_t max_rows = options_count(spec->options, "maxRecordsPerFile", exec->settings->max_records_per_file);
    *maker = (FileMaker){.exec = exec,
                         .spec = spec,
                         .commit = commit,
                         .data_fields = {spec->fields.items, spec->fields.count - spec->partition_field_count},
                         .max_rows = max_rows > 0 ? (uint64_t)max_rows : UINT64_MAX,
                         .written = arena_zeros(exec->arena, WrittenFileList, exec->worker_count)};
    if (spec->format == FORMAT_PARQUET) {
        prepare_parquet(maker);
        return maker;
    }
    maker->records = record_format(exec->arena, exec->settings, file_format_name(spec->format), spec->options);
    record_check_fields(exec->arena, maker->records, maker->data_fields);
    maker->extension = record_file_extension(exec->arena, maker->records);
    return maker;
}

const char *file_maker_extension(const FileMaker *maker) {
    return maker->extension;
}

WrittenFileList file_maker_written(const FileMaker *maker) {
    WrittenFileList all = {0};
    for (uint32_t i = 0; i < maker->exec->worker_count; i++) list_extend(maker->exec->arena, &all, maker->written[i]);
    return all;
}

static void write_bytes(void *context, const void *bytes, size_t length) {
    staged_file_write(context, bytes, length);
}

static void start_file(OutputFile *output, Worker *worker) {
    const FileMaker *maker = output->maker;
    Arena *arena = output->file_arena = arena_create(output->arena);
    output->current.file = output->staged = commit_create_file(maker->commit, worker->arena);
    output->row_count = output->rows_since_flush = 0;
    if (maker->records) {
        output->encoder = text_encoder_create(arena, maker->spec->options);
        output->text = (Buffer){arena};
        record_write_header(&output->text, maker->records, maker->data_fields);
    } else {
        output->parquet = parquet_writer_create(arena, maker->data_fields, maker->parquet, write_bytes, output->staged);
    }
}

static void end_file(OutputFile *output, Worker *worker) {
    const FileMaker *maker = output->maker;
    if (output->parquet)
        parquet_writer_finish(output->parquet, worker->scratch, maker->properties);
    else
        output_flush(output, worker);
    staged_file_close(output->staged);
    list_push(worker->arena, &maker->written[worker->index], output->current);
    output->current.number++;
    arena_destroy(output->file_arena);
}

static const char *partition_path(const FileMaker *maker, Worker *worker, const Batch *batch, uint32_t row) {
    const WriteSpec *spec = maker->spec;
    if (spec->partition_field_count == 0) return NULL;
    Buffer path = {worker->scratch};
    for (uint32_t i = maker->data_fields.count; i < spec->fields.count; i++) {
        const char *key = spec->fields.items[i].name;
        buffer_printf(&path, "%s%s", path.length ? "/" : "",
                      partition_folder_name(maker->exec->query, worker->scratch, key, batch->columns[i], row));
    }
    return arena_strdup(worker->arena, buffer_text(&path));
}

OutputFile *output_open(FileMaker *maker, Worker *worker, const Batch *batch, uint32_t row) {
    Arena *arena = arena_create(worker->arena);
    OutputFile *output = arena_new(arena, OutputFile);
    *output = (OutputFile){.maker = maker, .arena = arena, .last_sequence = worker->sequence};
    output->current = (WrittenFile){.folder = partition_path(maker, worker, batch, row), .sequence = worker->sequence};
    start_file(output, worker);
    return output;
}

static void write_rows(OutputFile *output, Worker *worker, const Batch *rows) {
    output->row_count += rows->row_count;
    output->rows_since_flush += rows->row_count;
    if (output->parquet) {
        parquet_writer_append(output->parquet, worker->scratch, rows);
        return;
    }
    record_write_rows(&output->text, worker->scratch, output->maker->records, output->maker->data_fields, rows);
    if (output->text.length >= TEXT_PIECE_BYTES) output_flush(output, worker);
}

void output_write(OutputFile *output, Worker *worker, const Batch *batch) {
    const FileMaker *maker = output->maker;
    if (output->last_sequence != worker->sequence && output->rows_since_flush >= ROWS_WORTH_A_GROUP)
        output_flush(output, worker);
    output->last_sequence = worker->sequence;
    Batch data = *batch;
    data.column_count = maker->data_fields.count;
    for (uint32_t first = 0, count; first < data.row_count; first += count) {
        if (output->row_count == maker->max_rows) {
            end_file(output, worker);
            start_file(output, worker);
        }
        count = (uint32_t)MIN(data.row_count - first, maker->max_rows - output->row_count);
        write_rows(output, worker, count == data.row_count ? &data : batch_slice(worker->scratch, &data, first, count));
    }
}

size_t output_buffered_bytes(const OutputFile *output) {
    return output->parquet ? parquet_writer_buffered_bytes(output->parquet) : output->text.length;
}

void output_flush(OutputFile *output, Worker *worker) {
    output->rows_since_flush = 0;
    if (output->parquet) {
        parquet_writer_flush(output->parquet, worker->scratch);
        return;
    }
    Buffer bytes = text_encode(output->encoder, worker->scratch, output->text);
    staged_file_write(output->staged, bytes.data, bytes.length);
    output->text.length = 0;
}

void output_close(OutputFile *output, Worker *worker) {
    end_file(output, worker);
    arena_destroy(output->arena);
}
