/* What the fuzz and fault tests cannot see for themselves. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/memory.h"
#include "types/calendar.h"

#include <cmocka.h>

static void find_tokyo(void *zone) {
    *(const TimeZone **)zone = time_zone_find("Asia/Tokyo", strlen("Asia/Tokyo"));
}

/* A zone is read once, so only its first use can fail. */
static void an_unreadable_zone_is_not_called_unknown(void **state) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    memory_limit();
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    const TimeZone *zone = NULL;
    Error error;
    bool ok = error_catch(find_tokyo, &zone, &error);
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_false(ok);
    assert_non_null(strstr(error.message, "Too many open files"));
    assert_int_equal(memory_used(), 0);
    find_tokyo(&zone);
    assert_non_null(zone);
}

#ifdef __SANITIZE_ADDRESS__
typedef enum Access { READ, WRITE, READ_AFTER_RESET } Access;

/* The allocation has neighbours on both sides. */
static bool is_caught(size_t bytes, ptrdiff_t offset, Access access) {
    pid_t child = fork();
    if (child == 0) {
        signal(SIGABRT, SIG_DFL);
        close(STDERR_FILENO);
        Arena *arena = arena_create(NULL);
        arena_alloc(arena, bytes);
        volatile char *start = arena_calloc(arena, bytes);
        arena_alloc(arena, bytes);
        if (access == READ_AFTER_RESET) arena_reset(arena);
        if (access == WRITE)
            start[offset] = 1;
        else
            (void)start[offset];
        arena_destroy(arena);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status != 0;
}

static void the_sanitizer_sees_into_arenas(void **state) {
    for (ptrdiff_t bytes = 10; bytes < 10000; bytes *= 512) {
        assert_false(is_caught((size_t)bytes, bytes - 1, WRITE));
        assert_false(is_caught((size_t)bytes, bytes + ARENA_READ_SLACK - 1, READ));
        assert_true(is_caught((size_t)bytes, bytes, WRITE));
        assert_true(is_caught((size_t)bytes, bytes + ARENA_READ_SLACK, READ));
        assert_true(is_caught((size_t)bytes, -1, READ));
        assert_true(is_caught((size_t)bytes, 0, READ_AFTER_RESET));
    }
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unreadable_zone_is_not_called_unknown),
#ifdef __SANITIZE_ADDRESS__
        cmocka_unit_test(the_sanitizer_sees_into_arenas),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
