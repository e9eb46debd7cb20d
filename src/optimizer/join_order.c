/* Join order. Dynamic programming finds the cheapest bushy tree for each subset of the relations. Past
 * MOST_EXHAUSTIVE relations, the pairs with the smallest results are joined first until that many trees are left.
 *
 * A tree is costed by playing through what the driver will do: run each join's smaller side first, and let its keys
 * thin out all that runs later on the same key. So a small relation counts for what it spares others, wherever it is.
 */
#include <math.h>

#include "optimizer/join_graph.h"
#include "optimizer/passes.h"

enum { MOST_EXHAUSTIVE = 10 };

/* For each row that a join would give without runtime filters. Among trees that cost the same with them, this picks
 * the one that drops rows first, which relies on them least and leaves more to aggregate early. */
#define UNFILTERED_WORK 0.001

typedef LIST(const JoinTree *) TreeList;

typedef struct Search {
    const JoinGraph *graph;
    Arena *arena;
    double work[JOIN_GRAPH_MAX];       /* By relation. */
    BitSet filterable[JOIN_GRAPH_MAX]; /* By relation: the classes whose runtime filters lessen its work. */
} Search;

/* The runtime filters that exist at some point of a run. */
typedef struct Playthrough {
    BitSet classes;
    double keys[JOIN_GRAPH_MAX], domains[JOIN_GRAPH_MAX];
    double cost;
} Playthrough;

static double surviving_share(const Playthrough *play, const JoinTree *tree, BitSet classes) {
    double share = 1;
    for (classes &= play->classes; classes; classes &= classes - 1) {
        uint32_t i = first_bit(classes);
        share *= play->keys[i] / MAX(play->domains[i], tree->domains[i]);
    }
    return share;
}

static void publish_keys(Playthrough *play, const JoinTree *tree, double rows) {
    for (BitSet classes = tree->classes; classes; classes &= classes - 1) {
        uint32_t i = first_bit(classes);
        bool known = play->classes & bit_of(i);
        double keys = MIN(MAX(rows, 1), tree->domains[i]);
        play->keys[i] = known ? MIN(play->keys[i], keys) : keys;
        play->domains[i] = known ? MAX(play->domains[i], tree->domains[i]) : tree->domains[i];
    }
    play->classes |= tree->classes;
}

/* Returns the rows that the tree gives under the filters so far. */
static double play_tree(const Search *search, Playthrough *play, const JoinTree *tree) {
    double rows = tree->rows * surviving_share(play, tree, tree->classes);
    if (tree->sides[0]) {
        int first = tree->sides[1]->rows <= tree->sides[0]->rows;
        double build_rows = play_tree(search, play, tree->sides[first]);
        double probe_rows = play_tree(search, play, tree->sides[!first]);
        play->cost += cost_of_join(build_rows, tree->sides[first]->row_bytes, probe_rows, rows, tree->has_keys);
        play->cost += UNFILTERED_WORK * tree->rows;
    } else {
        uint32_t relation = first_bit(tree->relations);
        play->cost += search->work[relation] * surviving_share(play, tree, search->filterable[relation]);
        const Plan *join = search->graph->relations.items[relation].join;
        if (join && join->join_type != JOIN_SEMI) return rows;
    }
    publish_keys(play, tree, rows);
    return rows;
}

static double cost_of_tree(const Search *search, const JoinTree *tree) {
    Playthrough play;
    play.classes = 0;
    play.cost = 0;
    play_tree(search, &play, tree);
    return play.cost;
}

static const JoinTree *leaf_tree(Search *search, uint32_t index) {
    const JoinGraph *graph = search->graph;
    const Plan *plan = graph->relations.items[index].plan;
    const Estimate *estimate = estimate_plan(graph->optimizer, plan);
    JoinTree *tree = arena_new(search->arena, JoinTree);
    *tree = (JoinTree){
        .relations = bit_of(index), .rows = MAX(estimate->rows, 1), .row_bytes = cost_row_bytes(plan->output)};
    tree->domains = arena_zeros(search->arena, double, graph->classes.count);
    search->work[index] = estimate->work;
    for (uint32_t i = 0; i < graph->classes.count; i++) {
        list_each (member, graph->classes.items[i]) {
            if (member->relation != index) continue;
            tree->classes |= bit_of(i);
            tree->domains[i] = member->domain;
            if (member->values.filterable) search->filterable[index] |= bit_of(i);
        }
    }
    return tree;
}

static double share_of_keys(const JoinGraph *graph, const JoinTree *left, const JoinTree *right) {
    KeyPair pairs[JOIN_GRAPH_MAX];
    uint32_t count = 0;
    BitSet keys = left->classes & right->classes;
    for (BitSet rest = keys; rest; rest &= rest - 1) {
        uint32_t i = first_bit(rest);
        pairs[count++] = (KeyPair){{&join_graph_member(graph, i, left->relations, keys)->values,
                                    &join_graph_member(graph, i, right->relations, keys)->values},
                                   MAX(left->domains[i], right->domains[i])};
    }
    return selectivity_of_keys(pairs, count);
}

static void merge_domains(JoinTree *tree, const JoinTree *left, const JoinTree *right, BitSet right_classes) {
    tree->classes = left->classes | right_classes;
    for (BitSet rest = tree->classes; rest; rest &= rest - 1) {
        uint32_t i = first_bit(rest);
        tree->domains[i] = MIN(left->classes & bit_of(i) ? left->domains[i] : INFINITY,
                               right_classes & bit_of(i) ? right->domains[i] : INFINITY);
    }
}

/* Fills *tree, whose domains have room, with the join of two trees. False if they cannot be joined, or only by a cross
 * join that is not allowed. */
static bool join_trees(const JoinGraph *graph, const JoinTree *a, const JoinTree *b, bool allow_cross, JoinTree *tree) {
    bool swap = join_graph_dependent(graph, a) ||
                (!join_graph_dependent(graph, b) && first_bit(b->relations) < first_bit(a->relations));
    const JoinTree *left = swap ? b : a, *right = swap ? a : b;
    const JoinRelation *dependent = join_graph_dependent(graph, right);
    if (join_graph_dependent(graph, left) || (dependent && (dependent->needs & ~left->relations))) return false;
    tree->has_keys = dependent ? dependent->matching.has_keys : (left->classes & right->classes) != 0;
    bool connected = dependent || tree->has_keys;
    double share = 1;
    list_each (predicate, graph->predicates) {
        if (!join_graph_tests(graph, predicate, left, right)) continue;
        share *= predicate->selectivity;
        tree->has_keys |= predicate->is_equality && !dependent;
        connected = true;
    }
    if (!connected && !allow_cross) return false;
    JoinType type = dependent ? dependent->join->join_type : JOIN_INNER;
    Matching matching = dependent ? dependent->matching : (Matching){share_of_keys(graph, left, right)};
    tree->sides[0] = left;
    tree->sides[1] = right;
    tree->relations = left->relations | right->relations;
    tree->rows = MAX(share * estimate_join_rows(type, left->rows, right->rows, matching), 1);
    tree->row_bytes = left->row_bytes + (type <= JOIN_LEFT ? right->row_bytes : 0);
    merge_domains(tree, left, right, dependent ? 0 : right->classes);
    return true;
}

static JoinTree *new_tree(const Search *search) {
    JoinTree *tree = arena_new(search->arena, JoinTree);
    tree->domains = arena_array(search->arena, double, search->graph->classes.count);
    return tree;
}

/* The best tree so far, and room for the next candidate. */
typedef struct Contest {
    JoinTree *best, *next;
    double score;
} Contest;

static bool contest_enter(const Search *search, Contest *contest, double score) {
    if (contest->best && score >= contest->score) return false;
    JoinTree *beaten = contest->best;
    *contest = (Contest){contest->next, beaten ? beaten : new_tree(search), score};
    return true;
}

/* NULL if the trees cannot all be joined. */
static const JoinTree *search_all(const Search *search, TreeList trees, bool allow_cross) {
    uint32_t all = (1U << trees.count) - 1;
    const JoinTree **best = arena_zeros(search->arena, const JoinTree *, all + 1);
    for (uint32_t i = 0; i < trees.count; i++) best[1U << i] = trees.items[i];
    Contest contest = {.next = new_tree(search)};
    for (uint32_t set = 1; set <= all; set++) {
        /* Each split once: the part without the set's lowest member. */
        uint32_t others = set & (set - 1);
        if (!others) continue;
        contest.best = NULL;
        for (uint32_t part = others; part; part = (part - 1) & others)
            if (best[part] && best[set ^ part] &&
                join_trees(search->graph, best[set ^ part], best[part], allow_cross, contest.next))
                contest_enter(search, &contest, cost_of_tree(search, contest.next));
        best[set] = contest.best;
    }
    return best[all];
}

/* Joins one pair of the trees: the first tree with the earliest that fits, or else the pair that shrinks the most. */
static bool join_one_pair(const Search *search, TreeList *trees, bool as_written, bool allow_cross) {
    Contest contest = {.next = new_tree(search)};
    uint32_t first = 0, second = 0;
    for (uint32_t i = 0; i < (as_written ? 1 : trees->count); i++) {
        for (uint32_t j = i + 1; j < trees->count; j++) {
            const JoinTree *a = trees->items[i], *b = trees->items[j];
            if (!join_trees(search->graph, a, b, allow_cross, contest.next)) continue;
            if (!contest_enter(search, &contest, as_written ? j : contest.next->rows)) continue;
            first = i;
            second = j;
        }
    }
    if (!contest.best) return false;
    trees->items[first] = contest.best;
    trees->count--;
    memmove(trees->items + second, trees->items + second + 1, (trees->count - second) * sizeof(const JoinTree *));
    return true;
}

static const JoinTree *choose_tree(const JoinGraph *graph) {
    Search search = {graph, graph->optimizer->arena};
    TreeList trees = {0};
    for (uint32_t i = 0; i < graph->relations.count; i++) list_push(search.arena, &trees, leaf_tree(&search, i));
    bool as_written = !graph->optimizer->query->settings->cbo_enabled;
    while (trees.count > (as_written ? 1 : MOST_EXHAUSTIVE))
        ASSERT(join_one_pair(&search, &trees, as_written, false) || join_one_pair(&search, &trees, as_written, true));
    const JoinTree *tree = search_all(&search, trees, false);
    return tree ? tree : search_all(&search, trees, true);
}

const Plan *order_joins(Optimizer *optimizer, const Plan *plan) {
    JoinGraph graph =
        plan->kind == PLAN_JOIN ? join_graph_collect(optimizer, connect_long_run(optimizer, plan)) : (JoinGraph){0};
    if (graph.relations.count <= 2) return rewrite_inputs(optimizer, plan, order_joins);
    list_each (relation, graph.relations)
        relation->plan = rewrite_select(optimizer, order_joins(optimizer, relation->plan), relation->plan->output);
    join_graph_connect(&graph);
    return join_graph_build(&graph, choose_tree(&graph));
}
