/* A table's partitions as they lie on the disk now, for the statements that show or change them. Folders are matched
 * by value, so `hour=01` is the partition of the number 1. */
#pragma once

#include "base/query.h"
#include "vector/vector.h"

typedef struct PartitionFolder {
    const char *path; /* Relative to the table's folder. */
    NameList names;   /* Per level, as miter would write the value: `hour=1`. */
    bool has_null;
    bool is_new; /* It was among the added paths, and need not exist yet. */
} PartitionFolder;
typedef LIST(PartitionFolder) PartitionFolderList;

/* The name of the folder for one value of a partition field. Raises for the empty string, which Spark would read as
 * NULL. */
const char *partition_folder_name(const Query *query, Arena *arena, const char *key, const Vector *values,
                                  uint32_t row);

/* The folders of the last level, and the added relative paths, in the order of their values. */
PartitionFolderList partition_folders(Query *query, const char *table_folder, FieldList fields, NameList added);

/* `names` has one name per level, or NULL where any will do. */
bool partition_folder_matches(const PartitionFolder *folder, NameList names);
/* Whether a folder holds anything that is not hidden. */
bool folder_has_data(Query *query, const char *folder);
