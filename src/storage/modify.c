#include "storage/modify.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "storage/local.h"

enum { LOCK_POLL_MICROS = 500, TREE_WALK_DESCRIPTORS = 16 };

bool local_make_folder(Arena *scratch, const char *path) {
    if (mkdir(path, 0777) == 0) return true;
    const char *parent = path_parent(scratch, path);
    if (errno == ENOENT && strcmp(parent, path) != 0) {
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

void random_uuid(char *text) {
    uint16_t words[8];
    if (getrandom(words, sizeof words, 0) != sizeof words) local_raise("read", "the system's random bytes");
    snprintf(text, UUID_TEXT_BYTES, "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", words[0], words[1], words[2],
             words[3] & 0xfffU, (words[4] & 0x3fffU) | 0x8000U, words[5], words[6], words[7]);
}
