/* Turns a leaf's physical values into the values of a Spark type. */
#pragma once

#include "format/parquet_metadata.h"

typedef enum ConversionKind {
    CONVERT_NOTHING,
    CONVERT_INTEGER, /* To any integer or decimal, times a factor. */
    CONVERT_INT96,
    CONVERT_NANOS,
    CONVERT_TO_DOUBLE,
    CONVERT_FLOAT16,
    CONVERT_FIXED_BYTES,
    CONVERT_UUID,
} ConversionKind;

typedef struct Conversion {
    ConversionKind kind;
    const ParquetNode *leaf;
    uint32_t in_width, out_width; /* A wide decimal is narrow if no physical value can need more. */
    int128_t factor;
    Calendar calendar;
} Conversion;

typedef enum ConversionResult { CONVERSION_DONE, CONVERSION_OVERFLOW, CONVERSION_ANCIENT } ConversionResult;

/* What kind of column this is if miter cannot read it, else NULL. */
const char *parquet_unreadable(const ParquetNode *leaf);
/* Whether a flat column can be read as the type without loss. */
bool parquet_can_convert(const ParquetShape *shape, const Type *type);
Conversion conversion_plan(const ParquetShape *shape, const Type *type);

static inline bool conversion_is_identity(const Conversion *conversion) {
    return conversion->kind == CONVERT_NOTHING && conversion->calendar == CALENDAR_GREGORIAN;
}

/* `in` need not be aligned, and 16 bytes past it are readable. Strings point into it or, for UUIDs, into the arena. */
ConversionResult conversion_run(const Conversion *conversion, Arena *arena, const uint8_t *in, uint32_t count,
                                void *out);
