#include "catalog/layout.h"

#include <stdio.h>

#define RANGES_KEY "miter.ranges.v1"
#define PARTITION_KEY "miter.partition.v1.%s"

bool layout_has_string_partition(const ParquetFile *footer, const char *name) {
    char key[512];
    snprintf(key, sizeof key, PARTITION_KEY, name);
    const char *type = parquet_property(footer, key);
    return type && strcmp(type, "string") == 0;
}

ParquetProperty layout_string_partition(Arena *arena, const char *name) {
    return (ParquetProperty){arena_printf(arena, PARTITION_KEY, name), "string"};
}

const char *layout_range_column(const ParquetFile *footer) {
    return parquet_property(footer, RANGES_KEY);
}

ParquetProperty layout_ranges(const char *column) {
    return (ParquetProperty){RANGES_KEY, column};
}
