/* Runs expressions over batches. An evaluator caches work, so each thread has its own. */
#pragma once

#include "plan/function.h"

typedef struct Evaluator Evaluator;

/* For batches that have the input columns. A subexpression that the expressions share is computed once per batch. */
Evaluator *evaluator_create(Arena *arena, const Query *query, ExprList exprs, ColumnList input);
/* One column per expression, in any form, with the batch's partition and position. The results last until scratch is
 * rewound or the evaluator runs again. A plain column is passed through without work. */
Batch *evaluator_run(Evaluator *evaluator, Arena *scratch, const Batch *batch);
/* For an evaluator of one condition: writes the rows for which it is true, ascending, and returns how many.
 * rows needs room for batch->row_count. */
uint32_t evaluator_select(Evaluator *evaluator, Arena *scratch, const Batch *batch, uint32_t *rows);

/* The value of an expression that reads no column, as a literal on the query's arena. */
const Expr *eval_constant(Query *query, const Expr *expr);

/* For kernels: evaluates the lambda that is argument `arg` for `count` elements. variables has one vector per
 * variable, and element i belongs to row owners[i] of the call. count may exceed BATCH_MAX_ROWS. */
const Vector *eval_lambda(const Call *call, uint32_t arg, const Vector *const *variables, const uint32_t *owners,
                          uint32_t count);

/* For positional kernels: the row of Call.batch that each row of the call belongs to. */
const uint32_t *eval_batch_rows(const Call *call, bool *in_lambda);

/* The values in another type, as EXPR_CAST gives them. */
const Vector *eval_cast(const Query *query, Arena *arena, const Vector *vector, const Type *type, EvalMode mode);
