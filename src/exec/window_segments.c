/* Segments of sorted rows, and where partitions and peers start and end across them. */
#include "exec/window.h"
#include "vector/builder.h"
#include "vector/compare.h"

SortedRows sorted_rows_in_memory(Arena *arena, const Query *query, const WindowPlan *plan, const Batch *rows) {
    Segment *segment = arena_new(arena, Segment);
    *segment =
        (Segment){.end = rows->row_count, .rows = rows, .ends = {rows->row_count, rows->row_count}, .dense_rank = 1};
    return (SortedRows){query, plan, .segments = segment, .segment_count = 1};
}

const Segment *segment_at(const SortedRows *sorted, int64_t position) {
    uint32_t low = 0, high = sorted->segment_count - 1;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (sorted->segments[middle].end <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return &sorted->segments[low];
}

Pass pass_start(const SortedRows *sorted, const Segment *segment, Arena *arena) {
    const Batch *rows = segment->rows ? segment->rows : page_store_read(sorted->store, arena, segment->page);
    return (Pass){sorted, segment, arena, rows, rows->row_count};
}

const Batch *pass_load(Pass *pass, const Segment *segment) {
    if (segment == pass->segment) return pass->rows;
    if (segment == pass->other) return pass->other_rows;
    query_check(pass->sorted->query);
    if (!pass->other_arena) pass->other_arena = arena_create(pass->arena);
    arena_reset(pass->other_arena);
    pass->other = segment;
    return pass->other_rows = page_store_read(pass->sorted->store, pass->other_arena, segment->page);
}

static uint32_t keys_before(const WindowPlan *plan, Level level) {
    return level == LEVEL_PARTITION ? 0 : plan->partition_key_count;
}

static uint32_t keys_through(const WindowPlan *plan, Level level) {
    return level == LEVEL_PARTITION ? plan->partition_key_count : plan->keys.count;
}

const uint8_t *pass_continues(Pass *pass, Level level) {
    if (pass->continues[level]) return pass->continues[level];
    const WindowPlan *plan = pass->sorted->plan;
    Arena *arena = pass->arena;
    uint8_t *equal = level == LEVEL_PARTITION ? memset(arena_alloc(arena, pass->count), 1, pass->count)
                                              : arena_copy(arena, pass_continues(pass, LEVEL_PARTITION), pass->count);
    equal[0] = 0;
    for (uint32_t k = keys_before(plan, level); pass->count > 1 && k < keys_through(plan, level); k++) {
        const Vector *key = vector_flat_narrow(arena, pass->rows->columns[plan->key_columns.items[k]]);
        vector_match(arena, vector_slice(arena, key, 0, pass->count - 1), vector_slice(arena, key, 1, pass->count - 1),
                     equal + 1);
    }
    return pass->continues[level] = equal;
}

const int64_t *pass_starts(Pass *pass, Level level) {
    if (pass->starts[level]) return pass->starts[level];
    const uint8_t *continues = pass_continues(pass, level);
    int64_t *starts = arena_array(pass->arena, int64_t, pass->count), first = pass->segment->first;
    int64_t start = starts[0] = pass->segment->starts[level];
    for (uint32_t i = 1, count = pass->count; i < count; i++)
        starts[i] = start = MAX(start, (first + i) & (continues[i] - 1));
    return pass->starts[level] = starts;
}

const int64_t *pass_ends(Pass *pass, Level level) {
    if (pass->ends[level]) return pass->ends[level];
    const uint8_t *continues = pass_continues(pass, level);
    int64_t *ends = arena_array(pass->arena, int64_t, pass->count), first = pass->segment->first;
    int64_t end = pass->segment->ends[level];
    for (uint32_t i = pass->count; i-- > 0;) {
        ends[i] = end;
        end += (first + i - end) & (continues[i] - 1);
    }
    return pass->ends[level] = ends;
}

/* Summaries. Each segment is first described as if it stood alone, and then they are linked. */

typedef struct Description {
    int64_t first_ends[LEVEL_COUNT], last_starts[LEVEL_COUNT]; /* Of its first row's runs, and of its last's. */
    int64_t last_dense_rank;
    const Vector ***totals; /* Per call. */
} Description;

typedef struct Survey {
    SortedRows *sorted;
    Description *descriptions;
    Arena **kept, **working; /* Per worker. */
} Survey;

static bool has_totals(const WindowCall *call) {
    return call->function == WINDOW_AGGREGATE && !call->aggregates->collects;
}

static void keep_edges(Segment *segment, const Pass *pass, IndexList columns, Arena *kept) {
    const uint32_t rows[] = {0, pass->count - 1};
    list_each (column, columns)
        segment->edges[*column] = vector_copy(kept, vector_select(pass->arena, pass->rows->columns[*column], rows, 2));
}

static void describe_runs(Description *description, Pass *pass) {
    for (Level level = 0; level < LEVEL_COUNT; level++) {
        const uint8_t *continues = pass_continues(pass, level);
        const uint8_t *second_run = memchr(continues + 1, 0, pass->count - 1),
                      *last_run = memrchr(continues, 0, pass->count);
        description->first_ends[level] = pass->segment->first + (second_run ? second_run - continues : pass->count);
        description->last_starts[level] = pass->segment->first + (last_run - continues);
    }
    const uint8_t *continues = pass_continues(pass, LEVEL_PEERS);
    int64_t rank = 0;
    for (int64_t i = description->last_starts[LEVEL_PARTITION] - pass->segment->first; i < pass->count; i++)
        rank += !continues[i];
    description->last_dense_rank = rank;
}

static bool describe_segment(void *argument, Worker *worker, uint32_t index) {
    const Survey *survey = argument;
    const WindowPlan *plan = survey->sorted->plan;
    Segment *segment = &survey->sorted->segments[index];
    Description *description = &survey->descriptions[index];
    Arena *kept = survey->kept[worker->index];
    Pass pass = pass_start(survey->sorted, segment, survey->working[worker->index]);
    segment->edges = arena_zeros(kept, const Vector *, plan->columns.count);
    keep_edges(segment, &pass, plan->key_columns, kept);
    keep_edges(segment, &pass, plan->searched_columns, kept);
    describe_runs(description, &pass);
    description->totals = arena_zeros(kept, const Vector **, plan->calls.count);
    for (uint32_t i = 0; i < plan->calls.count; i++) {
        const WindowCall *call = &plan->calls.items[i];
        if (window_skips_nulls(call)) {
            const uint8_t *nulls = pass.rows->columns[call->value_column]->nulls;
            int64_t values = pass.count;
            for (uint32_t row = 0; nulls && row < pass.count; row++) values -= nulls[row];
            survey->sorted->summaries[i].values_before[index + 1] = values;
        } else if (has_totals(call)) {
            const Vector **total = window_segment_total(&pass, call);
            description->totals[i] = arena_array(kept, const Vector *, call->aggregates->partial_types.count);
            for (uint32_t j = 0; j < call->aggregates->partial_types.count; j++)
                description->totals[i][j] = vector_copy(kept, total[j]);
        }
    }
    arena_reset(pass.arena);
    return true;
}

/* Whether the last row of a segment and the first of the next are in one run. */
static bool runs_on(const WindowPlan *plan, const Segment *segment, Level level) {
    for (uint32_t k = 0; k < keys_through(plan, level); k++) {
        uint32_t column = plan->key_columns.items[k];
        if (vector_compare_rows(segment[0].edges[column], 1, segment[1].edges[column], 0) != 0) return false;
    }
    return true;
}

static void link_runs(const SortedRows *sorted, const Description *descriptions, Level level) {
    Segment *segments = sorted->segments;
    for (uint32_t i = 0; i + 1 < sorted->segment_count; i++) {
        if (!runs_on(sorted->plan, &segments[i], level)) continue;
        int64_t start = descriptions[i].last_starts[level];
        segments[i + 1].starts[level] = start == segments[i].first ? segments[i].starts[level] : start;
    }
    for (uint32_t i = sorted->segment_count - 1; i > 0; i--) {
        if (segments[i].starts[level] == segments[i].first) continue;
        int64_t end = descriptions[i].first_ends[level];
        segments[i - 1].ends[level] = end == segments[i].end ? segments[i].ends[level] : end;
    }
}

static void link_dense_ranks(const SortedRows *sorted, const Description *descriptions) {
    for (uint32_t i = 1; i < sorted->segment_count; i++) {
        Segment *segment = &sorted->segments[i];
        if (segment->starts[LEVEL_PARTITION] == segment->first) continue;
        bool one_partition = descriptions[i - 1].last_starts[LEVEL_PARTITION] == segment[-1].first;
        segment->dense_rank = descriptions[i - 1].last_dense_rank + (one_partition ? segment[-1].dense_rank - 1 : 0) +
                              (segment->starts[LEVEL_PEERS] == segment->first);
    }
}

static void link_summary(Arena *arena, const SortedRows *sorted, const Description *descriptions, uint32_t call_index) {
    const WindowCall *call = &sorted->plan->calls.items[call_index];
    CallSummary *summary = &sorted->summaries[call_index];
    for (uint32_t i = 0; i < sorted->segment_count; i++) summary->values_before[i + 1] += summary->values_before[i];
    if (!has_totals(call)) return;
    TypeList types = call->aggregates->partial_types;
    summary->segment_totals = arena_array(arena, const Vector *, types.count);
    for (uint32_t column = 0; column < types.count; column++) {
        VectorBuilder *builder = builder_create(arena, types.items[column], sorted->segment_count);
        for (uint32_t i = 0; i < sorted->segment_count; i++)
            builder_append(builder, descriptions[i].totals[call_index][column], 0, 1);
        summary->segment_totals[column] = builder_finish(builder);
    }
    window_block_totals(arena, call, summary, sorted->segment_count);
}

SortedRows sorted_rows_in_pages(Exec *exec, Arena *arena, const WindowPlan *plan, const RowSet *rows) {
    uint32_t count = rows->pages.count;
    SortedRows sorted = {exec->query, plan,
                         rows->store, arena_array(arena, Segment, count),
                         count,       arena_zeros(arena, CallSummary, plan->calls.count)};
    for (uint32_t i = 0; i < count; i++) {
        int64_t first = i ? sorted.segments[i - 1].end : 0, end = first + rows->pages.items[i]->row_count;
        sorted.segments[i] =
            (Segment){first, end, .page = rows->pages.items[i], .starts = {first, first}, .ends = {end, end}, 1};
    }
    for (uint32_t i = 0; i < plan->calls.count; i++)
        sorted.summaries[i].values_before = arena_zeros(arena, int64_t, count + 1);
    Survey survey = {&sorted, arena_zeros(arena, Description, count), arena_array(arena, Arena *, exec->worker_count),
                     arena_array(arena, Arena *, exec->worker_count)};
    for (uint32_t i = 0; i < exec->worker_count; i++) {
        survey.kept[i] = arena_create(arena);
        survey.working[i] = arena_create(arena);
    }
    exec_morsels(exec, count, describe_segment, &survey);
    for (Level level = 0; level < LEVEL_COUNT; level++) link_runs(&sorted, survey.descriptions, level);
    link_dense_ranks(&sorted, survey.descriptions);
    for (uint32_t i = 0; i < plan->calls.count; i++) link_summary(arena, &sorted, survey.descriptions, i);
    return sorted;
}
