/* Places in SQL text, and how errors show them. */
#pragma once

#include "base/error.h"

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

#define EXCERPT_HEADING "\n\n== SQL ==\n"

/* Ends the message with the line that the position is in, and a mark under the place. */
void error_add_excerpt(Error *error, Position position);

/* Until the next call or raise on this thread, an error is said to arise there. The position may be NULL. */
void error_blame(const Position *position);
