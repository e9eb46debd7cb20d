/* The one interface to local files, S3 and HDFS, chosen by the path, which path_normal has made. Failures raise and
 * name the path; a path that does not exist is an ordinary answer. The query gives settings and cancellation, and
 * the arena takes results and scratch. All is thread-safe. */
#pragma once

#include "base/buffer.h"
#include "base/byte_source.h"
#include "base/list.h"
#include "base/query.h"
#include "storage/path.h"

/* Raised for a file that vanished or changed. The statement may be run again. */
#define ERROR_FILE_CHANGED "FAILED_READ_FILE.FILE_NOT_EXIST"
#define ERROR_ACCESS_DENIED "FAILED_FILE_OPERATION.ACCESS_DENIED"

#define NANOS_PER_SECOND INT64_C(1000000000)

typedef struct FileStatus {
    bool is_folder;
    uint64_t size;
    uint64_t identity;      /* Differs for a file that took another's place. */
    int64_t modified_nanos; /* 0 for a folder of S3. */
    int64_t changed_nanos;  /* Local only. Also moves when the file is renamed. */
    int64_t age_nanos;      /* On a store: since it was modified, by the store's clock, to a second. */
    const char *version;    /* On a store: what reads are pinned to. */
} FileStatus;

typedef struct FolderEntry {
    const char *name;
    uint64_t identity;
    bool is_folder, is_link;
    const FileStatus *status; /* A store's listing gives it for free; else NULL. */
    const char *stored_path;  /* Where the file still lies, if an unfinished commit adds it; else NULL. */
} FolderEntry;
typedef LIST(FolderEntry) FolderEntryList;

typedef struct FolderContent {
    bool exists;
    FolderEntryList entries; /* Hidden ones too, in no order. */
} FolderContent;

bool fs_stat(const Query *query, Arena *arena, const char *path, FileStatus *status);
bool fs_exists(const Query *query, Arena *arena, const char *path);
FolderContent fs_list(const Query *query, Arena *arena, const char *path);
/* One per path. A store is asked for many at once. */
FolderContent *fs_list_all(const Query *query, Arena *arena, NameList paths);
const FolderEntry *folder_find(FolderContent content, const char *name);
/* The path itself if it exists, else what it matches as a glob. The entries' names are whole paths. */
FolderEntryList fs_expand(const Query *query, Arena *arena, const char *pattern);

/* A small file, whole, followed by a zero byte. `data` is NULL if there is none. */
Buffer fs_read(const Query *query, Arena *arena, const char *path);
/* Makes or replaces a file, durably. A reader may find it half written: write elsewhere and move it. */
void fs_write(const Query *query, Arena *arena, const char *path, const void *bytes, size_t length);
/* With the folders above it. */
void fs_make_folder(const Query *query, Arena *arena, const char *path);
/* Moves a file within its file system, replacing any at `to` in one step. Makes the folders above it. False if there
 * is no such file. */
bool fs_move(const Query *query, Arena *arena, const char *from, const char *to);
/* Moves a file or a folder to a free path. On S3, a file at a time. */
void fs_move_tree(const Query *query, Arena *arena, const char *from, const char *to);
void fs_remove_file(const Query *query, Arena *arena, const char *path);
/* A folder stays if it holds anything. */
void fs_remove_folder(const Query *query, Arena *arena, const char *path);
/* A folder with all in it. Links are not followed. */
void fs_remove_tree(const Query *query, Arena *arena, const char *path);
/* Waits until a file's bytes, or a folder's names, are durable. On a store they always are. */
void fs_sync(const char *path);

/* Runs body with a query that cannot be cancelled and an arena of its own, and never raises: for cleanups, and for
 * what must be finished once begun. With `briefly`, requests are hardly retried. `error` is optional. */
typedef void (*DetachedBody)(void *argument, const Query *query, Arena *arena);
bool fs_detached(const Settings *settings, bool briefly, DetachedBody body, void *argument, Error *error);
/* As fs_detached, but a body that fails on a local path runs again, as a store's requests do by themselves. */
bool fs_insist(const Settings *settings, bool briefly, const char *path, DetachedBody body, void *argument,
               Error *error);

/* As tasks_run, for tasks that read files: if those are remote, far more run at once, and `worker` means nothing. */
void fs_tasks_run(Query *query, bool is_remote, uint32_t count, TaskBody body, void *argument);

/* Waits for the lock that miter's writers share on a folder, and holds it until the arena goes or the process dies.
 * NULL if there is no such local folder. */
typedef struct FolderLock FolderLock;
FolderLock *fs_lock(const Query *query, Arena *arena, const char *folder);
/* Raises if the lock may have passed to another, as it does on a store that has not heard from us for long. */
void folder_lock_check(FolderLock *lock);

/* A file for reading, which gives the bytes that it had when it was opened or raises ERROR_FILE_CHANGED. A local one
 * is held open, and so outlives its deletion, as far as the descriptor limit allows. */
typedef struct File {
    ByteSource source;
    const char *stored_path; /* What is read. The source's path is the same, unless the opener changes it. */
    FileStatus status;
    int descriptor;            /* -1 unless it is held open. */
    struct RemoteFile *remote; /* NULL for a local file. */
} File;

/* The file is closed with the arena, so it must live as long. On a store, a known status saves a request. False if
 * there is no such file. */
bool file_open(const Query *query, Arena *arena, const char *path, const FileStatus *known, File *file);
void file_close(File *file);
/* Whether it was written to since it was opened, or so shortly before that the writer may not be done. */
bool file_is_changing(const File *file);

/* With the path and size of a File's source, all that another process needs to read the same bytes. */
const char *file_version(Arena *arena, const ByteSource *source);
/* Opening or reading raises ERROR_FILE_CHANGED if the file is another by now. "" stands for any version. */
void file_open_version(const Query *query, Arena *arena, const char *path, uint64_t size, const char *version,
                       File *file);

/* Fills in 36 characters and a zero byte. */
enum { UUID_TEXT_BYTES = 37 };
void random_uuid(char *text);
uint64_t random_number(void);
