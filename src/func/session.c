/* What a query can ask about its session. */
#include "func/family.h"
#include "func/func.h"

static const Expr *text_literal(Query *query, const Function *function, ExprList args, const char *text) {
    func_check_count(function, args, 0, 0);
    return expr_text(query->arena, text);
}

static const Expr *resolve_schema(Query *query, const Function *function, ExprList args) {
    return text_literal(query, function, args, query->settings->current_database);
}

static const Expr *resolve_catalog(Query *query, const Function *function, ExprList args) {
    return text_literal(query, function, args, "spark_catalog");
}

static const Function functions[] = {
    {.name = "current_schema",
     .aliases = "current_database",
     .signature = "() -> STRING",
     .resolve = resolve_schema,
     .doc = "The database that USE chose.",
     .examples = {{"current_schema()", "default"}}},
    {.name = "current_catalog",
     .signature = "() -> STRING",
     .resolve = resolve_catalog,
     .doc = "The name of the one catalog.",
     .examples = {{"current_catalog()", "spark_catalog"}}},
};
FUNCTION_FAMILY(session, "The session", functions);
