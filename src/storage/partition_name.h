/* The names of Hive-style partition folders, `key=value`, with Spark's escaping. */
#pragma once

#include "base/buffer.h"
#include "base/list.h"

typedef struct PartitionName {
    const char *key;
    const char *value; /* NULL for the partition of NULLs. */
} PartitionName;
typedef LIST(PartitionName) PartitionNameList;

/* False if the name has no key. */
bool partition_name_parse(Arena *arena, const char *name, PartitionName *parsed);
/* value is NULL for the partition of NULLs. */
void partition_name_write(Buffer *out, const char *key, const char *value, size_t value_length);
