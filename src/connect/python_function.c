/* Python functions inside expressions. A scalar one gets each batch of its arguments as one task. An aggregate is a
 * scalar one over the list of its group's arguments. */
#include "connect/convert.h"
#include "connect/python_worker.h"
#include "func/func.h"
#include "vector/builder.h"

/* PySpark's PythonEvalType. */
enum { EVAL_PANDAS_AGGREGATE = 202, EVAL_ARROW_AGGREGATE = 252 };

typedef struct ScalarTask {
    PythonTask task;
    const Batch *pending;
    VectorBuilder *result;
} ScalarTask;

static const Batch *next_arguments(PythonTask *task, Arena *arena) {
    ScalarTask *scalar = (ScalarTask *)task;
    const Batch *batch = scalar->pending;
    scalar->pending = NULL;
    return batch;
}

static void add_results(PythonTask *task, Arena *arena, const Batch *batch) {
    builder_append(((ScalarTask *)task)->result, batch->columns[0], 0, batch->row_count);
}

static const Vector *python_kernel(const Call *call) {
    Arena *arena = call->arena;
    Batch arguments = {call->count, call->arg_count, call->args};
    ScalarTask scalar = {{(const PythonFunction *)call->expr->function,
                          .index = call->batch ? call->batch->partition : 0, .next = next_arguments,
                          .emit = add_results},
                         &arguments,
                         builder_create(arena, call->expr->type, call->count)};
    for (uint32_t i = 0; i < call->arg_count; i++)
        list_push(arena, &scalar.task.input, (Field){arena_printf(arena, "_%u", i), call->args[i]->type, true});
    list_push(arena, &scalar.task.output, (Field){"result", call->expr->type, true});
    python_run(call->query, arena, &scalar.task);
    if (builder_count(scalar.result) != call->count)
        error_raise("PYTHON_EXCEPTION", "[SCHEMA_MISMATCH_FOR_PANDAS_UDF] `%s` gave %u values for %u rows.",
                    call->expr->function->name, builder_count(scalar.result), call->count);
    return builder_finish(scalar.result);
}

static const Expr *resolve_scalar(Query *query, const Function *function, ExprList args) {
    Expr *call = func_node(query, function, ((const PythonFunction *)function)->type, args);
    call->nullable = true;
    return call;
}

static const Expr *resolve_aggregate(Query *query, const Function *function, ExprList args) {
    Arena *arena = query->arena;
    ExprList members = {0};
    for (uint32_t i = 0; i < args.count; i++)
        list_extend(arena, &members,
                    EXPRS(arena, ast_of_text(arena, arena_printf(arena, "_%u", i))->literal, args.items[i]));
    const Expr *group = func_call(query, "collect_list", EXPRS(arena, func_call(query, "named_struct", members)));
    PythonFunction *scalar = arena_copy(arena, function, sizeof *scalar);
    scalar->function.aggregate = NULL;
    return resolve_scalar(query, &scalar->function, EXPRS(arena, group));
}

const Function *convert_udf(const Converter *converter, const Pb__Udf *udf) {
    static atomic_uint_fast64_t last_id;
    if (!udf) message_reject("A function is missing.");
    if (udf->kind_case != PB__UDF__KIND_PYTHON) message_refuse(udf, udf->kind_case);
    bool aggregates = udf->python->eval_type == EVAL_PANDAS_AGGREGATE || udf->python->eval_type == EVAL_ARROW_AGGREGATE;
    PythonFunction *python = arena_new(converter->arena, PythonFunction);
    *python = (PythonFunction){{.name = udf->name,
                                .flags = FUNC_USER | FUNC_NULLABLE | (udf->deterministic ? 0 : FUNC_NONDETERMINISTIC),
                                .resolve = aggregates ? resolve_aggregate : resolve_scalar,
                                .kernel = python_kernel,
                                .aggregate = aggregates ? func_find("collect_list")->aggregate : NULL},
                               udf,
                               convert_type(converter->arena, udf->python->type),
                               ++last_id,
                               converter->request->client->number};
    return &python->function;
}
