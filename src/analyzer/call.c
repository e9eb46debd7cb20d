/* Calls: scalar functions, lambdas, aggregates and generators. */
#include <strings.h>

#include "analyzer/resolve.h"
#include "func/aggregate.h"

const Function *call_function(const Analyzer *analyzer, const Ast *call) {
    const RelationSource *source = analyzer->analysis->source;
    const Function *function = call->function;
    if (!function && source && source->find_function) function = source->find_function(source->context, call->name);
    if (function) return function;
    function = func_find(call->name);
    return function && function->flags & FUNC_INTERNAL ? NULL : function;
}

static const Function *find_function(const Analyzer *analyzer, const Ast *call) {
    const Function *function = call_function(analyzer, call);
    if (function) return function;
    Arena *arena = analyzer->arena;
    NameList names = func_names(arena);
    list_each (known, names) *known = name_quoted(arena, name_of(arena, *known));
    const char *name = name_quoted(arena, name_of(arena, call->name));
    error_raise("UNRESOLVED_ROUTINE", "Cannot resolve routine %s. Did you mean one of the following? %s.", name,
                names_suggest(arena, names, name));
}

static bool is_aggregate(const Expr *node) {
    return node->kind == EXPR_AGGREGATE;
}

static _Noreturn void fail_syntax(const Ast *call, const char *syntax) {
    error_raise("INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
                "Invalid SQL syntax: The function `%s` does not support %s.", call->name, syntax);
}

static void check_syntax(const Ast *call, const Function *function) {
    bool plain_aggregate = function->aggregate && !(function->flags & FUNC_WINDOW_ONLY);
    if (call->distinct && !plain_aggregate) fail_syntax(call, "DISTINCT");
    if (call->filter && !plain_aggregate) fail_syntax(call, "FILTER clause");
    if (call->null_treatment == NULLS_IGNORE &&
        !NAME_IS(call->name, "first", "last", "first_value", "last_value", "any_value", "nth_value", "lead", "lag"))
        fail_syntax(call, "IGNORE NULLS");
    if (function->flags & FUNC_WINDOW_ONLY && !call->window)
        error_raise("WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE", "Window function `%s` requires an OVER clause.", call->name);
}

static const Expr *resolve_lambda(const Scope *scope, const Ast *lambda, TypeList types) {
    const Analyzer *analyzer = scope->analyzer;
    Arena *arena = analyzer->arena;
    Scope inner = *scope;
    ExprList args = {0};
    for (uint32_t i = 0; i < lambda->parts.count; i++) {
        const char *name = lambda->parts.items[i];
        for (uint32_t earlier = 0; earlier < i; earlier++)
            if (names_match(analyzer, lambda->parts.items[earlier], name))
                error_raise("INVALID_LAMBDA_FUNCTION_CALL.DUPLICATE_ARG_NAMES",
                            "The lambda function has two arguments named `%s`.", name);
        Variable *variable = arena_new(arena, Variable);
        *variable = (Variable){column_new(analyzer->query, name, types.items[i], true), inner.variables};
        inner.variables = variable;
        list_push(arena, &args, expr_column(arena, variable->column));
    }
    const Expr *body = resolve_expr(&inner, lambda->args.items[0]);
    list_push(arena, &args, body);
    return expr_new(arena, EXPR_LAMBDA, body->type, body->nullable, args);
}

/* Lambdas go last, as the other arguments give their variables' types. */
static ExprList resolve_with_lambdas(const Scope *scope, const Ast *call, const Function *function) {
    const Analyzer *analyzer = scope->analyzer;
    ExprList args = {0};
    list_each (arg, call->args)
        list_push(analyzer->arena, &args, (*arg)->kind == AST_LAMBDA ? NULL : resolve_expr(scope, *arg));
    for (uint32_t i = 0; i < args.count; i++) {
        const Ast *lambda = call->args.items[i];
        if (args.items[i]) continue;
        analyzer_at(analyzer, lambda->position);
        args.items[i] =
            resolve_lambda(scope, lambda, func_lambda_types(analyzer->query, function, args, i, lambda->parts.count));
    }
    return args;
}

static bool counts_rows(const Ast *call) {
    if (strcasecmp(call->name, "count") != 0 || call->distinct) return false;
    if (!call->args.count) error_raise("WRONG_NUM_ARGS.WITH_SUGGESTION", "`count` needs an argument. Use count(*).");
    const Ast *star = call->args.items[0];
    if (call->args.count != 1 || star->kind != AST_STAR) return false;
    if (star->parts.count)
        error_raise("INVALID_USAGE_OF_STAR_WITH_TABLE_IDENTIFIER_IN_COUNT",
                    "count(%s.*) is not allowed. Use count(*), or name the columns.", star->parts.items[0]);
    return !star->args.count;
}

static ExprList resolve_arguments(const Scope *scope, const Ast *call, const Function *function) {
    if (counts_rows(call)) return (ExprList){0};
    list_each (arg, call->args)
        if ((*arg)->kind == AST_LAMBDA) return resolve_with_lambdas(scope, call, function);
    return resolve_exprs(scope, arguments_by_position(scope->analyzer->arena, call));
}

static const Expr *resolve_plain_call(const Scope *scope, const Ast *call, const Function *function) {
    ExprList args = resolve_arguments(scope, call, function);
    Query *query = scope->analyzer->query;
    SortKeyList order = {0};
    list_each (key, call->within_group) list_push(query->arena, &order, resolve_sort_key(scope, *key));
    analyzer_at(scope->analyzer, call->position);
    if (order.count) return aggregate_within_group(query, function, args, order);
    return function->flags & FUNC_USER ? function->resolve(query, function, args) : func_call(query, call->name, args);
}

typedef struct AggregateCall {
    const Scope *scope;
    const Ast *call;
    const Expr *filter;
} AggregateCall;

static const Expr *set_options(void *context, const Expr *expr) {
    const AggregateCall *aggregate = context;
    if (!is_aggregate(expr)) return expr;
    Arena *arena = aggregate->scope->analyzer->arena;
    Expr *copy = expr_clone(arena, expr);
    copy->distinct |= aggregate->call->distinct;
    copy->ignore_nulls |= aggregate->call->null_treatment == NULLS_IGNORE;
    ExprList filters = expr_conjuncts(arena, expr->filter);
    list_extend(arena, &filters, expr_conjuncts(arena, aggregate->filter));
    list_extend(arena, &filters, expr_conjuncts(arena, aggregate->scope->pivot_filter));
    copy->filter = expr_and(arena, filters);
    return copy;
}

/* An expression over EXPR_AGGREGATE nodes that have the call's DISTINCT, IGNORE NULLS and FILTER. */
static const Expr *resolve_aggregate(const Scope *inner, const Ast *call, const Function *function) {
    AggregateCall aggregate = {inner, call};
    if (call->filter) {
        aggregate.filter = resolve_expr(inner, call->filter);
        if (aggregate.filter->type->id != TYPE_BOOLEAN)
            error_raise("INVALID_AGGREGATE_FILTER.NOT_BOOLEAN", "The FILTER expression \"%s\" is not of type BOOLEAN.",
                        ast_text(inner, call->filter));
    }
    return expr_transform(inner->analyzer->arena, resolve_plain_call(inner, call, function), set_options, &aggregate);
}

static _Noreturn void fail_misplaced(const Scope *scope, const char *call, const char *kind) {
    const char *class_name = !strcmp(scope->clause, "WHERE")      ? "INVALID_WHERE_CONDITION"
                             : !strcmp(scope->clause, "GROUP BY") ? "GROUP_BY_AGGREGATE"
                                                                  : "UNSUPPORTED_EXPR_FOR_OPERATOR";
    error_raise(class_name, "The %s function \"%s\" is not allowed in %s.", kind, call, scope->clause);
}

/* An aggregate in a subquery that reads only an outer query's columns is that query's, and must be in its HAVING. */
static Grouping *owning_grouping(const Scope *scope, const Ast *call, const Expr *aggregate) {
    const Resolved *input = scope->grouping ? scope->grouping->input : scope->input;
    if (scope->analyzer->outer && !expr_reads_any(aggregate, input->plan->output)) {
        for (const Scope *outer = scope->analyzer->outer; outer; outer = outer->analyzer->outer) {
            if (!expr_reads_any(aggregate, outer->input->plan->output)) continue;
            if (outer->rule == NAMES_HAVING) return outer->grouping;
            if (!strcmp(outer->clause, "WHERE")) fail_misplaced(outer, ast_text(scope, call), "aggregate");
            error_raise("UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.CORRELATED_REFERENCE",
                        "Unsupported subquery expression: \"%s\" reads only an outer query's columns, so its subquery "
                        "must be in that query's HAVING clause.",
                        ast_text(scope, call));
        }
    }
    if (!scope->grouping) fail_misplaced(scope, ast_text(scope, call), "aggregate");
    return scope->grouping;
}

static const Expr *add_aggregate(void *context, const Expr *expr) {
    const AggregateCall *aggregate = context;
    if (!is_aggregate(expr)) return expr;
    const Scope *scope = aggregate->scope;
    const char *name = ast_text(scope, aggregate->call);
    for (const Variable *variable = scope->variables; variable; variable = variable->next)
        if (expr_reads_any(expr, (ColumnList){(Column *)&variable->column, 1}))
            error_raise("MISSING_ATTRIBUTES.RESOLVED_ATTRIBUTE_MISSING_FROM_INPUT",
                        "The aggregate function \"%s\" cannot read the lambda variable `%s`.", name,
                        variable->column.name);
    if (!expr_is_deterministic(expr))
        error_raise("AGGREGATE_FUNCTION_WITH_NONDETERMINISTIC_EXPRESSION",
                    "Non-deterministic expression \"%s\" should not appear in the arguments of an aggregate function.",
                    name);
    return grouping_add_aggregate(scope->analyzer, owning_grouping(scope, aggregate->call, expr), expr, name);
}

static const Expr *resolve_group_call(const Scope *scope, const Ast *call, const Function *function) {
    if (scope->in_aggregate)
        error_raise("NESTED_AGGREGATE_FUNCTION",
                    "It is not allowed to use an aggregate function in the argument of another aggregate function. "
                    "Please use the inner aggregate function in a sub-query.");
    Scope inner = *scope;
    inner.in_aggregate = true;
    const Expr *expr = resolve_aggregate(&inner, call, function);
    return expr_transform(scope->analyzer->arena, expr, add_aggregate, &(AggregateCall){&inner, call});
}

static const Expr *resolve_window_call(const Scope *scope, const Ast *call, const Function *function) {
    if (scope->in_aggregate)
        error_raise("UNSUPPORTED_EXPR_FOR_OPERATOR",
                    "It is not allowed to use a window function inside an aggregate function. Please use the inner "
                    "window function in a sub-query.");
    if (!scope->windows) fail_misplaced(scope, ast_text(scope, call), "window");
    if (call->distinct)
        error_raise("DISTINCT_WINDOW_FUNCTION_UNSUPPORTED", "Distinct window functions are not supported: \"%s\".",
                    ast_text(scope, call));
    Scope inner = *scope;
    inner.in_window = true;
    const Expr *expr = resolve_aggregate(&inner, call, function);
    if (!expr_any(expr, is_aggregate))
        error_raise("UNSUPPORTED_EXPR_FOR_WINDOW", "Expression \"%s\" not supported within a window function.",
                    call->name);
    return window_add_calls(&inner, call, expr);
}

const Expr *resolve_call(const Scope *scope, const Ast *call) {
    if (NAME_IS(call->name, "grouping", "grouping_id"))
        return grouping_add_call(scope, call, NAME_IS(call->name, "grouping_id"));
    if (ast_is_time_window(call)) return resolve_time_window(scope, call);
    if (NAME_IS(call->name, "struct"))
        return resolve_expr(scope, ast_new(scope->analyzer->arena, AST_ROW, call->position, call->args));
    const Function *function = find_function(scope->analyzer, call);
    check_syntax(call, function);
    if (function->flags & FUNC_GENERATOR)
        error_raise(scope->rule == NAMES_SELECT ? "UNSUPPORTED_GENERATOR.NESTED_IN_EXPRESSIONS"
                                                : "UNSUPPORTED_GENERATOR.OUTSIDE_SELECT",
                    "The generator `%s` is supported only as a whole item of a select list.", call->name);
    if (call->window) return resolve_window_call(scope, call, function);
    if (function->aggregate) return resolve_group_call(scope, call, function);
    return resolve_plain_call(scope, call, function);
}

bool ast_is_generator(const Analyzer *analyzer, const Ast *ast) {
    const Function *function = ast->kind == AST_CALL ? call_function(analyzer, ast) : NULL;
    return function && function->flags & FUNC_GENERATOR;
}

Generator resolve_generator(const Scope *scope, const Ast *call, NameList names) {
    const Analyzer *analyzer = scope->analyzer;
    analyzer_at(analyzer, call->position);
    const Function *function = find_function(analyzer, call);
    if (!(function->flags & FUNC_GENERATOR))
        error_raise("UNSUPPORTED_GENERATOR.NOT_GENERATOR", "`%s` is expected to be a generator.", call->name);
    check_syntax(call, function);
    Generator generator = {resolve_plain_call(scope, call, function), .outer = function->variant & 1};
    FieldList fields = generator.call->type->fields.items[0].type->fields;
    if (names.count && names.count != fields.count)
        error_raise("UDTF_ALIAS_NUMBER_MISMATCH",
                    "The number of aliases supplied in the AS clause does not match the number of columns output by "
                    "`%s`. Expected %u aliases, but got %u.",
                    call->name, fields.count, names.count);
    for (uint32_t i = 0; i < fields.count; i++) {
        Field field = fields.items[i];
        const char *name = names.count ? names.items[i] : field.name;
        bool nullable = field.nullable || generator.outer || generator.call->type->fields.items[0].nullable;
        list_push(analyzer->arena, &generator.columns,
                  column_of_field(analyzer->query, (Field){name, field.type, nullable, field.metadata}));
    }
    return generator;
}

const Plan *generator_plan(Arena *arena, const Plan *input, Generator generator) {
    Plan *plan = plan_new(arena, PLAN_GENERATE, input);
    plan->exprs = EXPRS(arena, generator.call);
    plan->outer = generator.outer;
    list_extend(arena, &plan->output, generator.columns);
    return plan;
}
