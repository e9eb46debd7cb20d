/* A run of joins, taken apart so that it can be put together in any order. */
#pragma once

#include "optimizer/estimate.h"

/* Sets of relations, and of key classes, are bits of one word. A longer run is ordered in parts. */
typedef uint64_t BitSet;
enum { JOIN_GRAPH_MAX = 64 };

static inline BitSet bit_of(uint32_t index) {
    return (BitSet)1 << index;
}

static inline uint32_t first_bit(BitSet set) {
    return (uint32_t)__builtin_ctzll(set);
}

static inline bool join_has_hint(JoinHint hint) {
    return hint.strategy != JOIN_AUTO || hint.skewed;
}

/* One input of the run. */
typedef struct JoinRelation {
    const Plan *plan;
    JoinHint hint;
    /* The LEFT, SEMI, ANTI or EXISTENCE join whose right side it is, or NULL. Such a join commutes with the inner joins
     * and the others like it on its left, so it can be put on any tree that has the relations that it needs. */
    const Plan *join;
    BitSet needs;
    Matching matching;
} JoinRelation;

typedef struct KeyMember {
    const Expr *expr;
    uint32_t relation;
    ColumnEstimate values;
    double domain;
    bool only_filters; /* A key of JoinRelation.join: runtime filters follow it, but it equals nothing. */
} KeyMember;

/* Expressions of different relations that inner joins make all equal, so that any two can be joined. */
typedef LIST(KeyMember) KeyClass;

typedef struct JoinPredicate {
    const Expr *expr;
    BitSet relations;
    double selectivity;
    bool is_equality;
} JoinPredicate;

typedef struct JoinGraph {
    Optimizer *optimizer;
    LIST(JoinRelation) relations; /* In the order in which they were written. */
    LIST(KeyClass) classes;
    LIST(JoinPredicate) predicates;
    ExprList conjuncts; /* As they were collected, before they became classes and predicates. */
    PlanList projects;  /* Lifted out of the run, outermost first. */
} JoinGraph;

/* A way to join some of the relations. */
typedef struct JoinTree {
    const struct JoinTree *sides[2]; /* NULL for a relation. */
    BitSet relations, classes;
    double rows, row_bytes;
    bool has_keys;
    double *domains; /* For each of its classes, the smallest of its members' domains. */
} JoinTree;

/* If the inner joins that start here are too many for one graph, puts them in an order that cuts well. */
const Plan *connect_long_run(Optimizer *optimizer, const Plan *join);
/* Collects the relations of the run that starts at this join. */
JoinGraph join_graph_collect(Optimizer *optimizer, const Plan *join);
/* Finds the classes and predicates, and estimates them. Call it once the relations' plans are final. */
void join_graph_connect(JoinGraph *graph);
/* The member of a class that stands for it in a tree, when the tree is joined on the classes `keys`. */
const KeyMember *join_graph_member(const JoinGraph *graph, uint32_t class_index, BitSet relations, BitSet keys);
/* The relation whose own join puts this tree on another, or NULL. */
const JoinRelation *join_graph_dependent(const JoinGraph *graph, const JoinTree *tree);
/* Whether the join of these two trees is the first that can test the predicate. */
bool join_graph_tests(const JoinGraph *graph, const JoinPredicate *predicate, const JoinTree *left,
                      const JoinTree *right);
const Plan *join_graph_build(const JoinGraph *graph, const JoinTree *tree);
