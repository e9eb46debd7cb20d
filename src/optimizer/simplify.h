/* Expressions in simpler forms with the same values. A simpler form may raise less, but never more. */
#pragma once

#include "optimizer/rewrite.h"

const Expr *simplify_expr(Optimizer *optimizer, const Expr *expr);
/* The conjuncts of a condition, of which only TRUE matters. None if it always holds; a lone FALSE if it never does. */
ExprList simplify_condition(Optimizer *optimizer, const Expr *condition);
/* Whether the condition is never true when all these columns are NULL. */
bool simplify_rejects_nulls(Optimizer *optimizer, const Expr *condition, ColumnList columns);

/* `CAST(x AS wider) op literal` or `CAST(x AS wider) IN (literals)` as a test of x itself, where that is exact. */
const Expr *simplify_unwrap_cast(Arena *arena, const Expr *expr);
