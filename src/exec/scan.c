/* Plans a scan: picks the files, opens their footers in parallel, drops row groups and cuts the rest into morsels. */
#include <inttypes.h>

#include "catalog/delta.h"
#include "exec/figures.h"
#include "exec/scan_share.h"
#include "exec/scan_state.h"
#include "format/records.h"
#include "plan/print.h"
#include "storage/file_system.h"

/* Morsels depend on the data alone, never on the number of threads, because seeded functions count by them.
 * No morsel holds much more than this share of the rows from it to the end. */
enum {
    MORSEL_SHARE = 16,
    MIN_MORSEL_ROWS = 1 << 17,
    FEW_ROW_GROUPS = 4,
    MIN_MORSEL_ROWS_OF_FEW = 1 << 14,
};

typedef struct PartitionKeys {
    const Scan *scan;
    ColumnFilterList filters;
} PartitionKeys;

static uint32_t select_partitions(void *context, uint32_t field, const Vector *values, uint32_t *rows) {
    const PartitionKeys *keys = context;
    const Plan *plan = keys->scan->plan;
    Arena *arena = keys->scan->arena;
    uint32_t count = values->count;
    for (uint32_t i = 0; i < count; i++) rows[i] = i;
    list_each (filter, keys->filters) {
        int column = columns_find(plan->read, filter->column);
        if (column < 0 || plan->fields.items[column] != field || count == 0) continue;
        uint32_t *kept = arena_array(arena, uint32_t, count);
        count = key_filter_select(filter->filter, arena, vector_gather(arena, values, rows, count), kept);
        for (uint32_t i = 0; i < count; i++) rows[i] = rows[kept[i]];
    }
    return count;
}

static int partition_place(const Table *table, uint32_t field) {
    uint32_t first = table->fields.count - table->partition_field_count;
    return field >= first ? (int)(field - first) : NOT_PARTITION;
}

typedef struct Opening {
    const Scan *scan;
    ScanFile *files;
} Opening;

static bool log_rules_out(const Scan *scan, TableFile *file) {
    if (!file->statistics || scan->steps.count == 0) return false;
    Arena *arena = arena_create(scan->arena);
    FieldList fields = {0};
    for (uint32_t i = 0; i < scan->plan->read.count; i++) list_push(arena, &fields, scan->columns[i].field);
    ScanFile unopened = {file, .logged = delta_statistics(arena, file->statistics, fields)};
    bool is_ruled_out = unopened.logged && !scan_row_group_may_match(scan, &unopened, 0);
    arena_destroy(arena);
    return is_ruled_out;
}

static void open_file(void *argument, uint32_t task, uint32_t worker) {
    const Opening *opening = argument;
    const Scan *scan = opening->scan;
    const Table *table = scan->plan->table;
    ScanFile *file = &opening->files[task];
    if (table->format != FORMAT_PARQUET) {
        file->records = table_file_records(table, file->table_file);
        return;
    }
    if (log_rules_out(scan, file->table_file)) return;
    file->parquet = table_file_parquet(table, file->table_file);
    for (uint32_t i = 0; i < scan->plan->read.count; i++)
        file->fields[i] =
            scan->columns[i].partition == NOT_PARTITION
                ? parquet_find_field(file->parquet, &scan->columns[i].field, scan->exec->settings->case_sensitive)
                : PARQUET_NO_FIELD;
}

static ScanFile *open_files(Scan *scan) {
    TableFileList listed = scan->selection.files;
    ScanFile *files = arena_zeros(scan->arena, ScanFile, listed.count);
    for (uint32_t i = 0; i < listed.count; i++) {
        files[i].table_file = listed.items[i];
        files[i].fields = arena_array(scan->arena, int, scan->plan->read.count);
    }
    fs_tasks_run(scan->exec->query, scan_is_remote(scan), listed.count, open_file, &(Opening){scan, files});
    return files;
}

static void add_morsels(Scan *scan, const ScanFile *file) {
    uint32_t before = scan->morsels.count;
    for (uint32_t split = 0; file->records && split < record_split_count(file->records); split++)
        list_push(scan->arena, &scan->morsels, (Morsel){file, split});
    for (uint32_t group = 0; file->parquet && group < file->parquet->row_group_count; group++) {
        uint64_t row_count = file->parquet->row_groups[group].row_count;
        scan->row_groups_present++;
        if (row_count == 0 || !scan_row_group_may_match(scan, file, group)) continue;
        scan->row_groups_kept++;
        list_push(scan->arena, &scan->morsels, (Morsel){file, group, 0, row_count});
    }
    scan->files_kept += scan->morsels.count > before;
}

static void cut_row_groups(Scan *scan) {
    __auto_type groups = scan->morsels;
    scan->morsels.items = NULL;
    scan->morsels.count = scan->morsels.capacity = 0;
    uint64_t rows_left = 0, min_rows = groups.count < FEW_ROW_GROUPS ? MIN_MORSEL_ROWS_OF_FEW : MIN_MORSEL_ROWS;
    list_each (group, groups) rows_left += group->end_row;
    list_each (group, groups) {
        for (uint64_t row = 0; row < group->end_row;) {
            uint64_t wanted = ROUND_UP(MAX(rows_left / MORSEL_SHARE, min_rows), BATCH_MAX_ROWS);
            uint64_t count = group->end_row - row < wanted + wanted / 2 ? group->end_row - row : wanted;
            list_push(scan->arena, &scan->morsels, (Morsel){group->file, group->part, row, row + count});
            row += count;
            rows_left -= count;
        }
    }
}

static void cut_morsels(Scan *scan, const ScanFile *files) {
    for (uint32_t i = 0; i < scan->selection.files.count; i++) add_morsels(scan, &files[i]);
    if (scan->plan->table->format == FORMAT_PARQUET) cut_row_groups(scan);
}

static const ScanFigures *figures_of(const Scan *scan) {
    ScanFigures *figures = arena_new(scan->exec->arena, ScanFigures);
    if (scan->plan->table->partition_field_count > 0)
        figures->partitions = (Share){scan->selection.partition_count, scan->selection.partitions_present};
    figures->files = (Share){scan->files_kept, scan->selection.files.count};
    figures->row_groups = (Share){scan->row_groups_kept, scan->row_groups_present};
    list_each (morsel, scan->morsels) figures->row_count += morsel->end_row - morsel->first_row;
    list_each (file, scan->selection.files) figures->file_bytes += (*file)->source->size;
    return figures;
}

Scan *scan_open(Exec *exec, const Plan *plan, ColumnFilterList filters, Metrics *metrics) {
    Scan *scan = arena_new(exec->arena, Scan);
    scan->exec = exec;
    scan->arena = arena_create(exec->arena);
    scan->plan = plan;
    scan->metrics = metrics;
    scan->workers = arena_zeros(scan->arena, struct ScanWorker *, exec->worker_count);
    scan->columns = arena_zeros(scan->arena, ScanColumn, plan->read.count);
    for (uint32_t i = 0; i < plan->read.count; i++) {
        scan->columns[i].field = plan->table->fields.items[plan->fields.items[i]];
        /* The optimizer may have dropped the fields of a struct that the query does not use. */
        scan->columns[i].field.type = plan->read.items[i].type;
        scan->columns[i].partition = partition_place(plan->table, plan->fields.items[i]);
    }
    if (plan->table->share) filters = scan_share_filters(scan->arena, plan->table->share, filters);
    PartitionKeys keys = {scan, filters};
    PartitionFilter wanted = {plan->condition, plan->read, plan->fields, filters.count ? select_partitions : NULL,
                              &keys};
    scan->selection = snapshot_select(exec->query, plan->table, wanted);
    scan_plan_steps(scan, scan->selection.remaining, filters);
    const ScanFile *files = open_files(scan);
    (plan->table->share ? scan_take_share : cut_morsels)(scan, files);
    scan_plan_fetch(scan);
    if (metrics && exec->observer) metrics->scan = figures_of(scan);
    return scan;
}

uint32_t scan_morsel_count(const Scan *scan) {
    return scan->morsels.count;
}

/* Each thread that shares a row group decodes its dictionaries again, and the pages in which morsels meet. So threads
 * share one only near the end, where balance needs it. */
IndexList scan_morsel_runs(const Scan *scan) {
    enum { RUNS_LEFT_PER_WORKER = 2 };
    const Morsel *morsels = scan->morsels.items;
    uint64_t rows_left = 0;
    list_each (morsel, scan->morsels) rows_left += morsel->end_row - morsel->first_row;
    IndexList starts = {0};
    for (uint32_t first = 0, end; first < scan->morsels.count; first = end) {
        uint64_t wanted = rows_left / RUNS_LEFT_PER_WORKER / scan->exec->worker_count;
        uint64_t last_row = morsels[first].first_row + wanted + wanted / 2;
        for (end = first + 1;
             end < scan->morsels.count && morsels[end].first_row > 0 && morsels[end].end_row <= last_row;)
            end++;
        list_push(scan->arena, &starts, first);
        rows_left -= morsels[end - 1].end_row - morsels[first].first_row;
    }
    list_push(scan->arena, &starts, scan->morsels.count);
    return starts;
}

bool scan_morsel_range(const Scan *scan, uint32_t morsel_index, ColumnId id, MorselRange *range) {
    const Morsel *morsel = &scan->morsels.items[morsel_index];
    int column = columns_find(scan->plan->output, id);
    if (column < 0 || !morsel->file->parquet) return false;
    Storage storage = type_storage(scan->columns[column].field.type);
    if (storage != STORAGE_INT && storage != STORAGE_STRING) return false;
    ParquetStatistics statistics = scan_statistics(scan, morsel->file, morsel->part, (uint32_t)column);
    *range = (MorselRange){morsel->end_row - morsel->first_row, INT64_MIN, INT64_MIN, statistics.null_count != 0};
    if (!statistics.has_range) return statistics.null_count == (int64_t)statistics.row_count;
    if (storage == STORAGE_STRING) {
        range->min_string = arena_copy(scan->arena, &statistics.min_string, sizeof(String));
        range->max_string = arena_copy(scan->arena, &statistics.max_string, sizeof(String));
        return true;
    }
    if (!scan->columns[column].range_promised) scan->columns[column].range_promised = true;
    range->min = (int64_t)statistics.min_int;
    range->max = (int64_t)statistics.max_int;
    return true;
}

static void note_what_was_read(const Scan *scan) {
    Buffer note = {scan->arena};
    buffer_puts(&note, "Read ");
    if (scan->plan->table->partition_field_count > 0)
        buffer_printf(&note, "%u of %u partitions, ", scan->selection.partition_count,
                      scan->selection.partitions_present);
    buffer_printf(&note, "%u of %u files", scan->files_kept, scan->selection.files.count);
    if (scan->plan->table->format == FORMAT_PARQUET)
        buffer_printf(&note, ", %" PRIu64 " of %" PRIu64 " row groups", scan->row_groups_kept,
                      scan->row_groups_present);
    if (!scan->plan->table->share) metrics_note(scan->exec, scan->metrics, "%s.", buffer_text(&note));
    if (scan->rows_skipped_by_pages > 0)
        metrics_note(scan->exec, scan->metrics, "Page indexes ruled out %" PRIu64 " more rows.",
                     (uint64_t)scan->rows_skipped_by_pages);
    list_each (step, scan->steps)
        if ((*step)->filter)
            metrics_note(scan->exec, scan->metrics,
                         "The runtime filter on %s passed %" PRIu64 " of the %" PRIu64 " rows that it tested.",
                         (*step)->input.items[0].name, (uint64_t)(*step)->rows_out, (uint64_t)(*step)->rows_in);
}

void scan_close(Scan *scan) {
    if (scan->arena && scan->metrics) note_what_was_read(scan);
    arena_destroy(scan->arena);
    scan->arena = NULL;
}

static void describe_filters(Buffer *out, const Plan *plan) {
    ColumnList partitions = {0};
    for (uint32_t i = 0; i < plan->read.count; i++)
        if (partition_place(plan->table, plan->fields.items[i]) != NOT_PARTITION)
            list_push(out->arena, &partitions, plan->read.items[i]);
    ExprList conjuncts = expr_conjuncts(out->arena, plan->condition), on_data = {0}, on_partitions = {0};
    list_each (conjunct, conjuncts) {
        bool prunes =
            partitions.count > 0 && expr_reads_only(*conjunct, partitions) && expr_is_deterministic(*conjunct);
        ExprList *list = prunes ? &on_partitions : &on_data;
        list_push(out->arena, list, *conjunct);
    }
    buffer_puts(out, "DataFilters: [");
    exprs_print(out, on_data);
    buffer_puts(out, "], PartitionFilters: [");
    exprs_print(out, on_partitions);
    buffer_putc(out, ']');
}

const char *scan_describe(Arena *arena, const Plan *plan) {
    const Table *table = plan->table;
    Buffer out = {arena};
    buffer_printf(&out, "FileScan %s [", file_format_name(table->format));
    FieldList stored = {0};
    for (uint32_t i = 0; i < plan->read.count; i++) {
        Column column = plan->read.items[i];
        if (i > 0) buffer_putc(&out, ',');
        column_print(&out, column);
        if (partition_place(table, plan->fields.items[i]) == NOT_PARTITION)
            list_push(arena, &stored, (Field){table->fields.items[plan->fields.items[i]].name, column.type, true});
    }
    buffer_puts(&out, "] ");
    describe_filters(&out, plan);
    buffer_printf(&out, ", Location: %s, ReadSchema: %s", table->name, type_name(arena, type_struct(arena, stored)));
    return buffer_text(&out);
}
