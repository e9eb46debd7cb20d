/* Spark's bitmaps of 4,096 bytes, for exact distinct counts that can be combined later. */
#include "func/summary.h"

enum { BITMAP_BYTES = 4096 };

typedef struct Bitmap {
    uint8_t bytes[BITMAP_BYTES];
} Bitmap;

static void set_bit(Arena *arena, void *state, ExprList args, const Vector *values, uint32_t row) {
    int64_t position = vector_int_at(values, row);
    summary_check_range("INVALID_BITMAP_POSITION", "A position in a bitmap", position, 0, 8 * BITMAP_BYTES - 1);
    ((Bitmap *)state)->bytes[position / 8] |= (uint8_t)(1 << position % 8);
}

static void absorb_ones(Arena *arena, void *state, ExprList args, Text other) {
    uint8_t *bytes = state;
    for (size_t i = 0; i < MIN(other.length, sizeof(Bitmap)); i++) bytes[i] |= (uint8_t)other.bytes[i];
}

static void write_ones(Buffer *out, void *state, ExprList args) {
    buffer_append(out, state, BITMAP_BYTES);
}

/* The state of an AND has a 1 for each bit that some bitmap lacks. */
static void absorb_zeros(Arena *arena, void *state, ExprList args, Text other) {
    uint8_t *bytes = state;
    for (size_t i = 0; i < BITMAP_BYTES; i++) bytes[i] |= i < other.length ? (uint8_t)~other.bytes[i] : UINT8_MAX;
}

static void write_zeros(Buffer *out, void *state, ExprList args) {
    char *bytes = text_extend(out, BITMAP_BYTES);
    for (size_t i = 0; i < BITMAP_BYTES; i++) bytes[i] = (char)~((Bitmap *)state)->bytes[i];
}

static const SummaryAggregate construct = {SUMMARY_OPS,
                                           {SUMMARY_ACCUMULATOR, sizeof(Bitmap), set_bit, absorb_ones, write_ones}},
                              any = {SUMMARY_OPS, {SUMMARY_ACCUMULATOR, sizeof(Bitmap), NULL, absorb_ones, write_ones}},
                              all = {SUMMARY_OPS,
                                     {SUMMARY_ACCUMULATOR, sizeof(Bitmap), NULL, absorb_zeros, write_zeros}};

static const Function functions[] = {
    {"bitmap_construct_agg", NULL, "(position BIGINT) -> BINARY", FUNC_NEVER_NULL, .resolve = summary_resolve,
     .aggregate = &construct.ops, .doc = "A bitmap with the bits at these positions set.",
     .examples = {{"bitmap_count(bitmap_construct_agg(id % 11)) FROM range(50)", "11"}}},
    {"bitmap_or_agg", NULL, "(bitmap BINARY) -> BINARY", FUNC_NEVER_NULL, .resolve = summary_resolve,
     .aggregate = &any.ops, .doc = "The bits that any of the bitmaps has.",
     .examples = {{"bitmap_count(bitmap_or_agg(b)) FROM VALUES (X'0F'), (X'3C01') t(b)", "7"}}},
    {"bitmap_and_agg", NULL, "(bitmap BINARY) -> BINARY", FUNC_NEVER_NULL, .resolve = summary_resolve,
     .aggregate = &all.ops, .doc = "The bits that all of the bitmaps have.",
     .examples = {{"bitmap_count(bitmap_and_agg(b)) FROM VALUES (X'0F'), (X'3C01') t(b)", "2"}}},
};
FUNCTION_FAMILY(bitmap, "Sketches", functions);
