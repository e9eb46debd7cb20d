/* AND, OR, NOT, CASE and coalesce. Each keeps the set of rows that are still undecided, and evaluates its next
 * argument for those alone. While the set is large and the argument is cheap, it is evaluated for all rows instead
 * and the set is a flag per row, because a SIMD pass costs less than picking rows out. */
#include "base/cpu.h"
#include "eval/node.h"
#include "vector/builder.h"
#include "vector/gather.h"

/* A set with fewer than one row in this many is picked out even for a cheap argument. */
enum { SPARSE_RATIO = 6 };

/* Some rows of a frame, as flags, as a list or both. A full set needs neither. */
typedef struct RowSet {
    const Frame *frame;
    uint32_t count;
    const uint8_t *flags;
    const uint32_t *rows;
} RowSet;

/* The values that one branch gives: for every row of the set's frame if dense, else for the set's rows. */
typedef struct Branch {
    RowSet set;
    const Vector *values;
    bool dense;
} Branch;
typedef LIST(Branch) BranchList;

static ALWAYS_INLINE uint32_t match_loop(uint8_t *restrict out, const uint8_t *flags, uint8_t flip, const uint8_t *mask,
                                         uint8_t mask_flip, uint32_t count) {
    /* Eight flags to a word; a byte of the sum overflows only after 255 words. */
    enum { BLOCK_WORDS = 248 };
    const uint64_t ones = 0x0101010101010101, flips = ones * flip, mask_flips = ones * mask_flip;
    uint32_t total = 0, words = count / 8;
    for (size_t first = 0; first < words; first += BLOCK_WORDS) {
        uint64_t sums = 0;
        for (size_t i = first; i < MIN(first + BLOCK_WORDS, words); i++) {
            uint64_t word = (load_u64(flags + 8 * i) ^ flips) & (load_u64(mask + 8 * i) ^ mask_flips) & ones;
            memcpy(out + 8 * i, &word, sizeof word);
            sums += word;
        }
        sums = (sums & 0x00ff00ff00ff00ff) + (sums >> 8 & 0x00ff00ff00ff00ff);
        total += (uint32_t)(sums * 0x0001000100010001 >> 48);
    }
    for (uint32_t i = 8 * words; i < count; i++) total += out[i] = (flags[i] ^ flip) & (mask[i] ^ mask_flip) & 1;
    return total;
}
SIMD_KERNEL(uint32_t, match,
            (uint8_t *restrict out, const uint8_t *flags, uint8_t flip, const uint8_t *mask, uint8_t mask_flip,
             uint32_t count),
            (out, flags, flip, mask, mask_flip, count))

uint32_t flags_match(uint8_t *out, const uint8_t *flags, bool wanted, const uint8_t *nulls, uint32_t count) {
    return match(out, flags, !wanted, nulls ? nulls : flags, nulls ? 1 : !wanted, count);
}

static bool is_full(const RowSet *set) {
    return set->count == set->frame->count;
}

static const uint32_t *rows_of(RowSet *set) {
    if (set->rows) return set->rows;
    uint32_t *rows = arena_array(set->frame->arena, uint32_t, set->frame->count);
    if (set->flags)
        rows_where(set->flags, set->frame->count, rows);
    else
        for (uint32_t i = 0; i < set->count; i++) rows[i] = i;
    return set->rows = rows;
}

static const uint8_t *flags_of(RowSet *set) {
    if (set->flags) return set->flags;
    uint8_t *flags = memset(arena_alloc(set->frame->arena, set->frame->count), is_full(set), set->frame->count);
    if (!is_full(set))
        for (uint32_t i = 0; i < set->count; i++) flags[set->rows[i]] = 1;
    return set->flags = flags;
}

/* Where to evaluate a node for the set's rows: in the set's own frame, or in one of just those rows. */
static const Frame *frame_for(RowSet *set, const Node *node) {
    if (is_full(set) || (node->cheap && set->flags && set->count >= set->frame->count / SPARSE_RATIO))
        return set->frame;
    return frame_open(set->frame, rows_of(set), set->count);
}

/* The rows of the set whose flag is `wanted`. The flags are for the rows of `frame`, which frame_for gave. */
static RowSet subset(const RowSet *set, const Frame *frame, const uint8_t *flags, bool wanted) {
    if (frame == set->frame) {
        uint8_t *kept = arena_alloc(frame->arena, frame->count);
        uint32_t count = set->flags ? match(kept, flags, !wanted, set->flags, 0, frame->count)
                                    : flags_match(kept, flags, wanted, NULL, frame->count);
        return (RowSet){frame, count, kept};
    }
    uint32_t *rows = arena_array(frame->arena, uint32_t, set->count);
    uint32_t count = wanted ? rows_where(flags, set->count, rows) : rows_where_not(flags, set->count, rows);
    const uint32_t *outer = set->rows;
    for (uint32_t i = 0; i < count; i++) rows[i] = outer[rows[i]];
    return (RowSet){set->frame, count, NULL, rows};
}

static const uint8_t *negated(const Frame *frame, const uint8_t *flags) {
    uint8_t *out = arena_alloc(frame->arena, frame->count);
    flags_match(out, flags, false, NULL, frame->count);
    return out;
}

static const uint8_t *test_value(Node *node, const Frame *frame, bool wanted) {
    const Vector *values = node_flat(node, frame);
    if (wanted && !values->nulls) return values->values;
    uint8_t *out = arena_alloc(frame->arena, frame->count);
    flags_match(out, values->values, wanted, values->nulls, frame->count);
    return out;
}

/* The rows where, for every argument, the test for `wanted` gives `outcome`. */
static RowSet rows_passing_all(Node *node, const Frame *frame, bool wanted, bool outcome) {
    RowSet set = {frame, frame->count};
    for (uint32_t i = 0; i < node->args.count && set.count; i++) {
        const Frame *inner = frame_for(&set, node->args.items[i]);
        set = subset(&set, inner, logic_test(node->args.items[i], inner, wanted), outcome);
    }
    return set;
}

/* A condition on one dictionary-coded column is best looked up whole. */
static bool is_taken_apart(Node *node, const Frame *frame) {
    if (node->expr->kind < EXPR_AND || node->expr->kind > EXPR_NOT) return false;
    if (node->varies || !node->sole_column) return true;
    const Vector *column = node_eval(node->sole_column, frame);
    return column->form != VECTOR_DICTIONARY || !column->entries->dictionary_id;
}

const uint8_t *logic_test(Node *node, const Frame *frame, bool wanted) {
    if (!is_taken_apart(node, frame)) return test_value(node, frame, wanted);
    error_check_stack();
    if (node->expr->kind == EXPR_NOT) return logic_test(node->args.items[0], frame, !wanted);
    bool needs_all = (node->expr->kind == EXPR_AND) == wanted;
    RowSet set = rows_passing_all(node, frame, wanted, needs_all);
    return needs_all ? flags_of(&set) : negated(frame, flags_of(&set));
}

uint32_t logic_select(Node *node, const Frame *frame, uint32_t *rows) {
    if (node->expr->kind != EXPR_AND || !is_taken_apart(node, frame))
        return rows_where(logic_test(node, frame, true), frame->count, rows);
    RowSet set = rows_passing_all(node, frame, true, true);
    if (set.flags) return rows_where(set.flags, frame->count, rows);
    memcpy(rows, rows_of(&set), set.count * sizeof *rows);
    return set.count;
}

const Vector *logic_eval(Node *node, const Frame *frame) {
    Arena *arena = frame->arena;
    if (node->expr->kind == EXPR_NOT) {
        const Vector *operand = node_flat(node->args.items[0], frame);
        return vector_wrap(arena, node->expr->type, frame->count, negated(frame, operand->values), operand->nulls);
    }
    bool decisive = node->expr->kind == EXPR_OR;
    RowSet open = {frame, frame->count};
    const uint8_t *nulls = NULL;
    for (uint32_t i = 0; i < node->args.count && open.count; i++) {
        Node *arg = node->args.items[i];
        const Frame *inner = frame_for(&open, arg);
        const uint8_t *arg_nulls = node_eval(arg, inner)->nulls;
        if (arg_nulls) {
            RowSet unknown = subset(&open, inner, arg_nulls, true);
            nulls = nulls_union(arena, nulls, flags_of(&unknown), frame->count);
        }
        open = subset(&open, inner, test_value(arg, inner, decisive), false);
    }
    const uint8_t *undecided = flags_of(&open);
    if (nulls) nulls = subset(&open, frame, nulls, true).flags;
    return vector_wrap(arena, node->expr->type, frame->count, decisive ? negated(frame, undecided) : undecided, nulls);
}

static ALWAYS_INLINE void blend_width(void *restrict out, const void *values, const uint8_t *flags, uint32_t count,
                                      const uint32_t width) {
    for (uint32_t i = 0; i < count; i++) {
        int64_t taken = load_int(values, i, width), kept = load_int(out, i, width);
        store_int(out, i, width, kept ^ ((kept ^ taken) & -(int64_t)flags[i]));
    }
}

static ALWAYS_INLINE void blend_loop(void *restrict out, const void *values, const uint8_t *flags, uint32_t count,
                                     uint32_t width) {
    switch (width) {
    case 1: blend_width(out, values, flags, count, 1); break;
    case 2: blend_width(out, values, flags, count, 2); break;
    case 4: blend_width(out, values, flags, count, 4); break;
    default: blend_width(out, values, flags, count, 8);
    }
}
SIMD_KERNEL(void, blend, (void *restrict out, const void *values, const uint8_t *flags, uint32_t count, uint32_t width),
            (out, values, flags, count, width))

static ALWAYS_INLINE void scatter_width(char *restrict out, const char *values, const uint32_t *rows, uint32_t count,
                                        bool dense, const size_t width) {
    for (uint32_t i = 0; i < count; i++) memcpy(out + rows[i] * width, values + (dense ? rows[i] : i) * width, width);
}

/* Writes the branch's rows of `out` from an array laid out like the branch's values. */
static void place(void *out, const void *values, uint32_t width, Branch *branch) {
    RowSet *set = &branch->set;
    if (branch->dense && width <= sizeof(int64_t)) {
        blend(out, values, flags_of(set), set->frame->count, width);
        return;
    }
    const uint32_t *rows = rows_of(set);
    switch (width) {
    case 1: scatter_width(out, values, rows, set->count, false, 1); break;
    case 2: scatter_width(out, values, rows, set->count, false, 2); break;
    case 4: scatter_width(out, values, rows, set->count, false, 4); break;
    case 8: scatter_width(out, values, rows, set->count, false, 8); break;
    default: scatter_width(out, values, rows, set->count, branch->dense, 16);
    }
}

static const Vector *merge_nested(const Frame *frame, const Type *type, BranchList branches) {
    VectorBuilder *builder = builder_create(frame->arena, type, frame->count);
    uint32_t *places = arena_array(frame->arena, uint32_t, frame->count);
    list_each (branch, branches) {
        const uint32_t *rows = rows_of(&branch->set);
        uint32_t first = builder_count(builder), count = branch->set.count;
        for (uint32_t i = 0; i < count; i++) places[rows[i]] = first + i;
        if (branch->dense)
            builder_append_rows(builder, branch->values, rows, count);
        else
            builder_append(builder, branch->values, 0, count);
    }
    return vector_select(frame->arena, builder_finish(builder), places, frame->count);
}

/* The branches' sets cover the frame, and do not overlap. */
static const Vector *merge_branches(const Frame *frame, const Type *type, BranchList branches) {
    if (type_is_nested(type)) return merge_nested(frame, type, branches);
    if (branches.count == 1) return branches.items[0].values;
    Arena *arena = frame->arena;
    Vector *result = vector_wrap(arena, type, frame->count, NULL, NULL);
    result->width = 0;
    list_each (branch, branches) result->width = MAX(result->width, branch->values->width);
    result->values = arena_alloc(arena, (size_t)frame->count * result->width);
    for (uint32_t i = branches.count; i-- > 0;) {
        Branch *branch = &branches.items[i];
        const Vector *values = branch->values;
        if (values->width != result->width) values = vector_flat(arena, values);
        if (branch->dense && i + 1 == branches.count)
            memcpy(result->values, values->values, (size_t)frame->count * result->width);
        else
            place(result->values, values->values, result->width, branch);
        if (!values->nulls) continue;
        if (!result->nulls) result->nulls = arena_calloc(arena, frame->count);
        place(result->nulls, values->nulls, 1, branch);
    }
    return result;
}

static void add_branch(BranchList *branches, RowSet set, Node *node) {
    if (!set.count) return;
    const Frame *inner = frame_for(&set, node);
    list_push(inner->arena, branches, (Branch){set, node_flat(node, inner), inner == set.frame});
}

/* Takes the rows for which a coalesce's argument is not NULL, and returns the others. */
static RowSet add_present(BranchList *branches, RowSet open, Node *node) {
    const Frame *inner = frame_for(&open, node);
    const Vector *values = node_flat(node, inner);
    const uint8_t *nulls = values->nulls;
    bool dense = inner == open.frame;
    RowSet taken = nulls ? subset(&open, inner, nulls, false) : open;
    if (nulls && !dense && taken.count) {
        uint32_t *rows = arena_array(inner->arena, uint32_t, inner->count);
        uint32_t count = rows_where_not(nulls, inner->count, rows);
        values = vector_flat_narrow(inner->arena, vector_select(inner->arena, values, rows, count));
    }
    if (taken.count) list_push(inner->arena, branches, (Branch){taken, values, dense});
    return nulls ? subset(&open, inner, nulls, true) : (RowSet){open.frame};
}

/* The result stays dictionary-coded, so that grouping and comparing it are cheap too. */
static const Vector *choose_label(Node *node, const Frame *frame) {
    uint32_t *codes = arena_array(frame->arena, uint32_t, frame->count),
             *code = arena_array(frame->arena, uint32_t, frame->count);
    uint32_t last = node->labels->count - 1;
    values_fill(codes, &last, sizeof last, frame->count);
    RowSet open = {frame, frame->count};
    for (uint32_t i = 0; i < last && open.count; i++) {
        Node *condition = node->args.items[(size_t)2 * i];
        const Frame *inner = frame_for(&open, condition);
        const uint8_t *holds = logic_test(condition, inner, true);
        Branch branch = {subset(&open, inner, holds, true), NULL, inner == frame};
        values_fill(code, &i, sizeof i, inner->count);
        place(codes, code, sizeof i, &branch);
        open = subset(&open, inner, holds, false);
    }
    return vector_select(frame->arena, node->labels, codes, frame->count);
}

const Vector *choice_eval(Node *node, const Frame *frame) {
    if (node->labels) return choose_label(node, frame);
    BranchList branches = {0};
    RowSet open = {frame, frame->count};
    Node **arg = node->args.items, **last = arg + node->args.count - 1;
    while (arg < last && open.count) {
        if (node->expr->kind == EXPR_COALESCE) {
            open = add_present(&branches, open, *arg++);
            continue;
        }
        const Frame *inner = frame_for(&open, arg[0]);
        const uint8_t *holds = logic_test(arg[0], inner, true);
        add_branch(&branches, subset(&open, inner, holds, true), arg[1]);
        open = subset(&open, inner, holds, false);
        arg += 2;
    }
    add_branch(&branches, open, *last);
    return merge_branches(frame, node->expr->type, branches);
}
