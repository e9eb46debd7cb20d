/* The catalog's file: one SQLite database in the warehouse folder, which many processes may use at once. It keeps each
 * database, table and view as the statement that creates it. docs/formats.md gives the format. */
#pragma once

#include "base/list.h"
#include "base/query.h"

typedef struct StoreEntry {
    const char *database;
    const char *name; /* "" for the database itself. */
    const char *kind; /* database, table or view. */
    const char *definition;
    const char *view_database; /* Where a view's unqualified names are looked up. */
    union {
        const char *view_output; /* The columns that a view's query had, written as one qualified name; or NULL. */
        const char *revision;    /* Of a table: differs each time that it is stored. Optional. */
    };
} StoreEntry;
typedef LIST(StoreEntry) StoreEntryList;

typedef struct Store Store;

/* Closed with the arena. Without a file, the store is empty. */
Store *store_open(Query *query, Arena *arena, const char *warehouse);
/* Makes the file if need be, and waits for other writers. Changes are undone unless committed before the arena goes. */
Store *store_begin(Query *query, Arena *arena, const char *warehouse);
void store_commit(Store *store);
/* For a change that must follow one made elsewhere: if the commit fails, it makes the changes anew and tries again.
 * Cancelling does not stop it. Returns false on an error. */
bool store_insist_on_commit(Store *store, Error *error);

/* Names are in lower case. Results are on the query's arena. NULL if there is none. */
const StoreEntry *store_find(Store *store, const char *database, const char *name);
/* A database's tables and views, or for NULL the databases, by name. */
StoreEntryList store_list(Store *store, const char *database);
void store_put(Store *store, const StoreEntry *entry);
void store_remove(Store *store, const char *database, const char *name);
