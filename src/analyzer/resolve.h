/* What the analyzer's files share.
 *
 * One pass, from the leaves up. Each relation becomes a Resolved: a plan, and the names that it offers. The plan may
 * have more columns than there are names, such as both keys of a USING join or a column that only ORDER BY needs;
 * resolved_plan cuts it to the names.
 *
 * An aggregate, a window function and a reference to an earlier alias each resolve to a new column, and the select that
 * owns them adds the nodes that make those columns. */
#pragma once

#include "analyzer/analyzer.h"
#include "base/name_index.h"
#include "base/names.h"
#include "func/coercion.h"

typedef struct Analysis Analysis;
typedef struct Grouping Grouping;
typedef struct Resolved Resolved;
typedef struct Scope Scope;

typedef struct OpenTable {
    const Relation *files;
    const Table *table;
} OpenTable;

typedef struct Cte {
    const char *name;
    const Plan *plan;   /* NULL while the anchor of a recursion is resolved. */
    uint32_t shared_id; /* 0 if it has no one result, as when it reads an outer query's columns. */
    uint32_t use_count, relation_count;
    struct Cte *next; /* Those that it sees, which it hides if they have its name. */
} Cte;

typedef struct IndexedNames {
    const struct Attribute *attributes;
    uint32_t count, search_count;
    const NameIndex *index;
} IndexedNames;

/* Lists that each step of a long chain makes anew, for every column, take no more room than they need. */
#define list_reserve(arena, list, room)                                                                                \
    ((list)->items = (void *)arena_alloc(arena, ((list)->capacity = (room)) * sizeof(__typeof__(*(list)->items))))

/* What one statement's analysis changes as it goes. */
struct Analysis {
    const RelationSource *source;
    Position position;       /* Added to any error. */
    uint32_t relation_count; /* With each use of a CTE in full. */
    uint32_t expression_depth;
    LIST(OpenTable) tables;
    LIST(Cte *) ctes;
    IndexedNames indexed[4]; /* Of the wide relations searched last. */
    uint32_t next_indexed;
};

/* What surrounds a relation. A relation that changes it for its inputs passes on a copy. */
typedef struct Analyzer {
    Query *query;
    Arena *arena;
    Analysis *analysis;
    const Scope *outer; /* Where a subquery or the right side of a lateral join stands. */
    Cte *ctes;
    const struct Hint *hints;
    const struct ViewUse *view;
} Analyzer;

typedef struct Attribute {
    Column column;
    NameList qualifier;
    bool hidden;         /* A key that USING merged: only a qualified name finds it. */
    bool is_time_window; /* Hidden, but its bare name finds it. */
} Attribute;
typedef LIST(Attribute) AttributeList;

struct Resolved {
    const Plan *plan;
    AttributeList attributes;
    const Resolved *below; /* The input of the select that made the attributes. Sorts and filters may read it too. */
    Grouping *grouping;    /* How that select aggregated it, or NULL. */
    JoinHint hint;         /* For the nearest join above. */
    int64_t plan_id;
    const Resolved *sources[2]; /* For finding the DataFrame that a column was taken from. */
    bool is_positional;         /* Its columns stand for its source's in order, as a union's do. */
};

/* One column of a select list. */
typedef struct Item {
    const Expr *expr;
    Column column; /* For a plain reference, only the name counts. */
    NameList qualifier;
    Position position;
    bool is_reference; /* A column as it is, which keeps its id. */
    bool is_alias;
    bool is_read; /* By a later item or by HAVING, so its column is made before the others. */
} Item;
typedef LIST(Item) ItemList;

typedef struct WindowCall {
    Column column;
    const Expr *function;
    ExprList partition;
    SortKeyList order;
    WindowFrame frame;
} WindowCall;
typedef LIST(WindowCall) WindowCallList;

/* A call of grouping or grouping_id, which can be worked out only once the keys are known. */
typedef struct GroupingCall {
    Column column;
    ExprList args;
    bool is_id;
} GroupingCall;

struct Grouping {
    const Resolved *input;
    ExprList keys, aggregates;
    ColumnList key_columns, aggregate_columns;
    LIST(uint64_t) sets; /* Each one's grouping_id: a bit per key that it leaves out, the first key's highest. */
    Column set_id;
    LIST(GroupingCall) calls;
    const Plan *plan; /* What grouping_plan last made. */
};

/* Which names an expression sees besides its input's. */
typedef enum NameRule {
    NAMES_INPUT,
    NAMES_SELECT,   /* Then the aliases of earlier items. */
    NAMES_GROUP_BY, /* Then all items. */
    NAMES_HAVING,   /* Only the input's that are keys, then all items. */
    NAMES_BELOW,    /* Then those of the selects below. */
} NameRule;

typedef struct Variable {
    Column column;
    const struct Variable *next;
} Variable;

/* Where an expression stands. */
struct Scope {
    const Analyzer *analyzer;
    const Resolved *input;
    const char *clause; /* For messages. */
    NameRule rule;
    ItemList *items;
    bool second_try;           /* The usual meaning of a name left a column ungrouped, so take its other meaning. */
    Grouping *grouping;        /* NULL where no aggregate may stand. */
    WindowCallList *windows;   /* Likewise for window functions. */
    const Expr *pivot_filter;  /* Added to each aggregate. */
    const Variable *variables; /* Of the lambdas around it, innermost first. */
    bool in_aggregate, in_window;
};

/* analyzer.c */

/* Notes the place for any error that follows. */
void analyzer_at(const Analyzer *analyzer, Position position);
_Noreturn void analyzer_fail(const Analyzer *analyzer, Position position, const char *class_name, const char *format,
                             ...) PRINTF_LIKE(4);
/* Called for each node: notes its place, and checks the stack and for cancellation. */
void analyzer_step(const Analyzer *analyzer, Position position);
/* Raises once the plan is too large. */
void analyzer_add_relations(const Analyzer *analyzer, uint32_t count);
/* Raises if a row cannot have this many columns, or a value this many fields. */
void analyzer_check_width(size_t column_count);
Resolved *resolve_relation(const Analyzer *analyzer, const Relation *relation);
Resolved *resolve_input(const Analyzer *analyzer, const Relation *relation);

const Plan *resolve_plan(const Analyzer *analyzer, const Relation *relation);

/* resolved.c */

/* Offers the plan's columns, unqualified. */
Resolved *resolved_new(const Analyzer *analyzer, const Plan *plan);
Resolved *resolved_one_row(const Analyzer *analyzer);
/* The input's names over a plan that still has their columns. */
Resolved *resolved_over(const Analyzer *analyzer, const Resolved *input, const Plan *plan);
/* The items, as a projection of plan. */
Resolved *resolved_project(const Analyzer *analyzer, const Resolved *input, const Plan *plan, ItemList items);
/* An item for each attribute that is not hidden. */
ItemList resolved_items(const Analyzer *analyzer, const Resolved *resolved);
/* Whether the plan has exactly the columns of resolved_items. */
bool resolved_is_output_of(const Resolved *resolved, const Plan *plan);
/* A plan with exactly those columns. */
const Plan *resolved_plan(const Analyzer *analyzer, const Resolved *resolved);
void resolved_add_columns(const Analyzer *analyzer, Resolved *resolved, ColumnList columns, const char *qualifier);
Item item_of_attribute(const Analyzer *analyzer, const Attribute *attribute);
Item item_new(const Analyzer *analyzer, const Expr *expr, const char *name);
/* The plan's columns and one more. */
const Plan *plan_with_column(Arena *arena, const Plan *plan, const Expr *expr, Column column);
/* The expression with each of the columns replaced, inside its subqueries too. */
const Expr *expr_replace_columns(Arena *arena, const Expr *expr, ColumnList columns, ExprList replacements);

/* names.c */

bool names_match(const Analyzer *analyzer, const char *a, const char *b);
/* For keywords and the like, in any letter case: NAME_IS(name, "a", "b"). */
#define NAME_IS(name, ...) name_is_one_of(name, (const char *const[]){__VA_ARGS__, NULL})
bool name_is_one_of(const char *name, const char *const *names);
/* `a`.`b` */
const char *name_quoted(Arena *arena, NameList parts);
NameList name_of(Arena *arena, const char *name);

/* What the first parts of a name stand for. The rest are fields. expr is NULL if nothing matches. */
typedef struct Match {
    const Expr *expr;
    uint32_t part_count;
    NameList qualifier;
    bool is_variable;
} Match;

const Attribute *attributes_find(AttributeList attributes, ColumnId id);
Match attributes_match(const Analyzer *analyzer, AttributeList attributes, const Ast *column);
Match scope_match(const Scope *scope, const Ast *column);
const Expr *resolve_column(const Scope *scope, const Ast *column);
_Noreturn void fail_unresolved(const Analyzer *analyzer, AttributeList candidates, const Ast *column);

/* star.c */

void expand_star(const Scope *scope, const Ast *star, ItemList *items);

/* lineage.c */

/* For a column that names its DataFrame. */
Match lineage_match(const Scope *scope, const Ast *column);
_Noreturn void fail_foreign(const Analyzer *analyzer, const Ast *column);
/* The DataFrame that a star names. */
const Resolved *lineage_find(const Scope *scope, const Ast *star);

/* expression.c */

const Expr *resolve_expr(const Scope *scope, const Ast *ast);
/* Stars are expanded. */
ExprList resolve_exprs(const Scope *scope, AstList asts);
const Expr *resolve_condition(const Scope *scope, const Ast *ast);
SortKey resolve_sort_key(const Scope *scope, const Ast *ast);
void check_orderable(const Analyzer *analyzer, const Expr *expr, Position position);
/* An expression in a place without columns. */
const Expr *resolve_alone(const Analyzer *analyzer, const Ast *ast, const char *clause);
/* Adds the one item, or a star's several. */
void resolve_item(const Scope *scope, const Ast *ast, ItemList *items);
/* Whether the ORDER BY or GROUP BY of that relation takes it for the position of a column. */
bool ast_is_ordinal(const Relation *relation, const Ast *ast);

/* NULL unless it is a STRING literal. */
const char *ast_literal_text(Arena *arena, const Ast *ast);
const Expr *resolve_field(const Analyzer *analyzer, const Expr *operand, const char *name);
const Expr *struct_of_items(const Analyzer *analyzer, ItemList items);

/* call.c */

const Expr *resolve_call(const Scope *scope, const Ast *call);
/* NULL if there is none of that name. */
const Function *call_function(const Analyzer *analyzer, const Ast *call);
bool ast_is_generator(const Analyzer *analyzer, const Ast *ast);

/* A generator's call, and the columns that each of its elements gives. */
typedef struct Generator {
    const Expr *call;
    ColumnList columns;
    bool outer;
} Generator;

/* names may be empty. */
Generator resolve_generator(const Scope *scope, const Ast *call, NameList names);
const Plan *generator_plan(Arena *arena, const Plan *input, Generator generator);

/* column_name.c */

/* The name that Spark gives to an item without an alias. */
const char *item_name(const Scope *scope, const Ast *ast);
/* The expression as Spark writes it in names and messages. */
const char *ast_text(const Scope *scope, const Ast *ast);

/* named_arguments.c */

AstList arguments_by_position(Arena *arena, const Ast *call);

/* same_value.c */

/* The place of the first expression that has its value, or -1. */
int find_value(Arena *arena, ExprList exprs, const Expr *expr);
/* The same condition with a key as an argument, where flattening had hidden one: a AND b in a AND b AND c. */
const Expr *expose_keys(Arena *arena, ExprList keys, const Expr *expr);

/* grouping.c */

Grouping *grouping_create(const Analyzer *analyzer, const Resolved *input);
/* These give the column that will hold the value. */
const Expr *grouping_add_aggregate(const Analyzer *analyzer, Grouping *grouping, const Expr *aggregate,
                                   const char *name);
const Expr *grouping_add_call(const Scope *scope, const Ast *call, bool is_id);
/* The key's place. Equal keys are one. */
uint32_t grouping_add_key(const Analyzer *analyzer, Grouping *grouping, const Expr *key, bool has_sets);
bool grouping_keys_read(const Grouping *grouping, const Expr *column);
/* A column of the input that a rewritten expression still reads, or NULL. */
const Expr *grouping_stray_column(const Grouping *grouping, const Expr *expr);
/* Rewrites, and raises for a stray column. */
const Expr *grouping_apply(const Analyzer *analyzer, const Grouping *grouping, const Expr *expr, Position position);
/* Resolves and applies, trying names' second meanings if need be. grouping may be NULL. */
const Expr *resolve_grouped(const Scope *scope, const Grouping *grouping, const Ast *ast);
const Plan *grouping_plan(const Analyzer *analyzer, Grouping *grouping);
void check_comparable_rows(Arena *arena, const Plan *plan);
/* One row for each distinct row of the plan. */
const Plan *plan_distinct(Arena *arena, const Plan *plan);

/* group_by.c */

bool select_has_sets(const Relation *select);
void resolve_group_by(const Scope *select_scope, const Relation *select);

/* window.c */

/* The call with a new column in place of each EXPR_AGGREGATE. */
const Expr *window_add_calls(const Scope *scope, const Ast *call, const Expr *resolved);
void windows_apply_grouping(const Analyzer *analyzer, WindowCallList calls, const Grouping *grouping,
                            Position position);
ExprList window_call_exprs(Arena *arena, const WindowCall *call);
const Plan *windows_plan(Arena *arena, const Plan *input, WindowCallList calls);

/* hints.c */

Resolved *resolve_hint(const Analyzer *analyzer, const Relation *hint);
/* Applies the hints in force that name this table or alias. */
void hints_apply(const Analyzer *analyzer, NameList name, Resolved *resolved);

/* One per kind of relation, in the file of that name or its kin. */

Resolved *resolve_select(const Analyzer *analyzer, const Relation *select);
Resolved *resolve_filter(const Analyzer *analyzer, const Relation *filter);
Resolved *resolve_sort(const Analyzer *analyzer, const Relation *sort);
Resolved *resolve_limit(const Analyzer *analyzer, const Relation *limit);
Resolved *resolve_repartition(const Analyzer *analyzer, const Resolved *input, AstList keys, int64_t count);
Resolved *resolve_join(const Analyzer *analyzer, const Relation *join);
Resolved *resolve_lateral_view(const Analyzer *analyzer, const Relation *view);
Resolved *resolve_set_operation(const Analyzer *analyzer, const Relation *operation);
Resolved *resolve_table(const Analyzer *analyzer, const Relation *table);
Resolved *resolve_files(const Analyzer *analyzer, const Relation *files);
Resolved *resolve_alias(const Analyzer *analyzer, const Relation *alias);
Resolved *resolve_values(const Analyzer *analyzer, const Relation *values);
Resolved *resolve_data(const Analyzer *analyzer, const Relation *data);
Resolved *resolve_table_function(const Analyzer *analyzer, const Relation *function);
Resolved *resolve_pivot(const Analyzer *analyzer, const Relation *pivot);
Resolved *resolve_unpivot(const Analyzer *analyzer, const Relation *unpivot);
Resolved *resolve_sample(const Analyzer *analyzer, const Relation *sample);

/* order.c */

/* A constant INT that is not negative. */
int64_t resolve_count(const Analyzer *analyzer, const Ast *ast, const char *clause);

/* set_operation.c */

const Plan *plan_cast_columns(Query *query, const Plan *plan, TypeList types);

/* time_window.c */

bool ast_is_time_window(const Ast *ast);
/* The input with a column for the select's window() or session_window(), if it has one. */
const Resolved *add_time_window(const Analyzer *analyzer, const Resolved *input, const Relation *select);
const Expr *resolve_time_window(const Scope *scope, const Ast *call);

/* recursion.c */

/* A CTE of WITH RECURSIVE, whether or not it reads itself. */
const Plan *resolve_recursion(const Analyzer *analyzer, const Relation *definition);

/* cte.c */

Resolved *resolve_with(const Analyzer *analyzer, const Relation *with);
/* A new use of the CTE with that name; NULL if there is none. */
Resolved *cte_use(const Analyzer *analyzer, const char *name);
/* Removes PLAN_SHARED from the CTEs that turned out to have one use. */
const Plan *ctes_unshare(const Analyzer *analyzer, const Plan *plan);
