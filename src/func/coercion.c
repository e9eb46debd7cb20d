/* Spark 4's rules for which types mix, in ANSI and in legacy mode. */
#include "func/coercion.h"

#include <strings.h>

#include "eval/eval.h"
#include "plan/print.h"
#include "types/decimal.h"

/* A DOUBLE tells apart all decimals of this many digits. */
enum { DOUBLE_EXACT_DIGITS = 15 };

EvalMode func_mode(const Query *query) {
    return query->settings->ansi ? MODE_ANSI : MODE_LEGACY;
}

static bool is_datetime(const Type *type) {
    return type->id >= TYPE_DATE && type->id <= TYPE_TIMESTAMP_NTZ;
}

static bool is_atomic(const Type *type) {
    return type->id != TYPE_NULL && type->id < TYPE_INTERVAL;
}

static const Type *field_type(const Type *type, uint32_t index) {
    return type->fields.items[index].type;
}

static bool same_shape(const Type *a, const Type *b) {
    return type_is_nested(a) && a->id == b->id && a->fields.count == b->fields.count;
}

/* Whether CAST allows the pair in this mode. */
static bool func_can_cast(const Type *from, const Type *to, EvalMode mode) {
    if (from->id == TYPE_NULL || to->id == TYPE_STRING) return true;
    if (type_is_nested(from) || type_is_nested(to)) {
        if (!same_shape(from, to)) return false;
        for (uint32_t i = 0; i < from->fields.count; i++)
            if (!func_can_cast(field_type(from, i), field_type(to, i), mode)) return false;
        return true;
    }
    if (to->id == TYPE_NULL) return false;
    if (from->id == to->id || from->id == TYPE_STRING) return true;
    bool legacy = mode == MODE_LEGACY;
    if (type_is_numeric(to)) {
        if (type_is_ansi_interval(from)) return type_is_exact_number(to);
        return type_is_numeric(from) || from->id == TYPE_BOOLEAN || from->id == TYPE_TIMESTAMP ||
               (legacy && from->id == TYPE_DATE);
    }
    switch (to->id) {
    case TYPE_BOOLEAN:
        return type_is_numeric(from) || (legacy && (from->id == TYPE_DATE || from->id == TYPE_TIMESTAMP));
    case TYPE_BINARY: return legacy && type_is_integral(from);
    case TYPE_TIMESTAMP: return is_datetime(from) || type_is_numeric(from) || (legacy && from->id == TYPE_BOOLEAN);
    case TYPE_DATE:
    case TYPE_TIMESTAMP_NTZ: return is_datetime(from);
    default: return type_is_ansi_interval(to) && type_is_exact_number(from);
    }
}

bool func_can_cast_implicitly(const Query *query, const Type *from, const Type *to) {
    if (from->id == TYPE_NULL || type_equal(from, to)) return true;
    if (same_shape(from, to)) {
        for (uint32_t i = 0; i < from->fields.count; i++)
            if (!func_can_cast_implicitly(query, field_type(from, i), field_type(to, i))) return false;
        return true;
    }
    if (!is_atomic(from) || !is_atomic(to)) return false;
    if (from->id == to->id || to->id == TYPE_STRING) return true;
    if (from->id == TYPE_STRING) return query->settings->ansi || (to->id != TYPE_BOOLEAN && !type_is_ansi_interval(to));
    return (type_is_numeric(from) && type_is_numeric(to)) || (is_datetime(from) && is_datetime(to));
}

static bool decimal_holds(Arena *arena, const Type *decimal, const Type *other) {
    const Type *needed = decimal_type_for(arena, other);
    return decimal->precision - decimal->scale >= needed->precision - needed->scale && decimal->scale >= needed->scale;
}

/* Whether Spark's schema says that the cast can turn a value into NULL. */
static bool cast_makes_nulls(Arena *arena, const Type *from, const Type *to) {
    if (from->id == TYPE_NULL || to->id == TYPE_STRING || type_is_nested(to) || type_equal(from, to)) return false;
    if (from->id == TYPE_STRING) return to->id != TYPE_BINARY;
    if (from->id == TYPE_DATE) return !is_datetime(to);
    if (to->id == TYPE_TIMESTAMP) return type_is_floating(from);
    if (to->id == TYPE_DECIMAL && from->id == TYPE_BOOLEAN) return to->precision == to->scale;
    if (to->id == TYPE_DECIMAL) {
        if (!type_is_exact_number(from)) return true;
        const Type *needed = decimal_type_for(arena, from);
        return !decimal_holds(arena, to, from) && to->precision - to->scale <= needed->precision - needed->scale;
    }
    if (!type_is_integral(to)) return false;
    return (type_is_numeric(from) && !type_is_integral(from)) || (from->id == TYPE_TIMESTAMP && to->id != TYPE_LONG);
}

/* type_equal, and the names of fields agree in letter case too. */
static bool same_type(const Type *a, const Type *b) {
    if (a == b) return true;
    if (!same_shape(a, b)) return type_equal(a, b);
    for (uint32_t i = 0; i < a->fields.count; i++) {
        const Field *first = &a->fields.items[i], *second = &b->fields.items[i];
        if (a->id == TYPE_STRUCT && strcmp(first->name, second->name) != 0) return false;
        if (first->nullable != second->nullable || !same_type(first->type, second->type)) return false;
    }
    return true;
}

static const char *operand_text(Query *query, const Expr *expr) {
    Buffer out = {query->arena};
    expr_print(&out, expr);
    return buffer_text(&out);
}

const char *func_call_text(Query *query, const char *name, ExprList args) {
    enum { SHOWN_BYTES = 400 }; /* Leaves room in an Error for the reason. */
    Buffer out = {query->arena};
    for (uint32_t i = 0; i < args.count && out.length < SHOWN_BYTES; i++)
        buffer_printf(&out, "%s%s", i ? ", " : "", args.items[i] ? operand_text(query, args.items[i]) : "lambda");
    return arena_printf(query->arena, "\"%s(%.*s%s)\"", name, SHOWN_BYTES, buffer_text(&out),
                        out.length > SHOWN_BYTES ? "..." : "");
}

static _Noreturn void refuse_cast(Query *query, const Expr *expr, const Type *type, EvalMode mode) {
    const Type *from = expr->type;
    const char *subclass = "CAST_WITHOUT_SUGGESTION", *advice = "";
    bool to_date = type_is_numeric(from) && type->id == TYPE_DATE;
    if (to_date || (from->id == TYPE_DATE && type_is_numeric(type))) {
        subclass = "CAST_WITH_FUNC_SUGGESTION";
        advice =
            to_date ? " Use the function `date_from_unix_date` instead." : " Use the function `unix_date` instead.";
    } else if (mode == MODE_ANSI && func_can_cast(from, type, MODE_LEGACY)) {
        subclass = "CAST_WITH_CONF_SUGGESTION";
        advice = " This cast needs \"spark.sql.ansi.enabled\" set to 'false'.";
    }
    error_raise(arena_printf(query->arena, "DATATYPE_MISMATCH.%s", subclass),
                "Cannot resolve %s due to data type mismatch: cannot cast \"%s\" to \"%s\".%s",
                func_call_text(query, "cast", EXPRS(query->arena, expr)), type_sql(query->arena, from),
                type_sql(query->arena, type), advice);
}

const Expr *func_cast(Query *query, const Expr *expr, const Type *type, EvalMode mode) {
    Arena *arena = query->arena;
    if (same_type(expr->type, type)) return expr;
    if (!func_can_cast(expr->type, type, mode)) refuse_cast(query, expr, type, mode);
    bool nullable = expr->nullable || mode == MODE_TRY || cast_makes_nulls(arena, expr->type, type);
    Expr *cast = expr_new(arena, EXPR_CAST, type, nullable, EXPRS(arena, expr));
    cast->mode = mode;
    return cast;
}

const Expr *func_coerce(Query *query, const Expr *expr, const Type *type) {
    if (type_equal(expr->type, type)) return expr;
    if (expr->kind == EXPR_LITERAL && expr->type->id == TYPE_NULL) return expr_null(query->arena, type);
    return func_cast(query, expr, type, func_mode(query));
}

ExprList func_coerce_all(Query *query, ExprList exprs, const Type *type) {
    ExprList cast = {0};
    list_each (expr, exprs) list_push(query->arena, &cast, func_coerce(query, *expr, type));
    return cast;
}

/* Past 38 digits the whole part is kept and the fraction is cut. */
static const Type *wider_decimal(Arena *arena, const Type *a, const Type *b) {
    int32_t whole = MAX(a->precision - a->scale, b->precision - b->scale);
    int32_t scale = MIN(MAX(a->scale, b->scale), DECIMAL_MAX_PRECISION - whole);
    return type_decimal(arena, (uint32_t)(whole + scale), (uint32_t)scale);
}

static const Type *wider_number(Query *query, const Type *a, const Type *b) {
    Arena *arena = query->arena;
    if (a->id != TYPE_DECIMAL && b->id != TYPE_DECIMAL) {
        const Type *wider = a->id > b->id ? a : b;
        return wider->id == TYPE_FLOAT && query->settings->ansi ? type_of(TYPE_DOUBLE) : wider;
    }
    if (type_is_floating(a) || type_is_floating(b)) return type_of(TYPE_DOUBLE);
    return wider_decimal(arena, decimal_type_for(arena, a), decimal_type_for(arena, b));
}

static const Type *type_beside_string(const Query *query, const Type *other) {
    if (!is_atomic(other)) return NULL;
    if (!query->settings->ansi)
        return other->id == TYPE_BINARY || other->id == TYPE_BOOLEAN ? NULL : type_of(TYPE_STRING);
    if (type_is_numeric(other)) return type_of(type_is_integral(other) ? TYPE_LONG : TYPE_DOUBLE);
    return type_is_ansi_interval(other) ? NULL : other;
}

static const Type *common_type(Query *query, const Type *a, const Type *b, bool mixes_text);

static const Type *common_nested_type(Query *query, const Type *a, const Type *b, bool mixes_text) {
    Arena *arena = query->arena;
    error_check_stack();
    Type *common = arena_copy(arena, a, sizeof *a);
    common->fields = (FieldList){0};
    for (uint32_t i = 0; i < a->fields.count; i++) {
        Field first = a->fields.items[i], second = b->fields.items[i];
        if (a->id == TYPE_STRUCT && strcasecmp(first.name, second.name) != 0) return NULL;
        const Type *type = common_type(query, first.type, second.type, mixes_text);
        if (!type) return NULL;
        bool makes_nulls = cast_makes_nulls(arena, first.type, type) || cast_makes_nulls(arena, second.type, type);
        if (makes_nulls && a->id == TYPE_MAP && i == 0) return NULL;
        list_push(arena, &common->fields, (Field){first.name, type, first.nullable || second.nullable || makes_nulls});
    }
    return common;
}

static const Type *common_type(Query *query, const Type *a, const Type *b, bool mixes_text) {
    if (a == b || b->id == TYPE_NULL) return a;
    if (a->id == TYPE_NULL) return b;
    if (same_shape(a, b)) return common_nested_type(query, a, b, mixes_text);
    if (type_equal(a, b)) return a;
    if (type_is_numeric(a) && type_is_numeric(b)) return wider_number(query, a, b);
    if (is_datetime(a) && is_datetime(b))
        return type_of(a->id == TYPE_TIMESTAMP || b->id == TYPE_TIMESTAMP ? TYPE_TIMESTAMP : TYPE_TIMESTAMP_NTZ);
    if (type_is_ansi_interval(a) && a->id == b->id)
        return type_interval(query->arena, MIN(a->first_unit, b->first_unit), MAX(a->last_unit, b->last_unit));
    if (mixes_text && (a->id == TYPE_STRING || b->id == TYPE_STRING))
        return type_beside_string(query, a->id == TYPE_STRING ? b : a);
    return NULL;
}

const Type *func_common_type(Query *query, const Type *a, const Type *b) {
    return common_type(query, a, b, true);
}

const Type *func_common_type_strict(Query *query, const Type *a, const Type *b) {
    return common_type(query, a, b, false);
}

const Type *func_common_type_of(Query *query, const char *name, ExprList exprs) {
    /* In legacy mode text absorbs types that do not mix with each other, so it goes first. */
    const Type *common = type_of(TYPE_NULL);
    list_each (expr, exprs)
        if ((*expr)->type->id == TYPE_STRING && !query->settings->ansi) common = (*expr)->type;
    list_each (expr, exprs) {
        const Type *wider = func_common_type(query, common, (*expr)->type);
        if (!wider)
            error_raise("DATATYPE_MISMATCH.DATA_DIFF_TYPES",
                        "Cannot resolve %s due to data type mismatch: Input to `%s` should all be the same type, but "
                        "it has \"%s\" and \"%s\".",
                        func_call_text(query, name, exprs), name, type_sql(query->arena, common),
                        type_sql(query->arena, (*expr)->type));
        common = wider;
    }
    return common;
}

const Type *func_decimal_operand_type(Query *query, const Expr *operand) {
    const Type *type = operand->type;
    if (operand->kind != EXPR_LITERAL || !type_is_integral(type) || type->id == TYPE_BYTE ||
        vector_is_null(operand->value, 0))
        return decimal_type_for(query->arena, type);
    return type_decimal(query->arena, decimal_digits(vector_int_at(operand->value, 0)), 0);
}

static bool is_orderable(const Type *type) {
    list_each (field, type->fields)
        if (!is_orderable(field->type)) return false;
    return type->id != TYPE_MAP && type->id != TYPE_INTERVAL;
}

void func_check_orderable(Query *query, const char *name, const Type *type) {
    if (!is_orderable(type))
        error_raise("DATATYPE_MISMATCH.INVALID_ORDERING_TYPE", "The `%s` does not support ordering on type \"%s\".",
                    name, type_sql(query->arena, type));
}

void func_wrong_type(Query *query, const char *name, ExprList args, uint32_t index, const char *wanted) {
    error_raise(
        "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
        "Cannot resolve %s due to data type mismatch: Parameter %u requires the \"%s\" type, however \"%.400s\" "
        "has the type \"%s\".",
        func_call_text(query, name, args), index + 1, wanted, operand_text(query, args.items[index]),
        type_sql(query->arena, args.items[index]->type));
}

bool func_is_constant(const Expr *expr) {
    error_check_stack();
    if (expr->kind == EXPR_COLUMN || expr->kind >= EXPR_LAMBDA) return false;
    if (expr->kind == EXPR_CALL && expr->function->flags & FUNC_NONDETERMINISTIC) return false;
    list_each (arg, expr->args)
        if (!func_is_constant(*arg)) return false;
    return true;
}

const Expr *func_constant_argument(Query *query, const Function *function, ExprList args, uint32_t index,
                                   const Type *type) {
    const Expr *arg = func_argument_as(query, function, args, index, type);
    if (!func_is_constant(arg))
        error_raise("DATATYPE_MISMATCH.NON_FOLDABLE_INPUT",
                    "Cannot resolve %s due to data type mismatch: Parameter %u must be a constant \"%s\".",
                    func_call_text(query, function->name, args), index + 1, type_sql(query->arena, type));
    return eval_constant(query, arg);
}

static bool is_long_decimal(const Type *type) {
    return type->id == TYPE_DECIMAL && type->precision > DOUBLE_EXACT_DIGITS;
}

static const Type *type_compared_with_string(Query *query, const Type *other) {
    if (is_long_decimal(other))
        return type_decimal(query->arena, DECIMAL_MAX_PRECISION,
                            other->scale + (DECIMAL_MAX_PRECISION - other->precision) / 2U);
    if (other->id == TYPE_DECIMAL) return type_of(TYPE_DOUBLE);
    if (query->settings->ansi) return type_beside_string(query, other);
    return is_atomic(other) && !type_is_ansi_interval(other) ? other : NULL;
}

/* Structs are compared by position, whatever their fields are called. */
static const Type *named_like(Arena *arena, const Type *type, const Type *model) {
    if (!same_shape(type, model)) return type;
    Type *renamed = arena_copy(arena, type, sizeof *type);
    renamed->fields = (FieldList){0};
    for (uint32_t i = 0; i < type->fields.count; i++) {
        Field field = type->fields.items[i], like = model->fields.items[i];
        list_push(arena, &renamed->fields,
                  (Field){like.name, named_like(arena, field.type, like.type), field.nullable});
    }
    return renamed;
}

const Type *func_comparison_type(Query *query, const Expr *left, const Expr *right) {
    const Type *a = left->type, *b = right->type;
    if (a->id == TYPE_NULL || b->id == TYPE_NULL) return a->id == TYPE_NULL ? b : a;
    if ((a->id == TYPE_STRING) != (b->id == TYPE_STRING))
        return type_compared_with_string(query, a->id == TYPE_STRING ? b : a);
    if ((a->id == TYPE_DECIMAL || b->id == TYPE_DECIMAL) && type_is_exact_number(a) && type_is_exact_number(b))
        return wider_decimal(query->arena, func_decimal_operand_type(query, left),
                             func_decimal_operand_type(query, right));
    return func_common_type_strict(query, a, named_like(query->arena, b, a));
}

static const Expr *compare_as(Query *query, CompareOp op, const Expr *left, const Expr *right, const Type *type) {
    return expr_compare(query->arena, op, func_coerce(query, left, type), func_coerce(query, right, type));
}

static bool mixes_text_and_long_decimal(const Type *a, const Type *b) {
    return (a->id == TYPE_STRING && is_long_decimal(b)) || (b->id == TYPE_STRING && is_long_decimal(a));
}

/* Spark compares these as DOUBLE, where neighbouring values meet. The digits then settle the ties. */
static const Expr *compare_text_with_decimal(Query *query, CompareOp op, const Expr *left, const Expr *right,
                                             const Type *decimal) {
    Arena *arena = query->arena;
    const Expr *rough = compare_as(query, op, left, right, type_of(TYPE_DOUBLE));
    const Expr *exact =
        expr_compare(arena, op, func_cast(query, left, decimal, MODE_TRY), func_cast(query, right, decimal, MODE_TRY));
    if (op == CMP_EQ || op == CMP_NULL_SAFE_EQ) return expr_and(arena, EXPRS(arena, rough, exact));
    const Expr *tie = compare_as(query, CMP_EQ, left, right, type_of(TYPE_DOUBLE));
    return func_case(query, EXPRS(arena, tie, exact, rough));
}

const Expr *func_compare(Query *query, CompareOp op, const Expr *left, const Expr *right) {
    static const char *const symbols[] = {"=", "!=", "<", "<=", ">", ">=", "<=>"};
    const Type *a = left->type, *b = right->type, *type = func_comparison_type(query, left, right);
    bool equality = op == CMP_EQ || op == CMP_NE || op == CMP_NULL_SAFE_EQ;
    if (equality && !query->settings->ansi) {
        if (a->id == TYPE_BOOLEAN && type_is_numeric(b)) type = b;
        if (b->id == TYPE_BOOLEAN && type_is_numeric(a)) type = a;
    }
    if (!type)
        error_raise("DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES",
                    "Cannot resolve \"(%.400s %s %.400s)\" due to data type mismatch: the left and right operands of "
                    "the binary operator have incompatible types (\"%s\" and \"%s\").",
                    operand_text(query, left), symbols[op], operand_text(query, right), type_sql(query->arena, a),
                    type_sql(query->arena, b));
    if (!equality || type->id != TYPE_INTERVAL) func_check_orderable(query, symbols[op], type);
    if (mixes_text_and_long_decimal(a, b)) return compare_text_with_decimal(query, op, left, right, type);
    return compare_as(query, op, left, right, type);
}

static bool any_nullable(ExprList exprs) {
    list_each (expr, exprs)
        if ((*expr)->nullable) return true;
    return false;
}

/* Many tests of one struct against values of its type are looked up in a set. */
static const Expr *any_equality(Arena *arena, ExprList tests) {
    enum { LEAST_SET_SIZE = 32 };
    const Expr *first = tests.items[0];
    if (tests.count < LEAST_SET_SIZE || first->kind != EXPR_COMPARE) return expr_or(arena, tests);
    ExprList args = EXPRS(arena, first->args.items[0]);
    list_each (test, tests) {
        if ((*test)->kind != EXPR_COMPARE || !expr_equal((*test)->args.items[0], args.items[0]))
            return expr_or(arena, tests);
        list_push(arena, &args, (*test)->args.items[1]);
    }
    return expr_new(arena, EXPR_IN, type_of(TYPE_BOOLEAN), any_nullable(args), args);
}

const Expr *func_in(Query *query, ExprList args) {
    Arena *arena = query->arena;
    const Expr *operand = args.items[0];
    bool one_by_one = operand->type->id == TYPE_STRUCT;
    list_each (arg, args) one_by_one |= mixes_text_and_long_decimal(operand->type, (*arg)->type);
    if (args.count == 1) return expr_boolean(arena, false);
    if (one_by_one) {
        ExprList tests = {0};
        for (uint32_t i = 1; i < args.count; i++) {
            const Expr *item = args.items[i];
            if (type_is_integral(item->type)) item = func_coerce(query, item, decimal_type_for(arena, item->type));
            list_push(arena, &tests, func_compare(query, CMP_EQ, operand, item));
        }
        return any_equality(arena, tests);
    }
    const Type *type = func_common_type_of(query, "in", args);
    func_check_orderable(query, "in", type);
    args = func_coerce_all(query, args, type);
    return expr_new(arena, EXPR_IN, type_of(TYPE_BOOLEAN), any_nullable(args), args);
}

const Expr *func_case(Query *query, ExprList args) {
    Arena *arena = query->arena;
    ExprList values = {0}, parts = {0};
    for (uint32_t i = 1; i < args.count; i += 2) list_push(arena, &values, args.items[i]);
    list_push(arena, &values, args.count % 2 ? args.items[args.count - 1] : expr_null(arena, type_of(TYPE_NULL)));
    const Type *type = func_common_type_of(query, "casewhen", values);
    values = func_coerce_all(query, values, type);
    for (uint32_t i = 0; i < values.count; i++) {
        if (i + 1 < values.count) list_push(arena, &parts, func_condition(query, args.items[(size_t)2 * i], "WHEN"));
        list_push(arena, &parts, values.items[i]);
    }
    return expr_new(arena, EXPR_CASE, type, any_nullable(values), parts);
}

const Expr *func_condition(Query *query, const Expr *expr, const char *place) {
    bool filters = !strcasecmp(place, "WHERE") || !strcasecmp(place, "HAVING") || !strcasecmp(place, "filter");
    bool joins = !strcasecmp(place, "ON") || !strcasecmp(place, "JOIN");
    bool connects = !strcasecmp(place, "AND") || !strcasecmp(place, "OR");
    const Type *boolean = type_of(TYPE_BOOLEAN);
    bool is_text = expr->type->id == TYPE_STRING;
    if (func_can_cast_implicitly(query, expr->type, boolean) && !(is_text && (filters || joins)))
        return func_coerce(query, expr, boolean);
    error_raise(filters    ? "DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN"
                : joins    ? "JOIN_CONDITION_IS_NOT_BOOLEAN_TYPE"
                : connects ? "DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES"
                           : "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                "%s needs a \"BOOLEAN\", however \"%.400s\" has the type \"%s\".", place, operand_text(query, expr),
                type_sql(query->arena, expr->type));
}
