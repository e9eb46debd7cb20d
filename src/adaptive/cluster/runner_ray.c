/* Reaches Ray through one Python process, the bridge, whose end of this protocol is python/miter/ray_bridge.py.
 *
 * The bridge's socket carries packets of one number. A stage's number says that its parts may go. A 0 comes with a new
 * socket, for one call; closing that cancels the call. A call is frames, each a 64-bit length and that many bytes: the
 * request in JSON, and the blobs that it counts. The answer is a frame that is empty or has an error's class, and then
 * the results or the error's message. */
#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "adaptive/cluster/runner.h"
#include "exec/python/process.h"
#include "format/json.h"

#define ERROR_UNAVAILABLE "CLUSTER.UNAVAILABLE"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static PythonProcess bridge;
static atomic_uint_fast64_t last_stage;

typedef struct RayCall {
    const Query *query;
    Arena *scope; /* Closes the socket. */
    int *ends;
    Buffer request;
} RayCall;

/* Under the lock. `socket` may be -1. */
static bool send_packet(uint64_t number, int socket) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof socket)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&number, sizeof number}, .msg_iovlen = 1};
    if (socket >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){CMSG_LEN(sizeof socket), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(header), &socket, sizeof socket);
    }
    return bridge.pid && sendmsg(bridge.socket, &message, MSG_NOSIGNAL) > 0;
}

/* Under the lock. A bridge that has died is started again. */
static void hand_over(void *socket) {
    if (send_packet(0, *(int *)socket)) return;
    if (bridge.pid) {
        close(bridge.socket);
        waitpid(bridge.pid, NULL, WNOHANG);
        bridge.pid = 0;
    }
    bridge = python_process_start("miter.ray_bridge", SOCK_SEQPACKET);
    send_packet(0, *(int *)socket);
}

static void close_ends(void *resource) {
    for (int *end = resource; end < (int *)resource + 2; end++)
        if (*end >= 0) close(*end);
}

static RayCall call_begin(const Query *query, const char *verb) {
    Arena *scope = arena_create(query->arena);
    RayCall call = {query, scope, arena_copy(scope, (int[]){-1, -1}, 2 * sizeof(int)), {scope}};
    arena_on_release(scope, close_ends, call.ends);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, call.ends) != 0)
        error_raise(ERROR_UNAVAILABLE, "Cannot make a socket: %s.", strerror(errno));
    Error error;
    pthread_mutex_lock(&lock);
    bool ok = error_catch(hand_over, &call.ends[1], &error);
    pthread_mutex_unlock(&lock);
    if (!ok) error_rethrow(&error);
    close(call.ends[1]);
    call.ends[1] = -1;
    buffer_printf(&call.request, "{\"verb\":\"%s\",\"address\":", verb);
    const char *address = query->settings->cluster ? query->settings->cluster : "";
    json_write_string(&call.request, (Text){address, strlen(address)});
    return call;
}

static void transfer(const RayCall *call, const void *bytes, size_t length, bool sends) {
    if (!socket_transfer(call->query, call->ends[0], (void *)bytes, length, sends))
        error_raise(ERROR_UNAVAILABLE, "The process that talks to Ray has ended. Its output is on standard error.");
}

static void send_frame(const RayCall *call, Bytes bytes) {
    transfer(call, &bytes.size, sizeof bytes.size, true);
    transfer(call, bytes.data, bytes.size, true);
}

static Bytes receive_frame(const RayCall *call, Arena *arena) {
    Bytes bytes = {0};
    transfer(call, &bytes.size, sizeof bytes.size, false);
    bytes.data = arena_alloc(arena, bytes.size);
    transfer(call, bytes.data, bytes.size, false);
    return bytes;
}

/* Returns when the results follow. */
static void call_finish(RayCall *call, const Bytes *blobs, uint32_t blob_count) {
    buffer_printf(&call->request, ",\"blobs\":%u}", blob_count);
    send_frame(call, (Bytes){call->request.data, call->request.length});
    for (uint32_t i = 0; i < blob_count; i++) send_frame(call, blobs[i]);
    Bytes class_name = receive_frame(call, call->scope);
    if (class_name.size == 0) return;
    Bytes message = receive_frame(call, call->scope);
    error_raise(arena_strndup(call->scope, class_name.data, class_name.size), "%.*s", (int)message.size,
                (const char *)message.data);
}

Capacity ray_capacity(Query *query) {
    RayCall call = call_begin(query, "capacity");
    bool is_limited = options_find(query->settings->given, "miter.threads");
    buffer_printf(&call.request, ",\"threads\":%ld", is_limited ? query->settings->thread_count : 0);
    call_finish(&call, NULL, 0);
    Capacity capacity;
    memcpy(&capacity, receive_frame(&call, call.scope).data, sizeof capacity);
    arena_destroy(call.scope);
    return capacity;
}

static void write_address(Buffer *out, const Part *part) {
    buffer_printf(out, "[%lu,%u,%u]", part->stage, part->task, part->bucket);
}

const void *ray_fetch(Query *query, Arena *arena, const Part *part) {
    RayCall call = call_begin(query, "fetch");
    buffer_puts(&call.request, ",\"part\":");
    write_address(&call.request, part);
    call_finish(&call, NULL, 0);
    const void *data = receive_frame(&call, arena).data;
    arena_destroy(call.scope);
    return data;
}

static void release_stage(void *stage) {
    pthread_mutex_lock(&lock);
    send_packet(*(uint64_t *)stage, -1);
    pthread_mutex_unlock(&lock);
}

typedef LIST(Bytes) BlobList;

/* An input is the address of a part that Ray keeps, or the number of a blob. A broadcast blob is sent once: the task
 * before has it too, and in the same order. */
static void write_inputs(Buffer *out, BlobList *blobs, PartList inputs, IndexList *last_numbers) {
    IndexList numbers = {0};
    uint32_t place = 0;
    list_each (input, inputs) {
        if (input != inputs.items) buffer_putc(out, ',');
        Bytes bytes = (*input)->bytes;
        if (!bytes.data) {
            write_address(out, *input);
            continue;
        }
        uint32_t number = blobs->count;
        for (uint32_t tried = 0; tried < last_numbers->count && number == blobs->count; tried++) {
            uint32_t known = last_numbers->items[place++ % last_numbers->count];
            if (blobs->items[known].data == bytes.data) number = known;
        }
        if (number == blobs->count) list_push(out->arena, blobs, bytes);
        list_push(out->arena, &numbers, number);
        buffer_printf(out, "%u", number);
    }
    *last_numbers = numbers;
}

void launch_on_ray(Launch *launch) {
    launch->stage = ++last_stage;
    arena_on_release(launch->lease, release_stage, arena_copy(launch->lease, &launch->stage, sizeof launch->stage));
    RayCall call = call_begin(launch->query, "run");
    buffer_printf(&call.request,
                  ",\"stage\":%lu,\"parts\":%u,\"threads\":%lu,\"memory\":%lu,\"python\":%s,\"inputs\":[",
                  launch->stage, launch->part_count, launch->capacity.thread_count, launch->capacity.memory_bytes,
                  launch->calls_python ? "true" : "false");
    BlobList blobs = {0};
    list_each (errand, launch->errands) list_push(call.scope, &blobs, errand->spec);
    IndexList last_numbers = {0};
    list_each (errand, launch->errands) {
        buffer_puts(&call.request, errand == launch->errands.items ? "[" : ",[");
        write_inputs(&call.request, &blobs, errand->inputs, &last_numbers);
        buffer_putc(&call.request, ']');
    }
    buffer_putc(&call.request, ']');
    call_finish(&call, blobs.items, blobs.count);
    list_each (errand, launch->errands) errand->report = receive_frame(&call, launch->lease);
    arena_destroy(call.scope);
}
