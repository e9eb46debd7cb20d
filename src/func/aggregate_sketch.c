/* approx_count_distinct: HyperLogLog with Spark's hash and number of registers.
 * The estimate is Spark's too, except from 2.5 to 5 values per register. There Spark subtracts a bias that it looks up
 * in measured tables, and this uses Ertl's closed form (arXiv 1702.01284). */
#include <math.h>

#include "func/coercion.h"
#include "func/summary.h"

/* A group has 2^bits registers of one byte. The most is an error of 0.2%, and 256 KB per group. */
enum { MIN_REGISTER_BITS = 4, MAX_REGISTER_BITS = 18 };

/* The arguments are (the hash of x, bits). */
static uint32_t register_bits(ExprList args) {
    return (uint32_t)vector_int_at(args.items[1]->value, 0);
}

static size_t register_count(const State *state) {
    return (size_t)1 << register_bits(state->accumulator->args);
}

static uint8_t *registers_of(State *state) {
    return state_column(state, 0, (uint32_t)register_count(state));
}

static void sketch_types(Arena *arena, const Accumulator *accumulator, TypeList *types) {
    list_push(arena, types, type_of(TYPE_BINARY));
}

static void sketch_update(State *state, const StateInput *input) {
    uint8_t *registers = registers_of(state);
    uint32_t bits = register_bits(state->accumulator->args);
    const uint64_t *hashes = vector_flat(input->scratch, input->columns[0])->values;
    const uint32_t *ids = input->ids;
    for (uint32_t i = 0, count = input->count; i < count; i++) {
        uint8_t *chosen = registers + ((size_t)ids[i] << bits) + (hashes[i] >> (64 - bits));
        uint8_t rank = (uint8_t)(__builtin_clzll(hashes[i] << bits | 1ULL << (bits - 1)) + 1);
        *chosen = MAX(*chosen, rank);
    }
}

static void unite(uint8_t *restrict registers, const uint8_t *restrict others, size_t count) {
    for (size_t i = 0; i < count; i++) registers[i] = MAX(registers[i], others[i]);
}

static void sketch_merge(State *state, const StateInput *input) {
    uint8_t *registers = registers_of(state);
    size_t count = register_count(state);
    for (uint32_t i = 0; i < input->count; i++)
        unite(registers + input->ids[i] * count, (const uint8_t *)vector_string_at(input->columns[0], i)->pointer,
              count);
}

static void sketch_scan(State *state, const uint8_t *restarts) {
    uint8_t *registers = registers_of(state);
    for (size_t i = 1, count = register_count(state); i < state->group_count; i++)
        if (!restarts[i]) unite(registers + i * count, registers + (i - 1) * count, count);
}

static void sketch_read(State *state, Arena *arena, const Vector **partials) {
    const char *registers = (const char *)registers_of(state);
    Vector *out = vector_new(arena, type_of(TYPE_BINARY), state->group_count);
    for (size_t i = 0, count = register_count(state); i < state->group_count; i++)
        ((String *)out->values)[i] = string_view(registers + i * count, (uint32_t)count);
    partials[0] = out;
}

static const AccumulatorOps accumulate_sketch = {sketch_types, sketch_update, sketch_merge, sketch_read, sketch_scan};

/* What a share of empty registers should weigh in the harmonic mean: x + x^2 + 2x^4 + 4x^8 + ..., for x below 1. */
static double empty_weight(double share) {
    double total = share, factor = 1;
    while (share > 0x1p-64) {
        share *= share;
        total += share * factor;
        factor *= 2;
    }
    return total;
}

double registers_estimate(const uint8_t *registers, uint32_t count) {
    double m = count, inverses = 0, empty = 0;
    for (uint32_t i = 0; i < count; i++) {
        inverses += 1 / (double)(1ULL << registers[i]);
        empty += registers[i] == 0;
    }
    double alpha = count == 16 ? 0.673 : count == 32 ? 0.697 : count == 64 ? 0.709 : 0.7213 / (1 + 1.079 / m);
    double raw = alpha * m * m / inverses;
    if (empty > 0 && raw <= 2.5 * m) return m * log(m / empty);
    return raw >= 5 * m ? raw : alpha * m * m / (inverses - empty + m * empty_weight(empty / m));
}

static const Vector *sketch_finish(const AggregateFinish *finish) {
    Vector *out = vector_new(finish->arena, type_of(TYPE_LONG), finish->count);
    for (uint32_t i = 0; i < finish->count; i++) {
        const String *sketch = vector_string_at(finish->partials[0], i);
        bool is_empty = vector_is_null(finish->partials[0], i);
        ((int64_t *)out->values)[i] =
            is_empty ? 0 : llround(registers_estimate((const uint8_t *)sketch->pointer, sketch->length));
    }
    return out;
}

static const Expr *sketch_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    Arena *arena = query->arena;
    double error = 0.05;
    if (args.count == 2) {
        const Vector *given = func_constant_argument(query, function, args, 1, type_of(TYPE_DOUBLE))->value;
        error = vector_is_null(given, 0) ? NAN : vector_double_at(given, 0);
    }
    double bits = ceil(2 * log(1.106 / error) / log(2));
    if (!(bits >= MIN_REGISTER_BITS && bits <= MAX_REGISTER_BITS))
        error_raise("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                    "The relative error of `%s` must be from 0.0022 to 0.39. For less, use count(DISTINCT x).",
                    function->name);
    const Expr *value = args.items[0], *hash = func_call(query, "xxhash64", EXPRS(arena, value));
    if (value->nullable) hash = func_case(query, EXPRS(arena, expr_is_not_null(arena, value), hash));
    return aggregate_node(query, function, type_of(TYPE_LONG),
                          EXPRS(arena, hash, expr_integer(arena, type_of(TYPE_INT), (int)bits)));
}

static void sketch_request(const AggregateRequest *request) {
    aggregate_request(request, &accumulate_sketch, request->call->args, 1);
}

static const AggregateOps sketch_ops = {sketch_request, sketch_finish, DUPLICATES_HARMLESS};

static const Function functions[] = {
    {.name = "approx_count_distinct",
     .signature = "(x ANY, relativeSD DOUBLE = 0.05) -> BIGINT",
     .flags = FUNC_NEVER_NULL,
     .resolve = sketch_resolve,
     .aggregate = &sketch_ops,
     .doc = "An estimate of the number of distinct values, with that relative standard deviation.",
     .examples = {{"approx_count_distinct(x) FROM VALUES (1), (NULL), (1), (2) t(x)", "2"}}},
};

FUNCTION_FAMILY(sketch, "Aggregates", functions);
