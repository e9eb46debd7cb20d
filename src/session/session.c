/* Sessions, and the way of a query through the phases. */
#include "session/session.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "adaptive/adaptive.h"
#include "adaptive/cluster/part.h"
#include "analyzer/analyzer.h"
#include "base/excerpt.h"
#include "catalog/extremes.h"
#include "optimizer/optimizer.h"
#include "plan/ast_print.h"
#include "plan/function.h"
#include "plan/print.h"
#include "profile/profile.h"
#include "profile/progress_bar.h"
#include "session/catalog.h"
#include "session/commands.h"
#include "storage/file_system.h"

/* The pauses between attempts add up to longer than a file stays under suspicion of being half written. */
enum { MAX_ATTEMPTS = 20, RETRY_STEP_MICROS = 500 };

struct Session {
    Arena *arena;
    atomic_uint references;
    pthread_mutex_t lock; /* For config, whose arena is replaced at each change. */
    Config config;
    ViewSet functions, views, caches;
};

static ViewSet global_views;

static void configure(void *argument) {
    Session *session = argument;
    session->config = config_make(arena_create(session->arena), (OptionList){0});
}

Session *session_create(void) {
    Arena *arena = arena_create(NULL);
    Session *session = arena_new(arena, Session);
    *session = (Session){.arena = arena, .references = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    Error error;
    if (error_catch(configure, session, &error)) return session;
    arena_destroy(arena);
    error_rethrow(&error);
}

void session_close(Session *session) {
    if (!session || --session->references > 0) return;
    views_clear(&session->views);
    views_clear(&session->functions);
    views_clear(&session->caches);
    pthread_mutex_destroy(&session->lock);
    arena_destroy(session->arena);
}

ViewSet *session_views(Session *session, bool global) {
    return global ? &global_views : &session->views;
}

ViewSet *session_functions(Session *session) {
    return &session->functions;
}

ViewSet *session_caches(Session *session) {
    return &session->caches;
}

typedef struct Change {
    Session *session;
    const char *key, *value;
    Arena *arena;
} Change;

static void change_config(void *argument) {
    Change *change = argument;
    Config *config = &change->session->config;
    change->arena = arena_create(change->session->arena);
    OptionList given =
        change->key ? config_change(change->arena, config->given, change->key, change->value) : (OptionList){0};
    Arena *old = config->arena;
    *config = config_make(change->arena, given);
    change->arena = old;
}

bool session_try_set(Session *session, const char *key, const char *value, Error *error) {
    Change change = {session, key, value};
    pthread_mutex_lock(&session->lock);
    bool ok = error_catch(change_config, &change, error);
    pthread_mutex_unlock(&session->lock);
    arena_destroy(change.arena);
    return ok;
}

void session_set(Session *session, const char *key, const char *value) {
    Error error;
    if (!session_try_set(session, key, value, &error)) error_rethrow(&error);
}

typedef struct Beginning {
    Session *session;
    Arena *arena;
    Execution *execution;
} Beginning;

static void begin(void *argument) {
    Beginning *beginning = argument;
    Arena *arena = beginning->arena = arena_create(NULL);
    Execution *execution = arena_new(arena, Execution);
    execution->session = beginning->session;
    execution->config = config_make(arena, beginning->session->config.given);
    execution->syntax = definition_create(arena);
    execution->arena = execution->query.arena = arena;
    execution->query.settings = &execution->config.settings;
    execution->query.parse_type = parse_type_or_schema;
    execution->query.start_micros = wall_clock_micros();
    beginning->execution = execution;
}

Execution *execution_begin(Session *session, Error *error) {
    Beginning beginning = {session};
    pthread_mutex_lock(&session->lock);
    bool ok = error_catch(begin, &beginning, error);
    pthread_mutex_unlock(&session->lock);
    if (ok)
        session->references++;
    else
        arena_destroy(beginning.arena);
    return beginning.execution;
}

void execution_profile(Execution *execution) {
    profile_begin(&execution->query, progress_bar_is_allowed(execution->config.given));
}

void execution_end(Execution *execution) {
    if (!execution) return;
    Session *session = execution->session;
    arena_destroy(execution->arena);
    session_close(session);
}

const Relation *execution_use(Execution *execution, Definition *definition) {
    list_extend(execution->query.arena, &execution->used, definition->bindings);
    list_each (name, definition->table_names)
        list_push(execution->query.arena, &execution->view_names, {*name, definition->database, true});
    return definition->relation;
}

static const Relation *find_relation(void *context, Query *query, NameList name) {
    Execution *execution = context;
    list_each (binding, execution->used)
        if (binding->name == name.items) return execution_use(execution, binding->definition);
    name = name_in_view(execution, name);
    const Relation *cached = cache_relation(execution, name);
    if (cached) return cached;
    Definition *view = temporary_view_find(execution, name);
    if (!view) return object_relation(execution, object_name(query, name));
    list_push(query->arena, &execution->used, (Binding){name.items, view});
    return execution_use(execution, view);
}

static const Function *find_function(void *context, const char *name) {
    Execution *execution = context;
    Definition *function = views_find(&execution->session->functions, execution->query.arena, name);
    return function ? function->payload : NULL;
}

static NameList list_neighbours(void *context, NameList name) {
    return object_neighbours(context, name);
}

const Plan *execution_analyze(Execution *execution, const Relation *relation) {
    Profile *profile = profile_of(&execution->query);
    if (profile_needs_text(profile)) {
        const char *outline = relation_outline(execution->query.arena, relation);
        profile_set_text(profile, outline, strlen(outline));
    }
    return analyze(&execution->query, &(RelationSource){find_relation, execution, find_function, list_neighbours},
                   relation);
}

Definition *execution_define(Execution *execution, const Relation *relation) {
    Definition *definition = execution->syntax;
    definition->relation = relation;
    list_each (binding, execution->used) {
        bool known = false;
        list_each (other, definition->bindings) known |= other->name == binding->name;
        if (known) continue;
        definition_hold(definition->arena, binding->definition);
        list_push(definition->arena, &definition->bindings, *binding);
    }
    return definition;
}

const Plan *execution_optimize(Execution *execution, const Plan *plan) {
    execution->has_run = true;
    return narrow_to_extremes(&execution->query, optimize(&execution->query, plan));
}

void execution_collect(Execution *execution, const Plan *plan) {
    Query *query = &execution->query;
    const Plan *optimized = execution_optimize(execution, plan);
    Buffer final_plan = {query->arena};
    execution->rows = adaptive_collect_explained(query, optimized, execution->keeps_final_plan ? &final_plan : NULL);
    execution->final_plan = buffer_text(&final_plan);
    execution->columns = plan->output;
    execution->page_count = execution->rows->pages.count;
}

const char *execution_explain(Execution *execution, const Relation *relation, ExplainMode mode) {
    Query *query = &execution->query;
    Buffer out = {query->arena};
    const Plan *analyzed = execution_analyze(execution, relation), *optimized = execution_optimize(execution, analyzed);
    if (mode == EXPLAIN_ANALYZE) {
        adaptive_explain_analyze(query, optimized, &out);
        return buffer_text(&out);
    }
    if (mode == EXPLAIN_EXTENDED) {
        buffer_puts(&out, "== Parsed Logical Plan ==\n");
        relation_print(&out, relation);
        buffer_puts(&out, "\n== Analyzed Logical Plan ==\n");
        list_each (column, analyzed->output)
            buffer_printf(&out, "%s%s: %s", column == analyzed->output.items ? "" : ", ", column->name,
                          type_name(query->arena, column->type));
        buffer_putc(&out, '\n');
        plan_print(&out, analyzed, false);
        buffer_putc(&out, '\n');
    }
    if (mode == EXPLAIN_EXTENDED || mode == EXPLAIN_COST) {
        buffer_puts(&out, "== Optimized Logical Plan ==\n");
        plan_print(&out, optimized, mode == EXPLAIN_COST);
        buffer_putc(&out, '\n');
    }
    buffer_puts(&out, "== Physical Plan ==\n");
    adaptive_explain(query, optimized, mode == EXPLAIN_FORMATTED, &out);
    return buffer_text(&out);
}

typedef struct Attempt {
    Execution *execution;
    void (*body)(Execution *execution, const void *argument);
    const void *argument;
} Attempt;

static void run_attempt(void *argument) {
    const Attempt *attempt = argument;
    attempt->body(attempt->execution, attempt->argument);
}

/* Copies what an attempt changes, but not the flag by which another thread may be cancelling the query. */
static void copy_state(Execution *to, const Execution *from) {
    size_t rest = offsetof(Execution, arena);
    memcpy((char *)to + rest, (const char *)from + rest, sizeof *to - rest);
    to->query.arena = from->query.arena;
    to->query.snapshots = from->query.snapshots;
}

static void forget_attempt(Execution *execution, const Execution *before) {
    arena_destroy(execution->query.arena);
    copy_state(execution, before);
    execution->query.failed = false;
}

void error_show_position(Error *error) {
    if (!error->position.source) return;
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, " (line %u, pos %u)", error->position.line,
             error->position.column);
    error_add_excerpt(error, error->position);
}

/* No row is delivered before a statement has ended, so it can always start over. */
void execution_attempt(Execution *execution, void (*body)(Execution *execution, const void *argument),
                       const void *argument) {
    Query *query = &execution->query;
    Execution before;
    copy_state(&before, execution);

    for (Error error;; query->attempt++) {
        query->arena = arena_create(before.query.arena);
        query->snapshots = NULL;
        if (error_catch(run_attempt, &(Attempt){execution, body, argument}, &error)) return;
        if (strcmp(error.class_name, "OPERATION_CANCELED") != 0) error_show_position(&error);
        error.position = (Position){0};
        forget_attempt(execution, &before);
        bool may_pass =
            strcmp(error.class_name, ERROR_FILE_CHANGED) == 0 || strcmp(error.class_name, ERROR_STAGE_CHANGED) == 0;
        if (!may_pass || query->attempt + 1 == MAX_ATTEMPTS) error_rethrow(&error);
        usleep(query->attempt * RETRY_STEP_MICROS);
    }
}

static void run_statement(Execution *execution, const void *argument) {
    const Statement *statement = argument;
    if (statement->kind == STATEMENT_QUERY)
        execution_collect(execution, execution_analyze(execution, statement->query));
    else
        command_run(execution, statement);
}

/* As execution_attempt. */
static void execution_run(Execution *execution, const Statement *statement) {
    execution_attempt(execution, run_statement, statement);
}

typedef struct SqlRun {
    Execution *execution;
    SqlText sql;
} SqlRun;

static void run_sql(void *argument) {
    const SqlRun *run = argument;
    Execution *execution = run->execution;
    execution_run(execution, parse_statement(execution->syntax->arena, execution->query.settings, run->sql));
}

bool execution_try_sql(Execution *execution, SqlText sql, Error *error) {
    return error_catch(run_sql, &(SqlRun){execution, sql}, error);
}

const Batch *execution_page(const Execution *execution, Arena *arena, uint32_t index) {
    query_check(&execution->query);
    if (execution->batch) return execution->batch;
    return page_store_read(execution->rows->store, arena, execution->rows->pages.items[index]);
}
