/* Rewrites an analyzed plan into one that the driver can run, with the same output columns.
 *
 * Whatever the settings, the result has no ALIAS, INTERSECT or EXCEPT node, no lateral join, no EXISTS or IN subquery,
 * no correlated subquery, and estimated_rows on every node. Scalar subqueries that are not correlated remain, with
 * their plans optimized: the driver runs them first.
 *
 * The driver finds a join's keys in its condition, picks the strategy and the side to build, and makes the runtime
 * filters. So the optimizer chooses the shape of the join tree, and left and right mean nothing for an inner join. */
#pragma once

#include "plan/plan.h"

const Plan *optimize(Query *query, const Plan *plan);

/* Simplifies one node's expressions, after the driver has put the values of subqueries in them. */
const Plan *optimize_expressions(Query *query, const Plan *node);

/* Estimates again, and orders joins again, after the driver has put PLAN_STAGE nodes in an optimized plan. */
const Plan *optimize_again(Query *query, const Plan *plan);
