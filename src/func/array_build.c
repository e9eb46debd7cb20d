/* Functions that make an array from values, or from the elements of other arrays. */
#include <stdlib.h>

#include "func/collection.h"
#include "func/random.h"
#include "vector/compare.h"

static const Type *element_type(const Call *call) {
    return field_of(call->expr->type, 0)->type;
}

/* A picker over the elements of the first `count` arguments. */
static Picker picker_over(const Call *call, uint32_t count) {
    return (Picker){call, pool_create(call->arena, element_type(call), call->args, count)};
}

bool pick_all_arguments(Picker *picker, uint32_t row) {
    for (uint32_t i = 0; i < picker->call->arg_count; i++) picker_add_list(picker, picker->pool.lists[i][row]);
    return true;
}

static const Vector *concat_kernel(const Call *call) {
    Picker picker = picker_over(call, call->arg_count);
    return picker_run(&picker, pick_all_arguments);
}

static const Vector *array_kernel(const Call *call) {
    const Vector *values = interleave(call->arena, element_type(call), call->args, call->arg_count, 1);
    return lists_new(call->arena, call->expr->type, call->count, equal_lists(call->arena, call->count, call->arg_count),
                     values, NULL);
}

static const Expr *resolve_array(Query *query, const Function *function, ExprList args) {
    const Type *element = func_common_type_of(query, "array", args);
    args = func_coerce_all(query, args, element);
    bool has_nulls = false;
    list_each (arg, args) has_nulls |= (*arg)->nullable;
    return func_node(query, function, type_array(query->arena, element, has_nulls), args);
}

static const Expr *resolve_concat(Query *query, const Function *function, ExprList args) {
    const Type *type = func_common_type_of(query, "concat", args);
    return func_node(query, function, type, func_coerce_all(query, args, type));
}

/* The index is as array_insert takes it. */
static void insert_element(Picker *picker, uint32_t row, int64_t index) {
    ListRef list = picker->pool.lists[0][row];
    int64_t place = index > 0 ? index - 1 : list.length + 1 + index;
    uint64_t length = (uint64_t)(place < 0 ? -index : MAX(place, (int64_t)list.length) + 1);
    uint32_t *picks = picker_extend(picker, length);
    memset(picks, 0xff, length * sizeof *picks);
    for (uint32_t i = 0; i < list.length; i++)
        picks[place < 0 ? length - list.length + i : i + (i >= place)] = list.offset + i;
    picks[MAX(place, 0)] = picker->pool.lists[1][row].offset;
}

/* The variant is the index, or 0 if that is an argument. */
static bool insert_row(Picker *picker, uint32_t row) {
    const Call *call = picker->call;
    if (vector_is_null(call->args[0], row) || (!call_variant(call) && vector_is_null(call->args[1], row))) return false;
    int64_t index = call_variant(call) ? call_variant(call) : arg_int(call, 1, row);
    if (index == 0)
        error_raise("INVALID_INDEX_OF_ZERO", "The index 0 is invalid. The first element has index 1, and the last -1.");
    insert_element(picker, row, index);
    return true;
}

static const Vector *insert_kernel(const Call *call) {
    const Vector *sources[] = {call->args[0], call->args[call->arg_count - 1]};
    return picker_run(&(Picker){call, pool_create(call->arena, element_type(call), sources, 2)}, insert_row);
}

static const Expr *resolve_insert(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    call->nullable = args.items[0]->nullable || (args.count == 3 && args.items[1]->nullable);
    return call;
}

static bool repeat_row(Picker *picker, uint32_t row) {
    if (vector_is_null(picker->call->args[1], row)) return false;
    uint32_t times = (uint32_t)MAX(arg_int(picker->call, 1, row), 0), *picks = picker_extend(picker, times);
    for (uint32_t i = 0; i < times; i++) picks[i] = row;
    return true;
}

static const Vector *repeat_kernel(const Call *call) {
    return picker_run(&(Picker){call, {call->args[0]}}, repeat_row);
}

static const Expr *resolve_repeat(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    call->type = type_array(query->arena, args.items[0]->type, args.items[0]->nullable);
    call->nullable = args.items[1]->nullable;
    return call;
}

static bool reverse_row(Picker *picker, uint32_t row) {
    ListRef list = picker->pool.lists[0][row];
    uint32_t *picks = picker_extend(picker, list.length);
    for (uint32_t i = 0; i < list.length; i++) picks[i] = list.offset + list.length - 1 - i;
    return true;
}

static bool compact_row(Picker *picker, uint32_t row) {
    ListRef list = picker->pool.lists[0][row];
    for (uint32_t i = list.offset; i < list.offset + list.length; i++)
        if (!vector_is_null(picker->pool.values, i)) picker_add(picker, i);
    return true;
}

static const Expr *resolve_compact(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    call->type = type_array(query->arena, field_of(call->type, 0)->type, false);
    return call;
}

static bool remove_row(Picker *picker, uint32_t row) {
    ListRef list = picker->pool.lists[0][row];
    for (uint32_t i = list.offset; i < list.offset + list.length; i++)
        if (vector_compare_rows(picker->pool.values, i, picker->call->args[1], row) != 0) picker_add(picker, i);
    return true;
}

static int compare_ascending(const void *a, const void *b, void *values) {
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    int order = element_order(values, first, second);
    return order ? order : COMPARE(first, second);
}

static int compare_descending(const void *a, const void *b, void *values) {
    return compare_ascending(b, a, values);
}

void picker_add_sorted(Picker *picker, ListRef list, bool ascending) {
    enum { SHORT_LIST = 8 };
    const Vector *values = picker->pool.values;
    picker_add_list(picker, list);
    uint32_t *picks = picker->picks.items + picker->picks.count - list.length;
    if (list.length > SHORT_LIST) {
        qsort_r(picks, list.length, sizeof *picks, ascending ? compare_ascending : compare_descending, (void *)values);
        return;
    }
    /* An element's place is the number of those before it, which takes no branch that could be mispredicted. */
    for (uint32_t i = list.offset; i < list.offset + list.length; i++) {
        uint32_t place = 0;
        for (uint32_t other = list.offset; other < list.offset + list.length; other++)
            place += element_order(values, other, i) < (other < i);
        picks[ascending ? place : list.length - 1 - place] = i;
    }
}

static bool sort_row(Picker *picker, uint32_t row) {
    picker_add_sorted(picker, picker->pool.lists[0][row], vector_int_at(picker->call->args[1], row));
    return true;
}

/* The second argument is a random number, which seeds the row's order. */
static bool shuffle_row(Picker *picker, uint32_t row) {
    ListRef list = picker->pool.lists[0][row];
    Random random = random_create(arg_long(picker->call, 1, row));
    uint32_t *picks = picker_extend(picker, list.length);
    for (uint32_t i = 0; i < list.length; i++) {
        uint32_t other = (uint32_t)(random_double(&random) * (i + 1));
        picks[i] = other < i ? picks[other] : 0;
        picks[other] = list.offset + i;
    }
    return true;
}

static const Expr *resolve_shuffle(Query *query, const Function *function, ExprList args) {
    args = random_with_seed(query, function, args, 1);
    const Expr *array = list_argument(query, function, args, 0, TYPE_ARRAY);
    const Expr *draw = func_call(query, "rand", EXPRS(query->arena, args.items[1]));
    return func_node(query, function, array->type, EXPRS(query->arena, array, draw));
}

#define PICK_KERNEL(name)                                                                                              \
    static const Vector *name##_kernel(const Call *call) {                                                             \
        Picker picker = picker_over(call, 1);                                                                          \
        return picker_run(&picker, name##_row);                                                                        \
    }

PICK_KERNEL(reverse)
PICK_KERNEL(compact)
PICK_KERNEL(remove)
PICK_KERNEL(sort)
PICK_KERNEL(shuffle)

static bool flatten_row(Picker *picker, uint32_t row) {
    const Vector *inner = picker->call->args[0]->children[0];
    ListRef outer = list_at(picker->call->args[0], row);
    for (uint32_t i = outer.offset; i < outer.offset + outer.length; i++) {
        if (vector_is_null(inner, i)) return false;
        picker_add_list(picker, list_at(inner, i));
    }
    return true;
}

static const Vector *flatten_kernel(const Call *call) {
    return picker_run(&(Picker){call, {call->args[0]->children[0]->children[0]}}, flatten_row);
}

static const Expr *resolve_flatten(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    const Field *inner = field_of(call->args.items[0]->type, 0);
    call->type = inner->type;
    call->nullable |= inner->nullable;
    return call;
}

static const Vector *slice_kernel(const Call *call) {
    ListRef *lists = arena_zeros(call->arena, ListRef, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        if (call_skips(call, row)) continue;
        ListRef list = list_at(call->args[0], row);
        int64_t start = arg_int(call, 1, row), length = arg_int(call, 2, row);
        if (start == 0)
            error_raise("INVALID_PARAMETER_VALUE.START", "The start in `slice` must not be 0: the first element is 1.");
        if (length < 0)
            error_raise("INVALID_PARAMETER_VALUE.LENGTH", "The length in `slice` must not be negative, but is %lld.",
                        (long long)length);
        start += start > 0 ? -1 : (int64_t)list.length;
        if (start >= 0 && start < list.length)
            lists[row] = (ListRef){list.offset + (uint32_t)start, (uint32_t)MIN(length, list.length - start)};
    }
    return lists_new(call->arena, call->expr->type, call->count, lists, call->args[0]->children[0], NULL);
}

Elements elements_zipped(const Call *call, uint32_t array_count, const Vector **aligned) {
    Arena *arena = call->arena;
    ListRef *longest = arena_zeros(arena, ListRef, call->count);
    for (uint32_t arg = 0; arg < array_count; arg++)
        for (uint32_t row = 0; row < call->count; row++)
            longest[row].length = MAX(longest[row].length, list_at(call->args[arg], row).length);
    Elements elements =
        elements_of(arena, vector_wrap(arena, call->expr->type, call->count, longest, NULL), call->nulls);
    for (uint32_t arg = 0; arg < array_count; arg++) {
        uint32_t *rows = arena_array(arena, uint32_t, elements.count);
        for (uint32_t i = 0; i < elements.count; i++) {
            ListRef list = list_at(call->args[arg], elements.owners[i]);
            rows[i] = elements.rows[i] < list.length ? list.offset + elements.rows[i] : NO_ROW;
        }
        aligned[arg] = select_or_null(arena, call->args[arg]->children[0], rows, elements.count);
    }
    return elements;
}

static const Vector *zip_kernel(const Call *call) {
    const Vector **fields = arena_array(call->arena, const Vector *, call->arg_count);
    Elements elements = elements_zipped(call, call->arg_count, fields);
    const Vector *structs = structs_new(call->arena, element_type(call), elements.count, fields);
    return lists_new(call->arena, call->expr->type, call->count, elements.lists, structs, NULL);
}

static const Expr *resolve_zip(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    FieldList fields = {0};
    ExprList arrays = {0};
    for (uint32_t i = 0; i < args.count; i++) {
        const Expr *array = list_argument(query, function, args, i, TYPE_ARRAY);
        const char *name = member_name(arena, array);
        list_push(arena, &fields,
                  (Field){name ? name : arena_printf(arena, "%u", i), field_of(array->type, 0)->type, true});
        list_push(arena, &arrays, array);
    }
    return func_node(query, function, type_array(arena, type_struct(arena, fields), false), arrays);
}

static const Function functions[] = {
    {"array", NULL, "(value T...) -> ARRAY<T>", FUNC_NEVER_NULL | FUNC_NEVER_RAISES, .resolve = resolve_array,
     .kernel = array_kernel, .doc = "An array of the values.",
     .examples = {{"array(1, NULL, 2.5)", "[1.0, null, 2.5]"}}},
    {"array_concat", NULL, "(array ARRAY<T>...) -> ARRAY<T>", FUNC_SAFE | FUNC_INTERNAL, .resolve = resolve_concat,
     .kernel = concat_kernel},
    {"array_reverse", NULL, "(array ARRAY) -> $1", FUNC_SAFE | FUNC_INTERNAL, .kernel = reverse_kernel},
    {"array_append", NULL, "(array ARRAY<T>, value T) -> ARRAY<T>", FUNC_NEVER_RAISES, -1, resolve_insert,
     .kernel = insert_kernel, .doc = "The array with the value at its end.",
     .examples = {{"array_append(array(1), 2)", "[1, 2]"}}},
    {"array_prepend", NULL, "(array ARRAY<T>, value T) -> ARRAY<T>", FUNC_NEVER_RAISES, 1, resolve_insert,
     .kernel = insert_kernel, .doc = "The array with the value at its start.",
     .examples = {{"array_prepend(array(1), 2)", "[2, 1]"}}},
    {"array_insert", NULL, "(array ARRAY<T>, index INT, value T) -> ARRAY<T>", 0, 0, resolve_insert,
     .kernel = insert_kernel,
     .doc = "Inserts the value so that it has this index, from 1 or from the end. A gap is filled with NULLs.",
     .examples = {{"array_insert(array(1, 2), 2, 9)", "[1, 9, 2]"}, {"array_insert(array(1), -3, 9)", "[9, null, 1]"}}},
    {"array_repeat", NULL, "(value T, times INT) -> ARRAY<T>", .resolve = resolve_repeat, .kernel = repeat_kernel,
     .doc = "An array of so many copies of the value.", .examples = {{"array_repeat('a', 2)", "[a, a]"}}},
    {"array_compact", NULL, "(array ARRAY) -> $1", FUNC_SAFE, .resolve = resolve_compact, .kernel = compact_kernel,
     .doc = "The array without its NULLs.", .examples = {{"array_compact(array(1, NULL, 2))", "[1, 2]"}}},
    {"array_remove", NULL, "(array ARRAY<T>, value T) -> $1", FUNC_SAFE, .resolve = resolve_on_ordered,
     .kernel = remove_kernel, .doc = "The array without the elements that equal the value.",
     .examples = {{"array_remove(array(1, 2, 1), 1)", "[2]"}}},
    {"sort_array", NULL, "(array ARRAY, ascending BOOLEAN = true) -> $1", FUNC_SAFE, .resolve = resolve_on_ordered,
     .kernel = sort_kernel, .doc = "Sorts the elements. NULLs come first in ascending order, and last in descending.",
     .examples = {{"sort_array(array(2, NULL, 1))", "[null, 1, 2]"}}},
    {"shuffle", NULL, "(array ARRAY<T>, seed BIGINT?) -> ARRAY<T>", FUNC_SAFE, .resolve = resolve_shuffle,
     .kernel = shuffle_kernel,
     .doc = "The elements in a random order. A seed gives another order than it does in Spark.",
     .examples = {{"sort_array(shuffle(array(1, 2, 3)))", "[1, 2, 3]"}}},
    {"flatten", NULL, "(arrays ARRAY<ARRAY<T>>) -> ARRAY<T>", FUNC_SAFE, .resolve = resolve_flatten,
     .kernel = flatten_kernel, .doc = "Joins arrays end to end. NULL if one of them is NULL.",
     .examples = {{"flatten(array(array(1), array(2, 3)))", "[1, 2, 3]"}}},
    {"slice", NULL, "(array ARRAY, start INT, length INT) -> $1", FUNC_NULL_PROPAGATES, .kernel = slice_kernel,
     .doc = "Up to length elements from start, which counts from 1, or from the end if negative.",
     .examples = {{"slice(array(1, 2, 3, 4), -3, 2)", "[2, 3]"}}},
    {"arrays_zip", NULL, "(array ARRAY...) -> ARRAY<STRUCT>", FUNC_SAFE, .resolve = resolve_zip, .kernel = zip_kernel,
     .doc = "Structs of the arrays' first elements, their second ones and so on. Short arrays give NULLs.",
     .examples = {{"arrays_zip(array(1, 2), array('a'))", "[{1, a}, {2, null}]"}}},
};

FUNCTION_FAMILY(array_build, "Arrays", functions);
