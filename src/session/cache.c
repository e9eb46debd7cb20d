/* CACHE TABLE. The rows lie in pages, which spill past the memory budget. They are never stale: each use analyzes the
 * table again, and computes the rows anew if a definition that it uses or any of its files has changed. */
#include "adaptive/adaptive.h"
#include "catalog/snapshot.h"

#include "session/catalog.h"
#include "session/commands.h"
#include "types/calendar.h"

static const char *cache_key(Execution *execution, NameList name) {
    Query *query = &execution->query;
    if (name.count == 1 && temporary_view_find(execution, name)) return name.items[0];
    return object_label(query, object_name(query, name));
}

Execution *cache_start_inner(Execution *outer, Definition *definition) {
    Arena *arena = definition->arena;
    Execution *inner = arena_new(arena, Execution);
    inner->session = outer->session;
    inner->config = config_make(arena, outer->config.given);
    inner->query = (Query){.arena = arena,
                           .parse_type = outer->query.parse_type,
                           .settings = &inner->config.settings,
                           .start_micros = outer->query.start_micros,
                           .attempt = outer->query.attempt,
                           .outer = &outer->query};
    return inner;
}

/* The views that were used are held, so their addresses stay theirs. */
const char *cache_fingerprint(Execution *inner, uint32_t first_view) {
    Buffer text = {inner->query.arena};

    for (uint32_t i = first_view; i < inner->used.count; i++)
        buffer_printf(&text, " %p", (void *)inner->used.items[i].definition);
    buffer_printf(&text, " %llx %llx %s %d", (unsigned long long)inner->stored_hash,
                  (unsigned long long)snapshots_fingerprint(&inner->query),
                  time_zone_name(inner->query.settings->time_zone), inner->query.settings->ansi);
    return buffer_text(&text);
}

static Definition *refresh(Execution *execution, NameList name, const char *key, Definition *old) {
    Definition *fresh = definition_create(execution->query.arena);
    Execution *inner = fresh->cached = cache_start_inner(execution, fresh);
    Relation *table = relation_new(fresh->arena, REL_TABLE, (Position){0}, NULL);
    list_each (part, name) list_push(fresh->arena, &table->parts, arena_strdup(fresh->arena, *part));
    inner->uncached_name = table->parts.items;
    const Plan *plan = execution_analyze(inner, table);
    fresh->fingerprint = cache_fingerprint(inner, 0);
    if (old && old->cached && strcmp(old->fingerprint, fresh->fingerprint) == 0) return old;
    inner->columns = plan->output;
    inner->rows = adaptive_keep(&inner->query, execution_optimize(inner, plan), NULL);
    snapshots_close(&inner->query);
    inner->query.outer = NULL;
    views_put(session_caches(execution->session), key, fresh, true);
    return fresh;
}

const Relation *cache_relation(Execution *execution, NameList name) {
    Query *query = &execution->query;
    const ViewSet *caches = session_caches(execution->session);
    if (execution->ignores_caches || name.items == execution->uncached_name ||
        views_names(caches, query->arena).count == 0)
        return NULL;
    const char *key = cache_key(execution, name);
    Definition *known = views_find(caches, query->arena, key);
    if (!known) return NULL;
    Definition *current = refresh(execution, name, key, known);
    list_push(query->arena, &execution->used, {NULL, current});
    Relation *relation = relation_new(query->arena, REL_PLAN, (Position){0}, NULL);
    if (!temporary_view_find(execution, name))
        relation->parts = object_full_name(query->arena, object_name(query, name));
    relation->plan = adaptive_stage_plan(query, current->cached->rows, current->cached->columns);
    return relation;
}

bool cache_holds(Execution *execution, NameList name) {
    return views_find(session_caches(execution->session), execution->query.arena, cache_key(execution, name)) != NULL;
}

void cache_forget(Execution *execution, NameList name) {
    views_drop(session_caches(execution->session), cache_key(execution, name));
}

static void require_relation(const CatalogRun *run) {
    Relation *table = relation_new(run->query->arena, REL_TABLE, run->statement->position, NULL);
    table->parts = run->statement->name;
    run->execution->ignores_caches = true;
    execution_analyze(run->execution, table);
}

void run_cache(const CatalogRun *run) {
    Execution *execution = run->execution;
    NameList name = run->statement->name;
    const Definition *view = temporary_view_find(execution, name);
    /* An earlier attempt at the statement may have made the view. */
    if (run->statement->query && view != execution->syntax) {
        if (name.count > 1)
            error_raise("TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS", "The name of a temporary view has one part.");
        execution_analyze(execution, run->statement->query);
        execution->syntax->relation = run->statement->query;
        definition_bind_database(execution, run->statement);
        command_put_view(execution, name.items[0], false, false);
    }
    require_relation(run);
    const char *key = cache_key(execution, name);
    ViewSet *caches = session_caches(execution->session);
    if (run->catalog->lazy)
        views_put(caches, key, definition_create(run->query->arena), false);
    else
        refresh(execution, name, key, views_find(caches, run->query->arena, key));
}

void run_uncache(const CatalogRun *run) {
    if (run->statement->name.count == 0) {
        NameList keys = views_names(session_caches(run->execution->session), run->query->arena);
        list_each (key, keys) views_drop(session_caches(run->execution->session), *key);
        return;
    }
    if (!run->statement->if_exists) require_relation(run);
    cache_forget(run->execution, run->statement->name);
}
