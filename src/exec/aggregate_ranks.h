/* Percentiles of groups that may not fit in memory. A window sorts each group's values, and only those at the ranks
 * that the calls need are passed on, each with a frequency that stands for the values left out before it. */
#pragma once

#include "exec/breaker.h"

/* The input is the keys and then the value. The output adds the frequency, a BIGINT. Every group gives some row. */
Breaker *ranked_values_create(Exec *exec, ColumnList input, ExprList calls, Metrics *metrics);
