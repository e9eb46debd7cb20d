/* Building blocks for resolved relations. */
#include "analyzer/resolve.h"

void resolved_add_columns(const Analyzer *analyzer, Resolved *resolved, ColumnList columns, const char *qualifier) {
    NameList parts = qualifier ? name_of(analyzer->arena, qualifier) : (NameList){0};
    if (!resolved->attributes.count) list_reserve(analyzer->arena, &resolved->attributes, columns.count);
    list_each (column, columns) list_push(analyzer->arena, &resolved->attributes, (Attribute){*column, parts});
}

Resolved *resolved_new(const Analyzer *analyzer, const Plan *plan) {
    Resolved *resolved = arena_new(analyzer->arena, Resolved);
    resolved->plan = plan;
    resolved_add_columns(analyzer, resolved, plan->output, NULL);
    return resolved;
}

Resolved *resolved_one_row(const Analyzer *analyzer) {
    return resolved_new(analyzer, plan_values(analyzer->arena, (ColumnList){0}, batch_new(analyzer->arena, 0, 1)));
}

Resolved *resolved_over(const Analyzer *analyzer, const Resolved *input, const Plan *plan) {
    Resolved *resolved = arena_new(analyzer->arena, Resolved);
    *resolved = (Resolved){plan, input->attributes, input->below, input->grouping, input->hint, .sources = {input}};
    resolved->attributes.capacity = resolved->attributes.count; /* A push must copy the shared items. */
    return resolved;
}

/* Outputs mostly keep their input's order, so the search starts where the last one ended. */
static bool has_column_from(ColumnList columns, ColumnId id, uint32_t *place) {
    for (uint32_t i = 0; i < columns.count; i++) {
        *place = *place + 1 < columns.count ? *place + 1 : 0;
        if (columns.items[*place].id == id) return true;
    }
    return false;
}

Resolved *resolved_project(const Analyzer *analyzer, const Resolved *input, const Plan *plan, ItemList items) {
    Arena *arena = analyzer->arena;
    Resolved *resolved = arena_new(arena, Resolved);
    *resolved = (Resolved){.below = input, .hint = input->hint, .sources = {input}};
    ExprList exprs = {0};
    ColumnList output = {0};
    list_reserve(arena, &exprs, items.count);
    list_reserve(arena, &output, items.count);
    list_reserve(arena, &resolved->attributes, items.count);
    bool *passed = arena_zeros(arena, bool, plan->output.count);
    uint32_t place = plan->output.count;
    list_each (item, items) {
        const Expr *expr = item->expr;
        Column column = {item->column.id, item->column.name, expr->type, expr->nullable, item->column.metadata};
        bool passes =
            item->is_reference && expr->kind == EXPR_COLUMN && has_column_from(plan->output, expr->column, &place);
        if (item->is_reference) column.id = passes ? expr->column : ++analyzer->query->last_column_id;
        list_push(arena, &resolved->attributes, (Attribute){column, item->qualifier});
        if (passes && passed[place]) continue;
        if (passes) passed[place] = true;
        list_push(arena, &exprs, expr);
        list_push(arena, &output, column);
    }
    resolved->plan = plan_project(arena, plan, exprs, output);
    return resolved;
}

Item item_of_attribute(const Analyzer *analyzer, const Attribute *attribute) {
    return (Item){expr_column(analyzer->arena, attribute->column), attribute->column, attribute->qualifier,
                  .is_reference = true};
}

Item item_new(const Analyzer *analyzer, const Expr *expr, const char *name) {
    return (Item){expr, column_of_field(analyzer->query, (Field){name, expr->type, expr->nullable, expr->metadata})};
}

ItemList resolved_items(const Analyzer *analyzer, const Resolved *resolved) {
    enum { SPARE_ITEMS = 4 }; /* For what follows a star. */
    ItemList items = {0};
    list_reserve(analyzer->arena, &items, resolved->attributes.count + SPARE_ITEMS);
    list_each (attribute, resolved->attributes)
        if (!attribute->hidden) list_push(analyzer->arena, &items, item_of_attribute(analyzer, attribute));
    return items;
}

bool resolved_is_output_of(const Resolved *resolved, const Plan *plan) {
    uint32_t place = 0;
    list_each (attribute, resolved->attributes) {
        if (attribute->hidden) continue;
        if (place == plan->output.count) return false;
        Column made = plan->output.items[place++];
        if (made.id != attribute->column.id || strcmp(made.name, attribute->column.name) != 0) return false;
    }
    return place == plan->output.count;
}

const Plan *resolved_plan(const Analyzer *analyzer, const Resolved *resolved) {
    if (resolved_is_output_of(resolved, resolved->plan)) return resolved->plan;
    ItemList items = resolved_items(analyzer, resolved);
    ExprList exprs = {0};
    ColumnList output = {0};
    list_each (item, items) {
        Column column = item->column;
        if (columns_find(output, column.id) >= 0) column.id = ++analyzer->query->last_column_id;
        list_push(analyzer->arena, &exprs, item->expr);
        list_push(analyzer->arena, &output, column);
    }
    return plan_project(analyzer->arena, resolved->plan, exprs, output);
}

const Plan *plan_with_column(Arena *arena, const Plan *plan, const Expr *expr, Column column) {
    Plan *project = plan_new(arena, PLAN_PROJECT, plan);
    project->exprs = columns_as_exprs(arena, plan->output);
    list_push(arena, &project->exprs, expr);
    list_push(arena, &project->output, column);
    return project;
}

typedef struct Replacement {
    Arena *arena;
    ColumnList columns;
    ExprList exprs;
} Replacement;

static const Expr *replace_in_expr(void *context, const Expr *expr);

static const Plan *replace_in_plan(void *context, const Plan *plan) {
    return plan_transform_exprs(((const Replacement *)context)->arena, plan, replace_in_expr, context);
}

static const Expr *replace_in_expr(void *context, const Expr *expr) {
    const Replacement *replacement = context;
    if (expr->kind == EXPR_COLUMN) {
        int place = columns_find(replacement->columns, expr->column);
        return place < 0 ? expr : replacement->exprs.items[place];
    }
    if (!expr->subquery) return expr;
    Expr *copy = expr_clone(replacement->arena, expr);
    copy->subquery = plan_transform(replacement->arena, expr->subquery, replace_in_plan, context);
    return copy->subquery == expr->subquery ? expr : copy;
}

const Expr *expr_replace_columns(Arena *arena, const Expr *expr, ColumnList columns, ExprList replacements) {
    return expr_transform(arena, expr, replace_in_expr, &(Replacement){arena, columns, replacements});
}
