/* Any aggregate function over any frames, in time linear in the rows.
 * Each distinct frame is a group. It takes its rows segment by segment: from a summary where it covers a whole
 * segment, one by one where frames are short, and otherwise from two scans.
 * The scans: frames only move forward, so the rows can be cut at points such that each frame holds a cut, and is a
 * suffix of the piece before that cut plus a prefix of the piece after it.
 *     rows  a b c | d e f | g        frame b..e  =  (b c) + (d e)
 * A function that collects its values has neither scans nor summaries, so it costs the total length of its frames. */
#include "exec/window.h"
#include "vector/builder.h"

enum {
    SHORT_FRAME_ROWS = 3, /* On average. Up to here, adding each row to each of its frames is fastest. */
    FEW_ROWS = 4096,      /* So few in all are always added one by one, which rounds as Spark does. */
    LEAST_RUNNING_ROWS = 1024,
    COLLECTED_AT_ONCE = 1 << 20,
};

/* Distinct frames, and their states. */
typedef struct FrameGroups {
    Pass *pass;
    const WindowCall *call;
    const CallSummary *summary;
    Arena *arena;
    const int64_t *starts, *ends;
    uint32_t count;
    StateSet *states;
} FrameGroups;

/* The frames that have rows in one segment, cut to it and counted from its start. */
typedef struct Clipped {
    uint32_t *groups, *starts, *ends;
    uint32_t count;
    uint64_t total_rows;
} Clipped;

static StateSet *new_states(Arena *arena, const WindowCall *call, uint32_t group_count) {
    StateSet *states = state_set_create(arena, call->aggregates->accumulators);
    state_set_resize(states, group_count);
    return states;
}

static const Vector **read_states(Arena *arena, const WindowCall *call, StateSet *states) {
    const Vector **partials = arena_array(arena, const Vector *, call->aggregates->partial_types.count);
    state_set_read(states, arena, partials);
    return partials;
}

static const Vector **arguments_of(Arena *arena, const WindowCall *call, const Segment *segment, const Batch *rows) {
    const Vector **arguments = arena_array(arena, const Vector *, call->argument_columns.count);
    for (uint32_t i = 0; i < call->argument_columns.count; i++) {
        arguments[i] = rows->columns[call->argument_columns.items[i]];
        if (!call->is_ordinal.items[i]) continue;
        int64_t *positions = arena_array(arena, int64_t, rows->row_count);
        for (uint32_t row = 0; row < rows->row_count; row++) positions[row] = segment->first + row;
        arguments[i] = vector_wrap(arena, arguments[i]->type, rows->row_count, positions, arguments[i]->nulls);
    }
    return arguments;
}

/* Adds or merges row rows[i] of the columns into group ids[i]. */
static void take_rows(const FrameGroups *groups, const Vector *const *columns, bool merging, const uint32_t *ids,
                      const uint32_t *rows, uint32_t count) {
    Arena *arena = groups->arena;
    const Aggregates *aggregates = groups->call->aggregates;
    uint32_t column_count = merging ? aggregates->partial_types.count : aggregates->arguments.count;
    for (uint32_t first = 0; first < count; first += BATCH_MAX_ROWS) {
        query_check(aggregates->query);
        ArenaMark mark = arena_mark(arena);
        uint32_t step = MIN(count - first, (uint32_t)BATCH_MAX_ROWS);
        const Vector **selected = arena_array(arena, const Vector *, column_count);
        for (uint32_t i = 0; i < column_count; i++) selected[i] = vector_select(arena, columns[i], rows + first, step);
        (merging ? state_set_merge : state_set_update)(groups->states, arena, ids + first, step, selected);
        arena_rewind(arena, mark);
    }
}

static void add_one_by_one(const FrameGroups *groups, const Vector *const *arguments, Clipped frames) {
    uint32_t *ids = arena_array(groups->arena, uint32_t, BATCH_MAX_ROWS), count = 0;
    uint32_t *rows = arena_array(groups->arena, uint32_t, BATCH_MAX_ROWS);
    for (uint32_t i = 0; i < frames.count; i++) {
        for (uint32_t row = frames.starts[i], end = frames.ends[i], group = frames.groups[i]; row < end; row++) {
            ids[count] = group;
            rows[count] = row;
            if (++count < BATCH_MAX_ROWS) continue;
            take_rows(groups, arguments, false, ids, rows, count);
            count = 0;
        }
    }
    take_rows(groups, arguments, false, ids, rows, count);
}

/* One direction's scan, and which of its results go to which group. */
typedef struct Scan {
    uint8_t *restarts;
    uint32_t *groups, *places;
    uint32_t count;
} Scan;

static Scan new_scan(Arena *arena, uint32_t row_count, uint32_t frame_count) {
    Scan scan = {arena_calloc(arena, row_count + 1), arena_array(arena, uint32_t, frame_count),
                 arena_array(arena, uint32_t, frame_count)};
    scan.restarts[0] = 1;
    return scan;
}

static void run_scan(const FrameGroups *groups, const Vector *const *arguments, uint32_t first, uint32_t row_count,
                     Scan scan, bool backward) {
    if (scan.count == 0) return;
    Arena *arena = groups->arena;
    FrameGroups scanned = *groups;
    scanned.states = new_states(arena, groups->call, row_count);
    uint32_t *ids = arena_array(arena, uint32_t, row_count), *rows = arena_array(arena, uint32_t, row_count);
    for (uint32_t i = 0; i < row_count; i++) {
        ids[i] = backward ? row_count - 1 - i : i;
        rows[i] = first + i;
    }
    take_rows(&scanned, arguments, false, ids, rows, row_count);
    state_set_scan(scanned.states, scan.restarts);
    take_rows(groups, read_states(arena, groups->call, scanned.states), true, scan.groups, scan.places, scan.count);
}

static void add_by_scans(const FrameGroups *groups, const Vector *const *arguments, Clipped frames) {
    uint32_t first = frames.starts[0], row_count = frames.ends[frames.count - 1] - first, cut = 0, reached = 0;
    Scan prefixes = new_scan(groups->arena, row_count, frames.count);
    Scan suffixes = new_scan(groups->arena, row_count, frames.count);
    for (uint32_t i = 0; i < frames.count; i++) {
        uint32_t start = frames.starts[i] - first, end = frames.ends[i] - first;
        if (start > cut) {
            cut = start >= reached ? start : end;
            prefixes.restarts[cut] = suffixes.restarts[row_count - cut] = 1;
        }
        reached = end;
        suffixes.groups[suffixes.count] = prefixes.groups[prefixes.count] = frames.groups[i];
        suffixes.places[suffixes.count] = row_count - 1 - start;
        prefixes.places[prefixes.count] = end - 1;
        suffixes.count += start < cut;
        prefixes.count += end > cut;
    }
    run_scan(groups, arguments, first, row_count, suffixes, true);
    run_scan(groups, arguments, first, row_count, prefixes, false);
}

static Clipped clip(const FrameGroups *groups, int64_t first, int64_t end) {
    Arena *arena = groups->arena;
    Clipped frames = {arena_array(arena, uint32_t, groups->count), arena_array(arena, uint32_t, groups->count),
                      arena_array(arena, uint32_t, groups->count)};
    for (uint32_t i = 0; i < groups->count; i++) {
        int64_t start = MAX(groups->starts[i], first), stop = MIN(groups->ends[i], end);
        frames.groups[frames.count] = i;
        frames.starts[frames.count] = (uint32_t)(start - first);
        frames.ends[frames.count] = (uint32_t)(stop - first);
        frames.total_rows += (uint64_t)MAX(stop - start, 0);
        frames.count += start < stop;
    }
    return frames;
}

static void add_segment(FrameGroups groups, const Segment *segment) {
    Arena *arena = groups.arena = arena_create(groups.arena);
    Clipped frames = clip(&groups, segment->first, segment->end);
    if (frames.count) {
        const Vector **arguments = arguments_of(arena, groups.call, segment, pass_load(groups.pass, segment));
        uint64_t spanned = frames.ends[frames.count - 1] - frames.starts[0];
        if (groups.call->aggregates->collects ||
            frames.total_rows <= MAX(spanned * SHORT_FRAME_ROWS, (uint64_t)FEW_ROWS))
            add_one_by_one(&groups, arguments, frames);
        else
            add_by_scans(&groups, arguments, frames);
    }
    arena_destroy(arena);
}

/* For segments `first` to `end` - 1, inside which no frame starts or ends. */
static void add_whole_segments(FrameGroups groups, uint32_t first, uint32_t end) {
    const Segment *segments = groups.pass->sorted->segments;
    Arena *arena = groups.arena = arena_create(groups.arena);
    uint32_t *singles = arena_array(arena, uint32_t, 2 * SEGMENTS_PER_BLOCK), single_count = 0;
    uint32_t *blocks = arena_array(arena, uint32_t, (end - first) / SEGMENTS_PER_BLOCK), block_count = 0;
    for (uint32_t i = first; i < end;) {
        bool is_block = i % SEGMENTS_PER_BLOCK == 0 && i + SEGMENTS_PER_BLOCK <= end;
        if (is_block)
            blocks[block_count++] = i / SEGMENTS_PER_BLOCK;
        else
            singles[single_count++] = i;
        i += is_block ? SEGMENTS_PER_BLOCK : 1;
    }
    Clipped frames = clip(&groups, segments[first].first, segments[first].end);
    const uint32_t *zeros = arena_zeros(arena, uint32_t, MAX(frames.count, single_count + block_count));
    FrameGroups total = groups;
    total.states = new_states(arena, groups.call, 1);
    take_rows(&total, groups.summary->block_totals, true, zeros, blocks, block_count);
    take_rows(&total, groups.summary->segment_totals, true, zeros, singles, single_count);
    take_rows(&groups, read_states(arena, groups.call, total.states), true, frames.groups, zeros, frames.count);
    arena_destroy(arena);
}

/* The first of the ascending positions that is after `position`, or INT64_MAX. *next only moves forward. */
static int64_t next_after(const int64_t *positions, uint32_t count, uint32_t *next, int64_t position) {
    while (*next < count && positions[*next] <= position) ++*next;
    return *next < count ? positions[*next] : INT64_MAX;
}

static const Vector *aggregate_frames(FrameGroups groups) {
    const SortedRows *sorted = groups.pass->sorted;
    groups.states = new_states(groups.arena, groups.call, groups.count);
    uint32_t next_start = 0, next_end = 0;
    const Segment *segment = segment_at(sorted, groups.starts[0]), *all_end = sorted->segments + sorted->segment_count;
    while (segment < all_end && segment->first < groups.ends[groups.count - 1]) {
        int64_t start = next_after(groups.starts, groups.count, &next_start, segment->first);
        int64_t end = next_after(groups.ends, groups.count, &next_end, segment->first);
        const Segment *stop = segment_at(sorted, MIN(start, end));
        if (stop == segment || groups.call->aggregates->collects) {
            add_segment(groups, segment++);
        } else {
            add_whole_segments(groups, (uint32_t)(segment - sorted->segments), (uint32_t)(stop - sorted->segments));
            segment = stop;
        }
    }
    const Vector *result = NULL;
    aggregates_finish(groups.call->aggregates, groups.arena, read_states(groups.arena, groups.call, groups.states),
                      groups.count, &result);
    return result;
}

static const Vector *aggregate_in_steps(FrameGroups all) {
    VectorBuilder *results = builder_create(all.arena, all.call->expr->type, all.count);
    for (uint32_t first = 0; first < all.count;) {
        FrameGroups step = {all.pass,           all.call,        all.summary, arena_create(all.arena),
                            all.starts + first, all.ends + first};
        for (int64_t rows = 0; first < all.count && rows < COLLECTED_AT_ONCE; first++, step.count++)
            rows += all.ends[first] - all.starts[first];
        builder_append(results, aggregate_frames(step), 0, step.count);
        arena_destroy(step.arena);
    }
    return builder_finish(results);
}

/* A partition that is one frame is not collected again for each of its segments. */
static const Vector *aggregate_lone_frame(FrameGroups groups, LastFrame *last) {
    if (last->result && last->start == groups.starts[0] && last->end == groups.ends[0]) return last->result;
    arena_reset(last->arena);
    *last = (LastFrame){last->arena, groups.starts[0], groups.ends[0],
                        vector_copy(last->arena, aggregate_in_steps(groups))};
    return last->result;
}

static bool is_running(const Pass *pass, const WindowCall *call) {
    bool ends_here = call->upper.kind == BOUND_PEERS || (call->upper.kind == BOUND_ROWS && call->upper.rows == 0);
    return call->lower.kind == BOUND_PARTITION && ends_here && !call->aggregates->collects &&
           pass->sorted->segment_count == 1 && pass->count >= LEAST_RUNNING_ROWS;
}

/* Frames from the partition's start are one scan and no more, when all rows are at hand. */
static const Vector *aggregate_running(Pass *pass, const WindowCall *call) {
    Arena *arena = pass->arena;
    uint32_t count = pass->count, *rows = arena_array(arena, uint32_t, count);
    const uint8_t *continues = pass_continues(pass, LEVEL_PARTITION);
    uint8_t *restarts = arena_alloc(arena, count);
    for (uint32_t i = 0; i < count; i++) rows[i] = i;
    for (size_t i = 0; i < count; i++) restarts[i] = !continues[i];
    StateSet *states = new_states(arena, call, count);
    state_set_update(states, arena, rows, count, arguments_of(arena, call, pass->segment, pass->rows));
    state_set_scan(states, restarts);
    const Vector *results = NULL, **partials = read_states(arena, call, states);
    if (call->upper.kind == BOUND_PEERS && memchr(pass_continues(pass, LEVEL_PEERS), 1, count)) {
        /* A total that only some of the peers make is no row's result, and must not raise. */
        const int64_t *ends = pass_ends(pass, LEVEL_PEERS);
        for (size_t i = 0; i < count; i++) rows[i] = (uint32_t)ends[i] - 1;
        for (uint32_t i = 0; i < call->aggregates->partial_types.count; i++)
            partials[i] = vector_select(arena, partials[i], rows, count);
    }
    aggregates_finish(call->aggregates, arena, partials, count, &results);
    return results;
}

const Vector *window_aggregate(Pass *pass, uint32_t call_index) {
    Arena *arena = pass->arena;
    const WindowCall *call = &pass->sorted->plan->calls.items[call_index];
    if (is_running(pass, call)) return aggregate_running(pass, call);
    Frames frames = window_frames(pass, call);
    int64_t *starts = arena_array(arena, int64_t, pass->count), *ends = arena_array(arena, int64_t, pass->count);
    uint32_t *ids = arena_array(arena, uint32_t, pass->count), last = 0;
    for (uint32_t i = 0, count = pass->count; i < count; i++) {
        uint32_t before = i ? i - 1 : 0;
        ids[i] = last += (frames.starts[i] != frames.starts[before]) | (frames.ends[i] != frames.ends[before]);
        starts[last] = frames.starts[i];
        ends[last] = frames.ends[i];
    }
    const CallSummary *summary = pass->sorted->summaries ? &pass->sorted->summaries[call_index] : NULL;
    FrameGroups groups = {pass, call, summary, arena, starts, ends, last + 1};
    const Vector *results = !call->aggregates->collects ? aggregate_frames(groups)
                            : last == 0 && pass->last_frames
                                ? aggregate_lone_frame(groups, &pass->last_frames[call_index])
                                : aggregate_in_steps(groups);
    return groups.count == pass->count ? results : vector_select(arena, results, ids, pass->count);
}

const Vector **window_segment_total(const Pass *pass, const WindowCall *call) {
    StateSet *states = new_states(pass->arena, call, 1);
    state_set_update(states, pass->arena, arena_zeros(pass->arena, uint32_t, pass->count), pass->count,
                     arguments_of(pass->arena, call, pass->segment, pass->rows));
    return read_states(pass->arena, call, states);
}

void window_block_totals(Arena *arena, const WindowCall *call, CallSummary *summary, uint32_t segment_count) {
    StateSet *states = new_states(arena, call, DIVIDE_UP(segment_count, SEGMENTS_PER_BLOCK));
    uint32_t *ids = arena_array(arena, uint32_t, segment_count);
    for (uint32_t i = 0; i < segment_count; i++) ids[i] = i / SEGMENTS_PER_BLOCK;
    state_set_merge(states, arena, ids, segment_count, summary->segment_totals);
    summary->block_totals = read_states(arena, call, states);
}
