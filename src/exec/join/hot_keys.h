/* The keys that make some of a join's partitions large. */
#pragma once

#include "exec/exchange.h"
#include "exec/figures.h"
#include "exec/join/join.h"

/* Adds them to the join's PartitionFigures, and notes the hottest. `sides` are left and right. On the driving thread,
 * before any page is released. */
void join_find_hot_keys(const Join *join, Exchange *const sides[2]);
