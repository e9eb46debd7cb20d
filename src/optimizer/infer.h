/* Predicates that follow from others. They are tested on rows that the query would not test, so none can raise. */
#pragma once

#include "optimizer/rewrite.h"

/* (a1 AND b1) OR (a2 AND b2) implies a1 OR a2. NULL if nothing follows for these columns. */
const Expr *infer_for_columns(Arena *arena, const Expr *expr, ColumnList columns);

/* Adds to *inferred what a conjunct over both sides of a join demands of one side alone. */
void infer_for_side(Optimizer *optimizer, const Expr *conjunct, const Plan *side, ExprList *inferred);

/* Adds to *inferred what the equalities in a join's condition carry over to the `target` columns, from what is known
 * of `source`: the filters in it, and those `pending` for it. */
void infer_across_keys(Optimizer *optimizer, ExprList condition, const Plan *source, ExprList pending,
                       ColumnList target, ExprList *inferred);
