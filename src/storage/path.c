#include "storage/path.h"

#include <ctype.h>
#include <limits.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "base/secrets.h"
#include "storage/local.h"

/* 0 if the text is no URL. */
static size_t scheme_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length])) length++;
    return length > 1 && strncmp(text + length, "://", 3) == 0 ? length : 0;
}

PathKind path_kind(const char *path) {
    static const char *const schemes[] = {"s3://", "s3a://", "s3n://", "hdfs://", "webhdfs://", "swebhdfs://"};
    for (size_t i = 0; path[0] != '/' && i < ARRAY_COUNT(schemes); i++)
        if (strncasecmp(path, schemes[i], strlen(schemes[i])) == 0) return schemes[i][1] == '3' ? PATH_S3 : PATH_HDFS;
    return PATH_LOCAL;
}

const char *path_in_store(const char *url) {
    const char *authority = url + scheme_length(url) + 3;
    return authority + strcspn(authority, "/");
}

const char *path_authority(Arena *arena, const char *url) {
    const char *authority = url + scheme_length(url) + 3;
    return arena_strndup(arena, authority, strcspn(authority, "/"));
}

/* As Hadoop does, resolves `.` and `..` and drops empty names. */
static const char *url_normal(Arena *arena, const char *text) {
    const char *authority = path_authority(arena, text), *port = strchr(authority, ':');
    bool is_s3 = path_kind(text) == PATH_S3;
    if (strchr(authority, '@') || (is_s3 && port))
        error_raise("INVALID_LOCATION", "A path may not hold a user, key or port before its bucket or host. Give those "
                                        "as settings or environment variables.");
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:[]";
    if (authority[strspn(authority, allowed)] || (is_s3 && !isalnum((unsigned char)authority[0])))
        error_raise("INVALID_LOCATION", "The path %s does not start with a valid %s.", text, is_s3 ? "bucket" : "host");
    char *url = arena_strdup(arena, text), *root = url + (path_in_store(text) - text), *end = root;
    char *rest = arena_strdup(arena, root);
    for (const char *name; (name = strsep(&rest, "/"));) {
        if (strcmp(name, "..") == 0)
            while (end > root && *--end != '/') continue;
        else if (*name && strcmp(name, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), name);
    }
    *end = 0;
    return url;
}

const char *path_normal(Arena *arena, const char *text) {
    if (strncmp(text, "hdfs:/", 6) == 0 && text[6] != '/') text = arena_printf(arena, "hdfs://%s", text + 5);
    if (path_is_remote(text)) return url_normal(arena, text);
    if (strncmp(text, "file:", 5) == 0) {
        text += strncmp(text, "file://", 7) == 0 ? 7 : 5;
    } else if (scheme_length(text)) {
        error_raise("UNSUPPORTED_FEATURE.FILE_SYSTEM", "The file system `%.*s` of %s is not supported.",
                    (int)scheme_length(text), text, secrets_redact(arena, text));
    }
    size_t length = strlen(text);
    if (length == 0) error_raise("INVALID_EMPTY_LOCATION", "The path is empty.");
    while (length > 1 && text[length - 1] == '/') length--;
    return arena_strndup(arena, text, length);
}

const char *path_absolute(Arena *arena, const char *path) {
    if (path[0] == '/' || path_is_remote(path)) return path;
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
    if (path_is_remote(path) && !*path_in_store(path)) return path;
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

const char *path_below(const char *folder, const char *path) {
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strncmp(folder, path, length) != 0 || (path[length] && path[length] != '/')) return NULL;
    return path + length + (path[length] == '/');
}
