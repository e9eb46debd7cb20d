#include "adaptive/step.h"

#include "base/memory.h"

enum {
    SPARK_BROADCAST_BYTES = 10 << 20,
    GUESSED_STRING_BYTES = 16,
    LEAST_BUCKET_BITS = 6,
    MOST_CHOSEN_BUCKET_BITS =
        10, /* More buckets make each page small. Tables that then outgrow the cache still work. */
    BUCKET_BYTES = 512 * 1024,
    STAGED_BYTES_PER_BUCKET = 256 * 1024,
    BUCKETS_SHARE = 6, /* The tables of all threads should take no more than this share of the memory limit. */
};

Step *step_create(Query *query, const Plan *plan) {
    Step *step = arena_new(query->arena, Step);
    step->plan = plan;
    step->inputs = arena_zeros(query->arena, Step *, plan->inputs.count);
    step->sort_limit = NO_LIMIT;
    if (plan->kind == PLAN_JOIN) step->join = join_choose(query, plan);
    return step;
}

Step *step_input(Query *query, Step *step, uint32_t index) {
    if (step->inputs[index]) return step->inputs[index];
    const Plan *plan = step->plan;
    Step *input = step->inputs[index] = step_create(query, plan_input(plan, index));
    /* A projection between a limit and its sort changes no row's place. */
    int64_t limit = plan->kind == PLAN_PROJECT ? step->sort_limit : NO_LIMIT;
    if (plan->kind == PLAN_LIMIT && plan->limit != NO_LIMIT && plan->offset <= INT64_MAX - plan->limit)
        limit = plan->limit + plan->offset;
    input->sort_limit = limit;
    return input;
}

double plan_estimated_bytes(const Plan *plan) {
    if (plan->kind == PLAN_STAGE) return (double)plan->stage->rows->bytes;
    double row_bytes = 1;
    list_each (column, plan->output)
        row_bytes +=
            type_width(column->type) + (type_storage(column->type) >= STORAGE_STRING ? GUESSED_STRING_BYTES : 0);
    return row_bytes * plan->estimated_rows;
}

/* The strongest hint, and the side that carries it: -1 for both or neither. */
static JoinStrategy strongest_hint(const Query *query, const Plan *join, int *side) {
    JoinStrategy left = join->hints[0].strategy, right = join->hints[1].strategy;
    *side = -1;
    if (left == right) return left == JOIN_AUTO ? query->settings->join_strategy : left;
    *side = left == JOIN_AUTO || (right != JOIN_AUTO && right < left);
    return *side ? right : left;
}

/* Searching points for an interval is exact, while one long interval slows every search among intervals. */
static uint32_t choose_build_side(const Plan *join, const JoinTerms *terms) {
    enum { SORTING_ADVANTAGE = 16, COSTLY_FACTOR = 2 };
    double cost[2];
    for (uint32_t side = 0; side < 2; side++) {
        Band band = join_band(terms, side);
        cost[side] = plan_input(join, side)->estimated_rows / (band.lower && band.upper ? SORTING_ADVANTAGE : 1);
        /* Between sides of about one size, the costly one goes second, where the other's keys can spare it work. */
        if (plan_input(join, side)->estimated_work > COSTLY_FACTOR * plan_input(join, !side)->estimated_work)
            cost[side] *= 1.5;
    }
    return cost[1] <= cost[0];
}

static uint32_t choose_bucket_count(const Query *query, const Plan *build) {
    int64_t asked = query->settings->shuffle_partitions;
    if (asked != SETTING_UNSET) return (uint32_t)MIN(MAX(asked, 1), EXCHANGE_MAX_BUCKETS);
    double bytes = MIN(plan_estimated_bytes(build), 1e18);
    uint32_t for_cache = MIN(bit_length((uint64_t)(bytes / BUCKET_BYTES)), (uint32_t)MOST_CHOSEN_BUCKET_BITS);
    double table_bytes = 2 * bytes + (double)join_table_cost(0, 1) * MIN(build->estimated_rows, 1e15);
    uint32_t for_memory = bit_length(
        (uint64_t)(table_bytes / (double)memory_limit() * BUCKETS_SHARE * (double)query->settings->thread_count));
    /* Under a tight limit, rows are staged in little room, and many buckets would make tiny pages. */
    for_cache =
        MIN(for_cache, bit_length(memory_limit() / STAGED_BYTES_PER_BUCKET / (uint64_t)query->settings->thread_count));
    uint32_t for_threads = MAX(bit_length((uint64_t)query->settings->thread_count * 8), (uint32_t)LEAST_BUCKET_BITS);
    return 1U << MIN(MAX(MAX(for_cache, for_memory), for_threads), (uint32_t)EXCHANGE_MAX_BITS);
}

static int64_t most_shared_bytes(const Settings *settings, JoinStrategy hint) {
    if (hint == JOIN_BROADCAST) return INT64_MAX;
    if (hint == JOIN_MERGE || hint == JOIN_SHUFFLE_HASH) return -1;
    if (settings->broadcast_threshold_bytes != SETTING_UNSET) return settings->broadcast_threshold_bytes;
    return settings->prefer_sort_merge ? SPARK_BROADCAST_BYTES : INT64_MAX;
}

/* Each use of a long string in a table that outgrows the cache costs two more misses. If rows are used several times
 * and the other side is narrow, exchanging both is faster. Returns the size of the side from which that holds. */
static int64_t most_bytes_with_strings(const Plan *join, uint32_t build_side) {
    enum { CACHED_STRING_BYTES = 12 << 20, LEAST_USES_PER_ROW = 2, NARROW_ROW_BYTES = 32 };
    const Plan *build = plan_input(join, build_side), *probe = plan_input(join, !build_side);
    double fixed_bytes = 0;
    bool gives_strings = false;
    list_each (column, build->output) {
        fixed_bytes += type_width(column->type) * build->estimated_rows;
        gives_strings |= type_storage(column->type) == STORAGE_STRING && columns_find(join->output, column->id) >= 0;
    }
    bool is_narrow = plan_estimated_bytes(probe) <= NARROW_ROW_BYTES * probe->estimated_rows;
    bool is_reused = join->estimated_rows >= MAX(LEAST_USES_PER_ROW * build->estimated_rows, probe->estimated_rows / 2);
    return gives_strings && is_narrow && is_reused ? (int64_t)MIN(fixed_bytes + CACHED_STRING_BYTES, 1e18) : INT64_MAX;
}

JoinChoice join_choose(Query *query, const Plan *join) {
    const Settings *settings = query->settings;
    int hinted_side;
    JoinStrategy hint = strongest_hint(query, join, &hinted_side);
    JoinChoice choice = {join_terms(query->arena, join, hint == JOIN_NESTED_LOOP), .hinted = hint != JOIN_AUTO};
    bool hint_names_build = hinted_side >= 0 && (hint == JOIN_BROADCAST || hint == JOIN_SHUFFLE_HASH);
    choice.build_side = hint_names_build ? (uint32_t)hinted_side : choose_build_side(join, &choice.terms);
    const Plan *build = plan_input(join, choice.build_side);
    if (choice.terms.keys.count == 0) {
        bool is_product =
            join->join_type == JOIN_INNER && (hint == JOIN_NESTED_LOOP || (!join->condition && !choice.hinted));
        choice.shared = choice.terms.bounds.count ? RANGE_JOIN
                        : is_product              ? CARTESIAN_PRODUCT
                                                  : BROADCAST_NESTED_LOOP_JOIN;
        choice.partitioned = choice.shared;
        choice.most_shared_bytes = INT64_MAX;
        return choice;
    }
    bool merges = hint == JOIN_MERGE || (hint == JOIN_AUTO && settings->prefer_sort_merge);
    choice.shared = choice.terms.bounds.count && hint != JOIN_BROADCAST ? RANGE_JOIN : BROADCAST_HASH_JOIN;
    choice.partitioned = merges ? SORT_MERGE_JOIN : SHUFFLED_HASH_JOIN;
    choice.bucket_count = choose_bucket_count(query, build);
    choice.most_shared_bytes = most_shared_bytes(settings, hint);
    bool is_free_choice = !choice.hinted && choice.most_shared_bytes == INT64_MAX && !choice.terms.bounds.count;
    if (is_free_choice) choice.most_shared_bytes = most_bytes_with_strings(join, choice.build_side);
    double bytes = plan_estimated_bytes(build);
    choice.is_partitioned =
        bytes > (double)choice.most_shared_bytes || choice.most_shared_bytes < 0 ||
        (hint != JOIN_BROADCAST &&
         2 * bytes + (double)join_table_cost(0, 1) * build->estimated_rows > (double)memory_limit());
    if (!settings->adaptive_enabled) choice.most_shared_bytes = choice.is_partitioned ? -1 : INT64_MAX;
    return choice;
}
