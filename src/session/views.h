/* Temporary views. A view is a syntax tree, which each query that uses it analyzes again, so it is never stale.
 * Thread-safe: a view that is dropped lasts until the queries that use it have ended. */
#pragma once

#include "plan/ast.h"

/* Which definition a REL_TABLE stood for. Its name is compared by address, which tells one node from another. */
typedef struct Binding {
    const char *const *name;
    struct Definition *definition;
} Binding;
typedef LIST(Binding) BindingList;

/* A syntax tree with the arena that holds it. Unchanging once it is in a ViewSet. */
typedef struct Definition {
    atomic_uint references;
    Arena *arena;
    const Relation *relation;
    /* A DataFrame keeps the views that it was made from even when their names are reused. SQL views have none. */
    BindingList bindings;
    /* A SQL view looks for tables in the database that was current when it was made. */
    TableNameList table_names;
    const char *database;
    /* A cached table has these in place of a relation, once its rows are computed. */
    struct Execution *cached;
    const char *fingerprint;
    const void *payload; /* For sets that hold other things than relations. */
} Definition;

/* It lasts as long as any arena that holds it. */
Definition *definition_create(Arena *holder);
void definition_hold(Arena *holder, Definition *definition);

/* All zeros is the empty set. Names are compared without regard to case. */
typedef struct ViewSet {
    struct View *first;
} ViewSet;

/* NULL if there is none. The arena holds the result. */
Definition *views_find(const ViewSet *views, Arena *holder, const char *name);
/* False, and no change, if the name is taken and not to be replaced. */
bool views_put(ViewSet *views, const char *name, Definition *definition, bool replace);
bool views_drop(ViewSet *views, const char *name);
void views_clear(ViewSet *views);
/* In order. */
NameList views_names(const ViewSet *views, Arena *arena);
