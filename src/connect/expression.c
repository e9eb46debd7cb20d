#include <strings.h>

#include "connect/convert.h"
#include "format/metadata.h"
#include "func/func.h"
#include "types/number_text.h"

static const Ast *convert_decimal(Arena *arena, const Pb__Literal__Decimal *decimal) {
    if (decimal->value[strspn(decimal->value, "0123456789+-.eE")]) message_reject("A decimal is not a number.");
    const Ast *exact = ast_fill(arena, arena_printf(arena, "%sBD", decimal->value), (AstList){0});
    if (exact->kind != AST_LITERAL || exact->literal->type->id != TYPE_DECIMAL)
        message_reject("A decimal is not a number.");
    /* PySpark calls every decimal a DECIMAL(10,0). Spark Connect widens that until the value fits, while classic Spark
     * takes the value's own type. */
    const Type *type = exact->literal->type;
    int32_t scale = MAX(type->scale, decimal->scale);
    int64_t precision = MAX((int64_t)type->precision - type->scale + scale, decimal->precision);
    if (precision > DECIMAL_MAX_PRECISION || server_is_private()) return exact;
    type = type_decimal(arena, (uint32_t)precision, (uint32_t)scale);
    int128_t value = 0;
    if (!decimal_parse(decimal->value, strlen(decimal->value), type, &value))
        message_reject("A decimal is not a number.");
    return ast_literal(arena, NOWHERE, expr_integer(arena, type, value));
}

static const Ast *convert_items(const Converter *converter, const char *function, Pb__Literal *const *items,
                                size_t count) {
    AstList args = {0};
    for (size_t i = 0; i < count; i++) list_push(converter->arena, &args, convert_literal(converter, items[i]));
    return ast_call(converter->arena, NOWHERE, function, args);
}

static const Ast *convert_nested(const Converter *converter, const Pb__Literal *literal) {
    Arena *arena = converter->arena;
    const Type *type = literal->type ? convert_type(arena, literal->type) : NULL;
    const Ast *value = NULL;
    if (literal->kind_case == PB__LITERAL__KIND_MAP) {
        const Pb__Literal__Map *map = literal->map;
        value = AST_SQL(arena, "map_from_arrays(:a, :b)", convert_items(converter, "array", map->keys, map->n_keys),
                        convert_items(converter, "array", map->values, map->n_values));
    } else {
        bool is_array = literal->kind_case == PB__LITERAL__KIND_ARRAY;
        const Pb__Literal__Items *items = literal->array;
        value = convert_items(converter, is_array ? "array" : "struct", items->items, items->n_items);
        if (!type && items->type)
            type =
                is_array ? type_array(arena, convert_type(arena, items->type), true) : convert_type(arena, items->type);
    }
    return type ? ast_cast(arena, value, type) : value;
}

static const Ast *bytes_literal(Arena *arena, TypeId type, ProtobufCBinaryData bytes) {
    return ast_literal(arena, NOWHERE,
                       expr_string(arena, type_of(type), bytes.len ? (const char *)bytes.data : "", bytes.len));
}

const Ast *convert_literal(const Converter *converter, const Pb__Literal *literal) {
    Arena *arena = converter->arena;
    if (!literal) message_reject("A literal is missing.");
    switch (literal->kind_case) {
    case PB__LITERAL__KIND_NULL:
        return ast_literal(arena, NOWHERE, expr_null(arena, convert_type(arena, literal->null)));
    case PB__LITERAL__KIND_BINARY: return bytes_literal(arena, TYPE_BINARY, literal->binary);
    case PB__LITERAL__KIND_STRING: return bytes_literal(arena, TYPE_STRING, literal->string);
    case PB__LITERAL__KIND_BOOLEAN: return ast_literal(arena, NOWHERE, expr_boolean(arena, literal->boolean));
    case PB__LITERAL__KIND_BYTE: return ast_of_integer(arena, TYPE_BYTE, literal->byte);
    case PB__LITERAL__KIND_SHORT: return ast_of_integer(arena, TYPE_SHORT, literal->short_);
    case PB__LITERAL__KIND_INTEGER: return ast_of_integer(arena, TYPE_INT, literal->integer);
    case PB__LITERAL__KIND_LONG: return ast_of_integer(arena, TYPE_LONG, literal->long_);
    case PB__LITERAL__KIND_FLOAT:
        return ast_literal(arena, NOWHERE, expr_double(arena, type_of(TYPE_FLOAT), literal->float_));
    case PB__LITERAL__KIND_DOUBLE: return ast_of_double(arena, literal->double_);
    case PB__LITERAL__KIND_DECIMAL: return convert_decimal(arena, literal->decimal);
    case PB__LITERAL__KIND_DATE: return ast_of_integer(arena, TYPE_DATE, literal->date);
    case PB__LITERAL__KIND_TIMESTAMP: return ast_of_integer(arena, TYPE_TIMESTAMP, literal->timestamp);
    case PB__LITERAL__KIND_TIMESTAMP_NTZ: return ast_of_integer(arena, TYPE_TIMESTAMP_NTZ, literal->timestamp_ntz);
    case PB__LITERAL__KIND_YEAR_MONTH: return ast_of_integer(arena, TYPE_YEAR_MONTH, literal->year_month);
    case PB__LITERAL__KIND_DAY_TIME: return ast_of_integer(arena, TYPE_DAY_TIME, literal->day_time);
    case PB__LITERAL__KIND_ARRAY:
    case PB__LITERAL__KIND_MAP:
    case PB__LITERAL__KIND_STRUCT: return convert_nested(converter, literal);
    default: message_refuse(literal, literal->kind_case);
    }
}

/* Unlike a name in SQL, this one may hold spaces and signs without backquotes. */
Ast *convert_column_name(Arena *arena, const char *text) {
    Ast *column = ast_new(arena, AST_COLUMN, NOWHERE, (AstList){0});
    for (const char *next = text;; next++) {
        Buffer part = {arena};
        bool quoted = *next == '`';
        for (next += quoted; *next && (quoted ? *next != '`' || next[1] == '`' : *next != '.' && *next != '`');
             next++) {
            buffer_putc(&part, *next);
            next += *next == '`';
        }
        bool closed = quoted ? *next == '`' : part.length > 0 || !*text;
        next += quoted && closed;
        if (!closed || (*next && *next != '.'))
            error_raise("INVALID_ATTRIBUTE_NAME_SYNTAX",
                        "Syntax error in the attribute name: %s. Check that backticks appear in pairs, "
                        "and that a quoted string is a complete name part.",
                        text);
        list_push(arena, &column->parts, buffer_text(&part));
        if (!*next) return column;
    }
}

static const Ast *convert_name(Arena *arena, const Pb__Expr__Name *name, AstKind kind) {
    size_t length = strlen(name->text);
    Ast *ast = kind == AST_COLUMN ? convert_column_name(arena, name->text)
               : length > 2       ? convert_column_name(arena, arena_strndup(arena, name->text, length - strlen(".*")))
                                  : ast_star(arena);
    ast->kind = kind;
    ast->plan_id = name->has_case ? (int64_t)((uint64_t)name->plan_id + 1) : 0;
    return ast;
}

/* The functions that are syntax in SQL. */
static const struct {
    const char *name;
    AstKind kind;
    uint32_t least_args, most_args;
    CompareOp op;
} operators[] = {
    {"==", AST_COMPARE, 2, 2, CMP_EQ},
    {"=", AST_COMPARE, 2, 2, CMP_EQ},
    {"!=", AST_COMPARE, 2, 2, CMP_NE},
    {"<", AST_COMPARE, 2, 2, CMP_LT},
    {"<=", AST_COMPARE, 2, 2, CMP_LE},
    {">", AST_COMPARE, 2, 2, CMP_GT},
    {">=", AST_COMPARE, 2, 2, CMP_GE},
    {"<=>", AST_COMPARE, 2, 2, CMP_NULL_SAFE_EQ},
    {"and", AST_AND, 2, 2},
    {"or", AST_OR, 2, 2},
    {"not", AST_NOT, 1, 1},
    {"!", AST_NOT, 1, 1},
    {"in", AST_IN, 2, UINT32_MAX},
    {"when", AST_CASE, 2, UINT32_MAX},
};

static const Ast *convert_call(const Converter *converter, const Pb__Expr__Call *message) {
    Arena *arena = converter->arena;
    AstList args = convert_exprs(converter, message->args, message->n_args);
    if (args.count == 1 && strcmp(message->name, "in") == 0)
        return ast_literal(arena, NOWHERE, expr_boolean(arena, false));
    for (size_t i = 0; i < ARRAY_COUNT(operators); i++) {
        if (strcmp(message->name, operators[i].name) != 0) continue;
        if (args.count < operators[i].least_args || args.count > operators[i].most_args)
            error_raise("WRONG_NUM_ARGS.WITHOUT_SUGGESTION", "`%s` cannot take %u arguments.", message->name,
                        args.count);
        Ast *ast = ast_new(arena, operators[i].kind, NOWHERE, args);
        ast->op = operators[i].op;
        return ast;
    }
    Ast *call =
        ast_call(arena, NOWHERE, args.count == 1 && strcmp(message->name, "-") == 0 ? "negative" : message->name, args);
    call->distinct = message->distinct;
    return call;
}

const Ast *convert_alias(const Converter *converter, const Pb__Expr__Alias *message) {
    if (!message->n_names) message_reject("An alias has no name.");
    const Ast *operand = convert_expr(converter, message->operand);
    Ast *alias = ast_new(converter->arena, AST_ALIAS, NOWHERE,
                         operand->kind == AST_ALIAS ? operand->args : ASTS(converter->arena, operand));
    alias->parts = message_names(message->names, message->n_names);
    const char *metadata = metadata_parse(converter->arena, message->metadata);
    alias->metadata = metadata ? metadata : *message->metadata ? "" : operand->metadata;
    return alias;
}

/* A cast leaves the name of a column or an alias as it was. */
static const Ast *convert_cast(const Converter *converter, const Pb__Expr__Cast *message) {
    Arena *arena = converter->arena;
    bool ansi = converter->request->execution->query.settings->ansi;
    if (message->mode == (ansi ? PB__EXPR__CAST__MODE__LEGACY : PB__EXPR__CAST__MODE__ANSI))
        error_raise("UNSUPPORTED_FEATURE", "miter does not support a cast in another mode than the session's.");
    const Ast *operand = convert_expr(converter, message->operand);
    bool has_alias = operand->kind == AST_ALIAS && operand->parts.count == 1;
    Ast *cast = ast_new(arena, AST_CAST, NOWHERE, has_alias ? operand->args : ASTS(arena, operand));
    cast->type = message->type ? convert_type(arena, message->type) : parse_type_or_schema(arena, message->type_text);
    cast->is_try = message->mode == PB__EXPR__CAST__MODE__TRY;
    return has_alias ? ast_alias(arena, cast, operand->parts.items[0]) : cast;
}

AstList convert_sort_keys(const Converter *converter, Pb__Expr__SortKey *const *keys, size_t count) {
    AstList list = {0};
    for (size_t i = 0; i < count; i++) {
        Ast *key = ast_new(converter->arena, AST_SORT_KEY, NOWHERE,
                           ASTS(converter->arena, convert_expr(converter, keys[i]->operand)));
        key->descending = keys[i]->direction == PB__EXPR__SORT_KEY__DIRECTION__DESCENDING;
        key->nulls_first = keys[i]->nulls ? keys[i]->nulls == PB__EXPR__SORT_KEY__NULLS__FIRST : !key->descending;
        list_push(converter->arena, &list, key);
    }
    return list;
}

static NameList variable_name(const Pb__Expr__Variable *variable) {
    if (!variable->n_parts) message_reject("A lambda variable has no name.");
    return message_names(variable->parts, variable->n_parts);
}

static const Ast *convert_lambda(const Converter *converter, const Pb__Expr__Lambda *message) {
    Ast *lambda =
        ast_new(converter->arena, AST_LAMBDA, NOWHERE, ASTS(converter->arena, convert_expr(converter, message->body)));
    for (size_t i = 0; i < message->n_variables; i++)
        list_push(converter->arena, &lambda->parts, variable_name(message->variables[i]).items[0]);
    return lambda;
}

/* The client sends a distance that is negative before the current row. */
static FrameBound convert_bound(const Converter *converter, const Pb__Expr__Window__Bound *bound, BoundKind unbounded) {
    if (bound && bound->current_row) return (FrameBound){BOUND_CURRENT_ROW};
    if (!bound || bound->unbounded) return (FrameBound){unbounded};
    const Ast *distance = convert_expr(converter, bound->value);
    const Expr *literal = distance->literal;
    int64_t value =
        literal && type_is_integral(literal->type) && !literal->nullable ? vector_int_at(literal->value, 0) : 0;
    if (value >= 0 || value == INT64_MIN) return (FrameBound){BOUND_FOLLOWING, distance};
    return (FrameBound){BOUND_PRECEDING,
                        ast_of_integer(converter->arena, -value > INT32_MAX ? TYPE_LONG : TYPE_INT, -value)};
}

static const Ast *convert_window(const Converter *converter, const Pb__Expr__Window *message) {
    Ast *call = arena_copy(converter->arena, convert_expr(converter, message->function), sizeof(Ast));
    if (call->kind != AST_CALL || call->window)
        error_raise("UNSUPPORTED_EXPR_FOR_WINDOW",
                    "Only the call of an aggregate or window function can be over a window.");
    WindowSpec *spec = arena_new(converter->arena, WindowSpec);
    spec->partition = convert_exprs(converter, message->partition, message->n_partition);
    spec->order = convert_sort_keys(converter, message->order, message->n_order);
    if (message->frame && message->frame->kind) {
        spec->frame = message->frame->kind == PB__EXPR__WINDOW__FRAME__KIND__ROWS ? FRAME_ROWS : FRAME_RANGE;
        spec->lower = convert_bound(converter, message->frame->lower, BOUND_UNBOUNDED_PRECEDING);
        spec->upper = convert_bound(converter, message->frame->upper, BOUND_UNBOUNDED_FOLLOWING);
    }
    call->window = spec;
    return call;
}

/* The struct with the field at `path` set to `value`, or dropped if that is NULL. */
static const Expr *update_field(Query *query, const Expr *operand, NameList path, const Expr *value) {
    Arena *arena = query->arena;
    if (operand->type->id != TYPE_STRUCT)
        error_raise("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", "Only a struct has fields to change, not %s.",
                    type_sql(arena, operand->type));
    ExprList args = {0};
    bool found = false;
    list_each (field, operand->type->fields) {
        bool matches = names_equal(query, field->name, path.items[0]);
        const Expr *name = ast_of_text(arena, matches ? path.items[0] : field->name)->literal, *part = value;
        if (!matches || path.count > 1) part = func_call(query, "get_field", EXPRS(arena, operand, name));
        if (matches && path.count > 1)
            part = update_field(query, part, (NameList){path.items + 1, path.count - 1}, value);
        if (part) list_extend(arena, &args, EXPRS(arena, name, part));
        found |= matches;
    }
    if (!found && path.count > 1) error_raise("FIELD_NOT_FOUND", "No such struct field `%s`.", path.items[0]);
    if (!found && value) list_extend(arena, &args, EXPRS(arena, ast_of_text(arena, path.items[0])->literal, value));
    if (!args.count) error_raise("DATATYPE_MISMATCH.CANNOT_DROP_ALL_FIELDS", "Cannot drop all fields in struct.");
    const Expr *updated = func_call(query, "named_struct", args);
    return operand->nullable ? func_case(query, EXPRS(arena, expr_is_not_null(arena, operand), updated)) : updated;
}

static const Expr *resolve_update(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 3);
    if (args.items[1]->kind != EXPR_LITERAL || args.items[1]->type->id != TYPE_STRING)
        message_reject("A field needs a name.");
    const String *name = vector_string_at(args.items[1]->value, 0);
    NameList path =
        convert_column_name(query->arena, arena_strndup(query->arena, string_bytes(name), name->length))->parts;
    return update_field(query, args.items[0], path, args.count > 2 ? args.items[2] : NULL);
}

static const Ast *convert_update(const Converter *converter, const Pb__Expr__UpdateField *message) {
    static const Function function = {.name = "update_fields", .flags = FUNC_USER, .resolve = resolve_update};
    Arena *arena = converter->arena;
    Ast *call = ast_call(arena, NOWHERE, function.name,
                         ASTS(arena, convert_expr(converter, message->operand), ast_of_text(arena, message->name)));
    if (message->value) list_push(arena, &call->args, convert_expr(converter, message->value));
    call->function = &function;
    return call;
}

static const Ast *convert_udf_call(const Converter *converter, const Pb__Udf *udf) {
    Ast *call = ast_call(converter->arena, NOWHERE, udf->name, convert_exprs(converter, udf->args, udf->n_args));
    call->function = convert_udf(converter, udf);
    call->distinct = udf->distinct;
    return call;
}

static const Ast *convert_subquery(const Converter *converter, const Pb__Expr__Subquery *message) {
    Ast *ast = ast_new(converter->arena, AST_SCALAR_SUBQUERY, NOWHERE, (AstList){0});
    if (message->kind == PB__EXPR__SUBQUERY__KIND__EXISTS) {
        ast->kind = AST_EXISTS;
    } else if (message->kind == PB__EXPR__SUBQUERY__KIND__IN && message->n_values) {
        ast->kind = AST_IN_SUBQUERY;
        ast->args = convert_exprs(converter, message->values, message->n_values);
        const Ast *first = ast->args.items[0];
        if (first->kind == AST_CALL && first->args.count && strcmp(first->name, "struct") == 0) ast->args = first->args;
    } else if (message->kind != PB__EXPR__SUBQUERY__KIND__SCALAR) {
        error_raise("UNSUPPORTED_FEATURE", "miter does not support a DataFrame as a function's argument.");
    }
    ast->subquery = convert_reference(converter, message->plan_id);
    return ast;
}

const Ast *convert_expr(const Converter *converter, const Pb__Expr *expr) {
    Arena *arena = converter->arena;
    if (!expr) message_reject("An expression is missing.");
    error_check_stack();
    Ast *ast = NULL;
    switch (expr->kind_case) {
    case PB__EXPR__KIND_LITERAL: return convert_literal(converter, expr->literal);
    case PB__EXPR__KIND_COLUMN: return convert_name(arena, expr->column, AST_COLUMN);
    case PB__EXPR__KIND_STAR: return convert_name(arena, expr->star, AST_STAR);
    case PB__EXPR__KIND_FUNCTION:
    case PB__EXPR__KIND_CALL: return convert_call(converter, expr->call);
    case PB__EXPR__KIND_SQL:
        return parse_select_item(arena, converter->request->execution->query.settings, message_sql(expr->sql->text));
    case PB__EXPR__KIND_ALIAS: return convert_alias(converter, expr->alias);
    case PB__EXPR__KIND_CAST: return convert_cast(converter, expr->cast);
    case PB__EXPR__KIND_SORT_KEY: return convert_sort_keys(converter, &expr->sort_key, 1).items[0];
    case PB__EXPR__KIND_LAMBDA: return convert_lambda(converter, expr->lambda);
    case PB__EXPR__KIND_WINDOW: return convert_window(converter, expr->window);
    case PB__EXPR__KIND_UPDATE_FIELD: return convert_update(converter, expr->update_field);
    case PB__EXPR__KIND_UDF: return convert_udf_call(converter, expr->udf);
    case PB__EXPR__KIND_SUBQUERY: return convert_subquery(converter, expr->subquery);
    case PB__EXPR__KIND_EXTRACT:
        return ast_new(
            arena, AST_SUBSCRIPT, NOWHERE,
            ASTS(arena, convert_expr(converter, expr->extract->operand), convert_expr(converter, expr->extract->part)));
    case PB__EXPR__KIND_VARIABLE:
        ast = ast_new(arena, AST_COLUMN, NOWHERE, (AstList){0});
        ast->parts = variable_name(expr->variable);
        return ast;
    case PB__EXPR__KIND_NAMED:
        ast = ast_new(arena, AST_NAMED_ARGUMENT, NOWHERE, ASTS(arena, convert_expr(converter, expr->named->value)));
        ast->name = expr->named->name;
        return ast;
    default: message_refuse(expr, expr->kind_case);
    }
}

AstList convert_exprs(const Converter *converter, Pb__Expr *const *exprs, size_t count) {
    AstList list = {0};
    for (size_t i = 0; i < count; i++) list_push(converter->arena, &list, convert_expr(converter, exprs[i]));
    return list;
}
