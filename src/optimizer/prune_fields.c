/* Parquet stores each field of a struct apart. A struct column of which only some fields are ever taken gets a type
 * with just those, wherever its id occurs, and the scan then reads no others. */
#include <strings.h>

#include "optimizer/passes.h"

/* What is read of a value. */
typedef struct Use {
    const Type *type;
    bool whole;
    struct Use **fields; /* By position; NULL for one that is not read. */
} Use;

typedef struct FieldPruning {
    Arena *arena;
    Use **uses; /* By column id, for the struct columns of Parquet scans. */
    bool any;
} FieldPruning;

static Use *use_new(Arena *arena, const Type *type) {
    Use use = {type, type->id != TYPE_STRUCT, arena_zeros(arena, Use *, type->fields.count)};
    return arena_copy(arena, &use, sizeof use);
}

/* The field that a `get_field` takes; -1 if the name does not tell without regard to letter case. */
static int field_place(const Type *type, const Expr *call) {
    const String *name = vector_string_at(call->args.items[1]->value, 0);
    int place = -1;
    for (uint32_t i = 0; i < type->fields.count; i++) {
        const char *candidate = type->fields.items[i].name;
        if (strlen(candidate) != name->length || strncasecmp(candidate, string_bytes(name), name->length) != 0)
            continue;
        if (place >= 0) return -1;
        place = (int)i;
    }
    return place;
}

static bool find_structs(void *context, const Plan *node) {
    FieldPruning *pruning = context;
    list_each (column, node->read) {
        if (column->type->id != TYPE_STRUCT || node->table->format != FORMAT_PARQUET) continue;
        pruning->uses[column->id] = use_new(pruning->arena, column->type);
        pruning->any = true;
    }
    return true;
}

static void use_columns(const FieldPruning *pruning, ColumnList columns) {
    list_each (column, columns)
        if (pruning->uses[column->id]) pruning->uses[column->id]->whole = true;
}

static bool use_value(void *context, const Expr *expr);

/* Notes what the arguments read. Returns the use of the expression's own value, if that is part of a struct column. */
static Use *find_use(FieldPruning *pruning, const Expr *expr) {
    error_check_stack();
    if (expr->kind == EXPR_COLUMN) return pruning->uses[expr->column];
    if (expr_calls(expr, "get_field")) {
        Use *base = find_use(pruning, expr->args.items[0]);
        int place = base && !base->whole ? field_place(base->type, expr) : -1;
        if (base && place < 0) base->whole = true;
        if (place < 0) return NULL;
        if (!base->fields[place]) base->fields[place] = use_new(pruning->arena, base->type->fields.items[place].type);
        return base->fields[place];
    }
    list_each (arg, expr->args) use_value(pruning, *arg);
    if (expr->filter) use_value(pruning, expr->filter);
    if (expr->subquery) use_columns(pruning, expr->subquery->output);
    return NULL;
}

static bool use_value(void *context, const Expr *expr) {
    Use *use = find_use(context, expr);
    if (use) use->whole = true;
    return true;
}

static bool find_uses(void *context, const Plan *node) {
    if (node->kind == PLAN_UNION || node->kind == PLAN_SHARED)
        list_each (input, node->inputs) use_columns(context, (*input)->output);
    if (node->kind != PLAN_PROJECT) return plan_visit_exprs(node, use_value, context);
    for (uint32_t i = 0; i < node->exprs.count; i++)
        if (node->exprs.items[i]->column != node->output.items[i].id) use_value(context, node->exprs.items[i]);
    return true;
}

static const Type *used_type(Arena *arena, const Use *use) {
    FieldList fields = {0};
    for (uint32_t i = 0; !use->whole && i < use->type->fields.count; i++) {
        Field field = use->type->fields.items[i];
        if (use->fields[i])
            list_push(arena, &fields, (Field){field.name, used_type(arena, use->fields[i]), field.nullable});
    }
    return fields.count ? type_struct(arena, fields) : use->type;
}

static const Expr *retype_expr(void *context, const Expr *expr) {
    const FieldPruning *pruning = context;
    const Type *type = expr->type;
    if (expr->kind == EXPR_COLUMN && pruning->uses[expr->column]) type = pruning->uses[expr->column]->type;
    if (expr_calls(expr, "get_field") && expr->args.items[0]->type->id == TYPE_STRUCT && type->id == TYPE_STRUCT) {
        int place = field_place(expr->args.items[0]->type, expr);
        if (place >= 0) type = expr->args.items[0]->type->fields.items[place].type;
    }
    if (type == expr->type) return expr;
    Expr *copy = expr_clone(pruning->arena, expr);
    copy->type = type;
    return copy;
}

static ColumnList retype_columns(const FieldPruning *pruning, ColumnList columns) {
    ColumnList result = {0};
    list_each (column, columns) {
        const Use *use = pruning->uses[column->id];
        list_push(pruning->arena, &result,
                  (Column){column->id, column->name, use ? use->type : column->type, column->nullable});
    }
    return result;
}

static const Plan *retype_node(void *context, const Plan *plan) {
    const FieldPruning *pruning = context;
    Plan *copy = plan_clone(pruning->arena, plan_transform_exprs(pruning->arena, plan, retype_expr, context));
    copy->output = retype_columns(pruning, plan->output);
    copy->read = retype_columns(pruning, plan->read);
    return copy;
}

static const Plan *retype_root(void *context, const Plan *plan) {
    return plan_transform(((FieldPruning *)context)->arena, plan, retype_node, context);
}

const Plan *prune_fields(Optimizer *optimizer, const Plan *plan) {
    uint32_t id_count = optimizer->query->last_column_id + 1;
    FieldPruning pruning = {optimizer->arena, arena_zeros(optimizer->arena, Use *, id_count)};
    rewrite_visit(plan, find_structs, &pruning);
    if (!pruning.any) return plan;
    use_columns(&pruning, plan->output);
    rewrite_visit(plan, find_uses, &pruning);
    for (uint32_t id = 0; id < id_count; id++)
        if (pruning.uses[id]) pruning.uses[id]->type = used_type(optimizer->arena, pruning.uses[id]);
    return rewrite_roots(optimizer, plan, retype_root, &pruning);
}
