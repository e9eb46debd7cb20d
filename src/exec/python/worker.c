#include "exec/python/worker.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cpu.h"
#include "exec/python/process.h"
#include "format/arrow_ipc.h"
#include "format/json.h"
#include "types/calendar.h"
#include "vector/builder.h"

typedef enum Tag {
    TAG_TASK = 'T',
    TAG_FUNCTION = 'F',
    TAG_NEXT = 'N',
    TAG_BATCH = 'B',
    TAG_END = 'E',
    TAG_FAILURE = 'X'
} Tag;

enum { IDLE_WORKERS_PER_CORE = 2, FRAME_HEADER_BYTES = 9 };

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
    PythonProcess started = python_process_start("miter.worker", SOCK_STREAM);
    Process *process = malloc(sizeof *process);
    if (!process) {
        close(started.socket);
        error_raise("PYTHON_WORKER_FAILED", "Cannot start a Python worker: there is no memory.");
    }
    *process = (Process){started.pid, started.socket, owner};
    return process;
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
    if (!socket_transfer(lease->query, lease->process->socket, bytes, length, sends)) report_death(lease->process);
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
    const PythonFunction *function = task->function;
    Buffer header = {arena};
    buffer_printf(&header, "{\"id\":%llu,\"eval_type\":%d,\"index\":%u,\"key_count\":%u,\"left_count\":%u,\"version\":",
                  (unsigned long long)function->id, function->eval_type, task->index, task->key_count,
                  task->left_count);
    put_string(&header, function->version);
    buffer_puts(&header, ",\"time_zone\":");
    put_string(&header, time_zone_name(lease->query->settings->time_zone));
    buffer_puts(&header, ",\"keywords\":[");
    list_each (keyword, function->keywords) {
        if (keyword != function->keywords.items) buffer_putc(&header, ',');
        put_string(&header, *keyword);
    }
    buffer_puts(&header, "]}");
    send_frame(lease, TAG_TASK, header.data, header.length);
}

static void send_function(const Lease *lease, Arena *arena, const PythonTask *task) {
    send_frame(lease, TAG_FUNCTION, task->function->command, task->function->command_bytes);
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
                        task->function->function.name);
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

typedef struct ScalarTask {
    PythonTask task;
    const Batch *pending;
    VectorBuilder *result;
} ScalarTask;

static const Batch *next_arguments(PythonTask *task, Arena *arena) {
    ScalarTask *scalar = (ScalarTask *)task;
    const Batch *batch = scalar->pending;
    scalar->pending = NULL;
    return batch;
}

static void add_results(PythonTask *task, Arena *arena, const Batch *batch) {
    builder_append(((ScalarTask *)task)->result, batch->columns[0], 0, batch->row_count);
}

const Vector *python_kernel(const Call *call) {
    Arena *arena = call->arena;
    Batch arguments = {call->count, call->arg_count, call->args};
    ScalarTask scalar = {{(const PythonFunction *)call->expr->function,
                          .index = call->batch ? call->batch->partition : 0, .next = next_arguments,
                          .emit = add_results},
                         &arguments,
                         builder_create(arena, call->expr->type, call->count)};
    for (uint32_t i = 0; i < call->arg_count; i++)
        list_push(arena, &scalar.task.input, (Field){arena_printf(arena, "_%u", i), call->args[i]->type, true});
    list_push(arena, &scalar.task.output, (Field){"result", call->expr->type, true});
    python_run(call->query, arena, &scalar.task);
    if (builder_count(scalar.result) != call->count)
        error_raise("PYTHON_EXCEPTION", "[SCHEMA_MISMATCH_FOR_PANDAS_UDF] `%s` gave %u values for %u rows.",
                    call->expr->function->name, builder_count(scalar.result), call->count);
    return builder_finish(scalar.result);
}
