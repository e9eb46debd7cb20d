/* The operator for PLAN_WINDOW.
 * Keys, arguments and the limits of RANGE frames are computed first, as more columns. With partition keys the rows go
 * to the exchange, and each task sorts and computes one bucket in cache. The rows of buckets too large for that, or all
 * rows if there are no partition keys, go through the full sort into pages; these are then computed in parallel, even
 * within one partition, and may all be on disk (exec/window.h). */
#include "exec/window.h"

#include "base/memory.h"
#include "exec/breaker.h"
#include "exec/exchange.h"
#include "exec/sort_rows.h"
#include "exec/window_top.h"
#include "exec/window_totals.h"
#include "func/func.h"
#include "vector/compare.h"

enum {
    BUCKET_BITS = 8,
    BUCKET_COUNT = 1 << BUCKET_BITS,
    BUCKET_SHARE = 8,           /* Of the memory limit, for all the buckets that are being computed. */
    WORKING_BYTES_PER_ROW = 96, /* For the sort and for each call, besides the rows. */
    HOT_BUCKET_ROWS = 1 << 18,
    ONE_TASK_ROWS = 1 << 13, /* So few rows are sorted together, which gives Spark's order for small inputs. */
    SEGMENTS_PER_MORSEL = 8,
    FEW_PARTITIONS = 32,
    LEAST_SAMPLE_ROWS = 1024,
};

/* Offsets are cut to this, which is past any partition's end and cannot overflow a position. */
#define MAX_ROW_OFFSET (1LL << 60)

typedef enum Route { ROUTE_OPEN, ROUTE_EXCHANGE, ROUTE_SORT } Route;

typedef struct Window {
    Breaker breaker;
    Exec *exec;
    Metrics *metrics;
    WindowPlan plan;
    ExprList exprs; /* Of plan.columns. */
    Projection *projection;
    Exchange *exchange; /* NULL without partition keys. */
    Breaker *sort;      /* NULL without any keys. */
    RowSet *pages;
    double expected_rows;
    atomic_int route;
    Arena *top_arena;
    TopRanks *top; /* NULL unless only the first ranks are wanted. */

    /* While emitting. */
    Sink *next;
    Arena **working;         /* Per worker. */
    LastFrame **last_frames; /* Per worker and call. */
    PageList all_pages;
    SortedRows sorted;
} Window;

/* Planning. */

static uint32_t column_for(Window *window, const Expr *expr) {
    for (uint32_t i = 0; i < window->exprs.count; i++)
        if (expr_equal(window->exprs.items[i], expr) && expr_is_deterministic(expr)) return i;
    Arena *arena = window->exec->arena;
    list_push(arena, &window->exprs, expr);
    list_push(arena, &window->plan.columns, column_new(window->exec->query, "window", expr->type, true));
    return window->exprs.count - 1;
}

static void add_key(Window *window, SortKey key) {
    Arena *arena = window->exec->arena;
    uint32_t column = column_for(window, key.expr);
    key.expr = expr_column(arena, window->plan.columns.items[column]);
    list_push(arena, &window->plan.keys, key);
    list_push(arena, &window->plan.key_columns, column);
}

static Bound value_bound(Window *window, const SortKey *order, const Expr *offset) {
    Query *query = window->exec->query;
    const Expr *key = order->expr;
    if (type_is_integral(key->type)) key = func_cast(query, key, type_of(TYPE_LONG), MODE_ANSI);
    if (key->type->id == TYPE_DATE && type_is_integral(offset->type))
        offset = func_cast(query, offset, type_of(TYPE_INT), MODE_ANSI);
    const Expr *target = func_call(query, order->descending ? "-" : "+", EXPRS(query->arena, key, offset));
    const Type *type = func_comparison_type(query, key, target);
    Bound bound = {BOUND_VALUE, .key_column = column_for(window, func_cast(query, key, type, MODE_ANSI))};
    bound.target_column = column_for(window, func_cast(query, target, type, MODE_ANSI));
    list_push(window->exec->arena, &window->plan.searched_columns, bound.key_column);
    return bound;
}

static Bound plan_bound(Window *window, const Plan *plan, bool by_rows, const Expr *offset) {
    if (!offset) return (Bound){BOUND_PARTITION};
    offset = eval_constant(window->exec->query, offset);
    if (vector_is_null(offset->value, 0))
        error_raise("DATATYPE_MISMATCH.UNEXPECTED_NULL", "The bound of a window frame must not be NULL.");
    int64_t number = type_is_integral(offset->type) ? vector_int_at(offset->value, 0) : 1;
    if (by_rows) return (Bound){BOUND_ROWS, MIN(MAX(number, -MAX_ROW_OFFSET), MAX_ROW_OFFSET)};
    if (number == 0) return (Bound){BOUND_PEERS};
    ASSERT(plan->order.count == 1);
    return value_bound(window, plan->order.items, offset);
}

static const Expr *without_ordinal(void *context, const Expr *expr) {
    const Expr *const *swap = context;
    return expr_equal(expr, swap[0]) ? swap[1] : expr;
}

/* Positions are known only after sorting, so until then an ordinal is 0, or NULL where a FILTER says so. */
static void plan_aggregate_call(Window *window, WindowCall *call) {
    Exec *exec = window->exec;
    Arena *arena = exec->arena;
    if (call->expr->distinct)
        error_raise("DISTINCT_WINDOW_FUNCTION_UNSUPPORTED", "`%s` cannot be both DISTINCT and over a window.",
                    call->expr->function->name);
    Column ordinal = column_new(exec->query, "ordinal", type_of(TYPE_LONG), false);
    const Expr *swap[] = {expr_column(arena, ordinal), expr_integer(arena, ordinal.type, 0)};
    call->aggregates = aggregates_plan(arena, exec->query, EXPRS(arena, call->expr), ordinal);
    list_each (argument, call->aggregates->arguments) {
        const Expr *plain = expr_transform(arena, *argument, without_ordinal, swap);
        list_push(arena, &call->is_ordinal, plain != *argument);
        list_push(arena, &call->argument_columns, column_for(window, plain));
    }
}

static WindowCall plan_call(Window *window, const Plan *plan, uint32_t index) {
    const Expr *expr = plan->exprs.items[index], *const *args = expr->args.items;
    WindowCall call = {expr, window_function_of(expr)};
    if (call.function >= WINDOW_NTH_VALUE) {
        WindowFrame frame = plan->frames.items[index];
        call.lower = plan_bound(window, plan, frame.by_rows, frame.lower);
        call.upper = plan_bound(window, plan, frame.by_rows, frame.upper);
    }
    if (call.function >= WINDOW_NTILE && call.function <= WINDOW_NTH_VALUE)
        call.number = vector_int_at(args[call.function == WINDOW_NTILE ? 0 : 1]->value, 0);
    if (call.function >= WINDOW_LAG && call.function <= WINDOW_LAST) call.value_column = column_for(window, args[0]);
    if (call.function == WINDOW_LAG || call.function == WINDOW_LEAD) {
        call.has_default = args[2]->kind != EXPR_LITERAL || !vector_is_null(args[2]->value, 0);
        if (call.has_default) call.default_column = column_for(window, args[2]);
    }
    if (call.function == WINDOW_AGGREGATE) plan_aggregate_call(window, &call);
    return call;
}

/* Computing. */

const Vector **window_key_vectors(Arena *arena, const WindowPlan *plan, const Batch *batch) {
    const Vector **keys = arena_array(arena, const Vector *, plan->keys.count);
    for (uint32_t k = 0; k < plan->keys.count; k++) keys[k] = batch->columns[plan->key_columns.items[k]];
    return keys;
}

/* By the first batch: buckets are a detour if its few keys suggest partitions too large for them. */
static Route choose_route(const Window *window, Arena *scratch, const uint64_t *hashes, uint32_t count) {
    uint8_t *seen = arena_calloc(scratch, BUCKET_COUNT);
    uint32_t key_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        key_count += !seen[hashes[i] % BUCKET_COUNT];
        seen[hashes[i] % BUCKET_COUNT] = 1;
    }
    bool are_few = key_count <= FEW_PARTITIONS && count >= LEAST_SAMPLE_ROWS;
    uint32_t changes = 0; /* Few changes may only be runs in ordered input. */
    for (uint32_t i = 1; i < count; i++) changes += hashes[i] != hashes[i - 1];
    return are_few && changes > FEW_PARTITIONS && window->expected_rows / key_count > HOT_BUCKET_ROWS ? ROUTE_SORT
                                                                                                      : ROUTE_EXCHANGE;
}

static void send_to_buckets(Window *window, Worker *worker, const Batch *batch) {
    Arena *scratch = worker->scratch;
    const uint64_t *hashes = vector_hash(scratch, window_key_vectors(scratch, &window->plan, batch),
                                         window->plan.partition_key_count, batch->row_count);
    int open = ROUTE_OPEN;
    if (window->route == ROUTE_OPEN)
        atomic_compare_exchange_strong(&window->route, &open, choose_route(window, scratch, hashes, batch->row_count));
    if (window->route == ROUTE_EXCHANGE)
        exchange_add(window->exchange, worker, batch, hashes);
    else
        sink_push(&window->sort->sink, worker, batch);
}

static bool window_push(Sink *sink, Worker *worker, const Batch *batch) {
    Window *window = (Window *)sink;
    Arena *scratch = worker->scratch;
    ArenaMark mark = arena_mark(scratch);
    batch = projection_run(window->projection, worker, batch);
    if (window->top) batch = top_ranks_thin(window->top, worker, batch);
    if (window->exchange && window->route != ROUTE_SORT)
        send_to_buckets(window, worker, batch);
    else
        sink_push(window->sort ? &window->sort->sink : &window->pages->sink, worker, batch);
    arena_rewind(scratch, mark);
    return true;
}

static bool emit_segment(const Window *window, Worker *worker, Pass pass, uint32_t partition, uint64_t position) {
    const WindowPlan *plan = &window->plan;
    Batch *out = batch_new(pass.arena, plan->input_count + plan->calls.count, pass.count);
    for (uint32_t i = 0; i < plan->input_count; i++) out->columns[i] = pass.rows->columns[i];
    for (uint32_t i = 0; i < plan->calls.count; i++) out->columns[plan->input_count + i] = window_compute(&pass, i);
    out->partition = partition;
    out->position = position;
    bool wanted = sink_push_all(window->exec, window->next, worker, out);
    arena_reset(pass.arena);
    return wanted;
}

static bool emit_sorted(const Window *window, Worker *worker, PageList pages, uint32_t partition) {
    const WindowPlan *plan = &window->plan;
    Arena *arena = window->working[worker->index];
    const Batch *rows = pages_concatenate(window->exchange->store, arena, pages);
    const uint32_t *order =
        sort_rows(arena, window_key_vectors(arena, plan, rows), plan->keys.items, plan->keys.count, rows->row_count);
    SortedRows sorted =
        sorted_rows_in_memory(arena, window->exec->query, plan, batch_select(arena, rows, order, rows->row_count));
    return emit_segment(window, worker, pass_start(&sorted, sorted.segments, arena), partition, 0);
}

static bool is_too_large(const Window *window, uint32_t index) {
    const Bucket *bucket = &window->exchange->buckets[index];
    uint64_t workers = window->exec->worker_count;
    uint64_t bytes = bucket->bytes + bucket->row_count * WORKING_BYTES_PER_ROW * (1 + window->plan.calls.count);
    bool is_hot =
        bucket->row_count > HOT_BUCKET_ROWS && bucket->row_count > window->exchange->row_count / MIN(2 * workers, 32U);
    return window->exec->settings->test_spill || is_hot || bucket->row_count > INT32_MAX ||
           bytes > memory_limit() / BUCKET_SHARE / workers;
}

static bool emit_bucket(void *argument, Worker *worker, uint32_t bucket) {
    const Window *window = argument;
    if (window->exchange->buckets[bucket].row_count == 0 || is_too_large(window, bucket)) return true;
    return emit_sorted(window, worker, window->exchange->buckets[bucket].pages, bucket);
}

static bool emit_all_buckets(void *argument, Worker *worker, uint32_t morsel) {
    const Window *window = argument;
    return emit_sorted(window, worker, window->all_pages, 0);
}

/* Emits the buckets that a task can hold, and sends the others to the sort. */
static bool drain_exchange(Window *window) {
    Exec *exec = window->exec;
    Exchange *exchange = window->exchange;
    exchange_finish(exchange);
    PageList large = {0};
    uint64_t large_rows = 0;
    for (uint32_t bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        if (!is_too_large(window, bucket)) continue;
        list_extend(exec->arena, &large, exchange->buckets[bucket].pages);
        large_rows += exchange->buckets[bucket].row_count;
    }
    if (exchange->row_count == 0) return true;
    if (!large_rows && exchange->row_count <= ONE_TASK_ROWS) {
        window->all_pages = exchange_pages(exchange);
        return crew_run((Crew){exec}, 1, emit_all_buckets, window);
    }
    if (memory_is_tight(memory_limit() / BUCKET_SHARE)) page_store_spill(exchange->store);
    if (!crew_run((Crew){exec}, BUCKET_COUNT, emit_bucket, window)) return false;
    if (!large_rows) return true;
    metrics_note(exec, window->metrics,
                 "%llu of %llu rows were in partitions too large for one task, and were sorted by all.",
                 (unsigned long long)large_rows, (unsigned long long)exchange->row_count);
    if (memory_is_tight(memory_limit() / 2)) page_store_spill(exchange->store);
    return pages_emit((Crew){exec}, exchange->store, large, &window->sort->sink);
}

static bool emit_pages(void *argument, Worker *worker, uint32_t morsel) {
    const Window *window = argument;
    const Segment *first = window->sorted.segments + (size_t)morsel * SEGMENTS_PER_MORSEL;
    uint32_t count = MIN((uint32_t)SEGMENTS_PER_MORSEL, window->sorted.segment_count - morsel * SEGMENTS_PER_MORSEL);
    for (const Segment *segment = first; segment < first + count; segment++) {
        Pass pass = pass_start(&window->sorted, segment, window->working[worker->index]);
        pass.last_frames = window->last_frames[worker->index];
        if (!emit_segment(window, worker, pass, morsel, (uint64_t)(segment->first - first->first))) return false;
    }
    return true;
}

static void drain_sort(Window *window, Arena *arena) {
    Exec *exec = window->exec;
    if (window->sort) window->sort->emit(window->sort, &window->pages->sink);
    row_set_finish(window->pages);
    if (window->pages->row_count == 0) return;
    window->sorted = sorted_rows_in_pages(exec, arena, &window->plan, window->pages);
    window->last_frames = arena_array(arena, LastFrame *, exec->worker_count);
    for (uint32_t i = 0; i < exec->worker_count; i++) {
        window->last_frames[i] = arena_zeros(arena, LastFrame, window->plan.calls.count);
        for (uint32_t call = 0; call < window->plan.calls.count; call++)
            if (window->plan.calls.items[call].aggregates) window->last_frames[i][call].arena = arena_create(arena);
    }
    exec_morsels(exec, DIVIDE_UP(window->sorted.segment_count, SEGMENTS_PER_MORSEL), emit_pages, window);
}

static void window_emit(Breaker *breaker, Sink *next) {
    Window *window = (Window *)breaker;
    Exec *exec = window->exec;
    Arena *arena = arena_create(exec->arena);
    window->next = next;
    if (window->top && top_ranks_dropped(window->top))
        metrics_note(exec, window->metrics, "Dropped %llu rows before the sort, as their ranks are not wanted.",
                     (unsigned long long)top_ranks_dropped(window->top));
    arena_destroy(window->top_arena);
    window->working = arena_array(arena, Arena *, exec->worker_count);
    for (uint32_t i = 0; i < exec->worker_count; i++) window->working[i] = arena_create(arena);
    bool wanted = !window->exchange || drain_exchange(window);
    exchange_destroy(window->exchange);
    if (wanted) drain_sort(window, arena);
    page_store_destroy(window->pages->store);
    arena_destroy(arena);
}

Breaker *window_create(Exec *exec, const Plan *plan, Metrics *metrics) {
    Arena *arena = exec->arena;
    Window *window = arena_new(arena, Window);
    *window = (Window){{{window_push}, window_emit}, exec, metrics};
    ColumnList input = plan_input(plan, 0)->output;
    window->expected_rows = plan_input(plan, 0)->estimated_rows;
    window->plan.input_count = input.count;
    window->plan.partition_key_count = plan->keys.count;
    list_extend(arena, &window->plan.columns, input);
    list_each (column, input) list_push(arena, &window->exprs, expr_column(arena, *column));
    list_each (key, plan->keys) add_key(window, (SortKey){*key, .nulls_first = true});
    list_each (key, plan->order) add_key(window, *key);
    for (uint32_t i = 0; i < plan->exprs.count; i++) list_push(arena, &window->plan.calls, plan_call(window, plan, i));

    ColumnList columns = window->plan.columns;
    window->projection = projection_create(exec, window->exprs, input);
    window->top_arena = arena_create(arena);
    window->top =
        top_ranks_create(exec, window->top_arena, &window->plan, plan->limit, plan_input(plan, 0)->estimated_rows);
    window->pages = row_set_create(exec, columns, metrics);
    if (window->plan.keys.count) window->sort = sort_create(exec, columns, window->plan.keys, NO_LIMIT, metrics);
    if (plan->keys.count)
        window->exchange =
            exchange_create(exec, columns_types(arena, columns), columns.count, 1 << BUCKET_BITS, metrics);
    if (window->exchange) page_store_compact(window->exchange->store);
    return plan_window_is_totals(plan) ? window_totals_create(exec, plan, &window->breaker, metrics) : &window->breaker;
}
