/* Keeps keys, passwords and tokens out of what miter shows. */
#pragma once

#include "base/arena.h"

/* What Spark shows in their place. */
#define REDACTED "*********(redacted)"

/* Whether the value of a setting or option of this name is a secret. */
bool secret_is_key(const char *key);
/* A statement, or any text, without the values that follow the names of secrets, and without URLs' passwords. */
const char *secrets_redact(Arena *arena, const char *text);
