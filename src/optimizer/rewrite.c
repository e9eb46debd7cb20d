#include "optimizer/rewrite.h"

#include "func/func.h"
#include "optimizer/growth.h"

/* Subqueries that are nested or chained copy what lies below them, so a short query can grow exponentially. */
enum { MAX_COPIED_COLUMNS = 200 * 1000 };

static bool same_columns(ColumnList a, ColumnList b) {
    if (a.count != b.count) return false;
    for (uint32_t i = 0; i < a.count; i++)
        if (a.items[i].id != b.items[i].id) return false;
    return true;
}

Plan *rewrite_join(Optimizer *optimizer, const Plan *model, JoinType type, const Plan *left, const Plan *right,
                   const Expr *condition) {
    Plan *join = plan_join(optimizer->arena, type, left, right, condition);
    memcpy(join->hints, model->hints, sizeof join->hints);
    if (type != JOIN_EXISTENCE) return join;
    list_each (column, model->output)
        if (columns_find(plan_input(model, 0)->output, column->id) < 0)
            list_push(optimizer->arena, &join->output, *column);
    return join;
}

const Plan *rewrite_right_as_left(Optimizer *optimizer, const Plan *plan) {
    if (plan->kind != PLAN_JOIN || plan->join_type != JOIN_RIGHT) return plan;
    Plan *join = plan_join(optimizer->arena, JOIN_LEFT, plan_input(plan, 1), plan_input(plan, 0), plan->condition);
    join->hints[0] = plan->hints[1];
    join->hints[1] = plan->hints[0];
    return join;
}

const Plan *rewrite_with_inputs(Optimizer *optimizer, const Plan *plan, const Plan *const *inputs) {
    Arena *arena = optimizer->arena;
    if (!plan->inputs.count || memcmp(inputs, plan->inputs.items, plan->inputs.count * sizeof(const Plan *)) == 0)
        return plan;
    if (plan->kind == PLAN_JOIN) {
        Plan *join = rewrite_join(optimizer, plan, plan->join_type, inputs[0], inputs[1], plan->condition);
        join->lateral = plan->lateral;
        return join;
    }
    Plan *copy = plan_clone(arena, plan);
    copy->inputs.items[0] = inputs[0];
    switch (plan->kind) {
    case PLAN_PROJECT:
    case PLAN_AGGREGATE:
    case PLAN_EXPAND: break;
    case PLAN_UNION:
    case PLAN_SHARED:
    case PLAN_ALIAS:
    case PLAN_INTERSECT:
    case PLAN_EXCEPT:
        for (uint32_t i = 0; i < plan->inputs.count; i++)
            copy->inputs.items[i] = rewrite_select(optimizer, inputs[i], plan_input(plan, i)->output);
        break;
    default:
        copy->output = (ColumnList){0};
        list_extend(arena, &copy->output, inputs[0]->output);
        for (uint32_t i = plan_input(plan, 0)->output.count; i < plan->output.count; i++)
            list_push(arena, &copy->output, plan->output.items[i]);
    }
    return copy;
}

const Plan *rewrite_with_input(Optimizer *optimizer, const Plan *plan, const Plan *input) {
    ASSERT(plan->inputs.count == 1);
    return rewrite_with_inputs(optimizer, plan, (const Plan *[2]){input});
}

const Plan *rewrite_inputs(Optimizer *optimizer, const Plan *plan, Pass pass) {
    if (!plan->inputs.count) return plan;
    error_check_stack();
    query_check(optimizer->query);
    const Plan **inputs = arena_array(optimizer->arena, const Plan *, plan->inputs.count);
    for (uint32_t i = 0; i < plan->inputs.count; i++) inputs[i] = pass(optimizer, plan_input(plan, i));
    return rewrite_with_inputs(optimizer, plan, inputs);
}

typedef struct RootRewrite {
    Optimizer *optimizer;
    PlanRewrite rewrite;
    void *context;
    PlanList before, after; /* A subquery that several expressions hold stays one plan, so that it runs once. */
} RootRewrite;

static const Plan *rewrite_root(RootRewrite *roots, const Plan *plan);

static const Expr *rewrite_subquery(void *context, const Expr *expr) {
    if (!expr->subquery) return expr;
    RootRewrite *roots = context;
    Arena *arena = roots->optimizer->arena;
    Expr *copy = expr_clone(arena, expr);
    for (uint32_t i = 0; i < roots->before.count; i++) {
        if (roots->before.items[i] != expr->subquery) continue;
        copy->subquery = roots->after.items[i];
        return copy;
    }
    copy->subquery = rewrite_root(roots, expr->subquery);
    list_push(arena, &roots->before, expr->subquery);
    list_push(arena, &roots->after, copy->subquery);
    return copy;
}

static const Plan *rewrite_subqueries(void *context, const Plan *plan) {
    const RootRewrite *roots = context;
    return plan_transform_exprs(roots->optimizer->arena, plan, rewrite_subquery, context);
}

static const Plan *rewrite_root(RootRewrite *roots, const Plan *plan) {
    Optimizer *optimizer = roots->optimizer;
    plan = rewrite_select(optimizer, roots->rewrite(roots->context, plan), plan->output);
    return optimizer->has_subqueries ? plan_transform(optimizer->arena, plan, rewrite_subqueries, roots) : plan;
}

const Plan *rewrite_roots(Optimizer *optimizer, const Plan *plan, PlanRewrite rewrite, void *context) {
    return rewrite_root(&(RootRewrite){optimizer, rewrite, context}, plan);
}

typedef struct Visit {
    bool (*visit)(void *context, const Plan *node);
    void *context;
} Visit;

static bool visit_subqueries(void *context, const Expr *expr) {
    const Visit *visit = context;
    if (expr->args.count) error_check_stack();
    list_each (arg, expr->args) visit_subqueries(context, *arg);
    if (expr->filter) visit_subqueries(context, expr->filter);
    if (expr->subquery) rewrite_visit(expr->subquery, visit->visit, visit->context);
    return true;
}

void rewrite_visit(const Plan *plan, bool (*visit)(void *context, const Plan *node), void *context) {
    error_check_stack();
    if (!visit(context, plan)) return;
    list_each (input, plan->inputs) rewrite_visit(*input, visit, context);
    plan_visit_exprs(plan, visit_subqueries, &(Visit){visit, context});
}

typedef struct Search {
    bool (*test)(const Plan *node);
    bool found;
} Search;

static bool search_node(void *context, const Plan *node) {
    Search *search = context;
    search->found = search->found || search->test(node);
    return !search->found;
}

bool rewrite_any(const Plan *plan, bool (*test)(const Plan *node)) {
    Search search = {test};
    rewrite_visit(plan, search_node, &search);
    return search.found;
}

ExprList rewrite_column_exprs(Optimizer *optimizer, ColumnList columns) {
    ExprList exprs = {0};
    list_each (column, columns) list_push(optimizer->arena, &exprs, expr_column(optimizer->arena, *column));
    return exprs;
}

static bool has_duplicates(ColumnList columns) {
    for (uint32_t i = 0; i < columns.count; i++)
        if (columns_find(columns, columns.items[i].id) != (int)i) return true;
    return false;
}

static void select_in_scan(Arena *arena, Plan *scan) {
    ColumnList read = {0};
    list_extend(arena, &read, scan->output);
    if (scan->condition) expr_collect_columns(arena, scan->condition, &read);
    IndexList fields = {0};
    list_each (column, read) {
        int place = columns_find(scan->read, column->id);
        ASSERT(place >= 0);
        *column = scan->read.items[place];
        list_push(arena, &fields, scan->fields.items[place]);
    }
    scan->read = read;
    scan->fields = fields;
    scan->output = (ColumnList){read.items, scan->output.count, scan->output.count};
}

const Plan *rewrite_select(Optimizer *optimizer, const Plan *plan, ColumnList columns) {
    Arena *arena = optimizer->arena;
    if (same_columns(plan->output, columns)) return plan;
    if (plan_has_no_rows(plan)) return rewrite_no_rows(optimizer, columns);
    bool selects_itself = plan->kind == PLAN_SCAN || (plan->kind == PLAN_JOIN && plan->join_type != JOIN_EXISTENCE) ||
                          (plan->kind == PLAN_PROJECT && plan_node_is_deterministic(plan));
    if (!selects_itself || has_duplicates(columns))
        return plan_project(arena, plan, rewrite_column_exprs(optimizer, columns), columns);
    Plan *copy = plan_clone(arena, plan);
    copy->output = columns;
    if (plan->kind == PLAN_SCAN) select_in_scan(arena, copy);
    if (plan->kind != PLAN_PROJECT) return copy;
    copy->exprs = (ExprList){0};
    list_each (column, columns) {
        int place = columns_find(plan->output, column->id);
        ASSERT(place >= 0);
        list_push(arena, &copy->exprs, plan->exprs.items[place]);
    }
    return copy;
}

const Plan *rewrite_extend(Optimizer *optimizer, const Plan *plan, ExprList exprs, ColumnList columns) {
    Arena *arena = optimizer->arena;
    ExprList all = rewrite_column_exprs(optimizer, plan->output);
    ColumnList output = {0};
    list_extend(arena, &output, plan->output);
    for (uint32_t i = 0; i < columns.count; i++) {
        if (columns_find(output, columns.items[i].id) >= 0) continue;
        list_push(arena, &all, exprs.items[i]);
        list_push(arena, &output, columns.items[i]);
    }
    return output.count == plan->output.count ? plan : plan_project(arena, plan, all, output);
}

Column rewrite_column_for(Optimizer *optimizer, const Expr *expr, const char *name) {
    return column_new(optimizer->query, name, expr->type, expr->nullable);
}

Column rewrite_as_column(Optimizer *optimizer, const Plan **plan, const Expr *expr, const char *name) {
    if (expr->kind == EXPR_COLUMN && expr_reads_only(expr, (*plan)->output)) return expr_as_column(expr);
    Column column = rewrite_column_for(optimizer, expr, name);
    *plan = rewrite_extend(optimizer, *plan, (ExprList){&expr, 1}, (ColumnList){&column, 1});
    return column;
}

const Plan *rewrite_filter(Optimizer *optimizer, const Plan *plan, ExprList conjuncts) {
    return plan_filter(optimizer->arena, plan, expr_and(optimizer->arena, conjuncts));
}

const Plan *rewrite_distinct(Optimizer *optimizer, const Plan *plan, ColumnList columns) {
    if (!columns.count) return plan_limit(optimizer->arena, plan, 1, 0);
    ColumnList keys = {0};
    list_each (column, columns)
        if (columns_find(keys, column->id) < 0) list_push(optimizer->arena, &keys, *column);
    return plan_aggregate(optimizer->arena, plan, rewrite_column_exprs(optimizer, keys), (ExprList){0}, keys);
}

const Plan *rewrite_number_rows(Optimizer *optimizer, const Plan *plan, ColumnList keys, SortKeyList order) {
    Arena *arena = optimizer->arena;
    const Expr *number = func_call(optimizer->query, "row_number", (ExprList){0});
    Plan *window = plan_new(arena, PLAN_WINDOW, plan);
    window->keys = rewrite_column_exprs(optimizer, keys);
    window->order = order;
    window->exprs = EXPRS(arena, number);
    list_push(arena, &window->frames, (WindowFrame){true, NULL, expr_integer(arena, type_of(TYPE_INT), 0)});
    list_push(arena, &window->output, rewrite_column_for(optimizer, number, "row_number"));
    return window;
}

const Plan *rewrite_no_rows(Optimizer *optimizer, ColumnList columns) {
    Batch *rows = batch_new(optimizer->arena, columns.count, 0);
    for (uint32_t i = 0; i < columns.count; i++)
        rows->columns[i] = vector_nulls(optimizer->arena, columns.items[i].type, 0);
    return plan_values(optimizer->arena, columns, rows);
}

const Plan *rewrite_one_row(Optimizer *optimizer) {
    return plan_values(optimizer->arena, (ColumnList){0}, batch_new(optimizer->arena, 0, 1));
}

const Plan *rewrite_share(Optimizer *optimizer, const Plan *plan) {
    Plan *shared = plan_new(optimizer->arena, PLAN_SHARED, plan);
    shared->shared_id = ++optimizer->query->last_column_id;
    return shared;
}

const Plan *rewrite_copy(Optimizer *optimizer, const Plan *plan) {
    ColumnId before = optimizer->query->last_column_id;
    plan = plan_renumber(optimizer->query, plan);
    optimizer->copied_nodes += plan_count_nodes(plan);
    optimizer->copied_columns += optimizer->query->last_column_id - before;
    if (optimizer->copied_columns > MAX_COPIED_COLUMNS)
        error_raise("QUERY_TOO_COMPLEX",
                    "Planning the query's subqueries and grouping sets copies more than %d columns. "
                    "Store some intermediate results in tables.",
                    MAX_COPIED_COLUMNS);
    return plan;
}

typedef struct Substitution {
    Arena *arena;
    ColumnList from;
    ExprList to;
} Substitution;

/* Whether a node that is marked as never NULL can be NULL after all, now that its arguments were replaced. */
static bool became_nullable(const Expr *expr) {
    bool any = false, all = true;
    for (uint32_t i = 0; i < expr->args.count; i++) {
        bool is_condition = expr->kind == EXPR_CASE && i % 2 == 0 && i + 1 < expr->args.count;
        any |= expr->args.items[i]->nullable && !is_condition;
        all &= expr->args.items[i]->nullable;
    }
    switch (expr->kind) {
    case EXPR_IS_NULL:
    case EXPR_IS_NOT_NULL:
    case EXPR_AGGREGATE: return false;
    case EXPR_COALESCE: return all;
    case EXPR_COMPARE: return any && expr->op != CMP_NULL_SAFE_EQ;
    case EXPR_CALL: return any && !(expr->function->flags & FUNC_NEVER_NULL);
    default: return any;
    }
}

static const Expr *substitute_node(void *context, const Expr *expr) {
    const Substitution *substitution = context;
    if (expr->kind == EXPR_COLUMN) {
        int place = columns_find(substitution->from, expr->column);
        return place >= 0 && (uint32_t)place < substitution->to.count ? substitution->to.items[place] : expr;
    }
    if (expr->nullable || !became_nullable(expr)) return expr;
    Expr *copy = expr_clone(substitution->arena, expr);
    copy->nullable = true;
    return copy;
}

const Expr *rewrite_substitute(Optimizer *optimizer, const Expr *expr, ColumnList from, ExprList to) {
    if (!expr) return NULL;
    return expr_transform(optimizer->arena, expr, substitute_node, &(Substitution){optimizer->arena, from, to});
}

const Plan *rewrite_substitute_node(Optimizer *optimizer, const Plan *plan, ColumnList from, ExprList to) {
    return plan_transform_exprs(optimizer->arena, plan, substitute_node, &(Substitution){optimizer->arena, from, to});
}

const Expr *rewrite_if(Optimizer *optimizer, const Expr *condition, const Expr *value, const Expr *otherwise) {
    return expr_new(optimizer->arena, EXPR_CASE, value->type, value->nullable || otherwise->nullable,
                    EXPRS(optimizer->arena, condition, value, otherwise));
}

const Expr *rewrite_coalesce(Optimizer *optimizer, const Expr *first, const Expr *second) {
    return expr_new(optimizer->arena, EXPR_COALESCE, first->type, first->nullable && second->nullable,
                    EXPRS(optimizer->arena, first, second));
}

const Expr *rewrite_raise(Optimizer *optimizer, const Type *type, const char *class_name, const char *message) {
    Arena *arena = optimizer->arena;
    ExprList args = EXPRS(arena, expr_string(arena, type_of(TYPE_STRING), class_name, strlen(class_name)),
                          expr_string(arena, type_of(TYPE_STRING), message, strlen(message)));
    return func_cast(optimizer->query, func_call(optimizer->query, "raise_error_class", args), type, MODE_ANSI);
}

const Expr *rewrite_average(Optimizer *optimizer, const Expr *average, const Expr *sum, const Expr *count) {
    /* The digits that a decimal quotient must have beyond the average's, for rounding it again to change nothing. */
    enum { GUARD_DIGITS = 12 };
    const Expr *quotient = func_call(optimizer->query, "/", EXPRS(optimizer->arena, sum, count));
    if (average->type->id == TYPE_DECIMAL && quotient->type->scale < average->type->scale + GUARD_DIGITS) return NULL;
    return func_cast(optimizer->query, quotient, average->type, average->mode);
}

const Plan *rewrite_pad(Optimizer *optimizer, const Plan *plan, ColumnList columns) {
    ExprList nulls = {0};
    list_each (column, columns) list_push(optimizer->arena, &nulls, expr_null(optimizer->arena, column->type));
    return rewrite_extend(optimizer, plan, nulls, columns);
}

ExprList rewrite_compare_columns(Optimizer *optimizer, CompareOp op, ColumnList left, ColumnList right) {
    Arena *arena = optimizer->arena;
    ExprList comparisons = {0};
    for (uint32_t i = 0; i < left.count; i++)
        list_push(arena, &comparisons,
                  expr_compare(arena, op, expr_column(arena, left.items[i]), expr_column(arena, right.items[i])));
    return comparisons;
}

bool expr_reads_nothing(const Expr *expr) {
    return expr_reads_only(expr, (ColumnList){0});
}

static bool is_movable(void *context, const Expr *expr) {
    return expr_is_movable(expr);
}

bool plan_node_is_movable(const Plan *plan) {
    return plan_visit_exprs(plan, is_movable, NULL);
}

bool exprs_contain(ExprList exprs, const Expr *expr) {
    list_each (item, exprs)
        if (expr_equal(*item, expr)) return true;
    return false;
}

bool expr_calls(const Expr *expr, const char *name) {
    return expr->function && strcmp(expr->function->name, name) == 0;
}

static bool node_is_pinned(const Expr *node) {
    if (!node->function) return false;
    return (node->function->flags & FUNC_NONDETERMINISTIC) || expr_calls(node, "raise_error_class") ||
           expr_calls(node, "raise_error") || expr_calls(node, "assert_true");
}

bool expr_is_movable(const Expr *expr) {
    return !expr_any(expr, node_is_pinned);
}

bool expr_is_join_key(const Expr *conjunct, ColumnList left, ColumnList right, const Expr *sides[2]) {
    if (conjunct->kind != EXPR_COMPARE || (conjunct->op != CMP_EQ && conjunct->op != CMP_NULL_SAFE_EQ)) return false;
    bool flipped = !expr_reads_any(conjunct->args.items[0], left);
    sides[0] = conjunct->args.items[flipped];
    sides[1] = conjunct->args.items[!flipped];
    return expr_reads_any(sides[0], left) && expr_reads_only(sides[0], left) && expr_reads_any(sides[1], right) &&
           expr_reads_only(sides[1], right);
}

bool plan_only_selects(const Plan *plan) {
    if (plan->kind != PLAN_PROJECT) return false;
    for (uint32_t i = 0; i < plan->exprs.count; i++)
        if (plan->exprs.items[i]->kind != EXPR_COLUMN || plan->exprs.items[i]->column != plan->output.items[i].id)
            return false;
    return true;
}

static bool project_is_unique_on(Arena *arena, const Plan *project, ColumnList columns) {
    ColumnList sources = {0};
    for (uint32_t i = 0; i < project->exprs.count; i++)
        if (project->exprs.items[i]->kind == EXPR_COLUMN && columns_find(columns, project->output.items[i].id) >= 0)
            list_push(arena, &sources, expr_as_column(project->exprs.items[i]));
    return plan_is_unique_on(arena, plan_input(project, 0), sources);
}

bool plan_is_unique_on(Arena *arena, const Plan *plan, ColumnList columns) {
    error_check_stack();
    switch (plan->kind) {
    case PLAN_VALUES: return plan->rows->row_count <= 1;
    case PLAN_RANGE: return plan->output.count && columns_find(columns, plan->output.items[0].id) >= 0;
    case PLAN_PROJECT: return project_is_unique_on(arena, plan, columns);
    case PLAN_AGGREGATE:
        for (uint32_t i = 0; i < plan->keys.count; i++)
            if (columns_find(columns, plan->output.items[i].id) < 0) return false;
        return true;
    case PLAN_JOIN: return plan->join_type >= JOIN_SEMI && plan_is_unique_on(arena, plan_input(plan, 0), columns);
    case PLAN_LIMIT: return plan->limit == 1 || plan_is_unique_on(arena, plan_input(plan, 0), columns);
    case PLAN_FILTER:
    case PLAN_SORT:
    case PLAN_WINDOW:
    case PLAN_REPARTITION:
    case PLAN_SHARED: return plan_is_unique_on(arena, plan_input(plan, 0), columns);
    default: return false;
    }
}

static bool same_names(NameList a, NameList b) {
    for (uint32_t i = 0; a.count == b.count && i < a.count; i++)
        if (strcmp(a.items[i], b.items[i]) != 0) return false;
    return a.count == b.count;
}

bool table_same(const Table *a, const Table *b) {
    if (a == b) return true;
    if (a->format != b->format || a->schema_given || b->schema_given || a->options.count != b->options.count)
        return false;
    for (uint32_t i = 0; i < a->options.count; i++)
        if (strcmp(a->options.items[i].key, b->options.items[i].key) != 0 ||
            strcmp(a->options.items[i].value, b->options.items[i].value) != 0)
            return false;
    return same_names(a->paths, b->paths);
}
