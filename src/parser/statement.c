/* Statements other than queries. */
#include <ctype.h>

#include "parser/grammar.h"

static const Statement *read_statement(Parser *parser);

static void read_statement_query(Parser *parser, Statement *statement) {
    const Token *first = parser->token;
    statement->query = read_query(parser);
    statement->query_text = parser_text_since(parser, first);
    statement->table_names = parser->table_names;
}

static void read_explain(Parser *parser, Statement *statement) {
    statement->kind = STATEMENT_EXPLAIN;
    if (take(parser, "EXTENDED"))
        statement->explain_mode = EXPLAIN_EXTENDED;
    else if (take(parser, "COST"))
        statement->explain_mode = EXPLAIN_COST;
    else if (take(parser, "FORMATTED"))
        statement->explain_mode = EXPLAIN_FORMATTED;
    else if (!next_is(parser, "ANALYZE TABLE|TABLES") && take(parser, "ANALYZE"))
        statement->explain_mode = EXPLAIN_ANALYZE;
    else if (next_is(parser, "CODEGEN|LOGICAL"))
        parser_refuse(parser, "EXPLAIN CODEGEN or EXPLAIN LOGICAL");
    parser_enter(parser);
    statement->inner = read_statement(parser);
    parser_leave(parser);
}

/* Keys and values of settings are raw text, not tokens. Backquotes around one are dropped. */
static const char *setting_text(Parser *parser, const char *start, const char *end) {
    while (start < end && isspace((unsigned char)*start)) start++;
    while (start < end && (isspace((unsigned char)end[-1]) || end[-1] == ';')) end--;
    if (end - start >= 2 && *start == '`' && end[-1] == '`') start++, end--;
    return arena_strndup(parser->arena, start, (size_t)(end - start));
}

static void read_setting(Parser *parser, Statement *statement) {
    const Token *first = parser->token, *sign = first;
    while (sign < parser->end && *sign->text != '=' && !token_match(sign, ";")) sign++;
    if (sign == first && !next_is(parser, "=")) return;
    if (sign > first) statement->key = setting_text(parser, first->text, sign[-1].text + sign[-1].length);
    bool has_value = sign < parser->end && *sign->text == '=';
    if (sign == first || (first->kind != TOKEN_QUOTED_NAME && strpbrk(statement->key, " \t\r\n")) ||
        (has_value && statement->kind == STATEMENT_RESET))
        parser_raise(parser, first, "INVALID_SET_SYNTAX",
                     "Expected format is 'SET', 'SET key', 'SET key=value', 'RESET' or 'RESET key'.");
    if (has_value) statement->value = setting_text(parser, sign->text + 1, parser->end->text);
    parser->token = has_value ? parser->end : sign;
}

static void read_set(Parser *parser, Statement *statement) {
    statement->kind = STATEMENT_SET;
    if (next_is(parser, "VAR|VARIABLE|CATALOG|ROLE") && token_is_name(parser->token + 1))
        parser_refuse(parser, "SET VARIABLE, SET CATALOG or SET ROLE");
    if (take(parser, "TIME ZONE")) {
        statement->key = "spark.sql.session.timeZone";
        if (take(parser, "LOCAL"))
            statement->kind = STATEMENT_RESET;
        else
            statement->value = read_string(parser);
    } else if (take(parser, "- V")) {
        statement->all = true;
    } else {
        read_setting(parser, statement);
    }
}

static bool next_is_typed_column(const Parser *parser) {
    const Token *third = token_ahead(parser, 2);
    return next_is(parser, "(") && token_is_name(third) && !token_match(third, "COMMENT");
}

static const Relation *read_view_source(Parser *parser) {
    Relation *files = relation_new(parser->arena, REL_FILES, parser->token->position, NULL);
    if (take(parser, "(")) {
        FieldList *schema = arena_new(parser->arena, FieldList);
        *schema = read_fields(parser);
        files->schema = schema;
        expect(parser, ")");
    }
    expect(parser, "USING");
    const Token *first = parser->token;
    NameList format = read_qualified_name(parser);
    files->name = format.count == 1 ? format.items[0] : parser_text_since(parser, first);
    if (take(parser, "OPTIONS")) files->options = read_options(parser);
    return files;
}

static void read_create_view(Parser *parser, Statement *statement) {
    statement->kind = STATEMENT_CREATE_VIEW;
    statement->if_not_exists = take(parser, "IF NOT EXISTS");
    statement->name = read_qualified_name(parser);
    if (statement->temporary && (next_is(parser, "USING") || next_is_typed_column(parser))) {
        statement->query = read_view_source(parser);
        return;
    }
    if (take(parser, "(")) {
        do {
            list_push(parser->arena, &statement->columns, read_name(parser));
            if (take(parser, "COMMENT")) read_string(parser);
        } while (take(parser, ","));
        expect(parser, ")");
    }
    if (take(parser, "COMMENT")) read_string(parser);
    expect(parser, "AS");
    read_statement_query(parser, statement);
}

/* Names a statement that miter lacks by its first two words. */
static _Noreturn void refuse_statement(Parser *parser, const Token *first) {
    parser->token = first;
    const Token *last = first[1].kind == TOKEN_WORD ? first + 1 : first;
    parser_refuse(parser, arena_printf(parser->arena, "the statement %.*s",
                                       (int)(last->text + last->length - first->text), first->text));
}

static bool read_create(Parser *parser, Statement *statement) {
    statement->replace = take(parser, "OR REPLACE");
    statement->global = take(parser, "GLOBAL");
    statement->temporary = take(parser, "TEMP|TEMPORARY");
    if (statement->global && !statement->temporary) parser_fail(parser, "TEMPORARY");
    if (!take(parser, "VIEW")) return false;
    read_create_view(parser, statement);
    return true;
}

static void read_describe(Parser *parser, Statement *statement) {
    if (token_ahead(parser, 1)->kind != TOKEN_END && take(parser, "FUNCTION")) {
        statement->kind = STATEMENT_DESCRIBE_FUNCTION;
        statement->all = take(parser, "EXTENDED");
        const Token *first = parser->token;
        if (first->kind == TOKEN_SYMBOL) parser->token++;
        const char *name = first->kind == TOKEN_SYMBOL   ? parser_text_since(parser, first)
                           : first->kind == TOKEN_STRING ? read_string(parser)
                                                         : read_name(parser);
        list_push(parser->arena, &statement->name, name);
        return;
    }
    statement->kind = STATEMENT_DESCRIBE;
    if ((query_starts_at(token_ahead(parser, 1)) && take(parser, "QUERY")) ||
        (!next_is(parser, "TABLE") && query_starts_at(parser->token))) {
        read_statement_query(parser, statement);
        return;
    }
    if (token_is_name(token_ahead(parser, 1))) take(parser, "TABLE");
    statement->all = token_is_name(token_ahead(parser, 1)) && take(parser, "EXTENDED|FORMATTED");
    statement->query = read_table_name(parser);
    if (next_is(parser, "PARTITION (") || next_is(parser, "AS JSON"))
        parser_refuse(parser, "DESCRIBE of a partition, or AS JSON");
    if (token_is_name(parser->token)) statement->key = read_name(parser);
}

static bool read_show(Parser *parser, Statement *statement) {
    if (take(parser, "COLUMNS FROM|IN")) {
        statement->kind = STATEMENT_SHOW_COLUMNS;
        statement->query = read_table_name(parser);
        return true;
    }
    if (take(parser, "TABLES"))
        statement->kind = STATEMENT_SHOW_TABLES;
    else if (take(parser, "VIEWS"))
        statement->kind = STATEMENT_SHOW_VIEWS;
    else if (take(parser, "FUNCTIONS") || take(parser, "ALL|SYSTEM FUNCTIONS"))
        statement->kind = STATEMENT_SHOW_FUNCTIONS;
    else
        return false;
    if (take(parser, "FROM|IN")) statement->name = read_qualified_name(parser);
    if (take(parser, "LIKE") || parser->token->kind == TOKEN_STRING) statement->value = read_string(parser);
    return true;
}

static void read_refresh(Parser *parser, Statement *statement) {
    statement->kind = STATEMENT_REFRESH;
    if (take(parser, "TABLE"))
        statement->query = read_table_name(parser);
    else
        read_string(parser);
}

/* False for a statement of Spark's that miter lacks. */
static bool read_command(Parser *parser, Statement *statement) {
    if (take(parser, "CREATE")) return read_create(parser, statement);
    if (take(parser, "SHOW")) return read_show(parser, statement);
    if (take(parser, "EXPLAIN")) {
        read_explain(parser, statement);
    } else if (take(parser, "SET")) {
        read_set(parser, statement);
    } else if (take(parser, "RESET")) {
        statement->kind = STATEMENT_RESET;
        read_setting(parser, statement);
    } else if (take(parser, "DROP VIEW")) {
        statement->kind = STATEMENT_DROP_VIEW;
        statement->if_exists = take(parser, "IF EXISTS");
        statement->name = read_qualified_name(parser);
    } else if (take(parser, "DESC|DESCRIBE")) {
        read_describe(parser, statement);
    } else if (take(parser, "REFRESH")) {
        read_refresh(parser, statement);
    } else if (next_is(parser,
                       "ADD|ALTER|ANALYZE|BEGIN|CACHE|CALL|CLEAR|COMMENT|COMMIT|DECLARE|DELETE|DROP|EXECUTE|GRANT|"
                       "INSERT|LIST|LOAD|MERGE|MSCK|REPAIR|REPLACE|REVOKE|ROLLBACK|TRUNCATE|UNCACHE|UPDATE|USE")) {
        return false;
    } else {
        parser_fail(parser, "a statement");
    }
    return true;
}

static const Statement *read_statement(Parser *parser) {
    const Token *first = parser->token;
    Statement *statement = arena_new(parser->arena, Statement);
    statement->position = first->position;
    if (read_catalog_statement(parser, statement)) return statement;
    if (next_is(parser, "SELECT|WITH|VALUES|FROM|TABLE|("))
        read_statement_query(parser, statement);
    else if (!read_command(parser, statement))
        refuse_statement(parser, first);
    return statement;
}

static void read_whole_statement(Parser *parser) {
    parser->statement = read_statement(parser);
    parser_finish(parser);
}

static void try_statement(void *parser) {
    read_whole_statement(parser);
}

const Statement *parse_statement(Arena *arena, const Settings *settings, SqlText sql) {
    Parser parser = parser_start(arena, settings, sql);
    if (parser.token == parser.end)
        parser_raise(&parser, parser.token, "PARSE_EMPTY_STATEMENT", "Syntax error, unexpected empty statement.");
    Error error;
    if (error_catch(try_statement, &parser, &error)) return parser.statement;
    bool may_be_slip = strcmp(error.class_name, "PARSE_SYNTAX_ERROR") == 0 ||
                       strncmp(error.class_name, "UNSUPPORTED_", strlen("UNSUPPORTED_")) == 0;
    error_raise(error.class_name, "%s%s", error.message,
                may_be_slip ? spelling_hint(&parser, read_whole_statement) : "");
}
