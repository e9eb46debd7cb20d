/* The operator for PLAN_AGGREGATE.
 * One projection computes the keys and every argument. Plain aggregates take its rows as one stream. Each distinct
 * list of DISTINCT arguments is a stream of its own, which is first grouped by the keys and those arguments:
 *     k, sum(a), count(DISTINCT b)   =>   rows (k, a) ---------------------> groups by k
 *                                         rows (k, b) -> groups by (k, b) ------^
 * Percentiles of an input that may not fit in memory are streams too, thinned by exec/aggregate_ranks.h.
 * The grouping itself is exec/grouper.c, or one small table per worker when the caller keeps groups together. */
#include "base/memory.h"
#include "exec/aggregate_ranks.h"
#include "exec/grouper.h"
#include "func/func.h"

/* An ordinal is the morsel's sequence number, and below it this many bits for the row. */
enum { ORDINAL_ROW_BITS = 36 };
/* What a percentile holds for a value at its peak, doubled because the number of rows is only an estimate. */
enum { PERCENTILE_BYTES_PER_ROW = 96 };

typedef enum StreamKind { STREAM_PLAIN, STREAM_DISTINCT, STREAM_RANKED } StreamKind;

typedef struct Stream {
    StreamKind kind;
    ExprList calls;
    const Aggregates *aggregates;
    IndexList columns; /* What it takes from the projection, the keys first. */

    /* For a stream that is reduced before its calls see it. */
    ExprList values;           /* The arguments; if distinct, then also the FILTER condition. */
    ColumnList reduced;        /* The keys, the values, and their first row's ordinal if needed, or their frequency. */
    Projection *projection;    /* From reduced rows to keys and arguments. */
    const GroupLayout *layout; /* STREAM_DISTINCT */
    Grouper *grouper;          /* Likewise, unless clustered. */
    Breaker *ranked_values;    /* STREAM_RANKED */
} Stream;

typedef struct Local {
    uint64_t sequence;
    int64_t next_ordinal;
    GroupTable *table, **distinct_tables; /* When clustered. */
    char padding[64];
} Local;

typedef struct Aggregate {
    Breaker breaker;
    Exec *exec;
    Metrics *metrics;
    bool ranks_percentiles;
    Column ordinal;
    bool reads_ordinal;
    Projection *projection; /* NULL if the input is partial rows. */
    LIST(Stream) streams;
    const GroupLayout *layout;
    Local *locals;
    Grouper *grouper; /* NULL when clustered. */
    Sink *next;       /* When clustered. */
} Aggregate;

/* Planning. */

static bool needs_distinct_rows(const Expr *call) {
    Duplicates duplicates = call->function->aggregate->duplicates;
    return duplicates == DUPLICATES_DROPPED || (call->distinct && duplicates == DUPLICATES_COUNT);
}

static const Expr *filtered(Arena *arena, const Expr *call, const Expr *arg) {
    if (!call->filter) return arg;
    return expr_new(arena, EXPR_CASE, arg->type, true, EXPRS(arena, call->filter, arg, expr_null(arena, arg->type)));
}

/* What must be distinct. Literals are left out: they change nothing, and some functions need them as they are. */
static ExprList distinct_values(Arena *arena, const Expr *call) {
    ExprList values = {0};
    list_each (arg, call->args)
        if ((*arg)->kind != EXPR_LITERAL) list_push(arena, &values, filtered(arena, call, *arg));
    if (call->filter) list_push(arena, &values, call->filter);
    if (values.count == 0) list_push(arena, &values, expr_boolean(arena, true));
    return values;
}

static bool same_values(ExprList a, ExprList b) {
    for (uint32_t i = 0; a.count == b.count && i < a.count; i++)
        if (!expr_equal(a.items[i], b.items[i]) || !expr_is_deterministic(a.items[i])) return false;
    return a.count == b.count;
}

static uint32_t stream_for(Aggregate *aggregate, const Expr *call) {
    Arena *arena = aggregate->exec->arena;
    Stream wanted = {STREAM_PLAIN};
    if (needs_distinct_rows(call)) wanted = (Stream){STREAM_DISTINCT, .values = distinct_values(arena, call)};
    if (aggregate->ranks_percentiles && percentile_goes_by_rank(call))
        wanted = (Stream){STREAM_RANKED, .values = EXPRS(arena, filtered(arena, call, call->args.items[0]))};
    list_each (known, aggregate->streams)
        if (known->kind == wanted.kind && same_values(known->values, wanted.values))
            return (uint32_t)(known - aggregate->streams.items);
    list_push(arena, &aggregate->streams, wanted);
    return aggregate->streams.count - 1;
}

/* The call as it reads the distinct rows, whose values start at `values`. */
static const Expr *over_distinct_rows(Arena *arena, const Expr *call, const Column *values) {
    Expr *copy = expr_clone(arena, call);
    copy->distinct = false;
    copy->args = (ExprList){0};
    list_each (arg, call->args)
        list_push(arena, &copy->args, (*arg)->kind == EXPR_LITERAL ? *arg : expr_column(arena, *values++));
    if (call->filter) copy->filter = expr_column(arena, *values);
    return copy;
}

static TypeList types_of(Arena *arena, ExprList exprs) {
    TypeList types = {0};
    list_each (expr, exprs) list_push(arena, &types, (*expr)->type);
    return types;
}

static const GroupLayout *single_layout(Aggregate *aggregate, ExprList keys, ExprList calls) {
    Arena *arena = aggregate->exec->arena;
    const Aggregates **streams = arena_new(arena, const Aggregates *);
    streams[0] = aggregates_plan(arena, aggregate->exec->query, calls, aggregate->ordinal);
    IndexList results = {0};
    for (uint32_t i = 0; i < calls.count; i++) list_push(arena, &results, i);
    return group_layout_create(arena, types_of(arena, keys), streams, 1, results);
}

/* Returns the keys and values, for which it starts the stream's reduced columns. */
static ExprList start_reduced(const Exec *exec, Stream *stream, ExprList keys) {
    ExprList exprs = {0};
    list_extend(exec->arena, &exprs, keys);
    list_extend(exec->arena, &exprs, stream->values);
    list_each (expr, exprs)
        list_push(exec->arena, &stream->reduced, column_new(exec->query, "reduced", (*expr)->type, true));
    return exprs;
}

static void project_reduced(Exec *exec, Stream *stream, uint32_t key_count) {
    ExprList outputs = {0};
    for (uint32_t k = 0; k < key_count; k++)
        list_push(exec->arena, &outputs, expr_column(exec->arena, stream->reduced.items[k]));
    list_extend(exec->arena, &outputs, stream->aggregates->arguments);
    stream->projection = projection_create(exec, outputs, stream->reduced);
}

/* These three return what the stream needs from each input row, after the keys. */

static ExprList plan_distinct(Aggregate *aggregate, Stream *stream, ExprList keys) {
    Exec *exec = aggregate->exec;
    Arena *arena = exec->arena;
    ExprList grouped = start_reduced(exec, stream, keys), calls = {0}, inner_calls = {0}, needed = {0};
    list_each (call, stream->calls)
        list_push(arena, &calls, over_distinct_rows(arena, *call, stream->reduced.items + keys.count));
    stream->aggregates = aggregates_plan(arena, exec->query, calls, aggregate->ordinal);
    list_extend(arena, &needed, stream->values);
    if (stream->aggregates->reads_ordinal) {
        const Expr *ordinal = expr_column(arena, aggregate->ordinal);
        list_push(arena, &inner_calls, func_call(exec->query, "min", EXPRS(arena, ordinal)));
        list_push(arena, &stream->reduced, aggregate->ordinal);
        list_push(arena, &needed, ordinal);
    }
    stream->layout = single_layout(aggregate, grouped, inner_calls);
    project_reduced(exec, stream, keys.count);
    return needed;
}

static ExprList plan_ranked(Aggregate *aggregate, Stream *stream, ExprList keys) {
    Exec *exec = aggregate->exec;
    Arena *arena = exec->arena;
    start_reduced(exec, stream, keys);
    metrics_note(exec, aggregate->metrics, "The values of a percentile might not fit in memory, so they were sorted.");
    stream->ranked_values = ranked_values_create(exec, stream->reduced, stream->calls, aggregate->metrics);
    Column frequency = column_new(exec->query, "frequency", type_of(TYPE_LONG), false);
    list_push(arena, &stream->reduced, frequency);
    const Expr *value = expr_column(arena, stream->reduced.items[keys.count]);
    ExprList calls = {0};
    list_each (call, stream->calls)
        list_push(arena, &calls, percentile_with_frequency(arena, *call, value, expr_column(arena, frequency)));
    stream->aggregates = aggregates_plan(arena, exec->query, calls, aggregate->ordinal);
    project_reduced(exec, stream, keys.count);
    return stream->values;
}

static ExprList plan_stream(Aggregate *aggregate, Stream *stream, ExprList keys) {
    if (stream->kind == STREAM_DISTINCT) return plan_distinct(aggregate, stream, keys);
    if (stream->kind == STREAM_RANKED) return plan_ranked(aggregate, stream, keys);
    stream->aggregates =
        aggregates_plan(aggregate->exec->arena, aggregate->exec->query, stream->calls, aggregate->ordinal);
    return stream->aggregates->arguments;
}

/* Returns where each call is among the calls of all streams. */
static IndexList deal_calls(Aggregate *aggregate, ExprList calls) {
    Arena *arena = aggregate->exec->arena;
    IndexList owners = {0}, results = {0};
    list_each (call, calls) {
        list_push(arena, &owners, stream_for(aggregate, *call));
        Stream *stream = &aggregate->streams.items[owners.items[owners.count - 1]];
        list_push(arena, &results, stream->calls.count);
        list_push(arena, &stream->calls, *call);
    }
    for (uint32_t i = 0; i < calls.count; i++)
        for (uint32_t earlier = 0; earlier < owners.items[i]; earlier++)
            results.items[i] += aggregate->streams.items[earlier].calls.count;
    if (calls.count == 0) list_push(arena, &aggregate->streams, (Stream){0});
    return results;
}

static Aggregate *plan_operator(Exec *exec, const Plan *plan, Metrics *metrics, bool ranks_percentiles) {
    Arena *arena = exec->arena;
    Aggregate *aggregate = arena_new(arena, Aggregate);
    *aggregate = (Aggregate){.exec = exec, metrics, ranks_percentiles};
    aggregate->ordinal = column_new(exec->query, "ordinal", type_of(TYPE_LONG), false);
    aggregate->locals = arena_zeros(arena, Local, exec->worker_count);
    IndexList results = deal_calls(aggregate, plan->exprs);
    const Aggregates **streams = arena_array(arena, const Aggregates *, aggregate->streams.count);
    ExprList computed = {0};
    list_extend(arena, &computed, plan->keys);
    list_each (stream, aggregate->streams) {
        ExprList needed = plan_stream(aggregate, stream, plan->keys);
        for (uint32_t k = 0; k < plan->keys.count; k++) list_push(arena, &stream->columns, k);
        for (uint32_t i = 0; i < needed.count; i++) list_push(arena, &stream->columns, computed.count + i);
        list_extend(arena, &computed, needed);
        streams[stream - aggregate->streams.items] = stream->aggregates;
        aggregate->reads_ordinal |= stream->aggregates->reads_ordinal;
    }
    ColumnList input = {0};
    list_extend(arena, &input, plan_input(plan, 0)->output);
    if (aggregate->reads_ordinal) list_push(arena, &input, aggregate->ordinal);
    if (plan->phase != AGGREGATE_FINAL) aggregate->projection = projection_create(exec, computed, input);
    aggregate->layout =
        group_layout_create(arena, types_of(arena, plan->keys), streams, aggregate->streams.count, results);
    ((GroupLayout *)aggregate->layout)->stays_partial = plan->phase == AGGREGATE_PARTIAL;
    return aggregate;
}

AggregateShape aggregate_shape(Exec *exec, const Plan *plan) {
    const Aggregate *aggregate = plan_operator(exec, plan, NULL, false);
    AggregateShape shape = {aggregate->layout->input_types[partial_input(aggregate->layout)],
                            .reads_order = aggregate->reads_ordinal};
    list_each (stream, aggregate->streams) {
        shape.collects |= stream->aggregates->collects;
        if (stream->kind == STREAM_DISTINCT) list_push(exec->arena, &shape.distinct_values, stream->values);
    }
    return shape;
}

/* Running. */

static const Batch *with_ordinals(Local *local, const Worker *worker, const Batch *batch) {
    if (local->sequence != worker->sequence) local->next_ordinal = (int64_t)(worker->sequence << ORDINAL_ROW_BITS);
    local->sequence = worker->sequence;
    Vector *ordinals = vector_new(worker->scratch, type_of(TYPE_LONG), batch->row_count);
    int64_t *values = ordinals->values, first = local->next_ordinal;
    for (uint32_t i = 0; i < batch->row_count; i++) values[i] = first + i;
    local->next_ordinal += batch->row_count;
    Batch *wider = arena_copy(worker->scratch, batch, sizeof *batch);
    wider->columns = arena_array(worker->scratch, const Vector *, ++wider->column_count);
    for (uint32_t i = 0; i < batch->column_count; i++) wider->columns[i] = batch->columns[i];
    wider->columns[batch->column_count] = ordinals;
    return wider;
}

static Local *clustered_local(const Aggregate *aggregate, Worker *worker) {
    Local *local = &aggregate->locals[worker->index];
    if (local->table) return local;
    Arena *arena = arena_create(aggregate->exec->arena);
    local->distinct_tables = arena_zeros(arena, GroupTable *, aggregate->streams.count);
    for (uint32_t i = 0; i < aggregate->streams.count; i++)
        if (aggregate->streams.items[i].layout)
            local->distinct_tables[i] = group_table_create(arena, aggregate->streams.items[i].layout);
    local->table = group_table_create(arena, aggregate->layout);
    return local;
}

static void add_to_groups(const Aggregate *aggregate, Worker *worker, uint32_t stream, const Batch *batch) {
    if (aggregate->grouper)
        grouper_add(aggregate->grouper, worker, stream, batch);
    else
        group_table_add(clustered_local(aggregate, worker)->table, worker->scratch, stream, batch);
}

static bool aggregate_push(Sink *sink, Worker *worker, const Batch *batch) {
    const Aggregate *aggregate = (const Aggregate *)sink;
    if (!aggregate->projection) {
        add_to_groups(aggregate, worker, partial_input(aggregate->layout), batch);
        return true;
    }
    ArenaMark mark = arena_mark(worker->scratch);
    if (aggregate->reads_ordinal) batch = with_ordinals(&aggregate->locals[worker->index], worker, batch);
    const Batch *computed = projection_run(aggregate->projection, worker, batch);
    for (uint32_t i = 0; i < aggregate->streams.count; i++) {
        const Stream *stream = &aggregate->streams.items[i];
        Batch *rows = batch_new(worker->scratch, stream->columns.count, batch->row_count);
        for (uint32_t j = 0; j < rows->column_count; j++)
            rows->columns[j] = computed->columns[stream->columns.items[j]];
        if (stream->kind == STREAM_PLAIN)
            add_to_groups(aggregate, worker, i, rows);
        else if (stream->kind == STREAM_RANKED)
            sink_push(&stream->ranked_values->sink, worker, rows);
        else if (stream->grouper)
            grouper_add(stream->grouper, worker, 0, rows);
        else
            group_table_add(clustered_local(aggregate, worker)->distinct_tables[i], worker->scratch, 0, rows);
    }
    arena_rewind(worker->scratch, mark);
    return true;
}

typedef struct ReducedRows {
    Sink sink;
    const Aggregate *aggregate;
    uint32_t stream;
} ReducedRows;

static bool reduced_rows_push(Sink *sink, Worker *worker, const Batch *batch) {
    const ReducedRows *rows = (const ReducedRows *)sink;
    Projection *projection = rows->aggregate->streams.items[rows->stream].projection;
    add_to_groups(rows->aggregate, worker, rows->stream, projection_run(projection, worker, batch));
    return true;
}

static void aggregate_emit(Breaker *breaker, Sink *next) {
    const Aggregate *aggregate = (const Aggregate *)breaker;
    for (uint32_t i = 0; i < aggregate->streams.count; i++) {
        const Stream *stream = &aggregate->streams.items[i];
        ReducedRows rows = {{reduced_rows_push}, aggregate, i};
        if (stream->kind == STREAM_DISTINCT) grouper_emit(stream->grouper, &rows.sink);
        if (stream->kind == STREAM_RANKED) stream->ranked_values->emit(stream->ranked_values, &rows.sink);
    }
    grouper_emit(aggregate->grouper, next);
}

Breaker *aggregate_create(Exec *exec, const Plan *plan, Metrics *metrics) {
    double rows = plan_input(plan, 0)->estimated_rows;
    bool is_large = exec->settings->test_spill || rows * PERCENTILE_BYTES_PER_ROW > (double)memory_limit();
    Aggregate *aggregate = plan_operator(exec, plan, metrics, is_large && plan->phase == AGGREGATE_WHOLE);
    aggregate->breaker = (Breaker){{aggregate_push}, aggregate_emit};
    aggregate->grouper = grouper_create(exec, aggregate->layout, rows, "The groups", metrics);
    list_each (stream, aggregate->streams)
        if (stream->layout)
            stream->grouper = grouper_create(exec, stream->layout, rows, "The distinct values", metrics);
    return &aggregate->breaker;
}

Sink *aggregate_clustered_create(Exec *exec, const Plan *plan, Metrics *metrics, Sink *next) {
    ASSERT(plan->keys.count > 0);
    Aggregate *aggregate = plan_operator(exec, plan, metrics, false);
    aggregate->breaker.sink.push = aggregate_push;
    aggregate->next = next;
    return &aggregate->breaker.sink;
}

bool aggregate_clustered_flush(Sink *sink, Worker *worker) {
    const Aggregate *aggregate = (const Aggregate *)sink;
    const Local *local = clustered_local(aggregate, worker);
    for (uint32_t i = 0; i < aggregate->streams.count; i++)
        group_table_emit(local->distinct_tables[i], aggregate->exec, worker,
                         &(ReducedRows){{reduced_rows_push}, aggregate, i}.sink);
    return group_table_emit(local->table, aggregate->exec, worker, aggregate->next);
}
