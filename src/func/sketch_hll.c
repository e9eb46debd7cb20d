/* HyperLogLog sketches in the format of Apache DataSketches, with registers of one byte as Spark has them. */
#include <math.h>

#include "func/summary.h"

enum { FAMILY = 7, LEAST_BITS = 4, MOST_BITS = 21, DEFAULT_BITS = 12, ADDRESS_BITS = 26, LIST_MOST = 7 };
enum { FLAG_EMPTY = 4, FLAG_COMPACT = 8, FLAG_OUT_OF_ORDER = 16 };
enum { FORM_LIST, FORM_SET, FORM_REGISTERS, FORM_MASK = 3, BYTE_REGISTERS = 2 << 2 };

/* A small set is kept as coupons, each a rank above an address, which count almost exactly. */
typedef struct Hll {
    uint32_t bits; /* 0 until known. */
    LongList coupons;
    uint8_t *registers;
} Hll;

static uint32_t most_coupons(const Hll *sketch) {
    return sketch->bits < 8 ? LIST_MOST : 3U << (sketch->bits - 5);
}

static void raise_register(Hll *sketch, uint64_t address, uint8_t rank) {
    uint8_t *chosen = sketch->registers + (address & ((1U << sketch->bits) - 1));
    *chosen = MAX(*chosen, rank);
}

static void make_registers(Arena *arena, Hll *sketch) {
    if (sketch->registers) return;
    sketch->registers = arena_calloc(arena, (size_t)1 << sketch->bits);
    list_each (coupon, sketch->coupons) raise_register(sketch, (uint64_t)*coupon, (uint8_t)(*coupon >> ADDRESS_BITS));
    sketch->coupons.count = 0;
}

static void settle(Arena *arena, Hll *sketch) {
    longs_make_set(&sketch->coupons);
    if (sketch->coupons.count > most_coupons(sketch)) make_registers(arena, sketch);
}

static void offer(Arena *arena, Hll *sketch, uint32_t coupon) {
    if (sketch->registers) {
        raise_register(sketch, coupon, (uint8_t)(coupon >> ADDRESS_BITS));
        return;
    }
    list_push(arena, &sketch->coupons, coupon);
    if (sketch->coupons.count >= 2 * most_coupons(sketch)) settle(arena, sketch);
}

/* Sketches of different sizes unite at the smaller. */
static void agree_on_bits(Hll *sketch, uint32_t bits, bool may_differ) {
    uint32_t before = sketch->bits;
    if (before && before != bits && !may_differ)
        error_raise("HLL_UNION_DIFFERENT_LG_K",
                    "The sketches have an lgConfigK of %u and of %u. To unite them, set allowDifferentLgConfigK.",
                    before, bits);
    sketch->bits = before ? MIN(before, bits) : bits;
    for (uint32_t i = 1U << sketch->bits; sketch->registers && i < 1U << before; i++)
        raise_register(sketch, i, sketch->registers[i]);
}

static void unite(Arena *arena, Hll *sketch, Text bytes, bool may_differ) {
    SketchReader reader = {bytes, "HLL_INVALID_INPUT_SKETCH_BUFFER", "an HLL sketch with registers of 8 bits"};
    const uint8_t *head = (const uint8_t *)sketch_take(&reader, 8).bytes;
    uint32_t bits = head[3], form = head[7] & FORM_MASK;
    sketch_require(&reader, head[1] == 1 && head[2] == FAMILY && bits >= LEAST_BITS && bits <= MOST_BITS);
    agree_on_bits(sketch, bits, may_differ);
    if (form >= FORM_REGISTERS) {
        sketch_require(&reader, head[7] == (FORM_REGISTERS | BYTE_REGISTERS));
        sketch_take(&reader, 32); /* Totals that follow from the registers. */
        Text ranks = sketch_take(&reader, (size_t)1 << bits);
        make_registers(arena, sketch);
        for (size_t i = 0; i < ranks.length; i++) raise_register(sketch, i, (uint8_t)ranks.bytes[i] & 63);
        return;
    }
    uint64_t count = form == FORM_SET ? sketch_read_number(&reader, 4) : head[6];
    if (form == FORM_SET && !(head[5] & FLAG_COMPACT)) count = 1ULL << (head[4] & 31); /* A table with gaps. */
    for (; count > 0; count--) {
        uint32_t coupon = (uint32_t)sketch_read_number(&reader, 4);
        if (coupon) offer(arena, sketch, coupon);
    }
}

static void write_registers(Buffer *out, const Hll *sketch) {
    uint32_t count = 1U << sketch->bits, zeros = 0;
    double totals[3] = {0}; /* The running estimate, which is void out of order, and two sums of inverse powers. */
    for (uint32_t i = 0; i < count; i++) {
        totals[1 + (sketch->registers[i] >= 32)] += ldexp(1, -sketch->registers[i]);
        zeros += sketch->registers[i] == 0;
    }
    uint8_t head[] = {10, 1, FAMILY, (uint8_t)sketch->bits, 0, FLAG_OUT_OF_ORDER, 0, FORM_REGISTERS | BYTE_REGISTERS};
    buffer_append(out, head, sizeof head);
    buffer_append(out, totals, sizeof totals);
    sketch_write_number(out, zeros, 8);
    buffer_append(out, sketch->registers, count);
}

/* Takes a copy, because settling may put registers on the buffer's arena. */
static void write_sketch(Buffer *out, Hll sketch) {
    sketch.coupons.items = arena_copy(out->arena, sketch.coupons.items, sketch.coupons.count * sizeof(int64_t));
    settle(out->arena, &sketch);
    if (sketch.registers) {
        write_registers(out, &sketch);
        return;
    }
    uint32_t count = sketch.coupons.count;
    bool is_set = count > LIST_MOST;
    uint8_t table_bits = is_set ? 5 : 3, flags = FLAG_COMPACT | (count ? 0 : FLAG_EMPTY);
    while (is_set && 4 * count > 3U << table_bits) table_bits++;
    uint8_t head[] = {is_set ? 3 : 2,
                      1,
                      FAMILY,
                      (uint8_t)sketch.bits,
                      table_bits,
                      flags,
                      is_set ? 0 : (uint8_t)count,
                      (is_set ? FORM_SET : FORM_LIST) | BYTE_REGISTERS};
    buffer_append(out, head, sizeof head);
    if (is_set) sketch_write_number(out, count, 4);
    list_each (coupon, sketch.coupons) sketch_write_number(out, (uint64_t)*coupon, 4);
}

/* The option is lgConfigK when building, and allowDifferentLgConfigK when uniting. */
static uint32_t bits_of(ExprList args) {
    if (args.items[1]->type->id == TYPE_BOOLEAN) return DEFAULT_BITS;
    summary_check_range("HLL_INVALID_LG_K", "lgConfigK", summary_option(args, 1), LEAST_BITS, MOST_BITS);
    return (uint32_t)summary_option(args, 1);
}

static void hll_add(Arena *arena, void *state, ExprList args, const Vector *values, uint32_t row) {
    Hll *sketch = state;
    uint64_t hash[2];
    if (!sketch->bits) sketch->bits = bits_of(args);
    if (!sketch_hash(values, row, hash)) return;
    uint32_t rank = (uint32_t)__builtin_clzll(hash[1] | 2) + 1;
    offer(arena, sketch, rank << ADDRESS_BITS | (uint32_t)(hash[0] & ((1U << ADDRESS_BITS) - 1)));
}

static void hll_absorb(Arena *arena, void *state, ExprList args, Text bytes) {
    unite(arena, state, bytes, summary_option(args, 1));
}

static void hll_write(Buffer *out, void *state, ExprList args) {
    Hll sketch = *(Hll *)state;
    if (!sketch.bits) sketch.bits = bits_of(args);
    write_sketch(out, sketch);
}

static const SummaryAggregate build = {SUMMARY_OPS, {SUMMARY_ACCUMULATOR, sizeof(Hll), hll_add, hll_absorb, hll_write}},
                              unite_all = {SUMMARY_OPS,
                                           {SUMMARY_ACCUMULATOR, sizeof(Hll), NULL, hll_absorb, hll_write}};

static bool estimate_row(const Call *call, uint32_t row, void *out) {
    Hll sketch = {0};
    unite(call->arena, &sketch, arg_text(call, 0, row), false);
    settle(call->arena, &sketch);
    *(int64_t *)out = sketch.registers ? llround(MIN(registers_estimate(sketch.registers, 1U << sketch.bits), 0x1p62))
                                       : sketch.coupons.count;
    return true;
}
ROW_KERNEL(estimate)

static bool union_row(const Call *call, uint32_t row, Buffer *out) {
    Hll sketch = {0};
    for (uint32_t i = 0; i < 2; i++)
        unite(call->arena, &sketch, arg_text(call, i, row), vector_int_at(call->args[2], row));
    write_sketch(out, sketch);
    return true;
}
TEXT_KERNEL(union)

#define OF(type) "(x " type ", lgConfigK INT = 12) -> BINARY"
#define PAIRS " FROM VALUES ('oak', 'elm'), ('ash', 'oak'), ('oak', 'yew') t(x, y)"

static const Function functions[] = {
    {"hll_sketch_agg", NULL, OF("INTEGRAL") " | " OF("STRING") " | " OF("BINARY"), FUNC_NEVER_NULL,
     .resolve = summary_resolve_hashed, .aggregate = &build.ops,
     .doc = "A HyperLogLog sketch of the distinct values, with 2^lgConfigK registers.",
     .examples = {{"hll_sketch_estimate(hll_sketch_agg(x))" PAIRS, "2"}}},
    {"hll_union_agg", NULL, "(sketch BINARY, allowDifferentLgConfigK BOOLEAN = false) -> BINARY", FUNC_NEVER_NULL,
     .resolve = summary_resolve, .aggregate = &unite_all.ops, .doc = "The sketch of the values in any of the sketches.",
     .examples = {{"hll_sketch_estimate(hll_union_agg(s)) FROM (SELECT hll_sketch_agg(id % 7) s FROM range(10) "
                   "GROUP BY id < 5)",
                   "7"}}},
    {"hll_sketch_estimate", NULL, "(sketch BINARY) -> BIGINT", FUNC_NULL_PROPAGATES, .kernel = estimate_kernel,
     .doc = "About how many distinct values an HLL sketch stands for. Past a few hundred it differs from Spark's "
            "estimate, within the sketch's error.",
     .examples = {{"hll_sketch_estimate(hll_sketch_agg(y))" PAIRS, "3"}}},
    {"hll_union", NULL, "(a BINARY, b BINARY, allowDifferentLgConfigK BOOLEAN = false) -> BINARY", FUNC_NULL_PROPAGATES,
     .kernel = union_kernel, .doc = "The sketch of the values in a or b.",
     .examples = {{"hll_sketch_estimate(hll_union(hll_sketch_agg(x), hll_sketch_agg(y)))" PAIRS, "4"}}},
};
FUNCTION_FAMILY(hll, "Sketches", functions);
