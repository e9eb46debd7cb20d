/* Spark SQL text to syntax trees. Bad text raises PARSE_SYNTAX_ERROR, or a more exact class, with line and position.
 * The trees are on the given arena with a copy of the text for errors. */
#pragma once

#include "plan/ast.h"

/* Brackets, subqueries and prefix operators inside each other. Chains of AND, OR, UNION or rows have no limit. */
enum { PARSER_MAX_DEPTH = 1000 };

typedef struct SqlText {
    const char *text;
    size_t length;
    Position start;     /* Where the text lies in its script; zero if it stands alone. */
    AstList parameters; /* The values of ? in order, or AST_NAMED_ARGUMENTs for :name. */
} SqlText;

static inline SqlText sql_text(const char *text) {
    return (SqlText){.text = text, .length = strlen(text)};
}

/* One statement, with or without semicolons after it. The settings give timestamp literals their zone. */
const Statement *parse_statement(Arena *arena, const Settings *settings, SqlText sql);
/* An item of a select list: an expression, perhaps with an alias. */
const Ast *parse_select_item(Arena *arena, const Settings *settings, SqlText sql);
/* A type such as `array<int>`, or a list of fields such as `a INT, b STRING`, which gives a struct. */
const Type *parse_type_or_schema(Arena *arena, const char *text);
/* A name with dots and backquotes. */
NameList parse_qualified_name(Arena *arena, SqlText sql);

typedef enum ScriptStep {
    SCRIPT_STATEMENT, /* One that a semicolon ends. */
    SCRIPT_TAIL,      /* One that the end of the script ends. */
    SCRIPT_END,       /* Only white space and comments were left. */
} ScriptStep;

/* Takes the next statement off the front of a script. Never raises. */
ScriptStep script_next(SqlText *script, SqlText *statement);
/* Raises if a statement cannot be this long. */
void statement_check_length(size_t bytes);
