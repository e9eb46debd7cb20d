/* The compiled form of a datetime pattern, which its parser and its writer share. */
#pragma once

#include "base/list.h"
#include "types/time_pattern.h"

typedef struct PatternItem {
    char letter; /* A pattern letter, [ or ], or 0 for the byte `literal`. */
    char literal;
    uint32_t count;           /* How often the letter is repeated. */
    uint32_t reserved_digits; /* Those of the fixed-width numbers that follow without a separator. */
} PatternItem;

struct TimePattern {
    LIST(PatternItem) items;
    bool has_era;
    size_t most_bytes; /* That it can write. */
};

/* Indexed by whether the form is full, then by whether the year is positive. */
extern const char *const era_names[2][2];
