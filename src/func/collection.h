/* What the functions on arrays and maps share. Most of them only rearrange elements: they gather their inputs'
 * elements in one pool, and then pick rows of it for each result. */
#pragma once

#include "eval/kernel.h"
#include "eval/lists.h"
#include "func/coercion.h"
#include "func/row_kernel.h"
#include "vector/compare.h"

/* In place of a row: a NULL element, or no match. */
#define NO_ROW UINT32_MAX

typedef struct Pool {
    const Vector *values;  /* Flat: the elements of arrays, or the keys of maps. */
    const Vector *mapped;  /* For maps, the values that go with the keys. */
    const ListRef **lists; /* For each source and row, its elements. A source that is no list has one. */
} Pool;

/* Each source is flat, and is either a list of `element` or has that type itself. */
Pool pool_create(Arena *arena, const Type *element, const Vector *const *sources, uint32_t count);

/* Row 0 of each flat source in turn, then row 1 and so on. `stride` is the distance between sources in the array. */
const Vector *interleave(Arena *arena, const Type *type, const Vector *const *sources, uint32_t count, uint32_t stride);
/* So many lists of one length, end to end. */
const ListRef *equal_lists(Arena *arena, uint32_t count, uint32_t length);

/* As vector_compare_rows for two rows of one flat vector, with the commonest case inline. */
static ALWAYS_INLINE int element_order(const Vector *values, uint32_t a, uint32_t b) {
    if (values->nulls || !type_is_integral(values->type)) return vector_compare_rows(values, a, values, b);
    return COMPARE(load_int(values->values, a, values->width), load_int(values->values, b, values->width));
}

/* A set of rows of one vector, equal as grouping keys are, which is emptied for each list. */
typedef struct ElementSet {
    Arena *arena;
    const Vector *values;
    const uint64_t *hashes;
    uint32_t *slots; /* Rows, or NO_ROW. */
    uint32_t capacity, mask;
} ElementSet;

ElementSet element_set_create(Arena *arena, const Vector *values);
void element_set_clear(ElementSet *set, uint64_t room);
/* The row in the set that equals this one, or NO_ROW. */
uint32_t element_set_find(const ElementSet *set, uint32_t row);
/* Likewise, but a row that has no equal is added. */
uint32_t element_set_add(ElementSet *set, uint32_t row);

typedef struct Picker {
    const Call *call;
    Pool pool;
    ElementSet set;
    IndexList picks;
    void *context;
} Picker;

/* Picks the elements of one row's result, or returns false for NULL. */
typedef bool (*PickBody)(Picker *picker, uint32_t row);

/* Room for `count` more picks, which the caller writes. */
uint32_t *picker_extend(Picker *picker, uint64_t count);
void picker_add_list(Picker *picker, ListRef list);

static inline void picker_add(Picker *picker, uint32_t row) {
    list_push(picker->call->arena, &picker->picks, row);
}

/* The call's result, an array or map. Rows in Call.nulls are skipped. */
Vector *picker_run(Picker *picker, PickBody body);

/* As vector_select, but NO_ROW gives NULL. Changes rows. */
const Vector *select_or_null(Arena *arena, const Vector *vector, uint32_t *rows, uint32_t count);
/* For each row, the row of the flat list's first child that first equals the flat needle, or NO_ROW. */
uint32_t *lists_find(const Call *call, const Vector *lists, const Vector *needles);

/* Raises for a NULL key, and for a repeated one unless the session lets the last win. `map` is flat. */
const Vector *map_with_unique_keys(const Call *call, const Vector *map);
/* A map type, or DATATYPE_MISMATCH if the key holds a map. */
const Type *map_type_checked(Query *query, const Type *key, const Type *value, bool value_nullable);

static inline const Field *field_of(const Type *type, uint32_t index) {
    return &type->fields.items[index];
}

/* Argument `index`, which must be an array or a map as `id` says. NULL is given such a type. */
const Expr *list_argument(Query *query, const Function *function, ExprList args, uint32_t index, TypeId id);
/* The list with its elements, or a map's keys, in another type. */
const Expr *list_with_elements(Query *query, const Expr *list, const Type *element);
/* The name of the column or field that the expression reads, or NULL. */
const char *member_name(Arena *arena, const Expr *expr);
/* A resolve callback: the call that the signature describes, if the first argument's elements can be compared. */
const Expr *resolve_on_ordered(Query *query, const Function *function, ExprList args);

/* Picks the list's elements in order, with NULLs as the least. */
void picker_add_sorted(Picker *picker, ListRef list, bool ascending);
/* Lines up the elements of the call's first arguments, one vector per array, padded with NULLs to the longest. */
Elements elements_zipped(const Call *call, uint32_t array_count, const Vector **aligned);
/* A PickBody: the elements of every argument, end to end. */
bool pick_all_arguments(Picker *picker, uint32_t row);
