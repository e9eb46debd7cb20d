/* One HTTP request at a time, on connections that the process keeps. Thread-safe. */
#pragma once

#include "base/buffer.h"
#include "base/list.h"
#include "base/query.h"

typedef struct HttpRequest {
    const char *method, *url;
    NameList headers;
    const void *body;
    size_t body_length;
    /* Optional: where the body of a 200 or 206 goes. What does not fit is not fetched. */
    void *out;
    size_t out_capacity;
} HttpRequest;

typedef struct HttpResponse {
    long status;         /* 0 if no whole answer came. */
    const char *failure; /* Why not. It holds no URL. */
    bool is_transient;   /* The same request may succeed later. */
    size_t out_length;
    Buffer body; /* Unless it went to `out`. Followed by a zero byte. */
    const char *headers;
} HttpResponse;

/* Raises only if the query is cancelled or memory is gone. Follows no redirect. */
HttpResponse http_send(const Query *query, Arena *arena, HttpRequest request);
/* NULL if there is none. */
const char *http_header(Arena *arena, const HttpResponse *response, const char *name);
/* The time in a header, or our own if it has none. */
int64_t http_time_nanos(Arena *arena, const HttpResponse *response, const char *name);

/* After a failure, with the attempts counted from 1. Waits, and counts another, if there may be one. */
bool http_try_again(const Query *query, uint32_t *attempts);
/* Waits for a random time that doubles with each step, from tens of milliseconds to a few seconds. */
void http_pause(const Query *query, uint32_t step);
/* "Cannot <action> <path>: <reason>", with the number of attempts if there were several. */
_Noreturn void http_raise(Arena *arena, const char *action, const char *path, const char *reason, uint32_t attempts,
                          bool is_denied);

/* Percent-encodes all but letters, digits, -._~ and, if asked, slashes. */
const char *url_encode(Arena *arena, const char *text, bool keeps_slashes);
