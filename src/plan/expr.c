#include "plan/expr.h"

#include "plan/function.h"
#include "plan/plan.h"

Column column_new(Query *query, const char *name, const Type *type, bool nullable) {
    return (Column){++query->last_column_id, name, type, nullable};
}

Column column_of_field(Query *query, Field field) {
    return (Column){++query->last_column_id, field.name, field.type, field.nullable, field.metadata};
}

int columns_find(ColumnList columns, ColumnId id) {
    /* In a wide list most ids are consecutive, so the distance from either end's is a good guess. */
    enum { WIDE_COUNT = 64 };
    if (columns.count >= WIDE_COUNT) {
        uint32_t last = columns.count - 1;
        uint32_t guesses[] = {id - columns.items[0].id, last - (columns.items[last].id - id)};
        for (size_t i = 0; i < ARRAY_COUNT(guesses); i++)
            if (guesses[i] <= last && columns.items[guesses[i]].id == id) return (int)guesses[i];
    }
    for (uint32_t i = 0; i < columns.count; i++)
        if (columns.items[i].id == id) return (int)i;
    return -1;
}

FieldList columns_fields(Arena *arena, ColumnList columns) {
    FieldList fields = {0};
    list_each (column, columns)
        list_push(arena, &fields, (Field){column->name, column->type, column->nullable, column->metadata});
    return fields;
}

ExprList columns_as_exprs(Arena *arena, ColumnList columns) {
    ExprList exprs = {0};
    list_each (column, columns) list_push(arena, &exprs, expr_column(arena, *column));
    return exprs;
}

const Type **columns_types(Arena *arena, ColumnList columns) {
    const Type **types = arena_array(arena, const Type *, columns.count);
    for (uint32_t i = 0; i < columns.count; i++) types[i] = columns.items[i].type;
    return types;
}

ExprList expr_list(Arena *arena, const Expr *const *items, uint32_t count) {
    if (count == 0) return (ExprList){0};
    return (ExprList){arena_copy(arena, items, count * sizeof(const Expr *)), count, count};
}

Expr *expr_new(Arena *arena, ExprKind kind, const Type *type, bool nullable, ExprList args) {
    Expr *expr = arena_alloc(arena, sizeof *expr);
    *expr = (Expr){.kind = kind, .type = type, .nullable = nullable, .args = args};
    return expr;
}

Expr *expr_clone(Arena *arena, const Expr *expr) {
    Expr *copy = arena_copy(arena, expr, sizeof *expr);
    copy->args = expr_list(arena, expr->args.items, expr->args.count);
    return copy;
}

const Expr *expr_column(Arena *arena, Column column) {
    Expr *expr = expr_new(arena, EXPR_COLUMN, column.type, column.nullable, (ExprList){0});
    expr->column = column.id;
    expr->name = column.name;
    expr->metadata = column.metadata;
    return expr;
}

static const Expr *literal_of(Arena *arena, const Vector *value) {
    Expr *expr = expr_new(arena, EXPR_LITERAL, value->type, vector_is_null(value, 0), (ExprList){0});
    expr->value = value;
    return expr;
}

/* A flat copy of a run of rows that shares no memory with the source. */
static const Vector *copy_rows(Arena *arena, const Vector *source, const uint32_t *rows, uint32_t count);

static void copy_elements(Arena *arena, const Vector *source, Vector *copy) {
    ListRef *lists = copy->values;
    IndexList elements = {0};
    for (uint32_t row = 0; row < copy->count; row++) {
        ListRef list = vector_is_null(copy, row) ? (ListRef){0} : lists[row];
        lists[row] = (ListRef){elements.count, list.length};
        for (uint32_t i = 0; i < list.length; i++) list_push(arena, &elements, list.offset + i);
    }
    for (uint32_t i = 0; i < source->type->fields.count; i++)
        copy->children[i] = copy_rows(arena, source->children[i], elements.items, elements.count);
}

static void copy_value(Arena *arena, const Vector *source, uint32_t row, Vector *copy, uint32_t place) {
    char *slot = (char *)copy->values + (size_t)place * copy->width;
    if (vector_is_null(source, row)) {
        memset(slot, 0, copy->width);
    } else if (type_storage(source->type) == STORAGE_STRING) {
        const String *string = vector_string_at(source, row);
        *(String *)slot = string_copy(arena, string_bytes(string), string->length);
    } else if (source->width != copy->width) {
        *(int128_t *)slot = vector_decimal_at(source, row);
    } else {
        memcpy(slot, (const char *)source->values + (size_t)row * source->width, copy->width);
    }
}

static const Vector *copy_rows(Arena *arena, const Vector *source, const uint32_t *rows, uint32_t count) {
    const Type *type = source->type;
    Vector *copy = vector_new(arena, type, count);
    for (uint32_t i = 0; i < count; i++) {
        if (copy->width) copy_value(arena, source, rows[i], copy, i);
        if (!vector_is_null(source, rows[i])) continue;
        if (!copy->nulls) copy->nulls = arena_zeros(arena, uint8_t, count);
        copy->nulls[i] = 1;
    }
    if (type_is_nested(type)) copy->children = arena_array(arena, const Vector *, type->fields.count);
    if (type_storage(type) == STORAGE_LIST) copy_elements(arena, source, copy);
    if (type_storage(type) == STORAGE_STRUCT)
        for (uint32_t i = 0; i < type->fields.count; i++)
            copy->children[i] = copy_rows(arena, vector_flat_narrow(arena, source->children[i]), rows, count);
    return copy;
}

const Expr *expr_literal(Arena *arena, const Vector *vector, uint32_t row) {
    if (vector_is_null(vector, row)) return expr_null(arena, vector->type);
    Vector flat = *vector_locate(vector, &row);
    flat.type = vector->type;
    return literal_of(arena, copy_rows(arena, &flat, &row, 1));
}

const Expr *expr_null(Arena *arena, const Type *type) {
    return literal_of(arena, vector_nulls(arena, type, 1));
}

const Expr *expr_boolean(Arena *arena, bool value) {
    return expr_integer(arena, type_of(TYPE_BOOLEAN), value);
}

const Expr *expr_integer(Arena *arena, const Type *type, int128_t value) {
    Vector *vector = vector_new(arena, type, 1);
    if (vector->width == sizeof value)
        *(int128_t *)vector->values = value;
    else
        store_int(vector->values, 0, vector->width, (int64_t)value);
    return literal_of(arena, vector);
}

const Expr *expr_double(Arena *arena, const Type *type, double value) {
    Vector *vector = vector_new(arena, type, 1);
    if (type->id == TYPE_FLOAT)
        *(float *)vector->values = (float)value;
    else
        *(double *)vector->values = value;
    return literal_of(arena, vector);
}

const Expr *expr_string(Arena *arena, const Type *type, const char *bytes, size_t length) {
    Vector *vector = vector_new(arena, type, 1);
    *(String *)vector->values = string_copy(arena, bytes, length);
    return literal_of(arena, vector);
}

const Expr *expr_text(Arena *arena, const char *text) {
    return expr_string(arena, type_of(TYPE_STRING), text, strlen(text));
}

static Expr *predicate_new(Arena *arena, ExprKind kind, bool nullable, ExprList args) {
    return expr_new(arena, kind, type_of(TYPE_BOOLEAN), nullable, args);
}

const Expr *expr_compare(Arena *arena, CompareOp op, const Expr *left, const Expr *right) {
    bool nullable = op != CMP_NULL_SAFE_EQ && (left->nullable || right->nullable);
    Expr *expr = predicate_new(arena, EXPR_COMPARE, nullable, EXPRS(arena, left, right));
    expr->op = op;
    return expr;
}

const Expr *expr_not(Arena *arena, const Expr *operand) {
    return predicate_new(arena, EXPR_NOT, operand->nullable, EXPRS(arena, operand));
}

const Expr *expr_is_null(Arena *arena, const Expr *operand) {
    return predicate_new(arena, EXPR_IS_NULL, false, EXPRS(arena, operand));
}

const Expr *expr_is_not_null(Arena *arena, const Expr *operand) {
    return predicate_new(arena, EXPR_IS_NOT_NULL, false, EXPRS(arena, operand));
}

static const Expr *junction(Arena *arena, ExprKind kind, ExprList parts) {
    if (parts.count <= 1) return parts.count ? parts.items[0] : NULL;
    bool nullable = false;
    list_each (part, parts) nullable |= (*part)->nullable;
    return predicate_new(arena, kind, nullable, expr_list(arena, parts.items, parts.count));
}

const Expr *expr_and(Arena *arena, ExprList conjuncts) {
    return junction(arena, EXPR_AND, conjuncts);
}

const Expr *expr_or(Arena *arena, ExprList disjuncts) {
    return junction(arena, EXPR_OR, disjuncts);
}

static void add_conjuncts(Arena *arena, const Expr *condition, ExprList *conjuncts) {
    error_check_stack();
    if (condition->kind != EXPR_AND)
        list_push(arena, conjuncts, condition);
    else
        list_each (arg, condition->args) add_conjuncts(arena, *arg, conjuncts);
}

ExprList expr_conjuncts(Arena *arena, const Expr *condition) {
    ExprList conjuncts = {0};
    if (condition) add_conjuncts(arena, condition, &conjuncts);
    return conjuncts;
}

/* Unlike the equality of keys, this tells -0.0 from 0.0: they print differently. */
static bool values_identical(const Vector *a, uint32_t a_row, const Vector *b, uint32_t b_row) {
    if (vector_is_null(a, a_row) || vector_is_null(b, b_row))
        return vector_is_null(a, a_row) == vector_is_null(b, b_row);
    ListRef first = {a_row, 1}, second = {b_row, 1};
    switch (type_storage(a->type)) {
    case STORAGE_STRING: return string_equal(vector_string_at(a, a_row), vector_string_at(b, b_row));
    case STORAGE_INT128: return vector_decimal_at(a, a_row) == vector_decimal_at(b, b_row);
    case STORAGE_LIST:
        first = ((const ListRef *)a->values)[a_row];
        second = ((const ListRef *)b->values)[b_row];
        break;
    case STORAGE_STRUCT: break;
    default: return vector_int_at(a, a_row) == vector_int_at(b, b_row);
    }
    if (first.length != second.length) return false;
    for (uint32_t field = 0; field < a->type->fields.count; field++)
        for (uint32_t i = 0; i < first.length; i++)
            if (!values_identical(a->children[field], first.offset + i, b->children[field], second.offset + i))
                return false;
    return true;
}

bool expr_equal(const Expr *a, const Expr *b) {
    if (a == b) return true;
    if (!a || !b || a->kind != b->kind || a->args.count != b->args.count) return false;
    if (a->kind == EXPR_COLUMN) return a->column == b->column;
    if (a->op != b->op || a->mode != b->mode || a->function != b->function || a->distinct != b->distinct ||
        a->ignore_nulls != b->ignore_nulls || a->subquery != b->subquery || !type_equal(a->type, b->type))
        return false;
    if (a->kind == EXPR_LITERAL) return values_identical(a->value, 0, b->value, 0);
    error_check_stack();
    for (uint32_t i = 0; i < a->args.count; i++)
        if (!expr_equal(a->args.items[i], b->args.items[i])) return false;
    return expr_equal(a->filter, b->filter);
}

bool expr_any(const Expr *expr, bool (*test)(const Expr *node)) {
    if (test(expr)) return true;
    if (expr->args.count) error_check_stack();
    list_each (arg, expr->args)
        if (expr_any(*arg, test)) return true;
    return expr->filter && expr_any(expr->filter, test);
}

static bool node_is_random(const Expr *node) {
    if (node->subquery) return !plan_is_deterministic(node->subquery);
    return node->function && (node->function->flags & FUNC_NONDETERMINISTIC);
}

bool expr_is_deterministic(const Expr *expr) {
    return !expr_any(expr, node_is_random);
}

/* The digits before the point that a value of an exact numeric type can have. */
static int whole_digits(const Type *type) {
    static const int digits[] = {[TYPE_BYTE] = 3, [TYPE_SHORT] = 5, [TYPE_INT] = 10, [TYPE_LONG] = 19};
    return type->id == TYPE_DECIMAL ? type->precision - type->scale : digits[type->id];
}

static bool cast_can_raise(const Type *from, const Type *to) {
    if (from->id == TYPE_NULL || to->id == TYPE_STRING) return false;
    if (from->id == TYPE_DATE) return false;
    if (from->id == TYPE_TIMESTAMP || from->id == TYPE_TIMESTAMP_NTZ) return to->id != TYPE_DATE;
    if (from->id == TYPE_BOOLEAN) return !type_is_integral(to);
    if (!type_is_numeric(from) || !type_is_numeric(to)) return true;
    if (type_is_floating(to)) return false;
    if (type_is_floating(from)) return true;
    if (type_is_integral(to))
        return type_is_integral(from) ? to->id < from->id : whole_digits(from) + 1 >= whole_digits(to);
    return whole_digits(to) < whole_digits(from) + (to->scale < from->scale); /* Rounding can add a digit. */
}

static bool node_can_raise(const Expr *node) {
    switch (node->kind) {
    case EXPR_CAST: return node->mode == MODE_ANSI && cast_can_raise(node->args.items[0]->type, node->type);
    case EXPR_CALL:
    case EXPR_AGGREGATE: return call_can_raise(node);
    default: return node->subquery != NULL;
    }
}

bool expr_can_raise(const Expr *expr) {
    return expr_any(expr, node_can_raise);
}

/* The lambdas around a node, innermost first. */
typedef struct LambdaScope {
    const Expr *lambda;
    const struct LambdaScope *outer;
} LambdaScope;

static bool is_variable(const LambdaScope *scope, ColumnId id) {
    for (; scope; scope = scope->outer)
        for (uint32_t i = 0; i + 1 < scope->lambda->args.count; i++)
            if (scope->lambda->args.items[i]->column == id) return true;
    return false;
}

static bool visit_columns(const Expr *expr, const LambdaScope *scope, ColumnVisit visit, void *context) {
    if (expr->kind == EXPR_COLUMN) return is_variable(scope, expr->column) || visit(context, expr);
    error_check_stack();
    LambdaScope inner = {expr, scope};
    if (expr->kind == EXPR_LAMBDA) scope = &inner;
    list_each (arg, expr->args)
        if (!visit_columns(*arg, scope, visit, context)) return false;
    if (expr->subquery && !plan_visit_outer_columns(expr->subquery, visit, context)) return false;
    return !expr->filter || visit_columns(expr->filter, scope, visit, context);
}

bool expr_visit_columns(const Expr *expr, ColumnVisit visit, void *context) {
    return visit_columns(expr, NULL, visit, context);
}

typedef struct Collector {
    Arena *arena;
    ColumnList *columns;
} Collector;

static bool collect_column(void *context, const Expr *column) {
    Collector *collector = context;
    if (columns_find(*collector->columns, column->column) < 0)
        list_push(collector->arena, collector->columns, expr_as_column(column));
    return true;
}

void expr_collect_columns(Arena *arena, const Expr *expr, ColumnList *columns) {
    expr_visit_columns(expr, collect_column, &(Collector){arena, columns});
}

void plan_collect_outer_columns(Arena *arena, const Plan *plan, ColumnList *columns) {
    plan_visit_outer_columns(plan, collect_column, &(Collector){arena, columns});
}

static bool is_listed(void *columns, const Expr *column) {
    return columns_find(*(ColumnList *)columns, column->column) >= 0;
}

bool expr_reads_only(const Expr *expr, ColumnList columns) {
    return expr_visit_columns(expr, is_listed, &columns);
}

static bool is_not_listed(void *columns, const Expr *column) {
    return !is_listed(columns, column);
}

bool expr_reads_any(const Expr *expr, ColumnList columns) {
    return columns.count && !expr_visit_columns(expr, is_not_listed, &columns);
}

const Expr *expr_transform(Arena *arena, const Expr *expr, ExprRewrite rewrite, void *context) {
    if (expr->args.count) error_check_stack();
    Expr *copy = NULL;
    for (uint32_t i = 0; i < expr->args.count; i++) {
        const Expr *arg = expr_transform(arena, expr->args.items[i], rewrite, context);
        if (arg == expr->args.items[i]) continue;
        if (!copy) copy = expr_clone(arena, expr);
        copy->args.items[i] = arg;
    }
    const Expr *filter = expr->filter ? expr_transform(arena, expr->filter, rewrite, context) : NULL;
    if (filter != expr->filter) {
        if (!copy) copy = expr_clone(arena, expr);
        copy->filter = filter;
    }
    return rewrite(context, copy ? copy : expr);
}
