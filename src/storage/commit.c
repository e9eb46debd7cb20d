#include "storage/commit.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/names.h"
#include "storage/backend.h"
#include "storage/commit_record.h"
#include "storage/local.h"
#include "storage/uploads.h"

/* On a store, a staging folder that has gained no file for this long is a dead writer's. */
#define DEAD_STAGING_NANOS (NANOS_PER_SECOND * 24 * 3600)

enum { S3_MAX_KEY_BYTES = 1024 };

struct StagedFile {
    Commit *commit;
    uint64_t number, size;
    const char *path;
    int *descriptor; /* For a store, of a nameless local file, which is sent when it is closed. */
};

typedef struct Removal {
    const char *relative_path;
    bool keep_folders;
} Removal;
typedef LIST(Removal) RemovalList;

struct Commit {
    Query *query;
    Arena *arena;
    const char *staging;
    Uploads *uploads; /* NULL for a local folder. */
    atomic_uint_fast64_t next_number;
    uint64_t first_number;

    CommitRecord record; /* Has only the added files until it is published. */
    RemovalList removals;
    FolderLock *lock;
    bool made_folder, published;
};

static void apply_pending(const Query *query, Arena *arena, const char *folder, FolderLock *lock) {
    const CommitRecord *record = record_read(query, arena, folder);
    if (record) record_apply(query, arena, record, lock);
}

static bool is_staging(const FolderEntry *entry) {
    return entry->is_folder && strncmp(entry->name, STAGING_PREFIX, strlen(STAGING_PREFIX)) == 0;
}

/* A live writer holds the lock of its staging folder. Needs the table's lock, under which those are made. */
static void clear_dead_local_staging(const Query *query, Arena *arena, const char *folder) {
    FolderContent content = fs_list(query, arena, folder);
    list_each (entry, content.entries) {
        if (!is_staging(entry)) continue;
        const char *path = path_join(arena, folder, entry->name);
        int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (descriptor < 0) continue;
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) local_remove_tree(path);
        close(descriptor);
    }
}

/* Needs the table's lock, and no pending record. A writer that was only slow finds its files gone, and fails. */
static void clear_dead_remote_staging(const Commit *commit, Arena *arena, FolderContent content) {
    list_each (entry, content.entries) {
        if (!is_staging(entry) || strcmp(entry->name, commit->record.staging_name) == 0) continue;
        const char *path = path_join(arena, commit->record.folder, entry->name);
        FolderContent staged = fs_list(commit->query, arena, path);
        bool is_dead = staged.entries.count > 0;
        list_each (file, staged.entries) is_dead &= file->status->age_nanos > DEAD_STAGING_NANOS;
        if (is_dead) fs_remove_tree(commit->query, arena, path);
    }
}

static void remove_remote_traces(void *argument, const Query *query, Arena *arena) {
    const Commit *commit = argument;
    fs_remove_tree(query, arena, commit->staging);
    if (commit->made_folder) fs_remove_folder(query, arena, commit->record.folder);
}

static void abandon(void *resource) {
    Commit *commit = resource;
    if (commit->published) return;
    if (commit->uploads) {
        fs_detached(commit->query->settings, true, remove_remote_traces, commit, NULL);
        return;
    }
    local_remove_tree(commit->staging);
    if (commit->made_folder) rmdir(commit->record.folder);
}

/* A write to one partition's folder must not overtake a commit of its table. */
static void finish_pending_above(const Commit *commit) {
    for (const char *path = commit->record.folder; strchr(path_name(path), '=');) {
        path = path_parent(commit->arena, path);
        if (record_settle_above(commit->query, commit->arena, path))
            error_raise("FAILED_FILE_OPERATION", "An interrupted write to %s could not be finished.", path);
    }
}

/* False if another writer, giving up, removed the folder meanwhile. */
static bool make_local_staging(Commit *commit, Arena *scratch) {
    const char *folder = commit->record.folder;
    arena_reset(scratch);
    commit->made_folder |= local_make_folder(scratch, folder);
    FolderLock *lock = fs_lock(commit->query, scratch, folder);
    if (!lock) return false;
    apply_pending(commit->query, scratch, folder, lock);
    clear_dead_local_staging(commit->query, scratch, folder);
    if (mkdir(commit->staging, 0777) != 0 && errno != ENOENT) local_raise("write to", folder);
    return local_lock(commit->query, commit->arena, commit->staging);
}

static void check_remote_folder(Commit *commit, Arena *scratch) {
    FileStatus status;
    commit->made_folder = !fs_stat(commit->query, scratch, commit->record.folder, &status);
    if (!commit->made_folder && !status.is_folder)
        error_raise("FAILED_FILE_OPERATION", "Cannot write to %s: it is a file, not a folder.", commit->record.folder);
}

static Commit *commit_new(Query *query, Arena *arena, const char *staging) {
    Commit *commit = arena_new(arena, Commit);
    *commit = (Commit){query, arena, staging, .record = {path_parent(arena, staging), path_name(staging)}};
    return commit;
}

Commit *commit_begin(Query *query, Arena *arena, const char *folder) {
    char uuid[UUID_TEXT_BYTES];
    random_uuid(uuid);
    Commit *commit = commit_new(query, arena, path_join(arena, folder, arena_printf(arena, STAGING_PREFIX "%s", uuid)));
    arena_on_release(arena, abandon, commit);
    finish_pending_above(commit);
    Arena *scratch = arena_create(arena);
    if (path_is_remote(folder)) {
        check_remote_folder(commit, scratch);
        commit->uploads = uploads_create(query, arena);
    } else if (!make_local_staging(commit, scratch)) {
        if (!make_local_staging(commit, scratch)) local_raise("write to", folder);
    }
    arena_destroy(scratch);
    return commit;
}

const char *commit_staging(const Commit *commit) {
    return path_absolute(commit->arena, commit->staging);
}

Commit *commit_join(Query *query, Arena *arena, const char *staging) {
    Commit *commit = commit_new(query, arena, arena_strdup(arena, staging));
    commit->next_number = commit->first_number = random_number() >> 1;
    if (path_is_remote(staging)) commit->uploads = uploads_create(query, arena);
    return commit;
}

void commit_flush(Commit *commit) {
    if (commit->uploads) {
        uploads_finish(commit->uploads);
        return;
    }
    for (uint64_t number = commit->first_number; number < commit->next_number; number++)
        fs_sync(staged_path(commit->arena, commit->staging, number));
}

static StagedFile *staged_file_new(Commit *commit, Arena *arena, uint64_t number) {
    StagedFile *file = arena_new(arena, StagedFile);
    *file = (StagedFile){commit, number, .path = staged_path(arena, commit->staging, number)};
    return file;
}

StagedFile *commit_adopt(Commit *commit, uint64_t number) {
    return staged_file_new(commit, commit->arena, number);
}

uint64_t staged_file_number(const StagedFile *file) {
    return file->number;
}

/* What errors name when the local disk fails. */
static const char *written_place(const StagedFile *file) {
    return file->commit->uploads ? file->commit->query->settings->local_directory : file->path;
}

StagedFile *commit_create_file(Commit *commit, Arena *arena) {
    StagedFile *file = staged_file_new(commit, arena, atomic_fetch_add(&commit->next_number, 1));
    file->descriptor = local_descriptor(arena);
    *file->descriptor = commit->uploads ? local_nameless_file(written_place(file))
                                        : open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (*file->descriptor < 0) local_raise(commit->uploads ? "create a file in" : "create", written_place(file));
    return file;
}

void staged_file_write(StagedFile *file, const void *bytes, size_t length) {
    local_write(*file->descriptor, written_place(file), bytes, length);
    file->size += length;
    /* Starts the disk now, so that the commit has little left to wait for. */
    enum { WRITE_BACK_BYTES = 256 << 10 };
    if (length >= WRITE_BACK_BYTES && !file->commit->uploads)
        sync_file_range(*file->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void staged_file_close(StagedFile *file) {
    if (file->commit->uploads) {
        uploads_add(file->commit->uploads, file->descriptor, file->size, file->path);
        return;
    }
    int descriptor = *file->descriptor;
    *file->descriptor = -1;
    sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    if (close(descriptor) != 0) local_raise("write", file->path);
}

void commit_lock(Commit *commit) {
    const char *folder = commit->record.folder;
    if (commit->uploads) uploads_finish(commit->uploads);
    commit->lock = fs_lock(commit->query, commit->arena, folder);
    if (!commit->lock) local_raise("lock", folder);
    if (!commit->uploads) {
        apply_pending(commit->query, commit->arena, folder, commit->lock);
        return;
    }
    FolderContent content = fs_list(commit->query, commit->arena, folder);
    if (folder_find(content, COMMIT_RECORD_NAME)) apply_pending(commit->query, commit->arena, folder, commit->lock);
    clear_dead_remote_staging(commit, commit->arena, content);
}

/* Whatever would keep the file from its place must be found before the commit point. */
void commit_add(Commit *commit, const StagedFile *file, const char *relative_path) {
    const char *path = path_join(commit->arena, commit->record.folder, relative_path);
    PathKind kind = path_kind(path);
    bool is_too_long = kind == PATH_S3 ? strlen(path_in_store(path)) > S3_MAX_KEY_BYTES : strlen(path) >= PATH_MAX;
    const char *name = relative_path;
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1) {
        if (slash - name > NAME_MAX || is_too_long)
            error_raise("INVALID_PARTITION_VALUE", "The folder name %.60s... is too long for the file system.", name);
        if (kind == PATH_LOCAL) local_check_writable(arena_strndup(commit->arena, path, strlen(path) - strlen(slash)));
    }
    if (is_too_long) error_raise("INVALID_LOCATION", "The path %s is too long for the file system.", path);
    list_push(commit->arena, &commit->record.steps, {STEP_ADD, relative_path, file->number});
}

void commit_withdraw(Commit *commit, const char *relative_folder) {
    uint32_t kept = 0;
    list_each (added, commit->record.steps)
        if (!path_below(relative_folder, added->path)) commit->record.steps.items[kept++] = *added;
    commit->record.steps.count = kept;
}

void commit_remove(Commit *commit, const char *relative_path, bool keep_folders) {
    list_push(commit->arena, &commit->removals, {relative_path, keep_folders});
}

/* What is not the table's data stays: other writers' work in progress, the catalog, a repository's own folder. */
static bool survives_overwrite(const char *name) {
    if (name[0] == '.') return !path_has_suffix(name, ".crc");
    return strncmp(name, "_miter", 6) == 0 || strcmp(name, "_SUCCESS") == 0;
}

/* Adds the steps for the files in some folders, and returns the folders in those. */
static RemovalList remove_level(Commit *commit, RemovalList folders) {
    Arena *arena = commit->arena;
    NameList paths = {0};
    list_each (folder, folders) {
        const char *top = commit->record.folder;
        list_push(arena, &paths, *folder->relative_path ? path_join(arena, top, folder->relative_path) : top);
        if (!commit->uploads) local_check_writable(paths.items[paths.count - 1]);
    }
    const FolderContent *content = fs_list_all(commit->query, arena, paths);
    RemovalList below = {0};
    list_each (folder, folders) {
        bool is_top = !*folder->relative_path;
        list_each (entry, content->entries) {
            if (is_top && survives_overwrite(entry->name)) continue;
            const char *path = is_top ? entry->name : path_join(arena, folder->relative_path, entry->name);
            if (entry->is_folder && !entry->is_link)
                list_push(arena, &below, {path, folder->keep_folders});
            else
                list_push(arena, &commit->record.steps, {STEP_REMOVE_FILE, path});
        }
        content++;
    }
    return below;
}

/* Longer first, so a folder comes after those in it. */
static int compare_folders(const void *a, const void *b) {
    const char *left = *(const char *const *)a, *right = *(const char *const *)b;
    return strlen(left) != strlen(right) ? COMPARE(strlen(right), strlen(left)) : strcmp(left, right);
}

/* Files are added before any is removed, so other engines never find the table empty. */
static void add_removal_steps(Commit *commit) {
    Arena *arena = commit->arena;
    RemovalList level = {0};
    NameList emptied = {0};
    list_each (removal, commit->removals) {
        const char *path = removal->relative_path;
        if (*path && !commit->uploads && local_is_link(path_join(arena, commit->record.folder, path)))
            list_push(arena, &commit->record.steps, {STEP_REMOVE_FILE, path});
        else
            list_push(arena, &level, *removal);
        while (!removal->keep_folders && strchr(path, '/')) {
            path = path_parent(arena, path);
            list_push(arena, &emptied, path);
        }
    }
    for (; level.count; level = remove_level(commit, level))
        list_each (folder, level)
            if (*folder->relative_path && !folder->keep_folders) list_push(arena, &emptied, folder->relative_path);
    if (emptied.count) qsort(emptied.items, emptied.count, sizeof *emptied.items, compare_folders);
    list_each (path, emptied)
        if (path == emptied.items || strcmp(path[-1], *path) != 0)
            list_push(arena, &commit->record.steps, {STEP_REMOVE_FOLDER, *path});
}

static void sync_file(void *argument, uint32_t task, uint32_t worker) {
    fs_sync(((const char *const *)argument)[task]);
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* After the commit point, a staged file that is missing counts as moved. */
static void secure_staged_files(const Commit *commit) {
    Arena *arena = commit->arena;
    NameList staged = {0}, present = {0};
    list_each (added, commit->record.steps)
        list_push(arena, &staged, staged_path(arena, commit->staging, added->number));
    if (!commit->uploads) {
        tasks_run(commit->query, staged.count, sync_file, (void *)staged.items);
        return;
    }
    uploads_finish(commit->uploads);
    FolderContent content = staged.count ? fs_list(commit->query, arena, commit->staging) : (FolderContent){0};
    list_each (entry, content.entries) list_push(arena, &present, entry->name);
    names_sort(present);
    list_each (path, staged) {
        const char *name = path_name(*path);
        if (!present.count || !bsearch(&name, present.items, present.count, sizeof name, compare_strings))
            error_raise("FAILED_FILE_OPERATION", "The file %s vanished before it was committed.", *path);
    }
}

typedef struct Access {
    const Commit *commit;
    NameList folders;
} Access;

static void check_access(void *argument, uint32_t task, uint32_t worker) {
    const Access *access = argument;
    Arena *arena = arena_create(access->commit->arena);
    backend_of(access->commit->staging)->check_writable(access->commit->query, arena, access->folders.items[task]);
    arena_destroy(arena);
}

static const char *draft_path(Arena *arena, const Commit *commit) {
    return path_join(arena, commit->staging, ".record");
}

static void place_record(void *argument, const Query *query, Arena *arena) {
    const Commit *commit = argument;
    const char *folder = commit->record.folder, *path = path_join(arena, folder, COMMIT_RECORD_NAME);
    /* A move whose answer was lost finds no file the second time. */
    if (!fs_move(query, arena, draft_path(arena, commit), path) && !record_read(query, arena, folder))
        error_raise("FAILED_FILE_OPERATION", "The folder %s vanished before it was committed.", commit->staging);
}

static void finish(void *argument, const Query *query, Arena *arena) {
    const Commit *commit = argument;
    fs_sync(commit->record.folder);
    record_apply(query, arena, &commit->record, commit->lock);
}

void commit_publish(Commit *commit) {
    Arena *arena = commit->arena;
    const Settings *settings = commit->query->settings;
    secure_staged_files(commit);
    add_removal_steps(commit);
    if (backend_of(commit->staging)->check_writable) {
        Access access = {commit, record_touched_folders(arena, &commit->record)};
        fs_tasks_run(commit->query, true, access.folders.count, check_access, &access);
    }
    Buffer record = record_encode(arena, &commit->record);
    fs_write(commit->query, arena, draft_path(arena, commit), record.data, record.length);
    fs_sync(commit->staging);
    query_check(commit->query);
    folder_lock_check(commit->lock);

    Error error;
    bool is_placed = fs_detached(settings, false, place_record, commit, &error);
    /* A request that failed may still take effect, and the record then needs its files. */
    commit->published = is_placed || commit->uploads;
    if (!commit->published) error_rethrow(&error);
    if (!is_placed)
        error_raise(ERROR_WRITE_NOT_FINISHED, "The write to %s is committed either wholly or not at all. %s",
                    commit->record.folder, error.message);
    if (fs_insist(settings, false, commit->staging, finish, commit, &error)) return;
    error_raise(ERROR_WRITE_NOT_FINISHED, "The write to %s is committed; the next reader or writer finishes it. %s",
                commit->record.folder, error.message);
}
