/* The first and last position of each row's frame. A RANGE bound with an offset is found by a cursor that only moves
 * forward, since the rows' targets are in the same order as their keys. */
#include "exec/window.h"
#include "vector/compare.h"

typedef struct Search {
    const SortKey *order;
    const Vector *targets; /* Flat. */
    bool passes_equal;     /* An upper bound lies after the keys that equal the target. */
    uint32_t column;
    const Segment *segment; /* The cursor's, and its keys. */
    const Vector *keys;
} Search;

/* Whether the bound for row `target` lies after this key. */
static ALWAYS_INLINE bool passes(const Search *search, const Vector *keys, uint32_t row, uint32_t target,
                                 const bool plain_longs) {
    int order = 0;
    if (plain_longs) {
        order = COMPARE(load_int(keys->values, row, 8), load_int(search->targets->values, target, 8));
    } else {
        bool null_key = vector_is_null(keys, row), null_target = vector_is_null(search->targets, target);
        if (null_key != null_target) return null_key == search->order->nulls_first;
        order = null_key ? 0 : vector_compare_rows(keys, row, search->targets, target);
    }
    return order == 0 ? search->passes_equal : (order < 0) != search->order->descending;
}

/* Moves the cursor to the first segment from `position` on that may hold the bound, by the segments' last keys. */
static int64_t seek(Pass *pass, Search *search, int64_t position, int64_t end, uint32_t target) {
    const Segment *low = segment_at(pass->sorted, position), *high = segment_at(pass->sorted, end - 1);
    while (low < high) {
        const Segment *middle = low + (high - low) / 2;
        if (passes(search, middle->edges[search->column], 1, target, false))
            low = middle + 1;
        else
            high = middle;
    }
    const Vector *keys = pass_load(pass, low)->columns[search->column];
    search->segment = low;
    search->keys = low == pass->segment ? vector_flat(pass->arena, keys) : keys;
    return MAX(position, low->first);
}

static bool is_plain_long(const Vector *flat) {
    return !flat->nulls && flat->width == 8 && flat->type->id != TYPE_DOUBLE && !type_is_nested(flat->type);
}

static const int64_t *value_bound(Pass *pass, const Bound *bound, bool is_upper) {
    const WindowPlan *plan = pass->sorted->plan;
    const int64_t *starts = pass_starts(pass, LEVEL_PARTITION), *ends = pass_ends(pass, LEVEL_PARTITION);
    Search search = {&plan->keys.items[plan->partition_key_count],
                     vector_flat(pass->arena, pass->rows->columns[bound->target_column]), is_upper, bound->key_column};
    int64_t *out = arena_array(pass->arena, int64_t, pass->count), position = 0;
    for (uint32_t i = 0; i < pass->count; i++) {
        position = MAX(position, starts[i]);
        while (position < ends[i]) {
            if (!search.segment || position >= search.segment->end)
                position = seek(pass, &search, position, ends[i], i);
            int64_t first = search.segment->first, stop = MIN(ends[i], search.segment->end);
            if (is_plain_long(search.keys) && is_plain_long(search.targets))
                while (position < stop && passes(&search, search.keys, (uint32_t)(position - first), i, true))
                    position++;
            else
                while (position < stop && passes(&search, search.keys, (uint32_t)(position - first), i, false))
                    position++;
            if (position < stop) break;
        }
        out[i] = position;
    }
    return out;
}

static const int64_t *rows_bound(Pass *pass, int64_t offset) {
    const int64_t *starts = pass_starts(pass, LEVEL_PARTITION), *ends = pass_ends(pass, LEVEL_PARTITION);
    int64_t *out = arena_array(pass->arena, int64_t, pass->count), first = pass->segment->first + offset;
    for (uint32_t i = 0, count = pass->count; i < count; i++) out[i] = MIN(MAX(first + i, starts[i]), ends[i]);
    return out;
}

static const int64_t *bound_positions(Pass *pass, const Bound *bound, bool is_upper) {
    if (bound->kind == BOUND_ROWS) return rows_bound(pass, bound->rows + is_upper);
    if (bound->kind == BOUND_VALUE) return value_bound(pass, bound, is_upper);
    Level level = bound->kind == BOUND_PARTITION ? LEVEL_PARTITION : LEVEL_PEERS;
    return is_upper ? pass_ends(pass, level) : pass_starts(pass, level);
}

Frames window_frames(Pass *pass, const WindowCall *call) {
    Frames frames = {bound_positions(pass, &call->lower, false), bound_positions(pass, &call->upper, true)};
    if (call->lower.kind == BOUND_PARTITION || call->upper.kind == BOUND_PARTITION) return frames;
    int64_t *ends = arena_array(pass->arena, int64_t, pass->count);
    for (uint32_t i = 0, count = pass->count; i < count; i++) ends[i] = MAX(frames.starts[i], frames.ends[i]);
    return (Frames){frames.starts, ends};
}
