/* Expressions, but for names (names.c) and calls (call.c). Types and casts come from func/func.h. */
#include "analyzer/resolve.h"

/* BETWEEN, nullif and the like repeat an operand, so nesting them doubles an expression at each level. Measuring walks
 * all of it, so that is done only every few levels. */
enum { MAX_OPERATIONS = 500000, LEVELS_PER_MEASURE = 8 };

bool ast_is_ordinal(const Relation *relation, const Ast *ast) {
    return ast->kind == AST_LITERAL && !relation->no_ordinals && ast->literal->type->id == TYPE_INT &&
           !ast->literal->nullable;
}

const char *ast_literal_text(Arena *arena, const Ast *ast) {
    if (ast->kind != AST_LITERAL || ast->literal->type->id != TYPE_STRING || ast->literal->nullable) return NULL;
    const String *text = vector_string_at(ast->literal->value, 0);
    return arena_strndup(arena, string_bytes(text), text->length);
}

const Expr *resolve_field(const Analyzer *analyzer, const Expr *operand, const char *name) {
    Arena *arena = analyzer->arena;
    return func_call(analyzer->query, "get_field", EXPRS(arena, operand, expr_text(arena, name)));
}

const Expr *struct_of_items(const Analyzer *analyzer, ItemList items) {
    ExprList args = {0};
    list_each (item, items) {
        list_push(analyzer->arena, &args, expr_text(analyzer->arena, item->column.name));
        list_push(analyzer->arena, &args, item->expr);
    }
    return func_call(analyzer->query, "named_struct", args);
}

/* x.name and x['name'] give their name to a struct's field. */
static const char *field_name(Arena *arena, const Ast *ast, uint32_t place) {
    if (ast->kind == AST_FIELD) return ast->name;
    const char *key = ast->kind == AST_SUBSCRIPT ? ast_literal_text(arena, ast->args.items[1]) : NULL;
    return key ? key : arena_printf(arena, "col%u", place + 1);
}

static const Expr *resolve_row(const Scope *scope, const Ast *row) {
    const Analyzer *analyzer = scope->analyzer;
    ItemList items = {0};
    list_each (arg, row->args) {
        AstKind kind = (*arg)->kind;
        if (kind == AST_ALIAS || kind == AST_STAR || kind == AST_COLUMN) {
            resolve_item(scope, *arg, &items);
            continue;
        }
        const char *name = field_name(analyzer->arena, *arg, items.count);
        list_push(analyzer->arena, &items, (Item){resolve_expr(scope, *arg), {.name = name}});
    }
    analyzer_at(analyzer, row->position);
    return struct_of_items(analyzer, items);
}

static const Plan *resolve_subquery(const Scope *scope, const Ast *ast) {
    if (scope->variables)
        error_raise("UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.HIGHER_ORDER_FUNCTION",
                    "Unsupported subquery expression: Subquery expressions are not supported within higher-order "
                    "functions.");
    Analyzer inner = *scope->analyzer;
    inner.outer = scope;
    inner.hints = NULL;
    const Plan *plan = resolve_plan(&inner, ast->subquery);
    analyzer_at(scope->analyzer, ast->position);
    return plan;
}

static const Expr *subquery_expr(Arena *arena, ExprKind kind, const Type *type, ExprList args, const Plan *plan) {
    bool nullable = kind == EXPR_SCALAR_SUBQUERY;
    for (uint32_t i = 0; i < args.count; i++) nullable |= args.items[i]->nullable || plan->output.items[i].nullable;
    Expr *expr = expr_new(arena, kind, type, nullable, args);
    expr->subquery = plan;
    return expr;
}

static const Expr *resolve_scalar_subquery(const Scope *scope, const Ast *ast) {
    const Plan *plan = resolve_subquery(scope, ast);
    if (plan->output.count != 1)
        error_raise("INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN",
                    "Invalid subquery: Scalar subquery must return only one column, but got %u.", plan->output.count);
    return subquery_expr(scope->analyzer->arena, EXPR_SCALAR_SUBQUERY, plan->output.items[0].type, (ExprList){0}, plan);
}

static const Expr *resolve_in_subquery(const Scope *scope, const Ast *ast) {
    Query *query = scope->analyzer->query;
    Arena *arena = query->arena;
    ExprList args = resolve_exprs(scope, ast->args);
    const Plan *plan = resolve_subquery(scope, ast);
    if (args.count != plan->output.count)
        error_raise(
            "DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH",
            "The number of columns in the left hand side of an IN subquery does not match the number of columns "
            "in the output of subquery: %u and %u.",
            args.count, plan->output.count);
    ExprList values = columns_as_exprs(arena, plan->output);
    ColumnList output = {0};
    bool has_casts = false;
    for (uint32_t i = 0; i < args.count; i++) {
        const Expr *value = values.items[i];
        const Type *type = func_comparison_type(query, args.items[i], value);
        if (!type)
            error_raise(
                "DATATYPE_MISMATCH.IN_SUBQUERY_DATA_TYPE_MISMATCH",
                "The data type of an element in the left hand side of an IN subquery is not compatible with the "
                "data type of the output of the subquery: \"%s\" and \"%s\".",
                type_sql(arena, args.items[i]->type), type_sql(arena, value->type));
        check_orderable(scope->analyzer, value, ast->position);
        args.items[i] = func_cast(query, args.items[i], type, func_mode(query));
        const Expr *cast = values.items[i] = func_cast(query, value, type, func_mode(query));
        has_casts |= cast != value;
        list_push(arena, &output,
                  cast == value ? expr_as_column(value) : column_new(query, value->name, type, cast->nullable));
    }
    if (has_casts) plan = plan_project(arena, plan, values, output);
    return subquery_expr(arena, EXPR_IN_SUBQUERY, type_of(TYPE_BOOLEAN), args, plan);
}

static ExprList as_conditions(Query *query, ExprList args, const char *place) {
    list_each (arg, args) *arg = func_condition(query, *arg, place);
    return args;
}

/* The kinds that only combine their resolved arguments. */
static const Expr *combine(const Analyzer *analyzer, const Ast *ast, ExprList args) {
    Query *query = analyzer->query;
    Arena *arena = analyzer->arena;
    const Expr *first = args.items[0];
    switch (ast->kind) {
    case AST_CAST: return func_cast(query, first, ast->type, ast->is_try ? MODE_TRY : func_mode(query));
    case AST_AND: return expr_and(arena, as_conditions(query, args, "AND"));
    case AST_OR: return expr_or(arena, as_conditions(query, args, "OR"));
    case AST_NOT:
        if (ast->args.items[0]->kind == AST_IS_NULL) return expr_is_not_null(arena, first->args.items[0]);
        return expr_not(arena, func_condition(query, first, "NOT"));
    case AST_COMPARE: return func_compare(query, ast->op, first, args.items[1]);
    case AST_IS_NULL: return expr_is_null(arena, first);
    case AST_BETWEEN:
        return expr_and(arena, EXPRS(arena, func_compare(query, CMP_GE, first, args.items[1]),
                                     func_compare(query, CMP_LE, first, args.items[2])));
    case AST_IN: return func_in(query, args);

    case AST_SUBSCRIPT: return func_call(query, "subscript", args);
    case AST_FIELD: return resolve_field(analyzer, first, ast->name);
    default: return first; /* An alias or a sort order, where it has no effect. */
    }
}

/* CASE x WHEN arrives as comparisons that share x, which is resolved once. */
static const Expr *resolve_case(const Scope *scope, const Ast *ast) {
    const Analyzer *analyzer = scope->analyzer;
    const Ast *shared = NULL;
    const Expr *operand = NULL;
    ExprList args = {0};
    list_each (arg, ast->args) {
        if ((*arg)->kind != AST_COMPARE) {
            list_push(analyzer->arena, &args, resolve_expr(scope, *arg));
            continue;
        }
        if ((*arg)->args.items[0] != shared) operand = resolve_expr(scope, shared = (*arg)->args.items[0]);
        const Expr *value = resolve_expr(scope, (*arg)->args.items[1]);
        list_push(analyzer->arena, &args, func_compare(analyzer->query, (*arg)->op, operand, value));
    }
    analyzer_at(analyzer, ast->position);
    return func_case(analyzer->query, args);
}

static const Expr *resolve_operator(const Scope *scope, const Ast *ast) {
    ExprList args = {0};
    list_each (arg, ast->args) list_push(scope->analyzer->arena, &args, resolve_expr(scope, *arg));
    analyzer_at(scope->analyzer, ast->position);
    return combine(scope->analyzer, ast, args);
}

static const Expr *resolve_kind(const Scope *scope, const Ast *ast) {
    Arena *arena = scope->analyzer->arena;
    switch (ast->kind) {
    case AST_LITERAL: return ast->literal;
    case AST_COLUMN: return resolve_column(scope, ast);
    case AST_CALL: return resolve_call(scope, ast);
    case AST_CASE: return resolve_case(scope, ast);
    case AST_ROW: return resolve_row(scope, ast);
    case AST_SCALAR_SUBQUERY: return resolve_scalar_subquery(scope, ast);
    case AST_EXISTS:
        return subquery_expr(arena, EXPR_EXISTS, type_of(TYPE_BOOLEAN), (ExprList){0}, resolve_subquery(scope, ast));
    case AST_IN_SUBQUERY: return resolve_in_subquery(scope, ast);
    case AST_PARAMETER:
        error_raise("UNBOUND_SQL_PARAMETER",
                    "Found the unbound parameter: %s. Please, fix `args` and provide a mapping of the parameter to a "
                    "SQL literal.",
                    ast->name ? ast->name : arena_printf(arena, "_%u", ast->index));
    case AST_STAR: error_raise("INVALID_USAGE_OF_STAR_OR_REGEX", "Invalid usage of '*' in %s.", scope->clause);
    case AST_NAMED_ARGUMENT:
        error_raise("NAMED_PARAMETERS_NOT_SUPPORTED", "The named argument `%s` is not supported here.", ast->name);
    case AST_LAMBDA:
        error_raise("INVALID_LAMBDA_FUNCTION_CALL.NON_HIGHER_ORDER_FUNCTION",
                    "A lambda function should only be used in a higher order function.");
    case AST_GROUP:
    case AST_ROLLUP:
    case AST_CUBE:
    case AST_GROUPING_SETS:
        error_raise("UNSUPPORTED_GROUPING_EXPRESSION", "Grouping sets can only be used in GROUP BY.");
    default: return resolve_operator(scope, ast);
    }
}

static void count_operations(const Expr *expr, uint32_t *count) {
    if (!expr->args.count) return;
    error_check_stack();
    if (++*count > MAX_OPERATIONS)
        error_raise("QUERY_TOO_COMPLEX", "Written out in full, the expression has more than %d operations.",
                    MAX_OPERATIONS);
    list_each (arg, expr->args) count_operations(*arg, count);
}

/* The nodes that have no position yet are new, and were all made for what is written at this one. */
static void place_new_nodes(const Expr *expr, const Position *position) {
    if (expr->position || expr->args.count == 0) return;
    error_check_stack();
    ((Expr *)expr)->position = position;
    list_each (arg, expr->args) place_new_nodes(*arg, position);
}

/* struct(a, a) doubles a type likewise. */
static void count_fields(const Type *type, size_t *count) {
    if (!type->fields.count) return;
    error_check_stack();
    analyzer_check_width(*count += type->fields.count);
    list_each (field, type->fields) count_fields(field->type, count);
}

/* Only a name for a column or field, or an alias, passes metadata on. */
static const Expr *with_metadata(Arena *arena, const Ast *ast, const Expr *expr) {
    bool passes =
        ast->kind == AST_COLUMN || ast->kind == AST_FIELD || ast->kind == AST_SUBSCRIPT || ast->kind == AST_ALIAS;
    const char *metadata = ast->metadata ? (*ast->metadata ? ast->metadata : NULL) : passes ? expr->metadata : NULL;
    if (metadata == expr->metadata) return expr;
    Expr *copy = expr_clone(arena, expr);
    copy->metadata = metadata;
    return copy;
}

const Expr *resolve_expr(const Scope *scope, const Ast *ast) {
    Analysis *analysis = scope->analyzer->analysis;
    analyzer_step(scope->analyzer, ast->position);
    analysis->expression_depth++;
    const Expr *expr = with_metadata(scope->analyzer->arena, ast, resolve_kind(scope, ast));
    if (expr->args.count && ast->position.source)
        place_new_nodes(expr, arena_copy(scope->analyzer->arena, &ast->position, sizeof ast->position));
    if (--analysis->expression_depth % LEVELS_PER_MEASURE == 0) count_operations(expr, &(uint32_t){0});
    if (expr->args.count > 1) count_fields(expr->type, &(size_t){0});
    return expr;
}

ExprList resolve_exprs(const Scope *scope, AstList asts) {
    Arena *arena = scope->analyzer->arena;
    ExprList exprs = {0};
    list_each (ast, asts) {
        ItemList items = {0};
        if ((*ast)->kind == AST_STAR)
            expand_star(scope, *ast, &items);
        else
            list_push(arena, &exprs, resolve_expr(scope, *ast));
        list_each (item, items) list_push(arena, &exprs, item->expr);
    }
    return exprs;
}

const Expr *resolve_condition(const Scope *scope, const Ast *ast) {
    const Expr *expr = resolve_expr(scope, ast);
    analyzer_at(scope->analyzer, ast->position);
    return func_condition(scope->analyzer->query, expr, scope->clause);
}

void check_orderable(const Analyzer *analyzer, const Expr *expr, Position position) {
    if (type_contains(expr->type, TYPE_MAP) || type_contains(expr->type, TYPE_INTERVAL))
        analyzer_fail(analyzer, position, "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE",
                      "Values of type \"%s\" have no order.", type_sql(analyzer->arena, expr->type));
}

SortKey resolve_sort_key(const Scope *scope, const Ast *ast) {
    const Expr *expr = resolve_expr(scope, ast);
    check_orderable(scope->analyzer, expr, ast->position);
    return (SortKey){expr, ast->descending, ast->nulls_first};
}

const Expr *resolve_alone(const Analyzer *analyzer, const Ast *ast, const char *clause) {
    static const Plan no_columns = {PLAN_VALUES};
    return resolve_expr(&(Scope){analyzer, &(Resolved){&no_columns}, clause}, ast);
}

void resolve_item(const Scope *scope, const Ast *ast, ItemList *items) {
    const Analyzer *analyzer = scope->analyzer;
    if (ast->kind == AST_STAR) {
        expand_star(scope, ast, items);
        return;
    }
    if (ast->kind == AST_ALIAS && ast->parts.count != 1)
        analyzer_fail(analyzer, ast->position, "MULTI_ALIAS_WITHOUT_GENERATOR",
                      "Multi part aliasing (%s) is not supported with \"%s\" as it is not a generator function.",
                      name_quoted(analyzer->arena, ast->parts), ast_text(scope, ast->args.items[0]));
    const Expr *expr = resolve_expr(scope, ast);
    Match match = ast->kind == AST_COLUMN ? scope_match(scope, ast) : (Match){0};
    Item item = {
        expr, {.name = item_name(scope, ast), .metadata = expr->metadata}, match.qualifier, .is_reference = true};
    if (!match.expr || match.part_count != ast->parts.count) item = item_new(analyzer, expr, item.column.name);
    item.position = ast->position;
    item.is_alias = ast->kind == AST_ALIAS;
    list_push(analyzer->arena, items, item);
}
