/* mapInPandas, applyInPandas, cogroup and their Arrow forms, as the input that exec/python/map.h describes. */
#include "adaptive/adaptive.h"
#include "connect/convert.h"
#include "exec/python/map.h"

/* What the rewrites know of the step. */
typedef struct Step {
    const PythonFunction *function;
    AstList keys[2], order;
    bool grouped;
    uint32_t left_count;
} Step;

static const Relation *run_map(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    const Step *step = relation->context;
    FieldList fields = step->function->type->fields;
    if (execution_of(query)->only_plans) return stage_relation(query, NULL, fields);

    PythonMap map = {step->function, step->grouped, step->keys[0].count, step->left_count, inputs[0].plan->output};
    list_each (field, fields) list_push(arena, &map.output, column_of_field(query, *field));
    return stage_relation(query, adaptive_keep(query, execution_optimize(execution_of(query), inputs[0].plan), &map),
                          fields);
}

static const Ast *key_column(Arena *arena, uint32_t index) {
    return ast_column(arena, NOWHERE, arena_printf(arena, "group key %u", index));
}

static const Relation *side_rows(Query *query, const Step *step, const RewriteInput *inputs, uint32_t side_count,
                                 uint32_t own) {
    Arena *arena = query->arena;
    AstList items = {0};
    list_each (key, step->keys[own])
        list_push(arena, &items, ast_alias(arena, *key, key_column(arena, items.count)->parts.items[0]));
    for (uint32_t side = 0; side < side_count; side++)
        list_each (column, inputs[side].plan->output)
            list_push(arena, &items,
                      side == own ? ast_of_column(arena, *column)
                                  : ast_alias(arena, ast_literal(arena, NOWHERE, expr_null(arena, column->type)),
                                              column->name));
    if (side_count > 1) list_push(arena, &items, ast_literal(arena, NOWHERE, expr_boolean(arena, own == 1)));
    return select_over(arena, inputs[own].relation, items);
}

static const Relation *sort_groups(Query *query, const Relation *relation, const RewriteInput *inputs) {
    Arena *arena = query->arena;
    Step *step = arena_copy(arena, relation->context, sizeof *step);
    step->left_count = inputs[0].plan->output.count;
    Relation *both = relation_new(arena, REL_UNION, NOWHERE, NULL);
    for (uint32_t side = 0; side < relation->inputs.count; side++)
        list_push(arena, &both->inputs, side_rows(query, step, inputs, relation->inputs.count, side));
    const Relation *rows = both->inputs.count > 1 ? both : both->inputs.items[0];
    Relation *sort = relation_new(arena, REL_SORT, NOWHERE, rows);
    for (uint32_t i = 0; i < step->keys[0].count; i++)
        list_push(arena, &sort->exprs, ast_ascending(arena, key_column(arena, i)));
    list_each (key, step->order)
        list_push(arena, &sort->exprs, (*key)->kind == AST_SORT_KEY ? *key : ast_ascending(arena, *key));
    return rewrite_over(arena, sort->exprs.count ? sort : rows, relation->name, run_map, step);
}

const Relation *convert_python_map(const Converter *converter, const Pb__Rel *rel) {
    Arena *arena = converter->arena;
    Step *step = arena_new(arena, Step);
    step->grouped = rel->kind_case != PB__REL__KIND_MAP_PARTITIONS;
    Relation *relation = rewrite_over(arena, NULL, "PythonMap", step->grouped ? sort_groups : run_map, step);
    const Pb__Udf *udf = NULL;
    if (!step->grouped) {
        udf = rel->map_partitions->function;
        list_push(arena, &relation->inputs, convert_rel(converter, rel->map_partitions->input));
    } else if (rel->kind_case == PB__REL__KIND_GROUP_MAP) {
        const Pb__Rel__GroupMap *group = rel->group_map;
        udf = group->function;
        step->keys[0] = convert_exprs(converter, group->keys, group->n_keys);
        step->order = convert_exprs(converter, group->order, group->n_order);
        list_push(arena, &relation->inputs, convert_rel(converter, group->input));
    } else {
        const Pb__Rel__CogroupMap *cogroup = rel->cogroup_map;
        if (cogroup->n_left_keys != cogroup->n_right_keys)
            error_raise("NUM_COLUMNS_MISMATCH", "Cogroup keys must have same size: %zu != %zu.", cogroup->n_left_keys,
                        cogroup->n_right_keys);
        udf = cogroup->function;
        step->keys[0] = convert_exprs(converter, cogroup->left_keys, cogroup->n_left_keys);
        step->keys[1] = convert_exprs(converter, cogroup->right_keys, cogroup->n_right_keys);
        list_push(arena, &relation->inputs, convert_rel(converter, cogroup->left));
        list_push(arena, &relation->inputs, convert_rel(converter, cogroup->right));
    }
    step->function = (const PythonFunction *)convert_udf(converter, udf);
    if (step->function->type->id != TYPE_STRUCT)
        message_reject("The schema of a function over DataFrames is not a struct.");
    return relation;
}
