/* What a user could change to make a query faster, going by what one of its steps measured. */
#pragma once

#include "adaptive/step.h"

/* Sentences for a step that has run. total_nanos is the time of all the plan's steps. */
NameList step_advice(Query *query, Arena *arena, const Step *step, uint64_t total_nanos);
