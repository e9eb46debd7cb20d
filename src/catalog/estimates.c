/* Row counts, ranges, distinct counts and samples for the optimizer. They come from a few files of the last partition,
 * so that planning opens nothing that the newest-partition query would not. A file that cannot be read gives no
 * estimate and no error: the query may never need it. */
#include <math.h>
#include <stdlib.h>

#include "catalog/layout.h"
#include "catalog/table_state.h"
#include "storage/remote_file.h"
#include "vector/builder.h"
#include "vector/compare.h"

enum {
    SURVEYED_FILES = 8,
    SAMPLE_ROWS = 2048,
    /* A sample comes from one row group in this many, and from at most SAMPLE_GROUPS. */
    GROUPS_PER_SAMPLED = 64,
    SAMPLE_GROUPS = 4,
    /* A sample may always read this much, and up to this share of the query's largest table. */
    FREE_SAMPLE_BYTES = 512 << 10,
    TABLE_BYTES_PER_SAMPLED = 64,
};

typedef struct SurveyedGroup {
    ListedFile *file;
    const ParquetFile *footer;
    uint32_t index;
} SurveyedGroup;

typedef struct FieldEstimate {
    bool has_statistics, has_sample, groups_are_disjoint;
    FieldStatistics statistics;
    const Vector *sample;
} FieldEstimate;

typedef struct Estimates {
    Snapshot *snapshot;
    ListedFileList files;
    double scale; /* The table's files for each one surveyed. */
    double row_count, bytes;
    LIST(SurveyedGroup) groups;
    RecordFile *records;
    FieldEstimate *fields;
} Estimates;

static bool attempt(Query *query, void (*body)(void *), void *argument) {
    Error error;
    bool ok = error_catch(body, argument, &error);
    query_check(query);
    /* Memory can run out anywhere, such as in the middle of a listing that the scan would then use. */
    if (!ok && strcmp(error.class_name, "UNABLE_TO_ACQUIRE_MEMORY") == 0) error_rethrow(&error);
    return ok;
}

static void note_partition_level(Estimates *estimates, Arena *scratch, FolderList folders, uint32_t level) {
    const Table *table = estimates->snapshot->table;
    uint32_t field = table_data_fields(table).count + level;
    FieldStatistics statistics = {.distinct_count = folders.count};
    const Field *described = &table->fields.items[field];
    if (type_storage(described->type) == STORAGE_INT) {
        const Vector *values = partitions_values(estimates->snapshot->query, scratch, folders, described, level);
        for (uint32_t i = 0; i < values->count; i++) {
            if (vector_is_null(values, i)) continue;
            double value = (double)vector_int_at(values, i);
            statistics.min = statistics.has_range ? fmin(statistics.min, value) : value;
            statistics.max = statistics.has_range ? fmax(statistics.max, value) : value;
            statistics.has_range = true;
        }
    }
    estimates->fields[field] = (FieldEstimate){.has_statistics = true, .has_sample = true, .statistics = statistics};
}

/* Takes the last branch at each level to be like the others. */
static void walk_last_partition(void *context, Arena *scratch) {
    Estimates *estimates = context;
    Snapshot *snapshot = estimates->snapshot;
    FieldList fields = table_partition_fields(snapshot->table);
    FolderList folders = listing_roots(snapshot->listing);
    estimates->files = (ListedFileList){0};
    estimates->scale = 1;
    for (uint32_t level = 0; level < fields.count; level++) {
        folders = partitions_descend(snapshot, scratch, folders, fields, level);
        note_partition_level(estimates, scratch, folders, level);
        estimates->scale *= folders.count;
        ListedFile *file;
        while (folders.count &&
               !partitions_find_last(snapshot, scratch, (FolderList){folders.items + folders.count - 1, 1}, &file))
            folders.count--;
        if (folders.count) folders = (FolderList){folders.items + folders.count - 1, 1};
    }
    double file_count = 0;
    list_each (folder, folders) {
        partition_files(snapshot, scratch, *folder, SURVEYED_FILES, &estimates->files);
        file_count += (*folder)->files.count;
    }
    if (estimates->files.count == SURVEYED_FILES) estimates->scale *= fmax(1, file_count / SURVEYED_FILES);
}

static void survey(void *argument) {
    Estimates *estimates = argument;
    Snapshot *snapshot = estimates->snapshot;
    const Table *table = snapshot->table;
    Arena *arena = snapshot->query->arena;
    listing_peek(snapshot->listing, arena_create(arena), walk_last_partition, estimates);
    if (!snapshot->records) listed_files_fetch_footers(snapshot->query, estimates->files);
    list_each (item, estimates->files) {
        ListedFile *file = *item;
        estimates->bytes += (double)file->handle.source.size * estimates->scale;
        if (snapshot->records) continue;
        const ParquetFile *footer = listed_file_footer(snapshot->query, file);
        estimates->row_count += (double)footer->row_count * estimates->scale;
        for (uint32_t i = 0; i < footer->row_group_count; i++)
            if (footer->row_groups[i].row_count) list_push(arena, &estimates->groups, {file, footer, i});
    }
    if (!snapshot->records || estimates->files.count == 0) return;
    const ByteSource *first = &estimates->files.items[0]->handle.source;
    if (record_is_streamed(snapshot->records, first)) {
        estimates->records =
            record_open(arena, snapshot->records, first, table_data_fields(table), table->schema_given);
        estimates->row_count =
            record_estimate_rows(estimates->records, arena) * estimates->bytes / fmax(1, (double)first->size);
    } else {
        enum { GUESSED_BYTES_PER_VALUE = 3 };
        estimates->row_count = estimates->bytes / GUESSED_BYTES_PER_VALUE / table->fields.count;
    }
}

static Estimates *estimates_of(Snapshot *snapshot) {
    if (snapshot->estimates) return snapshot->estimates;
    Arena *arena = snapshot->query->arena;
    Estimates *estimates = snapshot->estimates = arena_new(arena, Estimates);
    estimates->snapshot = snapshot;
    estimates->fields = arena_zeros(arena, FieldEstimate, snapshot->table->fields.count);
    if (!attempt(snapshot->query, survey, estimates)) {
        enum { GUESSED_ROWS_PER_FILE = 10000 };
        estimates->row_count = fmax(estimates->scale, 1) * GUESSED_ROWS_PER_FILE;
    }
    return estimates;
}

double table_row_count(Query *query, const Table *table) {
    return estimates_of(table->snapshot)->row_count;
}

typedef struct FieldQuestion {
    Estimates *estimates;
    uint32_t field;
    Arena *scratch;
    VectorBuilder *sample;
} FieldQuestion;

static int place_in_file(const FieldQuestion *question, const ParquetFile *footer) {
    const Snapshot *snapshot = question->estimates->snapshot;
    return parquet_find_field(footer, &snapshot->table->fields.items[question->field],
                              snapshot->query->settings->case_sensitive);
}

static double sample_budget_bytes(const Query *query) {
    double largest = 0;
    for (Snapshot *snapshot = query->snapshots; snapshot; snapshot = snapshot->next)
        largest = fmax(largest, estimates_of(snapshot)->bytes);
    return fmax(FREE_SAMPLE_BYTES, largest / TABLE_BYTES_PER_SAMPLED);
}

static const SurveyedGroup *sampled_group(const Estimates *estimates, uint32_t index, uint32_t count) {
    return &estimates->groups.items[(uint64_t)(estimates->groups.count - 1) * (2 * index + 1) / (2 * count)];
}

/* From a store, the starts of all the groups come at once. */
static void prefetch_start(const FieldQuestion *question, const SurveyedGroup *group, const Type *type) {
    enum { DICTIONARY_AND_PAGE_BYTES = 2 << 20 };
    ByteRangeList ranges = {0};
    parquet_field_ranges(question->scratch, group->footer, group->index, place_in_file(question, group->footer), type,
                         false, &ranges);
    list_each (range, ranges) range->length = MIN(range->length, (uint64_t)DICTIONARY_AND_PAGE_BYTES);
    file_prefetch(question->scratch, &group->file->handle.source, ranges);
}

/* Takes the first rows of row groups, which cost one page each and show how values cluster. */
static void sample_parquet(FieldQuestion *question) {
    const Estimates *estimates = question->estimates;
    const Query *query = estimates->snapshot->query;
    uint32_t total = estimates->groups.count, count = MIN(1 + total / GROUPS_PER_SAMPLED, (uint32_t)SAMPLE_GROUPS);
    double budget = sample_budget_bytes(query);
    const Type *type = estimates->snapshot->table->fields.items[question->field].type;
    ParquetReader *reader =
        parquet_reader_create(arena_create(question->scratch), type, query->settings->case_sensitive);
    for (uint32_t i = 0; total && i < count; i++) {
        const SurveyedGroup *group = sampled_group(estimates, i, count);
        budget -= (double)parquet_field_bytes(group->footer, group->index, place_in_file(question, group->footer));
    }
    if (budget < 0) {
        question->sample = NULL;
        return;
    }
    for (uint32_t i = 0; total && i < count; i++) prefetch_start(question, sampled_group(estimates, i, count), type);
    for (uint32_t i = 0; total && i < count; i++) {
        const SurveyedGroup *group = sampled_group(estimates, i, count);
        int place = place_in_file(question, group->footer);
        uint32_t rows = (uint32_t)MIN(group->footer->row_groups[group->index].row_count, (uint64_t)SAMPLE_ROWS / count);
        parquet_reader_start(reader, group->footer, &group->file->handle.source, group->index, place);
        builder_append(question->sample, parquet_read(reader, question->scratch, (ParquetRows){0, rows, NULL, rows}), 0,
                       rows);
    }
}

static bool take_first_batch(void *context, Batch *batch) {
    builder_append(context, batch->columns[0], 0, batch->row_count);
    return false;
}

static void take_sample(void *argument) {
    FieldQuestion *question = argument;
    RecordFile *records = question->estimates->records;
    RecordColumns wanted = {{&question->field, 1},
                            {&question->estimates->snapshot->table->fields.items[question->field], 1}};
    if (!records)
        sample_parquet(question);
    else if (record_split_count(records))
        record_read_split(records, 0, wanted, SAMPLE_ROWS, question->scratch, take_first_batch, question->sample);
}

const Vector *table_sample(Query *query, const Table *table, uint32_t field) {
    Estimates *estimates = estimates_of(table->snapshot);
    FieldEstimate *estimate = &estimates->fields[field];
    if (estimate->has_sample || field >= table_data_fields(table).count) return estimate->sample;
    estimate->has_sample = true;
    FieldQuestion question = {estimates, field, arena_create(query->arena),
                              builder_create(query->arena, table->fields.items[field].type, SAMPLE_ROWS)};
    if (attempt(query, take_sample, &question) && question.sample && builder_count(question.sample))
        estimate->sample = builder_finish(question.sample);
    arena_destroy(question.scratch);
    return estimate->sample;
}

/* How many equally likely values there are if `draws` of them showed `seen` different ones, up to `most`. */
static double distinct_from_draws(double seen, double draws, double most) {
    double low = seen, high = fmax(most, seen);
    enum { HALVINGS = 30 };
    for (int i = 0; i < HALVINGS; i++) {
        double middle = sqrt(low * high);
        if (middle * -expm1(-draws / middle) < seen)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* A run of equal values is one draw, so a key that its table is ordered by is not taken for a rare one. */
static double distinct_from_sample(Arena *scratch, const Vector *sample, double row_count) {
    const uint64_t *hashes = vector_hash(scratch, &sample, 1, sample->count);
    enum { SLOTS = 4 * SAMPLE_ROWS, POPULAR_COUNT = 7, POPULAR_VALUES_OF_A_LONG_TAIL = 5 };
    uint64_t *slots = arena_zeros(scratch, uint64_t, SLOTS);
    uint32_t *counts = arena_zeros(scratch, uint32_t, SLOTS);
    double runs = 0, seen = 0, once = 0, twice = 0, popular = 0;
    for (uint32_t i = 0; i < sample->count; i++) {
        if (vector_is_null(sample, i) || (i > 0 && hashes[i] == hashes[i - 1])) continue;
        uint32_t slot = hashes[i] % SLOTS;
        while (counts[slot] && slots[slot] != hashes[i]) slot = (slot + 1) % SLOTS;
        slots[slot] = hashes[i];
        uint32_t count = ++counts[slot];
        runs++;
        seen += count == 1;
        once += (count == 1) - (count == 2);
        twice += (count == 2) - (count == 3);
        popular += count == POPULAR_COUNT;
    }
    double most = runs * fmax(row_count / sample->count, 1);
    if (seen == runs) return most;
    /* Chao's estimator is a lower bound, and close when the rare values are about equally rare. */
    double estimate = seen + once * (once - 1) / (2 * (twice + 1)), novelty = once / seen;
    /* Popular values beside many single ones show a long tail. Values then grow as a power of the rows (Heaps' law),
     * whose exponent starts at the share of single ones and falls. */
    if (popular >= POPULAR_VALUES_OF_A_LONG_TAIL && novelty > 0.6)
        estimate = fmax(estimate, seen * pow(most / runs, novelty * novelty));
    return fmin(most, estimate);
}

typedef struct GroupSummary {
    double rows, nulls;
    double counted_rows, counted_distinct, counted_groups; /* Of the groups that state a distinct count. */
    double range_sum;
    bool all_have_range;
} GroupSummary;

static GroupSummary summarize_groups(const FieldQuestion *question, FieldStatistics *result) {
    const Type *type = question->estimates->snapshot->table->fields.items[question->field].type;
    bool floating = type_is_floating(type);
    GroupSummary summary = {.all_have_range =
                                floating || type_storage(type) == STORAGE_INT || type->id == TYPE_DECIMAL};
    const ParquetFile *footer = NULL;
    int place = PARQUET_NO_FIELD;
    result->min = INFINITY;
    result->max = -INFINITY;
    list_each (group, question->estimates->groups) {
        if (footer != group->footer) place = place_in_file(question, group->footer);
        footer = group->footer;
        ParquetStatistics known = parquet_statistics(footer, group->index, place, type);
        double rows = (double)known.row_count, nulls = fmax(0, (double)known.null_count);
        summary.rows += rows;
        summary.nulls += nulls;
        if (known.distinct_count > 0) {
            summary.counted_rows += rows - nulls;
            summary.counted_distinct += (double)known.distinct_count;
            summary.counted_groups++;
        }
        summary.all_have_range &= known.has_range || nulls == rows;
        if (!known.has_range) continue;
        double min = floating ? known.min_double : (double)known.min_int;
        double max = floating ? known.max_double : (double)known.max_int;
        summary.range_sum += max - min;
        result->min = fmin(result->min, min);
        result->max = fmax(result->max, max);
    }
    result->has_range = summary.all_have_range && result->min <= result->max;
    if (!result->has_range) result->min = result->max = 0;
    return summary;
}

static double distinct_from_footers(const Estimates *estimates, GroupSummary summary, bool groups_are_disjoint,
                                    double most) {
    if (summary.counted_groups == 0 || summary.counted_rows < 0.9 * (summary.rows - summary.nulls)) return 0;
    if (groups_are_disjoint)
        return fmin(most, summary.counted_distinct * (summary.counted_groups > 1 ? estimates->scale : 1));
    return distinct_from_draws(summary.counted_distinct / summary.counted_groups,
                               summary.counted_rows / summary.counted_groups, most);
}

static void compute_statistics(void *argument) {
    FieldQuestion *question = argument;
    Estimates *estimates = question->estimates;
    const Table *table = estimates->snapshot->table;
    const Type *type = table->fields.items[question->field].type;
    FieldStatistics *result = &estimates->fields[question->field].statistics;
    GroupSummary summary = summarize_groups(question, result);
    result->null_fraction = summary.nulls / fmax(summary.rows, 1);

    double most = estimates->row_count * (1 - result->null_fraction);
    /* A range from some of the files bounds nothing if the table is ordered by the column. */
    bool range_bounds = result->has_range && !type_is_floating(type) &&
                        (estimates->scale == 1 || summary.range_sum > 1.5 * (result->max - result->min));
    double width = result->max - result->min + 1;
    bool range_is_full = range_bounds && width * 2 <= most;
    if (range_bounds) most = fmin(most, width);
    bool disjoint = result->has_range && summary.range_sum <= result->max - result->min;
    estimates->fields[question->field].groups_are_disjoint = disjoint;
    result->distinct_count = distinct_from_footers(estimates, summary, disjoint, most);
    if (result->distinct_count > 0) return;
    const Vector *sample = range_is_full ? NULL : table_sample(estimates->snapshot->query, table, question->field);
    if (sample)
        result->distinct_count = fmin(most, distinct_from_sample(question->scratch, sample, estimates->row_count));
    else if (range_bounds)
        result->distinct_count = most;
}

FieldStatistics table_field_statistics(Query *query, const Table *table, uint32_t field) {
    Estimates *estimates = estimates_of(table->snapshot);
    FieldEstimate *estimate = &estimates->fields[field];
    if (estimate->has_statistics || type_is_nested(table->fields.items[field].type)) return estimate->statistics;
    estimate->has_statistics = true;
    FieldQuestion question = {estimates, field, arena_create(query->arena)};
    if (!attempt(query, compute_statistics, &question)) estimate->statistics = (FieldStatistics){0};
    arena_destroy(question.scratch);
    return estimate->statistics;
}

FieldOrder table_field_order(Query *query, const Table *table, uint32_t field) {
    const Estimates *estimates = estimates_of(table->snapshot);
    bool recorded = estimates->groups.count > 0;
    list_each (group, estimates->groups) {
        const char *column = recorded ? layout_range_column(group->footer) : NULL;
        recorded = column && fields_find(query, table->fields, column) == (int)field;
    }
    if (recorded) return ORDER_RECORDED;
    if (estimates->groups.count < MAX(2, query->settings->thread_count)) return ORDER_UNKNOWN;
    table_field_statistics(query, table, field);
    return estimates->fields[field].groups_are_disjoint ? ORDER_GUESSED : ORDER_UNKNOWN;
}
