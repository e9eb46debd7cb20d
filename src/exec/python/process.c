#include "exec/python/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CHILD_SOCKET = 3, CANCEL_CHECK_MILLIS = 50 };

PythonProcess python_process_start(const char *module, int socket_type) {
    char *python = getenv("PYSPARK_PYTHON");
    char *arguments[] = {python && *python ? python : "python3", "-m", (char *)module, NULL};
    int ends[2];
    if (socketpair(AF_UNIX, socket_type | SOCK_CLOEXEC, 0, ends) != 0)
        error_raise("PYTHON_WORKER_FAILED", "Cannot start a Python worker: %s.", strerror(errno));
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], CHILD_SOCKET);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes; /* The pool's threads block all signals, which a child would inherit. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    PythonProcess process = {.socket = ends[0]};
    int failure = posix_spawnp(&process.pid, arguments[0], &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (!failure) return process;
    close(ends[0]);
    error_raise("PYTHON_WORKER_FAILED", "Cannot start %s: %s. Set PYSPARK_PYTHON for the server.", arguments[0],
                strerror(failure));
}

bool socket_transfer(const Query *query, int socket, void *bytes, size_t length, bool sends) {
    for (char *next = bytes; length > 0;) {
        ssize_t count =
            sends ? send(socket, next, length, MSG_DONTWAIT | MSG_NOSIGNAL) : recv(socket, next, length, MSG_DONTWAIT);
        if (count > 0) {
            next += count;
            length -= (size_t)count;
            continue;
        }
        if (count == 0 || errno != EAGAIN) return false;
        query_check(query);
        poll(&(struct pollfd){socket, sends ? POLLOUT : POLLIN}, 1, CANCEL_CHECK_MILLIS);
    }
    return true;
}
