/* Tasks and their reports as bytes. Both ends must be one version of miter, which the first bytes name. */
#include "adaptive/cluster/task.h"
#include "catalog/shared_files.h"
#include "func/func.h"
#include "plan/codec.h"

typedef struct TaskCodec {
    Codec codec;
    PartList *wanted; /* When writing. */
    Exec *exec;       /* When reading, as are the inputs not yet taken. */
    const void *const *inputs;
} TaskCodec;

static Codec reader(Arena *arena, Bytes bytes) {
    return (Codec){arena, NULL, bytes.data, (const char *)bytes.data + bytes.size, func_find};
}

/* A part is not in the bytes, but among the inputs. Returns its data when reading. */
static const void *code_input(Codec *codec, const Part *part, uint64_t *stamp) {
    TaskCodec *task = (TaskCodec *)codec;
    *stamp = part ? part->stamp : 0;
    CODE(codec, *stamp);
    if (!codec->out) return *task->inputs++;
    list_push(codec->out->arena, task->wanted, part);
    return NULL;
}

static Stage *code_stage(Codec *codec, const Plan *plan) {
    PartList parts = codec->out ? ((const StageInput *)plan->stage)->parts : (PartList){0};
    RowSet *rows = codec->out ? NULL : row_set_create(((TaskCodec *)codec)->exec, plan->output, NULL);
    CODE_EACH(codec, part, parts) {
        uint64_t stamp = 0;
        const void *data = code_input(codec, *part, &stamp);
        if (rows) part_add_pages(rows, data, stamp);
    }
    return arena_copy(codec->arena, &(Stage){rows, .private = true}, sizeof(Stage));
}

static void code_known_file(Codec *codec, KnownFile *file) {
    file->path = code_text(codec, file->path);
    CODE(codec, file->size);
    file->version = code_text(codec, file->version);
    CODE_EACH(codec, name, file->names) {
        name->key = code_text(codec, name->key);
        name->value = code_text(codec, name->value);
    }
}

static void code_files(Codec *codec, Table *table) {
    ScanInput *input = code_start(codec, table->share, sizeof *input);
    ScanShare *share = &input->share;
    share->schema_path = code_text(codec, share->schema_path);
    CODE_EACH(codec, file, share->files) {
        code_known_file(codec, file);
    }
    CODE_EACH(codec, piece, share->pieces) {
        CODE(codec, *piece);
    }
    Exec *exec = ((TaskCodec *)codec)->exec;
    CODE_EACH(codec, filter, input->filters) {
        CODE(codec, filter->column);
        uint64_t stamp = 0;
        const void *data = code_input(codec, filter->part, &stamp);
        if (exec) list_push(codec->arena, &share->filters, {filter->column, task_filter_read(exec, data, stamp)});
    }
    table->share = share;
    if (exec) table_take_files(exec->query, table, share->files, share->schema_path);
}

static void code_names(Codec *codec, NameList *names) {
    CODE_EACH(codec, name, *names) {
        *name = code_text(codec, *name);
    }
}

static const Function *code_python(Codec *codec, const Function *source) {
    ASSERT(!source || source->kernel == python_kernel);
    PythonFunction *python = code_start(codec, source, sizeof *python);
    python->function.name = code_text(codec, python->function.name);
    CODE(codec, python->function.flags);
    python->function.kernel = python_kernel;
    python->command = code_blob(codec, python->command, &python->command_bytes);
    CODE(codec, python->eval_type);
    python->version = code_text(codec, python->version);
    code_names(codec, &python->keywords);
    python->type = code_type(codec, python->type);
    CODE(codec, python->id);
    CODE(codec, python->owner);
    return &python->function;
}

static const PythonMap *code_map(Codec *codec, const PythonMap *source) {
    PythonMap *map = code_start(codec, source, sizeof *map);
    if (!map) return NULL;
    map->function = (const PythonFunction *)code_python(codec, (const Function *)map->function);
    CODE(codec, map->grouped);
    CODE(codec, map->key_count);
    CODE(codec, map->left_count);
    code_columns(codec, &map->input);
    code_columns(codec, &map->output);
    return map;
}

static const WriteSpec *code_write(Codec *codec, const WriteSpec *source) {
    WriteSpec *write = code_start(codec, source, sizeof *write);
    if (!write) return NULL;
    CODE(codec, write->format);
    code_options(codec, &write->options);
    code_fields(codec, &write->fields);
    CODE(codec, write->partition_field_count);
    uint64_t bytes = write->max_lengths ? write->fields.count * sizeof *write->max_lengths : 0;
    write->max_lengths = code_blob(codec, write->max_lengths, &bytes);
    code_columns(codec, &write->input);
    code_order(codec, &write->order);
    CODE(codec, write->group_key_count);
    CODE(codec, write->file_per_group);
    CODE(codec, write->keeps_order);
    CODE(codec, write->file_count);
    return write;
}

/* With its types. May be NULL. */
static const Batch *code_rows(Codec *codec, const Batch *batch) {
    if (!code_start(codec, batch, sizeof *batch)) return NULL;
    TypeList types = {0};
    for (uint32_t i = 0; batch && i < batch->column_count; i++)
        list_push(codec->arena, &types, batch->columns[i]->type);
    CODE_EACH(codec, type, types) {
        *type = code_type(codec, *type);
    }
    return code_batch(codec, batch, types.items, types.count);
}

static void code_ending(Codec *codec, Ending *ending) {
    CODE(codec, ending->kind);
    CODE(codec, ending->part_count);
    CODE(codec, ending->keeps_order);
    code_exprs(codec, &ending->keys);
    ending->join = code_plan(codec, ending->join);
    CODE(codec, ending->side);
    CODE(codec, ending->key);
    code_order(codec, &ending->order);
    ending->bounds = code_rows(codec, ending->bounds);
    CODE(codec, ending->sample_count);
    ending->map = code_map(codec, ending->map);
    ending->write = code_write(codec, ending->write);
    ending->staging = code_text(codec, ending->staging);
    CODE(codec, ending->shares_file_count);
}

static void code_settings(Codec *codec, OptionList *settings) {
    const char *version = code_text(codec, codec->out ? MITER_VERSION : NULL);
    if (strcmp(version, MITER_VERSION) != 0)
        error_raise("CLUSTER.VERSION_MISMATCH", "The driver has miter %s, but a node has " MITER_VERSION ".", version);
    code_options(codec, settings);
}

static void code_spec(Codec *codec, TaskSpec *spec) {
    static const RemoteCoding coding = {code_files, code_stage, code_python};
    codec->remote = &coding;
    code_settings(codec, &spec->settings);
    CODE(codec, spec->start_micros);
    CODE(codec, spec->last_column_id);
    CODE(codec, spec->measures);
    CODE(codec, spec->index);
    CODE(codec, spec->count);
    CODE(codec, spec->first_partition);
    CODE(codec, spec->most_reported_bytes);
    spec->plan = code_plan(codec, spec->plan);
    code_ending(codec, &spec->ending);
}

Bytes task_spec_write(Arena *arena, TaskSpec spec, PartList *inputs) {
    Buffer out = {arena};
    TaskCodec task = {{arena_create(arena), &out}, inputs};
    code_spec(&task.codec, &spec);
    arena_destroy(task.codec.arena);
    return (Bytes){out.data, out.length};
}

OptionList task_settings_read(Arena *arena, Bytes bytes) {
    Codec codec = reader(arena, bytes);
    OptionList settings = {0};
    code_settings(&codec, &settings);
    return settings;
}

TaskSpec task_spec_read(Exec *exec, Bytes bytes, const void *const *inputs) {
    TaskCodec task = {reader(exec->query->arena, bytes), .exec = exec, .inputs = inputs};
    TaskSpec spec = {0};
    code_spec(&task.codec, &spec);
    return spec;
}

static void code_filter_summary(Codec *codec, KeyFilter *filter) {
    CODE(codec, filter->has_range);
    CODE(codec, filter->min);
    CODE(codec, filter->max);
    CODE(codec, filter->key_count);
    CODE(codec, filter->exact);
    CODE(codec, filter->shift);
}

static void code_filter(Codec *codec, KeyFilter *filter) {
    code_filter_summary(codec, filter);
    const Batch *keys = code_rows(codec, filter->keys ? &(Batch){filter->keys->count, 1, &filter->keys} : NULL);
    if (keys && !codec->out) filter->keys = keys->columns[0];
    uint64_t bytes = filter->bits ? key_filter_bytes(filter) : 0;
    filter->bits = (uint64_t *)code_blob(codec, filter->bits, &bytes);
}

Page *task_filter_write(Arena *arena, const KeyFilter *filter) {
    Buffer out = {arena};
    code_filter(&(Codec){arena, &out}, arena_copy(arena, filter, sizeof *filter));
    while (out.length % sizeof(uint64_t)) buffer_putc(&out, 0);
    return arena_copy(arena, &(Page){out.data, .bytes = out.length, .unpacked_bytes = out.length, .row_count = 1},
                      sizeof(Page));
}

const KeyFilter *task_filter_read(Exec *exec, const void *part_data, uint64_t stamp) {
    RowSet holder = {.exec = exec};
    part_add_pages(&holder, part_data, stamp);
    Codec codec = reader(exec->arena, (Bytes){holder.pages.items[0]->data, holder.pages.items[0]->bytes});
    KeyFilter *filter = arena_new(exec->arena, KeyFilter);
    code_filter(&codec, filter);
    return filter;
}

static void code_report(Codec *codec, TaskReport *report) {
    CODE_EACH(codec, part, report->parts) {
        CODE(codec, part->row_count);
        CODE(codec, part->unpacked_bytes);
        CODE(codec, part->stamp);
        CODE(codec, part->bytes.size);
        uint64_t held = part->bytes.data ? part->bytes.size : 0;
        part->bytes.data = code_blob(codec, part->bytes.data, &held);
    }
    CODE_EACH(codec, node, report->nodes) {
        CODE(codec, node->row_count);
        CODE(codec, node->nanos);
        CODE(codec, node->memory_bytes);
        CODE(codec, node->spilled_bytes);
        CODE(codec, node->presorted);
        code_names(codec, &node->notes);
    }
    CODE(codec, report->has_strays);
    report->sample = code_rows(codec, report->sample);
    code_filter_summary(codec, &report->filter);
    CODE_EACH(codec, file, report->files) {
        CODE(codec, file->number);
        file->folder = code_text(codec, file->folder);
    }
}

Bytes task_report_write(Arena *arena, TaskReport report) {
    Buffer out = {arena};
    code_report(&(Codec){arena, &out}, &report);
    return (Bytes){out.data, out.length};
}

TaskReport task_report_read(Arena *arena, Bytes bytes) {
    Codec codec = reader(arena, bytes);
    TaskReport report = {0};
    code_report(&codec, &report);
    return report;
}
