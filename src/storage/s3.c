/* S3 as a file system. A folder is the keys that start with its name and a slash; a key that ends there marks an empty
 * one. A file's version is its ETag. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "storage/backend.h"
#include "storage/io_pool.h"
#include "storage/s3_request.h"

enum { PART_BYTES = 16 << 20, COPIED_PART_BYTES = 256 << 20, MAX_PARTS = 10000 };

static const char *key_of(const char *path) {
    const char *rest = path_in_store(path);
    return rest + (*rest == '/');
}

static const char *folder_prefix(Arena *arena, const char *path) {
    return *key_of(path) ? arena_printf(arena, "%s/", key_of(path)) : "";
}

static S3Request request_for(const char *action, const char *method, const char *path) {
    return (S3Request){action, path, key_of(path), .http.method = method};
}

/* Without quotes, which servers put in listings and headers as they like. */
static const char *version_of(Arena *arena, const char *tag) {
    if (!tag) return "";
    tag += *tag == '"';
    return arena_strndup(arena, tag, strcspn(tag, "\"\r\n"));
}

static int64_t parse_time(const char *text) {
    struct tm time = {0};
    bool is_valid = strptime(text, "%Y-%m-%dT%H:%M:%S", &time) && time.tm_year >= 70 && time.tm_year < 300;
    return is_valid ? timegm(&time) * NANOS_PER_SECOND : 0;
}

static const char *url_decode(Arena *arena, const char *text) {
    char *decoded = arena_strdup(arena, text), *out = decoded;
    for (; *text; text++) {
        bool is_escape = *text == '%' && strspn(text + 1, "0123456789abcdefABCDEF") >= 2;
        *out++ = is_escape ? (char)strtol((char[]){text[1], text[2], 0}, NULL, 16) : *text == '+' ? ' ' : *text;
        if (is_escape) text += 2;
    }
    *out = 0;
    return decoded;
}

typedef struct KeyListing {
    const char *path, *prefix;
    bool is_deep;      /* All keys below, with slashes in their names, and no folders. */
    uint32_t limit;    /* 0 for all. */
    const char *start; /* Of the names. Optional. */
    FolderContent content;
} KeyListing;

static void add_key(Arena *arena, KeyListing *listing, const char *key, FileStatus status) {
    size_t prefix_length = strlen(listing->prefix);
    if (strncmp(key, listing->prefix, prefix_length) != 0) return;
    listing->content.exists = true;
    char *name = arena_strdup(arena, key + prefix_length);
    if (status.is_folder) name[strcspn(name, "/")] = 0;
    /* No path leads to such a name. */
    if (!listing->is_deep && (!*name || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)) return;
    list_push(arena, &listing->content.entries,
              {name, status.identity, status.is_folder, .status = arena_copy(arena, &status, sizeof status)});
}

static void add_page(Arena *arena, Arena *scratch, KeyListing *listing, XmlElementList page, int64_t now_nanos) {
    bool is_encoded = s3_element(page, "EncodingType");
    const char *key = NULL;
    FileStatus status = {.version = ""};
    list_each (element, page) {
        const char *name = element->name, *text = element->text;
        if (element->depth == 2) {
            if (strcmp(name, "Key") == 0 || strcmp(name, "Prefix") == 0)
                key = is_encoded ? url_decode(scratch, text) : text;
            if (strcmp(name, "Size") == 0) status.size = strtoull(text, NULL, 10);
            if (strcmp(name, "ETag") == 0) status.version = version_of(arena, text);
            if (strcmp(name, "LastModified") == 0) status.modified_nanos = parse_time(text);
        } else if (element->depth == 1 && key) {
            status.is_folder = strcmp(name, "CommonPrefixes") == 0;
            status_complete(&status, now_nanos);
            add_key(arena, listing, key, status);
            key = NULL;
            status = (FileStatus){.version = ""};
        }
    }
}

static FolderContent list_keys(const Query *query, Arena *arena, KeyListing listing) {
    listing.prefix = folder_prefix(arena, listing.path);
    S3Request request = {"list", listing.path, "", .http.method = "GET"};
    Arena *scratch = arena_create(arena);
    for (const char *token = "";; arena_reset(scratch)) {
        Buffer parameters = {scratch};
        if (*token) buffer_printf(&parameters, "continuation-token=%s&", url_encode(scratch, token, false));
        buffer_printf(&parameters, "%sencoding-type=url&list-type=2&", listing.is_deep ? "" : "delimiter=%2F&");
        if (listing.limit) buffer_printf(&parameters, "max-keys=%u&", listing.limit);
        buffer_printf(&parameters, "prefix=%s%s", url_encode(scratch, listing.prefix, false),
                      url_encode(scratch, listing.start ? listing.start : "", false));
        request.parameters = buffer_text(&parameters);
        HttpResponse response = s3_send(query, scratch, request);
        XmlElementList page = s3_parse(scratch, &response);
        const char *truncated = s3_element(page, "IsTruncated"), *next = s3_element(page, "NextContinuationToken");
        bool has_more = truncated && strcmp(truncated, "true") == 0;
        if (!truncated || (has_more && (!next || !*next || strcmp(next, token) == 0)))
            s3_raise(query, scratch, &request, &response, 1);
        add_page(arena, scratch, &listing, page, http_time_nanos(scratch, &response, "date"));
        if (!has_more || (listing.limit && listing.content.entries.count)) break;
        token = arena_strdup(arena, next);
    }
    arena_destroy(scratch);
    listing.content.exists |= !*listing.prefix;
    return listing.content;
}

static FolderContent list_folder(const Query *query, Arena *arena, const char *path) {
    return list_keys(query, arena, (KeyListing){path});
}

static FolderContent list_matching(const Query *query, Arena *arena, const char *path, const char *start) {
    return list_keys(query, arena, (KeyListing){path, .start = start});
}

static bool stat_folder(const Query *query, Arena *arena, const char *path, FileStatus *status) {
    *status = (FileStatus){.is_folder = true, .version = ""};
    return list_keys(query, arena, (KeyListing){path, .limit = 2}).exists;
}

static bool stat_file(const Query *query, Arena *arena, const char *path, FileStatus *status) {
    S3Request request = request_for("look at", "HEAD", path);
    request.expected[0] = 404;
    HttpResponse response = s3_send(query, arena, request);
    const char *length = http_header(arena, &response, "content-length");
    const char *type = http_header(arena, &response, "content-type");
    if (response.status == 404 || !length) return false;
    *status = (FileStatus){.is_folder = type && strstr(type, "directory"),
                           .size = strtoull(length, NULL, 10),
                           .modified_nanos = http_time_nanos(arena, &response, "last-modified"),
                           .version = version_of(arena, http_header(arena, &response, "etag"))};
    status_complete(status, http_time_nanos(arena, &response, "date"));
    return true;
}

/* The likelier kind is asked for first. Some tools mark a folder by an empty object of its name. */
static bool stat_path(const Query *query, Arena *arena, const char *path, FileStatus *status) {
    if (!*key_of(path) || !strchr(path_name(path), '.'))
        return stat_folder(query, arena, path, status) || stat_file(query, arena, path, status);
    FileStatus file;
    bool is_object = stat_file(query, arena, path, &file);
    if (!(is_object && file.size) && stat_folder(query, arena, path, status)) return true;
    if (is_object) *status = file;
    return is_object;
}

static Buffer read_whole(const Query *query, Arena *arena, const char *path) {
    S3Request request = request_for("read", "GET", path);
    request.expected[0] = 404;
    HttpResponse response = s3_send(query, arena, request);
    return response.status == 404 ? (Buffer){arena} : response.body;
}

static bool read_range(const Query *query, Arena *arena, const File *file, uint64_t offset, size_t length, void *out) {
    const char *version = file->status.version;
    S3Request request = {"read", file->stored_path, key_of(file->stored_path),
                         .http = {"GET", .out = out, .out_capacity = length}, .expected = {404, 412, 416}};
    const char *range = arena_printf(arena, "%" PRIu64 "-%" PRIu64, offset, offset + length - 1);
    list_push(arena, &request.http.headers, arena_printf(arena, "range:bytes=%s", range));
    if (*version) list_push(arena, &request.http.headers, arena_printf(arena, "if-match:\"%s\"", version));
    HttpResponse response = s3_send(query, arena, request);
    if (response.status >= 400) return false;
    /* Not every server honours If-Match. */
    const char *tag = http_header(arena, &response, "etag"), *given = http_header(arena, &response, "content-range");
    if (*version && tag && strcmp(version_of(arena, tag), version) != 0) return false;
    if (!given && offset > 0) fs_raise("read", file->stored_path, "the store does not serve ranges");
    return response.out_length == length &&
           (!given || strcmp(given, arena_printf(arena, "bytes %s/%" PRIu64, range, file->source.size)) == 0);
}

/* A file that is made in parts, from bytes or from another file. */
typedef struct Upload {
    const Query *query;
    Arena *arena;
    const char *path;
    uint64_t size, part_bytes;
    const char *bytes, *source_header;
    const char *id_parameter;
    const char **tags;
} Upload;

static void send_part(void *argument, uint32_t task, uint32_t worker) {
    const Upload *upload = argument;
    Arena *arena = arena_create(upload->arena);
    uint64_t offset = task * upload->part_bytes, length = MIN(upload->part_bytes, upload->size - offset);
    S3Request request = request_for("write", "PUT", upload->path);
    request.parameters = arena_printf(arena, "partNumber=%u&%s", task + 1, upload->id_parameter);
    if (upload->bytes) {
        request.http.body = upload->bytes + offset;
        request.http.body_length = length;
    } else {
        list_push(arena, &request.http.headers, upload->source_header);
        list_push(
            arena, &request.http.headers,
            arena_printf(arena, "x-amz-copy-source-range:bytes=%" PRIu64 "-%" PRIu64, offset, offset + length - 1));
    }
    HttpResponse response = s3_send(upload->query, arena, request);
    const char *tag =
        upload->bytes ? http_header(arena, &response, "etag") : s3_element(s3_parse(arena, &response), "ETag");
    if (!tag || strpbrk(tag, "<&")) s3_raise(upload->query, arena, &request, &response, 1);
    upload->tags[task] = tag;
}

static void send_parts(void *argument) {
    Upload *upload = argument;
    Arena *arena = upload->arena;
    uint32_t count = (uint32_t)DIVIDE_UP(upload->size, upload->part_bytes);
    upload->tags = arena_array(arena, const char *, count);
    io_run(upload->query, count, send_part, upload);
    Buffer parts = {arena};
    buffer_puts(&parts, "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (uint32_t i = 0; i < count; i++)
        buffer_printf(&parts, "<Part><PartNumber>%u</PartNumber><ETag>%s</ETag></Part>", i + 1, upload->tags[i]);
    buffer_puts(&parts, "</CompleteMultipartUpload>");
    S3Request request = {"write",
                         upload->path,
                         key_of(upload->path),
                         upload->id_parameter,
                         {"POST", .body = parts.data, .body_length = parts.length},
                         .expected = {404}};
    HttpResponse response = s3_send(upload->query, arena, request);
    /* The upload is gone also if an attempt whose answer was lost completed it. */
    FileStatus status;
    if (response.status == 404 &&
        !(stat_file(upload->query, arena, upload->path, &status) && status.size == upload->size))
        s3_raise(upload->query, arena, &request, &response, 1);
}

static void abort_upload(void *argument, const Query *query, Arena *arena) {
    const Upload *upload = argument;
    s3_send(query, arena, (S3Request){"abort", upload->path, key_of(upload->path), upload->id_parameter, {"DELETE"}});
}

static void upload_in_parts(Upload upload) {
    upload.part_bytes = MAX(upload.part_bytes, DIVIDE_UP(upload.size, MAX_PARTS));
    S3Request request = {"write", upload.path, key_of(upload.path), "uploads=", {"POST"}, .makes_object = true};
    HttpResponse response = s3_send(upload.query, upload.arena, request);
    const char *id = s3_element(s3_parse(upload.arena, &response), "UploadId");
    if (!id) s3_raise(upload.query, upload.arena, &request, &response, 1);
    upload.id_parameter = arena_printf(upload.arena, "uploadId=%s", url_encode(upload.arena, id, false));
    Error error;
    if (error_catch(send_parts, &upload, &error)) return;
    fs_detached(upload.query->settings, true, abort_upload, &upload, NULL);
    error_rethrow(&error);
}

static void write_whole(const Query *query, Arena *arena, const char *path, const void *bytes, size_t length) {
    if (length > PART_BYTES)
        upload_in_parts((Upload){query, arena, path, length, PART_BYTES, bytes});
    else
        s3_send(query, arena,
                (S3Request){"write", path, key_of(path), .http = {"PUT", .body = bytes, .body_length = length},
                            .makes_object = true});
}

static void make_folder(const Query *query, Arena *arena, const char *path) {
    if (*key_of(path)) write_whole(query, arena, arena_printf(arena, "%s/", path), "", 0);
}

static void remove_file(const Query *query, Arena *arena, const char *path) {
    S3Request request = request_for("delete", "DELETE", path);
    request.expected[0] = 404;
    s3_send(query, arena, request);
}

static bool move_file(const Query *query, Arena *arena, const char *from, const char *to) {
    const char *source = arena_printf(arena, "x-amz-copy-source:/%s/%s", path_authority(arena, from),
                                      url_encode(arena, key_of(from), true));
    S3Request request = {"move a file to",     to,
                         key_of(to),           .http = {"PUT", .headers = {&source, 1}},
                         .makes_object = true, .expected = {400, 404}};
    HttpResponse response = s3_send(query, arena, request);
    FileStatus status;
    if (response.status >= 400 && !stat_file(query, arena, from, &status)) return false;
    if (response.status >= 400 && status.size <= PART_BYTES) s3_raise(query, arena, &request, &response, 1);
    /* One request copies at most 5 GB. */
    if (response.status >= 400)
        upload_in_parts((Upload){query, arena, to, status.size, COPIED_PART_BYTES, .source_header = source});
    remove_file(query, arena, from);
    return true;
}

static void remove_folder(const Query *query, Arena *arena, const char *path) {
    if (*key_of(path) && list_keys(query, arena, (KeyListing){path, .limit = 2}).entries.count == 0)
        remove_file(query, arena, arena_printf(arena, "%s/", path));
}

/* Without `to`, the keys are deleted. */
typedef struct TreeChange {
    const Query *query;
    Arena *arena;
    const char *from, *to;
    FolderEntryList keys;
} TreeChange;

static bool is_marker(const char *name) {
    return !*name || path_has_suffix(name, "/");
}

static void change_key(void *argument, uint32_t task, uint32_t worker) {
    const TreeChange *change = argument;
    Arena *arena = arena_create(change->arena);
    const char *name = change->keys.items[task].name, *path = path_join(arena, change->from, name);
    if (change->to && is_marker(name))
        write_whole(change->query, arena, path_join(arena, change->to, name), "", 0);
    else if (change->to)
        move_file(change->query, arena, path, path_join(arena, change->to, name));
    else if (!is_marker(name))
        remove_file(change->query, arena, path);
    arena_destroy(arena);
}

/* Some servers keep a folder after its last key, and list it only to those who ask for folders. */
static void remove_empty_folders(const Query *query, Arena *arena, const char *path) {
    FolderContent content = list_folder(query, arena, path);
    list_each (entry, content.entries)
        if (entry->is_folder) remove_empty_folders(query, arena, path_join(arena, path, entry->name));
    remove_folder(query, arena, path);
}

static void move_tree(const Query *query, Arena *arena, const char *from, const char *to) {
    TreeChange change = {query, arena, from, to, list_keys(query, arena, (KeyListing){from, .is_deep = true}).entries};
    if (to && change.keys.count == 0 && move_file(query, arena, from, to)) return;
    io_run(query, change.keys.count, change_key, &change);
    remove_empty_folders(query, arena, from);
}

static void remove_tree(const Query *query, Arena *arena, const char *path) {
    move_tree(query, arena, path, NULL);
}

const Backend s3_backend = {stat_path, list_folder, read_whole,    write_whole, make_folder, move_file,
                            move_tree, remove_file, remove_folder, remove_tree, read_range,  list_matching};
