/* Results as a table, CSV or JSON lines. For the last two, a wave of pages is turned into text in parallel. */
#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "cli/cli.h"
#include "format/json.h"
#include "session/show.h"
#include "vector/text.h"

enum { PAGES_PER_THREAD = 4 };

typedef struct Wave {
    const Output *output;
    const Execution *execution;
    uint32_t first_page;
    Buffer *texts; /* One per page of the wave, each on an arena of its own. */
} Wave;

/* What one task needs to write values. */
typedef struct Writer {
    Buffer *out;
    Buffer cell;
    const TimeZone *zone;
    const char *null_text;
} Writer;

static void flush(Buffer *out) {
    if (out->length && (fwrite(out->data, 1, out->length, stdout) != out->length || fflush(stdout) != 0))
        error_raise("FAILED_WRITE_OUTPUT", "Cannot write the result: %s.", strerror(errno));
    out->length = 0;
}

static void put_csv_text(Writer *writer, const char *text, size_t length) {
    bool quoted = length == strlen(writer->null_text) && memcmp(text, writer->null_text, length) == 0;
    for (size_t i = 0; i < length; i++)
        quoted |= text[i] == ',' || text[i] == '"' || text[i] == '\n' || text[i] == '\r';
    if (!quoted) {
        buffer_append(writer->out, text, length);
        return;
    }
    buffer_putc(writer->out, '"');
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"') buffer_putc(writer->out, '"');
        buffer_putc(writer->out, text[i]);
    }
    buffer_putc(writer->out, '"');
}

static const char *cell_text(Writer *writer, const Vector *vector, uint32_t row) {
    writer->cell.length = 0;
    vector_write_text(&writer->cell, vector, row, writer->zone);
    return buffer_text(&writer->cell);
}

static void put_csv_row(Writer *writer, const Batch *batch, uint32_t row) {
    for (uint32_t column = 0; column < batch->column_count; column++) {
        const Vector *vector = batch->columns[column];
        if (column) buffer_putc(writer->out, ',');
        if (vector_is_null(vector, row)) {
            buffer_puts(writer->out, writer->null_text);
        } else if (type_is_numeric(vector->type)) {
            vector_write_text(writer->out, vector, row, writer->zone);
        } else {
            const char *text = cell_text(writer, vector, row);
            put_csv_text(writer, text, writer->cell.length);
        }
    }
}

static void put_json_text(Writer *writer, const Vector *vector, uint32_t row) {
    const char *text = cell_text(writer, vector, row);
    json_write_string(writer->out, (Text){text, writer->cell.length});
}

static void put_json_value(Writer *writer, const Vector *vector, uint32_t row);

static void put_json_member(Writer *writer, uint32_t index, const char *name, const Vector *vector, uint32_t row) {
    if (index) buffer_putc(writer->out, ',');
    json_write_string(writer->out, (Text){name, strlen(name)});
    buffer_putc(writer->out, ':');
    put_json_value(writer, vector, row);
}

static void put_json_nested(Writer *writer, const Vector *vector, uint32_t row) {
    vector = vector_locate(vector, &row);
    const Type *type = vector->type;
    buffer_putc(writer->out, type->id == TYPE_ARRAY ? '[' : '{');
    for (uint32_t i = 0; type->id == TYPE_STRUCT && i < type->fields.count; i++)
        put_json_member(writer, i, type->fields.items[i].name, vector->children[i], row);
    ListRef list = type->id == TYPE_STRUCT ? (ListRef){0} : ((const ListRef *)vector->values)[row];
    for (uint32_t i = 0; i < list.length; i++) {
        if (i) buffer_putc(writer->out, ',');
        if (type->id == TYPE_MAP) {
            put_json_text(writer, vector->children[0], list.offset + i);
            buffer_putc(writer->out, ':');
        }
        put_json_value(writer, vector->children[type->id == TYPE_MAP], list.offset + i);
    }
    buffer_putc(writer->out, type->id == TYPE_ARRAY ? ']' : '}');
}

static void put_json_value(Writer *writer, const Vector *vector, uint32_t row) {
    const Type *type = vector->type;
    if (vector_is_null(vector, row))
        buffer_puts(writer->out, "null");
    else if (type_is_nested(type))
        put_json_nested(writer, vector, row);
    else if (type_is_floating(type) ? isfinite(vector_double_at(vector, row))
                                    : type_is_numeric(type) || type->id == TYPE_BOOLEAN)
        vector_write_text(writer->out, vector, row, writer->zone);
    else
        put_json_text(writer, vector, row);
}

static void put_json_row(Writer *writer, ColumnList columns, const Batch *batch, uint32_t row) {
    buffer_putc(writer->out, '{');
    for (uint32_t i = 0; i < columns.count; i++)
        put_json_member(writer, i, columns.items[i].name, batch->columns[i], row);
    buffer_putc(writer->out, '}');
}

static Writer writer_start(Buffer *out, const Output *output, const Execution *execution) {
    return (Writer){
        out, {out->arena}, execution->query.settings->time_zone, output->null_text ? output->null_text : ""};
}

static void write_page(void *argument, uint32_t task, uint32_t worker) {
    const Wave *wave = argument;
    Buffer *text = &wave->texts[task];
    arena_reset(text->arena);
    *text = (Buffer){text->arena};
    Writer writer = writer_start(text, wave->output, wave->execution);
    const Batch *batch = execution_page(wave->execution, text->arena, wave->first_page + task);
    for (uint32_t row = 0; row < batch->row_count; row++) {
        if (wave->output->format == OUTPUT_CSV)
            put_csv_row(&writer, batch, row);
        else
            put_json_row(&writer, wave->execution->columns, batch, row);
        buffer_putc(text, '\n');
    }
}

static void write_pages(const Output *output, Execution *execution) {
    Query *query = &execution->query;
    uint32_t width = MIN(execution->page_count, (uint32_t)query->settings->thread_count * PAGES_PER_THREAD);
    Wave wave = {output, execution, 0, arena_zeros(query->arena, Buffer, width)};
    for (uint32_t i = 0; i < width; i++) wave.texts[i].arena = arena_create(query->arena);
    for (; wave.first_page < execution->page_count; wave.first_page += width) {
        uint32_t count = MIN(width, execution->page_count - wave.first_page);
        tasks_run(query, count, write_page, &wave);
        for (uint32_t i = 0; i < count; i++) flush(&wave.texts[i]);
    }
}

void output_result(const Output *output, Execution *execution) {
    Buffer out = {execution->query.arena};
    if (output->format == OUTPUT_CSV) {
        Writer writer = writer_start(&out, output, execution);
        list_each (column, execution->columns) {
            if (column != execution->columns.items) buffer_putc(&out, ',');
            put_csv_text(&writer, column->name, strlen(column->name));
        }
        buffer_putc(&out, '\n');
    } else if (output->format == OUTPUT_TABLE && execution->is_plan) {
        vector_write_text(&out, execution->batch->columns[0], 0, NULL);
    } else if (output->format == OUTPUT_TABLE) {
        const char *null_text = output->null_text ? output->null_text : "NULL";
        show_table(&out, execution,
                   &(ShowOptions){UINT64_MAX, .as_cast = true, .null_text = null_text, .flush = flush});
    }
    flush(&out);
    if (output->format != OUTPUT_TABLE) write_pages(output, execution);
}
