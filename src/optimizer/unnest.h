/* Turns a plan that reads an outer query's columns into one that can be joined to that query. */
#pragma once

#include "optimizer/rewrite.h"

/* For each outer row, the subquery's rows are those of `plan` that satisfy `predicates`. */
typedef struct Decorrelated {
    const Plan *plan;
    ExprList predicates;
} Decorrelated;

/* `outer` may be copied, so it must give the same rows each time. Columns of queries further out stay as they are. */
Decorrelated unnest_subquery(Optimizer *optimizer, const Plan *outer, const Plan *subquery);

/* Likewise for an aggregate without keys, except that it has no row where its input has none. *values gets the
 * aggregates' values after a LEFT join, which are those of an empty input where there was no match. */
Decorrelated unnest_total(Optimizer *optimizer, const Plan *outer, const Plan *aggregate, ExprList *values);
