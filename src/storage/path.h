/* Paths: local ones, and URLs on a store. What follows a URL's bucket or host is plain text, with no escapes. */
#pragma once

#include "base/arena.h"

typedef enum PathKind { PATH_LOCAL, PATH_S3, PATH_HDFS } PathKind;

PathKind path_kind(const char *path);

static inline bool path_is_remote(const char *path) {
    return path_kind(path) != PATH_LOCAL;
}

/* What a user wrote, as the rest of storage/ takes it: without `file:` or trailing slashes. Raises for a scheme that
 * miter lacks. */
const char *path_normal(Arena *arena, const char *text);
/* From the root, without resolving links. */
const char *path_absolute(Arena *arena, const char *path);
const char *path_join(Arena *arena, const char *folder, const char *name);
const char *path_parent(Arena *arena, const char *path);
const char *path_name(const char *path);
bool path_has_suffix(const char *path, const char *suffix);
/* The rest of a path that lies in the folder, "" for the folder itself, else NULL. */
const char *path_below(const char *folder, const char *path);
/* Whether Spark's readers pass over a file or folder of this name. */
bool name_is_hidden(const char *name);

/* A URL's bucket, or host and port. */
const char *path_authority(Arena *arena, const char *url);
/* What follows it: "" or text that starts with a slash. */
const char *path_in_store(const char *url);
