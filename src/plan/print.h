/* Expressions and logical plans in the form that Spark's EXPLAIN prints. */
#pragma once

#include "base/buffer.h"
#include "plan/plan.h"

/* k#6L */
void column_print(Buffer *out, Column column);
/* (k#6L < 3) */
void expr_print(Buffer *out, const Expr *expr);
/* Separated by commas, without brackets. */
void exprs_print(Buffer *out, ExprList exprs);
/* k#6L ASC NULLS FIRST, separated by commas. */
void sort_keys_print(Buffer *out, SortKeyList keys);
/* Inner, LeftOuter, LeftSemi and so on. */
const char *join_type_name(JoinType type);

/* Any tree of text lines, drawn with Spark's `:- ` and `+- `. */
typedef struct TextTree {
    const char *line;
    LIST(struct TextTree *) children;
    NameList notes;      /* Sentences printed under the line. */
    const void *subject; /* What the line is about, for the tree's maker. */
} TextTree;

/* `child` may be NULL. */
TextTree *text_tree_new(Arena *arena, const char *line, TextTree *child);
void text_tree_print(Buffer *out, const TextTree *tree);

/* One node, without its inputs or a line break. */
void plan_print_node(Buffer *out, const Plan *plan);
void plan_print(Buffer *out, const Plan *plan, bool with_estimates);
