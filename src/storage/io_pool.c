/* Whoever waits for a job that has not started runs it, so jobs may wait for jobs, and a thread that cannot be made
 * only costs speed. */
#include "storage/io_pool.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/cpu.h"
#include "base/thread.h"

/* One connection to S3 gives about 90 MB/s, and a core scans several times that. */
enum { MIN_THREADS = 48, THREADS_PER_CORE = 4, THREAD_STACK_BYTES = 8 << 20, RUN_HELPERS = 31 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_queued = PTHREAD_COND_INITIALIZER, job_done = PTHREAD_COND_INITIALIZER;
static IoJob queue = {.previous = &queue, .next = &queue};
static uint32_t queued_count, thread_count, idle_count;

static void dequeue(IoJob *job, IoState state) {
    job->previous->next = job->next;
    job->next->previous = job->previous;
    job->state = state;
    queued_count--;
}

/* Under the lock, which it lets go of meanwhile. */
static void run_job(IoJob *job) {
    dequeue(job, IO_RUNNING);
    pthread_mutex_unlock(&lock);
    bool ok = error_catch(job->body, job->argument, &job->error);
    pthread_mutex_lock(&lock);
    job->failed = !ok;
    job->state = IO_DONE;
    pthread_cond_broadcast(&job_done);
}

static void *io_thread(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        while (queued_count == 0) pthread_cond_wait(&job_queued, &lock);
        idle_count--;
        run_job(queue.next);
        idle_count++;
    }
    return NULL;
}

/* Under the lock. */
static void start_thread(void) {
    bool started = thread_start(io_thread, NULL, THREAD_STACK_BYTES);
    thread_count += started;
    idle_count += started;
}

void io_submit(IoJob *job) {
    pthread_mutex_lock(&lock);
    job->state = IO_QUEUED;
    job->failed = false;
    job->next = &queue;
    job->previous = queue.previous;
    queue.previous = queue.previous->next = job;
    if (++queued_count > idle_count && (thread_count < MIN_THREADS || thread_count < THREADS_PER_CORE * cpu_count()))
        start_thread();
    pthread_cond_signal(&job_queued);
    pthread_mutex_unlock(&lock);
}

bool io_wait(IoJob *job) {
    pthread_mutex_lock(&lock);
    if (job->state == IO_QUEUED) run_job(job);
    while (job->state != IO_DONE) pthread_cond_wait(&job_done, &lock);
    pthread_mutex_unlock(&lock);
    return !job->failed;
}

void io_withdraw(IoJob *job) {
    pthread_mutex_lock(&lock);
    if (job->state == IO_QUEUED) dequeue(job, IO_DONE);
    while (job->state != IO_DONE) pthread_cond_wait(&job_done, &lock);
    pthread_mutex_unlock(&lock);
}

typedef struct Run {
    const Query *query;
    TaskBody body;
    void *argument;
    uint32_t count;
    atomic_uint next;
    atomic_bool failed;
    Error error;
} Run;

static void take_tasks(void *argument) {
    Run *run = argument;
    for (uint32_t task; !run->failed && (task = atomic_fetch_add(&run->next, 1)) < run->count;) {
        query_check(run->query);
        run->body(run->argument, task, 0);
    }
}

static void help(void *argument) {
    Run *run = argument;
    Error error;
    if (!error_catch(take_tasks, run, &error) && !atomic_exchange(&run->failed, true)) run->error = error;
}

void io_run(const Query *query, uint32_t count, TaskBody body, void *argument) {
    Run run = {query, body, argument, count};
    uint32_t helper_count = MIN(MAX(count, 1U) - 1, (uint32_t)RUN_HELPERS);
    IoJob *helpers = helper_count ? malloc(helper_count * sizeof *helpers) : NULL;
    for (uint32_t i = 0; helpers && i < helper_count; i++) {
        helpers[i].body = help;
        helpers[i].argument = &run;
        io_submit(&helpers[i]);
    }
    help(&run);
    for (uint32_t i = 0; helpers && i < helper_count; i++) io_withdraw(&helpers[i]);
    free(helpers);
    if (run.failed) error_rethrow(&run.error);
}
