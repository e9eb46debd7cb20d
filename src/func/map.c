/* Functions that make maps and take them apart. A map is a list over two children, so most share their input's. */
#include "func/collection.h"

static const Vector *map_kernel(const Call *call) {
    Arena *arena = call->arena;
    const Type *type = call->expr->type;
    uint32_t pairs = call->arg_count / 2;
    const Vector *keys = interleave(arena, field_of(type, 0)->type, call->args, pairs, 2);
    const Vector *values = interleave(arena, field_of(type, 1)->type, call->args + 1, pairs, 2);
    const Vector *map = lists_new(arena, type, call->count, equal_lists(arena, call->count, pairs), keys, values);
    bool same_keys = call->query->settings->map_key_policy == MAP_KEY_EXCEPTION;
    for (uint32_t i = 0; i < call->arg_count; i += 2) same_keys &= call->expr->args.items[i]->kind == EXPR_LITERAL;
    if (!same_keys) return map_with_unique_keys(call, map);
    Call first_row = *call;
    first_row.count = 1;
    map_with_unique_keys(&first_row, lists_new(arena, type, 1, map->values, vector_slice(arena, keys, 0, pairs),
                                               vector_slice(arena, values, 0, pairs)));
    return map;
}

static const Expr *resolve_map(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    if (args.count % 2)
        error_raise("WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                    "The `map` requires 2n parameters but the actual number is %u.", args.count);
    ExprList sides[2] = {0}, cast = {0};
    for (uint32_t i = 0; i < args.count; i++) list_push(arena, &sides[i % 2], args.items[i]);
    const Type *types[] = {func_common_type_of(query, "map", sides[0]), func_common_type_of(query, "map", sides[1])};
    bool has_nulls = false;
    for (uint32_t i = 0; i < args.count; i++) {
        list_push(arena, &cast, func_coerce(query, args.items[i], types[i % 2]));
        has_nulls |= i % 2 && cast.items[i]->nullable;
    }
    return func_node(query, function, map_type_checked(query, types[0], types[1], has_nulls), cast);
}

static const Vector *from_arrays_kernel(const Call *call) {
    for (uint32_t row = 0; row < call->count; row++) {
        uint32_t keys = list_at(call->args[0], row).length, values = list_at(call->args[1], row).length;
        if (keys != values && !call_skips(call, row))
            error_raise("_LEGACY_ERROR_TEMP_2128",
                        "`map_from_arrays` needs as many values as keys, but has %u keys and %u values.", keys, values);
    }
    const Vector *sides[2];
    Elements elements = elements_zipped(call, 2, sides);
    return map_with_unique_keys(
        call, lists_new(call->arena, call->expr->type, call->count, elements.lists, sides[0], sides[1]));
}

static const Expr *resolve_from_arrays(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    const Field *value = field_of(call->args.items[1]->type, 0);
    call->type = map_type_checked(query, field_of(call->type, 0)->type, value->type, value->nullable);
    return call;
}

static bool from_entries_row(Picker *picker, uint32_t row) {
    const Vector *arrays = picker->call->args[0];
    ListRef list = list_at(arrays, row);
    picker_add_list(picker, list);
    return !arrays->children[0]->nulls || !memchr(arrays->children[0]->nulls + list.offset, 1, list.length);
}

static const Vector *from_entries_kernel(const Call *call) {
    const Vector *entries = call->args[0]->children[0];
    return map_with_unique_keys(
        call, picker_run(&(Picker){call, {entries->children[0], entries->children[1]}}, from_entries_row));
}

static const Expr *resolve_from_entries(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    const Field *entry = field_of(call->args.items[0]->type, 0), *value = field_of(entry->type, 1);
    call->type = map_type_checked(query, field_of(entry->type, 0)->type, value->type, value->nullable);
    call->nullable |= entry->nullable;
    return call;
}

/* The variant is the child: 0 for the keys and 1 for the values. */
static const Vector *side_kernel(const Call *call) {
    const Vector *map = call->args[0];
    return lists_new(call->arena, call->expr->type, call->count, map->values, map->children[call_variant(call)], NULL);
}

static const Vector *entries_kernel(const Call *call) {
    const Vector *lists = call->args[0];
    const Vector *entries =
        structs_new(call->arena, field_of(call->expr->type, 0)->type, lists->children[0]->count, lists->children);
    return lists_new(call->arena, call->expr->type, call->count, lists->values, entries, NULL);
}

static const Expr *resolve_entries(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    const Expr *map = list_argument(query, function, args, 0, TYPE_MAP);
    FieldList fields = {0};
    list_push(query->arena, &fields, (Field){"key", field_of(map->type, 0)->type, false});
    list_push(query->arena, &fields, (Field){"value", field_of(map->type, 1)->type, field_of(map->type, 1)->nullable});
    return func_node(query, function, type_array(query->arena, type_struct(query->arena, fields), false),
                     EXPRS(query->arena, map));
}

static const Vector *concat_kernel(const Call *call) {
    Pool pool = pool_create(call->arena, field_of(call->expr->type, 0)->type, call->args, call->arg_count);
    return map_with_unique_keys(call, picker_run(&(Picker){call, pool}, pick_all_arguments));
}

static const Expr *resolve_concat(Query *query, const Function *function, ExprList args) {
    const Type *text = type_of(TYPE_STRING);
    if (!args.count) return func_coerce(query, func_call(query, "map", args), type_map(query->arena, text, text, true));
    ExprList maps = {0};
    for (uint32_t i = 0; i < args.count; i++)
        list_push(query->arena, &maps, list_argument(query, function, args, i, TYPE_MAP));
    const Type *type = func_common_type_of(query, function->name, maps);
    return func_node(query, function, type, func_coerce_all(query, maps, type));
}

static const Function functions[] = {
    {"map", NULL, "(key K, value V, more ANY...) -> MAP<K, V>", FUNC_NEVER_NULL, .resolve = resolve_map,
     .kernel = map_kernel,
     .doc = "A map of keys and values in turn. A key may not be NULL, or repeat unless spark.sql.mapKeyDedupPolicy is "
            "LAST_WIN.",
     .examples = {{"map('a', 1, 'b', 2)", "{a -> 1, b -> 2}"}}},
    {"map_from_arrays", NULL, "(keys ARRAY<K>, values ARRAY<V>) -> MAP<K, V>", FUNC_NULL_PROPAGATES,
     .resolve = resolve_from_arrays, .kernel = from_arrays_kernel, .doc = "A map of two arrays of one length.",
     .examples = {{"map_from_arrays(array(1), array('a'))", "{1 -> a}"}}},
    {"map_from_entries", NULL, "(entries ARRAY<STRUCT<key: K, value: V>>) -> MAP<K, V>", FUNC_NULL_PROPAGATES,
     .resolve = resolve_from_entries, .kernel = from_entries_kernel, .doc = "A map of pairs. NULL if a pair is NULL.",
     .examples = {{"map_from_entries(array(struct(1, 'a')))", "{1 -> a}"}}},
    {"map_keys", NULL, "(map MAP<K, V>) -> ARRAY<K>", FUNC_SAFE, 0, .kernel = side_kernel,
     .doc = "The keys, in the map's order.", .examples = {{"map_keys(map(2, 'a', 1, 'b'))", "[2, 1]"}}},
    {"map_values", NULL, "(map MAP<K, V>) -> ARRAY<V>", FUNC_SAFE, 1, .kernel = side_kernel,
     .doc = "The values, in the map's order.", .examples = {{"map_values(map(2, 'a', 1, 'b'))", "[a, b]"}}},
    {"map_entries", NULL, "(map MAP<K, V>) -> ARRAY<STRUCT<key: K, value: V>>", FUNC_SAFE, .resolve = resolve_entries,
     .kernel = entries_kernel, .doc = "The pairs of key and value.",
     .examples = {{"map_entries(map(1, 'a'))", "[{1, a}]"}}},
    {"map_concat", NULL, "(map MAP<K, V>...) -> MAP<K, V>", FUNC_NULL_PROPAGATES, .resolve = resolve_concat,
     .kernel = concat_kernel, .doc = "One map with the pairs of all.",
     .examples = {{"map_concat(map(1, 'a'), map(2, 'b'))", "{1 -> a, 2 -> b}"}}},
};

FUNCTION_FAMILY(map, "Maps", functions);
