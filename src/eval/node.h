/* Inside the evaluator. Expressions are compiled to a graph in which equal subexpressions are one node.
 *
 * A node is evaluated in a frame, which is some rows of its parent frame; the root frame is the batch. CASE, AND, OR,
 * coalesce and lambdas evaluate their arguments in frames of just the rows that reach them, so no other row can
 * raise. Kernels see only dense vectors. A result serves its frame and the frames below it. */
#pragma once

#include "eval/eval.h"

typedef struct Frame {
    Evaluator *evaluator;
    Arena *arena;
    const Batch *batch; /* NULL while a dictionary's entries are evaluated. */
    const struct Frame *parent;
    const uint32_t *rows; /* Row i is row rows[i] of the parent. */
    uint32_t count, depth;
    bool in_lambda;
} Frame;

typedef struct Result {
    const Frame *frame;
    const Vector *vector;
    const Vector *flat; /* Made on first need. May be narrow. */
    struct Result *outer;
} Result;

/* lowest <= value <= highest, or the opposite. */
typedef struct Range {
    int128_t lowest, highest;
    bool inverted;
} Range;

/* What a node gave for the entries of one dictionary. */
typedef struct DictionaryCache {
    uint64_t id, rows_seen;
    Arena *arena;
    const Vector *values; /* NULL until enough rows have come to pay for it. */
    bool raised;          /* For some entry, which no row need use. */
    bool keeps_null;      /* A NULL gives NULL. */
} DictionaryCache;

typedef struct Node {
    const Expr *expr; /* Its args may differ from the node's. */
    LIST(struct Node *) args;
    int position; /* COLUMN: its place in the batch, or -1 for a lambda's variable. */

    bool can_raise;
    bool cheap;  /* Cannot raise, and costs less for all rows than it costs to pick some out. */
    bool varies; /* Is nondeterministic, or depends on more than sole_column. */
    bool grows;  /* A number sets the size of a value in it, as in repeat, so an entry that no row uses could cost much.
                  */
    struct Node *sole_column;

    const Range *range;         /* COMPARE: stands for one or more comparisons of args[0] with literals. */
    const struct ValueSet *set; /* IN */
    void *state;                /* CALL */
    const Vector *repeated[2];  /* LITERAL: as a flat vector, wide and narrow. */
    const Vector *labels;       /* CASE: its values as a dictionary, if they are all literal strings. */
    DictionaryCache dictionary;

    uint64_t run;    /* The one that the results belong to. */
    Result *results; /* Innermost frame first. */
} Node;

struct Evaluator {
    const Query *query;
    Arena *arena; /* Its owner may have marks on it, so after creation it serves only as a parent. */
    Arena *literals;
    LIST(Node *) outputs;
    uint64_t run;
    bool guards_nulls; /* An argument has raised beside a NULL one, so such rows are now left out beforehand. */
};

/* Keeps a pointer to rows. */
const Frame *frame_open(const Frame *parent, const uint32_t *rows, uint32_t count);
/* In any form. */
const Vector *node_eval(Node *node, const Frame *frame);
/* Flat, and narrow where that comes free. */
const Vector *node_flat(Node *node, const Frame *frame);
/* As node_flat, but raises nothing for the rows that nulls marks. nulls may be NULL. */
const Vector *node_operand(Node *node, const Frame *frame, const uint8_t *nulls);

/* Sets out[i] to whether flags[i] is `wanted` and nulls[i] is not set, and counts those. nulls may be NULL. */
uint32_t flags_match(uint8_t *out, const uint8_t *flags, bool wanted, const uint8_t *nulls, uint32_t count);
/* 1 for the rows where a BOOLEAN node has the wanted value, and 0 where it has the other or is NULL. */
const uint8_t *logic_test(Node *node, const Frame *frame, bool wanted);
uint32_t logic_select(Node *node, const Frame *frame, uint32_t *rows);
/* AND, OR and NOT. */
const Vector *logic_eval(Node *node, const Frame *frame);
/* CASE and coalesce. */
const Vector *choice_eval(Node *node, const Frame *frame);

const Vector *compare_eval(Node *node, const Frame *frame);
/* The literals of an IN list. */
const struct ValueSet *value_set_create(Arena *arena, ExprList literals);
const Vector *value_set_contains(const struct ValueSet *set, Arena *arena, const Vector *flat);
