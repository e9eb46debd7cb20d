/* Reads a morsel. A column is decoded when a step or the output first needs it, and only for the rows that are left:
 *     step on a: read a for 4096 rows, 300 pass;  step on b: read b for those 300, 20 pass;  output c: read c for 20
 * A page of b or c in which no row is left is never read from the file. */
#include "base/cpu.h"
#include "exec/scan_state.h"
#include "format/parquet_runs.h"
#include "format/records.h"

/* About what reading and decompressing a byte costs. */
static const double NANOS_PER_BYTE = 0.5;
/* A column of the output is decompressed wherever a row is left, so reading it early adds only this share. */
static const double OUTPUT_COLUMN_SHARE = 0.1;

typedef struct ScanWorker {
    Scan *scan;
    Worker *worker;
    ParquetReader **readers; /* NULL for a partition column. */
    RecordColumns record_columns;
    StepRunner *runners;   /* In their present order. */
    uint32_t *last_runner; /* For each column, the last that needs it; past them all for the output. */

    uint32_t morsel_index;
    const Morsel *morsel;
    Sink *sink;
    uint64_t position;

    ParquetRows rows;       /* Those of the current batch that are left. */
    const Vector **vectors; /* Per column: its values for those rows, or NULL if it has not been read. */
} ScanWorker;

static ScanWorker *scan_worker(Scan *scan, Worker *worker) {
    if (scan->workers[worker->index]) return scan->workers[worker->index];
    Arena *arena = arena_create(scan->arena);
    const Plan *plan = scan->plan;
    ScanWorker *state = arena_new(arena, ScanWorker);
    *state = (ScanWorker){.scan = scan,
                          .worker = worker,
                          .readers = arena_zeros(arena, ParquetReader *, plan->read.count),
                          .runners = arena_array(arena, StepRunner, scan->steps.count),
                          .last_runner = arena_zeros(arena, uint32_t, plan->read.count),
                          .vectors = arena_array(arena, const Vector *, plan->read.count)};
    for (uint32_t i = 0; i < plan->read.count; i++) {
        if (scan->columns[i].partition != NOT_PARTITION) continue;
        if (plan->table->format == FORMAT_PARQUET) {
            state->readers[i] =
                parquet_reader_create(arena, scan->columns[i].field.type, scan->exec->settings->case_sensitive);
        } else {
            list_push(arena, &state->record_columns.places, plan->fields.items[i]);
            list_push(arena, &state->record_columns.fields, scan->columns[i].field);
        }
    }
    for (uint32_t i = 0; i < scan->steps.count; i++)
        state->runners[i] = step_runner(arena, scan->exec->query, scan->steps.items[i]);
    return scan->workers[worker->index] = state;
}

static const Vector *column_values(ScanWorker *state, uint32_t column) {
    if (state->vectors[column]) return state->vectors[column];
    Arena *scratch = state->worker->scratch;
    int partition = state->scan->columns[column].partition;
    if (partition == NOT_PARTITION)
        return state->vectors[column] = parquet_read(state->readers[column], scratch, state->rows);
    return vector_constant(scratch, state->morsel->file->table_file->partition_values[partition], 0, state->rows.count);
}

static void *pick(Arena *scratch, const void *values, uint32_t width, const uint32_t *rows, uint32_t count) {
    void *picked = arena_alloc(scratch, (size_t)count * width);
    values_pick(picked, values, width, rows, count);
    return picked;
}

/* As vector_select, but faster for rows that ascend. */
static const Vector *keep_rows(Arena *scratch, const Vector *vector, const uint32_t *rows, uint32_t count) {
    bool small_flat = vector->form == VECTOR_FLAT && vector->width <= 8 && !type_is_nested(vector->type);
    if (!small_flat && vector->form != VECTOR_DICTIONARY) return vector_select(scratch, vector, rows, count);
    Vector *kept = arena_copy(scratch, vector, sizeof *vector);
    kept->count = count;
    if (vector->nulls) kept->nulls = pick(scratch, vector->nulls, 1, rows, count);
    if (small_flat)
        kept->values = pick(scratch, vector->values, vector->width, rows, count);
    else
        kept->indices = pick(scratch, vector->indices, sizeof *vector->indices, rows, count);
    return kept;
}

/* Returns whether any row is left. */
static bool apply_step(ScanWorker *state, uint32_t runner_index) {
    StepRunner *runner = &state->runners[runner_index];
    Arena *scratch = state->worker->scratch;
    IndexList columns = runner->step->columns;
    Batch *input = batch_new(scratch, columns.count, state->rows.count);
    input->partition = state->scan->exec->first_partition + state->morsel_index;
    input->position = state->rows.first - state->morsel->first_row;
    for (uint32_t i = 0; i < columns.count; i++) input->columns[i] = column_values(state, columns.items[i]);
    uint32_t *kept = arena_array(scratch, uint32_t, input->row_count);
    uint32_t count = step_select(runner, scratch, input, kept);
    for (uint32_t i = 0; i < columns.count; i++) state->vectors[columns.items[i]] = input->columns[i];
    if (count == 0 || count == input->row_count) return count > 0;

    for (uint32_t column = 0; column < state->scan->plan->read.count; column++)
        if (state->vectors[column] && state->last_runner[column] > runner_index)
            state->vectors[column] = keep_rows(scratch, state->vectors[column], kept, count);
    state->rows.rows = state->rows.rows ? pick(scratch, state->rows.rows, sizeof *kept, kept, count) : kept;
    state->rows.count = count;
    return true;
}

static void order_steps(ScanWorker *state) {
    uint32_t count = state->scan->steps.count;
    steps_reorder(state->runners, count);
    for (uint32_t i = 0; i < count; i++)
        list_each (column, state->runners[i].step->columns) state->last_runner[*column] = i;
    for (uint32_t column = 0; column < state->scan->plan->output.count; column++) state->last_runner[column] = count;
}

static ALWAYS_INLINE bool all_within_width(const Vector *vector, MorselRange range, const uint32_t width) {
    uint64_t outside = 0;
    for (uint32_t i = 0; i < vector->count; i++) {
        int64_t value = load_int(vector->values, i, width);
        outside |= ((value < range.min) | (value > range.max)) & !(vector->nulls && vector->nulls[i]);
    }
    return !outside;
}

static ALWAYS_INLINE bool all_within_loop(const Vector *vector, MorselRange range) {
    if (vector->width == 8) return all_within_width(vector, range, 8);
    return vector->width == 4 ? all_within_width(vector, range, 4) : all_within_width(vector, range, vector->width);
}
SIMD_KERNEL(bool, all_within, (const Vector *vector, MorselRange range), (vector, range))

static const Vector *check_promised_range(const ScanWorker *state, uint32_t column, const Vector *vector) {
    const Scan *scan = state->scan;
    MorselRange range;
    if (!scan_morsel_range(scan, state->morsel_index, scan->plan->read.items[column].id, &range)) return vector;
    vector = vector_flat(state->worker->scratch, vector);
    if (!all_within(vector, range) ||
        (!range.may_have_nulls && vector->nulls && memchr(vector->nulls, 1, vector->count)))
        error_raise("FAILED_READ_FILE.NO_HINT",
                    "Encountered error while reading file %s. Column `%s` holds values that the footer's statistics "
                    "rule out.",
                    state->morsel->file->table_file->source->path, scan->columns[column].field.name);
    return vector;
}

/* Filters state->rows and pushes what is left. */
static bool push_batch(ScanWorker *state) {
    const Scan *scan = state->scan;
    query_check(scan->exec->query);
    order_steps(state);
    for (uint32_t i = 0; i < scan->steps.count; i++)
        if (!step_rests(&state->runners[i]) && !apply_step(state, i)) return true;

    Batch *batch = batch_new(state->worker->scratch, scan->plan->output.count, state->rows.count);
    for (uint32_t i = 0; i < batch->column_count; i++) {
        batch->columns[i] = column_values(state, i);
        if (scan->columns[i].range_promised) batch->columns[i] = check_promised_range(state, i, batch->columns[i]);
    }
    batch->partition = state->scan->exec->first_partition + state->morsel_index;
    batch->position = state->position;
    state->position += batch->row_count;
    return sink_push(state->sink, state->worker, batch);
}

static void start_batch(ScanWorker *state, uint64_t first_row, uint32_t count) {
    state->rows = (ParquetRows){first_row, count, NULL, count};
    for (uint32_t i = 0; i < state->scan->plan->read.count; i++) state->vectors[i] = NULL;
}

static void estimate_read_costs(ScanWorker *state) {
    const ScanFile *file = state->morsel->file;
    uint32_t row_group = state->morsel->part;
    double rows = (double)file->parquet->row_groups[row_group].row_count;
    for (StepRunner *runner = state->runners; runner < state->runners + state->scan->steps.count; runner++) {
        runner->read_nanos = 0;
        list_each (column, runner->step->columns) {
            double share = *column < state->scan->plan->output.count ? OUTPUT_COLUMN_SHARE : 1;
            double bytes = (double)parquet_field_bytes(file->parquet, row_group, file->fields[*column]);
            runner->read_nanos += share * NANOS_PER_BYTE * bytes / rows;
        }
    }
}

static bool read_rows(ScanWorker *state, RowRange range) {
    Arena *scratch = state->worker->scratch;
    uint32_t batch_rows = state->scan->exec->batch_rows;
    bool wanted = true;
    for (uint64_t row = range.first; wanted && row < range.end; row += batch_rows) {
        ArenaMark mark = arena_mark(scratch);
        start_batch(state, row, (uint32_t)MIN(range.end - row, batch_rows));
        wanted = push_batch(state);
        arena_rewind(scratch, mark);
    }
    return wanted;
}

static bool read_parquet(ScanWorker *state) {
    Scan *scan = state->scan;
    const Morsel *morsel = state->morsel;
    const ScanFile *file = morsel->file;
    for (uint32_t i = 0; i < scan->plan->read.count; i++)
        if (state->readers[i])
            parquet_reader_start(state->readers[i], file->parquet, file->table_file->source, morsel->part,
                                 file->fields[i]);
    estimate_read_costs(state);
    RowRangeList ranges = scan_matching_ranges(scan, state->worker->scratch, morsel);
    uint64_t skipped = morsel->end_row - morsel->first_row;
    list_each (range, ranges) skipped -= range->end - range->first;
    if (skipped > 0) scan->rows_skipped_by_pages += skipped;
    list_each (range, ranges)
        if (!read_rows(state, *range)) return false;
    return true;
}

static bool consume_records(void *context, Batch *batch) {
    ScanWorker *state = context;
    if (batch->row_count == 0) return true;
    start_batch(state, state->rows.first + state->rows.span, batch->row_count);
    for (uint32_t column = 0, next = 0; next < batch->column_count; column++)
        if (state->scan->columns[column].partition == NOT_PARTITION) state->vectors[column] = batch->columns[next++];
    return push_batch(state);
}

bool scan_read(Scan *scan, Worker *worker, uint32_t morsel, Sink *sink) {
    ScanWorker *state = scan_worker(scan, worker);
    state->morsel_index = morsel;
    state->morsel = &scan->morsels.items[morsel];
    state->sink = sink;
    state->position = 0;
    state->rows = (ParquetRows){0};
    ArenaMark mark = arena_mark(worker->scratch);
    if (scan->fetch) scan_fetch_begin(scan, morsel);
    RecordFile *records = state->morsel->file->records;
    bool wanted = records ? record_read_split(records, state->morsel->part, state->record_columns,
                                              scan->exec->batch_rows, worker->scratch, consume_records, state)
                          : read_parquet(state);
    if (scan->fetch) scan_fetch_end(scan, morsel);
    arena_rewind(worker->scratch, mark);
    for (StepRunner *runner = state->runners; runner < state->runners + scan->steps.count; runner++) {
        runner->step->rows_in += runner->total_in;
        runner->step->rows_out += runner->total_out;
        runner->total_in = runner->total_out = 0;
    }
    return wanted;
}
