/* The least and greatest of the values that the writer has seen. */
#pragma once

#include "format/parquet_metadata.h"

typedef union BoundValue {
    int32_t int32;
    int64_t int64;
    int128_t wide;
    float single;
    double real;
    String string;
} BoundValue;

typedef struct Bounds {
    bool has_values;
    BoundValue min, max;
} Bounds;

/* Values are of the physical type, with int32_t for a boolean and int128_t for PHYSICAL_FIXED. */
void bounds_add(Bounds *bounds, Arena *arena, Physical physical, const void *values, uint32_t count);
void bounds_merge(Bounds *bounds, Arena *arena, Physical physical, const Bounds *other);
/* The bounds as statistics hold them, with long strings shortened. False if there are none, or if a value was NaN:
 * some readers take bounds to mean that none is. */
bool bounds_encode(const Bounds *bounds, Arena *arena, const ParquetNode *leaf, Bytes *min, Bytes *max);
