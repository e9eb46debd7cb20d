/* Subqueries and lateral joins as ordinary joins. */
#pragma once

#include "optimizer/rewrite.h"

/* Rewrites one node, whose inputs and subquery plans have been rewritten already. */
const Plan *subqueries_to_joins(Optimizer *optimizer, const Plan *plan);
