#include "exec/join/band.h"

#include "exec/sort_rows.h"
#include "vector/compare.h"

enum { SEARCH_LANES = 128, NEAR_ROWS = 15 };

static const Vector *bound_column(const Join *join, const JoinSide *side, const Batch *rows, const JoinBound *bound) {
    return rows->columns[side->bounds.items[bound - join->terms.bounds.items]];
}

/* Integers in the order of the values. */
static void write_ordinals(Arena *scratch, const Vector *vector, int64_t *restrict out) {
    const Vector flat = *vector_flat(scratch, vector);
    if (type_is_floating(flat.type)) {
        for (uint32_t i = 0; i < flat.count; i++) out[i] = double_key(vector_double_at(&flat, i));
    } else {
        for (uint32_t i = 0; i < flat.count; i++) out[i] = load_int(flat.values, i, flat.width);
    }
}

typedef struct Sorting {
    const IndexBuild *build;
    const Vector *sorted_column, *reach_column;
    int64_t *sorted, *reach;
    bool has_order;
} Sorting;

static uint32_t next_group_start(const IndexBuild *build, uint32_t row) {
    const uint8_t *found = memchr(build->group_starts + row, 1, build->row_count - row);
    return found ? (uint32_t)(found - build->group_starts) : build->row_count;
}

/* Sorts the groups that start in the span. */
static void sort_span(void *argument, Worker *worker, uint32_t span_first, uint32_t span_count) {
    const Sorting *work = argument;
    Arena *scratch = worker->scratch;
    if (!memchr(work->build->group_starts + span_first, 1, span_count)) return;
    uint32_t first = next_group_start(work->build, span_first);
    uint32_t count = next_group_start(work->build, span_first + span_count) - first;
    const uint8_t *starts = work->build->group_starts + first;
    uint32_t *order = work->build->order + first, *before = arena_array(scratch, uint32_t, count);
    Vector *groups = vector_new(scratch, type_of(TYPE_INT), count);
    for (uint32_t i = 0, group = 0; i < count; i++) {
        ((uint32_t *)groups->values)[i] = group += starts[i];
        before[i] = work->has_order ? order[i] : first + i;
    }
    const Vector *keys[] = {groups, vector_gather(scratch, work->sorted_column, before, count)};
    const uint32_t *places = sort_rows(scratch, keys, NULL, 2, count);
    for (uint32_t i = 0; i < count; i++) order[i] = before[places[i]];
    write_ordinals(scratch, vector_select(scratch, keys[1], places, count), work->sorted + first);
    if (!work->reach) return;
    int64_t *reach = work->reach + first;
    write_ordinals(scratch, vector_select(scratch, work->reach_column, order, count), reach);
    for (uint32_t i = 1; i < count; i++) reach[i] = starts[i] ? reach[i] : MAX(reach[i], reach[i - 1]);
}

BandIndex *band_index_build(const Join *join, IndexBuild *build, const Batch *rows) {
    Band band = join->band;
    Sorting work = {build, bound_column(join, join_build(join), rows, band.upper ? band.upper : band.lower),
                    .sorted = arena_array(build->arena, int64_t, build->row_count), .has_order = build->order != NULL};
    if (band.reach) {
        work.reach_column = bound_column(join, join_build(join), rows, band.reach);
        work.reach = arena_array(build->arena, int64_t, build->row_count);
    }
    if (!build->order) build->order = arena_array(build->scratch, uint32_t, build->row_count);
    crew_run_spans(build->crew, build->row_count, sort_span, &work);
    return arena_copy(build->arena, &(BandIndex){work.sorted, work.reach}, sizeof(BandIndex));
}

/* How many values of each range lie below its target, or also at it if `inclusive`. Many searches advance together, so
 * that their cache misses overlap; those that have ended drop out. */
static ALWAYS_INLINE void count_below(const int64_t *values, const RowRange *ranges, const int64_t *targets,
                                      const bool inclusive, uint32_t count, uint32_t *restrict below) {
    uint32_t sizes[SEARCH_LANES], lanes[SEARCH_LANES], lane_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        below[i] = 0;
        sizes[i] = ranges[i].count;
        lanes[lane_count] = i;
        lane_count += sizes[i] > 0;
        __builtin_prefetch(values + ranges[i].first + sizes[i] / 2);
    }
    while (lane_count) {
        uint32_t round_count = lane_count;
        lane_count = 0;
        for (uint32_t i = 0; i < round_count; i++) {
            uint32_t lane = lanes[lane_count] = lanes[i], half = sizes[lane] / 2;
            const int64_t *range = values + ranges[lane].first;
            int64_t value = range[below[lane] + half];
            uint32_t passes = inclusive ? value <= targets[lane] : value < targets[lane];
            below[lane] += (sizes[lane] - half) & -passes;
            sizes[lane] = half;
            lane_count += half > 0;
            __builtin_prefetch(range + below[lane] + half / 2);
        }
    }
}

/* Bands are mostly short. So once a range ends at its band, one look shortly before the end settles most of the search.
 */
static void skip_far_rows(const int64_t *values, const int64_t *targets, uint32_t count, RowRange *ranges) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t far = ranges[i].count - MIN(ranges[i].count, (uint32_t)NEAR_ROWS);
        far &= -(uint32_t)(values[ranges[i].first + far] < targets[i]);
        ranges[i] = (RowRange){ranges[i].first + far, ranges[i].count - far};
    }
}

typedef struct Limit {
    const JoinBound *bound;
    const int64_t *values, *targets;
} Limit;

static void narrow(const Join *join, Limit limit, uint32_t first, uint32_t count, RowRange *ranges) {
    const int64_t *targets = limit.targets + first;
    bool is_upper = limit.bound->low_side == join->build_side;
    uint32_t below[SEARCH_LANES];
    if (!is_upper && join->band.upper) skip_far_rows(limit.values, targets, count, ranges);
    if (is_upper != limit.bound->strict)
        count_below(limit.values, ranges, targets, true, count, below);
    else
        count_below(limit.values, ranges, targets, false, count, below);
    for (uint32_t i = 0; i < count; i++)
        ranges[i] = is_upper ? (RowRange){ranges[i].first, below[i]}
                             : (RowRange){ranges[i].first + below[i], ranges[i].count - below[i]};
}

void band_index_narrow(const BandIndex *index, const Join *join, Arena *scratch, const Batch *probe, RowRange *ranges) {
    Limit limits[] = {
        {join->band.upper, index->sorted}, {join->band.lower, index->sorted}, {join->band.reach, index->reach}};
    for (Limit *limit = limits; limit < limits + ARRAY_COUNT(limits); limit++) {
        if (!limit->bound) continue;
        int64_t *targets = arena_array(scratch, int64_t, probe->row_count);
        write_ordinals(scratch, bound_column(join, join_probe(join), probe, limit->bound), targets);
        limit->targets = targets;
    }
    /* The second search of a row finds the first one's cache lines. */
    for (uint32_t first = 0; first < probe->row_count; first += SEARCH_LANES)
        for (size_t i = 0; i < ARRAY_COUNT(limits); i++)
            if (limits[i].bound)
                narrow(join, limits[i], first, MIN(probe->row_count - first, (uint32_t)SEARCH_LANES), ranges + first);
}
