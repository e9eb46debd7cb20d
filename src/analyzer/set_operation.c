/* UNION, INTERSECT and EXCEPT. Columns pair up by position, take the first input's names, and widen to one type. */
#include "analyzer/resolve.h"

static const char *operation_name(const Relation *operation) {
    return operation->kind == REL_UNION ? "UNION" : operation->kind == REL_INTERSECT ? "INTERSECT" : "EXCEPT";
}

static TypeList widest_types(const Analyzer *analyzer, const Relation *operation, PlanList inputs) {
    Arena *arena = analyzer->arena;
    TypeList types = {0};
    list_each (column, inputs.items[0]->output) list_push(arena, &types, column->type);
    for (uint32_t input = 1; input < inputs.count; input++) {
        ColumnList columns = inputs.items[input]->output;
        if (columns.count != types.count)
            error_raise(
                "NUM_COLUMNS_MISMATCH",
                "%s can only be performed on inputs with the same number of columns, but the first input has %u "
                "columns and input %u has %u columns.",
                operation_name(operation), types.count, input + 1, columns.count);
        for (uint32_t i = 0; i < types.count; i++) {
            const Type *common = func_common_type(analyzer->query, types.items[i], columns.items[i].type);
            if (!common)
                error_raise("INCOMPATIBLE_COLUMN_TYPE",
                            "%s can only be performed on tables with compatible column types. Column %u of table %u is "
                            "\"%s\" type which is not compatible with \"%s\" at the same column of the first table.",
                            operation_name(operation), i + 1, input + 1, type_sql(arena, columns.items[i].type),
                            type_sql(arena, types.items[i]));
            types.items[i] = common;
        }
    }
    return types;
}

const Plan *plan_cast_columns(Query *query, const Plan *plan, TypeList types) {
    ExprList exprs = columns_as_exprs(query->arena, plan->output);
    ColumnList output = {0};
    bool has_casts = false;
    for (uint32_t i = 0; i < types.count; i++) {
        Column column = plan->output.items[i];
        const Expr *cast = func_cast(query, exprs.items[i], types.items[i], func_mode(query));
        if (cast != exprs.items[i]) column = column_new(query, column.name, cast->type, cast->nullable);
        has_casts |= cast != exprs.items[i];
        exprs.items[i] = cast;
        list_push(query->arena, &output, column);
    }
    return has_casts ? plan_project(query->arena, plan, exprs, output) : plan;
}

static const Plan *union_plan(Query *query, PlanList inputs, TypeList types, bool distinct) {
    Plan *plan = plan_new(query->arena, PLAN_UNION, NULL);
    plan->inputs = inputs;
    for (uint32_t i = 0; i < types.count; i++) {
        bool nullable = false;
        list_each (input, inputs) nullable |= (*input)->output.items[i].nullable;
        Column first = inputs.items[0]->output.items[i];
        list_push(query->arena, &plan->output,
                  column_of_field(query, (Field){first.name, types.items[i], nullable, first.metadata}));
    }
    return distinct ? plan_distinct(query->arena, plan) : plan;
}

static const Plan *comparing_plan(Arena *arena, const Relation *operation, PlanList inputs) {
    check_comparable_rows(arena, inputs.items[0]);
    Plan *plan = plan_new(arena, operation->kind == REL_INTERSECT ? PLAN_INTERSECT : PLAN_EXCEPT, inputs.items[0]);
    plan->inputs = inputs;
    plan->all = !operation->distinct;
    return plan;
}

Resolved *resolve_set_operation(const Analyzer *analyzer, const Relation *operation) {
    const Resolved *first = resolve_input(analyzer, operation);
    PlanList inputs = {0};
    list_each (input, operation->inputs) {
        const Resolved *resolved = input == operation->inputs.items ? first : resolve_relation(analyzer, *input);
        list_push(analyzer->arena, &inputs, resolved_plan(analyzer, resolved));
    }
    analyzer_at(analyzer, operation->position);
    TypeList types = widest_types(analyzer, operation, inputs);
    list_each (input, inputs) *input = plan_cast_columns(analyzer->query, *input, types);
    Resolved *resolved = resolved_new(analyzer, operation->kind == REL_UNION
                                                    ? union_plan(analyzer->query, inputs, types, operation->distinct)
                                                    : comparing_plan(analyzer->arena, operation, inputs));
    ItemList names = resolved_items(analyzer, first);
    for (uint32_t i = 0; i < names.count; i++) resolved->attributes.items[i].qualifier = names.items[i].qualifier;
    resolved->sources[0] = first;
    resolved->is_positional = true;
    return resolved;
}
