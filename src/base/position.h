/* Places in SQL text. */
#pragma once

#include "base/base.h"

/* All zeros is nowhere, as in a DataFrame's plan. */
typedef struct Position {
    uint32_t line, column;          /* From 1 and from 0, as Spark counts. */
    const struct SqlSource *source; /* It lasts as long as the tree that was parsed from it. */
} Position;

/* A statement or expression as it was written. */
typedef struct SqlSource {
    const char *text; /* Ended by a zero byte. */
    size_t length;
    uint32_t line, column; /* Where it starts in its script. */
} SqlSource;
