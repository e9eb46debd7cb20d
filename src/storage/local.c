#include "storage/local.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"

enum {
    /* Below the usual soft limit of 1024, so few processes need it raised. */
    ALWAYS_HELD_FILES = 256,
    /* A writer that has been quiet for this long is taken to be done. */
    WRITER_QUIET_NANOS = 50 * 1000 * 1000,
};

const char *path_local(Arena *arena, const char *text) {
    size_t scheme = 0;
    while (isalnum((unsigned char)text[scheme])) scheme++;
    if (strncmp(text, "file:", 5) == 0) {
        text += strncmp(text, "file://", 7) == 0 ? 7 : 5;
    } else if (scheme > 1 && strncmp(text + scheme, "://", 3) == 0) {
        error_raise("UNSUPPORTED_FEATURE.FILE_SYSTEM", "The file system `%.*s` of %s is not supported.", (int)scheme,
                    text, text);
    }
    size_t length = strlen(text);
    if (length == 0) error_raise("INVALID_EMPTY_LOCATION", "The path is empty.");
    while (length > 1 && text[length - 1] == '/') length--;
    return arena_strndup(arena, text, length);
}

const char *path_absolute(Arena *arena, const char *path) {
    if (path[0] == '/') return path;
    char current[PATH_MAX];
    if (!getcwd(current, sizeof current)) local_raise("find", "the current folder");
    while (strncmp(path, "./", 2) == 0) path += 2;
    return strcmp(path, ".") == 0 ? arena_strdup(arena, current) : path_join(arena, current, path);
}

const char *path_join(Arena *arena, const char *folder, const char *name) {
    size_t folder_length = strcmp(folder, "/") == 0 ? 0 : strlen(folder), name_length = strlen(name);
    char *path = arena_alloc(arena, folder_length + name_length + 2);
    memcpy(path, folder, folder_length + 1);
    path[folder_length] = '/';
    memcpy(path + folder_length + 1, name, name_length + 1);
    return path;
}

const char *path_parent(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash) return ".";
    return slash == path ? "/" : arena_strndup(arena, path, (size_t)(slash - path));
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(path + length - suffix_length, suffix) == 0;
}

bool name_is_hidden(const char *name) {
    return name[0] == '.' || (name[0] == '_' && !strchr(name, '=')) || path_has_suffix(name, "._COPYING_");
}

void local_raise(const char *action, const char *path) {
    char text[128];
    const char *reason = strerror_r(errno, text, sizeof text);
    error_raise("FAILED_FILE_OPERATION", "Cannot %s %s: %s.", action, path, reason);
}

static bool is_missing(void) {
    return errno == ENOENT || errno == ENOTDIR;
}

bool local_stat(const char *path, struct stat *status) {
    if (stat(path, status) == 0) return true;
    if (!is_missing()) local_raise("look at", path);
    return false;
}

static void free_matches(void *matches) {
    globfree(matches);
}

NameList local_expand(Arena *arena, const char *pattern) {
    NameList paths = {0};
    struct stat status;
    if (local_stat(pattern, &status)) {
        list_push(arena, &paths, pattern);
        return paths;
    }
    glob_t *matches = arena_new(arena, glob_t);
    arena_on_release(arena, free_matches, matches);
    if (glob(pattern, GLOB_BRACE, NULL, matches) != 0) return paths;
    for (size_t i = 0; i < matches->gl_pathc; i++)
        if (!name_is_hidden(path_name(matches->gl_pathv[i]))) list_push(arena, &paths, matches->gl_pathv[i]);
    return paths;
}

static void close_folder(void *resource) {
    DIR **folder = resource;
    if (*folder) closedir(*folder);
    *folder = NULL;
}

static bool entry_is_folder(DIR *folder, const struct dirent *entry) {
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN) return entry->d_type == DT_DIR;
    struct stat status;
    return fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

bool local_list(Arena *arena, const char *path, FolderEntryList *entries) {
    *entries = (FolderEntryList){0};
    DIR **folder = arena_new(arena, DIR *);
    arena_on_release(arena, close_folder, folder);
    *folder = opendir(path);
    if (!*folder && is_missing()) return false;
    if (!*folder) local_raise("list", path);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(*folder);
        if (!entry) break;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        list_push(arena, entries, {arena_strdup(arena, entry->d_name), entry->d_ino, entry_is_folder(*folder, entry)});
    }
    if (errno) local_raise("list", path);
    close_folder(folder);
    return true;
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

static bool is_unchanged(const LocalFile *file, const struct stat *status) {
    return (uint64_t)status->st_size == file->source.size && timespec_nanos(status->st_mtim) == file->modified_nanos;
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

static int reopen_and_read(const LocalFile *file, uint64_t offset, size_t length, char *out) {
    int descriptor = open(file->source.path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return errno;
    struct stat status;
    bool same = fstat(descriptor, &status) == 0 && is_unchanged(file, &status);
    int failure = same ? read_range(descriptor, offset, length, out) : ENOENT;
    close(descriptor);
    return failure;
}

static void local_file_read(const ByteSource *source, uint64_t offset, size_t length, void *out) {
    const LocalFile *file = (const LocalFile *)source;
    if (offset > source->size || length > source->size - offset)
        error_raise("FAILED_READ_FILE.NO_HINT", "The file %s is damaged: it points past its own end.", source->path);
    errno = file->descriptor >= 0 ? read_range(file->descriptor, offset, length, out)
                                  : reopen_and_read(file, offset, length, out);
    if (is_missing())
        error_raise(ERROR_FILE_CHANGED, "The file %s was deleted or changed while the query read it.", source->path);
    if (errno) local_raise("read", source->path);
}

void local_file_close(LocalFile *file) {
    if (file->descriptor < 0) return;
    close(file->descriptor);
    file->descriptor = -1;
    atomic_fetch_sub(&held_files, 1);
}

static void release_file(void *file) {
    local_file_close(file);
}

bool local_file_open(Arena *arena, const char *path, LocalFile *file) {
    *file = (LocalFile){.source = {.path = path, .read = local_file_read}, .descriptor = -1};
    arena_on_release(arena, release_file, file);
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 && is_missing()) return false;
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0) local_raise("open", path);
    if (reserve_descriptor())
        file->descriptor = descriptor;
    else
        close(descriptor);
    if (!S_ISREG(status.st_mode)) error_raise("FAILED_READ_FILE.NO_HINT", "%s is not a regular file.", path);
    file->source.size = (uint64_t)status.st_size;
    file->modified_nanos = timespec_nanos(status.st_mtim);
    file->changed_nanos = timespec_nanos(status.st_ctim);
    return true;
}

bool local_file_is_changing(const LocalFile *file) {
    struct stat status;
    int failed = file->descriptor >= 0 ? fstat(file->descriptor, &status) : stat(file->source.path, &status);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return failed || !is_unchanged(file, &status) ||
           llabs(timespec_nanos(now) - file->modified_nanos) < WRITER_QUIET_NANOS;
}
