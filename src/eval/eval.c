/* Runs nodes, and keeps their results: per frame, per dictionary, and for literals for good. */
#include "eval/node.h"
#include "vector/builder.h"

/* A dictionary's entries are evaluated once this many rows per entry have come, which bounds the wasted work. */
enum { ROWS_PER_ENTRY = 2 };
/* Each thread keeps its own results, and looking them up is slow once they outgrow the cache. */
enum { MAX_CACHED_ENTRIES = 1 << 17 };

/* Where a kernel was called from. */
struct Evaluation {
    const Node *node;
    const Frame *frame;
};

/* A node to evaluate under error_catch. */
typedef struct Attempt {
    Node *node;
    const Frame *frame;
    const Vector *result;
} Attempt;

static const Vector *compute(Node *node, const Frame *frame);

const Frame *frame_open(const Frame *parent, const uint32_t *rows, uint32_t count) {
    Frame *frame = arena_copy(parent->arena, parent, sizeof *parent);
    frame->parent = parent;
    frame->rows = rows;
    frame->count = count;
    frame->depth++;
    return frame;
}

static bool frame_is_within(const Frame *frame, const Frame *outer) {
    while (frame->depth > outer->depth) frame = frame->parent;
    return frame == outer;
}

/* The result in this frame or the nearest one above it. Evaluation is depth first, so any others are finished. */
static Result *nearest_result(Node *node, const Frame *frame) {
    if (node->run != frame->evaluator->run) node->results = NULL;
    node->run = frame->evaluator->run;
    while (node->results && !frame_is_within(frame, node->results->frame)) node->results = node->results->outer;
    return node->results;
}

static Result *remember(Node *node, const Frame *frame, const Vector *vector) {
    Result result = {frame, vector, NULL, nearest_result(node, frame)};
    node->results = arena_copy(frame->arena, &result, sizeof result);
    return node->results;
}

static bool attempt(Attempt *work);

/* The node's values for a vector that stands in for its one column; NULL if that raises. */
static const Vector *evaluate_apart(Node *node, const Frame *frame, const Vector *column) {
    Frame *root = arena_new(frame->arena, Frame);
    *root = (Frame){frame->evaluator, frame->arena, .count = column->count};
    Vector *plain = arena_copy(frame->arena, column, sizeof *column);
    plain->dictionary_id = 0;
    remember(node->sole_column, root, plain);
    Attempt work = {node, root};
    return attempt(&work) ? work.result : NULL;
}

static void fill_dictionary_cache(Node *node, const Frame *frame, const Vector *entries) {
    DictionaryCache *cache = &node->dictionary;
    const Vector *values = evaluate_apart(node, frame, entries);
    const Vector *of_null = evaluate_apart(node, frame, vector_nulls(frame->arena, entries->type, 1));
    cache->raised = !values;
    cache->keeps_null = of_null && vector_is_null(of_null, 0);
    if (!values) return;
    if (cache->arena)
        arena_reset(cache->arena);
    else
        cache->arena = arena_create(frame->evaluator->arena);
    values = vector_flat_narrow(frame->arena, values);
    bool owns_memory = type_storage(values->type) >= STORAGE_STRING;
    Vector *kept = arena_copy(cache->arena, owns_memory ? vector_copy(cache->arena, values) : values, sizeof *kept);
    if (!owns_memory) {
        kept->values = arena_copy(cache->arena, values->values, (size_t)values->count * values->width);
        if (values->nulls) kept->nulls = arena_copy(cache->arena, values->nulls, values->count);
    }
    kept->dictionary_id = vector_next_dictionary_id();
    cache->values = kept;
}

/* NULL if the rows have to be evaluated one by one. */
static const Vector *look_up_in_dictionary(Node *node, const Frame *frame, const Vector *column) {
    DictionaryCache *cache = &node->dictionary;
    const Vector *entries = column->entries;
    if (node->grows || entries->count > MAX_CACHED_ENTRIES) return NULL;
    if (cache->id != entries->dictionary_id) *cache = (DictionaryCache){entries->dictionary_id, .arena = cache->arena};
    cache->rows_seen += frame->count;
    if (!cache->values && !cache->raised && cache->rows_seen >= (uint64_t)ROWS_PER_ENTRY * entries->count)
        fill_dictionary_cache(node, frame, entries);
    if (!cache->values || (column->nulls && !cache->keeps_null)) return NULL;
    const Vector *picked = vector_select(frame->arena, cache->values, column->indices, frame->count);
    return vector_add_nulls(frame->arena, picked, column->nulls);
}

/* For a node whose rows repeat few inputs: evaluates each input once. NULL if it does not apply. */
static const Vector *compute_per_value(Node *node, const Frame *frame) {
    if (node->varies || !node->args.count || frame->count == 1) return NULL;
    const Vector *column = node->sole_column ? node_eval(node->sole_column, frame) : NULL;
    if (!column || column->form == VECTOR_CONSTANT) {
        const Vector *first = node_eval(node, frame_open(frame, rows_identity(), 1));
        return vector_constant(frame->arena, first, 0, frame->count);
    }
    if (column->form != VECTOR_DICTIONARY || !column->entries->dictionary_id) return NULL;
    return look_up_in_dictionary(node, frame, column);
}

static Result *result_of(Node *node, const Frame *frame) {
    Result *known = nearest_result(node, frame);
    if (known && known->frame == frame) return known;
    error_check_stack();
    const Vector *vector = NULL;
    if (node->expr->kind == EXPR_LITERAL)
        vector = vector_constant(frame->arena, node->expr->value, 0, frame->count);
    else if (frame->parent && (known || node->expr->kind == EXPR_COLUMN))
        vector = vector_select(frame->arena, node_eval(node, frame->parent), frame->rows, frame->count);
    else
        vector = compute_per_value(node, frame);
    return remember(node, frame, vector ? vector : compute(node, frame));
}

const Vector *node_eval(Node *node, const Frame *frame) {
    return result_of(node, frame)->vector;
}

static const Vector *repeat_literal(Node *node, const Frame *frame, bool narrow) {
    Evaluator *evaluator = frame->evaluator;
    const Vector *value = node->expr->value, **repeated = &node->repeated[narrow];
    if (!*repeated || (*repeated)->count < frame->count) {
        if (!evaluator->literals) evaluator->literals = arena_create(evaluator->arena);
        Arena *arena = evaluator->literals;
        if (narrow && value->type->id == TYPE_DECIMAL && value->width == sizeof(int128_t)) {
            int128_t wide = vector_is_null(value, 0) ? 0 : vector_decimal_at(value, 0);
            Vector *narrowed = arena_copy(arena, value, sizeof *value);
            narrowed->width = sizeof(int64_t);
            narrowed->values = arena_copy(arena, &(int64_t){(int64_t)wide}, sizeof(int64_t));
            if (wide == (int64_t)wide) value = narrowed;
        }
        const Vector *constant = vector_constant(arena, value, 0, 1U << bit_length(frame->count - 1));
        *repeated = narrow ? vector_flat_narrow(arena, constant) : vector_flat(arena, constant);
    }
    return vector_slice(frame->arena, *repeated, 0, frame->count);
}

static bool is_repeatable(const Node *node, const Frame *frame) {
    return node->expr->kind == EXPR_LITERAL && frame->count > 1 && frame->count <= BATCH_MAX_ROWS;
}

const Vector *node_flat(Node *node, const Frame *frame) {
    if (is_repeatable(node, frame)) return repeat_literal(node, frame, true);
    Result *result = result_of(node, frame);
    if (!result->flat) result->flat = vector_flat_narrow(frame->arena, result->vector);
    return result->flat;
}

static void attempt_body(void *argument) {
    Attempt *work = argument;
    work->result = node_eval(work->node, work->frame);
}

/* Out of line, because an Error is too large for the frames of a deep recursion. */
static NOINLINE bool attempt(Attempt *work) {
    Error error;
    return error_catch(attempt_body, work, &error);
}

/* Spark does not evaluate an argument for the rows where an earlier one is NULL. Leaving those rows out is slow and
 * seldom matters, so all rows are tried first. Returns NULL if that went well. */
static const Vector *evaluate_beside_nulls(Node *node, const Frame *frame, const uint8_t *nulls) {
    if (!frame->evaluator->guards_nulls && attempt(&(Attempt){node, frame})) return NULL;
    frame->evaluator->guards_nulls = true;
    Arena *arena = frame->arena;
    uint32_t *rows = arena_array(arena, uint32_t, frame->count), count = rows_where_not(nulls, frame->count, rows);
    if (!count) return vector_nulls(arena, node->expr->type, frame->count);
    uint32_t *places = arena_zeros(arena, uint32_t, frame->count);
    for (uint32_t i = 0; i < count; i++) places[rows[i]] = i;
    return vector_gather(arena, node_eval(node, frame_open(frame, rows, count)), places, frame->count);
}

const Vector *node_operand(Node *node, const Frame *frame, const uint8_t *nulls) {
    const Vector *guarded = nulls && node->can_raise ? evaluate_beside_nulls(node, frame, nulls) : NULL;
    return guarded ? guarded : node_flat(node, frame);
}

static const Vector *call_argument(Node *node, const Frame *frame, uint32_t flags, const uint8_t *nulls) {
    if (node->expr->kind == EXPR_LAMBDA) return NULL;
    if (flags & FUNC_ANY_FORM) {
        const Vector *guarded = nulls && node->can_raise ? evaluate_beside_nulls(node, frame, nulls) : NULL;
        return guarded ? guarded : node_eval(node, frame);
    }
    if (flags & FUNC_NARROW) return node_operand(node, frame, nulls);
    if (is_repeatable(node, frame)) return repeat_literal(node, frame, false);
    return vector_flat(frame->arena, node_operand(node, frame, nulls));
}

static NOINLINE const Vector *compute_call(Node *node, const Frame *frame) {
    const Function *function = node->expr->function;
    Call call = {.query = frame->evaluator->query,
                 .arena = frame->arena,
                 .expr = node->expr,
                 .count = frame->count,
                 .arg_count = node->args.count,
                 .args = arena_array(frame->arena, const Vector *, node->args.count),
                 .state = node->state,
                 .batch = frame->batch,
                 .evaluation = &(struct Evaluation){node, frame}};
    for (uint32_t i = 0; i < call.arg_count; i++) {
        const Vector *arg = call.args[i] = call_argument(node->args.items[i], frame, function->flags, call.nulls);
        if (arg && arg->nulls && function->flags & FUNC_NULL_PROPAGATES)
            call.nulls = nulls_union(call.arena, call.nulls, arg->nulls, call.count);
    }
    error_blame(node->expr->position);
    const Vector *result = function->kernel(&call);
    error_blame(NULL);
    ASSERT(result->count == call.count);
    return call.nulls && call.nulls != result->nulls ? vector_add_nulls(call.arena, result, call.nulls) : result;
}

static const Vector *compute_cast(Node *node, const Frame *frame) {
    const Expr *cast = node->expr;
    const Vector *operand = node_flat(node->args.items[0], frame);
    error_blame(cast->position);
    const Vector *result = eval_cast(frame->evaluator->query, frame->arena, operand, cast->type, cast->mode);
    error_blame(NULL);
    return result;
}

static const Vector *compute_is_null(Node *node, const Frame *frame) {
    const uint8_t *nulls = node_eval(node->args.items[0], frame)->nulls;
    Vector *result = vector_new(frame->arena, node->expr->type, frame->count);
    bool negated = node->expr->kind == EXPR_IS_NOT_NULL;
    if (nulls)
        flags_match(result->values, nulls, !negated, NULL, frame->count);
    else
        memset(result->values, negated, frame->count);
    return result;
}

static const Vector *compute(Node *node, const Frame *frame) {
    const Expr *expr = node->expr;
    switch (expr->kind) {
    case EXPR_COLUMN: ASSERT(node->position >= 0 && frame->batch); return frame->batch->columns[node->position];
    case EXPR_CAST: return compute_cast(node, frame);
    case EXPR_AND:
    case EXPR_OR:
    case EXPR_NOT: return logic_eval(node, frame);
    case EXPR_COMPARE: return compare_eval(node, frame);
    case EXPR_IS_NULL:
    case EXPR_IS_NOT_NULL: return compute_is_null(node, frame);
    case EXPR_IN: return value_set_contains(node->set, frame->arena, node_flat(node->args.items[0], frame));
    case EXPR_CASE:
    case EXPR_COALESCE: return choice_eval(node, frame);
    default: ASSERT(expr->kind == EXPR_CALL); return compute_call(node, frame);
    }
}

static Frame start_run(Evaluator *evaluator, Arena *scratch, const Batch *batch) {
    evaluator->run++;
    return (Frame){evaluator, scratch, batch, .count = batch->row_count};
}

/* A column that some expression has had gathered is not gathered again by the next operator. A dictionary that lasts
 * is worth more than that. */
static const Vector *pass_through(Node *node, const Frame *frame) {
    const Vector *column = frame->batch->columns[node->position];
    const Result *known = nearest_result(node, frame);
    bool gathered = known && known->flat && column->form == VECTOR_DICTIONARY && !column->entries->dictionary_id;
    return gathered ? known->flat : column;
}

Batch *evaluator_run(Evaluator *evaluator, Arena *scratch, const Batch *batch) {
    Frame frame = start_run(evaluator, scratch, batch);
    Node *const *outputs = evaluator->outputs.items;
    Batch *result = batch_new(scratch, evaluator->outputs.count, batch->row_count);
    result->partition = batch->partition;
    result->position = batch->position;
    for (uint32_t i = 0; i < result->column_count; i++)
        if (outputs[i]->expr->kind != EXPR_COLUMN)
            result->columns[i] =
                frame.count ? node_eval(outputs[i], &frame) : vector_nulls(scratch, outputs[i]->expr->type, 0);
    for (uint32_t i = 0; i < result->column_count; i++)
        if (outputs[i]->expr->kind == EXPR_COLUMN) result->columns[i] = pass_through(outputs[i], &frame);
    return result;
}

uint32_t evaluator_select(Evaluator *evaluator, Arena *scratch, const Batch *batch, uint32_t *rows) {
    Frame frame = start_run(evaluator, scratch, batch);
    return frame.count ? logic_select(evaluator->outputs.items[0], &frame, rows) : 0;
}

const Expr *eval_constant(Query *query, const Expr *expr) {
    if (expr->kind == EXPR_LITERAL) return expr;
    Arena *arena = arena_create(query->arena);
    Evaluator *evaluator = evaluator_create(arena, query, EXPRS(arena, expr), (ColumnList){0});
    const Vector *value = evaluator_run(evaluator, arena, &(Batch){.row_count = 1})->columns[0];
    Expr *literal = expr_clone(query->arena, expr_literal(query->arena, value, 0));
    literal->type = expr->type;
    arena_destroy(arena);
    return literal;
}

const Vector *eval_lambda(const Call *call, uint32_t arg, const Vector *const *variables, const uint32_t *owners,
                          uint32_t count) {
    const Node *lambda = call->evaluation->node->args.items[arg];
    Node *body = lambda->args.items[lambda->args.count - 1];
    if (!count) return vector_nulls(call->arena, body->expr->type, 0);
    query_check(call->query);
    Frame frame = *frame_open(call->evaluation->frame, owners, count);
    frame.in_lambda = true;
    const Frame *elements = arena_copy(call->arena, &frame, sizeof frame);
    for (uint32_t i = 0; i + 1 < lambda->args.count; i++) remember(lambda->args.items[i], elements, variables[i]);
    return node_eval(body, elements);
}

const uint32_t *eval_batch_rows(const Call *call, bool *in_lambda) {
    uint32_t *rows = arena_array(call->arena, uint32_t, call->count);
    for (uint32_t i = 0; i < call->count; i++) rows[i] = i;
    for (const Frame *frame = call->evaluation->frame; frame->parent; frame = frame->parent)
        for (uint32_t i = 0; i < call->count; i++) rows[i] = frame->rows[rows[i]];
    *in_lambda = call->evaluation->frame->in_lambda;
    return rows;
}
