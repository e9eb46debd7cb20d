/* Counts and sums.
 * With many groups a row is one add to memory. With few, neighbouring rows hit the same word and each add waits for
 * the last, so a batch is first summed apart: in SIMD registers for up to SIMD_GROUPS groups, and in LANES copies of
 * each total for up to LANE_GROUPS.
 * An exact sum is limb0 + limb1 * 2^64 + limb2 * 2^128 with signed limbs. The upper two exist only once a carry or a
 * wide value needs them, so no order of rows can fail on a total that fits. */
#include "base/cpu.h"
#include "func/accumulator.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum {
    SIMD_GROUPS = 8,
    LANE_GROUPS = 64,
    LANES = 8,
    FEW_GROUPS_MIN_ROWS = 256, /* Shorter batches do not repay the set-up, and add doubles in Spark's order. */
    SMALL_BITS = 50,           /* BATCH_MAX_ROWS values of this many bits cannot overflow. */
    TWO_LIMB_PRECISION = 19,   /* 2^63 such values fit in two limbs. */
};

#define UNBOUNDED ((uint64_t)INT64_MAX)

static bool has_few_groups(uint32_t group_count, uint32_t count) {
    return group_count <= LANE_GROUPS && count >= FEW_GROUPS_MIN_ROWS && count <= BATCH_MAX_ROWS;
}

static bool fits_simd(uint32_t group_count) {
    return group_count <= SIMD_GROUPS && cpu_level != CPU_PORTABLE;
}

/* How many of the rows should ask for a later row's total ahead: none while the totals are in cache. */
static size_t rows_to_prefetch(uint32_t group_count, uint32_t count) {
    return group_count * sizeof(int64_t) > CACHED_BYTES && count > PREFETCH_ROWS ? count - PREFETCH_ROWS : 0;
}

/* Counts. */

static ALWAYS_INLINE void count_four_loop(int64_t *totals, uint32_t first, const uint32_t *ids, uint32_t count) {
    uint32_t a = 0, b = 0, c = 0, d = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t id = ids[i] - first;
        a += id == 0, b += id == 1, c += id == 2, d += id == 3;
    }
    totals[0] = a, totals[1] = b, totals[2] = c, totals[3] = d;
}
SIMD_KERNEL(void, count_four, (int64_t * totals, uint32_t first, const uint32_t *ids, uint32_t count),
            (totals, first, ids, count))

static void count_in_lanes(int64_t *totals, uint32_t group_count, const uint32_t *ids, uint32_t count) {
    uint32_t lanes[LANE_GROUPS][LANES];
    memset(lanes, 0, group_count * sizeof lanes[0]);
    uint32_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (uint32_t lane = 0; lane < LANES; lane++) lanes[ids[i + lane]][lane]++;
    for (; i < count; i++) lanes[ids[i]][0]++;
    for (uint32_t group = 0; group < group_count; group++)
        for (uint32_t lane = 0; lane < LANES; lane++) totals[group] += lanes[group][lane];
}

void state_count_rows(int64_t *counts, uint32_t group_count, const uint32_t *ids, uint32_t count) {
    if (group_count == 1) {
        counts[0] += count;
    } else if (!has_few_groups(group_count, count)) {
        size_t i = 0;
        for (size_t end = rows_to_prefetch(group_count, count); i < end; i++) {
            __builtin_prefetch(&counts[ids[i + PREFETCH_ROWS]], 1);
            counts[ids[i]]++;
        }
#pragma GCC unroll 8
        for (; i < count; i++) counts[ids[i]]++;
    } else if (fits_simd(group_count)) {
        int64_t totals[SIMD_GROUPS];
        for (uint32_t first = 0; first < group_count; first += 4) count_four(totals + first, first, ids, count);
        for (uint32_t group = 0; group < group_count; group++) counts[group] += totals[group];
    } else {
        count_in_lanes(counts, group_count, ids, count);
    }
}

static void count_types(Arena *arena, const Accumulator *accumulator, TypeList *types) {
    list_push(arena, types, type_of(TYPE_LONG));
}

/* The set has counted the rows already. */
static void count_update(State *state, const StateInput *input) {}

/* The set has counted each partial count as one row. Column 0 holds the rest. */
static void count_merge(State *state, const StateInput *input) {
    int64_t *rest = state_column(state, 0, sizeof *rest);
    const int64_t *counts = vector_flat(input->scratch, input->columns[0])->values;
    const uint32_t *ids = input->ids;
    for (uint32_t i = 0, count = input->count; i < count; i++) rest[ids[i]] += counts[i] - 1;
}

static void count_read(State *state, Arena *arena, const Vector **partials) {
    const int64_t *counts = state_counts(state, arena);
    if (state->columns[0].width) {
        const int64_t *rest = state->columns[0].block.data;
        int64_t *totals = arena_array(arena, int64_t, state->group_count);
        for (uint32_t i = 0, count = state->group_count; i < count; i++) totals[i] = counts[i] + rest[i];
        counts = totals;
    }
    partials[0] = vector_wrap(arena, type_of(TYPE_LONG), state->group_count, counts, NULL);
}

static void count_scan(State *state, const uint8_t *restarts) {
    state_scan_counts(&state->columns[0], state->group_count, restarts);
}

const AccumulatorOps accumulate_count = {count_types, count_update, count_merge, count_read, count_scan};

/* Exact sums. */

uint32_t exact_sum_limbs(const Type *argument) {
    return argument->id == TYPE_DECIMAL && argument->precision > TWO_LIMB_PRECISION ? 3 : 2;
}

static void exact_sum_types(Arena *arena, const Accumulator *accumulator, TypeList *types) {
    for (uint32_t limb = 0; limb < exact_sum_limbs(accumulator->args.items[0]->type); limb++)
        list_push(arena, types, type_of(TYPE_LONG));
}

static NOINLINE void add_to_limb(State *state, uint32_t limb, uint32_t group, int64_t value) {
    for (; value != 0 && limb < 3; limb++) {
        int64_t *total = (int64_t *)state_column(state, limb, sizeof *total) + group;
        value = __builtin_add_overflow(*total, value, total) ? (value < 0 ? -1 : 1) : 0;
    }
}

static ALWAYS_INLINE void add_value(State *state, int64_t *totals, uint32_t group, int64_t value) {
    int64_t total = 0;
    if (UNLIKELY(__builtin_add_overflow(totals[group], value, &total)))
        add_to_limb(state, 1, group, value < 0 ? -1 : 1);
    totals[group] = total;
}

static ALWAYS_INLINE uint64_t largest_size_loop(const int64_t *values, uint32_t count) {
    int64_t bits = 0;
    for (size_t i = 0; i < count; i++) bits |= values[i] ^ (values[i] >> 63);
    return (uint64_t)bits + 1;
}
SIMD_KERNEL(uint64_t, largest_size, (const int64_t *values, uint32_t count), (values, count))

/* Whether no total can overflow, even if it got every value so far. Then adds need no check, which halves their cost.
 */
static bool stays_bounded(State *state, const void *values, uint32_t count, uint32_t width) {
    if (state->bound == UNBOUNDED) return false;
    uint128_t bound = state->bound + (uint128_t)count * (width == 8 ? largest_size(values, count) : 1ULL << 31);
    state->bound = (uint64_t)MIN(bound, UNBOUNDED);
    return state->bound < UNBOUNDED;
}

static ALWAYS_INLINE void add_each(State *state, const uint32_t *ids, const void *values, uint32_t count,
                                   const uint32_t width) {
    int64_t *totals = state_column(state, 0, sizeof *totals);
    if (stays_bounded(state, values, count, width)) {
        size_t i = 0;
        for (size_t end = rows_to_prefetch(state->group_count, count); i < end; i++) {
            __builtin_prefetch(&totals[ids[i + PREFETCH_ROWS]], 1);
            totals[ids[i]] += load_int(values, i, width);
        }
#pragma GCC unroll 8
        for (; i < count; i++) totals[ids[i]] += load_int(values, i, width);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_ROWS < count) __builtin_prefetch(&totals[ids[i + PREFETCH_ROWS]], 1);
        add_value(state, totals, ids[i], load_int(values, i, width));
    }
}

static void add_wide(State *state, const uint32_t *ids, const int128_t *values, uint32_t count) {
    int64_t *lows = state_column(state, 0, sizeof *lows), *highs = state_column(state, 1, sizeof *highs);
    state->bound = UNBOUNDED;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t id = ids[i];
        int64_t low = (int64_t)values[i], high = (int64_t)(values[i] >> 64);
        int64_t carry = low < 0; /* The low word counts as signed. */
        if (__builtin_add_overflow(lows[id], low, &lows[id])) carry += low < 0 ? -1 : 1;
        if (UNLIKELY(__builtin_add_overflow(highs[id], high, &highs[id]))) add_to_limb(state, 2, id, high < 0 ? -1 : 1);
        if (UNLIKELY(__builtin_add_overflow(highs[id], carry, &highs[id]))) add_to_limb(state, 2, id, carry);
    }
}

/* The functions that sum a batch apart wrap around, and return a word that is below 2^SMALL_BITS if they did not. */
static ALWAYS_INLINE uint64_t size_mark(uint64_t value) {
    return value + (1ULL << (SMALL_BITS - 1));
}

static ALWAYS_INLINE uint64_t sum_all(uint64_t *totals, const void *values, uint32_t count, const uint32_t width) {
    uint64_t total = 0, marks = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t value = (uint64_t)load_int(values, i, width);
        total += value;
        if (width == 8) marks |= size_mark(value);
    }
    totals[0] = total;
    return marks;
}

static ALWAYS_INLINE uint64_t sum_four(uint64_t *totals, uint32_t first, const uint32_t *ids, const void *values,
                                       uint32_t count, const uint32_t width) {
    uint64_t a = 0, b = 0, c = 0, d = 0, marks = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t value = (uint64_t)load_int(values, i, width), id = ids[i] - first;
        a += value & -(uint64_t)(id == 0), b += value & -(uint64_t)(id == 1);
        c += value & -(uint64_t)(id == 2), d += value & -(uint64_t)(id == 3);
        if (width == 8) marks |= size_mark(value);
    }
    totals[0] = a, totals[1] = b, totals[2] = c, totals[3] = d;
    return marks;
}

static ALWAYS_INLINE uint64_t sum_in_lanes(uint64_t *totals, uint32_t group_count, const uint32_t *ids,
                                           const void *values, uint32_t count, const uint32_t width) {
    uint64_t lanes[LANE_GROUPS][LANES], marks = sum_all(totals, values, count, width);
    memset(lanes, 0, group_count * sizeof lanes[0]);
    uint32_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (uint32_t lane = 0; lane < LANES; lane++)
            lanes[ids[i + lane]][lane] += (uint64_t)load_int(values, i + lane, width);
    for (; i < count; i++) lanes[ids[i]][0] += (uint64_t)load_int(values, i, width);
    for (uint32_t group = 0; group < group_count; group++) {
        totals[group] = 0;
        for (uint32_t lane = 0; lane < LANES; lane++) totals[group] += lanes[group][lane];
    }
    return marks;
}

static ALWAYS_INLINE uint64_t sum_few(uint64_t *totals, uint32_t group_count, const uint32_t *ids, const void *values,
                                      uint32_t count, const uint32_t width) {
    if (group_count == 1) return sum_all(totals, values, count, width);
    if (!fits_simd(group_count)) return sum_in_lanes(totals, group_count, ids, values, count, width);
    uint64_t marks = 0;
    for (uint32_t first = 0; first < group_count; first += 4)
        marks = sum_four(totals + first, first, ids, values, count, width);
    return marks;
}

static ALWAYS_INLINE uint64_t sum_apart_loop(uint64_t *totals, uint32_t group_count, const uint32_t *ids,
                                             const Vector *flat) {
    return flat->width == 8 ? sum_few(totals, group_count, ids, flat->values, flat->count, 8)
                            : sum_few(totals, group_count, ids, flat->values, flat->count, 4);
}
SIMD_KERNEL(uint64_t, sum_apart, (uint64_t * totals, uint32_t group_count, const uint32_t *ids, const Vector *flat),
            (totals, group_count, ids, flat))

#if defined(__x86_64__)
/* One masked add per group and eight rows. With `floating` the words are doubles. */
static TARGET_AVX512 ALWAYS_INLINE uint64_t sum_masked(void *totals, const uint32_t *ids, const uint64_t *values,
                                                       uint32_t count, const int group_count, const bool floating) {
    __m512i sums[SIMD_GROUPS] = {0}, marks = {0};
    for (uint32_t i = 0; i < count; i += 8) {
        __mmask8 present = (__mmask8)_bzhi_u32(0xff, MIN(count - i, 8U));
        __m512i words = _mm512_maskz_loadu_epi64(present, values + i);
        __m256i groups = _mm256_maskz_loadu_epi32(present, ids + i);
        if (!floating) marks |= _mm512_add_epi64(words, _mm512_set1_epi64((long long)size_mark(0)));
#pragma GCC unroll 8
        for (int group = 0; group < group_count; group++) {
            __mmask8 mask = _mm256_cmpeq_epi32_mask(groups, _mm256_set1_epi32(group));
            sums[group] =
                floating ? (__m512i)_mm512_mask_add_pd((__m512d)sums[group], mask, (__m512d)sums[group], (__m512d)words)
                         : _mm512_mask_add_epi64(sums[group], mask, sums[group], words);
        }
    }
#pragma GCC unroll 8
    for (int group = 0; group < group_count; group++) {
        uint64_t total = 0;
        for (int lane = 0; lane < 8; lane++) total += (uint64_t)sums[group][lane];
        if (floating)
            ((double *)totals)[group] = _mm512_reduce_add_pd((__m512d)sums[group]);
        else
            ((uint64_t *)totals)[group] = total;
    }
    return (uint64_t)_mm512_reduce_or_epi64(marks);
}

static TARGET_AVX512 uint64_t sum_avx512(void *totals, uint32_t group_count, const uint32_t *ids, const Vector *flat) {
    if (flat->type->id == TYPE_DOUBLE)
        return group_count <= 4 ? sum_masked(totals, ids, flat->values, flat->count, 4, true)
                                : sum_masked(totals, ids, flat->values, flat->count, SIMD_GROUPS, true);
    return group_count <= 4 ? sum_masked(totals, ids, flat->values, flat->count, 4, false)
                            : sum_masked(totals, ids, flat->values, flat->count, SIMD_GROUPS, false);
}
#endif

/* Whether the processor summed the batch in its registers. Then *marks is set as by sum_apart. */
static bool sum_in_registers(void *totals, uint32_t group_count, const uint32_t *ids, const Vector *flat,
                             uint64_t *marks) {
#if defined(__x86_64__)
    if (cpu_level == CPU_AVX512 && flat->width == 8 && group_count > 1 && group_count <= SIMD_GROUPS) {
        *marks = sum_avx512(totals, group_count, ids, flat);
        return true;
    }
#endif
    return false;
}

static bool add_apart(State *state, const uint32_t *ids, const Vector *flat) {
    uint64_t totals[LANE_GROUPS], marks = 0;
    if ((flat->width != 4 && flat->width != 8) || !has_few_groups(state->group_count, flat->count)) return false;
    if (!sum_in_registers(totals, state->group_count, ids, flat, &marks))
        marks = sum_apart(totals, state->group_count, ids, flat);
    if (marks >> SMALL_BITS) return false;
    add_each(state, rows_identity(), totals, state->group_count, 8);
    return true;
}

/* A run's total is the difference of two running totals. */
static ALWAYS_INLINE bool add_runs_of(State *state, const StateInput *input, const void *values, const uint32_t width) {
    uint64_t *restrict running = arena_array(input->scratch, uint64_t, input->count + 1), total = 0;
    if (sum_all(running, values, input->count, width) >> SMALL_BITS) return false;
    running[0] = 0;
#pragma GCC unroll 8
    for (size_t i = 0, count = input->count; i < count; i++)
        running[i + 1] = total += (uint64_t)load_int(values, i, width);
    uint64_t *restrict totals = arena_array(input->scratch, uint64_t, input->run_count);
    const uint32_t *starts = input->run_starts;
    for (size_t run = 0, count = input->run_count; run < count; run++)
        totals[run] = running[starts[run + 1]] - running[starts[run]];
    add_each(state, input->run_ids, totals, input->run_count, 8);
    return true;
}

static ALWAYS_INLINE bool add_runs_loop(State *state, const StateInput *input, const Vector *flat) {
    if (flat->width == 8) return add_runs_of(state, input, flat->values, 8);
    return flat->width == 4 && add_runs_of(state, input, flat->values, 4);
}
SIMD_KERNEL(bool, add_runs, (State * state, const StateInput *input, const Vector *flat), (state, input, flat))

static void exact_sum_update(State *state, const StateInput *input) {
    const Vector *flat = vector_flat_narrow(input->scratch, input->columns[0]);
    if (input->run_starts ? add_runs(state, input, flat) : add_apart(state, input->ids, flat)) return;
    switch (flat->width) {
    case 1: add_each(state, input->ids, flat->values, input->count, 1); break;
    case 2: add_each(state, input->ids, flat->values, input->count, 2); break;
    case 4: add_each(state, input->ids, flat->values, input->count, 4); break;
    case 8: add_each(state, input->ids, flat->values, input->count, 8); break;
    default: add_wide(state, input->ids, flat->values, input->count);
    }
}

bool limb_is_zero(const Vector *limb) {
    if (limb->form != VECTOR_FLAT) return limb->form == VECTOR_CONSTANT && vector_int_at(limb, 0) == 0;
    const int64_t *values = limb->values;
    return values[0] == 0 && memcmp(values, values + 1, (limb->count - 1) * sizeof *values) == 0;
}

static void exact_sum_merge(State *state, const StateInput *input) {
    exact_sum_update(state, input);
    for (uint32_t limb = 1; limb < state->accumulator->partial_count; limb++) {
        if (limb_is_zero(input->columns[limb])) continue;
        const int64_t *values = vector_flat(input->scratch, input->columns[limb])->values;
        for (uint32_t i = 0; i < input->count; i++)
            if (values[i]) add_to_limb(state, limb, input->ids[i], values[i]);
    }
}

static void exact_sum_read(State *state, Arena *arena, const Vector **partials) {
    const Type *type = type_of(TYPE_LONG);
    for (uint32_t limb = 0; limb < state->accumulator->partial_count; limb++) {
        bool is_used = limb == 0 || state->columns[limb].width;
        partials[limb] =
            is_used ? vector_wrap(arena, type, state->group_count, state_column(state, limb, sizeof(int64_t)), NULL)
                    : vector_constant(arena, vector_wrap(arena, type, 1, arena_new(arena, int64_t), NULL), 0,
                                      state->group_count);
    }
}

static void exact_sum_scan(State *state, const uint8_t *restarts) {
    for (uint32_t limb = 0; limb < 3; limb++) {
        /* A carry out of this limb is added to the next before that one is scanned, so later groups get it too. */
        int64_t *totals = state->columns[limb].block.data, total = 0;
        for (uint32_t i = 0, count = state->columns[limb].width ? state->group_count : 0; i < count; i++) {
            int64_t value = totals[i];
            if (UNLIKELY(__builtin_add_overflow(total & (restarts[i] - 1), value, &total)))
                add_to_limb(state, limb + 1, i, value < 0 ? -1 : 1);
            totals[i] = total;
        }
    }
}

const AccumulatorOps accumulate_exact_sum = {exact_sum_types, exact_sum_update, exact_sum_merge,
                                             exact_sum_read,  exact_sum_scan,   .ignores_zeros = true};

/* Sums of doubles. */

static void double_sum_types(Arena *arena, const Accumulator *accumulator, TypeList *types) {
    list_push(arena, types, type_of(TYPE_DOUBLE));
}

static ALWAYS_INLINE void double_sum_in_lanes(double *totals, uint32_t group_count, const uint32_t *ids,
                                              const double *values, uint32_t count) {
    double lanes[LANE_GROUPS][LANES];
    memset(lanes, 0, group_count * sizeof lanes[0]);
    uint32_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (uint32_t lane = 0; lane < LANES; lane++)
            lanes[group_count == 1 ? 0 : ids[i + lane]][lane] += values[i + lane];
    for (; i < count; i++) totals[ids[i]] += values[i];
    for (uint32_t group = 0; group < group_count; group++)
        for (uint32_t lane = 0; lane < LANES; lane++) totals[group] += lanes[group][lane];
}

static void double_sum_update(State *state, const StateInput *input) {
    double *totals = state_column(state, 0, sizeof *totals);
    const Vector *flat = vector_flat(input->scratch, input->columns[0]);
    const double *values = flat->values;
    const uint32_t *ids = input->ids, count = input->count;
    double apart[SIMD_GROUPS];
    uint64_t marks = 0;
    if (!has_few_groups(state->group_count, count)) {
        size_t i = 0;
        for (size_t end = rows_to_prefetch(state->group_count, count); i < end; i++) {
            __builtin_prefetch(&totals[ids[i + PREFETCH_ROWS]], 1);
            totals[ids[i]] += values[i];
        }
#pragma GCC unroll 8
        for (; i < count; i++) totals[ids[i]] += values[i];
    } else if (sum_in_registers(apart, state->group_count, ids, flat, &marks)) {
        for (uint32_t group = 0; group < state->group_count; group++) totals[group] += apart[group];
    } else if (state->group_count == 1) {
        double_sum_in_lanes(totals, 1, ids, values, count);
    } else {
        double_sum_in_lanes(totals, state->group_count, ids, values, count);
    }
}

static void double_sum_read(State *state, Arena *arena, const Vector **partials) {
    partials[0] =
        vector_wrap(arena, type_of(TYPE_DOUBLE), state->group_count, state_column(state, 0, sizeof(double)), NULL);
}

static void double_sum_scan(State *state, const uint8_t *restarts) {
    double *totals = state_column(state, 0, sizeof *totals);
    double total = 0;
    for (size_t i = 0, count = state->group_count; i < count; i++)
        totals[i] = total = totals[i] + (restarts[i] ? 0 : total);
}

const AccumulatorOps accumulate_double_sum = {double_sum_types, double_sum_update, double_sum_update,
                                              double_sum_read,  double_sum_scan,   .ignores_zeros = true};
