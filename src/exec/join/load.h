/* A side's rows as whole columns in memory. */
#pragma once

#include "exec/join/join.h"

typedef struct LoadedRows {
    Arena *arena;  /* Owns it all. */
    Arena *arrays; /* A child that holds the values and NULL flags, so that reordering can free the old ones. */
    /* Prepared and flat. In a large table, strings may be coded (string_codes.h) or, as keys, places (string_places.h).
     */
    Batch *batch;
} LoadedRows;

typedef enum LoadMode {
    LOAD_ALL,
    LOAD_KEYS,     /* The other columns are left NULL. */
    LOAD_AND_FREE, /* Each page is released once it is read, so that its memory serves again at once. */
} LoadMode;

/* The pages hold the side's input columns. */
LoadedRows rows_load(Crew crew, Arena *parent, const JoinSide *side, const PageStore *store, PageList pages,
                     LoadMode mode);
/* Replaces the rows with the `count` that `order` lists. */
void rows_reorder(Crew crew, LoadedRows *rows, const uint32_t *order, uint32_t count);
