#include "exec/aggregate_ranks.h"

#include "func/aggregate.h"
#include "func/func.h"

typedef struct RankedValues {
    Breaker breaker;
    Breaker *window; /* Adds the values so far in the group, and all its values. NULLs come first. */
    ExprList calls;
    uint32_t value_column;
} RankedValues;

typedef struct Thinning {
    Sink sink;
    const RankedValues *ranked;
    Sink *next;
} Thinning;

/* The least rank from `least` on that some call needs. The last is always needed, so that the frequencies add up. */
static int64_t next_needed(ExprList calls, int64_t count, int64_t least) {
    int64_t rank = count - 1;
    list_each (call, calls) rank = MIN(rank, percentile_needed_rank(*call, count, least));
    return rank;
}

static bool thinning_push(Sink *sink, Worker *worker, const Batch *batch) {
    const Thinning *thinning = (const Thinning *)sink;
    const RankedValues *ranked = thinning->ranked;
    Arena *scratch = worker->scratch;
    ArenaMark mark = arena_mark(scratch);
    const int64_t *reached = vector_flat(scratch, batch->columns[ranked->value_column + 1])->values;
    const int64_t *counts = vector_flat(scratch, batch->columns[ranked->value_column + 2])->values;
    uint32_t *rows = arena_array(scratch, uint32_t, batch->row_count), kept = 0;
    int64_t *frequencies = arena_array(scratch, int64_t, batch->row_count), before = -1, needed = -1;
    for (uint32_t i = 0; i < batch->row_count; i++) {
        int64_t rank = reached[i] - 1;
        if (i == 0 || rank <= 0) before = needed = -1;
        for (; needed < rank; needed = next_needed(ranked->calls, counts[i], needed + 1)) before = needed;
        if (rank != needed) continue;
        rows[kept] = i;
        frequencies[kept++] = rank - before;
    }
    Batch *out = batch_select(scratch, batch, rows, kept);
    out->column_count = ranked->value_column + 2;
    out->columns[ranked->value_column + 1] = vector_wrap(scratch, type_of(TYPE_LONG), kept, frequencies, NULL);
    bool wanted = sink_push(thinning->next, worker, out);
    arena_rewind(scratch, mark);
    return wanted;
}

static bool ranked_values_push(Sink *sink, Worker *worker, const Batch *batch) {
    return sink_push(&((RankedValues *)sink)->window->sink, worker, batch);
}

static void ranked_values_emit(Breaker *breaker, Sink *next) {
    const RankedValues *ranked = (const RankedValues *)breaker;
    ranked->window->emit(ranked->window, &(Thinning){{thinning_push}, ranked, next}.sink);
}

Breaker *ranked_values_create(Exec *exec, ColumnList input, ExprList calls, Metrics *metrics) {
    Arena *arena = exec->arena;
    Plan *source = plan_new(arena, PLAN_STAGE, NULL);
    source->output = input;
    Plan *window = plan_new(arena, PLAN_WINDOW, source);
    for (uint32_t k = 0; k + 1 < input.count; k++) list_push(arena, &window->keys, expr_column(arena, input.items[k]));
    const Expr *value = expr_column(arena, input.items[input.count - 1]);
    const Expr *count = func_call(exec->query, "count", EXPRS(arena, value));
    list_push(arena, &window->order, (SortKey){value, .nulls_first = true});
    window->exprs = EXPRS(arena, count, count);
    list_push(arena, &window->frames, (WindowFrame){true, NULL, expr_integer(arena, type_of(TYPE_LONG), 0)});
    list_push(arena, &window->frames, (WindowFrame){true});

    RankedValues *ranked = arena_new(arena, RankedValues);
    *ranked = (RankedValues){
        {{ranked_values_push}, ranked_values_emit}, window_create(exec, window, metrics), calls, input.count - 1};
    return &ranked->breaker;
}
