/* Seeded random values that depend on a row's partition and position, never on threads or batch sizes. */
#pragma once

#include "plan/function.h"

/* Spark's XORShiftRandom, so that a seed gives the numbers that it gives there for the same partition. */
typedef struct Random {
    uint64_t state;
    double spare_gaussian;
    bool has_spare;
} Random;

Random random_create(int64_t seed);
/* From 0 up to, but without, 1. */
double random_double(Random *random);

/* For resolve callbacks: the arguments with the one at `index` as a BIGINT literal, chosen now if it was left out. */
ExprList random_with_seed(Query *query, const Function *function, ExprList args, uint32_t index);
