#include "storage/uploads.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "storage/io_pool.h"
#include "storage/local.h"

/* These bound the descriptors and the local disk that a write takes. */
enum { MAX_PENDING_FILES = 32, MAX_PENDING_BYTES = 1 << 30 };

typedef struct Upload {
    IoJob job;
    Arena *arena; /* A root, since the job may outlast the other arenas of its query. */
    const Query *query;
    const char *path;
    int descriptor;
    uint64_t size;
    void *mapping;
    struct Upload *next;
} Upload;

struct Uploads {
    Query query; /* Lets them be cancelled by themselves. */
    pthread_mutex_t lock;
    Upload *oldest, *newest;
    uint64_t count, bytes;
};

static void send_file(void *argument) {
    Upload *upload = argument;
    void *mapping = upload->size ? mmap(NULL, upload->size, PROT_READ, MAP_SHARED, upload->descriptor, 0) : NULL;
    if (mapping == MAP_FAILED) local_raise("read back the bytes of", upload->path);
    upload->mapping = mapping;
    fs_write(upload->query, upload->arena, upload->path, mapping, upload->size);
}

static void upload_free(Upload *upload) {
    if (upload->mapping) munmap(upload->mapping, upload->size);
    close(upload->descriptor);
    arena_destroy(upload->arena);
}

/* With only_excess, NULL unless too much is pending. */
static Upload *take_oldest(Uploads *uploads, bool only_excess) {
    pthread_mutex_lock(&uploads->lock);
    bool is_excess = uploads->count > MAX_PENDING_FILES || (uploads->count > 1 && uploads->bytes > MAX_PENDING_BYTES);
    Upload *upload = is_excess || !only_excess ? uploads->oldest : NULL;
    if (upload) {
        uploads->oldest = upload->next;
        uploads->count--;
        uploads->bytes -= upload->size;
    }
    pthread_mutex_unlock(&uploads->lock);
    return upload;
}

static void wait_for(Uploads *uploads, bool only_excess) {
    for (Upload *upload; (upload = take_oldest(uploads, only_excess));) {
        bool ok = io_wait(&upload->job);
        Error error = upload->job.error;
        upload_free(upload);
        if (!ok) error_rethrow(&error);
    }
}

static void drop_all(void *resource) {
    Uploads *uploads = resource;
    uploads->query.cancelled = true;
    for (Upload *upload; (upload = take_oldest(uploads, false));) {
        io_withdraw(&upload->job);
        upload_free(upload);
    }
}

Uploads *uploads_create(const Query *query, Arena *arena) {
    Uploads *uploads = arena_new(arena, Uploads);
    *uploads = (Uploads){{.settings = query->settings, .outer = query}, PTHREAD_MUTEX_INITIALIZER};
    arena_on_release(arena, drop_all, uploads);
    return uploads;
}

typedef struct Draft {
    const char *path;
    Arena *arena;
    Upload *upload;
} Draft;

static void make_upload(void *argument) {
    Draft *draft = argument;
    draft->arena = arena_create(NULL);
    draft->upload = arena_new(draft->arena, Upload);
    draft->path = arena_strdup(draft->arena, draft->path);
}

void uploads_add(Uploads *uploads, int *descriptor, uint64_t size, const char *path) {
    Draft draft = {path};
    Error error;
    if (!error_catch(make_upload, &draft, &error)) {
        arena_destroy(draft.arena);
        error_rethrow(&error);
    }
    Upload *upload = draft.upload;
    *upload = (Upload){{send_file, upload}, draft.arena, &uploads->query, draft.path, *descriptor, size};
    *descriptor = -1;
    io_submit(&upload->job);
    pthread_mutex_lock(&uploads->lock);
    *(uploads->oldest ? &uploads->newest->next : &uploads->oldest) = upload;
    uploads->newest = upload;
    uploads->count++;
    uploads->bytes += size;
    pthread_mutex_unlock(&uploads->lock);
    wait_for(uploads, true);
}

void uploads_finish(Uploads *uploads) {
    wait_for(uploads, false);
}
