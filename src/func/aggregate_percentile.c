/* Percentiles. A group's values are collected and the wanted ranks are selected from them, so the approximate
 * functions are exact too. A call's arguments are (x, the fractions, whether descending, and maybe a frequency). */
#include <math.h>

#include "func/aggregate.h"
#include "func/coercion.h"
#include "func/family.h"
#include "func/ranked_rows.h"

typedef enum Percentile { INTERPOLATED, DISCRETE, APPROXIMATE } Percentile;
enum { ARG_VALUE, ARG_FRACTIONS, ARG_DESCENDING, ARG_FREQUENCY };

static const Vector *fractions_of(const Expr *literal, ListRef *range) {
    bool is_list = literal->type->id == TYPE_ARRAY;
    *range = is_list ? *(const ListRef *)literal->value->values : (ListRef){0, 1};
    return is_list ? literal->value->children[0] : literal->value;
}

static const Expr *fractions_argument(Query *query, const Function *function, ExprList args, uint32_t index) {
    const Type *type = type_of(TYPE_DOUBLE);
    if (args.items[index]->type->id == TYPE_ARRAY) type = type_array(query->arena, type, true);
    const Expr *literal = func_constant_argument(query, function, args, index, type);
    if (vector_is_null(literal->value, 0))
        error_raise("DATATYPE_MISMATCH.UNEXPECTED_NULL", "The percentage of `%s` must not be NULL.", function->name);
    ListRef range;
    const Vector *fractions = fractions_of(literal, &range);
    for (uint32_t i = range.offset; i < range.offset + range.length; i++)
        if (vector_is_null(fractions, i) ||
            !(vector_double_at(fractions, i) >= 0 && vector_double_at(fractions, i) <= 1))
            error_raise("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", "The percentage of `%s` must be between 0.0 and 1.0.",
                        function->name);
    return literal;
}

/* args start with the value and the fractions. */
static Expr *percentile_node(Query *query, const Function *function, ExprList args, bool descending) {
    Arena *arena = query->arena;
    const Expr *value = args.items[0], *fractions = fractions_argument(query, function, args, 1);
    TypeId id = value->type->id;
    bool is_interval = id == TYPE_YEAR_MONTH || id == TYPE_DAY_TIME,
         is_time = id >= TYPE_DATE && id <= TYPE_TIMESTAMP_NTZ;
    bool keeps_type = function->variant == APPROXIMATE && (is_time || type_is_numeric(value->type));
    if (!is_interval && !keeps_type) value = func_argument_as(query, function, args, 0, type_of(TYPE_DOUBLE));
    const Type *type = is_interval && function->variant != APPROXIMATE ? type_of(id) : value->type;
    if (fractions->type->id == TYPE_ARRAY) type = type_array(arena, type, false);
    ExprList all = {0};
    list_extend(arena, &all, EXPRS(arena, value, fractions, expr_boolean(arena, descending)));
    return aggregate_node(query, function, type, all);
}

static const Expr *percentile_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 3);
    Expr *call = percentile_node(query, function, args, false);
    if (args.count == 3)
        list_push(query->arena, &call->args, func_argument_as(query, function, args, 2, type_of(TYPE_LONG)));
    return call;
}

static const Expr *median_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    Arena *arena = query->arena;
    return percentile_node(query, function, EXPRS(arena, args.items[0], expr_double(arena, type_of(TYPE_DOUBLE), 0.5)),
                           false);
}

static const Expr *approximate_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 3);
    const Vector *accuracy =
        args.count == 3 ? func_constant_argument(query, function, args, 2, type_of(TYPE_LONG))->value : NULL;
    if (accuracy && (vector_is_null(accuracy, 0) || vector_int_at(accuracy, 0) <= 0))
        error_raise("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", "The accuracy of `%s` must be positive.", function->name);
    return percentile_node(query, function, args, false);
}

static const Expr *unordered_resolve(Query *query, const Function *function, ExprList args) {
    error_raise("INVALID_WITHIN_GROUP_EXPRESSION.WITHIN_GROUP_MISSING", "`%s` needs WITHIN GROUP (ORDER BY ...).",
                function->name);
}

static const Expr *ordered_resolve(Query *query, const Function *function, ExprList args, SortKeyList order) {
    func_check_count(function, args, 1, 1);
    if (order.count != 1)
        error_raise("INVALID_WITHIN_GROUP_EXPRESSION.WRONG_NUM_ORDERINGS", "`%s` takes one ordering.", function->name);
    return percentile_node(query, function, EXPRS(query->arena, order.items[0].expr, args.items[0]),
                           order.items[0].descending);
}

static void percentile_request(const AggregateRequest *request) {
    ExprList args = request->call->args, kept = {0};
    list_push(request->arena, &kept, args.items[ARG_VALUE]);
    if (args.count > ARG_FREQUENCY) list_push(request->arena, &kept, args.items[ARG_FREQUENCY]);
    aggregate_request(request, &accumulate_lists, kept, kept.count);
}

/* Selection. */

/* One group's values. */
typedef struct Sample {
    RankedRow *items;
    uint32_t count;
    const int64_t *frequencies; /* By row. With them the items are sorted. */
    int64_t total;
    uint32_t selected; /* 1 + the rank last selected. */
} Sample;

static uint32_t row_at_rank(Sample *sample, int64_t rank) {
    if (sample->frequencies) {
        const RankedRow *item = sample->items;
        for (; item + 1 < sample->items + sample->count && rank >= sample->frequencies[item->row]; item++)
            rank -= sample->frequencies[item->row];
        return item->row;
    }
    /* The last selection left the items on the right side of it. */
    uint32_t wanted = (uint32_t)rank, first = wanted >= sample->selected ? sample->selected : 0;
    uint32_t end = wanted >= sample->selected ? sample->count : sample->selected;
    if (wanted + 1 != sample->selected) ranked_rows_select(sample->items + first, end - first, wanted - first);
    sample->selected = wanted + 1;
    return sample->items[wanted].row;
}

/* `items` has room for the group's values, and for twice as many if they have frequencies. */
static Sample take_sample(const AggregateFinish *finish, uint32_t group, RankedRow *items) {
    const Expr *call = finish->call;
    ListRef list = ((const ListRef *)finish->partials[0]->values)[group];
    rank_rows(items, finish->partials[0]->children[0], list.offset, list.length);
    if (vector_int_at(call->args.items[ARG_DESCENDING]->value, 0))
        for (uint32_t i = 0; i < list.length; i++) items[i].key = ~items[i].key;
    if (call->args.count <= ARG_FREQUENCY) return (Sample){items, list.length, NULL, list.length};
    Sample sample = {ranked_rows_sort(items, items + list.length, list.length), list.length,
                     finish->partials[1]->children[0]->values};
    for (uint32_t row = list.offset; row < list.offset + list.length; row++) {
        if (sample.frequencies[row] < 0)
            error_raise("NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION",
                        "The frequency of `%s` must not be negative, but is %lld.", call->function->name,
                        (long long)sample.frequencies[row]);
        if (__builtin_add_overflow(sample.total, sample.frequencies[row], &sample.total))
            error_raise("ARITHMETIC_OVERFLOW", "The frequencies of `%s` add up to more than a BIGINT holds.",
                        call->function->name);
    }
    return sample;
}

static double number_at(const Vector *values, uint32_t row) {
    return values->type->id == TYPE_DOUBLE ? vector_double_at(values, row) : (double)vector_int_at(values, row);
}

/* The rank of a percentile among `count` values. It may lie between two. */
static double position_of(Percentile kind, int64_t count, double fraction) {
    return kind == INTERPOLATED ? (double)(count - 1) * fraction : MAX(ceil((double)count * fraction) - 1, 0);
}

static void store_percentile(Vector *out, uint32_t place, const Vector *values, Sample *sample, double fraction,
                             Percentile kind) {
    double position = position_of(kind, sample->total, fraction), lower = floor(position), higher = ceil(position);
    uint32_t row = row_at_rank(sample, (int64_t)lower);
    memcpy((char *)out->values + (size_t)place * out->width, (const char *)values->values + (size_t)row * out->width,
           out->width);
    if (lower == higher) return;
    double low = number_at(values, row), high = number_at(values, row_at_rank(sample, (int64_t)higher));
    if (low == high) return;
    double between = (higher - position) * low + (position - lower) * high;
    if (out->type->id == TYPE_DOUBLE)
        ((double *)out->values)[place] = between;
    else
        store_int(out->values, place, out->width, between >= 0x1p63 ? INT64_MAX : (int64_t)between);
}

static const Vector *percentile_finish(const AggregateFinish *finish) {
    Arena *arena = finish->arena;
    const Expr *call = finish->call;
    const Vector *lists = finish->partials[0], *values = lists->children[0];
    ListRef wanted;
    const Vector *fractions = fractions_of(call->args.items[ARG_FRACTIONS], &wanted);
    uint32_t longest = 0, result_count = 0;
    for (uint32_t i = 0; i < finish->count; i++) longest = MAX(longest, ((const ListRef *)lists->values)[i].length);
    if (__builtin_mul_overflow(finish->count, wanted.length, &result_count))
        error_raise("COLLECTION_SIZE_LIMIT_EXCEEDED", "`%s` has too many percentages.", call->function->name);
    RankedRow *items = arena_array(arena, RankedRow, (size_t)longest * (call->args.count > ARG_FREQUENCY ? 2 : 1));
    const Type *type = call->type->id == TYPE_ARRAY ? call->type->fields.items[0].type : call->type;
    Vector *out =
        vector_wrap(arena, type, result_count, arena_calloc(arena, (size_t)result_count * values->width), NULL);
    uint8_t *nulls = arena_alloc(arena, finish->count);
    ListRef *refs = arena_array(arena, ListRef, finish->count);
    for (uint32_t group = 0; group < finish->count; group++) {
        Sample sample = vector_is_null(lists, group) ? (Sample){0} : take_sample(finish, group, items);
        nulls[group] = sample.total == 0 || wanted.length == 0;
        refs[group] = (ListRef){group * wanted.length, wanted.length};
        for (uint32_t i = 0; !nulls[group] && i < wanted.length; i++)
            store_percentile(out, refs[group].offset + i, values, &sample,
                             vector_double_at(fractions, wanted.offset + i), call->function->variant);
    }
    if (call->type->id != TYPE_ARRAY) return vector_add_nulls(arena, out, nulls);
    Vector *arrays = vector_wrap(arena, call->type, finish->count, refs, nulls);
    arrays->children[0] = out;
    return arrays;
}

bool percentile_goes_by_rank(const Expr *call) {
    return call->function->aggregate->finish == percentile_finish && !call->distinct &&
           call->args.count <= ARG_FREQUENCY;
}

int64_t percentile_needed_rank(const Expr *call, int64_t count, int64_t least) {
    ListRef wanted;
    const Vector *fractions = fractions_of(call->args.items[ARG_FRACTIONS], &wanted);
    int64_t found = INT64_MAX;
    for (uint32_t i = wanted.offset; i < wanted.offset + wanted.length; i++) {
        double position = position_of(call->function->variant, count, vector_double_at(fractions, i));
        for (int64_t rank = (int64_t)position; rank <= (int64_t)ceil(position); rank++) {
            int64_t ascending = vector_int_at(call->args.items[ARG_DESCENDING]->value, 0) ? count - 1 - rank : rank;
            if (ascending >= least) found = MIN(found, ascending);
        }
    }
    return found;
}

const Expr *percentile_with_frequency(Arena *arena, const Expr *call, const Expr *value, const Expr *frequency) {
    Expr *copy = expr_clone(arena, call);
    copy->args = EXPRS(arena, value, call->args.items[ARG_FRACTIONS], call->args.items[ARG_DESCENDING], frequency);
    copy->filter = NULL;
    return copy;
}

static const AggregateOps percentile_ops = {percentile_request, percentile_finish};
static const AggregateOps ordered_ops = {percentile_request, percentile_finish, .resolve_ordered = ordered_resolve};

#define NUMBERS " FROM VALUES (0), (NULL), (10), (20), (70) t(x)"

static const Function functions[] = {
    {.name = "percentile",
     .signature = "(x NUMERIC, percentage DOUBLE, frequency BIGINT = 1) -> DOUBLE",
     .variant = INTERPOLATED,
     .resolve = percentile_resolve,
     .aggregate = &percentile_ops,
     .doc = "The value at a fraction from 0 to 1 of the sorted values, interpolated. An array of fractions gives an "
            "array.",
     .examples = {{"percentile(x, 0.25)" NUMBERS, "7.5"}, {"percentile(x, array(0, 1))" NUMBERS, "[0.0, 70.0]"}}},
    {.name = "median",
     .signature = "(x NUMERIC) -> DOUBLE",
     .variant = INTERPOLATED,
     .resolve = median_resolve,
     .aggregate = &percentile_ops,
     .doc = "percentile(x, 0.5).",
     .examples = {{"median(x)" NUMBERS, "15.0"}}},
    {.name = "percentile_cont",
     .signature = "(percentage DOUBLE) -> DOUBLE",
     .variant = INTERPOLATED,
     .resolve = unordered_resolve,
     .aggregate = &ordered_ops,
     .doc = "percentile, of the values in WITHIN GROUP (ORDER BY x).",
     .examples = {{"percentile_cont(0.25) WITHIN GROUP (ORDER BY x)" NUMBERS, "7.5"}}},
    {.name = "percentile_disc",
     .signature = "(percentage DOUBLE) -> DOUBLE",
     .variant = DISCRETE,
     .resolve = unordered_resolve,
     .aggregate = &ordered_ops,
     .doc = "The first value in WITHIN GROUP (ORDER BY x) by which that fraction of the values is reached.",
     .examples = {{"percentile_disc(0.5) WITHIN GROUP (ORDER BY x)" NUMBERS, "10.0"}}},
    {.name = "approx_percentile",
     .aliases = "percentile_approx",
     .signature = "(x ANY, percentage DOUBLE, accuracy BIGINT = 10000) -> $1",
     .variant = APPROXIMATE,
     .resolve = approximate_resolve,
     .aggregate = &percentile_ops,
     .doc = "The least value by which that fraction of the values is reached. It is exact, whatever the accuracy.",
     .examples = {{"approx_percentile(x, 0.5)" NUMBERS, "10"}}},
};

FUNCTION_FAMILY(percentile, "Aggregates", functions);
