/* What every join strategy shares.
 *
 * One side, the build side, is held with rows of equal keys next to each other. A strategy's only work is to find,
 * for each probe row, its range of build rows: by bitmap, by hashing, by merging or, without keys, all of them.
 *     build 1 4 4 7, probe 4 9  =>  ranges [1, 3) and none.
 * Turning ranges into pairs, the rest of the condition, match flags and unmatched rows are written once, in output.c,
 * for every join type and either build side. */
#pragma once

#include "exec/join/terms.h"
#include "exec/pages.h"

/* The rows of a side are `prepared` when the columns that the join computes follow those of the input. */
typedef struct JoinSide {
    ColumnList input, prepared;
    Projection *computed; /* NULL if there are no such columns. */
    /* Places among the prepared columns. */
    IndexList keys, bounds; /* In the order of the terms. */
    IndexList required;     /* A row with NULL in one of these matches nothing. */
    bool emits_matched;     /* Its rows with a match come out once each, as in a semi join. */
    bool emits_unmatched;
} JoinSide;

/* Columns picked from the two sides. */
typedef struct Picks {
    IndexList sources[2], targets[2];
    uint32_t count;
} Picks;

typedef struct Residual {
    Projection *condition; /* NULL if every pair passes. */
    Picks columns;
} Residual;

typedef struct Join {
    Exec *exec;
    const Plan *plan;
    Metrics *metrics;
    Sink *next;
    JoinTerms terms;
    JoinSide sides[2];
    bool emits_pairs;
    Picks output;
    /* Set by join_choose_build. */
    uint32_t build_side;
    Picks output_by_probe; /* For pairs, with keys taken from the probe row, which is at hand. */
    Band band;
    Residual residual, residual_after_band;
} Join;

Join *join_create(Exec *exec, const Plan *plan, JoinTerms terms, Metrics *metrics, Sink *next);
void join_choose_build(Join *join, uint32_t side);

static inline const JoinSide *join_build(const Join *join) {
    return &join->sides[join->build_side];
}
static inline const JoinSide *join_probe(const Join *join) {
    return &join->sides[!join->build_side];
}
static inline bool join_side_is_flagged(const JoinSide *side) {
    return side->emits_matched || side->emits_unmatched;
}

const Batch *join_prepare(const JoinSide *side, Worker *worker, const Batch *batch);
/* Flags the prepared rows that cannot match; NULL if there are none. */
const uint8_t *join_find_hopeless(const JoinSide *side, Arena *arena, const Batch *prepared);
const Vector **join_keys(const JoinSide *side, Arena *arena, const Batch *prepared);

typedef struct RowRange {
    uint32_t first, count;
} RowRange;
