/* Ranks, and the functions that take a value from another row.
 * The latter work on places. A place is a position, or with IGNORE NULLS the number of values before a position, so
 * that "two values back" is a subtraction either way. */
#include "exec/window.h"
#include "vector/builder.h"

/* Ranks. */

static const Vector *as_ints(const Pass *pass, const WindowCall *call, const int64_t *numbers) {
    Vector *out = vector_new(pass->arena, type_of(TYPE_INT), pass->count);
    int32_t *values = out->values;
    int64_t all = 0;
    for (uint32_t i = 0, count = pass->count; i < count; i++) {
        values[i] = (int32_t)numbers[i];
        all |= numbers[i];
    }
    if (all > INT32_MAX)
        error_raise("ARITHMETIC_OVERFLOW", "`%s` overflows INT: a partition has more than %d rows.",
                    call->expr->function->name, INT32_MAX);
    return out;
}

static int64_t tile_of(int64_t row, int64_t row_count, int64_t tile_count) {
    int64_t size = row_count / tile_count, larger_tiles = row_count % tile_count;
    return 1 + (row < larger_tiles * (size + 1) ? row / (size + 1) : (row - larger_tiles) / size);
}

static const Vector *whole_rank(Pass *pass, const WindowCall *call) {
    int64_t *out = arena_array(pass->arena, int64_t, pass->count), first = pass->segment->first;
    const int64_t *starts = pass_starts(pass, LEVEL_PARTITION);
    uint32_t count = pass->count;
    if (call->function == WINDOW_ROW_NUMBER) {
        for (uint32_t i = 0; i < count; i++) out[i] = first + i - starts[i] + 1;
    } else if (call->function == WINDOW_RANK) {
        const int64_t *peers = pass_starts(pass, LEVEL_PEERS);
        for (uint32_t i = 0; i < count; i++) out[i] = peers[i] - starts[i] + 1;
    } else if (call->function == WINDOW_DENSE_RANK) {
        const uint8_t *in_partition = pass_continues(pass, LEVEL_PARTITION), *ties = pass_continues(pass, LEVEL_PEERS);
        int64_t rank = out[0] = pass->segment->dense_rank;
        for (uint32_t i = 1; i < count; i++) out[i] = rank = (rank & -(int64_t)in_partition[i]) + !ties[i];
    } else {
        const int64_t *ends = pass_ends(pass, LEVEL_PARTITION);
        for (uint32_t i = 0; i < count; i++) out[i] = tile_of(first + i - starts[i], ends[i] - starts[i], call->number);
    }
    return as_ints(pass, call, out);
}

static const Vector *fractional_rank(Pass *pass, const WindowCall *call) {
    const int64_t *starts = pass_starts(pass, LEVEL_PARTITION), *ends = pass_ends(pass, LEVEL_PARTITION);
    bool is_rank = call->function == WINDOW_PERCENT_RANK;
    const int64_t *reached = is_rank ? pass_starts(pass, LEVEL_PEERS) : pass_ends(pass, LEVEL_PEERS);
    double *out = arena_array(pass->arena, double, pass->count);
    for (uint32_t i = 0; i < pass->count; i++)
        out[i] = (double)(reached[i] - starts[i]) / (double)MAX(ends[i] - starts[i] - is_rank, 1);
    return vector_wrap(pass->arena, type_of(TYPE_DOUBLE), pass->count, out, NULL);
}

/* Values from other rows. */

enum { NO_PLACE = -1 };

typedef struct Values {
    Pass *pass;
    uint32_t column;
    bool skips_nulls;
    const int64_t *before; /* Per segment, if NULLs are skipped and there are several. */
} Values;

static int64_t first_place(const Values *values, const Segment *segment) {
    return values->before ? values->before[segment - values->pass->sorted->segments] : segment->first;
}

/* The places of ascending positions. */
static const int64_t *to_places(const Values *values, const int64_t *positions) {
    if (!values->skips_nulls) return positions;
    Pass *pass = values->pass;
    int64_t *places = arena_array(pass->arena, int64_t, pass->count);
    for (uint32_t i = 0; i < pass->count;) {
        const Segment *segment = segment_at(pass->sorted, positions[i]);
        const uint8_t *nulls = pass_load(pass, segment)->columns[values->column]->nulls;
        int64_t place = first_place(values, segment), position = segment->first;
        for (; i < pass->count && positions[i] <= segment->end; i++) {
            for (; position < positions[i]; position++) place += !(nulls && nulls[position - segment->first]);
            places[i] = place;
        }
    }
    return places;
}

/* The last segment that starts at or before a place. */
static const Segment *segment_with(const Values *values, int64_t place) {
    const Segment *low = values->pass->sorted->segments, *high = low + values->pass->sorted->segment_count - 1;
    while (low < high) {
        const Segment *middle = high - (high - low) / 2;
        if (first_place(values, middle) <= place)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* The values at places that ascend, apart from NO_PLACE, which gives NULL. Writes those rows' flags to `missing`. */
static const Vector *fetch(const Values *values, const int64_t *places, uint8_t *missing) {
    Pass *pass = values->pass;
    Arena *arena = pass->arena;
    uint32_t *rows = arena_array(arena, uint32_t, pass->count), count = pass->count;
    VectorBuilder *fetched = builder_create(arena, pass->rows->columns[values->column]->type, 0);
    for (uint32_t i = 0; i < count; i++) missing[i] = places[i] == NO_PLACE;
    for (uint32_t first = 0; first < count;) {
        const uint8_t *found = memchr(missing + first, 0, count - first);
        const Segment *segment = found ? segment_with(values, places[found - missing]) : pass->segment;
        const Vector *column = pass_load(pass, segment)->columns[values->column];
        uint32_t *present = NULL, place_count = column->count, end = first;
        if (values->skips_nulls && column->nulls) {
            present = arena_zeros(arena, uint32_t, column->count);
            place_count = rows_where_not(column->nulls, column->count, present);
        }
        int64_t start = first_place(values, segment);
        for (; end < count && places[end] < start + place_count; end++)
            rows[end] = (uint32_t)MAX(places[end] - start, 0);
        for (uint32_t i = first; present && i < end; i++) rows[i] = missing[i] ? 0 : present[rows[i]];
        if (end - first == count && segment == pass->segment)
            return vector_add_nulls(arena, vector_select(arena, column, rows, count), missing);
        builder_append_rows(fetched, column, rows + first, end - first);
        first = end;
    }
    return vector_add_nulls(arena, builder_finish(fetched), missing);
}

static const Vector *with_default(const Pass *pass, const Vector *values, const Vector *defaults,
                                  const uint8_t *missing) {
    uint32_t count = pass->count, *rows = arena_array(pass->arena, uint32_t, count);
    uint32_t missing_count = rows_where(missing, count, rows);
    VectorBuilder *both = builder_create(pass->arena, values->type, count + missing_count);
    builder_append(both, values, 0, count);
    builder_append_rows(both, defaults, rows, missing_count);
    for (uint32_t i = 0, next = count; i < count; next += missing[i++]) rows[i] = missing[i] ? next : i;
    return vector_select(pass->arena, builder_finish(both), rows, count);
}

/* The value `offset` places from an anchor, if that lies within the frame. */
static const Vector *value_near(const Values *values, Frames frames, const int64_t *anchors, int64_t offset,
                                uint8_t *missing) {
    const int64_t *starts = to_places(values, frames.starts), *ends = to_places(values, frames.ends);
    anchors = anchors == frames.starts ? starts : anchors == frames.ends ? ends : to_places(values, anchors);
    int64_t *places = arena_array(values->pass->arena, int64_t, values->pass->count);
    for (uint32_t i = 0, count = values->pass->count; i < count; i++) {
        int64_t place = anchors[i] + offset;
        places[i] = ((place >= starts[i]) & (place < ends[i])) ? place : NO_PLACE;
    }
    return fetch(values, places, missing);
}

static const Vector *shifted_value(const Values *values, const WindowCall *call, uint8_t *missing) {
    Pass *pass = values->pass;
    int64_t offset = call->function == WINDOW_LAG ? -call->number : call->number;
    if (offset == 0) return pass->rows->columns[values->column];
    /* Values ahead are counted from the next row, since this one may be NULL. */
    int64_t *anchors = arena_array(pass->arena, int64_t, pass->count), first = pass->segment->first + (offset > 0);
    for (uint32_t i = 0, count = pass->count; i < count; i++) anchors[i] = first + i;
    Frames partitions = {pass_starts(pass, LEVEL_PARTITION), pass_ends(pass, LEVEL_PARTITION)};
    const Vector *found = value_near(values, partitions, anchors, offset - (offset > 0), missing);
    if (!call->has_default) return found;
    return with_default(pass, found, pass->rows->columns[call->default_column], missing);
}

static const Vector *other_value(Pass *pass, uint32_t call_index) {
    const WindowCall *call = &pass->sorted->plan->calls.items[call_index];
    Values values = {pass, call->value_column, window_skips_nulls(call)};
    if (values.skips_nulls && pass->sorted->summaries)
        values.before = pass->sorted->summaries[call_index].values_before;
    uint8_t *missing = arena_alloc(pass->arena, pass->count);
    if (call->function == WINDOW_LAG || call->function == WINDOW_LEAD) return shifted_value(&values, call, missing);
    Frames frames = window_frames(pass, call);
    if (call->function == WINDOW_LAST) return value_near(&values, frames, frames.ends, -1, missing);
    return value_near(&values, frames, frames.starts, call->function == WINDOW_FIRST ? 0 : call->number - 1, missing);
}

const Vector *window_compute(Pass *pass, uint32_t call_index) {
    const WindowCall *call = &pass->sorted->plan->calls.items[call_index];
    switch (call->function) {
    case WINDOW_ROW_NUMBER:
    case WINDOW_RANK:
    case WINDOW_DENSE_RANK:
    case WINDOW_NTILE: return whole_rank(pass, call);
    case WINDOW_PERCENT_RANK:
    case WINDOW_CUME_DIST: return fractional_rank(pass, call);
    case WINDOW_AGGREGATE: return window_aggregate(pass, call_index);
    default: return other_value(pass, call_index);
    }
}
