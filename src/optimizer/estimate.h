/* Estimates of rows and of columns' values. They choose between plans and never decide a result. */
#pragma once

#include "optimizer/rewrite.h"

typedef struct ColumnEstimate {
    ColumnId id;
    /* The distinct values that it could have. Filters on other columns don't lower it, as they are taken to be
     * independent; they lower most_rows, the fewest rows that it has passed through. */
    double domain, most_rows;
    bool has_range;
    double min, max; /* Decimals are scaled. */
    double null_fraction;
    double mean, deviation; /* Of a sum or a count, which is near normal; else deviation is 0. */

    const void *origin; /* The node that made its values. */
    double origin_rows;
    const void *keyed; /* The scan or aggregate whose rows it may identify, together with other columns. */
    double keyed_rows;
    bool filterable; /* A runtime filter on it reaches a scan, and so saves the work below. */

    const Table *table; /* If set, the statistics of `field` have not been asked for yet. */
    uint32_t field;
} ColumnEstimate;

typedef struct Estimate {
    double rows;
    double work; /* To compute it, in units of about one hash probe. */
    LIST(ColumnEstimate) columns;
} Estimate;

const Estimate *estimate_plan(Optimizer *optimizer, const Plan *plan);
/* The values of an expression over the estimated rows. */
ColumnEstimate estimate_expr(Optimizer *optimizer, const Estimate *input, const Expr *expr);
/* The number of groups that these keys make. */
double estimate_groups(Optimizer *optimizer, const Estimate *input, ExprList keys);
/* The columns of all the inputs side by side, as a cross join has them. */
Estimate estimate_product(Optimizer *optimizer, const Estimate *const *inputs, uint32_t count);

static inline double estimate_distinct(const ColumnEstimate *column) {
    return MAX(MIN(column->domain, column->most_rows), 1);
}

/* The share of rows for which a conjunct holds. */
double selectivity_of(Optimizer *optimizer, const Estimate *input, const Expr *conjunct);
/* Applies a condition to an estimate whose list of columns is the caller's own. A scan lends its sample. */
void selectivity_apply(Optimizer *optimizer, Estimate *estimate, const Expr *condition, const Plan *scan);

/* The distinct values over which a key is spread when it is compared with the other. */
double selectivity_key_domain(const ColumnEstimate *key, const ColumnEstimate *other);

typedef struct KeyPair {
    const ColumnEstimate *sides[2];
    double domain; /* The larger of the sides' domains. */
} KeyPair;

/* The share of all pairs of rows that agree on the keys. */
double selectivity_of_keys(const KeyPair *keys, uint32_t count);

/* How a join's condition matches its sides. */
typedef struct Matching {
    double pair_share;  /* Of all pairs of rows. */
    double match_share; /* Of the left rows. */
    bool has_keys;
} Matching;

Matching selectivity_of_join(Optimizer *optimizer, const Estimate *left, const Estimate *right, const Expr *condition);
double estimate_join_rows(JoinType type, double left_rows, double right_rows, Matching matching);

/* The work of one join, given the rows that reach it and the bytes of a build row. */
double cost_of_join(double build_rows, double build_bytes, double probe_rows, double output_rows, bool has_keys);
double cost_of_aggregate(double rows, double groups, ColumnList keys, uint32_t call_count);
double cost_row_bytes(ColumnList columns);
