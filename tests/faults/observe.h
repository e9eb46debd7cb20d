/* What a trial is compared by. Files are those under the current folder. */
#pragma once

#include <miter.h>

#include "base/arena.h"

typedef struct Outcome {
    bool ok;
    uint64_t rows; /* A hash that does not depend on their order. */
    MiterError error;
} Outcome;

/* The columns must be INT, BIGINT, BOOLEAN or STRING. Allocates nothing of its own. */
Outcome observe_sql(MiterSession *session, const char *sql);
/* A hash of what a new session finds in the catalog, and in the tables that scenarios may use. */
uint64_t observe_tables(void);
/* A sorted line for each file and folder. `exactly` adds a hash of each file; without it, the random parts of names
 * are left out, and so are repeated lines. */
const char *observe_files(Arena *arena, bool exactly);
/* The entries of a folder such as /proc/self/fd. */
uint32_t observe_count(const char *folder);

void remove_files(void);
