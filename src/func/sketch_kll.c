/* KLL quantile sketches (Karnin, Lang and Liberty, arXiv 1603.05346), in the compact format of Apache DataSketches. */
#include <math.h>

#include "eval/kernel.h"
#include "func/summary.h"

enum { FAMILY = 15, LEAST_K = 8, MOST_K = 65535, DEFAULT_K = 200, MOST_LEVELS = 61, FLAG_EMPTY = 1, FLAG_SINGLE = 4 };

/* Items are keys: integers that are ordered as the values are. One at level i stands for 2^i values. */
typedef struct Kll {
    LIST(LongList) levels;
    uint32_t k, least_k; /* The error goes by the least k that ever compacted the items. */
    uint32_t item_count, capacity;
    int64_t count, min, max;
    uint64_t coin;
} Kll;

static size_t width_of(TypeId id) {
    return id == TYPE_FLOAT ? 4 : 8;
}

/* Turns the bits of a value into its key, and back. */
static int64_t flipped(TypeId id, int64_t bits) {
    if (id == TYPE_FLOAT) bits = (int32_t)bits;
    return id == TYPE_LONG || bits >= 0 ? bits : bits ^ (id == TYPE_FLOAT ? INT32_MAX : INT64_MAX);
}

static int64_t key_at(const Vector *values, uint32_t row) {
    return flipped(values->type->id, load_int(values->values, row, values->width));
}

/* k * (2/3)^depth, rounded. */
static uint32_t level_capacity(uint32_t k, uint32_t depth) {
    if (depth > 30) return LEAST_K;
    uint64_t power = 1;
    for (uint32_t i = 0; i < depth; i++) power *= 3;
    return (uint32_t)MAX((((uint64_t)k << (depth + 1)) / power + 1) / 2, (uint64_t)LEAST_K);
}

static void add_level(Arena *arena, Kll *sketch) {
    sketch->capacity += level_capacity(sketch->k, sketch->levels.count);
    list_push(arena, &sketch->levels, (LongList){0});
}

/* Moves every other item of the lowest full level up, and drops the rest. */
static void compact(Arena *arena, Kll *sketch) {
    uint32_t level = 0;
    while (sketch->levels.items[level].count < level_capacity(sketch->k, sketch->levels.count - 1 - level)) level++;
    if (level + 1 == sketch->levels.count) add_level(arena, sketch);
    LongList *full = sketch->levels.items + level;
    longs_sort(full->items, full->count);
    sketch->coin = sketch->coin * 6364136223846793005ULL + 1442695040888963407ULL + (uint64_t)sketch->count;
    uint32_t odd = full->count % 2;
    for (uint32_t i = odd + (uint32_t)(sketch->coin >> 63); i < full->count; i += 2)
        list_push(arena, full + 1, full->items[i]);
    sketch->item_count -= full->count / 2;
    full->count = odd;
}

static void put(Arena *arena, Kll *sketch, uint32_t level, int64_t key) {
    while (sketch->levels.count <= level) add_level(arena, sketch);
    list_push(arena, sketch->levels.items + level, key);
    sketch->item_count++;
}

static void account(Arena *arena, Kll *sketch, int64_t count, int64_t min, int64_t max) {
    sketch->min = sketch->count ? MIN(sketch->min, min) : min;
    sketch->max = sketch->count ? MAX(sketch->max, max) : max;
    sketch->count += count;
    while (sketch->item_count > sketch->capacity) compact(arena, sketch);
}

static uint32_t total_capacity(uint32_t k, uint32_t level_count) {
    uint32_t total = 0;
    for (uint32_t depth = 0; depth < level_count; depth++) total += level_capacity(k, depth);
    return total;
}

static int64_t read_key(SketchReader *reader, TypeId id) {
    return flipped(id, (int64_t)sketch_read_number(reader, width_of(id)));
}

static void unite_levels(Arena *arena, Kll *sketch, SketchReader *reader, TypeId id, uint32_t k) {
    uint64_t count = sketch_read_number(reader, 8), least_k = sketch_read_number(reader, 2);
    uint32_t level_count = (uint8_t)sketch_read_number(reader, 2), starts[MOST_LEVELS + 1] = {0};
    sketch_require(reader, level_count <= MOST_LEVELS && count < (1ULL << 60) - (uint64_t)sketch->count);
    for (uint32_t level = 0; level < level_count; level++) starts[level] = (uint32_t)sketch_read_number(reader, 4);
    starts[level_count] = total_capacity(k, level_count);
    int64_t min = read_key(reader, id), max = read_key(reader, id);
    int128_t weight = 0;
    for (uint32_t level = 0; level < level_count; level++)
        for (uint32_t i = starts[level]; i < starts[level + 1]; i++, weight += (int128_t)1 << level)
            put(arena, sketch, level, read_key(reader, id));
    sketch_require(reader, count > 0 && weight == count);
    if (level_count > 1) sketch->least_k = MIN(sketch->least_k, (uint32_t)least_k);
    account(arena, sketch, (int64_t)count, min, max);
}

/* A sketch without a k takes that of the bytes. */
static void unite(Arena *arena, Kll *sketch, TypeId id, Text bytes) {
    SketchReader reader = {bytes, "KLL_INVALID_INPUT_SKETCH_BUFFER", "a compact KLL sketch of that type"};
    const uint8_t *head = (const uint8_t *)sketch_take(&reader, 8).bytes;
    uint32_t k = head[4] | (uint32_t)head[5] << 8;
    sketch_require(&reader, (head[1] == 1 || head[1] == 2) && head[2] == FAMILY && k >= LEAST_K && head[6] == LEAST_K);
    if (!sketch->k) sketch->k = sketch->least_k = k;
    if (head[3] & FLAG_SINGLE) {
        int64_t key = read_key(&reader, id);
        put(arena, sketch, 0, key);
        account(arena, sketch, 1, key, key);
    } else if (!(head[3] & FLAG_EMPTY)) {
        unite_levels(arena, sketch, &reader, id, k);
    }
    sketch_require(&reader, reader.rest.length == 0);
}

static void write_key(Buffer *out, TypeId id, int64_t key) {
    sketch_write_number(out, (uint64_t)flipped(id, key), width_of(id));
}

static void write_sketch(Buffer *out, const Kll *sketch, TypeId id) {
    bool is_single = sketch->count == 1, is_full = sketch->count > 1;
    uint8_t flags = is_full ? 0 : is_single ? FLAG_SINGLE : FLAG_EMPTY;
    buffer_append(out, (uint8_t[]){is_full ? 5 : 2, is_single ? 2 : 1, FAMILY, flags}, 4);
    sketch_write_number(out, (sketch->k ? sketch->k : DEFAULT_K) | LEAST_K << 16, 4);
    if (is_single) write_key(out, id, sketch->min);
    if (!is_full) return;
    sketch_write_number(out, (uint64_t)sketch->count, 8);
    sketch_write_number(out, sketch->least_k | sketch->levels.count << 16, 4);
    uint32_t start = sketch->capacity - sketch->item_count;
    list_each (level, sketch->levels) {
        sketch_write_number(out, start, 4);
        start += level->count;
    }
    write_key(out, id, sketch->min);
    write_key(out, id, sketch->max);
    list_each (level, sketch->levels) {
        longs_sort(level->items, level->count);
        list_each (key, *level) write_key(out, id, *key);
    }
}

/* An aggregate's arguments are (x, the TypeId of the items, k or 0). */
static const Expr *kll_resolve(Query *query, const Function *function, ExprList args) {
    const Expr *call = summary_resolve(query, function, args);
    int64_t k = call->args.count > 1 ? summary_option(call->args, 1) : 0;
    if (call->args.count > 1) summary_check_range("KLL_SKETCH_K_OUT_OF_RANGE", "k", k, LEAST_K, MOST_K);
    Arena *arena = query->arena;
    return aggregate_node(query, function, call->type,
                          EXPRS(arena, call->args.items[0], expr_integer(arena, type_of(TYPE_INT), function->variant),
                                expr_integer(arena, type_of(TYPE_INT), k)));
}

static Kll *started(Kll *sketch, ExprList args) {
    if (!sketch->k) sketch->k = sketch->least_k = (uint32_t)summary_option(args, 2);
    return sketch;
}

static void kll_add(Arena *arena, void *state, ExprList args, const Vector *values, uint32_t row) {
    if (values->type->id != TYPE_LONG && isnan(vector_double_at(values, row))) return;
    int64_t key = key_at(values, row);
    put(arena, started(state, args), 0, key);
    account(arena, state, 1, key, key);
}

static void kll_absorb(Arena *arena, void *state, ExprList args, Text bytes) {
    unite(arena, started(state, args), (TypeId)summary_option(args, 1), bytes);
}

static void kll_write(Buffer *out, void *state, ExprList args) {
    write_sketch(out, started(state, args), (TypeId)summary_option(args, 1));
}

static const SummaryAggregate build = {SUMMARY_OPS, {SUMMARY_ACCUMULATOR, sizeof(Kll), kll_add, kll_absorb, kll_write}},
                              unite_all = {SUMMARY_OPS,
                                           {SUMMARY_ACCUMULATOR, sizeof(Kll), NULL, kll_absorb, kll_write}};

static Kll first_argument(const Call *call, uint32_t row) {
    Kll sketch = {0};
    unite(call->arena, &sketch, (TypeId)call_variant(call), arg_text(call, 0, row));
    return sketch;
}

static bool count_row(const Call *call, uint32_t row, void *out) {
    *(int64_t *)out = first_argument(call, row).count;
    return true;
}
ROW_KERNEL(count)

static bool merge_row(const Call *call, uint32_t row, Buffer *out) {
    Kll sketch = first_argument(call, row);
    unite(call->arena, &sketch, (TypeId)call_variant(call), arg_text(call, 1, row));
    write_sketch(out, &sketch, (TypeId)call_variant(call));
    return true;
}
TEXT_KERNEL(merge)

static bool describe_row(const Call *call, uint32_t row, Buffer *out) {
    Kll sketch = first_argument(call, row);
    buffer_printf(out, "KLL sketch of %lld values: k = %u, items = %u, levels = %u", (long long)sketch.count, sketch.k,
                  sketch.item_count, sketch.levels.count);
    return true;
}
TEXT_KERNEL(describe)

static int64_t weight_up_to(const Kll *sketch, int64_t bound) {
    int64_t weight = 0;
    for (uint32_t level = 0; level < sketch->levels.count; level++)
        list_each (key, sketch->levels.items[level]) weight += (int64_t)(*key <= bound) << level;
    return weight;
}

static int64_t quantile_key(const Kll *sketch, double rank) {
    if (!(rank >= 0 && rank <= 1))
        error_raise("KLL_SKETCH_INVALID_QUANTILE_RANGE", "A rank must be from 0 to 1, not %g.", rank);
    if (rank == 1) return sketch->max;
    double weight = rank * (double)sketch->count;
    if (sketch->count <= 10000000) weight = round(weight * 1e7) / 1e7; /* So that 0.07 of 100 is 7. */
    int64_t low = sketch->min, high = sketch->max;
    while (low < high) {
        int64_t middle = low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
        if ((double)weight_up_to(sketch, middle) >= weight)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Answers a question, or an array of them, for each row's sketch. */
static const Vector *answer_each(const Call *call, bool gives_ranks) {
    const Vector *asked = call->args[1];
    bool is_array = asked->type->id == TYPE_ARRAY;
    const Vector *questions = is_array ? asked->children[0] : asked;
    ListRef *refs = arena_array(call->arena, ListRef, call->count);
    const Type *type = is_array ? call->expr->type->fields.items[0].type : call->expr->type;
    uint32_t total = 0;
    for (uint32_t row = 0; row < call->count; total += refs[row++].length)
        refs[row] = (ListRef){total, is_array ? ((const ListRef *)asked->values)[row].length : 1};
    Vector *answers = vector_new(call->arena, type, total);
    memset(answers->values, 0, (size_t)total * answers->width);
    for (uint32_t row = 0; row < call->count; row++) {
        if (call_skips(call, row)) continue;
        Kll sketch = first_argument(call, row);
        if (!sketch.count) error_raise("KLL_INVALID_INPUT_SKETCH_BUFFER", "The KLL sketch is empty.");
        uint32_t from = is_array ? ((const ListRef *)asked->values)[row].offset : row;
        for (uint32_t to = refs[row].offset; to < refs[row].offset + refs[row].length; to++, from++) {
            if (vector_is_null(questions, from))
                vector_set_null(call->arena, answers, to);
            else if (gives_ranks)
                vector_set_double(answers, to,
                                  (double)weight_up_to(&sketch, key_at(questions, from)) / (double)sketch.count);
            else
                store_int(answers->values, to, answers->width,
                          flipped(type->id, quantile_key(&sketch, vector_double_at(questions, from))));
        }
    }
    if (!is_array) return answers;
    Vector *arrays = vector_wrap(call->arena, call->expr->type, call->count, refs, NULL);
    arrays->children[0] = answers;
    return arrays;
}

static const Vector *quantile_kernel(const Call *call) {
    return answer_each(call, false);
}

static const Vector *rank_kernel(const Call *call) {
    return answer_each(call, true);
}

#define SKETCH(suffix) "kll_sketch_agg_" suffix "(id)"
#define ROWS " FROM range(1, 9)"
#define ONE_OR_MANY(name, from, to)                                                                                    \
    "(sketch BINARY, " name " " from ") -> " to " | (sketch BINARY, " name "s ARRAY<" from ">) -> ARRAY<" to ">"

/* clang-format off */
#define KLL_FUNCTIONS(suffix, sql, id, six)                                                                            \
    {"kll_sketch_agg_" suffix, NULL, "(x " sql ", k INT = 200) -> BINARY", FUNC_NEVER_NULL, id, kll_resolve,           \
     .aggregate = &build.ops, .doc = "A sketch for quantiles and ranks. It is exact up to k values.",                  \
     .examples = {{"kll_sketch_get_n_" suffix "(" SKETCH(suffix) ")" ROWS, "8"}}},                                     \
    {"kll_merge_agg_" suffix, NULL, "(sketch BINARY, k INT?) -> BINARY", FUNC_NEVER_NULL, id, kll_resolve,             \
     .aggregate = &unite_all.ops, .doc = "The sketch of the values of all the sketches.",                              \
     .examples = {{"kll_sketch_get_n_" suffix "(kll_merge_agg_" suffix "(s)) FROM (SELECT " SKETCH(suffix) " s" ROWS   \
                   " GROUP BY id % 3)", "8"}}},                                                                        \
    {"kll_sketch_merge_" suffix, NULL, "(a BINARY, b BINARY) -> BINARY", FUNC_NULL_PROPAGATES, id,                     \
     .kernel = merge_kernel, .doc = "The sketch of the values of a and b.",                                            \
     .examples = {{"kll_sketch_get_n_" suffix "(kll_sketch_merge_" suffix "(" SKETCH(suffix) ", " SKETCH(suffix) "))"  \
                   ROWS, "16"}}},                                                                                      \
    {"kll_sketch_get_n_" suffix, NULL, "(sketch BINARY) -> BIGINT", FUNC_NULL_PROPAGATES, id, .kernel = count_kernel,  \
     .doc = "How many values went into a sketch.",                                                                     \
     .examples = {{"kll_sketch_get_n_" suffix "(" SKETCH(suffix) ") FROM range(999)", "999"}}},                        \
    {"kll_sketch_get_quantile_" suffix, NULL, ONE_OR_MANY("rank", "DOUBLE", sql), FUNC_NULL_PROPAGATES, id,            \
     .kernel = quantile_kernel, .doc = "About the least value that this share of the values does not exceed.",         \
     .examples = {{"kll_sketch_get_quantile_" suffix "(" SKETCH(suffix) ", 0.75)" ROWS, six}}},                        \
    {"kll_sketch_get_rank_" suffix, NULL, ONE_OR_MANY("value", sql, "DOUBLE"), FUNC_NULL_PROPAGATES, id,               \
     .kernel = rank_kernel, .doc = "About which share of the values does not exceed this one.",                        \
     .examples = {{"kll_sketch_get_rank_" suffix "(" SKETCH(suffix) ", 2)" ROWS, "0.25"}}},                            \
    {"kll_sketch_to_string_" suffix, NULL, "(sketch BINARY) -> STRING", FUNC_NULL_PROPAGATES, id,                      \
     .kernel = describe_kernel, .doc = "A description of a sketch, in other words than Spark's.",                      \
     .examples = {{"kll_sketch_to_string_" suffix "(" SKETCH(suffix) ")" ROWS,                                         \
                   "KLL sketch of 8 values: k = 200, items = 8, levels = 1"}}}
/* clang-format on */

static const Function functions[] = {
    KLL_FUNCTIONS("bigint", "BIGINT", TYPE_LONG, "6"),
    KLL_FUNCTIONS("float", "FLOAT", TYPE_FLOAT, "6.0"),
    KLL_FUNCTIONS("double", "DOUBLE", TYPE_DOUBLE, "6.0"),
};
FUNCTION_FAMILY(kll, "Sketches", functions);
