/* SELECT. Its nodes, from the input up: the aggregate; the items that HAVING or later items read; HAVING; generators;
 * windows; the items that are read and had to wait for those; the projection; DISTINCT. */
#include "analyzer/resolve.h"

typedef struct Select {
    const Analyzer *analyzer;
    ItemList items;
    WindowCallList windows;
    LIST(Generator) generators;
    ColumnList pending; /* The columns that no node makes yet. */
    const Plan *plan;
} Select;

static void add_item(Select *select, const Scope *scope, const Ast *ast) {
    const Analyzer *analyzer = select->analyzer;
    const Ast *operand = ast->kind == AST_ALIAS ? ast->args.items[0] : ast;
    if (!ast_is_generator(analyzer, operand)) {
        resolve_item(scope, ast, &select->items);
        return;
    }
    Generator generator = resolve_generator(scope, operand, operand == ast ? (NameList){0} : ast->parts);
    list_push(analyzer->arena, &select->generators, generator);
    list_each (column, generator.columns) {
        Item item = item_of_attribute(analyzer, &(Attribute){*column});
        item.is_alias = true;
        list_push(analyzer->arena, &select->items, item);
    }
}

/* Under grouping sets any key can be NULL, and the types of arrays and structs made from it must allow for that. */
static const Resolved *with_nullable_attributes(const Analyzer *analyzer, const Resolved *input) {
    Resolved *copy = arena_copy(analyzer->arena, input, sizeof *input);
    copy->attributes = (AttributeList){0};
    list_extend(analyzer->arena, &copy->attributes, input->attributes);
    list_each (attribute, copy->attributes) attribute->column.nullable = true;
    return copy;
}

static const Expr *resolve_having(Select *select, const Scope *select_scope, const Ast *ast) {
    const Analyzer *analyzer = select->analyzer;
    Grouping *grouping = select_scope->grouping;
    Scope scope = {analyzer, select_scope->input, "HAVING", NAMES_HAVING, &select->items, .grouping = grouping};
    return func_coerce(analyzer->query, resolve_grouped(&scope, grouping, ast), type_of(TYPE_BOOLEAN));
}

static void apply_grouping(Select *select, const Grouping *grouping, Position position) {
    const Analyzer *analyzer = select->analyzer;
    list_each (item, select->items) {
        item->expr = grouping_apply(analyzer, grouping, item->expr, item->position);
        item->column.nullable = item->expr->nullable;
    }
    list_each (generator, select->generators)
        generator->call = grouping_apply(analyzer, grouping, generator->call, position);
    windows_apply_grouping(analyzer, select->windows, grouping, position);
}

static void mark_made(Select *select, ColumnId id) {
    select->pending.items[columns_find(select->pending, id)] = select->pending.items[select->pending.count - 1];
    select->pending.count--;
}

/* Makes each item that others read, if all that it reads is there. */
static void make_read_items(Select *select) {
    Arena *arena = select->analyzer->arena;
    list_each (item, select->items) {
        if (!item->is_read || expr_reads_any(item->expr, select->pending)) continue;
        select->plan = plan_with_column(arena, select->plan, item->expr, item->column);
        mark_made(select, item->column.id);
        item->expr = expr_column(arena, item->column);
        item->is_read = false;
        item->is_reference = true;
    }
}

static void make_generators(Select *select) {
    list_each (generator, select->generators) {
        if (!generator->call || expr_reads_any(generator->call, select->pending)) continue;
        select->plan = generator_plan(select->analyzer->arena, select->plan, *generator);
        list_each (column, generator->columns) mark_made(select, column->id);
        generator->call = NULL;
        make_read_items(select);
    }
}

static void list_pending(Select *select) {
    Arena *arena = select->analyzer->arena;
    list_each (item, select->items)
        if (item->is_read) list_push(arena, &select->pending, item->column);
    list_each (generator, select->generators) list_extend(arena, &select->pending, generator->columns);
    list_each (call, select->windows) list_push(arena, &select->pending, call->column);
}

static void add_nodes(Select *select, const Expr *having) {
    Arena *arena = select->analyzer->arena;
    list_pending(select);
    make_read_items(select);
    if (having && expr_reads_any(having, select->pending))
        error_raise("UNSUPPORTED_EXPR_FOR_OPERATOR",
                    "HAVING cannot read the result of a window function or generator.");
    select->plan = plan_filter(arena, select->plan, having);
    make_generators(select);
    select->plan = windows_plan(arena, select->plan, select->windows);
    list_each (call, select->windows) mark_made(select, call->column.id);
    make_read_items(select);
    make_generators(select);
}

static Resolved *resolve_select_over(const Analyzer *analyzer, const Resolved *input, const Relation *relation) {
    input = add_time_window(analyzer, input, relation);
    if (select_has_sets(relation)) input = with_nullable_attributes(analyzer, input);
    Select select = {analyzer, .plan = input->plan};
    Grouping *grouping = grouping_create(analyzer, input);
    Scope scope = {analyzer,
                   input,
                   "SELECT",
                   relation->no_lateral_aliases ? NAMES_INPUT : NAMES_SELECT,
                   &select.items,
                   .grouping = grouping,
                   .windows = &select.windows};
    list_each (ast, relation->exprs) {
        add_item(&select, &scope, *ast);
        analyzer_check_width(select.items.count);
    }

    bool aggregates = relation->has_group_by || relation->group_by_all || relation->condition ||
                      grouping->aggregates.count || grouping->calls.count;
    const Expr *having = NULL;
    if (aggregates) {
        resolve_group_by(&scope, relation);
        apply_grouping(&select, grouping, relation->position);
        if (relation->condition) having = resolve_having(&select, &scope, relation->condition);
        select.plan = grouping_plan(analyzer, grouping);
    }
    add_nodes(&select, having);

    uint32_t visible_count = select.items.count;
    list_each (attribute, input->attributes)
        if (attribute->hidden && !attribute->is_time_window && !aggregates && !relation->distinct)
            list_push(analyzer->arena, &select.items, item_of_attribute(analyzer, attribute));
    Resolved *resolved = resolved_project(analyzer, input, select.plan, select.items);
    for (uint32_t i = visible_count; i < select.items.count; i++) resolved->attributes.items[i].hidden = true;
    if (aggregates) resolved->grouping = grouping;
    if (relation->distinct) {
        resolved->plan = plan_distinct(analyzer->arena, resolved->plan);
        resolved->below = NULL;
        resolved->grouping = NULL;
    }
    return resolved;
}

Resolved *resolve_select(const Analyzer *analyzer, const Relation *select) {
    return resolve_select_over(analyzer, resolve_input(analyzer, select), select);
}
