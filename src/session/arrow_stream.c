/* Each schema and array handed out has an arena of its own. A consumer may move a child out and release it later than
 * its parent, so every node holds a reference to that arena. */
#include "session/arrow_stream.h"

#include <errno.h>

#include "format/arrow.h"

typedef struct Holder {
    Arena *arena;
    atomic_uint references;
} Holder;

typedef struct Stream {
    Execution *execution;
    Arena *scratch;
    uint32_t next_page;
    Error error;
    Arena *unfinished; /* Of the export under way. */
    void *out;
} Stream;

static void release_holder(Holder *holder) {
    if (--holder->references == 0) arena_destroy(holder->arena);
}

static void release_schema(struct ArrowSchema *schema) {
    for (int64_t i = 0; i < schema->n_children; i++)
        if (schema->children[i]->release) schema->children[i]->release(schema->children[i]);
    schema->release = NULL;
    release_holder(schema->private_data);
}

static void release_array(struct ArrowArray *array) {
    for (int64_t i = 0; i < array->n_children; i++)
        if (array->children[i]->release) array->children[i]->release(array->children[i]);
    array->release = NULL;
    release_holder(array->private_data);
}

static const char *format_of(Arena *arena, const Type *type) {
    static const char *const formats[] = {[TYPE_NULL] = "n",
                                          [TYPE_BOOLEAN] = "b",
                                          [TYPE_BYTE] = "c",
                                          [TYPE_SHORT] = "s",
                                          [TYPE_INT] = "i",
                                          [TYPE_LONG] = "l",
                                          [TYPE_FLOAT] = "f",
                                          [TYPE_DOUBLE] = "g",
                                          [TYPE_STRING] = "u",
                                          [TYPE_BINARY] = "z",
                                          [TYPE_DATE] = "tdD",
                                          [TYPE_TIMESTAMP] = "tsu:UTC",
                                          [TYPE_TIMESTAMP_NTZ] = "tsu:",
                                          [TYPE_YEAR_MONTH] = "tiM",
                                          [TYPE_DAY_TIME] = "tDu",
                                          [TYPE_INTERVAL] = "tin",
                                          [TYPE_ARRAY] = "+l",
                                          [TYPE_MAP] = "+m",
                                          [TYPE_STRUCT] = "+s"};
    return type->id == TYPE_DECIMAL ? arena_printf(arena, "d:%d,%d", type->precision, type->scale) : formats[type->id];
}

static struct ArrowSchema export_field(Holder *holder, Field field) {
    Arena *arena = holder->arena;
    FieldList fields = arrow_child_fields(arena, field.type);
    struct ArrowSchema **children = arena_array(arena, struct ArrowSchema *, fields.count);
    for (uint32_t i = 0; i < fields.count; i++) {
        children[i] = arena_new(arena, struct ArrowSchema);
        *children[i] = export_field(holder, fields.items[i]);
    }
    holder->references++;
    return (struct ArrowSchema){.format = format_of(arena, field.type),
                                .name = arena_strdup(arena, field.name),
                                .flags = field.nullable ? ARROW_FLAG_NULLABLE : 0,
                                .n_children = fields.count,
                                .children = children,
                                .release = release_schema,
                                .private_data = holder};
}

static struct ArrowArray export_column(Holder *holder, const ArrowColumn *column) {
    Arena *arena = holder->arena;
    const void **buffers = arena_array(arena, const void *, ARROW_MAX_BUFFERS);
    for (uint32_t i = 0; i < ARROW_MAX_BUFFERS; i++) buffers[i] = column->buffers[i].data;
    struct ArrowArray **children = arena_array(arena, struct ArrowArray *, column->child_count);
    for (uint32_t i = 0; i < column->child_count; i++) {
        children[i] = arena_new(arena, struct ArrowArray);
        *children[i] = export_column(holder, &column->children[i]);
    }
    holder->references++;
    return (struct ArrowArray){.length = column->length,
                               .null_count = column->null_count,
                               .n_buffers = column->buffer_count,
                               .n_children = column->child_count,
                               .buffers = buffers,
                               .children = children,
                               .release = release_array,
                               .private_data = holder};
}

static Holder *start_export(Stream *stream) {
    stream->unfinished = arena_create(NULL);
    Holder *holder = arena_new(stream->unfinished, Holder);
    holder->arena = stream->unfinished;
    return holder;
}

static void export_schema(void *argument) {
    Stream *stream = argument;
    Holder *holder = start_export(stream);
    const Type *row = type_struct(holder->arena, columns_fields(holder->arena, stream->execution->columns));
    *(struct ArrowSchema *)stream->out = export_field(holder, (Field){"", row, false});
}

static void export_next(void *argument) {
    Stream *stream = argument;
    Holder *holder = start_export(stream);
    arena_reset(stream->scratch);
    ArrowColumn batch =
        arrow_batch(holder->arena, execution_page(stream->execution, stream->scratch, stream->next_page));
    *(struct ArrowArray *)stream->out = export_column(holder, &batch);
    stream->next_page++;
}

static int run_export(Stream *stream, void (*export)(void *stream), void *out) {
    stream->unfinished = NULL;
    stream->out = out;
    if (error_catch(export, stream, &stream->error)) return 0;
    arena_destroy(stream->unfinished);
    return EIO;
}

static int get_schema(struct ArrowArrayStream *handle, struct ArrowSchema *out) {
    return run_export(handle->private_data, export_schema, out);
}

static int get_next(struct ArrowArrayStream *handle, struct ArrowArray *out) {
    Stream *stream = handle->private_data;
    out->release = NULL;
    return stream->next_page < stream->execution->page_count ? run_export(stream, export_next, out) : 0;
}

static const char *get_last_error(struct ArrowArrayStream *handle) {
    const Stream *stream = handle->private_data;
    return *stream->error.message ? stream->error.message : NULL;
}

static void release_stream(struct ArrowArrayStream *handle) {
    execution_end(((Stream *)handle->private_data)->execution);
    handle->release = NULL;
}

void arrow_stream_open(Execution *execution, struct ArrowArrayStream *handle) {
    Stream *stream = arena_new(execution->query.arena, Stream);
    stream->execution = execution;
    stream->scratch = arena_create(execution->query.arena);
    *handle = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, stream};
}
