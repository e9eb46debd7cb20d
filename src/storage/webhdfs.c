/* HDFS through its REST interface. The name node answers for names, and redirects reads and writes to a data node. A
 * file's version is its inode and time. WebHDFS has no conditional read, so each read is followed by a look at the
 * file: an inode is never used twice. */
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "storage/backend.h"
#include "storage/http.h"
#include "storage/library.h"

#define HTTP_PORT "9870"
#define HTTPS_PORT "9871"

typedef struct Call {
    const char *action, *path;
    const char *operation; /* With its parameters. */
    HttpRequest http;      /* Without the URL. */
    const char *expected;  /* An exception that is an answer, besides FileNotFoundException. */
} Call;

typedef struct Answer {
    HttpResponse response;
    const json_t *json;    /* NULL if it is none. */
    const char *exception; /* NULL if there was none. */
} Answer;

/* Among several name nodes, the one that answered last. */
static atomic_uint preferred_node;

static const json_t *member(const json_t *object, const char *name) {
    return libraries()->json_object_get_(object, name);
}

static const char *text_member(const json_t *object, const char *name) {
    return libraries()->json_string_value_(member(object, name));
}

static int64_t number_member(const json_t *object, const char *name) {
    return libraries()->json_integer_value_(member(object, name));
}

static void free_json(void *resource) {
    json_t **json = resource;
    if (*json) libraries()->json_delete_(*json);
}

static const json_t *parse_json(Arena *arena, const Buffer *text) {
    json_t **json = arena_new(arena, json_t *);
    arena_on_release(arena, free_json, json);
    return *json = text->length ? libraries()->json_loadb_(text->data, text->length, 0, NULL) : NULL;
}

/* The values of the key and, with `and_below`, of the keys that go on after a dot. */
static NameList find_addresses(const Query *query, Arena *arena, const char *key, bool and_below) {
    NameList addresses = {0};
    size_t length = strlen(key);
    list_each (option, query->settings->hadoop) {
        if (strncmp(option->key, key, length) != 0 ||
            (option->key[length] && !(and_below && option->key[length] == '.')))
            continue;
        char *rest = arena_strdup(arena, option->value);
        for (const char *address; (address = strsep(&rest, ", "));)
            if (*address) list_push(arena, &addresses, address);
    }
    return addresses;
}

/* As scheme://host:port. A cluster with a standby has several. */
static NameList name_nodes(const Query *query, Arena *arena, const char *path) {
    const char *authority = path_authority(arena, path), *port = strrchr(authority, ':');
    if (port && strchr(port, ']')) port = NULL;
    const char *host = port ? arena_strndup(arena, authority, (size_t)(port - authority)) : authority;
    const char *policy = options_find(query->settings->hadoop, "dfs.http.policy");
    bool is_hdfs = strncasecmp(path, "hdfs", 4) == 0;
    bool is_secure = is_hdfs ? policy && strcasecmp(policy, "HTTPS_ONLY") == 0 : strncasecmp(path, "s", 1) == 0;
    const char *scheme = is_secure ? "https" : "http", *key = arena_printf(arena, "dfs.namenode.%s-address", scheme);
    NameList nodes = {0};
    if (!is_hdfs && port) list_push(arena, &nodes, authority);
    if (!nodes.count) nodes = find_addresses(query, arena, arena_printf(arena, "%s.%s", key, host), true);
    if (!nodes.count && (is_hdfs || !*host)) nodes = find_addresses(query, arena, key, false);
    if (!nodes.count && !*host)
        error_raise("INVALID_LOCATION", "The path %s names no host, so it needs the setting spark.hadoop.%s.", path,
                    key);
    if (!nodes.count) list_push(arena, &nodes, arena_printf(arena, "%s:%s", host, is_secure ? HTTPS_PORT : HTTP_PORT));
    list_each (node, nodes) {
        if (!strstr(*node, "://")) *node = arena_printf(arena, "%s://%s", scheme, *node);
        if (path_has_suffix(*node, "/")) *node = arena_strndup(arena, *node, strlen(*node) - 1);
    }
    return nodes;
}

static const char *delegation_token(const Query *query) {
    return options_find(query->settings->hadoop, "dfs.webhdfs.delegation.token");
}

static const char *identity(const Query *query, Arena *arena) {
    if (delegation_token(query))
        return arena_printf(arena, "delegation=%s", url_encode(arena, delegation_token(query), false));
    const char *user = getenv("HADOOP_USER_NAME");
    struct passwd entry, *found = NULL;
    char room[4096];
    if ((!user || !*user) && getpwuid_r(geteuid(), &entry, room, sizeof room, &found) == 0 && found)
        user = found->pw_name;
    return arena_printf(arena, "user.name=%s", url_encode(arena, user && *user ? user : "nobody", false));
}

static const char *hdfs_path(const char *path) {
    return *path_in_store(path) ? path_in_store(path) : "/";
}

static Answer send_once(const Query *query, Arena *arena, const Call *call, const char *node) {
    const char *url =
        arena_printf(arena, "%s/webhdfs/v1%s?op=%s&%s", node, url_encode(arena, hdfs_path(call->path), true),
                     call->operation, identity(query, arena));
    HttpRequest request = call->http;
    request.url = url;
    request.body_length = 0;
    Answer answer = {http_send(query, arena, request)};
    request = call->http;
    request.url = answer.response.status == 307 ? http_header(arena, &answer.response, "location") : NULL;
    if (request.url) {
        if (strncmp(url, "https:", 6) == 0 && strncasecmp(request.url, "https:", 6) != 0)
            fs_raise(call->action, call->path, "the name node redirects from HTTPS to plain HTTP");
        if (request.body) list_push(arena, &request.headers, "Content-Type: application/octet-stream");
        answer.response = http_send(query, arena, request);
    } else if (request.body && answer.response.status / 100 == 2) {
        fs_raise(call->action, call->path, "the name node named no data node");
    }
    if (answer.response.status >= 300 || !request.url) answer.json = parse_json(arena, &answer.response.body);
    answer.exception = text_member(member(answer.json, "RemoteException"), "exception");
    return answer;
}

static bool is_exception(const Answer *answer, const char *name) {
    return answer->exception && name && strcmp(answer->exception, name) == 0;
}

static _Noreturn void raise_failure(const Query *query, Arena *arena, const Call *call, const Answer *answer,
                                    uint32_t attempts) {
    const char *reason = answer->response.failure, *token = delegation_token(query);
    const char *message = text_member(member(answer->json, "RemoteException"), "message");
    if (!message || (token && strstr(message, token))) message = "";
    if (answer->response.status == 401 && !answer->exception)
        reason = "the name node wants Kerberos, which miter lacks. Set spark.hadoop.dfs.webhdfs.delegation.token";
    else if (answer->exception)
        reason =
            arena_printf(arena, "%s: %.*s", answer->exception, (int)MIN(strcspn(message, "\n"), (size_t)500), message);
    else if (!reason)
        reason = arena_printf(arena, "the server answered %ld, and not as WebHDFS does", answer->response.status);
    http_raise(arena, call->action, call->path, reason, attempts, is_exception(answer, "AccessControlException"));
}

static bool is_missing(const Answer *answer) {
    return is_exception(answer, "FileNotFoundException");
}

/* Hadoop answers 403 for any IOException, so the name tells whether to try again. */
static bool is_transient(const Answer *answer) {
    static const char *const names[] = {"StandbyException",
                                        "RetriableException",
                                        "SafeModeException",
                                        "ObserverRetryOnActiveException",
                                        "NotReplicatedYetException",
                                        "RecoveryInProgressException",
                                        "AlreadyBeingCreatedException",
                                        "IOException"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (is_exception(answer, names[i])) return true;
    return answer->response.is_transient;
}

static Answer send_call(const Query *query, Arena *arena, Call call) {
    NameList nodes = name_nodes(query, arena, call.path);
    for (uint32_t attempts = 1, node = preferred_node;; node++) {
        Answer answer = send_once(query, arena, &call, nodes.items[node % nodes.count]);
        if (answer.response.status / 100 == 2 || is_missing(&answer) || is_exception(&answer, call.expected)) {
            preferred_node = node;
            return answer;
        }
        if (!is_transient(&answer) || !http_try_again(query, &attempts))
            raise_failure(query, arena, &call, &answer, attempts);
    }
}

static FileStatus status_of(Arena *arena, const json_t *json, int64_t now_nanos) {
    const char *type = text_member(json, "type");
    int64_t millis = MIN(MAX(number_member(json, "modificationTime"), 0), INT64_MAX / 1000000);
    FileStatus status = {.is_folder = type && strcmp(type, "DIRECTORY") == 0,
                         .size = (uint64_t)MAX(number_member(json, "length"), 0),
                         .modified_nanos = millis * 1000000,
                         .version = arena_printf(arena, "%" PRId64 ".%" PRId64, number_member(json, "fileId"), millis)};
    status_complete(&status, now_nanos);
    return status;
}

static bool stat_path(const Query *query, Arena *arena, const char *path, FileStatus *status) {
    Call call = {"look at", path, "GETFILESTATUS", {"GET"}};
    Answer answer = send_call(query, arena, call);
    if (is_missing(&answer)) return false;
    const json_t *json = member(answer.json, "FileStatus");
    if (!json) raise_failure(query, arena, &call, &answer, 1);
    *status = status_of(arena, json, http_time_nanos(arena, &answer.response, "date"));
    return true;
}

/* Returns whether another page may follow. */
static bool add_page(Arena *arena, const json_t *items, const char *start, int64_t now_nanos, FolderContent *content) {
    size_t count = libraries()->json_array_size_(items);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = libraries()->json_array_get_(items, i);
        const char *name = text_member(item, "pathSuffix");
        /* A file is listed as one entry without a name. */
        content->exists = name && *name && !strchr(name, '/');
        if (!content->exists || strncmp(name, start, strlen(start)) != 0) return false;
        FileStatus status = status_of(arena, item, now_nanos);
        list_push(arena, &content->entries,
                  {arena_strdup(arena, name), status.identity, status.is_folder,
                   .status = arena_copy(arena, &status, sizeof status)});
    }
    return count > 0;
}

static FolderContent list_matching(const Query *query, Arena *arena, const char *path, const char *start) {
    FolderContent content = {.exists = true};
    Arena *scratch = arena_create(arena);
    for (const char *last = start;; arena_reset(scratch)) {
        const char *after = *last ? arena_printf(scratch, "&startAfter=%s", url_encode(scratch, last, false)) : "";
        Call call = {"list", path, arena_printf(scratch, "LISTSTATUS_BATCH%s", after), {"GET"}};
        Answer answer = send_call(query, scratch, call);
        const json_t *page = member(answer.json, "DirectoryListing");
        const json_t *items = member(member(member(page, "partialListing"), "FileStatuses"), "FileStatus");
        content.exists = !is_missing(&answer);
        if (!items && content.exists) raise_failure(query, scratch, &call, &answer, 1);
        int64_t now = http_time_nanos(scratch, &answer.response, "date");
        if (!add_page(arena, items, start, now, &content) || number_member(page, "remainingEntries") <= 0) break;
        const char *next = content.entries.items[content.entries.count - 1].name;
        if (strcmp(next, last) == 0) raise_failure(query, scratch, &call, &answer, 1);
        last = next;
    }
    arena_destroy(scratch);
    return content.exists ? content : (FolderContent){0};
}

static FolderContent list_folder(const Query *query, Arena *arena, const char *path) {
    return list_matching(query, arena, path, "");
}

/* The data node sends the length of the file that it opened, so a short answer shows as a cut connection. */
static Buffer read_whole(const Query *query, Arena *arena, const char *path) {
    Answer answer = send_call(query, arena, (Call){"read", path, "OPEN", {"GET"}});
    return is_missing(&answer) ? (Buffer){arena} : answer.response.body;
}

static bool is_unchanged(const Query *query, Arena *arena, const File *file) {
    FileStatus now;
    return stat_path(query, arena, file->stored_path, &now) && now.size >= file->source.size &&
           (!*file->status.version || strcmp(now.version, file->status.version) == 0);
}

static bool read_range(const Query *query, Arena *arena, const File *file, uint64_t offset, size_t length, void *out) {
    /* A file that has become shorter gives a plain IOException. */
    Call call = {"read",
                 file->stored_path,
                 arena_printf(arena, "OPEN&offset=%" PRIu64 "&length=%zu", offset, length),
                 {"GET", .out = out, .out_capacity = length},
                 "IOException"};
    for (uint32_t attempts = 1;;) {
        Answer answer = send_call(query, arena, call);
        if (is_missing(&answer) || !is_unchanged(query, arena, file)) return false;
        if (!answer.exception && answer.response.out_length == length) return true;
        if (!http_try_again(query, &attempts)) raise_failure(query, arena, &call, &answer, attempts);
    }
}

/* For changes, to which a missing folder is a failure. */
static void require(const Query *query, Arena *arena, Call call) {
    Answer answer = send_call(query, arena, call);
    if (answer.exception) raise_failure(query, arena, &call, &answer, 1);
    if (json_is_false(member(answer.json, "boolean"))) fs_raise(call.action, call.path, "the name node refused");
}

static void write_whole(const Query *query, Arena *arena, const char *path, const void *bytes, size_t length) {
    require(
        query, arena,
        (Call){"write", path, "CREATE&overwrite=true", {"PUT", .body = length ? bytes : "", .body_length = length}});
}

static void make_folder(const Query *query, Arena *arena, const char *path) {
    require(query, arena, (Call){"make the folder", path, "MKDIRS", {"PUT"}});
}

static bool move_file(const Query *query, Arena *arena, const char *from, const char *to) {
    Call call = {
        "move",
        from,
        arena_printf(arena, "RENAME&renameoptions=OVERWRITE&destination=%s", url_encode(arena, hdfs_path(to), false)),
        {"PUT"}};
    if (!send_call(query, arena, call).exception) return true;
    if (!fs_exists(query, arena, from)) return false;
    make_folder(query, arena, path_parent(arena, to));
    Answer answer = send_call(query, arena, call);
    if (answer.exception && fs_exists(query, arena, from)) raise_failure(query, arena, &call, &answer, 1);
    return true;
}

static void move_tree(const Query *query, Arena *arena, const char *from, const char *to) {
    move_file(query, arena, from, to);
}

/* Also an empty folder. */
static void remove_file(const Query *query, Arena *arena, const char *path) {
    send_call(query, arena,
              (Call){"delete", path, "DELETE&recursive=false", {"DELETE"}, "PathIsNotEmptyDirectoryException"});
}

static void remove_tree(const Query *query, Arena *arena, const char *path) {
    send_call(query, arena, (Call){"delete", path, "DELETE&recursive=true", {"DELETE"}});
}

static void check_writable(const Query *query, Arena *arena, const char *path) {
    send_call(query, arena, (Call){"write to", path, "CHECKACCESS&fsaction=-wx", {"GET"}});
}

const Backend webhdfs_backend = {stat_path,  list_folder,   read_whole,    write_whole, make_folder,
                                 move_file,  move_tree,     remove_file,   remove_file, remove_tree,
                                 read_range, list_matching, check_writable};
