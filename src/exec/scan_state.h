/* What the parts of a scan share. Columns are numbered by their place in Plan.read. */
#pragma once

#include "catalog/snapshot.h"
#include "exec/scan.h"
#include "format/parquet.h"

enum { NOT_PARTITION = -1 };

typedef struct ScanColumn {
    Field field;
    int partition;              /* Its place among the partition columns, or NOT_PARTITION. */
    atomic_bool range_promised; /* scan_morsel_range gave its statistics out, so values are checked against them. */
} ScanColumn;

/* One test that rows must pass: some conjuncts of the condition, or a runtime filter. */
typedef struct ScanStep {
    const Expr *condition;
    const KeyFilter *filter;
    ColumnList input;
    IndexList columns; /* Those of input. */
    bool movable;      /* It may run in any order, and on values that no wanted row has. */
    atomic_uint_fast64_t rows_in, rows_out;
} ScanStep;

typedef struct ScanFile {
    TableFile *table_file;
    const ParquetFile *parquet;
    int *fields; /* For each column, its place in the Parquet file. */
    struct RecordFile *records;
    const ParquetStatistics *logged; /* Per column, while a Delta log stands in for the footer. */
} ScanFile;

typedef struct Morsel {
    const ScanFile *file;
    uint32_t part;               /* The row group, or the split of a file of text. */
    uint64_t first_row, end_row; /* Within the row group. */
} Morsel;

struct Scan {
    Exec *exec;
    Arena *arena;
    const Plan *plan;
    Metrics *metrics;
    ScanColumn *columns;
    LIST(ScanStep *) steps; /* The movable ones come first. */
    LIST(Morsel) morsels;
    struct ScanWorker **workers; /* Each made on first use. */
    struct ScanFetch *fetch;     /* NULL for local files. */

    FileSelection selection;
    uint32_t files_kept;
    uint64_t row_groups_kept, row_groups_present;
    atomic_uint_fast64_t rows_skipped_by_pages;
};

/* scan_fetch.c */

bool scan_is_remote(const Scan *scan);
/* Sets scan->fetch, once the morsels are known. */
void scan_plan_fetch(Scan *scan);
/* Around the reading of a morsel, if scan->fetch is set. */
void scan_fetch_begin(const Scan *scan, uint32_t morsel);
void scan_fetch_end(const Scan *scan, uint32_t morsel);
/* scan_share.c */

/* In a cluster's task, in place of cutting morsels: takes those that the driver gave it. */
void scan_take_share(Scan *scan, const ScanFile *files);

/* scan_prune.c */

ParquetStatistics scan_statistics(const Scan *scan, const ScanFile *file, uint32_t row_group, uint32_t column);
bool scan_row_group_may_match(const Scan *scan, const ScanFile *file, uint32_t row_group);

typedef struct RowRange {
    uint64_t first, end;
} RowRange;
typedef LIST(RowRange) RowRangeList;

/* The rows of a Parquet morsel that its page indexes do not rule out, ascending. */
RowRangeList scan_matching_ranges(const Scan *scan, Arena *arena, const Morsel *morsel);

/* scan_steps.c */

/* Sets scan->steps. */
void scan_plan_steps(Scan *scan, const Expr *condition, ColumnFilterList filters);

/* One worker's evaluator, cache and measurements for a step. */
typedef struct StepRunner {
    ScanStep *step;
    Arena *arena;
    Evaluator *evaluator;

    uint64_t dictionary_id;
    uint32_t *passing; /* One bit per entry of that dictionary. */
    bool any_entry_passes, null_passes;

    double read_nanos;               /* Per row: an estimate of what reading its columns this early adds. */
    double rows_in, rows_out, nanos; /* Recent batches count most. */
    uint64_t total_in, total_out;    /* Not yet added to the step's. */
    uint32_t batch_count;
    uint32_t rest_batches, rest_length; /* A runtime filter that rejects little rests for longer and longer. */
} StepRunner;

StepRunner step_runner(Arena *arena, const Query *query, ScanStep *step);
/* Writes the rows that pass, ascending, and returns how many. The batch has the step's input columns. It may replace
 * them by forms that are cheaper to use again. */
uint32_t step_select(StepRunner *runner, Arena *scratch, Batch *batch, uint32_t *rows);
/* Whether to leave the step out for this batch. */
bool step_rests(StepRunner *runner);
/* Puts first the movable steps that reject the most rows for their cost. */
void steps_reorder(StepRunner *runners, uint32_t count);
