#include "base/thread.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

/* `cores` may be NULL. */
static bool create(pthread_t *thread, ThreadBody body, void *argument, size_t stack_bytes, const cpu_set_t *cores) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    if (cores) pthread_attr_setaffinity_np(&attributes, sizeof *cores, cores);
    bool started = pthread_create(thread, &attributes, body, argument) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

bool thread_start(ThreadBody body, void *argument, size_t stack_bytes) {
    pthread_t thread;
    if (!create(&thread, body, argument, stack_bytes, NULL)) return false;
    pthread_detach(thread);
    return true;
}

bool thread_start_elsewhere(ThreadBody body, void *argument, size_t stack_bytes) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return thread_start(body, argument, stack_bytes);
    cpu_set_t others = allowed;
    CPU_CLR(sched_getcpu(), &others);
    pthread_t thread;
    if (!create(&thread, body, argument, stack_bytes, &others)) return thread_start(body, argument, stack_bytes);
    pthread_setaffinity_np(thread, sizeof allowed, &allowed);
    pthread_detach(thread);
    return true;
}
