#include "storage/file_system.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/hash.h"
#include "storage/backend.h"
#include "storage/io_pool.h"
#include "storage/local.h"
#include "storage/remote_file.h"

const Backend *backend_of(const char *path) {
    return (const Backend *[]){&local_backend, &s3_backend, &webhdfs_backend}[path_kind(path)];
}

void fs_raise(const char *action, const char *path, const char *reason) {
    error_raise("FAILED_FILE_OPERATION", "Cannot %s %s: %s%s", action, path, reason,
                path_has_suffix(reason, ".") ? "" : ".");
}

void file_raise_changed(const char *path) {
    error_raise(ERROR_FILE_CHANGED, "The file %s was deleted or changed while the query read it.", path);
}

void file_check_range(const ByteSource *source, uint64_t offset, size_t length) {
    if (offset > source->size || length > source->size - offset)
        error_raise("FAILED_READ_FILE.NO_HINT", "The file %s is damaged: it points past its own end.", source->path);
}

void status_complete(FileStatus *status, int64_t now_nanos) {
    status->age_nanos = now_nanos - status->modified_nanos;
    if (!status->is_folder)
        status->identity = hash_combine(hash_bytes(status->version, strlen(status->version)), status->size);
}

bool fs_stat(const Query *query, Arena *arena, const char *path, FileStatus *status) {
    return backend_of(path)->stat(query, arena, path, status);
}

bool fs_exists(const Query *query, Arena *arena, const char *path) {
    return fs_stat(query, arena, path, &(FileStatus){0});
}

FolderContent fs_list(const Query *query, Arena *arena, const char *path) {
    return backend_of(path)->list(query, arena, path);
}

typedef struct Listings {
    const Query *query;
    Arena *arena;
    NameList paths;
    FolderContent *contents;
} Listings;

static void list_one(void *argument, uint32_t task, uint32_t worker) {
    const Listings *all = argument;
    all->contents[task] = fs_list(all->query, arena_create(all->arena), all->paths.items[task]);
}

FolderContent *fs_list_all(const Query *query, Arena *arena, NameList paths) {
    FolderContent *contents = arena_array(arena, FolderContent, paths.count);
    if (paths.count > 1 && path_is_remote(paths.items[0])) {
        io_run(query, paths.count, list_one, &(Listings){query, arena, paths, contents});
        return contents;
    }
    for (uint32_t i = 0; i < paths.count; i++) contents[i] = fs_list(query, arena, paths.items[i]);
    return contents;
}

const FolderEntry *folder_find(FolderContent content, const char *name) {
    list_each (entry, content.entries)
        if (strcmp(entry->name, name) == 0) return entry;
    return NULL;
}

Buffer fs_read(const Query *query, Arena *arena, const char *path) {
    return backend_of(path)->read(query, arena, path);
}

void fs_write(const Query *query, Arena *arena, const char *path, const void *bytes, size_t length) {
    backend_of(path)->write(query, arena, path, bytes, length);
}

void fs_make_folder(const Query *query, Arena *arena, const char *path) {
    backend_of(path)->make_folder(query, arena, path);
}

bool fs_move(const Query *query, Arena *arena, const char *from, const char *to) {
    return backend_of(from)->move(query, arena, from, to);
}

void fs_move_tree(const Query *query, Arena *arena, const char *from, const char *to) {
    if (path_kind(from) != path_kind(to) ||
        (path_is_remote(from) && strcmp(path_authority(arena, from), path_authority(arena, to)) != 0))
        fs_raise("move to another file system", from, to);
    if (path_below(from, to)) fs_raise("move", from, "the target lies within it");
    backend_of(from)->move_tree(query, arena, from, to);
}

void fs_remove_file(const Query *query, Arena *arena, const char *path) {
    backend_of(path)->remove_file(query, arena, path);
}

void fs_remove_folder(const Query *query, Arena *arena, const char *path) {
    backend_of(path)->remove_folder(query, arena, path);
}

void fs_remove_tree(const Query *query, Arena *arena, const char *path) {
    if (path_is_remote(path) && !*path_in_store(path)) fs_raise("delete", path, "it is the root of a store");
    backend_of(path)->remove_tree(query, arena, path);
}

void fs_sync(const char *path) {
    if (!path_is_remote(path)) local_sync(path);
}

typedef struct Detached {
    Query query;
    DetachedBody body;
    void *argument;
} Detached;

static void run_detached(void *argument) {
    Detached *detached = argument;
    detached->query.arena = arena_create(NULL);
    detached->body(detached->argument, &detached->query, detached->query.arena);
}

bool fs_detached(const Settings *settings, bool briefly, DetachedBody body, void *argument, Error *error) {
    enum { BRIEF_ATTEMPTS = 3, BRIEF_SECONDS = 5 };
    Settings own = *settings;
    if (briefly) own.storage_attempts = MIN(own.storage_attempts, (int64_t)BRIEF_ATTEMPTS);
    if (briefly) own.storage_timeout_seconds = MIN(own.storage_timeout_seconds, (int64_t)BRIEF_SECONDS);
    Detached detached = {{.settings = &own}, body, argument};
    Error ignored;
    bool ok = error_catch(run_detached, &detached, error ? error : &ignored);
    arena_destroy(detached.query.arena);
    return ok;
}

bool fs_insist(const Settings *settings, bool briefly, const char *path, DetachedBody body, void *argument,
               Error *error) {
    enum { LOCAL_ATTEMPTS = 3 };
    for (int left = path_is_remote(path) ? 1 : LOCAL_ATTEMPTS; left > 0; left--)
        if (fs_detached(settings, briefly, body, argument, error)) return true;
    return false;
}

void fs_tasks_run(Query *query, bool is_remote, uint32_t count, TaskBody body, void *argument) {
    if (is_remote)
        io_run(query, count, body, argument);
    else
        tasks_run(query, count, body, argument);
}

bool file_open(const Query *query, Arena *arena, const char *path, const FileStatus *known, File *file) {
    if (!path_is_remote(path)) return local_file_open(arena, path, file);
    FileStatus status = known ? *known : (FileStatus){0};
    if (!known && !fs_stat(query, arena, path, &status)) return false;
    if (status.is_folder) error_raise("FAILED_READ_FILE.NO_HINT", "%s is not a regular file.", path);
    remote_file_open(query, arena, path, status, file);
    return true;
}

void file_close(File *file) {
    if (file->remote)
        remote_file_close(file);
    else
        local_file_close(file);
}

bool file_is_changing(const File *file) {
    return file->remote ? remote_file_is_changing(file) : local_file_is_changing(file);
}

const char *file_version(Arena *arena, const ByteSource *source) {
    const File *file = (const File *)source;
    return file->remote ? file->status.version : arena_printf(arena, "%" PRId64, file->status.modified_nanos);
}

void file_open_version(const Query *query, Arena *arena, const char *path, uint64_t size, const char *version,
                       File *file) {
    FileStatus known = {.size = size, .version = arena_strdup(arena, version)};
    status_complete(&known, 0);
    if (!file_open(query, arena, path, &known, file) ||
        (*version && (file->source.size != size || strcmp(file_version(arena, &file->source), version) != 0)))
        file_raise_changed(path);
}

uint64_t random_number(void) {
    uint64_t number;
    if (getrandom(&number, sizeof number, 0) != sizeof number) local_raise("read", "the system's random bytes");
    return number;
}

void random_uuid(char *text) {
    uint16_t words[8];
    memcpy(words, (uint64_t[]){random_number(), random_number()}, sizeof words);
    snprintf(text, UUID_TEXT_BYTES, "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", words[0], words[1], words[2],
             words[3] & 0xfffU, (words[4] & 0x3fffU) | 0x8000U, words[5], words[6], words[7]);
}
