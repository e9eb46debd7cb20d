/* Streams the probe side past one table. */
#pragma once

#include "exec/join/output.h"

typedef struct Probe {
    Sink sink;
    Crew crew;
    const Join *join;
    const JoinTable *table;
    atomic_bool stopped;     /* Some probe rows were not wanted, so the match flags are incomplete. */
    struct HeavyList *heavy; /* Per worker; NULL if batches are never put aside. */
} Probe;

/* Push the probe side's input columns to its sink. */
Probe *probe_create(Crew crew, Arena *arena, const Join *join, const JoinTable *table);
/* Pushes what is left: the pairs of batches that were put aside, and the table's flagged rows. */
bool probe_finish(Probe *probe);
