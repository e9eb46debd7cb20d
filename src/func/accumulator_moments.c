/* Means and sums of deviations, by the one-pass formulas of Welford and Pébay. The operations come in Spark's order,
 * so that a few rows give its answers to the last digit.
 * Each row needs a division that waits for the group's last row. So when a batch has many rows per group, it is
 * summarised apart in two passes without divisions, and merged in as a partial state. */
#include "func/accumulator.h"

enum { TWO_PASS_MIN_ROWS = 256, TWO_PASS_ROWS_PER_GROUP = 8 };

/* A group's state is partial_count doubles side by side. */
static double *moments_of(State *state) {
    return state_column(state, 0, state->accumulator->partial_count * sizeof(double));
}

static void moments_types(Arena *arena, const Accumulator *accumulator, TypeList *types) {
    for (int i = 0; i < accumulator->ops->variant; i++) list_push(arena, types, type_of(TYPE_DOUBLE));
}

static void moments_read(State *state, Arena *arena, const Vector **partials) {
    const double *states = moments_of(state);
    size_t width = state->accumulator->partial_count;
    for (size_t column = 0; column < width; column++) {
        Vector *out = vector_new(arena, type_of(TYPE_DOUBLE), state->group_count);
        for (size_t i = 0; i < state->group_count; i++) ((double *)out->values)[i] = states[i * width + column];
        partials[column] = out;
    }
}

static ALWAYS_INLINE void add_value(double *m, double x, const uint32_t width) {
    double n = m[MOMENT_COUNT] += 1;
    double delta = x - m[MOMENT_MEAN], step = delta / n;
    m[MOMENT_MEAN] += step;
    m[MOMENT_2] += delta * (delta - step);
    if (width <= MOMENT_3) return;
    double delta2 = delta * delta, step2 = step * step;
    m[MOMENT_3] = m[MOMENT_3] - 3 * step * m[MOMENT_2] + delta * (delta2 - step2);
    m[MOMENT_4] =
        m[MOMENT_4] - 4 * step * m[MOMENT_3] - 6 * step2 * m[MOMENT_2] + delta * (delta * delta2 - step * step2);
}

static void add_pair(double *m, double x, double y) {
    double n = m[CO_COUNT] += 1;
    double dx = x - m[CO_MEAN_X], dy = y - m[CO_MEAN_Y];
    m[CO_MEAN_X] += dx / n;
    m[CO_MEAN_Y] += dy / n;
    m[CO_XY] += dx * (y - m[CO_MEAN_Y]);
    m[CO_XX] += dx * (x - m[CO_MEAN_X]);
    m[CO_YY] += dy * (y - m[CO_MEAN_Y]);
}

static void merge_moments(double *a, const double *b, uint32_t width) {
    double n1 = a[MOMENT_COUNT], n2 = b[MOMENT_COUNT], n = a[MOMENT_COUNT] = n1 + n2;
    double delta = b[MOMENT_MEAN] - a[MOMENT_MEAN], step = delta / n;
    if (width > MOMENT_3) {
        a[MOMENT_4] = a[MOMENT_4] + b[MOMENT_4] + step * step * step * delta * n1 * n2 * (n1 * n1 - n1 * n2 + n2 * n2) +
                      6 * step * step * (n1 * n1 * b[MOMENT_2] + n2 * n2 * a[MOMENT_2]) +
                      4 * step * (n1 * b[MOMENT_3] - n2 * a[MOMENT_3]);
        a[MOMENT_3] = a[MOMENT_3] + b[MOMENT_3] + step * step * delta * n1 * n2 * (n1 - n2) +
                      3 * step * (n1 * b[MOMENT_2] - n2 * a[MOMENT_2]);
    }
    a[MOMENT_MEAN] += step * n2;
    a[MOMENT_2] = a[MOMENT_2] + b[MOMENT_2] + delta * step * n1 * n2;
}

static void merge_comoments(double *a, const double *b) {
    double n1 = a[CO_COUNT], n2 = b[CO_COUNT], n = a[CO_COUNT] = n1 + n2;
    double dx = b[CO_MEAN_X] - a[CO_MEAN_X], dy = b[CO_MEAN_Y] - a[CO_MEAN_Y], step_x = dx / n, step_y = dy / n;
    a[CO_MEAN_X] += step_x * n2;
    a[CO_MEAN_Y] += step_y * n2;
    a[CO_XY] = a[CO_XY] + b[CO_XY] + dx * step_y * n1 * n2;
    a[CO_XX] = a[CO_XX] + b[CO_XX] + dx * step_x * n1 * n2;
    a[CO_YY] = a[CO_YY] + b[CO_YY] + dy * step_y * n1 * n2;
}

static void merge_state(double *a, const double *b, uint32_t width) {
    if (a[0] == 0)
        memcpy(a, b, width * sizeof *a);
    else if (width == CO_YY + 1)
        merge_comoments(a, b);
    else
        merge_moments(a, b, width);
}

static void moments_merge(State *state, const StateInput *input) {
    uint32_t width = state->accumulator->partial_count;
    double *states = moments_of(state), other[STATE_MAX_COLUMNS] = {0};
    const double *columns[STATE_MAX_COLUMNS];
    for (uint32_t column = 0; column < width; column++)
        columns[column] = vector_flat(input->scratch, input->columns[column])->values;
    for (uint32_t i = 0; i < input->count; i++) {
        for (uint32_t column = 0; column < width; column++) other[column] = columns[column][i];
        merge_state(states + (size_t)input->ids[i] * width, other, width);
    }
}

static void moments_scan(State *state, const uint8_t *restarts) {
    size_t width = state->accumulator->partial_count;
    double *states = moments_of(state), total[STATE_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < state->group_count; i++) {
        double *own = states + i * width;
        if (restarts[i]) memset(total, 0, sizeof total);
        if (own[0] != 0) merge_state(total, own, (uint32_t)width);
        memcpy(own, total, width * sizeof *own);
    }
}

/* The first pass. Values are summed as distances from one of them, so that equal values have exactly that mean. */
static void find_means(double *batch, uint32_t width, uint32_t mean, const State *state, const StateInput *input,
                       const double *values) {
    double *origins = arena_zeros(input->scratch, double, state->group_count);
    const uint32_t *ids = input->ids;
    for (uint32_t i = 0; i < input->count; i++) origins[ids[i]] = values[i];
    for (uint32_t i = 0; i < input->count; i++) batch[(size_t)ids[i] * width + mean] += values[i] - origins[ids[i]];
    for (size_t group = 0; group < state->group_count; group++) {
        double *m = batch + group * width;
        if (m[0] > 0) m[mean] = origins[group] + m[mean] / m[0];
    }
}

static ALWAYS_INLINE void update_in_two_passes(State *state, const StateInput *input, const double *x, const double *y,
                                               const uint32_t width) {
    double *batch = arena_zeros(input->scratch, double, (size_t)state->group_count *width);
    int64_t *counts = arena_zeros(input->scratch, int64_t, state->group_count);
    state_count_rows(counts, state->group_count, input->ids, input->count);
    for (size_t group = 0; group < state->group_count; group++) batch[group * width] = (double)counts[group];
    find_means(batch, width, MOMENT_MEAN, state, input, x);
    if (width == CO_YY + 1) find_means(batch, width, CO_MEAN_Y, state, input, y);
    for (uint32_t i = 0; i < input->count; i++) {
        double *m = batch + (size_t)input->ids[i] * width, dx = x[i] - m[MOMENT_MEAN];
        if (width == CO_YY + 1) {
            double dy = y[i] - m[CO_MEAN_Y];
            m[CO_XY] += dx * dy, m[CO_XX] += dx * dx, m[CO_YY] += dy * dy;
            continue;
        }
        m[MOMENT_2] += dx * dx;
        if (width > MOMENT_3) m[MOMENT_3] += dx * dx * dx, m[MOMENT_4] += dx * dx * dx * dx;
    }
    double *states = moments_of(state);
    for (size_t group = 0; group < state->group_count; group++)
        if (counts[group]) merge_state(states + group * width, batch + group * width, width);
}

static ALWAYS_INLINE void update_moments(State *state, const StateInput *input, const uint32_t width) {
    const double *x = vector_flat(input->scratch, input->columns[0])->values;
    const double *y = width == CO_YY + 1 ? vector_flat(input->scratch, input->columns[1])->values : x;
    if (input->count >= TWO_PASS_MIN_ROWS && input->count / TWO_PASS_ROWS_PER_GROUP >= state->group_count) {
        update_in_two_passes(state, input, x, y, width);
        return;
    }
    double *states = moments_of(state);
    for (uint32_t i = 0; i < input->count; i++) {
        double *m = states + (size_t)input->ids[i] * width;
        if (width == CO_YY + 1)
            add_pair(m, x[i], y[i]);
        else
            add_value(m, x[i], width);
    }
}

static void two_moments_update(State *state, const StateInput *input) {
    update_moments(state, input, MOMENT_2 + 1);
}

static void four_moments_update(State *state, const StateInput *input) {
    update_moments(state, input, MOMENT_4 + 1);
}

static void comoments_update(State *state, const StateInput *input) {
    update_moments(state, input, CO_YY + 1);
}

const AccumulatorOps accumulate_two_moments = {moments_types, two_moments_update, moments_merge,
                                               moments_read,  moments_scan,       MOMENT_2 + 1};
const AccumulatorOps accumulate_four_moments = {moments_types, four_moments_update, moments_merge,
                                                moments_read,  moments_scan,        MOMENT_4 + 1};
const AccumulatorOps accumulate_comoments = {moments_types, comoments_update, moments_merge,
                                             moments_read,  moments_scan,     CO_YY + 1};
