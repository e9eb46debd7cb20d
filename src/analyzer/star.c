/* The columns that `*`, `t.*` and `struct_column.*` stand for. */
#include "analyzer/resolve.h"

static bool has_qualifier(const Analyzer *analyzer, const Attribute *attribute, NameList parts) {
    NameList qualifier = attribute->qualifier;
    if (qualifier.count < parts.count) return false;
    for (uint32_t i = 0; i < parts.count; i++)
        if (!names_match(analyzer, qualifier.items[qualifier.count - parts.count + i], parts.items[i])) return false;
    return true;
}

/* A table's keys that USING merged come first. */
static ItemList table_items(const Analyzer *analyzer, const Resolved *input, NameList name) {
    ItemList items = {0};
    for (int hidden = 1; hidden >= 0; hidden--)
        list_each (attribute, input->attributes)
            if (attribute->hidden == hidden && has_qualifier(analyzer, attribute, name))
                list_push(analyzer->arena, &items, item_of_attribute(analyzer, attribute));
    return items;
}

static ItemList field_items(const Analyzer *analyzer, const Expr *operand, const char *name) {
    if (operand->type->id != TYPE_STRUCT)
        error_raise("CANNOT_RESOLVE_STAR_EXPAND", "Can only star expand struct data types, and %s is %s.", name,
                    type_sql(analyzer->arena, operand->type));
    ItemList items = {0};
    list_each (field, operand->type->fields)
        list_push(analyzer->arena, &items,
                  item_new(analyzer, resolve_field(analyzer, operand, field->name), field->name));
    return items;
}

static ItemList qualified_items(const Scope *scope, const Ast *star) {
    const Analyzer *analyzer = scope->analyzer;
    for (const Scope *place = scope; place; place = place->analyzer->outer) {
        ItemList items = table_items(analyzer, place->input, star->parts);
        if (items.count) return items;
    }
    const char *name = name_quoted(analyzer->arena, star->parts);
    if (scope_match(scope, star).expr) return field_items(analyzer, resolve_column(scope, star), name);
    NameList columns = {0};
    list_each (attribute, scope->input->attributes)
        list_push(analyzer->arena, &columns,
                  name_quoted(analyzer->arena, name_of(analyzer->arena, attribute->column.name)));
    error_raise("CANNOT_RESOLVE_STAR_EXPAND",
                "Cannot resolve %s.* given input columns %s. Please check that the specified table or struct exists "
                "and is accessible in the input columns.",
                name, names_suggest(analyzer->arena, columns, name));
}

/* Removes the item that `column` names; or, if it names a field inside one, that field. */
static void remove_item(const Analyzer *analyzer, ItemList *items, const Ast *column) {
    AttributeList attributes = {0};
    list_each (item, *items) list_push(analyzer->arena, &attributes, (Attribute){item->column, item->qualifier});
    Match match = attributes_match(analyzer, attributes, column);
    if (!match.expr) fail_unresolved(analyzer, attributes, column);
    ItemList kept = {0};
    list_each (item, *items) {
        if (item->column.id != match.expr->column) {
            list_push(analyzer->arena, &kept, *item);
        } else if (match.part_count < column->parts.count) {
            ItemList fields = field_items(analyzer, item->expr, item->column.name);
            Ast rest = *column;
            rest.parts = (NameList){column->parts.items + match.part_count, column->parts.count - match.part_count};
            remove_item(analyzer, &fields, &rest);
            list_push(analyzer->arena, &kept, item_new(analyzer, struct_of_items(analyzer, fields), item->column.name));
        }
    }
    *items = kept;
}

static void check_no_overlap(const Analyzer *analyzer, AstList columns) {
    list_each (column, columns) {
        for (const Ast **earlier = columns.items; earlier < column; earlier++) {
            NameList a = (*earlier)->parts, b = (*column)->parts;
            uint32_t same = 0;
            while (same < MIN(a.count, b.count) && names_match(analyzer, a.items[same], b.items[same])) same++;
            if (same == MIN(a.count, b.count))
                error_raise("EXCEPT_OVERLAPPING_COLUMNS",
                            "Columns in an EXCEPT list must be distinct, but %s and %s overlap.",
                            name_quoted(analyzer->arena, a), name_quoted(analyzer->arena, b));
        }
    }
}

/* As DataFrame.drop: a name drops every column that has it, and a column that is not there is no error. */
static void drop_items(const Scope *scope, ItemList *items, const Ast *column) {
    bool by_name = column->is_try;
    Match match = by_name ? (Match){0} : scope_match(scope, column);
    ItemList kept = {0};
    list_each (item, *items) {
        bool dropped =
            by_name ? names_match(scope->analyzer, item->column.name, column->parts.items[0])
                    : match.expr && match.part_count >= column->parts.count && match.expr->column == item->column.id;
        if (!dropped) list_push(scope->analyzer->arena, &kept, *item);
    }
    *items = kept;
}

static ItemList dataframe_items(const Scope *scope, const Ast *star) {
    ItemList items = resolved_items(scope->analyzer, lineage_find(scope, star));
    list_each (item, items) {
        const Attribute *current = attributes_find(scope->input->attributes, item->column.id);
        if (!current)
            error_raise("MISSING_ATTRIBUTES.RESOLVED_ATTRIBUTE_MISSING_FROM_INPUT",
                        "The column `%s` of that DataFrame is no longer in this one.", item->column.name);
        *item = item_of_attribute(scope->analyzer, current);
    }
    return items;
}

void expand_star(const Scope *scope, const Ast *star, ItemList *items) {
    const Analyzer *analyzer = scope->analyzer;
    analyzer_at(analyzer, star->position);
    ItemList expanded = star->parts.count ? qualified_items(scope, star)
                        : star->plan_id   ? dataframe_items(scope, star)
                                          : resolved_items(analyzer, scope->input);
    if (!star->is_try) check_no_overlap(analyzer, star->args);
    list_each (column, star->args) {
        if (star->is_try)
            drop_items(scope, &expanded, *column);
        else
            remove_item(analyzer, &expanded, *column);
    }
    list_each (item, expanded) item->position = star->position;
    if (items->count)
        list_extend(analyzer->arena, items, expanded);
    else
        *items = expanded;
}
