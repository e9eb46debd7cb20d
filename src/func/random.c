/* Random and positional functions. Each partition has one stream of numbers, and each row takes its turn in it. */
#include "func/random.h"

#include <math.h>

#include "eval/eval.h"
#include "func/coercion.h"
#include "func/row_kernel.h"

/* Where a thread last left a stream, which is usually where its next batch starts. */
typedef struct Stream {
    Random random;
    bool started;
    uint32_t partition;
    uint64_t position;
} Stream;

static uint32_t rotate_left(uint32_t value, int bits) {
    return value << bits | value >> (32 - bits);
}

/* MurmurHash3 of the value's bytes, most significant first. */
static uint32_t scramble(uint64_t value, uint32_t hash) {
    for (int shift = 32; shift >= 0; shift -= 32) {
        uint32_t word = __builtin_bswap32((uint32_t)(value >> shift));
        hash = rotate_left(hash ^ rotate_left(word * 0xcc9e2d51, 15) * 0x1b873593, 13) * 5 + 0xe6546b64;
    }
    hash ^= sizeof value;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

Random random_create(int64_t seed) {
    uint32_t low = scramble((uint64_t)seed, 0x3c074a61);
    return (Random){(uint64_t)scramble((uint64_t)seed, low) << 32 | low};
}

static ALWAYS_INLINE uint64_t next_bits(Random *random, int bits) {
    random->state ^= random->state << 21;
    random->state ^= random->state >> 35;
    random->state ^= random->state << 4;
    return random->state & ((1ULL << bits) - 1);
}

double random_double(Random *random) {
    uint64_t high = next_bits(random, 26);
    return (double)(int64_t)(high << 27 | next_bits(random, 27)) * 0x1p-53;
}

/* The polar method, which gives two numbers at a time. */
static double random_gaussian(Random *random) {
    random->has_spare = !random->has_spare;
    if (!random->has_spare) return random->spare_gaussian;
    for (;;) {
        double x = 2 * random_double(random) - 1, y = 2 * random_double(random) - 1, square = x * x + y * y;
        if (square >= 1 || square == 0) continue;
        double factor = sqrt(-2 * log(square) / square);
        random->spare_gaussian = y * factor;
        return x * factor;
    }
}

/* Writes one row's value. With a NULL `out` it only takes the row's turn. */
typedef void (*Draw)(const Call *call, Random *random, void *out);

static void draw_uniform(const Call *call, Random *random, void *out) {
    double value = random_double(random);
    if (out) *(double *)out = value;
}

static void draw_gaussian(const Call *call, Random *random, void *out) {
    double value = random_gaussian(random);
    if (out) *(double *)out = value;
}

static void draw_text(const Call *call, Random *random, void *out) {
    static const char alphabet[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    uint32_t length = (uint32_t)vector_int_at(call->args[0], 0);
    char *text = out ? arena_alloc(call->arena, length) : NULL;
    for (uint32_t i = 0; i < length; i++) {
        int32_t choice = (int32_t)next_bits(random, 32) % (int32_t)(sizeof alphabet - 1);
        if (text) text[i] = alphabet[choice < 0 ? -choice : choice];
    }
    if (out) *(String *)out = string_view(text, length);
}

/* Version 4: random but for the bits that give the version and the variant. */
static void draw_uuid(const Call *call, Random *random, void *out) {
    enum { UUID_BYTES = 16, UUID_TEXT_LENGTH = 36 };
    uint64_t words[2];
    for (int i = 0; i < 2; i++) {
        next_bits(random, 32);
        words[i] = hash_u64(random->state);
    }
    if (!out) return;
    uint8_t *bytes = (uint8_t *)words;
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    Buffer text = {call->arena, arena_alloc(call->arena, UUID_TEXT_LENGTH), 0, UUID_TEXT_LENGTH};
    for (size_t i = 0; i < UUID_BYTES; i += 2) {
        if (i >= 4 && i <= 10) buffer_putc(&text, '-');
        hex_write(&text, (Text){(const char *)bytes + i, 2}, HEX_SMALL_LETTERS);
    }
    *(String *)out = string_view(text.data, UUID_TEXT_LENGTH);
}

static void *stream_prepare(Arena *arena, const Query *query, const Expr *call) {
    return arena_new(arena, Stream);
}

static ALWAYS_INLINE const Vector *draw_rows(const Call *call, const Draw draw) {
    Stream *stream = call->state;
    const Batch *batch = call->batch;
    uint64_t seed = (uint64_t)vector_int_at(call->args[call->arg_count - 1], 0) + batch->partition;
    if (!stream->started || stream->partition != batch->partition || stream->position > batch->position)
        *stream = (Stream){random_create((int64_t)seed), true, batch->partition};
    bool in_lambda = false;
    const uint32_t *rows = eval_batch_rows(call, &in_lambda);
    Random random = stream->random;
    uint32_t count = in_lambda ? call->count : batch->row_count;
    if (!in_lambda) { /* There the elements take the turns. */
        for (; stream->position < batch->position; stream->position++) draw(call, &random, NULL);
        stream->position += count;
    }
    Vector *drawn = vector_new(call->arena, call->expr->type, count);
    for (size_t i = 0; i < count; i++) draw(call, &random, (char *)drawn->values + i * drawn->width);
    stream->random = random;
    return count == call->count ? drawn : vector_select(call->arena, drawn, rows, call->count);
}

static const Vector *rand_kernel(const Call *call) {
    return draw_rows(call, draw_uniform);
}

static const Vector *randn_kernel(const Call *call) {
    return draw_rows(call, draw_gaussian);
}

static const Vector *randstr_kernel(const Call *call) {
    return draw_rows(call, draw_text);
}

static const Vector *uuid_kernel(const Call *call) {
    return draw_rows(call, draw_uuid);
}

ExprList random_with_seed(Query *query, const Function *function, ExprList args, uint32_t index) {
    func_check_count(function, args, index, index + 1);
    const Type *type = type_of(TYPE_LONG);
    int64_t seed = (int64_t)hash_u64(hash_combine((uint64_t)clock_nanos(), (uint64_t)query->start_micros) +
                                     vector_next_dictionary_id());
    if (args.count > index) {
        const Type *given = args.items[index]->type;
        if (!type_is_integral(given) && given->id != TYPE_NULL)
            func_wrong_type(query, function->name, args, index, "BIGINT");
        if (!func_is_constant(args.items[index]))
            error_raise("SEED_EXPRESSION_IS_UNFOLDABLE", "The seed of `%s` must be a constant.", function->name);
        const Vector *value = func_constant_argument(query, function, args, index, type)->value;
        seed = vector_is_null(value, 0) ? 0 : vector_int_at(value, 0);
    }
    ExprList seeded = expr_list(query->arena, args.items, index);
    list_push(query->arena, &seeded, expr_integer(query->arena, type, seed));
    return seeded;
}

static const Expr *resolve_rand(Query *query, const Function *function, ExprList args) {
    return func_node(query, function, type_of(TYPE_DOUBLE), random_with_seed(query, function, args, 0));
}

/* A seed is refused, since it would not give the values that it gives in Spark. */
static const Expr *resolve_uuid(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 0, 0);
    return func_node(query, function, type_of(TYPE_STRING), random_with_seed(query, function, args, 0));
}

static const Expr *resolve_randstr(Query *query, const Function *function, ExprList args) {
    args = random_with_seed(query, function, args, 1);
    const Expr *length = func_constant_argument(query, function, args, 0, type_of(TYPE_INT));
    if (vector_is_null(length->value, 0)) length = expr_integer(query->arena, length->type, 0);
    if (vector_int_at(length->value, 0) < 0)
        error_raise("INVALID_PARAMETER_VALUE.LENGTH", "The length in `randstr` must not be negative.");
    return func_node(query, function, type_of(TYPE_STRING), EXPRS(query->arena, length, args.items[1]));
}

static const Expr *resolve_uniform(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    args = random_with_seed(query, function, args, 2);
    const Type *real = type_of(TYPE_DOUBLE), *a = args.items[0]->type, *b = args.items[1]->type;
    const Expr *low = func_constant_argument(query, function, args, 0, real);
    const Expr *high = func_constant_argument(query, function, args, 1, real);
    const Type *type = type_is_numeric(a) && type_is_numeric(b) ? func_common_type(query, a, b) : real;
    if (type_is_floating(type) && a->id != TYPE_DOUBLE && b->id != TYPE_DOUBLE &&
        (a->id == TYPE_FLOAT || b->id == TYPE_FLOAT))
        type = type_of(TYPE_FLOAT);
    const Expr *width = func_call(query, "-", EXPRS(arena, high, low));
    const Expr *offset =
        func_call(query, "*", EXPRS(arena, width, func_call(query, "rand", EXPRS(arena, args.items[2]))));
    return func_coerce(query, func_call(query, "+", EXPRS(arena, low, offset)), type);
}

static const Vector *increasing_id_kernel(const Call *call) {
    enum { POSITION_BITS = 33 };
    bool in_lambda = false;
    const uint32_t *rows = eval_batch_rows(call, &in_lambda);
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    uint64_t first = ((uint64_t)call->batch->partition << POSITION_BITS) + call->batch->position;
    for (uint32_t i = 0; i < call->count; i++) ((uint64_t *)result->values)[i] = first + rows[i];
    return result;
}

static const Vector *partition_id_kernel(const Call *call) {
    const void *id = arena_copy(call->arena, &call->batch->partition, sizeof call->batch->partition);
    return vector_constant(call->arena, vector_wrap(call->arena, call->expr->type, 1, id, NULL), 0, call->count);
}

enum { POSITIONAL = FUNC_NONDETERMINISTIC | FUNC_NEVER_NULL | FUNC_NEVER_RAISES | FUNC_ANY_FORM };

static const Function functions[] = {
    {"rand", "random", "(seed BIGINT?) -> DOUBLE", POSITIONAL, 0, resolve_rand, stream_prepare, rand_kernel,
     .doc = "A uniform random number from 0 up to 1.", .examples = {{"rand(0)", "0.7604953758285915"}}},
    {"randn", NULL, "(seed BIGINT?) -> DOUBLE", POSITIONAL, 0, resolve_rand, stream_prepare, randn_kernel,
     .doc = "A random number from the standard normal distribution.", .examples = {{"round(randn(0), 6)", "1.603499"}}},
    {"randstr", NULL, "(length INT, seed BIGINT?) -> STRING", POSITIONAL, 0, resolve_randstr, stream_prepare,
     randstr_kernel, .doc = "A string of random letters and digits.", .examples = {{"length(randstr(5))", "5"}}},
    {"uuid", NULL, "() -> STRING", POSITIONAL, 0, resolve_uuid, stream_prepare, uuid_kernel,
     .doc = "A random identifier, different for each row. It is not fit to be a secret.",
     .examples = {{"substring(uuid(), 14, 2)", "-4"}}},
    {"uniform", NULL, "(low NUMERIC, high NUMERIC, seed BIGINT?) -> NUMERIC", .resolve = resolve_uniform,
     .doc = "A uniform random number between two constants, in their type.",
     .examples = {{"uniform(10, 20, 0)", "17"}}},
    {"monotonically_increasing_id", NULL, "() -> BIGINT", POSITIONAL, .kernel = increasing_id_kernel,
     .doc = "A unique number that grows with the row's place: its partition times 2^33, plus its position there.",
     .examples = {{"monotonically_increasing_id()", "0"}}},
    {"spark_partition_id", NULL, "() -> INT", POSITIONAL, .kernel = partition_id_kernel,
     .doc = "The number of the row's partition.", .examples = {{"spark_partition_id()", "0"}}},
};

FUNCTION_FAMILY(random, "Random and positional values", functions);
