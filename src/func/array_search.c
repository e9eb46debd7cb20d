/* Functions that compare the elements of arrays. */
#include "func/collection.h"
#include "vector/compare.h"

typedef enum SetOperation { SET_UNION, SET_INTERSECT, SET_EXCEPT } SetOperation;

static bool has_null_element(const Vector *values, ListRef list) {
    return values->nulls && memchr(values->nulls + list.offset, 1, list.length);
}

static const Vector *contains_kernel(const Call *call) {
    const Vector *lists = call->args[0];
    const uint32_t *found = lists_find(call, lists, call->args[1]);
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        ((int8_t *)result->values)[row] = found[row] != NO_ROW;
        if (found[row] == NO_ROW && has_null_element(lists->children[0], list_at(lists, row)))
            vector_set_null(call->arena, result, row);
    }
    return result;
}

/* For results that are NULL when an element is. */
static const Expr *resolve_test(Query *query, const Function *function, ExprList args) {
    Expr *call = expr_clone(query->arena, resolve_on_ordered(query, function, args));
    list_each (arg, call->args) call->nullable |= (*arg)->type->id == TYPE_ARRAY && field_of((*arg)->type, 0)->nullable;
    return call;
}

static const Vector *position_kernel(const Call *call) {
    const uint32_t *found = lists_find(call, call->args[0], call->args[1]);
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    for (uint32_t row = 0; row < call->count; row++)
        ((int64_t *)result->values)[row] =
            found[row] == NO_ROW ? 0 : found[row] - list_at(call->args[0], row).offset + 1;
    return result;
}

/* The variant is 1 for the largest and -1 for the smallest. */
static const Vector *extreme_kernel(const Call *call) {
    const Vector *values = call->args[0]->children[0];
    uint32_t *best = arena_array(call->arena, uint32_t, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        ListRef list = list_at(call->args[0], row);
        best[row] = NO_ROW;
        for (uint32_t i = list.offset; i < list.offset + list.length; i++)
            if (!vector_is_null(values, i) &&
                (best[row] == NO_ROW || element_order(values, i, best[row]) * (int64_t)call_variant(call) > 0))
                best[row] = i;
    }
    return select_or_null(call->arena, values, best, call->count);
}

static Picker set_picker(const Call *call) {
    Arena *arena = call->arena;
    const Vector *first = call->args[0],
                 **sources = arena_copy(arena, call->args, call->arg_count * sizeof(const Vector *));
    if (call->arg_count == 1) { /* The children may hold many more elements than these rows have. */
        Elements elements = elements_of(arena, first, call->nulls);
        sources[0] = lists_new(arena, first->type, call->count, elements.lists,
                               elements_values(arena, first, 0, elements), NULL);
    }
    Pool pool = pool_create(arena, field_of(first->type, 0)->type, sources, call->arg_count);
    return (Picker){call, pool, element_set_create(arena, pool.values)};
}

static void add_all(ElementSet *set, ListRef list) {
    for (uint32_t i = list.offset; i < list.offset + list.length; i++) element_set_add(set, i);
}

static void pick_unseen(Picker *picker, ListRef list, const ElementSet *required) {
    for (uint32_t i = list.offset; i < list.offset + list.length; i++)
        if ((!required || element_set_find(required, i) != NO_ROW) && element_set_add(&picker->set, i) == NO_ROW)
            picker_add(picker, i);
}

static bool set_row(Picker *picker, uint32_t row) {
    SetOperation operation = call_variant(picker->call);
    ListRef first = picker->pool.lists[0][row],
            second = picker->call->arg_count > 1 ? picker->pool.lists[1][row] : (ListRef){0};
    ElementSet *required = operation == SET_INTERSECT ? picker->context : NULL;
    element_set_clear(&picker->set, (uint64_t)first.length + second.length);
    if (required) element_set_clear(required, second.length);
    if (operation != SET_UNION) add_all(required ? required : &picker->set, second);
    pick_unseen(picker, first, required);
    if (operation == SET_UNION) pick_unseen(picker, second, NULL);
    return true;
}

static const Vector *set_kernel(const Call *call) {
    Picker picker = set_picker(call);
    ElementSet other = picker.set;
    picker.context = &other;
    return picker_run(&picker, set_row);
}

static const Expr *resolve_set(Query *query, const Function *function, ExprList args) {
    Expr *call = expr_clone(query->arena, resolve_on_ordered(query, function, args));
    const Field *first = field_of(call->args.items[0]->type, 0), *second = field_of(call->args.items[1]->type, 0);
    bool has_nulls = function->variant == SET_UNION
                         ? first->nullable || second->nullable
                         : first->nullable && (function->variant == SET_EXCEPT || second->nullable);
    call->type = type_array(query->arena, field_of(call->type, 0)->type, has_nulls);
    return call;
}

static const Vector *overlap_kernel(const Call *call) {
    Picker picker = set_picker(call);
    const Vector *values = picker.pool.values;
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        ListRef first = picker.pool.lists[0][row], second = picker.pool.lists[1][row];
        element_set_clear(&picker.set, second.length);
        add_all(&picker.set, second);
        bool shared = false;
        for (uint32_t i = first.offset; i < first.offset + first.length && !shared; i++)
            shared = !vector_is_null(values, i) && element_set_find(&picker.set, i) != NO_ROW;
        ((int8_t *)result->values)[row] = shared;
        if (!shared && first.length && second.length &&
            (has_null_element(values, first) || has_null_element(values, second)))
            vector_set_null(call->arena, result, row);
    }
    return result;
}

static bool join_row(const Call *call, uint32_t row, Buffer *out) {
    const Vector *values = call->args[0]->children[0];
    ListRef list = list_at(call->args[0], row);
    const String *separator = NULL;
    for (uint32_t i = list.offset; i < list.offset + list.length; i++) {
        if (vector_is_null(values, i) && call->arg_count < 3) continue;
        const String *part = vector_is_null(values, i) ? arg_string(call, 2, row) : vector_string_at(values, i);
        if (separator) memcpy(text_extend(out, separator->length), string_bytes(separator), separator->length);
        memcpy(text_extend(out, part->length), string_bytes(part), part->length);
        separator = arg_string(call, 1, row);
    }
    return true;
}
TEXT_KERNEL(join)

#define SET(operation) "(a ARRAY<T>, b ARRAY<T>) -> ARRAY<T>", FUNC_SAFE, operation, resolve_set, .kernel = set_kernel
#define EXTREME(sign)                                                                                                  \
    "(array ARRAY<T>) -> T", FUNC_SAFE | FUNC_NULLABLE, sign, resolve_on_ordered, .kernel = extreme_kernel

static const Function functions[] = {
    {"array_contains", NULL, "(array ARRAY<T>, value T) -> BOOLEAN", FUNC_SAFE, .resolve = resolve_test,
     .kernel = contains_kernel, .doc = "Whether an element equals the value. NULL if none does and one is NULL.",
     .examples = {{"array_contains(array(1, 2), 2)", "true"}}},
    {"map_contains_key", NULL, "(map MAP<K, V>, key K) -> BOOLEAN", FUNC_SAFE, .kernel = contains_kernel,
     .doc = "Whether the map has the key.", .examples = {{"map_contains_key(map(1, 'a'), 2)", "false"}}},
    {"array_position", NULL, "(array ARRAY<T>, value T) -> BIGINT", FUNC_SAFE, .resolve = resolve_on_ordered,
     .kernel = position_kernel,
     .doc = "The index, from 1, of the first element that equals the value; 0 if there is none.",
     .examples = {{"array_position(array(7, 8, 8), 8)", "2"}}},
    {"array_max", NULL, EXTREME(1), .doc = "The largest element that is not NULL.",
     .examples = {{"array_max(array(1, NULL, 3))", "3"}}},
    {"array_min", NULL, EXTREME(-1), .doc = "The smallest element that is not NULL.",
     .examples = {{"array_min(array(1, NULL, 3))", "1"}}},
    {"array_distinct", NULL, "(array ARRAY) -> $1", FUNC_SAFE, SET_UNION, resolve_on_ordered, .kernel = set_kernel,
     .doc = "The array without repeats.", .examples = {{"array_distinct(array(2, 1, 2))", "[2, 1]"}}},
    {"array_union", NULL, SET(SET_UNION), .doc = "The elements in either array, without repeats.",
     .examples = {{"array_union(array(1, 2), array(2, 3))", "[1, 2, 3]"}}},
    {"array_intersect", NULL, SET(SET_INTERSECT), .doc = "The elements in both arrays, without repeats.",
     .examples = {{"array_intersect(array(1, 2), array(2, 3))", "[2]"}}},
    {"array_except", NULL, SET(SET_EXCEPT), .doc = "The elements in a and not in b, without repeats.",
     .examples = {{"array_except(array(1, 2), array(2, 3))", "[1]"}}},
    {"arrays_overlap", NULL, "(a ARRAY<T>, b ARRAY<T>) -> BOOLEAN", FUNC_SAFE, .resolve = resolve_test,
     .kernel = overlap_kernel,
     .doc = "Whether the arrays share an element. NULL if they do not, neither is empty, and one holds a NULL.",
     .examples = {{"arrays_overlap(array(1, 2), array(2, 3))", "true"}}},
    {"array_join", NULL, "(array ARRAY<STRING>, separator STRING, for_null STRING?) -> STRING", FUNC_SAFE,
     .kernel = join_kernel, .doc = "Joins the elements with a separator. NULLs are left out, or written as for_null.",
     .examples = {{"array_join(array('a', NULL, 'b'), '-')", "a-b"}}},
};

FUNCTION_FAMILY(array_search, "Arrays", functions);
