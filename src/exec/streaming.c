#include "exec/streaming.h"

enum { RANGE_MORSEL_ROWS = 1 << 17, MOST_RANGE_MORSELS = 1 << 16 };

typedef struct Streaming {
    Sink sink;
    const Exec *exec;
    const Plan *plan;
    Sink *next;
    LIST(Projection *) projections;
} Streaming;

static bool filter_push(Sink *sink, Worker *worker, const Batch *batch) {
    const Streaming *filter = (Streaming *)sink;
    uint32_t *rows = arena_array(worker->scratch, uint32_t, batch->row_count);
    uint32_t count = projection_select(filter->projections.items[0], worker, batch, rows);
    if (count == 0) return true;
    return sink_push(filter->next, worker,
                     count == batch->row_count ? batch : batch_select(worker->scratch, batch, rows, count));
}

static bool project_push(Sink *sink, Worker *worker, const Batch *batch) {
    const Streaming *project = (Streaming *)sink;
    list_each (projection, project->projections) {
        ArenaMark mark = arena_mark(worker->scratch);
        bool wanted = sink_push(project->next, worker, projection_run(*projection, worker, batch));
        arena_rewind(worker->scratch, mark);
        if (!wanted) return false;
    }
    return true;
}

/* Pairs of an input row and an element of its list. */
typedef struct Generated {
    const Batch *input;
    const Vector *elements;
    uint32_t *rows, *places;
    uint8_t *padded;
    uint32_t count;
    uint64_t position;
} Generated;

static bool push_generated(const Streaming *generate, Worker *worker, Generated *pairs) {
    Arena *scratch = worker->scratch;
    ArenaMark mark = arena_mark(scratch);
    const Batch *repeated = batch_select(scratch, pairs->input, pairs->rows, pairs->count);
    Batch *out = batch_new(scratch, generate->plan->output.count, pairs->count);
    out->partition = repeated->partition;
    out->position = pairs->position;
    memcpy(out->columns, repeated->columns, repeated->column_count * sizeof *out->columns);
    const Vector *elements = vector_select(scratch, pairs->elements, pairs->places, pairs->count);
    const uint8_t *nulls =
        nulls_union(scratch, elements->nulls, generate->plan->outer ? pairs->padded : NULL, pairs->count);
    for (uint32_t i = 0; i < out->column_count - repeated->column_count; i++)
        out->columns[repeated->column_count + i] = vector_add_nulls(
            scratch, vector_select(scratch, pairs->elements->children[i], pairs->places, pairs->count), nulls);
    bool wanted = sink_push(generate->next, worker, out);
    arena_rewind(scratch, mark);
    query_check(generate->exec->query);
    pairs->position += pairs->count;
    pairs->count = 0;
    return wanted;
}

static bool generate_push(Sink *sink, Worker *worker, const Batch *batch) {
    const Streaming *generate = (Streaming *)sink;
    Arena *scratch = worker->scratch;
    uint32_t capacity = generate->exec->batch_rows;
    const Vector *lists =
        vector_flat(scratch, projection_run(generate->projections.items[0], worker, batch)->columns[0]);
    const Vector *elements = lists->children[0];
    Generated pairs = {batch,
                       elements->count ? elements : vector_nulls(scratch, elements->type, 1),
                       arena_array(scratch, uint32_t, capacity),
                       arena_array(scratch, uint32_t, capacity),
                       arena_alloc(scratch, capacity),
                       .position = batch->position};
    for (uint32_t row = 0; row < batch->row_count; row++) {
        ListRef list = vector_is_null(lists, row) ? (ListRef){0} : ((const ListRef *)lists->values)[row];
        bool padded = list.length == 0 && generate->plan->outer;
        for (uint32_t i = 0; i < list.length + padded; i++) {
            pairs.rows[pairs.count] = row;
            pairs.places[pairs.count] = padded ? 0 : list.offset + i;
            pairs.padded[pairs.count++] = padded;
            if (pairs.count == capacity && !push_generated(generate, worker, &pairs)) return false;
        }
    }
    return pairs.count == 0 || push_generated(generate, worker, &pairs);
}

Sink *streaming_create(Exec *exec, const Plan *plan, Sink *next) {
    Streaming *streaming = arena_new(exec->arena, Streaming);
    *streaming = (Streaming){{project_push}, exec, plan, next};
    if (plan->kind == PLAN_FILTER) streaming->sink.push = filter_push;
    if (plan->kind == PLAN_GENERATE) streaming->sink.push = generate_push;
    ExprList exprs = plan->kind == PLAN_FILTER ? EXPRS(exec->arena, plan->condition) : plan->exprs;
    uint32_t width = plan->kind == PLAN_EXPAND ? plan->output.count : exprs.count, first = 0;
    do {
        ExprList slice = expr_list(exec->arena, width ? exprs.items + first : NULL, width);
        list_push(exec->arena, &streaming->projections, projection_create(exec, slice, plan_input(plan, 0)->output));
        first += width;
    } while (first < exprs.count);
    return &streaming->sink;
}

typedef struct Source {
    const Exec *exec;
    const Plan *plan;
    Sink *sink;
    uint128_t row_count;
    uint32_t morsel_count;
} Source;

static uint128_t source_row_count(const Plan *plan) {
    if (plan->kind == PLAN_VALUES) return plan->rows->row_count;
    int128_t distance = (int128_t)plan->end - plan->start, step = plan->step;
    return (uint128_t)MAX((distance + step - (step > 0 ? 1 : -1)) / step, 0);
}

uint32_t source_morsel_count(const Plan *plan) {
    uint128_t count =
        plan->partition_count ? (uint128_t)plan->partition_count : DIVIDE_UP(source_row_count(plan), RANGE_MORSEL_ROWS);
    return (uint32_t)MIN(count, (uint128_t)MOST_RANGE_MORSELS);
}

void source_keep_morsels(Arena *arena, Plan *plan, uint32_t first, uint32_t end) {
    if (plan->kind == PLAN_RANGE) {
        plan->offset = first;
        plan->limit = end - first;
        return;
    }
    uint64_t all = plan->rows->row_count;
    uint64_t step = plan->partition_count ? DIVIDE_UP(all, (uint64_t)plan->partition_count) : RANGE_MORSEL_ROWS;
    uint64_t first_row = MIN(first * step, all), end_row = MIN(end * step, all);
    plan->rows = batch_slice(arena, plan->rows, (uint32_t)first_row, (uint32_t)(end_row - first_row));
}

static bool values_morsel(void *argument, Worker *worker, uint32_t morsel) {
    const Source *source = argument;
    const Batch *rows = source->plan->rows;
    uint32_t first = morsel * RANGE_MORSEL_ROWS;
    Batch *slice = batch_slice(worker->scratch, rows, first, MIN((uint32_t)RANGE_MORSEL_ROWS, rows->row_count - first));
    slice->partition = morsel;
    slice->position = 0;
    return sink_push_all(source->exec, source->sink, worker, slice);
}

void values_emit(Exec *exec, const Plan *plan, Sink *sink) {
    exec_morsels(exec, DIVIDE_UP(plan->rows->row_count, RANGE_MORSEL_ROWS), values_morsel, &(Source){exec, plan, sink});
}

static bool range_morsel(void *argument, Worker *worker, uint32_t morsel) {
    const Source *source = argument;
    morsel += (uint32_t)source->plan->offset;
    uint64_t first = (uint64_t)(source->row_count * morsel / source->morsel_count);
    uint64_t row_count = (uint64_t)(source->row_count * (morsel + 1) / source->morsel_count) - first;
    uint64_t step = (uint64_t)source->plan->step, value = (uint64_t)source->plan->start + first * step;
    bool wanted = true;
    for (uint64_t done = 0; wanted && done < row_count;) {
        query_check(source->exec->query);
        ArenaMark mark = arena_mark(worker->scratch);
        uint32_t count = (uint32_t)MIN(row_count - done, (uint64_t)source->exec->batch_rows);
        Batch *batch = batch_new(worker->scratch, source->plan->output.count, count);
        batch->partition = morsel;
        batch->position = done;
        if (batch->column_count) {
            batch->columns[0] = vector_new(worker->scratch, type_of(TYPE_LONG), count);
            uint64_t *values = batch->columns[0]->values;
            for (size_t i = 0; i < count; i++, value += step) values[i] = value;
        }
        wanted = sink_push(source->sink, worker, batch);
        arena_rewind(worker->scratch, mark);
        done += count;
    }
    return wanted;
}

void range_emit(Exec *exec, const Plan *plan, Sink *sink) {
    Source source = {exec, plan, sink, source_row_count(plan), source_morsel_count(plan)};
    exec_morsels(exec, plan->limit > 0 ? (uint32_t)plan->limit : source.morsel_count, range_morsel, &source);
}
