#include "func/collection.h"

#include "vector/builder.h"
#include "vector/compare.h"
#include "vector/text.h"

/* Appends the elements that the rows have, or all the children's if those are fewer, as they are for a literal. */
static const ListRef *pool_lists(Arena *arena, VectorBuilder *const *builders, const Vector *source) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < source->count; i++) total += list_at(source, i).length;
    uint32_t first = builder_count(builders[0]), stored = source->children[0]->count;
    bool whole = stored <= total;
    Elements elements = whole ? (Elements){stored, arena_copy(arena, source->values, source->count * sizeof(ListRef))}
                              : elements_of(arena, source, source->nulls);
    elements_checked_count((uint64_t)first + elements.count);
    for (uint32_t i = 0; i < source->type->fields.count; i++)
        builder_append(builders[i], whole ? source->children[i] : elements_values(arena, source, i, elements), 0,
                       elements.count);
    for (uint32_t i = 0; i < source->count; i++) elements.lists[i].offset += first;
    return elements.lists;
}

Pool pool_create(Arena *arena, const Type *element, const Vector *const *sources, uint32_t count) {
    const ListRef **lists = arena_array(arena, const ListRef *, count);
    const Type *first = sources[0]->type;
    bool of_maps = first->id == TYPE_MAP && !type_equal(first, element);
    if (count == 1 && !type_equal(first, element)) {
        lists[0] = sources[0]->values;
        return (Pool){sources[0]->children[0], of_maps ? sources[0]->children[1] : NULL, lists};
    }
    uint32_t rows = sources[0]->count;
    VectorBuilder *builders[2] = {builder_create(arena, element, rows * count),
                                  of_maps ? builder_create(arena, field_of(first, 1)->type, rows * count) : NULL};
    for (uint32_t i = 0; i < count; i++) {
        if (!type_equal(sources[i]->type, element)) {
            lists[i] = pool_lists(arena, builders, sources[i]);
            continue;
        }
        ListRef *singles = arena_array(arena, ListRef, rows);
        for (uint32_t row = 0, start = builder_count(builders[0]); row < rows; row++)
            singles[row] = (ListRef){start + row, 1};
        builder_append(builders[0], sources[i], 0, rows);
        lists[i] = singles;
    }
    return (Pool){builder_finish(builders[0]), of_maps ? builder_finish(builders[1]) : NULL, lists};
}

static ALWAYS_INLINE void spread_width(char *restrict out, const char *values, uint32_t count, size_t step,
                                       const size_t width) {
    for (size_t i = 0; i < count; i++) memcpy(out + i * step * width, values + i * width, width);
}

static void spread(char *out, const void *values, uint32_t count, size_t step, size_t width) {
    switch (width) {
    case 1: spread_width(out, values, count, step, 1); break;
    case 2: spread_width(out, values, count, step, 2); break;
    case 4: spread_width(out, values, count, step, 4); break;
    case 8: spread_width(out, values, count, step, 8); break;
    default: spread_width(out, values, count, step, 16);
    }
}

const Vector *interleave(Arena *arena, const Type *type, const Vector *const *sources, uint32_t count,
                         uint32_t stride) {
    if (!count) return vector_nulls(arena, type, 0);
    uint32_t rows = sources[0]->count, total = elements_checked_count((uint64_t)rows * count);
    if (type_is_nested(type)) {
        VectorBuilder *builder = builder_create(arena, type, total);
        uint32_t *places = arena_array(arena, uint32_t, total);
        for (size_t i = 0; i < count; i++) {
            for (size_t row = 0; row < rows; row++) places[row * count + i] = (uint32_t)(i * rows + row);
            builder_append(builder, sources[i * stride], 0, rows);
        }
        return vector_select(arena, builder_finish(builder), places, total);
    }
    Vector *result = vector_new(arena, type, total);
    for (size_t i = 0; i < count; i++) {
        const Vector *source = sources[i * stride];
        spread((char *)result->values + i * result->width, source->values, rows, count, result->width);
        if (source->nulls && !result->nulls) result->nulls = arena_calloc(arena, total);
        if (source->nulls) spread((char *)result->nulls + i, source->nulls, rows, count, 1);
    }
    return result;
}

const ListRef *equal_lists(Arena *arena, uint32_t count, uint32_t length) {
    ListRef *lists = arena_array(arena, ListRef, count);
    for (uint32_t row = 0; row < count; row++) lists[row] = (ListRef){row * length, length};
    return lists;
}

ElementSet element_set_create(Arena *arena, const Vector *values) {
    return (ElementSet){arena, values, vector_hash(arena, &values, 1, values->count)};
}

void element_set_clear(ElementSet *set, uint64_t room) {
    size_t size = (size_t)2 << bit_length(elements_checked_count(room) | 1);
    size = MIN(size, (size_t)1 << 31);
    if (size > set->capacity) set->slots = arena_array(set->arena, uint32_t, set->capacity = (uint32_t)size);
    set->mask = (uint32_t)size - 1;
    memset(set->slots, 0xff, size * sizeof *set->slots);
}

static uint32_t *find_slot(const ElementSet *set, uint32_t row) {
    uint64_t hash = set->hashes[row];
    for (uint32_t slot = (uint32_t)hash & set->mask;; slot = (slot + 1) & set->mask) {
        uint32_t held = set->slots[slot];
        if (held == NO_ROW || (set->hashes[held] == hash && element_order(set->values, held, row) == 0))
            return &set->slots[slot];
    }
}

uint32_t element_set_find(const ElementSet *set, uint32_t row) {
    return *find_slot(set, row);
}

uint32_t element_set_add(ElementSet *set, uint32_t row) {
    uint32_t *slot = find_slot(set, row), held = *slot;
    if (held == NO_ROW) *slot = row;
    return held;
}

uint32_t *picker_extend(Picker *picker, uint64_t count) {
    IndexList *picks = &picker->picks;
    uint32_t first = picks->count, total = elements_checked_count(first + count);
    if (total > picks->capacity || !picks->items) {
        picks->capacity = MAX(total, 2 * picks->capacity);
        uint32_t *items = arena_array(picker->call->arena, uint32_t, picks->capacity);
        if (first) memcpy(items, picks->items, first * sizeof *items);
        picks->items = items;
    }
    picks->count = total;
    return picks->items + first;
}

void picker_add_list(Picker *picker, ListRef list) {
    uint32_t *picks = picker_extend(picker, list.length);
    for (uint32_t i = 0; i < list.length; i++) picks[i] = list.offset + i;
}

const Vector *select_or_null(Arena *arena, const Vector *vector, uint32_t *rows, uint32_t count) {
    if (!vector->count) return vector_nulls(arena, vector->type, count);
    uint8_t *missing = arena_alloc(arena, count), any = 0;
    for (uint32_t i = 0; i < count; i++) {
        any |= missing[i] = rows[i] == NO_ROW;
        rows[i] = rows[i] == NO_ROW ? 0 : rows[i];
    }
    return vector_add_nulls(arena, vector_select(arena, vector, rows, count), any ? missing : NULL);
}

Vector *picker_run(Picker *picker, PickBody body) {
    const Call *call = picker->call;
    Arena *arena = call->arena;
    ListRef *lists = arena_array(arena, ListRef, call->count);
    uint8_t *nulls = NULL;
    for (uint32_t row = 0; row < call->count; row++) {
        uint32_t first = picker->picks.count;
        if (call_skips(call, row) || !body(picker, row)) {
            if (!nulls) nulls = arena_calloc(arena, call->count);
            nulls[row] = 1;
            picker->picks.count = first;
        }
        lists[row] = (ListRef){first, picker->picks.count - first};
    }
    IndexList picks = picker->picks;
    const Vector *values = select_or_null(arena, picker->pool.values, picks.items, picks.count);
    const Vector *mapped =
        picker->pool.mapped ? vector_select(arena, picker->pool.mapped, picks.items, picks.count) : NULL;
    Vector *result = lists_new(arena, call->expr->type, call->count, lists, values, mapped);
    result->nulls = nulls;
    return result;
}

static ALWAYS_INLINE uint32_t find_in_list(const Vector *values, ListRef list, const Vector *needles, uint32_t row,
                                           const Storage storage) {
    for (uint32_t i = list.offset; i < list.offset + list.length; i++) {
        bool equal = storage == STORAGE_INT
                         ? load_int(values->values, i, values->width) == load_int(needles->values, row, values->width)
                     : storage == STORAGE_STRING
                         ? string_equal((const String *)values->values + i, (const String *)needles->values + row)
                         : vector_compare_rows(values, i, needles, row) == 0;
        if (equal && !vector_is_null(values, i)) return i;
    }
    return NO_ROW;
}

uint32_t *lists_find(const Call *call, const Vector *lists, const Vector *needles) {
    uint32_t *found = arena_array(call->arena, uint32_t, call->count);
    const Vector *values = lists->children[0];
    Storage storage = type_storage(values->type);
    for (uint32_t row = 0; row < call->count; row++) {
        ListRef list = call_skips(call, row) ? (ListRef){0} : list_at(lists, row);
        found[row] = storage == STORAGE_INT      ? find_in_list(values, list, needles, row, STORAGE_INT)
                     : storage == STORAGE_STRING ? find_in_list(values, list, needles, row, STORAGE_STRING)
                                                 : find_in_list(values, list, needles, row, STORAGE_STRUCT);
    }
    return found;
}

/* Keeps each key at its first place, with its last value. */
static const Vector *with_last_values(const Call *call, const Vector *map, ElementSet *set) {
    Arena *arena = call->arena;
    Elements elements = elements_of(arena, map, nulls_union(arena, map->nulls, call->nulls, call->count));
    uint32_t *keys = arena_array(arena, uint32_t, elements.count),
             *values = arena_array(arena, uint32_t, elements.count);
    uint32_t *places = arena_array(arena, uint32_t, set->values->count), count = 0;
    for (uint32_t row = 0; row < call->count; row++) {
        ListRef list = elements.lists[row];
        uint32_t first = count;
        element_set_clear(set, list.length);
        for (uint32_t i = 0; i < list.length; i++) {
            uint32_t entry = elements.rows[list.offset + i], earlier = element_set_add(set, entry);
            if (earlier == NO_ROW) keys[places[entry] = count++] = entry;
            values[places[earlier == NO_ROW ? entry : earlier]] = entry;
        }
        elements.lists[row] = (ListRef){first, count - first};
    }
    Vector *result =
        lists_new(arena, map->type, map->count, elements.lists, vector_select(arena, map->children[0], keys, count),
                  vector_select(arena, map->children[1], values, count));
    result->nulls = map->nulls;
    return result;
}

const Vector *map_with_unique_keys(const Call *call, const Vector *map) {
    const Vector *keys = map->children[0];
    const Settings *settings = call->query->settings;
    ElementSet set = element_set_create(call->arena, keys);
    bool repeats = false;
    for (uint32_t row = 0; row < call->count; row++) {
        if (call_skips(call, row) || vector_is_null(map, row)) continue;
        ListRef list = list_at(map, row);
        element_set_clear(&set, list.length);
        for (uint32_t i = list.offset; i < list.offset + list.length; i++) {
            if (vector_is_null(keys, i)) error_raise("NULL_MAP_KEY", "Cannot use null as map key.");
            if (element_set_add(&set, i) == NO_ROW) continue;
            repeats = true;
            if (settings->map_key_policy == MAP_KEY_EXCEPTION)
                error_raise("DUPLICATED_MAP_KEY",
                            "Duplicate map key %s was found. To keep the value that comes last, set "
                            "\"spark.sql.mapKeyDedupPolicy\" to \"LAST_WIN\".",
                            vector_value_sql(call->arena, keys, i, settings->time_zone));
        }
    }
    return repeats ? with_last_values(call, map, &set) : map;
}

const Type *map_type_checked(Query *query, const Type *key, const Type *value, bool value_nullable) {
    if (type_contains(key, TYPE_MAP))
        error_raise("DATATYPE_MISMATCH.INVALID_MAP_KEY_TYPE",
                    "The key of a map cannot be or contain a map, as \"%s\" does.", type_sql(query->arena, key));
    return type_map(query->arena, key, value, value_nullable);
}

const Expr *list_argument(Query *query, const Function *function, ExprList args, uint32_t index, TypeId id) {
    const Expr *arg = args.items[index];
    const Type *type = arg->type;
    if (type->id == id) return arg;
    if (type->id != TYPE_NULL) func_wrong_type(query, function->name, args, index, id == TYPE_MAP ? "MAP" : "ARRAY");
    return func_coerce(
        query, arg, id == TYPE_MAP ? type_map(query->arena, type, type, true) : type_array(query->arena, type, true));
}

const Expr *list_with_elements(Query *query, const Expr *list, const Type *element) {
    const Field *last = field_of(list->type, list->type->fields.count - 1);
    return func_coerce(query, list,
                       list->type->id == TYPE_MAP ? type_map(query->arena, element, last->type, last->nullable)
                                                  : type_array(query->arena, element, last->nullable));
}

const Expr *resolve_on_ordered(Query *query, const Function *function, ExprList args) {
    Expr *call = func_apply_signature(query, function, args);
    func_check_orderable(query, function->name, field_of(call->args.items[0]->type, 0)->type);
    return call;
}
