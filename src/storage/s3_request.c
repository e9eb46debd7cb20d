#include "storage/s3_request.h"

#include <nettle/hmac.h>
#include <nettle/sha2.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/hash.h"
#include "storage/library.h"
#include "storage/path.h"

static const char *hex(Arena *arena, const uint8_t digest[SHA256_DIGEST_SIZE]) {
    Buffer text = {arena};
    for (int i = 0; i < SHA256_DIGEST_SIZE; i++) buffer_printf(&text, "%02x", digest[i]);
    return buffer_text(&text);
}

static const char *sha256_hex(Arena *arena, const void *bytes, size_t length) {
    struct sha256_ctx context;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&context);
    if (length) sha256_update(&context, length, bytes);
    sha256_digest(&context, sizeof digest, digest);
    return hex(arena, digest);
}

static void hmac(const void *key, size_t key_length, const char *text, uint8_t digest[SHA256_DIGEST_SIZE]) {
    struct hmac_sha256_ctx context;
    hmac_sha256_set_key(&context, key_length, key);
    hmac_sha256_update(&context, strlen(text), (const uint8_t *)text);
    hmac_sha256_digest(&context, SHA256_DIGEST_SIZE, digest);
}

static const char *url_path(Arena *arena, const S3Config *config, const char *key) {
    return arena_printf(arena, "%s%s%s", config->prefix, *key || !*config->prefix ? "/" : "",
                        url_encode(arena, key, true));
}

/* By name: a colon would sort after the dash of a longer one. */
static int compare_headers(const void *a, const void *b) {
    const char *left = *(const char *const *)a, *right = *(const char *const *)b;
    size_t left_length = strcspn(left, ":"), right_length = strcspn(right, ":");
    int order = memcmp(left, right, MIN(left_length, right_length));
    return order ? order : COMPARE(left_length, right_length);
}

static const char *signature(Arena *arena, const S3Config *config, const char *time, const char *scope,
                             const Buffer *canonical) {
    const char *secret = arena_printf(arena, "AWS4%s", config->secret_key);
    const char *steps[] = {config->region, "s3", "aws4_request",
                           arena_printf(arena, "AWS4-HMAC-SHA256\n%s\n%s\n%s", time, scope,
                                        sha256_hex(arena, canonical->data, canonical->length))};
    uint8_t key[SHA256_DIGEST_SIZE];
    hmac(secret, strlen(secret), arena_printf(arena, "%.8s", time), key);
    for (size_t i = 0; i < ARRAY_COUNT(steps); i++) hmac(key, sizeof key, steps[i], key);
    return hex(arena, key);
}

NameList s3_sign(Arena *arena, const S3Config *config, const S3Request *request, const char *time) {
    NameList headers = {0};
    list_extend(arena, &headers, request->http.headers);
    if (request->makes_object) list_extend(arena, &headers, config->encryption);
    list_push(arena, &headers, arena_printf(arena, "host:%s", config->host));
    if (!config->access_key) return headers;
    const char *payload = sha256_hex(arena, request->http.body, request->http.body_length);
    list_push(arena, &headers, arena_printf(arena, "x-amz-content-sha256:%s", payload));
    list_push(arena, &headers, arena_printf(arena, "x-amz-date:%s", time));
    if (config->session_token)
        list_push(arena, &headers, arena_printf(arena, "x-amz-security-token:%s", config->session_token));
    qsort(headers.items, headers.count, sizeof *headers.items, compare_headers);

    Buffer canonical = {arena}, names = {arena};
    buffer_printf(&canonical, "%s\n%s\n%s\n", request->http.method, url_path(arena, config, request->key),
                  request->parameters ? request->parameters : "");
    list_each (header, headers) {
        buffer_printf(&canonical, "%s\n", *header);
        buffer_printf(&names, "%s%.*s", names.length ? ";" : "", (int)strcspn(*header, ":"), *header);
    }
    buffer_printf(&canonical, "\n%s\n%s", buffer_text(&names), payload);
    const char *scope = arena_printf(arena, "%.8s/%s/s3/aws4_request", time, config->region);
    list_push(arena, &headers,
              arena_printf(arena, "authorization:AWS4-HMAC-SHA256 Credential=%s/%s,SignedHeaders=%s,Signature=%s",
                           config->access_key, scope, names.data, signature(arena, config, time, scope, &canonical)));
    return headers;
}

/* Expat's callbacks must not raise, so they write to room that a document of this size cannot outgrow. */
typedef struct Parse {
    XmlElementList elements;
    char *text, *next;
    uint32_t depth;
} Parse;

static void start_element(void *context, const char *name, const char **attributes) {
    Parse *parse = context;
    parse->next = parse->text;
    parse->depth++;
}

static void take_text(void *context, const char *text, int length) {
    Parse *parse = context;
    parse->next = mempcpy(parse->next, text, (size_t)length);
}

static void end_element(void *context, const char *name) {
    Parse *parse = context;
    *parse->next++ = 0;
    parse->elements.items[parse->elements.count++] = (XmlElement){parse->next, parse->text, --parse->depth};
    parse->text = parse->next = stpcpy(parse->next, name) + 1;
}

XmlElementList s3_parse(Arena *arena, const HttpResponse *response) {
    const Libraries *expat = libraries();
    /* A large copy is answered with spaces until it is done. */
    const char *document = response->body.data ? response->body.data + strspn(response->body.data, " \r\n") : "";
    size_t length = strlen(document), tags = 0;
    /* Only a document type could define entities, which make text grow. */
    if (strstr(document, "<!DOCTYPE")) return (XmlElementList){0};
    for (const char *at = document; (at = strchr(at, '<')); at++) tags++;
    Parse parse = {{arena_array(arena, XmlElement, tags)}, arena_alloc(arena, length + 1)};
    parse.next = parse.text;
    XML_Parser parser = expat->XML_ParserCreate_("UTF-8");
    if (!parser) return (XmlElementList){0};
    expat->XML_SetUserData_(parser, &parse);
    expat->XML_SetElementHandler_(parser, start_element, end_element);
    expat->XML_SetCharacterDataHandler_(parser, take_text);
    bool is_whole = expat->XML_Parse_(parser, document, (int)length, true) == XML_STATUS_OK;
    expat->XML_ParserFree_(parser);
    return is_whole ? parse.elements : (XmlElementList){0};
}

const char *s3_element(XmlElementList elements, const char *name) {
    list_each (element, elements)
        if (element->depth == 1 && strcmp(element->name, name) == 0) return element->text;
    return NULL;
}

/* The regions that S3 has named for buckets, so that only the first request to each goes astray. */
enum { REGION_SLOTS = 64, REGION_BYTES = 32 };
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    uint64_t bucket_hash;
    char name[REGION_BYTES];
} regions[REGION_SLOTS];

/* Notes `learned` unless it is NULL, and returns what is known. */
static const char *known_region(Arena *arena, const char *bucket, const char *learned) {
    uint64_t hash = hash_bytes(bucket, strlen(bucket));
    char name[REGION_BYTES] = "";
    __auto_type slot = &regions[hash % REGION_SLOTS];
    pthread_mutex_lock(&regions_lock);
    if (learned) snprintf(slot->name, sizeof slot->name, "%s", learned);
    if (learned) slot->bucket_hash = hash;
    if (slot->bucket_hash == hash) memcpy(name, slot->name, sizeof name);
    pthread_mutex_unlock(&regions_lock);
    return *name ? arena_strdup(arena, name) : NULL;
}

static bool is_alphanumeric(const char *text) {
    return !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.")];
}

/* Some servers quote the request in their message. */
static bool quotes(const char *message, const char *secret) {
    return secret && strstr(message, secret);
}

void s3_raise(const Query *query, Arena *arena, const S3Request *request, const HttpResponse *response,
              uint32_t attempts) {
    if (response->failure) http_raise(arena, request->action, request->path, response->failure, attempts, false);
    S3Config config = s3_config(query->settings, arena, path_authority(arena, request->path), NULL);
    XmlElementList error = s3_parse(arena, response);
    const char *code = s3_element(error, "Code"), *message = s3_element(error, "Message");
    Buffer reason = {arena};
    buffer_printf(&reason, "the store answered %ld", response->status);
    if (code && is_alphanumeric(code)) buffer_printf(&reason, " %s", code);
    if (!code && response->status < 300) buffer_puts(&reason, ", but not as S3 does");
    if (message && !quotes(message, config.access_key) && !quotes(message, config.secret_key) &&
        !quotes(message, config.session_token))
        buffer_printf(&reason, " (%.300s)", message);
    if (response->status == 403 && !config.access_key)
        buffer_puts(&reason, ". No credentials were found in spark.hadoop.fs.s3a.access.key, AWS_ACCESS_KEY_ID or "
                             "the AWS profile");
    http_raise(arena, request->action, request->path, buffer_text(&reason), attempts, response->status == 403);
}

static HttpResponse send_once(const Query *query, Arena *arena, const S3Config *config, const S3Request *request) {
    char time_text[sizeof "20130524T000000Z"];
    strftime(time_text, sizeof time_text, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    HttpRequest http = request->http;
    http.headers = s3_sign(arena, config, request, time_text);
    http.url = arena_printf(arena, "%s://%s%s%s%s", config->scheme, config->host, url_path(arena, config, request->key),
                            request->parameters ? "?" : "", request->parameters ? request->parameters : "");
    return http_send(query, arena, http);
}

static bool is_expected(const S3Request *request, long status) {
    for (size_t i = 0; status && i < ARRAY_COUNT(request->expected); i++)
        if (request->expected[i] == status) return true;
    return false;
}

HttpResponse s3_send(const Query *query, Arena *arena, S3Request request) {
    const char *bucket = path_authority(arena, request.path);
    bool was_redirected = false;
    for (uint32_t attempts = 1;;) {
        S3Config config = s3_config(query->settings, arena, bucket, known_region(arena, bucket, NULL));
        HttpResponse response = send_once(query, arena, &config, &request);
        bool is_success = response.status / 100 == 2;
        /* A copy, or the end of an upload, can still fail after its status was sent. */
        if (is_success && request.http.method[0] != 'P') return response;
        XmlElementList answer = s3_parse(arena, &response);
        const char *code = s3_element(answer, "Code");
        if (is_success && !code && (answer.count || !response.body.length)) return response;

        const char *region = http_header(arena, &response, "x-amz-bucket-region");
        if (!region) region = s3_element(answer, "Region");
        if (!was_redirected && response.status / 100 >= 3 && region && strcmp(region, config.region) != 0) {
            known_region(arena, bucket, region);
            was_redirected = true;
            continue;
        }
        bool is_transient = response.is_transient || is_success ||
                            (code && (strcmp(code, "RequestTimeout") == 0 || strcmp(code, "OperationAborted") == 0));
        if (!is_transient && is_expected(&request, response.status) && !(code && strcmp(code, "NoSuchBucket") == 0))
            return response;
        if (!is_transient || !http_try_again(query, &attempts)) s3_raise(query, arena, &request, &response, attempts);
    }
}
