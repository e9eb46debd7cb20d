/* The functions that only windows have. exec/window_functions.c computes them. */
#pragma once

#include "plan/function.h"

/* Function.variant of an entry with FUNC_WINDOW_ONLY. */
typedef enum WindowFunction {
    WINDOW_ROW_NUMBER,
    WINDOW_RANK,
    WINDOW_DENSE_RANK,
    WINDOW_PERCENT_RANK,
    WINDOW_CUME_DIST,
    WINDOW_NTILE,     /* (a BIGINT literal) */
    WINDOW_LAG,       /* (x, a BIGINT literal, the default) */
    WINDOW_LEAD,      /* Likewise. */
    WINDOW_NTH_VALUE, /* (x, a BIGINT literal) */
    /* No entries have these: they are how windows compute aggregate functions. */
    WINDOW_FIRST,
    WINDOW_LAST,
    WINDOW_AGGREGATE,
} WindowFunction;

WindowFunction window_function_of(const Expr *call);
