/* What only the local file system has: descriptors, links and permissions. */
#pragma once

#include "storage/file_system.h"

/* Raises with errno's text: "Cannot <action> <path>: ...". */
_Noreturn void local_raise(const char *action, const char *path);

bool local_is_link(const char *path);
/* Raises unless the folder is missing or may be written to. */
void local_check_writable(const char *folder);
/* With the folders above it. Returns whether it was missing. */
bool local_make_folder(Arena *scratch, const char *path);
/* Never raises: returns false, with errno, on failure. */
bool local_remove_tree(const char *path);
void local_write(int descriptor, const char *path, const void *bytes, size_t length);
void local_sync(const char *path);

/* A descriptor that is closed with the arena unless it is -1. */
int *local_descriptor(Arena *arena);
/* A file without a name, which vanishes however the process ends. -1, with errno, on failure. */
int local_nameless_file(const char *folder);
/* As fs_lock. */
bool local_lock(const Query *query, Arena *arena, const char *folder);

/* As file_open, file_close and file_is_changing. */
bool local_file_open(Arena *arena, const char *path, File *file);
void local_file_close(File *file);
bool local_file_is_changing(const File *file);
