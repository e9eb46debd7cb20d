/* The unresolved syntax tree. The SQL parser and Spark Connect both build it, and the analyzer turns it into a plan.
 * Trees are immutable and may share nodes. Names keep the user's letter case. A field that a kind does not mention is
 * zero. Operators nest as in Spark's parsed plan, so SELECT DISTINCT a FROM t WHERE p ORDER BY b LIMIT 1 is
 * LIMIT(SORT(SELECT(FILTER(TABLE)))). */
#pragma once

#include "plan/plan.h"

typedef struct Ast Ast;
typedef struct Relation Relation;
typedef LIST(const Ast *) AstList;
typedef LIST(const Relation *) RelationList;

/* Special syntax arrives as AST_CALL, under the names of func/func.h:
 *     + - * / % div & | ^ ~ || negative positive shiftleft shiftright shiftrightunsigned
 *     like, ilike (value, pattern[, escape]), rlike; LIKE ANY and ALL are AST_OR and AST_AND over them
 *     extract('FIELD', x), substring(s, from[, for]), position(part, s), overlay(s, part, from[, for])
 *     trim, ltrim, rtrim([characters, ]s), collate(s, 'name'), timestampadd and timestampdiff('UNIT', a, b)
 * Negated forms (NOT IN, IS NOT NULL, IS DISTINCT FROM) are AST_NOT over the plain one. x IS TRUE is x <=> true.
 * current_date, current_timestamp and the like without brackets are AST_COLUMN, since a column may have that name. */
typedef enum AstKind {
    AST_LITERAL,        /* literal. Typed and interval literals too. */
    AST_PARAMETER,      /* :name, or ? with its index from 0 and no name. One that reaches the analyzer is unbound. */
    AST_COLUMN,         /* parts: a.b.c */
    AST_STAR,           /* parts: the qualifier, perhaps none. args: the AST_COLUMNs of EXCEPT. count(*) has one as arg.
                         * With is_try, a column in EXCEPT may be missing; one that has is_try too drops all of its name. */
    AST_ALIAS,          /* args[0] AS parts: one name, or several for a generator. */
    AST_CALL,           /* name(args), with distinct, null_treatment, filter, within_group and window. */
    AST_NAMED_ARGUMENT, /* name => args[0] */
    AST_CAST,           /* args[0] AS type; is_try for TRY_CAST. */
    AST_AND,            /* Two or more args. */
    AST_OR,             /* Two or more args. */
    AST_NOT,
    AST_COMPARE,   /* args[0] op args[1] */
    AST_IS_NULL,   /* args[0] */
    AST_BETWEEN,   /* args[0] BETWEEN args[1] AND args[2] */
    AST_IN,        /* args[0] IN (the rest) */
    AST_CASE,      /* Pairs of condition and value, then perhaps the ELSE value. CASE x WHEN is written out with =. */
    AST_SUBSCRIPT, /* args[0][args[1]] */
    AST_FIELD,     /* args[0].name, where args[0] is no AST_COLUMN. */
    AST_ROW,       /* (a, b AS c), and struct(...). Its args may be aliases and stars. */
    AST_LAMBDA,    /* parts -> args[0] */
    AST_SCALAR_SUBQUERY, /* subquery */
    AST_EXISTS,          /* subquery */
    AST_IN_SUBQUERY,     /* (args) IN subquery: a row on the left is taken apart. */
    AST_SORT_KEY,        /* args[0] with descending and nulls_first, which is always filled in. */

    /* Only among the items of GROUP BY, where plain expressions may stand beside them. Each arg of ROLLUP and CUBE is
     * an AST_GROUP. Each of GROUPING_SETS is any of these four. WITH ROLLUP arrives as ROLLUP(...). */
    AST_GROUP, /* (args), perhaps empty. */
    AST_ROLLUP,
    AST_CUBE,
    AST_GROUPING_SETS,
} AstKind;

typedef enum NullTreatment { NULLS_UNSPECIFIED, NULLS_IGNORE, NULLS_RESPECT } NullTreatment;

typedef enum BoundKind {
    BOUND_UNBOUNDED_PRECEDING,
    BOUND_PRECEDING,
    BOUND_CURRENT_ROW,
    BOUND_FOLLOWING,
    BOUND_UNBOUNDED_FOLLOWING,
} BoundKind;

typedef struct FrameBound {
    BoundKind kind;
    const Ast *distance; /* PRECEDING and FOLLOWING */
} FrameBound;

typedef enum FrameKind { FRAME_DEFAULT, FRAME_ROWS, FRAME_RANGE } FrameKind;

/* The parser replaces OVER name with the WINDOW clause's definition. */
typedef struct WindowSpec {
    AstList partition;
    AstList order; /* AST_SORT_KEY */
    FrameKind frame;
    FrameBound lower, upper;
} WindowSpec;

struct Ast {
    AstKind kind;
    Position position;
    AstList args;
    const char *name;
    NameList parts;

    const Expr *literal; /* An EXPR_LITERAL. */
    const Type *type;
    const char *metadata; /* ALIAS: in place of its operand's, and "" for none. */
    CompareOp op;
    uint32_t index;
    bool is_try, distinct, descending, nulls_first;
    NullTreatment null_treatment;
    const Ast *filter;
    AstList within_group; /* AST_SORT_KEY */
    const WindowSpec *window;
    const Relation *subquery;
    const struct Function *function; /* CALL: a FUNC_USER function, to call through its resolve without a lookup. */
    ColumnId id;                     /* COLUMN: that very column of a RewriteInput, whatever its name; or 0. */
    int64_t plan_id; /* COLUMN, STAR: the Relation.plan_id of the DataFrame that it was taken from, or 0. */
};

typedef enum RelationKind {
    REL_ONE_ROW,  /* What a SELECT without FROM reads. */
    REL_TABLE,    /* parts: a CTE, view or table, or format.`path`. options come from WITH (...). */
    REL_FILES,    /* name is the format; parts are the paths; options; schema, which may be NULL. */
    REL_VALUES,   /* exprs: one per row, an AST_ROW if it has brackets and several values. */
    REL_DATA,     /* rows, which are flat and of any length, with schema. */
    REL_PLAN,     /* plan, which is resolved already. Each use gets new column ids. */
    REL_FUNCTION, /* name(exprs): range, explode and so on. */
    REL_ALIAS,    /* The input AS name(columns). name is NULL for a subquery without one; columns may be empty. */
    REL_FILTER,   /* condition */
    /* exprs are the select list. With has_group_by: group_by, or group_by_all. condition is HAVING. distinct.
     * In GROUP BY a, b GROUPING SETS (...), keys are a and b, and group_by holds the sets alone. */
    REL_SELECT,
    /* Two inputs with join_type, and condition, or columns for USING, or natural. `lateral` if the right says so.
     * `cross` for CROSS JOIN. A comma is JOIN_INNER without a condition. */
    REL_JOIN,
    REL_UNION,     /* Two or more inputs; `distinct` unless ALL. */
    REL_INTERSECT, /* Two inputs; `distinct` unless ALL. */
    REL_EXCEPT,    /* Likewise. */
    /* exprs are AST_SORT_KEY. within_partitions for SORT BY. ORDER BY ALL is one key, the column `all`, since a column
     * may have that name. CLUSTER BY is SORT BY over REPARTITION. */
    REL_SORT,
    REL_LIMIT,       /* limit and offset; either may be NULL. */
    REL_REPARTITION, /* DISTRIBUTE BY exprs; partition_count, where 0 leaves it to miter. */
    REL_HINT,        /* name(exprs) over the input, which in SQL is the REL_SELECT. */
    REL_WITH,        /* ctes, each a REL_ALIAS over its query, in scope of the input. `recursive`.
                      * The limit of a cte is its MAX RECURSION LEVEL. */
    /* LATERAL VIEW [outer] exprs[0] name AS columns. name may be NULL, and columns empty. */
    REL_LATERAL_VIEW,
    /* PIVOT (exprs FOR keys IN values). A value may be an AST_ROW, and may be inside an AST_ALIAS. Without has_group_by
     * the groups are all columns that it does not mention. */
    REL_PIVOT,
    /* UNPIVOT [include_nulls] (columns FOR name IN values). Each value is an AST_GROUP of as many expressions as there
     * are columns, perhaps inside an AST_ALIAS. With has_group_by, group_by are the columns kept; else all others. */
    REL_UNPIVOT,
    /* TABLESAMPLE: rows whose random number lies from lower_fraction to upper_fraction. (n ROWS) is a REL_LIMIT. */
    REL_SAMPLE,
    /* Stands for what `rewrite` makes of its inputs once their columns are known. name is for plans. */
    REL_REWRITE,
    REL_RESOLVED, /* A RewriteInput's relation. context is the analyzer's own. A copy may set a plan with the same
                     output, which is then read in its place. */
} RelationKind;

typedef struct RewriteInput {
    const Relation *relation; /* Stands for the input as it was resolved. It may be used once. */
    const Plan *plan;         /* The same input, for its columns. */
} RewriteInput;

struct Relation {
    RelationKind kind;
    Position position;
    RelationList inputs;
    const char *name;
    NameList parts, columns;
    AstList exprs;
    const Ast *condition;

    OptionList options;
    const FieldList *schema;
    const Batch *rows;
    const Plan *plan;
    AstList group_by;
    bool has_group_by, group_by_all, distinct;
    JoinType join_type;
    bool natural, lateral, cross;
    bool within_partitions, recursive, outer, include_nulls;
    const Ast *limit, *offset;
    int64_t partition_count;
    RelationList ctes;
    AstList keys, values;
    double lower_fraction, upper_fraction;
    bool has_seed, with_replacement;
    int64_t seed;
    bool no_ordinals;        /* SELECT, SORT: an integer in GROUP BY or ORDER BY is a constant, not a position. */
    bool no_lateral_aliases; /* SELECT: items do not see each other. */
    const Relation *(*rewrite)(Query *query, const Relation *relation, const RewriteInput *inputs);
    void *context;
    int64_t plan_id; /* Spark Connect's plan id plus one; 0 if it has none. */
};

typedef enum StatementKind {
    STATEMENT_QUERY,       /* query */
    STATEMENT_EXPLAIN,     /* explain_mode and inner */
    STATEMENT_SET,         /* key = value. Without value it shows the key; without key, all that were set. `all`: -v */
    STATEMENT_RESET,       /* key, or NULL for all. */
    STATEMENT_CREATE_VIEW, /* name(columns) AS query; USING is a REL_FILES. temporary, global, replace, if_not_exists */
    STATEMENT_DROP_VIEW,   /* name, if_exists */
    STATEMENT_DESCRIBE,    /* query, which is a REL_TABLE for DESCRIBE name. */
    STATEMENT_DESCRIBE_FUNCTION, /* name; `all` for EXTENDED */
    STATEMENT_SHOW_FUNCTIONS,    /* value: a pattern, or NULL */
    STATEMENT_SHOW_TABLES,       /* name: a database, or none; value: a pattern, or NULL */
    STATEMENT_SHOW_VIEWS,        /* Likewise. */
    STATEMENT_SHOW_COLUMNS,      /* query, a REL_TABLE */
    STATEMENT_REFRESH,           /* query, a REL_TABLE; or NULL for a path */
    STATEMENT_CATALOG,           /* catalog */
} StatementKind;

typedef enum ExplainMode {
    EXPLAIN_SIMPLE,
    EXPLAIN_EXTENDED,
    EXPLAIN_COST,
    EXPLAIN_FORMATTED,
    EXPLAIN_ANALYZE,
} ExplainMode;

/* The parts of REL_TABLEs. Their addresses tell one node from another. */
typedef LIST(const char *const *) TableNameList;

typedef struct Statement {
    StatementKind kind;
    Position position;
    const Relation *query;
    const char *query_text;    /* The source of query, for views that are stored. */
    TableNameList table_names; /* All those in query. */
    const struct Statement *inner;
    const struct CatalogStatement *catalog;
    ExplainMode explain_mode;
    NameList name, columns;
    const char *key, *value;
    bool all, temporary, global, replace, if_exists, if_not_exists;
} Statement;

Ast *ast_new(Arena *arena, AstKind kind, Position position, AstList args);
/* A list of the given nodes: ASTS(arena, a, b). */
#define ASTS(arena, ...)                                                                                               \
    ast_list(arena, (const Ast *[]){__VA_ARGS__}, sizeof((const Ast *[]){__VA_ARGS__}) / sizeof(const Ast *))
AstList ast_list(Arena *arena, const Ast *const *items, uint32_t count);
Ast *ast_literal(Arena *arena, Position position, const Expr *literal);
Ast *ast_call(Arena *arena, Position position, const char *name, AstList args);
/* A column with a name of one part. */
Ast *ast_column(Arena *arena, Position position, const char *name);
Ast *ast_alias(Arena *arena, const Ast *operand, const char *name);
/* `metadata` may be NULL, which leaves the operand's. */
Ast *ast_alias_with(Arena *arena, const Ast *operand, const char *name, const char *metadata);
/* A node with no input or one. */
Relation *relation_new(Arena *arena, RelationKind kind, Position position, const Relation *input);
