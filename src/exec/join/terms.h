/* A join's condition, taken apart. Side 0 is the left input and side 1 the right. */
#pragma once

#include "plan/plan.h"

typedef struct JoinKey {
    const Expr *sides[2];
    bool null_safe; /* <=>, under which NULL matches NULL. */
} JoinKey;

/* sides[low_side] < sides[!low_side], or <= unless strict. */
typedef struct JoinBound {
    const Expr *conjunct;
    const Expr *sides[2];
    uint32_t low_side;
    bool strict;
} JoinBound;

typedef struct JoinTerms {
    LIST(JoinKey) keys;
    ExprList gates[2];      /* Conjuncts that read one side alone. A row that fails one matches nothing. */
    ExprList rest;          /* Judged for each pair of rows with equal keys. */
    LIST(JoinBound) bounds; /* Those of the rest that a search in sorted rows can answer. */
} JoinTerms;

/* For a nested loop, every conjunct that reads both sides is left in the rest. */
JoinTerms join_terms(Arena *arena, const Plan *join, bool nested_loop);

/* The bounds to use when one side is sorted. Any may be NULL, but there is a lower or an upper one if there are bounds.
 */
typedef struct Band {
    const JoinBound *lower, *upper; /* On the one expression that the side is sorted by. */
    const JoinBound *reach;         /* In place of `lower`, one on another expression, such as an interval's end. */
} Band;

Band join_band(const JoinTerms *terms, uint32_t sorted_side);

/* Whether a side's rows without a match are part of the result. */
bool join_keeps_unmatched(JoinType type, uint32_t side);
