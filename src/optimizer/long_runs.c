/* A run of more joins than a join graph holds is ordered in parts, each a stretch of the written order. Written as
 * `FROM a, b, c, ...`, such a stretch may have no conditions at all. So the run is first put in an order in which each
 * relation has a condition with those before it. */
#include "optimizer/join_graph.h"

typedef struct Conjunct {
    const Expr *expr;
    uint32_t missing_count; /* Of the relations that it reads, those not yet joined. */
    IndexList relations;
} Conjunct;

typedef struct LongRun {
    Arena *arena;
    PlanList relations; /* NULL once joined. */
    LIST(Conjunct) conjuncts;
    IndexList *readers; /* By relation: the conjuncts that read it. */
} LongRun;

typedef struct Link {
    uint32_t place;
    const Plan *relation;
    ExprList conjuncts;
} Link;

static bool is_plain_inner_join(const Plan *plan) {
    return plan->kind == PLAN_JOIN && plan->join_type == JOIN_INNER && plan_node_is_movable(plan) &&
           !join_has_hint(plan->hints[0]) && !join_has_hint(plan->hints[1]);
}

static void collect(LongRun *run, const Plan *plan) {
    error_check_stack();
    if (!is_plain_inner_join(plan)) {
        list_push(run->arena, &run->relations, plan);
        return;
    }
    collect(run, plan_input(plan, 0));
    collect(run, plan_input(plan, 1));
    ExprList conjuncts = expr_conjuncts(run->arena, plan->condition);
    list_each (conjunct, conjuncts) list_push(run->arena, &run->conjuncts, (Conjunct){*conjunct});
}

/* A conjunct that reads no relation is tested with the first. */
static void find_readers(LongRun *run) {
    run->readers = arena_zeros(run->arena, IndexList, run->relations.count);
    for (uint32_t i = 0; i < run->conjuncts.count; i++) {
        Conjunct *conjunct = &run->conjuncts.items[i];
        for (uint32_t place = 0; place < run->relations.count; place++)
            if (expr_reads_any(conjunct->expr, run->relations.items[place]->output))
                list_push(run->arena, &conjunct->relations, place);
        if (!conjunct->relations.count) list_push(run->arena, &conjunct->relations, 0);
        conjunct->missing_count = conjunct->relations.count;
        list_each (place, conjunct->relations) list_push(run->arena, &run->readers[*place], i);
    }
}

/* 2 if joining the relation completes an equality, 1 if another condition, and else 0. */
static int tie_of(const LongRun *run, uint32_t place) {
    int tie = 0;
    list_each (reader, run->readers[place]) {
        const Conjunct *conjunct = &run->conjuncts.items[*reader];
        if (conjunct->missing_count == 1 && conjunct->relations.count > 1)
            tie = MAX(tie, conjunct->expr->kind == EXPR_COMPARE && conjunct->expr->op == CMP_EQ ? 2 : 1);
    }
    return tie;
}

static uint32_t choose_next(const LongRun *run) {
    uint32_t best = 0;
    int best_tie = -1;
    for (uint32_t place = 0; place < run->relations.count; place++) {
        int tie = run->relations.items[place] ? tie_of(run, place) : -1;
        if (tie <= best_tie) continue;
        best = place;
        best_tie = tie;
    }
    return best;
}

/* Takes the relation that is to be joined next, and the conjuncts that can then be tested. */
static Link take_next(LongRun *run) {
    uint32_t place = choose_next(run);
    Link link = {place, run->relations.items[place]};
    run->relations.items[place] = NULL;
    list_each (reader, run->readers[place])
        if (--run->conjuncts.items[*reader].missing_count == 0)
            list_push(run->arena, &link.conjuncts, run->conjuncts.items[*reader].expr);
    return link;
}

const Plan *connect_long_run(Optimizer *optimizer, const Plan *join) {
    LongRun run = {optimizer->arena};
    collect(&run, join);
    uint32_t count = run.relations.count;
    if (count <= JOIN_GRAPH_MAX) return join;
    find_readers(&run);
    Link *links = arena_array(run.arena, Link, count);
    bool is_as_written = true;
    for (uint32_t i = 0; i < count; i++) {
        links[i] = take_next(&run);
        is_as_written &= links[i].place == i;
    }
    if (is_as_written) return join;
    const Plan *joined = rewrite_filter(optimizer, links[0].relation, links[0].conjuncts);
    for (uint32_t i = 1; i < count; i++)
        joined = plan_join(run.arena, JOIN_INNER, joined, links[i].relation, expr_and(run.arena, links[i].conjuncts));
    return joined;
}
