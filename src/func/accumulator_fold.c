/* min, max and the bitwise aggregates of values that fit a word.
 * A state starts as zeros, so each value is first XORed with a mask that makes 0 the operation's identity: min and
 * max both become an unsigned maximum, and AND becomes OR. */
#include <math.h>

#include "base/cpu.h"
#include "func/accumulator.h"

typedef enum Fold { FOLD_MIN, FOLD_MAX, FOLD_AND, FOLD_OR, FOLD_XOR } Fold;

static const uint64_t masks[] = {[FOLD_MIN] = INT64_MAX, [FOLD_MAX] = 1ULL << 63, [FOLD_AND] = UINT64_MAX, 0, 0};

static void fold_types(Arena *arena, const Accumulator *accumulator, TypeList *types) {
    list_push(arena, types, accumulator->args.items[0]->type);
}

/* Between a double's bits and an integer with its order. It is its own inverse. */
static ALWAYS_INLINE uint64_t flip_negative(uint64_t bits) {
    return bits ^ ((uint64_t)((int64_t)bits >> 63) >> 1);
}

static ALWAYS_INLINE uint64_t double_word(double value) {
    value = value != value ? NAN : value; /* The positive NaN, which sorts last. */
    return flip_negative(load_u64(&value));
}

static ALWAYS_INLINE void to_words_loop(uint64_t *words, const Vector *flat, uint64_t mask) {
    const void *values = flat->values;
    uint32_t count = flat->count;
    if (flat->type->id == TYPE_DOUBLE)
        for (uint32_t i = 0; i < count; i++) words[i] = double_word(((const double *)values)[i]) ^ mask;
    else if (flat->type->id == TYPE_FLOAT)
        for (uint32_t i = 0; i < count; i++) words[i] = double_word(((const float *)values)[i]) ^ mask;
    else if (flat->width == 8)
        for (uint32_t i = 0; i < count; i++) words[i] = (uint64_t)load_int(values, i, 8) ^ mask;
    else if (flat->width == 4)
        for (uint32_t i = 0; i < count; i++) words[i] = (uint64_t)load_int(values, i, 4) ^ mask;
    else
        for (uint32_t i = 0, width = flat->width; i < count; i++)
            words[i] = (uint64_t)load_int(values, i, width) ^ mask;
}
SIMD_KERNEL(void, to_words, (uint64_t * words, const Vector *flat, uint64_t mask), (words, flat, mask))

static ALWAYS_INLINE uint64_t combine(uint64_t a, uint64_t b, const Fold fold) {
    return fold == FOLD_XOR ? a ^ b : fold == FOLD_OR ? a | b : MAX(a, b);
}

static ALWAYS_INLINE void fold_words(uint64_t *states, uint32_t group_count, const uint32_t *ids, const uint64_t *words,
                                     uint32_t count, const Fold fold) {
    enum { SETTLED_GROUPS = 64 }; /* So few that a new extreme is rare, and a branch beats waiting for the store. */
    if (group_count == 1) {
        uint64_t state = states[0];
        for (uint32_t i = 0; i < count; i++) state = combine(state, words[i], fold);
        states[0] = state;
    } else if (fold == FOLD_MAX && group_count <= SETTLED_GROUPS) {
        for (uint32_t i = 0; i < count; i++)
            if (UNLIKELY(words[i] > states[ids[i]])) states[ids[i]] = words[i];
    } else {
        for (uint32_t i = 0; i < count; i++) states[ids[i]] = combine(states[ids[i]], words[i], fold);
    }
}

static ALWAYS_INLINE void fold_batch_loop(State *state, const StateInput *input, const uint64_t *words) {
    uint64_t *states = state_column(state, 0, sizeof *states);
    switch (state->accumulator->ops->variant) {
    case FOLD_MIN:
    case FOLD_MAX: fold_words(states, state->group_count, input->ids, words, input->count, FOLD_MAX); break;
    case FOLD_XOR: fold_words(states, state->group_count, input->ids, words, input->count, FOLD_XOR); break;
    default: fold_words(states, state->group_count, input->ids, words, input->count, FOLD_OR);
    }
}
SIMD_KERNEL(void, fold_batch, (State * state, const StateInput *input, const uint64_t *words), (state, input, words))

static void fold_update(State *state, const StateInput *input) {
    uint64_t *words = arena_array(input->scratch, uint64_t, input->count);
    to_words(words, vector_flat(input->scratch, input->columns[0]), masks[state->accumulator->ops->variant]);
    fold_batch(state, input, words);
}

static void fold_read(State *state, Arena *arena, const Vector **partials) {
    const uint64_t *states = state_column(state, 0, sizeof *states), mask = masks[state->accumulator->ops->variant];
    Vector *out = vector_new(arena, state->accumulator->args.items[0]->type, state->group_count);
    void *values = out->values;
    uint32_t count = out->count, width = out->width;
    if (type_is_floating(out->type)) {
        for (uint32_t i = 0; i < count; i++) {
            uint64_t bits = flip_negative(states[i] ^ mask);
            double value = 0;
            memcpy(&value, &bits, sizeof value);
            if (width == 4)
                ((float *)values)[i] = (float)value;
            else
                ((double *)values)[i] = value;
        }
    } else {
        uint64_t kept = out->type->id == TYPE_BOOLEAN ? 1 : UINT64_MAX; /* Even for a group without rows. */
        for (uint32_t i = 0; i < count; i++) store_int(values, i, width, (int64_t)((states[i] ^ mask) & kept));
    }
    partials[0] = out;
}

static void fold_scan(State *state, const uint8_t *restarts) {
    uint64_t *states = state_column(state, 0, sizeof *states), last = 0;
    Fold fold = state->accumulator->ops->variant == FOLD_AND ? FOLD_OR : state->accumulator->ops->variant;
    for (uint32_t i = 0, count = state->group_count; i < count; i++)
        states[i] = last = combine(states[i], last & ((uint64_t)restarts[i] - 1), fold);
}

const AccumulatorOps accumulate_min = {fold_types, fold_update, fold_update, fold_read, fold_scan, FOLD_MIN};
const AccumulatorOps accumulate_max = {fold_types, fold_update, fold_update, fold_read, fold_scan, FOLD_MAX};
const AccumulatorOps accumulate_and = {fold_types, fold_update, fold_update, fold_read, fold_scan, FOLD_AND};
const AccumulatorOps accumulate_or = {fold_types, fold_update, fold_update, fold_read, fold_scan, FOLD_OR};
const AccumulatorOps accumulate_xor = {fold_types, fold_update, fold_update, fold_read, fold_scan, FOLD_XOR};

/* The same for wide decimals, in two words. */

static uint128_t wide_mask(const State *state) {
    uint128_t sign = (uint128_t)1 << 127;
    return state->accumulator->ops->variant == FOLD_MIN ? sign - 1 : sign;
}

static void wide_update(State *state, const StateInput *input) {
    uint128_t *states = state_column(state, 0, sizeof *states), mask = wide_mask(state);
    const uint128_t *values = vector_flat(input->scratch, input->columns[0])->values;
    const uint32_t *ids = input->ids;
    for (size_t i = 0, count = input->count; i < count; i++) states[ids[i]] = MAX(states[ids[i]], values[i] ^ mask);
}

static void wide_read(State *state, Arena *arena, const Vector **partials) {
    const uint128_t *states = state_column(state, 0, sizeof *states), mask = wide_mask(state);
    Vector *out = vector_new(arena, state->accumulator->args.items[0]->type, state->group_count);
    uint128_t *values = out->values;
    for (size_t i = 0, count = out->count; i < count; i++) values[i] = states[i] ? states[i] ^ mask : 0;
    partials[0] = out;
}

static void wide_scan(State *state, const uint8_t *restarts) {
    uint128_t *states = state_column(state, 0, sizeof *states), last = 0;
    for (size_t i = 0, count = state->group_count; i < count; i++)
        states[i] = last = MAX(states[i], restarts[i] ? 0 : last);
}

const AccumulatorOps accumulate_wide_min = {fold_types, wide_update, wide_update, wide_read, wide_scan, FOLD_MIN};
const AccumulatorOps accumulate_wide_max = {fold_types, wide_update, wide_update, wide_read, wide_scan, FOLD_MAX};
