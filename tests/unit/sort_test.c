/* The radix sort against plain comparison, on seeded keys of every storage, with NULLs, ties and extreme values. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "exec/sort_rows.h"
#include "vector/compare.h"

enum { TRIALS = 1500, MAX_KEYS = 4 };

static uint64_t next_random(void) {
    static uint64_t counter;
    return hash_u64(++counter * 0x9e3779b97f4a7c15);
}

static uint32_t below(uint32_t bound) {
    return (uint32_t)(next_random() % bound);
}

/* A common start, then few different bytes, zeros among them. */
static String random_string(Arena *arena, uint32_t shared, uint32_t most) {
    char bytes[64];
    uint32_t length = shared + below(most + 1);
    for (uint32_t i = 0; i < length; i++) bytes[i] = "m\0a\xff"[i < shared ? 0 : below(4)];
    return string_copy(arena, bytes, length);
}

static double random_double(int64_t bits) {
    static const double special[] = {NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0};
    return below(20) ? (double)bits / 8 : special[below(ARRAY_COUNT(special))];
}

static const Type *random_type(Arena *arena) {
    static const TypeId ids[] = {TYPE_BYTE,  TYPE_SHORT,  TYPE_INT,    TYPE_LONG,  TYPE_LONG,
                                 TYPE_FLOAT, TYPE_DOUBLE, TYPE_STRING, TYPE_STRING};
    if (below(8)) return type_of(ids[below(ARRAY_COUNT(ids))]);
    return below(2) ? type_decimal(arena, 38, 0) : type_array(arena, type_of(TYPE_BYTE), true);
}

static const Vector *random_vector(Arena *arena, const Type *type, uint32_t count) {
    Vector *vector = vector_new(arena, type, count);
    uint32_t dropped = below(2) ? 58 + below(6) : below(64), shared = below(3) * 10, most = below(24), shape = below(8);
    if (type->id == TYPE_ARRAY) vector->children[0] = random_vector(arena, type->fields.items[0].type, 20);
    for (uint32_t i = 0; i < count; i++) {
        int64_t bits = shape == 0 ? i / 2 : shape == 1 ? -(int64_t)i : (int64_t)next_random() >> dropped;
        switch (type_storage(type)) {
        case STORAGE_INT: store_int(vector->values, i, vector->width, bits); break;
        case STORAGE_INT128: ((int128_t *)vector->values)[i] = (int128_t)bits * (shape % 2 ? 1 : INT64_MAX / 3); break;
        case STORAGE_FLOAT: ((float *)vector->values)[i] = (float)random_double(bits); break;
        case STORAGE_DOUBLE: ((double *)vector->values)[i] = random_double(bits); break;
        case STORAGE_STRING: ((String *)vector->values)[i] = random_string(arena, shared, most); break;
        default: ((ListRef *)vector->values)[i] = (ListRef){below(17), below(4)};
        }
    }
    uint32_t null_percent = below(2) ? 0 : below(120);
    if (null_percent) vector->nulls = arena_alloc(arena, count);
    for (uint32_t i = 0; null_percent && i < count; i++) vector->nulls[i] = below(100) < null_percent;
    return vector;
}

typedef struct Trial {
    Arena *arena;
    const Vector *keys[MAX_KEYS];
    SortKey order[MAX_KEYS];
    uint32_t key_count, row_count;
} Trial;

static Trial trial_create(uint32_t index) {
    Trial trial = {arena_create(NULL), .key_count = 1 + below(MAX_KEYS)};
    trial.row_count = index % 300 == 0 ? 150000 : 1 + below(4U << below(11));
    for (uint32_t i = 0; i < trial.key_count; i++) {
        trial.keys[i] = random_vector(trial.arena, random_type(trial.arena), trial.row_count);
        trial.order[i] = (SortKey){NULL, below(2), below(2)};
    }
    return trial;
}

static int compare_keys(const Trial *trial, uint32_t a, uint32_t b) {
    for (uint32_t i = 0; i < trial->key_count; i++) {
        const Vector *key = trial->keys[i];
        bool has_null = vector_is_null(key, a) || vector_is_null(key, b);
        int order = vector_compare_rows(key, a, key, b);
        if (order) return (has_null ? !trial->order[i].nulls_first : trial->order[i].descending) ? -order : order;
    }
    return 0;
}

static void rows_are_ordered_and_ties_keep_their_order(void **state) {
    for (uint32_t index = 0; index < TRIALS; index++) {
        Trial trial = trial_create(index);
        const uint32_t *rows = sort_rows(trial.arena, trial.keys, trial.order, trial.key_count, trial.row_count);
        for (uint32_t i = 1; i < trial.row_count; i++) {
            int order = compare_keys(&trial, rows[i - 1], rows[i]);
            assert_true(order < 0 || (order == 0 && rows[i - 1] < rows[i]));
        }
        arena_destroy(trial.arena);
    }
}

static void a_partial_sort_puts_rows_between_the_right_pivots(void **state) {
    for (uint32_t index = 0; index < TRIALS; index++) {
        Trial trial = trial_create(index);
        uint32_t total = trial.row_count, first = below(MIN(total, 20)),
                 count = total - first - below(MIN(total - first, 20));
        const uint32_t *whole = sort_rows(trial.arena, trial.keys, trial.order, trial.key_count, total);
        const uint32_t *partial =
            sort_rows_around(trial.arena, trial.keys, trial.order, trial.key_count, total, first, count);
        uint32_t *ranges = arena_array(trial.arena, uint32_t, total);
        for (uint32_t i = 0, range = 0; i < total; i++) ranges[whole[i]] = range += whole[i] - first >= count;
        for (uint32_t i = 0; i < total; i++) {
            assert_int_equal(ranges[partial[i]], ranges[whole[i]]);
            if (whole[i] - first >= count) assert_int_equal(partial[i], whole[i]);
        }
        arena_destroy(trial.arena);
    }
}

static void a_bound_keeps_exactly_the_rows_before_it(void **state) {
    for (uint32_t index = 0; index < TRIALS; index++) {
        Trial trial = trial_create(index);
        uint32_t bound_row = below(trial.row_count), *rows = arena_array(trial.arena, uint32_t, trial.row_count),
                 seen = 0;
        const Vector *bound[MAX_KEYS];
        for (uint32_t i = 0; i < trial.key_count; i++)
            bound[i] = vector_slice(trial.arena, trial.keys[i], bound_row, 1);
        uint32_t count =
            sort_rows_before(trial.arena, trial.keys, trial.order, trial.key_count, trial.row_count, bound, rows);
        for (uint32_t row = 0; row < trial.row_count; row++)
            if (compare_keys(&trial, row, bound_row) < 0) assert_true(seen < count && rows[seen++] == row);
        assert_int_equal(seen, count);
        arena_destroy(trial.arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rows_are_ordered_and_ties_keep_their_order),
                                       cmocka_unit_test(a_partial_sort_puts_rows_between_the_right_pivots),
                                       cmocka_unit_test(a_bound_keeps_exactly_the_rows_before_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
