/* The pages are read twice, first to measure the columns, so that a result of any size needs one page of memory. */
#include "session/show.h"

#include <utf8proc.h>

#include "vector/text.h"

enum { LEAST_WIDTH = 3 };

typedef struct Drawing {
    Buffer *out;
    const Execution *execution;
    const ShowOptions *options;
    Buffer raw, cell;
    size_t *widths;
    uint64_t row_number;
} Drawing;

static void write_value(Drawing *drawing, const Vector *vector, uint32_t row);

static void write_nested(Drawing *drawing, const Vector *vector, uint32_t row) {
    Buffer *out = &drawing->raw;
    vector = vector_locate(vector, &row);
    TypeId id = vector->type->id;
    ListRef list =
        id == TYPE_STRUCT ? (ListRef){0, vector->type->fields.count} : ((const ListRef *)vector->values)[row];
    buffer_putc(out, id == TYPE_ARRAY ? '[' : '{');
    for (uint32_t i = 0; i < list.length; i++) {
        if (i) buffer_puts(out, ", ");
        write_value(drawing, vector->children[id == TYPE_STRUCT ? i : 0], id == TYPE_STRUCT ? row : list.offset + i);
        if (id != TYPE_MAP) continue;
        buffer_puts(out, " -> ");
        write_value(drawing, vector->children[1], list.offset + i);
    }
    buffer_putc(out, id == TYPE_ARRAY ? ']' : '}');
}

static void write_value(Drawing *drawing, const Vector *vector, uint32_t row) {
    Buffer *out = &drawing->raw;
    if (vector_is_null(vector, row)) {
        buffer_puts(out, drawing->options->null_text);
    } else if (drawing->options->as_cast || (!type_is_nested(vector->type) && vector->type->id != TYPE_BINARY)) {
        vector_write_text(out, vector, row, drawing->execution->query.settings->time_zone);
    } else if (vector->type->id == TYPE_BINARY) {
        const String *bytes = vector_string_at(vector, row);
        buffer_putc(out, '[');
        for (uint32_t i = 0; i < bytes->length; i++)
            buffer_printf(out, i ? " %02X" : "%02X", (uint8_t)string_bytes(bytes)[i]);
        buffer_putc(out, ']');
    } else {
        write_nested(drawing, vector, row);
    }
}

/* The character at the start of the text, or a byte that is none. */
static size_t next_character(const char *text, size_t length, int32_t *code) {
    utf8proc_ssize_t bytes = utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)length, code);
    return bytes > 0 ? (size_t)bytes : 1;
}

static void truncate_cell(Buffer *cell, uint32_t most) {
    size_t offset = 0, cut = 0, kept = most < 4 ? most : most - 3;
    int32_t code = 0;
    for (size_t count = 0; offset < cell->length && count < most; count++) {
        offset += next_character(cell->data + offset, cell->length - offset, &code);
        if (count < kept) cut = offset;
    }
    if (offset == cell->length) return;
    cell->length = cut;
    if (most >= 4) buffer_puts(cell, "...");
}

/* Leaves the cell's text in drawing->cell, and returns its width on a terminal. A NULL batch gives the header. */
static size_t make_cell(Drawing *drawing, const Batch *batch, uint32_t column, uint32_t row) {
    static const char controls[] = "\n\r\t\f\b\v\a", letters[] = "nrtfbva";
    Buffer *raw = &drawing->raw, *cell = &drawing->cell;
    raw->length = cell->length = 0;
    if (batch)
        write_value(drawing, batch->columns[column], row);
    else
        buffer_puts(raw, drawing->execution->columns.items[column].name);
    bool is_plain = true;
    for (size_t i = 0; i < raw->length; i++) is_plain &= raw->data[i] >= ' ' && raw->data[i] <= '~';
    if (is_plain) buffer_append(cell, raw->data, raw->length);
    for (size_t i = 0; !is_plain && i < raw->length; i++) {
        const char *control = (uint8_t)raw->data[i] < ' ' ? memchr(controls, raw->data[i], sizeof controls - 1) : NULL;
        if (control) buffer_putc(cell, '\\');
        buffer_append(cell, control ? &letters[control - controls] : &raw->data[i], 1);
    }
    if (batch && drawing->options->truncate) truncate_cell(cell, drawing->options->truncate);

    if (is_plain) return cell->length;

    size_t width = 0;
    for (size_t offset = 0; offset < cell->length;) {
        int32_t code = 0;
        offset += next_character(cell->data + offset, cell->length - offset, &code);
        width += code >= 0x1100 && utf8proc_charwidth(code) == 2 ? 2 : 1;
    }
    return width;
}

static void repeat(Buffer *out, char byte, size_t count) {
    if (count) memset(buffer_reserve(out, count), byte, count);
    out->length += count;
}

static void put_cell(Drawing *drawing, size_t padding, bool align_right) {
    repeat(drawing->out, ' ', align_right ? padding : 0);
    buffer_append(drawing->out, drawing->cell.data, drawing->cell.length);
    repeat(drawing->out, ' ', align_right ? 0 : padding);
}

static void measure_row(Drawing *drawing, const Batch *batch, uint32_t row) {
    for (uint32_t column = 0; column < drawing->execution->columns.count; column++) {
        /* Vertically there are two columns: the names and the values. */
        size_t *widest = &drawing->widths[drawing->options->vertical ? batch != NULL : column];
        size_t width = make_cell(drawing, batch, column, row);
        *widest = MAX(*widest, width);
    }
}

static void draw_row(Drawing *drawing, const Batch *batch, uint32_t row) {
    buffer_putc(drawing->out, '|');
    for (uint32_t column = 0; column < drawing->execution->columns.count; column++) {
        if (column) buffer_putc(drawing->out, '|');
        put_cell(drawing, drawing->widths[column] - make_cell(drawing, batch, column, row), drawing->options->truncate);
    }
    buffer_puts(drawing->out, "|\n");
}

static void draw_record(Drawing *drawing, const Batch *batch, uint32_t row) {
    Buffer *out = drawing->out;
    size_t start = out->length, width = drawing->widths[0] + drawing->widths[1] + 5;
    buffer_printf(out, "-RECORD %llu", (unsigned long long)drawing->row_number);
    repeat(out, '-', width - MIN(width, out->length - start));
    buffer_putc(out, '\n');
    for (uint32_t column = 0; column < batch->column_count; column++) {
        buffer_putc(out, ' ');
        put_cell(drawing, drawing->widths[0] - make_cell(drawing, NULL, column, 0), false);
        buffer_puts(out, " | ");
        put_cell(drawing, drawing->widths[1] - make_cell(drawing, batch, column, row), false);
        buffer_puts(out, " \n");
    }
}

static void draw_border(Drawing *drawing) {
    buffer_putc(drawing->out, '+');
    for (uint32_t column = 0; column < drawing->execution->columns.count; column++) {
        if (column) buffer_putc(drawing->out, '+');
        repeat(drawing->out, '-', drawing->widths[column]);
    }
    buffer_puts(drawing->out, "+\n");
}

/* Returns whether there were rows past the limit. */
static bool visit_rows(Drawing *drawing, void (*visit)(Drawing *drawing, const Batch *batch, uint32_t row)) {
    const Execution *execution = drawing->execution;
    Arena *scratch = arena_create(execution->query.arena);
    drawing->row_number = 0;
    for (uint32_t page = 0; page < execution->page_count; page++) {
        const Batch *batch = execution_page(execution, scratch, page);
        for (uint32_t row = 0; row < batch->row_count; row++, drawing->row_number++) {
            if (drawing->row_number == drawing->options->row_limit) return true;
            visit(drawing, batch, row);
        }
        if (drawing->options->flush) drawing->options->flush(drawing->out);
        arena_reset(scratch);
    }
    return false;
}

static void note_limit(Buffer *out, uint64_t limit) {
    buffer_printf(out, "only showing top %llu row%s", (unsigned long long)limit, limit == 1 ? "" : "s");
}

void show_table(Buffer *out, const Execution *execution, const ShowOptions *options) {
    Arena *arena = execution->query.arena;
    uint32_t width_count = MAX(execution->columns.count, 2);
    Drawing drawing = {out, execution, options, {arena}, {arena}, arena_array(arena, size_t, width_count)};
    for (uint32_t i = 0; i < width_count; i++) drawing.widths[i] = LEAST_WIDTH;
    measure_row(&drawing, NULL, 0);
    bool has_more = visit_rows(&drawing, measure_row);
    if (options->vertical) {
        visit_rows(&drawing, draw_record);
    } else {
        draw_border(&drawing);
        draw_row(&drawing, NULL, 0);
        draw_border(&drawing);
        visit_rows(&drawing, draw_row);
        draw_border(&drawing);
    }
    if (options->vertical && drawing.row_number == 0)
        buffer_puts(out, "(0 rows)");
    else if (has_more)
        note_limit(out, options->row_limit);
}

static void draw_html_row(Drawing *drawing, const Batch *batch, uint32_t row) {
    static const char specials[] = "&<>\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;"};
    Buffer *out = drawing->out;
    buffer_puts(out, "<tr>");
    for (uint32_t column = 0; column < drawing->execution->columns.count; column++) {
        make_cell(drawing, batch, column, row);
        buffer_puts(out, batch ? "<td>" : "<th>");
        for (size_t i = 0; i < drawing->cell.length; i++) {
            const char *special = memchr(specials, drawing->cell.data[i], sizeof specials - 1);
            if (special)
                buffer_puts(out, entities[special - specials]);
            else
                buffer_putc(out, drawing->cell.data[i]);
        }
        buffer_puts(out, batch ? "</td>" : "</th>");
    }
    buffer_puts(out, "</tr>\n");
}

void show_html(Buffer *out, const Execution *execution, const ShowOptions *options) {
    Drawing drawing = {out, execution, options, {execution->query.arena}, {execution->query.arena}};
    buffer_puts(out, "<table border='1'>\n");
    draw_html_row(&drawing, NULL, 0);
    bool has_more = visit_rows(&drawing, draw_html_row);
    buffer_puts(out, "</table>\n");
    if (!has_more) return;
    note_limit(out, options->row_limit);
    buffer_putc(out, '\n');
}
