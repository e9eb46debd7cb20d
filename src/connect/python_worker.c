#include "connect/python_worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cpu.h"
#include "connect/convert.h"
#include "format/arrow_ipc.h"
#include "format/json.h"
#include "types/calendar.h"

typedef enum Tag {
    TAG_TASK = 'T',
    TAG_FUNCTION = 'F',
    TAG_NEXT = 'N',
    TAG_BATCH = 'B',
    TAG_END = 'E',
    TAG_FAILURE = 'X'
} Tag;

enum { WORKER_SOCKET = 3, CANCEL_CHECK_MILLIS = 50, IDLE_WORKERS_PER_CORE = 2, FRAME_HEADER_BYTES = 9 };

typedef struct Process {
    pid_t pid;
    int socket;
    uint64_t owner;
    struct Process *next;
} Process;

/* A task's hold on a worker. One that did not reach its END is in an unknown state, and is killed. */
typedef struct Lease {
    const Query *query;
    Process *process;
    bool reusable;
} Lease;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Process *idle; /* The most recently used first. */

static void end_process(Process *process) {
    if (!process) return;
    if (process->pid > 0) {
        kill(process->pid, SIGKILL);
        waitpid(process->pid, NULL, 0);
    }
    close(process->socket);
    free(process);
}

static Process *take_idle(uint64_t owner) {
    pthread_mutex_lock(&lock);
    Process **link = &idle;
    while (*link && (*link)->owner != owner) link = &(*link)->next;
    Process *process = *link;
    if (process) *link = process->next;
    pthread_mutex_unlock(&lock);
    return process;
}

void python_workers_dismiss(uint64_t owner) {
    for (Process *process = take_idle(owner); process; process = take_idle(owner)) end_process(process);
}

static void end_lease(void *argument) {
    const Lease *lease = argument;
    Process *unwanted = lease->process;
    if (lease->reusable) {
        int64_t room = MAX((int64_t)IDLE_WORKERS_PER_CORE * cpu_count(), lease->query->settings->thread_count);
        pthread_mutex_lock(&lock);
        lease->process->next = idle;
        idle = lease->process;
        Process **link = &idle;
        for (; *link && room > 0; room--) link = &(*link)->next;
        unwanted = *link;
        if (unwanted) *link = unwanted->next;
        pthread_mutex_unlock(&lock);
    }
    end_process(unwanted);
}

static Process *start_process(uint64_t owner) {
    char *python = getenv("PYSPARK_PYTHON");
    char *arguments[] = {python && *python ? python : "python3", "-m", "miter.worker", NULL};
    Process *process = calloc(1, sizeof *process);
    int ends[2];
    if (!process || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        free(process);
        error_raise("PYTHON_WORKER_FAILED", "Cannot start a Python worker: %s.", strerror(errno));
    }
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], WORKER_SOCKET);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes; /* The pool's threads block all signals, which a child would inherit. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawnp(&process->pid, arguments[0], &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    *process = (Process){failure ? 0 : process->pid, ends[0], owner};
    if (!failure) return process;
    end_process(process);
    error_raise("PYTHON_WORKER_FAILED", "Cannot start %s: %s. Set PYSPARK_PYTHON for the server.", arguments[0],
                strerror(failure));
}

/* An idle worker says nothing, so one whose socket can be read has died. */
static Process *find_process(uint64_t owner) {
    for (Process *process = take_idle(owner); process; process = take_idle(owner)) {
        if (poll(&(struct pollfd){process->socket, POLLIN}, 1, 0) == 0) return process;
        end_process(process);
    }
    return start_process(owner);
}

static _Noreturn void report_death(Process *process) {
    int status = 0;
    kill(process->pid, SIGKILL);
    waitpid(process->pid, &status, 0);
    process->pid = 0;
    error_raise("PYTHON_EXCEPTION",
                "The Python worker exited unexpectedly (%s %d). Its output is on the server's standard error.",
                WIFEXITED(status) ? "status" : "signal", WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

static void transfer(const Lease *lease, char *bytes, size_t length, bool sends) {
    int socket = lease->process->socket;
    while (length > 0) {
        ssize_t count = sends ? send(socket, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL)
                              : recv(socket, bytes, length, MSG_DONTWAIT);
        if (count > 0) {
            bytes += count;
            length -= (size_t)count;
            continue;
        }
        if (count == 0 || errno != EAGAIN) report_death(lease->process);
        query_check(lease->query);
        poll(&(struct pollfd){socket, sends ? POLLOUT : POLLIN}, 1, CANCEL_CHECK_MILLIS);
    }
}

static void send_frame(const Lease *lease, Tag tag, const void *payload, uint64_t length) {
    char header[FRAME_HEADER_BYTES] = {(char)tag};
    memcpy(header + 1, &length, sizeof length);
    transfer(lease, header, sizeof header, true);
    transfer(lease, (char *)payload, length, true);
}

static void send_batch(const Lease *lease, Arena *arena, FieldList fields, const Batch *batch) {
    Buffer bytes = {arena};
    if (batch) arrow_ipc_write(&bytes, arena, fields, batch);
    send_frame(lease, batch ? TAG_BATCH : TAG_END, bytes.data, bytes.length);
}

static void put_string(Buffer *out, const char *text) {
    json_write_string(out, (Text){text, strlen(text)});
}

static void send_task(const Lease *lease, Arena *arena, const PythonTask *task) {
    const Pb__Udf *udf = task->function->message;
    Buffer header = {arena};
    buffer_printf(&header, "{\"id\":%llu,\"eval_type\":%d,\"index\":%u,\"key_count\":%u,\"left_count\":%u,\"version\":",
                  (unsigned long long)task->function->id, udf->python->eval_type, task->index, task->key_count,
                  task->left_count);
    put_string(&header, udf->python->version);
    buffer_puts(&header, ",\"time_zone\":");
    put_string(&header, time_zone_name(lease->query->settings->time_zone));
    buffer_puts(&header, ",\"keywords\":[");
    for (size_t i = 0, count = 0; i < udf->n_args; i++) {
        if (udf->args[i]->kind_case != PB__EXPR__KIND_NAMED) continue;
        if (count++) buffer_putc(&header, ',');
        put_string(&header, udf->args[i]->named->name);
    }
    buffer_puts(&header, "]}");
    send_frame(lease, TAG_TASK, header.data, header.length);
}

static void send_function(const Lease *lease, Arena *arena, const PythonTask *task) {
    ProtobufCBinaryData command = task->function->message->python->command;
    send_frame(lease, TAG_FUNCTION, command.data, command.len);
    Batch *empty = batch_new(arena, task->output.count, 0);
    for (uint32_t i = 0; i < empty->column_count; i++)
        empty->columns[i] = vector_nulls(arena, task->output.items[i].type, 0);
    send_batch(lease, arena, task->output, empty);
}

static const Batch *read_output(Arena *arena, const PythonTask *task, const char *bytes, size_t length) {
    FieldList found = {0};
    const Batch *read = arrow_ipc_read(arena, bytes, length, &found);
    Batch *batch = batch_new(arena, task->output.count, read->row_count);
    for (uint32_t i = 0; i < batch->column_count; i++) {
        batch->columns[i] = found.count == batch->column_count
                                ? vector_as_field(arena, read->columns[i], &task->output.items[i])
                                : NULL;
        if (!batch->columns[i])
            error_raise("PYTHON_EXCEPTION", "The result of `%s` does not have its declared type.",
                        task->function->message->name);
    }
    return batch;
}

/* Takes one frame and does what it says. False at the end of the task. */
static bool serve_frame(Lease *lease, Arena *arena, PythonTask *task) {
    char header[FRAME_HEADER_BYTES];
    transfer(lease, header, sizeof header, false);
    size_t length = load_u64(header + 1);
    char *payload = arena_alloc(arena, MIN(length, (size_t)1 << 46));
    transfer(lease, payload, length, false);
    lease->reusable = *header == TAG_END || *header == TAG_FAILURE;
    switch (*header) {
    case TAG_FUNCTION: send_function(lease, arena, task); break;
    case TAG_NEXT: send_batch(lease, arena, task->input, task->next(task, arena)); break;
    case TAG_BATCH: task->emit(task, arena, read_output(arena, task, payload, length)); break;
    case TAG_END: return false;
    default: error_raise("PYTHON_EXCEPTION", "%.*s", (int)MIN(length, (size_t)INT16_MAX), payload);
    }
    return true;
}

void python_run(const Query *query, Arena *arena, PythonTask *task) {
    Arena *scope = arena_create(arena), *scratch = arena_create(scope);
    Lease *lease = arena_new(scope, Lease);
    lease->query = query;
    arena_on_release(scope, end_lease, lease);
    lease->process = find_process(task->function->owner);
    send_task(lease, scratch, task);
    while (serve_frame(lease, scratch, task)) arena_reset(scratch);
    arena_destroy(scope);
}
