/* A local folder is locked with flock. On a store, a writer puts a hidden claim of its own in the folder and lists the
 * claims. If no other is there it holds the lock; otherwise it takes its claim back and tries again later. Of
 * two writers, the one that lists last sees the other, so this needs consistent listings and nothing more: no
 * conditional write, and every request may be repeated.
 *
 * The holder rewrites its claim several times per lease. A claim that is older than the lease, by the store's own
 * clock, is a dead writer's. */
#include "storage/lock.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "storage/backend.h"
#include "storage/http.h"
#include "storage/local.h"

/* Its writer's lease in seconds and a UUID follow. */
#define CLAIM_PREFIX ".miter-lock-"

enum { RENEWALS_PER_LEASE = 5, MOST_DOUBLINGS = 4 };

struct FolderLock {
    const Settings *settings;
    const char *folder, *claim; /* claim is NULL for a local folder. */
    bool is_claimed, is_renewing;
    pthread_t renewer;

    pthread_mutex_t mutex; /* For the rest. */
    pthread_cond_t released;
    bool is_released;
    int64_t valid_until_nanos;
};

/* Counts sleep too, as the store's clock does. */
static int64_t uptime_nanos(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * NANOS_PER_SECOND + now.tv_nsec;
}

static FolderContent list_claims(const Query *query, Arena *arena, const char *folder) {
    return backend_of(folder)->list_matching(query, arena, folder, CLAIM_PREFIX);
}

/* The store gives both times in whole seconds. */
static bool is_live(const FolderEntry *claim) {
    return claim->status &&
           claim->status->age_nanos / NANOS_PER_SECOND <= strtoll(claim->name + strlen(CLAIM_PREFIX), NULL, 10);
}

bool lock_is_claimed(const Query *query, Arena *arena, const char *folder) {
    FolderContent claims = list_claims(query, arena, folder);
    list_each (claim, claims.entries)
        if (is_live(claim)) return true;
    return false;
}

static void write_claim(void *argument, const Query *query, Arena *arena) {
    fs_write(query, arena, ((const FolderLock *)argument)->claim, "", 0);
}

static void remove_claim(void *argument, const Query *query, Arena *arena) {
    fs_remove_file(query, arena, ((const FolderLock *)argument)->claim);
}

/* Leaves a part of the lease for the request that follows a check. */
static int64_t end_of_validity(const FolderLock *lock) {
    return uptime_nanos() + lock->settings->storage_lease_seconds * NANOS_PER_SECOND / 4 * 3;
}

static void *renew(void *argument) {
    FolderLock *lock = argument;
    pthread_mutex_lock(&lock->mutex);
    for (;;) {
        int64_t due =
            wall_clock_micros() * 1000 + lock->settings->storage_lease_seconds * NANOS_PER_SECOND / RENEWALS_PER_LEASE;
        struct timespec time = {due / NANOS_PER_SECOND, due % NANOS_PER_SECOND};
        while (!lock->is_released && pthread_cond_timedwait(&lock->released, &lock->mutex, &time) == 0) continue;
        if (lock->is_released || uptime_nanos() > lock->valid_until_nanos) break;
        pthread_mutex_unlock(&lock->mutex);
        int64_t valid_until = end_of_validity(lock);
        bool renewed = fs_detached(lock->settings, true, write_claim, lock, NULL);
        pthread_mutex_lock(&lock->mutex);
        /* Once it has lapsed, another writer may have come and gone. */
        if (renewed && uptime_nanos() <= lock->valid_until_nanos) lock->valid_until_nanos = valid_until;
    }
    pthread_mutex_unlock(&lock->mutex);
    return NULL;
}

static void release(void *resource) {
    FolderLock *lock = resource;
    pthread_mutex_lock(&lock->mutex);
    lock->is_released = true;
    pthread_cond_signal(&lock->released);
    pthread_mutex_unlock(&lock->mutex);
    if (lock->is_renewing) pthread_join(lock->renewer, NULL);
    if (lock->is_claimed) fs_detached(lock->settings, true, remove_claim, lock, NULL);
}

static bool try_claim(const Query *query, Arena *scratch, FolderLock *lock) {
    lock->valid_until_nanos = end_of_validity(lock);
    lock->is_claimed = true;
    write_claim(lock, query, scratch);
    FolderContent claims = list_claims(query, scratch, lock->folder);
    bool is_alone = folder_find(claims, path_name(lock->claim));
    list_each (claim, claims.entries) {
        if (strcmp(claim->name, path_name(lock->claim)) == 0 || claim->is_folder) continue;
        if (is_live(claim))
            is_alone = false;
        else
            fs_remove_file(query, scratch, path_join(scratch, lock->folder, claim->name));
    }
    if (is_alone && uptime_nanos() < lock->valid_until_nanos) return true;
    remove_claim(lock, query, scratch);
    lock->is_claimed = false;
    return false;
}

FolderLock *fs_lock(const Query *query, Arena *arena, const char *folder) {
    FolderLock *lock = arena_new(arena, FolderLock);
    *lock =
        (FolderLock){query->settings, folder, .mutex = PTHREAD_MUTEX_INITIALIZER, .released = PTHREAD_COND_INITIALIZER};
    if (!path_is_remote(folder)) return local_lock(query, arena, folder) ? lock : NULL;
    char uuid[UUID_TEXT_BYTES];
    random_uuid(uuid);
    lock->claim =
        arena_printf(arena, "%s/" CLAIM_PREFIX "%d-%s", folder, (int)query->settings->storage_lease_seconds, uuid);
    arena_on_release(arena, release, lock);
    Arena *scratch = arena_create(arena);
    for (uint32_t tries = 0; !try_claim(query, scratch, lock);) {
        do {
            arena_reset(scratch);
            http_pause(query, MIN(tries, (uint32_t)MOST_DOUBLINGS));
            tries++;
        } while (lock_is_claimed(query, scratch, folder));
    }
    arena_destroy(scratch);
    lock->is_renewing = pthread_create(&lock->renewer, NULL, renew, lock) == 0;
    return lock;
}

void folder_lock_check(FolderLock *lock) {
    if (!lock->claim) return;
    pthread_mutex_lock(&lock->mutex);
    bool has_lapsed = uptime_nanos() > lock->valid_until_nanos;
    pthread_mutex_unlock(&lock->mutex);
    if (has_lapsed)
        error_raise("CONCURRENT_WRITE", "The lock on %s could not be renewed within miter.storage.leaseSeconds.",
                    lock->folder);
}
