#include "base/loopback.h"

#include <errno.h>
#include <netinet/in.h>
#include <nettle/memops.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"

int loopback_listen(uint16_t *port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0) return -1;
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(listener, (struct sockaddr *)&address, length) || listen(listener, SOMAXCONN) ||
        getsockname(listener, (struct sockaddr *)&address, &length)) {
        int cause = errno;
        close(listener);
        errno = cause;
        return -1;
    }
    *port = ntohs(address.sin_port);
    return listener;
}

const char *token_make(Arena *arena) {
    unsigned long long words[2];
    if (getentropy(words, sizeof words) != 0)
        error_raise("FAILED_TO_LISTEN", "The system gives no random bytes for a token.");
    return arena_printf(arena, "%016llx%016llx", words[0], words[1]);
}

bool token_matches(const char *token, const void *given, size_t length) {
    return length == strlen(token) && memeql_sec(token, given, length);
}
