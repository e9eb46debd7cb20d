/* Arithmetic with a date, timestamp or interval among its operands. */
#pragma once

#include "plan/expr.h"

/* op is + - * or /, with two arguments, or 'n' (negation) or 'a' (abs), with one. Raises DATATYPE_MISMATCH for
 * operands that the operator does not take. */
const Expr *func_time_arithmetic(Query *query, char op, ExprList args);
