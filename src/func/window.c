#include "func/window.h"

#include "func/aggregate.h"
#include "func/coercion.h"
#include "func/family.h"

WindowFunction window_function_of(const Expr *call) {
    if (call->function->flags & FUNC_WINDOW_ONLY) return call->function->variant;
    if (call->filter) return WINDOW_AGGREGATE;
    if (strcmp(call->function->name, "first") == 0) return WINDOW_FIRST;
    return strcmp(call->function->name, "last") == 0 ? WINDOW_LAST : WINDOW_AGGREGATE;
}

static const Expr *rank_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 0, 0);
    bool is_share = function->variant == WINDOW_PERCENT_RANK || function->variant == WINDOW_CUME_DIST;
    return aggregate_node(query, function, type_of(is_share ? TYPE_DOUBLE : TYPE_INT), args);
}

/* A constant argument, which is 1 if it was left out. */
static const Expr *count_argument(Query *query, const Function *function, ExprList args, uint32_t index,
                                  int64_t least) {
    int64_t count = 1;
    if (index < args.count) {
        const Vector *value = func_constant_argument(query, function, args, index, type_of(TYPE_INT))->value;
        if (vector_is_null(value, 0))
            error_raise("DATATYPE_MISMATCH.UNEXPECTED_NULL", "Argument %u of `%s` must not be NULL.", index + 1,
                        function->name);
        count = vector_int_at(value, 0);
    }
    if (count < least)
        error_raise("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", "Argument %u of `%s` must be positive, not %lld.",
                    index + 1, function->name, (long long)count);
    return expr_integer(query->arena, type_of(TYPE_LONG), count);
}

static const Expr *ntile_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 0, 1);
    return aggregate_node(query, function, type_of(TYPE_INT),
                          EXPRS(query->arena, count_argument(query, function, args, 0, 1)));
}

static bool flag_argument(Query *query, const Function *function, ExprList args, uint32_t index) {
    if (index >= args.count) return false;
    const Vector *flag = func_constant_argument(query, function, args, index, type_of(TYPE_BOOLEAN))->value;
    return !vector_is_null(flag, 0) && vector_int_at(flag, 0);
}

static const Expr *offset_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 4);
    const Expr *value = args.items[0];
    const Expr *fallback =
        args.count > 2 ? func_argument_as(query, function, args, 2, value->type) : expr_null(query->arena, value->type);
    Expr *call =
        aggregate_node(query, function, value->type,
                       EXPRS(query->arena, value, count_argument(query, function, args, 1, INT64_MIN), fallback));
    call->nullable = value->nullable || fallback->nullable;
    call->ignore_nulls = flag_argument(query, function, args, 3);
    return call;
}

static const Expr *nth_value_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 3);
    Expr *call = aggregate_node(query, function, args.items[0]->type,
                                EXPRS(query->arena, args.items[0], count_argument(query, function, args, 1, 1)));
    call->ignore_nulls = flag_argument(query, function, args, 2);
    return call;
}

#define LAST_OF " OVER (ORDER BY x) AS r FROM VALUES (10), (10), (20) t(x) ORDER BY x DESC LIMIT 1"
#define RANKING(kind) .flags = FUNC_WINDOW_ONLY | FUNC_NEVER_NULL, .variant = (kind)
#define OFFSET_SIGNATURE "(x T, offset INT = 1, default T = NULL) -> T"

static const Function functions[] = {
    {.name = "row_number",
     .signature = "() -> INT",
     RANKING(WINDOW_ROW_NUMBER),
     .resolve = rank_resolve,
     .doc = "The row's place in its partition, from 1.",
     .examples = {{"row_number()" LAST_OF, "3"}}},
    {.name = "rank",
     .signature = "() -> INT",
     RANKING(WINDOW_RANK),
     .resolve = rank_resolve,
     .doc = "The place of the first row that ties with this one.",
     .examples = {{"rank()" LAST_OF, "3"}}},
    {.name = "dense_rank",
     .signature = "() -> INT",
     RANKING(WINDOW_DENSE_RANK),
     .resolve = rank_resolve,
     .doc = "As rank, but ties leave no gaps.",
     .examples = {{"dense_rank()" LAST_OF, "2"}}},
    {.name = "percent_rank",
     .signature = "() -> DOUBLE",
     RANKING(WINDOW_PERCENT_RANK),
     .resolve = rank_resolve,
     .doc = "(rank - 1) / (rows in the partition - 1), and 0 for a lone row.",
     .examples = {{"percent_rank()" LAST_OF, "1.0"}}},
    {.name = "cume_dist",
     .signature = "() -> DOUBLE",
     RANKING(WINDOW_CUME_DIST),
     .resolve = rank_resolve,
     .doc = "The share of the partition's rows that come before this one or tie with it.",
     .examples = {{"cume_dist()" LAST_OF, "1.0"}}},
    {.name = "ntile",
     .signature = "(buckets INT = 1) -> INT",
     RANKING(WINDOW_NTILE),
     .resolve = ntile_resolve,
     .doc = "The row's bucket, from 1, when the partition is cut into nearly equal ones, the larger first.",
     .examples = {{"ntile(2)" LAST_OF, "2"}}},
    {.name = "lag",
     .signature = OFFSET_SIGNATURE,
     .flags = FUNC_WINDOW_ONLY,
     .variant = WINDOW_LAG,
     .resolve = offset_resolve,
     .doc = "x in the row `offset` rows earlier in the partition, or the default if there is none.",
     .examples = {{"lag(x)" LAST_OF, "10"}}},
    {.name = "lead",
     .signature = OFFSET_SIGNATURE,
     .flags = FUNC_WINDOW_ONLY,
     .variant = WINDOW_LEAD,
     .resolve = offset_resolve,
     .doc = "x in the row `offset` rows later in the partition, or the default if there is none.",
     .examples = {{"lead(x, 1, -1)" LAST_OF, "-1"}}},
    {.name = "nth_value",
     .signature = "(x ANY, n INT) -> $1",
     .flags = FUNC_WINDOW_ONLY,
     .variant = WINDOW_NTH_VALUE,
     .resolve = nth_value_resolve,
     .doc = "x in the frame's nth row, from 1, or NULL if it has fewer.",
     .examples = {{"nth_value(x, 2)" LAST_OF, "10"}}},
};

FUNCTION_FAMILY(window, "Windows", functions);
