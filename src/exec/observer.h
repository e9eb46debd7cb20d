/* Watches a measured run. */
#pragma once

#include "exec/exec.h"

typedef struct Observer {
    struct Profile *profile; /* NULL under a plain EXPLAIN ANALYZE. */
    /* Called now and then on the driving thread, even from inside a morsel, where it may read what that thread sets. */
    void (*look)(struct Observer *observer);
    int64_t next_look_nanos;
    uint32_t morsel_count; /* Of the exec_morsels that is running; 0 between them. */
    atomic_uint finished_morsels;
} Observer;

/* The driving thread now works for this operator, and so do the morsels that it starts. */
void exec_enter(Exec *exec, Metrics *phase);
/* Ends the measured run, even one whose morsels were cut short by an error. */
void exec_leave(Exec *exec);
/* Lets the observer look if that is due. It goes by the clock of the last worker_switch. */
void exec_offer_look(const Exec *exec, const Worker *worker);
