/* window() and session_window(). Either adds a struct column of its own name below the select that calls it, and the
 * call then stands for that column. A row without a time is in no window. */
#include <strings.h>

#include "analyzer/resolve.h"
#include "eval/eval.h"
#include "types/calendar.h"

#define CALL(query, name, ...) func_call(query, name, EXPRS((query)->arena, __VA_ARGS__))

bool ast_is_time_window(const Ast *ast) {
    return ast->kind == AST_CALL && !ast->function && NAME_IS(ast->name, "window", "session_window");
}

static void find_calls(Arena *arena, AstList asts, AstList *calls) {
    error_check_stack();
    list_each (ast, asts) {
        if (ast_is_time_window(*ast))
            list_push(arena, calls, *ast);
        else if ((*ast)->kind !=
                 AST_CASE) /* Its branches share their operand, which would be searched again and again. */
            find_calls(arena, (*ast)->args, calls);
    }
}

/* Windows of windows go by the last instant of each. */
static const Expr *resolve_time(const Scope *scope, const Ast *ast) {
    Query *query = scope->analyzer->query;
    const Expr *time = resolve_expr(scope, ast);
    if (time->type->id == TYPE_STRUCT) return CALL(query, "window_time", time);
    if (time->type->id == TYPE_TIMESTAMP_NTZ) return time;
    if (!func_can_cast_implicitly(query, time->type, type_of(TYPE_TIMESTAMP)))
        func_wrong_type(query, "window", EXPRS(query->arena, time), 0, "TIMESTAMP");
    return func_coerce(query, time, type_of(TYPE_TIMESTAMP));
}

static int64_t resolve_duration(const Analyzer *analyzer, const Ast *ast) {
    Query *query = analyzer->query;
    const Expr *value = resolve_alone(analyzer, ast, "window()");
    if (func_is_constant(value) && value->type->id == TYPE_STRING)
        value = func_cast(query, value, type_of(TYPE_INTERVAL), MODE_TRY);
    if (func_is_constant(value)) value = eval_constant(query, value);
    if (value->kind == EXPR_LITERAL && !value->nullable) {
        if (type_is_integral(value->type) || value->type->id == TYPE_DAY_TIME) return vector_int_at(value->value, 0);
        const CalendarInterval *interval = value->value->values;
        int64_t micros;
        if (value->type->id == TYPE_INTERVAL && !interval->months &&
            !__builtin_mul_overflow(interval->days, MICROS_PER_DAY, &micros) &&
            !__builtin_add_overflow(micros, interval->micros, &micros))
            return micros;
    }
    error_raise("CANNOT_PARSE_INTERVAL",
                "A duration of `window` must be a constant such as '10 minutes', without months or years.");
}

/* Adds a column to *plan and returns it. */
static const Expr *add_column(const Analyzer *analyzer, const Plan **plan, const Expr *expr, const char *name) {
    Item item = item_new(analyzer, expr, name);
    *plan = plan_with_column(analyzer->arena, *plan, expr, item.column);
    return expr_column(analyzer->arena, item.column);
}

static const Expr *window_struct(Query *query, const Expr *start, const Expr *end) {
    return CALL(query, "named_struct", expr_text(query->arena, "start"), start, expr_text(query->arena, "end"), end);
}

static const Expr *long_literal(Arena *arena, int64_t value) {
    return expr_integer(arena, type_of(TYPE_LONG), value);
}

/* Repeats each row for 0 to count - 1, and returns that number. */
static const Expr *add_repeats(Query *query, const Plan **plan, int64_t count) {
    Arena *arena = query->arena;
    Generator generator = {
        CALL(query, "explode", CALL(query, "sequence", long_literal(arena, 0), long_literal(arena, count - 1)))};
    list_push(arena, &generator.columns, column_new(query, "_slides", type_of(TYPE_LONG), false));
    *plan = generator_plan(arena, *plan, generator);
    return expr_column(arena, generator.columns.items[0]);
}

/* The last window that holds a time starts at the slide at or before it; the others start whole slides earlier. */
static const Expr *sliding_window(const Analyzer *analyzer, const Plan **plan, const Expr *time, AstList args) {
    Query *query = analyzer->query;
    Arena *arena = analyzer->arena;
    int64_t length = resolve_duration(analyzer, args.items[1]);
    int64_t slide = args.count > 2 ? resolve_duration(analyzer, args.items[2]) : length;
    int64_t offset = args.count > 3 ? resolve_duration(analyzer, args.items[3]) : 0;
    if (length <= 0 || slide <= 0)
        error_raise("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", "The durations of `window` must be positive.");
    if (slide > length || offset >= slide || offset <= -slide)
        error_raise("DATATYPE_MISMATCH.PARAMETER_CONSTRAINT_VIOLATION",
                    "The slide of `window` cannot exceed its duration, and its start must be less than the slide.");
    const Expr *micros = CALL(query, "time_as_micros", time), *step = long_literal(arena, slide);
    const Expr *past = CALL(query, "pmod", CALL(query, "-", micros, long_literal(arena, offset)), step);
    if (slide < length) {
        past = CALL(query, "+", past, CALL(query, "*", add_repeats(query, plan, (length - 1) / slide + 1), step));
        *plan = plan_filter(arena, *plan, expr_compare(arena, CMP_LT, past, long_literal(arena, length)));
    }
    const Expr *start = add_column(analyzer, plan, CALL(query, "-", micros, past), "_start");
    const Expr *like = expr_null(arena, time->type), *end = CALL(query, "+", start, long_literal(arena, length));
    return window_struct(query, CALL(query, "time_as_micros", start, like), CALL(query, "time_as_micros", end, like));
}

static const Expr *add_over(const Analyzer *analyzer, const Plan **plan, WindowCall call, const char *name,
                            const Expr *arg) {
    call.function = CALL(analyzer->query, name, arg);
    call.column = item_new(analyzer, call.function, "_session").column;
    *plan = windows_plan(analyzer->arena, *plan, (WindowCallList){&call, 1});
    return expr_column(analyzer->arena, call.column);
}

/* In time order, a row starts a session unless an earlier row of its group lasts until then. */
static const Expr *session_window(const Scope *scope, const Plan **plan, const Expr *time, const Ast *gap_ast,
                                  ExprList keys) {
    const Analyzer *analyzer = scope->analyzer;
    Query *query = analyzer->query;
    Arena *arena = analyzer->arena;
    const Expr *gap = resolve_expr(scope, gap_ast);
    if (gap->type->id == TYPE_STRING) gap = func_coerce(query, gap, type_of(TYPE_INTERVAL));
    const Expr *end = add_column(analyzer, plan, CALL(query, "+", time, gap), "_end");
    *plan = plan_filter(arena, *plan, func_compare(query, CMP_GT, end, time));
    WindowCall before = {.partition = keys, .frame = {true, NULL, long_literal(arena, -1)}};
    list_push(arena, &before.order, (SortKey){time});
    const Expr *goes_on = func_compare(query, CMP_LE, time, add_over(analyzer, plan, before, "max", end));
    WindowCall so_far = {.partition = keys, .order = before.order, .frame = {false, NULL, long_literal(arena, 0)}};
    const Expr *starts = func_case(query, EXPRS(arena, goes_on, expr_null(arena, time->type), time));
    const Expr *start = add_over(analyzer, plan, so_far, "max", starts);
    WindowCall session = {.partition = EXPRS(arena, start), .frame = {true}};
    list_extend(arena, &session.partition, keys);
    return window_struct(query, start, add_over(analyzer, plan, session, "max", end));
}

static ExprList other_keys(const Scope *scope, const Relation *select) {
    ExprList keys = {0};
    list_each (key, select->group_by) {
        const Ast *ast = *key;
        int64_t position = ast_is_ordinal(select, ast) ? vector_int_at(ast->literal->value, 0) : 0;
        if (position >= 1 && position <= select->exprs.count) ast = select->exprs.items[position - 1];
        AstList calls = {0};
        find_calls(scope->analyzer->arena, (AstList){&ast, 1}, &calls);
        if (!calls.count) list_push(scope->analyzer->arena, &keys, resolve_expr(scope, ast));
    }
    return keys;
}

const Resolved *add_time_window(const Analyzer *analyzer, const Resolved *input, const Relation *select) {
    Arena *arena = analyzer->arena;
    AstList calls = {0};
    find_calls(arena, select->group_by, &calls);
    find_calls(arena, select->exprs, &calls);
    if (!calls.count) return input;
    const Ast *call = calls.items[0];
    const Scope *scope = &(Scope){analyzer, input, "window()"};
    analyzer_at(analyzer, call->position);
    bool slides = !strcasecmp(call->name, "window");
    func_check_count(func_find(call->name), (ExprList){.count = call->args.count}, 2, slides ? 4 : 2);
    list_each (other, calls)
        if (strcmp(ast_text(scope, call), ast_text(scope, *other)) != 0)
            error_raise("UNSUPPORTED_FEATURE.MULTIPLE_TIME_WINDOWS",
                        "A select cannot have two different time windows.");

    const Plan *plan = input->plan;
    const Expr *time = add_column(analyzer, &plan, resolve_time(scope, call->args.items[0]), "_time");
    plan = plan_filter(arena, plan, expr_is_not_null(arena, time));
    const Expr *window = slides ? sliding_window(analyzer, &plan, time, call->args)
                                : session_window(scope, &plan, time, call->args.items[1], other_keys(scope, select));
    window = add_column(analyzer, &plan, window, slides ? "window" : "session_window");
    Resolved *resolved = arena_copy(arena, input, sizeof *input);
    resolved->plan = plan;
    resolved->attributes.capacity = resolved->attributes.count;
    list_push(arena, &resolved->attributes,
              (Attribute){expr_as_column(window), .hidden = true, .is_time_window = true});
    return resolved;
}

const Expr *resolve_time_window(const Scope *scope, const Ast *call) {
    const Resolved *input = scope->grouping ? scope->grouping->input : scope->input;
    list_each (attribute, input->attributes)
        if (attribute->is_time_window) return expr_column(scope->analyzer->arena, attribute->column);
    error_raise("UNSUPPORTED_EXPR_FOR_OPERATOR", "`%s` is not allowed in %s.", call->name, scope->clause);
}
