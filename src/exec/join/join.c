#include "exec/join/join.h"

typedef struct SideDraft {
    Query *query;
    Arena *arena;
    JoinSide *side;
    ExprList computed;
    const Expr *gate;
} SideDraft;

/* The place of an expression among the prepared columns, where it is added if need be. */
static uint32_t place_of(SideDraft *draft, const Expr *expr) {
    Arena *arena = draft->arena;
    if (expr->kind == EXPR_COLUMN) return (uint32_t)columns_find(draft->side->input, expr->column);
    if (draft->gate && expr_can_raise(expr))
        expr =
            expr_new(arena, EXPR_CASE, expr->type, true, EXPRS(arena, draft->gate, expr, expr_null(arena, expr->type)));
    for (uint32_t i = 0; i < draft->computed.count; i++)
        if (expr_equal(draft->computed.items[i], expr)) return draft->side->input.count + i;
    list_push(arena, &draft->computed, expr);
    list_push(arena, &draft->side->prepared, column_new(draft->query, "key", expr->type, true));
    return draft->side->prepared.count - 1;
}

static void set_up_side(Join *join, uint32_t index) {
    Arena *arena = join->exec->arena;
    JoinSide *side = &join->sides[index];
    JoinType type = join->plan->join_type;
    side->input = plan_input(join->plan, index)->output;
    side->emits_matched = index == 0 && (type == JOIN_SEMI || type == JOIN_EXISTENCE);
    side->emits_unmatched = join_keeps_unmatched(type, index);
    list_extend(arena, &side->prepared, side->input);
    SideDraft draft = {join->exec->query, arena, side, .gate = expr_and(arena, join->terms.gates[index])};
    list_each (key, join->terms.keys) {
        uint32_t place = place_of(&draft, key->sides[index]);
        list_push(arena, &side->keys, place);
        if (!key->null_safe) list_push(arena, &side->required, place);
    }
    list_each (bound, join->terms.bounds) {
        uint32_t place = place_of(&draft, bound->sides[index]);
        list_push(arena, &side->bounds, place);
        list_push(arena, &side->required, place);
    }
    if (draft.gate) {
        const Type *boolean = type_of(TYPE_BOOLEAN);
        ExprList null_unless_open = EXPRS(arena, draft.gate, expr_boolean(arena, true), expr_null(arena, boolean));
        list_push(arena, &side->required,
                  place_of(&draft, expr_new(arena, EXPR_CASE, boolean, true, null_unless_open)));
    }
    if (draft.computed.count) side->computed = projection_create(join->exec, draft.computed, side->input);
}

/* A column that neither side has is an existence join's flag. */
static Picks picks_create(const Join *join, ColumnList columns) {
    Picks picks = {.count = columns.count};
    for (uint32_t target = 0; target < columns.count; target++) {
        for (uint32_t side = 0; side < 2; side++) {
            int source = columns_find(join->sides[side].input, columns.items[target].id);
            if (source < 0) continue;
            list_push(join->exec->arena, &picks.sources[side], (uint32_t)source);
            list_push(join->exec->arena, &picks.targets[side], target);
            break;
        }
    }
    return picks;
}

static Residual residual_create(const Join *join, ExprList conjuncts) {
    Arena *arena = join->exec->arena;
    const Expr *condition = expr_and(arena, conjuncts);
    if (!condition) return (Residual){0};
    ColumnList columns = {0};
    expr_collect_columns(arena, condition, &columns);
    return (Residual){projection_create(join->exec, EXPRS(arena, condition), columns), picks_create(join, columns)};
}

Join *join_create(Exec *exec, const Plan *plan, JoinTerms terms, Metrics *metrics, Sink *next) {
    Join *join = arena_new(exec->arena, Join);
    *join = (Join){exec, plan, metrics, next, terms, .emits_pairs = plan->join_type <= JOIN_FULL};
    set_up_side(join, 0);
    set_up_side(join, 1);
    join->output = picks_create(join, plan->output);
    join->residual = residual_create(join, terms.rest);
    return join;
}

/* The probe side's column that has the same value in every pair as this one of the build side; -1 if none has. */
static int twin_of(const Join *join, uint32_t source) {
    const JoinSide *build = join_build(join), *probe = join_probe(join);
    const Type *type = build->prepared.items[source].type;
    /* Equal values of these can differ, as 0.0 and -0.0 do. */
    if (type_is_floating(type) || type_is_nested(type)) return -1;
    for (uint32_t i = 0; i < build->keys.count; i++)
        if (build->keys.items[i] == source && type_equal(type, probe->prepared.items[probe->keys.items[i]].type))
            return (int)probe->keys.items[i];
    return -1;
}

static Picks picks_by_probe(const Join *join, Picks picks) {
    Picks moved = {.count = picks.count};
    for (uint32_t side = 0; side < 2; side++) {
        for (uint32_t i = 0; i < picks.sources[side].count; i++) {
            int twin = side == join->build_side ? twin_of(join, picks.sources[side].items[i]) : -1;
            uint32_t from = twin < 0 ? side : !side;
            list_push(join->exec->arena, &moved.sources[from],
                      twin < 0 ? picks.sources[side].items[i] : (uint32_t)twin);
            list_push(join->exec->arena, &moved.targets[from], picks.targets[side].items[i]);
        }
    }
    return moved;
}

void join_choose_build(Join *join, uint32_t side) {
    join->build_side = side;
    join->output_by_probe = picks_by_probe(join, join->output);
    Band band = join->band = join_band(&join->terms, side);
    ExprList rest = {0};
    list_each (conjunct, join->terms.rest) {
        bool answered =
            (band.lower && band.lower->conjunct == *conjunct) || (band.upper && band.upper->conjunct == *conjunct);
        if (!answered) list_push(join->exec->arena, &rest, *conjunct);
    }
    join->residual_after_band = residual_create(join, rest);
}

const Batch *join_prepare(const JoinSide *side, Worker *worker, const Batch *batch) {
    if (!side->computed) return batch;
    const Batch *computed = projection_run(side->computed, worker, batch);
    Batch *prepared = batch_new(worker->scratch, side->prepared.count, batch->row_count);
    prepared->partition = batch->partition;
    prepared->position = batch->position;
    for (uint32_t i = 0; i < prepared->column_count; i++)
        prepared->columns[i] = i < batch->column_count ? batch->columns[i] : computed->columns[i - batch->column_count];
    return prepared;
}

const uint8_t *join_find_hopeless(const JoinSide *side, Arena *arena, const Batch *prepared) {
    const uint8_t *hopeless = NULL;
    list_each (place, side->required)
        hopeless = nulls_union(arena, hopeless, prepared->columns[*place]->nulls, prepared->row_count);
    return hopeless && memchr(hopeless, 1, prepared->row_count) ? hopeless : NULL;
}

const Vector **join_keys(const JoinSide *side, Arena *arena, const Batch *prepared) {
    const Vector **keys = arena_array(arena, const Vector *, side->keys.count);
    for (uint32_t i = 0; i < side->keys.count; i++) keys[i] = prepared->columns[side->keys.items[i]];
    return keys;
}
