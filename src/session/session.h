/* A session holds settings and temporary views. An execution is one statement in it, from its text to its last row.
 * Many executions may run in one session at once, each on its own thread, and they may outlast it.
 * Whatever has no Error parameter raises, so front doors call it inside error_catch. */
#pragma once

#include "parser/parser.h"
#include "session/settings.h"
#include "session/views.h"

typedef struct Session Session;

Session *session_create(void);
/* Its memory goes when its executions have ended too. */
void session_close(Session *session);
/* A NULL value restores the default, and a NULL key all of them. */
void session_set(Session *session, const char *key, const char *value);
/* As session_set. Returns false on an error. */
bool session_try_set(Session *session, const char *key, const char *value, Error *error);
/* The session's own views, or the process's global ones. */
ViewSet *session_views(Session *session, bool global);

#define GLOBAL_VIEW_DATABASE "global_temp"

typedef struct Execution {
    Query query;
    Session *session;
    Config config;
    Definition *syntax; /* The statement's tree is on its arena, so that a view can keep it. */
    BindingList used;   /* The views that analysis has found so far. */

    /* The result. A statement without one has no columns and no pages. */
    ColumnList columns;
    bool is_plan; /* It is one text, made by EXPLAIN. */
    uint32_t page_count;
    struct RowSet *rows;
    const Batch *batch; /* The one page of a result that no plan made. */
} Execution;

/* Takes the session's settings as they are now. NULL on an error. */
Execution *execution_begin(Session *session, Error *error);
/* Accepts NULL. */
void execution_end(Execution *execution);

/* Parses and runs one statement. Returns false on an error. */
bool execution_try_sql(Execution *execution, SqlText sql, Error *error);
void execution_run(Execution *execution, const Statement *statement);
const Plan *execution_analyze(Execution *execution, const Relation *relation);
/* Optimizes and runs an analyzed plan. Its rows become the result. */
void execution_collect(Execution *execution, const Plan *plan);
const char *execution_explain(Execution *execution, const Relation *relation, ExplainMode mode);
/* Makes execution->syntax the definition of a relation that has been analyzed, bound to the views that it used. */
Definition *execution_define(Execution *execution, const Relation *relation);
/* The relation of a definition, with its bindings in force for this execution. The caller holds the definition. */
const Relation *execution_use(Execution *execution, Definition *definition);

/* A page of the result, as flat vectors. It lasts no longer than the arena or the execution. Thread-safe. */
const Batch *execution_page(const Execution *execution, Arena *arena, uint32_t index);
