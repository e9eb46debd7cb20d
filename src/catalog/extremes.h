/* min and max of partition columns from the names of folders. */
#pragma once

#include "plan/plan.h"

/* Where an aggregate of an optimized plan asks only for the least or greatest values of partition columns, finds them
 * in the listing and narrows its scan to those partitions. */
const Plan *narrow_to_extremes(Query *query, const Plan *plan);
