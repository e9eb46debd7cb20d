/* PIVOT, as one aggregate with a FILTER per value, and UNPIVOT, as an Expand. */
#include "analyzer/resolve.h"
#include "base/buffer.h"
#include "eval/eval.h"
#include "vector/text.h"

typedef struct Pivot {
    const Relation *relation;
    Scope scope;
    const Expr *key; /* A struct if there are several. */
    ItemList items;
} Pivot;

static const Ast *without_alias(const Ast *ast) {
    return ast->kind == AST_ALIAS ? ast->args.items[0] : ast;
}

static void add_group(Pivot *pivot, Item item) {
    Grouping *grouping = pivot->scope.grouping;
    uint32_t place = grouping_add_key(pivot->scope.analyzer, grouping, item.expr, false);
    item.expr = expr_column(pivot->scope.analyzer->arena, grouping->key_columns.items[place]);
    list_push(pivot->scope.analyzer->arena, &pivot->items, item);
}

/* Also checks that each expression aggregates all that it reads. */
static ColumnList aggregated_columns(const Pivot *pivot) {
    const Analyzer *analyzer = pivot->scope.analyzer;
    Scope scope = pivot->scope;
    scope.grouping = grouping_create(analyzer, scope.input);
    list_each (ast, pivot->relation->exprs)
        if (grouping_stray_column(scope.grouping, resolve_expr(&scope, *ast)) || !scope.grouping->aggregates.count)
            error_raise("AGGREGATE_EXPRESSION_REQUIRED_FOR_PIVOT",
                        "Aggregate expression required for pivot, but \"%s\" reads a column outside any.",
                        ast_text(&scope, without_alias(*ast)));
    ColumnList columns = {0};
    list_each (aggregate, scope.grouping->aggregates) expr_collect_columns(analyzer->arena, *aggregate, &columns);
    return columns;
}

static void add_groups(Pivot *pivot) {
    const Analyzer *analyzer = pivot->scope.analyzer;
    ColumnList mentioned = aggregated_columns(pivot);
    expr_collect_columns(analyzer->arena, pivot->key, &mentioned);
    ItemList groups = pivot->relation->has_group_by ? (ItemList){0} : resolved_items(analyzer, pivot->scope.input);
    list_each (ast, pivot->relation->group_by)
        resolve_item(&(Scope){analyzer, pivot->scope.input, "GROUP BY"}, *ast, &groups);
    list_each (group, groups)
        if (pivot->relation->has_group_by || !expr_reads_any(group->expr, mentioned)) add_group(pivot, *group);
}

static const char *value_name(const Analyzer *analyzer, const Ast *ast, const Expr *value) {
    if (ast->kind == AST_ALIAS) return ast->parts.items[0];
    const Vector *vector = eval_constant(analyzer->query, value)->value;
    if (vector_is_null(vector, 0)) return "null";
    Buffer text = {analyzer->arena};
    vector_write_text(&text, vector, 0, analyzer->query->settings->time_zone);
    return buffer_text(&text);
}

/* In Spark a number for a value without rows is NULL, even a count. */
static const Expr *null_without_rows(const Scope *scope, const Expr *cell) {
    const Analyzer *analyzer = scope->analyzer;
    Arena *arena = analyzer->arena;
    if ((cell->kind == EXPR_COLUMN && cell->nullable) ||
        !(type_is_numeric(cell->type) || cell->type->id == TYPE_BOOLEAN))
        return cell;
    const Ast *star = ast_new(arena, AST_STAR, (Position){0}, (AstList){0});
    const Expr *rows = resolve_expr(scope, ast_call(arena, (Position){0}, "count", ASTS(arena, star)));
    const Expr *has_rows = expr_compare(arena, CMP_GT, rows, expr_integer(arena, rows->type, 0));
    return func_case(analyzer->query, EXPRS(arena, has_rows, cell));
}

static void add_value_columns(Pivot *pivot, const Ast *ast) {
    const Analyzer *analyzer = pivot->scope.analyzer;
    Query *query = analyzer->query;
    const Expr *value = resolve_expr(&(Scope){analyzer, pivot->scope.input, "PIVOT"}, ast);
    if (!func_is_constant(value))
        error_raise("NON_LITERAL_PIVOT_VALUES", "Literal expressions required for pivot values.");
    if (type_is_nested(value->type) != type_is_nested(pivot->key->type) && value->type->id != TYPE_NULL)
        error_raise("PIVOT_VALUE_DATA_TYPE_MISMATCH",
                    "The pivot value's type \"%s\" does not match the column's, \"%s\".",
                    type_sql(query->arena, value->type), type_sql(query->arena, pivot->key->type));
    const char *name = value_name(analyzer, ast, value);
    value = eval_constant(query, func_cast(query, value, pivot->key->type, func_mode(query)));
    Scope scope = pivot->scope;
    scope.pivot_filter = func_compare(query, CMP_NULL_SAFE_EQ, pivot->key, value);
    AstList aggregates = pivot->relation->exprs;
    list_each (aggregate, aggregates) {
        const Expr *cell = null_without_rows(&scope, resolve_expr(&scope, *aggregate));
        const char *full_name =
            aggregates.count == 1 ? name : arena_printf(query->arena, "%s_%s", name, item_name(&scope, *aggregate));
        list_push(query->arena, &pivot->items, item_new(analyzer, cell, full_name));
    }
}

Resolved *resolve_pivot(const Analyzer *analyzer, const Relation *relation) {
    const Resolved *input = resolve_input(analyzer, relation);
    Pivot pivot = {relation, {analyzer, input, "PIVOT"}};
    AstList keys = relation->keys;
    pivot.key = resolve_expr(
        &pivot.scope, keys.count == 1 ? keys.items[0] : ast_new(analyzer->arena, AST_ROW, relation->position, keys));
    if (type_contains(pivot.key->type, TYPE_MAP))
        error_raise("INCOMPARABLE_PIVOT_COLUMN", "Invalid pivot column. Pivot columns must be comparable.");
    pivot.scope.grouping = grouping_create(analyzer, input);
    add_groups(&pivot);
    list_each (value, relation->values) add_value_columns(&pivot, *value);
    Resolved *resolved = resolved_project(analyzer, input, grouping_plan(analyzer, pivot.scope.grouping), pivot.items);
    resolved->below = NULL;
    return resolved;
}

/* One output row's share of an UNPIVOT. */
typedef struct Group {
    const char *name;
    ItemList values;
} Group;
typedef LIST(Group) GroupList;

static Group resolve_group(const Scope *scope, const Ast *ast, uint32_t width) {
    Arena *arena = scope->analyzer->arena;
    const Ast *cells = without_alias(ast);
    Group group = {0};
    list_each (cell, cells->args) resolve_item(scope, *cell, &group.values);
    if (group.values.count != width)
        error_raise("UNPIVOT_VALUE_SIZE_MISMATCH",
                    "All unpivot value columns must have the same size as there are value column names (%u).", width);
    list_each (value, group.values)
        group.name = group.name ? arena_printf(arena, "%s_%s", group.name, value->column.name) : value->column.name;
    if (ast->kind == AST_ALIAS) group.name = ast->parts.items[0];
    return group;
}

static ItemList unmentioned_items(const Scope *scope, ItemList mentions) {
    ColumnList mentioned = {0};
    list_each (item, mentions) expr_collect_columns(scope->analyzer->arena, item->expr, &mentioned);
    ItemList all = resolved_items(scope->analyzer, scope->input), items = {0};
    list_each (item, all)
        if (!expr_reads_any(item->expr, mentioned)) list_push(scope->analyzer->arena, &items, *item);
    return items;
}

static Column value_column(Query *query, GroupList groups, uint32_t place, const char *name) {
    Column column = column_new(query, name, groups.items[0].values.items[place].expr->type, false);
    list_each (group, groups) {
        const Expr *value = group->values.items[place].expr;
        const Type *common = func_common_type_strict(query, column.type, value->type);
        if (!common)
            error_raise("UNPIVOT_VALUE_DATA_TYPE_MISMATCH",
                        "Unpivot value columns must share a least common type, but \"%s\" and \"%s\" do not.",
                        type_sql(query->arena, column.type), type_sql(query->arena, value->type));
        column.type = common;
        column.nullable |= value->nullable;
    }
    return column;
}

/* Without values, as a DataFrame may have it, each column that is not kept is one. */
static GroupList resolve_groups(const Scope *scope, const Relation *unpivot, ItemList *kept) {
    Arena *arena = scope->analyzer->arena;
    GroupList groups = {0};
    ItemList mentions = {0};
    list_each (value, unpivot->values) {
        list_push(arena, &groups, resolve_group(scope, *value, unpivot->columns.count));
        list_extend(arena, &mentions, groups.items[groups.count - 1].values);
    }
    list_each (ast, unpivot->group_by) resolve_item(scope, *ast, kept);
    if (!unpivot->has_group_by) *kept = unmentioned_items(scope, mentions);
    ItemList others = groups.count ? (ItemList){0} : unmentioned_items(scope, *kept);
    list_each (item, others) list_push(arena, &groups, (Group){item->column.name, {item, 1}});
    if (!groups.count)
        error_raise("UNPIVOT_REQUIRES_VALUE_COLUMNS", "At least one value column needs to be specified for UNPIVOT.");
    return groups;
}

Resolved *resolve_unpivot(const Analyzer *analyzer, const Relation *unpivot) {
    Query *query = analyzer->query;
    Arena *arena = analyzer->arena;
    const Resolved *input = resolve_input(analyzer, unpivot);
    ItemList kept = {0};
    GroupList groups = resolve_groups(&(Scope){analyzer, input, "UNPIVOT"}, unpivot, &kept);
    ColumnList values = {0};
    list_each (name, unpivot->columns) list_push(arena, &values, value_column(query, groups, values.count, *name));

    Plan *expand = plan_new(arena, PLAN_EXPAND, input->plan);
    expand->output = (ColumnList){0};
    list_each (item, kept) {
        bool keeps_id = item->is_reference && columns_find(input->plan->output, item->expr->column) >= 0 &&
                        columns_find(expand->output, item->expr->column) < 0;
        list_push(arena, &expand->output,
                  keeps_id ? expr_as_column(item->expr) : item_new(analyzer, item->expr, item->column.name).column);
    }
    list_push(arena, &expand->output, column_new(query, unpivot->name, type_of(TYPE_STRING), false));
    list_extend(arena, &expand->output, values);
    list_each (group, groups) {
        list_each (item, kept) list_push(arena, &expand->exprs, item->expr);
        list_push(arena, &expand->exprs, expr_text(arena, group->name));
        for (uint32_t i = 0; i < values.count; i++)
            list_push(arena, &expand->exprs,
                      func_cast(query, group->values.items[i].expr, values.items[i].type, func_mode(query)));
    }
    ExprList present = {0};
    list_each (value, values) list_push(arena, &present, expr_is_not_null(arena, expr_column(arena, *value)));
    Resolved *resolved =
        resolved_new(analyzer, plan_filter(arena, expand, unpivot->include_nulls ? NULL : expr_or(arena, present)));
    resolved->sources[0] = input;
    return resolved;
}
