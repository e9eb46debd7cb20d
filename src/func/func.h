/* The function registry, and the constructors that apply Spark's type coercion. They raise Spark's analysis errors.
 *
 * A signature is one or more overloads separated by " | "; the first that takes the arguments as they are wins, else
 * the first that takes them with implicit casts:
 *     (str STRING, pos INT, len INT = 2147483647) -> STRING | (bytes BINARY, pos INT, len INT?) -> BINARY
 * `= literal` is a default that is filled in, `?` marks an argument that may be left out, and `...` after the last
 * type lets it repeat zero or more times. Besides SQL's types there are ANY, NUMERIC and INTEGRAL, which keep the
 * argument's type, and T, to whose common type all its arguments are cast. A result may be T, or $1 for the type of
 * the first argument. With a resolve callback the signature is only documentation, unless the callback uses it. */
#pragma once

#include "plan/function.h"

/* By name or alias, in any letter case; NULL if there is none. */
const Function *func_find(const char *name);
/* Every entry in turn; NULL past the last. */
const Function *func_at(uint32_t index);
/* The names and aliases that users may call. */
NameList func_names(Arena *arena);

/* Resolves a call by name. Operators are named as they are written: + - * / % div & | ^ ~ || and `negative`.
 * x[i] is `subscript`, x.name is `get_field` with the name as a STRING literal, and LIKE, ILIKE and RLIKE are `like`,
 * `ilike` (each with an optional escape) and `rlike`. EXTRACT is `extract` with the field as a STRING literal.
 * An aggregate gives an EXPR_AGGREGATE, or an expression over several, such as a sum over a count. The caller sets
 * DISTINCT, FILTER and OVER on each of them. */
const Expr *func_call(Query *query, const char *name, ExprList args);

/* For resolve callbacks: the call that function->signature describes. */
Expr *func_apply_signature(Query *query, const Function *function, ExprList args);
/* For resolve callbacks: a call of the given type with the arguments as they are, in the session's mode. */
Expr *func_node(Query *query, const Function *function, const Type *type, ExprList args);
/* For resolve callbacks: argument `index` cast implicitly to a type, or DATATYPE_MISMATCH. */
const Expr *func_argument_as(Query *query, const Function *function, ExprList args, uint32_t index, const Type *type);
/* For resolve callbacks: raises WRONG_NUM_ARGS unless the count is within these bounds. */
void func_check_count(const Function *function, ExprList args, uint32_t least, uint32_t most);

/* MODE_ANSI or MODE_LEGACY, as the session has it. */
EvalMode func_mode(const Query *query);
/* A CAST that the user wrote, or that coercion needs. The expression itself if it has the type. */
const Expr *func_cast(Query *query, const Expr *expr, const Type *type, EvalMode mode);
/* The type to which UNION, CASE, coalesce and VALUES widen two types; NULL if there is none. */
const Type *func_common_type(Query *query, const Type *a, const Type *b);
/* The type in which two expressions are compared; NULL if there is none. */
const Type *func_comparison_type(Query *query, const Expr *left, const Expr *right);
const Expr *func_compare(Query *query, CompareOp op, const Expr *left, const Expr *right);
/* args as in EXPR_IN. */
const Expr *func_in(Query *query, ExprList args);
/* args as in EXPR_CASE, but the ELSE value may be left out. */
const Expr *func_case(Query *query, ExprList args);
/* The expression as a BOOLEAN. `place` names the clause or operator for the error. */
const Expr *func_condition(Query *query, const Expr *expr, const char *place);

/* The types of the variables of the lambda that is argument `index`. In args, the lambdas from there on are NULL. */
TypeList func_lambda_types(Query *query, const Function *function, ExprList args, uint32_t index,
                           uint32_t variable_count);
