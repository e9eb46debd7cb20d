/* Lowering copies plans: the outer side for a domain, and the subquery of NOT IN. Where subqueries nest, each level
 * would copy the copies below it. These two keep the copies small. Both hide something from the other rules, so they
 * leave the plan of an ordinary query as it is. */
#pragma once

#include "optimizer/rewrite.h"

/* The plan with its large uncorrelated parts as leaves, each of which runs once however often it is copied. */
const Plan *growth_seal(Optimizer *optimizer, const Plan *plan);
/* A plan with at least the values of `columns` that `outer` has, and if possible without its correlation, so that the
 * next level out need not give each copy of it a domain of its own. `subquery` is what will be run for those values. */
const Plan *growth_widen(Optimizer *optimizer, const Plan *outer, ColumnList columns, const Plan *subquery);

uint32_t plan_count_nodes(const Plan *plan);
