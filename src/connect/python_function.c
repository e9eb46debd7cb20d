/* Python functions inside expressions. An aggregate is a scalar one over the list of its group's arguments. */
#include "connect/convert.h"
#include "exec/python/worker.h"
#include "func/func.h"

/* PySpark's PythonEvalType. */
enum { EVAL_PANDAS_AGGREGATE = 202, EVAL_ARROW_AGGREGATE = 252 };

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
    NameList keywords = {0};
    for (size_t i = 0; i < udf->n_args; i++)
        if (udf->args[i]->kind_case == PB__EXPR__KIND_NAMED)
            list_push(converter->arena, &keywords, udf->args[i]->named->name);
    PythonFunction *python = arena_new(converter->arena, PythonFunction);
    *python = (PythonFunction){{.name = udf->name,
                                .flags = FUNC_USER | FUNC_NULLABLE | (udf->deterministic ? 0 : FUNC_NONDETERMINISTIC),
                                .resolve = aggregates ? resolve_aggregate : resolve_scalar,
                                .kernel = python_kernel,
                                .aggregate = aggregates ? func_find("collect_list")->aggregate : NULL},
                               udf->python->command.data,
                               udf->python->command.len,
                               udf->python->eval_type,
                               udf->python->version,
                               keywords,
                               convert_type(converter->arena, udf->python->type),
                               ++last_id,
                               converter->request->client->number};
    return &python->function;
}
