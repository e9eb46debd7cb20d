/* Spark Connect's plans to syntax trees. A step that depends on its input's columns, such as withColumn, becomes a
 * REL_REWRITE, which the analyzer calls back once it knows them. A view may keep the tree and have it analyzed again in
 * a later execution, so a rewrite reads only its relation, and builds on the query's arena. */
#pragma once

#include "connect/request.h"
#include "plan/function.h"

/* The DataFrames that subqueries name by their plan id. */
typedef struct References {
    const Pb__Rel__WithRelations *with;
    const struct References *outer;
} References;

typedef struct Converter {
    Arena *arena; /* That of the execution's syntax. */
    Request *request;
    const References *references;
} Converter;

typedef const Relation *(*Rewrite)(Query *query, const Relation *relation, const RewriteInput *inputs);

static const Position NOWHERE = {0};

/* The execution that a rewrite is called in. */
static inline Execution *execution_of(Query *query) {
    return (Execution *)query;
}

static inline SqlText message_sql(ProtobufCBinaryData text) {
    return (SqlText){text.len ? (const char *)text.data : "", text.len};
}

/* types.c */
const Type *convert_type(Arena *arena, const Pb__Type *type);
/* In Spark's JSON form, or as DDL. */
FieldList convert_schema_text(Arena *arena, const char *text);
Pb__Type *type_message(Arena *arena, const Type *type);

/* expression.c */
const Ast *convert_literal(const Converter *converter, const Pb__Literal *literal);
const Ast *convert_expr(const Converter *converter, const Pb__Expr *expr);
AstList convert_exprs(const Converter *converter, Pb__Expr *const *exprs, size_t count);
const Ast *convert_alias(const Converter *converter, const Pb__Expr__Alias *alias);
AstList convert_sort_keys(const Converter *converter, Pb__Expr__SortKey *const *keys, size_t count);
/* A name as col() takes it, with dots and backquotes. */
Ast *convert_column_name(Arena *arena, const char *text);

/* build.c: pieces of syntax. */
const Ast *ast_of_column(Arena *arena, Column column);
const Ast *ast_of_text(Arena *arena, const char *text);
const Ast *ast_of_integer(Arena *arena, TypeId type, int64_t value);
const Ast *ast_of_double(Arena *arena, double value);
const Ast *ast_cast(Arena *arena, const Ast *operand, const Type *type);
const Ast *ast_ascending(Arena *arena, const Ast *operand);
Ast *ast_star(Arena *arena);
/* SQL in which :a, :b and so on stand for the values in order. */
const Ast *ast_fill(Arena *arena, const char *sql, AstList values);
#define AST_SQL(arena, sql, ...) ast_fill(arena, sql, ASTS(arena, __VA_ARGS__))
Relation *select_over(Arena *arena, const Relation *input, AstList items);
/* SELECT DISTINCT items ORDER BY them. */
const Relation *distinct_in_order(Arena *arena, const Relation *input, const Ast *item);
Relation *limit_over(Arena *arena, const Relation *input, int64_t limit);
Relation *rewrite_over(Arena *arena, const Relation *input, const char *name, Rewrite rewrite, const void *context);
bool names_equal(const Query *query, const char *a, const char *b);

/* relation.c */
Converter converter_start(Request *request);
const Relation *convert_rel(const Converter *converter, const Pb__Rel *rel);
const Relation *convert_reference(const Converter *converter, int64_t plan_id);
/* A `sql` relation, perhaps inside the DataFrames that it names. */
const Statement *convert_statement(const Converter *converter, const Pb__Rel *rel);
OptionList convert_options(Arena *arena, Pb__Pair *const *pairs, size_t count);

/* columns.c */
const Relation *convert_with_columns(const Converter *converter, const Pb__Rel__WithColumns *message);
const Relation *convert_rename(const Converter *converter, const Pb__Rel__Rename *message);
const Relation *convert_to_df(const Converter *converter, const Pb__Rel__Names *message);
const Relation *convert_to_schema(const Converter *converter, const Pb__Rel__ToSchema *message);
const Relation *convert_deduplicate(const Converter *converter, const Pb__Rel__Deduplicate *message);
const Relation *convert_fill(const Converter *converter, const Pb__Rel__Fill *message);
const Relation *convert_drop_nulls(const Converter *converter, const Pb__Rel__DropNulls *message);
const Relation *convert_replace(const Converter *converter, const Pb__Rel__Replace *message);
/* Gives a union's second input the columns of its first. */
const Relation *union_by_name(Arena *arena, const Relation *union_, bool allow_missing);
/* The input's columns that have one of the names; all if there are none. */
ColumnList columns_named(Query *query, ColumnList columns, NameList names);

/* aggregate.c */
const Relation *convert_aggregate(const Converter *converter, const Pb__Rel__Aggregate *message);
/* describe, summary and what df.stat has. */
const Relation *convert_statistic(const Converter *converter, const Pb__Rel *rel);

/* reshape.c */
const Relation *convert_transpose(const Converter *converter, const Pb__Rel__Transpose *message);
const Relation *convert_frequent_items(const Converter *converter, const Pb__Rel__FrequentItems *message);

/* local_data.c */
const Relation *convert_local(const Converter *converter, const Pb__Rel__Local *message);
const Relation *convert_uploaded(const Converter *converter, const Pb__Rel__Uploaded *message);

/* stages.c: the steps that run their input while the query is analyzed, unless the execution only plans. */
/* Rows that a schema depends on, and that are therefore computed even when only planning. */
const struct RowSet *stage_run_for_schema(Query *query, const Relation *relation);
/* A relation that reads rows; or that stands for rows not computed, if there are none. */
const Relation *stage_relation(Query *query, const struct RowSet *rows, FieldList fields);
const Relation *convert_tail(const Converter *converter, const Pb__Rel__Count *message);
/* The key of a DataFrame among the session's caches. */
const char *cache_name(Arena *arena, const Pb__Rel *rel);
/* The relation, read through its cache if the DataFrame has one. */
const Relation *through_cache(const Converter *converter, const Pb__Rel *rel, const Relation *relation);
/* Runs the relation, and gives a definition of its rows. */
Definition *stage_checkpoint(Execution *execution, const Relation *relation);

/* python_function.c */
/* A FUNC_USER function, on the converter's arena. */
const Function *convert_udf(const Converter *converter, const Pb__Udf *udf);

/* python_map.c: mapInPandas, applyInPandas and their kin. */
const Relation *convert_python_map(const Converter *converter, const Pb__Rel *rel);
