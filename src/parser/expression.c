/* Expressions, from the loosest binding to the tightest: OR, AND, NOT, predicates, binary operators, signs, suffixes.
 */
#include "parser/grammar.h"

typedef struct Operator {
    const char *phrase;
    int precedence;
    const char *function; /* NULL for a comparison. */
    CompareOp op;
} Operator;

static const Operator operators[] = {
    {"=|==", 1, NULL, CMP_EQ},
    {"<>|!=", 1, NULL, CMP_NE},
    {"<=|!>", 1, NULL, CMP_LE},
    {">=|!<", 1, NULL, CMP_GE},
    {"<=>", 1, NULL, CMP_NULL_SAFE_EQ},
    {"> > >", 5, "shiftrightunsigned"},
    {"> >", 5, "shiftright"},
    {"<", 1, NULL, CMP_LT},
    {">", 1, NULL, CMP_GT},
    {"|", 2, "|"},
    {"^", 3, "^"},
    {"&", 4, "&"},
    {"<<", 5, "shiftleft"},
    {"+", 6, "+"},
    {"-", 6, "-"},
    {"||", 6, "||"},
    {"*", 7, "*"},
    {"/", 7, "/"},
    {"%", 7, "%"},
    {"DIV", 7, "div"},
};

/* Whether no expression can start here, so that a keyword just before it must be a name. */
static bool ends_expression(const Token *token) {
    return token->kind == TOKEN_END || token_match(token, ",|)|;|]|AS|FROM");
}

static Ast *wrap(Parser *parser, AstKind kind, const Ast *operand) {
    return ast_new(parser->arena, kind, operand->position, ASTS(parser->arena, operand));
}

static const Ast *compare(Parser *parser, CompareOp op, const Ast *left, const Ast *right) {
    Ast *comparison = ast_new(parser->arena, AST_COMPARE, left->position, ASTS(parser->arena, left, right));
    comparison->op = op;
    return comparison;
}

static const Ast *read_subquery(Parser *parser, AstKind kind, Position position, AstList args) {
    Ast *ast = ast_new(parser->arena, kind, position, args);
    expect(parser, "(");
    ast->subquery = read_query(parser);
    expect(parser, ")");
    return ast;
}

static const Ast *read_case(Parser *parser) {
    Ast *ast = ast_new(parser->arena, AST_CASE, parser->token++->position, (AstList){0});
    const Ast *subject = next_is(parser, "WHEN") ? NULL : read_expression(parser);
    do {
        expect(parser, "WHEN");
        const Ast *condition = read_expression(parser);
        list_push(parser->arena, &ast->args, subject ? compare(parser, CMP_EQ, subject, condition) : condition);
        expect(parser, "THEN");
        list_push(parser->arena, &ast->args, read_expression(parser));
    } while (next_is(parser, "WHEN"));
    if (take(parser, "ELSE")) list_push(parser->arena, &ast->args, read_expression(parser));
    expect(parser, "END");
    return ast;
}

static const Ast *read_star(Parser *parser, Position position, NameList qualifier) {
    Ast *star = ast_new(parser->arena, AST_STAR, position, (AstList){0});
    star->parts = qualifier;
    if (query_starts_at(token_ahead(parser, 2)) || !take(parser, "EXCEPT (")) return star;
    do {
        Ast *column = ast_new(parser->arena, AST_COLUMN, parser->token->position, (AstList){0});
        column->parts = read_qualified_name(parser);
        list_push(parser->arena, &star->args, column);
    } while (take(parser, ","));
    expect(parser, ")");
    return star;
}

static const Ast *read_lambda(Parser *parser) {
    Ast *lambda = ast_new(parser->arena, AST_LAMBDA, parser->token->position, (AstList){0});
    if (next_is(parser, "("))
        lambda->parts = read_names(parser);
    else
        list_push(parser->arena, &lambda->parts, read_name(parser));
    expect(parser, "->");
    list_push(parser->arena, &lambda->args, read_expression(parser));
    return lambda;
}

static const Ast *read_bracketed(Parser *parser) {
    const Token *open = parser->token;
    if (token_match(open + open->span + 1, "->")) return read_lambda(parser);
    if (query_starts_at(open + 1)) return read_subquery(parser, AST_SCALAR_SUBQUERY, open->position, (AstList){0});
    parser->token++;
    AstList items = read_select_items(parser);
    if (items.count == 1 && items.items[0]->kind == AST_ALIAS) parser_fail(parser, "','");
    expect(parser, ")");
    return items.count == 1 ? items.items[0] : ast_new(parser->arena, AST_ROW, open->position, items);
}

/* Spark would take the FROM of `SELECT a, FROM t` for a column, and then fail to find it. */
static void check_missing_item(Parser *parser) {
    const Token *second = token_ahead(parser, 1);
    if (!next_is(parser, "FROM") || !token_is_name(second) || ends_expression(second) || clause_starts_at(second) ||
        token_match(second, "AND|OR|IS|IN|NOT|LIKE|BETWEEN|ASC|DESC|THEN|WHEN|ELSE|END"))
        return;
    if (parser->token != parser->first && token_match(parser->token - 1, ","))
        parser_raise(parser, parser->token - 1, "TRAILING_COMMA_IN_SELECT", "Remove the comma before FROM.");
    parser_fail(parser, "an expression");
}

static const Ast *read_primary(Parser *parser) {
    const Token *first = parser->token, *second = token_ahead(parser, 1);
    if (next_is(parser, "(")) return read_bracketed(parser);
    if (take(parser, "*")) return read_star(parser, first->position, (NameList){0});
    check_missing_item(parser);
    const Ast *literal = read_literal(parser);
    if (literal) return literal;
    if (!token_is_name(first)) parser_fail(parser, "an expression");

    if (token_match(second, "->")) return read_lambda(parser);
    if (next_is(parser, "CASE") && !ends_expression(second) && !token_match(second, ".|=|<|>|<>|IS"))
        return read_case(parser);
    if (next_is(parser, "EXISTS (") && query_starts_at(first + 2))
        return read_subquery(parser, AST_EXISTS, parser->token++->position, (AstList){0});
    NameList parts = read_qualified_name(parser);
    if (next_is(parser, "(")) return read_call(parser, first, parts);
    if (take(parser, ". *")) return read_star(parser, first->position, parts);
    Ast *column = ast_new(parser->arena, AST_COLUMN, first->position, (AstList){0});
    column->parts = parts;
    return column;
}

static const Ast *read_suffixes(Parser *parser, const Ast *operand) {
    for (;;) {
        Ast *outer = NULL;
        if (take(parser, "[")) {
            outer = wrap(parser, AST_SUBSCRIPT, operand);
            list_push(parser->arena, &outer->args, read_expression(parser));
            expect(parser, "]");
        } else if (take(parser, ".")) {
            outer = wrap(parser, AST_FIELD, operand);
            outer->name = read_name(parser);
        } else if (take(parser, "::")) {
            outer = wrap(parser, AST_CAST, operand);
            outer->type = read_type(parser);
        } else if (token_is_name(token_ahead(parser, 1)) && !ends_expression(parser->token + 1) &&
                   take(parser, "COLLATE")) {
            const Ast *collation = string_literal(parser, operand->position, read_name(parser));
            outer = ast_call(parser->arena, operand->position, "collate", ASTS(parser->arena, operand, collation));
        } else {
            return operand;
        }
        operand = outer;
    }
}

static const Ast *read_signed(Parser *parser) {
    const Token *sign = parser->token;
    /* The minus belongs to a number, so that -2147483648 is an INT. */
    if (!next_is(parser, "-|+|~") || (*sign->text == '-' && sign[1].kind == TOKEN_NUMBER))
        return read_suffixes(parser, read_primary(parser));
    parser->token++;
    parser_enter(parser);
    const Ast *operand = read_signed(parser);
    parser_leave(parser);
    const char *function = *sign->text == '-' ? "negative" : *sign->text == '+' ? "positive" : "~";
    return ast_call(parser->arena, sign->position, function, ASTS(parser->arena, operand));
}

static const Operator *next_operator(const Parser *parser) {
    if (parser->token->kind == TOKEN_WORD ? !next_is(parser, "DIV") || ends_expression(parser->token + 1)
                                          : next_is(parser, ",|)"))
        return NULL;
    for (size_t i = 0; i < ARRAY_COUNT(operators); i++)
        if (next_is(parser, operators[i].phrase)) return &operators[i];
    return NULL;
}

static const Ast *read_binary(Parser *parser, int least_precedence) {
    const Ast *left = read_signed(parser);
    for (;;) {
        const Operator *found = next_operator(parser);
        if (!found || found->precedence < least_precedence) return left;
        expect(parser, found->phrase);
        const Ast *right = read_binary(parser, found->precedence + 1);
        left = found->function
                   ? ast_call(parser->arena, left->position, found->function, ASTS(parser->arena, left, right))
                   : compare(parser, found->op, left, right);
    }
}

const Ast *read_value(Parser *parser) {
    parser_enter(parser);
    const Ast *value = read_binary(parser, 0);
    parser_leave(parser);
    return value;
}

static const Ast *read_in(Parser *parser, const Ast *value) {
    AstList args = ASTS(parser->arena, value);
    if (query_starts_at(parser->token + 1))
        return read_subquery(parser, AST_IN_SUBQUERY, value->position, value->kind == AST_ROW ? value->args : args);
    expect(parser, "(");
    list_extend(parser->arena, &args, read_expressions(parser));
    expect(parser, ")");
    return ast_new(parser->arena, AST_IN, value->position, args);
}

/* NOT applies to each pattern, so x NOT LIKE ALL (a, b) means that x is like neither. */
static const Ast *read_quantified_like(Parser *parser, const char *function, const Ast *value, bool negated) {
    Arena *arena = parser->arena;
    AstKind kind = next_is(parser, "ALL") ? AST_AND : AST_OR;
    expect(parser, "ALL|ANY|SOME (");
    AstList patterns = read_expressions(parser);
    expect(parser, ")");
    list_each (pattern, patterns) {
        const Ast *test = ast_call(arena, value->position, function, ASTS(arena, value, *pattern));
        *pattern = negated ? wrap(parser, AST_NOT, test) : test;
    }
    return patterns.count == 1 ? patterns.items[0] : ast_new(arena, kind, value->position, patterns);
}

static const Ast *read_like(Parser *parser, const char *function, const Ast *value) {
    AstList args = ASTS(parser->arena, value, read_value(parser));
    if (token_ahead(parser, 1)->kind == TOKEN_STRING && take(parser, "ESCAPE"))
        list_push(parser->arena, &args, read_literal(parser));
    return ast_call(parser->arena, value->position, function, args);
}

/* What follows IS or IS NOT. */
static const Ast *read_is(Parser *parser, const Ast *value, bool *negated) {
    if (take(parser, "NULL|UNKNOWN")) return wrap(parser, AST_IS_NULL, value);
    if (next_is(parser, "TRUE|FALSE")) return compare(parser, CMP_NULL_SAFE_EQ, value, read_literal(parser));
    if (!take(parser, "DISTINCT FROM")) parser_fail(parser, "NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM");
    *negated = !*negated;
    return compare(parser, CMP_NULL_SAFE_EQ, value, read_value(parser));
}

static const Ast *read_predicate(Parser *parser) {
    const Ast *value = read_binary(parser, 0), *test = NULL;
    const Token *keyword = parser->token + next_is(parser, "NOT");
    if (!token_match(keyword, "IS|IN|BETWEEN|LIKE|ILIKE|RLIKE|REGEXP") || ends_expression(keyword + 1)) return value;
    bool negated = take(parser, "NOT");
    if (!negated && take(parser, "IS")) {
        negated = take(parser, "NOT");
        test = read_is(parser, value, &negated);
    } else if (take(parser, "IN")) {
        if (!next_is(parser, "(")) parser_fail(parser, "'('");
        test = read_in(parser, value);
    } else if (take(parser, "BETWEEN")) {
        const Ast *lower = read_value(parser);
        expect(parser, "AND");
        test =
            ast_new(parser->arena, AST_BETWEEN, value->position, ASTS(parser->arena, value, lower, read_value(parser)));
    } else {
        const char *function = next_is(parser, "LIKE") ? "like" : next_is(parser, "ILIKE") ? "ilike" : "rlike";
        expect(parser, "LIKE|ILIKE|RLIKE|REGEXP");
        if (next_is(parser, "ALL|ANY|SOME (")) return read_quantified_like(parser, function, value, negated);
        test = read_like(parser, function, value);
    }
    return negated ? wrap(parser, AST_NOT, test) : test;
}

static const Ast *read_not(Parser *parser) {
    Position position = parser->token->position;
    parser_enter(parser);
    const Ast *ast = !ends_expression(token_ahead(parser, 1)) && take(parser, "NOT|!")
                         ? ast_new(parser->arena, AST_NOT, position, ASTS(parser->arena, read_not(parser)))
                         : read_predicate(parser);
    parser_leave(parser);
    return ast;
}

/* A whole chain of AND, or of OR, is one node. */
static const Ast *read_chain(Parser *parser, AstKind kind) {
    const char *keyword = kind == AST_OR ? "OR" : "AND";
    AstList args = {0};
    do {
        const Ast *operand = kind == AST_OR ? read_chain(parser, AST_AND) : read_not(parser);
        if (args.count == 0 && !next_is(parser, keyword)) return operand;
        list_push(parser->arena, &args, operand);
    } while (take(parser, keyword));
    return ast_new(parser->arena, kind, args.items[0]->position, args);
}

const Ast *read_expression(Parser *parser) {
    return read_chain(parser, AST_OR);
}

AstList read_expressions(Parser *parser) {
    AstList list = {0};
    do list_push(parser->arena, &list, read_expression(parser));
    while (take(parser, ","));
    return list;
}

static const Ast *read_select_item(Parser *parser) {
    const Ast *item = read_expression(parser);
    if (!take(parser, "AS") && (!token_is_name(parser->token) || clause_starts_at(parser->token))) return item;
    if (!next_is(parser, "(")) return ast_alias(parser->arena, item, read_name(parser));
    Ast *alias = wrap(parser, AST_ALIAS, item);
    alias->parts = read_names(parser);
    return alias;
}

AstList read_select_items(Parser *parser) {
    AstList list = {0};
    do list_push(parser->arena, &list, read_select_item(parser));
    while (take(parser, ","));
    return list;
}

AstList read_sort_keys(Parser *parser) {
    AstList keys = {0};
    do {
        Ast *key = wrap(parser, AST_SORT_KEY, read_expression(parser));
        key->descending = next_is(parser, "DESC");
        take(parser, "ASC|DESC");
        key->nulls_first = next_is(parser, "NULLS FIRST") || (!key->descending && !next_is(parser, "NULLS LAST"));
        take(parser, "NULLS FIRST|LAST");
        list_push(parser->arena, &keys, key);
    } while (take(parser, ","));
    return keys;
}

const Ast *parse_select_item(Arena *arena, const Settings *settings, SqlText sql) {
    Parser parser = parser_start(arena, settings, sql);
    const Ast *item = read_select_item(&parser);
    parser_finish(&parser);
    return item;
}
