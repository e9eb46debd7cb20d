/* Functions that take lambdas. A lambda runs on the elements of all rows at once; where each step needs the one
 * before, as in aggregate and array_sort, all rows take their steps together. */
#include "eval/eval.h"
#include "func/collection.h"
#include "vector/builder.h"

typedef enum Action {
    TRANSFORM,
    FILTER,
    EXISTS,
    FORALL,
    SORT,
    FOLD,
    ZIP,
    TRANSFORM_KEYS, /* This and the later ones take maps. */
    TRANSFORM_VALUES,
    MAP_FILTER,
    MAP_ZIP,
} Action;

static uint32_t input_count(Action action) {
    return action == FOLD || action == ZIP || action == MAP_ZIP ? 2 : 1;
}

/* The elements of the first argument, and what the lambda gives for each. */
typedef struct Mapped {
    Elements elements;
    const Vector *inputs[2], *outputs;
} Mapped;

static Mapped map_elements(const Call *call) {
    const Vector *lists = call->args[0];
    Mapped mapped = {elements_of(call->arena, lists, call->nulls)};
    for (uint32_t i = 0; i < lists->type->fields.count; i++)
        mapped.inputs[i] = elements_values(call->arena, lists, i, mapped.elements);
    if (!mapped.inputs[1] && call->expr->args.items[1]->args.count > 2)
        mapped.inputs[1] = elements_positions(call->arena, mapped.elements);
    mapped.outputs =
        vector_flat(call->arena, eval_lambda(call, 1, mapped.inputs, mapped.elements.owners, mapped.elements.count));
    return mapped;
}

static const Vector *transform_kernel(const Call *call) {
    Mapped mapped = map_elements(call);
    Action action = call_variant(call);
    const Vector *first = action == TRANSFORM_VALUES ? mapped.inputs[0] : mapped.outputs;
    const Vector *second = action == TRANSFORM ? NULL : action == TRANSFORM_KEYS ? mapped.inputs[1] : mapped.outputs;
    const Vector *result = lists_new(call->arena, call->expr->type, call->count, mapped.elements.lists, first, second);
    return action == TRANSFORM_KEYS ? map_with_unique_keys(call, result) : result;
}

static bool filter_row(Picker *picker, uint32_t row) {
    const Mapped *mapped = picker->context;
    ListRef list = mapped->elements.lists[row];
    const int8_t *keeps = mapped->outputs->values;
    uint32_t *picks = picker_extend(picker, list.length), kept = 0;
    for (uint32_t i = list.offset; i < list.offset + list.length; i++) {
        picks[kept] = mapped->elements.rows[i];
        kept += keeps[i] & !vector_is_null(mapped->outputs, i);
    }
    picker->picks.count -= list.length - kept;
    return true;
}

static Pool first_pool(const Call *call) {
    return pool_create(call->arena, field_of(call->args[0]->type, 0)->type, call->args, 1);
}

static const Vector *filter_kernel(const Call *call) {
    Mapped mapped = map_elements(call);
    return picker_run(&(Picker){call, first_pool(call), .context = &mapped}, filter_row);
}

typedef struct Quantifier {
    const Call *call;
    Vector *result; /* Starts as the value for no elements. */
    bool decisive;
} Quantifier;

static void count_in(Quantifier *quantifier, const Vector *outputs, const uint32_t *owners) {
    Vector *result = quantifier->result;
    int8_t *values = result->values;
    const int8_t *holds = outputs->values;
    for (uint32_t i = 0; i < outputs->count; i++) {
        bool unknown = vector_is_null(outputs, i);
        values[owners[i]] = !unknown && holds[i] == quantifier->decisive ? holds[i] : values[owners[i]];
        result->nulls[owners[i]] = (result->nulls[owners[i]] | unknown) & (values[owners[i]] != quantifier->decisive);
    }
}

static void test_at_once(void *argument) {
    Quantifier *quantifier = argument;
    Mapped mapped = map_elements(quantifier->call);
    count_in(quantifier, mapped.outputs, mapped.elements.owners);
}

static void test_in_order(Quantifier *quantifier) {
    const Call *call = quantifier->call;
    const int8_t *values = quantifier->result->values;
    for (uint32_t step = 0;; step++) {
        IndexList owners = {0}, rows = {0};
        for (uint32_t row = 0; row < call->count; row++) {
            ListRef list = list_at(call->args[0], row);
            if (call_skips(call, row) || step >= list.length || values[row] == quantifier->decisive) continue;
            list_push(call->arena, &owners, row);
            list_push(call->arena, &rows, list.offset + step);
        }
        if (!rows.count) return;
        const Vector *elements = vector_select(call->arena, call->args[0]->children[0], rows.items, rows.count);
        count_in(quantifier, vector_flat(call->arena, eval_lambda(call, 1, &elements, owners.items, rows.count)),
                 owners.items);
    }
}

/* An element after the deciding one must not raise, so an error is met by going through them in order. */
static const Vector *quantifier_kernel(const Call *call) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    Quantifier quantifier = {call, result, call_variant(call) == EXISTS};
    memset(result->values, !quantifier.decisive, call->count);
    result->nulls = arena_calloc(call->arena, call->count);
    if (!error_catch(test_at_once, &quantifier, arena_new(call->arena, Error))) test_in_order(&quantifier);
    return result;
}

static const Vector *zip_kernel(const Call *call) {
    const Vector *pairs[2];
    Elements elements = elements_zipped(call, 2, pairs);
    const Vector *values = eval_lambda(call, 2, pairs, elements.owners, elements.count);
    return lists_new(call->arena, call->expr->type, call->count, elements.lists, values, NULL);
}

static const Vector *map_zip_kernel(const Call *call) {
    Arena *arena = call->arena;
    const Type *key = field_of(call->expr->type, 0)->type, *key_list = type_array(arena, key, false);
    const Vector *key_lists[2], *variables[3];
    for (uint32_t i = 0; i < 2; i++)
        key_lists[i] = lists_new(arena, key_list, call->count, call->args[i]->values, call->args[i]->children[0], NULL);
    Pool pool = pool_create(arena, key, key_lists, 2);
    ElementSet set = element_set_create(arena, pool.values);
    IndexList keys = {0}, owners = {0}, values[2] = {0};
    uint32_t *places = arena_array(arena, uint32_t, pool.values->count);
    ListRef *lists = arena_zeros(arena, ListRef, call->count);
    for (uint32_t row = 0; row < call->count; row++) {
        if (call_skips(call, row)) continue;
        uint32_t first = keys.count;
        element_set_clear(&set, (uint64_t)pool.lists[0][row].length + pool.lists[1][row].length);
        for (uint32_t side = 0; side < 2; side++) {
            for (uint32_t i = 0; i < pool.lists[side][row].length; i++) {
                uint32_t entry = pool.lists[side][row].offset + i, earlier = element_set_add(&set, entry);
                if (earlier == NO_ROW) {
                    places[earlier = entry] = keys.count;
                    list_push(arena, &keys, entry);
                    list_push(arena, &owners, row);
                    list_push(arena, &values[0], NO_ROW);
                    list_push(arena, &values[1], NO_ROW);
                }
                values[side].items[places[earlier]] = list_at(call->args[side], row).offset + i;
            }
        }
        lists[row] = (ListRef){first, keys.count - first};
    }
    variables[0] = vector_select(arena, pool.values, keys.items, keys.count);
    for (uint32_t i = 0; i < 2; i++)
        variables[i + 1] = select_or_null(arena, call->args[i]->children[1], values[i].items, keys.count);
    return lists_new(arena, call->expr->type, call->count, lists, variables[0],
                     eval_lambda(call, 2, variables, owners.items, keys.count));
}

/* Step n merges the nth element of each row that has one. A row's total is set aside when its elements run out. */
static const Vector *fold_kernel(const Call *call) {
    Arena *arena = call->arena;
    const Vector *lists = call->args[0];
    uint32_t *owners = arena_array(arena, uint32_t, call->count), count = 0;
    for (uint32_t row = 0; row < call->count; row++)
        if (!vector_is_null(lists, row)) owners[count++] = row;
    const Vector *totals = vector_select(arena, call->args[1], owners, count);
    VectorBuilder *finished = builder_create(arena, call->expr->args.items[1]->type, count);
    uint32_t *finished_owners = arena_array(arena, uint32_t, count),
             *places = memset(arena_array(arena, uint32_t, call->count), 0xff, call->count * sizeof(uint32_t));
    for (uint32_t step = 0; count; step++) {
        uint32_t *going = arena_array(arena, uint32_t, 3 * (size_t)count), *next_owners = going + count,
                 *elements = next_owners + count, kept = 0;
        for (uint32_t i = 0; i < count; i++) {
            ListRef list = list_at(lists, owners[i]);
            if (step < list.length) {
                going[kept] = i;
                next_owners[kept] = owners[i];
                elements[kept++] = list.offset + step;
            } else {
                finished_owners[places[owners[i]] = builder_count(finished)] = owners[i];
                builder_append(finished, totals, i, 1);
            }
        }
        const Vector *variables[] = {kept == count ? totals : vector_select(arena, totals, going, kept),
                                     vector_select(arena, lists->children[0], elements, kept)};
        totals = eval_lambda(call, 2, variables, owners = next_owners, count = kept);
    }
    totals = builder_finish(finished);
    if (call->arg_count > 3) totals = eval_lambda(call, 3, &totals, finished_owners, totals->count);
    return select_or_null(arena, totals, places, call->count);
}

/* Two neighbouring sorted runs of one row, partly merged. */
typedef struct Merge {
    uint32_t left, middle, right, end, out;
} Merge;
typedef LIST(Merge) MergeList;

/* Asks the comparator once for each merge, and moves the element that comes first. */
static void merge_step(const Call *call, Elements elements, MergeList merges, uint32_t *merged) {
    Arena *arena = call->arena;
    uint32_t *lefts = arena_array(arena, uint32_t, 3 * (size_t)merges.count), *rights = lefts + merges.count,
             *owners = rights + merges.count;
    for (uint32_t i = 0; i < merges.count; i++) {
        lefts[i] = elements.rows[merges.items[i].left];
        rights[i] = elements.rows[merges.items[i].right];
        owners[i] = elements.owners[merges.items[i].left];
    }
    const Vector *values = call->args[0]->children[0];
    const Vector *pairs[] = {vector_select(arena, values, rights, merges.count),
                             vector_select(arena, values, lefts, merges.count)};
    const Vector *orders = eval_lambda(call, 1, pairs, owners, merges.count);
    for (uint32_t i = 0; i < merges.count; i++) {
        if (vector_is_null(orders, i))
            error_raise(
                "COMPARATOR_RETURNS_NULL",
                "The comparator of `array_sort` gave NULL. It must give a negative number, 0 or a positive number.");
        Merge *merge = &merges.items[i];
        merged[merge->out++] = elements.rows[vector_int_at(orders, i) < 0 ? merge->right++ : merge->left++];
    }
}

/* Merges all runs of this length in pairs. Returns false if there were no pairs. */
static bool merge_runs(const Call *call, Elements *elements, uint64_t run) {
    uint32_t *merged = arena_array(call->arena, uint32_t, elements->count);
    MergeList merges = {0};
    bool any = false;
    for (uint32_t row = 0; row < call->count; row++) {
        uint64_t end = elements->lists[row].offset + elements->lists[row].length;
        any |= elements->lists[row].length > run;
        for (uint64_t left = elements->lists[row].offset; left < end; left += 2 * run) {
            uint32_t middle = (uint32_t)MIN(left + run, end);
            list_push(call->arena, &merges,
                      (Merge){(uint32_t)left, middle, middle, (uint32_t)MIN(left + 2 * run, end), (uint32_t)left});
        }
    }
    while (merges.count) {
        uint32_t open = 0;
        list_each (merge, merges) {
            if (merge->left < merge->middle && merge->right < merge->end) {
                merges.items[open++] = *merge;
                continue;
            }
            uint32_t rest = merge->left < merge->middle ? merge->left : merge->right;
            memcpy(merged + merge->out, elements->rows + rest, (merge->end - merge->out) * sizeof *merged);
        }
        merges.count = open;
        merge_step(call, *elements, merges, merged);
    }
    elements->rows = merged;
    return any;
}

static bool sort_row(Picker *picker, uint32_t row) {
    ListRef list = picker->pool.lists[0][row];
    picker_add_sorted(picker, list, true);
    uint32_t *picks = picker->picks.items + picker->picks.count - list.length, nulls = 0;
    while (nulls < list.length && vector_is_null(picker->pool.values, picks[nulls])) nulls++;
    memmove(picks, picks + nulls, (list.length - nulls) * sizeof *picks);
    memset(picks + list.length - nulls, 0xff, nulls * sizeof *picks);
    return true;
}

static const Vector *sort_kernel(const Call *call) {
    if (call->arg_count == 1) return picker_run(&(Picker){call, first_pool(call)}, sort_row);
    Elements elements = elements_of(call->arena, call->args[0], call->nulls);
    for (uint64_t run = 1; merge_runs(call, &elements, run);) run *= 2;
    const Vector *sorted = elements_values(call->arena, call->args[0], 0, elements);
    return lists_new(call->arena, call->expr->type, call->count, elements.lists, sorted, NULL);
}

/* The arguments before the lambdas, checked and cast. */
static ExprList resolve_inputs(Query *query, const Function *function, ExprList args) {
    Action action = function->variant;
    uint32_t count = input_count(action);
    func_check_count(function, args, count + (action != SORT), count + 1 + (action == FOLD));
    ExprList inputs = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (!args.items[i] || args.items[i]->kind == EXPR_LAMBDA)
            error_raise("INVALID_LAMBDA_FUNCTION_CALL.PARAMETER_DOES_NOT_ACCEPT_LAMBDA_FUNCTION",
                        "Parameter %u of `%s` cannot be a lambda function.", i + 1, function->name);
        TypeId id = action >= TRANSFORM_KEYS ? TYPE_MAP : TYPE_ARRAY;
        list_push(query->arena, &inputs,
                  action == FOLD && i ? args.items[i] : list_argument(query, function, args, i, id));
    }
    if (action != MAP_ZIP) return inputs;
    const Type *key =
        func_common_type(query, field_of(inputs.items[0]->type, 0)->type, field_of(inputs.items[1]->type, 0)->type);
    if (!key)
        error_raise("DATATYPE_MISMATCH.MAP_ZIP_WITH_DIFF_TYPES",
                    "The two maps of `map_zip_with` must have keys of one type.");
    return EXPRS(query->arena, list_with_elements(query, inputs.items[0], key),
                 list_with_elements(query, inputs.items[1], key));
}

/* The type with every nested member nullable. */
static const Type *loosened(Arena *arena, const Type *type) {
    if (!type_is_nested(type)) return type;
    Type *loose = arena_copy(arena, type, sizeof *type);
    loose->fields = (FieldList){0};
    list_each (field, type->fields)
        list_push(arena, &loose->fields,
                  (Field){field->name, loosened(arena, field->type), type->id != TYPE_MAP || loose->fields.count});
    return loose;
}

static const Expr *resolve_higher_order(Query *query, const Function *function, ExprList args);

TypeList func_lambda_types(Query *query, const Function *function, ExprList args, uint32_t index,
                           uint32_t variable_count) {
    if (function->resolve != resolve_higher_order)
        error_raise("INVALID_LAMBDA_FUNCTION_CALL.NON_HIGHER_ORDER_FUNCTION", "`%s` does not take a lambda function.",
                    function->name);
    Arena *arena = query->arena;
    Action action = function->variant;
    ExprList inputs = resolve_inputs(query, function, args);
    const Type *first = inputs.items[0]->type, *last = inputs.items[inputs.count - 1]->type;
    TypeList types = {0};
    if (action == FOLD) list_push(arena, &types, loosened(arena, last));
    if (action != FOLD || index == 2)
        list_each (field, first->fields) list_push(arena, &types, field->type);
    if (action == SORT || action == ZIP || action == MAP_ZIP)
        list_push(arena, &types, field_of(last, last->fields.count - 1)->type);
    if (action <= FILTER && variable_count == 2) list_push(arena, &types, type_of(TYPE_INT));
    if (variable_count != types.count)
        error_raise("INVALID_LAMBDA_FUNCTION_CALL.NUM_ARGS_MISMATCH",
                    "The lambda function of `%s` takes %u arguments, but has %u.", function->name, types.count,
                    variable_count);
    return types;
}

/* A plain expression stands for a lambda that ignores its variables. */
static const Expr *as_lambda(Query *query, const Expr *expr) {
    if (expr->kind == EXPR_LAMBDA) return expr;
    return expr_new(query->arena, EXPR_LAMBDA, expr->type, expr->nullable, EXPRS(query->arena, expr));
}

static const Expr *lambda_giving(Query *query, const Function *function, ExprList args, uint32_t index,
                                 const Type *type) {
    const Expr *lambda = args.items[index];
    if (type_equal(lambda->type, type)) return lambda;
    bool renames = type_is_nested(type) && func_can_cast_implicitly(query, lambda->type, type);
    if (lambda->type->id != TYPE_NULL && !renames)
        func_wrong_type(query, function->name, args, index, type_sql(query->arena, type));
    ExprList parts = expr_list(query->arena, lambda->args.items, lambda->args.count);
    parts.items[parts.count - 1] = func_coerce(query, parts.items[parts.count - 1], type);
    return expr_new(query->arena, EXPR_LAMBDA, type, lambda->nullable, parts);
}

static const Type *result_type(Query *query, Action action, const Type *input, const Expr *lambda) {
    switch (action) {
    case TRANSFORM:
    case ZIP: return type_array(query->arena, lambda->type, lambda->nullable);
    case TRANSFORM_KEYS:
        return map_type_checked(query, lambda->type, field_of(input, 1)->type, field_of(input, 1)->nullable);
    case TRANSFORM_VALUES:
    case MAP_ZIP: return type_map(query->arena, field_of(input, 0)->type, lambda->type, lambda->nullable);
    case EXISTS:
    case FORALL: return lambda->type;
    case FOLD: return loosened(query->arena, lambda->type);
    default: return input;
    }
}

static const Expr *resolve_higher_order(Query *query, const Function *function, ExprList args) {
    Action action = function->variant;
    ExprList parts = resolve_inputs(query, function, args);
    uint32_t first_lambda = parts.count;
    const Type *input = parts.items[0]->type, *required = NULL;
    for (uint32_t i = first_lambda; i < args.count; i++)
        list_push(query->arena, &parts, as_lambda(query, args.items[i]));
    bool is_test = action == FILTER || action == MAP_FILTER || action == EXISTS || action == FORALL;
    if (is_test) required = type_of(TYPE_BOOLEAN);
    if (action == FOLD) required = parts.items[1]->type;
    if (action == SORT && args.count > 1) required = type_of(TYPE_INT);
    if (action == SORT && args.count == 1) func_check_orderable(query, function->name, input);
    if (required) parts.items[first_lambda] = lambda_giving(query, function, parts, first_lambda, required);
    const Expr *lambda = parts.items[parts.count - 1];
    Expr *call = func_node(query, function, result_type(query, action, input, lambda), parts);
    call->nullable = action == FOLD || ((action == EXISTS || action == FORALL) && lambda->nullable);
    for (uint32_t i = 0; i < first_lambda; i++) call->nullable |= parts.items[i]->nullable;
    return call;
}

#define TAKES_LAMBDA(action, body) FUNC_NULL_PROPAGATES, action, resolve_higher_order, .kernel = body##_kernel

static const Function functions[] = {
    {"transform", NULL, "(array ARRAY<T>, (element, index?) -> U) -> ARRAY<U>", TAKES_LAMBDA(TRANSFORM, transform),
     .doc = "The lambda's value for each element. The index counts from 0.",
     .examples = {{"transform(array(10, 20), (x, i) -> x + i)", "[10, 21]"}}},
    {"filter", NULL, "(array ARRAY<T>, (element, index?) -> BOOLEAN) -> ARRAY<T>", TAKES_LAMBDA(FILTER, filter),
     .doc = "The elements for which the lambda is true.",
     .examples = {{"filter(array(1, 2, 3), x -> x % 2 = 1)", "[1, 3]"}}},
    {"exists", NULL, "(array ARRAY<T>, element -> BOOLEAN) -> BOOLEAN", TAKES_LAMBDA(EXISTS, quantifier),
     .doc = "The lambda's values joined by OR.", .examples = {{"exists(array(1, 2), x -> x > 1)", "true"}}},
    {"forall", NULL, "(array ARRAY<T>, element -> BOOLEAN) -> BOOLEAN", TAKES_LAMBDA(FORALL, quantifier),
     .doc = "The lambda's values joined by AND.", .examples = {{"forall(array(2, NULL), x -> x > 1)", "NULL"}}},
    {"array_sort", NULL, "(array ARRAY<T>, ((a, b) -> INT)?) -> ARRAY<T>", TAKES_LAMBDA(SORT, sort),
     .doc = "Sorts by a comparator that is negative when a comes first. Without one, ascending with NULLs last.",
     .examples = {{"array_sort(array(2, NULL, 1))", "[1, 2, null]"},
                  {"array_sort(array(1, 3, 2), (a, b) -> b - a)", "[3, 2, 1]"}}},
    {"aggregate", "reduce", "(array ARRAY<T>, start S, (total, element) -> S, (total -> R)?) -> R", 0, FOLD,
     resolve_higher_order, .kernel = fold_kernel,
     .doc = "Merges the elements into a total one by one, then applies the last lambda if there is one.",
     .examples = {{"aggregate(array(1, 2, 3), 0, (sum, x) -> sum + x, sum -> sum * 10)", "60"}}},
    {"zip_with", NULL, "(a ARRAY<T>, b ARRAY<U>, (x, y) -> R) -> ARRAY<R>", TAKES_LAMBDA(ZIP, zip),
     .doc = "The lambda's value for each pair of elements. The shorter array is padded with NULLs.",
     .examples = {{"zip_with(array(1, 2), array(10), (x, y) -> x + y)", "[11, null]"}}},
    {"transform_keys", NULL, "(map MAP<K, V>, (key, value) -> R) -> MAP<R, V>", TAKES_LAMBDA(TRANSFORM_KEYS, transform),
     .doc = "The map with the lambda's values as keys.",
     .examples = {{"transform_keys(map(1, 5), (k, v) -> k + v)", "{6 -> 5}"}}},
    {"transform_values", NULL, "(map MAP<K, V>, (key, value) -> R) -> MAP<K, R>",
     TAKES_LAMBDA(TRANSFORM_VALUES, transform), .doc = "The map with the lambda's values as values.",
     .examples = {{"transform_values(map(1, 5), (k, v) -> k + v)", "{1 -> 6}"}}},
    {"map_filter", NULL, "(map MAP<K, V>, (key, value) -> BOOLEAN) -> MAP<K, V>", TAKES_LAMBDA(MAP_FILTER, filter),
     .doc = "The pairs for which the lambda is true.",
     .examples = {{"map_filter(map(1, 0, 2, 5), (k, v) -> v > k)", "{2 -> 5}"}}},
    {"map_zip_with", NULL, "(a MAP<K, V>, b MAP<K, W>, (key, x, y) -> R) -> MAP<K, R>", TAKES_LAMBDA(MAP_ZIP, map_zip),
     .doc = "The lambda's value for each key of either map. A map that lacks the key gives NULL.",
     .examples = {{"map_zip_with(map(1, 2), map(1, 3, 4, 5), (k, x, y) -> x + y)", "{1 -> 5, 4 -> null}"}}},
};

FUNCTION_FAMILY(higher_order, "Functions with lambdas", functions);
