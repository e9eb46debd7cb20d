/* What each kind of file system provides. Private to storage/; file_system.h says what the calls mean. */
#pragma once

#include "storage/file_system.h"

typedef struct Backend {
    bool (*stat)(const Query *query, Arena *arena, const char *path, FileStatus *status);
    FolderContent (*list)(const Query *query, Arena *arena, const char *path);
    Buffer (*read)(const Query *query, Arena *arena, const char *path);
    void (*write)(const Query *query, Arena *arena, const char *path, const void *bytes, size_t length);
    void (*make_folder)(const Query *query, Arena *arena, const char *path);
    bool (*move)(const Query *query, Arena *arena, const char *from, const char *to);
    void (*move_tree)(const Query *query, Arena *arena, const char *from, const char *to);
    void (*remove_file)(const Query *query, Arena *arena, const char *path);
    void (*remove_folder)(const Query *query, Arena *arena, const char *path);
    void (*remove_tree)(const Query *query, Arena *arena, const char *path);
    /* Stores only. False if the file is no longer the one that its status describes. */
    bool (*read_range)(const Query *query, Arena *arena, const File *file, uint64_t offset, size_t length, void *out);
    /* Stores only. The entries whose names start so, without paging through the others. */
    FolderContent (*list_matching)(const Query *query, Arena *arena, const char *path, const char *start);
    /* Optional. Raises unless the folder is missing or may be changed. */
    void (*check_writable)(const Query *query, Arena *arena, const char *path);
} Backend;

extern const Backend local_backend, s3_backend, webhdfs_backend;

const Backend *backend_of(const char *path);

/* "Cannot <action> <path>: <reason>." */
_Noreturn void fs_raise(const char *action, const char *path, const char *reason);
_Noreturn void file_raise_changed(const char *path);
/* Raises unless the range lies within the file. */
void file_check_range(const ByteSource *source, uint64_t offset, size_t length);
/* Sets the identity from the version and size, and the age from the store's time. */
void status_complete(FileStatus *status, int64_t now_nanos);
