/*     GET  /                    the page
 *     GET  /queries             the list
 *     GET  /queries/N           one statement in full
 *     POST /queries/N/cancel
 * libmicrohttpd brings a TLS library that takes longer to load than a small query to run, so it is loaded when the
 * first browser connects. */
#include "profile/page_server.h"

#include <dlfcn.h>
#include <errno.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/loopback.h"
#include "base/thread.h"
#include "profile/page.h"
#include "profile/profile.h"

#define LIBRARY_FILE "libmicrohttpd.so.12"
#define HTTP_FUNCTIONS(X)                                                                                              \
    X(MHD_start_daemon)                                                                                                \
    X(MHD_lookup_connection_value)                                                                                     \
    X(MHD_create_response_from_buffer) X(MHD_add_response_header) X(MHD_queue_response) X(MHD_destroy_response)

enum { FIRST_PORT = 4040, PORTS_TO_TRY = 100, MAX_CONNECTIONS = 64, IDLE_SECONDS = 30, STACK_BYTES = 1 << 20 };

#define HTTP_DECLARE(name) __typeof__(name) *(name);
static struct { HTTP_FUNCTIONS(HTTP_DECLARE) } http;

static int listener;
static const char *tokens[2];

typedef struct Call {
    struct MHD_Connection *connection;
    const char *path, *method;
    Buffer body;
    const char *content_type;
    unsigned status;
} Call;

/* A site whose name has been pointed at 127.0.0.1 sends that name. Any port may come through a tunnel. */
static bool host_is_local(const char *host) {
    static const char *const names[] = {"localhost", "127.0.0.1", "[::1]"};
    for (size_t i = 0; host && i < ARRAY_COUNT(names); i++) {
        size_t length = strlen(names[i]);
        if (strncasecmp(host, names[i], length) != 0) continue;
        const char *rest = host + length;
        return !*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]);
    }
    return false;
}

/* Not in a cookie, which a browser would also send to every other port of this machine. */
static bool has_token(struct MHD_Connection *connection) {
    const char *given = http.MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token");
    const char *header = http.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");
    if (header && strncmp(header, "Bearer ", strlen("Bearer ")) == 0) given = header + strlen("Bearer ");
    return given && (token_matches(tokens[0], given, strlen(given)) || token_matches(tokens[1], given, strlen(given)));
}

static void refuse(Call *call, unsigned status, const char *reason) {
    call->status = status;
    call->content_type = "text/plain; charset=utf-8";
    buffer_printf(&call->body, "%s\n", reason);
}

static bool answer_about_query(Call *call, const char *path) {
    char *rest = NULL;
    uint64_t number = strtoull(path, &rest, 10);
    if (!*rest && strcmp(call->method, "GET") == 0) return profiles_write_one(&call->body, number);
    if (strcmp(rest, "/cancel") != 0 || strcmp(call->method, "POST") != 0 || !profiles_cancel(number)) return false;
    buffer_puts(&call->body, "{}");
    return true;
}

static void answer(void *argument) {
    Call *call = argument;
    call->body.arena = arena_create(NULL);
    bool reads = strcmp(call->method, "GET") == 0;
    if (!host_is_local(http.MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, "Host"))) {
        refuse(call, MHD_HTTP_FORBIDDEN, "This page answers only as localhost.");
    } else if (!has_token(call->connection)) {
        refuse(call, MHD_HTTP_UNAUTHORIZED, "The token is missing or wrong. Open the link that miter printed.");
    } else if (reads && strcmp(call->path, "/") == 0) {
        call->content_type = "text/html; charset=utf-8";
        page_write(&call->body, false);
    } else if (reads && strcmp(call->path, "/queries") == 0) {
        profiles_write(&call->body, false);
    } else if (strncmp(call->path, "/queries/", strlen("/queries/")) != 0 ||
               !answer_about_query(call, call->path + strlen("/queries/"))) {
        refuse(call, MHD_HTTP_NOT_FOUND, "There is no such page or query.");
    }
}

static enum MHD_Result respond(const Call *call) {
    struct MHD_Response *response =
        http.MHD_create_response_from_buffer(call->body.length, call->body.data, MHD_RESPMEM_MUST_COPY);
    if (!response) return MHD_NO;
    http.MHD_add_response_header(response, "Content-Type", call->content_type);
    http.MHD_add_response_header(response, "Cache-Control", "no-store");
    http.MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    http.MHD_add_response_header(response, "X-Frame-Options", "DENY");
    enum MHD_Result result = http.MHD_queue_response(call->connection, call->status, response);
    http.MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *upload, size_t *upload_bytes, void **state) {
    Call call = {connection, path, method, .content_type = "application/json", .status = MHD_HTTP_OK};
    enum MHD_Result result = error_catch(answer, &call, &(Error){0}) ? respond(&call) : MHD_NO;
    arena_destroy(call.body.arena);
    return result;
}

static bool load_library(void) {
    void *handle = dlopen(LIBRARY_FILE, RTLD_NOW);
    if (!handle) return false;
#define HTTP_LOAD(name)                                                                                                \
    *(void **)&http.name = dlsym(handle, #name);                                                                       \
    if (!http.name) return false;
    HTTP_FUNCTIONS(HTTP_LOAD)
    return true;
}

static void *serve_when_called(void *unused) {
    while (poll(&(struct pollfd){listener, POLLIN}, 1, -1) < 0 && errno == EINTR) continue;
    if (!load_library()) {
        fputs("miter: the profile page needs " LIBRARY_FILE ", which is not installed.\n", stderr);
        close(listener);
    } else if (!http.MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD, 0, NULL, NULL, on_request, NULL,
                                      MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                                      MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END)) {
        fputs("miter: the profile page's server did not start.\n", stderr);
    }
    return NULL;
}

/* The first free one from `first` on, or else any. */
static uint16_t listen_from(int64_t first) {
    for (int64_t next = first;; next++) {
        uint16_t port = next < first + PORTS_TO_TRY && next <= UINT16_MAX ? (uint16_t)next : 0;
        bool is_last_try = port == 0;
        listener = loopback_listen(&port);
        if (listener >= 0) return port;
        if (is_last_try) error_raise("FAILED_TO_LISTEN", "Cannot listen for the profile page: %s.", strerror(errno));
    }
}

const char *page_server_start(Arena *arena, OptionList settings, const char *other_token) {
    if (!options_boolean(settings, "spark.ui.enabled", true)) return NULL;
    int64_t first = options_count(settings, "spark.ui.port", FIRST_PORT);
    if (first > UINT16_MAX) error_raise("INVALID_CONF_VALUE", "spark.ui.port needs a number from 0 to 65535.");
    uint16_t port = listen_from(first);
    tokens[0] = token_make(arena);
    tokens[1] = other_token;
    profiles_keep();
    if (!thread_start(serve_when_called, NULL, STACK_BYTES)) error_raise("FAILED_TO_LISTEN", "Cannot start a thread.");
    return arena_printf(arena, "http://localhost:%u/?token=%s", port, tokens[0]);
}
