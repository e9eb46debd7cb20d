/* Rows that need no exchange. Where footers show files in the order of a key, tasks take ranges of that key in place of
 * runs of morsels: each reads the morsels that touch its range, and keeps the rows within it.
 *     morsels [1, 40] [40, 90] [95, 130], bound 60  =>  the first two for keys below 60, the last two for the rest.
 * All the rows of a key then meet in one task, for an aggregate, a window, or a join with a scan that is cut alike.
 * NULLs belong to the first range. */
#include <stdlib.h>

#include "adaptive/cluster/fragment.h"

/* Against an even share of the rows: how much more all tasks may read, and the busiest. */
#define MOST_READ 1.5
#define MOST_READ_BY_ONE 2.0

static Origin join_origin(Fragment *join, ColumnId column) {
    JoinType type = join->plan->join_type;
    uint32_t side = columns_find(plan_input(join->plan, 0)->output, column) < 0;
    if (join_keeps_unmatched(type, !side)) return (Origin){0};
    if (fragment_task_count(join->inputs.items[side]) != BROADCAST)
        return fragment_origin(join->inputs.items[side], column);
    list_each (key, join->step->join.terms.keys)
        if (demand_column(key->sides[side]) == column)
            return fragment_origin(join->inputs.items[!side], demand_column(key->sides[!side]));
    return (Origin){0};
}

Origin fragment_origin(Fragment *fragment, ColumnId column) {
    const Plan *plan = fragment->plan;
    int place = columns_find(plan->output, column);
    if (place < 0 || !plan_node_is_deterministic(plan)) return (Origin){0};
    if (fragment->inputs.count == 0) return (Origin){fragment, column};
    Fragment *input = fragment->inputs.items[0];
    switch (plan->kind) {
    case PLAN_FILTER:
    case PLAN_REPARTITION:
    case PLAN_GENERATE:
    case PLAN_WINDOW: return fragment_origin(input, column);
    case PLAN_PROJECT: return fragment_origin(input, demand_column(plan->exprs.items[place]));
    case PLAN_AGGREGATE:
        return fragment_origin(input, (uint32_t)place < plan->keys.count ? demand_column(plan->keys.items[place]) : 0);
    case PLAN_JOIN: return join_origin(fragment, column);
    default: return (Origin){0};
    }
}

typedef struct Span {
    KeyBound min, max;
    double row_count;
    bool may_have_nulls;
} Span;

/* A scan, and the cut that is being tried. */
typedef struct Candidate {
    Fragment *leaf;
    ColumnId column;
    LIST(Span) spans; /* Per morsel. */
    IndexList *morsels;
} Candidate;
typedef LIST(Candidate) CandidateList;

/* A string without text is that of a morsel of NULLs, and the least. */
static int compare_bounds(const KeyBound *a, const KeyBound *b) {
    if (a->text && b->text) return string_compare(a->text, b->text);
    return a->text || b->text ? (a->text ? 1 : -1) : COMPARE(a->number, b->number);
}

static int compare_spans(const void *a, const void *b) {
    return compare_bounds(&((const Span *)a)->min, &((const Span *)b)->min);
}

static bool measure(Arena *arena, Candidate *candidate) {
    const Scan *scan = candidate->leaf->scan;
    for (uint32_t i = 0; i < scan_morsel_count(scan); i++) {
        MorselRange range;
        if (!scan_morsel_range(scan, i, candidate->column, &range)) return false;
        list_push(arena, &candidate->spans,
                  {{range.min, range.min_string},
                   {range.max, range.max_string},
                   (double)range.row_count,
                   range.may_have_nulls});
    }
    return true;
}

/* The scans that were cut together with the origin's must follow it. */
static void add_ranged(Arena *arena, Fragment *node, CandidateList *candidates) {
    if (node->ranged_by) list_push(arena, candidates, {node, node->ranged_by});
    list_each (input, node->inputs) add_ranged(arena, *input, candidates);
}

static double choose_bounds(Arena *arena, CandidateList candidates, uint32_t task_count, KeyBoundList *bounds) {
    LIST(Span) spans = {0};
    double all = 0, before = 0;
    list_each (candidate, candidates) list_extend(arena, &spans, candidate->spans);
    list_each (span, spans) all += span->row_count;
    if (spans.count) qsort(spans.items, spans.count, sizeof(Span), compare_spans);
    list_each (span, spans) {
        const KeyBound *last = bounds->count ? &bounds->items[bounds->count - 1] : &spans.items[0].min;
        bool is_due = before + span->row_count / 2 > all * (bounds->count + 1) / task_count;
        if (is_due && compare_bounds(&span->min, last) > 0) list_push(arena, bounds, span->min);
        before += span->row_count;
    }
    return all;
}

static uint32_t range_of(KeyBoundList bounds, const KeyBound *key) {
    uint32_t low = 0, high = bounds.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (compare_bounds(key, &bounds.items[middle]) < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* False as soon as the tasks would read more than `room` rows in all. */
static bool deal(Arena *arena, Candidate *candidate, KeyBoundList bounds, double *loads, double *room) {
    candidate->morsels = arena_zeros(arena, IndexList, bounds.count + 1);
    for (uint32_t i = 0; i < candidate->spans.count && *room >= 0; i++) {
        const Span *span = &candidate->spans.items[i];
        uint32_t first = range_of(bounds, &span->min), last = range_of(bounds, &span->max);
        for (uint32_t task = span->may_have_nulls ? 0 : first; task <= last; task = MAX(task + 1, first)) {
            list_push(arena, &candidate->morsels[task], i);
            loads[task] += span->row_count;
            *room -= span->row_count;
        }
    }
    return *room >= 0;
}

/* A scan that shares its task with other rows, or with an observed repartition, cannot be cut any more. */
static bool is_fixed(const Fragment *node, const void *leaf) {
    if (node->step && node->step->exchanges) return true;
    return node != leaf && node->inputs.count == 0 && node->task_count != BROADCAST && !node->ranged_by;
}

bool fragments_cut_by_key(Cluster *cluster, Fragment *const *fragments, const ColumnId *columns, uint32_t count) {
    Arena *arena = cluster->arena;
    CandidateList candidates = {0};
    uint32_t task_count = 1;
    for (uint32_t i = 0; i < count; i++) {
        Origin origin = fragment_origin(fragments[i], columns[i]);
        if (!origin.leaf || !origin.leaf->scan || fragment_any(fragments[i], is_fixed, origin.leaf)) return false;
        if (origin.leaf->ranged_by && origin.leaf->ranged_by != origin.column) return false;
        if (!origin.leaf->ranged_by) list_push(arena, &candidates, {origin.leaf, origin.column});
        add_ranged(arena, fragments[i], &candidates);
        task_count = MAX(task_count, origin.leaf->task_count);
    }
    list_each (candidate, candidates)
        if (!measure(arena, candidate)) return false;
    KeyBoundList bounds = {0};
    double all = choose_bounds(arena, candidates, task_count, &bounds), room = all * MOST_READ;
    double *loads = arena_zeros(arena, double, bounds.count + 1);
    list_each (candidate, candidates)
        if (!deal(arena, candidate, bounds, loads, &room)) return false;
    for (uint32_t task = 0; task <= bounds.count; task++)
        if (loads[task] * task_count >= all * MOST_READ_BY_ONE && all > 0) return false;
    list_each (candidate, candidates) {
        candidate->leaf->ranged_by = candidate->column;
        candidate->leaf->bounds = bounds;
        candidate->leaf->morsels = candidate->morsels;
        candidate->leaf->task_count = bounds.count + 1;
    }
    return true;
}

static bool covers_hash(Fragment *fragment, ExprList keys, const Fragment *leaf) {
    list_each (hashed, leaf->hashed_by) {
        bool found = false;
        list_each (key, keys) {
            Origin origin = fragment_origin(fragment, demand_column(*key));
            found |= origin.leaf == leaf && origin.column == demand_column(*hashed);
        }
        if (!found) return false;
    }
    return leaf->hashed_by.count > 0;
}

bool fragment_separates(Cluster *cluster, Fragment *fragment, ExprList keys) {
    if (fragment_task_count(fragment) == 1) return true;
    list_each (key, keys) {
        ColumnId column = demand_column(*key);
        Origin origin = fragment_origin(fragment, column);
        if (!origin.leaf) continue;
        if (origin.leaf->ranged_by == origin.column || covers_hash(fragment, keys, origin.leaf)) return true;
        if (fragments_cut_by_key(cluster, &fragment, &column, 1)) return true;
    }
    return false;
}

static const Expr *compare_with(Arena *arena, CompareOp op, const Expr *key, KeyBound bound) {
    if (bound.text)
        return expr_compare(arena, op, key,
                            expr_string(arena, key->type, string_bytes(bound.text), bound.text->length));
    /* The bound may come from a wider column. */
    if (type_is_integral(key->type) && key->type->id != TYPE_LONG)
        key = expr_new(arena, EXPR_CAST, type_of(TYPE_LONG), true, EXPRS(arena, key));
    return expr_compare(arena, op, key, expr_integer(arena, key->type, bound.number));
}

const Expr *key_range_condition(Arena *arena, const Fragment *leaf, uint32_t task) {
    const Expr *key = expr_column(arena, leaf->plan->output.items[columns_find(leaf->plan->output, leaf->ranged_by)]);
    ExprList conjuncts = {0};
    if (task > 0) list_push(arena, &conjuncts, compare_with(arena, CMP_GE, key, leaf->bounds.items[task - 1]));
    if (task < leaf->bounds.count) {
        const Expr *below = compare_with(arena, CMP_LT, key, leaf->bounds.items[task]);
        list_push(arena, &conjuncts, task ? below : expr_or(arena, EXPRS(arena, below, expr_is_null(arena, key))));
    }
    return expr_and(arena, conjuncts);
}
