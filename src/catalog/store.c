/* A catalog on S3 or HDFS is the same file. It is read whole into memory; a change holds a lock beside it, and
 * replaces the file in one step. */
#include "catalog/store.h"

#include <errno.h>
#include <sqlite3.h>
#include <unistd.h>

#include "base/memory.h"
#include "storage/file_system.h"

#define STORE_NAME "_miter_catalog.sqlite"
/* On a store, for the lock and for drafts. */
#define WORK_FOLDER_NAME "_miter_catalog.work"
#define COLUMNS "database, name, kind, definition, view_database, view_output"

enum { STORE_VERSION = 1, BUSY_POLL_MICROS = 1000, COMMIT_ATTEMPTS = 3, INSISTING_POLLS = 10000 };

typedef struct Change {
    const char *sql, *const *values;
    int value_count;
} Change;

struct Store {
    Query *query;
    const char *path;
    sqlite3 *connection;     /* NULL while the store is empty. */
    sqlite3_stmt *statement; /* The one that is running. */
    Arena *lock_arena;       /* For a change to a remote file. */
    FolderLock *lock;
    LIST(Change) changes;
    bool insists;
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
    if (!store->insists) query_check(store->query);
    error_raise("CATALOG_FAILURE", "The catalog %s cannot be used: %s.", store->path, reason);
}

/* Another process's lock goes when it is done or dead, so only cancelling ends the wait. But one who
 * insists holds a lock for which the other may be waiting. */
static int wait_for_lock(void *context, int tries) {
    const Store *store = context;
    usleep(BUSY_POLL_MICROS);
    return store->insists ? tries < INSISTING_POLLS : !store->query->cancelled;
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

static void change(Store *store, const char *sql, const char *const *values, int value_count) {
    Arena *arena = store->query->arena;
    list_push(arena, &store->changes, {sql, arena_copy(arena, values, value_count * sizeof *values), value_count});
    execute(store, sql, values, value_count);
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

static void connect_file(Store *store, const char *path, int flags) {
    errno = 0;
    check(store, sqlite3_open_v2(path, &store->connection, SQLITE_OPEN_READWRITE | flags, NULL), SQLITE_OK);
    if (flags & SQLITE_OPEN_CREATE) check(store, sqlite3_db_readonly(store->connection, "main"), false);
    sqlite3_busy_handler(store->connection, wait_for_lock, store);
}

static void connect_remote(Store *store, Arena *arena) {
    Buffer file = fs_read(store->query, arena, store->path);
    connect_file(store, ":memory:", 0);
    if (file.length == 0) return;
    unsigned char *copy = sqlite3_malloc64(file.length);
    check(store, copy ? SQLITE_OK : SQLITE_NOMEM, SQLITE_OK);
    memcpy(copy, file.data, file.length);
    sqlite3_int64 length = (sqlite3_int64)file.length;
    unsigned flags = SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE;
    check(store, sqlite3_deserialize(store->connection, "main", copy, length, length, flags), SQLITE_OK);
}

Store *store_open(Query *query, Arena *arena, const char *warehouse) {
    Store *store = store_new(query, arena, warehouse);
    if (path_is_remote(warehouse))
        connect_remote(store, arena);
    else if (fs_exists(query, arena, store->path))
        connect_file(store, store->path, 0);
    if (store->connection && read_version(store) == 0) store_close(store);
    return store;
}

Store *store_begin(Query *query, Arena *arena, const char *warehouse) {
    Store *store = store_new(query, arena, warehouse);
    if (path_is_remote(warehouse)) {
        store->lock_arena = arena_create(arena);
        store->lock = fs_lock(query, store->lock_arena, path_join(arena, warehouse, WORK_FOLDER_NAME));
        connect_remote(store, arena);
    } else {
        fs_make_folder(query, arena, warehouse);
        connect_file(store, store->path, SQLITE_OPEN_CREATE);
    }
    execute(store, "BEGIN IMMEDIATE", NULL, 0);
    if (read_version(store) == STORE_VERSION) return store;
    change(store,
           "CREATE TABLE objects (database TEXT NOT NULL, name TEXT NOT NULL, kind TEXT NOT NULL, "
           "definition TEXT NOT NULL, view_database TEXT, view_output TEXT, PRIMARY KEY (database, name))",
           NULL, 0);
    change(store, arena_printf(arena, "PRAGMA user_version = %d", STORE_VERSION), NULL, 0);
    return store;
}

static void free_bytes(void *resource) {
    sqlite3_free(*(void **)resource);
}

static void replace_remote(void *argument, const Query *query, Arena *arena) {
    const Store *store = argument;
    void **bytes = arena_new(arena, void *);
    arena_on_release(arena, free_bytes, bytes);
    sqlite3_int64 length = 0;
    *bytes = sqlite3_serialize(store->connection, "main", &length, 0);
    check(store, *bytes ? SQLITE_OK : SQLITE_NOMEM, SQLITE_OK);
    char uuid[UUID_TEXT_BYTES];
    random_uuid(uuid);
    const char *draft = arena_printf(arena, "%s/" WORK_FOLDER_NAME "/%s", path_parent(arena, store->path), uuid);
    fs_write(query, arena, draft, *bytes, (size_t)length);
    folder_lock_check(store->lock);
    fs_move(query, arena, draft, store->path);
}

void store_commit(Store *store) {
    if (!store->insists) query_check(store->query);
    execute(store, "COMMIT", NULL, 0);
    if (!store->lock) return;
    Error error;
    if (!fs_detached(store->query->settings, false, replace_remote, store, &error)) error_rethrow(&error);
    arena_reset(store->lock_arena);
    store->lock = NULL;
}

static void commit_once(void *store) {
    store_commit(store);
}

static void commit_anew(void *argument) {
    Store *store = argument;
    if (!sqlite3_get_autocommit(store->connection)) execute(store, "ROLLBACK", NULL, 0);
    execute(store, "BEGIN IMMEDIATE", NULL, 0);
    list_each (made, store->changes) execute(store, made->sql, made->values, made->value_count);
    store_commit(store);
}

bool store_insist_on_commit(Store *store, Error *error) {
    store->insists = true;
    bool ok = error_catch(commit_once, store, error);
    for (int attempt = 1; !ok && !store->lock && attempt < COMMIT_ATTEMPTS; attempt++)
        ok = error_catch(commit_anew, store, error);
    return ok;
}

static const char *column_text(const Store *store, int column) {
    const char *text = (const char *)sqlite3_column_text(store->statement, column);
    if (!text && sqlite3_errcode(store->connection) == SQLITE_NOMEM) memory_raise_exhausted("the catalog");
    return text ? arena_strdup(store->query->arena, text) : NULL;
}

static StoreEntryList select_entries(Store *store, const char *sql, const char *const *values, int value_count) {
    StoreEntryList entries = {0};
    if (!store->connection) return entries;
    prepare(store, sql, values, value_count);
    int code;
    while ((code = sqlite3_step(store->statement)) == SQLITE_ROW) {
        list_push(store->query->arena, &entries,
                  {column_text(store, 0),
                   column_text(store, 1),
                   column_text(store, 2),
                   column_text(store, 3),
                   column_text(store, 4),
                   {column_text(store, 5)}});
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
    change(store, "REPLACE INTO objects (" COLUMNS ") VALUES (?, ?, ?, ?, ?, ?)", values, ARRAY_COUNT(values));
}

void store_remove(Store *store, const char *database, const char *name) {
    change(store, "DELETE FROM objects WHERE database = ? AND name = ?", (const char *[]){database, name}, 2);
}
