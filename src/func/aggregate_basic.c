/* The everyday aggregate functions: counts, sums, averages, extremes, and one value of a group. */
#include "func/aggregate.h"
#include "func/coercion.h"
#include "func/family.h"
#include "types/decimal.h"

static uint8_t *copy_nulls(const AggregateFinish *finish) {
    const uint8_t *nulls = finish->partials[0]->nulls;
    return nulls ? arena_copy(finish->arena, nulls, finish->count) : arena_calloc(finish->arena, finish->count);
}

/* count */

static const Expr *count_resolve(Query *query, const Function *function, ExprList args) {
    return aggregate_node(query, function, type_of(TYPE_LONG), args);
}

static const Expr *count_if_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    Arena *arena = query->arena;
    const Expr *condition = func_argument_as(query, function, args, 0, type_of(TYPE_BOOLEAN));
    const Expr *counted = func_case(query, EXPRS(arena, condition, expr_boolean(arena, true)));
    return func_call(query, "count", EXPRS(arena, counted));
}

static void count_request(const AggregateRequest *request) {
    ExprList args = {0};
    list_each (arg, request->call->args) {
        bool never_null = (*arg)->kind == EXPR_LITERAL && !vector_is_null((*arg)->value, 0);
        if (!never_null) list_push(request->arena, &args, *arg);
    }
    aggregate_request(request, &accumulate_count, args, args.count);
}

static const Vector *count_finish(const AggregateFinish *finish) {
    const Vector *counts = finish->partials[0];
    if (!counts->nulls) return counts;
    int64_t *values = arena_array(finish->arena, int64_t, finish->count);
    for (uint32_t i = 0; i < finish->count; i++) values[i] = counts->nulls[i] ? 0 : load_int(counts->values, i, 8);
    return vector_wrap(finish->arena, counts->type, finish->count, values, NULL);
}

static const AggregateOps count_ops = {count_request, count_finish};

/* sum and avg */

enum { IS_AVERAGE = 1, IS_TRY = 2 };

static const Expr *sum_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    Arena *arena = query->arena;
    bool average = function->variant & IS_AVERAGE;
    const Expr *arg = args.items[0];
    const Type *type = arg->type;
    if (type->id == TYPE_DECIMAL) {
        type = decimal_bounded_type(arena, type->precision + (average ? 4 : 10), type->scale + (average ? 4 : 0));
    } else if (type_is_ansi_interval(type)) {
        if (average) type = type_of(type->id);
    } else if (type_is_integral(type)) {
        type = type_of(average ? TYPE_DOUBLE : TYPE_LONG);
    } else {
        type = type_of(TYPE_DOUBLE);
        arg = func_argument_as(query, function, args, 0, type);
    }
    Expr *call = aggregate_node(query, function, type, EXPRS(arena, arg));
    if (function->variant & IS_TRY) call->mode = MODE_TRY;
    return call;
}

static void sum_request(const AggregateRequest *request) {
    ExprList args = request->call->args;
    const Expr *arg = args.items[0];
    if (arg->kind == EXPR_CAST && arg->type->id == TYPE_LONG && type_is_integral(arg->args.items[0]->type))
        args = arg->args; /* Sums are exact, so widening first only costs time. */
    bool floating = args.items[0]->type->id == TYPE_DOUBLE;
    aggregate_request(request, floating ? &accumulate_double_sum : &accumulate_exact_sum, args, 1);
    if (request->call->function->variant & IS_AVERAGE) aggregate_request(request, &accumulate_count, args, 1);
}

static uint32_t limb_count(const AggregateFinish *finish) {
    const Type *argument = finish->call->args.items[0]->type;
    return argument->id == TYPE_DOUBLE ? 1 : exact_sum_limbs(argument);
}

static bool totals_are_narrow(const AggregateFinish *finish) {
    for (uint32_t limb = 1; limb < limb_count(finish); limb++)
        if (!limb_is_zero(finish->partials[limb])) return false;
    return true;
}

static Int256 total_at(const AggregateFinish *finish, uint32_t row) {
    int128_t middle = (int128_t)((uint128_t)load_int(finish->partials[1]->values, row, 8) << 64);
    Int256 total = int256_add(int256_from(middle), int256_from(load_int(finish->partials[0]->values, row, 8)));
    if (limb_count(finish) == 3) total.high += load_int(finish->partials[2]->values, row, 8);
    return total;
}

static void store_number(Vector *out, uint32_t row, int128_t value) {
    if (out->width == 16)
        ((int128_t *)out->values)[row] = value;
    else
        store_int(out->values, row, out->width, (int64_t)value);
}

static bool number_fits(const Type *type, int128_t value) {
    if (type->id == TYPE_DECIMAL) return decimal_fits(value, type->precision);
    return type->id == TYPE_YEAR_MONTH ? value == (int32_t)value : value == (int64_t)value;
}

/* Raises, or returns whether the result is NULL rather than wrapped around. */
static bool overflow_gives_null(const AggregateFinish *finish) {
    const Expr *call = finish->call;
    if (call->mode == MODE_TRY) return true;
    if (call->mode == MODE_LEGACY && !type_is_ansi_interval(call->type)) return call->type->id == TYPE_DECIMAL;
    error_raise(type_is_ansi_interval(call->type) ? "INTERVAL_ARITHMETIC_OVERFLOW.WITH_SUGGESTION"
                                                  : "ARITHMETIC_OVERFLOW",
                "The result of `%s` overflows %s. Use `try_%s` to get NULL instead.", call->function->name,
                type_sql(finish->arena, call->type), call->function->name);
}

/* Whether the lowest limbs are the result as they stand. */
static bool totals_fit(const AggregateFinish *finish) {
    const Type *type = finish->call->type;
    const Vector *totals = finish->partials[0];
    if (type_width(type) < 8 || !totals_are_narrow(finish)) return false;
    uint64_t bits = 0;
    if (type->id != TYPE_DECIMAL || type->precision > DECIMAL_LONG_PRECISION) return true;
    for (uint32_t i = 0; i < finish->count; i++) {
        int64_t total = load_int(totals->values, i, 8);
        bits |= (uint64_t)(total ^ (total >> 63));
    }
    return decimal_fits((int128_t)bits + 1, type->precision);
}

static const Vector *sum_finish(const AggregateFinish *finish) {
    const Type *type = finish->call->type;
    const Vector *totals = finish->partials[0];
    if (type->id == TYPE_DOUBLE) return totals;
    if (totals_fit(finish)) {
        Vector *out = vector_wrap(finish->arena, type, finish->count, totals->values, totals->nulls);
        out->width = 8;
        return out;
    }
    Vector *out = vector_new(finish->arena, type, finish->count);
    out->nulls = copy_nulls(finish);
    for (uint32_t i = 0; i < finish->count; i++) {
        Int256 total = total_at(finish, i);
        int128_t value = (int128_t)total.low;
        if (!out->nulls[i] && (total.high != int256_from(value).high || !number_fits(type, value)))
            out->nulls[i] = overflow_gives_null(finish);
        store_number(out, i, out->nulls[i] ? 0 : value);
    }
    return out;
}

static const Vector *double_average(const AggregateFinish *finish, const int64_t *counts) {
    const Vector *totals = finish->partials[0];
    double *out = arena_array(finish->arena, double, finish->count);
    bool is_double = totals->type->id == TYPE_DOUBLE, is_narrow = totals_are_narrow(finish);
    for (uint32_t i = 0; i < finish->count; i++) {
        double total = is_double   ? ((const double *)totals->values)[i]
                       : is_narrow ? (double)load_int(totals->values, i, 8)
                                   : (double)(int128_t)total_at(finish, i).low;
        out[i] = total / (double)counts[i];
    }
    return vector_wrap(finish->arena, finish->call->type, finish->count, out, totals->nulls);
}

/* total * scale / count, rounded half up, if all of it can be done in 64 bits. */
static bool divide_narrow(Int256 total, int64_t scale, int64_t count, int128_t *result) {
    int64_t low = (int64_t)total.low, scaled = 0;
    if (total.high != low >> 63 || (int128_t)total.low != low || __builtin_mul_overflow(low, scale, &scaled))
        return false;
    uint64_t magnitude = scaled < 0 ? -(uint64_t)scaled : (uint64_t)scaled;
    int128_t quotient = (magnitude + (uint64_t)count / 2) / (uint64_t)count;
    *result = scaled < 0 ? -quotient : quotient;
    return true;
}

static const Vector *average_finish(const AggregateFinish *finish) {
    const Type *type = finish->call->type, *input = finish->call->args.items[0]->type;
    const int64_t *counts = finish->partials[limb_count(finish)]->values;
    if (type->id == TYPE_DOUBLE) return double_average(finish, counts);
    int32_t shift = type->scale - input->scale;
    Vector *out = vector_new(finish->arena, type, finish->count);
    out->nulls = copy_nulls(finish);
    for (uint32_t i = 0; i < finish->count; i++) {
        int128_t value = 0;
        if (!out->nulls[i]) {
            Int256 total = total_at(finish, i);
            bool divided = divide_narrow(total, (int64_t)decimal_powers[shift], counts[i], &value) ||
                           decimal_divide(total, shift, counts[i], DECIMAL_MAX_PRECISION, &value);
            if (!divided || !number_fits(type, value)) out->nulls[i] = overflow_gives_null(finish);
        }
        store_number(out, i, out->nulls[i] ? 0 : value);
    }
    return out;
}

static const AggregateOps sum_ops = {sum_request, sum_finish};
static const AggregateOps average_ops = {sum_request, average_finish};

/* min, max, and what they serve */

typedef enum End { END_LEAST, END_GREATEST } End;

static const AccumulatorOps *row_at_end(const Expr *call) {
    return call->function->variant == END_LEAST ? &accumulate_least_row : &accumulate_greatest_row;
}

static const Expr *extreme_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    func_check_orderable(query, function->name, args.items[0]->type);
    return aggregate_node(query, function, args.items[0]->type, args);
}

static const Expr *boolean_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    const Expr *arg = func_argument_as(query, function, args, 0, type_of(TYPE_BOOLEAN));
    return aggregate_node(query, function, arg->type, EXPRS(query->arena, arg));
}

static void extreme_request(const AggregateRequest *request) {
    const Expr *call = request->call;
    bool is_least = call->function->variant == END_LEAST;
    const AccumulatorOps *ops = row_at_end(call);
    if (type_storage(call->type) == STORAGE_INT || type_is_floating(call->type))
        ops = is_least ? &accumulate_min : &accumulate_max;
    if (type_storage(call->type) == STORAGE_INT128) ops = is_least ? &accumulate_wide_min : &accumulate_wide_max;
    aggregate_request(request, ops, call->args, 1);
}

static const AggregateOps extreme_ops = {extreme_request, aggregate_first_partial, DUPLICATES_HARMLESS};

static const Vector *second_partial(const AggregateFinish *finish) {
    return vector_add_nulls(finish->arena, finish->partials[1], finish->partials[0]->nulls);
}

static const Expr *extreme_by_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 2);
    func_check_orderable(query, function->name, args.items[1]->type);
    return aggregate_node(query, function, args.items[0]->type, args);
}

static void extreme_by_request(const AggregateRequest *request) {
    const Expr *const *args = request->call->args.items;
    aggregate_request(request, row_at_end(request->call), EXPRS(request->arena, args[1], args[0]), 1);
}

static const AggregateOps extreme_by_ops = {extreme_by_request, second_partial, DUPLICATES_HARMLESS};

/* first and last go by the order of the source, however the rows were shared among threads. */

static const Expr *first_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    Expr *call = aggregate_node(query, function, args.items[0]->type, EXPRS(query->arena, args.items[0]));
    if (args.count == 2) {
        const Vector *flag = func_constant_argument(query, function, args, 1, type_of(TYPE_BOOLEAN))->value;
        call->ignore_nulls = !vector_is_null(flag, 0) && vector_int_at(flag, 0);
    }
    return call;
}

static void first_request(const AggregateRequest *request) {
    const Expr *call = request->call;
    aggregate_request(request, row_at_end(call), EXPRS(request->arena, request->ordinal, call->args.items[0]),
                      call->ignore_nulls ? 2 : 1);
}

static const AggregateOps first_ops = {first_request, second_partial, DUPLICATES_HARMLESS};

/* Bitwise */

static const AccumulatorOps *const bit_accumulators[] = {&accumulate_and, &accumulate_or, &accumulate_xor};

static const Expr *bit_resolve(Query *query, const Function *function, ExprList args) {
    args = func_apply_signature(query, function, args)->args;
    return aggregate_node(query, function, args.items[0]->type, args);
}

static void bit_request(const AggregateRequest *request) {
    aggregate_request(request, bit_accumulators[request->call->function->variant], request->call->args, 1);
}

static const AggregateOps bit_ops = {bit_request, aggregate_first_partial};

#define NUMBERS " FROM VALUES (1), (NULL), (2), (6) t(x)"
#define PAIRS " FROM VALUES ('a', 10), ('b', 50), ('c', 20) t(x, y)"
#define FLAGS " FROM VALUES (true), (NULL), (false) t(x)"
#define SUM_SIGNATURE "(x NUMERIC) -> NUMERIC | (x INTERVAL) -> INTERVAL"
#define FIRST_SIGNATURE "(x ANY, ignoreNulls BOOLEAN = false) -> $1"

static const Function functions[] = {
    {.name = "count",
     .signature = "(x ANY...) -> BIGINT",
     .flags = FUNC_NEVER_NULL,
     .resolve = count_resolve,
     .aggregate = &count_ops,
     .doc = "The number of rows in which no argument is NULL. count(*) counts all rows.",
     .examples = {{"count(*)" NUMBERS, "4"}, {"count(x)" NUMBERS, "3"}}},
    {.name = "count_if",
     .signature = "(condition BOOLEAN) -> BIGINT",
     .flags = FUNC_NEVER_NULL,
     .resolve = count_if_resolve,
     .aggregate = &count_ops,
     .doc = "The number of rows in which the condition is true.",
     .examples = {{"count_if(x > 1)" NUMBERS, "2"}}},
    {.name = "sum",
     .signature = SUM_SIGNATURE,
     .resolve = sum_resolve,
     .aggregate = &sum_ops,
     .doc = "The total: BIGINT for integers, ten more digits for decimals. Only the final total can overflow.",
     .examples = {{"sum(x)" NUMBERS, "9"}}},
    {.name = "try_sum",
     .signature = SUM_SIGNATURE,
     .variant = IS_TRY,
     .resolve = sum_resolve,
     .aggregate = &sum_ops,
     .doc = "As sum, but NULL on overflow.",
     .examples = {{"try_sum(x) FROM VALUES (9223372036854775807), (1) t(x)", "NULL"}}},
    {.name = "avg",
     .aliases = "mean",
     .signature = SUM_SIGNATURE,
     .variant = IS_AVERAGE,
     .resolve = sum_resolve,
     .aggregate = &average_ops,
     .doc = "The mean: DOUBLE for integers, four more decimal places for decimals.",
     .examples = {{"avg(x)" NUMBERS, "3.0"}}},
    {.name = "try_avg",
     .signature = SUM_SIGNATURE,
     .variant = IS_AVERAGE | IS_TRY,
     .resolve = sum_resolve,
     .aggregate = &average_ops,
     .doc = "As avg, but NULL on overflow.",
     .examples = {{"try_avg(x)" NUMBERS, "3.0"}}},
    {.name = "min",
     .signature = "(x ANY) -> $1",
     .variant = END_LEAST,
     .resolve = extreme_resolve,
     .aggregate = &extreme_ops,
     .doc = "The least value.",
     .examples = {{"min(x)" NUMBERS, "1"}}},
    {.name = "max",
     .signature = "(x ANY) -> $1",
     .variant = END_GREATEST,
     .resolve = extreme_resolve,
     .aggregate = &extreme_ops,
     .doc = "The greatest value. NaN is greater than any number.",
     .examples = {{"max(x)" NUMBERS, "6"}}},
    {.name = "min_by",
     .signature = "(x ANY, y ANY) -> $1",
     .variant = END_LEAST,
     .resolve = extreme_by_resolve,
     .aggregate = &extreme_by_ops,
     .doc = "The x of a row with the least y.",
     .examples = {{"min_by(x, y)" PAIRS, "a"}}},
    {.name = "max_by",
     .signature = "(x ANY, y ANY) -> $1",
     .variant = END_GREATEST,
     .resolve = extreme_by_resolve,
     .aggregate = &extreme_by_ops,
     .doc = "The x of a row with the greatest y.",
     .examples = {{"max_by(x, y)" PAIRS, "b"}}},
    {.name = "bool_and",
     .aliases = "every",
     .signature = "(x BOOLEAN) -> BOOLEAN",
     .variant = END_LEAST,
     .resolve = boolean_resolve,
     .aggregate = &extreme_ops,
     .doc = "Whether all values are true.",
     .examples = {{"bool_and(x)" FLAGS, "false"}}},
    {.name = "bool_or",
     .aliases = "any some",
     .signature = "(x BOOLEAN) -> BOOLEAN",
     .variant = END_GREATEST,
     .resolve = boolean_resolve,
     .aggregate = &extreme_ops,
     .doc = "Whether some value is true.",
     .examples = {{"bool_or(x)" FLAGS, "true"}}},
    {.name = "first",
     .aliases = "first_value any_value",
     .signature = FIRST_SIGNATURE,
     .variant = END_LEAST,
     .resolve = first_resolve,
     .aggregate = &first_ops,
     .doc = "The value in the first row, in the order of the input. After a join that order is arbitrary.",
     .examples = {{"first(x)" NUMBERS, "1"}, {"first(x, true) FROM VALUES (NULL), (5) t(x)", "5"}}},
    {.name = "last",
     .aliases = "last_value",
     .signature = FIRST_SIGNATURE,
     .variant = END_GREATEST,
     .resolve = first_resolve,
     .aggregate = &first_ops,
     .doc = "The value in the last row, in the order of the input. After a join that order is arbitrary.",
     .examples = {{"last(x)" NUMBERS, "6"}}},
    {.name = "bit_and",
     .signature = "(x INTEGRAL) -> $1",
     .variant = 0,
     .resolve = bit_resolve,
     .aggregate = &bit_ops,
     .doc = "The bits that all values have.",
     .examples = {{"bit_and(x) FROM VALUES (3), (5) t(x)", "1"}}},
    {.name = "bit_or",
     .signature = "(x INTEGRAL) -> $1",
     .variant = 1,
     .resolve = bit_resolve,
     .aggregate = &bit_ops,
     .doc = "The bits that some value has.",
     .examples = {{"bit_or(x)" NUMBERS, "7"}}},
    {.name = "bit_xor",
     .signature = "(x INTEGRAL) -> $1",
     .variant = 2,
     .resolve = bit_resolve,
     .aggregate = &bit_ops,
     .doc = "The bits that an odd number of values have.",
     .examples = {{"bit_xor(x)" NUMBERS, "5"}}},
};

FUNCTION_FAMILY(aggregate, "Aggregates", functions);
