/* The GROUP BY clause: expressions, aliases, positions, ALL, and ROLLUP, CUBE and GROUPING SETS. */
#include "analyzer/resolve.h"

/* A set's id is one BIGINT, and each input row is copied once per set. */
enum { MAX_SET_KEYS = 64, MAX_SETS = 4096 };

/* Each set has bit i for key i. */
typedef LIST(uint64_t) SetList;

typedef struct GroupBy {
    Scope scope;
    Grouping *grouping;
    const WindowCallList *windows;
    bool has_sets;
    const Relation *select;
} GroupBy;

bool select_has_sets(const Relation *select) {
    list_each (item, select->group_by)
        if ((*item)->kind == AST_ROLLUP || (*item)->kind == AST_CUBE || (*item)->kind == AST_GROUPING_SETS) return true;
    return false;
}

static bool reads_aggregate(const GroupBy *clause, const Expr *expr) {
    list_each (call, clause->grouping->calls)
        if (expr_reads_any(expr, (ColumnList){&call->column, 1})) return true;
    list_each (call, *clause->windows)
        if (expr_reads_any(expr, (ColumnList){&call->column, 1})) return true;
    return expr_reads_any(expr, clause->grouping->aggregate_columns);
}

/* Whether it reads a lateral column alias or a generator's column. */
static bool reads_item(const GroupBy *clause, const Expr *expr) {
    list_each (item, *clause->scope.items) {
        bool is_made = item->is_read || (item->is_alias && item->is_reference);
        if (is_made && expr_reads_any(expr, (ColumnList){&item->column, 1})) return true;
    }
    return false;
}

static const Expr *item_at(const GroupBy *clause, const Ast *ordinal) {
    ItemList items = *clause->scope.items;
    int64_t position = vector_int_at(ordinal->literal->value, 0);
    analyzer_at(clause->scope.analyzer, ordinal->position);
    if (position < 1 || position > items.count)
        error_raise("GROUP_BY_POS_OUT_OF_RANGE", "GROUP BY position %d is not in select list (valid range is [1, %u]).",
                    (int)position, items.count);
    const Item *item = &items.items[position - 1];
    if (reads_aggregate(clause, item->expr))
        error_raise(
            "GROUP_BY_POS_AGGREGATE",
            "GROUP BY %d refers to an expression \"%s\" that contains an aggregate function. Aggregate functions "
            "are not allowed in GROUP BY.",
            (int)position, item->column.name);
    return item->expr;
}

static uint64_t add_key(const GroupBy *clause, const Ast *ast) {
    const Analyzer *analyzer = clause->scope.analyzer;
    const Expr *key = ast_is_ordinal(clause->select, ast) ? item_at(clause, ast) : resolve_expr(&clause->scope, ast);
    if (reads_aggregate(clause, key))
        error_raise("GROUP_BY_AGGREGATE", "Aggregate functions are not allowed in GROUP BY, but \"%s\" has one.",
                    ast_text(&clause->scope, ast));
    if (reads_item(clause, key))
        error_raise("UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_GROUP_BY",
                    "The feature is not supported: GROUP BY \"%s\" reads a lateral column alias or a generator.",
                    ast_text(&clause->scope, ast));
    uint32_t place = grouping_add_key(analyzer, clause->grouping, key, clause->has_sets);
    if (!clause->has_sets) return 0;
    if (place >= MAX_SET_KEYS)
        error_raise("GROUPING_SIZE_LIMIT_EXCEEDED", "Grouping sets size cannot be greater than %d.", MAX_SET_KEYS);
    return UINT64_C(1) << place;
}

static uint64_t add_group(const GroupBy *clause, const Ast *ast) {
    if (ast->kind == AST_STAR && !clause->has_sets) {
        ExprList keys = resolve_exprs(&clause->scope, (AstList){&ast, 1});
        list_each (key, keys) grouping_add_key(clause->scope.analyzer, clause->grouping, *key, false);
        return 0;
    }
    if (ast->kind != AST_GROUP) return add_key(clause, ast);
    uint64_t set = 0;
    list_each (arg, ast->args) set |= add_key(clause, *arg);
    return set;
}

static void add_set(const GroupBy *clause, SetList *sets, uint64_t set) {
    if (sets->count == MAX_SETS)
        error_raise("GROUPING_SIZE_LIMIT_EXCEEDED", "GROUP BY cannot have more than %d grouping sets.", MAX_SETS);
    list_push(clause->scope.analyzer->arena, sets, set);
}

/* The union of each set of a with each set of b. */
static SetList cross_sets(const GroupBy *clause, SetList a, SetList b) {
    SetList sets = {0};
    list_each (first, a)
        list_each (second, b) add_set(clause, &sets, *first | *second);
    return sets;
}

static SetList resolve_sets(const GroupBy *clause, const Ast *ast) {
    error_check_stack();
    SetList sets = {0};
    if (ast->kind == AST_GROUPING_SETS) {
        list_each (arg, ast->args) {
            SetList more = resolve_sets(clause, *arg);
            list_each (set, more) add_set(clause, &sets, *set);
        }
    } else if (ast->kind == AST_ROLLUP) {
        add_set(clause, &sets, 0);
        list_each (arg, ast->args) add_set(clause, &sets, sets.items[sets.count - 1] | add_group(clause, *arg));
    } else if (ast->kind == AST_CUBE) {
        add_set(clause, &sets, 0);
        list_each (arg, ast->args)
            sets = cross_sets(clause, sets, (SetList){(uint64_t[]){add_group(clause, *arg), 0}, 2});
    } else {
        add_set(clause, &sets, add_group(clause, ast));
    }
    return sets;
}

static void group_by_all(const GroupBy *clause) {
    const Analyzer *analyzer = clause->scope.analyzer;
    ItemList items = *clause->scope.items;
    list_each (item, items)
        if (!reads_aggregate(clause, item->expr) && !reads_item(clause, item->expr))
            grouping_add_key(analyzer, clause->grouping, item->expr, false);
    list_each (item, items)
        if (!clause->grouping->keys.count && grouping_stray_column(clause->grouping, item->expr))
            analyzer_fail(
                analyzer, item->position, "UNRESOLVED_ALL_IN_GROUP_BY",
                "Cannot infer grouping columns for GROUP BY ALL based on the select clause. Please explicitly "
                "specify the grouping columns.");
}

void resolve_group_by(const Scope *select_scope, const Relation *select) {
    const Analyzer *analyzer = select_scope->analyzer;
    Grouping *grouping = select_scope->grouping;
    GroupBy clause = {{analyzer, select_scope->input, "GROUP BY", NAMES_GROUP_BY, select_scope->items},
                      grouping,
                      select_scope->windows,
                      select_has_sets(select),
                      select};
    if (select->group_by_all) {
        const Ast *all = ast_column(analyzer->arena, select->position, "all");
        if (scope_match(&clause.scope, all).expr)
            add_key(&clause, all);
        else
            group_by_all(&clause);
    }
    list_each (key, select->keys) add_key(&clause, *key);
    SetList sets = {(uint64_t[]){0}, 1};
    list_each (item, select->group_by) sets = cross_sets(&clause, sets, resolve_sets(&clause, *item));
    if (!clause.has_sets) return;
    grouping->set_id = column_new(analyzer->query, "spark_grouping_id", type_of(TYPE_LONG), false);
    list_each (set, sets) {
        uint64_t id = 0;
        for (uint32_t key = 0; key < grouping->keys.count; key++) id = id << 1 | !(*set >> key & 1);
        list_push(analyzer->arena, &grouping->sets, id);
    }
}
