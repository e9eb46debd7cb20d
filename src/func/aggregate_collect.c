/* Aggregate functions that need all of a group's values: collections, concatenation and the mode. */
#include <stdlib.h>

#include "base/buffer.h"
#include "func/aggregate.h"
#include "func/coercion.h"
#include "func/family.h"
#include "func/ranked_rows.h"

typedef enum Direction { DESCENDING = 1, NULLS_LAST = 2 } Direction;

/* One of the lists' parallel element columns, and how to sort by it. */
typedef struct ElementKey {
    const Vector *elements;
    int direction;
} ElementKey;
typedef LIST(ElementKey) ElementOrder;

static int compare_elements(const void *first, const void *second, void *context) {
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    list_each (key, *(const ElementOrder *)context) {
        const Vector *elements = key->elements;
        bool null_a = vector_is_null(elements, a), null_b = vector_is_null(elements, b);
        if (null_a != null_b) return null_a == !(key->direction & NULLS_LAST) ? -1 : 1;
        int order = vector_compare_rows(elements, a, elements, b);
        if (order) return key->direction & DESCENDING ? -order : order;
    }
    return 0;
}

/* Each group's elements in order: refs[i] is a range of `rows`. */
typedef struct SortedLists {
    const Vector *elements;
    ListRef *refs;
    uint32_t *rows;
    uint32_t row_count;
} SortedLists;

static SortedLists sort_lists(const AggregateFinish *finish, ElementOrder order) {
    const Vector *lists = finish->partials[0];
    SortedLists sorted = {lists->children[0], arena_array(finish->arena, ListRef, finish->count)};
    const ListRef *refs = lists->values;
    uint32_t longest = 0;
    for (uint32_t i = 0; i < finish->count; i++) {
        sorted.refs[i] = (ListRef){sorted.row_count, vector_is_null(lists, i) ? 0 : refs[i].length};
        sorted.row_count += sorted.refs[i].length;
        longest = MAX(longest, sorted.refs[i].length);
    }
    sorted.rows = arena_array(finish->arena, uint32_t, sorted.row_count);
    const Vector *key = order.items[0].elements; /* Alone, it ascends and has no NULLs. */
    bool by_rank = order.count == 1 && type_has_rank_key(key->type);
    RankedRow *ranked = arena_array(finish->arena, RankedRow, by_rank ? 2 * (size_t)longest : 0);
    for (uint32_t i = 0; i < finish->count; i++) {
        uint32_t *rows = sorted.rows + sorted.refs[i].offset, length = sorted.refs[i].length;
        if (by_rank) {
            rank_rows(ranked, key, refs[i].offset, length);
            const RankedRow *ordered = ranked_rows_sort(ranked, ranked + length, length);
            for (uint32_t j = 0; j < length; j++) rows[j] = ordered[j].row;
        } else {
            for (uint32_t j = 0; j < length; j++) rows[j] = refs[i].offset + j;
            qsort_r(rows, length, sizeof *rows, compare_elements, &order);
        }
    }
    return sorted;
}

static SortedLists sort_lists_by(const AggregateFinish *finish, uint32_t column) {
    return sort_lists(finish, (ElementOrder){&(ElementKey){finish->partials[column]->children[0]}, 1});
}

/* collect_list and collect_set */

static const Expr *collect_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    if (function->aggregate->duplicates == DUPLICATES_DROPPED)
        func_check_orderable(query, function->name, args.items[0]->type);
    return aggregate_node(query, function, type_array(query->arena, args.items[0]->type, false), args);
}

static const Vector *as_arrays(const AggregateFinish *finish, SortedLists sorted) {
    Vector *out = vector_wrap(finish->arena, finish->call->type, finish->count, sorted.refs, NULL);
    out->children[0] = sorted.row_count ? vector_gather(finish->arena, sorted.elements, sorted.rows, sorted.row_count)
                                        : sorted.elements;
    return out;
}

static void list_request(const AggregateRequest *request) {
    aggregate_request(request, &accumulate_lists, EXPRS(request->arena, request->call->args.items[0], request->ordinal),
                      1);
}

static const Vector *list_finish(const AggregateFinish *finish) {
    return as_arrays(finish, sort_lists_by(finish, 1));
}

static void values_request(const AggregateRequest *request) {
    aggregate_request(request, &accumulate_lists, EXPRS(request->arena, request->call->args.items[0]), 1);
}

/* How many of the sorted rows equal the first. */
static uint32_t run_length(const Vector *elements, const uint32_t *rows, uint32_t count) {
    uint32_t length = 1;
    while (length < count && vector_compare_rows(elements, rows[0], elements, rows[length]) == 0) length++;
    return length;
}

static const Vector *set_finish(const AggregateFinish *finish) {
    SortedLists sorted = sort_lists_by(finish, 0);
    sorted.row_count = 0;
    for (ListRef *ref = sorted.refs; ref < sorted.refs + finish->count; ref++) {
        uint32_t first = sorted.row_count, end = ref->offset + ref->length;
        for (uint32_t i = ref->offset; i < end; i += run_length(sorted.elements, sorted.rows + i, end - i))
            sorted.rows[sorted.row_count++] = sorted.rows[i];
        *ref = (ListRef){first, sorted.row_count - first};
    }
    return as_arrays(finish, sorted);
}

static const AggregateOps list_ops = {list_request, list_finish};
static const AggregateOps set_ops = {values_request, set_finish, DUPLICATES_DROPPED};

/* mode: (x, whether the greatest of equally frequent values wins) */

static const Expr *mode_node(Query *query, const Function *function, const Expr *value, bool greatest) {
    func_check_orderable(query, function->name, value->type);
    return aggregate_node(query, function, value->type,
                          EXPRS(query->arena, value, expr_boolean(query->arena, greatest)));
}

static const Expr *mode_resolve(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 2);
    if (args.count == 2) func_constant_argument(query, function, args, 1, type_of(TYPE_BOOLEAN));
    return mode_node(query, function, args.items[0], false);
}

static const Expr *mode_resolve_ordered(Query *query, const Function *function, ExprList args, SortKeyList order) {
    if (args.count || order.count != 1)
        error_raise("INVALID_WITHIN_GROUP_EXPRESSION.WRONG_NUM_ORDERINGS",
                    "`mode` with WITHIN GROUP takes no argument and one ordering.");
    return mode_node(query, function, order.items[0].expr, order.items[0].descending);
}

static const Vector *mode_finish(const AggregateFinish *finish) {
    SortedLists sorted = sort_lists_by(finish, 0);
    if (sorted.row_count == 0) return vector_nulls(finish->arena, finish->call->type, finish->count);
    uint32_t *winners = arena_zeros(finish->arena, uint32_t, finish->count);
    bool later_wins = vector_int_at(finish->call->args.items[1]->value, 0);
    for (uint32_t group = 0; group < finish->count; group++) {
        uint32_t end = sorted.refs[group].offset + sorted.refs[group].length, most = 0;
        for (uint32_t i = sorted.refs[group].offset, length = 0; i < end; i += length) {
            length = run_length(sorted.elements, sorted.rows + i, end - i);
            if (length + later_wins <= most) continue;
            most = length;
            winners[group] = sorted.rows[i];
        }
    }
    return vector_add_nulls(finish->arena, vector_select(finish->arena, sorted.elements, winners, finish->count),
                            finish->partials[0]->nulls);
}

static const AggregateOps mode_ops = {values_request, mode_finish, .resolve_ordered = mode_resolve_ordered};

/* listagg: (x, the delimiter, and for each ordering its key and Direction) */

enum { FIRST_ORDERING = 2 };

static const Expr *listagg_resolve_ordered(Query *query, const Function *function, ExprList args, SortKeyList order) {
    func_check_count(function, args, 1, 2);
    Arena *arena = query->arena;
    const Type *type = type_of(args.items[0]->type->id == TYPE_BINARY ? TYPE_BINARY : TYPE_STRING);
    ExprList all = {0};
    list_push(arena, &all, func_argument_as(query, function, args, 0, type));
    list_push(arena, &all,
              args.count == 2 ? func_constant_argument(query, function, args, 1, type) : expr_null(arena, type));
    list_each (key, order) {
        int direction = (key->descending ? DESCENDING : 0) | (key->nulls_first ? 0 : NULLS_LAST);
        list_extend(arena, &all, EXPRS(arena, key->expr, expr_integer(arena, type_of(TYPE_INT), direction)));
    }
    return aggregate_node(query, function, type, all);
}

static const Expr *listagg_resolve(Query *query, const Function *function, ExprList args) {
    return listagg_resolve_ordered(query, function, args, (SortKeyList){0});
}

static void listagg_request(const AggregateRequest *request) {
    ExprList args = request->call->args, kept = {0};
    for (uint32_t i = 0; i < args.count; i += 2) list_push(request->arena, &kept, args.items[i]);
    list_push(request->arena, &kept, request->ordinal);
    aggregate_request(request, &accumulate_lists, kept, 1);
}

static const Vector *listagg_finish(const AggregateFinish *finish) {
    Arena *arena = finish->arena;
    ExprList args = finish->call->args;
    ElementOrder order = {0};
    for (uint32_t i = FIRST_ORDERING; i <= args.count; i += 2) {
        int direction = i < args.count ? (int)vector_int_at(args.items[i + 1]->value, 0) : 0;
        list_push(arena, &order, (ElementKey){finish->partials[i / 2]->children[0], direction});
    }
    SortedLists sorted = sort_lists(finish, order);
    const Vector *given = args.items[1]->value;
    String delimiter = vector_is_null(given, 0) ? (String){0} : *vector_string_at(given, 0);
    String *out = arena_array(arena, String, finish->count);
    Buffer text = {arena};
    for (uint32_t group = 0; group < finish->count; group++) {
        text.length = 0;
        for (uint32_t i = 0; i < sorted.refs[group].length; i++) {
            const String *value = vector_string_at(sorted.elements, sorted.rows[sorted.refs[group].offset + i]);
            if (i) buffer_append(&text, string_bytes(&delimiter), delimiter.length);
            buffer_append(&text, string_bytes(value), value->length);
        }
        out[group] = string_copy(arena, buffer_text(&text), text.length);
    }
    return vector_wrap(arena, finish->call->type, finish->count, out, finish->partials[0]->nulls);
}

static const AggregateOps listagg_ops = {listagg_request, listagg_finish, .resolve_ordered = listagg_resolve_ordered};

#define LETTERS " FROM VALUES ('b'), (NULL), ('a'), ('b') t(x)"

static const Function functions[] = {
    {.name = "collect_list",
     .aliases = "array_agg",
     .signature = "(x ANY) -> ARRAY",
     .flags = FUNC_NEVER_NULL,
     .resolve = collect_resolve,
     .aggregate = &list_ops,
     .doc = "The values that are not NULL, in the order of the input.",
     .examples = {{"collect_list(x)" LETTERS, "[b, a, b]"}}},
    {.name = "collect_set",
     .signature = "(x ANY) -> ARRAY",
     .flags = FUNC_NEVER_NULL,
     .resolve = collect_resolve,
     .aggregate = &set_ops,
     .doc = "The distinct values that are not NULL, in ascending order.",
     .examples = {{"collect_set(x)" LETTERS, "[a, b]"}}},
    {.name = "mode",
     .signature = "(x ANY, deterministic BOOLEAN = false) -> $1",
     .resolve = mode_resolve,
     .aggregate = &mode_ops,
     .doc =
         "The most frequent value, and the least of several. mode() WITHIN GROUP (ORDER BY x DESC) gives the greatest.",
     .examples = {{"mode(x)" LETTERS, "b"}}},
    {.name = "listagg",
     .aliases = "string_agg",
     .signature = "(x STRING, delimiter STRING?) -> STRING | (x BINARY, delimiter BINARY?) -> BINARY",
     .resolve = listagg_resolve,
     .aggregate = &listagg_ops,
     .doc = "The values that are not NULL, joined in the order of the input or of WITHIN GROUP (ORDER BY ...).",
     .examples = {{"listagg(x, '-')" LETTERS, "b-a-b"},
                  {"listagg(DISTINCT x) WITHIN GROUP (ORDER BY x)" LETTERS, "ab"}}},
};

FUNCTION_FAMILY(collect, "Aggregates", functions);
