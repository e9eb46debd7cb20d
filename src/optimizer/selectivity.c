/* The share of rows that a predicate keeps: from ranges and distinct counts where those tell, else from a sample of
 * the table, else from a fixed guess. Predicates are taken to be independent. */
#include <math.h>

#include "catalog/files.h"
#include "eval/eval.h"
#include "optimizer/estimate.h"

#define GUESS_RANGE (1.0 / 3)
#define GUESS_OTHER 0.2
#define LEAST_TAIL 0.001 /* Real totals have heavier tails than the normal distribution. */

static double clamp_share(double share) {
    return isnan(share) ? GUESS_OTHER : fmin(fmax(share, 0), 1);
}

/* The share of a column's values that are below the bound, or with `inclusive` not above it. */
static double share_below(const ColumnEstimate *column, double bound, bool inclusive) {
    if (column->deviation > 0) {
        double share = erfc((column->mean - bound) / (column->deviation * M_SQRT2)) / 2;
        return fmin(fmax(share, LEAST_TAIL), 1 - LEAST_TAIL);
    }
    if (bound < column->min || bound > column->max) return bound > column->max;
    double one = 1 / column->domain, width = column->max - column->min;
    return clamp_share((width > 0 ? (bound - column->min) / width : 0) * (1 - one) + (inclusive ? one : 0));
}

/* Narrows *column to the values that pass. */
static double compare_with_constant(ColumnEstimate *column, CompareOp op, ColumnEstimate bound) {
    double one = 1 / column->domain;
    if (op == CMP_NE) return fmax(1 - one, GUESS_OTHER);
    if (op == CMP_EQ || op == CMP_NULL_SAFE_EQ) {
        column->has_range = bound.has_range;
        column->min = column->max = bound.min;
        return one;
    }
    if (!bound.has_range || !(column->has_range || column->deviation > 0)) return GUESS_RANGE;
    double below = share_below(column, bound.min, op == CMP_LE || op == CMP_GT);
    bool upper = op == CMP_LT || op == CMP_LE;
    if (upper)
        column->max = fmin(column->max, bound.min);
    else
        column->min = fmax(column->min, bound.min);
    /* The statistics may come from only some of the files, so nothing is impossible. */
    return fmax(upper ? below : 1 - below, fmin(one, LEAST_TAIL));
}

static bool tests_against_constants(const Expr *expr) {
    if (expr->kind != EXPR_COMPARE && expr->kind != EXPR_IN) return false;
    for (uint32_t i = 1; i < expr->args.count; i++)
        if (!expr_reads_nothing(expr->args.items[i])) return false;
    return true;
}

/* For a test of one value against constants. *column gets the values that pass. */
static double test_against_constants(Optimizer *optimizer, const Estimate *input, const Expr *test,
                                     ColumnEstimate *column) {
    *column = estimate_expr(optimizer, input, test->args.items[0]);
    double share = test->kind == EXPR_IN
                       ? clamp_share((test->args.count - 1) / column->domain)
                       : compare_with_constant(column, test->op, estimate_expr(optimizer, input, test->args.items[1]));
    double present = 1 - column->null_fraction;
    column->domain = fmax(1, column->domain * share);
    column->null_fraction = 0;
    return share * present;
}

double selectivity_key_domain(const ColumnEstimate *key, const ColumnEstimate *other) {
    double width = key->max - key->min + 1;
    /* A calendar is far wider than the facts that refer to it, and a filter on it picks days that have facts. */
    if (key->has_range && other->has_range && width > 4 * (other->max - other->min + 1) && key->domain > other->domain)
        return fmax(estimate_distinct(key), other->domain);
    /* A sample cannot tell a unique key from a reference to a large table, unless the range shows it. */
    bool looks_unique = key->domain > 0.9 * key->origin_rows && !(key->has_range && width < 1.1 * key->origin_rows);
    if (looks_unique && key->origin_rows > other->origin_rows && key->domain > other->domain)
        return fmax(other->domain, key->domain / 16);
    return key->domain;
}

static KeyPair key_pair(const ColumnEstimate *left, const ColumnEstimate *right) {
    return (KeyPair){{left, right}, fmax(selectivity_key_domain(left, right), selectivity_key_domain(right, left))};
}

static bool go_together(const KeyPair *a, const KeyPair *b) {
    return a->sides[0]->keyed && a->sides[0]->keyed == b->sides[0]->keyed && a->sides[1]->keyed == b->sides[1]->keyed;
}

/* Several keys between two tables are not independent: together they are likely to be one table's primary key. Which
 * one is unknown, so their combined domain is at most the geometric mean of the two row counts. */
double selectivity_of_keys(const KeyPair *keys, uint32_t count) {
    double share = 1;
    for (uint32_t i = 0; i < count; i++) {
        double product = keys[i].domain, largest = keys[i].domain;
        bool counted = false;
        for (uint32_t j = 0; j < count && !counted; j++) {
            if (j == i || !go_together(&keys[i], &keys[j])) continue;
            counted = j < i;
            product *= keys[j].domain;
            largest = fmax(largest, keys[j].domain);
        }
        if (!counted)
            share /= fmax(largest, fmin(product, sqrt(keys[i].sides[0]->keyed_rows * keys[i].sides[1]->keyed_rows)));
    }
    return share;
}

static double compare_columns(Optimizer *optimizer, const Estimate *input, const Expr *compare) {
    if (compare->op == CMP_NE) return 1 - GUESS_OTHER / 2;
    if (compare->op != CMP_EQ && compare->op != CMP_NULL_SAFE_EQ) return GUESS_RANGE;
    ColumnEstimate left = estimate_expr(optimizer, input, compare->args.items[0]);
    ColumnEstimate right = estimate_expr(optimizer, input, compare->args.items[1]);
    return 1 / key_pair(&left, &right).domain;
}

static double share_of_nulls(Optimizer *optimizer, const Estimate *input, const Expr *expr) {
    const double least = 0.01;
    return fmin(fmax(estimate_expr(optimizer, input, expr).null_fraction, least), 1 - least);
}

double selectivity_of(Optimizer *optimizer, const Estimate *input, const Expr *conjunct) {
    error_check_stack();
    ColumnEstimate column;
    if (expr_reads_nothing(conjunct))
        return !expr_is_boolean(conjunct, false) && expr_is_deterministic(conjunct) ? 1 : 0.5;
    if (tests_against_constants(conjunct)) return test_against_constants(optimizer, input, conjunct, &column);
    switch (conjunct->kind) {
    case EXPR_AND: {
        Estimate narrowed = {1};
        list_extend(optimizer->arena, &narrowed.columns, input->columns);
        narrowed.rows = fmax(input->rows, 1);
        selectivity_apply(optimizer, &narrowed, conjunct, NULL);
        return narrowed.rows / fmax(input->rows, 1);
    }
    case EXPR_OR: {
        double rejected = 1;
        list_each (arg, conjunct->args) rejected *= 1 - selectivity_of(optimizer, input, *arg);
        return 1 - rejected;
    }
    case EXPR_NOT: return fmax(1 - selectivity_of(optimizer, input, conjunct->args.items[0]), LEAST_TAIL);
    case EXPR_COMPARE: return compare_columns(optimizer, input, conjunct);
    case EXPR_IS_NULL: return share_of_nulls(optimizer, input, conjunct->args.items[0]);
    case EXPR_IS_NOT_NULL: return 1 - share_of_nulls(optimizer, input, conjunct->args.items[0]);
    case EXPR_COLUMN: return 0.5;
    default: return GUESS_OTHER;
    }
}

typedef struct SampleTest {
    Optimizer *optimizer;
    const Plan *scan;
    const Expr *conjunct;
    Arena *scratch;
    double passed, tested;
} SampleTest;

static void test_sample(void *argument) {
    SampleTest *test = argument;
    Query *query = test->optimizer->query;
    ColumnList columns = {0};
    expr_collect_columns(test->scratch, test->conjunct, &columns);
    Batch *batch = batch_new(test->scratch, columns.count, BATCH_MAX_ROWS);
    for (uint32_t i = 0; i < columns.count; i++) {
        uint32_t field = test->scan->fields.items[columns_find(test->scan->read, columns.items[i].id)];
        if (type_is_nested(columns.items[i].type)) return; /* The sample has fields that the scan may leave out. */
        batch->columns[i] = table_sample(query, test->scan->table, field);
        if (!batch->columns[i]) return;
        batch->row_count = MIN(batch->row_count, batch->columns[i]->count);
    }
    for (uint32_t i = 0; i < columns.count; i++)
        batch->columns[i] = vector_slice(test->scratch, batch->columns[i], 0, batch->row_count);
    Evaluator *evaluator = evaluator_create(test->scratch, query, EXPRS(test->scratch, test->conjunct), columns);
    uint32_t *rows = arena_array(test->scratch, uint32_t, batch->row_count);
    test->passed = evaluator_select(evaluator, arena_create(test->scratch), batch, rows);
    test->tested = batch->row_count;
}

static bool cannot_be_sampled(const Expr *node) {
    return node->subquery || (node->function && (node->function->flags & (FUNC_USER | FUNC_NONDETERMINISTIC)));
}

/* A range says nothing of how many strings or fractions lie in it. */
static bool range_tells(const Expr *test) {
    const Type *type = test->args.items[0]->type;
    bool counts_values = test->kind == EXPR_IN || test->op == CMP_EQ || test->op == CMP_NE;
    return type_storage(type) != STORAGE_STRING && !(counts_values && (type->scale > 0 || type_is_floating(type)));
}

/* Footers answer most tests of numbers against constants, without reading a page. */
static bool footers_tell(const Expr *expr) {
    if (expr->kind == EXPR_IS_NULL || expr->kind == EXPR_IS_NOT_NULL || tests_against_constants(expr))
        return expr->args.items[0]->kind == EXPR_COLUMN && (expr->args.count == 1 || range_tells(expr));
    if (expr->kind != EXPR_AND && expr->kind != EXPR_OR && expr->kind != EXPR_NOT) return false;
    list_each (arg, expr->args)
        if (!footers_tell(*arg)) return false;
    return true;
}

/* Corrects a guess by the table's sample, if there is one. */
static double sampled_share(Optimizer *optimizer, const Plan *scan, const Expr *conjunct, double guess) {
    if (footers_tell(conjunct) || expr_reads_nothing(conjunct) || expr_any(conjunct, cannot_be_sampled)) return guess;
    SampleTest test = {optimizer, scan, conjunct, arena_create(optimizer->arena)};
    Error error;
    bool ok = error_catch(test_sample, &test, &error);
    arena_destroy(test.scratch);
    if (!ok || test.tested == 0) return guess;
    /* The sample is a run of rows, so where none passes the table may just be ordered by the column. */
    return test.passed ? test.passed / test.tested : sqrt(guess * fmin(guess, 0.5 / test.tested));
}

/* An OR of tests of one column narrows it as IN does. */
static const Expr *tested_column(const Expr *conjunct) {
    if (tests_against_constants(conjunct))
        return conjunct->args.items[0]->kind == EXPR_COLUMN ? conjunct->args.items[0] : NULL;
    if (conjunct->kind != EXPR_OR) return NULL;
    const Expr *column = tested_column(conjunct->args.items[0]);
    list_each (arg, conjunct->args)
        if (!column || !expr_equal(column, tested_column(*arg))) return NULL;
    return column;
}

static double apply_conjunct(Optimizer *optimizer, Estimate *estimate, const Expr *conjunct) {
    const Expr *tested = tested_column(conjunct);
    if (!tested) return selectivity_of(optimizer, estimate, conjunct);
    ColumnEstimate narrowed = estimate_expr(optimizer, estimate, tested);
    double share = conjunct->kind == EXPR_OR ? selectivity_of(optimizer, estimate, conjunct)
                                             : test_against_constants(optimizer, estimate, conjunct, &narrowed);
    if (conjunct->kind == EXPR_OR) narrowed.domain = fmax(1, narrowed.domain * share);
    list_each (column, estimate->columns)
        if (column->id == tested->column) *column = narrowed;
    return share;
}

void selectivity_apply(Optimizer *optimizer, Estimate *estimate, const Expr *condition, const Plan *scan) {
    ExprList conjuncts = expr_conjuncts(optimizer->arena, condition);
    double least = fmin(estimate->rows, 1);
    list_each (conjunct, conjuncts) {
        double share = apply_conjunct(optimizer, estimate, *conjunct);
        estimate->rows *= scan && optimizer->reads_samples ? sampled_share(optimizer, scan, *conjunct, share) : share;
    }
    estimate->rows = fmax(estimate->rows, least);
    list_each (column, estimate->columns) column->most_rows = fmin(column->most_rows, estimate->rows);
}

static ColumnList columns_of(Arena *arena, const Estimate *estimate) {
    ColumnList columns = {0};
    list_each (column, estimate->columns) list_push(arena, &columns, (Column){column->id});
    return columns;
}

Matching selectivity_of_join(Optimizer *optimizer, const Estimate *left, const Estimate *right, const Expr *condition) {
    Arena *arena = optimizer->arena;
    ExprList conjuncts = expr_conjuncts(arena, condition);
    ColumnList left_columns = columns_of(arena, left), right_columns = columns_of(arena, right);
    Estimate both = estimate_product(optimizer, (const Estimate *[]){left, right}, 2);
    LIST(KeyPair) keys = {0};
    double rest = 1, right_keys = 1;
    list_each (conjunct, conjuncts) {
        const Expr *sides[2];
        if (!expr_is_join_key(*conjunct, left_columns, right_columns, sides)) {
            rest *= selectivity_of(optimizer, &both, *conjunct);
            continue;
        }
        ColumnEstimate *pair = arena_array(arena, ColumnEstimate, 2);
        pair[0] = estimate_expr(optimizer, left, sides[0]);
        pair[1] = estimate_expr(optimizer, right, sides[1]);
        right_keys *= estimate_distinct(&pair[1]);
        list_push(arena, &keys, key_pair(&pair[0], &pair[1]));
    }
    double share = selectivity_of_keys(keys.items, keys.count);
    return (Matching){share * rest, fmin(1, share * fmin(right_keys, right->rows * rest)), keys.count > 0};
}
