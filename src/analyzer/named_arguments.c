/* f(name => value), for the built-in functions that take it in Spark. */
#include <strings.h>

#include "analyzer/resolve.h"

enum { MAX_PARAMETERS = 5 };

/* The first parameter is required. The others are strings with these defaults. */
typedef struct Parameters {
    const char *names[MAX_PARAMETERS], *defaults[MAX_PARAMETERS];
} Parameters;

static Parameters parameters_of(const char *function) {
    if (NAME_IS(function, "explode", "explode_outer", "posexplode", "posexplode_outer"))
        return (Parameters){{"collection"}};
    if (NAME_IS(function, "inline", "inline_outer")) return (Parameters){{"input"}};
    if (NAME_IS(function, "mask"))
        return (Parameters){{"str", "upperChar", "lowerChar", "digitChar", "otherChar"}, {NULL, "X", "x", "n", NULL}};
    error_raise("NAMED_PARAMETERS_NOT_SUPPORTED",
                "Named parameters are not supported for function `%s`; please give the arguments by position.",
                function);
}

static uint32_t parameter_place(const Parameters *parameters, const Ast *call, const Ast *argument) {
    for (uint32_t i = 0; i < MAX_PARAMETERS && parameters->names[i]; i++)
        if (!strcasecmp(parameters->names[i], argument->name)) return i;
    error_raise("UNRECOGNIZED_PARAMETER_NAME", "The function `%s` has no parameter named `%s`.", call->name,
                argument->name);
}

/* For a user's function, which keeps the names itself. */
static AstList without_names(Arena *arena, AstList args) {
    AstList values = {0};
    list_each (arg, args) list_push(arena, &values, (*arg)->kind == AST_NAMED_ARGUMENT ? (*arg)->args.items[0] : *arg);
    return values;
}

AstList arguments_by_position(Arena *arena, const Ast *call) {
    uint32_t positional = 0;
    while (positional < call->args.count && call->args.items[positional]->kind != AST_NAMED_ARGUMENT) positional++;
    if (positional == call->args.count) return call->args;
    if (call->function) return without_names(arena, call->args);
    Parameters parameters = parameters_of(call->name);
    const Ast *values[MAX_PARAMETERS] = {0};
    for (uint32_t i = positional; i < call->args.count; i++) {
        const Ast *argument = call->args.items[i];
        if (argument->kind != AST_NAMED_ARGUMENT)
            error_raise("UNEXPECTED_POSITIONAL_ARGUMENT", "In `%s`, an argument without a name follows one with.",
                        call->name);
        uint32_t place = parameter_place(&parameters, call, argument);
        if (place < positional || values[place])
            error_raise(values[place] ? "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT.DOUBLE_NAMED_ARGUMENT_REFERENCE"
                                      : "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT.BOTH_POSITIONAL_AND_NAMED",
                        "The parameter `%s` of `%s` is given twice.", argument->name, call->name);
        values[place] = argument->args.items[0];
    }
    if (!positional && !values[0])
        error_raise("REQUIRED_PARAMETER_NOT_FOUND", "The parameter `%s` of `%s` is required.", parameters.names[0],
                    call->name);
    AstList args = ast_list(arena, call->args.items, positional);
    for (uint32_t i = positional; i < MAX_PARAMETERS && parameters.names[i]; i++) {
        const char *text = parameters.defaults[i];
        const Expr *fallback = text ? expr_text(arena, text) : expr_null(arena, type_of(TYPE_STRING));
        list_push(arena, &args, values[i] ? values[i] : ast_literal(arena, call->position, fallback));
    }
    return args;
}
