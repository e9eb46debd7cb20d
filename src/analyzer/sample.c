/* TABLESAMPLE and DataFrame.sample. Each row draws one uniform random number. */
#include <math.h>

#include "analyzer/resolve.h"

/* A row's number of copies is looked up in a CASE, which has somewhat more branches than this. */
#define MAX_MEAN_COPIES 100.0
/* A draw has 53 bits, so it cannot land in a smaller tail. */
#define NEGLIGIBLE_CHANCE 1e-17

static const Expr *draw_below(Arena *arena, const Expr *draw, double bound) {
    return expr_compare(arena, CMP_LT, draw, expr_double(arena, draw->type, bound));
}

/* The inverse of the Poisson distribution with that mean. */
static const Expr *copy_count(Query *query, const Expr *draw, double mean) {
    Arena *arena = query->arena;
    ExprList branches = {0};
    double chance = exp(-mean), total = 0;
    int copies = 0;
    for (; copies < mean || chance > NEGLIGIBLE_CHANCE; copies++) {
        total += chance;
        chance *= mean / (copies + 1);
        list_push(arena, &branches, draw_below(arena, draw, total));
        list_push(arena, &branches, expr_integer(arena, type_of(TYPE_INT), copies));
    }
    list_push(arena, &branches, expr_integer(arena, type_of(TYPE_INT), copies));
    return func_case(query, branches);
}

static const Plan *repeat_rows(Query *query, const Plan *input, const Expr *count) {
    Arena *arena = query->arena;
    const Expr *copies = func_call(query, "array_repeat", EXPRS(arena, expr_boolean(arena, true), count));
    Generator generator = {func_call(query, "explode", EXPRS(arena, copies))};
    list_push(arena, &generator.columns, column_new(query, "_copy", type_of(TYPE_BOOLEAN), true));
    return generator_plan(arena, input, generator);
}

Resolved *resolve_sample(const Analyzer *analyzer, const Relation *sample) {
    Query *query = analyzer->query;
    Arena *arena = analyzer->arena;
    const Resolved *input = resolve_input(analyzer, sample);
    double fraction = sample->upper_fraction - sample->lower_fraction;
    double most = sample->with_replacement ? MAX_MEAN_COPIES : 1;
    if (!(fraction >= 0 && fraction <= most))
        error_raise("INVALID_FRACTION", "Sampling fraction (%g) must be on interval [0, %g].", fraction, most);
    ExprList seed =
        sample->has_seed ? EXPRS(arena, expr_integer(arena, type_of(TYPE_LONG), sample->seed)) : (ExprList){0};
    Item random = item_new(analyzer, func_call(query, "rand", seed), "_draw");
    const Plan *plan = plan_with_column(arena, input->plan, random.expr, random.column);
    const Expr *draw = expr_column(arena, random.column);
    if (sample->with_replacement)
        return resolved_over(analyzer, input, repeat_rows(query, plan, copy_count(query, draw, fraction)));
    ExprList bounds = EXPRS(arena, expr_not(arena, draw_below(arena, draw, sample->lower_fraction)),
                            draw_below(arena, draw, sample->upper_fraction));
    return resolved_over(analyzer, input, plan_filter(arena, plan, expr_and(arena, bounds)));
}
