/* Generators. Each gives an ARRAY<STRUCT> per row, whose elements become rows. */
#include "func/collection.h"

/* Bits of the variant. The analyzer reads the first. */
enum { KEEPS_EMPTY = 1, NUMBERS_ELEMENTS = 2 };

static const Vector *explode_kernel(const Call *call) {
    Arena *arena = call->arena;
    const Vector *lists = call->args[0], *fields[3] = {0};
    const Type *entry = field_of(call->expr->type, 0)->type;
    if (!(call_variant(call) & NUMBERS_ELEMENTS))
        return lists_new(arena, call->expr->type, call->count, lists->values,
                         structs_new(arena, entry, lists->children[0]->count, lists->children), NULL);
    Elements elements = elements_of(arena, lists, call->nulls);
    fields[0] = elements_positions(arena, elements);
    for (uint32_t i = 0; i < lists->type->fields.count; i++) fields[i + 1] = elements_values(arena, lists, i, elements);
    return lists_new(arena, call->expr->type, call->count, elements.lists,
                     structs_new(arena, entry, elements.count, fields), NULL);
}

static const Expr *generator_node(Query *query, const Function *function, FieldList fields, ExprList args) {
    return func_node(query, function, type_array(query->arena, type_struct(query->arena, fields), false), args);
}

static const Expr *resolve_explode(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    const Type *type = args.items[0]->type;
    if (type_storage(type) != STORAGE_LIST) func_wrong_type(query, function->name, args, 0, "ARRAY or MAP");
    FieldList fields = {0};
    if (function->variant & NUMBERS_ELEMENTS)
        list_push(query->arena, &fields, (Field){"pos", type_of(TYPE_INT), false});
    for (uint32_t i = 0; i < type->fields.count; i++) {
        const char *name = type->id == TYPE_ARRAY ? "col" : i ? "value" : "key";
        list_push(query->arena, &fields, (Field){name, field_of(type, i)->type, field_of(type, i)->nullable});
    }
    return generator_node(query, function, fields, args);
}

/* A NULL struct gives a row of NULLs. */
static const Vector *inline_kernel(const Call *call) {
    Arena *arena = call->arena;
    const Vector *lists = call->args[0], *structs = lists->children[0];
    if (!structs->nulls) return lists_new(arena, call->expr->type, call->count, lists->values, structs, NULL);
    Elements elements = elements_of(arena, lists, call->nulls);
    structs = vector_flat(arena, elements_values(arena, lists, 0, elements));
    const Vector **fields = arena_array(arena, const Vector *, structs->type->fields.count);
    for (uint32_t i = 0; i < structs->type->fields.count; i++)
        fields[i] = vector_add_nulls(arena, structs->children[i], structs->nulls);
    return lists_new(arena, call->expr->type, call->count, elements.lists,
                     structs_new(arena, structs->type, elements.count, fields), NULL);
}

static const Expr *resolve_inline(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    const Type *type = args.items[0]->type;
    if (type->id != TYPE_ARRAY || field_of(type, 0)->type->id != TYPE_STRUCT)
        func_wrong_type(query, function->name, args, 0, "ARRAY<STRUCT>");
    FieldList fields = {0};
    list_each (field, field_of(type, 0)->type->fields)
        list_push(query->arena, &fields,
                  (Field){field->name, field->type, field->nullable || field_of(type, 0)->nullable, field->metadata});
    return generator_node(query, function, fields, args);
}

/* The type of the values that fall in one column of a stack. */
static const Type *stacked_type(Query *query, ExprList args, uint32_t first, uint32_t width) {
    const Type *type = type_of(TYPE_NULL);
    for (uint32_t i = first; i < args.count; i += width) {
        const Type *other = args.items[i]->type;
        if (type->id != TYPE_NULL && other->id != TYPE_NULL && !type_equal(type, other))
            error_raise("DATATYPE_MISMATCH.STACK_COLUMN_DIFF_TYPES", "Column %u of `stack` has both \"%s\" and \"%s\".",
                        first, type_sql(query->arena, type), type_sql(query->arena, other));
        type = func_common_type(query, type, other);
    }
    return type;
}

static const Expr *resolve_stack(Query *query, const Function *function, ExprList args) {
    enum { MOST_ROWS = 1 << 16 }; /* Each is an expression. */
    Arena *arena = query->arena;
    func_check_count(function, args, 2, UINT32_MAX);
    const Vector *count = func_constant_argument(query, function, args, 0, type_of(TYPE_INT))->value;
    int64_t rows = vector_is_null(count, 0) ? 0 : vector_int_at(count, 0);
    if (rows < 1 || rows > MOST_ROWS)
        error_raise("DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE", "The number of rows in `stack` must be from 1 to %d.",
                    MOST_ROWS);
    uint32_t width = DIVIDE_UP(args.count - 1, (uint32_t)rows);
    FieldList fields = {0};
    for (uint32_t i = 0; i < width; i++)
        list_push(arena, &fields,
                  (Field){arena_printf(arena, "col%u", i), stacked_type(query, args, i + 1, width), true});
    ExprList structs = {0};
    for (uint32_t next = 1; structs.count < rows;) {
        ExprList parts = {0};
        list_each (field, fields) {
            list_push(arena, &parts, expr_string(arena, type_of(TYPE_STRING), field->name, strlen(field->name)));
            list_push(arena, &parts,
                      next < args.count ? func_coerce(query, args.items[next++], field->type)
                                        : expr_null(arena, field->type));
        }
        list_push(arena, &structs, func_call(query, "named_struct", parts));
    }
    return generator_node(query, function, fields, EXPRS(arena, func_call(query, "array", structs)));
}

#define EXPLODE(bits)                                                                                                  \
    "(array ARRAY) -> rows | (map MAP) -> rows", FUNC_SAFE | FUNC_GENERATOR, bits, resolve_explode,                    \
        .kernel = explode_kernel
#define INLINE(bits)                                                                                                   \
    "(array ARRAY<STRUCT>) -> rows", FUNC_SAFE | FUNC_GENERATOR, bits, resolve_inline, .kernel = inline_kernel

static const Function functions[] = {
    {"explode", NULL, EXPLODE(0), .doc = "A row for each element, in the column col; for a map, in key and value.",
     .examples = {{"explode(array(7))", "7"}}},
    {"explode_outer", NULL, EXPLODE(KEEPS_EMPTY),
     .doc = "As explode, but an empty or NULL input gives one row of NULLs.",
     .examples = {{"explode_outer(array())", "NULL"}}},
    {"posexplode", NULL, EXPLODE(NUMBERS_ELEMENTS),
     .doc = "As explode, with each element's index from 0 first, in the column pos.",
     .examples = {{"max(pos) FROM posexplode(array(7, 8))", "1"}}},
    {"posexplode_outer", NULL, EXPLODE(NUMBERS_ELEMENTS | KEEPS_EMPTY),
     .doc = "As posexplode, but an empty or NULL input gives one row of NULLs.",
     .examples = {{"count(*) FROM posexplode_outer(array())", "1"}}},
    {"inline", NULL, INLINE(0), .doc = "A row for each struct, with a column for each field.",
     .examples = {{"inline(array(struct(7)))", "7"}}},
    {"inline_outer", NULL, INLINE(KEEPS_EMPTY), .doc = "As inline, but an empty or NULL input gives one row of NULLs.",
     .examples = {{"inline_outer(slice(array(struct(7)), 1, 0))", "NULL"}}},
    {"stack", NULL, "(rows INT, value ANY...) -> rows", FUNC_SAFE | FUNC_GENERATOR, .resolve = resolve_stack,
     .kernel = inline_kernel, .doc = "Lays the values out in so many rows, with columns col0, col1 and so on.",
     .examples = {{"sum(col0) FROM stack(2, 1, 2, 3, 4)", "4"}}},
};

FUNCTION_FAMILY(generator, "Generators", functions);
