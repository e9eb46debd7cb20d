#include "adaptive/cluster/fragment.h"

#include <math.h>

enum {
    TASK_BYTES_PER_THREAD = 512 << 20,
    TASK_SHARE = 4,     /* Of a task's memory, for its input. */
    LEAST_BUCKETS = 16, /* For a median against which a skewed one stands out. */
    /* Where a task's morsels have no numbers of their own, its partitions start at a multiple of this. */
    PARTITIONS_PER_TASK = 1 << 16,
    MOST_TASKS = INT32_MAX / PARTITIONS_PER_TASK,
};

Fragment *fragment_new(Cluster *cluster, const Plan *plan, Step *step, Fragment *input) {
    Fragment *fragment = arena_new(cluster->arena, Fragment);
    *fragment = (Fragment){plan, .step = step, .varies = !plan_node_is_deterministic(plan), .task_count = 1};
    if (input) list_push(cluster->arena, &fragment->inputs, input);
    return fragment;
}

/* A union's inputs take tasks one after another, unless each has only one, and those are then one. */
static bool takes_turns(const Fragment *fragment, uint32_t *task_count) {
    uint32_t most = 0, sum = 0;
    list_each (input, fragment->inputs) {
        uint32_t count = fragment_task_count(*input);
        most = MAX(most, count);
        sum += count;
    }
    bool in_turn = fragment->plan->kind == PLAN_UNION && most > 1;
    *task_count = in_turn ? sum : most;
    return in_turn;
}

uint32_t fragment_task_count(const Fragment *fragment) {
    uint32_t count = fragment->task_count;
    if (fragment->inputs.count) takes_turns(fragment, &count);
    return count;
}

bool fragment_any(const Fragment *fragment, bool (*test)(const Fragment *node, const void *context),
                  const void *context) {
    if (test(fragment, context)) return true;
    list_each (input, fragment->inputs)
        if (fragment_any(*input, test, context)) return true;
    return false;
}

static bool node_streams(const Fragment *node) {
    return node->plan->kind == PLAN_FILTER || node->plan->kind == PLAN_PROJECT || node->plan->kind == PLAN_REPARTITION;
}

bool fragment_streams(const Fragment *fragment) {
    while (node_streams(fragment)) fragment = fragment->inputs.items[0];
    return fragment->inputs.count == 0;
}

typedef struct Planning {
    Arena *arena;
    TaskPlan result;
    bool hides_morsels; /* Some function that counts by morsels does not see those of the source. */
} Planning;

static const Plan *plan_node(Planning *work, const Fragment *node, uint32_t task, bool is_counted) {
    error_check_stack();
    list_push(work->arena, &work->result.nodes, node);
    if (node->inputs.count == 0) return leaf_plan(work->arena, node, task, &work->result.first_partition);
    bool keeps_morsels = node_streams(node) || node->plan->kind == PLAN_GENERATE || node->plan->kind == PLAN_EXPAND;
    work->hides_morsels |= is_counted && !keeps_morsels;
    is_counted |= !plan_node_is_deterministic(node->plan);
    Plan *plan = plan_clone(work->arena, node->plan);
    plan->inputs = (PlanList){0};
    uint32_t count = 0;
    bool in_turn = node->plan->kind == PLAN_UNION && takes_turns(node, &count);
    list_each (input, node->inputs) {
        if (in_turn && task >= (count = fragment_task_count(*input))) {
            task -= count;
            continue;
        }
        list_push(work->arena, &plan->inputs, plan_node(work, *input, task, is_counted));
        if (in_turn) break;
    }
    return plan;
}

TaskPlan fragment_plan(Cluster *cluster, Arena *arena, const Fragment *fragment, uint32_t task) {
    uint32_t count = fragment_task_count(fragment);
    uint32_t own = task * MIN(INT32_MAX / count, (uint32_t)PARTITIONS_PER_TASK);
    Planning work = {arena, {.first_partition = own}};
    work.result.plan = plan_node(&work, fragment, task, false);
    if (work.hides_morsels) work.result.first_partition = own;
    return work.result;
}

uint32_t cluster_task_count(const Cluster *cluster, double bytes) {
    Capacity capacity = cluster->capacity;
    double slots = (double)capacity.slot_count;
    double task_bytes = (double)MIN(capacity.thread_count * TASK_BYTES_PER_THREAD, capacity.memory_bytes / TASK_SHARE);
    return (uint32_t)fmin(slots * fmax(ceil(bytes / task_bytes / slots), 1), MOST_TASKS);
}

uint32_t cluster_bucket_count(const Cluster *cluster, double bytes) {
    int64_t asked = cluster->exec->settings->shuffle_partitions;
    uint32_t tasks = cluster_task_count(cluster, bytes);
    if (asked == SETTING_UNSET) asked = (int64_t)tasks * DIVIDE_UP(LEAST_BUCKETS, tasks);
    return (uint32_t)MIN(asked, EXCHANGE_MAX_BUCKETS);
}

/* Half a piece over the even share, so that pieces of about one size make no task too many. */
uint64_t cluster_task_bytes(const Cluster *cluster, uint64_t bytes, uint32_t piece_count) {
    uint64_t share = bytes / cluster_task_count(cluster, (double)bytes) + bytes / MAX(piece_count, 1U) / 2;
    return MAX(share, (uint64_t)cluster->exec->settings->advisory_partition_bytes);
}
