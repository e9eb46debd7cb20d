/* Changes to the local file system. Failures raise and name the path. */
#pragma once

#include "base/query.h"

/* With the folders above it. Returns whether it was missing. */
bool local_make_folder(Arena *scratch, const char *path);
/* A file, or a folder with all in it; links are not followed. Never raises: returns false, with errno, on failure. */
bool local_remove_tree(const char *path);
/* Waits until a file's bytes, or a folder's names, are on the disk. */
void local_sync(const char *path);
void local_write(int descriptor, const char *path, const void *bytes, size_t length);

/* A descriptor that is closed with the arena unless it is -1. */
int *local_descriptor(Arena *arena);
/* Waits for the lock of a folder, and holds it until the arena goes or the process dies. False if there is no such
 * folder. */
bool local_lock(const Query *query, Arena *arena, const char *folder);

/* Fills in 36 characters and a zero byte. */
enum { UUID_TEXT_BYTES = 37 };
void random_uuid(char *text);
