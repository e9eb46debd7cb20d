/* Rows that the query itself gives: VALUES, a client's data, range(), and generators in FROM. */
#include <strings.h>

#include "analyzer/resolve.h"
#include "eval/eval.h"
#include "vector/builder.h"

static ExprList resolve_row_values(const Analyzer *analyzer, const Ast *row) {
    AstList cells = row->kind == AST_ROW ? row->args : ASTS(analyzer->arena, row);
    ExprList values = {0};
    list_each (cell, cells) {
        const Expr *value = resolve_alone(analyzer, *cell, "VALUES");
        if (!func_is_constant(value))
            analyzer_fail(analyzer, (*cell)->position,
                          "INVALID_INLINE_TABLE.CANNOT_EVALUATE_EXPRESSION_IN_INLINE_TABLE",
                          "Invalid inline table. Its values must be constants.");
        list_push(analyzer->arena, &values, value);
    }
    return values;
}

static Column values_column(Query *query, const ExprList *rows, uint32_t row_count, uint32_t place) {
    Column column =
        column_new(query, arena_printf(query->arena, "col%u", place + 1), rows[0].items[place]->type, false);
    for (uint32_t row = 0; row < row_count; row++) {
        const Expr *value = rows[row].items[place];
        const Type *common = func_common_type_strict(query, column.type, value->type);
        if (!common)
            error_raise("INVALID_INLINE_TABLE.INCOMPATIBLE_TYPES_IN_INLINE_TABLE",
                        "Invalid inline table. Found incompatible types in column %u: \"%s\" and \"%s\".", place + 1,
                        type_sql(query->arena, column.type), type_sql(query->arena, value->type));
        column.type = common;
        column.nullable |= value->nullable;
    }
    return column;
}

Resolved *resolve_values(const Analyzer *analyzer, const Relation *values) {
    Query *query = analyzer->query;
    Arena *arena = analyzer->arena;
    uint32_t row_count = values->exprs.count;
    ExprList *rows = arena_array(arena, ExprList, row_count);
    for (uint32_t row = 0; row < row_count; row++) {
        rows[row] = resolve_row_values(analyzer, values->exprs.items[row]);
        if (rows[row].count != rows[0].count)
            analyzer_fail(analyzer, values->exprs.items[row]->position, "INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH",
                          "Invalid inline table. Inline table expected %u columns but found %u columns in row %u.",
                          rows[0].count, rows[row].count, row);
    }
    analyzer_at(analyzer, values->position);
    ColumnList output = {0};
    Batch *batch = batch_new(arena, rows[0].count, row_count);
    for (uint32_t place = 0; place < batch->column_count; place++) {
        Column column = values_column(query, rows, row_count, place);
        VectorBuilder *builder = builder_create(arena, column.type, row_count);
        for (uint32_t row = 0; row < row_count; row++) {
            const Expr *value = func_cast(query, rows[row].items[place], column.type, func_mode(query));
            if (value->kind != EXPR_LITERAL) value = eval_constant(query, value);
            column.nullable |= value->nullable;
            builder_append(builder, value->value, 0, 1);
        }
        batch->columns[place] = builder_finish(builder);
        list_push(arena, &output, column);
    }
    return resolved_new(analyzer, plan_values(arena, output, batch));
}

Resolved *resolve_data(const Analyzer *analyzer, const Relation *data) {
    ColumnList output = {0};
    list_each (field, *data->schema) list_push(analyzer->arena, &output, column_of_field(analyzer->query, *field));
    return resolved_new(analyzer, plan_values(analyzer->arena, output, data->rows));
}

static int64_t range_argument(const Analyzer *analyzer, const Ast *ast) {
    Query *query = analyzer->query;
    const Expr *value = resolve_alone(analyzer, ast, "range()");
    if (!func_is_constant(value)) error_raise("NON_FOLDABLE_ARGUMENT", "The arguments of `range` must be constants.");
    if (type_is_numeric(value->type) || value->type->id == TYPE_STRING)
        value = eval_constant(query, func_cast(query, value, type_of(TYPE_LONG), MODE_ANSI));
    if (value->type->id != TYPE_LONG || value->nullable)
        error_raise("UNEXPECTED_INPUT_TYPE", "The arguments of `range` must be of type \"BIGINT\", and not NULL.");
    return vector_int_at(value->value, 0);
}

static Resolved *resolve_range(const Analyzer *analyzer, AstList args) {
    if (args.count < 1 || args.count > 4)
        error_raise("WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                    "The `range` requires [1, 2, 3, 4] parameters but the actual number is %u.", args.count);
    int64_t numbers[4] = {0, 0, 1, 0};
    for (uint32_t i = 0; i < args.count; i++) numbers[i + (args.count == 1)] = range_argument(analyzer, args.items[i]);
    if (!numbers[2] || (args.count == 4 && (numbers[3] < 1 || numbers[3] > INT32_MAX)))
        error_raise("FAILED_FUNCTION_CALL",
                    "The step of `range` cannot be 0, and its partitions must be a positive INT.");
    Plan *plan = plan_new(analyzer->arena, PLAN_RANGE, NULL);
    plan->start = numbers[0];
    plan->end = numbers[1];
    plan->step = numbers[2];
    plan->partition_count = numbers[3];
    list_push(analyzer->arena, &plan->output, column_new(analyzer->query, "id", type_of(TYPE_LONG), false));
    return resolved_new(analyzer, plan);
}

static const char *table_function_hint(Arena *arena, const char *name) {
    NameList known = func_names(arena);
    list_push(arena, &known, "range");
    return func_find(name) ? "" : names_hint(arena, known, name);
}

Resolved *resolve_table_function(const Analyzer *analyzer, const Relation *function) {
    if (!strcasecmp(function->name, "range")) return resolve_range(analyzer, function->exprs);
    const Ast *call = ast_call(analyzer->arena, function->position, function->name, function->exprs);
    if (!ast_is_generator(analyzer, call))
        error_raise("UNRESOLVABLE_TABLE_VALUED_FUNCTION", "Could not resolve `%s` to a table-valued function.%s",
                    function->name, table_function_hint(analyzer->arena, function->name));
    const Resolved *input = resolved_one_row(analyzer);
    Generator generator = resolve_generator(&(Scope){analyzer, input, "FROM"}, call, (NameList){0});
    return resolved_new(analyzer, generator_plan(analyzer->arena, input->plan, generator));
}
