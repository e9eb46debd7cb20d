/* Computes each grouping set from the groups of a finer one, not from a copy of every input row.
 *
 *     Aggregate(Expand(x)) for ROLLUP(a, b)  =>  Union(ab, a, total)
 *     where ab = Aggregate[a, b](x), a = Aggregate[a](ab) and total = Aggregate[](a), each computed once.
 *
 * It needs one set with all the keys, and aggregates that can be made from sums, counts, minima and maxima. */
#include "func/func.h"
#include "optimizer/passes.h"

/* Each set's plan holds a copy of the input's. */
enum { MAX_SETS = 32, MAX_KEYS = 64 };

/* The groups of one set. Its output is the keys that the set has, then the partial results. */
typedef struct Level {
    uint64_t keys; /* A bit per key. */
    const Plan *plan;
} Level;

typedef struct Cascade {
    Optimizer *optimizer;
    const Plan *aggregate, *expand;
    uint32_t set_count;
    uint64_t sets[MAX_SETS];
    ExprList keys; /* Over the expand's input; NULL for one that is a literal in every set. */
    ExprList partials;
    ColumnList partial_columns;
    ExprList results; /* Over partial_columns. */
    LIST(Level) levels;
} Cascade;

static const Expr *projected(const Cascade *cascade, uint32_t set, const Expr *column) {
    const Plan *expand = cascade->expand;
    return expand->exprs.items[set * expand->output.count + columns_find(expand->output, column->column)];
}

bool expand_tells_sets_apart(const Plan *expand, ColumnId column) {
    const Expr *const *values = expand->exprs.items + columns_find(expand->output, column);
    for (uint32_t set = 0; set < expand->exprs.count; set += expand->output.count) {
        if (values[set]->kind != EXPR_LITERAL) return false;
        for (uint32_t other = 0; other < set; other += expand->output.count)
            if (expr_equal(values[set], values[other])) return false;
    }
    return true;
}

/* Each key must be one expression wherever it is no literal, and no two sets may share a group. */
static bool find_keys(Cascade *cascade) {
    bool sets_differ = false;
    list_each (key, cascade->aggregate->keys) {
        if ((*key)->kind != EXPR_COLUMN) return false;
        const Expr *source = NULL;
        for (uint32_t set = 0; set < cascade->set_count; set++) {
            const Expr *expr = projected(cascade, set, *key);
            if (expr->kind == EXPR_LITERAL) continue;
            if (source && !expr_equal(source, expr)) return false;
            source = expr;
            cascade->sets[set] |= UINT64_C(1) << cascade->keys.count;
        }
        sets_differ |= expand_tells_sets_apart(cascade->expand, (*key)->column);
        list_push(cascade->optimizer->arena, &cascade->keys, source);
    }
    return sets_differ;
}

static bool is_same_in_all_sets(void *context, const Expr *column) {
    const Cascade *cascade = context;
    for (uint32_t set = 1; set < cascade->set_count; set++)
        if (!expr_equal(projected(cascade, 0, column), projected(cascade, set, column))) return false;
    return true;
}

static const Expr *add_partial(Cascade *cascade, const Expr *call) {
    Optimizer *optimizer = cascade->optimizer;
    Column column = rewrite_column_for(optimizer, call, call->function->name);
    list_push(optimizer->arena, &cascade->partials, call);
    list_push(optimizer->arena, &cascade->partial_columns, column);
    return expr_column(optimizer->arena, column);
}

static const Expr *add_part_of_average(Cascade *cascade, const Expr *average, const char *name) {
    Expr *call = expr_clone(cascade->optimizer->arena, func_call(cascade->optimizer->query, name, average->args));
    call->filter = average->filter;
    return add_partial(cascade, call);
}

static const Expr *split_average(Cascade *cascade, const Expr *call) {
    const Type *type = call->args.items[0]->type;
    if (!type_is_numeric(type) || type->id == TYPE_LONG) return NULL; /* A sum of those may overflow. */
    const Expr *sum = add_part_of_average(cascade, call, "sum"), *count = add_part_of_average(cascade, call, "count");
    return rewrite_average(cascade->optimizer, call, sum, count);
}

/* The aggregate's value in terms of partial results, or NULL if it has none. */
static const Expr *split(Cascade *cascade, const Expr *call) {
    if (call->distinct || !expr_visit_columns(call, is_same_in_all_sets, cascade)) return NULL;
    call = rewrite_substitute(cascade->optimizer, call, cascade->expand->output, cascade->expand->exprs);
    if (expr_calls(call, "avg")) return split_average(cascade, call);
    /* Outside ANSI mode a decimal sum that overflows is NULL, which the next sum would skip. */
    bool adds_up = expr_calls(call, "sum") && (call->mode == MODE_ANSI || call->type->id != TYPE_DECIMAL);
    bool merges = adds_up || expr_calls(call, "count") || expr_calls(call, "min") || expr_calls(call, "max");
    return merges ? add_partial(cascade, call) : NULL;
}

static const Expr *merge_call(Optimizer *optimizer, const Expr *partial, Column column) {
    const char *name = expr_calls(partial, "count") ? "sum" : partial->function->name;
    Arena *arena = optimizer->arena;
    Expr *call = expr_clone(arena, func_call(optimizer->query, name, EXPRS(arena, expr_column(arena, column))));
    call->type = partial->type;
    return call;
}

static void add_level(Cascade *cascade, uint64_t set, const Plan *input, ExprList keys, ExprList calls) {
    Optimizer *optimizer = cascade->optimizer;
    Arena *arena = optimizer->arena;
    /* A constant key gives no group for an empty input. */
    if (!keys.count) keys = EXPRS(arena, expr_boolean(arena, true));
    ColumnList output = {0};
    list_each (key, keys)
        list_push(arena, &output, rewrite_column_for(optimizer, *key, (*key)->name ? (*key)->name : "key"));
    list_each (call, calls) list_push(arena, &output, rewrite_column_for(optimizer, *call, (*call)->function->name));
    list_push(arena, &cascade->levels,
              (Level){set, rewrite_share(optimizer, plan_aggregate(arena, input, keys, calls, output))});
}

static const Expr *key_of(Arena *arena, Level level, uint32_t key) {
    return expr_column(arena, level.plan->output.items[__builtin_popcountll(level.keys & ((UINT64_C(1) << key) - 1))]);
}

static ColumnList partials_of(const Cascade *cascade, Level level) {
    ColumnList output = level.plan->output;
    return (ColumnList){output.items + output.count - cascade->partials.count, cascade->partials.count};
}

/* A new use of the coarsest level that has all the set's keys. Levels are listed from fine to coarse. */
static Level use_level(const Cascade *cascade, uint64_t set) {
    const Level *level = &cascade->levels.items[cascade->levels.count - 1];
    while ((level->keys & set) != set) level--;
    return (Level){level->keys, rewrite_copy(cascade->optimizer, level->plan)};
}

static void add_coarser_level(Cascade *cascade, uint64_t set) {
    Arena *arena = cascade->optimizer->arena;
    Level finer = use_level(cascade, set);
    if (finer.keys == set) return;
    ExprList keys = {0}, calls = {0};
    for (uint32_t key = 0; key < cascade->keys.count; key++)
        if (set >> key & 1) list_push(arena, &keys, key_of(arena, finer, key));
    ColumnList partials = partials_of(cascade, finer);
    for (uint32_t i = 0; i < partials.count; i++)
        list_push(arena, &calls, merge_call(cascade->optimizer, cascade->partials.items[i], partials.items[i]));
    add_level(cascade, set, finer.plan, keys, calls);
}

static bool add_levels(Cascade *cascade) {
    uint64_t all = 0;
    bool has_finest = false;
    for (uint32_t set = 0; set < cascade->set_count; set++) all |= cascade->sets[set];
    for (uint32_t set = 0; set < cascade->set_count; set++) has_finest |= cascade->sets[set] == all;
    if (!has_finest) return false;
    ExprList keys = {0};
    list_each (key, cascade->keys)
        if (*key) list_push(cascade->optimizer->arena, &keys, *key);
    add_level(cascade, all, plan_input(cascade->expand, 0), keys, cascade->partials);
    for (int size = (int)keys.count - 1; size >= 0; size--)
        for (uint32_t set = 0; set < cascade->set_count; set++)
            if (__builtin_popcountll(cascade->sets[set]) == size) add_coarser_level(cascade, cascade->sets[set]);
    return true;
}

static const Plan *rows_of_set(const Cascade *cascade, uint32_t set) {
    Optimizer *optimizer = cascade->optimizer;
    Arena *arena = optimizer->arena;
    Level level = use_level(cascade, cascade->sets[set]);
    ExprList exprs = {0}, partials = rewrite_column_exprs(optimizer, partials_of(cascade, level));
    for (uint32_t key = 0; key < cascade->keys.count; key++)
        list_push(arena, &exprs,
                  level.keys >> key & 1 ? key_of(arena, level, key)
                                        : projected(cascade, set, cascade->aggregate->keys.items[key]));
    list_each (result, cascade->results)
        list_push(arena, &exprs, rewrite_substitute(optimizer, *result, cascade->partial_columns, partials));
    ColumnList output = {0};
    list_each (column, cascade->aggregate->output)
        list_push(arena, &output, rewrite_column_for(optimizer, exprs.items[output.count], column->name));
    return plan_project(arena, level.plan, exprs, output);
}

static bool is_subquery(const Expr *expr) {
    return expr->subquery;
}

static bool lacks_subquery(void *context, const Expr *expr) {
    return !expr_any(expr, is_subquery);
}

/* The driver would run a subquery once for each copy. */
static bool has_subquery(const Plan *node) {
    return !plan_visit_exprs(node, lacks_subquery, NULL);
}

const Plan *cascade_grouping_sets(Optimizer *optimizer, const Plan *plan) {
    plan = rewrite_inputs(optimizer, plan, cascade_grouping_sets);
    if (plan->kind != PLAN_AGGREGATE || plan_input(plan, 0)->kind != PLAN_EXPAND) return plan;
    const Plan *expand = plan_input(plan, 0);
    Cascade cascade = {optimizer, plan, expand, expand->exprs.count / expand->output.count};
    if (cascade.set_count > MAX_SETS || plan->keys.count > MAX_KEYS || rewrite_any(plan, has_subquery) ||
        !plan_node_is_deterministic(expand) || !find_keys(&cascade))
        return plan;
    list_each (call, plan->exprs) {
        const Expr *result = split(&cascade, *call);
        if (!result) return plan;
        list_push(optimizer->arena, &cascade.results, result);
    }
    if (!add_levels(&cascade)) return plan;
    Plan *sets = plan_new(optimizer->arena, PLAN_UNION, NULL);
    sets->output = plan->output;
    for (uint32_t set = 0; set < cascade.set_count; set++)
        list_push(optimizer->arena, &sets->inputs, rows_of_set(&cascade, set));
    return sets;
}
