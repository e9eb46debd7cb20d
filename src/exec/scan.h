/* Reads a PLAN_SCAN's files, applying its condition exactly and runtime filters where they pay. */
#pragma once

#include "exec/key_filter.h"

typedef struct Scan Scan;

/* Lists and prunes files and row groups, and cuts what is left into morsels, in source order. */
Scan *scan_open(Exec *exec, const Plan *plan, ColumnFilterList filters, Metrics *metrics);
uint32_t scan_morsel_count(const Scan *scan);
/* For exec_morsel_runs: the morsels that are best read by one worker, as they share pages. */
IndexList scan_morsel_runs(const Scan *scan);
/* Pushes one morsel's rows. A morsel may be read many times, and the sink may read another scan on the same worker. */
bool scan_read(Scan *scan, Worker *worker, uint32_t morsel, Sink *sink);
/* Only the morsels from first to before end will be read, so no others are fetched ahead from a store. */
void scan_expect(Scan *scan, uint32_t first, uint32_t end);
/* Notes what was read and skipped, and frees the buffers. */
void scan_close(Scan *scan);

typedef struct MorselRange {
    uint64_t row_count; /* Before filtering. */
    int64_t min, max;
    bool may_have_nulls;
    const String *min_string, *max_string; /* In place of min and max for strings; NULL if all rows are NULL. */
} MorselRange;

/* What footers say of a STORAGE_INT or STORAGE_STRING output column in one morsel. False if they say nothing. */
bool scan_morsel_range(const Scan *scan, uint32_t morsel, ColumnId column, MorselRange *range);

/* The scan's line in a physical plan: FileScan parquet [k#6L] ... */
const char *scan_describe(Arena *arena, const Plan *plan);
