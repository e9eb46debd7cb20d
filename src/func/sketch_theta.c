/* Theta sketches: the smallest hashes of a set, stored as Apache DataSketches' compact sketches of versions 3 and 4. */
#include <math.h>

#include "func/summary.h"

enum { FAMILY = 3, SEED_HASH = 0x93cc, LEAST_BITS = 4, MOST_BITS = 26 };
enum { FLAG_EMPTY = 4, FLAGS_COMPACT_ORDERED = 0x1a, FLAG_SINGLE = 32 };

/* Holds every hash below theta. */
typedef struct Theta {
    LongList hashes;
    int64_t excluded; /* INT64_MAX - theta, so that all zeros is the empty sketch. */
    bool started;     /* For intersections. */
} Theta;

static int64_t theta_of(const Theta *sketch) {
    return INT64_MAX - sketch->excluded;
}

/* Orders the hashes, and keeps at most `most`. */
static void settle(Theta *sketch, uint32_t most) {
    LongList *hashes = &sketch->hashes;
    longs_make_set(hashes);
    while (hashes->count && hashes->items[hashes->count - 1] >= theta_of(sketch)) hashes->count--;
    if (hashes->count <= most) return;
    sketch->excluded = INT64_MAX - hashes->items[most];
    hashes->count = most;
}

static void offer(Arena *arena, Theta *sketch, int64_t hash, uint32_t most) {
    LongList *hashes = &sketch->hashes;
    if (hash <= 0 || hash >= theta_of(sketch)) return;
    if (hashes->count && hashes->count == hashes->capacity) {
        settle(sketch, most);
        if (hashes->count > hashes->capacity / 2) { /* Grow now, or the next few hashes would sort again. */
            hashes->capacity *= 2;
            hashes->items =
                memcpy(arena_array(arena, int64_t, hashes->capacity), hashes->items, hashes->count * sizeof hash);
        }
    }
    list_push(arena, hashes, hash);
}

/* Adds the hashes of stored bytes, which makes a union. */
static void unite(Arena *arena, Theta *sketch, Text bytes, uint32_t most) {
    SketchReader reader = {bytes, "THETA_INVALID_INPUT_SKETCH_BUFFER", "a compact theta sketch"};
    const uint8_t *head = (const uint8_t *)sketch_take(&reader, 6).bytes;
    uint32_t words = head[0] & 63, bits = head[3];
    bool packed = head[1] == 4;
    sketch_require(&reader, (packed || head[1] == 3) && head[2] == FAMILY);
    if (head[5] & FLAG_EMPTY) return;
    sketch_require(&reader, sketch_read_number(&reader, 2) == SEED_HASH);
    sketch_require(&reader, !packed || (bits >= 1 && bits < 64 && head[4] <= 4));
    uint64_t count = !packed && words > 1 ? (uint32_t)sketch_read_number(&reader, 8) : 1;
    int64_t theta = words > (packed ? 1 : 2) ? (int64_t)sketch_read_number(&reader, 8) : INT64_MAX;
    if (packed) count = sketch_read_number(&reader, head[4]);
    sketch_require(&reader, theta > 0);
    sketch->excluded = MAX(sketch->excluded, INT64_MAX - theta);
    const char *data = sketch_take(&reader, packed ? (count * bits + 7) / 8 : count * 8).bytes;
    for (uint64_t i = 0, hash = 0; i < count; i++) {
        uint64_t delta = 0;
        for (uint64_t bit = i * bits; packed && bit < (i + 1) * bits; bit++)
            delta = delta << 1 | ((uint8_t)data[bit / 8] >> (7 - bit % 8) & 1);
        hash = packed ? hash + delta : load_u64(data + 8 * i);
        offer(arena, sketch, (int64_t)hash, most);
    }
}

static Theta parse(Arena *arena, Text bytes) {
    Theta sketch = {0};
    unite(arena, &sketch, bytes, UINT32_MAX);
    settle(&sketch, UINT32_MAX);
    return sketch;
}

/* Version 4: the differences between hashes, in as few bits as the largest needs, the highest bit first. */
static void write_packed(Buffer *out, const Theta *sketch) {
    const int64_t *hashes = sketch->hashes.items;
    uint64_t count = sketch->hashes.count, seen = (uint64_t)hashes[0];
    for (uint64_t i = 1; i < count; i++) seen |= (uint64_t)(hashes[i] - hashes[i - 1]);
    uint8_t bits = (uint8_t)(64 - __builtin_clzll(seen)), count_bytes = (uint8_t)((71 - __builtin_clzll(count)) / 8);
    buffer_append(out, (uint8_t[]){sketch->excluded ? 2 : 1, 4, FAMILY, bits, count_bytes, FLAGS_COMPACT_ORDERED}, 6);
    sketch_write_number(out, SEED_HASH, 2);
    if (sketch->excluded) sketch_write_number(out, (uint64_t)theta_of(sketch), 8);
    sketch_write_number(out, count, count_bytes);
    uint8_t *data = memset(text_extend(out, (count * bits + 7) / 8), 0, (count * bits + 7) / 8);
    for (uint64_t i = 0, bit = 0; i < count; i++) {
        uint64_t delta = (uint64_t)(hashes[i] - (i ? hashes[i - 1] : 0));
        for (int place = bits - 1; place >= 0; place--, bit++)
            data[bit / 8] |= (uint8_t)((delta >> place & 1) << (7 - bit % 8));
    }
}

static void write_sketch(Buffer *out, Theta *sketch, uint32_t most) {
    settle(sketch, most);
    uint32_t count = sketch->hashes.count;
    if (count > (sketch->excluded ? 0 : 1)) {
        write_packed(out, sketch);
        return;
    }
    uint8_t flags = FLAGS_COMPACT_ORDERED | (count ? FLAG_SINGLE : sketch->excluded ? 0 : FLAG_EMPTY);
    buffer_append(out, (uint8_t[]){sketch->excluded ? 3 : 1, 3, FAMILY, 0, 0, flags}, 6);
    sketch_write_number(out, flags & FLAG_EMPTY ? 0 : SEED_HASH, 2);
    if (count) sketch_write_number(out, (uint64_t)sketch->hashes.items[0], 8);
    if (sketch->excluded) buffer_append(out, (int64_t[]){0, theta_of(sketch)}, 16);
}

/* Keeps the hashes that the other sketch has, or those that it lacks. Both are settled. */
static void filter(Theta *sketch, const Theta *other, bool keeps_shared) {
    bool is_empty = !sketch->hashes.count && !sketch->excluded;
    is_empty |= keeps_shared && !other->hashes.count && !other->excluded;
    uint32_t kept = 0, next = 0;
    list_each (hash, sketch->hashes) {
        while (next < other->hashes.count && other->hashes.items[next] < *hash) next++;
        bool is_shared = next < other->hashes.count && other->hashes.items[next] == *hash;
        if (is_shared == keeps_shared) sketch->hashes.items[kept++] = *hash;
    }
    sketch->hashes.count = kept;
    sketch->excluded = is_empty ? 0 : MAX(sketch->excluded, other->excluded);
}

static uint32_t entries_for(int64_t bits) {
    summary_check_range("THETA_INVALID_LG_NOM_ENTRIES", "lgNomEntries", bits, LEAST_BITS, MOST_BITS);
    return 1U << bits;
}

static uint32_t entries_of(ExprList args) {
    return args.count > 1 ? entries_for(summary_option(args, 1)) : UINT32_MAX;
}

static void theta_add(Arena *arena, void *state, ExprList args, const Vector *values, uint32_t row) {
    uint64_t hash[2];
    if (sketch_hash(values, row, hash)) offer(arena, state, (int64_t)(hash[0] >> 1), entries_of(args));
}

static void theta_absorb(Arena *arena, void *state, ExprList args, Text bytes) {
    unite(arena, state, bytes, entries_of(args));
}

static void theta_intersect(Arena *arena, void *state, ExprList args, Text bytes) {
    Theta *sketch = state;
    if (!sketch->started) {
        *sketch = parse(arena, bytes);
        sketch->started = true;
        return;
    }
    ArenaMark mark = arena_mark(arena);
    Theta other = parse(arena, bytes);
    filter(sketch, &other, true);
    arena_rewind(arena, mark);
}

static void theta_write(Buffer *out, void *state, ExprList args) {
    write_sketch(out, state, entries_of(args));
}

static const SummaryAggregate
    build = {SUMMARY_OPS, {SUMMARY_ACCUMULATOR, sizeof(Theta), theta_add, theta_absorb, theta_write}},
    unite_all = {SUMMARY_OPS, {SUMMARY_ACCUMULATOR, sizeof(Theta), NULL, theta_absorb, theta_write}},
    intersect_all = {SUMMARY_OPS, {SUMMARY_ACCUMULATOR, sizeof(Theta), NULL, theta_intersect, theta_write}};

static bool estimate_row(const Call *call, uint32_t row, void *out) {
    Theta sketch = parse(call->arena, arg_text(call, 0, row));
    *(int64_t *)out = llround(MIN(sketch.hashes.count * (0x1p63 / (double)theta_of(&sketch)), 0x1p62));
    return true;
}
ROW_KERNEL(estimate)

static bool union_row(const Call *call, uint32_t row, Buffer *out) {
    Theta sketch = {0};
    uint32_t most = entries_for(arg_int(call, 2, row));
    for (uint32_t i = 0; i < 2; i++) unite(call->arena, &sketch, arg_text(call, i, row), most);
    write_sketch(out, &sketch, most);
    return true;
}
TEXT_KERNEL(union)

/* The variant is 1 for an intersection, and 0 for a difference. */
static bool filter_row(const Call *call, uint32_t row, Buffer *out) {
    Theta sketch = parse(call->arena, arg_text(call, 0, row)), other = parse(call->arena, arg_text(call, 1, row));
    filter(&sketch, &other, call_variant(call));
    write_sketch(out, &sketch, UINT32_MAX);
    return true;
}
TEXT_KERNEL(filter)

#define OF(type) "(x " type ", lgNomEntries INT = 12) -> BINARY"
#define PAIRS " FROM VALUES (1, 3), (2, 4), (3, 4) t(x, y)"
#define SKETCHES " FROM (SELECT theta_sketch_agg(id % 7) s FROM range(10) GROUP BY id < 5)"

static const Function functions[] = {
    {"theta_sketch_agg", NULL,
     OF("INTEGRAL") " | " OF("STRING") " | " OF("BINARY") " | " OF("FLOAT") " | " OF("DOUBLE"), FUNC_NEVER_NULL,
     .resolve = summary_resolve_hashed, .aggregate = &build.ops,
     .doc = "A sketch of the distinct values that keeps up to 2^lgNomEntries hashes.",
     .examples = {{"theta_sketch_estimate(theta_sketch_agg(y))" PAIRS, "2"}}},
    {"theta_union_agg", NULL, "(sketch BINARY, lgNomEntries INT = 12) -> BINARY", FUNC_NEVER_NULL,
     .resolve = summary_resolve, .aggregate = &unite_all.ops, .doc = "The sketch of the values in any of the sketches.",
     .examples = {{"theta_sketch_estimate(theta_union_agg(s))" SKETCHES, "7"}}},
    {"theta_intersection_agg", NULL, "(sketch BINARY) -> BINARY", FUNC_NEVER_NULL, .resolve = summary_resolve,
     .aggregate = &intersect_all.ops, .doc = "The sketch of the values in all of the sketches.",
     .examples = {{"theta_sketch_estimate(theta_intersection_agg(s))" SKETCHES, "3"}}},
    {"theta_sketch_estimate", NULL, "(sketch BINARY) -> BIGINT", FUNC_NULL_PROPAGATES, .kernel = estimate_kernel,
     .doc = "About how many distinct values a theta sketch stands for.",
     .examples = {{"theta_sketch_estimate(theta_sketch_agg(x))" PAIRS, "3"}}},
    {"theta_union", NULL, "(a BINARY, b BINARY, lgNomEntries INT = 12) -> BINARY", FUNC_NULL_PROPAGATES,
     .kernel = union_kernel, .doc = "The sketch of the values in a or b.",
     .examples = {{"theta_sketch_estimate(theta_union(theta_sketch_agg(x), theta_sketch_agg(y)))" PAIRS, "4"}}},
    {"theta_intersection", NULL, "(a BINARY, b BINARY) -> BINARY", FUNC_NULL_PROPAGATES, 1, .kernel = filter_kernel,
     .doc = "The sketch of the values in both a and b.",
     .examples = {{"theta_sketch_estimate(theta_intersection(theta_sketch_agg(x), theta_sketch_agg(y)))" PAIRS, "1"}}},
    {"theta_difference", NULL, "(a BINARY, b BINARY) -> BINARY", FUNC_NULL_PROPAGATES, 0, .kernel = filter_kernel,
     .doc = "The sketch of the values in a but not in b.",
     .examples = {{"theta_sketch_estimate(theta_difference(theta_sketch_agg(x), theta_sketch_agg(y)))" PAIRS, "2"}}},
};
FUNCTION_FAMILY(theta, "Sketches", functions);
