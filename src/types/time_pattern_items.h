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

/* Most patterns have only text and yyyy, MM, dd, HH, mm and ss, and so every field in a fixed place. */
typedef enum FixedField {
    FIXED_CENTURY,
    FIXED_YEAR,
    FIXED_MONTH,
    FIXED_DAY,
    FIXED_HOUR,
    FIXED_MINUTE,
    FIXED_SECOND,
    FIXED_COUNT
} FixedField;
enum { FIXED_BYTES = 32 };

typedef struct FixedLayout {
    size_t length; /* 0 if the pattern has no such layout. */
    char text[FIXED_BYTES +
              2 * FIXED_COUNT]; /* Zeros for digits; from FIXED_BYTES on, the defaults of missing fields. */
    uint8_t
        slack[FIXED_BYTES]; /* What a byte's XOR with the text may be at most, in a place for a digit or for text. */
    uint8_t places[FIXED_COUNT]; /* Of each field's two digits. */
} FixedLayout;

struct TimePattern {
    FixedLayout fixed;
    LIST(PatternItem) items;
    bool has_era;
    size_t most_bytes; /* That it can write. */
};

/* Indexed by whether the form is full, then by whether the year is positive. */
extern const char *const era_names[2][2];
