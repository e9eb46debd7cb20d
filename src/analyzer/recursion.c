/* WITH RECURSIVE name AS (anchor UNION ALL step). The anchor gives the columns. In the step, the name is an empty
 * PLAN_VALUES with the recursion's id, which the driver replaces with the rows of the level before. */
#include "analyzer/resolve.h"

/* Spark's default for spark.sql.cteRecursionLevelLimit. */
enum { DEFAULT_LEVEL_LIMIT = 100 };
/* Nothing tells how far a recursion will go. The driver corrects the guess once it has the rows. */
enum { GUESSED_ROWS = 10000 };

/* The union under a definition's alias and its own CTEs, or NULL. */
static const Relation *find_union(const Relation *relation) {
    while (relation->kind == REL_ALIAS || relation->kind == REL_WITH) relation = relation->inputs.items[0];
    return relation->kind == REL_UNION ? relation : NULL;
}

/* The definition with only some of its union's inputs. */
static const Relation *with_inputs(Arena *arena, const Relation *relation, uint32_t first, uint32_t count) {
    error_check_stack();
    if (relation->kind == REL_UNION && count == 1) return relation->inputs.items[first];
    Relation *copy = arena_copy(arena, relation, sizeof *relation);
    copy->inputs = (RelationList){0};
    if (relation->kind == REL_UNION)
        copy->inputs = (RelationList){relation->inputs.items + first, count};
    else
        list_push(arena, &copy->inputs, with_inputs(arena, relation->inputs.items[0], first, count));
    return copy;
}

static const Plan *level_placeholder(Query *query, ColumnList columns, uint32_t id) {
    ColumnList output = {0};
    Batch *rows = batch_new(query->arena, columns.count, 0);
    list_each (column, columns) {
        rows->columns[output.count] = vector_nulls(query->arena, column->type, 0);
        list_push(query->arena, &output, column_new(query, column->name, column->type, true));
    }
    Plan *plan = plan_values(query->arena, output, rows);
    plan->shared_id = id;
    return plan;
}

/* Each level sees only the one before, so a place that needs all the rows at once would give a wrong answer. */
static void check_placement(const Plan *plan, uint32_t id, bool allowed) {
    error_check_stack();
    if (plan->kind == PLAN_VALUES && plan->shared_id == id && !allowed)
        error_raise("INVALID_RECURSIVE_REFERENCE.PLACE",
                    "A recursive reference cannot be used in an aggregate, on the optional side of an outer join, or "
                    "on the right side of a semi or anti join.");
    for (uint32_t i = 0; i < plan->inputs.count; i++) {
        bool kept = plan->kind != PLAN_JOIN || plan->join_type == JOIN_INNER ||
                    (plan->join_type != JOIN_FULL && i == (plan->join_type == JOIN_RIGHT));
        check_placement(plan_input(plan, i), id,
                        allowed && kept && !(plan->kind == PLAN_AGGREGATE && plan->exprs.count));
    }
}

static const Plan *step_like_anchor(Query *query, const Plan *step, const Plan *anchor) {
    if (step->output.count != anchor->output.count)
        error_raise("NUM_COLUMNS_MISMATCH", "The first part of a recursive CTE has %u columns and the second has %u.",
                    anchor->output.count, step->output.count);
    TypeList types = {0};
    list_each (column, anchor->output) {
        const Type *made = step->output.items[types.count].type, *common = func_common_type(query, column->type, made);
        if (!common || !type_equal(common, column->type))
            error_raise("CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE",
                        "The recursive column `%s` starts as \"%s\" and goes on as \"%s\". Cast it in the first part.",
                        column->name, type_sql(query->arena, column->type), type_sql(query->arena, made));
        list_push(query->arena, &types, common);
    }
    return plan_cast_columns(query, step, types);
}

const Plan *resolve_recursion(const Analyzer *analyzer, const Relation *definition) {
    Query *query = analyzer->query;
    Arena *arena = analyzer->arena;
    Cte self = {definition->name, .next = analyzer->ctes};
    Analyzer inner = *analyzer;
    inner.ctes = &self;
    const Relation *parts = find_union(definition);
    if (!parts) return resolve_plan(&inner, definition);
    uint32_t last = parts->inputs.count - 1, id = ++query->last_column_id;
    const Plan *anchor = resolve_plan(&inner, with_inputs(arena, definition, 0, last));
    self.plan = level_placeholder(query, anchor->output, id);
    const Plan *step = resolve_plan(&inner, with_inputs(arena, definition, last, 1));
    if (!self.use_count) return resolve_plan(analyzer, definition);

    analyzer_at(analyzer, definition->position);
    if (parts->distinct)
        error_raise("UNION_NOT_SUPPORTED_IN_RECURSIVE_CTE", "A recursive CTE needs UNION ALL, not UNION.");
    if (plan_is_correlated(anchor) || plan_is_correlated(step))
        error_raise("UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.ACCESSING_OUTER_QUERY_COLUMN_IS_NOT_ALLOWED",
                    "A recursive CTE cannot read the columns of an outer query.");
    check_placement(step, id, true);
    Plan *plan = plan_new(arena, PLAN_RECURSION, NULL);
    plan->anchor = anchor;
    plan->next_level = step_like_anchor(query, step, anchor);
    plan->estimated_rows = GUESSED_ROWS;
    plan->shared_id = id;
    plan->limit =
        definition->limit ? resolve_count(analyzer, definition->limit, "recursion level") : DEFAULT_LEVEL_LIMIT;
    list_each (column, anchor->output)
        list_push(arena, &plan->output, column_new(query, column->name, column->type, true));
    return plan;
}
