/* Function calls, with the functions that have a syntax of their own, and window specifications. */
#include "base/buffer.h"
#include "parser/grammar.h"

/* Whether one of the words stands directly inside the brackets that open at the next token. */
static bool brackets_hold(const Parser *parser, const char *words) {
    const Token *open = parser->token;
    for (const Token *token = open + 1; token < open + open->span; token += token->span + 1)
        if (token_match(token, words) && !token_match(token - 1, ".|DISTINCT")) return true;
    return false;
}

static void push_value(Parser *parser, Ast *call) {
    list_push(parser->arena, &call->args, read_value(parser));
}

static void read_cast(Parser *parser, Ast *call) {
    call->kind = AST_CAST;
    call->is_try = token_match(parser->token - 2, "TRY_CAST");
    call->name = NULL;
    list_push(parser->arena, &call->args, read_expression(parser));
    expect(parser, "AS");
    call->type = read_type(parser);
}

static void read_struct(Parser *parser, Ast *call) {
    call->kind = AST_ROW;
    call->name = NULL;
    if (!next_is(parser, ")")) call->args = read_select_items(parser);
}

static void push_word(Parser *parser, Ast *call) {
    Position position = parser->token->position;
    const char *word = parser->token->kind == TOKEN_STRING ? read_string(parser) : read_name(parser);
    list_push(parser->arena, &call->args, string_literal(parser, position, word));
}

static void read_extract(Parser *parser, Ast *call) {
    push_word(parser, call);
    expect(parser, "FROM");
    push_value(parser, call);
}

static void read_substring(Parser *parser, Ast *call) {
    push_value(parser, call);
    if (take(parser, "PLACING")) push_value(parser, call);
    expect(parser, "FROM");
    push_value(parser, call);
    if (take(parser, "FOR|,")) push_value(parser, call);
}

static void read_position(Parser *parser, Ast *call) {
    push_value(parser, call);
    expect(parser, "IN");
    push_value(parser, call);
}

static void read_trim(Parser *parser, Ast *call) {
    call->name = next_is(parser, "LEADING") ? "ltrim" : next_is(parser, "TRAILING") ? "rtrim" : "trim";
    take(parser, "BOTH|LEADING|TRAILING");
    if (!next_is(parser, "FROM")) push_value(parser, call);
    expect(parser, "FROM");
    push_value(parser, call);
}

static const struct {
    const char *names;
    const char *marker; /* The word that tells the special form from a plain call; NULL if there is no plain one. */
    void (*read)(Parser *parser, Ast *call);
} special_forms[] = {
    {"CAST|TRY_CAST", NULL, read_cast}, {"STRUCT", NULL, read_struct},
    {"EXTRACT", "FROM", read_extract},  {"SUBSTRING|SUBSTR|OVERLAY", "FROM", read_substring},
    {"POSITION", "IN", read_position},  {"TRIM", "FROM", read_trim},
};

static bool read_special_form(Parser *parser, const Token *name, Ast *call) {
    for (size_t i = 0; i < ARRAY_COUNT(special_forms); i++) {
        if (!token_match(name, special_forms[i].names)) continue;
        if (special_forms[i].marker && !brackets_hold(parser, special_forms[i].marker)) return false;
        expect(parser, "(");
        special_forms[i].read(parser, call);
        expect(parser, ")");
        return true;
    }
    return false;
}

static AstList read_argument_list(Parser *parser) {
    AstList args = {0};
    if (next_is(parser, ")")) return args;
    do {
        if (token_match(token_ahead(parser, 1), "=>")) {
            Ast *named = ast_new(parser->arena, AST_NAMED_ARGUMENT, parser->token->position, (AstList){0});
            named->name = read_name(parser);
            expect(parser, "=>");
            named->args = ASTS(parser->arena, read_expression(parser));
            list_push(parser->arena, &args, named);
        } else {
            list_push(parser->arena, &args, read_expression(parser));
        }
    } while (take(parser, ","));
    return args;
}

AstList read_arguments(Parser *parser) {
    expect(parser, "(");
    AstList args = read_argument_list(parser);
    expect(parser, ")");
    return args;
}

/* With three arguments these functions take a bare unit first, and become timestampadd or timestampdiff. */
static void take_unit_argument(Parser *parser, const Token *name, Ast *call) {
    bool adds = token_match(name, "TIMESTAMPADD|DATEADD|DATE_ADD");
    if (call->args.count != 3 || !(adds || token_match(name, "TIMESTAMPDIFF|DATEDIFF|DATE_DIFF|TIMEDIFF"))) return;
    const Token *unit = name + 2;
    if (!token_match(unit, "YEAR|QUARTER|MONTH|WEEK|DAY|DAYOFYEAR|HOUR|MINUTE|SECOND|MILLISECOND|MICROSECOND ,"))
        parser_raise(parser, unit, "INVALID_PARAMETER_VALUE.DATETIME_UNIT",
                     "The first argument of `%s` is a unit without quotes, such as YEAR, DAY or SECOND.", call->name);
    call->name = adds ? "timestampadd" : "timestampdiff";
    call->args.items[0] = string_literal(parser, unit->position, call->args.items[0]->parts.items[0]);
}

static FrameBound read_bound(Parser *parser) {
    if (take(parser, "UNBOUNDED PRECEDING")) return (FrameBound){BOUND_UNBOUNDED_PRECEDING};
    if (take(parser, "UNBOUNDED FOLLOWING")) return (FrameBound){BOUND_UNBOUNDED_FOLLOWING};
    if (take(parser, "CURRENT ROW")) return (FrameBound){BOUND_CURRENT_ROW};
    const Ast *distance = read_expression(parser);
    BoundKind kind = next_is(parser, "PRECEDING") ? BOUND_PRECEDING : BOUND_FOLLOWING;
    expect(parser, "PRECEDING|FOLLOWING");
    return (FrameBound){kind, distance};
}

static void read_window_parts(Parser *parser, WindowSpec *spec) {
    if (take(parser, "PARTITION|DISTRIBUTE|CLUSTER BY")) spec->partition = read_expressions(parser);
    if (take(parser, "ORDER|SORT BY")) spec->order = read_sort_keys(parser);
    if (!take(parser, "ROWS|RANGE")) return;
    spec->frame = token_match(parser->token - 1, "ROWS") ? FRAME_ROWS : FRAME_RANGE;
    bool between = take(parser, "BETWEEN");
    spec->lower = read_bound(parser);
    if (between) expect(parser, "AND");
    spec->upper = between ? read_bound(parser) : (FrameBound){BOUND_CURRENT_ROW};
}

void read_window_spec(Parser *parser, WindowSpec *spec) {
    bool bracketed = take(parser, "(");
    if (bracketed && !(token_is_name(parser->token) && token_match(parser->token + 1, ")"))) {
        read_window_parts(parser, spec);
    } else {
        const Token *token = parser->token;
        list_push(parser->arena, &parser->window_uses, (NamedWindow){token, read_name(parser), spec});
    }
    if (bracketed) expect(parser, ")");
}

static void read_null_treatment(Parser *parser, Ast *call) {
    if (take(parser, "IGNORE NULLS"))
        call->null_treatment = NULLS_IGNORE;
    else if (take(parser, "RESPECT NULLS"))
        call->null_treatment = NULLS_RESPECT;
}

static void read_call_suffixes(Parser *parser, Ast *call) {
    if (take(parser, "WITHIN GROUP (")) {
        expect(parser, "ORDER BY");
        call->within_group = read_sort_keys(parser);
        expect(parser, ")");
    }
    if (take(parser, "FILTER (")) {
        expect(parser, "WHERE");
        call->filter = read_expression(parser);
        expect(parser, ")");
    }
    read_null_treatment(parser, call);
    const Token *second = token_ahead(parser, 1);
    if ((token_match(second, "(") || (token_is_name(second) && !clause_starts_at(second))) && take(parser, "OVER")) {
        WindowSpec *spec = arena_new(parser->arena, WindowSpec);
        read_window_spec(parser, spec);
        call->window = spec;
    }
}

const Ast *read_call(Parser *parser, const Token *first, NameList name) {
    Buffer joined = {parser->arena};
    list_each (part, name) buffer_printf(&joined, "%s%s", part == name.items ? "" : ".", *part);
    Ast *call = ast_call(parser->arena, first->position, buffer_text(&joined), (AstList){0});
    bool one_word = parser->token == first + 1;
    if (one_word && read_special_form(parser, first, call)) return call;

    expect(parser, "(");
    if (!token_match(token_ahead(parser, 1), ",|)|.")) {
        call->distinct = next_is(parser, "DISTINCT");
        take(parser, "DISTINCT|ALL");
    }
    call->args = read_argument_list(parser);
    read_null_treatment(parser, call);
    expect(parser, ")");
    if (one_word) take_unit_argument(parser, first, call);
    read_call_suffixes(parser, call);
    return call;
}
