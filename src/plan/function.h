/* One entry per built-in function. It drives name resolution, DESCRIBE FUNCTION and the reference, and its examples
 * run as tests. */
#pragma once

#include "plan/expr.h"

/* What a kernel gets for one batch. */
typedef struct Call {
    const Query *query;
    Arena *arena;     /* For the result and for scratch. */
    const Expr *expr; /* The call: its type, its mode and its literal arguments. */
    uint32_t count;
    uint32_t arg_count;
    const Vector **args;  /* Flat and not narrow, unless FUNC_ANY_FORM. NULL in a lambda's place. */
    const uint8_t *nulls; /* With FUNC_NULL_PROPAGATES, the rows with a NULL argument; NULL if there are none. */
    void *state;          /* What prepare returned. */
    const Batch *batch;   /* The input, for its partition and position. */
    struct Evaluation *evaluation; /* For eval_lambda. */
} Call;

typedef enum FunctionFlag {
    FUNC_NULL_PROPAGATES = 1 << 0, /* A NULL argument gives NULL. The evaluator adds Call.nulls to the result. */
    FUNC_NULLABLE = 1 << 1,        /* May give NULL although no argument is NULL. */
    FUNC_NEVER_NULL = 1 << 2,
    FUNC_NEVER_RAISES = 1 << 3,
    FUNC_NONDETERMINISTIC = 1 << 4,
    FUNC_ANY_FORM = 1 << 5,    /* The kernel takes constant, dictionary and narrow arguments as they are. */
    FUNC_OPERATOR = 1 << 6,    /* Printed between its arguments. */
    FUNC_INTERNAL = 1 << 7,    /* Made by rewrites: not for users, and not in the reference. */
    FUNC_WINDOW_ONLY = 1 << 8, /* Resolves to EXPR_AGGREGATE, and needs OVER. */
    FUNC_GENERATOR = 1 << 9,   /* Gives an ARRAY<STRUCT> per row, whose elements PLAN_GENERATE turns into rows. */
    FUNC_USER = 1 << 14,       /* A session's own, and so not in the registry. */
    FUNC_NARROW = 1 << 15,     /* The kernel takes flat arguments in which decimals may be narrow. */
} FunctionFlag;

enum { FUNCTION_MAX_EXAMPLES = 4 };

typedef struct Function {
    const char *name;
    const char *aliases;   /* Other names, separated by spaces. */
    const char *signature; /* "(str STRING, n INT) -> STRING": see func/func.h. */
    uint32_t flags;
    int variant; /* Tells apart the entries that share a kernel. */

    /* For what a signature cannot say. Checks and casts the arguments and returns the call, or any other expression
     * with its meaning. */
    const Expr *(*resolve)(Query *query, const struct Function *function, ExprList args);
    /* Makes Call.state once per thread, such as a compiled pattern. Optional. */
    void *(*prepare)(Arena *arena, const Query *query, const Expr *call);
    const Vector *(*kernel)(const Call *call);
    const struct AggregateOps *aggregate; /* In place of a kernel. */
    /* Whether this call cannot raise, although the function can. Optional. */
    bool (*is_safe)(const Expr *call);

    const char *doc;
    struct {
        const char *sql, *result; /* What follows SELECT, and the value as text. */
    } examples[FUNCTION_MAX_EXAMPLES];
} Function;

/* For the call's own step, whatever its arguments do. */
static inline bool call_can_raise(const Expr *call) {
    const Function *function = call->function;
    return !(function->flags & FUNC_NEVER_RAISES) && !(function->is_safe && function->is_safe(call));
}
