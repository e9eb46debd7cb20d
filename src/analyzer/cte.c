/* WITH. A CTE is resolved once, where it is defined. Each use is a copy with its own column ids under a PLAN_SHARED, so
 * that all uses may share one result. */
#include "analyzer/resolve.h"

enum { MAX_CTES = 10000 }; /* Each is looked up among all the others. */

static Cte *define(const Analyzer *analyzer, const Relation *definition, bool recursive) {
    uint32_t relations_before = analyzer->analysis->relation_count;
    Cte *cte = arena_new(analyzer->arena, Cte);
    *cte = (Cte){definition->name,
                 recursive ? resolve_recursion(analyzer, definition) : resolve_plan(analyzer, definition),
                 .next = analyzer->ctes};
    cte->relation_count = analyzer->analysis->relation_count - relations_before;
    analyzer->analysis->relation_count = relations_before;
    if (!analyzer->outer || !plan_is_correlated(cte->plan)) cte->shared_id = ++analyzer->query->last_column_id;
    list_push(analyzer->arena, &analyzer->analysis->ctes, cte);
    return cte;
}

Resolved *resolve_with(const Analyzer *analyzer, const Relation *with) {
    Analyzer inner = *analyzer;
    inner.hints = NULL;
    if (with->ctes.count > MAX_CTES) error_raise("QUERY_TOO_COMPLEX", "A WITH clause has more than %d CTEs.", MAX_CTES);
    list_each (definition, with->ctes) {
        for (const Cte *earlier = inner.ctes; earlier != analyzer->ctes; earlier = earlier->next)
            if (names_match(analyzer, earlier->name, (*definition)->name))
                analyzer_fail(analyzer, (*definition)->position, "DUPLICATED_CTE_NAMES",
                              "CTE definition can't have duplicate names: `%s`.", earlier->name);
        inner.ctes = define(&inner, *definition, with->recursive);
    }
    const Resolved *body = resolve_input(&inner, with);
    return resolved_over(analyzer, body, body->plan);
}

Resolved *cte_use(const Analyzer *analyzer, const char *name) {
    Cte *cte = analyzer->ctes;
    while (cte && !names_match(analyzer, cte->name, name)) cte = cte->next;
    if (!cte) return NULL;
    if (!cte->plan)
        error_raise("INVALID_RECURSIVE_CTE",
                    "The recursive CTE `%s` must be a UNION ALL, and only its last part may read it.", name);
    analyzer_add_relations(analyzer, cte->relation_count);
    const Plan *plan = cte->use_count++ ? plan_renumber(analyzer->query, cte->plan) : cte->plan;
    if (!cte->shared_id) return resolved_new(analyzer, plan);
    Plan *shared = plan_new(analyzer->arena, PLAN_SHARED, plan);
    shared->shared_id = cte->shared_id;
    return resolved_new(analyzer, shared);
}

static const Plan *unshare_node(void *context, const Plan *plan) {
    const Analyzer *analyzer = context;
    if (plan->kind != PLAN_SHARED) return plan;
    list_each (cte, analyzer->analysis->ctes)
        if ((*cte)->shared_id == plan->shared_id && (*cte)->use_count == 1) return plan_input(plan, 0);
    return plan;
}

const Plan *ctes_unshare(const Analyzer *analyzer, const Plan *plan) {
    if (!analyzer->analysis->ctes.count) return plan;
    return plan_transform_deep(analyzer->arena, plan, unshare_node, (void *)analyzer);
}
