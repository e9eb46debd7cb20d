/* Queries: WITH, set operations, SELECT and the clauses that order and limit. */
#include <strings.h>

#include "parser/grammar.h"

static bool ends_query(const Token *token) {
    return token->kind == TOKEN_END || token_match(token, ")|;");
}

bool clause_starts_at(const Token *token) {
    if (token_match(token, "GROUP|ORDER|SORT|CLUSTER|DISTRIBUTE BY") || token_match(token, "LATERAL VIEW")) return true;
    if (token_match(token, "WINDOW")) return token_is_name(token + 1) && token_match(token + 2, "AS");
    if (token_match(token, "FOR"))
        return token_match(token + 1, "(") || (token_is_name(token + 1) && token_match(token + 2, "IN"));
    if (!token_match(token, "FROM|WHERE|HAVING|LIMIT|OFFSET|UNION|EXCEPT|MINUS|INTERSECT|SELECT")) return false;
    return token_match(token, "FROM|WHERE|HAVING") ? !token_match(token + 1, ",|FROM")
                                                   : !ends_query(token + 1) && !token_match(token + 1, ",|FROM|WHERE");
}

/* In ((SELECT 1) UNION ...) the outer brackets hold a query; in ((SELECT 1) + 2) they do not. */
bool query_starts_at(const Token *token) {
    for (; token_match(token, "("); token++) {
        const Token *after = token + token->span + 1;
        if (token->span && !ends_query(after) && !clause_starts_at(after)) return false;
    }
    if (token_match(token, "SELECT")) return !token_match(token + 1, ",|)|.");
    if (token_match(token, "WITH|FROM|TABLE")) return token_is_name(token + 1) || token_match(token, "FROM (");
    return token_match(token, "VALUES") && !ends_query(token + 1) &&
           (token[1].kind != TOKEN_SYMBOL || token_match(token + 1, "(|-|?|:"));
}

/* Gives the uses that name one of these windows its definition. A definition may itself be a use. */
static void resolve_windows(Parser *parser, NamedWindowList definitions) {
    NamedWindowList *uses = &parser->window_uses;
    for (uint32_t i = uses->count; i-- > 0;) {
        list_each (definition, definitions) {
            if (strcasecmp(definition->name, uses->items[i].name) != 0) continue;
            *uses->items[i].spec = *definition->spec;
            uses->items[i] = uses->items[--uses->count];
            break;
        }
    }
}

static void read_window_clause(Parser *parser, NamedWindowList *definitions) {
    if (!take(parser, "WINDOW")) return;
    NamedWindowList earlier_uses = parser->window_uses;
    parser->window_uses = (NamedWindowList){0};
    *definitions = (NamedWindowList){0};
    do {
        NamedWindow window = {.token = parser->token, .spec = arena_new(parser->arena, WindowSpec)};
        window.name = read_name(parser);
        list_each (other, *definitions)
            if (strcasecmp(other->name, window.name) == 0)
                parser_raise(parser, window.token, "INVALID_SQL_SYNTAX.REPETITIVE_WINDOW_DEFINITION",
                             "The definition of window `%s` is repetitive.", window.name);
        expect(parser, "AS");
        read_window_spec(parser, window.spec);
        list_push(parser->arena, definitions, window);
    } while (take(parser, ","));
    list_each (reference, parser->window_uses)
        list_each (other, parser->window_uses)
            list_each (definition, *definitions)
                if (definition->spec == other->spec && strcasecmp(definition->name, reference->name) == 0)
                    parser_raise(parser, reference->token, "INVALID_SQL_SYNTAX.INVALID_WINDOW_REFERENCE",
                                 "Window reference `%s` is not a window specification.", reference->name);
    resolve_windows(parser, *definitions);
    list_extend(parser->arena, &parser->window_uses, earlier_uses);
    resolve_windows(parser, *definitions);
}

static const Ast *read_group(Parser *parser) {
    const Token *open = parser->token;
    Ast *group = ast_new(parser->arena, AST_GROUP, open->position, (AstList){0});
    if (take(parser, "( )")) return group;
    if (open->span && token_match(open + open->span + 1, ",|)") && !query_starts_at(open + 1)) {
        parser->token++;
        group->args = read_expressions(parser);
        expect(parser, ")");
    } else {
        group->args = ASTS(parser->arena, read_expression(parser));
    }
    return group;
}

/* NULL, having taken nothing, unless ROLLUP, CUBE or GROUPING SETS comes next. */
static const Ast *read_grouping_analytics(Parser *parser) {
    Position position = parser->token->position;
    AstKind kind = next_is(parser, "ROLLUP") ? AST_ROLLUP : next_is(parser, "CUBE") ? AST_CUBE : AST_GROUPING_SETS;
    if (!take(parser, "ROLLUP|CUBE (") && !take(parser, "GROUPING SETS (")) return NULL;
    Ast *ast = ast_new(parser->arena, kind, position, (AstList){0});
    parser_enter(parser);
    do {
        const Ast *nested = kind == AST_GROUPING_SETS ? read_grouping_analytics(parser) : NULL;
        list_push(parser->arena, &ast->args, nested ? nested : read_group(parser));
    } while (take(parser, ","));
    parser_leave(parser);
    expect(parser, ")");
    return ast;
}

static void read_group_by(Parser *parser, Relation *select) {
    Arena *arena = parser->arena;
    select->has_group_by = true;
    const Token *second = token_ahead(parser, 1);
    if (ends_query(second) || clause_starts_at(second)) select->group_by_all = take(parser, "ALL");
    if (select->group_by_all || take(parser, "( )")) return;
    do {
        const Ast *analytics = read_grouping_analytics(parser);
        list_push(arena, &select->group_by, analytics ? analytics : read_expression(parser));
    } while (take(parser, ","));

    if (take(parser, "WITH ROLLUP|CUBE")) {
        const Token *last = parser->token - 1;
        list_each (item, select->group_by) *item = ast_new(arena, AST_GROUP, (*item)->position, ASTS(arena, *item));
        AstKind kind = token_match(last, "CUBE") ? AST_CUBE : AST_ROLLUP;
        select->group_by = ASTS(arena, ast_new(arena, kind, last->position, select->group_by));
    } else if (next_is(parser, "GROUPING SETS (")) {
        /* GROUP BY a, b GROUPING SETS (...) groups by the sets alone; the list only declares the columns. */
        select->keys = select->group_by;
        select->group_by = ASTS(arena, read_grouping_analytics(parser));
    }
}

typedef LIST(Relation *) HintList;

static HintList read_hints(Parser *parser) {
    HintList hints = {0};
    while (take(parser, "/*+")) {
        do {
            Relation *hint = relation_new(parser->arena, REL_HINT, parser->token->position, NULL);
            hint->name = read_name(parser);
            if (next_is(parser, "(")) hint->exprs = read_arguments(parser);
            list_push(parser->arena, &hints, hint);
            take(parser, ",");
        } while (!take(parser, "*/"));
    }
    return hints;
}

/* `source` is what a FROM before the SELECT gave, or NULL. */
static const Relation *read_select(Parser *parser, const Relation *source, NamedWindowList *windows) {
    Arena *arena = parser->arena;
    Relation *select = relation_new(arena, REL_SELECT, parser->token->position, NULL);
    expect(parser, "SELECT");
    if (next_is(parser, "TRANSFORM (") && token_match(parser->token + parser->token[1].span + 2, "USING|ROW"))
        parser_refuse(parser, "SELECT TRANSFORM");
    HintList hints = read_hints(parser);
    if (!token_match(token_ahead(parser, 1), ",|.|FROM")) {
        select->distinct = next_is(parser, "DISTINCT");
        take(parser, "DISTINCT|ALL");
    }
    select->exprs = read_select_items(parser);

    if (!source)
        source = take(parser, "FROM") ? read_from(parser) : relation_new(arena, REL_ONE_ROW, select->position, NULL);
    source = read_lateral_views(parser, source);
    if (next_is(parser, "WHERE")) {
        Relation *filter = relation_new(arena, REL_FILTER, parser->token++->position, source);
        filter->condition = read_expression(parser);
        source = filter;
    }
    list_push(arena, &select->inputs, source);
    if (take(parser, "GROUP BY")) read_group_by(parser, select);
    if (take(parser, "HAVING")) select->condition = read_expression(parser);
    read_window_clause(parser, windows);

    const Relation *result = select;
    for (uint32_t i = hints.count; i-- > 0; result = hints.items[i]) list_push(arena, &hints.items[i]->inputs, result);
    return result;
}

static const Relation *read_query_primary(Parser *parser, NamedWindowList *windows) {
    if (next_is(parser, "SELECT")) return read_select(parser, NULL, windows);
    if (next_is(parser, "VALUES")) return read_values(parser);
    if (take(parser, "TABLE")) return read_table_name(parser);
    if (take(parser, "FROM")) {
        const Relation *source = read_from(parser);
        return next_is(parser, "SELECT") ? read_select(parser, source, windows) : source;
    }
    if (next_is(parser, "INSERT")) parser_refuse(parser, "INSERT here");
    if (!take(parser, "(")) parser_fail(parser, "a query");
    const Relation *query = read_query(parser);
    expect(parser, ")");
    return query;
}

static Relation *start_set_operation(Parser *parser, const Relation *left) {
    RelationKind kind = next_is(parser, "UNION")       ? REL_UNION
                        : next_is(parser, "INTERSECT") ? REL_INTERSECT
                                                       : REL_EXCEPT;
    Relation *operation = relation_new(parser->arena, kind, parser->token++->position, left);
    operation->distinct = !next_is(parser, "ALL");
    take(parser, "ALL|DISTINCT");
    return operation;
}

/* INTERSECT binds tighter than UNION and EXCEPT. */
static const Relation *read_intersections(Parser *parser, NamedWindowList *windows) {
    const Relation *left = read_query_primary(parser, windows);
    while (next_is(parser, "INTERSECT")) {
        Relation *operation = start_set_operation(parser, left);
        list_push(parser->arena, &operation->inputs, read_query_primary(parser, windows));
        left = operation;
    }
    return left;
}

static const Relation *read_unions(Parser *parser, NamedWindowList *windows) {
    const Relation *left = read_intersections(parser, windows);
    Relation *last = NULL;
    while (next_is(parser, "UNION|EXCEPT|MINUS")) {
        Relation *operation = start_set_operation(parser, left);
        bool continues =
            last && last->kind == REL_UNION && operation->kind == REL_UNION && last->distinct == operation->distinct;
        if (!continues) left = last = operation;
        list_push(parser->arena, &last->inputs, read_intersections(parser, windows));
    }
    return left;
}

static const Relation *sort_over(Parser *parser, const Relation *input, AstList keys, bool within_partitions) {
    Relation *sort = relation_new(parser->arena, REL_SORT, keys.items[0]->position, input);
    sort->exprs = keys;
    sort->within_partitions = within_partitions;
    return sort;
}

static const Relation *read_ordering(Parser *parser, const Relation *query) {
    if (take(parser, "ORDER BY")) return sort_over(parser, query, read_sort_keys(parser), false);
    bool clustered = next_is(parser, "CLUSTER");
    if (take(parser, "CLUSTER|DISTRIBUTE BY")) {
        Relation *repartition = relation_new(parser->arena, REL_REPARTITION, parser->token->position, query);
        repartition->exprs = read_expressions(parser);
        query = repartition;
        if (clustered) {
            AstList keys = {0};
            list_each (expr, repartition->exprs) {
                Ast *key = ast_new(parser->arena, AST_SORT_KEY, (*expr)->position, ASTS(parser->arena, *expr));
                key->nulls_first = true;
                list_push(parser->arena, &keys, key);
            }
            return sort_over(parser, query, keys, true);
        }
    }
    return take(parser, "SORT BY") ? sort_over(parser, query, read_sort_keys(parser), true) : query;
}

static const Relation *read_limit(Parser *parser, const Relation *query) {
    if (!next_is(parser, "LIMIT|OFFSET")) return query;
    Relation *limit = relation_new(parser->arena, REL_LIMIT, parser->token->position, query);
    if (take(parser, "LIMIT") && !take(parser, "ALL")) limit->limit = read_expression(parser);
    if (take(parser, "OFFSET")) limit->offset = read_expression(parser);
    return limit->limit || limit->offset ? limit : query;
}

Relation *read_with(Parser *parser) {
    Relation *with = relation_new(parser->arena, REL_WITH, parser->token++->position, NULL);
    with->recursive = !next_is(parser, "RECURSIVE AS|(") && take(parser, "RECURSIVE");
    do {
        const Token *name = parser->token;
        Relation *cte = relation_new(parser->arena, REL_ALIAS, name->position, NULL);
        cte->name = read_name(parser);
        list_each (other, with->ctes)
            if (strcasecmp((*other)->name, cte->name) == 0)
                parser_raise(parser, name, "DUPLICATED_CTE_NAMES", "CTE definition can't have duplicate names: `%s`.",
                             cte->name);
        if (next_is(parser, "(") && !query_starts_at(parser->token + 1)) cte->columns = read_names(parser);
        if (take(parser, "MAX RECURSION LEVEL")) cte->limit = read_value(parser);
        take(parser, "AS");
        expect(parser, "(");
        list_push(parser->arena, &cte->inputs, read_query(parser));
        expect(parser, ")");
        list_push(parser->arena, &with->ctes, cte);
    } while (take(parser, ","));
    return with;
}

const Relation *read_query(Parser *parser) {
    parser_enter(parser);
    NamedWindowList outer_uses = parser->window_uses, windows = {0};
    parser->window_uses = (NamedWindowList){0};

    Relation *with = next_is(parser, "WITH") ? read_with(parser) : NULL;
    const Relation *query = read_ordering(parser, read_unions(parser, &windows));
    read_window_clause(parser, &windows);
    query = read_limit(parser, query);
    if (next_is(parser, "|>")) parser_refuse(parser, "the pipe operator |>");

    resolve_windows(parser, windows);
    list_extend(parser->arena, &outer_uses, parser->window_uses);
    parser->window_uses = outer_uses;
    parser_leave(parser);
    if (!with) return query;
    list_push(parser->arena, &with->inputs, query);
    return with;
}
