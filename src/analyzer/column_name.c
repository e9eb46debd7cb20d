/* The names that Spark gives to columns without an alias: the expression, written in its own way. */
#include <ctype.h>
#include <strings.h>

#include "analyzer/resolve.h"
#include "base/buffer.h"
#include "vector/text.h"

typedef struct Writer {
    Buffer out;
    const Scope *scope;
} Writer;

/* A function that Spark writes otherwise than as it was called, in lower case. In a form, $1 is the first argument,
 * and $* all of them. Without a form, the name is in capitals. */
typedef struct Spelling {
    const char *name;
    uint32_t arg_count;
    const char *form;
} Spelling;

enum { ANY_COUNT = UINT32_MAX };

static const Spelling spellings[] = {
#include "analyzer/spellings.def"
};

static void write_ast(Writer *writer, const Ast *ast);

static void write_list(Writer *writer, AstList asts, uint32_t first, const char *separator) {
    for (uint32_t i = first; i < asts.count; i++) {
        if (i > first) buffer_puts(&writer->out, separator);
        write_ast(writer, asts.items[i]);
    }
}

static void write_form(Writer *writer, const char *form, AstList args) {
    for (; *form; form++) {
        bool is_argument = *form == '$' && form[1] > '0' && (uint32_t)(form[1] - '1') < args.count;
        if (is_argument)
            write_ast(writer, args.items[*++form - '1']);
        else if (*form == '$' && *++form == '*')
            write_list(writer, args, 0, ", ");
        else
            buffer_putc(&writer->out, *form);
    }
}

static void write_literal(Writer *writer, const Expr *literal) {
    Buffer *out = &writer->out;
    TypeId id = literal->type->id;
    if (vector_is_null(literal->value, 0)) {
        buffer_puts(out, "NULL");
    } else if (id == TYPE_BINARY) {
        const String *value = vector_string_at(literal->value, 0);
        buffer_puts(out, "X'");
        for (uint32_t i = 0; i < value->length; i++) buffer_printf(out, "%02X", (uint8_t)string_bytes(value)[i]);
        buffer_putc(out, '\'');
    } else {
        bool typed = id == TYPE_DATE || id == TYPE_TIMESTAMP || id == TYPE_TIMESTAMP_NTZ || id == TYPE_INTERVAL;
        if (typed) buffer_printf(out, "%s '", type_sql(out->arena, literal->type));
        vector_write_text(out, literal->value, 0, writer->scope->analyzer->query->settings->time_zone);
        if (typed) buffer_putc(out, '\'');
    }
}

static void write_column(Writer *writer, const Ast *column) {
    Match match = scope_match(writer->scope, column);
    uint32_t first = match.expr ? match.part_count - 1 : 0;
    buffer_puts(&writer->out, match.is_variable ? "namedlambdavariable()" : column->parts.items[first]);
    if (!match.expr && column->parts.count == 1) buffer_puts(&writer->out, "()");
    for (uint32_t i = first + 1; i < column->parts.count; i++)
        buffer_printf(&writer->out, ".%s", column->parts.items[i]);
}

static void write_star(Writer *writer, const Ast *star) {
    ItemList items = {0};
    expand_star(writer->scope, star, &items);
    list_each (item, items) buffer_printf(&writer->out, "%s%s", item == items.items ? "" : ", ", item->column.name);
}

static void write_lambda(Writer *writer, const Ast *lambda) {
    Arena *arena = writer->out.arena;
    const Scope *around = writer->scope;
    Scope inner = *around;
    list_each (name, lambda->parts) {
        Variable *variable = arena_new(arena, Variable);
        *variable = (Variable){{0, *name, type_of(TYPE_NULL)}, inner.variables};
        inner.variables = variable;
    }
    writer->scope = &inner;
    write_form(writer, "lambdafunction($1", lambda->args);
    writer->scope = around;
    for (uint32_t i = 0; i < lambda->parts.count; i++) buffer_puts(&writer->out, ", namedlambdavariable()");
    buffer_putc(&writer->out, ')');
}

static void write_bound(Writer *writer, FrameBound bound) {
    static const char *const forms[] = {"UNBOUNDED PRECEDING", "$1 PRECEDING", "CURRENT ROW", "$1 FOLLOWING",
                                        "UNBOUNDED FOLLOWING"};
    write_form(writer, forms[bound.kind], (AstList){&bound.distance, 1});
}

static void write_frame(Writer *writer, const Ast *call) {
    WindowSpec spec = *call->window;
    bool lags = !strcasecmp(call->name, "lag");
    if (lags || !strcasecmp(call->name, "lead")) {
        const char *rows = call->args.count > 1 ? ast_text(writer->scope, call->args.items[1]) : "1";
        const char *sign = lags ? "-" : "";
        buffer_printf(&writer->out, "ROWS BETWEEN %s%s FOLLOWING AND %s%s FOLLOWING", sign, rows, sign, rows);
        return;
    }
    if (spec.frame == FRAME_DEFAULT) {
        const Function *function = func_find(call->name);
        bool ranks = function && function->flags & FUNC_WINDOW_ONLY && strcmp(function->name, "cume_dist") != 0 &&
                     strcmp(function->name, "nth_value") != 0;
        spec.frame = ranks || !spec.order.count ? FRAME_ROWS : FRAME_RANGE;
        spec.lower = (FrameBound){BOUND_UNBOUNDED_PRECEDING};
        spec.upper = (FrameBound){spec.order.count ? BOUND_CURRENT_ROW : BOUND_UNBOUNDED_FOLLOWING};
    }
    buffer_puts(&writer->out, spec.frame == FRAME_ROWS ? "ROWS BETWEEN " : "RANGE BETWEEN ");
    write_bound(writer, spec.lower);
    buffer_puts(&writer->out, " AND ");
    write_bound(writer, spec.upper);
}

static void write_window(Writer *writer, const Ast *call) {
    buffer_puts(&writer->out, " OVER (");
    if (call->window->partition.count) write_form(writer, "PARTITION BY $* ", call->window->partition);
    if (call->window->order.count) write_form(writer, "ORDER BY $* ", call->window->order);
    write_frame(writer, call);
    buffer_putc(&writer->out, ')');
}

static const Spelling *find_spelling(const Ast *call) {
    for (const Spelling *spelling = spellings; spelling < spellings + ARRAY_COUNT(spellings); spelling++)
        if (!call->distinct && !strcasecmp(spelling->name, call->name) &&
            (spelling->arg_count == ANY_COUNT || spelling->arg_count == call->args.count))
            return spelling;
    return NULL;
}

static bool is_true(const Ast *ast) {
    return ast->kind == AST_LITERAL && ast->literal->type->id == TYPE_BOOLEAN && vector_int_at(ast->literal->value, 0);
}

static const char *call_form(const Analyzer *analyzer, const Ast *call) {
    Arena *arena = analyzer->arena;
    const Function *function = call_function(analyzer, call);
    bool built_in = !function || !(function->flags & FUNC_USER);
    /* Only SQL text has the operator; a DataFrame's minus is the function. */
    if (!call->position.line && NAME_IS(call->name, "negative")) return "negative($*)";
    if (built_in && NAME_IS(call->name, "mode") && call->args.count == 2 && is_true(call->args.items[1]))
        return "mode() WITHIN GROUP (ORDER BY $1 DESC)";
    const Spelling *spelling = built_in ? find_spelling(call) : NULL;
    if (spelling && spelling->form) return spelling->form;
    if (call->args.count == 1 && call->args.items[0]->kind == AST_STAR && !call->distinct &&
        !strcasecmp(call->name, "count"))
        return "count(1)";
    char *name = arena_strdup(arena, call->name);
    for (char *letter = name; *letter && built_in; letter++)
        *letter = (char)(spelling ? toupper((uint8_t)*letter) : tolower((uint8_t)*letter));
    if (function && function->flags & FUNC_OPERATOR && call->args.count == 2)
        return arena_printf(arena, "($1 %s $2)", name);
    return arena_printf(arena, "%s(%s$*)", name, call->distinct ? "DISTINCT " : "");
}

static void write_call(Writer *writer, const Ast *call) {
    const Scope *around = writer->scope;
    const Function *function = call_function(around->analyzer, call);
    Scope inner = *around;
    inner.in_aggregate |= function && function->aggregate && !call->window;
    writer->scope = &inner;
    Ast plain = *call;
    if (!call->function) plain.args = arguments_by_position(writer->out.arena, call);
    write_form(writer, call_form(around->analyzer, &plain), plain.args);
    if (call->within_group.count) {
        write_form(writer, " WITHIN GROUP (ORDER BY $1", call->within_group.items[0]->args);
        buffer_puts(&writer->out, call->within_group.items[0]->descending ? " DESC)" : ")");
    }
    if (call->filter) write_form(writer, " FILTER (WHERE $1)", (AstList){(const Ast **)&call->filter, 1});
    if (call->window) write_window(writer, call);
    writer->scope = around;
}

/* Spark nests AND and OR in pairs, halving a long run. */
static void write_junction(Writer *writer, const Ast **args, uint32_t count, const char *word) {
    if (count == 1) {
        write_ast(writer, args[0]);
        return;
    }
    uint32_t left_count = (count + 1) / 2;
    buffer_putc(&writer->out, '(');
    write_junction(writer, args, left_count, word);
    buffer_puts(&writer->out, word);
    write_junction(writer, args + left_count, count - left_count, word);
    buffer_putc(&writer->out, ')');
}

static void write_case(Writer *writer, AstList args) {
    buffer_puts(&writer->out, "CASE");
    for (uint32_t i = 0; i < args.count; i += 2)
        write_form(writer, i + 1 < args.count ? " WHEN $1 THEN $2" : " ELSE $1", (AstList){args.items + i, 2});
    buffer_puts(&writer->out, " END");
}

/* Whether it is a column, or a part of one, that is a struct. Resolving such a path again changes nothing. */
static bool is_struct_path(const Scope *scope, const Ast *ast) {
    const Ast *root = ast;
    while (root->kind == AST_FIELD || (root->kind == AST_SUBSCRIPT && root->args.items[1]->kind == AST_LITERAL))
        root = root->args.items[0];
    if (root->kind != AST_COLUMN) return false;
    Match match = scope_match(scope, root);
    return match.expr && !match.is_variable && resolve_expr(scope, ast)->type->id == TYPE_STRUCT;
}

/* The kinds whose form depends only on the node. */
static const char *fixed_form(const Ast *ast) {
    static const char *const comparisons[] = {"($1 = $2)", "(NOT ($1 = $2))", "($1 < $2)",  "($1 <= $2)",
                                              "($1 > $2)", "($1 >= $2)",      "($1 <=> $2)"};
    switch (ast->kind) {
    case AST_COMPARE: return comparisons[ast->op];
    case AST_NOT: return "(NOT $1)";
    case AST_IS_NULL: return "($1 IS NULL)";
    case AST_BETWEEN: return "between($*)";

    case AST_ROW: return "struct($*)";

    case AST_IN_SUBQUERY: return "($* IN (listquery()))";
    default: return "$*";
    }
}

static void write_ast(Writer *writer, const Ast *ast) {
    error_check_stack();
    Buffer *out = &writer->out;
    if (ast->kind == AST_NOT && ast->args.items[0]->kind == AST_IS_NULL) {
        write_form(writer, "($1 IS NOT NULL)", ast->args.items[0]->args);
        return;
    }
    switch (ast->kind) {
    case AST_LITERAL: write_literal(writer, ast->literal); break;
    case AST_COLUMN: write_column(writer, ast); break;
    case AST_STAR: write_star(writer, ast); break;
    case AST_CALL: write_call(writer, ast); break;
    case AST_SUBSCRIPT:
        write_form(writer, is_struct_path(writer->scope, ast->args.items[0]) ? "$1.$2" : "$1[$2]", ast->args);
        break;
    case AST_LAMBDA: write_lambda(writer, ast); break;
    case AST_CASE: write_case(writer, ast->args); break;
    case AST_AND: write_junction(writer, ast->args.items, ast->args.count, " AND "); break;
    case AST_OR: write_junction(writer, ast->args.items, ast->args.count, " OR "); break;
    case AST_SCALAR_SUBQUERY:
    case AST_EXISTS: buffer_puts(out, ast->kind == AST_EXISTS ? "exists()" : "scalarsubquery()"); break;
    case AST_ALIAS:
        write_form(writer, "$1 AS ", ast->args);
        buffer_puts(out, ast->parts.items[0]);
        break;
    case AST_NAMED_ARGUMENT:
        buffer_puts(out, ast->name);
        write_form(writer, " => $1", ast->args);
        break;
    case AST_FIELD:
        write_form(writer, "$1.", ast->args);
        buffer_puts(out, ast->name);
        break;
    case AST_CAST:
        write_form(writer, ast->is_try ? "TRY_CAST($1 AS " : "CAST($1 AS ", ast->args);
        buffer_printf(out, "%s)", type_sql(out->arena, ast->type));
        break;
    case AST_IN:
        write_form(writer, "($1 IN (", ast->args);
        write_list(writer, ast->args, 1, ", ");
        buffer_puts(out, "))");
        break;
    case AST_SORT_KEY:
        write_form(writer, ast->descending ? "$1 DESC NULLS " : "$1 ASC NULLS ", ast->args);
        buffer_puts(out, ast->nulls_first ? "FIRST" : "LAST");
        break;
    default: write_form(writer, fixed_form(ast), ast->args);
    }
}

const char *ast_text(const Scope *scope, const Ast *ast) {
    Writer writer = {{scope->analyzer->arena}, scope};
    write_ast(&writer, ast);
    return buffer_text(&writer.out);
}

/* int(x), string(x) and so on. */
static bool calls_a_cast(const Ast *ast) {
    return ast->kind == AST_CALL && ast->args.count == 1 &&
           NAME_IS(ast->name, "boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "decimal", "string",
                   "binary", "date", "timestamp");
}

const char *item_name(const Scope *scope, const Ast *ast) {
    if (ast->kind == AST_ALIAS) return ast->parts.items[0];
    if (ast_is_time_window(ast)) return resolve_time_window(scope, ast)->name;
    const Ast *operand = ast->kind == AST_CAST || calls_a_cast(ast) ? ast->args.items[0] : ast;
    if (operand->kind == AST_ALIAS) return operand->parts.items[0];
    Match match = operand->kind == AST_COLUMN ? scope_match(scope, operand) : (Match){0};
    if (match.expr && (operand == ast || match.part_count == operand->parts.count))
        return operand->parts.items[operand->parts.count - 1];
    return ast_text(scope, calls_a_cast(ast) ? operand : ast);
}
