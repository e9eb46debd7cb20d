/* A run of a plan as the profile page reads it. */
#pragma once

#include "adaptive/adaptive.h"
#include "adaptive/explain.h"
#include "profile/profile.h"

typedef enum RunState { RUN_GOING, RUN_SUCCEEDED, RUN_FAILED } RunState;

/* On the driving thread. The result is on `scratch`. */
ProfileRun plan_json(Query *query, Arena *scratch, const PlanOutput *output, Step *root, const TextTree *initial,
                     RunState state);
