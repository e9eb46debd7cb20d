/* Aggregation: collects a select's keys and aggregates, rewrites expressions to read their results, and builds the
 * nodes. With grouping sets, an Expand copies each row once per set, with NULL for the keys that the set leaves out and
 * with the set's id as a further key. */
#include "analyzer/resolve.h"

Grouping *grouping_create(const Analyzer *analyzer, const Resolved *input) {
    Grouping *grouping = arena_new(analyzer->arena, Grouping);
    grouping->input = input;
    return grouping;
}

const Expr *grouping_add_aggregate(const Analyzer *analyzer, Grouping *grouping, const Expr *aggregate,
                                   const char *name) {
    Arena *arena = analyzer->arena;
    int place = find_value(arena, grouping->aggregates, aggregate);
    if (place >= 0) return expr_column(arena, grouping->aggregate_columns.items[place]);
    Column column = column_new(analyzer->query, name, aggregate->type, aggregate->nullable);
    list_push(arena, &grouping->aggregates, aggregate);
    list_push(arena, &grouping->aggregate_columns, column);
    return expr_column(arena, column);
}

static _Noreturn void fail_without_sets(void) {
    error_raise("UNSUPPORTED_GROUPING_EXPRESSION",
                "grouping()/grouping_id() can only be used with GroupingSets/Cube/Rollup.");
}

const Expr *grouping_add_call(const Scope *scope, const Ast *call, bool is_id) {
    const Analyzer *analyzer = scope->analyzer;
    if (!scope->grouping || scope->in_aggregate) fail_without_sets();
    if (!is_id && call->args.count != 1)
        error_raise("WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                    "The `grouping` requires 1 parameter but the actual number is %u.", call->args.count);
    Scope inner = *scope;
    inner.in_aggregate = true;
    Column column = column_new(analyzer->query, call->name, type_of(is_id ? TYPE_LONG : TYPE_BYTE), false);
    list_push(analyzer->arena, &scope->grouping->calls,
              (GroupingCall){column, resolve_exprs(&inner, call->args), is_id});
    return expr_column(analyzer->arena, column);
}

uint32_t grouping_add_key(const Analyzer *analyzer, Grouping *grouping, const Expr *key, bool has_sets) {
    int place = find_value(analyzer->arena, grouping->keys, key);
    if (place >= 0) return place;
    bool is_column = key->kind == EXPR_COLUMN;
    bool keeps_id = is_column && !has_sets && columns_find(grouping->input->plan->output, key->column) >= 0;
    Column column = keeps_id ? expr_as_column(key)
                             : column_new(analyzer->query, is_column ? key->name : "_groupingexpression", key->type,
                                          key->nullable || has_sets);
    list_push(analyzer->arena, &grouping->keys, key);
    list_push(analyzer->arena, &grouping->key_columns, column);
    return grouping->keys.count - 1;
}

bool grouping_keys_read(const Grouping *grouping, const Expr *column) {
    Column wanted = expr_as_column(column);
    list_each (key, grouping->keys)
        if (expr_reads_any(*key, (ColumnList){&wanted, 1})) return true;
    return false;
}

static const Expr *call_value(const Analyzer *analyzer, const Grouping *grouping, const GroupingCall *call) {
    Query *query = analyzer->query;
    Arena *arena = analyzer->arena;
    if (!grouping->sets.count) fail_without_sets();
    const Expr *id = expr_column(arena, grouping->set_id);
    if (call->is_id) {
        bool matches = call->args.count == 0 || call->args.count == grouping->keys.count;
        for (uint32_t i = 0; i < call->args.count; i++)
            matches &= find_value(arena, grouping->keys, call->args.items[i]) == (int)i;
        if (matches) return id;
        error_raise("GROUPING_ID_COLUMN_MISMATCH", "The columns of grouping_id do not match the grouping columns.");
    }
    int place = find_value(arena, grouping->keys, call->args.items[0]);
    if (place < 0) error_raise("GROUPING_COLUMN_MISMATCH", "The column of grouping is not a grouping column.");
    const Expr *bit = expr_integer(arena, id->type, (int64_t)(UINT64_C(1) << (grouping->keys.count - 1 - place)));
    const Expr *left_out = expr_compare(arena, CMP_EQ, func_call(query, "&", EXPRS(arena, id, bit)), bit);
    return func_cast(query, left_out, type_of(TYPE_BYTE), MODE_ANSI);
}

/* For a node one of whose arguments has become nullable. */
static bool passes_nulls(const Expr *node) {
    if (node->kind == EXPR_COALESCE)
        list_each (arg, node->args)
            if (!(*arg)->nullable) return false;
    if (node->kind == EXPR_CALL) return !(node->function->flags & FUNC_NEVER_NULL);
    if (node->kind == EXPR_COMPARE) return node->op != CMP_NULL_SAFE_EQ;
    return node->kind != EXPR_IS_NULL && node->kind != EXPR_IS_NOT_NULL;
}

static const Expr *rewrite_subquery(Arena *arena, const Grouping *grouping, const Expr *expr) {
    ColumnList columns = {0};
    ExprList replacements = {0};
    for (uint32_t i = 0; i < grouping->keys.count; i++) {
        if (grouping->keys.items[i]->kind != EXPR_COLUMN) continue;
        list_push(arena, &columns, expr_as_column(grouping->keys.items[i]));
        list_push(arena, &replacements, expr_column(arena, grouping->key_columns.items[i]));
    }
    return expr_replace_columns(arena, expr, columns, replacements);
}

/* A constant key stands for a whole expression only: the 2 of round(x, 2) must stay a literal. */
static const Expr *rewrite(const Analyzer *analyzer, const Grouping *grouping, const Expr *expr, bool whole) {
    Arena *arena = analyzer->arena;
    error_check_stack();
    int place = find_value(arena, grouping->keys, expr);
    if (place >= 0 && (!func_is_constant(expr) || (whole && grouping->sets.count)))
        return expr_column(arena, grouping->key_columns.items[place]);
    if (expr->kind == EXPR_COLUMN)
        list_each (call, grouping->calls)
            if (call->column.id == expr->column) return call_value(analyzer, grouping, call);
    if (!expr->args.count && !expr->filter && !expr->subquery) return expr;
    Expr *copy = expr_clone(arena, expose_keys(arena, grouping->keys, expr));
    bool more_nullable = false;
    list_each (arg, copy->args) {
        const Expr *rewritten = rewrite(analyzer, grouping, *arg, false);
        more_nullable |= rewritten->nullable > (*arg)->nullable;
        *arg = rewritten;
    }
    if (expr->filter) copy->filter = rewrite(analyzer, grouping, expr->filter, false);
    copy->nullable |= more_nullable && passes_nulls(copy);
    return expr->subquery && grouping->sets.count ? rewrite_subquery(arena, grouping, copy) : copy;
}

/* Puts the keys' columns in place of the keys. */
static const Expr *grouping_rewrite(const Analyzer *analyzer, const Grouping *grouping, const Expr *expr) {
    return rewrite(analyzer, grouping, expr, true);
}

typedef struct StraySearch {
    const Grouping *grouping;
    const Expr *found;
} StraySearch;

static bool is_grouped(void *context, const Expr *column) {
    StraySearch *search = context;
    if (columns_find(search->grouping->key_columns, column->column) < 0 &&
        columns_find(search->grouping->input->plan->output, column->column) >= 0)
        search->found = column;
    return !search->found;
}

const Expr *grouping_stray_column(const Grouping *grouping, const Expr *expr) {
    StraySearch search = {grouping};
    expr_visit_columns(expr, is_grouped, &search);
    return search.found;
}

const Expr *grouping_apply(const Analyzer *analyzer, const Grouping *grouping, const Expr *expr, Position position) {
    analyzer_at(analyzer, position);
    expr = grouping_rewrite(analyzer, grouping, expr);
    const Expr *stray = grouping_stray_column(grouping, expr);
    if (!stray) return expr;
    if (!grouping->keys.count)
        error_raise("MISSING_GROUP_BY",
                    "The query does not include a GROUP BY clause, and `%s` is outside any aggregate function. Add "
                    "GROUP BY or turn it into the window functions using OVER clauses.",
                    stray->name);
    error_raise("MISSING_AGGREGATION",
                "The non-aggregating expression \"%s\" is based on columns which are not participating in the GROUP BY "
                "clause. Add the columns or the expression to the GROUP BY, aggregate the expression, or use "
                "\"any_value(%s)\" if you do not care which of the values within a group is returned.",
                stray->name, stray->name);
}

const Expr *resolve_grouped(const Scope *scope, const Grouping *grouping, const Ast *ast) {
    const Expr *expr = resolve_expr(scope, ast);
    if (!grouping) return expr;
    if (grouping_stray_column(grouping, grouping_rewrite(scope->analyzer, grouping, expr))) {
        Scope again = *scope;
        again.second_try = true;
        expr = resolve_expr(&again, ast);
    }
    return grouping_apply(scope->analyzer, grouping, expr, ast->position);
}

void check_comparable_rows(Arena *arena, const Plan *plan) {
    list_each (column, plan->output)
        if (type_contains(column->type, TYPE_MAP))
            error_raise("UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE",
                        "The feature is not supported: DISTINCT and set operations cannot compare column `%s` of type "
                        "\"%s\".",
                        column->name, type_sql(arena, column->type));
}

const Plan *plan_distinct(Arena *arena, const Plan *plan) {
    check_comparable_rows(arena, plan);
    if (!plan->output.count) return plan_limit(arena, plan, 1, 0);
    return plan_aggregate(arena, plan, columns_as_exprs(arena, plan->output), (ExprList){0}, plan->output);
}

static const Plan *aggregate_node(Arena *arena, const Plan *input, ExprList keys, ColumnList key_columns,
                                  ExprList aggregates, ColumnList aggregate_columns) {
    ColumnList output = {0};
    list_extend(arena, &output, key_columns);
    list_extend(arena, &output, aggregate_columns);
    return plan_aggregate(arena, input, keys, expr_list(arena, aggregates.items, aggregates.count), output);
}

/* The id of the set without keys. */
static uint64_t total_id(const Grouping *grouping) {
    return grouping->keys.count ? UINT64_MAX >> (64 - grouping->keys.count) : 0;
}

static bool repeats_a_set(const Grouping *grouping) {
    list_each (set, grouping->sets)
        for (const uint64_t *earlier = grouping->sets.items; earlier < set; earlier++)
            if (*earlier == *set) return true;
    return false;
}

/* keys are the key columns and the set's id, and then the set's number if two sets are the same. */
static const Plan *expand_sets(const Analyzer *analyzer, const Grouping *grouping, ColumnList keys) {
    Arena *arena = analyzer->arena;
    const Plan *input = grouping->input->plan;
    ExprList passed = columns_as_exprs(arena, input->output);
    Plan *expand = plan_new(arena, PLAN_EXPAND, input);
    list_extend(arena, &expand->output, keys);
    uint32_t key_count = grouping->keys.count;
    for (uint32_t set = 0; set < grouping->sets.count; set++) {
        uint64_t id = grouping->sets.items[set];
        list_extend(arena, &expand->exprs, passed);
        for (uint32_t i = 0; i < key_count; i++) {
            const Expr *key = grouping->keys.items[i];
            list_push(arena, &expand->exprs, id >> (key_count - 1 - i) & 1 ? expr_null(arena, key->type) : key);
        }
        list_push(arena, &expand->exprs, expr_integer(arena, type_of(TYPE_LONG), (int64_t)id));
        if (keys.count > key_count + 1) list_push(arena, &expand->exprs, expr_integer(arena, type_of(TYPE_LONG), set));
    }
    return expand;
}

/* A row for each set without keys, holding its id, or its number if sets are numbered. */
static const Plan *total_rows(const Analyzer *analyzer, const Grouping *grouping, bool numbered) {
    Arena *arena = analyzer->arena;
    LIST(int64_t) values = {0};
    for (uint32_t set = 0; set < grouping->sets.count; set++)
        if (grouping->sets.items[set] == total_id(grouping))
            list_push(arena, &values, numbered ? set : (int64_t)total_id(grouping));
    if (!values.count) return NULL;
    ColumnList output = {0};
    list_push(arena, &output, column_new(analyzer->query, "grand_total", type_of(TYPE_LONG), false));
    Batch *rows = batch_new(arena, 1, values.count);
    rows->columns[0] = vector_wrap(arena, type_of(TYPE_LONG), values.count, values.items, NULL);
    return plan_values(arena, output, rows);
}

/* What an aggregate that is never NULL gives for no rows: a count of 0, or an empty collection. */
static const Expr *empty_value(Arena *arena, const Type *type) {
    Vector *zero = (Vector *)vector_nulls(arena, type, 1);
    zero->nulls = NULL;
    return expr_literal(arena, zero, 0);
}

static Column nullable_copy(Query *query, Column column) {
    return column_new(query, column.name, column.type, true);
}

static const Expr *value_or(Arena *arena, Column column, const Expr *fallback) {
    column.nullable = true;
    return expr_new(arena, EXPR_COALESCE, column.type, false, EXPRS(arena, expr_column(arena, column), fallback));
}

/* An empty input has no groups, but still a grand total. A full join with the totals' ids supplies that row. */
static const Plan *with_totals(const Analyzer *analyzer, const Grouping *grouping, const Plan *groups, Column set,
                               const Plan *totals) {
    Arena *arena = analyzer->arena;
    const Expr *same_set =
        expr_compare(arena, CMP_EQ, expr_column(arena, set), expr_column(arena, totals->output.items[0]));
    ExprList exprs = columns_as_exprs(arena, grouping->key_columns);
    ColumnList output = {0};
    list_extend(arena, &output, grouping->key_columns);
    const Expr *id = expr_integer(arena, type_of(TYPE_LONG), (int64_t)total_id(grouping));
    list_push(arena, &exprs, value_or(arena, groups->output.items[grouping->keys.count], id));
    list_push(arena, &output, grouping->set_id);
    for (uint32_t i = 0; i < grouping->aggregates.count; i++) {
        Column made = groups->output.items[groups->keys.count + i], wanted = grouping->aggregate_columns.items[i];
        list_push(arena, &exprs,
                  wanted.nullable ? expr_column(arena, made) : value_or(arena, made, empty_value(arena, made.type)));
        list_push(arena, &output, wanted);
    }
    return plan_project(arena, plan_join(arena, JOIN_FULL, groups, totals, same_set), exprs, output);
}

static const Plan *sets_plan(const Analyzer *analyzer, const Grouping *grouping) {
    Query *query = analyzer->query;
    Arena *arena = analyzer->arena;
    bool numbered = repeats_a_set(grouping);
    const Plan *totals = total_rows(analyzer, grouping, numbered);
    ColumnList keys = {0}, results = {0};
    list_extend(arena, &keys, grouping->key_columns);
    list_push(arena, &keys,
              totals ? column_new(query, "spark_grouping_id", type_of(TYPE_LONG), false) : grouping->set_id);
    if (numbered) list_push(arena, &keys, column_new(query, "_gen_grouping_pos", type_of(TYPE_LONG), false));
    list_each (column, grouping->aggregate_columns)
        list_push(arena, &results, totals && !column->nullable ? nullable_copy(query, *column) : *column);
    const Plan *groups = aggregate_node(arena, expand_sets(analyzer, grouping, keys), columns_as_exprs(arena, keys),
                                        keys, grouping->aggregates, results);
    return totals ? with_totals(analyzer, grouping, groups, keys.items[keys.count - 1], totals) : groups;
}

const Plan *grouping_plan(const Analyzer *analyzer, Grouping *grouping) {
    grouping->plan = grouping->sets.count
                         ? sets_plan(analyzer, grouping)
                         : aggregate_node(analyzer->arena, grouping->input->plan, grouping->keys, grouping->key_columns,
                                          grouping->aggregates, grouping->aggregate_columns);
    return grouping->plan;
}
