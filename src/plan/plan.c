#include "plan/plan.h"

#include "plan/function.h"
/* A list that shares the items, but takes its own copy of them before it grows. */
static ColumnList borrow_columns(ColumnList columns) {
    columns.capacity = columns.count;
    return columns;
}

Plan *plan_new(Arena *arena, PlanKind kind, const Plan *input) {
    Plan *plan = arena_new(arena, Plan);
    plan->kind = kind;
    if (!input) return plan;
    list_push(arena, &plan->inputs, input);
    plan->output = borrow_columns(input->output);
    return plan;
}

Plan *plan_clone(Arena *arena, const Plan *plan) {
    Plan *copy = arena_copy(arena, plan, sizeof *plan);
    copy->inputs = (PlanList){0};
    list_extend(arena, &copy->inputs, plan->inputs);
    copy->output = borrow_columns(plan->output);
    return copy;
}

Plan *plan_values(Arena *arena, ColumnList output, const Batch *rows) {
    Plan *plan = plan_new(arena, PLAN_VALUES, NULL);
    plan->output = output;
    plan->rows = rows;
    plan->estimated_rows = rows->row_count;
    return plan;
}

Plan *plan_scan(Query *query, const Table *table) {
    Plan *plan = plan_new(query->arena, PLAN_SCAN, NULL);
    plan->table = table;
    list_each (field, table->fields) {
        list_push(query->arena, &plan->fields, plan->read.count);
        list_push(query->arena, &plan->read, column_of_field(query, *field));
    }
    plan->output = borrow_columns(plan->read);
    return plan;
}

const Plan *plan_filter(Arena *arena, const Plan *input, const Expr *condition) {
    if (!condition) return input;
    Plan *plan = plan_new(arena, PLAN_FILTER, input);
    plan->condition = condition;
    return plan;
}

Plan *plan_project(Arena *arena, const Plan *input, ExprList exprs, ColumnList output) {
    Plan *plan = plan_new(arena, PLAN_PROJECT, input);
    plan->exprs = exprs;
    plan->output = output;
    return plan;
}

static void add_side(Arena *arena, ColumnList *output, const Plan *side, bool padded) {
    list_each (column, side->output)
        list_push(arena, output,
                  (Column){column->id, column->name, column->type, column->nullable || padded, column->metadata});
}

Plan *plan_join(Arena *arena, JoinType type, const Plan *left, const Plan *right, const Expr *condition) {
    Plan *plan = plan_new(arena, PLAN_JOIN, left);
    list_push(arena, &plan->inputs, right);
    plan->join_type = type;
    plan->condition = condition;
    plan->output = (ColumnList){0};
    add_side(arena, &plan->output, left, type == JOIN_RIGHT || type == JOIN_FULL);
    if (type <= JOIN_FULL) add_side(arena, &plan->output, right, type == JOIN_LEFT || type == JOIN_FULL);
    return plan;
}

Plan *plan_aggregate(Arena *arena, const Plan *input, ExprList keys, ExprList aggregates, ColumnList output) {
    Plan *plan = plan_new(arena, PLAN_AGGREGATE, input);
    plan->keys = keys;
    plan->exprs = aggregates;
    plan->output = output;
    return plan;
}

Plan *plan_limit(Arena *arena, const Plan *input, int64_t limit, int64_t offset) {
    Plan *plan = plan_new(arena, PLAN_LIMIT, input);
    plan->limit = limit;
    plan->offset = offset;
    return plan;
}

/* Replaces the expressions of one node, copying each part only when it changes. */
typedef struct ExprMapper {
    Arena *arena;
    ExprRewrite map;
    void *context;
    bool changed;
} ExprMapper;

static const Expr *map_one(ExprMapper *mapper, const Expr *expr) {
    const Expr *result = expr ? mapper->map(mapper->context, expr) : NULL;
    mapper->changed |= result != expr;
    return result;
}

static ExprList map_list(ExprMapper *mapper, ExprList exprs) {
    ExprList result = exprs;
    for (uint32_t i = 0; i < exprs.count; i++) {
        const Expr *expr = map_one(mapper, exprs.items[i]);
        if (expr == exprs.items[i]) continue;
        if (result.items == exprs.items) result = expr_list(mapper->arena, exprs.items, exprs.count);
        result.items[i] = expr;
    }
    return result;
}

/* The node with map applied to each of its own expressions as a whole; the node itself if none changed. */
static const Plan *plan_map_exprs(Arena *arena, const Plan *plan, ExprRewrite map, void *context) {
    ExprMapper mapper = {arena, map, context};
    const Expr *condition = map_one(&mapper, plan->condition);
    ExprList keys = map_list(&mapper, plan->keys), exprs = map_list(&mapper, plan->exprs);
    SortKeyList order = {0};
    list_each (key, plan->order)
        list_push(arena, &order, (SortKey){map_one(&mapper, key->expr), key->descending, key->nulls_first});
    WindowFrameList frames = {0};
    list_each (frame, plan->frames)
        list_push(arena, &frames,
                  (WindowFrame){frame->by_rows, map_one(&mapper, frame->lower), map_one(&mapper, frame->upper)});
    if (!mapper.changed) return plan;
    Plan *copy = plan_clone(arena, plan);
    copy->condition = condition;
    copy->keys = keys;
    copy->exprs = exprs;
    copy->order = order;
    copy->frames = frames;
    return copy;
}

static const Expr *transform_tree(void *context, const Expr *expr) {
    const ExprMapper *mapper = context;
    return expr_transform(mapper->arena, expr, mapper->map, mapper->context);
}

const Plan *plan_transform_exprs(Arena *arena, const Plan *plan, ExprRewrite rewrite, void *context) {
    return plan_map_exprs(arena, plan, transform_tree, &(ExprMapper){arena, rewrite, context});
}

const Plan *plan_map_inputs(Arena *arena, const Plan *plan, PlanRewrite map, void *context) {
    error_check_stack();
    Plan *copy = NULL;
    for (uint32_t i = 0; i < plan->inputs.count; i++) {
        const Plan *input = map(context, plan_input(plan, i));
        if (input == plan_input(plan, i)) continue;
        if (!copy) copy = plan_clone(arena, plan);
        copy->inputs.items[i] = input;
    }
    return copy ? copy : plan;
}

typedef struct Transform {
    Arena *arena;
    PlanRewrite rewrite;
    void *context;
} Transform;

static const Plan *transform_node(void *context, const Plan *plan) {
    const Transform *transform = context;
    return transform->rewrite(transform->context, plan_map_inputs(transform->arena, plan, transform_node, context));
}

const Plan *plan_transform(Arena *arena, const Plan *plan, PlanRewrite rewrite, void *context) {
    return transform_node(&(Transform){arena, rewrite, context}, plan);
}

static const Plan *transform_deep(void *context, const Plan *plan);

static const Expr *transform_subquery(void *context, const Expr *expr) {
    const Plan *subquery = expr->subquery ? transform_deep(context, expr->subquery) : NULL;
    if (subquery == expr->subquery) return expr;
    Expr *copy = expr_clone(((const Transform *)context)->arena, expr);
    copy->subquery = subquery;
    return copy;
}

static const Plan *transform_deep(void *context, const Plan *plan) {
    const Transform *transform = context;
    plan = plan_map_inputs(transform->arena, plan, transform_deep, context);
    plan = plan_transform_exprs(transform->arena, plan, transform_subquery, context);
    if (plan->next_level) {
        Plan *copy = plan_clone(transform->arena, plan);
        copy->anchor = transform_deep(context, plan->anchor);
        copy->next_level = transform_deep(context, plan->next_level);
        plan = copy;
    }
    return transform->rewrite(transform->context, plan);
}

const Plan *plan_transform_deep(Arena *arena, const Plan *plan, PlanRewrite rewrite, void *context) {
    return transform_deep(&(Transform){arena, rewrite, context}, plan);
}

bool plan_visit_exprs(const Plan *plan, ExprVisit visit, void *context) {
    if (plan->condition && !visit(context, plan->condition)) return false;
    list_each (key, plan->keys)
        if (!visit(context, *key)) return false;
    list_each (expr, plan->exprs)
        if (!visit(context, *expr)) return false;
    list_each (key, plan->order)
        if (!visit(context, key->expr)) return false;
    list_each (frame, plan->frames)
        if ((frame->lower && !visit(context, frame->lower)) || (frame->upper && !visit(context, frame->upper)))
            return false;
    return true;
}

static bool is_deterministic(void *context, const Expr *expr) {
    return expr_is_deterministic(expr);
}

bool plan_node_is_deterministic(const Plan *plan) {
    return plan_visit_exprs(plan, is_deterministic, NULL);
}

bool plan_is_deterministic(const Plan *plan) {
    error_check_stack();
    if (plan->next_level) return plan_is_deterministic(plan->anchor) && plan_is_deterministic(plan->next_level);
    list_each (input, plan->inputs)
        if (!plan_is_deterministic(*input)) return false;
    return plan_node_is_deterministic(plan);
}

/* Passes on the columns that a node's inputs do not supply. */
typedef struct OuterVisit {
    const Plan *plan;
    uint32_t input_count; /* How many of the inputs are in sight. */
    ColumnVisit visit;
    void *context;
} OuterVisit;

static bool visit_if_outer(void *context, const Expr *column) {
    const OuterVisit *outer = context;
    if (columns_find(outer->plan->read, column->column) >= 0) return true;
    for (uint32_t i = 0; i < outer->input_count; i++)
        if (columns_find(plan_input(outer->plan, i)->output, column->column) >= 0) return true;
    return outer->visit(outer->context, column);
}

static bool visit_outer_in_expr(void *context, const Expr *expr) {
    return expr_visit_columns(expr, visit_if_outer, context);
}

bool plan_visit_outer_columns(const Plan *plan, ColumnVisit visit, void *context) {
    error_check_stack();
    for (uint32_t i = 0; i < plan->inputs.count; i++) {
        const Plan *input = plan_input(plan, i);
        bool go_on = plan->lateral && i == 1
                         ? plan_visit_outer_columns(input, visit_if_outer, &(OuterVisit){plan, 1, visit, context})
                         : plan_visit_outer_columns(input, visit, context);
        if (!go_on) return false;
    }
    return plan_visit_exprs(plan, visit_outer_in_expr, &(OuterVisit){plan, plan->inputs.count, visit, context});
}

static bool stop_at_column(void *context, const Expr *column) {
    return false;
}

bool plan_is_correlated(const Plan *plan) {
    return !plan_visit_outer_columns(plan, stop_at_column, NULL);
}

enum { IDS_PER_PAGE = 256 };

typedef struct Renumbering {
    Query *query;
    Arena *scratch;
    ColumnId **pages;           /* By old id, made as needed: a small tree may have any of a large query's ids. */
    const Plan *before, *after; /* The node's last subquery. One that it holds twice stays one plan, and runs once. */
} Renumbering;

/* 0 for a column that the tree does not make. */
static ColumnId *new_id(const Renumbering *renumbering, ColumnId id) {
    ColumnId **page = &renumbering->pages[id / IDS_PER_PAGE];
    if (!*page) *page = arena_zeros(renumbering->scratch, ColumnId, IDS_PER_PAGE);
    return &(*page)[id % IDS_PER_PAGE];
}

static const Plan *renumber_node(void *context, const Plan *plan);

static const Expr *renumber_expr(void *context, const Expr *expr) {
    Renumbering *renumbering = context;
    if (!expr->subquery && !(expr->kind == EXPR_COLUMN && *new_id(renumbering, expr->column))) return expr;
    Expr *copy = expr_clone(renumbering->query->arena, expr);
    if (!expr->subquery) {
        copy->column = *new_id(renumbering, expr->column);
        return copy;
    }
    copy->subquery =
        expr->subquery == renumbering->before ? renumbering->after : renumber_node(context, expr->subquery);
    renumbering->before = expr->subquery;
    renumbering->after = copy->subquery;
    return copy;
}

static bool makes_column(const Plan *plan, uint32_t place) {
    ColumnId id = plan->output.items[place].id;
    ExprList sources = plan->kind == PLAN_PROJECT     ? plan->exprs
                       : plan->kind == PLAN_AGGREGATE ? plan->keys
                                                      : (ExprList){0};
    if (place < sources.count && sources.items[place]->kind == EXPR_COLUMN && sources.items[place]->column == id)
        return false;
    list_each (input, plan->inputs)
        if (columns_find((*input)->output, id) >= 0) return false;
    return true;
}

static ColumnList renumber_columns(const Renumbering *renumbering, ColumnList columns) {
    ColumnList result = {0};
    list_each (old, columns) {
        Column column = *old;
        if (*new_id(renumbering, column.id)) column.id = *new_id(renumbering, column.id);
        list_push(renumbering->query->arena, &result, column);
    }
    return result;
}

static const Plan *renumber_node(void *context, const Plan *plan) {
    Renumbering *renumbering = context;
    Query *query = renumbering->query;
    const Plan *result = plan_map_inputs(query->arena, plan, renumber_node, context);
    list_each (column, plan->read) *new_id(renumbering, column->id) = ++query->last_column_id;
    result = plan_transform_exprs(query->arena, result, renumber_expr, context);
    renumbering->before = NULL;
    for (uint32_t i = 0; plan->kind != PLAN_SCAN && i < plan->output.count; i++)
        if (makes_column(plan, i)) *new_id(renumbering, plan->output.items[i].id) = ++query->last_column_id;
    Plan *copy = plan_clone(query->arena, result);
    copy->read = renumber_columns(renumbering, plan->read);
    copy->output = renumber_columns(renumbering, plan->output);
    return copy;
}

const Plan *plan_renumber(Query *query, const Plan *plan) {
    Arena *scratch = arena_create(query->arena);
    Renumbering renumbering = {query, scratch,
                               arena_zeros(scratch, ColumnId *, query->last_column_id / IDS_PER_PAGE + 1)};
    plan = renumber_node(&renumbering, plan);
    arena_destroy(scratch);
    return plan;
}

bool plan_window_is_totals(const Plan *plan) {
    list_each (key, plan->keys)
        if (!expr_is_deterministic(*key)) return false;
    for (uint32_t i = 0; i < plan->exprs.count; i++) {
        const Expr *call = plan->exprs.items[i];
        if (call->function->flags & FUNC_WINDOW_ONLY || call->distinct || plan->frames.items[i].lower ||
            plan->frames.items[i].upper)
            return false;
    }
    return plan->keys.count > 0 && plan->order.count == 0;
}
