/* tail, cache and checkpoint. Like CACHE TABLE, a DataFrame's cache is filled on first use, and again if its files
 * change. */
#include "adaptive/adaptive.h"
#include "base/hash.h"
#include "catalog/snapshot.h"
#include "connect/convert.h"
#include "session/catalog.h"

/* For plans only, where the true number is not known. */
enum { GUESSED_ROWS = 1000000 };

/* The rows of an analyzed plan. */
static RowSet *stage_run(Query *query, const Plan *plan) {
    return adaptive_collect(query, execution_optimize(execution_of(query), plan));
}

const RowSet *stage_run_for_schema(Query *query, const Relation *relation) {
    Execution *execution = execution_of(query);
    bool only_plans = execution->only_plans;
    execution->only_plans = false;
    const RowSet *rows = stage_run(query, execution_analyze(execution, relation));
    execution->only_plans = only_plans;
    return rows;
}

static const Plan *stage_plan(Query *query, const RowSet *rows, ColumnList output) {
    if (rows) return adaptive_stage_plan(query, rows, output);
    RowSet *none = row_set_create(exec_create(query), output, NULL);
    none->row_count = GUESSED_ROWS;
    return adaptive_stage_plan(query, none, output);
}

static Relation *plan_relation(Arena *arena, const Plan *plan) {
    Relation *relation = relation_new(arena, REL_PLAN, NOWHERE, NULL);
    relation->plan = plan;
    return relation;
}

const Relation *stage_relation(Query *query, const RowSet *rows, FieldList fields) {
    ColumnList output = {0};
    list_each (field, fields) list_push(query->arena, &output, column_of_field(query, *field));
    return plan_relation(query->arena, stage_plan(query, rows, output));
}

static const Relation *take_tail(Query *query, const Relation *relation, const RewriteInput *inputs) {
    if (execution_of(query)->only_plans) return inputs[0].relation;
    const Pb__Rel__Count *message = relation->context;
    const RowSet *rows = adaptive_keep(query, execution_optimize(execution_of(query), inputs[0].plan), NULL);
    int64_t skipped = MAX((int64_t)rows->row_count - message->count, 0);
    return plan_relation(query->arena,
                         plan_limit(query->arena, stage_plan(query, rows, inputs[0].plan->output), NO_LIMIT, skipped));
}

const Relation *convert_tail(const Converter *converter, const Pb__Rel__Count *message) {
    if (message->count < 0)
        error_raise("INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE", "The length of a tail cannot be negative.");
    return rewrite_over(converter->arena, convert_rel(converter, message->input), "Tail", take_tail, message);
}

/* An execution on the definition's arena that sees the views that the outer one does. */
static Execution *start_inner(Execution *outer, Definition *definition) {
    Execution *inner = definition->cached = cache_start_inner(outer, definition);
    list_extend(definition->arena, &inner->used, outer->used);
    return inner;
}

/* The columns are copied, so that the rows do not keep alive all that they were made from. */
static void finish_inner(Execution *outer, Execution *inner, const Relation *relation) {
    Arena *arena = inner->query.arena;
    inner->only_plans = false;
    const Plan *plan = execution_analyze(inner, relation);
    list_each (column, plan->output)
        list_push(arena, &inner->columns,
                  (Column){column->id, arena_strdup(arena, column->name), type_copy(arena, column->type),
                           column->nullable, column->metadata ? arena_strdup(arena, column->metadata) : NULL});
    outer->has_run = true;
    inner->rows = adaptive_keep(&inner->query, execution_optimize(inner, plan), NULL);
    snapshots_close(&inner->query);
    inner->query.outer = NULL;
}

Definition *stage_checkpoint(Execution *execution, const Relation *relation) {
    Arena *arena = execution->query.arena;
    Definition *frame = definition_create(arena);
    Execution *inner = start_inner(execution, frame);
    finish_inner(execution, inner, relation);
    frame->relation = plan_relation(frame->arena, adaptive_stage_plan(&inner->query, inner->rows, inner->columns));
    return frame;
}

typedef struct CacheUse {
    const char *name;
    uint64_t hash; /* Of the DataFrame's message, as two clients of one session may use the same plan id. */
    const Relation *relation;
} CacheUse;

static const Execution *current_rows(Execution *execution, const CacheUse *use, Definition *known) {
    Definition *fresh = definition_create(execution->query.arena);
    Execution *inner = start_inner(execution, fresh);
    inner->only_plans = true;
    uint32_t inherited = inner->used.count;
    execution_analyze(inner, use->relation);
    fresh->fingerprint =
        arena_printf(fresh->arena, "%s %llx", cache_fingerprint(inner, inherited), (unsigned long long)use->hash);
    if (known->cached && strcmp(known->fingerprint, fresh->fingerprint) == 0) return known->cached;
    finish_inner(execution, inner, use->relation);
    views_put(session_caches(execution->session), use->name, fresh, true);
    return inner;
}

/* The input was analyzed only for its names, which now go to the cached rows. */
static const Relation *swap_in_rows(Query *query, const Relation *relation, const RewriteInput *inputs) {
    execution_of(query)->only_plans = false;
    const Execution *cached = relation->context;
    Relation *same_names = arena_copy(query->arena, inputs[0].relation, sizeof *same_names);
    same_names->plan = adaptive_stage_plan(query, cached->rows, inputs[0].plan->output);
    return same_names;
}

static const Relation *read_cache(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Execution *execution = execution_of(query);
    const CacheUse *use = relation->context;
    Definition *known =
        execution->only_plans ? NULL : views_find(session_caches(execution->session), query->arena, use->name);
    if (!known) return use->relation;
    const Execution *cached = current_rows(execution, use, known);
    execution->only_plans = true;
    return rewrite_over(query->arena, use->relation, "Cached", swap_in_rows, cached);
}

const char *cache_name(Arena *arena, const Pb__Rel *rel) {
    if (!rel || !rel->common || !rel->common->has_case) message_reject("A DataFrame to cache has no plan id.");
    return arena_printf(arena, "DataFrame\n%lld", (long long)rel->common->plan_id);
}

const Relation *through_cache(const Converter *converter, const Pb__Rel *rel, const Relation *relation) {
    Arena *scratch = converter->request->arena;
    const char *name = cache_name(converter->arena, rel);
    if (!views_find(&converter->request->client->levels, scratch, name)) return relation;
    ProtobufCBinaryData bytes = message_pack(scratch, rel);
    CacheUse *use = arena_new(converter->arena, CacheUse);
    *use = (CacheUse){name, hash_bytes(bytes.data, bytes.len), relation};
    return rewrite_over(converter->arena, NULL, "InMemoryRelation", read_cache, use);
}
