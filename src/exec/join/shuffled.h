/* The shuffled hash join and the sort-merge join: both sides exchanged on their keys, then joined bucket by bucket. */
#pragma once

#include "exec/exchange.h"
#include "exec/join/table.h"

typedef struct ShuffleOutcome {
    bool coalesced, skewed;
} ShuffleOutcome;

/* `sides` are left and right, with the same buckets. */
ShuffleOutcome join_shuffled(const Join *join, Exchange *const sides[2], IndexMethod method);
