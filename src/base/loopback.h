/* What miter's servers share: a socket that only this machine reaches, and a token that callers must show. */
#pragma once

#include "base/arena.h"

/* Port 0 takes a free one, and *port says which. Returns -1, with errno set, if the port cannot be had. */
int loopback_listen(uint16_t *port);
const char *token_make(Arena *arena);
/* Takes the same time wherever the two differ. */
bool token_matches(const char *token, const void *given, size_t length);
