/* Writes rows as the files of a table, into a commit that the caller publishes. */
#pragma once

#include "exec/exec.h"
#include "storage/commit.h"

typedef struct WriteSpec {
    FileFormat format;
    OptionList options;
    FieldList fields; /* The files' columns, then the partition columns. */
    uint32_t partition_field_count;
    const uint32_t *max_lengths; /* Per field: the length of a VARCHAR, else 0. Optional. */

    ColumnList input;         /* One per field, then any that only the order needs. */
    SortKeyList order;        /* Within each partition, over input columns. */
    uint32_t group_key_count; /* Rows that agree on the first so many keys of the order share a file. */
    bool file_per_group;      /* And no others share it. */
    bool keeps_order;         /* The files, by name, hold the rows in the order in which they came. */
    uint32_t file_count;      /* Per partition, at most; 0 leaves it to miter. */
    Metrics *metrics;         /* Optional. */
} WriteSpec;

/* A closed file, and its place among the others. */
typedef struct WrittenFile {
    const StagedFile *file;
    const char *folder; /* NULL without partitions. */
    uint64_t sequence;
    uint32_t number;
} WrittenFile;
typedef LIST(WrittenFile) WrittenFileList;

typedef struct FileWrite FileWrite;

/* Raises for options and types that the format lacks. */
FileWrite *file_write_create(Exec *exec, const WriteSpec *spec, Commit *commit);
Sink *file_write_sink(FileWrite *write);
/* Adds the files to the commit. Returns the folder of each, relative to the table's; none without partitions. */
NameList file_write_finish(FileWrite *write);

/* On a cluster, each task has a write of the same spec, which it closes in place of finishing. The driver's write
 * adopts their files, in order. */
const WriteSpec *file_write_spec(const FileWrite *write);
Commit *file_write_commit(const FileWrite *write);
WrittenFileList file_write_close(FileWrite *write);
void file_write_adopt(FileWrite *write, const StagedFile *file, const char *folder);
