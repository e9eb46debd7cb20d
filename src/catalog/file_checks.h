/* Finds what reading a file as part of its table would lose without a word. */
#pragma once

#include "catalog/table_state.h"

/* Raises if the file has a column that the inferred schema lacks, or a partition column with other values than its
 * folder's name. Thread-safe. */
void check_parquet_file(const Snapshot *snapshot, const Folder *folder, const ByteSource *source,
                        const ParquetFile *footer);
