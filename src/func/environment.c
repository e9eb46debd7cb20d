/* Facts about the process. */
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/version.h"
#include "func/family.h"

static const Expr *text_result(Query *query, const Function *function, ExprList args, const char *text) {
    func_check_count(function, args, 0, 0);
    return expr_text(query->arena, text);
}

static const Expr *resolve_user(Query *query, const Function *function, ExprList args) {
    enum { ACCOUNT_BYTES = 16384 };
    const char *name = getenv("SPARK_USER");
    struct passwd account, *found = NULL;
    if (!name) getpwuid_r(geteuid(), &account, arena_alloc(query->arena, ACCOUNT_BYTES), ACCOUNT_BYTES, &found);
    if (!name) name = found ? found->pw_name : arena_printf(query->arena, "%u", geteuid());
    return text_result(query, function, args, name);
}

static const Expr *resolve_version(Query *query, const Function *function, ExprList args) {
    return text_result(query, function, args, SPARK_VERSION " miter-" MITER_VERSION);
}

static const Expr *resolve_collation(Query *query, const Function *function, ExprList args) {
    func_apply_signature(query, function, args);
    return text_result(query, function, (ExprList){0}, "SYSTEM.BUILTIN.UTF8_BINARY");
}

static const Function functions[] = {
    {"collation", NULL, "(str STRING) -> STRING", .resolve = resolve_collation,
     .doc = "The collation of a string. miter has one, which compares bytes.",
     .examples = {{"collation('oak')", "SYSTEM.BUILTIN.UTF8_BINARY"}}},
    {"current_user", "user session_user", "() -> STRING", .resolve = resolve_user,
     .doc = "SPARK_USER from the environment, or else the account that runs miter.",
     .examples = {{"current_user() = user()", "true"}}},
    {"version", NULL, "() -> STRING", .resolve = resolve_version,
     .doc = "The version of Spark that miter follows, then miter's own.", .examples = {{"left(version(), 2)", "4."}}},
};

FUNCTION_FAMILY(environment, "Environment", functions);
