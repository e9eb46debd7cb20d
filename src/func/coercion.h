/* The parts of Spark's type coercion that resolve callbacks share. */
#pragma once

#include "func/func.h"

/* Whether a function that takes `to` takes `from`. */
bool func_can_cast_implicitly(const Query *query, const Type *from, const Type *to);
/* func_cast in the session's mode. */
const Expr *func_coerce(Query *query, const Expr *expr, const Type *type);
ExprList func_coerce_all(Query *query, ExprList exprs, const Type *type);

/* As func_common_type, but text does not mix with other types. */
const Type *func_common_type_strict(Query *query, const Type *a, const Type *b);
/* The common type of all the expressions, or DATATYPE_MISMATCH. `name` is the function's, for the error. */
const Type *func_common_type_of(Query *query, const char *name, ExprList exprs);
/* The type that an operand takes beside a decimal. An integer literal takes just the digits it has. */
const Type *func_decimal_operand_type(Query *query, const Expr *operand);

/* Raises unless values of the type have an order, and so an equality: maps have none. */
void func_check_orderable(Query *query, const char *name, const Type *type);
/* Raises DATATYPE_MISMATCH for argument `index`. `wanted` is a type as SQL writes it. */
_Noreturn void func_wrong_type(Query *query, const char *name, ExprList args, uint32_t index, const char *wanted);
/* Argument `index` as a literal of the type. Raises if it reads a column. */
const Expr *func_constant_argument(Query *query, const Function *function, ExprList args, uint32_t index,
                                   const Type *type);
/* Whether the expression has one value for the whole query. */
bool func_is_constant(const Expr *expr);
/* name(a, b) in quotes, for errors. */
const char *func_call_text(Query *query, const char *name, ExprList args);
