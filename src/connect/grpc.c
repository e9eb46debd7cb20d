/* A connection's lock covers its nghttp2 session and its calls. nghttp2's callbacks run under it, so they use malloc,
 * which does not raise. A call is freed by the connection's thread once its stream has closed and its handler ended. */
#include "connect/grpc.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <nettle/base64.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "base/loopback.h"
#include "base/thread.h"
#include "connect/message.h"

enum {
    MAX_CONNECTIONS = 1024,
    MAX_CALLS_PER_CONNECTION = 256,
    MAX_REQUEST_BYTES = 1 << 30, /* All the messages of one upload. */
    WINDOW_BYTES = 16 << 20,
    IO_BYTES = 256 << 10,
    PREFIX_BYTES = 5, /* Before each message: whether it is compressed, and its length. */
    CALL_STACK_BYTES =
        256 << 20, /* Plans nest as deep as a job is long. Only the pages that are touched cost memory. */
    CONNECTION_STACK_BYTES = 256 << 10,
};

typedef struct Bytes {
    uint8_t *data;
    size_t length, capacity, done;
} Bytes;

typedef struct Connection {
    int socket, wakeup;
    const char *authorization;
    void (*handle)(Rpc *rpc);
    pthread_mutex_t lock;
    pthread_cond_t changed;
    nghttp2_session *session;
    Rpc *calls;
    Bytes output;
    uint8_t input[IO_BYTES];
} Connection;

struct Rpc {
    Connection *connection;
    Rpc *next;
    int32_t stream;
    char path[128];
    bool authorized, answered, running, finished, closed, cancelled;
    atomic_bool *watcher;
    Bytes request, response;
    char status[4];
    char *message, *details;
};

static atomic_uint connection_count;

static bool bytes_append(Bytes *bytes, const uint8_t *data, size_t length) {
    if (bytes->length + length > bytes->capacity) {
        size_t capacity = MAX(2 * bytes->capacity, bytes->length + length);
        uint8_t *grown = realloc(bytes->data, capacity);
        if (!grown) return false;
        bytes->data = grown;
        bytes->capacity = capacity;
    }
    if (length) memcpy(bytes->data + bytes->length, data, length);
    bytes->length += length;
    return true;
}

static void set_status(Rpc *rpc, GrpcStatus status, const char *message) {
    snprintf(rpc->status, sizeof rpc->status, "%d", status);
    char *out = rpc->message = calloc(3 * strlen(message) + 1, 1);
    for (const char *byte = message; out && *byte; byte++)
        out += sprintf(out, *byte > ' ' && *byte < 0x7f && *byte != '%' ? "%c" : "%%%02X", (uint8_t)*byte);
    rpc->finished = true;
}

static void mark_cancelled(Rpc *rpc) {
    rpc->cancelled = true;
    if (rpc->watcher) *rpc->watcher = true;
    pthread_cond_broadcast(&rpc->connection->changed);
}

static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

static ssize_t read_response(nghttp2_session *session, int32_t stream, uint8_t *out, size_t room, uint32_t *flags,
                             nghttp2_data_source *source, void *connection) {
    Rpc *rpc = source->ptr;
    Bytes *response = &rpc->response;
    if (response->data) {
        size_t count = MIN(room, response->length - response->done);
        memcpy(out, response->data + response->done, count);
        response->done += count;
        if (response->done == response->length) {
            free(response->data);
            *response = (Bytes){0};
            pthread_cond_broadcast(&rpc->connection->changed);
        }
        return (ssize_t)count;
    }
    if (!rpc->finished) return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    nghttp2_nv trailers[] = {header("grpc-status", rpc->status),
                             header("grpc-message", rpc->message ? rpc->message : ""),
                             header("grpc-status-details-bin", rpc->details ? rpc->details : "")};
    return nghttp2_submit_trailer(session, stream, trailers, rpc->details ? 3 : 2)
               ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
               : 0;
}

/* Sends the headers when there is something to follow them, which saves the client a wake-up. */
static void answer(Rpc *rpc) {
    if (rpc->closed || (!rpc->finished && !rpc->response.data)) return;
    nghttp2_session *session = rpc->connection->session;
    nghttp2_nv headers[] = {header(":status", "200"), header("content-type", "application/grpc")};
    if (rpc->answered)
        nghttp2_session_resume_data(session, rpc->stream);
    else
        nghttp2_submit_response(session, rpc->stream, headers, 2,
                                &(nghttp2_data_provider){{.ptr = rpc}, read_response});
    rpc->answered = true;
}

static void *run_call(void *argument) {
    Rpc *rpc = argument;
    Connection *connection = rpc->connection;
    connection->handle(rpc);
    pthread_mutex_lock(&connection->lock);
    rpc->running = false;
    pthread_cond_broadcast(&connection->changed);
    eventfd_write(connection->wakeup, 1);
    pthread_mutex_unlock(&connection->lock);
    return NULL;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *argument) {
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    Connection *connection = argument;
    Rpc *rpc = malloc(sizeof *rpc);
    if (!rpc) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    *rpc = (Rpc){connection, connection->calls, frame->hd.stream_id};
    connection->calls = rpc;
    return nghttp2_session_set_stream_user_data(session, rpc->stream, rpc);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_length,
                     const uint8_t *value, size_t value_length, uint8_t flags, void *argument) {
    Rpc *rpc = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (!rpc || frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    if (strcmp((const char *)name, ":path") == 0) snprintf(rpc->path, sizeof rpc->path, "%s", value);
    if (strcmp((const char *)name, "authorization") == 0)
        rpc->authorized |= token_matches(rpc->connection->authorization, value, value_length);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data, size_t length,
                   void *argument) {
    Rpc *rpc = nghttp2_session_get_stream_user_data(session, stream);
    if (rpc && !rpc->finished &&
        (rpc->request.length + length > MAX_REQUEST_BYTES || !bytes_append(&rpc->request, data, length)))
        set_status(rpc, GRPC_RESOURCE_EXHAUSTED, "The request is larger than 1 GB, or than the free memory.");
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *argument) {
    Rpc *rpc = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (!rpc || rpc->finished || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)) return 0;
    if (!rpc->authorized) {
        set_status(rpc, GRPC_UNAUTHENTICATED,
                   "The token is missing or wrong. Connect to sc://localhost:PORT/;token=TOKEN.");
    } else if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) {
        uint32_t running = 0; /* A stream that was reset no longer counts for HTTP/2, but its handler may still run. */
        for (const Rpc *other = rpc->connection->calls; other; other = other->next) running += other->running;
        rpc->running = running < 2 * MAX_CALLS_PER_CONNECTION && thread_start(run_call, rpc, CALL_STACK_BYTES);
        if (!rpc->running) set_status(rpc, GRPC_RESOURCE_EXHAUSTED, "The server has too many calls running.");
    }
    return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t error_code, void *argument) {
    Rpc *rpc = nghttp2_session_get_stream_user_data(session, stream);
    if (!rpc) return 0;
    rpc->closed = true;
    mark_cancelled(rpc);
    return 0;
}

static bool open_session(Connection *connection) {
    nghttp2_session_callbacks *callbacks = NULL;
    if (nghttp2_session_callbacks_new(&callbacks)) return false;
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    bool opened = nghttp2_session_server_new(&connection->session, callbacks, connection) == 0;
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_CALLS_PER_CONNECTION},
                                         {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES}};
    return opened && !nghttp2_submit_settings(connection->session, 0, settings, ARRAY_COUNT(settings)) &&
           !nghttp2_session_set_local_window_size(connection->session, 0, 0, WINDOW_BYTES);
}

static void free_ended_calls(Connection *connection) {
    for (Rpc **link = &connection->calls; *link;) {
        Rpc *rpc = *link;
        if (!rpc->closed || rpc->running) {
            link = &rpc->next;
            continue;
        }
        *link = rpc->next;
        free(rpc->request.data);
        free(rpc->response.data);
        free(rpc->message);
        free(rpc->details);
        free(rpc);
    }
}

/* Feeds nghttp2 what arrived, and takes what it has to send. False when the connection is over. */
static bool exchange_frames(Connection *connection, size_t received) {
    nghttp2_session *session = connection->session;
    if (nghttp2_session_mem_recv(session, connection->input, received) < 0) return false;
    for (Rpc *rpc = connection->calls; rpc; rpc = rpc->next) answer(rpc);
    while (connection->output.length < IO_BYTES) {
        const uint8_t *data = NULL;
        ssize_t length = nghttp2_session_mem_send(session, &data);
        if (length == 0) break;
        if (length < 0 || !bytes_append(&connection->output, data, (size_t)length)) return false;
    }
    free_ended_calls(connection);
    return connection->output.length || nghttp2_session_want_read(session) || nghttp2_session_want_write(session);
}

static bool step(Connection *connection) {
    Bytes *output = &connection->output;
    struct pollfd waits[] = {{connection->socket, POLLIN | (output->length ? POLLOUT : 0)},
                             {connection->wakeup, POLLIN}};
    if (poll(waits, ARRAY_COUNT(waits), -1) < 0) return errno == EINTR;
    eventfd_t ignored = 0;
    if (waits[1].revents) eventfd_read(connection->wakeup, &ignored);
    ssize_t received = 0;
    if (waits[0].revents & ~POLLOUT) {
        received = recv(connection->socket, connection->input, IO_BYTES, 0);
        if (received == 0 || (received < 0 && errno != EAGAIN)) return false;
    }
    if (waits[0].revents & POLLOUT) {
        ssize_t sent =
            send(connection->socket, output->data + output->done, output->length - output->done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN) return false;
        output->done += (size_t)MAX(sent, 0);
        if (output->done == output->length) output->done = output->length = 0;
    }
    pthread_mutex_lock(&connection->lock);
    bool alive = exchange_frames(connection, (size_t)MAX(received, 0));
    pthread_mutex_unlock(&connection->lock);
    return alive;
}

static void close_connection(Connection *connection) {
    pthread_mutex_lock(&connection->lock);
    for (Rpc *rpc = connection->calls; rpc; rpc = rpc->next) {
        rpc->closed = true;
        mark_cancelled(rpc);
    }
    for (free_ended_calls(connection); connection->calls; free_ended_calls(connection))
        pthread_cond_wait(&connection->changed, &connection->lock);
    pthread_mutex_unlock(&connection->lock);
    nghttp2_session_del(connection->session);
    close(connection->socket);
    if (connection->wakeup >= 0) close(connection->wakeup);
    free(connection->output.data);
    free(connection);
    connection_count--;
}

static void *run_connection(void *argument) {
    Connection *connection = argument;
    setsockopt(connection->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connection->wakeup >= 0 && open_session(connection))
        while (step(connection)) continue;
    close_connection(connection);
    return NULL;
}

void grpc_serve(int listener, const char *token, void (*handle)(Rpc *rpc)) {
    static Arena *arena;
    arena = arena_create(NULL);
    const char *authorization = arena_printf(arena, "Bearer %s", token);
    for (;;) {
        int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        Connection *connection =
            socket >= 0 && connection_count < MAX_CONNECTIONS ? calloc(1, sizeof *connection) : NULL;
        if (!connection) {
            if (socket >= 0) close(socket);
            poll(NULL, 0, 10); /* Out of descriptors or memory: let some connections end. */
            continue;
        }
        connection_count++;
        connection->socket = socket;
        connection->wakeup = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
        connection->authorization = authorization;
        connection->handle = handle;
        pthread_mutex_init(&connection->lock, NULL);
        pthread_cond_init(&connection->changed, NULL);
        if (!thread_start(run_connection, connection, CONNECTION_STACK_BYTES)) close_connection(connection);
    }
}

const char *rpc_path(const Rpc *rpc) {
    return rpc->path;
}

void *rpc_receive(Rpc *rpc, Arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    Bytes *request = &rpc->request;
    size_t left = request->length - request->done;
    if (left == 0) return NULL;
    const uint8_t *prefix = request->data + request->done;
    size_t length = left < PREFIX_BYTES ? SIZE_MAX : __builtin_bswap32(load_u32(prefix + 1));
    if (left < PREFIX_BYTES || length > left - PREFIX_BYTES) message_reject("A message is cut short.");
    if (*prefix) message_reject("Compressed messages are not supported.");
    if (length > GRPC_MAX_MESSAGE_BYTES) message_reject("A message is larger than 128 MB.");
    request->done += PREFIX_BYTES + length;
    return message_unpack(arena, descriptor, prefix + PREFIX_BYTES, length);
}

void rpc_send(Rpc *rpc, const void *message) {
    size_t length = protobuf_c_message_get_packed_size(message);
    uint8_t *data = malloc(PREFIX_BYTES + length);
    if (!data) error_raise("OUT_OF_MEMORY", "There is no memory for a response of %zu bytes.", length);
    data[0] = 0;
    memcpy(data + 1, &(uint32_t){__builtin_bswap32((uint32_t)length)}, sizeof(uint32_t));
    protobuf_c_message_pack(message, data + PREFIX_BYTES);

    Connection *connection = rpc->connection;
    pthread_mutex_lock(&connection->lock);
    while (rpc->response.data && !rpc->cancelled) pthread_cond_wait(&connection->changed, &connection->lock);
    bool cancelled = rpc->cancelled;
    if (!cancelled) rpc->response = (Bytes){data, PREFIX_BYTES + length};
    pthread_mutex_unlock(&connection->lock);
    eventfd_write(connection->wakeup, 1);
    if (!cancelled) return;
    free(data);
    error_raise("OPERATION_CANCELED", "The query was cancelled.");
}

void rpc_finish(Rpc *rpc, GrpcStatus status, const char *message, const void *details) {
    size_t length = details ? protobuf_c_message_get_packed_size(details) : 0;
    char *text = details ? calloc(3 * length + 4, 1) : NULL;
    if (text) {
        uint8_t *packed = (uint8_t *)text + 2 * length + 4;
        base64_encode_raw(text, protobuf_c_message_pack(details, packed), packed);
    }
    pthread_mutex_lock(&rpc->connection->lock);
    rpc->details = text;
    set_status(rpc, status, message);
    pthread_mutex_unlock(&rpc->connection->lock);
}

atomic_bool *rpc_watch(Rpc *rpc, atomic_bool *cancelled) {
    pthread_mutex_lock(&rpc->connection->lock);
    atomic_bool *old = rpc->watcher;
    rpc->watcher = cancelled;
    if (rpc->cancelled) mark_cancelled(rpc);
    pthread_mutex_unlock(&rpc->connection->lock);
    return old;
}

void rpc_cancel(Rpc *rpc) {
    pthread_mutex_lock(&rpc->connection->lock);
    mark_cancelled(rpc);
    pthread_mutex_unlock(&rpc->connection->lock);
}
