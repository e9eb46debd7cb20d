/* An aggregate cut in two: a partial one over some input, and a final one over rows that come from its groups.
 * The partial aggregate may see rows that the whole one would not, so nothing in it raises. */
#pragma once

#include "optimizer/rewrite.h"

typedef struct Split {
    Optimizer *optimizer;
    Arena *arena;
    const Plan *input; /* Of the partial aggregate. */
    bool padded;       /* Whether an outer join between the two may pad the partial rows. */
    ExprList keys, partials;
    ColumnList key_columns, partial_columns;

    /* Of the aggregate that was split last. results has its calls' values, over final_columns. */
    ExprList final_keys, finals, results;
    ColumnList final_columns;
} Split;

/* Makes keys of the input's columns that an expression between the two aggregates reads. It may be NULL. */
void split_keep_columns(Split *split, const Expr *expr);
/* Makes a key of an expression over the input, and returns its column. */
const Expr *split_add_key(Split *split, const Expr *key);
/* Adds what the aggregate needs to the partial one, which may serve several. False if a call cannot be split. */
bool split_aggregate(Split *split, const Plan *aggregate);
/* Without keys it would have a row for no input, and floating-point keys would lose the sign of zero. */
bool split_keys_are_usable(const Split *split);

const Plan *split_partial_plan(const Split *split);
/* The output of the aggregate that was split last, from an input that has the partial aggregate's columns. */
const Plan *split_final_plan(const Split *split, const Plan *aggregate, const Plan *input);
