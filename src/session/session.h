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

/* Its cached tables. */
ViewSet *session_caches(Session *session);
/* Its own functions. The payload of each is a Function. */
ViewSet *session_functions(Session *session);

#define GLOBAL_VIEW_DATABASE "global_temp"

/* A REL_TABLE of a view, and the database in which the view was made. */
typedef struct ViewName {
    const char *const *name;
    const char *database;
    bool sees_temporary_views;
} ViewName;

typedef struct Execution {
    Query query;  /* Each attempt at the statement has a new arena. */
    bool has_run; /* Analysis is over, so an error is one of execution. */
    Arena *arena;
    Session *session;
    Config config;
    Definition *syntax; /* The statement's tree is on its arena, so that a view can keep it. */
    BindingList used;   /* The views that analysis has found so far. */

    bool only_plans; /* Nothing will be run, so the DataFrame steps that run their input during analysis do not. */
    bool keeps_final_plan; /* execution_collect sets final_plan. */
    const char *final_plan;

    /* For session/objects.c and session/cache.c. */
    LIST(ViewName) view_names;
    NameList stored_used; /* The stored tables and views that analysis has found. */
    uint64_t stored_hash; /* Of their definitions. */
    bool ignores_caches;
    const char *const *uncached_name; /* The REL_TABLE whose cache this execution fills. */

    /* The result. A statement without one has no columns and no pages. */
    ColumnList columns;
    bool is_plan; /* It is one text, made by EXPLAIN. */
    uint32_t page_count;
    struct RowSet *rows;
    const Batch *batch; /* The one page of a result that no plan made. */
} Execution;

/* Takes the session's settings as they are now. NULL on an error. */
Execution *execution_begin(Session *session, Error *error);
/* Has it recorded for the profile page and the progress bar, if the process has either, until profile_end. */
void execution_profile(Execution *execution);
/* Accepts NULL. */
void execution_end(Execution *execution);

/* Parses and runs one statement. Returns false on an error. */
bool execution_try_sql(Execution *execution, SqlText sql, Error *error);
/* Runs body, and again if files vanished under it. Once it has raised, nothing that it made is left. */
void execution_attempt(Execution *execution, void (*body)(Execution *execution, const void *argument),
                       const void *argument);
const Plan *execution_analyze(Execution *execution, const Relation *relation);
const Plan *execution_optimize(Execution *execution, const Plan *plan);
/* Optimizes and runs an analyzed plan. Its rows become the result. */
void execution_collect(Execution *execution, const Plan *plan);
const char *execution_explain(Execution *execution, const Relation *relation, ExplainMode mode);
/* Makes execution->syntax the definition of a relation that has been analyzed, bound to the views that it used. */
Definition *execution_define(Execution *execution, const Relation *relation);
/* The relation of a definition, with its bindings in force for this execution. The caller holds the definition. */
const Relation *execution_use(Execution *execution, Definition *definition);

/* Adds the place at which an expression raised to the message, while the text that it points into is still there. */
void error_show_position(Error *error);

/* A page of the result, as flat vectors. It lasts no longer than the arena or the execution. Thread-safe. */
const Batch *execution_page(const Execution *execution, Arena *arena, uint32_t index);
