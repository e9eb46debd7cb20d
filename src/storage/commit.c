#include "storage/commit.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/names.h"
#include "storage/local.h"
#include "storage/modify.h"

#define RECORD_HEADER "miter commit 1"
#define STAGING_PREFIX ".miter-staging-"
/* Where a commit's files wait inside the staging folder. The name keeps them out of other engines' globs. */
#define STAGED_NAME ".%u"

struct StagedFile {
    uint32_t number;
    const char *path;
    int *descriptor;
};

typedef struct AddedFile {
    const StagedFile *file;
    const char *relative_path;
} AddedFile;

struct Commit {
    Query *query;
    Arena *arena;
    const char *folder, *staging_name, *staging;
    bool made_folder, published;
    LIST(AddedFile) added;
    atomic_uint file_count;
    NameList removed_files, removed_folders; /* A folder comes after those in it. */
};

/* A record is a run of zero-terminated strings: the header, the staging folder's name, and one per step. */
static void add_step(Buffer *record, const char *kind, const char *path) {
    buffer_puts(record, kind);
    buffer_append(record, path, strlen(path) + 1);
}

static bool stays_inside(const char *path) {
    return path[0] && path[0] != '/' && strcmp(path, "..") != 0 && strncmp(path, "../", 3) != 0 &&
           !strstr(path, "/../") && !path_has_suffix(path, "/..");
}

static _Noreturn void raise_damaged(const char *folder) {
    error_raise("INVALID_COMMIT_RECORD", "The record %s/%s is damaged, or from a later version of miter.", folder,
                COMMIT_RECORD_NAME);
}

static NameList read_record(Arena *arena, const char *folder) {
    NameList strings = {0};
    LocalFile *file = arena_new(arena, LocalFile);
    if (!local_file_open(arena, path_join(arena, folder, COMMIT_RECORD_NAME), file)) return strings;
    size_t size = file->source.size;
    char *bytes = arena_calloc(arena, size + 1);
    byte_source_read(&file->source, 0, size, bytes);
    for (size_t at = 0; at < size; at += strlen(bytes + at) + 1) list_push(arena, &strings, bytes + at);
    if (strings.count < 3 || strcmp(strings.items[0], RECORD_HEADER) != 0 ||
        strncmp(strings.items[1], STAGING_PREFIX, strlen(STAGING_PREFIX)) != 0 || strchr(strings.items[1], '/') ||
        strcmp(strings.items[--strings.count], "end") != 0)
        raise_damaged(folder);
    for (uint32_t i = 2; i < strings.count; i++) {
        const char *space = strchr(strings.items[i], ' ');
        if (!space || !strchr("AFD", strings.items[i][0]) || !stays_inside(space + 1)) raise_damaged(folder);
    }
    return strings;
}

/* Does nothing if the step was done before. */
static void apply_step(Arena *arena, const char *staging, const char *step, const char *path) {
    if (step[0] == 'F' && unlink(path) != 0 && errno != ENOENT && errno != ENOTDIR) local_raise("delete", path);
    /* A folder stays if it has gained files. */
    if (step[0] == 'D' && rmdir(path) != 0 && errno != ENOENT && errno != ENOTEMPTY && errno != ENOTDIR)
        local_raise("delete", path);
    if (step[0] != 'A') return;
    const char *staged = arena_printf(arena, "%s/" STAGED_NAME, staging, (unsigned)strtoul(step + 1, NULL, 10));
    struct stat status;
    if (!local_stat(staged, &status)) return;
    local_make_folder(arena, path_parent(arena, path));
    if (rename(staged, path) != 0) local_raise("move a file to", path);
}

static void sync_folders(NameList folders) {
    names_sort(folders);
    struct stat status;
    for (uint32_t i = 0; i < folders.count; i++)
        if ((i == 0 || strcmp(folders.items[i - 1], folders.items[i]) != 0) && local_stat(folders.items[i], &status))
            local_sync(folders.items[i]);
}

/* Needs the folder's lock. */
static void apply_record(Arena *arena, const char *folder) {
    NameList record = read_record(arena, folder), touched = {0};
    if (record.count == 0) return;
    const char *staging = path_join(arena, folder, record.items[1]);
    for (uint32_t i = 2; i < record.count; i++) {
        const char *relative_path = strchr(record.items[i], ' ') + 1;
        const char *path = path_join(arena, folder, relative_path);
        apply_step(arena, staging, record.items[i], path);
        for (const char *level = relative_path; level; level = strchr(level + 1, '/')) {
            path = path_parent(arena, path);
            list_push(arena, &touched, path);
        }
    }
    sync_folders(touched);
    const char *path = path_join(arena, folder, COMMIT_RECORD_NAME);
    if (unlink(path) != 0) local_raise("delete", path);
    local_remove_tree(staging);
}

static bool has_record(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, COMMIT_RECORD_NAME);
    struct stat status;
    return lstat(path, &status) == 0;
}

typedef struct Pending {
    Query *query;
    Arena *arena;
    const char *folder;
} Pending;

static void finish_pending(void *argument) {
    const Pending *pending = argument;
    if (!local_lock(pending->query, pending->arena, pending->folder)) return;
    apply_record(pending->arena, pending->folder);
    if (has_record(pending->folder)) raise_damaged(pending->folder);
}

void commit_finish_pending(Query *query, const char *folder) {
    if (!has_record(folder)) return;
    Pending pending = {query, arena_create(query->arena), folder};
    Error error;
    bool finished = error_catch(finish_pending, &pending, &error);
    arena_destroy(pending.arena);
    query_check(query);
    if (!finished)
        error_raise(error.class_name, "An interrupted write to %s could not be finished. %s", folder, error.message);
}

/* A live writer holds the lock of its staging folder. Needs the table's lock, under which those are made. */
static void clear_dead_staging(Arena *arena, const char *folder) {
    FolderEntryList entries;
    local_list(arena, folder, &entries);
    list_each (entry, entries) {
        if (strncmp(entry->name, STAGING_PREFIX, strlen(STAGING_PREFIX)) != 0) continue;
        const char *path = path_join(arena, folder, entry->name);
        int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (descriptor < 0) continue;
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) local_remove_tree(path);
        close(descriptor);
    }
}

static void abandon(void *resource) {
    const Commit *commit = resource;
    if (commit->published) return;
    local_remove_tree(commit->staging);
    if (commit->made_folder) rmdir(commit->folder);
}

/* A write to one partition's folder must not overtake a commit of its table. */
static void finish_pending_above(const Commit *commit) {
    for (const char *path = commit->folder; strchr(path_name(path), '=');) {
        path = path_parent(commit->arena, path);
        commit_finish_pending(commit->query, path);
    }
}

/* False if another writer, giving up, removed the folder meanwhile. */
static bool make_staging(Commit *commit, Arena *scratch) {
    commit->made_folder = local_make_folder(scratch, commit->folder);
    if (!local_lock(commit->query, scratch, commit->folder)) return false;
    apply_record(scratch, commit->folder);
    clear_dead_staging(scratch, commit->folder);
    if (mkdir(commit->staging, 0777) != 0 && errno != ENOENT) local_raise("write to", commit->folder);
    return local_lock(commit->query, commit->arena, commit->staging);
}

Commit *commit_begin(Query *query, Arena *arena, const char *folder) {
    char uuid[UUID_TEXT_BYTES];
    random_uuid(uuid);
    Commit *commit = arena_new(arena, Commit);
    *commit = (Commit){.query = query, .arena = arena, .folder = folder};
    commit->staging_name = arena_printf(arena, STAGING_PREFIX "%s", uuid);
    commit->staging = path_join(arena, folder, commit->staging_name);
    arena_on_release(arena, abandon, commit);
    finish_pending_above(commit);
    Arena *scratch = arena_create(arena);
    if (!make_staging(commit, scratch)) {
        arena_reset(scratch);
        if (!make_staging(commit, scratch)) local_raise("write to", folder);
    }
    arena_destroy(scratch);
    return commit;
}

StagedFile *commit_create_file(Commit *commit, Arena *arena) {
    StagedFile *file = arena_new(arena, StagedFile);
    file->number = atomic_fetch_add(&commit->file_count, 1);
    file->path = arena_printf(arena, "%s/" STAGED_NAME, commit->staging, file->number);
    file->descriptor = local_descriptor(arena);
    *file->descriptor = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (*file->descriptor < 0) local_raise("create", file->path);
    return file;
}

void staged_file_write(StagedFile *file, const void *bytes, size_t length) {
    local_write(*file->descriptor, file->path, bytes, length);
    /* Starts the disk now, so that the commit has little left to wait for. */
    enum { WRITE_BACK_BYTES = 256 << 10 };
    if (length >= WRITE_BACK_BYTES) sync_file_range(*file->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void staged_file_close(StagedFile *file) {
    int descriptor = *file->descriptor;
    *file->descriptor = -1;
    sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    if (close(descriptor) != 0) local_raise("write", file->path);
}

void commit_lock(Commit *commit) {
    if (!local_lock(commit->query, commit->arena, commit->folder)) local_raise("lock", commit->folder);
    apply_record(commit->arena, commit->folder);
}

static void check_writable(const char *folder) {
    struct stat status;
    if (stat(folder, &status) == 0 && !S_ISDIR(status.st_mode)) {
        errno = ENOTDIR;
        local_raise("write to", folder);
    }
    if (access(folder, W_OK | X_OK) != 0 && errno != ENOENT) local_raise("write to", folder);
}

/* Whatever would keep the file from its place must be found before the commit point. */
void commit_add(Commit *commit, const StagedFile *file, const char *relative_path) {
    const char *path = path_join(commit->arena, commit->folder, relative_path);
    const char *name = relative_path;
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1) {
        if (slash - name > NAME_MAX || strlen(path) >= PATH_MAX)
            error_raise("INVALID_PARTITION_VALUE", "The folder name %.60s... is too long for the file system.", name);
        check_writable(arena_strndup(commit->arena, path, strlen(path) - strlen(slash)));
    }
    list_push(commit->arena, &commit->added, {file, relative_path});
}

void commit_withdraw(Commit *commit, const char *relative_folder) {
    size_t length = strlen(relative_folder);
    uint32_t kept = 0;
    list_each (added, commit->added)
        if (strncmp(added->relative_path, relative_folder, length) != 0 || added->relative_path[length] != '/')
            commit->added.items[kept++] = *added;
    commit->added.count = kept;
}

/* What is not the table's data stays: other writers' work in progress, the catalog, a repository's own folder. */
static bool survives_overwrite(const char *name) {
    if (name[0] == '.') return !path_has_suffix(name, ".crc");
    return strncmp(name, "_miter", 6) == 0 || strcmp(name, "_SUCCESS") == 0;
}

static void remove_tree(Commit *commit, const char *relative_path, bool keep_folders) {
    Arena *arena = commit->arena;
    bool is_top = relative_path[0] == 0;
    const char *path = path_join(arena, commit->folder, relative_path);
    struct stat status;
    if (lstat(path, &status) != 0) return;
    if (!S_ISDIR(status.st_mode)) {
        list_push(arena, &commit->removed_files, relative_path);
        return;
    }
    check_writable(path);
    FolderEntryList entries;
    local_list(arena, path, &entries);
    list_each (entry, entries) {
        if (is_top && survives_overwrite(entry->name)) continue;
        remove_tree(commit, is_top ? entry->name : path_join(arena, relative_path, entry->name), keep_folders);
    }
    if (!is_top && !keep_folders) list_push(arena, &commit->removed_folders, relative_path);
}

void commit_remove(Commit *commit, const char *relative_path, bool keep_folders) {
    remove_tree(commit, relative_path, keep_folders);
    while (!keep_folders && strchr(relative_path, '/')) {
        relative_path = path_parent(commit->arena, relative_path);
        list_push(commit->arena, &commit->removed_folders, relative_path);
    }
}

static void sync_file(void *argument, uint32_t task, uint32_t worker) {
    local_sync(((const Commit *)argument)->added.items[task].file->path);
}

/* Files are added before any is removed, so other engines never find the table empty. */
static Buffer write_steps(const Commit *commit) {
    Buffer record = {commit->arena};
    add_step(&record, "", RECORD_HEADER);
    add_step(&record, "", commit->staging_name);
    list_each (added, commit->added) {
        buffer_printf(&record, "A%u", added->file->number);
        add_step(&record, " ", added->relative_path);
    }
    list_each (path, commit->removed_files) add_step(&record, "F ", *path);
    list_each (path, commit->removed_folders) add_step(&record, "D ", *path);
    add_step(&record, "", "end");
    return record;
}

void commit_publish(Commit *commit) {
    Arena *arena = commit->arena;
    tasks_run(commit->query, commit->added.count, sync_file, commit);

    Buffer record = write_steps(commit);
    const char *draft = path_join(arena, commit->staging, ".record");
    int *descriptor = local_descriptor(arena);
    *descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (*descriptor < 0) local_raise("create", draft);
    local_write(*descriptor, draft, record.data, record.length);
    local_sync(draft);
    local_sync(commit->staging);
    query_check(commit->query);

    if (rename(draft, path_join(arena, commit->folder, COMMIT_RECORD_NAME)) != 0)
        local_raise("commit to", commit->folder);
    commit->published = true;
    local_sync(commit->folder);
    apply_record(arena, commit->folder);
}
