/* Steps as the physical plans that Spark users read. */
#pragma once

#include "adaptive/step.h"
#include "plan/print.h"

/* With `measured`, each line has the step's figures, and its decisions follow. */
TextTree *explain_step(Query *query, Step *step, bool measured);
TextTree *explain_line(Arena *arena, const char *line, TextTree *child);
