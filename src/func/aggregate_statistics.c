/* Variance, correlation, regression and their kin: formulas over a group's moments. */
#include <math.h>

#include "func/aggregate.h"
#include "func/family.h"

typedef enum Statistic {
    /* Of two moments. */
    VAR_SAMP,
    VAR_POP,
    STDDEV_SAMP,
    STDDEV_POP,
    /* Of four. */
    SKEWNESS,
    KURTOSIS,
    /* Of pairs (x, y). */
    COVAR_SAMP,
    COVAR_POP,
    CORR,
    /* Of pairs written (y, x). */
    REGR_SXX,
    REGR_SYY,
    REGR_SXY,
    REGR_SLOPE,
    REGR_INTERCEPT,
    REGR_R2,
} Statistic;

static const Expr *statistic_resolve(Query *query, const Function *function, ExprList args) {
    return aggregate_node(query, function, type_of(TYPE_DOUBLE), func_apply_signature(query, function, args)->args);
}

static void statistic_request(const AggregateRequest *request) {
    Statistic statistic = request->call->function->variant;
    ExprList args = request->call->args;
    if (statistic >= REGR_SXX) args = EXPRS(request->arena, args.items[1], args.items[0]);
    const AccumulatorOps *ops = statistic >= COVAR_SAMP ? &accumulate_comoments
                                : statistic >= SKEWNESS ? &accumulate_four_moments
                                                        : &accumulate_two_moments;
    aggregate_request(request, ops, args, args.count);
}

/* Whether the statistic has a value for a group with at least one row. */
static bool is_defined(Statistic statistic, const double *m) {
    switch (statistic) {
    case VAR_SAMP:
    case STDDEV_SAMP:
    case COVAR_SAMP:
    case CORR: return m[0] > 1;
    case SKEWNESS:
    case KURTOSIS: return m[MOMENT_2] != 0;
    case REGR_SLOPE:
    case REGR_INTERCEPT:
    case REGR_R2: return m[CO_XX] != 0;
    default: return true;
    }
}

static double compute(Statistic statistic, const double *m) {
    double n = m[0];
    switch (statistic) {
    case VAR_SAMP: return m[MOMENT_2] / (n - 1);
    case VAR_POP: return m[MOMENT_2] / n;
    case STDDEV_SAMP: return sqrt(m[MOMENT_2] / (n - 1));
    case STDDEV_POP: return sqrt(m[MOMENT_2] / n);
    case SKEWNESS: return sqrt(n) * m[MOMENT_3] / sqrt(m[MOMENT_2] * m[MOMENT_2] * m[MOMENT_2]);
    case KURTOSIS: return n * m[MOMENT_4] / (m[MOMENT_2] * m[MOMENT_2]) - 3;
    case COVAR_SAMP: return m[CO_XY] / (n - 1);
    case COVAR_POP: return m[CO_XY] / n;
    case CORR: return m[CO_XY] / sqrt(m[CO_XX] * m[CO_YY]);
    case REGR_SXX: return m[CO_XX];
    case REGR_SYY: return m[CO_YY];
    case REGR_SXY: return m[CO_XY];
    case REGR_SLOPE: return m[CO_XY] / m[CO_XX];
    case REGR_INTERCEPT: return m[CO_MEAN_Y] - m[CO_XY] / m[CO_XX] * m[CO_MEAN_X];
    default: return m[CO_YY] == 0 ? 1 : m[CO_XY] * m[CO_XY] / (m[CO_XX] * m[CO_YY]);
    }
}

static const Vector *statistic_finish(const AggregateFinish *finish) {
    Statistic statistic = finish->call->function->variant;
    uint32_t width = 1 + (statistic >= COVAR_SAMP ? CO_YY : statistic >= SKEWNESS ? MOMENT_4 : MOMENT_2);
    double *values = arena_array(finish->arena, double, finish->count), m[STATE_MAX_COLUMNS] = {0};
    uint8_t *nulls = arena_alloc(finish->arena, finish->count);
    for (uint32_t i = 0; i < finish->count; i++) {
        for (uint32_t column = 0; column < width; column++)
            m[column] = ((const double *)finish->partials[column]->values)[i];
        nulls[i] = vector_is_null(finish->partials[0], i) || !is_defined(statistic, m);
        if (statistic == CORR && !nulls[i] && m[CO_XX] * m[CO_YY] == 0) {
            if (finish->call->mode == MODE_ANSI)
                error_raise("DIVIDE_BY_ZERO",
                            "Division by zero: an argument of `corr` has one value in all rows of a group.");
            nulls[i] = 1;
        }
        values[i] = compute(statistic, m);
    }
    return vector_wrap(finish->arena, finish->call->type, finish->count, values, nulls);
}

static const AggregateOps statistic_ops = {statistic_request, statistic_finish};

static const Expr *regr_count_resolve(Query *query, const Function *function, ExprList args) {
    return func_call(query, "count", func_apply_signature(query, function, args)->args);
}

/* The average of argument `variant`, where the other is not NULL. */
static const Expr *regr_average_resolve(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    args = func_apply_signature(query, function, args)->args;
    const Expr *paired = expr_is_not_null(arena, args.items[1 - function->variant]);
    return func_call(query, "avg", EXPRS(arena, func_case(query, EXPRS(arena, paired, args.items[function->variant]))));
}

/* product. A state holds the bits in which it differs from 1.0, so that it starts as 1. */

static double with_one_flipped(double value) {
    const double one = 1;
    uint64_t bits = load_u64(&value) ^ load_u64(&one);
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void product_types(Arena *arena, const Accumulator *accumulator, TypeList *types) {
    list_push(arena, types, type_of(TYPE_DOUBLE));
}

static void product_update(State *state, const StateInput *input) {
    double *states = state_column(state, 0, sizeof *states);
    const double *values = vector_flat(input->scratch, input->columns[0])->values;
    for (uint32_t i = 0; i < input->count; i++)
        states[input->ids[i]] = with_one_flipped(with_one_flipped(states[input->ids[i]]) * values[i]);
}

static void product_scan(State *state, const uint8_t *restarts) {
    double *states = state_column(state, 0, sizeof *states);
    for (uint32_t i = 1; i < state->group_count; i++)
        if (!restarts[i]) states[i] = with_one_flipped(with_one_flipped(states[i - 1]) * with_one_flipped(states[i]));
}

static void product_read(State *state, Arena *arena, const Vector **partials) {
    const double *states = state_column(state, 0, sizeof *states);
    Vector *out = vector_new(arena, type_of(TYPE_DOUBLE), state->group_count);
    for (uint32_t i = 0; i < state->group_count; i++) ((double *)out->values)[i] = with_one_flipped(states[i]);
    partials[0] = out;
}

static const AccumulatorOps accumulate_product = {product_types, product_update, product_update, product_read,
                                                  product_scan};

static void product_request(const AggregateRequest *request) {
    aggregate_request(request, &accumulate_product, request->call->args, 1);
}

static const AggregateOps product_ops = {product_request, aggregate_first_partial};

#define SAMPLE "(x) FROM VALUES (2), (4), (NULL), (6) t(x)"
#define POINTS "(y, x) FROM VALUES (1, 1), (3, 2), (5, 3), (NULL, 9) t(y, x)"
#define OF_ONE(statistic) .signature = "(x DOUBLE) -> DOUBLE", STATISTIC(statistic)
#define OF_TWO(statistic) .signature = "(y DOUBLE, x DOUBLE) -> DOUBLE", STATISTIC(statistic)
#define STATISTIC(statistic) .variant = (statistic), .resolve = statistic_resolve, .aggregate = &statistic_ops

static const Function functions[] = {
    {.name = "var_samp",
     .aliases = "variance",
     OF_ONE(VAR_SAMP),
     .doc = "The sample variance. NULL for one value.",
     .examples = {{"var_samp" SAMPLE, "4.0"}}},
    {.name = "var_pop",
     OF_ONE(VAR_POP),
     .doc = "The population variance.",
     .examples = {{"var_pop" SAMPLE, "2.6666666666666665"}}},
    {.name = "stddev_samp",
     .aliases = "stddev std",
     OF_ONE(STDDEV_SAMP),
     .doc = "The sample standard deviation. NULL for one value.",
     .examples = {{"stddev_samp" SAMPLE, "2.0"}}},
    {.name = "stddev_pop",
     OF_ONE(STDDEV_POP),
     .doc = "The population standard deviation.",
     .examples = {{"stddev_pop(x) FROM VALUES (1), (5) t(x)", "2.0"}}},
    {.name = "skewness",
     OF_ONE(SKEWNESS),
     .doc = "The population skewness. NULL if all values are equal.",
     .examples = {{"skewness" SAMPLE, "0.0"}}},
    {.name = "kurtosis",
     OF_ONE(KURTOSIS),
     .doc = "The population excess kurtosis. NULL if all values are equal.",
     .examples = {{"kurtosis" SAMPLE, "-1.5"}}},
    {.name = "covar_samp",
     OF_TWO(COVAR_SAMP),
     .doc = "The sample covariance of the pairs without a NULL.",
     .examples = {{"covar_samp" POINTS, "2.0"}}},
    {.name = "covar_pop",
     OF_TWO(COVAR_POP),
     .doc = "The population covariance of the pairs without a NULL.",
     .examples = {{"covar_pop" POINTS, "1.3333333333333333"}}},
    {.name = "corr",
     OF_TWO(CORR),
     .doc = "Pearson's correlation of the pairs without a NULL.",
     .examples = {{"corr" POINTS, "1.0"}}},
    {.name = "regr_sxx",
     OF_TWO(REGR_SXX),
     .doc = "The sum of the squared deviations of x.",
     .examples = {{"regr_sxx" POINTS, "2.0"}}},
    {.name = "regr_syy",
     OF_TWO(REGR_SYY),
     .doc = "The sum of the squared deviations of y.",
     .examples = {{"regr_syy" POINTS, "8.0"}}},
    {.name = "regr_sxy",
     OF_TWO(REGR_SXY),
     .doc = "The sum of the products of the deviations of x and y.",
     .examples = {{"regr_sxy" POINTS, "4.0"}}},
    {.name = "regr_slope",
     OF_TWO(REGR_SLOPE),
     .doc = "The slope of the least-squares line of y on x.",
     .examples = {{"regr_slope" POINTS, "2.0"}}},
    {.name = "regr_intercept",
     OF_TWO(REGR_INTERCEPT),
     .doc = "The intercept of the least-squares line of y on x.",
     .examples = {{"regr_intercept" POINTS, "-1.0"}}},
    {.name = "regr_r2",
     OF_TWO(REGR_R2),
     .doc = "The share of the variance of y that the least-squares line explains.",
     .examples = {{"regr_r2" POINTS, "1.0"}}},
    {.name = "product",
     .signature = "(x DOUBLE) -> DOUBLE",
     .resolve = statistic_resolve,
     .aggregate = &product_ops,
     .doc = "The values multiplied together.",
     .examples = {{"product" SAMPLE, "48.0"}}},
    {.name = "regr_count",
     .signature = "(y NUMERIC, x NUMERIC) -> BIGINT",
     .resolve = regr_count_resolve,
     .aggregate = &statistic_ops,
     .doc = "The number of pairs without a NULL.",
     .examples = {{"regr_count" POINTS, "3"}}},
    {.name = "regr_avgy",
     .signature = "(y NUMERIC, x NUMERIC) -> DOUBLE",
     .variant = 0,
     .resolve = regr_average_resolve,
     .aggregate = &statistic_ops,
     .doc = "The mean of y in the pairs without a NULL.",
     .examples = {{"regr_avgy" POINTS, "3.0"}}},
    {.name = "regr_avgx",
     .signature = "(y NUMERIC, x NUMERIC) -> DOUBLE",
     .variant = 1,
     .resolve = regr_average_resolve,
     .aggregate = &statistic_ops,
     .doc = "The mean of x in the pairs without a NULL.",
     .examples = {{"regr_avgx" POINTS, "2.0"}}},
};

FUNCTION_FAMILY(statistics, "Aggregates", functions);
