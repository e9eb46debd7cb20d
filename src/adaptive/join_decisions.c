#include "adaptive/join_decisions.h"

#include "base/memory.h"
#include "optimizer/optimizer.h"

enum {
    BAD_ESTIMATE_FACTOR = 8,
    LEAST_ROWS_TO_REPLAN = 10000, /* A smaller mistake costs less than planning again. */
    CHEAP_FILTER_ROWS = 1 << 20,
};

const char *measured_text(const Exec *exec, MeasuredSide measured) {
    return arena_printf(exec->arena, "%lu rows, %s", measured.row_count, bytes_text(exec->arena, measured.bytes));
}

bool join_estimate_was_bad(const Exec *exec, const Step *step, MeasuredSide first) {
    const Plan *own = plan_input(step->plan, first.side), *other = plan_input(step->plan, !first.side);
    if (!exec->settings->adaptive_enabled || step->join.hinted || own->kind == PLAN_STAGE) return false;
    double rows = (double)first.row_count;
    if (rows < LEAST_ROWS_TO_REPLAN || rows < 2 * own->estimated_rows) return false;
    return rows > 2 * other->estimated_rows ||
           (rows > BAD_ESTIMATE_FACTOR * own->estimated_rows && other->inputs.count);
}

Step *join_replan(Exec *exec, Step *step, uint32_t side, RowSet *rows) {
    Query *query = exec->query;
    const Plan *own = plan_input(step->plan, side);
    Plan *stage = plan_new(query->arena, PLAN_STAGE, NULL), *join = plan_clone(query->arena, step->plan);
    stage->output = own->output;
    stage->estimated_rows = (double)rows->row_count;
    stage->stage = arena_copy(query->arena, &(Stage){rows, step_input(query, step, side), true}, sizeof(Stage));
    join->inputs.items[side] = stage;
    step->replacement = step_create(query, optimize_again(query, join));
    metrics_note(exec, &step->replacement->metrics,
                 "Planned the remaining joins again: a side estimated at %.0f rows had %s.", own->estimated_rows,
                 measured_text(exec, (MeasuredSide){side, rows->row_count, rows->bytes}));
    return step->replacement;
}

bool join_can_filter(const Exec *exec, const Step *step, uint32_t side) {
    return exec->settings->runtime_filters && !join_keeps_unmatched(step->plan->join_type, !side) &&
           step->join.terms.keys.count && plan_input(step->plan, !side)->kind != PLAN_STAGE;
}

/* Making a large filter costs about a tenth of making the table, so it needs some hope of dropping rows. */
bool join_filter_pays(const Step *step, uint32_t side, uint64_t key_count) {
    double other_rows = plan_input(step->plan, !side)->estimated_rows;
    double shrunk = (double)key_count / MAX(plan_input(step->plan, side)->estimated_rows, 1);
    return key_count <= CHEAP_FILTER_ROWS || step->plan->estimated_rows * shrunk < other_rows / 2 ||
           step->plan->join_type != JOIN_INNER;
}

void join_note_filter(Exec *exec, Step *step, uint32_t side, const KeyFilter *filter) {
    metrics_note(exec, &step->metrics, "Sent %s of %lu keys to the %s side as a runtime filter.",
                 filter->exact   ? "a bitmap"
                 : filter->shift ? "a Bloom filter"
                                 : "the range",
                 filter->key_count, side_name(!side));
}

void join_note_switch(Exec *exec, Step *step, MeasuredSide measured, bool to_broadcast) {
    int64_t threshold = step->join.most_shared_bytes;
    bool by_threshold = threshold != INT64_MAX;
    metrics_note(exec, &step->metrics, "Switched to a %s join: the %s side has %s, %s the %s of %s.",
                 to_broadcast ? "broadcast" : "partitioned", side_name(measured.side), measured_text(exec, measured),
                 to_broadcast ? "within" : "too much for", by_threshold ? "broadcast threshold" : "memory limit",
                 bytes_text(exec->arena, by_threshold ? (uint64_t)MAX(threshold, 0) : memory_limit()));
}

void join_note_unneeded(Exec *exec, Step *step, uint32_t side) {
    metrics_note(exec, &step->metrics, "Did not run the %s side, as nothing can match it.", side_name(side));
}
