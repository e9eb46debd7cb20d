#include "func/ranked_rows.h"

enum { SAMPLED_ROWS = 64, SAMPLE_MARGIN = 4, LEAST_ROWS_TO_SAMPLE = 1024 };

void rank_rows(RankedRow *out, const Vector *flat, uint32_t first, uint32_t count) {
    const void *values = flat->values;
    uint32_t width = flat->width;
    bool is_double = flat->type->id == TYPE_DOUBLE, is_float = flat->type->id == TYPE_FLOAT;
    for (uint32_t row = first; row < first + count; row++) {
        int64_t key = is_double     ? double_key(((const double *)values)[row])
                      : is_float    ? double_key(((const float *)values)[row])
                      : width == 16 ? double_key((double)((const int128_t *)values)[row])
                                    : load_int(values, row, width);
        *out++ = (RankedRow){key, row};
    }
}

static const RankedRow *run_end(const RankedRow *row, const RankedRow *end) {
    if (row == end) return end;
    while (++row < end && row[-1].key <= row->key) {
    }
    return row;
}

static void merge(RankedRow *out, const RankedRow *left, const RankedRow *middle, const RankedRow *end) {
    const RankedRow *right = middle;
    while (left < middle && right < end) {
        bool takes_right = right->key < left->key;
        *out++ = *(takes_right ? right : left);
        right += takes_right;
        left += !takes_right;
    }
    while (left < middle) *out++ = *left++;
    while (right < end) *out++ = *right++;
}

/* Each pass merges neighbouring runs, as it finds them. */
RankedRow *ranked_rows_sort(RankedRow *rows, RankedRow *spare, uint32_t count) {
    while (run_end(rows, rows + count) < rows + count) {
        for (const RankedRow *left = rows, *end = NULL; left < rows + count; left = end) {
            const RankedRow *middle = run_end(left, rows + count);
            end = run_end(middle, rows + count);
            merge(spare + (left - rows), left, middle, end);
        }
        RankedRow *merged = spare;
        spare = rows;
        rows = merged;
    }
    return rows;
}

/* Moves the rows below the bound to the front, without branches, and returns how many they are. */
static ALWAYS_INLINE uint32_t partition(RankedRow *rows, uint32_t count, int64_t bound, const bool or_equal) {
    uint32_t front = 0;
    for (uint32_t i = 0; i < count; i++) {
        RankedRow row = rows[i];
        rows[i] = rows[front];
        rows[front] = row;
        front += or_equal ? row.key <= bound : row.key < bound;
    }
    return front;
}

/* The middle one of three keys. They are chosen by a hash, so no natural order of the input is slow. */
static int64_t choose_pivot(const RankedRow *rows, uint32_t count) {
    int64_t keys[3];
    for (uint64_t i = 0; i < 3; i++) keys[i] = rows[(hash_u64(count + (i << 32)) >> 32) * count >> 32].key;
    return MAX(MIN(keys[0], keys[1]), MIN(MAX(keys[0], keys[1]), keys[2]));
}

/* A key from a sample, a little past the rank on the side of the middle, so that the part that keeps the rank is small
 * (Floyd and Rivest). Two such steps leave few rows. */
static int64_t choose_close_pivot(const RankedRow *rows, uint32_t count, uint32_t rank) {
    RankedRow sample[SAMPLED_ROWS];
    for (uint64_t i = 0; i < SAMPLED_ROWS; i++) sample[i] = rows[(hash_u64(count + (i << 32)) >> 32) * count >> 32];
    uint32_t place = (uint32_t)((uint64_t)rank * SAMPLED_ROWS / count);
    place = rank < count / 2 ? place + SAMPLE_MARGIN : place - SAMPLE_MARGIN;
    ranked_rows_select(sample, SAMPLED_ROWS, place);
    return sample[place].key;
}

static void select_least(RankedRow *rows, uint32_t count) {
    RankedRow first = rows[0], *least = rows;
    for (RankedRow *row = rows; row < rows + count; row++)
        if (UNLIKELY(row->key < least->key)) least = row;
    rows[0] = *least;
    *least = first;
}

/* Quickselect. */
void ranked_rows_select(RankedRow *rows, uint32_t count, uint32_t rank) {
    while (rank > 0) {
        int64_t pivot =
            count < LEAST_ROWS_TO_SAMPLE ? choose_pivot(rows, count) : choose_close_pivot(rows, count, rank);
        uint32_t passed = partition(rows, count, pivot, false);
        if (rank < passed) {
            count = passed;
            continue;
        }
        if (passed == 0) passed = partition(rows, count, pivot, true);
        if (rank < passed) return;
        rows += passed, count -= passed, rank -= passed;
    }
    select_least(rows, count);
}
