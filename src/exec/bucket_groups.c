#include "exec/bucket_groups.h"

#include <stdlib.h>

#include "exec/figures.h"
#include "exec/join/terms.h"

/* Two oversized buckets may hold this many pairs however few their bytes. */
enum { HEAVY_PAIRS = 1 << 24 };

static uint64_t both_bytes(BucketSides sides, uint32_t index) {
    return sides.buckets[0][index].bytes + (sides.join ? sides.buckets[1][index].bytes : 0);
}

static int compare_sizes(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Among the buckets that either side fills. If one bucket alone has rows, it is all skew. */
static uint64_t median_bytes(Arena *arena, BucketSides sides, uint32_t side) {
    uint64_t *sizes = arena_array(arena, uint64_t, sides.count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < sides.count; i++)
        if (both_bytes(sides, i)) sizes[count++] = sides.buckets[side][i].bytes;
    qsort(sizes, count, sizeof *sizes, compare_sizes);
    return count > 1 ? sizes[(count - 1) / 2] : 0;
}

/* The side that is skewed, the larger if both are; else -1. */
static int skewed_side(const Settings *settings, BucketSides sides, uint32_t index, const uint64_t medians[2]) {
    const Bucket *buckets[] = {&sides.buckets[0][index], &sides.buckets[1][index]};
    bool hinted = sides.join->hints[0].skewed || sides.join->hints[1].skewed;
    if (!hinted && !(settings->adaptive_enabled && settings->skew_join_enabled)) return -1;
    bool outsized[2];
    for (int i = 0; i < 2; i++) outsized[i] = (double)buckets[i]->bytes > settings->skew_factor * (double)medians[i];
    int found = -1;
    for (int i = 0; i < 2; i++) {
        bool is_heavy = outsized[!i] && (double)buckets[0]->row_count * (double)buckets[1]->row_count > HEAVY_PAIRS;
        bool is_large = hinted || is_heavy || buckets[i]->bytes > (uint64_t)settings->skew_threshold_bytes;
        if (outsized[i] && is_large && (found < 0 || buckets[i]->bytes > buckets[found]->bytes)) found = i;
    }
    return found;
}

static bool gives_rows(BucketSides sides, uint32_t index) {
    uint64_t left = sides.buckets[0][index].row_count;
    if (!sides.join) return left;
    uint64_t right = sides.buckets[1][index].row_count;
    JoinType type = sides.join->join_type;
    return (left && (right || join_keeps_unmatched(type, 0))) || (right && join_keeps_unmatched(type, 1));
}

static PartitionFigures *figures_of(Arena *arena, BucketSides sides, const BucketGroups *groups) {
    PartitionFigures *figures = arena_new(arena, PartitionFigures);
    for (uint32_t i = 0; i < sides.count; i++)
        list_push(arena, &figures->sizes,
                  (PartitionSize){{sides.buckets[0][i].bytes, sides.join ? sides.buckets[1][i].bytes : 0},
                                  PARTITION_SKIPPED});
    for (uint32_t task = 0; task < groups->tasks.count; task++)
        list_each (bucket, groups->tasks.items[task]) figures->sizes.items[*bucket].task = (int32_t)task;
    list_each (skewed, groups->skewed) figures->sizes.items[skewed->index].task = PARTITION_SPLIT;
    return figures;
}

BucketGroups bucket_groups_plan(Exec *exec, Metrics *metrics, BucketSides sides, uint64_t target_bytes) {
    Arena *arena = exec->arena;
    bool coalesces = exec->settings->adaptive_enabled && exec->settings->coalesce_enabled;
    uint64_t medians[2] = {0}, task_bytes = 0, all_bytes = 0;
    for (uint32_t side = 0; sides.join && side < 2; side++) medians[side] = median_bytes(arena, sides, side);
    BucketGroups groups = {0};
    for (uint32_t i = 0; i < sides.count; i++) {
        all_bytes += both_bytes(sides, i);
        if (!gives_rows(sides, i)) continue;
        int side = sides.join ? skewed_side(exec->settings, sides, i, medians) : -1;
        if (side >= 0) {
            list_push(arena, &groups.skewed, {i, (uint32_t)side, sides.buckets[side][i].bytes, medians[side]});
            continue;
        }
        if (groups.tasks.count == 0 || !coalesces || task_bytes + both_bytes(sides, i) > target_bytes) {
            list_push(arena, &groups.tasks, (IndexList){0});
            task_bytes = 0;
        }
        list_push(arena, &groups.tasks.items[groups.tasks.count - 1], i);
        task_bytes += both_bytes(sides, i);
    }
    groups.coalesced = coalesces && groups.tasks.count && groups.tasks.count + groups.skewed.count < sides.count;
    if (groups.coalesced)
        metrics_note(exec, metrics, "Coalesced %u partitions, %s in all, into %u tasks of up to %s.", sides.count,
                     bytes_text(arena, all_bytes), groups.tasks.count, bytes_text(arena, target_bytes));
    if (metrics && exec->observer) metrics->partitions = figures_of(arena, sides, &groups);
    return groups;
}

void bucket_note_split(Exec *exec, Metrics *metrics, SkewedBucket skewed, const char *sharers) {
    metrics_note(exec, metrics, "Split skewed partition %u among %s: its %s side has %s against a median of %s.",
                 skewed.index, sharers, skewed.side ? "right" : "left", bytes_text(exec->arena, skewed.bytes),
                 bytes_text(exec->arena, skewed.median_bytes));
}
