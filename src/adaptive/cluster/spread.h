/* The cluster's form of each operator. Each returns the fragment that gives a step's rows, having run the stages that
 * it needs. */
#pragma once

#include "adaptive/cluster/fragment.h"

Fragment *spread(Cluster *cluster, Step *step, Demand demand);
/* With the demand that the step makes of that input. */
Fragment *spread_input(Cluster *cluster, Step *step, Demand demand, uint32_t input);

Fragment *spread_join(Cluster *cluster, Step *step, Demand demand);
Fragment *spread_aggregate(Cluster *cluster, Step *step, Demand demand);
Fragment *spread_window(Cluster *cluster, Step *step, Demand demand);
Fragment *spread_sort(Cluster *cluster, Step *step, Demand demand);
Fragment *spread_limit(Cluster *cluster, Step *step, Demand demand);

/* Moves rows so that each task has a range of the order, whose keys are columns. Equal keys stay together, and in the
 * order in which they came. Few rows make one task, unless `is_costly`. */
Fragment *spread_by_ranges(Cluster *cluster, Fragment *input, SortKeyList order, uint32_t most_tasks, bool is_costly);
