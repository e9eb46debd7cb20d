/* The FROM clause: tables, joins, lateral views, samples, PIVOT and UNPIVOT. */
#include <stdlib.h>

#include <strings.h>

#include "base/buffer.h"
#include "parser/grammar.h"

static const Relation *read_relation(Parser *parser);

/* The words that Spark never takes for a table's alias. */
static const char join_words[] =
    "JOIN|ON|USING|INNER|LEFT|RIGHT|FULL|CROSS|NATURAL|SEMI|ANTI|LATERAL|UNION|EXCEPT|MINUS|INTERSECT";

static bool next_is_alias(const Parser *parser) {
    return token_is_name(parser->token) && !next_is(parser, join_words) && !clause_starts_at(parser->token) &&
           !next_is(parser, "PIVOT|UNPIVOT|TABLESAMPLE (") && !next_is(parser, "UNPIVOT INCLUDE|EXCLUDE");
}

/* A subquery gets an alias node even without a name, as it ends the scope of the names inside it. */
static const Relation *read_alias(Parser *parser, const Relation *input, bool is_subquery) {
    Relation *alias = relation_new(parser->arena, REL_ALIAS, input->position, input);
    if (!take(parser, "AS") && !next_is_alias(parser)) return is_subquery ? alias : input;
    alias->name = read_name(parser);
    if (next_is(parser, "(")) alias->columns = read_names(parser);
    return alias;
}

static const char *read_option_part(Parser *parser) {
    const Token *first = parser->token;
    if (first->kind == TOKEN_STRING || next_is(parser, ":|?")) return read_string(parser);
    if (token_ahead(parser, next_is(parser, "-"))->kind == TOKEN_NUMBER) {
        parser->token += 1 + next_is(parser, "-");
        return parser_text_since(parser, first);
    }
    NameList parts = read_qualified_name(parser);
    Buffer text = {parser->arena};
    list_each (part, parts) buffer_printf(&text, "%s%s", part == parts.items ? "" : ".", *part);
    return buffer_text(&text);
}

/* Here neighbouring strings are a key and its value, not one string. */
const char *read_option_key(Parser *parser) {
    if (parser->token->kind != TOKEN_STRING) return read_option_part(parser);
    Parser alone = parser_start(parser->arena, NULL, (SqlText){parser->token->text, parser->token->length});
    parser->token++;
    return read_string(&alone);
}

OptionList read_options(Parser *parser) {
    OptionList options = {0};
    expect(parser, "(");
    do {
        Option option = {.key = read_option_key(parser)};
        take(parser, "=");
        option.value = read_option_part(parser);
        list_push(parser->arena, &options, option);
    } while (take(parser, ","));
    expect(parser, ")");
    return options;
}

Relation *read_table_name(Parser *parser) {
    Relation *table = relation_new(parser->arena, REL_TABLE, parser->token->position, NULL);
    table->parts = read_qualified_name(parser);
    list_push(parser->arena, &parser->table_names, table->parts.items);
    if (next_is(parser, "-") && parser->token->text == parser->token[-1].text + parser->token[-1].length)
        parser_raise(parser, parser->token, "INVALID_IDENTIFIER", "A name with a hyphen must be in backquotes.");
    return table;
}

const Relation *read_values(Parser *parser) {
    Relation *values = relation_new(parser->arena, REL_VALUES, parser->token++->position, NULL);
    values->exprs = read_expressions(parser);
    return read_alias(parser, values, false);
}

static double read_fraction(Parser *parser) {
    const Token *start = parser->token;
    double fraction = 0;
    if (take(parser, "BUCKET")) {
        double part = (double)read_integer(parser);
        expect(parser, "OUT OF");
        fraction = part / (double)read_integer(parser);
        if (next_is(parser, "ON")) parser_refuse(parser, "TABLESAMPLE (BUCKET x OUT OF y ON ...)");
    } else {
        take(parser, "-");
        parser->token++;
        fraction = strtod(parser_text_since(parser, start), NULL) / 100;
        expect(parser, "PERCENT");
    }
    if (!(fraction >= 0 && fraction <= 1))
        parser_raise(parser, start, "INVALID_FRACTION", "Sampling fraction (%g) must be on interval [0, 1].", fraction);
    return fraction;
}

static const Relation *read_sample(Parser *parser, const Relation *input) {
    if (!take(parser, "TABLESAMPLE (")) return input;
    Relation *sample = relation_new(parser->arena, REL_SAMPLE, parser->token->position, input);
    const Token *amount = token_ahead(parser, next_is(parser, "-"));
    if (next_is(parser, "BUCKET") || (amount->kind == TOKEN_NUMBER && token_match(amount + 1, "PERCENT"))) {
        sample->upper_fraction = read_fraction(parser);
    } else {
        sample->kind = REL_LIMIT;
        sample->limit = read_expression(parser);
        expect(parser, "ROWS");
    }
    expect(parser, ")");
    sample->has_seed = take(parser, "REPEATABLE (");
    if (sample->has_seed) {
        sample->seed = read_integer(parser);
        expect(parser, ")");
    }
    return sample;
}

static const Relation *read_named_relation(Parser *parser) {
    Relation *table = read_table_name(parser);
    if (next_is(parser, "(")) {
        table->kind = REL_FUNCTION;
        table->name = table->parts.items[table->parts.count - 1];
        table->parts = (NameList){0};
        table->exprs = read_arguments(parser);
        return read_alias(parser, table, false);
    }
    bool is_delta = table->parts.count == 2 && strcasecmp(table->parts.items[0], "delta") == 0;
    if (is_delta && (take(parser, "VERSION AS OF") || take(parser, "FOR SYSTEM_VERSION|VERSION AS OF"))) {
        list_push(parser->arena, &table->options, {"versionAsOf", read_option_part(parser)});
        return read_alias(parser, read_sample(parser, table), false);
    }
    if (next_is(parser, "VERSION|TIMESTAMP AS OF") ||
        next_is(parser, "FOR SYSTEM_VERSION|SYSTEM_TIME|VERSION|TIMESTAMP AS"))
        parser_refuse(parser, "time travel");
    if (next_is(parser, "WITH (")) {
        parser->token++;
        table->options = read_options(parser);
    }
    const Token *before_alias = parser->token;
    const Relation *aliased = read_alias(parser, table, false);
    if (parser->token != before_alias) return aliased;
    return read_alias(parser, read_sample(parser, table), false);
}

static const Relation *read_primary_relation(Parser *parser) {
    if (next_is(parser, "VALUES") && query_starts_at(parser->token) && !clause_starts_at(parser->token + 1))
        return read_values(parser);
    if (!take(parser, "(")) return read_named_relation(parser);
    bool is_query = query_starts_at(parser->token);
    const Relation *inner = is_query ? read_query(parser) : read_relation(parser);
    expect(parser, ")");
    return read_alias(parser, read_sample(parser, inner), is_query);
}

/* NULL, having taken nothing, if no join comes next. */
static Relation *read_join_keywords(Parser *parser, const Relation *left) {
    static const struct {
        const char *phrase;
        JoinType type;
    } kinds[] = {{"LEFT SEMI", JOIN_SEMI},  {"SEMI", JOIN_SEMI}, {"LEFT ANTI", JOIN_ANTI},    {"ANTI", JOIN_ANTI},
                 {"LEFT OUTER", JOIN_LEFT}, {"LEFT", JOIN_LEFT}, {"RIGHT OUTER", JOIN_RIGHT}, {"RIGHT", JOIN_RIGHT},
                 {"FULL OUTER", JOIN_FULL}, {"FULL", JOIN_FULL}, {"INNER|CROSS", JOIN_INNER}};
    if (!next_is(parser, "JOIN|INNER|LEFT|RIGHT|FULL|CROSS|NATURAL|SEMI|ANTI")) return NULL;
    Relation *join = relation_new(parser->arena, REL_JOIN, parser->token->position, left);
    join->natural = take(parser, "NATURAL");
    join->cross = next_is(parser, "CROSS");
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++) {
        if (!take(parser, kinds[i].phrase)) continue;
        join->join_type = kinds[i].type;
        break;
    }
    expect(parser, "JOIN");
    return join;
}

static void read_join_rest(Parser *parser, Relation *join) {
    const Token *start = parser->token;
    join->lateral = take(parser, "LATERAL");
    list_push(parser->arena, &join->inputs, read_primary_relation(parser));
    if (!join->natural && take(parser, "ON"))
        join->condition = read_expression(parser);
    else if (!join->natural && take(parser, "USING"))
        join->columns = read_names(parser);

    if (join->natural && (join->cross || join->lateral))
        parser_raise(parser, start, "INCOMPATIBLE_JOIN_TYPES", "The join types %s and NATURAL are incompatible.",
                     join->cross ? "CROSS" : "LATERAL");
    if (join->lateral && join->columns.count)
        parser_raise(parser, start, "UNSUPPORTED_FEATURE.LATERAL_JOIN_USING", "A LATERAL join cannot have USING.");
    if (join->lateral && join->join_type != JOIN_INNER && join->join_type != JOIN_LEFT)
        parser_raise(parser, start, "INVALID_LATERAL_JOIN_TYPE", "A LATERAL join must be INNER, CROSS or LEFT OUTER.");
}

static const Ast *read_column(Parser *parser) {
    Ast *column = ast_new(parser->arena, AST_COLUMN, parser->token->position, (AstList){0});
    column->parts = read_qualified_name(parser);
    return column;
}

/* a, or (a, b) */
static AstList read_columns(Parser *parser) {
    if (!take(parser, "(")) return ASTS(parser->arena, read_column(parser));
    AstList columns = {0};
    do list_push(parser->arena, &columns, read_column(parser));
    while (take(parser, ","));
    expect(parser, ")");
    return columns;
}

static void read_pivot(Parser *parser, Relation *pivot) {
    pivot->exprs = read_select_items(parser);
    expect(parser, "FOR");
    pivot->keys = read_columns(parser);
    expect(parser, "IN (");
    pivot->values = read_select_items(parser);
}

static void read_unpivot(Parser *parser, Relation *unpivot) {
    if (next_is(parser, "("))
        unpivot->columns = read_names(parser);
    else
        list_push(parser->arena, &unpivot->columns, read_name(parser));
    expect(parser, "FOR");
    unpivot->name = read_name(parser);
    expect(parser, "IN (");
    do {
        Position position = parser->token->position;
        const Ast *value = ast_new(parser->arena, AST_GROUP, position, read_columns(parser));
        if (take(parser, "AS") || token_is_name(parser->token))
            value = ast_alias(parser->arena, value, read_name(parser));
        list_push(parser->arena, &unpivot->values, value);
    } while (take(parser, ","));
}

static const Relation *read_reshaping(Parser *parser, const Relation *input) {
    bool pivots = next_is(parser, "PIVOT");
    Relation *relation =
        relation_new(parser->arena, pivots ? REL_PIVOT : REL_UNPIVOT, parser->token++->position, input);
    relation->include_nulls = !pivots && next_is(parser, "INCLUDE");
    if (!pivots) take(parser, "INCLUDE|EXCLUDE NULLS");
    expect(parser, "(");
    (pivots ? read_pivot : read_unpivot)(parser, relation);
    expect(parser, ")");
    expect(parser, ")");
    return pivots ? relation : read_alias(parser, relation, false);
}

static const Relation *read_extensions(Parser *parser, const Relation *left) {
    for (;;) {
        Relation *join = read_join_keywords(parser, left);
        if (join) {
            read_join_rest(parser, join);
            left = join;
        } else if (next_is(parser, "PIVOT|UNPIVOT")) {
            left = read_reshaping(parser, left);
        } else {
            return left;
        }
    }
}

static const Relation *read_relation(Parser *parser) {
    parser_enter(parser);
    take(parser, "LATERAL");
    const Relation *relation = read_extensions(parser, read_primary_relation(parser));
    parser_leave(parser);
    return relation;
}

const Relation *read_lateral_views(Parser *parser, const Relation *input) {
    while (take(parser, "LATERAL VIEW")) {
        Relation *view = relation_new(parser->arena, REL_LATERAL_VIEW, parser->token->position, input);
        view->outer = take(parser, "OUTER");
        Position position = parser->token->position;
        const char *function = read_name(parser);
        view->exprs = ASTS(parser->arena, ast_call(parser->arena, position, function, read_arguments(parser)));
        if (!next_is(parser, "AS") && next_is_alias(parser)) view->name = read_name(parser);
        if (take(parser, "AS") || next_is_alias(parser)) {
            do list_push(parser->arena, &view->columns, read_name(parser));
            while (take(parser, ","));
        }
        input = view;
    }
    return input;
}

/* As in Spark, and unlike the standard, a comma binds as tightly as JOIN: a, b JOIN c ON p is (a, b) JOIN c ON p. */
const Relation *read_from(Parser *parser) {
    const Relation *left = read_relation(parser);
    while (next_is(parser, ",")) {
        Relation *join = relation_new(parser->arena, REL_JOIN, parser->token++->position, left);
        join->lateral = take(parser, "LATERAL");
        list_push(parser->arena, &join->inputs, read_primary_relation(parser));
        left = read_extensions(parser, join);
    }
    return read_lateral_views(parser, left);
}
