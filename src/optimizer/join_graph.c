#include "optimizer/join_graph.h"

#include <math.h>

/* Whether the run goes on through this node. */
static bool continues_run(const Plan *plan) {
    while ((plan->kind == PLAN_FILTER || plan->kind == PLAN_PROJECT) && plan_node_is_movable(plan))
        plan = plan_input(plan, 0);
    return plan->kind == PLAN_JOIN && plan->join_type != JOIN_FULL && plan_node_is_movable(plan);
}

/* A projection can wait until after the joins if no condition above it reads what it computes. */
static bool can_lift(const JoinGraph *graph, const Plan *project, ExprList conditions) {
    ColumnList computed = {0};
    list_each (column, project->output)
        if (columns_find(plan_input(project, 0)->output, column->id) < 0)
            list_push(graph->optimizer->arena, &computed, *column);
    list_each (condition, conditions)
        if (expr_reads_any(*condition, computed)) return false;
    return true;
}

typedef struct Collection {
    JoinGraph graph;
    ExprList conditions; /* Of every node so far. */
    uint32_t side_count; /* The relations that there will be. */
} Collection;

static void collect(Collection *collection, const Plan *plan, JoinHint hint) {
    JoinGraph *graph = &collection->graph;
    Arena *arena = graph->optimizer->arena;
    error_check_stack();
    if (join_has_hint(hint) || collection->side_count == JOIN_GRAPH_MAX || !continues_run(plan) ||
        (plan->kind == PLAN_PROJECT && !can_lift(graph, plan, collection->conditions))) {
        list_push(arena, &graph->relations, (JoinRelation){plan, hint});
        return;
    }
    plan = rewrite_right_as_left(graph->optimizer, plan);
    if (plan->condition) list_push(arena, &collection->conditions, plan->condition);
    if (plan->kind == PLAN_PROJECT) list_push(arena, &graph->projects, plan);
    collection->side_count += plan->kind == PLAN_JOIN;
    uint32_t first = graph->relations.count;
    collect(collection, plan_input(plan, 0), plan->hints[0]);
    if (plan->kind == PLAN_JOIN && plan->join_type != JOIN_INNER) {
        list_push(arena, &graph->relations, (JoinRelation){plan_input(plan, 1), plan->hints[1], plan, bit_of(first)});
        return;
    }
    if (plan->kind == PLAN_JOIN) collect(collection, plan_input(plan, 1), plan->hints[1]);
    list_extend(arena, &graph->conjuncts, expr_conjuncts(arena, plan->condition));
}

JoinGraph join_graph_collect(Optimizer *optimizer, const Plan *join) {
    Collection collection = {{optimizer}, .side_count = 1};
    collect(&collection, join, (JoinHint){0});
    return collection.graph;
}

static bool makes_column(const JoinRelation *relation, ColumnId id) {
    if (columns_find(relation->plan->output, id) >= 0) return true;
    return relation->join && relation->join->join_type == JOIN_EXISTENCE &&
           columns_find(relation->join->output, id) >= 0 && columns_find(plan_input(relation->join, 0)->output, id) < 0;
}

static BitSet relations_read(const JoinGraph *graph, const Expr *expr) {
    ColumnList columns = {0};
    if (expr) expr_collect_columns(graph->optimizer->arena, expr, &columns);
    BitSet relations = 0;
    list_each (column, columns)
        for (uint32_t i = 0; i < graph->relations.count; i++)
            if (makes_column(&graph->relations.items[i], column->id)) relations |= bit_of(i);
    return relations;
}

/* The one relation that the expression reads, if that is joined as an inner one; else -1. */
static int inner_relation_of(const JoinGraph *graph, const Expr *expr) {
    BitSet relations = relations_read(graph, expr);
    if (__builtin_popcountll(relations) != 1 || graph->relations.items[first_bit(relations)].join) return -1;
    return (int)first_bit(relations);
}

/* NULL if it would be one class too many. */
static KeyClass *class_of(JoinGraph *graph, const Expr *expr, int relation) {
    list_each (keys, graph->classes)
        list_each (member, *keys)
            if (!member->only_filters && expr_equal(member->expr, expr)) return keys;
    if (graph->classes.count == JOIN_GRAPH_MAX) return NULL;
    KeyClass keys = {0};
    list_push(graph->optimizer->arena, &keys, (KeyMember){expr, (uint32_t)relation});
    list_push(graph->optimizer->arena, &graph->classes, keys);
    return &graph->classes.items[graph->classes.count - 1];
}

/* False if the conjunct must stay a predicate. */
static bool add_equality(JoinGraph *graph, const Expr *conjunct) {
    if (conjunct->kind != EXPR_COMPARE || conjunct->op != CMP_EQ) return false;
    const Expr *left = conjunct->args.items[0], *right = conjunct->args.items[1];
    int from = inner_relation_of(graph, left), to = inner_relation_of(graph, right);
    if (from < 0 || to < 0 || from == to || !class_of(graph, left, from) || !class_of(graph, right, to)) return false;
    KeyClass *first = class_of(graph, left, from), *second = class_of(graph, right, to);
    if (first == second) return true;
    /* A class has one member per relation. */
    list_each (a, *first)
        list_each (b, *second)
            if (a->relation == b->relation) return false;
    list_extend(graph->optimizer->arena, first, *second);
    *second = graph->classes.items[--graph->classes.count];
    return true;
}

static void add_filter_keys(JoinGraph *graph, uint32_t index) {
    const JoinRelation *relation = &graph->relations.items[index];
    ExprList conjuncts = expr_conjuncts(graph->optimizer->arena, relation->join->condition);
    list_each (conjunct, conjuncts) {
        const Expr *sides[2];
        if (!expr_is_join_key(*conjunct, plan_input(relation->join, 0)->output, relation->plan->output, sides))
            continue;
        int left = inner_relation_of(graph, sides[0]);
        KeyClass *keys = left >= 0 && (*conjunct)->op == CMP_EQ ? class_of(graph, sides[0], left) : NULL;
        if (keys) list_push(graph->optimizer->arena, keys, (KeyMember){sides[1], index, .only_filters = true});
    }
}

static void estimate_members(JoinGraph *graph, KeyClass keys) {
    const KeyMember *narrowest = keys.items;
    list_each (member, keys) {
        const Estimate *input = estimate_plan(graph->optimizer, graph->relations.items[member->relation].plan);
        member->values = estimate_expr(graph->optimizer, input, member->expr);
        if (member->values.domain < narrowest->values.domain) narrowest = member;
    }
    list_each (member, keys) member->domain = selectivity_key_domain(&member->values, &narrowest->values);
}

/* The columns of the relations in the set. */
static Estimate estimate_together(const JoinGraph *graph, BitSet relations) {
    const Estimate *inputs[JOIN_GRAPH_MAX];
    uint32_t count = 0;
    for (; relations; relations &= relations - 1)
        inputs[count++] = estimate_plan(graph->optimizer, graph->relations.items[first_bit(relations)].plan);
    return estimate_product(graph->optimizer, inputs, count);
}

static void add_conjunct(JoinGraph *graph, const Expr *conjunct) {
    Optimizer *optimizer = graph->optimizer;
    BitSet relations = relations_read(graph, conjunct);
    int alone = relations ? inner_relation_of(graph, conjunct) : 0;
    if (alone >= 0) {
        JoinRelation *relation = &graph->relations.items[alone];
        relation->plan = plan_filter(optimizer->arena, relation->plan, conjunct);
    } else if (!add_equality(graph, conjunct)) {
        Estimate input = estimate_together(graph, relations);
        bool is_equality =
            conjunct->kind == EXPR_COMPARE && (conjunct->op == CMP_EQ || conjunct->op == CMP_NULL_SAFE_EQ);
        list_push(optimizer->arena, &graph->predicates,
                  (JoinPredicate){conjunct, relations, selectivity_of(optimizer, &input, conjunct), is_equality});
    }
}

void join_graph_connect(JoinGraph *graph) {
    list_each (conjunct, graph->conjuncts) add_conjunct(graph, *conjunct);
    for (uint32_t i = 0; i < graph->relations.count; i++) {
        JoinRelation *relation = &graph->relations.items[i];
        if (!relation->join) continue;
        BitSet read = relations_read(graph, relation->join->condition) & ~bit_of(i);
        if (read) relation->needs = read;
        Estimate left = estimate_together(graph, relation->needs);
        relation->matching = selectivity_of_join(
            graph->optimizer, &left, estimate_plan(graph->optimizer, relation->plan), relation->join->condition);
        add_filter_keys(graph, i);
    }
    list_each (keys, graph->classes) estimate_members(graph, *keys);
}

static int keys_of_relation(const JoinGraph *graph, uint32_t relation, BitSet keys) {
    int count = 0;
    for (; keys; keys &= keys - 1)
        list_each (member, graph->classes.items[first_bit(keys)]) count += member->relation == relation;
    return count;
}

/* Keys that come from one relation are best: estimates know that they go together, and so can a runtime filter. */
const KeyMember *join_graph_member(const JoinGraph *graph, uint32_t class_index, BitSet relations, BitSet keys) {
    const KeyMember *best = NULL;
    bool several = keys & (keys - 1);
    list_each (member, graph->classes.items[class_index]) {
        if (member->only_filters || !(relations & bit_of(member->relation))) continue;
        int lead = best && several
                       ? keys_of_relation(graph, member->relation, keys) - keys_of_relation(graph, best->relation, keys)
                       : 0;
        if (!best || lead > 0 || (lead == 0 && member->values.most_rows > best->values.most_rows)) best = member;
    }
    return best;
}

const JoinRelation *join_graph_dependent(const JoinGraph *graph, const JoinTree *tree) {
    const JoinRelation *relation = &graph->relations.items[first_bit(tree->relations)];
    return !tree->sides[0] && relation->join ? relation : NULL;
}

bool join_graph_tests(const JoinGraph *graph, const JoinPredicate *predicate, const JoinTree *left,
                      const JoinTree *right) {
    BitSet needed = predicate->relations;
    return !(needed & ~(left->relations | right->relations)) && (needed & ~left->relations) &&
           ((needed & ~right->relations) || join_graph_dependent(graph, right));
}

static const Plan *build_tree(const JoinGraph *graph, const JoinTree *tree) {
    Optimizer *optimizer = graph->optimizer;
    Arena *arena = optimizer->arena;
    if (!tree->sides[0]) return graph->relations.items[first_bit(tree->relations)].plan;
    const JoinTree *left = tree->sides[0], *right = tree->sides[1];
    const JoinRelation *dependent = join_graph_dependent(graph, right);
    ExprList conjuncts = {0};
    BitSet keys = dependent ? 0 : left->classes & right->classes;
    for (BitSet rest = keys; rest; rest &= rest - 1)
        list_push(arena, &conjuncts,
                  expr_compare(arena, CMP_EQ, join_graph_member(graph, first_bit(rest), left->relations, keys)->expr,
                               join_graph_member(graph, first_bit(rest), right->relations, keys)->expr));
    list_each (predicate, graph->predicates)
        if (join_graph_tests(graph, predicate, left, right)) list_push(arena, &conjuncts, predicate->expr);
    const Plan *inputs[2] = {build_tree(graph, left), build_tree(graph, right)};
    Plan *join = dependent ? rewrite_join(optimizer, dependent->join, dependent->join->join_type, inputs[0], inputs[1],
                                          dependent->join->condition)
                           : plan_join(arena, JOIN_INNER, inputs[0], inputs[1], expr_and(arena, conjuncts));
    for (int side = 0; side < 2; side++) {
        const JoinTree *input = tree->sides[side];
        join->hints[side] = input->sides[0] ? (JoinHint){0} : graph->relations.items[first_bit(input->relations)].hint;
    }
    return dependent ? rewrite_filter(optimizer, join, conjuncts) : join;
}

const Plan *join_graph_build(const JoinGraph *graph, const JoinTree *tree) {
    const Plan *plan = build_tree(graph, tree);
    for (uint32_t i = graph->projects.count; i-- > 0;)
        plan =
            rewrite_extend(graph->optimizer, plan, graph->projects.items[i]->exprs, graph->projects.items[i]->output);
    return plan;
}
