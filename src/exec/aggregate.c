/* The operator for PLAN_AGGREGATE.
 * One projection computes the keys and every argument. Plain aggregates take its rows as one stream. Each distinct
 * list of DISTINCT arguments is a stream of its own, which is first grouped by the keys and those arguments:
 *     k, sum(a), count(DISTINCT b)   =>   rows (k, a) ---------------------> groups by k
 *                                         rows (k, b) -> groups by (k, b) ------^
 * The grouping itself is exec/grouper.c, or one small table per worker when the caller keeps groups together. */
#include "exec/breaker.h"
#include "exec/grouper.h"
#include "func/func.h"

/* An ordinal is the morsel's sequence number, and below it this many bits for the row. */
enum { ORDINAL_ROW_BITS = 36 };

typedef struct Stream {
    ExprList calls;
    const Aggregates *aggregates;
    IndexList columns; /* What it takes from the projection, the keys first. */

    /* For DISTINCT. */
    ExprList values;          /* The arguments, and then the FILTER condition if there is one. */
    ColumnList distinct_rows; /* The keys, the values, and the ordinal of their first row if that is needed. */
    const GroupLayout *layout;
    Projection *projection; /* From distinct rows to keys and arguments. */
    Grouper *grouper;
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
    Column ordinal;
    bool reads_ordinal;
    Projection *projection;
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

/* What must be distinct. Literals are left out: they change nothing, and some functions need them as they are. */
static ExprList distinct_values(Arena *arena, const Expr *call) {
    ExprList values = {0};
    list_each (arg, call->args) {
        if ((*arg)->kind == EXPR_LITERAL) continue;
        const Expr *nothing = expr_null(arena, (*arg)->type);
        list_push(arena, &values,
                  call->filter
                      ? expr_new(arena, EXPR_CASE, (*arg)->type, true, EXPRS(arena, call->filter, *arg, nothing))
                      : *arg);
    }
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
    ExprList values = needs_distinct_rows(call) ? distinct_values(arena, call) : (ExprList){0};
    for (uint32_t i = 0; i < aggregate->streams.count; i++)
        if (same_values(aggregate->streams.items[i].values, values)) return i;
    list_push(arena, &aggregate->streams, (Stream){.values = values});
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

/* Returns what the stream needs from each input row, after the keys. */
static ExprList plan_distinct(Aggregate *aggregate, Stream *stream, ExprList keys) {
    Exec *exec = aggregate->exec;
    Arena *arena = exec->arena;
    ExprList grouped = {0}, calls = {0}, inner_calls = {0}, outputs = {0}, needed = {0};
    list_extend(arena, &grouped, keys);
    list_extend(arena, &grouped, stream->values);
    list_each (expr, grouped)
        list_push(arena, &stream->distinct_rows, column_new(exec->query, "distinct", (*expr)->type, true));
    list_each (call, stream->calls)
        list_push(arena, &calls, over_distinct_rows(arena, *call, stream->distinct_rows.items + keys.count));
    stream->aggregates = aggregates_plan(arena, exec->query, calls, aggregate->ordinal);
    list_extend(arena, &needed, stream->values);
    if (stream->aggregates->reads_ordinal) {
        const Expr *ordinal = expr_column(arena, aggregate->ordinal);
        list_push(arena, &inner_calls, func_call(exec->query, "min", EXPRS(arena, ordinal)));
        list_push(arena, &stream->distinct_rows, aggregate->ordinal);
        list_push(arena, &needed, ordinal);
    }
    stream->layout = single_layout(aggregate, grouped, inner_calls);
    for (uint32_t k = 0; k < keys.count; k++)
        list_push(arena, &outputs, expr_column(arena, stream->distinct_rows.items[k]));
    list_extend(arena, &outputs, stream->aggregates->arguments);
    stream->projection = projection_create(exec, outputs, stream->distinct_rows);
    return needed;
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

static Aggregate *plan_operator(Exec *exec, const Plan *plan) {
    Arena *arena = exec->arena;
    Aggregate *aggregate = arena_new(arena, Aggregate);
    aggregate->exec = exec;
    aggregate->ordinal = column_new(exec->query, "ordinal", type_of(TYPE_LONG), false);
    aggregate->locals = arena_zeros(arena, Local, exec->worker_count);
    IndexList results = deal_calls(aggregate, plan->exprs);
    const Aggregates **streams = arena_array(arena, const Aggregates *, aggregate->streams.count);
    ExprList computed = {0};
    list_extend(arena, &computed, plan->keys);
    list_each (stream, aggregate->streams) {
        if (!stream->values.count)
            stream->aggregates = aggregates_plan(arena, exec->query, stream->calls, aggregate->ordinal);
        ExprList needed =
            stream->values.count ? plan_distinct(aggregate, stream, plan->keys) : stream->aggregates->arguments;
        for (uint32_t k = 0; k < plan->keys.count; k++) list_push(arena, &stream->columns, k);
        for (uint32_t i = 0; i < needed.count; i++) list_push(arena, &stream->columns, computed.count + i);
        list_extend(arena, &computed, needed);
        streams[stream - aggregate->streams.items] = stream->aggregates;
        aggregate->reads_ordinal |= stream->aggregates->reads_ordinal;
    }
    ColumnList input = {0};
    list_extend(arena, &input, plan_input(plan, 0)->output);
    if (aggregate->reads_ordinal) list_push(arena, &input, aggregate->ordinal);
    aggregate->projection = projection_create(exec, computed, input);
    aggregate->layout =
        group_layout_create(arena, types_of(arena, plan->keys), streams, aggregate->streams.count, results);
    return aggregate;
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
    ArenaMark mark = arena_mark(worker->scratch);
    if (aggregate->reads_ordinal) batch = with_ordinals(&aggregate->locals[worker->index], worker, batch);
    const Batch *computed = projection_run(aggregate->projection, worker, batch);
    for (uint32_t i = 0; i < aggregate->streams.count; i++) {
        const Stream *stream = &aggregate->streams.items[i];
        Batch *rows = batch_new(worker->scratch, stream->columns.count, batch->row_count);
        for (uint32_t j = 0; j < rows->column_count; j++)
            rows->columns[j] = computed->columns[stream->columns.items[j]];
        if (!stream->layout)
            add_to_groups(aggregate, worker, i, rows);
        else if (stream->grouper)
            grouper_add(stream->grouper, worker, 0, rows);
        else
            group_table_add(clustered_local(aggregate, worker)->distinct_tables[i], worker->scratch, 0, rows);
    }
    arena_rewind(worker->scratch, mark);
    return true;
}

typedef struct DistinctRows {
    Sink sink;
    const Aggregate *aggregate;
    uint32_t stream;
} DistinctRows;

static bool distinct_rows_push(Sink *sink, Worker *worker, const Batch *batch) {
    const DistinctRows *rows = (const DistinctRows *)sink;
    Projection *projection = rows->aggregate->streams.items[rows->stream].projection;
    add_to_groups(rows->aggregate, worker, rows->stream, projection_run(projection, worker, batch));
    return true;
}

static void aggregate_emit(Breaker *breaker, Sink *next) {
    const Aggregate *aggregate = (const Aggregate *)breaker;
    for (uint32_t i = 0; i < aggregate->streams.count; i++)
        if (aggregate->streams.items[i].grouper)
            grouper_emit(aggregate->streams.items[i].grouper, &(DistinctRows){{distinct_rows_push}, aggregate, i}.sink);
    grouper_emit(aggregate->grouper, next);
}

Breaker *aggregate_create(Exec *exec, const Plan *plan, Metrics *metrics) {
    Aggregate *aggregate = plan_operator(exec, plan);
    double rows = plan_input(plan, 0)->estimated_rows;
    aggregate->breaker = (Breaker){{aggregate_push}, aggregate_emit};
    aggregate->grouper = grouper_create(exec, aggregate->layout, rows, "The groups", metrics);
    list_each (stream, aggregate->streams)
        if (stream->layout)
            stream->grouper = grouper_create(exec, stream->layout, rows, "The distinct values", metrics);
    return &aggregate->breaker;
}

Sink *aggregate_clustered_create(Exec *exec, const Plan *plan, Metrics *metrics, Sink *next) {
    ASSERT(plan->keys.count > 0);
    Aggregate *aggregate = plan_operator(exec, plan);
    aggregate->breaker.sink.push = aggregate_push;
    aggregate->next = next;
    return &aggregate->breaker.sink;
}

bool aggregate_clustered_flush(Sink *sink, Worker *worker) {
    const Aggregate *aggregate = (const Aggregate *)sink;
    const Local *local = clustered_local(aggregate, worker);
    for (uint32_t i = 0; i < aggregate->streams.count; i++)
        group_table_emit(local->distinct_tables[i], aggregate->exec, worker,
                         &(DistinctRows){{distinct_rows_push}, aggregate, i}.sink);
    return group_table_emit(local->table, aggregate->exec, worker, aggregate->next);
}
