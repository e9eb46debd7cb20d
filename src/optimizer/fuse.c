/* Aggregates over the same tables, which differ only in the filter on one of them, read those tables once:
 *     (count(*) FROM t WHERE k < 5), (sum(v) FROM t WHERE k > 90)
 *     =>  p = (count(*), sum(v) BY k FROM t WHERE k < 5 OR k > 90),  (sum(n) FROM p WHERE k < 5), (sum(s) FROM p WHERE
 * k > 90) The partial groups are shared. Their keys tell the members' rows apart: the columns that the filters read or,
 * if those have many values, the filters' results. Conjuncts meet rows that they did not before, so none may raise. */
#include "optimizer/estimate.h"
#include "optimizer/infer.h"
#include "optimizer/passes.h"
#include "optimizer/split.h"

enum { MOST_MEMBERS = 32, MOST_TABLES = 16 };

/* Rows of the largest table for each shared group. Groups with keys could have been thinned by runtime filters, which
 * do not reach into shared rows, so they must be fewer. */
#define LEAST_ROWS_PER_GROUP 4.0
#define LEAST_ROWS_PER_KEYED_GROUP 64.0
/* Filters that together keep more of the rows are left until after the groups. */
#define MOST_FILTERED_SHARE 0.7

typedef struct Member {
    const Plan *original, *replacement;
    PlanList scans;
    ExprList conjuncts;
    const Plan *aggregate; /* Its expressions read the family's columns, like the conjuncts once it has joined one. */
    const Expr *filter;    /* What the others lack; NULL for nothing. */
} Member;

typedef struct Family {
    LIST(Member) members;
    PlanList scans; /* Of every field. Made when the second member joins. */
    int differing;  /* The table whose filters differ, or -1. */
} Family;

typedef struct Fusion {
    Optimizer *optimizer;
    LIST(Family) families;
} Fusion;

static bool holds_subquery(const Expr *expr) {
    return expr->subquery;
}

static bool is_plain(void *context, const Expr *expr) {
    return expr_is_movable(expr) && !expr_any(expr, holds_subquery);
}

/* False unless the plan is inner joins of scans. */
static bool take_apart(Arena *arena, const Plan *plan, Member *member) {
    error_check_stack();
    bool joins = plan->kind == PLAN_JOIN && plan->join_type == JOIN_INNER && !plan->hints[0].strategy &&
                 !plan->hints[1].strategy && !plan->hints[0].skewed && !plan->hints[1].skewed;
    if (!joins && plan->kind != PLAN_SCAN && !plan_only_selects(plan)) return false;
    if (plan->condition && (!is_plain(NULL, plan->condition) || expr_can_raise(plan->condition))) return false;
    list_extend(arena, &member->conjuncts, expr_conjuncts(arena, plan->condition));
    if (plan->kind == PLAN_SCAN) list_push(arena, &member->scans, plan);
    list_each (input, plan->inputs)
        if (!take_apart(arena, *input, member)) return false;
    return member->scans.count <= MOST_TABLES;
}

static bool same_tables(PlanList a, PlanList b) {
    for (uint32_t i = 0; a.count == b.count && i < a.count; i++)
        if (!table_same(a.items[i]->table, b.items[i]->table)) return false;
    return a.count == b.count;
}

static Member over_family_columns(Optimizer *optimizer, const Family *family, Member member) {
    Arena *arena = optimizer->arena;
    ColumnList from = {0};
    ExprList to = {0}, conjuncts = {0};
    for (uint32_t i = 0; i < member.scans.count; i++) {
        list_extend(arena, &from, member.scans.items[i]->read);
        list_each (field, member.scans.items[i]->fields)
            list_push(arena, &to, expr_column(arena, family->scans.items[i]->output.items[*field]));
    }
    list_each (conjunct, member.conjuncts)
        list_push(arena, &conjuncts, rewrite_substitute(optimizer, *conjunct, from, to));
    member.conjuncts = conjuncts;
    member.aggregate = rewrite_substitute_node(optimizer, member.original, from, to);
    return member;
}

/* Whether the conjuncts that only `own` has read just the table *differing, which is set if it is -1. */
static bool differs_in_one_table(const Family *family, ExprList own, ExprList other, int *differing) {
    list_each (conjunct, own) {
        if (exprs_contain(other, *conjunct)) continue;
        for (uint32_t i = 0; *differing < 0 && i < family->scans.count; i++)
            if (expr_reads_any(*conjunct, family->scans.items[i]->output)) *differing = (int)i;
        if (*differing < 0 || !expr_reads_only(*conjunct, family->scans.items[*differing]->output)) return false;
    }
    return true;
}

static bool join_family(Optimizer *optimizer, Family *family, Member member) {
    Member *first = family->members.items;
    if (family->members.count == MOST_MEMBERS || !same_tables(first->scans, member.scans)) return false;
    if (!family->scans.count) {
        list_each (scan, first->scans)
            list_push(optimizer->arena, &family->scans, plan_scan(optimizer->query, (*scan)->table));
        *first = over_family_columns(optimizer, family, *first);
    }
    member = over_family_columns(optimizer, family, member);
    int differing = family->differing;
    if (!differs_in_one_table(family, member.conjuncts, first->conjuncts, &differing) ||
        !differs_in_one_table(family, first->conjuncts, member.conjuncts, &differing))
        return false;
    family->differing = differing;
    list_push(optimizer->arena, &family->members, member);
    return true;
}

static Member *find_member(const Fusion *fusion, const Plan *aggregate) {
    list_each (family, fusion->families)
        list_each (member, family->members)
            if (member->original == aggregate) return member;
    return NULL;
}

/* The uses of a shared plan must stay alike, so it is not entered. */
static bool find_families(void *context, const Plan *node) {
    Fusion *fusion = context;
    Arena *arena = fusion->optimizer->arena;
    Member member = {node};
    if (node->kind != PLAN_AGGREGATE || !plan_visit_exprs(node, is_plain, NULL) ||
        !take_apart(arena, plan_input(node, 0), &member))
        return node->kind != PLAN_SHARED;
    if (find_member(fusion, node)) return false;
    list_each (family, fusion->families)
        if (join_family(fusion->optimizer, family, member)) return false;
    Family family = {.differing = -1};
    list_push(arena, &family.members, member);
    list_push(arena, &fusion->families, family);
    return false;
}

static bool all_have(const Family *family, const Expr *conjunct) {
    list_each (member, family->members)
        if (!exprs_contain(member->conjuncts, conjunct)) return false;
    return true;
}

/* Sets the members' filters, and returns the conjuncts that they have in common. */
static ExprList find_filters(Arena *arena, const Family *family) {
    ExprList common = {0};
    list_each (conjunct, family->members.items[0].conjuncts)
        if (all_have(family, *conjunct)) list_push(arena, &common, *conjunct);
    list_each (member, family->members) {
        ExprList own = {0};
        list_each (conjunct, member->conjuncts)
            if (!exprs_contain(common, *conjunct)) list_push(arena, &own, *conjunct);
        member->filter = expr_and(arena, own);
    }
    return common;
}

/* Tests for the rows that some member wants, unless that is most of them. What they imply for one column comes first,
 * as it costs little. */
static void add_wanted_rows(Optimizer *optimizer, const Family *family, ExprList *conjuncts) {
    Arena *arena = optimizer->arena;
    ExprList filters = {0};
    double share = 0;
    list_each (member, family->members) {
        if (!member->filter) return;
        if (exprs_contain(filters, member->filter)) continue;
        list_push(arena, &filters, member->filter);
        share +=
            selectivity_of(optimizer, estimate_plan(optimizer, family->scans.items[family->differing]), member->filter);
    }
    if (share > MOST_FILTERED_SHARE) return;
    const Expr *wanted = expr_or(arena, filters);
    ColumnList read = {0};
    expr_collect_columns(arena, wanted, &read);
    list_each (column, read) {
        const Expr *implied = infer_for_columns(arena, wanted, (ColumnList){column, 1});
        if (implied) list_push(arena, conjuncts, implied);
    }
    list_push(arena, conjuncts, wanted);
}

static const Plan *join_tables(Optimizer *optimizer, const Family *family) {
    Arena *arena = optimizer->arena;
    ExprList conjuncts = find_filters(arena, family);
    add_wanted_rows(optimizer, family, &conjuncts);
    const Plan *plan = family->scans.items[0];
    for (uint32_t i = 1; i < family->scans.count; i++)
        plan = plan_join(arena, JOIN_INNER, plan, family->scans.items[i], NULL);
    return push_filters(optimizer, rewrite_filter(optimizer, plan, conjuncts));
}

static double most_groups(Optimizer *optimizer, const Family *family) {
    double rows = 0, rows_per_group = LEAST_ROWS_PER_GROUP;
    list_each (scan, family->scans) rows = MAX(rows, estimate_plan(optimizer, *scan)->rows);
    list_each (member, family->members)
        if (member->aggregate->keys.count) rows_per_group = LEAST_ROWS_PER_KEYED_GROUP;
    return rows / rows_per_group;
}

/* The member's result from its own use of the shared groups. */
static const Plan *read_groups(Split split, const Member *member, const Expr *filter, const Plan *shared) {
    Optimizer *optimizer = split.optimizer;
    const Plan *use = rewrite_copy(optimizer, shared);
    ExprList columns = rewrite_column_exprs(optimizer, use->output), keys = {0}, finals = {0};
    list_each (key, split.final_keys)
        list_push(split.arena, &keys, rewrite_substitute(optimizer, *key, shared->output, columns));
    list_each (call, split.finals)
        list_push(split.arena, &finals, rewrite_substitute(optimizer, *call, shared->output, columns));
    split.final_keys = keys;
    split.finals = finals;
    use = plan_filter(split.arena, use, rewrite_substitute(optimizer, filter, shared->output, columns));
    return rewrite_select(optimizer, split_final_plan(&split, member->aggregate, use), member->original->output);
}

static bool fuse_by(Optimizer *optimizer, const Family *family, const Plan *input, bool by_results, double most) {
    Split split = {optimizer, optimizer->arena, input}, splits[MOST_MEMBERS];
    const Expr *filters[MOST_MEMBERS];
    for (uint32_t i = 0; i < family->members.count; i++) {
        const Member *member = &family->members.items[i];
        filters[i] = by_results && member->filter ? split_add_key(&split, member->filter) : member->filter;
        split_keep_columns(&split, filters[i]);
        if (!split_aggregate(&split, member->aggregate)) return false;
        splits[i] = split;
    }
    /* Without keys there is a row for no input, which adds nothing to any total. */
    if (split.keys.count && !split_keys_are_usable(&split)) return false;
    if (estimate_groups(optimizer, estimate_plan(optimizer, input), split.keys) > most) return false;
    const Plan *shared = rewrite_share(optimizer, split_partial_plan(&split));
    for (uint32_t i = 0; i < family->members.count; i++)
        family->members.items[i].replacement = read_groups(splits[i], &family->members.items[i], filters[i], shared);
    return true;
}

static bool is_key(void *aggregate, const Expr *column) {
    return exprs_contain(((const Plan *)aggregate)->keys, column);
}

static bool filters_read_only_keys(const Family *family) {
    list_each (member, family->members)
        if (member->filter && !expr_visit_columns(member->filter, is_key, (void *)member->aggregate)) return false;
    return true;
}

static bool fuse_family(Optimizer *optimizer, const Family *family) {
    if (family->members.count < 2) return false;
    const Plan *input = join_tables(optimizer, family);
    double most = most_groups(optimizer, family);
    bool are_keys = filters_read_only_keys(family);
    return fuse_by(optimizer, family, input, false, are_keys ? most : most / LEAST_ROWS_PER_KEYED_GROUP) ||
           fuse_by(optimizer, family, input, true, most);
}

static const Plan *replace_members(void *context, const Plan *plan) {
    const Fusion *fusion = context;
    const Member *member = plan->kind == PLAN_AGGREGATE ? find_member(fusion, plan) : NULL;
    if (member && member->replacement) return member->replacement;
    return plan->kind == PLAN_SHARED ? plan : plan_map_inputs(fusion->optimizer->arena, plan, replace_members, context);
}

const Plan *fuse_aggregates(Optimizer *optimizer, const Plan *plan) {
    Fusion fusion = {optimizer};
    rewrite_visit(plan, find_families, &fusion);
    bool fused = false;
    list_each (family, fusion.families) fused |= fuse_family(optimizer, family);
    return fused ? prune_columns(optimizer, rewrite_roots(optimizer, plan, replace_members, &fusion), false) : plan;
}
