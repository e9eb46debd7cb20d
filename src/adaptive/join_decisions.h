/* What a join decides from the measured size of a side, and how it says so: the same on one machine and on a cluster.
 */
#pragma once

#include "adaptive/step.h"
#include "exec/key_filter.h"

typedef struct MeasuredSide {
    uint32_t side;
    uint64_t row_count, bytes;
} MeasuredSide;

static inline const char *side_name(uint32_t side) {
    return side ? "right" : "left";
}

/* Such as "12 rows, 2.3 KiB". */
const char *measured_text(const Exec *exec, MeasuredSide measured);

bool join_estimate_was_bad(const Exec *exec, const Step *step, MeasuredSide first);
/* The finished side becomes a leaf of exact size, and the joins that remain are ordered again around it. Returns the
 * step to run in this one's place. */
Step *join_replan(Exec *exec, Step *step, uint32_t side, RowSet *rows);

/* Whether the keys of one side could serve as a runtime filter on the other. */
bool join_can_filter(const Exec *exec, const Step *step, uint32_t side);
bool join_filter_pays(const Step *step, uint32_t side, uint64_t key_count);
void join_note_filter(Exec *exec, Step *step, uint32_t side, const KeyFilter *filter);

/* The strategy turned out other than estimated, as the side was within the choice's most_shared_bytes or was not. */
void join_note_switch(Exec *exec, Step *step, MeasuredSide measured, bool to_broadcast);
/* The finished side proved empty, so this one is not run. */
void join_note_unneeded(Exec *exec, Step *step, uint32_t side);
