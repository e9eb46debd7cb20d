/* Runs the side that is expected to be smaller, measures it, and only then settles the strategy. */
#include "adaptive/driver.h"

#include "adaptive/join_decisions.h"
#include "base/memory.h"
#include "exec/breaker.h"
#include "exec/join/clustered.h"
#include "exec/join/input.h"
#include "exec/join/probe.h"

enum {
    FILTER_SHARE = 16, /* Of the memory limit. */
    LEAST_FAN_OUT_TO_CLUSTER = 8,
    LEAST_GROUPS_TO_CLUSTER = 1 << 16, /* Fewer stay in the cache anyway. */
};

typedef struct JoinRun {
    Driver *driver;
    Exec *exec;
    Step *step;
    JoinChoice *choice;
    Demand demand;
    Sink *sink;
    Join *join;
    Demand demands[2];
} JoinRun;

#define NOTE(run, ...) metrics_note((run)->exec, &(run)->step->metrics, __VA_ARGS__)

static MeasuredSide measure(const JoinInput *input) {
    return (MeasuredSide){input->side, join_input_rows(input), join_input_bytes(input)};
}

static const char *size_text(const JoinRun *run, const JoinInput *input) {
    return measured_text(run->exec, measure(input));
}

static void run_side(const JoinRun *run, uint32_t side, Sink *sink) {
    Step *input = step_input(run->driver->query, run->step, side);
    driver_run_stage(run->driver, input, run->demands[side], driver_meter(run->driver, input, run->step, sink));
    driver_enter(run->driver, run->step);
}

static JoinInput *take_side(const JoinRun *run, uint32_t side, int64_t most_kept_bytes) {
    JoinInput *input =
        join_input_create(run->join, side, most_kept_bytes, run->choice->bucket_count, &run->step->metrics);
    const Plan *plan = plan_input(run->step->plan, side);
    if (plan->kind == PLAN_STAGE && plan->stage->private) {
        Step *stage = step_input(run->driver->query, run->step, side);
        stage->ran = true;
        stage->row_count = plan->stage->rows->row_count;
        join_input_adopt(input, plan->stage->rows);
        return input;
    }
    run_side(run, side, &input->sink);
    join_input_finish(input);
    return input;
}

/* Sends the keys of a finished side's prepared rows to the other side. */
static void send_filters(JoinRun *run, uint32_t side, Arena *arena, const Batch *rows, const KeyFilter *ready) {
    const Join *join = run->join;
    for (uint32_t i = 0; i < join->terms.keys.count; i++) {
        const JoinKey *key = &join->terms.keys.items[i];
        const Vector *keys = rows->columns[join->sides[side].keys.items[i]];
        ColumnId column = demand_column(key->sides[!side]);
        if (!column || type_is_nested(keys->type) || (key->null_safe && keys->nulls)) continue;
        const KeyFilter *filter =
            ready ? ready : key_filter_create((Crew){run->exec}, arena, keys, memory_limit() / FILTER_SHARE);
        list_push(run->exec->arena, &run->demands[!side].filters, (ColumnFilter){column, filter});
        join_note_filter(run->exec, run->step, side, filter);
    }
}

static void send_table_filters(JoinRun *run, const JoinTable *table) {
    const Join *join = run->join;
    const KeyFilter *ready = join->terms.keys.count == 1 && table->code.exact ? table->present : NULL;
    if (!join_can_filter(run->exec, run->step, join->build_side)) return;
    if (!ready && !join_filter_pays(run->step, join->build_side, table->group_count)) return;
    Arena *arena = table->rows.arena;
    send_filters(run, join->build_side, arena, batch_slice(arena, table->rows.batch, 0, table->indexed_count), ready);
}

static void send_exchange_filters(JoinRun *run, Arena *arena, const JoinInput *input) {
    uint64_t row_count = join_input_rows(input);
    if (!join_can_filter(run->exec, run->step, input->side) || !join_filter_pays(run->step, input->side, row_count))
        return;
    if (join_input_bytes(input) > memory_limit() / FILTER_SHARE || row_count > TABLE_MAX_ROWS) return;
    LoadedRows keys = rows_load((Crew){run->exec}, arena, &run->join->sides[input->side], join_input_store(input),
                                join_input_pages(input), LOAD_KEYS);
    send_filters(run, input->side, arena, keys.batch, NULL);
}

/* The place in the probe side's input of a column to cluster on, or -1. */
static int cluster_column(const JoinRun *run, const JoinTable *table) {
    const ClusterOffer *offer = run->demand.offer;
    if (!offer || run->step->plan->join_type != JOIN_INNER || !run->exec->settings->adaptive_enabled) return -1;
    double pairs = table->fan_out * plan_input(run->step->plan, !run->join->build_side)->estimated_rows;
    bool keys_span_sides = false;
    list_each (key, run->demand.cluster_columns)
        keys_span_sides |= columns_find(join_build(run->join)->input, key->id) >= 0;
    /* The groups of one value must fit in memory, and they are at most the build side's rows. */
    bool groups_fit = table->indexed_count * (uint64_t)run->exec->worker_count * 64 < memory_available();
    if (table->fan_out < LEAST_FAN_OUT_TO_CLUSTER || !keys_span_sides || !groups_fit ||
        MIN(pairs, offer->aggregate->plan->estimated_rows) < LEAST_GROUPS_TO_CLUSTER)
        return -1;
    list_each (key, run->demand.cluster_columns) {
        int place = columns_find(join_probe(run->join)->input, key->id);
        if (place >= 0) return place;
    }
    return -1;
}

static void probe_clustered(const JoinRun *run, const JoinTable *table, uint32_t column, Probe *probe) {
    uint32_t side = !run->join->build_side;
    Clustering *clustering = clustering_create(run->join, column, plan_input(run->step->plan, side)->estimated_rows);
    run_side(run, side, &clustering->sink);
    if (!clustering_finish(clustering)) {
        clustering_emit(clustering, &probe->sink);
        return;
    }
    ClusterOffer *offer = run->demand.offer;
    offer->accepted = true;
    offer->target = aggregate_clustered_create(run->exec, offer->aggregate->plan, &offer->aggregate->metrics,
                                               offer->after_aggregate);
    NOTE(run,
         "Ordered the %s side by %s, so that the aggregate finishes each value's groups early: a key has %.0f rows on "
         "average.",
         side_name(side), join_probe(run->join)->input.items[column].name, table->fan_out);
    clustering_run(clustering, table, offer->target);
}

static JoinTable *make_table(JoinRun *run, JoinInput *input) {
    Crew all = {run->exec};
    run->choice->is_partitioned = false;
    run->choice->build_side = input->side;
    join_choose_build(run->join, input->side);
    const char *size = size_text(run, input);
    size_t used_before = memory_used(), page_bytes = join_input_bytes(input);
    LoadedRows rows = rows_load(all, run->exec->arena, join_build(run->join), join_input_store(input),
                                join_input_pages(input), LOAD_AND_FREE);
    join_input_destroy(input);
    JoinTable *table = join_table_create(all, run->join, rows, BY_HASHING);
    double kept_share = (double)table->indexed_count / MAX(plan_input(run->step->plan, input->side)->estimated_rows, 1);
    join_table_carry(all, run->join, table, run->step->plan->estimated_rows * MIN(kept_share, 1));
    size_t used_after = memory_used() + page_bytes;
    run->step->metrics.memory_bytes = MAX(run->step->metrics.memory_bytes, used_after - MIN(used_before, used_after));
    if (run->choice->shared == RANGE_JOIN && !table->band && run->join->terms.keys.count) {
        run->choice->shared = BROADCAST_HASH_JOIN;
        NOTE(run, "Switched to a hash join: a key has too few rows, %.1f on average, to be worth sorting.",
             table->fan_out);
    }
    NOTE(run, "Built one shared %s on the %s side: %s.",
         table->band    ? "sorted table"
         : table->dense ? "array"
         : table->hash  ? "hash table"
                        : "table",
         side_name(input->side), size);
    return table;
}

/* `exchanged` holds the probe side if that has run already. */
static void join_shared(JoinRun *run, JoinInput *build, JoinInput *exchanged) {
    JoinTable *table = make_table(run, build);
    Probe *probe = probe_create((Crew){run->exec}, table->rows.arena, run->join, table);
    if (exchanged) {
        pages_emit((Crew){run->exec}, join_input_store(exchanged), join_input_pages(exchanged), &probe->sink);
        join_input_destroy(exchanged);
    } else if (table->indexed_count == 0 && !join_probe(run->join)->emits_unmatched) {
        join_note_unneeded(run->exec, run->step, !build->side);
    } else {
        send_table_filters(run, table);
        join_table_shed(table);
        int column = cluster_column(run, table);
        if (column >= 0)
            probe_clustered(run, table, (uint32_t)column, probe);
        else
            run_side(run, !build->side, &probe->sink);
    }
    probe_finish(probe);
    join_table_destroy(table);
}

static void note_switch(const JoinRun *run, const JoinInput *input) {
    join_note_switch(run->exec, run->step, measure(input), input->kept);
}

static void join_partitioned(JoinRun *run, JoinInput *first) {
    if (!run->choice->is_partitioned) note_switch(run, first);
    run->choice->is_partitioned = true;
    Arena *filters = arena_create(run->exec->arena);
    send_exchange_filters(run, filters, first);
    /* The second side may yet be small. It is given little room, as the first was expected to be the smaller. */
    int64_t most_kept =
        MIN(run->choice->most_shared_bytes, (int64_t)MIN(join_input_bytes(first), memory_limit() / FILTER_SHARE));
    JoinInput *second = take_side(run, !first->side, most_kept);
    arena_destroy(filters);
    if (second->kept) {
        note_switch(run, second);
        join_shared(run, second, first);
        return;
    }
    bool swaps = !run->choice->hinted && run->choice->partitioned != RANGE_JOIN &&
                 run->exec->settings->adaptive_enabled && 2 * join_input_bytes(second) < join_input_bytes(first);
    if (swaps)
        NOTE(run, "Swapped the build side: the %s has %s, and the %s %s.", side_name(second->side),
             size_text(run, second), side_name(first->side), size_text(run, first));
    run->choice->build_side = swaps ? second->side : first->side;
    join_choose_build(run->join, run->choice->build_side);
    Exchange *sides[2];
    sides[first->side] = first->exchange;
    sides[second->side] = second->exchange;
    run->choice->outcome =
        join_shuffled(run->join, sides, run->choice->partitioned == SORT_MERGE_JOIN ? BY_MERGING : BY_HASHING);
    join_input_destroy(first);
    join_input_destroy(second);
}

/* Sorting and searching are faster a few keys at a time, in the cache, if there are keys enough for all threads and
 * few enough for each to have a band. */
static void partition_large_band(JoinRun *run, JoinInput *first) {
    enum { CACHED_BAND_BYTES = 8 << 20, LEAST_KEYS_PER_THREAD = 8, MOST_KEYS = 1024 };
    JoinChoice *choice = run->choice;
    Band band = join_band(&choice->terms, first->side);
    bool is_free = run->exec->settings->adaptive_enabled && !choice->hinted && choice->most_shared_bytes == INT64_MAX;
    bool is_balanced =
        plan_estimated_bytes(plan_input(run->step->plan, !first->side)) < 2 * (double)join_input_bytes(first);
    if (!is_free || !is_balanced || !band.lower || !band.upper || !first->kept ||
        first->kept->bytes < CACHED_BAND_BYTES)
        return;
    uint32_t key_count = join_input_least_keys(first);
    if (key_count < LEAST_KEYS_PER_THREAD * run->exec->worker_count || key_count > MOST_KEYS) return;
    NOTE(run, "Partitioned the band join to fit the cache: the %s side has %s, on at least %u keys.",
         side_name(first->side), size_text(run, first), key_count);
    choice->is_partitioned = true;
    choice->partitioned = RANGE_JOIN;
    choice->most_shared_bytes = -1;
    join_input_partition(first);
}

void driver_run_join(Driver *driver, Step *step, Demand demand, Sink *sink) {
    if (driver_run_presorted(driver, step, demand, sink)) return;
    JoinRun run = {driver,
                   driver->exec,
                   step,
                   &step->join,
                   demand,
                   sink,
                   join_create(driver->exec, step->plan, step->join.terms, &step->metrics, sink),
                   {demand_for_input(driver, step, demand, 0), demand_for_input(driver, step, demand, 1)}};
    JoinInput *first = take_side(&run, step->join.build_side, step->join.most_shared_bytes);
    bool replans = first->kept && join_estimate_was_bad(run.exec, step, measure(first));
    if (!replans) partition_large_band(&run, first);
    if (replans) {
        driver_run(driver, join_replan(run.exec, step, first->side, first->kept), demand, sink);
    } else if (first->kept) {
        if (step->join.is_partitioned) note_switch(&run, first);
        join_shared(&run, first, NULL);
    } else {
        join_partitioned(&run, first);
    }
}
