/* Turns expressions into nodes: shares equal ones, and picks the forms that run fastest. */
#include "eval/node.h"
#include "types/decimal.h"
#include "vector/builder.h"

/* Up to this many items, comparing with each is faster than a set. */
enum { SHORT_IN_LIST = 3 };

typedef struct Slot {
    uint64_t hash;
    const Expr *expr;
    Node *node;
} Slot;

typedef struct NodeTable {
    Slot *slots;
    uint32_t count, capacity;
} NodeTable;

typedef struct Compiler {
    Arena *arena;
    const Query *query;
    ColumnList input;
    IndexList variables; /* The ids of the enclosing lambdas' variables. */
    NodeTable by_address, by_content;
} Compiler;

static void table_add(Arena *arena, NodeTable *table, Slot slot) {
    if (2 * table->count >= table->capacity) {
        NodeTable old = *table;
        uint32_t capacity = MAX(16, 4 * old.capacity);
        *table = (NodeTable){arena_zeros(arena, Slot, capacity), 0, capacity};
        for (uint32_t i = 0; i < old.capacity; i++)
            if (old.slots[i].node) table_add(arena, table, old.slots[i]);
    }
    uint64_t place = slot.hash;
    while (table->slots[place & (table->capacity - 1)].node) place++;
    table->slots[place & (table->capacity - 1)] = slot;
    table->count++;
}

/* The slots that a search for `hash` passes, in turn; NULL after the last. */
static const Slot *table_probe(const NodeTable *table, uint64_t hash, uint32_t step) {
    const Slot *slot = table->count ? &table->slots[(hash + step) & (table->capacity - 1)] : NULL;
    return slot && slot->node ? slot : NULL;
}

static uint64_t literal_hash(const Vector *value) {
    if (vector_is_null(value, 0)) return 0;
    if (type_is_nested(value->type)) return (uintptr_t)value;
    if (type_storage(value->type) == STORAGE_STRING) return string_hash(value->values);
    return hash_bytes(value->values, value->width);
}

/* By bits, so that -0.0 and 0.0 stay apart. */
static bool same_literal(const Vector *a, const Vector *b) {
    if (vector_is_null(a, 0) || vector_is_null(b, 0)) return vector_is_null(a, 0) == vector_is_null(b, 0);
    if (type_is_nested(a->type)) return a == b;
    if (type_storage(a->type) == STORAGE_STRING) return string_equal(a->values, b->values);
    return a->width == b->width && memcmp(a->values, b->values, a->width) == 0;
}

static uint64_t node_hash(const Node *node) {
    const Expr *expr = node->expr;
    uint64_t hash = hash_combine(expr->kind, expr->type->id);
    if (expr->kind == EXPR_LITERAL) hash = hash_combine(hash, literal_hash(expr->value));
    if (expr->kind == EXPR_COLUMN) hash = hash_combine(hash, expr->column);
    if (node->range)
        hash = hash_combine(hash_combine(hash, (uint64_t)node->range->lowest), (uint64_t)node->range->highest);
    list_each (arg, node->args) hash = hash_combine(hash, (uintptr_t)*arg);
    return hash_u64(hash);
}

static bool same_node(const Node *a, const Node *b) {
    const Expr *x = a->expr, *y = b->expr;
    if (x->kind != y->kind || a->args.count != b->args.count || !type_equal(x->type, y->type)) return false;
    for (uint32_t i = 0; i < a->args.count; i++)
        if (a->args.items[i] != b->args.items[i]) return false;
    switch (x->kind) {
    case EXPR_LITERAL: return same_literal(x->value, y->value);
    case EXPR_COLUMN: return x->column == y->column;
    case EXPR_CAST: return x->mode == y->mode && (!type_is_nested(x->type) || x->type == y->type);
    case EXPR_COMPARE:
        if (!a->range) return x->op == y->op;
        return a->range->lowest == b->range->lowest && a->range->highest == b->range->highest &&
               a->range->inverted == b->range->inverted;
    case EXPR_IN: return expr_equal(x, y);
    case EXPR_CALL:
        return x->function == y->function && x->mode == y->mode && !(x->function->flags & FUNC_NONDETERMINISTIC);
    default: return true;
    }
}

static bool cast_widens(const Type *from, const Type *to) {
    if (type_is_integral(from)) return to->id >= from->id && to->id <= TYPE_DOUBLE;
    return from->id == TYPE_DECIMAL && to->id == TYPE_DECIMAL && to->scale == from->scale &&
           to->precision >= from->precision;
}

/* Sets what follows from the node's own step, before its arguments are counted in. */
static void describe_step(Node *node) {
    const Expr *expr = node->expr;
    switch (expr->kind) {
    case EXPR_COLUMN:
        node->varies = node->position < 0;
        node->sole_column = node->varies ? NULL : node;
        node->cheap = true;
        break;
    case EXPR_CAST:
        node->cheap = cast_widens(node->args.items[0]->expr->type, expr->type);
        node->can_raise = !node->cheap && expr->mode != MODE_TRY;
        break;
    case EXPR_CALL:
        node->can_raise = call_can_raise(expr);
        list_each (arg, node->args)
            node->grows |= (*arg)->sole_column && type_storage((*arg)->expr->type) == STORAGE_INT;
        node->grows &= node->can_raise && type_storage(expr->type) >= STORAGE_STRING;
        node->varies = expr->function->flags & FUNC_NONDETERMINISTIC;
        break;
    case EXPR_COMPARE: node->cheap = type_storage(node->args.items[0]->expr->type) < STORAGE_STRING; break;
    case EXPR_IN:
    case EXPR_CASE:
    case EXPR_COALESCE:
    case EXPR_LAMBDA: break;
    default: node->cheap = true;
    }
}

/* NULL unless every value of the CASE is a literal string. */
static const Vector *case_labels(Arena *arena, const Expr *expr) {
    if (expr->type->id != TYPE_STRING) return NULL;
    uint32_t count = expr->args.count / 2 + 1;
    VectorBuilder *builder = builder_create(arena, expr->type, count);
    for (uint32_t i = 0; i < count; i++) {
        const Expr *value = expr->args.items[MIN(2 * i + 1, expr->args.count - 1)];
        if (value->kind != EXPR_LITERAL) return NULL;
        builder_append(builder, value->value, 0, 1);
    }
    Vector *labels = arena_copy(arena, builder_finish(builder), sizeof *labels);
    labels->dictionary_id = vector_next_dictionary_id();
    return labels;
}

/* The node that is equal to this one, which is this one if there was none. */
static Node *intern(Compiler *compiler, Node *node) {
    uint64_t hash = node_hash(node);
    const Slot *slot = NULL;
    for (uint32_t step = 0; (slot = table_probe(&compiler->by_content, hash, step)); step++)
        if (slot->hash == hash && same_node(slot->node, node)) return slot->node;
    table_add(compiler->arena, &compiler->by_content, (Slot){hash, node->expr, node});
    describe_step(node);
    list_each (item, node->args) {
        const Node *arg = *item;
        node->can_raise |= arg->can_raise;
        node->grows |= arg->grows;
        node->cheap &= arg->cheap;
        node->varies |= arg->varies || (node->sole_column && arg->sole_column && arg->sole_column != node->sole_column);
        if (arg->sole_column) node->sole_column = arg->sole_column;
    }
    const Expr *expr = node->expr;
    if (expr->kind == EXPR_CALL && expr->function->prepare)
        node->state = expr->function->prepare(compiler->arena, compiler->query, expr);
    if (expr->kind == EXPR_CASE) node->labels = case_labels(compiler->arena, expr);
    if (expr->kind == EXPR_IN)
        node->set = value_set_create(compiler->arena, (ExprList){expr->args.items + 1, expr->args.count - 1});
    return node;
}

static Node *compile(Compiler *compiler, const Expr *expr);

static Node *node_new(Compiler *compiler, const Expr *expr) {
    Node *node = arena_new(compiler->arena, Node);
    node->expr = expr;
    return node;
}

static Node *range_node(Compiler *compiler, const Expr *expr, Node *operand, Range range) {
    Node *node = node_new(compiler, expr);
    node->range = arena_copy(compiler->arena, &range, sizeof range);
    list_push(compiler->arena, &node->args, operand);
    return intern(compiler, node);
}

static bool is_integer_literal(const Expr *expr) {
    return expr->kind == EXPR_LITERAL && !vector_is_null(expr->value, 0) &&
           (expr->type->id == TYPE_DECIMAL || type_storage(expr->type) == STORAGE_INT);
}

/* NULL unless it compares something stored as an integer with a literal. */
static Node *compile_range(Compiler *compiler, const Expr *expr) {
    bool flipped = !is_integer_literal(expr->args.items[1]);
    const Expr *literal = expr->args.items[!flipped];
    if (expr->op == CMP_NULL_SAFE_EQ || !is_integer_literal(literal)) return NULL;
    int128_t bound = vector_decimal_at(literal->value, 0), far = decimal_powers[DECIMAL_MAX_PRECISION];
    Range range = {bound, bound, expr->op == CMP_NE};
    if (expr->op != CMP_EQ && expr->op != CMP_NE) {
        bool strict = expr->op == CMP_LT || expr->op == CMP_GT;
        bool below = (expr->op == CMP_LT || expr->op == CMP_LE) != flipped;
        range = below ? (Range){-far, bound - strict} : (Range){bound + strict, far};
    }
    return range_node(compiler, expr, compile(compiler, expr->args.items[flipped]), range);
}

/* Folds a conjunct into an earlier one that bounds the same value. */
static bool merge_range(Compiler *compiler, Node *conjunction, const Node *added) {
    if (!added->range || added->range->inverted) return false;
    list_each (item, conjunction->args) {
        const Node *earlier = *item;
        if (!earlier->range || earlier->range->inverted || earlier->args.items[0] != added->args.items[0]) continue;
        Range both = {MAX(earlier->range->lowest, added->range->lowest),
                      MIN(earlier->range->highest, added->range->highest)};
        *item = range_node(compiler, earlier->expr, added->args.items[0], both);
        return true;
    }
    return false;
}

static Node *compile_in(Compiler *compiler, const Expr *expr) {
    Arena *arena = compiler->arena;
    const Expr *operand = expr->args.items[0];
    bool as_set = expr->args.count - 1 > SHORT_IN_LIST;
    for (uint32_t i = 1; i < expr->args.count; i++) as_set &= expr->args.items[i]->kind == EXPR_LITERAL;
    if (as_set) {
        Node *node = node_new(compiler, expr);
        list_push(arena, &node->args, compile(compiler, operand));
        return intern(compiler, node);
    }
    ExprList tests = {0};
    for (uint32_t i = 1; i < expr->args.count; i++)
        list_push(arena, &tests, expr_compare(arena, CMP_EQ, operand, expr->args.items[i]));
    return compile(compiler, tests.count ? expr_or(arena, tests) : expr_boolean(arena, false));
}

static int column_position(const Compiler *compiler, const Expr *column) {
    list_each (id, compiler->variables)
        if (*id == column->column) return -1;
    int position = columns_find(compiler->input, column->column);
    if (position < 0) error_raise("INTERNAL_ERROR", "No input has the column %s#%u.", column->name, column->column);
    return position;
}

static Node *compile_unseen(Compiler *compiler, const Expr *expr) {
    ASSERT(expr->kind < EXPR_AGGREGATE);
    if (expr->kind == EXPR_IN) return compile_in(compiler, expr);
    Node *node = expr->kind == EXPR_COMPARE ? compile_range(compiler, expr) : NULL;
    if (node) return node;
    node = node_new(compiler, expr);
    if (expr->kind == EXPR_COLUMN) node->position = column_position(compiler, expr);
    uint32_t outer_variables = compiler->variables.count;
    for (uint32_t i = 0; i < expr->args.count; i++) {
        if (expr->kind == EXPR_LAMBDA && i + 1 < expr->args.count)
            list_push(compiler->arena, &compiler->variables, expr->args.items[i]->column);
        Node *arg = compile(compiler, expr->args.items[i]);
        if (expr->kind != EXPR_AND || !merge_range(compiler, node, arg)) list_push(compiler->arena, &node->args, arg);
    }
    compiler->variables.count = outer_variables;
    return expr->kind == EXPR_AND && node->args.count == 1 ? node->args.items[0] : intern(compiler, node);
}

/* Remembers expressions by address, so that a tree which shares its nodes is walked in linear time. */
static Node *compile(Compiler *compiler, const Expr *expr) {
    error_check_stack();
    uint64_t hash = hash_u64((uintptr_t)expr);
    const Slot *slot = NULL;
    for (uint32_t step = 0; (slot = table_probe(&compiler->by_address, hash, step)); step++)
        if (slot->expr == expr) return slot->node;
    Node *node = compile_unseen(compiler, expr);
    table_add(compiler->arena, &compiler->by_address, (Slot){hash, expr, node});
    return node;
}

Evaluator *evaluator_create(Arena *arena, const Query *query, ExprList exprs, ColumnList input) {
    Evaluator *evaluator = arena_new(arena, Evaluator);
    evaluator->query = query;
    evaluator->arena = arena;
    Compiler compiler = {arena, query, input};
    list_each (expr, exprs) list_push(arena, &evaluator->outputs, compile(&compiler, *expr));
    return evaluator;
}
