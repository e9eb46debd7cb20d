/* The thread pool. Each tasks_run is a job whose caller works on it as worker 0, so every query makes progress; pool
 * threads take the free worker numbers, and move on to the next job after each task when several are open. */
#include "base/query.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

#include "base/task_watch.h"
#include "base/thread.h"

enum {
    THREAD_STACK_BYTES = 8 << 20,
    /* Phases follow each other faster than a sleeping thread wakes, which in a virtual machine can take this long. */
    SPIN_NANOS = 2000 * 1000,
};

typedef struct Job {
    Query *query;
    TaskBody body;
    void *argument;
    uint32_t task_count, worker_count;
    atomic_uint next_task;
    atomic_uint helper_count; /* Pool threads inside the job. Changed under the lock. */
    bool *worker_taken;
    bool has_error;
    Error error;
    struct Job *next;
} Job;

typedef struct Turn {
    Job *job;
    uint32_t worker;
    const struct Turn *outer;
} Turn;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_opened = PTHREAD_COND_INITIALIZER, helper_left = PTHREAD_COND_INITIALIZER;
static Job *open_jobs;
static atomic_uint open_job_count;
static uint32_t thread_count;
static _Thread_local const Turn *current_turn;
static _Thread_local struct {
    TaskWatcher call;
    void *argument;
    uint32_t stage;
} watch;

int64_t clock_nanos(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t wall_clock_micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

void query_check(const Query *query) {
    if (atomic_load_explicit(&query->cancelled, memory_order_relaxed) ||
        atomic_load_explicit(&query->failed, memory_order_relaxed))
        error_raise("OPERATION_CANCELED", "The query was cancelled.");
    if (query->outer) query_check(query->outer);
}

void tasks_watch(TaskWatcher watcher, void *argument) {
    watch.call = watcher;
    watch.argument = argument;
    watch.stage = 0;
}

/* A helper that is between two tasks counts as running one. */
static void tell_watcher(const Job *job) {
    uint32_t next = job->next_task, helpers = job->helper_count;
    uint32_t started = MIN(next, job->task_count), running = MIN(helpers, started);
    watch.call(watch.argument, (TaskProgress){watch.stage, job->task_count, started - running, running});
}

static void run_tasks(void *argument) {
    const Turn *turn = argument;
    Job *job = turn->job;
    do {
        uint32_t task = atomic_fetch_add(&job->next_task, 1);
        if (task >= job->task_count) return;
        query_check(job->query);
        job->body(job->argument, task, turn->worker);
        if (watch.call && !turn->outer) tell_watcher(job);
    } while (turn->worker == 0 || open_job_count <= 1);
}

static void take_turn(Job *job, uint32_t worker) {
    Turn turn = {job, worker, current_turn};
    Error error;
    current_turn = &turn;
    if (!error_catch(run_tasks, &turn, &error)) {
        job->next_task = job->task_count;
        if (!atomic_exchange(&job->query->failed, true)) {
            job->error = error;
            job->has_error = true;
        }
    }
    current_turn = turn.outer;
}

static void unlink_job(const Job *job) {
    Job **link = &open_jobs;
    while (*link != job) link = &(*link)->next;
    *link = job->next;
}

static void append_job(Job *job) {
    Job **link = &open_jobs;
    while (*link) link = &(*link)->next;
    job->next = NULL;
    *link = job;
}

/* Under the lock. The job found goes to the back of the queue. */
static Job *find_job(void) {
    for (Job *job = open_jobs; job; job = job->next) {
        if (job->next_task >= job->task_count || job->helper_count + 1 >= job->worker_count) continue;
        unlink_job(job);
        append_job(job);
        return job;
    }
    return NULL;
}

static atomic_uint jobs_started;

static void spin_while_equal(const atomic_uint *value, uint32_t seen) {
    int64_t deadline = clock_nanos() + SPIN_NANOS;
    while (*value == seen && clock_nanos() < deadline) sched_yield();
}

/* Under the lock. */
static Job *wait_for_job(void) {
    Job *job = find_job();
    if (job) return job;
    uint32_t seen = jobs_started;
    pthread_mutex_unlock(&lock);
    spin_while_equal(&jobs_started, seen);
    pthread_mutex_lock(&lock);
    while (!(job = find_job())) pthread_cond_wait(&job_opened, &lock);
    return job;
}

static void *pool_thread(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        Job *job = wait_for_job();
        uint32_t worker = 1;
        while (job->worker_taken[worker]) worker++;
        job->worker_taken[worker] = true;
        job->helper_count++;
        pthread_mutex_unlock(&lock);
        take_turn(job, worker);
        pthread_mutex_lock(&lock);
        job->worker_taken[worker] = false;
        if (--job->helper_count == 0) pthread_cond_broadcast(&helper_left);
    }
    return NULL;
}

/* Under the lock. A thread that cannot be made only costs speed. */
static void start_threads(uint32_t count) {
    while (thread_count < count && thread_start_elsewhere(pool_thread, NULL, THREAD_STACK_BYTES)) thread_count++;
}

static void open_job(Job *job) {
    pthread_mutex_lock(&lock);
    start_threads(job->worker_count - 1);
    append_job(job);
    open_job_count++;
    jobs_started++;
    pthread_cond_broadcast(&job_opened);
    pthread_mutex_unlock(&lock);
}

static void close_job(Job *job) {
    uint32_t helpers = job->helper_count;
    if (helpers) spin_while_equal(&job->helper_count, helpers);
    pthread_mutex_lock(&lock);
    unlink_job(job);
    open_job_count--;
    while (job->helper_count) pthread_cond_wait(&helper_left, &lock);
    pthread_mutex_unlock(&lock);
}

void tasks_run(Query *query, uint32_t count, TaskBody body, void *argument) {
    if (current_turn && current_turn->job->query == query) {
        for (uint32_t task = 0; task < count; task++) body(argument, task, current_turn->worker);
        return;
    }
    if (count == 0) return;
    uint32_t worker_count = (uint32_t)MIN((int64_t)count, MAX(query->settings->thread_count, 1));
    bool worker_taken[worker_count];
    memset(worker_taken, 0, sizeof worker_taken);
    Job job = {query, body, argument, count, worker_count, .worker_taken = worker_taken};
    if (worker_count > 1) open_job(&job);
    take_turn(&job, 0);
    if (worker_count > 1) close_job(&job);
    if (!current_turn) watch.stage++;
    if (!job.has_error) return;
    query->failed = false;
    error_rethrow(&job.error);
}
