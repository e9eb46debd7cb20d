#include "exec/join/output.h"

#include "base/cpu.h"
#include "base/masks.h"
#include "exec/join/runs.h"
#include "vector/string_places.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    FILL_STEP = 16, /* Pairs are written this many at a time, past the range's end. */
    SHORT_FILL_STEP = 4,
    LONG_RANGE_ROWS = 1024, /* A range this long goes out as it lies, against a constant probe row. */
};

/* Some rows of a batch. */
typedef struct Selection {
    const Batch *batch;
    const uint32_t *rows; /* NULL: from `first` on, or `first` again and again. */
    uint32_t first;
    bool repeats;
} Selection;

typedef struct Matching {
    const Join *join;
    Worker *worker;
    const JoinTable *table;
    const Batch *probe;
    uint8_t *probe_matched;
    uint32_t *probe_rows, *build_rows;
} Matching;

static void pick_columns(Arena *scratch, const Picks *picks, uint32_t side, Selection selection, Batch *out) {
    IndexList sources = picks->sources[side];
    if (sources.count == 0) return;
    Batch *picked = batch_new(scratch, sources.count, selection.batch->row_count);
    for (uint32_t i = 0; i < sources.count; i++) {
        const Vector *column = selection.batch->columns[sources.items[i]];
        if (selection.repeats)
            column = vector_constant(scratch, column, selection.first, out->row_count);
        else if (!selection.rows)
            column = vector_slice(scratch, column, selection.first, out->row_count);
        picked->columns[i] = column;
    }
    if (selection.rows) picked = batch_select(scratch, picked, selection.rows, out->row_count);
    for (uint32_t i = 0; i < sources.count; i++) {
        const Vector *column = picked->columns[i];
        out->columns[picks->targets[side].items[i]] =
            vector_has_string_places(column) ? vector_flat(scratch, column) : column;
    }
}

static Batch *pick_pairs(const Matching *work, const Picks *picks, Selection probe, Selection build, uint32_t count) {
    Arena *scratch = work->worker->scratch;
    Batch *out = batch_new(scratch, picks->count, count);
    out->partition = work->probe->partition;
    out->position = work->probe->position;
    pick_columns(scratch, picks, !work->join->build_side, probe, out);
    IndexList targets = picks->targets[work->join->build_side];
    for (uint32_t i = 0; work->table->cargo && i < targets.count; i++)
        out->columns[targets.items[i]] = cargo_unpack(work->table->cargo, i, scratch, build.rows, count);
    if (!work->table->cargo) pick_columns(scratch, picks, work->join->build_side, build, out);
    return out;
}

static const uint32_t *rows_of(Arena *scratch, Selection selection, uint32_t count) {
    if (selection.rows) return selection.rows;
    uint32_t *rows = arena_array(scratch, uint32_t, count);
    for (uint32_t i = 0; i < count; i++) rows[i] = selection.first + (selection.repeats ? 0 : i);
    return rows;
}

static void keep_only(Arena *scratch, Selection *selection, const uint32_t *kept, uint32_t count) {
    if (selection->repeats) return;
    uint32_t *rows = arena_array(scratch, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        rows[i] = selection->rows ? selection->rows[kept[i]] : selection->first + kept[i];
    selection->rows = rows;
}

/* Narrows the pairs to those that satisfy the whole condition, and returns how many do. */
static uint32_t judge_pairs(const Matching *work, Selection *probe, Selection *build, uint32_t count) {
    Arena *scratch = work->worker->scratch;
    const Residual *residual = work->table->residual;
    if (!work->table->mixed_groups && !residual->condition) return count;
    uint32_t *kept = arena_array(scratch, uint32_t, count);
    if (work->table->mixed_groups) {
        count = rows_where(join_table_compare(work->table, work->join, scratch, work->probe,
                                              rows_of(scratch, *probe, count), rows_of(scratch, *build, count), count),
                           count, kept);
        keep_only(scratch, probe, kept, count);
        keep_only(scratch, build, kept, count);
    }
    if (!residual->condition || count == 0) return count;
    const Batch *pairs = pick_pairs(work, &residual->columns, *probe, *build, count);
    uint32_t passed = projection_select(residual->condition, work->worker, pairs, kept);
    if (passed < count) {
        keep_only(scratch, probe, kept, passed);
        keep_only(scratch, build, kept, passed);
    }
    return passed;
}

/* Threads may set one flag at once. */
static ALWAYS_INLINE void set_flag(uint8_t *flag) {
    __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
}

/* All writers store the same bytes, so memset does no harm. The thread sanitizer cannot know that. */
static void set_flag_run(uint8_t *flags, uint32_t count) {
#ifdef __SANITIZE_THREAD__
    for (uint32_t i = 0; i < count; i++) set_flag(flags + i);
#else
    memset(flags, 1, count);
#endif
}

static ALWAYS_INLINE bool has_flag(const uint8_t *flag) {
    return __atomic_load_n(flag, __ATOMIC_RELAXED);
}

/* Reading first keeps a hot row's cache line from bouncing between threads. */
static void set_flags(uint8_t *flags, Selection selection, uint32_t count) {
    if (!flags) return;
    if (!selection.rows) set_flag_run(flags + selection.first, selection.repeats ? 1 : count);
    const uint32_t *rows = selection.rows;
    for (size_t i = 0; rows && i < count; i++) {
        if (i + PREFETCH_ROWS < count) __builtin_prefetch(flags + rows[i + PREFETCH_ROWS]);
        if (!has_flag(flags + rows[i])) set_flag(flags + rows[i]);
    }
}

static bool emit_pairs(const Matching *work, Selection probe, Selection build, uint32_t count) {
    if (count == 0) return true;
    const Join *join = work->join;
    query_check(join->exec->query);
    ArenaMark mark = arena_mark(work->worker->scratch);
    bool wanted = true;
    count = judge_pairs(work, &probe, &build, count);
    if (count) {
        set_flags(work->probe_matched, probe, count);
        set_flags(work->table->matched, build, count);
        if (join->emits_pairs)
            wanted = sink_push(join->next, work->worker, pick_pairs(work, work->table->output, probe, build, count));
    }
    arena_rewind(work->worker->scratch, mark);
    return wanted;
}

static bool emit_listed_pairs(const Matching *work, uint32_t count) {
    return emit_pairs(work, (Selection){work->probe, work->probe_rows},
                      (Selection){work->table->rows.batch, work->build_rows}, count);
}

static uint32_t list_hits_portable(const RowRange *ranges, uint32_t first, uint32_t end, uint32_t *restrict probe_rows,
                                   uint32_t *restrict build_rows) {
    size_t count = 0;
    for (uint32_t row = first; row < end; row++) {
        probe_rows[count] = row;
        build_rows[count] = ranges[row].first;
        count += ranges[row].count;
    }
    return (uint32_t)count;
}

#if defined(__x86_64__)
static TARGET_AVX512 uint32_t list_hits_avx512(const RowRange *ranges, uint32_t row, uint32_t end, uint32_t *probe_rows,
                                               uint32_t *build_rows) {
    __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m512i firsts = _mm512_add_epi32(lanes, lanes), counts = _mm512_add_epi32(firsts, _mm512_set1_epi32(1));
    uint32_t count = 0;
    for (; row + 16 <= end; row += 16) {
        __m512i low = _mm512_loadu_si512(ranges + row), high = _mm512_loadu_si512(ranges + row + 8);
        __mmask16 hits = _mm512_cmpneq_epi32_mask(_mm512_permutex2var_epi32(low, counts, high), _mm512_setzero_si512());
        __m512i rows = _mm512_add_epi32(lanes, _mm512_set1_epi32((int)row));
        _mm512_storeu_si512(probe_rows + count, _mm512_maskz_compress_epi32(hits, rows));
        _mm512_storeu_si512(build_rows + count,
                            _mm512_maskz_compress_epi32(hits, _mm512_permutex2var_epi32(low, firsts, high)));
        count += mask_count(hits);
    }
    return count + list_hits_portable(ranges, row, end, probe_rows + count, build_rows + count);
}
#endif

/* Lists the pairs of ranges that have at most one row. */
static uint32_t list_hits(const RowRange *ranges, uint32_t first, uint32_t end, uint32_t *probe_rows,
                          uint32_t *build_rows) {
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512) return list_hits_avx512(ranges, first, end, probe_rows, build_rows);
#endif
    return list_hits_portable(ranges, first, end, probe_rows, build_rows);
}

static bool match_unique(const Matching *work, const RowRange *ranges) {
    uint32_t *restrict probe_rows = work->probe_rows, *restrict build_rows = work->build_rows;
    for (uint32_t first = 0; first < work->probe->row_count; first += work->join->exec->batch_rows) {
        uint32_t end = MIN(first + work->join->exec->batch_rows, work->probe->row_count);
        uint32_t count = list_hits(ranges, first, end, probe_rows, build_rows);
        Selection probe = {work->probe, count == end - first ? NULL : probe_rows, first};
        if (!emit_pairs(work, probe, (Selection){work->table->rows.batch, build_rows}, count)) return false;
    }
    return true;
}

/* Lists the pairs of whole ranges from *row on, while they fit and are not long. Returns how many. */
static ALWAYS_INLINE uint32_t list_pairs_by(const Matching *work, const RowRange *ranges, uint32_t *row,
                                            const uint32_t step) {
    uint32_t capacity = work->join->exec->batch_rows, end = work->probe->row_count, next = *row, count = 0;
    uint32_t *all_probe_rows = work->probe_rows, *all_build_rows = work->build_rows;
    for (; next < end; next++) {
        RowRange range = ranges[next];
        if (range.count > capacity - count || range.count >= LONG_RANGE_ROWS) break;
        uint32_t *restrict probe_rows = all_probe_rows + count, *restrict build_rows = all_build_rows + count;
        size_t done = 0;
        do {
            for (uint32_t i = 0; i < step; i++) probe_rows[done + i] = next;
            for (uint32_t i = 0; i < step; i++) build_rows[done + i] = range.first + (uint32_t)done + i;
            done += step;
        } while (done < range.count);
        count += range.count;
    }
    *row = next;
    return count;
}

static ALWAYS_INLINE uint32_t list_pairs_loop(const Matching *work, const RowRange *ranges, uint32_t *row) {
    return work->table->fan_out < SHORT_FILL_STEP ? list_pairs_by(work, ranges, row, SHORT_FILL_STEP)
                                                  : list_pairs_by(work, ranges, row, FILL_STEP);
}
SIMD_KERNEL(uint32_t, list_pairs, (const Matching *work, const RowRange *ranges, uint32_t *row), (work, ranges, row))

static bool match_long_range(const Matching *work, uint32_t row, RowRange range) {
    bool first_match_settles = !work->join->emits_pairs && !work->table->matched;
    for (uint32_t done = 0; done < range.count; done += work->join->exec->batch_rows) {
        if (first_match_settles && has_flag(work->probe_matched + row)) break;
        Selection probe = {work->probe, NULL, row, true}, build = {work->table->rows.batch, NULL, range.first + done};
        if (!emit_pairs(work, probe, build, MIN(range.count - done, work->join->exec->batch_rows))) return false;
    }
    return true;
}

static bool match_ranges(const Matching *work, const RowRange *ranges) {
    uint32_t long_rows = MIN((uint32_t)LONG_RANGE_ROWS, work->join->exec->batch_rows);
    for (uint32_t row = 0; row < work->probe->row_count;) {
        if (!emit_listed_pairs(work, list_pairs(work, ranges, &row))) return false;
        if (row == work->probe->row_count || ranges[row].count < long_rows) continue;
        if (!match_long_range(work, row, ranges[row])) return false;
        row++;
    }
    return true;
}

static ALWAYS_INLINE void flag_hits_loop(const RowRange *restrict ranges, uint32_t count, uint8_t *restrict flags) {
    for (size_t i = 0; i < count; i++) flags[i] |= load_u64(ranges + i) >> 32 != 0;
}
SIMD_KERNEL(void, flag_hits, (const RowRange *ranges, uint32_t count, uint8_t *flags), (ranges, count, flags))

/* When every pair passes, the ranges alone give the flags. */
static void flag_ranges(const Matching *work, const RowRange *ranges) {
    uint32_t count = work->probe->row_count;
    uint8_t *probe_matched = work->probe_matched, *build_matched = work->table->matched;
    if (probe_matched && work->table->unique) flag_hits(ranges, count, probe_matched);
    /* Threads that share a batch's tiles share its flags, and must write only ones. */
    for (uint32_t i = 0; probe_matched && !work->table->unique && i < count; i++)
        if (ranges[i].count) set_flag(probe_matched + i);
    if (build_matched && work->table->unique) {
        uint32_t *rows = arena_array(work->worker->scratch, uint32_t, 2 * (size_t)count);
        set_flags(build_matched, (Selection){.rows = rows}, list_hits(ranges, 0, count, rows + count, rows));
        return;
    }
    for (uint32_t i = 0; build_matched && i < count; i++) {
        /* A band or a tile is only part of its key's rows, so its first row does not speak for the others. */
        bool is_whole_key = !work->table->band && !work->join->emits_pairs;
        if (ranges[i].count && !(is_whole_key && has_flag(build_matched + ranges[i].first)))
            set_flag_run(build_matched + ranges[i].first, ranges[i].count);
    }
}

bool join_emit_matches(const Join *join, Worker *worker, const JoinTable *table, const Batch *probe,
                       const RowRange *ranges, uint8_t *probe_matched) {
    Matching work = {join, worker, table, probe, probe_matched};
    if (!join->emits_pairs && !table->residual->condition && !table->mixed_groups) {
        flag_ranges(&work, ranges);
        return true;
    }
    if (!table->unique && join_runs_pay(join, table, probe, ranges)) {
        flag_ranges(&work, ranges);
        return join_emit_runs(join, worker, table, probe, ranges);
    }
    if (table->unique && probe_matched && !table->residual->condition) {
        flag_hits(ranges, probe->row_count, probe_matched);
        work.probe_matched = NULL;
    }
    size_t capacity =
        table->unique ? MIN(join->exec->batch_rows, probe->row_count) : join->exec->batch_rows + FILL_STEP;
    work.probe_rows = arena_array(worker->scratch, uint32_t, capacity);
    work.build_rows = arena_array(worker->scratch, uint32_t, capacity);
    return table->unique ? match_unique(&work, ranges) : match_ranges(&work, ranges);
}

static bool emit_flagged_slice(const Join *join, Worker *worker, uint32_t side, const Batch *rows,
                               const uint8_t *matched) {
    Arena *scratch = worker->scratch;
    const JoinSide *own = &join->sides[side];
    uint32_t count = rows->row_count, *kept = NULL;
    if (!matched) matched = arena_calloc(scratch, count);
    if (own->emits_matched != own->emits_unmatched) {
        kept = arena_array(scratch, uint32_t, count);
        count = own->emits_matched ? rows_where(matched, count, kept) : rows_where_not(matched, count, kept);
    }
    if (count == 0) return true;
    Batch *out = batch_new(scratch, join->output.count, count);
    out->partition = rows->partition;
    out->position = rows->position;
    pick_columns(scratch, &join->output, side, (Selection){rows, count == rows->row_count ? NULL : kept}, out);
    for (uint32_t i = 0; i < out->column_count; i++) {
        if (out->columns[i]) continue;
        const Type *type = join->plan->output.items[i].type;
        out->columns[i] = join->plan->join_type == JOIN_EXISTENCE
                              ? vector_wrap(scratch, type, count, matched, NULL)
                              : vector_constant(scratch, vector_nulls(scratch, type, 1), 0, count);
    }
    return sink_push(join->next, worker, out);
}

bool join_emit_flagged(const Join *join, Worker *worker, uint32_t side, const Batch *rows, const uint8_t *matched) {
    bool wanted = true;
    if (!join_side_is_flagged(&join->sides[side])) return true;
    for (uint32_t first = 0; wanted && first < rows->row_count; first += join->exec->batch_rows) {
        ArenaMark mark = arena_mark(worker->scratch);
        const Batch *slice =
            batch_slice(worker->scratch, rows, first, MIN(rows->row_count - first, join->exec->batch_rows));
        wanted = emit_flagged_slice(join, worker, side, slice, matched ? matched + first : NULL);
        arena_rewind(worker->scratch, mark);
    }
    return wanted;
}

static bool emit_table_span(void *argument, Worker *worker, uint32_t span) {
    const Matching *work = argument;
    const Batch *rows = work->table->rows.batch;
    uint32_t first = span * SPAN_ROWS;
    const Batch *slice = batch_slice(worker->scratch, rows, first, MIN(rows->row_count - first, (uint32_t)SPAN_ROWS));
    return join_emit_flagged(work->join, worker, work->join->build_side, slice, work->table->matched + first);
}

bool join_emit_table(Crew crew, const Join *join, const JoinTable *table) {
    uint32_t span_count = table->matched ? DIVIDE_UP(table->rows.batch->row_count, SPAN_ROWS) : 0;
    return crew_run(crew, span_count, emit_table_span, &(Matching){join, .table = table});
}

bool join_emit_probed(const Join *join, Worker *worker, const JoinTable *table, const Batch *probe,
                      const RowRange *ranges) {
    uint8_t *matched = join_side_is_flagged(join_probe(join)) ? arena_calloc(worker->scratch, probe->row_count) : NULL;
    return join_emit_matches(join, worker, table, probe, ranges, matched) &&
           join_emit_flagged(join, worker, !join->build_side, probe, matched);
}
