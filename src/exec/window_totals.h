/* Aggregates over whole partitions, such as sum(x) OVER (PARTITION BY k), without a sort: the rows are kept and grouped
 * at once, and each then looks up its group's results. That is faster while the partitions are few. */
#pragma once

#include "exec/breaker.h"

/* For a plan_window_is_totals. `general` is the operator that it leaves the work to otherwise. */
Breaker *window_totals_create(Exec *exec, const Plan *plan, Breaker *general, Metrics *metrics);
