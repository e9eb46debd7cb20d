/* OVER clauses, and the PLAN_WINDOW nodes for them: one for all calls with the same partitions and order. */
#include "analyzer/resolve.h"
#include "eval/eval.h"

typedef struct Over {
    const Scope *scope;
    const Ast *call;
    WindowCall window;
} Over;

static bool is_interval(const Type *type) {
    return type_is_ansi_interval(type) || type->id == TYPE_INTERVAL;
}

static const Expr *row_distance(Arena *arena, const Expr *distance) {
    if (distance->type->id != TYPE_INT)
        error_raise("DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE",
                    "The bound of a ROWS frame must be an \"INT\", not \"%s\".", type_sql(arena, distance->type));
    return expr_integer(arena, type_of(TYPE_LONG), vector_int_at(distance->value, 0));
}

static const Expr *range_distance(Query *query, const Expr *distance, SortKeyList order) {
    if (order.count != 1)
        error_raise(order.count ? "DATATYPE_MISMATCH.RANGE_FRAME_MULTI_ORDER"
                                : "DATATYPE_MISMATCH.RANGE_FRAME_WITHOUT_ORDER",
                    "A range window frame with value boundaries needs exactly one ORDER BY expression.");
    const Type *key = order.items[0].expr->type, *type = distance->type;
    bool is_time = key->id == TYPE_DATE || key->id == TYPE_TIMESTAMP || key->id == TYPE_TIMESTAMP_NTZ;
    if (!type_is_numeric(key) && !is_time && !is_interval(key))
        error_raise("DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE",
                    "A range frame cannot measure distances between values of type \"%s\".",
                    type_sql(query->arena, key));
    if (type_is_numeric(key) && type_is_numeric(type)) return func_cast(query, distance, key, func_mode(query));
    if ((key->id == TYPE_DATE && type->id == TYPE_INT) || (is_interval(type) && (is_time || key->id == type->id)))
        return distance;
    error_raise("DATATYPE_MISMATCH.RANGE_FRAME_INVALID_TYPE",
                "The data type \"%s\" used in the order specification does not support the data type \"%s\" which is "
                "used in the range frame.",
                type_sql(query->arena, key), type_sql(query->arena, type));
}

static const Expr *resolve_bound(const Over *over, FrameBound bound) {
    Query *query = over->scope->analyzer->query;
    if (bound.kind == BOUND_CURRENT_ROW) return expr_integer(query->arena, type_of(TYPE_LONG), 0);
    if (!bound.distance) return NULL;
    const Expr *distance = resolve_expr(over->scope, bound.distance);
    if (func_is_constant(distance)) distance = eval_constant(query, distance);
    if (distance->kind != EXPR_LITERAL || distance->nullable)
        error_raise("DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WITHOUT_FOLDABLE",
                    "The bound of a window frame must be a constant that is not NULL.");
    distance = over->call->window->frame == FRAME_ROWS ? row_distance(query->arena, distance)
                                                       : range_distance(query, distance, over->window.order);
    if (bound.kind == BOUND_PRECEDING) distance = func_call(query, "negative", EXPRS(query->arena, distance));
    return eval_constant(query, distance);
}

/* Whether the lower bound lies past the upper, as far as their types allow them to be compared. */
static bool is_reversed(Query *query, const WindowSpec *spec, WindowFrame frame) {
    if (!spec->lower.distance || !spec->upper.distance || frame.lower->type->id != frame.upper->type->id ||
        frame.lower->type->id == TYPE_INTERVAL)
        return false;
    return vector_int_at(eval_constant(query, func_compare(query, CMP_GT, frame.lower, frame.upper))->value, 0);
}

static WindowFrame resolve_frame(const Over *over) {
    Query *query = over->scope->analyzer->query;
    const WindowSpec *spec = over->call->window;
    if (spec->frame == FRAME_DEFAULT && !over->window.order.count) return (WindowFrame){.by_rows = true};
    if (spec->frame == FRAME_DEFAULT)
        return (WindowFrame){.upper = resolve_bound(over, (FrameBound){BOUND_CURRENT_ROW})};
    if (spec->lower.kind == BOUND_UNBOUNDED_FOLLOWING || spec->upper.kind == BOUND_UNBOUNDED_PRECEDING)
        error_raise("DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_INVALID_BOUND",
                    "A window frame cannot start at UNBOUNDED FOLLOWING or end at UNBOUNDED PRECEDING.");
    WindowFrame frame = {spec->frame == FRAME_ROWS, resolve_bound(over, spec->lower), resolve_bound(over, spec->upper)};
    if (!frame.lower && !frame.upper) frame.by_rows = true;
    if (!frame.by_rows && !over->window.order.count)
        error_raise("DATATYPE_MISMATCH.RANGE_FRAME_WITHOUT_ORDER",
                    "A range window frame cannot be used in an unordered window specification.");
    if (is_reversed(query, spec, frame))
        error_raise("DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WRONG_COMPARISON",
                    "The lower bound of a window frame must be less than or equal to the upper bound.");
    return frame;
}

/* But for nth_value, these functions ignore the frame, so one that asks for anything else would mislead. */
static void check_own_frame(const Over *over) {
    const WindowSpec *spec = over->call->window;
    bool running = spec->lower.kind == BOUND_UNBOUNDED_PRECEDING && spec->upper.kind == BOUND_CURRENT_ROW;
    if (spec->frame != FRAME_DEFAULT && !running && !NAME_IS(over->call->name, "nth_value"))
        error_raise("WINDOW_FUNCTION_AND_FRAME_MISMATCH", "The window function `%s` cannot be given this frame.",
                    over->call->name);
}

static const Expr *add_call(void *context, const Expr *expr) {
    const Over *over = context;
    const Analyzer *analyzer = over->scope->analyzer;
    if (expr->kind != EXPR_AGGREGATE) return expr;
    if (expr->function->flags & FUNC_WINDOW_ONLY && !over->window.order.count)
        error_raise("WINDOW_FUNCTION_FRAME_NOT_ORDERED",
                    "Window function `%s` requires the window to be ordered, please add ORDER BY clause.",
                    over->call->name);
    if (expr->function->flags & FUNC_WINDOW_ONLY) check_own_frame(over);
    WindowCall call = over->window;
    call.function = expr;
    call.column = column_new(analyzer->query, arena_printf(analyzer->arena, "_we%u", over->scope->windows->count),
                             expr->type, expr->nullable);
    list_push(analyzer->arena, over->scope->windows, call);
    return expr_column(analyzer->arena, call.column);
}

const Expr *window_add_calls(const Scope *scope, const Ast *call, const Expr *resolved) {
    Arena *arena = scope->analyzer->arena;
    Over over = {scope, call, {.partition = resolve_exprs(scope, call->window->partition)}};
    list_each (key, over.window.partition) check_orderable(scope->analyzer, *key, call->position);
    list_each (key, call->window->order) list_push(arena, &over.window.order, resolve_sort_key(scope, *key));
    over.window.frame = resolve_frame(&over);
    analyzer_at(scope->analyzer, call->position);
    return expr_transform(arena, resolved, add_call, &over);
}

void windows_apply_grouping(const Analyzer *analyzer, WindowCallList calls, const Grouping *grouping,
                            Position position) {
    list_each (call, calls) {
        WindowCall old = *call;
        *call =
            (WindowCall){old.column, grouping_apply(analyzer, grouping, old.function, position), .frame = old.frame};
        list_each (key, old.partition)
            list_push(analyzer->arena, &call->partition, grouping_apply(analyzer, grouping, *key, position));
        list_extend(analyzer->arena, &call->order, old.order);
        list_each (key, call->order) key->expr = grouping_apply(analyzer, grouping, key->expr, position);
    }
}

ExprList window_call_exprs(Arena *arena, const WindowCall *call) {
    ExprList exprs = EXPRS(arena, call->function);
    list_extend(arena, &exprs, call->partition);
    list_each (key, call->order) list_push(arena, &exprs, key->expr);
    return exprs;
}

static bool fits_node(const Plan *node, const WindowCall *call) {
    if (node->keys.count != call->partition.count || node->order.count != call->order.count) return false;
    for (uint32_t i = 0; i < node->keys.count; i++)
        if (!expr_equal(node->keys.items[i], call->partition.items[i])) return false;
    for (uint32_t i = 0; i < node->order.count; i++) {
        SortKey a = node->order.items[i], b = call->order.items[i];
        if (!expr_equal(a.expr, b.expr) || a.descending != b.descending || a.nulls_first != b.nulls_first) return false;
    }
    return true;
}

static bool call_reads_any(Arena *arena, const WindowCall *call, ColumnList columns) {
    ExprList exprs = window_call_exprs(arena, call);
    list_each (expr, exprs)
        if (expr_reads_any(*expr, columns)) return true;
    return false;
}

/* A call comes after the calls inside it, so the first that is left never has to wait. */
const Plan *windows_plan(Arena *arena, const Plan *input, WindowCallList calls) {
    while (calls.count) {
        ColumnList unmade = {0};
        list_each (call, calls) list_push(arena, &unmade, call->column);
        Plan *node = plan_new(arena, PLAN_WINDOW, input);
        node->keys = calls.items[0].partition;
        node->order = calls.items[0].order;
        WindowCallList left = {0};
        list_each (call, calls) {
            if (call != calls.items && (!fits_node(node, call) || call_reads_any(arena, call, unmade))) {
                list_push(arena, &left, *call);
                continue;
            }
            list_push(arena, &node->exprs, call->function);
            list_push(arena, &node->frames, call->frame);
            list_push(arena, &node->output, call->column);
        }
        input = node;
        calls = left;
    }
    return input;
}
