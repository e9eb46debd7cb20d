/* Drops rows before a window of which only each partition's first ranks are wanted. */
#pragma once

#include "exec/window.h"

typedef struct TopRanks TopRanks;

/* NULL if the plan's order or so many ranks leave nothing to gain. */
TopRanks *top_ranks_create(Exec *exec, Arena *arena, const WindowPlan *plan, int64_t rank_count, double expected_rows);
/* The rows of a batch of plan->columns, without some that rank_count others of their partition come strictly before. */
const Batch *top_ranks_thin(TopRanks *top, Worker *worker, const Batch *batch);
uint64_t top_ranks_dropped(const TopRanks *top);
