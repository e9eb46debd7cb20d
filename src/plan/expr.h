/* Resolved expressions: every node has its type, and every cast is explicit. Trees are immutable and share nodes. */
#pragma once

#include "base/position.h"
#include "base/query.h"
#include "vector/vector.h"

/* A column's identity within a query, from 1. Names are for people only. */
typedef uint32_t ColumnId;

typedef struct Column {
    ColumnId id;
    const char *name;
    const Type *type;
    bool nullable;
    const char *metadata; /* As Field's. */
} Column;
typedef LIST(Column) ColumnList;

typedef struct Expr Expr;
typedef LIST(const Expr *) ExprList;

typedef enum ExprKind {
    EXPR_LITERAL,
    EXPR_COLUMN, /* In a subquery, one that no input produces belongs to an outer query. */
    EXPR_CAST,
    EXPR_AND, /* Two or more args. */
    EXPR_OR,  /* Two or more args. */
    EXPR_NOT,
    EXPR_COMPARE, /* Two args of one type. */
    EXPR_IS_NULL,
    EXPR_IS_NOT_NULL,
    EXPR_IN,       /* args[0] IN (the rest), all of one type. */
    EXPR_CASE,     /* Pairs of condition and value, then the ELSE value, which is always there. */
    EXPR_COALESCE, /* Like CASE, AND and OR, it raises nothing for rows that an earlier argument decided. */
    EXPR_CALL,
    EXPR_LAMBDA,    /* An argument of a call. args are the variables, as columns, and last the body. */
    EXPR_AGGREGATE, /* Only as an item of PLAN_AGGREGATE or PLAN_WINDOW. count(*) has no args. */
    EXPR_SCALAR_SUBQUERY,
    EXPR_EXISTS,
    EXPR_IN_SUBQUERY, /* args have the types of the subquery's output. */
} ExprKind;

typedef enum CompareOp { CMP_EQ, CMP_NE, CMP_LT, CMP_LE, CMP_GT, CMP_GE, CMP_NULL_SAFE_EQ } CompareOp;

/* What a cast or call does with overflow and bad input. */
typedef enum EvalMode { MODE_ANSI, MODE_LEGACY, MODE_TRY } EvalMode;

struct Expr {
    ExprKind kind;
    const Type *type;
    bool nullable;
    ExprList args;

    const Vector *value;             /* LITERAL: flat, one row. */
    ColumnId column;                 /* COLUMN */
    const char *name;                /* COLUMN */
    CompareOp op;                    /* COMPARE */
    EvalMode mode;                   /* CAST, CALL, AGGREGATE */
    const struct Function *function; /* CALL, AGGREGATE */
    bool distinct, ignore_nulls;     /* AGGREGATE */
    const Expr *filter;              /* AGGREGATE: its FILTER clause, or NULL. */
    const struct Plan *subquery;     /* SCALAR_SUBQUERY, EXISTS, IN_SUBQUERY */
    const char *metadata;            /* As Field's: that of the column or field that it reads, or an alias's own. */
    const Position *position;        /* CAST, CALL: where it was written, for errors; or NULL. */
};

Column column_new(Query *query, const char *name, const Type *type, bool nullable);
Column column_of_field(Query *query, Field field);
/* The position of a column, or -1. */
int columns_find(ColumnList columns, ColumnId id);
const Type **columns_types(Arena *arena, ColumnList columns);
FieldList columns_fields(Arena *arena, ColumnList columns);
ExprList columns_as_exprs(Arena *arena, ColumnList columns);

/* A list of the given expressions: EXPRS(arena, a, b). */
#define EXPRS(arena, ...)                                                                                              \
    expr_list(arena, (const Expr *[]){__VA_ARGS__}, sizeof((const Expr *[]){__VA_ARGS__}) / sizeof(const Expr *))
ExprList expr_list(Arena *arena, const Expr *const *items, uint32_t count);

/* These constructors check and coerce nothing; func/func.h has those that do. */
Expr *expr_new(Arena *arena, ExprKind kind, const Type *type, bool nullable, ExprList args);
/* A shallow copy to change. */
Expr *expr_clone(Arena *arena, const Expr *expr);
const Expr *expr_column(Arena *arena, Column column);
/* Copies the value. */
const Expr *expr_literal(Arena *arena, const Vector *vector, uint32_t row);
const Expr *expr_null(Arena *arena, const Type *type);
const Expr *expr_boolean(Arena *arena, bool value);
/* Any type stored as an integer; for a decimal, the unscaled value. */
const Expr *expr_integer(Arena *arena, const Type *type, int128_t value);
/* FLOAT or DOUBLE. */
const Expr *expr_double(Arena *arena, const Type *type, double value);
/* STRING or BINARY. */
const Expr *expr_string(Arena *arena, const Type *type, const char *bytes, size_t length);
/* A STRING literal. */
const Expr *expr_text(Arena *arena, const char *text);
const Expr *expr_compare(Arena *arena, CompareOp op, const Expr *left, const Expr *right);
const Expr *expr_not(Arena *arena, const Expr *operand);
const Expr *expr_is_null(Arena *arena, const Expr *operand);
const Expr *expr_is_not_null(Arena *arena, const Expr *operand);
/* NULL for an empty list, and the item itself for one. */
const Expr *expr_and(Arena *arena, ExprList conjuncts);
const Expr *expr_or(Arena *arena, ExprList disjuncts);
/* The parts that AND joins. Empty for NULL. */
ExprList expr_conjuncts(Arena *arena, const Expr *condition);

/* The column that an EXPR_COLUMN reads. */
static inline Column expr_as_column(const Expr *expr) {
    return (Column){expr->column, expr->name, expr->type, expr->nullable, expr->metadata};
}

/* Whether the test holds for some node. Does not enter subqueries' plans. */
bool expr_any(const Expr *expr, bool (*test)(const Expr *node));
/* Structural equality. */
bool expr_equal(const Expr *a, const Expr *b);
bool expr_is_deterministic(const Expr *expr);
/* False only if no input can make it raise, so that it may be evaluated on rows that the query would not reach. */
bool expr_can_raise(const Expr *expr);
/* Calls visit for each EXPR_COLUMN that it reads, until one returns false; returns whether none did. Lambda variables
 * are left out, and the outer columns of its subqueries count. */
typedef bool (*ColumnVisit)(void *context, const Expr *column);
bool expr_visit_columns(const Expr *expr, ColumnVisit visit, void *context);
/* Adds the columns that it reads to those not yet in *columns. */
void expr_collect_columns(Arena *arena, const Expr *expr, ColumnList *columns);
/* Whether every column that it reads is one of these. */
bool expr_reads_only(const Expr *expr, ColumnList columns);
/* Whether it reads one of these. */
bool expr_reads_any(const Expr *expr, ColumnList columns);

/* Applies rewrite to each node, arguments first, sharing what does not change. Does not enter subqueries' plans. */
typedef const Expr *(*ExprRewrite)(void *context, const Expr *expr);
const Expr *expr_transform(Arena *arena, const Expr *expr, ExprRewrite rewrite, void *context);
