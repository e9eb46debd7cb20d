#include "storage/http.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>
#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include "base/version.h"
#include "storage/backend.h"
#include "storage/library.h"

enum {
    /* How soon a cancelled query is noticed. */
    POLL_MILLIS = 20,
    /* A change that was sent is awaited this long even so, lest it take effect after the cleanup. */
    GRACE_NANOS = 2000 * 1000 * 1000,
    FIRST_PAUSE_MICROS = 50 * 1000,
    LONGEST_PAUSE_MICROS = 5 * 1000 * 1000,
    TRANSFER_BUFFER_BYTES = 256 << 10,
    MAX_HEADER_BYTES = 16 << 10,
    /* For answers that are not ranges of a file: listings, commit records and the catalog. */
    MAX_BODY_BYTES = 1 << 30,
    HOSTS_PER_CLIENT = 8,
};

/* libcurl keeps connections in the multi handle. The client used last is used next, so few are opened. */
typedef struct Client {
    CURLM *multi;
    CURL *easy;
    char failure[CURL_ERROR_SIZE];
    struct Client *next;
} Client;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Client *idle_clients;

static Client *client_take(const Libraries *curl) {
    pthread_mutex_lock(&lock);
    Client *client = idle_clients;
    if (client) idle_clients = client->next;
    pthread_mutex_unlock(&lock);
    if (!client) client = calloc(1, sizeof *client);
    if (client && !client->multi) client->multi = curl->curl_multi_init_();
    if (client && !client->easy) client->easy = curl->curl_easy_init_();
    return client;
}

static void client_return(Client *client) {
    pthread_mutex_lock(&lock);
    client->next = idle_clients;
    idle_clients = client;
    pthread_mutex_unlock(&lock);
}

/* libcurl's callbacks fill this, and must not raise. */
typedef struct Transfer {
    const HttpRequest *request;
    HttpResponse *response;
    size_t sent, header_length;
    int64_t moved_nanos; /* When a byte last came or went. */
    bool is_full;
    const char *received; /* For append_received. */
    size_t received_length;
    bool has_error;
    Error error;
    char headers[MAX_HEADER_BYTES];
} Transfer;

static size_t take_header(char *line, size_t unit, size_t length, void *context) {
    Transfer *transfer = context;
    transfer->moved_nanos = clock_nanos();
    const char *space = length > 5 && memcmp(line, "HTTP/", 5) == 0 ? memchr(line, ' ', length) : NULL;
    if (space) transfer->response->status = strtol(space, NULL, 10);
    if (space) transfer->header_length = 0;
    if (length < MAX_HEADER_BYTES - transfer->header_length) {
        memcpy(transfer->headers + transfer->header_length, line, length);
        transfer->header_length += length;
    }
    return length;
}

static void append_received(void *argument) {
    Transfer *transfer = argument;
    buffer_append(&transfer->response->body, transfer->received, transfer->received_length);
}

/* A range waits in memory until long after it has left the cache, so its lines need not be read in first. Only a full
 * fence orders such stores. */
static void copy_past_cache(char *out, const char *bytes, size_t length) {
    size_t done = 0;
#if defined(__SSE2__)
    done = MIN(length, -(uintptr_t)out % 64);
    memcpy(out, bytes, done);
    for (size_t end = done + (length - done) / 64 * 64; done < end; done += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(out + done), _mm_loadu_si128((const __m128i *)(bytes + done)));
#endif
    memcpy(out + done, bytes + done, length - done);
}

static size_t take_body(char *bytes, size_t unit, size_t length, void *context) {
    Transfer *transfer = context;
    HttpResponse *response = transfer->response;
    transfer->moved_nanos = clock_nanos();
    if (transfer->request->out && (response->status == 200 || response->status == 206)) {
        size_t taken = MIN(length, transfer->request->out_capacity - response->out_length);
        copy_past_cache((char *)transfer->request->out + response->out_length, bytes, taken);
        response->out_length += taken;
        transfer->is_full = taken < length;
        return taken;
    }
    if (response->body.length + length > MAX_BODY_BYTES) return 0;
    transfer->received = bytes;
    transfer->received_length = length;
    transfer->has_error = !error_catch(append_received, transfer, &transfer->error);
    return transfer->has_error ? 0 : length;
}

static size_t give_body(char *out, size_t unit, size_t room, void *context) {
    Transfer *transfer = context;
    transfer->moved_nanos = clock_nanos();
    size_t length = MIN(room, transfer->request->body_length - transfer->sent);
    if (length) memcpy(out, (const char *)transfer->request->body + transfer->sent, length);
    transfer->sent += length;
    return length;
}

/* libcurl sends the body again when a kept connection turns out to be closed. */
static int rewind_body(void *context, curl_off_t offset, int origin) {
    ((Transfer *)context)->sent = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

static struct curl_slist *header_list(Arena *arena, NameList headers) {
    struct curl_slist *list = arena_array(arena, struct curl_slist, headers.count + 1);
    for (uint32_t i = 0; i < headers.count; i++) list[i] = (struct curl_slist){(char *)headers.items[i], &list[i + 1]};
    /* Else an upload waits a round trip for permission. */
    list[headers.count] = (struct curl_slist){"Expect:"};
    return list;
}

static int close_on_exec(void *unused, curl_socket_t socket, curlsocktype purpose) {
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

/* Each connection would parse the system's whole bundle of certificates. From a folder it reads the one it needs. */
static void choose_authorities(const Libraries *curl, CURL *easy) {
    const char *bundle = getenv("AWS_CA_BUNDLE") ? getenv("AWS_CA_BUNDLE") : getenv("SSL_CERT_FILE");
    const char *folder = getenv("SSL_CERT_DIR");
    if (folder) curl->curl_easy_setopt_(easy, CURLOPT_CAPATH, folder);
#if LIBCURL_VERSION_NUM >= 0x075400
    if (!folder) curl->curl_easy_getinfo_(easy, CURLINFO_CAPATH, &folder);
#endif
    if (bundle || folder) curl->curl_easy_setopt_(easy, CURLOPT_CAINFO, bundle);
}

static void configure(const Libraries *curl, Client *client, Transfer *transfer, struct curl_slist *headers) {
    const HttpRequest *request = transfer->request;
    CURL *easy = client->easy;
    __auto_type set = curl->curl_easy_setopt_;
    curl->curl_easy_reset_(easy);
    client->failure[0] = 0;
    set(easy, CURLOPT_ERRORBUFFER, client->failure);
    set(easy, CURLOPT_URL, request->url);
    set(easy, CURLOPT_PATH_AS_IS, 1L);
    set(easy, CURLOPT_NOSIGNAL, 1L);
    set(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    set(easy, CURLOPT_MAXCONNECTS, (long)HOSTS_PER_CLIENT);
    set(easy, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
    set(easy, CURLOPT_USERAGENT, "miter/" MITER_VERSION);
    set(easy, CURLOPT_SOCKOPTFUNCTION, close_on_exec);
    choose_authorities(curl, easy);
    set(easy, CURLOPT_HTTPHEADER, headers);
    set(easy, CURLOPT_HEADERFUNCTION, take_header);
    set(easy, CURLOPT_HEADERDATA, transfer);
    set(easy, CURLOPT_WRITEFUNCTION, take_body);
    set(easy, CURLOPT_WRITEDATA, transfer);
    set(easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (strcmp(request->method, "HEAD") == 0) set(easy, CURLOPT_NOBODY, 1L);
    if (request->method[0] != 'P') return;
    set(easy, CURLOPT_UPLOAD, 1L);
    set(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
    set(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body_length);
    set(easy, CURLOPT_READFUNCTION, give_body);
    set(easy, CURLOPT_READDATA, transfer);
    set(easy, CURLOPT_SEEKFUNCTION, rewind_body);
    set(easy, CURLOPT_SEEKDATA, transfer);
}

static bool is_stopped(const Query *query) {
    return query && (query->cancelled || query->failed || is_stopped(query->outer));
}

static CURLcode perform(const Libraries *curl, const Query *query, const Client *client, Transfer *transfer) {
    if (curl->curl_multi_add_handle_(client->multi, client->easy) != CURLM_OK) return CURLE_OUT_OF_MEMORY;
    CURLcode code = CURLE_OPERATION_TIMEDOUT;
    int64_t patience = query->settings->storage_timeout_seconds * NANOS_PER_SECOND;
    for (int running, left; curl->curl_multi_perform_(client->multi, &running) == CURLM_OK;) {
        const CURLMsg *done = running ? NULL : curl->curl_multi_info_read_(client->multi, &left);
        if (done) code = done->data.result;
        bool is_sent_change = transfer->request->method[0] == 'P' && transfer->sent == transfer->request->body_length;
        if (is_stopped(query)) patience = is_sent_change ? MIN(patience, (int64_t)GRACE_NANOS) : -1;
        if (!running || clock_nanos() - transfer->moved_nanos > patience) break;
        curl->curl_multi_poll_(client->multi, NULL, 0, POLL_MILLIS, NULL);
    }
    curl->curl_multi_remove_handle_(client->multi, client->easy);
    atomic_thread_fence(memory_order_seq_cst); /* For copy_past_cache. */
    return code;
}

static bool is_transient_failure(CURLcode code) {
    return code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE && code != CURLE_URL_MALFORMAT &&
           code != CURLE_UNSUPPORTED_PROTOCOL && code != CURLE_WRITE_ERROR;
}

HttpResponse http_send(const Query *query, Arena *arena, HttpRequest request) {
    const Libraries *curl = libraries();
    query_check(query);
    HttpResponse response = {.body = {arena}};
    if (strncasecmp(request.url, "http://", 7) != 0 && strncasecmp(request.url, "https://", 8) != 0)
        return (HttpResponse){.failure = "its address starts with neither http:// nor https://", .headers = ""};
    struct curl_slist *headers = header_list(arena, request.headers);
    Transfer transfer = {&request, &response, .moved_nanos = clock_nanos()};
    char failure[CURL_ERROR_SIZE] = "";
    CURLcode code = CURLE_OUT_OF_MEMORY;
    Client *client = client_take(curl);
    if (client && client->multi && client->easy) {
        configure(curl, client, &transfer, headers);
        code = perform(curl, query, client, &transfer);
        memcpy(failure, client->failure, sizeof failure);
    }
    if (client) client_return(client);
    query_check(query);
    if (transfer.has_error) error_rethrow(&transfer.error);
    buffer_text(&response.body);
    response.headers = arena_strndup(arena, transfer.headers, transfer.header_length);
    long status = response.status;
    response.is_transient = status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
    if (code == CURLE_OK || transfer.is_full) return response;
    response.status = 0;
    response.failure = arena_strdup(arena, *failure ? failure : curl->curl_easy_strerror_(code));
    response.is_transient = is_transient_failure(code);
    return response;
}

const char *http_header(Arena *arena, const HttpResponse *response, const char *name) {
    size_t length = strlen(name);
    for (const char *line = response->headers; (line = strchr(line, '\n'));) {
        line++;
        if (strncasecmp(line, name, length) != 0 || line[length] != ':') continue;
        const char *value = line + length + 1 + strspn(line + length + 1, " \t");
        return arena_strndup(arena, value, strcspn(value, "\r\n"));
    }
    return NULL;
}

int64_t http_time_nanos(Arena *arena, const HttpResponse *response, const char *name) {
    const char *text = http_header(arena, response, name);
    int64_t seconds = text ? libraries()->curl_getdate_(text, NULL) : -1;
    return seconds < 0 || seconds > UINT32_MAX ? wall_clock_micros() * 1000 : seconds * NANOS_PER_SECOND;
}

void http_pause(const Query *query, uint32_t step) {
    int64_t longest = MIN((int64_t)FIRST_PAUSE_MICROS << MIN(step, 20U), (int64_t)LONGEST_PAUSE_MICROS);
    for (int64_t left = longest / 4 + (int64_t)(random_number() % (uint64_t)(longest * 3 / 4)); left > 0;
         left -= POLL_MILLIS * 1000) {
        query_check(query);
        usleep((useconds_t)MIN(left, POLL_MILLIS * 1000));
    }
}

bool http_try_again(const Query *query, uint32_t *attempts) {
    if (*attempts >= query->settings->storage_attempts) return false;
    http_pause(query, (*attempts)++ - 1);
    return true;
}

void http_raise(Arena *arena, const char *action, const char *path, const char *reason, uint32_t attempts,
                bool is_denied) {
    if (is_denied) error_raise(ERROR_ACCESS_DENIED, "Cannot %s %s: %s.", action, path, reason);
    fs_raise(action, attempts > 1 ? arena_printf(arena, "%s in %u attempts", path, attempts) : path, reason);
}

const char *url_encode(Arena *arena, const char *text, bool keeps_slashes) {
    static const char plain[] = "/abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
    Buffer out = {arena};
    for (; *text; text++) {
        if (strchr(plain + !keeps_slashes, *text))
            buffer_putc(&out, *text);
        else
            buffer_printf(&out, "%%%02X", (unsigned char)*text);
    }
    return buffer_text(&out);
}
