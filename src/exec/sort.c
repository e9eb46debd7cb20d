/* ORDER BY: computes the keys, and hands the rows to the full sort or to top-N. */
#include "exec/sort.h"

/* Past this, a limit keeps so many rows that sorting them again and again costs more than one full sort. */
enum { TOP_ROWS_MAX = 1 << 17 };

typedef struct Sort {
    Breaker breaker;
    Projection *projection; /* NULL if every key is a column. */
    Breaker *sorter;
} Sort;

static bool sort_push(Sink *sink, Worker *worker, const Batch *batch) {
    Sort *sort = (Sort *)sink;
    ArenaMark mark = arena_mark(worker->scratch);
    if (sort->projection) batch = projection_run(sort->projection, worker, batch);
    sink_push(&sort->sorter->sink, worker, batch);
    arena_rewind(worker->scratch, mark);
    return true;
}

static void sort_emit(Breaker *breaker, Sink *next) {
    Breaker *sorter = ((Sort *)breaker)->sorter;
    sorter->emit(sorter, next);
}

Breaker *sort_create(Exec *exec, ColumnList columns, SortKeyList order, int64_t limit, Metrics *metrics) {
    Arena *arena = exec->arena;
    ExprList exprs = {0};
    list_each (column, columns) list_push(arena, &exprs, expr_column(arena, *column));
    uint32_t *key_columns = arena_array(arena, uint32_t, order.count);
    for (uint32_t i = 0; i < order.count; i++) {
        const Expr *key = order.items[i].expr;
        int place = key->kind == EXPR_COLUMN ? columns_find(columns, key->column) : -1;
        key_columns[i] = place < 0 ? exprs.count : (uint32_t)place;
        if (place < 0) list_push(arena, &exprs, key);
    }
    const Type **types = arena_array(arena, const Type *, exprs.count);
    for (uint32_t i = 0; i < exprs.count; i++) types[i] = exprs.items[i]->type;
    SortLayout layout = {types, exprs.count, columns.count, order.items, key_columns, order.count};

    Sort *sort = arena_new(arena, Sort);
    sort->breaker = (Breaker){{sort_push}, sort_emit};
    sort->projection = exprs.count > columns.count ? projection_create(exec, exprs, columns) : NULL;
    sort->sorter = limit > 0 && limit <= TOP_ROWS_MAX ? top_rows_create(exec, layout, (uint32_t)limit, metrics)
                                                      : full_sort_create(exec, layout, limit, metrics);
    return &sort->breaker;
}
