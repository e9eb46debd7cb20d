#include "inject.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

/* These run before the sanitizers have started. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))
#define EXPORTED __attribute__((visibility("default"))) UNCHECKED

bool fault_shows_stack;

static Fault fault;
static MiterSession *victim;
static atomic_bool is_on;
static atomic_uint point_count;
static _Atomic(const char *) first_failed;

void __sanitizer_print_stack_trace(void) __attribute__((weak));

void fault_start(Fault wanted, MiterSession *session) {
    fault = wanted;
    victim = session;
    point_count = 0;
    first_failed = NULL;
    is_on = true;
}

FaultReport fault_stop(void) {
    is_on = false;
    return (FaultReport){point_count, first_failed};
}

static UNCHECKED bool fails(FaultKind kind, const char *call, int reason) {
    if (!is_on || (kind != fault.kind && fault.kind != FAULT_CANCEL)) return false;
    if (fault.spares_libraries && kind == FAULT_MEMORY && strcmp(call, "aligned_alloc") != 0) return false;
    uint32_t point = ++point_count;
    if (!fault.point || point < fault.point || (point > fault.point && !fault.lasts)) return false;
    if (point == fault.point) first_failed = call;
    if (point == fault.point && fault_shows_stack && __sanitizer_print_stack_trace) __sanitizer_print_stack_trace();
    if (fault.kind == FAULT_CANCEL) {
        miter_cancel(victim);
        return false;
    }
    errno = reason;
    return true;
}

/* All these functions take and give integers and pointers, which travel in the same registers whatever their types. */
typedef long Call(long a, long b, long c, long d, long e);

#define INTERPOSE(name)                                                                                                \
    Call inject_##name __asm__(#name);                                                                                 \
    EXPORTED long inject_##name(long a, long b, long c, long d, long e)

/* dlsym may allocate, so the allocator is found by the linker: a sanitizer's, or else the C library's. */
#define ALLOCATOR(name, name_in_libc)                                                                                  \
    Call __interceptor_##name __attribute__((weak)), name_in_libc;                                                     \
    INTERPOSE(name) {                                                                                                  \
        if (fails(FAULT_MEMORY, #name, ENOMEM)) return 0;                                                              \
        return (__interceptor_##name ? __interceptor_##name : name_in_libc)(a, b, c, d, e);                            \
    }

ALLOCATOR(malloc, __libc_malloc)
ALLOCATOR(calloc, __libc_calloc)
ALLOCATOR(realloc, __libc_realloc)
ALLOCATOR(aligned_alloc, __libc_memalign)

static UNCHECKED Call *find_real(_Atomic(Call *) *known, const char *name) {
    if (!*known) *known = (Call *)dlsym(RTLD_NEXT, name);
    return *known;
}

#define FILE_CALL(name, reason, failure)                                                                               \
    INTERPOSE(name) {                                                                                                  \
        static _Atomic(Call *) real;                                                                                   \
        return fails(FAULT_FILE, #name, reason) ? (failure) : find_real(&real, #name)(a, b, c, d, e);                  \
    }

/* SQLite calls the forms that end in 64. */
#define FILE_CALLS(name, reason) FILE_CALL(name, reason, -1) FILE_CALL(name##64, reason, -1)

FILE_CALLS(open, EMFILE)
FILE_CALLS(openat, EMFILE)
FILE_CALLS(pread, EIO)
FILE_CALLS(pwrite, ENOSPC)
FILE_CALLS(pwritev, ENOSPC)
FILE_CALLS(ftruncate, EIO)
FILE_CALLS(stat, EIO)
FILE_CALLS(lstat, EIO)
FILE_CALLS(fstat, EIO)
FILE_CALLS(fstatat, EIO)
FILE_CALLS(nftw, EMFILE)
FILE_CALL(read, EIO, -1)
FILE_CALL(write, ENOSPC, -1)
FILE_CALL(access, EIO, -1)
FILE_CALL(flock, EIO, -1)
FILE_CALL(mkdir, ENOSPC, -1)
FILE_CALL(rename, ENOSPC, -1)
FILE_CALL(link, ENOSPC, -1)
FILE_CALL(rmdir, EIO, -1)
FILE_CALL(unlink, EIO, -1)
FILE_CALL(remove, EIO, -1)
FILE_CALL(getrandom, EIO, -1)
FILE_CALL(fopen, EMFILE, 0)
FILE_CALL(opendir, EMFILE, 0)
FILE_CALL(readdir, EIO, 0)
FILE_CALL(realpath, EIO, 0)
FILE_CALL(getcwd, EIO, 0)

/* The descriptor is gone even when close fails. */
INTERPOSE(close) {
    static _Atomic(Call *) real;
    long result = find_real(&real, "close")(a, b, c, d, e);
    return fails(FAULT_FILE, "close", EIO) ? -1 : result;
}

/* Waiting for the disk would take most of the time, and changes nothing that a test can see. */
INTERPOSE(fsync) {
    return fails(FAULT_FILE, "fsync", EIO) ? -1 : 0;
}

INTERPOSE(fdatasync) {
    return fails(FAULT_FILE, "fdatasync", EIO) ? -1 : 0;
}
