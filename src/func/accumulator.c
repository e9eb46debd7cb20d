/* What all accumulators share: growing their arrays, and skipping NULLs.
 * The set counts each group's rows once, and each accumulator counts only the rows that it skips. So while there are
 * no NULLs, count(x) is free and sum(x) needs no flag for "saw a value". */
#include "func/accumulator.h"

#include "base/cpu.h"
#include "vector/gather.h"

struct StateSet {
    State *states;
    uint32_t state_count, group_count;
    StateColumn row_counts;
};

StateSet *state_set_create(Arena *arena, AccumulatorList accumulators) {
    StateSet *set = arena_new(arena, StateSet);
    set->states = arena_zeros(arena, State, accumulators.count);
    set->state_count = accumulators.count;
    block_init(&set->row_counts.block, arena);
    set->row_counts.width = sizeof(int64_t);
    for (uint32_t i = 0; i < set->state_count; i++) {
        State *state = &set->states[i];
        state->accumulator = &accumulators.items[i];
        state->heap = arena_create(arena);
        block_init(&state->skipped.block, arena);
        for (uint32_t column = 0; column < STATE_MAX_COLUMNS; column++)
            block_init(&state->columns[column].block, arena);
    }
    return set;
}

static void column_resize(StateColumn *column, size_t old_count, size_t count) {
    if (!column->width) return;
    char *data = block_reserve(&column->block, count * column->width, old_count * column->width);
    memset(data + old_count * column->width, 0, (count - old_count) * column->width);
}

static void *column_use(StateColumn *column, uint32_t group_count, uint32_t width) {
    if (!column->width) {
        column->width = width;
        column_resize(column, 0, group_count);
    }
    return column->block.data;
}

void *state_column(State *state, uint32_t index, uint32_t width) {
    return column_use(&state->columns[index], state->group_count, width);
}

void state_set_resize(StateSet *set, uint32_t group_count) {
    if (group_count == set->group_count || set->state_count == 0) return;
    column_resize(&set->row_counts, set->group_count, group_count);
    for (State *state = set->states; state < set->states + set->state_count; state++) {
        column_resize(&state->skipped, set->group_count, group_count);
        for (uint32_t i = 0; i < STATE_MAX_COLUMNS; i++)
            column_resize(&state->columns[i], set->group_count, group_count);
        state->group_count = group_count;
        state->row_counts = set->row_counts.block.data;
    }
    set->group_count = group_count;
}

void state_set_clear(StateSet *set) {
    set->group_count = 0;
    for (State *state = set->states; state < set->states + set->state_count; state++) {
        state->group_count = 0;
        state->skipped.width = 0;
        state->counts_taken = false;
        for (uint32_t i = 0; i < STATE_MAX_COLUMNS; i++) state->columns[i].width = 0;
        if (state->held) arena_reset(state->heap);
        state->held = NULL;
        state->private_bytes = state->bound = 0;
    }
}

size_t state_set_bytes(const StateSet *set) {
    size_t bytes = 0, width = set->state_count ? set->row_counts.width : 0;
    for (const State *state = set->states; state < set->states + set->state_count; state++) {
        width += state->skipped.width;
        for (uint32_t i = 0; i < STATE_MAX_COLUMNS; i++) width += state->columns[i].width;
        if (state->held) bytes += arena_size(state->heap) + state->private_bytes;
    }
    return bytes + width * set->group_count;
}

static const uint32_t *gather_ids(Arena *scratch, const uint32_t *ids, const uint32_t *rows, uint32_t count) {
    uint32_t *out = arena_array(scratch, uint32_t, count);
    values_gather(out, ids, sizeof *out, rows, count);
    return out;
}

static ALWAYS_INLINE void zero_nulls_of(void *restrict out, const Vector *flat, const uint32_t width) {
    const void *restrict values = flat->values;
    const uint8_t *restrict nulls = flat->nulls;
    for (size_t i = 0, count = flat->count; i < count; i++)
        store_int(out, i, width, load_int(values, i, width) & ((int64_t)nulls[i] - 1));
}

static ALWAYS_INLINE void zero_nulls_loop(void *out, const Vector *flat) {
    if (flat->width == 8)
        zero_nulls_of(out, flat, 8);
    else
        zero_nulls_of(out, flat, 4);
}
SIMD_KERNEL(void, zero_nulls, (void *out, const Vector *flat), (out, flat))

/* False if the values have a width that it does not handle. */
static bool nulls_to_zeros(Arena *scratch, const Vector **column) {
    uint32_t width = ((*column)->form == VECTOR_FLAT ? *column : (*column)->entries)->width;
    if (width != 4 && width != 8) return false;
    const Vector *flat = vector_flat_narrow(scratch, *column);
    Vector *zeroed =
        vector_wrap(scratch, flat->type, flat->count, arena_alloc(scratch, (size_t)flat->count * width), NULL);
    zeroed->width = width;
    zero_nulls(zeroed->values, flat);
    *column = zeroed;
    return true;
}

static void count_ids(State *state, const uint32_t *ids, uint32_t count) {
    state_count_rows(column_use(&state->skipped, state->group_count, sizeof(int64_t)), state->group_count, ids, count);
}

static void keep_rows(StateInput *input, const Vector **columns, uint32_t column_count, const uint8_t *nulls) {
    uint32_t *rows = arena_array(input->scratch, uint32_t, input->count);
    input->count = rows_where_not(nulls, input->count, rows);
    input->run_starts = NULL;
    input->ids = gather_ids(input->scratch, input->ids, rows, input->count);
    for (uint32_t i = 0; input->count && i < column_count; i++)
        columns[i] = vector_select(input->scratch, columns[i], rows, input->count);
}

static void start_counting_taken(State *state) {
    int64_t *counts = state->skipped.block.data;
    for (size_t i = 0; i < state->group_count; i++) counts[i] = state->row_counts[i] - counts[i];
    state->counts_taken = true;
}

/* Drops the input's rows that have a NULL in a required column, and counts them. */
static void skip_nulls(State *state, StateInput *input, const Vector **columns, uint32_t column_count, bool merging) {
    Arena *scratch = input->scratch;
    const uint8_t *nulls = NULL;
    for (uint32_t i = 0; i < (merging ? 1 : state->accumulator->required); i++)
        nulls = nulls_union(scratch, nulls, columns[i]->nulls, input->count);
    if (state->counts_taken) {
        if (nulls) keep_rows(input, columns, column_count, nulls);
        count_ids(state, input->ids, input->count);
        return;
    }
    if (!nulls) return;
    uint32_t *rows = arena_array(scratch, uint32_t, input->count);
    uint32_t skipped = rows_where(nulls, input->count, rows);
    if (skipped == 0) return;
    bool are_first = !state->skipped.width, are_few = skipped <= input->count / 2;
    count_ids(state, gather_ids(scratch, input->ids, rows, skipped), skipped);
    if (are_first && !are_few) start_counting_taken(state);
    const AccumulatorOps *ops = state->accumulator->ops;
    if (!merging && (ops == &accumulate_count || (ops->ignores_zeros && are_few && nulls_to_zeros(scratch, columns))))
        return;
    keep_rows(input, columns, column_count, nulls);
}

static ALWAYS_INLINE uint32_t mark_changes_loop(uint8_t *restrict changes, const uint32_t *restrict ids,
                                                uint32_t count) {
    uint32_t change_count = 0;
    for (size_t i = 1; i < count; i++) change_count += changes[i] = ids[i] != ids[i - 1];
    return change_count;
}
SIMD_KERNEL(uint32_t, mark_changes, (uint8_t * changes, const uint32_t *ids, uint32_t count), (changes, ids, count))

/* Clustered keys give runs of one group. Adding those row by row would wait for memory at each. */
static void find_runs(StateInput *all, uint32_t group_count) {
    enum { SAMPLED_ROWS = 128, FEW_GROUPS = 8 /* They are summed in registers. */ };
    uint32_t count = all->count;
    if (count < SAMPLED_ROWS || count > BATCH_MAX_ROWS || group_count <= FEW_GROUPS) return;
    uint8_t *changes = arena_alloc(all->scratch, count + 1);
    if (mark_changes(changes, all->ids, SAMPLED_ROWS) > SAMPLED_ROWS / 2 ||
        mark_changes(changes, all->ids, count) > count / 2)
        return;
    changes[0] = changes[count] = 1;
    uint32_t *starts = arena_array(all->scratch, uint32_t, count + 1);
    all->run_count = rows_where(changes, count + 1, starts) - 1;
    all->run_starts = starts;
    all->run_ids = gather_ids(all->scratch, all->ids, starts, all->run_count);
}

static void count_rows(StateSet *set, const StateInput *all) {
    int64_t *counts = set->row_counts.block.data;
    const uint32_t *starts = all->run_starts, *ids = all->run_ids;
    if (!starts) state_count_rows(counts, set->group_count, all->ids, all->count);
    for (size_t run = 0, run_count = all->run_count; run < run_count; run++)
        counts[ids[run]] += starts[run + 1] - starts[run];
}

static void state_set_add(StateSet *set, StateInput all, bool merging) {
    if (set->state_count == 0 || all.count == 0) return;
    find_runs(&all, set->group_count);
    count_rows(set, &all);
    for (State *state = set->states; state < set->states + set->state_count; state++) {
        const Accumulator *accumulator = state->accumulator;
        ArenaMark mark = arena_mark(all.scratch);
        uint32_t column_count = merging ? accumulator->partial_count : accumulator->inputs.count;
        const Vector **columns = arena_array(all.scratch, const Vector *, column_count);
        for (uint32_t i = 0; i < column_count; i++)
            columns[i] = all.columns[merging ? accumulator->first_partial + i : accumulator->inputs.items[i]];
        StateInput input = all;
        input.columns = columns;
        skip_nulls(state, &input, columns, column_count, merging);
        if (input.count) (merging ? accumulator->ops->merge : accumulator->ops->update)(state, &input);
        arena_rewind(all.scratch, mark);
    }
}

void state_set_update(StateSet *set, Arena *scratch, const uint32_t *ids, uint32_t count,
                      const Vector *const *columns) {
    state_set_add(set, (StateInput){scratch, ids, count, columns}, false);
}

void state_set_merge(StateSet *set, Arena *scratch, const uint32_t *ids, uint32_t count, const Vector *const *columns) {
    state_set_add(set, (StateInput){scratch, ids, count, columns}, true);
}

void state_scan_counts(StateColumn *column, uint32_t group_count, const uint8_t *restarts) {
    int64_t *counts = column->block.data, total = 0;
    for (uint32_t i = 0; column->width && i < group_count; i++)
        counts[i] = total = counts[i] + (total & (restarts[i] - 1));
}

void state_set_scan(StateSet *set, const uint8_t *restarts) {
    state_scan_counts(&set->row_counts, set->group_count, restarts);
    for (State *state = set->states; state < set->states + set->state_count; state++) {
        state_scan_counts(&state->skipped, set->group_count, restarts);
        state->accumulator->ops->scan(state, restarts);
    }
}

static ALWAYS_INLINE void subtract_loop(int64_t *restrict out, const int64_t *a, const int64_t *b, uint32_t count) {
    for (size_t i = 0; i < count; i++) out[i] = a[i] - b[i];
}
SIMD_KERNEL(void, subtract, (int64_t * out, const int64_t *a, const int64_t *b, uint32_t count), (out, a, b, count))

const int64_t *state_counts(const State *state, Arena *arena) {
    if (!state->skipped.width) return state->row_counts;
    if (state->counts_taken) return state->skipped.block.data;
    int64_t *counts = arena_array(arena, int64_t, state->group_count);
    subtract(counts, state->row_counts, state->skipped.block.data, state->group_count);
    return counts;
}

static ALWAYS_INLINE void flag_empty_loop(uint8_t *restrict flags, const int64_t *rows, const int64_t *skipped,
                                          uint32_t count) {
    for (size_t i = 0; skipped && i < count; i++) flags[i] = rows[i] == skipped[i];
    for (size_t i = 0; !skipped && i < count; i++) flags[i] = rows[i] == 0;
}
SIMD_KERNEL(void, flag_empty, (uint8_t * flags, const int64_t *rows, const int64_t *skipped, uint32_t count),
            (flags, rows, skipped, count))

/* NULL flags for the groups that have no rows but skipped ones, or NULL if there are none. */
static const uint8_t *empty_groups(Arena *arena, const int64_t *rows, const int64_t *skipped, uint32_t count) {
    uint8_t *nulls = arena_alloc(arena, count);
    flag_empty(nulls, rows, skipped, count);
    return memchr(nulls, 1, count) ? nulls : NULL;
}

void state_set_read(StateSet *set, Arena *arena, const Vector **partials) {
    if (set->state_count == 0) return;
    const uint8_t *without_rows = empty_groups(arena, set->row_counts.block.data, NULL, set->group_count);
    for (State *state = set->states; state < set->states + set->state_count; state++) {
        const Vector **own = partials + state->accumulator->first_partial;
        state->accumulator->ops->read(state, arena, own);
        const int64_t *counted = state->skipped.block.data;
        const uint8_t *nulls = !state->skipped.width ? without_rows
                               : state->counts_taken
                                   ? empty_groups(arena, counted, NULL, set->group_count)
                                   : empty_groups(arena, state->row_counts, counted, set->group_count);
        own[0] = vector_add_nulls(arena, own[0], nulls);
    }
}
