/* Functions that depend on the select around them. The analyzer resolves the calls; these entries document them and
 * give it its parts. */
#include "func/coercion.h"
#include "func/family.h"

static const Expr *resolve_misplaced(Query *query, const Function *function, ExprList args) {
    error_raise("UNSUPPORTED_EXPR_FOR_OPERATOR", "`%s` can be used only in a select.", function->name);
}

/* The same 64-bit values as another type. */
static const Vector *relabel(const Call *call) {
    return vector_wrap(call->arena, call->expr->type, call->count, call->args[0]->values, call->args[0]->nulls);
}

/* The result has the type of the second argument, or is BIGINT without one. */
static const Expr *resolve_relabel(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    const Type *type = args.count > 1 ? args.items[1]->type : type_of(TYPE_LONG);
    const Type *time = args.count > 1 ? type : args.items[0]->type;
    if (time->id != TYPE_TIMESTAMP && time->id != TYPE_TIMESTAMP_NTZ)
        func_wrong_type(query, function->name, args, args.count - 1, "TIMESTAMP");
    const Expr *value = args.count > 1 ? func_argument_as(query, function, args, 0, type_of(TYPE_LONG)) : args.items[0];
    return func_node(query, function, type, EXPRS(query->arena, value));
}

static const Expr *resolve_window_time(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    func_check_count(function, args, 1, 1);
    if (args.items[0]->type->id != TYPE_STRUCT) func_wrong_type(query, function->name, args, 0, "STRUCT");
    const Expr *name = expr_string(arena, type_of(TYPE_STRING), "end", strlen("end"));
    const Expr *end = func_call(query, "get_field", EXPRS(arena, args.items[0], name));
    const Expr *micros = func_call(query, "time_as_micros", EXPRS(arena, end));
    const Expr *last = func_call(query, "-", EXPRS(arena, micros, expr_integer(arena, micros->type, 1)));
    return func_call(query, "time_as_micros", EXPRS(arena, last, end));
}

static const Function functions[] = {
    {"grouping", NULL, "(key ANY) -> TINYINT", .resolve = resolve_misplaced,
     .doc = "1 if the row's grouping set leaves the key out, else 0.",
     .examples = {{"grouping(k) FROM VALUES (7) t(k) GROUP BY ROLLUP(k) HAVING k IS NULL", "1"}}},
    {"grouping_id", NULL, "(key ANY...) -> BIGINT", .resolve = resolve_misplaced,
     .doc = "The grouping bits of all the keys as one number, the first key's highest.",
     .examples = {{"grouping_id() FROM VALUES (7, 8) t(a, b) GROUP BY a, b GROUPING SETS ((b))", "2"}}},
    {"window", NULL, "(time TIMESTAMP, duration STRING, slide STRING?, start STRING?) -> STRUCT",
     .resolve = resolve_misplaced,
     .doc = "The start and end of each window that holds the time. Windows begin every slide, counted from start after "
            "1970-01-01 00:00 UTC. The column is named `window`.",
     .examples = {{"window(TIMESTAMP '2024-05-06 07:08:09', '5 minutes').start", "2024-05-06 07:05:00"}}},
    {"session_window", NULL, "(time TIMESTAMP, gap STRING) -> STRUCT", .resolve = resolve_misplaced,
     .doc = "As a GROUP BY key, joins the rows of a group that are no more than gap apart. The column is named "
            "`session_window`.",
     .examples = {{"session_window.end FROM VALUES ('2024-05-06 07:00'), ('2024-05-06 07:04') t(at) "
                   "GROUP BY session_window(at, '5 minutes')",
                   "2024-05-06 07:09:00"}}},
    {"window_time", NULL, "(window STRUCT) -> TIMESTAMP", .resolve = resolve_window_time,
     .doc = "The last microsecond of a window.",
     .examples = {{"window_time(w) FROM (SELECT window(TIMESTAMP '2024-05-06 07:08:09', '1 hour') AS w)",
                   "2024-05-06 07:59:59.999999"}}},
    {"time_as_micros", NULL, "(time TIMESTAMP) -> BIGINT | (micros BIGINT, like TIMESTAMP) -> TIMESTAMP",
     FUNC_INTERNAL | FUNC_NULL_PROPAGATES | FUNC_NEVER_RAISES, .resolve = resolve_relabel, .kernel = relabel},
};

FUNCTION_FAMILY(grouping, "Grouping", functions);
