/* The pool is a sorted list of free extents in regions of huge pages. Neighbours merge, so memory that one phase has
 * faulted in serves the next phase whatever sizes it asks for; a fresh page costs about as much as filling it.
 * Linux maps each region below the last, so taking the highest extent that fits prefers memory already used. */
#include "base/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

/* A sanitizer can only watch blocks of its own, and sees nothing within the bytes that rounding adds. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define USES_MALLOC 1
#else
#define USES_MALLOC 0
#endif

enum {
    BLOCK_STEP_BYTES = USES_MALLOC ? 64 : 4096,
    HUGE_PAGE_BYTES = 2 << 20,
    REGION_BYTES = 1 << 30,
    MAX_FREE_EXTENTS = 1 << 20, /* Past this, a freed block's pages go back to the system and its addresses are lost. */
    DEFAULT_LIMIT_PERCENT = 80,
    TIGHT_PERCENT = 80, /* The rest is for batches in flight and for reading spilled pages back. */
};

typedef struct Extent {
    char *start;
    size_t bytes;
} Extent;

static atomic_size_t limit_bytes, used_bytes;

static size_t read_number(const char *path) {
    char text[32] = "";
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    size_t number = fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
    fclose(file);
    return number;
}

static size_t default_limit(void) {
    static const char *const cgroup_limits[] = {"/sys/fs/cgroup/memory.max",
                                                "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    size_t bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < ARRAY_COUNT(cgroup_limits); i++) {
        size_t allowed = read_number(cgroup_limits[i]);
        if (allowed) bytes = MIN(bytes, allowed);
    }
    return bytes / 100 * DEFAULT_LIMIT_PERCENT;
}

void memory_set_limit(size_t bytes) {
    limit_bytes = bytes;
}

size_t memory_limit(void) {
    if (!limit_bytes) limit_bytes = default_limit();
    return limit_bytes;
}

size_t memory_used(void) {
    return used_bytes;
}

size_t memory_available(void) {
    size_t allowed = memory_limit() / 100 * TIGHT_PERCENT, used = used_bytes;
    return allowed > used ? allowed - used : 0;
}

bool memory_is_tight(size_t extra_bytes) {
    return extra_bytes >= memory_available();
}

size_t memory_block_size(size_t bytes) {
    return ROUND_UP(MAX(bytes, (size_t)1), BLOCK_STEP_BYTES);
}

#if USES_MALLOC
static void *pool_take(size_t bytes) {
    return aligned_alloc(64, bytes);
}

static void pool_give(void *block, size_t bytes) {
    free(block);
}

void memory_trim(void) {}
#else
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static Extent extents[MAX_FREE_EXTENTS]; /* By falling address. */
static size_t extent_count;
static size_t idle_bytes; /* About how much of the free extents is resident. */

static void remove_extent(size_t index) {
    memmove(extents + index, extents + index + 1, (--extent_count - index) * sizeof *extents);
}

static void add_extent(char *start, size_t bytes) {
    size_t low = 0, high = extent_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (extents[middle].start > start)
            low = middle + 1;
        else
            high = middle;
    }
    bool joins_above = low > 0 && extents[low - 1].start == start + bytes;
    bool joins_below = low < extent_count && extents[low].start + extents[low].bytes == start;
    if (joins_below) {
        extents[low].bytes += bytes + (joins_above ? extents[low - 1].bytes : 0);
        if (joins_above) remove_extent(low - 1);
    } else if (joins_above) {
        extents[low - 1] = (Extent){start, extents[low - 1].bytes + bytes};
    } else if (extent_count < MAX_FREE_EXTENTS) {
        memmove(extents + low + 1, extents + low, (extent_count++ - low) * sizeof *extents);
        extents[low] = (Extent){start, bytes};
    } else {
        madvise(start, bytes, MADV_DONTNEED);
    }
}

static void *take_from_extents(size_t bytes) {
    for (size_t i = 0; i < extent_count; i++) {
        if (extents[i].bytes < bytes) continue;
        extents[i].bytes -= bytes;
        char *block = extents[i].start + extents[i].bytes;
        /* A very large extent is a region's untouched part, more likely than not. */
        if (extents[i].bytes < REGION_BYTES / 2) idle_bytes -= MIN(idle_bytes, bytes);
        if (!extents[i].bytes) remove_extent(i);
        return block;
    }
    return NULL;
}

static bool map_region(size_t bytes) {
    bytes = ROUND_UP(bytes, (size_t)REGION_BYTES);
    char *start =
        mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return false;
    start += -(uintptr_t)start % HUGE_PAGE_BYTES;
    madvise(start, bytes, MADV_HUGEPAGE);
    add_extent(start, bytes);
    return true;
}

/* Keeps the resident size near the limit when the free extents are too small for what is asked. */
static void return_idle_pages(void) {
    for (size_t i = 0; i < extent_count; i++) madvise(extents[i].start, extents[i].bytes, MADV_DONTNEED);
    idle_bytes = 0;
}

static void *pool_take(size_t bytes) {
    size_t limit = memory_limit();
    pthread_mutex_lock(&pool_lock);
    void *block = take_from_extents(bytes);
    if (!block && map_region(bytes)) block = take_from_extents(bytes);
    if (idle_bytes > limit / 8 && used_bytes + bytes + idle_bytes > limit) return_idle_pages();
    pthread_mutex_unlock(&pool_lock);
    return block;
}

static void pool_give(void *block, size_t bytes) {
    pthread_mutex_lock(&pool_lock);
    add_extent(block, bytes);
    idle_bytes += bytes;
    pthread_mutex_unlock(&pool_lock);
}

void memory_trim(void) {
    pthread_mutex_lock(&pool_lock);
    return_idle_pages();
    pthread_mutex_unlock(&pool_lock);
}
#endif

void *memory_acquire(size_t bytes) {
    /* The budget is kept by spilling. This stops what cannot spill, such as one enormous value, before the kernel does.
     */
    static atomic_size_t ceiling;
    size_t limit = memory_limit();
    bool over_limit = bytes > limit || used_bytes + bytes > limit;
    if (over_limit && !ceiling) ceiling = default_limit() / DEFAULT_LIMIT_PERCENT * 95;
    bool refused = over_limit && (bytes > ceiling || used_bytes + bytes > ceiling);
    void *block = refused ? NULL : pool_take(memory_block_size(bytes));
    if (!block)
        error_raise("UNABLE_TO_ACQUIRE_MEMORY",
                    "Unable to acquire %zu bytes of memory; %zu are in use. What cannot spill must fit: the values "
                    "made for one batch of rows (see miter.batchRows), and all "
                    "the values of one group in collect_list, collect_set, listagg or mode.",
                    bytes, memory_used());
    used_bytes += memory_block_size(bytes);
    return block;
}

void memory_raise_exhausted(const char *purpose) {
    error_raise("UNABLE_TO_ACQUIRE_MEMORY", "There is no memory for %s.", purpose);
}

void memory_release(void *block, size_t bytes) {
    if (!block) return;
    bytes = memory_block_size(bytes);
    used_bytes -= bytes;
    pool_give(block, bytes);
}
