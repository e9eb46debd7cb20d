/* As on one machine, the side that is expected to be smaller runs first and is measured. A join then becomes one of
 *   broadcast:   each task of the other side's fragment also reads that whole side;
 *   partitioned: both sides are exchanged, and each task reads some buckets of both;
 *   ranged:      neither side runs first, as both come from files that can be cut into the same ranges of the key.
 * Each task runs the ordinary join on what it has, and so chooses its own table, filters and spilling. */
#include "adaptive/cluster/spread.h"
#include "adaptive/join_decisions.h"
#include "catalog/files.h"
#include "exec/bucket_groups.h"

enum {
    ALWAYS_BROADCAST_BYTES = 10 << 20,
    BROADCAST_SHARE = 4,         /* Of a task's memory. */
    LEAST_RANGED_ROWS = 1 << 18, /* A smaller side is better broadcast: its keys then prune before tasks are cut. */
};

typedef struct JoinRun {
    Cluster *cluster;
    Step *step;
    JoinChoice *choice;
    Demand demands[2];
    Fragment *sides[2]; /* Not yet run. */
    Dataset *rows[2];
    bool is_hashed[2];
} JoinRun;

static const Plan *side_plan(const JoinRun *run, uint32_t side) {
    return plan_input(run->step->plan, side);
}

static MeasuredSide measure(const JoinRun *run, uint32_t side) {
    return (MeasuredSide){side, run->rows[side]->row_count, run->rows[side]->bytes};
}

/* No task alone can tell whether such a side's row has a match, if the other side is cut anyhow. */
static bool can_copy(const JoinRun *run, uint32_t side) {
    JoinType type = run->step->plan->join_type;
    return !join_keeps_unmatched(type, side) && (side == 1 || type <= JOIN_FULL);
}

static Fragment *spread_side(JoinRun *run, uint32_t side) {
    if (!run->sides[side])
        run->sides[side] = spread(run->cluster, step_input(run->cluster->query, run->step, side), run->demands[side]);
    return run->sides[side];
}

static Fragment *join_node(const JoinRun *run, uint32_t side, Fragment *own, Fragment *other) {
    Fragment *join = fragment_new(run->cluster, run->step->plan, run->step, side ? other : own);
    list_push(run->cluster->arena, &join->inputs, side ? own : other);
    return join;
}

static Fragment *read_side(const JoinRun *run, uint32_t side, uint32_t most_tasks) {
    return leaf_of_rows(run->cluster, run->rows[side], side_plan(run, side), most_tasks);
}

static void hash_side(JoinRun *run, uint32_t side) {
    if (run->is_hashed[side]) return;
    Ending ending = {END_IN_HASHES, run->choice->bucket_count,
                     .join = join_without_inputs(run->cluster, run->step->plan), .side = side};
    Fragment *input = run->rows[side] ? read_side(run, side, UINT32_MAX) : spread_side(run, side);
    run->rows[side] = stage_run_all(run->cluster, input, ending);
    run->is_hashed[side] = true;
}

/* Ranged joins. */

/* The scan that a column may prove to come from, and its column. Spreading a plan that is not `plain` runs stages. */
static const Plan *likely_scan(const Plan *plan, ColumnId *column, bool *plain) {
    int place = columns_find(plan->output, *column);
    if (place < 0 || plan->kind == PLAN_SCAN) return place < 0 ? NULL : plan;
    if (plan->kind == PLAN_PROJECT) *column = demand_column(plan->exprs.items[place]);
    if (plan->kind == PLAN_FILTER || plan->kind == PLAN_PROJECT) return likely_scan(plan_input(plan, 0), column, plain);
    *plain = false;
    if (plan->kind == PLAN_AGGREGATE && (uint32_t)place < plan->keys.count) {
        *column = demand_column(plan->keys.items[place]);
        return likely_scan(plan_input(plan, 0), column, plain);
    }
    if (plan->kind != PLAN_JOIN) return NULL;
    return likely_scan(plan_input(plan, columns_find(plan_input(plan, 0)->output, *column) < 0), column, plain);
}

static FieldOrder scan_order(Query *query, const Plan *scan, ColumnId column) {
    return table_field_order(query, scan->table, scan->fields.items[columns_find(scan->read, column)]);
}

static bool try_ranges(JoinRun *run, const JoinKey *key) {
    Cluster *cluster = run->cluster;
    uint32_t side = run->choice->build_side;
    ColumnId columns[] = {demand_column(key->sides[0]), demand_column(key->sides[1])}, other_column = columns[!side];
    Origin own = fragment_origin(run->sides[side], columns[side]);
    bool plain = true;
    const Plan *other = likely_scan(side_plan(run, !side), &other_column, &plain);
    if (!own.leaf || !own.leaf->scan || !other) return false;
    bool is_large = side_plan(run, side)->estimated_rows >= LEAST_RANGED_ROWS || run->choice->is_partitioned;
    if (!is_large || !plain) {
        FieldOrder order = MIN(scan_order(cluster->query, own.leaf->plan, own.column),
                               scan_order(cluster->query, other, other_column));
        if (order < (is_large ? ORDER_GUESSED : ORDER_RECORDED)) return false;
    }
    bool was_spread = run->sides[!side];
    spread_side(run, !side);
    if (fragments_cut_by_key(cluster, run->sides, columns, 2)) return true;
    if (plain && !was_spread) run->sides[!side] = NULL; /* To be spread again, with this join's filters. */
    return false;
}

static Fragment *join_ranged(JoinRun *run) {
    JoinChoice *choice = run->choice;
    if (choice->hinted && !(choice->is_partitioned && choice->partitioned == SORT_MERGE_JOIN)) return NULL;
    list_each (key, choice->terms.keys) {
        if (!try_ranges(run, key)) continue;
        choice->ranged = true;
        metrics_note(
            run->cluster->exec, &run->step->metrics,
            "Joined the files in %u ranges of the key without an exchange, as their footers show them in key order.",
            fragment_task_count(run->sides[0]));
        return join_node(run, 0, run->sides[0], run->sides[1]);
    }
    return NULL;
}

/* Broadcast joins. */

/* Unless told otherwise, as much as costs less to copy to each node than the other side costs to exchange. */
static int64_t most_broadcast_bytes(const JoinRun *run) {
    Capacity capacity = run->cluster->capacity;
    const JoinChoice *choice = run->choice;
    const Settings *settings = run->cluster->exec->settings;
    double most = (double)MIN(choice->most_shared_bytes, (int64_t)(capacity.memory_bytes / BROADCAST_SHARE));
    if (choice->hinted || settings->broadcast_threshold_bytes != SETTING_UNSET || settings->prefer_sort_merge)
        return (int64_t)most;
    double worth = 2 * plan_estimated_bytes(side_plan(run, !choice->build_side)) / (double)capacity.slot_count;
    return (int64_t)MIN(MAX(worth, ALWAYS_BROADCAST_BYTES), (double)capacity.memory_bytes / BROADCAST_SHARE);
}

static Fragment *broadcast(JoinRun *run, uint32_t side, Fragment *other) {
    run->choice->is_partitioned = false;
    run->choice->build_side = side;
    uint32_t count = fragment_task_count(other);
    if (count > 1)
        metrics_note(run->cluster->exec, &run->step->metrics, "Broadcast the %s side to %u tasks: %s.", side_name(side),
                     count, measured_text(run->cluster->exec, measure(run, side)));
    /* A side that cannot be copied holds its fragment at one task, whatever would cut it later. */
    return join_node(run, side, read_side(run, side, can_copy(run, side) ? BROADCAST : 1), other);
}

static Fragment *join_without_keys(JoinRun *run) {
    uint32_t side = can_copy(run, run->choice->build_side) ? run->choice->build_side : !run->choice->build_side;
    run->rows[side] = stage_rows(run->cluster, spread_side(run, side));
    Fragment *other = spread_side(run, !side);
    bool can_cut = can_copy(run, side) && plan_node_is_deterministic(run->step->plan);
    return broadcast(run, side, can_cut ? other : stage_gather(run->cluster, other));
}

/* Partitioned joins. */

typedef struct JoinTask {
    PartList parts[2];
} JoinTask;
typedef LIST(JoinTask) JoinTaskList;

/* Each piece has the parts of some of the tasks that made the skewed side, and all of the other side's. Returns whether
 * there are several. */
static bool split_skewed(const JoinRun *run, SkewedBucket skewed, uint64_t target, JoinTaskList *tasks) {
    Arena *arena = run->cluster->arena;
    PartList parts = {0}, others = {0};
    dataset_add_bucket(arena, run->rows[skewed.side], skewed.index, &parts);
    dataset_add_bucket(arena, run->rows[!skewed.side], skewed.index, &others);
    uint64_t count = MAX(skewed.bytes / target + 1, run->cluster->capacity.slot_count);
    count = can_copy(run, !skewed.side) ? MIN(count, parts.count) : 1;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t first = parts.count * i / count, end = parts.count * (i + 1) / count;
        JoinTask task;
        task.parts[skewed.side] = (PartList){parts.items + first, (uint32_t)(end - first)};
        task.parts[!skewed.side] = others;
        list_push(arena, tasks, task);
    }
    bucket_note_split(run->cluster->exec, &run->step->metrics, skewed,
                      count > 1 ? arena_printf(arena, "%lu tasks", count) : "the threads of a task of its own");
    return count > 1;
}

static Fragment *read_buckets(const JoinRun *run, uint32_t side, JoinTaskList tasks, bool has_whole_keys) {
    Fragment *leaf = leaf_of_parts(run->cluster, run->rows[side], side_plan(run, side), MAX(tasks.count, 1U));
    for (uint32_t i = 0; i < tasks.count; i++) leaf->parts[i] = tasks.items[i].parts[side];
    list_each (report, run->rows[side]->reports) has_whole_keys &= !report->has_strays;
    for (uint32_t i = 0; has_whole_keys && i < run->choice->terms.keys.count; i++)
        list_push(run->cluster->arena, &leaf->hashed_by, run->choice->terms.keys.items[i].sides[side]);
    return leaf;
}

static Fragment *join_buckets(JoinRun *run) {
    Cluster *cluster = run->cluster;
    Arena *arena = cluster->arena;
    JoinChoice *choice = run->choice;
    BucketSides measured = {run->step->plan,
                            {dataset_buckets(arena, run->rows[0]), dataset_buckets(arena, run->rows[1])},
                            choice->bucket_count};
    uint64_t target = cluster_task_bytes(cluster, run->rows[0]->bytes + run->rows[1]->bytes, measured.count);
    BucketGroups groups = bucket_groups_plan(cluster->exec, &run->step->metrics, measured, target);
    JoinTaskList tasks = {0};
    bool is_split = false;
    list_each (skewed, groups.skewed) is_split |= split_skewed(run, *skewed, target, &tasks);
    list_each (buckets, groups.tasks) {
        JoinTask task = {0};
        list_each (bucket, *buckets)
            for (uint32_t side = 0; side < 2; side++)
                dataset_add_bucket(arena, run->rows[side], *bucket, &task.parts[side]);
        list_push(arena, &tasks, task);
    }
    choice->outcome = (ShuffleOutcome){groups.coalesced, groups.skewed.count > 0};
    choice->build_side = run->rows[1]->row_count <= run->rows[0]->row_count;
    return join_node(run, 0, read_buckets(run, 0, tasks, !is_split), read_buckets(run, 1, tasks, !is_split));
}

static bool fits_broadcast(const JoinRun *run, uint32_t side) {
    if (!run->cluster->exec->settings->adaptive_enabled) return !run->is_hashed[side];
    return (int64_t)run->rows[side]->bytes <= run->choice->most_shared_bytes;
}

static Fragment *join_partitioned(JoinRun *run, uint32_t first) {
    Cluster *cluster = run->cluster;
    if (!run->choice->is_partitioned) join_note_switch(cluster->exec, run->step, measure(run, first), false);
    run->choice->is_partitioned = true;
    hash_side(run, !first);
    /* The second side may yet be so small that its copies weigh less than the first. */
    if (can_copy(run, !first) && fits_broadcast(run, !first) &&
        run->rows[!first]->bytes * cluster->capacity.slot_count <= run->rows[first]->bytes) {
        join_note_switch(cluster->exec, run->step, measure(run, !first), true);
        return broadcast(run, !first, read_side(run, first, UINT32_MAX));
    }
    hash_side(run, first);
    return join_buckets(run);
}

static Fragment *join_measured(JoinRun *run, Demand demand) {
    Cluster *cluster = run->cluster;
    Step *step = run->step;
    JoinChoice *choice = run->choice;
    uint32_t side = choice->build_side;
    double bytes = plan_estimated_bytes(side_plan(run, side));
    choice->most_shared_bytes = most_broadcast_bytes(run);
    choice->bucket_count = cluster_bucket_count(cluster, bytes + plan_estimated_bytes(side_plan(run, !side)));
    choice->is_partitioned = bytes > (double)choice->most_shared_bytes || !can_copy(run, side);
    if (choice->is_partitioned)
        hash_side(run, side);
    else
        run->rows[side] = stage_rows(cluster, run->sides[side]);
    if (!run->sides[!side] && join_estimate_was_bad(cluster->exec, step, measure(run, side))) {
        RowSet *rows = dataset_as_rows(cluster->exec, run->rows[side], side_plan(run, side)->output);
        return spread(cluster, join_replan(cluster->exec, step, side, rows), demand);
    }
    if (run->rows[side]->row_count == 0 && !join_keeps_unmatched(step->plan->join_type, !side)) {
        join_note_unneeded(cluster->exec, step, !side);
        return leaf_of_nothing(cluster, step->plan->output);
    }
    filters_offer(cluster, step, side, run->rows[side], &run->demands[!side]);
    Fragment *other = spread_side(run, !side);
    if (!fits_broadcast(run, side) || (!can_copy(run, side) && fragment_task_count(other) > 1))
        return join_partitioned(run, side);
    if (choice->is_partitioned && can_copy(run, side)) join_note_switch(cluster->exec, step, measure(run, side), true);
    return broadcast(run, side, other);
}

Fragment *spread_join(Cluster *cluster, Step *step, Demand demand) {
    JoinRun run = {
        cluster,
        step,
        &step->join,
        {demand_for_input(cluster->driver, step, demand, 0), demand_for_input(cluster->driver, step, demand, 1)}};
    /* A filter on a padded side needs demand_after_join, so that is left to the tasks and their own filters. */
    for (uint32_t side = 0; side < 2; side++)
        if (join_keeps_unmatched(step->plan->join_type, !side)) run.demands[side].filters = (ColumnFilterList){0};
    if (step->join.terms.keys.count == 0 || !plan_node_is_deterministic(step->plan)) return join_without_keys(&run);
    spread_side(&run, step->join.build_side);
    Fragment *ranged = join_ranged(&run);
    return ranged ? ranged : join_measured(&run, demand);
}
