/* Comparisons and IN lists. Every comparison is `=` or `<`, with its operands swapped or its result inverted. */
#include "vector/compare.h"

#include "base/cpu.h"
#include "eval/node.h"
#include "vector/builder.h"

/* An IN list of integers that span no more than this is a table of flags. */
enum { FLAG_TABLE_SPAN = 1 << 16 };

typedef struct Comparison {
    const void *left, *right;
    uint32_t count, width;
    Storage storage;
    bool less;
    uint8_t flip;
} Comparison;

typedef struct RangeTest {
    const void *values;
    uint32_t count, width;
    uint64_t lowest, span;
    uint8_t flip;
} RangeTest;

typedef struct ValueSet {
    const Vector *values; /* Flat, without the NULLs. */
    bool has_null;
    const uint8_t *flags; /* For value - lowest, up to span; then one 0. */
    uint64_t lowest, span;
    const uint32_t *slots; /* Without flags: a hash table of rows of values, plus 1. */
    const uint64_t *hashes;
    uint32_t slot_mask;
} ValueSet;

/* One unsigned comparison tests both bounds. */
static ALWAYS_INLINE void test_range_loop(uint8_t *restrict out, const RangeTest t) {
    const uint8_t *bytes = t.values;
    const uint16_t *shorts = t.values;
    const uint32_t *ints = t.values;
    const uint64_t *longs = t.values;
    if (t.width == 1)
        for (size_t i = 0; i < t.count; i++) out[i] = ((uint8_t)(bytes[i] - t.lowest) <= (uint8_t)t.span) ^ t.flip;
    else if (t.width == 2)
        for (size_t i = 0; i < t.count; i++) out[i] = ((uint16_t)(shorts[i] - t.lowest) <= (uint16_t)t.span) ^ t.flip;
    else if (t.width == 4)
        for (size_t i = 0; i < t.count; i++) out[i] = (ints[i] - (uint32_t)t.lowest <= (uint32_t)t.span) ^ t.flip;
    else
        for (size_t i = 0; i < t.count; i++) out[i] = (longs[i] - t.lowest <= t.span) ^ t.flip;
}
SIMD_KERNEL(void, test_range, (uint8_t *restrict out, const RangeTest t), (out, t))

static void compare_with_range(uint8_t *out, const Vector *vector, const Range *range) {
    if (vector->width == sizeof(int128_t)) {
        const int128_t *values = vector->values;
        for (uint32_t i = 0; i < vector->count; i++)
            out[i] = ((values[i] >= range->lowest) & (values[i] <= range->highest)) ^ range->inverted;
        return;
    }
    int128_t largest = INT64_MAX >> (64 - 8 * vector->width);
    int128_t lowest = MAX(range->lowest, -largest - 1), highest = MIN(range->highest, largest);
    if (lowest > highest)
        memset(out, range->inverted, vector->count);
    else
        test_range(out, (RangeTest){vector->values, vector->count, vector->width, (uint64_t)lowest,
                                    (uint64_t)(highest - lowest), range->inverted});
}

static ALWAYS_INLINE bool compare_doubles(double a, double b, const bool less) {
    return less ? (a < b) | ((a == a) & (b != b)) : (a == b) | ((a != a) & (b != b));
}

static ALWAYS_INLINE void compare_typed(uint8_t *restrict out, const Comparison c, const Storage storage,
                                        const uint32_t width, const bool less) {
    for (size_t i = 0; i < c.count; i++) {
        bool holds = false;
        if (storage == STORAGE_INT) {
            int64_t a = load_int(c.left, i, width), b = load_int(c.right, i, width);
            holds = less ? a < b : a == b;
        } else if (storage == STORAGE_INT128) {
            int128_t a = ((const int128_t *)c.left)[i], b = ((const int128_t *)c.right)[i];
            holds = less ? a < b : a == b;
        } else if (storage == STORAGE_FLOAT) {
            holds = compare_doubles(((const float *)c.left)[i], ((const float *)c.right)[i], less);
        } else {
            holds = compare_doubles(((const double *)c.left)[i], ((const double *)c.right)[i], less);
        }
        out[i] = holds ^ c.flip;
    }
}

static ALWAYS_INLINE void compare_by_type(uint8_t *restrict out, const Comparison c, const bool less) {
    if (c.storage == STORAGE_DOUBLE)
        compare_typed(out, c, STORAGE_DOUBLE, 8, less);
    else if (c.storage == STORAGE_FLOAT)
        compare_typed(out, c, STORAGE_FLOAT, 4, less);
    else if (c.width == 16)
        compare_typed(out, c, STORAGE_INT128, 16, less);
    else if (c.width == 8)
        compare_typed(out, c, STORAGE_INT, 8, less);
    else if (c.width == 4)
        compare_typed(out, c, STORAGE_INT, 4, less);
    else if (c.width == 2)
        compare_typed(out, c, STORAGE_INT, 2, less);
    else
        compare_typed(out, c, STORAGE_INT, 1, less);
}

static ALWAYS_INLINE void compare_numbers_loop(uint8_t *restrict out, const Comparison c) {
    if (c.less)
        compare_by_type(out, c, true);
    else
        compare_by_type(out, c, false);
}
SIMD_KERNEL(void, compare_numbers, (uint8_t *restrict out, const Comparison c), (out, c))

static ALWAYS_INLINE void equal_to_short_loop(uint8_t *restrict out, const String *values, uint32_t count,
                                              const String wanted, uint8_t flip) {
    for (size_t i = 0; i < count; i++)
        out[i] = (((values[i].words[0] ^ wanted.words[0]) | (values[i].words[1] ^ wanted.words[1])) == 0) ^ flip;
}
SIMD_KERNEL(void, equal_to_short,
            (uint8_t *restrict out, const String *values, uint32_t count, const String wanted, uint8_t flip),
            (out, values, count, wanted, flip))

static void compare_strings(uint8_t *restrict out, const Comparison c, bool right_is_literal) {
    const String *left = c.left, *right = c.right;
    if (c.less)
        for (uint32_t i = 0; i < c.count; i++) out[i] = (string_compare(&left[i], &right[i]) < 0) ^ c.flip;
    else if (right_is_literal && right->length <= STRING_INLINE_BYTES)
        equal_to_short(out, left, c.count, *right, c.flip);
    else
        for (uint32_t i = 0; i < c.count; i++) out[i] = string_equal(&left[i], &right[i]) ^ c.flip;
}

static void compare_vectors(uint8_t *out, Arena *arena, const Node *node, const Vector *left, const Vector *right) {
    CompareOp op = node->expr->op;
    if (left->width != right->width) {
        left = vector_flat(arena, left);
        right = vector_flat(arena, right);
    }
    bool swapped = op == CMP_GT || op == CMP_LE;
    const Vector *first = swapped ? right : left, *second = swapped ? left : right;
    Comparison c = {.left = first->values,
                    .right = second->values,
                    .count = left->count,
                    .width = left->width,
                    .storage = type_storage(left->type),
                    .less = op >= CMP_LT && op <= CMP_GE,
                    .flip = op == CMP_NE || op == CMP_LE || op == CMP_GE};
    if (c.storage < STORAGE_STRING) {
        compare_numbers(out, c);
    } else if (c.storage == STORAGE_STRING) {
        compare_strings(out, c, node->args.items[1]->expr->kind == EXPR_LITERAL);
    } else {
        for (uint32_t i = 0; i < c.count; i++) {
            int order = vector_compare_rows(first, i, second, i);
            out[i] = (c.less ? order < 0 : order == 0) ^ c.flip;
        }
    }
}

const Vector *compare_eval(Node *node, const Frame *frame) {
    Arena *arena = frame->arena;
    uint32_t count = frame->count;
    uint8_t *out = arena_alloc(arena, count);
    const Type *boolean = node->expr->type;
    const Vector *left = node_flat(node->args.items[0], frame);
    if (node->range) {
        compare_with_range(out, left, node->range);
        return vector_wrap(arena, boolean, count, out, left->nulls);
    }
    bool null_safe = node->expr->op == CMP_NULL_SAFE_EQ;
    const Vector *right = node_operand(node->args.items[1], frame, null_safe ? NULL : left->nulls);
    compare_vectors(out, arena, node, left, right);
    const uint8_t *nulls = nulls_union(arena, left->nulls, right->nulls, count);
    if (!null_safe || !nulls) return vector_wrap(arena, boolean, count, out, nulls);
    for (uint32_t i = 0; i < count; i++)
        out[i] = (out[i] & !nulls[i]) | (vector_is_null(left, i) && vector_is_null(right, i));
    return vector_wrap(arena, boolean, count, out, NULL);
}

static bool fill_flag_table(Arena *arena, ValueSet *set) {
    const Vector *values = set->values;
    if (type_storage(values->type) != STORAGE_INT || !values->count) return false;
    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    for (uint32_t i = 0; i < values->count; i++) {
        lowest = MIN(lowest, vector_int_at(values, i));
        highest = MAX(highest, vector_int_at(values, i));
    }
    set->lowest = (uint64_t)lowest;
    set->span = (uint64_t)highest - set->lowest;
    if (set->span > FLAG_TABLE_SPAN) return false;
    uint8_t *flags = arena_calloc(arena, set->span + 2);
    for (uint32_t i = 0; i < values->count; i++) flags[vector_int_at(values, i) - lowest] = 1;
    set->flags = flags;
    return true;
}

/* The slot that holds a value equal to the row, or else the empty one where it would go. */
static ALWAYS_INLINE uint32_t find_slot(const ValueSet *set, const Vector *vector, uint32_t row, uint64_t hash) {
    uint32_t slot = (uint32_t)hash & set->slot_mask;
    for (; set->slots[slot]; slot = (slot + 1) & set->slot_mask) {
        uint32_t held = set->slots[slot] - 1;
        if (set->hashes[held] == hash && vector_compare_rows(set->values, held, vector, row) == 0) break;
    }
    return slot;
}

const ValueSet *value_set_create(Arena *arena, ExprList literals) {
    ValueSet *set = arena_new(arena, ValueSet);
    VectorBuilder *builder = builder_create(arena, literals.items[0]->type, literals.count);
    list_each (literal, literals) {
        if (vector_is_null((*literal)->value, 0))
            set->has_null = true;
        else
            builder_append(builder, (*literal)->value, 0, 1);
    }
    const Vector *values = set->values = builder_finish(builder);
    if (fill_flag_table(arena, set)) return set;
    /* Mostly empty, so that the branch on a miss is predictable. */
    set->slot_mask = (8U << bit_length(values->count)) - 1;
    uint32_t *slots = arena_zeros(arena, uint32_t, set->slot_mask + 1);
    set->slots = slots;
    set->hashes = vector_hash(arena, &values, 1, values->count);
    for (uint32_t i = 0; i < values->count; i++) slots[find_slot(set, values, i, set->hashes[i])] = i + 1;
    return set;
}

static ALWAYS_INLINE void look_up_flags(uint8_t *restrict out, const ValueSet set, const Vector *vector,
                                        const uint32_t width) {
    for (uint32_t i = 0, count = vector->count; i < count; i++) {
        uint64_t offset = (uint64_t)load_int(vector->values, i, width) - set.lowest;
        out[i] = set.flags[MIN(offset, set.span + 1)];
    }
}

const Vector *value_set_contains(const ValueSet *set, Arena *arena, const Vector *flat) {
    uint32_t count = flat->count;
    uint8_t *out = arena_alloc(arena, count);
    if (!set->flags) {
        const uint64_t *hashes = vector_hash(arena, &flat, 1, count);
        for (uint32_t i = 0; i < count; i++) out[i] = set->slots[find_slot(set, flat, i, hashes[i])] != 0;
    } else if (flat->width == 4) {
        look_up_flags(out, *set, flat, 4);
    } else if (flat->width == 8) {
        look_up_flags(out, *set, flat, 8);
    } else {
        look_up_flags(out, *set, flat, flat->width);
    }
    const uint8_t *nulls = flat->nulls;
    if (set->has_null) {
        uint8_t *missing = arena_alloc(arena, count);
        flags_match(missing, out, false, NULL, count);
        nulls = nulls_union(arena, nulls, missing, count);
    }
    return vector_wrap(arena, type_of(TYPE_BOOLEAN), count, out, nulls);
}
