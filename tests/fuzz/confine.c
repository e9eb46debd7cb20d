/* The kernel confines the targets, so it holds whatever code a fuzzed statement reaches. Landlock limits the files, and
 * a seccomp filter refuses the calls that make sockets and start programs. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fuzz.h"

/* Time zones, character sets, and what the leak sanitizer reads. */
#define READABLE "{/usr/share/zoneinfo,/usr/lib*/gconv,/usr/lib/*/gconv,/proc/self/maps,/proc/self/task}"

#define REFUSE(call)                                                                                                   \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

static bool allow(int rules, const char *path, uint64_t rights) {
    struct landlock_path_beneath_attr rule = {rights, open(path, O_PATH | O_CLOEXEC)};
    struct stat status;
    if (fstat(rule.parent_fd, &status) == 0 && !S_ISDIR(status.st_mode))
        rule.allowed_access = LANDLOCK_ACCESS_FS_READ_FILE;
    /* It stays open, or /proc could make the entry anew, without the rule. */
    return syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

static bool confine_files(const char *folder) {
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 1) return false;
    /* The first version has 13 rights. The second adds moving between folders, and the third truncating. */
    struct landlock_ruleset_attr all = {(UINT64_C(1) << (12 + MIN(version, 3))) - 1};
    int rules = (int)syscall(SYS_landlock_create_ruleset, &all, sizeof all, 0);
    bool ok = allow(rules, folder, all.handled_access_fs & ~LANDLOCK_ACCESS_FS_EXECUTE);
    glob_t readable = {0};
    glob(READABLE, GLOB_BRACE, NULL, &readable);
    for (size_t i = 0; i < readable.gl_pathc; i++)
        ok &= allow(rules, readable.gl_pathv[i], LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR);
    globfree(&readable);
    ok &= syscall(SYS_landlock_restrict_self, rules, 0) == 0;
    close(rules);
    return ok;
}

static bool confine_calls(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        REFUSE(socket),
        REFUSE(socketpair),
        REFUSE(connect),
        REFUSE(io_uring_setup),
        REFUSE(execve),
        REFUSE(execveat),
        REFUSE(kill),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ARRAY_COUNT(filter), filter}) == 0;
}

/* Tries a socket of no family, a program of no name, and the folder that holds the scratch folder. */
static bool is_confined(const char *folder) {
    bool has_no_sockets = syscall(SYS_socket, -1, 0, 0) < 0 && errno == EPERM;
    bool has_no_programs = syscall(SYS_execve, "", NULL, NULL) < 0 && errno == EPERM;
    int inside = open(folder, O_RDONLY | O_CLOEXEC), above = openat(inside, "..", O_RDONLY | O_CLOEXEC);
    bool has_no_files = inside >= 0 && above < 0 && errno == EACCES;
    close(inside);
    return has_no_sockets && has_no_programs && has_no_files;
}

bool fuzz_confine(const char *folder) {
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || !confine_files(folder) || !confine_calls()) return false;
    if (!is_confined(folder)) fuzz_fail("The kernel accepted the confinement, but it does not hold.");
    return true;
}
