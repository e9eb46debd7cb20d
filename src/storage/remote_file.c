/* A read takes its bytes from the file's chunks. One that no prefetch foresaw fetches a chunk of its own, larger than
 * it needs, and larger still while such reads follow each other. Those chunks stay in a small cache for the process.
 *
 * Memory: a chunk is freed when its last holder lets go: a prefetch, a read under way, or the cache.
 * Threads: one lock guards all lists and counts, and is never held while bytes move. */
#include "storage/remote_file.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "storage/backend.h"
#include "storage/io_pool.h"

enum {
    MIN_READ_BYTES = 128 << 10,
    /* A footer, and the page indexes before it, grow with the file. One request should bring them. */
    FILE_BYTES_PER_TAIL_BYTE = 1024,
    MAX_READ_AHEAD_BYTES = 16 << 20,
    /* Fetching a gap this large takes far less time than another request. */
    MAX_GAP_BYTES = 128 << 10,
    CACHE_BYTES = 64 << 20,
    BUDGET_PER_CACHE = 16,
};

typedef struct Chunk {
    IoJob job;
    Query query;      /* Lets the fetch be cancelled by itself. */
    const File *file; /* NULL once it is off the file's list. */
    uint64_t offset, length;
    char *bytes;
    uint32_t holders;
    bool is_cached;
    struct Chunk *next;          /* Of the same file. */
    struct Chunk *older, *newer; /* In the cache. */
} Chunk;

typedef struct RemoteFile {
    const Query *query;
    Chunk *chunks;
    uint32_t leaving_count;      /* Chunks that are off the list, but whose fetch may still use the file. */
    uint64_t run_start, run_end; /* What unforeseen reads have fetched in a row. */
    atomic_bool kept_waiting;
} RemoteFile;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t chunk_left = PTHREAD_COND_INITIALIZER;
static Chunk cache = {.older = &cache, .newer = &cache};
static uint64_t cached_bytes;

typedef struct Fetch {
    const Query *query;
    const File *file;
    uint64_t offset, length;
    char *out;
    Arena *arena;
} Fetch;

static void fetch_range(void *argument) {
    Fetch *fetch = argument;
    const File *file = fetch->file;
    /* A root, because a query's arenas may go while its fetches are still being stopped. */
    fetch->arena = arena_create(NULL);
    if (!backend_of(file->stored_path)
             ->read_range(fetch->query, fetch->arena, file, fetch->offset, fetch->length, fetch->out))
        file_raise_changed(file->source.path);
}

static void fetch_into(Fetch fetch) {
    Error error;
    bool ok = error_catch(fetch_range, &fetch, &error);
    arena_destroy(fetch.arena);
    if (!ok) error_rethrow(&error);
}

static void fetch_chunk(void *argument) {
    Chunk *chunk = argument;
    chunk->bytes = memory_acquire(chunk->length + BYTE_VIEW_SLACK);
    fetch_into((Fetch){&chunk->query, chunk->file, chunk->offset, chunk->length, chunk->bytes});
}

/* The functions from here to `hold` are called under the lock. */

static void uncache(Chunk *chunk) {
    chunk->older->newer = chunk->newer;
    chunk->newer->older = chunk->older;
    chunk->is_cached = false;
    cached_bytes -= chunk->length;
}

/* Takes a chunk off its file and stops its fetch, letting go of the lock meanwhile. */
static void detach(Chunk *chunk) {
    RemoteFile *remote = chunk->file->remote;
    Chunk **link = &remote->chunks;
    while (*link != chunk) link = &(*link)->next;
    *link = chunk->next;
    remote->leaving_count++;
    chunk->query.cancelled = true;
    pthread_mutex_unlock(&lock);
    io_withdraw(&chunk->job);
    pthread_mutex_lock(&lock);
    chunk->file = NULL;
    if (--remote->leaving_count == 0) pthread_cond_broadcast(&chunk_left);
}

static void let_go(Chunk *chunk) {
    if (--chunk->holders > 0) return;
    if (chunk->file) detach(chunk);
    if (chunk->bytes) memory_release(chunk->bytes, chunk->length + BYTE_VIEW_SLACK);
    free(chunk);
}

/* Makes it the newest. */
static void put_in_cache(Chunk *chunk) {
    if (chunk->is_cached)
        uncache(chunk);
    else
        chunk->holders++;
    chunk->is_cached = true;
    chunk->newer = &cache;
    chunk->older = cache.older;
    cache.older = cache.older->newer = chunk;
    cached_bytes += chunk->length;
}

static uint64_t cache_limit(void) {
    return MIN((size_t)CACHE_BYTES, memory_limit() / BUDGET_PER_CACHE);
}

static void trim_cache(void) {
    while (cached_bytes > cache_limit()) {
        Chunk *oldest = cache.newer;
        uncache(oldest);
        let_go(oldest);
    }
}

static Chunk *find(const RemoteFile *remote, uint64_t offset, uint64_t length) {
    for (Chunk *chunk = remote->chunks; chunk; chunk = chunk->next)
        if (chunk->offset <= offset && offset + length <= chunk->offset + chunk->length) return chunk;
    return NULL;
}

/* A chunk that has the whole range, which is then being fetched. NULL if there is no memory for it. */
static Chunk *hold(const File *file, uint64_t offset, uint64_t length) {
    RemoteFile *remote = file->remote;
    Chunk *chunk = find(remote, offset, length);
    if (!chunk && (chunk = malloc(sizeof *chunk))) {
        *chunk = (Chunk){
            {fetch_chunk, chunk},  {.settings = remote->query->settings, .outer = remote->query}, file, offset, length,
            .next = remote->chunks};
        remote->chunks = chunk;
        io_submit(&chunk->job);
    }
    if (chunk) chunk->holders++;
    return chunk;
}

static void release_chunk(void *resource) {
    Chunk **chunk = resource;
    pthread_mutex_lock(&lock);
    if (*chunk) let_go(*chunk);
    pthread_mutex_unlock(&lock);
}

static int compare_ranges(const void *a, const void *b) {
    return COMPARE(((const ByteRange *)a)->offset, ((const ByteRange *)b)->offset);
}

/* Cuts the range into even chunks. */
static void prefetch_range(Arena *arena, const File *file, uint64_t offset, uint64_t end) {
    if (offset >= end) return;
    uint64_t count = DIVIDE_UP(end - offset, CHUNK_BYTES), step = DIVIDE_UP(end - offset, count);
    for (; offset < end; offset += step) {
        Chunk **held = arena_new(arena, Chunk *);
        arena_on_release(arena, release_chunk, held);
        pthread_mutex_lock(&lock);
        *held = hold(file, offset, MIN(step, end - offset));
        pthread_mutex_unlock(&lock);
    }
}

void file_prefetch(Arena *arena, const ByteSource *source, ByteRangeList ranges) {
    const File *file = (const File *)source;
    if (!file->remote || ranges.count == 0) return;
    qsort(ranges.items, ranges.count, sizeof *ranges.items, compare_ranges);
    uint64_t start = 0, end = 0;
    list_each (range, ranges) {
        if (range->length == 0 || range->offset >= source->size) continue;
        /* Where chunks end with ranges, few reads need two. */
        bool is_full = range->offset >= end && end - start >= CHUNK_BYTES / 4 &&
                       range->offset + range->length - start > CHUNK_BYTES;
        if (start == end || is_full || range->offset > end + MAX_GAP_BYTES) {
            prefetch_range(arena, file, start, end);
            start = range->offset;
        }
        end = MAX(end, range->offset + MIN(range->length, source->size - range->offset));
    }
    prefetch_range(arena, file, start, end);
}

static uint64_t tail_bytes(uint64_t size) {
    if (size <= 2 * MIN_READ_BYTES) return size;
    uint64_t most = MIN((uint64_t)CHUNK_BYTES, cache_limit() / 4);
    return MAX(MIN(size / FILE_BYTES_PER_TAIL_BYTE, most), (uint64_t)MIN_READ_BYTES);
}

/* Under the lock. Fetches for a read that no chunk serves, and returns the chunk that has its first byte. */
static Chunk *fetch_unforeseen(const File *file, uint64_t offset, uint64_t length) {
    RemoteFile *remote = file->remote;
    uint64_t size = file->source.size, start = offset;
    /* Threads that share a run come to its end in any order. */
    if (remote->run_end > 0 && offset >= remote->run_end && offset - remote->run_end < CHUNK_BYTES / 4)
        start = remote->run_end;
    else if (size - offset < MIN_READ_BYTES || size <= 2 * MIN_READ_BYTES)
        start = remote->run_start = size - tail_bytes(size);
    else
        remote->run_start = offset;
    uint64_t ahead = MIN(start - remote->run_start, MIN((uint64_t)MAX_READ_AHEAD_BYTES, cache_limit() / 4));
    remote->run_end = MIN(size, offset + length + MAX(ahead, (uint64_t)MIN_READ_BYTES));
    if (size <= 2 * MIN_READ_BYTES) remote->run_end = size;
    Chunk *first = NULL;
    for (; start < remote->run_end; start += CHUNK_BYTES) {
        Chunk *chunk = hold(file, start, MIN((uint64_t)CHUNK_BYTES, remote->run_end - start));
        if (!chunk) break;
        put_in_cache(chunk);
        if (first)
            chunk->holders--;
        else
            first = chunk;
    }
    return first;
}

static bool await(const File *file, Chunk *chunk) {
    if (chunk->job.state == IO_DONE) return !chunk->job.failed;
    file->remote->kept_waiting = true;
    return io_wait(&chunk->job);
}

bool file_kept_waiting(const ByteSource *source) {
    RemoteFile *remote = ((const File *)source)->remote;
    return remote && atomic_exchange(&remote->kept_waiting, false);
}

/* Copies what one chunk has of the range, and returns how much that was. */
static uint64_t read_some(const File *file, uint64_t offset, uint64_t length, char *out) {
    pthread_mutex_lock(&lock);
    Chunk *chunk = find(file->remote, offset, 1);
    if (chunk) chunk->holders++;
    if (chunk && chunk->is_cached) put_in_cache(chunk);
    if (!chunk) chunk = fetch_unforeseen(file, offset, MIN(length, (uint64_t)CHUNK_BYTES));
    trim_cache();
    pthread_mutex_unlock(&lock);
    if (!chunk) fs_raise("read", file->source.path, "there is no memory left");
    if (!await(file, chunk)) {
        Error error = chunk->job.error;
        pthread_mutex_lock(&lock);
        if (chunk->is_cached) {
            uncache(chunk);
            chunk->holders--;
        }
        let_go(chunk);
        pthread_mutex_unlock(&lock);
        error_rethrow(&error);
    }
    length = MIN(length, chunk->offset + chunk->length - offset);
    memcpy(out, chunk->bytes + (offset - chunk->offset), length);
    release_chunk(&chunk);
    return length;
}

static void fetch_part(void *argument, uint32_t task, uint32_t worker) {
    const Fetch *whole = argument;
    uint64_t done = (uint64_t)task * CHUNK_BYTES;
    fetch_into((Fetch){whole->query, whole->file, whole->offset + done,
                       MIN((uint64_t)CHUNK_BYTES, whole->length - done), whole->out + done});
}

static void remote_file_read(const ByteSource *source, uint64_t offset, size_t length, void *out) {
    const File *file = (const File *)source;
    file_check_range(source, offset, length);
    if (length == source->size && length > CHUNK_BYTES) {
        const Query *query = file->remote->query;
        io_run(query, (uint32_t)DIVIDE_UP(length, CHUNK_BYTES), fetch_part, &(Fetch){query, file, 0, length, out});
        return;
    }
    for (size_t done = 0; done < length;) done += read_some(file, offset + done, length - done, (char *)out + done);
}

static const void *remote_file_view(const ByteSource *source, Arena *arena, uint64_t offset, size_t length) {
    Chunk **held = arena_new(arena, Chunk *);
    arena_on_release(arena, release_chunk, held);
    pthread_mutex_lock(&lock);
    Chunk *chunk = *held = find(((const File *)source)->remote, offset, length);
    if (chunk) chunk->holders++;
    pthread_mutex_unlock(&lock);
    return chunk && await((const File *)source, chunk) ? chunk->bytes + (offset - chunk->offset) : NULL;
}

void remote_file_close(File *file) {
    RemoteFile *remote = file->remote;
    pthread_mutex_lock(&lock);
    for (Chunk *chunk = remote->chunks; chunk; chunk = chunk->next) chunk->query.cancelled = true;
    for (Chunk *chunk; (chunk = remote->chunks);) {
        if (chunk->is_cached)
            uncache(chunk);
        else
            chunk->holders++;
        detach(chunk);
        let_go(chunk);
    }
    while (remote->leaving_count) pthread_cond_wait(&chunk_left, &lock);
    pthread_mutex_unlock(&lock);
}

static void release_file(void *file) {
    remote_file_close(file);
}

void remote_file_open(const Query *query, Arena *arena, const char *path, FileStatus status, File *file) {
    RemoteFile *remote = arena_new(arena, RemoteFile);
    remote->query = query;
    *file = (File){{path, status.size, remote_file_read, remote_file_view}, path, status, -1, remote};
    arena_on_release(arena, release_file, file);
}

/* HDFS shows a file while it is being written. */
bool remote_file_is_changing(const File *file) {
    return path_kind(file->stored_path) == PATH_HDFS && file->status.modified_nanos &&
           file->status.age_nanos < NANOS_PER_SECOND;
}
