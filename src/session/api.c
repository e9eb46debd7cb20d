/* The public C API of include/miter.h. No error may jump out of these functions. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "session/arrow_stream.h"

/* One miter_sql that is running. */
typedef struct Script {
    MiterSession *owner;
    SqlText text;
    struct ArrowArrayStream *result;
    Execution *execution; /* Changed under the owner's lock, as is `cancelled`. */
    bool cancelled;
    struct Script *next;
} Script;

struct MiterSession {
    Session *session;
    pthread_mutex_t lock;
    Script *running;
};

static int report(const Error *error, MiterError *out) {
    _Static_assert(sizeof(MiterError) == offsetof(Error, position), "The two have one layout.");
    if (out) memcpy(out, error, sizeof *out);
    return strcmp(error->class_name, "OPERATION_CANCELED") == 0 ? ECANCELED : EINVAL;
}

const char *miter_version(void) {
    return MITER_VERSION;
}

void miter_set_memory_limit(size_t limit_bytes) {
    memory_set_limit(limit_bytes);
}

static void create_session(void *owner) {
    ((MiterSession *)owner)->session = session_create();
}

MiterSession *miter_open(void) {
    MiterSession *owner = malloc(sizeof *owner);
    Error error;
    if (owner) *owner = (MiterSession){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (owner && error_catch(create_session, owner, &error)) return owner;
    free(owner);
    return NULL;
}

void miter_close(MiterSession *session) {
    if (!session) return;
    session_close(session->session);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

int miter_set(MiterSession *session, const char *key, const char *value, MiterError *error) {
    Error raised;
    return session_try_set(session->session, key, value, &raised) ? 0 : report(&raised, error);
}

/* Returns the execution that it replaces. */
static Execution *swap_execution(Script *script, Execution *execution) {
    pthread_mutex_lock(&script->owner->lock);
    Execution *old = script->execution;
    script->execution = execution;
    if (execution) execution->query.cancelled = script->cancelled;
    pthread_mutex_unlock(&script->owner->lock);
    return old;
}

static void run_script(void *argument) {
    Script *script = argument;
    SqlText statement;
    struct ArrowArrayStream stream;
    script_next(&script->text, &statement); /* If there is none, the parser says so. */
    do {
        Error error;
        execution_end(swap_execution(script, execution_begin(script->owner->session, &error)));
        if (!script->execution) error_rethrow(&error);
        /* Both come first, because a statement that has changed a table must not be reported as failed. */
        query_check(&script->execution->query);
        arrow_stream_open(script->execution, &stream);
        if (!execution_try_sql(script->execution, statement, &error)) error_rethrow(&error);
    } while (script_next(&script->text, &statement) != SCRIPT_END);
    if (!script->result) return;
    *script->result = stream;
    swap_execution(script, NULL)->query.cancelled = false;
}

int miter_sql(MiterSession *session, const char *sql, struct ArrowArrayStream *result, MiterError *error) {
    Script script = {session, sql_text(sql), result};
    if (result) result->release = NULL;
    pthread_mutex_lock(&session->lock);
    script.next = session->running;
    session->running = &script;
    pthread_mutex_unlock(&session->lock);

    Error raised;
    bool ok = error_catch(run_script, &script, &raised);

    pthread_mutex_lock(&session->lock);
    Script **link = &session->running;
    while (*link != &script) link = &(*link)->next;
    *link = script.next;
    pthread_mutex_unlock(&session->lock);
    execution_end(script.execution);
    return ok ? 0 : report(&raised, error);
}

void miter_cancel(MiterSession *session) {
    pthread_mutex_lock(&session->lock);
    for (Script *script = session->running; script; script = script->next) {
        script->cancelled = true;
        if (script->execution) script->execution->query.cancelled = true;
    }
    pthread_mutex_unlock(&session->lock);
}
