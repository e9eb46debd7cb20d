/* Breaks aggregate calls down into shared accumulators, and puts their results together. */
#include "func/aggregate.h"

#include "func/coercion.h"
#include "func/func.h"

static bool is_same(const Expr *a, const Expr *b) {
    return a == b || (expr_equal(a, b) && expr_is_deterministic(a));
}

static uint32_t add_argument(Arena *arena, Aggregates *aggregates, const Expr *argument) {
    for (uint32_t i = 0; i < aggregates->arguments.count; i++)
        if (is_same(aggregates->arguments.items[i], argument)) return i;
    list_push(arena, &aggregates->arguments, argument);
    return aggregates->arguments.count - 1;
}

static const Accumulator *add_accumulator(Arena *arena, Aggregates *aggregates, Accumulator wanted) {
    list_each (known, aggregates->accumulators) {
        if (known->ops != wanted.ops || known->required != wanted.required ||
            known->inputs.count != wanted.inputs.count)
            continue;
        if (!wanted.inputs.count ||
            !memcmp(known->inputs.items, wanted.inputs.items, wanted.inputs.count * sizeof(uint32_t)))
            return known;
    }
    wanted.first_partial = aggregates->partial_types.count;
    wanted.ops->partial_types(arena, &wanted, &aggregates->partial_types);
    wanted.partial_count = aggregates->partial_types.count - wanted.first_partial;
    list_push(arena, &aggregates->accumulators, wanted);
    return &aggregates->accumulators.items[aggregates->accumulators.count - 1];
}

/* A FILTER clause makes the first argument NULL, which skips the row, and keeps the others from raising. */
void aggregate_request(const AggregateRequest *request, const AccumulatorOps *ops, ExprList args, uint32_t required) {
    Arena *arena = request->arena;
    Aggregates *aggregates = request->aggregates;
    const Expr *filter = request->call->filter;
    if (filter && args.count == 0) args = EXPRS(arena, expr_boolean(arena, true));
    Accumulator wanted = {.ops = ops, .required = MAX(required, filter ? 1U : 0U)};
    for (uint32_t i = 0; i < args.count; i++) {
        const Expr *arg = args.items[i];
        aggregates->reads_ordinal |= arg == request->ordinal;
        if (filter && (i == 0 || expr_can_raise(arg)))
            arg = expr_new(arena, EXPR_CASE, arg->type, true, EXPRS(arena, filter, arg, expr_null(arena, arg->type)));
        list_push(arena, &wanted.args, arg);
        list_push(arena, &wanted.inputs, add_argument(arena, aggregates, arg));
    }
    aggregates->collects |= !ops->scan;
    const Accumulator *accumulator = add_accumulator(arena, aggregates, wanted);
    IndexList *partials = &aggregates->call_partials[aggregates->calls.count];
    for (uint32_t i = 0; i < accumulator->partial_count; i++)
        list_push(arena, partials, accumulator->first_partial + i);
}

const Aggregates *aggregates_plan(Arena *arena, const Query *query, ExprList calls, Column ordinal) {
    Aggregates *aggregates = arena_new(arena, Aggregates);
    aggregates->query = query;
    aggregates->call_partials = arena_zeros(arena, IndexList, calls.count);
    AggregateRequest request = {arena, NULL, expr_column(arena, ordinal), aggregates};
    list_each (call, calls) {
        request.call = *call;
        (*call)->function->aggregate->request(&request);
        list_push(arena, &aggregates->calls, *call);
    }
    return aggregates;
}

void aggregates_finish(const Aggregates *aggregates, Arena *arena, const Vector *const *partials, uint32_t group_count,
                       const Vector **results) {
    for (uint32_t i = 0; i < aggregates->calls.count; i++) {
        IndexList columns = aggregates->call_partials[i];
        AggregateFinish finish = {aggregates->query, arena, aggregates->calls.items[i], group_count,
                                  arena_array(arena, const Vector *, columns.count)};
        for (uint32_t j = 0; j < columns.count; j++)
            finish.partials[j] = vector_flat(arena, partials[columns.items[j]]);
        results[i] = finish.call->function->aggregate->finish(&finish);
    }
}

const Expr *aggregate_within_group(Query *query, const Function *function, ExprList args, SortKeyList order) {
    if (!function->aggregate || !function->aggregate->resolve_ordered)
        error_raise("INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
                    "The function `%s` does not support WITHIN GROUP (ORDER BY ...).", function->name);
    list_each (key, order) func_check_orderable(query, function->name, key->expr->type);
    return function->aggregate->resolve_ordered(query, function, args, order);
}

const Vector *aggregate_first_partial(const AggregateFinish *finish) {
    return finish->partials[0];
}

Expr *aggregate_node(Query *query, const Function *function, const Type *type, ExprList args) {
    Expr *call = expr_new(query->arena, EXPR_AGGREGATE, type, !(function->flags & FUNC_NEVER_NULL), args);
    call->function = function;
    call->mode = func_mode(query);
    return call;
}
