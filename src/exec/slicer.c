#include "exec/slicer.h"

#include "eval/lists.h"
#include "plan/function.h"

enum { WANTED_ELEMENTS = 1 << 18, MOST_GROWTH = 8 };

typedef struct Slicer {
    Sink sink;
    Sink *next;
    uint32_t *slice_rows; /* By worker: what the last slice suggests for the next. */
} Slicer;

static bool slicer_push(Sink *sink, Worker *worker, const Batch *batch) {
    const Slicer *slicer = (Slicer *)sink;
    uint32_t *slice_rows = &slicer->slice_rows[worker->index];
    bool wanted = true;
    for (uint32_t first = 0, count = 0; wanted && first < batch->row_count; first += count) {
        uint32_t most_rows = MAX(*slice_rows, 1U);
        count = MIN(most_rows, batch->row_count - first);
        ArenaMark mark = arena_mark(worker->scratch);
        uint32_t of_earlier_operator = elements_swap_peak(0);
        wanted = sink_push(slicer->next, worker, batch_slice(worker->scratch, batch, first, count));
        uint64_t fitting_rows = (uint64_t)WANTED_ELEMENTS * count / (elements_swap_peak(of_earlier_operator) + 1ULL);
        *slice_rows = (uint32_t)MIN(fitting_rows, (uint64_t)MIN(most_rows * MOST_GROWTH, (uint32_t)BATCH_MAX_ROWS));
        arena_rewind(worker->scratch, mark);
    }
    return wanted;
}

static bool builds_array(const Expr *node) {
    return node->kind == EXPR_CALL &&
           (strcmp(node->function->name, "sequence") == 0 || strcmp(node->function->name, "array_repeat") == 0);
}

static bool builds_no_array(void *context, const Expr *expr) {
    return !expr_any(expr, builds_array);
}

Sink *slicer_create(Exec *exec, const Plan *node, Sink *next) {
    if (plan_visit_exprs(node, builds_no_array, NULL)) return next;
    Slicer slicer = {{slicer_push}, next, arena_zeros(exec->arena, uint32_t, exec->worker_count)};
    return arena_copy(exec->arena, &slicer, sizeof slicer);
}
