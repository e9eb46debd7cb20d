/* The local file system. Failures raise and name the path; a path that does not exist is an ordinary answer. */
#pragma once

#include <sys/stat.h>

#include "base/byte_source.h"
#include "base/list.h"

/* Without a `file:` prefix or trailing slashes. Raises for any other scheme. */
const char *path_local(Arena *arena, const char *text);
/* From the root, without resolving links. */
const char *path_absolute(Arena *arena, const char *path);
const char *path_join(Arena *arena, const char *folder, const char *name);
const char *path_parent(Arena *arena, const char *path);
const char *path_name(const char *path);
bool path_has_suffix(const char *path, const char *suffix);
/* Whether Spark's readers pass over a file or folder of this name. */
bool name_is_hidden(const char *name);

/* Raises with errno's text: "Cannot <action> <path>: ...". */
_Noreturn void local_raise(const char *action, const char *path);
bool local_stat(const char *path, struct stat *status);
/* The path itself if it exists, else what it matches as a glob. */
NameList local_expand(Arena *arena, const char *pattern);

typedef struct FolderEntry {
    const char *name;
    uint64_t inode;
    bool is_folder;
} FolderEntry;
typedef LIST(FolderEntry) FolderEntryList;

/* Hidden entries too, in no order. False if there is no such folder. */
bool local_list(Arena *arena, const char *path, FolderEntryList *entries);

static inline int64_t timespec_nanos(struct timespec time) {
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* A file for reading. It is held open, and so outlives its deletion, as far as the descriptor limit allows. */
typedef struct LocalFile {
    ByteSource source;
    int descriptor; /* -1 if each read opens it again. */
    int64_t modified_nanos;
    int64_t changed_nanos; /* Also moves when the file is renamed. */
} LocalFile;

/* The file is closed with the arena, so it must live as long. False if there is no such file. */
bool local_file_open(Arena *arena, const char *path, LocalFile *file);
void local_file_close(LocalFile *file);
/* Whether it was written to since it was opened, or so shortly before that the writer may not be done. */
bool local_file_is_changing(const LocalFile *file);

/* Raised for a file that vanished or changed. The statement may be run again. */
#define ERROR_FILE_CHANGED "FAILED_READ_FILE.FILE_NOT_EXIST"
