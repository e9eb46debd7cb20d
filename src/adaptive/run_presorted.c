/* Finds joins whose two sides come straight from files that are in key order. */
#include "adaptive/driver.h"

#include "catalog/files.h"
#include "exec/join/presorted.h"
#include "exec/streaming.h"

enum {
    LEAST_ROWS = 1 << 18,      /* A smaller side's table stays in the cache. */
    LEAST_KEPT_PERCENT = 40,   /* A side that is filtered harder saves more as a runtime filter on the other. */
    MOST_PREPARED_RATIO = 100, /* Likewise for a prepared side that is this much smaller than the other. */
};

typedef struct Chain {
    Driver *driver;
    Step *join;
    uint32_t side;
    Step *scan;
    Demand demand; /* On the scan. */
} Chain;

ColumnId plan_scan_column(const Plan *plan, ColumnId column) {
    for (; column && plan_node_is_deterministic(plan); plan = plan_input(plan, 0)) {
        if (plan->kind == PLAN_SCAN) return column;
        if (plan->kind == PLAN_PROJECT)
            column = demand_column(plan->exprs.items[columns_find(plan->output, column)]);
        else if (plan->kind != PLAN_FILTER)
            return 0;
    }
    return 0;
}

const Plan *plan_scan_below(const Plan *plan) {
    while (plan->kind != PLAN_SCAN) plan = plan_input(plan, 0);
    return plan;
}

/* The scans' columns for one of the join's keys. False if it cannot order a merge. */
static bool find_key_columns(const Step *step, uint32_t key, ColumnId columns[2]) {
    const JoinKey *exprs = &step->join.terms.keys.items[key];
    Storage storage = type_storage(exprs->sides[0]->type);
    if (exprs->null_safe || (storage != STORAGE_INT && storage != STORAGE_STRING)) return false;
    for (uint32_t side = 0; side < 2; side++)
        columns[side] = plan_scan_column(plan_input(step->plan, side), demand_column(exprs->sides[side]));
    return columns[0] && columns[1];
}

/* What is known of the side of which less is known. */
static FieldOrder known_order(Query *query, const Step *step, const ColumnId columns[2]) {
    FieldOrder order = ORDER_RECORDED;
    for (uint32_t side = 0; side < 2; side++) {
        const Plan *scan = plan_scan_below(plan_input(step->plan, side));
        FieldOrder own =
            table_field_order(query, scan->table, scan->fields.items[columns_find(scan->read, columns[side])]);
        order = MIN(order, own);
    }
    return order;
}

static Chain follow_chain(Driver *driver, Step *join, uint32_t side, Demand demand) {
    Chain chain = {driver, join, side, step_input(driver->query, join, side),
                   demand_for_input(driver, join, demand, side)};
    for (; chain.scan->plan->kind != PLAN_SCAN; chain.scan = step_input(driver->query, chain.scan, 0))
        chain.demand = demand_for_input(driver, chain.scan, chain.demand, 0);
    return chain;
}

static Sink *connect_chain(void *context, Sink *sink) {
    const Chain *chain = context;
    Step *above = chain->join;
    for (Step *step = above->inputs[chain->side];; above = step, step = step->inputs[0]) {
        sink = driver_meter(chain->driver, step, above, sink);
        if (step == chain->scan) return sink;
        sink = streaming_create(chain->driver->exec, step->plan, sink);
    }
}

/* The side to hold as tables must not be one whose rows come out by their flags. */
static uint32_t choose_held_side(const Step *step) {
    JoinType type = step->plan->join_type;
    return type == JOIN_INNER ? step->join.build_side : type != JOIN_RIGHT;
}

static bool merging_pays(Query *query, const Step *step, FieldOrder order, bool build_is_filtered) {
    if (step->join.is_partitioned) return true;
    for (uint32_t side = 0; side < 2; side++) {
        const Plan *input = plan_input(step->plan, side);
        double rows = input->estimated_rows, other_rows = plan_input(step->plan, !side)->estimated_rows;
        double table_rows = table_row_count(query, plan_scan_below(input)->table);
        bool can_filter_other = !join_keeps_unmatched(step->plan->join_type, !side);
        if (rows < LEAST_ROWS && (order != ORDER_RECORDED || rows * MOST_PREPARED_RATIO < other_rows)) return false;
        if (can_filter_other && side == step->join.build_side &&
            (rows * 100 < table_rows * LEAST_KEPT_PERCENT || build_is_filtered))
            return false;
    }
    return true;
}

/* A full join is a left join, and then a pass the other way round for the right side's unmatched rows. */
static void merge_pass(Driver *driver, Step *step, Sink *sink, uint32_t key, const OrderedScan scans[2],
                       uint32_t held) {
    Join *join = join_create(driver->exec, step->plan, step->join.terms, &step->metrics, sink);
    join->sides[held].emits_unmatched = false;
    join->emits_pairs &= held == choose_held_side(step);
    join_choose_build(join, held);
    driver_enter(driver, ((const Chain *)scans[!held].context)->scan);
    join_presorted(join, key, &scans[held], &scans[!held]);
}

static bool try_key(Driver *driver, Step *step, Demand demand, Sink *sink, uint32_t key, uint32_t held) {
    ColumnId columns[2];
    if (!find_key_columns(step, key, columns)) return false;
    Chain chains[2];
    OrderedScan scans[2];
    for (uint32_t side = 0; side < 2; side++) {
        scans[side] = (OrderedScan){NULL, columns[side], connect_chain, &chains[side]};
        chains[side] = follow_chain(driver, step, side, demand);
    }
    FieldOrder order = known_order(driver->query, step, columns);
    if (!merging_pays(driver->query, step, order, chains[step->join.build_side].demand.filters.count)) return false;
    for (uint32_t side = 0; side < 2; side++)
        scans[side].scan =
            scan_open(driver->exec, chains[side].scan->plan, chains[side].demand.filters, &chains[side].scan->metrics);
    bool possible = presorted_is_possible(driver->exec, &scans[held], &scans[!held], order);
    bool is_full = step->plan->join_type == JOIN_FULL;
    if (is_full) possible = possible && presorted_is_possible(driver->exec, &scans[!held], &scans[held], order);
    step->join.presorted = possible;
    if (possible) merge_pass(driver, step, sink, key, scans, held);
    if (possible && is_full) merge_pass(driver, step, sink, key, scans, !held);
    for (uint32_t side = 0; side < 2; side++) {
        scan_close(scans[side].scan);
        if (!possible) chains[side].scan->metrics.notes = (NameList){0};
    }
    return possible;
}

static bool may_merge(const Step *step) {
    return plan_node_is_deterministic(step->plan) &&
           (!step->join.hinted || (step->join.is_partitioned && step->join.partitioned == SORT_MERGE_JOIN));
}

bool driver_run_presorted(Driver *driver, Step *step, Demand demand, Sink *sink) {
    for (uint32_t key = 0; may_merge(step) && key < step->join.terms.keys.count; key++)
        if (try_key(driver, step, demand, sink, key, choose_held_side(step))) return true;
    return false;
}

bool step_looks_presorted(Query *query, const Step *step) {
    for (uint32_t key = 0; may_merge(step) && key < step->join.terms.keys.count; key++) {
        ColumnId columns[2];
        FieldOrder order = find_key_columns(step, key, columns) ? known_order(query, step, columns) : ORDER_UNKNOWN;
        if (order != ORDER_UNKNOWN && merging_pays(query, step, order, false)) return true;
    }
    return false;
}
