/* Semi-join reduction for a table that is read twice on one key, as when rows are compared with their group's average.
 * If a third relation keeps very few of the keys, the table is read once, for the rows with those keys, and both
 * readers get these. Runtime filters alone would thin each scan as well, but decode the key twice. */
#include "catalog/files.h"
#include "optimizer/join_graph.h"
#include "optimizer/passes.h"

/* The rows that pass are stored, so they must be few. */
#define MOST_KEY_SHARE 0.01
/* The third relation then gets no runtime filters, so it must be the smaller. */
#define LEAST_SIZE_RATIO 2.0

static bool keeps_keys_apart(const Plan *node) {
    return node->kind == PLAN_FILTER || node->kind == PLAN_PROJECT || node->kind == PLAN_AGGREGATE ||
           (node->kind == PLAN_JOIN && node->join_type == JOIN_INNER);
}

/* The scan that gives the key through filters, projections, inner joins and groups by that key; or NULL. */
static const Plan *scan_of(const Plan *plan, const Expr *key) {
    if (key->kind != EXPR_COLUMN) return NULL;
    while (keeps_keys_apart(plan) && plan_node_is_deterministic(plan))
        plan = plan_input(plan, plan->kind == PLAN_JOIN && !expr_reads_only(key, plan_input(plan, 0)->output));
    bool fits = plan->kind == PLAN_SCAN && plan_node_is_deterministic(plan);
    return fits && columns_find(plan->read, key->column) >= 0 ? plan : NULL;
}

typedef struct Tables {
    Arena *arena;
    LIST(const Table *) seen;
    bool has_repeat;
} Tables;

static bool note_table(void *context, const Plan *node) {
    Tables *tables = context;
    if (node->kind != PLAN_SCAN || tables->has_repeat) return keeps_keys_apart(node) && !tables->has_repeat;
    list_each (table, tables->seen) tables->has_repeat |= table_same(*table, node->table);
    list_push(tables->arena, &tables->seen, node->table);
    return false;
}

static bool reads_a_table_twice(const JoinGraph *graph) {
    Tables tables = {graph->optimizer->arena};
    list_each (relation, graph->relations) rewrite_visit(relation->plan, note_table, &tables);
    return tables.has_repeat;
}

typedef struct Reduction {
    Optimizer *optimizer;
    const Plan *scans[2];
    const Plan *few, *shared_few;
    const Plan *shared; /* Its columns are the fields that either scan reads. */
    IndexList fields;
} Reduction;

static uint32_t field_of(const Plan *scan, ColumnId column) {
    return scan->fields.items[columns_find(scan->read, column)];
}

static uint32_t place_of(IndexList fields, uint32_t field) {
    uint32_t place = 0;
    while (place < fields.count && fields.items[place] != field) place++;
    return place;
}

static void share_matching_rows(Reduction *reduction, uint32_t key_field, const Expr *few_key) {
    Optimizer *optimizer = reduction->optimizer;
    Arena *arena = optimizer->arena;
    const Plan *all = plan_scan(optimizer->query, reduction->scans[0]->table);
    ColumnList columns = {0};
    for (int i = 0; i < 2; i++) {
        list_each (field, reduction->scans[i]->fields) {
            if (place_of(reduction->fields, *field) < reduction->fields.count) continue;
            list_push(arena, &reduction->fields, *field);
            list_push(arena, &columns, all->output.items[*field]);
        }
    }
    reduction->shared_few = rewrite_share(optimizer, reduction->few);
    const Plan *few = rewrite_copy(optimizer, reduction->shared_few);
    few_key =
        rewrite_substitute(optimizer, few_key, reduction->few->output, rewrite_column_exprs(optimizer, few->output));
    const Expr *matches = expr_compare(arena, CMP_EQ, expr_column(arena, all->output.items[key_field]), few_key);
    reduction->shared =
        rewrite_share(optimizer, plan_join(arena, JOIN_SEMI, rewrite_select(optimizer, all, columns), few, matches));
}

static const Plan *replace_scan(void *context, const Plan *scan) {
    const Reduction *reduction = context;
    if (scan == reduction->few) return reduction->shared_few;
    if (scan != reduction->scans[0] && scan != reduction->scans[1]) return scan;
    Optimizer *optimizer = reduction->optimizer;
    Arena *arena = optimizer->arena;
    const Plan *rows = rewrite_copy(optimizer, reduction->shared);
    ExprList exprs = {0};
    list_each (field, scan->fields)
        list_push(arena, &exprs, expr_column(arena, rows->output.items[place_of(reduction->fields, *field)]));
    return rewrite_select(optimizer, plan_filter(arena, plan_project(arena, rows, exprs, scan->read), scan->condition),
                          scan->output);
}

/* The member of a class that is a scan with very few of the keys, or NULL. */
static const KeyMember *selective_member(const JoinGraph *graph, KeyClass keys, const KeyMember *large) {
    list_each (member, keys) {
        const Plan *plan = graph->relations.items[member->relation].plan;
        if (!member->only_filters && plan->kind == PLAN_SCAN && plan_node_is_deterministic(plan) &&
            estimate_distinct(&member->values) < MOST_KEY_SHARE * large->domain &&
            member->values.origin_rows * LEAST_SIZE_RATIO < large->values.origin_rows)
            return member;
    }
    return NULL;
}

/* A join's filter on a column that orders the table skips most of it, which a shared scan could not. */
static bool may_skip_by_other_column(const JoinGraph *graph, const Plan *scan, const Expr *key) {
    for (uint32_t i = 0; i < scan->read.count; i++)
        if (scan->read.items[i].id != key->column &&
            table_field_order(graph->optimizer->query, scan->table, scan->fields.items[i]) != ORDER_UNKNOWN)
            return true;
    return false;
}

/* NULL if the class has no such pair. A scan with a condition may skip most of its table, so one must have none. */
static const Plan *reduce_class(const JoinGraph *graph, const Plan *plan, KeyClass keys) {
    list_each (first, keys) {
        const Plan *a = scan_of(graph->relations.items[first->relation].plan, first->expr);
        const KeyMember *few = a && !a->condition ? selective_member(graph, keys, first) : NULL;
        list_each (second, keys) {
            const Plan *b = few ? scan_of(graph->relations.items[second->relation].plan, second->expr) : NULL;
            if (!b || b == a || second == few || !table_same(a->table, b->table) ||
                field_of(a, first->expr->column) != field_of(b, second->expr->column) ||
                may_skip_by_other_column(graph, a, first->expr))
                continue;
            Reduction reduction = {graph->optimizer, {a, b}, graph->relations.items[few->relation].plan};
            share_matching_rows(&reduction, field_of(a, first->expr->column), few->expr);
            return plan_transform(graph->optimizer->arena, plan, replace_scan, &reduction);
        }
    }
    return NULL;
}

const Plan *reduce_repeated_scans(Optimizer *optimizer, const Plan *plan) {
    JoinGraph graph = plan->kind == PLAN_JOIN ? join_graph_collect(optimizer, plan) : (JoinGraph){0};
    if (graph.relations.count < 3 || !reads_a_table_twice(&graph))
        return rewrite_inputs(optimizer, plan, reduce_repeated_scans);
    join_graph_connect(&graph);
    list_each (keys, graph.classes) {
        const Plan *reduced = reduce_class(&graph, plan, *keys);
        if (reduced) return reduced;
    }
    return plan;
}
