/* Errors jump to the nearest error_catch on the same thread. Code in between checks no return codes and frees
 * nothing, because arenas own everything. Never raise under a lock, from a cleanup or through a library's frames. */
#pragma once

#include "base/position.h"

/* Fixed size, so that raising works when memory is gone. */
typedef struct Error {
    char class_name[96]; /* Spark's error class, such as DIVIDE_BY_ZERO. */
    char message[2048];
    Position position; /* Of the expression that raised, until the message shows it. */
} Error;

_Noreturn void error_raise(const char *class_name, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void error_rethrow(const Error *error);

/* Until the next call or raise on this thread, an error arises at this position, which may be NULL. */
void error_blame(const Position *position);

/* Runs body. Returns false, with *error filled, if it raised. */
bool error_catch(void (*body)(void *argument), void *argument, Error *error);

/* Raises when this thread's stack is nearly used up. Recursion over users' input calls it at each level. */
void error_check_stack(void);

/* For miter's own bugs. Always on, so check per batch and not per row. */
#define ASSERT(condition)                                                                                              \
    (LIKELY(condition) ? (void)0 : error_raise("INTERNAL_ERROR", "%s does not hold in %s.", #condition, __func__))
