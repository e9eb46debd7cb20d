/* Functions that test or choose values. Most resolve to the evaluator's own nodes. */
#include <math.h>

#include "base/cpu.h"
#include "eval/kernel.h"
#include "func/coercion.h"
#include "func/family.h"
#include "vector/builder.h"
#include "vector/compare.h"

static const Expr *resolve_if(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 3, 3);
    return func_case(query, args);
}

/* The variant is the number of arguments, or 0 for any. */
static const Expr *resolve_coalesce(Query *query, const Function *function, ExprList args) {
    uint32_t wanted = (uint32_t)function->variant;
    func_check_count(function, args, wanted ? wanted : 1, wanted ? wanted : UINT32_MAX);
    const Type *type = func_common_type_of(query, "coalesce", args);
    args = func_coerce_all(query, args, type);
    bool nullable = true;
    list_each (arg, args) nullable &= (*arg)->nullable;
    return expr_new(query->arena, EXPR_COALESCE, type, nullable, args);
}

static const Expr *resolve_nvl2(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 3, 3);
    return func_case(query,
                     EXPRS(query->arena, expr_is_not_null(query->arena, args.items[0]), args.items[1], args.items[2]));
}

static const Vector *nullif_kernel(const Call *call) {
    const Vector *other = call->args[1];
    uint8_t *equal = memset(arena_alloc(call->arena, call->count), 1, call->count);
    vector_match(call->arena, call->args[0], other, equal);
    return vector_add_nulls(call->arena, call->args[0], equal);
}

/* As a CASE it would hold the value twice, and nested calls would double in size at each level. */
static const Expr *resolve_nullif(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 2);
    const Expr *value = args.items[0], *equal = func_compare(query, CMP_EQ, value, args.items[1]);
    if (equal->kind == EXPR_COMPARE && equal->args.items[0] == value && !expr_can_raise(equal->args.items[1]))
        return func_node(query, function, value->type, equal->args);
    return func_case(query, EXPRS(query->arena, equal, expr_null(query->arena, value->type), value));
}

static const Expr *resolve_zero(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    const Expr *zero = expr_integer(query->arena, type_of(TYPE_INT), 0);
    return func_call(query, function->variant ? "nullif" : "coalesce", EXPRS(query->arena, args.items[0], zero));
}

static const Expr *resolve_is_null(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 1, 1);
    return (function->variant ? expr_is_not_null : expr_is_null)(query->arena, args.items[0]);
}

static const Expr *resolve_comparison(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, 2);
    return func_compare(query, function->variant, args.items[0], args.items[1]);
}

static const Vector *isnan_kernel(const Call *call) {
    Vector *result = vector_new(call->arena, call->expr->type, call->count);
    for (uint32_t i = 0; i < call->count; i++)
        ((int8_t *)result->values)[i] = isnan(vector_double_at(call->args[0], i)) && !vector_is_null(call->args[0], i);
    return result;
}

static const Expr *resolve_nanvl(Query *query, const Function *function, ExprList args) {
    args = func_apply_signature(query, function, args)->args;
    const Expr *test = func_call(query, "isnan", EXPRS(query->arena, args.items[0]));
    return func_case(query, EXPRS(query->arena, test, args.items[1], args.items[0]));
}

static const Expr *resolve_extreme(Query *query, const Function *function, ExprList args) {
    func_check_count(function, args, 2, UINT32_MAX);
    const Type *type = type_of(TYPE_NULL);
    bool nullable = true;
    list_each (arg, args) {
        if (type) type = func_common_type_strict(query, type, (*arg)->type);
        nullable &= (*arg)->nullable;
    }
    if (!type)
        error_raise("DATATYPE_MISMATCH.DATA_DIFF_TYPES",
                    "Cannot resolve %s due to data type mismatch: Input to `%s` should all be the same type.",
                    func_call_text(query, function->name, args), function->name);
    func_check_orderable(query, function->name, type);
    Expr *call = func_node(query, function, type, func_coerce_all(query, args, type));
    call->nullable = nullable;
    return call;
}

static ALWAYS_INLINE int order_of(const Vector *a, const Vector *b, uint32_t row, const Storage storage) {
    if (storage == STORAGE_INT) return COMPARE(load_int(a->values, row, a->width), load_int(b->values, row, a->width));
    if (storage != STORAGE_DOUBLE) return vector_compare_rows(a, row, b, row);
    return COMPARE(double_key(((const double *)a->values)[row]), double_key(((const double *)b->values)[row]));
}

static ALWAYS_INLINE void choose_extremes(const Call *call, uint32_t *choices, const Storage storage) {
    int sign = call->expr->function->variant;
    for (uint32_t i = 0; i < call->count; i++) {
        uint32_t best = 0;
        for (uint32_t arg = 1; arg < call->arg_count; arg++) {
            const Vector *held = call->args[best], *other = call->args[arg];
            bool beyond = order_of(other, held, i, storage) * sign > 0, vacant = vector_is_null(held, i),
                 present = !vector_is_null(other, i);
            best = ((beyond | vacant) & present) ? arg : best;
        }
        choices[i] = best * call->count + i;
    }
}

static ALWAYS_INLINE void keep_extremes_as(void *restrict best, const void *values, uint32_t count, bool largest,
                                           const uint32_t width) {
    for (size_t i = 0; i < count; i++) {
        int64_t held = load_int(best, i, width), other = load_int(values, i, width);
        store_int(best, i, width, largest ? MAX(held, other) : MIN(held, other));
    }
}

static ALWAYS_INLINE void keep_extremes_loop(void *restrict best, const Vector other, bool largest) {
    if (other.width == 8)
        keep_extremes_as(best, other.values, other.count, largest, 8);
    else
        keep_extremes_as(best, other.values, other.count, largest, 4);
}
SIMD_KERNEL(void, keep_extremes, (void *restrict best, const Vector other, bool largest), (best, other, largest))

/* NULL unless the arguments are stored as 32-bit or 64-bit integers and have no NULLs. */
static const Vector *extreme_of_integers(const Call *call) {
    const Vector *first = call->args[0];
    bool applies = type_storage(first->type) == STORAGE_INT && first->width >= sizeof(int32_t);
    for (uint32_t arg = 0; arg < call->arg_count; arg++) applies &= !call->args[arg]->nulls;
    if (!applies) return NULL;
    void *best = arena_copy(call->arena, first->values, (size_t)call->count * first->width);
    for (uint32_t arg = 1; arg < call->arg_count; arg++)
        keep_extremes(best, *call->args[arg], call->expr->function->variant > 0);
    return vector_wrap(call->arena, call->expr->type, call->count, best, NULL);
}

static const Vector *extreme_kernel(const Call *call) {
    const Vector *integers = extreme_of_integers(call);
    if (integers) return integers;
    uint32_t *choices = arena_array(call->arena, uint32_t, call->count);
    switch (type_storage(call->expr->type)) {
    case STORAGE_INT: choose_extremes(call, choices, STORAGE_INT); break;
    case STORAGE_DOUBLE: choose_extremes(call, choices, STORAGE_DOUBLE); break;
    default: choose_extremes(call, choices, STORAGE_STRING);
    }
    VectorBuilder *all = builder_create(call->arena, call->expr->type, call->count * call->arg_count);
    for (uint32_t arg = 0; arg < call->arg_count; arg++) builder_append(all, call->args[arg], 0, call->count);
    return vector_select(call->arena, builder_finish(all), choices, call->count);
}

static const Vector *raise_kernel(const Call *call) {
    const Vector *message = call->args[call->arg_count - 1];
    const char *class_name = "USER_RAISED_EXCEPTION";
    if (call->arg_count == 2) {
        const String *name = vector_string_at(call->args[0], 0);
        class_name = arena_strndup(call->arena, string_bytes(name), name->length);
    }
    if (vector_is_null(message, 0)) error_raise(class_name, "null");
    const String *text = vector_string_at(message, 0);
    error_raise(class_name, "%.*s", (int)text->length, string_bytes(text));
}

static const Expr *resolve_assert(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    args = func_apply_signature(query, function, args)->args;
    const char *text = arena_printf(arena, "%s is not true!", func_call_text(query, "", EXPRS(arena, args.items[0])));
    const Expr *message = args.count > 1 ? args.items[1] : expr_text(arena, text);
    const Expr *failure = func_call(query, "raise_error", EXPRS(arena, message));
    return func_case(query, EXPRS(arena, args.items[0], expr_null(arena, type_of(TYPE_NULL)), failure));
}

enum { RAISING_FLAGS = FUNC_NULLABLE | FUNC_ANY_FORM };

static const Function functions[] = {
    {"if", NULL, "(condition BOOLEAN, a T, b T) -> T", .resolve = resolve_if,
     .doc = "a if the condition is true, else b.", .examples = {{"if(1 < 2, 'yes', 'no')", "yes"}}},
    {"coalesce", NULL, "(value T, more T...) -> T", .resolve = resolve_coalesce,
     .doc = "The first argument that is not NULL. The later ones are not evaluated.",
     .examples = {{"coalesce(NULL, 2, 3)", "2"}}},
    {"nvl", "ifnull", "(a T, b T) -> T", .variant = 2, .resolve = resolve_coalesce, .doc = "b if a is NULL, else a.",
     .examples = {{"nvl(NULL, 2)", "2"}}},
    {"nvl2", NULL, "(test ANY, a T, b T) -> T", .resolve = resolve_nvl2, .doc = "b if test is NULL, else a.",
     .examples = {{"nvl2(NULL, 1, 2)", "2"}}},
    {"nullif", NULL, "(a ANY, b ANY) -> $1", FUNC_NULLABLE | FUNC_NEVER_RAISES, .resolve = resolve_nullif,
     .kernel = nullif_kernel, .doc = "NULL if a equals b, else a.", .examples = {{"nullif(2, 2)", "NULL"}}},
    {"nullifzero", NULL, "(x NUMERIC) -> $1", .variant = 1, .resolve = resolve_zero, .doc = "NULL if x is 0, else x.",
     .examples = {{"nullifzero(0)", "NULL"}}},
    {"zeroifnull", NULL, "(x NUMERIC) -> NUMERIC", .resolve = resolve_zero, .doc = "0 if x is NULL, else x.",
     .examples = {{"zeroifnull(NULL)", "0"}}},
    {"isnull", NULL, "(value ANY) -> BOOLEAN", .resolve = resolve_is_null, .doc = "Whether the value is NULL.",
     .examples = {{"isnull(1)", "false"}}},
    {"isnotnull", NULL, "(value ANY) -> BOOLEAN", .variant = 1, .resolve = resolve_is_null,
     .doc = "Whether the value is not NULL.", .examples = {{"isnotnull(1)", "true"}}},
    {"equal_null", NULL, "(a ANY, b ANY) -> BOOLEAN", .variant = CMP_NULL_SAFE_EQ, .resolve = resolve_comparison,
     .doc = "a <=> b: equality under which NULL equals NULL.", .examples = {{"equal_null(NULL, NULL)", "true"}}},
    {"isnan", NULL, "(x DOUBLE) -> BOOLEAN | (x FLOAT) -> BOOLEAN", FUNC_NEVER_NULL | FUNC_NEVER_RAISES,
     .kernel = isnan_kernel, .doc = "Whether x is NaN. False for NULL.",
     .examples = {{"isnan(double('NaN'))", "true"}}},
    {"nanvl", NULL, "(a DOUBLE, b DOUBLE) -> DOUBLE | (a FLOAT, b FLOAT) -> FLOAT", .resolve = resolve_nanvl,
     .doc = "b if a is NaN, else a.", .examples = {{"nanvl(double('NaN'), 2)", "2.0"}}},
    {"greatest", NULL, "(a T, b T, more T...) -> T", FUNC_NEVER_RAISES, 1, resolve_extreme, .kernel = extreme_kernel,
     .doc = "The largest argument that is not NULL.", .examples = {{"greatest(3, NULL, 7)", "7"}}},
    {"least", NULL, "(a T, b T, more T...) -> T", FUNC_NEVER_RAISES, -1, resolve_extreme, .kernel = extreme_kernel,
     .doc = "The smallest argument that is not NULL.", .examples = {{"least(3, NULL, 7)", "3"}}},
    {"raise_error", NULL, "(message STRING) -> VOID", RAISING_FLAGS, .kernel = raise_kernel,
     .doc = "Fails the query with USER_RAISED_EXCEPTION and the message.",
     .examples = {{"if(1 < 2, 'fine', raise_error('no'))", "fine"}}},
    {"assert_true", NULL, "(condition BOOLEAN, message STRING?) -> VOID", .resolve = resolve_assert,
     .doc = "NULL if the condition is true; else fails the query.", .examples = {{"assert_true(1 < 2)", "NULL"}}},
    {"raise_error_class", NULL, "(class STRING, message STRING) -> VOID", RAISING_FLAGS | FUNC_INTERNAL,
     .kernel = raise_kernel},
};

FUNCTION_FAMILY(conditional, "Conditions", functions);
