/* What a user could change to make a query faster, going by what one of its steps measured. */
#pragma once

#include "adaptive/step.h"

/* Sentences for a step that has started. total_nanos is the time of all the plan's steps. Only for a plan that has
 * succeeded are there all the figures, and may files be read. */
NameList step_advice(Query *query, Arena *arena, const Step *step, uint64_t total_nanos, bool has_succeeded);
