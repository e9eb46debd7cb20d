/* The files of a table as one query sees them. Folders are listed when first needed, and all that a query is given
 * existed together at one moment. */
#pragma once

#include "base/byte_source.h"
#include "plan/expr.h"
#include "plan/table.h"

typedef struct TableFile {
    const ByteSource *source;        /* Has the path and the size. */
    const Vector **partition_values; /* One per partition field, flat, with one row. */
    const char *statistics;          /* From a Delta log, or NULL. */
} TableFile;
typedef LIST(TableFile *) TableFileList;

/* Which partitions a scan wants. All zeros wants them all. */
typedef struct PartitionFilter {
    const Expr *condition; /* A scan's whole condition, or NULL. */
    ColumnList columns;    /* As Plan.read. */
    IndexList fields;      /* As Plan.fields. */
    /* Optional, for runtime filters: writes the rows of values that may match, ascending, and returns how many. */
    uint32_t (*select)(void *context, uint32_t field, const Vector *values, uint32_t *rows);
    void *context;
} PartitionFilter;

typedef struct FileSelection {
    TableFileList files; /* By partition value, then by name. */
    /* The conjuncts left for the scan to apply, or NULL. Those that are deterministic and read only partition
     * columns hold for every file here. */
    const Expr *remaining;
    uint32_t partition_count;    /* Of the files here. */
    uint32_t partitions_present; /* Counts a folder that was pruned as one, whatever lies below it. */
} FileSelection;

/* On the driving thread. */
FileSelection snapshot_select(Query *query, const Table *table, PartitionFilter filter);

/* Whether folder names alone decide the filter's condition. */
bool snapshot_decides(Query *query, const Table *table, PartitionFilter filter);
/* For such a filter: the least or greatest value of a partition field over the rows that pass, as a literal. Opens the
 * files of that partition, and of empty ones beyond it. */
const Expr *snapshot_extreme(Query *query, const Table *table, PartitionFilter filter, uint32_t field, bool greatest);

/* Whether a log names its files, so that writing to its folder would damage it. */
bool table_is_delta(const Table *table);

/* What format/ knows of one file, read once and kept for the query. Thread-safe. */
const struct ParquetFile *table_file_parquet(const Table *table, TableFile *file);
/* Reads the footers of remote files all at once. */
void table_files_fetch_footers(const Table *table, TableFileList files);
struct RecordFile *table_file_records(const Table *table, TableFile *file);

/* A hash of the names, sizes and times of all the files of all the tables that the query has opened. */
uint64_t snapshots_fingerprint(Query *query);
/* Closes the files of a query that has run but lives on. */
void snapshots_close(Query *query);
