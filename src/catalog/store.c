#include "catalog/store.h"

#include <errno.h>
#include <sqlite3.h>
#include <unistd.h>

#include "storage/local.h"
#include "storage/modify.h"

#define STORE_NAME "_miter_catalog.sqlite"
#define COLUMNS "database, name, kind, definition, view_database, view_output"

enum { STORE_VERSION = 1, BUSY_POLL_MICROS = 1000 };

struct Store {
    Query *query;
    const char *path;
    sqlite3 *connection;     /* NULL while the store is empty. */
    sqlite3_stmt *statement; /* The one that is running. */
};

static void store_close(void *resource) {
    Store *store = resource;
    sqlite3_finalize(store->statement);
    sqlite3_close(store->connection);
    store->statement = NULL;
    store->connection = NULL;
}

static void check(const Store *store, int code, int expected) {
    if (code == expected) return;
    /* SQLite calls a file malformed that the disk cannot read, and does not say why one cannot be opened. */
    bool is_system_fault = errno && errno != ENOENT && errno != EAGAIN;
    const char *reason = is_system_fault ? strerror(errno) : sqlite3_errmsg(store->connection);
    query_check(store->query);
    error_raise("CATALOG_FAILURE", "The catalog %s cannot be used: %s.", store->path, reason);
}

/* Another process's lock goes when it is done or dead, so only cancelling ends the wait. */
static int wait_for_lock(void *context, int tries) {
    const Store *store = context;
    usleep(BUSY_POLL_MICROS);
    return !store->query->cancelled;
}

static void prepare(Store *store, const char *sql, const char *const *values, int value_count) {
    sqlite3_finalize(store->statement);
    errno = 0;
    check(store, sqlite3_prepare_v2(store->connection, sql, -1, &store->statement, NULL), SQLITE_OK);
    for (int i = 0; i < value_count; i++)
        check(store, sqlite3_bind_text(store->statement, i + 1, values[i], -1, SQLITE_STATIC), SQLITE_OK);
}

static void execute(Store *store, const char *sql, const char *const *values, int value_count) {
    prepare(store, sql, values, value_count);
    check(store, sqlite3_step(store->statement), SQLITE_DONE);
}

static int read_version(Store *store) {
    prepare(store, "PRAGMA user_version", NULL, 0);
    check(store, sqlite3_step(store->statement), SQLITE_ROW);
    int version = sqlite3_column_int(store->statement, 0);
    sqlite3_reset(store->statement);
    if (version > STORE_VERSION)
        error_raise("CATALOG_FAILURE", "The catalog %s has format %d, from a later version of miter.", store->path,
                    version);
    return version;
}

static Store *store_new(Query *query, Arena *arena, const char *warehouse) {
    Store *store = arena_new(arena, Store);
    *store = (Store){query, path_join(arena, path_absolute(arena, warehouse), STORE_NAME)};
    arena_on_release(arena, store_close, store);
    return store;
}

static void connect_file(Store *store, int flags) {
    errno = 0;
    check(store, sqlite3_open_v2(store->path, &store->connection, SQLITE_OPEN_READWRITE | flags, NULL), SQLITE_OK);
    if (flags & SQLITE_OPEN_CREATE) check(store, sqlite3_db_readonly(store->connection, "main"), false);
    sqlite3_busy_handler(store->connection, wait_for_lock, store);
}

Store *store_open(Query *query, Arena *arena, const char *warehouse) {
    Store *store = store_new(query, arena, warehouse);
    struct stat status;
    if (!local_stat(store->path, &status)) return store;
    connect_file(store, 0);
    if (read_version(store) == 0) store_close(store);
    return store;
}

Store *store_begin(Query *query, Arena *arena, const char *warehouse) {
    local_make_folder(arena, warehouse);
    Store *store = store_new(query, arena, warehouse);
    connect_file(store, SQLITE_OPEN_CREATE);
    execute(store, "BEGIN IMMEDIATE", NULL, 0);
    if (read_version(store) == STORE_VERSION) return store;
    execute(store,
            "CREATE TABLE objects (database TEXT NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL, "
            "definition TEXT NOT NULL, view_database TEXT, view_output TEXT, PRIMARY KEY (database, name))",
            NULL, 0);
    execute(store, arena_printf(arena, "PRAGMA user_version = %d", STORE_VERSION), NULL, 0);
    return store;
}

void store_commit(Store *store) {
    execute(store, "COMMIT", NULL, 0);
}

static const char *column_text(const Store *store, int column) {
    const char *text = (const char *)sqlite3_column_text(store->statement, column);
    return text ? arena_strdup(store->query->arena, text) : NULL;
}

static StoreEntryList select_entries(Store *store, const char *sql, const char *const *values, int value_count) {
    StoreEntryList entries = {0};
    if (!store->connection) return entries;
    prepare(store, sql, values, value_count);
    int code;
    while ((code = sqlite3_step(store->statement)) == SQLITE_ROW) {
        list_push(store->query->arena, &entries,
                  {column_text(store, 0), column_text(store, 1), column_text(store, 2), column_text(store, 3),
                   column_text(store, 4), column_text(store, 5)});
    }
    check(store, code, SQLITE_DONE);
    return entries;
}

const StoreEntry *store_find(Store *store, const char *database, const char *name) {
    const char *key[] = {database, name};
    return select_entries(store, "SELECT " COLUMNS " FROM objects WHERE database = ? AND name = ?", key, 2).items;
}

StoreEntryList store_list(Store *store, const char *database) {
    if (!database) return select_entries(store, "SELECT " COLUMNS " FROM objects WHERE name = '' ORDER BY 1", NULL, 0);
    return select_entries(store, "SELECT " COLUMNS " FROM objects WHERE database = ? AND name <> '' ORDER BY 2",
                          &database, 1);
}

void store_put(Store *store, const StoreEntry *entry) {
    const char *values[] = {entry->database,   entry->name,          entry->kind,
                            entry->definition, entry->view_database, entry->view_output};
    execute(store, "REPLACE INTO objects (" COLUMNS ") VALUES (?, ?, ?, ?, ?, ?)", values, ARRAY_COUNT(values));
}

void store_remove(Store *store, const char *database, const char *name) {
    execute(store, "DELETE FROM objects WHERE database = ? AND name = ?", (const char *[]){database, name}, 2);
}
