/* Steps as the physical plans that Spark users read. */
#pragma once

#include "adaptive/step.h"
#include "plan/print.h"

typedef enum ExplainDetail {
    DETAIL_PLAIN,
    DETAIL_AS_RUN,    /* Of steps that run or have run. It reads no files. */
    DETAIL_MEASURED,  /* Likewise, and each line has the step's figures. */
    DETAIL_FORMATTED, /* The notes are for explain_print_formatted. */
} ExplainDetail;

#define JOIN_TYPE_LABEL "Join type:"

/* The subject of a line is its Step, if it has one. */
TextTree *explain_step(Query *query, Arena *arena, Step *step, ExplainDetail detail);
void explain_print_formatted(Buffer *out, TextTree *tree);
