#include <strings.h>

#include "connect/convert.h"

const Ast *ast_of_column(Arena *arena, Column column) {
    Ast *ast = ast_column(arena, NOWHERE, column.name);
    ast->id = column.id;
    return ast;
}

const Ast *ast_of_text(Arena *arena, const char *text) {
    return ast_literal(arena, NOWHERE, expr_text(arena, text));
}

const Ast *ast_of_integer(Arena *arena, TypeId type, int64_t value) {
    return ast_literal(arena, NOWHERE, expr_integer(arena, type_of(type), value));
}

const Ast *ast_of_double(Arena *arena, double value) {
    return ast_literal(arena, NOWHERE, expr_double(arena, type_of(TYPE_DOUBLE), value));
}

const Ast *ast_cast(Arena *arena, const Ast *operand, const Type *type) {
    Ast *cast = ast_new(arena, AST_CAST, NOWHERE, ASTS(arena, operand));
    cast->type = type;
    return cast;
}

const Ast *ast_ascending(Arena *arena, const Ast *operand) {
    Ast *key = ast_new(arena, AST_SORT_KEY, NOWHERE, ASTS(arena, operand));
    key->nulls_first = true;
    return key;
}

Ast *ast_star(Arena *arena) {
    return ast_new(arena, AST_STAR, NOWHERE, (AstList){0});
}

const Ast *ast_fill(Arena *arena, const char *sql, AstList values) {
    SqlText text = sql_text(sql);
    for (uint32_t i = 0; i < values.count; i++) {
        Ast *named = ast_new(arena, AST_NAMED_ARGUMENT, NOWHERE, ASTS(arena, values.items[i]));
        named->name = arena_printf(arena, "%c", 'a' + i);
        list_push(arena, &text.parameters, named);
    }
    return parse_select_item(arena, NULL, text);
}

Relation *select_over(Arena *arena, const Relation *input, AstList items) {
    Relation *select = relation_new(arena, REL_SELECT, NOWHERE, input);
    select->exprs = items;
    select->no_ordinals = true;
    return select;
}

const Relation *distinct_in_order(Arena *arena, const Relation *input, const Ast *item) {
    Relation *select = select_over(arena, input, ASTS(arena, ast_alias(arena, item, "value")));
    select->distinct = true;
    Relation *sort = relation_new(arena, REL_SORT, NOWHERE, select);
    sort->exprs = ASTS(arena, ast_ascending(arena, ast_column(arena, NOWHERE, "value")));
    return sort;
}

Relation *limit_over(Arena *arena, const Relation *input, int64_t limit) {
    Relation *relation = relation_new(arena, REL_LIMIT, NOWHERE, input);
    relation->limit = ast_of_integer(arena, TYPE_INT, MIN(limit, INT32_MAX));
    return relation;
}

Relation *rewrite_over(Arena *arena, const Relation *input, const char *name, Rewrite rewrite, const void *context) {
    Relation *relation = relation_new(arena, REL_REWRITE, NOWHERE, input);
    relation->name = name;
    relation->rewrite = rewrite;
    relation->context = (void *)context;
    return relation;
}

bool names_equal(const Query *query, const char *a, const char *b) {
    return (query->settings->case_sensitive ? strcmp : strcasecmp)(a, b) == 0;
}
