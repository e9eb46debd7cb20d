/* Operators that hold nothing, and the sources that need no file. */
#pragma once

#include "exec/exec.h"

/* The sink for a FILTER, PROJECT, EXPAND or GENERATE node. */
Sink *streaming_create(Exec *exec, const Plan *plan, Sink *next);

/* Pushes the rows of a VALUES or RANGE node. */
void values_emit(Exec *exec, const Plan *plan, Sink *sink);
void range_emit(Exec *exec, const Plan *plan, Sink *sink);
/* For such a node on a cluster, whose tasks each keep a run of its morsels in a copy of their own. */
uint32_t source_morsel_count(const Plan *plan);
void source_keep_morsels(Arena *arena, Plan *plan, uint32_t first, uint32_t end);
