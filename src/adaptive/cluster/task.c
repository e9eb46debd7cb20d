/* Runs one task, on whichever machine it has come to. */
#include "adaptive/cluster/task.h"

#include <unistd.h>

#include "adaptive/driver.h"
#include "base/hash.h"
#include "base/memory.h"
#include "exec/join/load.h"
#include "exec/observer.h"
#include "vector/builder.h"

enum {
    SEQUENCE_BITS = 27, /* Of an aggregate's ordinal. Tasks share them out, so that first() is the first task's. */
    FILTER_SHARE = 16,  /* Of the memory limit. */
    MOST_FILTER_BYTES = 64 << 20,
};

typedef struct Task {
    Exec *exec;
    TaskSpec spec;
    Step *root;
    PageList *parts;
    TaskReport report;
} Task;

static void run_plan(const Task *task, Sink *sink) {
    Driver driver = {task->exec, task->exec->query, task->spec.measures};
    Observer observer = {.next_look_nanos = INT64_MAX};
    if (driver.measures) task->exec->observer = &observer;
    driver_run(&driver, task->root, (Demand){0}, driver_meter(&driver, task->root, NULL, sink));
    if (driver.measures) exec_leave(task->exec);
    task->exec->observer = NULL;
}

static RowSet *collect(const Task *task, bool compacts) {
    RowSet *rows = row_set_create(task->exec, task->spec.plan->output, NULL);
    if (compacts) page_store_compact(rows->store);
    run_plan(task, &rows->sink);
    row_set_finish(rows);
    return rows;
}

/* The keys of rows at even distances. */
static const Batch *take_sample(const Task *task, const RowSet *rows) {
    Arena *arena = task->exec->arena, *scratch = arena_create(arena);
    SortKeyList order = task->spec.ending.order;
    VectorBuilder **builders = arena_array(arena, VectorBuilder *, order.count);
    for (uint32_t i = 0; i < order.count; i++) builders[i] = builder_create(arena, order.items[i].expr->type, 0);
    uint64_t distance = rows->row_count / task->spec.ending.sample_count + 1, row = distance / 2;
    list_each (page, rows->pages) {
        const Batch *keys = NULL;
        for (; row < (*page)->row_count; row += distance) {
            if (!keys)
                keys = keys_pick(scratch, order, task->spec.plan->output, page_store_read(rows->store, scratch, *page));
            for (uint32_t i = 0; i < order.count; i++) builder_append(builders[i], keys->columns[i], (uint32_t)row, 1);
        }
        row -= (*page)->row_count;
        arena_reset(scratch);
    }
    Batch *sample = batch_new(arena, order.count, builder_count(builders[0]));
    for (uint32_t i = 0; i < order.count; i++) sample->columns[i] = builder_finish(builders[i]);
    return sample;
}

static void end_in_rows(Task *task) {
    const Ending *ending = &task->spec.ending;
    const RowSet *rows = collect(task, !ending->map);
    if (ending->map) rows = python_map_run(task->exec, ending->map, rows);
    if (ending->sample_count) task->report.sample = take_sample(task, rows);
    task->parts[0] = rows->pages;
}

static void end_in_buckets(Task *task) {
    Scatter *scatter = scatter_create(task->exec, &task->spec);
    run_plan(task, scatter_sink(scatter));
    task->report.has_strays = scatter_finish(scatter, task->parts);
}

/* The plan is one stage's rows. */
static void end_in_filter(Task *task) {
    Exec *exec = task->exec;
    Arena *arena = exec->arena;
    const Ending *ending = &task->spec.ending;
    const RowSet *rows = task->spec.plan->stage->rows;
    const Join *join = join_create(exec, ending->join, join_terms(arena, ending->join, false), NULL, NULL);
    const JoinSide *side = &join->sides[ending->side];
    const Batch *loaded = rows_load((Crew){exec}, arena, side, rows->store, rows->pages, LOAD_KEYS).batch;
    const Vector *keys = vector_flat(arena, loaded->columns[side->keys.items[ending->key]]);
    task->report.filter =
        *key_filter_create((Crew){exec}, arena, keys, MIN(memory_limit() / FILTER_SHARE, (size_t)MOST_FILTER_BYTES));
    list_push(arena, &task->parts[0], task_filter_write(arena, &task->report.filter));
}

static void end_in_files(Task *task) {
    Exec *exec = task->exec;
    const TaskSpec *spec = &task->spec;
    WriteSpec own = *spec->ending.write;
    uint64_t all = own.file_count;
    if (spec->ending.shares_file_count)
        own.file_count = (uint32_t)(all * (spec->index + 1) / spec->count - all * spec->index / spec->count);
    Commit *commit = commit_join(exec->query, exec->arena, spec->ending.staging);
    FileWrite *write = file_write_create(exec, &own, commit);
    run_plan(task, file_write_sink(write));
    WrittenFileList written = file_write_close(write);
    commit_flush(commit);
    list_each (file, written)
        list_push(exec->arena, &task->report.files, {staged_file_number(file->file), file->folder});
}

/* Follows the plan, not the steps: those below a join that was planned again stand for other nodes. */
static void report_figures(Task *task, const Plan *plan, const Step *step) {
    NodeFigures figures = {0};
    if (step) {
        const Step *last = step;
        while (last->replacement) last = last->replacement;
        const Metrics *metrics = &last->metrics;
        figures = (NodeFigures){step->row_count,        metrics->nanos,       metrics->memory_bytes,
                                metrics->spilled_bytes, last->join.presorted, metrics->notes};
    }
    list_push(task->exec->arena, &task->report.nodes, figures);
    for (uint32_t i = 0; i < plan->inputs.count; i++)
        report_figures(task, plan_input(plan, i), step ? step->inputs[i] : NULL);
}

static void report_parts(Task *task, uint64_t stamp) {
    Arena *arena = task->exec->arena;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < task->spec.ending.part_count; i++) {
        Part part = part_measure(task->parts[i]);
        part.stamp = stamp;
        if (part.row_count) bytes += part.bytes.size;
        list_push(arena, &task->report.parts, part);
    }
    for (uint32_t i = 0; bytes <= task->spec.most_reported_bytes && i < task->report.parts.count; i++) {
        if (task->parts[i].count) task->report.parts.items[i].bytes = part_pack(arena, task->parts[i], stamp);
        task->parts[i] = (PageList){0};
    }
}

TaskResult task_run(Query *query, Bytes spec, const void *const *inputs) {
    static void (*const endings[])(Task *) = {end_in_rows, end_in_buckets, end_in_buckets, end_in_filter, end_in_files};
    Exec *exec = exec_create(query);
    Task *task = arena_new(exec->arena, Task);
    *task = (Task){exec, task_spec_read(exec, spec, inputs)};
    query->start_micros = task->spec.start_micros;
    query->last_column_id = task->spec.last_column_id;
    exec->first_partition = task->spec.first_partition;
    exec->next_sequence = (UINT64_C(1) << SEQUENCE_BITS) / task->spec.count * task->spec.index;
    task->root = step_create(query, task->spec.plan);
    task->parts = arena_zeros(exec->arena, PageList, task->spec.ending.part_count);
    endings[task->spec.ending.kind](task);

    uint64_t stamp = hash_combine(hash_u64((uint64_t)wall_clock_micros()), (uint64_t)getpid()) | 1;
    report_parts(task, stamp);
    report_figures(task, task->spec.plan, task->root);
    return (TaskResult){task_report_write(exec->arena, task->report), task->parts, task->spec.ending.part_count, stamp};
}
