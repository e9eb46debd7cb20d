/* The tests that a scan applies to rows, and the order in which it applies them.
 *
 * Conjuncts that cannot raise, and runtime filters, are movable: each worker keeps them sorted by measured cost per
 * rejected row. A conjunct that can raise runs after them all, in the order written, so it never sees a row that its
 * guards reject. A movable step on one dictionary-coded column is evaluated once per entry. */
#include "base/cpu.h"
#include "exec/scan_state.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    /* A batch must have a row for this many entries before its dictionary is worth evaluating whole. */
    ENTRIES_PER_ROW = 32,
    /* The bits of a dictionary this small fit in registers. */
    REGISTER_ENTRIES = 4096,
    /* Measurements are halved each time they cover this many rows. */
    MEASURED_ROWS = 1 << 16,
    /* A runtime filter is judged once it has seen this many rows. */
    TRIAL_ROWS = 2048,
    /* Reading the clock costs as much as a small batch, so after this many only one in this many is timed. */
    TIMED_BATCHES = 8,
    FIRST_REST_BATCHES = 4,
    LONGEST_REST_BATCHES = 64,
};

/* A runtime filter that passes more saves the join less than selecting rows costs the scan. */
static const double USEFUL_PASS_RATE = 0.75;

static ScanStep *add_step(Scan *scan, ColumnList input, bool movable) {
    ScanStep *step = arena_new(scan->arena, ScanStep);
    step->input = input;
    step->movable = movable;
    list_each (column, input) {
        int place = columns_find(scan->plan->read, column->id);
        ASSERT(place >= 0);
        list_push(scan->arena, &step->columns, (uint32_t)place);
    }
    list_push(scan->arena, &scan->steps, step);
    return step;
}

/* The movable conjuncts on one column become one step, so that its dictionary is consulted once. */
static void add_conjunct(Scan *scan, const Expr *conjunct, bool movable) {
    ColumnList input = {0};
    expr_collect_columns(scan->arena, conjunct, &input);
    list_each (item, scan->steps) {
        ScanStep *step = *item;
        if (!movable || input.count != 1 || step->input.count != 1 || step->input.items[0].id != input.items[0].id)
            continue;
        /* Only this function puts an AND on a movable step, so it may grow in place. */
        Expr *all = (Expr *)step->condition;
        if (all->kind != EXPR_AND) all = expr_new(scan->arena, EXPR_AND, all->type, true, EXPRS(scan->arena, all));
        list_push(scan->arena, &all->args, conjunct);
        step->condition = all;
        return;
    }
    add_step(scan, input, movable)->condition = conjunct;
}

void scan_plan_steps(Scan *scan, const Expr *condition, ColumnFilterList filters) {
    if (condition && !expr_is_deterministic(condition)) {
        add_conjunct(scan, condition, false);
        return;
    }
    ExprList conjuncts = expr_conjuncts(scan->arena, condition);
    list_each (conjunct, conjuncts)
        if (!expr_can_raise(*conjunct)) add_conjunct(scan, *conjunct, true);
    list_each (filter, filters) {
        int place = columns_find(scan->plan->read, filter->column);
        if (place < 0 || scan->columns[place].partition != NOT_PARTITION) continue;
        add_step(scan, (ColumnList){&scan->plan->read.items[place], 1, 1}, true)->filter = filter->filter;
    }
    list_each (conjunct, conjuncts)
        if (expr_can_raise(*conjunct)) add_conjunct(scan, *conjunct, false);
}

StepRunner step_runner(Arena *arena, const Query *query, ScanStep *step) {
    StepRunner runner = {.step = step, .arena = arena_create(arena), .rest_length = FIRST_REST_BATCHES};
    if (step->condition) runner.evaluator = evaluator_create(arena, query, EXPRS(arena, step->condition), step->input);
    return runner;
}

static uint32_t select_rows(const StepRunner *runner, Arena *scratch, const Batch *batch, uint32_t *rows) {
    if (runner->evaluator) return evaluator_select(runner->evaluator, scratch, batch, rows);
    return key_filter_select(runner->step->filter, scratch, batch->columns[0], rows);
}

static uint32_t select_values(const StepRunner *runner, Arena *scratch, const Vector *values, uint32_t *rows) {
    return select_rows(runner, scratch, &(Batch){values->count, 1, &values}, rows);
}

static void evaluate_dictionary(StepRunner *runner, Arena *scratch, const Vector *entries, uint32_t *rows_buffer) {
    arena_reset(runner->arena);
    runner->passing = arena_zeros(runner->arena, uint32_t, DIVIDE_UP(MAX(entries->count, REGISTER_ENTRIES), 32));
    runner->any_entry_passes = false;
    for (uint32_t first = 0; first < entries->count; first += BATCH_MAX_ROWS) {
        ArenaMark mark = arena_mark(scratch);
        uint32_t *rows = arena_array(scratch, uint32_t, BATCH_MAX_ROWS);
        const Vector *slice = vector_slice(scratch, entries, first, MIN(entries->count - first, BATCH_MAX_ROWS));
        uint32_t kept = select_values(runner, scratch, slice, rows);
        for (uint32_t i = 0; i < kept; i++) runner->passing[(first + rows[i]) / 32] |= 1U << rows[i] % 32;
        runner->any_entry_passes |= kept > 0;
        arena_rewind(scratch, mark);
    }
    runner->null_passes = select_values(runner, scratch, vector_nulls(scratch, entries->type, 1), rows_buffer) == 1;
    runner->dictionary_id = entries->dictionary_id;
}

static uint32_t select_passing_from(const StepRunner *runner, const Vector *codes, uint32_t first, uint32_t *rows) {
    const uint32_t *passing = runner->passing, *indices = codes->indices;
    const uint8_t *nulls = codes->nulls;
    uint32_t kept = 0, null_passes = runner->null_passes;
    for (uint32_t i = first, count = codes->count; i < count; i++) {
        uint32_t passes = passing[indices[i] / 32] >> indices[i] % 32 & 1;
        rows[kept] = i;
        kept += nulls ? (passes & ~(uint32_t)nulls[i]) | (null_passes & nulls[i]) : passes;
    }
    return kept;
}

#if defined(__x86_64__)
/* The words of `passing` that hold the bits of sixteen indices. `registers` is 2, 8, or 0 for loads from memory. */
static ALWAYS_INLINE TARGET_AVX512 __m512i passing_words(const uint32_t *passing, const __m512i *table, __m512i indices,
                                                         const int registers) {
    __m512i word = _mm512_srli_epi32(indices, 5);
    if (registers == 0) return _mm512_i32gather_epi32(word, passing, 4);
    __m512i low = _mm512_permutex2var_epi32(table[0], word, table[1]);
    if (registers == 2) return low;
    __mmask16 odd = _mm512_test_epi32_mask(word, _mm512_set1_epi32(32));
    low = _mm512_mask_blend_epi32(odd, low, _mm512_permutex2var_epi32(table[2], word, table[3]));
    __m512i high = _mm512_mask_blend_epi32(odd, _mm512_permutex2var_epi32(table[4], word, table[5]),
                                           _mm512_permutex2var_epi32(table[6], word, table[7]));
    return _mm512_mask_blend_epi32(_mm512_test_epi32_mask(word, _mm512_set1_epi32(64)), low, high);
}

static ALWAYS_INLINE TARGET_AVX512 uint32_t select_passing_with(const StepRunner *runner, const Vector *codes,
                                                                uint32_t *rows, const int registers) {
    __m512i table[8], numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const uint32_t *passing = runner->passing, *indices = codes->indices;
    for (size_t i = 0; i < 8; i++) table[i] = _mm512_loadu_si512(passing + 16 * i);
    const uint8_t *nulls = codes->nulls;
    uint32_t kept = 0, i = 0, null_mask = runner->null_passes ? 0xffff : 0;
    for (uint32_t count = codes->count; i + 16 <= count; i += 16) {
        __m512i index = _mm512_loadu_si512(indices + i), words = passing_words(passing, table, index, registers);
        uint32_t mask = _mm512_test_epi32_mask(_mm512_rorv_epi32(words, index), _mm512_set1_epi32(1));
        if (nulls) {
            uint32_t is_null = _mm_test_epi8_mask(_mm_loadu_si128((const __m128i_u *)(nulls + i)), _mm_set1_epi8(1));
            mask = (mask & ~is_null) | (null_mask & is_null);
        }
        _mm512_storeu_si512(rows + kept, _mm512_maskz_compress_epi32((__mmask16)mask, numbers));
        kept += (uint32_t)__builtin_popcount(mask);
        numbers = _mm512_add_epi32(numbers, _mm512_set1_epi32(16));
    }
    return kept + select_passing_from(runner, codes, i, rows + kept);
}

static TARGET_AVX512 uint32_t select_passing_avx512(const StepRunner *runner, const Vector *codes, uint32_t *rows) {
    uint32_t entries = codes->entries->count;
    if (entries <= REGISTER_ENTRIES / 4) return select_passing_with(runner, codes, rows, 2);
    if (entries <= REGISTER_ENTRIES) return select_passing_with(runner, codes, rows, 8);
    return select_passing_with(runner, codes, rows, 0);
}

static TARGET_AVX2 uint32_t select_passing_avx2(const StepRunner *runner, Arena *scratch, const Vector *codes,
                                                uint32_t *rows) {
    uint8_t *flags = arena_alloc(scratch, codes->count);
    const uint32_t *indices = codes->indices;
    const int *passing = (const int *)runner->passing;
    const __m256i table = _mm256_loadu_si256((const __m256i_u *)passing);
    bool in_register = codes->entries->count <= 256;
    uint32_t i = 0;
    for (uint32_t count = codes->count; i + 8 <= count; i += 8) {
        __m256i index = _mm256_loadu_si256((const __m256i_u *)(indices + i)), word = _mm256_srli_epi32(index, 5);
        __m256i words =
            in_register ? _mm256_permutevar8x32_epi32(table, word) : _mm256_i32gather_epi32(passing, word, 4);
        __m256i bits = _mm256_srlv_epi32(words, _mm256_and_si256(index, _mm256_set1_epi32(31)));
        bits = _mm256_and_si256(bits, _mm256_set1_epi32(1));
        __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1));
        _mm_storel_epi64((__m128i_u *)(flags + i), _mm_packs_epi16(shorts, shorts));
    }
    const uint8_t *nulls = codes->nulls, null_passes = runner->null_passes;
    for (uint32_t row = 0; nulls && row < i; row++) flags[row] = nulls[row] ? null_passes : flags[row];
    uint32_t kept = rows_where(flags, i, rows);
    return kept + select_passing_from(runner, codes, i, rows + kept);
}
#endif

static uint32_t select_passing(const StepRunner *runner, Arena *scratch, const Vector *codes, uint32_t *rows) {
    if (!runner->any_entry_passes && !(codes->nulls && runner->null_passes)) return 0;
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512) return select_passing_avx512(runner, codes, rows);
    if (cpu_level == CPU_AVX2) return select_passing_avx2(runner, scratch, codes, rows);
#endif
    return select_passing_from(runner, codes, 0, rows);
}

/* Whether runner->passing now describes the dictionary of the batch's one column. */
static bool prepare_dictionary(StepRunner *runner, Arena *scratch, const Batch *batch, uint32_t *rows_buffer) {
    if (!runner->step->movable || batch->column_count != 1 || batch->columns[0]->form != VECTOR_DICTIONARY)
        return false;
    const Vector *entries = batch->columns[0]->entries;
    if (!entries->dictionary_id) return false;
    if (entries->dictionary_id == runner->dictionary_id) return true;
    if (entries->count / ENTRIES_PER_ROW > batch->row_count) return false;
    evaluate_dictionary(runner, scratch, entries, rows_buffer);
    return true;
}

static void record(StepRunner *runner, uint32_t rows_in, uint32_t rows_out, double nanos) {
    runner->total_in += rows_in;
    runner->total_out += rows_out;
    double weight = runner->rows_in > MEASURED_ROWS ? 0.5 : 1;
    runner->rows_in = runner->rows_in * weight + rows_in;
    runner->rows_out = runner->rows_out * weight + rows_out;
    runner->nanos = runner->nanos * weight + nanos;
}

uint32_t step_select(StepRunner *runner, Arena *scratch, Batch *batch, uint32_t *rows) {
    bool by_dictionary = prepare_dictionary(runner, scratch, batch, rows);
    bool is_timed = runner->batch_count++ % TIMED_BATCHES == 0 || runner->batch_count < TIMED_BATCHES;
    int64_t start = is_timed ? clock_nanos() : 0;
    for (uint32_t i = 0; i < batch->column_count; i++) {
        const Vector *column = batch->columns[i];
        if (column->form == VECTOR_DICTIONARY && !column->entries->dictionary_id && !type_is_nested(column->type))
            batch->columns[i] = vector_flat_narrow(scratch, column);
    }
    uint32_t kept = by_dictionary ? select_passing(runner, scratch, batch->columns[0], rows)
                                  : select_rows(runner, scratch, batch, rows);
    double nanos = is_timed ? (double)(clock_nanos() - start) : runner->nanos / runner->rows_in * batch->row_count;
    record(runner, batch->row_count, kept, nanos);
    return kept;
}

bool step_rests(StepRunner *runner) {
    if (runner->rest_batches > 0) {
        runner->rest_batches--;
        return true;
    }
    if (!runner->step->filter || runner->rows_in < TRIAL_ROWS) return false;
    if (runner->rows_out <= USEFUL_PASS_RATE * runner->rows_in) return false;
    runner->rest_batches = runner->rest_length;
    runner->rest_length = MIN(2 * runner->rest_length, (uint32_t)LONGEST_REST_BATCHES);
    /* What is left places the step in the order, and is soon outweighed by its next trial. */
    double weight = TRIAL_ROWS / 4.0 / runner->rows_in;
    runner->rows_in *= weight;
    runner->rows_out *= weight;
    runner->nanos *= weight;
    return true;
}

static double nanos_per_rejected_row(const StepRunner *runner) {
    /* Until it is measured, a step is taken to cost a nanosecond and reject half. */
    const double prior_rows = 64;
    double rows = runner->rows_in + prior_rows, rejected = runner->rows_in - runner->rows_out + prior_rows / 2;
    return (runner->read_nanos * rows + runner->nanos + prior_rows) / rejected;
}

void steps_reorder(StepRunner *runners, uint32_t count) {
    for (uint32_t i = 1; i < count && runners[i].step->movable; i++) {
        for (uint32_t j = i; j > 0; j--) {
            if (nanos_per_rejected_row(&runners[j]) >= nanos_per_rejected_row(&runners[j - 1])) break;
            StepRunner later = runners[j - 1];
            runners[j - 1] = runners[j];
            runners[j] = later;
        }
    }
}
