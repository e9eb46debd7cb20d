/* WITH. A CTE is resolved once, where it is defined. Each use is a copy with its own column ids under a PLAN_SHARED, so
 * that all uses may share one result. */
#include "analyzer/resolve.h"

typedef struct Cte {
    const char *name;
    const Plan *plan;
    uint32_t shared_id; /* 0 if it reads an outer query's columns, and so has no one result. */
    uint32_t use_count;
    struct Cte *next; /* Those that it sees, which it hides if they have its name. */
} Cte;

static bool stop_at_column(void *context, const Expr *column) {
    return false;
}

static Cte *define(const Analyzer *analyzer, const Relation *definition) {
    Cte *cte = arena_new(analyzer->arena, Cte);
    *cte = (Cte){definition->name, resolved_plan(analyzer, resolve_relation(analyzer, definition)),
                 .next = analyzer->ctes};
    if (!analyzer->outer || plan_visit_outer_columns(cte->plan, stop_at_column, NULL))
        cte->shared_id = ++analyzer->query->last_column_id;
    list_push(analyzer->arena, &analyzer->analysis->ctes, cte);
    return cte;
}

Resolved *resolve_with(const Analyzer *analyzer, const Relation *with) {
    Analyzer inner = *analyzer;
    inner.hints = NULL;
    list_each (definition, with->ctes) {
        for (const Cte *earlier = inner.ctes; earlier != analyzer->ctes; earlier = earlier->next)
            if (names_match(analyzer, earlier->name, (*definition)->name))
                analyzer_fail(analyzer, (*definition)->position, "DUPLICATED_CTE_NAMES",
                              "CTE definition can't have duplicate names: `%s`.", earlier->name);
        inner.ctes = define(&inner, *definition);
    }
    const Resolved *body = resolve_input(&inner, with);
    return resolved_over(analyzer, body, body->plan);
}

Resolved *cte_use(const Analyzer *analyzer, const char *name) {
    Cte *cte = analyzer->ctes;
    while (cte && !names_match(analyzer, cte->name, name)) cte = cte->next;
    if (!cte) return NULL;
    const Plan *plan = cte->use_count++ ? plan_renumber(analyzer->query, cte->plan) : cte->plan;
    if (!cte->shared_id) return resolved_new(analyzer, plan);
    Plan *shared = plan_new(analyzer->arena, PLAN_SHARED, plan);
    shared->shared_id = cte->shared_id;
    return resolved_new(analyzer, shared);
}

static const Expr *unshare_subquery(void *context, const Expr *expr) {
    const Analyzer *analyzer = context;
    if (!expr->subquery) return expr;
    Expr *copy = expr_clone(analyzer->arena, expr);
    copy->subquery = ctes_unshare(analyzer, expr->subquery);
    return copy->subquery == expr->subquery ? expr : copy;
}

static const Plan *unshare_node(void *context, const Plan *plan) {
    const Analyzer *analyzer = context;
    if (plan->kind != PLAN_SHARED) return plan_transform_exprs(analyzer->arena, plan, unshare_subquery, context);
    list_each (cte, analyzer->analysis->ctes)
        if ((*cte)->shared_id == plan->shared_id && (*cte)->use_count == 1) return plan_input(plan, 0);
    return plan;
}

const Plan *ctes_unshare(const Analyzer *analyzer, const Plan *plan) {
    if (!analyzer->analysis->ctes.count) return plan;
    return plan_transform(analyzer->arena, plan, unshare_node, (void *)analyzer);
}
