/* The running states of aggregate functions, held in arrays indexed by group. See func/aggregate.h. */
#pragma once

#include "base/block.h"
#include "plan/expr.h"

enum { STATE_MAX_COLUMNS = 6 };

typedef struct Accumulator {
    const struct AccumulatorOps *ops;
    ExprList args;
    IndexList inputs;  /* Each argument's place among the columns of an update. */
    uint32_t required; /* A row with a NULL among this many first arguments is skipped. */
    uint32_t first_partial, partial_count;
} Accumulator;
typedef LIST(Accumulator) AccumulatorList;

/* All the states of one thread's groups. */
typedef struct StateSet StateSet;

StateSet *state_set_create(Arena *arena, AccumulatorList accumulators);
/* New groups start empty. The count never shrinks. */
void state_set_resize(StateSet *set, uint32_t group_count);
/* Row i belongs to group ids[i]. An update takes the arguments, and a merge takes partial columns. */
void state_set_update(StateSet *set, Arena *scratch, const uint32_t *ids, uint32_t count, const Vector *const *columns);
void state_set_merge(StateSet *set, Arena *scratch, const uint32_t *ids, uint32_t count, const Vector *const *columns);
/* Makes each group take in the one before it, in order, except where restarts has a 1 (as it must for group 0).
 * Every accumulator must have a scan. */
void state_set_scan(StateSet *set, const uint8_t *restarts);
/* Writes the partial columns. They last until the arena is rewound or the set changes. */
void state_set_read(StateSet *set, Arena *arena, const Vector **partials);
/* Forgets all groups, and keeps the arrays. */
void state_set_clear(StateSet *set);
size_t state_set_bytes(const StateSet *set);

/* For accumulators. */

typedef struct StateColumn {
    Block block;
    uint32_t width; /* 0 until it is first used. */
} StateColumn;

typedef struct State {
    const Accumulator *accumulator;
    uint32_t group_count;
    const int64_t *row_counts; /* Per group: the rows given to the set, skipped or not. */
    StateColumn skipped;       /* Per group: those that this accumulator skipped, */
    bool counts_taken;         /* or, where most are, those that it took. */
    StateColumn columns[STATE_MAX_COLUMNS];
    Arena *heap;          /* Emptied when the set is cleared. */
    void *held;           /* The accumulator's own, on the heap. NULL when there is nothing yet. */
    uint64_t bound;       /* For sums: no total is larger in size. 0 when the set is cleared. */
    size_t private_bytes; /* What it holds elsewhere than in columns and directly on the heap. */
} State;

/* Rows that were not skipped: at least one. */
typedef struct StateInput {
    Arena *scratch;
    const uint32_t *ids;
    uint32_t count;
    const Vector *const *columns; /* In any form. */
    /* If neighbouring rows often have one id: the row at which each run of them starts, and then `count`. Else NULL. */
    const uint32_t *run_starts;
    const uint32_t *run_ids;
    uint32_t run_count;
} StateInput;

typedef struct AccumulatorOps {
    /* Adds the types of its partial columns. */
    void (*partial_types)(Arena *arena, const Accumulator *accumulator, TypeList *types);
    void (*update)(State *state, const StateInput *input);
    void (*merge)(State *state, const StateInput *input);
    /* Any safe value will do for a group without rows. */
    void (*read)(State *state, Arena *arena, const Vector **partials);
    void (*scan)(State *state, const uint8_t *restarts); /* NULL if the state grows with the rows. */
    int variant;
    /* For its one argument: a NULL may be given as a zero, which is faster than leaving its row out. */
    bool ignores_zeros;
} AccumulatorOps;

/* One of the state's arrays, all zeros for a new group. It is made on first use, so a rare case costs nothing. */
void *state_column(State *state, uint32_t index, uint32_t width);
/* The rows that each group gave the accumulator. */
const int64_t *state_counts(const State *state, Arena *arena);
/* The scan of a column of counts. */
void state_scan_counts(StateColumn *column, uint32_t group_count, const uint8_t *restarts);
/* Adds one to counts[ids[i]] for each row. */
void state_count_rows(int64_t *counts, uint32_t group_count, const uint32_t *ids, uint32_t count);

/* () or any arguments -> BIGINT */
extern const AccumulatorOps accumulate_count;
/* (stored as an integer) -> two or three signed BIGINT limbs; the unscaled total is the sum of limb i * 2^(64 i) */
extern const AccumulatorOps accumulate_exact_sum;
uint32_t exact_sum_limbs(const Type *argument);
/* True only if the limb is 0 in all rows. */
bool limb_is_zero(const Vector *limb);
/* (DOUBLE) -> DOUBLE */
extern const AccumulatorOps accumulate_double_sum;
/* (x) -> x, for STORAGE_INT, FLOAT and DOUBLE */
extern const AccumulatorOps accumulate_min, accumulate_max;
/* (x) -> x, for STORAGE_INT128 */
extern const AccumulatorOps accumulate_wide_min, accumulate_wide_max;
/* (x) -> x, for STORAGE_INT */
extern const AccumulatorOps accumulate_and, accumulate_or, accumulate_xor;
/* (key, values...) -> the same, from the row with the least or greatest key. Any types. */
extern const AccumulatorOps accumulate_least_row, accumulate_greatest_row;
/* (x DOUBLE) -> count, mean, and the sums of the deviations' powers: the second, or the second to the fourth */
extern const AccumulatorOps accumulate_two_moments, accumulate_four_moments;
/* (x DOUBLE, y DOUBLE) -> the columns of Comoment */
extern const AccumulatorOps accumulate_comoments;
typedef enum Moment { MOMENT_COUNT, MOMENT_MEAN, MOMENT_2, MOMENT_3, MOMENT_4 } Moment;
typedef enum Comoment { CO_COUNT, CO_MEAN_X, CO_MEAN_Y, CO_XY, CO_XX, CO_YY } Comoment;
/* (values...) -> an ARRAY of each, all in one arbitrary order */
extern const AccumulatorOps accumulate_lists;
