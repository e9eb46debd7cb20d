/* The optimizer's passes. optimizer.c says in which order they run. */
#pragma once

#include "optimizer/rewrite.h"

/* Removes aliases, INTERSECT, EXCEPT, lateral joins and all subqueries but uncorrelated scalar ones. */
const Plan *lower_plan(Optimizer *optimizer, const Plan *plan);

/* These take the whole query, and enter its subqueries themselves. */

/* Reads a renamed column under its first id, so that other rules see through the renaming. */
const Plan *remove_renames(Optimizer *optimizer, const Plan *plan);
/* Replaces each PLAN_SHARED by its input if it has one use or, with `eagerly`, if every run gives the same rows. */
const Plan *inline_shared(Optimizer *optimizer, const Plan *plan, bool eagerly);
/* Where every use of a PLAN_SHARED filters it, has it compute only the rows that some use wants. */
const Plan *filter_shared(Optimizer *optimizer, const Plan *plan);
/* Puts equal subplans under one PLAN_SHARED where computing them once is estimated to be cheaper. */
const Plan *share_common_subplans(Optimizer *optimizer, const Plan *plan);
/* Computes aggregates over the same tables, with other filters, from one shared set of partial groups. */
const Plan *fuse_aggregates(Optimizer *optimizer, const Plan *plan);
/* Drops the columns that nothing reads. With keep_shared, the columns of PLAN_SHARED nodes stay as they are. */
const Plan *prune_columns(Optimizer *optimizer, const Plan *plan, bool keep_shared);

/* Drops the fields of structs that nothing reads. */
const Plan *prune_fields(Optimizer *optimizer, const Plan *plan);

/* These take one plan, without its subqueries. */

/* Simplifies every expression. */
const Plan *simplify_plan(Optimizer *optimizer, const Plan *plan);
/* Likewise for the one node. */
const Plan *simplify_exprs(Optimizer *optimizer, const Plan *plan);
/* Moves predicates towards the scans, infers more across join keys, and narrows outer joins. */
const Plan *push_filters(Optimizer *optimizer, const Plan *plan);
/* Merges and drops operators, and moves limits down. */
const Plan *tidy_plan(Optimizer *optimizer, const Plan *plan);
/* Orders joins by cost or, without cost-based optimization, as written but for needless cross joins. */
const Plan *order_joins(Optimizer *optimizer, const Plan *plan);
/* Groups by numbers in place of the strings of joined tables. */
const Plan *code_group_keys(Optimizer *optimizer, const Plan *plan);
/* Whether a column of a PLAN_EXPAND is another literal in each of its projections. */
bool expand_tells_sets_apart(const Plan *expand, ColumnId column);
/* Computes the grouping sets of ROLLUP and CUBE from one another. */
const Plan *cascade_grouping_sets(Optimizer *optimizer, const Plan *plan);
/* Reads a table once where two scans of it would each be thinned to the same few keys. */
const Plan *reduce_repeated_scans(Optimizer *optimizer, const Plan *plan);
/* Turns a window's totals over a large table into an aggregate and a join. */
const Plan *join_totals(Optimizer *optimizer, const Plan *plan);
/* Tests EXISTS with an inequality against each key's least and greatest value, where keys have many rows. */
const Plan *test_extremes(Optimizer *optimizer, const Plan *plan);
/* Aggregates in part below joins, where that is estimated to save work. */
const Plan *aggregate_early(Optimizer *optimizer, const Plan *plan);
/* Sets estimated_rows on every node. */
const Plan *annotate_rows(Optimizer *optimizer, const Plan *plan);
