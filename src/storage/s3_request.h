/* Signed requests to S3. Private to storage/. */
#pragma once

#include "storage/http.h"

/* How to reach one bucket. docs/storage.md says where each part comes from. */
typedef struct S3Config {
    const char *scheme, *host;
    const char *prefix; /* What stands before the key's slash in a URL's path: the bucket, or nothing. */
    const char *region;
    const char *access_key, *secret_key, *session_token; /* access_key is NULL for unsigned requests. */
    NameList encryption;                                 /* Headers for new objects. */
} S3Config;

/* s3_config.c. It is read for each request, so that new credentials in a file take effect. `region` is optional, and
 * overrides the configured one. */
S3Config s3_config(const Settings *settings, Arena *arena, const char *bucket, const char *region);

typedef struct S3Request {
    const char *action, *path; /* The path is the URL that errors name, and gives the bucket. */
    const char *key;
    const char *parameters; /* Encoded, sorted by name, each with its `=`. Optional. */
    HttpRequest http;       /* Without the URL. Its headers are `name:value`, with the name in lower case. */
    bool makes_object;
    long expected[4]; /* Failures that are answers. */
} S3Request;

/* Retries, and raises for a failure that was not expected. */
HttpResponse s3_send(const Query *query, Arena *arena, S3Request request);
_Noreturn void s3_raise(const Query *query, Arena *arena, const S3Request *request, const HttpResponse *response,
                        uint32_t attempts);
/* All the headers to send, signed with Signature Version 4. `time` is as in 20130524T000000Z. */
NameList s3_sign(Arena *arena, const S3Config *config, const S3Request *request, const char *time);

/* The elements of an XML document in the order in which they end. Empty if it is malformed. */
typedef struct XmlElement {
    const char *name, *text;
    uint32_t depth; /* 0 for the root. */
} XmlElement;
typedef LIST(XmlElement) XmlElementList;

XmlElementList s3_parse(Arena *arena, const HttpResponse *response);
/* The text of a child of the root, or NULL. */
const char *s3_element(XmlElementList elements, const char *name);
