#include "storage/local.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "storage/backend.h"

enum {
    /* Below the usual soft limit of 1024, so few processes need it raised. */
    ALWAYS_HELD_FILES = 256,
    /* A writer that has been quiet for this long is taken to be done. */
    WRITER_QUIET_NANOS = 50 * 1000 * 1000,
    LOCK_POLL_MICROS = 500,
    TREE_WALK_DESCRIPTORS = 16,
};

void local_raise(const char *action, const char *path) {
    char text[128];
    fs_raise(action, path, strerror_r(errno, text, sizeof text));
}

static bool is_missing(void) {
    return errno == ENOENT || errno == ENOTDIR;
}

static int64_t timespec_nanos(struct timespec time) {
    return time.tv_sec * NANOS_PER_SECOND + time.tv_nsec;
}

static FileStatus status_of(const struct stat *status) {
    return (FileStatus){S_ISDIR(status->st_mode), (uint64_t)status->st_size, status->st_ino,
                        timespec_nanos(status->st_mtim), timespec_nanos(status->st_ctim)};
}

static bool stat_path(const Query *query, Arena *arena, const char *path, FileStatus *status) {
    struct stat found;
    bool exists = stat(path, &found) == 0;
    if (!exists && !is_missing()) local_raise("look at", path);
    if (exists) *status = status_of(&found);
    return exists;
}

bool local_is_link(const char *path) {
    struct stat status;
    if (lstat(path, &status) == 0) return S_ISLNK(status.st_mode);
    if (!is_missing()) local_raise("look at", path);
    return false;
}

void local_check_writable(const char *folder) {
    struct stat status;
    if (stat(folder, &status) == 0 && !S_ISDIR(status.st_mode)) {
        errno = ENOTDIR;
        local_raise("write to", folder);
    }
    if (access(folder, W_OK | X_OK) != 0 && errno != ENOENT) local_raise("write to", folder);
}

static void close_folder(void *resource) {
    DIR **folder = resource;
    if (*folder) closedir(*folder);
    *folder = NULL;
}

static FolderEntry entry_of(Arena *arena, const char *folder, const struct dirent *found) {
    FolderEntry entry = {arena_strdup(arena, found->d_name), found->d_ino, found->d_type == DT_DIR};
    if (found->d_type != DT_LNK && found->d_type != DT_UNKNOWN) return entry;
    const char *path = path_join(arena, folder, entry.name);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && !is_missing() && errno != ELOOP && errno != EACCES) local_raise("look at", path);
    entry.is_folder = exists && S_ISDIR(status.st_mode);
    entry.is_link = local_is_link(path);
    return entry;
}

static FolderContent list_folder(const Query *query, Arena *arena, const char *path) {
    DIR **folder = arena_new(arena, DIR *);
    arena_on_release(arena, close_folder, folder);
    *folder = opendir(path);
    if (!*folder && is_missing()) return (FolderContent){0};
    if (!*folder) local_raise("list", path);
    FolderContent content = {.exists = true};
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(*folder);
        if (!entry) break;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            list_push(arena, &content.entries, entry_of(arena, path, entry));
    }
    if (errno) local_raise("list", path);
    close_folder(folder);
    return content;
}

static atomic_long held_files;

/* Takes at most half of the process's descriptors, after raising the soft limit to the hard one. */
static bool reserve_descriptor(void) {
    long held = atomic_fetch_add(&held_files, 1);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        struct rlimit raised = {limit.rlim_max, limit.rlim_max};
        if (held >= ALWAYS_HELD_FILES && limit.rlim_cur < limit.rlim_max && setrlimit(RLIMIT_NOFILE, &raised) == 0)
            limit = raised;
        if ((rlim_t)held < limit.rlim_cur / 2) return true;
    }
    atomic_fetch_sub(&held_files, 1);
    return false;
}

static bool is_unchanged(const File *file, const struct stat *status) {
    return (uint64_t)status->st_size == file->source.size &&
           timespec_nanos(status->st_mtim) == file->status.modified_nanos;
}

/* Returns 0, or errno; ENOENT stands also for a file that ends early. */
static int read_range(int descriptor, uint64_t offset, size_t length, char *out) {
    while (length > 0) {
        ssize_t got = pread(descriptor, out, length, (off_t)offset);
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0) return got < 0 ? errno : ENOENT;
        out += got;
        offset += (uint64_t)got;
        length -= (size_t)got;
    }
    return 0;
}

static int reopen_and_read(const File *file, uint64_t offset, size_t length, char *out) {
    int descriptor = open(file->stored_path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return errno;
    struct stat status;
    bool same = fstat(descriptor, &status) == 0 && is_unchanged(file, &status);
    int failure = same ? read_range(descriptor, offset, length, out) : ENOENT;
    close(descriptor);
    return failure;
}

static void local_file_read(const ByteSource *source, uint64_t offset, size_t length, void *out) {
    const File *file = (const File *)source;
    file_check_range(source, offset, length);
    errno = file->descriptor >= 0 ? read_range(file->descriptor, offset, length, out)
                                  : reopen_and_read(file, offset, length, out);
    if (is_missing()) file_raise_changed(source->path);
    if (errno) local_raise("read", source->path);
}

void local_file_close(File *file) {
    if (file->descriptor < 0) return;
    close(file->descriptor);
    file->descriptor = -1;
    atomic_fetch_sub(&held_files, 1);
}

static void release_file(void *file) {
    local_file_close(file);
}

bool local_file_open(Arena *arena, const char *path, File *file) {
    *file = (File){.source = {.path = path, .read = local_file_read}, .stored_path = path, .descriptor = -1};
    arena_on_release(arena, release_file, file);
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 && is_missing()) return false;
    if (descriptor < 0) local_raise("open", path);
    struct stat status;
    int failure = fstat(descriptor, &status) == 0 ? 0 : errno;
    /* A caller may try again with the same File, so one that fails holds nothing. */
    if (!failure && S_ISREG(status.st_mode) && reserve_descriptor())
        file->descriptor = descriptor;
    else
        close(descriptor);
    errno = failure;
    if (failure) local_raise("open", path);
    if (!S_ISREG(status.st_mode)) error_raise("FAILED_READ_FILE.NO_HINT", "%s is not a regular file.", path);
    file->status = status_of(&status);
    file->source.size = file->status.size;
    return true;
}

bool local_file_is_changing(const File *file) {
    struct stat status;
    int failed = file->descriptor >= 0 ? fstat(file->descriptor, &status) : stat(file->stored_path, &status);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return failed || !is_unchanged(file, &status) ||
           llabs(timespec_nanos(now) - file->status.modified_nanos) < WRITER_QUIET_NANOS;
}

static Buffer read_whole(const Query *query, Arena *arena, const char *path) {
    Buffer content = {arena};
    File *file = arena_new(arena, File);
    if (!local_file_open(arena, path, file)) return content;
    byte_source_read(&file->source, 0, file->source.size, buffer_reserve(&content, file->source.size));
    content.length = file->source.size;
    local_file_close(file);
    buffer_text(&content);
    return content;
}

bool local_make_folder(Arena *scratch, const char *path) {
    if (mkdir(path, 0777) == 0) return true;
    const char *parent = errno == ENOENT ? path_parent(scratch, path) : path;
    if (strcmp(parent, path) != 0) {
        local_make_folder(scratch, parent);
        if (mkdir(path, 0777) == 0) return true;
    }
    struct stat status;
    if (errno != EEXIST || (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))) local_raise("make the folder", path);
    return false;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

bool local_remove_tree(const char *path) {
    return nftw(path, remove_entry, TREE_WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}

void local_sync(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) local_raise("open", path);
    /* Some file systems cannot sync a folder, and say so with EINVAL. */
    int failure = fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
    close(descriptor);
    errno = failure;
    if (failure) local_raise("sync", path);
}

void local_write(int descriptor, const char *path, const void *bytes, size_t length) {
    for (const char *next = bytes; length > 0;) {
        ssize_t written = write(descriptor, next, length);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) local_raise("write", path);
        next += written;
        length -= (size_t)written;
    }
}

static void close_descriptor(void *resource) {
    const int *descriptor = resource;
    if (*descriptor >= 0) close(*descriptor);
}

int *local_descriptor(Arena *arena) {
    int *descriptor = arena_new(arena, int);
    *descriptor = -1;
    arena_on_release(arena, close_descriptor, descriptor);
    return descriptor;
}

bool local_lock(const Query *query, Arena *arena, const char *folder) {
    int *descriptor = local_descriptor(arena);
    *descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*descriptor < 0 && (errno == ENOENT || errno == ENOTDIR)) return false;
    if (*descriptor < 0) local_raise("open", folder);
    /* Polls, so that the wait can be cancelled. */
    while (flock(*descriptor, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK && errno != EINTR) local_raise("lock", folder);
        query_check(query);
        usleep(LOCK_POLL_MICROS);
    }
    return true;
}

int local_nameless_file(const char *folder) {
    int file = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0 && errno == EOPNOTSUPP) { /* Network file systems lack nameless files. */
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/.miter-spill-XXXXXX", folder);
        file = mkostemp(path, O_CLOEXEC);
        if (file >= 0) unlink(path);
    }
    return file;
}

static void write_whole(const Query *query, Arena *arena, const char *path, const void *bytes, size_t length) {
    int *descriptor = local_descriptor(arena);
    *descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (*descriptor < 0) local_raise("create", path);
    local_write(*descriptor, path, bytes, length);
    if (fsync(*descriptor) != 0) local_raise("sync", path);
    close(*descriptor);
    *descriptor = -1;
}

static void make_folder(const Query *query, Arena *arena, const char *path) {
    local_make_folder(arena, path);
}

static bool move_file(const Query *query, Arena *arena, const char *from, const char *to) {
    if (rename(from, to) == 0) return true;
    if (errno != ENOENT) local_raise("move a file to", to);
    if (!fs_exists(query, arena, from)) return false;
    local_make_folder(arena, path_parent(arena, to));
    if (rename(from, to) != 0) local_raise("move a file to", to);
    return true;
}

static void move_tree(const Query *query, Arena *arena, const char *from, const char *to) {
    move_file(query, arena, from, to);
}

static void remove_file(const Query *query, Arena *arena, const char *path) {
    if (unlink(path) != 0 && !is_missing()) local_raise("delete", path);
}

static void remove_folder(const Query *query, Arena *arena, const char *path) {
    if (rmdir(path) != 0 && !is_missing() && errno != ENOTEMPTY) local_raise("delete", path);
}

static void remove_tree(const Query *query, Arena *arena, const char *path) {
    if (!local_remove_tree(path)) local_raise("delete", path);
}

const Backend local_backend = {stat_path, list_folder, read_whole,  write_whole,   make_folder,
                               move_file, move_tree,   remove_file, remove_folder, remove_tree};
