/* Turns a syntax tree into a resolved plan: finds tables, columns and functions, applies Spark's coercions, and raises
 * Spark's analysis errors. */
#pragma once

#include "plan/ast.h"

/* Where names that are no CTE and no format.`path` are looked up. */
typedef struct RelationSource {
    /* The definition of a view or table, which must outlive the query; NULL if there is none. A table is a REL_FILES
     * or a REL_PLAN. A view with a column list is a REL_ALIAS over its query. */
    const Relation *(*find)(void *context, Query *query, NameList name);
    void *context;
    /* The session's own function of that name, which hides a built-in one; or NULL. Optional. */
    const struct Function *(*find_function)(void *context, const char *name);
    /* The last parts of the names that `find` knows beside this one, for suggestions. Optional. */
    NameList (*neighbours)(void *context, NameList name);
} RelationSource;

/* The plan is on the query's arena. */
const Plan *analyze(Query *query, const RelationSource *source, const Relation *relation);

/* The value of an expression that reads no column, as a literal. */
const Expr *analyze_constant(Query *query, const RelationSource *source, const Ast *ast);
