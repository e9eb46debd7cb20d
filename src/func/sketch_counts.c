/* Sketches of how often values occur: count-min sketches in Spark's format, and streaming histograms. */
#include <endian.h>
#include <math.h>

#include "eval/kernel.h"
#include "func/summary.h"

enum { MOST_COUNTERS = 1 << 24, MOST_BINS = 1 << 16, HEAD_BYTES = 20 };

/* The generator that java.util.Random specifies, since Spark's seeds go through it. */
typedef struct JavaRandom {
    uint64_t state;
} JavaRandom;

static JavaRandom java_random(int64_t seed) {
    return (JavaRandom){(uint64_t)seed ^ 0x5deece66dULL};
}

static uint64_t java_bits(JavaRandom *random, int bits) {
    random->state = (random->state * 0x5deece66dULL + 11) & ((1ULL << 48) - 1);
    return random->state >> (48 - bits);
}

static double java_double(JavaRandom *random) {
    uint64_t high = java_bits(random, 26);
    return (double)(high << 27 | java_bits(random, 27)) * 0x1p-53;
}

/* count_min_sketch: (x, eps, confidence, seed) */

typedef struct CountMin {
    uint32_t depth, width;
    uint64_t total;
    uint64_t *cells; /* A multiplier for each row, then the rows of counters. */
} CountMin;

static CountMin *count_min_started(Arena *arena, CountMin *sketch, ExprList args) {
    if (sketch->cells) return sketch;
    double width = ceil(2 / vector_double_at(args.items[1]->value, 0)),
           depth = ceil(-log1p(-vector_double_at(args.items[2]->value, 0)) / log(2));
    if (!(width >= 1 && depth >= 1 && width * depth <= MOST_COUNTERS))
        error_raise(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            "`count_min_sketch` needs a positive eps and a confidence between 0 and 1, for at most %d counters.",
            MOST_COUNTERS);
    *sketch =
        (CountMin){(uint32_t)depth, (uint32_t)width, 0, arena_zeros(arena, uint64_t, (size_t)(depth * (width + 1)))};
    JavaRandom random = java_random((int32_t)summary_option(args, 3));
    for (uint32_t i = 0; i < sketch->depth; i++) {
        do sketch->cells[i] = java_bits(&random, 31);
        while (sketch->cells[i] == INT32_MAX);
    }
    return sketch;
}

static void count_min_add(Arena *arena, void *state, ExprList args, const Vector *values, uint32_t row) {
    CountMin *sketch = count_min_started(arena, state, args);
    bool is_integer = type_is_integral(values->type);
    Text text = is_integer ? (Text){"", 0} : text_of(vector_string_at(values, row));
    uint32_t first = spark_murmur3(text, 0), step = spark_murmur3(text, first);
    for (uint32_t i = 0; i < sketch->depth; i++) {
        int64_t hash = (int32_t)(first + i * step);
        if (is_integer) {
            uint64_t product = sketch->cells[i] * (uint64_t)vector_int_at(values, row);
            hash = (int64_t)((product + (product >> 32)) & INT32_MAX);
        }
        sketch->cells[sketch->depth + i * sketch->width + (hash < 0 ? -hash : hash) % sketch->width]++;
    }
    sketch->total++;
}

static void count_min_absorb(Arena *arena, void *state, ExprList args, Text bytes) {
    CountMin *sketch = count_min_started(arena, state, args);
    sketch->total += be64toh(load_u64(bytes.bytes + 4));
    for (size_t i = sketch->depth; i < (size_t)sketch->depth * (sketch->width + 1); i++)
        sketch->cells[i] += be64toh(load_u64(bytes.bytes + HEAD_BYTES + 8 * i));
}

static void count_min_write(Buffer *out, void *state, ExprList args) {
    CountMin copy = *(CountMin *)state, *sketch = count_min_started(out->arena, &copy, args);
    sketch_write_number(out, htobe32(1), 4); /* The version. */
    sketch_write_number(out, htobe64(sketch->total), 8);
    sketch_write_number(out, htobe64((uint64_t)sketch->depth << 32 | sketch->width), 8);
    for (size_t i = 0; i < (size_t)sketch->depth * (sketch->width + 1); i++)
        sketch_write_number(out, htobe64(sketch->cells[i]), 8);
}

static const SummaryAggregate count_min = {
    SUMMARY_OPS, {SUMMARY_ACCUMULATOR, sizeof(CountMin), count_min_add, count_min_absorb, count_min_write}};

/* histogram_numeric: (x, bins), by the method of Ben-Haim and Tom-Tov (JMLR 11, 2010) */

typedef struct Bin {
    double centre, height;
} Bin;

typedef struct Histogram {
    LIST(Bin) bins; /* Ascending. */
    JavaRandom ties;
} Histogram;

static void insert_bin(Arena *arena, Histogram *histogram, Bin bin) {
    uint32_t place = 0, count = histogram->bins.count;
    if (count == 0) histogram->ties = java_random(31183); /* Spark's seed. */
    while (place < count && histogram->bins.items[place].centre < bin.centre) place++;
    if (place < count && histogram->bins.items[place].centre == bin.centre) {
        histogram->bins.items[place].height += bin.height;
        return;
    }
    list_push(arena, &histogram->bins, bin);
    memmove(histogram->bins.items + place + 1, histogram->bins.items + place, (count - place) * sizeof bin);
    histogram->bins.items[place] = bin;
}

static void join_closest_bins(Histogram *histogram) {
    Bin *bins = histogram->bins.items, *chosen = bins, *last = bins + --histogram->bins.count;
    double least = bins[1].centre - bins[0].centre, ties = 1;
    for (Bin *bin = bins + 1; bin < last; bin++) {
        double gap = bin[1].centre - bin->centre;
        if (gap < least) {
            least = gap;
            ties = 1;
            chosen = bin;
        } else if (gap == least && java_double(&histogram->ties) <= 1 / ++ties) {
            chosen = bin;
        }
    }
    double height = chosen->height + chosen[1].height;
    *chosen = (Bin){chosen->centre * (chosen->height / height) + chosen[1].centre / height * chosen[1].height, height};
    memmove(chosen + 1, chosen + 2, (size_t)(last - chosen - 1) * sizeof *bins);
}

static void histogram_trim(Histogram *histogram, ExprList args) {
    while (histogram->bins.count > summary_option(args, 1)) join_closest_bins(histogram);
}

static void histogram_add(Arena *arena, void *state, ExprList args, const Vector *values, uint32_t row) {
    double value = type_is_floating(values->type) ? vector_double_at(values, row) : (double)vector_int_at(values, row);
    insert_bin(arena, state, (Bin){value, 1});
    histogram_trim(state, args);
}

static void histogram_absorb(Arena *arena, void *state, ExprList args, Text bytes) {
    Bin bin;
    for (size_t i = 0; i < bytes.length; i += sizeof bin)
        insert_bin(arena, state, *(Bin *)memcpy(&bin, bytes.bytes + i, sizeof bin));
    histogram_trim(state, args);
}

static void histogram_write(Buffer *out, void *state, ExprList args) {
    const Histogram *histogram = state;
    buffer_append(out, histogram->bins.items, histogram->bins.count * sizeof(Bin));
}

static const Vector *histogram_finish(const AggregateFinish *finish) {
    Arena *arena = finish->arena;
    const Vector *partial = finish->partials[0];
    Vector *out = vector_new(arena, finish->call->type, finish->count);
    Buffer all = {arena};
    for (uint32_t i = 0; i < finish->count; i++) {
        Text bytes = vector_is_null(partial, i) ? (Text){0} : text_of(vector_string_at(partial, i));
        ((ListRef *)out->values)[i] = (ListRef){all.length / sizeof(Bin), bytes.length / sizeof(Bin)};
        buffer_put_text(&all, bytes);
    }
    Vector *bins = vector_new(arena, out->type->fields.items[0].type, all.length / sizeof(Bin));
    Vector *centres = vector_new(arena, bins->type->fields.items[0].type, bins->count);
    Vector *heights = vector_new(arena, type_of(TYPE_DOUBLE), bins->count);
    for (uint32_t i = 0; i < bins->count; i++) {
        Bin bin;
        memcpy(&bin, all.data + i * sizeof bin, sizeof bin);
        vector_set_double(heights, i, bin.height);
        if (type_is_floating(centres->type))
            vector_set_double(centres, i, bin.centre);
        else
            store_int(centres->values, i, centres->width, saturate_double(bin.centre, centres->width));
    }
    bins->children[0] = centres;
    bins->children[1] = heights;
    out->children[0] = bins;
    return vector_add_nulls(arena, out, partial->nulls);
}

static const Expr *histogram_resolve(Query *query, const Function *function, ExprList args) {
    const Expr *call = summary_resolve(query, function, args);
    summary_check_range("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", "The number of bins", summary_option(call->args, 1), 2,
                        MOST_BINS);
    FieldList fields = {0};
    list_push(query->arena, &fields, (Field){"x", call->args.items[0]->type, true});
    list_push(query->arena, &fields, (Field){"y", type_of(TYPE_DOUBLE), true});
    return aggregate_node(query, function, type_array(query->arena, type_struct(query->arena, fields), true),
                          call->args);
}

static const SummaryAggregate histogram = {
    {summary_request, histogram_finish},
    {SUMMARY_ACCUMULATOR, sizeof(Histogram), histogram_add, histogram_absorb, histogram_write}};

#define COUNT_MIN_OF(type) "(x " type ", eps DOUBLE, confidence DOUBLE, seed BIGINT) -> BINARY"
#define HISTOGRAM_OF(type) "(x " type ", bins INT) -> ARRAY<STRUCT<x: DOUBLE, y: DOUBLE>>"

static const Function functions[] = {
    {"count_min_sketch", NULL, COUNT_MIN_OF("INTEGRAL") " | " COUNT_MIN_OF("STRING") " | " COUNT_MIN_OF("BINARY"),
     FUNC_NEVER_NULL, .resolve = summary_resolve_hashed, .aggregate = &count_min.ops,
     .doc = "The bytes of Spark's CountMinSketch, which tells about how often each value occurs.",
     .examples = {{"length(count_min_sketch(id, 0.5, 0.6, 3)) FROM range(9)", "100"}}},
    {"histogram_numeric", NULL, HISTOGRAM_OF("DOUBLE") " | " HISTOGRAM_OF("FLOAT") " | " HISTOGRAM_OF("INTEGRAL"),
     FUNC_NULLABLE, .resolve = histogram_resolve, .aggregate = &histogram.ops,
     .doc = "The centres and heights of uneven bins. Centres have the type of x, and a decimal counts as a DOUBLE.",
     .examples = {{"histogram_numeric(x, 2) FROM VALUES (2), (4), (90) t(x)", "[{3, 2.0}, {90, 1.0}]"}}},
};
FUNCTION_FAMILY(counts, "Sketches", functions);
