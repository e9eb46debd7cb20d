/* A result drawn as a table, to the character as Spark's show() draws it. */
#pragma once

#include "session/session.h"

typedef struct ShowOptions {
    uint64_t row_limit;
    uint32_t truncate; /* The most characters in a cell, and align right; 0 for whole cells, aligned left. */
    bool vertical;
    bool as_cast; /* Values print as CAST(x AS STRING), not with show()'s forms for binary and nested NULLs. */
    const char *null_text;
    void (*flush)(Buffer *out); /* If set, it is called to write and empty the buffer after each page. */
} ShowOptions;

void show_table(Buffer *out, const Execution *execution, const ShowOptions *options);
void show_html(Buffer *out, const Execution *execution, const ShowOptions *options);
