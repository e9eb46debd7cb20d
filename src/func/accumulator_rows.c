/* Accumulators that keep whole rows of any types: the best row of each group, or all of them. */
#include "base/error.h"
#include "func/accumulator.h"
#include "vector/builder.h"
#include "vector/compare.h"
#include "vector/gather.h"

/* Copies of rows, with a column per argument. */
typedef struct HeldRows {
    Arena *arena;
    VectorBuilder **builders;
    uint32_t column_count, row_count;
    const Vector *keys; /* The best row: the first column so far. */
    Block owners;       /* All rows: the group of each. */
} HeldRows;

static HeldRows *held_create(State *state) {
    Arena *arena = arena_create(state->heap);
    ExprList args = state->accumulator->args;
    HeldRows *held = arena_new(arena, HeldRows);
    *held = (HeldRows){arena, arena_array(arena, VectorBuilder *, args.count), args.count};
    for (uint32_t i = 0; i < args.count; i++) held->builders[i] = builder_create(arena, args.items[i]->type, 64);
    block_init(&held->owners, arena);
    return held;
}

static void held_append(State *state, HeldRows *held, const Vector *const *columns, const uint32_t *rows,
                        uint32_t count) {
    if (count > (uint32_t)INT32_MAX - held->row_count)
        error_raise("COLLECTION_SIZE_LIMIT_EXCEEDED", "An aggregate function can collect at most %d values.",
                    INT32_MAX);
    for (uint32_t i = 0; i < held->column_count; i++) {
        if (rows)
            builder_append_rows(held->builders[i], columns[i], rows, count);
        else
            builder_append(held->builders[i], columns[i], 0, count);
    }
    held->row_count += count;
    state->private_bytes = arena_size(held->arena) + held->owners.bytes;
}

/* The best row. A row that loses its place stays held, until there are as many of those as there are groups. */

enum {
    BEST_ROW,       /* Per group: its row among the held ones. Row 0 is all NULL, and stands for none. */
    BEST_CHALLENGER /* Per group: 1 + the row of this batch that beats it. 0 between batches. */
};

static void best_types(Arena *arena, const Accumulator *accumulator, TypeList *types) {
    list_each (arg, accumulator->args) list_push(arena, types, (*arg)->type);
}

static HeldRows *best_start(State *state) {
    HeldRows *held = held_create(state);
    for (uint32_t i = 0; i < held->column_count; i++) builder_append_nulls(held->builders[i], 1);
    held->row_count = 1;
    held->keys = builder_finish(held->builders[0]);
    return held;
}

static void best_compact(State *state, Arena *scratch) {
    HeldRows *old = state->held, *held = best_start(state);
    uint32_t *best = state_column(state, BEST_ROW, sizeof *best), count = 0;
    uint32_t *rows = arena_array(scratch, uint32_t, state->group_count);
    for (uint32_t group = 0; group < state->group_count; group++) {
        if (!best[group]) continue;
        rows[count++] = best[group];
        best[group] = count;
    }
    const Vector **columns = arena_array(scratch, const Vector *, old->column_count);
    for (uint32_t i = 0; i < old->column_count; i++) columns[i] = builder_finish(old->builders[i]);
    held_append(state, held, columns, rows, count);
    held->keys = builder_finish(held->builders[0]);
    state->held = held;
    arena_destroy(old->arena);
}

typedef enum KeyKind { KEY_LONG, KEY_STRING, KEY_OTHER } KeyKind;

/* Most strings differ within their first 12 bytes, which are compared as one number. */
static ALWAYS_INLINE int compare_strings(const String *a, const String *b) {
    uint128_t first =
        (uint128_t)__builtin_bswap32(load_u32(a->prefix)) << 64 | __builtin_bswap64(load_u64(string_bytes(a) + 4));
    uint128_t second =
        (uint128_t)__builtin_bswap32(load_u32(b->prefix)) << 64 | __builtin_bswap64(load_u64(string_bytes(b) + 4));
    if (first == second && MIN(a->length, b->length) > STRING_INLINE_BYTES) return string_compare(a, b);
    return 2 * COMPARE(first, second) + COMPARE(a->length, b->length);
}

static ALWAYS_INLINE int compare_keys(const Vector *a, uint32_t i, const Vector *b, uint32_t j, const KeyKind kind) {
    if (kind == KEY_LONG) return COMPARE(load_int(a->values, i, 8), load_int(b->values, j, 8));
    if (kind == KEY_STRING) return compare_strings((const String *)a->values + i, (const String *)b->values + j);
    return vector_compare_rows(a, i, b, j);
}

/* As in Spark, a tie goes to the later row, where there is more to a row than its key. */
static ALWAYS_INLINE bool beats(const State *state, int order) {
    return order * state->accumulator->ops->variant >= (state->accumulator->partial_count == 1);
}

/* Writes the rows that beat their group's held row. A step at a time for all rows, so that cache misses overlap. */
static ALWAYS_INLINE uint32_t find_contenders(State *state, const uint32_t *ids, const Vector *keys, uint32_t *rows,
                                              const KeyKind kind) {
    enum { AHEAD = 40 };
    const Vector *held = ((const HeldRows *)state->held)->keys;
    uint32_t *holders = rows, count = keys->count, found = 0;
    values_look_up(holders, state_column(state, BEST_ROW, sizeof *holders), state->group_count, sizeof *holders, ids,
                   count);
    for (uint32_t row = 0; row < count; row++) {
        if (kind != KEY_OTHER && row + 2 * AHEAD < count) {
            __builtin_prefetch((const char *)held->values + (size_t)holders[row + 2 * AHEAD] * held->width);
            if (kind == KEY_STRING)
                __builtin_prefetch(string_bytes((const String *)held->values + holders[row + AHEAD]));
        }
        uint32_t holder = holders[row];
        rows[found] = row;
        found += !holder | beats(state, compare_keys(keys, row, held, holder, kind));
    }
    return found;
}

/* Sets the challengers, writes the groups that have one and returns how many. */
static ALWAYS_INLINE uint32_t find_challengers(State *state, const uint32_t *ids, const Vector *keys, uint32_t *groups,
                                               const KeyKind kind) {
    uint32_t *challengers = state_column(state, BEST_CHALLENGER, sizeof *challengers), count = 0;
    uint32_t contender_count = find_contenders(state, ids, keys, groups, kind);
    for (uint32_t i = 0; i < contender_count; i++) {
        uint32_t row = groups[i], group = ids[row];
        if (!challengers[group])
            groups[count++] = group;
        else if (!beats(state, compare_keys(keys, row, keys, challengers[group] - 1, kind)))
            continue;
        challengers[group] = row + 1;
    }
    return count;
}

static void best_update(State *state, const StateInput *input) {
    if (!state->held) state->held = best_start(state);
    HeldRows *held = state->held;
    const Vector *keys = vector_flat(input->scratch, input->columns[0]);
    uint32_t *rows = arena_array(input->scratch, uint32_t, input->count), count = 0;
    Storage storage = type_storage(keys->type);
    if (storage == STORAGE_STRING)
        count = find_challengers(state, input->ids, keys, rows, KEY_STRING);
    else if (storage == STORAGE_INT && keys->width == 8)
        count = find_challengers(state, input->ids, keys, rows, KEY_LONG);
    else
        count = find_challengers(state, input->ids, keys, rows, KEY_OTHER);
    if (count == 0) return;

    uint32_t *best = state_column(state, BEST_ROW, sizeof *best);
    uint32_t *challengers = state_column(state, BEST_CHALLENGER, sizeof *challengers);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t group = rows[i];
        rows[i] = challengers[group] - 1;
        challengers[group] = 0;
        best[group] = held->row_count + i;
    }
    held_append(state, held, input->columns, rows, count);
    held->keys = builder_finish(held->builders[0]);
    enum { SPARE_ROWS = 64 };
    if (held->row_count / 2 > state->group_count + SPARE_ROWS) best_compact(state, input->scratch);
}

static void best_read(State *state, Arena *arena, const Vector **partials) {
    if (!state->held) state->held = best_start(state);
    const HeldRows *held = state->held;
    const uint32_t *best = state_column(state, BEST_ROW, sizeof *best);
    for (uint32_t i = 0; i < held->column_count; i++)
        partials[i] = vector_select(arena, builder_finish(held->builders[i]), best, state->group_count);
}

static void best_scan(State *state, const uint8_t *restarts) {
    const HeldRows *held = state->held;
    uint32_t *best = state_column(state, BEST_ROW, sizeof *best);
    int direction = state->accumulator->ops->variant;
    for (uint32_t i = 1; held && i < state->group_count; i++) {
        if (restarts[i] || !best[i - 1]) continue;
        if (!best[i] || vector_compare_rows(held->keys, best[i], held->keys, best[i - 1]) * direction < 0)
            best[i] = best[i - 1];
    }
}

const AccumulatorOps accumulate_least_row = {best_types, best_update, best_update, best_read, best_scan, -1};
const AccumulatorOps accumulate_greatest_row = {best_types, best_update, best_update, best_read, best_scan, 1};

/* All rows. They are appended as they come, and brought together by group when they are read. */

static void lists_types(Arena *arena, const Accumulator *accumulator, TypeList *types) {
    list_each (arg, accumulator->args) list_push(arena, types, type_array(arena, (*arg)->type, true));
}

static void lists_append(State *state, const uint32_t *ids, const Vector *const *columns, uint32_t count) {
    if (!state->held) state->held = held_create(state);
    HeldRows *held = state->held;
    size_t used = held->row_count * sizeof *ids, added = count * sizeof *ids;
    memcpy((char *)block_reserve(&held->owners, used + added, used) + used, ids, added);
    held_append(state, held, columns, NULL, count);
}

static void lists_update(State *state, const StateInput *input) {
    lists_append(state, input->ids, input->columns, input->count);
}

static void lists_merge(State *state, const StateInput *input) {
    Arena *scratch = input->scratch;
    uint32_t column_count = state->accumulator->partial_count;
    const Vector **elements = arena_array(scratch, const Vector *, column_count);
    uint32_t *ids = NULL;
    size_t total = 0;
    for (uint32_t column = 0; column < column_count; column++) {
        const Vector *lists = vector_flat(scratch, input->columns[column]);
        const ListRef *refs = lists->values;
        if (column == 0) {
            for (uint32_t i = 0; i < input->count; i++) total += refs[i].length;
            ids = arena_array(scratch, uint32_t, total);
        }
        uint32_t *rows = arena_array(scratch, uint32_t, total), count = 0;
        for (uint32_t i = 0; i < input->count; i++) {
            for (uint32_t j = 0; j < refs[i].length; j++, count++) {
                rows[count] = refs[i].offset + j;
                ids[count] = input->ids[i];
            }
        }
        elements[column] = vector_select(scratch, lists->children[0], rows, count);
    }
    if (total) lists_append(state, ids, elements, (uint32_t)total);
}

static void lists_read(State *state, Arena *arena, const Vector **partials) {
    if (!state->held) state->held = held_create(state);
    const HeldRows *held = state->held;
    const uint32_t *owners = held->owners.data;
    ListRef *refs = arena_zeros(arena, ListRef, state->group_count);
    for (uint32_t i = 0; i < held->row_count; i++) refs[owners[i]].length++;
    for (uint32_t group = 0, offset = 0; group < state->group_count; group++) {
        uint32_t length = refs[group].length;
        refs[group] = (ListRef){offset, 0};
        offset += length;
    }
    uint32_t *rows = arena_array(arena, uint32_t, held->row_count);
    for (uint32_t i = 0; i < held->row_count; i++) rows[refs[owners[i]].offset + refs[owners[i]].length++] = i;
    for (uint32_t i = 0; i < held->column_count; i++) {
        const Vector *all = builder_finish(held->builders[i]);
        Vector *lists = vector_wrap(arena, type_array(arena, all->type, true), state->group_count, refs, NULL);
        lists->children = arena_array(arena, const Vector *, 1);
        bool in_order = state->group_count == 1 || held->row_count == 0;
        lists->children[0] = in_order ? vector_flat(arena, all) : vector_gather(arena, all, rows, held->row_count);
        partials[i] = lists;
    }
}

const AccumulatorOps accumulate_lists = {lists_types, lists_update, lists_merge, lists_read};
