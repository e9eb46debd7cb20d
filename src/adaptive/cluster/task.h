/* A task: the ordinary engine on a plan whose leaves are shares of scans and parts of earlier stages. It depends only
 * on its bytes and its inputs, so it can run anywhere, and again. */
#pragma once

#include "adaptive/cluster/part.h"
#include "adaptive/step.h"
#include "exec/python/map.h"
#include "exec/scan_share.h"
#include "exec/write.h"

typedef enum EndingKind {
    END_IN_ROWS,   /* One part, in order. */
    END_IN_HASHES, /* A part per bucket of the keys' hash. */
    END_IN_RANGES, /* A part per range of the order. */
    END_IN_FILTER, /* One part, which holds a runtime filter. */
    END_IN_FILES,  /* No part. */
} EndingKind;

/* What a task does with its plan's rows. */
typedef struct Ending {
    EndingKind kind;
    uint32_t part_count;
    bool keeps_order; /* HASHES, RANGES: within each part. */

    ExprList keys;       /* HASHES, unless there is a join. */
    const Plan *join;    /* HASHES, FILTER: the rows are a side of this join, whose inputs only name their columns. */
    uint32_t side, key;  /* The key is that of the FILTER. */
    SortKeyList order;   /* Of columns. RANGES; for ROWS, the keys to report a sample of. */
    const Batch *bounds; /* RANGES: the least key of each part but the first. */
    uint32_t sample_count;
    const PythonMap *map; /* ROWS, optional. */

    const WriteSpec *write; /* FILES */
    const char *staging;
    bool shares_file_count; /* The write's count is for all tasks together. */
} Ending;

typedef struct TaskSpec {
    OptionList settings; /* Some are secret. */
    int64_t start_micros;
    uint32_t last_column_id;
    bool measures;
    uint32_t index, count;
    uint32_t first_partition;
    uint64_t most_reported_bytes; /* Parts that are no larger in all come with the report. */
    const Plan *plan;
    Ending ending;
} TaskSpec;

/* In the plan of a TaskSpec to be written, each Stage is the start of a StageInput, and each scan's share of a
 * ScanInput. */
typedef struct StageInput {
    Stage stage;
    PartList parts;
} StageInput;

typedef struct FilterInput {
    ColumnId column;
    const Part *part;
} FilterInput;
typedef LIST(FilterInput) FilterInputList;

typedef struct ScanInput {
    ScanShare share; /* Without its filters. */
    FilterInputList filters;
} ScanInput;

/* Of one node of a task's plan. */
typedef struct NodeFigures {
    uint64_t row_count, nanos, memory_bytes, spilled_bytes;
    bool presorted;
    NameList notes;
} NodeFigures;

typedef struct ReportedFile {
    uint64_t number;    /* In the staging folder. */
    const char *folder; /* NULL without partitions. */
} ReportedFile;

typedef struct TaskReport {
    LIST(Part) parts;
    LIST(NodeFigures) nodes; /* Each before its inputs. */
    bool has_strays;         /* HASHES: rows that cannot match lie in a bucket that is not their keys'. */
    const Batch *sample;
    KeyFilter filter; /* Without its keys and bits. */
    LIST(ReportedFile) files;
} TaskReport;

/* task_codec.c */

/* Adds the parts that the task needs, in the order in which it must be given them. */
Bytes task_spec_write(Arena *arena, TaskSpec spec, PartList *inputs);
/* Only what must be known before there is a query. */
OptionList task_settings_read(Arena *arena, Bytes bytes);
TaskSpec task_spec_read(Exec *exec, Bytes bytes, const void *const *inputs);
Bytes task_report_write(Arena *arena, TaskReport report);
TaskReport task_report_read(Arena *arena, Bytes bytes);
/* A filter as the one page of a part, and back. */
Page *task_filter_write(Arena *arena, const KeyFilter *filter);
const KeyFilter *task_filter_read(Exec *exec, const void *part_data, uint64_t stamp);

/* task_buckets.c */

typedef struct Scatter Scatter;

/* For END_IN_HASHES and END_IN_RANGES. */
Scatter *scatter_create(Exec *exec, const TaskSpec *spec);
Sink *scatter_sink(Scatter *scatter);
/* Fills one list per part. Returns whether there are strays. */
bool scatter_finish(Scatter *scatter, PageList *parts);
/* Compares rows of two batches that hold only the order's keys. */
int keys_compare(SortKeyList order, const Batch *a, uint32_t a_row, const Batch *b, uint32_t b_row);
/* The columns that the order names. */
Batch *keys_pick(Arena *arena, SortKeyList order, ColumnList columns, const Batch *batch);

/* task.c */

typedef struct TaskResult {
    Bytes report;
    PageList *parts; /* Empty where the report holds the part. */
    uint32_t part_count;
    uint64_t stamp;
} TaskResult;

/* The query has the task's settings. The inputs are parts' data. The result is on the query's arena. */
TaskResult task_run(Query *query, Bytes spec, const void *const *inputs);
