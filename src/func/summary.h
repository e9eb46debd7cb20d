/* Aggregates whose state is a small structure per group that travels as bytes: sketches, bitmaps and histograms.
 * The first argument is the value, and the others are literals. */
#pragma once

#include "func/aggregate.h"
#include "func/row_kernel.h"

/* A state starts as `bytes` zeros, and grows on the arena. */
typedef struct Summary {
    AccumulatorOps accumulator; /* SUMMARY_ACCUMULATOR */
    size_t bytes;
    /* Takes in one row of the flat first argument. If NULL, the rows are summaries to absorb. */
    void (*add)(Arena *arena, void *state, ExprList args, const Vector *values, uint32_t row);
    /* Takes in what write wrote. */
    void (*absorb)(Arena *arena, void *state, ExprList args, Text bytes);
    void (*write)(Buffer *out, void *state, ExprList args);
} Summary;

void summary_types(Arena *arena, const Accumulator *accumulator, TypeList *types);
void summary_update(State *state, const StateInput *input);
void summary_merge(State *state, const StateInput *input);
void summary_read(State *state, Arena *arena, const Vector **partials);
#define SUMMARY_ACCUMULATOR                                                                                            \
    { summary_types, summary_update, summary_merge, summary_read }

typedef struct SummaryAggregate {
    AggregateOps ops; /* SUMMARY_OPS */
    Summary summary;
} SummaryAggregate;

void summary_request(const AggregateRequest *request);
/* The bytes of each group. One without rows gives those of a new state. */
const Vector *summary_finish(const AggregateFinish *finish);
#define SUMMARY_OPS                                                                                                    \
    { summary_request, summary_finish }

/* Applies the signature, and requires constants that are not NULL after the first argument. */
const Expr *summary_resolve(Query *query, const Function *function, ExprList args);
/* Likewise, but the value is not cast, which would change its hash. */
const Expr *summary_resolve_hashed(Query *query, const Function *function, ExprList args);

static inline int64_t summary_option(ExprList args, uint32_t index) {
    return vector_int_at(args.items[index]->value, 0);
}

/* Raises `class_name` unless the value lies within the bounds. */
void summary_check_range(const char *class_name, const char *what, int64_t value, int64_t least, int64_t most);

/* Reads bytes that users may have made up. */
typedef struct SketchReader {
    Text rest;
    const char *class_name, *kind;
} SketchReader;

/* Raises unless the condition holds. */
void sketch_require(const SketchReader *reader, bool condition);
Text sketch_take(SketchReader *reader, size_t bytes);
/* A little-endian number of up to 8 bytes. */
uint64_t sketch_read_number(SketchReader *reader, size_t bytes);

static inline void sketch_write_number(Buffer *out, uint64_t value, size_t bytes) {
    buffer_append(out, &value, bytes);
}

typedef LIST(int64_t) LongList;
void longs_sort(int64_t *items, uint32_t count);
/* Sorts the list, and drops repeats. */
void longs_make_set(LongList *list);

/* The hash that Apache DataSketches gives a value. False for an empty one, which sketches ignore. */
bool sketch_hash(const Vector *values, uint32_t row, uint64_t hash[2]);
/* The hash of `hash`, for bytes. */
uint32_t spark_murmur3(Text text, uint32_t seed);
/* The number of distinct values behind HyperLogLog registers. */
double registers_estimate(const uint8_t *registers, uint32_t count);
